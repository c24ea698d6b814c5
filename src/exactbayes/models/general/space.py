"""Several continuous parameters, integrated jointly. A range that moves with other parameters is stretched to fit."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.axis import Axis
from exactbayes.engine.integrand import Integrand, Known
from exactbayes.engine.joint.density import Joint, OnRule
from exactbayes.engine.joint.modes import weighty_count
from exactbayes.engine.rule import Rule
from exactbayes.laws import Law
from exactbayes.laws import joint as joint_laws
from exactbayes.models.general.outer import Function, Outer, Range
from exactbayes.models.general.support import Limit
from exactbayes.models.symbolic import Values
from exactbayes.numerics.logs import quiet

SCORES = "normal scores"
"""The name of the standard normal variables that `Space.extended` adds."""


class Coordinates:
    """The map from a box to the parameters. Each range's `limits` may involve only the ranges before it."""

    def __init__(self, ranges: Sequence[Range], limits: Mapping[str, Sequence[Limit]], fixed: Values) -> None:
        self.ranges, self.limits, self.fixed = tuple(ranges), limits, fixed
        sizes = [each.levels or 1 for each in ranges]
        starts = np.cumsum([0, *sizes])
        self.places: dict[str, Indices] = {
            each.name: np.arange(*starts[k : k + 2]) for k, each in enumerate(ranges)
        }
        self._columns = {
            each.name: slice(*starts[k : k + 2]) if each.levels else starts[k]
            for k, each in enumerate(ranges)
        }

    def integrand(self, log_f: Function, starts: Values, **structure: Any) -> Integrand:
        box = [self._box(each) for each in self.ranges for _ in self.places[each.name]]
        return Integrand(
            partial(self.log_density, log_f),
            tuple(Axis(each.low, each.high) for each in box),
            self.points(starts),
            [each.breaks for each in box],
            {k: each.scanned for k, each in enumerate(box) if each.scanned.size},
            **structure,
        )

    def _box(self, own: Range) -> Range:
        return (
            Range(own.name, 0.0, 1.0 if all(self._sides(own)) else np.inf) if own.name in self.limits else own
        )

    def _sides(self, own: Range) -> tuple[bool, bool]:
        """Whether the range is bounded below, and whether above."""
        sides = [limit.is_lower for limit in self.limits[own.name]]
        return own.low > -np.inf or any(sides), own.high < np.inf or not all(sides)

    def _frame(self, own: Range, values: Values) -> tuple[Any, Any]:
        """The parameter is origin + stretch × coordinate. An empty range has no stretch."""
        low, high = own.low, own.high
        for limit in self.limits[own.name]:
            end = limit.at({**self.fixed, **values})
            low, high = (np.maximum(low, end), high) if limit.is_lower else (low, np.minimum(high, end))
        has_low, has_high = self._sides(own)
        return (low, np.maximum(high - low, 0.0) if has_high else 1.0) if has_low else (high, -1.0)

    @quiet
    def values(self, points: Floats) -> tuple[dict[str, Floats], Any]:
        """The parameters at these points, and the log of the Jacobian."""
        values: dict[str, Floats] = {}
        log_jacobian: Any = 0.0
        columns = np.ascontiguousarray(points.T)
        for own in self.ranges:
            column = columns[self._columns[own.name]]
            if own.name in self.limits:
                origin, stretch = self._frame(own, values)
                column, log_jacobian = origin + stretch * column, log_jacobian + np.log(np.abs(stretch))
            values[own.name] = column
        return values, log_jacobian

    @quiet
    def points(self, values: Values) -> Floats:
        """The inverse, with values that are out of range moved into it."""
        points = np.vstack([values[each.name] for each in self.ranges]).T
        for own in self.ranges:
            if own.name in self.limits:
                (origin, stretch), k = self._frame(own, self.values(points)[0]), self._columns[own.name]
                place = (points[:, k] - origin) / stretch
                points[:, k] = np.where((place > 0) & (place < self._box(own).high), place, 0.5)
        return points

    def call(self, function: Function, points: Floats) -> Floats:
        return np.broadcast_to(function(self.values(points)[0]), len(points))

    @quiet
    def log_density(self, log_f: Callable[..., Any], points: Floats, *slack: Any) -> Floats:
        values, log_jacobian = self.values(points)
        return np.asarray(np.fmax(log_f(values, *slack) + log_jacobian, -np.inf))


class Space(Outer):
    """`noise` is the error of the log density itself."""

    def __init__(self, joint: Joint, coordinates: Coordinates, noise: float) -> None:
        self.joint, self.coordinates, self.names = (
            joint,
            coordinates,
            tuple(each.name for each in coordinates.ranges),
        )
        self.log_normaliser, self.method, self.error = joint.log_normaliser, joint.method, joint.error + noise

    def as_known(self, log_ratio: Function) -> Known[Joint]:
        return Known(self.joint, partial(self.coordinates.call, log_ratio))

    def extended(self, count: int, log_ratio: Function | None) -> "Space":
        """Sampled, with standard normal scores whose law `log_ratio` corrects."""
        old = self.coordinates
        coordinates = Coordinates(
            [*old.ranges, *[Range(SCORES, -np.inf, np.inf, levels=count)] * bool(count)],
            old.limits,
            old.fixed,
        )
        joint = self.joint.sampled.extended(count, log_ratio and partial(coordinates.call, log_ratio))
        return Space(joint, coordinates, 0.0)

    @property
    @quiet
    def modes(self) -> int:
        return weighty_count(self.joint.target)

    @property
    def rule(self) -> Rule:
        return self.joint.rule

    @quiet
    def values(self, nodes: Floats) -> dict[str, Floats]:
        return self.coordinates.values(self.joint.integrand.values(nodes))[0]

    def log_expect(self, log_g: Function, on_rule: OnRule | None = None) -> float:
        return self.joint.log_expect(partial(self.coordinates.call, log_g), on_rule)

    def expect(self, g: Function, on_rule: OnRule | None = None, slack: float = 1.0) -> float:
        return self.joint.expect(partial(self.coordinates.call, g), on_rule, slack)

    def log_prob(self, margin: Function, parts: Sequence[Function] = ()) -> tuple[float, float]:
        """The log probability that the margin is positive, and its error."""
        whole, *each = (partial(self.coordinates.call, one) for one in (margin, *parts))
        log, error = self.joint.log_prob(whole, parts=each)
        return float(log), float(error)

    def law_of(self, function: Function, may_have_pole: bool = True) -> Law:
        return joint_laws.law_of(
            self.joint, partial(self.coordinates.call, function), may_have_pole=may_have_pole
        )

    def marginal(self, name: str, level: int = 0) -> Law:
        if name in self.coordinates.limits:
            return self.law_of(partial(_value_of, name))
        return joint_laws.marginal(self.joint, int(self.coordinates.places[name][level]))

    def sample(self, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        return self.coordinates.values(self.joint.sample(size, rng))[0]


def _value_of(name: str, values: Values) -> Any:
    return values[name]
