"""Expressions multiplied out into monomials, with exact coefficients, so that nothing cancels in rounding."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

import sympy as sp

from exactbayes.models.symbolic.formula import number_of
from exactbayes.models.symbolic.symbols import Expr
from exactbayes.models.symbolic.translate import constant

Polynomial: TypeAlias = dict[Expr, Fraction]

MOST_TERMS = 2000
_HIGHEST_POWER = 6
ONE = sp.S.One


@lru_cache(maxsize=4096)
def polynomial(expression: Expr) -> Polynomial:
    """The coefficient of each monomial. What is too large to multiply out counts as one monomial."""
    if not expression.free_symbols:
        if expression.is_Rational:
            return _nonzero({ONE: Fraction(expression.p, expression.q)})
        value = number_of(expression)
        return _nonzero({ONE: Fraction(value)}) if math.isfinite(value) else {expression: Fraction(1)}
    if expression.is_Add:
        total: Polynomial = {}
        for term in expression.args:
            for monomial, coefficient in polynomial(term).items():
                total[monomial] = total.get(monomial, 0) + coefficient
        return _nonzero(total)
    factors = [polynomial(factor) for factor in _factors(expression)]
    if not factors or math.prod(map(len, factors)) > MOST_TERMS:
        return {expression: Fraction(1)}
    product = {ONE: Fraction(1)}
    for factor in factors:
        product = multiply(product, factor)
    return product


def multiplied_out(expression: Expr) -> Expr:
    return sp.Add(*(constant(number) * monomial for monomial, number in polynomial(expression).items()))


def multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    product: Polynomial = {}
    for a, first in left.items():
        for b, second in right.items():
            monomial = b if a is ONE else a if b is ONE else a * b
            product[monomial] = product.get(monomial, 0) + first * second
    return _nonzero(product)


def _factors(expression: Expr) -> tuple[Expr, ...]:
    if expression.is_Mul:
        return tuple(expression.args)
    if expression.is_Pow and expression.base.is_Add and expression.exp.is_Integer:
        return (expression.base,) * int(expression.exp) if 0 < expression.exp <= _HIGHEST_POWER else ()
    if isinstance(expression, sp.exp) and expression.args[0].is_Add:
        fixed, varying = expression.args[0].as_independent(*expression.free_symbols)
        return (sp.exp(fixed), sp.exp(varying)) if fixed != 0 else ()
    return ()


def _nonzero(terms: Polynomial) -> Polynomial:
    return {monomial: coefficient for monomial, coefficient in terms.items() if coefficient}
