"""A variable's symbolic log density, with its support."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy as sp

from exactbayes.laws import Law
from exactbayes.models.graph.change_of_variables import bound_conditions
from exactbayes.models.graph.mixtures import whole_condition
from exactbayes.models.graph.numerical import NodeCurve
from exactbayes.models.graph.representation import Representation, represent
from exactbayes.models.graph.shapes import shape_of
from exactbayes.models.graph.standards import Shape, log_gamma
from exactbayes.models.symbolic import (
    Expr,
    Quantity,
    Span,
    absolute,
    constant,
    evaluate,
    log_of,
    names_in,
    number_of,
    sign_of,
    span_between,
    span_of,
)
from exactbayes.models.symbolic.symbols import Gate, Opaque, Routine, without_choices, without_positive
from exactbayes.notation import Draw, Node
from exactbayes.notation.draws import SUM_TOLERANCE
from exactbayes.records import record

# The relative error of a bound that took a few operations.
_ROUNDING = 1e-13
# A number beyond this, or its reciprocal, leaves a density no room to be computed in floats.
_SMALLEST = 1e-300


@record
class LogDensity:
    """The log density (or log mass) of `symbols`: one, or a vector's elements. Squares are not multiplied out.

    `log` holds only on the support: between `low` and `high`, which may move with other symbols, where each of
    `conditions` is at least 0 and each of `whole` is a whole number. `requirements` must be at least 0 for the
    law to exist; each comes with the node that demands it. `log_below` and `log_above` are log P(X <= x) and
    log P(X >= x), and `log_between` is the log probability from x to its `upper_end`.
    """

    symbols: tuple[Expr, ...]
    log: Expr
    low: Expr = -sp.oo
    high: Expr = sp.oo
    is_discrete: bool = False
    conditions: tuple[Expr, ...] = ()
    whole: tuple[Expr, ...] = ()
    requirements: tuple[tuple[Expr, Node], ...] = ()
    log_below: Expr | None = None
    log_above: Expr | None = None
    log_between: Expr | None = None

    @property
    def span(self) -> Span:
        """The range of the variable, whatever the other symbols are."""
        return span_between(self.low, self.high)

    @cached_property
    def support(self) -> tuple[Expr, ...]:
        """The bounds, the conditions and the requirements, all as expressions that must be at least 0."""
        bounds = [each for symbol in self.symbols for each in bound_conditions(symbol, self.low, self.high)]
        return tuple(dict.fromkeys([*bounds, *self.conditions, *(value for value, _ in self.requirements)]))

    def at(self, value: Any) -> Any:
        """The log density of a variable that depends on nothing, at values within its range."""
        return evaluate(Gate(self.log), {self.symbols[0].name: value}) + np.zeros(np.shape(value))

    @cached_property
    def gated(self) -> Expr:
        """The log density everywhere: minus infinity off the support."""
        return Gate(self.log, *self.support, *map(whole_condition, self.whole))


def upper_end(name: str) -> str:
    """The column that holds the upper ends of a variable's intervals."""
    return f"upper end of `{name}`"


def coarse(span: Span) -> Span:
    """The widest range with the same signs of t and 1 - t, so that a new prior seldom changes the symbols."""
    if span[0] >= 0:
        return 0.0, 1.0 if span[1] <= 1 else float("inf")
    return -float("inf"), 0.0 if span[1] <= 0 else float("inf")


def derive(
    name: str, node: Node, symbols: Mapping[str, Expr], laws: Mapping[str, Law], x: Expr | None = None
) -> LogDensity:
    """The density of `name ~ node`. `x` is its symbol, if that has been settled."""
    # Models that are compared share most of their priors, and a new prior or constant leaves most densities as they
    # were. The span keeps refusals on the right text; the spelling tells a fraction from an equal float.
    written = node.span if symbols or laws else repr(node)
    return _derived(name, node, written, tuple(symbols.items()), tuple(laws.items()), x)


