"""Summaries, such as t and n, given as numbers or as columns of a table with a row for each test."""

from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import cross, open_table
from exactbayes.errors import Error
from exactbayes.procedures.checks import BY_POSITION, Rows
from exactbayes.procedures.samples import By, columns_of


class Summaries(NamedTuple):
    """The values as given, with each column in the place of its name."""

    values: dict[str, Any]
    rows: Rows = BY_POSITION
    source: str | None = None


def read_summaries(given: dict[str, Any], data: Any, by: By) -> Summaries:
    """`by` labels the rows."""
    if data is None:
        if by:
            raise Error("by= names columns, so it needs data=.")
        for name, value in given.items():
            if isinstance(value, str):
                raise Error(
                    f"{name} = {value!r} is text. Give a number, or a table with that column as data=."
                )
        return Summaries(given)
    table = open_table(data)
    named = {name: table.find(value) for name, value in given.items() if isinstance(value, str)}
    if not named:
        raise Error(f"With data=, give {' or '.join(given)} as the name of a column.")
    keys = [table.find(name) for name in columns_of(by)]
    loaded = table.load(list(named.values()), keys)
    columns = {name: loaded.numbers(column) for name, column in named.items()}
    if not len(next(iter(columns.values()))):
        raise Error(f"Too few rows: {table.name} has none.")
    factors = {key: loaded.factor(key) for key in keys}
    for key, factor in factors.items():
        BY_POSITION.require(factor.codes >= 0, "{} is missing. Give the row a label, or leave it out.", key)
    return Summaries(given | columns, Rows(factors), table.name)


def distinct(rows: Rows) -> tuple[Rows, Any]:
    """A row for each combination of the keys, and the one that each of the given rows belongs to."""
    cells, examples = cross(list(rows.keys.values()))
    return Rows({name: factor.take(examples) for name, factor in rows.keys.items()}), cells


def gathered(rows: Rows, columns: list[Floats], padding: list[float]) -> tuple[Rows, list[Floats]]:
    """Columns as matrices with a line for each combination of the keys, padded to one length."""
    rows, cells = distinct(rows)
    order = np.argsort(cells, kind="stable")
    sizes = np.bincount(cells)
    places = np.arange(cells.size) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    matrices = [np.full((sizes.size, sizes.max()), filler) for filler in padding]
    for matrix, column in zip(matrices, columns, strict=True):
        matrix[cells[order], places] = column[order]
    return rows, matrices
