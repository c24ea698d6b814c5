"""The log joint density as a sum of terms, each an expression summed over its own weighted rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property, lru_cache
from math import prod
from typing import Any

import numpy as np
import sympy as sp

from exactbayes.arrays import Floats
from exactbayes.data.labels import Codes
from exactbayes.engine.integrand import slices
from exactbayes.engine.least_squares import compress_groups
from exactbayes.models.general.predictors import DATA_SET, RowFunction, RowsBySet
from exactbayes.models.graph import Split, Square, split
from exactbayes.models.symbolic import ONE, Expr, Quantity, Values, evaluate, function_of, names_in, sign_of
from exactbayes.models.symbolic.calculus import curvature
from exactbayes.models.symbolic.symbols import Gate
from exactbayes.records import record

_FEATURE = "feature "
_CELLS_AT_ONCE, _MOST_ROWS_SHARED, _ROWS_SAMPLED = 1 << 15, 1 << 19, 1 << 12


@record
class Rows:
    """Columns of equal length. `codes` gives, for each indexed parameter, the element that a row uses.

    In a batch of data sets, its last entry is each row's `DATA_SET`.
    """

    weights: Floats
    columns: Mapping[str, Floats] = field(default_factory=dict)
    codes: Mapping[str, Codes] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.weights)

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        return Rows(
            np.concatenate([each.weights for each in parts]),
            {name: np.concatenate([each.columns[name] for each in parts]) for name in parts[0].columns},
            {name: np.concatenate([each.codes[name] for each in parts]) for name in parts[0].codes},
        )

    def take(self, which: Any) -> "Rows":
        return Rows(
            self.weights[which],
            {name: column[which] for name, column in self.columns.items()},
            {name: codes[which] for name, codes in self.codes.items()},
        )

    def only(self, names: Collection[str]) -> "Rows":
        return Rows(
            self.weights,
            {name: column for name, column in self.columns.items() if name in names},
            {name: codes for name, codes in self.codes.items() if name in names or name == DATA_SET},
        )

    def times(self, factor: Expr) -> "Rows":
        """With the weights multiplied by an expression of the columns."""
        return replace(self, weights=self.weights * evaluate(factor, self.columns))

    def merged(self) -> "Rows":
        """In order of group, with equal rows joined and those of no weight left out."""
        keys = [*self.columns.values(), *self.codes.values()]
        if not keys:
            total = self.weights.sum(keepdims=True)
            return Rows(total[total != 0])
        if len(self) > _CELLS_AT_ONCE and not self.codes and len(np.unique(keys[0])) == len(self):
            return self.take(np.flatnonzero(self.weights))
        if DATA_SET in self.codes and not self.columns and (counted := self._counted()) is not None:
            return counted
        if self._has_distinct_sets():
            return self.take(np.flatnonzero(self.weights))
        order, starts = _runs(keys)
        joined = replace(self.take(order[starts]), weights=np.add.reduceat(self.weights[order], starts))
        return joined.take(joined.weights != 0)

    def _counted(self) -> "Rows | None":
        """`merged` for codes alone, with no sorting, unless their table would be longer than the rows."""
        codes = list(self.codes.values())[::-1]
        if prod(shape := [int(each.max(initial=0)) + 1 for each in codes]) > len(self):
            return None
        totals: Any = np.bincount(np.ravel_multi_index(codes, shape), self.weights)
        kept = np.flatnonzero(totals)
        return Rows(totals[kept], {}, dict(zip(self.codes, np.unravel_index(kept, shape)[::-1], strict=True)))

    def _has_distinct_sets(self) -> bool:
        """Whether the rows are in order of data set, and the first of them show that few could be joined."""
        if len(self) <= _ROWS_SAMPLED or (sets := self.codes.get(DATA_SET)) is None:
            return False
        first = self.take(slice(_ROWS_SAMPLED))
        return bool(
            len(first.merged()) > 0.9 * np.count_nonzero(first.weights) and np.all(sets[1:] >= sets[:-1])
        )

    def down(self, values: Values) -> dict[str, Any]:
        """Rows down the first axis and points along the second. A parameter with levels has those down its first."""
        own = {
            name: value[self.codes[name]]
            for name, value in values.items()
            if name in self.codes and np.ndim(value) > 1
        }
        return {**values, **own, **{name: column[:, None] for name, column in self.columns.items()}}

    def beside(self, values: Values) -> dict[str, Any]:
        """Points down the first axis and rows along the second."""
        at = self.down(values)
        return {
            name: each.T if np.ndim(each) > 1 else np.reshape(each, (-1, 1)) for name, each in at.items()
        } | dict(self.columns)

    def beside_rows(self, other: "Rows") -> "Rows":
        return Rows(self.weights, {**self.columns, **other.columns}, {**self.codes, **other.codes})

    def of_group(self, name: str, group: int) -> "Rows":
        return self.take(self.codes[name] == group)


ONE_ROW = Rows(np.ones(1))


def _runs(keys: list[Any]) -> tuple[Codes, Codes]:
    """The order that sorts rows by these keys, the last key first, and where each run of equal rows starts."""
    order = np.lexsort(keys)
    changes = np.zeros(len(order), dtype=bool)
    changes[:1] = True
    for key in keys:
        ordered = key[order]
        changes[1:] |= ordered[1:] != ordered[:-1]
    return order, np.flatnonzero(changes)


@record
class Term:
    """`log`, summed over the rows. `owner` is the variable of whose density it is a part."""

    log: Expr
    rows: Rows
    owner: str

    @cached_property
    def parameters(self) -> frozenset[str]:
        return names_in(self.log).difference(self.rows.columns)

    @property
    def covariates(self) -> set[str]:
        """The columns that are as the data have them, but for the observations."""
        return {name for name in self.rows.columns if name != self.owner and not name.startswith(_FEATURE)}

    @property
    def is_wall(self) -> bool:
        """Whether it is only 0 or -inf."""
        return isinstance(self.log, Gate) and self.log.args[0] == 0

    @cached_property
    def function(self) -> RowFunction:
        return (RowsBySet if DATA_SET in self.rows.codes else RowFunction)(self)

    def total(self, values: Values) -> Any:
        """The caller silences floating-point warnings."""
        weights = self.rows.weights
        if len(weights) == 1 and not self.rows.codes:
            return (
                function_of(self.log)({**values, **self.rows.columns} if self.rows.columns else values)
                * weights[0]
            )
        totals = np.empty(count := size_of(values))
        for points, at in self.function.bound(values, count, _points_at_once(self.function.length)):
            totals[points] = self.function.total(at)
        return totals

    def by_group(self, name: str) -> "Term":
        """With the rows in order of one parameter's groups."""
        return replace(self, rows=self.rows.take(np.argsort(self.rows.codes[name], kind="stable")))

    def is_concave(self, names: frozenset[str]) -> bool:
        positive = frozenset(name for name, column in self.rows.columns.items() if column.min(initial=0) >= 0)
        negative = {
            name for name, column in self.rows.columns.items() if column.max(initial=0) <= 0
        } - positive
        log = self.log.xreplace({each: -each for each in self.log.free_symbols if each.name in negative})
        kind = curvature(log, names & self.parameters, positive | negative)
        return kind is not None and bool(np.all(kind * self.rows.weights <= 0))


