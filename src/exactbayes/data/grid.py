"""Rows of cells as people lay them out: a title, a header, empty rows, a total at the foot."""

from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data.memory import MemoryTable
from exactbayes.data.spelling import MISSING_NUMBERS, Habit, marks_of
from exactbayes.data.values import to_floats
from exactbayes.errors import Error

Row: TypeAlias = Sequence[Any]

SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 60
_ROUNDING_OF_TOTALS = 1e-3
_FEWEST_SUMMED = 3
_SUBTOTALS = frozenset({"subtotal", "sub-total", "zwischensumme"})
_TOTALS = frozenset({"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"})
_SUMMARIES = _TOTALS | {"mean", "average", "median", "sd", "stdev"}


@dataclass(frozen=True)
class Header:
    """The names of the columns, by position, and the index of the first row below them."""

    names: tuple[str, ...]
    body: int
    in_words: bool = True


@dataclass(frozen=True)
class Lines:
    """Where each row of data stands in its file or sheet."""

    word: str
    numbers: Sequence[int]

    def __call__(self, index: int) -> str:
        return place_of(self.word, self.numbers[index], index)


def place_of(word: str, number: int, index: int) -> str:
    """A row as an editor numbers it, and as a data frame would."""
    return f"{word} {number} (data row {index + 1})"


def is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def is_number(cell: Any) -> bool:
    return bool(marks_of(cell)) if isinstance(cell, str) else isinstance(cell, int | float)


def find_header(rows: Sequence[Row]) -> Header:
    """The header among the first rows, at least one of which is not empty."""
    filled = [{i for i, cell in enumerate(row) if is_filled(cell)} for row in rows]
    used = _used_columns([columns for columns in filled if columns])
    # Row numbers written by R or pandas have no name above them.
    named = used - {min(used)} or used
    wide = [i for i, columns in enumerate(filled) if 2 * len(columns & named) >= len(named)]
    numeric = [any(map(is_number, rows[i])) for i in wide]
    body = next((wide[j] for j in range(len(wide)) if all(numeric[j : j + 3])), None)

    def merit(i: int) -> tuple[int, ...]:
        first, set_apart = str(rows[i][min(filled[i])]).strip(), not any(filled[i + 1 : i + 2])
        is_note = set_apart or first.startswith("#") or first.endswith(":")
        # Without numbers to mark where the data start, any later row may be data.
        nearness = (len(filled[i] & used), filled[:i].count(set())) if body else ()
        return len(filled[i] & named), not is_note, *nearness, -i

    above = [i for i in wide[:_MOST_TITLE_ROWS] if body is None or i < body]
    if worded := [i for i in above if _could_be_names(rows, i)]:
        names = _names(rows[max(worded, key=merit)])
        # In files joined end to end, the data start below the first copy of the header.
        return Header(names, next(i for i in worded if _names(rows[i]) == names) + 1)
    return _numeric_header(rows[wide[0]], wide[0])


