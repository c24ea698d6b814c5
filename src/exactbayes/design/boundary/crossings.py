"""Where margins change sign along a statistic, for many rows at once.

A row is one question: a sample size, a look, or a value of another statistic.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.design.tolerances import BOUNDARY_ERROR, SAME_VALUE
from exactbayes.errors import Error
from exactbayes.numerics.roots import EPSILON, find_root

Margins: TypeAlias = Callable[[Indices, Floats], Floats]
"""From rows and values of the statistic to a margin for each comparison: positive where that one holds."""

_ZOOM = np.linspace(0, 1, 12)[1:-1, None]
_ZOOMS, _FREE_ZOOMS = 16, 2
_CHEBYSHEV = (1 - np.cos(np.linspace(0, np.pi, 16)[1:-1])) / 2
_NODE_SETS = (slice(None), slice(1, None), slice(-1))
_FEW_BRACKETS = 64
# An interpolated root this near an end of its bracket is no place to take a secant.
_AT_AN_END = 1e-6


@dataclass(frozen=True)
class Crossings:
    """Every change of sign of every margin. Counts change sign half way between two integers."""

    rows: Indices
    starts: Flags
    """For each of `rows` and each margin, whether it is positive at the low end."""
    near_miss: Flags
    """For each of `rows`, whether a margin came near zero and turned back."""
    nearest: Floats
    """For each of `rows` and each margin, where it came nearest to zero."""
    clearance: Floats
    """How near that was."""
    row: Indices
    margin: Indices
    at: Floats

    @staticmethod
    def join(parts: Sequence["Crossings"]) -> "Crossings":
        """The parts together, in order of row, then margin, then place."""
        rows, *of_rows, row, margin, at = (
            np.concatenate(column) for column in zip(*(vars(part).values() for part in parts), strict=True)
        )
        by_row, by_place = np.argsort(rows), np.lexsort((at, margin, row))
        return Crossings(
            *(each[by_row] for each in (rows, *of_rows)), *(each[by_place] for each in (row, margin, at))
        )


@np.errstate(all="ignore")
def scan(margins: Margins, rows: Indices, grid: Floats, counts: bool) -> Crossings:
    """Search the whole of each row's sorted grid, and between its points wherever a margin nears zero."""
    row, x = _distinct(rows.repeat(grid.shape[1]), grid.ravel())[:2]
    row, x, y = _defined(row, x, margins(row, x), counts)
    near_miss = np.zeros(rows.max() + 1, dtype=bool)
    most = len(x)
    for zoom in range(_ZOOMS):
        if not (dips := _dips(row, x, y)).size:
            break
        # Rounding in a margin breeds new dips at every zoom, without end. A true one just gets deeper.
        dips = dips[np.argsort(np.abs(y[:, dips]).min(axis=0))[:most]]
        most = len(dips) if zoom >= _FREE_ZOOMS else most + len(_ZOOM) * len(dips)
        near_miss[row[dips]] = True
        low, high = x[dips - 1], x[dips + 1]
        room = high - low > 2 * counts + SAME_VALUE * np.abs(high)
        if not room.any():
            break
        extra = (low[room] + (high - low)[room] * _ZOOM).T.ravel()
        new_row, new_x = np.repeat(row[dips[room]], len(_ZOOM)), np.rint(extra) if counts else extra
        row, x, y = np.append(row, new_row), np.append(x, new_x), np.hstack([y, margins(new_row, new_x)])
        order = np.lexsort((x, row))
        row, x, kept = _distinct(row[order], x[order])
        row, x, y = _defined(row, x, y[:, order[kept]], counts)
    positive = y > 0
    margin, left = np.nonzero((positive[:, :-1] != positive[:, 1:]) & (row[:-1] == row[1:]))
    brackets = Brackets(row[left], margin, x[left], x[left + 1], y[margin, left], y[margin, left + 1])
    first, at = np.searchsorted(row, rows), brackets.solve(margins, counts)
    clearance = np.minimum.reduceat(np.abs(y), first, axis=1)
    is_nearest = np.abs(y) == clearance[:, np.searchsorted(rows, row)]
    nearest = np.maximum.reduceat(np.where(is_nearest, x, -np.inf), first, axis=1)
    return Crossings(
        rows, positive[:, first].T, near_miss[rows], nearest.T, clearance.T, row[left], margin, at
    )


def _distinct(row: Indices, x: Floats) -> tuple[Indices, Floats, Flags]:
    kept = np.ones(len(x), dtype=bool)
    kept[1:] = (x[1:] != x[:-1]) | (row[1:] != row[:-1])
    return row[kept], x[kept], kept


def _defined(row: Indices, x: Floats, y: Floats, counts: bool) -> tuple[Indices, Floats, Floats]:
    """Drop the far ends of a continuous scan, where floating point gives out. A hole elsewhere is refused."""
    known = ~np.isnan(y.sum(axis=0))
    if known.all():
        return row, x, y
    runs = known & np.append(True, ~known[:-1] | (row[1:] != row[:-1]))
    if counts or not np.array_equal(row[runs], np.unique(row)):
        raise Error(
            f"The rule has no value for some data that could occur (a statistic of {x[~known][0]:g}), as when "
            "the posterior is improper or a summary does not exist there. Use a proper prior or a larger n."
        )
    return row[known], x[known], y[:, known]


