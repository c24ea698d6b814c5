"""The search for the modes of a log density of several free coordinates."""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.accuracy import Unresolved
from exactbayes.engine.integrand import Expansion, PointFunction, within
from exactbayes.engine.joint.climbing import climb, first_frames, stencil
from exactbayes.engine.joint.target import SAME_MODE, Modes, Target, distances, is_new
from exactbayes.engine.line.peaks import locate

MOST_CLIMBERS, _MOST_MODES = 12, 8
_MOST_SEARCHES, _MOST_SAMPLED = 12, 32
# Swaps are tried among the pairs of this many variables or fewer: a regression has no labels to swap.
_MOST_SWAPPED = 16
_SHALLOW_VALLEY = 1.5
_MOST_PLACES = 5000
_SCALE_STEPS = np.array([-4.0, -2, 2])
_FAR_STEPS = np.array([4.0, 8, 20, 60])


def find_modes(
    log_f: PointFunction,
    starts: Floats,
    low: Floats,
    high: Floats,
    *,
    expansion: Callable[[Floats], Expansion] | None = None,
    climbers: int = MOST_CLIMBERS,
    explore: bool = True,
    frame: Floats | None = None,
    concave: Flags | None = None,
) -> Modes:
    """Climb from the best and the most distant starts at once. The heaviest mode comes first; there may be none.

    Without an `expansion`, derivatives are differences. `explore` also looks across valleys, and `frame` is a guess.
    `concave` marks the variables in which it is so, given the others.
    """
    heights = partial(within, log_f, low, high)
    centres = _chosen(starts, heights(starts), climbers)
    if not len(centres):
        scattered = _scattered(starts)
        centres = _chosen(scattered, heights(scattered), climbers)
    if not len(centres):
        return Modes(centres, np.empty((0, low.size, low.size)))
    frames = first_frames(centres) if frame is None else np.tile(frame, (len(centres), 1, 1))
    found = _ascend(heights, expansion, centres, frames)
    others = _across_valleys(heights, found, starts, 40 + 10 * climbers, concave) if explore else starts[:0]
    if len(others):
        frames = np.vstack([found.frames, first_frames(others)])
        found = _ascend(heights, expansion, np.vstack([found.centres, others]), frames)
    return found if expansion else _widened_at_cliffs(heights, found)


def all_modes(
    log_f: PointFunction,
    found: Modes,
    low: Floats,
    high: Floats,
    expansion: Callable[[Floats], Expansion] | None = None,
) -> Modes:
    """Search on from each mode until no more turn up. Sampling, unlike a scan, sees only the modes it is given.

    Mixtures and even functions have a mode for each swap of labels or change of sign, so those are tried first.
    """
    heights, fresh = partial(within, log_f, low, high), found.centres
    for attempt in range(_MOST_SEARCHES):
        points = _mirrored(fresh) if attempt else np.vstack([_mirrored(fresh), _along_axes(found)])
        if len(found.centres) > 1:
            points = np.vstack([points, _blended(found, np.random.default_rng(attempt))])
        others = _cut_off_from(heights, found, points)[:_MOST_SAMPLED]
        if not len(others):
            return found
        known, frames = found, np.vstack([found.frames, first_frames(others)])
        found = _ascend(heights, expansion, np.vstack([found.centres, others]), frames, _MOST_SAMPLED + 1, 20)
        found = found if expansion else _widened_at_cliffs(heights, found)
        fresh = found.centres[is_new(known, found.centres)]
        if not len(fresh):
            return found
        if len(found.centres) > _MOST_SAMPLED:
            break
    raise Unresolved(
        f"The density has more separate modes than the {_MOST_SAMPLED} that can be followed, as when the "
        "parts of a mixture can swap labels. Give the parts priors that tell them apart, or use MCMC."
    )


def separate(log_f: PointFunction, found: Modes) -> Modes:
    """Without the modes that are only shoulders of a heavier one: about as wide, and past no deep valley."""
    centres, deviations, kept = found.centres, found.deviations, [0]
    for k in range(1, len(centres)):
        paths = centres[k] + np.linspace(0, 1, 12)[:, None, None] * (centres[kept] - centres[k])
        logs = np.reshape(log_f(paths.reshape(-1, centres.shape[1])), paths.shape[:-1])
        is_joined = logs.min(axis=0) > np.minimum(logs[0], logs[-1]) - _SHALLOW_VALLEY
        if not (is_joined & (deviations[k] > deviations[kept] / 4).all(axis=1)).any():
            kept.append(k)
    return Modes(centres[kept], found.frames[kept])


