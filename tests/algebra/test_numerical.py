"""Numerical laws, against closed forms that the algebra is kept from seeing, and against mpmath."""

import pickle

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb
from exactbayes.laws import (
    BetaPower,
    GammaPower,
    GammaRatioPower,
    Laplace,
    LogNormal,
    Normal,
    Poisson,
    StudentT,
)
from exactbayes.laws.algebra.numerical.convolution import Convolution
from exactbayes.laws.algebra.numerical.multiplication import Multiplication

LEVELS = np.array([-2000, -100, -8, -1.0])


def thrice(law):
    return Convolution(Convolution(law, law), law)


FORCED = {
    "gammas": (Convolution(GammaPower(2), GammaPower(3)), GammaPower(5)),
    "singular gammas": (Convolution(GammaPower(0.1), GammaPower(0.2)), GammaPower(0.3)),
    "narrow gammas": (Convolution(GammaPower(1e9), GammaPower(3)), GammaPower(1e9 + 3)),
    "unlike widths": (Convolution(Normal(), Normal(3, 1e-3)), Normal(3, np.hypot(1, 1e-3))),
    "heavy tails": (Convolution(StudentT(1), StudentT(1, 5, 100)), StudentT(1, 5, 101)),
    "a kink": (Convolution(GammaPower(1), GammaPower(1).affine(-1)), Laplace()),
    "counts": (Convolution(Poisson(2), Poisson(30)), Poisson(32)),
    "three gammas": (thrice(GammaPower(0.7)), GammaPower(2.1)),
    "three counts": (thrice(Poisson(2)), Poisson(6)),
    "Student's t": (Multiplication(Normal(), GammaPower(2.5, 2.5**0.5, -0.5)), StudentT(5)),
    "log-normals": (Multiplication(LogNormal(0, 10), LogNormal(1, 1)), LogNormal(1, 101**0.5)),
    "a narrow ratio": (Multiplication(GammaPower(1e7), GammaPower(1e8, 1, -1)), GammaRatioPower(1e7, 1e8)),
    "a signed ratio": (Multiplication(Normal(), eb.law("1/N(0, 1)")), StudentT(1)),
    "a shared rate": (eb.law("r ~ Ga(3); Poisson(r + 1e-300)"), eb.law("Poisson(Ga(3))")),
}


@pytest.mark.parametrize("name", FORCED)
def test_forced_integrals_agree_with_closed_forms_far_into_the_tails(name):
    numerical, exact = FORCED[name]
    points = np.concatenate([exact.ilogcdf(LEVELS), exact.ilogsf(LEVELS)])
    points = points[np.isfinite(points)]
    for method in ("logpdf", "logcdf", "logsf"):
        found, right = getattr(numerical, method)(points), getattr(exact, method)(points)
        assert found == pytest.approx(right, rel=1e-10, abs=numerical.error)
    assert numerical.ppf([0.01, 0.6]) == pytest.approx(exact.ppf([0.01, 0.6]), rel=1e-7)


def test_the_product_of_normals_has_a_bessel_density():
    law, z = eb.law("N(0, 1)*N(0, 1)"), np.array([-600, -65.3, 1e-100, 1e-17, 1, 300])
    assert law.logpdf(z) == pytest.approx(np.log(special.k0e(abs(z)) / np.pi) - abs(z), abs=1e-9)
    assert (law.pdf(0), law.method) == (np.inf, "quadrature")


def test_a_lesser_second_mode_of_the_integrand_is_found():
    z, law = -65.4, eb.law("Laplace(-1, 0.7)*N(0, 2)")
    cuts = [-60, -12, -8, -5, -3, -1, 0, 1, 3, 5, 8, 12, 60]
    right = mpmath.quad(
        lambda y: mpmath.npdf(y, 0, 2**0.5) * mpmath.exp(20 - abs(z / y + 1) / 0.7) / (1.4 * abs(y)), cuts
    )
    assert law.logpdf(z) == pytest.approx(float(mpmath.log(right)) - 20, abs=1e-8)


