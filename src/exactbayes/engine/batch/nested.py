"""Laplace's method at each node of a Gauss-Hermite rule over a few `outer` variables, such as the spreads of effects.

Given those, the others are one bell, where all together would be a funnel. Each data set's rule is moved until it has
the mean and covariance that it finds. Nothing here knows its own error.
"""

from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine import hermite
from exactbayes.engine.batch.integrands import Integrands
from exactbayes.engine.batch.laplace import Approximation
from exactbayes.engine.batch.newton import Function, Newton, Peaks
from exactbayes.engine.joint import sobol
from exactbayes.engine.joint.profiles import MOST_SKEW, Sinh
from exactbayes.numerics.logs import LOG_2PI, log_sum_exp, quiet

MOST_OUTER = 4
_PILOT_SETS, _MOST_PLACINGS = 5, 12
# Of the stretch that follows the skew: enough for the log of a spread that may be zero.
_SPAN = 2.5
# A rule that is far too wide finds no variance, and one that is far off finds none either.
_LEAST_SHARE, _OF_SHIFT = 0.05, 0.05
_FAR = 4.0


class _Effort(NamedTuple):
    """A rule is placed if its mean is `near` in deviations, each variance `like` by a factor, and each skew small."""

    orders: tuple[int, ...]
    """By the number of outer variables."""
    last_step: float
    near: float
    like: float
    skew: float


_FINE, _ROUGH = _Effort((9, 7, 5, 4), 0.03, 0.5, 1.6, 0.4), _Effort((4, 3, 3, 3), 0.5, 1.0, 3.0, np.inf)


class NestedLaplace(Approximation):
    """All data sets start from the rule and the modes of one of them."""

    @quiet
    def __init__(self, integrands: Integrands, outer: Indices, is_rough: bool) -> None:
        self.integrands, self.outer, count, size = integrands, outer, integrands.count, integrands.size
        self.effort = _ROUGH if is_rough else _FINE
        self.rule = hermite.nodes(self.effort.orders[outer.size - 1], outer.size)
        self.newton = Newton(integrands, np.setdiff1d(np.arange(size), outer), self.effort.last_step)
        shape = count, len(self.rule.log_weights)
        self.modes = Peaks(np.full((*shape, size), np.nan), *np.full((2, *shape), np.nan))
        self.log_weights, self.roots = np.full(shape, np.nan), np.tile(np.eye(outer.size), (count, 1, 1))
        pilots, self.centres = np.flatnonzero(integrands.sound)[:_PILOT_SETS], np.zeros((count, size))
        self.centres[pilots] = integrands.climbed(pilots, integrands.best_starts(pilots), outer).centres
        self.leans = np.zeros((count, outer.size))
        if (placed := pilots[self._place(pilots)]).size:
            self.leans[:] = np.mean(self.leans[placed], axis=0)
            self.roots[:] = np.mean(self.roots[placed], axis=0)
            self.centres[:] = np.mean(self.centres[placed], axis=0)
            for sets in integrands.chunks(self.at_once):
                self._place(sets)
        self.log_integrals = log_sum_exp(self.log_weights, axis=1)
        self.log_weights -= self.log_integrals[:, None]

    def _place(self, sets: Indices) -> Flags:
        """Whether each one's rule was placed."""
        (x, log_weights), going, outer = self.rule, sets, self.outer
        self.log_weights[sets] = np.nan
        self.centres[sets] = self.newton.peaks(sets, self.centres[sets])[0].z
        for _ in range(_MOST_PLACINGS):
            (starts, slopes), roots = self._nodes(going, x), self.roots[going]
            found = self.newton.peaks(going.repeat(x.shape[1]), starts.reshape(-1, starts.shape[2]))[0]
            modes = Peaks(*(each.reshape(*starts.shape[:2], *each.shape[1:]) for each in found))
            log_volumes = np.log(slopes).sum(axis=1) + np.linalg.slogdet(roots)[1][:, None]
            logs = modes.heights - modes.log_roots + log_weights + log_volumes
            # Newton's method may fail where a spread all but vanishes.
            logs[np.isnan(logs) & ((x**2).sum(axis=0) > _FAR**2)] = -np.inf
            weights = np.exp((known := np.fmax(logs, -np.inf)) - log_sum_exp(known, axis=1)[:, None])
            means, spreads, skews = _moments(x, np.nan_to_num(weights))
            is_like = (np.abs(np.log(np.linalg.eigvalsh(spreads))) < np.log(self.effort.like)).all(axis=1)
            is_placed = (
                is_like
                & (np.linalg.norm(means, axis=1) < self.effort.near)
                & (
                    (np.abs(skews) < self.effort.skew) | (self.leans[going] * np.sign(skews) >= MOST_SKEW)
                ).all(axis=1)
            )
            self.log_weights[going[is_placed]] = logs[is_placed] + starts.shape[2] * LOG_2PI / 2
            for whole, part in zip(self.modes, modes, strict=True):
                whole[going] = part
            moved, slopes = self._nodes(going, means[..., None])
            spreads += _LEAST_SHARE * np.eye(outer.size) + _OF_SHIFT * means[:, None] * means[..., None]
            centres = (weights[:, None] @ np.nan_to_num(modes.z))[:, 0]
            centres[:, outer] = moved[:, 0, outer]
            self.centres[going], self.roots[going] = (
                centres,
                roots @ (np.minimum(slopes, 2) * np.linalg.cholesky(spreads)),
            )
            self.leans[going] = np.clip(
                self.leans[going] + is_like[:, None] * skews * _SPAN / 3, -MOST_SKEW, MOST_SKEW
            )
            if not (going := going[~is_placed & ~np.isnan(weights[:, 0])]).size:
                break
        return np.asarray(~np.isnan(self.log_weights[sets]).any(axis=1))

    @quiet
    def log_tails(self, g: Function, values: Floats) -> Floats:
        """A function of the outer variables alone has the law that the rule was placed for."""
        if not np.isin(g.places, self.outer).all():
            return super().log_tails(g, values)
        x, below = sobol.pilot_points(self.outer.size, 0).T, np.full(len(values), np.nan)
        for sets in self._found(self.at_once):
            below[sets] = np.mean(g(self._nodes(sets, x)[0]) < values[sets, None], axis=1)
        return np.asarray(np.log([below, 1 - below]))

    def _nodes(self, sets: Indices, x: Floats) -> tuple[Floats, Floats]:
        """The centres with their outer variables at these scores, and the slopes of the stretch there."""
        y, slopes = Sinh(np.array(_SPAN), np.arctanh(self.leans[sets, :, None]))(x)
        z = self.centres[sets, None].repeat(x.shape[-1], axis=1)
        z[..., self.outer] += (self.roots[sets] @ y).mT
        return z, slopes

    def _bends(self, sets: Indices, bells: Indices) -> Floats:
        return -self.newton.expansion(sets, self.modes.z[sets, bells]).hessian


def _moments(x: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Of the nodes under each row of weights: their means, covariances and third central moments."""
    gaps = x - (means := weights @ x.T)[..., None]
    return means, gaps * weights[:, None] @ gaps.mT, np.vecdot(gaps**3, weights[:, None])
