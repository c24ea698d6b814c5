"""From whatever the user passes as `data=` to a table. Each reader is imported only when it is needed."""

import gzip
import os
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from exactbayes.data.memory import MemoryTable
from exactbayes.data.spelling import NO_HABIT, Habit
from exactbayes.data.table import Table
from exactbayes.errors import Error, suggest
from exactbayes.results import recorded

_SIGNATURES = {
    b"PAR1\x15": "Parquet",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"$FL2": "SPSS",
    b"$FL3": "SPSS",
    b"<stata_dta>": "Stata",
    b"\x1f\x8b": "gzip",
}
# Before version 13, a Stata file starts with its format's number, the byte order and a 1.
_OLD_STATA = re.compile(rb"[\x66-\x73][\x01\x02]\x01")


@recorded
def open_table(source: Any, sheet: str | None = None, decimal: str | None = None) -> Table:
    """Open data for any number of analyses. Every `data=` takes the result, or the same `source`.

    Args:
        source: A path to CSV, TSV, Parquet, Excel, ODS, SPSS or Stata data; "-" for standard input; an open
            file; a mapping from names to columns; a list of records; or a data frame of pandas, Polars,
            PyArrow, DuckDB, Dask or Spark.
        sheet: The name of a workbook's sheet. The default is the first that is not empty.
        decimal: "." or ",", for a file that does not show which mark its numbers use.
    """
    if decimal not in (None, ".", ","):
        raise Error(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    stated = None if decimal is None else Habit(decimal, certain=True, stated=True)
    if isinstance(source, str | os.PathLike) or hasattr(type(source), "read"):
        return _open_file(source, sheet, stated)
    _refuse_sheet(sheet, "the data")
    if isinstance(source, Table):
        return source
    if (columns := _columns_of(source)) is not None:
        return MemoryTable(columns, habit=stated or NO_HABIT)
    from exactbayes.data.frames import open_frame

    return open_frame(source, stated or NO_HABIT)


def _columns_of(source: Any) -> Mapping[Any, Any] | None:
    if isinstance(source, Mapping):
        return source
    if isinstance(source, np.ndarray) and source.dtype.names:
        return {name: source[name] for name in source.dtype.names}
    if isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        names = {name: None for row in source for name in row}
        return {name: [row.get(name) for row in source] for name in names}
    return None


def _open_file(source: Any, sheet: str | None, stated: Habit | None) -> Table:
    named = isinstance(source, str | os.PathLike)
    name = os.fsdecode(source) if named else "the data"
    try:
        if not named:
            return _read_stream(source, name, sheet, stated)
        if source == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise Error("Nothing is piped to standard input. Give the name of a file instead of '-'.")
            return _read_stream(
                getattr(sys.stdin, "buffer", sys.stdin), name := "standard input", sheet, stated
            )
        path = _existing(name)
        if path.is_file() or path.is_dir():
            return _read(path, name, sheet, stated)
        with path.open("rb") as pipe:
            return _read_stream(pipe, name, sheet, stated)
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise Error(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from error


def _existing(name: str) -> Path:
    path = Path(os.path.expanduser(name)).absolute()
    if name and os.path.exists(path):
        return path
    if re.match(r"\w\w+://", name):
        raise Error(f"{name} is an address, and only files on this computer are read. Download it first.")
    beside = os.listdir(path.parent) if name and os.path.isdir(path.parent) else []
    raise Error(f"There is no file {name!r}.{suggest(path.name, beside[:1000])}")


def _read_stream(stream: Any, name: str, sheet: str | None, stated: Habit | None) -> Table:
    """Readers must seek and read twice, so a stream is copied to a file that lasts as long as the table."""
    folder = tempfile.mkdtemp(prefix="exactbayes-")
    try:
        with (copy := Path(folder, "data")).open("wb") as file:
            while block := stream.read(1 << 20):
                file.write(block.encode() if isinstance(block, str) else block)
        table = _read(copy, name, sheet, stated)
    except BaseException:
        shutil.rmtree(folder)
        raise
    remove = weakref.finalize(table, shutil.rmtree, folder, ignore_errors=True)
    if isinstance(table, MemoryTable):
        remove()
    return table


def _read(path: Path, name: str, sheet: str | None, stated: Habit | None) -> Table:
    kind = _kind_of(path)
    if kind == "gzip":
        with gzip.open(path) as stream:
            return _read_stream(stream, name, sheet, stated)
    if kind == "workbook":
        from exactbayes.data.workbooks import read_workbook

        return read_workbook(path, name, sheet, stated)
    _refuse_sheet(sheet, name)
    if kind == "Parquet":
        from exactbayes.data.duck import ParquetTable

        return ParquetTable(path, name, stated or NO_HABIT)
    if kind in ("SPSS", "Stata"):
        from exactbayes.data.surveys import read_survey

        return read_survey(path, name, kind, stated)
    from exactbayes.data import text

    file = text.inspect_text(path, name, stated)
    if path.stat().st_size < text.HEAD_BYTES:
        return file.read()
    from exactbayes.data.duck import LargeTextTable

    return LargeTextTable(file)


def _kind_of(path: Path) -> str:
    """A file's first bytes say what it is more truly than its name."""
    if path.is_dir():
        return "Parquet"
    with path.open("rb") as file:
        start = file.read(16)
    known = (kind for signature, kind in _SIGNATURES.items() if start.startswith(signature))
    return next(known, "Stata" if _OLD_STATA.match(start) else "text")


def _refuse_sheet(sheet: str | None, name: str) -> None:
    if sheet is not None:
        raise Error(f"Only a workbook has sheets, and {name} is not one. Leave out the sheet.")
