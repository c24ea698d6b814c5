"""Many integrals at once, each laid out around its own centres and singular points.

The line is cut midway between neighbouring anchors, and each half is integrated in a coordinate that is
linear near its anchor and logarithmic far from it. Points are kept as an anchor and an offset, so a peak of
unit width at 1e20 is still resolved.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.line.panels import DEGREE, Panels, log_sum_by_row, refine
from exactbayes.laws.work import spend
from exactbayes.numerics.logs import Numbers
from exactbayes.numerics.roots import EPSILON

Integrand: TypeAlias = Callable[[Floats, Floats, Indices], Floats]
"""The log integrand at `place + offset`, with one line of offsets for each entry of the rows."""
_AlongHalves: TypeAlias = Callable[[Indices, Floats], Floats]

_RTOL = 5e-11
_LARGEST, _SMALLEST = 1e300, 1e-305
# The widest first panel, in the log of the distance, where the integrand may have features.
_WIDEST = 7.0


class Anchor(NamedTuple):
    """A point at `place + rest` near which the integrand changes over a distance of `width`.

    At a singular one it may also jump, or follow a power of the distance, which is known to within `grain`.
    """

    place: Numbers
    width: Numbers
    singular: Numbers = False
    grain: Numbers = 0.0
    rest: Numbers = 0.0


class _Halves(NamedTuple):
    """Stretches that run from an anchor in the direction `sign`. No feature lies farther off than `extent`."""

    row: Indices
    anchor: Anchor
    sign: Floats
    length: Floats
    extent: Floats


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
    row, (place, width, singular, grain, rest) = halves.row, halves.anchor
    endless = halves.length == np.inf
    length = np.where(
        endless, _LARGEST if wide else np.minimum(1e14 * halves.extent, _LARGEST), halves.length
    )
    near = np.minimum(width, length)
    sliver = np.clip(np.sqrt(grain * near), np.maximum(0.0 if wide else 1e-13 * near, _SMALLEST), length / 8)
    unit = np.where(singular, np.exp2(np.floor(np.log2(sliver))), near)

    def at(half: Indices, distance: Floats) -> Floats:
        spend(distance.size)
        return log_f(place[half, None], rest[half, None] + halves.sign[half, None] * distance, row[half])

    start, end = np.where(singular, np.arcsinh(1.0), 0.0), _to_t(length, unit)
    busy = (start, end) if wide else (_to_t(near / 20, unit) * singular, _to_t(20 * halves.extent, unit))
    logs, errors = _over_panels(at, row, count, np.log(unit), *_first_panels(start, end, *busy))
    # Longer steps measure a power more finely, where there is room for them.
    octaves = np.clip((np.log2(near) - np.log2(unit)) // 45, 1, 20)
    for ends, distance, steps in (
        (singular, unit, octaves),
        (endless, length, np.full(row.size, -1.0 - 19 * wide)),
    ):
        if (half := np.flatnonzero(ends)).size:
            mass, doubt = _power_end(at, half, distance[half], steps[half])
            logs = np.logaddexp(logs, log_sum_by_row(np.minimum(mass, _LARGEST), row[half], count))
            errors = np.logaddexp(errors, log_sum_by_row(doubt, row[half], count))
    # Only a look at the farthest floats can show that an integral diverges.
    unsure = np.where((logs > 0) & (not wide), np.nan, 0.0)
    finite = abs(logs) < _LARGEST
    return np.where(finite, logs, logs * np.inf), np.where(finite, np.exp(errors - logs), unsure)


def _to_t(distance: Floats, unit: Floats) -> Numbers:
    """The t at which `unit*sinh(t)` is that distance."""
    span = np.log(distance) - np.log(unit)
    return np.where(span > 30, span + np.log(2), np.arcsinh(np.exp(np.minimum(span, 30))))


def _halves(count: int, low: Numbers, high: Numbers, anchors: Sequence[Anchor]) -> _Halves:
    low, high = (np.broadcast_to(end, count)[:, None] for end in (low, high))
    fields = np.empty((len(Anchor._fields), count, len(anchors)))
    for slot, anchor in enumerate(anchors):
        for field, value in zip(fields, anchor, strict=True):
            field[:, slot] = value
    place, width, singular, grain, rest = fields
    width[:] = np.clip(np.where(np.isnan(width), 1.0, width), _SMALLEST, _LARGEST)
    apart = np.nan_to_num(
        abs((place[:, :, None] - place[:, None]) + (rest[:, :, None] - rest[:, None])), posinf=0.0
    )
    extent = (apart + np.where(np.isfinite(place), width, 0.0)[:, None]).max(axis=2)
    # The power law at a singular point holds only well short of the next feature, on either side.
    felt = np.where(
        np.isfinite(place)[:, None], np.maximum(apart, (width * (singular == 0))[:, None]), np.inf
    )
    nearest = np.where(felt > 1e3 * np.maximum(grain, _SMALLEST)[:, :, None], felt, np.inf).min(axis=2)
    width[:] = np.where(singular, np.minimum(width, nearest), width)

    inside = np.isfinite(place) & ((place - low) + rest >= 0) & ((place - high) + rest <= 0)
    # An anchor that does not count is laid on one that does, and then leaves no gap.
    rows, slots = (
        np.arange(count)[:, None],
        np.where(inside, np.arange(len(anchors)), inside.argmax(axis=1)[:, None]),
    )
    slots = slots[rows, np.lexsort((rest[rows, slots], place[rows, slots]), axis=1)]
    (place, width, singular, grain, rest), extent = fields[:, rows, slots], extent[rows, slots]
    gaps = np.diff(place, axis=1) + np.diff(rest, axis=1)
    _merge_coincident(gaps <= 0, width, singular, grain)
    before = np.column_stack([(place[:, :1] - low) + rest[:, :1], gaps / 2])
    after = np.column_stack([gaps / 2, (high - place[:, -1:]) - rest[:, -1:]])
    lengths = np.stack([before, after])
    side, *at = np.nonzero((lengths > 16 * _SMALLEST) & inside.any(axis=1, keepdims=True))
    found = Anchor(place[*at], width[*at], singular[*at] > 0, grain[*at], rest[*at])
    return _Halves(at[0], found, 2.0 * side - 1, lengths[side, *at], extent[*at])


def _merge_coincident(touching: Floats, width: Floats, singular: Floats, grain: Floats) -> None:
    """Anchors at one point all take the narrowest width among them, and are singular if any is."""
    starts = np.flatnonzero(np.column_stack([np.ones(len(touching)), np.logical_not(touching)]))
    sizes = np.diff(starts, append=width.size)
    for field, merge in ((width, np.minimum), (singular, np.maximum), (grain, np.maximum)):
        field[:] = np.repeat(merge.reduceat(field.ravel(), starts), sizes).reshape(field.shape)


def _first_panels(start: Floats, end: Floats, first: Floats, last: Floats) -> tuple[Floats, Floats, Indices]:
    """Narrow panels from `first` to `last`, one on either side of those, and the half that each belongs to."""
    first, last = np.clip(first, start, end), np.clip(last, start, end)
    pieces = np.ceil((last - first) / _WIDEST).astype(np.intp)
    each = np.arange(start.size)
    half = np.repeat(each, pieces)
    step, place = ((last - first) / pieces)[half], np.arange(half.size) - (np.cumsum(pieces) - pieces)[half]
    low = np.concatenate([start, first[half] + place * step, last])
    high = np.concatenate([first, first[half] + (place + 1) * step, end])
    return low[high > low], high[high > low], np.concatenate([each, half, each])[high > low]


def _over_panels(
    at: _AlongHalves, row: Indices, count: int, log_unit: Floats, low: Floats, high: Floats, halves: Indices
) -> tuple[Floats, Floats]:
    """The log integrals and log errors in t, where the distance is `unit*sinh(t)`."""

    def in_t(t: Floats, half: Indices) -> Numbers:
        grown, shrunk = (log_unit[half, None] - np.log(2)) + t, np.expm1(-2 * t)
        return at(half, -np.exp(grown) * shrunk) + grown + np.log(2 + shrunk)

    panels = refine(lambda t, source: in_t(t, halves[source]), low, high, row[halves], count, _RTOL)
    masses, errors = panels.log_mass, panels.log_error
    if (again := _hiding_peaks(panels, count)).size:
        own, each = halves[panels.source[again]], np.arange(again.size)
        alone = refine(
            lambda t, source: in_t(t, own[source]),
            panels.low[again],
            panels.high[again],
            each,
            each.size,
            _RTOL,
        )
        masses[again], errors[again] = (
            log_sum_by_row(logs, alone.row, each.size) for logs in (alone.log_mass, alone.log_error)
        )
    return log_sum_by_row(masses, panels.row, count), log_sum_by_row(errors, panels.row, count)


def _hiding_peaks(panels: Panels, count: int) -> Indices:
    """The panels that look negligible, but may hold a second mode between two of their nodes."""
    top = panels.heights.argmax(axis=1)
    rough = np.flatnonzero((top > 0) & (top < DEGREE) & (panels.log_error > panels.log_mass - 7))
    drop = -np.log(np.minimum(panels.heights[rough, top[rough] - 1], panels.heights[rough, top[rough] + 1]))
    total = log_sum_by_row(panels.log_mass, panels.row, count)[panels.row[rough]]
    masses = panels.log_mass[rough]
    return rough.compress((masses + drop > total - 25) & (masses > -1e13))


def _power_end(at: _AlongHalves, half: Indices, start: Floats, octaves: Floats) -> tuple[Floats, Floats]:
    """The log mass beyond a distance, and its log error, from three points that lie some octaves apart."""
    distances, step = start[:, None] * np.exp2(octaves[:, None] * np.arange(3)), abs(octaves) * np.log(2)
    logs = at(half, distances) + np.log(distances)
    rate, previous = np.diff(logs, axis=1).T / step
    noise = 4 * EPSILON * (abs(logs[:, 0]) + abs(np.log(start))) / step
    drift = np.maximum(abs(rate - previous) - noise, 0.0)
    lawful = (rate > 1e-6) & np.isfinite(drift)
    mass = np.where(lawful, logs[:, 0] - np.log(rate), -np.inf)
    # A power that drifts goes on drifting for as long as the mass lasts.
    share = np.minimum((noise + drift * (1 + 2 / (rate * step))) / rate, 1e6)
    doubt = np.where(lawful, mass + np.log(share), logs[:, 0] + 10)
    diverges = (rate <= 1e-6) & (drift < 1e-6) & (logs[:, 0] > -700)
    return np.where(diverges, np.inf, mass), np.where(np.isfinite(doubt), doubt, -np.inf)
