"""The observations in the order in which they came, kept for the Bayes factor as the data come in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import Moments, Table, moments_of
from exactbayes.data.moments import stack
from exactbayes.notation import Node, evaluate, names

MOST_ROWS = 100_000
_MOST_LOOKS = 200


@dataclass(frozen=True, eq=False)
class OrderedRows:
    """For each sample, its variables (one a row) and the time at which each observation came."""

    values: tuple[Floats, ...]
    times: tuple[Floats, ...]

    def load(self) -> "OrderedRows":
        return self

    def running(self) -> tuple[Moments, ...]:
        """The moments of each sample so far, along a new axis of looks that ends with all the data."""
        times = np.unique(np.concatenate(self.times))
        looks = times[np.unique(np.linspace(0, len(times) - 1, _MOST_LOOKS).round().astype(int))]
        return tuple(
            stack([moments_of(*values[:, :end]) for end in np.searchsorted(own, looks, side="right")])
            for values, own in zip(self.values, self.times, strict=True)
        )


@dataclass(frozen=True, eq=False)
class UnreadRows:
    """Rows of a table, which are read only if they are asked for."""

    table: Table
    samples: Sequence[Sequence[Node]]
    group: str | None
    levels: Sequence[str]

    def load(self) -> OrderedRows:
        needed = list({name: None for nodes in self.samples for node in nodes for name in names(node)})
        rows = self.table.load(needed, [self.group] if self.group else [])
        columns = {name: rows.numbers(name) for name in needed}
        times = np.arange(len(columns[needed[0]] if needed else rows.labels(str(self.group))), dtype=float)
        values = [np.array([evaluate(node, columns) + 0 * times for node in nodes]) for nodes in self.samples]
        if not self.group:
            return OrderedRows(tuple(values), (times,) * len(values))
        members = [rows.labels(self.group) == level for level in self.levels]
        return OrderedRows(tuple(values[0][:, own] for own in members), tuple(times[own] for own in members))

    def __reduce__(self) -> tuple[Any, ...]:
        # A connection or a file does not travel with a pickle, so the rows do.
        rows = self.load()
        return OrderedRows, (rows.values, rows.times)


History = OrderedRows | UnreadRows


def history_of_values(samples: Sequence[Sequence[Floats]]) -> History | None:
    """Samples of different sizes are taken to have come in side by side, each at its own steady pace."""
    if sum(arrays[0].size for arrays in samples) > MOST_ROWS:
        return None
    values = tuple(np.array(arrays) for arrays in samples)
    return OrderedRows(
        values, tuple(np.arange(1, each.shape[1] + 1) / max(each.shape[1], 1) for each in values)
    )


def history_of_table(
    table: Table,
    samples: Sequence[Sequence[Node]],
    rows: int,
    group: str | None = None,
    levels: Sequence[str] = (),
) -> History | None:
    return UnreadRows(table, samples, group, levels) if table.keeps_order and rows <= MOST_ROWS else None
