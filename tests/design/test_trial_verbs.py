"""The other questions about a trial, its tables and commands, and what it refuses."""

import csv
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pytest
from design.cohorts import cohort_of
from scipy import stats

import exactbayes as eb
from exactbayes.design.methods import simulation, verdicts, workload
from exactbayes.design.search import planning

ARMS = eb.Model("p[arm] ~ Beta(1, 1); y ~ Bernoulli(p[arm])")
COIN = eb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p)")
LINE = eb.Model("a ~ flat; b ~ flat; y ~ N(a + b*x, 1)")
TIMES = eb.Model("h ~ Gamma(1, rate=2); t ~ Exp(rate=h)")
SHORT = {"replicates": 2000}


def each_arm(level=0.9):
    return eb.Design(ARMS, "p[arm] <= 0.2", reject=f"P(p[arm] > 0.2) > {level}", levels=["a", "b"])


def alone(n, p, level=0.9):
    ones = np.arange(n + 1)
    return stats.binom.pmf(ones, n, p) @ (stats.beta.sf(0.2, 1 + ones, 1 + n - ones) > level)


def test_the_size_by_level_is_the_error_over_the_family():
    assert each_arm().size(n=10).value == pytest.approx(1 - (1 - alone(10, 0.2)) ** 2)
    assert each_arm().size(n=10, at={"p[b]": 0.6}).value == pytest.approx(alone(10, 0.2))
    found = each_arm().calibrate(n=10, size=0.1)
    assert found.size == pytest.approx(1 - (1 - alone(10, 0.2, found.threshold)) ** 2) and found.size <= 0.1
    assert 1 - (1 - alone(10, 0.2, found.threshold - 1e-3)) ** 2 > 0.1


def test_sample_size_assurance_and_predictive_power_by_level():
    powers = [1 - (1 - alone(n, 0.2)) * (1 - alone(n, 0.6)) for n in range(1, 12)]
    assert each_arm().sample_size(0.9, at={"p[a]": 0.2, "p[b]": 0.6}).n == 1 + np.argmax(
        np.array(powers) >= 0.9
    )
    ones = np.arange(11)
    assured, met = (
        each_arm().power(n=10, at={"p": "Beta(2, 5)"}),
        stats.beta.sf(0.2, 1 + ones, 11 - ones) > 0.9,
    )
    masses = stats.betabinom.pmf(ones, 10, 2, 5) * met
    false = masses @ stats.beta.cdf(0.2, 2 + ones, 15 - ones)
    assert assured.method == "enumeration"
    assert [assured.reject_by_level["a"], assured.family_error] == pytest.approx(
        [masses.sum(), 1 - (1 - false) ** 2], rel=1e-9
    )
    found = each_arm().predictive_power(n=10, y=[1, 0, 0, 1, 1, 0], arm=list("aaabbb"))
    wanted = {"a": stats.betabinom.sf(2, 7, 2, 3), "b": stats.betabinom.sf(1, 7, 3, 2)}
    assert found.reject_by_level == pytest.approx(wanted, rel=1e-9)


def test_assurance_against_a_control_whose_truth_is_drawn_too():
    design = eb.Design(
        ARMS, "p[arm] <= p[c]", reject="P(p[arm] > p[c]) > 0.85", levels=["c", "a", "b"], control="c"
    )
    # All is polynomial in the control's rate, so Gauss's rule is exact.
    nodes, weights = np.polynomial.legendre.leggauss(30)
    c, ones = (nodes[:, None] + 1) / 2, np.arange(6)
    met = (
        stats.beta.sf(c, 1 + ones, 6 - ones).T
        @ (stats.beta.pdf(c, 1 + ones, 6 - ones) * weights[:, None] / 2)
        > 0.85
    )
    control = stats.binom.pmf(ones, 5, c) * stats.beta.pdf(c, 3, 4) * weights[:, None] / 2
    masses = stats.betabinom.pmf(ones, 5, 2, 2)
    rejects, false = masses @ met, masses * stats.beta.cdf(c, 2 + ones, 7 - ones) @ met
    wanted = [(control * (1 - (1 - each) ** 2)).sum() for each in (rejects, false)]
    found = design.power(n=5, at={"p": "Beta(2, 2)", "p[c]": "Beta(3, 4)"})
    assert [found.reject, found.family_error] == pytest.approx(wanted, rel=1e-9)


