"""Randomised Sobol points, as standard normals, with a fixed seed."""

from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from scipy import special

from exactbayes.arrays import Floats, Indices

RUNS = 16
"""Independent scrambles of the sequence, whose spread is the standard error."""
MOST_DIMENSIONS = 640
PILOT_SEED = 100
"""A proposal is fitted on other points than those it is judged by, or its error would look too small."""
DIRECTIONS = np.load(Path(__file__).with_suffix(".npy"))
"""The direction numbers of Joe and Kuo (2008), by power of two and axis. Importing SciPy's takes half a second."""
_BITS, _MOST_POWERS, _IN_ORDER = 30, 15, 16


@cache
def _generators() -> Indices:
    """The points of which every other is a sum of binary digits, of shape (powers of two, runs, axes).

    Each run has its own linear scramble, and its own order of the later axes, so that those which go badly
    together in one do not in all.
    """
    plain = DIRECTIONS.astype(np.int64)[:, None] << _BITS - _MOST_POWERS
    rng = np.random.default_rng(0)
    scrambled = np.zeros((_MOST_POWERS, RUNS, MOST_DIMENSIONS), np.int64)
    for bit in range(_BITS - _MOST_POWERS, _BITS):
        scrambled ^= (plain >> bit & 1) * (1 << bit | rng.integers(1 << bit, size=(RUNS, MOST_DIMENSIONS)))
    octaves = np.frexp(axes := np.arange(MOST_DIMENSIONS))[1]
    keys = np.where(axes < _IN_ORDER, axes, _IN_ORDER + octaves + rng.random((RUNS, MOST_DIMENSIONS)))
    return np.take_along_axis(scrambled, np.argsort(keys)[None], axis=2)


def _digits(axes: range, stop: int) -> Indices:
    digits = np.zeros((RUNS, 1, len(axes)), np.int64)
    for generator in _generators()[: (stop - 1).bit_length(), :, None, axes.start : axes.stop]:
        digits = np.concatenate([digits, digits ^ generator], axis=1)
    return digits[:, :stop]


def normal_points(axes: range, start: int, stop: int, seed: int = 0) -> Floats:
    """Points `start` to `stop` of each run, of shape (runs, points, axes)."""
    is_small = len(axes) * (stop - start) <= 1 << 13
    return (_normal_points if is_small else _normal_points.__wrapped__)(axes, start, stop, seed)


@lru_cache(maxsize=64)
def _normal_points(axes: range, start: int, stop: int, seed: int) -> Floats:
    columns = slice(axes.start, axes.stop)
    shifts = np.random.default_rng(seed).integers(2**_BITS, size=(RUNS, 1, MOST_DIMENSIONS))[..., columns]
    points: Floats = special.ndtri(((_digits(axes, stop)[:, start:] ^ shifts) + 0.5) / 2**_BITS)
    points.flags.writeable = False
    return points


def pilot_points(dimensions: int, seed: int) -> Floats:
    return normal_points(range(dimensions), 0, 128, seed).reshape(-1, dimensions)
