"""A coordinate that stretches a range over the whole line, and grids that are dense where things happen."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from exactbayes.arrays import Floats, Real

_FAR = np.array([30, 60, 150, 500, 3e3, 3e4, 1e6])
_MOST_LOG_DISTANCE = 60.0
_EVERY_COUNT_UP_TO = 4


@dataclass(frozen=True)
class Axis:
    """The value itself on the whole line, a log on a half line and a logit on an interval."""

    low: Real
    high: Real

    @property
    def ends(self) -> tuple[bool, bool]:
        """Which ends are finite."""
        return bool(np.isfinite(self.low).all()), bool(np.isfinite(self.high).all())

    @np.errstate(all="ignore")
    def coordinate(self, x: Real) -> Floats:
        from_low, to_high = self.ends
        if not (from_low or to_high):
            return np.asarray(x)
        above = np.log(np.maximum(x - self.low, 0)) if from_low else 0.0
        return np.asarray(above - (np.log(np.maximum(self.high - x, 0)) if to_high else 0.0))

    @np.errstate(all="ignore")
    def value(self, u: Floats) -> Floats:
        match self.ends:
            case True, True:
                return np.asarray(self.low + (self.high - self.low) * special.expit(u))
            case True, False:
                return self.low + np.exp(u)
            case False, True:
                return self.high - np.exp(-u)
        return u

    def inner_value(self, u: Floats) -> Floats:
        """`value`, kept off the ends that it may round to."""
        return np.clip(
            self.value(u), np.nextafter(self.low, np.inf) + 1e-300, np.nextafter(self.high, -np.inf) - 1e-300
        )

    @np.errstate(all="ignore")
    def slope(self, x: Floats) -> Floats:
        """The derivative of the value with respect to the coordinate."""
        rates = [
            1 / np.abs(x - end)
            for end, finite in zip((self.low, self.high), self.ends, strict=True)
            if finite
        ]
        return np.asarray(1 / sum(rates)) if rates else np.ones_like(x)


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
    middle = axis.coordinate(centres)
    scale = np.maximum(widths, 0.5 * counts) / axis.slope(centres)
    if any(axis.ends):
        scale = np.minimum(scale, 1.0)
    usable = np.isfinite(middle) & np.isfinite(scale) & (scale > 0)
    spare = np.arange(len(middle)), usable.argmax(axis=1)
    middle = np.where(usable, middle, np.where(usable[spare], middle[spare], 0.0)[:, None])
    scale = np.where(usable, scale, np.where(usable[spare], scale[spare], 1.0)[:, None])
    near = middle[:, :, None] + scale[:, :, None] * np.sinh(np.linspace(-3.2, 3.2, density))
    first, last = middle.min(axis=1, keepdims=True), middle.max(axis=1, keepdims=True)
    far = np.maximum(scale.max(axis=1, keepdims=True), (last - first) / 50) * _FAR
    if any(axis.ends):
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
