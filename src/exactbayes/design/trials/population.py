"""Where each participant's covariates come from: statements, the rows of a table, or a list taken in turn."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.data import Factor, Table, as_numbers, factor_of, open_table
from exactbayes.data.labels import folded
from exactbayes.design.tolerances import SAME_VALUE
from exactbayes.engine.batch.grids import distinct_rows
from exactbayes.errors import Error
from exactbayes.laws.algebra import TooHard, draw, law_of
from exactbayes.notation import Items, Statement, free_names, has_draw, label_in, parse_program, unknown_name
from exactbayes.quoting import file_name

Column: TypeAlias = Floats | Factor
_Listed: TypeAlias = tuple[dict[str, Any], Floats]
"""Some columns, with a row for each value that they may take together, and the chances of those."""


@dataclass(frozen=True)
class Covariates:
    """A population, read for the columns that one experiment needs."""

    tables: list[dict[str, Column]]
    listed: dict[str, Column]
    statements: list[Statement]

    def draw(self, turns: Indices, rngs: Iterator[np.random.Generator]) -> dict[str, Any]:
        """The columns of some places, each of which is the `turns`-th of its group. Labels come as their codes."""
        found = {name: _values(each)[turns % len(_values(each))] for name, each in self.listed.items()}
        for table in self.tables:
            rows = next(rngs).integers(len(_values(next(iter(table.values())))), size=turns.shape)
            found |= {name: _values(each)[rows] for name, each in table.items()}
        for each in self.statements:
            found[each.name] = draw(each.value, found, turns.shape, next(rngs))
            if not np.isfinite(found[each.name]).all():
                raise each.refuse(f"In population=, {each.name} is not always a finite number.")
        return found

    @cached_property
    def _distinct_rows(self) -> list[_Listed]:
        found = []
        for table in self.tables:
            first, kinds = distinct_rows(
                np.transpose([np.unique(_values(each), return_inverse=True)[1] for each in table.values()])
            )
            found.append(
                (
                    {name: _values(each)[first, None] for name, each in table.items()},
                    np.bincount(kinds)[:, None] / len(kinds),
                )
            )
        return found

    def kinds(self, turns: Indices) -> tuple[Indices, Indices]:
        """One turn of each kind that the lists tell apart, and each turn's kind."""
        table = np.array(
            [0 * turns, *(_values(each)[turns % len(_values(each))] for each in self.listed.values())]
        )
        _, first, kinds = np.unique(table, return_index=True, return_inverse=True, axis=1)
        return turns[first], kinds

    def listed_out(self, turns: Indices, most: int) -> tuple[Indices, Floats, dict[str, Any]] | None:
        """All that `draw` could give, if that is at most so many rows: their places in `turns`, chances and columns."""
        found = {name: _values(each)[turns % len(_values(each))] for name, each in self.listed.items()}
        owners, chances = np.arange(len(turns)), np.ones(len(turns))
        sources: list[Any] = [*self._distinct_rows, *self.statements]
        for each in sources:
            if (branches := _branches(each, found, len(owners), most)) is None:
                return None
            columns, shares = branches
            new, old = np.nonzero(shares)
            found = {name: own[old] for name, own in found.items()}
            found |= {name: np.broadcast_to(own, shares.shape)[new, old] for name, own in columns.items()}
            owners, chances = owners[old], chances[old] * shares[new, old]
        return owners, chances, found

    def labelled(self, drawn: Mapping[str, Any]) -> dict[str, Column]:
        """Those columns, flat, and with their labels."""
        kept = {name: each for part in (self.listed, *self.tables) for name, each in part.items()}
        return {
            name: Factor(own.levels, each.ravel())
            if isinstance(own := kept.get(name), Factor)
            else each.ravel()
            for name, each in drawn.items()
        }


def _branches(source: _Listed | Statement, known: dict[str, Any], count: int, most: int) -> _Listed | None:
    """What it may give, with a column of chances for each of so many `known` values."""
    if isinstance(source, tuple):
        return (source[0], source[1].repeat(count, axis=1)) if len(source[1]) * count <= most else None
    if not has_draw(source.value):
        values = draw(source.value, known, (count,), np.random.default_rng(0))
        return ({source.name: values}, np.ones((1, count))) if np.isfinite(values).all() else None
    with suppress(Error, TooHard):
        law = law_of(source.value, known)
        if law.is_discrete and np.isfinite(law.support()).all() and len(law.atoms) * count <= most:
            shares = law.pmf(atoms := law.atoms[:, None]) + np.zeros(count)
            return (
                ({source.name: atoms}, shares) if np.allclose(shares.sum(axis=0), 1, 0, SAME_VALUE) else None
            )
    return None


