"""Expressions that are linear in standard normal draws, with coefficients that are powers of one scale.

Given the other parameters, such an expression is normal, or Student's t once a conjugate scale is integrated out.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from exactbayes.laws.algebra import tags
from exactbayes.notation import NUMPY, Call, Copies, Draw, Node, evaluate

_FRESH = "fresh "


class _NotLinear(Exception):
    pass


@dataclass(frozen=True)
class Form:
    """A sum of coefficient × draw × scale^power, keyed by (draw, power). The draw `None` is the number 1."""

    terms: Mapping[tuple[str | None, float], Any]

    @staticmethod
    def constant(value: Any) -> "Form":
        return Form({(None, 0.0): value})

    def __add__(self, other: "Form") -> "Form":
        terms = dict(self.terms)
        for key, value in other.terms.items():
            terms[key] = terms[key] + value if key in terms else value
        return Form(terms)

    def __neg__(self) -> "Form":
        return Form({key: -value for key, value in self.terms.items()})

    def __mul__(self, other: "Form") -> "Form":
        if self.is_random and other.is_random:
            raise _NotLinear
        product = Form({})
        for (draw, power), value in self.terms.items():
            product += Form({(draw or d, power + p): value * v for (d, p), v in other.terms.items()})
        return product

    def __pow__(self, other: "Form") -> "Form":
        exponent = other.number()
        if len(self.terms) > 1 or self.is_random:
            raise _NotLinear
        (((_, power), value),) = self.terms.items()
        if power and np.ndim(exponent):
            raise _NotLinear
        return Form({(None, float(power * exponent) if power else 0.0): np.float_power(value, exponent)})

    @property
    def is_random(self) -> bool:
        return any(draw for draw, _ in self.terms)

    def number(self) -> Any:
        if set(self.terms) != {(None, 0.0)}:
            raise _NotLinear
        return self.terms[None, 0.0]

    def normal(self) -> tuple[Any, Any, float] | None:
        """(centre, spread, power) if the form is centre + spread × scale^power × N(0, 1)."""
        live = {key: value for key, value in self.terms.items() if np.any(value)}
        centre = live.pop((None, 0.0), 0.0)
        powers = {power for _, power in live}
        if len(powers) != 1 or not all(draw for draw, _ in live):
            return None
        return centre, np.hypot.reduce(np.abs(np.broadcast_arrays(*live.values()))), powers.pop()


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Form]:
    return lambda *forms: Form.constant(function(*(form.number() for form in forms)))


_OPERATIONS: dict[str, Callable[..., Any]] = {name: _on_numbers(f) for name, f in NUMPY.items()} | {
    "number": lambda value: Form.constant(np.float64(value)),
    "negate": Form.__neg__,
    "+": Form.__add__,
    "-": lambda left, right: left + -right,
    "*": Form.__mul__,
    "/": lambda left, right: left * right ** Form.constant(-1.0),
    "^": Form.__pow__,
    "sqrt": lambda form: form ** Form.constant(0.5),
}


def _in_common(form: Form) -> Form:
    """With its fresh draws made the same for all copies."""
    return Form(
        {(draw and draw.replace(_FRESH, "common "), power): v for (draw, power), v in form.terms.items()}
    )


def linear_form(node: Node, values: Mapping[str, Form]) -> Form | None:
    """The expression as a form, its normal draws included, or None if it is not one."""
    serial, marked = count(), dict[Node, Form]()

    def form_of(node: Node) -> Form:
        form: Form = evaluate(node, values, _OPERATIONS, drawn)
        return form

    def drawn(node: Node) -> Form:
        if isinstance(node, Call) and node.name in (tags.SAME, tags.SHARED):
            if node not in marked:
                form = form_of(node.arguments[0])
                marked[node] = form if node.name == tags.SAME else _in_common(form)
            return marked[node]
        if isinstance(node, Draw) and node.family == "Normal":
            mean, sd = map(form_of, node.arguments)
            return mean + sd * Form({(f"{_FRESH}{next(serial)}", 0.0): 1.0})
        if isinstance(node, Copies) and node.name in ("sum", "mean"):
            copies = form_of(node.count).number()
            share = 1.0 if node.name == "sum" else 1 / copies
            return Form(
                {
                    key: value * share * (np.sqrt(copies) if (key[0] or "").startswith(_FRESH) else copies)
                    for key, value in form_of(node.operand).terms.items()
                }
            )
        raise _NotLinear

    try:
        return form_of(node)
    except _NotLinear:
        return None
