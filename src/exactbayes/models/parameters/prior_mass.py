"""What the prior alone says of an expression of the parameters."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes import notation
from exactbayes.data import find_label
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Event
from exactbayes.inference.events import against_rivals, is_whole, over_elements
from exactbayes.laws import Law, Region
from exactbayes.models.graph import Graph
from exactbayes.models.graph.order import known_log_chance
from exactbayes.models.graph.priors import law_between
from exactbayes.notation import Call, Copies, Index, Name, Node, Number

if TYPE_CHECKING:
    from exactbayes.models.model import Model


def ancestors(graph: Graph, names: Iterable[str]) -> list[str]:
    """These parameters and all that their priors depend on, parents first."""
    found = set(names)
    for _ in range(1 + len(graph.orders)):
        for name, parameter in reversed(graph.parameters.items()):
            if name in found:
                found.update(parameter.parents)
        # Cuts are tied by their order.
        found.update(*(order.names for order in graph.orders if order.names & found))
    return [name for name in graph.parameters if name in found]


def improper_among(graph: Graph, names: Iterable[str]) -> str | None:
    """A parameter whose improper prior these depend on, or whose kernel is a factor of their own prior."""
    line = set(ancestors(graph, names))
    improper = (name for name, each in graph.parameters.items() if not each.is_proper)
    return next((name for name in improper if line.intersection(ancestors(graph, [name]))), None)


def prior_graph(graph: Graph, names: Iterable[str]) -> Graph:
    """The graph of these parameters' priors alone, without the parameters of groups, which data define."""
    line = ancestors(graph, names)
    if improper := improper_among(graph, line):
        raise Error(
            f"The prior of {improper} is improper, so it gives no probabilities. Fit some data first, or give it "
            "a proper prior."
        )
    graph.require_measured([column for name in line for column in graph.parameters[name].covariates])
    shared = {name: graph.parameters[name] for name in line if not graph.parameters[name].index}
    orders = tuple(order for order in graph.orders if order.names <= shared.keys())
    return replace(graph, parameters=shared, observed={}, orders=orders, column_statistics={})


def own_law(graph: Graph, name: str) -> Law | None:
    """A parameter's prior as it is written, if that is its marginal prior."""
    return graph.parameters[name].law if name in graph.parameters and name not in graph.ordered else None


def log_chance_of_order(model: Model) -> tuple[float, float]:
    """The log of the written priors' chance that all cuts rise, by which their truncation divides; and its error."""
    graph = model.graph
    if (known := known_log_chance(graph.orders)) is not None or improper_among(graph, graph.ordered):
        return known or 0.0, 0.0
    prior: Any = model.prior(graph.ordered)
    return prior.solution.log_evidence, prior.error


def prior_law(model: Model, expression: Node) -> Law:
    node = model.of_parameters(expression)
    _require_distinct_groups(model.graph, [node])
    return model.prior(_parameters_in(model.graph, [node])).law_of(_as_new_groups(model.graph, node))


def prior_within(graph: Graph, name: str, region: Region) -> Law | None:
    """An improper prior cut to a region, if that makes it proper."""
    own = graph.parameters.get(name)
    if own is None or own.is_proper or own.is_discrete or own.parents or own.index:
        return None
    low, high = (region & Region.interval(*own.span)).bounds
    law = law_between(own.density, low, high)
    return law.truncate(region) if law and len(region.intervals) > 1 else law


def log_prior_mass(model: Model, event: AnyEvent) -> float:
    graph = model.graph
    if model.levels:
        event = _rivals(event.map(lambda node: over_groups(model, model.of_parameters(node))))
    nodes = [model.of_parameters(each.expression) for each in event.events]
    names = _parameters_in(graph, nodes)
    if improper_among(graph, names):
        return math.inf if _has_room(graph, event) else -math.inf
    if isinstance(event, Event) and (law := own_law(graph, str(event.parameter))):
        return float(law.log_prob(event.region))
    _require_distinct_groups(graph, nodes)
    event = event.map(lambda node: _as_new_groups(graph, model.of_parameters(node)))
    return float(model.prior(names).log_prob_of(event))


def over_groups(model: Model, node: Node) -> Node:
    """`max(d)` as that of the groups in the data, and its like. Each group gets one spelling."""
    graph, levels = model.graph, model.levels
    if isinstance(node, Index) and (index := graph.parameters[node.name].index or "") in levels:
        return Index(
            node.name, Name(levels[index][find_label(node.label, levels[index], index)]), span=node.span
        )
    if isinstance(node, Call) and is_whole(node):
        (whole,) = node.arguments
        if isinstance(whole, Name) and (index := graph.parameters[whole.id].index or "") in levels:
            return over_elements(node, [Index(whole.id, Name(label)) for label in levels[index]])
        if members := graph.by_group(whole, levels):
            return over_elements(node, members)
    return node.map(partial(over_groups, model))


def _rivals(event: AnyEvent) -> AnyEvent:
    return (
        against_rivals(event)
        if isinstance(event, Event)
        else replace(event, parts=tuple(map(_rivals, event.parts)))
    )


def _parameters_in(graph: Graph, nodes: list[Node]) -> set[str]:
    return {name for node in nodes for name in notation.names(node) if name in graph.parameters}


def _is_member(graph: Graph, node: Node) -> bool:
    return (
        isinstance(node, Index) and node.name in graph.parameters and bool(graph.parameters[node.name].index)
    )


def _require_distinct_groups(graph: Graph, nodes: list[Node]) -> None:
    for each in (each for node in nodes for each in notation.walk(node) if notation.is_statistic(each)):
        if any(graph.parameters[name].index for name in _parameters_in(graph, [each])):
            raise each.refuse(
                "The groups come with the data, so this has no prior probability. Ask for prob(event)."
            )
    members = [each for node in nodes for each in notation.walk(node) if _is_member(graph, each)]
    parents = {parent for name in _parameters_in(graph, members) for parent in graph.parameters[name].parents}
    is_nested = any(graph.parameters[parent].index for parent in parents)
    if len(set(members)) < len(members) or (is_nested and len(members) > 1):
        raise members[-1].refuse(
            "The prior probability of this is not known. Use each group's parameter once, or ask for prob(event)."
        )


def _as_new_groups(graph: Graph, node: Node) -> Node:
    """Before any data, a group's parameter is a fresh draw from its statement."""
    if isinstance(node, Index) and _is_member(graph, node):
        return _as_new_groups(graph, graph.parameters[node.name].node)
    drawn = node.map(lambda child: _as_new_groups(graph, child))
    match drawn:
        case Call("min" | "max", (first, *others)) if notation.has_draw(first) and set(others) == {first}:
            return Copies(drawn.name, first, Number(1 + len(others)), span=node.span)
    return drawn


def _has_room(graph: Graph, event: AnyEvent) -> bool:
    """Whether an improper prior gives the event any mass."""
    if not isinstance(event, Event):
        return True
    parameter = graph.parameters.get(str(event.parameter))
    region = event.region & Region.interval(*parameter.span, (True, True)) if parameter else event.region
    if parameter and parameter.is_discrete:
        return any(np.ceil(each.low) <= each.high for each in region.intervals)
    return any(each.low < each.high for each in region.intervals)
