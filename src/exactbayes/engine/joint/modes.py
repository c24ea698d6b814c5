"""The modes of a log density of several free coordinates, and its shape around each."""

from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.accuracy import Unresolved
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.line.peaks import locate
from exactbayes.numerics.roots import EPSILON

_STRIDES = np.array([1e-3, 0.02, 0.15, 0.5, 1, 2.5, 12, 200])
_MOST_CLIMBS, _MOST_MODES = 12, 8
_MOST_SEARCHES, _MOST_SAMPLED = 12, 32


class Modes(NamedTuple):
    """Centres, and frames whose columns are one standard deviation along independent directions."""

    centres: Floats
    frames: Floats

    def joined(self, centre: Floats, frame: Floats) -> "Modes":
        return Modes(np.vstack([self.centres, centre]), np.concatenate([self.frames, frame[None]]))

    @property
    def deviations(self) -> Floats:
        return np.asarray(np.sqrt((self.frames**2).sum(axis=-1)))


def triangular_root(rows: Floats) -> Floats:
    """A lower triangular frame with the scatter of these rows, found without squaring them."""
    return np.asarray(np.linalg.qr(rows, mode="r")).mT


@cache
def _stencil(dimensions: int) -> tuple[Floats, Floats]:
    """Points about the origin, and the matrix from values on them to the gradient and the flattened Hessian."""
    unit = np.eye(dimensions) / 2
    pairs = [unit[i] + unit[j] for i, j in combinations(range(dimensions), 2)]
    half = np.vstack([unit, *pairs])
    points = np.vstack([np.zeros(dimensions), half, -half])
    squares = (points[:, :, None] * points[:, None, :]).reshape(len(points), -1) / 2
    # Each mixed square stands twice, and rounding must not pass for a difference between the two.
    return points, np.linalg.pinv(np.column_stack([np.ones(len(points)), points, squares]), 1e-9)[1:].T


def find_modes(
    log_f: PointFunction, starts: Floats, low: Floats, high: Floats, *, explore: bool = True
) -> Modes:
    """Climb from the best and the most distant starts at once. The heaviest mode comes first; there may be none."""
    heights = partial(_heights, log_f, low, high)
    centres = _chosen(starts, heights(starts))
    if not len(centres):
        scattered = _scattered(starts)
        centres = _chosen(scattered, heights(scattered))
    if not len(centres):
        return Modes(centres, np.empty((0, low.size, low.size)))
    found = _ascend(heights, centres, _first_frames(centres))
    others = _across_valleys(heights, found, starts) if explore else starts[:0]
    if len(others):
        found = _ascend(
            heights, np.vstack([found.centres, others]), np.vstack([found.frames, _first_frames(others)])
        )
    return _widened_at_cliffs(heights, found)


def all_modes(log_f: PointFunction, found: Modes, low: Floats, high: Floats) -> Modes:
    """Search on from each mode until no more turn up. Sampling, unlike a scan, sees only the modes it is given.

    Mixtures and even functions have a mode for each swap of labels or change of sign, so those are tried first.
    """
    heights, fresh = partial(_heights, log_f, low, high), found.centres
    for attempt in range(_MOST_SEARCHES):
        points = _mirrored(fresh)
        if len(found.centres) > 1:
            points = np.vstack([points, _blended(found, np.random.default_rng(attempt))])
        others = _cut_off_from(heights, found, points)[:_MOST_SAMPLED]
        if not len(others):
            return found
        known, frames = found, np.vstack([found.frames, _first_frames(others)])
        found = _ascend(heights, np.vstack([found.centres, others]), frames, _MOST_SAMPLED + 1, 20)
        found = _widened_at_cliffs(heights, found)
        fresh = found.centres[(_distances(*known, found.centres) > 2.25).all(axis=0)]
        if not len(fresh):
            return found
        if len(found.centres) > _MOST_SAMPLED:
            break
    raise Unresolved(
        f"The density has more separate modes than the {_MOST_SAMPLED} that can be followed, as when the "
        "parts of a mixture can swap labels. Give the parts priors that tell them apart, or use MCMC."
    )


