"""How a continuous sum stood at one look, given where it stands at the next.

The sum is sufficient, so this law does not depend on the truth. In the right coordinate it is a plain step: the mean
of normal data steps back by a normal amount, and the log of a gamma sum by the log of a beta variable.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.design.tolerances import LEAST_COMPLEMENT, NEAR_ZERO, NEGLIGIBLE, SAME_FUNCTION
from exactbayes.laws import Law

_PROBES = np.array([-1.5, -0.4, 0.7, 2.5])[:, None, None]


class BackStep(ABC):
    """The law of the coordinate at the earlier look less that at the later one."""

    scale: float
    """The distance over which the density changes markedly."""

    reach: tuple[float, float]

    order: float = np.inf
    """A step that is never positive has a density like `(-step)^(order - 1)` near zero."""

    @abstractmethod
    def density(self, step: Floats) -> Floats: ...

    @abstractmethod
    def tails(self, step: Floats) -> tuple[Floats, Floats]: ...

    def between(self, low: Floats, high: Floats) -> Floats:
        (below_low, above_low), (below_high, above_high) = self.tails(low), self.tails(high)
        return np.where(below_high < above_low, below_high - below_low, above_low - above_high)


class NormalStep(BackStep):
    def __init__(self, sd: float) -> None:
        self.scale = sd
        self.reach = (sd * special.ndtri(NEGLIGIBLE), -sd * special.ndtri(NEGLIGIBLE))

    def density(self, step: Floats) -> Floats:
        return np.asarray(np.exp(step * step * (-0.5 / self.scale**2)) / (self.scale * np.sqrt(2 * np.pi)))

    def tails(self, step: Floats) -> tuple[Floats, Floats]:
        return special.ndtr(step / self.scale), special.ndtr(-step / self.scale)


class LogBetaStep(BackStep):
    def __init__(self, before: float, added: float) -> None:
        self.before, self.order = before, added
        variance = special.polygamma(1, before) - special.polygamma(1, before + added)
        self.scale = min(max(float(np.sqrt(variance)), 1 / before), 0.5)
        least = max(special.betaincinv(before, added, NEGLIGIBLE), NEAR_ZERO**0.5)
        shortfall = min(special.betaincinv(added, before, NEGLIGIBLE), 1 - LEAST_COMPLEMENT)
        self.reach = (float(np.log(least)), float(np.log1p(-shortfall)))

    @np.errstate(all="ignore")
    def density(self, step: Floats) -> Floats:
        log = self.before * step + (self.order - 1) * np.log(-np.expm1(step))
        return np.where(step < 0, np.exp(log - special.betaln(self.before, self.order)), 0.0)

    def tails(self, step: Floats) -> tuple[Floats, Floats]:
        step = np.minimum(step, 0)
        below = special.betainc(self.before, self.order, np.exp(step))
        return below, special.betainc(self.order, self.before, -np.expm1(step))


class Bridge(ABC):
    """A coordinate for the statistic at each look, and the steps between looks."""

    spreads: Floats
    """The standard deviation of the coordinate at each look."""

    @abstractmethod
    def coordinate(self, look: int, statistic: Floats) -> Floats: ...

    @abstractmethod
    def statistic(self, look: int, coordinate: Floats) -> tuple[Floats, Floats]:
        """The statistic, and the size of its derivative."""

    @abstractmethod
    def step(self, look: int) -> BackStep:
        """From this look back to the one before."""


@dataclass
class NormalBridge(Bridge):
    sizes: Floats
    spreads: Floats

    def coordinate(self, look: int, statistic: Floats) -> Floats:
        return np.asarray(statistic / self.sizes[look])

    def statistic(self, look: int, coordinate: Floats) -> tuple[Floats, Floats]:
        return coordinate * self.sizes[look], np.full_like(coordinate, self.sizes[look])

    def step(self, look: int) -> BackStep:
        return NormalStep(float(np.sqrt(self.spreads[look - 1] ** 2 - self.spreads[look] ** 2)))


@dataclass
class GammaBridge(Bridge):
    """The statistic is `origin + sign * scale * Ga(shape)`."""

    origins: Floats
    sign: float
    shapes: Floats

    def __post_init__(self) -> None:
        self.spreads = np.minimum(1 / np.sqrt(self.shapes), 0.5)

    @np.errstate(divide="ignore")
    def coordinate(self, look: int, statistic: Floats) -> Floats:
        return np.asarray(np.log(np.maximum(self.sign * (statistic - self.origins[look]), 0)))

    def statistic(self, look: int, coordinate: Floats) -> tuple[Floats, Floats]:
        distance = np.exp(coordinate)
        return self.origins[look] + self.sign * distance, distance

    def step(self, look: int) -> BackStep:
        return LogBetaStep(self.shapes[look - 1], round(self.shapes[look] - self.shapes[look - 1], 9))


def is_normal(law: Law) -> bool:
    """Whether a batch of laws is normal, however it is represented."""
    mean, sd = law.mean(), law.std()
    if law.is_discrete or not np.all(np.isfinite(sd)) or np.isfinite(law.support()).any():
        return False
    return bool(np.allclose(law.cdf(mean + sd * _PROBES), special.ndtr(_PROBES), rtol=SAME_FUNCTION, atol=0))


def bridge_of(law: Law, sizes: Floats) -> Bridge | None:
    """The bridge of a sum that has these laws, one row a look, at some one truth. None if it has no plain one."""
    mean, sd, low, high = np.broadcast_arrays(law.mean(), law.std(), *law.support(), sizes[:, None])[:4]
    if is_normal(law):
        return NormalBridge(sizes, sd[:, 0] / sizes)
    if not np.isfinite(sd).all() or np.isfinite(low).all() == np.isfinite(high).all():
        return None
    origin, sign = (low, 1.0) if np.isfinite(low).all() else (high, -1.0)
    shape = ((mean - origin) / sd) ** 2
    points = mean + sign * sd * _PROBES
    below = special.gammainc(shape, np.maximum(shape + np.sqrt(shape) * _PROBES, 0))
    if not np.allclose(law.cdf(points) if sign > 0 else law.sf(points), below, rtol=SAME_FUNCTION, atol=0):
        return None
    return GammaBridge(origin[:, 0], sign, shape[:, 0])
