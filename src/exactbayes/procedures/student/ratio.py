"""The likelihood ratio of a t statistic: its density at noncentrality λ over its density at zero.

With a = t/√(df + t²) and u a chi variable on k = df + 1 degrees of freedom, the ratio is E[exp(λau - λ²/2)].
Laplace's method in log u gives that in closed form, up to a remainder that is a smooth function of 1/k and of
y = tanh η, where sinh η = λa/(2√k). Both are bounded, so one Chebyshev table holds the remainder in every tail.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from exactbayes.arrays import Floats

# The least k of each table, and the degree in y that it needs.
_BANDS = ((2, 60), (4, 38), (8, 26), (20, 18), (100, 12))
_DEGREE_IN_K = 12


def log_t_ratio(noncentrality: Any, t: Any, df: Any) -> Floats:
    """All three broadcast. It is quickest when `t` and `df` are small beside `noncentrality`."""
    k = df + 1.0
    total = df + t * t
    z = noncentrality * (t / np.sqrt(total))
    sinh = z * (0.5 / np.sqrt(k))
    cosh = np.sqrt(1 + sinh * sinh)
    against = np.minimum(z, 0)
    # Written so that nothing of the size of λ² cancels when t is huge.
    log_ratio: Floats = (k - 0.5) * np.arcsinh(sinh) + k * (sinh / (abs(sinh) + cosh))
    log_ratio -= 0.5 * (noncentrality * noncentrality * (df / total) + against * against + np.log(cosh))
    return log_ratio + _remainder(sinh / cosh, np.asarray(k))


def _remainder(y: Floats, k: Floats) -> Floats:
    """Clenshaw's recurrence, in place: this is where a batch of informed tests spends its time."""
    distinct, position = np.unique(k, return_inverse=True)
    coefficients = _coefficients(distinct)[:, position.reshape(k.shape)]
    twice = 2 * y
    last, before = np.zeros_like(twice), np.zeros_like(twice)
    for coefficient in coefficients[:0:-1]:
        np.subtract(twice * last, before, out=before)
        before += coefficient
        last, before = before, last
    remainder: Floats = y * last - before + coefficients[0]
    return remainder


def _coefficients(k: Floats) -> Floats:
    band = np.searchsorted([least for least, _ in _BANDS], k, side="right") - 1
    coefficients = np.zeros((_BANDS[band.min()][1] + 1, len(k)))
    for index in np.unique(band):
        table, (low, high) = _table(int(index)), _span(int(index))
        angle = np.arccos(np.clip((2 / k[band == index] - low - high) / (high - low), -1, 1))
        coefficients[: len(table), band == index] = table @ np.cos(np.outer(range(_DEGREE_IN_K + 1), angle))
    return coefficients


def _span(band: int) -> tuple[float, float]:
    """The range of 1/k that a table covers."""
    return 1 / _BANDS[band + 1][0] if band + 1 < len(_BANDS) else 0.0, 1 / _BANDS[band][0]


@cache
def _table(band: int) -> Floats:
    low, high = _span(band)
    y, position = chebyshev.chebpts1(_BANDS[band][1] + 1), chebyshev.chebpts1(_DEGREE_IN_K + 1)
    k = 2 / (low + high + (high - low) * position)
    values = _exact_remainder(y[:, None], k) - _exact_remainder(np.zeros((1, 1)), k)
    in_y = chebyshev.chebfit(y, values, len(y) - 1)
    return np.asarray(chebyshev.chebfit(position, in_y.T, _DEGREE_IN_K).T, dtype=np.float64)


def _exact_remainder(y: Floats, k: Floats) -> Floats:
    """The integral about its saddle point, in units of its width there, by the trapezoid rule."""
    squared_saddle = k * (1 + y) / (1 - y)
    v = np.arange(-4.5, 3.1, 1 / 20)[:, None, None]
    x = np.sinh(v) / np.sqrt(k + squared_saddle)
    rise = np.expm1(x)
    terms = np.exp(-k * (rise - x) - squared_saddle * rise**2 / 2) * np.cosh(v)
    log_sum: Floats = np.log(terms.sum(axis=0))
    return log_sum
