"""The trapezoid rule on whitened and stretched axes: the short path for up to three variables.

Its nodes fall into 2^d rules of twice the step, by the parity of their indices. The stated error is a quarter of
theirs, so it holds for a kink too, and is far above the true error of a smooth integrand.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import product

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.engine.accuracy import JOINT_TOLERANCE, MOST_WORK
from exactbayes.engine.axis import Axis, Stretch
from exactbayes.engine.integrand import within
from exactbayes.engine.joint.modes import triangular_root
from exactbayes.engine.joint.profiles import Sinh, profile
from exactbayes.engine.rule import Rule, error_after_halving
from exactbayes.numerics.roots import EPSILON

DEPTHS = (24.0, 36.0, 52.0, 36.0)
"""How many logs below the heaviest node each refinement reaches."""
TRUSTED_ABOVE_DEPTH = 15.0
"""A sum is right to the tolerance if its own peak stands this many logs above the depth."""
_MOST_NODES = (5_000, 40_000, 400_000)
"""For each number of variables. Past this, nested lines cost less."""
_REFINEMENTS = (0.8, 0.8, 0.4)
_PROBE_STEP = 0.16
_LEAST_STEP = 0.04
# Axes that are this little correlated cost less as they are, since one grid then gives every marginal.
_LEAST_DETERMINANT = 0.45


@dataclass(frozen=True, eq=False)
class Layout:
    """Nodes at `centre + frame @ sinh(u)`, for u in whole `steps`, down to `depth` below the heaviest."""

    log_f: Callable[..., Floats]
    low: Floats
    high: Floats
    centre: Floats
    frame: Floats
    sinh: Sinh
    steps: Floats
    most_nodes: int
    level: int = 0
    log_peak: float = -np.inf

    @property
    def depth(self) -> float:
        return DEPTHS[self.level]

    def weigh(self, u: Floats) -> Floats:
        """The log integrand in u."""
        y, slopes = self.sinh(u)
        return np.asarray(self.heights(self.centre + y @ self.frame.T) + np.log(slopes.prod(axis=-1)))

    def heights(self, z: Floats) -> Floats:
        floor = self.log_peak - self.depth + TRUSTED_ABOVE_DEPTH
        return within(lambda points: self.log_f(points, floor), self.low, self.high, z)


class Grid:
    """The logs of the integrand on a box of nodes, -inf where they were not needed. `corner` is its first index."""

    def __init__(self, layout: Layout, logs: Floats, corner: Floats) -> None:
        self.layout, self.logs, self.corner = layout, logs, corner
        top = logs.max()
        self.heights = np.exp(logs - top)
        self.is_rim = _borders(logs == -np.inf) & (logs > -np.inf) & (logs <= top - layout.depth)
        self.parities = [
            tuple(slice(start, None, 2) for start in each) for each in product((0, 1), repeat=logs.ndim)
        ]
        sums = np.reshape([self.heights[each].sum() for each in self.parities], (2,) * logs.ndim)
        self.total = sums.sum()
        self.log_value = float(
            np.log(self.total * layout.steps.prod()) + top + np.linalg.slogdet(layout.frame)[1]
        )
        # Each entry is the integrand's spectrum at the finest ripple along some of the axes.
        self.ripples = np.abs(np.fft.fftn(sums)) / self.total
        self.ripples.flat[0] = 0.0
        self.noise = (
            8 * EPSILON * (abs(top) + np.max(np.abs(layout.centre) / np.abs(layout.frame).max(axis=1)))
        )
        self.unseen = float(self.heights[self.is_rim].sum() / self.total)
        self.error = float(self.ripples.sum() / 4 + self.unseen + self.noise)

    def places(self, axis: int) -> Floats:
        """The nodes' values of u along an axis."""
        return np.asarray((self.corner[axis] + np.arange(self.logs.shape[axis])) * self.layout.steps[axis])

    @cached_property
    def rule(self) -> Rule:
        numbers = np.arange(self.logs.size).reshape(self.logs.shape)
        runs = [numbers[each][self.heights[each] > 0] for each in self.parities]
        nodes, layout = np.concatenate(runs), self.layout
        u = (np.column_stack(np.unravel_index(nodes, self.logs.shape)) + self.corner) * layout.steps
        return Rule(
            self.log_value,
            self.error,
            layout.centre + layout.sinh(u)[0] @ layout.frame.T,
            np.log(self.heights.flat[nodes] / self.total),
            np.cumsum([0, *map(len, runs[:-1])]),
            self.is_rim.flat[nodes],
            self.unseen,
            is_nested=True,
            finer=self._finer_rule,
        )

    @cached_property
    def finer(self) -> "Grid | None":
        layout = self.layout
        if layout.level + 1 == len(DEPTHS):
            return None
        return _converged(
            replace(layout, steps=layout.steps * _REFINEMENTS[layout.level], level=layout.level + 1)
        )

    def _finer_rule(self) -> Rule | None:
        return self.finer.rule if self.finer else None

    def stretch(self, variable: int, span: Axis) -> tuple[int, Stretch, Floats]:
        """The one axis of the grid that a variable follows, its stretch, and the planes' places in that."""
        layout = self.layout
        (axis,) = np.flatnonzero(layout.frame[variable])
        c, skew = layout.sinh.c[axis], layout.sinh.skew[axis]
        width = layout.frame[variable, axis] * c / np.cosh(skew)
        stretch = Stretch(span, layout.centre[variable] - width * np.sinh(skew), width)
        return int(axis), stretch, self.places(int(axis)) / c + skew

    def planes(self, axis: int) -> tuple[Floats, Floats]:
        """The share of the integral in each plane across an axis, and its absolute error."""
        heights, is_rim = np.moveaxis(self.heights, axis, 0), np.moveaxis(self.is_rim, axis, 0)
        inner = tuple(range(1, heights.ndim))
        parities = (each[1:] for each in self.parities if each[0].start == 0)
        sums = np.array([heights[(slice(None), *each)].sum(axis=inner) for each in parities])
        totals = sums.sum(axis=0)
        gaps = np.abs(len(sums) * sums - totals).max(axis=0)
        errors = totals * error_after_halving(gaps / (totals + 1e-300)) + (heights * is_rim).sum(axis=inner)
        return totals / self.total, errors / self.total


