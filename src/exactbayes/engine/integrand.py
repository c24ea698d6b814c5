"""A positive function on a box, with what its structure tells, and the same in free coordinates."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.axis import Axis
from exactbayes.records import record

PointFunction: TypeAlias = Callable[[Floats], Any]
"""Takes a point to a row."""

Concavity: TypeAlias = Literal["unknown", "given the bounded", "everywhere"]

_Integral = TypeVar("_Integral")
_STEP_ASIDE = 1e-12
_CELLS_AT_ONCE = 1 << 17


class Expansion(NamedTuple):
    """A log density with its first two derivatives, a point down the first axis."""

    log: Floats
    gradient: Floats
    hessian: Floats


class Known(NamedTuple, Generic[_Integral]):
    """The integral of a like function on the same box, and the log of the new one over that, which costs less."""

    integral: _Integral
    log_ratio: PointFunction


class Promise(NamedTuple):
    """What a caller knows, or needs, that the structure does not show.

    Attributes:
        is_tame: The likelihood has no spike, and a standard error will do.
        arms: Where mass may lie besides round the mode.
        slack: How many times the usual standard error a sampled mean may have.
        is_concave: The log integrand is concave in the unbounded variables given the others. Arms may remain.
        may_sample: A standard error will do, whatever the likelihood.
    """

    is_tame: bool = False
    arms: Literal["anywhere", "as a share vanishes", "nowhere"] = "anywhere"
    slack: float = 1.0
    is_concave: bool = False
    may_sample: bool = False


NO_PROMISE = Promise()


class Hierarchy(NamedTuple):
    """Variables whose place and scale follow others, which makes a funnel.

    `prior(points)` gives the centres and scales of the `effects`, which depend on the `parents`. `rest` is the
    integrand without the effects' own factor. Effects may be correlated in `pairs`, whose two rows are places among
    them: the second's centre is then linear in the first, and `prior` gives that slope too.
    """

    parents: Indices
    effects: Indices
    prior: Callable[[Floats], tuple[Floats, Floats, Floats]]
    rest: "Integrand"
    pairs: Indices = np.zeros((2, 0), np.intp)

    @property
    def others(self) -> Indices:
        """All but the parents, with the effects first."""
        return np.append(
            self.effects, np.setdiff1d(np.arange(len(self.rest.axes)), [*self.parents, *self.effects])
        )


@record
class Integrand:
    """`exp(log_f(points))` on the box of the `axes`. All else only makes integration quicker or safer.

    Attributes:
        starts: Guesses at where the mass lies, which need not be good.
        breaks: Known kinks along each axis.
        scanned: For some axes, the places at any of which a narrow mode may lie.
        is_smooth: False if there are known to be kinks or jumps.
        concavity: Where `log_f` is proved concave: in all variables, or in the unbounded ones given the others.
        is_proper: Whether it is a likelihood times proper priors.
        cost: Evaluations of one row's term that a point takes.
        expansion: `log_f` with its derivatives.
        tuned: For a `log_f` that holds integrals of its own. `tuned(point, tolerance)` is a quicker
            `log_f(points, slack)`, made for points near that one. Each point's `slack` is the log of how many times
            the tolerance its error may be.
    """

    log_f: PointFunction
    axes: tuple[Axis, ...]
    starts: Floats = field(default_factory=lambda: np.empty(0))
    breaks: Sequence[Floats] = ()
    scanned: Mapping[int, Floats] = field(default_factory=dict)
    is_smooth: bool = True
    concavity: Concavity = "unknown"
    is_proper: bool = False
    promise: Promise = NO_PROMISE
    cost: float = 1.0
    expansion: Callable[[Floats], Expansion] | None = None
    tuned: Callable[[Floats, float], Callable[[Floats, Any], Floats]] | None = None
    hierarchy: Hierarchy | None = None

    @cached_property
    def bounded(self) -> list[tuple[int, Axis]]:
        return [(k, axis) for k, axis in enumerate(self.axes) if axis.is_bounded]

    @property
    def shares(self) -> list[int]:
        return [k for k, axis in self.bounded if (axis.low, axis.high) == (0, 1)]

    @property
    def arm_directions(self) -> list[tuple[int, int]]:
        """The axes, each with a side, along which to look for arms."""
        if self.promise.arms == "as a share vanishes":
            return [(k, -1) for k in self.shares]
        return [(k, side) for k in range(len(self.axes)) for side in (-1, 1)]

    @cached_property
    def reach(self) -> tuple[Floats, Floats]:
        low, high = np.array([axis.reach for axis in self.axes]).T
        return low, high

    def values(self, z: Floats) -> Floats:
        """Points from their free coordinates. Each column is contiguous."""
        points = np.array(z, order="F")
        for k, axis in self.bounded:
            points[:, k] = axis.value(points[:, k])
        return points

    def free_starts(self) -> Floats:
        given = np.asarray(self.starts, dtype=float).reshape(-1, len(self.axes))
        free = np.column_stack([axis.free(column) for axis, column in zip(self.axes, given.T, strict=True)])
        free = np.vstack([np.nan_to_num(free, posinf=30, neginf=-30), np.zeros(len(self.axes))])
        return np.asarray(np.clip(free, *self.reach))

    def free_density(self, near: Floats | None = None, tolerance: float = np.inf) -> "FreeDensity":
        """To full accuracy, or to a tolerance `near` a free point. With no tolerance it is rough, for a search."""
        if self.tuned is None or near is None:
            return FreeDensity(self, None)
        if (key := (near.tobytes(), tolerance)) not in self._tunings:
            self._tunings[key] = self.tuned(self.values(near[None]), tolerance)
        return FreeDensity(self, self._tunings[key])

    @cached_property
    def _tunings(self) -> dict[tuple[bytes, float], Callable[[Floats, Any], Floats]]:
        return {}

    def free_expansion(self, z: Floats) -> Expansion:
        assert self.expansion is not None
        log, gradient, hessian = self.expansion(self.values(z))
        for k, axis in self.bounded:
            log_slope, (first, second) = axis.log_slope(z[:, k]), axis.log_slope_derivatives(z[:, k])
            slope = np.exp(log_slope)
            hessian[:, k, :] *= slope[:, None]
            hessian[:, :, k] *= slope[:, None]
            hessian[:, k, k] += gradient[:, k] * slope * first + second
            gradient[:, k] = gradient[:, k] * slope + first
            log = log + log_slope
        return Expansion(log, gradient, hessian)


def slices(count: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, count, step))


def _blocks(z: Floats) -> Iterator[slice]:
    return slices(len(z), max(_CELLS_AT_ONCE // z.shape[1], 4096))


@record
class FreeDensity:
    """The log integrand in free coordinates, with their Jacobian. It is -inf wherever it has no finite value."""

    integrand: Integrand
    quick: Callable[[Floats, Any], Floats] | None

    def __call__(self, z: Floats, slack: Any = 0.0) -> Floats:
        logs = np.zeros(len(z))
        for k, axis in self.integrand.bounded:
            logs += axis.log_slope(z[:, k])
        for block in _blocks(z):
            points = self.integrand.values(z[block])
            own = slack[block] if np.ndim(slack) else slack
            logs[block] += self.quick(points, own) if self.quick else self.integrand.log_f(points)
        return np.where(logs < np.inf, logs, -np.inf)


@record
class Freed:
    """A function of an integrand's points, as a function of their free coordinates."""

    f: PointFunction
    integrand: Integrand

    def __call__(self, z: Floats) -> Floats:
        found = self._at(z)
        if (undefined := np.isnan(found)).any():
            # A node may land on a lone point such as 0/0, which has no mass: take the value just beside it.
            aside = _STEP_ASIDE * np.sqrt(np.arange(2, z.shape[1] + 2))
            found[undefined] = self._at(z[undefined] + aside * np.maximum(np.abs(z[undefined]), 1e-6))
        return found

    def _at(self, z: Floats) -> Floats:
        found = np.empty(len(z))
        for block in _blocks(z):
            found[block] = self.f(self.integrand.values(z[block]))
        return found


@record
class Product:
    """The sum of two log functions, where the first says whether there is anything to weigh."""

    log_f: PointFunction
    log_g: PointFunction

    def __call__(self, z: Floats) -> Floats:
        logs = self.log_f(z) + self.log_g(z)
        return np.where(logs < np.inf, logs, -np.inf)


def within(log_f: Callable[..., Any], low: Floats, high: Floats, z: Floats, *slack: Any) -> Floats:
    """`log_f` at points along the last axis of any array, and -inf where they are out of reach."""
    flat = z.reshape(-1, z.shape[-1])
    inside = ~np.isnan(flat @ np.ones(low.size))
    for k in np.flatnonzero(np.isfinite(low) | np.isfinite(high)):
        inside &= (flat[:, k] >= low[k]) & (flat[:, k] <= high[k])
    if inside.all():
        return np.reshape(log_f(flat, *slack), z.shape[:-1])
    logs = np.full(len(flat), -np.inf)
    if inside.any():
        logs[inside] = log_f(flat[inside], *(each[inside] if np.ndim(each) else each for each in slack))
    return logs.reshape(z.shape[:-1])
