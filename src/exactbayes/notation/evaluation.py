"""The value of an expression, on NumPy or on any table of operations."""

from collections.abc import Callable, Collection, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from exactbayes.errors import Error, suggest
from exactbayes.notation.nodes import (
    Binary,
    Call,
    Index,
    Items,
    Name,
    Negate,
    Node,
    Number,
    name_of,
    names,
    walk,
)
from exactbayes.numerics.logs import snapped

Operations = Mapping[str, Callable[..., Any]]

CONSTANTS = {"pi": np.pi, "π": np.pi, "inf": np.inf}
PRIOR_WORDS = ("flat", "invariant", "jeffreys")
FUNCTIONS = ("abs", "sqrt", "exp", "log", "logistic", "logit", "Phi", "probit", "sin", "cos", "tanh")


def _compared(relation: np.ufunc, left: Any, right: Any) -> Any:
    return relation(snapped(left, right), right)


_EXACTLY = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "=": np.equal,
    "!=": np.not_equal,
}
RELATIONS = {sign: partial(_compared, relation) for sign, relation in _EXACTLY.items()}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "!=": "!="}
CONDITIONS = (*RELATIONS, "and", "or")
_POINTWISE = frozenset((*FUNCTIONS, *CONDITIONS, "if"))
STATISTICS = ("sum", "mean", "var", "sd", "min", "max")
"""Those that running sums and extremes give. `ORDERED` need all of the values."""
ORDERED = ("median", "quantile")
_SUMMARIES: Operations = {
    **{name: getattr(np, name) for name in ("sum", "mean", "min", "max", *ORDERED)},
    "var": partial(np.var, ddof=1),
    "sd": partial(np.std, ddof=1),
}


def _indicator(holds: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda left, right: np.where(np.isnan(left) | np.isnan(right), np.nan, holds(left, right))[()]


NUMPY: Operations = {
    "number": np.float64,
    "list": lambda *items: np.stack(np.broadcast_arrays(*items), axis=-1),
    "negate": np.negative,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.true_divide,
    "^": np.float_power,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "logistic": special.expit,
    "logit": special.logit,
    "Phi": special.ndtr,
    "probit": special.ndtri,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    **{sign: _indicator(holds) for sign, holds in RELATIONS.items()},
    "and": np.minimum,
    "or": np.maximum,
    "if": lambda holds, then, otherwise: np.where(holds == 1, then, np.where(holds == 0, otherwise, np.nan))[
        ()
    ],
    "min": np.minimum,
    "max": np.maximum,
}


def is_pointwise(call: Call) -> bool:
    """`max(a, b)` works on values, one by one, while `max(x)` is a statistic."""
    return len(call.arguments) > 1 if call.name in ("min", "max") else call.name in _POINTWISE


def is_statistic(node: Node) -> bool:
    return isinstance(node, Call) and node.name in (*STATISTICS, *ORDERED) and not is_pointwise(node)


def number_in(node: Node) -> Any:
    """The value of an expression in numbers alone, and NaN for any other."""
    return evaluate(node, {}) if is_arithmetic(node) and not names(node) else np.float64(np.nan)


def level_of(call: Call) -> float:
    """The probability of a `median` or a `quantile`."""
    if call.name == "median":
        return 0.5
    if not 0 <= (level := number_in(call.arguments[1])) <= 1:
        raise call.arguments[1].refuse("The probability of a quantile must be a number from 0 to 1.")
    return float(level)


def statistic_of(call: Call, values: Any) -> Any:
    """The statistic of values of its expression, which lie along the first axis. Quantiles interpolate linearly."""
    if call.name in ("var", "sd") and len(values) < 2:
        raise call.refuse(f"{call.name} needs two values or more.")
    return _SUMMARIES[call.name](values, *[level_of(call)] if call.name == "quantile" else (), axis=0)


def is_arithmetic(node: Node) -> bool:
    """Whether values for its names are all that the expression needs: no draw, statistic or event."""
    return all(
        is_pointwise(each)
        if isinstance(each, Call)
        else isinstance(each, Number | Name | Index | Negate | Binary | Items)
        for each in walk(node)
    )


def free_names(node: Node, defined: Collection[str] = ()) -> dict[str, Name | Index]:
    """The names that are neither `defined` nor built in. To find a user's own `pi`, use `names`."""
    return {
        name: first
        for name, first in names(node).items()
        if name not in defined and name not in CONSTANTS and name not in PRIOR_WORDS
    }


def unknown_name(node: Name | Index, known: Collection[str]) -> Error:
    name = name_of(node)
    listing = f" The names here are {', '.join(known)}." if 0 < len(known) <= 12 else ""
    return node.refuse(f"The name {name} is not defined.{suggest(name, known) or listing}")


def evaluate(
    node: Node,
    values: Mapping[str, Any],
    operations: Operations = NUMPY,
    other: Callable[[Node], Any] | None = None,
) -> Any:
    """The expression's value. Outside a function's domain that is NaN, with no warning.

    `other` gives the value of what is not arithmetic, such as a draw or a statistic. `p[0]` is looked up
    under that text, and then along the last axis of `p`.
    """

    def value(node: Node) -> Any:
        match node:
            case Number():
                return operations["number"](node.value)
            case Name() if node.id in values:
                return values[node.id]
            case Name() if node.id in CONSTANTS:
                return operations["number"](CONSTANTS[node.id])
            case Name():
                raise unknown_name(node, values)
            case Binary():
                return operations[node.op](value(node.left), value(node.right))
            case Negate():
                return operations["negate"](value(node.operand))
            case Call() if is_pointwise(node):
                function, arguments = operations[node.name], map(value, node.arguments)
                return function(*arguments) if node.name in _POINTWISE else reduce(function, arguments)
            case Index():
                return _element(node, values)
            case Items():
                return operations["list"](*map(value, node.items))
        if other is None:
            raise node.refuse("Only arithmetic on numbers and names can stand here.")
        return other(node)

    with np.errstate(all="ignore"):
        found = value(node)
    # `value` refers to itself, so it would keep their arrays alive until a garbage collection.
    values, other = {}, None
    return found


def _element(node: Index, values: Mapping[str, Any]) -> Any:
    if (key := str(node)) in values:
        return values[key]
    if node.name not in values:
        raise unknown_name(node, values)
    whole = np.asarray(values[node.name])
    if not (node.label.isdecimal() and whole.ndim and int(node.label) < whole.shape[-1]):
        raise node.refuse(f"{node.name} has no element {node.label}. Elements are counted from 0.")
    return whole[..., int(node.label)]
