"""The integrals of a whole table of chances.

One call of the integrand gives every entry of the table, so the entries share the pieces of one `Curve`. `Lines` would
give each its own nodes, at three to ten times the cost.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.design.tolerances import SAME_VALUE, SMALLEST_CHANCE
from exactbayes.engine.curve import Curve
from exactbayes.engine.line.panels import DEGREE, FRACTIONS, TO_COEFFICIENTS, WEIGHTS
from exactbayes.numerics.roots import TINY

# The end nodes are moved inwards, so that a jump that rounding has put just inside an edge does no harm.
_PLACES = np.clip(FRACTIONS, 1e-11, 1 - 1e-11)
_TO_MIDDLE_AND_LAST = TO_COEFFICIENTS[:, [DEGREE // 2 - 1, DEGREE // 2, -2, -1]]
# Clenshaw and Curtis's rule misses less than this share of the terms just past its degree.
_ALIASED = 1e-3
# Past this the pieces are kept as they are, and the error says what that cost.
_MOST_PIECES = 2000


def integrate(f: Callable[[Floats], Floats], edges: Floats, tolerance: float) -> tuple[Floats, float]:
    """The integrals of a non-negative `f` from the least to the greatest of `edges`, and the worst relative error.

    `f` takes flat points and returns an array whose last axis runs over them.
    """
    total: Any = 0.0
    error: Any = 0.0
    edges, pieces = np.unique(edges), 0

    def trial(low: Floats, high: Floats) -> tuple[Floats, Flags, Floats, Floats]:
        nonlocal total, error, pieces
        width, pieces = high - low, pieces + len(low)
        values = f((low[:, None] + width[:, None] * _PLACES).ravel())
        values = values.reshape(*values.shape[:-1], len(low), len(_PLACES))
        masses, errors = values @ WEIGHTS * width, _errors(values) * width
        allowed = tolerance / 4 * (total + masses.sum(axis=-1) + SMALLEST_CHANCE)
        good = (errors <= allowed[..., None]).reshape(-1, len(low)).all(axis=0)
        good |= (width < SAME_VALUE * (edges[-1] - edges[0])) | (pieces > _MOST_PIECES)
        total, error = total + masses[..., good].sum(axis=-1), error + errors[..., good].sum(axis=-1)
        low, middle, high = low[~good], (low + high)[~good] / 2, high[~good]
        return values, good, np.append(low, middle), np.append(middle, high)

    Curve.adapt(trial, edges, most=3 * _MOST_PIECES + len(edges))
    return total, max(tolerance, float(np.max(error / (total + SMALLEST_CHANCE))))


def _errors(values: Floats) -> Floats:
    """The rule's error on pieces of unit width, from how fast the Chebyshev coefficients die away."""
    sizes = np.abs(values @ _TO_MIDDLE_AND_LAST)
    middle, last = sizes[..., :2].max(axis=-1), sizes[..., 2:].max(axis=-1)
    decay = np.minimum(3 * last / (middle + TINY), 1)
    return np.asarray(last * np.maximum(decay**2, _ALIASED))
