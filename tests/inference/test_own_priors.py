"""Hypotheses with priors of their own, extreme losses, and losses written for one value at a time."""

import math

import numpy as np
import pytest
from scipy import stats

import exactbayes as eb


def normal(prior):
    """Up to a constant, the likelihood is the density of N(1.5, 1/2)."""
    return eb.Model(f"t ~ {prior}; x ~ N(t, 1)").fit(x=[1, 2])


LIKELIHOOD = stats.norm(1.5, 0.5**0.5)


def average(low, high):
    return (LIKELIHOOD.cdf(high) - LIKELIHOOD.cdf(low)) / (high - low)


def test_an_improper_prior_is_renormalised_on_a_bounded_hypothesis():
    test = normal("flat").test("t = 0", "0 < t < 2")
    assert test.bf10 == pytest.approx(average(0, 2) / LIKELIHOOD.pdf(0), rel=1e-11)
    assert test.posterior["t"].support() == (0, 2)
    apart = normal("flat").test("|t| < 1", "1 < |t| < 3", prior_p0=0.3)
    assert apart.bf10 == pytest.approx((average(1, 3) + average(-3, -1)) / 2 / average(-1, 1), rel=1e-11)
    with pytest.raises(eb.Error, match="improper"):
        normal("flat").test("t = 0", "t > 0")


def test_the_rest_leaves_out_a_point_null_on_which_its_prior_has_mass():
    test = normal("N(0, 1)").test("t = 0", alternative_prior="DiscreteUnif(0, 2)")
    assert test.bf10 == pytest.approx(LIKELIHOOD.pdf([1, 2]).mean() / LIKELIHOOD.pdf(0), rel=1e-12)


def test_sensitivity_varies_the_prior_that_the_test_uses():
    test = normal("N(0, 1)").test("t = 0", alternative_prior="N(0, 4)")
    curve = test.sensitivity()
    expected = stats.norm.pdf(1.5, 0, np.sqrt(curve.constants["alternative_sd"] ** 2 + 0.5))
    assert curve.current == {"alternative_sd": 2}
    assert curve.bf10 == pytest.approx(expected / LIKELIHOOD.pdf(0), rel=1e-11)
    flip = test.sensitivity("bf10 > 2", alternative_sd=[2, 9]).flip
    assert stats.norm.pdf(1.5, 0, (flip**2 + 0.5) ** 0.5) / LIKELIHOOD.pdf(0) == pytest.approx(2)


def test_a_point_in_two_parameters_is_sent_to_compare():
    model = eb.Model("a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Bernoulli(a); y ~ Bernoulli(b)")
    with pytest.raises(eb.Error, match=r"eb\.compare"):
        model.fit(x=[1], y=[0]).test("a = 0.5 and b = 0.5")


@pytest.mark.parametrize(("a0", "a1"), [(1, 1e20), (1, 1e40), (1e308, 1e308)])
def test_an_extreme_loss_picks_the_smaller_expected_loss(a0, a1):
    test = eb.Model("t ~ Ga(2); x ~ Poisson(t)").fit(x=[0] * 80).test("t < 1")
    decision = test.decide(eb.ZeroOneLoss(a0, a1))
    assert decision.reject == (a0 * test.p0 < a1 * test.p1)
    assert decision.p0_threshold == pytest.approx(1 / (1 + a0 / a1))


def test_a_loss_may_be_written_for_one_value():
    posterior = normal("flat")
    estimate = posterior.estimate("t", lambda value, estimate: math.fabs(value - estimate) ** 3)
    assert estimate == pytest.approx(1.5, rel=1e-7)
    with pytest.raises(eb.Error, match="value, estimate"):
        posterior.estimate("t", lambda value: value)


