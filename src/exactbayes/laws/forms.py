"""Laws of the form `scale*V^exponent`, where V is a positive standard variable.

Tails, quantiles and moments are written once here, in terms of log V. A name such as InverseGamma is only
a way to print.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.laws import naming
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.tolerances import CLOSED_ERROR, HUGE, TINY
from exactbayes.numerics.logs import INFINITY, Numbers, all_of, any_of, as_floats, clip, log_ratio, where

_POSITIVE = np.float64(0), INFINITY
_SMALL_WHOLE_POWERS = frozenset(range(-4, 5))


class PowerForm(Law):
    """`scale*V^exponent`, with a positive scale and an exponent that is not zero."""

    _inverts_quickly = True

    def __init__(self, scale: ArrayLike, exponent: ArrayLike) -> None:
        self.scale, self.exponent = as_floats(scale), as_floats(exponent)

    def _variable(self) -> str:
        """V as text."""
        raise NotImplementedError

    def _size(self) -> Numbers:
        """The shape that sets how narrow V is."""
        raise NotImplementedError

    def _variable_tails(self, v: Numbers, log_v: Numbers) -> Pair:
        raise NotImplementedError

    def _log_kernel(self, v: Numbers, log_v: Numbers) -> Numbers:
        """The log density of log V."""
        raise NotImplementedError

    def _log_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        raise NotImplementedError

    def _log_draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        raise NotImplementedError

    def _finite_powers(self) -> Pair:
        """The open range of s in which E[V^s] is finite."""
        raise NotImplementedError

    def _whole_moment(self, s: Numbers) -> Numbers:
        """E[V^s] for a small whole s, as an exact product."""
        raise NotImplementedError

    def _log_moment(self, s: Numbers) -> Numbers:
        raise NotImplementedError

    def _log_moment_ratio(self, s: Numbers) -> Numbers:
        """log(E[V^2s]/E[V^s]^2)."""
        raise NotImplementedError

    def _log_cumulants(self) -> Pair:
        """The mean and variance of log V."""
        raise NotImplementedError

    def _tilted_mode(self, s: Numbers) -> Numbers:
        """The V at which V^-s times the density of log V is greatest."""
        raise NotImplementedError

    def _tilted(self, s: Numbers) -> "PowerForm":
        """The form whose density is this one's times V^s."""
        raise NotImplementedError

    @property
    def representation(self) -> str | None:
        return None if self.shape else naming.scaled_power(self._variable(), self.scale, self.exponent)

    @property
    def _own_error(self) -> Any:
        return rounding_error(self._size())

    def _bounds(self) -> Pair:
        return _POSITIVE

    def _standardised(self, x: Numbers) -> Pair:
        """V and log V at x."""
        x = clip(x, 0.0, np.inf)
        log_v = log_ratio(x, self.scale) / self.exponent
        if type(self.exponent) is not np.ndarray and abs(self.exponent) == 1:
            return (x / self.scale if self.exponent > 0 else self.scale / x), log_v
        # exp(log V) would magnify the rounding of a large log V, which a narrow law cannot afford.
        ratio = x / self.scale
        is_plain = (abs(log_v) > 1) & (ratio > TINY) & (ratio < HUGE)
        return where(is_plain, ratio ** (1 / self.exponent), np.exp(log_v)), log_v

    def _oriented(self, lower: Numbers, upper: Numbers) -> Pair:
        """Tails of V as tails of X, or the other way round."""
        rising = self.exponent > 0
        if type(rising) is np.ndarray:
            return where(rising, lower, upper), where(rising, upper, lower)
        return (lower, upper) if rising else (upper, lower)

    def _logpdf(self, x: Numbers) -> Numbers:
        density = self._log_kernel(*self._standardised(x)) - np.log(abs(self.exponent)) - np.log(x)
        if all_of((x > 0) & (x < np.inf)):
            return density
        return where(x == 0, self._logpdf_at_zero(), where((x < 0) | (x == np.inf), -np.inf, density))

    def _logpdf_at_zero(self) -> Numbers:
        lowest, highest = self._finite_powers()
        # Near zero the density goes as x^(order - 1).
        order = -where(self.exponent > 0, lowest, highest) / self.exponent
        log_v = -1e3 * np.sign(self.exponent)
        limit = self._log_kernel(np.exp(log_v), log_v) - np.log(abs(self.exponent) * self.scale)
        limit = where(order == 1, limit - self.exponent * log_v, where(order < 1, np.inf, -np.inf))
        return where(self._bounds()[0] > 0, -np.inf, limit)

    def _log_tails(self, x: Numbers) -> Pair:
        return self._oriented(*self._variable_tails(*self._standardised(x)))

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        return self._from_log(self._log_quantile(*self._oriented(lower, upper)))

    def _from_log(self, log_v: Numbers) -> Numbers:
        growth = self.exponent * log_v
        if any_of(extreme := abs(growth) > 700):
            return where(extreme, np.exp(np.log(self.scale) + growth), self.scale * np.exp(growth))
        return self.scale * np.exp(growth)

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return self._from_log(self._log_draw(size, rng))

    def _converges(self, s: Numbers) -> Any:
        lowest, highest = self._finite_powers()
        return (lowest < s) & (s < highest)

    def _moment(self, order: float) -> Numbers:
        s = order * self.exponent
        if type(s) is not np.ndarray and s in _SMALL_WHOLE_POWERS:
            moment = self.scale**order * self._whole_moment(s)
        else:
            moment = np.exp(order * np.log(self.scale) + self._log_moment(s))
        return where(self._converges(s), moment, np.inf)

    def _var(self) -> Numbers:
        mean = self._mean()
        variance = mean * np.expm1(self._log_moment_ratio(self.exponent)) * mean
        return where(self._converges(2 * self.exponent), variance, np.inf)

    def _mode(self) -> Numbers:
        return self.scale * self._tilted_mode(self.exponent) ** self.exponent


