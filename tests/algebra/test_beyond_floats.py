"""Laws with much of their mass where floats give out: below 1e-300, above 1e300, or next to an end."""

import mpmath
import numpy as np
import pytest
from mpmath import mpf
from scipy import special

import exactbayes as eb

A, B = mpf(0.001), mpf(0.002)
TINY = mpmath.exp(-2000)


def ratio_below(a, b, x):
    """P(Ga(a)/Ga(b) <= x)."""
    return mpmath.betainc(a, b, 0, x / (1 + x), regularized=True)


def gamma_below(a, x):
    return mpmath.gammainc(a, 0, x, regularized=True) if x < 1e4 else mpf(1)


def gamma_mean(a, f):
    """E f(Ga(a)), over the log of the variable."""
    cuts = [-1e5, -1e4, -3e3, -1e3, -300, -100, -30, -10, -3, 0, 2, 6]
    return mpmath.quad(lambda t: mpmath.exp(a * t - mpmath.exp(t)) * f(mpmath.exp(t)), cuts) / mpmath.gamma(a)


def beta_mean(a, b, f):
    """E f(Beta(a, b)), over the log odds."""

    def term(t):
        return mpmath.exp(a * t - (a + b) * mpmath.log1p(mpmath.exp(t))) * f(1 / (1 + mpmath.exp(-t)))

    cuts = [3, 10, 30, 100, 1e3, 1e4, 1e5]
    return mpmath.quad(term, [-cut for cut in cuts[::-1]] + [0] + cuts) / mpmath.beta(a, b)


@pytest.mark.parametrize(
    ("text", "x", "truth"),
    [
        ("1000*Ga(0.001) - 2*Ga(0.002)", 0, lambda: ratio_below(A, B, mpf(2) / 1000)),
        ("Ga(0.01) - 7*Ga(0.03)", 0, lambda: ratio_below(mpf(0.01), mpf(0.03), mpf(7))),
        ("Ga(0.0001) - 7*Ga(0.0003)", 0, lambda: ratio_below(mpf(1e-4), mpf(3e-4), mpf(7))),
        ("3/Ga(0.001) - 1/Ga(0.002)", 0, lambda: ratio_below(B, A, 1 / mpf(3))),
        ("sqrt(Ga(0.001)) - Ga(0.002)", 0, lambda: gamma_mean(B, lambda y: gamma_below(A, y * y))),
        ("Ga(0.001) - Beta(0.002, 0.001)", 0, lambda: beta_mean(B, A, lambda y: gamma_below(A, y))),
        ("Ga(0.001) - Beta(0.002, 0.001)", 0.5, lambda: beta_mean(B, A, lambda y: gamma_below(A, y + 0.5))),
        ("Ga(0.001)/Beta(0.002, 0.001)", 3, lambda: beta_mean(B, A, lambda y: gamma_below(A, 3 * y))),
        ("Ga(0.001)*Ga(0.002)", 1e-5, lambda: gamma_mean(B, lambda y: gamma_below(A, 1e-5 / y))),
        ("N(1, 1)/Ga(0.001)", 1, lambda: gamma_mean(A, lambda y: mpmath.ncdf(y - 1))),
        ("log(truncate(Ga(0.001), 0, 1))", -2000, lambda: gamma_below(A, TINY) / gamma_below(A, 1)),
        ("log(max(Ga(0.001), Ga(0.002)))", -2000, lambda: gamma_below(A, TINY) * gamma_below(B, TINY)),
        ("log(Ga(0.001) + 2*Ga(0.002))", -2000, lambda: gamma_below(A + B, TINY) / 2**B),
        (
            "logit(truncate(Beta(0.001, 0.001), 0.5, 1))",
            100,
            lambda: 1 - 2 * ratio_below(A, A, mpmath.exp(-100)),
        ),
        ("log(1 + Pareto(shape=0.001, scale=1))", 900, lambda: 1 - mpmath.exp(-900 * A)),
    ],
)
def test_vague_laws_are_compared_and_combined(text, x, truth):
    law, below = eb.law(text), truth()
    assert [law.cdf(x), law.sf(x)] == pytest.approx([float(below), float(1 - below)], rel=law.error, abs=0)


def test_a_test_between_two_rates_with_vague_priors():
    priors = "a ~ Gamma(0.001, rate=0.001); b ~ Gamma(0.001, rate=0.001)"
    model = eb.Model(f"{priors}; x ~ Poisson(a); y ~ Poisson(b)")
    found = model.fit(x={"n": 50, "sum(x)": 12}, y={"n": 50, "sum(y)": 5}).test("b >= a")
    assert found.p0 == pytest.approx(float(ratio_below(12 + A, 5 + A, mpf(1))), rel=1e-8)


def test_a_density_with_weak_poles_at_both_ends():
    law = eb.law("density(x^-0.999*(1 - x)^-0.998*(1 + x), 0, 1)")
    a, b = 1 - mpf(0.999), 1 - mpf(0.998)
    part = [mpmath.betainc(a, b, 0, x) + mpmath.betainc(a + 1, b, 0, x) for x in (0.5, 1)]
    assert law.cdf(0.5) == pytest.approx(float(part[0] / part[1]), rel=law.error)


