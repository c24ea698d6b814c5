"""Predictive power: the chances at the last look, given the data at an earlier one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.design.boundary.partition import REJECT
from exactbayes.design.chances import Calculation, Chances, Intractable, Truths, mixed, side_by_side
from exactbayes.design.methods.assurance import Averaging
from exactbayes.design.methods.beliefs import Belief
from exactbayes.design.methods.marginal import marginal_chances
from exactbayes.design.methods.simulation import TruthSource
from exactbayes.design.study.study import seen, seen_size
from exactbayes.design.trials.enrolment import Start
from exactbayes.errors import Error
from exactbayes.inference import Situation
from exactbayes.inference.sampling import Sizes
from exactbayes.laws import Law, Point

if TYPE_CHECKING:
    from exactbayes.design.methods.evaluator import Evaluator

_MOST_SIMULATED_POINTS = 3000
_POINTS_AT_ONCE, _MOST_CASES = 256, 64
_NOISY = ("simulation", "quasi-Monte Carlo")


class Forecast:
    """Looks ahead to the one look of the evaluator's study.

    Attributes:
        noise: The largest standard error so far, where it had to sample.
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
        self.noise = max(self.noise, *(each.error * (each.method in _NOISY) for each in found))
        return np.concatenate([each.values[REJECT, 0] for each in found])[inverse.ravel()]

    def chances(self, sizes: Sizes, values: Sequence[Floats]) -> Chances:
        """The chances at the last look, for each of some data sets so far."""
        try:
            return self._exactly(sizes, values)
        except Intractable:
            if len(values[0]) == 1:
                return self.simulated(_start(sizes, values))
        # A rule of nodes, or a list of paths, is for one data set.
        each = (slice(i, i + 1) for i in range(len(values[0])))
        return side_by_side(
            [self.chances(tuple(np.ravel(n)[i] for n in sizes), [v[i] for v in values]) for i in each]
        )

    @property
    def _is_exact(self) -> bool:
        pools = [statistic.pools for statistic in self.sampling.statistics]
        return bool(pools and all(pools) and self.evaluator.has_laws and self.evaluator.exact)

    def _exactly(self, sizes: Sizes, values: Sequence[Floats]) -> Chances:
        """The posterior serves as a design prior if its parameters are independent, and otherwise lends its rule."""
        rest, so_far = self._rest(sizes, values)
        study, weights, found = self.evaluator.study, [], []
        is_listed = study.is_enumerable or rest.takes_priors
        for weight, source in self._beliefs(sizes, values):
            if (laws := source if isinstance(source, dict) else self.sampling.marginals(source)) is not None:
                truths = {
                    k: each if isinstance(each, Law) else np.full(len(values[0]), each)
                    for k, each in laws.items()
                }
                weights.append(weight)
                found.append(Averaging(study, rest).chances({**truths, **so_far}))
                continue
            assert not isinstance(source, dict)
            cases = self.sampling.believed(source) if len(values[0]) == 1 and is_listed else []
            if not 0 < len(cases) <= _MOST_CASES:
                raise Intractable
            weights += [weight * each.weight for each in cases]
            found += [
                marginal_chances(study, rest, Belief(study.plan, {}, each), so_far, len(cases))
                for each in cases
            ]
        return mixed(weights, found)

    def _rest(self, sizes: Sizes, values: Sequence[Floats]) -> tuple[Calculation, Truths]:
        """What gives the chances of the rest of the study, and what its truths must carry of the data so far."""
        if not self._is_exact:
            if len(values[0]) > 1 or self.evaluator.has_laws:
                raise Intractable
            return self.evaluator.paths(_start(sizes, values)), {}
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
        fitted = self.evaluator.study.plan.believed(self.sampling.posterior(sizes, values))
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


def _start(sizes: Sizes, values: Sequence[Floats]) -> Start:
    return Start(tuple(float(np.ravel(size)[0]) for size in sizes), values)


def _too_costly() -> Error:
    return Error(
        "Stopping on predictive_power would need a simulation within each simulated study. It takes statistics that "
        "add up from look to look, or a trial whose outcomes are few enough to list and come from its own model. "
        "Stop on a posterior probability instead."
    )
