import mpmath
import numpy as np
import pytest
from scipy import stats

import exactbayes as eb

NORMAL = "mu ~ flat; sigma ~ invariant; x ~ N(mu, sigma^2)"
WAITING = "theta ~ invariant; x ~ theta*Exp(1)"


def test_the_mean_square_of_half_normals_is_a_scaled_f_for_every_m_at_once():
    x, m = np.array([1.5, 0.4, 2.2, 0.9]), np.arange(1, 101)
    law = eb.Model("theta ~ 4/Exp(1); x ~ |N(0, 2*theta)|").fit(x=x).predict("mean(x^2)", m=m)
    shape, scale = len(x) / 2 + 1, 4 + x @ x / 4
    assert (law.method, law.along[0]) == ("closed form", "m")
    assert law.sf(3) == pytest.approx(stats.f(m, 2 * shape, scale=2 * scale / shape).sf(3), rel=1e-10)


def test_a_record_falls_among_the_new_values_by_their_share():
    posterior = eb.Model("theta ~ invariant; x ~ Unif(0, theta)").fit(x=[3, 7, 5])
    assert posterior.predict("max(x)", m=[1, 9]).sf(7) == pytest.approx([1 / 4, 9 / 12], rel=1e-10)


def test_predictives_of_a_joint_posterior():
    x = np.array([1, 2, 0.5, 3, 1.2])
    posterior, spread = eb.Model(NORMAL).fit(x=x), x.std(ddof=1)
    means = stats.t(4, x.mean(), spread * np.sqrt(1 / 5 + 1 / np.array([1, 8])))
    assert posterior.predict("mean(x)", m=[1, 8]).cdf(2.5) == pytest.approx(means.cdf(2.5), rel=1e-8)
    assert posterior.predict("var(x)", m=7).cdf(2) == pytest.approx(
        stats.f(6, 4).cdf(2 / spread**2), rel=1e-8
    )


def test_across_variables_with_sizes_of_their_own():
    model = eb.Model("a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Bernoulli(a); y ~ Bernoulli(b)")
    posterior = model.fit(x=[1, 0, 0], y=[1, 1, 0])
    assert posterior.predict("y - x").pmf(1) == pytest.approx(0.6 * 0.6)
    assert posterior.predict("sum(y) - sum(x)", m={"x": 2, "y": 3}).pmf(3) == pytest.approx(
        stats.betabinom(3, 3, 2).pmf(3) * stats.betabinom(2, 2, 3).pmf(0)
    )


def test_a_shared_parameter_cancels_from_a_difference():
    law = eb.Model("mu ~ N(0, 100); x ~ N(mu, 1); y ~ N(mu, 3)").predict("y - x")
    assert (law.family, law.var()) == ("Normal", pytest.approx(4))


def test_an_observation_that_stands_twice_is_one_draw():
    law = eb.Model("mu ~ N(0, 0.5); x ~ N(mu, 0.5)").predict("x + x^2")
    assert law.cdf(2) == pytest.approx(stats.norm.cdf(1) - stats.norm.cdf(-2), rel=1e-9)


def test_covariates():
    posterior = eb.Model("r ~ Ga(2); x ~ Poisson(r*t)").fit(x=[1, 4], t=[1, 2])
    assert posterior.predict("sum(x)", m=3, t=[1, 2]).pmf(4) == pytest.approx(
        stats.nbinom(7, [4 / 7, 0.4]).pmf(4)
    )
    with pytest.raises(eb.Error, match="covariate t"):
        posterior.predict("x")


def test_a_new_group_is_drawn_once_for_all_of_its_observations():
    model = eb.Model("mu ~ N(0, 1); theta[school] ~ N(mu, 4); x ~ N(theta[school], 9)")
    assert model.predict("mean(x)", m=3).var() == pytest.approx(1 + 4 + 3)
    assert model.predict("theta").var() == pytest.approx(5)


def test_categories():
    assert eb.Model("p ~ Dirichlet([1, 1, 1]); x ~ Categorical(p)").fit(x=[0, 1, 1, 2]).predict("x").pmf(
        1
    ) == pytest.approx(3 / 7)
    counts = eb.Model("p ~ Dirichlet([1, 2, 1]); x ~ Multinomial(10, p)").predict("x[1]")
    assert counts.pmf(4) == pytest.approx(stats.betabinom(10, 2, 2).pmf(4))


@pytest.mark.parametrize(
    ("statistic", "reference"),
    [
        ("sqrt(n)*(mean(x) - 2)/sd(x)", stats.t(9)),
        ("sqrt(n)*mean(x)/sd(x)", stats.nct(9, 10**0.5 * 2 / 3)),
        ("sum((x - mean(x))^2)", stats.chi2(9, scale=9)),
        ("mean(x^2) - mean(x)^2", stats.chi2(9, scale=0.9)),
        ("sum(x^2)", stats.ncx2(10, 40 / 9, scale=9)),
        ("max(x) - min(x)", stats.studentized_range(10, np.inf, scale=3)),
    ],
)
def test_sampling_laws_of_normal_statistics(statistic, reference):
    law = eb.Model(NORMAL).sampling_law(statistic, n=10, at={"mu": 2, "sigma": 3})
    point = law.ppf(0.3)
    assert reference.cdf(point) == pytest.approx(0.3, rel=1e-7)


@pytest.mark.parametrize(
    ("statistic", "n", "at", "cause"),
    [
        ("x", 4, {"theta": 1}, "take a statistic"),
        ("max(x)/mean(x)", 4, {"theta": 1}, "same observations"),
        ("mean(x)", 2.5, {"theta": 1}, "whole number"),
        ("var(x)", 1, {"theta": 1}, "two observations"),
        ("mean(x)", 4, {}, "true value for theta"),
        ("mean(x)", 4, {"theta": -1}, "out of range"),
        ("mean(x)", 4, {"thetta": 1}, "Did you mean theta"),
        ("mean(z)", 4, {"theta": 1}, "not defined"),
    ],
)
def test_refusals(statistic, n, at, cause):
    with pytest.raises(eb.Error, match=cause):
        eb.Model(WAITING).sampling_law(statistic, n, at)