def test_enumerated_assurance_at_several_looks_agrees_with_simulation():
    model = eb.Model("t[arm] ~ N(0, 4); p[arm] = logistic(t[arm]); y ~ Bernoulli(p[arm])")
    rules = {"reject": "P(p[arm] > 0.3) > 0.8", "accept": "P(p[arm] > 0.3) < 0.3"}
    design, at = eb.Design(model, "p[arm] <= 0.3", levels=["a", "b"], **rules), {"p[a]": "Beta(3, 5)"}
    at["p[b]"] = "Mixture([0.5, 0.5], [0.3, Beta(5, 5)])"
    exact, rough = (design.power(looks=[3, 6], at=at, method=each) for each in ("exact", "simulation"))
    for name in ("reject", "accept", "family_error", "reject_by_level"):
        assert getattr(exact, name) == pytest.approx(getattr(rough, name), abs=3.5 * rough.error)
    assert exact.n_by_level == pytest.approx(rough.n_by_level, abs=0.06)


def test_predictive_power_of_a_regression_is_a_sum_over_evidences():
    data = {"y": [1, 0, 0, 1, 1, 0], "arm": list("aaabbb")}
    model = eb.Model.from_formula("y ~ arm", data, "binomial")
    found = eb.Design(model, reject="P(arm[b] > 0) > 0.8", levels=["a", "b"]).predictive_power(
        {"a": 3, "b": 5}, **data
    )
    fits = [model.fit(y=data["y"] + more, arm=list("aaabbbbb")) for more in ([0, 0], [0, 1], [1, 0], [1, 1])]
    chances = np.exp([each.evidence().log - model.fit().evidence().log for each in fits])
    wanted = chances @ [each.prob("arm[b] > 0") > 0.8 for each in fits]
    assert 0 < wanted < 1 and found.reject == pytest.approx(wanted, rel=1e-6) and found.error < 1e-5


def test_a_point_null_by_level():
    found = eb.Design(ARMS, "p[arm] = 0.5", reject="bf10 > 3", levels=["a", "b"]).power(
        n=10, at={"p[a]": 0.5, "p[b]": 0.8}
    )
    ones = np.arange(11)
    wanted = stats.binom.pmf(ones, 10, [[0.5], [0.8]]) @ (1 / 11 / stats.binom.pmf(ones, 10, 0.5) > 3)
    assert [found.family_error, found.reject_by_level["b"]] == pytest.approx(wanted)


def test_a_whole_term_as_the_null():
    pilot = {"y": np.sin(np.arange(12.0)), "arm": ["a", "b"] * 6, "dose": list("abc") * 4}
    model, at = eb.Model.from_formula("y ~ arm", pilot), {"Intercept": 0, "arm[b]": 1, "sigma": 1}
    design = eb.Design(model, "arm = 0", reject="bf10 > 3", levels=["a", "b"])
    cohort = cohort_of(power := design.power(n=10, at=at, replicates=6))
    rows = zip(cohort.columns["y"], np.array(["a", "b"])[cohort.group], strict=True)
    met = [model.fit(y=y, arm=arm).test("arm = 0").bf10 > 3 for y, arm in rows]
    assert 0 < np.mean(met) < 1 and power.reject == pytest.approx(np.mean(met))
    with pytest.raises(eb.Error, match="fixes 2 parameters"):
        eb.Design(eb.Model.from_formula("y ~ dose", pilot), "dose = 0", reject="bf10 > 3", levels=list("abc"))


