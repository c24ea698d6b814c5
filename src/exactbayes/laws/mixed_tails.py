"""Log tails that are averages of simpler tails: the noncentral t, and one beta variable against another."""

from collections.abc import Callable

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.engine.line.batched import log_integrals
from exactbayes.numerics.logs import LOG_2PI, Numbers, as_floats, both_tails, patch, quiet, where
from exactbayes.numerics.special import expm1mx, log_beta_kernel, log_gamma_kernel
from exactbayes.numerics.tails import Tails, beta_log_tails

_TOLERANCE = 1e-11
# SciPy's noncentral t has an absolute error, which grows with the degrees of freedom.
_SMALLEST_TRUSTED = 1e-4
_MOST_DF_TRUSTED = 2e4
_LARGEST_NC_TRUSTED = 60.0
_MOST_SUMMED, _MOST_TERMS, _TERMS_AT_ONCE = 1e5, 3000, 2**14
_LEAST_LEFT = 1e-6


@quiet
def noncentral_t_log_tails(df: Numbers, nc: Numbers, t: Numbers) -> Tails:
    """The log tails of N(nc, 1)/sqrt(ChiSq(df)/df)."""
    df, nc, t = as_floats(df), as_floats(nc), as_floats(t)
    # Mirrored where need be, the lower tail is the smaller.
    is_lower = t < nc
    nc, t = where(is_lower, nc, -nc), where(is_lower, t, -t)
    ordinary = (df <= _MOST_DF_TRUSTED) & (abs(nc) <= _LARGEST_NC_TRUSTED) & (abs(t) < 1e6)
    tail = special.nctdtr(df, where(ordinary, nc, 0.0), where(ordinary, t, -np.inf))
    doubtful = ~(tail > _SMALLEST_TRUSTED) & np.isfinite(t)
    return both_tails(patch(np.log(tail), doubtful, _far_noncentral_tail, df, nc, t), is_lower)


def _far_noncentral_tail(df: Numbers, nc: Numbers, t: Numbers) -> Numbers:
    return _log_average_over_chi(lambda z, log_s: special.log_ndtr(z), df, nc, t)


@quiet
def noncentral_t_log_density(df: Numbers, nc: Numbers, t: Numbers) -> Numbers:
    """The log density of N(nc, 1)/sqrt(ChiSq(df)/df)."""
    df, nc, t = as_floats(df), as_floats(nc), as_floats(t)
    finite = np.isfinite(t)
    density = _log_average_over_chi(
        lambda z, log_s: log_s - (z * z + LOG_2PI) / 2, df, nc, where(finite, t, 0.0)
    )
    return where(finite, density, -np.inf)


def _log_average_over_chi(
    log_f: Callable[[Numbers, Numbers], Numbers], df: Numbers, nc: Numbers, t: Numbers
) -> Numbers:
    """log E[f(t S - nc, log S)] for S = sqrt(ChiSq(df)/df), where f falls off as the normal density does."""
    shape = np.broadcast(df, nc, t).shape
    df, nc, t = (np.broadcast_to(value, shape).reshape(-1, 1) for value in (df, nc, t))
    log_peak = log_gamma_kernel(df / 2, df / 2) + np.log(2)

    def log_integrand(log_s: Numbers, rows: Numbers) -> Numbers:
        z = np.sign(t[rows]) * np.exp(np.log(abs(t[rows])) + log_s) - nc[rows]
        return log_peak[rows] - df[rows] / 2 * expm1mx(2 * log_s) + log_f(z, log_s)

    # The peak of S^df exp(-df S^2/2 - (t S - nc)^2/2) solves a quadratic.
    root, length = np.sqrt(df), np.hypot(np.sqrt(df), t)
    pull = np.arcsinh(nc * (t / length) / (2 * root))
    centre, width = np.log(root / length) + pull, 1 / (root * np.hypot(1, np.exp(pull)))
    found = log_integrals(log_integrand, [(centre.ravel(), width.ravel())], rtol=_TOLERANCE, smooth=True)
    return found.log_value.reshape(shape)[()]


