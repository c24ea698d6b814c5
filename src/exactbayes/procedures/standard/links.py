"""The axes on which the standard tests integrate, and laws carried to an axis's free coordinate and back."""

from functools import reduce

import numpy as np

from exactbayes.engine.axis import Axis
from exactbayes.laws import Law, Region, Truncated
from exactbayes.laws.maps import Exp, Expit, Linear, Log, Logit, Monotone
from exactbayes.numerics.logs import quiet

IDENTITY, LOG, LOGIT = Axis(-np.inf, np.inf), Axis(0.0, np.inf), Axis(0.0, 1.0)
TWICE_FISHER_Z = Axis(-1.0, 1.0)


def lies_on(axis: Axis, law: Law) -> bool:
    low, high = law.support()
    return bool(np.all((axis.low <= low) & (high <= axis.high)))


@quiet
def free_law(axis: Axis, law: Law) -> Law:
    """The law of the free coordinate, from that of the value."""
    if (
        axis.is_bounded
        and isinstance(law, Truncated)
        and lies_on(axis, law.base)
        and not np.ndim(law.low + law.high)
    ):
        # The base may have a closed form there, which keeps its digits at the ends.
        low, high = axis.free(np.array([law.low, law.high]))
        return free_law(axis, law.base).truncate(Region.interval(low, high, law.closed))
    return reduce(Law.map, (there for there, _ in _maps(axis)), law)


def value_law(axis: Axis, law: Law) -> Law:
    """The law of the value, from that of the free coordinate."""
    return reduce(Law.map, (back for _, back in reversed(_maps(axis))), law)


def _maps(axis: Axis) -> list[tuple[Monotone, Monotone]]:
    """The free coordinate in steps whose closed forms the laws know, each with its inverse."""
    if axis == IDENTITY:
        return []
    if axis in (LOG, LOGIT):
        return [(Log(), Exp()) if axis == LOG else (Logit(), Expit())]
    width = axis.high - axis.low
    return [(Linear(1 / width, -axis.low / width), Linear(width, axis.low)), *_maps(LOGIT)]
