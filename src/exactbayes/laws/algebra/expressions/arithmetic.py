"""Arithmetic on terms. Like terms are collected, so shared draws cancel and come out as common factors."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

import numpy as np

from exactbayes.laws.algebra.expressions.terms import (
    Apply,
    Product,
    Sum,
    Term,
    Value,
    bounds_of,
    independent_groups,
    is_nonnegative,
    sources_of,
)
from exactbayes.notation import NUMPY
from exactbayes.numerics.logs import Numbers, all_of, any_of, as_floats, where

ZERO, ONE = np.float64(0), np.float64(1)

_ROUNDING = 4e-16
_INVERSES = {
    "exp": "log",
    "log": "exp",
    "logistic": "logit",
    "logit": "logistic",
    "Phi": "probit",
    "probit": "Phi",
}


def linear(value: Value) -> tuple[Numbers, Mapping[Term, Numbers]]:
    """The constant in a value, and the weight of each of its parts."""
    if isinstance(value, Sum):
        return value.constant, value.parts
    return (ZERO, {value: ONE}) if isinstance(value, Term) else (value, {})


def from_linear(constant: Numbers, parts: Mapping[Term, Numbers]) -> Value:
    if not parts:
        return constant
    if len(parts) == 1 and type(constant) is not np.ndarray and constant == 0:
        ((part, weight),) = parts.items()
        if type(weight) is not np.ndarray and weight == 1:
            return part
    return Sum(constant, parts)


def add(*values: Value) -> Value:
    constant = ZERO
    parts: dict[Term, Numbers] = {}
    for value in values:
        shift, weights = linear(value)
        constant = constant + shift
        for part, weight in weights.items():
            if part not in parts:
                parts[part] = weight
            elif all_of(abs(total := parts[part] + weight) <= _ROUNDING * abs(weight)):
                del parts[part]
                constant = constant + 0 * total
            else:
                parts[part] = total
    return from_linear(constant, parts)


def scale(value: Value, factor: Numbers) -> Value:
    constant, parts = linear(value)
    if not any_of(factor):
        return constant * factor
    return from_linear(constant * factor, {part: weight * factor for part, weight in parts.items()})


def negate(value: Value) -> Value:
    return scale(value, -ONE)


def subtract(left: Value, right: Value) -> Value:
    return add(left, negate(right))


def monomial(term: Term) -> tuple[Numbers, Mapping[Term, float]]:
    """The constant factor of a term, and the exponent of each of its other factors."""
    if isinstance(term, Product):
        return ONE, term.factors
    if isinstance(term, Sum) and not any_of(term.constant):
        if len(term.parts) == 1:
            ((part, weight),) = term.parts.items()
            return weight, monomial(part)[1]
        if common := common_factors(term.parts):
            rest = without_factors(term.parts, common)
            weight, factors = monomial(rest) if isinstance(rest, Term) else (rest, {})
            return weight, _merged(common, factors)
    return ONE, {term: 1.0}


def common_factors(parts: Iterable[Term]) -> dict[Term, float]:
    """The powers that every one of these products has."""
    first, *others = (monomial(part)[1] for part in parts)
    return {base: power for base, power in first.items() if all(each.get(base) == power for each in others)}


def without_factors(parts: Mapping[Term, Numbers], common: Mapping[Term, float]) -> Value:
    """The weighted sum of the parts, divided by factors that they all have."""
    inverse = {base: -exponent for base, exponent in common.items()}
    return add(
        *(from_monomial(weight, _merged(monomial(part)[1], inverse)) for part, weight in parts.items())
    )


def from_monomial(weight: Numbers, factors: Mapping[Term, float]) -> Value:
    if not factors:
        return weight
    base, exponent = next(iter(factors.items()))
    return scale(base if len(factors) == 1 and exponent == 1 else Product(factors), weight)


def _merged(first: Mapping[Term, float], second: Mapping[Term, float]) -> dict[Term, float]:
    factors = dict(first)
    for base, exponent in second.items():
        factors[base] = _tidy(factors.get(base, 0.0) + exponent)
    return {base: exponent for base, exponent in factors.items() if exponent}


def _tidy(exponent: float) -> float:
    """A cube root, cubed, has the exponent 1 whatever the rounding."""
    nearest = round(2 * exponent) / 2
    return nearest if abs(exponent - nearest) <= _ROUNDING * abs(nearest) else float(exponent)


def multiply(left: Value, right: Value) -> Value:
    if not isinstance(right, Term):
        return scale(left, right)
    if not isinstance(left, Term):
        return scale(right, left)
    (a, first), (b, second) = monomial(left), monomial(right)
    return from_monomial(a * b, _merged(first, second))


def divide(left: Value, right: Value) -> Value:
    if isinstance(right, Term):
        return multiply(left, power(right, -ONE))
    constant, parts = linear(left)
    return from_linear(constant / right, {part: weight / right for part, weight in parts.items()})


def power(base: Value, exponent: Value) -> Value:
    """`base^exponent`. Where the exponent is not a whole number, the base must never be negative."""
    if isinstance(exponent, Term):
        return apply("exp", multiply(exponent, apply("log", base)))
    if not isinstance(base, Term):
        return as_floats(np.float_power(base, exponent))
    if isinstance(exponent, np.ndarray):
        return Apply("^", (base, exponent))
    if exponent == 0:
        return ONE
    weight, factors = monomial(base)
    if exponent % 1:
        weight, factors = abs(weight), _magnitudes(factors)
    return from_monomial(weight**exponent, {each: _tidy(own * exponent) for each, own in factors.items()})


def _magnitudes(factors: Mapping[Term, float]) -> dict[Term, float]:
    found: dict[Term, float] = {}
    for base, exponent in factors.items():
        found = _merged(found, {base if is_nonnegative(base) else Apply("abs", (base,)): exponent})
    return found


def apply(name: str, operand: Value) -> Value:
    """One of the notation's functions of one value."""
    if not isinstance(operand, Term):
        return NUMPY[name](operand)
    if name == "sqrt":
        return power(operand, ONE / 2)
    if name == "abs":
        weight, factors = monomial(operand)
        return from_monomial(abs(weight), _magnitudes(factors))
    if isinstance(operand, Apply) and operand.name == _INVERSES.get(name):
        return operand.arguments[0]
    if name == "exp" and (unlogged := _exp_of_logs(operand)) is not None:
        return unlogged
    return _log_of(operand) if name == "log" else Apply(name, (operand,))


