"""Every kind of result against everything that users do with one. docs/output.md has the table in short."""

import csv
import inspect
import json
import os
import pickle
import re
import shlex
import shutil
from functools import cache
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import exactbayes as eb
from exactbayes.cli.app import app
from exactbayes.display import pages, text
from exactbayes.display.view import view_of

LAPLACE = 'eb.Model("theta ~ 4/Ga(2); x ~ Laplace(theta)")'
CLOSED = LAPLACE + '.fit(x={"n": 30, "sum(|x|)": 240})'
TEST = CLOSED + '.test("3 <= theta <= 5")'
WAITS = 'eb.Model("theta ~ 4/Ga(2); x ~ theta*Exp(1)")'
QUADRATURE = 'eb.Model("mu ~ Cauchy(0, 1); x ~ Logistic(mu, 1)").fit(x=[0.3, 1.2, np.nan, -0.4, 1.0])'
TWO = 'eb.Model("mu ~ N(60, 100); s ~ HalfNormal(sd=20); score ~ N(mu, s^2)").fit("scores.csv")'
HIERARCHY = (
    'eb.Model("mu ~ N(0, 100); tau ~ HalfNormal(sd=5); t[i] ~ N(mu, tau^2); y ~ N(t[i], se^2)")'
    ".fit(y=[28, 8, -3], se=[15, 10, 16])"
)
QMC = (
    'eb.Model("a ~ N(0, 1); b ~ N(0, 1); c ~ N(0, 1); d ~ N(0, 1); y ~ Bernoulli(logistic(a + b*u + c*v + d*w))")'
    ".fit(y=[0, 1, 1, 0], u=[0, 1, 2, -1], v=[1, 0, 1, 1], w=[0, 0, 1, 1])"
)
BY = 'eb.Model("t ~ Gamma(2, rate=0.1); score ~ Poisson(t)").fit("scores.csv", by="school")'
ARMS = 'group="arm", levels=["tutored", "control"], data="scores.csv"'
TTEST, TTESTS = f'eb.ttest("score", {ARMS})', f'eb.ttest("score", {ARMS}, by="school")'
AB = "eb.abtest([120, 150], [2400, 2400])"
COMPARISON = f'eb.compare({{"laplace": {LAPLACE}, "waits": {WAITS}}}, data=eb.open_table("bus.csv"))'
REGRESSION = 'eb.regression("score ~ hours + before", "scores.csv")'
ANOVA = 'eb.anova("score ~ arm + school", "scores.csv")'
GLM = 'eb.glm("relapse ~ age + stage", "patients.csv", family="binomial")'
MIXED = 'eb.glm("score ~ hours + (1 | school)", "scores.csv")'
SURVIVAL = 'eb.glm("months ~ treated", "patients.csv", family="exponential", event="died")'
POOLED = 'eb.meta("log_or", "se", "trials.csv", labels="trial")'
NETWORK = 'eb.meta(mean=[1, 2, 1, 3, 2, 2], sd=1, n=20, study=list("PPQQRR"), treatment=list("abacbc"))'
DESIGN = f'eb.Design({LAPLACE}, null="3 <= theta <= 5", reject="bf10 > 10")'
BY_LEVEL = (
    'eb.Design(eb.Model("p[arm] ~ Beta(1, 1); y ~ Bernoulli(p[arm])"), "p[arm] <= p[c]", '
    'reject="P(p[arm] > p[c]) > level", levels=["c", "a", "b"], control="c", level=0.9)'
)
STAGED = 'eb.Design(eb.ProportionModel(), reject="bf10 > 6", accept="bf01 > 3")'

