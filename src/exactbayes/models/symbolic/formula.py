"""Symbolic expressions as NumPy functions. They are built from closures: no code is generated."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
from typing import Any, TypeAlias

import numpy as np
import sympy as sp
from scipy import special

from exactbayes.errors import Error
from exactbayes.models.symbolic.symbols import (
    Choice,
    Cos,
    Dodge,
    Expr,
    FarExp,
    Gate,
    Indicator,
    IsZero,
    Log1mExp,
    LogBeta,
    LogGumbelCdf,
    Logistic,
    LogNormalCdf,
    LogRising,
    LogSumExp,
    LookedUp,
    NotZero,
    Opaque,
    Phi,
    Probit,
    Sealed,
    Sin,
    Softplus,
    Tanh,
)
from exactbayes.notation import NUMPY, RELATIONS
from exactbayes.numerics.logs import log1mexp
from exactbayes.numerics.special import log_beta, log_gamma_ratio

Values: TypeAlias = Mapping[str, Any]
Function: TypeAlias = Callable[[Values], Any]


_LARGEST_EXPONENT, _MANY = 700.0, 256


def evaluate(expression: Expr, values: Values) -> Any:
    """The expression at NumPy values, given by name. They broadcast, and what is undefined is NaN."""
    with np.errstate(all="ignore"):
        return function_of(expression)(values)


def number_of(expression: Expr) -> float:
    """The value of an expression without symbols."""
    return float(evaluate(expression, {}))


@lru_cache(maxsize=4096)
def function_of(expression: Expr) -> Function:
    """As `evaluate`, for a caller who has silenced NumPy's warnings and calls it many times."""
    if expression.is_Symbol:
        return operator.itemgetter(expression.name)
    if not expression.args:
        constant = np.float64(np.nan if expression is sp.zoo or expression is sp.I else float(expression))
        return lambda values: constant
    function = _compound(expression)
    if expression.free_symbols:
        return function
    with np.errstate(all="ignore"):
        folded = function({})
    return lambda values: folded


def _compound(expression: Expr) -> Function:
    if expression.is_Add:
        return _sum(expression)
    if expression.is_Mul:
        return _product(expression)
    if expression.is_Pow:
        return _power(expression.base, expression.exp)
    if isinstance(expression, sp.log):
        return _log(expression.args[0])
    if isinstance(expression, Sealed):
        return function_of(expression.args[0])
    if isinstance(expression, Opaque):
        return _apply(expression.args[0].function, *expression.args[1:])
    if isinstance(expression, Indicator):
        holds = RELATIONS[expression.relation]
        return _apply(lambda left, right: holds(left, right) * 1.0, *expression.args)
    if expression.func not in _FUNCTIONS:
        raise Error(f"The expression {expression} cannot be evaluated. Write the model in another form.")
    return _apply(_FUNCTIONS[expression.func], *expression.args)


def _apply(outer: Callable[..., Any], *arguments: Expr) -> Function:
    inner = [function_of(argument) for argument in arguments]
    if len(inner) == 1:
        (only,) = inner
        return lambda values: outer(only(values))
    return lambda values: outer(*[function(values) for function in inner])


def _chain(first: Expr, steps: Iterable[tuple[Callable[[Any, Any], Any], Expr]]) -> Function:
    """The first operand, combined with each of the others in turn."""
    start, others = function_of(first), [(combine, function_of(operand)) for combine, operand in steps]

    def chained(values: Values) -> Any:
        result = start(values)
        for combine, other in others:
            result = combine(result, other(values))
        return result

    return chained


def _sum(total: Expr) -> Function:
    constant, rest = total.as_coeff_Add()
    if constant in (1, -1):
        other = -constant * rest
        if isinstance(other, sp.exp):
            return _apply(lambda power: -float(constant) * np.expm1(power), other.args[0])
        if isinstance(other, Logistic | Phi):
            return function_of(constant * other.func(-other.args[0]))
    first, *others = sorted(total.args, key=_is_negated)
    if len(others) == 1 and first.is_Pow and (taken := -others[0]).is_Pow and taken.exp == first.exp:
        return _apply(_difference_of_powers, first.base, taken.base, first.exp)
    return _chain(
        first, ((operator.sub, -each) if _is_negated(each) else (operator.add, each) for each in others)
    )


def _difference_of_powers(first: Any, second: Any, exponent: Any) -> Any:
    """Small powers are both near 1, as in a Weibull hazard between two times."""
    taken = np.float_power(second, exponent)
    difference = np.float_power(first, exponent) - taken
    if not np.any(cancels := (np.abs(difference) < 1e-3 * taken) & (first > 0) & (second > 0)):
        return difference
    return np.where(cancels, taken * np.expm1(exponent * np.log1p((first - second) / second)), difference)


