"""The record of rules applied, as steps that a reader can follow."""

from collections.abc import Sequence

import numpy as np

from exactbayes.errors import Error
from exactbayes.laws import Point, naming
from exactbayes.laws.algebra.solving.operations import Applied
from exactbayes.laws.law import Law
from exactbayes.notation import latex, parse_expression
from exactbayes.results import Derivation, Step

_MOST_STEPS = 40


class Explainer:
    """How a law was found. The steps are put into words only when they are asked for."""

    def __init__(self, text: str, record: Sequence[Applied]) -> None:
        self.text, self.record = text, tuple(record)

    def __call__(self, law: Law) -> Derivation:
        steps = [Step("Expression", self.text, _typeset(self.text))]
        steps += [_step(applied) for applied in self.record[:_MOST_STEPS] if applied.found.reason]
        if len(self.record) > _MOST_STEPS:
            steps.append(Step("And so on", f"{len(self.record) - _MOST_STEPS} more steps of these kinds."))
        accuracy = "" if law.method == "closed form" else f", to a relative error of {np.max(law.error):.0e}"
        return Derivation(
            (*steps, Step("Result", f"{law}\n({law.method}{accuracy})", _typeset(naming.operand(law))))
        )


def _step(applied: Applied) -> Step:
    law, reason = applied.found
    if isinstance(law, Point) and np.isnan(law.value).all():
        return Step("Rewrite", f"{reason}.")
    left, right = _filled(applied.pattern, applied.operands), naming.operand(law)
    if applied.pattern.startswith("given") or not left or left == right or law.family == "Numerical":
        return Step(reason, left or right, _typeset(left or right))
    sides = _typeset(left), _typeset(right)
    return Step(reason, f"{left} ~ {right}", r" \sim ".join(sides) if all(sides) else "")


def _filled(pattern: str, operands: Sequence[Law]) -> str:
    text = pattern.format(
        *(naming.number(law.value) if isinstance(law, Point) else naming.operand(law) for law in operands)
    )
    try:
        return str(parse_expression(text))
    except Error:
        return text


def _typeset(text: str) -> str:
    """LaTeX for text in the notation, and nothing for other text."""
    try:
        return latex(parse_expression(text))
    except Error:
        return ""
