"""The law of something whose law is known given the outer parameters: the mixture over them."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import STANDARD_ERROR, TAIL_STANDARD_ERROR
from exactbayes.engine.joint.counts import LIGHTEST_COUNTED
from exactbayes.engine.joint.density import OnRule
from exactbayes.engine.rule import Rule
from exactbayes.laws.far_tails import is_curve
from exactbayes.laws.inversion import newton_quantile, normal_guess, search_quantile, whole_quantile
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.location_scale import Normal
from exactbayes.laws.mixture import Mixture
from exactbayes.laws.region import Region
from exactbayes.numerics.logs import ROUNDING, Numbers, both_tails, log_gap, quiet
from exactbayes.progress import with_progress
from exactbayes.results import Method, least_exact

Conditional: TypeAlias = Callable[[Any], Law]
Curve: TypeAlias = Callable[[Law, Any], Any]

_CELLS_AT_ONCE = 1 << 18
# A long array of points is a plot or a search. It is refined only where the doubt, as a probability, is more than
# this share of the law's error.
_SLIGHT = 1e-4
# A value that is in more doubt than this lies where the rule has hardly a node.
_WORTH_REFINING = 0.2


class Mixing(Protocol):
    """The law that is mixed over. Functions take its parameters as `values` gives them."""

    error: float
    method: Method

    @property
    def rule(self) -> Rule: ...
    def values(self, nodes: Floats) -> Any: ...
    def log_expect(self, log_g: Callable[[Any], Any], on_rule: OnRule | None = None) -> float: ...
    def expect(self, g: Callable[[Any], Any], on_rule: OnRule | None = None, slack: float = 1.0) -> float: ...
    def sample(self, size: int, rng: np.random.Generator) -> Any: ...


class NodeLaw(Law):
    """A batch of laws whose every tail is an integral, but whose bulk and nodes are at hand."""

    def rough_quartiles(self) -> Floats:
        """Three points that span the bulk, down the first axis."""
        raise NotImplementedError

    @property
    def nodes(self) -> tuple[Floats, Floats]:
        """Points down the first axis, and their shares of the probability."""
        raise NotImplementedError


def density(law: Law, x: Any) -> Any:
    return law._logpdf(x)


def _mass(law: Law, x: Any) -> Any:
    return law._logpmf(x)


def below(law: Law, x: Any) -> Any:
    return law._log_tails(x)[0]


def _above(law: Law, x: Any) -> Any:
    return law._log_tails(x)[1]


def _before(law: Law, x: Any) -> Any:
    return law._log_tails_before(x)[0]


def _at_or_above(law: Law, x: Any) -> Any:
    return law._log_tails_before(x)[1]


def _quartiles(law: Law) -> Any:
    """Three points that span the bulk, down the first axis."""
    if isinstance(law, Mixture):
        return _quartiles(next((each for each in law.laws if not each.is_discrete), law.laws[0]))
    return law.rough_quartiles() if isinstance(law, NodeLaw) else law.ppf([[0.16], [0.5], [0.84]])


def _width(law: Law) -> Any:
    return np.ptp(_quartiles(law), axis=0)


class _OnRules:
    """The conditional laws at a rule's nodes, made once."""

    def __init__(self, outer: Mixing, conditional: Conditional) -> None:
        self.outer, self.conditional, self.known = outer, conditional, dict[Rule, Law]()

    def __call__(self, rule: Rule) -> Law:
        if rule not in self.known:
            # A node of no weight may lie past the range of a float, so it borrows the heaviest one's law.
            places = np.where(
                rule.log_weights > -np.inf, np.arange(len(rule.points)), rule.log_weights.argmax()
            )
            self.known[rule] = self.conditional(self.outer.values(rule.points[places]))
        return self.known[rule]


