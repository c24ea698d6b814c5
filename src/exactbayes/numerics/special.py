"""Logs of gamma and beta functions and of their kernels, in forms that keep precision at any size.

The direct formulas subtract numbers as large as n log n. Loader's saddle-point forms keep only the
deviance and the error of Stirling's formula, both of which are small.
"""

from functools import cache

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.numerics.logs import LOG_2PI, Numbers, all_of, as_floats, patch, quiet, where

# Below this size the direct formulas lose less than 1e-13.
_MODEST = 64.0
_STIRLING_FROM = 15.0
_SMALL_STEP = 0.05
NEAR_UNDERFLOW = 1e-290
"""Below this a number is about to underflow, and only its logarithm can be trusted."""


@cache
def legendre_rule(size: int) -> tuple[Floats, Floats]:
    """The nodes and weights of Gauss-Legendre quadrature on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(size)
    return (nodes + 1) / 2, weights / 2


def log1pmx(x: Numbers) -> Numbers:
    """log(1 + x) - x."""
    is_small = abs(x) < 0.1
    return _log1pmx_series(x) if all_of(is_small) else patch(np.log1p(x) - x, is_small, _log1pmx_series, x)


def _log1pmx_series(x: Numbers) -> Numbers:
    v = x / (2 + x)
    w = v * v
    return v * (2 * w * (1 / 3 + w * (1 / 5 + w * (1 / 7 + w * (1 / 9 + w * (1 / 11 + w / 13))))) - x)


def expm1mx(x: Numbers) -> Numbers:
    """exp(x) - 1 - x."""
    grown = np.expm1(x)
    return patch(grown - x, abs(x) < 0.09, lambda small: -_log1pmx_series(small), grown)


@quiet
def stirling_error(a: Numbers) -> Numbers:
    """log Gamma(a) less Stirling's formula, (a - 1/2) log a - a + log(2 pi)/2."""
    a = as_floats(a)
    w = 1 / (a * a)
    series = (
        1 / 12 - w * (1 / 360 - w * (1 / 1260 - w * (1 / 1680 - w * (1 / 1188 - w * 691 / 360360))))
    ) / a
    return patch(series, a < _STIRLING_FROM, _small_stirling_error, a)


def _small_stirling_error(a: Numbers) -> Numbers:
    return special.gammaln(a) - (a - 0.5) * np.log(a) + a - LOG_2PI / 2


@quiet
def deviance(count: Numbers, mean: Numbers, excess: Numbers = None, log_mean: Numbers = None) -> Numbers:
    """count log(count/mean) + mean - count, for a positive count.

    Give `excess`, which is mean - count, or `log_mean` where they are known better than the mean is.
    """
    excess = mean - count if excess is None else excess
    if all_of(is_near := abs(excess) < 0.5 * count):
        return _near_deviance(count, excess)
    log_mean = np.log(mean) if log_mean is None else log_mean
    ratio = mean / count
    log_ratio = where((ratio > NEAR_UNDERFLOW) & (ratio < np.inf), np.log(ratio), log_mean - np.log(count))
    far = where(mean == np.inf, np.inf, excess - count * log_ratio)
    return patch(far, is_near, _near_deviance, count, excess)


def _near_deviance(count: Numbers, excess: Numbers) -> Numbers:
    return -count * log1pmx(excess / count)


@quiet
def log_gamma_ratio(a: Numbers, step: Numbers) -> Numbers:
    """log(Gamma(a + step)/Gamma(a)), for positive a and a + step."""
    a, step = as_floats(a), as_floats(step)
    end = a + step
    direct = special.gammaln(end) - special.gammaln(a)
    return patch(direct, (a > _STIRLING_FROM) & (end > _STIRLING_FROM), _large_gamma_ratio, a, step)


def _large_gamma_ratio(a: Numbers, step: Numbers) -> Numbers:
    return step * np.log(a) + log_gamma_ratio_excess(a, step)


@quiet
def log_gamma_ratio_excess(a: Numbers, step: Numbers) -> Numbers:
    """log(Gamma(a + step)/(Gamma(a) a^step)), which vanishes as a grows, to full relative precision."""
    a, step = as_floats(a), as_floats(step)
    end = a + step
    growth = where(abs(step) < a / 2, np.log1p(step / a), np.log(end) - np.log(a))
    return deviance(end, a, -step) - growth / 2 + (stirling_error(end) - stirling_error(a))


@quiet
def log_beta(a: Numbers, b: Numbers) -> Numbers:
    """log B(a, b)."""
    a, b = as_floats(a), as_floats(b)
    return patch(special.betaln(a, b), a + b > _MODEST, _large_log_beta, a, b)


def _large_log_beta(a: Numbers, b: Numbers) -> Numbers:
    return -a * np.log1p(b / a) - b * np.log1p(a / b) - _log_beta_peak(a, b)


def _log_beta_peak(a: Numbers, b: Numbers) -> Numbers:
    """The greatest value of `log_beta_kernel`."""
    errors = stirling_error(a + b) - stirling_error(a) - stirling_error(b)
    return (np.log(a / (a + b) * b) - LOG_2PI) / 2 + errors