@lru_cache(maxsize=512)
def _derived(
    name: str,
    node: Node,
    written: object,
    scope: tuple[tuple[str, Expr], ...],
    given: tuple[tuple[str, Law], ...],
    x: Expr | None,
) -> LogDensity:
    symbols, laws = dict(scope), dict(given)
    if isinstance(node, Draw) and node.family in ("Dirichlet", "Multinomial"):
        return _vector(name, node, Representation(symbols, laws))
    representation = represent(node, symbols, laws)
    shape = shape_of(representation, representation.expression) or _numerical_shape(representation, node)
    if shape.is_discrete:
        shape = replace(shape, low=_widened(shape.low, -1), high=_widened(shape.high, 1))
    if x is None:
        x = Quantity(name, coarse(span_between(shape.low, shape.high)), shape.is_discrete)
    if shape.tails and not shape.is_discrete and not (shape.low.free_symbols or shape.high.free_symbols):
        below, above = map(without_choices, shape.tails(x))
    else:
        below, above = (_curve(representation, node, curve, x) for curve in ("below", "above"))
    return LogDensity(
        (x,),
        _within_floats(without_choices(shape.log(x)), node),
        shape.low,
        shape.high,
        shape.is_discrete,
        _reduced(shape.conditions(x)),
        (*shape.whole(x), *(value for value, _ in representation.whole)),
        _requirements(representation),
        below,
        above,
        _curve(representation, node, "between", x, Quantity(upper_end(name))),
    )


def _within_floats(log: Expr, node: Node) -> Expr:
    sizes = [abs(float(each)) for each in log.atoms(sp.Number) - {0} if each.is_finite]
    if not all(_SMALLEST < size < 1 / _SMALLEST for size in sizes):
        raise node.refuse("The numbers in this density pass 1e±300. Express the model in other units.")
    return log


def _widened(end: Expr, side: int) -> Expr:
    """The last atom of a function of a count may be off by a rounding, as 3*0.1 is."""
    if end.free_symbols or end.is_Integer or end.is_infinite:
        return end
    return constant(number_of(end) + side * _ROUNDING * abs(number_of(end)))


def _requirements(representation: Representation) -> tuple[tuple[Expr, Node], ...]:
    found = {each: node for value, node in representation.requirements for each in _reduced([value])}
    return tuple(found.items())


def _reduced(conditions: Iterable[Expr]) -> tuple[Expr, ...]:
    """Conditions without the factors that cannot change their sign."""

    def reduced(condition: Expr) -> Expr:
        factors = sp.Mul.make_args(condition)
        return sp.Mul(*(f if f.is_Function or not sign_of(f) else sign_of(f) for f in factors))

    return tuple(each for each in map(reduced, conditions) if each != 1)


def _curve(representation: Representation, node: Node, curve: str, *at: Expr) -> Expr:
    names = tuple(sorted(representation.names_behind(representation.expression)))
    requirements = tuple(value for value, _ in representation.requirements if names_in(value) <= set(names))
    routine = Routine(NodeCurve(node, representation.laws, names, requirements, curve))
    return Opaque(routine, *at, *(representation.symbols[name] for name in names))


def _numerical_shape(representation: Representation, node: Node) -> Shape:
    expression = representation.expression
    low, high = map(constant, span_of(expression))
    if (source := representation.sources.get(expression)) and source.kind == "truncate":
        # A bound that moves is a jump in the likelihood, which integration must know of.
        low, high = (
            without_positive(end) if end.free_symbols else fixed
            for end, fixed in zip(source.arguments[1:], (low, high), strict=True)
        )
    return Shape(
        lambda x: _curve(representation, node, "density", x),
        low,
        high,
        representation.is_discrete(expression),
    )


def _vector(name: str, draw: Draw, representation: Representation) -> LogDensity:
    representation.note_requirements(draw)
    *size, weights = map(representation.translate, draw.arguments)
    if representation.sources or not isinstance(weights, tuple):
        raise draw.refuse(
            f"{draw.family} needs a list of numbers or names here. Give each draw a line of its own."
        )
    total = size[0] if size else sp.S.One
    span = (0.0, float("inf") if size else 1.0)
    elements = tuple(Quantity(f"{name}[{k}]", span) for k in range(len(weights)))
    pairs = list(zip(elements, weights, strict=True))
    if size:
        log = log_gamma(total + 1) + sp.Add(*(x * log_of(p) - log_gamma(x + 1) for x, p in pairs))
    else:
        log = log_gamma(sp.Add(*weights)) + sp.Add(*((a - 1) * log_of(x) - log_gamma(a) for x, a in pairs))
    adds_up = SUM_TOLERANCE - absolute(sp.Add(*elements) - total)
    return LogDensity(
        elements,
        log,
        sp.S.Zero,
        total,
        bool(size),
        (adds_up,),
        elements if size else (),
        _requirements(representation),
    )
