"""Counts whose chance of success is itself a beta variable, or changes as an urn is emptied."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from exactbayes.laws.batch import as_leading
from exactbayes.laws.beta import BetaPower, GammaRatioPower
from exactbayes.laws.counts import Binomial, NegativeBinomial
from exactbayes.laws.forms import rounding_error
from exactbayes.laws.lattice import Lattice
from exactbayes.laws.law import Pair
from exactbayes.laws.mixed_tails import beta_race_log_tails
from exactbayes.laws.table import cumulative_tails, look_up
from exactbayes.laws.tolerances import CLOSED_ERROR, SUM_ERROR
from exactbayes.laws.work import MOST_LISTED, too_hard
from exactbayes.numerics.logs import Numbers, any_of, as_floats, where
from exactbayes.numerics.special import log_beta_binomial_mass, log_binomial_mass

# Up to this many masses in the whole batch, tails are their running sums.
_MOST_TABULATED = 200_000
_COST_OF_A_RACE = 400.0


class _Finite(Lattice):
    """Its tails are the running sums of its masses."""

    @cached_property
    def _cumulative(self) -> Pair:
        low, high = self._bounds()
        if (count := np.max(high - low) + 1) * np.prod(self.shape) > MOST_LISTED:
            raise too_hard(f"The tails of {self} need more masses than the limit of {MOST_LISTED:,}.")
        k = low + as_leading(np.arange(count), len(self.shape))
        return cumulative_tails(np.moveaxis(self._logpmf(k), 0, -1))

    def _tails_at(self, k: Numbers) -> Pair:
        passed = np.asarray(k - self._bounds()[0], dtype=np.intp) + 1
        return look_up(self._cumulative[0], passed), look_up(self._cumulative[1], passed)


class BetaBinomial(_Finite):
    """`Binomial(n, Beta(a, b))`."""

    _batched = ("n", "a", "b")

    def __init__(self, n: ArrayLike, a: ArrayLike, b: ArrayLike) -> None:
        self.n, self.a, self.b = as_floats(n), as_floats(a), as_floats(b)
        if any_of(self.n >= _MOST_TABULATED):
            self._tail_cost = _COST_OF_A_RACE

    @property
    def _own_error(self) -> Any:
        return CLOSED_ERROR if np.max(self.n) < 1e3 else rounding_error(self.n, SUM_ERROR)

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "BetaBinomial", {"n": self.n, "a": self.a, "b": self.b}

    def _bounds(self) -> Pair:
        return np.float64(0), self.n

    def _log_mass(self, k: Numbers) -> Numbers:
        return log_beta_binomial_mass(k, self.n, self.a, self.b)

    def _tails_at(self, k: Numbers) -> Pair:
        if (np.max(self.n) + 1) * np.prod(self.shape) <= _MOST_TABULATED:
            return super()._tails_at(k)
        # There are at most k successes if the chance is below the (k + 1)th smallest of n uniforms.
        return beta_race_log_tails(self.a, self.b, k + 1, np.maximum(self.n - k, 1))

    def _mean(self) -> Numbers:
        return self.n * self.a / (self.a + self.b)

    def _var(self) -> Numbers:
        total = self.a + self.b
        return self._mean() * self.b / total * (total + self.n) / (total + 1)

    def _factorial_moment(self, order: int) -> Numbers:
        return special.perm(self.n, order) * BetaPower(self.a, self.b)._moment(order)

    def _mode(self) -> Numbers:
        return self._best_near((self.n + 1) * (self.a - 1) / (self.a + self.b - 2))

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return Binomial(self.n, BetaPower(self.a, self.b)._draw(size, rng))._draw(size, rng)


class BetaNegativeBinomial(Lattice):
    """The number of failures before that many successes, when the chance of success is Beta(a, b)."""

    _batched = ("successes", "a", "b")
    _tail_cost = _COST_OF_A_RACE

    def __init__(self, successes: ArrayLike, a: ArrayLike, b: ArrayLike) -> None:
        self.successes, self.a, self.b = as_floats(successes), as_floats(a), as_floats(b)

    @property
    def _own_error(self) -> Any:
        return SUM_ERROR

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "BetaNegativeBinomial", {"successes": self.successes, "a": self.a, "b": self.b}

    def _log_mass(self, k: Numbers) -> Numbers:
        trials = self.successes + k
        return log_beta_binomial_mass(self.successes, trials, self.a, self.b, k) - np.log1p(
            k / self.successes
        )

    def _tails_at(self, k: Numbers) -> Pair:
        return beta_race_log_tails(self.successes, k + 1, self.a, self.b)

    def _rough_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        return GammaRatioPower(
            np.minimum(self.b, self.successes), self.a, np.maximum(self.b, self.successes)
        )._invert(lower, upper)

    def _factorial_moment(self, order: int) -> Numbers:
        return special.poch(self.successes, order) * GammaRatioPower(self.b, self.a)._moment(order)

    def _var(self) -> Numbers:
        a, b, successes = self.a, self.b, self.successes
        return where(a > 2, self._mean() * (successes + a - 1) / (a - 2) * (b + a - 1) / (a - 1), np.inf)

    def _mode(self) -> Numbers:
        return self._best_near((self.successes - 1) * (self.b - 1) / (self.a + 1))

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        odds = GammaRatioPower(self.a, self.b)._draw(size, rng)
        return NegativeBinomial(self.successes, 1 / (1 + 1 / odds), 1 / (1 + odds))._draw(size, rng)


class Hypergeometric(_Finite):
    """The number of marked items among those drawn, without replacement, from a total."""

    _batched = ("total", "marked", "drawn")

    def __init__(self, total: ArrayLike, marked: ArrayLike, drawn: ArrayLike) -> None:
        self.total, self.marked, self.drawn = as_floats(total), as_floats(marked), as_floats(drawn)

    @property
    def _own_error(self) -> Any:
        return rounding_error(self._var(), SUM_ERROR)

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Hypergeometric", {"total": self.total, "marked": self.marked, "drawn": self.drawn}

    def _bounds(self) -> Pair:
        return np.maximum(self.marked + self.drawn - self.total, 0.0), np.minimum(self.marked, self.drawn)

    def _log_mass(self, k: Numbers) -> Numbers:
        # Two binomials given their sum, at the chance that keeps all three masses near their peaks.
        total, p = self.total, self.drawn / np.maximum(self.total, 1)
        both = log_binomial_mass(k, self.marked, p) + log_binomial_mass(
            self.drawn - k, total - self.marked, p
        )
        return both - log_binomial_mass(self.drawn, total, p)

    def _factorial_moment(self, order: int) -> Numbers:
        pairs = special.perm(self.marked, order) * special.perm(self.drawn, order)
        return pairs / np.maximum(special.perm(self.total, order), 1)

    def _mean(self) -> Numbers:
        return self.marked * self.drawn / np.maximum(self.total, 1)

    def _var(self) -> Numbers:
        left = (self.total - self.marked) * (self.total - self.drawn)
        return self._mean() * left / np.maximum(self.total * (self.total - 1), 1)

    def _mode(self) -> Numbers:
        return np.floor((self.marked + 1) * (self.drawn + 1) / (self.total + 2))
