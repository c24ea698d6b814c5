"""Several continuous parameters, integrated jointly. A range that moves with other parameters is stretched to fit."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.engine.joint.density import Joint
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.laws import joint as joint_laws
from exactbayes.models.general.outer import Axis, Function, Outer, Rule, stacked
from exactbayes.models.general.support import Limit
from exactbayes.models.symbolic import Values
from exactbayes.numerics.logs import quiet

MOST_AXES = 10


class Coordinates:
    """The map from a box to the parameters. Each axis's `limits` may involve only the axes before it."""

    def __init__(self, axes: Sequence[Axis], limits: Mapping[str, Sequence[Limit]], fixed: Values) -> None:
        self.axes, self.limits, self.fixed = tuple(axes), limits, fixed

    def box(self, axis: Axis) -> Axis:
        if axis.name not in self.limits:
            return axis
        return Axis(axis.name, 0.0, 1.0 if all(self._sides(axis)) else np.inf)

    def _sides(self, axis: Axis) -> tuple[bool, bool]:
        """Whether the range is bounded below, and whether above."""
        sides = [limit.is_lower for limit in self.limits[axis.name]]
        return axis.low > -np.inf or any(sides), axis.high < np.inf or not all(sides)

    def _frame(self, axis: Axis, values: Values) -> tuple[Any, Any]:
        """The parameter is origin + stretch × coordinate. An empty range has no stretch."""
        low, high = axis.low, axis.high
        for limit in self.limits[axis.name]:
            end = limit.at({**self.fixed, **values})
            low, high = (np.maximum(low, end), high) if limit.is_lower else (low, np.minimum(high, end))
        has_low, has_high = self._sides(axis)
        return (low, np.maximum(high - low, 0.0) if has_high else 1.0) if has_low else (high, -1.0)

    @quiet
    def values(self, points: Floats) -> tuple[dict[str, Floats], Any]:
        """The parameters at these points, and the log of the Jacobian."""
        values: dict[str, Floats] = {}
        log_jacobian: Any = 0.0
        for axis, column in zip(self.axes, np.ascontiguousarray(points.T), strict=True):
            if axis.name in self.limits:
                origin, stretch = self._frame(axis, values)
                column, log_jacobian = origin + stretch * column, log_jacobian + np.log(np.abs(stretch))
            values[axis.name] = column
        return values, log_jacobian

    @quiet
    def points(self, values: Values) -> Floats:
        """The inverse, with values that are out of range moved into it."""
        points = stacked(values, [axis.name for axis in self.axes])
        for k, axis in enumerate(self.axes):
            if axis.name in self.limits:
                origin, stretch = self._frame(axis, self.values(points)[0])
                place = (points[:, k] - origin) / stretch
                points[:, k] = np.where((place > 0) & (place < self.box(axis).high), place, 0.5)
        return points

    def call(self, function: Function, points: Floats) -> Floats:
        return np.broadcast_to(function(self.values(points)[0]), len(points))

    @quiet
    def log_density(self, log_f: Function, points: Floats) -> Floats:
        values, log_jacobian = self.values(points)
        logs: Floats = np.fmax(log_f(values) + log_jacobian, -np.inf)
        return logs


class Space(Outer):
    def __init__(self, log_f: Function, coordinates: Coordinates, starts: Values, noise: float) -> None:
        self.coordinates, self.names = coordinates, tuple(axis.name for axis in coordinates.axes)
        if len(self.names) > MOST_AXES:
            raise Error(
                f"After all that is conjugate is integrated out, {len(self.names)} unknowns are left, and the limit "
                f"for integration is {MOST_AXES}. Use conjugate priors for some of them, or fit the model by MCMC."
            )
        box = [coordinates.box(axis) for axis in coordinates.axes]
        self.joint = Joint(
            partial(coordinates.log_density, log_f),
            np.array([axis.low for axis in box]),
            np.array([axis.high for axis in box]),
            coordinates.points(starts),
            breaks=[axis.breaks for axis in box],
        )
        self.log_normaliser, self.method = self.joint.log_normaliser, self.joint.method
        self.error = self.joint.error + noise

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        return self._rule(1), self._rule(0)

    @cached_property
    def finer_rules(self) -> tuple[Rule, ...]:
        return (self._rule(4), self._rule(3)) if len(self.names) == 2 else ()

    def _rule(self, level: int) -> Rule:
        points, log_weights = self.joint.nodes(level)
        return Rule.of(self.coordinates.values(points)[0], log_weights)

    def typical(self, count: int) -> dict[str, Floats]:
        points, log_weights = self.joint.nodes()
        chosen = np.random.default_rng(0).choice(len(points), count, p=special.softmax(log_weights))
        return self.coordinates.values(points[chosen])[0]

    def log_expect(self, log_g: Function) -> float:
        return float(self.joint.log_expect(partial(self.coordinates.call, log_g))[0])

    def expect(self, g: Function) -> float:
        return float(self.joint.expect(partial(self.coordinates.call, g)))

    def log_prob(self, margin: Function) -> tuple[float, float]:
        """The log probability that the margin is positive, and its error."""
        log, error = self.joint.log_prob(partial(self.coordinates.call, margin))
        return float(log), float(error)

    def law_of(self, function: Function) -> Law:
        return joint_laws.law_of(self.joint, partial(self.coordinates.call, function))

    def marginal(self, name: str) -> Law:
        if name in self.coordinates.limits:
            return self.law_of(partial(_value_of, name))
        return joint_laws.marginal(self.joint, self.names.index(name))

    def sample(self, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        return self.coordinates.values(self.joint.sample(size, rng))[0]


def _value_of(name: str, values: Values) -> Any:
    return values[name]
