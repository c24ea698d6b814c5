"""Functions of points in a box, expressed in its free coordinates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.axis import Axis

PointFunction: TypeAlias = Callable[[Floats], Any]

_STEP_ASIDE = 1e-12
_POINTS_AT_ONCE = 32768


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
