"""Values, or columns of a table, as the moments of one or more samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from exactbayes.data import (
    Factor,
    Moments,
    Table,
    as_numbers,
    cross,
    find_label,
    listing,
    moments_of,
    open_table,
)
from exactbayes.errors import Error
from exactbayes.notation import Name, Node
from exactbayes.procedures.checks import BY_POSITION, Rows, require_axis
from exactbayes.procedures.history import History, history_of_table, history_of_values
from exactbayes.results import DataUsed

By: TypeAlias = str | Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Samples:
    """Independent samples, each with its name. In a batch the moments of all have the same leading axes."""

    names: tuple[str, ...]
    moments: tuple[Moments, ...]
    source: str | None = None
    rows: Rows = BY_POSITION
    unplaced: tuple[DataUsed, ...] = ()
    """The rows that belong to no sample, because a label is missing."""
    history: History | None = field(default=None, repr=False)
    levels: tuple[str, ...] = ()
    """The levels of the column that told the samples, or the members of a pair, apart."""
    magnitude: Callable[[], Any] | None = None
    """For differences, finds the size of the values that were subtracted, and so of their rounding."""

    @property
    def used(self) -> tuple[DataUsed, ...]:
        pairs = zip(self.names, self.moments, strict=True)
        return *(DataUsed(name, m.n, m.incomplete, source=self.source) for name, m in pairs), *self.unplaced

    def require_rows(self, least: int) -> None:
        message = "Too few rows: {} has {} with no value missing, and at least {} are needed."
        for name, moments in zip(self.names, self.moments, strict=True):
            self.rows.require(moments.n >= least, message, name, moments.n, least)


def columns_of(by: By) -> list[str]:
    return [] if by is None else listed(by)


def listed(one_or_more: Any) -> list[Any]:
    return (
        [one_or_more] if isinstance(one_or_more, str) or not np.iterable(one_or_more) else list(one_or_more)
    )


def values_of(values: Any, name: str, axis: int | None) -> Any:
    if isinstance(values, str):
        raise Error(f"{name} = {values!r} looks like the name of a column. Give its table with data=.")
    numbers = as_numbers(values, name)
    if not numbers.ndim:
        raise Error(f"{name} is one number, not a list of values. The value to test a mean against is mu=.")
    if axis is not None:
        require_axis(axis, numbers.shape, name)
    if axis is None and sum(length > 1 for length in numbers.shape) > 1:
        raise Error(f"{name} is a matrix. Say with axis= along which axis the observations lie.")
    return numbers.reshape(-1) if axis is None else numbers


def from_values(samples: dict[str, Sequence[Any]], axis: int | None) -> Samples:
    """Each sample is one or more arrays from `values_of`, which are paired position by position."""
    moments = tuple(
        moments_of(*arrays, axis=axis, names=name.split(" and ")) for name, arrays in samples.items()
    )
    if len({np.shape(each.n) for each in moments}) > 1:
        raise Error("x and y differ in shape. Only along axis= may their lengths differ.")
    history = None if np.ndim(moments[0].n) else history_of_values(list(samples.values()))
    return Samples(tuple(samples), moments, history=history)


def column(table: Table, name: Any, role: str) -> Name:
    if not isinstance(name, str):
        raise Error(f"With data=, {role} is the name of a column: one of {listing(table.columns)}.")
    return Name(table.find(name))


def from_columns(table: Table, samples: dict[str, Sequence[Node]], by: By, whole: bool = False) -> Samples:
    """Each sample is one or more columns, whose rows are paired."""
    moments = tuple(table.moments(nodes, columns_of(by), whole=whole) for nodes in samples.values())
    names, first = tuple(samples), moments[0]
    if not by:
        history = history_of_table(table, list(samples.values()), first.n + first.dropped)
        return Samples(names, moments, table.name, history=history)
    for name, other in zip(names, moments, strict=True):
        if not len(other.n):
            raise Error(f"Too few rows: {name} has no value in any group of {table.name}.")
        _require_same_groups(first, other, name)
        _require_same_groups(other, first, names[0])
    return Samples(names, moments, table.name, Rows(first.groups), _unplaced(first, table))


def from_groups(
    table: Table,
    nodes: Sequence[Node],
    group: str,
    levels: Any,
    by: By,
    two: bool = False,
    whole: bool = False,
) -> Samples:
    """A sample for each of the `levels` of the column `group`, or for every level if that is None."""
    group, by = table.find(group), [table.find(name) for name in columns_of(by)]
    if group in by:
        raise Error(f"{group} cannot both divide the tests (by=) and be compared within them (group=).")
    every = table.moments(nodes, [*by, group], whole=whole)
    if not len(every.n):
        raise Error(f"Too few rows: none in {table.name} has both a value and a level of {group}.")
    factor = every.groups[group]
    chosen = chosen_levels(factor.levels, levels, group)
    names = tuple(factor.levels[code] for code in chosen)
    if two:
        require_two(names, group)
    unplaced = _unplaced(every, table)
    if not by:
        history = history_of_table(table, [nodes], every.n.sum() + every.dropped, group, names)
        moments = tuple(every[int(np.argmax(factor.codes == code))] for code in chosen)
        return Samples(
            _titled(names, group), moments, table.name, unplaced=unplaced, history=history, levels=names
        )
    every = every[np.isin(factor.codes, chosen)]
    cells, examples = cross([every.groups[name] for name in by])
    rows = Rows({name: every.groups[name].take(examples) for name in by})
    levels_left, codes = every.groups[group].levels, every.groups[group].codes
    positions = np.full((len(levels_left), len(examples)), -1)
    positions[codes, cells] = np.arange(len(cells))
    absent = np.array(levels_left)[positions.argmin(axis=0)]
    rows.require(positions.min(axis=0) >= 0, "Too few rows: none has {} = {}.", group, absent)
    bare = replace(every, groups={})
    moments = tuple(bare[positions[levels_left.index(name)]] for name in names)
    return Samples(_titled(names, group), moments, table.name, rows, unplaced, levels=names)


def from_subjects(table: Table, value: Name, group: str, levels: Any, subject: str, by: By) -> Samples:
    """The differences between two levels of `group` within each subject, from a table in long form."""
    group, subject, by = table.find(group), table.find(subject), [table.find(name) for name in columns_of(by)]
    if len({*by, group, subject}) != len(by) + 2:
        raise Error("group=, subject= and by= must name different columns.")
    cells = table.moments([value], [*by, subject, group], spread=False, extremes=False)
    factor = cells.groups[group]
    chosen = chosen_levels(factor.levels, levels, group)
    names = tuple(factor.levels[code] for code in chosen)
    require_two(names, group)
    Rows(cells.groups).require(
        (cells.n == 1) | ~np.isin(factor.codes, chosen),
        "there are {} values, and a pair has room for one. Average them first, or divide the rows with by=.",
        cells.n,
    )
    pairs, examples = cross([cells.groups[name] for name in (*by, subject)])
    wide = np.full((len(factor.levels), len(examples)), np.nan)
    wide[factor.codes, pairs] = cells.total[:, 0]
    name = " - ".join(_titled(names, group))
    return replace(
        _of_pairs(wide[chosen[0]] - wide[chosen[1]], name, {c: cells.groups[c].take(examples) for c in by}),
        source=table.name,
        levels=names,
        unplaced=(DataUsed("rows with a gap", 0, cells.dropped, source=table.name),) * bool(cells.dropped),
        magnitude=lambda: np.abs(cells.total).max(),
    )


def _of_pairs(differences: Any, name: str, keys: dict[str, Factor]) -> Samples:
    table = open_table({name: differences, **keys})
    return from_columns(table, {name: [Name(name)]}, list(keys))


def _titled(levels: Sequence[str], group: str) -> tuple[str, ...]:
    """A level that is a number needs its column's name beside it."""
    return tuple(level if level[:1].isalpha() else f"{group} {level}" for level in levels)


