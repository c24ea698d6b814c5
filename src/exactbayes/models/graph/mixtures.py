"""Mixtures and point masses: the branches of a representation, and their joint density."""

from collections.abc import Collection, Mapping

import sympy as sp

from exactbayes.errors import Error
from exactbayes.models.graph.change_of_variables import bound_conditions
from exactbayes.models.graph.representation import Representation
from exactbayes.models.graph.standards import Shape
from exactbayes.models.graph.statements import unindexed
from exactbayes.models.symbolic import (
    Expr,
    absolute,
    constant,
    log_of,
    point_within,
    span_between,
    span_of,
    to_sympy,
)
from exactbayes.models.symbolic.symbols import Choice, Dodge, Gate, Indicator, IsZero, LogSumExp, NotZero
from exactbayes.notation import (
    DISCRETE,
    Binary,
    Call,
    Draw,
    Node,
    Number,
    draws_in,
    has_draw,
    is_arithmetic,
    names,
)

_MOST_BRANCHES = 200
_WHOLE_TOLERANCE = 1e-9


def switched_off(node: Node, counts: Collection[str], symbols: Mapping[str, Expr]) -> Node:
    """Draws that a factor may switch off, as a choice: a change of variables would lose the case of 0.

    Such a factor has a condition in it, or one of the discrete parameters `counts`: any if the draws are discrete
    too, and else one that is 0 or 1.
    """
    if isinstance(node, Draw) or sum(map(has_draw, node.children)) != 1:
        return node
    found = node.map(lambda child: switched_off(child, counts, symbols))
    if not (isinstance(found, Binary) and found.op == "*"):
        return found
    factor = unindexed(found.right if has_draw(found.left) else found.left)
    if not (is_arithmetic(factor) and names(factor).keys() <= symbols.keys()):
        return found
    is_discrete = all(each.family in DISCRETE for each in draws_in(found))
    low, high = span_of(value := to_sympy(factor, symbols))
    switches = (name in counts and (is_discrete or symbols[name].span == (0, 1)) for name in names(factor))
    if low <= 0 <= high and (value.has(Indicator) or any(switches)):
        return Call("if", (Call("=", (factor, Number(0))), Number(0), found), span=node.span)
    return found


def branches(representation: Representation, expression: Expr) -> list[tuple[Expr, Expr]]:
    """The expression in each case of its mixtures and choices, and of a Bernoulli that switches draws, with weights."""
    present = representation.sources_in(expression)
    choices = (each for each in sp.preorder_traversal(expression) if isinstance(each, Choice))
    for symbol in (*filter(representation.sources_in, choices), *present):
        if (source := representation.sources.get(symbol)) is None:
            cases = list(symbol.cases)
        elif source.kind == "Mixture":
            cases = list(zip(*source.arguments, strict=True))
        elif source.kind == "Binomial" and source.arguments[0] == 1 and len(present) > 1:
            cases = [(1 - source.arguments[1], sp.S.Zero), (source.arguments[1], sp.S.One)]
        else:
            continue
        found: list[tuple[Expr, Expr]] = []
        for weight, part in cases:
            inner = branches(representation, expression.xreplace({symbol: part})) if weight != 0 else []
            found += [(weight * share, branch) for share, branch in inner]
            if len(found) > _MOST_BRANCHES:
                raise Error(f"This mixture has more cases than the limit of {_MOST_BRANCHES}.")
        return found
    return [(sp.S.One, expression)]


def point(value: Expr) -> Shape:
    return Shape(lambda x: sp.S.Zero, value, value, is_discrete=True)


def whole_condition(value: Expr) -> Expr:
    """At least 0 where the value is a whole number."""
    return _WHOLE_TOLERANCE - absolute(value - sp.floor(value + sp.S.Half, evaluate=False))


def mix(parts: list[tuple[Expr, Shape]]) -> Shape | None:
    """The density of weighted shapes. Where points mix with densities, a point has its mass alone."""
    atoms: dict[Expr, Expr] = {}
    for weight, shape in parts:
        if shape.low == shape.high:
            atoms[shape.low] = atoms.get(shape.low, 0) + weight
    spread = [(weight, shape) for weight, shape in parts if not shape.is_discrete]
    if len(spread) in (0, len(parts)):
        return _blend(parts)
    if any(shape.is_discrete and shape.low != shape.high for _, shape in parts):
        return None
    return _with_atoms(atoms, _blend(spread))


def _blend(parts: list[tuple[Expr, Shape]]) -> Shape:
    if len(parts) == 1:
        ((weight, only),) = parts
        return Shape(lambda x: log_of(weight) + only.log(x), only.low, only.high, conditions=only.conditions)

    def gated(shape: Shape, x: Expr) -> Expr:
        conditions = (*bound_conditions(x, shape.low, shape.high), *shape.conditions(x))
        conditions += tuple(map(whole_condition, shape.whole(x)))
        return Gate(shape.log(x), *conditions) if conditions else shape.log(x)

    return Shape(
        lambda x: LogSumExp(*(log_of(weight) + gated(shape, x) for weight, shape in parts)),
        constant(min(span_of(shape.low)[0] for _, shape in parts)),
        constant(max(span_of(shape.high)[1] for _, shape in parts)),
        parts[0][1].is_discrete,
    )


def _with_atoms(atoms: dict[Expr, Expr], rest: Shape) -> Shape:
    least = min(span_of(value)[0] for value in atoms)
    greatest = max(span_of(value)[1] for value in atoms)
    span = span_between(rest.low, rest.high)
    keeps_low, keeps_high = span_of(rest.low)[1] <= least, greatest <= span_of(rest.high)[0]

    def elsewhere(x: Expr) -> Expr:
        return sp.Mul(*(NotZero(x - value) for value in atoms))

    def log(x: Expr) -> Expr:
        on_atoms = sp.Add(*(IsZero(x - value) * log_of(weight) for value, weight in atoms.items()))
        return on_atoms + elsewhere(x) * rest.log(Dodge(x, constant(point_within(span)), *atoms))

    def conditions(x: Expr) -> tuple[Expr, ...]:
        lost = bound_conditions(x, -sp.oo if keeps_low else rest.low, sp.oo if keeps_high else rest.high)
        return tuple(elsewhere(x) * condition for condition in (*lost, *rest.conditions(x)))

    low = rest.low if keeps_low else constant(min(least, span[0]))
    high = rest.high if keeps_high else constant(max(greatest, span[1]))
    return Shape(log, low, high, conditions=conditions)
