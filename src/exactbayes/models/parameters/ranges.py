"""The values of a parameter at which the model has a meaning, whatever its prior."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, reduce
from typing import Any

import sympy as sp

from exactbayes import notation
from exactbayes.data import as_numbers
from exactbayes.errors import Error
from exactbayes.inference.definitions import Definitions
from exactbayes.laws import Law, Region
from exactbayes.laws.algebra import as_law, law_of
from exactbayes.models.graph import Graph, Parameter, Variable
from exactbayes.models.graph.priors import demand_on
from exactbayes.models.graph.representation import represent
from exactbayes.models.parameters.structure import children_of
from exactbayes.models.symbolic import (
    Expr,
    Quantity,
    names_in,
    peel,
    sign_of,
    span_of,
    to_node,
    to_sympy,
    where_met,
)
from exactbayes.notation import Node


@lru_cache(maxsize=64)
def allowed_region(graph: Graph, parameter: Parameter) -> Region:
    """An end is closed if the families take it: a probability may be 0, and a scale may not."""
    name, free = parameter.name, Quantity(parameter.name)
    children = [each for each in children_of(graph, name) if not each.is_vector]
    demands: list[Expr | None] = []
    is_scale = False
    for child in children:
        representation = represent(child.plain_node, {**child.scope, name: free}, child.laws)
        demands += [
            demand_on(name, _own_factors(value, name), frozenset(graph.covariates))
            for value, _ in representation.requirements
        ]
        # A parameter that multiplies the draws, under a positive prior, is a scale.
        scale = representation.affine(representation.expression)[1]
        multiplies = not scale.as_powers_dict().keys().isdisjoint((free, abs(free)))
        # So are the scale and the shape in a power of them, as Weibull's are.
        for power in representation.expression.atoms(sp.Pow):
            if not power.exp.is_Integer and names_in(power.base) - {
                each.name for each in child.scope.values()
            }:
                multiplies |= name in names_in(power.exp) or free in power.base.as_powers_dict()
        is_scale |= parameter.span[0] >= 0 and not isinstance(child, Parameter) and multiplies
    met = where_met([each for each in (*demands, free if is_scale else None) if each is not None], free)

    def is_closed(end: float) -> bool:
        return not (is_scale and end == 0) and _takes(children, name, end)

    return Region((low, high, is_closed(low), is_closed(high)) for low, high in met)


def _own_factors(requirement: Expr, name: str) -> Expr:
    """Without the other factors that cannot be negative, as `exp(b*arm)` cannot."""
    factors = sp.Mul.make_args(requirement)
    return sp.Mul(*(each for each in factors if name in names_in(each) or sign_of(each) <= 0))


def _at_zero(name: str, node: Node) -> Node:
    if node == notation.Name(name):
        return notation.Number(0)
    is_product = isinstance(node, notation.Binary) and node.op == "*"
    is_zero = is_product and any(_at_zero(name, each) == notation.Number(0) for each in node.children)
    return notation.Number(0) if is_zero else node


def _takes(children: list[Variable], name: str, value: float) -> bool:
    # A group's parameter may have no spread at all: that is the hypothesis that the groups are alike.
    draws = (
        draw for c in children if not isinstance(c, Parameter) for draw in notation.draws_in(c.plain_node)
    )
    try:
        for draw in draws:
            notation.check_arguments(draw, {name: value})
            if value == 0:
                # Zero times anything is zero, so the rest of such a product need not be known.
                zeros = tuple(_at_zero(name, each) for each in draw.arguments)
                notation.check_arguments(replace(draw, arguments=zeros), {})
            if notation.names(draw).keys() == {name}:
                law_of(draw, {name: value})
    except Error:
        return False
    return math.isfinite(value)


def definitions_of(graph: Graph) -> Definitions:
    """The defined names, over the parameters that are one number."""
    scalars = (each for each in graph.parameters.values() if not (each.index or each.is_vector))
    return Definitions(graph.definitions, {each.name: allowed_region(graph, each) for each in scalars})


def undone(graph: Graph, node: Node, law: Law) -> Law | None:
    """The law of the one parameter of a monotone expression that has this law, if each step can be undone."""
    (name,) = notation.free_names(node)
    parameter = Quantity(name, allowed_region(graph, graph.parameters[name]).bounds)
    values = Region.interval(*span_of(expression := to_sympy(node, {name: parameter})), (True, True))
    if law.log_prob(~values) > -math.inf:
        raise Error(
            f"This prior puts probability outside the support, which is {values.describe(str(node))}."
        )
    layers, core = peel(expression, [parameter])
    value = reduce(lambda value, layer: layer.undo(value), layers, Quantity("value", values.bounds))
    # What is left may be a ratio of linear functions, as odds are.
    top, bottom = core.as_numer_denom()
    equation = top - value * bottom
    if not all(layer.direction for layer in layers) or not all(
        each.diff(parameter).is_number for each in (top, bottom)
    ):
        return None
    return law_of(to_node(-equation.subs(parameter, 0) / equation.diff(parameter)), {"value": law})


def solved_truths(graph: Graph, at: Mapping[str, Any], rng: Any = None) -> dict[str, Any]:
    """True values, with each defined name solved for the parameter that it settles. `rng` draws from laws."""
    if not at.keys() & graph.definitions.keys():
        return dict(at)
    definitions, values = definitions_of(graph), {}
    for name in (at.keys() & graph.definitions.keys()) - set(definitions.solvable):
        raise Error(f"{name} depends on covariates or groups, so at= must give the parameters behind it.")
    for name in (name for name in at if name in (*definitions.ranges, *definitions.solvable)):
        if (is_law := isinstance(at[name], str | Law)) and rng is None:
            raise Error(
                f"Beside a defined name, at= takes numbers and not the law of {name}. Give the parameters."
            )
        values[name] = as_law(at[name]).rvs((), rng) if is_law else as_numbers(at[name], name)
    return {name: truth for name, truth in at.items() if name not in values} | definitions.solved(values)
