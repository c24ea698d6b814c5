"""The rows of a fitted model, one at a time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.errors import Error
from exactbayes.models.binding import Batch, Data
from exactbayes.models.binding.rows import summed
from exactbayes.models.graph import Censoring


def scored(data: Data) -> list[Batch]:
    """The batches to be checked. Discounted data are a part of the prior."""
    if data.shape:
        raise Error("A check is of one posterior, and this is a batch. Fit one group to check it.")
    if not (batches := [batch for batch in data.batches if batch.weight == 1]):
        raise Error("There are no rows to check, as discounted data count as a part of the prior.")
    for batch in batches:
        if batch.rows is None:
            raise Error(
                f"This needs each row of {batch.variable.name}, and only summaries are known. Fit the raw values, "
                "all in one call."
            )
    return batches


def order_of(batches: list[Batch]) -> tuple[Indices, Indices]:
    """The order that puts the batches' rows, end to end, as the data had them; and then each one's row number."""
    numbers, start, seen = [], 0, np.zeros(0, bool)
    for before, batch in zip([None, *batches], batches, strict=False):
        kept = np.ones(batch.n, bool) if batch.kept is None else batch.kept
        # Censoring divides one call's rows among batches, which follow each other and do not overlap.
        if before and before.variable is batch.variable and len(seen) == len(kept) and not np.any(seen & kept):
            seen = seen | kept
        else:
            start, seen = start + len(seen), kept
        numbers.append(np.stack([start + np.flatnonzero(kept), 1 + np.flatnonzero(kept)]))
    places, rows = np.hstack(numbers)
    order = np.argsort(places)
    return order, rows[order]


def distinct(batch: Batch) -> tuple[Indices, Indices]:
    """One row of each kind, and the kind of every row."""
    columns = np.column_stack([*(batch.rows or {}).values(), *batch.groups.values()])
    whole = np.ascontiguousarray(columns).view(f"V{columns.itemsize * columns.shape[1]}").ravel()
    _, examples, kinds = np.unique(whole, return_index=True, return_inverse=True)
    return examples, kinds


def taken(batch: Batch, which: Any, **changes: Any) -> Batch:
    rows = {name: column[which] for name, column in (batch.rows or {}).items()}
    groups = {index: codes[which] for index, codes in batch.groups.items()}
    return summed(replace(batch, rows=rows, groups=groups, kept=None, **changes), lambda row: "one of the rows")


def without(data: Data, batch: Batch, row: int, censoring: Censoring, keep_covariates: bool) -> Data:
    """The data less one row, or with that row censored. A row of no weight still tells its group's covariates."""
    parts = [taken(batch, np.arange(batch.n) != row)] if batch.n > 1 else []
    if censoring or keep_covariates:
        parts.append(taken(batch, [row], **{"censoring": censoring} if censoring else {"weight": 0.0}))
    return replace(data, batches=(*(each for each in data.batches if each is not batch), *parts))


def at_rows(batch: Batch, draws: Mapping[str, Any], indexes: Mapping[str, str | None]) -> dict[str, Floats]:
    """The values of the names in a variable's law, with rows down the first axis and draws along the second."""
    values = {name: column[:, None] for name, column in (batch.rows or {}).items()}
    for name in batch.variable.parents:
        own, index = np.asarray(draws[name]).T, indexes[name]
        if index:
            values[name] = own[batch.groups[index]]
        else:
            values |= {f"{name}[{k}]": each for k, each in enumerate(own)} if own.ndim > 1 else {name: own}
    return values
