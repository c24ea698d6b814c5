"""A formula's terms as columns of numbers. A factor gets an indicator for each level but its reference."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from itertools import islice, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.data import Factor, NotNumeric, Table, factor_of, find_label, listing, open_table
from exactbayes.data.reduction import require_one_shape
from exactbayes.errors import Error
from exactbayes.linear.formula import FormulaTerm, Terms, Variate, variables_of
from exactbayes.notation import Name, Node, evaluate, names
from exactbayes.records import record

MOST_COEFFICIENTS = 100
_LIKE_A_NUMBER = re.compile(r"\W*\d[\d.,' ]*([eE][-+]?\d+)?\W*")

Levels = Mapping[str, tuple[str, ...]]


class Multiplicand(NamedTuple):
    """Arithmetic on columns or, with a `level`, the indicator of that level of a column."""

    node: Node
    level: str | None = None


class Regressor(NamedTuple):
    """What one coefficient multiplies: the product of its parts."""

    label: str
    term: FormulaTerm
    parts: tuple[Multiplicand, ...]

    @property
    def numeric(self) -> FormulaTerm:
        """As a term in the columns that `indicated` gives."""
        variables = []
        for variable, part in zip(self.term.variables, self.parts, strict=True):
            label = f"{variable.column}[{part.level}]"
            variables.append(variable if part.level is None else Variate(Name(label), label))
        return FormulaTerm(tuple(variables))


@record
class Columns:
    """Columns in memory, whose rows match."""

    numbers: dict[str, Floats]
    factors: dict[str, Factor]

    @classmethod
    def read(cls, table: Table, numbers: Sequence[str], labels: Sequence[str]) -> "Columns":
        require_arithmetic(table, numbers, labels)
        loaded = table.load(numbers, labels)
        found = cls(
            {name: loaded.numbers(name) for name in numbers}, {name: loaded.factor(name) for name in labels}
        )
        require_one_shape(found._arrays, [*found.numbers, *found.factors])
        return found

    @classmethod
    def new(cls, data: Any, numbers: Sequence[str], labels: Sequence[str]) -> "Columns":
        """Rows to predict, which must be complete. In a mapping, a lone value stands for a whole column."""
        if isinstance(data, Mapping):
            data = {name: [each] if is_lone(each) else each for name, each in data.items()}
            sizes = {name: len(each) for name, each in data.items()}
            if len(set(sizes.values()) - {1}) > 1:
                lengths = listing([f"{name} has {size:,}" for name, size in sizes.items()])
                raise Error(
                    f"Give each predictor one new value, or the same number as the others: {lengths}."
                )
            count = next((size for size in sizes.values() if size != 1), 1)
            data = {name: [*each] * count if sizes[name] == 1 else each for name, each in data.items()}
        found = cls.read(open_table(data), numbers, labels)
        if not len(found):
            raise Error("There are no rows to predict.")
        for name, is_missing in zip([*found.numbers, *found.factors], found._gaps, strict=True):
            require_values(name, ~is_missing)
        return found

    @property
    def _arrays(self) -> list[Any]:
        return [*self.numbers.values(), *(each.codes for each in self.factors.values())]

    @property
    def _gaps(self) -> list[Flags]:
        return [*map(np.isnan, self.numbers.values()), *(each.codes < 0 for each in self.factors.values())]

    def __len__(self) -> int:
        return len(self._arrays[0]) if self._arrays else 1

    @property
    def is_complete(self) -> Flags:
        return np.asarray(~np.logical_or.reduce(self._gaps))

    def take(self, rows: Any) -> "Columns":
        return Columns(
            {name: each[rows] for name, each in self.numbers.items()},
            {name: each.take(rows) for name, each in self.factors.items()},
        )

    def joined(self, other: "Columns") -> "Columns":
        return Columns(
            {name: np.append(each, other.numbers[name]) for name, each in self.numbers.items()},
            {
                name: factor_of(
                    np.append(each.labels, other.factors[name].labels), name, declared=each.levels
                )
                for name, each in self.factors.items()
            },
        )

    def within(self, levels: Levels) -> "Columns":
        """With these levels for some factors. Any other level is refused: it would pass for the reference."""
        factors = dict(self.factors)
        for name in factors.keys() & levels.keys():
            places = [find_label(level, levels[name], name) for level in factors[name].levels]
            factors[name] = Factor(levels[name], np.array([*places, -1])[factors[name].codes])
        return Columns(self.numbers, factors)

    def value(self, *parts: Multiplicand) -> Floats:
        """The product of the parts in each row."""
        values = [self._value(*part) for part in parts]
        return np.asarray(prod(values[1:], start=values[0]), dtype=float)

    def _value(self, node: Node, level: str | None) -> Any:
        if level is None:
            return evaluate(node, self.numbers)
        factor = self.factors[next(iter(names(node)))]
        return factor.codes == (factor.levels.index(level) if level in factor.levels else -2)


def require_arithmetic(table: Table, numbers: Iterable[str], labels: Collection[str]) -> None:
    """A factor may be computed with too, if its levels are numbers."""
    for name in text_columns(table, [each for each in numbers if each in labels], declared=False):
        raise Error(
            f"The factor {name} holds words, so there is no arithmetic on it. For a slope of x at each of its "
            f"levels, write {Variate.of(name).label}:x."
        )


def is_lone(value: Any) -> bool:
    """Whether it is one value, and not a column of them."""
    return isinstance(value, str) or not isinstance(value, Sized) or getattr(value, "ndim", 1) == 0


def indicated(columns: Columns, levels: Levels) -> dict[str, Floats]:
    """The numbers, and for each level of a factor a column of 0 and 1, such as race[white]. Gaps stay gaps."""
    return columns.numbers | {
        f"{name}[{level}]": np.where(factor.codes < 0, np.nan, factor.codes == factor.levels.index(level))
        for name, factor in columns.factors.items()
        for level in levels[name]
    }


def require_values(label: str, has_value: Flags) -> None:
    for row in np.flatnonzero(~has_value)[:1]:
        raise Error(f"{label} has no value in new row {row + 1} (counting from 1). Fill it in or drop it.")


def text_columns(table: Table, columns: Sequence[str], declared: bool = True) -> list[str]:
    """Those that hold words or, if `declared`, a frame's categories. A stray word among numbers is refused."""
    found = [column for column in columns if declared and table.is_categorical(column)]
    if not (rest := [column for column in columns if column not in found]):
        return found
    try:
        loaded = table.load(rest)
        for column in rest:
            loaded.numbers(column)
    except NotNumeric as refusal:
        if len(rest) > 1:
            half = len(rest) // 2
            return found + text_columns(table, rest[:half], False) + text_columns(table, rest[half:], False)
        if is_mostly_numbers(table.factor(rest[0])):
            raise Error(
                f"{refusal} If the column names groups, write C({Variate.of(rest[0]).label})."
            ) from None
        return found + rest
    return found


