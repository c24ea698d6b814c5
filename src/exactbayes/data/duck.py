"""Parquet and large text files, streamed by DuckDB."""

import glob
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from exactbayes.data.frames import EngineFailure, LazyTable, failures_of
from exactbayes.data.grid import could_be_summary, is_filled, place_of
from exactbayes.data.moments import Moments, Wanted
from exactbayes.data.spelling import BadCell, Habit, spelling_of
from exactbayes.data.table import Table, columns_in
from exactbayes.data.text import TextFile
from exactbayes.errors import Error
from exactbayes.notation import Node

Answer = TypeVar("Answer")

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # Nothing spills into the working folder, and a file that has been read is not kept in memory.
    "temp_directory": "",
    "enable_external_file_cache": False,
}
_TAIL_BYTES = 1 << 14
_USUAL_MISSING = ("", "NA", "N/A", "#N/A", "NULL", "null", "\\N", ".")


@contextmanager
def connection() -> Iterator[duckdb.DuckDBPyConnection]:
    """A private database that downloads nothing and prints nothing."""
    with duckdb.connect(config=_SETTINGS) as database:
        database.execute("SET enable_progress_bar = false")
        yield database


class ParquetTable(Table):
    """A Parquet file, or a folder of them as Spark and Dask write it."""

    def __init__(self, path: Path, name: str, habit: Habit) -> None:
        self.name = name
        self._habit = habit
        self._folder = path.is_dir()
        parts = sorted(path.rglob("[!._]*.parquet")) if self._folder else [path]
        self._parts = [_literally(part) for part in parts if part.is_file()]
        if not self._parts:
            raise Error(f"{name} is a folder with no Parquet files. Give the name of a data file.")
        self.columns = self._ask(lambda table: table.columns)

    def _load(self, numbers: list[str], labels: list[str]) -> Table:
        return self._ask(lambda table: table._load(numbers, labels))

    def _moments(self, nodes: list[Node], by: list[str], wanted: Wanted) -> Moments:
        return self._ask(lambda table: table._moments(nodes, by, wanted))

    def _ask(self, question: Callable[[Table], Answer]) -> Answer:
        with failures_of(self.name), connection() as database:
            relation = database.read_parquet(
                self._parts, hive_partitioning=self._folder, union_by_name=self._folder
            )
            return question(LazyTable(nw.from_native(relation), self.name, self._habit))


class LargeTextTable(Table):
    """A text file too long to read in Python, unless its rows are too irregular for DuckDB."""

    def __init__(self, file: TextFile) -> None:
        self.name = file.name
        self.columns = file.header.names
        self._file = file

    def _load(self, numbers: list[str], labels: list[str]) -> Table:
        return self._ask(numbers, labels, lambda table: table._load(numbers, labels))

    def _moments(self, nodes: list[Node], by: list[str], wanted: Wanted) -> Moments:
        moments = self._ask(columns_in(nodes), by, lambda table: table._moments(nodes, by, wanted))
        if by and not nodes and all(column in moments.groups[column].levels for column in by):
            # That may be a repeated header, which only a whole row can tell.
            return self._file.read(by)._moments(nodes, by, wanted)
        return moments

    def _ask(self, numbers: list[str], labels: list[str], question: Callable[[Table], Answer]) -> Answer:
        """Try the fastest reading first. Each fails on any cell or row that it could get wrong."""
        if self._file.encoding == "utf_8_sig" and not (self._file.pads_quotes or self._ends_in_a_summary()):
            plain = [column for column in numbers if column not in labels]
            readings = [(plain, mark)] if plain and (mark := self._plain_mark(plain)) else []
            for floats, decimal in [*readings, ([], ".")]:
                with suppress(EngineFailure), failures_of(self.name), connection() as database:
                    return question(self._table(database, floats, decimal))
        return question(self._file.read({*numbers, *labels, self.columns[0]}))

    def _plain_mark(self, columns: list[str]) -> str | None:
        """The decimal mark of the columns, if the first rows show one for them all."""
        positions = [self.columns.index(column) for column in columns]
        samples = [[row[i] for row in self._file.sample if i < len(row)] for i in positions]
        try:
            marks = {spelling_of(cells, self._file.habit).mark for cells in samples}
        except BadCell:
            return None
        return marks.pop() if len(marks) == 1 else None

    def _table(self, database: duckdb.DuckDBPyConnection, floats: list[str], decimal: str) -> Table:
        file = self._file
        relation = database.read_csv(
            _literally(file.path),
            columns={
                f"c{i}": "DOUBLE" if name in floats else "VARCHAR" for i, name in enumerate(self.columns)
            },
            auto_detect=False,
            header=False,
            skiprows=file.header.body,
            sep=file.separator,
            quotechar='"',
            escapechar='"',
            decimal=decimal,
            na_values=list(_USUAL_MISSING),
            compression="none",
            hive_partitioning=False,
        )
        return LazyTable(nw.from_native(relation), self.name, file.habit, self.columns, _LinesOf(file))

    def _ends_in_a_summary(self) -> bool:
        with self._file.path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            tail = file.read().decode(errors="replace").replace('"', "")
        separator = self._file.separator
        rows = [line.split(separator) for line in tail.rstrip(separator + " \r\n").splitlines()[1:]]
        # A bare sum stands below an empty row or lacks its label, and the last group's subtotal is near the end.
        set_apart = [not is_filled(row[0]) for row in rows[-3:]] in (
            [False, True, False],
            [False, False, True],
        )
        return set_apart or any(map(could_be_summary, rows[-3:]))


@dataclass(frozen=True)
class _LinesOf:
    """Finds the line of one of DuckDB's rows, among which a blank line counts only in a single column."""

    file: TextFile

    def __call__(self, index: int) -> str:
        lines = (number for number, row in self.file.rows() if row or len(self.file.header.names) == 1)
        return place_of("line", next(islice(lines, index, None)), index)


def _literally(path: Path) -> str:
    """The pattern that matches this file alone. In DuckDB's patterns, a backslash ends a folder's name."""
    pattern = glob.escape(path.as_posix())
    if "\\" in pattern and "[" in pattern:
        raise EngineFailure(f"Cannot read {path}, whose name has both a backslash and a wildcard. Rename it.")
    return pattern


def write_parquet(columns: Mapping[str, NDArray[Any]], path: Path) -> None:
    """Write columns to a new file. They go in as lists, since DuckDB needs pandas to scan text in arrays."""
    names = ['"' + name.replace('"', '""') + '"' for name in columns]
    selection = ", ".join(f"unnest(${i}) AS {name}" for i, name in enumerate(names, 1))
    try:
        with connection() as database:
            values = [np.asarray(column).tolist() for column in columns.values()]
            database.sql(f"SELECT {selection}", params=values).write_parquet(str(path))
    except duckdb.Error as error:
        raise OSError(str(error).partition("\n")[0]) from error
