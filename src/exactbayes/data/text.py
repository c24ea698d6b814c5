"""CSV and its relatives: their separator, and their rows."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

from exactbayes.data.grid import Grid
from exactbayes.data.header import (
    SAMPLE_ROWS,
    Span,
    could_be_names,
    find_names,
    header_of,
    is_filled,
    is_number,
)
from exactbayes.data.memory import MemoryTable
from exactbayes.data.spelling import Habit
from exactbayes.errors import Error

_ONE_COLUMN = "\x1f"
_SEPARATORS = ("\t", ";", "|", ",", " ", _ONE_COLUMN)
_LINES_TO_JUDGE, _ROWS_TO_JUDGE = 80, 20
NOT_DATA = re.compile(r'(?:```\w*|"?sep=."?|\x1a)\s*')
ADVICE = " If those are not its names, state separator=, header= or encoding= (--separator and so on)."


class TextFile:
    """A file of delimited text in UTF-8, whose layout its first rows show."""

    def __init__(
        self, path: Path, name: str, separator: str | None, header: Span | None, habit: Habit
    ) -> None:
        self.path, self.name = path, name
        first, last = header or (0, 0)
        with path.open(encoding="utf-8", newline="") as lines:
            head = list(islice(lines, last + SAMPLE_ROWS))
        if any("\0\0" in line or "\0" in line[:2] for line in head[:2]):
            raise _not_text(name)
        judged = head[max(first - 1, 0) :][:_LINES_TO_JUDGE]
        self.separator = separator or max(_SEPARATORS, key=lambda each: _merit(judged, each))
        self.habit = replace(habit, separator=self.separator)
        sample = list(records(head, self.separator))
        self.header = header_of(sample, header, name)
        self.sample = [row for _, row in sample[self.header.body :] if row]
        start = next((number for number, row in sample[self.header.body :] if row), 1) - 1
        self.header_bytes, quoted = len("".join(head[:start]).encode()), head[start].startswith('"')
        if _has_row_names(self.sample, len(self.header.names), quoted or self.separator in " \t"):
            self.header = self.header._replace(names=("row.names", *self.header.names))

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row below the header, with the number of its line."""
        width = len(self.header.names)
        with self.path.open(encoding="utf-8", newline="") as lines:
            for number, row in islice(records(lines, self.separator, self.name), self.header.body, None):
                # Cells may be left off the end of a row, except where spaces could hide which.
                if len(row) != width and any(map(is_filled, row[0 if self.separator == " " else width :])):
                    raise Error(
                        f"In {self.name}, line {number} has {len(row)} cells under {width} column names. Give "
                        f"each column one cell, and put quotes round any cell that holds {self.separator!r}; "
                        "or state separator= or header= (--separator, --header)."
                    )
                yield number, row

    def read(self) -> MemoryTable:
        """The whole file in memory."""
        table = Grid(self.rows(), self.header, self.habit).table(self.name, "line")
        table.advice = ADVICE
        return table


def is_utf8(path: Path) -> bool:
    with suppress(UnicodeError), path.open(encoding="utf-8", newline="\n") as file:
        while file.read(1 << 16):
            pass
        return True
    return False


def decode(path: Path, name: str, encoding: str | None) -> str:
    from charset_normalizer import from_path

    if encoding:
        try:
            return path.read_bytes().decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise Error(f"Cannot read {name}: {error}. State another encoding= (--encoding).") from None
    if (best := from_path(path, cp_isolation=["utf_16", "cp1252"], threshold=100.0).best()) is None:
        raise _not_text(name)
    return str(best)


def _not_text(name: str) -> Error:
    return Error(
        f"{name} is neither text in UTF-8, UTF-16 or Windows-1252 nor a known data format. "
        "If it is text, state its encoding= (--encoding), such as shift_jis or utf-16-le."
    )


def records(lines: Iterable[str], separator: str, name: str = "") -> Iterator[tuple[int, list[str]]]:
    """With a file's `name`, a stray quotation mark is refused."""
    between = re.escape(separator)
    after_quote = re.compile(f'" +(?={between}|[\r\n]|$)')
    escaped_by_r = re.compile(rf'(?:^|{between})"(?:[^"]|(?<=\\)")*(?<!\\)"(?={between}|[\r\n]|$)')

    def tidy(line: str) -> str:
        if NOT_DATA.fullmatch(line := line.removeprefix("\ufeff")):
            return "\n"
        if '\\"' in line:
            line = escaped_by_r.sub(lambda cell: cell[0].replace('\\"', '""'), line)
        if separator == " ":
            return line.strip().removeprefix("# ").replace("\t", " ") + "\n"
        return after_quote.sub('"', line) if '" ' in line else line

    reader = csv.reader(map(tidy, lines), delimiter=separator, skipinitialspace=True, strict=bool(name))
    number = 1
    try:
        for row in reader:
            yield number, row
            number = reader.line_num + 1
    except csv.Error as error:
        if name:  # In a sample, the rows before one endless cell are enough.
            raise Error(
                f"In {name}, line {number} has a quotation mark that is not closed where its cell ends "
                f'({error}). Put quotes round the whole cell, and double any inside it: "a ""b"" c".'
            ) from None


def _merit(lines: list[str], separator: str) -> tuple[float, ...]:
    """How much the lines look like a table: names in words, over as many rows as may be, with numbers in."""
    if separator != _ONE_COLUMN and not any(separator in line for line in lines):
        return ()
    rows = [row for _, row in records(lines, separator)]
    if not any(is_filled(cell) for row in rows for cell in row):
        return (0,)
    top = find_names(rows) or 0
    names, *body = table = [row for row in rows[top:] if any(map(is_filled, row))]
    cells = [cell for row in body[:_ROWS_TO_JUDGE] for cell in row if is_filled(cell)]
    numbers, named = sum(map(is_number, cells)) / max(len(cells), 1), could_be_names(rows, top)
    last = body[-_ROWS_TO_JUDGE:] or table
    splits = 2 * sum(len(row) > 1 for row in last) >= len(last) and len(names) > 1
    if separator == _ONE_COLUMN:
        splits, named = True, named and numbers > 0.5
    elif separator == " ":  # Spaces may as well be inside labels.
        splits &= all(len(row) - len(names) in (0, 1) for row in body[:3]) and bool(numbers or not top)
    # A wrong separator leaves the header whole, which breaks the run of rows that it splits.
    run = max((len([*run]) for split, run in groupby(len(row) > 1 for row in table) if split), default=0)
    return splits, named, numbers > 0, separator not in (" ", _ONE_COLUMN), run, numbers


def _has_row_names(rows: list[list[str]], width: int, plainly: bool) -> bool:
    """R's write.table puts no name over its row names. Unquoted, a decimal comma makes a cell more too."""
    firsts = [row[0] for row in rows]
    counting = width > 1 and firsts == [str(i + 1) for i in range(max(len(rows), 3))]
    one_more = {len(row) for row in rows if is_filled(row[-1])} == {width + 1}
    return one_more and len(set(firsts)) == len(firsts) and (plainly or counting)
