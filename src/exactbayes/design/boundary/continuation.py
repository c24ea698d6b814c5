"""Continuation: boundaries are followed from row to row, so that few rows need a full scan."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.design.boundary.crossings import Brackets, Crossings, Margins, scan
from exactbayes.design.tolerances import BOUNDARY_ERROR, NEAR_ZERO, SAME_FUNCTION

_SECTIONS = 8
_GALLOPS = 12

Grids: TypeAlias = Callable[[Indices], Floats]
"""The sorted values that a scan of each of these rows would visit."""


def by_continuation(margins: Margins, chain: Indices, place: Floats, grids: Grids, counts: bool) -> Crossings:
    """The crossings of rows that lie along chains, sorted by `chain` and then by `place`.

    Some rows of each chain are scanned in full. Where two of them have the same pattern of crossings and no near
    miss, each crossing of the rows between is found from its interpolated place, and each margin that has none is
    checked where it comes nearest to one. Any other row is scanned too.
    """
    last = np.append(np.flatnonzero(np.diff(chain)), len(chain) - 1)
    first = np.append(0, last[:-1] + 1)
    anchors = np.unique(np.concatenate([first, last, _between(first, last)[1]]))
    found = Crossings.join([scan(margins, anchors, grids(anchors), counts)])
    while len(found.rows) < len(chain):
        gap, rows = _between(found.rows[:-1], found.rows[1:])
        tally = _tally(found)
        alike, leaving = (each[gap] for each in _patterns(found, tally))
        uncrossed = (tally[gap] == 0) & alike[:, None]
        alike &= ~_closing_in(margins, found, gap, rows, uncrossed, grids)
        followed = _follow(margins, found, gap[alike], rows[alike], place, grids, counts)
        parts = [found, followed]
        if (rest := ~np.isin(rows, followed.rows)).any():
            grid = grids(rows[rest])
            if counts:
                grid[leaving[rest]] = _sparse(found, gap[rest & leaving], grid[leaving[rest]])
            parts.append(scan(margins, rows[rest], grid, counts))
        found = Crossings.join(parts)
    return found


def _between(low: Indices, high: Indices) -> tuple[Indices, Indices]:
    """Evenly spaced rows strictly inside each gap, with the gap that each is in."""
    sections = _SECTIONS * np.where(high - low > 2 * _SECTIONS, 1, 2)[:, None]
    rows = low[:, None] + (high - low)[:, None] * np.arange(1, 2 * _SECTIONS) // sections
    inside = (rows > low[:, None]) & (rows < high[:, None])
    distinct, at = np.unique(rows[inside], return_index=True)
    return np.nonzero(inside)[0][at], distinct


def _tally(found: Crossings) -> Indices:
    """How often each margin crosses zero in each solved row."""
    tally = np.zeros(found.starts.shape, dtype=np.intp)
    np.add.at(tally, (np.searchsorted(found.rows, found.row), found.margin), 1)
    return tally


def _patterns(found: Crossings, tally: Indices) -> tuple[Flags, Flags]:
    """For each pair of neighbouring solved rows: whether they are alike, and whether a lone boundary just leaves."""
    same = (tally[1:] == tally[:-1]) & (found.starts[1:] == found.starts[:-1])
    plain = ~found.near_miss[1:] & ~found.near_miss[:-1]
    return plain & same.all(axis=1), plain & (tally[1:, 0] + tally[:-1, 0] == 1) & (tally.shape[1] == 1)


def _closing_in(
    margins: Margins, found: Crossings, gap: Indices, rows: Indices, uncrossed: Flags, grids: Grids
) -> Flags:
    """Whether a margin that keeps clear of zero on both sides of each row crosses it there, or comes nearer to it."""
    closing, (which, margin) = np.zeros(len(rows), dtype=bool), np.nonzero(uncrossed)
    if which.size:
        left = gap[which]
        nearer = left + (found.clearance[left + 1, margin] < found.clearance[left, margin])
        x = np.clip(found.nearest[nearer, margin], *grids(rows[which])[:, [0, -1]].T)
        y = margins(rows[which], x)[margin, np.arange(len(x))]
        clearance = np.where(found.starts[left, margin], y, -y)
        closing[which[~(clearance >= found.clearance[nearer, margin] * (1 - 10 * SAME_FUNCTION))]] = True
    return closing


def _sparse(found: Crossings, gap: Indices, grid: Floats) -> Floats:
    """Where a lone boundary leaves the range, its last place and the two ends are enough to find it."""
    last_place = found.at[np.searchsorted(found.row, found.rows[gap])]
    sparse = np.zeros_like(grid) + np.floor(last_place)[:, None]
    sparse[:, [0, -1]] = grid[:, [0, -1]]
    return np.sort(sparse, axis=1)


def _follow(
    margins: Margins,
    found: Crossings,
    gap: Indices,
    rows: Indices,
    place: Floats,
    grids: Grids,
    counts: bool,
) -> Crossings:
    """The crossings of those `rows` in which every expected one is found, and in the expected order."""
    offsets = np.append(np.searchsorted(found.row, found.rows), len(found.row))
    number = offsets[gap + 1] - offsets[gap]
    owner = np.repeat(np.arange(len(rows)), number)
    left = offsets[gap][owner] + np.arange(len(owner)) - np.repeat(np.cumsum(number) - number, number)
    right = left + number[owner]
    row, margin = rows[owner], found.margin[left]
    share = (place[row] - place[found.row[left]]) / (place[found.row[right]] - place[found.row[left]])
    drift = found.at[right] - found.at[left]
    guess = found.at[left] + share * drift
    key = found.row * found.starts.shape[1] + found.margin
    earlier = left - np.searchsorted(key, key[left])
    falling = found.starts[gap[owner], margin] != (earlier % 2 == 1)
    at = guess
    if row.size:
        ends = grids(rows)[:, [0, -1]][owner].T
        step = (
            np.ones(len(row))
            if counts
            else np.abs(drift) / 16 + 10 * BOUNDARY_ERROR * np.abs(guess) + NEAR_ZERO
        )
        start = np.floor(guess) if counts else guess - step / 2
        at = _gallop(margins, row, margin, falling, start, step, ends, counts)
    lost = np.isnan(at)
    lost[1:] |= (earlier[1:] > 0) & ~(at[1:] > at[:-1])
    good = ~np.isin(rows, row[lost])
    kept, like = good[owner], gap[good]
    # A followed row stands between its neighbours, so it takes on the nearer miss of the two.
    nearer = like[:, None] + (found.clearance[like + 1] < found.clearance[like])
    nearest, clearance = (np.take_along_axis(each, nearer, 0) for each in (found.nearest, found.clearance))
    return Crossings(
        rows[good],
        found.starts[like],
        found.near_miss[like],
        nearest,
        clearance,
        row[kept],
        margin[kept],
        at[kept],
    )


def _gallop(
    margins: Margins,
    row: Indices,
    margin: Indices,
    falling: Flags,
    start: Floats,
    step: Floats,
    ends: Floats,
    counts: bool,
) -> Floats:
    """Move each bracket by growing steps until it holds a crossing in the right direction. NaN if none does."""
    low, high = np.clip(start, *ends), np.clip(start + step, *ends)
    both = margins(np.tile(row, 2), np.append(low, high))
    at_low, at_high = both[np.tile(margin, 2), np.arange(2 * len(row))].reshape(2, -1)
    for attempt in range(_GALLOPS):
        early, late = (at_high > 0) == falling, (at_low > 0) != falling
        up, down = early & ~late & (high < ends[1]), late & ~early & (low > ends[0])
        if not (moving := np.flatnonzero(up | down)).size:
            break
        stride = step * 3**attempt
        x = np.clip(np.where(up, high + stride, low - stride), *ends)
        y = np.zeros(len(row))
        y[moving] = margins(row[moving], x[moving])[margin[moving], np.arange(len(moving))]
        low, high = _shifted(low, high, x, up, down)
        at_low, at_high = _shifted(at_low, at_high, y, up, down)
    held = ((at_low > 0) == falling) & ((at_high > 0) != falling) & ~np.isnan(at_low) & ~np.isnan(at_high)
    at = np.full(len(row), np.nan)
    columns = (row[held], margin[held], low[held], high[held], at_low[held], at_high[held])
    at[held] = Brackets(*columns).solve(margins, counts)
    return at


def _shifted(low: Floats, high: Floats, new: Floats, up: Flags, down: Flags) -> tuple[Floats, Floats]:
    return np.where(up, high, np.where(down, new, low)), np.where(up, new, np.where(down, low, high))
