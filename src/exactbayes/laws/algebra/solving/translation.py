"""The syntax tree to a term, refusing what has no meaning at the spot where it stands."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exactbayes.laws import Dirichlet, Multinomial, Region
from exactbayes.laws.algebra import tags
from exactbayes.laws.algebra.checks import (
    check_count,
    check_selection,
    count_refusal,
    fewest_copies,
    meaningless,
    refuse_form,
)
from exactbayes.laws.algebra.expressions import arithmetic
from exactbayes.laws.algebra.expressions.draws import Counts, drawn, fresh_since, repeated, restricted_law
from exactbayes.laws.algebra.expressions.substitution import substitute
from exactbayes.laws.algebra.expressions.terms import (
    Apply,
    Compound,
    Restricted,
    Term,
    Value,
    Variable,
    next_serial,
    sources_of,
    subterms,
)
from exactbayes.laws.algebra.formulas import formula_law
from exactbayes.laws.algebra.solving.sharing import variables
from exactbayes.laws.algebra.solving.solver import Solver
from exactbayes.laws.counts import NegativeBinomial
from exactbayes.laws.law import Law
from exactbayes.laws.maps import MAPS
from exactbayes.laws.selected import selected
from exactbayes.laws.tolerances import TOTAL
from exactbayes.laws.work import TooHard
from exactbayes.notation import (
    CONSTANTS,
    DISCRETE,
    FAMILIES,
    PRIOR_WORDS,
    RELATIONS,
    Binary,
    Call,
    Copies,
    Domain,
    Draw,
    Index,
    Items,
    Name,
    Negate,
    Node,
    Number,
    Statement,
    check_arguments,
    evaluate,
    is_arithmetic,
    is_pointwise,
    names,
    unknown_name,
)
from exactbayes.numerics.logs import all_of, any_of, as_floats

MAX_DEPTH = 60

_OPERATIONS = {
    "+": arithmetic.add,
    "-": arithmetic.subtract,
    "*": arithmetic.multiply,
    "/": arithmetic.divide,
    "^": arithmetic.power,
}
_NOT_NEGATIVE = Domain("", 0, closed=True)
_POSITIVE = Domain("", 0)
_FUNCTION_DOMAINS = {name: Domain("", *MAPS[name].domain) for name in ("log", "logit", "probit")}
_FUNCTION_DOMAINS["sqrt"] = _NOT_NEGATIVE


class Translator:
    """Holds the value of each name, so that a name is the same draw wherever it stands."""

    def __init__(self, bindings: Mapping[str, Any], solver: Solver) -> None:
        self.bindings, self.solver = bindings, solver
        self.values: dict[str, Any] = {}
        self.tagged: dict[Node, Any] = {}

    def define(self, statement: Statement, fresh: Mapping[str, Any]) -> None:
        """Give a name its value. The `fresh` laws are drawn from anew for this statement alone."""
        inner = Translator(self.bindings, self.solver)
        inner.values = (
            self.values | {name: bound_value(law) for name, law in fresh.items()} if fresh else self.values
        )
        self.values[statement.name] = inner.anything(statement.value)

    def value(self, node: Node) -> Value:
        """One random or constant number."""
        found = self.anything(node)
        if isinstance(found, list | Counts):
            raise node.refuse("This is a list of values, not one. Name it, and pick an element such as p[0].")
        if isinstance(found, Term) and found.depth > MAX_DEPTH:
            raise node.refuse(f"This nests more deeply than the limit of {MAX_DEPTH} operations on draws.")
        return found

    def finite(self, node: Node) -> Value:
        found = self.value(node)
        if not isinstance(found, Term) and not all_of(np.isfinite(found)):
            raise meaningless(node)
        return found

    def anything(self, node: Node) -> Any:
        """A value, or a list of values."""
        match node:
            case Name():
                return self._named(node.id, node)
            case Number():
                return np.float64(node.value)
            case Binary():
                return self._binary(node)
            case Draw():
                return self._draw(node)
            case Negate():
                return arithmetic.negate(self.value(node.operand))
            case Call() if is_pointwise(node):
                return self._function(node)
            case Copies():
                return self._copies(node)
            case Call(name="truncate"):
                return self._truncated(node)
            case Call(name="selected"):
                return self._selected(node)
            case Call(name="density" | "mass"):
                return Variable(formula_law(node, self._known(node)))
            case Call(name=tags.SAME | tags.SHARED):
                if node not in self.tagged:
                    self.tagged[node] = self.anything(node.arguments[0])
                return self.tagged[node]
            case Call(name=tags.ELEMENT):
                return self.anything(node.arguments[0])[int(self.value(node.arguments[1]))]
            case Index():
                return self._element(node)
            case Items():
                return [self.finite(item) for item in node.items]
        raise refuse_form(node)

    def _named(self, name: str, node: Name | Index) -> Any:
        if name not in self.values:
            if name in self.bindings:
                self.values[name] = bound_value(self.bindings[name])
            elif name in CONSTANTS:
                return np.float64(CONSTANTS[name])
            elif name in PRIOR_WORDS:
                raise node.refuse(f"{name} is a prior that only a model can give a meaning, not a law.")
            else:
                raise unknown_name(node, [*self.bindings, *self.values.keys() - self.bindings.keys()])
        return self.values[name]

    def _known(self, node: Node) -> dict[str, Any]:
        """The values of those of its names that have one."""
        mentioned = names(node).items()
        return {
            name: self._named(name, at)
            for name, at in mentioned
            if name in self.values or name in self.bindings
        }

    def _element(self, node: Index) -> Value:
        if (key := str(node)) in self.bindings or key in self.values:
            return self._named(key, node)
        whole = self._listed(self._named(node.name, node))
        if not (node.label.isdecimal() and int(node.label) < len(whole)):
            raise node.refuse(f"{node.name} has no element {node.label}. Elements are counted from 0.")
        return whole[int(node.label)]

    def _listed(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return [as_floats(each) for each in np.moveaxis(value, -1, 0)]
        return value if isinstance(value, list | Counts) else []

    def _list(self, node: Node) -> list[Value]:
        if not len(items := self._listed(self.anything(node))):
            raise node.refuse("Expected a list of numbers here.")
        return [items[place] for place in range(len(items))]

    def _binary(self, node: Binary) -> Value:
        left, right = self.finite(node.left), self.finite(node.right)
        if node.op == "/" and self._may_be_zero(right):
            raise meaningless(node)
        if node.op == "^":
            self._check_power(node, left, right)
        found = _OPERATIONS[node.op](left, right)
        if isinstance(found, Term):
            is_lost = not all(map(all_of, map(np.isfinite, _numbers_in(found))))
        else:
            has_zero = any(not isinstance(each, Term) and any_of(each == 0) for each in (left, right))
            is_random = isinstance(left, Term) or isinstance(right, Term)
            is_lost = node.op in "*/^" and is_random and not has_zero and all_of(found == 0)
        if is_lost:
            raise node.refuse("The numbers here go past the range of floating point. Rescale them.")
        return found

    def _check_power(self, node: Binary, base: Value, exponent: Value) -> None:
        if isinstance(exponent, Term):
            fits = self._within(base, _POSITIVE)
        else:
            whole = all_of(exponent % 1 == 0)
            fits = (whole or self._within(base, _NOT_NEGATIVE)) and not (
                any_of(exponent < 0) and self._may_be_zero(base)
            )
        if not fits:
            raise meaningless(node)

    def _function(self, node: Call) -> Value:
        if node.name in ("min", "max"):
            values = [self.value(argument) for argument in node.arguments]
            endless = np.inf if node.name == "max" else -np.inf
            if any(
                not isinstance(value, Term) and any_of(np.isnan(value) | (value == endless))
                for value in values
            ):
                raise meaningless(node)
            return arithmetic.extreme(node.name, values)
        if node.name == "if":
            return self._choice(node)
        if node.name in RELATIONS:
            return arithmetic.compared(node.name, *map(self.value, node.arguments))
        if node.name in ("and", "or"):
            first, second = map(self.finite, node.arguments)
            return (
                _either(first, second, arithmetic.ZERO)
                if node.name == "and"
                else _either(first, arithmetic.ONE, second)
            )
        operand = self.finite(node.arguments[0])
        if node.name in _FUNCTION_DOMAINS and not self._within(operand, _FUNCTION_DOMAINS[node.name]):
            raise meaningless(node)
        return arithmetic.apply(node.name, operand)

    def _choice(self, node: Call) -> Value:
        """A branch that is never taken need have no value."""
        holds = self.finite(node.arguments[0])
        if not isinstance(holds, Term) and not np.ndim(holds):
            return self.value(node.arguments[1 if holds else 2])
        if is_arithmetic(node) and all(map(_is_constant, (known := self._known(node)).values())):
            return evaluate(node, known)
        return _either(holds, *map(self.finite, node.arguments[1:]))

    def _draw(self, node: Draw) -> Any:
        if any(not isinstance(argument, Number) for argument in node.arguments):
            known = self._known(node)
            check_arguments(node, {name: value for name, value in known.items() if _is_constant(value)})
        match node.family:
            case "Dirichlet":
                return _proportions(
                    [drawn("Gamma", weight, arithmetic.ONE) for weight in self._list(node.arguments[0])]
                )
            case "Categorical":
                return drawn("Categorical", *self._chances(node.arguments[0]))
            case "Ordinal":
                return drawn("Ordinal", self.finite(node.arguments[0]), *self._list(node.arguments[1]))
            case "Multinomial":
                return Counts(self.finite(node.arguments[0]), self._chances(node.arguments[1]))
            case "Mixture":
                return self._mixture(node)
        arguments = [self.finite(argument) for argument in node.arguments]
        for (key, domain), value, at in zip(
            FAMILIES[node.family].items(), arguments, node.arguments, strict=True
        ):
            if isinstance(value, Term) and not self._within(value, domain):
                raise at.refuse(
                    f"In {node.family}, {key} must be {domain.description}, but here it may not be."
                )
        has_ends = node.family in ("Uniform", "DiscreteUniform")
        if has_ends and not self._within(arithmetic.subtract(arguments[1], arguments[0]), _NOT_NEGATIVE):
            raise node.refuse("A uniform law needs its lower end first, and here the ends may cross.")
        if node.family == "NegativeBinomial" and not any(isinstance(each, Term) for each in arguments):
            match node.arguments[1]:
                case Binary("/", Number(1), Binary("+", Number(1), odds)):
                    # A mean far below the shape leaves few digits of the odds in p.
                    shape, p = map(as_floats, arguments)
                    return Variable(NegativeBinomial(shape, p, self.finite(odds) * p))
        return drawn(node.family, *arguments)

    def _chances(self, node: Node) -> list[Value]:
        chances = self._list(node)
        total = arithmetic.add(*chances)
        if isinstance(total, Term):
            # Shares may add up to 1 without cancelling, which shows at any values of their draws.
            total = substitute(
                total,
                {
                    each: as_floats(each.law.ppf(1 / (place + math.e)))
                    for place, each in enumerate(variables(total))
                },
            )
        if isinstance(total, Term) or any_of(abs(total - 1) > TOTAL):
            raise node.refuse("These probabilities must add up to 1, as [w, 1 - w] or a Dirichlet draw does.")
        if not all(self._within(chance, _NOT_NEGATIVE) for chance in chances):
            raise node.refuse("One of these probabilities may be negative.")
        return chances

    def _mixture(self, node: Draw) -> Value:
        weights, laws = node.arguments
        chances, options = self._chances(weights), [self.finite(option) for option in laws.children]
        if len(chances) != len(options):
            raise node.refuse("A Mixture needs as many weights as laws.")
        return arithmetic.choose(drawn("Categorical", *chances), options)

    def _copies(self, node: Copies) -> Value:
        count = self.finite(node.count)
        if not isinstance(count, Term):
            check_count(node, count)
        elif not self._within(count, Domain("", fewest_copies(node), closed=True, whole=True)):
            raise count_refusal(node)
        common = {each: self.anything(each) for each in tags.shared_in(node.operand)}
        outside, self.tagged, serial = self.tagged, common, next_serial()
        operand = self.finite(node.operand)
        self.tagged = outside
        return repeated(node.name, operand, count, fresh_since(operand, serial), node.level)

    def _truncated(self, node: Call) -> Value:
        low, high = (self.value(end) for end in node.arguments[1:])
        serial = next_serial()
        operand = self.finite(inner := node.arguments[0])
        if isinstance(inner, Name) and isinstance(self.bindings.get(inner.id), Law):
            operand = Variable(self.bindings[inner.id])
        if not (fresh := fresh_since(operand, serial)):
            raise inner.refuse("Write the family call inside truncate(...): a name is one draw already made.")
        if isinstance(low, Term) or isinstance(high, Term) or fresh != operand.sources:
            return Restricted(operand, low, high, fresh)
        law = self.solver.solve(operand)
        if not all_of(low <= high) or any_of(law.log_between(low, high, (True, True)) == -np.inf):
            raise node.refuse("The law has no probability between these ends. Give the lower end first.")
        return Variable(restricted_law(law, low, high))

    def _selected(self, node: Call) -> Value:
        cuts, weights = map(self._list, node.arguments[1:])
        serial = next_serial()
        operand = self.finite(node.arguments[0])
        if any(isinstance(each, Term) for each in (*cuts, *weights)) or fresh_since(
            operand, serial
        ) != sources_of(operand):
            raise TooHard(
                "The law of a selected draw is known only given the names in it. Simulate it instead."
            )
        check_selection(node, cuts, weights)
        return Variable(selected(self.solver.solve(operand), cuts, weights))

    def _within(self, value: Value, domain: Domain) -> bool:
        """Whether the value is in the domain with probability one."""
        if not isinstance(value, Term):
            return all_of(domain.contains(value))
        if domain.whole:
            law = self.solver.quietly(value)
            return law.is_discrete and all_of(domain.contains(law.atoms))
        low, high = value.bounds
        if domain.low < low and high < domain.high:
            return True
        if domain.low <= low and high <= domain.high and (domain.closed or not _may_have_atoms(value)):
            return True
        law = self.solver.quietly(value)
        outside = ~Region.interval(domain.low, domain.high, (domain.closed, domain.closed))
        return all_of(law.log_prob(outside) == -np.inf)

    def _may_be_zero(self, value: Value) -> bool:
        if not isinstance(value, Term):
            return any_of(value == 0)
        if not (value.bounds[0] <= 0 <= value.bounds[1] and _may_have_atoms(value)):
            return False
        return any_of(self.solver.quietly(value).logpmf(0.0) > -np.inf)


def bound_value(value: Any) -> Any:
    """A binding as a value. Its draws get serial numbers below zero, since they are never made afresh."""
    if isinstance(value, Dirichlet):
        weights = np.moveaxis(value.weights, -1, 0)
        return _proportions([bound_value(drawn("Gamma", weight, arithmetic.ONE).law) for weight in weights])
    if isinstance(value, Multinomial):
        return Counts(value.n, list(np.moveaxis(value.p, -1, 0)))
    return Variable(value, -1 - next_serial()) if isinstance(value, Law) else as_floats(value)


def _either(holds: Value, then: Value, otherwise: Value) -> Value:
    if isinstance(holds, Term) and holds.sources & (sources_of(then) | sources_of(otherwise)):
        fails = arithmetic.subtract(arithmetic.ONE, holds)
        return arithmetic.add(arithmetic.multiply(holds, then), arithmetic.multiply(fails, otherwise))
    return arithmetic.choose(holds, [otherwise, then])


def _proportions(parts: Sequence[Value]) -> list[Value]:
    total = arithmetic.add(*parts)
    return [arithmetic.divide(part, total) for part in parts]


def _is_constant(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic)


def _numbers_in(term: Term) -> list[Any]:
    constant, parts = arithmetic.linear(term)
    return [constant, *parts.values()] if len(parts) <= 2 else [constant]


def _may_have_atoms(term: Term) -> bool:
    return any(
        (isinstance(each, Variable) and each.law.has_atoms)
        or (isinstance(each, Compound) and each.family in DISCRETE)
        or (isinstance(each, Apply) and each.name in ("min", "max", "choose", *RELATIONS))
        for each in subterms(term)
    )
