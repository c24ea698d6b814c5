"""Importance sampling over log g's on quasi-random points, from a mixture with a part for each bump.

A part maps normal scores through a bump's profiles. Parts are added wherever a scout or a pilot's point shows
mass that the mixture lacks, as in Raftery and Bao's incremental mixture importance sampling.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import WORST_STANDARD_ERROR
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.joint.proposal import Proposal, effective_count
from exactbayes.engine.joint.sobol import RUNS, normal_points
from exactbayes.errors import Error
from exactbayes.linear.survey import Profile, Survey, bounded
from exactbayes.numerics.logs import log_sum_exp
from exactbayes.results import Method

TARGET, ENOUGH = 1e-4, 1.5e-3
_PILOTS, _FIRST = (32, 64, 128, 128, 256, 256, 256), 64
_MOST_POINTS, _PLENTY = 1 << 18, 1 << 15
_MOST_PARTS = 40
_SCOUT_DEPTH, _UNCOVERED = 11.0, 2.5
_LEAST_SHARE = 0.1


class Rule(NamedTuple):
    """An integral's log, with the points and normalised log weights that gave it."""

    log_value: float
    error: float
    method: Method
    points: Floats
    log_weights: Floats


@dataclass(frozen=True)
class _Part:
    """`log_mass` is a guess at how much of the integral this part answers for."""

    profiles: list[Profile]
    bell: Proposal
    log_mass: float

    @classmethod
    def of(cls, survey: Survey, profiles: list[Profile], point: Floats) -> "_Part":
        count = len(profiles)
        part = cls(profiles, Proposal(np.zeros((1, count)), np.eye(count)[None], 0.12), 0.0)
        return replace(part, log_mass=float(survey.log_f(point[None])[0] - part.log_density(point[None])[0]))

    def place(self, normals: Floats) -> Floats:
        scores = self.bell.place(normals).T
        return np.column_stack(
            [profile.place(each)[0] for profile, each in zip(self.profiles, scores, strict=True)]
        )

    def _scores(self, log_g: Floats) -> tuple[Floats, Floats]:
        scores, log_slopes = zip(*map(Profile.score, self.profiles, log_g.T), strict=True)
        return np.column_stack(scores), np.sum(log_slopes, axis=0)

    def log_density(self, log_g: Floats) -> Floats:
        scores, log_slope = self._scores(log_g)
        return np.asarray(self.bell.log_densities(scores)[0] + log_slope)

    def refitted(self, log_g: Floats, log_weights: Floats, stretch: float) -> "_Part":
        enough = effective_count(log_weights) > 5 * log_g.shape[1]
        bell = self.bell.refitted(self._scores(log_g)[0], log_weights) if enough else self.bell
        log_mass = float(log_sum_exp(log_weights) - np.log(len(log_weights)))
        return _Part(self.profiles, replace(bell, stretch=stretch), log_mass)


