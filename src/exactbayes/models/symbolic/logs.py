"""Logarithms and absolute values, taken apart factor by factor so that kernels split and tails stay finite."""

import math
import sys
from functools import lru_cache

import sympy as sp

from exactbayes.models.symbolic.symbols import (
    Choice,
    Expr,
    FarExp,
    LogGumbelCdf,
    Logistic,
    LogNormalCdf,
    Phi,
    Positive,
    Softplus,
    sealed,
    sign_of,
)

# Exact roots of longer fractions make SymPy factorise huge integers.
LARGEST_EXACT = 1000
LARGEST_INTEGER = 2**53
_HIGHEST_EXACT_ROOT = 12


def absolute(expression: Expr) -> Expr:
    """|expression|, with the bars left only round factors of unknown sign."""
    if sign := sign_of(expression):
        return expression if sign > 0 else -expression
    if expression.is_Mul:
        return sp.Mul(*map(absolute, expression.args))
    if expression.is_Pow and expression.exp.is_Number:
        return absolute(expression.base) ** expression.exp
    return sp.Abs(-expression if expression.could_extract_minus_sign() else expression, evaluate=False)


def raised(base: Expr, exponent: Expr) -> Expr:
    """base^exponent. Long fractions turn to floats first, or SymPy would work out powers of a billion digits."""
    if exponent.is_Rational and max(abs(exponent.p), exponent.q) > LARGEST_EXACT:
        exponent = sp.Float(exponent)
    number, rest = base.as_coeff_Mul()
    is_high_root = exponent.is_Rational and exponent.q > _HIGHEST_EXACT_ROOT and number != 1
    if number.is_Rational and (is_high_root or max(abs(number.p), number.q) > LARGEST_INTEGER):
        base = sp.Float(number) * rest
    return base**exponent


@lru_cache(maxsize=4096)
def log_of(expression: Expr) -> Expr:
    """log|expression| as a sum with one term for each factor."""
    if expression.is_Number:
        return _log_of_number(abs(expression))
    if expression.is_Mul:
        return sp.Add(*map(log_of, expression.args))
    if expression is sp.E:
        return sp.S.One
    if isinstance(expression, sp.exp | FarExp):
        return expression.args[0]
    if expression.is_Pow:
        return expression.exp * log_of(expression.base)
    if isinstance(expression, sp.Abs | Positive):
        return log_of(expression.args[0])
    if isinstance(expression, Logistic):
        return -Softplus(-expression.args[0])
    if isinstance(expression, Phi):
        return LogNormalCdf(expression.args[0])
    if isinstance(expression, Choice):
        return expression.as_sum(log_of)
    if expression.is_Add and (simpler := _log_of_sum(expression)) is not None:
        return simpler
    return sp.log(absolute(sealed(expression, by_degree=True)), evaluate=False)


def _log_of_number(number: Expr) -> Expr:
    if number == 0:
        return -sp.oo
    if number is sp.oo:
        return sp.oo
    if float(number) == 1:
        return sp.S.Zero
    if number.is_Float:
        # SymPy's own logarithm asks many questions first. It is needed only past the range of floats.
        return sp.Float(math.log(number)) if sys.float_info.min < float(number) < math.inf else sp.log(number)
    return -_log_of_number(1 / number) if number < 1 else sp.log(number, evaluate=False)


def _log_of_sum(total: Expr) -> Expr | None:
    constant, rest = total.as_coeff_Add()
    if constant != 0:
        ratio = rest / constant
        if _is_log_linear(ratio):
            return log_of(constant) + Softplus(log_of(ratio))
        if isinstance(-ratio, Logistic):
            return log_of(constant) - Softplus((-ratio).args[0])
        if isinstance(-ratio, Phi):
            return log_of(constant) + LogNormalCdf(-(-ratio).args[0])
        if isinstance(-ratio, sp.exp) and _is_log_linear(hazard := -(-ratio).args[0]):
            return log_of(constant) + LogGumbelCdf(log_of(hazard))
        if isinstance(-ratio, Choice):
            return (-ratio).as_sum(lambda value: log_of(constant - constant * value))
    if (common := common_factor(total)) != 1:
        # Dividing would leave t^(a + b)/t^(a + b) as it is.
        shared = sp.Mul.make_args(common)
        rests = (sp.Mul(*(f for f in sp.Mul.make_args(term) if f not in shared)) for term in total.args)
        return log_of(common) + log_of(sp.Add(*rests))
    if constant != 0 and (denominator := _sum_below(rest)) is not None:
        # 1 - t/(1 + t) is 1/(1 + t).
        numerator = sp.Add(*(constant * term for term in denominator.args), rest * denominator)
        if not numerator.is_Add:
            return log_of(numerator) - log_of(denominator)
    return None


def _is_log_linear(product: Expr) -> bool:
    return sign_of(product) > 0 and any(isinstance(f, sp.exp | FarExp) for f in sp.Mul.make_args(product))


def common_factor(total: Expr) -> Expr:
    """The product of the factors, other than numbers, that every term has."""
    first, *others = (sp.Mul.make_args(term) for term in sp.Add.make_args(total))
    return sp.Mul(*(f for f in first if not f.is_Number and all(f in other for other in others)))


def _sum_below(term: Expr) -> Expr | None:
    factors = sp.Mul.make_args(term)
    return next((f.base for f in factors if f.is_Pow and f.exp == -1 and f.base.is_Add), None)
