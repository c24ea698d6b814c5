"""The last stretch before infinity or a singular point, where floats run out and a power law takes over.

With u the distance from the end, or its reciprocal if the end is infinite, the mass per unit of log u is taken as

    A u^rate exp(c u),

whose integral from 0 to 1 is `A exp(c - c/(rate + 1))/rate` to first order in c. Three points fix the constants, and
a fourth tells how far the rate still drifts.
"""

from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import Divergent
from exactbayes.numerics.roots import EPSILON
from exactbayes.records import record

POINTS = 4
# A rate no larger than this, beyond its noise, is taken as zero: the mass does not die out.
_LEAST_RATE = 1e-9
# A larger c is no smooth factor beside a power, but a sign that there is no power law.
_MOST_BEND = 1e-3


class PowerFit(NamedTuple):
    """The log of the mass between the nearest point and the end, and its relative error."""

    log_mass: Any
    error: Any
    rate: Any
    bend: Any
    drift: Any
    falls: Any


def fit_power(log_u: Floats, logs: Floats) -> PowerFit:
    """From the log mass per unit of log u at `POINTS` rising values of u, along the first axis."""
    steps = log_u[1:] - log_u[:-1]
    slopes, u = (logs[1:] - logs[:-1]) / steps, np.exp(log_u - log_u[0])
    growth = (u[1:] - u[:-1]) / steps
    bends = (slopes[1:] - slopes[:-1]) / (growth[1:] - growth[:-1])
    bends = np.where((np.abs(bends[0]) < _MOST_BEND) & np.isfinite(bends[1]), bends, 0.0)
    rate, previous = slopes[:-1] - bends * growth[:-1]
    noise = 8 * EPSILON * (np.abs(logs[0]) + np.abs(log_u[0])) / steps[0]
    drift = np.maximum(np.abs(rate - previous) - noise, 0.0)
    # A rate that drifts, as with a logarithmic factor, goes on drifting for as long as the mass lasts.
    error = (noise + drift * (1 + 2 / (rate * steps[0]))) / rate
    log_mass = logs[0] - bends[0] / (rate + 1) - np.log(rate)
    return PowerFit(log_mass, error, rate, bends[0] * rate / (rate + 1), drift, rate > _LEAST_RATE + noise)


@record
class PowerEnd:
    """The mass between `horizon` and `end`, which falls off as a power `rate` of the distance."""

    horizon: float
    end: float
    log_mass: float
    rate: float
    error: float
    bend: float

    @classmethod
    def fit(cls, end: float, x: Floats, logs: Floats) -> "PowerEnd | None":
        """From the log integrand at `POINTS` points, nearest to `end` first. None if nothing is left there."""
        if not (np.abs(logs[:-1]) < 1e-4 / EPSILON).all():
            return None
        log_distance = np.log(np.abs(x if np.isinf(end) else x - end))
        found = fit_power(-log_distance if np.isinf(end) else log_distance, logs + log_distance)
        if not found.falls or found.rate <= min(2 * found.drift, _MOST_BEND):
            raise Divergent(end)
        return cls(float(x[0]), end, *map(float, (found.log_mass, found.rate, found.error, found.bend)))

    @property
    def span(self) -> tuple[float, float]:
        return min(self.horizon, self.end), max(self.horizon, self.end)

    def log_between(self, low: Floats, high: Floats) -> Floats:
        """The log of the part of this mass that lies in each range."""
        limits = np.clip(np.array([low, high]), *self.span)
        shares = (
            self.horizon / limits if np.isinf(self.end) else (limits - self.end) / (self.horizon - self.end)
        )
        logs = self.rate * np.log(np.abs(shares)) + self.bend * (np.abs(shares) - 1)
        most, least = logs.max(axis=0), logs.min(axis=0)
        return np.where(most > least, self.log_mass + most + np.log(-np.expm1(least - most)), -np.inf)
