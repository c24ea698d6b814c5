"""Quick stand-ins for costly laws, for use inside another sum or integral."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.line.integral import Integral, log_integral
from exactbayes.laws import Table
from exactbayes.laws.algebra.checks import TooFar, too_hard
from exactbayes.laws.algebra.interpolation import DensityTable
from exactbayes.laws.algebra.survey import nesting
from exactbayes.laws.law import Law, Pair
from exactbayes.numerics.logs import Numbers, as_floats, complementary, log_sum_exp, quiet
from exactbayes.results import Method

_MOST_PAIRS = 4_000_000
_MOST_PRODUCTS = 3e9
# Masses on a lattice are convolved as plain floats, which end about here.
_DEEPEST_CONVOLVED = 650.0


def quick(law: Law, depth: float) -> Law:
    """The same law, with each costly single law in it replaced by a table that reaches `exp(-depth)`."""
    if not nesting(law):
        return law
    if hasattr(law, "tabulated"):
        table: Law = law if law.shape else law.tabulated(depth)
        return table

    def changed(part: Any) -> Any:
        if isinstance(part, tuple):
            return tuple(map(changed, part))
        return quick(part, depth) if isinstance(part, Law) else part

    return law._with(**{name: changed(getattr(law, name)) for name in law._batched})


class Tabulated(Law):
    """A law that is not discrete, with its density interpolated. Its atoms and support are its source's."""

    nesting = 0

    def __init__(self, source: Law, table: DensityTable, hints: Floats, depth: float) -> None:
        self.source, self.table, self.hints, self.log_floor = source, table, hints, -depth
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
        found = log_integral(self.table, *self._bounds(), self.breaks, self.hints, rtol=1e-10)
        if not abs(np.logaddexp(found.log_value, log_sum_exp(self._masses))) <= 2 * self.error:
            raise too_hard("The density of this law could not be resolved: it does not integrate to 1.")
        return found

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
        from_below = self.integral.quantile(np.where(lower < upper, np.exp(lower), 0.5), atol=1e-13)
        from_above = self.integral.quantile(
            np.where(lower < upper, 0.5, np.exp(upper)), upper=True, atol=1e-13
        )
        return np.where(lower < upper, from_below, from_above)[()]

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        low, high = self.table.trusted()

        def within(x: Floats) -> Floats:
            return np.where((x >= low) & (x <= high), log_f(x), -np.inf)

        found = self.integral.log_expect(within) + self.integral.log_value
        found = np.logaddexp(found, log_sum_exp(self._masses + log_f(self.atoms)))
        cuts = np.array([end for end, bound in zip((low, high), self._bounds(), strict=True) if end != bound])
        if found < np.inf and np.any(log_f(cuts) + self.log_floor > found - 24) and found > -np.inf:
            raise too_hard(
                "This expectation rests on a part of the tail that is too far out to resolve.", TooFar
            )
        return found


class Listed(Table):
    """The atoms of a discrete law, but for a part of its tails whose log probability is `log_floor`."""

    def __init__(self, values: Floats, log_masses: Floats, log_floor: float) -> None:
        super().__init__(values, log_masses)
        self.log_floor = log_floor

    @property
    def method(self) -> Method:
        return "enumeration"


def merged(values: Floats, log_masses: Floats) -> tuple[Floats, Floats]:
    """Sorted atoms, with those that differ only by rounding made one."""
    order = np.argsort(values, kind="stable")
    values, log_masses = values[order], log_masses[order]
    gaps = np.diff(values)
    typical = np.max(abs(values), where=log_masses > log_masses.max() - 5, initial=0.0)
    starts = np.flatnonzero(
        np.append(True, gaps > 1e-14 * np.maximum(abs(values[1:]), min(typical, 1.0) * (values[0] < 0)))
    )
    return values[starts], np.logaddexp.reduceat(log_masses, starts)


def combined_tables(first: Listed, second: Listed, operation: np.ufunc, depth: float) -> Listed:
    """The sum or product of two independent tables, less the atoms lighter than `exp(-depth)`."""
    floor = float(np.logaddexp(first.log_floor, second.log_floor))
    pairs = first.values.size * second.values.size
    worth_it = pairs > (10_000 if depth < 2 * _DEEPEST_CONVOLVED else _MOST_PAIRS)
    if operation is np.add and worth_it and (found := _convolved(first, second)):
        values, logs = found
        if first.log_masses.min() + second.log_masses.min() < -_DEEPEST_CONVOLVED:
            depth, floor = min(depth, _DEEPEST_CONVOLVED), max(floor, -_DEEPEST_CONVOLVED)
    elif pairs <= _MOST_PAIRS:
        values, logs = merged(
            operation.outer(first.values, second.values).ravel(),
            np.add.outer(first.log_masses, second.log_masses).ravel(),
        )
    else:
        raise too_hard(
            f"This discrete law has more combinations of values than the limit of {_MOST_PAIRS:,}."
        )
    kept = logs > -depth
    return Listed(values[kept], logs[kept], float(np.logaddexp(floor, log_sum_exp(logs[~kept]))))


def _convolved(first: Listed, second: Listed) -> tuple[Floats, Floats] | None:
    """The sum of two tables whose values lie on one lattice."""
    step = np.concatenate([np.diff(first.values), np.diff(second.values)]).min()
    places = [(table.values - table.values[0]) / step for table in (first, second)]
    if any(abs(each - np.rint(each)).max() > 1e-12 * each[-1] for each in places):
        return None
    if (places[0][-1] + 1) * (places[1][-1] + 1) > _MOST_PRODUCTS:
        return None
    masses = [
        np.bincount(np.rint(each).astype(np.intp), np.exp(table.log_masses + 300))
        for each, table in zip(places, (first, second), strict=True)
    ]
    total = np.convolve(masses[0], masses[1])
    return first.values[0] + second.values[0] + step * np.arange(total.size), as_floats(np.log(total) - 600)
