"""Hierarchical models, against sums over grids that are written out here."""

import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb
from exactbayes.laws.smoothing import Tabulated

Y, SE = np.array([21.0, 5, -6, 9, 0, 14]), np.array([12.0, 8, 14, 10, 7, 9])
HIERARCHY = "mu ~ N(0, 25); tau ~ |Cauchy(0, 5)|; theta[i] ~ N(mu, tau^2); y[i] ~ N(theta[i], se[i]^2)"


@pytest.fixture(scope="module")
def schools():
    return eb.Model(HIERARCHY).fit(y=Y, se=SE)


@pytest.fixture(scope="module")
def by_hand():
    """On a grid of tau: the posterior weights, and the mean and variance of mu."""
    tau = np.exp(np.arange(-32, 14, 0.05))
    precisions = 1 / (tau[:, None] ** 2 + SE**2)
    variance = 1 / (1 / 25 + precisions.sum(axis=1))
    mean = variance * (precisions @ Y)
    logs = (np.log(precisions).sum(axis=1) + np.log(variance) - precisions @ Y**2 + mean**2 / variance) / 2
    return tau, special.softmax(logs + np.log(tau / (25 + tau**2))), mean, variance


def test_a_group_and_a_new_group(schools, by_hand):
    tau, weights, mean, variance = by_hand
    shrink = SE[0] ** 2 / (SE[0] ** 2 + tau**2)
    own = stats.norm(shrink * mean + (1 - shrink) * Y[0], np.sqrt(shrink * tau**2 + shrink**2 * variance))
    for value in (-20, 4, 30, 150):
        assert schools["theta[0]"].sf(value) == pytest.approx(weights @ own.sf(value), rel=1e-8)
    assert schools["theta[0]"].mean() == pytest.approx(weights @ own.mean(), rel=1e-9)
    new = stats.norm(mean, np.sqrt(variance + tau**2))
    assert schools.predict("theta").cdf(-9) == pytest.approx(weights @ new.cdf(-9), rel=1e-8)
    future = stats.norm(mean, np.sqrt(variance + tau**2 + 100))
    assert schools.predict("y", se=10).pdf(3) == pytest.approx(weights @ future.pdf(3), rel=1e-8)


def test_the_new_group_is_the_next_prior(schools):
    onward = eb.Model("t ~ earlier; y ~ N(t, 49)", earlier=schools.predict("theta")).fit(y=[17.0])
    together = schools.update(y=[17.0], se=[7.0])
    assert onward["t"].interval(0.9) == pytest.approx(together["theta[6]"].interval(0.9), rel=1e-7)
    assert onward.log_evidence == pytest.approx(together.log_evidence - schools.log_evidence, abs=1e-7)


def test_no_spread_between_groups_can_be_tested(schools):
    pooled = eb.Model("mu ~ N(0, 25); y ~ N(mu, se^2)").fit(y=Y, se=SE)
    assert schools.test("tau = 0").log_bf10 == pytest.approx(
        schools.log_evidence - pooled.log_evidence, abs=1e-8
    )


def test_draws_follow_the_joint_law(schools):
    draws = schools.sample(20_000, rng=3)
    theta = draws["theta"]
    assert theta.shape == (20_000, 6)
    assert np.mean(theta[:, 0] > theta[:, 2]) == pytest.approx(schools.prob("theta[0] > theta[2]"), abs=0.012)
    both = np.mean((theta[:, 0] > 8) & (draws["tau"] < 4))
    assert both == pytest.approx(schools.prob("theta[0] > 8 and tau < 4"), abs=0.012)
    assert theta.mean(axis=0) == pytest.approx(schools["theta"].mean(), abs=0.15)
    assert theta.mean() == pytest.approx(schools["mean(theta)"].mean(), abs=0.15)


def test_elements_are_named_by_their_labels():
    model = eb.Model("m ~ flat; t[ward] ~ N(m, 1); x ~ N(t[ward], 1)")
    posterior = model.fit(x=[1.0, 2.0, 6.0], ward=["St Mary", "St Mary", "east"])
    assert set(posterior.summary().rows) == {"m", 't["St Mary"]', "t[east]"}
    assert posterior.predict("x", ward="east").mean() == pytest.approx(posterior["t[east]"].mean())
    with pytest.raises(eb.Error, match="Did you mean east"):
        posterior["t[eats]"]
    with pytest.raises(eb.Error, match="several numbers"):
        posterior["2*t"]


