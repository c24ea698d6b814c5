"""Arithmetic on logarithms, lean enough for one number at a time.

Everything here takes NumPy scalars or arrays, and treats a logarithm of -inf as the zero that it is.
"""

import math
from typing import Any, TypeAlias

import numpy as np

Numbers: TypeAlias = Any
"""A `np.float64` or an array of them."""

LOG_HALF = -math.log(2)
LOG_2PI = math.log(2 * math.pi)
INFINITY = np.float64(np.inf)

ROUNDING, _LARGEST_ROUNDED = 1e-15, 1e14
"""Numbers this close, as a share of their size, differ only by the rounding of a few operations."""

quiet = np.errstate(all="ignore")
"""A decorator for functions that reach infinities on purpose."""


def as_floats(value: Any) -> Numbers:
    """A `np.float64`, which divides by zero quietly and is far quicker than a 0-d array, or an array."""
    if type(value) is np.float64:
        return value
    if type(value) is float or type(value) is int:
        return np.float64(value)
    return np.asarray(value, dtype=np.float64)[()]


def where(condition: Any, yes: Any, no: Any) -> Numbers:
    """`np.where`, at a tenth of its cost on scalars."""
    if type(condition) is np.ndarray or type(yes) is np.ndarray or type(no) is np.ndarray:
        return np.where(condition, yes, no)[()]
    chosen = yes if condition else no
    return np.float64(chosen) if type(chosen) is float else chosen


def any_of(condition: Any) -> bool:
    return bool(np.count_nonzero(condition) if type(condition) is np.ndarray else condition)


def all_of(condition: Any) -> bool:
    return bool(np.count_nonzero(condition) == condition.size if type(condition) is np.ndarray else condition)


def clip(x: Numbers, low: Numbers, high: Numbers) -> Numbers:
    """`np.clip`, at a tenth of its cost on scalars."""
    if type(x) is np.ndarray or type(low) is np.ndarray or type(high) is np.ndarray:
        return np.minimum(np.maximum(x, low), high)
    return np.float64(low) if x < low else np.float64(high) if x > high else x


@quiet
def snapped(x: Numbers, to: Numbers) -> Numbers:
    """`to`, where x is within rounding of it: 3*0.1 is 0.3. Whole numbers stay apart, however large."""
    return where(abs(x - to) < ROUNDING * np.minimum(abs(to), _LARGEST_ROUNDED), to, x)


def patch(values: Numbers, needed: Any, function: Any, *arguments: Numbers) -> Numbers:
    """The values, with `function(*arguments)` in their place where `needed`. It runs only on those."""
    if not any_of(needed):
        return values
    if type(values) is not np.ndarray:
        return function(*arguments)
    if np.shape(needed) != values.shape:
        needed = np.broadcast_to(needed, values.shape)
    patched = values.copy()
    patched[needed] = function(*(_selected(argument, needed) for argument in arguments))
    return patched


def _selected(argument: Numbers, needed: Any) -> Numbers:
    if type(argument) is not np.ndarray:
        return argument
    if argument.shape == needed.shape:
        return argument[needed]
    # A copy of a small array costs less than `np.broadcast_to`.
    whole = np.empty(needed.shape, argument.dtype)
    whole[...] = argument
    return whole[needed]


@quiet
def log_sum_exp(logs: Any, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Numbers:
    """log(sum(exp(logs))). An empty sum gives -inf."""
    logs = np.asarray(logs, dtype=np.float64)
    top = logs.max(axis=axis, keepdims=True, initial=-np.inf)
    top = np.where(np.isfinite(top), top, 0.0)
    total = np.log(np.exp(logs - top).sum(axis=axis, keepdims=True)) + top
    return total if keepdims else total.squeeze(axis)[()]


def log1mexp(x: Numbers) -> Numbers:
    """log(1 - exp(x)): the complement of a log probability. Above 0, which is rounding, it is -inf."""
    if type(x) is np.ndarray:
        return _log1mexp_of_array(x)
    if x >= 0:
        return -INFINITY
    return np.float64(math.log(-math.expm1(x)) if x > LOG_HALF else math.log1p(-math.exp(x)))


@quiet
def _log1mexp_of_array(x: Numbers) -> Numbers:
    if not any_of(is_near := x > LOG_HALF):
        return np.log1p(-np.exp(x))
    return np.where(is_near, np.log(-np.expm1(np.minimum(x, 0.0))), np.log1p(-np.exp(x)))[()]


@quiet
def log_diff_exp(larger: Numbers, smaller: Numbers) -> Numbers:
    """log(exp(larger) - exp(smaller)), and -inf where that difference is not positive."""
    return where(larger <= smaller, -np.inf, larger + log1mexp(smaller - larger))


def log_gap(first: Numbers, second: Numbers) -> Numbers:
    """log|exp(first) - exp(second)|."""
    return log_diff_exp(np.maximum(first, second), np.minimum(first, second))


def log1pexp(x: Numbers) -> Numbers:
    """log(1 + exp(x))."""
    return np.logaddexp(0.0, x)


def complementary(lower: Numbers, upper: Numbers) -> tuple[Numbers, Numbers]:
    """Two log probabilities that add to one, the larger taken afresh from the smaller."""
    is_lower = lower < upper
    return both_tails(where(is_lower, lower, upper), is_lower)


def both_tails(log_tail: Numbers, is_lower: Any) -> tuple[Numbers, Numbers]:
    """The lower and upper log tails, from one of them."""
    other = log1mexp(log_tail)
    return where(is_lower, log_tail, other), where(is_lower, other, log_tail)


def log_ratio(x: Numbers, y: Numbers) -> Numbers:
    """log(x/y), right when the two are close and when the ratio would overflow."""
    gap = (x - y) / y
    if all_of(is_near := abs(gap) < 0.5):
        return np.log1p(gap)
    far = np.log(x) - np.log(y)
    return np.where(is_near, np.log1p(gap), far) if type(gap) is np.ndarray else far
