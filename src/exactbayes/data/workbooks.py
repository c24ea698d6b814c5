"""Excel and OpenDocument workbooks."""

from itertools import dropwhile
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from exactbayes.data.grid import Grid
from exactbayes.data.header import SAMPLE_ROWS, Stated, header_of, is_filled
from exactbayes.data.labels import find_label, listing
from exactbayes.data.table import Table
from exactbayes.errors import Error


def read_workbook(path: Path, name: str, stated: Stated) -> Table:
    """The named sheet, or else the first visible one that is not empty."""
    sheet = None if stated.sheet is None else str(stated.sheet)
    try:
        book = _opened(path)
        sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        visible = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
        titles = [each.name for each in sheets]
        for title in visible if sheet is None else [titles[find_label(sheet, titles, name, "sheet")]]:
            if rows := _filled_rows(book, title):
                break
        else:
            raise Error(f"{name if sheet is None else f'Sheet {sheet!r} of {name}'} is empty.")
    except PasswordError:
        raise Error(f"{name} is protected by a password. Save a copy without one.") from None
    except CalamineError as error:
        raise Error(
            f"Cannot read {name} as a workbook: {str(error).rstrip('.')}. Save it again, or unzip it."
        ) from error
    header = header_of(rows[: SAMPLE_ROWS + max(stated.header or [0])], stated.header, name)
    table = Grid(rows[header.body :], header, stated.habit).table(name, "row")
    if others := [each for each in visible if each != title]:
        table.advice = f" That is sheet {title!r}; with sheet= or --sheet, choose from {listing(others)}."
    return table


def _opened(path: Path) -> CalamineWorkbook:
    try:
        with path.open("rb") as file:
            return CalamineWorkbook.from_filelike(file)
    except CalamineError:
        return CalamineWorkbook.from_path(path)  # It says why only where the name tells it the format.


def _filled_rows(book: CalamineWorkbook, title: str) -> list[tuple[int, list[Any]]]:
    """The sheet's rows with their numbers. An error such as #DIV/0! stays in its cell, as text."""
    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet, merged = book.get_sheet_by_name(title, load_merged_cells=False), []
    rows = [
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        for row in sheet.to_python(preserve_errors=True)
    ]
    top, left = sheet.start or (0, 0)
    # A label merged down a column holds for each of its rows. A number is not copied: it was seen once.
    for (first, column), (last, _) in merged:
        if 0 <= first - top < len(rows) and 0 <= column - left < sheet.width:
            label = rows[first - top][column - left]
            for row in rows[first - top + 1 : last - top + 1] if isinstance(label, str) else ():
                row[column - left] = label
    return list(dropwhile(lambda numbered: not any(map(is_filled, numbered[1])), enumerate(rows, top + 1)))