def test_many_groups_agree_with_their_marginal_model():
    rng = np.random.default_rng(5)
    se = rng.uniform(1, 3, 1000)
    data = {"y": rng.normal(1, np.hypot(2, se)), "se": se}
    marginal = eb.Model("mu ~ N(0, 25); tau ~ |Cauchy(0, 5)|; y ~ N(mu, tau^2 + se^2)").fit(**data)
    posterior = eb.Model(HIERARCHY).fit(**data)
    assert posterior.log_evidence == pytest.approx(marginal.log_evidence, abs=1e-8)
    assert posterior.headline == ("mu", "tau")


def test_beta_binomial_groups_under_a_heavy_tailed_prior():
    r, k = np.array([0, 3, 7, 2, 11, 4]), np.array([14, 20, 19, 25, 22, 30])
    text = "c ~ Unif(0, 1)^-2 - 1; p[i] ~ Beta(c/4, 3*c/4); r[i] ~ Binomial(k[i], p[i])"
    posterior = eb.Model(text).fit(r=r, k=k)
    c = np.exp(np.arange(-12, 60, 0.1))

    def rising(start, counts):
        return sum(np.log(start[:, None] + np.arange(count)).sum(axis=1) for count in counts)

    logs = rising(c / 4, r) + rising(3 * c / 4, k - r) - rising(c, k) + np.log(c) - 1.5 * np.log1p(c)
    assert posterior["p[0]"].mean() == pytest.approx(special.softmax(logs) @ (c / 4 / (c + 14)), rel=1e-8)
    assert posterior["c"].mean() == np.inf


def test_logit_normal_groups_whose_spread_may_vanish():
    r, k = np.array([6, 9, 4]), np.array([30, 31, 25])
    text = "mu ~ N(0, 1); tau ~ |N(0, 0.25)|; t[i] ~ N(mu, tau^2); r[i] ~ Binomial(k[i], logistic(t[i]))"
    posterior = eb.Model(text).fit(r=r, k=k)
    z, tau = np.arange(-7, 7.1, 0.125), np.arange(0.025, 3, 0.05)[:, None]
    shares = special.softmax(-z * z / 2)

    def density(mu):
        t = special.expit((mu + 0 * tau)[..., None] + tau[..., None] * z)
        groups = [special.comb(n, x) * t**x * (1 - t) ** (n - x) @ shares for x, n in zip(r, k, strict=True)]
        return stats.norm.pdf(mu) * stats.halfnorm.pdf(tau, scale=0.5) * np.prod(groups, axis=0)

    total = density(np.arange(-5, 4, 0.1)).sum() * 0.1 * 0.05
    assert posterior.log_evidence == pytest.approx(np.log(total), abs=1e-6)
    new = posterior.predict("t")
    assert new.error < 1e-3
    for value in (-2.5, -1.1, 0.4):
        expected = (density(value - tau * z) @ shares).sum() * 0.05 / total
        assert new.pdf(value) == pytest.approx(expected, rel=new.error)
    draws = posterior.sample(3000, rng=1)
    assert stats.kstest(draws["t"][:, 1], posterior["t[1]"].cdf).pvalue > 0.001


def test_a_heavy_tailed_effect_has_two_modes():
    posterior = eb.Model("t[i] ~ Cauchy(0, 0.01); x[i] ~ N(t[i], 1)").fit(x=[3.5, 40.0])
    alone = [eb.Model("t ~ Cauchy(0, 0.01); x ~ N(t, 1)").fit(x=[x]) for x in (3.5, 40.0)]
    assert posterior.log_evidence == pytest.approx(sum(each.log_evidence for each in alone), abs=1e-8)
    assert stats.kstest(posterior.sample(3000, rng=2)["t"][:, 0], alone[0]["t"].cdf).pvalue > 0.001


