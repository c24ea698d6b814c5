"""A quick stand-in for a costly law with a density, for use inside another sum or integral."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import Divergent, Unresolved
from exactbayes.engine.line.integral import Integral, log_integral
from exactbayes.laws.algebra.checks import TooFar
from exactbayes.laws.algebra.numerical.interpolation import DensityTable
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.work import too_hard
from exactbayes.numerics.logs import Numbers, complementary, log_sum_exp, quiet
from exactbayes.results import Method


class Tabulated(Law):
    """A law that is not discrete, with its density interpolated. Its atoms and support are its source's."""

    _log_floor: float = -np.inf

    def __init__(self, source: Law, table: DensityTable, hints: Floats, depth: float) -> None:
        self.source, self.table, self.hints, self._log_floor = source, table, hints, -depth
        self.has_atoms = source.has_atoms

    @property
    def method(self) -> Method:
        return self.source.method

    @property
    def error(self) -> Any:
        return self.source.error

    @property
    def atoms(self) -> Floats:
        return self.source.atoms

    @property
    def breaks(self) -> tuple[Numbers, ...]:
        return self.source.breaks

    @cached_property
    def _masses(self) -> Floats:
        return np.asarray(self.source._logpmf(self.atoms))

    @cached_property
    @quiet
    def integral(self) -> Integral:
        with suppress(Divergent, Unresolved):
            found = log_integral(self.table, *self._bounds(), self.breaks, self.hints, rtol=1e-10)
            if abs(np.logaddexp(found.log_value, log_sum_exp(self._masses))) <= 2 * self.error:
                return found
        raise too_hard("The density of this law could not be resolved: it does not integrate to 1.")

    def _bounds(self) -> Pair:
        return self.source._bounds()

    def _logpdf(self, x: Numbers) -> Numbers:
        return self.table(np.asarray(x))[()]

    def _logpmf(self, x: Numbers) -> Numbers:
        return self.source._logpmf(x)

    def _nearest_atom(self, x: Numbers) -> Numbers:
        return self.source._nearest_atom(x)

    def _log_tails(self, x: Numbers) -> Pair:
        lower, upper = self.integral.log_between(-np.inf, x), self.integral.log_between(x, np.inf)
        for atom, mass in zip(self.atoms, self._masses, strict=True):
            lower = np.where(x >= atom, np.logaddexp(lower, mass), lower)
            upper = np.where(x < atom, np.logaddexp(upper, mass), upper)
        return complementary(lower[()], upper[()])

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        if self.has_atoms:
            return super()._invert(lower, upper)
        return self.integral.point_with_tails(lower, upper, atol=1e-13)[()]

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        low, high = self.table.trusted()

        def within(x: Floats) -> Floats:
            return np.where((x >= low) & (x <= high), log_f(x), -np.inf)

        found = self.integral.log_expect(within) + self.integral.log_value
        found = np.logaddexp(found, log_sum_exp(self._masses + log_f(self.atoms)))
        cuts = np.array([end for end, bound in zip((low, high), self._bounds(), strict=True) if end != bound])
        if found < np.inf and np.any(log_f(cuts) + self._log_floor > found - 24) and found > -np.inf:
            raise too_hard(
                "This expectation rests on a part of the tail that is too far out to resolve.", TooFar
            )
        return found
