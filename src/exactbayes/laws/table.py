"""Laws on a finite list of values."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.arrays import Flags, Floats, nearest
from exactbayes.errors import Error
from exactbayes.laws.batch import pick_vectors
from exactbayes.laws.inversion import margin
from exactbayes.laws.law import Closed, Law, Pair
from exactbayes.numerics.logs import (
    Numbers,
    as_floats,
    complementary,
    log1mexp,
    log1pexp,
    log_sum_exp,
    quiet,
    snapped,
    where,
)
from exactbayes.numerics.roots import first_integer
from exactbayes.results import Method

# Up to this many terms, an interval's masses are added one by one, which cannot cancel.
_MOST_ADDED = 100_000


def _certain(reached: Any) -> Pair:
    return where(reached, 0.0, -np.inf), where(reached, -np.inf, 0.0)


class Point(Law):
    """All of the probability on one value."""

    is_discrete = True
    has_atoms = True
    _batched = ("value",)

    def __init__(self, value: ArrayLike) -> None:
        self.value = as_floats(value)

    @property
    def atoms(self) -> Floats:
        return np.unique(self.value)

    @property
    def error(self) -> Any:
        return 0.0

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Point", {"value": self.value}

    def _bounds(self) -> Pair:
        return self.value, self.value

    def _logpmf(self, x: Numbers) -> Numbers:
        return where(snapped(x, self.value) == self.value, 0.0, -np.inf)

    def _log_tails(self, x: Numbers) -> Pair:
        return _certain(snapped(x, self.value) >= self.value)

    def _log_tails_before(self, x: Numbers) -> Pair:
        return _certain(snapped(x, self.value) > self.value)

    def _nearest_atom(self, x: Numbers) -> Numbers:
        return self.value + np.zeros(np.shape(x))

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        return self._nearest_atom(lower)

    def _moment(self, order: float) -> Numbers:
        return self.value**order

    def _var(self) -> Numbers:
        return np.float64(0)

    def _mode(self) -> Numbers:
        return self.value


class Table(Law):
    """A finite list of values with their log masses, which need not be normalised.

    Equal values are merged, and those without mass dropped. For a batch, `log_masses` has further axes in
    front, and the values are common to all. Masses that are no closed form come with their `method` and `error`.
    """

    is_discrete = True
    has_atoms = True

    @quiet
    def __init__(
        self, values: ArrayLike, log_masses: ArrayLike, method: Method = "closed form", error: float = 0.0
    ) -> None:
        self._carried_method, self._carried = method, error
        points, logs = np.asarray(values, dtype=np.float64), np.asarray(log_masses, dtype=np.float64)
        total = log_sum_exp(logs, axis=-1, keepdims=True)
        if points.shape != logs.shape[-1:] or not np.isfinite(total).all() or np.isnan(points).any():
            raise Error(
                "A table of probabilities needs one mass for each value, and a positive, finite total."
            )
        kept = np.flatnonzero((logs > -np.inf).reshape(-1, points.size).any(axis=0))
        kept = kept[np.argsort(points[kept], kind="stable")]
        self.values, starts = np.unique(points[kept] + 0.0, return_index=True)
        self.log_masses = np.logaddexp.reduceat(logs[..., kept], starts, axis=-1) - total

    def moved(self, values: ArrayLike) -> "Table":
        """With each mass at another value."""
        return Table(values, self.log_masses, self.method, self._carried)

    def only(self, kept: Flags) -> "Table":
        """Given that the value is one of those marked. Simulated masses then rest on fewer draws."""
        logs = np.where(kept, self.log_masses, -np.inf)
        share = np.exp(log_sum_exp(logs, axis=-1).min()) if self.method == "simulation" else 1.0
        return Table(self.values, logs, self.method, self._carried / np.sqrt(share))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.log_masses.shape[:-1])

    @property
    def atoms(self) -> Floats:
        return self.values

    def _picked(self, shape: tuple[int, ...], index: Any) -> Self:
        return self._with(log_masses=pick_vectors(self.log_masses, shape, index)) if self.shape else self

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Table", {"values": self.values, "p": np.exp(self.log_masses)}

    @cached_property
    def _cumulative(self) -> Pair:
        return cumulative_tails(self.log_masses)

    def _bounds(self) -> Pair:
        possible = self.log_masses > -np.inf
        return self.values[possible.argmax(axis=-1)], self.values[-1 - possible[..., ::-1].argmax(axis=-1)]

    def _logpmf(self, x: Numbers) -> Numbers:
        x = self._on_atom(x)
        place = np.minimum(np.searchsorted(self.values, x), self.values.size - 1)
        return where(self.values[place] == x, look_up(self.log_masses, place), -np.inf)

    def _log_tails(self, x: Numbers) -> Pair:
        return self._tails_past(np.searchsorted(self.values, self._on_atom(x), side="right"))

    def _log_tails_before(self, x: Numbers) -> Pair:
        return self._tails_past(np.searchsorted(self.values, self._on_atom(x), side="left"))

    def _tails_past(self, count: Any) -> Pair:
        lower, upper = self._cumulative
        return look_up(lower, count), look_up(upper, count)

    def _on_atom(self, x: Numbers) -> Numbers:
        return snapped(x, nearest(self.values, x))

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed) -> Numbers:
        if np.broadcast(low, high).size * self.log_masses.size > _MOST_ADDED:
            return super()._log_between(low, high, closed)
        low, high = np.expand_dims(self._on_atom(low), -1), np.expand_dims(self._on_atom(high), -1)
        inside = (self.values >= low if closed[0] else self.values > low) & (
            self.values <= high if closed[1] else self.values < high
        )
        within = log_sum_exp(np.where(inside, self.log_masses, -np.inf), axis=-1)
        return np.minimum(within - log_sum_exp(self.log_masses, axis=-1), 0.0)

    def _nearest_atom(self, x: Numbers) -> Numbers:
        return nearest(self.values, x)

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        def reached(place: Floats) -> Any:
            return margin(self, self.values[place.astype(np.intp)], lower, upper) >= 0

        first = np.zeros(np.broadcast_shapes(np.shape(lower), self.shape))
        return self.values[first_integer(reached, first, self.values.size - 2).astype(np.intp)]

    def _average(self, values: Numbers) -> Numbers:
        return np.where(self.log_masses > -np.inf, np.exp(self.log_masses) * values, 0.0).sum(axis=-1)

    def _moment(self, order: float) -> Numbers:
        return self._average(self.values**order)

    def _var(self) -> Numbers:
        return self._average((self.values - np.expand_dims(self._mean(), -1)) ** 2)

    def _expect(self, f: Callable[[Any], Any]) -> Numbers:
        mean = self._average(f(self.values))
        return super()._expect(f) if np.isinf(mean) else mean

    def _mode(self) -> Numbers:
        return self.values[self.log_masses.argmax(axis=-1)]

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        if self.shape:
            return super()._draw(size, rng)
        return as_floats(rng.choice(self.values, size, p=np.exp(self.log_masses)))


class Categorical(Table):
    """The index, counted from 0, of one of several outcomes with chances p."""

    @quiet
    def __init__(self, p: ArrayLike) -> None:
        chances = np.asarray(p, dtype=np.float64)
        super().__init__(np.arange(chances.shape[-1]), np.log(chances))
        self._outcomes = chances.shape[-1]

    def _name(self) -> tuple[str, dict[str, Any]]:
        chances = np.zeros((*self.shape, self._outcomes))
        chances[..., self.values.astype(np.intp)] = np.exp(self.log_masses)
        return "Categorical", {"p": chances}


@quiet
def ordinal(eta: Numbers, cuts: Floats) -> Table:
    """P(Y <= k) = logistic(cuts[k] - eta), on 1, 2, ... The cuts lie along the last axis, and are sorted."""
    edge = np.full((*cuts.shape[:-1], 1), np.inf)
    ends, eta = np.concatenate([-edge, np.sort(cuts), edge], axis=-1), np.expand_dims(eta, -1)
    low, high = ends[..., :-1], ends[..., 1:]
    logs = log1mexp(low - high) - log1pexp(eta - high) - log1pexp(low - eta)
    return Table(np.arange(1.0, ends.shape[-1]), logs)


def cumulative_tails(log_masses: Floats) -> Pair:
    """The log tails once 0, 1, ... and all of the masses along the last axis are passed."""
    nothing = np.full((*log_masses.shape[:-1], 1), -np.inf)
    lower = np.logaddexp.accumulate(np.concatenate([nothing, log_masses], axis=-1), axis=-1)
    upper = np.logaddexp.accumulate(np.concatenate([nothing, log_masses[..., ::-1]], axis=-1), axis=-1)
    return complementary(lower, upper[..., ::-1])


def look_up(table: Floats, place: Any) -> Numbers:
    """Entries along the last axis of a batch of tables, with the places broadcast against the batch."""
    return table[(*np.indices(table.shape[:-1], sparse=True), place)]
