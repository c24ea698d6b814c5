"""Where an integrand over log g's has its mass, for the engine to place its points by.

The g's are nearly independent but each is skewed, with a cliff on one side and a long tail on the other. And a
large effect can be put down to its own term, or else to the noise, to a random slope or to a term that it is
confounded with. Those ridges often have no mode of their own, so a general search misses them.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import special

from exactbayes.arrays import Flags, Floats
from exactbayes.engine.accuracy import Unresolved
from exactbayes.linear.likelihood import MarginalLikelihood

Parts: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""The log integrand at rows of log g, and the log determinant whose root it is divided by."""

# Past this log g, 1/g is lost in rounding.
_LARGEST = 30.0
# A climb takes its slopes over `_NUDGE`, and ends when it moves less than `_SETTLED` of a peak's width.
_MOST_STEPS, _NUDGE, _SETTLED = 25, 0.02, 0.1
# A profile's points are this far apart, as a share of their distance from its peak.
_SPACING = 0.3
# A term whose log g is within this of its prior's has no effect that another could take over.
_ORDINARY = 3.0
# A ridge this many logs below the top holds less than sampling can see.
_DEPTH = 11.0
# A peak lies in the top's tails if it falls at least this share of what the top's profiles together foresee.
_OF_ITS_FALL = 0.8
_MOST_EXPLORED = 6
# Where there are several peaks, this share of each axis is spread evenly, for any that were not found.
# Each such share wastes points, so their sum has a limit.
_SPARE, _MOST_SPARE = 0.08, 0.6
_SCORES = np.linspace(-4, 4, 129)


