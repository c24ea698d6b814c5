"""Special functions in NumPy's long double, which has 19 digits on x86 and a range to 1e4932."""

from typing import Any

import numpy as np

Long = np.longdouble
EPSILON = float(np.finfo(Long).eps)
PI = 4 * np.arctan(Long(1))
LOG_ROOT_TAU = np.log(2 * PI) / 2

_SHIFT = 12
_STIRLING = [
    Long(top) / bottom
    for top, bottom in [
        (1, 12),
        (-1, 360),
        (1, 1260),
        (-1, 1680),
        (1, 1188),
        (-691, 360360),
        (1, 156),
        (-3617, 122400),
    ]
]


def _stirling_remainder(x: Any) -> Any:
    return np.polyval(_STIRLING[::-1], 1 / (x * x)) / x


def _log_shift(x: Any) -> Any:
    """log(x (x + 1) ... (x + 11)), in three products so that none overflows."""
    return sum(np.log((x + k) * (x + k + 1) * (x + k + 2) * (x + k + 3)) for k in range(0, _SHIFT, 4))


def log_gamma(x: Any) -> Any:
    z = Long(_SHIFT) + x
    return (z - 0.5) * np.log(z) - z + LOG_ROOT_TAU + _stirling_remainder(z) - _log_shift(Long(0) + x)


def log_rising(x: Any, k: Any) -> Any:
    """log(Γ(x + k)/Γ(x)), with no cancellation when x is huge."""
    x = Long(0) + x
    z = x + _SHIFT
    shifted = (z - 0.5) * np.log1p(k / z) + k * (np.log(z + k) - 1)
    return shifted + _stirling_remainder(z + k) - _stirling_remainder(z) + _log_shift(x) - _log_shift(x + k)


def log_beta(a: Any, b: Any) -> Any:
    least = np.minimum(a, b)
    return log_gamma(least) - log_rising(np.maximum(a, b), least)


def log_choose(n: Any, k: Any) -> Any:
    return np.where(k <= n, -np.log(n + 1) - log_beta(k + 1, np.maximum(n - k, 0) + 1), -np.inf)


def times(count: Any, log: Any) -> Any:
    """count × log, where no occurrences of an impossible outcome cost nothing."""
    return np.where(count == 0, 0, count * log)


def only(inside: Any, log: Any) -> Any:
    return np.where(inside, log, -np.inf)


def log_sum(logs: Any) -> Any:
    top: Any = np.max(logs, initial=-np.inf)
    return top + np.log(np.sum(np.exp(logs - top))) if np.isfinite(top) else top
