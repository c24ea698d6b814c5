"""A group's baseline b, with a fixed prior, that its rows meet as b alone or as b + z, as two arms of a study do.

Then g(z) = log ∫ p(b) L(b, z) db depends on nothing else. It is tabulated once for each group, and what is left is
one effect under the log likelihood g, which is concave (Prékopa).
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import sympy as sp

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.curve import Curve
from exactbayes.engine.integrand import Expansion
from exactbayes.engine.line.batched import log_integrals
from exactbayes.engine.line.panels import place_nodes, roughness
from exactbayes.engine.line.peaks import locate
from exactbayes.models.general.collapse import Collapse, Given, Marginal
from exactbayes.models.general.group_integrand import normal_priors
from exactbayes.models.general.group_lines import GroupLikelihood
from exactbayes.models.general.normal_effects import NormalEffects
from exactbayes.models.general.predictors import Predictor
from exactbayes.models.general.problem import Unknown
from exactbayes.models.general.terms import Rows, Term
from exactbayes.models.symbolic import Expr, Quantity, Values, names_in
from exactbayes.models.symbolic.calculus import linear_in
from exactbayes.models.symbolic.symbols import LookedUp
from exactbayes.results import Method

# The table is a value, not a part of the expression, so that the caches of expressions do not keep it.
_TABLE, _ROW, _SHIFT, _MOVES = (Quantity(f"`{name}") for name in ("table", "row", "shift", "moves"))
_EDGES = np.array([-1e3, -150, -30, -8, -2.5, 2.5, 8, 30, 150, 1e3])
_TOLERANCE, _ROUNDING = 1e-9, 1e-12
# So far from the data and so many logs below its top, g need only be right to a share of that depth.
_FAR, _DEEP, _ROUGH_SHARE = 30, 100, 1e-3
# A slope this small at the table's end is the noise of a likelihood that is level, as that of no events is.
_LEVEL = 1e-7


class _Table:
    """g and its first two derivatives for some groups. Past its ends it goes on straight."""

    def __init__(self, likelihood: GroupLikelihood, groups: Indices) -> None:
        self.likelihood, self.groups, self.top = likelihood, groups, np.full((len(groups), 1), -np.inf)
        curve = Curve.adapt(self._trial, _EDGES)
        self.curves = curve, curve.slope(), curve.slope().slope()
        ends = self.curves[1](_EDGES[[0, -1]])
        self.ends = np.where(abs(ends) < _LEVEL, 0.0, ends)

    def _trial(self, low: Floats, high: Floats) -> tuple[Floats, Flags, Floats, Floats]:
        shifts = place_nodes(low, high).ravel()
        groups, points = np.indices((len(self.groups), shifts.size)).reshape(2, -1)

        def log_f(b: Floats, rows: Indices) -> Floats:
            return self.likelihood.log(b, {_SHIFT.name: shifts}, points[rows], self.groups[groups[rows]])

        # Where the shift is large, the baseline suits one arm or the other.
        rows, guesses = np.arange(groups.size), -shifts[points, None] * np.array([0, 0.5, 1])
        peaks = locate(log_f, guesses[rows, log_f(guesses, rows).argmax(axis=1)])
        heights = peaks.log_height.reshape(len(self.groups), low.size, -1).max(axis=2)
        self.top = np.maximum(self.top, heights.max(axis=1, keepdims=True))
        depth = self.top - heights
        is_remote = (np.minimum(abs(low), abs(high)) >= _FAR) & (depth > _DEEP)
        rtol = np.repeat(np.where(is_remote, _ROUGH_SHARE, _TOLERANCE / 100), rows.size // depth.size)
        logs = log_integrals(log_f, [peaks[:2]], rtol=rtol, smooth=True).log_value.reshape(*depth.shape, -1)
        allowed = (
            _TOLERANCE * (1 + depth) + _ROUNDING * abs(logs).max(axis=2) + is_remote * _ROUGH_SHARE * depth
        )
        done = (roughness(logs) <= allowed).all(axis=0)
        middle = (low + high)[~done] / 2
        return logs, done, np.append(low[~done], middle), np.append(middle, high[~done])

    def __call__(self, order: float, rows: Any, z: Floats) -> Floats:
        rows = np.asarray(rows).astype(np.intp)
        found = self.curves[int(order)].paired(rows, z)
        found = np.minimum(found, 0.0) if order == 2 else found
        if np.abs(z).max(initial=0) <= _EDGES[-1]:
            return found
        beyond, slope = z - np.clip(z, _EDGES[0], _EDGES[-1]), self.ends[rows, (z > 0) * 1]
        if order == 0:
            return np.asarray(found + slope * beyond)
        return np.where(beyond == 0, found, slope * (order == 1))


class Baselines(Collapse):
    """`both` integrates a baseline with its effect. It serves groups with a third arm, and the baselines' laws."""

    method: Method = "quadrature"

    def __init__(
        self, both: NormalEffects, base: Unknown, shift: Expr, terms: list[Term], pairs: Rows
    ) -> None:
        self.both, self.unknowns, self.terms, self.error = both, both.unknowns, both.terms, 10 * both.error
        (self.effect,) = (each for each in both.unknowns if each is not base)
        self.is_pair = np.isin(np.arange(base.size), groups := pairs.codes[base.name])
        likelihood = GroupLikelihood(base, [*terms, replace(base.prior, owner="")])
        self.values = {_TABLE.name: _Table(likelihood, groups)}
        rows = replace(pairs, columns={**pairs.columns, _ROW.name: np.arange(len(pairs), dtype=float)})
        tabled = Term(LookedUp(_TABLE, 0, _ROW, shift), rows.only(names_in(shift) | {_ROW.name}), "")
        kept = [each for each in both.terms if each.owner != base.name and base.name not in each.parameters]
        self.alone = NormalEffects(
            [self.effect], [*kept, tabled], normal_priors([self.effect]) or (), self.is_pair
        )
        self.parts = [self.alone]
        if not self.is_pair.all():
            self.parts.append(NormalEffects(both.unknowns, list(both.terms), both.priors, ~self.is_pair))

    @cached_property
    def _tabled_elements(self) -> frozenset[str]:
        return frozenset(np.array(self.effect.elements)[self.is_pair].tolist())

    def has_laws(self, elements: Sequence[str]) -> bool:
        return self._tabled_elements.issuperset(elements)

    @property
    def cells(self) -> int:
        return 1

    @property
    def cost(self) -> float:
        return sum(each.cost for each in self.parts)

    def log_marginal(self, values: Values) -> Any:
        return sum(each.log_marginal({**values, **self.values}) for each in self.parts)

    def error_at(self, values: Values) -> Any:
        return sum(each.error_at({**values, **self.values}) for each in self.parts)

    def tuned(self, near: Values, tolerance: float) -> Marginal:
        parts = [each.tuned({**near, **self.values}, tolerance / len(self.parts)) for each in self.parts]
        return partial(self._summed, parts)

    def _summed(self, parts: Sequence[Marginal], values: Values, slack: Any) -> Any:
        return sum(each({**values, **self.values}, slack) for each in parts)

    def has_expansion(self, places: Mapping[str, Indices]) -> bool:
        return all(each.has_expansion(places) for each in self.parts)

    def expand(self, values: Values, places: Mapping[str, Indices], total: Expansion) -> None:
        for each in self.parts:
            each.expand({**values, **self.values}, places, total)

    def given(self, values: Values, elements: Sequence[str]) -> Given:
        return self.alone.given({**values, **self.values}, elements)

    def _holder(self, elements: Sequence[str]) -> NormalEffects:
        return self.alone if self.has_laws(elements) else self.both

    def score_count(self, values: Values, elements: Sequence[str]) -> int:
        return self._holder(elements).score_count(values, elements)

    def placed(self, values: Values, elements: Sequence[str], scores: Floats) -> tuple[Given, Any]:
        return self._holder(elements).placed({**values, **self.values}, elements, scores)

    def sample(self, values: Values, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        return self.both.sample(values, size, rng)

    def describe(self) -> str:
        return "a baseline whose integral is tabulated once for each group, and an effect for Gauss-Hermite quadrature"


def with_baselines(both: NormalEffects) -> Collapse:
    """`Baselines`, if one of two effects is a baseline and some group has just one other arm."""
    for base, effect in (both.unknowns, both.unknowns[::-1]) if len(both.unknowns) == 2 else ():
        if base.prior.parameters != {base.name} or base.name in effect.prior.parameters:
            continue
        split = [_with_shift(term, base) for term in both.likelihood if base.name in term.parameters]
        shifts = {each[0] for each in split if each} - {0}
        if all(split) and len(shifts) == 1 and effect.name in names_in(shift := shifts.pop()):
            terms = [each[1] for each in split if each]
            if len(pairs := _pairs([term for term in terms if _SHIFT.name in term.parameters], base)):
                return Baselines(both, base, shift, terms, pairs)
    return both


def _with_shift(term: Term, base: Unknown) -> tuple[Expr, Term] | None:
    """z, and the term as a function of b and z alone. A row in which z is always zero does not move."""
    if term.parameters == {base.name}:
        return sp.S.Zero, term
    sums = {each: linear_in(each, base.names) for each in term.log.atoms(sp.Add) if each.has(base.symbol)}
    slopes = {
        each: own.slopes[base.name] for each, own in sums.items() if own and own.slopes[base.name] in (1, -1)
    }
    shifts = {slope * each - base.symbol for each, slope in slopes.items()}
    log = term.log.xreplace({each: slope * (base.symbol + _MOVES * _SHIFT) for each, slope in slopes.items()})
    if len(shifts) != 1 or names_in(log) & term.parameters != {base.name}:
        return None
    linear = linear_in(shift := shifts.pop(), term.parameters)
    if linear is None or any(names_in(each) & term.parameters for each in linear.slopes.values()):
        return None
    predictor = Predictor(linear, term.rows)
    moves = np.any(
        [*predictor.slopes.values(), *([] if predictor.offset is None else predictor.offset.T)], axis=0
    )
    columns = {**term.rows.columns, _MOVES.name: moves * 1.0}
    return shift, replace(term, log=log, rows=replace(term.rows, columns=columns))


def _pairs(terms: Sequence[Term], base: Unknown) -> Rows:
    """One row for each group in which all of the rows that move have the same z."""
    shared = set.intersection(*({*each.rows.columns, *each.rows.codes} for each in terms))
    moving = Rows.joined([each.rows.only(shared).take(each.rows.columns[_MOVES.name] > 0) for each in terms])
    arms = replace(moving, weights=np.ones(len(moving))).merged()
    groups = arms.codes[base.name]
    return replace(arms, weights=np.ones(len(arms))).take(np.bincount(groups)[groups] == 1)