@quiet
def log_gamma_kernel(a: Numbers, x: Numbers, log_x: Numbers = None) -> Numbers:
    """log(x^a exp(-x)/Gamma(a)): the log density of log Ga(a). Give `log_x` if x may underflow."""
    a, x = as_floats(a), as_floats(x)
    log_x = np.log(x) if log_x is None else log_x
    if all_of(a < _MODEST):
        return where(x == np.inf, -np.inf, a * log_x - x - special.gammaln(a))
    return (np.log(a) - LOG_2PI) / 2 - stirling_error(a) - deviance(a, x, None, log_x)


@quiet
def log_beta_kernel(
    a: Numbers, b: Numbers, x: Numbers, y: Numbers = None, log_odds: Numbers = None
) -> Numbers:
    """log(x^a y^b/B(a, b)) with y = 1 - x: the log density of logit Beta(a, b).

    Give y where it is known better than 1 - x, and log(x/y) if either may underflow.
    """
    a, b, x = as_floats(a), as_floats(b), as_floats(x)
    y = 1 - x if y is None else y
    log_x, log_y = np.log(x), np.log(y)
    if log_odds is not None:
        log_x, log_y = where(x < NEAR_UNDERFLOW, log_odds, log_x), where(y < NEAR_UNDERFLOW, -log_odds, log_y)
    n = a + b
    if all_of(n < _MODEST):
        return a * log_x + b * log_y - special.betaln(a, b)
    excess, log_n = beta_excess(a, b, x, y), np.log(n)
    deviances = deviance(a, n * x, excess, log_n + log_x) + deviance(b, n * y, -excess, log_n + log_y)
    return _log_beta_peak(a, b) - deviances


def beta_excess(a: Numbers, b: Numbers, x: Numbers, y: Numbers) -> Numbers:
    """(a + b) x - a, from the smaller of x and y, which is the one known to full precision."""
    return where(x < y, (a + b) * x - a, b - (a + b) * y)


@quiet
def log_poisson_mass(k: Numbers, rate: Numbers) -> Numbers:
    """log P(Poisson(rate) = k), for k >= 0."""
    k, rate = as_floats(k), as_floats(rate)
    return where(k == 0, -rate, log_gamma_kernel(k, rate) - np.log(k))


@quiet
def log_binomial_mass(k: Numbers, n: Numbers, p: Numbers, q: Numbers = None, rest: Numbers = None) -> Numbers:
    """log P(Binomial(n, p) = k), for 0 <= k <= n. Give q = 1 - p and rest = n - k if they are known better."""
    k, n, p = as_floats(k), as_floats(n), as_floats(p)
    q = 1 - p if q is None else q
    rest = n - k if rest is None else rest
    inside = log_beta_kernel(k, rest, p, q) + np.log(1 / k + 1 / rest)
    none = n * where(p < q, np.log1p(-p), np.log(q))
    every = n * where(p < q, np.log(p), np.log1p(-q))
    return where(n == 0, 0.0, where(k == 0, none, where(rest == 0, every, inside)))


@quiet
def log_beta_binomial_mass(k: Numbers, n: Numbers, a: Numbers, b: Numbers, rest: Numbers = None) -> Numbers:
    """log P(BetaBinomial(n, a, b) = k), for 0 <= k <= n. Give rest = n - k if it is known better."""
    k, n, a, b = as_floats(k), as_floats(n), as_floats(a), as_floats(b)
    rest = n - k if rest is None else rest
    # Evidence is likelihood x prior / posterior at any p. At the posterior mean none of them is extreme.
    p, q = (a + k) / (a + b + n), (b + rest) / (a + b + n)
    return log_binomial_mass(k, n, p, q, rest) + log_beta_kernel(a, b, p, q) - _log_beta_peak(a + k, b + rest)


@quiet
def log_t_density(df: Numbers, t: Numbers) -> Numbers:
    """The log density of Student's t."""
    df, t = as_floats(df), as_floats(t)
    growth = where(abs(t) < 1e100, np.log1p(t * t / df), 2 * np.log(abs(t)) - np.log(df))
    return log_gamma_ratio(df / 2, 0.5) - np.log(np.pi * df) / 2 - (df + 1) / 2 * growth


@quiet
def log_gamma_second_difference(a: Numbers, step: Numbers, gap: Numbers = np.inf) -> Numbers:
    """The second difference of log Gamma at a, a + step and a + 2 step, less the same at a + gap."""
    a, step, gap = as_floats(a), as_floats(step), as_floats(gap)
    middle = a + step
    bend = _second_difference(a, step)
    if all_of(gap == np.inf):
        return bend
    close = (gap < 0.01 * middle) & (abs(step) < _SMALL_STEP * middle)
    return patch(
        bend - _second_difference(a + gap, step), close, _second_difference_decline, middle, step, gap
    )


def _second_difference(a: Numbers, step: Numbers) -> Numbers:
    series = sum(step ** (2 * k) * special.zeta(2 * k, a + step) / k for k in range(1, 7))
    return patch(series, ~(abs(step) < _SMALL_STEP * (a + step)), _wide_second_difference, a, step)


def _wide_second_difference(a: Numbers, step: Numbers) -> Numbers:
    return log_gamma_ratio_excess(a, 2 * step) - 2 * log_gamma_ratio_excess(a, step)


def _second_difference_decline(middle: Numbers, step: Numbers, gap: Numbers) -> Numbers:
    """The integral of the slope of `_second_difference`'s series, where its two values would cancel."""
    return gap * sum(
        2 * weight * step ** (2 * k) * special.zeta(2 * k + 1, middle + gap * node)
        for node, weight in zip(*legendre_rule(4), strict=True)
        for k in range(1, 7)
    )
