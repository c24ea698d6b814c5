"""Integrals over two or three free coordinates, one inside another.

Every line is scanned and centred afresh, which is what follows funnels, ridges and bends.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.accuracy import Unresolved
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.joint.target import Target, triangular_root
from exactbayes.engine.line.lines import Lines
from exactbayes.engine.line.panels import RowFunction
from exactbayes.engine.line.peaks import Peaks, inside_values, locate
from exactbayes.numerics.roots import sign_changes_by_row

_ROUGH = 1e-2
_KEPT_LINES = 16
_MOST_POINTS = 60_000_000
_ROOT_GRID = np.sinh(np.concatenate([[-40, -20, -12, -8, -6], np.linspace(-5, 5, 41), [6, 8, 12, 20, 40]]))


class Sums(NamedTuple):
    """For each row, the log integral and its relative errors. Nodes: their row, coordinates and log share."""

    log_value: Floats
    error: Floats
    cut_off: Floats
    row: Indices
    z: Floats
    log_share: Floats


class TooCostly(Unresolved):
    """An integrand so rough that its lines would need more points than the limit allows."""


@dataclass
class Nested:
    """Integrates a target with its axes in this `order`, outermost first. Higher `level`s use finer rules."""

    target: Target
    order: tuple[int, ...]
    level: int = 0
    scan_points: int = 13
    most_points: int = _MOST_POINTS
    most_panels: int = 1000
    points_used: int = field(default=0, init=False)
    _support: list[Floats] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        order, modes = list(self.order), self.target.modes
        self._centres, self._deviations = modes.centres[:, order], modes.deviations[:, order]
        self._triangles = triangular_root(modes.frames[:, order].mT)
        # For each depth and mode, how the bell's middle moves with the coordinates outside.
        self._slopes = [
            (self._triangles[:, [k], :k] @ np.linalg.pinv(self._triangles[:, :k, :k]))[:, 0]
            for k in range(len(order))
        ]

    def over(
        self, fixed: Floats, rtol: float | Floats, worth: Floats | None = None, *, nodes: bool = False
    ) -> Sums:
        """Integrate over the axes that come after those given in each row of `fixed`.

        `worth` is the log of what a unit of each row's integral adds to the whole, so that slight rows get less care.
        """
        count, depth = fixed.shape
        if depth == len(self.order):
            logs = self._on_lines(self.target.log_f, fixed[:, :-1], fixed[:, -1:])[:, 0]
            return Sums(
                logs, np.zeros(count), np.zeros(count), np.arange(count), fixed[:, :0], np.zeros(count)
            )
        axis, innermost = self.order[depth], depth == len(self.order) - 1
        low, high = np.full(count, self.target.low[axis]), np.full(count, self.target.high[axis])

        def rough(x: Floats, rows: Indices) -> Floats:
            if innermost:
                return self._on_lines(self.target.log_f, fixed[rows], x)
            return self.over(_extended(fixed[rows], x), _ROUGH).log_value.reshape(x.shape)

        peaks = self._peaks(rough, fixed, low, high)
        estimate = (peaks.log_height + np.log(peaks.width)).max(axis=1)
        tolerance = np.full(count, rtol)
        if worth is not None:
            tolerance *= np.fmin(np.fmax(np.exp(-estimate - worth - 7), 1), _ROUGH / tolerance)
        margin = self.target.margin if depth == len(self.order) - 1 - len(self.target.idle) else None
        # The peaks say nothing of the mass within an event, so none of its inner lines may count as slight.
        inner = _Inner(
            self, fixed, peaks, estimate if margin is None else estimate - np.inf, tolerance, nodes
        )
        lines = Lines(
            rough if innermost else inner,
            peaks.centre,
            peaks.width,
            low,
            np.where(estimate > -np.inf, high, low),
            tolerance,
            np.broadcast_to(self.target.breaks[axis], (count, self.target.breaks[axis].size)),
            open_ends=True,
            most_panels=self.most_panels,
            margin=10 + 8 * min(self.level, 1),
            fineness=1.25**self.level,
            with_nodes=nodes or not innermost,
        )
        for edge in (each for own, each in self.target.edges if own == axis):
            self._cut(lines, fixed, edge)
        if margin is not None:
            self._cut(lines, fixed, margin)
            lines.keep = lambda x, rows: self._on_lines(margin, fixed[rows], x[:, None])[:, 0] > 0
        lines.integrate()
        if not innermost:
            return inner.combine(lines)
        row, x, log_share = lines.nodes
        return Sums(lines.log_value, lines.error, lines.cut_off, row, x[:, None], log_share)

    def _on_lines(self, f: PointFunction, fixed: Floats, x: Floats) -> Floats:
        self.points_used += x.size
        if self.points_used > self.most_points:
            raise TooCostly(
                "The integrand is too rough to integrate over several variables: it has many kinks or jumps, "
                "or a ridge that may be improper. Use smoother densities or proper priors, or use MCMC."
            )
        z = np.empty((len(self.order), *x.shape))
        depth = fixed.shape[1]
        z[list(self.order[:depth])], z[self.order[depth]] = fixed.T[..., None], x
        z[list(self.order[depth + 1 :])] = self._centres[0, depth + 1 :, None, None]
        return np.asarray(f(z.reshape(len(z), -1).T)).reshape(x.shape)

    def _scan(self, fixed: Floats, points: int, far: bool) -> Floats:
        """For each row, sorted points about where each mode's bell puts the next coordinate."""
        count, depth = fixed.shape
        grids = [self._centres[:, depth] + np.zeros((count, 1))] if depth else []
        for centre, triangle, deviations, slopes in zip(
            self._centres, self._triangles, self._deviations, self._slopes[depth], strict=True
        ):
            middle = centre[depth] + (fixed - centre[:depth]) @ slopes * (not far)
            width = max(abs(triangle[depth, depth]), 1e-6 * deviations[depth], 1e-14 * abs(centre[depth]))
            reach = np.arcsinh((1e8 * (1 + abs(centre[depth])) if far else 30 * deviations[depth]) / width)
            grids.append(middle[:, None] + width * np.sinh(np.linspace(-reach, reach, points)))
        return np.sort(np.hstack(grids), axis=1)

    def _remember(self, fixed: Floats, x: Floats, is_inside: Flags) -> None:
        """Keep where some lines met the support, between the nearest points at which they did not."""
        lines, last = np.arange(len(x)), x.shape[1] - 1
        ends = (
            np.maximum(is_inside.argmax(axis=1) - 1, 0),
            np.minimum(last + 1 - is_inside[:, ::-1].argmax(axis=1), last),
        )
        known = np.column_stack([fixed, x[lines, ends[0]], x[lines, ends[1]]])
        self._support.append(known[np.argsort(known[:, -1] - known[:, -2])[:_KEPT_LINES]])
        self._support[:] = [np.vstack(self._support)[-8 * _KEPT_LINES :]]

    def _beside_known(self, fixed: Floats) -> Floats:
        """A sliver of the support is followed from the nearest line that met it."""
        (known,) = self._support
        gaps = (fixed[:, None] - known[:, :-2]) / self._deviations[0, : fixed.shape[1]]
        nearest = known[(gaps**2).sum(axis=-1).argmin(axis=1)]
        return np.linspace(nearest[:, -2], nearest[:, -1], 4 * self.scan_points + 1, axis=1)

    def _peaks(self, log_f: RowFunction, fixed: Floats, low: Floats, high: Floats) -> Peaks:
        """The peaks that matter on each row's line. A row with fewer than others repeats its first."""
        count, depth = fixed.shape
        innermost = depth == len(self.order) - 1
        rows, starts = np.arange(count), []
        sparse, dense = self.scan_points if depth else 2 * self.scan_points - 1, 8 * self.scan_points + 1

        def is_found(x: Floats) -> Flags:
            logs = inside_values(log_f, x, rows, low[rows], high[rows])
            starts.append(_local_maxima(x, logs, rows, len(self._centres) + 2))
            found: Flags = logs.max(axis=1) > -np.inf
            if innermost and depth and found.any() and (self._support or not found.all()):
                self._remember(fixed[rows[found]], x[found], logs[found] > -np.inf)
            return found

        for points, far in ((sparse, False), (dense, False), (dense, True))[:: 1 if innermost else 2]:
            if rows.size:
                rows = rows[~is_found(self._scan(fixed[rows], points, far))]
        while (
            rows.size
            and innermost
            and self._support
            and (is_met := is_found(self._beside_known(fixed[rows]))).any()
        ):
            rows = rows[~is_met]
        row, rank, centre, width = map(np.concatenate, zip(*starts, strict=True))
        shape = (count, int(rank.max(initial=0)) + 1)
        table = Peaks(np.zeros(shape), np.ones(shape), np.full(shape, -np.inf))
        if row.size:
            found = locate(
                lambda x, which: log_f(x, row[which]), centre, width, low[row], high[row], steps=30
            )
            for column, values in zip(table, found, strict=True):
                column[row, rank] = values
        masses = table.log_height + np.log(table.width)
        matters = masses > masses.max(axis=1, keepdims=True) - 45
        best = masses.argmax(axis=1)[:, None]
        return Peaks(
            *(np.where(matters, column, np.take_along_axis(column, best, axis=1)) for column in table)
        )

    def _cut(self, lines: Lines, fixed: Floats, margin: PointFunction) -> None:
        """Break each line where a margin changes its sign."""

        def on_lines(x: Floats, rows: Indices) -> Floats:
            return self._on_lines(margin, fixed[rows], x)

        grid = (lines.centre[..., None] + lines.width[..., None] * _ROOT_GRID).reshape(len(fixed), -1)
        axis = self.order[fixed.shape[1]]
        row, roots = sign_changes_by_row(
            on_lines,
            np.sort(np.clip(grid, self.target.low[axis], self.target.high[axis])),
            atol=1e-15 * lines.width.min(),
        )
        rank = np.arange(row.size) - np.searchsorted(row, row)
        crossings = np.full((len(fixed), int(rank.max(initial=-1)) + 1), np.nan)
        crossings[row, rank] = roots
        lines.breaks = crossings if lines.breaks is None else np.hstack([lines.breaks, crossings])