@pytest.mark.parametrize(
    ("model", "ancillary", "informative"),
    [
        (
            "t ~ flat; x ~ N(t, 1)",
            ["var(x)", "sum(|x - mean(x)|)", "mean(x^2) - mean(x)^2"],
            ["mean(x)", "exp(max(x))"],
        ),
        (WAITING, ["mean(x)/max(x)", "var(log(x))", "log(mean(x)) - mean(log(x))"], ["x", "sd(x)"]),
        (NORMAL, ["(max(x) - min(x))/sd(x)"], ["var(x)"]),
        ("a ~ flat; b ~ flat; x ~ Unif(a, b)", ["(mean(x) - min(x))/(max(x) - min(x))"], ["max(x) - min(x)"]),
        ("t ~ flat; x ~ N(t, 1); y ~ N(t, 2)", ["y - x"], ["mean(y) + mean(x)"]),
        ("t ~ flat; x ~ LogNormal(meanlog=t, sdlog=1)", ["mean(x)/max(x)"], ["sum(x)"]),
    ],
)
def test_ancillarity(model, ancillary, informative):
    verdicts = [eb.Model(model).is_ancillary(statistic) for statistic in ancillary + informative]
    assert verdicts == [True] * len(ancillary) + [False] * len(informative)


@pytest.mark.parametrize("model", ["r ~ Ga(2); x ~ Poisson(r)", "b ~ flat; x ~ N(b*dose, 1)"])
def test_ancillarity_is_refused_where_location_and_scale_settle_nothing(model):
    with pytest.raises(eb.Error, match="do not settle"):
        eb.Model(model).is_ancillary("var(x)")


def test_two_categories_are_trials():
    law = eb.Model("t ~ Beta(2, 3); x ~ Categorical([1 - t, t])").fit(x=[1, 0]).predict("sum(x)", m=3)
    assert law.cdf(1) == pytest.approx(stats.betabinom(3, 3, 4).cdf(1))


def test_a_narrow_predictive_far_from_zero_is_as_good_as_it_says():
    text, x = "t ~ N(c, 0.000162^2); x ~ Logistic(t, 0.000484)", np.array([-0.0001648, 0.0023597])
    near, far = (eb.Model(text, c=c).fit(x=c + x).predict("x") for c in (0.0, -46173.6))
    assert far.logcdf(-46173.6 - 0.000887) == pytest.approx(near.logcdf(-0.000887), abs=far.error)
    assert far.error < 1e-5


@pytest.mark.parametrize(
    ("model", "statistic"),
    [
        ("t ~ Ga(2); m[g] ~ N(0, t); x ~ N(m[g], 1)", "var(x)"),
        ("s[i] ~ Ga(2); x ~ s[i]*Exp(1)", "max(x)/min(x)"),
        ("s ~ N(0, 1); x ~ s*N(0, 1)", "mean(x)/sd(x)"),
        ("s ~ Ga(2); x ~ N(0, s)", "sum(x - mean(x))"),
    ],
)
def test_ancillarity_is_not_argued_from_groups_signs_or_zero(model, statistic):
    with pytest.raises(eb.Error, match="do not settle"):
        eb.Model(model).is_ancillary(statistic)


def test_residuals_and_paired_differences_are_ancillary():
    assert eb.Model("t ~ flat; x ~ N(t, 1)").is_ancillary("x - mean(x)")
    assert eb.Model("m[i] ~ N(0, 1); x ~ N(m[i], 1); y ~ N(m[i], 1)").is_ancillary("var(x - y)")


def test_a_flat_batch_knows_its_axis():
    model = eb.Model("a ~ N(0, 1); x ~ N(a, 1); y ~ N(0, 1)")
    laws = [
        model.predict("mean(x)", m=[1, 2]),
        model.sampling_law("mean(x)", n=[1, 2], at={"a": [3, 4]}),
        model.sampling_law("mean(x) - mean(y)", n={"x": [1, 2], "y": 3}, at={"a": 0}),
    ]
    assert [(law.along[0], *law.along[1]) for law in laws] == [("m", 1, 2), ("n", 1, 2), ("n of x", 1, 2)]


def test_a_closed_end_holds_its_atom_under_a_joint_posterior():
    model = eb.Model("a ~ N(0, 4); b ~ N(0, 4); y ~ Ordinal(b, cuts=[a - 1, a, a + 1])")
    law = model.fit(y=[1, 2, 2, 4]).predict("y")
    masses = law.pmf([1, 2, 3, 4])
    assert law.prob(eb.Region.interval(2, np.inf, (True, False))) == pytest.approx(masses[1:].sum())
    assert law.between(1, 3, (False, False)) == pytest.approx(masses[1])


def test_a_small_mass_at_an_end_is_refined_like_any_other():
    model = eb.Model("a ~ N(0, 4); b ~ N(0, 4); y ~ Binomial(1000, logistic(a + b))")
    law = model.fit(y=[150]).predict("y")

    def evidence(trials):
        def density(s):
            return mpmath.exp(150 * s - s**2 / 16) / (1 + mpmath.exp(s)) ** trials

        return mpmath.quad(density, np.linspace(-4, -0.5, 30), method="gauss-legendre", maxdegree=3)

    assert law.logpmf(0) == pytest.approx(float(mpmath.log(evidence(2000) / evidence(1000))), abs=law.error)
