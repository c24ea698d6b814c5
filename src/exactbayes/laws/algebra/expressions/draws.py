"""Family calls and copies as terms in standard variables, with what they share moved outside."""

from collections.abc import Sequence

import numpy as np

from exactbayes.laws import Binomial, Normal, Region, Truncated, named
from exactbayes.laws.algebra.expressions.arithmetic import (
    ONE,
    ZERO,
    add,
    apply,
    divide,
    extreme,
    from_linear,
    linear,
    multiply,
    power,
    sign_of,
    split_by_sources,
    subtract,
)
from exactbayes.laws.algebra.expressions.terms import (
    Apply,
    Compound,
    Product,
    Repeated,
    Term,
    Value,
    Variable,
    independent_groups,
    sources_of,
)
from exactbayes.laws.law import Law
from exactbayes.laws.tolerances import CLOSED_ERROR

OPPOSITE = {"min": "max", "max": "min"}
# A sum of copies of these families is one draw, with the argument at this place multiplied.
_ADDITIVE = {"Gamma": 0, "Poisson": 0, "Binomial": 0, "NegativeBinomial": 0}


def family_law(family: str, arguments: Sequence[Value]) -> Law:
    if family in ("Categorical", "Ordinal"):
        first = int(family == "Ordinal")
        arguments = [*arguments[:first], np.stack(np.broadcast_arrays(*arguments[first:]), axis=-1)]
    return named(family, *arguments)


def drawn(family: str, *arguments: Value) -> Value:
    """A fresh draw. A random location or scale becomes arithmetic on a standard variable."""
    if not any(isinstance(argument, Term) for argument in arguments):
        return arguments[0] if family == "Point" else Variable(family_law(family, arguments))
    first, second = arguments[0], arguments[-1]
    match family:
        case "Normal" | "Cauchy" | "Laplace" | "Logistic":
            return add(first, multiply(second, drawn(family, ZERO, ONE)))
        case "StudentT":
            return add(arguments[1], multiply(second, _standard(family, first, ZERO, ONE)))
        case "HalfNormal" | "HalfCauchy":
            return multiply(first, drawn(family, ONE))
        case "LogNormal":
            return apply("exp", drawn("Normal", first, second))
        case "Uniform":
            return add(first, multiply(subtract(second, first), drawn(family, ZERO, ONE)))
        case "Gamma":
            return divide(_standard("Gamma", first, ONE), second)
        case "InverseGamma":
            return divide(second, _standard("Gamma", first, ONE))
        case "ChiSq":
            return multiply(2 * ONE, _standard("Gamma", divide(first, 2 * ONE), ONE))
        case "Weibull":
            return multiply(second, power(drawn("Gamma", ONE, ONE), divide(ONE, first)))
        case "Pareto":
            return multiply(second, power(drawn("Beta", ONE, ONE), divide(-ONE, first)))
        case "Bernoulli":
            return Compound("Binomial", (ONE, first))
        case "Categorical" if len(arguments) == 2:
            return drawn("Bernoulli", second)
        case "Geometric":
            return add(second, _standard("NegativeBinomial", ONE, first))
        case "Point":
            return first
    return Compound(family, arguments)


def _standard(family: str, *arguments: Value) -> Term:
    if any(isinstance(argument, Term) for argument in arguments):
        return Compound(family, arguments)
    return Variable(named(family, *arguments))


def fresh_since(value: Value, earlier: int) -> frozenset[int]:
    return frozenset(serial for serial in sources_of(value) if serial > earlier)


def repeated(
    name: str, operand: Value, count: Value, fresh: frozenset[int], level: float | None = None
) -> Value:
    """The sum, mean, min, max, var, range or quantile of copies of the operand, with its `fresh` draws made anew."""
    if isinstance(count, np.float64) and count == 1 and name not in ("var", "range"):
        return operand
    if name == "mean":
        shift, factor, rest = split_by_sources(operand, fresh) if fresh else (operand, ZERO, ZERO)
        return add(shift, multiply(divide(factor, count), repeated("sum", rest, count, fresh)))
    if name == "sum":
        return _summed(operand, count, fresh)
    if not fresh:
        return ZERO if name in ("var", "range") else operand
    if isinstance(operand, Apply) and operand.name == name:
        common = [each for each in operand.arguments if not sources_of(each) & fresh]
        if common and len(own := [each for each in operand.arguments if sources_of(each) & fresh]):
            return extreme(name, [repeated(name, extreme(name, own), count, fresh), *common])
    shift, factor, rest = split_by_sources(operand, fresh)
    if level is not None:
        if sign_of(factor) <= 0:
            factor, rest = ONE, multiply(factor, rest)
        return add(shift, multiply(factor, Repeated(name, rest, count, fresh, level)))
    if name in OPPOSITE:
        if not (sign := sign_of(factor)):
            return add(shift, Repeated(name, multiply(factor, rest), count, fresh))
        return add(
            shift, multiply(factor, Repeated(name if sign > 0 else OPPOSITE[name], rest, count, fresh))
        )
    return multiply(power(apply("abs", factor), ONE + (name == "var")), Repeated(name, rest, count, fresh))


