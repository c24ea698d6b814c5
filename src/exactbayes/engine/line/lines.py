"""Many integrals at once, each told where its peaks are.

A lone smooth peak gets the trapezoid rule on a stretched line. Everything else, and every row that fails that
rule's checks, gets adaptive panels on the same kind of line. Nothing is refused here: errors are reported.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.line.panels import INSET, WEIGHTS, RowFunction, log_sum_by_row, refine
from exactbayes.engine.line.peaks import inside_values
from exactbayes.numerics.roots import EPSILON

# The share cut off from a row whose integrand is not falling where its line ends. No true share comes near it.
DIVERGING = 1e3

_BLOCK = 1024
_STEP, _FIRST_REACH, _MOST_HALVINGS = 0.16, 2.3, 2
_RUNGS = np.array([1.4, 2.8, 5, 9, 16, 28, 44, 60])
_LADDER = np.sinh(np.concatenate([-_RUNGS[::-1], [0], _RUNGS]))


class Nodes(NamedTuple):
    """Points of the rows' rules, each with the log of its share of its row's integral."""

    row: Indices
    x: Floats
    log_share: Floats


@dataclass
class Lines:
    """The job and, after `integrate`, its answers. `centre` and `width` have a column for each peak of a row.

    `breaks` has a line for each row, padded with NaN. `keep(x, rows)` says which stretches between breaks count.
    With `open_ends`, the limits are only where floats give out, so mass beyond them is an error. The integrand
    is dropped where it is `margin` logs below the tolerance, and `fineness` divides the first step.

    The answers are `log_value`, the `error` of the rules, the share `cut_off` past their ends, and `nodes`.
    """

    log_f: RowFunction
    centre: Floats
    width: Floats
    low: Floats
    high: Floats
    rtol: Floats
    breaks: Floats | None = None
    keep: Callable[[Floats, Indices], Flags] | None = None
    open_ends: bool = False
    margin: float = 12.0
    fineness: float = 1.0
    with_nodes: bool = False
    most_panels: int = 1000
    _nodes: list[Nodes] = field(default_factory=list)

    def integrate(self) -> "Lines":
        """The caller silences floating-point warnings."""
        count = self.low.size
        self.log_value, self.error = np.full(count, -np.inf), np.zeros(count)
        self.cut_off, self.by_trapezoid = np.zeros(count), np.zeros(count, dtype=bool)
        simple = self._merge_peaks() & (self.keep is None) & (self.low < self.high)
        if self.breaks is not None and self.breaks.size:
            simple &= ~((self.breaks > self.low[:, None]) & (self.breaks < self.high[:, None])).any(axis=1)
        if not self.open_ends:
            reach = 8 * self.width[:, 0]
            simple &= (self.centre[:, 0] - reach > self.low) & (self.centre[:, 0] + reach < self.high)
        rows = np.flatnonzero(simple)
        for start in range(0, rows.size, _BLOCK):
            self._trapezoid(rows[start : start + _BLOCK])
        rows = np.flatnonzero(~self.by_trapezoid & (self.low < self.high))
        block = 1 + _BLOCK * 8 // (_LADDER.size + (0 if self.breaks is None else self.breaks.shape[1]))
        for start in range(0, rows.size, block):
            self._panels(rows[start : start + block])
        return self

    @property
    def nodes(self) -> Nodes:
        nothing = Nodes(np.empty(0, np.intp), np.empty(0), np.empty(0))
        return Nodes(*map(np.concatenate, zip(nothing, *self._nodes, strict=True)))

    def _merge_peaks(self) -> Flags:
        """Drop each peak that a narrower one's line resolves anyway. Says which rows are left with one."""
        if self.centre.shape[1] == 1:
            return np.ones(self.low.size, dtype=bool)
        order = np.argsort(self.width, axis=1)
        centre, width = (np.take_along_axis(v, order, axis=1) for v in (self.centre, self.width))
        for wide in range(1, centre.shape[1]):
            spacing = np.hypot(width[:, :wide], centre[:, :wide] - centre[:, [wide]]).min(axis=1)
            covered = ~(spacing > 2 * width[:, wide])
            centre[covered, wide], width[covered, wide] = centre[covered, 0], width[covered, 0]
        order = np.argsort(centre, axis=1)
        self.centre, self.width = (np.take_along_axis(v, order, axis=1) for v in (centre, width))
        single: Flags = self.centre[:, 0] == self.centre[:, -1]
        return single

    def _sample(self, rows: Indices, offsets: Floats) -> Floats:
        x = self.centre[rows, :1] + self.width[rows, :1] * offsets
        return inside_values(self.log_f, x, rows, self.low[rows], self.high[rows])

    def _trapezoid(self, rows: Indices) -> None:
        """Lengthen the line until both tails vanish, then halve the step until the finest ripple does."""
        step = _STEP / self.fineness
        first, last = -int(_FIRST_REACH / step), int(_FIRST_REACH / step)
        grid = _grid(step, first, last)
        logs = self._sample(rows, grid.offsets) + grid.log_slopes
        top = logs.max(axis=1)
        depth = np.log(self.rtol[rows]) - self.margin
        for extra in (int(reach / step) for reach in (1.0, 1.6, 2.7)):
            left, right = (np.flatnonzero(logs[:, end] > top + depth) for end in (0, -1))
            if not left.size and not right.size:
                break
            before, after = extra * bool(left.size), extra * bool(right.size)
            first, last = first - before, last + after
            grid, known = _grid(step, first, last), logs
            logs = np.full((rows.size, last - first + 1), -np.inf)
            logs[:, before : before + known.shape[1]] = known
            for which, new in ((left, slice(0, before)), (right, slice(logs.shape[1] - after, None))):
                logs[which, new] = self._sample(rows[which], grid.offsets[new]) + grid.log_slopes[new]
            top = logs.max(axis=1)
        going = np.maximum(logs[:, 0], logs[:, -1]) < top + depth
        for halvings in range(_MOST_HALVINGS + 1):
            sums = np.exp(logs - top[:, None]) @ grid.probes
            ripple = np.abs(sums[:, 1:]).max(axis=1) / sums[:, 0]
            noise = EPSILON * (8 + np.abs(top))
            good = going & (ripple <= self.rtol[rows] + 4 * noise)
            log_sum = top + np.log(sums[:, 0])
            done = rows[good]
            self.log_value[done] = log_sum[good] + np.log(self.width[done, 0] * step)
            self.error[done], self.by_trapezoid[done] = np.minimum(2 * ripple + noise, 1)[good], True
            if self.with_nodes:
                x = self.centre[done, :1] + self.width[done, :1] * grid.offsets
                self._record(done, x, logs[good] - log_sum[good, None])
            # Each halving squares the ripple of a smooth integrand. A rougher one is left to the panels.
            going &= ~good & (ripple ** (2 ** (_MOST_HALVINGS - halvings)) < 1e3 * self.rtol[rows])
            if halvings == _MOST_HALVINGS or not going.any():
                return
            rows, logs, top, depth, going = (v[going] for v in (rows, logs, top, depth, going))
            step, first, last = step / 2, 2 * first, 2 * last
            grid = _grid(step, first, last)
            logs = self._halve(rows, logs, top + depth, grid)
            top = logs.max(axis=1)

    def _halve(self, rows: Indices, known: Floats, floor: Floats, grid: "_Grid") -> Floats:
        logs = np.full((rows.size, grid.offsets.size), -np.inf)
        logs[:, ::2] = known
        wanted = np.maximum(known[:, :-1], known[:, 1:]) > floor[:, None]
        columns = 2 * np.flatnonzero(wanted.any(axis=0)) + 1
        if wanted.sum() > 0.7 * rows.size * columns.size:
            logs[:, columns] = self._sample(rows, grid.offsets[columns]) + grid.log_slopes[columns]
        else:
            line, gap = np.nonzero(wanted)
            at = 2 * gap + 1
            logs[line, at] = self._sample(rows[line], grid.offsets[at, None])[:, 0] + grid.log_slopes[at]
        return logs

    def _record(self, rows: Indices, x: Floats, log_shares: Floats) -> None:
        line, place = np.nonzero(log_shares > -2 * self.margin - 20)
        self._nodes.append(Nodes(rows[line], x[line, place], log_shares[line, place]))

    def _stretches(self, rows: Indices) -> "_Stretches":
        """Cut each row at its breaks and along each peak's ladder, as far as that peak's is the finest."""
        centre, width = self.centre[rows], self.width[rows]
        low, high = self.low[rows, None], self.high[rows, None]
        left, right = centre[:, :-1], centre[:, 1:]
        even = (left + right) / 2 + np.diff(width**2, axis=1) / (2 * (right - left))
        borders = np.fmin(np.fmax(even, left), right)
        cells = np.hstack([np.full_like(low, -np.inf), borders, np.full_like(low, np.inf)])
        ladders = np.clip(
            centre[..., None] + width[..., None] * _LADDER, cells[:, :-1, None], cells[:, 1:, None]
        )
        edges = ladders.reshape(rows.size, -1)
        limits = np.hstack([low, high, *([] if self.breaks is None else [self.breaks[rows]])])
        limits = np.where(np.isfinite(limits), limits, np.nan)
        edges = np.clip(np.hstack([edges, limits]), low, high)
        order = np.argsort(edges, axis=1)
        edges = np.take_along_axis(edges, order, axis=1)
        line, place = np.nonzero(edges[:, 1:] > edges[:, :-1])
        a, b = edges[line, place], edges[line, place + 1]
        at_break = order >= ladders[0].size + 2
        at_break = at_break[line, place] | at_break[line, place + 1]
        outermost = np.array([a == edges[line, 0], b == np.nanmax(edges, axis=1)[line]])
        if self.keep is not None:
            kept = self.keep(a / 2 + b / 2, rows[line])
            line, a, b, at_break, outermost = line[kept], a[kept], b[kept], at_break[kept], outermost[:, kept]
        peak = (borders[line] < (a / 2 + b / 2)[:, None]).sum(axis=1)
        return _Stretches(
            self.log_f, rows, line, a, b, centre[line, peak], width[line, peak], at_break, outermost
        )

    def _panels(self, rows: Indices) -> None:
        parts = self._stretches(rows)
        at_ends, floor = parts.probe(np.log(self.rtol[rows]) - self.margin)
        chosen = np.flatnonzero(at_ends.max(axis=1, initial=-np.inf) >= np.maximum(floor, -1e308))
        panels = refine(
            lambda t, source: parts.logs(t, chosen[source]),
            parts.t[chosen, 0],
            parts.t[chosen, 1],
            parts.line[chosen],
            rows.size,
            self.rtol[rows] / 4,
            self.most_panels + 2 * int(np.bincount(parts.line[chosen]).max(initial=0)),
        )
        log_value = log_sum_by_row(panels.log_mass, panels.row, rows.size)
        error = np.exp(log_sum_by_row(panels.log_error, panels.row, rows.size) - log_value)
        # Rounding the points to floats blurs a peak that is narrow for its place, and blunts a singular end.
        grain = (np.spacing(np.abs(parts.centre)) / parts.width)[chosen[panels.source]]
        error = error + np.bincount(
            panels.row, grain * np.exp(panels.log_mass - log_value[panels.row]), rows.size
        )
        blunted = np.exp(at_ends - log_value[parts.line, None]) * parts.insets
        error += np.bincount(parts.line, blunted.sum(axis=1), rows.size)
        error = np.where(log_value > -np.inf, np.fmin(error, 1), 0)
        for side, limit in enumerate((self.low[rows], self.high[rows])):
            endless = np.isinf(limit)[parts.line]
            last = np.flatnonzero(
                parts.outermost[side] & (endless | self.open_ends) & (at_ends[:, side] > floor)
            )
            if last.size:
                line = parts.line[last]
                beyond = np.exp(parts.log_beyond(last, side, at_ends[last], endless[last]) - log_value[line])
                self.cut_off[rows[line]] += np.where(beyond == np.inf, DIVERGING, np.fmin(beyond, 0.25))
        self.log_value[rows], self.error[rows] = log_value, error
        if self.with_nodes:
            shares = np.log(panels.heights * WEIGHTS) + (panels.log_size - log_value[panels.row])[:, None]
            self._record(rows[panels.row], parts.points(panels.nodes, chosen[panels.source]), shares)


