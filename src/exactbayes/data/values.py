"""Lists, arrays and series as floats."""

from collections.abc import Callable, Iterator, KeysView, ValuesView
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exactbayes.arrays import Floats
from exactbayes.data.spelling import CORRECT_IT, NO_HABIT, BadCell, Habit, shapes_of, spelling_of
from exactbayes.errors import Error

Place = Callable[[int], str]
"""Says where the value with a flat index stands, such as "row 7"."""

_LONGEST_QUOTE = 60


def as_numbers(
    values: Any,
    name: str = "the data",
    place: Place | None = None,
    habit: Habit = NO_HABIT,
    finite: bool = True,
) -> Floats:
    """Values as an array of floats with NaN for the missing. A stray word is refused, and by default an infinity."""
    cells = to_array(values, name)
    place = place or partial(position, shape=cells.shape)
    if cells.dtype.kind in "mMc":
        raise Error(f"{name} holds {cells.dtype} values, not real numbers. Convert it to numbers first.")
    if cells.dtype.kind not in "biuf":
        try:
            cells = _read(flat := cells.ravel().tolist(), habit).reshape(cells.shape)
        except BadCell as bad:
            index = next(i for i, cell in enumerate(flat) if cell is bad.cell)
            raise refuse_cell(name, place(index), bad) from None
    numbers = cells.astype(np.float64, copy=False)
    for index in np.flatnonzero(finite and np.isinf(numbers))[:1].tolist():
        raise Error(f"In {name}, {place(index)}: {numbers.flat[index]} is not a finite number. {CORRECT_IT}")
    return numbers


def to_array(values: Any, name: str) -> NDArray[Any]:
    """Any collection as an array, of objects unless it holds numbers alone."""
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind == "f":
            return values.filled(np.nan)
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))
    if hasattr(getattr(values, "type", None), "index_type"):
        # PyArrow hands NumPy a real value for each null of a dictionary column.
        values = values.cast(values.type.value_type)
    if isinstance(values, Iterator | ValuesView | KeysView):
        values = list(values)
    if isinstance(values, list | tuple) and values and isinstance(values[0], str):
        return np.array(values, dtype=object)
    try:
        cells = np.asarray(values)
    except ValueError:
        raise Error(f"The rows of {name} differ in length. Pad the short ones with None.") from None
    return np.array(values, dtype=object) if cells.dtype.kind in "UT" else cells


def is_null(cell: object) -> bool:
    """Whether the cell is None or one of pandas' markers for a missing value."""
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def position(index: int, shape: tuple[int, ...] = ()) -> str:
    """A row, or a place in an array, counted from 1."""
    if len(shape) < 2:
        return f"row {index + 1}"
    return "position " + ", ".join(str(i + 1) for i in np.unravel_index(index, shape))


def place_of(word: str, number_of: Callable[[int], int], index: int) -> str:
    """A row as an editor numbers it, and as a data frame would."""
    return f"{word} {number_of(index)} (data row {index + 1})"


class NotNumeric(Error):
    """A column that must hold numbers has a word in it."""


def refuse_cell(name: str, where: str, bad: BadCell) -> Error:
    """The refusal that names a cell with its column and row."""
    shown = repr(bad.cell) if isinstance(bad.cell, str) else str(bad.cell)
    if len(shown) > _LONGEST_QUOTE:
        shown = shown[:_LONGEST_QUOTE] + "…"
    kind = NotNumeric if bad.is_word else Error
    return kind(f"In {name}, {where}: {shown} {bad.complaint}")


def _read(cells: list[Any], habit: Habit) -> Floats:
    texts = dict.fromkeys(cell for cell in cells if isinstance(cell, str))
    others = [_number(cell) for cell in cells if not isinstance(cell, str)]
    read = spelling_of(shapes_of(texts), habit, any(number == number for number in others)).read(texts)
    numbers = iter(others)
    return np.array([read[cell] if isinstance(cell, str) else next(numbers) for cell in cells], dtype=float)


def _number(cell: Any) -> float:
    if type(cell) is float:
        return cell
    if is_null(cell):
        return np.nan
    if not isinstance(cell, Real | Decimal | np.bool_) or isinstance(cell, np.timedelta64):
        raise BadCell(cell)
    try:
        return float(cell)
    except OverflowError:
        raise BadCell(cell, "is not a finite number.") from None
