"""Where to look closely: true values near which a rule may turn, and grids about them. They never say where to stop."""

from functools import lru_cache

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.design.chances import Truths
from exactbayes.design.study.plan import Plan
from exactbayes.design.tolerances import FARTHEST_TRUTH, NEAR_ZERO, SAME_VALUE
from exactbayes.engine.axis import Axis
from exactbayes.errors import Error
from exactbayes.laws import Law

_MOST = 12
_SHARES = np.array([0.5, 0.02, 0.98])
_FINE_SHARES = np.linspace(0.05, 0.95, 7)
_FAR = np.array([30, 60, 150, 500, 3e3, 3e4, 1e6])
_MOST_LOG_DISTANCE = 60.0
_EVERY_COUNT_UP_TO = 4
_FAR_IN_LOGS = np.geomspace(_MOST_LOG_DISTANCE / 4, _MOST_LOG_DISTANCE, len(_FAR))


def key_truths_of(plan: Plan, hints: Truths) -> dict[str, Floats]:
    """Columns of true values, strictly inside the ranges. The first is central, and each other moves one parameter."""
    if hints.keys() & plan.sampling.definitions.expressions.keys():
        hints = _of_parameters(plan, hints)
    each = {name: _values(plan, name, hints.get(name)) for name in plan.sampling.ranges}
    count = 1 + sum(len(values) - 1 for values in each.values())
    columns, start = {}, 1
    for name, values in each.items():
        columns[name] = np.full(count, values[0])
        columns[name][start : (start := start + len(values) - 1)] = values[1:]
    return columns


def _of_parameters(plan: Plan, hints: Truths) -> Truths:
    """Hints on defined names as hints on parameters, at the centre of each design prior."""
    centres = {name: hint.median() if isinstance(hint, Law) else hint for name, hint in hints.items()}
    try:
        solved = plan.sampling.definitions.solved(centres)
    except Error:
        # Values that only confine a search need not settle the parameters.
        return hints
    return {name: np.ravel(values) for name, values in solved.items()} | dict(hints)


def _values(plan: Plan, name: str, hint: Floats | Law | None) -> list[float]:
    values: list[float] = []
    if isinstance(hint, Law):
        values += hint.ppf(_SHARES).tolist()
    elif hint is not None:
        ordered = np.sort(hint)
        values += ordered[[len(ordered) // 2, 0, -1]].tolist()
    values += plan.thresholds[name]
    sides = (plan.hypotheses.null, plan.hypotheses.alternative) if plan.hypotheses else ()
    priors = [side.prior for side in sides if side.parameter == name and side.point is None]
    for prior in (*priors, plan.experiment.prior_of(name) if len(plan.sampling.ranges) == 1 else None):
        if prior is not None:
            values += _typical(prior)
    if name in plan.sampling.whole:
        values = np.rint(values).tolist()
    low, high = plan.sampling.ranges[name].bounds
    inside = list(
        dict.fromkeys(value for value in values if low < value < high and abs(value) < FARTHEST_TRUTH)
    )
    return inside[:_MOST] or [float(Axis(low, high).value(np.zeros(())))]


@lru_cache(maxsize=64)
def _typical(prior: Law) -> list[float]:
    return list(np.ravel(prior.ppf(_FINE_SHARES if prior.has_atoms else 0.5)).tolist())


def centre_and_width(law: Law) -> tuple[Floats, Floats]:
    """The mean and the standard deviation, or their like where those do not exist."""
    centre, width = law.mean(), law.std()
    if np.isfinite(width).all():
        return centre, width
    centre, heavy = np.array(centre), ~np.isfinite(width)
    if (undefined := ~np.isfinite(centre)).any():
        centre[undefined] = law[undefined].median()
    with np.errstate(divide="ignore"):
        return centre, np.where(heavy, 0.4 / np.asarray(law.pdf(centre)), width)


@np.errstate(all="ignore")
def inner_value(axis: Axis, free: Floats) -> Floats:
    """The value at a free coordinate, kept off the walls that it may round to."""
    low, high = np.nextafter(axis.low, np.inf) + NEAR_ZERO, np.nextafter(axis.high, -np.inf) - NEAR_ZERO
    return np.asarray(np.clip(axis.value(free), low, high))


@np.errstate(all="ignore")
def scan_grid(
    low: Floats, high: Floats, centres: Floats, widths: Floats, counts: bool, density: int
) -> Floats:
    """For each row, sorted values of a statistic: dense about each centre, and reaching far beyond them all.

    `low` and `high` are columns. About each centre there are `density` points, within 12 of its widths.
    """
    if counts and np.max(high - low) <= _EVERY_COUNT_UP_TO * density:
        return np.minimum(low + np.arange(np.max(high - low) + 1), high)
    axis = Axis(low - 0.5, high + 0.5) if counts else Axis(low, high)
    middle = axis.free(centres)
    scale = np.maximum(widths, 0.5 * counts) / np.exp(axis.log_slope(middle))
    if axis.is_bounded:
        scale = np.minimum(scale, 1.0)
    usable = np.isfinite(middle) & np.isfinite(scale) & (scale > 0)
    spare = np.arange(len(middle)), usable.argmax(axis=1)
    middle = np.where(usable, middle, np.where(usable[spare], middle[spare], 0.0)[:, None])
    scale = np.where(usable, scale, np.where(usable[spare], scale[spare], 1.0)[:, None])
    near = middle[:, :, None] + scale[:, :, None] * np.sinh(6.4 * np.arange(density) / (density - 1) - 3.2)
    first, last = middle.min(axis=1, keepdims=True), middle.max(axis=1, keepdims=True)
    far = np.maximum(scale.max(axis=1, keepdims=True), (last - first) / 50) * _FAR
    if axis.is_bounded:
        far = np.minimum(far, _FAR_IN_LOGS)
    across = first + (last - first) * np.arange(1, density // 2 + 1) / (density // 2 + 1)
    grid = axis.value(
        np.sort(np.hstack([first - far, near.reshape(len(near), -1), across, last + far]), axis=1)
    )
    if counts:
        largest = np.maximum(1e15, 1e3 * np.abs(centres).max(axis=1, keepdims=True))
        grid = np.clip(np.rint(grid), np.maximum(low, -largest), np.minimum(high, largest))
        ends = np.where(np.isfinite(low), low, grid[:, :1]), np.where(np.isfinite(high), high, grid[:, -1:])
        # A turn shows only between two neighbours, so each end needs one close by.
        inner = np.clip(np.hstack([ends[0] + 1, grid, ends[1] - 1]), *ends)
        return np.sort(np.hstack([ends[0], inner, ends[1]]), axis=1)
    inset = [SAME_VALUE * np.abs(np.where(np.isfinite(end), end, 0)) + NEAR_ZERO for end in (low, high)]
    return np.clip(grid, low + inset[0], high - inset[1])
