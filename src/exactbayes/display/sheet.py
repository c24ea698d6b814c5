"""What a result says, apart from how it is set: as text, in a notebook or in a report."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from exactbayes.display.numbers import cell
from exactbayes.results import DataUsed

Fact: TypeAlias = tuple[str, Any]
"""A label and its value. Numbers are formatted for you; text may have several lines."""

MOST_ROWS = 40
_IS_WHOLE = ContextVar("is_whole", default=False)


def rows_shown(most: int = MOST_ROWS) -> int:
    """How many rows of a table a sheet is to have."""
    return sys.maxsize if _IS_WHOLE.get() else most


@contextmanager
def every_row() -> Iterator[None]:
    """The sheets that are made meanwhile cut no table short."""
    token = _IS_WHOLE.set(True)
    try:
        yield
    finally:
        _IS_WHOLE.reset(token)


@dataclass
class Grid:
    """A table. `total` is its full number of rows, where `rows` has only the first."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    total: int = 0
    note: str = ""

    @classmethod
    def of(cls, columns: Mapping[str, Any], caption: str = "", most: int = MOST_ROWS) -> "Grid":
        """The first rows of some columns, in which a lone value fills its column."""
        arrays = np.broadcast_arrays(*(np.atleast_1d(column) for column in columns.values()))
        rows = list(zip(*(array.flat[: rows_shown(most)].tolist() for array in arrays), strict=True))
        return cls(list(columns), rows, caption, arrays[0].size)

    @property
    def cells(self) -> list[list[str]]:
        return [[cell(value) for value in row] for row in self.rows]

    @property
    def is_text(self) -> list[bool]:
        """For each column, whether it is set to the left."""
        return [
            any(
                isinstance(row[place], str) and row[place] and not row[place].lstrip("-<> ")[:1].isdigit()
                for row in self.rows
            )
            for place in range(len(self.header))
        ]

    @property
    def footnote(self) -> str:
        hidden = self.total - len(self.rows)
        more = f"... and {hidden:,} more rows; to_frame() and --output give them all" * (hidden > 0)
        return "\n".join(filter(None, (more, self.note)))


@dataclass
class Sheet:
    """The content of a result. The method and its error are added for you.

    Attributes:
        title: What kind of result it is.
        question: What was asked, in a sentence. Only the report shows it.
        setup: The model, the prior and the hypotheses.
        data: The data that were used.
        facts: The answer in numbers.
        tables: The answer in tables.
        sentence: The answer in a sentence that could go into a paper.
        terse: Whether only the report shows the sentence, since it restates a table.
    """

    title: str
    question: str = ""
    setup: list[Fact] = field(default_factory=list)
    data: Sequence[DataUsed] = ()
    facts: list[Fact] = field(default_factory=list)
    tables: list[Grid] = field(default_factory=list)
    sentence: str = ""
    terse: bool = False
