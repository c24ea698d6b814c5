"""Types and checks for numbers that may come one at a time or in a batch."""

import numbers
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Flags: TypeAlias = NDArray[np.bool_]
Real: TypeAlias = float | Floats


def plain(value: Any) -> Any:
    """A lone NumPy number as Python's own; a batch stays an array."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        return value.item()
    return value


def is_real(value: Any) -> bool:
    """Whether a user's argument is one real number, which True and False are not."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def as_list(one_or_more: Any) -> list[Any]:
    is_one = isinstance(one_or_more, str) or not np.iterable(one_or_more)
    return [one_or_more] if is_one else list(one_or_more)


def nearest(points: Floats, x: Any) -> Any:
    """Of some points in increasing order, the one nearest to each x."""
    return points[np.searchsorted(points[:-1] / 2 + points[1:] / 2, x)]
