"""The two modes of a scale whose data conflict with a prior, or with other data.

At one the scale is wide enough to take the conflict for noise, and at the other the data have their way. With many rows
the valley between them is deep, and both are too narrow for scattered points to find. So the scale is held on the far
side of the valley while the unbounded variables climb, and is then let go.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.engine.integrand import Expansion, PointFunction, within
from exactbayes.engine.joint.climbing import SLIGHT_GAIN, by_differences, climb, first_frames
from exactbayes.engine.joint.modes import find_modes
from exactbayes.engine.joint.target import Modes, is_new

# In logs. A loose scale has let go of its data. A tight one is past the valley, near a tenth of the wide mode's.
_LOOSE, _TIGHT = 12.0, 3.5
# For n normal rows, and modes of like weight whose scales have the ratio r: loosening the narrow one gains n log r,
# and 1/log r of the wide one's curvature is the prior's. Here n is half of that curvature.
_LEAST_GAIN, _LEAST_SHARE = 0.2, 0.5 / _LOOSE
# In logs. Scales that fit the two sides and are closer than this have no valley between them.
_LEAST_SHIFT = 0.4
MOST_HELD_STEPS, _DIFFERENCE = 12, 0.1
WAY_BACK = np.linspace(0, 1, 25)
"""The shares of the way from a held scale to the mode's at which it is tried."""


class Trials(NamedTuple):
    """The modes with a scale loosened, then with it tightened, and whether a rival may lie that way."""

    points: Floats
    is_open: Flags


def trials(
    expansion: Callable[[Floats], Expansion], modes: Modes, scales: Floats, is_bounded: Flags
) -> Trials:
    """Each mode has its own scale, as a unit vector. The `expansion` gets two points for each mode."""
    (centres, frames), free, every = modes, ~is_bounded, np.arange(len(modes.centres))
    logs, gradients, hessians = expansion(centres[:, None] + np.stack([scales, -scales], axis=1) * _LOOSE)
    units = modes.deviations
    gradients, bends = gradients * units[:, None], -hessians * units[:, None, None] * units[:, None, :, None]
    stiffness = np.abs(np.diagonal(bends, axis1=2, axis2=3)[..., free]).sum(axis=2)
    side = np.where(np.isfinite(logs + stiffness), stiffness, np.inf).argmin(axis=1)
    slope, bend = gradients[every, side][:, free], np.nan_to_num(bends[every, side][:, free][..., free])
    roots = np.linalg.pinv(frames / units[..., None])
    precision = roots.mT @ roots
    links = (precision @ scales[..., None])[..., 0]
    ridge = np.linalg.pinv(precision[:, free][..., free], hermitian=True) @ links[:, free, None]
    curvature = np.vecdot(links, scales)
    share = (ridge.mT @ bend @ ridge)[:, 0, 0] / curvature
    gain = np.vecdot(slope, (np.linalg.pinv(bend, hermitian=True) @ slope[..., None])[..., 0]) / 2
    gain *= np.vecdot(units, scales) ** 2 / curvature
    outwards = (1 - 2 * side[:, None]) * scales
    points = centres + np.multiply.outer([_LOOSE, -_TIGHT], outwards)
    # Under heavy tails the side that seems loose may be the tight one, where the bend has the other sign.
    return Trials(points, ~np.array([abs(gain) < _LEAST_GAIN, abs(share) < _LEAST_SHARE]))


def held(expansion: Expansion, is_held: Flags) -> Expansion:
    """The expansion under which Newton's method leaves some variables where they are."""
    log, gradient, hessian = expansion
    return Expansion(
        log,
        np.where(is_held, 0, gradient),
        np.where(is_held[..., None, :] | is_held[..., None], -np.eye(is_held.shape[-1]), hessian),
    )


def with_rivals(
    log_f: PointFunction,
    found: Modes,
    low: Floats,
    high: Floats,
    expansion: Callable[[Floats], Expansion] | None,
    rounds: int = 3,
) -> Modes:
    """With the modes that lie across a conflict from the heaviest, and from any that overtakes it.

    Any bounded variable may be a scale."""
    heights, centre, is_bounded = partial(within, log_f, low, high), found.centres[0], np.isfinite(low)
    if is_bounded.all() or not is_bounded.any():
        return found
    slopes = expansion or partial(by_differences, heights, steps=_DIFFERENCE * found.deviations[0])

    def on_both_sides(z: Floats) -> Expansion:
        parts = slopes(np.clip(z, low, high).reshape(-1, low.size))
        return Expansion(*(each.reshape(-1, 2, *each.shape[1:]) for each in parts))

    scales = np.eye(low.size)[is_bounded]
    first = Modes(*(np.repeat(each[:1], len(scales), axis=0) for each in found))
    z, is_open = trials(on_both_sides, first, scales, is_bounded)
    if not len(z := np.clip(z[is_open], low, high)):
        return found
    frames, logs, is_going = first_frames(z), np.full(len(z), -np.inf), heights(z) > -np.inf
    for _ in range(MOST_HELD_STEPS):
        if (going := np.flatnonzero(is_going)).size:
            before = logs[going]
            z[going], frames[going], logs[going] = climb(
                heights, lambda z: held(slopes(z), is_bounded), z[going], frames[going]
            )[:3]
            is_going[going] = logs[going] > before + SLIGHT_GAIN
    if not len(z := z[is_new(found, np.where(is_bounded, centre, z))]):
        return found
    # So far out the log density is straight in a scale, which leaves Newton's method no step.
    lines = z[:, None] + WAY_BACK[:, None] * ((centre - z) * is_bounded)[:, None]
    z = lines[np.arange(len(z)), heights(lines).argmax(axis=1)]
    search = partial(find_modes, log_f, low=low, high=high, expansion=expansion, explore=False)
    if not len(z := z[(np.abs(z - centre) * is_bounded).max(axis=1) > _LEAST_SHIFT]):
        return found
    z = search(z, climbers=len(z)).centres
    if not len(z := z[is_new(found, z)]):
        return found
    both = search(np.vstack([found.centres, z]), climbers=len(found.centres) + len(z))
    is_overtaken = rounds > 1 and is_new(found, both.centres[:1])[0]
    return with_rivals(log_f, both, low, high, expansion, rounds - 1) if is_overtaken else both
