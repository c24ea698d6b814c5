"""The law of the Bayes factor before the data are seen, and how often it will mislead."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.design.chances import Calculation, Chances, Intractable, Truths, likely_range
from exactbayes.design.methods.assurance import Averaging
from exactbayes.design.methods.evaluator import Evaluator
from exactbayes.design.methods.simulation import SimulationBlock, source_at
from exactbayes.design.study.grids import centre_and_width
from exactbayes.design.study.study import Study
from exactbayes.design.tolerances import BOUNDARY_ERROR, LEAST_COMPLEMENT
from exactbayes.errors import Error
from exactbayes.inference import Event, Hypothesis
from exactbayes.laws import Law, Mixture, Region, Table
from exactbayes.laws.algebra.solving.pushforward import Branch
from exactbayes.laws.maps import Exp
from exactbayes.laws.numerical import DensityLaw
from exactbayes.numerics.roots import sign_changes
from exactbayes.results import Method

_MOST_STATES = 1e6
_FAR = np.logspace(2, 12, 6)
_DIFFERENCES = np.array([-2.0, -1.0, 1.0, 2.0]), np.array([1, -8, 8, -1]) / 12
# The step of those differences, in widths of the statistic's law, and the error that it leaves in a slope.
_STEP, _SLOPE_ERROR = 2e-3, 1e-7
# A log Bayes factor that moves less than this over the grid's last stretch has a finite limit.
_LEVELLED = 1e-3


def tallied(values: Floats, masses: Floats, method: Method, error: float) -> Table:
    """A law on listed values whose masses were summed, integrated or simulated."""
    return Table(values[masses > 0], np.log(masses[masses > 0]), method, error)


class LogBayesFactor(Mixture):
    """The law of the log Bayes factor, in one piece for each stretch of the statistic on which it is monotone."""

    @property
    def method(self) -> Method:
        return "quadrature"

    @property
    def error(self) -> float:
        return max(_SLOPE_ERROR, float(super().error))

    @property
    def representation(self) -> None:
        return None

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "LogBayesFactor", {}


class BayesFactor(LogBayesFactor):
    """The same pieces, each exponentiated."""

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "BayesFactor", {}


def bayes_factor_law(evaluator: Evaluator, truths: Truths) -> Law:
    law = log_bayes_factor_law(evaluator, truths)
    if isinstance(law, LogBayesFactor):
        return BayesFactor(law.log_weights, [each.map(Exp()) for each in law.laws])
    return law.map(Exp())


def log_bayes_factor_law(evaluator: Evaluator, truths: Truths) -> Law:
    study = evaluator.study
    if evaluator.exact:
        try:
            if all(statistic.counts for statistic in study.statistics):
                return _enumerated(study, truths)
            if len(study.statistics) == 1:
                return _transformed(study, truths)
        except Intractable:
            pass
    simulator = replace(evaluator.simulator, by_boundaries=False)
    draws = np.concatenate(
        simulator.gather(SimulationBlock.log_bayes_factors, simulator.blocks(source_at(truths, 0)))
    )
    values, counts = np.unique(draws, return_counts=True)
    return tallied(values, counts.astype(float), "simulation", 0.5 / np.sqrt(len(draws)))


def _log_bf10(study: Study, *values: Floats) -> Floats:
    return np.asarray(study.situation(np.zeros(len(values[0]), dtype=np.intp), values).test.log_bf10)


@dataclass
class _Densities(Calculation):
    """The density of each statistic's listed values, laid out as chances so that it can be averaged like them."""

    study: Study
    values: list[Floats]

    def chances(self, truths: Truths) -> Chances:
        laws = self.study.laws(truths)
        each = [law[0].pdf(values[:, None]) for law, values in zip(laws, self.values, strict=True)]
        return Chances(np.prod(each, axis=0)[None], "enumeration", BOUNDARY_ERROR)


def _enumerated(study: Study, truths: Truths) -> Law:
    ends = {
        name: np.array(value.interval(1 - LEAST_COMPLEMENT)) if isinstance(value, Law) else value
        for name, value in truths.items()
    }
    corners = dict(zip(ends, (mesh.ravel() for mesh in np.meshgrid(*ends.values())), strict=True))
    ranges = np.array([likely_range(law) for law in study.laws(corners)])[..., 0]
    if np.prod(np.diff(ranges) + 1) > _MOST_STATES / (1 if study.has_predictive(truths) else 1000):
        raise Intractable
    states = [mesh.ravel() for mesh in np.meshgrid(*(np.arange(low, high + 1) for low, high in ranges))]
    masses = Averaging(study, _Densities(study, states)).chances(truths)
    return tallied(_log_bf10(study, *states), masses.values.ravel(), masses.method, masses.error)


@dataclass
class _AveragedDensity:
    study: Study
    truths: Truths

    def __call__(self, x: Floats) -> Floats:
        found = Averaging(self.study, _Densities(self.study, [np.ravel(x)])).chances(self.truths)
        with np.errstate(divide="ignore"):
            return np.log(found.values.reshape(np.shape(x)))


