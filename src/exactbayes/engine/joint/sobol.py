"""Randomised Sobol points, as standard normals, with a fixed seed."""

from functools import cache, lru_cache

import numpy as np
from scipy import special

from exactbayes.arrays import Floats, Indices

RUNS = 16
"""Independent shifts of the sequence, whose spread is the standard error."""
MOST_DIMENSIONS = 640
PILOT_SEED = 100
"""A proposal is fitted on other points than those it is judged by, or its error would look too small."""
_BITS, _MOST_POWERS = 30, 15


@cache
def _generators() -> Indices:
    """The scrambled sequence's points at powers of two, of which every other is a sum of binary digits."""
    from scipy.stats import qmc

    sequence, points = qmc.Sobol(MOST_DIMENSIONS, bits=_BITS, rng=0), []
    for power in range(_MOST_POWERS + 1):
        if power > 1:
            # In Gray code order, the point before a power of two is one generator alone.
            sequence.fast_forward(2**power - 1 - sequence.num_generated)
        points.append(sequence.random(1)[0])
    digits = (np.array(points) * 2**_BITS).astype(np.int64)
    return np.asarray(digits[1:] ^ digits[0])


def _digits(axes: range, stop: int) -> Indices:
    digits = np.zeros((1, len(axes)), np.int64)
    for generator in _generators()[: (stop - 1).bit_length(), axes.start : axes.stop]:
        digits = np.vstack([digits, digits ^ generator])
    return digits[:stop]


def normal_points(axes: range, start: int, stop: int, seed: int = 0) -> Floats:
    """Points `start` to `stop` of each run, of shape (runs, points, axes)."""
    is_small = len(axes) * (stop - start) <= 1 << 13
    return (_normal_points if is_small else _normal_points.__wrapped__)(axes, start, stop, seed)


@lru_cache(maxsize=64)
def _normal_points(axes: range, start: int, stop: int, seed: int) -> Floats:
    columns = slice(axes.start, axes.stop)
    shifts = np.random.default_rng(seed).integers(2**_BITS, size=(RUNS, 1, MOST_DIMENSIONS))[..., columns]
    points: Floats = special.ndtri(((_digits(axes, stop)[start:] ^ shifts) + 0.5) / 2**_BITS)
    points.flags.writeable = False
    return points


def pilot_points(dimensions: int, seed: int) -> Floats:
    return normal_points(range(dimensions), 0, 128, seed).reshape(-1, dimensions)
