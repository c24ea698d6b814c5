"""Regressions, mixed models and mixtures, each against a sum over a grid or a dense formula."""

import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb

Y, SE = np.array([28, 8, -3, 7, -1, 1, 18, 12.0]), np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
MIXTURE = """w ~ Beta(1, 1); a ~ N(0, 25); b ~ N(0, 25); s ~ HalfNormal(sd=2)
    y ~ Mixture([w, 1 - w], [N(a, s^2), N(b, s^2)])"""


def moments(x, weights):
    mean = np.average(x, weights=weights)
    return mean, np.sqrt(np.average((x - mean) ** 2, weights=weights))


def factor_model(levels):
    """Each level of a factor has its own coefficient, so the posterior is a product that a grid gives."""
    rng = np.random.default_rng(levels)
    codes, grid = np.repeat(np.arange(levels), 12), np.linspace(-12, 12, 2001)
    y = rng.binomial(1, 0.4, codes.size)
    columns = {f"x{k}": 1.0 * (codes == k) for k in range(levels)}
    priors = "".join(f"b{k} ~ N(0, 4); " for k in range(levels))
    text = priors + f"y ~ Bernoulli(logistic({' + '.join(f'b{k}*x{k}' for k in range(levels))}))"
    hits = np.bincount(codes, y)[:, None]
    parts = (
        np.exp(hits * grid - 12 * np.logaddexp(0, grid)) * stats.norm.pdf(grid, 0, 2) * (grid[1] - grid[0])
    )
    return eb.Model(text).fit(y=y, **columns), grid, parts


@pytest.mark.parametrize("levels", [3, 6, 24, 100])
def test_a_logistic_regression_and_its_point_nulls(levels):
    posterior, grid, parts = factor_model(levels)
    error = 1e-6 if levels == 3 else 0.005
    assert abs(posterior.log_evidence - np.log(parts.sum(axis=1)).sum()) < min(4 * posterior.error, error)
    mean, sd = moments(grid, parts[1])
    assert (posterior["b1"].mean(), posterior["b1"].std()) == pytest.approx((mean, sd), abs=error * sd)
    for k in (1, levels - 1):
        assert posterior.test(f"b{k} = 0").bf10 == pytest.approx(parts[k].sum() * 2**12, rel=2 * error)


@pytest.mark.parametrize("seed", [5, 9])
def test_a_mixture_keeps_the_arms_where_one_part_is_empty(seed):
    rng = np.random.default_rng(seed)
    y = np.r_[rng.normal(0, 1, 25), rng.normal(3, 1, 15)]
    t, (w, shares) = np.linspace(-3.6, 3.6, 80), special.roots_sh_legendre(21)
    a, scales = 1.4 + 1.6 * np.sinh(t), np.exp(np.arange(-1, 1.3, 0.1))
    prior, table = 1.6 * np.cosh(t) * (t[1] - t[0]) * stats.norm.pdf(a, 0, 5), 0.0
    for s in scales:
        likelihood = np.ones((w.size, t.size, t.size))
        for row in stats.norm.pdf(y[:, None], a, s):
            likelihood *= np.outer(w, row)[:, :, None] + np.outer(1 - w, row)[:, None]
        table = table + np.tensordot(shares, likelihood, 1) * stats.halfnorm.pdf(s, scale=2) * s * 0.1
    marginal, posterior = table @ prior * prior, eb.Model(MIXTURE).fit(y=y)
    assert posterior.log_evidence == pytest.approx(np.log(marginal.sum()), abs=4 * posterior.error)
    assert posterior["a"].std() == pytest.approx(moments(a, marginal)[1], rel=0.015)
    assert "Modes" in str(posterior.summary("a"))


@pytest.mark.parametrize(("x", "modes"), [([-400, -399, 650, 651.5], 2), ([0.3, 1.1, 0.8], 1)])
def test_a_printout_counts_the_modes(x, modes):
    posterior = eb.Model("t ~ N(0, 1000000); x ~ Cauchy(t, 1)").fit(x=x)
    assert posterior.modes == modes
    assert ("Modes" in str(posterior)) == (modes > 1)
    assert "of the evidence" in str(posterior)
    assert "of each tail probability" in str(posterior.summary())


