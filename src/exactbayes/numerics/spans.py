"""Interval arithmetic on a pair of ends, either of which may be infinite."""

from typing import TypeAlias

import numpy as np

Span: TypeAlias = tuple[float, float]


def times(first: Span, second: Span) -> Span:
    """The range of x*y. Zero times an infinite end is zero."""
    corners = [a * b if a and b else 0.0 for a in first for b in second]
    return min(corners), max(corners)


def magnitude(span: Span) -> Span:
    """The range of |x|."""
    low, high = span
    return max(low, -high, 0.0), max(high, -low)


@np.errstate(all="ignore")
def power(span: Span, exponent: float) -> Span:
    """The range of x^exponent for an odd exponent, and otherwise that of |x|^exponent."""
    if exponent % 2 != 1 or span[0] >= 0:
        ends = np.float_power(np.abs(magnitude(span)), exponent)
    elif exponent < 0 and span[1] >= 0:
        return -np.inf, (0.0 if span[1] == 0 else np.inf)
    else:
        ends = np.float_power(span, exponent)
    return ends.min(), ends.max()
