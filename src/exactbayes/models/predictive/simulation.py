"""One data set from a model, drawn statement by statement."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from exactbayes.data import as_numbers, factor_of
from exactbayes.errors import Error, suggest
from exactbayes.laws import Law, inputs
from exactbayes.laws.algebra import as_law
from exactbayes.models.graph import Graph, Parameter
from exactbayes.models.graph.compiler import planned
from exactbayes.models.parameters.prior_mass import ancestors
from exactbayes.models.parameters.ranges import solved_truths
from exactbayes.models.symbolic import evaluate

MOST_ROWS = 100_000_000
_MOST_TRIES = 10_000


def simulate(
    graph: Graph, n: int | None, at: Mapping[str, Any], seed: Any, given: Mapping[str, Any]
) -> dict[str, Any]:
    rng = inputs.generator(seed)
    if not isinstance(at, Mapping):
        raise Error(f"at must map parameters to their true values, as in at={{'theta': 2}}, not {at!r}.")
    _require_known(given, (*graph.covariates, *graph.indexes))
    in_turn, given = graph.columns.keys() - given.keys(), {**graph.planned, **given}
    for name in graph.covariates:
        if name not in given:
            raise Error(f"{name} is a covariate. Pass its values, as in simulate({name}=[...]).")
    rows = {
        name: graph.codings[name].coded(given[name])
        if name in graph.codings
        else as_numbers(given[name], name)
        for name in graph.covariates
    }
    codes = {index: factor_of(given[index], index).codes for index in graph.indexes if index in given}
    # The values given to the model go in turn, as in a design.
    passed = [values for name, values in rows.items() if n is None or name not in in_turn]
    n = _count(n, [*passed, *codes.values()])
    if any(np.any(each < 0) for each in codes.values()) or any(
        np.isnan(each).any() for each in rows.values()
    ):
        raise Error("A simulation needs every covariate and label: none can be missing.")
    rows = {name: np.resize(values, n) for name, values in rows.items()}
    found: dict[str, Any] = {**given, **rows}
    found |= {name: np.resize(given[name], n) for name in rows if name in graph.codings}
    graph = planned(graph, rows)
    at = solved_truths(graph, at, rng)
    _require_known(at, tuple(graph.parameters))
    at = {**at, **_in_order(graph, at, rng)}
    for name, parameter in graph.parameters.items():
        groups = codes.get(parameter.index, np.arange(n)) if parameter.index else None
        found[name] = _parameter(parameter, at.get(name), rows, groups, rng)
        _add(rows, parameter, found[name] if groups is None else found[name][groups], n)
    for name, variable in graph.observed.items():
        values = variable.draw(rows, (n,), rng)
        found[name] = graph.codings[name].labelled(values) if name in graph.codings else values
    return found


def _require_known(names: Mapping[str, Any], known: tuple[str, ...]) -> None:
    for name in names.keys() - set(known):
        raise Error(
            f"Expected one of {', '.join(known) or 'no names'} here, not {name}.{suggest(name, known)}"
        )


def _in_order(graph: Graph, at: Mapping[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """Values of ordinal cuts, and of what they depend on, drawn again until the cuts rise."""
    line = [graph.parameters[name] for name in ancestors(graph, graph.ordered)]
    for _ in range(_MOST_TRIES):
        rows: dict[str, Any] = {}
        found = {}
        for each in line:
            found[each.name] = _parameter(each, at.get(each.name), rows, None, rng)
            _add(rows, each, found[each.name], 1)
        for order in graph.orders:
            if order.is_exchangeable and not order.names & at.keys() and len(line) == len(order.cuts):
                return dict(zip(map(str, order.cuts), sorted(found.values()), strict=True))
        if all(evaluate(gap, rows) > 0 for order in graph.orders for gap in order.gaps.values()):
            return found
    raise Error(f"The cuts {', '.join(sorted(graph.ordered))} must rise. Give at= values for them that do.")


def _count(n: Any, columns: list[Any]) -> int:
    lengths = [len(column) for column in columns if np.ndim(column)]
    count: Any = lengths[0] if n is None and lengths else n
    is_number = isinstance(count, int | float | np.number) and not isinstance(count, bool)
    if not (is_number and 1 <= count <= MOST_ROWS and count % 1 == 0 and set(lengths) <= {count}):
        raise Error(f"n must be a whole number from 1 to {MOST_ROWS:,}, and the length of any covariates.")
    return int(count)


def _parameter(
    parameter: Parameter, truth: Any, rows: dict[str, Any], groups: Any, rng: np.random.Generator
) -> Any:
    first_rows = None if groups is None else np.unique(groups, return_index=True)[1]
    shape = () if first_rows is None else first_rows.shape
    law = as_law(truth) if isinstance(truth, str | Law) else parameter.law if truth is None else None
    if law is not None:
        return law.rvs(shape, rng)
    if truth is not None:
        values, wanted = (
            as_numbers(truth, parameter.name),
            (*shape, len(parameter.symbols)) if parameter.is_vector else shape,
        )
        if values.shape not in (wanted, () if shape else wanted):
            raise Error(
                f"The true value of {parameter.name} must have the shape {wanted}, not {values.shape}."
            )
        return np.broadcast_to(values, wanted).copy()[()]
    if not parameter.is_proper:
        raise Error(
            f'The prior of {parameter.name} is improper, so it cannot be drawn. Give at={{"{parameter.name}": value}}.'
        )
    parents = {name: rows[name][0 if first_rows is None else first_rows] for name in parameter.scope}
    return parameter.draw(parents, shape, rng)[()]


def _add(rows: dict[str, Any], parameter: Parameter, value: Any, n: int) -> None:
    for k, symbol in enumerate(parameter.symbols):
        rows[symbol.name] = np.broadcast_to(value[..., k] if parameter.is_vector else value, n)
