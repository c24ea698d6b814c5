"""Where the integrand is positive and where it has kinks, so that quadrature never has to find out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.models.general.problem import Problem, Unknown
from exactbayes.models.general.starts import starts_for
from exactbayes.models.general.terms import Term, picked
from exactbayes.models.symbolic import Expr, Quantity, Values, evaluate, names_in, peel, sign_of, solve
from exactbayes.models.symbolic.calculus import linear_in
from exactbayes.models.symbolic.symbols import Cos, Gate, Indicator, Sin
from exactbayes.records import record

_RULED_OUT, _MOST_BENDS = 1e-15, 2001


def tightened(problem: Problem) -> Problem | None:
    """The problem with its conditions turned into bounds where they can be. None if they cannot all hold."""
    unknowns, left = dict(problem.unknowns), []
    for condition in problem.conditions:
        free = condition.parameters - problem.fixed.keys()
        if not free:
            if not np.all(holds(condition, problem.fixed)):
                return None
        elif (
            len(free) > 1
            or (narrowed := _narrowed(unknowns.get(min(free)), condition, problem.fixed)) is None
        ):
            left.append(condition)
        else:
            unknowns[narrowed.name] = narrowed
    if any(
        each.low > each.high or (each.low == each.high and not each.variable.is_discrete)
        for each in unknowns.values()
    ):
        return None
    spans = {name: (value, value) for name, value in problem.fixed.items()}
    spans |= {name: (each.low, each.high) for each in unknowns.values() for name in each.names}
    return replace(
        problem, unknowns=unknowns, conditions=tuple(each for each in left if not always_holds(each, spans))
    )


def holds(condition: Term, values: Values) -> Any:
    return np.all(np.atleast_2d(evaluate(condition.log, condition.rows.beside(values)) >= 0), axis=-1)


def always_holds(condition: Term, spans: Mapping[str, tuple[float, float]]) -> bool:
    spans = {
        **spans,
        **{name: (column.min(), column.max()) for name, column in condition.rows.columns.items()},
    }
    known = {
        symbol: Quantity(symbol.name, spans[symbol.name], may_be_whole=True)
        for symbol in condition.log.free_symbols
    }
    return any(_sign(each, known) > 0 for each in _forms(condition.log))


@lru_cache(maxsize=256)
def _forms(condition: Expr) -> list[Expr]:
    """1 - k/(m + k) shows its sign only over a common denominator."""
    is_small = condition.is_Add and len(condition.args) == 2
    return [condition, sp.Mul(*condition.as_numer_denom(), evaluate=False)] if is_small else [condition]


def _sign(expression: Expr, known: Mapping[Expr, Expr]) -> int:
    with sp.evaluate(False):
        return sign_of(expression.xreplace(known))


def _narrowed(unknown: Unknown | None, condition: Term, fixed: Values) -> Unknown | None:
    if unknown is None or not unknown.is_scalar or (limit := Limit.of(condition, unknown)) is None:
        return None
    end = float(np.squeeze(limit.at(fixed)))
    if np.isnan(end):
        return None
    return (
        replace(unknown, low=max(unknown.low, end))
        if limit.is_lower
        else replace(unknown, high=min(unknown.high, end))
    )


@record
class Limit:
    """A bound on one unknown that may move with others: the tightest over the rows of a condition."""

    bound: Term
    is_lower: bool

    @staticmethod
    def of(condition: Term, unknown: Unknown) -> "Limit | None":
        solved = solve(condition.log, unknown.symbol)
        return solved and Limit(replace(condition, log=solved[0]), solved[1] > 0)

    def at(self, values: Values) -> Any:
        ends = np.atleast_2d(evaluate(self.bound.log, self.bound.rows.beside(values)))
        return ends.max(axis=-1) if self.is_lower else ends.min(axis=-1)


def kinks(unknown: Unknown, terms: Sequence[Term], fixed: Values) -> Floats:
    """The values of the unknown, whatever the others are, at which some term is not smooth."""
    found: list[Any] = (
        [] if unknown.law is None or unknown.law.is_discrete else [*unknown.law.breaks, unknown.law.atoms]
    )
    for term in terms:
        known = {unknown.name, *fixed, *term.rows.columns}
        for switch in _switches(term.log) if unknown.name in term.parameters else ():
            for factor in sp.Mul.make_args(switch):
                if unknown.name in names_in(factor) <= known:
                    found.append(_zeros(factor, unknown.symbol, term.rows.beside(fixed)))
    points = np.unique(np.concatenate([np.empty(0), *map(np.ravel, found)]))
    return points[(points > unknown.low) & (points < unknown.high)]


def only_sorts_rows(unknown: Unknown, problem: Problem) -> bool:
    """Whether it is continuous, and the likelihood has it only within comparisons that `kinks` can solve."""
    logs = [term.log for term in problem.terms_with(unknown) if term.owner != unknown.name]
    solved = {
        each: Quantity("`side")
        for log in logs
        for each in _atoms(log, Indicator)
        if (gap := linear_in(each.args[0] - each.args[1], unknown.names))
        and all(slope.is_Number for slope in gap.slopes.values())
    }
    is_compared = bool(solved) and not unknown.variable.is_discrete
    return is_compared and all(unknown.name not in names_in(log.xreplace(solved)) for log in logs)


def radians(unknown: Unknown, problem: Problem, most: int) -> Floats:
    """If the unknown is a frequency or a phase, values between which no row's angle turns by more than a radian."""
    angles = [
        (each.args[0], term.rows)
        for term in problem.terms
        for each in _atoms(term.log, Sin, Cos)
        if unknown.name in names_in(each)
    ]
    if not angles or unknown.variable.is_discrete:
        return np.empty(0)
    others = {**problem.fixed, **picked(starts_for(list(problem.unknowns.values()), problem), slice(1))}
    ends = unknown.law.ppf([_RULED_OUT, 1 - _RULED_OUT]) if unknown.law else (unknown.low, unknown.high)
    low, high = np.clip(ends, unknown.low, unknown.high)
    grid, turned = np.linspace(low, high, _MOST_BENDS), np.zeros(1)
    for angle, rows in angles:
        ends = [pick(column) for column in rows.columns.values() for pick in (np.argmin, np.argmax)]
        at = rows.take([0, *ends]).beside({**others, unknown.name: grid})
        turned = np.maximum(turned, np.abs(np.diff(evaluate(angle, at), axis=0)).max(axis=1))
    if not (total := turned.sum()) <= most:
        raise Error(
            f"Over the prior of {unknown.name}, an angle turns by more than the {most:,} radians that can be searched "
            "for modes in this model. Narrow that prior, and measure the times from their middle."
        )
    return np.asarray(np.interp(np.arange(1, total), np.append(0, turned.cumsum()), grid))