class LogOfForm(Law):
    """The logarithm of a `PowerForm`. It never leaves logs, so it is right where the form underflows."""

    _batched = ("form",)
    _inverts_quickly = True

    def __init__(self, form: PowerForm) -> None:
        self.form = form

    @property
    def representation(self) -> str:
        return f"log({naming.operand(self.form)})"

    @property
    def _own_error(self) -> Any:
        return self.form.error

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Transformed", {"base": self.form, "function": "log(x)"}

    def _bounds(self) -> Pair:
        low, high = self.form._bounds()
        return np.log(low), np.log(high)

    def _standardised(self, x: Numbers) -> Pair:
        log_v = (x - np.log(self.form.scale)) / self.form.exponent
        return np.exp(log_v), log_v

    def _from_log(self, log_v: Numbers) -> Numbers:
        return np.log(self.form.scale) + self.form.exponent * log_v

    def _logpdf(self, x: Numbers) -> Numbers:
        density = self.form._log_kernel(*self._standardised(x)) - np.log(abs(self.form.exponent))
        return where(np.isinf(x), -np.inf, density)

    def _log_tails(self, x: Numbers) -> Pair:
        return self.form._oriented(*self.form._variable_tails(*self._standardised(x)))

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        return self._from_log(self.form._log_quantile(*self.form._oriented(lower, upper)))

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return self._from_log(self.form._log_draw(size, rng))

    def _mean(self) -> Numbers:
        return self._from_log(self.form._log_cumulants()[0])

    def _var(self) -> Numbers:
        return self.form.exponent**2 * self.form._log_cumulants()[1]

    def _mode(self) -> Numbers:
        return self._from_log(np.log(self.form._tilted_mode(0.0)))


def rounding_error(size: Numbers, least: float = CLOSED_ERROR) -> float:
    """The error of a law this narrow, whose tails feel the last digit of their argument."""
    return least + 4e-15 * float(np.sqrt(size.max(initial=0.0) if type(size) is np.ndarray else size))
