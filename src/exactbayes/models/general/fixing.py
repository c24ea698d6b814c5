"""A problem with one parameter at a value, as a hypothesis or one case of an enumeration has it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from exactbayes.errors import Error
from exactbayes.models.general.problem import Problem, Unknown, element_name
from exactbayes.models.general.terms import Rows, Term, terms_of
from exactbayes.models.symbolic import Expr, Quantity, constant, evaluate, names_in, number_of, to_node
from exactbayes.models.symbolic.inversion import point_within
from exactbayes.models.symbolic.symbols import Dodge, Indicator, IsZero, NotZero
from exactbayes.notation import Node, Number

# A law with no location and scale has no density at a spread of zero, but its limit is reached long before this.
_NO_SPREAD = 1e-60
_MOST_SWITCHED = 3


class Fixed(NamedTuple):
    """What is left, the elements that it no longer has in terms of those that it has, and their unknowns."""

    problem: Problem
    known: dict[str, Node]
    pieces: dict[str, tuple[str, ...]]


def fixing(problem: Problem, name: str, value: float, *, keep_prior: bool) -> Fixed:
    """`keep_prior` counts the parameter's mass there."""
    unknown, fixed = problem.unknowns[name], {**problem.fixed, name: value}
    own = [term for term in problem.terms if term.owner == name and keep_prior]
    rest = replace(
        problem,
        unknowns={key: each for key, each in problem.unknowns.items() if key != name},
        terms=tuple(term for term in problem.terms if term.owner != name),
        conditions=tuple(term for term in problem.conditions if keep_prior or term.owner != name),
        fixed=fixed,
    )
    found = Fixed(rest, {name: Number(value)}, {})
    for child in rest.unknowns.values():
        if name in child.variable.parents and _has_no_spread(child, fixed):
            found = _at_location(found, found.problem.unknowns[child.name])
    rest = found.problem
    is_parent = any(name in each.variable.parents for each in rest.unknowns.values())
    if is_parent and value == unknown.symbol.span[0] == 0 and not unknown.variable.is_discrete:
        own = [_with_value(term, unknown) for term in own]
        conditions = tuple(
            _with_value(term, unknown) if term.owner == name else term for term in rest.conditions
        )
        rest = replace(rest, conditions=conditions, fixed={**fixed, name: _NO_SPREAD})
    terms = [
        part
        for term in rest.terms
        for each in _by_side(term, name, fixed)
        for part in ([term] if each is term else terms_of(each.log, each.rows, each.owner))
    ]
    conditions = tuple(each for term in rest.conditions for each in _by_side(term, name, fixed))
    return found._replace(problem=replace(rest, terms=(*own, *terms), conditions=conditions))


def within_gap(problem: Problem, unknown: Unknown, low: float, high: float) -> Problem | None:
    """With a change-point between two of its kinks. None unless the data then say nothing more of it."""
    at = {**problem.fixed, unknown.name: point_within((low, high), 0.5)}
    terms = [
        term for term in problem.terms if term.owner == unknown.name or unknown.name not in term.parameters
    ]
    sided = [each for term in problem.terms if term not in terms for each in _by_side(term, unknown.name, at)]
    if any(unknown.name in each.parameters for each in sided):
        return None
    terms += [part for each in sided for part in terms_of(each.log, each.rows, each.owner)]
    unknowns = {**problem.unknowns, unknown.name: replace(unknown, low=low, high=high)}
    return replace(problem, unknowns=unknowns, terms=tuple(terms))


def _with_value(term: Term, unknown: Unknown) -> Term:
    """The term with the unknown at zero, whatever value the other terms are given for it."""
    return replace(
        term, rows=term.rows.beside_rows(Rows(term.rows.weights, {unknown.name: np.zeros(len(term.rows))}))
    )


def may_lose_spread(unknown: Unknown, problem: Problem) -> bool:
    """Whether some other unknown's scale depends on this one."""
    parts = (part for each in problem.unknowns.values() for part in each.variable.parts or ())
    return any(unknown.name in names_in(part.scale) for part in parts)


def _has_no_spread(unknown: Unknown, fixed: Mapping[str, Any]) -> bool:
    if (parts := unknown.variable.parts) is None or len(parts) > 1:
        return False
    scale = parts[0].scale
    return bool(
        scale.xreplace({s: constant(fixed[s.name]) for s in scale.free_symbols if s.name in fixed}) == 0
    )


