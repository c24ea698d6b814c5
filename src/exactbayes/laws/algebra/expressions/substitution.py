"""Putting values, or other terms, in the place of parts of a term."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from exactbayes.laws.algebra.expressions import arithmetic
from exactbayes.laws.algebra.expressions.draws import family_law
from exactbayes.laws.algebra.expressions.terms import (
    Apply,
    Compound,
    Product,
    Repeated,
    Restricted,
    Sum,
    Term,
    Value,
    Variable,
    subterms,
)
from exactbayes.laws.tolerances import HUGE, TINY
from exactbayes.notation import FAMILIES, RELATIONS
from exactbayes.numerics.logs import as_floats


def substitute(term: Term, replacements: Mapping[Term, Value]) -> Value:
    """The term with some of its subterms replaced. With every draw replaced by numbers, that is its value."""
    touched = frozenset().union(*(each.sources for each in replacements))
    done = dict(replacements)

    def change(value: Value) -> Value:
        if not isinstance(value, Term):
            return value
        if value not in done:
            done[value] = _rebuilt(value, change) if value.sources & touched else value
        return done[value]

    return change(term)


def shape_of(term: Term) -> tuple[int, ...]:
    """The shape of the batch that the term stands for."""
    shapes = {each.shape for sub in subterms(term) for each in _constants(sub)}
    return np.broadcast_shapes(*shapes)


def _constants(term: Term) -> list[Any]:
    held = [term.constant, *term.parts.values()] if isinstance(term, Sum) else term._arguments()
    flat = [each for item in held for each in (item if isinstance(item, tuple) else (item,))]
    return [each for each in flat if hasattr(each, "shape")]


def picked(term: Term, shape: tuple[int, ...], index: Any) -> Value:
    """The term of some rows of its batch, once that is broadcast to `shape`."""
    done: dict[Term, Value] = {}

    def change(value: Value) -> Value:
        if not isinstance(value, Term):
            return np.broadcast_to(value, shape)[index] if isinstance(value, np.ndarray) else value
        if isinstance(value, Variable):
            return Variable(value.law._picked(shape, index), value.serial)
        if value not in done:
            done[value] = _rebuilt(value, change)
        return done[value]

    return change(term)


def _rebuilt(term: Term, change: Callable[[Value], Value]) -> Value:
    match term:
        case Sum():
            parts = (arithmetic.scale(change(part), change(weight)) for part, weight in term.parts.items())
            return arithmetic.add(change(term.constant), *parts)
        case Product():
            powers = (arithmetic.power(change(base), as_floats(own)) for base, own in term.factors.items())
            return reduce(arithmetic.multiply, powers)
        case Apply():
            return applied(term.name, [change(argument) for argument in term.arguments])
        case Compound():
            return _compound(term, [change(argument) for argument in term.arguments])
        case Repeated():
            return Repeated(
                term.name, change(term.operand), change(term.count), term.fresh, term.level, term.serial
            )
        case Restricted():
            return Restricted(
                change(term.operand), change(term.low), change(term.high), term.fresh, term.serial
            )
    return term


def applied(name: str, arguments: list[Value]) -> Value:
    match name:
        case "min" | "max":
            return arithmetic.extreme(name, arguments)
        case "choose":
            return arithmetic.choose(arguments[0], arguments[1:])
        case "^":
            return arithmetic.power(*arguments)
        case _ if name in RELATIONS:
            return arithmetic.compared(name, *arguments)
    return arithmetic.apply(name, arguments[0])


def _compound(term: Compound, arguments: list[Value]) -> Term:
    if any(isinstance(argument, Term) for argument in arguments):
        return Compound(term.family, arguments, term.serial)
    if term.family not in ("Categorical", "Ordinal"):
        # Far in a tail, a value that is positive and finite may round to one that is not.
        arguments = [
            np.round(value)
            if domain.whole
            else np.clip(value, domain.low + TINY * (not domain.closed), min(domain.high, HUGE))
            for value, domain in zip(arguments, FAMILIES[term.family].values(), strict=True)
        ]
    if term.family == "NegativeBinomial":
        arguments[1] = np.maximum(arguments[1], TINY)
    return Variable(family_law(term.family, arguments), term.serial)
