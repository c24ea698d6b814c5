"""The law of a discrete parameter whose range is too wide to solve every case of."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.laws import Law, Region, Table
from exactbayes.laws.inversion import margin
from exactbayes.laws.lattice import Lattice
from exactbayes.laws.law import Pair
from exactbayes.models.general.solution import Cases
from exactbayes.models.general.solver import DEPTH, MOST_CASES, Solver, Walk
from exactbayes.numerics.logs import Numbers, complementary, log_sum_exp
from exactbayes.results import Method

# Beside a tail this heavy, the values that the fit left out are lost in the error.
_LOG_TRUSTED = -DEPTH / 3
_MOST_KEPT = 3 * MOST_CASES
# Farther out, floats no longer tell one value's log mass from the next.
_FARTHEST = 1e12


class WalkedLaw(Lattice):
    """The values that the fit left out as negligible are solved when a mass or a far tail needs them."""

    has_costly_masses = True

    def __init__(self, cases: Cases, walk: Walk, solver: Solver) -> None:
        self.walk, self.solver, self.log_total = walk, solver, cases.log_evidence
        self.logs = dict(walk.logs)
        self.table = Table(list(self.logs), list(self.logs.values()))
        self._method, self._error = cases.method, cases.error + 1e-9

    @property
    def method(self) -> Method:
        return "enumeration" if self._method == "closed form" else self._method

    @property
    def error(self) -> float:
        return self._error + self._carried

    @property
    def atoms(self) -> Floats:
        return self.table.atoms

    def _bounds(self) -> Pair:
        return np.ceil(self.walk.unknown.low), np.floor(self.walk.unknown.high)

    def _log_evidence(self, value: float) -> float:
        if value not in self.logs:
            self.logs[value] = self.solver.case(self.walk.problem, self.walk.unknown, value).log_evidence
        return self.logs[value]

    def _over(self, function: Callable[[float], float], k: Numbers) -> Numbers:
        self.solver.cases_left = min(MOST_CASES, _MOST_KEPT - len(self.logs))
        try:
            return np.reshape([function(each) for each in np.ravel(k).tolist()], np.shape(k))[()]
        except Error as cause:
            if self.solver.cases_left >= 0:
                raise
            raise Error(
                f"This needs too many values of {self.walk.unknown.name} far from its likely ones, each of which is "
                f"solved on its own (the limit is {MOST_CASES:,}). Ask about fewer points, or nearer ones."
            ) from cause

    def _log_mass(self, k: Numbers) -> Numbers:
        return self._over(self._log_evidence, np.rint(k)) - self.log_total

    def _log_narrow(self, low: Numbers, high: Numbers, difference: Numbers) -> Numbers:
        def added(first: float, last: float, otherwise: float) -> Numbers:
            if not 0 < last - first <= MOST_CASES:
                return otherwise
            return log_sum_exp(self._logpmf(np.arange(first + 1, last + 1)))

        return np.vectorize(added, otypes=[float])(low, high, difference)[()]

    def _tails_at(self, k: Numbers) -> Pair:
        return complementary(self._over(partial(self._tail, -1), k), self._over(partial(self._tail, 1), k))

    def _tail(self, step: int, k: float) -> float:
        """The log probability above k, or for a step of -1 at or below it."""
        if (known := float(self.table.logsf(k) if step > 0 else self.table.logcdf(k))) > _LOG_TRUSTED:
            return known
        if abs(k) > _FARTHEST:
            raise Error(
                f"{k:g} is too far out to add up the values of {self.walk.unknown.name}. Ask about a nearer point."
            )
        low, high = map(float, self._bounds())
        low, high = (k + 1, high) if step > 0 else (low, k)
        starts = {low if step > 0 else high, *(each for each in self.walk.logs if low <= each <= high)}
        found = self.solver.around_peaks(self._log_evidence, sorted(starts), low, high)
        return float(log_sum_exp(list(found.values()))) - self.log_total

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        return np.vectorize(self._one_quantile, otypes=[float])(lower, upper)[()]

    def _one_quantile(self, lower: Numbers, upper: Numbers) -> float:
        lower, upper = np.float64(lower), np.float64(upper)
        k, (low, high) = self.table._quantile(lower, upper), self._bounds()
        if min(lower, upper) > _LOG_TRUSTED:
            return float(k)
        for _ in range(MOST_CASES):
            if k < high and margin(self, k, lower, upper) < 0:
                k += 1
            elif k > low and margin(self, k - 1, lower, upper) >= 0:
                k -= 1
            else:
                return float(k)
        raise Error(
            f"This quantile of {self.walk.unknown.name} is too far out to find. Ask for a nearer one."
        )

    def truncate(self, region: Region) -> Law:
        """Finding the region's probability solves the values that matter within it."""
        self.log_prob(region)
        return Table(list(self.logs), list(self.logs.values())).carrying(self.error).truncate(region)

    def _moment(self, order: float) -> Numbers:
        return self.table._moment(order)

    def _var(self) -> Numbers:
        return self.table._var()

    def _expect(self, f: Callable[[Any], Any]) -> Numbers:
        return self.table._expect(f)

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        return self.table._log_expect(log_f)

    def _mode(self) -> Numbers:
        return self.table._mode()

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return self.table._draw(size, rng)
