"""A costly log density as piecewise polynomials, so that it can stand inside another integral."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from exactbayes.arrays import Flags, Floats
from exactbayes.engine.line.graded import Feature
from exactbayes.engine.line.panels import DEGREE, FRACTIONS, TO_COEFFICIENTS
from exactbayes.laws.algebra.checks import too_hard

LogDensity = Callable[[Floats], tuple[Floats, Floats]]
"""Log values, and their errors."""

_TOLERANCE = 2e-10
_MOST_PANELS = 600
_FARTHEST = 680.0
_STEPS = np.array([1.5, 4, 9, 20, 45, 100, 300, 1e3, 5e3, 5e4])
# Each panel is kept as several cells of low degree, which are quicker to look up.
_CELLS, _CELL_DEGREE = 32, 7
_CELL_NODES = (1 - np.cos(np.pi * np.arange(_CELL_DEGREE + 1) / _CELL_DEGREE)) / 2
_TO_CELLS = chebyshev.chebvander(
    2 * (np.arange(_CELLS)[:, None] + _CELL_NODES).ravel() / _CELLS - 1, DEGREE
).T
_TO_POWERS = np.linalg.inv(np.vander(_CELL_NODES - 0.5)).T


class Stretch(NamedTuple):
    """A range on which the density is smooth, with a coordinate t in which its ends lie infinitely far."""

    low: float
    high: float
    centre: float
    width: float
    finest: float

    def to_t(self, x: Floats) -> Floats:
        if self.low == -np.inf and self.high == np.inf:
            return np.arcsinh((x - self.centre) / self.width)
        above = np.log(x - self.low) if self.low > -np.inf else 0.0
        return np.asarray(above - (np.log(self.high - x) if self.high < np.inf else 0.0))

    def to_x(self, t: Floats) -> Floats:
        if self.low == -np.inf:
            return self.centre + self.width * np.sinh(t) if self.high == np.inf else self.high - np.exp(-t)
        if self.high == np.inf:
            return self.low + np.exp(t)
        near = (self.high - self.low) * special.expit(-abs(t))
        return np.where(t < 0, self.low + near, self.high - near)

    def log_slope(self, t: Floats) -> Floats:
        """log dx/dt."""
        if self.low == -np.inf:
            return np.log(self.width / 2) + np.logaddexp(t, -t) if self.high == np.inf else -t
        return t if self.high == np.inf else np.log(self.high - self.low) - 2 * np.logaddexp(t / 2, -t / 2)

    def limits(self) -> tuple[float, float]:
        """The range of t in which floats still tell the distance to an end."""
        span = min(self.high - self.low, 1e300)
        ends = [
            end + sign * max(min(max(1e-7 * abs(end), self.finest * self.width), 1e-3 * span), 1e-290)
            if np.isfinite(end)
            else -sign * 1e290
            for end, sign in ((self.low, 1), (self.high, -1))
        ]
        first, last = np.clip(self.to_t(np.array(ends)), -_FARTHEST, _FARTHEST)
        return float(first), float(last)


class _Piece:
    """The interpolant on one stretch. Past its panels it goes on in a straight line, which is a power law."""

    def __init__(self, stretch: Stretch, low: Floats, high: Floats, values: Floats) -> None:
        self.stretch, self.first, self.last = stretch, low[0], high[-1]
        self.starts = (low[:, None] + (high - low)[:, None] * np.arange(_CELLS) / _CELLS).ravel()
        self.scales = np.repeat(_CELLS / (high - low), _CELLS)
        at_cells = ((values - values[:, :1]) @ TO_COEFFICIENTS @ _TO_CELLS).reshape(-1, _CELL_DEGREE + 1)
        powers = (at_cells - at_cells[:, :1]) @ _TO_POWERS
        powers[:, -1] += at_cells[:, 0] + np.repeat(values[:, 0], _CELLS)
        self.powers = np.ascontiguousarray(powers.T)
        steps = np.minimum(np.array([high[0] - low[0], low[-1] - high[-1]]) / 4, 1.0).clip(-1.0)
        ends = np.array([self.first, self.last])
        outer, inner, innermost = (self._inside(ends + k * steps) for k in range(3))
        self.slopes = (inner - outer) / steps
        self.lawful = abs((innermost - inner) / steps - self.slopes) < 1e-5

    def _inside(self, t: Floats) -> Floats:
        cell = np.maximum(np.searchsorted(self.starts, t, side="right") - 1, 0)
        u = (t - self.starts[cell]) * self.scales[cell] - 0.5
        total: Floats = self.powers[0][cell]
        for coefficients in self.powers[1:]:
            total *= u
            total += coefficients[cell]
        return total

    def __call__(self, x: Floats) -> Floats:
        t = np.clip(self.stretch.to_t(x), -1e4, 1e4)
        held = np.clip(t, self.first, self.last)
        return np.asarray(
            self._inside(held) + (t - held) * np.where(t < held, self.slopes[0], self.slopes[1])
        )

    def trusted(self, depth: float) -> tuple[float, float]:
        """The range of x in which it is interpolated above `exp(-depth)`, or follows a power law."""
        edges = np.append(self.starts, self.last)
        live = self._inside(edges) + self.stretch.log_slope(edges) > -depth
        first, last = max(int(live.argmax()) - 1, 0), min(-int(live[::-1].argmax()), -1)
        ends = np.where(self.lawful, [-np.inf, np.inf], edges[[first, last]])
        low, high = self.stretch.to_x(ends)
        return float(low), float(high)


class DensityTable:
    """A log density, right wherever the mass nearby is more than `exp(-depth)` by some way."""

    def __init__(
        self, log_f: LogDensity, edges: Sequence[float], marks: Sequence[Feature], depth: float, finest: float
    ) -> None:
        middle = marks[len(marks) // 2]
        stretches = [Stretch(*ends, middle.place, middle.width, finest) for ends in pairwise(edges)]
        built = (_build(log_f, stretch, marks, depth) for stretch in stretches)
        self.pieces = [piece for piece in built if piece]
        self.log_total, self.depth = 0.0, depth

    def __call__(self, x: Floats) -> Floats:
        logs = np.full(np.shape(x), -np.inf)
        for piece in self.pieces:
            inside = (x >= piece.stretch.low) & (x <= piece.stretch.high) & np.isfinite(x)
            logs[inside] = piece(np.asarray(x)[inside])
        logs -= self.log_total
        return logs

    def trusted(self) -> tuple[float, float]:
        return self.pieces[0].trusted(self.depth)[0], self.pieces[-1].trusted(self.depth)[1]


def _first_edges(stretch: Stretch, marks: Sequence[Feature]) -> Floats:
    first, last = stretch.limits()
    inside = [mark for mark in marks if stretch.low < mark.place < stretch.high]
    places = np.clip(stretch.to_t(np.array([mark.place for mark in inside])), first, last)
    widths = np.minimum(np.array([mark.width for mark in inside]) / np.exp(stretch.log_slope(places)), 1.5)
    if not inside:
        nearest = np.clip(stretch.centre, stretch.low - stretch.width, stretch.high + stretch.width)
        one_sided = np.isinf([stretch.low, stretch.high]).any()
        away = np.log(stretch.width + abs(stretch.centre - nearest)) * (1 if stretch.high == np.inf else -1)
        places, widths = np.array([away if one_sided else 0.0]), np.ones(1)
    edges = np.concatenate(
        [places[0] - widths[0] * _STEPS, places, places[-1] + widths[-1] * _STEPS, [first, last]]
    )
    return np.unique(np.clip(edges, first, last))


def _build(log_f: LogDensity, stretch: Stretch, marks: Sequence[Feature], depth: float) -> _Piece | None:
    edges = _first_edges(stretch, marks)
    live = np.flatnonzero(log_f(stretch.to_x(edges))[0] + stretch.log_slope(edges) > -depth)
    if not live.size:
        return None
    edges = edges[max(live[0] - 1, 0) : live[-1] + 2]
    low, high = edges[:-1], edges[1:]
    done: list[tuple[Floats, Floats, Floats]] = []
    spent = 0
    while low.size:
        if (spent := spent + low.size) > _MOST_PANELS:
            raise too_hard("A density inside this law is too rough to tabulate.")
        t = low[:, None] + (high - low)[:, None] * FRACTIONS
        values, errors = (each.reshape(t.shape) for each in log_f(stretch.to_x(t).ravel()))
        weights = values + stretch.log_slope(t)
        good = _resolved(stretch, t, values, errors, depth)
        done.append((low[good], high[good], values[good]))
        low, high = _divided(t[~good], weights[~good], depth)
    lows, highs, heights = (np.concatenate(field) for field in zip(*done, strict=True))
    order = np.argsort(lows)
    return _Piece(stretch, lows[order], highs[order], heights[order]) if order.size else None


def _resolved(stretch: Stretch, t: Floats, values: Floats, errors: Floats, depth: float) -> Flags:
    x, weights = stretch.to_x(t), values + stretch.log_slope(t)
    ripple = abs((values - values[:, :1]) @ TO_COEFFICIENTS[:, -3:]).sum(axis=1)
    width = t[:, -1] - t[:, 0]
    rounding = (
        np.exp(np.log(np.spacing(abs(x))) - stretch.log_slope(t)).max(axis=1) * np.ptp(values, axis=1) / width
    )
    top = weights.max(axis=1)
    allowed = _TOLERANCE + 2e-12 * abs(top) + 8 * rounding + np.exp(np.minimum(-depth - top, -3))
    # Beside a singular point the values are noisy, which may pass where little mass lies.
    allowed += np.fmin(8 * errors.max(axis=1), 1e-10 * np.exp(-top))
    return np.asarray((ripple <= allowed) | ((width < 1e-9) & np.isfinite(ripple)))


def _divided(t: Floats, weights: Floats, depth: float) -> tuple[Floats, Floats]:
    """Smaller panels for those not resolved: the part that is not negligible, or else the two halves."""
    low, high = [], []
    for nodes, live in zip(t, weights > -depth, strict=True):
        if not live.any() or nodes[-1] - nodes[0] < 1e-9:
            continue
        first, last = np.flatnonzero(live)[[0, -1]]
        start, end = nodes[first], nodes[last]
        if end - start < (nodes[-1] - nodes[0]) / 20:
            start, end = nodes[max(first - 1, 0)], nodes[min(last + 1, DEGREE)]
        cuts = [start, end] if end - start < 0.7 * (nodes[-1] - nodes[0]) else [start, (start + end) / 2, end]
        low += cuts[:-1]
        high += cuts[1:]
    return np.array(low), np.array(high)