def test_a_search_for_n_ends_where_no_more_can_enrol():
    design = eb.Design(TIMES, reject="P(h > 0.5) > 0.975", accrual={0: 1, 5: 3, 20: 100})
    with pytest.raises(eb.Error, match=f"up to {stats.poisson.isf(1e-6, 20):.0f} .* no more can enrol"):
        design.sample_size(0.99, at={"h": 0.6}, times=10, replicates=200)


def test_every_verb_with_a_population():
    design = eb.Design(LINE, "b <= 0", reject="P(b > 0) > 0.95", population="x ~ N(0, 1)")
    spreads = stats.chi(19).ppf(np.arange(0.005, 1, 0.01))
    assert design.size(n=20, at={"a": 0}).value == pytest.approx(0.05, abs=0.008)
    assert design.calibrate(n=20, size=0.1, at={"a": 0}, **SHORT).threshold == pytest.approx(0.9, abs=0.025)
    wanted = stats.norm.sf(1.645 - 0.5 * spreads).mean()
    assert design.sample_size(wanted, at={"a": 0, "b": 0.5}, **SHORT).n == pytest.approx(20, abs=2)
    assured = design.power(n=20, at={"a": 0, "b": "N(0.5, 0.04)"})
    assert assured.reject == pytest.approx(
        stats.norm.sf(1.645, 0.5 * spreads, np.hypot(1, 0.2 * spreads)).mean(), abs=0.017
    )


def test_predictive_power_of_times_carries_on_those_at_risk():
    times, is_censored = np.array([1.0, 2.5, 0.5, 3, 3, 2]), np.arange(6) > 2
    design = eb.Design(TIMES, reject="P(h < 0.4) > 0.8", accrual=1)
    data = eb.censored(times, right=is_censored)
    for lost, count in (([False] * 3, 10), ([True, False, True], 8)):
        # With everyone followed to the end, the rest of the time at risk is a sum of exponentials.
        limit = stats.gamma.ppf(0.8, 1 + count) / 0.4
        wanted = stats.betaprime.sf(limit - 14, count - 3, 4, scale=14)
        assert design.predictive_power(n=10, t=data, lost=lost).reject == pytest.approx(wanted, abs=0.017)


def test_a_sample_size_with_looks_at_shares_of_the_events():
    design = eb.Design(TIMES, reject="P(h < 0.4) > 0.95", accrual=5)
    found = design.sample_size(0.8, at={"h": 0.2}, events=[0.5], **SHORT)
    events = np.arange(1, 40)
    powers = stats.gamma.sf(stats.gamma.ppf(0.95, 1 + events) / 0.4 - 2, events, scale=5)
    assert found.schedule.events[0] == pytest.approx(events[np.argmax(powers >= 0.8)], abs=1)


@pytest.mark.parametrize("law", ["Poisson(exp(a + x))", "Bernoulli(logistic(a + x))", "a + x + StudentT(3)"])
def test_sizes_and_scenarios_share_their_random_numbers(law):
    design = eb.Design(eb.Model("m ~ flat; y ~ N(m, 1)"), reject="E(m) > 1", population="x ~ N(0, 1)")
    truth = eb.Model(f"a ~ flat; y ~ {law}")
    small, large, higher = (
        cohort_of(design.power(n=n, truth=truth, at={"a": a}, replicates=50)).columns["y"]
        for n, a in ((40, 2), (70, 2), (70, 3))
    )
    assert (small == large[:, :40]).all() and (higher >= large).all() and (higher > large).any()


def test_large_trials_are_enrolled_a_few_at_a_time_from_the_same_numbers(monkeypatch):
    model = eb.Model("h ~ Ga(1); b ~ N(0, 1); t ~ Exp(rate=h*exp(b*(u + v)))")
    people = {"population": ["u ~ N(0, 1)", {"v": [0, 1, 3]}], "accrual": 9, "dropout": "Exp(rate=0.1)"}
    design, asked = eb.Design(model, reject="sum(t) > 25", **people), {"h": "Ga(9)/9", "b": 0.1}
    whole = design.power(n=40, times=4, at=asked, replicates=60)
    monkeypatch.setattr(simulation, "PLACES_AT_ONCE", 900)
    split = design.power(n=40, times=4, at=asked, replicates=60)
    assert 0 < whole.reject < 1 and (split.reject, split.expected_events) == (
        whole.reject,
        whole.expected_events,
    )


