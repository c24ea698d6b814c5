"""The law of one variable of a joint density, or of any function of its variables."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import TAIL_STANDARD_ERROR, Unresolved
from exactbayes.engine.axis import Axis, Stretch
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.joint import cubature
from exactbayes.engine.joint.counts import LIGHTEST_COUNTED, WINDOW, CountTable
from exactbayes.engine.joint.density import NEGLIGIBLE_WEIGHT, Joint
from exactbayes.engine.joint.marginals import DensityTable, OddsTable, Table
from exactbayes.engine.joint.modes import Target, far_points
from exactbayes.engine.joint.planes import PlaneTable
from exactbayes.engine.joint.product import Grid, product_grid
from exactbayes.engine.joint.quadrature import QuadratureJoint
from exactbayes.engine.joint.substitution import substituted
from exactbayes.engine.rule import Rule
from exactbayes.errors import Error
from exactbayes.laws.batch import memoised
from exactbayes.laws.far_tails import is_curve
from exactbayes.laws.law import Closed, Law, Pair
from exactbayes.laws.region import Region
from exactbayes.laws.work import log_tolerance
from exactbayes.numerics.logs import Numbers, as_floats, complementary, log1mexp, log1pexp, quiet
from exactbayes.numerics.roots import maximise, solve_increasing
from exactbayes.progress import with_progress
from exactbayes.results import Method

# An sd moves by half the share that its square does, so a variance can be sampled more roughly than a mean.
_VARIANCE_SLACK = 2.5
# Far points are costly, and a few show that most functions have no bounds.
_FIRST_FAR = 32
# A function is level at a smooth extreme too, but only at a few nodes.
_MOST_CHANCE_TIES = 4


def marginal(joint: Joint, axis: int) -> Law:
    """The law of one variable."""
    return law_of(joint, _Column(axis), axis, may_have_pole=False)


def law_of(joint: Joint, f: PointFunction, axis: int | None = None, *, may_have_pole: bool = True) -> Law:
    """The law of `f(points)`. It pickles if `f` does."""
    return (QuadratureLaw if isinstance(joint, QuadratureJoint) else SampledLaw)(
        joint, f, axis, may_have_pole
    )


@dataclass(frozen=True)
class _Column:
    axis: int

    def __call__(self, points: Floats) -> Floats:
        return points[:, self.axis]


class JointLaw(Law):
    """Means are sums over the joint's nodes. Tails come from a table built on first use, or from events beyond it."""

    @quiet
    def __init__(self, joint: Joint, f: PointFunction, axis: int | None, may_have_pole: bool) -> None:
        self.joint, self.f, self.axis, self._freed = joint, f, axis, joint.freed(f)
        self._may_have_pole = may_have_pole
        if axis is not None:
            self.span, self._atoms = joint.integrand.axes[axis], np.empty(0)
            return
        values = self._on(joint.rule)
        if joint.rule.weights[np.isnan(values)].sum() > NEGLIGIBLE_WEIGHT:
            raise Error("This expression has no value on part of the support, so it has no law.")
        self._atoms = self._flat_levels(values)
        self.has_atoms = bool(self._atoms.size)
        for far in np.split(far_points(joint.target), [_FIRST_FAR]):
            self.span = range_of(values := np.append(values, self._freed(far)))
            if not self.span.is_bounded:
                break

    @memoised
    def _on(self, rule: Rule) -> Floats:
        return self._freed(rule.points)

    @memoised
    def _like(self, rule: Rule) -> Floats:
        return rule.likeness(self._on(rule))

    def _flat_levels(self, values: Floats) -> Floats:
        """The values that the function keeps over whole patches, as `max(a - b, 0)` keeps zero."""
        raise NotImplementedError

    @property
    def method(self) -> Method:
        return self.joint.method

    @property
    def atoms(self) -> Floats:
        return self._atoms

    @cached_property
    def _stretch(self) -> Stretch:
        return Stretch.around(self.span, self.joint.rule.typical(of=self._on(self.joint.rule)))

    @property
    def _grain(self) -> float:
        return float(8 * np.spacing(abs(self._stretch.centre)) / self._stretch.width)

    def _log_prob_of(self, margin: Callable[[Floats], Floats]) -> tuple[float, float]:
        return self.joint.log_prob(lambda points: margin(self.f(points)), lambda rule: margin(self._on(rule)))

    def _log_tail(self, t: Floats, upper: Any) -> Floats:
        return self._by_events(self._stretch.value(t), upper)

    def _by_events(self, x: Floats, upper: Any) -> Floats:
        """log P(X > x) where `upper`, and log P(X <= x) elsewhere."""

        def one(level: float, above: bool) -> float:
            beyond = np.nextafter(level, np.inf)
            return self._log_prob_of(lambda values: values - level if above else beyond - values)[0]

        return np.array([one(level, above) for level, above in zip(x, upper, strict=True)])

    def _bounds(self) -> Pair:
        return np.float64(self.span.low), np.float64(self.span.high)

    def _tabled_tails(self, x: Floats) -> Floats:
        """Both log tails, or NaN where no table holds them."""
        raise NotImplementedError

    def _tabled_density(self, x: Floats) -> Floats:
        raise NotImplementedError

    def _log_tails(self, x: Numbers) -> Pair:
        points = np.ravel(x)
        below = (
            (points < self.span.low)
            | (points == -np.inf)
            | ((points == self.span.low) & (not self.has_atoms))
        )
        inside = ~below & (points < self.span.high)
        tails = np.where(below, [[-np.inf], [0.0]], [[0.0], [-np.inf]])
        tails[:, inside] = np.nan if self.has_atoms else self._tabled_tails(points[inside])
        if (doubtful := np.isnan(tails[0])).any():
            upper = self._stretch.t(points[doubtful]) > 0
            tail = self._by_events(points[doubtful], upper)
            tails[:, doubtful] = np.where(upper, [log1mexp(tail), tail], [tail, log1mexp(tail)])
        lower, upper_tail = tails.reshape(2, *np.shape(x))
        return complementary(lower, upper_tail)

    def _logpdf(self, x: Numbers) -> Numbers:
        points, logs = np.ravel(x), np.full(np.size(x), -np.inf)
        inside = (points > self.span.low) & (points < self.span.high) & (not self.is_discrete)
        logs[inside] = np.nan if self.has_atoms else self._tabled_density(points[inside])
        for index in np.flatnonzero(np.isnan(logs)):
            logs[index] = self._log_density_of_band(points[index])
        return logs.reshape(np.shape(x))[()]

    def _log_density_of_band(self, x: float) -> float:
        half, t = 0.05 if self.joint.rule.is_sampled else 1e-4, self._stretch.t(np.array(x))
        low, high = self._stretch.value(t + np.array([-half, half]) / (1 + t * t))
        low, high = max([low, *self._atoms[self._atoms <= x]]), min([high, *self._atoms[self._atoms > x]])
        return float(
            self._log_prob_of(lambda values: np.minimum(values - low, high - values))[0] - np.log(high - low)
        )

    def _logpmf(self, x: Numbers) -> Numbers:
        logs = np.full(np.shape(x), -np.inf)
        for atom in np.intersect1d(x, x if self.is_discrete else self._atoms):
            logs[x == atom] = self._log_prob_of(partial(_nearness, atom))[0]
        return logs[()]

    def _mode(self) -> Numbers:
        if self.has_atoms:
            return super()._mode()
        odds = np.linspace(*self._cheap_log_odds(), 161)
        grid = self._invert(-log1pexp(-odds), -log1pexp(odds))
        place = maximise(self._logpdf, grid)[0]
        edge = self.span.low if place == grid[0] else self.span.high if place == grid[-1] else place
        return np.float64(edge if np.isfinite(edge) else place)

    @cached_property
    def _has_pole(self) -> bool:
        return self._may_have_pole and self.joint.has_pole(self.f)

    @cached_property
    def _centre(self) -> Numbers:
        if self._has_pole:
            return np.float64(np.nan)
        # Taken about a typical value, the error is small beside the spread however far that is from zero.
        typical = np.median(self.joint.rule.typical(33, self._on(self.joint.rule)))
        return typical + self._expect(lambda x: x - typical)

    def _mean(self) -> Numbers:
        return self._centre

    def _var(self) -> Numbers:
        centre = self._centre
        return (
            self._expect(lambda x: (x - centre) ** 2, _VARIANCE_SLACK) if np.isfinite(centre) else abs(centre)
        )

    def _moment(self, order: float) -> Numbers:
        if order == 1:
            return self._centre
        if order > 1 and self._has_pole:
            return np.float64(np.nan if order % 2 else np.inf)
        return self._expect(lambda x: x**order)

    def _expect(self, f: Callable[[Any], Any], slack: float = 1.0) -> Numbers:
        return as_floats(
            self.joint.expect(
                lambda points: f(self.f(points)),
                lambda rule: f(self._on(rule)),
                slack,
                self._like,
            )
        )

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        return as_floats(
            self.joint.log_expect(lambda points: log_f(self.f(points)), lambda rule: log_f(self._on(rule)))
        )

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return as_floats(np.reshape(self.f(self.joint.sample(int(np.prod(size)), rng)), size))


