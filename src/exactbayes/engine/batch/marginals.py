"""For each data set, the marginal density of a linear combination of the free coordinates.

In a stretched coordinate u the log density is nearly -u²/2, and a polynomial through a few planes gives it. The
planes are integrated by ever finer rules. Each rule only corrects the polynomial that the last one left, and a small
correction needs few planes.
"""

from dataclasses import fields
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from exactbayes.arrays import Floats, Indices
from exactbayes.engine import hermite
from exactbayes.engine.accuracy import STANDARD_ERROR
from exactbayes.engine.batch.integrands import RUNGS, Integrands, is_sampled, pooled, rules, standard_error
from exactbayes.engine.joint.profiles import Sinh, reaches, stretch_to
from exactbayes.numerics.logs import quiet
from exactbayes.records import record

ERROR_OVER_TOLERANCE = 14.0
"""The tolerance holds in the bulk. The error grows as 1 + u², and is this many times as large at the floors."""
_FIRST_DEGREE, _MOST_DEGREE, _DENSITY_DEGREE = 8, 128, 160
# The table reaches this many logs below the tolerance, which leaves tails of about 1e-6 within their error.
_BEYOND_TOLERANCE = 12.0
_RIPPLES_LEFT = 0.2
_MOST_PLACINGS = 5


@cache
def _places(degree: int) -> Floats:
    return np.asarray(chebyshev.chebpts2(degree + 1))


@cache
def _to_series(degree: int) -> Floats:
    return np.asarray(np.linalg.inv(chebyshev.chebvander(_places(degree), degree)).T)


def _values(series: Floats, places: Floats) -> Floats:
    return np.asarray(series @ chebyshev.chebvander(places, series.shape[-1] - 1).T)


def _at_places(series: Floats, sets: Indices, places: Floats) -> Floats:
    """Each data set's series at its own places, by Clenshaw's recurrence. No place is given a copy of its series."""
    last = before = np.zeros(())
    for coefficients in series.T[:0:-1]:
        last, before = coefficients[sets] + 2 * places * last - before, last
    return np.asarray(series[sets, 0] + places * last - before)


def _beyond(terms: Floats) -> Floats:
    """Twice the integral past the two ends, if these values at the density's places went on falling as they do."""
    ends = terms[..., [0, -1]]
    slopes = np.log(terms[..., [1, -2]] / ends) / (_places(_DENSITY_DEGREE)[1] + 1)
    return np.asarray(np.where(ends == 0, 0, 2 * ends / np.maximum(slopes, 0)).sum(axis=-1))


@record
class _Planes:
    """For some data sets, the stretch of the outer coordinate, and the inner bells as series in its place."""

    sets: Indices
    frames: Floats
    stretches: Floats
    inner_centres: Floats
    inner_frames: Floats

    def __getitem__(self, which: Any) -> "_Planes":
        return _Planes(*(getattr(self, each.name)[which] for each in fields(self)))


