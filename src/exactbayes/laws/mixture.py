"""Finite mixtures, and several unlike laws side by side as one batch."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import cached_property, reduce
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.laws import naming
from exactbayes.laws.far_tails import as_curve
from exactbayes.laws.inversion import margin, search_quantile, tie
from exactbayes.laws.law import Closed, Law, Pair
from exactbayes.laws.region import Region
from exactbayes.laws.tolerances import CLOSED_ERROR
from exactbayes.laws.work import tolerating
from exactbayes.numerics.inverse_tails import normal_quantile
from exactbayes.numerics.logs import (
    Numbers,
    all_of,
    any_of,
    as_floats,
    clip,
    complementary,
    log_sum_exp,
    quiet,
    where,
)
from exactbayes.numerics.roots import solve_increasing
from exactbayes.results import Method, least_exact

# A probability that is nothing beside the error of sampling, some thousandths.
_SLIGHT = 1e-7
# The most by which a tail read from a numerical law's curve may be short.
_ROUGHNESS = 0.002


class OfSeveral(Law):
    """A law each of whose draws is a draw from one of the `laws`."""

    def __init__(self, laws: Iterable[Law]) -> None:
        self.laws = tuple(laws)
        self.is_discrete = all(law.is_discrete for law in self.laws)
        self.has_atoms = any(law.has_atoms for law in self.laws)
        self._may_hide = any(law._may_hide for law in self.laws)

    @property
    def method(self) -> Method:
        return least_exact(self._carried_method, *(law.method for law in self.laws))

    @property
    def _doubts(self) -> list[tuple[float, Method]]:
        return super()._doubts + [doubt for law in self.laws for doubt in law._doubts]

    @property
    def _own_error(self) -> Any:
        return max(float(np.max(law.error)) for law in self.laws)

    @property
    def _components(self) -> tuple[Law, ...]:
        return self.laws

    @property
    def _rough_below(self) -> float:
        return max(law._rough_below for law in self.laws)

    @property
    def atoms(self) -> Floats:
        return np.unique(np.concatenate([law.atoms for law in self.laws]))

    @property
    def breaks(self) -> tuple[Numbers, ...]:
        points = (
            point for law in self.laws if not law.is_discrete for point in (*law.breaks, *law._bounds())
        )
        return tuple(point for point in points if any_of(np.isfinite(point)))

    def _nearest_atom(self, x: Numbers) -> Numbers:
        atoms = (law._nearest_atom(x) for law in self.laws if law.has_atoms)
        return reduce(lambda best, atom: where(abs(atom - x) < abs(best - x), atom, best), atoms)


class Mixture(OfSeveral):
    """One of several laws, chosen with probabilities in proportion to `exp(log_weights)`.

    Attributes:
        log_weights: One for each law, normalised. In a batch each may be an array.
        laws: The components. Those of weight zero are dropped.
    """

    _batched = ("log_weights", "laws")

    @quiet
    def __init__(self, log_weights: Iterable[Any], laws: Iterable[Law]) -> None:
        logs, components = [as_floats(log) for log in log_weights], list(laws)
        total = reduce(np.logaddexp, logs, -np.inf)
        if len(logs) != len(components) or not all_of(np.isfinite(total)):
            raise Error("A mixture needs one weight for each law, and a positive, finite total weight.")
        kept = [i for i, log in enumerate(logs) if any_of(log > -np.inf)]
        super().__init__(components[i] for i in kept)
        self.log_weights = tuple(logs[i] - total for i in kept)

    @property
    def weights(self) -> Floats:
        """The probability of each component, along the first axis."""
        return np.exp(np.broadcast_arrays(*self.log_weights))

    @property
    def representation(self) -> str | None:
        if self.shape:
            return None
        return f"Mixture({naming.number(self.weights)}, {naming.number([*map(naming.operand, self.laws)])})"

    @property
    def domain(self) -> Region:
        return reduce(Region.__or__, (law.domain for law in self.laws))

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Mixture", {"weights": self.weights, "laws": list(self.laws)}

    def _list_atoms(self, depth: float) -> tuple[Floats, float]:
        found = [law._list_atoms(depth) for law in self.laws if law.has_atoms]
        return np.unique(np.concatenate([atoms for atoms, _ in found])), max(missing for _, missing in found)

    def _log_average(self, logs: Iterable[Numbers]) -> Numbers:
        pairs = zip(self.log_weights, logs, strict=True)
        return reduce(np.logaddexp, (where(weight > -np.inf, weight + log, -np.inf) for weight, log in pairs))

    def _average(self, values: Iterable[Numbers]) -> Numbers:
        # However small its weight, a component whose moment is not finite passes that on.
        terms = (
            where(weight > -np.inf, where(np.isfinite(value), np.exp(weight) * value, value), 0.0)
            for weight, value in zip(self.log_weights, values, strict=True)
        )
        return sum(terms)

    def _bounds(self) -> Pair:
        low, high = np.inf, -np.inf
        for weight, law in zip(self.log_weights, self.laws, strict=True):
            start, end = law._bounds()
            low = where((weight > -np.inf) & (start < low), start, low)
            high = where((weight > -np.inf) & (end > high), end, high)
        return low, high

    def _logpdf(self, x: Numbers) -> Numbers:
        return self._log_average(law._logpdf(x) for law in self.laws)

    def _logpmf(self, x: Numbers) -> Numbers:
        return self._log_average(law._logpmf(x) for law in self.laws)

    def _mixed_tails(self, tails: list[Pair]) -> Pair:
        lowers, uppers = zip(*tails, strict=True)
        return complementary(self._log_average(lowers), self._log_average(uppers))

    @cached_property
    def _spike_and_slab(self) -> tuple[float, Numbers, Law] | None:
        """If it is one law with one atom: that, and the log weight and the law of the rest."""
        atoms = [law._bounds() for law in self.laws if law.has_atoms]
        if self.shape or self.is_discrete or np.unique(atoms).size != 1:
            return None
        logs, is_slab = np.array(self.log_weights), np.array([not law.has_atoms for law in self.laws])
        log_slab, _ = complementary(log_sum_exp(logs[is_slab]), log_sum_exp(logs[~is_slab]))
        laws = [law for law in self.laws if not law.has_atoms]
        return float(atoms[0][0]), log_slab, Mixture(logs[is_slab], laws) if laws[1:] else laws[0]

    @cached_property
    def _bulk(self) -> "_Bulk | None":
        """If it is one law whose error is that of sampling, and whose only atoms are point masses."""
        if self.shape or self.method != "quasi-Monte Carlo":
            return None
        kept = [k for k, log in enumerate(self.log_weights) if log > np.log(_SLIGHT)]
        bulk = _Bulk((self.log_weights[k] for k in kept), (self.laws[k] for k in kept))
        is_plain = all(np.equal(*law._bounds()) for law in bulk.laws if law.has_atoms)
        return bulk if is_plain and not bulk.is_discrete else None

    def _log_tails(self, x: Numbers) -> Pair:
        if self._rough_below:
            with as_curve():
                tails = self._bulk._log_tails(x) if self._bulk else self._tails_of_parts(x)
            if self._is_in_bulk(*tails):
                return tails
        return self._tails_of_parts(x)

    def _tails_of_parts(self, x: Numbers) -> Pair:
        return self._mixed_tails([law._log_tails(x) for law in self.laws])

    def _is_in_bulk(self, lower: Numbers, upper: Numbers) -> bool:
        """There a part's far tail, which would take an integral of its own, is lost in the error of the whole."""
        return bool(self._rough_below) and all_of(np.minimum(lower, upper) >= np.log(self._rough_below))

    def _log_tails_before(self, x: Numbers) -> Pair:
        return self._mixed_tails([law._log_tails_before(x) for law in self.laws])

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed) -> Numbers:
        return clip(self._log_average(law._log_between(low, high, closed) for law in self.laws), -np.inf, 0.0)

    def _log_hidden(self, low: Numbers, high: Numbers) -> Numbers:
        return self._log_average(law._log_hidden(low, high) for law in self.laws)

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        if self._spike_and_slab:
            return _beside_spike(*self._spike_and_slab, lower, upper)
        if self._is_in_bulk(lower, upper) and (bulk := self._bulk) and not bulk.has_atoms:
            return bulk._invert(lower, upper)
        # The quantile lies between those of the components.
        quantiles = [clip(law._quantile(lower, upper), -1e308, 1e308) for law in self.laws]
        least, most = reduce(np.minimum, quantiles), reduce(np.maximum, quantiles)
        with as_curve() if self._is_in_bulk(lower, upper) else nullcontext():
            return search_quantile(self, lower, upper, least, most - least)

    def _mean(self) -> Numbers:
        return self._average(law._mean() for law in self.laws)

    def _var(self) -> Numbers:
        mean = self._mean()
        variance = self._average(law._var() + (law._mean() - mean) ** 2 for law in self.laws)
        return where(np.isfinite(mean), variance, abs(mean))

    def _moment(self, order: float) -> Numbers:
        return self._average(law._moment(order) for law in self.laws)

    def _expect(self, f: Callable[[Any], Any]) -> Numbers:
        return self._average(law._expect(f) for law in self.laws)

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        return self._log_average(law._log_expect(log_f) for law in self.laws)

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        draws, uniform, passed = np.empty(size), rng.random(size), 0.0
        unchosen = np.ones(size, dtype=bool)
        for weight, law in zip(self.log_weights, self.laws, strict=True):
            passed = passed + np.exp(weight)
            chosen = unchosen & ((uniform < passed) | (passed > 1 - CLOSED_ERROR))
            if count := int(np.count_nonzero(chosen)):
                draws[chosen] = law._picked(size, chosen)._draw((count,), rng)
            unchosen = unchosen & ~chosen
        return draws[()]