class _Mixture:
    def __init__(self, log_f: PointFunction, survey: Survey, extra: int) -> None:
        self._log_f, self._survey, self._extra = log_f, survey, extra
        self._count = len(survey.profiles)
        self._parts = [_Part.of(survey, survey.profiles, survey.centre)]
        self.missed = self._cover_scouts()

    def _shares(self) -> Floats:
        masses = special.softmax([part.log_mass for part in self._parts])
        return np.asarray((1 - _LEAST_SHARE) * masses + _LEAST_SHARE / len(masses))

    def _log_densities(self, log_g: Floats) -> Floats:
        pairs = zip(self._parts, np.log(self._shares()), strict=True)
        return np.array([part.log_density(log_g) + log_share for part, log_share in pairs])

    def _add(self, point: Floats) -> None:
        self._parts.append(_Part.of(self._survey, self._survey.profiles_at(point), point))

    def _cover_scouts(self) -> float:
        """Add a part for each scout that needs one. Gives a guess at the share of any that are left over."""
        scouts, heights = self._survey.scouts, self._survey.heights
        while True:
            total = log_sum_exp([part.log_mass for part in self._parts])
            excess = heights - log_sum_exp(self._log_densities(scouts), axis=0) - total
            wanting = np.flatnonzero((excess > _UNCOVERED) & (heights > heights.max() - _SCOUT_DEPTH))
            if not len(wanting) or len(self._parts) >= _MOST_PARTS:
                return float(np.exp(heights[wanting] - heights.max()).sum())
            highest = wanting[heights[wanting].argmax()]
            self._add(scouts[highest])
            further = self._survey.scouts_from(scouts[highest])
            scouts = np.vstack([scouts, further])
            heights = np.concatenate([heights, self._survey.log_f(further)])

    def weigh(self, start: int, stop: int) -> tuple[Floats, Floats]:
        """Points and their log weights. With several parts, a first coordinate chooses among them."""
        several = len(self._parts) > 1
        normals = (
            normal_points(range(several + self._count + self._extra), start, stop)
            .swapaxes(0, 1)
            .reshape(RUNS * (stop - start), -1)
        )
        chosen = np.searchsorted(np.cumsum(self._shares())[:-1], special.ndtr(normals[:, 0]))
        points = normals[:, int(several) :].copy()
        log_g = points[:, : self._count]
        for index, part in enumerate(self._parts):
            log_g[chosen == index] = part.place(log_g[chosen == index])
        return points, bounded(self._log_f, points) - log_sum_exp(self._log_densities(log_g), axis=0)

    def adapt(self) -> None:
        for attempt, pilot in enumerate(_PILOTS):
            points, logs = self.weigh(0, pilot)
            efficiency, log_g = effective_count(logs) / len(logs), points[:, : self._count]
            if efficiency > (0.55 if attempt else 0.75):
                return
            densities = self._log_densities(log_g)
            own = densities - log_sum_exp(densities, axis=0) + logs
            stretch = 0.12 if efficiency > 0.5 else 0.2
            self._parts = [
                part.refitted(log_g, each, stretch) for part, each in zip(self._parts, own, strict=True)
            ]
            if attempt and efficiency < 0.4:
                self._add(log_g[logs.argmax()])
                self._parts[-1] = replace(self._parts[-1], log_mass=logs.max() - np.log(len(logs) / 4))


def by_sampling(
    log_f: PointFunction, survey: Survey, budget: int, slack: float = 1.0, extra: int = 0
) -> Rule:
    """The integral over the survey's axes. `log_f` takes `extra` more columns, which are standard normals."""
    mixture = _Mixture(log_f, survey, extra)
    mixture.adapt()
    batches, start, stop = [], 0, _FIRST
    while True:
        batches.append(mixture.weigh(start, stop))
        points, logs = map(np.concatenate, zip(*batches, strict=True))
        total = float(log_sum_exp(logs))
        weights = np.exp(logs - total)
        # Where one point carries much of the sum, the spread of the replicates says too little.
        error = max(standard_error(weights), float(weights.max() - weights.mean()))
        wanted = slack * (ENOUGH if 2 * len(logs) > budget else TARGET)
        if len(logs) >= max(8 * budget, _PLENTY):
            wanted = WORST_STANDARD_ERROR / 2
        if error <= min(wanted, WORST_STANDARD_ERROR) or 2 * len(logs) > _MOST_POINTS:
            break
        start, stop = stop, 2 * stop
    if not error + mixture.missed <= WORST_STANDARD_ERROR:
        raise Error(
            f"The integral over {len(survey.profiles)} variances does not settle, as the data can be explained in "
            "too many ways. Leave out terms that are confounded, or give scales nearer to the effects' sizes."
        )
    return Rule(total - np.log(len(logs)), error + mixture.missed, "quasi-Monte Carlo", points, logs - total)


def standard_error(terms: Floats) -> float:
    """The standard error of the sum of these terms, one for each point, from the spread of the runs."""
    return float(terms.reshape(-1, RUNS).sum(axis=0).std(ddof=1) * np.sqrt(RUNS))
