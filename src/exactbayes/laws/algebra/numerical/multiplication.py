"""The product of two independent laws."""

from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.line.graded import Feature
from exactbayes.laws import BetaPower
from exactbayes.laws.algebra.expressions.arithmetic import ZERO
from exactbayes.laws.algebra.numerical.combination import Combination
from exactbayes.laws.algebra.numerical.folded import Folded
from exactbayes.laws.algebra.numerical.integrated import Kind
from exactbayes.laws.batch import memoised
from exactbayes.laws.law import Law
from exactbayes.numerics.logs import Numbers, all_of, any_of, log1mexp, quiet, where


class Multiplication(Combination):
    """The law of the product of two independent variables."""

    operation, sign = np.multiply, "*"

    @quiet
    def __init__(self, first: Law, second: Law) -> None:
        super().__init__(first, second)
        self.may_be_zero = any(
            law.has_atoms and any_of(law._logpmf(ZERO) > -np.inf) for law in (first, second)
        )
        self.has_atoms |= self.may_be_zero

    def _list_atoms(self, depth: float) -> tuple[Floats, float]:
        if self.is_discrete:
            return super()._list_atoms(depth)
        atoms, missing = (
            super()._list_atoms(depth) if self.x.has_atoms and self.y.has_atoms else (np.empty(0), -np.inf)
        )
        return np.union1d(atoms, [0.0] * self.may_be_zero), missing

    def _logpmf(self, x: Numbers) -> Numbers:
        if not self.may_be_zero:
            return super()._logpmf(x)
        first, second = self.x._logpmf(ZERO), self.y._logpmf(ZERO)
        elsewhere = super()._logpmf(where(x == 0, np.inf, x)) if self.x.has_atoms else self._nothing(x)
        return where(x == 0, np.logaddexp(first, log1mexp(first) + second), elsewhere)

    def _partner(self, z: Floats, place: Floats, offset: Floats) -> Floats:
        return z / (place + offset)

    def _seen_from_y(self, z: Floats, feature: Feature) -> Feature:
        place = np.where(z == 0, np.nan, z / feature.place)
        if not feature.singular:
            # A centre near zero is felt where its width, not its place, times y makes z.
            size = np.maximum(abs(feature.place), feature.width)
            place = np.where(z == 0, np.nan, z / np.copysign(size, feature.place))
            return Feature(place, abs(place) * feature.width / size)
        return Feature(
            place,
            abs(place) * np.minimum(feature.width / abs(feature.place), 1),
            True,
            np.spacing(abs(place)),
        )

    def _opposite(self, law: Law) -> Law | None:
        return law.power(-1.0) if isinstance(law, BetaPower) and all_of(law.exponent == -1) else None

    def _features_at(self, z: Floats, depth: float) -> list[Feature]:
        features = super()._features_at(z, depth)
        nearest = np.fmin.reduce(
            np.broadcast_arrays(*(np.maximum(abs(each.place), each.width) for each in features))
        )
        return [*features, Feature(0.0, nearest, True)]

    def _rounding_scale(self, z: Floats, x: Floats) -> Floats:
        return abs(x)

    def _given(self, kind: Kind, law: Law, z: Floats, x: Floats, y: Floats, lower: Any) -> Floats:
        logs = self._given_nonzero(kind, law, z, np.where(y == 0, 1.0, x), y, lower)
        certain = kind.startswith("tail") and ((z >= 0 if kind == "tail" else z > 0) == lower)
        return np.where(y == 0, np.where(certain, 0.0, -np.inf), logs)

    def _given_nonzero(self, kind: Kind, law: Law, z: Floats, x: Floats, y: Floats, lower: Any) -> Floats:
        if not kind.startswith("tail"):
            return super()._given(kind, law, z, x, y, lower) - (np.log(abs(y)) if kind == "density" else 0.0)
        # A negative y turns the inequality round, and with it the side on which an atom counts.
        tail = super()._given(kind, law, z, x, y, lower == (y > 0))
        if not (law.has_atoms and np.any(y < 0)):
            return tail
        other: Kind = "tail" if kind == "tail before" else "tail before"
        return np.where(y > 0, tail, super()._given(other, law, z, x, y, lower == (y > 0)))

    def _at_ends(self, a: Numbers, b: Numbers) -> Numbers:
        return where((a == 0) | (b == 0), 0.0, a * b)

    @cached_property
    @quiet
    def breaks(self) -> tuple[Numbers, ...]:
        low, high = self._bounds()
        zero = (ZERO,) if any_of((low < 0) & (high > 0)) and not self.is_discrete else ()
        return (*super().breaks, *zero)

    def _logpdf(self, x: Numbers) -> Numbers:
        if self.is_discrete or not any_of(x == 0):
            return super()._logpdf(x)
        at_zero = -np.inf
        for law, other in ((self.x, self.y), (self.y, self.x)):
            if not law.is_discrete and any_of((height := law._logpdf(ZERO)) > -np.inf):
                at_zero = np.logaddexp(
                    at_zero, where(height > -np.inf, height + np.log(Folded(other)._moment(-1.0)), -np.inf)
                )
        return where(x == 0, at_zero, super()._logpdf(where(x == 0, np.inf, x)))

    @memoised
    def _moment(self, order: float) -> Numbers:
        if order % 1 and any_of(self.x._bounds()[0] < 0):
            return Folded(self.x)._moment(order) * Folded(self.y)._moment(order)
        first, second = self.x._moment(order), self.y._moment(order)
        # An odd moment that diverges does so on both sides if the other factor takes both signs.
        lost = (np.isinf(first) & _takes_both_signs(self.y)) | (np.isinf(second) & _takes_both_signs(self.x))
        return where(lost & (order % 2 == 1), np.nan, first * second)

    @memoised
    def _var(self) -> Numbers:
        (a, u), (b, v) = ((law._mean(), law._var()) for law in self._inputs())
        variance = where(np.isinf(u) | np.isinf(v), np.inf, u * v + u * b**2 + v * a**2)
        return where(np.isnan(self._mean()), np.nan, variance)


def _takes_both_signs(law: Law) -> Any:
    low, high = law._bounds()
    return (low < 0) & (high > 0)
