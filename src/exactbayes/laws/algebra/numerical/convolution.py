"""The sum of two independent laws."""

from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.line.batched import log_integrals
from exactbayes.engine.line.graded import Feature
from exactbayes.errors import Error
from exactbayes.laws import BetaPower, GammaPower, Logistic, Uniform
from exactbayes.laws.algebra.closed.rules import is_gamma, product_rule, unwrapped
from exactbayes.laws.algebra.numerical.combination import Combination, log_weight
from exactbayes.laws.algebra.numerical.integrated import Estimate, Kind, quantity, summed_over
from exactbayes.laws.batch import memoised
from exactbayes.laws.lattice import Lattice
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.location_scale import Normal
from exactbayes.laws.mixed_tails import beta_race_log_lead
from exactbayes.laws.moments import sum_moment
from exactbayes.numerics.logs import Numbers, all_of, log_sum_exp, where

_FEWEST_BATCHED = 16
_BATCHED_RTOL = 2e-10


class Convolution(Combination):
    """The law of the sum of two independent variables."""

    operation, sign = np.add, "+"

    def _partner(self, z: Floats, place: Floats, offset: Floats) -> Floats:
        return (z - place) - offset

    def _seen_from_y(self, z: Floats, feature: Feature) -> Feature:
        place = z - feature.place
        taken = z - place
        return feature._replace(place=place, rest=(z - (place + taken)) + (taken - feature.place))

    def _opposite(self, law: Law) -> Law | None:
        return law.affine(-1.0) if all_of(law._bounds()[1] <= 0) else None

    def _log_tails(self, x: Numbers) -> Pair:
        """X - Y is above 0 where X/Y is above 1, and the ratio of two gammas has a closed form."""
        for first, second in ((self.x, self.y), (self.y, self.x)) if all_of(x == 0) else ():
            rival = self._opposite(second) if is_gamma(first) else None
            if rival and is_gamma(rival) and (ratio := product_rule(first, rival.power(-1.0))):
                return ratio.law._log_tails(x + 1.0)
        return super()._log_tails(x)

    def _estimate(self, kind: Kind, z: Floats, lower: Any, depth: float, *, wide: bool) -> Estimate:
        is_batch_of_tails = kind in ("tail", "excess") and z.size >= _FEWEST_BATCHED
        if not wide and is_batch_of_tails and _is_log_concave(self.x) and _is_log_concave(self.y):
            with suppress(Error):
                if found := self._over_one_peak(kind, z, lower):
                    return found
        if not wide and self._stride > 1:
            (atoms, missing), term = (
                self._spaced_atoms(depth),
                partial(self._given_atoms, kind, self.x, z, lower),
            )
            even, odd = (
                summed_over(self.y, (atoms[start::2], missing), z.size, term).logs for start in (0, 1)
            )
            gap = np.where(even == odd, 0.0, abs(even - odd))
            return Estimate(np.logaddexp(even, odd) + np.log(self._stride), gap, missing)
        return super()._estimate(kind, z, lower, depth, wide=wide)

    def _over_one_peak(self, kind: Kind, z: Floats, lower: Any) -> Estimate | None:
        """Log-concave laws give the integrand one smooth peak, about where it would be if both were normal."""

        def log_f(t: Floats, rows: Indices) -> Numbers:
            column = rows[:, None]
            given = quantity(self.x.take(z.shape, column), kind, z[column] - t, lower[column])
            return log_weight(self.y.take(z.shape, column), kind, t) + given

        (x_low, x_high), (y_low, y_high) = self.x._bounds(), self.y._bounds()
        if kind == "excess" and not all_of((z - x_high >= y_low) & (y_high <= z - x_low)):
            return None
        low, high = np.maximum(y_low, z - x_high), np.minimum(y_high, z - x_low)
        (a, u), (b, v) = ((law._mean(), law._var()) for law in self._inputs())
        width = np.minimum(np.sqrt(u * v / (u + v)), (high - low) / 4)
        centre = np.clip(b + v / (u + v) * (z - a - b), low + width, high - width)
        inside = log_integrals(log_f, [(centre, width)], low, high, rtol=_BATCHED_RTOL, smooth=True)
        certain = quantity(self.y, "tail", z - np.where(lower, x_high, x_low), lower)
        return Estimate(*inside) + Estimate(certain)

    @cached_property
    def _stride(self) -> int:
        """A smooth bell sums to the same on every so many whole numbers as on all of them."""
        if self.shape or not self.y.is_discrete:
            return 1
        return int(min(_bell_width(self.x), _bell_width(self.y)) / 4) or 1

    @memoised
    def _spaced_atoms(self, depth: float) -> tuple[Floats, float]:
        atoms, missing = self.y._list_atoms(depth)
        return atoms[:: self._stride].copy(), missing

    @memoised
    def _moment(self, order: float) -> Numbers:
        if order < 0 or order % 1:
            return super()._moment(order)
        return sum_moment(self.x._moment, self.y._moment, order)

    @memoised
    def _var(self) -> Numbers:
        return where(np.isnan(self._mean()), np.nan, self.x._var() + self.y._var())

    def log_excess(self, threshold: Numbers) -> Numbers:
        """log E max(X + Y - threshold, 0), for laws with no atoms."""
        if race := self._race(threshold):
            weights, a, b, c, d = race
            if not np.isnan(leads := weights + beta_race_log_lead(c, d, a, b)).any():
                return log_sum_exp(leads, axis=0)
        shape, points = self._flattened(threshold)
        return self._checked("excess", points, np.isfinite(points.z)).reshape(shape)[()]


def _is_log_concave(law: Law) -> bool:
    """Whether the log density is concave, and analytic inside the support."""
    match base := unwrapped(law)[0]:
        case BetaPower():
            return all_of((base.exponent == 1) & (base.a >= 1) & (base.b >= 1))
        case GammaPower():
            return is_gamma(base) and all_of(base.a >= 1)
    return isinstance(base, Normal | Logistic | Uniform)


def _bell_width(law: Law) -> float:
    """The standard deviation of a normal law, or of counts whose ends are too far off to matter. Else 0."""
    base, scale, _ = unwrapped(law)
    if not (isinstance(base, Normal) or (isinstance(base, Lattice) and abs(scale) == 1)):
        return 0.0
    (low, high), mean, width = law._bounds(), law._mean(), np.sqrt(law._var())
    return float(width) if min(mean - low, high - mean) > 15 * width else 0.0
