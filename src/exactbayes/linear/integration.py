"""Integrals over a model's log g's: a product rule in up to three dimensions, and quasi-Monte Carlo past that.

The g's are nearly independent but each is skewed, with a cliff on one side and a long tail on the other. So
both rules are laid out along the integrand's own profiles, one axis at a time. That takes a few hundred
evaluations, where a search that knows nothing of the shape would take more than the integral itself.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.numerics import qmc
from exactbayes.numerics.coordinates import PointFunction
from exactbayes.numerics.logs import log_sum_exp
from exactbayes.results import Method

GRID_TOLERANCES = {1: 1e-10, 2: 1e-8, 3: 1e-5}
SAMPLING_TARGET, SAMPLING_ENOUGH = 1e-4, 1.5e-3
_LARGEST_LOG_G = 45.0
_MOST_SWEEPS, _MOST_POINTS = 20, 1 << 18
_PILOT, _FIRST = 32, 64


class Rule(NamedTuple):
    """An integral's log, with the points and normalised log weights that gave it."""

    log_value: float
    error: float
    method: Method
    points: Floats
    log_weights: Floats


@dataclass(frozen=True)
class Profile:
    """The log integrand along one axis, less its greatest value."""

    x: Floats
    logs: Floats

    @cached_property
    def _fine(self) -> tuple[Floats, Floats]:
        places = np.linspace(0, len(self.x) - 1, 4 * len(self.x) - 3)
        x, logs = (np.interp(places, np.arange(len(self.x)), each) for each in (self.x, self.logs))
        density = np.exp(np.maximum(logs, -200))
        mass = (density[1:] + density[:-1]) * np.diff(x)
        return x, mass / mass.sum()

    @cached_property
    def quantiles(self) -> tuple[Floats, Floats]:
        """Normal scores, and the values of x that have them."""
        x, mass = self._fine
        below, above = np.cumsum(mass)[:-1], np.cumsum(mass[::-1])[-2::-1]
        scores = np.where(below < 0.5, special.ndtri(below), -special.ndtri(above))
        kept = np.abs(scores) < 8
        kept[1:] &= np.diff(scores) > 1e-6
        return scores[kept], x[1:-1][kept]

    @cached_property
    def centre(self) -> float:
        return float(np.interp(0.0, *self.quantiles))

    @cached_property
    def width(self) -> float:
        return float(np.ptp(np.interp([-1.0, 1.0], *self.quantiles))) / 2

    def place(self, scores: Floats) -> tuple[Floats, Floats]:
        """The x for each score, and the log slope of that map. Far out, it goes on at the central slope."""
        knots, x = self.quantiles
        inner = np.abs(knots) < 4
        knots = np.concatenate([knots[inner][:1] - 1, knots[inner], knots[inner][-1:] + 1])
        x = np.concatenate([x[inner][:1] - self.width, x[inner], x[inner][-1:] + 4 * self.width])
        piece = np.clip(np.searchsorted(knots, scores) - 1, 0, len(knots) - 2)
        slopes = (np.diff(x) / np.diff(knots))[piece]
        return x[piece] + slopes * (scores - knots[piece]), np.log(slopes)


def profiles_of(log_f: PointFunction, scales: Floats, sizes: Floats) -> list[Profile]:
    """Move each coordinate in turn to the median of its profile, until they all stay put."""
    diagonal = 2 * np.log(scales) + np.arange(-4.0, 36.0, 2.0)[:, None]
    centre = diagonal[_bounded(log_f, diagonal).argmax()]
    for _ in range(_MOST_SWEEPS):
        profiles, settled = [], True
        for axis, size in enumerate(sizes):
            profile = _profile(
                log_f, centre, axis, np.sqrt(2 / (size + 1)), 2 * np.log(scales[axis]) - np.log(size + 100)
            )
            settled &= abs(profile.centre - centre[axis]) < 0.7 * profile.width
            centre[axis] = profile.centre
            profiles.append(profile)
        if settled:
            break
    return profiles


def _profile(log_f: PointFunction, centre: Floats, axis: int, narrowest: float, least: float) -> Profile:
    """No profile is narrower than that of g given its effects, nor has any mass below `least`."""
    low, high = np.arcsinh(np.array([min(least - centre[axis], -1.0), 30.0]) / narrowest)
    x = centre[axis] + narrowest * np.sinh(np.linspace(low, high, int((high - low) / 0.3) + 2))
    points = np.tile(centre, (len(x), 1))
    points[:, axis] = x
    logs = _bounded(log_f, points)
    return Profile(x, np.maximum(logs - logs.max(), -1e3))


def _bounded(log_f: PointFunction, points: Floats) -> Floats:
    """The integrand, which is nothing where g is too far out for floats to say."""
    logs = np.full(len(points), -np.inf)
    inside = (np.abs(points) < _LARGEST_LOG_G).all(axis=1)
    if inside.any():
        logs[inside] = log_f(points[inside])
    return logs


