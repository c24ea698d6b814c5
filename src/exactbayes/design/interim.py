"""Predictive power: the chance of each outcome at the last look, averaged over what is believed at an earlier one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.design.assurance import Averaging
from exactbayes.design.engine import Engine
from exactbayes.design.inputs import Schedule
from exactbayes.design.partition import REJECT
from exactbayes.design.plan import Plan
from exactbayes.design.simulation import Settings, Source, Start
from exactbayes.design.solver import Chances, Intractable, Truths, combined
from exactbayes.design.study import Study, seen, seen_size
from exactbayes.errors import Error
from exactbayes.inference import Situation
from exactbayes.inference.sampling import Sizes
from exactbayes.laws import Point

_REPLICATES_IN_A_RULE = 2**14
_MOST_SIMULATED_POINTS = 3000
_POINTS_AT_ONCE = 256


def engine_for(
    plan: Plan, schedule: Schedule, hints: Truths, settings: Settings, reject_prevails: bool = False
) -> Engine:
    """The engine of a study, with a forecast of its last look if a rule asks for one."""
    if settings.method == "simulation":
        plan = replace(plan, literal=True)
    study = Study(plan, schedule, hints, reject_prevails=reject_prevails)
    if any(rule.uses_predictive_power for rule in plan.rules):
        last = Schedule(schedule.groups, schedule.sizes[:, -1:])
        final = Study(
            replace(plan, reject=study.verdicts[-1].reject, accept=None, literal=False), last, hints
        )
        study.forecast = Forecast(
            Engine(final, Settings(None, _REPLICATES_IN_A_RULE, settings.seed, None, False))
        )
    return Engine(study, settings)


class Forecast:
    """Looks ahead to the one look of the engine's study.

    Attributes:
        noise: The largest standard error so far, where it had to simulate.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine, self.sampling = engine, engine.study.sampling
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
            starts = [
                Start(
                    tuple(float(np.ravel(size)[i]) for size in sizes), [value[i : i + 1] for value in values]
                )
                for i in range(len(values[0]))
            ]
            found = [self._simulated(start) for start in starts]
            return combined(np.concatenate([each.values for each in found], axis=-1), found)

    @property
    def _is_exact(self) -> bool:
        return all(statistic.pools for statistic in self.sampling.statistics) and bool(self.engine.exact)

    def _exactly(self, sizes: Sizes, values: Sequence[Floats]) -> Chances:
        if not (self._is_exact and self.engine.exact):
            raise Intractable
        for statistic in self.sampling.statistics:
            # A count of no more rows is a law on zero. Other statistics of a complete group have no law to pool.
            is_complete = np.any(self.engine.study.sizes_of(statistic)[0] == sizes[statistic.group])
            if is_complete and not (statistic.counts and statistic.pools == "sum"):
                raise Intractable
        so_far = {seen(i): value for i, value in enumerate(values)}
        so_far |= {seen_size(group): np.asarray(size) for group, size in enumerate(sizes)}
        weights, found = [], []
        for weight, source in self._beliefs(sizes, values):
            laws = source if isinstance(source, dict) else self.sampling.marginals(source)
            if laws is None:
                raise Intractable
            truths = {
                name: np.full(len(values[0]), law) if isinstance(law, float) else law
                for name, law in laws.items()
            }
            weights.append(weight)
            found.append(Averaging(self.engine.study, self.engine.exact).chances({**truths, **so_far}))
        return combined(
            np.sum([weight * each.values for weight, each in zip(weights, found, strict=True)], axis=0), found
        )

    def _simulated(self, start: Start) -> Chances:
        # One posterior gives draws much faster than a batch of one does.
        alone = [value[0] for value in start.values] if self.sampling.statistics else start.values
        weights, sources = zip(*self._beliefs(start.sizes, alone), strict=True)
        found = self.engine.simulator.run(sources, start)
        return found._replace(values=found.values @ np.reshape(weights, (-1, 1)))

    def _beliefs(self, sizes: Sizes, values: Sequence[Floats]) -> Iterator[tuple[Real, Source]]:
        """What is believed of the parameters. A point hypothesis keeps its posterior probability."""
        hypotheses = self.engine.study.plan.hypotheses
        fitted = self.sampling.posterior(sizes, values)
        situation = Situation(fitted, hypotheses)
        sides = [hypotheses.null, hypotheses.alternative] if hypotheses else []
        if len(points := [side for side in sides if side.point is not None]) != 1:
            yield 1.0, situation.posterior
            return
        side, test = points[0], situation.test
        at_point, elsewhere = (test.p0, test.p1) if side is sides[0] else (test.p1, test.p0)
        name, point = str(side.parameter), float(side.point or 0.0)
        yield (
            at_point,
            {name: point} if len(self.sampling.ranges) == 1 else fitted.with_prior(name, Point(point)),
        )
        yield elsewhere, situation.posterior


def _too_costly() -> Error:
    return Error(
        "Stopping on predictive_power would need a simulation within each simulated study, as this model's "
        "statistics do not add up from look to look. Stop on a posterior probability instead."
    )