def weighty_count(target: Target) -> int:
    """How many separate modes have about 1% of the mass or more."""
    if len(target.modes.centres) == 1:
        return 1
    centres, frames = separate(target.log_f, target.modes)
    masses = target.log_f(centres) + np.linalg.slogdet(frames)[1]
    return int(np.sum(masses > masses.max() + np.log(0.01)))


def with_scanned(
    log_f: PointFunction,
    found: Modes,
    low: Floats,
    high: Floats,
    axis: int,
    places: Floats,
    guess: Floats,
    expansion: Callable[[Floats], Expansion] | None,
) -> Modes:
    """With the modes that show as one variable runs through some places, which a climb would step over.

    The others are as at the best mode, with each scale in turn made smaller or larger, or as first guessed.
    """
    heights, scales = partial(within, log_f, low, high), np.flatnonzero(np.isfinite(low))
    moves = np.eye(low.size)[scales[scales != axis]] * _SCALE_STEPS[:, None, None]
    bases = np.vstack([guess, found.centres[0], found.centres[0] + moves.reshape(-1, low.size)])
    places = places[:: 1 + places.size // _MOST_PLACES]
    points = np.repeat(bases[:, None], places.size, axis=1)
    points[..., axis] = places
    logs = np.pad(heights(points), ((0, 0), (1, 1)), constant_values=-np.inf)
    peaks = np.where((logs[:, 1:-1] > logs[:, :-2]) & (logs[:, 1:-1] >= logs[:, 2:]), logs[:, 1:-1], -np.inf)
    line, at = (
        np.repeat(np.arange(len(bases)), 2),
        np.argsort(-peaks, axis=1)[:, [0, min(1, places.size - 1)]].ravel(),
    )
    line, at = line[peaks[line, at] > -np.inf], at[peaks[line, at] > -np.inf]
    frames = first_frames(points[line, at])
    frames[:, axis, axis] = np.minimum(
        np.gradient(places)[at] if places.size > 1 else np.inf, frames[:, axis, axis]
    )
    return _ascend(
        heights, expansion, np.vstack([found.centres, points[line, at]]), np.vstack([found.frames, frames])
    )


def _mirrored(centres: Floats) -> Floats:
    """Each centre with a coordinate at zero, with one or two signs changed, or with two coordinates swapped."""
    unit = np.eye(centres.shape[1])
    pairs = list(combinations(unit, 2)) if len(unit) <= _MOST_SWAPPED else []
    factors = np.vstack([1 - unit, 1 - 2 * unit, *(1 - 2 * (a + b) for a, b in pairs)])
    swapped = [centres @ (unit - np.outer(a - b, a - b)) for a, b in pairs]
    return np.vstack([(centres * factors[:, None]).reshape(-1, len(unit)), *swapped])


def _along_axes(found: Modes) -> Floats:
    """Far values of each variable, with the others where the first mode's bell would have them."""
    directions = (found.frames[0] / found.deviations[0][:, None]) @ found.frames[0].T
    steps = np.r_[_FAR_STEPS, -_FAR_STEPS][:, None, None] * directions
    return np.asarray(found.centres[0] + steps.reshape(-1, len(directions)))


def _blended(found: Modes, rng: np.random.Generator) -> Floats:
    """Points that take each coordinate from near a different mode."""
    count, dimensions = found.centres.shape
    chosen = rng.integers(count, size=(128, dimensions)), np.arange(dimensions)
    return np.asarray(rng.normal(found.centres[chosen], found.deviations[chosen]))


def _cut_off_from(heights: PointFunction, found: Modes, points: Floats) -> Floats:
    """The points, highest first, that a valley parts from each of the modes nearest to them."""
    nearest = found.centres[distances(*found, points).argsort(axis=0)[:3]]
    logs = heights(points)
    between = heights(points + np.array([0.2, 0.5, 0.8])[:, None, None, None] * (nearest - points))
    apart = (between.min(axis=0) < logs - 0.5).all(axis=0)
    points = points[apart][np.argsort(-logs[apart], kind="stable")]
    # Many routes lead to the same mirror image.
    is_repeated = np.triu(distances(points, found.frames[:1], points) < 4, 1).any(axis=0)
    return np.asarray(points[~is_repeated])


def _ascend(
    heights: PointFunction,
    expansion: Callable[[Floats], Expansion] | None,
    centres: Floats,
    frames: Floats,
    most: int = _MOST_MODES,
    depth: float = 60,
) -> Modes:
    tops, going = np.full(len(centres), -np.inf), np.ones(len(centres), dtype=bool)
    for step in range(60 + 5 * centres.shape[1]):
        rows = np.flatnonzero(going)
        if not rows.size:
            break
        centres[rows], frames[rows], tops[rows], going[rows] = climb(
            heights, expansion, centres[rows], frames[rows]
        )
        if len(centres) == 1:
            continue
        kept = _distinct(centres, frames, tops, going) & ((step < 25) | (tops >= tops.max() - 1e3))
        centres, frames, tops, going = centres[kept], frames[kept], tops[kept], going[kept]
    masses = tops + np.linalg.slogdet(frames)[1]
    order = np.argsort(-masses)[:most]
    order = order[masses[order] >= masses.max() - depth]
    return Modes(centres[order], frames[order])


def _across_valleys(
    heights: PointFunction, found: Modes, starts: Floats, count: int, concave: Flags | None
) -> Floats:
    """The highest of some scattered points from which the way to every known mode leads downhill at first."""
    rng, centre = np.random.default_rng(0), found.centres[0]
    scale = np.abs(centre) + found.deviations[0] + np.minimum(np.ptp(starts, axis=0), 1 + np.abs(centre)) / 2
    steps = rng.standard_normal((count, centre.size)) * 10 ** rng.uniform(-0.7, 1, (count, 1))
    points = np.vstack(
        [starts[:256], centre + steps * scale, (starts[0] + steps[: 2 * count // 5] * np.ptp(starts, axis=0))]
    )
    if concave is not None:
        # Modes then differ in their scales. One at which the others move too is a conflict's, and has its own search.
        points = centre + np.unique(np.where(concave, 0, np.round(2 * (points - centre)) / 2), axis=0)
    logs = heights(np.vstack([points[None], points + 0.2 * (found.centres[:, None] - points)]))
    apart = (logs[0] > logs[1:] + 0.5).all(axis=0)
    points, logs = points[apart], logs[0, apart]
    return np.asarray(points[np.argsort(-logs)[:4]])


def _widened_at_cliffs(heights: PointFunction, found: Modes) -> Modes:
    """A mode on the edge of the support has no bell: give it the width of the density along each axis."""
    dimensions = found.centres.shape[1]
    around = found.centres[:, None] + 8 * stencil(dimensions) @ found.frames.mT
    for index in np.flatnonzero((heights(around) == -np.inf).any(axis=1)):
        centre = found.centres[index]

        def along(x: Floats, axes: Indices, centre: Floats = centre) -> Floats:
            return np.asarray(
                heights(np.where(np.eye(dimensions, dtype=bool)[axes, None], x[..., None], centre))
            )

        widths = locate(along, centre, found.deviations[index], steps=20).width
        if (widths > 4 * found.deviations[index]).any():
            found.frames[index] = np.diag(
                np.clip(widths, found.deviations[index], 1e3 * (1 + np.abs(centre)))
            )
    return found


def _scattered(starts: Floats) -> Floats:
    """Points at every scale around the starts, for when none of them is in the support."""
    rng = np.random.default_rng(0)
    around = starts[rng.integers(len(starts), size=8192)]
    moved = rng.random(around.shape) < 0.7
    return around + moved * rng.standard_normal(around.shape) * 10 ** rng.uniform(-2, 4, around.shape)


def _chosen(starts: Floats, logs: Floats, count: int) -> Floats:
    """The few best starts, then those farthest in rank from the ones taken."""
    order = np.argsort(-logs, kind="stable")
    starts = starts[order[logs[order] > -np.inf]]
    if len(starts) <= count or count == 1:
        return starts[:count]
    starts = starts[: max(count, len(starts) // 2)]
    ranks = starts.argsort(axis=0).argsort(axis=0)
    taken = list(range(max(count // 3, 1)))
    distance = np.abs(ranks[:, None] - ranks[taken]).sum(axis=-1).min(axis=1)
    while len(taken) < count:
        taken.append(int(distance.argmax()))
        distance = np.minimum(distance, np.abs(ranks - ranks[taken[-1]]).sum(axis=1))
    return starts[taken]


def _distinct(centres: Floats, frames: Floats, tops: Floats, going: Flags) -> Flags:
    """Which climbers are not already within a higher one's bell."""
    distance = distances(centres, frames, centres)
    rank = np.argsort(np.argsort(-tops, kind="stable"))
    within = ((distance < 1) & (distance.T < 16)) | ((distance < SAME_MODE) & ~going[:, None])
    return np.asarray(~(within & (rank[:, None] < rank[None])).any(axis=0))
