"""A family call, however it is spelt, to its canonical `Draw`; and the checks on its arguments."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from exactbayes.errors import Error
from exactbayes.notation.evaluation import evaluate, is_arithmetic
from exactbayes.notation.families import (
    ABBREVIATIONS,
    FAMILIES,
    KEYWORD_DOMAINS,
    LIST_ARGUMENTS,
    SHARES,
    SPELLINGS,
    Domain,
)
from exactbayes.notation.from_moments import MOMENT_FUNCTIONS
from exactbayes.notation.grammar import read
from exactbayes.notation.hints import hint
from exactbayes.notation.nodes import (
    Call,
    Draw,
    Items,
    Level,
    Name,
    Negate,
    Node,
    Number,
    Written,
    draws_in,
    has_draw,
    names,
    walk,
)

DRAWN = "the value"
"""The name of a density's variable in an abbreviation. No user can write it, so it hides no other."""

_ONE = Number(Fraction(1))
SUM_TOLERANCE = 1e-9
"""Shares that were typed as decimals add up to their total within this."""
# The most by which rounding to six digits can move a sum of probabilities.
_PRINTED_TOLERANCE = 5e-6


def resolve_draw(
    call: Call, positional: list[Node], keywords: dict[str, Node], parse: Callable[[str], Node]
) -> Node:
    """The draw, or for an abbreviation the expression in draws. `parse` reads such an expression."""
    family, spellings = SPELLINGS.get(call.name, ("", {}))
    if spellings is SPELLINGS["Exp"][1] and positional == [_ONE] and not keywords:
        # A rate of one and a scale of one agree, so only here may the argument go unnamed.
        return Draw(family, (_ONE, _ONE), Written(call.name, (("rate", _ONE),), 0), span=call.span)
    for signature, formulas in spellings.items():
        if (given := _match(signature, positional, keywords)) is not None:
            if family in SHARES:
                given = {
                    key: _unrounded(node) if key in ("weights", "p") else node for key, node in given.items()
                }
            if "levels" in given:
                given["levels"] = _ranked(given["levels"])
            written = Written(call.name, tuple(given.items()), len(keywords))
            draw = Draw(family, _filled(call, _formulas(formulas), given), written, span=call.span)
            _check_lists(draw)
            check_arguments(draw, {})
            return draw
    for signature, text in ABBREVIATIONS.get(call.name, {}).items():
        if (given := _match(signature, positional, keywords)) is not None:
            for key in given.keys() & KEYWORD_DOMAINS.keys():
                _require_within(KEYWORD_DOMAINS[key], call.name, key, given[key], {})
            (expression,) = _filled(call, (parse(text),), given | {"x": Name(DRAWN, span=call.span)})
            for inner in draws_in(expression):
                check_arguments(inner, {})
            return expression
    raise _no_such_spelling(call, positional, keywords)


def _ranked(levels: Node) -> Node:
    """The labels of an ordinal variable, each with its rank."""
    labels = [label_in(item) for item in levels.children]
    if not isinstance(levels, Items) or None in labels or len(set(labels)) < len(labels):
        raise levels.refuse("levels must list different labels, from the lowest: [Low, Medium, High].")
    ranked = (Level(rank + 1, str(label), span=levels.span) for rank, label in enumerate(labels))
    return replace(levels, items=tuple(ranked))


def label_in(node: Node) -> str | None:
    """A name, a number or a quoted text, as the label of a level."""
    if isinstance(node, Name | Level):
        return node.id if isinstance(node, Name) else node.label
    return str(node) if isinstance(node.operand if isinstance(node, Negate) else node, Number) else None


def _unrounded(chances: Node) -> Node:
    """Probabilities that miss a total of 1 only by the digits that a printout drops, rescaled."""
    if not isinstance(chances, Items) or not all(isinstance(each, Number) for each in chances.items):
        return chances
    values = evaluate(chances, {})
    if not SUM_TOLERANCE < abs(values.sum() - 1) < _PRINTED_TOLERANCE:
        return chances
    return replace(chances, items=tuple(map(Number, (values / values.sum()).tolist())))


def requirements(draw: Draw) -> Iterator[tuple[str, Node, Domain]]:
    """Each argument, as written and then as canonical, with what it must be. Lists give each item."""
    domains = FAMILIES[draw.family]
    canonical = list(zip(domains, draw.arguments, strict=True))
    written = [pair for pair in draw.written.arguments if pair not in canonical] if draw.written else []
    for key, node in written + canonical:
        if key != "laws":
            for item in node.items if isinstance(node, Items) else (node,):
                yield key, item, domains.get(key) or KEYWORD_DOMAINS[key]


