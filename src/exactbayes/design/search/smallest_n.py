"""The first sample size that reaches a power, and the one from which the power stays there.

Nothing here assumes that power rises with n: it falls for a while under some rules, and with counts it is a saw-tooth.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.design.tolerances import LEAST_COMPLEMENT, NEAR_ZERO
from exactbayes.errors import Error

_ALL_SIZES_BELOW = 600
_GIVE_UP_FROM, _HOPELESS_FROM = 2500, 32
# A refusal quotes the highest power to four digits, so its peak is found to this.
_QUOTED = 1e-5
_NEIGHBOURS = np.arange(-1, 3)


@dataclass
class Search:
    """Remembers the power at each size that it has tried.

    Attributes:
        is_cheap: Whether a size costs so little that many are best tried at once.
        period: For counts, about how many sizes one tooth of the saw spans near a given size.
        start: If given, sizes below it are tried only for as long as they are enough.
        limit: What the power tends to at most. Wrong decisions may take it past that, at any size.
        may_reach: A quick test of a size, for those beyond where the search would give up.
    """

    power_at: Callable[[Floats], Floats]
    target: float
    smallest: int
    largest: int
    is_cheap: bool
    period: Callable[[float], float] | None = None
    start: int | None = None
    limit: float = 1.0
    may_reach: Callable[[float], bool] | None = None
    _screened: float = field(default=0, init=False)
    n: Floats = field(default_factory=lambda: np.empty(0))
    power: Floats = field(default_factory=lambda: np.empty(0))

    def run(self, may_give_up: bool) -> None:
        self._bracket(may_give_up)
        while self._try(self._doubtful()) or self._look_beyond():
            pass
        if self.period:
            peak = self.n[self.power.argmax()]
            if self.first is None and self.is_cheap and peak < _ALL_SIZES_BELOW:
                self._try_every_size(peak, self.period)
            for edge in {self.first, self.stable} - {None}:
                self._try_every_size(float(edge or 0), self.period)

    @property
    def first(self) -> int | None:
        enough = self.n[self.power >= self.target]
        return int(enough[0]) if enough.size else None

    @property
    def stable(self) -> int | None:
        """None if the power is short again at the largest size tried."""
        later = self.n[self.n > self.n[self.power < self.target].max(initial=0)]
        return int(later[0]) if later.size else None

    @property
    def furthest(self) -> float:
        """The largest size that was tried, or was found by `may_reach` to fall short."""
        return float(self.n.max(initial=self._screened))

    def _try(self, sizes: Iterable[float] | Floats) -> bool:
        new = np.setdiff1d(
            np.clip(np.rint(np.array(sizes, dtype=float)), self.smallest, self.largest), self.n
        )
        if new.size:
            power = np.append(self.power, self.power_at(new))
            self.n, order = np.unique(np.append(self.n, new), return_index=True)
            self.power = power[order]
        return bool(new.size)

    @property
    def ceiling(self) -> float | None:
        """Where the power is heading, if its last gains have been shrinking steadily towards less than the target."""
        gains = np.diff(self.power[-4:])
        if self.n[-1] < _GIVE_UP_FROM or len(gains) < 3 or (gains <= 0).any() or (np.diff(gains) >= 0).any():
            return None
        rest = gains[2] ** 2 / (gains[1] - gains[2])
        return float(self.power[-1] + rest) if self.power[-1] + 1.5 * rest < self.target else None

    @property
    def _is_hopeless(self) -> bool:
        """Whether its limit is short of the target, and the power is under that or is falling towards it."""
        is_under = self.power[-1] <= self.power[-2:-1].max(initial=self.limit)
        return bool(self.limit < self.target and self.n[-1] >= _HOPELESS_FROM and is_under)

    def _may_do_with_fewer(self) -> bool:
        is_higher = self.power[0] > (min(self.power[1], self.limit) if len(self.n) > 1 else -1)
        return bool(self.power[0] >= self.target or (self.limit < self.target and is_higher))

    def _bracket(self, may_give_up: bool) -> None:
        if self.is_cheap:
            # At small sizes one tooth may stand far above its neighbours.
            small = range(60 if self.period else 1)
            self._try([*small, *3.0 ** np.arange(1, 7), *8.0 ** np.arange(4, 14), self.largest])
            return
        self._try([0, 4] if self.start is None else [self.start])
        while self._may_do_with_fewer() and self._try([self.n[0] / 2]):
            pass
        while (
            self.first is None
            and not (self._is_hopeless or (may_give_up and self.ceiling))
            and self._try([3 * self.n[-1]])
        ):
            pass
        while self.may_reach and self.first is None and self.furthest < self.largest:
            size = min(3 * self.furthest, self.largest)
            try:
                self._try([size] * self.may_reach(size))
            except Error:
                # The refusal says how far the search went.
                return
            self._screened = size

    def _look_beyond(self) -> bool:
        """A size counts as stable only once twice that size has been tried."""
        return self.stable is not None and self.n[-1] < 2 * self.stable and self._try([2.5 * self.stable])

    def _doubtful(self) -> list[float]:
        """Sizes inside the first and last rises past the target, and about turns that may cross it unseen."""
        n, gap = self.n, self.power - self.target
        rises = np.flatnonzero((gap[:-1] < 0) & (gap[1:] >= 0))
        sizes = [size for left in {*rises[:1], *rises[-1:]} for size in self._within(left)]
        distance = np.abs(gap)
        for middle in range(1, len(n) - 1):
            sides = [middle - 1, middle + 1]
            turns = ((gap[sides] < 0) == (gap[middle] < 0)).all() and (
                distance[sides] > distance[middle]
            ).all()
            matters = gap[middle] >= 0 or not (gap[:middle] >= 0).any()
            # With no size yet that is enough, the highest peak is wanted for the refusal.
            is_best = self.first is None and self.limit >= self.target and gap[middle] == gap.max()
            depth = (distance[sides] - distance[middle]).max()
            if turns and matters and (distance[middle] < depth or (is_best and depth > _QUOTED)):
                sizes += list(np.sqrt(n[sides] * n[middle]))
        return sizes

    def _within(self, left: int) -> list[float]:
        """The normal score of the power is nearly linear in the root of n."""
        low, high = self.n[left : left + 2]
        if high - low <= 1:
            return []
        before, after = special.ndtri(
            np.clip(self.power[left : left + 2], LEAST_COMPLEMENT, 1 - LEAST_COMPLEMENT)
        )
        share = np.clip((special.ndtri(self.target) - before) / max(after - before, NEAR_ZERO), 0.02, 0.98)
        guess = np.floor((np.sqrt(low) + share * (np.sqrt(high) - np.sqrt(low))) ** 2)
        sizes = [*(guess + (_NEIGHBOURS if self.is_cheap and high - low < 40 else _NEIGHBOURS[1:2]))]
        sizes += [guess + 1] if high - low < 40 else [guess - (high - low) / 30, guess + (high - low) / 30]
        sizes += [np.sqrt(low * high)] if not 0.1 < share < 0.9 else []
        return [float(np.clip(size, low + 1, high - 1)) for size in sizes]

    def _try_every_size(self, centre: float, period: Callable[[float], float]) -> None:
        """Try every size about a crossing, until the sizes at both ends are further from it than any tooth is high."""
        block = int(max(6, 3 * period(centre), np.sqrt(centre) * self.is_cheap))
        low, high = centre - block, centre + block
        if self.is_cheap and centre < _ALL_SIZES_BELOW:
            low, high = 0, 1.5 * centre + 30
        while True:
            low, high = max(np.floor(low), self.smallest), min(np.floor(high), self.largest)
            self._try(np.arange(low, high + 1))
            power = self.power[(self.n >= low) & (self.n <= high)]
            down = low > self.smallest and power[:block].max() + _tooth(power[: 2 * block]) >= self.target
            rises_on = self.stable is not None and high < 4 * centre + 100
            up = (
                high < self.largest
                and rises_on
                and power[-block:].min() - _tooth(power[-2 * block :]) < self.target
            )
            if not (down or up):
                return
            low, high = low - block * down, high + block * up


def _tooth(power: Floats) -> float:
    """The deepest fall."""
    return float(np.max(np.maximum.accumulate(power) - power))
