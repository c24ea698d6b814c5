"""What is known of some rows without the rows, and what else follows from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from exactbayes.models.graph import Product
from exactbayes.models.symbolic import ONE, Expr, Polynomial, multiply, polynomial

_Combination: TypeAlias = dict[Any, Fraction]


@dataclass(eq=False, slots=True)
class Sums:
    """Sums over `n` rows of functions of a row. Each number may be an array: a batch of data sets.

    Attributes:
        totals: The sum of each function.
        scatter: For a pair of functions, the sum of the products of their deviations from their means.
        minima: The least value of each function, and `maxima` the greatest.
    """

    n: Any
    totals: dict[Expr, Any] = field(default_factory=dict)
    scatter: dict[Product, Any] = field(default_factory=dict)
    minima: dict[Expr, Any] = field(default_factory=dict)
    maxima: dict[Expr, Any] = field(default_factory=dict)

    def total(self, function: Expr) -> Any:
        """The sum of any function that is a linear combination of those known; otherwise None."""
        if function is ONE:
            return self.n
        if function in self.totals:
            return self.totals[function]
        return _rounded(self._derived(function, ONE))

    def centred(self, a: Expr, b: Expr) -> Any:
        """The centred sum of products of two functions, or None."""
        for pair in ((a, b), (b, a)):
            if pair in self.scatter:
                return self.scatter[pair]
        if not np.any(self.n > 1):
            return 0.0 * self.n
        parts = [self._derived(*pair) for pair in ((a, b), (a, ONE), (b, ONE))]
        if any(part is None for part in parts):
            return None
        return _rounded(parts[0] - parts[1] * parts[2] / _exact(np.maximum(self.n, 1)))

    def product(self, a: Expr, b: Expr) -> Any:
        """The sum of the products of two functions whose sums are known. `b` may be `ONE`."""
        if b is ONE:
            return self.total(a)
        return self.centred(a, b) + self.total(a) * (self.total(b) / np.maximum(self.n, 1))

    def extreme(self, function: Expr, greatest: bool) -> Any:
        """The least or greatest value of a function that is a straight line in one whose extreme is known."""
        for side, known in ((greatest, self.maxima), (not greatest, self.minima)):
            for other, value in known.items():
                combination = _combination((other,), (), function, ONE)
                if combination is not None and other in combination and (combination[other] > 0) == side:
                    return float(combination[other]) * value + float(combination.get(ONE, 0))
        return self.total(function) if np.all(self.n == 1) else None

    def extremes(self, greatest: bool) -> dict[Expr, Any]:
        return self.maxima if greatest else self.minima

    def map(self, change: Callable[[Any], Any]) -> "Sums":
        """The sums with every number changed, as in picking one of a batch."""
        known = (self.totals, self.scatter, self.minima, self.maxima)
        return Sums(change(self.n), *({key: change(value) for key, value in each.items()} for each in known))

    def renamed(self, symbols: Mapping[str, Expr]) -> "Sums":
        """The same sums of functions of other symbols of the same names."""

        def new(function: Expr) -> Expr:
            if isinstance(function, tuple):
                return tuple(map(new, function))
            return function.xreplace({old: symbols.get(old.name, old) for old in function.free_symbols})

        known = (self.totals, self.scatter, self.minima, self.maxima)
        return Sums(self.n, *({new(key): value for key, value in each.items()} for each in known))

    def _derived(self, a: Expr, b: Expr) -> Any:
        """The sum of a*b in exact fractions: near 1e9, a sum of squares cancels to its last digits."""
        pairs = tuple(pair for pair in self.scatter if pair[0] in self.totals and pair[1] in self.totals)
        if (combination := _combination(tuple(self.totals), pairs, a, b)) is None:
            return None
        return sum((self._known(key) * share for key, share in combination.items()), Fraction(0))

    def _known(self, key: Expr | Product) -> Any:
        if not isinstance(key, tuple):
            return _exact(self.total(key))
        first, second = (_exact(self.totals[each]) for each in key)
        return _exact(self.scatter[key]) + first * second / _exact(np.maximum(self.n, 1))


_exact = np.frompyfunc(lambda value: Fraction(float(value)), 1, 1)


def _rounded(value: Any) -> Any:
    return None if value is None else np.asarray(value, dtype=float)[()]


@lru_cache(maxsize=1024)
def _combination(
    totals: tuple[Expr, ...], pairs: tuple[Product, ...], a: Expr, b: Expr
) -> _Combination | None:
    """a*b as a combination of 1, the totals' functions and the pairs' products, by Gaussian elimination."""
    known: dict[Any, Polynomial] = {each: polynomial(each) for each in (ONE, *totals)}
    known |= {pair: multiply(*map(polynomial, pair)) for pair in pairs}
    basis: list[tuple[Expr, Polynomial, _Combination]] = []
    for key, terms in known.items():
        rest, used = _eliminate(terms, basis)
        if rest:
            basis.append((next(iter(rest)), rest, {key: Fraction(1), **{k: -v for k, v in used.items()}}))
    rest, used = _eliminate(multiply(polynomial(a), polynomial(b)), basis)
    return None if rest else used


def _eliminate(
    terms: Polynomial, basis: list[tuple[Expr, Polynomial, _Combination]]
) -> tuple[Polynomial, _Combination]:
    used: _Combination = {}
    for pivot, row, recipe in basis:
        if pivot in terms:
            share = terms[pivot] / row[pivot]
            terms, used = _plus(terms, row, -share), _plus(used, recipe, share)
    return terms, used


def _plus(first: _Combination, second: _Combination, share: Fraction) -> _Combination:
    total = {key: first.get(key, 0) + share * second.get(key, 0) for key in first | second}
    return {key: value for key, value in total.items() if value}
