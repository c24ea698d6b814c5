"""The trapezoid rule on whitened and stretched axes: the short path for up to three variables.

Its nodes fall into 2^d rules of twice the step, by the parity of their indices. The stated error is a quarter of
theirs, so it holds for a kink too, and is far above the true error of a smooth integrand.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.engine.accuracy import JOINT_TOLERANCE, MOST_WORK
from exactbayes.engine.axis import Axis, Stretch
from exactbayes.engine.integrand import PointFunction, within
from exactbayes.engine.joint.profiles import Sinh, profile
from exactbayes.engine.joint.quantiles import linear_weights
from exactbayes.engine.joint.target import Target, ordered_root
from exactbayes.engine.rule import Rule, error_after_halving
from exactbayes.numerics.logs import log_sum_exp
from exactbayes.numerics.roots import EPSILON
from exactbayes.records import record

DEPTHS = (24.0, 36.0, 52.0, 36.0)
"""How many logs below the heaviest node each refinement reaches."""
TRUSTED_ABOVE_DEPTH = 15.0
"""A sum is right to the tolerance if its own peak stands this many logs above the depth."""
_MOST_NODES = (5_000, 40_000, 400_000)
"""For each number of variables. Past this, nested lines cost less."""
_REFINEMENTS = (0.8, 0.8, 0.4)
_LEAST_STEP, _SURVEY_STEP = 0.04, 1.0
_TRIED_STEPS, _FIRST_RIPPLE = np.geomspace(_LEAST_STEP, 0.6, 12), JOINT_TOLERANCE / 10
# How many logs a survey may be off by between its nodes.
_GUESS_ERROR = 1.0
# A grid whose heaviest node is more standard deviations than this from the mode has not seen that mode.
_BESIDE_MODE = 2.0


@record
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

    @property
    def depth(self) -> float:
        return DEPTHS[self.level]

    def place(self, u: Floats) -> tuple[Floats, Floats]:
        """The nodes at u, which has an axis to a row, and the slopes of the stretch there."""
        y, slopes = Sinh(self.sinh.c[:, None], self.sinh.skew[:, None])(u)
        return (self.frame @ y + self.centre[:, None]).T, slopes

    def weigh(self, u: Floats, slack: Floats) -> Floats:
        """The log integrand in u."""
        z, slopes = self.place(u)
        return np.asarray(
            within(self.log_f, self.low, self.high, z, slack) + np.log(reduce(np.multiply, slopes))
        )


class _Box(NamedTuple):
    """Logs at nodes that are `steps` apart, the first of which has the index `corner`."""

    logs: Floats
    corner: Floats
    steps: Floats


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
        self.is_converged = self.error <= 2 * (JOINT_TOLERANCE + self.noise)

    def reweighted(self, target: Target, log_ratio: PointFunction, is_exact: bool) -> "Grid | None":
        """That of a target which is this integrand times exp(log_ratio), if these nodes resolve its one mode.

        The grid spreads where its rim has risen. Light nodes are rough unless `is_exact`, so those that rise are
        weighed again.
        """
        layout, (centres, frames) = replace(self.layout, log_f=target.log_f), target.modes
        had = self.logs > -np.inf
        z = layout.place(((np.argwhere(had) + self.corner) * layout.steps).T)[0]
        logs = self.logs.copy()
        logs[had] += np.nan_to_num(log_ratio(z), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        offset = np.linalg.solve(frames[0], z[logs[had].argmax()] - centres[0])
        if not (np.linalg.norm(offset) < _BESIDE_MODE and self.noise < _FIRST_RIPPLE):
            return None
        rises = (logs - logs.max()) - (self.logs - self.logs.max())
        is_known = (logs > -np.inf) & (is_exact | (rises < _GUESS_ERROR))
        box = _flooded(layout, _Box(logs, self.corner, layout.steps), is_rough=False, is_known=is_known)
        return grid if box and (grid := Grid(layout, box.logs, box.corner)).is_converged else None

    def places(self, axis: int) -> Floats:
        """The nodes' values of u along an axis."""
        return np.asarray((self.corner[axis] + np.arange(self.logs.shape[axis])) * self.layout.steps[axis])

    @cached_property
    def rule(self) -> Rule:
        layout, runs = self.layout, [np.nonzero(self.heights[each] > 0) for each in self.parities]
        index = [
            np.concatenate(
                [2 * run[axis] + each[axis].start for run, each in zip(runs, self.parities, strict=True)]
            )
            for axis in range(self.logs.ndim)
        ]
        stretches = (
            Sinh(*each)(self.places(axis))[0] for axis, each in enumerate(zip(*layout.sinh, strict=True))
        )
        y, nodes = (
            np.array(list(map(np.take, stretches, index))),
            np.ravel_multi_index(index, self.logs.shape),
        )
        return Rule(
            self.log_value,
            self.error,
            (layout.frame @ y + layout.centre[:, None]).T,
            np.log(self.heights.take(nodes) / self.total),
            np.cumsum([0, *(run[0].size for run in runs[:-1])]),
            self.is_rim.take(nodes),
            self.unseen,
            is_nested=True,
            finer=self._finer_rule,
        )

    @cached_property
    def finer(self) -> "Grid | None":
        layout = self.layout
        if layout.level + 1 == len(DEPTHS):
            return None
        layout = replace(layout, steps=layout.steps * _REFINEMENTS[layout.level], level=layout.level + 1)
        return (survey := _survey(layout)) and _converged(layout, survey)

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
    """The grid round one mode, or None if the integrand is too far from a bell. `log_f` takes points and their slack.

    The variable that is first in `order` follows one axis alone.
    """
    # One grid on upright axes gives every marginal.
    root = ordered_root(frame, np.array(order), upright=True)
    if not np.isfinite(root).all():
        return None
    score = np.sqrt(2 * DEPTHS[0])
    scales, sinh, is_single = profile(lambda z: within(log_f, low, high, z, np.inf), centre, root, score)
    if not is_single:
        return None
    most_nodes = int(min(_MOST_NODES[centre.size - 1], MOST_WORK / 4 / cost))
    layout = Layout(log_f, low, high, centre, root * scales, sinh, np.ones(centre.size), most_nodes)
    survey = _survey(layout)
    return survey and _converged(replace(layout, steps=_first_steps(survey.logs)), survey)


