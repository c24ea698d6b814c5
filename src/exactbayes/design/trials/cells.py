"""The few kinds of data that a participant can give, where covariates and outcomes take finitely many values.

Participants of one group who have the same covariates are a class. Each makes some draws among its class's cells: one
draw for a category, and m for Binomial(m, p). The order is immaterial, so a data set is a count of draws in each cell.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import comb
from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Floats, Indices
from exactbayes.design.chances import Intractable, count_of
from exactbayes.design.study.study import Study
from exactbayes.design.tolerances import BOUNDARY_ERROR, IMPOSSIBLE, MOST_STATES
from exactbayes.design.trials.enrolment import Places, Start
from exactbayes.inference.cohort import Cohort
from exactbayes.notation import Call, Index, Name, Node

_MOST_PLACES = 2000


class Cells:
    """Those of the places of a study, from its `start` on.

    Attributes:
        options: For each group and each kind of place, the log chance of each class.
        kinds: Each place's kind. Places of one kind draw their covariates from one law.
        classes: Each cell's class.
        draws: How many a participant of each class makes.
        examples: For each cell, a participant whose draws all fall in it.
    """

    def __init__(self, study: Study, start: Start | None) -> None:
        plan, self.study, self.start = study.plan, study, start
        if study.sizes[:, -1].sum() > _MOST_PLACES or (rows := study.sampling.finite_rows) is None:
            raise Intractable
        self.rows, self.places = rows, Places.of(study, range(len(study)), start and start.sizes)
        covariates, groups = plan.trial.population.covariates(rows.needs, rows.listed), len(plan.groups)
        turns, self.kinds = covariates.kinds(self.places.turn)
        if (listed := covariates.listed_out(turns, MOST_STATES // groups)) is None:
            raise Intractable
        kind, chances, columns = listed
        group, every = np.divmod(np.arange(groups * len(kind)), len(kind))
        people = rows.cohort_of(
            group[None], covariates.labelled({k: each[every] for k, each in columns.items()})
        )
        traits = np.vstack([group, *people.columns.values()])
        _, first, own = np.unique(traits, return_index=True, return_inverse=True, axis=1)
        if len(first) > _MOST_PLACES:
            raise Intractable
        options = np.zeros((groups, len(turns), len(first)))
        np.add.at(options, (group, kind[every], own), chances[every])
        self.options = np.log(options, out=np.full(options.shape, -np.inf), where=options > 0)
        # The covariates alone may give too many data sets, as a pilot's rows do.
        fewest = int(np.sum(options > 0, axis=2).min(initial=len(first)))
        if comb(len(self.kinds) + fewest - 1, fewest - 1) > MOST_STATES:
            raise Intractable
        # An evidence is of whole rows, so for predictive power they are not split into their draws.
        may_pool = all(map(_is_total, plan.statistics)) and (study.forecast is None or bool(study.statistics))
        if (found := rows.categories(people[:, first], may_pool, _MOST_PLACES)) is None:
            raise Intractable
        self.classes, self.draws, self.units = found
        examples, draws = people[:, first[self.classes]], self.draws[self.classes]
        self.examples = examples.having({name: (each.T * draws).T[None] for name, each in self.units.items()})
        self.groups = self.examples.group[0]
        self._members = 1.0 * (self.classes[:, None] == np.arange(len(first)))
        self._sums = study.sampling.statistics_of(self.examples) / draws

    def sizes(self, counts: Indices) -> Indices:
        """How many participants each data set has in each group, but for those of the start."""
        groups = self.groups[self._members.argmax(axis=0), None] == np.arange(len(self.options))
        return np.asarray(counts @ self._members // self.draws @ groups, np.intp)

    def log_orders(self, counts: Indices, cells: Any = slice(None)) -> Floats:
        """The sum over the classes of the log multinomial coefficient, from the counts in these cells."""
        totals = special.gammaln(counts @ self._members[cells] + 1)
        return np.asarray(totals.sum(axis=1) - special.gammaln(counts + 1).sum(axis=1))

    def log_chances(self, truths: dict[str, Floats], cells: Any = slice(None)) -> Floats:
        """Of one draw, with a row for each truth. The cells are whole classes."""
        examples = self.examples[:, cells][np.zeros(count_of(truths), np.intp)]
        logs = self.rows.log_chances(examples, truths) / self.draws[self.classes[cells]]
        members = self._members[cells]
        if np.any(np.abs(np.exp(logs) @ members - members.any(axis=0)) > BOUNDARY_ERROR):
            # The truth gives a value that is not among the cells.
            raise Intractable
        return np.asarray(np.maximum(logs, IMPOSSIBLE))

    def statistics(self, counts: Indices) -> list[Floats]:
        """What each data set adds to the sufficient statistics, if there are any."""
        return list(self._sums @ counts.T)

    def values(self, counts: Indices) -> Sequence[Any]:
        """The data sets, as the study's posterior takes them."""
        if self.study.statistics:
            seen = np.ravel(self.start.values) if self.start else np.zeros(len(self._sums))
            return [old + new for old, new in zip(seen, self.statistics(counts), strict=True)]
        cohort = self._cohort(counts)
        return [
            self.start.values[0][np.zeros(len(counts), np.intp)].followed_by(cohort) if self.start else cohort
        ]

    def _cohort(self, counts: Indices) -> Cohort:
        """The draws are laid out cell by cell, and each participant takes the next few."""
        sizes = (counts @ self._members // self.draws).astype(np.intp)
        is_present = np.arange(max(sizes.sum(axis=1).max(), 1)) < sizes.sum(axis=1, keepdims=True)
        own, flat = np.repeat(np.tile(self.draws, len(counts)), sizes.ravel()), counts.ravel()
        ends, cells = np.cumsum(flat), np.tile(np.arange(len(self.classes)), len(counts))
        edges, firsts = np.append(0, np.cumsum(own)), np.zeros(is_present.shape, np.intp)
        places = np.searchsorted(ends, edges, side="right").clip(max=len(ends) - 1)
        firsts[is_present] = cells[places[:-1]]
        cohort = replace(self.examples[0][firsts], is_present=is_present)
        is_pooled = is_present & (self.draws[self.classes[firsts]] > 1)
        for name, units in self.units.items() if is_pooled.any() else ():
            # The running total of the draws, at each participant's first.
            totals = np.cumsum(units[cells].T * flat, axis=-1)[..., places]
            totals -= units[cells[places]].T * (ends[places] - edges)
            cohort.columns[name][is_pooled] = np.diff(totals).T[own > 1]
        return cohort


def _is_total(statistic: Node) -> bool:
    """Whether it is the sum or the mean of a variable, which does not tell how the draws are shared among rows."""
    is_plain = isinstance(statistic.children[0], Name | Index) if statistic.children else False
    return is_plain and isinstance(statistic, Call) and statistic.name in ("sum", "mean")