def _beside_spike(atom: float, log_slab: Numbers, slab: Law, lower: Numbers, upper: Numbers) -> Numbers:
    """A search would take fifty steps to close in on the atom. On each side of it the quantile is the slab's."""
    lower, upper, slack = np.broadcast_arrays(lower, upper, tie(lower, upper))
    x, room = np.full(lower.shape, atom), -np.inf if slab.method == "closed form" else np.log(_ROUGHNESS)
    rough = (isinstance(slab, Mixture) and slab._bulk) or slab
    sides: Any = (
        (lower, -1, "lower", slab.ilogcdf, np.minimum),
        (upper, 1, "upper", slab.ilogsf, np.maximum),
    )
    for tail, sign, name, inverse, side in sides:
        reach = min(np.logaddexp(rough.log_curve(atom, name), room), 0.0)
        if (beyond := np.asarray((tail - log_slab + sign * slack < reach) & (x == atom))).any():
            x[beyond] = side(inverse(np.minimum(tail[beyond] - log_slab, 0.0)), atom)
    return x[()]


class _Bulk(Mixture):
    """A sampled mixture away from its tails, without the parts and the parts' tails that it could not show."""

    def _log_tails(self, x: Numbers) -> Pair:
        tails = []
        for log, law in zip(self.log_weights, self.laws, strict=True):
            with as_curve(), tolerating(np.log(_SLIGHT) - log):
                tails.append(law._log_tails(x))
        return self._mixed_tails(tails)

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        def miss(x: Floats, *wanted: Floats) -> Numbers:
            past = margin(self, x, *wanted)
            return where(abs(past) < _SLIGHT / 100, 0.0, past)

        low, high = self.laws[np.argmax(self.log_weights)].ppf([0.16, 0.84])
        start = (low + high + (high - low) * normal_quantile(lower, upper)) / 2
        return solve_increasing(miss, start, (high - low) / 4, *self._bounds(), args=(lower, upper))[()]