def _survey(layout: Layout) -> _Box | None:
    """Rough values on a coarse grid, which show where the nodes must go and how heavy each will be."""
    half, steps = np.ceil(np.sqrt(2 * layout.depth) / _SURVEY_STEP), np.full(layout.centre.size, _SURVEY_STEP)
    bell = -reduce(np.add.outer, [(np.arange(-half, half + 1) * step) ** 2 / 2 for step in steps])
    return _flooded(layout, _Box(bell, np.full(steps.size, -half), steps), is_rough=True)


def _first_steps(logs: Floats) -> Floats:
    """A bell whose log bends by k in a step has a ripple of 2 exp(-π²/2k). That is averaged over a survey's nodes."""
    steps = []
    for axis in range(logs.ndim):
        line = np.moveaxis(logs, axis, 0)
        bends = (2 * line[1:-1] - line[2:] - line[:-2]) / _SURVEY_STEP**2
        is_bent = (bends > 0) & (bends < np.inf)
        shares, bends = np.exp(line[1:-1][is_bent] - log_sum_exp(logs.ravel())), bends[is_bent]
        ripples = 2 * np.exp(-(np.pi**2) / 2 / np.outer(_TRIED_STEPS**2, bends)) @ shares
        steps.append(np.exp(np.interp(np.log(_FIRST_RIPPLE), np.log(ripples + 1e-300), np.log(_TRIED_STEPS))))
    return np.array(steps)