def _heights(log_f: PointFunction, low: Floats, high: Floats, z: Floats) -> Floats:
    flat = z.reshape(-1, z.shape[-1])
    logs = log_f(np.clip(flat, low, high))
    return np.where(((flat >= low) & (flat <= high)).all(axis=1), logs, -np.inf).reshape(z.shape[:-1])


def _mirrored(centres: Floats) -> Floats:
    """Each centre with one or two signs changed, or with two coordinates swapped."""
    unit = np.eye(centres.shape[1])
    pairs = list(combinations(unit, 2))
    maps = [unit - 2 * np.diag(each) for each in (*unit, *(a + b for a, b in pairs))]
    maps += [unit - np.outer(a - b, a - b) for a, b in pairs]
    return np.vstack([centres @ each for each in maps])


def _blended(found: Modes, rng: np.random.Generator) -> Floats:
    """Points that take each coordinate from near a different mode."""
    count, dimensions = found.centres.shape
    chosen = rng.integers(count, size=(128, dimensions)), np.arange(dimensions)
    return np.asarray(rng.normal(found.centres[chosen], found.deviations[chosen]))


def _cut_off_from(heights: PointFunction, found: Modes, points: Floats) -> Floats:
    """The points, highest first, that a valley parts from each of the modes nearest to them."""
    nearest = found.centres[_distances(*found, points).argsort(axis=0)[:3]]
    logs = heights(points)
    between = heights(points + np.array([0.2, 0.5, 0.8])[:, None, None, None] * (nearest - points))
    apart = (between.min(axis=0) < logs - 0.5).all(axis=0)
    points = points[apart][np.argsort(-logs[apart], kind="stable")]
    # Many routes lead to the same mirror image.
    is_repeated = np.triu(_distances(points, found.frames[:1], points) < 4, 1).any(axis=0)
    return np.asarray(points[~is_repeated])


def _distances(centres: Floats, frames: Floats, points: Floats) -> Floats:
    """The squared distance of each point, along a row, in each bell's standard deviations."""
    gaps = (points[None] - centres[:, None]) @ np.linalg.pinv(frames).mT
    return np.asarray((gaps**2).sum(axis=-1))


def _first_frames(centres: Floats) -> Floats:
    return np.eye(centres.shape[1]) * np.maximum(0.3, 1e-6 * np.abs(centres))[:, None, :]


def _ascend(
    heights: PointFunction, centres: Floats, frames: Floats, most: int = _MOST_MODES, depth: float = 60
) -> Modes:
    tops, going = np.full(len(centres), -np.inf), np.ones(len(centres), dtype=bool)
    for step in range(60 + 5 * centres.shape[1]):
        rows = np.flatnonzero(going)
        if not rows.size:
            break
        centres[rows], frames[rows], tops[rows], going[rows] = _climb(heights, centres[rows], frames[rows])
        kept = _distinct(centres, frames, tops, going) & ((step < 25) | (tops >= tops.max() - 1e3))
        centres, frames, tops, going = centres[kept], frames[kept], tops[kept], going[kept]
    masses = tops + np.linalg.slogdet(frames)[1]
    order = np.argsort(-masses)[:most]
    order = order[masses[order] >= masses.max() - depth]
    return Modes(centres[order], frames[order])


def _across_valleys(heights: PointFunction, found: Modes, starts: Floats) -> Floats:
    """The highest of some scattered points from which the way to every known mode leads downhill at first."""
    rng, centre = np.random.default_rng(0), found.centres[0]
    scale = np.abs(centre) + found.deviations[0] + np.minimum(np.ptp(starts, axis=0), 1 + np.abs(centre)) / 2
    steps = rng.standard_normal((160, centre.size)) * 10 ** rng.uniform(-0.7, 1, (160, 1))
    points = np.vstack(
        [starts[:256], centre + steps * scale, (starts[0] + steps[:64] * np.ptp(starts, axis=0))]
    )
    logs = heights(np.vstack([points[None], points + 0.2 * (found.centres[:, None] - points)]))
    apart = (logs[0] > logs[1:] + 0.5).all(axis=0)
    return np.asarray(points[apart][np.argsort(-logs[0, apart])[:4]])


