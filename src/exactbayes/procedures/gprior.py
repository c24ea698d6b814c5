"""Bayes factors under Zellner and Siow's prior, which serve R² and the default t-test alike.

With p predictors, m = (n - 1)/2 and the odds F = R²/(1 - R²), the Bayes factor is the mean over g of

    (1 + g)^(-p/2) [(1 + F/(1 + g))/(1 + F)]^(-m),    where w = 1/g ~ Gamma(1/2, rate).

A t-test is the case p = 1, m = (df + 1)/2, F = t²/df.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.arrays import Floats, Real, plain
from exactbayes.numerics.roots import EPSILON
from exactbayes.procedures import lattice

DEFAULT_R2_SCALE = math.sqrt(2) / 4
_BLOCK = 1 << 16


def r2_log_bf(
    r2: ArrayLike,
    n: ArrayLike,
    p: ArrayLike,
    scale: ArrayLike = DEFAULT_R2_SCALE,
    unexplained: ArrayLike | None = None,
) -> tuple[Real, Real]:
    """The log Bayes factor of a regression against its intercept alone, and its error. All broadcast.

    Needs 0 <= r2 < 1 and 0 <= p <= n - 2. `unexplained` is 1 - r2, for callers who know it more exactly.
    """
    r2, n, p, scale = (np.asarray(value, float) for value in (r2, n, p, scale))
    odds = r2 / (1 - r2 if unexplained is None else np.asarray(unexplained, float))
    log_bf, error = log_g_mixture(odds, (n - 1) / 2, p, n * scale**2 / 2)
    return plain(np.where(p == 0, 0.0, log_bf)), plain(error)


def log_g_mixture(odds: Any, m: Any, p: Any, rate: Any) -> tuple[Floats, Floats]:
    """The log of the mean above, and its error, in blocks so that memory stays that of the answer."""
    with np.nditer(
        [odds, m, p, rate, None, None],
        flags=["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[float] * 6,
        buffersize=_BLOCK,
    ) as blocks:
        for *given, log_bf, error in blocks:
            log_bf[...], error[...] = _block(*given)
        return blocks.operands[4], blocks.operands[5]


def _block(odds: Floats, m: Floats, p: Floats, rate: Floats) -> tuple[Floats, Floats]:
    half_p = p / 2
    power = half_p + 0.5

    def log_terms(x: Floats, step: float, rows: slice) -> Floats:
        w = np.exp(x)
        terms: Floats = np.multiply(w / (1 + w), odds[rows])
        np.log1p(terms, out=terms)
        terms *= -m[rows]
        shared = np.hstack([x / 2, -np.log1p(1 / w), -w])
        terms += shared @ np.stack([np.ones_like(m[rows]), half_p[rows], rate[rows]])
        terms[0] += lattice.log_geometric_tail(step * power[rows])
        return terms

    low = np.log(power / (rate + half_p + m * odds)) - lattice.reach_below(power)
    high = np.log(lattice.gamma_ceiling(power) / rate)
    log_mean = lattice.log_lattice_sums(log_terms, low, high, power) + np.log(rate / np.pi) / 2
    log_fit = m * np.log1p(odds)
    return log_fit + log_mean, _error(log_fit, log_mean)


def log_g_mixture_of_one(odds: float, m: float, rate: float) -> tuple[float, float]:
    """The same for one test with p = 1, in a handful of array operations on a lattice that is kept."""
    step = lattice.step_for(1.0)
    first = math.floor((-math.log(rate + 0.5 + m * odds) - _REACH) / step)
    last = math.ceil(math.log(_CEILING / rate) / step)
    share, shared = _lattice_of_one(first, last)
    terms = np.log1p(odds * share)
    terms *= -m
    terms += shared.dot((1.0, rate))
    # No term is far above this one, which is at or below the peak.
    top = terms.item(_NODES_TO_PEAK)
    terms -= top
    log_mean = top + math.log(step * np.add.reduce(np.exp(terms, out=terms)) * math.sqrt(rate / math.pi))
    log_fit = m * math.log1p(odds)
    return log_fit + log_mean, _error(log_fit, log_mean)


_REACH = float(lattice.reach_below(1.0))
_CEILING = float(lattice.gamma_ceiling(1.0))
_NODES_TO_PEAK = int(_REACH / lattice.step_for(1.0))


@lru_cache(maxsize=1024)
def _lattice_of_one(first: int, last: int) -> tuple[Floats, Floats]:
    step = lattice.step_for(1.0)
    x = step * np.arange(first, last + 1.0)
    w = np.exp(x)
    log_weight = x - np.log1p(w) / 2
    log_weight[0] += lattice.log_geometric_tail(step)
    return w / (1 + w), np.stack([log_weight, -w], axis=1)


def _error(log_fit: Any, log_mean: Any) -> Any:
    return lattice.RULE_ERROR + 8 * EPSILON * (log_fit + abs(log_mean))