def test_an_executor_changes_nothing():
    design = eb.Design(LINE, reject="P(b > 0) > 0.95", population={"x": [0, 1, 5, 6]})
    asked = {"looks": [20, 30], "at": {"a": 0, "b": 0.1}, "replicates": 5000}

    class Elsewhere(ThreadPoolExecutor):
        def submit(self, *work):
            return super().submit(*pickle.loads(pickle.dumps(work)))

    with Elsewhere(2) as pool:
        assert design.power(executor=pool, **asked).to_dict() == design.power(**asked).to_dict()


def test_a_rule_uses_the_size_of_its_look_and_named_constants():
    moving = eb.Design(
        COIN, "p <= 0.2", reject="P(p > 0.2) > 1 - k/n", accept="sum(x)/n < least", k=0.5, least=0.15
    )
    listed = eb.Design(
        COIN, reject=["P(p > 0.2) > 0.95", "P(p > 0.2) > 0.975"], accept=["sum(x) < 1.5", "sum(x) < 3"]
    )
    at = {"p": [0.2, 0.4]}
    assert moving.power(looks=[10, 20], at=at).accept_by_look == pytest.approx(
        listed.power(looks=[10, 20], at=at).accept_by_look
    )
    assert moving.power(n=[10, 20], at={"p": 0.4}).reject == pytest.approx(
        [alone(10, 0.4, 0.95), alone(20, 0.4, 0.975)]
    )
    found = moving.calibrate(looks=[10, 20], size=0.05)
    assert (
        eb.Design(COIN, "p <= 0.2", reject=found.rule, accept="sum(x)/n < 0.15").size(looks=[10, 20]).value
        == found.size
        <= 0.05
    )


# Simon (1989), table 1: the optimal designs at a size of 0.05 and a power of 0.8.
@pytest.mark.parametrize(
    ("null", "hoped", "wanted", "mean"),
    [(0.05, 0.25, (0, 9, 2, 17), 12.0), (0.2, 0.4, (3, 13, 12, 43), 20.6)],
)
def test_a_search_finds_simons_optimal_design(null, hoped, wanted, mean):
    r1, n1, r, n = wanted
    design = eb.Design(
        COIN, f"p <= {null}", reject=[None, "sum(x) > r"], accept=["sum(x) <= r1", None], r1=0, r=0
    )
    looks = [[first, last] for first in range(n1 - 2, n1 + 2) for last in range(n - 2, n + 2)]
    best = design.search(
        over={"r1": [r1, r1 + 1], "r": [r - 1, r, r + 1], "looks": looks}, power=0.8, at={"p": hoped}
    )
    assert best.constants == {"r1": r1, "r": r, "looks": [n1, n]} and round(best.expected_total, 1) == mean
    assert best.design.power(looks=[n1, n], at={"p": hoped}).reject == pytest.approx(best.power)


def test_a_search_over_a_constant_of_the_model_and_by_level():
    model = eb.Model("p[arm] ~ Beta(1, w); y ~ Bernoulli(p[arm])", w=1)
    design = eb.Design(model, "p[arm] <= 0.2", reject="P(p[arm] > 0.2) > level", levels=["a", "b"], level=0.9)
    best = design.search(n=8, over={"w": [1, 9], "level": [0.7, 0.95]}, size=0.15, at={"p": 0.5})
    assert best.size == pytest.approx(1 - stats.binom.cdf(3, 8, 0.2) ** 2)
    assert best.power == pytest.approx(1 - stats.binom.cdf(3, 8, 0.5) ** 2)