def _values(column: Column) -> Any:
    return column.codes if isinstance(column, Factor) else column


class Population:
    """What `population=` holds: a text of statements, a table, or a list of those."""

    def __init__(self, given: Any = None) -> None:
        is_several = isinstance(given, list | tuple) and any(isinstance(each, str | Table) for each in given)
        parts = [] if given is None else list(given) if is_several else [given]
        texts = [each for each in parts if is_statements(each)]
        self.tables = [open_table(each) for each in parts if not is_statements(each)]
        self.statements = [each for text in texts for each in _statements(text)]
        self.sources = [each.name for each in self.tables]
        columns = (column for table in self.tables for column in table.columns)
        self.supplied = frozenset(map(folded, (*columns, *(each.name for each in self.statements))))
        self._read: dict[str, Covariates] = {}

    def __str__(self) -> str:
        return "; ".join(
            [*(f"rows of {file_name(each)}" for each in self.sources), *map(str, self.statements)]
        )

    def __getstate__(self) -> dict[str, Any]:
        # A table may hold a connection. Those who share the work need only the columns that were read.
        return vars(self) | {"tables": []}

    def covariates(self, needs: Mapping[str, bool], listed: Mapping[str, Any]) -> Covariates:
        """`needs` tells which columns hold labels. Those `listed` go in turn, whatever a table has."""
        key = repr((needs, {name: np.asarray(each).tolist() for name, each in listed.items()}))
        if key not in self._read:
            self._read[key] = self._covariates(dict(needs), dict(listed))
        return self._read[key]

    def _covariates(self, needs: dict[str, bool], listed: dict[str, Any]) -> Covariates:
        statements, defined = [], set(listed)
        for each in self.statements:
            if each.name in defined:
                raise each.refuse(f"{each.name} has its values already. Give them in one place.")
            for name, first in (
                free_names(each.value, defined).items() if not isinstance(each.value, Items) else ()
            ):
                if needs.setdefault(name, False) or not any(name in table for table in self.tables):
                    raise unknown_name(first, sorted(defined))
            defined.add(each.name)
            if isinstance(each.value, Items):
                listed[each.name] = [label_in(item) for item in each.value.items]
            else:
                statements.append(each)
        tables, left = [], [name for name in needs if name not in defined]
        for table in self.tables:
            if own := [name for name in left if name in table]:
                tables.append(_complete_rows(table, {name: needs[name] for name in own}))
                left = [name for name in left if name not in own]
        for name in left:
            other = (
                "list its levels, as in levels=['a', 'b']"
                if needs[name]
                else f"give the model {name}=[0, 1] to take in turn"
            )
            raise Error(
                f"A design needs the values of {name} in advance, and nothing supplies them. Give the Design "
                f"population=, "
                f'as a table or as in "{name} ~ {"DiscreteUniform(1, 10)" if needs[name] else "N(0, 1)"}", or {other}.'
            )
        columns = {
            name: factor_of(each, name) if needs.get(name) else as_numbers(each, name)
            for name, each in listed.items()
        }
        return Covariates(tables, columns, statements)


def is_statements(part: Any) -> bool:
    return (
        isinstance(part, str)
        and ("~" in part or "=" in part)
        and not os.path.exists(os.path.expanduser(part))
    )


def _statements(text: str) -> list[Statement]:
    statements = list((program := parse_program(text)).statements)
    if program.result is not None:
        raise program.result.refuse('population= holds statements, such as "age ~ N(60, 100)".')
    return statements


def _complete_rows(table: Table, needs: Mapping[str, bool]) -> dict[str, Column]:
    loaded = table.load(*([name for name in needs if needs[name] == each] for each in (False, True)))
    columns: dict[str, Column] = {
        name: loaded.factor(name) if each else loaded.numbers(name) for name, each in needs.items()
    }
    gaps = [each.codes < 0 if isinstance(each, Factor) else np.isnan(each) for each in columns.values()]
    if not (rows := np.flatnonzero(~np.any(gaps, axis=0))).size:
        raise Error(f"No row of {table.name} has all of {', '.join(needs)}, so it cannot be a population.")
    return {name: each.take(rows) for name, each in columns.items()}
