"""Every outcome of a trial whose observations are 0 or 1, with its probability.

Places that have the same group, covariates and look are alike, so a path is the count of ones in each such class.
The decisions on each path are found once, and serve every truth.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.design.boundary.partition import REJECT
from exactbayes.design.chances import (
    Calculation,
    Chances,
    Intractable,
    Truths,
    count_of,
    in_chunks,
    picked,
)
from exactbayes.design.methods.beliefs import Belief
from exactbayes.design.methods.looks import Record, followed
from exactbayes.design.methods.marginal import marginal_chances
from exactbayes.design.study.closure import names_in
from exactbayes.design.study.study import Overlap, Study, seen_size
from exactbayes.design.tolerances import BOUNDARY_ERROR, NEAR_ZERO
from exactbayes.design.trials.enrolment import Enrolment, Places, Start
from exactbayes.errors import Error
from exactbayes.inference.cohort import Cohort, Participants
from exactbayes.laws import Binomial, Law
from exactbayes.progress import tracked

_MOST_PATHS = 2**16
_MOST_FITTED_ALONE, _MOST_PLACES, _PLACES_AT_ONCE = 2000, 2000, 2**21
# Fits in a batch: about ten minutes' worth, and how many cost as much as a fit alone, for the square of its unknowns.
_MOST_FITS, _FITS_FOR_ONE_ALONE = 2e6, 25
_FEW_PATHS, _SURE_COUNT = 100, 8
_MASSES_AT_ONCE, _TRUTHS_AT_ONCE = 2**18, 4096


class _Rows:
    """The classes of a trial's participants: one place of each as its `examples`, and their `counts`."""

    def __init__(self, study: Study, start: Start | None) -> None:
        if study.plan.covariates.is_random or study.forecast or study.sizes[:, -1].sum() > _MOST_PLACES:
            raise Intractable
        self.study, self.sampling, self.start = study, study.plan.participants, start
        places = Places.of(study, range(len(study)), start and start.sizes)
        cohort = self._enrolled(np.zeros((1, len(places.group)))).cohort[:, -len(places.group) :]
        traits = np.vstack([places.group, places.look, *cohort.columns.values()])
        _, first, self.kind, self.counts = np.unique(
            traits, return_index=True, return_inverse=True, return_counts=True, axis=1
        )
        self.examples, total = cohort[:, first], np.prod(self.counts + 1.0)
        if total > _MOST_PATHS or self.sampling.chance_of_one(self.examples, study.reference) is None:
            raise Intractable
        if total > _MOST_FITTED_ALONE:
            middle, every = self.having(self.counts[None] // 2), np.ones((1, len(study.plan.groups)), bool)
            if not self.sampling.is_batched(middle.advance(len(study) - 1, every)[0]):
                raise Intractable

    def having(self, ones: Indices) -> Enrolment:
        """Trials with so many ones in each class."""
        rank = np.empty(len(self.kind), np.intp)
        rank[np.argsort(self.kind, kind="stable")] = np.concatenate([np.arange(each) for each in self.counts])
        return self._enrolled((rank < ones[:, self.kind]).astype(float))

    def _enrolled(self, outcomes: Floats) -> Enrolment:
        return Enrolment(self.study, range(len(self.study)), (0,), {}, len(outcomes), self.start, outcomes)

    def chances_of_one(self, truths: dict[str, Floats], places: Cohort) -> Floats:
        found = self.sampling.chance_of_one(places[np.zeros(count_of(truths), np.intp)], truths)
        assert found is not None
        return found


@dataclass
class _Totals:
    """Studies whose counts are known beforehand, along the axes of looks, groups and studies."""

    totals: Floats

    def advance(self, row: int, is_open: Flags) -> Sequence[Floats]:
        return list(self.totals[row])

    def keep(self, which: Indices) -> None:
        self.totals = self.totals[..., which]


class _Counts:
    """As `_Rows`, where one binomial count sums up each variable. A class is a variable's trials at one look."""

    def __init__(self, study: Study, start: Start | None) -> None:
        self.sampling, self.rows = study.sampling, (np.ones(1),) * len(study.sizes)
        laws, groups = self.sampling.laws(self.rows, study.reference), len(study.sizes)
        if not laws or len(laws) > groups or not all(isinstance(law, Binomial) for law in laws):
            raise Intractable
        self.trials = np.hstack([high for _, high in self.sampling.bounds(self.rows)])
        before, self.seen = np.reshape(
            [*start.sizes, *np.ravel(start.values)] if start else np.zeros(2 * groups), (2, groups, 1)
        )
        self.added = np.diff(study.sizes, prepend=before).T
        counts = (self.added * self.trials).ravel()
        if self.sampling.whole or not np.prod(counts + 1) <= _MOST_PATHS:
            raise Intractable
        self.counts, group = counts.astype(np.intp), np.arange(counts.size)[None] % groups
        self.examples = Cohort(group, {}, group >= 0, group < 0)

    def having(self, ones: Indices) -> _Totals:
        return _Totals(self.seen + ones.T.reshape(*self.added.shape, -1).cumsum(axis=0))

    def chances_of_one(self, truths: dict[str, Floats], places: Cohort) -> Floats:
        means = [
            np.resize(law.mean(), count_of(truths)) for law in self.sampling.laws(self.rows, truths) or ()
        ]
        return np.asarray((np.column_stack(means) / self.trials)[:, places.group[0]])


class Paths(Calculation):
    """For a study of one row, or of several looks, from its `start` on. Its limit is shared among `runs`, if any."""

    takes_priors = True

    def __init__(self, study: Study, runs: float, start: Start | None = None) -> None:
        trial = study.plan.trial
        if trial.accrual or trial.allocate is not None or (len(study) > 1 and not study.sequential):
            raise Intractable
        self.study, self.rows, self.start = study, range(len(study)), start
        self.data = (_Rows if isinstance(study.sampling, Participants) else _Counts)(study, start)
        self.examples, self.counts = self.data.examples, self.data.counts
        self.total = np.prod(self.counts + 1.0)
        try:
            if runs and self.total > _FEW_PATHS and self._is_too_much(runs):
                raise Intractable
            self._record, self._inverse = self._records()
        except Overlap:
            raise
        except Error:
            # Data that a simulation would never meet may have no posterior.
            raise Intractable from None
        self.is_rejected = (self._record.outcomes == REJECT)[:, self._inverse]
        # Predictive power tells no error over the family.
        self.nulls = (study.plan.true_nulls or []) if trial.levels and not start else []

    def ones(self, paths: Indices) -> Indices:
        """A row for each path, and a column for each class."""
        return np.array(np.unravel_index(paths, self.counts + 1)).T

    def _lots(self, paths: Indices) -> list[Indices]:
        return np.array_split(paths, 1 + len(paths) * int(self.study.sizes[:, -1].sum()) // _PLACES_AT_ONCE)

    def _followed(self, paths: Indices) -> list[Floats]:
        """Their record, as a list."""
        lots = self._lots(paths)
        judge = partial(self.study.outcomes, is_exact=True)
        records = (
            followed(self.study, self.data.having(self.ones(lot)), self.rows, len(lot), judge) for lot in lots
        )
        return [np.hstack(each) for each in zip(*tracked(records, len(lots)), strict=True)]

    def _is_too_much(self, runs: float) -> bool:
        """By a count of the fits, so that the method is the same on any machine.

        A batch may answer one rule and leave another to a fit each, so some of the paths are tried.
        """
        study, order = self.study, np.random.default_rng(0).permutation(int(self.total))
        unknowns = len({*study.ranges, *study.plan.experiment.parameters})
        spare = (_MOST_FITS / runs / self.total - len(self.rows)) / (_FITS_FOR_ONE_ALONE * unknowns**2)
        done, before = 0, study.fitted_alone
        # `spare` is how many fits of its own a path may need. The next path might need one at each look.
        while 0 < spare < len(self.rows) * (study.fitted_alone - before + 1) / max(done, 1):
            if (alone := study.fitted_alone - before) > max(
                spare * done, _SURE_COUNT
            ) or done >= self.total / 4:
                return bool(alone > spare * done)
            self._followed(order[done : (done := 2 * done + _SURE_COUNT)])
        return bool(spare <= 0)

    def _records(self) -> tuple[Record, Indices]:
        """The distinct records, and which of them each path has."""
        parts: list[Any] = self._followed(np.arange(int(self.total)))
        _, first, inverse = np.unique(np.vstack(parts), return_index=True, return_inverse=True, axis=1)
        return Record(*(each[:, first] for each in parts)), inverse

    def log_past(self, truths: dict[str, Floats], group: int) -> Floats:
        """The log likelihood of one level's data so far."""
        assert self.start is not None
        past = self.start.values[0][:, self.start.values[0].group[0] == group]
        _, first, counts = np.unique(
            np.vstack(list(past.columns.values())), return_index=True, return_counts=True, axis=1
        )
        chances = self.data.chances_of_one(truths, past[:, first])
        ones = past.columns[self.study.plan.participants.outcomes[0]][:, first]
        return np.asarray(np.log(np.where(ones, chances, 1 - chances) + NEAR_ZERO) @ counts)

    def tallies(self, masses: Floats) -> Floats:
        """For each of some truths, from each path's probability and under it that of its rejecting falsely."""
        by_record: Any = [[np.bincount(self._inverse, each) for each in pair[::-1]] for pair in masses]
        return np.stack([self._record.tally(self.rows, len(self.rows), *each) for each in by_record], axis=-1)

    def chances(self, truths: Truths) -> Chances:
        plan = self.study.plan
        if not (drawn := Belief(plan, picked(truths, slice(1))).drawn):
            return in_chunks(self._at_true_values, plan.sampling.definitions.solved(truths), _TRUTHS_AT_ONCE)
        sizes = {
            seen_size(group): np.asarray(n) for group, n in enumerate(self.start.sizes if self.start else ())
        }
        if (
            len(self.rows) == 1
            and self.study.statistics
            and self.study.has_predictive(rest := {**truths, **sizes})
        ):
            return self._of_counts([law[0] for law in self.study.laws(rest)], truths)
        # A batch of truths shares its rules, unless each needs many nodes.
        is_few = not any(isinstance(each, Law) for each in truths.values()) and len(drawn) <= len(plan.groups)
        is_few &= all(len(names_in(each)) == 1 for each in self.nulls)
        size = _MASSES_AT_ONCE // int(self.total + _TRUTHS_AT_ONCE) if is_few else 1
        return in_chunks(
            lambda part: marginal_chances(self.study, self, Belief(plan, part), {}), truths, size
        )

    def _at_true_values(self, truths: Any) -> Chances:
        chances = self.data.chances_of_one(truths, self.examples)
        return self._of_counts(list(map(Binomial, self.counts, chances.T)), truths)

    def _of_counts(self, laws: Sequence[Law], truths: Any) -> Chances:
        """Where the classes are independent, and have these laws at each truth."""
        count, found = count_of(truths), []
        masses = [
            law.pmf(np.arange(n + 1.0)[:, None]).T * np.ones((count, 1))
            for law, n in zip(laws, self.counts, strict=True)
        ]
        for k, in_null in enumerate(self.study.plan.in_null(truths, count).T):
            weights: Any = np.bincount(
                self._inverse, np.ravel(reduce(np.multiply.outer, (each[k] for each in masses)))
            )
            false = weights * self._record.is_false(in_null[:, None])
            found.append(self._record.tally(self.rows, len(self.rows), false, weights))
        return Chances(np.stack(found, axis=-1), "enumeration", BOUNDARY_ERROR)
