"""Many data sets integrated at once must give what each gives alone."""

import pickle

import mpmath as mp
import numpy as np
import pytest
from design.cohorts import cohort_of
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import norm

import exactbayes as eb

SETS = 4
VAGUE = "a ~ N(0, 9); b ~ N(0, 9); "


def rows(n, seed=0):
    """Data sets of unequal sizes, with their rows shuffled together."""
    rng = np.random.default_rng(seed)
    label = rng.permutation(np.repeat(np.arange(SETS), n + 7 * np.arange(SETS)))
    return rng, label, rng.normal(size=label.size), rng.integers(2, size=label.size)


def logistic(rng, label, x, arm):
    return {"y": rng.binomial(1, expit(0.3 * label * arm + x - 0.4)), "x": x, "arm": arm}


def counts(rng, label, x, arm):
    return {"y": rng.negative_binomial(3, 3 / (3 + np.exp(1 + 0.3 * x))), "x": x}


def times(rng, label, x, arm):
    t = rng.weibull(1.4, label.size) * np.exp(0.3 * arm)
    return {"y": eb.censored(np.minimum(t, 1.5), right=t > 1.5), "arm": arm}


def years(rng, label, x, arm):
    return {"y": rng.poisson(np.exp(1 + 0.2 * x)), "x": 2000 + 10 * x}


def far_apart(rng, label, x, arm):
    return {"y": 10.0**label + x * 3.0 ** (1 - label)}


def factor(rng, label, x, arm):
    return {"y": rng.binomial(1, expit(arm + x)), "x": x, "kind": np.array(["old", "new"])[arm]}


CASES = {
    "logistic": (VAGUE + "c ~ N(0, 9); y ~ Bernoulli(logistic(a + b*arm + c*x))", logistic, "b - 2*c"),
    "Cauchy prior": ("a ~ flat; b ~ Cauchy(0, 2.5); y ~ Bernoulli(logistic(a + b*x))", logistic, "2*b + 1"),
    "one variable": ("b ~ N(0, 4); y ~ Bernoulli(logistic(b*x))", logistic, "exp(b)"),
    "negative binomial": (
        VAGUE + "k ~ Ga(2); y ~ NegativeBinomial(successes=k, p=k/(k + exp(a + b*x)))",
        counts,
        "k",
    ),
    "censored": (VAGUE + "k ~ Ga(2); y ~ Weibull(shape=k, scale=exp(a + b*arm))", times, "1/k"),
    "calendar years": ("a ~ N(0, 1e4); b ~ N(0, 1); y ~ Poisson(exp(a + b*x))", years, "a + 2005*b"),
    "sums": ("b ~ Cauchy(0, 10); s ~ HalfNormal(sd=5); y ~ N(b, s^2)", far_apart, "s"),
    "factor": (
        "a[kind] ~ N(0, 9); b ~ N(0, 9); y ~ Bernoulli(logistic(a[kind] + b*x))",
        factor,
        "a[new] - a[old]",
    ),
}


def fitted(name, n=70):
    text, make, other = CASES[name]
    rng, label, *columns = rows(n)
    data, model = make(rng, label, *columns), eb.Model(text)
    return model.fit(**{key: data[key] for key in model.inputs}, by=label), other


@pytest.mark.parametrize("name", CASES)
def test_each_entry_is_what_its_data_set_gives_alone(name):
    batch, other = fitted(name)
    laws = batch["b"], batch[other]
    found = [np.array([law.mean(), law.std(), *law.interval(0.95)]) for law in laws]
    log_bf10 = batch.test("b = 0").log_bf10
    assert not batch._fitted, "a data set was fitted alone"
    for k in (0, SETS - 1):
        alone = batch.member(k)
        for text, law, (mean, sd, low, high) in zip(
            ("b", other), laws, (each[:, k] for each in found), strict=True
        ):
            own = alone[text]
            error = own.error * (1 if own.method == "quadrature" else 3) + law.error[k]
            assert law.error[k] < 1.1e-6
            assert (mean, sd) == pytest.approx((own.mean(), own.std()), abs=error * sd)
            assert (own.cdf(low), own.sf(high)) == pytest.approx((0.025, 0.025), rel=error)
            assert law[k].pdf(mean) == pytest.approx(own.pdf(mean), rel=error)
        assert log_bf10[k] == pytest.approx(alone.test("b = 0").log_bf10, abs=2e-6)


def test_against_mpmath():
    y, n = np.array([0, 3, 9, 20]), 20
    batch = eb.Model(f"b ~ Cauchy(0, 1); y ~ Binomial({n}, logistic(b))").fit(y=y, by=y)
    for k, count in enumerate(y.tolist()):

        def density(b, count=count):
            return mp.binomial(n, count) * mp.exp(count * b) / (1 + mp.exp(b)) ** n / (mp.pi * (1 + b * b))

        below, above = (mp.quad(density, ends) for ends in ([-mp.inf, -9, -3, -1], [-1, 0, 3, 9, mp.inf]))
        assert batch.log_evidence[k] == pytest.approx(float(mp.log(below + above)), abs=1e-8)
        assert batch.prob("b < -1")[k] == pytest.approx(float(below / (below + above)), rel=1e-8)
    # With no failures, or no successes, the prior's tail is left.
    assert batch["b"].mean()[[0, -1]].tolist() == [-np.inf, np.inf]


