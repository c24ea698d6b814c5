"""Many integrals at once, each laid out around its own centres and singular points.

The line is cut midway between neighbouring anchors, and each half is integrated in a coordinate that is
linear near its anchor and logarithmic far from it. Points are kept as an anchor and an offset, so a peak of
unit width at 1e20 is still resolved.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.numerics.logs import Numbers
from exactbayes.numerics.panels import Indices, log_sum_by_row, refine
from exactbayes.numerics.roots import EPSILON

Integrand: TypeAlias = Callable[[Floats, Floats, Indices], Floats]
"""The log integrand at `place + offset`, with one line of offsets for each entry of the rows."""

_RTOL = 5e-11
_LARGEST, _SMALLEST = 1e300, 1e-305


class Anchor(NamedTuple):
    """A point at `place + rest` near which the integrand changes over a distance of `width`.

    At a singular one it may also jump, or follow a power of the distance, which is known to within `grain`.
    """

    place: Numbers
    width: Numbers
    singular: bool = False
    grain: Numbers = 0.0
    rest: Numbers = 0.0


class _Halves(NamedTuple):
    """Stretches that run from an anchor, in the direction `sign`, for a distance `length`."""

    row: Indices
    place: Floats
    rest: Floats
    sign: Floats
    length: Floats
    width: Floats
    grain: Floats
    singular: Floats


def log_anchored(
    log_f: Integrand, count: int, low: Numbers, high: Numbers, anchors: Sequence[Anchor], *, wide: bool
) -> tuple[Floats, Floats]:
    """The log of each of `count` integrals, and its relative error.

    The last stretch before a singular point or infinity is taken as a power law. With `wide`, that is put off
    for as long as floats last.
    """
    halves = _halves(count, low, high, anchors)
    if not halves.row.size:
        return np.full(count, -np.inf), np.zeros(count)
    endless, singular = halves.length == np.inf, halves.singular > 0
    reach = np.minimum(1e14 * (halves.width + abs(halves.place)), _LARGEST)
    length = np.where(endless, _LARGEST if wide else reach, halves.length)
    near = np.minimum(halves.width, length)
    sliver = np.maximum(
        np.sqrt(halves.grain * near), _SMALLEST if wide else np.maximum(1e-13 * near, _SMALLEST)
    )
    unit = np.where(singular, np.exp2(np.floor(np.log2(np.minimum(sliver, length / 8)))), near)

    def at(half: Indices, distance: Floats) -> Floats:
        offset = halves.rest[half, None] + halves.sign[half, None] * distance
        return log_f(halves.place[half, None], offset, halves.row[half])

    logs, errors = _panels(at, halves.row, count, np.log(unit), np.log(length), singular)
    for ends, start, ratio in ((singular, unit, 2.0), (endless, length, 0.5)):
        if (half := np.flatnonzero(ends)).size:
            mass, doubt = _power_end(at, half, start[half], ratio)
            logs = np.logaddexp(logs, log_sum_by_row(np.minimum(mass, 1e300), halves.row[half], count))
            errors = np.logaddexp(errors, log_sum_by_row(doubt, halves.row[half], count))
    logs = np.where(logs >= 1e300, np.inf, logs)
    return logs, np.where(np.isfinite(logs), np.exp(errors - logs), 0.0)


def _halves(count: int, low: Numbers, high: Numbers, anchors: Sequence[Anchor]) -> _Halves:
    low, high = (np.broadcast_to(end, count)[:, None] for end in (low, high))
    place, width, singular, grain, rest = (
        np.column_stack([np.broadcast_to(value, count) for value in field]).astype(float)
        for field in zip(*anchors, strict=True)
    )
    inside = np.isfinite(place) & ((place - low) + rest >= 0) & ((place - high) + rest <= 0)
    # An anchor that does not count is laid on one that does, and then leaves no gap.
    first = inside.argmax(axis=1)[:, None]
    source = np.where(inside, np.arange(place.shape[1]), first)
    place, rest = (np.take_along_axis(field, source, axis=1) for field in (place, rest))
    order = np.lexsort((rest, place), axis=1)
    place, rest = (np.take_along_axis(field, order, axis=1) for field in (place, rest))
    source = np.take_along_axis(source, order, axis=1)
    width, singular, grain = (np.take_along_axis(field, source, axis=1) for field in (width, singular, grain))
    width = np.clip(np.nan_to_num(width, nan=1.0), _SMALLEST, _LARGEST)
    gaps = np.diff(place, axis=1) + np.diff(rest, axis=1)
    for left in (*range(gaps.shape[1]), *reversed(range(gaps.shape[1]))):
        if (joined := np.flatnonzero(gaps[:, left] <= 0)).size:
            for field, merge in ((width, np.min), (singular, np.max), (grain, np.max)):
                field[joined, left : left + 2] = merge(field[joined, left : left + 2], axis=1, keepdims=True)
    before = np.column_stack([(place[:, :1] - low) + rest[:, :1], gaps / 2])
    after = np.column_stack([gaps / 2, (high - place[:, -1:]) - rest[:, -1:]])
    lengths = (
        np.stack([before, after]) * np.where(inside.any(axis=1) & (low < high)[:, 0], 1.0, np.nan)[:, None]
    )
    side, row, slot = np.nonzero(lengths > 16 * _SMALLEST)
    at = (row, slot)
    return _Halves(
        row, place[at], rest[at], 2.0 * side - 1, lengths[side, row, slot], width[at], grain[at], singular[at]
    )


def _panels(
    at: Callable[[Indices, Floats], Floats],
    row: Indices,
    count: int,
    log_unit: Floats,
    log_length: Floats,
    singular: Floats,
) -> tuple[Floats, Floats]:
    """The log integrals and log errors in t, where the distance is `unit*sinh(t)`."""
    span = log_length - log_unit
    end = np.where(span > 30, span + np.log(2), np.arcsinh(np.exp(np.minimum(span, 30))))
    start = np.where(singular, np.arcsinh(1.0), 0.0)
    cut = np.clip(np.where(singular, end - 6, 3.0), start, end)
    low, high = np.concatenate([start, cut]), np.concatenate([cut, end])
    used = np.flatnonzero(high > low)
    halves = used % row.size

    def in_t(t: Floats, source: Indices) -> Floats:
        half = halves[source]
        grown, shrunk = (log_unit[half, None] - np.log(2)) + t, np.expm1(-2 * t)
        return at(half, -np.exp(grown) * shrunk) + grown + np.log(2 + shrunk)

    panels = refine(in_t, low[used], high[used], row[halves], count, _RTOL)
    return log_sum_by_row(panels.log_mass, panels.row, count), log_sum_by_row(
        panels.log_error, panels.row, count
    )


def _power_end(
    at: Callable[[Indices, Floats], Floats], half: Indices, start: Floats, ratio: float
) -> tuple[Floats, Floats]:
    """The log mass beyond a distance, and its log error, from three points that step away by `ratio`."""
    distances = start[:, None] * ratio ** np.arange(3)
    logs = at(half, distances) + np.log(distances)
    rate, previous = np.diff(logs, axis=1).T / np.log(2)
    drift = abs(rate - previous) + EPSILON * abs(logs[:, 0])
    lawful = (rate > 1e-6) & np.isfinite(drift)
    mass = np.where(lawful, logs[:, 0] - np.log(rate), -np.inf)
    doubt = np.where(
        lawful, mass + np.log(np.minimum(drift * (1 / rate + 3 / rate**2), 1e6)), logs[:, 0] + 10
    )
    diverges = (rate <= 1e-6) & (drift < 1e-6)
    return np.where(diverges, np.inf, mass), np.where(np.isfinite(doubt), doubt, -np.inf)
