"""Moments of values in memory."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, plain
from exactbayes.data.labels import Codes
from exactbayes.data.moments import Moments, Wanted, concatenate, settled
from exactbayes.data.values import as_numbers
from exactbayes.errors import Error

# Rows at a time: few enough to stay in the processor's cache from the first sweep to the last.
CHUNK = 1 << 16
_FEW_VARIABLES = 3


def moments_of(*arrays: Any, axis: int | None = None, names: Sequence[str] = ()) -> Moments:
    """The joint moments of arrays of one shape, without the positions at which any is missing.

    With `axis`, the observations lie along that axis and the other axes make a batch. `names` are for messages.
    """
    names = names or [f"variable {i + 1}" if len(arrays) > 1 else "the data" for i in range(len(arrays))]
    columns = [as_numbers(array, name) for array, name in zip(arrays, names, strict=True)]
    require_one_shape(columns, names)
    if axis is None or len(shape := columns[0].shape) == 1:
        return settled(of_columns([column.ravel() for column in columns], Wanted()), names, Wanted())
    if not -len(shape) <= axis < len(shape):
        raise Error(f"There is no axis {axis} in data of shape {shape}.")
    batch = np.stack([np.moveaxis(column, axis, -1) for column in columns], -2)
    return settled(_of_array(batch, Wanted()), names, Wanted())


def require_one_shape(columns: Sequence[Any], names: Sequence[str]) -> None:
    """Refuse columns that cannot be paired row by row."""
    for column, name in zip(columns[1:], names[1:], strict=True):
        if column.shape != columns[0].shape:
            first, other = (" × ".join(map(str, c.shape)) or "1" for c in (columns[0], column))
            raise Error(
                f"{names[0]} has {first} values and {name} has {other}. They are paired row by row, "
                "so they must have the same length: mark a missing value with None."
            )


def of_columns(
    columns: Sequence[Floats], wanted: Wanted, derive: Callable[..., Any] | None = None
) -> Moments:
    """The moments of the rows without a gap, or of what `derive` makes of each chunk and its first row's place."""
    starts = range(0, max(len(columns[0]), 1), CHUNK)
    chunks = (([column[i : i + CHUNK] for column in columns], i) for i in starts)
    parts = [_of_array(np.asarray(derive(*each) if derive else each[0]), wanted) for each in chunks]
    return parts[0] if len(parts) == 1 else concatenate(parts).pool()


def of_groups(columns: Sequence[Floats], codes: Codes, size: int, wanted: Wanted) -> Moments:
    """The moments of columns without gaps, for each code from 0 to size - 1."""
    n, k = len(codes), len(columns)
    if k > _FEW_VARIABLES and 0 < 200 * size < n:
        ends = np.cumsum(np.bincount(codes, minlength=size))
        members = np.split(np.argsort(codes, kind="stable"), ends[:-1])
        return concatenate([of_columns([column[rows] for column in columns], wanted) for rows in members])
    # Each row is a group of one, with no spread of its own.
    x, ones, zeros = np.array(columns, float).reshape(k, n).T, np.ones(n), np.broadcast_to(0.0, (n, k, k))
    return Moments(ones, 0 * ones, x, x, np.zeros_like(x), zeros, x, x, np.rint(x) == x).pool(codes, size)


@np.errstate(all="ignore")
def _of_array(values: Floats, wanted: Wanted) -> Moments:
    """The moments of an array whose last two axes are the variables and the observations."""
    gaps = np.isnan(values).any(axis=-2, keepdims=True)
    incomplete = plain(np.count_nonzero(gaps, axis=(-2, -1)) if gaps.ndim > 2 else np.count_nonzero(gaps))
    n, kept = values.shape[-1] - incomplete, ~gaps if np.any(incomplete) else True
    total, divisor = values.sum(axis=-1, where=kept), np.maximum(n, 1)[..., None]
    offset, low, high = np.zeros_like(total), *np.full((2, *total.shape), np.nan)
    scatter = np.full((*total.shape, total.shape[-1]), np.nan)
    if wanted.spread:
        centred = values - (total / divisor)[..., None]
        np.copyto(centred, 0.0, where=np.any(incomplete) and gaps)
        offset = centred.sum(axis=-1) / divisor
        scatter = centred @ centred.mT - (divisor * offset)[..., :, None] * offset[..., None, :]
    if wanted.extremes:
        low, high = values.min(-1, where=kept, initial=np.inf), values.max(-1, where=kept, initial=-np.inf)
    whole = (np.rint(values) == values).all(axis=-1, where=kept) if wanted.whole else np.zeros_like(low, bool)
    dropped = int(np.sum(incomplete))
    return Moments(n, incomplete, total, total / divisor, offset, scatter, low, high, whole, dropped)
