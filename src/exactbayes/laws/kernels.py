"""Kernels that are proper only on a limited range: exp(slope x) and x^exponent."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from exactbayes.arrays import plain
from exactbayes.errors import Error
from exactbayes.laws.law import Closed, Law, Pair
from exactbayes.numerics.logs import Numbers, all_of, as_floats, clip, complementary, log_ratio, quiet, where


class _Tilted(Law):
    """A density in proportion to exp(slope s), where s is x or log x, between `low` and `high`.

    Distances in s are measured from the heavy end, which is finite, so that nothing overflows.
    """

    _batched = ("slope", "low", "high")
    _inverts_quickly = True

    def __init__(self, slope: ArrayLike, low: ArrayLike, high: ArrayLike) -> None:
        self.slope, self.low, self.high = as_floats(slope), as_floats(low), as_floats(high)
        if not all_of((self.low < self.high) & np.isfinite(self.log_normaliser)):
            raise Error(
                f"{self} is improper: its integral is not finite and positive. Give it finite limits."
            )

    def _distance(self, start: Numbers, end: Numbers) -> Numbers:
        """The distance in s."""
        raise NotImplementedError

    def _moved(self, start: Numbers, distance: Numbers) -> Numbers:
        raise NotImplementedError

    def _coordinate(self, x: Numbers) -> Numbers:
        raise NotImplementedError

    @property
    @quiet
    def log_normaliser(self) -> Any:
        """The log of the kernel's integral."""
        heavy_end = where(self.slope > 0, self.high, self.low)
        return plain(self.slope * self._coordinate(heavy_end) + self._log_area(self.low, self.high))

    def _log_area(self, start: Numbers, end: Numbers) -> Numbers:
        """The log integral of the kernel over an interval, relative to its height at the heavier end."""
        length, rate = self._distance(start, end), abs(self.slope)
        area = where(length == np.inf, 1 / rate, length * special.exprel(-rate * length))
        return where(start < end, np.log(area), -np.inf)

    def _log_height(self, x: Numbers) -> Numbers:
        depth = where(self.slope > 0, self._distance(x, self.high), self._distance(self.low, x))
        return -abs(self.slope) * depth - self._log_area(self.low, self.high)

    def _bounds(self) -> Pair:
        return self.low, self.high

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed = (False, True)) -> Numbers:
        start, end = clip(low, self.low, self.high), clip(high, self.low, self.high)
        log_mass = self._log_height(where(self.slope > 0, end, start)) + self._log_area(start, end)
        return where(start < end, np.minimum(log_mass, 0.0), -np.inf)

    def _log_tails(self, x: Numbers) -> Pair:
        return complementary(self._log_between(self.low, x), self._log_between(x, self.high))

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        rising, rate, length = self.slope > 0, abs(self.slope), self._distance(self.low, self.high)
        near, far = where(rising, upper, lower), where(rising, lower, upper)
        heavy, light = where(rising, self.high, self.low), where(rising, self.low, self.high)
        share = np.exp(near) * np.expm1(-rate * length)
        log_height = where(share > -0.5, np.log1p(share), np.logaddexp(far, near - rate * length))
        depth = where(rate == 0, np.exp(near) * length, -log_height / rate)
        # Close to the light end, the distance from that end keeps more digits.
        climb = np.logaddexp(0.0, far + rate * length + np.log(-np.expm1(-rate * length))) / rate
        climb = where(rate == 0, np.exp(far) * length, climb)
        inward = where(rising, -1.0, 1.0)
        return where(climb < depth, self._moved(light, -inward * climb), self._moved(heavy, inward * depth))


class ExponentialTilt(_Tilted):
    """The law with density in proportion to exp(slope x) between `low` and `high`."""

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "ExponentialTilt", {"slope": self.slope, "low": self.low, "high": self.high}

    def _distance(self, start: Numbers, end: Numbers) -> Numbers:
        return end - start

    def _moved(self, start: Numbers, distance: Numbers) -> Numbers:
        return start + distance

    def _coordinate(self, x: Numbers) -> Numbers:
        return x

    def _logpdf(self, x: Numbers) -> Numbers:
        return where((x >= self.low) & (x <= self.high), self._log_height(x), -np.inf)

    def _mean(self) -> Numbers:
        width, rate = self.high - self.low, abs(self.slope)
        fall = rate * width
        gentle = width * (1 / 2 - fall / 12 + fall**3 / 720 - fall**5 / 30240)
        depth = where(fall < 0.02, gentle, 1 / rate - where(fall < 700, width / np.expm1(fall), 0.0))
        return where(self.slope > 0, self.high - depth, self.low + depth)

    def _mode(self) -> Numbers:
        return where(
            self.slope == 0, self.low / 2 + self.high / 2, where(self.slope > 0, self.high, self.low)
        )


class PowerLaw(_Tilted):
    """The law with density in proportion to x^exponent between `low` and `high`, which are not negative."""

    def __init__(self, exponent: ArrayLike, low: ArrayLike, high: ArrayLike) -> None:
        super().__init__(as_floats(exponent) + 1, low, high)

    @property
    def exponent(self) -> Numbers:
        return self.slope - 1

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "PowerLaw", {"exponent": self.exponent, "low": self.low, "high": self.high}

    def _distance(self, start: Numbers, end: Numbers) -> Numbers:
        return log_ratio(end, start)

    def _moved(self, start: Numbers, distance: Numbers) -> Numbers:
        return where(abs(distance) < 700, start * np.exp(distance), np.exp(np.log(start) + distance))

    def _coordinate(self, x: Numbers) -> Numbers:
        return np.log(x)

    def _logpdf(self, x: Numbers) -> Numbers:
        at_zero = special.xlogy(self.exponent, 0.0) - self.log_normaliser
        density = where(x == 0, at_zero, self._log_height(x) - np.log(x))
        return where((x >= self.low) & (x <= self.high), density, -np.inf)

    def _moment(self, order: float) -> Numbers:
        weighted = self._with(slope=self.slope + order)
        ends = [where(law.slope > 0, self.high, self.low) for law in (self, weighted)]
        rise = where(ends[0] == ends[1], 0.0, self.slope * log_ratio(ends[1], ends[0]))
        areas = weighted._log_area(self.low, self.high) - self._log_area(self.low, self.high)
        finite = np.isfinite(weighted.log_normaliser)
        return where(finite, np.exp(order * np.log(ends[1]) + rise + areas), np.inf)

    def _var(self) -> Numbers:
        mean, square = self._mean(), self._moment(2.0)
        variance = where(square == np.inf, np.inf, square - mean * mean)
        return variance if all_of(variance >= 1e-3 * square) else super()._var()

    def _mode(self) -> Numbers:
        middle = self.low / 2 + self.high / 2
        return where(self.exponent == 0, middle, where(self.exponent > 0, self.high, self.low))