# Each row has the call and the sections of its report besides Answer, Model, Method and To reproduce:
# Data, Plots, Sensitivity and dErivation. A small letter means that a refusal stands in the section's place.
RESULTS = {
    "law": ('eb.law("4/Ga(3)")', "PE"),
    "law of counts": ('eb.law("Poisson(3)")', "PE"),
    "law by quadrature": ('eb.law("Ga(2) + Beta(2, 3)")', "PE"),
    "law with an atom": ('eb.law("max(N(0, 1), 0)")', "PE"),
    "law of a vector": ('eb.law("Dirichlet([1, 2, 3])")', "PE"),
    "batch of laws": ('eb.law("a*Ga(2)", a=np.linspace(1, 2, 70))', "PE"),
    "elicited law": ('eb.elicit("Gamma", {0.5: 3, 0.9: 7})', "PE"),
    "marginal": (CLOSED + '["1/theta"]', "PE"),
    "prediction": (CLOSED + '.predict("mean(|x|)", m=12)', "PE"),
    "sampling law": (LAPLACE + '.sampling_law("sum(|x|)", 10, {"theta": 2})', "PE"),
    "closed form": (CLOSED, "DPSE"),
    "updated": (
        WAITS + ".fit(x=eb.discounted([1, 2], 0.5)).update(x=eb.censored([3], right=[True]))",
        "DPSE",
    ),
    "quadrature": (QUADRATURE, "DPSE"),
    "two parameters": (TWO, "DPSE"),
    "hierarchy": (HIERARCHY, "DPSE"),
    "quasi-Monte Carlo": (QMC, "DPSE"),
    "posteriors by group": (BY, "DPse"),
    "summary": (CLOSED + ".summary(level=0.9)", "DPE"),
    "test": (TEST, "DPSE"),
    "test of a point": (QUADRATURE + '.test("mu = 0")', "DPSE"),
    "test with a nuisance": (TWO + '.test("mu < 60")', "DPSE"),
    "test in a hierarchy": (HIERARCHY + '.test("mu < 0")', "DPSE"),
    "test by quasi-Monte Carlo": (QMC + '.test("b < 0")', "DPSE"),
    "improper test": ('eb.Model("t ~ invariant; x ~ t*Exp(1)").fit("bus.csv").test("t < 20")', "DPsE"),
    "tests by group": (BY + '.test("t < 60")', "DPse"),
    "decision": (TEST + ".decide(eb.ZeroOneLoss(19, 1))", "DPSE"),
    "sensitivity": (TEST + '.sensitivity("bf10 > 50", theta_scale=[2, 4, 8])', "DPE"),
    "t-test": (TTEST, "DPSE"),
    "t-test's posterior": (TTEST + ".posterior", "DPSE"),
    "t-test in sequence": (TTEST + ".sequential()", "Pse"),
    "t-tests by group": (TTESTS, "DPse"),
    "discoveries": (TTESTS + ".discoveries(0.2)", "DPe"),
    "proportion": ("eb.proportion(14, 20)", "DPSE"),
    "correlation": ('eb.correlation("hours", "score", data="scores.csv")', "DPSE"),
    "rank test": ("eb.rank_test([2, 4, 5], [1, 3])", "DPSE"),
    "correlation matrix": ('eb.correlation(columns=["hours", "score", "before"], data="scores.csv")', "DPse"),
    "metrics": (f'eb.abtest(value=["score", "hours"], kind="mean", {ARMS})', "DPE"),
    "shrunk segments": (f'eb.abtest(value="score", kind="mean", by="school", {ARMS}).shrunk()', "DPE"),
    "contingency": ('eb.contingency([[10, 5], [3, 12]], sampling="rows")', "DPSE"),
    "estimate": ('eb.estimate_test(0.5, 0.2, prior="N(0, 1)")', "PSE"),
    "meta-analysis": ("eb.meta_ttest([2.1, 1.3], [20, 30])", "DPSE"),
    "R squared": ("eb.r2_test(0.3, 40, 3)", "DPSE"),
    "A/B test": (AB, "DPSE"),
    "test of two arms": (AB + '.test("b - a < 0")', "DPSE"),
    "lift": (AB + '.lift("b")', "PE"),
    "comparison": (COMPARISON, "DPSE"),
    "regression": (REGRESSION, "DPSE"),
    "coefficients": (REGRESSION + ".coefficients()", "DPE"),
    "predictions": (REGRESSION + '.predict({"hours": [5, 6], "before": [50, 60]})', "DPE"),
    "inclusion": (REGRESSION + ".inclusion()", "DPE"),
    "glm": (GLM, "DPSE"),
    "mixed model": (MIXED, "DPSE"),
    "survival": (SURVIVAL, "DPSE"),
    "table of ratios": (GLM + ".summary(level=0.9)", "DPE"),
    "test of a term": (GLM + '.test("stage = 0")', "DPSE"),
    "submodels": (GLM + ".submodels()", "DPSE"),
    "law of an effect": (GLM + '.effect("stage", ["I", "III"])', "PE"),
    "pooled studies": (POOLED, "DPSE"),
    "averaged studies": ("eb.meta([0.1, 0.5], [0.2, 0.1], average=True)", "DPSE"),
    "studies left out": (POOLED + ".leave_one_out()", "DPE"),
    "network": (NETWORK, "DPSE"),
    "league table": (NETWORK + ".league()", "DPE"),
    "ranks": (NETWORK + ".ranks()", "DPE"),
    "inconsistency": (NETWORK + ".inconsistency()", "DPE"),
    "ANOVA": (ANOVA, "DPSE"),
    "means": (ANOVA + '.means("arm")', "DPE"),
    "pairwise": (ANOVA + '.pairwise("school")', "DPE"),
    "order": (ANOVA + '.order("control < tutored")', "DPE"),
    "leave-one-out": (GLM + ".loo()", "DPE"),
    "models by leave-one-out": (COMPARISON[:-1] + ', score="loo")', "DPE"),
    "check": (WAITS + '.fit("bus.csv").check("max(x)")', "DPE"),
    "replicates": (REGRESSION + ".check()", "DPE"),
    "power": (DESIGN + '.power(n=30, at={"theta": np.arange(0.5, 10, 0.125)})', "PE"),
    "sequential power": (STAGED + '.power(looks=[20, 40], at={"p": [0.5, 0.7]})', "PE"),
    "simulated power": (DESIGN + '.power(n=30, at={"theta": 7}, method="simulation", replicates=2000)', "PE"),
    "scenarios": (
        STAGED + '.power(looks=[10, 20], scenarios={"null": {"p": 0.5}, "hoped": {"p": 0.8}})',
        "PE",
    ),
    "trial": (BY_LEVEL + '.power(looks=[10, 20], at={"p": 0.3, "p[b]": 0.6}, replicates=200)', "PE"),
    "best design": (
        BY_LEVEL + '.search(4, over={"level": [0.9, 0.99]}, size=0.2, at={"p": 0.6}, null_at={"p[c]": 0.3})',
        "PE",
    ),
    "size": (DESIGN + ".size(30)", "E"),
    "boundaries": (STAGED + ".region(looks=[20, 40])", "PE"),
    "sample size": (DESIGN + '.sample_size(0.9, {"theta": 7})', "PE"),
    "smallest effect": (DESIGN + ".smallest_effect(30)", "E"),
    "calibration": (DESIGN + ".calibrate(30, 0.05)", "E"),
    "misleading evidence": (STAGED + ".misleading_evidence(30)", "E"),
    "predictive power": (DESIGN + ".predictive_power(30, x=[3, -9, 12])", "E"),
    "p-value": (DESIGN + ".p_value(x=[3, -9, 12])", "E"),
    "law of the Bayes factor": (STAGED + '.bayes_factor(30, {"p": 0.7}, log=True)', "PE"),
}
POSTERIORS = {
    "closed form": ("theta", "x", {}),
    "updated": ("theta", "x", {}),
    "quadrature": ("mu", "x", {}),
    "two parameters": ("s", "score", {}),
    "hierarchy": ("tau", "y", {"se": 10}),
    "quasi-Monte Carlo": ("b", "y", {"u": 1, "v": 0, "w": 1}),
    "posteriors by group": ("t", "score", {}),
    "t-test's posterior": ("delta", None, {}),
    "A/B test": ("b", None, {}),
}
TESTS = [
    *("test", "test of a point", "test with a nuisance", "test in a hierarchy", "test by quasi-Monte Carlo"),
    *("improper test", "tests by group", "t-test", "t-test in sequence", "t-tests by group", "proportion"),
    *("correlation", "contingency", "estimate", "meta-analysis", "R squared", "test of two arms"),
]
LAWS = [*(name for name in RESULTS if "law" in name), "marginal", "prediction", "lift"]
SECTIONS = {"D": "Data", "S": "Sensitivity to the prior", "E": "Derivation"}


