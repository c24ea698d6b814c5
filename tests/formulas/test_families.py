"""Each family against its likelihood written out in SciPy, and against its own prior's draws."""

import numpy as np
import pytest
from formulas.worlds import BREAK, OPTIONS, Sample, cumulative_hazard, fitted, law, scores, simulate
from scipy import special, stats

import exactbayes as eb

CASES = [(case, groups) for case in OPTIONS for groups in (False, True)]
TIMES = [each for each in CASES if "event" in OPTIONS[each[0]]]


def assert_moments(found, reference, values, within=0.02):
    mean, sd = reference.moments(values)
    assert (found.mean(), found.std()) == pytest.approx((mean, sd), abs=within * sd)


@pytest.mark.parametrize(("case", "groups"), CASES)
def test_the_evidence_and_every_parameter(case, groups):
    fit, reference = fitted(case, groups)
    assert list(fit.parameters) == reference.names
    assert fit.log_evidence == pytest.approx(reference.log_evidence, abs=0.01)
    for name in reference.names:
        assert_moments(fit[name], reference, reference.p[name], 0.03)


@pytest.mark.parametrize(
    ("case", "groups"),
    [(case, False) for case in OPTIONS if "event" not in OPTIONS[case]]
    + [("binomial", True), ("normal", True)],
)
def test_an_effect_is_the_change_in_the_mean_over_the_rows(case, groups):
    fit, reference = fitted(case, groups)
    p, size, effects = reference.p, reference.data["size"], reference.effects[:, reference.data["g"]]

    def mean(x):
        if case == "ordinal":
            return 3 - sum(special.expit(p[cut] - p["x"] * x) for cut in ("cut[low]", "cut[middle]"))[:, 0]
        totals = law(case, p, x + 0 * size, effects, size).mean().sum(axis=1)
        return totals / (size.sum() if "binomial" in case.split() else size.size)

    if case == "lognormal":
        # The far tail of sigma leaves this law no mean.
        median = fit.average(x=1).median()
        assert reference.weights @ (mean(1) < median) == pytest.approx(0.5, abs=0.01)
    else:
        assert_moments(fit.effect("x", [-1, 1]), reference, mean(1) - mean(-1), 0.05)
    if case == "binomial":
        odds = special.logit(mean(1)) - special.logit(mean(-1))
        assert_moments(fit.effect("x", [-1, 1], "odds ratio"), reference, np.exp(odds), 0.05)
        assert_moments(fit.effect("x", [-1, 1], "ratio"), reference, mean(1) / mean(-1), 0.05)


@pytest.mark.parametrize(
    ("case", "groups"), [each for each in TIMES if not each[1]] + [("exponential", True)]
)
def test_survival_and_its_area(case, groups):
    fit, reference = fitted(case, groups)
    effects = reference.effects[:, reference.data["g"]]

    def surviving(t, x):
        return np.exp(-cumulative_hazard(reference.p, x, effects, t)).mean(axis=1)

    start, *later = fit.survival([0, 0.3, 2])
    assert start.median() == pytest.approx(1)
    for t, found in zip([0.3, 2], later, strict=True):
        assert_moments(found, reference, surviving(t, reference.data["x"]), 0.05)
    area = sum(surviving(t, 1.0) for t in np.arange(0.005, 1.5, 0.01)) * 0.01
    assert_moments(fit.restricted_mean([1, 1.5], x=1)[1], reference, area, 0.05)
    if case == "exponential" and not groups:
        assert_moments(
            fit.average(x=1), reference, np.exp(-reference.p["Intercept"] - reference.p["x"]), 0.05
        )
    assert_moments(
        fit.effect("x", [0, 1], time=[1])[0], reference, surviving(1, 1.0) - surviving(1, 0.0), 0.05
    )


@pytest.mark.parametrize(
    "case", ["normal", "student", "binomial", "poisson", "negative-binomial", "weibull", "ordinal"]
)
@pytest.mark.parametrize("group", [2, "unseen"])
def test_predictions_in_a_known_and_in_a_new_group(case, group):
    fit, reference = fitted(case, True)
    p, scores = reference.p, stats.norm.ppf(np.arange(0.005, 1, 0.01))
    effects = reference.effects[:, [2]] if group == 2 else p["sd_g"] * scores
    if case == "ordinal":
        below = special.expit(p["cut[middle]"] - p["x"] - effects)
    elif case == "weibull":
        below = 1 - np.exp(-cumulative_hazard(p, 1.0, effects, 2.0))
    else:
        below = law(case, p, 1.0, effects, 3).cdf(2)
    row = {"x": 1, "g": group} | ({"size": 3} if "size" in OPTIONS[case].values() else {})
    assert fit.predict(**row).cdf(2) == pytest.approx(reference.moments(below.mean(axis=1))[0], abs=0.01)


def test_an_ordinal_prediction_has_quantiles_at_its_last_level():
    assert fitted("ordinal", True)[0].predict(x=1, g=2).interval(0.95) == (1, 3)


