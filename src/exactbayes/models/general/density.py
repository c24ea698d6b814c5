"""The log density of a block's outer parameters, and what its structure tells the engine."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import permutations, zip_longest
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.integrand import Concavity, Expansion, Hierarchy, Integrand
from exactbayes.errors import Error
from exactbayes.models.general.collapse import Collapse, Marginal
from exactbayes.models.general.predictors import DATA_SET
from exactbayes.models.general.problem import Problem, Unknown
from exactbayes.models.general.space import Coordinates
from exactbayes.models.general.support import holds
from exactbayes.models.general.terms import Term, in_chunks, picked, size_of
from exactbayes.models.symbolic import Expr, Quantity, Values, evaluate, names_in
from exactbayes.models.symbolic.calculus import derivatives, has_kinks, linear_in
from exactbayes.numerics.logs import quiet

_LOG_RULED_OUT = -700.0


class OuterDensity:
    """Some terms of a problem, and the collapses' integrals, as a function of the `free` unknowns. Not normalised.

    Attributes:
        met_infinity: Whether it was infinite at some point.
    """

    @quiet
    def __init__(
        self, problem: Problem, free: Sequence[Unknown], terms: Sequence[Term], collapses: Sequence[Collapse]
    ) -> None:
        self.problem, self.free, self.collapses, self.met_infinity = problem, free, collapses, False
        self.names = frozenset(each.name for each in free)
        gone = problem.unknowns.keys() - self.names
        self.conditions = [each for each in problem.conditions if not each.parameters & gone]
        self.terms = [term for term in terms if term.parameters & self.names or DATA_SET in term.rows.codes]
        self.constant = sum(term.total(problem.fixed) for term in terms if term not in self.terms)

    @quiet
    def __call__(self, values: Values, slack: Any = 0.0, marginals: Sequence[Marginal | None] = ()) -> Floats:
        logs = self.unchecked(values, slack, marginals)
        if logs.max(initial=0) < np.inf:
            return logs
        self.met_infinity |= bool(np.any(logs == np.inf))
        return np.where(logs < np.inf, logs, -np.inf)

    def unchecked(
        self, values: Values, slack: Any = 0.0, marginals: Sequence[Marginal | None] = ()
    ) -> Floats:
        """NaN where the density exists but floating point cannot reach it."""
        values = {**self.problem.fixed, **values}
        logs = sum(
            (self._total(term, values) for term in self.terms), self.constant + np.zeros(size_of(values))
        )
        for condition in self.conditions:
            logs = np.where(_by_chunks(partial(holds, condition), values, len(condition.rows)), logs, -np.inf)
        if self.collapses and (live := np.flatnonzero(logs > -np.inf)).size:
            values = picked(values, live) if live.size < logs.size else values
            for collapse, marginal in zip_longest(self.collapses, marginals):
                if marginal:
                    logs[live] += marginal(values, slack[live] if np.ndim(slack) else slack)
                else:
                    logs[live] += _by_chunks(collapse.log_marginal, values, collapse.cells)
        return np.asarray(logs)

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

    def integrand(
        self, coordinates: Coordinates, starts: Values, *, with_hierarchy: bool = True
    ) -> Integrand:
        places, problem = coordinates.places, self.problem
        has_inner = any(each.method == "quadrature" for each in self.collapses)
        # Derivatives place sampled points, and beside inner integrals three variables are sampled already.
        has_expansion = (
            not coordinates.limits
            and all(each.has_expansion(places) for each in self.collapses)
            and all(derivatives(term.function.body, term.function.variables(places)) for term in self.terms)
            if sum(map(len, places.values())) + has_inner > 3 or DATA_SET in places
            else False
        )
        is_kinked = any(has_kinks(term.log, self.names) for term in self.terms)
        return coordinates.integrand(
            self,
            starts,
            is_smooth=not (is_kinked or any(each.breaks.size for each in coordinates.ranges)),
            concavity=self.concavity,
            is_proper=all(each.variable.is_proper for each in problem.unknowns.values()),
            promise=problem.promise,
            cost=(sum(len(term.rows) for term in self.terms) + sum(each.cost for each in self.collapses))
            or 1,
            expansion=partial(self._expansion, coordinates) if has_expansion else None,
            tuned=partial(self._tuned, coordinates) if has_inner else None,
            hierarchy=self._hierarchy(coordinates, starts) if with_hierarchy else None,
        )

    @cached_property
    def concavity(self) -> Concavity:
        """Integrating a log-concave function over some of its variables leaves one (Prékopa), so all terms count."""
        unknowns = self.problem.unknowns.values()
        unbounded = [each for each in unknowns if (each.low, each.high) == (-np.inf, np.inf)]
        outer = frozenset(each.name for each in unbounded if each.name in self.names)
        whole = frozenset(each.name for each in unbounded)
        # A symbol knows only its sign, which does not show that of 1 - correlation².
        ranged = {
            each.symbol: Quantity(each.name, (-1, 1))
            for each in self.free
            if (each.low, each.high) == (-1, 1)
        }
        terms = [replace(term, log=term.log.xreplace(ranged)) for term in self.problem.terms]
        if any(each.parameters & whole for each in self.conditions):
            return "unknown"
        if len(unbounded) == len(unknowns) and all(term.is_concave(whole) for term in terms):
            return "everywhere"
        # A bounded variable that is no scale or correlation, such as a peak's place, may have any number of modes.
        scales = all(each.low == 0 or each.symbol in ranged for each in self.free if each.name not in outer)
        is_concave = scales and bool(whole) and all(term.is_concave(whole) for term in terms)
        return "given the bounded" if is_concave else "unknown"

    @quiet
    def _expansion(self, coordinates: Coordinates, points: Floats) -> Expansion:
        (count, size), places = points.shape, coordinates.places
        total = Expansion(
            self.constant + np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size))
        )
        values = {**self.problem.fixed, **coordinates.values(points)[0]}
        # Points of different data sets share no design matrix, so there is no gain in leaving the cache.
        cells = 1 << (17 if DATA_SET in places else 18)
        for term in self.terms:
            function, chunk = term.function, max(1, cells // (size * term.function.length))
            for part, at in function.bound(values, count, chunk):
                total.log[part] += function.total(at)
                function.expand(at, places, Expansion(*(each[part] for each in total)))
        for collapse in self.collapses:
            collapse.expand(values, places, total)
        for condition in self.conditions:
            total.log[~np.broadcast_to(holds(condition, values), count)] = -np.inf
        return total

    @quiet
    def _tuned(
        self, coordinates: Coordinates, near: Floats, tolerance: float
    ) -> Callable[[Floats, Any], Floats]:
        values = {**self.problem.fixed, **coordinates.values(near)[0]}
        marginals = [each.tuned(values, tolerance / len(self.collapses)) for each in self.collapses]
        return partial(coordinates.log_density, partial(self, marginals=marginals))

    def _hierarchy(self, coordinates: Coordinates, starts: Values) -> Hierarchy | None:
        """The effects are the unknowns with a location and a scale that is unknown, on which no other such depends
        unless they are a correlated pair."""
        known = self.names | self.problem.fixed.keys()
        taken = {term.owner for each in self.collapses for term in each.terms}
        effects = [
            each
            for each in self.free
            if len(parts := each.variable.parts or ()) == 1
            and names_in(parts[0].scale) & self.names
            and known.issuperset(each.variable.parents)
            and each.name not in taken
        ]
        pairs = [pair for each in effects if (pair := _pair(each, effects))]
        parents = {name for each in effects for name in each.variable.parents} & self.names
        parents -= {pair.first.name for pair in pairs}
        if coordinates.limits or not (effects := [each for each in effects if each.name not in parents]):
            return None
        owners = {each.name for each in effects}
        rest = OuterDensity(
            self.problem, self.free, [term for term in self.terms if term.owner not in owners], self.collapses
        )
        places = coordinates.places
        own = np.concatenate([places[each.name] for each in effects])
        paired = np.hstack(
            [np.zeros((2, 0), np.intp), *([places[a.name], places[b.name]] for a, b, _ in pairs)]
        )
        return Hierarchy(
            np.concatenate([places[name] for name in places if name in parents]),
            own,
            partial(_effects_prior, effects, pairs, coordinates),
            rest.integrand(coordinates, starts, with_hierarchy=False),
            own.searchsorted(paired),
        )


class _Pair(NamedTuple):
    """Two effects of each group, where the second's location has this slope in the first."""

    first: Unknown
    second: Unknown
    slope: Expr


