"""Roots and maxima, many at once and in few calls of the function.

A function is called as `f(x, *args)`. Without `args`, `x` always has the shape of the whole batch, so `f` may
close over arrays of that shape. With `args`, it gets flat arrays of the unfinished rows only: that is faster.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.arrays import Floats, Indices
from exactbayes.errors import Error

Function = Callable[..., Any]

LARGEST = float(np.finfo(float).max)
EPSILON = float(np.finfo(float).eps)
TINY = float(np.finfo(float).tiny)


class _Batch:
    """A function of a batch, evaluated on some of its rows."""

    def __init__(self, f: Function, args: Sequence[ArrayLike], *inputs: ArrayLike) -> None:
        self.f = f
        self.shape = np.broadcast_shapes(*(np.shape(value) for value in (*inputs, *args)))
        self.args = [np.broadcast_to(value, self.shape).ravel() for value in args]
        self.latest = self.flat(inputs[0])
        self.rows = np.arange(self.latest.size)

    def flat(self, value: ArrayLike) -> Floats:
        return np.array(np.broadcast_to(value, self.shape), dtype=float).ravel()

    def __call__(self, x: Floats, rows: Indices) -> Floats:
        if self.args:
            return np.asarray(self.f(x, *(value[rows] for value in self.args)), dtype=float)
        self.latest[rows] = x
        return np.asarray(self.f(self.latest.reshape(self.shape).copy()), dtype=float).ravel()[rows]


@np.errstate(all="ignore")
def find_root(
    f: Function,
    low: ArrayLike,
    high: ArrayLike,
    *,
    args: Sequence[ArrayLike] = (),
    rtol: float = 4 * EPSILON,
    atol: ArrayLike = 0.0,
    values: tuple[ArrayLike, ArrayLike] | None = None,
) -> Floats:
    """Where `f` changes sign between `low` and `high`; NaN in rows where it does not.

    Jumps, infinite values and infinite limits are fine. `values` are `f` at the limits, if already known.
    """
    batch = _Batch(f, args, low, high)
    a, b = (np.clip(batch.flat(limit), -LARGEST, LARGEST) for limit in (low, high))
    if values is None:
        fa, fb = batch(a, batch.rows), batch(b, batch.rows)
    else:
        fa, fb = batch.flat(values[0]), batch.flat(values[1])
    return _chandrupatla(batch, a, b, fa, fb, rtol, batch.flat(atol)).reshape(batch.shape)


def _chandrupatla(
    batch: _Batch, a: Floats, b: Floats, fa: Floats, fb: Floats, rtol: float, atol: Floats
) -> Floats:
    """Inverse quadratic steps where the last three points allow them, and halving where they do not."""
    roots = np.where(fa == 0, a, np.where(fb == 0, b, np.nan))
    rows = np.flatnonzero(np.sign(fa) * np.sign(fb) < 0)
    a, b, fa, fb, atol = a[rows], b[rows], fa[rows], fb[rows], atol[rows] + TINY
    x = _middle(a, b, by_magnitude=False)
    step = 0
    while rows.size:
        step += 1
        fx = batch(x, rows)
        same_side = (fx > 0) == (fa > 0)
        c, fc = np.where(same_side, a, b), np.where(same_side, fa, fb)
        b, fb = np.where(same_side, b, a), np.where(same_side, fb, fa)
        a, fa = x, fx
        best = np.where(np.abs(fa) <= np.abs(fb), a, b)
        margin = (max(rtol, 2 * EPSILON) * np.abs(best) + atol) / np.abs(b - a) / 2
        going = (margin < 0.5) & (np.abs(fa) > 0)
        if not going.all():
            roots[rows] = np.where(np.isnan(fa), np.nan, best)
            rows = rows[going]
            a, b, c, fa, fb, fc, atol, margin = (v[going] for v in (a, b, c, fa, fb, fc, atol, margin))
        place, rise = (a - b) / (c - b), (fa - fb) / (fc - fb)
        share = fa / (fb - fa) * fc / (fb - fc) + (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
        x = a + np.minimum(np.maximum(share, margin), 1 - margin) * (b - a)
        trusted = (rise**2 < place) & ((1 - rise) ** 2 < 1 - place) & (x != a) & (x != b) & np.isfinite(x)
        if step > 30 and step % 2:
            trusted[:] = False
        if not trusted.all():
            x = np.where(trusted, x, _middle(a, b, by_magnitude=step > 12))
    return roots


def _middle(a: Floats, b: Floats, *, by_magnitude: bool) -> Floats:
    """The midpoint, taken in orders of magnitude where the ends are of very different size."""
    middle = a / 2 + b / 2
    gap = np.abs(b - a)
    if by_magnitude:
        geometric = np.sign(middle) * np.sqrt(np.abs(a) + TINY / 4) * np.sqrt(np.abs(b) + TINY / 4)
        return np.where(np.sign(a) * np.sign(b) < 0, 0.0, np.where(gap > np.abs(middle), geometric, middle))
    vast = (gap > 1e3) & (gap > 1.9 * np.abs(middle))
    return np.where(vast, np.sinh((np.arcsinh(a) + np.arcsinh(b)) / 2), middle) if vast.any() else middle


@np.errstate(all="ignore")
def solve_increasing(
    f: Function,
    start: ArrayLike,
    step: ArrayLike = 1.0,
    low: ArrayLike = -np.inf,
    high: ArrayLike = np.inf,
    *,
    args: Sequence[ArrayLike] = (),
    rtol: float = 4 * EPSILON,
    atol: ArrayLike = 0.0,
) -> Floats:
    """The root of an increasing `f`, bracketed by ever longer steps from `start`.

    Where `f` keeps its sign all the way to `low` or `high`, the answer is that limit.
    """
    batch = _Batch(f, args, start, step, low, high)
    lowest, highest = batch.flat(low), batch.flat(high)
    near = np.clip(batch.flat(start), lowest, highest)
    f_near = batch(near, batch.rows)
    limit = np.where(f_near < 0, highest, lowest)
    stride = -np.sign(f_near) * np.maximum(batch.flat(step), 4 * np.spacing(np.abs(near)))
    lowest, highest = np.maximum(lowest, -LARGEST), np.minimum(highest, LARGEST)
    far, f_far = near.copy(), f_near.copy()
    rows = np.flatnonzero(np.abs(f_near) > 0)
    growth = 2.0
    while rows.size:
        near[rows], f_near[rows] = far[rows], f_far[rows]
        far[rows] = np.clip(near[rows] + stride[rows], lowest[rows], highest[rows])
        f_far[rows] = batch(far[rows], rows)
        inside = (far[rows] > lowest[rows]) & (far[rows] < highest[rows])
        rows = rows[inside & (np.sign(f_far[rows]) == np.sign(f_near[rows]))]
        stride *= growth
        growth *= 2
    roots = _chandrupatla(batch, near, far, f_near, f_far, rtol, batch.flat(atol))
    return np.where(np.sign(f_near) * np.sign(f_far) > 0, limit, roots).reshape(batch.shape)


def first_integer(holds: Function, low: ArrayLike, high: ArrayLike) -> Floats:
    """The least integer of `low..high` at which a condition that stays true once true holds, or `high + 1`.

    The limits are finite, and the integers are passed and returned as floats.
    """
    batch = _Batch(holds, (), low, high)
    fails, passes = batch.flat(low) - 1, batch.flat(high) + 1
    while True:
        middle = np.floor(fails / 2 + passes / 2)
        rows = np.flatnonzero((fails < middle) & (middle < passes))
        if not rows.size:
            return passes.reshape(batch.shape)
        true = batch(middle[rows], rows) > 0
        passes[rows[true]], fails[rows[~true]] = middle[rows[true]], middle[rows[~true]]


@np.errstate(all="ignore")
def spread(low: float, high: float, centre: float = 0.0, scale: float = 1.0, count: int = 257) -> Floats:
    """Sorted points strictly inside a range: dense within `scale` of `centre`, then ever sparser.

    They reach 1e12 scales from the centre, and also close in on each finite limit.
    """
    centre = min(max(centre, low), high)
    ends = np.arcsinh(np.clip((np.array([low, high]) - centre) / scale, -1e3, 1e3))
    far = scale * np.logspace(3, 12, 28)
    points = [centre + scale * np.sinh(np.linspace(ends[0], ends[1], count)), centre - far, centre + far]
    shrinking = min(scale, high - low) * np.logspace(-14, -1, 27)
    grid = np.unique(np.concatenate([*points, low + shrinking, high - shrinking]))
    return grid[(grid > low) & (grid < high)]


@np.errstate(all="ignore")
def sign_changes(f: Function, grid: ArrayLike, *, rtol: float = 4 * EPSILON) -> Floats:
    """Every point, in order, at which `f > 0` starts or stops being true over a sorted grid.

    `f` takes a flat array of any length. Turning points that come close to zero are looked into, so two roots
    between neighbouring grid points are found too.
    """
    lines = np.asarray(grid, dtype=float)[None]
    return sign_changes_by_row(lambda x, _: np.reshape(f(x.ravel()), x.shape), lines, rtol=rtol)[1]


@np.errstate(all="ignore")
def sign_changes_by_row(
    f: Function, grid: Floats, *, rtol: float = 4 * EPSILON, atol: float = 0.0
) -> tuple[Indices, Floats]:
    """`sign_changes` on each row of a grid, for `f(lines of x, rows)`. Gives rows and roots, in order."""
    rows, brackets = np.arange(grid.shape[0]), []
    for depth in range(12):
        y = np.asarray(f(grid, rows), dtype=float)
        known = ~np.isnan(y)
        row, x, y = np.nonzero(known)[0], grid[known], np.where(y == 0, -TINY, y)[known]
        same_row, size = row[1:] == row[:-1], np.abs(y)
        level = same_row & ((y[:-1] > 0) == (y[1:] > 0))
        at = np.flatnonzero(same_row & ~level)
        brackets.append((rows[row[at]], x[at], x[at + 1], y[at], y[at + 1]))
        lowest = (size[1:-1] < size[:-2]) & (size[1:-1] <= size[2:]) & (size[1:-1] > TINY)
        dips = np.flatnonzero(
            level[:-1] & level[1:] & lowest & (1.25 * size[1:-1] < np.maximum(size[:-2], size[2:]))
        )
        if not dips.size or (depth and dips.size > 16 * rows.size):
            break
        rows, grid = rows[row[dips]], np.linspace(x[dips], x[dips + 2], 19, axis=1)

    def never_zero(points: Floats, which: Indices) -> Floats:
        values = np.asarray(f(points[:, None], which), dtype=float)[:, 0]
        return np.where(values == 0, -TINY, values)

    row, low, high, at_low, at_high = map(np.concatenate, zip(*brackets, strict=True))
    roots = find_root(never_zero, low, high, args=(row,), rtol=rtol, atol=atol, values=(at_low, at_high))
    order = np.lexsort((roots, row))
    return row[order], roots[order]


@np.errstate(all="ignore")
def maximise(f: Function, grid: ArrayLike) -> tuple[float, float]:
    """The place and value of the largest `f` over the range of a sorted grid, its ends included.

    `f` takes a flat array of any length. The highest three peaks of the grid are each narrowed down to 1e-9
    of their first bracket. Rounding limits the place of a smooth maximum to about 1e-8 of its width.
    """
    x = np.asarray(grid, dtype=float)
    y = np.asarray(f(x), dtype=float)
    x, y = x[~np.isnan(y)], y[~np.isnan(y)]
    if not x.size:
        raise Error("The function has no value anywhere in the range, so it has no maximum there.")
    padded = np.concatenate([[-np.inf], y, [-np.inf]])
    tops = np.flatnonzero((y >= padded[:-2]) & (y >= padded[2:]))
    tops = tops[np.argsort(-y[tops], kind="stable")[:3]]
    place, value = x[tops], y[tops]
    left, right = x[np.maximum(tops - 1, 0)], x[np.minimum(tops + 1, x.size - 1)]
    rows = np.arange(tops.size)
    for _ in range(8):
        points = np.linspace(left, right, 33, axis=1)
        values = np.fmax(np.asarray(f(points.ravel()), dtype=float), -np.inf).reshape(points.shape)
        best = values.argmax(axis=1)
        place = np.where(values[rows, best] > value, points[rows, best], place)
        value = np.maximum(values[rows, best], value)
        reach = (right - left) / 32
        left, right = np.maximum(left, place - reach), np.minimum(right, place + reach)
    return float(place[value.argmax()]), float(value.max())
