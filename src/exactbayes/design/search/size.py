"""The largest chance of rejecting, over the null hypothesis."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.design.boundary.partition import REJECT
from exactbayes.design.chances import Chances, Truths, combined
from exactbayes.design.methods.evaluator import Evaluator
from exactbayes.design.methods.looks import Tally
from exactbayes.design.methods.simulation import standard_error
from exactbayes.design.search.space import Points, parameter_grid, points_in, reaching_edges
from exactbayes.design.study.grids import centre_and_width
from exactbayes.design.study.plan import Plan
from exactbayes.design.tolerances import BOUNDARY_ERROR, SAME_VALUE
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Event, Hypothesis
from exactbayes.inference.events import join
from exactbayes.laws import Region
from exactbayes.notation import Name, free_names

_PEAKS = 3
_ZOOMS = 6
_SCOUTING = 2000
# A chance this near to 1 has no higher peak to find.
_ALL_BUT_CERTAIN = 1e-9
_STRETCHES = 1.0, 6.0


class Supremum(NamedTuple):
    value: float
    at: dict[str, float]
    chances: Chances
    confined: dict[str, Floats]
    """The values to which some parameters were held."""


def supremum(evaluator: Evaluator, given: Truths, purpose: str) -> Supremum:
    """For a study of one row or of several looks. `given` confines some parameters to listed values."""
    null, definitions = _null_of(evaluator.study.plan, purpose), evaluator.study.sampling.definitions
    assert null.event is not None
    confined = {name: np.unique(np.asarray(values)) for name, values in given.items()}
    # A function of several parameters has no axis of its own, so its values narrow the null instead.
    slices = [
        Event(Name(name), Region((value, value, True, True) for value in confined[name]))
        for name in confined.keys() - evaluator.study.ranges.keys()
    ]
    event = definitions.restated(join("and", null.event, *slices))
    null, given = (
        replace(null, event=event),
        {k: v for k, v in confined.items() if k in evaluator.study.ranges},
    )
    used = {name for each in event.events for name in free_names(each.expression)}
    known = {each for name in evaluator.study.ranges for each in (name, name.partition("[")[0])}
    if hidden := used - known:
        raise Error(
            f"{purpose} needs a null about parameters that the data depend on directly, and {min(hidden)} is not one."
        )
    scout = _scout(evaluator, given)
    axes, points, coarse = _on_grid(scout, null, given)
    points, found = _refined(scout, event, axes, points, coarse, given)
    if scout is not evaluator:
        values = np.concatenate([_rejections(scout, each) for each in found])
        tops = np.argsort(-values, kind="stable")[:_PEAKS]
        tops = tops[values[tops] >= values.max() - 3 * standard_error(values.max(), _SCOUTING)]
        points = {name: each[tops] for name, each in points.items()}
        found = [evaluator.chances(points)]
    values = np.concatenate([_rejections(evaluator, each) for each in found])
    # Among values that only rounding tells apart, the most central is the most telling.
    tied = np.flatnonzero(values >= values.max() * (1 - BOUNDARY_ERROR / 10))
    offset = sum(
        np.abs(np.searchsorted(axes[name], points[name][tied]) - len(axes[name]) / 2) for name in axes
    )
    on_lines = sum(np.isin(points[name][tied], evaluator.study.plan.thresholds[name]) for name in axes)
    best = tied[np.lexsort(np.array([offset, len(axes) - np.asarray(on_lines, dtype=int)]))[0]]
    at = {name: float(points[name][best]) for name in axes}
    return Supremum(float(values[best]), at, combined(values, found), confined)


def _scout(evaluator: Evaluator, given: Truths) -> Evaluator:
    """Where each study is costly, a few of them find the peaks, and only those get the full number."""
    study = evaluator.study
    is_one_point = all(np.size(np.asarray(given.get(name, ()))) == 1 for name in study.ranges)
    if (
        evaluator.exact
        or study.sampling.is_quick
        or is_one_point
        or evaluator.simulator.replicates <= _SCOUTING
    ):
        return evaluator
    return Evaluator(study, replace(evaluator.settings, replicates=_SCOUTING))


def _null_of(plan: Plan, purpose: str) -> Hypothesis:
    """With levels, those that are free share one truth, which must be in the null. If none is, any level's must."""
    null = plan.require_null(purpose)
    if not plan.trial.levels:
        return null
    if plan.true_nulls is None:
        raise Error(
            f"{purpose} needs a null about the parameters that make the data, and {null.label} is not one."
        )
    nulls, alike = dict(zip(plan.arms, plan.true_nulls, strict=True)), plan.trial.roster.alike
    return replace(null, event=nulls[alike[0]] if alike else join("or", *nulls.values()))