class Stack(OfSeveral):
    """Several laws, of any families, as one batch along a new first axis."""

    _batched = ("_which",)

    def __init__(self, laws: Sequence[Law]) -> None:
        shape = np.broadcast_shapes(*(law.shape for law in laws))
        super().__init__(law._picked(shape, index) for law in laws for index in np.ndindex(shape))
        self._which = np.arange(len(self.laws)).reshape(len(laws), *shape)

    def _picked(self, shape: tuple[int, ...], index: Any) -> Any:
        picked = super()._picked(shape, index)
        return picked if picked.shape else self.laws[picked._which]

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Stack", {"laws": [self.laws[i] for i in self._which.flat]}

    def _gathered(self, value: Callable[[Law], Any]) -> Numbers:
        return np.array([value(law) for law in self.laws], dtype=np.float64)[self._which]

    def _routed(self, function: Callable[..., Any], *arguments: Numbers, outputs: int = 1) -> Numbers:
        """Each law's function of its own share of the arguments."""
        which, *spread = np.broadcast_arrays(self._which, *arguments)
        results = np.empty((outputs, *which.shape))
        for i in np.unique(which):
            own = which == i
            results[:, own] = function(self.laws[i], *(argument[own] for argument in spread))
        return tuple(results) if outputs > 1 else results[0]

    def _bounds(self) -> Pair:
        ends = self._gathered(lambda law: law._bounds())
        return ends[..., 0], ends[..., 1]

    def _logpdf(self, x: Numbers) -> Numbers:
        return self._routed(lambda law, x: law._logpdf(x), x)

    def _logpmf(self, x: Numbers) -> Numbers:
        return self._routed(lambda law, x: law._logpmf(x), x)

    def _log_tails(self, x: Numbers) -> Pair:
        lower, upper = self._routed(lambda law, x: law._log_tails(x), x, outputs=2)
        return lower, upper

    def _log_tails_before(self, x: Numbers) -> Pair:
        lower, upper = self._routed(lambda law, x: law._log_tails_before(x), x, outputs=2)
        return lower, upper

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed) -> Numbers:
        return self._routed(lambda law, low, high: law._log_between(low, high, closed), low, high)

    def _log_hidden(self, low: Numbers, high: Numbers) -> Numbers:
        return self._routed(lambda law, low, high: law._log_hidden(low, high), low, high)

    def _nearest_atom(self, x: Numbers) -> Numbers:
        return self._routed(lambda law, x: law._nearest_atom(x) if law.has_atoms else np.nan, x)

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        return self._routed(lambda law, lower, upper: law._quantile(lower, upper), lower, upper)

    def _mean(self) -> Numbers:
        return self._gathered(lambda law: law._mean())

    def _var(self) -> Numbers:
        return self._gathered(lambda law: law._var())

    def _moment(self, order: float) -> Numbers:
        return self._gathered(lambda law: law._moment(order))

    def _mode(self) -> Numbers:
        return self._gathered(lambda law: law._mode())

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return self._routed(lambda law, slots: law._draw(slots.shape, rng), np.empty(size))
