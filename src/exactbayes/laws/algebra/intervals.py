"""Interval arithmetic on terms: a quick proof that a term is positive, or lies between 0 and 1."""

import numpy as np

from exactbayes.laws.algebra.terms import (
    Apply,
    Compound,
    Product,
    Repeated,
    Restricted,
    Sum,
    Term,
    Value,
    Variable,
)
from exactbayes.notation import NUMPY
from exactbayes.numerics.logs import quiet
from exactbayes.numerics.spans import Span, magnitude, times

_EVERYTHING = (-np.inf, np.inf)
_COUNTED_BY_FIRST = ("Binomial", "BetaBinomial")


def bounds_of(value: Value) -> Span:
    if isinstance(value, Term):
        return value.bounds
    return (value.min(), value.max()) if isinstance(value, np.ndarray) else (value, value)


def is_nonnegative(value: Value) -> bool:
    return bool(bounds_of(value)[0] >= 0)


@quiet
def enclose(term: Term) -> Span:
    match term:
        case Variable():
            low, high = term.law._bounds()
            return np.float64(bounds_of(low)[0]), np.float64(bounds_of(high)[1])
        case Sum():
            pieces = [times(bounds_of(weight), part.bounds) for part, weight in term.parts.items()]
            low, high = bounds_of(term.constant)
            return low + sum(piece[0] for piece in pieces), high + sum(piece[1] for piece in pieces)
        case Product():
            found = (1.0, 1.0)
            for base, exponent in term.factors.items():
                found = times(found, _power(base.bounds, exponent))
            return found
        case Apply():
            return _function(term.name, [bounds_of(argument) for argument in term.arguments])
        case Repeated(name="sum"):
            return times(term.operand.bounds, bounds_of(term.count))
        case Repeated(name="var" | "range"):
            return 0.0, np.inf
        case Repeated():
            return term.operand.bounds
        case Restricted():
            low, high = term.operand.bounds
            return max(low, bounds_of(term.low)[0]), min(high, bounds_of(term.high)[1])
    assert isinstance(term, Compound)
    return _family(term)


def _power(bounds: Span, exponent: float) -> Span:
    if exponent % 2 != 1 or bounds[0] >= 0:
        ends = np.float_power(np.abs(magnitude(bounds)), exponent)
    elif exponent < 0 and bounds[1] >= 0:
        return (-np.inf, 0.0) if bounds[1] == 0 else _EVERYTHING
    else:
        ends = np.float_power(bounds, exponent)
    return ends.min(), ends.max()


def _function(name: str, arguments: list[Span]) -> Span:
    lows, highs = zip(*arguments, strict=True)
    match name:
        case "abs":
            return magnitude(arguments[0])
        case "min":
            return min(lows), min(highs)
        case "max":
            return max(lows), max(highs)
        case "choose":
            return min(lows[1:]), max(highs[1:])
        case "^":
            return 0.0, (1.0 if highs[0] <= 1 and lows[1] >= 0 else np.inf)
    allowed = {"log": (0, np.inf), "logit": (0, 1)}.get(name, _EVERYTHING)
    low, high = NUMPY[name](np.clip(arguments[0], *allowed))
    return low, high


def _family(term: Compound) -> Span:
    match term.family:
        case "Beta" | "Bernoulli":
            return 0.0, 1.0
        case "Categorical":
            return 0.0, len(term.arguments) - 1.0
        case "StudentT":
            return _EVERYTHING
        case "DiscreteUniform":
            return bounds_of(term.arguments[0])[0], bounds_of(term.arguments[1])[1]
    return 0.0, (bounds_of(term.arguments[0])[1] if term.family in _COUNTED_BY_FIRST else np.inf)
