"""Long arrays for laws whose far values each take an integral of their own.

Their hooks spare that work on a long array, which suits plots and integrals. Here those entries are made good.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.errors import Error
from exactbayes.laws.near_ends import Quantity, log_quantity
from exactbayes.laws.work import setting
from exactbayes.numerics.logs import Numbers

if TYPE_CHECKING:
    from exactbayes.laws.law import Closed, Law

_MOST, _MOST_ON_A_LINE = 300, 2000
# Only an integral over one variable, which is quick, has so small an error.
_ERROR_ON_A_LINE = 1e-7
_FEW = 12
_IN_CURVE = ContextVar("in_curve", default=False)


def is_curve(x: Numbers) -> bool:
    """Whether these points are part of a plot or an integral, to which far tails make no difference."""
    return np.size(x) > _FEW or _IN_CURVE.get()


def as_curve() -> AbstractContextManager[None]:
    return setting(_IN_CURVE, True)


def curve(law: "Law", quantity: Quantity, x: Numbers) -> Numbers:
    with as_curve():
        return rough(law, quantity, x)


def rough(law: "Law", quantity: Quantity, x: Numbers) -> Numbers:
    is_mass = quantity == "density" and law.is_discrete
    return law._logpmf(x) if is_mass else log_quantity(law, quantity, x, _IN_CURVE.get())


def exact(law: "Law", quantity: Quantity, x: Numbers) -> Numbers:
    logs = rough(law, quantity, x)
    if not (level := law._rough_below) or np.size(x) <= 2:
        return logs
    low, high = law._bounds()
    if quantity == "density" and not law.is_discrete:
        is_far = (x <= law.ppf(min(level, 0.5))) | (x >= law.isf(min(level, 0.5)))
    else:
        is_far = logs < np.log(level)
    return _redone(law, logs, is_far & (x > low) & (x < high), lambda one, at: rough(one, quantity, at), x)


def between(law: "Law", low: Numbers, high: Numbers, closed: "Closed") -> Numbers:
    logs = law._log_between(low, high, closed)
    if not (level := law._rough_below) or np.size(logs) <= 2:
        return logs
    is_far = (logs < np.log(level)) & (low <= high)
    return _redone(law, logs, is_far, lambda one, *ends: one._log_between(*ends, closed), low, high)


def quantile(law: "Law", lower: Numbers, upper: Numbers) -> Numbers:
    values = law._quantile(lower, upper)
    if not (level := law._rough_below) or np.size(values) <= 2:
        return values
    is_far = np.minimum(lower, upper) < np.log(level)
    return _redone(law, values, is_far, lambda one, *tails: one._quantile(*tails), lower, upper)


def _redone(
    law: "Law", values: Numbers, is_far: Any, alone: Callable[..., Numbers], *arguments: Numbers
) -> Numbers:
    """The values, with each far one computed again on its own."""
    values = np.array(values)
    far = np.flatnonzero(np.broadcast_to(is_far, values.shape))
    if far.size > (most := _MOST_ON_A_LINE if np.max(law.error) < _ERROR_ON_A_LINE else _MOST):
        raise Error(
            f"{far.size:,} of these points lie so far in the tails that each takes an integral of its own, and the "
            f"limit is {most:,}. Ask for fewer at a time, or use plot() or log_curve() for a picture."
        )
    rows = np.arange(int(np.prod(law.shape))).reshape(law.shape)
    members, *columns = (np.broadcast_to(each, values.shape).ravel() for each in (rows, *arguments))
    for k in far:
        one = law.take(law.shape, members[k])
        values.flat[k] = alone(one, *(column[k] for column in columns))
    return values
