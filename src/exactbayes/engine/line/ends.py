"""The last stretch before infinity or a singular point, where floats run out and a power law takes over."""

from dataclasses import dataclass

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import Divergent
from exactbayes.numerics.roots import EPSILON


@dataclass(frozen=True)
class PowerEnd:
    """The mass between `horizon` and `end`, which falls off as a power `rate` of the distance."""

    horizon: float
    end: float
    log_mass: float
    rate: float
    error: float
    bend: float = 0.0

    @classmethod
    def fit(cls, end: float, x: Floats, logs: Floats) -> "PowerEnd | None":
        """From the log integrand at three points, nearest to `end` first. None if nothing is left there."""
        if not (np.abs(logs) < 1e-4 / EPSILON).all():
            return None
        infinite = bool(np.isinf(end))
        log_distance = np.log(np.abs(x if infinite else x - end))
        steps = log_distance[1:] - log_distance[:-1]
        rate, previous = ((logs[1:] - logs[:-1]) / steps + 1) * (-1 if infinite else 1)
        noise = 8 * EPSILON * (abs(logs[0]) + abs(log_distance[0])) / abs(steps[0])
        drift = abs(rate - previous)
        if rate <= 1e-9 + noise + min(2 * drift, 1e-3):
            raise Divergent(end)
        log_mass, smooth = logs[0] + log_distance[0], 0.0
        if end != 0 and not infinite:
            # So far from a wall, the smooth factor beside the power still shows, in proportion to the distance.
            growth = np.expm1(steps[0])
            smooth = (previous - rate) * steps[0] / growth**2
            rate -= smooth * growth / steps[0]
            log_mass -= smooth / (rate + 1)
        log_mass -= np.log(rate)
        # A rate that drifts, as with a logarithmic factor, goes on drifting for as long as the mass lasts.
        error = (drift * (1 + 2 / (rate * abs(steps[0]))) + noise) / rate
        return cls(
            float(x[0]), end, float(log_mass), float(rate), float(error), float(smooth * rate / (rate + 1))
        )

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