@pytest.fixture(scope="module", autouse=True)
def _among_the_examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    shutil.copytree(Path(__file__).parents[1] / "examples", folder, dirs_exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(pages, "picture", drawn)
        yield


def drawn(result, kind, *_):
    """Stands in for the pictures of a report: it draws and checks each plot, and saves the time of rendering it."""
    ax = result.plot(Figure().add_subplot(), kind)
    assert ax.lines or ax.patches or ax.collections
    assert ax.get_xlabel() or ax.get_ylabel()
    assert np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()
    return b"<svg/>"


def run(source):
    return eval(source, {"eb": eb, "np": np})


@cache
def made(name):
    return run(RESULTS[name][0])


def sections_of(page):
    _, *parts = re.split("<h2>(.*?)</h2>", page)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def recipe_in(page):
    return unescape(re.search("<pre>(.*?)</pre>", sections_of(page)["To reproduce"], re.DOTALL)[1])


def strict(result):
    return json.loads(json.dumps(result.to_dict(), allow_nan=False))


@pytest.mark.parametrize("name", RESULTS)
def test_the_report_is_complete(name):
    result, has = made(name), RESULTS[name][1]
    page, sheet = result.report(), view_of(result).sheet()
    sections = sections_of(page)
    wanted = {SECTIONS[letter] for letter in has.upper() if letter != "P"}
    assert sections.keys() == {"Answer", "Model", "Method", "To reproduce", *wanted}
    assert sheet.question.endswith("?")
    assert sheet.sentence.endswith(".") and sheet.sentence in unescape(sections["Answer"])
    assert ("<img" in sections["Answer"]) == ("P" in has)
    assert "No plot of" not in page
    assert result.method in sections["Method"]
    assert ("<img" in sections.get("Sensitivity to the prior", "")) == ("S" in has)
    assert ("<li>" in sections["Derivation"]) == ("E" in has)
    for refused in filter(str.islower, has):
        assert re.search("this is a batch. [A-Z]|to vary. [A-Z]", sections[SECTIONS[refused.upper()]])
    assert recipe_in(page).endswith(f"import exactbayes as eb\n\n{result.origin}")


@pytest.mark.parametrize("name", RESULTS)
def test_its_call_and_its_pickles_give_the_same_result(name):
    result = made(name)
    fields, printout = strict(result), repr(result)
    assert fields["method"] == result.method
    assert np.max(fields["error"]) < 0.05
    # The second is pickled before it has been used, and the first after.
    for each in (result, run(result.origin)):
        copy = pickle.loads(pickle.dumps(each))
        assert strict(copy) == fields
    assert repr(copy) == printout and copy.origin == result.origin


@pytest.mark.parametrize("name", RESULTS)
def test_it_prints_and_typesets(name):
    result = made(name)
    for shown in (repr(result), result._repr_html_()):
        assert not re.search(r"\bnan\b|None|np\.|object at", shown)
    assert not re.search(r"\d{14}", text(result))
    assert "\n| " in result.to_markdown() and "\\midrule" in result.to_latex()
    assert view_of(result).sheet().title in unescape(shown)
    if "E" in RESULTS[name][1]:
        latex = view_of(result).derivation()._repr_latex_()
        bare = re.sub(r"\\[^a-zA-Z]", "", latex[2:-2])
        depths = np.cumsum([(letter == "{") - (letter == "}") for letter in bare])
        assert depths.min() == 0 == depths[-1]
        assert len(re.findall(r"\\left\b", latex)) == len(re.findall(r"\\right\b", latex))
        assert not set(bare) & set("$%#²∝")
        assert not re.search(r"\\text(bf)?\{[^{}]*[_^&]", bare)


@pytest.mark.parametrize("name", [name for name in RESULTS if name not in LAWS])
def test_a_table_is_the_same_in_a_frame_and_in_a_file(name, tmp_path):
    result = made(name)
    frame = result.to_frame("pyarrow")
    result.write(tmp_path / "table.csv")
    header, *rows = csv.reader((tmp_path / "table.csv").read_text().splitlines())
    # A design's files are worded for readers.
    header = ["undecided" if name == "not_rejected" else name for name in header]
    assert header == frame.column_names and len(rows) == frame.num_rows > 0
    for column, written in zip(frame.to_pydict().values(), zip(*rows, strict=True), strict=True):
        assert all(
            float(cell) == value if cell else np.isnan(value)
            for value, cell in zip(column, written, strict=True)
            if type(value) is float
        )


@pytest.mark.parametrize("name", LAWS)
def test_a_law_samples(name):
    law = made(name)
    draws = law.rvs((1000, *law.shape), 1)
    assert np.all(abs(draws.mean(axis=0) - law.mean()) < 4 * law.std() / np.sqrt(1000))


@pytest.mark.parametrize("name", POSTERIORS)
def test_a_posterior_estimates_samples_and_predicts(name):
    posterior, (parameter, observed, covariates) = made(name), POSTERIORS[name]
    law = posterior[parameter]
    assert posterior.estimate(parameter) == pytest.approx(law.mean())
    assert law.cdf(posterior.estimate(parameter, eb.LinearLoss(3, 1))) == pytest.approx(0.75, abs=0.01)
    draws = posterior.sample(2000, 1)[parameter]
    assert np.all(abs(draws.mean(axis=0) - law.mean()) < 4 * law.std() / np.sqrt(2000))
    if observed is None:
        with pytest.raises(eb.Error, match=r"To predict, write it as an eb\.Model"):
            posterior.predict("x")
    else:
        low, high = posterior.predict(observed, **covariates).interval(0.9)
        assert np.all(low < high)


@pytest.mark.parametrize("name", TESTS)
def test_a_test_decides_estimates_and_has_a_posterior(name):
    test = made(name)
    assert np.array_equal(test.decide(eb.ZeroOneLoss(3, 1)).reject, test.p0 < 0.25)
    assert np.array_equal(test.decide("p0 < 0.4").reject, test.p0 < 0.4)
    assert test.estimate("L2") == pytest.approx(1 - test.p0)
    assert test.posterior.origin.startswith("eb.")
    if test.shape:
        assert test.discoveries(0.999).count == np.size(test.p0)
    elif test.has_bayes_factor:
        constant, value = next(iter(test.fitted.constants.items()))
        assert test.sensitivity(**{constant: [value]}).log_bf10 == pytest.approx([test.log_bf10], abs=1e-6)


@pytest.mark.parametrize(
    ("model", "null", "at"),
    [
        (LAPLACE, "theta < 4", {"theta": 8}),
        ("eb.TTestModel(groups=2)", None, {"delta": 1}),
        ("eb.ProportionModel()", None, {"p": 0.85}),
        ("eb.CorrelationModel()", None, {"rho": 0.6}),
    ],
)
def test_a_design_takes_every_experiment_and_pickles(model, null, at):
    design = eb.Design(run(model), null, reject="bf10 > 3")
    small, large = pickle.loads(pickle.dumps(design)).power(n=[10, 40], at=at).reject
    assert small < large and large > 0.9


@pytest.mark.parametrize("name", ["test", "closed form", "t-test", "regression"])
def test_a_design_refuses_a_result_and_says_what_it_takes(name):
    with pytest.raises(eb.Error, match="Model"):
        eb.Design(made(name), reject="bf10 > 3")


def test_predictions_never_replace_the_rows_that_they_are_for():
    Path("new.csv").write_text("hours,before\n5,50\n")
    with pytest.raises(eb.Error, match="is an input"):
        made("regression").predict("new.csv").write("new.csv")


def test_large_data_stay_out_of_the_report_and_long_chains_stay_short():
    page = eb.ttest(np.sin(np.arange(500.0))).report()
    assert recipe_in(page).endswith("eb.ttest(<your ndarray>)")
    assert "passed in memory" in page
    posterior = run(WAITS).fit(x=[1.0])
    for _ in range(40):
        posterior = posterior.update(x=np.exp(np.linspace(0, 1, 60)))
    assert len(posterior.origin) < 25_000


RULED = 'laplace.bayes --null "3 <= theta <= 5" --reject "bf10 > 10"'
SUMMARIES = 'laplace.bayes --summary n=30 --summary "sum(|x|)=240"'
# Each command, with the row of RESULTS or the call that it must agree with.
COMMANDS = {
    'law "4/Ga(3)"': "law",
    "elicit Gamma --quantile 0.5=3 --quantile 0.9=7": "elicited law",
    'model laplace.bayes --sampling-law "sum(|x|)" --n 10 --at theta=2': "sampling law",
    f"fit {SUMMARIES}": "closed form",
    f'fit {SUMMARIES} --null "3 <= theta <= 5" --loss 19,1': "decision",
    f'fit {SUMMARIES} --null "3 <= theta <= 5" --decide "bf10 > 50" --vary theta_scale=2,4,8': "sensitivity",
    "fit laplace.bayes --values x=1,2 --discounted x=0.5": LAPLACE + ".fit(x=eb.discounted([1, 2], 0.5))",
    'compare laplace.bayes "waits: theta ~ 4/Ga(2); x ~ theta*Exp(1)" --data bus.csv': "comparison",
    "ttest scores.csv --value score --group arm --levels tutored,control": "t-test",
    "ttest scores.csv --value score --group arm --levels tutored,control --sequential": "t-test in sequence",
    "ttest scores.csv --value score --group arm --levels tutored,control --by school --fdr 0.2": "discoveries",
    "rank-test --x 2,4,5 --y 1,3": "rank test",
    "correlation scores.csv --columns hours,score,before": "correlation matrix",
    "proportion --successes 14 --trials 20": "proportion",
    "correlation --data scores.csv --x hours --y score": "correlation",
    'contingency --table "10,5;3,12" --sampling rows': "contingency",
    'estimate-test --estimate 0.5 --se 0.2 --prior "N(0, 1)"': "estimate",
    "meta-ttest --t 2.1,1.3 --n1 20,30": "meta-analysis",
    "r2-test --r2 0.3 --n 40 --p 3": "R squared",
    "abtest --successes 120,150 --trials 2400": "A/B test",
    'regression "score ~ hours + before" scores.csv --coefficients': "coefficients",
    'glm "relapse ~ age + stage" patients.csv --family binomial': "glm",
    'glm "relapse ~ age + stage" patients.csv --family binomial --null "stage = 0"': "test of a term",
    'glm "relapse ~ age + stage" patients.csv --family binomial --submodels': "submodels",
    "meta trials.csv --effect log_or --se se --labels trial": "pooled studies",
    'anova "score ~ arm + school" scores.csv --order "control < tutored"': "order",
    'glm "relapse ~ age + stage" patients.csv --family binomial --loo': "leave-one-out",
    'compare laplace.bayes "waits: theta ~ 4/Ga(2); x ~ theta*Exp(1)" --data bus.csv --score loo': (
        "models by leave-one-out"
    ),
    'fit "theta ~ 4/Ga(2); x ~ theta*Exp(1)" --data bus.csv --check "max(x)"': "check",
    'regression "score ~ hours + before" scores.csv --overlay': "replicates",
    f"power {RULED} --n 30 --at theta=7 --method simulation --replicates 2000": "simulated power",
    f"size {RULED} --n 30": "size",
    'region proportion --reject "bf10 > 6" --accept "bf01 > 3" --looks 20,40': "boundaries",
    f"sample-size {RULED} --power 0.9 --at theta=7": "sample size",
    f"smallest-effect {RULED} --n 30": "smallest effect",
    f"calibrate {RULED} --n 30": "calibration",
    'misleading-evidence proportion --reject "bf10 > 6" --accept "bf01 > 3" --n 30': "misleading evidence",
    f"predictive-power {RULED} --n 30 --values x=3,-9,12": "predictive power",
    f"p-value {RULED} --values x=3,-9,12": "p-value",
    "bayes-factor proportion --n 30 --at p=0.7 --log": "law of the Bayes factor",
}


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: COMMANDS[line][:30])
def test_the_command_agrees_with_python_and_delivers_everything(line, cli, tmp_path, monkeypatch):
    name = COMMANDS[line]
    result, has = (made(name), RESULTS[name][1]) if name in RESULTS else (run(name), "PE")
    monkeypatch.setattr("exactbayes.display.picture", drawn)
    files = {"--report": "r.html"} | ({"--plot": "p.svg"} if "P" in has else {})
    files |= {} if isinstance(result, eb.Law) else {"--output": "t.csv"}
    words = [*shlex.split(line), "--json", *["--explain"] * ("E" in has)]
    words += [word for option, file in files.items() for word in (option, str(tmp_path / file))]
    finished = cli(*words)
    assert finished.status == 0, finished.err
    printed, expected = json.loads(finished.out), strict(result)
    assert {key: printed[key] for key in expected} == expected
    assert bool(printed.get("derivation")) == ("E" in has)
    assert all((tmp_path / file).stat().st_size for file in files.values())
    named = [Path(word).name if os.path.isfile(word) else word for word in words]
    assert shlex.split(recipe_in((tmp_path / "r.html").read_text())) == ["exactbayes", *named]