def _at_location(found: Fixed, unknown: Unknown) -> Fixed:
    """With the unknown at its prior's location, which is all that is left of it."""
    assert unknown.variable.parts is not None
    problem, location, own = found.problem, unknown.variable.parts[0].location, unknown.prior.rows

    def placed(term: Term) -> Term:
        if unknown.name not in term.parameters:
            return term
        rows = term.rows.beside_rows(own.take(term.rows.codes[unknown.name])) if unknown.levels else term.rows
        log = term.log.xreplace({unknown.symbol: location})
        return Term(log, rows.only(names_in(log)), term.owner)

    def element(group: int, label: str) -> Node:
        of_group = {
            symbol: constant(own.columns[symbol.name][group])
            if symbol.name in own.columns
            else Quantity(element_name(symbol.name, label))
            for symbol in location.free_symbols
            if symbol.name in own.columns or symbol.name in own.codes
        }
        return _node_of(location.xreplace(of_group))

    others = [placed(term) for term in problem.terms if term.owner != unknown.name]
    problem = replace(
        problem,
        unknowns={
            name: replace(each, prior=placed(each.prior))
            for name, each in problem.unknowns.items()
            if name != unknown.name
        },
        terms=tuple(
            part
            for term in others
            for part in ([term] if term in problem.terms else terms_of(term.log, term.rows, term.owner))
        ),
        conditions=tuple(placed(term) for term in problem.conditions if term.owner != unknown.name),
    )
    known = dict(
        zip(unknown.elements, map(element, range(unknown.size), unknown.levels or [""]), strict=True)
    )
    pieces = {unknown.name: unknown.elements} if unknown.levels else {}
    return Fixed(problem, found.known | known, found.pieces | pieces)


_node_of = lru_cache(maxsize=16)(to_node)


def _by_side(term: Term, name: str, fixed: Mapping[str, Any]) -> Iterator[Term]:
    """Where the value only sorts the rows into a few kinds, as a change-point does, a simpler term for each kind."""
    columns = frozenset(term.rows.columns)
    switch = (
        _switch(term.log, name, columns, frozenset(fixed)) if name in term.parameters and columns else None
    )
    sides = None if switch is None else evaluate(switch, {**fixed, **term.rows.columns})
    if sides is None or not np.isfinite(sides).all() or len(values := np.unique(sides)) > _MOST_SWITCHED:
        yield term
        return
    for value in values:
        log = _switched(term.log, switch, float(value))
        yield from _by_side(
            Term(log, term.rows.take(sides == value).only(names_in(log)), term.owner), name, fixed
        )


@lru_cache(maxsize=256)
def _switch(log: Expr, name: str, columns: frozenset[str], fixed: frozenset[str]) -> Expr | None:
    """The first step function of the row and the value alone."""
    for part in sp.preorder_traversal(log):
        used = names_in(part) if isinstance(part, sp.Min | sp.Max | sp.floor | Indicator) else frozenset()
        if name in used and used & columns and used <= columns | fixed:
            return part
    return None


@lru_cache(maxsize=256)
def _switched(log: Expr, switch: Expr, value: float) -> Expr:
    return log.xreplace({switch: constant(value)})


def atoms_of(unknown: Unknown) -> list[float]:
    """The point masses of a prior that has a density too."""
    if unknown.variable.is_discrete or not unknown.has_atoms:
        return []
    if unknown.law is not None:
        return [float(atom) for atom in unknown.law.atoms]
    places = [unknown.symbol - each.args[0] for each in unknown.prior.log.atoms(IsZero)]
    if any(names_in(place) for place in places):
        raise Error(
            f"A point mass of {unknown.name} moves with another parameter. Give their difference that prior."
        )
    return sorted(map(number_of, places))


def without_atoms(problem: Problem, unknown: Unknown) -> Problem:
    """With only the part of its prior that has a density."""
    spread = replace(
        unknown, prior=replace(unknown.prior, log=_off_atoms(unknown.prior.log)), has_atoms=False
    )
    conditions = tuple(
        replace(c, log=_off_atoms(c.log)) if c.owner == unknown.name else c for c in problem.conditions
    )
    return replace(problem, conditions=conditions).replacing(spread)


def _off_atoms(log: sp.Expr) -> sp.Expr:
    plain = dict.fromkeys(log.atoms(IsZero), sp.S.Zero) | dict.fromkeys(log.atoms(NotZero), sp.S.One)
    return log.xreplace(plain | {each: each.args[0] for each in log.atoms(Dodge)})
