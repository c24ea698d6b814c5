"""One connected part of a problem: the outer parameters, and the collapses that are independent given them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import WORST_ERROR, Divergent, Unresolved
from exactbayes.engine.joint.integration import integrate
from exactbayes.errors import Error
from exactbayes.models.general.collapse import Collapse, Given, improper, outer_unknowns
from exactbayes.models.general.density import OuterDensity
from exactbayes.models.general.outer import Counted, Line, Outer, Range
from exactbayes.models.general.problem import NotInBatch, Problem, Unknown
from exactbayes.models.general.reweighting import borrowed
from exactbayes.models.general.space import Coordinates, Space
from exactbayes.models.general.starts import hints_for, listed_values, require_within, starts_for
from exactbayes.models.general.support import Limit, kinks, radians, scanned_values
from exactbayes.models.general.terms import in_chunks, size_of
from exactbayes.models.symbolic import Values
from exactbayes.numerics.logs import quiet
from exactbayes.numerics.roots import EPSILON
from exactbayes.results import Method, least_exact

_LOG_NEGLIGIBLE = -23.0
_CHECKED_POINTS = 24
_MOST_CUT, _MOST_SCANNED = 20_000, 50
_NO_INTEGRAL = "prior times likelihood has no finite integral"


class Block:
    """The integral of a connected problem, found on construction.

    Attributes:
        free: The outer parameters.
        outer: Their law; None if there are none, or if the data are impossible.
    """

    def __init__(self, problem: Problem, collapses: Sequence[Collapse]) -> None:
        self.problem, self.collapses = problem, tuple(collapses)
        self.free = outer_unknowns(problem, collapses)
        self.terms = [term for term in problem.terms if not any(term in each.terms for each in collapses)]
        self.elements = frozenset(name for each in problem.unknowns.values() for name in each.elements)
        self.places = {name: (each, k) for each in self.free for k, name in enumerate(each.elements)}
        self.noise = sum(each.error for each in collapses)
        if self.free and problem.is_batch:
            raise NotInBatch
        self.log_density = OuterDensity(problem, self.free, self.terms, self.collapses)
        self.outer = self._integrated() if self.free else None
        self.log_evidence = self._log_evidence()
        if self.log_density.met_infinity and np.any(self.log_evidence == -np.inf):
            raise improper(list(problem.unknowns), _NO_INTEGRAL)
        if any(each.method == "quadrature" for each in collapses) and self.log_evidence > -np.inf:
            self._count_inner_errors()

    @property
    def method(self) -> Method:
        own: Method = self.outer.method if self.outer else "closed form"
        return least_exact(own, *(each.method for each in self.collapses))

    @property
    def modes(self) -> int:
        return self.outer.modes if self.outer else 1

    @cached_property
    @quiet
    def error(self) -> float:
        """Besides the integral's error there is rounding, in terms that may be far larger than their sum."""
        at = self._typical_point
        sizes = [np.abs(term.total(at)).max() for term in self.terms] + [np.abs(self.log_evidence).max()]
        rounding = 1e-13 + 8 * EPSILON * sum(size for size in sizes if size < np.inf)
        return float((self.outer.error if self.outer else self.noise) + rounding + self.rounding)

    @cached_property
    @quiet
    def rounding(self) -> float:
        """What the closed forms lose where the data are far from zero beside their spread."""
        exact = (each for each in self.collapses if each.method == "closed form")
        return float(sum(np.max(each.error_at(self._typical_point)) for each in exact))

    @cached_property
    def _typical_point(self) -> Values:
        return {**self.problem.fixed, **self.typical(1)}

    def typical(self, count: int) -> dict[str, Floats]:
        """Some values of the outer parameters, from the bulk of their law."""
        return self.outer.typical(count) if self.outer else {}

    @quiet
    def _count_inner_errors(self) -> None:
        """The mean error of the groups' integrals, over the posterior."""
        # Sampling has measured them at points of its own.
        count = _CHECKED_POINTS // (4 if self.method == "quasi-Monte Carlo" else 1)
        values = {**self.problem.fixed, **self.typical(count)}
        error = float(np.mean(sum(each.error_at(values) for each in self.collapses)))
        if not error <= max(WORST_ERROR, self.outer.error if self.outer else 0):
            raise Error(
                f"The integrals over each group cannot be trusted (relative error {error:.0e}): the effect's prior or "
                "likelihood is too rough or too heavy-tailed. Put the effect on another scale, or use MCMC."
            )
        self.noise += error
        if self.outer:
            self.outer.error += error

    def _log_evidence(self) -> Any:
        if self.free:
            return self.outer.log_normaliser if self.outer else -np.inf
        logs = self.log_density({})
        return logs if self.problem.is_batch else float(logs[0])

    def _outer_elements(self, values: Values, elements: Collection[str]) -> Given:
        places = {name: self.places[name] for name in elements if name in self.places}
        return Given(
            {
                name: values[each.name][k] if each.levels else values[name]
                for name, (each, k) in places.items()
            }
        )

    def collapses_with(self, elements: Collection[str]) -> list[tuple[Collapse, list[str]]]:
        """The collapses that hold some of these elements, each with its own."""
        wanted = (
            (each, [name for name in sorted(elements) if name in each.places]) for each in self.collapses
        )
        return [(each, own) for each, own in wanted if own]

    @quiet
    def given(self, values: Values, elements: Collection[str]) -> Given:
        """These elements, given the outer parameters."""
        given = self._outer_elements(values, elements)
        for collapse, own in self.collapses_with(elements):
            given |= collapse.given({**self.problem.fixed, **values}, own)
        return given

    @quiet
    def score_counts(self, elements: Collection[str]) -> list[int]:
        return [each.score_count(self._typical_point, own) for each, own in self.collapses_with(elements)]

    @quiet
    def placed(
        self, values: Values, elements: Collection[str], scores: Sequence[Floats]
    ) -> tuple[Given, Any]:
        """The same, as functions of standard normal scores for each collapse, with the log weight that they need."""
        given, log_ratio = self._outer_elements(values, elements), 0.0
        values = {**self.problem.fixed, **{each.name: values[each.name] for each in self.free}}
        for (collapse, own), part in zip(self.collapses_with(elements), scores, strict=True):
            placed, log = collapse.placed(values, own, part)
            given, log_ratio = given | placed, log_ratio + log
        return given, log_ratio

    @quiet
    def sample(self, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Draws of each unknown, with its elements along the second axis."""
        values = self.outer.sample(size, rng) if self.outer else {}
        draws = {name: np.atleast_2d(each).T for name, each in values.items()}
        for collapse in self.collapses:
            chunks = (
                in_chunks(values, sum(each.size for each in collapse.unknowns) // 8 + 1) if values else [{}]
            )
            parts = [
                collapse.sample({**self.problem.fixed, **c}, size_of(c) if c else size, rng) for c in chunks
            ]
            draws |= {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return draws

    @cached_property
    def ranges(self) -> list[Range]:
        return [
            Range(each.name, each.low, each.high, levels=each.size) if each.levels else self._range(each)
            for each in self.free
        ]

    @quiet
    def _range(self, unknown: Unknown) -> Range:
        """Alone, an angle's line is cut at every radian. Beside other variables it is only scanned for modes."""
        problem, is_alone = self.problem, len(self.free) == 1
        places = radians(unknown, problem, _MOST_CUT if is_alone else _MOST_SCANNED)
        breaks = kinks(unknown, problem.terms, problem.fixed)
        scanned = scanned_values(unknown, () if problem.promise.is_concave else problem.terms)
        breaks, scanned = np.union1d(breaks, places) if is_alone else breaks, np.union1d(scanned, places)
        return Range(unknown.name, unknown.low, unknown.high, breaks, scanned=scanned)

    @cached_property
    def limits(self) -> dict[str, list[Limit]]:
        """Each condition that links outer parameters, as a bound on the last of them."""
        found: dict[str, list[Limit]] = {}
        for condition in self.log_density.conditions if len(self.free) > 1 else ():
            last = [each for each in self.free if each.name in condition.parameters][-1:]
            if last and last[0].is_scalar and (limit := Limit.of(condition, last[0])):
                found.setdefault(last[0].name, []).append(limit)
        return found

    def _integrated(self) -> Outer | None:
        names = [each.name for each in self.free]
        try:
            outer = self._outer(self.free[0])
        except Divergent as cause:
            raise improper(names, _NO_INTEGRAL) from cause
        except Unresolved as cause:
            raise Error(
                f"The posterior of {', '.join(names)} cannot be found to its error target. {cause}"
            ) from cause
        return outer if outer and outer.log_normaliser > -np.inf else None

    def _outer(self, first: Unknown) -> Any:
        known = None if self.limits else borrowed(self.log_density)
        if len(self.free) > 1 or first.levels:
            coordinates = Coordinates(self.ranges, self.limits, self.problem.fixed)
            integrand = self.log_density.integrand(coordinates, starts_for(self.free, self.problem))
            return Space(integrate(integrand, known=known), coordinates, self.noise)
        own = replace(self.ranges[0], hints=hints_for(first, self.problem))
        if first.variable.is_discrete:
            counted = Counted(self.log_density, own, listed := listed_values(first), self.noise)
            if listed is not None and counted.log_normaliser > -np.inf:
                require_within(first, *counted.nodes)
            return counted
        if line := Line.of(self.log_density, own, self.noise, known):
            self._refuse_false_walls(line, own)
        return line

    @quiet
    def _refuse_false_walls(self, line: Line, axis: Range) -> None:
        """Overflow ends a density as a wall does, and would cut off the mass beyond it."""
        for end, outwards in zip(line.law.support(), (-1, 1), strict=True):
            if not axis.low < end < axis.high:
                continue
            size = max(abs(end), 1.0)
            inside, outside = end + outwards * size * np.array([[-1e-9], [1e-9]])
            beyond = self.log_density.unchecked({axis.name: outside})
            if np.isnan(beyond).any() and line.law.logpdf(inside[0]) + np.log(size) > _LOG_NEGLIGIBLE:
                raise Error(
                    f"The posterior still has mass at {axis.name} = {end:.4g}, where the model's numbers pass the "
                    "range of floating point. It may be improper. Give a prior with lighter tails, or truncate it."
                )
