"""Grids over the parameters, and the points of them that lie in an event or on its edge."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice, product
from typing import cast

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.design.methods.evaluator import Evaluator
from exactbayes.design.methods.single import OneLook
from exactbayes.design.study.closure import in_closure
from exactbayes.design.study.grids import centre_and_width, inner_value
from exactbayes.design.tolerances import SAME_VALUE
from exactbayes.engine.axis import Axis
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Event, Sampling
from exactbayes.inference.definitions import Definitions
from exactbayes.laws import Region
from exactbayes.notation import Binary, Name, Node, Number, evaluate, names, substitute
from exactbayes.numerics.roots import find_root

Points = dict[str, Floats]

# A step in a free coordinate over which the laws move in a straight line.
_DIFFERENCE = 1e-4
_LADDER = np.arange(-25, 25.1, 0.25)
# Standard deviations of a count: below the first it is all but constant, and up to the second its steps show.
_FEW = 0.1, 5.0
_WIDEST_COUNT, _WIDEST_IN_A_LATTICE = 35.0, 15.0


@np.errstate(over="ignore")
def parameter_grid(evaluator: Evaluator, name: str, count: int, stretch: float = 1.0) -> Floats:
    """Sorted values of a parameter: over its range, and dense at each value where a line is drawn.

    Where far values are costly, `stretch` says how many times further than usual to go.
    """
    study = evaluator.study
    allowed = study.ranges[name]
    axis = Axis(*allowed.bounds)
    lines = np.array([edge for edge in study.plan.thresholds[name] if axis.low <= edge <= axis.high])
    inner = axis.free(lines[(lines > axis.low) & (lines < axis.high)])
    centre = inner.mean() if inner.size else axis.free(study.reference[name])[0]
    fine = _resolution(evaluator, name, axis, centre)
    steps = np.linspace(-1, 1, count)
    if all(axis.walls):
        broad = axis.low + (axis.high - axis.low) * (1 + np.sin(steps * np.pi / 2)) / 2
    else:
        cheap = isinstance(evaluator.exact, OneLook)
        scale = 1.0 if axis.is_bounded else fine * np.sqrt(study.sizes.max())
        reach = (20 if cheap else 4 * stretch) if axis.is_bounded else (1e4 if cheap else 10 * stretch)
        broad = axis.value(centre + scale * np.sinh(steps * np.arcsinh(reach)))
    if evaluator.exact and axis.is_bounded and name not in study.sampling.whole:
        broad = _suited_to_counts(evaluator, name, broad, inner_value(axis, centre + _LADDER), stretch)
    near = axis.value(inner[:, None] + fine * np.sinh(3 * steps[::2]))
    grid = np.unique(np.concatenate([broad, near.ravel(), lines, allowed.edges]))
    if name in study.sampling.whole:
        grid = np.unique(np.rint(np.concatenate([grid, lines - 1, lines + 1])))
    return np.asarray(grid[allowed.contains(grid)])


def _suited_to_counts(
    evaluator: Evaluator, name: str, broad: Floats, ladder: Floats, stretch: float
) -> Floats:
    """Add the values at which events are few, however large n is. Drop those with too many counts to enumerate."""
    study = evaluator.study
    if len(study.statistics) < 2 or not (
        counts := [i for i, each in enumerate(study.statistics) if each.counts]
    ):
        return broad
    values = np.append(broad, ladder)
    values = values[(inside := study.ranges[name].contains(values))]
    truths = {other: np.repeat(value, len(values)) for other, value in study.reference.items()}
    try:
        laws = study.laws({**truths, name: values})
    except Error:
        return broad
    widest = (_WIDEST_IN_A_LATTICE if study.sequential else _WIDEST_COUNT) * np.sqrt(stretch)
    wanted, affordable = np.flatnonzero(inside) < len(broad), np.ones(len(values), dtype=bool)
    for index in counts:
        spread, is_endless = laws[index].std()[-1], np.isinf(study.bounds()[index]).any()
        if np.min(spread) < np.max(spread):
            wanted |= (spread > _FEW[0]) & (spread < (widest if is_endless else _FEW[1]))
            affordable &= (spread <= max(widest, 2 * np.min(spread))) | ~is_endless
    return np.asarray(values[wanted & affordable])


def _resolution(evaluator: Evaluator, name: str, axis: Axis, centre: float) -> float:
    """How far the parameter's coordinate must move to shift some statistic by its own standard deviation."""
    study, step = evaluator.study, _DIFFERENCE * max(1.0, abs(centre))
    rough = float(1 / np.sqrt(study.sizes.max()))
    if not evaluator.has_laws or name in study.sampling.whole:
        return rough
    truths = {other: np.repeat(value, 2) for other, value in study.reference.items()}
    laws = study.laws({**truths, name: axis.value(np.array([centre, centre + step]))})
    shifts = [np.abs(np.diff(middle[-1])) / width[-1, 0] for middle, width in map(centre_and_width, laws)]
    return float(step / shift) if (shift := np.max(shifts)) > 0 else rough


