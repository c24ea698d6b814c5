"""One step uphill for many climbers at once, from derivatives or from differences."""

from collections.abc import Callable
from functools import cache

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.engine.integrand import Expansion, PointFunction
from exactbayes.numerics.roots import EPSILON

_STRIDES = np.array([1e-3, 0.02, 0.15, 0.5, 1, 2.5, 12, 200])
_NEAR_STRIDES, _BETWEEN = 6, np.linspace(0, 1, 18)[1:-1]
# A climb ends when a step gains less than this, which leaves it a small part of a width from the top.
SLIGHT_GAIN = 0.02


@cache
def stencil(dimensions: int) -> Floats:
    """The origin, then half steps along each axis and each pair of axes, then their opposites."""
    unit, (first, second) = np.eye(dimensions) / 2, np.triu_indices(dimensions, 1)
    half = np.vstack([unit, unit[first] + unit[second]])
    return np.vstack([np.zeros(dimensions), half, -half])


def _differences(rises: Floats, dimensions: int) -> tuple[Floats, Floats]:
    """The gradient and the Hessian, from the rises at the stencil's points."""
    ahead, behind = np.split(rises[:, 1:], 2, axis=1)
    bends, (first, second), own = ahead + behind, np.triu_indices(dimensions, 1), range(dimensions)
    hessian = np.empty((len(rises), dimensions, dimensions))
    hessian[:, own, own] = 4 * bends[:, own]
    mixed = 2 * (bends[:, dimensions:] - bends[:, first] - bends[:, second])
    hessian[:, first, second] = hessian[:, second, first] = mixed
    return (ahead - behind)[:, :dimensions], hessian


def by_differences(heights: PointFunction, points: Floats, steps: Floats) -> Expansion:
    logs = heights(points[:, None] + stencil(steps.size) * steps)
    gradient, hessian = _differences(logs - logs[:, :1], steps.size)
    return Expansion(logs[:, 0], gradient / steps, hessian / np.outer(steps, steps))


def first_frames(centres: Floats) -> Floats:
    return np.eye(centres.shape[1]) * np.maximum(0.3, 1e-6 * np.abs(centres))[:, None, :]


def climb(
    heights: PointFunction, expansion: Callable[[Floats], Expansion] | None, centres: Floats, frames: Floats
) -> tuple[Floats, Floats, Floats, Flags]:
    """One Newton step with a line search, in each climber's own frame, which then takes the shape it found."""
    count, dimensions = centres.shape
    if expansion:
        logs, gradient, hessian = expansion(centres)
        around, logs = centres[:, None], np.fmax(logs, -np.inf)[:, None]
        gradient, hessian = (gradient[:, None] @ frames)[:, 0], frames.mT @ hessian @ frames
        whole = np.isfinite(logs[:, 0] + gradient.sum(axis=1) + hessian.sum(axis=(1, 2)))
        if (np.isfinite(logs[:, 0]) & ~whole).any():
            # A formula for the slope may be 0/0 where the function is smooth.
            return climb(heights, None, centres, frames)
        gradient[~whole], hessian[~whole] = 0.0, 0.0
    else:
        around = centres[:, None] + stencil(dimensions) @ frames.mT
        logs = heights(around)
        whole = np.isfinite(logs).all(axis=1)
        rises = np.clip(np.where(whole[:, None], logs - logs[:, :1], 0), -1e150, 1e150)
        gradient, hessian = _differences(rises, dimensions)
    bends, directions = np.linalg.eigh(-hessian)
    sizes = np.maximum(np.abs(bends), 1e-4 + 256 * EPSILON * np.abs(logs[:, :1]))
    frames = np.where(whole[:, None, None], frames @ directions, frames)
    steps = (gradient[:, None] @ directions)[:, 0] / sizes
    best = logs.argmax(axis=1)
    rows = np.arange(count)
    moves = np.where(whole[:, None], (frames @ steps[..., None])[..., 0], around[rows, best] - centres)
    # Where the bend is slight the step is vast, so the shortest stride is one that should gain a log.
    strides = np.tile(_STRIDES, (count, 1))
    strides[:, 0] = np.fmin(strides[:, 0], 1 / np.vecdot(steps, steps * sizes))
    along = centres[:, None] + strides[..., None] * moves[:, None]
    rises = _on_line(heights, along) if expansion and count == 1 else heights(along)
    if ((rises.argmax(axis=1) == 0) & (strides[:, 0] < _STRIDES[0])).any():
        # Even the next stride hit a wall, as a rate's exponential makes. The best lies between the two.
        between = strides[:, :1] * (_STRIDES[1] / strides[:, :1]) ** _BETWEEN
        between = centres[:, None] + between[..., None] * moves[:, None]
        along, rises = np.hstack([along, between]), np.hstack([rises, heights(between)])
    tried, logs = np.hstack([around, along]), np.hstack([logs, rises])
    best = logs.argmax(axis=1)
    gain = logs[rows, best] - logs[:, 0]
    # Differences hold only at about the scale at which they were taken.
    limits = (1e-6, 100) if expansion else (0.01, 8)
    # At a cliff there is no shape to find, and the frame closes in on the edge.
    factors = np.where(
        whole[:, None], np.clip(sizes**-0.5, *limits), np.where(gain > SLIGHT_GAIN, 1, 0.3)[:, None]
    )
    settled = np.where(
        whole,
        (np.abs(np.log(factors)) < 0.6).all(axis=1),
        np.ptp(np.where(np.isfinite(logs), logs, logs[:, :1]), axis=1) < SLIGHT_GAIN,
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
    going = (~settled | (gain > SLIGHT_GAIN)) & sound
    return tried[rows, best], frames, logs[rows, best], going


def _on_line(heights: PointFunction, along: Floats) -> Floats:
    """Inner integrals are slow far out, so the longest strides are tried only if the line still rises before them."""
    near, far = np.split(along, [_NEAR_STRIDES], axis=1)
    logs = heights(near)
    is_rising = logs[0, -1] >= logs.max()
    return np.hstack([logs, heights(far) if is_rising else np.full(far.shape[:2], -np.inf)])
