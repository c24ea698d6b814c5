"""Where each column of one call of `fit` comes from: an argument, a table, or the model's constants."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import Factor, Table, as_numbers, factor_of
from exactbayes.errors import Error, suggest
from exactbayes.models.graph.levels import Coding


@dataclass(slots=True)
class Sources:
    """`given` holds the arguments by name: values, or the name of a column of `table`. `ends` may be infinite."""

    given: dict[str, Any]
    table: Table | None
    codings: Mapping[str, Coding] = field(default_factory=dict)
    ends: tuple[str, ...] = ()

    def has(self, name: str) -> bool:
        return self.given.get(name) is not None or (
            name not in self.given and self.table is not None and name in self.table
        )

    def column_of(self, name: str) -> str | None:
        """The table's column that holds the name, or None if its values were passed."""
        value = self.given.get(name, name)
        if not isinstance(value, str) or (self.table is None and name in self.codings):
            return None
        if self.table is None:
            raise Error(
                f"{name}={value!r} names a column, so it needs data=. Or pass the values: {name}=[...]."
            )
        try:
            return self.table.find(value)
        except Error as error:
            if name in self.given:
                raise
            raise Error(f'{error} To use a column of another name, write {name}="column".') from None

    def load(self, numbers: list[str], labels: list[str]) -> "Sources":
        """The same, with these of the table's columns read in one go, so that their rows match."""
        if self.table is None:
            return self
        labels, numbers = [*labels, *self.ends], [name for name in numbers if name not in self.ends]
        wanted = (
            [column for name in names if (column := self.column_of(name))] for names in (numbers, labels)
        )
        return replace(self, table=self.table.load(*wanted))

    def numbers(self, name: str) -> Floats:
        """NaN where missing. One number has no axis."""
        if (column := self.column_of(name)) is not None:
            assert self.table is not None
            return self.table.ends(column) if name in self.ends else self.table.numbers(column)
        if isinstance(self.given[name], Mapping | set | frozenset):
            raise Error(
                f"{name} must be a list of numbers, one for each row, not a {type(self.given[name]).__name__}."
            )
        values = as_numbers(self.given[name], name, finite=name not in self.ends)
        if values.ndim > 1 and values.size != max(values.shape):
            raise Error(
                f"{name} has shape {values.shape}. Give one value for each row, and by= for several data sets."
            )
        return values.ravel() if values.ndim else values

    def factor(self, name: str) -> Factor:
        if (column := self.column_of(name)) is not None:
            assert self.table is not None
            return self.table.factor(column)
        value = self.given[name]
        return factor_of([value] if np.isscalar(value) else value, name)

    def require(self, name: str, user: str, unused: list[str]) -> None:
        """Refuse if the name, which `user` needs, has no values."""
        if self.table is None and self.given.get(name) is None:
            way_out = (
                f" Pass its column, as in fit({name}=[...]), or make it a constant: eb.Model(text, {name}=1)."
            )
            raise Error(
                f"The name {name}, on which {user} depends, is not defined.{suggest(name, unused)}{way_out}"
            )