def _widened_at_cliffs(heights: PointFunction, found: Modes) -> Modes:
    """A mode on the edge of the support has no bell: give it the width of the density along each axis."""
    dimensions = found.centres.shape[1]
    around = found.centres[:, None] + 8 * _stencil(dimensions)[0] @ found.frames.mT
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


def _chosen(starts: Floats, logs: Floats) -> Floats:
    """The few best starts, then those farthest in rank from the ones taken."""
    order = np.argsort(-logs, kind="stable")
    starts = starts[order[logs[order] > -np.inf]]
    if len(starts) <= _MOST_CLIMBS:
        return starts
    starts = starts[: max(_MOST_CLIMBS, len(starts) // 2)]
    ranks = starts.argsort(axis=0).argsort(axis=0)
    taken = list(range(4))
    distance = np.abs(ranks[:, None] - ranks[:4]).sum(axis=-1).min(axis=1)
    while len(taken) < _MOST_CLIMBS:
        taken.append(int(distance.argmax()))
        distance = np.minimum(distance, np.abs(ranks - ranks[taken[-1]]).sum(axis=1))
    return starts[taken]


def _climb(heights: PointFunction, centres: Floats, frames: Floats) -> tuple[Floats, Floats, Floats, Flags]:
    """One Newton step with a line search, in each climber's own frame, which then takes the shape it found."""
    count, dimensions = centres.shape
    offsets, to_derivatives = _stencil(dimensions)
    around = centres[:, None] + offsets @ frames.mT
    logs = heights(around)
    whole = np.isfinite(logs).all(axis=1)
    rises = np.clip(np.where(whole[:, None], logs - logs[:, :1], 0), -1e150, 1e150)
    derivatives = rises @ to_derivatives
    bends, directions = np.linalg.eigh(-derivatives[:, dimensions:].reshape(count, dimensions, dimensions))
    sizes = np.maximum(np.abs(bends), 1e-4 + 256 * EPSILON * np.abs(logs[:, :1]))
    frames = np.where(whole[:, None, None], frames @ directions, frames)
    steps = (derivatives[:, None, :dimensions] @ directions)[:, 0] / sizes
    best = logs.argmax(axis=1)
    rows = np.arange(count)
    moves = np.where(whole[:, None], (frames @ steps[..., None])[..., 0], around[rows, best] - centres)
    along = centres[:, None] + _STRIDES[:, None] * moves[:, None]
    tried, logs = np.hstack([around, along]), np.hstack([logs, heights(along)])
    best = logs.argmax(axis=1)
    gain = logs[rows, best] - logs[:, 0]
    # At a cliff there is no shape to find, and the frame closes in on the edge.
    factors = np.where(whole[:, None], np.clip(sizes**-0.5, 0.01, 8), np.where(gain > 0.02, 1, 0.3)[:, None])
    settled = np.where(
        whole,
        (np.abs(np.log(factors)) < 0.6).all(axis=1),
        np.ptp(np.where(np.isfinite(logs), logs, logs[:, :1]), axis=1) < 0.02,
    )
    frames = frames * factors[:, None, :]
    # Far from a mode a frame can shrink to nothing along one axis, and would never recover.
    grain = np.spacing(np.abs(tried[rows, best])) * 64
    frames = frames + np.eye(dimensions) * np.where(np.abs(frames).max(axis=2) < grain, grain, 0)[:, None, :]
    # A frame that grows without end along a ridge must stop while floats can still tell its breadth.
    lengths = np.linalg.norm(frames, axis=2, keepdims=True)
    sound = (lengths.max(axis=(1, 2)) < 1e40) & (
        np.linalg.svd(frames / lengths, compute_uv=False)[:, -1] > 1e-11
    )
    going = (~settled | (gain > 0.02)) & sound
    return tried[rows, best], frames, logs[rows, best], going


def _distinct(centres: Floats, frames: Floats, tops: Floats, going: Flags) -> Flags:
    """Which climbers are not already within a higher one's bell."""
    distance = _distances(centres, frames, centres)
    rank = np.argsort(np.argsort(-tops, kind="stable"))
    within = ((distance < 1) & (distance.T < 16)) | ((distance < 2.25) & ~going[:, None])
    return np.asarray(~(within & (rank[:, None] < rank[None])).any(axis=0))