def _dips(row: Indices, x: Floats, y: Floats) -> Indices:
    """The points at which a margin turns back, so steeply that it may cross zero unseen."""
    size, positive, step = np.abs(y), y > 0, x[1:] - x[:-1]
    joined = (positive[:, 1:] == positive[:, :-1]) & (row[1:] == row[:-1])
    middle = size[:, 1:-1]
    left, right = size[:, :-2] - middle, size[:, 2:] - middle
    margin, at = np.nonzero(joined[:, 1:] & joined[:, :-1] & (left >= 0) & (right >= 0))
    if not at.size:
        return at
    ratio = step[at + 1] / step[at]
    reach = np.maximum(left[margin, at] * np.maximum(ratio, 1), right[margin, at] / np.minimum(ratio, 1))
    return np.asarray(np.unique(at[middle[margin, at] < 4 * reach]) + 1)


@dataclass(frozen=True)
class Brackets:
    """Pairs of points between which one margin of one row changes sign."""

    row: Indices
    margin: Indices
    low: Floats
    high: Floats
    at_low: Floats
    at_high: Floats

    @np.errstate(all="ignore")
    def solve(self, margins: Margins, counts: bool) -> Floats:
        every = np.arange(len(self.row))

        def value(x: Floats, which: Indices) -> Floats:
            return margins(self.row[which], x)[self.margin[which], np.arange(len(x))]

        if not every.size:
            return self.low
        if counts:
            return self._between_counts(value)
        roots = self._interpolated(value) if len(every) <= _FEW_BRACKETS else np.full(len(every), np.nan)
        if (left := np.flatnonzero(np.isnan(roots))).size:
            low, high, ends = self.low[left], self.high[left], (self.at_low[left], self.at_high[left])
            tolerance = SAME_VALUE * np.minimum(high - low, np.minimum(np.abs(low), np.abs(high)))
            roots[left] = find_root(value, low, high, args=(left,), atol=tolerance, values=ends)
        if np.isnan(roots).any():
            raise Error(
                "The rule has no value next to its own boundary. Check that its summaries exist there."
            )
        return np.where(np.abs(roots) < BOUNDARY_ERROR * (self.high - self.low) / 10, 0.0, roots)

    def _between_counts(self, value: Callable[[Floats, Indices], Floats]) -> Floats:
        """Each round tries the counts about the secant's root, and the middle in case that is far off."""
        x, y = np.column_stack([self.low, self.high]), np.column_stack([self.at_low, self.at_high])
        while (rows := np.flatnonzero(x[:, 1] - x[:, 0] > 1 + 4 * EPSILON * np.abs(x[:, 1]))).size:
            (low, high), (before, after) = x[rows].T, y[rows].T
            guess = np.floor(low + (high - low) * np.nan_to_num(before / (before - after)))
            about = np.arange(-1, 3) if len(rows) <= _FEW_BRACKETS / 4 else np.arange(2)
            tried = np.column_stack([guess[:, None] + about, np.floor((low + high) / 2)])
            tried = np.column_stack([low, np.sort(np.clip(tried, low[:, None] + 1, high[:, None] - 1)), high])
            fresh = np.diff(tried[:, :-1]) > 0
            found = np.column_stack([before, np.zeros(fresh.shape), after])
            found[:, 1:-1][fresh] = value(tried[:, 1:-1][fresh], np.repeat(rows, fresh.sum(axis=1)))
            for column in range(2, len(about) + 2):
                found[:, column] = np.where(fresh[:, column - 1], found[:, column], found[:, column - 1])
            ends = ((found > 0) != (found[:, :1] > 0)).argmax(axis=1)[:, None] + [-1, 0]
            x[rows], y[rows] = np.take_along_axis(tried, ends, 1), np.take_along_axis(found, ends, 1)
        return np.asarray(x.mean(axis=1))

    def _interpolated(self, value: Callable[[Floats, Indices], Floats]) -> Floats:
        """Roots of smooth margins from one call, by interpolating the inverse. NaN where that is not conclusive."""
        every, width = np.arange(len(self.row)), self.high - self.low
        x = self.low[:, None] + width[:, None] * _CHEBYSHEV
        y = value(x.ravel(), np.repeat(every, len(_CHEBYSHEV))).reshape(x.shape)
        factors = y[:, None, :] / (y[:, None, :] - y[:, :, None])
        diagonal = np.arange(len(_CHEBYSHEV))
        factors[:, diagonal, diagonal] = 1
        # Without either end's node the answer must be the same, or the margin is not smooth enough.
        share, *others = (factors[:, part, part].prod(axis=2) @ _CHEBYSHEV[part] for part in _NODE_SETS)
        doubt = np.abs(np.array(others) - share).max(axis=0)
        guess = self.low + width * np.where(np.abs(share - 0.5) < 0.5 - _AT_AN_END, share, 0.5)
        if (doubt < BOUNDARY_ERROR / 100).all() and (np.abs(share - 0.5) < 0.5 + BOUNDARY_ERROR).all():
            return np.asarray(self.low + width * share)
        # So close to the root, the secant's own error is the square of this step.
        step = np.maximum(width * 1e3 * BOUNDARY_ERROR, 2 * np.spacing(np.abs(guess)))
        before, after = value(np.append(guess - step, guess + step), np.append(every, every)).reshape(2, -1)
        roots = guess + step * (before + after) / (before - after)
        return np.where((before > 0) != (after > 0), roots, np.nan)
