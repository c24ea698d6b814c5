"""The binomial, Poisson and negative binomial laws, and the discrete uniform."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from exactbayes.laws import naming
from exactbayes.laws.forms import rounding_error
from exactbayes.laws.lattice import Lattice, whole_ends
from exactbayes.laws.law import Closed, Pair
from exactbayes.numerics.logs import Numbers, all_of, as_floats, clip, complementary, where
from exactbayes.numerics.special import log_binomial_mass, log_poisson_mass
from exactbayes.numerics.tails import beta_log_tails, gamma_log_tails

# NumPy draws counts as 64-bit integers. Past this size, draws come from the quantiles.
_LARGEST_DRAWN = 1e17
_NEARLY_CERTAIN = 1e-3


class Binomial(Lattice):
    """The number of successes in n trials that each succeed with chance p.

    Give q where it is known better than 1 - p.
    """

    _batched = ("n", "p", "q")

    def __init__(self, n: ArrayLike, p: ArrayLike, q: ArrayLike | None = None) -> None:
        self.n, self.p = as_floats(n), as_floats(p)
        self.q = 1 - self.p if q is None else as_floats(q)

    @property
    def _own_error(self) -> Any:
        return rounding_error(self._var())

    def _name(self) -> tuple[str, dict[str, Any]]:
        return (
            ("Bernoulli", {"p": self.p}) if all_of(self.n == 1) else ("Binomial", {"n": self.n, "p": self.p})
        )

    def _bounds(self) -> Pair:
        return where(self.q == 0, self.n, 0.0), where(self.p == 0, 0.0, self.n)

    def _log_mass(self, k: Numbers) -> Numbers:
        return log_binomial_mass(k, self.n, self.p, self.q)

    def _tails_at(self, k: Numbers) -> Pair:
        upper, lower = beta_log_tails(k + 1, self.n - k, self.p, self.q)
        return lower, upper

    def _mean(self) -> Numbers:
        return self.n * self.p

    def _var(self) -> Numbers:
        return self.n * self.p * self.q

    def _factorial_moment(self, order: int) -> Numbers:
        return special.perm(self.n, order) * self.p**order

    def _mode(self) -> Numbers:
        return np.minimum(np.floor((self.n + 1) * self.p), self.n)

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        if not all_of(self.n < _LARGEST_DRAWN):
            return super()._draw(size, rng)
        return as_floats(rng.binomial(self.n.astype(np.int64), self.p, size))


class Poisson(Lattice):
    """The law with mass exp(-rate) rate^k/k!."""

    _batched = ("rate",)

    def __init__(self, rate: ArrayLike) -> None:
        self.rate = as_floats(rate)

    @property
    def _own_error(self) -> Any:
        return rounding_error(self.rate)

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Poisson", {"rate": self.rate}

    def _bounds(self) -> Pair:
        return np.float64(0), where(self.rate == 0, 0.0, np.inf)

    def _log_mass(self, k: Numbers) -> Numbers:
        return log_poisson_mass(k, self.rate)

    def _tails_at(self, k: Numbers) -> Pair:
        upper, lower = gamma_log_tails(k + 1, self.rate)
        return lower, upper

    def _mean(self) -> Numbers:
        return self.rate

    def _var(self) -> Numbers:
        return self.rate

    def _factorial_moment(self, order: int) -> Numbers:
        return self.rate**order

    def _mode(self) -> Numbers:
        return np.floor(self.rate)

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        if not all_of(self.rate < _LARGEST_DRAWN):
            return super()._draw(size, rng)
        return as_floats(rng.poisson(self.rate, size))


class NegativeBinomial(Lattice):
    """The number of failures before that many successes, each with chance p, plus `start`.

    Give q where it is known better than 1 - p, as after a great many observations.
    """

    _batched = ("successes", "p", "q", "start")

    def __init__(
        self, successes: ArrayLike, p: ArrayLike, q: ArrayLike | None = None, start: ArrayLike = 0.0
    ) -> None:
        self.successes, self.p, self.start = as_floats(successes), as_floats(p), as_floats(start)
        self.q = 1 - self.p if q is None else as_floats(q)

    @property
    def _own_error(self) -> Any:
        return rounding_error(self.successes * self.q)

    @property
    def representation(self) -> str | None:
        """By its mean, where the printed digits of p would lose q."""
        if self.shape or not 0 < self.q < _NEARLY_CERTAIN:
            return super().representation
        mean, shape = map(naming.number, (self.successes * self.q / self.p, self.successes))
        return naming.linear(f"NegativeBinomial(mean={mean}, shape={shape})", np.float64(1), self.start)

    def _name(self) -> tuple[str, dict[str, Any]]:
        if all_of(self.successes == 1):
            return "Geometric", {"p": self.p, "start": self.start}
        start = {} if all_of(self.start == 0) else {"start": self.start}
        return "NegativeBinomial", {"successes": self.successes, "p": self.p, **start}

    def _bounds(self) -> Pair:
        return self.start, where(self.q == 0, self.start, np.inf)

    def _log_mass(self, k: Numbers) -> Numbers:
        failures, successes = k - self.start, self.successes
        log_any_order = log_binomial_mass(successes, successes + failures, self.p, self.q, failures)
        return log_any_order - np.log1p(failures / successes)

    def _tails_at(self, k: Numbers) -> Pair:
        return beta_log_tails(self.successes, k - self.start + 1, self.p, self.q)

    def _mean(self) -> Numbers:
        return self.start + self.successes * self.q / self.p

    def _var(self) -> Numbers:
        return self.successes * self.q / self.p / self.p

    def _factorial_moment(self, order: int) -> Numbers | None:
        if not all_of(self.start == 0):
            return None
        return special.poch(self.successes, order) * (self.q / self.p) ** order

    def _mode(self) -> Numbers:
        return self.start + np.floor(np.maximum(self.successes - 1, 0) * self.q / self.p)

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        rate = rng.standard_gamma(self.successes, size) * self.q / self.p
        return self.start + Poisson(rate)._draw(size, rng)


class DiscreteUniform(Lattice):
    """Equal mass on every whole number from `low` to `high`."""

    _batched = ("low", "high")

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = as_floats(low), as_floats(high)

    @property
    def _count(self) -> Numbers:
        return self.high - self.low + 1

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "DiscreteUniform", {"a": self.low, "b": self.high}

    def _bounds(self) -> Pair:
        return self.low, self.high

    def _log_mass(self, k: Numbers) -> Numbers:
        return 0 * k - np.log(self._count)

    def _tails_at(self, k: Numbers) -> Pair:
        return complementary(np.log((k - self.low + 1) / self._count), np.log((self.high - k) / self._count))

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed) -> Numbers:
        first, last = whole_ends(low, high, closed)
        count = np.minimum(last, self.high) - np.maximum(first, self.low) + 1
        return np.log(clip(count, 0.0, np.inf) / self._count)

    def _mean(self) -> Numbers:
        return self.low / 2 + self.high / 2

    def _var(self) -> Numbers:
        return (self._count**2 - 1) / 12

    def _mode(self) -> Numbers:
        return np.floor(self._mean())

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return self.low + np.floor(self._count * rng.random(size))
