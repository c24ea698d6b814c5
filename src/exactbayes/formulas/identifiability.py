"""Directions in which a likelihood says nothing of the coefficients, so that their prior decides."""

import numpy as np
from scipy.special import expit

from exactbayes.arrays import Flags, Floats

# Of the largest eigenvalue of the columns' products, the share that is rounding.
_NULL = 1e-11
# A column with a smaller share than this of a direction is not named.
_INVOLVED = 1e-4
# Along a separating direction the curvature vanishes, and the step must follow it until only rounding is left.
_SINGULAR = 1e-15
_NEWTON_STEPS, _SETTLED, _FIRST_ROWS = 25, 1e-3, 2000
# A plane through four rows in five is all but sure to be drawn, with up to about ten columns.
_SUBSETS, _MOST_COLUMNS = 200, 20


def collinear(columns: Floats) -> Flags:
    """Which columns, all of about one size, are in some sum that is zero in every row."""
    sizes, directions = np.linalg.eigh(columns.T @ columns)
    return np.asarray((np.abs(directions[:, sizes <= _NULL * sizes[-1]]) > _INVOLVED).any(axis=1))


def on_one_plane(columns: Floats, y: Floats) -> Flags:
    """The most rows that a fit to a few seeded rows meets exactly. All columns, and y, are of about one size."""
    if (width := columns.shape[1]) > _MOST_COLUMNS:
        return np.zeros(len(y), bool)
    subsets = np.random.default_rng(0).integers(len(y), size=(_SUBSETS, width + 1))
    fits = (np.linalg.pinv(columns[subsets]) @ y[subsets, None])[..., 0]
    few = slice(None, None, 1 + len(y) // _FIRST_ROWS)
    best = fits[(np.abs(fits @ columns[few].T - y[few]) < _NULL).sum(axis=1).argmax()]
    return np.asarray(np.abs(columns @ best - y) < _NULL)


def separating(rows: Floats) -> Flags:
    """Which columns are in a direction d with rows @ d ≥ 0, and not all 0: along it a likelihood only rises.

    Just where there is such a d, Newton's method never settles on Σ log(1 + exp(-row @ d)), and its step is one.
    """
    none, few = np.zeros(rows.shape[1], bool), rows[:: 1 + len(rows) // _FIRST_ROWS]
    if len(few) < len(rows) and not collinear(few).any() and not separating(few).any():
        return none
    sizes, directions = np.linalg.eigh(rows.T @ rows)
    basis = directions[:, sizes > _NULL * sizes[-1]] / np.sqrt(sizes[sizes > _NULL * sizes[-1]])
    white, margins = rows @ basis, np.zeros(len(rows))
    for _ in range(_NEWTON_STEPS):
        misses = expit(-margins)
        step = np.linalg.lstsq((white.T * (misses * (1 - misses))) @ white, misses @ white, rcond=_SINGULAR)[
            0
        ]
        margins += (moves := white @ step)
        if np.abs(moves).max() < _SETTLED:
            return none
    shares = np.abs(basis @ step)
    return np.asarray(shares > _INVOLVED * shares.max()) if moves.min() > -_SETTLED * moves.max() else none
