"""The search for mass that never ends, however low it lies and however far beyond where the rules stop."""

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import Divergent
from exactbayes.engine.joint.cubature import diverges, natural_order
from exactbayes.engine.joint.nested import Nested, Target, TooCostly

# Distances from the mode at which a marginal density is watched for a plateau: in logs, or logs of widths.
_FAR = np.array([16.0, 22.0, 28.0, 100.0])

# Rounding would knock a slanted ray off its ridge at those.
_FAR_ON_RAYS = np.array([7.0, 10.0, 13.0, 16.0])
_LEAST_ROOM = 15.0


def require_vanishing_tails(target: Target) -> None:
    """Raise `Divergent` if a marginal density levels off, however low, far beyond where the rules stop."""
    order = natural_order(target)
    for axis in order:
        centre, bounded = target.modes.centres[0, axis], np.isfinite(target.low[axis])
        room = np.array([centre - target.low[axis], target.high[axis] - centre])
        distances = _within(room) if bounded else target.modes.deviations[0, axis] * np.exp(_FAR)
        z = np.clip(centre + np.array([[-1], [1]]) * distances, target.low[axis], target.high[axis])
        nested = Nested(target, (axis, *(other for other in order if other != axis)), most_points=1_000_000)
        try:
            sums = nested.over(z.reshape(-1, 1), 1e-5)
        except TooCostly:
            continue
        logs = np.where(sums.error < 1e-3, sums.log_value, np.nan).reshape(z.shape) + (0 if bounded else _FAR)
        for side, line, space in zip((-1, 1), logs, room, strict=True):
            if space > _LEAST_ROOM and _levels_off(line):
                raise diverges(axis, side)


def _within(room: Floats) -> Floats:
    """The far distances, drawn in where floats end sooner, as they do at a wall far from zero."""
    shrunk = _FAR * np.clip((room[:, None] - 11) / _FAR[2], 0, 1)
    return np.asarray(np.minimum(shrunk, room[:, None] - 6))


def _levels_off(logs: Floats) -> bool:
    """Whether three evenly spaced values lie on a line that does not fall, and a far fourth does not deny it."""
    first, second = np.diff(logs[:3])
    straight = second > -1e-4 and abs(second - first) < 0.05 + 0.05 * second and abs(logs[0]) < 1e10
    plateau = min(abs(second), abs(logs[3] - logs[2]) / 10) < 1e-4 and abs(logs[2]) < 1e10
    return bool((straight or plateau) and not -1e10 < logs[3] < logs[2] - 0.01)


def endless_ray(target: Target) -> Divergent | None:
    """The refusal that is due if the density levels off along an axis, or its widest direction, from the mode.

    This is quick, but no proof: a ridge may narrow fast enough to hold finite mass.
    """
    centre, frame = target.modes.centres[0], target.modes.frames[0]
    widest = np.linalg.svd(frame)[0][:, 0]
    directions = np.vstack([np.eye(centre.size), np.where(np.abs(widest) > 1e-9, widest, 0)])
    directions = np.vstack([directions, -directions])
    in_logs = (np.isfinite(target.low) & (np.abs(directions) > 1e-3)).any(axis=1, keepdims=True)
    # The width found along an endless ridge means nothing, so its breadth sets the scale there.
    widths = np.abs(directions) @ target.modes.deviations[0]
    slanted = np.count_nonzero(directions, axis=1) > 1
    widths = np.where(slanted, np.minimum(widths, 1e3 * np.linalg.svd(frame)[1][-1]), widths)
    room = np.where(directions > 0, target.high - centre, centre - target.low) / np.abs(directions)
    room = np.where(directions != 0, room, np.inf).min(axis=1)
    distances = np.where(
        in_logs, _within(room), widths[:, None] * np.exp(np.where(slanted[:, None], _FAR_ON_RAYS, _FAR))
    )
    z = np.clip(centre + distances[..., None] * directions[:, None], target.low, target.high)
    logs = target.log_f(z.reshape(-1, centre.size)).reshape(distances.shape) + np.where(
        in_logs, 0, np.log(distances)
    )
    for direction, line, space, steps in zip(directions, logs, room, distances, strict=True):
        if space > _LEAST_ROOM and space >= steps[-1] and _levels_off(line):
            axis = int(np.abs(direction).argmax())
            return diverges(axis, direction[axis])
    return None
