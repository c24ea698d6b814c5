"""One term of the groups' likelihood, summed over each group's rows, as a function of that group's effects.

Arrays have an effect down the first axis, where there is one, and a row or a group and a point along the last two.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from exactbayes.arrays import Floats, Indices
from exactbayes.models.general.predictors import RowFunction
from exactbayes.models.general.summands import Summand
from exactbayes.models.general.terms import Term
from exactbayes.models.symbolic import Expr, Values, function_of, names_in
from exactbayes.models.symbolic.calculus import derivatives, hoisted, linear_in
from exactbayes.models.symbolic.symbols import Softplus

# Fewer cells than this are summed before a sparse product has begun.
_FEW_CELLS = 1500
# Where Student's log density has no bend, its mode is about as far as if it bent by this times its squared slope.
_LEAST_BEND = 0.4
# Of an exponent, so that its power is a float.
_LARGEST = 700.0
# In the time that a factor takes: a block's logarithm, and a row that is evaluated on its own.
_COST_OF_A_BLOCK, _COST_OF_A_ROW, _BLOCK_SIZES = 8, 5, (2, 4, 8, 16)
_TOP, _POWERS = "`top", "`powers"


class Sums:
    """Weighted sums by code, of values whose rows run down the next to last axis."""

    def __init__(self, codes: Indices, weights: Floats, size: int) -> None:
        self.codes, self.weights, self.size = codes, weights, size
        self.is_one_each = np.array_equal(codes, np.arange(size))
        self.order = np.argsort(codes, kind="stable")
        self.starts = np.flatnonzero(np.diff(codes[self.order], prepend=-1))

    @cached_property
    def _matrix(self) -> Any:
        from scipy import sparse

        count = self.codes.size
        return sparse.csc_array((self.weights, self.codes, np.arange(count + 1)), (self.size, count)).tocsr()

    def __call__(self, values: Any, shape: tuple[int, ...]) -> Floats:
        """Into an array of this shape."""
        if self.is_one_each:
            return np.asarray(values * self.weights[:, None])
        if self.starts.size == self.size and prod(shape) * self.codes.size < _FEW_CELLS * self.size:
            weighted = values * self.weights[:, None]
            return np.add.reduceat(weighted.take(self.order, axis=-2), self.starts, axis=-2)
        values = np.broadcast_to(values, (*shape[:-2], self.codes.size, shape[-1])).swapaxes(0, -2)
        sums = self._matrix @ values.reshape(self.codes.size, -1)
        return np.asarray(sums.reshape(-1, *values.shape[1:]).swapaxes(0, -2))

    def spread(self, by_code: Floats) -> Floats:
        """Each row's own of these."""
        return by_code if self.is_one_each else by_code.take(self.codes, axis=-2)


class GroupTerm:
    def __init__(self, term: Term, names: tuple[str, ...], codes: Indices, size: int) -> None:
        self.function, self.names, self.codes = RowFunction(term, frozenset(names)), names, codes
        self.is_concave = term.is_concave(frozenset(names))
        self.body, self.hoisted = hoisted(self.function.body, frozenset(names))
        self.summand = Summand(self.body, self.function.weights)
        self.by_group = Sums(codes, self.function.weights, size)

    @cached_property
    def _factored(self) -> "_Factored | None":
        form = _exponential_form(self.body, self.names)
        if form is None or self.codes.size < 2 * self.by_group.size:
            return None
        by_row = {*self.function.predictors, *self.function.columns, *self.function.rows.codes, *self.hoisted}
        if names_in(form.slope) & by_row:
            return None
        if not form.is_softplus:
            return _Exponentials(form, self.by_group)
        # A shared logarithm has only absolute precision, which a factor such as a vast shape would multiply.
        return _Softpluses.if_quicker(form, self.by_group) if self.summand.is_log else None

    def by_row(self, values: Values, count: int, chunk: int) -> Iterator[dict[str, Any]]:
        for _, at in self.function.bound(values, count, chunk):
            yield at | {name: function_of(each)(at) for name, each in self.hoisted.items()}

    def bound(self, values: Values, count: int, chunk: int) -> Iterator[dict[str, Any]]:
        for at in self.by_row(values, count, chunk):
            yield at | self._factored.bound(at) if self._factored else at

    def cells(self, at: Values) -> int:
        """The size of the arrays that one node and one point take."""
        return self._factored.cells if self._factored and _TOP in at else self.codes.size

    def beside(self, at: Values, effects: Floats) -> dict[str, Any]:
        return {**at, **dict(zip(self.names, self.by_group.spread(effects), strict=True))}

    def logs(self, at: Values, effects: Floats, shape: tuple[int, ...], is_rough: bool) -> Floats:
        if self._factored and (shifts := self._factored.shifts(at, effects)) is not None:
            return self._factored.logs(at, shifts)
        return self.by_group(self.summand(self.beside(at, effects), is_rough), shape)

    def slopes(self, at: Values, effects: Floats) -> tuple[list[Floats], list[Floats]]:
        """The gradient in the effects, and the Hessian's lower triangle."""
        if self._factored and (shifts := self._factored.shifts(at, effects)) is not None:
            (rise, bend), slope = (
                self._factored.slopes(at, shifts),
                function_of(self._factored.form.slope)(at),
            )
            return [slope * rise], [slope**2 * bend]
        function = derivatives(self.body, self.names)
        assert function is not None
        first, second = function(self.beside(at, effects))
        if not self.is_concave:
            # In a heavy tail Newton's step would lead downhill, and where that begins it would have no end.
            signs = np.sign(self.function.weights)[:, None]
            second = [-signs * np.hypot(second[0], _LEAST_BEND * first[0] ** 2)]
        first, second = (
            [self.by_group(each, effects.shape[1:]) for each in part] for part in (first, second)
        )
        return first, second