@pytest.mark.parametrize(
    "case", ["binomial", "binomial probit", "binomial cloglog", "poisson", "exponential"]
)
def test_the_truth_has_uniform_ranks_over_data_sets(case):
    """These are quick as a batch. tools/calibrate_glm.py does the same for every case.

    An error of a tenth of an sd moves the mean score by 0.1, which is seven of its standard errors.
    """
    for name, z in scores(case, False, 5000).items():
        assert abs(z.mean()) < 0.05, name
        assert stats.kstest(z, "norm").pvalue > 0.001, name


@pytest.mark.parametrize(("case", "groups"), CASES)
def test_the_truth_has_uniform_ranks_given_the_data(case, groups):
    """Given data from the prior, each draw of the reference is as good a truth as the one that made them."""
    fit, reference = fitted(case, groups)
    ranks = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])
    for name in reference.names:
        ends, tenth = fit[name].ppf(ranks), 0.1 * fit[name].std()
        own, *shifted = (
            np.abs(reference.weights @ (reference.p[name] < ends + shift) - ranks).max()
            for shift in (0, -tenth, tenth)
        )
        assert own < 0.02 < min(shifted), name


def test_many_weibull_pieces_with_the_shape_at_one_are_exponential_pieces():
    data = simulate("weibull", False, 1, np.random.default_rng(2), 200)[1]
    options = {"event": "seen", "breaks": [0.2, 0.4, 0.7, 1, 1.5]}
    priors = {"Intercept": "N(0, 4)", "shape": "LogNormal(meanlog=0, sdlog=0.001)"}
    found = eb.glm("y ~ x", data, "weibull", priors=priors, **options)
    plain = eb.glm("y ~ x", data, "exponential", priors={"Intercept": "N(0, 4)"}, **options)
    assert found.log_evidence == pytest.approx(plain.log_evidence, abs=0.01)


def test_default_priors_of_weibull_pieces_are_in_each_pieces_unit():
    data = simulate("weibull piecewise", False, 1, np.random.default_rng(2), 60)[1]
    y, fit = data["y"], eb.glm("y ~ x", data, "weibull", event="seen", breaks=[BREAK])
    units, rate = (
        np.array([np.minimum(y, BREAK).mean(), y[y > BREAK].mean()]),
        (data["seen"].sum() + 0.5) / y.sum(),
    )

    def log_prior(p):
        first, second = (
            stats.norm.logpdf(
                p[f"Intercept[{k}]"] + p["x"] * data["x"].mean() + p["shape"] * log, log + np.log(rate), 2.5
            )
            for k, log in enumerate(np.log(units), 1)
        )
        return (
            first
            + second
            + stats.norm.logpdf(p["x"], 0, 2.5 / data["x"].std())
            + stats.norm.logpdf(np.log(p["shape"]))
        )

    reference = Sample("weibull piecewise", False, data, log_prior=log_prior)
    assert fit.log_evidence == pytest.approx(reference.log_evidence, abs=0.01)
    for name in reference.names:
        assert_moments(fit[name], reference, reference.p[name], 0.03)
    surviving = np.exp(-cumulative_hazard(reference.p, 1.0, 0, 1.2))
    assert_moments(fit.survival(1.2, x=1), reference, surviving, 0.05)


@pytest.mark.parametrize(
    ("case", "formula"),
    [
        ("normal", "y ~ x*w + I(x^2)"),
        ("normal", "y ~ x + (1 + x | g)"),
        ("student", "y ~ x + w"),
        ("lognormal", "y ~ x"),
        ("binomial", "y ~ x*w"),
        ("poisson", "y ~ x"),
        ("ordinal", "y ~ x*w"),
        ("exponential", "y ~ x"),
        ("weibull", "y ~ x"),
        ("weibull piecewise", "y ~ x"),
    ],
)
def test_a_change_of_units_changes_no_conclusion(case, formula):
    rng = np.random.default_rng(5)
    data = simulate(case, False, 1, rng, 40)[1] | {"w": rng.normal(size=40)}
    other = data | {"x": 1.8e3 * data["x"] + 3.2e4, "w": data["w"] / 1e3}
    family, options = case.split()[0], OPTIONS[case]
    unit = 1e4 if family in ("normal", "student", "lognormal", "exponential", "weibull") else 1
    if unit != 1:
        other["y"] = unit * data["y"] + 5e5 * (case in ("normal", "student"))
    if case == "poisson":
        other["size"] = 365 * data["size"]
    first = eb.glm(formula, data, family, **options)
    second = eb.glm(
        formula, other, family, **options | ({"breaks": [unit * BREAK]} if "breaks" in options else {})
    )
    counted = data["seen"].sum() if "seen" in data else 40
    assert second.log_evidence + counted * np.log(unit) == pytest.approx(first.log_evidence, abs=0.006)
    term = "`x:w`" if "*" in formula else "x"
    assert second.prob(f"{term} > 0") == pytest.approx(first.prob(f"{term} > 0"), abs=0.004)
    assert second.test(f"{term} = 0").log_bf10 == pytest.approx(first.test(f"{term} = 0").log_bf10, abs=0.01)