class QuadratureLaw(JointLaw):
    """Each value comes from the first table that holds it: the product rule's planes, finer ones, or nested lines."""

    joint: QuadratureJoint

    def _flat_levels(self, values: Floats) -> Floats:
        rule = self.joint.rule
        heavy = np.flatnonzero(rule.weights > 1e-9)
        points = np.vstack([rule.typical(2048), rule.points[heavy[np.argsort(values[heavy])[[0, -1]]]]])
        flat = (cubature.changes(self._freed, self.joint.target, points) == 0).all(axis=0)
        levels = np.unique(self._freed(points[flat]))
        return np.array([level for level in levels if np.count_nonzero(values == level) > _MOST_CHANCE_TIES])

    @property
    def _least_error(self) -> float:
        return max(2.5 * self.joint.error, self._grain)

    @property
    @quiet
    def _own_error(self) -> float:
        careful = vars(self).get("_careful_table")
        return float(max(self._least_error, careful.error if careful else 0))

    @cached_property
    def _as_axis(self) -> tuple[Target, int] | None:
        if self.axis is not None:
            return self.joint.target, self.axis
        return substituted(self.joint.target, self.joint.rule, self._freed, self.span)

    @cached_property
    def _grid(self) -> Grid | None:
        if self.axis is not None:
            return self.joint.grid_along(self.axis)
        if self.joint.grid is None or self._as_axis is None:
            return None
        target, axis = self._as_axis
        centre, frame = (each[0] for each in target.modes)
        grid = product_grid(
            target.log_f,
            target.low,
            target.high,
            centre,
            frame,
            cubature.order_from(axis, target),
            self.joint.integrand.cost,
        )
        # A branch of the function that was missed shows in the total.
        return grid if grid and abs(grid.log_value - self.joint.log_normaliser) <= self.joint.error else None

    @memoised
    def _planes(self, grid: Grid) -> PlaneTable | None:
        assert self._as_axis is not None
        return PlaneTable.of(grid, self._as_axis[1], self.span, self._least_error)

    @cached_property
    def _careful_table(self) -> Table:
        rule, stretch = self.joint.rule, self._stretch
        if self._as_axis is not None:
            with suppress(Unresolved):
                seen = np.zeros(1) if self.axis is None else stretch.t(self._on(rule)[rule.log_weights > -30])
                return DensityTable(*self._as_axis, stretch, self.joint, seen)
        return OddsTable(self._log_tail, stretch, self.joint.error)

    def _tables(self) -> Iterator[Table]:
        grid = self._grid
        while grid is not None:
            if table := self._planes(grid):
                yield table
            grid = grid.finer
        yield self._careful_table

    @property
    @quiet
    def is_costly(self) -> bool:
        """In three variables, a careful table of a function takes as long as dozens of events, or about a minute."""
        return len(self.joint.integrand.axes) > 2 and self.axis is None and self._grid is None

    @quiet
    def log_prob(self, region: Region) -> Numbers:
        if not self.has_atoms and region.single_point is None and self.is_costly:
            return np.float64(self._log_prob_of(region.margin)[0])
        return super().log_prob(region)

    @with_progress
    def _first_known(self, read: Callable[..., Floats], found: Floats, *arguments: Floats) -> Floats:
        """Fill in the NaNs along the last axis from each table in turn."""
        tables = self._tables()
        while (wanted := np.isnan(np.atleast_2d(found)[0])).any() and (table := next(tables, None)):
            found[..., wanted] = read(table, *(each[..., wanted] for each in arguments))
        return found

    def _tabled_tails(self, x: Floats) -> Floats:
        def read(table: Table, x: Floats) -> Floats:
            tails, floors = table.log_tails(table.stretch.t(x)), table.floors[:, None]
            # Below its floor a tail is off by less than the floor itself.
            is_doubtful = (tails < floors) & (floors >= log_tolerance())
            return np.where(is_doubtful.any(axis=0), np.nan, tails)

        return self._first_known(read, np.full((2, x.size), np.nan), x)

    def _tabled_density(self, x: Floats) -> Floats:
        def read(table: Table, x: Floats) -> Floats:
            return table.log_density(t := table.stretch.t(x)) - table.stretch.log_slope(t)

        return self._first_known(read, np.full(x.size, np.nan), x)

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        if self.has_atoms:
            return super()._invert(lower, upper)

        def read(table: Table, tails: Floats) -> Floats:
            x = table.stretch.value(table.invert(*tails))
            return np.where((tails < table.floors[:, None]).any(axis=0), np.nan, x)

        def excess(t: Floats, above: Floats, goal: Floats) -> Floats:
            gap = self._log_tail(t, above) - goal
            return np.where(np.abs(gap) < self.error, 0, np.where(above, -gap, gap))

        tails = np.array(np.broadcast_arrays(lower, upper))
        shape, tails = tails.shape[1:], tails.reshape(2, -1)
        x = self._first_known(read, np.full(tails.shape[1], np.nan), tails)
        if (far := np.isnan(x)).any():
            start, goals = (
                self._careful_table.invert(*tails[:, far]),
                (tails[1] < tails[0], tails.min(axis=0)),
            )
            t = solve_increasing(excess, start, 0.1, -700, 700, args=[each[far] for each in goals], atol=1e-7)
            x[far] = self._stretch.value(t)
        return x.reshape(shape)[()]

    def _cheap_log_odds(self) -> tuple[float, float]:
        if self.has_atoms:
            return -7.0, 7.0
        lower, upper = np.maximum(next(self._tables()).floors + 0.1, -20)
        return float(lower), -float(upper)


