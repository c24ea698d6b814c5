"""Ends of the support, divergence that only rare draws cause, and counts too wide to sum one by one."""

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("text", "method", "end", "side", "truth"),
    [
        ("Unif(0, 1) + Unif(0, 1)", "sf", 2, -1, lambda x: (2 - x) ** 2 / 2),
        ("sum(Unif(0, 1), copies=5)", "sf", 5, -1, lambda x: (5 - x) ** 5 / 120),
        ("sum(Unif(0, 1), copies=5)", "pdf", 5, -1, lambda x: (5 - x) ** 4 / 24),
        ("u ~ Unif(0, 1); Unif(0, u)", "sf", 1, -1, lambda x: 1 - x + x * mpmath.log(x)),
        ("1 - Unif(0, 1)*Unif(0, 1)", "cdf", 0, 1, lambda x: x + (1 - x) * mpmath.log(1 - x)),
        ("Pareto(shape=1, scale=1)*Unif(1, 2)", "cdf", 1, 1, lambda x: (x - 1) ** 2 / 2 / x),
        ("Beta(1, 0.5) + Beta(1, 0.5)", "sf", 2, -1, lambda x: mpmath.pi / 4 * (2 - x)),
        ("density(1 - x, 0, 1)", "sf", 1, -1, lambda x: (1 - x) ** 2),
    ],
)
def test_values_next_to_an_end_are_right_to_the_error(text, method, end, side, truth):
    law, points = eb.law(text), end + side * np.array([0.3, 1e-4, 1e-7, 1e-10, 1e-15])
    with mpmath.workdps(60):
        expected = [float(truth(mpmath.mpf(x))) for x in points]
    np.testing.assert_allclose(getattr(law, method)(points), expected, rtol=law.error)


def test_a_batch_is_right_next_to_its_ends():
    width = np.array([1.0, 3.0])
    x = 1 + width - 2.0**-40
    found = eb.law("Unif(0, 1) + Unif(0, w)", w=width).sf(x)
    np.testing.assert_allclose(found, 2.0**-81 / width, rtol=5e-9)


def test_an_end_that_follows_no_single_power_is_refused():
    law = eb.law("density((1 - x)^0.3 + (1 - x)^0.7, 0, 1)")
    assert law.cdf(1 - 1e-14) == pytest.approx(1)
    with pytest.raises(eb.Error, match="too close to 1"):
        law.sf(1 - 1e-14)


def test_a_density_at_an_end_is_its_limit():
    law = eb.law("sqrt(|max(-Beta(0.5, 3), Beta(0.5, 3))|)")
    assert law.pdf(0) == pytest.approx(2 / special.beta(0.5, 3))


@pytest.mark.parametrize(
    ("text", "mean", "var"),
    [
        ("v ~ Ga(50)/2; StudentT(v)", NAN, NAN),
        ("v ~ 1.5 + Ga(500); StudentT(v)", 0, INF),
        ("a ~ Ga(200); 1/Ga(a)", INF, INF),
        ("k ~ Poisson(100); 1/Ga(k + 0.5)", INF, INF),
        ("a ~ Unif(0.5, 3); Pareto(shape=a, scale=1)", INF, INF),
        ("s ~ Ga(100)/1000; LogNormal(meanlog=0, sdlog=s)", INF, INF),
        ("exp(0.001*N(0, 1)*N(0, 1)*N(0, 1))", INF, INF),
        ("exp(0.1*N(0, 1)*N(0, 1))", 0.99**-0.5, 0.96**-0.5 - 1 / 0.99),
        ("s ~ 1/sqrt(Ga(1.2)); s*(2 + s*N(0, 1))", 2 * special.gamma(0.7) / special.gamma(1.2), INF),
        ("s ~ 1/sqrt(Ga(0.8)); s*(2 + s*N(0, 1))", NAN, NAN),
        ("m ~ N(0, 1); Geometric(logistic(m), start=0)", np.exp(0.5), 2 * np.e**2 + np.exp(0.5) - np.e),
        ("sum(|N(0, 1)|, copies=1 + Poisson(2))", 3 * np.sqrt(2 / np.pi), 3 - 2 / np.pi),
    ],
)
def test_moments_see_the_rarest_draws(text, mean, var):
    law = eb.law(text)
    np.testing.assert_allclose([law.mean(), law.var()], [mean, var], rtol=1e-8, atol=1e-12)