def _used_columns(filled: Sequence[set[int]]) -> set[int]:
    """The columns that are mostly filled, judged well below any title."""
    tally = Counter(column for columns in filled[len(filled) // 2 :] for column in columns)
    most = max(tally.values())
    return {column for column, count in tally.items() if 2 * count >= most}


def _numeric_header(row: Row, index: int) -> Header:
    """A first row with numbers in it: names such as years, or else data with no header at all."""
    cells = list(filter(is_filled, row))
    could_be_years = len(cells) > 1 and all(_name(cell).isdecimal() for cell in cells)
    if all(map(is_number, cells)) and not could_be_years:
        return Header(_names([""] * len(row)), index, in_words=False)
    return Header(_names(row), index + 1, in_words=False)


def could_be_summary(row: Row) -> bool:
    """Whether the row starts with a word such as "Total"."""
    return _word(next(filter(is_filled, row), "")) in _SUMMARIES | _SUBTOTALS


def table_of(
    rows: Iterable[tuple[int, Row]],
    names: Sequence[str],
    name: str,
    word: str,
    habit: Habit,
    only: Collection[str] | None = None,
) -> MemoryTable:
    """The table of the numbered rows below a header, or `only` some of its columns."""
    positions = [i for i, column in enumerate(names) if only is None or column in only]
    columns: list[list[Any]] = [[] for _ in positions]
    # `foot` holds the last rows, while each starts with a word of summary that no earlier row had.
    numbers, foot, seen = array("q"), [], set()
    for number, row in rows:
        first = next(filter(is_filled, row), None)
        if first is None or (first == names[0] and len(names) > 1 and _names(row) == tuple(names)):
            continue  # Files that were joined end to end repeat their header.
        if _word(first) in _SUBTOTALS:
            raise _refuse_summary(name, place_of(word, number, len(numbers)), repr(first))
        if (label := _word(first)) in _SUMMARIES and label not in seen:
            seen.add(label)
            foot.append(label)
        elif foot:
            foot.clear()
        numbers.append(number)
        for column, position in zip(columns, positions, strict=True):
            column.append(row[position] if position < len(row) else "")
    length, place = len(numbers) - len(foot), Lines(word, numbers)
    if foot and not (len(foot) == 1 and foot[0] in _TOTALS and _ends_in_totals(columns, habit)):
        raise _refuse_summary(name, place(length), repr(foot[0]))
    if not foot and _ends_apart(columns, numbers) and _ends_in_a_bare_sum(columns, habit):
        raise _refuse_summary(name, place(length - 1), "this sum")
    cells = {names[i]: column[:length] for i, column in zip(positions, columns, strict=True)}
    return MemoryTable(cells, name, place, habit)


def _refuse_summary(name: str, where: str, what: str) -> Error:
    return Error(
        f"In {name}, {where}: {what} looks like a summary of the rows above. "
        "Delete that row, or give it another label if it is an observation."
    )


def _ends_apart(columns: Sequence[list[Any]], numbers: Sequence[int]) -> bool:
    """Whether the last row alone stands below an empty one, or alone lacks its first cell."""
    if len(numbers) < _FEWEST_SUMMED + 1 or not columns:
        return False
    below_a_gap = numbers[-1] - numbers[-2] > 1 and numbers[-2] - numbers[0] == len(numbers) - 2
    return below_a_gap or (not is_filled(columns[0][-1]) and all(map(is_filled, columns[0][:-1])))


def _ends_in_totals(columns: Sequence[list[Any]], habit: Habit) -> bool:
    """Whether the last row, if it has numbers at all, has the sum of some column."""
    sums = _summed(columns, habit, _ROUNDING_OF_TOTALS)
    return bool(sums) or not any(is_number(column[-1]) for column in columns)


def _ends_in_a_bare_sum(columns: Sequence[list[Any]], habit: Habit) -> bool:
    """With no word to say so, a sum must be exact, and larger than any of its terms."""
    return any(
        abs(values[-1]) > np.nanmax(abs(values[:-1]), initial=0) for values in _summed(columns, habit, 1e-12)
    )


def _summed(columns: Sequence[list[Any]], habit: Habit, rtol: float) -> list[Floats]:
    """The columns whose last number is the sum of the others."""
    found = []
    for column in (column for column in columns if is_number(column[-1])):
        with suppress(Error), np.errstate(all="ignore"):
            values = to_floats(column, "", habit=habit)
            if np.isclose(np.nansum(values[:-1]), values[-1], rtol=rtol, atol=0):
                found.append(values)
    return found


def _could_be_names(rows: Sequence[Row], index: int) -> bool:
    """Names are not numbers, and a row of them does not hold just what the rows below it hold."""
    cells = {i: cell for i, cell in enumerate(rows[index]) if is_filled(cell)}
    if any(map(is_number, cells.values())) or all(_word(cell) in MISSING_NUMBERS for cell in cells.values()):
        return False
    below = [
        row for row in rows[index + 1 : index + _MOST_TITLE_ROWS] if row != rows[index] or len(cells) == 1
    ]
    repeated = sum(any(i < len(row) and row[i] == cell for row in below) for i, cell in cells.items())
    return 2 * repeated <= len(cells)


def _word(cell: Any) -> str:
    return cell.strip(" :").casefold() if isinstance(cell, str) else "0"


def _name(cell: Any) -> str:
    return " ".join(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).split())


def _names(row: Row) -> tuple[str, ...]:
    """A repeated name gets a trailing space, so that the columns stay apart and asking for it is refused."""
    names: dict[str, None] = {}
    for position, cell in enumerate(row):
        name = _name(cell).removeprefix("# ") if position == 0 else _name(cell)
        name = name or f"column{position + 1}"
        while name in names:
            name += " "
        names[name] = None
    return tuple(names)
