"""Integrals over a model's log g's: a product rule in up to three dimensions, and quasi-Monte Carlo past that."""

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.linear.sampling import Rule, by_sampling
from exactbayes.linear.survey import Survey
from exactbayes.numerics.logs import log_sum_exp

GRID_TOLERANCES = {1: 1e-10, 2: 1e-8, 3: 1e-5}
_MOST_POINTS = 1 << 18
_MARGIN = 4.0


def integrate(survey: Survey, budget: int, slack: float, noise: float) -> Rule:
    """The integral of a function that is itself right to within `noise`.

    Past `budget` evaluations a fair error will do. `slack` multiplies every tolerance.
    """
    count = len(survey.profiles)
    if count in GRID_TOLERANCES:
        most = _MOST_POINTS if count < 3 else min(10 * budget, _MOST_POINTS)
        if rule := _by_grid(survey, min(GRID_TOLERANCES[count] * slack + noise, 1e-3), most):
            return rule
    return by_sampling(survey.log_f, survey, budget, slack)


def _by_grid(survey: Survey, tolerance: float, most: int) -> Rule | None:
    """The trapezoid rule, widened until its faces are empty and refined until two steps agree.

    Its steps are even through the bumps, and past the `knees` grow ever longer through the long tails.
    """
    centre = np.array([profile.centre for profile in survey.profiles])
    units = np.array([min(profile.width, 1.0) for profile in survey.profiles])
    reach, knees = _reach(survey, centre, units, _MARGIN - np.log(tolerance))
    step, before = 9 / (2 - np.log(tolerance)), np.inf
    while np.prod(np.ptp(reach, axis=1) / step + 2) <= most:
        lines = [step * np.arange(np.floor(low / step), np.ceil(high / step) + 1) for low, high in reach]
        u = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, len(lines))
        stretch = np.exp(u - knees)
        points = centre + units * (u + stretch)
        logs = survey.log_f(points) + np.log(step * (1 + stretch) * units).sum(axis=1)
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


def _reach(survey: Survey, centre: Floats, units: Floats, depth: float) -> tuple[Floats, Floats]:
    """Each axis's range, which holds its profile's mass and every scout that matters, and its knee."""
    ends = []
    for profile in survey.profiles:
        live = np.flatnonzero(profile.logs > -depth)
        ends.append(profile.x[[max(live[0] - 1, 0), min(live[-1] + 1, len(profile.x) - 1)]])
    low, high = (np.transpose(ends) - centre) / units
    scouts = (survey.scouts[survey.heights > survey.heights.max() - depth] - centre) / units
    knees = np.maximum(scouts.max(axis=0), _MARGIN)
    low = np.minimum(low, scouts.min(axis=0) - 1)
    return np.column_stack([low, knees + np.log(np.maximum(high, 2 * _MARGIN))]), knees