def _pair(second: Unknown, effects: Sequence[Unknown]) -> _Pair | None:
    """If this effect is linked to one other, and neither of them to any more."""
    linked = [
        (one, other)
        for one, other in permutations(effects, 2)
        if one.name in other.variable.parents
        and (second in (one, other) or {one.name, other.name} & {*second.variable.parents})
    ]
    if len(linked) != 1 or linked[0][1] is not second or not (first := linked[0][0]).levels:
        return None
    (part,) = second.variable.parts or ()
    location = linear_in(part.location, first.names)
    if location is None or first.name in names_in(part.scale):
        return None
    return _Pair(first, second, location.slopes[first.name])


def _effects_prior(
    effects: Sequence[Unknown], pairs: Sequence[_Pair], coordinates: Coordinates, points: Floats
) -> tuple[Floats, Floats, Floats]:
    values = {**coordinates.fixed, **coordinates.values(points)[0]}

    def by_element(expressions: Iterable[tuple[Unknown, Expr]]) -> Floats:
        found = (
            np.broadcast_to(evaluate(each, effect.prior.rows.down(values)), (effect.size, len(points)))
            for effect, each in expressions
        )
        return np.vstack([np.empty((0, len(points))), *found]).T

    parts = [(effect, part) for effect in effects for part in effect.variable.parts or ()]
    return (
        by_element((effect, part.location) for effect, part in parts),
        np.abs(by_element((effect, part.scale) for effect, part in parts)),
        by_element((pair.second, pair.slope) for pair in pairs),
    )


def _by_chunks(function: Callable[[Values], Any], values: Mapping[str, Any], cells: int) -> Any:
    if len(chunks := list(in_chunks(values, cells))) == 1:
        return function(values)
    return np.concatenate([np.broadcast_to(function(chunk), size_of(chunk)) for chunk in chunks])
