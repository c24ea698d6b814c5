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
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from exactbayes.data.header import Span, Stated
from exactbayes.data.memory import MemoryTable
from exactbayes.data.spelling import Habit
from exactbayes.data.surveys import READERS, SurveyTable
from exactbayes.data.table import Table
from exactbayes.data.text import read_text
from exactbayes.errors import Error, suggest
from exactbayes.results import recorded

STREAMED_BYTES = 1 << 20
_SIGNATURES = {
    "Parquet": rb"PAR1\x15",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "SPSS": rb"\$FL[23]",
    # Before version 13, a Stata file starts with its format's number, the byte order and a 1.
    "Stata": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
    "gzip": rb"\x1f\x8b",
    "an SPSS portable file": rb"(?s:.{40})ASCII SPSS PORT FILE",
    "an R data file": rb"RD[XA][23]\n|X\n\0\0\0",
    "an Arrow (Feather) file": rb"ARROW1|FEA1",
    "a database": rb"SQLite format 3|(?s:.{8})DUCK[^ -~]",
    "a MATLAB or HDF5 file": rb"MATLAB \d\.\d MAT|\x89HDF",
    "a NumPy or pickle file": rb"\x93NUMPY|\x80[\x02-\x05]",
    "compressed, and not by gzip": rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!",
    "a PDF, HTML or XML document": rb"%PDF-|\s*<(?i:\?xml|!doctype|html|table)",
    "JSON": rb'\s*(?:\[\s*)?\{\s*"',
}
_OPTIONS_OF = {"text": ("separator", "header", "encoding"), "workbook": ("sheet", "header")}
_OPTIONS_OF |= dict.fromkeys(READERS, ("encoding",))


@recorded
def open_table(
    source: Any,
    sheet: str | None = None,
    decimal: str | None = None,
    *,
    separator: str | None = None,
    header: int | tuple[int, int] | None = None,
    encoding: str | None = None,
) -> Table:
    """Open data for any number of analyses. Every `data=` takes the result, or the same `source`.

    Args:
        source: A path to CSV, TSV, Parquet, Excel, ODS, SPSS, Stata or SAS data; "-" for standard input; an
            open file; a mapping from names to columns; a list of records; or a data frame of pandas, Polars,
            PyArrow, DuckDB, Dask or Spark.
        sheet: The name of a workbook's sheet. The default is the first that is not empty.
        decimal: "." or ",", for a file that does not show which mark its numbers use.
        separator: The character between the cells of a text file, or "tab".
        header: The line of the column names, counted from 1; the first and last lines of a header whose
            other lines are to be skipped; or False if there is none.
        encoding: Python's name for the encoding of a text, SPSS, Stata or SAS file.
    """
    if decimal not in (None, ".", ","):
        raise Error(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    separator = "\t" if separator in ("tab", "\\t") else separator
    if separator is not None and not re.fullmatch('[^"\r\n]', str(separator)):
        raise Error(f"The separator must be one character or 'tab', not {separator!r}.")
    stated = Stated(Habit(decimal), sheet, separator, _span_of(header), encoding)
    if isinstance(source, str | os.PathLike) or hasattr(type(source), "read"):
        return _open_file(source, stated)
    _refuse_unused(stated, (), "the data")
    if isinstance(source, np.ndarray) and source.dtype.names:
        source = {name: source[name] for name in source.dtype.names}
    if isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        names = {name: None for row in source for name in row}
        source = {name: [row.get(name) for row in source] for name in names}
    if isinstance(source, Table):
        return source
    if isinstance(source, Mapping):
        return MemoryTable(source, habit=stated.habit)
    from exactbayes.data.frames import open_frame

    return open_frame(source, stated.habit)


def _span_of(header: Any) -> Span | None:
    if header is None or header is False:
        return None if header is None else (0, 0)
    lines = header if isinstance(header, tuple | list) else [header]
    if not (lines and all(isinstance(line, int | np.integer) and 0 < line < 1 << 31 for line in lines)):
        raise Error(f"The header is a line counted from 1, two such lines, or False; not {header!r}.")
    return min(lines), max(lines)


def _open_file(source: Any, stated: Stated) -> Table:
    name = os.fsdecode(source) if isinstance(source, str | os.PathLike) else "the data"
    if source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise Error("Nothing is piped to standard input. Give the name of a file instead of '-'.")
        source, name = getattr(sys.stdin, "buffer", sys.stdin), "standard input"
    try:
        if not isinstance(source, str | os.PathLike):
            return _read_stream(source, name, stated)
        if (path := _existing(name)).is_file() or path.is_dir():
            return _read(path, name, stated)
        with path.open("rb") as pipe:
            return _read_stream(pipe, name, stated)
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


def _read_stream(stream: Any, name: str, stated: Stated) -> Table:
    """Readers must seek and read twice, so a stream is copied to a file that lasts as long as the table."""
    with ExitStack() as removal:
        removal.callback(shutil.rmtree, folder := tempfile.mkdtemp(prefix="exactbayes-"), ignore_errors=True)
        with (copy := Path(folder, "data")).open("wb") as file:
            while block := stream.read(1 << 20):
                file.write(block.encode() if isinstance(block, str) else block)
        table = _read(copy, name, stated._replace(encoding=None) if isinstance(block, str) else stated)
        if not isinstance(table, MemoryTable):
            table.is_copy = True
            weakref.finalize(table, removal.pop_all().close)
        return table


def _read(path: Path, name: str, stated: Stated) -> Table:
    kind = "Parquet"
    if not path.is_dir():  # A file's first bytes say what it is more truly than its name.
        with path.open("rb") as file:
            start = file.read(64)
        kind = next((each for each, signature in _SIGNATURES.items() if re.match(signature, start)), "text")
    if kind == "gzip":
        with gzip.open(path) as stream:
            return _read_stream(stream, name, stated)
    _refuse_unused(stated, _OPTIONS_OF.get(kind, ()), name)
    if kind in READERS:
        return SurveyTable(path, name, kind, stated)
    if kind == "workbook":
        from exactbayes.data.workbooks import read_workbook

        return read_workbook(path, name, stated)
    if kind == "Parquet":
        from exactbayes.data.parquet import ParquetTable

        return ParquetTable(path, name, stated.habit)
    if kind != "text":
        raise Error(f"{name} is {kind}, which is not read. Save it as CSV or Parquet, or pass a data frame.")
    if path.stat().st_size >= STREAMED_BYTES and stated.encoding in (None, "utf-8"):
        from exactbayes.data.streaming import StreamedText

        with suppress(UnicodeError):  # DuckDB reads UTF-8 alone.
            return StreamedText(path, name, stated)
    return read_text(path, name, stated)


def _refuse_unused(stated: Stated, used: tuple[str, ...], name: str) -> None:
    for option in (each for each in stated._fields[1:] if each not in used and getattr(stated, each)):
        whose = "a workbook has sheets" if option == "sheet" else f"some files have a {option} to state"
        raise Error(f"Only {whose}, and {name} is not one. Leave out the {option}.")
