"""What all laws on the whole numbers share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.laws.batch import as_leading
from exactbayes.laws.expectation import lattice_log_expectation
from exactbayes.laws.inversion import whole_quantile
from exactbayes.laws.law import Closed, Law, Pair
from exactbayes.laws.moments import from_factorial_moments
from exactbayes.laws.probability import log_short_integral
from exactbayes.laws.table import Table
from exactbayes.laws.work import MOST_LISTED, too_hard
from exactbayes.numerics.inverse_tails import normal_quantile
from exactbayes.numerics.logs import INFINITY, Numbers, all_of, clip, log_sum_exp, quiet, where

MOST_ATOMS = 20_000_000
# A finite support this small is listed whole, however light its ends.
_ALWAYS_LISTED = 4096
_MOST_ADDED = 256
_NEGLIGIBLE = 1e-18


class Lattice(Law):
    """A law on every whole number between its bounds."""

    is_discrete = True
    has_atoms = True
    _is_whole = True
    _tail_cost: float = 8.0
    has_costly_masses: bool = False
    """Whether a sum over its values should keep to `atoms`."""

    def _log_mass(self, k: Numbers) -> Numbers:
        """The log mass at k within the bounds, as a formula that is smooth between the whole numbers."""
        raise NotImplementedError

    def _tails_at(self, k: Numbers) -> Pair:
        """The log tails at a whole k from the lowest value to one below the highest."""
        raise NotImplementedError

    def _factorial_moment(self, order: int) -> Numbers | None:
        return None

    @property
    @quiet
    def atoms(self) -> Floats:
        low, high = self._bounds()
        if np.max(high) - np.min(low) > _ALWAYS_LISTED:
            low, high = self.ppf(_NEGLIGIBLE), self.isf(_NEGLIGIBLE)
        if np.max(high) - np.min(low) > MOST_ATOMS:
            raise Error(f"{self} spreads over more than {MOST_ATOMS:,} values, which is too many to list.")
        return np.arange(np.min(low), np.max(high) + 1, dtype=np.float64)

    def _list_atoms(self, depth: float) -> tuple[Floats, float]:
        low, high = float(np.min(self._bounds()[0])), float(np.max(self._bounds()[1]))
        if high - low > 64:
            low, high = float(np.min(self.ilogcdf(-depth))), float(np.max(self.ilogsf(-depth)))
        if not high - low <= MOST_LISTED:
            raise too_hard(
                f"{self} spreads over more values than the limit of {MOST_LISTED:,} that can be summed over."
            )
        return (atoms := np.arange(low, high + 1)), self._log_outside(atoms)

    def _bounds(self) -> Pair:
        return np.float64(0), INFINITY

    def _nearest_atom(self, x: Numbers) -> Numbers:
        return clip(np.rint(x), *self._bounds())

    def _logpmf(self, x: Numbers) -> Numbers:
        low, high = self._bounds()
        possible = (x >= low) & (x <= high) & (x % 1 == 0)
        return where(possible, self._log_mass(where(possible, x, low)), -np.inf)

    def _log_tails(self, x: Numbers) -> Pair:
        k, (low, high) = np.floor(x), self._bounds()
        if all_of(inside := (k >= low) & (k < high)):
            return self._tails_at(k)
        lower, upper = self._tails_at(where(inside, k, low))
        below = k < low
        return where(inside, lower, where(below, -np.inf, 0.0)), where(
            inside, upper, where(below, 0.0, -np.inf)
        )

    def _log_tails_before(self, x: Numbers) -> Pair:
        return self._log_tails(np.ceil(x) - 1)

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed) -> Numbers:
        first, last = whole_ends(low, high, closed)
        return super()._log_between(first - 1, last, (False, True))

    def _log_narrow(self, low: Numbers, high: Numbers, difference: Numbers) -> Numbers:
        count = high - low
        longest = int(np.max(np.where(count <= _MOST_ADDED, count, 1), initial=1))
        k = low + as_leading(np.arange(1.0, longest + 1), np.ndim(difference))
        added = log_sum_exp(np.where(k <= high, self._logpmf(k), -np.inf), axis=0)
        if all_of(count <= _MOST_ADDED):
            return added
        return where(
            count <= _MOST_ADDED, added, log_short_integral(self._log_mass, low + 0.5, high + 0.5, difference)
        )

    def _rough_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        return self._mean() + np.sqrt(self._var()) * normal_quantile(lower, upper)

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        guess, (low, high) = self._rough_quantile(lower, upper), self._bounds()
        return whole_quantile(self, lower, upper, clip(where(np.isfinite(guess), guess, low), low, high), 1.0)

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        if self.shape or self.isf(_NEGLIGIBLE) - self.ppf(_NEGLIGIBLE) > max(_ALWAYS_LISTED, np.prod(size)):
            return super()._draw(size, rng)
        atoms = self.atoms
        return Table(atoms, self._log_mass(atoms))._draw(size, rng)

    def _moment(self, order: float) -> Numbers:
        if order < 0 or order % 1 or self._factorial_moment(1) is None:
            return super()._moment(order)
        return from_factorial_moments(self._factorial_moment, int(order))

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        return lattice_log_expectation(self, log_f)

    def _best_near(self, centre: Numbers) -> Numbers:
        """The value of greatest mass, given that it is an end of the support or next to `centre`."""
        low, high = self._bounds()
        best = low
        for candidate in (np.floor(centre), np.floor(centre) + 1, high):
            candidate = clip(where(np.isfinite(candidate), candidate, low), low, high)
            best = where(self._logpmf(candidate) > self._logpmf(best), candidate, best)
        return best


def whole_ends(low: Numbers, high: Numbers, closed: Closed) -> Pair:
    """The first and last whole numbers of an interval."""
    return (np.ceil(low) if closed[0] else np.floor(low) + 1), (
        np.floor(high) if closed[1] else np.ceil(high) - 1
    )
