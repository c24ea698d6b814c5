"""Laws given by a formula: `density(expr, low, high)` and `mass(expr, low, high)`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.laws import Region, Table
from exactbayes.laws.algebra.checks import Unbatchable
from exactbayes.laws.law import Law
from exactbayes.laws.numerical import DensityLaw
from exactbayes.laws.work import MOST_LISTED
from exactbayes.notation import Binary, Call, Node, evaluate, free_names, names
from exactbayes.numerics.logs import log_sum_exp, quiet

_FIRST_TERMS = 4096


class LogFormula:
    """The log of an expression in one variable, taken part by part so that it does not underflow."""

    def __init__(self, node: Node, variable: str, constants: Mapping[str, Any]) -> None:
        self.node, self.variable, self.constants = node, variable, constants

    def __call__(self, x: Floats) -> Floats:
        values = {**self.constants, self.variable: x}
        if np.any(evaluate(self.node, values) < 0):
            raise self.node.refuse("A density or mass must not be negative anywhere in its range.")
        return np.asarray(_log_size(self.node, values) + np.zeros(np.shape(x)))


def _log_size(node: Node, values: Mapping[str, Any]) -> Any:
    match node:
        case Binary(op="*" | "/"):
            return _log_size(node.left, values) + (1 if node.op == "*" else -1) * _log_size(
                node.right, values
            )
        case Binary(op="+"):
            is_signed = (evaluate(node.left, values) < 0) | (evaluate(node.right, values) < 0)
            in_logs = np.logaddexp(_log_size(node.left, values), _log_size(node.right, values))
            return np.where(is_signed, np.log(abs(evaluate(node, values))), in_logs)
        case Binary(op="^"):
            return evaluate(node.right, values) * _log_size(node.left, values)
        case Call(name="exp"):
            return evaluate(node.arguments[0], values)
        case Call(name="sqrt"):
            return _log_size(node.arguments[0], values) / 2
        case Call(name="logistic"):
            return special.log_expit(evaluate(node.arguments[0], values))
    return np.log(abs(evaluate(node, values)))


@quiet
def formula_law(node: Call, values: Mapping[str, Any]) -> Law:
    """The law whose variable is the one name in the formula that has no value."""
    formula, *ends = node.arguments
    constants = {name: values[name] for name in names(node) if name in values}
    if any(not isinstance(value, int | float | np.generic | np.ndarray) for value in constants.values()):
        raise node.refuse(f"Outside a model, {node.name}(...) takes no random arguments.")
    if any(np.ndim(value) for value in constants.values()):
        raise Unbatchable(f"{node.name}(...) takes one number for each constant, not an array.")
    if len(variables := list(free_names(formula, constants))) > 1:
        raise formula.refuse(
            f"The formula must be in one variable, but {' and '.join(variables)} have no value."
        )
    low, high = (float(evaluate(end, constants)) for end in ends)
    if not low <= high or (low == high and node.name == "density"):
        raise node.refuse("Give the lower end of the range first, and then the upper.")
    log_f = LogFormula(formula, variables[0] if variables else "", constants)
    try:
        return (
            DensityLaw(log_f, Region.interval(low, high))
            if node.name == "density"
            else _mass_law(log_f, low, high)
        )
    except Error as problem:
        raise problem if "\n" in str(problem) else node.refuse(str(problem)) from None


def _mass_law(log_f: LogFormula, low: float, high: float) -> Law:
    """A table of every value, or of all whose mass a float can hold."""
    low, high = np.ceil(low), np.floor(high)
    centre, reach = np.clip(0.0, low, high), _FIRST_TERMS if high - low > MOST_LISTED else MOST_LISTED
    while reach <= MOST_LISTED:
        values = np.arange(max(low, centre - reach), min(high, centre + reach) + 1)
        logs = log_f(values)
        cut_short = [
            logs[end] for end, limit in ((0, low), (-1, high)) if values.size and values[end] != limit
        ]
        if all(log < log_sum_exp(logs) - 750 for log in cut_short):
            return Table(values, logs)
        reach *= 8
    raise Error(f"These masses do not die out within {MOST_LISTED:,} values. Give a finite range.")
