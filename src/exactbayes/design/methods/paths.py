"""Every outcome of a trial whose observations are 0 or 1, with its probability.

Places that have the same level, covariates and look are alike, so a path is the count of ones in each such class.
The decisions on each path are found once, and serve every truth.
"""

from functools import partial, reduce
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.design.chances import Calculation, Chances, Intractable, Truths, count_of
from exactbayes.design.methods.looks import Record, followed
from exactbayes.design.methods.workload import Workload
from exactbayes.design.study.study import Overlap, Study
from exactbayes.design.tolerances import BOUNDARY_ERROR
from exactbayes.design.trials.enrolment import Enrolment, Places
from exactbayes.errors import Error
from exactbayes.inference.cohort import Participants
from exactbayes.laws import Binomial, Law
from exactbayes.progress import tracked

_MOST_PATHS, _MOST_FITTED_ALONE, _MOST_PLACES, _PLACES_AT_ONCE = 2**16, 2000, 2000, 2**21
_FEW_PATHS = 100


class Paths(Calculation):
    """For a study of one row, or of several looks. With no `workload`, it may take any time."""

    def __init__(self, study: Study, workload: Workload | None) -> None:
        trial, sampling = study.plan.trial, study.sampling
        if not isinstance(sampling, Participants) or trial.accrual or trial.allocate is not None:
            raise Intractable
        if (
            study.plan.covariates.is_random
            or study.sizes[:, -1].sum() > _MOST_PLACES
            or study.forecast
            or study.is_mixed
        ):
            raise Intractable
        self.study, self.sampling, self.rows = study, sampling, range(len(study))
        places = Places.of(study, self.rows)
        cohort = Enrolment(study, self.rows, (0,), {}, 1, outcomes=np.zeros((1, len(places.group)))).cohort
        traits = np.vstack([places.group, places.look, *cohort.columns.values()])
        _, first, self.kind, self.counts = np.unique(
            traits, return_index=True, return_inverse=True, return_counts=True, axis=1
        )
        self.examples, self.total = cohort[:, first], np.prod(self.counts + 1.0)
        if self.total > _MOST_PATHS or sampling.chance_of_one(self.examples, study.reference) is None:
            raise Intractable
        if self.total > _MOST_FITTED_ALONE:
            middle = self._trials(np.ravel(np.ravel_multi_index(self.counts // 2, self.counts + 1)))
            if not sampling.is_batched(
                middle.advance(self.rows[-1], np.ones((1, len(study.plan.groups)), bool))[0]
            ):
                raise Intractable
        try:
            if workload and self.total > _FEW_PATHS and workload.is_too_long(self._pilot, self.total):
                raise Intractable
            self._record, self._inverse = self._records()
        except Overlap:
            raise
        except Error:
            # Data that a simulation would never meet may have no posterior.
            raise Intractable from None

    def _trials(self, paths: Indices) -> Enrolment:
        ones, rank = np.array(np.unravel_index(paths, self.counts + 1)).T, np.empty(len(self.kind), np.intp)
        rank[np.argsort(self.kind, kind="stable")] = np.concatenate([np.arange(each) for each in self.counts])
        outcomes = (rank < ones[:, self.kind]).astype(float)
        return Enrolment(self.study, self.rows, (0,), {}, len(paths), outcomes=outcomes)

    def _followed(self, paths: Indices) -> list[Floats]:
        """Their record, as a list."""
        lots = np.array_split(paths, 1 + len(paths) * len(self.kind) // _PLACES_AT_ONCE)
        judge = partial(self.study.outcomes, is_exact=True)
        records = (followed(self.study, self._trials(lot), self.rows, len(lot), judge) for lot in lots)
        return [np.hstack(each) for each in zip(*tracked(records, len(lots)), strict=True)]

    def _pilot(self, count: int) -> None:
        self._followed(np.random.default_rng(0).choice(int(self.total), count, replace=False))

    def _records(self) -> tuple[Record, Indices]:
        """The distinct records, and which of them each path has."""
        parts: list[Any] = self._followed(np.arange(int(self.total)))
        _, first, inverse = np.unique(np.vstack(parts), return_index=True, return_inverse=True, axis=1)
        return Record(*(each[:, first] for each in parts)), inverse

    def chances(self, truths: Truths) -> Chances:
        if any(isinstance(each, Law) for each in truths.values()):
            raise Intractable
        record, inverse, count = self._record, self._inverse, count_of(truths)
        truth = self.sampling.definitions.solved(truths)
        examples = self.examples[np.zeros(count, np.intp)]
        chances = self.sampling.chance_of_one(examples, truth)
        assert chances is not None
        in_null = self.study.plan.in_null(
            self.sampling.with_effects(truth, examples, np.random.default_rng(0)), count
        )
        masses: list[Floats] = [
            Binomial(n, p[:, None]).pmf(np.arange(n + 1.0))
            for n, p in zip(self.counts, chances.T, strict=True)
        ]
        found = []
        for k in range(count):
            weights: Any = np.bincount(
                inverse, reduce(np.multiply.outer, [each[k] for each in masses]).ravel()
            )
            found.append(record.tally(self.rows, len(self.rows), in_null[:, [k]], weights))
        return Chances(np.stack(found, axis=-1), "enumeration", BOUNDARY_ERROR)
