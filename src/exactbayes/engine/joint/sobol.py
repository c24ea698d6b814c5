"""Randomised Sobol points, as standard normals, with a fixed seed."""

from functools import lru_cache

import numpy as np
from scipy import special

from exactbayes.arrays import Floats, Indices

RUNS = 16
"""Independent shifts of the sequence, whose spread is the standard error."""
MOST_DIMENSIONS = 640
PILOT_SEED = 100
"""A proposal is fitted on other points than those it is judged by, or its error would look too small."""
_BITS = 30


@lru_cache(maxsize=8)
def _digits(stop: int) -> Indices:
    from scipy.stats import qmc

    return (qmc.Sobol(MOST_DIMENSIONS, bits=_BITS, rng=0).random(stop) * 2**_BITS).astype(np.int32)


def normal_points(axes: range, start: int, stop: int, seed: int = 0) -> Floats:
    """Points `start` to `stop` of each run, each followed by its opposite, of shape (runs, points, axes)."""
    is_small = len(axes) * (stop - start) <= 1 << 13
    return (_normal_points if is_small else _normal_points.__wrapped__)(axes, start, stop, seed)


@lru_cache(maxsize=64)
def _normal_points(axes: range, start: int, stop: int, seed: int) -> Floats:
    columns = slice(axes.start, axes.stop)
    shifts = np.random.default_rng(seed).integers(2**_BITS, size=(RUNS, 1, MOST_DIMENSIONS))[..., columns]
    half = special.ndtri(((_digits(stop)[start:, columns] ^ shifts) + 0.5) / 2**_BITS)
    points = np.stack([half, -half], axis=2).reshape(RUNS, 2 * (stop - start), len(axes))
    points.flags.writeable = False
    return points


def pilot_points(dimensions: int, seed: int) -> Floats:
    return normal_points(range(dimensions), 0, 64, seed).reshape(-1, dimensions)