def test_scenarios_go_whole_into_a_report_and_a_workbook(tmp_path):
    design = eb.Design(COIN, "p <= 0.2", reject="p0 < 0.01")
    found = design.power(looks=range(5, 65), scenarios={"=1+1": {"p": 0.2}, "{=<b>hoped}": {"p": 0.4}})
    page = found.report()
    assert "more rows" not in page and "sum(x) &lt;= 64" in page and "<b>hoped" not in page
    assert "not rejected" in str(found) and "undecided" not in str(found)
    found.write(tmp_path / "all.xlsx")
    book = openpyxl.load_workbook(tmp_path / "all.xlsx")
    assert (
        book.sheetnames == ["overall", "by look", "sizes", "boundaries"] and book["boundaries"].max_row == 61
    )
    assert [(cell.value, cell.data_type) for cell in book["overall"]["A"][1:]] == [
        ("=1+1", "s"),
        ("{=<b>hoped}", "s"),
    ]
    assert [cell.value for cell in book["overall"]["C"][1:]] == pytest.approx(found.reject)


@pytest.mark.parametrize(("accept", "word"), [(None, "not rejected"), ("p0 > 0.9", "undecided")])
def test_a_study_that_cannot_accept_is_not_called_undecided(accept, word, tmp_path):
    design = eb.Design(COIN, "p <= 0.2", reject="p0 < 0.05", accept=accept)
    results = [design.power(n=[9, 12], at={"p": 0.4}), design.predictive_power(9, x=[0, 1])]
    for found in (*results, design.power(looks=[9, 12], scenarios={"hoped": {"p": 0.4}})):
        found.write(tmp_path / "one.csv")
        found.write(tmp_path / "all.xlsx")
        header = " ".join(cell.value for cell in openpyxl.load_workbook(tmp_path / "all.xlsx").active[1])
        for text in (str(found), found.to_markdown(), (tmp_path / "one.csv").read_text(), header):
            said = text.lower().replace("_", " ")
            assert word in said and ("undecided" in said) == bool(accept)
        assert "undecided" in found.table()


def test_the_alternative_reads_as_the_null_does():
    model = eb.Model(
        "control ~ Beta(1, 1); treated ~ Beta(1, 1); x ~ Bernoulli(control); y ~ Bernoulli(treated)"
    )
    design = eb.Design(model, "treated <= control", reject="p0 < 0.05")
    assert design.plan.description["alternative"] == "treated > control"


def test_the_commands(cli, tmp_path):
    (pilot := tmp_path / "pilot.csv").write_text("X;y\n0,5;1\n2,5;0\n4;2\n")
    found = cli(
        "power",
        LINE.text,
        "--reject",
        "P(b > 0) > level",
        "--constant",
        "level=0.9",
        "--population",
        pilot,
        "--n",
        20,
        "--at",
        "a=0,b=0.2",
        "--json",
    )
    wanted = eb.Design(LINE, reject="P(b > 0) > 0.9", population={"x": [0.5, 2.5, 4]}).power(
        20, {"a": 0, "b": 0.2}
    )
    assert json.loads(found.out)["reject"] == wanted.reject
    timed = [
        "--accrual",
        "0=2,3=5",
        "--dropout",
        "Exp(rate=0.1)",
        "--events",
        "5,9",
        "--n",
        12,
        "--replicates",
        500,
    ]
    table = ["--output", tmp_path / "looks.csv", "--output-table", "by look"]
    cli("power", TIMES.text, "--reject", "P(h < 0.4) > 0.9", "--scenario", "low: h=0.2", *timed, *table)
    design = eb.Design(TIMES, reject="P(h < 0.4) > 0.9", accrual={0: 2, 3: 5}, dropout="Exp(rate=0.1)")
    rows = csv.DictReader((tmp_path / "looks.csv").read_text().splitlines())
    assert [float(row["reject"]) for row in rows] == list(
        design.power(12, {"h": 0.2}, events=[5, 9], replicates=500).reject_by_look
    )
    rules = [
        "--null",
        "p <= 0.1",
        "--reject",
        "none; sum(x) > r",
        "--accept",
        "sum(x) <= 1; none",
        "--constant",
        "r=0",
    ]
    found = cli(
        "search",
        COIN.text,
        *rules,
        "--over",
        "r=4:6",
        "--over",
        "looks=10,29;15,25",
        "--power",
        0.8,
        "--at",
        "p=0.3",
        "--json",
    )
    assert json.loads(found.out)["constants"] == {"r": 5, "looks": [10, 29]}


