"""The observations in the order in which they came, kept for the Bayes factor as the data come in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.data import Factor, Moments, Table, moments_of
from exactbayes.data.moments import concatenate
from exactbayes.data.table import columns_in
from exactbayes.notation import Node, evaluate
from exactbayes.records import record

MOST_ROWS = 100_000
_MOST_LOOKS = 200


def even_looks(count: int, most: int = _MOST_LOOKS) -> Indices:
    """Evenly spaced places among so many, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(np.intp))


@record
class OrderedRows:
    """For each sample, its variables (one a row) and the time at which each observation came."""

    values: tuple[Floats, ...]
    times: tuple[Floats, ...]

    def load(self) -> "OrderedRows":
        return self

    def so_far(self, most: int = _MOST_LOOKS) -> list[tuple[Floats, ...]]:
        """The samples at each of some even looks, of which the last has all the data."""
        times = np.unique(np.concatenate(self.times))
        looks = times[even_looks(len(times), most)]
        ends = np.array([np.searchsorted(own, looks, side="right") for own in self.times])
        return [
            tuple(values[:, :end] for values, end in zip(self.values, look, strict=True)) for look in ends.T
        ]

    def running(self) -> tuple[Moments, ...]:
        """The moments of each sample so far, along a new axis of looks."""
        return tuple(
            concatenate([moments_of(*values) for values in sample])
            for sample in zip(*self.so_far(), strict=True)
        )


@record
class UnreadRows:
    """Rows of a table, which are read only if they are asked for."""

    table: Table
    samples: Sequence[Sequence[Node]]
    group: str | None
    levels: Sequence[str]

    def load(self) -> OrderedRows:
        values, labels = read_rows(self.table, self.samples, [self.group] if self.group else [])
        times = np.arange(values[0].shape[1], dtype=float)
        if not self.group:
            return OrderedRows(tuple(values), (times,) * len(values))
        members = [labels[0].labels == level for level in self.levels]
        return OrderedRows(tuple(values[0][:, own] for own in members), tuple(times[own] for own in members))

    def __reduce__(self) -> tuple[Any, ...]:
        # A connection or a file does not travel with a pickle, so the rows do.
        rows = self.load()
        return OrderedRows, (rows.values, rows.times)


def read_rows(
    table: Table, samples: Sequence[Sequence[Node]], keys: Sequence[str]
) -> tuple[list[Floats], list[Factor]]:
    """Each sample's variables, one a row, and the keys' labels. They are read in one go, so that they match."""
    needed = columns_in([node for nodes in samples for node in nodes])
    rows = table.load(needed, keys)
    columns, labels = {name: rows.numbers(name) for name in needed}, [rows.factor(key) for key in keys]
    zeros = np.zeros(len(columns[needed[0]] if needed else labels[0].codes))
    return [np.array([evaluate(node, columns) + zeros for node in nodes]) for nodes in samples], labels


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
