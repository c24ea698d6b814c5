"""Defined names, leaders and statistics in the questions that a posterior answers."""

from itertools import product

import numpy as np
import pytest
from scipy import integrate, special, stats

import exactbayes as eb

VACCINE = eb.Model("t ~ Beta(2, 3); VE = 1 - t/(1 - t); x ~ Binomial(20, t)")


def test_a_defined_name_serves_in_a_point_null_and_in_at():
    fit = VACCINE.fit(x=[4])
    assert fit.test("VE = 0").bf10 == pytest.approx(
        stats.betabinom.pmf(4, 20, 2, 3) / stats.binom.pmf(4, 20, 0.5)
    )
    above = stats.beta.cdf(0.5, 6, 19)
    ratio = fit.test("VE = 0", "VE > 0").bf10 / fit.test("VE = 0").bf10
    assert ratio == pytest.approx(above / stats.beta.cdf(0.5, 2, 3))
    assert fit["(VE > 0)"].mean() == pytest.approx(above)
    assert VACCINE.sampling_law("x", at={"VE": [0, 0.5]}).mean() == pytest.approx([10, 20 / 3])


def test_a_rule_summarises_a_defined_name_and_not_the_data():
    fit = VACCINE.fit(x=[4])
    for rule, value in (("median(VE)", fit["VE"].median()), ("sd(VE)", fit["VE"].std()), ("median(x)", 4)):
        assert fit.test("VE < 0").decide(f"abs({rule} - {value}) < 1e-9").reject


def test_a_hypothesis_may_give_a_defined_name_a_prior_of_its_own():
    fit = VACCINE.fit(x=[4])
    within = integrate.quad(lambda e: stats.binom.pmf(4, 20, (1 - e) / (2 - e)), 0, 1)[0]
    test = fit.test("VE = 0", "VE > 0", alternative_prior="Unif(-1, 1)")
    assert test.bf10 == pytest.approx(within / stats.binom.pmf(4, 20, 0.5))
    assert fit.test("logit(t) = 0").bf10 == pytest.approx(fit.test("t = 0.5").bf10)
    spread = eb.Model("v ~ Ga(2); s = sqrt(v); y ~ N(0, v)").fit(y=[1])
    within = integrate.quad(lambda s: np.exp(-s) * stats.norm.pdf(1, 0, s), 0, 40)[0]
    assert spread.test("s = 1", alternative_prior="Exp(1)").bf10 == pytest.approx(within / stats.norm.pdf(1))
    with pytest.raises(eb.Error, match="outside the support"):
        spread.test("s = 1", alternative_prior="N(0, 1)")


def test_a_point_null_on_one_level():
    data = {"y": [0.5, 1.2, 0.9, -0.3, 0.1], "arm": list("aaabb")}
    fit = eb.Model("m[arm] ~ N(0, 1); y ~ N(m[arm], 1)").fit(**data)
    bf10 = stats.norm.pdf(0) / stats.norm.pdf(0, 0.65, 0.5)
    assert fit.test("m[a] = 0").bf10 == pytest.approx(bf10)
    assert fit.test("m[a] = 0", "m[a] > 0").bf10 == pytest.approx(2 * bf10 * stats.norm.cdf(1.3))
    with pytest.raises(eb.Error, match="one value for each arm"):
        fit.test("m = 0")
    with pytest.raises(eb.Error, match="independent of the others"):
        eb.Model("u ~ N(0, 1); m[arm] ~ N(u, 1); y ~ N(m[arm], 1)").fit(**data).test("m[a] = 0")


def test_a_point_null_on_a_name_of_several_parameters_conditions_the_prior_on_it():
    text = "a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Binomial(50, a); y ~ Binomial(50, b)"
    text += "; d = b - a; l = logit(b) - logit(a)"
    fit, apart = eb.Model(text).fit(x=[5], y=[40]), special.betaln(6, 46) + special.betaln(41, 11)
    # Given d = 0 the common chance is uniform, and given l = 0 it is Beta(2, 2).
    assert fit.test("d = 0").log_bf10 == pytest.approx(apart - special.betaln(46, 56))
    assert fit.test("l = 0").log_bf10 == pytest.approx(apart - special.betaln(47, 57) + special.betaln(2, 2))
    for null, options, cause in [
        ("b - a = 0", {}, "Define the one that you mean"),
        ("d = 2", {}, "density of d at 2 is 0"),
        ("d = 0", {"alternative_prior": "N(0, 1)"}, "d as a parameter"),
    ]:
        with pytest.raises(eb.Error, match=cause):
            fit.test(null, **options)
    with pytest.raises(eb.Error, match="d as a parameter"):
        eb.Design(fit.model, null="d = 0", reject="bf10 > 3").misleading_evidence(n=1)


@pytest.mark.parametrize(("arm", "labels"), [("arm", ["arm", "b", "c"]), ("1", [1, 2, 3])])
def test_the_groups_in_the_data_give_a_leader_its_prior_probability(arm, labels):
    fit = eb.Model("p[arm] ~ Beta(1, 1); y ~ Binomial(10, p[arm])").fit(y=[3, 4, 6], arm=labels)
    arms = [stats.beta(4, 8), stats.beta(5, 7), stats.beta(7, 5)]
    best = integrate.quad(lambda p: arms[0].pdf(p) * arms[1].cdf(p) * arms[2].cdf(p), 0, 1)[0]
    assert fit.test(f"p[{arm}] = max(p)").bf01 == pytest.approx(2 * best / (1 - best), rel=1e-5)
    assert fit.experiment.hypotheses("max(p) < 0.5").log_prior_odds == pytest.approx(np.log(7))