def product_grid(
    log_f: Callable[..., Floats],
    low: Floats,
    high: Floats,
    centre: Floats,
    frame: Floats,
    order: tuple[int, ...],
    cost: float,
) -> Grid | None:
    """The grid round one mode, or None if the integrand is too far from a bell. `log_f` takes points and a floor.

    The variable that is first in `order` follows one axis alone.
    """
    sizes = np.linalg.norm(frame, axis=1)
    root = np.empty_like(frame)
    root[list(order)] = triangular_root(frame[list(order)].T)
    root *= np.sign(np.diagonal(root[list(order)]))
    if np.linalg.det(root / sizes[:, None]) ** 2 > _LEAST_DETERMINANT:
        root = np.diag(1 / np.linalg.norm(np.linalg.inv(root / sizes[:, None]), axis=0) * sizes)
    if not np.isfinite(root).all():
        return None
    score = np.sqrt(2 * DEPTHS[0])
    rough = partial(within, lambda points: log_f(points, np.inf), low, high)
    scales, sinh, is_single = profile(rough, centre, root, score)
    if not is_single:
        return None
    most_nodes = int(min(_MOST_NODES[centre.size - 1], MOST_WORK / 4 / cost))
    layout = Layout(log_f, low, high, centre, root * scales, sinh, np.ones(centre.size), most_nodes)
    layout = replace(layout, log_peak=float(rough(centre[None])[0]))
    return _converged(replace(layout, steps=_first_steps(layout, score)))


def _first_steps(layout: Layout, score: float) -> Floats:
    """The steps at which the lines through the mode would meet the tolerance, from their spectra."""
    u = np.arange(-score, score, _PROBE_STEP)
    logs = layout.weigh(u[:, None] * np.eye(layout.centre.size)[:, None])
    spectra = np.abs(np.fft.rfft(np.exp(logs - logs.max()), 256))
    frequencies = np.fft.rfftfreq(256, _PROBE_STEP / (2 * np.pi))
    needed = np.where(spectra > JOINT_TOLERANCE / 12 * spectra[:, :1], frequencies, 1.0).max(axis=1)
    return np.asarray(0.96 * np.pi / needed)


def _converged(layout: Layout) -> Grid | None:
    """Shorten the steps along which ripples remain, as far as a ripple that falls exponentially would need."""
    for _ in range(4):
        if layout.steps.min() < _LEAST_STEP or (grid := _filled(layout)) is None:
            break
        if grid.error <= 2 * (JOINT_TOLERANCE + grid.noise):
            return grid
        aim, factors = JOINT_TOLERANCE, np.ones(layout.steps.size)
        for index in np.argwhere(grid.ripples > aim):
            shrink = np.log(min(grid.ripples[tuple(index)], 0.5)) / np.log(aim)
            factors = np.where(index, np.minimum(factors, 0.85 * shrink), factors)
        if factors.min() == 1 or np.count_nonzero(grid.heights) / factors.prod() > layout.most_nodes:
            break
        layout = replace(layout, steps=layout.steps * np.maximum(factors, 0.3))
    return None


def _filled(layout: Layout) -> Grid | None:
    """Start from the ball that a bell would fill, and spread from every node that is still above the depth."""
    steps = layout.steps
    half = np.ceil(np.sqrt(2 * layout.depth) / steps).astype(int) + 1
    squares = reduce(
        np.add.outer, [(np.arange(-n, n + 1) * h) ** 2 for n, h in zip(half, steps, strict=True)]
    )
    wanted: Flags = squares < 2 * layout.depth + 2
    logs, corner, count = np.full(wanted.shape, np.nan), -half, 0
    for attempt in range(24):
        if (count := count + int(np.count_nonzero(wanted))) > layout.most_nodes:
            break
        logs[wanted] = layout.weigh((np.argwhere(wanted) + corner) * steps)
        if (top := np.nanmax(logs)) == -np.inf:
            break
        is_heavy = logs > top - layout.depth
        is_edge = is_heavy & _borders(np.isnan(logs))
        if not is_edge.any():
            return Grid(layout, np.fmax(logs, -np.inf), corner)
        reach, edges = 2 + attempt, np.argwhere(is_edge)
        margins = np.maximum([reach - edges.min(axis=0), edges.max(axis=0) + reach + 1 - logs.shape], 0).T
        logs, corner = np.pad(logs, margins, constant_values=np.nan), corner - margins[:, 0]
        if logs.size > 10 * layout.most_nodes:
            break
        wanted = _dilated(np.pad(is_edge, margins), reach) & np.isnan(logs)
    return None


def _borders(marks: Flags) -> Flags:
    """The nodes that are marked, next to one that is, or on the outside of the box."""
    return _dilated(np.pad(marks, 1, constant_values=True), 1)[(slice(1, -1),) * marks.ndim]


def _dilated(marks: Flags, reach: int) -> Flags:
    for _ in range(reach):
        grown = marks.copy()
        for axis in range(marks.ndim):
            before, after = (
                (slice(None),) * axis + (slice(None, -1),),
                (slice(None),) * axis + (slice(1, None),),
            )
            grown[before] |= marks[after]
            grown[after] |= marks[before]
        marks = grown
    return marks
