"""The search for mass that never ends, however low it lies and however far beyond where the rules stop."""

from dataclasses import replace
from itertools import product
from typing import Literal

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.engine.accuracy import Divergent, cancels
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.joint.cubature import diverges, natural_order, order_from
from exactbayes.engine.joint.nested import Nested, TooCostly
from exactbayes.engine.joint.target import Target
from exactbayes.records import record

# Distances from the mode at which a marginal density is watched for a plateau: in logs, or logs of widths.
_FAR = np.array([16.0, 22.0, 28.0, 100.0])

# Rounding would knock a slanted ray off its ridge at those.
_FAR_ON_RAYS = np.array([7.0, 10.0, 13.0, 16.0])
# At the first of those distances a spread is in the millions, and an exponential overflows at all but tiny scores.
_SCORES, _LOG_VAST = np.array([[-1], [1]]) * 3.0 ** np.arange(-22, 1), 150.0
_LEAST_ROOM = 15.0
_MOST_WITH_DIAGONALS = 3
# A variable is loose if the density hardly falls over this many of its sds at the mode.
_LOOSE = 1e3


def require_vanishing_tails(target: Target, only_bounded: bool = False) -> None:
    """Raise `Divergent` if a marginal density levels off, however low, far beyond where the rules stop."""
    for axis in natural_order(target):
        centre, bounded = target.modes.centres[0, axis], np.isfinite(target.low[axis])
        if only_bounded and not bounded:
            continue
        room = np.array([centre - target.low[axis], target.high[axis] - centre])
        distances = _within(room) if bounded else target.modes.deviations[0, axis] * np.exp(_FAR)
        z = np.clip(centre + np.array([[-1], [1]]) * distances, target.low[axis], target.high[axis])
        nested = Nested(target, order_from(axis, target), most_points=1_000_000)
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


def _levels_off(logs: Floats) -> Flags:
    """Whether three evenly spaced values, down the first axis, lie on a line that does not fall, and a far fourth
    does not deny it."""
    first, second = np.diff(logs[:3], axis=0)
    straight = (second > -1e-4) & (abs(second - first) < 0.05 + 0.05 * second) & (abs(logs[0]) < 1e10)
    plateau = (np.minimum(abs(second), abs(logs[3] - logs[2]) / 10) < 1e-4) & (abs(logs[2]) < 1e10)
    return np.asarray((straight | plateau) & ~((logs[3] > -1e10) & (logs[3] < logs[2] - 0.01)))


