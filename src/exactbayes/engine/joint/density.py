"""An integrated density of several variables, and the questions that it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.accuracy import STANDARD_ERROR, at_the_edge
from exactbayes.engine.integrand import Freed, Integrand, PointFunction
from exactbayes.engine.joint.impropriety import Rays
from exactbayes.engine.joint.target import Target
from exactbayes.engine.rule import Rule
from exactbayes.errors import Error
from exactbayes.numerics.logs import quiet
from exactbayes.numerics.roots import sign_changes_by_row
from exactbayes.progress import with_progress
from exactbayes.records import record
from exactbayes.results import Method

if TYPE_CHECKING:
    from exactbayes.engine.joint.sampled import SampledJoint

OnRule: TypeAlias = Callable[[Rule], Floats]
"""A function's values at a rule's nodes, from a caller who keeps them."""

NEGLIGIBLE_WEIGHT = 1e-12
# A rule that leaves a mean in more doubt than this would need too many more points.
_WORTH_SAMPLING = 0.02


class Joint(ABC):
    """Functions given to the methods take points of the integrand's box, one a row. It pickles if the integrand does.

    Attributes:
        rule: Its nodes are in free coordinates.
        error: Of `log_normaliser`, the log of the integral.
    """

    rule: Rule
    log_normaliser: float
    error: float
    method: Method

    def __init__(self, integrand: Integrand, target: Target) -> None:
        self.integrand, self.target = integrand, target

    @cached_property
    def rays(self) -> Rays:
        return Rays.of(self.target, self.integrand.free_density(self.target.modes.centres[0]))

    @property
    @abstractmethod
    def sampled(self) -> "SampledJoint":
        """The same density on sampled points."""

    def points(self, rule: Rule) -> Floats:
        return self.integrand.values(rule.points)

    def freed(self, f: PointFunction) -> Freed:
        return Freed(f, self.integrand)

    def expect(
        self, f: PointFunction, on_rule: OnRule | None = None, slack: float = 1.0, like: OnRule | None = None
    ) -> float:
        """The mean of `f`: ±inf if it diverges, and NaN if it does so in both directions."""
        return self.expect_with_error(f, on_rule, slack, like)[0]

    @with_progress
    @quiet
    def expect_with_error(
        self, f: PointFunction, on_rule: OnRule | None = None, slack: float = 1.0, like: OnRule | None = None
    ) -> tuple[float, float]:
        """The mean of `f` and its absolute error. `slack` multiplies the aim of sampling, and `like` is its control."""
        freed = self.freed(f)
        return self._mean(freed, on_rule or (lambda rule: freed(rule.points)), slack, like)

    @with_progress
    @quiet
    def log_expect(self, log_g: PointFunction, on_rule: OnRule | None = None) -> float:
        """The log of the mean of `exp(log_g)`, wherever its mass lies. Without `on_rule` it is integrated afresh."""
        freed = self.freed(log_g)
        if (race := on_rule and self.rays.race(freed)) == "wins":
            return np.inf
        for rule in self.rule.refinements() if on_rule and not self.rays.endless(freed) else ():
            assert on_rule is not None
            log, error = rule.log_mean(on_rule(rule))
            if np.isfinite(log) and error <= (2 * STANDARD_ERROR if rule.is_sampled else 2 * self.error):
                return float(log)
            if not error < (_WORTH_SAMPLING if rule.is_sampled else np.sqrt(self.error)):
                break
        if race == "ties":
            raise at_the_edge()
        return self._log_weighted(freed)[0]

    @with_progress
    @quiet
    def log_prob(
        self, margin: PointFunction, on_rule: OnRule | None = None, parts: Sequence[PointFunction] = ()
    ) -> tuple[float, float]:
        """The log probability that `margin` is positive, and the error of that log, however far out it is.

        A margin should be continuous: the `minimum` of two stands for "and", and the `maximum` for "or". Those
        are its `parts`, which spare quadrature the search for its corners.
        """
        freed = self.freed(margin)
        return self._log_prob(freed, on_rule or (lambda rule: freed(rule.points)), [*map(self.freed, parts)])

    @with_progress
    @quiet
    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        """Independent draws, one a row."""
        return self.integrand.values(self._draws(size, rng))

    @quiet
    def has_pole(self, f: PointFunction) -> bool:
        """Whether `f` passes from -inf to inf inside the support, as a ratio does, and so has no mean."""
        freed, target, points = (
            self.freed(f),
            self.target,
            self.rule.typical(8 if len(self.integrand.axes) <= 8 else 2),
        )
        count, dimensions = points.shape
        axis, base = np.repeat(np.arange(dimensions), count), np.tile(points, (dimensions, 1))
        along, spread = np.eye(dimensions, dtype=bool)[axis], target.modes.deviations[0, axis]

        def on_lines(g: PointFunction, steps: Floats, rows: Indices) -> Floats:
            z = base[rows, None] + along[rows, None] * (steps * spread[rows, None])[..., None]
            return np.reshape(g(np.clip(z, target.low, target.high).reshape(-1, dimensions)), steps.shape)

        grid = np.tile(np.sinh(np.linspace(-12, 12.1, 49)), (axis.size, 1))
        rows, roots = sign_changes_by_row(
            lambda steps, rows: 1 / on_lines(freed, steps, rows), grid, rtol=1e-11
        )
        if not rows.size:
            return False
        beside = roots[:, None] + (1 + np.abs(roots[:, None])) * np.array([1e-7, 1e-5])
        sizes, logs = np.abs(on_lines(freed, beside, rows)), on_lines(target.log_f, beside, rows)
        return bool((np.log(sizes[:, 0] / sizes[:, 1]) + np.clip(logs[:, 0] - logs[:, 1], -9, 0) > 4.4).any())

    def _endless_signs(self, f: PointFunction) -> list[int]:
        """The signs of the parts of `f` whose means seem to diverge."""
        parts = (LogPart(f, sign) for sign in (1, -1))
        return [
            each.sign for each in parts if self.rays.endless(each) or self.rays.is_outgrown_by_normals(each)
        ]

    @staticmethod
    def _defined(values: Floats, rule: Rule) -> Floats:
        if rule.weights[np.isnan(values)].sum() > NEGLIGIBLE_WEIGHT:
            raise Error("The function has no value on part of the support, so it has no mean there.")
        return np.where(np.isnan(values) | (rule.weights == 0), 0, values)

    @abstractmethod
    def _mean(
        self, f: PointFunction, on_rule: OnRule, slack: float, like: OnRule | None
    ) -> tuple[float, float]: ...

    @abstractmethod
    def _log_weighted(self, log_g: PointFunction) -> tuple[float, float]: ...

    @abstractmethod
    def _log_prob(
        self, margin: PointFunction, on_rule: OnRule, parts: Sequence[PointFunction]
    ) -> tuple[float, float]: ...

    @abstractmethod
    def _draws(self, size: int, rng: np.random.Generator) -> Floats: ...


@record
class Signed:
    f: PointFunction
    sign: int = 1

    def __call__(self, z: Floats) -> Floats:
        return np.asarray(self.sign * self.f(z))


class LogPart(Signed):
    def __call__(self, z: Floats) -> Floats:
        return np.log(np.fmax(super().__call__(z), 0))


class LogIndicator(Signed):
    def __call__(self, z: Floats) -> Floats:
        return np.where(super().__call__(z) > 0, 0.0, -np.inf)