def chosen_levels(present: Sequence[str], wanted: Any, group: str) -> list[int]:
    if wanted is None:
        return list(range(len(present)))
    if not (wanted := listed(wanted)):
        raise Error(f"levels= is empty. The levels of {group} are {listing(present)}.")
    chosen = [find_label(level, present, group) for level in wanted]
    if len(set(chosen)) < len(chosen):
        raise Error(f"levels= names a level of {group} twice. Its levels are {listing(present)}.")
    return chosen


def require_two(levels: Sequence[str], group: str) -> None:
    if len(levels) != 2:
        found = f"{len(levels)}: {listing(levels)}" if levels else "none with a value"
        way_out = " Choose two with levels=[x, y]." if len(levels) > 2 else ""
        raise Error(f"The test compares two levels of {group}, but there are {found}.{way_out}")


def _unplaced(moments: Moments, table: Table) -> tuple[DataUsed, ...]:
    count = moments.dropped - int(np.sum(moments.incomplete))
    return (DataUsed("other rows", 0, count, source=table.name),) if count else ()


def _require_same_groups(full: Moments, other: Moments, name: str) -> None:
    if other is not full:
        present = set(zip(*other.keys.values(), strict=True))
        found = np.array([key in present for key in zip(*full.keys.values(), strict=True)])
        Rows(full.groups).require(found, "Too few rows: {} has no value.", name)
