"""Sets of real numbers: supports, hypotheses and rejection regions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import plain
from exactbayes.errors import Error


class Interval(NamedTuple):
    """The numbers from `low` to `high`. A point is a closed interval of no length."""

    low: float
    high: float
    closed_low: bool = False
    closed_high: bool = False

    @property
    def is_point(self) -> bool:
        return self.low == self.high and self.closed_low and self.closed_high

    def contains(self, x: Any) -> Any:
        above = x >= self.low if self.closed_low else x > self.low
        return above & (x <= self.high if self.closed_high else x < self.high)

    def describe(self, name: str, digits: int) -> str:
        low, high = f"{self.low:.{digits}g}", f"{self.high:.{digits}g}"
        below_high = f"{name} {'<=' if self.closed_high else '<'} {high}"
        if self.is_point:
            return f"{name} = {low}"
        if self.low == -math.inf:
            return f"any {name}" if self.high == math.inf else below_high
        if self.high == math.inf:
            return f"{name} {'>=' if self.closed_low else '>'} {low}"
        return f"{low} {'<=' if self.closed_low else '<'} {below_high}"


@dataclass(frozen=True, init=False, repr=False)
class Region:
    """A union of intervals and points, with `~`, `&`, `|` and `-` as for sets.

    Attributes:
        intervals: Its pieces, disjoint and in increasing order. An infinite end is open.
    """

    intervals: tuple[Interval, ...]

    def __init__(self, intervals: Iterable[tuple[float, float, bool, bool]] = ()) -> None:
        object.__setattr__(self, "intervals", _merged(intervals))

    @classmethod
    def interval(cls, low: float, high: float, closed: tuple[bool, bool] = (False, False)) -> "Region":
        return cls([(low, high, *closed)])

    @classmethod
    def point(cls, value: float) -> "Region":
        return cls([(value, value, True, True)])

    @classmethod
    def points(cls, values: Iterable[float]) -> "Region":
        return cls((value, value, True, True) for value in values)

    @classmethod
    def everything(cls) -> "Region":
        return cls.interval(-math.inf, math.inf)

    @classmethod
    def empty(cls) -> "Region":
        return cls()

    @property
    def is_empty(self) -> bool:
        return not self.intervals

    @property
    def single_point(self) -> float | None:
        """The region's only number, or None if it has more or fewer."""
        return self.intervals[0].low if len(self.intervals) == 1 and self.intervals[0].is_point else None

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest ends. Those of the empty region are (inf, -inf)."""
        return (self.intervals[0].low, self.intervals[-1].high) if self.intervals else (math.inf, -math.inf)

    @property
    def edges(self) -> tuple[float, ...]:
        """The finite ends of its pieces, in order, each once."""
        ends = (end for piece in self.intervals for end in piece[:2] if math.isfinite(end))
        return tuple(dict.fromkeys(ends))

    def contains(self, x: Any) -> Any:
        """Whether each number lies in the region."""
        x = np.asarray(x, dtype=np.float64)
        inside = np.zeros(x.shape, dtype=bool)
        for piece in self.intervals:
            inside |= piece.contains(x)
        return plain(inside)

    def margin(self, x: Any) -> Any:
        """How far inside it x lies: positive just where it holds x, a point mass on a closed end included."""
        margins = (np.fmin(x - each.low, each.high - x) for each in self.intervals)
        margin = reduce(np.maximum, margins, np.full(np.shape(x), -np.inf))
        return np.where((margin == 0) & self.contains(x), np.finfo(float).tiny, margin)

    def describe(self, name: str = "x", digits: int = 10) -> str:
        """The region as an event about `name`, such as `3 <= theta <= 5`."""
        if (excluded := (~self).single_point) is not None:
            return f"{name} != {excluded:.{digits}g}"
        return " or ".join(piece.describe(name, digits) for piece in self.intervals) or f"no {name}"

    def __invert__(self) -> "Region":
        gaps, start, closed = [], -math.inf, False
        for piece in self.intervals:
            gaps.append((start, piece.low, closed, not piece.closed_low))
            start, closed = piece.high, not piece.closed_high
        return Region([*gaps, (start, math.inf, closed, False)])

    def __or__(self, other: "Region") -> "Region":
        return Region(self.intervals + other.intervals)

    def __and__(self, other: "Region") -> "Region":
        if len(self.intervals) == len(other.intervals) == 1:
            return Region([_overlap(self.intervals[0], other.intervals[0])])
        return ~(~self | ~other)

    def __sub__(self, other: "Region") -> "Region":
        return self & ~other

    def __le__(self, other: "Region") -> bool:
        return self & other == self

    def __contains__(self, x: float) -> bool:
        return any(piece.contains(x) for piece in self.intervals)

    def __str__(self) -> str:
        return self.describe()

    def __repr__(self) -> str:
        return f"Region({self})"


def _overlap(first: Interval, second: Interval) -> Interval:
    low, open_low = max((first.low, not first.closed_low), (second.low, not second.closed_low))
    high, closed_high = min((first.high, first.closed_high), (second.high, second.closed_high))
    return Interval(low, high, not open_low, closed_high)


def _tidy(low: float, high: float, closed_low: bool, closed_high: bool) -> Interval:
    # Adding zero turns -0.0 into 0.0.
    low, high = float(low) + 0.0, float(high) + 0.0
    if math.isnan(low) or math.isnan(high):
        raise Error("An end of an interval is not a number. Give finite numbers, inf or -inf.")
    return Interval(
        low, high, bool(closed_low) and math.isfinite(low), bool(closed_high) and math.isfinite(high)
    )


def _merged(intervals: Iterable[tuple[float, float, bool, bool]]) -> tuple[Interval, ...]:
    pieces = [piece for ends in intervals if (piece := _tidy(*ends)).low < piece.high or piece.is_point]
    if len(pieces) < 2:
        return tuple(pieces)
    first, *rest = sorted(pieces, key=lambda piece: (piece.low, not piece.closed_low))
    merged = [first]
    for piece in rest:
        last = merged[-1]
        if piece.low < last.high or (piece.low == last.high and (piece.closed_low or last.closed_high)):
            high, closed = max((last.high, last.closed_high), (piece.high, piece.closed_high))
            merged[-1] = Interval(last.low, high, last.closed_low, closed)
        else:
            merged.append(piece)
    return tuple(merged)
