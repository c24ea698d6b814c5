"""Long arrays for laws whose far values each take an integral of their own.

Their hooks spare that work on a long array, which suits plots and integrals. Here those entries are made good.
"""

from typing import TYPE_CHECKING

import numpy as np

from exactbayes.errors import Error
from exactbayes.laws.near_ends import Quantity, log_quantity
from exactbayes.numerics.logs import Numbers

if TYPE_CHECKING:
    from exactbayes.laws.law import Law

_MOST, _MOST_ON_A_LINE = 300, 2000
# Only an integral over one variable, which is quick, has so small an error.
_ERROR_ON_A_LINE = 1e-7


def rough(law: "Law", quantity: Quantity, x: Numbers) -> Numbers:
    return law._logpmf(x) if quantity == "density" and law.is_discrete else log_quantity(law, quantity, x)


def exact(law: "Law", quantity: Quantity, x: Numbers) -> Numbers:
    if not (level := law._rough_below) or np.size(x) <= 2:
        return rough(law, quantity, x)
    logs, (low, high) = np.array(rough(law, quantity, x)), law._bounds()
    if quantity == "density" and not law.is_discrete:
        is_far = (x <= law.ppf(min(level, 0.5))) | (x >= law.isf(min(level, 0.5)))
    else:
        is_far = logs < np.log(level)
    far = np.flatnonzero(np.broadcast_to(is_far & (x > low) & (x < high), logs.shape))
    if far.size > (most := _MOST_ON_A_LINE if np.max(law.error) < _ERROR_ON_A_LINE else _MOST):
        raise Error(
            f"{far.size:,} of these points lie so far in the tails that each takes an integral of its own, and the "
            f"limit is {most:,}. Ask for fewer at a time, or use plot() or log_curve() for a picture."
        )
    points = np.broadcast_to(x, logs.shape).ravel()
    members = np.broadcast_to(np.arange(int(np.prod(law.shape))).reshape(law.shape), logs.shape).ravel()
    for k in far:
        logs.flat[k] = rough(law.take(law.shape, members[k]) if law.shape else law, quantity, points[k])
    return logs