def test_latent_classes_sum_to_the_mixture():
    latent = eb.Model("w ~ Beta(2, 2); z[i] ~ Bernoulli(w); y[i] ~ N(15*z[i], 50)").fit(y=Y)
    mixture = eb.Model("w ~ Beta(2, 2); y ~ Mixture([1 - w, w], [N(0, 50), N(15, 50)])").fit(y=Y)
    assert latent.log_evidence == pytest.approx(mixture.log_evidence, abs=1e-8)
    odds = np.exp((Y[1] ** 2 - (Y[1] - 15) ** 2) / 100)
    assert latent.prob("z[1] = 1") == pytest.approx(
        mixture["w"].expect(lambda w: w * odds / (w * odds + 1 - w))
    )


def test_a_mean_is_undefined_if_the_spread_has_none():
    text = "mu ~ flat; tau ~ truncate(flat, 0, inf); t[i] ~ N(mu, tau^2); y[i] ~ N(t[i], 1)"
    assert np.isnan(eb.Model(text).fit(y=Y[:3])["mu"].mean())
    law = eb.Model(text).fit(y=Y[:4])["mu"]
    assert (law.mean(), law.var()) == pytest.approx((Y[:4].mean(), np.inf))


def test_point_masses_in_every_group():
    y = np.random.default_rng(1).normal(0, 1.5, 30)
    spiked = eb.Model(
        "w ~ Beta(1, 1); t[i] ~ Mixture([1 - w, w], [Point(0), N(0, 4)]); y[i] ~ N(t[i], 1)"
    ).fit(y=y)
    mixture = eb.Model("w ~ Beta(1, 1); y ~ Mixture([1 - w, w], [N(0, 1), N(0, 5)])").fit(y=y)
    assert spiked.log_evidence == pytest.approx(mixture.log_evidence, abs=1e-8)
    odds = stats.norm.pdf(y[0], 0, np.sqrt(5)) / stats.norm.pdf(y[0])
    assert spiked.prob("t[0] = 0") == pytest.approx(
        mixture["w"].expect(lambda w: (1 - w) / (1 - w + w * odds))
    )


def test_a_heavy_tailed_new_group_is_smooth_enough_for_a_prior():
    posterior = eb.Model(HIERARCHY.replace("N(0, 25)", "Logistic(0, 3)")).fit(y=Y, se=SE)
    onward = eb.Model("t ~ earlier; y ~ N(t, 49)", earlier=posterior.predict("theta")).fit(y=[17.0])
    assert onward["t"].mean() == pytest.approx(
        posterior.update(y=[17.0], se=[7.0])["theta[6]"].mean(), rel=1e-5
    )


def test_a_heavy_tailed_intercept_beside_counts_in_groups():
    y, size = np.array([32.0, 108, 110, 63, 176, 43, 203, 266]), np.array([16.0, 57, 54, 34, 85, 23, 98, 141])
    text = "b ~ 10*StudentT(7); s ~ Exp(1); a[i] ~ Normal(0, sd=s); y[i] ~ Poisson(size*exp(b + a[i]))"
    b, s, e = np.arange(-0.5, 2, 0.01), np.exp(np.arange(-20, 0.8, 0.1)), np.arange(-7, 7, 0.05)
    rates = np.exp(b[:, None, None] + s[:, None] * e)
    logs = stats.t.logpdf(b, 7, 0, 10)[:, None] + np.log(s) - s
    for count, exposure in zip(y, size, strict=True):
        chances = np.exp(count * np.log(exposure * rates) - exposure * rates - special.gammaln(count + 1))
        logs = logs + np.log(chances @ stats.norm.pdf(e) * 0.05 + 1e-300)
    expected = special.logsumexp(logs) + np.log(0.01 * 0.1)
    assert eb.Model(text).fit(y=y, size=size).log_evidence == pytest.approx(expected, abs=1e-6)


def test_a_summary_has_a_row_for_each_group():
    model, y, g = eb.Model("m ~ N(0, 1); u[g] ~ N(m, 1); y ~ N(u[g], 1)"), np.arange(1, 7), list("cabcab")
    assert model.fit(y=y[:3], g=g[:3]).summary("u", "m")["u[c]"]["mean"] == pytest.approx(1.1)
    assert model.fit(y=y, g=g, by=y > 3).summary("u", "m")["u[c]"]["mean"] == pytest.approx([1.1, 3.5])


def test_the_greatest_of_groups_that_share_nothing():
    y = np.array([0.9, 0.5, 1.7])
    posterior = eb.Model("d[i] ~ N(0, 1); y[i] ~ N(d[i], 1)").fit(y=y)
    assert posterior.prob("max(d) < 0.3") == pytest.approx(stats.norm.cdf(0.3, y / 2, 0.5**0.5).prod())


