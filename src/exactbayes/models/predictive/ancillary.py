"""Whether a statistic's law is free of the parameters, argued from location and scale.

Each observation is written as its location plus its scale times a standard variable. A statistic from which
the parameters then cancel is ancillary. One that they shift or stretch is not.
"""

from typing import Any

import numpy as np

from exactbayes import notation
from exactbayes.errors import Error
from exactbayes.laws import GammaPower, Law, Normal, Uniform
from exactbayes.laws.algebra import tags
from exactbayes.laws.algebra.solving.equivariance import moves_with
from exactbayes.models.graph import Graph, Variable
from exactbayes.models.predictive.statistic import StatisticWriter, parsed, size_name
from exactbayes.notation import Binary, Draw, Name, Node, Number

# The argument holds for any number of observations. This one cancels with no number that a user would write.
_SIZE = np.float64(1_000_003)
# Two values of a statistic that are this close differ by rounding alone.
_ROUNDING = 1e-13


def is_ancillary(graph: Graph, statistic: str) -> bool:
    """True or False where location and scale settle it, and a refusal elsewhere."""
    node = parsed(graph, statistic)
    for name, first in notation.names(node).items():
        if name in graph.parameters:
            raise first.refuse(f"A statistic is a function of the data alone, and {name} is a parameter.")
    grouped = {name: each for name, each in graph.parameters.items() if each.index}
    expansion = StatisticWriter(graph, {}, False, grouped)
    drawn = _with_free_ends(graph, expansion.row(expansion.with_spreads(node)))
    drawn = notation.substitute(drawn, {name: _by_row(name, expansion.labels[name]) for name in grouped})
    unknown = {
        name: _anywhere(graph.parameters[name]) for name in notation.names(drawn) if name in graph.parameters
    }
    unknown |= {
        name: GammaPower(1.0)
        for name in notation.names(drawn)
        if name.startswith(("width to ", "spread of "))
    }
    known = {size_name(name): _SIZE for name in ("", *graph.observed)} | graph.laws
    # A covariate differs from row to row, as a draw does.
    columns = {name: Draw("Uniform", (Number(1), Number(2))) for name in graph.covariates}
    try:
        moves = moves_with(notation.substitute(drawn, columns), unknown, known)
        moves = None if moves and _looks_constant(graph, node) else moves
    except Error:
        moves = None
    if moves is None:
        raise node.refuse(
            "Location and scale do not settle whether this is ancillary: the parameters neither cancel from it, nor "
            "merely shift or stretch it. Compare its sampling_law at two values of the parameters."
        )
    return not moves


def _by_row(name: str, label: int) -> Node:
    """An indexed parameter differs from row to row, by an unknown amount that no shift or stretch takes away."""
    share = Binary("^", Draw("Uniform", (Number(0), Number(1))), Name(f"spread of {name}"))
    return tags.same(Binary("*", Name(name), share), label)


def _looks_constant(graph: Graph, statistic: Node) -> bool:
    """Whether its parts may cancel for all data, as in `sum(x - mean(x))`. A stretch of zero is still zero."""
    rng, rows = np.random.default_rng(0), 7
    data = {name: rng.uniform(0.1, 0.9, (rows, 2)) for name in (*graph.observed, *graph.covariates)}

    def of_data(node: Node) -> Any:
        return notation.evaluate(node, {"n": rows, "m": rows, **data}, other=summary)

    def summary(call: Any) -> Any:
        return notation.statistic_of(call, np.broadcast_to(of_data(call.arguments[0]), (rows, 2)))

    first, second = np.ravel(of_data(statistic))[:2]
    return bool(abs(first - second) <= _ROUNDING * max(abs(first), 1))


def _anywhere(parameter: Variable) -> Law:
    """Any law over the parameter's range."""
    low, high = parameter.span
    if np.isfinite(low) and np.isfinite(high):
        return Uniform(low, high)
    if np.isfinite(low) or np.isfinite(high):
        return GammaPower(1.0).affine(*((1.0, low) if np.isfinite(low) else (-1.0, high)))
    return Normal()


def _with_free_ends(graph: Graph, node: Node) -> Node:
    """Where both ends of a uniform law are parameters, the upper is the lower plus a positive width."""
    ends: dict[str, Node] = {}
    for each in notation.walk(node):
        match each:
            case Draw("Uniform", (Name(low) as lower, Name(high))) if {low, high} <= graph.parameters.keys():
                ends[high] = Binary("+", lower, Name(f"width to {high}"))
    return notation.substitute(node, ends)