def _extended(fixed: Floats, x: Floats) -> Floats:
    return np.column_stack([np.repeat(fixed, x.shape[1], axis=0), x.ravel()])


def _local_maxima(
    x: Floats, logs: Floats, rows: Indices, most: int
) -> tuple[Indices, Indices, Floats, Floats]:
    """The row, rank within it, place and rough width of the highest local maxima on each line."""
    rising = np.ones((len(x), x.shape[1] + 1), dtype=bool)
    # Points that all but coincide would make maxima out of rounding.
    rising[:, 1:-1], rising[:, -1] = logs[:, 1:] > logs[:, :-1], False
    close = np.diff(x, axis=1) <= 1e-9 * np.abs(x[:, 1:])
    for column in np.flatnonzero(close.any(axis=0)):
        rising[:, column + 1] = np.where(close[:, column], rising[:, column], rising[:, column + 1])
    line, at = np.nonzero(rising[:, :-1] & ~rising[:, 1:] & (logs > -np.inf))
    order = np.lexsort((-logs[line, at], line))
    line, at = line[order], at[order]
    rank = np.arange(line.size) - np.searchsorted(line, line)
    line, at, rank = line[rank < most], at[rank < most], rank[rank < most]
    before, after = np.maximum(at - 1, 0), np.minimum(at + 1, x.shape[1] - 1)
    return rows[line], rank, x[line, at], (x[line, after] - x[line, before]) / 2