def _summed(operand: Value, count: Value, fresh: frozenset[int]) -> Value:
    """Parts with no fresh draw in common are summed apart."""
    constant, parts = linear(operand)
    own = [part for part in parts if part.sources & fresh]
    fixed = from_linear(constant, {part: weight for part, weight in parts.items() if part not in own})
    totals = [multiply(fixed, count)]
    for places in independent_groups([part.sources & fresh for part in own]):
        group = from_linear(ZERO, {own[place]: parts[own[place]] for place in places})
        _, factor, rest = split_by_sources(group, fresh)
        totals.append(multiply(factor, _sum_of_copies(rest, count, fresh & sources_of(rest))))
    return add(*totals)


def _sum_of_copies(operand: Term, count: Value, fresh: frozenset[int]) -> Value:
    law = operand.law if isinstance(operand, Variable) else None
    if (
        isinstance(count, Term)
        and isinstance(law, Binomial)
        and np.allclose(1 - law.p, law.q, CLOSED_ERROR, 0)
    ):
        return Compound("Binomial", (multiply(count, law.n), law.p))
    never_none = not isinstance(count, Term) and bool(np.all(count > 0))
    if (
        isinstance(operand, Compound)
        and fresh == {operand.serial}
        and operand.family in _ADDITIVE
        and never_none
    ):
        first, *others = operand.arguments
        return Compound(operand.family, (multiply(first, count), *others))
    if never_none and (squares := _sum_of_normal_squares(operand, count, fresh)) is not None:
        return squares
    return Repeated("sum", operand, count, fresh)


def _sum_of_normal_squares(operand: Term, count: Value, fresh: frozenset[int]) -> Value | None:
    """The squares of n normals add up to n times the square of their mean, plus a chi-square."""
    if not (isinstance(operand, Product) and list(operand.factors.values()) == [2.0]):
        return None
    shift, factor, normal = split_by_sources(operand.children[0], fresh)
    if not (isinstance(normal, Variable) and isinstance(normal.law, Normal)):
        return None
    centre, spread = add(shift, multiply(factor, normal.law.loc)), multiply(factor, normal.law.scale)
    if not isinstance(centre, Term) and not np.any(centre):
        return None
    score = Variable(Normal()._made_from(normal.law))
    mean = add(multiply(centre, np.sqrt(count)), multiply(spread, score))
    rest = multiply(drawn("ChiSq", np.maximum(count - 1, 1)), ONE * (count > 1))
    return add(power(mean, 2 * ONE), multiply(power(spread, 2 * ONE), rest))


def restricted_law(law: Law, low: Value, high: Value) -> Law:
    """The law given that its value lies between two ends, which count as inside."""
    if np.ndim(low) or np.ndim(high):
        return Truncated(law, low, high, (True, True))
    return law.truncate(Region.interval(low, high, (True, True)))


class Counts:
    """A multinomial draw. Each count is a binomial given those that were asked for before it."""

    def __init__(self, total: Value, chances: Sequence[Value]) -> None:
        self.total, self.chances = total, chances
        self.found: dict[int, Value] = {}

    def __len__(self) -> int:
        return len(self.chances)

    def __getitem__(self, place: int) -> Value:
        if place not in self.found:
            left = subtract(self.total, add(*self.found.values()))
            open_chances = [chance for each, chance in enumerate(self.chances) if each not in self.found]
            share = divide(self.chances[place], add(*open_chances)) if self.found else self.chances[place]
            self.found[place] = left if len(open_chances) == 1 else drawn("Binomial", left, share)
        return self.found[place]
