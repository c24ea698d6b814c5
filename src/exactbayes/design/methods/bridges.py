"""How a continuous sum stood at one look, given where it stands at the next.

The sum is sufficient, so this law does not depend on the truth. In the right coordinate it is a plain step: the mean
of normal data steps back by a normal amount, and the log of a gamma sum by the log of a beta variable.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.design.tolerances import LEAST_COMPLEMENT, NEAR_ZERO, NEGLIGIBLE, SAME_FUNCTION
from exactbayes.engine.axis import Axis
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


@dataclass(frozen=True)
class Bridge:
    """At each look the statistic is `units * value`, and its coordinate is the free one of that value.

    Attributes:
        spreads: The standard deviation of the coordinate at each look.
        steps: From each look but the first, back to the one before.
    """

    axis: Axis
    units: Floats
    spreads: Floats
    steps: Sequence[BackStep]

    @np.errstate(divide="ignore")
    def coordinate(self, look: int, statistic: Floats) -> Floats:
        return self.axis[look].free(statistic / self.units[look])

    def statistic(self, look: int, coordinate: Floats) -> tuple[Floats, Floats]:
        """The statistic, and the size of its derivative."""
        axis, unit = self.axis[look], self.units[look]
        return unit * axis.value(coordinate), abs(unit) * np.exp(axis.log_slope(coordinate))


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
        spreads = sd[:, 0] / sizes
        steps = [NormalStep(float(np.sqrt(early**2 - late**2))) for early, late in pairwise(spreads)]
        return Bridge(Axis(-np.inf, np.inf), sizes, spreads, steps)
    if not np.isfinite(sd).all() or np.isfinite(low).all() == np.isfinite(high).all():
        return None
    origin, sign = (low, 1.0) if np.isfinite(low).all() else (high, -1.0)
    shape = ((mean - origin) / sd) ** 2
    points = mean + sign * sd * _PROBES
    below = special.gammainc(shape, np.maximum(shape + np.sqrt(shape) * _PROBES, 0))
    if not np.allclose(law.cdf(points) if sign > 0 else law.sf(points), below, rtol=SAME_FUNCTION, atol=0):
        return None
    # The statistic is origin + sign * scale * Ga(shape).
    back = [LogBetaStep(early, round(late - early, 9)) for early, late in pairwise(shape[:, 0])]
    spreads = np.minimum(1 / np.sqrt(shape[:, 0]), 0.5)
    return Bridge(Axis(sign * origin[:, 0], np.inf), np.full(len(sizes), sign), spreads, back)
