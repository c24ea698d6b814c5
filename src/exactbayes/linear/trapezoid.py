"""The trapezoid rule in up to three log g's.

The integrand is analytic and its ridges are known, so one lattice will do. It is about four times as fast as the
engine's quadrature on ordinary data, and tens of times as fast where there are several modes.
"""

from dataclasses import replace

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.rule import Rule
from exactbayes.linear.profiles import Profiles

TOLERANCES = {1: 1e-10, 2: 1e-8, 3: 1e-5}
"""By the number of g's."""

# In logs below the tolerance, and in widths past the last peak.
_MARGIN = 4.0
# The share of the tolerance that a face of the lattice may hold, since the tail beyond holds a few times more.
_ON_A_FACE = 1 / 30
_REFINEMENT = 0.75


def trapezoid_rule(log_f: PointFunction, profiles: Profiles, tolerance: float, most: float) -> Rule | None:
    """Widened until its faces are empty and refined until two steps agree. None if that takes over `most` nodes.

    Its steps are even through the peaks, and past the `knees` grow ever longer through the long tails.
    """
    centre, units, reach, knees = _layout(profiles, _MARGIN - np.log(tolerance))
    # The integrand is analytic within π/2 of the real line, so the error falls as exp(-π²/step).
    step, before = 9 / (2 - np.log(tolerance)), None
    while np.prod(np.ptp(reach, axis=1) / step + 2) <= most:
        lines = [step * np.arange(np.floor(low / step), np.ceil(high / step) + 1) for low, high in reach]
        u = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, len(lines))
        stretch = np.exp(u - knees)
        points = centre + units * (u + stretch)
        logs = log_f(points) + np.log(step * (1 + stretch) * units).sum(axis=1)
        rule = Rule.of(points, logs)
        weights = np.exp(logs - rule.log_value).reshape([len(line) for line in lines])
        faces = np.array([[weights.take(end, axis).sum() for end in (0, -1)] for axis in range(len(lines))])
        if (is_cut := faces > _ON_A_FACE * tolerance).any():
            reach += is_cut * np.array([-2.0, 1.0])
        elif before and (change := abs(rule.log_value - before.log_value)) <= tolerance:
            both = Rule.checked([rule, before])
            return replace(both, error=max(2 * change, tolerance / 3), unseen=both.unseen + faces.sum())
        else:
            step, before = _REFINEMENT * step, rule
    return None


def _layout(profiles: Profiles, depth: float) -> tuple[Floats, Floats, Floats, Floats]:
    """Each axis's centre and unit; its range, which holds its profile and every peak that matters; and its knee."""
    centre = profiles.peaks[0]
    (x,), (logs,) = profiles.lines(centre[None])
    # A bell is 2.5 standard deviations wide.
    units = np.minimum(np.trapezoid(np.exp(logs), x) / 2.5, 1.0)
    live = np.where(logs > -depth, (x - centre[:, None]) / units[:, None], 0.0)
    peaks = (profiles.peaks[profiles.heights > -depth] - centre) / units
    # Below g = 1 a tail can still bend, where the data take over from the prior.
    knees = np.maximum(np.maximum(peaks.max(axis=0), np.minimum(-centre / units, live.max(axis=1))), _MARGIN)
    low, high = np.minimum(live.min(axis=1), peaks.min(axis=0)) - 1, live.max(axis=1)
    return centre, units, np.column_stack([low, knees + np.log(np.maximum(high, 2 * _MARGIN))]), knees
