"""Grids that are dense where things happen."""

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.axis import Axis

_FAR = np.array([30, 60, 150, 500, 3e3, 3e4, 1e6])
_MOST_LOG_DISTANCE = 60.0
_EVERY_COUNT_UP_TO = 4


@np.errstate(all="ignore")
def inner_value(axis: Axis, free: Floats) -> Floats:
    """The value at a free coordinate, kept off the walls that it may round to."""
    low, high = np.nextafter(axis.low, np.inf) + 1e-300, np.nextafter(axis.high, -np.inf) - 1e-300
    return np.asarray(np.clip(axis.value(free), low, high))


@np.errstate(all="ignore")
def scan_grid(
    low: Floats, high: Floats, centres: Floats, widths: Floats, counts: bool, density: int
) -> Floats:
    """For each row, sorted values of a statistic: dense about each centre, and reaching far beyond them all.

    `low` and `high` are columns. About each centre there are `density` points, within 12 of its widths.
    """
    if counts and np.max(high - low) <= _EVERY_COUNT_UP_TO * density:
        return np.minimum(low + np.arange(np.max(high - low) + 1), high)
    axis = Axis(low - 0.5, high + 0.5) if counts else Axis(low, high)
    middle = axis.free(centres)
    scale = np.maximum(widths, 0.5 * counts) / np.exp(axis.log_slope(middle))
    if axis.is_bounded:
        scale = np.minimum(scale, 1.0)
    usable = np.isfinite(middle) & np.isfinite(scale) & (scale > 0)
    spare = np.arange(len(middle)), usable.argmax(axis=1)
    middle = np.where(usable, middle, np.where(usable[spare], middle[spare], 0.0)[:, None])
    scale = np.where(usable, scale, np.where(usable[spare], scale[spare], 1.0)[:, None])
    near = middle[:, :, None] + scale[:, :, None] * np.sinh(np.linspace(-3.2, 3.2, density))
    first, last = middle.min(axis=1, keepdims=True), middle.max(axis=1, keepdims=True)
    far = np.maximum(scale.max(axis=1, keepdims=True), (last - first) / 50) * _FAR
    if axis.is_bounded:
        far = np.minimum(far, np.geomspace(_MOST_LOG_DISTANCE / 4, _MOST_LOG_DISTANCE, len(_FAR)))
    across = first + (last - first) * np.linspace(0, 1, density // 2 + 2)[1:-1]
    grid = axis.value(
        np.sort(np.hstack([first - far, near.reshape(len(near), -1), across, last + far]), axis=1)
    )
    if counts:
        largest = np.maximum(1e15, 1e3 * np.abs(centres).max(axis=1, keepdims=True))
        grid = np.clip(np.rint(grid), np.maximum(low, -largest), np.minimum(high, largest))
        ends = np.where(np.isfinite(low), low, grid[:, :1]), np.where(np.isfinite(high), high, grid[:, -1:])
        # A turn shows only between two neighbours, so each end needs one close by.
        inner = np.clip(np.hstack([ends[0] + 1, grid, ends[1] - 1]), *ends)
        return np.sort(np.hstack([ends[0], inner, ends[1]]), axis=1)
    inset = [1e-13 * np.abs(np.where(np.isfinite(end), end, 0)) + 1e-300 for end in (low, high)]
    return np.clip(grid, low + inset[0], high - inset[1])