def _log_of(term: Term) -> Value:
    """The logs of independent factors add."""
    weight, factors = monomial(term)
    factors = _magnitudes(factors)
    bases, logs = list(factors), [np.log(abs(weight))]
    for places in independent_groups([base.sources for base in bases]):
        if len(places) > 1:
            logs.append(Apply("log", (Product({bases[place]: factors[bases[place]] for place in places}),)))
        else:
            base = bases[places[0]]
            is_exp = isinstance(base, Apply) and base.name == "exp"
            logs.append(
                scale(base.children[0] if is_exp else Apply("log", (base,)), as_floats(factors[base]))
            )
    return add(*logs)


def _exp_of_logs(term: Term) -> Value | None:
    constant, parts = linear(term)
    logs = [part for part in parts if isinstance(part, Apply) and part.name == "log"]
    if len(logs) < len(parts):
        return None
    return reduce(multiply, (power(part.arguments[0], parts[part]) for part in logs), np.exp(constant))


def extreme(name: str, values: Sequence[Value]) -> Value:
    """The pointwise `min` or `max`. A shift or a positive factor that all the values share comes outside."""
    flat = [
        each
        for value in values
        for each in (value.arguments if isinstance(value, Apply) and value.name == name else (value,))
    ]
    terms = list(dict.fromkeys(each for each in flat if isinstance(each, Term)))
    constants = [each for each in flat if not isinstance(each, Term)]
    fixed = [reduce(NUMPY[name], constants)] if constants else []
    if len(terms) + len(fixed) == 1:
        return (terms + fixed)[0]
    if not fixed and (shift := _common_parts(terms)):
        shared = from_linear(ZERO, shift)
        return add(shared, extreme(name, [subtract(term, shared) for term in terms]))
    if not any(map(any_of, fixed)):
        positive = {base: own for base, own in common_factors(terms).items() if is_nonnegative(base)}
        if positive:
            shared = from_monomial(ONE, positive)
            return multiply(shared, extreme(name, [*(divide(term, shared) for term in terms), *fixed]))
    return Apply(name, (*terms, *fixed))


def _common_parts(terms: Sequence[Term]) -> dict[Term, Numbers]:
    first, *others = (linear(term)[1] for term in terms)
    return {
        part: weight
        for part, weight in first.items()
        if all(part in each and all_of(each[part] == weight) for each in others)
    }


def compared(relation: str, left: Value, right: Value) -> Value:
    """1 where the relation holds, and 0 elsewhere."""
    if not isinstance(left, Term) and not isinstance(right, Term):
        return NUMPY[relation](left, right)
    constant, parts = linear(subtract(left, right))
    gap = from_linear(ZERO, parts)
    return Apply(relation, (gap, -constant)) if parts else NUMPY[relation](constant, ZERO)


def choose(selector: Value, options: Sequence[Value]) -> Value:
    """The option at the place that the selector gives."""
    if isinstance(selector, Term):
        return Apply("choose", (selector, *options))
    return add(*(scale(option, where(selector == place, ONE, ZERO)) for place, option in enumerate(options)))


def split_by_sources(term: Term, fresh: frozenset[int]) -> tuple[Value, Value, Value]:
    """`shift + factor*rest`, with as much as possible of what has no fresh draw in the first two."""
    constant, parts = linear(term)
    own = {part: weight for part, weight in parts.items() if sources_of(part) & fresh}
    shift = from_linear(constant, {part: weight for part, weight in parts.items() if part not in own})
    common = {base: own for base, own in common_factors(own).items() if not base.sources & fresh}
    weight = next(iter(own.values())) if len(own) == 1 else ONE
    rest = without_factors(dict.fromkeys(own, ONE) if len(own) == 1 else own, common)
    factor = from_monomial(weight, common)
    if isinstance(rest, Apply) and rest.name == "exp" and not rest.sources <= fresh:
        outside, within, inside = split_by_sources(rest.children[0], fresh)
        factor, rest = multiply(factor, apply("exp", outside)), Apply("exp", (multiply(within, inside),))
    return shift, factor, rest


def sign_of(value: Value) -> int:
    """1 if it is never negative, -1 if it is never positive, and 0 if that is not known."""
    low, high = bounds_of(value)
    return 1 if low >= 0 else -1 if high <= 0 else 0
