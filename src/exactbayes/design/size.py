"""The largest chance of rejecting, over the null hypothesis."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.design.engine import Engine
from exactbayes.design.landmarks import centre_and_width
from exactbayes.design.partition import REJECT
from exactbayes.design.solver import Chances, Truths, combined
from exactbayes.design.space import Points, parameter_grid, points_in
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent
from exactbayes.laws import Law
from exactbayes.notation import names

_PEAKS = 3
_ZOOMS = 6


class Supremum(NamedTuple):
    value: float
    at: dict[str, float]
    chances: Chances


def supremum(engine: Engine, given: Truths, purpose: str) -> Supremum:
    """For a study of one row or of several looks. `given` confines some parameters to listed values."""
    null = engine.study.plan.require_hypotheses(purpose).null
    assert null.event is not None
    used = {name for each in null.event.events for name in names(each.expression)}
    if hidden := (used & set(engine.study.plan.experiment.parameters)) - {
        n.partition("[")[0] for n in engine.study.ranges
    }:
        raise Error(
            f"{purpose} needs a null about parameters that the data depend on directly, and {min(hidden)} is not one."
        )
    axes, whole = _axes(engine, given), engine.study.sampling.whole
    points = points_in(null.event, axes, 200 if engine.exact else 12)
    if not len(next(iter(points.values()))):
        raise Error(
            f"No value that the parameters may take, within at=, satisfies the null hypothesis {null.label}."
        )
    found = [engine.chances(points)]
    values = _rejections(found[0])
    _require_attained(engine, points, values, {name: axes[name] for name in axes if name not in given})
    if found[0].replicates is None and len(values) > 1 and values.max() < 1 - 1e-12:
        boxes = [_box(axes, points, peak, given) for peak in _peaks(axes, points, values)]
        for _ in range(_ZOOMS):
            zoomed = [_zoomed(null.event, box, whole) for box in boxes]
            trial = {name: np.concatenate([each[name] for _, each in zoomed]) for name in axes}
            if len(next(iter(trial.values()))) <= len(boxes):
                break
            found.append(engine.chances(trial))
            shares = np.split(
                _rejections(found[-1]), np.cumsum([len(each[next(iter(axes))]) for _, each in zoomed])
            )
            boxes = [
                _box(grid, each, int(share.argmax()), given)
                for (grid, each), share in zip(zoomed, shares, strict=False)
                if share.size
            ]
            points = {name: np.append(points[name], trial[name]) for name in axes}
            values = np.append(values, _rejections(found[-1]))
    # Among values that only rounding tells apart, the most central is the most telling.
    tied = np.flatnonzero(values >= values.max() * (1 - 1e-11))
    offset = sum(
        np.abs(np.searchsorted(axes[name], points[name][tied]) - len(axes[name]) / 2) for name in axes
    )
    on_lines = sum(np.isin(points[name][tied], engine.study.plan.thresholds[name]) for name in axes)
    best = tied[np.lexsort(np.array([offset, len(axes) - np.asarray(on_lines, dtype=int)]))[0]]
    return Supremum(
        float(values[best]), {name: float(points[name][best]) for name in axes}, combined(values, found)
    )


def _rejections(chances: Chances) -> Floats:
    return np.asarray(np.minimum(chances.values[REJECT].sum(axis=0), 1))


def _axes(engine: Engine, given: Truths) -> Points:
    axes = {}
    for name in engine.study.ranges:
        if isinstance(values := given.get(name), Law):
            raise Error(
                f"The size is a supremum, so at= takes values of {name}, not a design prior. For an average over "
                "the null, use misleading_evidence."
            )
        axes[name] = (
            parameter_grid(engine, name, 97 if engine.exact else 5) if values is None else np.unique(values)
        )
    if (
        engine.exact
        and len(axes) == len(engine.study.statistics) == 1
        and not (given or engine.study.sampling.whole)
    ):
        axes = {name: np.union1d(grid, _aimed_at_regions(engine, name, grid)) for name, grid in axes.items()}
    return axes


def _aimed_at_regions(engine: Engine, name: str, grid: Floats) -> Floats:
    """True values that centre the statistic on each boundary, so that no small far region escapes the grid."""
    centres = centre_and_width(engine.study.laws({name: grid})[0])[0][-1]
    order = np.argsort(centres)
    cuts = engine.study.partition.cells(len(engine.study) - 1)[0][1:-1]
    return np.asarray(np.interp(np.append(cuts, (cuts[1:] + cuts[:-1]) / 2), centres[order], grid[order]))


def _require_attained(engine: Engine, points: Points, values: Floats, axes: Mapping[str, Floats]) -> None:
    """Refuse if the chance is still rising where the grid ends and the parameter's range does not."""
    best = int(values.argmax())
    for name, grid in axes.items():
        outermost = points[name] == points[name][best]
        open_end = (
            points[name][best] in (grid[0], grid[-1])
            and points[name][best] not in engine.study.ranges[name].edges
        )
        if (
            not engine.exact
            or not open_end
            or outermost.all()
            or points[name][best] in engine.study.plan.thresholds[name]
        ):
            continue
        if values[best] < 1 - 1e-9 and values[best] > values[~outermost].max() * (1 + 1e-6):
            raise Error(
                f"The chance of rejecting is still rising at {name} = {points[name][best]:.4g}, where it is "
                f'{values[best]:.4g}. Confine {name} to its plausible values, as in at={{"{name}": [...]}}.'
            )


def _peaks(axes: Points, points: Points, values: Floats) -> list[int]:
    """The highest few points that are not next to a higher one."""
    places = np.array([np.searchsorted(axes[name], points[name]) for name in axes])
    adjacent = np.abs(places[:, :, None] - places[:, None, :]).max(axis=0) <= 1
    tops = np.flatnonzero(values >= np.where(adjacent, values, 0).max(axis=1))
    return [int(top) for top in tops[np.argsort(-values[tops])[:_PEAKS]] if values[top] >= 0.8 * values.max()]


def _box(axes: Points, points: Points, index: int, given: Truths) -> Points:
    """For each parameter, a point's value between the grid's next values on either side."""
    box = {}
    for name, grid in axes.items():
        value = points[name][index]
        below, above = (
            grid[grid < value - 1e-14 * abs(value)][-1:],
            grid[grid > value + 1e-14 * abs(value)][:1],
        )
        box[name] = np.array([value]) if name in given else np.concatenate([below, [value], above])
    return box


def _zoomed(event: AnyEvent, box: Points, whole: frozenset[str]) -> tuple[Points, Points]:
    grid = {
        name: np.unique(np.interp(np.arange(0, len(ends) - 0.99, 1 / 6), np.arange(len(ends)), ends))
        for name, ends in box.items()
    }
    grid |= {name: np.unique(np.rint(grid[name])) for name in whole}
    return grid, points_in(event, grid, 25)