class Profiles:
    """Each log g's rough marginal, as a map from standard normals.

    Attributes:
        peaks: The tops of the integrand and of its ridges, the highest first, with their `heights` below it.
        telling: Those that are high enough for sampling to see, or only the top if the rest lie in its own tails.
    """

    def __init__(self, parts: Parts, likelihood: MarginalLikelihood) -> None:
        self._parts, self._sizes, self._off = parts, likelihood.sizes, 2 * np.log(likelihood.scales)
        ends = self._climbed(np.array([self._off, np.maximum(self._off, 0) + 10]))
        self._keep(ends)
        explored = ends[:0]
        while len(explored) < _MOST_EXPLORED:
            fresh = np.vstack([ends, self.telling[self.heights[: len(self.telling)] > -_DEPTH / 2]])
            if not len(fresh := fresh[~_is_near(fresh, explored).any(axis=1)]):
                break
            explored = np.vstack([explored, fresh[0]])
            if len(ridges := self._ridges(fresh[0])):
                self._keep(np.vstack([self.peaks, ridges]))

    def _keep(self, points: Floats) -> None:
        heights = self._parts(points)[0]
        if not heights.max() > -np.inf:
            raise Unresolved("The integral over the variances is too far out for floats to hold.")
        order = np.argsort(-heights, kind="stable")
        order = order[~np.tril(_is_near(points[order], points[order]), -1).any(axis=1)]
        self.peaks, self.heights = points[order], heights[order] - heights.max()
        self.telling = high = self.peaks[: 1 + np.count_nonzero(self.heights[1:] > -_DEPTH)]
        if len(high) > 1:
            moved = np.where(np.eye(high.shape[1], dtype=bool), high[:, None], high[0])
            logs = self._parts(moved.reshape(-1, high.shape[1]))[0].reshape(high.shape)
            if (self.heights[: len(high)] <= 1 + _OF_ITS_FALL * (logs - logs[0]).sum(axis=1)).all():
                self.telling = high[:1]

    def __call__(self, normals: Floats) -> tuple[Floats, Floats]:
        """The log g's, then any further coordinates as they are, and the log of the Jacobian."""
        log_g, log_slopes = carried(self.quantiles, normals[:, : len(self._off)])
        return np.hstack([log_g, normals[:, len(self._off) :]]), log_slopes.sum(axis=1)

    @cached_property
    def quantiles(self) -> Floats:
        """Of a mixture of the profiles through the distinct peaks. The low ones get more than their share."""
        x, logs = self.lines(peaks := self.telling)
        # Between the points of a line it is the log that is nearly straight.
        places = np.arange(x.shape[-1])
        between = np.maximum(1 - np.abs(np.arange(4 * places.size - 3) / 4 - places[:, None]), 0)
        x, density = x @ between, np.exp(logs @ between)
        cumulative = np.cumsum((density[..., 1:] + density[..., :-1]) * np.diff(x) / 2, axis=-1)
        shares = special.softmax((self.heights[: len(x)] + np.log(cumulative[..., -1]).sum(axis=1)) / 2)
        spare, top = min(_SPARE, _MOST_SPARE / len(self._off)) * (len(x) > 1), peaks.max()
        quantiles = np.empty((len(self._off), len(_SCORES)))
        for axis, off in enumerate(self._off):
            knots, pairs = np.unique(x[:, axis, 1:]), zip(x[:, axis, 1:], cumulative[:, axis], strict=True)
            mixed = shares @ [np.interp(knots, line, below / below[-1]) for line, below in pairs]
            even = np.interp(knots, [off, max(top, off + 1)], [0, 1])
            quantiles[axis] = np.interp(special.ndtr(_SCORES), (1 - spare) * mixed + spare * even, knots)
        return quantiles

    def lines(self, points: Floats) -> tuple[Floats, Floats]:
        """Along each axis through each point: log g, and the log integrand less its greatest value there.

        No profile is narrower than that of g given its effects, nor has mass far below the prior's cliff.
        """
        narrowest, least = np.sqrt(2 / (self._sizes + 1)), self._off - np.log(self._sizes + 100)
        low, high = np.arcsinh(np.minimum(least - points, -1.0) / narrowest), np.arcsinh(_LARGEST / narrowest)
        steps = narrowest[:, None] * np.sinh(
            np.linspace(low, high, int(np.max(high - low) / _SPACING) + 2, axis=-1)
        )
        moved = points[:, None, None] + steps[..., None] * np.eye(points.shape[1])[:, None]
        logs = self._parts(moved.reshape(-1, points.shape[1]))[0].reshape(steps.shape)
        return points[..., None] + steps, np.maximum(logs - logs.max(axis=-1, keepdims=True), -500)

    def _ridges(self, point: Floats) -> Floats:
        """The best points with each term in turn switched off or on, and the tops that they then lead to."""
        if len(point) == 1 or (point - self._off).max() < _ORDINARY:
            return np.empty((0, len(point)))
        off, on = np.flatnonzero(point - self._off > _ORDINARY / 2), np.flatnonzero(point < point.max() - 1)
        held = np.eye(len(point), dtype=bool)[np.concatenate([off, on])]
        values = np.concatenate([self._off[off], np.full(len(on), point.max())])
        ridges = self._climbed(np.where(held, values[:, None], point), held)
        return np.vstack([ridges, self._climbed(ridges)])

    def _climbed(self, starts: Floats, held: Flags | None = None) -> Floats:
        """MacKay's iteration: g becomes (r² + its effects' squares)/(1 + their effective number)."""
        points, count = starts.copy(), starts.shape[1]
        free = np.ones(points.shape) if held is None else 1.0 - held
        nudges, rows = _NUDGE * np.vstack([np.zeros(count), np.eye(count)]), np.arange(len(points))
        for _ in range(_MOST_STEPS):
            if not len(rows):
                break
            parts = np.reshape(
                self._parts((points[rows, None] + nudges).reshape(-1, count)), (2, len(rows), -1)
            )
            slope, effective = (parts[..., 1:] - parts[..., :1]) / _NUDGE
            ratio = np.fmax(1 + 2 * slope / (1 + np.maximum(effective, 0)), 0.01)
            moves = np.log(ratio) * free[rows]
            points[rows] = np.minimum(points[rows] + moves, _LARGEST)
            rows = rows[(np.abs(moves) * np.sqrt(1 + np.maximum(effective, 0))).max(axis=1) > _SETTLED]
        return points


def carried(quantiles: Floats, normals: Floats) -> tuple[Floats, Floats]:
    """Each axis's log g at these normal scores, and the log of its slope."""
    step = _SCORES[1] - _SCORES[0]
    places = (normals - _SCORES[0]) / step
    piece = np.clip(places.astype(np.intp), 0, len(_SCORES) - 2)
    start = piece + np.arange(len(quantiles)) * len(_SCORES)
    rises = np.diff(quantiles.ravel())[start]
    return quantiles.ravel()[start] + rises * (places - piece), np.log(rises / step)


def pooled(quantiles: Floats) -> Floats:
    """Those of an even mixture of these rows of one axis's quantiles."""
    knots, levels = np.linspace(quantiles.min(), quantiles.max(), 8 * len(_SCORES)), special.ndtr(_SCORES)
    return np.interp(levels, np.mean([np.interp(knots, each, levels) for each in quantiles], axis=0), knots)


def _is_near(points: Floats, others: Floats) -> Flags:
    return np.asarray(np.abs(points[:, None] - others).max(axis=2) < 1)