def test_many_copies():
    law = eb.law("sum(Unif(0, 1), copies=6)")
    for z in (0.3, 2.5, 4.2):
        right = sum((-1) ** k * special.binom(6, k) * (z - k) ** 6 for k in range(int(z) + 1)) / 720
        assert law.cdf(z) == pytest.approx(right, rel=1e-8)
    # A Laplace variable is a difference of exponentials, so a sum of them is one of gammas.
    points = [-40, 3, 150]
    assert eb.law("sum(Laplace(1), copies=200)").cdf(points) == pytest.approx(
        eb.law("Ga(200) - Ga(200)").cdf(points), rel=1e-8
    )


def test_dice_are_exact_to_the_last_outcome():
    law = eb.law("sum(DiscreteUnif(1, 6), copies=500)")
    assert law.logpmf(2999) == pytest.approx(np.log(500) - 500 * np.log(6), rel=1e-12)
    assert (law.method, law.median()) == ("enumeration", 1750)


def test_a_difference_of_counts():
    law, k = eb.law("Poisson(3) - Poisson(2)"), np.arange(-30, 31)
    assert law.pmf(k) == pytest.approx(stats.skellam(3, 2).pmf(k), rel=1e-9)
    assert (law.ppf(0.3), law.pmf(0.5), law.cdf(-1e-300)) == (0, 0, law.cdf(-1))


def test_atoms_that_are_not_whole_numbers_meet():
    law = eb.law("Binomial(10, 0.3)/10 - Binomial(30, 0.6)/30")
    tied = sum(stats.binom(10, 0.3).pmf(k) * stats.binom(30, 0.6).pmf(3 * k) for k in range(11))
    assert law.pmf(0) == pytest.approx(tied, rel=1e-10)


def test_a_cap_is_an_atom():
    law = eb.law("min(Exp(1), 2)")
    assert (law.pmf(2), law.mean(), law.cdf(2), law.ppf(0.95)) == pytest.approx(
        (np.exp(-2), 1 - np.exp(-2), 1, 2)
    )
    assert eb.law("min(Exp(1), 2) + min(Exp(1), 1)").pmf(3) == pytest.approx(np.exp(-3))


def test_a_random_number_of_copies():
    law = eb.law("n ~ Poisson(3); sum(Exp(1), copies=n)")
    assert (law.pmf(0), law.mean(), law.var()) == pytest.approx((np.exp(-3), 3, 6))
    assert law.pdf(2) == pytest.approx(np.exp(-5) * 1.5**0.5 * special.iv(1, 2 * 6**0.5), rel=1e-9)
    largest = eb.law("n ~ Geometric(0.5, start=1); max(Unif(-1, 1), copies=n)")
    assert largest.mean() == pytest.approx(3 - 4 * np.log(2), rel=1e-8)


def test_functions_that_turn():
    normal = stats.norm()
    assert eb.law("x ~ N(0, 1); x^2 + x").cdf(2) == pytest.approx(normal.cdf(1) - normal.cdf(-2), rel=1e-10)
    assert eb.law("x ~ N(0, 1); x^3 - x").sf(6) == pytest.approx(normal.sf(2), rel=1e-10)
    assert eb.law("p ~ Unif(0, 1); p*(1 - p)").cdf(1e-12) == pytest.approx(2e-12, rel=1e-3)
    assert eb.law("x ~ N(0, 1); max(x, 0) + max(x, 1)").pmf(1) == pytest.approx(0.5)
    assert eb.law("1/N(1, 1)").cdf([-1, 0.5]) == pytest.approx(
        [normal.cdf(-1) - normal.cdf(-2), 2 * normal.cdf(-1)]
    )


def test_a_draw_shared_by_dependent_parts():
    # x*y + x + y is (x + 1)*(y + 1) - 1.
    shared = eb.law("x ~ N(0, 1); y ~ N(0, 1); x*y + x + y")
    assert shared.cdf([-3, 0.4]) == pytest.approx(eb.law("N(1, 1)*N(1, 1) - 1").cdf([-3, 0.4]), rel=1e-8)
    contrast = eb.law("a ~ Beta(3, 4); b ~ Beta(5, 2); (a - b)/(a + b)")
    assert contrast.cdf(0.2) == pytest.approx(eb.law("Beta(3, 4)/Beta(5, 2)").cdf(1.5), rel=1e-8)


