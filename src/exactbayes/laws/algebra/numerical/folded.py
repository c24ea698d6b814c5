"""The absolute value and the whole powers of a law that takes both signs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.laws import naming
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.mapped import Transformed
from exactbayes.laws.maps import Monotone, Power
from exactbayes.laws.tolerances import SMALL
from exactbayes.numerics.logs import INFINITY, ROUNDING, Numbers, all_of, clip, complementary, quiet, where

_ZERO = np.float64(0)


class _TwoSided(Transformed):
    """The law of a function of X that treats the two sides of zero apart."""

    @property
    @quiet
    def atoms(self) -> Floats:
        return np.unique(self._forward(self.base.atoms))

    @property
    @quiet
    def breaks(self) -> tuple[Numbers, ...]:
        points = map(self._forward, (*self.base.breaks, *self.base._bounds()))
        return tuple(point for point in points if np.isfinite(point).any())

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Transformed", {"base": self.base}


class Folded(_TwoSided):
    """The law of |X|."""

    def _forward(self, x: Numbers) -> Numbers:
        return abs(x)

    @property
    def representation(self) -> str | None:
        return f"|{naming.operand(self.base)}|"

    def _bounds(self) -> Pair:
        low, high = self.base._bounds()
        return np.maximum(np.maximum(low, -high), 0.0), np.maximum(high, -low)

    def _logpdf(self, x: Numbers) -> Numbers:
        return where(x < 0, -np.inf, np.logaddexp(self.base._logpdf(x), self.base._logpdf(-x)))

    def _logpmf(self, x: Numbers) -> Numbers:
        mirrored = where(x == 0, -np.inf, self.base._logpmf(-x))
        return where(x < 0, -np.inf, np.logaddexp(self.base._logpmf(x), mirrored))

    def _tails(self, x: Numbers, *, before: bool) -> Pair:
        size, base, is_below = clip(x, 0.0, np.inf), self.base, x <= 0 if before else x < 0
        left, right = (base._log_tails_before, base._log_tails)[:: -1 if before else 1]
        outside = np.logaddexp(left(-size)[0], right(size)[1])
        inside = base._log_between(-size, size, (not before, not before))
        return complementary(where(is_below, -np.inf, inside), where(is_below, 0.0, outside))

    def _nearest_atom(self, x: Numbers) -> Numbers:
        right, left = abs(self.base._nearest_atom(x)), abs(self.base._nearest_atom(-x))
        return where(abs(right - x) <= abs(left - x), right, left)

    def _moment(self, order: float) -> Numbers:
        if order <= -1 and all_of(self.base._logpdf(_ZERO) > -np.inf):
            return INFINITY
        if order > 0 and order % 2 == 0:
            return self.base._moment(order)
        return super()._moment(order)


class Reciprocal(_TwoSided):
    """The law of 1/X, for an X with no mass at zero."""

    def _forward(self, x: Numbers) -> Numbers:
        return 1 / x

    @property
    def representation(self) -> str | None:
        return f"1/{naming.bracketed(naming.operand(self.base))}"

    def _bounds(self) -> Pair:
        low, high = self.base._bounds()
        if self.is_discrete and not self.shape:
            return self.atoms[0], self.atoms[-1]
        return where((low < 0) & (high >= 0), -INFINITY, 1 / high), where(
            (low <= 0) & (high > 0), INFINITY, 1 / low
        )

    def _source(self, x: Numbers) -> Numbers:
        """1/x, or the atom that this is but for rounding."""
        if not self.has_atoms:
            return 1 / x
        atom = self.base._nearest_atom(1 / x)
        return where(abs(atom * x - 1) <= ROUNDING, atom, 1 / x)

    def _logpdf(self, x: Numbers) -> Numbers:
        near = where(x == 0, SMALL, x)
        density = self.base._logpdf(1 / near) - 2 * np.log(abs(near))
        return where(np.isinf(x) | ((x == 0) & (density < -100)), -np.inf, density)

    def _logpmf(self, x: Numbers) -> Numbers:
        return self.base._logpmf(self._source(x))

    def _tails(self, x: Numbers, *, before: bool) -> Pair:
        x = x + 0.0
        source, (negative, positive) = self._source(x), self.base._log_tails(_ZERO)
        beyond = self.base._log_between(
            np.minimum(source, 0.0), np.maximum(source, 0.0), (not before, before)
        )
        lower_rest, upper_rest = (self.base._log_tails if before else self.base._log_tails_before)(source)
        lower = where(x < 0, beyond, np.logaddexp(negative, upper_rest))
        return complementary(lower, where(x < 0, np.logaddexp(positive, lower_rest), beyond))

    def _moment(self, order: float) -> Numbers:
        return self.base._moment(-order)

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        # The pole at zero is a tail of this law, which the general probe of the tails handles.
        return super()._log_expect(log_f) if self.is_discrete else Law._log_expect(self, log_f)


class OddPower(Monotone):
    """x^exponent on the whole line, for an odd and positive exponent."""

    def __init__(self, exponent: float) -> None:
        self.size = Power(exponent)

    def forward(self, x: Numbers) -> Numbers:
        return np.sign(x) * self.size.forward(x)

    def inverse(self, y: Numbers) -> Numbers:
        return np.sign(y) * self.size.inverse(y)

    def log_slope(self, x: Numbers) -> Numbers:
        return self.size.log_slope(abs(x))

    def text(self, operand: str) -> str:
        return self.size.text(operand)
