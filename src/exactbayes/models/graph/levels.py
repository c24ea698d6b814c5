"""Columns of labels, such as that of `(race = white)`, and the numbers that stand for their levels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exactbayes import notation
from exactbayes.arrays import Floats
from exactbayes.data import factor_of, listing
from exactbayes.data.labels import find_label
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.notation import Call, Draw, Index, Level, Name, Node, Statement


@dataclass(frozen=True)
class Coding:
    """The number of each level that the model names. An ordinal variable has no other levels."""

    column: str
    numbers: Mapping[str, float]
    is_ordinal: bool = False

    @property
    def other(self) -> float:
        """The number of every level that the model does not name."""
        return min(1.0, *self.numbers.values()) - 1

    def of_levels(self, levels: Sequence[str], must_occur: bool = False) -> Floats:
        """The number of each level of the data, and last NaN, for a row that has none."""
        named = list(self.numbers)
        if self.is_ordinal:
            return np.array([*(1.0 + find_label(each, named, self.column) for each in levels), np.nan])
        found = np.append(np.full(len(levels), self.other), np.nan)
        for label, number in self.numbers.items():
            with suppress(*(() if must_occur else (Error,))):
                found[find_label(label, levels, self.column)] = number
        return found

    def coded(self, labels: Any, known: Sequence[str] = ()) -> Floats:
        """The numbers of one label or of a list of them, which must be among the `known` levels if there are any."""
        factor = factor_of([labels] if np.isscalar(labels) else labels, self.column)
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
        defined = (written.keys() - {statement.name}) | constants.keys()
        for node in notation.walk(statement):
            uses.update([column] if (column := _column(node)) else [])
            if isinstance(node, Call) and node.name in ("=", "!="):
                column, level = _column(node.arguments[0]), node.arguments[1]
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
            codings[column] = Coding(column, {label: float(label) for label in labels})
    for name, statement in written.items():
        for draw in notation.walk(statement):
            if isinstance(draw, Draw) and draw.levels:
                if draw is not statement.value:
                    raise draw.refuse("With levels=, an Ordinal must stand alone after ~.")
                ranks = {str(notation.label_in(each)): k + 1.0 for k, each in enumerate(draw.levels)}
                codings[name] = Coding(name, ranks, is_ordinal=True)
    return codings


def with_levels(node: Node, codings: Mapping[str, Coding]) -> Node:
    """The node with each level that a column is compared with as its number."""
    if isinstance(node, Call) and node.name in notation.RELATIONS:
        column, level = node.arguments
        coding, label = codings.get(_column(column)), notation.label_in(level)
        if coding and label is not None and (coding.is_ordinal or node.name in ("=", "!=")):
            return replace(node, arguments=(column, coding.level(level, label)))
        if isinstance(level, Level) and np.isnan(float(level.value)):
            raise node.refuse(f"Only a column of labels can be compared with {level}, and only by = or !=.")
    return node.map(lambda child: with_levels(child, codings))


def _column(node: Node) -> str:
    return node.id if isinstance(node, Name) else node.name if isinstance(node, Index) else ""
