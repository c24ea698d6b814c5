"""Every outcome of a trial that has few, with its probability.

The decisions on each path are found once, and serve every truth.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.design.boundary.partition import REJECT
from exactbayes.design.chances import Calculation, Chances, Intractable, Truths, count_of, in_chunks, picked
from exactbayes.design.methods.beliefs import Belief
from exactbayes.design.methods.looks import Record, followed
from exactbayes.design.methods.marginal import marginal_chances
from exactbayes.design.methods.verdicts import Verdicts
from exactbayes.design.study.closure import names_in
from exactbayes.design.study.judge import Overlap
from exactbayes.design.study.study import Study, seen_size
from exactbayes.design.tolerances import IMPOSSIBLE
from exactbayes.design.trials.cells import Cells
from exactbayes.design.trials.enrolment import Start
from exactbayes.design.trials.states import Branching, Tree
from exactbayes.engine.batch.grids import distinct_rows
from exactbayes.errors import Error
from exactbayes.inference.screening import InDoubt
from exactbayes.laws import Law

_MASSES_AT_ONCE, _TRUTHS_AT_ONCE = 2**18, 4096


class Paths(Calculation):
    """For a study of one row, or of several looks, from its `start` on. Its limit is shared among `runs`, if any.

    Attributes:
        counts: A row for each path, and a column for each of the `cells`.
        logs: Each path's log weight.
    """

    takes_priors = True

    def __init__(self, study: Study, runs: float, start: Start | None = None) -> None:
        trial = study.plan.trial
        if trial.accrual or (len(study) > 1 and not study.sequential):
            raise Intractable
        self.study, self.rows, self.start = study, range(len(study)), start
        self.cells = Cells(study, start)
        verdicts = Verdicts(tree := Tree(self.cells))
        try:
            verdicts.require_affordable(runs)
            trials = Branching(tree, verdicts.weights)
            record = followed(study, trials, self.rows, 1, verdicts.outcomes)
        except Error as error:
            if (
                isinstance(error, Overlap)
                or verdicts.looks_ahead
                or (isinstance(error, InDoubt) and not runs)
            ):
                raise
            # Data that a simulation would never meet may have no posterior.
            raise Intractable from None
        self.counts, self.logs, self.error = (
            tree.counts(trials.states.keys),
            trials.states.logs,
            verdicts.error,
        )
        first, self._inverse = distinct_rows(np.vstack(record).T.astype(np.intp))
        self._record = Record(record.outcomes[:, first], record.decided[:, first], record.measures[:, first])
        self.is_rejected = record.outcomes == REJECT
        # Predictive power tells no error over the family.
        self.nulls = (study.plan.true_nulls or []) if trial.levels and not start else []

    def log_past(self, truths: dict[str, Floats], group: int) -> Floats:
        """The log likelihood of one level's data so far."""
        assert self.start is not None
        past = self.start.values[0][:, self.start.values[0].group[0] == group]
        _, first, counts = np.unique(
            np.vstack(list(past.columns.values())), return_index=True, return_counts=True, axis=1
        )
        logs = self.cells.rows.log_chances(past[:, first][np.zeros(count_of(truths), np.intp)], truths)
        return np.asarray(np.maximum(logs, IMPOSSIBLE) @ counts)

    def tallies(self, masses: Floats) -> Floats:
        """For each of some truths, from each path's probability and under it that of its rejecting falsely."""
        by_record: Any = [[np.bincount(self._inverse, each) for each in pair[::-1]] for pair in masses]
        return np.stack([self._record.tally(self.rows, len(self.rows), *each) for each in by_record], axis=-1)

    def chances(self, truths: Truths) -> Chances:
        study, plan = self.study, self.study.plan
        if not (drawn := Belief(plan, picked(truths, slice(1))).drawn):
            return in_chunks(self._at_true_values, plan.sampling.definitions.solved(truths), _TRUTHS_AT_ONCE)
        sizes = {
            seen_size(group): np.asarray(n) for group, n in enumerate(self.start.sizes if self.start else ())
        }
        # Where a count settles each group's data, its predictive law may be a closed form.
        is_counted = len(self.rows) == 1 and len(self.cells.classes) == 2 * len(study.statistics)
        if is_counted and study.has_predictive(rest := {**truths, **sizes}):
            pairs = zip(study.laws(rest), self.cells.statistics(self.counts), strict=True)
            masses = np.prod(
                [law[0].pmf(np.rint(each)[:, None]) + np.zeros(count_of(truths)) for law, each in pairs],
                axis=0,
            )
            return self._of_masses(iter(masses.T), truths)
        # A batch of truths shares its rules, unless each needs many nodes.
        is_few = not any(isinstance(each, Law) for each in truths.values()) and len(drawn) <= len(plan.groups)
        is_few &= all(len(names_in(each)) == 1 for each in self.nulls)
        size = _MASSES_AT_ONCE // (len(self.logs) + _TRUTHS_AT_ONCE) if is_few else 1
        return in_chunks(
            lambda part: marginal_chances(study, self, Belief(plan, part), {}), truths, max(size, 1)
        )

    def _at_true_values(self, truths: Any) -> Chances:
        counts = self.counts.astype(float)
        masses = (np.exp(self.logs + counts @ each) for each in self.cells.log_chances(truths))
        return self._of_masses(masses, truths)

    def _of_masses(self, masses: Iterator[Floats], truths: Any) -> Chances:
        """From each path's probability, at one truth after another."""
        found = []
        for own, in_null in zip(masses, self.study.plan.in_null(truths, count_of(truths)).T, strict=True):
            weights: Any = np.bincount(self._inverse, own)
            false = weights * self._record.is_false(in_null[:, None])
            found.append(self._record.tally(self.rows, len(self.rows), false, weights))
        return Chances(np.stack(found, axis=-1), "enumeration", self.error)
