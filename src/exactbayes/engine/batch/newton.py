"""Newton's method in many data sets at once: their modes, and their tails to third order.

The probability below a value c of a smooth function g is Φ(r + log(q/r)/r), after Barndorff-Nielsen. Here r²/2 is
the fall from the mode to the highest point where g = c. With μ for that point's Lagrange multiplier, and W for minus
the Lagrangian's Hessian, q² = μ² ∇g'W⁻¹∇g det W / det W(mode). It is NaN for a data set that is far from a bell.
"""

from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.batch.integrands import Integrands
from exactbayes.engine.integrand import Expansion, PointFunction
from exactbayes.engine.joint.climbing import by_differences
from exactbayes.numerics.roots import find_root

_NUMBERS_AT_ONCE = 1 << 17
# In standard deviations. The Hessian is taken this near a mode, and q/r, which is 0/0 there, no nearer than that.
_LAST_STEP, _NEAREST = 0.02, 0.4
# Past this score a tail is far, and is only extrapolated.
_FARTHEST = 12.0
# A correction is trusted up to this size, or in a far tail up to this share of the score.
_MOST_CORRECTION, _MOST_SHARE = 0.5, 0.2
_MOST_STEPS, _TAKEN_BACK = 40, 0.75
_ROUNDING, _DIFFERENCE, _SCORES = 1e-9, 1e-3, np.linspace(-6, 6, 9)


class Function(NamedTuple):
    """Of the free coordinates at some `places`: linear if it has `slopes`, and otherwise `value` of those."""

    places: Indices
    slopes: Floats | None = None
    value: PointFunction | None = None

    def __call__(self, z: Floats) -> Floats:
        own = z[..., self.places]
        return np.asarray(self.value(own) if self.value else own @ np.asarray(self.slopes))

    def expansion(self, z: Floats) -> tuple[Floats, Floats, Floats | None]:
        gradient = np.zeros(z.shape)
        if self.value is None:
            gradient[:, self.places] = self.slopes
            return self(z), gradient, None
        hessian, steps = np.zeros((*z.shape, z.shape[1])), np.full(self.places.size, _DIFFERENCE)
        found = by_differences(self.value, z[:, self.places], steps)
        gradient[:, self.places], hessian[:, self.places[:, None], self.places] = found[1:]
        return found.log, gradient, hessian


class Peaks(NamedTuple):
    """Points, their heights, which are NaN where none was found, and half the log of det W."""

    z: Floats
    heights: Floats
    log_roots: Floats

    def __call__(self, which: Any) -> "Peaks":
        return Peaks(*(each[which] for each in self))


