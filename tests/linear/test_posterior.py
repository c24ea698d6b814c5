import pickle

import numpy as np
import pytest
from linear.literal import COVARIATE_SCALE, factorial, kernel, posterior_of
from scipy import stats

import exactbayes as eb
from exactbayes.inference import Posterior

U, V, NOISE = np.random.default_rng(3).normal(size=(3, 25))
DATA = {"y": 0.6 * U + 0.3 * V + NOISE, "u": U, "v": V + U / 2}
FIT = eb.regression("y ~ u + v", DATA)
CELLS = factorial((3, 2), 4, lost=0.2, effect=0.4)
NAMED = CELLS | {"a": np.array(["low", "mid", "very high"])[CELLS["a"]]}


def literal_slopes(has, row):
    """Weights and t laws of a sum of the slopes in one model, by kriging."""
    x = np.column_stack([DATA["u"], DATA["v"]])[:, has]
    x, new = x - x.mean(axis=0), np.array([[0, 0], row])[:, has]
    prior = len(x) * np.linalg.inv(x.T @ x)
    weights, loc, matrices = posterior_of(
        DATA["y"], [x @ prior @ x.T], [COVARIATE_SCALE], [new @ prior @ x.T], [new @ prior @ new.T]
    )
    return weights, stats.t(24, loc @ [-1, 1], np.sqrt(np.abs(matrices @ [-1, 1] @ [-1, 1])))


def test_a_difference_of_slopes_matches_kriging():
    coefficients, models = FIT.coefficients(), {"u": [0], "v": [1], "u + v": [0, 1]}
    parts = {name: literal_slopes(has, [1, -2]) for name, has in models.items()}
    above = sum(FIT.probabilities[name] * weights @ t.sf(0.3) for name, (weights, t) in parts.items())
    assert isinstance(coefficients, Posterior)
    assert coefficients.parameters == ("intercept", "u", "v")
    assert coefficients["u - 2*v"].sf(0.3) == pytest.approx(above, rel=1e-6)
    assert coefficients["1 + (beta[u]/2 - v)*2"].sf(1.3) == pytest.approx(above, rel=1e-6)
    assert coefficients.prob("u > 2*v + 0.3") == pytest.approx(above, rel=1e-6)
    assert coefficients["exp(u - 2*v)"].sf(np.exp(0.3)) == pytest.approx(above, rel=1e-6)
    assert coefficients["u - 2*v"].pmf(0) == pytest.approx(FIT.probabilities["1"])


def test_a_difference_of_means_matches_kriging():
    result, levels = eb.anova("y ~ a", NAMED), np.arange(3)
    across, own = np.equal.outer(levels, CELLS["a"]) - 1 / 3, np.eye(3) - 1 / 3
    weights, loc, matrices = posterior_of(CELLS["y"], [kernel(CELLS, "a")], [0.5], [across], [own])
    row = np.array([-0.5, -0.5, 1])
    t = stats.t(len(CELLS["y"]) - 1, loc @ row, np.sqrt(matrices @ row @ row))
    law = result.means()['mu["very high"] - (low + mid)/2']
    assert law.cdf(-0.2) == pytest.approx(result.probabilities["a"] * weights @ t.cdf(-0.2), rel=1e-6)
    assert law.pmf(0) == pytest.approx(result.probabilities["1"])
    assert result.means()["0.1*low + 0.2*mid - 0.3*mu['very high']"].pmf(0) == pytest.approx(law.pmf(0))


def test_a_test_of_zero_is_the_inclusion_and_a_test_of_sign_is_the_order():
    assert FIT.coefficients().test("v = 0").bf10 == pytest.approx(FIT.inclusion().bf["v"])
    result = eb.anova("y ~ a", NAMED)
    test, order = result.means(model="a").test("low >= mid"), result.order("low < mid")
    assert (test.prior_p0, test.p1) == pytest.approx((0.5, order.probability), rel=4 * order.error)
    assert "Prior scales" in repr(test)
    assert not FIT.coefficients().test("v < 0.1").has_bayes_factor


def test_an_event_on_several_sums_matches_the_order():
    result = eb.anova("y ~ a + b", NAMED)
    order = result.order("mid < low < 'very high'").probability
    event = "mid < low < mu['very high']"
    assert result.means("a", model="a + b").prob(event) == pytest.approx(order, abs=0.004)
    with_a = result.order("mid < low < 'very high'", model="a").probability * result.probabilities["a"]
    averaged = with_a + order * result.probabilities["a + b"]
    assert result.means("a").prob(event) == pytest.approx(averaged, abs=0.004)


@pytest.mark.parametrize(
    ("make", "first", "second"),
    [
        (FIT.coefficients, "u", "v"),
        (FIT.coefficients, "intercept", "v"),
        (lambda: FIT.predict(u=[1, 1.5], v=3), "row[0]", "row[1]"),
        (lambda: eb.anova("y ~ a", NAMED, random="b").means(), "low", "mid"),
        (lambda: eb.anova("y ~ a*b", NAMED).means(), 'mu["low, 0"]', 'mu["mid, 1"]'),
    ],
)
def test_draws_events_and_summaries_agree_with_the_laws(make, first, second):
    estimates, count = pickle.loads(pickle.dumps(make())), 20_000
    draws, gap = estimates.sample(count, 1), estimates[f"{first} - {second}"]
    low, high = estimates[first].interval(0.6)
    shares = {
        f"{first} < {low}": draws[first] < low,
        f"{first} - {second} > {gap.ppf(0.9)}": draws[first] - draws[second] > gap.ppf(0.9),
        f"{first} = {second}": draws[first] == draws[second],
        f"{first} > {high} or {second}*{first} < 0": (draws[first] > high)
        | (draws[first] * draws[second] < 0),
    }
    for event, holds in shares.items():
        assert estimates.prob(event) == pytest.approx(holds.mean(), abs=2 / np.sqrt(count))
    rows = estimates.summary().table()
    assert rows["parameter"].tolist() == list(draws)
    for name in ("mean", "low", "high"):
        assert rows[name] == pytest.approx(getattr(estimates, name), abs=10 * estimates.error)


def test_sensitivity_refits_the_models():
    varied = FIT.coefficients().sensitivity("E(u - v)", scale=[0.1, 1])
    fits = [eb.regression("y ~ u + v", DATA, scale=scale).coefficients() for scale in (0.1, 1)]
    assert varied.values == pytest.approx([each.mean[1] - each.mean[2] for each in fits])
    assert FIT.scales == {"scale": COVARIATE_SCALE}


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda each: each["u/v"], "use prob.. or sample"),
        (lambda each: each["w"], "no level 'w'"),
        (lambda each: each["u - w"], "w is not defined"),
        (lambda each: each["beta[w]"], "no level 'w'"),
        (lambda each: each.test("u = 1"), "cannot fix"),
        (lambda each: each.prob("u > 5 and v > 5"), "too rare"),
        (lambda each: each.log_evidence, "Use bf"),
        (lambda each: each.sample(-1), "whole number"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(eb.Error, match=message):
        ask(FIT.coefficients())
