"""The rows below a header as people lay them out: empty rows, subtotals, a total and notes at the foot."""

import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data.header import Header, Row, is_filled, is_number
from exactbayes.data.memory import MemoryTable
from exactbayes.data.spelling import NO_HABIT, Habit, shapes_of
from exactbayes.data.values import as_numbers, place_of
from exactbayes.errors import Error

_TOTAL, _SUBTOTAL = "(?:grand )?(?:totals?|totale|totaal|sum|summe|gesamt)", "sub-?totals?|zwischensumme"
# Above the foot, only a row with this in its first filled cell or its second column can be a summary.
SUMMARY = re.compile(rf"(?i:\b({_SUBTOTAL}|{_TOTAL}|mean|average|median)\b)", re.ASCII)
_ALSO_LABELS = "n|count|min|max|sem?|var"
_STATISTIC = re.compile(
    rf"{SUMMARY.pattern}|overall|mittelwert|sd|std|std?\.? ?dev\.?|variance|{_ALSO_LABELS}"
)
_NOTE = re.compile(r"(?i)(?:sources?|notes?|quelle) ?:")
_NOT_SUMS: dict[str, Any] = {"mean": np.mean, "average": np.mean, "median": np.median, "n": len, "count": len}
_ROUNDING_OF_TOTALS = 1e-3
_FEWEST_SUMMED = 3
_MOST_JUDGED = 20
_MOST_FOOT_ROWS = 50