@pytest.mark.parametrize("spread", [1e-6, 0.7])
def test_correlated_slopes_against_the_covariance_matrix(spread):
    rng, g = np.random.default_rng(2), np.arange(60) % 12
    x, y = rng.normal(size=(2, 60))
    posterior = eb.Model(
        f"r ~ Unif(-1, 1); m ~ N(0, 4); a[g] ~ N(0, 1); b[g] ~ Normal(r*{spread}*a[g], sd={spread}*sqrt(1 - r^2)); "
        "y ~ N(m + a[g] + b[g]*x, 1)"
    ).fit(y=y, x=x, g=g)
    (r, weights), z = np.polynomial.legendre.leggauss(40), spread * x
    within = (1 + np.outer(z, z) + each * np.add.outer(z, z) for each in r)
    logs = [
        stats.multivariate_normal.logpdf(y, cov=4 + np.eye(60) + each * (g[:, None] == g)) for each in within
    ]
    assert posterior.log_evidence == pytest.approx(special.logsumexp(logs, b=weights / 2), abs=1e-8)


def test_the_mean_rate_of_a_basket_in_which_all_respond():
    model = eb.Model(
        "mu ~ N(0, 4); tau ~ HalfNormal(sd=1); t[i] ~ N(mu, tau^2); y[i] ~ Binomial(20, logistic(t[i]))"
    )
    law = model.fit(y=[5, 13, 20])["logistic(t[2])"]
    mu, tau, z = np.ix_(np.linspace(-8, 9, 69), np.arange(0.025, 6, 0.05), np.linspace(-7, 7, 281))
    p = special.expit(mu + tau * z)
    first, second, last = (p**y * (1 - p) ** (20 - y) * np.exp(-(z**2) / 2) for y in (5, 13, 20))
    weights = last * (first.sum(axis=2) * second.sum(axis=2))[..., None] * np.exp(-(mu**2) / 8 - tau**2 / 2)
    assert law.mean() == pytest.approx(np.average(p, weights=weights), abs=1e-5)


@pytest.mark.parametrize("asked", ["exp(y)", "exp(m + s^2/2)"])
def test_a_far_tail_of_the_scale_makes_a_lognormal_mean_infinite(asked):
    fit = eb.Model("m ~ N(0, 1); s ~ Exp(1); y ~ N(m, s^2)").fit(y=np.linspace(-2, 2, 30))
    assert (fit.predict(asked) if "y" in asked else fit[asked]).mean() == np.inf


FLAT_MEAN = "mu ~ flat; tau ~ {}; b[i] ~ N(mu, tau^2); k[i] ~ Binomial(n[i], logistic(b[i]))"


def test_a_flat_mean_of_groups_needs_no_nested_search_for_endless_mass(monkeypatch):
    monkeypatch.delattr("exactbayes.engine.joint.quadrature.require_vanishing_tails")
    data = {"k": np.arange(30) % 5, "n": np.arange(30) % 4 + 6}
    model = FLAT_MEAN.format("|Cauchy(0, 1)|")
    flat, wide = (eb.Model(text).fit(**data) for text in (model, model.replace("flat", "N(0, 1e10)")))
    assert flat["mu"].mean() == pytest.approx(wide["mu"].mean(), abs=1e-6)


def test_a_flat_mean_that_spreads_with_a_flat_spread_still_gets_that_search(monkeypatch):
    """The plateau lies 2^-60 below the peak, and the density falls along every axis."""
    monkeypatch.setattr("exactbayes.engine.joint.quadrature.require_vanishing_tails", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        eb.Model(FLAT_MEAN.format("truncate(flat, 0, inf)")).fit(k=[1, 1] + [0] * 60, n=[1000] * 62)


def test_a_doubtful_far_tail_does_not_cost_an_effect_its_table():
    """The quantiles are those of fresh nested integrals."""
    law = eb.meta(events=[14, 2, 31, 6, 20, 17], trials=[600, 450, 1100, 400, 700, 520])["theta[2]"]
    assert isinstance(law, Tabulated)
    assert law.ppf([0.025, 0.5, 0.975]) == pytest.approx([-5.76641, -4.48904, -3.67685], abs=1e-4)