@dataclass(frozen=True)
class NullRegion:
    """A null hypothesis, and the coordinates in which it is searched.

    Those are the parameters, but for two kinds. One that is in `ties` takes the value of another level's, or what other
    shares leave. And a defined name that is confined takes the place of one of its parameters.
    """

    event: AnyEvent
    coordinates: tuple[str, ...]
    definitions: Definitions
    ties: Mapping[str, Node]
    ranges: Mapping[str, Region]

    @staticmethod
    def of(
        sampling: Sampling, event: AnyEvent, ties: Mapping[str, str], confined: Collection[str]
    ) -> "NullRegion":
        nodes: dict[str, Node] = {name: Name(other) for name, other in ties.items()}
        for elements in sampling.shares.values():
            for last in [each for each in elements if each not in confined][-1:]:
                others: list[Node] = [Name(each) for each in elements if each != last]
                nodes[last] = reduce(partial(Binary, "-"), others, cast("Node", Number(1)))
        tied = partial(substitute, replacements=nodes)
        ranges = {name: each for name, each in sampling.ranges.items() if name not in nodes}
        defined = {name: tied(each) for name, each in sampling.definitions.expressions.items()}
        definitions, event = Definitions(defined, ranges), event.map(tied)
        avoided = {*sampling.whole, *(name for each in event.events for name in names(each.expression))}
        coordinates, used = list(ranges), set(confined)
        for name in sorted(
            defined.keys() & confined, key=lambda each: (len(definitions.used_by(each)), each)
        ):
            own = [each for each in reversed(ranges) if each in definitions.used_by(name) - used]
            for parameter in sorted(own, key=avoided.__contains__)[:1]:
                coordinates.remove(parameter)
            coordinates.append(name)
            used |= definitions.used_by(name)
        return NullRegion(event, tuple(coordinates), definitions, nodes, sampling.ranges)

    def truths(self, points: Mapping[str, Floats]) -> Points:
        """Every parameter at these points: NaN where no value in its range would do."""
        found = self.definitions.solved(points, must_exist=False)
        for name, node in self.ties.items():
            value = np.asarray(evaluate(node, found))
            value = np.where((value < 0) & (value > -SAME_VALUE) & (not isinstance(node, Name)), 0.0, value)
            found[name] = np.where(self.ranges[name].contains(value), value, np.nan)
        return found

    def moving(self, expression: Node) -> list[str]:
        """The coordinates that an expression of the parameters depends on."""
        used = list(names(expression))
        return used if set(used) <= set(self.coordinates) else list(self.coordinates)

    def value(self, expression: Node, points: Mapping[str, Floats]) -> Floats:
        is_direct = names(expression).keys() <= points.keys()
        return np.asarray(evaluate(expression, points if is_direct else self.truths(points)))


def reaching_edges(space: NullRegion, axes: Points, ranges: Mapping[str, Region]) -> Points:
    """The axes, with those of `ranges` drawn out to any edge of the event that lies beyond them."""
    longer = dict(axes)
    for simple in (each for each in space.event.events if not each.parameter):
        for name, edge in product(ranges.keys() & space.moving(simple.expression), simple.region.edges):
            axis, line = Axis(*ranges[name].bounds), axes[name]
            far = inner_value(axis, np.array([-1, 1]) * (40 if axis.is_bounded else 1e15))
            roots = on_edge(space, simple, edge, name, {**axes, name: np.union1d(line, far)}, 25)[name]
            beyond = ((roots < line[0]) | (roots > line[-1])) & ~np.isclose(
                roots[:, None], line[[0, -1]]
            ).any(axis=1)
            longer[name] = np.union1d(longer[name], roots[beyond & ranges[name].contains(roots)])
    return longer


def points_in(space: NullRegion, axes: Mapping[str, Floats], most: int) -> Points:
    """The points of a grid that are in the event, thinned to about `most`, and those where the grid meets its edge."""
    parts = [_product(axes, most)]
    for simple in space.event.events:
        involved = [name for name in space.moving(simple.expression) if name in space.definitions.ranges]
        involved = [name for name in involved if len(axes[name]) > 1]
        for edge in simple.region.edges:
            crossings = (on_edge(space, simple, edge, name, axes, most) for name in reversed(involved))
            parts += islice((each for each in crossings if len(each[involved[0]])), 1)
    table = np.unique([np.concatenate([part[name] for part in parts]) for name in axes], axis=1)
    truths = space.truths(dict(zip(axes, table, strict=True)))
    is_solved = not axes.keys() <= truths.keys()
    inside = in_closure(space.event, truths, is_solved) & ~np.isnan(list(truths.values())).any(axis=0)
    return dict(zip(axes, table[:, inside], strict=True))


def on_edge(
    space: NullRegion, event: Event, edge: float, along: str, axes: Mapping[str, Floats], most: int
) -> Points:
    """Where lines along one parameter, through a grid of the others, cross an edge of the event."""
    others = _product({name: values for name, values in axes.items() if name != along}, most)
    if event.parameter == along:
        line = axes[along]
        kept = slice(None) if line[0] <= edge <= line[-1] else slice(0)
        lines = len(next(iter(others.values()))) if others else 1
        return {name: values[kept] for name, values in {**others, along: np.full(lines, edge)}.items()}

    def excess(x: Floats, row: Floats) -> Floats:
        values = {name: column[row.astype(int)] for name, column in others.items()}
        return space.value(event.expression, {**values, along: x}) - edge

    rows, line = np.arange(len(next(iter(others.values()))) if others else 1, dtype=float), axes[along]
    signs = np.sign(excess(line[None, :], rows[:, None]) + np.zeros((len(rows), len(line))))
    # A line that lies along the edge, as m = 0 does for m/s, never crosses it.
    row, left = np.nonzero(np.abs(np.diff(signs)) > 0)
    roots = find_root(excess, line[left], line[left + 1], args=(rows[row],))
    return {name: column[row] for name, column in others.items()} | {along: roots}


def _product(axes: Mapping[str, Floats], most: int) -> Points:
    free = sum(len(values) > 1 for values in axes.values())
    count = max(3, int(most ** (1 / max(free, 1))))
    thinned = [
        values[np.unique(np.linspace(0, len(values) - 1, count).round().astype(int))]
        for values in axes.values()
    ]
    return {name: mesh.ravel() for name, mesh in zip(axes, np.meshgrid(*thinned, indexing="ij"), strict=True)}
