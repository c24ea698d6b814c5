"""Which of several independent quantities is the greatest, and what choosing another would cost."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.axis import Axis
from exactbayes.engine.line.batched import Integrals, log_integrals
from exactbayes.engine.line.peaks import locate
from exactbayes.laws import Law
from exactbayes.numerics.logs import complementary, log1mexp, quiet
from exactbayes.procedures.standard.links import free_law
from exactbayes.procedures.standard.window import NORMAL_IQR, TOLERANCE

RACE_ERROR = 10 * TOLERANCE
"""The most that an integral with that aim is let off by."""


class Race:
    """The laws may be batches. Integrals are taken in the link's coordinate, which keeps their order."""

    def __init__(self, laws: Sequence[Law], link: Axis) -> None:
        self.laws, self.link = [free_law(link, law) for law in laws], link
        self.shape = np.broadcast_shapes(*(law.shape for law in laws))

    @cached_property
    def _bumps(self) -> list[tuple[Floats, Floats]]:
        quartiles = (law.interval(0.5) for law in self.laws)
        return [((low + high) / 2, (high - low) / NORMAL_IQR) for low, high in quartiles]

    @quiet
    def log_beats(self, leader: int, others: Sequence[int], lowest: bool = False) -> tuple[Any, Any]:
        """The log probability that the leader is above all of the others, or below them, and that it is not."""

        def log_leads(x: Floats, laws: list[Law]) -> Any:
            return sum((law.logsf if lowest else law.logcdf)(x) for law in laws[1:])

        arms = [leader, *others]
        wins = self._integrate(arms, lambda x, laws: laws[0].logpdf(x) + log_leads(x, laws)).log_value
        if np.all(wins < -0.1):
            return wins, log1mexp(wins)
        loses = self._integrate(arms, lambda x, laws: laws[0].logpdf(x) + _log_any(x, laws[1:], not lowest))
        return complementary(wins, loses.log_value)

    @quiet
    def log_shortfall(self, arm: int, lowest: bool = False) -> Floats:
        """log E|the best of all - this arm|: the integral over x of the chance that x lies between the two."""

        def log_between(x: Floats, laws: list[Law]) -> Floats:
            own = (laws[0].logsf if lowest else laws[0].logcdf)(x)
            log: Floats = own + _log_any(x, laws[1:], above=not lowest) + self.link.log_slope(x)
            return log

        return self._integrate([arm, *(i for i in range(len(self.laws)) if i != arm)], log_between).log_value

    def _integrate(self, arms: list[int], log_f: Callable[[Floats, list[Law]], Floats]) -> Integrals:
        laws = [self.laws[arm] for arm in arms]

        def of_rows(x: Floats, rows: Any) -> Floats:
            return np.fmax(log_f(x, [law.take(self.shape, rows[:, None]) for law in laws]), -np.inf)

        def flat(value: Any) -> Floats:
            return np.broadcast_to(value, self.shape).reshape(-1)

        peaks = [(flat(self._bumps[arm][0]), flat(self._bumps[arm][1])) for arm in arms]
        ends = [end for law in laws for end in law.support()]
        low, high = min(map(np.min, ends)), max(map(np.max, ends))
        # In a far tail the mass lies between the arms.
        found = locate(of_rows, *peaks[0], low, high)
        breaks = [float(np.ravel(point)[0]) for law in laws for point in law.breaks]
        breaks += [float(np.min(end)) for end in ends if low < np.min(end) < high]
        whole = log_integrals(
            of_rows, [*peaks, (found.centre, found.width)], low, high, np.unique(breaks), rtol=TOLERANCE
        )
        return Integrals(whole.log_value.reshape(self.shape)[()], whole.error.reshape(self.shape)[()])


def _log_any(x: Floats, laws: list[Law], above: bool) -> Any:
    """The log probability that at least one lies on that side of x, as a sum over which is the first to."""
    total: Any = -np.inf
    for law in laws:
        total = np.logaddexp(
            total, log1mexp(np.asarray(total, float)) + (law.logsf if above else law.logcdf)(x)
        )
    return total
