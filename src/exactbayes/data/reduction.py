"""Moments of values in memory."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, plain
from exactbayes.data.labels import Codes
from exactbayes.data.moments import Moments, Wanted, settled, stack
from exactbayes.data.values import place_in, require_finite, to_floats
from exactbayes.errors import Error

# Rows at a time: few enough to stay in the processor's cache from the first sweep to the last.
CHUNK = 1 << 15
_FEW_VARIABLES = 3


def moments_of(
    *arrays: Any,
    axis: int | None = None,
    names: Sequence[str] = (),
    spread: bool = True,
    extremes: bool = True,
    whole: bool = False,
) -> Moments:
    """The joint moments of arrays of one shape, without the positions at which any is missing.

    With `axis`, the observations lie along that axis and the other axes make a batch. `spread=False` and
    `extremes=False` leave out the scatter and the range; `whole=True` tells which hold whole numbers alone.
    `names` are for messages.
    """
    names = names or [f"variable {i + 1}" if len(arrays) > 1 else "the data" for i in range(len(arrays))]
    columns = [to_floats(array, name) for array, name in zip(arrays, names, strict=True)]
    require_one_shape(columns, names)
    wanted, shape = Wanted(spread, extremes, whole), columns[0].shape

    def require_all_finite() -> None:
        for column, name in zip(columns, names, strict=True):
            require_finite(column, name, place_in(shape))

    if axis is not None and len(shape) != 1:
        if not -len(shape) <= axis < len(shape):
            raise Error(f"There is no axis {axis} in data of shape {shape}.")
        require_all_finite()
        return settled(
            _of_batch(np.stack([np.moveaxis(c, axis, -1) for c in columns], -2), wanted), names, wanted
        )
    flat = [column.reshape(-1) for column in columns]
    if len(flat) == 1 and not whole and 0 < len(flat[0]) <= CHUNK and (short := _of_short_vector(flat[0])):
        return short

    def of_rows(rows: slice) -> Moments:
        chunk = [column[rows] for column in flat]
        moments = of_complete(chunk, wanted)
        if np.isfinite(moments.total).all():
            return moments
        if any(np.isinf(column).any() for column in chunk):
            require_all_finite()
        return of_kept(chunk, complete_rows(chunk), wanted)

    return settled(in_chunks(of_rows, len(flat[0])), names, wanted)


def require_one_shape(columns: Sequence[Any], names: Sequence[str]) -> None:
    """Refuse columns that cannot be paired row by row."""
    for column, name in zip(columns[1:], names[1:], strict=True):
        if column.shape != columns[0].shape:
            first, other = (" × ".join(map(str, c.shape)) or "1" for c in (columns[0], column))
            raise Error(
                f"{names[0]} has {first} values and {name} has {other}. They are paired row by row, "
                "so they must have the same length: mark a missing value with None."
            )


def complete_rows(columns: Sequence[Floats]) -> Any:
    """Where no column is missing."""
    return ~np.logical_or.reduce([np.isnan(column) for column in columns])


def in_chunks(of_rows: Callable[[slice], Moments], length: int) -> Moments:
    """The moments of all rows, from those of each chunk."""
    with np.errstate(all="ignore"):
        parts = [of_rows(slice(start, start + CHUNK)) for start in range(0, max(length, 1), CHUNK)]
    return parts[0] if len(parts) == 1 else stack(parts).pool()


def of_kept(columns: Sequence[Floats], kept: Any, wanted: Wanted) -> Moments:
    """The moments of the rows that are kept, counting the others as dropped."""
    moments = of_complete([column[kept] for column in columns], wanted)
    moments.dropped = moments.incomplete = len(kept) - moments.n
    return moments


def of_complete(columns: Sequence[Floats], wanted: Wanted) -> Moments:
    """The moments of columns without gaps. A gap or an infinity shows in the total."""
    n, k = len(columns[0]), len(columns)
    total = np.array([np.add.reduce(column) for column in columns])
    origin, offset, scatter = total / max(n, 1), np.zeros(k), np.full((k, k), np.nan)
    if wanted.spread:
        centred = np.empty((k, n))
        for column, centre, out in zip(columns, origin, centred, strict=True):
            np.subtract(column, centre, out=out)
        offset = np.add.reduce(centred, axis=1) / max(n, 1)
        # BLAS pays for its threads only on a real matrix.
        products = centred @ centred.T if k > _FEW_VARIABLES else np.einsum("in,jn->ij", centred, centred)
        scatter = products - n * offset[:, None] * offset
    low = high = np.full(k, np.nan)
    if wanted.extremes:
        low = np.array([np.minimum.reduce(column, initial=np.inf) for column in columns])
        high = np.array([np.maximum.reduce(column, initial=-np.inf) for column in columns])
    whole = np.array([wanted.whole and bool((np.rint(column) == column).all()) for column in columns])
    return Moments(n, 0, total, origin, offset, scatter, low, high, whole)


def of_groups(columns: Sequence[Floats], codes: Codes, size: int, wanted: Wanted) -> Moments:
    """The moments of columns without gaps, for each code from 0 to size - 1."""
    n, k = np.bincount(codes, minlength=size), len(columns)
    if k > _FEW_VARIABLES and 0 < 200 * size < len(codes):
        members = np.split(np.argsort(codes, kind="stable"), np.cumsum(n)[:-1])
        return stack([of_complete([column[rows] for column in columns], wanted) for rows in members])

    def sums(variables: Sequence[Any]) -> Floats:
        return np.array([np.bincount(codes, values, size) for values in variables], float).reshape(k, size).T

    total, divisor = sums(columns), np.maximum(n, 1)[:, None]
    origin = total / divisor
    centred = [column - origin[:, i][codes] for i, column in enumerate(columns)]
    offset, scatter = sums(centred) / divisor, np.full((size, k, k), np.nan)
    for i, j in combinations_with_replacement(range(k if wanted.spread else 0), 2):
        products = np.bincount(codes, centred[i] * centred[j], size)
        scatter[:, i, j] = scatter[:, j, i] = products - n * offset[:, i] * offset[:, j]
    low, high = (np.full((k, size), start if wanted.extremes else np.nan) for start in (np.inf, -np.inf))
    for i, column in enumerate(columns if wanted.extremes else ()):
        np.minimum.at(low[i], codes, column)
        np.maximum.at(high[i], codes, column)
    whole = sums([np.rint(c) != c for c in columns]) == 0 if wanted.whole else np.zeros((size, k), bool)
    return Moments(n, np.zeros_like(n), total, origin, offset, scatter, low.T, high.T, whole)


def _of_short_vector(x: Floats) -> Moments | None:
    """The commonest call in the fewest steps; None if anything is unusual."""
    low, high, n = x.item(x.argmin()), x.item(x.argmax()), len(x)
    if not (low > -1e100 and high < 1e100 and high - low > 1e-100):
        return None
    total = float(np.add.reduce(x))
    centred = x - total / n
    offset = float(np.add.reduce(centred)) / n
    squares = float(centred.dot(centred)) - n * offset * offset
    row = np.array((total, total / n, offset, squares, low, high))
    return Moments(n, 0, row[:1], row[1:2], row[2:3], row[None, 3:4], row[4:5], row[5:], np.zeros(1, bool))


def _of_batch(values: Floats, wanted: Wanted) -> Moments:
    """The moments of an array whose last two axes are the variables and the observations."""
    gaps = np.isnan(values).any(axis=-2, keepdims=True)
    incomplete = gaps.sum(axis=(-2, -1))
    n, kept = values.shape[-1] - incomplete, ~gaps if gaps.any() else True
    divisor = np.maximum(n, 1)[..., None]
    with np.errstate(all="ignore"):
        total = values.sum(axis=-1, where=kept)
        centred = values - (total / divisor)[..., None]
        np.copyto(centred, 0.0, where=gaps)
        offset = centred.sum(axis=-1) / divisor
        scatter = np.einsum("...in,...jn->...ij", centred, centred)
        scatter -= (divisor * offset)[..., :, None] * offset[..., None, :]
    low = values.min(axis=-1, where=kept, initial=np.inf)
    high = values.max(axis=-1, where=kept, initial=-np.inf)
    whole = (
        (np.rint(values) == values).all(axis=-1, where=kept) if wanted.whole else np.zeros(low.shape, bool)
    )
    dropped = int(incomplete.sum())
    return Moments(plain(n), incomplete, total, total / divisor, offset, scatter, low, high, whole, dropped)