@pytest.mark.parametrize(
    ("text", "mean", "variance"),
    [
        ("4/Exp(1) + Unif(0, 1)", np.inf, np.inf),
        ("Cauchy(0, 1) + N(0, 1)", np.nan, np.nan),
        ("N(0, 1)*(1/Exp(1))", np.nan, np.nan),
        ("StudentT(2)*Ga(2)", 0, np.inf),
        ("exp(Ga(2) + Unif(0, 1))", np.inf, np.inf),
        ("x ~ Ga(2); x + 1/x", 3, np.inf),
        ("Poisson(1/Ga(2))", 1, np.inf),
        ("Ga(Ga(2) + 1)", 3, 5),
    ],
)
def test_moments_that_diverge(text, mean, variance):
    law = eb.law(text)
    assert (law.mean(), law.var()) == pytest.approx((mean, variance), nan_ok=True, rel=1e-8)


def log_race(a, b, c, d):
    """log P(Beta(c, d) > Beta(a, b)), by the finite sum that holds for a whole c."""
    k = np.arange(c)
    return special.logsumexp(
        special.betaln(a + k, b + d) - np.log(d + k) - special.betaln(1 + k, d) - special.betaln(a, b)
    )


@pytest.mark.parametrize("shapes", [(30, 20, 25, 22), (9000, 1000, 1000, 9000), (10.5, 0.5, 8, 0.5)])
def test_races_between_betas(shapes):
    laws = {"a": BetaPower(*shapes[:2]), "b": BetaPower(*shapes[2:])}
    difference, ratio = eb.law("b - a", **laws), eb.law("b/a", **laws)
    found = [difference.logsf(0), difference.logsf(1e-300), ratio.logsf(1)]
    assert found == pytest.approx([log_race(*shapes)] * 3, rel=1e-10, abs=1e-8)


@pytest.mark.parametrize("prior", [1.0, 0.5])
def test_batches_of_beta_pairs(prior):
    k, j = np.random.default_rng(0).integers(0, 31, (2, 40))
    a, b = BetaPower(k + prior, 30 - k + prior), BetaPower(j + prior, 30 - j + prior)
    beyond = eb.law("b - a", a=a, b=b).sf(0.1)
    assert beyond == pytest.approx([eb.law("b - a", a=a[i], b=b[i]).sf(0.1) for i in range(40)], rel=1e-8)
    loss = eb.law("max(a - b, 0)", a=a, b=b).mean()
    tilted = {"a": BetaPower(a.a + 1, a.b), "b": BetaPower(b.a + 1, b.b)}
    right = a.mean() * eb.law("a - b", a=tilted["a"], b=b).sf(0) - b.mean() * eb.law(
        "a - b", a=a, b=tilted["b"]
    ).sf(0)
    assert loss == pytest.approx(right, rel=1e-7)


def test_expected_losses_of_a_long_batch():
    a, b = np.random.default_rng(0).integers(1, 100, (2, 1000)) - 0.5
    right = a * special.betainc(b, a + 1, 0.5) - b * special.betainc(b + 1, a, 0.5)
    np.testing.assert_allclose(eb.law("max(Ga(a) - Ga(b), 0)", a=a, b=b).mean(), right, rtol=1e-8)


def test_a_race_between_mixtures():
    law = eb.law("Beta(4, 2) - Mixture([0.3, 0.7], [Beta(11, 32), Beta(1, 1)])")
    assert law.sf(0) == pytest.approx(0.3 * np.exp(log_race(11, 32, 4, 2)) + 0.7 * 2 / 3, rel=1e-9)


def test_expected_loss_of_normals():
    z = np.array([-30, -1, 0, 2.0])
    right = [float(mpmath.npdf(each) + each * mpmath.ncdf(each)) for each in z]
    assert eb.law("max(N(z, 0.5) - N(0, 0.5), 0)", z=z).mean() == pytest.approx(right, rel=1e-9)


def test_a_batch_that_needs_a_table_for_each_row():
    law = eb.law("sum(Unif(0, 1), copies=n)", n=[1, 2, 3])
    assert law.cdf(0.5) == pytest.approx([0.5, 0.5**2 / 2, 0.5**3 / 6], rel=1e-8)