class SampledLaw(JointLaw):
    """`error` is the relative standard error of the tails that are counted, down to 2%."""

    def _flat_levels(self, values: Floats) -> Floats:
        levels, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        # Each bell has the same normals.
        is_atom = counts > _MOST_CHANCE_TIES * len(self.joint.target.modes.centres)
        is_atom &= np.bincount(places, self.joint.rule.weights) > 1e-4
        self.is_discrete = bool(is_atom[places].mean() > 0.99)
        return np.asarray(levels[is_atom | self.is_discrete])

    def _table_on(self, rule: Rule) -> CountTable:
        return CountTable(rule, np.nan_to_num(self._stretch.t(self._on(rule))), self._log_tail)

    @cached_property
    @with_progress
    def _counted(self) -> tuple[Rule, CountTable]:
        for rule in self.joint.rule.refinements():
            if (table := self._table_on(rule)).is_sure or (
                rule.denser and (table := self._table_on(rule.dense)).is_sure
            ):
                break
        return rule, table

    @cached_property
    @with_progress
    def _finer_table(self) -> CountTable:
        """A window holds far fewer points than a tail does."""
        rule = self._counted[0]
        for _ in range(2):
            rule = rule.refine() or rule
        return self._table_on(rule.dense)

    @property
    @quiet
    def _own_error(self) -> float:
        counted = TAIL_STANDARD_ERROR if self.has_atoms else self._counted[1].error
        return float(max(counted, self._grain))

    @quiet
    def log_prob_with_error(self, region: Region) -> tuple[float, float]:
        """Sampling gives the bulk far better than the tails, and refines for this region alone."""
        if region.single_point is not None:
            return float(self.logpmf(region.single_point)) if self.has_atoms else -np.inf, self.error
        log, error = self._log_prob_of(region.margin)
        return log, error + self._carried

    @property
    def _rough_below(self) -> float:
        return LIGHTEST_COUNTED

    def _tabled_tails(self, x: Floats) -> Floats:
        tails = self._counted[1].log_tails(self._stretch.t(x))
        return np.where((tails.min(axis=0) < np.log(LIGHTEST_COUNTED)) & (not is_curve(x)), np.nan, tails)

    def _tabled_density(self, x: Floats) -> Floats:
        t = self._stretch.t(x)
        return self._finer_table.log_density(t, is_curve(x)) - self._stretch.log_slope(t)

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed) -> Numbers:
        """Few sampled points lie in a narrow interval, so the density there says more than their count."""
        if self.has_atoms:
            return super()._log_between(low, high, closed)
        low, high = np.broadcast_arrays(*(np.clip(end, self.span.low, self.span.high) for end in (low, high)))
        first, last = self._stretch.t(low), self._stretch.t(high)
        narrow, logs = (low < high) & ((last - first) * np.cosh(first) < 2 * WINDOW), np.empty(low.shape)
        logs[~narrow] = super()._log_between(low[~narrow], high[~narrow], closed)
        logs[narrow] = self._logpdf((low / 2 + high / 2)[narrow]) + np.log((high - low)[narrow])
        return logs[()]

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        tails = np.array(np.broadcast_arrays(lower, upper))
        if not self.has_atoms:
            return self._stretch.value(self._counted[1].invert(*tails.reshape(2, -1))).reshape(
                tails.shape[1:]
            )[()]
        if tails.min() < np.log(LIGHTEST_COUNTED):
            return super()._invert(lower, upper)
        rule = self.joint.rule.refine() or self.joint.rule
        return as_floats(
            np.quantile(self._on(rule), np.exp(tails[0]), weights=rule.weights, method="inverted_cdf")
        )

    def _cheap_log_odds(self) -> tuple[float, float]:
        return -3.8, 3.8


def _nearness(atom: float, values: Floats) -> Floats:
    return np.asarray(np.spacing(abs(atom)) - np.abs(values - atom))


def range_of(seen: Floats) -> Axis:
    """The natural limits, of 0 and ±1, that a function never passes however far out it is tried."""
    least, most = np.nanmin(seen), np.nanmax(seen)
    if least >= 0:
        return Axis(0.0, 1.0 if most <= 1 else np.inf)
    if most <= 0:
        return Axis(-np.inf, 0.0)
    return Axis(-1.0, 1.0) if least >= -1 and most <= 1 else Axis(-np.inf, np.inf)