def test_a_spread_with_a_point_mass_at_zero():
    spike = "tau ~ Mixture([0.5, 0.5], [Point(0), HalfNormal(sd=5)])"
    text = f"mu ~ N(0, 25); {spike}; t[i] ~ N(0, tau^2); y[i] ~ N(mu + t[i], se[i]^2)"
    posterior, taus = eb.Model(text).fit(y=Y, se=SE), np.arange(0.05, 40, 0.1)

    def evidence(tau):
        return stats.multivariate_normal.pdf(Y, cov=25 + np.diag(SE**2 + tau**2))

    slab = np.array([evidence(tau) for tau in taus]) * stats.halfnorm.pdf(taus, scale=5) * 0.1
    total, new = evidence(0) + slab.sum(), posterior.predict("t")
    assert posterior.prob("tau = 0") == pytest.approx(evidence(0) / total, rel=1e-7)
    assert (new.pmf(0), new.var()) == pytest.approx((evidence(0) / total, slab @ taus**2 / total), rel=1e-7)


def test_a_narrow_peak_among_many_counts():
    x = np.arange(2048.0)
    y = np.random.default_rng(3).poisson(20 + 25 * np.exp(-((x - 1173) ** 2) / 8))
    posterior = eb.Model("c ~ Unif(0, 2047); y ~ Poisson(20 + 25*exp(-(x - c)^2/8))").fit(y=y, x=x)
    grid = np.arange(1160, 1186, 0.02)
    logs = stats.poisson.logpmf(y, 20 + 25 * np.exp(-((x - grid[:, None]) ** 2) / 8)).sum(axis=1)
    assert posterior["c"].mean() == pytest.approx(grid @ special.softmax(logs), abs=1e-5)


def test_a_change_point_with_conjugate_sides():
    t, y = np.arange(60.0), np.random.default_rng(1).poisson(np.repeat([3, 1], [25, 35]))
    text = "k ~ DiscreteUnif(1, 59); a ~ Ga(2); b ~ Ga(2); y ~ Poisson(b + (a - b)*min(max(k - t, 0), 1))"
    k, before = np.arange(1, 60), np.cumsum(y)[:-1]
    sides = (before, k), (y.sum() - before, 60 - k)
    logs = sum(special.gammaln(2 + total) - (2 + total) * np.log1p(count) for total, count in sides)
    assert eb.Model(text).fit(y=y, t=t)["k"].pmf(k) == pytest.approx(special.softmax(logs), rel=1e-8)


@pytest.fixture(scope="module")
def slopes():
    """Counts with a random intercept and slope, and weighted draws from the prior, which few rows leave useful."""
    rng, g, x = np.random.default_rng(2), np.repeat(np.arange(3), 2), np.tile([-1.0, 1.0], 3)
    n, size = np.array([1, 3, 0, 1, 2, 2]), 1 << 19
    text = """m ~ N(0, 1); c ~ N(0, 1); s ~ HalfNormal(sd=0.5); u ~ HalfNormal(sd=0.5)
        a[g] ~ N(m, s^2); b[g] ~ N(c, u^2); n ~ Poisson(exp(a[g] + b[g]*x))"""
    m, c, s, u, *scores = stats.norm.ppf(stats.qmc.Sobol(10, seed=rng).random(size)).T
    a, b = m + np.abs(s) / 2 * scores[:3], c + np.abs(u) / 2 * scores[3:]
    logs = a[g] + b[g] * x[:, None]
    weights = np.exp(n @ logs - np.exp(logs).sum(axis=0) - special.gammaln(n + 1).sum())
    return eb.Model(text).fit(n=n, x=x, g=g), a, b, weights


def test_counts_with_random_slopes(slopes):
    posterior, a, b, weights = slopes
    assert posterior.log_evidence == pytest.approx(np.log(weights.mean()), abs=0.02)
    mean, sd = moments(b[0] - b[1], weights)
    assert posterior["b[0] - b[1]"].mean() == pytest.approx(mean, abs=0.02 * sd)
    expected = np.average(stats.poisson.pmf(2, np.exp(a[0] + b[0])), weights=weights)
    assert posterior.predict("n", x=1, g=0).pmf(2) == pytest.approx(expected, rel=0.01)