class Newton:
    """Moves the `inner` coordinates of many points, each in its own data set, and leaves the others as they are."""

    def __init__(
        self, integrands: Integrands, inner: Any = slice(None), last_step: float = _LAST_STEP
    ) -> None:
        self.integrands, self.inner, self.last_step = integrands, inner, last_step
        self.at_once = max(_NUMBERS_AT_ONCE // max(integrands.size, 1) ** 2, 256)

    def _within(self, matrices: Floats) -> Floats:
        return matrices[:, self.inner][:, :, self.inner]

    def expansion(self, sets: Indices, z: Floats) -> Expansion:
        logs, gradient, hessian = self.integrands.expansion(sets, z)
        return Expansion(logs, gradient[:, self.inner], self._within(hessian))

    def peaks(
        self, sets: Indices, z: Floats, g: Function | None = None, goals: Any = None
    ) -> tuple[Peaks, Floats, Floats]:
        """The highest points, or those where g meets its goals. Then W, and μ √(∇g'W⁻¹∇g).

        A step that loses height is mostly taken back."""
        z, going, size = z.copy(), np.arange(len(z)), z[:, self.inner].shape[1]
        (heights, pulls), bends = np.full((2, len(z)), np.nan), np.empty((len(z), size, size))
        steps, last, multipliers = np.zeros((len(z), size)), np.full(len(z), -np.inf), np.zeros(len(z))
        for _ in range(_MOST_STEPS):
            logs, gradient, hessian = self.expansion(sets[going], z[going])
            bend, pull = -hessian, np.zeros(gradient.shape)
            if g is None:
                step = _solved(bend, gradient[..., None])[..., 0]
            else:
                value, slope, curve = g.expansion(z[going])
                slope, gap = slope[:, self.inner], goals[going] - value
                if curve is not None:
                    bend -= multipliers[going, None, None] * self._within(curve)
                free, along = np.moveaxis(_solved(bend, np.stack([gradient, slope], axis=2)), 2, 0)
                variance = np.vecdot(slope, along)
                multipliers[going] = np.nan_to_num(own := (gap - np.vecdot(slope, free)) / variance)
                step, pull = free + own[:, None] * along, own[:, None] * slope
                pulls[going], logs = own * np.sqrt(np.abs(variance)), logs - own * gap
            rise = np.vecdot(step, gradient + pull)
            # Off its ridge a density need not be concave, and the step then follows the slope.
            if (is_saddle := rise < -_ROUNDING).any():
                step[is_saddle] = (gradient + pull)[is_saddle] / np.abs(bend[is_saddle]).sum(axis=1)
            is_lower = ~(logs >= last[going] - 1) | np.isnan(rise)
            is_found = ~is_saddle & (rise < self.last_step**2) & ~is_lower
            step[is_lower] = -_TAKEN_BACK * steps[going[is_lower]]
            steps[going] = np.where(is_lower[:, None], steps[going] + step, step)
            last[going] = np.where(is_lower, last[going], logs)
            moved = z[going]
            moved[:, self.inner] += step
            z[going], found = moved, going[is_found]
            heights[found], bends[found] = (logs + rise / 2)[is_found], bend[is_found]
            if not (going := going[~is_found & step.any(axis=1)]).size:
                break
        bends[np.isnan(heights)] = np.eye(size)
        signs, log_sizes = np.linalg.slogdet(bends)
        heights[(signs <= 0) & (g is None)] = np.nan
        return Peaks(z, heights, log_sizes / 2), bends, pulls

    def scores(self, sets: Indices, modes: Peaks, bends: Floats, g: Function, values: Floats) -> Floats:
        """The normal score of the probability that g is below each value, from the modes and their W."""
        centres, slope, _ = g.expansion(modes.z)
        along = np.zeros(modes.z.shape)
        along[:, self.inner] = _solved(bends, slope[:, self.inner, None])[..., 0]
        deviations = np.sqrt(np.vecdot(slope, along))
        along /= deviations[:, None]
        wanted = (values - centres) / deviations
        if g.value:
            wanted = _on_line(g, modes.z, along, values)
        taken = np.copysign(np.clip(np.abs(wanted), _NEAREST, _SCORES[-1] if g.value else _FARTHEST), wanted)
        starts = modes.z + taken[:, None] * along
        peaks, _, pulls = self.peaks(sets, starts, g, np.where(taken == wanted, values, g(starts)))
        r = np.sign(taken) * np.sqrt(2 * (modes.heights - peaks.heights))
        correction = (np.log(pulls / r) + peaks.log_roots - modes.log_roots) / r
        is_small = np.abs(correction) < np.maximum(_MOST_CORRECTION, _MOST_SHARE * np.abs(r))
        return np.where(is_small, r * wanted / taken + correction, np.nan)


def _solved(matrices: Floats, right: Floats) -> Floats:
    """NaN for a singular matrix, which must not stop the others."""
    try:
        return np.asarray(np.linalg.solve(matrices, right))
    except np.linalg.LinAlgError:
        is_regular: Flags = np.linalg.slogdet(matrices)[0] != 0
        return np.asarray(np.linalg.solve(np.where(is_regular[:, None, None], matrices, np.nan), right))


def _on_line(g: Function, centres: Floats, along: Floats, values: Floats) -> Floats:
    """The score at which g meets its value. NaN if it turns back, as the boundary may then have two branches."""

    def excess(scores: Floats, rows: Any) -> Floats:
        rows = np.asarray(rows, np.intp)
        return np.asarray(g(centres[rows] + scores[..., None] * along[rows]) - values[rows])

    heights = excess(_SCORES, np.arange(len(values))[:, None])
    scores = np.where(heights[:, 0] >= 0, -_FARTHEST, _FARTHEST)
    rows = np.flatnonzero((heights[:, 0] < 0) & (heights[:, -1] > 0))
    after = (heights[rows] < 0).sum(axis=1)
    scores[rows] = find_root(excess, _SCORES[after - 1], _SCORES[after], args=(rows,), atol=_DIFFERENCE)
    return np.where((np.diff(heights) >= 0).all(axis=1), scores, np.nan)
