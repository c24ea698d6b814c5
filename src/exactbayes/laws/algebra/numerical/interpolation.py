"""A stand-in for a costly law, quick enough for use inside an integral: a `Curve` between each two singular points.

Each curve is in a coordinate t in which the ends of its range lie infinitely far, and a power law is a straight
line. It goes on as that line where floats no longer tell the distance to an end.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.engine.accuracy import Divergent, Unresolved
from exactbayes.engine.axis import Axis, Stretch
from exactbayes.engine.curve import Curve
from exactbayes.engine.line.graded import Feature
from exactbayes.engine.line.integral import Integral, log_integral
from exactbayes.engine.line.panels import DEGREE, TO_COEFFICIENTS, place_nodes
from exactbayes.laws.algebra.checks import TooFar, too_far
from exactbayes.laws.algebra.numerical.features import singular_points
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.mapped import SameSupport
from exactbayes.laws.tolerances import LARGE
from exactbayes.laws.work import too_hard
from exactbayes.numerics.logs import Numbers, complementary, log_sum_exp, quiet

LogDensity = Callable[[Floats], tuple[Floats, Floats]]
"""Log values, and their errors."""

_TOLERANCE = 2e-10
_MOST_PIECES = 600
_NARROWEST = 1e-9
# The table stops this near to an end: as a share of the end's size, and absolutely. It reaches the reciprocal.
_ROUNDED, _SMALLEST = 1e-7, 1e-290
# A slope that changes by less than this from one step to the next is that of a power law.
_STEADY = 1e-5
_STEPS = np.array([1.5, 4, 9, 20, 45, 100, 300, 1e3, 5e3, 5e4])


class Interpolated(SameSupport):
    """The single law `base`, with a density that is right wherever the mass nearby is well above `exp(-depth)`."""

    _batched = ()
    _log_floor: float = -np.inf

    def __init__(self, base: Law, log_f: LogDensity, bulk: Feature, depth: float, finest: float) -> None:
        super().__init__(base)
        self.bulk, self._log_floor, self.log_total = bulk, -depth, 0.0
        edges = sorted({*map(float, base._bounds()), *map(float, singular_points(base))})
        pieces = (_SmoothPiece(Axis(*ends), bulk, depth) for ends in pairwise(edges))
        self.pieces = [piece for piece in pieces if piece.fit(log_f, finest)]
        if base._nesting > 3 and not base.has_atoms:
            # An error in the total would double with each doubling of the copies.
            self.log_total = self.integral.log_value

    @cached_property
    def _masses(self) -> Floats:
        return np.asarray(self.base._logpmf(self.atoms))

    @cached_property
    @quiet
    def integral(self) -> Integral:
        with suppress(Divergent, Unresolved):
            found = log_integral(self._on_curves, *self._bounds(), self.breaks, self.bulk.place, rtol=1e-10)
            if abs(np.logaddexp(found.log_value, log_sum_exp(self._masses))) <= 2 * self.error:
                return found
        raise too_hard("The density of this law could not be resolved: it does not integrate to 1.")

    def _on_curves(self, x: Floats) -> Floats:
        logs = np.full(x.shape, -np.inf)
        for piece in self.pieces:
            inside = (x >= piece.axis.low) & (x <= piece.axis.high) & np.isfinite(x)
            logs[inside] = piece(x[inside])
        return logs

    def _logpdf(self, x: Numbers) -> Numbers:
        return self._on_curves(np.asarray(x)) - self.log_total

    def _logpmf(self, x: Numbers) -> Numbers:
        return self.base._logpmf(x)

    def _log_tails(self, x: Numbers) -> Pair:
        lower, upper = (
            self.integral.log_between(*ends) - self.log_total for ends in ((-np.inf, x), (x, np.inf))
        )
        for atom, mass in zip(self.atoms, self._masses, strict=True):
            lower = np.where(x >= atom, np.logaddexp(lower, mass), lower)
            upper = np.where(x < atom, np.logaddexp(upper, mass), upper)
        return complementary(lower[()], upper[()])

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        if self.has_atoms:
            return super()._invert(lower, upper)
        return self.integral.point_with_tails(lower, upper, atol=1e-13)[()]

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        low, high = self.pieces[0].trusted()[0], self.pieces[-1].trusted()[1]
        found = self.integral.log_expect(lambda x: np.where((x >= low) & (x <= high), log_f(x), -np.inf))
        found += self.integral.log_value - self.log_total
        found = np.logaddexp(found, log_sum_exp(self._masses + log_f(self.atoms)))
        cuts = np.array([end for end, bound in zip((low, high), self._bounds(), strict=True) if end != bound])
        if np.isfinite(found) and np.any(log_f(cuts) + self._log_floor > found - 24):
            raise too_far(TooFar)
        # A log that grows with x itself stops only where the floats do.
        return found if found < LARGE else np.inf


class _SmoothPiece:
    """The log density on a range with no singular point inside."""

    def __init__(self, axis: Axis, bulk: Feature, depth: float) -> None:
        self.axis, self.bulk, self.depth = axis, bulk, depth
        self.coordinate = axis if axis.is_bounded else Stretch(axis, bulk.place, bulk.width)

    def _t(self, x: Floats) -> Floats:
        return self.coordinate.t(x) if isinstance(self.coordinate, Stretch) else self.axis.free(x)

    def fit(self, log_f: LogDensity, finest: float) -> bool:
        """Says whether the range holds any mass that matters."""
        value, log_slope, depth = self.coordinate.value, self.coordinate.log_slope, self.depth

        def trial(low: Floats, high: Floats) -> tuple[Floats, Flags, Floats, Floats]:
            t, width = place_nodes(low, high), high - low
            x = value(t)
            logs, errors = (each.reshape(t.shape) for each in log_f(x.ravel()))
            masses = logs + log_slope(t)
            top = masses.max(axis=1)
            ripple = abs((logs - logs[:, :1]) @ TO_COEFFICIENTS[:, -3:]).sum(axis=1)
            # Besides the tolerance: the rounding of the logs and of x, and any error where there is next to no mass.
            grain = np.exp(np.log(np.spacing(abs(x))) - log_slope(t)).max(axis=1)
            allowed = _TOLERANCE * (1 + abs(top) / 100) + 8 * grain * np.ptp(logs, axis=1) / width
            allowed += np.exp(np.minimum(-depth - top, -3))
            # Beside a singular point the values are noisy, which may pass where little mass lies.
            allowed += np.fmin(8 * errors.max(axis=1), _TOLERANCE / 2 * np.exp(-top))
            good = (ripple <= allowed) | ((width < _NARROWEST) & np.isfinite(ripple))
            t[:, 0], t[:, -1] = low, high
            return logs, good, *_divided(t[~good], masses[~good] > -depth)

        edges = self._first_edges(finest)
        if not (live := np.flatnonzero(log_f(value(edges))[0] + log_slope(edges) > -depth)).size:
            return False
        try:
            self.curve = Curve.adapt(trial, edges[max(live[0] - 1, 0) : live[-1] + 2], _MOST_PIECES)
        except Unresolved:
            raise too_hard("A density inside this law is too rough to tabulate.") from None
        if not self.curve.edges.size:
            return False
        self.slopes, drift = self.curve.end_slopes(np.minimum(np.diff(self.curve.edges)[[0, -1]] / 4, 1.0))
        self.is_power = drift < _STEADY
        return True

    def _first_edges(self, finest: float) -> Floats:
        """Ever longer steps outwards from the bulk, as far as floats tell the distance to an end."""
        low, high, (middle, spread) = self.axis.low, self.axis.high, self.bulk[:2]
        ends = [
            end + sign * max(min(max(_ROUNDED * abs(end), finest * spread), 1e-3 * (high - low)), _SMALLEST)
            if np.isfinite(end)
            else -sign / _SMALLEST
            for end, sign in ((low, 1), (high, -1))
        ]
        first, last = np.clip(self._t(np.array(ends)), np.log(_SMALLEST) - 12, 12 - np.log(_SMALLEST))
        if low < middle < high:
            place = np.clip(self._t(np.asarray(middle)), first, last)
            width = min(spread / np.exp(self.coordinate.log_slope(place)), 1.5)
        else:
            away = np.log(spread + abs(middle - np.clip(middle, low - spread, high + spread)))
            place, width = away * (np.isinf(high) * 1.0 - np.isinf(low)), 1.0
        steps = [place - width * _STEPS, place + width * _STEPS, [first, place, last]]
        return np.unique(np.clip(np.concatenate(steps), first, last))

    def __call__(self, x: Floats) -> Floats:
        t = np.clip(self._t(x), -1e4, 1e4)
        past = t - np.clip(t, self.curve.edges[0], self.curve.edges[-1])
        return np.asarray(self.curve(t) + past * np.where(past < 0, *self.slopes))

    def trusted(self) -> tuple[float, float]:
        """The range of x in which it is interpolated above `exp(-depth)`, or follows a power law."""
        grid = self.curve.cell_edges
        live = self.curve(grid) + self.coordinate.log_slope(grid) > -self.depth
        first, last = max(int(live.argmax()) - 1, 0), min(-int(live[::-1].argmax()), -1)
        low, high = self.coordinate.value(np.where(self.is_power, [-np.inf, np.inf], grid[[first, last]]))
        return float(low), float(high)


def _divided(t: Floats, is_live: Flags) -> tuple[Floats, Floats]:
    """Smaller pieces for those not resolved: the part that is not negligible, or else the two halves."""
    low, high = [], []
    for nodes, live in zip(t, is_live, strict=True):
        if not live.any() or nodes[-1] - nodes[0] < _NARROWEST:
            continue
        first, last = np.flatnonzero(live)[[0, -1]]
        start, end = nodes[first], nodes[last]
        if end - start < (nodes[-1] - nodes[0]) / 20:
            start, end = nodes[max(first - 1, 0)], nodes[min(last + 1, DEGREE)]
        cuts = [start, end] if end - start < 0.7 * (nodes[-1] - nodes[0]) else [start, (start + end) / 2, end]
        low += cuts[:-1]
        high += cuts[1:]
    return np.array(low), np.array(high)