class Marginals:
    """The density of `combination @ z`, as a function of a place from -1 to 1. Methods broadcast `sets` against
    their other arguments.

    Attributes:
        log_totals: The log of each whole integral. Sampled planes leave it rougher than the tolerance.
        floors: The log tail below which `error` does not hold. It is NaN for a data set that has no table.
    """

    @quiet
    def __init__(self, integrands: Integrands, combination: Floats, tolerance: float) -> None:
        self.integrands, self.combination, self.tolerance = integrands, combination, tolerance
        self.error, self.score = (
            ERROR_OVER_TOLERANCE * tolerance,
            np.sqrt(2 * (_BEYOND_TOLERANCE - np.log(tolerance))),
        )
        self.centres, self._stretches = integrands.centres @ combination, np.ones((integrands.count, 3))
        self._series = np.full((integrands.count, _MOST_DEGREE + 1), np.nan)
        for sets in integrands.chunks() if rules(integrands.size - 1, tolerance) else ():
            self._fit(self._placed(sets))
        logs = _values(self._series, _places(_DENSITY_DEGREE))
        top = logs.max(axis=1, keepdims=True)
        series = np.exp(logs - top) @ _to_series(_DENSITY_DEGREE)
        below = chebyshev.chebint(series, lbnd=-1, axis=1)
        totals = below.sum(axis=1, keepdims=True)
        self.log_totals, self._below = (np.log(totals) + top)[:, 0], below / totals
        self._series[:, 0] -= self.log_totals
        lost = (
            _beyond(np.exp(logs - self.log_totals[:, None])) + np.abs(self._below[:, -8:]).sum(axis=1) + 1e-15
        )
        self.floors = np.where(lost < tolerance, np.log(lost / self.error), np.nan)
        self.log_totals += 0 * self.floors

    def _whitened(self, sets: Indices) -> Floats:
        return self.integrands.whitened(self.integrands.frames[sets], self.combination)

    def _placed(self, sets: Indices) -> _Planes:
        """Move the ends until Laplace's approximation has fallen there about as a bell does at the score."""
        integrands, frames, size = self.integrands, self._whitened(sets), self.integrands.size - 1
        shape = sets.size, size, size, _FIRST_DEGREE + 1
        planes = _Planes(sets, frames, np.ones((sets.size, 3)), np.zeros(shape).sum(axis=1), np.zeros(shape))
        heights = partial(integrands.heights, sets)
        ends = reaches(heights, integrands.centres[sets], frames[..., :1], self.score)[0][..., 0]
        is_placed, going = np.zeros(sets.size, bool), np.arange(sets.size)
        for _ in range(_MOST_PLACINGS):
            scales, sinh = stretch_to(ends[going, 0], ends[going, 1], self.score)
            planes.stretches[going] = np.column_stack([scales, *sinh])
            if size:
                planes.inner_centres[going], planes.inner_frames[going] = self._bells(planes[going])
            origins, _, log_volumes = self._at(planes[going], _places(_FIRST_DEGREE))
            logs = integrands.heights(sets[going], origins) + log_volumes
            shares = np.sqrt(2 * (logs.max(axis=1, keepdims=True) - logs[:, [-1, 0]])) / self.score
            is_placed[going] = ((shares > 0.95) & (shares < 1.3)).all(axis=1)
            ends[going] *= np.clip(1.04 / shares, 0.6, 3) ** np.where(shares < 1, 2, 1)
            if not (going := going[~is_placed[going] & ~np.isnan(shares).any(axis=1)]).size:
                break
        return planes[is_placed]

    def _lines(self, planes: _Planes, places: Floats) -> tuple[Floats, Floats]:
        """The planes' points on the bell's own line, and the log of its slope."""
        scales, c, skew = planes.stretches.T[..., None]
        y, slopes = Sinh(c, skew)(self.score * places)
        points = (
            self.integrands.centres[planes.sets, None]
            + (scales * y)[..., None] * planes.frames[:, None, :, 0]
        )
        return points, np.log(self.score * scales * slopes)

    def _bells(self, planes: _Planes) -> tuple[Floats, Floats]:
        """The series of the inner modes and frames. The frames' diagonals are in logs, so that they stay positive."""
        points, inner = self._lines(planes, _places(_FIRST_DEGREE))[0], planes.frames[..., 1:]
        bells, own = self.integrands.bells(planes.sets, points, inner)[0], range(inner.shape[2])
        bells.frames[own, own] = np.log(np.where(bells.is_found, bells.frames[own, own], np.nan))
        centres, frames = (np.moveaxis(each, -1, 0) @ _to_series(_FIRST_DEGREE) for each in bells[:2])
        return centres, frames

    def _at(self, planes: _Planes, places: Floats) -> tuple[Floats, Floats, Floats]:
        """Each plane's mode and frame, and the log of the volume that it stands for."""
        (points, log_slopes), inner = self._lines(planes, places), planes.frames[..., 1:]
        frames, own = np.moveaxis(_values(planes.inner_frames, places), -1, 1), range(inner.shape[2])
        log_volumes = frames[..., own, own].sum(axis=-1) + log_slopes
        frames[..., own, own] = np.exp(frames[..., own, own])
        return (
            points + (inner @ _values(planes.inner_centres, places)).mT,
            inner[:, None] @ frames,
            log_volumes,
        )

    def _correction(self, planes: _Planes, places: Floats, rule: hermite.Nodes) -> tuple[Floats, Floats]:
        origins, frames, log_volumes = self._at(planes, places)
        logs, deviations = pooled(self.integrands.over_planes(planes.sets, origins, frames, rule))
        return logs + log_volumes - _values(self._series[planes.sets], places), deviations

    def _fit(self, planes: _Planes) -> None:
        size, places, every = self.integrands.size - 1, _places(_FIRST_DEGREE), planes.sets
        allowed = self.tolerance * (1 + (self.score * places) ** 2) / 3
        self._stretches[every] = planes.stretches
        self._stretches[every, 0] *= planes.frames[..., 0] @ self.combination
        self._series[every], last = 0.0, np.zeros((every.size, _MOST_DEGREE + 1))
        log_volumes = np.linalg.slogdet(planes.frames)[1]
        for level, rule in enumerate(rules(size, self.tolerance)):
            if not planes.sets.size:
                break
            changes, deviations = self._correction(planes, places, rule)
            if is_sampled(size):
                errors = standard_error(deviations - deviations[:, _FIRST_DEGREE // 2, None])
            else:
                errors = hermite.error_of(changes, 0 * changes) if level else np.full(changes.shape, size)
            last = self._converged(planes, changes, rule, last)
            self._series[planes.sets] += last
            is_open = (errors > allowed).any(axis=1) & ~np.isnan(last[:, 0])
            planes, last = planes[is_open], last[is_open]
        self._series[planes.sets] = np.nan
        self._series[every, 0] += log_volumes

    def _converged(self, planes: _Planes, changes: Floats, rule: hermite.Nodes, last: Floats) -> Floats:
        """The series through these changes, with the planes doubled until it has converged.

        Few planes would not see the ripples of the `last` rule's correction, of which this one has a share."""
        found, going = np.full(last.shape, np.nan), np.arange(len(last))
        while True:
            degree = changes.shape[1] - 1
            series = np.zeros((going.size, _MOST_DEGREE + 1))
            series[:, : degree + 1] = (changes - changes[:, :1]) @ _to_series(degree)
            series[:, 0] += changes[:, 0]
            tails = np.abs(series[:, degree + 1 - max(2, degree // 8) :]).sum(axis=1)
            tails += _RIPPLES_LEFT * np.abs(last[going, degree + 1 :]).sum(axis=1)
            is_rough = tails > 3 * self.tolerance
            found[going[~is_rough]], going, changes = series[~is_rough], going[is_rough], changes[is_rough]
            if degree == _MOST_DEGREE or not going.size:
                return found
            between = self._correction(planes[going], _places(2 * degree)[1::2], rule)[0]
            changes = np.insert(changes, np.arange(1, degree + 1), between, axis=1)

    def free(self, sets: Indices, places: Floats) -> tuple[Floats, Floats]:
        """The combination at some places, and the log of its slope."""
        scales, c, skew = np.moveaxis(self._stretches[sets], -1, 0)
        y, slopes = Sinh(c, skew)(self.score * places)
        return self.centres[sets] + scales * y, np.log(self.score * scales * slopes)

    def place(self, sets: Indices, z: Floats) -> Floats:
        scales, c, skew = np.moveaxis(self._stretches[sets], -1, 0)
        return np.asarray(Sinh(c, skew).inverse((z - self.centres[sets]) / scales) / self.score)

    def log_density(self, sets: Indices, places: Floats) -> Floats:
        return np.where(np.abs(places) <= 1, _at_places(self._series, sets, places), -np.inf)

    def below(self, sets: Indices, places: Floats) -> Floats:
        return np.asarray(np.clip(_at_places(self._below, sets, np.clip(places, -1, 1)), 0, 1))

    @cached_property
    def far(self) -> tuple[Floats, Floats]:
        """Values of the combination far past each table, and roughly the log probability around each."""
        integrands, distances = self.integrands, np.r_[RUNGS, -RUNGS]
        z, logs = np.full((2, integrands.count, distances.size), np.nan)
        for sets in integrands.chunks():
            centres, following = integrands.centres[sets, None], self._whitened(sets)[:, None, :, 0]
            points = centres + distances[:, None] * following
            z[sets] = points @ self.combination
            logs[sets] = integrands.heights(sets, points) - integrands.heights(sets, centres)
        is_past = np.abs(self.place(np.arange(integrands.count)[:, None], z)) > 1
        return z, np.where(is_past, logs + np.log(np.abs(distances)), -np.inf)

    @cached_property
    def _weights(self) -> Floats:
        """Clenshaw and Curtis's weights, and below them those for every other place."""
        weights = np.zeros((2, _DENSITY_DEGREE + 1))
        for row, step in zip(weights, (1, 2), strict=True):
            row[::step] = chebyshev.chebint(_to_series(_DENSITY_DEGREE // step), lbnd=-1, axis=1).sum(axis=1)
        return weights

    def nodes(self, sets: Indices) -> tuple[Floats, Floats]:
        """Along a last axis, values of the combination and the density at their places, for `mean`."""
        places = _places(_DENSITY_DEGREE)
        return self.free(sets[..., None], places)[0], np.exp(_values(self._series[sets], places))

    def mean(self, terms: Floats, far_logs: Floats) -> Floats:
        """Of a function, from its values times the density at the nodes, and its log size times the probability
        `far` out. NaN if it is too rough, or grows too fast, or vanishes throughout the table."""
        (mean, rougher), size = np.moveaxis(terms @ self._weights.T, -1, 0), np.abs(terms) @ self._weights[0]
        doubt = np.abs(mean - rougher) + _beyond(np.abs(terms)) + np.nansum(np.exp(far_logs), axis=-1)
        return np.where(doubt < min(self.error, STANDARD_ERROR) * size, mean, np.nan)
