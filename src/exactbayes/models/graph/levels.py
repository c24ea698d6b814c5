"""Columns of labels, such as that of `(race = white)`, and the numbers that stand for their levels."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from exactbayes import notation
from exactbayes.arrays import Floats
from exactbayes.data import factor_of, listing
from exactbayes.data.labels import find_label
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.notation import Binary, Call, Level, Name, Node, Number, Statement, name_of


@dataclass(frozen=True)
class Coding:
    """The number of each level that the model names. An ordinal variable has no other levels.

    `is_by_value` if the model writes them as numbers. In a column of numbers, any may then occur or not.
    """

    column: str
    numbers: Mapping[str, float]
    is_ordinal: bool = False
    is_by_value: bool = False

    @property
    def other(self) -> float:
        """The number of every level that the model does not name."""
        return min(1.0, *self.numbers.values()) - 1

    def _is_open(self, levels: Sequence[str]) -> bool:
        with suppress(ValueError):
            return self.is_by_value and bool(np.isfinite(np.array(levels, dtype=float)).all())
        return False

    def of_levels(self, levels: Sequence[str], must_occur: bool = False) -> Floats:
        """The number of each level of the data, and last NaN, for a row that has none."""
        named = list(self.numbers)
        if self.is_ordinal:
            return np.array([*(1.0 + find_label(each, named, self.column) for each in levels), np.nan])
        must_occur = must_occur and not self._is_open(levels)
        found = np.append(np.full(len(levels), self.other), np.nan)
        for label, number in self.numbers.items():
            with suppress(*(() if must_occur else (Error,))):
                found[find_label(label, levels, self.column)] = number
        return found

    def coded(self, labels: Any, known: Sequence[str] = ()) -> Floats:
        """The numbers of one label or of a list of them, which must be among the `known` levels if there are any."""
        factor = factor_of([labels] if np.isscalar(labels) else labels, self.column)
        known = () if self._is_open([*known, *factor.levels]) else known
        numbers = self.of_levels(known or factor.levels)
        if known:
            numbers = numbers[[*(find_label(each, known, self.column) for each in factor.levels), -1]]
        return np.asarray(numbers[factor.codes[0] if np.isscalar(labels) else factor.codes])

    def labelled(self, ranks: Floats) -> Any:
        """An ordinal variable's labels."""
        labels = np.array(list(self.numbers), dtype=object)
        with suppress(ValueError):
            labels = labels.astype(float)
        return labels[ranks.astype(np.intp) - 1]

    def value_of(self, rank: Node) -> Node:
        """An ordinal variable whose labels are numbers has those values. Any other has its ranks."""
        values = self.labelled(np.arange(1.0, len(self.numbers) + 1))
        if values.dtype == object or np.array_equal(values, list(self.numbers.values())):
            return rank
        if np.ptp(steps := np.diff(values)) == 0:
            return Binary("+", Binary("*", Number(steps[0]), rank), Number(values[0] - steps[0]))
        parts = (Binary("*", Number(each), Call("=", (rank, Number(k)))) for k, each in enumerate(values, 1))
        return reduce(partial(Binary, "+"), parts)

    def level(self, node: Node, label: str) -> Level:
        named = list(self.numbers)
        try:
            label = named[find_label(label, named, self.column)]
        except Error as error:
            hint = f"The model names only these levels of {self.column}: {listing(named)}."
            raise node.refuse(str(error) if self.is_ordinal else hint) from None
        return Level(self.numbers[label], label, span=node.span)


def codings_of(written: Mapping[str, Statement], constants: Mapping[str, Any]) -> dict[str, Coding]:
    """A column is one of labels if it is equated with text, or with numbers and never used as a number."""
    numbers = {name for name, value in constants.items() if isinstance(value, Law) or np.isscalar(value)}
    found, uses = dict[str, list[Node]](), Counter[str]()
    for statement in written.values():
        defined = (written.keys() - {statement.name}) | constants.keys() | notation.CONSTANTS.keys()
        for node in notation.walk(statement):
            uses.update([column] if (column := name_of(node)) else [])
            if isinstance(node, Call) and node.name in ("=", "!="):
                column, level = name_of(node.arguments[0]), node.arguments[1]
                is_level = level.id not in defined if isinstance(level, Name) else notation.label_in(level)
                if column and column not in written and column not in numbers and is_level:
                    found.setdefault(column, []).append(level)
                    uses.subtract([column, *notation.names(level)])
    codings = {}
    for column, levels in found.items():
        labels = list(dict.fromkeys(str(notation.label_in(each)) for each in levels))
        if texts := [each for each in levels if isinstance(each, Name | Level)]:
            if uses[column]:
                raise texts[0].refuse(
                    f"This reads {column} as labels, but it is also used as a number. To compare two columns, "
                    f"write ({column} - {notation.quoted(str(notation.label_in(texts[0])))} = 0)."
                )
            codings[column] = Coding(column, {label: k + 1.0 for k, label in enumerate(labels)})
        elif not uses[column]:
            codings[column] = Coding(column, {label: float(label) for label in labels}, is_by_value=True)
    for name, statement in written.items():
        for draw in notation.draws_in(statement):
            if draw.levels:
                if draw is not statement.value:
                    raise draw.refuse("With levels=, an Ordinal must stand alone after ~.")
                ranks = {str(notation.label_in(each)): k + 1.0 for k, each in enumerate(draw.levels)}
                codings[name] = Coding(name, ranks, is_ordinal=True)
    return codings


def with_levels(node: Node, codings: Mapping[str, Coding], observed: Collection[str] = ()) -> Node:
    """The node with each level that a column is compared with as its number, and `observed` ranks as their values."""
    if (name := name_of(node)) in observed and name in codings:
        return codings[name].value_of(node)
    if isinstance(node, Call) and node.name in notation.RELATIONS:
        column, level = node.arguments
        coding, label = codings.get(name_of(column)), notation.label_in(level)
        if coding and label is not None and (coding.is_ordinal or node.name in ("=", "!=")):
            return replace(node, arguments=(column, coding.level(level, label)))
        if isinstance(level, Level) and np.isnan(float(level.value)):
            raise node.refuse(f"Only a column of labels can be compared with {level}, and only by = or !=.")
    return node.map(lambda child: with_levels(child, codings, observed))
