"""Adaptive quadrature of a whole table of chances at once, on panels that they share."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from exactbayes.arrays import Floats

# Lobatto's rule has nodes at the ends, so no step or dip can hide next to an edge. They are nudged inwards,
# so that a jump exactly on an edge does no harm.
_DEGREE = 16
_POLYNOMIAL = legendre.Legendre.basis(_DEGREE)
_NODES = np.concatenate([[-1.0], np.sort(_POLYNOMIAL.deriv().roots().real), [1.0]])
_WEIGHTS = 1 / (_DEGREE * (_DEGREE + 1) * _POLYNOMIAL(_NODES) ** 2)
_PLACES = np.clip((_NODES + 1) / 2, 1e-11, 1 - 1e-11)
_TO_COEFFICIENTS = np.linalg.inv(legendre.legvander(_NODES, _DEGREE)).T[:, [7, 8, -2, -1]]

_SMALLEST_CHANCE = 1e-20
_MOST_ROUNDS = 45
_MOST_PANELS = 3000


def integrate(f: Callable[[Floats], Floats], panels: Floats, tolerance: float = 1e-9) -> tuple[Floats, float]:
    """The integrals of a non-negative `f` over panels given by their ends, and the worst relative error.

    `f` takes flat points and returns an array whose last axis runs over them.
    """
    settled, settled_error, work = 0.0, 0.0, 0
    for rounds in range(1, _MOST_ROUNDS + 1):
        low, width = panels[:, 0], panels[:, 1] - panels[:, 0]
        values = f((low[:, None] + width[:, None] * _PLACES).ravel())
        values = values.reshape(*values.shape[:-1], len(panels), len(_PLACES))
        shares, errors = values @ _WEIGHTS * width, _errors(values) * width
        total = settled + shares.sum(axis=-1)
        scale = total + _SMALLEST_CHANCE
        rough = (errors > 0.1 * tolerance * scale[..., None]).reshape(-1, len(panels)).any(axis=0)
        work += len(panels)
        if not rough.any() or work > _MOST_PANELS or rounds == _MOST_ROUNDS:
            break
        settled = settled + shares[..., ~rough].sum(axis=-1)
        settled_error = settled_error + errors[..., ~rough].sum(axis=-1)
        low, middle, high = panels[rough, 0], panels[rough].mean(axis=1), panels[rough, 1]
        panels = np.column_stack([np.append(low, middle), np.append(middle, high)])
    return total, max(tolerance, float(np.max((settled_error + errors.sum(axis=-1)) / scale)))


def _errors(values: Floats) -> Floats:
    """The rule's error, from how fast the Legendre coefficients die away."""
    sizes = np.abs(values @ _TO_COEFFICIENTS)
    middle, last = sizes[..., :2].max(axis=-1), sizes[..., 2:].max(axis=-1)
    return np.asarray(last * np.minimum(3 * last / (middle + 1e-300), 1) ** 2)


def panels_between(edges: Floats) -> Floats:
    edges = np.unique(edges)
    return np.column_stack([edges[:-1], edges[1:]])