@pytest.mark.parametrize("prior", ["DiscreteUnif(1, 9)/10", "0.1*DiscreteUnif(1, 9)"])
@pytest.mark.parametrize(
    ("null", "tenths"),
    [("t = 0.3", [3]), ("t <= 0.3", [1, 2, 3]), ("t < 0.7", range(1, 7)), ("t > 0.6", [7, 8, 9])],
)
def test_a_grid_of_decimals_is_met_exactly(prior, null, tenths):
    test = eb.Model(f"t ~ {prior}; x ~ Bernoulli(t)").fit(x=[1, 1, 1]).test(null)
    assert (test.prior_p0, test.p0) == pytest.approx((len(tenths) / 9, sum(k**3 for k in tenths) / 45**2))


def test_a_spike_is_met_within_rounding():
    test = normal("Mixture([0.2, 0.8], [Point(0.1 + 0.2), Unif(0, 2)])").test("t = 0.3")
    assert (test.prior_p0, test.bf10) == pytest.approx((0.2, average(0, 2) / LIKELIHOOD.pdf(0.3)))


def test_a_hypothesis_may_use_the_constants():
    posterior = eb.Model("t0 = 0.5; t ~ Beta(1, 1); x ~ Bernoulli(t)").fit(x=[1, 1, 1])
    assert posterior.test("t = t0").bf10 == pytest.approx(2)
    with pytest.raises(eb.Error, match="t1 is not defined"):
        posterior.test("t = t1")


def test_two_discrete_parameters_may_be_equal():
    model = eb.Model("a ~ DiscreteUnif(1, 2); b ~ DiscreteUnif(1, 2); x ~ Poisson(a); y ~ Poisson(b)")
    first, second = (stats.poisson.pmf(k, [1, 2]) for k in (0, 4))
    assert model.fit(x=[0], y=[4]).test("a = b").p0 == pytest.approx(
        first @ second / first.sum() / second.sum()
    )


def test_sensitivity_starts_from_the_prior():
    model = eb.Model("v = s^2; t ~ N(0, v); x ~ N(t, noise)", noise=2, s=3)
    assert model.fit(x=[1]).sensitivity().current == {"s": 3}
    assert eb.Model("t ~ N(0, 9); x ~ N(t, noise)", noise=2).fit(x=[1]).sensitivity().current == {"t_sd": 3}


def test_other_constants_must_still_fit_the_summaries():
    posterior = eb.Model("t ~ Beta(9, 9); x ~ Binomial(k, t)", k=5).fit(x={"n": 2, "sum(x)": 9})
    with pytest.raises(eb.Error, match="at most 4"):
        posterior.with_constants(k=2)


def test_data_may_favour_the_far_atoms_of_an_own_prior():
    posterior = eb.Model("t ~ N(0, 1); x ~ N(t, 0.01)").fit(x=[200])
    test = posterior.test("t = 199.9", alternative_prior="Poisson(2)")
    assert test.log_bf10 == pytest.approx(stats.poisson.logpmf(200, 2) + 0.5, rel=1e-11)


def test_the_posterior_of_a_test_never_ignores_its_prior():
    model = eb.Model("a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Bernoulli(a); y ~ Bernoulli(b)")
    posterior = model.fit(x=[1, 0, 0], y=[1, 1, 1, 0])
    assert posterior.test("a = 0.5", "b > 0.5").posterior["b"].support() == (0.5, 1)
    reweighted = posterior.test("a < b", prior_p0=0.05)
    assert reweighted.p0 == pytest.approx(0.05 * 5 / (0.05 * 5 + 0.95))
    assert "BF10" in repr(reweighted)
    with pytest.raises(eb.Error, match="use the fit itself"):
        reweighted.decide("P(a < b) > 0.5")


def test_the_tested_parameters_prior_is_varied_by_default():
    fit = eb.Model("b_0 ~ N(0, 1); b ~ N(0, 1); y ~ N(b_0 + b*x, 1)").fit(y=[0.1, 1.2, 2.5], x=[0, 1, 2])
    assert list(fit.test("b = 0").sensitivity().constants) == ["b_sd"]