def integrate(log_f: PointFunction, profiles: list[Profile], budget: int, slack: float, noise: float) -> Rule:
    """The integral of a function that is itself right to within `noise`.

    Past `budget` evaluations a fair error will do. `slack` multiplies every tolerance.
    """
    if len(profiles) in GRID_TOLERANCES:
        most = _MOST_POINTS if len(profiles) < 3 else min(10 * budget, _MOST_POINTS)
        if rule := _by_grid(log_f, profiles, min(GRID_TOLERANCES[len(profiles)] * slack + noise, 1e-3), most):
            return rule
    return by_sampling(log_f, profiles, budget, slack)


def _by_grid(log_f: PointFunction, profiles: list[Profile], tolerance: float, most: int) -> Rule | None:
    """The trapezoid rule, widened until its faces are empty and refined until two steps agree."""
    units = [min(profile.width, 1.0) for profile in profiles]
    reach = np.array([_reach(*pair, 4 - np.log(tolerance)) for pair in zip(profiles, units, strict=True)])
    step, before = 9 / (2 - np.log(tolerance)), np.inf
    while np.prod(np.ptp(reach, axis=1) / step + 2) <= most:
        lines = [step * np.arange(np.floor(low / step), np.ceil(high / step) + 1) for low, high in reach]
        u = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, len(lines))
        points = [profile.centre for profile in profiles] + units * _stretched(u)
        logs = _bounded(log_f, points) + np.log(step * (1 + _stretched(u) - u) * units).sum(axis=1)
        total = float(log_sum_exp(logs))
        weights = np.exp(logs - total).reshape([len(line) for line in lines])
        faces = np.array([[weights.take(end, axis).sum() for end in (0, -1)] for axis in range(len(lines))])
        if faces.max() > tolerance / 30:
            reach += (faces > tolerance / 30) * np.array([-2.0, 1.0])
        elif (change := abs(total - before)) <= tolerance:
            return Rule(total, max(2 * change, tolerance / 3), "quadrature", points, logs - total)
        else:
            step, before = 0.75 * step, total
    return None


def _stretched(u: Floats) -> Floats:
    """Even steps through the bulk, and ever longer ones through the long tail."""
    return u + np.exp(u - 4)


def _reach(profile: Profile, unit: float, depth: float) -> Floats:
    """The range of u over which a profile has mass."""
    live = np.flatnonzero(profile.logs > -depth)
    ends = profile.x[[max(live[0] - 1, 0), min(live[-1] + 1, len(profile.x) - 1)]]
    low, high = (ends - profile.centre) / unit
    return np.array([low, min(high, 4 + np.log(max(high, 1.0)))])


def by_sampling(
    log_f: PointFunction, profiles: list[Profile], budget: int, slack: float = 1.0, extra: int = 0
) -> Rule:
    """Importance sampling in the profiles' normal scores. `extra` more columns are averaged as standard normals."""
    count = len(profiles)

    def weigh(proposal: qmc.Proposal, start: int, stop: int) -> tuple[Floats, Floats, Floats]:
        normals = qmc.normal_points(count + extra, start, stop)
        scores = proposal.place(normals[:, :count])
        x, log_slopes = zip(*map(Profile.place, profiles, scores.T), strict=True)
        points = np.column_stack([*x, normals[:, count:]])
        return scores, points, _bounded(log_f, points) + sum(log_slopes) - proposal.log_densities(scores)[0]

    proposal = qmc.Proposal(np.zeros((1, count)), np.eye(count)[None], 0.12)
    for attempt in range(1, 7):
        scores, _, logs = weigh(proposal, 0, _PILOT * attempt)
        if qmc.effective_count(logs) > (0.8 if attempt == 1 else 0.6) * len(logs):
            break
        stretch = 0.12 if qmc.effective_count(logs) > 0.5 * len(logs) else 0.25
        refitted = proposal.refitted(scores, logs)
        proposal = qmc.Proposal(refitted.centres, refitted.frames, stretch)

    parts, start, stop = [], 0, _FIRST
    while True:
        parts.append(weigh(proposal, start, stop)[1:])
        points, logs = map(np.concatenate, zip(*parts, strict=True))
        total = float(log_sum_exp(logs))
        weights = np.exp(logs - total)
        # Where one point carries much of the sum, the spread of the replicates says too little.
        error = max(qmc.standard_error(weights), float(weights.max() - weights.mean()))
        wanted = slack * (SAMPLING_ENOUGH if 2 * len(logs) > budget else SAMPLING_TARGET)
        if error <= min(wanted, qmc.WORST_STANDARD_ERROR) or 2 * len(logs) > _MOST_POINTS:
            break
        start, stop = stop, 2 * stop
    if not error <= qmc.WORST_STANDARD_ERROR:
        raise Error(
            f"The integral over {count} variances does not settle, as the data hardly tell the terms apart. "
            "Leave out terms that empty cells confound."
        )
    return Rule(total - np.log(len(logs)), error, "quasi-Monte Carlo", points, logs - total)