def _on_grid(evaluator: Evaluator, null: Hypothesis, given: Truths) -> tuple[Points, Points, Chances]:
    """The chances on a grid over the null, which is widened if they have not levelled off at its end."""
    assert null.event is not None
    smooth = {
        k: v for k, v in evaluator.study.ranges.items() if k not in (*given, *evaluator.study.sampling.whole)
    }
    for stretch in _STRETCHES:
        axes = reaching_edges(null.event, grid := _axes(evaluator, given, stretch), smooth)
        points = points_in(null.event, axes, 200 if evaluator.exact else 12)
        if not len(next(iter(points.values()))):
            raise Error(
                f"No value that the parameters may take, within at=, satisfies the null hypothesis {null.label}."
            )
        values = _rejections(evaluator, found := evaluator.chances(points))
        name = _still_rising(
            evaluator, points, found, {name: grid[name] for name in grid if name not in given}
        )
        if name is None:
            is_certain = values.max() >= 1 - _ALL_BUT_CERTAIN
            return axes, points, found._replace(error=max(found.error, is_certain * (1 - values.max())))
    raise Error(
        f"The chance of rejecting is still rising at {name} = {points[str(name)][values.argmax()]:.4g}, where it is "
        f'{values.max():.4g}. Confine {name} to its plausible values, as in at={{"{name}": [...]}}.'
    )


def _refined(
    evaluator: Evaluator, event: AnyEvent, axes: Points, points: Points, coarse: Chances, given: Truths
) -> tuple[Points, list[Chances]]:
    """Close in on the highest peaks: all the points tried, and their chances. A simulation stops at its own noise."""
    found, values, is_noisy = [coarse], _rejections(evaluator, coarse), coarse.replicates is not None
    if len(values) == 1 or values.max() >= 1 - 10 * SAME_VALUE or (is_noisy and len(axes) == 1):
        return points, found
    peaks, highest = _peaks(axes, points, values), values.max()
    boxes = [_box(axes, points, peak, given) for peak in peaks[: 1 if is_noisy else _PEAKS]]
    for _ in range(_ZOOMS):
        zoomed = [_zoomed(event, box, evaluator.study.sampling.whole, is_noisy) for box in boxes]
        counts = [len(next(iter(each.values()))) for _, each in zoomed]
        if sum(counts) <= len(boxes):
            break
        trial = {name: np.concatenate([each[name] for _, each in zoomed]) for name in axes}
        found.append(evaluator.chances(trial))
        points, values = (
            {name: np.append(points[name], trial[name]) for name in axes},
            _rejections(evaluator, found[-1]),
        )
        if is_noisy and values.max() < highest + coarse.error / 2:
            break
        highest, shares = values.max(), np.split(values, np.cumsum(counts)[:-1])
        boxes = [
            _box(grid, each, int(share.argmax()), given)
            for (grid, each), share in zip(zoomed, shares, strict=True)
            if share.size
        ]
    return points, found


def _rejections(evaluator: Evaluator, chances: Chances) -> Floats:
    plan = evaluator.study.plan
    errors = Tally(plan, chances.values).family_error if plan.is_by_level else chances.values[REJECT]
    return np.asarray(np.minimum(errors.sum(axis=0), 1))


