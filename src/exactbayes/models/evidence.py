"""The factors of a marginal likelihood that are not known, under keys that are equal only if the factors are."""

from typing import Any

import numpy as np

from exactbayes.models.binding import Data
from exactbayes.models.graph import Graph, Observed, Parameter
from exactbayes.models.parameters.structure import Roles, children_of
from exactbayes.models.symbolic import point_within, text_of
from exactbayes.notation import Call, Draw, draws_in, has_draw, walk
from exactbayes.notation.families import DISCRETE


def unknown_factors(graph: Graph, data: Data) -> dict[Any, str]:
    unknown: dict[Any, str] = {
        _improper_key(graph, parameter): (
            f"the prior of {name} is improper, so its constant is arbitrary. Give it a proper prior, or bound it "
            "with truncate(prior, low, high)."
        )
        for name, parameter in graph.parameters.items()
        if not parameter.is_proper
    }
    for place, batch in enumerate(data.batches):
        for name, coefficient in batch.unknown:
            unknown["summaries", place, name, round(coefficient * batch.weight, 12)] = (
                f"it needs {name}, which the summaries lack. Tests within this model do not. Give the raw values"
                f"{'' if 'loggamma' in name else ', or that summary'}."
            )
    return unknown


def values_on_atoms(data: Data) -> dict[str, int]:
    """For each variable that has both point masses and a density, how many of its values lie on the points."""
    counts = {}
    for batch in data.batches:
        variable = batch.variable
        if batch.rows is None or batch.censoring or variable.is_discrete or not _may_have_atoms(variable):
            continue
        typical = {name: point_within(symbol.span) for name, symbol in variable.scope.items()}
        law = variable.law_given({**typical, **batch.rows})
        if law.has_atoms and (count := int(np.sum(law.logpmf(batch.rows[variable.name]) > -np.inf))):
            counts[variable.name] = count
    return counts


def _may_have_atoms(variable: Observed) -> bool:
    return any(law.has_atoms for law in variable.laws.values()) or any(
        (isinstance(node, Draw) and node.family in (*DISCRETE, "Mixture"))
        or (isinstance(node, Call) and node.name in ("min", "max") and has_draw(node))
        for node in walk(variable.node)
    )


def _improper_key(graph: Graph, parameter: Parameter) -> tuple[Any, ...]:
    """An improper prior is shared if it has the same name and kernel, and the same place in the same families."""
    children = children_of(graph, parameter.name)
    places = tuple((child.name, tuple(draw.family for draw in draws_in(child.node))) for child in children)
    kernel = text_of(parameter.density.log), parameter.span
    return "improper", parameter.name, kernel, Roles(graph).get(parameter.name), places
