"""A random expression in terms of standard variables: the form from which densities and roles are read."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import sympy as sp

from exactbayes import notation
from exactbayes.laws import Law
from exactbayes.models.graph.standards import ADDITIVE, REPRESENTATIONS, STANDARDS
from exactbayes.models.symbolic import (
    Expr,
    Quantity,
    Span,
    constant,
    names_in,
    peel,
    sign_of,
    span_between,
    span_of,
    to_node,
    to_sympy,
)
from exactbayes.models.symbolic.symbols import Choice, Indicator, without_positive
from exactbayes.notation import Binary, Call, Copies, Draw, Items, Name, Node, Number


class RandomSource(NamedTuple):
    """One independent source of randomness.

    `kind` is a standard variable, or "Mixture" (its arguments are the weights and the components' expressions),
    "truncate" (an expression and two bounds), "selected" (an expression, cuts and weights), "copies" (an
    expression and a count) or "law".
    """

    kind: str
    arguments: tuple[Expr, ...]
    is_discrete: bool
    node: Node | None = None

    def as_node(self, node_of: Callable[[Expr], Node]) -> Node:
        if self.node is not None:
            return self.node
        arguments = [
            Items(tuple(map(node_of, a))) if isinstance(a, tuple) else node_of(a) for a in self.arguments
        ]
        if self.kind == "BetaPrime":
            return Binary("/", *(Draw("Gamma", (shape, Number(1))) for shape in arguments))
        if self.kind in ("Normal", "Laplace", "Logistic"):
            return Draw(self.kind, (Number(0), Number(1)))
        standard = {"Gamma": (1,), "StudentT": (0, 1)}.get(self.kind, ())
        return Draw(self.kind, (*arguments, *map(Number, standard)))


@dataclass
class Representation:
    """`expression` is arithmetic on the model's symbols and on `sources`. Each requirement must be at least 0."""

    symbols: Mapping[str, Expr]
    laws: Mapping[str, Law]
    expression: Expr = None
    sources: dict[Expr, RandomSource] = field(default_factory=dict)
    requirements: list[tuple[Expr, Node]] = field(default_factory=list)
    whole: list[tuple[Expr, Node]] = field(default_factory=list)

    def sources_in(self, expression: Expr) -> list[Expr]:
        return [symbol for symbol in self.sources if symbol in expression.free_symbols]

    def names_behind(self, expression: Expr) -> frozenset[str]:
        """The model's names on which the law of the expression depends."""
        found = names_in(expression) & self.symbols.keys()
        for symbol in self.sources_in(expression):
            found = found.union(*map(self.names_behind, flatten(self.sources[symbol].arguments)))
        return frozenset(found)

    def is_fixed_law(self, expression: Expr) -> bool:
        """Whether the expression is free of the model's names, and `node_of` would not turn a draw into two."""
        drawn = [
            each
            for each in sp.preorder_traversal(expression)
            if each in self.sources and self.sources[each].kind != "law"
        ]
        arguments = (each for symbol in drawn for each in flatten(self.sources[symbol].arguments))
        return (
            not self.names_behind(expression)
            and len(set(drawn)) == len(drawn)
            and all(map(self.is_fixed_law, arguments))
        )

    def is_discrete(self, expression: Expr) -> bool:
        steps = {each: Quantity("#step") for each in expression.atoms(Indicator)}
        return all(self.sources[symbol].is_discrete for symbol in self.sources_in(expression.xreplace(steps)))

    def add_source(self, source: RandomSource, span: Span) -> Expr:
        # No name in the notation can start with "#".
        symbol = Quantity(f"#{len(self.sources)}", span)
        self.sources[symbol] = source
        return symbol

    def standard(self, kind: str, *arguments: Expr) -> Expr:
        shape = STANDARDS[kind](*arguments)
        return self.add_source(
            RandomSource(kind, arguments, shape.is_discrete), span_between(shape.low, shape.high)
        )

    def translate(self, node: Node) -> Expr:
        found = to_sympy(node, {**self.symbols, **self._law_symbols(node)}, self._random)
        if any(each.has(sp.zoo, sp.nan, sp.I) for each in flatten((found,))):
            raise node.refuse(
                "This has no value: it divides by zero, or takes the root of a negative number."
            )
        return found

    def _law_symbols(self, node: Node) -> dict[str, Expr]:
        known = {source.node: symbol for symbol, source in self.sources.items() if source.kind == "law"}
        return {
            name: known.get(Name(name)) or self._law_source(name)
            for name in notation.names(node)
            if name in self.laws
        }

    def _law_source(self, name: str) -> Expr:
        low, high = self.laws[name].support()
        return self.add_source(RandomSource("law", (), self.laws[name].is_discrete, Name(name)), (low, high))

    def _random(self, node: Node) -> Expr:
        if isinstance(node, Draw) and node.family == "Mixture":
            return self._mixture(node)
        if isinstance(node, Draw) and node.family in REPRESENTATIONS:
            return REPRESENTATIONS[node.family](self.standard, *map(self.translate, node.arguments))
        if isinstance(node, Draw) and node.family in STANDARDS:
            return self.standard(*_simplest(node.family, *map(self.translate, node.arguments)))
        if isinstance(node, Copies):
            return self._copies(node)
        if isinstance(node, Call) and node.name == "truncate":
            inner, low, high = map(self.translate, node.arguments)
            span = max(span_of(inner)[0], span_of(low)[0]), min(span_of(inner)[1], span_of(high)[1])
            return self.add_source(
                RandomSource("truncate", (inner, low, high), self.is_discrete(inner), node), span
            )
        if isinstance(node, Call) and node.name == notation.SELECTED:
            inner, *steps = map(self.translate, node.arguments)
            return self.add_source(
                RandomSource(node.name, (inner, *steps), self.is_discrete(inner), node), span_of(inner)
            )
        if isinstance(node, Draw):
            raise node.refuse(f"A {node.family} is a vector, so it must stand alone after ~.")
        if isinstance(node, Call) and node.name in notation.PRIOR_CALLS:
            raise node.refuse(f"{node.name}(...) is a prior: it must stand alone after a parameter's ~.")
        raise node.refuse("A model's statement can hold only arithmetic and draws.")

    def _mixture(self, draw: Draw) -> Expr:
        weights, parts = map(self.translate, draw.arguments)
        if not isinstance(weights, tuple) or len(weights) != len(parts):
            raise draw.refuse("A Mixture needs a list of as many weights as laws.")
        spans = [span_of(part) for part in parts]
        source = RandomSource("Mixture", (weights, parts), all(map(self.is_discrete, parts)), draw)
        return self.add_source(source, (min(low for low, _ in spans), max(high for _, high in spans)))

    def _copies(self, copies: Copies) -> Expr:
        operand, count = self.translate(copies.operand), self.translate(copies.count)
        location, scale, core = self.affine(operand)
        if copies.name in ("sum", "mean") and (total := self._total(core, count)) is not None:
            return (count * location + scale * total) / (count if copies.name == "mean" else 1)
        if not self.is_fixed_law(core) or (copies.name not in ("sum", "mean") and sign_of(scale) <= 0):
            location, scale, core = constant(0), constant(1), operand
        else:
            copies = replace(copies, operand=self.node_of(core))
        span = span_of(count * core if copies.name == "sum" else core)
        source = self.add_source(RandomSource("copies", (core, count), self.is_discrete(core), copies), span)
        return (count * location if copies.name == "sum" else location) + scale * source

    def _total(self, core: Expr, count: Expr) -> Expr | None:
        """The sum of copies of a standard variable, where that is one of the same kind."""
        source = self.sources.get(core)
        if (
            source is None
            or source.kind not in ADDITIVE
            or any(map(self.sources_in, (count, *source.arguments)))
        ):
            return None
        return self.standard(source.kind, count * source.arguments[0], *source.arguments[1:])

    def affine(self, expression: Expr) -> tuple[Expr, Expr, Expr]:
        """The expression as location + scale*core, where only the core is random."""
        location, scale, core = constant(0), constant(1), expression
        for layer in peel(expression, self.sources)[0]:
            if layer.kind == "add":
                location += scale * layer.operand
            elif layer.kind == "multiply":
                scale *= layer.operand
            else:
                break
            core = layer.inner
        return location, scale, core

    def node_of(self, expression: Expr) -> Node:
        """The expression in the notation again, for the algebra of laws."""
        leaves = {
            symbol: self.sources[symbol].as_node(self.node_of) for symbol in self.sources_in(expression)
        }
        return to_node(without_positive(expression), leaves)

    def note_requirements(self, node: Node) -> None:
        """Record what the families, roots and logarithms in the node demand of the model's names."""
        waiting = [node]
        while waiting:
            each = waiting.pop()
            if isinstance(each, Call) and each.name == "if" and self._is_plain(each.arguments[0]):
                self._note_branches(*each.arguments)
                continue
            waiting += reversed(each.children)
            if isinstance(each, Draw):
                for _, argument, domain in notation.requirements(each):
                    if (domain.low, domain.high) == (0, 1):
                        _refuse_link(argument)
                    self._require(argument, domain.low, domain.high, domain.whole)
                if each.family in ("Uniform", "DiscreteUniform"):
                    self._require(Binary("-", *reversed(each.arguments), span=each.span), 0, math.inf)
                for part in each.arguments[1:] if each.family == "Hypergeometric" else ():
                    self._require(Binary("-", each.arguments[0], part, span=each.span), 0, math.inf)
            elif isinstance(each, Call) and each.name == notation.SELECTED:
                _, cuts, weights = each.arguments
                gaps = (Binary("-", high, low, span=cuts.span) for low, high in pairwise(cuts.children))
                for part in (*gaps, *weights.children):
                    self._require(part, 0, math.inf)
            elif isinstance(each, Call) and each.name in ("sqrt", "log", "logit", "probit"):
                self._require(each.arguments[0], 0, math.inf if each.name in ("sqrt", "log") else 1)
            elif isinstance(each, Binary) and each.op == "^" and not _is_whole(each.right):
                self._require(each.left, 0, math.inf)

    def _note_branches(self, condition: Node, *branches: Node) -> None:
        """What a branch of `if` demands, it demands only where it is taken."""
        self.note_requirements(condition)
        holds = to_sympy(condition, self.symbols)
        for branch, taken in zip(branches, (holds, 1 - holds), strict=True):
            if taken != 0:
                (own := Representation(self.symbols, self.laws)).note_requirements(branch)
                self.requirements += [(Choice(taken, value, 0), at) for value, at in own.requirements]
                self.whole += [(Choice(taken, value, 0), at) for value, at in own.whole]

    def _is_plain(self, node: Node) -> bool:
        return notation.is_arithmetic(node) and not notation.names(node).keys() & self.laws

    def _require(self, node: Node, low: float, high: float, whole: bool = False) -> None:
        if isinstance(node, Items) or not self._is_plain(node):
            return
        value = to_sympy(node, self.symbols)
        least, greatest = span_of(value)
        if (least < low and greatest <= low) or (greatest > high and least >= high):
            names = " and ".join(sorted(names_in(value)))
            raise node.refuse(
                f"This is out of range for every value of {names}." if names else "This is out of range."
            )
        if least < low:
            self.requirements.append((value - int(low), node))
        if greatest > high:
            self.requirements.append((int(high) - value, node))
        if whole and value.free_symbols:
            self.whole.append((value, node))


def represent(node: Node, symbols: Mapping[str, Expr], laws: Mapping[str, Law]) -> Representation:
    representation = Representation(symbols, laws)
    representation.note_requirements(node)
    representation.expression = representation.translate(node)
    if isinstance(representation.expression, tuple):
        raise node.refuse("A list cannot stand here: a variable is one number.")
    return representation


def _simplest(kind: str, *arguments: Expr) -> tuple[Any, ...]:
    """Two categories are one trial, whose sum has a law."""
    if (
        kind == "Categorical"
        and isinstance(shares := arguments[0], tuple)
        and shares == (1 - shares[-1], shares[-1])
    ):
        return "Binomial", sp.S.One, shares[1]
    return kind, *arguments


def flatten(arguments: tuple[Expr, ...]) -> list[Expr]:
    return [
        item for argument in arguments for item in (argument if isinstance(argument, tuple) else [argument])
    ]


def _refuse_link(chance: Node) -> None:
    if isinstance(chance, Call) and (inverse := {"logit": "logistic", "probit": "Phi"}.get(chance.name)):
        raise chance.refuse(f"{chance.name} takes a probability. To give one, use its inverse, {inverse}.")


def _is_whole(exponent: Node) -> bool:
    if isinstance(exponent, notation.Negate):
        return _is_whole(exponent.operand)
    return not isinstance(exponent, Number | Binary) or (
        isinstance(exponent, Number) and float(exponent.value).is_integer()
    )