def test_a_difference_of_heavy_tailed_effects():
    text = "mu ~ N(0, 25); t[i] ~ StudentT(4, loc=mu, scale=5); y[i] ~ N(t[i], se[i]^2)"
    posterior, mu, t = eb.Model(text).fit(y=Y, se=SE), np.arange(-30, 35, 0.5), np.arange(-120, 140, 0.5)
    joint = stats.t.pdf(t, 4, mu[:, None], 5) * stats.norm.pdf(Y[:, None, None], t, SE[:, None, None])
    weights = stats.norm.pdf(mu, 0, 5) * joint.sum(axis=2).prod(axis=0)
    first, second, third = (joint / joint.sum(axis=2, keepdims=True))[:3]
    below = np.cumsum(third, axis=1) - third / 2
    expected = np.average((first * below).sum(axis=1), weights=weights)
    assert posterior.prob("t[0] > t[2]") == pytest.approx(expected, abs=0.005)
    assert posterior["t[1]"].mean() == pytest.approx(np.average(second @ t, weights=weights), rel=1e-6)


def test_summaries_without_a_spread_still_fit_a_mean():
    model = eb.Model("t ~ Cauchy(0, 1); y ~ N(t, 4)")
    rows = model.fit(y=[0.5, 1.5, 2.5, 3.5])["t"]
    assert model.fit(y={"n": 4, "mean(y)": 2.0})["t"].interval(0.9) == pytest.approx(rows.interval(0.9))


def test_groups_with_all_or_no_events_leave_a_flat_spread_improper():
    text = (
        "mu ~ N(0, 4); tau ~ density(1, 0, inf); t[i] ~ N(mu, tau^2); k[i] ~ Binomial(n[i], logistic(t[i]))"
    )
    with pytest.raises(eb.Error, match="improper"):
        eb.Model(text).fit(k=[0, 20, 0, 30, 0, 12], n=[20, 20, 15, 30, 10, 25])


def test_a_density_between_the_planes_of_a_grid_keeps_its_error():
    x = np.array([-13.804918115353, -9.230674864493, -15.78121003841, 4.394125989262, -13.579296520256])
    law = eb.Model("t ~ N(-818, 387^2); s ~ 4.65*Ga(2); x ~ StudentT(2.46, loc=t, scale=s)").fit(x=x)["t"]
    t, s = np.linspace(-20, -6, 141)[:, None], np.exp(np.arange(-9, 6, 0.05))
    joint = stats.t.pdf(x[:, None, None], 2.46, t, s).prod(axis=0) * stats.norm.pdf(t, -818, 387)
    misses = law.logpdf(t[:, 0]) - np.log(joint @ (stats.gamma.pdf(s, 2, scale=4.65) * s))
    assert np.ptp(misses) < law.error


def test_the_far_quantiles_of_a_dose_response_curve():
    dose, y = np.array([0, 5, 10, 25, 50, 100, 0, 25]), np.array([0.2, 1.1, 1.2, 2.4, 2.2, 3.1, -0.4, 1.6])
    text = """e0 ~ N(0, 1); em ~ N(2, 4); ed ~ exp(N(3, 1)); s ~ HalfNormal(sd=1)
        y ~ StudentT(5, loc=e0 + em*dose/(ed + dose), scale=s)"""
    posterior = eb.Model(text).fit(y=y, dose=dose)
    z = stats.norm.ppf(stats.qmc.Sobol(4, seed=1).random(1 << 19)).T
    ed, s = np.exp(3 + z[2]), np.abs(z[3])
    means = z[0] + (2 + 2 * z[1]) * dose[:, None] / (ed + dose[:, None])
    weights = stats.t.pdf(y[:, None], 5, means, s).prod(axis=0)
    for name, values in (("ed", ed), ("s", s)):
        assert np.average(values > posterior[name].isf(0.002), weights=weights) == pytest.approx(
            0.002, rel=0.25
        )
    assert posterior.plot(kind="s").lines


