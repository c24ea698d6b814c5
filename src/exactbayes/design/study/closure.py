"""True values that lie in a hypothesis, or on its edge."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.design.tolerances import SAME_VALUE
from exactbayes.inference import AnyEvent, Event
from exactbayes.notation import evaluate, free_names, names

# An edge at zero is found no nearer than a share of this, as root finding stops short of the subnormal floats.
_LEAST_SIZE = 1e-250


def names_in(*events: AnyEvent) -> set[str]:
    return {name for event in events for each in event.events for name in free_names(each.expression)}


def holds(event: AnyEvent, truths: Mapping[str, Floats], drawn: str = "") -> Flags:
    return in_closure(event, {name: truths[name] for name in names_in(event)}, True, drawn)


@np.errstate(invalid="ignore")
def in_closure(
    event: AnyEvent, points: Mapping[str, Floats], is_solved: bool = False, drawn: str = ""
) -> Flags:
    """Whether each point is in the event or on its edge. Points that were solved for are only near an edge.

    A parameter that is `drawn` from a density is never on one.
    """
    if not isinstance(event, Event):
        join = np.logical_and if event.op == "and" else np.logical_or
        return np.asarray(reduce(join, (in_closure(part, points, is_solved, drawn) for part in event.parts)))
    value = evaluate(event.expression, points)
    if drawn and drawn in names(event.expression):
        return np.asarray(event.region.contains(value))
    # A point found on an edge misses it by what rounding each parameter does to the expression.
    slack = 0.0 if event.parameter and not is_solved else 10 * SAME_VALUE
    moved = (evaluate(event.expression, {**points, name: points[name] * (1 - slack)}) for name in points)
    near = sum(np.nan_to_num(np.abs(each - value), posinf=0.0) for each in moved) + slack * _LEAST_SIZE
    touches = [np.abs(value - edge) <= near + slack * abs(edge) for edge in event.region.edges]
    return np.asarray(reduce(np.logical_or, touches, event.region.contains(value)))
