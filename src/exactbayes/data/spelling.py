"""Which cells of text are numbers. Every reader and every engine abides by what is decided here."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

# "None" and "-" can be levels of a factor, so fewer words mean missing among labels than among numbers.
MISSING_LABELS = frozenset({"", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n"})
_MINUS = "-−–"
MISSING_NUMBERS = MISSING_LABELS | {
    "none",
    "missing",
    "-nan",
    "+nan",
    "#null!",
    "#nv",
    "..",
    "?",
    "--",
    "—",
    *_MINUS,
}
_YES_AND_NO = {"true": 1.0, "yes": 1.0, "t": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "f": 0.0, "n": 0.0}
_OTHER_MARK = {".": ",", ",": "."}
_UNITS = "$€£¥₹%"
_NINES = str.maketrans("12345678", "9" * 8)


def _number_pattern(mark: str) -> re.Pattern[str]:
    gap, point = f"[{_OTHER_MARK[mark]} '’\u00a0\u202f\u2009]", re.escape(mark)
    grouped = f"[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+|[1-9][0-9]?(?:{gap}[0-9]{{2}})+{gap}[0-9]{{3}}"
    digits = f"(?:(?:[0-9]+|{grouped})(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+{re.escape(_MINUS)}]?[0-9]+)?"
    sign, unit = f"[+{re.escape(_MINUS)}]?", f"[{_UNITS}]"
    return re.compile(rf"(?:{sign}(?:{unit}\s?)?|{unit}\s?{sign}){digits}(?:\s?{unit})?")


_NUMBER = {mark: _number_pattern(mark) for mark in ".,"}
_INFINITE = {sign + word: float(f"{sign}inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")}
_WORDS = dict.fromkeys(MISSING_NUMBERS) | _INFINITE
CORRECT_IT = "Correct it, or leave the cell empty if the value is missing."


class BadCell(Exception):
    """A cell that cannot be read as a number. The table that holds it adds the column and the row."""

    def __init__(self, cell: object, complaint: str = "") -> None:
        super().__init__(cell, complaint)
        self.cell, self.complaint = cell, complaint or f"is not a number. {CORRECT_IT}"
        self.is_word = not complaint


@dataclass(frozen=True)
class Habit:
    """What settles a cell such as 1,234: a stated decimal mark, or else the other cells of its file."""

    stated: str | None = None
    separator: str = ""
    cells: Callable[[], Iterable[str]] = tuple

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark, if the whole file shows just one. Few columns need it, so it is found late."""
        shown = {marks for marks in map(marks_of, self.cells()) if len(marks) == 1}
        return shown.pop() if len(shown) == 1 else None


NO_HABIT = Habit()


@dataclass(frozen=True)
class Spelling:
    """How one column writes its numbers. `words` holds its cells without digits; None is missing."""

    mark: str = "."
    divisor: float = 1.0
    words: dict[str, float | None] = field(default_factory=dict)

    @property
    def edits(self) -> list[tuple[str, str]]:
        """Regular expressions and their replacements, which leave what any engine casts to a float."""
        return [(f"[{_MINUS[1:]}]", "-"), (f"[^0-9eE+;{self.mark}-]", ""), (",", ".")]

    def read(self, cells: Iterable[str]) -> dict[str, float | None]:
        """The value of each of the column's cells. They are edited in one go, as no number holds a semicolon."""
        numbers = [cell for cell in cells if cell not in self.words]
        text = ";".join(numbers)
        for pattern, replacement in self.edits:
            text = re.sub(pattern, replacement, text)
        values = (float(digits) / self.divisor for digits in text.split(";"))
        return self.words | dict(zip(numbers, values, strict=False))


def marks_of(cell: str) -> str:
    """The decimal marks under which the cell is a number: none, one or both."""
    text = cell.strip()
    return "".join(mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text))


def shapes_of(*columns: Iterable[str]) -> list[str]:
    """The first cell of each shape. Cells that differ only in their digits from 1 to 9 are spelt alike."""
    first: dict[str, str] = {}
    for cell in dict.fromkeys(chain(*columns)):
        first.setdefault(cell.translate(_NINES), cell)
    return list(first.values())


def spelling_of(cells: Iterable[str], habit: Habit, among_numbers: bool = False) -> Spelling:
    """Decide how a column is written from its distinct cells, or from one cell of each shape."""
    words: dict[str, float | None] = {}
    numbers: dict[str, str] = {}
    strays = []
    for cell in cells:
        if (word := cell.strip().casefold()) in _WORDS:
            words[cell] = _WORDS[word]
        elif marks := marks_of(cell):
            numbers[cell] = marks
        else:
            strays.append(cell)
    answers = {cell: _YES_AND_NO.get(cell.strip().casefold()) for cell in strays}
    if not (numbers or among_numbers or None in answers.values()):
        return Spelling(words=words | answers)
    if strays:
        raise BadCell(strays[0])
    return Spelling(_decimal_mark(numbers, habit), _divisor(list(numbers)), words)


def _decimal_mark(numbers: dict[str, str], habit: Habit) -> str:
    only = {mark: [cell for cell, marks in numbers.items() if marks == mark] for mark in ".,"}
    shown = [mark for mark in only if only[mark]]
    if habit.stated:
        for cell in only[_OTHER_MARK[habit.stated]]:
            raise BadCell(cell, f"is not a number with the decimal mark {habit.stated!r} that was asked for.")
        return habit.stated
    if len(shown) == 2:
        rare, usual = sorted(only.values(), key=len)
        raise BadCell(rare[0], f"has another decimal mark than {usual[0]!r}. Write them all one way.")
    doubtful = [cell for cell, marks in numbers.items() if len(marks) == 2 and re.search("[.,]", cell)]
    mark = shown[0] if shown else habit.mark if doubtful else "."
    if mark is None and habit.separator == ";":  # These go with decimal commas, so even 1.234 is in doubt.
        raise BadCell(doubtful[0], _two_readings(doubtful[0]))
    mark = mark or "."
    grouped = [cell for cell in doubtful if _OTHER_MARK[mark] in cell]
    if not grouped or any(_OTHER_MARK[mark] in cell for cell in only[mark]):
        return mark
    # Take the other mark for thousands only in a column of whole numbers that always groups them.
    always = not shown and grouped == doubtful and not any(re.search("[0-9]{4}", cell) for cell in numbers)
    # Outside files with semicolons, "1,2" may as well be two answers to one question.
    if always and (habit.mark == "." or habit.separator == ";"):
        return mark
    raise BadCell(grouped[0], _two_readings(grouped[0]))


def _two_readings(cell: str) -> str:
    small, large = (Spelling(mark).read([cell])[cell] for mark in (",." if "," in cell else ".,"))
    return (
        f"could mean {large:g} or {small:g}. Save the numbers with decimal points and no thousands "
        "separators, or state the decimal mark: decimal= in open_table, --decimal on the command line."
    )


def _divisor(numbers: list[str]) -> float:
    """100 for a column of percentages. Different units in one column are refused."""
    units = {cell: "".join(sign for sign in _UNITS if sign in cell) for cell in numbers}
    marked = next((cell for cell, unit in units.items() if unit), None)
    if marked is None:
        return 1.0
    percent = "%" in marked
    for cell, unit in units.items():
        if unit != units[marked] and (unit or (percent and re.search("[1-9]", cell))):
            raise BadCell(cell if unit else marked, f"is in other units than {marked if unit else cell!r}.")
    return 100.0 if percent else 1.0
