"""A first look at an integrand over its whole range: its modes, its walls and how it ends.

Afterwards the integrand is taken to be monotone between neighbouring points, where it is too small to matter.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.arrays import Flags, Floats, Indices, nearest
from exactbayes.engine.accuracy import Divergent, Unresolved
from exactbayes.engine.line.ends import POINTS, PowerEnd
from exactbayes.engine.line.panels import INSET
from exactbayes.numerics.roots import EPSILON
from exactbayes.records import record

LogFunction: TypeAlias = Callable[[Floats], Any]

_DECADES = np.concatenate(
    [np.arange(1, 32) / 8, np.arange(8, 20) / 2, np.arange(10, 40, 2), np.arange(40, 301, 20)]
)
# A drop of more logs than this is an overflow in all but name, and hides no peak.
_CLIFF = 1e30
_LADDER = 10.0 ** np.concatenate([-_DECADES[::-1], [0], _DECADES])
# Beyond these sizes a value that is not finite is put down to overflow, not to the edge of the support.
_FAR, _NEAR = 1e60, 1e-60
# Distances from a wall, in units in the last place, at which a singularity shows and is measured.
_RUNGS = np.array([INSET, 2.0**12, 2.0**16, 2.0**20, 2.0**24])
_ZOOM = np.arange(1, 16) / 16
_MOST_HINTS, _MOST_PEAKS = 512, 256
# A peak is round once its neighbours are within this many logs of it.
_ROUND = 0.1
# The least rise in logs, towards a wall, that counts as a pole.
_LEAST_RISE = 1e-3
# A part this many logs below the whole is lost in its rounding.
NEGLIGIBLE = 33.0


@record
class Scan:
    """The log integrand `logs` at sorted points `x`.

    No panel may span one of the `walls`; those that may be `singular` are zero, limits, cliffs and poles.
    Features grow in proportion to the distance from the nearest of the `poles`. The `ends` stand for the
    stretches that are too close to infinity or a singularity to sample.
    """

    x: Floats
    logs: Floats
    walls: Floats
    singular: Floats
    poles: Floats
    peaks: Floats
    ends: tuple[PowerEnd, ...]


def values_of(log_f: LogFunction, x: Floats) -> Floats:
    """`log_f` on an array of any shape, though it sees a flat one and may return a constant."""
    logs = np.asarray(log_f(x.ravel()), dtype=float)
    return logs.reshape(x.shape) if logs.size == x.size else np.broadcast_to(logs, x.shape)


def interpolate(low: Floats, high: Floats, pole: Floats, fraction: Floats) -> Floats:
    """A point part of the way along: by ratio of distances from the pole where that is large."""
    ratio = (high - pole) / (low - pole)
    by_ratio = (ratio > 3) | ((ratio > 0) & (ratio < 1 / 3))
    return np.where(
        by_ratio & (ratio < np.inf), pole + (low - pole) * ratio**fraction, low + (high - low) * fraction
    )


def log_mass_bounds(x: Floats, logs: Floats, poles: Floats) -> tuple[Floats, Floats, Floats]:
    """For each gap between points: about the most mass it can hold, its pole, and its length in log distance."""
    pole = nearest(poles, x[:-1] / 2 + x[1:] / 2)
    left, right = np.log(np.abs(x[:-1] - pole)), np.log(np.abs(x[1:] - pole))
    stretch = np.abs(right - left)
    stretch[stretch == np.inf] = 0
    bound = np.where(
        stretch > 1,
        np.maximum(logs[:-1] + left, logs[1:] + right) + np.log(stretch),
        np.maximum(logs[:-1], logs[1:]) + np.log(x[1:] - x[:-1]),
    )
    return np.fmax(bound, -np.inf), pole, stretch


def scan(log_f: LogFunction, low: float, high: float, breaks: ArrayLike, hints: ArrayLike) -> Scan:
    """Scan, and scan again around each wall that turns up. The caller silences floating-point warnings."""
    points = _Scanner(log_f, low, high, _within(breaks, low, high), _within(hints, low, high))
    for _ in range(6):
        found = points.find_cliffs()
        if not found.size:
            found = points.climb_peaks()
        if not found.size:
            break
        points.add_singular(found)
    return points.finish()


def horizon(log_f: LogFunction, found: Scan, side: int) -> tuple[float, float]:
    """Where the lower (0) or upper (1) tail breaks off at no known wall, and about the most log mass beyond.

    That is what the overflow of a term looks like. An integrand that sinks to zero there has a true edge.
    """
    x, logs = (found.x[::-1], found.logs[::-1]) if side else (found.x, found.logs)
    last = int((logs > -np.inf).argmax())
    if not last or logs[last] < -_FAR or x[last] in (*found.walls, *(end.horizon for end in found.ends)):
        return float(x[last]), -np.inf
    inside, outside = _bisected(log_f, x[last : last + 1], x[last - 1 : last])
    at_edge, before = values_of(log_f, inside + (inside - outside) * np.array([0, _RUNGS[-1]]))
    return float(outside[0]), float(at_edge + np.log(abs(inside[0]))) if at_edge > before - 1 else -np.inf


def _bisected(log_f: LogFunction, inside: Floats, outside: Floats) -> tuple[Floats, Floats]:
    """Neighbouring floats between these points, at the first of which `log_f` is finite and at the second not."""
    rows = np.arange(inside.size)
    while (np.abs(inside - outside) > np.spacing(np.abs(inside))).any():
        points = interpolate(inside[:, None], outside[:, None], np.zeros(1), np.arange(65) / 64)
        points[:, 0], points[:, -1] = inside, outside
        finite = np.isfinite(values_of(log_f, points))
        finite[:, 0], finite[:, -1] = True, False
        first = finite.argmin(axis=1)
        inside, outside = points[rows, first - 1], points[rows, first]
    return inside, outside


def _within(points: ArrayLike, low: float, high: float) -> Floats:
    values = np.asarray(points, dtype=float).ravel()
    return np.unique(values[(values > low) & (values < high)]) if values.size else values


def _beside(walls: Floats, distances: Floats) -> Floats:
    """Points at so many units in the last place from each wall, indexed by side, wall and distance."""
    offsets = np.spacing(np.abs(walls))[:, None] * distances
    return np.array([walls[:, None] - offsets, walls[:, None] + offsets])


class _Scanner:
    """Points so far. Each wall that may be singular has a ladder of points towards it."""

    def __init__(self, log_f: LogFunction, low: float, high: float, breaks: Floats, hints: Floats) -> None:
        self.log_f, self.low, self.high = log_f, low, high
        self.x = self.logs = self.peaks = self.infinite = np.empty(0)
        self.singular = np.array(
            sorted({p for p in (low, 0.0, high) if low <= p <= high and abs(p) < np.inf})
        )
        self.walls = np.union1d(self.singular, breaks) if breaks.size else self.singular
        if hints.size > _MOST_HINTS:
            hints = hints[np.linspace(0, hints.size - 1, _MOST_HINTS).astype(int)]
        self.hints = hints
        points = [self._ladders(self.singular)]
        if breaks.size or hints.size:
            known = np.union1d(self.walls, hints)
            points += [hints, known[1:] / 2 + known[:-1] / 2, _beside(breaks, _RUNGS[:2]).ravel()]
        if high - low < np.inf:
            points.append(low + (high - low) * ((np.arange(96) + 0.5) / 96))
        self.add(np.concatenate(points))
        if self.x.size and self.logs.max() == -np.inf:
            self.add(
                interpolate(
                    self.x[:-1], self.x[1:], self.singular[:1], np.arange(1, 48)[:, None] / 48
                ).ravel()
            )
        if breaks.size:
            self.add_singular(breaks[self._rises_towards(breaks).any(axis=0)])

    def _ladders(self, singular: Floats) -> Floats:
        points = [_beside(singular[singular != 0], _RUNGS).ravel()]
        for point in singular:
            steps = _LADDER[(abs(point) * 1e-14 < _LADDER) & ((abs(point) or np.inf) > _LADDER)]
            points += [point - steps, point + steps]
            if point != 0 and point in (self.low, self.high):
                steps = _LADDER[abs(point) <= _LADDER] if abs(point) < _FAR else abs(point) * _LADDER
                points.append(point + steps if point == self.low else point - steps)
        return np.concatenate(points)

    def add_singular(self, points: Floats) -> None:
        if points.size:
            self.singular, self.walls = np.union1d(self.singular, points), np.union1d(self.walls, points)
            self._keep(~np.isin(self.x, points))
            self.add(self._ladders(points))

    def add(self, points: Floats) -> None:
        points = points[(points > self.low) & (points < self.high) & (points != nearest(self.walls, points))]
        if not points.size:
            return
        logs = values_of(self.log_f, points)
        if not (logs < np.inf).all():
            self.infinite = np.concatenate([self.infinite, points[logs == np.inf]])
            logs = np.where(logs < np.inf, logs, -np.inf)
        x = np.concatenate([self.x, points])
        order = np.argsort(x, kind="stable")
        self.x, self.logs = x[order], np.concatenate([self.logs, logs])[order]
        self._keep(np.concatenate([[True], self.x[1:] > self.x[:-1]]))

    def _keep(self, which: Flags) -> None:
        self.x, self.logs = self.x[which], self.logs[which]

    def _at(self, points: Floats) -> Floats:
        index = np.minimum(np.searchsorted(self.x, points), self.x.size - 1)
        return np.where(self.x[index] == points, self.logs[index], np.nan)

    def _rises_towards(self, walls: Floats) -> Flags:
        logs = self._at(_beside(walls, _RUNGS[:2]))
        rise: Floats = logs[..., 0] - logs[..., 1]
        return (rise > _LEAST_RISE + 1e3 * EPSILON * np.abs(logs[..., 0])) & (rise < np.inf)

    def _unbroken(self) -> Flags:
        """Which gaps have no wall inside."""
        side = np.searchsorted(self.walls, self.x)
        same: Flags = side[1:] == side[:-1]
        return same

    def find_cliffs(self) -> Floats:
        """The points at which an integrand that matters stops being finite."""
        x, finite = self.x, self.logs > -np.inf
        at = np.flatnonzero(finite[1:] != finite[:-1])
        inner = np.abs(np.where(finite[at], x[at], x[at + 1]))
        at = at[(inner > _NEAR) & (inner < _FAR)]
        if at.size:
            mass = log_mass_bounds(x, self.logs, self.singular)[0]
            at = at[self._unbroken()[at] & (mass[at] > mass.max() - NEGLIGIBLE)][:_MOST_PEAKS]
        if not at.size:
            return np.empty(0)
        inside, outside = np.where(finite[at], x[at], x[at + 1]), np.where(finite[at], x[at + 1], x[at])
        return self._close_in(inside, outside)

    def _close_in(self, inside: Floats, outside: Floats) -> Floats:
        beyond = outside
        inside, outside = _bisected(self.log_f, inside, outside)
        self.add(interpolate(inside, 2 * inside - beyond, inside, _ZOOM[:, None]).ravel())
        mass = log_mass_bounds(self.x, self.logs, self.singular)[0]
        matters = values_of(self.log_f, inside * (1 - 1e-3 * np.sign(inside * (beyond - inside))))
        for index in np.flatnonzero(matters + np.log(np.abs(inside)) > mass.max() - NEGLIGIBLE):
            self._require_true_edge(float(inside[index]), float(outside[index]))
        return outside

    def _require_true_edge(self, inside: float, outside: float) -> None:
        """Refuse a cliff that comes from overflow or from a formula without a value."""
        past = np.array([outside + 1e3 * (outside - inside)])
        try:
            with np.errstate(over="raise"):
                value = values_of(self.log_f, past)[0]
        except FloatingPointError:
            x = inside * np.array([0.25, 0.5, 1.0])
            rises = np.diff(values_of(self.log_f, x) + np.log(np.abs(x)))
            power_law = abs(rises[1] - rises[0]) < 1e-6 and rises[1] > -1e-9
            # The log of an exponential rises twice as much over each doubling.
            exponential = rises[1] > 1.98 * rises[0] > 0
            if abs(outside) > abs(inside) and (power_law or exponential):
                raise Divergent(np.copysign(np.inf, inside)) from None
            raise Unresolved(
                f"The integrand overflows at {outside:g}, where it still matters. Rescale the variable."
            ) from None
        if value == np.inf:
            raise Divergent(outside)
        if np.isnan(value):
            raise Unresolved(
                f"The integrand has no value past {outside:g}. Limit the range to where it is defined."
            )

    def climb_peaks(self) -> Floats:
        """Zoom in on each local maximum until it is round. Gives those that never are: jumps and poles."""
        for _ in range(60):
            tops, drops = self._tops()
            self.peaks = self.x[tops]
            gaps = np.concatenate([tops[drops > _ROUND] - 1, tops[drops > _ROUND]])
            gaps = gaps[(gaps >= 0) & (gaps < self.x.size - 1)]
            if gaps.size:
                gaps = gaps[self._unbroken()[gaps]]
                gaps = gaps[self.x[gaps + 1] - self.x[gaps] > np.spacing(np.abs(self.x[gaps]))]
            if not gaps.size:
                break
            low, high = self.x[gaps], self.x[gaps + 1]
            self.add(interpolate(low, high, nearest(self.singular, low), _ZOOM[:, None]).ravel())
        sharp = self.peaks[drops > _ROUND]
        if self.infinite.size and sharp.size:
            pole = nearest(np.sort(self.infinite), sharp)
            sharp = np.where(np.abs(pole - sharp) < 1e-15 * np.abs(sharp), pole, sharp)
        return np.unique(sharp[np.abs(sharp - nearest(self.walls, sharp)) > 1e-14 * np.abs(sharp)])

    def _tops(self) -> tuple[Indices, Floats]:
        """The local maxima that may matter, and how far each stands above its lower neighbour."""
        logs = self.logs
        rise = np.zeros(logs.size + 1)
        rise[1:-1] = np.where(self._unbroken(), logs[1:] - logs[:-1], 0)
        tops = np.flatnonzero((rise[:-1] >= 0) & (rise[1:] <= 0) & (rise[:-1] != rise[1:]))
        size = np.abs(self.x[tops])
        tops = tops[(logs[tops] > -np.inf) & (tops > 0) & (tops < logs.size - 1) & (size > _LADDER[0])]
        sides = np.array([rise[tops], -rise[tops + 1]])
        size = np.abs(self.x[tops])
        # A slope that runs into overflow is no peak.
        real = (sides < np.inf).all(axis=0) | ((size > _NEAR) & (size < _FAR))
        drops = sides.max(axis=0) - 64 * EPSILON * np.abs(logs[tops])
        height = logs[tops] + 16 * np.where(sides < _CLIFF, sides, 0).max(axis=0)
        real &= (height + 700 > logs[tops].max(initial=-np.inf)) & (drops > 0)
        tops, drops = tops[real], drops[real]
        highest = np.argsort(-logs[tops])[:_MOST_PEAKS]
        return tops[highest], drops[highest]

    def finish(self) -> Scan:
        ends = [self._end_at(point, side) for point in self.singular.tolist() for side in (-1, 1)]
        ends += [
            self._end_at(limit, side) for limit, side in ((self.low, 1), (self.high, -1)) if np.isinf(limit)
        ]
        found = tuple(end for end in ends if end)
        for low, high in (end.span for end in found):
            self._keep((self.x <= low) | (self.x >= high))
        # Each wall joins the points, so that the gaps on either side of it reach it exactly.
        walls = self.walls
        x = np.concatenate([self.x, walls])
        after = np.searchsorted(self.x, walls)
        padded = np.concatenate([[-np.inf], self.logs, [-np.inf]])
        logs = np.concatenate([self.logs, np.maximum(padded[after], padded[after + 1])])
        order = np.argsort(x, kind="stable")
        peaks = self.peaks[np.abs(self.peaks) > _NEAR]
        # A slope that a break cuts off was never zoomed in on, so nothing is known to grow from its top.
        is_cut_off = np.abs(peaks - nearest(walls, peaks)) <= 2 * _RUNGS[1] * np.spacing(np.abs(peaks))
        poles = np.unique(np.concatenate([self.singular, peaks[~is_cut_off]]))
        known = [walls, peaks[:32], self.hints if self.hints.size <= 32 else self.hints[:0]]
        return Scan(
            x[order], logs[order], np.unique(np.concatenate(known)), self.singular, poles, self.peaks, found
        )

    def _end_at(self, end: float, side: int) -> PowerEnd | None:
        """The power law that leads to `end` from above (side 1) or from below, if there is one."""
        if end == 0 or np.isinf(end):
            start = int(np.searchsorted(self.x, end))
            x, logs = (v[start:] if side > 0 else v[:start][::-1] for v in (self.x, self.logs))
            first = int((logs > -np.inf).argmax()) if x.size else 0
            if first + POINTS > x.size:
                return None
            # Positive on the side of zero on which this end is approached.
            outward = x[first : first + POINTS] * (side if end == 0 else -side)
            if outward.min() <= 0 or not (outward[0] < _NEAR if end == 0 else outward[0] > _FAR):
                return None
            return PowerEnd.fit(end, x[first : first + POINTS], logs[first : first + POINTS])
        x = end + side * np.spacing(abs(end)) * _RUNGS
        logs = self._at(x)
        rises = logs[:-1] - logs[1:]
        # An exponential needle rises too, but not by as much over each factor of distance.
        if rises[0] > max(_LEAST_RISE + 1e3 * EPSILON * abs(logs[0]), rises[1]) and rises[2] < 2 * rises[1]:
            return PowerEnd.fit(end, x[1:], logs[1:])
        return None
