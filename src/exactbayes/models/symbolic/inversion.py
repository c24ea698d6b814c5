"""Undoing an expression one operation at a time: the only equation solving that the compiler needs."""

import math
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sympy as sp

from exactbayes.models.symbolic.formula import evaluate, number_of
from exactbayes.models.symbolic.logs import absolute, common_factor, log_of, raised
from exactbayes.models.symbolic.symbols import (
    Expr,
    FarExp,
    Logistic,
    Phi,
    Positive,
    Probit,
    exponential,
    sign_of,
)
from exactbayes.numerics.spans import Span


def _log_odds(value: Expr) -> Expr:
    return log_of(value) - log_of(1 - value)


# Each function of one argument, and its inverse on the positive side.
_FUNCTIONS: dict[str, tuple[Callable[[Expr], Expr], Callable[[Expr], Expr]]] = {
    "exp": (exponential, log_of),
    "log": (log_of, exponential),
    "logistic": (Logistic, _log_odds),
    "logit": (_log_odds, Logistic),
    "Phi": (Phi, Probit),
    "abs": (absolute, lambda value: value),
}


class Operation(NamedTuple):
    """One operation applied to `inner`; `operand` is its other argument, if it has one."""

    kind: str
    operand: Expr
    inner: Expr

    def apply(self, value: Expr) -> Expr:
        match self.kind:
            case "add":
                return value + self.operand
            case "multiply":
                return value * self.operand
            case "power":
                return raised(value, self.operand)
        return _FUNCTIONS[self.kind][0](value)

    def undo(self, value: Expr) -> Expr:
        match self.kind:
            case "add":
                return value - self.operand
            case "multiply" if value.is_Add and self.operand.is_Number and self.operand != 1:
                # SymPy would divide each term, and so round x and mu before taking their difference.
                return sp.Mul(1 / self.operand, value, evaluate=False)
            case "multiply":
                return value / self.operand
            case "power":
                return raised(value, 1 / self.operand)
        return _FUNCTIONS[self.kind][1](value)

    @property
    def direction(self) -> int:
        """1 if it increases, -1 if it decreases, 0 if neither is known."""
        if self.kind == "multiply":
            return sign_of(self.operand)
        if self.kind == "power":
            return sign_of(self.operand) if sign_of(self.inner) > 0 else 0
        return 0 if self.kind == "abs" else 1


_UNARY = {sp.exp: "exp", FarExp: "exp", sp.log: "log", sp.Abs: "abs", Logistic: "logistic", Phi: "Phi"}


def peel(expression: Expr, unknowns: Iterable[Expr]) -> tuple[list[Operation], Expr]:
    """The operations round the unknowns, outermost first, and the core that none can be taken from."""
    layers, wanted = [], frozenset(unknowns)
    while layer := _outermost(expression, wanted):
        layers.append(layer)
        expression = layer.inner
    return layers, expression


def _outermost(expression: Expr, unknowns: frozenset[Expr]) -> Operation | None:
    inner = [part for part in expression.args if part.free_symbols & unknowns]
    outer = [part for part in expression.args if not part.free_symbols & unknowns]
    if not inner:
        return None
    if expression.is_Add or expression.is_Mul:
        if outer:
            kind = "add" if expression.is_Add else "multiply"
            return Operation(kind, expression.func(*outer), expression.func(*inner))
        return (
            (_factored(expression, unknowns) or _logit(expression))
            if expression.is_Add
            else _odd_power(expression)
        )
    if expression.is_Pow and outer:
        if outer[0] == expression.exp:
            return Operation("power", expression.exp, expression.base)
        return Operation("exp", None, expression.exp * log_of(expression.base))
    if isinstance(expression, Positive):
        return Operation("multiply", sp.S.One, inner[0])
    return Operation(_UNARY[expression.func], None, inner[0]) if expression.func in _UNARY else None


def _odd_power(product: Expr) -> Operation | None:
    """SymPy writes |u|^3 as u^2 |u|."""
    powers = product.as_powers_dict()
    bars = next((base for base in powers if isinstance(base, sp.Abs)), None)
    if bars is None or powers.keys() != {bars, bars.args[0]} or powers[bars.args[0]] % 2 != 0:
        return None
    return Operation("power", sp.Add(*powers.values()), bars)


def _logit(total: Expr) -> Operation | None:
    shares = (term.args[0] for term in total.args if isinstance(term, sp.log))
    return next((Operation("logit", None, u) for u in shares if total == _log_odds(u)), None)


def _factored(total: Expr, unknowns: frozenset[Expr]) -> Operation | None:
    factors = sp.Mul.make_args(common_factor(total))
    common = sp.Mul(*(factor for factor in factors if not factor.free_symbols & unknowns))
    return (
        None
        if common == 1
        else Operation("multiply", common, sp.Add(*(term / common for term in total.args)))
    )


def solve(condition: Expr, unknown: Expr) -> tuple[Expr, int] | None:
    """`condition >= 0` as a bound on the unknown, with 1 for a lower bound and -1 for an upper one."""
    layers, core = peel(condition, [unknown])
    if core != unknown or not all(layer.direction for layer in layers):
        return None
    bound, side = sp.S.Zero, 1
    for layer in layers:
        if layer.kind in ("power", "exp", "logistic", "Phi") and sign_of(bound) <= 0:
            bound = sp.Max(bound, 0, evaluate=False)
        bound, side = layer.undo(bound), side * layer.direction
    return bound, side


def where_met(conditions: Iterable[Expr], unknown: Expr) -> list[Span]:
    """The intervals of the unknown's own range on which every condition, a function of it alone, is at least 0."""
    conditions = list(conditions)
    low, high = unknown.span
    parts = {part for condition in conditions for part in sp.preorder_traversal(condition)}
    turns = {zero for part in parts for zero in _zeros(part, unknown) if low < zero < high}
    met: list[Span] = []
    for start, end in pairwise([low, *sorted(turns), high]):
        inside = {unknown.name: np.float64(point_within((start, end)))}
        if all(evaluate(condition, inside) >= 0 for condition in conditions):
            met.append((met.pop()[0] if met and met[-1][1] == start else start, end))
    return met


def _zeros(expression: Expr, unknown: Expr) -> list[float]:
    layers, core = peel(expression, [unknown])
    if core != unknown:
        return []
    targets = [sp.S.Zero]
    for layer in layers:
        targets = [layer.undo(target) for target in targets]
        targets += [-target for target in targets] if layer.kind in ("power", "abs") else []
        targets = [target for target in targets if math.isfinite(number_of(target))]
    return [number_of(target) + 0.0 for target in targets]


def point_within(span: Span, share: float = 0.5) -> float:
    """A point of a range, `share` of the way along if it is bounded."""
    low, high = span
    if math.isfinite(low) and math.isfinite(high):
        return low + share * (high - low)
    if math.isfinite(low):
        return low + 2 * share * max(1.0, abs(low))
    return high - 2 * share * max(1.0, abs(high)) if math.isfinite(high) else 2 * share
