"""The data of simulated trials, from look to look.

A trial is a row of places, in the order in which they are filled. Each has its level, covariates and outcome from
the start, and a look only says which places are filled by then, and how long each has been followed. The places of a
level that has stopped are passed over. Adaptive allocation gives the empty places new levels.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count as counting
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.design.study.study import Study
from exactbayes.design.trials.allocation import weights_of
from exactbayes.errors import Error
from exactbayes.inference.cohort import Cohort
from exactbayes.inference.sampling import Sizes, Truth

# Places are drawn this many at a time, each lot from a seed of its own, so that all sizes share their random numbers.
_LOT = 32
_COVARIATES, _EFFECTS, _OUTCOMES, _ENTRIES, _DROPOUTS, _ALLOCATION, _RESIDUALS = range(7)


class Start(NamedTuple):
    """The data so far, for studies that carry on from an interim look. Those `lost` are no longer followed."""

    sizes: Sizes
    values: Sequence[Any]
    date: float = 0.0
    lost: Flags | None = None


class Places(NamedTuple):
    """For each place: its group, how many of those that `n` counts with it come before it, and its look."""

    group: Indices
    turn: Indices
    look: Indices

    @staticmethod
    def of(study: Study, rows: Sequence[int], before: Sizes | None = None) -> "Places":
        """Between two looks the groups take turns, as evenly as their sizes allow."""
        sizes = study.sizes[:, rows].astype(np.intp)
        starts = np.column_stack(
            [np.zeros(len(sizes)) if before is None else np.array(before), sizes[:, :-1]]
        ).astype(np.intp)
        cells, counts = np.arange(sizes.size), (sizes - starts).ravel()
        group, look = np.divmod(np.repeat(cells, counts), len(rows))
        rank = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        order = np.lexsort((group, (rank + 0.5) / np.repeat(counts, counts), look))
        group, turn = group[order], (starts[group, look] + rank)[order]
        if study.plan.trial.allocate is not None:
            group = turn % len(study.plan.trial.levels)
        return Places(group, turn, np.asarray(rows)[look[order]])


@dataclass
class Streams:
    """The random numbers of a block of trials.

    Each stream goes on from where it was, and gives one trial's numbers after another's. So trials get the same
    numbers whether they are enrolled all at once or, being large, a few at a time.
    """

    seed: tuple[int, ...]
    _started: dict[tuple[int, ...], np.random.Generator] = field(default_factory=dict)

    def __call__(self, *stream: int) -> np.random.Generator:
        if stream not in self._started:
            self._started[stream] = np.random.default_rng((*self.seed, 1, *stream))
        return self._started[stream]

    def several(self, *stream: int) -> Iterator[np.random.Generator]:
        """One for each draw in turn."""
        return (self(*stream, k) if k else self(*stream) for k in counting())


class Enrolment:
    """Some trials, whose outcomes are drawn at `truth`."""

    def __init__(
        self,
        study: Study,
        rows: Sequence[int],
        streams: Streams,
        truth: Truth,
        count: int,
        start: Start | None = None,
    ) -> None:
        sampling = study.plan.participants
        self.study, self.sampling, self.trial, self.streams = study, sampling, study.plan.trial, streams
        self.looks = (places := Places.of(study, rows, start and start.sizes)).look
        self.cohort = self._empty(places, count).relabelled(start.values[0].labels if start else {})
        self.per_study: dict[str, Floats] = {}
        self.truth = sampling.with_effects(truth, self.cohort, streams.several(_EFFECTS))
        self.cohort = self.cohort.having(self._outcomes(self.cohort, 0))
        if self.trial.accrual:
            sampling.require_times()
            gaps = self._in_lots(
                _ENTRIES, lambda lot, rngs: {"": next(rngs).standard_exponential((count, _LOT))}
            )[""]
            self.per_study["arrivals"] = self.trial.accrual.dates(
                gaps.cumsum(axis=1), start.date if start else 0.0
            )
            self.per_study["dropouts"] = self._in_lots(
                _DROPOUTS, lambda lot, rngs: {"": self._dropouts((count, _LOT), next(rngs))}
            )[""]
            self.per_study["date"] = np.full(count, start.date if start else 0.0)
        if start:
            self._resume(start, count)

    def _in_lots(
        self, stream: int, draw: Callable[[Indices, Iterator[np.random.Generator]], Mapping[str, Any]]
    ) -> dict[str, Any]:
        count = len(self.looks)
        lots = [
            draw(np.minimum(np.arange(first, first + _LOT), count - 1), self.streams.several(stream, first))
            for first in range(0, max(count, 1), _LOT)
        ]
        return {name: np.hstack([lot[name] for lot in lots])[:, :count] for name in lots[0]}

    def _empty(self, places: Places, count: int) -> Cohort:
        covariates, turns = self.study.plan.covariates, np.append(places.turn, 0)
        drawn = self._in_lots(
            _COVARIATES, lambda lot, rngs: covariates.draw(np.broadcast_to(turns[lot], (count, _LOT)), rngs)
        )
        return self.sampling.cohort_of(np.tile(places.group, (count, 1)), covariates.labelled(drawn))

    def _outcomes(self, cohort: Cohort, look: int) -> dict[str, Floats]:
        if not len(self.looks):
            return dict.fromkeys(self.sampling.outcomes, np.empty(cohort.group.shape))
        stream = _OUTCOMES + (_RESIDUALS + 1) * look
        return self._in_lots(stream, lambda lot, rngs: self.sampling.draw(cohort[:, lot], self.truth, rngs))

    def _dropouts(self, shape: tuple[int, ...], rng: np.random.Generator, beyond: Any = None) -> Floats:
        if (law := self.trial.dropout) is None:
            return np.full(shape, np.inf)
        return np.asarray(
            law.rvs(shape, rng) if beyond is None else law.isf((1 - rng.random(shape)) * law.sf(beyond))
        )

    def _resume(self, start: Start, count: int) -> None:
        """Put the participants so far in front. Those who are still at risk get the rest of their times."""
        past: Cohort = start.values[0][np.zeros(count, np.intp)]
        if self.trial.accrual:
            rngs, times = self.streams.several(_RESIDUALS), self._times(past)
            later = self.sampling.draw(past, self.truth, rngs, beyond=np.where(past.is_censored, times, 0.0))
            dropouts = np.where(past.is_censored, self._dropouts(times.shape, next(rngs), times), np.inf)
            dropouts = dropouts if start.lost is None else np.where(start.lost, times, dropouts)
            past = past.having(
                {name: np.where(past.is_censored, each, times) for name, each in later.items()}
            )
            for name, each in (("arrivals", start.date - times), ("dropouts", dropouts)):
                self.per_study[name] = np.hstack([each, self.per_study[name]])
        self.looks = np.append(np.zeros(past.group.shape[1], np.intp), self.looks)
        self.cohort = past.followed_by(self.cohort)
        if self.trial.allocate is not None:
            self.allocate(0, start.values, np.ones((1, len(self.trial.levels)), bool))

    def _times(self, cohort: Cohort) -> Floats:
        first, *others = (cohort.columns[name] for name in self.sampling.outcomes)
        if others and self.trial.levels:
            raise Error(
                "With accrual= and levels=, the model must have one observed variable: the time to the event."
            )
        return np.asarray(np.choose(cohort.group, [first, *others]) if others else first)

    def allocate(self, row: int, values: Sequence[Cohort], is_enrolling: Flags) -> None:
        """Before a look, randomise the empty places to the levels, with the weights that these data give."""
        cohort, edges = self.cohort, np.cumsum(weights_of(self.study, values, is_enrolling), axis=1)
        stream, shape = _ALLOCATION + (_RESIDUALS + 1) * row, (len(cohort), _LOT)
        shares = self._in_lots(stream, lambda lot, rngs: {"": next(rngs).random(shape)})[""]
        shares = shares * edges[:, -1:]
        group = sum(shares >= edges[:, [k]] for k in range(edges.shape[1] - 1)) + 0 * cohort.group
        cohort = replace(cohort, group=np.where(cohort.is_present, cohort.group, group))
        self.cohort = cohort.having(
            {
                name: np.where(cohort.is_present.T, cohort.columns[name].T, fresh.T).T
                for name, fresh in self._outcomes(cohort, 1 + row).items()
            }
        )

    def advance(self, row: int, is_open: Flags) -> Sequence[Cohort]:
        """The data at a look. `is_open` tells which groups of each trial still enrol."""
        cohort, schedule, own = self.cohort, self.study.schedule, self.per_study
        is_due = (self.looks <= row) & np.take_along_axis(is_open, cohort.group, axis=1)
        is_present = cohort.is_present | is_due
        if not self.trial.accrual:
            self.cohort = replace(cohort, is_present=is_present)
            return [self.cohort[:, : np.searchsorted(self.looks, row, side="right")]]
        # Those who arrive take the places that are still wanted, in order.
        entries = np.take_along_axis(own["arrivals"], np.maximum(is_present.cumsum(axis=1) - 1, 0), axis=1)
        times = self._times(cohort)
        followed = np.minimum(times, own["dropouts"])
        events = np.where(is_present & (times <= own["dropouts"]), entries + times, np.inf)
        if schedule.times is not None:
            date = np.full(len(cohort), schedule.times[row])
        else:
            date = np.where(is_present, entries + followed, 0.0).max(axis=1)
            if schedule.events is not None and (rank := int(schedule.events[row]) - 1) < events.shape[1]:
                date = np.minimum(date, np.partition(events, rank, axis=1)[:, rank])
        own["date"] = date = np.maximum(date, own["date"])
        is_present &= cohort.is_present | (entries < date[:, None])
        is_censored = is_present & (events > date[:, None])
        self.cohort = replace(cohort, is_present=is_present, is_censored=is_censored)
        seen = np.where(is_censored, np.minimum(followed, date[:, None] - entries), times)
        return [self.cohort.having(dict.fromkeys(self.sampling.outcomes, seen))]

    def measures(self, groups: int) -> Floats:
        """Each trial's total size, duration and events so far, and each group's size, as in `TrialChances`."""
        cohort = self.cohort
        sizes = list(map(cohort.sizes, range(groups)))
        events = (cohort.is_present & ~cohort.is_censored).sum(axis=1)
        return np.array([sum(sizes), self.per_study.get("date", 0.0 * events), events, *sizes], dtype=float)

    def keep(self, which: Indices) -> None:
        self.cohort = self.cohort[which]
        self.truth, self.per_study = (
            {name: each[which] for name, each in own.items()} for own in (self.truth, self.per_study)
        )
