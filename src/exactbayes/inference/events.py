"""Events about the parameters: an expression and the `Region` that it lies in."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache, reduce
from operator import and_, or_
from typing import Any, TypeAlias

from exactbayes.laws import Region
from exactbayes.notation import (
    MIRRORED,
    Binary,
    Call,
    Compare,
    Index,
    Logical,
    Name,
    Negate,
    Node,
    Number,
    evaluate,
    free_names,
    is_arithmetic,
    is_statistic,
    parse_expression,
    walk,
)

_JOIN: dict[str, Callable[[Any, Any], Any]] = {"and": and_, "or": or_}
_MOST_COMBINED = 50


@dataclass(frozen=True)
class Event:
    """One expression lies in a region. Shifts, factors and absolute values have moved into the region."""

    expression: Node
    region: Region

    @property
    def parameter(self) -> str | None:
        """The parameter, if the expression is nothing more."""
        if isinstance(self.expression, Name):
            return self.expression.id
        return str(self.expression) if isinstance(self.expression, Index) else None

    @property
    def events(self) -> tuple["Event", ...]:
        return (self,)

    def holds(self, values: Mapping[str, Any]) -> Any:
        return self.region.contains(evaluate(self.expression, values))

    def map(self, change: Callable[[Node], Node]) -> "Event":
        """The same event about a changed expression."""
        return Event(change(self.expression), self.region)

    def __invert__(self) -> "Event":
        return Event(self.expression, ~self.region)

    def __str__(self) -> str:
        return self.region.describe(str(self.expression))


@dataclass(frozen=True)
class CompoundEvent:
    """Events on different expressions, joined by `and` or `or`."""

    op: str
    parts: tuple["AnyEvent", ...]
    parameter = None

    @property
    def events(self) -> tuple[Event, ...]:
        return tuple(event for part in self.parts for event in part.events)

    def holds(self, values: Mapping[str, Any]) -> Any:
        return reduce(_JOIN[self.op], (part.holds(values) for part in self.parts))

    def map(self, change: Callable[[Node], Node]) -> "CompoundEvent":
        return CompoundEvent(self.op, tuple(part.map(change) for part in self.parts))

    def __invert__(self) -> "CompoundEvent":
        return CompoundEvent("or" if self.op == "and" else "and", tuple(~part for part in self.parts))

    def __str__(self) -> str:
        return f" {self.op} ".join(f"({part})" if " or " in str(part) else str(part) for part in self.parts)


AnyEvent: TypeAlias = Event | CompoundEvent


def parse_event(text: str, parameters: tuple[str, ...] = ()) -> AnyEvent:
    """The event that a text such as `3 <= theta <= 5` describes. `parameters` may shadow `pi`."""
    return as_event(parse_expression(text), parameters)


def as_event(node: Node, parameters: tuple[str, ...] = ()) -> AnyEvent:
    """`parse_event` for text that is already parsed."""
    # Equal nodes may come from different texts, and a refusal must quote the right one.
    return _event(node, node.span, parameters)


@lru_cache(maxsize=512)
def _event(node: Node, _: object, parameters: tuple[str, ...]) -> AnyEvent:
    if isinstance(node, Logical):
        return join(node.op, *(as_event(operand, parameters) for operand in node.operands))
    if not isinstance(node, Compare):
        raise node.refuse("Expected an event, such as theta < 20, 3 <= theta <= 5 or theta = 4.")
    return join("and", *(_comparison(node, *link, parameters) for link in node.links))


def join(op: str, *events: AnyEvent) -> AnyEvent:
    """The events joined by `and` or `or`. Those on the same expression become one region."""
    parts: list[AnyEvent] = []
    for event in events:
        for place, earlier in enumerate(parts):
            if (region := region_on(earlier, event)) is not None and isinstance(earlier, Event):
                parts[place] = Event(earlier.expression, _JOIN[op](earlier.region, region))
                break
        else:
            parts.append(event)
    return parts[0] if len(parts) == 1 else CompoundEvent(op, tuple(parts))


def settled(event: AnyEvent, known: Event, holds: bool) -> AnyEvent | bool:
    """What is left of an event when one of its parts is known to hold, or not to."""
    if isinstance(event, Event):
        return holds if event == known else event
    decisive = event.op == "or"
    parts = [settled(part, known, holds) for part in event.parts]
    if decisive in parts:
        return decisive
    left = [part for part in parts if not isinstance(part, bool)]
    return join(event.op, *left) if left else not decisive


def region_on(axis: AnyEvent, event: AnyEvent) -> Region | None:
    """`event` as a region for the expression of `axis`, if the two expressions are proportional."""
    if not isinstance(axis, Event) or not isinstance(event, Event):
        return None
    if axis.expression == event.expression:
        return event.region
    wanted, given = linear_terms(axis.expression), linear_terms(event.expression)
    ratios = (
        {given[term] / factor for term, factor in wanted.items()} if wanted.keys() == given.keys() else ()
    )
    return _divided(event.region, *ratios) if len(ratios) == 1 else None


# A sum of terms, each with its factor. The constant stands under None.
_Terms: TypeAlias = dict[Node | None, Any]


def _comparison(whole: Node, left: Node, op: str, right: Node, parameters: tuple[str, ...]) -> Event:
    for side in (left, right):
        if not is_arithmetic(_without_wholes(side)):
            raise side.refuse("An event compares expressions of the parameters, with no draw or statistic.")
    if op in ("<", "<=") and free_names(left) and free_names(right):
        left, op, right = right, MIRRORED[op], left
    terms = linear_terms(Binary("-", left, right), parameters)
    bound = -terms.pop(None, 0)
    if not terms:
        raise whole.refuse("This comparison does not depend on any parameter.")
    if bound != bound:
        raise whole.refuse("This comparison has a bound that is not a number.")
    factor = next(iter(terms.values()))
    factor = factor if len(terms) == 1 or all(other < 0 for other in terms.values()) else abs(factor)
    region = _relation(op if factor > 0 else MIRRORED[op], _float(bound / factor))
    expression = _sum({term: other / factor for term, other in terms.items()})
    if isinstance(expression, Call) and expression.name == "abs":
        return _unfolded(whole, expression.arguments[0], region, parameters)
    return against_rivals(Event(expression, region))


def _without_wholes(node: Node) -> Node:
    """The node less the `max` of `max(d)`, and its like: the posterior spells those out, or refuses them."""
    return node.children[0] if is_whole(node) else node.map(_without_wholes)


def is_whole(node: Node) -> bool:
    """Whether it may combine the elements of a parameter, as `max(d)` does."""
    return isinstance(node, Call) and is_statistic(node) and node.name in ("sum", "mean", "min", "max")


def over_elements(call: Call, elements: list[Node]) -> Node:
    """`max(d)`, and its like, written out."""
    if len(elements) > _MOST_COMBINED:
        raise call.refuse(f"This combines more than {_MOST_COMBINED} parameters. Work it out from sample().")
    if call.name in ("min", "max") and len(elements) > 1:
        return Call(call.name, tuple(elements), span=call.span)
    if not elements:
        raise call.refuse("The data have no rows, so this has no groups to be taken over.")
    total = reduce(lambda left, right: Binary("+", left, right), elements)
    return Binary("/", total, Number(float(len(elements)))) if call.name == "mean" else total


def extreme_in(node: Node) -> Call | None:
    """The `max` or `min` that an expression is, or that is one side of its difference."""
    sides = node.children[::-1] if isinstance(node, Binary) and node.op == "-" else (node,)
    return next((each for each in sides if isinstance(each, Call) and each.name in ("min", "max")), None)


def against_rivals(event: Event) -> Event:
    """`a = max(a, b, c)` as `a >= max(b, c)`, so that no law needs an atom at the tie."""
    gap = event.expression
    if not (isinstance(gap, Binary) and (best := extreme_in(gap))):
        return event
    own = gap.left if best is gap.right else gap.right
    if not {own} < set(best.arguments):
        return event
    first, *others = (each for each in best.arguments if each != own)
    rival = replace(best, arguments=(first, *others)) if others else first
    low, high = (0, math.inf) if (best.name == "max") == (best is gap.right) else (-math.inf, 0)
    leads = Region.interval(low, high, (True, True))
    region = event.region | leads if event.region.contains(0) else event.region - leads
    return Event(_with_side(gap, best, rival), region)


def one_by_one(event: AnyEvent) -> AnyEvent:
    """`a > max(b, c)` as `a > b and a > c`, and its like, whose boundaries are smooth."""
    if isinstance(event, CompoundEvent):
        return CompoundEvent(event.op, tuple(map(one_by_one, event.parts)))
    if (best := extreme_in(gap := (event := against_rivals(event)).expression)) is None:
        return event
    low, high = event.region.bounds if len(event.region.intervals) == 1 else (0, 0)
    if math.isfinite(low) == math.isfinite(high):
        return event
    is_negated = best is not gap and best is gap.children[1]
    op = "or" if ((best.name == "max") != is_negated) == math.isfinite(low) else "and"
    return join(op, *(Event(_with_side(gap, best, each), event.region) for each in best.arguments))


def _with_side(gap: Node, old: Node, new: Node) -> Node:
    return new if gap is old else gap.map(lambda side: new if side is old else side)


def _unfolded(whole: Node, inner: Node, region: Region, parameters: tuple[str, ...]) -> Event:
    """|inner| in a region, as an event about what is inside the bars."""
    positive = region & Region.interval(0, math.inf, (True, False))
    both = positive | _divided(positive, -1)
    axis = _comparison(whole, inner, ">", Number(Fraction(0)), parameters)
    terms, plain = linear_terms(inner, parameters), linear_terms(axis.expression, parameters)
    shift = terms.pop(None, 0)
    if terms.keys() != plain.keys():
        return Event(inner, both)
    term = next(iter(plain))
    return Event(axis.expression, _divided(both, terms[term] / plain[term], shift))


def linear_terms(node: Node, parameters: tuple[str, ...] = ()) -> _Terms:
    """The node as a sum of terms. Their factors are exact fractions, so that 0.1*K <= 0.3 keeps K = 3."""
    if isinstance(node, Number):
        return {None: node.value}
    if isinstance(node, Negate):
        return {term: -factor for term, factor in linear_terms(node.operand, parameters).items()}
    if isinstance(node, Binary) and node.op != "^":
        left, right = linear_terms(node.left, parameters), linear_terms(node.right, parameters)
        if node.op in "+-":
            sign = 1 if node.op == "+" else -1
            total = {term: left.get(term, 0) + sign * right.get(term, 0) for term in left | right}
            return {term: factor for term, factor in total.items() if factor != 0} or {None: Fraction(0)}
        if node.op == "*" and left.keys() == {None}:
            left, right = right, left
        if right.keys() == {None} and (left.keys() == {None} or 0 < abs(right[None]) < math.inf):
            if node.op == "/" and right[None] == 0:
                raise node.refuse("This divides by zero.")
            by = right[None] if node.op == "*" else 1 / right[None]
            return {term: factor * by for term, factor in left.items()}
    if free_names(node) or any(isinstance(each, Name) and each.id in parameters for each in walk(node)):
        return {node: Fraction(1)}
    value = evaluate(node, {})
    if value.ndim:
        raise node.refuse("Expected a number here, not a list.")
    return {None: float(value)}


def _sum(terms: _Terms) -> Node:
    total: Any = None
    for term, factor in sorted(terms.items(), key=lambda item: item[1] < 0):
        assert term is not None
        scaled = term if abs(factor) == 1 else Binary("*", Number(abs(factor)), term, span=term.span)
        total = scaled if total is None else Binary("+" if factor > 0 else "-", total, scaled, span=term.span)
    assert isinstance(total, Node)
    return total


def _relation(op: str, bound: float) -> Region:
    if op in ("=", "!="):
        return Region.point(bound) if op == "=" else ~Region.point(bound)
    closed = (op.endswith("="),) * 2
    return Region.interval(*((-math.inf, bound) if op.startswith("<") else (bound, math.inf)), closed)


def _divided(region: Region, factor: Any, shift: Any = 0) -> Region:
    """The x for which factor*x + shift lies in the region."""

    def moved(end: float) -> float:
        return _float(((Fraction(repr(end)) if math.isfinite(end) else end) - shift) / factor)

    pieces = [(moved(low), moved(high), left, right) for low, high, left, right in region.intervals]
    return Region((a, b, left, right) if factor > 0 else (b, a, right, left) for a, b, left, right in pieces)


def _float(value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
