"""Values, a column or summaries: the one place where an argument is told to be which.

`resolve` gives `Values` without a table and `TableColumns` with one. Both answer the same questions, from a mapping of
each argument's name to what was given for it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from exactbayes.arrays import Floats, as_list
from exactbayes.data import Moments, as_numbers, cross, listing, moments_of, open_table
from exactbayes.errors import Error
from exactbayes.notation import Binary, Call, Name, Node, Number
from exactbayes.procedures.inputs.checks import BY_POSITION, BatchIndex, refuse_given, require_axis
from exactbayes.procedures.inputs.history import history_of_table, history_of_values, read_rows
from exactbayes.procedures.inputs.samples import Samples, Tally, chosen_levels, complete, left_out
from exactbayes.results import DataUsed

By: TypeAlias = str | Sequence[str] | None
Given: TypeAlias = Mapping[str, Any]

TOO_LITTLE = ", where an arm has too little data"
_MOST_CELLS = 50_000_000


def resolve(data: Any, by: By = None, axis: int | None = None) -> "Values | TableColumns":
    if data is not None:
        refuse_given("with data=", axis=axis)
        return TableColumns(data, by)
    if by:
        raise Error("by= names columns, so it needs data=.")
    return Values(axis)


@dataclass(slots=True)
class Values:
    """Arguments that are the data themselves. In a matrix, the observations lie along `axis`."""

    axis: int | None = None
    source = None

    def name_of(self, given: Any, role: str) -> str:
        return role

    def summaries(self, given: Given) -> tuple[Given, BatchIndex]:
        """Numbers such as t and n, one for each test, and the rows that those tests are."""
        for role, value in given.items():
            if isinstance(value, str):
                raise Error(
                    f"{role} = {value!r} is text. Give a number, or a table with that column as data=."
                )
        return given, BY_POSITION

    def numbers(self, given: Any, role: str) -> Floats:
        if isinstance(given, str):
            raise Error(f"{role} = {given!r} looks like the name of a column. Give its table with data=.")
        numbers = as_numbers(given, role)
        if not numbers.ndim:
            raise Error(
                f"{role} is one number, not a list of values. The value to test a mean against is mu=."
            )
        if self.axis is not None:
            require_axis(self.axis, numbers.shape, role)
            return numbers
        if sum(length > 1 for length in numbers.shape) > 1:
            raise Error(f"{role} is a matrix. Say with axis= along which axis the observations lie.")
        return numbers.reshape(-1)

    def samples(self, *samples: Given) -> Samples:
        """Independent samples, each of one or more variables that are paired row by row."""
        arrays = [[self.numbers(given, role) for role, given in sample.items()] for sample in samples]
        moments = tuple(
            moments_of(*each, axis=self.axis, names=list(sample))
            for each, sample in zip(arrays, samples, strict=True)
        )
        if len({np.shape(each.n) for each in moments}) > 1:
            raise Error("x and y differ in shape. Only along axis= may their lengths differ.")
        history = None if np.ndim(moments[0].n) else history_of_values(arrays)
        return Samples(
            tuple(map(" and ".join, samples)), moments, partial(self._split, arrays), history=history
        )

    def _split(self, samples: Sequence[Sequence[Floats]]) -> list[tuple[Floats, ...]]:
        stacked = [np.stack([np.moveaxis(each, self.axis or 0, -1) for each in own], -2) for own in samples]
        return [tuple(complete(each[test]) for each in stacked) for test in np.ndindex(stacked[0].shape[:-2])]

    def differences(self, x: Any, y: Any) -> Samples:
        """The one sample x - y."""
        first, second = self.numbers(x, "x"), self.numbers(y, "y")
        if first.shape != second.shape:
            raise Error(
                f"Paired samples must have one length, but x has {first.size} values and y has {second.size}. "
                "Mark a missing partner with None."
            )
        with np.errstate(over="ignore"):
            pairs = self.samples({"x - y": (difference := first - second)})
        return replace(
            pairs,
            values=lambda: self._split([[difference, np.abs(first)]]),
            magnitude=lambda: np.nanmax(np.abs(first), self.axis),
        )

    def tally(self, given: Given) -> Tally:
        """How often each combination of labels occurs."""
        return TableColumns(given).tally({role: role for role in given})._replace(source=None)


class TableColumns:
    """Arguments that name columns of a table, with one test at each level of the columns `by`."""

    def __init__(self, data: Any, by: By = None) -> None:
        self.table = open_table(data)
        self.source = self.table.name
        self.by = [] if by is None else [self.table.find(name) for name in as_list(by)]

    def name_of(self, given: Any, role: str) -> str:
        if not isinstance(given, str):
            raise Error(f"With data=, {role} is the name of a column: one of {listing(self.table.columns)}.")
        return self.table.find(given)

    def keep_in_memory(self, numbers: Sequence[str]) -> None:
        """Read these columns once, where there are many questions to ask of them."""
        self.table = self.table.load(numbers, self.by)

    def names_of(self, given: Any, role: str) -> list[str]:
        names = [self.name_of(each, role) for each in as_list(given)]
        if not names or len(set(names)) < len(names):
            raise Error(f"{role} must name each of its columns once, and it has {listing(names) or 'none'}.")
        return names

    def column(self, given: Any, role: str) -> Name:
        return Name(self.name_of(given, role))

    def summaries(self, given: Given) -> tuple[Given, BatchIndex]:
        """Each row of the table is a test, which `by` labels. A number stands for all of them."""
        named = {role: self.table.find(value) for role, value in given.items() if isinstance(value, str)}
        if not named:
            raise Error(f"With data=, give {' or '.join(given)} as the name of a column.")
        loaded = self.table.load(list(named.values()), self.by)
        columns = {role: loaded.numbers(column) for role, column in named.items()}
        if not len(next(iter(columns.values()))):
            raise Error(f"Too few rows: {self.source} has none.")
        factors = {key: loaded.factor(key) for key in self.by}
        for key, factor in factors.items():
            BY_POSITION.require(
                factor.codes >= 0, "{} is missing. Give the row a label, or leave it out.", key
            )
        return {**given, **columns}, BatchIndex(factors)

    def samples(self, *samples: Given) -> Samples:
        columns = [[self.column(given, role) for role, given in sample.items()] for sample in samples]
        return self.computed({" and ".join(column.id for column in each): each for each in columns})

    def differences(self, x: Any, y: Any) -> Samples:
        first, second = self.column(x, "x"), self.column(y, "y")
        difference, sizes = Binary("-", first, second), Call("abs", (first,))
        pairs = self.computed({f"{first.id} - {second.id}": [difference]})
        return replace(
            pairs,
            values=partial(self._values, [[difference, sizes]], pairs.rows),
            magnitude=lambda: self.table.moments([sizes, second], self.by, spread=False).maximum[..., 0],
        )

    def computed(self, samples: Mapping[str, Sequence[Node]], whole: bool = False) -> Samples:
        """By its name, each sample's expressions in the columns."""
        moments = tuple(self.table.moments(nodes, self.by, whole=whole) for nodes in samples.values())
        names, first = tuple(samples), moments[0]
        rows = BatchIndex(first.groups)
        values = partial(self._values, list(samples.values()), rows)
        if not self.by:
            history = history_of_table(self.table, list(samples.values()), first.n + first.dropped)
            return Samples(names, moments, values, self.source, history=history)
        for name, other in zip(names, moments, strict=True):
            if not len(other.n):
                raise Error(f"Too few rows: {name} has no value in any group of {self.source}.")
            _require_same_groups(first, other, name)
            _require_same_groups(other, first, names[0])
        return Samples(names, moments, values, self.source, rows, self._unplaced(first))

    def groups(
        self,
        nodes: Sequence[Node],
        group: str,
        levels: Any,
        two: bool = False,
        whole: bool = False,
        usable: Callable[[Moments], Any] | None = None,
    ) -> Samples:
        """A sample for each of the `levels` of the column `group`, or for every level if that is None.

        Given which samples are `usable`, a test of `by` that lacks one is left out and named, unless all do.
        """
        if (group := self.table.find(group)) in self.by:
            raise Error(f"{group} cannot both divide the tests (by=) and be compared within them (group=).")
        every = self.table.moments(nodes, [*self.by, group], whole=whole)
        if not len(every.n):
            raise Error(f"Too few rows: none in {self.source} has both a value and a level of {group}.")
        factor, unplaced = every.groups[group], self._unplaced(every)
        chosen, names = _compared(factor.levels, levels, group, two)
        if self.by:
            every = every[np.isin(factor.codes, chosen)]
            if usable:
                every, unplaced = self._whole_tests(every, usable(every), len(chosen), unplaced)
            factor, (rows, cells), history = every.groups[group], self._tests(every), None
            places = np.full((len(factor.levels), cells.max() + 1), -1)
            places[factor.codes, cells] = np.arange(len(cells))
            absent = np.array(factor.levels)[places.argmin(axis=0)]
            rows.require(places.min(axis=0) >= 0, "Too few rows: none has {} = {}.", group, absent)
            moments = tuple(replace(every, groups={})[places[factor.levels.index(name)]] for name in names)
        else:
            history = history_of_table(self.table, [nodes], every.n.sum() + every.dropped, group, names)
            rows, moments = BY_POSITION, tuple(every[int(np.argmax(factor.codes == code))] for code in chosen)
        values = partial(self._values, [nodes], rows, group, names)
        return Samples(_titled(names, group), moments, values, self.source, rows, unplaced, history, names)

    def _values(
        self, samples: Sequence[Sequence[Node]], rows: BatchIndex, group: str = "", levels: Sequence[str] = ()
    ) -> list[tuple[Floats, ...]]:
        """`Samples.values`. With a `group`, the one list of expressions gives a sample at each of its levels."""
        values, factors = read_rows(self.table, samples, self.by + [group] * bool(group))
        if not factors:
            return [tuple(map(complete, values))]
        codes, examples = cross(factors)
        _, *members = np.split(np.argsort(codes), np.cumsum(np.bincount(codes + 1))[:-1])
        cells = dict(
            zip(zip(*(each.take(examples).labels for each in factors), strict=True), members, strict=True)
        )
        tests = zip(*(key.labels for key in rows.keys.values()), strict=True) if self.by else [()]
        if group:
            return [tuple(complete(values[0][:, cells[*test, level]]) for level in levels) for test in tests]
        return [tuple(complete(each[:, cells[test]]) for each in values) for test in tests]

    def within_subjects(self, value: Name, group: str, levels: Any, subject: str) -> Samples:
        """The differences between two levels of `group` within each subject, from a table in long form."""
        group, subject = self.table.find(group), self.table.find(subject)
        if len({*self.by, group, subject}) != len(self.by) + 2:
            raise Error("group=, subject= and by= must name different columns.")
        cells = self.table.moments([value], [*self.by, subject, group], spread=False, extremes=False)
        factor = cells.groups[group]
        chosen, names = _compared(factor.levels, levels, group, two=True)
        BatchIndex(cells.groups).require(
            (cells.n == 1) | ~np.isin(factor.codes, chosen),
            "there are {} values, and a pair has room for one. Average them first, or divide the rows with by=.",
            cells.n,
        )
        pairs, examples = cross([cells.groups[name] for name in (*self.by, subject)])
        wide = np.full((len(factor.levels), len(examples)), np.nan)
        wide[factor.codes, pairs] = cells.total[:, 0]
        name, keys = (
            " - ".join(_titled(names, group)),
            {key: cells.groups[key].take(examples) for key in self.by},
        )
        sizes, (first, second) = f"size of {name}", wide[chosen]
        paired = TableColumns({name: first - second, sizes: np.abs(first), **keys}, self.by)
        differences = paired.computed({name: [Name(name)]})
        return replace(
            differences,
            values=partial(paired._values, [[Name(name), Name(sizes)]], differences.rows),
            source=self.source,
            levels=names,
            unplaced=left_out(cells.dropped, self.source, "rows with a gap"),
            magnitude=lambda: np.abs(cells.total).max(),
        )

    def tally(self, given: Given, counts: str | None = None) -> Tally:
        """`counts` is a column that says how many observations each row stands for."""
        names = [self.name_of(each, role) for role, each in given.items()]
        weight, keys = [] if counts is None else [self.name_of(counts, "counts")], [*self.by, *names]
        if len(set(keys)) < len(keys):
            raise Error(
                f"A column is named twice among {listing([*names, *self.by])}. Name different columns."
            )
        cells = self.table.moments(weight, keys, spread=False, whole=bool(weight))
        if not len(cells.n):
            raise Error(f"Too few rows: none has a value of {' and '.join(names)}.")
        if weight:
            BatchIndex(cells.groups).require(
                cells.minimum[:, 0] >= 0, "{} is a count and cannot be negative.", *weight
            )
            BatchIndex(cells.groups).require(cells.whole[:, 0], "{} must hold whole numbers.", *weight)
        index, levels = (
            [cells.groups[name].codes for name in names],
            [cells.groups[name].levels for name in names],
        )
        shape, rows, history = list(map(len, levels)), BY_POSITION, None
        if self.by:
            rows, codes = self._tests(cells)
            index, shape = [codes, *index], [codes.max() + 1, *shape]
        elif len(names) == 1 and not weight:
            count = cells.n.sum() + cells.dropped
            history = history_of_table(self.table, [[Number(1.0)]], count, names[0], levels[0])
        if np.prod(shape, dtype=float) > _MOST_CELLS:
            raise Error(
                f"The table of {listing(names)} would have over {_MOST_CELLS:,} cells. Are they categories?"
            )
        table = np.zeros(shape)
        table[tuple(index)] = cells.total[:, 0] if weight else cells.n
        return Tally(table, names, levels, self.source, rows, cells.dropped, history)

    def _tests(self, cells: Moments) -> tuple[BatchIndex, Any]:
        return BatchIndex({name: cells.groups[name] for name in self.by}).distinct()

    def _whole_tests(
        self, every: Moments, is_usable: Any, count: int, unplaced: tuple[DataUsed, ...]
    ) -> tuple[Moments, tuple[DataUsed, ...]]:
        rows, cells = self._tests(every)
        if (is_whole := np.bincount(cells, is_usable) == count).all() or not is_whole.any():
            return every, unplaced
        names = listing([rows.name(index) for index in np.flatnonzero(~is_whole).tolist()])
        lost = int(np.sum((every.n + every.incomplete)[~is_whole[cells]]))
        note = left_out(lost, self.source, names + TOO_LITTLE)
        return every[is_whole[cells]], unplaced + note

    def _unplaced(self, moments: Moments) -> tuple[DataUsed, ...]:
        return left_out(moments.dropped - int(np.sum(moments.incomplete)), self.source)


def _compared(
    present: Sequence[str], wanted: Any, group: str, two: bool
) -> tuple[list[int], tuple[str, ...]]:
    """The places and the labels of the levels to compare."""
    chosen = chosen_levels(present, wanted, group)
    levels = tuple(present[code] for code in chosen)
    if two and len(levels) != 2:
        found = f"{len(levels)}: {listing(levels)}" if levels else "none with a value"
        way_out = " Choose two with levels=[x, y]." if len(levels) > 2 else ""
        raise Error(f"The test compares two levels of {group}, but there are {found}.{way_out}")
    return chosen, levels


def _titled(levels: Sequence[str], group: str) -> tuple[str, ...]:
    """A level that is a number needs its column's name beside it."""
    return tuple(level if level[:1].isalpha() else f"{group} {level}" for level in levels)


def _require_same_groups(full: Moments, other: Moments, name: str) -> None:
    if other is not full:
        present = set(zip(*other.keys.values(), strict=True))
        found = np.array([key in present for key in zip(*full.keys.values(), strict=True)])
        BatchIndex(full.groups).require(found, "Too few rows: {} has no value.", name)
