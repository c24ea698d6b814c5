"""The distribution of one function of weighted points, in the stretched coordinate `t` of `marginals`."""

from collections.abc import Callable

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.engine.accuracy import Unresolved
from exactbayes.engine.joint import qmc
from exactbayes.numerics.roots import solve_increasing

WINDOW = 0.08
"""Half the width over which points are counted for a density."""
FEW = 12
"""The most points at which a law is taken to be asked for values, and not for a curve."""
LIGHTEST_COUNTED = 0.02
_LEAST_BEYOND = 100
_KNOT_STEP = 0.2
_KNOTS = np.array([-1.0, 0, 1, 2])
_TO_CUBIC = np.linalg.inv(np.vander(_KNOTS, increasing=True)).T


class CloudTable:
    """Counts of the points. `error` is the worst standard error of a tail or a density above the `floors`.

    Past those too few points lie. There, `log_tail(t, upper)` integrates afresh, and densities and quantiles come
    from its values at knots.
    """

    def __init__(self, t: Floats, log_weights: Floats, log_tail: Callable[[Floats, Flags], Floats]) -> None:
        weights = np.exp(log_weights)
        live = np.flatnonzero(weights > 0)
        order = live[np.argsort(t[live])]
        self.t, sorted_weights = np.clip(t[order], -700, 700), weights[order]
        self.below = np.cumsum(sorted_weights) - sorted_weights / 2
        self.above = np.cumsum(sorted_weights[::-1])[::-1] - sorted_weights / 2
        self.floors = np.log([LIGHTEST_COUNTED] * 2)
        self.ends = np.interp([LIGHTEST_COUNTED, 1 - LIGHTEST_COUNTED], self.below, self.t)
        parts = [t < self.ends[0], t > self.ends[1], *(np.abs(t - end) < WINDOW for end in self.ends)]
        self.error = max(share_error(weights, part) for part in parts)
        self.log_tail, self.knots = log_tail, dict[float, float]()

    def log_tails(self, t: Floats) -> Floats:
        return np.log([np.interp(t, self.t, self.below), np.interp(t, self.t, self.above)])

    def log_density(self, t: Floats) -> Floats:
        narrow, wide = (
            np.diff(np.interp([t - reach, t + reach], self.t, self.below), axis=0)[0] / (2 * reach)
            for reach in (WINDOW, 2 * WINDOW)
        )
        # Two windows cancel most of each other's blur.
        logs: Floats = np.log(narrow) * 4 / 3 - np.log(np.maximum(wide, 1e-300)) / 3
        far = (t < self.ends[0]) | (t > self.ends[1])
        # A long array is a plot or a search, to which the noise of far counts makes no difference.
        if t.size <= FEW:
            tail, slope = self._between_knots(t[far])
            logs[far] = tail + np.log(-slope * np.sign(t[far]))
        return logs

    def invert(self, lower: Floats, upper: Floats) -> Floats:
        from_above = np.interp(-np.exp(upper), -self.above, self.t)
        t = np.where(lower < upper, np.interp(np.exp(lower), self.below, self.t), from_above)
        tail = np.minimum(lower, upper)
        if (far := tail < self.floors[0]).any():
            side = np.sign(t[far])
            try:
                t[far] = side * solve_increasing(
                    self._excess, np.abs(t[far]), _KNOT_STEP / 2, 0, 700, args=(side, tail[far]), atol=1e-7
                )
            except Unresolved:
                # A quantile moves with the log of its tail, so a few points beyond it still place it.
                if not np.all((t > self.t[_LEAST_BEYOND]) & (t < self.t[-1 - _LEAST_BEYOND])):
                    raise
        return t

    def _excess(self, distance: Floats, side: Floats, goal: Floats) -> Floats:
        t = side * distance
        tail = self._between_knots(t)[0]
        if (rough := np.isnan(tail)).any():
            tail[rough] = self.log_tail(t[rough], t[rough] > 0)
        return np.where(rough & (np.abs(goal - tail) < self.error), 0, goal - tail)

    def _between_knots(self, t: Floats) -> tuple[Floats, Floats]:
        """The log of the smaller tail and its slope, by a cubic for the log of minus that. NaN where that bends."""
        first, share = np.divmod(t / _KNOT_STEP, 1)
        places = first[..., None] + _KNOTS
        for place in set(places.ravel().tolist()) - self.knots.keys():
            at = np.array([place * _KNOT_STEP])
            self.knots[place] = float(np.log(-self.log_tail(at, at > 0)[0]))
        values = np.reshape([self.knots[place] for place in places.ravel().tolist()], places.shape)
        a, b, c, d = np.moveaxis(values @ _TO_CUBIC, -1, 0)
        tail = -np.exp(a + share * (b + share * (c + share * d)))
        tail = np.where(np.abs(d * tail) < 0.1, tail, np.nan)
        return tail, tail * (b + share * (2 * c + 3 * share * d)) / _KNOT_STEP


def share_error(weights: Floats, inside: Flags) -> float:
    """The relative standard error of the share of the weight that some of the points hold."""
    share = float(weights @ inside)
    return qmc.standard_error(weights * (inside - share)) / share if share else 1.0