def test_a_borderline_moment_is_never_finite():
    with pytest.raises(eb.Error, match="too far out"):
        eb.law("exp(N(0, 1)*N(0, 1))").mean()


def test_rare_values_of_a_shared_count_may_give_a_density():
    law = eb.law("s ~ Poisson(6); s*max(s, Unif(1, 2))")
    assert [law.cdf(1.5), law.pmf(1)] == pytest.approx([4 * np.exp(-6), 0])


def test_a_shared_draw_may_have_an_atom_at_its_end():
    law = eb.law("s ~ Mixture([0.3, 0.7], [Point(0), Exp(1)]); max(min(s, 0.5), s + Unif(1, 2))")
    assert law.cdf(2) == pytest.approx(0.3 + 0.7 / np.e)


def test_wide_counts():
    k = np.array([0, 700, -9000])
    np.testing.assert_allclose(eb.law("Poisson(1e6) - Poisson(1e6)").pmf(k), special.ive(k, 2e6), rtol=1e-10)
    law = eb.law("Poisson(1e9) - Poisson(1e9)")
    normal = stats.norm(0, np.sqrt(2e9))
    assert law.cdf(50_000) == pytest.approx(normal.cdf(50_000.5), rel=1e-9)
    assert law.ppf(0.975) == np.ceil(normal.ppf(0.975) - 0.5)
    low, high = law.hdi(0.95)
    assert (high - low, abs(high + low)) == (np.ceil(2 * normal.ppf(0.975)) - 1, pytest.approx(0, abs=1))


def test_a_quantile_beside_a_pole():
    law = eb.law("StudentT(2)*StudentT(3)")
    assert law.cdf(law.median()) == pytest.approx(0.5, rel=law.error)


def test_poles_that_meet_at_one():
    low, high = eb.law("Beta(10.5, 0.5) - Beta(10.5, 0.5)").hdi(0.9)
    draws = eb.simulate("Beta(10.5, 0.5) - Beta(10.5, 0.5)", 100_000, seed=1)
    assert (low + high, np.mean(abs(draws) < high)) == pytest.approx((0, 0.9), abs=0.004)


@pytest.mark.parametrize(
    "text", ["max(s, 0)*N(s, 1)", "(s + |s|)*Ga(1 + s^2)", "Poisson(max(s, 0)) + max(s, 0)*Unif(0, 1)"]
)
@pytest.mark.parametrize("centre", [0, 3])
def test_a_cap_on_a_shared_draw_makes_an_atom(text, centre):
    law = eb.law(f"s ~ N({centre}, 1); {text}")
    assert [law.pmf(0), law.cdf(0) - law.cdf(-1e-13)] == pytest.approx([special.ndtr(-centre)] * 2, rel=1e-6)
    assert list(law.atoms) == [0]


def test_atoms_are_the_decimals_that_a_user_writes():
    law = eb.law("DiscreteUnif(1, 9)/10")
    assert list(law.atoms) == [k / 10 for k in range(1, 10)]
    assert law.ppf(0.3) == 0.3
    posterior = eb.Model("t ~ DiscreteUnif(1, 9)/10; x ~ Unif(t, 1)").fit(x=[0.3])
    assert posterior.prob("t = 0.3") == pytest.approx((1 / 7) / (1 / 7 + 1 / 8 + 1 / 9))


@pytest.mark.parametrize("gaps", ["b - d, d - c, c - a", "c - a, d - c, b - d"])
def test_the_chance_of_an_ordering_however_it_is_written(gaps):
    law = eb.law(f"a ~ Beta(3, 1); c ~ Beta(4, 1); d ~ Beta(6, 1); b ~ Beta(9, 1); min({gaps})")
    assert law.sf(0) == pytest.approx(4 / 7 * 6 / 13 * 9 / 22, rel=law.error)


def test_the_shortest_interval_of_vague_betas_takes_few_integrals(monkeypatch):
    monkeypatch.setattr("exactbayes.laws.work.EVALUATIONS_FOR_EACH_VALUE", 0)
    law = eb.law("Beta(0.001, 10) - Beta(0.002, 20)")
    low, high = law.hdi(0.95)
    assert law.between(low, high) == pytest.approx(0.95, rel=law.error)
    assert law.logpdf(low) == pytest.approx(law.logpdf(high), abs=1e-6)


