"""What the posterior says in each state of an enumerated trial: the decisions, the weights and the predictive power.

Predictive power needs no integral of its own. A later state's chance, given this one, is in proportion to the weight of
the step between them times the later state's evidence.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.design.boundary.partition import REJECT, UNDECIDED
from exactbayes.design.chances import Intractable
from exactbayes.design.study.judge import Overlap
from exactbayes.design.tolerances import BOUNDARY_ERROR, MOST_STATES, PLACES_AT_ONCE
from exactbayes.design.trials.allocation import weights_of
from exactbayes.design.trials.states import Tree
from exactbayes.engine.batch.grids import distinct_rows
from exactbayes.inference.quantities import PREDICTIVE_POWER
from exactbayes.inference.screening import InDoubt
from exactbayes.progress import tracked

_MOST_FITTED_ALONE = 2000
# Fits in a batch: about ten minutes' worth, and how many cost as much as a fit alone, for the square of its unknowns.
_MOST_FITS, _FITS_FOR_ONE_ALONE, _EVIDENCES_A_FIT = 2e6, 25, 8
_FEW_STATES, _SURE_COUNT = 100, 8
# Weights that leave a larger relative error than this are hardly better than a simulation.
_WORST_ERROR = 1e-2


class Verdicts:
    """Of the states of one tree.

    Attributes:
        error: The relative error of a chance, with what the weights of the randomisation add.
    """

    def __init__(self, tree: Tree) -> None:
        self.tree, self.study, self.error = tree, tree.cells.study, BOUNDARY_ERROR
        study, self.last = self.study, len(self.study) - 1
        self.looks_ahead = study.forecast is not None and not study.statistics
        if self.looks_ahead and study.plan.trial.roster.truth:
            raise Intractable
        self._finals: dict[int, Floats] = {}

    def _in_lots(self, find: Callable[..., Any], keys: Indices, *columns: Any) -> Any:
        """`find` takes data sets and their rows of the `columns`, and gives a row for each. Each is done once."""
        table = np.column_stack([np.unique(keys, return_inverse=True)[1], *columns[:1]])
        first, inverse = distinct_rows(table)
        lots = np.array_split(first, 1 + len(first) * int(self.study.sizes[:, -1].sum()) // PLACES_AT_ONCE)
        values = self.tree.cells.values
        found = (find(values(self.tree.counts(keys[lot])), *(each[lot] for each in columns)) for lot in lots)
        return np.concatenate(list(tracked(found, len(lots))))[inverse]

    def outcomes(self, row: int, values: Sequence[Indices], is_open: Flags) -> Indices:
        """As `Study.outcomes`, for the keys of states."""
        if not self.study.verdicts[row].conditions:
            return np.full(is_open.shape, UNDECIDED)
        ahead = [self._ahead(row, values[0], is_open)] if self._predicts(row) else []

        def find(data: Sequence[Any], is_open: Flags, *ahead: Floats) -> Indices:
            return self.study.outcomes(row, [*data, *ahead], is_open.T, is_exact=True).T

        return np.asarray(self._in_lots(find, values[0], is_open.T, *ahead).T)

    def weights(self, keys: Indices, is_enrolling: Flags) -> Floats:
        errors = [0.0]
        found = self._in_lots(lambda data, own: weights_of(self.study, data, own, errors), keys, is_enrolling)
        # A path's chance has a share of the weights as a factor for each participant who is randomised.
        self.error = max(self.error, 2 * max(errors) * int(self.tree.randomised.sum()))
        if self.error > _WORST_ERROR:
            raise Intractable
        return np.asarray(found)

    def _predicts(self, row: int) -> bool:
        return self.looks_ahead and any(
            rule and rule.uses_predictive_power for rule in self.study.verdicts[row]
        )

    def _final(self, data: Sequence[Any]) -> Floats:
        """At the last look: each data set's log evidence, the error of that, and each arm's rejection."""
        study, cohort = self.study, data[0]
        found = np.vstack([study.log_evidence([cohort[part]]) for part in study.parts_of(data)])
        every = np.ones((len(study.plan.arms), len(cohort)), bool)
        return np.hstack([found, study.outcomes(self.last, data, every, is_exact=True).T == REJECT])

    def _ahead(self, row: int, keys: Indices, is_open: Flags) -> Floats:
        """Each arm's predictive power in each state, if all that enrol now go on to the last look."""
        tree, is_enrolling = self.tree, self.study.plan.enrolling(is_open)
        steps = (
            keys,
            tree.places.look > row,
            is_enrolling,
            self.weights(keys, is_enrolling) if tree.is_adaptive else None,
        )
        ends = np.unique(np.concatenate([np.unique(each.keys) for each in tree.branches(*steps)]))
        if len(ends) > MOST_STATES:
            raise Intractable
        if new := [key for key in ends.tolist() if key not in self._finals]:
            self._finals |= zip(new, self._in_lots(self._final, np.array(new, keys.dtype)), strict=True)
        finals, found = np.array([self._finals[key] for key in ends.tolist()]).T, np.empty(is_open.shape)
        for sources, reached, logs in tree.branches(*steps):
            places = np.searchsorted(ends, reached)
            chances = special.softmax(logs + finals[0, places], axis=0)
            found[:, sources] = [np.sum(chances * each[places], axis=0) for each in finals[2:]]
        doubt = 2 * (finals[1].max() + self.error) * found * (1 - found)
        for each in self.study.verdicts[row].conditions if finals[1].max() > BOUNDARY_ERROR else ():
            if each.name == PREDICTIVE_POWER and (is_open & (np.abs(found - each.threshold) < doubt)).any():
                raise InDoubt(
                    "For some data, the predictive power is within its own error of the threshold, so the decision "
                    "cannot be told. Move the threshold a little."
                )
        return found.T

    def require_affordable(self, runs: float) -> None:
        """Count the states that there would be if nothing stopped, and their fits. That is the same on any machine."""
        tree, study, looks = self.tree, self.study, [self.tree.root]
        for row in range(len(study)):
            looks.append(tree.filled(looks[-1], tree.places.look == row))
        if len(keys := looks[-1].keys) > _MOST_FITTED_ALONE and not study.statistics:
            even = keys[[looks[-1].logs.argmax()]]
            if not study.plan.participants.is_batched(tree.cells.values(tree.counts(even))[0]):
                raise Intractable
        if not runs or len(keys) <= _FEW_STATES:
            return
        alone: float = _FITS_FOR_ONE_ALONE * len({*study.ranges, *study.plan.experiment.parameters}) ** 2
        # Predictive power needs only an evidence from each fit alone.
        alone, left = alone / (_EVIDENCES_A_FIT if self.looks_ahead else 1), _MOST_FITS / runs
        for row in reversed(range(len(study))):
            count = len(keys := looks[row + 1].keys)
            if (left := left - count) > 0:
                left -= alone * count * self._share_alone(row, keys, left / alone / count)
            if left <= 0:
                raise Intractable

    def _share_alone(self, row: int, keys: Indices, spare: float) -> float:
        """How many fits of its own a state needs, from just enough of them to tell whether that is within `spare`.

        A batch may answer one rule and leave another to a fit each.
        """
        study, order = self.study, np.random.default_rng(0).permutation(keys)
        done, before = 0, study.fitted_alone
        while spare < (study.fitted_alone - before + 2) / max(done, 1) and done <= len(keys) / 4:
            if study.fitted_alone - before > max(spare * done, _SURE_COUNT):
                break
            some = order[done : (done := 2 * done + _SURE_COUNT)]
            is_open = np.ones((len(study.plan.arms), len(some)), bool)
            # The trial may stop before it reaches data on which its rules overlap.
            with suppress(Overlap):
                if self.looks_ahead and row == self.last:
                    self._in_lots(self._final, some)
                elif not self._predicts(row):
                    self.outcomes(row, [some], is_open)
            if self.tree.is_adaptive and row < self.last:
                self.weights(some, study.plan.enrolling(is_open))
        return (study.fitted_alone - before) / max(min(done, len(keys)), 1)
