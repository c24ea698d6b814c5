"""From the arguments of `fit` or `update` to bound data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from exactbayes.data import open_table
from exactbayes.errors import Error, suggest
from exactbayes.models.binding import tables
from exactbayes.models.binding.batch import Batch
from exactbayes.models.binding.censoring import Between, Censored, Discounted
from exactbayes.models.binding.consistency import check_summaries
from exactbayes.models.binding.data import Data, Discount
from exactbayes.models.binding.loading import Request, complete_in, load, unplaced
from exactbayes.models.binding.rows import summed
from exactbayes.models.binding.sources import Sources
from exactbayes.models.binding.summaries import completed, from_summaries
from exactbayes.models.graph import Graph, Observed
from exactbayes.models.graph.density import upper_end
from exactbayes.notation import Binary, Name, names, walk
from exactbayes.results import DataUsed

MOST_ROWS_KEPT = 1_000_000
"""A longer array is reduced to its sums, where they are sufficient, and not copied."""


def inputs_of(graph: Graph) -> tuple[str, ...]:
    """The names that `fit` takes data for."""
    return tuple(dict.fromkeys([*graph.observed, *graph.covariates, *graph.indexes]))


def bind(
    graph: Graph,
    given: Mapping[str, Any],
    data: Any = None,
    by: Any = None,
    before: Data | None = None,
    *,
    keep_rows: bool = False,
) -> Data:
    """The data of one call, after those `before` it."""
    before = before or Data()
    sources = _sources(graph, given, data)
    grouping = _grouping(by, sources)
    _check_names(graph, given, grouping)
    _check_columns(graph, sources, grouping)
    weights = {name: each.weight for name, each in given.items() if isinstance(each, Discounted)}
    requests = [_request(each, sources) for each in graph.observed.values() if _is_wanted(each, sources)]
    if not requests:
        name = next(iter(graph.observed))
        raise Error(
            f'There are no data. Pass {name}=[values], {name}={{"n": ..., summaries}}, or data="file.csv".'
        )
    parts, by_rows = [], []
    for request in requests:
        if isinstance(sources.given.get(request.variable.name), Mapping):
            if graph.column_statistics and request.variable.columns:
                raise Error(
                    f"{min(graph.column_statistics)} needs the rows of {request.variable.name}, not summaries."
                )
            parts.append(_summarised(request, sources, grouping))
            continue
        for name in request.variable.columns:
            sources.require(name, request.variable.name, [*graph.observed, *graph.parameters])
        needs_rows = keep_rows or graph.column_statistics or (grouping and len(requests) > 1)
        if not needs_rows and (part := _reduced(request, sources, grouping)):
            parts.append(part)
        else:
            by_rows.append(request)
    if by_rows:
        parts.append(load(by_rows, sources, grouping, before.levels))
    joined = replace(_joined([before, *parts]), discounts=before.discounts)
    for variable, weight in weights.items():
        joined = _discounted(joined, before, variable, weight)
    return joined


def _discounted(data: Data, before: Data, variable: str, weight: Any) -> Data:
    """With a weight on the new batches of a variable. It is called x_weight, and a second one x_weight_2."""
    names = (f"{variable}_weight" + f"_{k}" * (k > 1) for k in count(1))
    name = next(each for each in names if each not in data.discounts)
    batches = tuple(
        each for each in data.of(variable) if each.discount is None and each not in before.batches
    )
    for each in batches:
        each.discount = name
    place = next(k for k in range(len(before.used), len(data.used)) if data.used[k].variable == variable)
    return replace(data, discounts=data.discounts | {name: Discount(weight, batches, place)}).weighted(
        name, weight
    )


def _sources(graph: Graph, given: Mapping[str, Any], data: Any) -> Sources:
    return Sources({**graph.planned, **given}, None if data is None else open_table(data), graph.codings)


def complete_rows(graph: Graph, name: str, given: Mapping[str, Any], data: Any = None) -> Any:
    """Which rows `bind` keeps for an observed variable."""
    sources = _sources(graph, given, data)
    return complete_in(_request(graph.observed[name], sources), sources)


def rebind(data: Data, graph: Graph) -> Data:
    """The same data for a model that differs in a prior or a constant."""

    def moved(batches: Sequence[Batch]) -> tuple[Batch, ...]:
        return tuple(_rebound(batch, graph) for batch in batches)

    discounts = {name: each._replace(batches=moved(each.batches)) for name, each in data.discounts.items()}
    return replace(data, batches=moved(data.batches), discounts=discounts)


def _rebound(batch: Batch, graph: Graph) -> Batch:
    variable = graph.observed[batch.variable.name]
    if variable.density is batch.variable.density:
        return batch
    moved = replace(batch, variable=variable)
    if batch.rows is not None:
        return summed(moved, lambda row: "one of the rows", np.size(batch.n))
    moved.sums = batch.sums.renamed(graph.symbols)
    check_summaries(variable, moved.sums, {})
    return completed(moved, {}, "the sums that were kept")


def _grouping(by: Any, sources: Sources) -> list[str]:
    """The names that `by` stands for. Labels that are passed directly get the name "group"."""
    if by is None or isinstance(by, str):
        names = [] if by is None else [by]
    elif (
        isinstance(by, list | tuple)
        and all(isinstance(each, str) for each in by)
        and (sources.table or sources.given.keys() >= set(by))
    ):
        names = list(dict.fromkeys(by))
    else:
        names = ["group" if "group" not in sources.given else "by"]
        sources.given[names[0]] = by
    if sources.table is None and (lacking := [name for name in names if name not in sources.given]):
        raise Error(f"by={lacking[0]!r} names a column, so it needs data=. Or pass the labels: by=[...].")
    return names


def _check_names(graph: Graph, given: Mapping[str, Any], grouping: Sequence[str]) -> None:
    known = inputs_of(graph)
    for name in given:
        if name in graph.parameters:
            raise _takes_no_data(graph, name)
        if name in graph.constants and name not in known:
            raise Error(f"{name} is a constant. Give its value to eb.Model, not to fit.")
        if name not in known and name not in grouping:
            for column in (column for column, coding in graph.codings.items() if name in coding.numbers):
                raise Error(
                    f"The model reads {name} as a level of {column}. To compare two columns, write "
                    f"({column} - {name} = 0); for a level, put its column first."
                )
            raise Error(
                f"The model has no variable {name}.{suggest(name, known)} It takes data for {', '.join(known)}."
            )


def _check_columns(graph: Graph, sources: Sources, grouping: Sequence[str]) -> None:
    """A measured variable with a law of its own would be fitted as one unknown number, and its column ignored."""
    if (table := sources.table) is None:
        return
    named = {each for each in sources.given.values() if isinstance(each, str)}
    sets = [column for name in grouping if (column := sources.column_of(name))]
    for name, parameter in graph.parameters.items():
        if name not in table.columns or parameter.index or name in named:
            continue
        if (parameter.parents or _has_a_coefficient(graph, name)) and len(table.counts([name, *sets]).n) > (
            len(table.counts(sets).n) if sets else 1
        ):
            raise _takes_no_data(graph, name, f" If the column {name} is something else, rename one of them.")


def _has_a_coefficient(graph: Graph, name: str) -> bool:
    return any(
        isinstance(node, Binary)
        and node.op == "*"
        and Name(name) in node.children
        and len(names(node).keys() & graph.parameters.keys()) > 1
        for variable in graph.observed.values()
        for node in walk(variable.node)
    )


def _takes_no_data(graph: Graph, name: str, otherwise: str = "") -> Error:
    return Error(
        f"{name} is a parameter, because another variable depends on it, so it takes no data. If it was measured, "
        f"delete its statement: it is then a covariate. The data are {', '.join(inputs_of(graph))}.{otherwise}"
    )


def _is_wanted(variable: Observed, sources: Sources) -> bool:
    """A table must hold every variable that is not left out on purpose, with `name=None`."""
    if variable.name in sources.given or sources.table is None:
        return sources.has(variable.name)
    return True


def _request(variable: Observed, sources: Sources) -> Request:
    name = variable.name
    value = sources.given.get(name, name)
    if isinstance(value, Discounted):
        sources.given[name] = value = value.data
    if not isinstance(value, Censored | Between):
        return Request(variable)
    if variable.is_vector or (isinstance(value, Censored) and isinstance(value.values, Mapping)):
        raise Error("Only raw values of one number each can be censored.")
    if isinstance(value, Between):
        high = upper_end(name)
        sources.given |= {name: value.low, high: value.high}
        sources.ends += (name, high)
        if name in sources.codings:
            sources.codings = {**sources.codings, high: sources.codings[name]}
        return Request(variable, high=high)
    flags = {side: flag for side, flag in (("right", value.right), ("left", value.left)) if flag is not None}
    sources.given |= {name: value.values, **{f"{side}= of {name}": flag for side, flag in flags.items()}}
    return Request(variable, {side: f"{side}= of {name}" for side in flags})


def _part(batch: Batch, used: DataUsed, keys: dict[str, Any] | None = None) -> Data:
    return Data((batch,) if np.any(batch.n) else (), (used,), keys=keys or {})


def _summarised(request: Request, sources: Sources, grouping: Sequence[str]) -> Data:
    variable = request.variable
    if variable.groupings or grouping:
        raise Error(
            f"{variable.name} has groups, so it needs a value for each row, not summaries of them all."
        )
    covariates = {
        name: sources.codings[name].coded(value) if name in sources.codings else sources.numbers(name)
        for name in variable.covariates
        if (value := sources.given.get(name)) is not None
    }
    if varying := [name for name, value in covariates.items() if value.ndim or np.isnan(value)]:
        raise Error(
            f"Beside summaries, {varying[0]} must be one number. Or give {variable.name} row by row too."
        )
    batch = from_summaries(
        variable, sources.given[variable.name], {name: float(v) for name, v in covariates.items()}
    )
    return _part(batch, DataUsed(variable.name, batch.n, source="summaries"))


def _reduced(request: Request, sources: Sources, grouping: Sequence[str]) -> Data | None:
    """The data as the sums that a table computes, if those will do."""
    variable, table = request.variable, sources.table
    names = [variable.name, *variable.columns]
    if sources.codings.keys() & set(names):
        return None
    values = [sources.given.get(name, name) for name in (*names, *grouping)]
    in_table = table is not None and all(isinstance(value, str) for value in values)
    is_long = all(_is_long(value) for value in values)
    if (
        not (in_table or is_long)
        or request.flags
        or request.high
        or variable.groupings
        or not tables.can_reduce(variable)
    ):
        return None
    if table is None or not in_table:
        table = open_table(dict(zip((*names, *grouping), values, strict=True)))
    columns = {name: sources.column_of(name) or name for name in (*names, *grouping)}
    batch, moments = tables.reduce(
        variable, table, columns, [columns[name] for name in grouping], thorough=in_table
    )
    if not np.sum(batch.n):
        raise request.refuse_empty(moments.dropped)
    if not tables.is_well_conditioned(batch):
        return None
    dropped = moments.incomplete if grouping else moments.dropped
    used = DataUsed(variable.name, batch.n, dropped, source=table.name if in_table else None)
    part = _part(batch, used, {name: moments.groups[columns[name]].values for name in grouping})
    part.used += unplaced(moments.dropped - int(np.sum(dropped)), used.source)
    return part


def _is_long(value: Any) -> bool:
    shape: Any = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    return len(shape) == 1 and shape[0] > MOST_ROWS_KEPT


def _joined(parts: list[Data]) -> Data:
    joined = Data()
    for part in parts:
        joined.batches += part.batches
        joined.used += part.used
        joined.levels |= part.levels
        if (
            joined.keys
            and part.keys
            and {k: list(v) for k, v in joined.keys.items()} != {k: list(v) for k, v in part.keys.items()}
        ):
            raise Error("These data have other groups than the earlier ones. Fit all of the rows at once.")
        joined.keys = joined.keys or part.keys
    sizes = {np.shape(each.n) for each in joined.used} | {part.shape for part in parts if joined.batches[1:]}
    if len(sizes - {()}) > 1:
        raise Error(
            "These batches of data sets differ in length. Give each variable one entry for each data set."
        )
    return joined
