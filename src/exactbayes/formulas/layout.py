"""A formula with its data: the complete rows, the response, the predictors and the groups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.data import Factor, Table, as_numbers, cross, label_of, listing
from exactbayes.errors import Error
from exactbayes.formulas.families import family_named
from exactbayes.linear.coding import (
    Columns,
    Multiplicand,
    Regressor,
    columns_of,
    levels_of,
    plain_columns,
    predictors_of,
    text_columns,
)
from exactbayes.linear.formula import Grouping, parse_formula, variables_of
from exactbayes.results import DataUsed

MOST_COUNTED_ROWS = 10_000_000
_COLUMN_OPTIONS = ("trials", "exposure", "event", "weights")
# Tables read these as numbers too. True and False stay so, as a frame has them.
_YES_AND_NO = {"yes", "no", "y", "n", "t", "f"}


class Group(NamedTuple):
    """A grouping's effects, where None is the intercept's. `column` names the labels of its groups."""

    label: str
    column: str
    effects: tuple[Regressor | None, ...]
    is_correlated: bool


class CompleteRows(NamedTuple):
    """Complete rows that say something, each as often as its weight says. The response is among the numbers."""

    columns: Columns
    used: tuple[DataUsed, ...]


class ModelFrame:
    """What the formula and the options mean for one table. Its levels then hold for any other.

    Attributes:
        given: The column that each of trials=, exposure=, event= and weights= names.
        levels: Each factor's levels, the reference first.
        outcomes: The levels of a response that has them, from the lowest.
        edges: Where each piece of time starts, and infinity.
        nested: For each index that combines columns, those columns.
    """

    def __init__(self, text: str, table: Table, family: str, options: Mapping[str, Any]) -> None:
        self.text, self.options = text, {name: each for name, each in options.items() if each is not None}
        self.kind, self.family = family_named(family, self.options)
        self.given = {
            name: _column(table, name, self.options[name])
            for name in _COLUMN_OPTIONS
            if _names_column(name, self.options)
        }
        others = [column for column in table.columns if column not in self.given.values()]
        self.formula = formula = parse_formula(text, table.find, others, mixed=True)
        self.response = formula.response.column or formula.response.label
        self.edges = _edges(self.options.get("breaks", ()))

        terms = [*formula.terms, *(term for each in formula.groupings for term in each.slopes)]
        plain = [column for column in plain_columns(terms) if column not in formula.factors]
        references = dict.fromkeys(_words_among(table, plain)) | formula.factors
        self.numeric, self.labelled = columns_of(variables_of(terms), references)
        self.grouping = plain_columns([each.by for each in formula.groupings])
        self.outcomes = self._outcomes(table)
        self.levels: dict[str, tuple[str, ...]] = {}
        self.nested: dict[str, list[str]] = {}
        self.variables = variables_of(terms)
        columns, used = self.read(table)

        if (last := self.edges[-2]) and last >= columns.numbers[self.response].max():
            raise Error(f"breaks= has {last:g}, but no value of {self.response} is past it. Leave it out.")
        self.levels = levels_of(columns, {name: references[name] for name in self.labelled})
        self.predictors = predictors_of(formula.terms, self.levels)
        self.groups = [self._group(each, columns) for each in formula.groupings]
        self.rows = CompleteRows(self.with_nested(columns), used)

    @property
    def is_survival(self) -> bool:
        return "event" in self.family.options

    @property
    def settable(self) -> tuple[list[str], list[str]]:
        """The columns of numbers, and of labels, that a new row may have."""
        amounts = [self.given[each] for each in ("trials", "exposure") if each in self.given]
        return [*self.numeric, *amounts], [*self.labelled, *self.grouping]

    def read(self, table: Table, by: Sequence[str] = ()) -> CompleteRows:
        """A table's complete rows. A value that the family does not allow is refused with its row."""
        response = self.formula.response
        numbers, labels = columns_of([response], [self.response] * bool(self.outcomes))
        columns = Columns.read(
            table,
            [*numbers, *self.numeric, *self.given.values()],
            [*labels, *self.labelled, *self.grouping, *by],
        )
        is_complete = columns.is_complete
        places = np.flatnonzero(is_complete)
        if not places.size:
            gaps = {name: np.isnan(x) for name, x in columns.numbers.items()}
            gaps |= {name: each.codes < 0 for name, each in columns.factors.items()}
            worst = max(gaps, key=lambda name: gaps[name].sum())
            cause = (
                f"{worst} is missing in {gaps[worst].sum():,} of {len(columns):,}"
                if len(columns)
                else "it is empty"
            )
            raise Error(f"There are no complete rows in {table.name}: {cause}.")
        columns = columns.take(places).within(
            self.levels | {self.response: self.outcomes} if labels else self.levels
        )
        y = columns.factors.pop(self.response).codes if labels else columns.value(Multiplicand(response.node))
        columns.numbers[self.response] = np.asarray(y, dtype=float)
        # No events in no trials, exposure or time say nothing.
        is_empty = (y == 0) & np.any(
            [self.option(columns, each) == 0 for each in ("trials", "exposure", "event")], axis=0
        )
        weights = np.where(is_empty, 0, self.option(columns, "weights"))
        for label, values, holds, need in self._demands(columns):
            for row in np.flatnonzero(~holds & (weights != 0))[:1]:
                raise Error(
                    f"In {table.name}, data row {places[row] + 1}: {label} is {values[row]:g}, but {need}."
                )
        if not weights.any():
            raise Error(
                f"There is nothing to fit: no row of {table.name} has weight, trials, exposure or time."
            )
        if np.any(weights != 1):
            if weights.sum() > max(MOST_COUNTED_ROWS, len(weights)):
                raise Error(
                    f"The weights count {weights.sum():,.0f} rows; the limit is {MOST_COUNTED_ROWS:,}."
                )
            columns = columns.take(np.repeat(np.arange(len(weights)), weights.astype(int)))
        censored = int(np.sum(self.option(columns, "event") == 0))
        used = DataUsed(self.response, len(columns), int(np.sum(~is_complete)), censored, source=table.name)
        return CompleteRows(self.with_nested(columns), (used,))

    def option(self, columns: Columns, name: str) -> Floats:
        """Each row's trials, exposure, event or weight."""
        if name in self.given:
            return columns.numbers[self.given[name]]
        return np.full(len(columns), float(self.options.get(name, 1)))

    def with_nested(self, columns: Columns) -> Columns:
        factors = dict(columns.factors)
        for index, parts in self.nested.items():
            if factors.keys() >= set(parts):
                codes, examples = cross([factors[each] for each in parts])
                cells = zip(*(factors[each].labels[examples] for each in parts), strict=True)
                factors[index] = Factor(tuple(map(":".join, cells)), codes)
        return replace(columns, factors=factors)

    def require_nesting(self, columns: Columns) -> None:
        """Inner groups that were told apart by their own labels must be so in any other rows."""
        for group, grouping in zip(self.groups, self.formula.groupings, strict=True):
            cells = cross([columns.factors[each] for each in plain_columns([grouping.by])])[1]
            if len(cells) > len(columns.factors[group.column].levels):
                raise Error(
                    f"Here a label of {group.column} is in several groups of {group.label}, unlike in the rows "
                    "that the model was made for. Give glm all of the rows."
                )

    def _demands(self, columns: Columns) -> list[tuple[str, Floats, Flags, str]]:
        """What must hold in each row, with the name and the values that it is about."""
        y, needs = columns.numbers[self.response], f"the {self.kind} family needs"
        computed = [each for each in (self.formula.response, *self.variables) if each.column is None]
        values = {each.label: columns.value(Multiplicand(each.node)) for each in computed}
        demands = [(label, x, np.isfinite(x), "it must be a finite number") for label, x in values.items()]
        for name, column in self.given.items():
            x = columns.numbers[column]
            holds, need = {
                "exposure": (x > 0, "positive"),
                "event": ((x == 0) | (x == 1), "1, or 0 where censored"),
            }.get(name, (_is_count(x), "a count: a whole number, 0 or more"))
            demands.append((column, x, holds, f"{name}= must be {need}"))
        if self.kind == "binomial":
            is_within = _is_count(y) & (y <= self.option(columns, "trials"))
            need = (
                "a whole number from 0 to the trials"
                if "trials" in self.options
                else "0 or 1, or else trials= or levels="
            )
            demands.append((self.response, y, is_within, f"{needs} {need}"))
        elif "exposure" in self.family.options:
            demands.append((self.response, y, _is_count(y), f"{needs} a count: a whole number, 0 or more"))
        elif self.is_survival or self.kind == "lognormal":
            demands.append((self.response, y, y > 0, f"{needs} a positive number"))
        return demands

    def _outcomes(self, table: Table) -> tuple[str, ...]:
        column, given = self.formula.response.column, self.options.get("levels")
        is_text = column is not None and given is None and bool(text_columns(table, [column]))
        if "levels" not in self.family.options and is_text and not table.is_categorical(self.response):
            raise Error(f"The response {column} holds words. Give family='binomial' or family='ordinal'.")
        if not (self.kind == "ordinal" or given is not None or (self.kind == "binomial" and is_text)):
            return ()
        if column is None or "trials" in self.options:
            raise Error("A response with levels is one column, with no arithmetic and no trials=.")
        if given is None:
            given = table.factor(column).levels
            if self.kind == "ordinal" and is_text and not table.is_categorical(column):
                raise Error(f"Give levels=, from the lowest: the order of {listing(given)} is not known.")
        levels = tuple(dict.fromkeys(filter(None, map(label_of, given if np.ndim(given) else [given]))))
        if len(levels) < max(np.size(given), 2) or len(levels) > (2 if self.kind == "binomial" else 30):
            count = "two" if self.kind == "binomial" else "2 to 30"
            raise Error(
                f"The {self.kind} family needs {count} different levels of {column}, not "
                f"{listing([*map(str, np.ravel(given))])}."
            )
        return levels

    def _group(self, grouping: Grouping, columns: Columns) -> Group:
        parts = plain_columns([grouping.by])
        label, count = ":".join(parts), len(cross([columns.factors[each] for each in parts])[1])
        if count == 1:
            raise Error(f"The grouping {label} has only one level in the complete rows. Leave it out.")
        # Labels that already differ between the outer groups need no others.
        index = parts[-1] if count == len(columns.factors[parts[-1]].levels) else label
        if index != parts[-1]:
            self.nested[index] = parts
        effects = (
            *[None] * grouping.has_intercept,
            *predictors_of(grouping.slopes, self.levels, grouping.has_intercept),
        )
        if grouping.is_correlated and len(effects) > 2:
            raise Error(
                f"{label} has {len(effects)} effects, and only two can be correlated. Write || for none, or add the "
                f"others apart, as in (1 + x | g) + (0 + z | g)."
            )
        return Group(label, index, effects, grouping.is_correlated and len(effects) == 2)


