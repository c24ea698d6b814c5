"""The sum of two independent laws."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.laws.algebra import concave
from exactbayes.laws.algebra.anchored import Anchor, log_anchored
from exactbayes.laws.algebra.combination import Combination
from exactbayes.laws.algebra.integrated import DEPTHS, Estimate, Kind
from exactbayes.laws.law import Pair
from exactbayes.numerics.logs import Numbers, all_of, where
from exactbayes.numerics.panels import Indices

_FEWEST_BATCHED = 16


class Convolution(Combination):
    """The law of the sum of two independent variables."""

    operation, sign = np.add, "+"

    def _partner(self, z: Floats, place: Floats, offset: Floats) -> Floats:
        return (z - place) - offset

    def _seen_from_y(self, z: Floats, anchor: Anchor) -> Anchor:
        place = z - anchor.place
        taken = z - place
        return anchor._replace(place=place, rest=(z - (place + taken)) + (taken - anchor.place))

    def _log_tails(self, x: Numbers) -> Pair:
        for first, second in ((self.x, self.y), (self.y, self.x)) if all_of(x == 0) else ():
            if all_of(second._bounds()[1] <= 0) and (tails := concave.race(first, second.affine(-1.0))):
                return tails[0] + x, tails[1] + x
        return super()._log_tails(x)

    def _is_concave(self, z: Floats) -> bool:
        return z.size >= _FEWEST_BATCHED and concave.is_log_concave(self.x) and concave.is_log_concave(self.y)

    def _estimate(self, kind: Kind, z: Floats, lower: Any, depth: float, *, wide: bool) -> Estimate:
        if kind == "tail" and not wide and self._is_concave(z):
            with suppress(Error):
                return Estimate(*concave.log_sum_tail(self.x, self.y, z, lower))
        return super()._estimate(kind, z, lower, depth, wide=wide)

    def _middle(self) -> Numbers:
        return (
            self._mean()
            if concave.is_log_concave(self.x) and concave.is_log_concave(self.y)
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
        shape = np.broadcast_shapes(self.shape, np.shape(threshold))
        z = np.broadcast_to(threshold, shape).ravel()
        law = self.take(shape, np.arange(z.size))
        x, y = law._quick(DEPTHS[1])
        with suppress(Error):
            if self._is_concave(z) and (found := concave.log_sum_excess(x, y, z)):
                return found.log_value.reshape(shape)[()]

        def log_f(place: Floats, offset: Floats, rows: Indices) -> Floats:
            column = rows[:, None]
            above = x.take(z.shape, column)._log_tails(law._partner(z[column], place, offset))[1]
            return np.asarray(above + y.take(z.shape, column)._log_tails(place + offset)[1])

        anchors = law._anchors_at(z, DEPTHS[1])
        for wide in (False, True):
            logs, errors = log_anchored(log_f, z.size, -np.inf, y._bounds()[1], anchors, wide=wide)
            if np.all(good := errors <= self.error + 1e-10 * abs(logs)):
                return logs.reshape(shape)[()]
        raise self._unresolved(z[~good][0], far=False)