def is_mostly_numbers(factor: Factor) -> bool:
    """One slip in a column of numbers must not turn it into a factor."""
    is_number = np.array([bool(_LIKE_A_NUMBER.fullmatch(level)) for level in factor.levels])
    return bool(is_number[factor.codes[factor.codes >= 0]].mean() > 0.5)


def columns_of(variables: Iterable[Variate], factors: Collection[str]) -> tuple[list[str], list[str]]:
    """The columns that these variables read as numbers, and those that they read as labels."""
    numbers: dict[str, Any] = {}
    labels: dict[str, Any] = {}
    for each in variables:
        (labels if each.column in factors else numbers).update(names(each.node))
    return list(numbers), list(labels)


def require_levels(name: str, levels: Sequence[str], rows: int, as_measurement: str) -> None:
    """A factor needs two levels, and fewer than one for each of so many rows."""
    if len(levels) == 1:
        raise Error(f"The factor {name} has only one level, {levels[0]}, in the complete rows. Leave it out.")
    if len(levels) == rows:
        raise Error(
            f"The factor {name} has as many levels as there are rows, {rows:,}, so its effects cannot be told from "
            f"noise. If it is a measurement, {as_measurement}; else leave it out."
        )


def levels_of(columns: Columns, references: Mapping[str, str | None]) -> dict[str, tuple[str, ...]]:
    """The levels of each factor in complete rows, with its reference first."""
    found = {}
    for name, reference in references.items():
        levels = columns.factors[name].levels
        require_levels(name, levels, len(columns) if len(columns) > 2 else 0, "convert it to numbers")
        first = 0 if reference is None else find_label(reference, levels, name)
        found[name] = (levels[first], *levels[:first], *levels[first + 1 :])
    return found


def predictors_of(terms: Terms, levels: Levels, has_intercept: bool = True) -> list[Regressor]:
    """As in R, a factor keeps its reference level in a term that is not in the model without that factor."""
    found: list[Regressor] = []
    present = {frozenset(term.variables) for term in terms}
    for term in terms:
        choices = []
        for variable in term.variables:
            label = variable.column or variable.label
            if variable.column not in levels:
                choices.append([(label, Multiplicand(variable.node))])
                continue
            rest = frozenset(term.variables) - {variable}
            is_contrast = rest in present if rest else has_intercept
            has_intercept |= not rest
            own = levels[label][is_contrast:]
            choices.append([(f"{label}[{level}]", Multiplicand(Name(label), level)) for level in own])
        if len(found) + prod(map(len, choices)) > max(MOST_COEFFICIENTS, len(terms)):
            raise Error(
                f"With {term}, the formula has more than the limit of {MOST_COEFFICIENTS} coefficients. Give a factor "
                "with many levels to glm as a group, as in (1 | g)."
            )
        # All the cells of some factors add up to the intercept, so the first is their reference.
        has_every_cell = len(choices) > 1 and all(
            len(levels.get(each.column or "", ())) == len(own)
            for each, own in zip(term.variables, choices, strict=True)
        )
        for chosen in islice(product(*choices), int(has_every_cell and has_intercept), None):
            labels, parts = zip(*chosen, strict=True)
            found.append(Regressor(":".join(labels), term, parts))
        has_intercept |= has_every_cell
    return found


def plain_columns(terms: Terms) -> list[str]:
    """The columns that stand in terms as they are, and so may be factors."""
    return [each.column for each in variables_of(terms) if each.column is not None]