@pytest.mark.parametrize(
    "text", ["Ga(2) + Unif(0, 1)", "x ~ N(0, 1); x^3 - x", "Ga(Ga(2) + 1)", "sum(Beta(2, 2), copies=3)"]
)
def test_numerical_laws_pickle_and_summarise(text):
    law = eb.law(text)
    low, high = law.hdi(0.9)
    assert law.between(low, high) == pytest.approx(0.9, abs=1e-7)
    assert pickle.loads(pickle.dumps(law)).cdf(1.2) == law.cdf(1.2)
    assert abs(law.rvs(4000, 1).mean() - law.mean()) < 5 * law.std() / 4000**0.5


def test_a_million_copies():
    # The first correction to the normal law, from the kurtosis, leaves an error of order 1e-12.
    z, n = np.array([-2.0, 0.5]), 1e6
    right = stats.norm.cdf(z) + stats.norm.pdf(z) * (z**3 - 3 * z) * 1.2 / (24 * n)
    assert eb.law("sum(Unif(-1, 1), copies=1e6)").cdf(z * np.sqrt(n / 3)) == pytest.approx(right, rel=1e-8)


def test_a_shape_whose_mass_lies_below_the_smallest_float():
    right = 0.5 * special.gammainc(0.001, 0.5) - 0.001 * special.gammainc(1.001, 0.5)
    assert eb.law("Ga(0.001) + Unif(0, 1)").cdf(0.5) == pytest.approx(right, rel=1e-8)


def test_a_narrow_support_that_moves_with_a_shared_draw():
    z, width = 1.7, 1e-4
    ends = [(-(1 + w) + ((1 + w) ** 2 + 4 * z) ** 0.5) / 2 for w in (width, 0)]
    right = float(mpmath.quad(lambda u: mpmath.exp(-u) / width, ends))
    assert eb.law(f"u ~ Ga(2); u^2 + u*Unif(1, 1 + {width})").pdf(z) == pytest.approx(right, rel=1e-8)
    spike = eb.law("u ~ Unif(0, 1); exp(u) + Unif(0, 1e-4)*(1 + 1e-300*u)")
    assert spike.pdf(2) == pytest.approx(np.log(2 / (2 - 1e-4)) / 1e-4, rel=1e-8)


def test_a_mixture_whose_components_share_a_draw():
    law = eb.law("v ~ N(0, 1); v*Mixture([0.3, 0.7], [v, 2])")
    assert law.pdf(1.5) == pytest.approx(
        0.3 * stats.chi2(1).pdf(1.5) + 0.7 * stats.norm(0, 2).pdf(1.5), rel=1e-9
    )


def test_a_shared_count_of_zero_makes_an_atom():
    law = eb.law("k ~ Poisson(3) - 2; k*N(k, 1)")
    assert law.pmf(0) == pytest.approx(stats.poisson(3).pmf(2), rel=1e-10)
    assert law.cdf(0) - law.cdf(-1e-200) == pytest.approx(law.pmf(0), rel=1e-9)
    assert (law.atoms.tolist(), law.ppf(0.2)) == ([0], 0)


@pytest.mark.parametrize(
    "draw", ["NegativeBinomial(successes=3, p=logistic(t))", "3 - Binomial(3, logistic(t))"]
)
def test_a_chance_that_floats_cannot_tell_from_one_keeps_its_mass(draw):
    wanted = mpmath.quad(
        lambda t: (1 + mpmath.exp(-t)) ** -3 / mpmath.pi / (1 + (t - 6) ** 2),
        [-mpmath.inf, 0, 6, 50, mpmath.inf],
    )
    law = eb.law(draw.replace("(t)", "(6 + StudentT(1))"))
    assert law.pmf(0) == pytest.approx(float(wanted), rel=1e-7)
    model = eb.Model(f"t ~ 6 + StudentT(1); y ~ N(t, 1e20); x ~ {draw}")
    assert model.fit(y=[0]).predict("x").pmf(0) == pytest.approx(float(wanted), rel=1e-6)