@quiet
def beta_race_log_tails(a: Numbers, b: Numbers, c: Numbers, d: Numbers) -> Tails:
    """The logs of P(Beta(a, b) < Beta(c, d)) and of its complement."""
    shapes = np.array(np.broadcast_arrays(a, b, c, d), dtype=np.float64)
    means = special.digamma(shapes)
    unlikely = means[0] - means[1] > means[2] - means[3]
    shapes = np.where(unlikely, shapes, shapes[[2, 3, 0, 1]]).reshape(4, -1)
    logs = _log_race_step(*shapes) + np.log(_race_series(shapes))
    if (rest := ~np.isfinite(logs)).any():
        logs[rest] = _log_race_integral(shapes[:, rest])
    return both_tails(logs.reshape(unlikely.shape)[()], unlikely)


@quiet
def beta_race_log_lead(a: Numbers, b: Numbers, c: Numbers, d: Numbers) -> Numbers:
    """log E max(Beta(c, d) - Beta(a, b), 0). NaN where rounding would spoil it."""
    log_step = _log_race_step(a, b, c, d) + np.log(1 / (a + b) + 1 / (c + d))
    gap = (b * c - a * d) / ((a + b) * (c + d))
    log_rest = np.log(abs(gap)) + beta_race_log_tails(a, b, c, d)[0]
    share = -np.expm1(log_rest - log_step)
    behind = where(share > _LEAST_LEFT, log_step + np.log(share), np.nan)
    return where(gap < 0, behind, np.logaddexp(log_step, log_rest))


def _log_race_step(a: Numbers, b: Numbers, c: Numbers, d: Numbers) -> Numbers:
    """The log of h = B(a + c, b + d)/(B(a, b) B(c, d)). Adding 1 to a, or to d, lowers the chance by h/a, or h/d."""
    point = (a + c) / (a + b + c + d), (b + d) / (a + b + c + d), np.log((a + c) / (b + d))
    return (
        log_beta_kernel(a, b, *point) + log_beta_kernel(c, d, *point) - log_beta_kernel(a + c, b + d, *point)
    )


def _race_series(shapes: Floats) -> Floats:
    """The chance in units of h, as all that it loses while a and d grow in turn for ever. NaN where that is slow."""
    sums, steps = np.zeros(shapes.shape[1]), np.ones(shapes.shape[1])
    is_quick = ((1 / shapes).sum(axis=0) > 1 / _MOST_SUMMED) & (shapes.min(axis=0) > 1e-6)
    rows, done = np.flatnonzero(is_quick & (shapes.max(axis=0) < 1e12)), 0
    found = np.full(shapes.shape[1], np.nan)
    while rows.size and done < _MOST_TERMS:
        k = done + np.arange(np.clip(_TERMS_AT_ONCE // rows.size, 8, 64))[:, None]
        a, b, c, d = shapes[:, rows]
        a, d = a + k, d + k
        ab, cd = a + b, c + d
        total = ab + cd
        by_a = (a + c) * ab / (total * a)
        by_both = by_a * (b + d) * cd / ((total + 1) * d)
        after = steps[rows] * np.cumprod(by_both, axis=0)
        terms = after / by_both * (1 / a + by_a / d)
        sums[rows], steps[rows], done = sums[rows] + terms.sum(axis=0), after[-1], done + len(k)
        ended = terms[-1] < 1e-16 * sums[rows] * (1 - by_both[-1])
        found[rows[ended]], rows = sums[rows[ended]], rows[~ended]
    return found


def _log_race_integral(shapes: Floats) -> Floats:
    # Integrate over the narrower of the two. Reflecting both turns the one into the other.
    second_is_narrower = 1 / shapes[2] + 1 / shapes[3] < 1 / shapes[0] + 1 / shapes[1]
    a, b, c, d = np.where(second_is_narrower, shapes, shapes[::-1]).reshape(4, -1, 1)

    def log_integrand(log_odds: Numbers, rows: Numbers) -> Numbers:
        point = special.expit(log_odds), special.expit(-log_odds), log_odds
        return log_beta_kernel(c[rows], d[rows], *point) + beta_log_tails(a[rows], b[rows], *point)[0]

    centre, width = np.log((a + c) / (b + d)), np.sqrt(1 / (a + c) + 1 / (b + d))
    return log_integrals(
        log_integrand, [(centre.ravel(), width.ravel())], rtol=_TOLERANCE, smooth=True
    ).log_value
