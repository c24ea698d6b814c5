"""The law of one variable of a joint density, or of any function of its variables."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import Unresolved
from exactbayes.engine.axis import Axis, Stretch
from exactbayes.engine.integrand import Freed, PointFunction
from exactbayes.engine.joint import cubature, marginals
from exactbayes.engine.joint.density import Joint
from exactbayes.engine.joint.sampled import FEW, LIGHTEST_COUNTED, WINDOW, CloudTable, share_error
from exactbayes.engine.joint.substitution import substituted
from exactbayes.errors import Error
from exactbayes.laws.law import Closed, Law, Pair
from exactbayes.laws.region import Region
from exactbayes.numerics.logs import Numbers, as_floats, complementary, log1mexp, log1pexp, quiet
from exactbayes.numerics.roots import maximise, solve_increasing
from exactbayes.results import Method


def marginal(joint: Joint, axis: int) -> Law:
    """The law of one variable."""
    return JointLaw(joint, _Column(axis), axis)


def law_of(joint: Joint, f: PointFunction) -> Law:
    """The law of `f(points)`. It pickles if `f` does."""
    return JointLaw(joint, f)


@dataclass(frozen=True)
class _Column:
    axis: int

    def __call__(self, points: Floats) -> Floats:
        return points[:, self.axis]


class JointLaw(Law):
    """Means are sums over the joint's nodes. Tails come from a table built on first use, or from events beyond it."""

    @quiet
    def __init__(self, joint: Joint, f: PointFunction, axis: int | None = None) -> None:
        self.joint, self.f, self.axis = joint, f, axis
        self._freed = Freed(f, joint.axes)
        if axis is not None:
            self.span, self._atoms = joint.axes[axis], np.empty(0)
            return
        at_nodes, weights = self._freed(joint.cloud().points), np.exp(joint.cloud().log_weights)
        if weights[np.isnan(at_nodes)].sum() > 1e-12:
            raise Error("This expression has no value on part of the support, so it has no law.")
        self._atoms = self._flat_levels(at_nodes, weights)
        self.has_atoms = bool(self._atoms.size)
        self.span = range_of(np.concatenate([at_nodes, self._freed(cubature.far_points(joint.target))]))

    def _flat_levels(self, at_nodes: Floats, weights: Floats) -> Floats:
        """The values that the function keeps over whole patches, as `max(a - b, 0)` keeps zero."""
        points = cubature.typical_points(self.joint.cloud(), 2048)
        ends = self.joint.cloud().points[weights > 1e-9][np.argsort(at_nodes[weights > 1e-9])[[0, -1]]]
        points = np.vstack([points, ends])
        levels = self._freed(points)
        flat = (cubature.changes(self._freed, self.joint.target, points) == 0).all(axis=0)
        # A function is level at a smooth extreme too, but only at one node.
        return np.array(
            [level for level in np.unique(levels[flat]) if np.count_nonzero(at_nodes == level) > 4]
        )

    @property
    def method(self) -> Method:
        return self.joint.method

    @property
    @quiet
    def error(self) -> float:
        table = vars(self).get("_table") if self.joint.by_cubature else self._table
        least = (2.5 if self.joint.by_cubature or table else 10) * self.joint.error
        grain = 8 * np.spacing(abs(self._stretch.centre)) / self._stretch.width
        return float(max(least, table.error if table else 0, grain) + self._carried)

    @quiet
    def error_of(self, region: Region) -> float:
        """The error of a region's probability. Sampling gives the bulk far better than the tails."""
        if not self.joint.by_cubature:
            cloud = self.joint.cloud()
            weights, inside = np.exp(cloud.log_weights), region.contains(self._freed(cloud.points))
            if weights @ inside > 0.2:
                return share_error(weights, inside) + 5 * float(weights.max()) + self._carried
        return self.error

    @property
    def atoms(self) -> Floats:
        return self._atoms

    @cached_property
    def _stretch(self) -> Stretch:
        return Stretch.around(self.span, self._freed(cubature.typical_points(self.joint.cloud())))

    @cached_property
    def _table(self) -> marginals.Table | None:
        joint, stretch, cloud = self.joint, self._stretch, self.joint.cloud()
        if self.has_atoms:
            return None
        t = stretch.t(self._freed(cloud.points))
        if not joint.by_cubature:
            return CloudTable(t, cloud.log_weights, self._log_tail)
        if self.axis is not None:
            found: tuple[Any, int] | None = joint.target, self.axis
        else:
            found = substituted(joint.target, cloud, self._freed, self.span)
        if found is not None:
            with suppress(Unresolved):
                seen = np.zeros(1) if self.axis is None else t[cloud.log_weights > -30]
                return marginals.DensityTable(*found, stretch, joint, seen)
        return marginals.OddsTable(self._log_tail, stretch, joint.error)

    def _log_tail(self, t: Floats, upper: Any) -> Floats:
        return self._by_events(self.span.value(self._stretch.free(t)), upper)

    def _by_events(self, x: Floats, upper: Any) -> Floats:
        """log P(X > x) where `upper`, and log P(X <= x) elsewhere."""

        def one(level: float, above: bool) -> float:
            if above:
                return self.joint.log_prob(lambda points: self.f(points) - level)[0]
            beyond = np.nextafter(level, np.inf)
            return self.joint.log_prob(lambda points: beyond - self.f(points))[0]

        return np.array([one(level, above) for level, above in zip(x, upper, strict=True)])

    @property
    def _rough_below(self) -> float:
        return 0.0 if self.joint.by_cubature else LIGHTEST_COUNTED

    def _bounds(self) -> Pair:
        return np.float64(self.span.low), np.float64(self.span.high)

    def _log_tails(self, x: Numbers) -> Pair:
        points = np.ravel(x)
        t = self._stretch.t(points)
        below = (
            (points < self.span.low)
            | (points == -np.inf)
            | ((points == self.span.low) & (not self.has_atoms))
        )
        inside = ~below & (points < self.span.high)
        tails = np.where(below, [[-np.inf], [0.0]], [[0.0], [-np.inf]])
        doubtful = inside
        if self._table is not None:
            tails[:, inside] = self._table.log_tails(t[inside])
            doubtful = inside & (tails < self._table.floors[:, None]).any(axis=0)
            doubtful &= self.joint.by_cubature or points.size <= FEW
        if doubtful.any():
            upper = t[doubtful] > 0
            tail = self._by_events(points[doubtful], upper)
            tails[:, doubtful] = np.where(upper, [log1mexp(tail), tail], [tail, log1mexp(tail)])
        lower, upper_tail = tails.reshape(2, *np.shape(x))
        return complementary(lower, upper_tail)

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed) -> Numbers:
        """Few sampled points lie in a narrow interval, so the density there says more than their count."""
        if self.joint.by_cubature or self.has_atoms:
            return super()._log_between(low, high, closed)
        low, high = np.broadcast_arrays(*(np.clip(end, self.span.low, self.span.high) for end in (low, high)))
        first, last = self._stretch.t(low), self._stretch.t(high)
        narrow, logs = (low < high) & ((last - first) * np.cosh(first) < 2 * WINDOW), np.empty(low.shape)
        logs[~narrow] = super()._log_between(low[~narrow], high[~narrow], closed)
        logs[narrow] = self._logpdf((low / 2 + high / 2)[narrow]) + np.log((high - low)[narrow])
        return logs[()]

    def _logpdf(self, x: Numbers) -> Numbers:
        points, logs = np.ravel(x), np.full(np.size(x), -np.inf)
        inside = np.flatnonzero((points > self.span.low) & (points < self.span.high))
        stretch, t = self._stretch, self._stretch.t(points[inside])
        found = np.full(t.shape, np.nan) if self._table is None else self._table.log_density(t)
        logs[inside] = found - stretch.log_free_slope(t) - self.span.log_slope(stretch.free(t))
        for index, place in zip(inside[np.isnan(found)], t[np.isnan(found)], strict=True):
            logs[index] = self._log_density_of_band(points[index], place)
        return logs.reshape(np.shape(x))[()]

    def _log_density_of_band(self, x: float, t: float) -> float:
        half = 1e-4 if self.joint.by_cubature else 0.05
        low, high = self.span.value(self._stretch.free(t + np.array([-half, half]) / (1 + t * t)))
        low, high = max([low, *self._atoms[self._atoms <= x]]), min([high, *self._atoms[self._atoms > x]])
        band = self.joint.log_prob(lambda points: np.minimum(self.f(points) - low, high - self.f(points)))[0]
        return float(band - np.log(high - low))

    def _logpmf(self, x: Numbers) -> Numbers:
        logs = np.full(np.shape(x), -np.inf)
        for atom in self._atoms[np.isin(self._atoms, x)]:
            grain = np.spacing(abs(atom))
            logs[x == atom] = self.joint.log_prob(lambda points: grain - np.abs(self.f(points) - atom))[0]  # noqa: B023
        return logs[()]

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        if self._table is None:
            return super()._invert(lower, upper)
        tails = np.array(np.broadcast_arrays(lower, upper)).reshape(2, -1)
        t, stretch = self._table.invert(*tails), self._stretch
        far = (tails < self._table.floors[:, None]).any(axis=0) & self.joint.by_cubature
        if far.any():
            side = tails[1, far] < tails[0, far]

            def excess(points: Floats, above: Floats, goal: Floats) -> Floats:
                gap = self._log_tail(points, above) - goal
                return np.where(np.abs(gap) < self.error, 0, np.where(above, -gap, gap))

            t[far] = solve_increasing(
                excess, t[far], 0.1, -700, 700, args=(side, tails[:, far].min(axis=0)), atol=1e-7
            )
        return self.span.value(stretch.free(t)).reshape(
            np.broadcast_shapes(np.shape(lower), np.shape(upper))
        )[()]

    def _cheap_log_odds(self) -> tuple[float, float]:
        if self._table is None or not self.joint.by_cubature:
            return -7.0, 7.0
        lower, upper = np.maximum(self._table.floors + 0.1, -20)
        return float(lower), -float(upper)

    def _mode(self) -> Numbers:
        if self._table is None:
            return super()._mode()
        odds = np.linspace(*self._cheap_log_odds(), 161)
        grid = self._invert(-log1pexp(-odds), -log1pexp(odds))
        place = maximise(self._logpdf, grid)[0]
        edge = self.span.low if place == grid[0] else self.span.high if place == grid[-1] else place
        return np.float64(edge if np.isfinite(edge) else place)

    @cached_property
    def _centre(self) -> Numbers:
        if self.axis is None and self.joint.has_pole(self.f):
            return np.float64(np.nan)
        # Taken about a typical value, the error is small beside the spread however far that is from zero.
        typical = np.median(self._freed(cubature.typical_points(self.joint.cloud(), 33)))
        return as_floats(typical + self.joint.expect(lambda points: self.f(points) - typical))

    def _mean(self) -> Numbers:
        return self._centre

    def _moment(self, order: float) -> Numbers:
        if order == 1:
            return self._centre
        if order > 1 and self.axis is None and self.joint.has_pole(self.f):
            return np.float64(np.nan if order % 2 else np.inf)
        return self._expect(lambda x: x**order)

    def _expect(self, f: Callable[[Any], Any]) -> Numbers:
        return as_floats(self.joint.expect(lambda points: f(self.f(points))))

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        return as_floats(self.joint.log_expect(lambda points: log_f(self.f(points)))[0])

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return as_floats(np.reshape(self.f(self.joint.sample(int(np.prod(size)), rng)), size))


def range_of(seen: Floats) -> Axis:
    """The natural limits, of 0 and ±1, that a function never passes however far out it is tried."""
    least, most = np.nanmin(seen), np.nanmax(seen)
    if least >= 0:
        return Axis(0.0, 1.0 if most <= 1 else np.inf)
    if most <= 0:
        return Axis(-np.inf, 0.0)
    return Axis(-1.0, 1.0) if least >= -1 and most <= 1 else Axis(-np.inf, np.inf)
