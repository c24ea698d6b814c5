"""Every outcome of a trial whose observations are 0 or 1, with its probability.

Places that have the same level, covariates and look are alike, so a path is the count of ones in each such class.
The decisions on each path are found once, and serve every truth.

Under design priors a path has its marginal probability. Given what the levels share, that is a product over the
levels, each averaged over its own prior. Where they share too much, it is the evidence of a model with those priors.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial, reduce
from itertools import compress
from math import prod
from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.design.boundary.partition import REJECT
from exactbayes.design.chances import (
    Calculation,
    Chances,
    Intractable,
    Truths,
    at_medians,
    count_of,
    in_chunks,
)
from exactbayes.design.methods.assurance import Averaging
from exactbayes.design.methods.looks import Record, followed
from exactbayes.design.methods.workload import Workload
from exactbayes.design.study.study import Overlap, Study
from exactbayes.design.tolerances import BOUNDARY_ERROR, LEAST_BY_LEVEL
from exactbayes.design.trials.enrolment import Enrolment, Places, Start
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent
from exactbayes.inference.cohort import Cohort, Participants, Weighed
from exactbayes.inference.events import join
from exactbayes.laws import Binomial, Law
from exactbayes.notation import names
from exactbayes.progress import tracked

MOST_PATHS = 2**16
_MOST_FITTED_ALONE, _MOST_PLACES, _PLACES_AT_ONCE = 2000, 2000, 2**21
_FEW_PATHS = 100
# A level with more paths takes too long to average again at each value of a prior that the levels share.
_MOST_NESTED_PATHS, _ENTRIES_AT_ONCE = 300, 4096


class Paths(Calculation):
    """For a study of one row, or of several looks, from its `start` on. With no `workload`, it may take any time."""

    def __init__(
        self, study: Study, workload: Workload | None, start: Start | None = None, most: int = MOST_PATHS
    ) -> None:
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
        self.study, self.sampling, self.rows, self.start = study, sampling, range(len(study)), start
        places = Places.of(study, self.rows, start and start.sizes)
        cohort = self._enrolled(np.zeros((1, len(places.group)))).cohort[:, -len(places.group) :]
        traits = np.vstack([places.group, places.look, *cohort.columns.values()])
        _, first, self.kind, self.counts = np.unique(
            traits, return_index=True, return_inverse=True, return_counts=True, axis=1
        )
        self.examples, self.total = cohort[:, first], np.prod(self.counts + 1.0)
        if self.total > most or sampling.chance_of_one(self.examples, study.reference) is None:
            raise Intractable
        if self.total > _MOST_FITTED_ALONE:
            middle = np.ravel(np.ravel_multi_index(self.counts // 2, self.counts + 1))
            if not sampling.is_batched(self._completed(middle)):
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
        return self._enrolled((rank < ones[:, self.kind]).astype(float))

    def _enrolled(self, outcomes: Floats) -> Enrolment:
        return Enrolment(self.study, self.rows, (0,), {}, len(outcomes), self.start, outcomes)

    def _completed(self, paths: Indices) -> Cohort:
        """Their data at the last look, had nothing stopped."""
        return self._trials(paths).advance(self.rows[-1], np.ones((1, len(self.study.plan.groups)), bool))[0]

    def _lots(self, paths: Indices) -> list[Indices]:
        return np.array_split(paths, 1 + len(paths) * int(self.study.sizes[:, -1].sum()) // _PLACES_AT_ONCE)

    def _followed(self, paths: Indices) -> list[Floats]:
        """Their record, as a list."""
        lots = self._lots(paths)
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

    def predicted(self, believer: Participants) -> Chances:
        """Under a model's own priors, and the data so far: a path's chance is proportional to its evidence.

        Its rejections are all sound with the posterior probability that none of their nulls holds.
        """
        is_rejected, nulls = self._record.outcomes == REJECT, self._nulls
        sets, which = np.unique(is_rejected[: len(nulls)], return_inverse=True, axis=1)
        sides = [[~null for null in compress(nulls, each)] for each in sets.T]
        events, parts = [join("and", *each) if each else None for each in sides], []
        for lot in self._lots(np.arange(int(self.total))):
            if (part := believer.weighed(self._completed(lot), events, which[self._inverse[lot]])) is None:
                raise Intractable
            parts.append(part)
        found = Weighed(*np.hstack(parts))
        # The log of the number of orders in which each count may come, up to a constant.
        orders = [Binomial(n, 0.5).logpmf(np.arange(n + 1.0)) for n in self.counts]
        masses = special.softmax(found.log + np.ravel(reduce(np.add.outer, orders)))
        doubts = masses * (found.log_error + masses @ found.log_error)

        def tally(false: Floats, weights: Floats) -> Floats:
            by_record: Any = [np.bincount(self._inverse, each) for each in (false, weights)]
            return self._record.tally(self.rows, len(self.rows), *by_record)

        values = tally(masses * (1 - found.share), masses)
        errors = tally(doubts * (1 - found.share) + masses * found.share_error, doubts)
        return Chances(values[..., None], "quadrature", float(np.max(errors / values.clip(LEAST_BY_LEVEL))))

    @property
    def _nulls(self) -> list[AnyEvent]:
        """Predictive power tells no error over the family, so there no nulls tie the levels together."""
        plan = self.study.plan
        return (plan.true_nulls or []) if plan.trial.levels and not self.start else []

    def with_priors(self, truths: Truths) -> Truths:
        known = {name: each for name, each in truths.items() if not isinstance(each, Law)}
        known = self.sampling.definitions.solved(known) if len(known) == len(truths) else known
        try:
            return self.sampling.priors_of_levels(known) | dict(truths)
        except Error:
            # A spread of zero can be drawn from, but is no law's.
            raise Intractable from None

    def averages(self, truths: Truths) -> Collection[str]:
        return truths.keys() if (levels := self._levels(truths)) is None else levels.keys()

    def _levels(self, truths: Truths) -> dict[str, "_Level"] | None:
        """The priors on one level's own parameter: at most one for each level, and one in each arm's null.

        None if that leaves too much to integrate over.
        """
        plan, definitions = self.study.plan, self.sampling.definitions
        implied = {**self.with_priors(at_medians(truths)), **truths}
        priors = {name: each for name, each in implied.items() if isinstance(each, Law)}
        if not (priors and plan.trial.levels):
            return {}
        settled, found = definitions.unknowns(truths), dict[str, _Level]()
        nulls = [{name for each in null.events for name in names(each.expression)} for null in self._nulls]
        for name, law in priors.items():
            parameter = settled.get(name, name)
            arms = [arm for arm, used in enumerate(nulls) if parameter in used]
            is_shared = any(parameter in definitions.used_by(each) for each in settled.keys() - {name})
            if is_shared or len(arms) > 1 or parameter not in self.sampling.elements:
                continue
            group = self.sampling.elements.index(parameter) % len(plan.trial.levels)
            if not any(each.group == group or (arms and each.arms == arms) for each in found.values()):
                found[name] = _Level(self, group, arms, "" if law.has_atoms else parameter)
        widest = max((each.width for each in found.values()), default=1)
        return None if len(priors) - len(found) > (widest <= _MOST_NESTED_PATHS) else found

    def given(self, truths: Truths, classes: Iterable[int], drawn: str = "") -> tuple[list[Floats], Flags]:
        """At true values: for each class, the law of its count in a row for each; and which arms are in the null."""
        truth, count = self.sampling.definitions.solved(truths), count_of(truths)
        examples = self.examples[np.zeros(count, np.intp)]
        chances = self.sampling.chance_of_one(examples, truth)
        assert chances is not None
        effects = self.sampling.with_effects(truth, examples, np.random.default_rng(0))
        masses = [
            Binomial(self.counts[c], chances[:, [c]]).pmf(np.arange(self.counts[c] + 1.0)) for c in classes
        ]
        return masses, self.study.plan.in_null(effects, count, drawn)

    def chances(self, truths: Truths) -> Chances:
        if (levels := self._levels(truths)) is None:
            return self.predicted(self._believer(truths))
        step = max(_ENTRIES_AT_ONCE // max((each.width for each in levels.values()), default=1), 1)
        return in_chunks(partial(self._chances, levels=levels), truths, step)

    def _believer(self, truths: Truths) -> Participants:
        """The sampling that has these design priors as its own."""
        priors = {
            name: each[0] if each.shape else each for name, each in truths.items() if isinstance(each, Law)
        }
        with suppress(Error):
            believer = self.sampling.under(priors) if count_of(truths) == 1 else None
            if believer and self.total <= believer.most_weighed(self._completed(np.zeros(1, np.intp))):
                return believer
        raise Intractable

    def _chances(self, truths: Truths, levels: dict[str, "_Level"]) -> Chances:
        record, inverse, shape = self._record, self._inverse, self.counts + 1
        typical = at_medians(truths)
        averaged = [
            (each, Averaging(self.study, each).chances(typical | {name: truths[name]}))
            for name, each in levels.items()
        ]
        fixed = np.flatnonzero(~np.isin(self.examples.group[0], [each.group for each in levels.values()]))
        masses, in_null = self.given(typical, fixed)
        in_null[[arm for each in levels.values() for arm in each.arms]] = False
        axes, found = np.arange(len(shape)), []

        def spread(table: Floats, classes: Any) -> Floats:
            """Along the axes of those classes."""
            return table.reshape(np.where(np.isin(axes, classes), shape, 1))

        def by_record(weights: Floats) -> Any:
            return np.bincount(inverse, weights.ravel())

        is_rejected: Any = (record.outcomes == REJECT)[:, inverse].reshape(-1, *shape) if levels else None
        for k in range(count_of(truths)):
            # The chance of each path with no false rejection among the levels so far, and with one.
            sound: Any = prod(spread(each[k], c) for each, c in zip(masses, fixed, strict=True))
            false: Any = 0.0
            for level, chances in averaged:
                outside, inside = (spread(each, level.classes) for each in chances.values[..., k])
                wrong = is_rejected[level.arms].any(axis=0)
                false = false * (outside + inside) + sound * inside * wrong
                sound = sound * (outside + inside * ~wrong)
            weights = by_record(sound + false)
            false = np.where(record.is_false(in_null[:, [k]]), weights, by_record(false) if levels else 0.0)
            found.append(record.tally(self.rows, len(self.rows), false, weights))
        errors = (chances.error for _, chances in averaged)
        return Chances(np.stack(found, axis=-1), "enumeration", max(errors, default=BOUNDARY_ERROR))


class _Level(Calculation):
    """The chance of each path of one level's classes, with its truth outside the null of `arms` and inside it."""

    def __init__(self, paths: Paths, group: int, arms: list[int], drawn: str) -> None:
        self.paths, self.group, self.arms, self.drawn = paths, group, arms, drawn
        self.classes = np.flatnonzero(paths.examples.group[0] == group)
        self.width = int(np.prod(paths.counts[self.classes] + 1))

    def chances(self, truths: Truths) -> Chances:
        masses, in_null = self.paths.given(truths, self.classes, self.drawn)
        joint, inside = np.ones((1, count_of(truths))), in_null[self.arms].any(axis=0)
        for each in masses:
            joint = (joint[:, None] * each.T).reshape(-1, len(each))
        return Chances(np.array([joint * ~inside, joint * inside]), "enumeration", BOUNDARY_ERROR)
