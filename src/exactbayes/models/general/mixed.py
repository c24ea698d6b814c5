"""The law of something whose law is known given the outer parameters: the mixture over them."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.joint.sampled import FEW, LIGHTEST_COUNTED
from exactbayes.laws import Law, Mixture
from exactbayes.laws.inversion import newton_quantile, search_quantile
from exactbayes.laws.law import Pair
from exactbayes.models.general.effects import EffectLaw
from exactbayes.models.general.outer import Outer, Rule
from exactbayes.models.symbolic import Values
from exactbayes.numerics.inverse_tails import normal_quantile
from exactbayes.numerics.logs import Numbers, both_tails, quiet
from exactbayes.results import Method, least_exact

Conditional: TypeAlias = Callable[[Values], Law]
Curve: TypeAlias = Callable[[Law, Any], Any]

_CELLS_AT_ONCE = 1 << 18
# An answer that owes more than its tolerance to nodes as light as this may lie beyond the last of them.
_LOG_LIGHT = -40.0
# The rules may leave out this much of the outer law. A smaller answer may all come from there, past any valley.
_UNSEEN = 1e-16
# A long array of points is a plot or a search. It is refined only where the doubt, as a probability, is more than
# this share of the law's error.
_SLIGHT = 1e-4
_SAMPLED_ERROR = 5e-3


def density(law: Law, x: Any) -> Any:
    return law._logpdf(x)


def _mass(law: Law, x: Any) -> Any:
    return law._logpmf(x)


def _below(law: Law, x: Any) -> Any:
    return law._log_tails(x)[0]


def _above(law: Law, x: Any) -> Any:
    return law._log_tails(x)[1]


def _quartiles(law: Law) -> Any:
    """Three points that span the bulk, down the first axis."""
    if isinstance(law, Mixture):
        return _quartiles(next((each for each in law.laws if not each.is_discrete), law.laws[0]))
    return law.rough_quartiles() if isinstance(law, EffectLaw) else law.ppf([[0.16], [0.5], [0.84]])


def _width(law: Law) -> Any:
    return np.ptp(_quartiles(law), axis=0)


class Mixed(Law):
    """Each value is a sum over the outer nodes, checked on a second rule and integrated afresh if they differ."""

    def __init__(self, outer: Outer, conditional: Conditional, rules: Sequence[Rule] = ()) -> None:
        self.outer, self.conditional, self.rules = outer, conditional, rules or outer.rules
        self.on_nodes = [conditional(rule.values) for rule in self.rules]
        self.is_discrete, self.has_atoms = self.on_nodes[0].is_discrete, self.on_nodes[0].has_atoms
        self.is_sampled = outer.method == "quasi-Monte Carlo"

    @property
    def method(self) -> Method:
        return least_exact(self.outer.method, self.on_nodes[0].method)

    @cached_property
    def error(self) -> float:
        floor = _SAMPLED_ERROR if self.is_sampled else 1e-9 if len(self.outer.names) == 1 else 3e-7
        log_weights = self.rules[0].log_weights
        heaviest = self.on_nodes[0].take(log_weights.shape, log_weights.argmax())
        return max(2 * self.outer.error, floor) + float(heaviest.error) + self._carried

    @property
    def atoms(self) -> Floats:
        return self.on_nodes[0].atoms

    @property
    def breaks(self) -> tuple[Numbers, ...]:
        return tuple(np.ravel(point)[0] for point in self.on_nodes[0].breaks if np.ptp(point) == 0)

    @property
    def _rough_below(self) -> float:
        return LIGHTEST_COUNTED if self.is_sampled else _SLIGHT

    def _bounds(self) -> Pair:
        return self._ends

    @cached_property
    def _ends(self) -> Pair:
        """An end that moves with the outer parameters may pass the last node."""
        lows, highs = self.on_nodes[0].support()
        low, high = np.min(lows), np.max(highs)
        low = low if np.all(lows == low) else 0.0 if low >= 0 else -np.inf
        high = high if np.all(highs == high) else 0.0 if high <= 0 else np.inf
        return np.float64(low), np.float64(high)

    @quiet
    def on_rule(self, which: int, curve: Curve, x: Floats) -> tuple[Floats, Floats]:
        """The log of the curve's average at each x, and the share of that from light nodes or one sampled point."""
        law, log_weights = self.on_nodes[which], self.rules[which].log_weights
        logs, light, step = np.empty(len(x)), np.empty(len(x)), max(1, _CELLS_AT_ONCE // len(log_weights))
        for start in range(0, len(x), step):
            terms = np.fmax(curve(law, x[start : start + step, None]) + log_weights, -np.inf)
            top = np.clip(terms.max(axis=1), -1e308, 1e308)
            terms = np.exp(terms - top[:, None])
            total = terms.sum(axis=1)
            logs[start : start + step] = np.log(total) + top
            frail = terms.max(axis=1) if self.is_sampled else terms[:, log_weights < _LOG_LIGHT].sum(axis=1)
            light[start : start + step] = frail / total
        return logs, light

    @quiet
    def doubt(self, curve: Curve, x: Floats) -> tuple[Floats, Floats]:
        """The log of the curve's average at each x, and how far the rules leave it in doubt."""
        logs, light = self.on_rule(0, curve, x)
        other = self.on_rule(1, curve, x)[0] if len(self.rules) > 1 else logs
        return logs, np.where((logs == other) & np.isinf(logs), 0.0, np.abs(logs - other) + light)

    def _log_average(self, curve: Curve, x: Numbers) -> Numbers:
        points = np.ravel(x).astype(float)
        logs, doubt = self.doubt(curve, points)
        low, high = self._ends
        unit = self.bulk[1] if curve is density else 1.0
        is_remote = ~(np.exp(logs) * unit * self.error > _UNSEEN)
        is_doubtful = (~(doubt <= self.error) | is_remote) & (points > low) & (points < high)
        if len(points) > FEW:
            is_doubtful &= np.exp(logs) * doubt * unit > self._rough_below * self.error
        elif curve is _mass:
            is_doubtful &= logs > -np.inf
        for k in np.flatnonzero(is_doubtful):
            logs[k] = self.outer.log_expect(partial(self._given, curve, points[k]))
        return logs.reshape(np.shape(x))[()]

    def _given(self, curve: Curve, x: float, values: Values) -> Any:
        return curve(self.conditional(values), np.float64(x))

    def _logpdf(self, x: Numbers) -> Numbers:
        return self._log_average(density, x)

    def _logpmf(self, x: Numbers) -> Numbers:
        return self._log_average(_mass, x) if self.has_atoms else self._nothing(x)

    def _log_tails(self, x: Numbers) -> Pair:
        points = np.ravel(x)
        is_lower, logs = points < self.bulk[0], np.empty(len(points))
        for side, curve in ((is_lower, _below), (~is_lower, _above)):
            if side.any():
                logs[side] = self._log_average(curve, points[side])
        for side, curve in ((is_lower & (logs > -0.1), _above), (~is_lower & (logs > -0.1), _below)):
            if side.any():
                logs[side], is_lower[side] = self._log_average(curve, points[side]), curve is _below
        return both_tails(np.minimum(logs, 0.0).reshape(np.shape(x))[()], is_lower.reshape(np.shape(x))[()])

    @cached_property
    @quiet
    def bulk(self) -> tuple[float, float]:
        """A rough centre and width."""
        points, weights = np.broadcast_arrays(_quartiles(self.on_nodes[0]), np.exp(self.rules[0].log_weights))
        low, centre, high = np.quantile(points, [0.16, 0.5, 0.84], weights=weights, method="inverted_cdf")
        return float(centre), float(max((high - low) / 2, 1e-15 * abs(centre), 1e-300))

    def _nearest_atom(self, x: Numbers) -> Numbers:
        is_whole = self.is_discrete and np.all(self.on_nodes[0].median() % 1 == 0)
        return np.clip(np.rint(x), *self._ends) if is_whole else super()._nearest_atom(x)

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        (centre, width), (low, high) = self.bulk, self._ends
        start = centre + width * np.clip(normal_quantile(lower, upper), -3, 3)
        start = np.where((start > low) & (start < high), start, centre)
        if self.has_atoms:
            return search_quantile(self, lower, upper, start, width)
        return newton_quantile(
            self, lower, upper, newton_quantile(_Unchecked(self), lower, upper, start, width), width
        )

    @quiet
    def _average(self, function: Callable[[Law], Any]) -> Numbers:
        """The mean of a quantity of the conditional law, which may diverge."""
        pairs = zip(self.rules, self.on_nodes, strict=True)
        terms = [np.exp(rule.log_weights) * function(law) for rule, law in pairs]
        first, last, size = terms[0].sum(), terms[-1].sum(), np.abs(terms[0]).sum()
        light = np.abs(terms[0][self.rules[0].log_weights < _LOG_LIGHT]).sum()
        is_settled = not self.is_sampled and abs(first - last) + light <= self.error * size
        if is_settled or not np.isfinite(first):
            return first
        return np.float64(self.outer.expect(lambda values: function(self.conditional(values))))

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
        if isinstance(self.on_nodes[0], EffectLaw | Mixture):
            # Their quartiles are too rough to integrate, and their own moments tell of heavy tails.
            return True
        return bool(np.isfinite(self._average(_width)))

    def _var(self) -> Numbers:
        mean = self._known_mean
        return (
            self._average(lambda law: law.var() + (law.mean() - mean) ** 2)
            if np.isfinite(mean)
            else abs(mean)
        )

    def _moment(self, order: float) -> Numbers:
        return self._average(lambda law: law.moment(order))

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        count = int(np.prod(size))
        return np.reshape(self.conditional(self.outer.sample(count, rng)).rvs(count, rng), size)[()]


class _Unchecked(Law):
    """A mixture on its cheapest rule alone, to get near a quantile."""

    def __init__(self, mixed: Mixed) -> None:
        self.mixed, self.which = mixed, _fewest(mixed.rules)

    def _bounds(self) -> Pair:
        return self.mixed._bounds()

    def _logpdf(self, x: Numbers) -> Numbers:
        return self._sum(np.exp(self.mixed.on_nodes[self.which]._logpdf(np.asarray(x)[..., None])))

    def _log_tails(self, x: Numbers) -> Pair:
        lower, upper = self.mixed.on_nodes[self.which]._log_tails(np.asarray(x)[..., None])
        return self._sum(np.exp(lower)), self._sum(np.exp(upper))

    def _sum(self, terms: Floats) -> Numbers:
        return np.log((terms * np.exp(self.mixed.rules[self.which].log_weights)).sum(axis=-1))


def _fewest(rules: Sequence[Rule]) -> int:
    return int(np.argmin([len(rule.log_weights) for rule in rules]))
