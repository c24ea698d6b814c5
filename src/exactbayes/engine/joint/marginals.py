"""The distribution of one function of a joint density's variables, tabulated over all but its farthest tails.

Each table works in a stretched coordinate `t`, and gives log tails, the log density and quantiles in it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.engine.accuracy import Unresolved
from exactbayes.engine.axis import Stretch
from exactbayes.engine.curve import Curve
from exactbayes.engine.joint import cubature
from exactbayes.engine.joint.density import Joint
from exactbayes.engine.joint.nested import Nested, TooCostly
from exactbayes.engine.joint.target import Target
from exactbayes.engine.line.integral import log_integral
from exactbayes.numerics.roots import find_root

_RUNGS = np.array([1, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 11, 15, 20, 27])
# Tables reach this many logs below the peak, and are trusted to within `_GUARD` logs of their ends.
_DEPTH, _GUARD = 53.0, 15.0


def _ladder(stretch: Stretch) -> Floats:
    """Probes outwards on both sides, a side to a row, as far as floats reach."""
    return np.asarray(np.clip(np.array([-_RUNGS, _RUNGS]), *stretch.t_of_free(np.array(stretch.axis.reach))))


class Table(Protocol):
    """`floors` are the log tails, lower and upper, below which the table is not to be trusted."""

    stretch: Stretch
    error: float
    floors: Floats

    def log_tails(self, t: Floats) -> Floats: ...
    def log_density(self, t: Floats) -> Floats: ...
    def invert(self, lower: Floats, upper: Floats) -> Floats: ...


def _walk_out(log_f: Callable[[Floats], Floats], ladder: Floats, depth: float) -> tuple[Floats, Floats]:
    """On each side, the first probe at which `log_f` has fallen by `depth`, or the last with a value."""
    logs = np.full(ladder.shape, np.nan)
    going = np.ones(2, dtype=bool)
    for rungs in (slice(0, 6), slice(6, 8), slice(8, 10), slice(10, None)):
        logs[going, rungs] = log_f(ladder[going, rungs].ravel()).reshape(going.sum(), -1)
        going &= logs[:, rungs][:, -1] > -depth
        if not going.any():
            break
    usable = np.logical_and.accumulate(~np.isnan(logs), axis=1)
    last = np.maximum(usable.sum(axis=1) - 1, 0)
    # The last probe that still matters counts, since there may be a valley before it.
    matters = np.where(usable & (logs > -depth), np.arange(1, _RUNGS.size + 1), 0).max(axis=1)
    end = np.minimum(matters, last)
    return ladder[[0, 1], end], logs[[0, 1], end]


class DensityTable:
    """From the marginal density of one axis of a target, each value of which is an integral over the others.

    `seen` are places known to hold mass. Where rounding spoils the density before it has died out, the last
    trusted slope carries it on.
    """

    def __init__(self, target: Target, axis: int, stretch: Stretch, joint: Joint, seen: Floats) -> None:
        order = cubature.order_from(axis, target)
        self.target, self.order, self.stretch, self.offset = target, order, stretch, joint.log_normaliser
        nested = Nested(target, order, most_points=20_000_000 * len(order))
        ladder = _ladder(stretch)
        ends, heights = _walk_out(lambda t: self._trusted(nested, t), ladder, _DEPTH)
        walled = np.isin(ends, stretch.t_of_free(np.array(stretch.axis.reach)))
        cut_short = (heights > -_DEPTH) & ~walled
        seen = np.clip(seen, *ladder[:, -1])
        self.trusted = np.where(cut_short, ends, [min(ends[0], seen.min()), max(ends[1], seen.max())])
        low, high = self.trusted
        marks = [t for t in (-8, -2.5, 0, 2.5, 8) if low + 0.6 < t < high - 0.6]
        edges = np.unique(np.clip([low, high, *marks, *stretch.t_of_free(target.breaks[axis])], low, high))
        self.curve = Curve.fit(lambda t: self._exact(nested, t)[0], edges, 1e-7, _mass)
        limits, drift = self._carry_on(cut_short)
        self.integral = log_integral(self._tabled, limits[0], limits[1], self.curve.edges, rtol=1e-10)
        gap = abs(self.integral.log_value)
        if not gap <= 2 * joint.error + self.curve.error <= 1e-4:
            raise Unresolved(f"This law cannot be trusted: its density misses {gap:.0e} of the probability.")
        self.error = max(2 * joint.error, gap + self.curve.error)
        carried = np.where(drift < self.error, heights - 20, heights + np.log(np.fmin(drift, 1) / self.error))
        floors = np.where(cut_short, carried, np.fmax(heights, -_DEPTH) + _GUARD)
        floors[walled] = -np.inf
        self.floors = np.minimum(np.maximum(floors, np.log(self.curve.doubt / self.error)), np.log(1e-4))

    def _carry_on(self, cut_short: Flags) -> tuple[Floats, Floats]:
        """Fit the slopes at the trusted ends. Gives the limits that they lead to, and how much each still drifts."""
        t = self.trusted + np.array([[0], [0.15], [0.3]]) * [1, -1]
        places, log_slopes = self._straightened(t)
        self.slopes, before = -np.diff(self.curve(t) - log_slopes, axis=0) / np.abs(np.diff(places, axis=0))
        far = places[0] + np.array([40, -40]) / self.slopes
        far = self.stretch.t_of_free(far) if self.stretch.axis.is_bounded else np.clip(far, -600, 600)
        return np.where(cut_short & (self.slopes < 0), far, self.trusted), np.abs(before / self.slopes - 1)

    def _straightened(self, t: Floats) -> tuple[Floats, Floats]:
        """The coordinate in which a power tail is a straight line, and the log of its slope against `t`."""
        return (
            (self.stretch.free(t), self.stretch.log_free_slope(t))
            if self.stretch.axis.is_bounded
            else (t, 0 * t)
        )

    def _exact(self, nested: Nested, t: Floats, rtol: float = 1e-7) -> tuple[Floats, Floats]:
        sums = nested.over(self.stretch.free(t)[:, None], rtol)
        return sums.log_value + self.stretch.log_free_slope(t) - self.offset, sums.error + sums.cut_off

    def _trusted(self, nested: Nested, t: Floats) -> Floats:
        """The log density at probes, or NaN where it is in doubt or, far out, costs far too much."""
        allowed = nested.most_points if np.abs(t).min() < 5 else 3 * nested.points_used + 100_000
        probing = replace(nested, most_panels=150, most_points=allowed)
        try:
            logs, errors = self._exact(probing, t, 1e-6)
        except TooCostly:
            return np.full(t.shape, np.nan)
        nested.points_used = nested.points_used or probing.points_used
        # Near the centre a steep fall loses digits honestly. Far out, it is a peak that was missed.
        return np.where((errors > 1e-5) & ((logs > -_DEPTH) | (np.abs(t) > 6)), np.nan, logs)

    def _tabled(self, t: Floats) -> Floats:
        nearest = np.clip(t, *self.trusted)
        (place, log_slope), (edge, edge_log_slope) = self._straightened(t), self._straightened(nearest)
        fall = np.where(t < nearest, self.slopes[0], self.slopes[1]) * np.abs(place - edge)
        return self.curve(nearest) + np.where(t == nearest, 0, fall + log_slope - edge_log_slope)

    def log_tails(self, t: Floats) -> Floats:
        endless = np.full(t.shape, np.inf)
        return self.integral.log_share([-endless, t], [t, endless])

    def log_density(self, t: Floats) -> Floats:
        logs = self._tabled(t) - self.integral.log_value
        beyond = ((t < self.integral.low) | (t > self.integral.high) | (logs < 5 - _DEPTH)) & np.isfinite(t)
        if beyond.any():
            logs[beyond] = self._exact(Nested(self.target, self.order), t[beyond])[0]
        return logs

    def invert(self, lower: Floats, upper: Floats) -> Floats:
        return self.integral.point_with_tails(lower, upper)


def _mass(logs: Floats, widths: Floats) -> Floats:
    return np.asarray(np.exp(logs.max(axis=1)) * widths)


class OddsTable:
    """From the log odds of lying below each point, each of which is the probability of an event."""

    def __init__(self, log_tail: Callable[[Floats, Flags], Floats], stretch: Stretch, error: float) -> None:
        def log_odds(t: Floats) -> Floats:
            tail = np.minimum(log_tail(t, t > 0), 0)
            return np.asarray(np.where(t > 0, -1, 1) * (tail - np.log(-np.expm1(tail))))

        def tails(values: Floats, widths: Floats) -> Floats:
            return np.asarray(
                np.exp(-np.abs(values).min(axis=1)) * np.minimum(10 * widths, 1)
                + (np.ptp(np.sign(values), axis=1) > 0) * widths
            )

        ends, heights = _walk_out(lambda t: log_tail(t, t > 0), _ladder(stretch), 14.0)
        self.curve = Curve.fit(log_odds, np.array([ends[0], 0, ends[1]]), error, tails)
        self.stretch = stretch
        self.slope, self.error = self.curve.slope(), 2 * error + self.curve.error
        self.floors = np.fmax(heights, -60.0) + 1e-3

    def log_tails(self, t: Floats) -> Floats:
        odds = self.curve(t)
        return np.asarray(-np.logaddexp(0, np.array([-odds, odds])))

    def log_density(self, t: Floats) -> Floats:
        inside = (t >= self.curve.edges[0]) & (t <= self.curve.edges[-1])
        return np.where(inside, self.log_tails(t).sum(axis=0) + np.log(np.fmax(self.slope(t), 0)), np.nan)

    def invert(self, lower: Floats, upper: Floats) -> Floats:
        low, high = self.curve.edges[[0, -1]]
        goal = np.clip(lower - upper, self.curve(low) + 1e-9, self.curve(high) - 1e-9)
        return find_root(lambda t, odds: self.curve(t) - odds, low, high, args=(goal,), atol=1e-13)