@pytest.mark.parametrize(
    ("model", "options", "asked", "cause"),
    [
        (LINE, {"reject": "E(b) > 0"}, {"at": {"a": 0, "b": 0}}, "values of x in advance.*population="),
        (
            LINE,
            {"reject": "E(b) > 0", "population": "x ~ N(m, 1)"},
            {"at": {"a": 0, "b": 0}},
            "name m is not defined",
        ),
        (
            LINE,
            {"reject": "E(b) > 0", "population": "x ~ N(0, 1)", "accrual": 1},
            {"at": {"a": 0, "b": 0}},
            "time to an event",
        ),
        (
            TIMES,
            {"reject": "E(h) > 1", "accrual": 1},
            {"events": [5, 11], "at": {"h": 1}},
            "more events than participants",
        ),
        (TIMES, {"reject": "E(h) > 1"}, {"events": 5, "at": {"h": 1}}, "accrual="),
        (TIMES, {"reject": "E(h) > 1", "accrual": [3, 0]}, {}, "last rate must be positive"),
        (TIMES, {"reject": "E(h) > 1"}, {"truth": COIN, "at": {"p": 1}}, "no variable t"),
        (ARMS, {"reject": "E(p[arm]) > 1"}, {}, "values of arm in advance.*levels="),
        (
            ARMS,
            {"reject": "E(p[arm]) > 1", "levels": ["a", "b"]},
            {"at": {"p[a]": 0.1}},
            r"no value for p\[b\]",
        ),
        (ARMS, {"reject": "E(p[arm]) > 1", "levels": ["a", "b"]}, {"at": {"p[c]": 0.1}}, "no level 'c'"),
        (ARMS, {"reject": "E(p[arm]) > 1", "levels": ["a", "A"]}, {}, "a level twice"),
        (
            ARMS,
            {"reject": "E(p[arm]) > 1", "levels": ["a", "b"], "allocate": "0*E(p[arm])"},
            {"n": None, "looks": [4, 8], "at": {"p": 0.1}},
            "all zero",
        ),
        (COIN, {"reject": "E(p) > 1", "levels": ["a"]}, {}, "has none"),
        (COIN, {"reject": "E(p) > 1", "acrual": 3}, {}, "Did you mean accrual"),
        (COIN, {"reject": "E(p) > p", "p": 3}, {}, "has a meaning already"),
        (eb.TTestModel(), {"reject": "bf10 > 3", "accrual": 3}, {}, "Write it as an eb.Model"),
    ],
)
def test_refusals(model, options, asked, cause):
    with pytest.raises(eb.Error, match=cause):
        eb.Design(model, **options).power(**{"n": 10, "replicates": 20} | asked)


def test_a_statistic_that_names_the_index_is_of_each_level_alone():
    rules = {"reject": [None, "sum(y[arm]) > 5"], "accept": ["sum(y[arm]) <= 1", None]}
    found = eb.Design(ARMS, levels=["a", "b"], **rules).power(looks=[10, 29], at={"p[a]": 0.1, "p[b]": 0.3})
    # Simon's two-stage design in each.
    assert found.reject_by_level == pytest.approx({"a": 0.0471, "b": 0.8051}, abs=5e-5)
    with pytest.raises(eb.Error, match="one group"):
        eb.Design(ARMS, levels=["a", "b"], reject="sum(y[a] - y[b]) > 1").power(n=2, at={"p": 0.5})


def test_the_size_meets_the_nulls_edge_where_a_defined_name_is_confined():
    model = eb.Model("a ~ Beta(1, 1); b ~ Beta(1, 1); both = a + b; x ~ Bernoulli(a); y ~ Bernoulli(b)")
    design = eb.Design(model, "b <= a", reject="P(b > a) > 0.975")
    found = design.size(n=30, at={"both": 0.6})
    assert found.at == pytest.approx({"a": 0.3, "b": 0.3})
    assert found.value == pytest.approx(design.power(n=30, at={"a": 0.3, "b": 0.3}).reject)


