"""Log tails and their inverses, against quadrature of the densities in mpmath."""

import mpmath as mp
import numpy as np
import pytest

from exactbayes.laws.mixed_tails import (
    beta_race_log_tails,
    noncentral_t_log_density,
    noncentral_t_log_tails,
)
from exactbayes.numerics.inverse_tails import beta_logit_quantile, gamma_log_quantile, t_quantile
from exactbayes.numerics.logs import log1mexp
from exactbayes.numerics.tails import beta_log_tails, gamma_log_tails, t_log_tails


@pytest.fixture(autouse=True)
def forty_digits():
    with mp.workdps(40):
        yield


def continued_fraction(first, terms):
    """1/(first + a1/(b1 + a2/(b2 + ...))), by Lentz's method."""
    value, c, d = first, first, mp.mpf(0)
    for numerator, denominator in terms:
        d, c = 1 / (denominator + numerator * d), denominator + numerator / c
        value *= c * d
        if abs(c * d - 1) < 1e-25:
            return 1 / value
    raise AssertionError("no convergence")


def with_complement(log_tail, is_lower):
    other = mp.log(-mp.expm1(log_tail)) if log_tail > -1 else mp.log1p(-mp.exp(log_tail))
    return (float(log_tail), float(other))[:: 1 if is_lower else -1]


