"""Sequential designs on counts, in one arm or two, by enumeration.

What is carried from look to look is the share of the paths to each state that have not yet stopped. The counts are
sufficient, so that share does not depend on the truth.
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.design.boundary.partition import OUTCOMES, UNDECIDED
from exactbayes.design.chances import Calculation, Chances, Intractable, Truths, count_of, likely_range
from exactbayes.design.study.study import Study
from exactbayes.design.tolerances import BOUNDARY_ERROR
from exactbayes.laws import Law

_MOST_STATES = 3e7
_MOST_MASSES = 4e7
_MOST_TRANSITIONS = 3e8


@dataclass(frozen=True)
class _Look:
    states: list[Floats]
    """The values of each count that a study still running can have."""
    survival: Floats
    outcomes: Indices


class SequentialCounts(Calculation):
    def __init__(self, study: Study) -> None:
        self.study = study
        self.low = np.full((len(study.statistics), len(study)), np.inf)
        self.high = -self.low
        self.looks: list[_Look] = []

    def chances(self, truths: Truths) -> Chances:
        laws = self.study.laws(truths)
        top = np.inf if any(isinstance(value, Law) for value in truths.values()) else self._top
        self._cover(*np.minimum([likely_range(law) for law in laws], top).swapaxes(0, 1))
        if (
            sum(len(states) for look in self.looks for states in look.states) * count_of(truths)
            > _MOST_MASSES
        ):
            raise Intractable
        values = np.zeros((len(OUTCOMES), len(self.study), count_of(truths)))
        going = []
        for index, look in enumerate(self.looks):
            *first, last = (
                law[index].pmf(states[:, None]) * (states[:, None] <= top)
                for law, states in zip(laws, look.states, strict=True)
            )
            if top < np.inf:
                going.append((look.survival * (look.outcomes == UNDECIDED))[:, None] * last)
            for outcome in OUTCOMES:
                chances = np.where(look.outcomes == outcome, look.survival, 0.0) @ last
                values[outcome, index] = (first[0] * chances).sum(axis=0) if first else chances
        if top < np.inf:
            self._add_beyond_the_top(values, going, self.study.laws(truths, increments=True)[0])
        return Chances(values, "enumeration", BOUNDARY_ERROR)

    @cached_property
    def _top(self) -> float:
        """If a lone count can only grow, and without end: a value past which no look has a boundary."""
        (least, most), *others = self.study.bounds(increments=True)
        if others or least.min() < 0 or most.max() < np.inf:
            return np.inf
        cuts = self.study.partition.cuts
        return float(np.floor(cuts[cuts < np.inf].max(initial=0)))

    def _add_beyond_the_top(self, values: Floats, going: list[Floats], increments: Law) -> None:
        """All the counts past the top have one fate, so they are one state however long the tail is."""
        beyond = increments[0].sf(self._top)
        for index in range(len(self.study)):
            if 0 < index <= len(going):
                room = self._top - self.looks[index - 1].states[0][:, None]
                beyond = beyond + (going[index - 1] * increments[index].sf(room)).sum(axis=0)
            outcome = self.study.partition.cells(index)[1][-1]
            values[outcome, index] += beyond
            beyond = beyond * (outcome == UNDECIDED)

    def _cover(self, low: Floats, high: Floats) -> None:
        """Make sure that the recursion has been run over these ranges of each count at each look."""
        if (low >= self.low).all() and (high <= self.high).all():
            return
        self.low, self.high = np.minimum(low, self.low), np.maximum(high, self.high)
        if np.prod(self.high - self.low + 1, axis=0).sum() > 30 * _MOST_STATES:
            raise Intractable
        self.looks = self._recursion()

    def _recursion(self) -> list[_Look]:
        study = self.study
        totals = study.laws(study.reference)
        increments = study.laws(study.reference, increments=True)
        reach = np.array(study.bounds(increments=True))
        widths = (self.high[0] - self.low[0] + 1).astype(int)
        offsets = np.cumsum(widths) - widths
        if len(totals) == 1:
            partition = study.partition
        else:
            rows = np.repeat(np.arange(len(study)), widths)
            partition = study.slices(rows, np.arange(len(rows)) - offsets[rows] + self.low[0, rows])
        looks: list[_Look] = []
        going: Floats = np.ones((1,) * len(totals))
        before, log_before = [np.zeros(1)] * len(totals), [np.zeros(1)] * len(totals)
        stored = transitions = 0
        for index in range(len(study)):
            states = [
                np.arange(max(low, old[0] + least), min(high, old[-1] + most) + 1)
                for old, low, high, (least, most) in zip(
                    before, self.low[:, index], self.high[:, index], reach[..., index], strict=True
                )
            ]
            stored += reduce(np.multiply, map(len, states))
            transitions += max(len(new) * len(old) for new, old in zip(states, before, strict=True))
            if stored > _MOST_STATES or transitions > _MOST_TRANSITIONS:
                raise Intractable
            if not all(map(len, states)):
                break
            log_now = [law[index].logpmf(values) for law, values in zip(totals, states, strict=True)]
            for axis, law in enumerate(increments):
                bridge = _bridge(law[index], before[axis], log_before[axis], states[axis], log_now[axis])
                going = going @ bridge.T if axis else bridge @ going
            row = index if len(states) == 1 else offsets[index] + (states[0] - self.low[0, index])[:, None]
            outcomes = partition.outcome(np.asarray(row, dtype=np.intp), states[-1])
            looks.append(_Look(states, going, outcomes.astype(np.int8)))
            going = np.where(outcomes == UNDECIDED, going, 0.0)
            if not going.any():
                break
            box = tuple(slice(alive.min(), alive.max() + 1) for alive in np.nonzero(going))
            going = going[box]
            before = [values[part] for values, part in zip(states, box, strict=True)]
            log_before = [logs[part] for logs, part in zip(log_now, box, strict=True)]
        return looks


@np.errstate(invalid="ignore")
def _bridge(increment: Law, before: Floats, log_before: Floats, now: Floats, log_now: Floats) -> Floats:
    """The chance of each earlier count, given each present one."""
    log_steps = increment.logpmf(np.arange(now[0] - before[-1], now[-1] - before[0] + 1))
    by_pair = np.lib.stride_tricks.sliding_window_view(log_steps, len(before))[:, ::-1]
    return np.asarray(np.nan_to_num(np.exp(by_pair + log_before - log_now[:, None])))