def test_the_levels_of_a_formula_are_searched_and_printed_by_their_labels():
    model = eb.Model.from_formula("y ~ arm", {"arm": list("abc") * 2, "y": [0, 0, 1, 1, 1, 0]}, "binomial")
    design = eb.Design(
        model, "arm[arm] <= 0", reject="P(arm[arm] > 0) > 0.9", levels=list("abc"), control="a"
    )
    at = {"Intercept": -0.5, "arm[b]": 1, "arm[c]": 0}
    power, found = design.power(n=3, at=at), design.size(n=3, at={"Intercept": -0.5, "arm[b]": 1})
    assert found.at == pytest.approx(at) and found.value == pytest.approx(power.family_error)
    assert power.at == at
    effect = design.smallest_effect(n=3, power=power.reject, at={"Intercept": -0.5, "arm[c]": 0})
    assert (effect.parameter, effect.value) == ("arm[b]", pytest.approx(1))
    with pytest.raises(eb.Error, match=r"no value for arm\[c\]"):
        design.power(n=3, at={"Intercept": 0, "arm[b]": 0})
    weighed = eb.Design(
        model, reject="E(arm[arm]) > 99", allocate="P(arm[arm] > 0)", levels=list("abc"), control="a"
    )
    sizes = weighed.power(looks=[9, 99], at=at, replicates=40).n_by_level
    assert sizes["a"] == pytest.approx(33, abs=2.5) and sizes["b"] > sizes["c"]


def test_the_error_of_picking_a_level_that_is_not_the_best():
    design = eb.Design(ARMS, "p[arm] < max(p)", reject="P(p[arm] = max(p)) > 0.8", levels=list("abc"))
    found = design.power(n=3, at={"p": 0.3, "p[b]": 0.5})
    assert found.family_error == pytest.approx(found.reject - found.reject_by_level["b"])
    assert design.size(n=3, at={"p": 0.3}).value == pytest.approx(design.power(n=3, at={"p": 0.3}).reject)


@pytest.mark.parametrize("rule", ["P(h < 0.4) > 1 - 1/(n + 1)", "n*E(h) < 2"])
def test_with_accrual_n_is_the_number_enrolled_so_far(rule):
    found = eb.Design(TIMES, reject=rule, accrual=2).power(n=30, times=4, at={"h": 0.3}, **SHORT)
    cohort = cohort_of(found)
    n, events = cohort.is_present.sum(axis=1), (cohort.is_present & ~cohort.is_censored).sum(axis=1)
    law = stats.gamma(
        1 + events, scale=1 / (2 + np.sum(cohort.columns["t"], axis=1, where=cohort.is_present))
    )
    wanted = law.cdf(0.4) > 1 - 1 / (n + 1) if "P" in rule else n * law.mean() < 2
    assert 0.1 < wanted.mean() < 0.9 and found.reject == pytest.approx(wanted.mean())


def test_with_accrual_a_threshold_in_n_is_calibrated():
    design = eb.Design(TIMES, "h >= 0.4", reject="P(h < 0.4) > 1 - 1/(n + 2)", accrual=2)
    asked = {"n": 20, "times": [4, 8], "at": {"h": 0.4}, "replicates": 500}
    found = design.calibrate(size=0.1, **asked)
    again = eb.Design(TIMES, reject=f"P(h < 0.4) > {found.threshold}", accrual=2)
    assert again.power(**asked).reject == found.size == pytest.approx(0.1, abs=0.005)


