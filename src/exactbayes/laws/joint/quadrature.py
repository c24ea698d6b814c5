"""The law of a function of two or three variables, from tables of its integrals."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import Unresolved
from exactbayes.engine.joint import cubature
from exactbayes.engine.joint.marginals import DensityTable, OddsTable, Table
from exactbayes.engine.joint.planes import PlaneTable
from exactbayes.engine.joint.product import Grid, product_grid
from exactbayes.engine.joint.quadrature import QuadratureJoint
from exactbayes.engine.joint.substitution import substituted
from exactbayes.engine.joint.target import Target
from exactbayes.laws.batch import memoised
from exactbayes.laws.joint.law import MOST_CHANCE_TIES, JointLaw
from exactbayes.laws.region import Region
from exactbayes.laws.work import log_tolerance
from exactbayes.numerics.logs import Numbers, quiet
from exactbayes.numerics.roots import solve_increasing
from exactbayes.progress import with_progress


class QuadratureLaw(JointLaw):
    """Each value comes from the first table that holds it: the product rule's planes, finer ones, or nested lines."""

    joint: QuadratureJoint

    def _flat_levels(self, values: Floats) -> Floats:
        rule = self.joint.rule
        heavy = np.flatnonzero(rule.weights > 1e-9)
        points = np.vstack([rule.typical(2048), rule.points[heavy[np.argsort(values[heavy])[[0, -1]]]]])
        flat = (cubature.changes(self._freed, self.joint.target, points) == 0).all(axis=0)
        levels = np.unique(self._freed(points[flat]))
        return np.array([level for level in levels if np.count_nonzero(values == level) > MOST_CHANCE_TIES])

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
        """One event is far quicker than a careful table."""
        if not self.has_atoms and region.single_point is None and self.axis is None and self._grid is None:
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