def test_a_far_tail_is_as_right_as_the_bulk():
    batch, _ = fitted("one variable")
    logs = batch["b"].logcdf(-2.0)
    assert logs.max() < -40
    assert logs == pytest.approx([each["b"].logcdf(-2.0) for each in batch.members], abs=1e-7)


def test_past_three_variables_the_standard_errors_cover():
    rng, label, x, arm = rows(100)
    data = logistic(rng, label, x, arm) | {"u": rng.normal(size=x.size)}
    model = eb.Model(VAGUE + "c ~ N(0, 9); d ~ N(0, 9); y ~ Bernoulli(logistic(a + b*arm + c*x + d*u))")
    batch = model.fit(data=data, by=label)
    law, evidence = batch["b"], batch.evidence()
    assert law.method == "quasi-Monte Carlo"
    nodes, weights = np.polynomial.hermite_e.hermegauss(11)
    grid = np.indices((11,) * 4).reshape(4, -1)
    for k in range(SETS):
        design, y = np.array([np.ones(x.size), arm, x, data["u"]]).T[label == k], data["y"][label == k]
        mode = np.zeros(4)
        for _ in range(8):
            p = expit(design @ mode)
            curvature = design.T * p * (1 - p) @ design + np.eye(4) / 9
            mode += np.linalg.solve(curvature, design.T @ (y - p) - mode / 9)
        frame = np.linalg.cholesky(np.linalg.inv(curvature))
        points = mode[:, None] + frame @ nodes[grid]
        logs = (
            y @ design @ points - np.logaddexp(0, design @ points).sum(axis=0) - (points**2).sum(axis=0) / 18
        )
        terms = np.exp(logs + (np.log(weights) + nodes**2 / 2)[grid].sum(axis=0))
        total = terms.sum() * np.linalg.det(frame) / (18 * np.pi) ** 2
        assert law.mean()[k] == pytest.approx(terms @ points[1] / terms.sum(), abs=0.005 * law.std()[k])
        assert evidence.log[k] == pytest.approx(np.log(total), abs=min(3 * evidence.error[k], 0.005))


def test_a_data_set_with_two_modes_is_fitted_alone():
    batch = eb.Model("b ~ Cauchy(0, 0.05); y ~ N(b, 1)").fit(y=[0.1, 3.5, 30.0], by=[0, 1, 2])
    for k, y in enumerate([0.1, 3.5, 30.0]):

        def density(b, y=y):
            return mp.npdf(b, y, 1) / (1 + (b / 0.05) ** 2)

        cuts = sorted([-9, -1, -0.1, 0, 0.1, 1, y, y + 3, y + 12])
        mean = mp.quad(lambda b: b * density(b), cuts) / mp.quad(density, cuts)
        assert batch["b"].mean()[k] == pytest.approx(float(mean), rel=1e-7)


def test_an_improper_data_set_is_named():
    model = eb.Model("a ~ flat; b ~ flat; y ~ Bernoulli(logistic(a + b*x))")
    with pytest.raises(eb.Error, match=r"group = parted.*improper"):
        model.fit(x=[1, 2, 3, 4] * 2, y=[0, 1, 0, 1, 0, 0, 1, 1], by=["mixed"] * 4 + ["parted"] * 4)


def test_two_rates_are_compared_through_their_logits():
    model = eb.Model("p ~ logistic(N(0, 2)); q ~ logistic(N(0, 2)); x ~ Bernoulli(p); y ~ Bernoulli(q)")
    batch = model.fit(x={"n": 30, "sum": [3, 10, 12]}, y={"n": 30, "sum": [9, 10, 20]})
    found = batch.prob("q > p")
    assert not batch._fitted
    assert found == pytest.approx([each.prob("q > p") for each in batch.members], rel=1e-6)


def test_it_pickles():
    batch, _ = fitted("logistic")
    law = batch["exp(b)"]
    assert pickle.loads(pickle.dumps(law)).median() == pytest.approx(law.median())


@pytest.mark.parametrize("rule", [{"reject": "P(b > 0) > 0.9"}, {"null": "b = 0", "reject": "bf10 > 0.5"}])
def test_a_design_decides_each_trial_as_its_own_fit_does(rule):
    x = np.random.default_rng(1).normal(size=60)
    model = eb.Model(CASES["logistic"][0], arm=[0, 1], x=x.tolist())
    power = eb.Design(model, **rule).power(n=60, at={"a": 0.0, "b": 0.7, "c": 0.5}, replicates=40, seed=3)
    trials = cohort_of(power, seed=3).columns["y"]
    fits = [model.fit(y=y, arm=np.arange(60) % 2) for y in trials]
    rejects = [each.test("b = 0").bf10 > 0.5 if "null" in rule else each["b"].sf(0) > 0.9 for each in fits]
    assert 0 < np.mean(rejects) < 1
    assert power.reject == pytest.approx(np.mean(rejects))


