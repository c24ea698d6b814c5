"""Linear predictors, derivatives and curvature of a log density."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import sympy as sp

from exactbayes.models.symbolic.formula import Values, function_of
from exactbayes.models.symbolic.symbols import (
    Dodge,
    Expr,
    FarExp,
    Gate,
    Indicator,
    IsZero,
    Log1mExp,
    LogGumbelCdf,
    LogNormalCdf,
    LogSumExp,
    LookedUp,
    NotZero,
    Opaque,
    Quantity,
    Sealed,
    Softplus,
    names_in,
    sign_of,
    span_of,
)

# The symbols that are made here start with a back-quote, which no column's name can hold.
_KINKED = (sp.Abs, sp.Min, sp.Max, sp.floor, Indicator)
_WITHOUT_DERIVATIVE = (*_KINKED, Gate, IsZero, NotZero, Dodge, Opaque)
# The work of differentiating grows as the square of this.
_MOST_DIFFERENTIATED = 16


class Linear(NamedTuple):
    """offset + Σ slope × parameter."""

    offset: Expr
    slopes: Mapping[str, Expr]


@lru_cache(maxsize=4096)
def linear_in(expression: Expr, names: frozenset[str]) -> Linear | None:
    """The expression as linear in these symbols, without multiplying anything else out."""
    if not names_in(expression) & names:
        return Linear(expression, {})
    if expression.is_Symbol:
        return Linear(sp.S.Zero, {expression.name: sp.S.One})
    if isinstance(expression, Sealed):
        return linear_in(expression.args[0], names)
    if expression.is_Add:
        parts = [linear_in(each, names & names_in(each)) for each in expression.args]
        return None if None in parts else _sum([each for each in parts if each])
    inner = [each for each in expression.args if names_in(each) & names]
    if not expression.is_Mul or len(inner) > 1 or (part := linear_in(inner[0], names)) is None:
        return None
    factor = sp.Mul(*(each for each in expression.args if each is not inner[0]))
    return Linear(factor * part.offset, {name: factor * slope for name, slope in part.slopes.items()})


def _sum(parts: Sequence[Linear]) -> Linear:
    slopes: dict[str, Expr] = {}
    for part in parts:
        for name, slope in part.slopes.items():
            slopes[name] = slopes[name] + slope if name in slopes else slope
    return Linear(sp.Add(*(part.offset for part in parts)), slopes)


@lru_cache(maxsize=1024)
def with_predictors(
    log: Expr, parameters: frozenset[str], apart: frozenset[str]
) -> tuple[Expr, dict[str, Linear]]:
    """The expression with a symbol for each sum of several parameters whose slopes are free of all of them, and
    those sums by name. The symbols that are kept `apart` stay out of the sums."""
    symbols: dict[Expr, Expr] = {}
    predictors: dict[str, Linear] = {}

    def plain(summand: Expr) -> Linear | None:
        part = None if names_in(summand) & apart else linear_in(summand, parameters)
        return (
            part if part and not any(names_in(slope) & parameters for slope in part.slopes.values()) else None
        )

    def rewritten(expression: Expr) -> Expr:
        if len(names_in(expression) & parameters) < 2:
            return expression
        parts = {each: plain(each) for each in expression.args} if expression.is_Add else {}
        whole = _sum([each for each in parts.values() if each])
        if len(whole.slopes) < 2:
            arguments = tuple(map(rewritten, expression.args))
            return expression if arguments == expression.args else _rebuilt(expression, arguments)
        if (key := tuple(each for each, part in parts.items() if part)) not in symbols:
            symbols[key] = Quantity(f"`predictor {len(symbols)}")
            predictors[symbols[key].name] = whole
        return sp.Add(symbols[key], *(rewritten(each) for each, part in parts.items() if not part))

    return rewritten(log), predictors


@lru_cache(maxsize=1024)
def hoisted(log: Expr, names: frozenset[str]) -> tuple[Expr, dict[str, Expr]]:
    """With a symbol for each power, or log gamma, that does not move with these symbols; and those by name."""
    fixed = (
        each for each in log.atoms(sp.Pow, sp.loggamma) if each.free_symbols and not names_in(each) & names
    )
    symbols = {each: Quantity(f"`fixed {k}", span_of(each)) for k, each in enumerate(sp.ordered(fixed))}
    log = log.xreplace(symbols)
    return log, {symbol.name: each for each, symbol in symbols.items() if symbol.name in names_in(log)}


def _rebuilt(expression: Expr, arguments: Sequence[Expr]) -> Expr:
    return expression.func(*arguments, evaluate=not isinstance(expression, sp.Function | sp.Min | sp.Max))


@lru_cache(maxsize=4096)
def without_bars(log: Expr) -> Expr:
    """log|u| is as smooth as log u, and has its derivatives."""
    bars = [each for each in log.atoms(sp.log) if isinstance(each.args[0], sp.Abs)]
    return log.xreplace({each: sp.log(without_bars(each.args[0].args[0]), evaluate=False) for each in bars})


@lru_cache(maxsize=4096)
def has_kinks(log: Expr, names: frozenset[str]) -> bool:
    return any(names_in(each) & names for each in without_bars(log).atoms(*_KINKED))


@lru_cache(maxsize=1024)
def derivatives(log: Expr, names: tuple[str, ...]) -> Callable[[Values], tuple[list[Any], list[Any]]] | None:
    """A function that gives the gradient, and the Hessian's lower triangle row by row, with common parts evaluated
    once. None where there is no formula."""
    # A gate that the data alone shut, as for a zero-inflated count, is a constant.
    log = without_bars(log).replace(Gate, lambda value, *conditions: value + Gate(0, *conditions))
    rough = log.atoms(*_WITHOUT_DERIVATIVE)
    if len(names) > _MOST_DIFFERENTIATED or any(names_in(each).intersection(names) for each in rough):
        return None
    held = {each: Quantity(f"`held {k}") for k, each in enumerate(rough)}
    log = log.xreplace(held)
    known = {symbol.name: symbol for symbol in log.free_symbols}
    symbols = [known.get(name, Quantity(name)) for name in names]
    first = [log.diff(symbol) for symbol in symbols]
    second = [slope.diff(symbol) for k, slope in enumerate(first) for symbol in symbols[: k + 1]]
    # The slope of x^k in k is x^k log x, which is 0 at a dose or a time of 0.
    bases = {each.base for each in log.atoms(sp.Pow) if names_in(each.exp).intersection(names)}
    logs = {sp.log(base): sp.log(base + IsZero(base)) for base in bases if base.free_symbols}
    first, second = ([each.xreplace(logs) for each in slopes] for slopes in (first, second))
    common, results = sp.cse(
        [*first, *second], (Quantity(f"`common {k}") for k in range(10**6)), order="none"
    )
    steps = [(symbol.name, function_of(each)) for each, symbol in held.items()]
    steps += [(symbol.name, function_of(each)) for symbol, each in common]
    functions = list(map(function_of, results))

    def evaluated(values: Values) -> tuple[list[Any], list[Any]]:
        values = dict(values)
        for name, function in steps:
            values[name] = function(values)
        found = [function(values) for function in functions]
        return found[: len(names)], found[len(names) :]

    return evaluated


@lru_cache(maxsize=4096)
def curvature(expression: Expr, names: frozenset[str], positive: frozenset[str] = frozenset()) -> int | None:
    """In these symbols: 0 if the expression is linear, 1 if convex, -1 if concave, and None if that is not known.
    `positive` names further symbols that are known not to be negative."""

    def sign(factor: Expr) -> int:
        signed = {
            each: each.like(each.name, (0, float("inf")))
            for each in factor.free_symbols
            if each.name in positive
        }
        return sign_of(factor.xreplace(signed))

    def is_log_convex(part: Expr) -> bool:
        if not names_in(part) & names:
            return sign(part) > 0
        if isinstance(part, sp.exp | FarExp):
            return of(part.args[0]) in (0, 1)
        if part.is_Pow and not names_in(part.base) & names:
            return sign(part.base) > 0 and of(part.exp) == 0
        if part.is_Pow and not names_in(part.exp) & names:
            return all(isinstance(f, sp.exp) and of(f.args[0]) == 0 for f in _varying(part.base, names))
        return (part.is_Add or part.is_Mul or isinstance(part, Sealed)) and all(map(is_log_convex, part.args))

    def of(part: Expr) -> int | None:
        if part.is_Symbol or not names_in(part) & names:
            return 0
        if part.is_Add or isinstance(part, Sealed):
            kinds = set(map(of, part.args)) - {0}
            return None if len(kinds) > 1 else next(iter(kinds), 0)
        if part.is_Mul and len(varying := _varying(part, names)) == 1:
            kind = of(varying[0])
            return kind and (kind * sign(sp.Mul(*(f for f in part.args if f is not varying[0]))) or None)
        if isinstance(part, sp.log):
            return 1 if is_log_convex(part.args[0]) else -1 if of(part.args[0]) in (0, -1) else None
        if isinstance(part, Softplus | LogSumExp):
            return 1 if {*map(of, part.args)} <= {0, 1} else None
        if isinstance(part, LogNormalCdf | LogGumbelCdf):
            return -1 if of(part.args[0]) in (0, -1) else None
        if isinstance(part, LookedUp):
            return -1 if part.args[1] == of(part.args[-1]) == 0 else None
        if isinstance(part, Log1mExp):
            return -1 if of(part.args[0]) in (0, 1) else None
        if isinstance(part, sp.Abs) or (part.is_Pow and part.exp == 2):
            return 1 if of(part.args[0]) == 0 else None
        return 1 if is_log_convex(part) else None

    return of(without_bars(expression))


def _varying(product: Expr, names: frozenset[str]) -> list[Expr]:
    return [factor for factor in sp.Mul.make_args(product) if names_in(factor) & names]