@dataclass
class _Inner:
    """The integrand of an outer line. It remembers each inner integral, for the nodes that end up in the rule."""

    nested: Nested
    fixed: Floats
    peaks: Peaks
    estimate: Floats
    tolerance: Floats
    nodes: bool
    keys: list[Floats] = field(default_factory=list)
    sums: list[Sums] = field(default_factory=list)

    def __call__(self, x: Floats, rows: Indices) -> Floats:
        row, flat = np.repeat(rows, x.shape[1]), x.ravel()
        spacing = np.hypot(self.peaks.width[row], flat[:, None] - self.peaks.centre[row]).min(axis=1)
        worth = np.log(spacing) - self.estimate[row]
        found = self.nested.over(
            _extended(self.fixed[rows], x), self.tolerance[row] / 3, worth, nodes=self.nodes
        )
        self.sums.append(found._replace(row=found.row + sum(key.size for key in self.keys)))
        self.keys.append(row + 1j * flat)
        return found.log_value.reshape(x.shape)

    def combine(self, lines: Lines) -> Sums:
        row, x, log_share = lines.nodes
        remaining = len(self.nested.order) - self.fixed.shape[1]
        if not row.size:
            return Sums(lines.log_value, lines.error, lines.cut_off, row, np.empty((0, remaining)), log_share)
        inner = Sums(*map(np.concatenate, zip(*self.sums, strict=True)))
        keys = np.concatenate(self.keys)
        # Of equal keys the last is found: the one evaluated as a node, not as a probe.
        order = np.argsort(keys, kind="stable")
        source = order[np.searchsorted(keys[order], row + 1j * x, side="right") - 1]
        count, share = len(self.fixed), np.exp(log_share)
        error = lines.error + np.bincount(row, share * inner.error[source], count)
        cut_off = lines.cut_off + np.bincount(row, share * inner.cut_off[source], count)
        weight = np.log(np.bincount(source, share, keys.size))[inner.row] + inner.log_share
        kept = weight > -2 * lines.margin - 20
        outer = keys[inner.row[kept]]
        z = np.column_stack([outer.imag, inner.z[kept]])
        return Sums(lines.log_value, error, cut_off, outer.real.astype(np.intp), z, weight[kept])
