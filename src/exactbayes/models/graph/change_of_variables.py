"""The density of a monotone function, or the absolute value, of a variable whose density is known."""

from dataclasses import replace

import sympy as sp

from exactbayes.models.graph.standards import Shape
from exactbayes.models.symbolic import Expr, Operation, Quantity, log_of, sign_of, span_of
from exactbayes.models.symbolic.symbols import LogSumExp, Softplus, without_positive

_ZERO = sp.S.Zero


def transform(shape: Shape, layer: Operation) -> Shape | None:
    """The shape after one more operation, or None if that is not one-to-one and cannot be folded."""
    is_signed = sign_of(shape.low) <= 0 and sign_of(layer.inner) <= 0
    if layer.kind == "abs":
        return _fold(shape) if is_signed else shape
    direction = layer.direction
    if layer.kind == "power":
        if is_signed and not layer.operand.is_even:
            return None
        if is_signed:
            folded = _fold(shape)
            return folded and _monotone(folded, layer, sign_of(layer.operand))
        direction = sign_of(layer.operand)
    if layer.kind == "logit" and (is_signed or span_of(layer.inner)[1] > 1):
        return None
    return None if layer.kind == "log" and is_signed else _monotone(shape, layer, direction)


def _monotone(shape: Shape, layer: Operation, direction: int) -> Shape:
    if layer.operand is not None:
        layer = layer._replace(operand=without_positive(layer.operand))

    def log(x: Expr) -> Expr:
        return shape.log(layer.undo(x)) + (0 if shape.is_discrete else _log_jacobian(layer, x))

    def conditions(x: Expr) -> tuple[Expr, ...]:
        z = layer.undo(x)
        return shape.conditions(z) + (() if direction else bound_conditions(z, shape.low, shape.high))

    def tails(x: Expr) -> tuple[Expr, Expr]:
        assert shape.tails is not None
        below, above = shape.tails(layer.undo(x))
        return (below, above) if direction > 0 else (above, below)

    if direction:
        low, high = [_image(layer, end, direction) for end in (shape.low, shape.high)][::direction]
    else:
        low, high = _ZERO if layer.kind == "power" else -sp.oo, sp.oo
    return Shape(
        log,
        low,
        high,
        shape.is_discrete,
        shape.is_symmetric and layer.kind == "multiply",
        conditions,
        lambda x: shape.whole(layer.undo(x)),
        tails if shape.tails and direction else None,
    )


def bound_conditions(x: Expr, low: Expr, high: Expr) -> tuple[Expr, ...]:
    """The finite bounds as expressions that must be at least 0."""
    return (() if low is -sp.oo else (x - low,)) + (() if high is sp.oo else (high - x,))


def _log_jacobian(layer: Operation, x: Expr) -> Expr:
    match layer.kind:
        case "multiply":
            return -log_of(layer.operand)
        case "power":
            return (1 / layer.operand - 1) * log_of(x) - log_of(layer.operand)
        case "exp":
            return -log_of(x)
        case "log":
            return x
        case "logistic":
            return -log_of(x) - log_of(1 - x)
        case "Phi":
            return layer.undo(x) ** 2 / 2 + log_of(2 * sp.pi) / 2
        case "logit":
            return -Softplus(x) - Softplus(-x)
    return _ZERO


def _image(layer: Operation, end: Expr, direction: int) -> Expr:
    if layer.kind == "power" and end in (0, sp.oo):
        return sp.oo if (end is sp.oo) == (direction > 0) else _ZERO
    if end not in (sp.oo, -sp.oo):
        return layer.apply(end)
    if layer.kind in ("logistic", "Phi"):
        return sp.S.One if end is sp.oo else _ZERO
    return _ZERO if layer.kind == "exp" and end is -sp.oo else direction * end


def _fold(shape: Shape) -> Shape | None:
    """The shape of |X|."""
    if shape.is_discrete:
        return None
    if shape.is_symmetric:
        return replace(
            shape,
            log=lambda x: shape.log(x) + log_of(sp.Integer(2)),
            low=_ZERO,
            is_symmetric=False,
            tails=None,
        )
    if shape.low is not -sp.oo or shape.high is not sp.oo or shape.conditions(Quantity("#value")):
        return None
    return Shape(lambda x: LogSumExp(shape.log(x), shape.log(-x)), _ZERO)
