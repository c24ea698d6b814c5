"""Choose the most exact way that a study allows, and look ahead from an interim look to the last."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.design.boundary.partition import REJECT
from exactbayes.design.chances import Calculation, Chances, Intractable, Truths, combined
from exactbayes.design.methods.assurance import Averaging
from exactbayes.design.methods.bridges import bridge_of
from exactbayes.design.methods.contrast import Contrast, contrast_of
from exactbayes.design.methods.counts import SequentialCounts
from exactbayes.design.methods.pairs import TwoStatistics
from exactbayes.design.methods.paths import MOST_PATHS, Paths
from exactbayes.design.methods.simulation import Settings, Simulator, TruthSource
from exactbayes.design.methods.single import OneLook, SequentialExtreme
from exactbayes.design.methods.sums import SequentialSum
from exactbayes.design.study.inputs import Schedule
from exactbayes.design.study.plan import Plan
from exactbayes.design.study.study import Study, seen, seen_size
from exactbayes.design.trials.enrolment import Start
from exactbayes.errors import Error
from exactbayes.inference import Situation
from exactbayes.inference.cohort import Participants
from exactbayes.inference.sampling import Sizes
from exactbayes.laws import Law, Point
from exactbayes.laws.algebra import TooHard

_REPLICATES_IN_A_RULE = 2**14
_MOST_SIMULATED_POINTS = 3000
_POINTS_AT_ONCE = 256
# Each takes up to a millisecond.
_MOST_EVIDENCES = 10_000


class Evaluator(Calculation):
    """Exact where that can be done, and by simulation elsewhere."""

    def __init__(self, study: Study, settings: Settings) -> None:
        self.study, self.settings = study, settings

    def chances(self, truths: Truths) -> Chances:
        if self.study.is_mixed:
            studies = (replace(self.study, schedule=each) for each in self.study.schedule.studies())
            parts = [Evaluator(study, self.settings).chances(truths) for study in studies]
            return combined(np.concatenate([each.values for each in parts], axis=1), parts)
        found = self._chances(truths)
        if self.study.forecast and (noise := self.study.forecast.noise):
            # Boundaries that came from simulation move the chances by about as much as their own error.
            return found._replace(method="simulation", error=float(np.hypot(found.error, noise)))
        if found.method in ("closed form", "quadrature"):
            method = found.method if self.study.sampling.is_quick else "quadrature"
            return found._replace(method=method, error=max(found.error, self.study.error))
        return found

    def _chances(self, truths: Truths) -> Chances:
        if self.exact:
            try:
                return Averaging(self.study, self.exact).chances(truths)
            except (Intractable, TooHard):
                pass
        return self.simulator.chances(truths)

    @cached_property
    def has_laws(self) -> bool:
        """Whether the rules have boundaries on one or two statistics whose laws are known."""
        if self.study.is_mixed or not 0 < len(self.study.statistics) <= 2:
            return False
        try:
            return bool(self.study.grids)
        except (Intractable, TooHard):
            return False

    @cached_property
    def contrast(self) -> Contrast | None:
        return contrast_of(self.study) if self.has_laws and len(self.study.statistics) == 2 else None

    @cached_property
    def exact(self) -> Calculation | None:
        if self.settings.method == "simulation":
            return None
        try:
            if not self.has_laws:
                return self.paths()
            return self._sequential() if self.study.sequential else self._fixed()
        except (Intractable, TooHard):
            return None

    def paths(self, start: Start | None = None, most: int = MOST_PATHS) -> Paths:
        if self.settings.method == "simulation":
            raise Intractable
        return Paths(
            self.study, None if self.settings.method == "exact" else self.settings.workload, start, most
        )

    @cached_property
    def simulator(self) -> Simulator:
        study = self.study
        if self.settings.method == "exact":
            raise Error(
                "There is no exact method for this design: it needs one or two sufficient statistics with known "
                "laws, which add up from look to look, or few enough outcomes to list. Leave out method= to "
                "simulate it."
            )
        if self.settings.method == "simulation" or not self.has_laws:
            return Simulator(study, self.settings)
        return Simulator(study, self.settings, by_boundaries=len(study.statistics) == 1)

    def _fixed(self) -> Calculation:
        if len(self.study.statistics) == 1:
            return OneLook(self.study.partition, partial(_only_law, self.study, False))
        if self.contrast:
            return OneLook(self.contrast.partition, self.contrast.law)
        if self.study.sampling.has_costly_curves:
            raise Intractable
        return TwoStatistics(self.study)

    def _sequential(self) -> Calculation:
        study = self.study
        pools, last = {statistic.pools for statistic in study.statistics}, study.statistics[-1]
        if pools == {"sum"} and all(statistic.counts for statistic in study.statistics):
            return SequentialCounts(study)
        if len(study.statistics) == 1 and last.pools in ("max", "min"):
            return SequentialExtreme(study.partition, partial(_only_law, study, True), last.pools == "max")
        if pools != {"sum"}:
            raise Intractable
        if len(study.statistics) == 1:
            partition, law_at = study.partition, partial(_only_law, study, False)
        elif self.contrast and self.contrast.is_one_process:
            partition, law_at = self.contrast.partition, partial(self.contrast.law)
        else:
            raise Intractable
        if (bridge := bridge_of(law_at(study.reference), study.sizes_of(last))) is None:
            raise Intractable
        return SequentialSum(partition, law_at, bridge)


def _only_law(study: Study, increments: bool, truths: Truths) -> Law:
    return study.laws(truths, increments)[0]


def evaluator_for(
    plan: Plan, schedule: Schedule, hints: Truths, settings: Settings, reject_prevails: bool = False
) -> Evaluator:
    """The evaluator of a study, with a forecast of its last look if a rule asks for one."""
    if settings.method == "simulation":
        plan = replace(plan, literal=True)
    study = Study(plan, schedule, hints, reject_prevails=reject_prevails)
    if any(rule.uses_predictive_power for rule in plan.rules):
        last = schedule.only(len(schedule) - 1)
        final = Study(
            replace(plan, reject=study.verdicts[-1].reject, accept=None, literal=False), last, hints
        )
        study.forecast = Forecast(
            Evaluator(final, Settings(None, _REPLICATES_IN_A_RULE, settings.seed, None, False))
        )
    return Evaluator(study, settings)


class Forecast:
    """Looks ahead to the one look of the evaluator's study.

    Attributes:
        noise: The largest standard error so far, where it had to simulate.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self.sampling = evaluator, evaluator.study.sampling
        self.noise = 0.0

    def __call__(self, sizes: Sizes, values: Sequence[Floats]) -> Real:
        if not self.sampling.statistics:
            raise _too_costly()
        # Simulated studies share few values of a count, so each is done once.
        points, inverse = np.unique(np.array([*sizes, *values]), axis=1, return_inverse=True)
        if points.shape[1] > _MOST_SIMULATED_POINTS and not self._is_exact:
            raise _too_costly()
        parts = np.array_split(points, -(-points.shape[1] // _POINTS_AT_ONCE), axis=1)
        found = [self.chances(tuple(part[: len(sizes)]), list(part[len(sizes) :])) for part in parts]
        self.noise = max(self.noise, *(each.error if each.replicates else 0.0 for each in found))
        return np.concatenate([each.values[REJECT, 0] for each in found])[inverse.ravel()]

    def chances(self, sizes: Sizes, values: Sequence[Floats]) -> Chances:
        """The chances at the last look, for each of some data sets so far."""
        try:
            return self._exactly(sizes, values)
        except Intractable:
            found = [self.simulated(_start(sizes, values, i)) for i in range(len(values[0]))]
            return combined(np.concatenate([each.values for each in found], axis=-1), found)

    @property
    def _is_exact(self) -> bool:
        pools = [statistic.pools for statistic in self.sampling.statistics]
        return bool(pools and all(pools) and self.evaluator.exact)

    def _exactly(self, sizes: Sizes, values: Sequence[Floats]) -> Chances:
        """The posterior serves as a design prior, if its parameters are independent."""
        if self.sampling.statistics and not self._is_exact:
            raise Intractable
        weights, beliefs = [], []
        for weight, source in self._beliefs(sizes, values):
            laws = source if isinstance(source, dict) else self.sampling.marginals(source)
            if laws is None:
                return self._by_evidence(sizes, values)
            weights.append(weight)
            beliefs.append(
                {
                    name: np.full(len(values[0]), law) if isinstance(law, float) else law
                    for name, law in laws.items()
                }
            )
        rest, so_far = self._rest(sizes, values)
        found = [Averaging(self.evaluator.study, rest).chances({**each, **so_far}) for each in beliefs]
        return combined(
            np.sum([weight * each.values for weight, each in zip(weights, found, strict=True)], axis=0), found
        )

    def _by_evidence(self, sizes: Sizes, values: Sequence[Any]) -> Chances:
        hypotheses = self.evaluator.study.plan.hypotheses
        if not isinstance(self.sampling, Participants) or (hypotheses and not hypotheses.splits_prior):
            raise Intractable
        if not self.sampling.has_batched_evidence(values[0]):
            raise Intractable
        return self.evaluator.paths(_start(sizes, values, 0), _MOST_EVIDENCES).predicted()

    def _rest(self, sizes: Sizes, values: Sequence[Floats]) -> tuple[Calculation, Truths]:
        """What gives the chances of the rest of the study, and what its truths must carry of the data so far."""
        if not self.sampling.statistics:
            return self.evaluator.paths(_start(sizes, values, 0)), {}
        for statistic in self.sampling.statistics:
            # A count of no more rows is a law on zero. Other statistics of a complete group have no law to pool.
            is_complete = np.any(self.evaluator.study.sizes_of(statistic)[0] == sizes[statistic.group])
            if is_complete and not (statistic.counts and statistic.pools == "sum"):
                raise Intractable
        so_far = {seen(i): value for i, value in enumerate(values)}
        so_far |= {seen_size(group): np.asarray(size) for group, size in enumerate(sizes)}
        assert self.evaluator.exact
        return self.evaluator.exact, so_far

    def simulated(self, start: Start) -> Chances:
        # One posterior gives draws much faster than a batch of one does.
        alone = [value[0] for value in start.values] if self.sampling.statistics else start.values
        weights, sources = zip(*self._beliefs(start.sizes, alone), strict=True)
        found = self.evaluator.simulator.run(sources, start)
        return found._replace(values=found.values @ np.reshape(weights, (-1, 1)))

    def _beliefs(self, sizes: Sizes, values: Sequence[Floats]) -> Iterator[tuple[Real, TruthSource]]:
        """What is believed of the parameters. A point hypothesis keeps its posterior probability."""
        hypotheses = self.evaluator.study.plan.hypotheses
        fitted = self.sampling.posterior(sizes, values)
        situation = Situation(fitted, hypotheses)
        sides = [hypotheses.null, hypotheses.alternative] if hypotheses else []
        if len(points := [side for side in sides if side.point is not None]) != 1:
            yield 1.0, situation.posterior
            return
        side, test = points[0], situation.test
        side.require_drawable()
        at_point, elsewhere = (test.p0, test.p1) if side is sides[0] else (test.p1, test.p0)
        name, point = str(side.parameter), float(side.point or 0.0)
        yield (
            at_point,
            {name: point} if len(self.sampling.ranges) == 1 else fitted.with_prior(name, Point(point)),
        )
        yield elsewhere, situation.posterior


def _start(sizes: Sizes, values: Sequence[Floats], i: int) -> Start:
    return Start(tuple(float(np.ravel(size)[i]) for size in sizes), [value[i : i + 1] for value in values])


def _too_costly() -> Error:
    return Error(
        "Stopping on predictive_power would need a simulation within each simulated study, as this model's "
        "statistics do not add up from look to look. Stop on a posterior probability instead."
    )
