"""Interval arithmetic on a pair of ends, either of which may be infinite."""

from typing import TypeAlias

Span: TypeAlias = tuple[float, float]


def times(first: Span, second: Span) -> Span:
    """The range of x*y. Zero times an infinite end is zero."""
    corners = [a * b if a and b else 0.0 for a in first for b in second]
    return min(corners), max(corners)


def magnitude(span: Span) -> Span:
    """The range of |x|."""
    low, high = span
    return max(low, -high, 0.0), max(high, -low)
