"""Which of a file's first rows hold the names of its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from exactbayes.data.spelling import MISSING_NUMBERS, Habit, marks_of
from exactbayes.errors import Error

Row: TypeAlias = Sequence[Any]
Span: TypeAlias = tuple[int, int]
"""The numbers of a header's first and last lines; (0, 0) for no header."""

SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 60
_YEAR = re.compile(r"(?:19|20)[0-9]{2}")
_SURVEY_FIELD = re.compile(r'\{"ImportId".*|Open-Ended Response')
_QUESTION_OR_UNIT = re.compile(r".*\w ?\?.*|[(\[].*[)\]]")


class Stated(NamedTuple):
    """What the user said about a file."""

    habit: Habit
    sheet: str | None
    separator: str | None
    header: Span | None
    encoding: str | None


class Header(NamedTuple):
    """The names of the columns, the rows that hold them, and the index of the first row below those."""

    names: tuple[str, ...]
    rows: Sequence[Row]
    body: int


def is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def is_number(cell: Any) -> bool:
    return bool(marks_of(cell)) if isinstance(cell, str) else isinstance(cell, int | float)


def header_of(sample: Sequence[tuple[int, Row]], stated: Span | None, name: str) -> Header:
    """The header among a file's first rows, which come with their numbers."""
    rows = [row for _, row in sample]
    if not any(is_filled(cell) for row in rows for cell in row):
        raise Error(f"{name} is empty. It needs a row of column names and rows of data.")
    if stated == (0, 0):
        return Header(names_in([""] * max(map(len, rows))), [], 0)
    if stated:
        held = [i for i, (number, _) in enumerate(sample) if stated[0] <= number <= stated[1]]
        if not held or not any(map(is_filled, rows[held[0]])):
            raise Error(f"In {name}, line {stated[0]} is empty. Give header= (--header) the line of names.")
        top, body = held[0], held[-1] + 1
    elif rows[1:] and re.match("(?i)respondent.id", "".join(names_in(rows[0]))) and rows[1][:1] == [""]:
        top, body = 0, 2  # SurveyMonkey names a question once, over a row that names its choices.
    elif (found := find_names(rows)) is None:
        return header_of(sample, (0, 0), name)
    else:
        top, body = found, found + 1
        while body < len(rows) and _describes_columns(sample, top, body, name):
            body += 1
    return Header(names_in(rows[top]), rows[top:body], body)


def find_names(rows: Sequence[Row]) -> int | None:
    """The index of the row of names, below any title. None if the rows start with numbers alone."""
    filled = [{i for i, cell in enumerate(row) if is_filled(cell)} for row in rows]
    # The columns that are mostly filled, judged well below any title.
    tally = Counter(i for columns in [*filter(None, filled)][sum(map(bool, filled)) // 2 :] for i in columns)
    used = {column for column, count in tally.items() if 2 * count >= max(tally.values())}
    # Row numbers written by R or pandas have no name above them.
    named = used - {min(used)} or used
    wide = [i for i, columns in enumerate(filled) if 2 * len(columns & named) >= len(named)]
    has_number = [any(map(is_number, rows[i])) for i in wide]
    body = next((i for j, i in enumerate(wide) if all(has_number[j : j + 3])), None)

    def merit(i: int) -> tuple[int, ...]:
        first, set_apart = str(rows[i][min(filled[i])]).strip(), not any(filled[i + 1 : i + 2])
        is_note = set_apart or first.startswith("#") or first.endswith(":")
        # Without numbers to mark where the data start, any later row may be data.
        nearness = (len(filled[i] & used), filled[:i].count(set())) if body else ()
        return len(filled[i] & named), not is_note, years and i == wide[0], *nearness, -i

    first = [name_of(cell) for cell in rows[wide[0]] if is_filled(cell)]
    years = len({*filter(_YEAR.fullmatch, first)}) > 1
    above = [i for i in wide[:_MOST_TITLE_ROWS] if body is None or i < body]
    if worded := [i for i in above if could_be_names(rows, i) or (years and i == wide[0])]:
        # In files joined end to end, the data start below the first copy of the header.
        return rows.index(rows[max(worded, key=merit)])
    are_codes = len(first) > 1 and all(map(str.isdecimal, first))
    return None if all(map(is_number, first)) and not are_codes else wide[0]


def could_be_names(rows: Sequence[Row], index: int) -> bool:
    """Names are not numbers or missing values, and the rows below do not hold most of them again."""
    cells = {i: cell for i, cell in enumerate(rows[index]) if is_filled(cell)}
    below = [r for r in rows[index + 1 : index + _MOST_TITLE_ROWS] if r != rows[index] or len(cells) == 1]
    missing = sum(name_of(cell).casefold() in MISSING_NUMBERS for cell in cells.values())
    # The first row to reach across the table may name sodium, Na.
    is_widest_yet = all(sum(map(is_filled, row[1:])) < len(cells.keys() - {0}) for row in rows[:index])
    if any(map(is_number, rows[index])) or (2 * missing >= len(cells) and not is_widest_yet):
        return False
    repeated = sum(any(i < len(row) and row[i] == cell for row in below) for i, cell in cells.items())
    return 2 * repeated <= len(cells)


def _describes_columns(sample: Sequence[tuple[int, Row]], top: int, index: int, name: str) -> bool:
    """Whether a row under the names holds units, or a survey's questions and identifiers."""
    rows, over_numbers, asks = [row for _, row in sample], set(), False
    for i, heading in enumerate(names_in(rows[top]) if could_be_names(rows, index) else ()):
        cell, *below = (name_of(row[i]) if i < len(row) else "" for row in rows[index:])
        if cell.casefold() in MISSING_NUMBERS or cell in below:
            continue
        numeric = 2 * sum(map(is_number, below)) > sum(map(bool, below))
        # "Response" may be a patient's outcome too, but not in a row without a patient.
        is_field = _SURVEY_FIELD.fullmatch(cell) or (cell == "Response" and rows[index][0] in ("", cell))
        repeats = cell.replace(" ", "") == heading.replace(" ", "")
        if is_field or repeats or (numeric and _QUESTION_OR_UNIT.fullmatch(cell)):
            return True
        over_numbers |= {cell} if numeric else set()
        asks |= bool(re.match("Q[0-9]", heading)) and cell.endswith("?")
    if asks or len(over_numbers) > 1:
        first, last = sample[top][0], sample[index][0]
        raise Error(
            f"In {name}, line {last} is unlike the rows below it. If it describes the columns, give header="
            f"({first}, {last}) (--header {first}-{last}); if it names them, header={last}; if it is data, "
            f"header={first}. Or state separator=."
        )
    return False


def name_of(cell: Any) -> str:
    return " ".join(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).split())


def names_in(row: Row) -> tuple[str, ...]:
    """A repeated name gets a trailing space, so that the columns stay apart and asking for it is refused."""
    names: dict[str, None] = {}
    for position, cell in enumerate(row):
        name = name_of(cell).removeprefix("" if position else "# ") or f"column{position + 1}"
        while name in names:
            name += " "
        names[name] = None
    return tuple(names)