class _Grid(NamedTuple):
    """Trapezoid nodes in widths from the centre, and columns that give their sum and their finest ripples."""

    offsets: Floats
    log_slopes: Floats
    probes: Floats


@lru_cache(maxsize=512)
def _grid(step: float, first: int, last: int) -> _Grid:
    # Nearly even over a bell, then stretching so fast that a power law dies out within a few more nodes.
    index = np.arange(first, last + 1)
    inner = 2.5 * np.sinh(index * step / 2.5)
    log_slopes = np.log(2.5 * np.cosh(inner) * np.cosh(index * step / 2.5))
    # The finest ripple alone can vanish by luck of phase, so both phases of a nearby one are measured too.
    phase = 0.94 * np.pi * index
    probes = np.column_stack([np.ones(index.size), np.cos(np.pi * index), np.cos(phase), np.sin(phase)])
    return _Grid(2.5 * np.sinh(inner), log_slopes, probes)


class _Stretches:
    """The first panels of some rows, from `a` to `b`, each in the coordinate `t = asinh((x - centre)/width)`."""

    def __init__(
        self,
        log_f: RowFunction,
        rows: Indices,
        line: Indices,
        a: Floats,
        b: Floats,
        centre: Floats,
        width: Floats,
        at_break: Flags,
        outermost: Flags,
    ) -> None:
        self.log_f, self.rows, self.line, self.a, self.b = log_f, rows, line, a, b
        self.centre, self.width, self.at_break, self.outermost = centre, width, at_break, outermost
        self.t = np.arcsinh((np.column_stack([a, b]) - centre[:, None]) / width[:, None])
        self.least = a + np.minimum(INSET * np.spacing(np.maximum(np.abs(a), np.abs(centre))), (b - a) / 2)
        self.most = b - np.minimum(INSET * np.spacing(np.maximum(np.abs(b), np.abs(centre))), (b - a) / 2)

    @property
    def insets(self) -> Floats:
        """How far inside each end the stretch is sampled, in `t`."""
        return np.asarray(
            np.column_stack([self.least - self.a, self.b - self.most])
            / (self.width[:, None] * np.cosh(self.t))
        )

    def points(self, t: Floats, which: Indices) -> Floats:
        x = self.centre[which, None] + self.width[which, None] * np.sinh(t)
        return np.asarray(np.minimum(np.maximum(x, self.least[which, None]), self.most[which, None]))

    def logs(self, t: Floats, which: Indices) -> Floats:
        logs = self.log_f(self.points(t, which), self.rows[self.line[which]])
        return logs + np.log(np.cosh(t) * self.width[which, None])

    def probe(self, depth: Floats) -> tuple[Floats, Floats]:
        """The integrand at the ends of the stretches, outwards while it matters, and the level at which it does."""
        at_ends = np.full(self.t.shape, -np.inf)
        unseen, top = np.ones(self.line.size, dtype=bool), np.full(self.rows.size, -np.inf)
        adjoin = (self.line[1:] == self.line[:-1]) & (self.a[1:] == self.b[:-1])
        due = (np.abs(self.t).min(axis=1) < 4) | self.at_break
        while True:
            which = np.flatnonzero(due)
            if which.size:
                logs = self.logs(self.t[which], which)
                at_ends[which], unseen[which] = np.where(logs < np.inf, logs, -np.inf), False
                # A steep or singular end holds far less than its height suggests, so the other end sets the level.
                lower, upper = at_ends[which].min(axis=1), at_ends[which].max(axis=1)
                np.maximum.at(top, self.line[which], np.where(lower > -np.inf, lower, upper - 20))
            floor = (top + depth)[self.line]
            due = top[self.line] == -np.inf
            due[1:] |= adjoin & (at_ends[:-1, 1] > floor[1:])
            due[:-1] |= adjoin & (at_ends[1:, 0] > floor[:-1])
            due &= unseen
            if not due.any():
                return at_ends, floor

    def log_beyond(self, which: Indices, side: int, at_ends: Floats, endless: Flags) -> Floats:
        """The mass past the last stretch if it goes on falling as it does there; inf if it is not falling."""
        t = self.t[which]
        densities = at_ends - np.log(np.cosh(t) * self.width[which, None])
        logs = np.where(endless[:, None], at_ends, densities)
        length = np.where(endless, t[:, 1] - t[:, 0], (self.b - self.a)[which])
        rate = (logs[:, 1 - side] - logs[:, side]) / length
        return np.where(rate > 1e-5, logs[:, side] - np.log(rate), np.inf)
