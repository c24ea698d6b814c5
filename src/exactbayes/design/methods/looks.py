"""The one loop over looks, for studies that are simulated or enumerated, and what is counted of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.design.boundary.partition import ACCEPT, OUTCOMES, REJECT, UNDECIDED
from exactbayes.design.study.plan import Plan
from exactbayes.design.study.study import Study
from exactbayes.design.trials.enrolment import Enrolment
from exactbayes.design.trials.states import Branching

_ENDED, _FAMILY = len(OUTCOMES), len(OUTCOMES) + 1
_MEASURES = ("total", "duration", "events")


class DataGenerator(Protocol):
    """A way of making data. Only an `Enrolment` or a `Branching` can have levels, or more to measure than its look."""

    def advance(self, row: int, is_open: Flags) -> Sequence[Any]: ...
    def keep(self, which: Indices) -> None: ...


class Record(NamedTuple):
    """How studies went. The last axis runs over them, and any other over the plan's arms or the measures."""

    outcomes: Indices
    decided: Indices
    """The row at which each arm met a rule, or else the last."""
    measures: Floats

    def is_false(self, in_null: Flags) -> Flags:
        """Whether each rejects an arm that is in the null."""
        return np.asarray(((self.outcomes == REJECT) & in_null).any(axis=0))

    def tally(self, rows: Sequence[int], width: int, false: Any, weights: Floats | None = None) -> Floats:
        """What `TrialChances` reads, with a column for each row. `false` is how many of each reject falsely."""
        is_rejected, ended = self.outcomes == REJECT, self.decided.max(axis=0)

        def by_row(row: Indices, amounts: Any) -> Any:
            return np.bincount(row, amounts if weights is None else amounts * weights, width)

        rejects = by_row(np.where(is_rejected, self.decided, ended).min(axis=0), is_rejected.any(axis=0))
        accepts = by_row(ended, (self.outcomes == ACCEPT).all(axis=0))
        # Summed from the end, so that a small chance of going on keeps its digits.
        neither = by_row(ended, ~is_rejected.any(axis=0) & (self.outcomes == UNDECIDED).any(axis=0)).sum()
        going, stops = np.zeros(width), (rejects + accepts)[rows]
        going[rows] = neither + np.append(np.cumsum(stops[:0:-1])[::-1], 0)
        found = [going, rejects, accepts]
        if len(self.measures):
            found += [by_row(ended, np.ones(len(ended))), np.bincount(ended, false, width)]
            for code in (REJECT, ACCEPT):
                found += [
                    by_row(row, each == code) for row, each in zip(self.decided, self.outcomes, strict=True)
                ]
            found += [by_row(ended, each) for each in (*self.measures, *self.measures**2)]
        return np.array(found)


def followed(study: Study, studies: DataGenerator, rows: Sequence[int], count: int, judge: Any) -> Record:
    """Take studies from look to look until each has ended. `judge` is as `Study.outcomes`.

    A simulated study draws its next data. An enumerated one gives way to all that those data could make of it.
    """
    plan = study.plan
    arms, groups = len(plan.arms), len(plan.groups)
    outcomes, decided = np.full((arms, count), UNDECIDED), np.full((arms, count), rows[-1])
    measures = np.zeros((len(_MEASURES) + groups if plan.trial.is_measured else 0, count))
    going, is_open = np.arange(count), np.ones((arms, count), bool)
    for row in rows if count else ():
        if isinstance(studies, Branching):
            parents = studies.branch(row, plan.enrolling(is_open), np.vstack([outcomes, decided])[:, going])
            places = np.append(np.delete(np.arange(outcomes.shape[1]), going), going[parents])
            outcomes, decided, measures = (each[:, places] for each in (outcomes, decided, measures))
            going, is_open = np.arange(len(places) - len(parents), len(places)), is_open[:, parents]
        values = studies.advance(row, plan.enrolling(is_open))
        found = judge(row, values, is_open)
        arm, place = np.nonzero(is_open & (found != UNDECIDED))
        outcomes[arm, going[place]], decided[arm, going[place]], is_open[arm, place] = (
            found[arm, place],
            row,
            False,
        )
        if isinstance(studies, Enrolment | Branching) and len(measures):
            measures[:, going] = studies.measures(groups)
        if row == rows[-1] or not (kept := np.flatnonzero(is_open.any(axis=0))).size:
            break
        if kept.size < going.size:
            going, is_open = going[kept], is_open[:, kept]
            studies.keep(kept)
        if isinstance(studies, Enrolment | Branching) and plan.trial.allocate is not None:
            studies.allocate(row + 1, [each[kept] for each in values], plan.enrolling(is_open))
    return Record(outcomes, decided, measures)


@dataclass(frozen=True)
class TrialChances:
    """Reads the values of `Chances` for a trial that `is_measured`.

    After the three outcomes come the chances of ending and of a false rejection; each arm's of rejecting and of
    accepting; and the means of the measures and of their squares. Each counts in the row at which it happens.
    """

    plan: Plan
    values: Floats

    @property
    def ended(self) -> Floats:
        return np.asarray(self.values[_ENDED])

    @property
    def family_error(self) -> Floats:
        return np.asarray(self.values[_FAMILY])

    @property
    def decisions(self) -> Floats:
        return self.values[_FAMILY + 1 :][: 2 * len(self.plan.arms)]

    @property
    def largest(self) -> float:
        """The largest chance of a decision, over all looks."""
        return float(self.values[REJECT : _FAMILY + 1 + len(self.decisions)].sum(axis=1).max())

    def by_arm(self, outcome: int) -> dict[str, Floats]:
        return dict(zip(self.plan.arms, np.split(self.decisions, 2)[outcome == ACCEPT], strict=True))

    def moments(self, measure: str | int) -> tuple[Floats, Floats]:
        """Of one of the measures by name, or of the size of the group at that place."""
        place = len(_MEASURES) + measure if isinstance(measure, int) else _MEASURES.index(measure)
        means, squares = np.split(self.values[_FAMILY + 1 + len(self.decisions) :], 2)
        return means[place], squares[place]