class _Branch(Branch):
    """The log Bayes factor, on a stretch of the statistic where it only rises or only falls."""

    def __init__(self, study: Study, grid: Floats, width: float, open_ends: Flags) -> None:
        self.study, self.x, self.width = study, grid, width
        heights = _log_bf10(study, grid)
        # At an end of the statistic's range that is not a turn, the Bayes factor has levelled off or has no bound.
        rises = heights[[0, -1]] - heights[[1, -2]]
        is_unbounded = open_ends & (np.abs(rises) > _LEVELLED)
        self.limits = tuple(np.where(is_unbounded, np.copysign(np.inf, rises), heights[[0, -1]]))
        self.increasing = bool(heights[-1] > heights[0])
        self.sign = 1.0 if self.increasing else -1.0
        self.heights = np.maximum.accumulate(self.sign * heights)

    def forward(self, x: Floats) -> Floats:
        inside = np.clip(np.ravel(x), self.x[0], self.x[-1])
        heights = _log_bf10(self.study, inside).reshape(np.shape(x))
        low, high = (end[0] for end in self.study.bounds()[0])
        return np.where(x <= low, self.limits[0], np.where(x >= high, self.limits[1], heights))[()]

    def log_slope(self, x: Floats) -> Floats:
        inside = np.clip(np.ravel(x), self.x[0], self.x[-1])
        return np.log(np.abs(_slope(self.study, inside, self.width))).reshape(np.shape(x))[()]

    def text(self, operand: str) -> str:
        return f"log_bf10({operand})"


def _slope(study: Study, x: Floats, width: float) -> Floats:
    (low, high), (offsets, weights) = study.bounds()[0], _DIFFERENCES
    step = _STEP * np.minimum(np.maximum(width, np.abs(x) / 1000), np.minimum(x - low, high - x))
    heights = _log_bf10(study, (x[:, None] + step[:, None] * offsets).ravel()).reshape(len(x), len(offsets))
    return np.asarray(heights @ weights / step)


def _transformed(study: Study, truths: Truths) -> Law:
    """Cut the statistic's law where the Bayes factor turns, and map each piece."""
    grid, (low, high) = np.unique(study.grids[0][0]), study.bounds()[0]
    if study.sampling.is_quick:
        # Moments of the Bayes factor may rest on far tails.
        far = np.concatenate([-_FAR[::-1], _FAR]) * np.abs(grid).max()
        grid = np.union1d(grid, far[(far > low) & (far < high)])
    grid = grid[np.isfinite(_log_bf10(study, grid))]
    centre, width = (float(each[0, 0]) for each in centre_and_width(study.laws(study.reference)[0]))
    if study.has_predictive(truths):
        law = study.laws(truths)[0][0, 0]
    else:
        law = DensityLaw(_AveragedDensity(study, truths), Region.interval(low[0], high[0]), hints=(centre,))
    # Where the Bayes factor has levelled off, rounding alone changes the sign of its slope.
    moving = np.abs(np.gradient(heights := _log_bf10(study, grid))) > _SLOPE_ERROR * (1 + np.abs(heights))
    turns: Any = (
        sign_changes(lambda x: _slope(study, x, width), grid[moving], rtol=BOUNDARY_ERROR)
        if moving.any()
        else []
    )
    weights, pieces = [], []
    for start, end in pairwise([-np.inf, *turns, np.inf]):
        if (weight := law.log_between(start, end)) > -np.inf:
            stretch = np.unique(np.clip(grid, start, end))
            weights.append(weight)
            pieces.append(
                law.truncate(Region.interval(start, end)).map(
                    _Branch(study, stretch, width, np.isinf([start, end]))
                )
            )
    return LogBayesFactor(weights, pieces)


def chances_under(evaluator: Evaluator, side: Hypothesis, given: Truths) -> Chances:
    """The chances when the truth is drawn from within one hypothesis: from `given`, or else from its prior."""
    experiment, event = evaluator.study.plan.experiment, side.event
    assert event is not None
    side.require_drawable()
    truths, definitions = dict(given), evaluator.study.sampling.definitions
    if side.parameter and side.prior and (side.parameter not in given or side.point is not None):
        truths[side.parameter] = side.prior
    for name in evaluator.study.ranges.keys() - {*truths, *definitions.unknowns(truths).values()}:
        if len(evaluator.study.ranges) > 1:
            experiment.require_free(name)
        if (prior := experiment.prior_of(name)) is None:
            raise Error(
                f"The prior of {name} is improper, so no truth can be drawn from it. Give {name} in at=."
            )
        truths[name] = prior
    if event.parameter not in truths:
        event = definitions.restated(event)
    if not (isinstance(event, Event) and event.parameter and event.parameter in truths):
        return evaluator.simulator.chances(truths, given=event)
    law = truths[event.parameter]
    if not isinstance(law, Law) or law.log_prob(event.region) == -np.inf:
        raise Error(
            f"at= must give {event.parameter} a design prior with some probability where {side.label}."
        )
    whole = law.log_prob(~event.region) == -np.inf
    return evaluator.chances({**truths, event.parameter: law if whole else law.truncate(event.region)})
