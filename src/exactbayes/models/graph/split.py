"""A row's log density as (statistic of the row) × (function of the parameters), plus squares that stay centred."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple, TypeAlias

import numpy as np
import sympy as sp

from exactbayes.models.symbolic import (
    MOST_TERMS,
    ONE,
    Expr,
    Values,
    absolute,
    evaluate,
    names_in,
    number_of,
    sign_of,
)
from exactbayes.models.symbolic.symbols import FAR_EXPONENT, Indicator
from exactbayes.records import record

_HIGHEST_POWER = 6

Product: TypeAlias = tuple[Expr, Expr]
"""Two statistics whose product is summed over the rows. Either may be `ONE`."""


class Square(NamedTuple):
    """weight × (Σ coefficient × statistic)². The statistic `ONE` is the number 1."""

    weight: Expr
    coefficients: dict[Expr, Expr]


@record
class Split:
    """Σ function × (Σ number × statistic) over `linear`, plus the `squares`.

    Summed over rows, a square needs only the means of its statistics and their centred scatter. The function
    `ONE` collects what is free of the parameters, which only the evidence needs.
    """

    linear: dict[Expr, dict[Expr, float]]
    squares: tuple[Square, ...]

    def terms(self) -> Iterator[tuple[Expr, Product, float]]:
        """Each function × product of statistics × number, with the squares multiplied out.

        They come one at a time, as a square of k statistics has k²/2 of them and most searches end early.
        """
        for function, numbers in self.linear.items():
            yield from ((function, (each, ONE), number) for each, number in numbers.items())
        for weight, coefficients in self.squares:
            for a, b in combinations_with_replacement(sorted(coefficients, key=lambda each: each is ONE), 2):
                yield weight * coefficients[a] * coefficients[b], (a, b), 1 if a == b else 2

    @cached_property
    def crossed(self) -> tuple[Product, ...]:
        """The pairs of statistics that share a square."""
        shared = ([each for each in coefficients if each is not ONE] for _, coefficients in self.squares)
        return tuple(
            dict.fromkeys(pair for each in shared for pair in combinations_with_replacement(each, 2))
        )

    @cached_property
    def factors(self) -> dict[Product, Expr]:
        """What multiplies the centred sum of products of each crossed pair."""
        found: dict[Product, Expr] = {}
        for function, pair, number in self.terms():
            if pair[1] is not ONE:
                found[pair] = found.get(pair, 0) + number * function
        return found

    @cached_property
    def statistics(self) -> tuple[Expr, ...]:
        """The functions of a row whose sums the posterior depends on."""
        groups = [*(terms for f, terms in self.linear.items() if f is not ONE), *(c for _, c in self.squares)]
        return tuple(dict.fromkeys(each for group in groups for each in group if each is not ONE))

    @cached_property
    def spreads(self) -> tuple[Product, ...]:
        """The pairs of statistics whose centred sums of products the posterior depends on."""
        return tuple(pair for pair, value in self.factors.items() if value.free_symbols)

    @cached_property
    def carriers(self) -> tuple[Expr, ...]:
        """The further functions of a row whose sums only the evidence depends on."""
        return tuple(
            each for each in self.linear.get(ONE, ()) if each is not ONE and each not in self.statistics
        )

    @cached_property
    def _exponents(self) -> tuple[Expr, ...]:
        return tuple(each.args[0] for statistic in self.statistics for each in statistic.atoms(sp.exp))

    def fits(self, columns: Values) -> bool:
        """Whether exp(x - t) can be taken as exp(x) exp(-t) for these rows, with neither factor overflowing."""
        return not any(np.any(abs(evaluate(power, columns)) > FAR_EXPONENT) for power in self._exponents)


class _Term(NamedTuple):
    """row × function, times the square of the sum of `squared` if there is one."""

    row: Expr
    function: Expr
    squared: tuple["_Term", ...] = ()


class _NotSeparable(Exception):
    pass


def split(log: Expr, parameters: Collection[str]) -> Split | None:
    """The split of an expression in which every other symbol belongs to the row, or None if there is none."""
    try:
        terms = [term for part in sp.Add.make_args(log) for term in _terms(part, frozenset(parameters))]
        linear: dict[Expr, dict[Expr, float]] = {}
        squares = []
        for term in terms:
            if term.squared and sign_of(term.row) > 0:
                squares.append(_square(term))
                continue
            for row, function, _ in _opened(term):
                number, rest = function.as_independent(*function.free_symbols, as_Add=False)
                number, rest = (number, rest) if function.free_symbols else (function, ONE)
                numbers = linear.setdefault(rest, {})
                numbers[row] = numbers.get(row, 0.0) + number_of(number)
    except _NotSeparable:
        return None
    return Split(linear, tuple(squares))


def _square(term: _Term) -> Square:
    root = sp.Mul(
        *(
            absolute(base) ** (power / 2)
            for base, power in (f.as_base_exp() for f in sp.Mul.make_args(term.row))
        )
    )
    coefficients: dict[Expr, Expr] = {}
    for row, function, _ in term.squared:
        coefficients[root * row] = coefficients.get(root * row, 0) + function
    return Square(term.function, coefficients)


def _terms(expression: Expr, parameters: frozenset[str]) -> list[_Term]:
    names = names_in(expression)
    if names <= parameters:
        return [_Term(ONE, expression)]
    if expression.is_Add:
        return [term for part in expression.args for term in _terms(part, parameters)]
    if not names & parameters:
        number, row = expression.as_independent(*expression.free_symbols, as_Add=False)
        return _times([_Term(ONE, number)], _terms(row, parameters)) if row.is_Add else [_Term(row, number)]
    if expression.is_Mul:
        product = [_Term(ONE, ONE)]
        for factor in expression.args:
            product = _times(product, _terms(factor, parameters))
        return product
    if expression.is_Pow and expression.exp.is_number:
        return _power(_plain_terms(expression.base, parameters), expression.exp)
    if isinstance(expression, sp.Abs):
        row, function, _ = _only(_plain_terms(expression.args[0], parameters))
        return [_Term(absolute(row), absolute(function))]
    if isinstance(expression, sp.exp):
        parts = _plain_terms(expression.args[0], parameters)
        if all(row is ONE or not function.free_symbols for row, function, _ in parts):
            of_row = sp.Add(*(row * function for row, function, _ in parts if row is not ONE))
            return [_Term(sp.exp(of_row), sp.exp(sp.Add(*(f for row, f, _ in parts if row is ONE))))]
    raise _NotSeparable


def _plain_terms(expression: Expr, parameters: frozenset[str]) -> list[_Term]:
    return [each for term in _terms(expression, parameters) for each in _opened(term)]


def _power(base: list[_Term], exponent: Expr) -> list[_Term]:
    if len(base) > 1 and exponent == 2:
        return [_Term(ONE, ONE, tuple(base))]
    if len(base) > 1 and exponent.is_Integer and 2 < exponent <= _HIGHEST_POWER:
        return _times(base, _power(base, exponent - 1))
    row, function, _ = _only(base)
    if not exponent.is_Integer:
        row, function = absolute(row), absolute(function)
    return [_Term(row**exponent, function**exponent)]


def _only(terms: list[_Term]) -> _Term:
    """The terms as one product, which they are if they share either factor."""
    rows, functions = [term.row for term in terms], [term.function for term in terms]
    if len(set(rows)) == 1:
        return _Term(rows[0], sp.Add(*functions))
    ratios = [function / functions[0] for function in functions]
    if any(ratio.free_symbols for ratio in ratios):
        raise _NotSeparable
    return _Term(sp.Add(*(row * ratio for row, ratio in zip(rows, ratios, strict=True))), functions[0])


def _opened(term: _Term) -> list[_Term]:
    """The term with its square multiplied out."""
    if not term.squared:
        return [term]
    return _times([_Term(term.row, term.function)], _times(list(term.squared), list(term.squared)))


def _forbids(term: _Term) -> bool:
    return any(
        isinstance(each.args[0], Indicator) for each in term.row.atoms(sp.log) | term.function.atoms(sp.log)
    )


def _times(left: list[_Term], right: list[_Term]) -> list[_Term]:
    if any(term.squared for term in left) and any(term.squared for term in right):
        right = [each for term in right for each in _opened(term)]
    if len(left) * len(right) > MOST_TERMS:
        raise _NotSeparable
    # (1 - y) log 0 is 0 at y = 1, which log 0 - y log 0 is not.
    if (len(left) > 1 and any(map(_forbids, right))) or (len(right) > 1 and any(map(_forbids, left))):
        raise _NotSeparable
    return [
        _Term(a.row * b.row, a.function * b.function, a.squared or b.squared) for a in left for b in right
    ]