def scanned_values(unknown: Unknown, terms: Sequence[Term]) -> Floats:
    """If the unknown is set against a covariate, as a peak's place is, the values at which the two are level."""
    found = [np.empty(0)]
    for term in terms:
        covariates = term.covariates
        if unknown.name in term.parameters and covariates and term.owner not in term.parameters:
            for gap in _atoms(term.log, sp.Add):
                if {unknown.name} < names_in(gap) <= covariates | {unknown.name} and not term.is_concave(
                    unknown.names
                ):
                    found.append(np.ravel(_zeros(gap, unknown.symbol, term.rows.columns)))
    points = np.unique(np.concatenate(found))
    return points[(points > unknown.low) & (points < unknown.high)]


@lru_cache(maxsize=1024)
def _atoms(log: Expr, *kinds: type) -> tuple[Expr, ...]:
    """Each parameter of a long regression asks this of the same terms."""
    return tuple(log.atoms(*kinds))


def _switches(log: Expr) -> Iterator[Expr]:
    """The expressions at whose zeros the formula changes."""
    for part in _atoms(log, sp.Abs, sp.Min, sp.Max, Indicator, Gate):
        if isinstance(part, sp.Abs):
            yield part.args[0]
        elif isinstance(part, Gate):
            yield from part.args[1:]
        else:
            yield from (a - b for k, a in enumerate(part.args) for b in part.args[:k])


def _zeros(expression: Expr, symbol: Expr, values: Values) -> Any:
    layers, core = peel(expression, [symbol])
    if core != symbol:
        return np.empty(0)
    target = sp.S.Zero
    for layer in layers:
        target = layer.undo(target)
    return evaluate(target, values)