def _axes(evaluator: Evaluator, given: Truths, stretch: float) -> Points:
    axes = {}
    for name in evaluator.study.ranges:
        values = given.get(name)
        axes[name] = (
            parameter_grid(evaluator, name, 97 if evaluator.exact else 5 if stretch == 1 else 9, stretch)
            if values is None
            else np.asarray(values)
        )
    if (
        evaluator.exact
        and len(axes) == len(evaluator.study.statistics) == 1
        and not (given or evaluator.study.sampling.whole)
    ):
        axes = {
            name: np.union1d(grid, _aimed_at_regions(evaluator, name, grid)) for name, grid in axes.items()
        }
    return axes


def _aimed_at_regions(evaluator: Evaluator, name: str, grid: Floats) -> Floats:
    """True values that centre the statistic on each boundary, so that no small far region escapes the grid."""
    centres = centre_and_width(evaluator.study.laws({name: grid})[0])[0][-1]
    order = np.argsort(centres)
    cuts = evaluator.study.partition.cells(len(evaluator.study) - 1)[0][1:-1]
    return np.asarray(np.interp(np.append(cuts, (cuts[1:] + cuts[:-1]) / 2), centres[order], grid[order]))


def _still_rising(
    evaluator: Evaluator, points: Points, found: Chances, axes: Mapping[str, Floats]
) -> str | None:
    """A parameter in which the chance is still rising where the grid ends and its range does not."""
    values = _rejections(evaluator, found)
    best = int(values.argmax())
    noise = 10 * found.error * values[best] if found.replicates is None else 2 * found.error
    if values[best] >= 1 - _ALL_BUT_CERTAIN:
        return None
    for name, grid in axes.items():
        value, allowed = points[name][best], evaluator.study.ranges[name]
        # The null's edge may leave the grid between two of its points.
        rivals = points[name][values >= values[best] / 2]
        ends = 1 + len(grid) // 30
        is_last = (value <= min(grid[:ends].max(), rivals.min()) and grid[0] not in allowed.edges) or (
            value >= max(grid[-ends:].min(), rivals.max()) and grid[-1] not in allowed.edges
        )
        others = values[points[name] != value]
        is_highest = others.size and values[best] > others.max() + noise
        is_free = grid[0] <= value <= grid[-1] and value not in evaluator.study.plan.thresholds[name]
        if is_last and is_highest and is_free:
            return name
    return None


def _peaks(axes: Points, points: Points, values: Floats) -> list[int]:
    """The highest few points that are not next to a higher one."""
    places = np.array([np.searchsorted(axes[name], points[name]) for name in axes])
    adjacent = np.abs(places[:, :, None] - places[:, None, :]).max(axis=0) <= 1
    tops = np.flatnonzero(values >= np.where(adjacent, values, 0).max(axis=1))
    return [int(top) for top in tops[np.argsort(-values[tops])] if values[top] >= 0.8 * values.max()]


def _box(axes: Points, points: Points, index: int, given: Truths) -> Points:
    """For each parameter, a point's value between the grid's next values on either side."""
    box = {}
    for name, grid in axes.items():
        value = points[name][index]
        below, above = (
            grid[grid < value - SAME_VALUE / 10 * abs(value)][-1:],
            grid[grid > value + SAME_VALUE / 10 * abs(value)][:1],
        )
        box[name] = np.array([value]) if name in given else np.concatenate([below, [value], above])
    return box


def _zoomed(event: AnyEvent, box: Points, whole: frozenset[str], is_costly: bool) -> tuple[Points, Points]:
    step, most = (1 / 3, 4) if is_costly else (1 / 6, 25)
    grid = {
        name: np.unique(np.interp(np.arange(0, len(ends) - 0.99, step), np.arange(len(ends)), ends))
        for name, ends in box.items()
    }
    grid |= {name: np.unique(np.rint(grid[name])) for name in whole}
    return grid, points_in(event, grid, most)
