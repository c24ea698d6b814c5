"""One connected part of a problem: the outer parameters, and the collapses that are independent given them."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import WORST_ERROR, Divergent, Unresolved
from exactbayes.errors import Error
from exactbayes.models.general.collapse import Collapse, Given, improper
from exactbayes.models.general.outer import Axis, Counted, Line, Outer
from exactbayes.models.general.problem import NotInBatch, Problem, Unknown
from exactbayes.models.general.space import Coordinates, Space
from exactbayes.models.general.starts import hints_for, listed_values, require_within, starts_for
from exactbayes.models.general.support import Limit, holds, kinks
from exactbayes.models.general.terms import Term, in_chunks, picked, size_of
from exactbayes.models.symbolic import Values
from exactbayes.numerics.logs import quiet
from exactbayes.numerics.roots import EPSILON
from exactbayes.results import Method, least_exact

_LOG_NEGLIGIBLE = -23.0
_LOG_RULED_OUT = -700.0
_NO_INTEGRAL = "prior times likelihood has no finite integral"


class Block:
    """The integral of a connected problem, found on construction.

    Attributes:
        free: The outer parameters.
        outer: Their law; None if there are none, or if the data are impossible.
    """

    def __init__(self, problem: Problem, collapses: Sequence[Collapse]) -> None:
        self.problem, self.collapses = problem, tuple(collapses)
        gone = {each.name for collapse in collapses for each in collapse.unknowns}
        self.free = [each for name, each in problem.unknowns.items() if name not in gone]
        self.terms = [term for term in problem.terms if not any(term in each.terms for each in collapses)]
        self.conditions = [each for each in problem.conditions if not each.parameters & gone]
        self.elements = frozenset(name for each in problem.unknowns.values() for name in each.elements)
        self.cells = max([1, *(len(term.rows) for term in self.terms), *(each.cells for each in collapses)])
        self.noise = sum(each.error for each in collapses)
        if self.free and problem.is_batch:
            raise NotInBatch
        self._met_infinity = False
        self.outer = self._integrated() if self.free else None
        self.log_evidence = self._log_evidence()
        if self._met_infinity and np.any(self.log_evidence == -np.inf):
            raise improper(list(problem.unknowns), _NO_INTEGRAL)
        if any(each.method == "quadrature" for each in collapses) and self.log_evidence > -np.inf:
            self._count_inner_errors()

    @property
    def method(self) -> Method:
        own: Method = self.outer.method if self.outer else "closed form"
        return least_exact(own, *(each.method for each in self.collapses))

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
        return {**self.problem.fixed, **{name: x[:1] for name, x in self.typical(1).items()}}

    def typical(self, count: int) -> dict[str, Floats]:
        """Some values of the outer parameters, from the bulk of their law."""
        return self.outer.typical(count) if self.outer else {}

    @quiet
    def _count_inner_errors(self) -> None:
        """The mean error of the groups' integrals, over the posterior."""
        values, log_weights = self.outer.rules[-1] if self.outer else ({}, np.zeros(1))
        kept = np.flatnonzero(log_weights > -23)[:: 1 + len(log_weights) // 600]
        chunks = in_chunks({**self.problem.fixed, **picked(values, kept)}, self.cells)
        errors = [sum(each.error_at(chunk) for each in self.collapses) for chunk in chunks]
        error = float(np.average(np.concatenate(errors), weights=np.exp(log_weights[kept])))
        if not error <= WORST_ERROR:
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

    @quiet
    def log_density(self, values: Values) -> Floats:
        """Of the outer parameters, not normalised."""
        parts = list(map(self._log_density, in_chunks({**self.problem.fixed, **values}, self.cells)))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _log_density(self, values: Values) -> Floats:
        logs = self._unchecked_log_density(values)
        if logs.max() < np.inf:
            return logs
        self._met_infinity |= bool(np.any(logs == np.inf))
        return np.where(logs < np.inf, logs, -np.inf)

    def _unchecked_log_density(self, values: Values) -> Floats:
        """NaN where the density exists but floating point cannot reach it."""
        logs = sum((self._total(term, values) for term in self.terms), np.zeros(size_of(values)))
        for condition in self.conditions:
            logs = np.where(holds(condition, values), logs, -np.inf)
        if self.collapses and (live := np.flatnonzero(logs > -np.inf)).size:
            values = picked(values, live)
            logs[live] += sum(collapse.log_marginal(values) for collapse in self.collapses)
        return logs

    def _total(self, term: Term, values: Values) -> Any:
        """A density with no formula may be out of reach at the far points of a search, which the prior rules out."""
        try:
            return term.total(values)
        except Error:
            priors = (each for each in self.terms if each.owner in self.problem.unknowns and each is not term)
            near = sum((each.total(values) for each in priors), np.zeros(size_of(values))) > _LOG_RULED_OUT
            if near.all():
                raise
        logs = np.full(len(near), -np.inf)
        logs[near] = term.total(picked(values, near)) if near.any() else 0.0
        return logs

    @quiet
    def given(self, values: Values, elements: Collection[str]) -> Given:
        """These elements, given the outer parameters."""
        given = Given({name: values[name] for name in elements if name in values})
        for collapse in self.collapses:
            if wanted := [name for name in sorted(elements) if name in collapse.places]:
                given |= collapse.given({**self.problem.fixed, **values}, wanted)
        return given

    @quiet
    def sample(self, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Draws of each unknown, with its elements along the second axis."""
        values = self.outer.sample(size, rng) if self.outer else {}
        draws = {name: each[:, None] for name, each in values.items()}
        for collapse in self.collapses:
            chunks = in_chunks(values, collapse.cells) if values else [{}]
            parts = [
                collapse.sample({**self.problem.fixed, **c}, size_of(c) if c else size, rng) for c in chunks
            ]
            draws |= {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return draws

    @cached_property
    def axes(self) -> list[Axis]:
        return [
            Axis(
                each.name,
                each.low,
                each.high,
                kinks(each, self.problem.terms, self.problem.fixed),
                hints_for(each, self.problem),
            )
            for each in self.free
        ]

    @cached_property
    def limits(self) -> dict[str, list[Limit]]:
        """Each condition that links outer parameters, as a bound on the last of them."""
        found: dict[str, list[Limit]] = {}
        for condition in self.conditions if len(self.free) > 1 else ():
            last = [each for each in self.free if each.name in condition.parameters][-1:]
            if last and (limit := Limit.of(condition, last[0])):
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
        if len(self.free) > 1:
            coordinates = Coordinates(self.axes, self.limits, self.problem.fixed)
            return Space(self.log_density, coordinates, starts_for(self.free, self.problem), self.noise)
        if first.variable.is_discrete:
            counted = Counted(self.log_density, self.axes[0], listed := listed_values(first), self.noise)
            if listed is not None and counted.log_normaliser > -np.inf:
                require_within(first, *counted.nodes)
            return counted
        if line := Line.of(self.log_density, self.axes[0], self.noise):
            self._refuse_false_walls(line, self.axes[0])
        return line

    @quiet
    def _refuse_false_walls(self, line: Line, axis: Axis) -> None:
        """Overflow ends a density as a wall does, and would cut off the mass beyond it."""
        for end, outwards in zip(line.law.support(), (-1, 1), strict=True):
            if not axis.low < end < axis.high:
                continue
            size = max(abs(end), 1.0)
            inside, outside = end + outwards * size * np.array([[-1e-9], [1e-9]])
            beyond = self._unchecked_log_density({**self.problem.fixed, axis.name: outside})
            if np.isnan(beyond).any() and line.law.logpdf(inside[0]) + np.log(size) > _LOG_NEGLIGIBLE:
                raise Error(
                    f"The posterior still has mass at {axis.name} = {end:.4g}, where the model's numbers pass the "
                    "range of floating point. It may be improper. Give a prior with lighter tails, or truncate it."
                )
