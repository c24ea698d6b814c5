"""Refusals of expressions that have no meaning, or that ask for too much."""

from itertools import pairwise
from typing import Any

import numpy as np

from exactbayes.errors import Error
from exactbayes.laws.work import TooHard, too_hard
from exactbayes.notation import Binary, Call, Compare, Copies, Logical, Node, is_statistic

_NEEDS = {
    "log": "log needs a positive value",
    "sqrt": "A square root, or a variance, needs a value that is not negative",
    "logit": "logit needs a value between 0 and 1",
    "probit": "probit needs a value between 0 and 1",
    "^": "A fractional or random power needs a base that is not negative, and a negative power one that is not 0",
    "/": "A divisor must not be zero",
}
_FEWEST_COPIES = {"sum": 0, "var": 2}


class Unbatchable(TooHard):
    """A law that can be had only for one set of constants at a time."""


class TooFar(TooHard):
    """An answer that rests on more of a tail than was tabulated."""


def too_far(kind: type[TooHard] = TooHard) -> TooHard:
    return too_hard("This expectation rests on a part of the tail that is too far out to resolve.", kind)


def meaningless(node: Node) -> Error:
    """The refusal for an operation that may meet a value outside its domain."""
    operation = node.op if isinstance(node, Binary) else node.name if isinstance(node, Call) else ""
    if operation not in _NEEDS:
        return node.refuse("This has no finite value. Check the numbers in it.")
    return node.refuse(
        f"{_NEEDS[operation]}, which does not always hold here. Use |...| or truncate(..., low, high), or a "
        "family with a fitting support."
    )


def refuse_form(node: Node) -> Error:
    """The refusal for a part of the notation that is not a random number."""
    if isinstance(node, Call) and is_statistic(node):
        return node.refuse(
            f"{node.name}(...) is a statistic of observations, and there are none here. For independent copies, "
            "write sum, mean, min or max with copies=; for future data, use predict."
        )
    if isinstance(node, Compare | Logical):
        return node.refuse(
            "This is an event, not a value. Take the law of one side, and ask it for cdf or sf."
        )
    return node.refuse("This is not one random number, so it has no law here.")


def check_count(node: Copies, count: Any) -> Any:
    """The number of copies, if it is a fit one."""
    if not np.all(np.isfinite(count) & (count >= fewest_copies(node)) & (np.floor(count) == count)):
        raise count_refusal(node)
    return count


def fewest_copies(node: Copies) -> int:
    return _FEWEST_COPIES.get(node.name, 1)


def count_refusal(node: Copies) -> Error:
    return node.count.refuse(
        f"For {node.name}, the number of copies must be a whole number, {fewest_copies(node)} or more."
    )


def check_selection(node: Node, cuts: Any, weights: Any) -> None:
    if any(np.any(high < low) for low, high in pairwise(cuts)):
        raise node.refuse("The cuts of a selection must rise, and a standard error must be positive.")
    if any(np.any(each < 0) for each in weights) or not np.all(sum(weights) > 0):
        raise node.refuse("The weights of a selection must be zero or more, and not all zero.")