def test_a_median_between_ranks_is_mixed_over_location_and_scale_or_refused():
    law = eb.law("median(N(m, 4), copies=2)", m=np.arange(200.0))
    assert law.cdf(100) == pytest.approx(stats.norm.cdf(100, np.arange(200), 2**0.5), abs=1e-8)
    weibull = eb.Model("k ~ Ga(2); s ~ Ga(2); y ~ Weibull(shape=k, scale=s)").fit(y=[1, 3, 2, 0.5])
    with pytest.raises(eb.Error, match="Take an odd number"):
        weibull.predict("median(y)", 4)


def test_which_group_leads():
    arms = [stats.beta(4, 8), stats.beta(5, 7), stats.beta(7, 5)]
    best = integrate.quad(lambda p: arms[1].pdf(p) * arms[0].cdf(p) * arms[2].cdf(p), 0, 1)[0]
    worst = integrate.quad(lambda p: arms[1].pdf(p) * arms[0].sf(p) * arms[2].sf(p), 0, 1)[0]
    model = eb.Model("p[arm] ~ Beta(1, 1); risk[arm] = 1 - p[arm]; y ~ Binomial(10, p[arm])")
    fit = model.fit(y=[3, 4, 6], arm=["a", "b", "c"])
    assert fit.prob("p[b] = max(p)") == pytest.approx(best, rel=1e-5)
    assert fit.prob("max(risk) != risk[b]") == pytest.approx(1 - worst, rel=1e-5)
    assert fit["risk"].mean() == pytest.approx([1 - arm.mean() for arm in arms])
    assert eb.abtest([3, 4, 6], [10] * 3).prob("b = max(a, b, c)") == pytest.approx(best)


def test_ties_lead_together():
    fit = eb.Model("k[g] ~ DiscreteUnif(1, 4); y ~ Poisson(k[g])").fit(y=[2, 3, 1], g=["a", "b", "c"])
    k = np.array(list(product(range(1, 5), repeat=3)))
    weights = special.softmax(stats.poisson.logpmf([2, 3, 1], k).sum(axis=1))
    assert fit.prob("k[a] = max(k)") == pytest.approx(weights @ (k[:, 0] == k.max(axis=1)))


def test_the_leader_among_the_means_of_an_anova():
    y = np.random.default_rng(0).normal(np.repeat([0, 3, 3.2], 8))
    means = eb.anova("y ~ g", {"y": y, "g": np.repeat(list("abc"), 8)}).means("g")
    assert means.prob("mu[c] = max(mu)") == pytest.approx(means.prob("c >= b"), abs=2e-3)


@pytest.mark.parametrize(("n", "level"), [(5, 0.5), (4, 0.5), (6, 0.9), (5, 1)])
def test_a_sample_quantile_of_counts_against_every_outcome(n, level):
    outcomes = np.array(list(product(range(4), repeat=n)))
    chances, values = stats.binom.pmf(outcomes, 3, 0.3).prod(axis=1), np.quantile(outcomes, level, axis=1)
    law = eb.Model("p ~ Beta(1, 1); y ~ Binomial(3, p)").sampling_law(f"quantile(y, {level})", n, {"p": 0.3})
    at = np.array([0, 0.5, 1, 1.5, 2.5])
    assert law.cdf(at) == pytest.approx((values <= at[:, None] + 1e-9) @ chances)
    assert (law.mean(), law.moment(2)) == pytest.approx((chances @ values, chances @ values**2))


def test_the_median_of_exponentials_is_a_sum_of_spacings():
    for n, weights in ((3, [1 / 3, 1 / 2]), (4, [1 / 4, 1 / 3, 1 / 4])):
        law, spacings = eb.law(f"median(Exp(1), copies={n})"), " + ".join(f"{w}*Exp(1)" for w in weights)
        assert law.sf([0.1, 1, 9]) == pytest.approx(eb.law(spacings).sf([0.1, 1, 9]), rel=1e-7)
        assert law.mean() == pytest.approx(sum(weights))
        assert eb.simulate(str(law), 20_000, 0).mean() == pytest.approx(sum(weights), rel=0.03)


def test_predicted_and_observed_statistics():
    y = np.array([0, 2, 0, 5, 1, 3])
    model = eb.Model("r ~ Ga(2); y ~ Poisson(r)")
    fit, rate = model.fit(y=y), stats.gamma(13, scale=1 / 7)
    zeros = rate.expect(lambda r: stats.binom.pmf(2, 5, np.exp(-r)))
    assert fit.predict("sum(y = 0)/m", 5).pmf(0.4) == pytest.approx(zeros)
    low = rate.expect(lambda r: stats.binom.sf(2, 5, stats.poisson.cdf(1, r)))
    assert fit.predict("median(y)", 5).cdf(1) == pytest.approx(low)
    statistic = eb.notation.parse_expression("(quantile(y, 0.9) - median(y))/(1 + sum(y = 0))")
    expected = [(np.quantile(v, 0.9) - np.median(v)) / (1 + sum(v == 0)) for v in (y[:3], y[3:])]
    assert model.fit(y=y, by=[0, 0, 0, 1, 1, 1]).observed(statistic) == pytest.approx(expected)
    with pytest.raises(eb.Error, match="do not tell"):
        model.fit(y={"n": 6, "sum": 11}).observed(statistic)
