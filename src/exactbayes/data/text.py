"""CSV and its relatives: their separator, and their rows."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import filterfalse, islice
from pathlib import Path

from exactbayes.data.grid import Grid
from exactbayes.data.header import SAMPLE_ROWS, Stated, header_of, is_filled, is_number
from exactbayes.data.memory import MemoryTable
from exactbayes.errors import Error

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_ONE_COLUMN = "\x1f"
NOT_DATA = re.compile(r'(?:```\w*|"?sep=."?|\x1a)\s*')
ADVICE = " If those are not its names, state separator=, header= or encoding= (--separator and so on)."


def read_text(path: Path, name: str, stated: Stated) -> MemoryTable:
    """The whole file in memory."""
    from charset_normalizer import from_path

    # A sample of one byte leaves nothing to score, so the first encoding that fits the whole file is taken.
    fitting = partial(from_path, path, steps=1, chunk_size=1, threshold=100.0, cp_isolation=_ENCODINGS)
    try:
        text = path.read_bytes().decode(stated.encoding) if stated.encoding else str(fitting()[0])
    except (LookupError, UnicodeError):
        raise _not_text(name, stated.encoding) from None
    layout = Layout(lines := io.StringIO(text, newline=""), name, stated)
    lines.seek(0)
    table = Grid(layout.rows(lines), layout.header, layout.habit).table(name, "line")
    table.advice = ADVICE
    return table


class Layout:
    """The separator and the header, as a file's first lines show them."""

    def __init__(self, lines: Iterable[str], name: str, stated: Stated) -> None:
        first, last = stated.header or (0, 0)
        self.name, head = name, list(islice(lines, last + SAMPLE_ROWS))
        if any("\0\0" in line or "\0" in line[:2] for line in head[:2]):
            raise _not_text(name, stated.encoding)
        self.separator = stated.separator or _separator("".join(head[max(first - 1, 0) :]))
        self.habit = replace(stated.habit, separator=self.separator)
        sample = list(records(head, self.separator))
        # R writes a single column's name over its row names, where it would pass for a title.
        is_from_r = head[:1] and head[0][:1] == '"' and [row[:1] for _, row in sample[1:3]] == [["1"], ["2"]]
        self.header = header_of(sample, stated.header or ((1, 1) if is_from_r else None), name)
        self.sample = [row for _, row in sample[self.header.body :] if row]
        start = next((number for number, row in sample[self.header.body :] if row), 1) - 1
        self.header_bytes, quoted = len("".join(head[:start]).encode()), head[start].startswith('"')
        if _has_row_names(self.sample, len(self.header.names), quoted or self.separator in " \t"):
            self.header = self.header._replace(names=("row.names", *self.header.names))

    def rows(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        """Each row below the header, with the number of its line."""
        width = len(self.header.names)
        for number, row in islice(records(lines, self.separator, self.name), self.header.body, None):
            # Cells may be left off the end of a row, except where spaces could hide which.
            if len(row) != width and any(map(is_filled, row[0 if self.separator == " " else width :])):
                raise Error(
                    f"In {self.name}, line {number} has {len(row)} cells under {width} column names. Give "
                    f"each column one cell, and put quotes round any cell that holds {self.separator!r}; "
                    "or state separator= or header= (--separator, --header)."
                )
            yield number, row


def _not_text(name: str, encoding: str | None) -> Error:
    return Error(
        f"{name} is neither text in {encoding or 'UTF-8, UTF-16 or Windows-1252'} nor a known data format. "
        "If it is text, state another encoding= (--encoding), such as shift_jis or utf-16-le."
    )


def _separator(text: str) -> str:
    """The sniffer is shown a usual row without its quoted text, and prefers a sign that the names hold too."""
    text = "x".join(text.split('"', text.count('"') // 2 * 2)[::2]).replace("'", "").replace("\r", "\n")
    lines = [line.strip(" ") for line in text.split("\n") if any(map(str.isalnum, line))] or [""]
    usual = 2 * len(lines) // 3  # Below any titles, and above any notes.
    upward = [*filterfalse(is_number, lines[usual::-1])] or lines
    # A comma that only numbers hold is not offered, nor a space that only some labels hold.
    words = "".join(filterfalse(is_number, " ".join(upward).split(" "))) or upward[0]
    spaced = all(" " in line for line in lines[usual if any(map(str.isdigit, lines[usual])) else 0 :])
    signs, sniffer = [sign for sign in "\t;|," if sign in words], csv.Sniffer()
    sniffer.preferred = sorted(signs, key=lambda sign: [sign not in line for line in upward]) + [" "] * spaced
    try:
        return sniffer.sniff(upward[0], "".join(sniffer.preferred)).delimiter
    except csv.Error:
        return _ONE_COLUMN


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
                f'({error}). Put quotes round the whole cell, and double any inside it: "a ""b"" c"; '
                "or state separator= (--separator)."
            ) from None


def _has_row_names(rows: list[list[str]], width: int, plainly: bool) -> bool:
    """R's write.table puts no name over its row names. Unquoted, a decimal comma makes a cell more too."""
    firsts = [row[0] for row in rows]
    counting = width > 1 and firsts == [str(i + 1) for i in range(max(len(rows), 3))]
    one_more = {len(row) for row in rows if is_filled(row[-1])} == {width + 1}
    return one_more and len(set(firsts)) == len(firsts) and (plainly or counting)
