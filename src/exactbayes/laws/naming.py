"""Laws as text."""

from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import plain
from exactbayes.numerics.logs import Numbers, all_of, where

if TYPE_CHECKING:
    from exactbayes.laws.law import Law

_MOST_SHOWN = 6
# The lists of one law are printed whole up to this length, so that it can be read back.
_LONGEST_WHOLE = 20
_DIGITS = 6


def number(value: Any, most: int = _MOST_SHOWN) -> str:
    """Six digits, and more where whole units would be lost. A long list shows only its ends."""
    if isinstance(value, list | tuple) or np.ndim(value):
        items = list(value) if len(value) <= most else [*value[:3], "...", *value[-2:]]
        return f"[{', '.join(map(number, items))}]"
    if not isinstance(value := plain(value), int | float):
        return str(value)
    size = abs(float(value))
    digits = len(f"{size:.0f}") + 1 if 1e5 <= size < 1e15 else _DIGITS
    return f"{value + 0.0:.{digits}g}".replace("e+", "e")


def call(law: "Law") -> str:
    """The family with its parameters: `InverseGamma(shape=32, scale=244)`."""
    most = _MOST_SHOWN if law.shape else _LONGEST_WHOLE
    arguments = (f"{key}={number(_brief(value), most)}" for key, value in law.params.items())
    return f"{law.family}({', '.join(arguments)})"


def _brief(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_brief(each) for each in value]
    if not hasattr(value, "representation"):
        return value
    return operand(value) if value.family in ("Transformed", "Numerical") else call(value)


def describe(law: "Law") -> str:
    """The family and parameters, and then the representation where that says more."""
    named, representation = call(law), law.representation
    if representation is None and law.family == "Numerical" and law.quantity:
        return f"Numerical({law.quantity})"
    if representation in (None, named) or law.family == "Mixture":
        return named
    return (
        str(representation) if law.family in ("Transformed", "Numerical") else f"{named} = {representation}"
    )


def operand(law: "Law") -> str:
    """The law as text that can stand inside a larger expression."""
    return law.representation or call(law)


def bracketed(text: str, operators: str = "+-*/^") -> str:
    """The text, in brackets if one of the operators stands at its top level."""
    depth = 0
    for place, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        in_number = character == "-" and place and text[place - 1] in "e^"
        if not depth and character in operators and not in_number:
            return f"({text})"
    return text


def linear(text: str, scale: Numbers, shift: Numbers = 0.0) -> str:
    """`shift + scale*text`, without the parts that do nothing."""
    negative = all_of(scale < 0)
    size = -scale if negative else scale
    term = bracketed(text, "+-") if any(np.ravel(scale != 1)) or negative else text
    term = term if all_of(size == 1) else f"{number(size)}*{term}"
    if all_of(shift == 0):
        return "-" * negative + term
    return f"{number(shift)} {'-' if negative else '+'} {term}"


def scaled_power(text: str, scale: float, exponent: float) -> str:
    """`scale*text^exponent`, written with `/` and `sqrt` where those read better."""
    size = abs(exponent)
    if size == 0.5:
        text = f"sqrt({text})"
    elif size != 1:
        root = reciprocal(np.float64(size))
        power = f"(1/{number(root)})" if root == round(root) else number(size)
        text = f"{bracketed(text)}^{power}"
    if exponent < 0:
        return f"{number(scale)}/{bracketed(text, '+-*/')}"
    rate = reciprocal(np.float64(scale))
    return f"{text}/{number(rate)}" if len(number(rate)) < len(number(scale)) else linear(text, scale)


def reciprocal(value: Numbers) -> Numbers:
    """1/value, undoing the rounding of an earlier reciprocal: 49 for 1/49, not 49.00000000000001."""
    with np.errstate(all="ignore"):
        inverse = 1 / value
        rounded = np.round(inverse, 9)
        return where(1 / rounded == value, rounded, inverse)
