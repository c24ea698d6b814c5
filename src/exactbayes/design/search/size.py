"""The largest chance of rejecting, over the null hypothesis."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.design.boundary.partition import REJECT
from exactbayes.design.chances import Chances, Truths, combined, count_of, picked
from exactbayes.design.methods.evaluator import Evaluator
from exactbayes.design.methods.looks import TrialChances
from exactbayes.design.methods.simulation import SimulationBlock, source_at, standard_error
from exactbayes.design.search.space import NullRegion, Points, parameter_grid, points_in, reaching_edges
from exactbayes.design.study.closure import names_in
from exactbayes.design.study.grids import centre_and_width
from exactbayes.design.study.judge import Overlap
from exactbayes.design.study.plan import Plan
from exactbayes.design.tolerances import BOUNDARY_ERROR, NEAR_ZERO, SAME_VALUE
from exactbayes.errors import Error
from exactbayes.inference.events import join
from exactbayes.inference.screening import InDoubt

_PEAKS = 3
_ZOOMS = 6
_SCOUTING, _TRIED = 2000, 50
# A chance this near to 1 has no higher peak to find.
_ALL_BUT_CERTAIN = 1e-9
_STRETCH = 6.0


class Supremum(NamedTuple):
    value: float
    at: dict[str, float]
    chances: Chances
    confined: dict[str, Floats]
    """The values to which some parameters were held."""


def supremum(evaluator: Evaluator, given: Truths, purpose: str) -> Supremum:
    """For a study of one row or of several looks. `given` confines some parameters to listed values."""
    plan, given = evaluator.study.plan, {name: np.unique(np.asarray(each)) for name, each in given.items()}
    space = _space_of(plan, given, purpose)
    scout = _scout(evaluator, space, given)
    axes, points, coarse = _on_grid(scout, space, given)
    points, found = _refined(scout, space, axes, points, coarse, given)
    if scout is not evaluator:
        values = np.concatenate([_rejections(scout, each) for each in found])
        tops = np.argsort(-values, kind="stable")[:_PEAKS]
        tops = tops[values[tops] >= values.max() - 3 * standard_error(values.max(), _SCOUTING)]
        points = {name: each[tops] for name, each in points.items()}
        found = [_chances(evaluator, space.truths(points))]
    values = np.concatenate([_rejections(evaluator, each) for each in found])
    # Among values that only rounding tells apart, the most central is the most telling.
    tied = np.flatnonzero(values >= values.max() * (1 - BOUNDARY_ERROR / 10))
    offset = sum(
        np.abs(np.searchsorted(axes[name], points[name][tied]) - len(axes[name]) / 2) for name in axes
    )
    on_lines = sum(np.isin(points[name][tied], plan.thresholds.get(name, ())) for name in axes)
    best = tied[np.lexsort(np.array([offset, len(axes) - np.asarray(on_lines, dtype=int)]))[0]]
    truth = space.truths({name: each[[best]] for name, each in points.items()})
    at = plan.sampling.labelled({name: float(truth[name][0]) for name in plan.sampling.ranges})
    return Supremum(float(values[best]), at, combined(values, found), given)


def _chances(evaluator: Evaluator, truths: Points, like: Chances | None = None) -> Chances:
    """Ranges are for one parameter at a time, so the model may not allow some points. Those have no outcomes.

    That may be all of them, if there are chances that theirs are `like`.
    """
    try:
        return evaluator.chances(truths)
    except Error:
        blocks = (
            SimulationBlock(evaluator.study, source_at(truths, k), (0, 0), _TRIED)
            for k in range(count_of(truths))
        )
        if (is_possible := np.array([each.is_possible for each in blocks])).all() or not (
            like or is_possible.any()
        ):
            raise
    found = (
        like
        if like and not is_possible.any()
        else evaluator.chances(picked(truths, np.flatnonzero(is_possible)))
    )
    values = np.zeros((*found.values.shape[:-1], len(is_possible)))
    values[..., is_possible] = found.values[..., : is_possible.sum()]
    return found._replace(values=values)


def _scout(evaluator: Evaluator, space: NullRegion, given: Truths) -> Evaluator:
    """Where each study is costly, a few of them find the peaks, and only those get the full number."""
    study = evaluator.study
    is_one_point = all(np.size(np.asarray(given.get(name, ()))) == 1 for name in space.coordinates)
    if (
        evaluator.exact
        or study.sampling.is_quick
        or is_one_point
        or evaluator.simulator.replicates <= _SCOUTING
    ):
        return evaluator
    return Evaluator(study, replace(evaluator.settings, replicates=_SCOUTING))


def _space_of(plan: Plan, given: Truths, purpose: str) -> NullRegion:
    """With levels, those that are free share one truth, which must be in the null. If none is, any level's must."""
    null, nulls = plan.require_null(purpose), plan.true_nulls or []
    if not nulls or not names_in(*nulls) <= plan.sampling.ranges.keys():
        raise Error(
            f"{purpose} needs a null about parameters that the data depend on directly, and {null.label} is not one."
        )
    if not (free := plan.free_levels(given)):
        return NullRegion.of(plan.sampling, join("or", *nulls), {}, given)
    first, *others = map(plan.participants.parameters_of, free)
    pairs = ((own[key], first[key]) for own in others for key in own.keys() & first.keys())
    ties = {name: other for name, other in pairs if {name, other} <= plan.sampling.ranges.keys()}
    return NullRegion.of(plan.sampling, nulls[list(plan.arms).index(free[0])], ties, given)


