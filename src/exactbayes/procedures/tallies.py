"""Columns of labels, counted into a table, or into one table for each level of `by=`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats, plain
from exactbayes.data import Table, cross, find_label, label_of, listing
from exactbayes.errors import Error
from exactbayes.procedures.checks import BY_POSITION, Rows
from exactbayes.procedures.samples import By, columns_of
from exactbayes.results import DataUsed

_FAILURE_AND_SUCCESS = (("0", "1"), ("no", "yes"), ("false", "true"), ("n", "y"))
_MOST_CELLS = 50_000_000


class Tally(NamedTuple):
    """`counts` has an axis for each column, after one for the levels of `by=` if that was given."""

    counts: Floats
    levels: list[tuple[str, ...]]
    rows: Rows
    dropped: int

    def used(self, name: str, source: str | None) -> tuple[DataUsed, ...]:
        n = plain(self.counts.sum(axis=tuple(range(-len(self.levels), 0))).astype(int))
        if not self.rows.keys:
            return (DataUsed(name, n, self.dropped, source=source),)
        others = (DataUsed("other rows", 0, self.dropped, source=source),) if self.dropped else ()
        return DataUsed(name, n, source=source), *others


def tally(table: Table, columns: Sequence[str], by: By, weight: str | None = None) -> Tally:
    """`weight` is a column that says how many observations each row stands for."""
    keys = [table.find(name) for name in columns_of(by)]
    if len({*keys, *columns}) < len(keys) + len(columns):
        raise Error(f"A column is named twice among {listing([*columns, *keys])}. Name different columns.")
    cells = table.moments([weight] if weight else [], [*keys, *columns], spread=False, whole=bool(weight))
    if not len(cells.n):
        raise Error(f"Too few rows: none has a value of {' and '.join(columns)}.")
    if weight:
        place = Rows(cells.groups)
        place.require(cells.minimum[:, 0] >= 0, "{} is a count and cannot be negative.", weight)
        place.require(cells.whole[:, 0], "{} must hold whole numbers.", weight)
    factors = [cells.groups[name] for name in columns]
    index, shape, rows = [factor.codes for factor in factors], [len(f.levels) for f in factors], BY_POSITION
    if keys:
        codes, examples = cross([cells.groups[name] for name in keys])
        rows = Rows({name: cells.groups[name].take(examples) for name in keys})
        index, shape = [codes, *index], [len(examples), *shape]
    if np.prod(shape, dtype=float) > _MOST_CELLS:
        raise Error(
            f"The table of {listing(columns)} would have over {_MOST_CELLS:,} cells. Are they categories?"
        )
    counts = np.zeros(shape)
    counts[tuple(index)] = cells.total[:, 0] if weight else cells.n
    return Tally(counts, [factor.levels for factor in factors], rows, cells.dropped)


def success_among(levels: Sequence[str], success: Any, column: str) -> tuple[str, Floats]:
    """The label of a success, and 1 for each level that is one."""
    folded = [level.casefold() for level in levels]
    wanted = "1" if success is None else str(label_of(success)).casefold()
    # In these pairs an outcome may be named in the words of any pair, and although it never occurs.
    for side in {pair.index(wanted) for pair in _FAILURE_AND_SUCCESS if wanted in pair}:
        for pair in _FAILURE_AND_SUCCESS:
            if set(folded) <= set(pair):
                matches = np.array([level == pair[side] for level in folded], float)
                return levels[int(matches.argmax())] if matches.any() else pair[side], matches
    if success is None:
        raise Error(f"Say with success= which outcome of {column} counts: {listing(levels)}.")
    place = find_label(success, levels, column)
    return levels[place], np.eye(1, len(levels), place)[0]
