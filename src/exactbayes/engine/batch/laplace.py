"""Laplace's approximations for many data sets, from Newton's method alone. Nothing here knows its own error.

The probability below a value c of a linear combination is Φ(r + log(q/r)/r), after Barndorff-Nielsen. Here r²/2 is
the fall from the mode to the highest point where the combination is c, and q is the slope of that fall times the
root of the ratio of the two points' Hessian determinants. It is NaN for a data set that is far from a bell.
"""

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.batch.integrands import LEAST_FALL, RUNGS, Integrands
from exactbayes.numerics.logs import LOG_2PI, quiet

_PILOT_SETS, _SETS_AT_ONCE = 3, 4096
# In standard deviations. The Hessian is taken this near a mode, and q/r, which is 0/0 there, no nearer than that.
_LAST_STEP, _NEAREST = 0.02, 0.4
# Past this score a tail is far, and is only extrapolated.
_FARTHEST = 12.0
_MOST_CORRECTION = 0.5


class Laplace:
    """All data sets start from the mode of one of them.

    Attributes:
        log_integrals: The approximation to each whole integral.
    """

    @quiet
    def __init__(self, integrands: Integrands) -> None:
        self.integrands, count, size = integrands, integrands.count, integrands.size
        self.centres, self.frames = np.full((count, size), np.nan), np.full((count, size, size), np.nan)
        self.tops = np.full(count, np.nan)
        pilots = np.flatnonzero(integrands.sound)[:_PILOT_SETS]
        first = pilots[integrands.find_modes(pilots).argmax()] if size else 0
        for sets in integrands.chunks(_SETS_AT_ONCE):
            starts = np.broadcast_to(integrands.centres[first], (sets.size, size))
            units = np.broadcast_to(integrands.frames[first], (sets.size, size, size))
            self.centres[sets], self.frames[sets], self.tops[sets], _ = self._highest(sets, starts, units)
            if not integrands.integrand.is_proper:
                # On a plateau Newton's method stops too.
                steps = RUNGS[0] * np.hstack([self.frames[sets].mT, -self.frames[sets].mT])
                falls = self.tops[sets, None] - integrands.heights(sets, self.centres[sets, None] + steps)
                self.tops[sets[(falls < LEAST_FALL).any(axis=1)]] = np.nan
        self.log_integrals = self.tops + _log_volumes(self.frames) + size * LOG_2PI / 2

    def _highest(self, sets: Indices, starts: Floats, spans: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Over `start + span @ x`: the highest point, its frame, its height, and the gradient there."""
        if not spans.shape[2]:
            logs, gradient, _ = self.integrands.expansion(sets, starts)
            return starts, spans, logs, gradient
        bells, last, (logs, gradient, hessian) = self.integrands.bells(
            sets, starts[:, None], spans, _LAST_STEP
        )
        points = starts + np.vecdot(spans, bells.centres.T)
        steps, gradient = points - last[:, 0], gradient[:, 0]
        logs = np.where(bells.is_found[0], logs[:, 0] + np.vecdot(gradient, steps) / 2, np.nan)
        frames = spans @ np.moveaxis(bells.frames[:, :, 0], -1, 0)
        return points, frames, logs, gradient + np.vecdot(hessian[:, 0], steps[:, None])

    @quiet
    def scores(self, combination: Floats, values: Floats) -> Floats:
        """The normal score of the probability that `combination @ z` is below each data set's value."""
        found = np.full(len(values), np.nan)
        for sets in self.integrands.chunks(_SETS_AT_ONCE):
            if not (sets := sets[np.isfinite(self.log_integrals[sets])]).size:
                continue
            frames = self.integrands.whitened(self.frames[sets], combination)
            wanted = (values[sets] - self.centres[sets] @ combination) / (frames[..., 0] @ combination)
            taken = np.copysign(np.clip(np.abs(wanted), _NEAREST, _FARTHEST), wanted)
            starts = self.centres[sets] + taken[:, None] * frames[..., 0]
            _, inner, logs, gradient = self._highest(sets, starts, frames[..., 1:])
            r = np.sign(taken) * np.sqrt(2 * (self.tops[sets] - logs))
            volumes = _log_volumes(frames) - _log_volumes(np.concatenate([frames[..., :1], inner], axis=2))
            correction = (np.log(-np.vecdot(gradient, frames[..., 0]) / r) + volumes) / r
            found[sets] = np.where(
                np.abs(correction) < _MOST_CORRECTION, r * wanted / taken + correction, np.nan
            )
        return found


def _log_volumes(frames: Floats) -> Floats:
    return np.asarray(np.linalg.slogdet(frames)[1])
