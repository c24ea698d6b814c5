"""Results on their way out: whole or not at all, never over an input, and with text that stays text."""

import csv
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from shutil import copymode
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from exactbayes.data.values import to_array
from exactbayes.errors import Error

FilePath: TypeAlias = str | os.PathLike[str]
Inputs: TypeAlias = Iterable[FilePath | None]

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_SHEET = 2**20, 2**14
_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-][0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?")


def check_output(path: FilePath, inputs: Inputs = ()) -> Path:
    """The file to write, or a refusal. Call it before a long computation to refuse early."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if os.path.exists(target) and not os.path.isfile(target):
        raise Error(f"{path} is a folder or a device. Give the name of a file to write.")
    if not os.path.isdir(target.parent):
        raise Error(f"Cannot write {path}: there is no folder {target.parent}.")
    for source in (os.path.expanduser(source) for source in inputs if source):
        if os.path.exists(source) and os.path.exists(target):
            within = os.path.isdir(source) and target.is_relative_to(os.path.realpath(source))
            if within or target.samefile(source):
                raise Error(f"{path} is an input of this analysis. Write to a file of another name.")
    return target


@contextmanager
def replacing(path: FilePath, inputs: Inputs = ()) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only if all goes well."""
    target = check_output(path, inputs)
    try:
        with tempfile.TemporaryDirectory(prefix=".exactbayes-", dir=target.parent) as folder:
            draft = Path(folder, "draft" + Path(path).suffix)
            yield draft
            if target.exists():
                copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror or error}.") from error


def write_whole(path: FilePath, content: str | bytes, inputs: Inputs = ()) -> None:
    """Write a file whole or not at all, and never over one of `inputs`."""
    with replacing(path, inputs) as draft:
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def write_tables(
    tables: Mapping[str, Mapping[str, Any]], path: FilePath, inputs: Inputs = (), only: str | None = None
) -> None:
    """In the format that the name's ending says: a workbook has a sheet a table, and any other the first or `only`."""
    if only not in (None, *tables):
        raise Error(f"There is no table {only!r}. The tables are: {', '.join(tables)}.")
    if (suffix := Path(path).suffix.lower()) not in (*_SEPARATORS, ".parquet", ".pq", ".xlsx"):
        raise Error(f"Cannot tell the format of {path}. End its name in .csv, .tsv, .parquet or .xlsx.")
    chosen = ((name, _aligned(each)) for name, each in tables.items() if only in (None, name))
    with replacing(path, inputs) as draft:
        if suffix == ".xlsx":
            _write_workbook(dict(chosen), draft)
        elif suffix in _SEPARATORS:
            cells = (map(_csv_cell, [name, *array.tolist()]) for name, array in next(chosen)[1].items())
            with draft.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, delimiter=_SEPARATORS[suffix]).writerows(zip(*cells, strict=True))
        else:
            from exactbayes.data.duck import write_parquet

            write_parquet(next(chosen)[1], draft, str(path))


def _write_workbook(sheets: dict[str, dict[str, NDArray[Any]]], path: Path) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(path) as workbook:
        for name, arrays in sheets.items():
            if len(arrays) > _SHEET[1] or any(len(each) >= _SHEET[0] for each in arrays.values()):
                raise Error(f"The table {name!r} is too large for a sheet. Write it as .csv or .parquet.")
            sheet = workbook.add_worksheet(name)
            for column, (title, array) in enumerate(arrays.items()):
                for row, cell in enumerate([title, *array.tolist()]):
                    if isinstance(cell, int | float) and np.isfinite(cell):
                        sheet.write(row, column, cell)
                    elif cell is not None and cell == cell:
                        # Only this call never takes text for a formula or a link.
                        sheet.write_string(row, column, str(cell))
            sheet.autofit()


def to_frame(columns: Mapping[str, Any], backend: str | None = None) -> Any:
    """Columns as a data frame of "pandas", "polars" or "pyarrow": by default, the first that is installed."""
    backends = ("pandas", "polars", "pyarrow")
    if backend not in (None, *backends):
        raise Error(f"The backend must be one of {', '.join(backends)}, not {backend!r}.")
    chosen: Any = next((name for name in backends if backend in (None, name) and find_spec(name)), None)
    if chosen is None:
        raise Error(f"A data frame needs {backend or 'pandas'}: pip install {backend or 'pandas'}.")
    import narwhals as nw

    arrays = _aligned(columns)
    cells = {name: array.tolist() if array.dtype.kind == "O" else array for name, array in arrays.items()}
    return nw.from_dict(cells, backend=chosen).to_native()


def _aligned(columns: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    arrays = np.broadcast_arrays(*(to_array(values, name) for name, values in columns.items()))
    return {str(name): array.flatten() for name, array in zip(columns, arrays, strict=True)}


def _csv_cell(cell: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell):
        return "'" + cell
    return None if isinstance(cell, float) and cell != cell else cell