@pytest.mark.parametrize("is_concave", [True, False])
@pytest.mark.parametrize("seed", range(2))
def test_very_many_rows_need_only_a_bell(is_concave, seed):
    rng, grid = np.random.default_rng(seed), np.linspace(0.2, 0.8, 601)
    codes, x = np.arange(8000) % 4, rng.uniform(0.5, 2, 8000)
    priors, mean = "".join(f"b{k} ~ N(0, 1); " for k in range(4)), "b0*x0 + b1*x1 + b2*x2 + b3*x3"
    if is_concave:
        y, law = rng.binomial(1, special.expit(0.5 * x)), f"Bernoulli(logistic({mean}))"
        rows = special.log_expit(np.outer(grid, (2 * y - 1) * x))
    else:
        y, law = 0.5 * x + rng.standard_t(4, 8000), f"{mean} + StudentT(4)"
        rows = np.log(3 / 8) - 2.5 * np.log1p((y - np.outer(grid, x)) ** 2 / 4)
    posterior = eb.Model(f"{priors}y ~ {law}").fit(y=y, **{f"x{k}": x * (codes == k) for k in range(4)})
    logs = rows.reshape(-1, 2000, 4).sum(axis=1).T + stats.norm.logpdf(grid)
    assert posterior.log_evidence == pytest.approx(
        (special.logsumexp(logs, axis=1) + np.log(0.001)).sum(), abs=0.003
    )
    for k, weights in enumerate(special.softmax(logs, axis=1)):
        law, (mean, sd) = posterior[f"b{k}"], moments(grid, weights)
        assert (law.mean(), law.std()) == pytest.approx((mean, sd), abs=0.005 * sd)
        tails = np.array([0.025, 0.03, 0.05])
        low, high = np.interp([tails, 1 - tails], weights.cumsum(), grid + 0.0005)
        assert [*law.cdf(low), *law.sf(high)] == pytest.approx([*tails, *tails], rel=3 * law.error)


def test_group_effects_beside_a_student_response():
    rng, g = np.random.default_rng(1), np.arange(48) // 8
    y = rng.normal(0, 2, 6)[g] + rng.standard_t(3, 48)
    posterior = eb.Model(
        "m ~ N(0, 4); t ~ Exp(1); s ~ Exp(1); u[g] ~ N(0, t^2); y ~ StudentT(3, loc=m + u[g], scale=s)"
    ).fit(y=y, g=g)
    m, u = np.arange(-10, 10, 0.2), np.arange(-10, 10, 0.05)
    t, s = np.exp(np.linspace([-2, -1.5], [3, 1.5], 40).T)
    groups = stats.t.pdf(y.reshape(6, 8, 1, 1), 3, u[:, None], s).prod(axis=1)
    masses = (stats.norm.pdf(u, m[:, None, None], t[:, None]) @ groups[:, None] * 0.05).prod(axis=0)
    masses *= stats.norm.pdf(m, 0, 2)[:, None, None] * np.outer(t * np.exp(-t), s * np.exp(-s))
    assert posterior.log_evidence == pytest.approx(np.log(masses.sum() * 0.2 * 15 / 39**2), abs=0.005)
    assert posterior["t"].mean() == pytest.approx(moments(t, masses.sum(axis=(0, 2)))[0], abs=0.005)


def test_correlated_slopes_beside_student_errors_tend_to_the_normal_model():
    rng, g = np.random.default_rng(1), np.repeat(np.arange(4), 10)
    x = rng.normal(size=g.size)
    data = {"y": x + rng.normal(size=4)[g] + rng.normal(size=g.size), "x": x, "g": g}
    robust, exact = (
        eb.glm("y ~ x + (1 + x | g)", data, **how) for how in ({"family": "student", "df": 1e5}, {})
    )
    assert robust.log_evidence == pytest.approx(exact.log_evidence, abs=0.01)
    assert robust["sd_g_x"].mean() == pytest.approx(exact["sd_g_x"].mean(), abs=0.01 * exact["sd_g_x"].std())
