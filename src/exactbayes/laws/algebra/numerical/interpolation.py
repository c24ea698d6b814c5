"""A costly log density as a `Curve` between each two singular points, so that it can stand inside another integral.

Each curve is in a coordinate t in which the ends of its range lie infinitely far, and a power law is a straight
line. It goes on as that line where floats no longer tell the distance to an end.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.engine.accuracy import Unresolved
from exactbayes.engine.axis import Axis, Stretch
from exactbayes.engine.curve import Curve
from exactbayes.engine.line.graded import Feature
from exactbayes.engine.line.panels import DEGREE, TO_COEFFICIENTS, place_nodes
from exactbayes.laws.work import too_hard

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


class DensityTable:
    """A log density, right wherever the mass nearby is more than `exp(-depth)` by some way."""

    def __init__(
        self,
        log_f: LogDensity,
        edges: Sequence[float],
        centres: Sequence[Feature],
        depth: float,
        finest: float,
    ) -> None:
        parts = (_Smooth(Axis(*ends), centres[len(centres) // 2], depth) for ends in pairwise(edges))
        self.parts = [part for part in parts if part.fit(log_f, centres, finest)]
        self.log_total = 0.0

    def __call__(self, x: Floats) -> Floats:
        logs = np.full(np.shape(x), -np.inf)
        for part in self.parts:
            inside = (x >= part.axis.low) & (x <= part.axis.high) & np.isfinite(x)
            logs[inside] = part(np.asarray(x)[inside])
        logs -= self.log_total
        return logs

    def trusted(self) -> tuple[float, float]:
        return self.parts[0].trusted()[0], self.parts[-1].trusted()[1]


class _Smooth:
    """The log density on a range with no singular point inside."""

    def __init__(self, axis: Axis, centre: Feature, depth: float) -> None:
        self.axis, self.centre, self.depth = axis, centre, depth
        self.coordinate = axis if axis.is_bounded else Stretch(axis, centre.place, centre.width)

    def _t(self, x: Floats) -> Floats:
        return self.coordinate.t(x) if isinstance(self.coordinate, Stretch) else self.axis.free(x)

    def fit(self, log_f: LogDensity, centres: Sequence[Feature], finest: float) -> bool:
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

        edges = self._first_edges(centres, finest)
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

    def _first_edges(self, centres: Sequence[Feature], finest: float) -> Floats:
        """Ever longer steps outwards from the centres, as far as floats tell the distance to an end."""
        low, high, (middle, spread) = self.axis.low, self.axis.high, self.centre[:2]
        ends = [
            end + sign * max(min(max(_ROUNDED * abs(end), finest * spread), 1e-3 * (high - low)), _SMALLEST)
            if np.isfinite(end)
            else -sign / _SMALLEST
            for end, sign in ((low, 1), (high, -1))
        ]
        first, last = np.clip(self._t(np.array(ends)), np.log(_SMALLEST) - 12, 12 - np.log(_SMALLEST))
        if inside := [centre for centre in centres if low < centre.place < high]:
            places = np.clip(self._t(np.array([centre.place for centre in inside])), first, last)
            widths = np.array([centre.width for centre in inside]) / np.exp(self.coordinate.log_slope(places))
            widths = np.minimum(widths, 1.5)
        else:
            away = np.log(spread + abs(middle - np.clip(middle, low - spread, high + spread)))
            places, widths = np.array([away * (np.isinf(high) * 1.0 - np.isinf(low))]), np.ones(1)
        steps = [places[0] - widths[0] * _STEPS, places, places[-1] + widths[-1] * _STEPS, [first, last]]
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