@pytest.mark.parametrize(
    "name",
    [
        "ttest",
        "rank_test",
        "meta_ttest",
        "proportion",
        "correlation",
        "contingency",
        "estimate_test",
        "r2_test",
        "abtest",
        "regression",
        "glm",
        "meta",
        "anova",
    ],
)
def test_a_commands_options_are_the_words_of_its_function(name, cli):
    cli("--help")
    command = app.commands[name.replace("_", "-")]
    words = {word.lstrip("-").replace("-", "_") for option in command.params for word in option.opts}
    # A file has columns, so there is no axis to choose.
    assert inspect.signature(getattr(eb, name)).parameters.keys() - words <= {"axis"}


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (f"size {RULED} --n 30 --plot p.png", "has no plot. Print it"),
        ("law Ga(2) --output t.csv", "not a table.*Use --json"),
        ("ttest scores.csv --value score --by school --explain", "this is a batch. Run"),
        ("compare laplace.bayes 'b: t ~ Ga(2); x ~ N(0, t)' --values x=1 --loss 1,1", "no null.*use fit"),
        ("fit laplace.bayes --data bus.csv --sequential", "is for a standard test"),
    ],
)
def test_a_command_that_cannot_deliver_says_why(line, reason, cli):
    finished = cli(*shlex.split(line))
    assert finished.status == 2 and not finished.out
    assert re.search(reason, finished.err)