class _Form(NamedTuple):
    """factor × f(offset + slope × effect), where f is the exponential or the softplus."""

    is_softplus: bool
    factor: Expr
    offset: Expr
    slope: Expr


@lru_cache(maxsize=1024)
def _exponential_form(body: Expr, names: tuple[str, ...]) -> _Form | None:
    factors = sp.Mul.make_args(body)
    moving = [each for each in factors if names_in(each).intersection(names)]
    if len(names) > 1 or len(moving) != 1 or not isinstance(moving[0], sp.exp | Softplus):
        return None
    if (linear := linear_in(moving[0].args[0], frozenset(names))) is None:
        return None
    factor = sp.Mul(*(each for each in factors if each is not moving[0]))
    return _Form(isinstance(moving[0], Softplus), factor, linear.offset, linear.slopes[names[0]])


class _Factored:
    """exp(offset + effect) is a row's factor times its group's, so no row needs an exponential at each node.

    The rows' factors are relative to the largest. Where one would leave the floats, the rows are evaluated as written.
    """

    cells: int
    most_shift: float

    def __init__(self, form: _Form, by_group: Sums) -> None:
        self.form, self.by_group = form, by_group

    def bound(self, at: Values) -> dict[str, Floats]:
        offsets = np.atleast_2d(function_of(self.form.offset)(at))
        gaps = offsets - (top := offsets.max(axis=0))
        if not gaps.min() > -_LARGEST / 2:
            return {}
        powers = np.broadcast_to(np.exp(gaps, out=gaps), (self.by_group.codes.size, top.size))
        return {_TOP: top, _POWERS: self.gathered(at, powers)}

    def shifts(self, at: Values, effects: Floats) -> Floats | None:
        """The logs of the groups' factors."""
        if _TOP not in at:
            return None
        shifts: Floats = at[_TOP] + function_of(self.form.slope)(at) * effects[0]
        return shifts if np.abs(shifts).max() < self.most_shift else None

    def gathered(self, at: Values, powers: Floats) -> Floats:
        raise NotImplementedError

    def logs(self, at: Values, shifts: Floats) -> Floats:
        raise NotImplementedError

    def slopes(self, at: Values, shifts: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives in the shift."""
        raise NotImplementedError


class _Exponentials(_Factored):
    """As in a Poisson or a survival model. The rows of a group add up to one."""

    most_shift = _LARGEST

    def __init__(self, form: _Form, by_group: Sums) -> None:
        super().__init__(form, by_group)
        self.cells = by_group.size

    def gathered(self, at: Values, powers: Floats) -> Floats:
        terms = powers if self.form.factor == 1 else function_of(self.form.factor)(at) * powers
        return self.by_group(terms, (self.cells, terms.shape[-1]))

    def logs(self, at: Values, shifts: Floats) -> Floats:
        return np.asarray(at[_POWERS] * np.exp(shifts))

    def slopes(self, at: Values, shifts: Floats) -> tuple[Floats, Floats]:
        return (logs := self.logs(at, shifts)), logs


class _Softpluses(_Factored):
    """As in a logistic model. Rows of one group and one weight stand in blocks, each of which takes one logarithm.

    With a for a row's factor and c for the inverse of its group's, a softplus is log(a + c) - log(c). A place in a
    block that no row fills has a = 0.
    """

    def __init__(self, form: _Form, by_group: Sums, order: Indices, counts: Indices, size: int) -> None:
        super().__init__(form, by_group)
        blocks = -(-counts // size)
        places = np.arange(order.size) + np.repeat(np.cumsum(gaps := blocks * size - counts) - gaps, counts)
        rows = np.full(blocks.sum() * size, -1)
        rows[places] = order
        self.rows, self.cells, self.most_shift = (
            rows.reshape(-1, size).T.copy(),
            blocks.sum(),
            _LARGEST / size - 1,
        )
        self.by_block = Sums(by_group.codes[self.rows[0]], by_group.weights[self.rows[0]], by_group.size)

    @staticmethod
    def if_quicker(form: _Form, by_group: Sums) -> "_Softpluses | None":
        order = np.lexsort(keys := np.array([by_group.weights, by_group.codes]))
        counts = np.diff(np.flatnonzero(np.r_[True, np.diff(keys[:, order]).any(axis=0), True]))
        cost, size = min(
            ((-(-counts // size)).sum() * (size + _COST_OF_A_BLOCK), size) for size in _BLOCK_SIZES
        )
        return (
            _Softpluses(form, by_group, order, counts, size) if cost < _COST_OF_A_ROW * order.size else None
        )

    def gathered(self, at: Values, powers: Floats) -> Floats:
        blocks = powers.take(self.rows, axis=0)
        blocks[self.rows < 0] = 0.0
        return blocks

    def logs(self, at: Values, shifts: Floats) -> Floats:
        inverses = self.by_block.spread(np.exp(-shifts))
        product, factor = inverses + at[_POWERS][0], np.empty(inverses.shape)
        for powers in at[_POWERS][1:]:
            product *= np.add(inverses, powers, out=factor)
        np.log(product, out=product)
        product += self.by_block.spread(len(self.rows) * shifts)
        return self.by_block(product, shifts.shape)

    def slopes(self, at: Values, shifts: Floats) -> tuple[Floats, Floats]:
        chances = at[_POWERS] + self.by_block.spread(np.exp(-shifts))
        first = np.divide(at[_POWERS], chances, out=chances).sum(axis=0)
        second = np.maximum(first - np.einsum("k...,k...->...", chances, chances), 0)
        return self.by_block(first, shifts.shape), self.by_block(second, shifts.shape)