def _on_grid(evaluator: Evaluator, space: NullRegion, given: Truths) -> tuple[Points, Points, Chances]:
    """The chances on a grid over the null, which is widened if they have not levelled off at its end."""
    study = evaluator.study
    smooth = {k: study.ranges[k] for k in space.coordinates if k not in (*given, *study.sampling.whole)}
    stretches, rising = dict.fromkeys(space.coordinates, 1.0), None
    while True:
        axes = reaching_edges(space, grid := _axes(evaluator, space, given, stretches), smooth)
        points = points_in(space, axes, 200 if evaluator.exact else 12)
        if not len(next(iter(points.values()))):
            null = study.plan.require_null("The size")
            raise Error(
                f"No value that the parameters may take, within at=, satisfies the null hypothesis {null.label}."
            )
        try:
            values = _rejections(evaluator, found := _chances(evaluator, space.truths(points)))
        except Error as error:
            # Data from so far out may have no posterior that floats can hold.
            raise (error if rising is None or isinstance(error, Overlap | InDoubt) else rising) from None
        name = _still_rising(
            evaluator, points, found, {name: grid[name] for name in grid if name not in given}
        )
        if name is None:
            is_certain = values.max() >= 1 - _ALL_BUT_CERTAIN
            return axes, points, found._replace(error=max(found.error, is_certain * (1 - values.max())))
        rising = Error(
            f"The chance of rejecting is still rising at {name} = {points[name][values.argmax()]:.4g}, where it is "
            f'{values.max():.4g}. Confine {name} to its plausible values, as in at={{"{name}": [...]}}.'
        )
        if stretches[name] == _STRETCH:
            raise rising
        # Far data are costly to fit, so a simulation goes further only where it must.
        stretches |= dict.fromkeys(stretches if evaluator.exact else [name], _STRETCH)


def _refined(
    evaluator: Evaluator, space: NullRegion, axes: Points, points: Points, coarse: Chances, given: Truths
) -> tuple[Points, list[Chances]]:
    """Close in on the highest peaks: all the points tried, and their chances. A simulation stops at its own noise."""
    found, values, is_noisy = [coarse], _rejections(evaluator, coarse), coarse.replicates is not None
    if len(values) == 1 or values.max() >= 1 - 10 * SAME_VALUE or (is_noisy and len(axes) == 1):
        return points, found
    peaks, highest = _peaks(axes, points, values), values.max()
    boxes = [_box(axes, points, peak, given) for peak in peaks[: 1 if is_noisy else _PEAKS]]
    for _ in range(_ZOOMS):
        zoomed = [_zoomed(space, box, evaluator.study.sampling.whole, is_noisy) for box in boxes]
        counts = [len(next(iter(each.values()))) for _, each in zoomed]
        if sum(counts) <= len(boxes):
            break
        trial = {name: np.concatenate([each[name] for _, each in zoomed]) for name in axes}
        found.append(_chances(evaluator, space.truths(trial), coarse))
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
    if not (is_noisy or found[-1].values.any(axis=(0, 1)).all()) and len(found) > 1:
        # A peak at the edge of what the model allows is only approached.
        gain = min(np.ptp(values[values >= values.max() / 2]), 1 - values.max())
        found[-1] = found[-1]._replace(error=max(found[-1].error, float(gain / max(values.max(), NEAR_ZERO))))
    return points, found


def _rejections(evaluator: Evaluator, chances: Chances) -> Floats:
    plan = evaluator.study.plan
    errors = TrialChances(plan, chances.values).family_error if plan.is_by_level else chances.values[REJECT]
    return np.asarray(np.minimum(errors.sum(axis=0), 1))


def _axes(evaluator: Evaluator, space: NullRegion, given: Truths, stretches: Mapping[str, float]) -> Points:
    axes = {}
    for name, stretch in stretches.items():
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


def _zoomed(space: NullRegion, box: Points, whole: frozenset[str], is_costly: bool) -> tuple[Points, Points]:
    step, most = (1 / 3, 4) if is_costly else (1 / 6, 25)
    grid = {
        name: np.unique(np.interp(np.arange(0, len(ends) - 0.99, step), np.arange(len(ends)), ends))
        for name, ends in box.items()
    }
    grid |= {name: np.unique(np.rint(grid[name])) for name in whole & grid.keys()}
    return grid, points_in(space, grid, most)
