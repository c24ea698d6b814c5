"""Coordinates in which a box has no walls, and integrands expressed in them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from exactbayes.arrays import Floats

PointFunction: TypeAlias = Callable[[Floats], Any]

# The log of the largest and smallest distance from a wall that is ever sampled.
_REACH = 160.0
_STEP_ASIDE = 1e-12
_POINTS_AT_ONCE = 32768


@dataclass(frozen=True)
class Axis:
    """A range, and its free coordinate: the log of the distance from one wall, or the logit between two."""

    low: float
    high: float

    @property
    def is_bounded(self) -> bool:
        return self.low > -np.inf or self.high < np.inf

    @property
    def reach(self) -> tuple[float, float]:
        """The range of the free coordinate over which floats keep it apart from the walls."""
        if not self.is_bounded:
            return -np.inf, np.inf
        inside = np.array(
            [self.low + 2 * np.spacing(abs(self.low)), self.high - 2 * np.spacing(abs(self.high))]
        )
        near = self.free(inside)
        return float(np.fmax(near[0], -_REACH)), float(np.fmin(near[1], _REACH))

    def free(self, x: Floats) -> Floats:
        z = np.log(x - self.low) if self.low > -np.inf else 0.0 if self.high < np.inf else x
        return np.asarray(z - np.log(self.high - x) if self.high < np.inf else z)

    def value(self, z: Floats) -> Floats:
        if self.high == np.inf:
            return self.low + np.exp(z) if self.low > -np.inf else z
        if self.low == -np.inf:
            return self.high - np.exp(-z)
        gap = (self.high - self.low) / (1 + np.exp(np.abs(z)))
        return np.asarray(np.where(z > 0, self.high - gap, self.low + gap))

    def log_slope(self, z: Floats) -> Any:
        if self.high == np.inf:
            return z if self.low > -np.inf else 0.0
        if self.low == -np.inf:
            return -z
        return np.log(self.high - self.low) - np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z)))


def values(axes: tuple[Axis, ...], z: Floats) -> Floats:
    """Points, one a row, from their free coordinates. Each column is contiguous."""
    return np.array([axis.value(column) for axis, column in zip(axes, z.T, strict=True)]).T


@dataclass(frozen=True)
class Freed:
    """A function of points in a box, as a function of their free coordinates."""

    f: PointFunction
    axes: tuple[Axis, ...]

    def __call__(self, z: Floats) -> Floats:
        found = self._at(z)
        if (undefined := np.isnan(found)).any():
            # A node may land on a lone point such as 0/0, which has no mass: take the value just beside it.
            aside = _STEP_ASIDE * np.sqrt(np.arange(2, z.shape[1] + 2))
            found[undefined] = self._at(z[undefined] + aside * np.maximum(np.abs(z[undefined]), 1e-6))
        return found

    def _at(self, z: Floats) -> Floats:
        found = np.empty(len(z))
        for start in range(0, len(z), _POINTS_AT_ONCE):
            block = slice(start, start + _POINTS_AT_ONCE)
            found[block] = self.f(values(self.axes, z[block]))
        return found


@dataclass(frozen=True)
class FreedDensity(Freed):
    """The same for a log density, which gains the Jacobian, and is -inf wherever it has no finite value."""

    def __call__(self, z: Floats) -> Floats:
        logs = self._at(z)
        for axis, column in zip(self.axes, z.T, strict=True):
            if axis.is_bounded:
                logs += axis.log_slope(column)
        return np.where(logs < np.inf, logs, -np.inf)


@dataclass(frozen=True)
class Product:
    """The sum of two log functions, where the first says whether there is anything to weigh."""

    log_f: PointFunction
    log_g: PointFunction

    def __call__(self, z: Floats) -> Floats:
        logs = self.log_f(z) + self.log_g(z)
        return np.where(logs < np.inf, logs, -np.inf)