class Grid:
    """The filled rows, without the header's repeats in files that were joined end to end."""

    def __init__(self, rows: Iterable[tuple[int, Row]], header: Header, habit: Habit = NO_HABIT) -> None:
        self.names, width = header.names, len(header.names)
        self.numbers, self.gaps, cells = array("q"), set[int](), list[Any]()
        self.marked: dict[str, list[int]] = {}
        for number, row in rows:
            if (first := next(filter(is_filled, row), None)) is None:
                self.gaps.add(len(self.numbers))
            elif row not in header.rows or width == 1 or is_number(first):
                row = row if len(row) == width else [*row, *[""] * width][:width]
                if word := SUMMARY.search(f"{first}\n{row[width > 1]}"):
                    self.marked.setdefault(word[1].lower(), []).append(len(self.numbers))
                self.numbers.append(number)
                cells += row
        self.columns = [cells[i::width] for i in range(width)]
        self.habit = replace(habit, cells=partial(shapes_of, *self.columns)) if habit.separator else habit
        # The last rows that could be notes or summaries, and the one above them, which could be a bare sum.
        top = length = len(self.numbers)
        while top > max(length - _MOST_FOOT_ROWS, 1) and (self._is_note(top - 1) or self._statistic(top - 1)):
            top -= 1
        self.foot = range(max(top - 1, 1), length)

    def table(self, name: str, word: str) -> MemoryTable:
        """The observations. A total and notes at the foot are left out; any other summary is refused."""
        place = partial(place_of, word, self.numbers.__getitem__)
        end = next(filter(self._ends_the_data, self.foot), self.foot.stop)
        below = (i for i in self.foot if i >= end and not (self._is_note(i) or self._is_the_total(i, end)))
        for index in [*self._summaries_above(end), *below]:
            raise Error(
                f"In {name}, {place(index)}: the row {self._filled(index)[0]!r} looks like a summary of the "
                "rows above. Delete it, or give it another label if it is an observation."
            )
        columns = {column: cells[:end] for column, cells in zip(self.names, self.columns, strict=True)}
        return MemoryTable(columns, name, place, self.habit)

    def could_end_the_data(self, index: int) -> bool:
        """Whether a row names a statistic, or is alone in following an empty row or in lacking a first cell."""
        unlabelled = not is_filled(self.columns[0][index]) and all(map(is_filled, self.columns[0][:index]))
        return unlabelled or self._follows_a_gap(index) or bool(self._statistic(index))

    def _ends_the_data(self, index: int) -> bool:
        if not self.could_end_the_data(index):
            return False
        if word := self._statistic(index):
            alone = re.fullmatch(_ALSO_LABELS, word) and index == self.foot[-1] and index not in self.gaps
            return not alone or _agreement(self._floats([index], index + 1), index, word) == 1
        if self._is_note(index):
            return self._follows_a_gap(index)
        # With no word to say so, a sum must be exact, and larger than any of its terms.
        return index >= _FEWEST_SUMMED and any(
            np.isclose(np.nansum(x[:-1]), x[-1], rtol=1e-12, atol=0) and not (abs(x[:-1]) >= abs(x[-1])).any()
            for x in self._floats([index], index + 1)
        )

    def _is_the_total(self, index: int, end: int) -> bool:
        if index != end or not re.fullmatch(_TOTAL, self._statistic(index)):
            return False
        return _agreement(self._floats([index], index + 1), index, "sum") > 0

    def _summaries_above(self, end: int) -> Iterator[int]:
        """A word such as "Average" may be a level, so its rows must hold that statistic or stand out."""
        marked = sorted(i for rows in self.marked.values() for i in rows if i < end)
        for word, rows in self.marked.items():
            if not (judged := [i for i in rows[:_MOST_JUDGED] if i < end]):
                continue
            floats, first = self._floats(judged, end), judged[0]
            agreeing = [i for i in judged if _agreement(floats, i, word, marked) >= 0.5]
            in_company = any(self._statistic(i) for i in (first - 1, first + 1) if 0 <= i < end)
            stands_out = self._statistic(first) and (in_company or self._follows_a_gap(first))
            if stands_out or 2 * len(agreeing) > len(judged) or re.fullmatch(_SUBTOTAL, self._label(first)):
                yield (agreeing or judged)[0]

    def _filled(self, index: int) -> list[Any]:
        return [column[index] for column in self.columns if is_filled(column[index])]

    def _label(self, index: int) -> str:
        return re.sub(r"\(.*\)|:", "", str(self._filled(index)[0])).strip().casefold()

    def _is_once(self, index: int) -> bool:
        return next(column.count(column[index]) for column in self.columns if is_filled(column[index])) == 1

    def _statistic(self, index: int) -> str:
        """The statistic that this row names, if no other row does."""
        return label if _STATISTIC.fullmatch(label := self._label(index)) and self._is_once(index) else ""

    def _is_note(self, index: int) -> bool:
        cell, *others = self._filled(index)
        is_one_text = not others or bool(_NOTE.match(str(cell)))  # Its commas may have split it.
        return len(self.columns) > 1 and is_one_text and not is_number(cell) and self._is_once(index)

    def _follows_a_gap(self, index: int) -> bool:
        return index in self.gaps and index > 0 and not {index - 1, index - 2} <= self.gaps

    def _floats(self, rows: list[int], stop: int) -> list[Floats]:
        """The columns of numbers in which one of the rows has one."""
        found = []
        for column in (column for column in self.columns if any(is_number(column[i]) for i in rows)):
            with suppress(Error):
                found.append(as_numbers(column[:stop], "", habit=self.habit))
        return found


def _agreement(columns: list[Floats], index: int, word: str, marked: Iterable[int] = ()) -> float:
    """The share of a row's numbers that are the word's statistic of its block, or of all above it, or of all."""
    columns = [x for x in columns if np.isfinite(x[index]) and x[index]]
    if not columns:
        return 0.0
    others = np.array([*marked, index])
    blocks = slice(others[others < index].max(initial=0), index), slice(index), slice(None)
    statistic, agrees = _NOT_SUMS.get(word, np.sum), np.zeros((len(columns), len(blocks)))
    for i, x in enumerate(columns):
        terms = np.where(np.isin(np.arange(len(x)), others), np.nan, x)
        for j, block in enumerate(terms[each][np.isfinite(terms[each])] for each in blocks):
            if (block != x[index]).any():  # Any row has the mean of a constant.
                value, rtol = statistic(block), 1e-6 if word in _NOT_SUMS else _ROUNDING_OF_TOTALS
                agrees[i, j] = np.isclose([value, round(value, 1), round(value, 2)], x[index], rtol, 0).any()
    return float(agrees.mean(axis=0).max())
