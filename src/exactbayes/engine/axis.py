"""Coordinates in which a range has no walls, and in which its tails are short."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.numerics.logs import quiet

# The log of the largest and smallest distance from a wall that is sampled beside other variables.
_REACH = 160.0


@dataclass(frozen=True)
class Axis:
    """A range, and its free coordinate: the value itself, the log of the distance from one wall, or the logit
    between two. The ends may be arrays, each finite throughout or nowhere."""

    low: Any
    high: Any

    @cached_property
    def walls(self) -> tuple[bool, bool]:
        """Whether it is bounded below, and whether above."""
        return bool(np.isfinite(self.low).all()), bool(np.isfinite(self.high).all())

    @property
    def is_bounded(self) -> bool:
        return any(self.walls)

    def __getitem__(self, index: Any) -> "Axis":
        return Axis(*(np.asarray(end)[index] if np.ndim(end) else end for end in (self.low, self.high)))

    @cached_property
    @quiet
    def reach(self) -> tuple[float, float]:
        """The range of the free coordinate over which floats keep it apart from the walls."""
        if not self.is_bounded:
            return -np.inf, np.inf
        inside = [self.low + 2 * np.spacing(abs(self.low)), self.high - 2 * np.spacing(abs(self.high))]
        near = self.free(np.array(inside))
        return float(np.fmax(near[0], -_REACH)), float(np.fmin(near[1], _REACH))

    def free(self, x: Real) -> Floats:
        """Infinite at a wall and beyond it."""
        has_low, has_high = self.walls
        z = np.log(np.maximum(x - self.low, 0)) if has_low else 0.0 if has_high else x
        return np.asarray(z - np.log(np.maximum(self.high - x, 0)) if has_high else z)

    def value(self, z: Floats) -> Floats:
        match self.walls:
            case True, True:
                gap = (self.high - self.low) / (1 + np.exp(np.abs(z)))
                return np.asarray(np.where(z > 0, self.high - gap, self.low + gap))
            case True, False:
                return np.asarray(self.low + np.exp(z))
            case False, True:
                return np.asarray(self.high - np.exp(-z))
        return z

    def log_slope(self, z: Floats) -> Any:
        """The log of the value's derivative in the free coordinate."""
        has_low, has_high = self.walls
        if has_low and has_high:
            return np.log(self.high - self.low) - np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z)))
        return z if has_low else -z if has_high else 0.0

    def log_slope_derivatives(self, z: Floats) -> tuple[Any, Any]:
        """The first and second derivatives of `log_slope`."""
        has_low, has_high = self.walls
        if has_low and has_high:
            return -np.tanh(z / 2), -0.5 / np.cosh(z / 2) ** 2
        return float(has_low) - float(has_high), 0.0


@dataclass(frozen=True)
class Stretch:
    """The coordinate `t = asinh((free - centre)/width)`, in which the bulk is 1 wide and power tails are straight."""

    axis: Axis
    centre: float
    width: float

    @classmethod
    def around(cls, axis: Axis, typical: Floats) -> "Stretch":
        lower, centre, upper = np.quantile(np.clip(axis.free(typical), -1e300, 1e300), [0.16, 0.5, 0.84])
        return cls(axis, float(centre), float(max((upper - lower) / 2, 1e-14 * abs(centre)) or 1.0))

    def t(self, x: Floats) -> Floats:
        return self.t_of_free(self.axis.free(x))

    def t_of_free(self, z: Floats) -> Floats:
        return np.arcsinh((z - self.centre) / self.width)

    def free(self, t: Floats) -> Floats:
        return self.centre + self.width * np.sinh(t)

    def value(self, t: Floats) -> Floats:
        return self.axis.value(self.free(t))

    def log_free_slope(self, t: Floats) -> Floats:
        return np.log(self.width * np.cosh(t))

    def log_slope(self, t: Floats) -> Floats:
        """log dx/dt."""
        return np.asarray(self.log_free_slope(t) + self.axis.log_slope(self.free(t)))
