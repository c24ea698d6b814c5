"""A term's rows at many points at once: its linear predictors as matrix products, and its derivatives.

Arrays have a row of the data down their next to last axis, and a point along the last.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.integrand import Expansion, slices
from exactbayes.models.general.summands import Summand
from exactbayes.models.symbolic import Expr, Quantity, Values, evaluate, function_of, names_in
from exactbayes.models.symbolic.calculus import Linear, derivatives, with_predictors
from exactbayes.numerics.logs import quiet

if TYPE_CHECKING:
    from exactbayes.models.general.terms import Rows, Term

DATA_SET = "data set"
"""In a batch, the name under which each row and each point has the number of its data set."""
_OWN_ROWS = "own rows"
# Past this many levels, looking each row's effect up is quicker than a product with their indicators.
_MOST_INDICATORS = 40
# The indicators of more columns, in all rows of a batch, would fill the memory.
_MOST_KEPT_IN_A_BATCH = 8


class Predictor:
    """The design matrix of offset + Σ slope × parameter, where a parameter with levels has a column for each."""

    def __init__(self, linear: Linear, rows: Rows) -> None:
        def column(expression: Any) -> Floats:
            return np.broadcast_to(evaluate(expression, rows.columns), len(rows))

        self.codes, self.offset = rows.codes, None if linear.offset == 0 else column(linear.offset)[:, None]
        self.slopes = {name: column(slope) for name, slope in linear.slopes.items()}
        self.sizes = {
            name: int(rows.codes[name].max(initial=0)) + 1 if name in rows.codes else 1
            for name in self.slopes
        }
        most = np.inf if DATA_SET in rows.codes else _MOST_INDICATORS
        self.multiplied = [name for name, size in self.sizes.items() if size <= most]

    def matrix(self, names: list[str]) -> Any:
        """For `_of_rows`: an array, or a function that makes some of its rows."""
        columns = [(self.slopes[name], self.codes.get(name), self.sizes[name]) for name in names]
        make = partial(_design, columns, next(iter(self.slopes.values())))
        is_wide = DATA_SET in self.codes and sum(self.sizes[name] for name in names) > _MOST_KEPT_IN_A_BATCH
        return make if is_wide else make(slice(None))

    @cached_property
    def multiplier(self) -> Any:
        return self.matrix(self.multiplied)

    def coefficients(self, values: Values, count: int) -> Floats:
        found, start = np.empty((sum(self.sizes[name] for name in self.multiplied), count)), 0
        for name in self.multiplied:
            size = self.sizes[name]
            found[start : (start := start + size)] = (
                values[name][:size] if name in self.codes else values[name]
            )
        return found

    def at(self, coefficients: Floats, values: Values, rows: Indices | None = None) -> Floats:
        total = _of_rows(self.multiplier, rows) @ coefficients
        for name in self.slopes.keys() - self.multiplied:
            total += self.slopes[name][:, None] * values[name][self.codes[name]]
        return total if self.offset is None else np.add(total, _of_rows(self.offset, rows), out=total)


def _design(columns: list[tuple[Floats, Indices | None, int]], like: Floats, rows: Any) -> Floats:
    """From slopes, with any codes and their number. Each column is kept together, as NumPy is slow along short rows."""
    each = (
        slopes[rows][None] if codes is None else slopes[rows] * np.equal.outer(np.arange(size), codes[rows])
        for slopes, codes, size in columns
    )
    return np.moveaxis(np.concatenate([np.empty((0, *like[rows].shape)), *each]), 0, -1)


def _of_rows(matrix: Any, rows: Indices | None) -> Floats:
    if callable(matrix):
        return np.asarray(matrix(rows))
    return np.asarray(matrix if rows is None else matrix.T.take(rows, axis=1).transpose(1, 2, 0))


class RowFunction:
    """A term as a function of its predictors and of the parameters that stand outside them.

    The parameters that are kept `apart` are the caller's to add to what `bound` gives.
    """

    def __init__(self, term: Term, apart: frozenset[str] = frozenset()) -> None:
        self.rows = term.rows
        self.body, linears = with_predictors(term.log, term.parameters - apart, apart)
        number, self.body = self.body.as_coeff_Mul()
        self.weights, self.length = term.rows.weights * float(number), len(term.rows)
        self._summand = Summand(self.body, self.weights)
        self.predictors = {name: Predictor(linear, term.rows) for name, linear in linears.items()}
        used = names_in(self.body)
        self.bare = sorted(used & term.parameters - apart)
        self.columns = {name: column[:, None] for name, column in term.rows.columns.items() if name in used}
        self._designs: dict[tuple[Any, ...], list[tuple[str, Indices, Floats]]] = {}

    def bound(self, values: Values, count: int, chunk: int) -> Any:
        """The body's symbols for each chunk of `count` points, with the slice that it covers."""
        stacked = {name: each.coefficients(values, count) for name, each in self.predictors.items()}
        looked_up = {
            name for each in self.predictors.values() for name in each.slopes.keys() - each.multiplied
        }
        for part in slices(count, chunk):
            own = {
                name: values[name][..., part] if np.ndim(values[name]) else values[name]
                for name in (*self.bare, *looked_up)
            }
            at = {
                name: own[name][self.rows.codes[name]] if name in self.rows.codes else own[name]
                for name in self.bare
            }
            at |= {name: each.at(stacked[name][:, part], own) for name, each in self.predictors.items()}
            yield part, at | self.columns

    def all_bound(self, values: Values, count: int) -> dict[str, Any]:
        return dict(next(self.bound(values, count, max(count, 1)))[1])

    def __call__(self, at: Values) -> Any:
        return function_of(self.body)(at)

    def total(self, at: Values) -> Any:
        return self._summand.total(at, self.weights)

    def variables(self, places: Mapping[str, Indices]) -> tuple[str, ...]:
        """The body's symbols that move with the coordinates, whose `places` are given by parameter."""
        return *self.predictors, *(name for name in self.bare if name in places)

    def designs(self, places: Mapping[str, Indices]) -> list[tuple[str, Indices, Floats]]:
        """For each variable, the coordinates that it depends on and its slope in each."""
        # A term serves every problem that it is part of, as under a null, and each has its own coordinates.
        if (key := tuple((name, each.tobytes()) for name, each in places.items())) not in self._designs:
            self._designs[key] = []
            for variable in self.variables(places):
                own = self.predictors.get(variable) or Predictor(
                    Linear(sp.S.Zero, {variable: sp.S.One}), self.rows
                )
                names = [name for name in own.slopes if name in places]
                columns = np.concatenate(
                    [np.empty(0, np.intp), *(places[name][: own.sizes[name]] for name in names)]
                )
                self._designs[key].append(
                    (variable, columns, own.multiplier if names == own.multiplied else own.matrix(names))
                )
        return self._designs[key]

    def expand(
        self,
        at: Values,
        places: Mapping[str, Indices],
        total: Expansion,
        shares: Floats | None = None,
        apart: tuple[str, ...] = (),
    ) -> tuple[list[Any], Iterator[Any]]:
        """Add the term's derivatives to a total. `shares` are the weights of nodes down a further first axis, over
        which they are averaged. Gives each row's slope in each variable and then in those `apart`, and the latter's
        rows of the Hessian's lower triangle."""
        function, designs = derivatives(self.body, self.variables(places) + apart), self.designs(places)
        assert function is not None
        (first, second), (rows, weights) = function(at), at.get(_OWN_ROWS, (None, self.weights))
        count = len(total.log)
        weights = weights[..., None] + np.zeros(count // prod(weights.shape[:-1]))

        def by_row(values: Any) -> Floats:
            return np.asarray((weights * (values if shares is None else (values * shares).sum(axis=0))).mT)

        pairs, matrices = iter(second), [_of_rows(matrix, rows) for _, _, matrix in designs]
        for k, (_, columns, _) in enumerate(designs):
            total.gradient[:, columns] += (by_row(first[k]) @ matrices[k]).reshape(count, -1)
            for j, (_, others, _) in enumerate(designs[: k + 1]):
                scaled = matrices[k].mT[..., None, :, :] * by_row(next(pairs))[..., None, :]
                block = (scaled @ matrices[j][..., None, :, :]).reshape(count, columns.size, others.size)
                total.hessian[:, columns[:, None], others] += block
                if j < k:
                    total.hessian[:, others[:, None], columns] += block.mT
        return first, pairs


class RowsBySet(RowFunction):
    """Each point takes only the rows of its own data set. Arrays gain a first axis, with a run of points that share
    a data set at each place, and rows of no weight where that has fewer than another."""

    def __init__(self, term: Term) -> None:
        super().__init__(_in_one_exponent(term))
        self.sets = term.rows.codes[DATA_SET]
        self.length = int(np.bincount(self.sets).mean()) + 1
        self._firsts = self.sets.searchsorted(np.arange(self.sets[-1] + 2))

    def _runs(self, sets: Floats, chunk: int) -> Iterator[tuple[slice, int]]:
        """Stretches of about `chunk` points, each of runs that are equally long, with that length."""
        starts = _starts(sets)
        for first, after in pairwise(_starts(starts[1:] - starts[:-1])):
            begin, end, run = starts[first], starts[after], starts[first + 1] - starts[first]
            for start in range(begin, end, step := max(chunk // run, 1) * run):
                stop = min(start + step, end)
                if run <= 2 * chunk:
                    yield slice(start, stop), run
                else:
                    pieces = pairwise([*range(start, stop, chunk), stop])
                    yield from ((slice(low, high), high - low) for low, high in pieces)

    def bound(self, values: Values, count: int, chunk: int) -> Any:
        stacked = {name: each.coefficients(values, count) for name, each in self.predictors.items()}
        for part, run in self._runs(values[DATA_SET], chunk):
            sets = values[DATA_SET][part][::run, None].astype(np.intp)
            first, after = self._firsts.take(sets, mode="clip"), self._firsts.take(sets + 1, mode="clip")
            rows = first + np.arange((after - first).max())
            is_own, rows = rows < after, np.minimum(rows, after - 1)
            at = {name: column.take(rows, axis=0) for name, column in self.columns.items()}
            for name in self.bare:
                if not np.ndim(each := values[name]):
                    at[name] = each
                elif name in self.rows.codes:
                    by_level = each[:, part].reshape(len(each), -1, run)
                    at[name] = by_level[self.rows.codes[name][rows], np.arange(len(rows))[:, None]]
                else:
                    at[name] = each[part].reshape(-1, 1, run)
            for name, each in self.predictors.items():
                at[name] = each.at(
                    stacked[name][:, part].reshape(-1, len(rows), run).swapaxes(0, 1), {}, rows
                )
            yield part, at | {_OWN_ROWS: (rows, self.weights[rows] * is_own), DATA_SET: run}

    def total(self, at: Values) -> Any:
        weights = at[_OWN_ROWS][1]
        return (self._summand.total(at, weights) + np.zeros((len(weights), at[DATA_SET]))).ravel()


def _starts(values: Any) -> Indices:
    """Where each run of equal values starts, and where the last ends."""
    is_start = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:-1])
    return is_start.nonzero()[0] if len(values) else np.empty(0, np.intp)


@quiet
def _in_one_exponent(term: Term) -> Term:
    """`t^k exp(b x)` as `exp(k log t + b x)`: one predictor, and logs that are taken once."""
    log, bases = _exponents_joined(term.log, frozenset(term.rows.columns))
    logs = {name: np.log(evaluate(base, term.rows.columns)) for name, base in bases.items()}
    if not logs or not all(np.isfinite(each).all() for each in logs.values()):
        return term
    return replace(term, log=log, rows=replace(term.rows, columns={**term.rows.columns, **logs}))


@lru_cache(maxsize=256)
def _exponents_joined(log: Expr, columns: frozenset[str]) -> tuple[Expr, dict[str, Expr]]:
    factors, bases = list(sp.Mul.make_args(log)), {}
    for k, each in enumerate(factors):
        if (
            each.is_Pow
            and each.base.free_symbols
            and names_in(each.base) <= columns
            and each.exp.free_symbols
        ):
            bases[name := f"`log {k}"] = each.base
            factors[k] = sp.exp(each.exp * Quantity(name))
    powers = [each.args[0] for each in factors if isinstance(each, sp.exp)]
    return sp.Mul(*(each for each in factors if not isinstance(each, sp.exp)), sp.exp(sp.Add(*powers))), bases