def _is_negated(term: Expr) -> bool:
    return bool(term.is_Mul and term.args[0] == -1 and len(term.args) == 2 and not term.args[1].is_Add)


def _product(product: Expr) -> Function:
    if switch := next((factor for factor in product.args if isinstance(factor, NotZero | Indicator)), None):
        # What is switched off, as at a point mass, may overflow there.
        return _apply(weigh, switch, sp.Mul(*(factor for factor in product.args if factor is not switch)))
    logs = [factor for factor in product.args if factor.has(sp.log, Gate)]
    if len(logs) == 1:
        weight = sp.Mul(*(factor for factor in product.args if factor is not logs[0]))
        if weight.free_symbols:
            return _apply(weigh, weight, logs[0])
    return _chain(product.args[0], ((operator.mul, factor) for factor in product.args[1:]))


def weigh(weight: Any, logarithm: Any) -> Any:
    """Their product, with 0 log 0 = 0."""
    product = weight * logarithm
    return product if np.isfinite(logarithm).all() else np.where(weight == 0, 0.0, product)


def _power(base: Expr, exponent: Expr) -> Function:
    if exponent.is_Rational and exponent in _POWERS:
        return _apply(_POWERS[exponent], base)
    return _apply(np.float_power, base, exponent)


def _log(argument: Expr) -> Function:
    argument = argument.args[0] if isinstance(argument, Sealed) else argument
    if isinstance(argument, sp.Abs) and (inner := argument.args[0].as_coeff_Add())[0] in (1, -1):
        return _apply(_log1p_of_either_sign, inner[0] * inner[1])
    constant, rest = argument.as_coeff_Add()
    if constant != 1:
        return _apply(np.log, argument)
    if isinstance(-rest, sp.exp):
        return _apply(log1mexp, (-rest).args[0])
    return _apply(np.log1p, rest)


def _log1p_of_either_sign(value: Any) -> Any:
    """log|1 + value|, which keeps the digits of a small value."""
    return np.log1p(np.maximum(value, -2 - value))


def _log_gumbel_cdf(value: Any) -> Any:
    return np.where(value < -_LARGEST_EXPONENT, value, log1mexp(-np.exp(value)))


def _gate(value: Any, *conditions: Any) -> Any:
    holds = reduce(operator.and_, [condition >= 0 for condition in conditions], ~np.isnan(value))
    return np.where(holds, value, -np.inf)


def _logistic(value: Any) -> Any:
    """SciPy's does not use the processor's vector instructions."""
    return 1 / (1 + np.exp(-value)) if np.size(value) > _MANY else special.expit(value)


def _softplus(value: Any) -> Any:
    return np.maximum(value, 0.0) + np.log1p(np.exp(-np.abs(value)))


_POWERS: dict[Expr, Callable[[Any], Any]] = {
    sp.Integer(2): np.square,
    sp.Integer(-1): lambda value: np.divide(1.0, value),
    sp.Integer(-2): lambda value: np.divide(1.0, np.square(value)),
    sp.S.Half: np.sqrt,
    -sp.S.Half: lambda value: np.divide(1.0, np.sqrt(value)),
}

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    sp.exp: np.exp,
    FarExp: np.exp,
    sp.Abs: np.abs,
    sp.floor: np.floor,
    sp.loggamma: special.gammaln,
    sp.polygamma: lambda order, value: special.polygamma(int(order), value),
    sp.Min: lambda *values: reduce(np.minimum, values),
    sp.Max: lambda *values: reduce(np.maximum, values),
    Logistic: _logistic,
    Softplus: _softplus,
    LogSumExp: lambda *values: reduce(np.logaddexp, values),
    Gate: _gate,
    IsZero: lambda value: (value == 0) * 1.0,
    NotZero: lambda value: (value != 0) * 1.0,
    Dodge: lambda x, safe, *atoms: np.where(reduce(operator.or_, [x == atom for atom in atoms]), safe, x),
    LogBeta: log_beta,
    LogRising: log_gamma_ratio,
    LogNormalCdf: special.log_ndtr,
    Log1mExp: log1mexp,
    LogGumbelCdf: _log_gumbel_cdf,
    Phi: special.ndtr,
    Probit: special.ndtri,
    Sin: np.sin,
    Cos: np.cos,
    Tanh: np.tanh,
    Choice: NUMPY["if"],
    LookedUp: operator.call,
}
