"""A change of variables that makes any function of a joint density's variables one of its axes."""

from dataclasses import replace
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.axis import Axis
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.joint import cubature
from exactbayes.engine.joint.target import Modes, Target
from exactbayes.engine.line.panels import log_sum_by_row
from exactbayes.engine.rule import Rule
from exactbayes.numerics.roots import sign_changes_by_row
from exactbayes.records import record

_GRID = np.sinh([-60, -30, -12, -6, -3.7, -2.6, -1.7, -0.9, 0.05, 0.95, 1.75, 2.65, 3.75, 6, 12, 30, 60])


@record
class _Substituted:
    """The log density when one coordinate gives way to `f`: a sum over the points of a line where `f` has a value."""

    target: Target
    f: PointFunction
    span: Axis
    axis: int

    def __call__(self, points: Floats, slack: Any = 0.0) -> Floats:
        target, axis = self.target, self.axis
        centre, width = target.modes.centres[0, axis], target.modes.deviations[0, axis]
        levels = self.span.value(points[:, axis])

        def moved(z: Floats, rows: Indices) -> Floats:
            columns = np.repeat(points.T[:, rows], z.size // max(rows.size, 1), axis=1)
            columns[axis] = z.ravel()
            return columns.T

        def on_lines(z: Floats, rows: Indices) -> Floats:
            return np.reshape(self.f(moved(z, rows)), z.shape)

        grid = np.unique(np.clip(centre + width * _GRID, target.low[axis], target.high[axis]))
        row, z = sign_changes_by_row(
            lambda x, rows: on_lines(x, rows) - levels[rows, None],
            np.tile(grid, (len(points), 1)),
            atol=1e-14 * width,
        )
        if not row.size:
            return np.full(len(points), -np.inf)
        step = 1e-3 * (
            np.full(z.size, min(width, 1))
            if np.isfinite(target.low[axis])
            else np.hypot(width, (z - centre) / 10)
        )
        # Between two roots there may be a kink, which the differences must not span.
        gaps = np.where(row[1:] == row[:-1], np.diff(z), np.inf) / 16
        step = np.minimum(step, np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps)))
        around = z[:, None] + step[:, None] * np.array([1.0, 2.0, -1.0, -2.0])
        heights = on_lines(around, row)
        near, far = ((heights[:, :2] - heights[:, 2:]) / (around[:, :2] - around[:, 2:])).T
        logs = target.log_f(moved(z, row)) - np.log(np.abs(4 * near - far) / 3)
        # A sign also changes at a pole or a jump, where the two differences disagree.
        logs = np.where((np.abs(near - far) < 0.2 * np.abs(near)) & (logs < np.inf), logs, -np.inf)
        return np.asarray(log_sum_by_row(logs, row, len(points)) + self.span.log_slope(points[:, axis]))


def substituted(target: Target, rule: Rule, f: PointFunction, span: Axis) -> tuple[Target, int] | None:
    """The target with the free value of `f` in place of one axis; None if `f` is flat in places along every axis."""
    # Whole lines of a grid's nodes may lie where f turns.
    points = rule.typical()
    points = points + np.random.default_rng(0).uniform(-0.1, 0.1, points.shape) @ target.modes.frames[0].T
    steps = cubature.changes(f, target, points)
    scores = np.quantile(np.abs(np.nan_to_num(steps)), 0.05, axis=1)
    if not scores.max() > 0:
        return None
    for axis in range(len(scores)):
        shuffled = points.copy()
        shuffled[:, axis] = np.roll(points[:, axis], len(points) // 2 + 7)
        if (np.sign(cubature.changes(f, target, shuffled)[axis]) != np.sign(steps[axis])).any():
            scores[axis] *= 1e-6
    axis = int(scores.argmax())
    values = span.free(f(points))
    spread = np.diff(np.quantile(values, [0.16, 0.84]))[0] / 2
    centres, frames = target.modes.centres.copy(), target.modes.frames.copy()
    for centre, frame in zip(centres, frames, strict=True):
        slopes = (span.free(f(centre + frame.T / 20)) - span.free(f(centre - frame.T / 20))) * 10
        value = span.free(f(centre[None]))[0]
        if np.isfinite(value) and spread / 30 < np.linalg.norm(slopes) < 3 * spread:
            centre[axis], frame[axis] = value, slopes
        else:
            frame[:] = np.diag(np.linalg.norm(frame, axis=1))
            centre[axis], frame[axis, axis] = np.median(values), spread
    low, high, breaks = target.low.copy(), target.high.copy(), list(target.breaks)
    (low[axis], high[axis]), breaks[axis] = span.reach, np.empty(0)
    modes, log_f = Modes(centres, frames), _Substituted(target, f, span, axis)
    return replace(target, log_f=log_f, low=low, high=high, breaks=tuple(breaks), modes=modes), axis