@pytest.mark.parametrize(
    ("line", "column", "mean"),
    [
        ("simulate Ga(2) --size 4000", "value", 2),
        ("model 't ~ Ga(2); x ~ Poisson(t*k)' --simulate 4000 --at t=3 --at k=2", "x", 6),
        (f"fit {SUMMARIES} --null 'theta < 9' --loss 1,1 --explain --sample 4000", "theta", 244 / 31),
    ],
)
def test_draws_with_no_seed_are_fresh_and_their_report_makes_them_again(line, column, mean, cli):
    assert cli(*shlex.split(line), "--output", "draws.csv", "--report", "draws.html").status == 0
    first = Path("draws.csv").read_text()
    assert eb.open_table("draws.csv").numbers(column).mean() == pytest.approx(mean, abs=0.3)
    cli(*shlex.split(line), "--output", "draws.csv")
    assert Path("draws.csv").read_text() != first
    cli(*shlex.split(recipe_in(Path("draws.html").read_text()))[1:])
    assert Path("draws.csv").read_text() == first


def test_a_commands_report_has_all_that_it_printed(cli):
    asked = '--prob "theta < 7" --predict x --estimate theta --estimate-loss 0-1 --report all.html'
    assert cli(*shlex.split(f"fit {SUMMARIES} {asked}")).status == 0
    answer = unescape(sections_of(Path("all.html").read_text())["Answer"])
    assert f"{made('closed form').prob('theta < 7'):.4}" in answer
    assert f"{244 / 33:.4}" in answer
    assert "Predictive law of x" in answer


def test_the_model_command_answers_what_a_model_does(cli):
    asked = "--conjugate-family p --prior-worth p --predict sum(x) --m 10 --json"
    printed = json.loads(cli("model", "p ~ Beta(2, 3); x ~ Bernoulli(p)", *asked.split()).out)
    assert printed["mean"] == pytest.approx(4)
    assert (printed["conjugate_family(p)"], printed["prior_worth(p)"]) == ("Beta", 5)