def _names_column(name: str, options: Mapping[str, Any]) -> bool:
    """All rows may have the same number of trials."""
    value = options.get(name)
    return value is not None and not (name == "trials" and isinstance(value, int | np.integer) and value > 0)


def _column(table: Table, option: str, name: Any) -> str:
    if not isinstance(name, str):
        raise Error(f"{option}= takes the name of a column, not {name!r:.40}.")
    return table.find(name)


def _is_count(x: Floats) -> Flags:
    return np.asarray((x >= 0) & (x % 1 == 0))


def _words_among(table: Table, columns: list[str]) -> list[str]:
    found = text_columns(table, columns)
    rest = [column for column in columns if column not in found]
    numbers = Columns.read(table, rest, ()).numbers if rest else {}
    binary = [name for name, x in numbers.items() if not np.any((x != 0) & (x != 1) & (x == x))]
    factors = Columns.read(table, (), binary).factors if binary else {}
    return found + [
        name for name, each in factors.items() if _YES_AND_NO & set(map(str.casefold, each.levels))
    ]


def _edges(breaks: Any) -> Floats:
    edges = np.array([0.0, *as_numbers(breaks, "breaks=").ravel(), np.inf])
    if not np.all(np.diff(edges) > 0) or len(edges) > 31:
        raise Error("breaks= takes up to 29 positive times that increase, such as [1, 2, 5].")
    return edges