class Mixed(Law):
    """Each value is a mean over a rule. Where its own error fails it takes a finer rule, or a fresh integral."""

    def __init__(
        self, outer: Mixing, conditional: Conditional, on: Callable[[Rule], Law] | None = None
    ) -> None:
        self.outer, self.conditional, self.rule = outer, conditional, outer.rule
        self.on = on or _OnRules(outer, conditional)
        self.given = self.on(self.rule)
        self.is_discrete, self.has_atoms = self.given.is_discrete, self.given.has_atoms

    @property
    def method(self) -> Method:
        return least_exact(self.outer.method, self.given.method)

    @cached_property
    def error(self) -> float:
        floor = (
            TAIL_STANDARD_ERROR if self.rule.is_sampled else 1e-9 if self.rule.points.shape[1] == 1 else 1e-6
        )
        heaviest = self.given.take(self.rule.weights.shape, self.rule.weights.argmax())
        return max(2 * self.outer.error, floor) + float(heaviest.error) + self._carried

    def _allowed(self, logs: Numbers) -> Any:
        """The error of a log probability. Sampling gives the bulk far better than the tails."""
        return np.minimum(self.error, STANDARD_ERROR * np.exp(-logs)) if self.rule.is_sampled else self.error

    def log_prob_with_error(self, region: Region) -> tuple[float, float]:
        log = self.log_prob(region)
        return log, float(self._allowed(np.float64(max(log, -100))))

    @property
    def atoms(self) -> Floats:
        return self.given.atoms

    @property
    def breaks(self) -> tuple[Numbers, ...]:
        return tuple(np.ravel(point)[0] for point in self.given.breaks if np.ptp(point) == 0)

    @property
    def _rough_below(self) -> float:
        return LIGHTEST_COUNTED if self.rule.is_sampled else _SLIGHT

    def _bounds(self) -> Pair:
        return self._ends

    @cached_property
    def _ends(self) -> Pair:
        """An end that moves with the outer parameters may pass the last node."""
        lows, highs = self.given.support()
        low, high = np.min(lows), np.max(highs)
        low = low if np.all(lows == low) else 0.0 if low >= 0 else -np.inf
        high = high if np.all(highs == high) else 0.0 if high <= 0 else np.inf
        return np.float64(low), np.float64(high)

    @quiet
    def averages(self, curve: Curve, x: Floats, rule: Rule) -> Floats:
        """The log of the curve's average at each x, and below those their errors."""
        law, step = self.on(rule), max(1, _CELLS_AT_ONCE // len(rule.points))
        parts = [rule.log_mean(curve(law, x[start : start + step, None])) for start in range(0, len(x), step)]
        return np.concatenate([np.empty((2, 0)), *parts], axis=1)

    @with_progress
    def _log_average(self, curve: Curve, x: Numbers, is_long: bool = False) -> Numbers:
        points, (low, high) = np.ravel(x).astype(float), self._ends
        logs, wanted = np.empty(len(points)), np.arange(len(points))
        if self.is_discrete and np.isfinite(high):
            # What is within rounding of the last atom means that atom, also where a shift has moved that near 0.
            high = high - ROUNDING * (abs(high) + min(10 * (high - low), 1e3))
        log_unit = np.log(self.bulk[1]) if curve is density else 0.0
        for rule in self.rule.refinements():
            logs[wanted], doubt = self.averages(curve, points[wanted], rule)
            share = logs[wanted] + log_unit
            # So small an answer may all come from what the rule left out, past any valley.
            is_remote = ~(np.exp(share) * self.error > rule.unseen)
            is_doubtful = ~(doubt <= (self.error if curve is density else self._allowed(share))) | is_remote
            is_inside = (points[wanted] > low) & (points[wanted] < high)
            is_doubtful &= is_inside | (self.has_atoms & (share > -np.inf))
            if is_long or is_curve(points):
                is_doubtful &= np.exp(share) * doubt > self._rough_below * self.error
            elif curve is _mass:
                is_doubtful &= share > -np.inf
            wanted = wanted[is_doubtful]
            if not (doubt[is_doubtful] < _WORTH_REFINING).any():
                break
        for k in wanted:
            logs[k] = self.outer.log_expect(partial(self._given, curve, points[k]))
        return logs.reshape(np.shape(x))[()]

    def _given(self, curve: Curve, x: float, values: Any) -> Any:
        return curve(self.conditional(values), np.float64(x))

    def _logpdf(self, x: Numbers) -> Numbers:
        return self._log_average(density, x)

    def _logpmf(self, x: Numbers) -> Numbers:
        return self._log_average(_mass, x) if self.has_atoms else self._nothing(x)

    def _log_tails(self, x: Numbers) -> Pair:
        return self._tails(x, below, _above)

    def _log_tails_before(self, x: Numbers) -> Pair:
        return self._tails(x, _before, _at_or_above) if self.has_atoms else self._log_tails(x)

    def _tails(self, x: Numbers, lower: Curve, upper: Curve) -> Pair:
        points = np.ravel(x)
        is_lower, logs = points < self.bulk[0], np.empty(len(points))
        for side, curve in ((is_lower, lower), (~is_lower, upper)):
            if side.any():
                logs[side] = self._log_average(curve, points[side])
        for side, curve in ((is_lower & (logs > -0.1), upper), (~is_lower & (logs > -0.1), lower)):
            if side.any():
                logs[side], is_lower[side] = self._log_average(curve, points[side]), curve is lower
        return both_tails(np.minimum(logs, 0.0).reshape(np.shape(x))[()], is_lower.reshape(np.shape(x))[()])

    @cached_property
    @quiet
    def bulk(self) -> tuple[float, float]:
        """A rough centre and width."""
        points, weights = np.broadcast_arrays(_quartiles(self._rough.law), self._rough.weights)
        low, centre, high = np.quantile(points, [0.16, 0.5, 0.84], weights=weights, method="inverted_cdf")
        return float(centre), float(max((high - low) / 2, 1e-15 * abs(centre), 1e-300))

    @cached_property
    def _rough(self) -> "_Rough":
        rule = self.rule
        runs = len(rule.runs) if rule.is_sampled else 1
        nodes = np.flatnonzero(rule.weights[: np.append(rule.runs, len(rule.points))[runs]] > 1e-11)
        return _Rough(
            self.given.take(rule.weights.shape, nodes),
            rule.weights[nodes] / rule.weights[nodes].sum(),
            self._ends,
        )

    def _nearest_atom(self, x: Numbers) -> Numbers:
        is_whole = self.is_discrete and np.all(self.given.median() % 1 == 0)
        return np.clip(np.rint(x), *self._ends) if is_whole else super()._nearest_atom(x)

    @with_progress
    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        start, width = normal_guess(self, lower, upper, *self.bulk), self.bulk[1]
        if self.given._is_whole:
            return whole_quantile(self, lower, upper, start, 1.0)
        if self.has_atoms:
            return search_quantile(self, lower, upper, start, width)
        x = newton_quantile(self._rough, lower, upper, start, width)
        # One checked step will do from so near.
        tail = np.where(lower < upper, *self._log_tails(x))
        miss = np.where(lower < upper, lower - tail, tail - upper)
        if np.all(np.abs(miss) < np.sqrt(self.error) / 10):
            return x + miss * np.exp(tail - self._rough._logpdf(x))
        return newton_quantile(self, lower, upper, x, width)

    @quiet
    def _average(self, function: Callable[[Law], Any], slack: float = 1.0) -> Numbers:
        """The mean of a quantity of the conditional law, which may diverge."""
        rule = self.rule
        values = np.broadcast_to(function(self.given), rule.weights.shape)
        mean, error = rule.mean(values)
        if not np.isfinite(mean) or (
            not rule.is_sampled and error <= self.error * (rule.weights @ np.abs(values))
        ):
            return mean
        if rule.is_sampled:
            # The aim is a share of this law's spread, of which the conditional laws hold a part.
            slack *= max(1.0, abs(mean) / np.sqrt(rule.weights @ (values - mean) ** 2 + 1e-300))
        return np.float64(self.outer.expect(*self._of_conditional(function), slack))

    def _of_conditional(self, function: Callable[[Law], Any]) -> tuple[Callable[[Any], Any], OnRule]:
        """A quantity of the conditional law: at any values, and at a rule's nodes, whose laws are at hand."""
        return (
            lambda values: function(self.conditional(values)),
            lambda rule: np.broadcast_to(function(self.on(rule)), rule.weights.shape),
        )

    def _mean(self) -> Numbers:
        return self._known_mean

    @cached_property
    def _known_mean(self) -> Numbers:
        """Taken about the bulk, so that its error is a share of the spread. Widths that average to infinity leave
        no mean, however tame the conditional means are."""
        centre, width = self.bulk
        if np.isinf(self._ends).all() and not self._has_width:
            return np.float64(np.nan)
        return centre - width + self._average(lambda law: law.mean() - (centre - width))

    @property
    def _has_width(self) -> bool:
        if isinstance(self.given, NodeLaw | Mixture):
            # Their quartiles are too rough to integrate, and their own moments tell of heavy tails.
            return True
        return bool(np.isfinite(self._average(_width, 5.0)))

    def _var(self) -> Numbers:
        mean = self._known_mean
        return (
            self._average(lambda law: law.var() + (law.mean() - mean) ** 2, 3.0)
            if np.isfinite(mean)
            else abs(mean)
        )

    def _moment(self, order: float) -> Numbers:
        return self._average(lambda law: law.moment(order))

    def _log_moment_of_exp(self, order: float) -> Numbers:
        """A far tail of a normal law's scale can make it infinite, where no node and so no density shows that."""
        if not isinstance(self.given, Normal):
            return super()._log_moment_of_exp(order)
        return self._log_mean(lambda law: law._log_moment_of_exp(order))

    def _log_var_of_exp(self) -> Numbers:
        if not isinstance(self.given, Normal):
            return super()._log_var_of_exp()
        if (log_mean := self._log_moment_of_exp(1.0)) == np.inf:
            return log_mean
        return self._log_mean(
            lambda law: np.logaddexp(
                law._log_var_of_exp(), 2 * log_gap(law._log_moment_of_exp(1.0), log_mean)
            )
        )

    def _log_mean(self, function: Callable[[Law], Any]) -> Numbers:
        return np.float64(self.outer.log_expect(*self._of_conditional(function)))

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        count = int(np.prod(size))
        return np.reshape(self.conditional(self.outer.sample(count, rng)).rvs(count, rng), size)[()]


class _Rough(Law):
    """A mixture over a few of the nodes, unchecked, to get near a quantile."""

    def __init__(self, law: Law, weights: Floats, ends: Pair) -> None:
        self.law, self.weights, self.ends = law, weights, ends

    def _bounds(self) -> Pair:
        return self.ends

    def _logpdf(self, x: Numbers) -> Numbers:
        return self._sum(self.law._logpdf(np.asarray(x)[..., None]))

    def _log_tails(self, x: Numbers) -> Pair:
        lower, upper = self.law._log_tails(np.asarray(x)[..., None])
        return self._sum(lower), self._sum(upper)

    def _sum(self, logs: Floats) -> Numbers:
        return np.log((np.exp(logs) * self.weights).sum(axis=-1))