def test_a_log_is_summarised_beyond_the_floats():
    law = eb.law("log(truncate(Ga(0.001), 0, 1))")
    mass = gamma_below(A, 1)
    assert law.ppf(0.1) == pytest.approx(float(mpmath.log(mass * mpmath.gamma(1 + A) / 10) / A), rel=1e-10)
    mean = float(gamma_mean(A, lambda y: mpmath.log(y) if y < 1 else 0) / mass)
    assert law.mean() == pytest.approx(mean, rel=1e-9)
    assert law.rvs(40_000, 1).mean() == pytest.approx(mean, rel=0.02)


def test_a_quantile_that_no_float_holds_is_zero_or_infinite():
    assert eb.law("Ga(0.001)*Ga(0.002)").median() == 0
    assert eb.law("Ga(0.001) - 2*Ga(0.001)").ppf([0.45, 0.55]).tolist() == [0, 0]
    assert eb.law("1/Ga(0.001) - 2/Ga(0.001)").interval(0.9) == (-np.inf, np.inf)


def test_a_log_that_follows_no_power_is_refused():
    with pytest.raises(eb.Error, match="floats cannot hold"):
        eb.law("log(x)", x=eb.law("Ga(0.001)*Ga(0.002)")).cdf(-2000)
    with pytest.raises(eb.Error, match="round to 1"):
        eb.law("logit(max(Beta(0.001, 0.001), Beta(0.002, 0.002)))").cdf(100)
    light = eb.law("log(truncate(LogNormal(meanlog=0, sdlog=1), 0, 1))")
    assert light.cdf(-800) == 0
    with pytest.raises(eb.Error, match="overflow or underflow"):
        light.logcdf(-800)


@pytest.mark.parametrize("formula", ["exp(-x^2/200)*exp(x)/(1 + exp(x))", "exp(-x^2/200) + exp(-x^2/100)"])
def test_a_formula_is_summed_in_logs(formula):
    law = eb.law(f"density({formula}, -inf, inf)")
    fall = float(mpmath.log(mpmath.ncdf(-80) / mpmath.ncdf(-20)))
    assert law.logsf(800) - law.logsf(200) == pytest.approx(fall, rel=1e-10)


def test_a_logistic_written_out_does_not_overflow():
    law = eb.Model("t ~ N(0, 100); x ~ Bernoulli(exp(t)/(1 + exp(t)))").fit(x=[1, 1, 0])["t"]
    # Out there the likelihood is exp(-t), which shifts the prior's mean to -100.
    assert law.logsf(800) - law.logsf(700) == pytest.approx(special.log_ndtr(-90) - special.log_ndtr(-80))


def test_a_tail_past_the_overflow_of_a_term_has_no_log():
    law = eb.Model("t ~ N(0, 100); x ~ Cauchy(exp(t), 1)").fit(x=[1, 1, 0])["t"]
    far = eb.Region.interval(800, np.inf)
    assert law.sf(800) == 0
    for ask, where in ((law.logsf, 800), (law.affine(-1.0).logcdf, -800), (law.log_prob, far)):
        with pytest.raises(eb.Error, match="overflow or underflow"):
            ask(where)


@pytest.mark.parametrize(
    ("text", "end", "side", "tail"),
    [
        ("exp(Unif(0, 1))", np.e, -1, lambda y: 1 - mpmath.log(y)),
        ("exp(exp(Beta(1, 3)))", np.exp(np.e), -1, lambda y: (1 - mpmath.log(mpmath.log(y))) ** 3),
        ("log(Unif(2, 3))", np.log(2), 1, lambda y: mpmath.exp(y) - 2),
        ("log(Unif(1, 3))", 0, 1, lambda y: mpmath.expm1(y) / 2),
        ("logistic(Unif(0, 2))", 1 / (1 + np.exp(-2)), -1, lambda y: 1 - mpmath.log(y / (1 - y)) / 2),
        ("1/Unif(2, 3)", 1 / 3, 1, lambda y: 3 - 1 / y),
        ("0.1 + Beta(1, 0.5)", 1.1, -1, lambda y: mpmath.sqrt(1 + mpf(0.1) - y)),
    ],
)
def test_a_closed_form_is_right_next_to_an_end(text, end, side, tail):
    law, points = eb.law(text), end + side * np.array([1e-2, 1e-4, 1e-7, 1e-11, 1e-14])
    with mpmath.workdps(60):
        tails = [float(tail(mpf(y))) for y in points]
        densities = [float(abs(mpmath.diff(tail, mpf(y), h=mpf(10) ** -30))) for y in points]
    np.testing.assert_allclose(law.cdf(points) if side > 0 else law.sf(points), tails, rtol=law.error)
    np.testing.assert_allclose(law.pdf(points), densities, rtol=law.error)


def test_a_density_that_sinks_to_zero_has_nothing_beyond():
    assert eb.law("density(max(0, 100 - x^2)*exp(-x^2), -inf, inf)").logsf(11) == -np.inf
