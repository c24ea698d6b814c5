"""What the laws of a function of a joint density share, whether its rule is quadrature or sampled points."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.axis import Axis, Stretch
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.joint.density import NEGLIGIBLE_WEIGHT, Joint
from exactbayes.engine.joint.target import far_points
from exactbayes.engine.rule import Rule
from exactbayes.errors import Error
from exactbayes.laws.batch import memoised
from exactbayes.laws.law import Law, Pair
from exactbayes.numerics.logs import Numbers, as_floats, complementary, log1mexp, log1pexp, quiet
from exactbayes.numerics.roots import maximise
from exactbayes.results import Method

# An sd moves by half the share that its square does, so a variance can be sampled more roughly than a mean.
_VARIANCE_SLACK = 2.5
# Far points are costly, and a few show that most functions have no bounds.
_FIRST_FAR = 32
# A function is level at a smooth extreme too, but only at a few nodes.
MOST_CHANCE_TIES = 4


class JointLaw(Law):
    """Means are sums over the joint's nodes. Tails come from a table built on first use, or from events beyond it."""

    @quiet
    def __init__(self, joint: Joint, f: PointFunction, axis: int | None, may_have_pole: bool) -> None:
        self.joint, self.f, self.axis, self._freed = joint, f, axis, joint.freed(f)
        self._may_have_pole = may_have_pole
        if axis is not None:
            self.span, self._atoms = joint.integrand.axes[axis], np.empty(0)
            return
        values = self._on(joint.rule)
        if joint.rule.weights[np.isnan(values)].sum() > NEGLIGIBLE_WEIGHT:
            raise Error("This expression has no value on part of the support, so it has no law.")
        self._atoms = self._flat_levels(values)
        self.has_atoms = bool(self._atoms.size)
        for far in np.split(far_points(joint.target), [_FIRST_FAR]):
            self.span = _range_of(values := np.append(values, self._freed(far)))
            if not self.span.is_bounded:
                break

    @memoised
    def _on(self, rule: Rule) -> Floats:
        return self._freed(rule.points)

    @memoised
    def _like(self, rule: Rule) -> Floats:
        return rule.likeness(self._on(rule))

    def _flat_levels(self, values: Floats) -> Floats:
        """The values that the function keeps over whole patches, as `max(a - b, 0)` keeps zero."""
        raise NotImplementedError

    @property
    def method(self) -> Method:
        return self.joint.method

    @property
    def atoms(self) -> Floats:
        return self._atoms

    @cached_property
    def _stretch(self) -> Stretch:
        return Stretch.around(self.span, self.joint.rule.typical(of=self._on(self.joint.rule)))

    @property
    def _grain(self) -> float:
        return float(8 * np.spacing(abs(self._stretch.centre)) / self._stretch.width)

    def _log_prob_of(self, margin: Callable[[Floats], Floats]) -> tuple[float, float]:
        return self.joint.log_prob(lambda points: margin(self.f(points)), lambda rule: margin(self._on(rule)))

    def _log_tail(self, t: Floats, upper: Any) -> Floats:
        return self._by_events(self._stretch.value(t), upper)

    def _by_events(self, x: Floats, upper: Any) -> Floats:
        """log P(X > x) where `upper`, and log P(X <= x) elsewhere."""

        def one(level: float, above: bool) -> float:
            beyond = np.nextafter(level, np.inf)
            return self._log_prob_of(lambda values: values - level if above else beyond - values)[0]

        return np.array([one(level, above) for level, above in zip(x, upper, strict=True)])

    def _bounds(self) -> Pair:
        return np.float64(self.span.low), np.float64(self.span.high)

    def _tabled_tails(self, x: Floats) -> Floats:
        """Both log tails, or NaN where no table holds them."""
        raise NotImplementedError

    def _tabled_density(self, x: Floats) -> Floats:
        raise NotImplementedError

    def _log_tails(self, x: Numbers) -> Pair:
        points = np.ravel(x)
        below = (
            (points < self.span.low)
            | (points == -np.inf)
            | ((points == self.span.low) & (not self.has_atoms))
        )
        inside = ~below & (points < self.span.high)
        tails = np.where(below, [[-np.inf], [0.0]], [[0.0], [-np.inf]])
        tails[:, inside] = np.nan if self.has_atoms else self._tabled_tails(points[inside])
        if (doubtful := np.isnan(tails[0])).any():
            upper = self._stretch.t(points[doubtful]) > 0
            tail = self._by_events(points[doubtful], upper)
            tails[:, doubtful] = np.where(upper, [log1mexp(tail), tail], [tail, log1mexp(tail)])
        lower, upper_tail = tails.reshape(2, *np.shape(x))
        return complementary(lower, upper_tail)

    def _logpdf(self, x: Numbers) -> Numbers:
        points, logs = np.ravel(x), np.full(np.size(x), -np.inf)
        inside = (points > self.span.low) & (points < self.span.high) & (not self.is_discrete)
        logs[inside] = np.nan if self.has_atoms else self._tabled_density(points[inside])
        for index in np.flatnonzero(np.isnan(logs)):
            logs[index] = self._log_density_of_band(points[index])
        return logs.reshape(np.shape(x))[()]

    def _log_density_of_band(self, x: float) -> float:
        half, t = 0.05 if self.joint.rule.is_sampled else 1e-4, self._stretch.t(np.array(x))
        low, high = self._stretch.value(t + np.array([-half, half]) / (1 + t * t))
        low, high = max([low, *self._atoms[self._atoms <= x]]), min([high, *self._atoms[self._atoms > x]])
        return float(
            self._log_prob_of(lambda values: np.minimum(values - low, high - values))[0] - np.log(high - low)
        )

    def _logpmf(self, x: Numbers) -> Numbers:
        logs = np.full(np.shape(x), -np.inf)
        for atom in np.intersect1d(x, x if self.is_discrete else self._atoms):
            logs[x == atom] = self._log_prob_of(partial(_nearness, atom))[0]
        return logs[()]

    def _mode(self) -> Numbers:
        if self.has_atoms:
            return super()._mode()
        odds = np.linspace(*self._cheap_log_odds(), 161)
        grid = self._invert(-log1pexp(-odds), -log1pexp(odds))
        place = maximise(self._logpdf, grid)[0]
        edge = self.span.low if place == grid[0] else self.span.high if place == grid[-1] else place
        return np.float64(edge if np.isfinite(edge) else place)

    @cached_property
    def _has_pole(self) -> bool:
        return self._may_have_pole and self.joint.has_pole(self.f)

    @cached_property
    def _centre(self) -> Numbers:
        if self._has_pole:
            return np.float64(np.nan)
        # Taken about a typical value, the error is small beside the spread however far that is from zero.
        typical = np.median(self.joint.rule.typical(33, self._on(self.joint.rule)))
        return typical + self._expect(lambda x: x - typical)

    def _mean(self) -> Numbers:
        return self._centre

    def _var(self) -> Numbers:
        centre = self._centre
        return (
            self._expect(lambda x: (x - centre) ** 2, _VARIANCE_SLACK) if np.isfinite(centre) else abs(centre)
        )

    def _moment(self, order: float) -> Numbers:
        if order == 1:
            return self._centre
        if order > 1 and self._has_pole:
            return np.float64(np.nan if order % 2 else np.inf)
        return self._expect(lambda x: x**order)

    def _expect(self, f: Callable[[Any], Any], slack: float = 1.0) -> Numbers:
        return as_floats(
            self.joint.expect(
                lambda points: f(self.f(points)),
                lambda rule: f(self._on(rule)),
                slack,
                self._like,
            )
        )

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        return as_floats(
            self.joint.log_expect(lambda points: log_f(self.f(points)), lambda rule: log_f(self._on(rule)))
        )

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return as_floats(np.reshape(self.f(self.joint.sample(int(np.prod(size)), rng)), size))


def _nearness(atom: float, values: Floats) -> Floats:
    return np.asarray(np.spacing(abs(atom)) - np.abs(values - atom))


def _range_of(seen: Floats) -> Axis:
    """The natural limits, of 0 and ±1, that a function never passes however far out it is tried."""
    least, most = np.nanmin(seen), np.nanmax(seen)
    if least >= 0:
        return Axis(0.0, 1.0 if most <= 1 else np.inf)
    if most <= 0:
        return Axis(-np.inf, 0.0)
    return Axis(-1.0, 1.0) if least >= -1 and most <= 1 else Axis(-np.inf, np.inf)