def test_an_end_of_the_support_takes_no_search_beside_a_pole():
    law = eb.law("Beta(0.5, 0.5) - Beta(0.5, 0.5)")
    assert law.ppf([0, 1]).tolist() == [-1, 1]
    low, high = law.hdi(0.9)
    assert (low + high, law.between(low, high)) == pytest.approx((0, 0.9), abs=1e-8)


def test_an_exponential_outgrows_the_power_tail_of_a_ratio():
    assert eb.law("Beta(12, 30)/Beta(9, 33)").log_expect(lambda x: x / 10) == INF


def test_an_open_end_of_a_truncated_law_leaves_its_atom_out():
    capped = eb.law("truncate(max(N(0, 1), 1), 0, 3)")
    assert capped.between(0, 1, (True, False)) == 0
    assert capped.between(1, 2) == pytest.approx(float((mpmath.ncdf(2) - mpmath.ncdf(1)) / mpmath.ncdf(3)))
    listed = eb.law("truncate(Categorical([0.2, 0.3, 0.4, 0.1]), low, 3)", low=[1, 2])
    assert listed.sf(2) == pytest.approx([1 / 8, 1 / 5])
    assert listed.prob(eb.Region.interval(2, INF, (True, False))) == pytest.approx([5 / 8, 1])


@pytest.mark.parametrize(
    ("text", "point", "truth"),
    [
        ("(N(0, 1) < 10) + (N(0, 1) < 10)", 1, lambda q: 2 * q),
        ("(N(0, 1) < 10) + (N(0, 1) < 9)", 1, lambda q: q + mpmath.ncdf(-9)),
        ("min((N(0, 1) < 10), copies=3)", 0, lambda q: 3 * q),
        ("max((N(0, 1) < 10), copies=3)", 0, lambda q: q**3),
        ("Binomial((N(0, 1) < 10), 1)", 0, lambda q: q),
        ("sum((N(0, 1) < 10), copies=DiscreteUniform(1, 2))", 0, lambda q: q / 2),
        ("sum(Categorical([1e-30, 1]), copies=2)", 1, lambda q: 2e-30),
        ("max(Bernoulli(0.5), copies=100)", 0, lambda q: 2.0**-100),
    ],
)
def test_rules_keep_the_small_chance_that_a_trial_fails(text, point, truth):
    assert eb.law(text).cdf(point) == pytest.approx(float(truth(mpmath.ncdf(-10))), rel=1e-10, abs=0)


@pytest.mark.parametrize(
    "text",
    [
        "(s > 1)",
        "if(s > 1, Ga(2), Ga(3))",
        "2*((s > 1) + N(0, 1))",
        "Categorical([s/4, s/4, 1 - s/2])",
        "sum(Bernoulli(Beta(2, 2)*(s > 1)), copies=3)",
        "sum((Beta(2, 2) + Beta(2, 3) > 1), copies=9) + (s > 1)",
        "Binomial((s > 1), 0.5)",
        "b ~ Bernoulli(s/2); b*N(0, 1) + (1 - b)*Ga(2)",
    ],
)
def test_chances_that_were_integrated_keep_their_method_and_error(text):
    s = eb.law("Beta(2, 2) + Beta(2, 3)")
    law = eb.law(text, s=s)
    assert (law.method, law.error >= s.error) == ("quadrature", True)


@pytest.mark.parametrize(
    "text",
    ["1 - exp(-x)", "log(x)", "x + Ga(3)", "x/(x + Ga(3))", "min(x, Exp(1))", "Poisson(x)", "N(0, 1/x)"],
)
def test_rules_pass_on_what_a_named_law_carries(text):
    law = eb.law(text, x=eb.law("Ga(1)").carrying(1e-3, "quasi-Monte Carlo"))
    assert law.method == "quasi-Monte Carlo"
    assert 1e-3 < law.error < 3e-3


def test_a_function_that_overflows_on_the_whole_support_is_refused():
    with pytest.raises(eb.Error, match="no finite value"):
        eb.law("max(Unif(2e4, 3e4), Unif(2e4, 4e4))").expect(np.exp)


@pytest.mark.parametrize(
    ("text", "f"),
    [("density(1, 1000, 1001)", np.exp), ("density(1, -1, 1)", np.sqrt), ("Unif(-1, 1) + N(0, 1)", np.log)],
)
def test_a_numerical_law_refuses_the_mean_of_what_has_no_value(text, f):
    with pytest.raises(eb.Error, match="no finite value"):
        eb.law(text).expect(f)
