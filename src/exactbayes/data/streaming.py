"""Large text files. DuckDB answers only if no rule of layout applies to any row; if one may, Python reads."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import narwhals as nw

from exactbayes.data.duck import connection, literal, only_file
from exactbayes.data.frames import LazyTable
from exactbayes.data.grid import SUMMARY, Grid
from exactbayes.data.header import SAMPLE_ROWS, Stated, is_filled
from exactbayes.data.spelling import BadCell, spelling_of
from exactbayes.data.table import Answer, EngineFailure, Table
from exactbayes.data.text import ADVICE, NOT_DATA, Layout, read_text, records
from exactbayes.data.values import place_of

_FEW_LEVELS = 4
_SIGNS = ("_", "+-", "(", ".", '"', "NA")
_BLOCK = 1 << 16


class StreamedText(Table):
    advice = ADVICE

    def __init__(self, path: Path, name: str, stated: Stated) -> None:
        with path.open(encoding="utf-8", newline="") as head:
            file = self._file = Layout(head, name, stated)
        self.name, self.columns, self._path, self._stated = name, file.header.names, path, stated
        self._habit = replace(file.habit, cells=self._shapes)
        headings = (cell.strip() for row in file.header.rows for cell in islice(filter(is_filled, row), 1))
        no_data = "|".join(["\xa0*", NOT_DATA.pattern, *map(re.escape, headings)])
        self._pattern = re.compile(rf"{SUMMARY.pattern}|^\s*(?:{no_data})\s*$|^" + "\ufeff")
        with path.open("rb") as lines:
            # One look at the bytes spares a look at each cell for signs that the file does not hold.
            lines.seek(file.header_bytes)
            blocks = iter(partial(lines.read, _BLOCK), b"")
            self._signs = {sign for block in blocks for sign in _SIGNS if ord(sign[0]) in block}
            lines.seek(max(lines.tell() - _BLOCK, 0))
            tail = lines.read().decode(errors="replace").splitlines(keepends=True)[1:][-SAMPLE_ROWS:]
        grid = Grid(records(tail, file.separator), file.header)
        plain = len(grid.numbers) > len(grid.foot) + 1 and not any(map(grid.could_end_the_data, grid.foot))
        self._in_memory = None if plain else read_text(path, name, stated)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | ({"_in_memory": self._read()} if self.is_copy else {})

    def _ask(self, numbers: list[str], labels: list[str], question: Callable[[Table], Answer]) -> Answer:
        # Plain numbers are cast at once. Other spellings need a pass of their own first.
        for cast in () if self._in_memory else dict.fromkeys([frozenset(numbers) - {*labels}, frozenset()]):
            with suppress(EngineFailure, BadCell), self._table({*numbers, *labels}, cast) as table:
                return question(table)
        return question(self._read())

    def _read(self) -> Table:
        self._in_memory = self._in_memory or read_text(self._path, self.name, self._stated)
        return self._in_memory

    @contextmanager
    def _table(self, used: set[str], cast: frozenset[str]) -> Iterator[LazyTable]:
        """A query that fails at any cell that it might read otherwise than Python does."""
        file, cells = self._file, [f"c{i}" for i in range(len(self.columns))]
        values = [self._number(i) if column in cast else cells[i] for i, column in enumerate(self.columns)]
        # A number that needs no care is parsed as it is read.
        types = {cell: "DOUBLE" if f"{cell}::DOUBLE" in values else "VARCHAR" for cell in cells}
        texts, pattern = [f"{cell}::VARCHAR" for cell in cells], literal(self._pattern.pattern)
        first, second = f"coalesce({', '.join(texts)})", texts[:2][-1]
        usual = " AND ".join(self._is_usual(i, cast) for i in range(len(cells[:2])))
        special = (
            f"regexp_matches({first}, {pattern}) OR regexp_matches({second}, {literal(SUMMARY.pattern)})"
        )
        # DuckDB keeps the quotes of a cell that has spaces before them, and sees a cell between two spaces.
        text = (cell for cell, column in zip(cells, self.columns, strict=True) if column in used - cast)
        faults = [f"""{cell} ^@ ' ' AND contains({cell}, '"')""" for cell in text if '"' in self._signs]
        faults += [f"{cell} ISNULL" for cell in cells if file.separator == " "]
        query = f"""
            SELECT {", ".join(values)}
            FROM read_csv({only_file(self._path)}, columns={types}, auto_detect=false,
                header=false, skip={file.header.body}, sep={literal(file.separator)}, quote='"', escape='"',
                compression='none', hive_partitioning=false)
            WHERE CASE {"".join(f"WHEN {fault} THEN error('') " for fault in faults)}
                WHEN {usual} THEN true WHEN {special} THEN error('') ELSE {first} NOTNULL END"""
        with connection(self.name) as database:
            frame, place = nw.from_native(database.sql(query)), partial(place_of, "line", self._line_of)
            yield LazyTable(frame, self.name, self._habit, self.columns, place)

    def _sample(self, position: int) -> set[str]:
        return {cell for row in self._file.sample for cell in row[position : position + 1] if is_filled(cell)}

    def _is_usual(self, position: int, cast: frozenset[str]) -> str:
        """Patterns are slow. A word fails a cast anyway, and the first rows show the usual levels."""
        cell, levels = f"c{position}", self._sample(position)
        if self.columns[position] in cast:
            return f"{cell} NOTNULL"
        if 0 < len(levels) <= _FEW_LEVELS and not any(map(self._pattern.search, levels)):
            return f"{cell} IN ({', '.join(map(literal, levels))})"
        return f"NOT regexp_matches({cell}, {literal(self._pattern.pattern)})"

    def _number(self, position: int) -> str:
        """The column as floats, as long as it has no decimal mark that its first rows lack."""
        cell, sample = f"c{position}", self._sample(position)
        spelling = spelling_of(sample, self._habit)
        missing = {word for word, meaning in spelling.words.items() if meaning is None}
        mark = spelling.mark if any(spelling.mark in each for each in sample - missing) else ""
        cases = [f"WHEN {cell} = {literal(word)} THEN NULL" for word in missing | ({"NA"} & self._signs)]
        # DuckDB would read 2019_01, +-1 and nan(1) as numbers.
        signs = ({"_", "+-", "(", "."} - {mark}) & self._signs
        cases += [f"WHEN contains({cell}, '{sign}') THEN error('')" for sign in signs]
        number = f"replace({cell}, ',', '.')::DOUBLE" if mark == "," else f"{cell}::DOUBLE"
        return f"CASE {' '.join(cases)} ELSE {number} END" if cases else number

    def _shapes(self) -> Iterator[str]:
        with self._table(set(self.columns), frozenset()) as table:
            yield from table.shapes(self.columns)

    def _line_of(self, index: int) -> int:
        with self._path.open(encoding="utf-8", errors="replace", newline="") as lines:
            filled = (number for number, row in self._file.rows(lines) if any(map(is_filled, row)))
            return next(islice(filled, index, None))