def check_arguments(draw: Draw, values: Mapping[str, Any]) -> None:
    """Refuse arguments that are out of range, among those that `values` settle."""
    for key, node, domain in requirements(draw):
        _require_within(domain, draw.written.name if draw.written else draw.family, key, node, values)
    if draw.family in ("Uniform", "DiscreteUniform") and all(
        _is_settled(node, values) for node in draw.arguments
    ):
        low, high = (evaluate(node, values) for node in draw.arguments)
        if np.any(low >= high if draw.family == "Uniform" else low > high):
            raise draw.refuse("A uniform law needs its lower end first, below its upper end.")
    if draw.family == "Ordinal" and _is_settled(cuts := draw.arguments[1], values):
        numbers = evaluate(cuts, values)
        # In a batch they are values of parameters, whose order is their prior's concern.
        if np.ndim(numbers) == 1 and np.any(np.diff(numbers) < 0):
            raise cuts.refuse("The cuts must rise, from the lowest to the highest.")
    if draw.family == "Hypergeometric" and all(_is_settled(node, values) for node in draw.arguments):
        total, marked, drawn = (evaluate(node, values) for node in draw.arguments)
        if np.any(np.maximum(marked, drawn) > total):
            raise draw.refuse("In Hypergeometric, marked and drawn must be at most total.")
    if draw.family in SHARES:
        weights = draw.arguments[SHARES[draw.family]]
        if _is_settled(weights, values) and np.any(
            abs(np.sum(evaluate(weights, values), axis=-1) - 1) > SUM_TOLERANCE
        ):
            raise weights.refuse("These probabilities must add up to 1.")


def _is_settled(node: Node, values: Mapping[str, Any]) -> bool:
    return is_arithmetic(node) and names(node).keys() <= values.keys()


def _require_within(domain: Domain, name: str, key: str, node: Node, values: Mapping[str, Any]) -> None:
    if _is_settled(node, values) and not np.all(inside := domain.contains(value := evaluate(node, values))):
        bad = np.asarray(value)[~np.asarray(inside)].flat[0]
        found = "has no value" if np.isnan(bad) else f"is {bad:.{16 if domain.whole else 6}g}"
        raise node.refuse(f"In {name}, {key} must be {domain.description}, but it {found}.")


def _match(signature: str, positional: list[Node], keywords: dict[str, Node]) -> dict[str, Node] | None:
    slots = signature.split(", ")
    first, rest = slots[: len(positional)], [slot.rstrip("=") for slot in slots[len(positional) :]]
    if (
        len(first) < len(positional)
        or any(slot.endswith("=") for slot in first)
        or set(rest) != set(keywords)
    ):
        return None
    return dict(zip(first, positional, strict=True)) | {key: keywords[key] for key in rest}


@cache
def _formulas(text: str) -> tuple[Node, ...]:
    return read(f"[{text}]")[0].children


def _filled(call: Call, formulas: tuple[Node, ...], given: dict[str, Node]) -> tuple[Node, ...]:
    def fill(node: Node) -> Node:
        if isinstance(node, Name) and node.id in given:
            return given[node.id]
        filled = replace(node.map(fill), span=call.span)
        if isinstance(filled, Call) and filled.name in MOMENT_FUNCTIONS:
            if names(filled):
                raise call.refuse(f"{call.name} takes mean= and sd= as numbers only; give its own arguments.")
            value = MOMENT_FUNCTIONS[filled.name](float(evaluate(filled.arguments[0], {})))
            return Number(value, span=call.span)
        return filled

    uses = [node.id for formula in formulas for node in walk(formula) if isinstance(node, Name)]
    for key, node in given.items():
        if uses.count(key) > 1 and has_draw(node):
            raise node.refuse(f"Give this draw a name on a line of its own before you use it as {key}=.")
    return tuple(map(fill, formulas))


def _check_lists(draw: Draw) -> None:
    for key, node in zip(FAMILIES[draw.family], draw.arguments, strict=True):
        if key not in LIST_ARGUMENTS.get(draw.family, ()):
            if isinstance(node, Items):
                raise node.refuse(f"In {draw.family}, {key} is one number, not a list.")
        elif not isinstance(node, Items | Name):
            raise node.refuse(f"In {draw.family}, {key} must be a list in square brackets.")
    if draw.levels and len(draw.levels) != len(draw.arguments[1].children) + 1:
        raise draw.refuse("Write the cuts out as a list, with one cut fewer than there are levels.")
    if draw.family == "Mixture":
        weights, laws = draw.arguments
        if not isinstance(laws, Items):
            raise laws.refuse("Write the laws of a Mixture as a list in square brackets.")
        if isinstance(weights, Items) and len(weights.items) != len(laws.items):
            raise draw.refuse("A Mixture needs as many weights as laws.")


def _no_such_spelling(call: Call, positional: list[Node], keywords: dict[str, Node]) -> Error:
    spellings = SPELLINGS[call.name][1] if call.name in SPELLINGS else ABBREVIATIONS[call.name]
    signatures = [signature.split(", ") for signature in spellings]
    known = {slot.rstrip("=") for slots in signatures for slot in slots}
    if unknown := [key for key in keywords if key not in known]:
        cause = f"{call.name} has no argument {unknown[0]}.{hint(unknown[0], sorted(known), elsewhere=False)}"
    elif not keywords and (fitting := [slots for slots in signatures if len(slots) == len(positional)]):
        readings = [
            ", ".join(
                f"{slot if slot.endswith('=') else ''}{node}"
                for slot, node in zip(slots, positional, strict=True)
            )
            for slots in fitting
        ]
        offers = " or ".join(f"{call.name}({reading})" for reading in readings)
        return call.refuse(
            f"Books and libraries disagree on the arguments of {call.name}. Name them: {offers}."
        )
    else:
        cause = f"These arguments do not fit {call.name}."
    offers = " or ".join(f"{call.name}({signature})" for signature in spellings)
    return call.refuse(f"{cause} Write {offers}.")