def _points_at_once(rows: int) -> int:
    """Few enough to stay in the processor's cache, but enough to share each pass over a design matrix."""
    return max(_CELLS_AT_ONCE // max(rows, 1), 16) if rows < _MOST_ROWS_SHARED else 1


def distinct_groups(terms: Sequence[Term], names: Sequence[str], size: int) -> tuple[Codes, Floats]:
    """One group of each kind, and how many there are."""
    firsts, kinds = kinds_of_groups(terms, names, size)
    return firsts, np.bincount(kinds).astype(float)


def kinds_of_groups(terms: Sequence[Term], names: Sequence[str], size: int) -> tuple[Codes, Codes]:
    """One group of each kind, and each group's kind. Groups are alike if their rows' 128-bit marks add up alike."""
    rng, marks = np.random.default_rng(0), np.zeros((size, 2), np.uint64)
    for term in terms:
        rows = term.rows
        others = [codes for name, codes in rows.codes.items() if name not in names]
        order, starts = _runs([rows.weights, *rows.columns.values(), *others])
        kinds = rng.integers(2**64, size=(len(starts), 2), dtype=np.uint64)
        groups = next(rows.codes[name] for name in names if name in rows.codes)
        np.add.at(marks, groups[order], np.repeat(kinds, np.diff(starts, append=len(rows)), axis=0))
    order, starts = _runs(list(marks.T))
    firsts = np.empty(size, np.intp)
    firsts[order] = np.repeat(order[starts], np.diff(starts, append=size))
    return np.unique(firsts, return_inverse=True)


def terms_of(log: Expr, rows: Rows, owner: str) -> list[Term]:
    """The terms of a log density, with the rows cut down to sufficient statistics wherever there are any."""
    terms: list[Term] = []
    for factor, rest, parts in pieces_of(log, names_in(log).difference(rows.columns)) if len(rows) else ():
        own = rows.times(factor).only(names_in(rest))
        if parts is None or not parts.fits(own.columns) or (parts.squares and not np.all(own.weights >= 0)):
            terms.append(Term(rest, own.merged(), owner))
            continue
        for function, numbers in parts.linear.items():
            statistic = sp.Add(*(number * each for each, number in numbers.items()))
            terms.append(Term(function, own.times(statistic).only(names_in(function)).merged(), owner))
        terms += [_compressed(square, own, owner) for square in parts.squares]
    return [term for term in terms if len(term.rows)]


@lru_cache(maxsize=512)
def pieces_of(log: Expr, parameters: frozenset[str]) -> list[tuple[Expr, Expr, Split | None]]:
    """Each summand as a factor of the row alone times the rest, with the rest's split if rows enter it."""
    pieces = []
    for part in _summands(log, parameters):
        factors = sp.Mul.make_args(part)
        of_row = [each for each in factors if each.free_symbols and not names_in(each) & parameters]
        rest = sp.Mul(*(each for each in factors if each not in of_row))
        pieces.append(
            (sp.Mul(*of_row), rest, None if names_in(rest) <= parameters else split(rest, parameters))
        )
    return pieces


def _summands(log: Expr, parameters: frozenset[str]) -> Iterator[Expr]:
    """The parts of a sum. A factor is spread over a sum of logarithms, which may be of different parameters.

    A difference such as (exp(b t) - 1)/b stays whole, since its parts may be far larger than it is.
    """
    for part in sp.Add.make_args(log):
        factors = sp.Mul.make_args(part)
        sums = [f for f in factors if f.is_Add and any(each.has(sp.log, sp.Function) for each in f.args)]
        factor = sp.Mul(*(each for each in factors if each not in sums))
        if len(sums) != 1 or (names_in(factor) & parameters and {*map(sign_of, sums[0].args)} == {-1, 1}):
            yield part
        else:
            yield from (factor * each for each in _summands(sums[0], parameters))


def square_term(square: Square, features: Floats, codes: Mapping[str, Codes], owner: str) -> Term:
    """The square as a term, given rows of features that have its statistics' sums of squares and products."""
    log, names = _in_features(square.weight, tuple(square.coefficients.values()))
    return Term(log, Rows(np.ones(features.shape[1]), dict(zip(names, features, strict=True)), codes), owner)


@lru_cache(maxsize=512)
def _in_features(weight: Expr, coefficients: tuple[Expr, ...]) -> tuple[Expr, list[str]]:
    symbols = [Quantity(f"{_FEATURE}{k}") for k in range(len(coefficients))]
    residual = sp.Add(*(symbol * each for symbol, each in zip(symbols, coefficients, strict=True)))
    return weight * residual**2, [symbol.name for symbol in symbols]


def _compressed(square: Square, rows: Rows, owner: str) -> Term:
    # Projecting out the constant first is what centres the others.
    square = Square(
        square.weight, dict(sorted(square.coefficients.items(), key=lambda pair: pair[0] is not ONE))
    )
    features = np.array(
        [np.sqrt(rows.weights) * evaluate(each, rows.columns) for each in square.coefficients]
    )
    order, starts = (
        _runs(list(rows.codes.values())) if rows.codes else (np.arange(len(rows)), np.zeros(1, np.intp))
    )
    features, groups = compress_groups(features[:, order], np.diff(starts, append=len(rows)))
    codes = {name: each[order[starts]][groups] for name, each in rows.codes.items()}
    return square_term(square, features, codes, owner)


def sum_by_group(values: Floats, codes: Codes, size: int) -> Floats:
    """Sums along the last axis, whose rows are in order of group."""
    totals = np.zeros((*values.shape[:-1], size))
    if len(codes):
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        totals[..., codes[starts]] = np.add.reduceat(values, starts, axis=-1)
    return totals


def size_of(values: Values) -> int:
    """The number of points. A parameter that is fixed has one value for them all."""
    return max((each.shape[-1] for each in values.values() if getattr(each, "ndim", 0)), default=1)


def picked(values: Values, which: Any) -> dict[str, Any]:
    return {name: each[..., which] if getattr(each, "ndim", 0) else each for name, each in values.items()}


def in_chunks(values: Values, cells: int) -> Iterator[Values]:
    """The points, a few at a time, so that arrays of `cells` numbers a point stay small."""
    step = max(1, _CELLS_AT_ONCE // max(cells, 1))
    if 0 < (size := size_of(values)) <= step:
        yield values
        return
    for part in slices(size, step):
        yield picked(values, part)