def exact_gamma(a, x):
    a, x = mp.mpf(a), mp.mpf(x)
    front = a * mp.log(x) - x - mp.loggamma(a)
    if x > a + 1:
        terms = ((-k * (k - a), x + 2 * k + 1 - a) for k in range(1, 10**5))
        return with_complement(front + mp.log(continued_fraction(x + 1 - a, terms)), False)
    terms = (((-(a + k // 2) if k % 2 else k // 2) * x, a + k) for k in range(1, 10**5))
    return with_complement(front + mp.log(continued_fraction(a, terms)), True)


def exact_beta(a, b, x):
    a, b, x = mp.mpf(a), mp.mpf(b), mp.mpf(x)
    y, is_lower = 1 - x, x < (a + 1) / (a + b + 2)
    if not is_lower:
        a, b, x, y = b, a, y, x
    front = a * mp.log(x) + b * mp.log(y) - mp.loggamma(a + 1) - mp.loggamma(b) + mp.loggamma(a + b)

    def terms():
        for m in range(10**5):
            yield -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)), 1
            yield (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2)), 1

    with mp.workdps(60):
        return with_complement(front + mp.log(continued_fraction(mp.mpf(1), terms())), is_lower)


def assert_tails(found, exact, size=1.0):
    """Both tails to the stated relative error, plus what the last digit of the argument moves them by."""
    small = min(exact)
    allowed = 1e-12 + 1e-14 * abs(small) + 4e-16 * np.sqrt(size * abs(small))
    assert min(found) == pytest.approx(small, rel=0, abs=allowed)
    assert max(found) == pytest.approx(max(exact), rel=10 * allowed, abs=1e-300)
    assert (found[0] < found[1]) == (exact[0] < exact[1])


DEVIATIONS = [-3000, -60, -25, -8, -5, -4.4, -3.6, -0.7, 0.7, 2.5, 3.6, 4.4, 5, 8, 25, 60, 3000]


@pytest.mark.parametrize("a", [1e-6, 0.01, 0.5, 3, 32, 70, 900, 4e4, 6e4, 1e6, 1e8, 1e12])
def test_gamma_tails(a):
    points = [a + z * np.sqrt(a) for z in DEVIATIONS] + [
        1e-300,
        1e-30,
        a / 1000,
        300 + a,
        5000 + 3 * a,
        1e200,
    ]
    points = np.array([x for x in points if x > 0 and not (a > 1e7 and abs(x - a) < np.sqrt(a) / 2)])
    together = np.transpose(gamma_log_tails(a, points))
    for x, in_batch in zip(points, together, strict=True):
        exact = exact_gamma(a, x)
        assert_tails(gamma_log_tails(a, x), exact)
        assert_tails(in_batch, exact)


BETA_SHAPES = [
    (1e-4, 1e-3),
    (0.5, 0.5),
    (2, 3),
    (1000, 30),
    (30, 1000),
    (0.01, 1e6),
    (3, 1e12),
    (1e9, 39),
    (900, 800),
]
BETA_SHAPES += [(7, 1e9), (1e7, 2)]
BETA_SHAPES += [
    (4e4, 3e4),
    (4e4, 1e9),
    (1e12, 1e3),
    (6e4, 6e4),
    (6e4, 1e12),
    (1e9, 2e9),
    (1e12, 1e12),
    (5e8, 0.5),
]


@pytest.mark.parametrize(("a", "b"), BETA_SHAPES)
def test_beta_tails(a, b):
    mean, sd = a / (a + b), np.sqrt(a * b / (a + b + 1)) / (a + b)
    points = [mean + z * sd for z in DEVIATIONS] + [1e-300, 1e-20, 0.01, 0.45, 0.9, 1 - 1e-15]
    points = np.array([x for x in points if 0 < x < 1])
    together = np.transpose(beta_log_tails(a, b, points))
    for x, in_batch in zip(points, together, strict=True):
        exact = exact_beta(a, b, x)
        assert_tails(beta_log_tails(a, b, x), exact, 4 * min(a, b))
        assert_tails(in_batch, exact, 4 * min(a, b))


@pytest.mark.parametrize("df", [0.3, 1, 4, 200, 1e6, 1e12])
@pytest.mark.parametrize("t", [1e-5, 1.3, 6, 45, 1e4, 1e200])
def test_t_tails(df, t):
    beyond = exact_beta(df / 2, 0.5, df / (df + mp.mpf(t) ** 2))[0]
    exact = with_complement(beyond - mp.log(2), True)
    assert_tails(t_log_tails(df, -t), exact)
    assert_tails(t_log_tails(df, t), exact[::-1])


def test_tails_at_the_ends():
    lower, upper = [-np.inf, 0.0], [0.0, -np.inf]
    for a in (0.5, 100, 1e9):
        np.testing.assert_equal(gamma_log_tails(a, [0, np.inf]), (lower, upper))
        np.testing.assert_equal(beta_log_tails(a, a, [0, 1]), (lower, upper))
        np.testing.assert_equal(t_log_tails(a, [-np.inf, np.inf]), (lower, upper))
        np.testing.assert_equal(noncentral_t_log_tails(a, 2, [-np.inf, np.inf]), (lower, upper))


LOG_TAILS = -np.array([0.7, 2, 10, 30, 200, 300, 1e3, 1e5, 1e9])
LOWER = np.concatenate([LOG_TAILS, log1mexp(LOG_TAILS)])
UPPER = np.concatenate([log1mexp(LOG_TAILS), LOG_TAILS])


def assert_brackets(tails_at, point):
    """The wanted tails lie between those at points a few roundings to either side."""
    step = 1e-12 * (1 + abs(point))
    (low_before, up_before), (low_after, up_after) = tails_at(point - step), tails_at(point + step)
    slack = 1 + 1e-11
    by_lower = (low_before * slack <= LOWER) & (low_after / slack >= LOWER)
    by_upper = (up_after * slack <= UPPER) & (up_before / slack >= UPPER)
    assert np.where(LOWER < UPPER, by_lower, by_upper).all()


@pytest.mark.parametrize("a", [1e-6, 1e-3, 0.1, 1, 32, 900, 4e4, 1e6, 1e12])
def test_gamma_quantiles(a):
    together = gamma_log_quantile(np.float64(a), LOWER, UPPER)
    alone = np.array([gamma_log_quantile(np.float64(a), *tails) for tails in zip(LOWER, UPPER, strict=True)])
    for found in (together, alone):
        assert_brackets(lambda log_x: gamma_log_tails(a, np.exp(log_x), log_x), found)


@pytest.mark.parametrize(("a", "b"), BETA_SHAPES)
def test_beta_quantiles(a, b):
    def tails_at(log_odds):
        with np.errstate(over="ignore"):
            return beta_log_tails(a, b, 1 / (1 + np.exp(-log_odds)), 1 / (1 + np.exp(log_odds)), log_odds)

    a, b = np.float64(a), np.float64(b)
    assert_brackets(tails_at, beta_logit_quantile(a, b, LOWER, UPPER))
    assert_brackets(
        tails_at, np.array([beta_logit_quantile(a, b, *pair) for pair in zip(LOWER, UPPER, strict=True)])
    )


@pytest.mark.parametrize("df", [1, 2.5, 30, 1e4, 1e12])
def test_t_quantiles(df):
    lower = -np.array([0.6932, 1, 3, 30, 600])
    np.testing.assert_allclose(t_log_tails(df, t_quantile(df, lower, log1mexp(lower)))[0], lower, rtol=1e-11)


def exact_over_chi(df, log_f, nc, t):
    a = mp.mpf(df) / 2
    constant = mp.log(2) + a * mp.log(a) - mp.loggamma(a)

    def log_integrand(u):
        return constant + 2 * a * u - a * mp.exp(2 * u) + log_f(t * mp.exp(u) - nc, u)

    peak = (t * nc + mp.sqrt((t * nc) ** 2 + 4 * df * (df + t * t))) / (2 * (df + t * t))
    width = 1 / mp.sqrt(df + (df + t * t) * peak**2)
    knots = [mp.log(peak) + k * width for k in (-3000, -500, -100, -30, -10, -4, 0, 4, 14)]
    knots += [knot for knot in (knots[-1] + 0.5, knots[-1] + 3) if df < 20]
    top = log_integrand(mp.log(peak))
    area = mp.quad(lambda u: mp.exp(log_integrand(u) - top), knots, method="gauss-legendre", maxdegree=4)
    return float(top + mp.log(area))


@pytest.mark.parametrize(
    ("df", "nc", "t"),
    [
        (9, 0.5, 0.2),
        (1, 6, -2),
        (9, 35, 12),
        (200, 3, -4),
        (400, 20, -30),
        (1e9, 0.5, -3),
        (3, 100, 60),
        (5, -2, -1e5),
    ],
)
def test_noncentral_t(df, nc, t):
    with mp.workdps(25):
        tail = exact_over_chi(df, lambda z, u: mp.log(mp.ncdf(z)), nc, t)
        density = exact_over_chi(df, lambda z, u: u - z * z / 2 - mp.log(2 * mp.pi) / 2, nc, t)
    assert noncentral_t_log_tails(df, nc, t)[0] == pytest.approx(tail, abs=1e-10)
    assert noncentral_t_log_tails(df, -nc, -t)[1] == pytest.approx(tail, abs=1e-10)
    assert noncentral_t_log_density(df, nc, t) == pytest.approx(density, abs=1e-10)


@pytest.mark.parametrize(
    ("a", "b", "c", "d"), [(2, 3, 4, 5), (0.3, 0.1, 7, 0.5), (900, 20, 3, 800), (3e9, 1e9, 30, 11)]
)
def test_beta_race_is_a_finite_sum_for_a_whole_shape(a, b, c, d):
    def log_beta(x, y):
        return mp.loggamma(x) + mp.loggamma(y) - mp.loggamma(mp.mpf(x) + y)

    a, b, d = map(mp.mpf, (a, b, d))
    terms = (log_beta(a + i, b + d) - mp.log(d + i) - log_beta(1 + i, d) - log_beta(a, b) for i in range(c))
    exact = with_complement(mp.log(mp.fsum(map(mp.exp, terms))), True)
    assert beta_race_log_tails(float(a), float(b), c, float(d)) == pytest.approx(exact, abs=1e-10)


def test_newtons_method_stops_at_rounding_under_huge_shapes(monkeypatch):
    from exactbayes.numerics import inverse_tails

    calls, tails = [], inverse_tails.beta_log_tails
    monkeypatch.setattr(inverse_tails, "beta_log_tails", lambda *given: calls.append(1) or tails(*given))
    a, lower = np.geomspace(1e10, 1e20, 300), np.log(np.geomspace(1e-12, 0.4, 30))[:, None]
    inverse_tails.beta_logit_quantile(a, 1.6 * a, lower, np.log1p(-np.exp(lower)))
    assert len(calls) < 12
