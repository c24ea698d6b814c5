"""Log tails that are averages of simpler tails: the noncentral t, and one beta variable against another."""

from collections.abc import Callable

import numpy as np
from scipy import special

from exactbayes.numerics.batched import log_integrals
from exactbayes.numerics.logs import LOG_2PI, Numbers, as_floats, both_tails, patch, quiet, where
from exactbayes.numerics.special import expm1mx, log_beta_kernel, log_gamma_kernel
from exactbayes.numerics.tails import Tails, beta_log_tails

_TOLERANCE = 1e-11
# SciPy's noncentral t has an absolute error, which grows with the degrees of freedom.
_SMALLEST_TRUSTED = 1e-4
_MOST_DF_TRUSTED = 2e4
_LARGEST_NC_TRUSTED = 60.0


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
    shapes = np.where(unlikely, shapes, shapes[[2, 3, 0, 1]])
    # Integrate over the narrower of the two. Reflecting both turns the one into the other.
    second_is_narrower = 1 / shapes[2] + 1 / shapes[3] < 1 / shapes[0] + 1 / shapes[1]
    a, b, c, d = np.where(second_is_narrower, shapes, shapes[::-1]).reshape(4, -1, 1)

    def log_integrand(log_odds: Numbers, rows: Numbers) -> Numbers:
        point = special.expit(log_odds), special.expit(-log_odds), log_odds
        return log_beta_kernel(c[rows], d[rows], *point) + beta_log_tails(a[rows], b[rows], *point)[0]

    centre, width = np.log((a + c) / (b + d)), np.sqrt(1 / (a + c) + 1 / (b + d))
    found = log_integrals(log_integrand, [(centre.ravel(), width.ravel())], rtol=_TOLERANCE, smooth=True)
    return both_tails(found.log_value.reshape(unlikely.shape)[()], unlikely)
