"""The factors of a marginal likelihood that are not known, under keys that are equal only if the factors are."""

from typing import Any

from exactbayes.models.binding import Data
from exactbayes.models.graph import Graph, Parameter
from exactbayes.models.structure import Roles, children_of
from exactbayes.models.symbolic import text_of
from exactbayes.notation import Draw, walk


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


def _improper_key(graph: Graph, parameter: Parameter) -> tuple[Any, ...]:
    """An improper prior is shared if it has the same name and kernel, and the same place in the same families."""
    children = children_of(graph, parameter.name)
    places = tuple(
        (child.name, tuple(node.family for node in walk(child.node) if isinstance(node, Draw)))
        for child in children
    )
    kernel = text_of(parameter.density.log), parameter.span
    return "improper", parameter.name, kernel, Roles(graph).get(parameter.name), places
