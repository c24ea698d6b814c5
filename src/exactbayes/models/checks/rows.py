"""The rows of a fitted model, one at a time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.inference.checks.rows import NoRows, changed_since
from exactbayes.models.binding import Batch, Data, Sums, bind
from exactbayes.models.binding.rows import summed
from exactbayes.models.general.terms import Rows
from exactbayes.models.graph import Censoring, Graph
from exactbayes.models.posterior import ModelPosterior

# Sums in another order differ by far less than this share of their terms.
_SAME_SUM = 1e-9


def with_rows(posterior: ModelPosterior) -> Data:
    """The posterior's data, read again if only their sums were kept."""
    bound, unread = posterior.bound, posterior.unread
    if bound.shape:
        raise NoRows("A check is of one posterior, and this is a batch. Fit one group to check it.")
    if not unread:
        return bound
    data = bind(posterior.graph, unread.values, unread.data, keep_rows=True)
    for batch in (each for each in bound.batches if each.rows is None):
        again = data.of(batch.variable.name)
        for function, total in batch.sums.totals.items() if all(each.rows for each in again) else ():
            column = np.concatenate([np.empty(0), *(each.column(function) for each in again)])
            if len(column) != batch.n or abs(column.sum() - total) > _SAME_SUM * np.abs(column).sum():
                raise changed_since(batch.variable.name)
    # A weight may have been changed since, and the rows of discounted data are not needed.
    return replace(
        bound,
        batches=(*(b for b in data.batches if b.weight == 1), *(b for b in bound.batches if b.weight != 1)),
    )


def scored(data: Data) -> dict[str, list[Batch]]:
    """Each variable's batches to be checked. Discounted data are a part of the prior."""
    found: dict[str, list[Batch]] = {}
    for batch in (each for each in data.batches if each.weight == 1):
        if batch.rows is None:
            raise NoRows(
                f"This needs each row of {batch.variable.name}, and only summaries are known. Fit the raw values, "
                "all in one call."
            )
        found.setdefault(batch.variable.name, []).append(batch)
    if not found:
        raise NoRows("There are no rows to check. Discounted data count as a part of the prior.")
    return found


def order_of(batches: list[Batch]) -> Indices | slice:
    """What puts the rows of one variable's batches, end to end, in the order in which the data had them."""
    if len(batches) == 1:
        return slice(None)
    places, start, seen = [], 0, np.zeros(0, bool)
    for batch in batches:
        kept = np.ones(batch.n, bool) if batch.kept is None else batch.kept
        # Censoring divides one call's rows among batches, which follow each other and do not overlap.
        if len(seen) == len(kept) and not np.any(seen & kept):
            seen = seen | kept
        else:
            start, seen = start + len(seen), kept
        places.append(start + np.flatnonzero(kept))
    return np.argsort(np.concatenate(places))


def distinct(batch: Batch) -> tuple[Indices, Indices | slice]:
    """One row of each kind, and the kind of every row."""
    for column in map(np.sort, (batch.rows or {}).values()):
        if (column[1:] > column[:-1]).all():
            return np.arange(batch.n), slice(None)
    columns = np.column_stack([*(batch.rows or {}).values(), *batch.groups.values()])
    whole = np.ascontiguousarray(columns).view(f"V{columns.itemsize * columns.shape[1]}").ravel()
    _, examples, kinds = np.unique(whole, return_index=True, return_inverse=True)
    return examples, kinds


def taken(batch: Batch, which: Any, **changes: Any) -> Batch:
    return summed(
        replace(batch.subset(which, Sums(0)), discount=batch.discount, **changes),
        lambda row: "one of the rows",
    )


def without(graph: Graph, data: Data, batch: Batch, row: int, censoring: Censoring) -> Data:
    """The data less one row, or with that row censored. A row of no weight still tells its group's covariates."""
    parts = [taken(batch, np.arange(batch.n) != row)] if batch.n > 1 else []
    if censoring or any(each.covariates for each in graph.parameters.values()):
        parts.append(taken(batch, [row], **{"censoring": censoring} if censoring else {"weight": 0.0}))
    return replace(data, batches=(*(each for each in data.batches if each is not batch), *parts))


def rows_of(batch: Batch, graph: Graph) -> Rows:
    """As the terms of a problem have them."""
    codes = {
        name: batch.groups[each.index]
        for name, each in graph.parameters.items()
        if each.index in batch.groups
    }
    return Rows(np.ones(batch.n), batch.rows or {}, codes)


def at_rows(batch: Batch, draws: Mapping[str, Any], graph: Graph) -> dict[str, Floats]:
    """The values of the names in a variable's law, with rows down the first axis and draws along the second."""
    values = {name: column[:, None] for name, column in (batch.rows or {}).items()}
    for name in batch.variable.parents:
        own, index = np.asarray(draws[name]).T, graph.parameters[name].index
        if index:
            values[name] = own[batch.groups[index]]
        else:
            values |= {f"{name}[{k}]": each for k, each in enumerate(own)} if own.ndim > 1 else {name: own}
    return values
