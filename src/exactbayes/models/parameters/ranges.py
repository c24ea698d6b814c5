"""The values of a parameter at which the model has a meaning, whatever its prior."""

import math
from functools import lru_cache

from exactbayes import notation
from exactbayes.errors import Error
from exactbayes.laws import Region
from exactbayes.laws.algebra import law_of
from exactbayes.models.graph import Graph, Parameter, Variable
from exactbayes.models.graph.priors import demand_on
from exactbayes.models.graph.representation import represent
from exactbayes.models.parameters.structure import children_of
from exactbayes.models.symbolic import Expr, Quantity, where_met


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
            demand_on(name, value, frozenset(graph.covariates)) for value, _ in representation.requirements
        ]
        # A parameter that multiplies the draws, under a positive prior, is a scale.
        scale = representation.affine(representation.expression)[1]
        multiplies = not scale.as_powers_dict().keys().isdisjoint((free, abs(free)))
        is_scale |= parameter.span[0] >= 0 and not isinstance(child, Parameter) and multiplies
    met = where_met([each for each in (*demands, free if is_scale else None) if each is not None], free)

    def is_closed(end: float) -> bool:
        return not (is_scale and end == 0) and _takes(children, name, end)

    return Region((low, high, is_closed(low), is_closed(high)) for low, high in met)


def _takes(children: list[Variable], name: str, value: float) -> bool:
    # A group's parameter may have no spread at all: that is the hypothesis that the groups are alike.
    draws = [node for c in children if not isinstance(c, Parameter) for node in notation.walk(c.plain_node)]
    try:
        for draw in (each for each in draws if isinstance(each, notation.Draw)):
            notation.check_arguments(draw, {name: value})
            if notation.names(draw).keys() == {name}:
                law_of(draw, {name: value})
    except Error:
        return False
    return math.isfinite(value)