@record
class Rays:
    """Four far points in each of some directions from the mode, with the log mass round each.

    This is quick, but no proof: a ridge may narrow fast enough to hold finite mass.
    """

    directions: Floats
    points: Floats
    logs: Floats
    normals: int = 0
    """How many of the last variables are standard normals, which the rays hold at zero."""

    @staticmethod
    def of(target: Target, log_f: PointFunction) -> "Rays":
        """Along the axes, the widest direction, and the diagonals on which a few scales grow or shrink together."""
        centre, frame = target.modes.centres[0], target.modes.frames[0]
        vectors, lengths, _ = np.linalg.svd(frame)
        is_bounded = np.isfinite(target.low)
        # Along a ridge, scales move as simple powers of each other. A slighter slope only wanders.
        is_slope = np.abs(vectors[:, 0]) > np.where(
            is_bounded, 0.1 * np.abs(vectors[:, 0] * is_bounded).max(), 1e-9
        )
        directions = np.vstack([np.eye(centre.size), vectors[:, 0] * is_slope])
        directions = np.vstack([directions, -directions])
        if 1 < is_bounded.sum() <= _MOST_WITH_DIAGONALS:
            signs = np.array(list(product(*([-1, 0, 1] if each else [0] for each in is_bounded))))
            directions = np.vstack([directions, signs[np.abs(signs).sum(axis=1) > 1]])
        in_logs = (is_bounded & (np.abs(directions) > 1e-3)).any(axis=1, keepdims=True)
        directions /= np.where(in_logs, np.abs(directions * is_bounded).max(axis=1, keepdims=True), 1.0)
        # The width found along an endless ridge means nothing, so its breadth sets the scale there.
        widths, slanted = (
            np.abs(directions) @ target.modes.deviations[0],
            np.count_nonzero(directions, axis=1) > 1,
        )
        widths = np.where(slanted, np.minimum(widths, 1e3 * lengths[-1]), widths)
        room = np.where(directions > 0, target.high - centre, centre - target.low) / np.abs(directions)
        room = np.where(directions != 0, room, np.inf).min(axis=1)
        distances = np.where(
            in_logs, _within(room), widths[:, None] * np.exp(np.where(slanted[:, None], _FAR_ON_RAYS, _FAR))
        )
        kept = (room > _LEAST_ROOM) & (room >= distances[:, -1])
        z = np.clip(centre + distances[kept, :, None] * directions[kept, None], target.low, target.high)
        logs = log_f(z.reshape(-1, centre.size)).reshape(z.shape[:-1])
        return Rays(directions[kept], z, logs + np.where(in_logs, 0, np.log(distances))[kept])

    @property
    def nearer(self) -> "Rays":
        """Without the farthest points, where an inner integral may have lost its way."""
        return replace(self, logs=np.where(np.arange(len(_FAR)) < 3, self.logs, -np.inf))

    @property
    def falling(self) -> "Rays":
        """Without those on which the density itself is level, as down the middle of a funnel."""
        return replace(self, logs=np.where(_levels_off(self.logs.T)[:, None], -np.inf, self.logs))

    def above(self, floor: float) -> "Rays":
        return replace(self, logs=np.where(self.logs.max(axis=1, keepdims=True) < floor, -np.inf, self.logs))

    def widened(self, target: Target) -> "Rays":
        """At worst, for a density that is concave given its scales: each other variable that the far end of a
        scale sets loose spreads as fast as that scale grows."""
        is_scale, centre = np.isfinite(target.low), target.modes.centres[0]
        steps = np.diag(_LOOSE * target.modes.deviations[0])[~is_scale]
        aside = self.points[:, :1] + np.stack([steps, -steps])[:, None]
        logs = np.reshape(target.log_f(aside.reshape(-1, centre.size)), aside.shape[:-1]).max(axis=0)
        loose = np.sum(~(logs < self.logs[:, :1] - _LEAST_ROOM), axis=1, keepdims=True)
        return replace(self, logs=self.logs + loose * (np.abs(self.points - centre) * is_scale).max(axis=-1))

    def require_falling(self) -> None:
        if endless := self.endless():
            raise endless

    def race(self, log_g: PointFunction) -> Literal["wins", "ties", "loses"]:
        """How the rise of `exp(log_g)` fares against the fall of the density, on the ray where it does best."""
        whole = np.isfinite(self.logs).all(axis=1)
        own, points = self.logs[whole], self.points[whole].reshape(-1, self.points.shape[-1])
        logs = own + np.reshape(log_g(points) if whole.any() else points, own.shape)
        ties = cancels(own, logs)
        if ((np.diff(logs, prepend=0) > 0) & (logs < np.inf) & ~ties).all(axis=1).any():
            return "wins"
        return "ties" if ties[:, 0].any() else "loses"

    def is_outgrown_by_normals(self, log_g: PointFunction) -> bool:
        """Whether g is exponential in the normals, at a rate k whose mean exp(k²/2) beats the density on some ray.

        A count in a new group is so, as its spread grows.
        """
        live = np.isfinite(self.logs[:, 0])
        if not (self.normals and live.any()):
            return False
        points = np.tile(self.points[live, None, None, 0], (1, *_SCORES.shape, 1))
        points[..., -self.normals :] = _SCORES[..., None] / np.sqrt(self.normals)
        logs = np.reshape(log_g(points.reshape(-1, points.shape[-1])), points.shape[:-1])
        rises = np.diff(logs)
        rates = rises / np.diff(np.abs(_SCORES))
        is_straight = (np.abs(rates[..., 1:] / rates[..., :-1] - 1) < 0.02) & (rises[..., :-1] > 4)
        wins = rates[..., 1:] ** 2 / 2 > -1.05 * self.logs[live, :1, None]
        return bool((is_straight & wins & (logs[..., -1:] > _LOG_VAST)).any())

    def endless(self, log_g: PointFunction | None = None) -> Divergent | None:
        """The refusal that is due if the density, times `exp(log_g)`, levels off along a ray."""
        logs, live = self.logs.copy(), self.logs > -np.inf
        if log_g is not None and live.any():
            logs[live] += log_g(self.points[live])
        for direction in self.directions[_levels_off(np.where(logs < np.inf, logs, -np.inf).T)]:
            axis = int(np.abs(direction).argmax())
            return diverges(axis, direction[axis])
        return None
