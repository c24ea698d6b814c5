"""Many integrals at once, on meshes graded towards each one's own peaks and singular points.

The line is cut midway between neighbouring features, and each half is integrated in a coordinate that is
linear near its feature and logarithmic far from it. Points are kept as a place and an offset, so a peak of
unit width at 1e20 is still resolved. The last stretch before a singular point or infinity is a power law.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.line.ends import POINTS, fit_power
from exactbayes.engine.line.panels import DEGREE, Panels, log_sum_by_row, refine
from exactbayes.numerics.logs import Numbers, log1mexp

Factors: TypeAlias = Callable[[Floats, Floats, Indices], tuple[Floats, Floats]]
"""The logs of a weight and of what it weighs at `place + offset`, with a line of offsets for each of the rows."""
_AlongHalves: TypeAlias = Callable[[Indices, Floats], tuple[Floats, Floats]]

_RTOL, _SHARE_OF_NOISE = 5e-11, 1e-3
_LARGEST, _SMALLEST = 1e300, 1e-305
# So many widths from every feature, a smooth factor beside a power has died out.
_FAR = 1e14
# The widest first panel, in the log of the distance, where the integrand may have features.
_WIDEST = 7.0
# A rate that drifts by less than this between neighbouring points is that of a true power.
_STEADY = 1e-6


class Feature(NamedTuple):
    """A point at `place + rest` near which the integrand changes over a distance of `width`.

    At a singular one it may also jump, or follow a power of the distance, which is known to within `grain`.
    """

    place: Numbers
    width: Numbers
    singular: Numbers = False
    grain: Numbers = 0.0
    rest: Numbers = 0.0


class _Halves(NamedTuple):
    """Stretches that run from a feature in the direction `sign`. No feature lies farther off than `extent`."""

    row: Indices
    feature: Feature
    sign: Floats
    length: Floats
    extent: Floats


def log_graded_integrals(
    factors: Factors,
    count: int,
    low: Numbers,
    high: Numbers,
    features: Sequence[Feature],
    *,
    wide: bool,
    noise: float = 0.0,
) -> tuple[Floats, Floats]:
    """The log of each of `count` integrals, and its relative error.

    With `wide`, the power laws at the ends are put off for as long as floats last. `noise` is the factors' own error.
    """
    halves = _halves(count, low, high, features)
    if not halves.row.size:
        return np.full(count, -np.inf), np.zeros(count)
    row, (place, width, singular, grain, rest) = halves.row, halves.feature
    endless = halves.length == np.inf
    length = np.where(
        endless, _LARGEST if wide else np.minimum(_FAR * halves.extent, _LARGEST), halves.length
    )
    near = np.minimum(width, length)
    sliver = np.clip(
        np.sqrt(grain * near), np.maximum(0.0 if wide else 10 * near / _FAR, _SMALLEST), length / 2**POINTS
    )
    unit = np.where(singular, np.exp2(np.floor(np.log2(sliver))), near)

    def at(half: Indices, distance: Floats) -> tuple[Floats, Floats]:
        return factors(place[half, None], rest[half, None] + halves.sign[half, None] * distance, row[half])

    start, end = np.where(singular, np.arcsinh(1.0), 0.0), _to_t(length, unit)
    busy = (start, end) if wide else (_to_t(near / 20, unit) * singular, _to_t(20 * halves.extent, unit))
    logs, errors = _over_panels(
        at, row, count, max(_RTOL, _SHARE_OF_NOISE * noise), np.log(unit), *_first_panels(start, end, *busy)
    )
    # Longer steps measure a power more finely, where there is room for them.
    octaves = np.clip((np.log2(near) - np.log2(unit)) // 45, 1, 20)
    for ends, distance, steps in (
        (singular, unit, octaves),
        (endless, length, np.full(row.size, -1.0 - 19 * wide)),
    ):
        if (half := np.flatnonzero(ends)).size:
            mass, doubt = _power_end(at, half, distance[half], steps[half], wide)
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


def _halves(count: int, low: Numbers, high: Numbers, features: Sequence[Feature]) -> _Halves:
    low, high = (np.broadcast_to(end, count)[:, None] for end in (low, high))
    fields = np.empty((len(Feature._fields), count, len(features)))
    for slot, feature in enumerate(features):
        for field, value in zip(fields, feature, strict=True):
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
    # A feature that does not count is laid on one that does, and then leaves no gap.
    rows, slots = (
        np.arange(count)[:, None],
        np.where(inside, np.arange(len(features)), inside.argmax(axis=1)[:, None]),
    )
    slots = slots[rows, np.lexsort((rest[rows, slots], place[rows, slots]), axis=1)]
    (place, width, singular, grain, rest), extent = fields[:, rows, slots], extent[rows, slots]
    gaps = np.diff(place, axis=1) + np.diff(rest, axis=1)
    _merge_coincident(gaps <= 0, width, singular, grain)
    before = np.column_stack([(place[:, :1] - low) + rest[:, :1], gaps / 2])
    after = np.column_stack([gaps / 2, (high - place[:, -1:]) - rest[:, -1:]])
    lengths = np.stack([before, after])
    side, *at = np.nonzero((lengths > 16 * _SMALLEST) & inside.any(axis=1, keepdims=True))
    found = Feature(place[*at], width[*at], singular[*at] > 0, grain[*at], rest[*at])
    return _Halves(at[0], found, 2.0 * side - 1, lengths[side, *at], extent[*at])


def _merge_coincident(touching: Floats, width: Floats, singular: Floats, grain: Floats) -> None:
    """Features at one point all take the narrowest width among them, and are singular if any is."""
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
    at: _AlongHalves,
    row: Indices,
    count: int,
    rtol: float,
    log_unit: Floats,
    low: Floats,
    high: Floats,
    halves: Indices,
) -> tuple[Floats, Floats]:
    """The log integrals and log errors in t, where the distance is `unit*sinh(t)`."""

    def in_t(t: Floats, half: Indices) -> Numbers:
        grown, shrunk = (log_unit[half, None] - np.log(2)) + t, np.expm1(-2 * t)
        return np.add(*at(half, -np.exp(grown) * shrunk)) + grown + np.log(2 + shrunk)

    panels = refine(lambda t, source: in_t(t, halves[source]), low, high, row[halves], count, rtol)
    masses, errors = panels.log_mass, panels.log_error
    if (again := _hiding_peaks(panels, count)).size:
        own, each = halves[panels.source[again]], np.arange(again.size)
        alone = refine(
            lambda t, source: in_t(t, own[source]),
            panels.low[again],
            panels.high[again],
            each,
            each.size,
            rtol,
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


def _power_end(
    at: _AlongHalves, half: Indices, start: Floats, octaves: Floats, wide: bool
) -> tuple[Floats, Floats]:
    """The log mass beyond a distance, and its log error, from points that lie some octaves apart.

    A probability that nears 1 as slowly as the weight dies out makes the integrand a difference of two powers.
    With `wide`, these are fitted apart too: the weight, and the weight times the complement.
    """
    distances = start[:, None] * np.exp2(octaves[:, None] * np.arange(POINTS))
    log_weight, log_factor = (each.T for each in np.broadcast_arrays(*at(half, distances)))
    log_u, log_weight = np.sign(octaves) * np.log(distances.T), log_weight + np.log(distances.T)

    def fitted(logs: Floats) -> tuple[Floats, Floats]:
        found = fit_power(log_u, logs)
        lawful = found.falls & np.isfinite(found.drift)
        diverges = ~found.falls & (found.drift < _STEADY) & (logs[0] > np.log(_SMALLEST))
        doubt = np.where(lawful, found.log_mass + np.log(np.minimum(found.error, 1e6)), logs[0] + 10)
        mass = np.where(lawful, found.log_mass, np.where(diverges, np.inf, -np.inf))
        return mass, np.where(np.isfinite(doubt), doubt, -np.inf)

    mass, doubt = fitted(log_weight + log_factor)
    if not wide:
        return mass, doubt
    (whole, whole_doubt), (rest, rest_doubt) = fitted(log_weight), fitted(log_weight + log1mexp(log_factor))
    apart = np.logaddexp(whole_doubt, rest_doubt)
    better = (log_factor <= 0).all(axis=0) & np.isfinite(whole) & (rest < whole) & (apart < doubt)
    return np.where(better, whole + log1mexp(rest - whole), mass), np.where(better, apart, doubt)
