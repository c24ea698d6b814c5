"""DuckDB, which streams Parquet and large text files, and writes Parquet."""

import glob
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
from numpy.typing import NDArray

from exactbayes.data.table import EngineFailure, failures_of

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # Nothing spills into the working folder, and a file that has been read is not kept in memory.
    "temp_directory": "",
    "enable_external_file_cache": False,
}


@contextmanager
def connection(name: str = "the data", verb: str = "read") -> Iterator[duckdb.DuckDBPyConnection]:
    """A private database that downloads nothing and prints nothing. Its errors are refusals about `name`."""
    with failures_of(name, verb), duckdb.connect(config=_SETTINGS) as database:
        database.execute("SET enable_progress_bar = false")
        yield database


def literal(text: str) -> str:
    """Text as a constant in a query."""
    return str(duckdb.ConstantExpression(text))


def only_file(path: Path) -> str:
    """The pattern that matches this file alone. In DuckDB's patterns, a backslash ends a folder's name."""
    pattern = glob.escape(path.as_posix())
    if "\\" in pattern and "[" in pattern:
        raise EngineFailure(f"Cannot read {path}, whose name has both a backslash and a wildcard. Rename it.")
    return literal(pattern)


def write_parquet(columns: Mapping[str, NDArray[Any]], path: Path, name: str) -> None:
    """Write columns to a new file. They go in as lists, since DuckDB needs pandas to scan text in arrays."""
    titles = ['"' + title.replace('"', '""') + '"' for title in columns]
    selection = ", ".join(f"unnest(${i}) AS {title}" for i, title in enumerate(titles, 1))
    with connection(name, "write") as database:
        values = [column.tolist() for column in columns.values()]
        database.sql(f"SELECT {selection}", params=values).write_parquet(str(path))
