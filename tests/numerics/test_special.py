"""Log gamma ratios, kernels and masses, against their definitions in mpmath."""

import itertools

import mpmath as mp
import numpy as np
import pytest

from exactbayes.numerics import special
from exactbayes.numerics.logs import log1mexp, log_diff_exp, log_ratio, log_sum_exp

SIZES = [1e-8, 0.3, 1, 7.5, 14.9, 16, 63, 65, 1e3, 1e6, 1e9, 1e12]
G = mp.loggamma


@pytest.fixture(autouse=True)
def eighty_digits():
    with mp.workdps(80):
        yield


def agrees(function, exact, cases, rel=1e-14, abs=2e-13):
    """One at a time and as a batch."""
    cases = [tuple(map(np.float64, case)) for case in cases]
    wanted = [float(exact(*map(mp.mpf, case))) for case in cases]
    assert [function(*case) for case in cases] == pytest.approx(wanted, rel=rel, abs=abs)
    assert function(*np.transpose(cases)) == pytest.approx(wanted, rel=rel, abs=abs)


def test_small_differences():
    points = [(x,) for x in (-0.9, -0.11, -0.09, -1e-9, 1e-200, 1e-4, 0.089, 0.099, 0.2, 30)]
    with mp.workdps(500):
        agrees(special.log1pmx, lambda x: mp.log1p(x) - x, points, abs=0)
        agrees(special.expm1mx, lambda x: mp.expm1(x) - x, points, abs=0)


def test_log_gamma_ratio():
    cases = [*itertools.product(SIZES, SIZES), (1e12, -0.5), (100, -99.5), (1e9, -9e8)]
    agrees(special.log_gamma_ratio, lambda a, step: G(a + step) - G(a), cases)


def test_log_beta():
    agrees(special.log_beta, lambda a, b: G(a) + G(b) - G(a + b), itertools.product(SIZES, SIZES))


def test_log_gamma_second_difference():
    def bend(a, step):
        return G(a + 2 * step) - 2 * G(a + step) + G(a)

    cases = [(a, step) for a in SIZES for step in (-1, -0.01, 1e-6, 0.5, 1, 30) if a + 2 * step > 0]
    agrees(special.log_gamma_second_difference, bend, cases, rel=1e-11, abs=0)
    with_gaps = [(*case, gap) for case in cases for gap in (0.5, 1e4)]
    agrees(
        special.log_gamma_second_difference,
        lambda a, s, gap: bend(a, s) - bend(a + gap, s),
        with_gaps,
        rel=1e-10,
        abs=0,
    )


def test_gamma_kernel():
    cases = [(a, x) for a in SIZES for x in (1e-300, a / 3, a, a + 3 * np.sqrt(a), 1.4 * a, 1e300)]
    agrees(special.log_gamma_kernel, lambda a, x: a * mp.log(x) - x - G(a), cases)


def test_beta_kernel():
    def exact(a, b, x):
        return a * mp.log(x) + b * mp.log1p(-x) + G(a + b) - G(a) - G(b)

    cases = [(a, b, x) for a in SIZES for b in SIZES for x in (1e-300, a / (a + b), 0.3, 1 - 1e-12) if x < 1]
    agrees(special.log_beta_kernel, exact, cases, rel=2e-14)


def test_masses():
    def choose(n, k):
        return G(n + 1) - G(k + 1) - G(n - k + 1)

    counts = [(0, 1e-20), (0, 3), (4, 3), (1e12, 1e12 + 1e6), (3, 1e9)]
    agrees(special.log_poisson_mass, lambda k, rate: k * mp.log(rate) - rate - G(k + 1), counts)
    trials = [(0, 1e12, 1e-13), (3, 10, 0.2), (10, 10, 0.2), (5e11 + 1e6, 1e12, 0.5), (2, 1e12, 1e-12)]
    agrees(
        special.log_binomial_mass,
        lambda k, n, p: choose(n, k) + k * mp.log(p) + (n - k) * mp.log1p(-p),
        trials,
    )
    agrees(
        special.log_beta_binomial_mass,
        lambda k, n, a, b: choose(n, k) + G(a + k) + G(b + n - k) - G(a + b + n) + G(a + b) - G(a) - G(b),
        [(k, n, a, b) for k, n, _ in trials for a, b in [(1, 1), (1e-3, 0.2), (1e12, 1e12), (3, 1e9)]],
        rel=1e-13,
    )


def test_t_density():
    def exact(df, t):
        return G((df + 1) / 2) - G(df / 2) - mp.log(mp.pi * df) / 2 - (df + 1) / 2 * mp.log1p(t * t / df)

    agrees(special.log_t_density, exact, itertools.product(SIZES, (0, -2, 1e5, 1e250)))


def test_arithmetic_on_logs():
    agrees(log1mexp, lambda x: mp.log(-mp.expm1(x)), [(-1e-30,), (-0.5,), (-0.8,), (-60,)], abs=0)
    agrees(log_diff_exp, lambda x, y: mp.log(mp.exp(x) - mp.exp(y)), [(-1e4, -1e4 - 1e-8), (3, -np.inf)])
    agrees(log_ratio, lambda x, y: mp.log(x / y), [(1e100 + 1e90, 1e100), (3, 1e-5), (2e100, 1e100)], abs=0)
    assert log1mexp(np.float64(0)) == log_diff_exp(-np.inf, -np.inf) == log_diff_exp(1.0, 2.0) == -np.inf
    assert log_sum_exp([-1e4, -1e4]) == pytest.approx(-1e4 + np.log(2), rel=1e-15)
    assert log_sum_exp([]) == -np.inf
    assert log_sum_exp([[-np.inf, -np.inf], [np.inf, 0], [0, -np.inf]], axis=1).tolist() == [
        -np.inf,
        np.inf,
        0,
    ]
