"""Centred sufficient statistics, and how those of several parts of the data combine."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exactbayes.arrays import Flags, Floats, plain
from exactbayes.data.labels import Codes, Factor, Labels
from exactbayes.errors import Error

_PER_GROUP = ("n", "incomplete", "total", "origin", "offset", "scatter", "minimum", "maximum", "whole")
_SMALLEST_SQUARE = 1e-290


class Wanted(NamedTuple):
    """What a caller needs beyond counts and sums."""

    spread: bool = True
    extremes: bool = True
    whole: bool = False


@dataclass(eq=False, slots=True)
class Moments:
    """Statistics of k variables over the rows in which none is missing.

    `total`, `mean`, `minimum`, `maximum` and `whole` have shape (k,), and the centred sums of squares and
    products, `scatter`, have shape (k, k). With groups or a batch, these and `n` gain leading axes. What was
    not asked for may be NaN, or False. `incomplete` counts each group's rows with a missing value, and `dropped`
    all the rows left out. The mean is held as `origin + offset`, which keeps its digits far from zero.
    """

    n: Any
    incomplete: Any
    total: Floats
    origin: Floats
    offset: Floats
    scatter: Floats
    minimum: Floats
    maximum: Floats
    whole: Flags
    dropped: int = 0
    groups: dict[str, Factor] = field(default_factory=dict)

    @property
    def mean(self) -> Floats:
        """The mean of each variable."""
        return self.origin + self.offset

    @property
    def squares(self) -> Floats:
        """Each variable's sum of squares about its mean."""
        return np.diagonal(self.scatter, axis1=-2, axis2=-1)

    @property
    def keys(self) -> dict[str, Labels]:
        """For each column of `by`, the label of each group."""
        return {column: factor.labels for column, factor in self.groups.items()}

    def mean_minus(self, other: "Moments") -> Floats:
        """The difference of two means, right even where both are huge."""
        return (self.origin - other.origin) + (self.offset - other.offset)

    def __getitem__(self, index: Any) -> "Moments":
        """One group, or some groups."""
        parts = {name: plain(getattr(self, name)[index]) for name in _PER_GROUP}
        several = np.ndim(parts["n"]) > 0
        groups = {column: factor.take(index) for column, factor in self.groups.items() if several}
        return Moments(**parts, dropped=int(np.sum(parts["incomplete"])), groups=groups)

    @np.errstate(all="ignore")
    def pool(self, codes: Codes | None = None, size: int = 1) -> "Moments":
        """Join the groups that share a code from 0 to size - 1. Without codes, join them all."""
        into, k = np.zeros(len(self.n), np.intp) if codes is None else codes, self.origin.shape[1]
        cells = (into[:, None] * k + np.arange(k)).ravel()  # `at` is quick along one axis alone.

        def gather(values: NDArray[Any], operation: np.ufunc = np.add, start: float = 0.0) -> Floats:
            operation.at(result := np.full(size * k, start), cells, values.ravel())
            return result.reshape(size, k)

        n, incomplete = (np.bincount(into, each, size).astype(np.int64) for each in (self.n, self.incomplete))
        weight, origin, scatter = self.n[:, None], np.zeros((size, k)), np.empty((size, k, k))
        origin[into[self.n > 0]] = self.origin[self.n > 0]
        distance = np.where(weight > 0, (self.origin - origin[into]) + self.offset, 0.0)
        offset = gather(weight * distance) / np.maximum(n, 1)[:, None]
        between = distance - offset[into]
        for i in range(k):
            scatter[:, i] = gather(self.scatter[:, i] + weight * between[:, [i]] * between)
        low, high = gather(self.minimum, np.minimum, np.inf), gather(self.maximum, np.maximum, -np.inf)
        whole = gather(1.0 - self.whole) == 0
        pooled = Moments(n, incomplete, gather(self.total), origin, offset, scatter, low, high, whole)
        return replace(pooled[0] if codes is None else pooled, dropped=self.dropped)

    def to_array(self) -> NDArray[np.int64]:
        """The cross table of `n`: an axis for each column of `by`, in the order of its levels."""
        table = np.zeros([len(factor.levels) for factor in self.groups.values()], np.int64)
        table[tuple(factor.codes for factor in self.groups.values())] = self.n
        return table


def concatenate(parts: Sequence[Moments]) -> Moments:
    """The groups of several moments, one after another. One that has no groups counts as one."""
    joined: Any = {
        name: np.concatenate([getattr(p, name) if np.ndim(p.n) else [getattr(p, name)] for p in parts])
        for name in _PER_GROUP
    }
    return Moments(**joined, dropped=sum(part.dropped for part in parts))


def settled(moments: Moments, names: Sequence[str], wanted: Wanted) -> Moments:
    """Give a constant no spread at all, and refuse sums that left the range of floats."""
    spread = moments.squares if wanted.spread else moments.total
    _refuse_where(~(np.isfinite(moments.total) & np.isfinite(spread)), names, "large")
    if wanted.spread and wanted.extremes:
        varies = moments.minimum < moments.maximum
        _refuse_where(varies & (spread < _SMALLEST_SQUARE), names, "close together")
        if not varies.all():
            moments.scatter = np.where(varies[..., :, None] & varies[..., None, :], moments.scatter, 0.0)
    return moments


def _refuse_where(faults: Flags, names: Sequence[str], how: str) -> None:
    if faults.any():
        name = names[np.argwhere(faults)[0, -1]]
        raise Error(f"The values of {name} are too {how} to square and sum. Express them in other units.")
