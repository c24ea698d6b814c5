"""The sum of two independent laws."""

from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.line.graded import Feature, log_graded_integrals
from exactbayes.errors import Error
from exactbayes.laws.algebra.closed.rules import unwrapped
from exactbayes.laws.algebra.numerical import log_concave
from exactbayes.laws.algebra.numerical.combination import Combination
from exactbayes.laws.algebra.numerical.integrated import Estimate, Kind, log_sum_at
from exactbayes.laws.algebra.numerical.tolerances import DEPTHS, LOG_ERROR
from exactbayes.laws.lattice import Lattice
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.location_scale import Normal
from exactbayes.laws.work import spend
from exactbayes.numerics.logs import Numbers, all_of, where

_FEWEST_BATCHED = 16


class Convolution(Combination):
    """The law of the sum of two independent variables."""

    operation, sign = np.add, "+"

    def _partner(self, z: Floats, place: Floats, offset: Floats) -> Floats:
        return (z - place) - offset

    def _seen_from_y(self, z: Floats, feature: Feature) -> Feature:
        place = z - feature.place
        taken = z - place
        return feature._replace(place=place, rest=(z - (place + taken)) + (taken - feature.place))

    def _log_tails(self, x: Numbers) -> Pair:
        for first, second in ((self.x, self.y), (self.y, self.x)) if all_of(x == 0) else ():
            if all_of(second._bounds()[1] <= 0) and (tails := log_concave.race(first, second.affine(-1.0))):
                return tails[0] + x, tails[1] + x
        return super()._log_tails(x)

    def _is_concave(self, z: Floats) -> bool:
        return (
            z.size >= _FEWEST_BATCHED
            and log_concave.is_log_concave(self.x)
            and log_concave.is_log_concave(self.y)
        )

    def _estimate(self, kind: Kind, z: Floats, lower: Any, depth: float, *, wide: bool) -> Estimate:
        if kind == "tail" and not wide and self._is_concave(z):
            with suppress(Error):
                return Estimate(*log_concave.log_sum_tail(self.x, self.y, z, lower))
        if not wide and self._stride > 1:
            return self._over_spaced_atoms(kind, z, lower, depth)
        return super()._estimate(kind, z, lower, depth, wide=wide)

    @cached_property
    def _stride(self) -> int:
        """A smooth bell sums to the same on every so many whole numbers as on all of them."""
        if self.shape or not self.y.is_discrete:
            return 1
        return int(min(_bell_width(self.x), _bell_width(self.y)) / 4) or 1

    @cached_property
    def _spaced_atoms(self) -> dict[float, tuple[Floats, float]]:
        return {}

    def _over_spaced_atoms(self, kind: Kind, z: Floats, lower: Any, depth: float) -> Estimate:
        if depth not in self._spaced_atoms:
            atoms, missing = self.y._list_atoms(depth)
            self._spaced_atoms[depth] = atoms[:: self._stride].copy(), missing
        atoms, missing = self._spaced_atoms[depth]
        term = partial(self._given_atoms, kind, self.x, z, lower)
        even, odd = (log_sum_at(self.y, atoms[start::2], z.size, term) for start in (0, 1))
        gap = np.where(even == odd, 0.0, abs(even - odd))
        return Estimate(np.logaddexp(even, odd) + np.log(self._stride), gap, missing)

    def _middle(self) -> Numbers:
        return (
            self._mean()
            if log_concave.is_log_concave(self.x) and log_concave.is_log_concave(self.y)
            else super()._middle()
        )

    def _new_moment(self, order: float) -> Numbers:
        if order < 0 or order % 1:
            return super()._new_moment(order)
        highest = self.x._moment(order) + self.y._moment(order)
        mixed = (
            special.binom(order, k) * self.x._moment(float(k)) * self.y._moment(order - k)
            for k in range(1, int(order))
        )
        return where(np.isfinite(highest), highest + sum(mixed), highest)

    @cached_property
    def _variance(self) -> Numbers:
        return where(np.isnan(self._mean()), np.nan, self.x._var() + self.y._var())

    def log_excess(self, threshold: Numbers) -> Numbers:
        """log E max(X + Y - threshold, 0), which is the integral over t of P(Y > t) P(X > threshold - t)."""
        for first, second in ((self.x, self.y), (self.y, self.x)) if all_of(threshold == 0) else ():
            if (
                all_of(second._bounds()[1] <= 0)
                and (lead := log_concave.log_lead(first, second.affine(-1.0))) is not None
            ):
                return lead + threshold
        shape = np.broadcast_shapes(self.shape, np.shape(threshold))
        z = np.broadcast_to(threshold, shape).ravel()
        law = self.take(shape, np.arange(z.size))
        x, y = law._quick(DEPTHS[1])
        with suppress(Error):
            if self._is_concave(z) and (found := log_concave.log_sum_excess(x, y, z)):
                return found.log_value.reshape(shape)[()]

        def log_f(place: Floats, offset: Floats, rows: Indices) -> Pair:
            spend(offset.size)
            column = rows[:, None]
            above = x.take(z.shape, column)._log_tails(law._partner(z[column], place, offset))[1]
            return above, y.take(z.shape, column)._log_tails(place + offset)[1]

        features = law._features_at(z, DEPTHS[1])
        for wide in (False, True):
            logs, errors = log_graded_integrals(log_f, z.size, -np.inf, y._bounds()[1], features, wide=wide)
            if np.all(good := errors <= self.error + LOG_ERROR * abs(logs)):
                return logs.reshape(shape)[()]
        raise self._unresolved(z[~good][0], far=False)


def _bell_width(law: Law) -> float:
    """The standard deviation of a normal law, or of counts whose ends are too far off to matter. Else 0."""
    base, scale, _ = unwrapped(law)
    if not (isinstance(base, Normal) or (isinstance(base, Lattice) and abs(scale) == 1)):
        return 0.0
    (low, high), mean, width = law._bounds(), law._mean(), np.sqrt(law._var())
    return float(width) if min(mean - low, high - mean) > 15 * width else 0.0