def test_a_job_that_is_too_long_is_refused_unless_the_replicates_are_chosen(monkeypatch):
    monkeypatch.setattr(workload, "MOST_SECONDS", 1e-9)
    monkeypatch.setattr(workload, "_PILOT_SECONDS", 0)
    assert each_arm().power(n=10, at={"p": 0.2}).method == "enumeration"
    monkeypatch.setattr(verdicts, "_MOST_FITS", 100)
    with pytest.raises(eb.Error, match=r"minutes: each simulated study needs a fit of its own.*replicates="):
        each_arm().power(n=10, at={"p": 0.2})
    assert each_arm().power(n=10, at={"p": 0.2}, replicates=50).method == "simulation"
    assert each_arm().power(n=10, at={"p": 0.2}, method="exact").method == "enumeration"


def test_fits_that_are_made_one_by_one_count_against_enumeration(monkeypatch):
    monkeypatch.setattr(verdicts, "_MOST_FITS", 2000)
    assert each_arm().power(n=10, at={"p": 0.2}).method == "enumeration"
    model = eb.Model("a ~ N(0, 1); b ~ N(a, 1); y ~ Bernoulli(logistic(a + b*x))", x=[0, 1])
    found = eb.Design(model, reject="P(b > 0) > 0.9").power(n=20, at={"a": 0, "b": 1}, replicates=2)
    assert found.method == "simulation"


def test_an_assurance_above_the_chance_of_the_alternative_is_refused_after_few_sizes(monkeypatch):
    at, either = {"p": "Beta(1, 4)"}, 1 - stats.beta.cdf(0.2, 1, 4) ** 2
    with pytest.raises(eb.Error, match="No n up to 3"):
        each_arm().sample_size(0.8, at=at, max_n=3)
    tried, power_at = [], planning.Sizing.power_at
    monkeypatch.setattr(planning.Sizing, "power_at", lambda self, n: tried.extend(n) or power_at(self, n))
    with pytest.raises(eb.Error, match=f"tends to at most {either:.2f}, .* design prior.*max_n="):
        each_arm().sample_size(0.8, at=at)
    assert tried == [32, 16]


def test_an_assurance_that_wrong_decisions_take_past_its_limit_is_reached():
    lenient = eb.Design(
        eb.Model("p[arm] ~ Beta(1, 1); y ~ Bernoulli(p[arm])"),
        reject="P(p[arm] > 0.3) > 0.6",
        levels=["a", "b"],
    )
    found = lenient.sample_size(0.6, at={"p": "Beta(25, 75)"})
    # One response in two is enough.
    assert found.n == 2 and found.power == pytest.approx(1 - stats.betabinom.pmf(0, 2, 25, 75) ** 2)
    peeking = eb.Design(eb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p)"), reject="P(p > 0.5) > 0.7")
    assert peeking.sample_size(0.55, at={"p": "Beta(10, 10)"}, looks=5).n == 5


def test_an_assurance_that_passes_its_limit_only_at_a_large_size_is_reached():
    """The prior is sceptical, the truth is all but on the null's edge, and each look is a new chance to be wrong."""
    design = eb.Design(eb.Model("m ~ N(-0.3, 1/200); x ~ N(m, 1)"), reject="P(m > 0) > 0.5")
    found = design.sample_size(0.55, at={"m": "N(-0.00002, 0.00002^2)"}, looks=3)
    n = np.ceil(found.n * np.arange(1, 4) / 3)
    sums = stats.multivariate_normal(-2e-5 * n, np.minimum.outer(n, n) + 4e-10 * np.outer(n, n), seed=0)
    assert found.n > 10_000 and 1 - sums.cdf(np.full(3, 60)) == pytest.approx(0.55, abs=2e-4)


def test_a_threshold_within_the_error_of_a_likely_outcomes_probability_is_refused():
    """By symmetry, equal baskets are each the best with probability 1/2, which no integral can set against 1/2."""
    model = eb.Model(
        "mu ~ N(-1.7, 6.25); tau ~ HalfNormal(sd=1); t[b] ~ N(mu, tau^2); y ~ Bernoulli(logistic(t[b]))"
    )
    design = eb.Design(model, levels=["x", "z"], reject="P(t[b] = max(t)) > 0.5")
    with pytest.raises(eb.Error, match="within its own error of the threshold"):
        design.power(n=1, at={"t": -1})