@pytest.mark.parametrize(
    ("rule", "truth"),
    [
        ({"null": "b = 0", "alternative": "b > 0", "reject": "bf10 > 3"}, -1.0),
        ({"null": "b < -0.5", "alternative": "b > 0.5", "reject": "bf10 > 0.5"}, -0.1),
        ({"null": "-0.1 < b < 0.1", "reject": "p0 < 0.001"}, 0.3),
        ({"reject": "P(0.9 < exp(b) < 1.1) < 0.001"}, 0.3),
    ],
)
def test_far_tails_move_no_boundary(rule, truth):
    model = eb.Model("b ~ Cauchy(0, 1); y ~ N(b, 1)")

    def margin(mean):
        fit = model.fit(y={"n": 200, "mean": mean})
        if "null" not in rule:
            return np.log(0.001) - fit.log_prob("0.9 < exp(b) < 1.1")
        test, threshold = fit.test(rule["null"], rule.get("alternative")), float(rule["reject"].split()[-1])
        return test.log_bf10 - np.log(threshold) if "alternative" in rule else np.log(threshold) - test.log_p0

    above = norm.sf(brentq(margin, -0.05, 0.5), truth, 200**-0.5)
    assert eb.Design(model, **rule).power(n=200, at={"b": truth}).reject == pytest.approx(
        above, rel=1e-6, abs=0
    )


def test_a_probability_near_one_needs_no_fit():
    batch, _ = fitted("censored")
    for event in ("k > 0.1", "-9 < b < 9", "exp(b) > 0.001"):
        assert batch.prob(event) == pytest.approx(1)
    assert not batch.prob("k < -1").any()
    assert np.isfinite([batch.log_evidence, batch["b"].moment(3)]).all()
    assert not batch._fitted


TIMES = np.array([0.25, 0.5, 1, 2, 4, 6, 9, 12])
TWO_MODES = {
    "a square": ("b ~ Uniform(0, 10); y ~ N((b - 4)^2, 0.01)", {"y": [4.0], "by": [0]}),
    "a hump": ("b ~ Beta(2, 3); y ~ N(b*(1 - b), 1e-5)", {"y": [0.2], "by": [0]}),
    "two rates": (
        "b ~ Ga(1); c ~ Ga(1); y ~ N(exp(-b*x) + exp(-c*x), 1e-4)",
        {"x": TIMES, "y": np.exp(-0.2 * TIMES) + np.exp(-2 * TIMES), "by": [0] * 8},
    ),
    "a prior in conflict": (
        "b ~ N(0, 0.01); s ~ HalfCauchy(1); y ~ N(b, s^2)",
        {"y": {"n": [30, 30, 35], "mean": [1.5, 2, 2], "sd": [0.01, 0.001, 0.02]}},
    ),
    "two instruments in conflict": (
        "b ~ N(0, 1e4); s ~ HalfCauchy(1); t ~ HalfCauchy(1); y ~ N(b, s^2); z ~ N(b, t^2)",
        {"y": {"n": 30, "mean": [0, 0], "sd": [1, 0.6]}, "z": {"n": 30, "mean": [50, 22], "sd": [1, 0.1]}},
    ),
}


@pytest.mark.parametrize("name", TWO_MODES)
def test_no_second_mode_is_lost(name):
    text, data = TWO_MODES[name]
    batch = eb.Model(text).fit(**data)
    assert batch["b"].std() == pytest.approx([each["b"].std() for each in batch.members], rel=1e-7)


@pytest.mark.parametrize(
    "law", ["NegativeBinomial(successes=k, p=k/(k + m))", "Gamma(shape=k, rate=k/m)", "m + k*N(0, 1)"]
)
def test_a_bounded_mean_and_a_spread_are_integrated_together(law):
    y = 1 + np.random.default_rng(0).negative_binomial(2, 0.3, 200)
    batch = eb.Model(f"m ~ Uniform(0, 50); k ~ Ga(2); y ~ {law}").fit(y=y, by=np.arange(200) % 2)
    assert batch["m"].mean() == pytest.approx(y.reshape(-1, 2).mean(axis=0), rel=0.02)
    assert not batch._fitted


def test_an_expectation_may_rest_on_what_is_past_the_table():
    batch = eb.Model("m ~ N(0, 100); s ~ HalfCauchy(1); y ~ N(m, s^2)").fit(
        y={"n": [40, 60], "mean": 0, "sd": 0.3}
    )
    assert np.isinf([batch["exp(s)"].mean(), batch["s"].moment(70)]).all()
    assert (batch["s"].expect(lambda s: s > 3) > 0).all()


def test_a_data_set_may_have_no_row_in_a_term():
    y = eb.censored(np.random.default_rng(0).weibull(2, 16), right=np.arange(16) < 8)
    model = eb.Model("a ~ N(0, 4); k ~ Ga(2); y ~ Weibull(shape=k, scale=exp(a))")
    batch = model.fit(y=y, by=np.arange(16) // 8)
    assert batch["a"].mean() == pytest.approx([each["a"].mean() for each in batch.members], abs=1e-6)
