"""CSV and its relatives: their layout, and reading them row by row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from itertools import islice
from pathlib import Path

import charset_normalizer

from exactbayes.data.grid import SAMPLE_ROWS, Header, find_header, is_filled, is_number, table_of
from exactbayes.data.memory import MemoryTable
from exactbayes.data.spelling import Habit, habit_of
from exactbayes.errors import Error

HEAD_BYTES = 1 << 20
_ROWS_TO_JUDGE = 20
_ONE_COLUMN = "\x1f"
_SEPARATORS = ("\t", ";", "|", ",", _ONE_COLUMN, " ")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NOT_DATA = re.compile(r"(?:```\w*|\"?sep=.\"?|\x1a)\s*")


@dataclass(frozen=True)
class TextFile:
    """A file of delimited text whose layout is known. `sample` holds its first rows of data."""

    path: Path
    name: str
    encoding: str
    separator: str
    header: Header
    sample: list[list[str]]
    habit: Habit
    pads_quotes: bool

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row below the header, with the number of its line."""
        width = len(self.header.names)
        try:
            with self.path.open(encoding=self.encoding, newline="") as lines:
                records = _records(lines, self.separator, self.name)
                for number, row in islice(records, self.header.body, None):
                    if len(row) != width:
                        self._check_width(number, row)
                    yield number, row
        except UnicodeError:
            raise _not_text(self.name) from None

    def read(self, only: Collection[str] | None = None) -> MemoryTable:
        """The file, or only some of its columns, in memory."""
        return table_of(self.rows(), self.header.names, self.name, "line", self.habit, only)

    def _check_width(self, number: int, row: list[str]) -> None:
        """Cells may be left off the end of a row, except where spaces could hide which."""
        width = len(self.header.names)
        if any(map(is_filled, row[width:])) or (self.separator == " " and row):
            raise Error(
                f"In {self.name}, line {number} has {len(row)} cells under {width} column names. "
                f"Give each column one cell, and put quotes round any cell that holds {self.separator!r}."
            )


def inspect_text(path: Path, name: str, stated: Habit | None) -> TextFile:
    """Find the layout of a file from its first rows."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if len(head) == HEAD_BYTES:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r"))]  # not in the middle of a character
    readings = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=100.0)
    decoded = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if decoded is None or "\0\0" in str(decoded)[:100]:
        raise _not_text(name)
    text = str(decoded).removeprefix("\ufeff")
    separator = max(_SEPARATORS, key=lambda each: _merit(_sample(text, each), each))
    rows = _sample(text, separator)
    if not any(is_filled(cell) for row in rows for cell in row):
        raise Error(f"{name} is empty. It needs a row of column names and rows of data.")
    header = _header(rows, separator)
    sample = rows[header.body :]
    habit = stated or habit_of((cell for row in sample for cell in row), separator)
    encoding = decoded.encoding.replace("utf_8", "utf_8_sig")
    return TextFile(path, name, encoding, separator, header, sample, habit, pads_quotes='  "' in text)


def _records(
    lines: Iterable[str], separator: str, name: str, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    after_quote = re.compile(f'" +(?={re.escape(separator)}|[\r\n]|$)')

    def tidy(line: str) -> str:
        if _NOT_DATA.fullmatch(line):
            return "\n"
        if separator == " ":
            return line.strip().removeprefix("# ").replace("\t", " ") + "\n"
        return after_quote.sub('"', line) if '" ' in line else line

    reader = csv.reader(map(tidy, lines), delimiter=separator, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for row in reader:
            yield number, row
            number = reader.line_num + 1
    except csv.Error as error:
        raise Error(
            f"In {name}, line {number} has a quotation mark that is not closed where its cell ends ({error}). "
            'Put quotes round the whole cell, and double any inside it: "a ""b"" c".'
        ) from None


def _sample(text: str, separator: str) -> list[list[str]]:
    rows = []
    # A wrong separator can make one endless cell: the rows before it are sample enough.
    with suppress(Error):
        for _, row in islice(_records(io.StringIO(text, newline=""), separator, "", False), SAMPLE_ROWS):
            rows.append(row)
    return rows


class _Fit(IntEnum):
    """How well a separator explains a file, from worst to best."""

    NONE = auto()
    ONE_COLUMN = auto()
    SPACES = auto()
    TABLE = auto()
    NAMED_NUMBERS = auto()
    NAMED_SPACES = auto()
    NAMED_TABLE = auto()


def _merit(rows: list[list[str]], separator: str) -> tuple[_Fit, bool, float]:
    """How much the rows look like a table: names in words, over rows as wide as they, with numbers in."""
    last = [row for row in rows if any(map(is_filled, row))][-_ROWS_TO_JUDGE:]
    if not last or (separator != _ONE_COLUMN and 2 * sum(len(row) > 1 for row in last) < len(last)):
        return _Fit.NONE, False, 0.0
    header = _header(rows, separator)
    width, named = len(header.names), header.in_words
    body = [row for row in rows[header.body :] if any(map(is_filled, row))][:_ROWS_TO_JUDGE]
    cells = [cell for row in body for cell in row if is_filled(cell)]
    numbers = sum(map(is_number, cells)) / max(len(cells), 1)
    within = 2 * sum(not any(map(is_filled, row[width:])) for row in body) >= len(body)
    if separator == _ONE_COLUMN:
        fit = _Fit.NAMED_NUMBERS if named and numbers > 0.5 else _Fit.ONE_COLUMN
    elif separator != " ":
        fit = _Fit.NAMED_TABLE if named else _Fit.TABLE
    elif all(len(row) == width for row in body[:3]) and (numbers or header.body == 1):
        fit = _Fit.NAMED_SPACES if named else _Fit.SPACES
    else:
        fit = _Fit.NONE  # The spaces are inside labels.
    return fit, within, numbers


def _header(rows: list[list[str]], separator: str) -> Header:
    header = find_header(rows)
    body = [row for row in rows[header.body :] if row]
    widths = Counter(len(row) for row in body if is_filled(row[-1]))
    # R's write.table puts no name over its row names.
    if separator in (" ", "\t") and widths.keys() == {len(header.names) + 1}:
        firsts = [row[0] for row in body]
        if len(set(firsts)) == len(firsts):
            return replace(header, names=("row.names", *header.names))
    return header


def _not_text(name: str) -> Error:
    return Error(f"{name} is neither text in one encoding nor a known data format. Save it as CSV UTF-8.")