def _converged(layout: Layout, survey: _Box) -> Grid | None:
    """Shorten the steps along which ripples remain, as far as a ripple that falls exponentially would need."""
    for _ in range(4):
        if layout.steps.min() < _LEAST_STEP or (grid := _filled(layout, survey)) is None:
            break
        if grid.is_converged:
            return grid
        aim, factors = JOINT_TOLERANCE, np.ones(layout.steps.size)
        for index in np.argwhere(grid.ripples > aim):
            shrink = np.log(min(grid.ripples[tuple(index)], 0.5)) / np.log(aim)
            factors = np.where(index, np.minimum(factors, 0.85 * shrink), factors)
        if factors.min() == 1:
            break
        layout = replace(layout, steps=layout.steps * np.maximum(factors, 0.3))
    return None


def _filled(layout: Layout, survey: _Box) -> Grid | None:
    """The survey, interpolated along each axis in turn, is the first guess."""
    top, ratios = survey.logs.max(), survey.steps / layout.steps
    if np.count_nonzero(survey.logs > top - layout.depth) * ratios.prod() > layout.most_nodes:
        return None
    guess, corner = np.maximum(survey.logs, top - 3 * layout.depth), np.ceil(survey.corner * ratios)
    for first, start, ratio in zip(corner, survey.corner, ratios, strict=True):
        places = np.arange(first, (start + len(guess) - 1) * ratio) / ratio - start
        guess = np.tensordot(guess, linear_weights(places, np.arange(len(guess), dtype=float)), (0, 1))
    box = _flooded(layout, _Box(guess, corner, layout.steps), is_rough=False)
    return box and Grid(layout, box.logs, box.corner)


def _flooded(layout: Layout, guess: _Box, is_rough: bool, is_known: Flags | bool = False) -> _Box | None:
    """Start from the nodes that the guess puts above the depth, and spread from every node that still is.

    Where it `is_known`, the guess is the value.
    """

    def slack_at(logs: Floats, top: float) -> Floats:
        return np.maximum(top - logs - layout.depth + TRUSTED_ABOVE_DEPTH, np.inf if is_rough else 0.0)

    corner, steps, top = guess.corner, guess.steps, guess.logs.max()
    logs, count = np.where(is_known, guess.logs, np.nan), int(np.count_nonzero(is_known))
    wanted = np.flatnonzero(_dilated(guess.logs > top - layout.depth - _GUESS_ERROR, 1) & np.isnan(logs))
    slack, top = slack_at(guess.logs.take(wanted), top), guess.logs.max(where=is_known, initial=-np.inf)
    for attempt in range(24):
        if (count := count + wanted.size) > layout.most_nodes:
            break
        u = (np.array(np.unravel_index(wanted, logs.shape)) + corner[:, None]) * steps[:, None]
        found = layout.weigh(u, slack)
        if (top := found.max(initial=top)) == -np.inf:
            break
        if (is_heavier := slack > slack_at(found, top) + 3 * _GUESS_ERROR).any():
            found[is_heavier] = layout.weigh(u[:, is_heavier], slack_at(found[is_heavier], top))
        logs.put(wanted, found)
        is_edge = (logs > top - layout.depth) & _borders(np.isnan(logs))
        if not is_edge.any():
            return _Box(np.fmax(logs, -np.inf), corner, steps)
        reach, edges = 2 + attempt, np.argwhere(is_edge)
        margins = np.maximum([reach - edges.min(axis=0), edges.max(axis=0) + reach + 1 - logs.shape], 0).T
        least, logs = slack_at(logs[is_edge].max(), top), np.pad(logs, margins, constant_values=np.nan)
        if logs.size > 10 * layout.most_nodes:
            break
        wanted = np.flatnonzero(_dilated(np.pad(is_edge, margins), reach) & np.isnan(logs))
        corner, slack = corner - margins[:, 0], np.full(wanted.size, least)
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
