"""The law of a monotone function of another variable."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.arrays import Floats
from exactbayes.laws import naming
from exactbayes.laws.batch import as_leading
from exactbayes.laws.inversion import tie
from exactbayes.laws.law import Closed, Law, Pair
from exactbayes.laws.location_scale import Normal
from exactbayes.laws.maps import DecimalLinear, Exp, Linear, Monotone, Power
from exactbayes.laws.moments import linear_moment
from exactbayes.numerics.logs import ROUNDING, Numbers, all_of, any_of, both_tails, clip, quiet, where
from exactbayes.results import Method, least_exact

# Within this share of an end of X, the rounding of a preimage costs more than the error of a closed form.
_NEAR = 1e-3


class Derived(Law):
    """A law that is made from one other, and is known as well as that is."""

    _batched: tuple[str, ...] = ("base",)

    def __init__(self, base: Law) -> None:
        self.base, self.is_discrete, self.has_atoms = base, base.is_discrete, base.has_atoms

    @property
    def method(self) -> Method:
        return least_exact(self.base.method, self._carried_method)

    @property
    def _doubts(self) -> list[tuple[float, Method]]:
        return super()._doubts + self.base._doubts

    @property
    def _own_error(self) -> Any:
        return self.base.error


class SameSupport(Derived):
    """It has the ends, atoms and breaks of its base."""

    @property
    def atoms(self) -> Floats:
        return self.base.atoms

    @property
    def breaks(self) -> tuple[Numbers, ...]:
        return self.base.breaks

    def _bounds(self) -> Pair:
        return self.base._bounds()

    def _nearest_atom(self, x: Numbers) -> Numbers:
        return self.base._nearest_atom(x)


class Transformed(Derived):
    """The law of a function of X, which need not be monotone."""

    def _forward(self, x: Numbers) -> Numbers:
        raise NotImplementedError

    def _tails(self, x: Numbers, *, before: bool) -> Pair:
        raise NotImplementedError

    def _log_tails(self, x: Numbers) -> Pair:
        return self._tails(x, before=False)

    def _log_tails_before(self, x: Numbers) -> Pair:
        return self._tails(x, before=True)

    def _list_atoms(self, depth: float) -> tuple[Floats, float]:
        atoms, missing = self.base._list_atoms(depth)
        return np.unique(self._forward(atoms)), missing

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return self._forward(self.base._draw(size, rng))

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        return self.base._log_expect(lambda x: log_f(self._forward(x)))


class Mapped(Transformed):
    """The law of `function(X)`, where X has the law `base`."""

    _batched = ("base", "function")

    def __init__(self, base: Law, function: Monotone) -> None:
        super().__init__(base)
        self.function, self._inverts_quickly, self._may_hide = function, base._inverts_quickly, base._may_hide

    def _forward(self, x: Numbers) -> Numbers:
        return self.function.forward(x)

    @property
    def representation(self) -> str | None:
        return self.function.text(naming.operand(self.base))

    @property
    @quiet
    def atoms(self) -> Floats:
        return np.unique(self.function.forward(as_leading(self.base.atoms, len(self.function.shape))))

    @property
    @quiet
    def breaks(self) -> tuple[Numbers, ...]:
        return tuple(map(self.function.forward, self.base.breaks))

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Transformed", {"base": self.base, "function": self.function.text("x")}

    def _oriented(self, first: Numbers, second: Numbers) -> Pair:
        rising = self.function.increasing
        return where(rising, first, second), where(rising, second, first)

    @property
    def _rough_below(self) -> float:
        return self.base._rough_below

    def _bounds(self) -> Pair:
        return self._oriented(*map(self.function.forward, self.base._bounds()))

    def _rounded_at(self, side: int) -> Numbers:
        slope = np.exp(self.function.log_slope(self._oriented(*self.base._bounds())[side]))
        carried = slope * self._oriented(*map(self.base._rounded_at, (0, 1)))[side]
        return np.maximum(super()._rounded_at(side), where(carried < np.inf, carried, 0.0))

    def _list_atoms(self, depth: float) -> tuple[Floats, float]:
        return Law._list_atoms(self, depth) if self.function.shape else super()._list_atoms(depth)

    def _end_residual(self, side: int) -> Numbers:
        ends = (
            self.function.residual(end, self.base._end_residual(at))
            for at, end in enumerate(self.base._bounds())
        )
        return self._oriented(*ends)[side]

    def _log_hidden(self, low: Numbers, high: Numbers) -> Numbers:
        return self.base._log_hidden(*self._oriented(self._preimage(low), self._preimage(high)))

    @cached_property
    def _blurred_ends(self) -> list[tuple[int, Numbers]]:
        """The ends of X next to which a preimage is rounded by a good part of its distance from the end."""
        function = self.function
        if self.has_atoms or function._in_decimals is None:
            return []
        if isinstance(function, Linear) and all_of((abs(function.scale) == 1) & (function.shift == 0)):
            return []
        ends = [
            (side, end)
            for side, end in enumerate(self.base._bounds())
            if any_of(np.isfinite(end) & (end != 0) & np.isfinite(function.forward(end)))
        ]
        return ends if ends and self.method == "closed form" else []

    def _near_ends(self, y: Numbers, x: Numbers) -> Iterator[tuple[int, Any, Numbers, Numbers, Numbers]]:
        """Next to an end, the tail of X is a power of the distance, so it can be moved from x to the true preimage.

        Gives the side of X, which points are near it, a float x inside, the power there, and the log ratio of the
        true distance to that of x. The true one is the distance of y from its own exact end, over the slope.
        """
        function, base = self.function, self.base
        for side, end in self._blurred_ends:
            sign, image = 1 - 2 * side, function.forward(end)
            room = np.minimum(abs(end), abs(end - base._bounds()[1 - side]))
            near = (abs(x - end) < _NEAR * room) & (
                sign * where(function.increasing, y - image, image - y) > 0
            )
            if not any_of(near):
                continue
            carried = base._end_residual(side)
            inside = where(
                sign * (x - end) < 4 * np.spacing(abs(end)), end + 4 * sign * np.spacing(abs(end)), x
            )
            slopes = [np.exp(function.log_slope(at)) for at in (end, end / 2 + inside / 2, inside)]
            slope = (slopes[0] + 4 * slopes[1] + slopes[2]) / 6
            log_rounded = np.log(abs(inside - end - carried))
            log_true = np.log(abs(y - image - function.residual(end, carried)) / slope)
            grain = np.spacing(abs(end)) + np.spacing(abs(image)) / slope
            power = np.exp(log_rounded + base._logpdf(inside) - base._log_tails(inside)[side])
            # A larger move is no rounding: the map bends too fast for Simpson's rule on its slope.
            near = near & (abs(np.exp(log_true) - np.exp(log_rounded)) < 8 * grain)
            yield side, near & np.isfinite(power), inside, power, log_true - log_rounded

    def _preimage(self, y: Numbers) -> Numbers:
        """The x that gives y. Past the support that is infinite; within rounding of an atom, the atom."""
        low, high = self._bounds()
        before, after = self._oriented(-np.inf, np.inf)
        x = clip(self.function.inverse(clip(y, low, high)), *self.base._bounds())
        if not self.has_atoms:
            return where(y < low, before, where(y > high, after, x))
        atom = self.base._nearest_atom(x)
        image = self.function.forward(atom)
        rounding = ROUNDING * (abs(image) + np.nan_to_num(abs(atom) * np.exp(self.function.log_slope(atom))))
        on_atom = (y == image) | ((abs(y - image) <= rounding) & np.isfinite(image))
        return where(on_atom, atom, where(y < low, before, where(y > high, after, x)))

    def _logpdf(self, x: Numbers) -> Numbers:
        source = self._preimage(x)
        density = self.base._logpdf(source)
        for _, near, inside, power, log_ratio in self._near_ends(x, source):
            density = where(near, self.base._logpdf(inside) + (power - 1) * log_ratio, density)
        return where((density == -np.inf) | np.isinf(x), -np.inf, density - self.function.log_slope(source))

    def _logpmf(self, x: Numbers) -> Numbers:
        return self.base._logpmf(self._preimage(x))

    def _tails(self, x: Numbers, *, before: bool) -> Pair:
        source, rising = self._preimage(x), self.function.increasing
        strict = rising == before
        if not self.has_atoms or all_of(np.logical_not(strict)):
            lower, upper = self.base._log_tails(source)
            for side, near, inside, power, log_ratio in self._near_ends(x, source):
                moved = both_tails(self.base._log_tails(inside)[side] + power * log_ratio, side == 0)
                lower, upper = where(near, moved[0], lower), where(near, moved[1], upper)
            return self._oriented(lower, upper)
        tails = self.base._log_tails_before(source)
        if not all_of(strict):
            tails = tuple(np.where(strict, tails, self.base._log_tails(source)))
        return self._oriented(*tails)

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed) -> Numbers:
        if not self.has_atoms:
            return super()._log_between(low, high, closed)
        start, end, rising = self._preimage(low), self._preimage(high), self.function.increasing
        if all_of(rising):
            return self.base._log_between(start, end, closed)
        falling = self.base._log_between(end, start, (closed[1], closed[0]))
        return where(rising, self.base._log_between(start, end, closed), falling)

    def _nearest_atom(self, x: Numbers) -> Numbers:
        return self.function.forward(self.base._nearest_atom(self._preimage(x)))

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        lower, upper = self._oriented(lower, upper)
        if self.has_atoms:
            # Where the distribution function is flat, a falling map needs the far end of the flat stretch.
            nudge = where(self.function.increasing, 0.0, 2 * tie(lower, upper))
            lower, upper = (
                where(lower < upper, lower + nudge, lower),
                where(lower < upper, upper, upper - nudge),
            )
        return self.function.forward(self.base._quantile(lower, upper))

    def _moment(self, order: float) -> Numbers:
        if self.base.method == "closed form":
            return super()._moment(order)
        return self._each(lambda law: law._expect(lambda x: x**order))

    def _expect(self, f: Callable[[Any], Any]) -> Numbers:
        return self.base._expect(lambda x: f(self.function.forward(x)))

    def _mode(self) -> Numbers:
        return self.function.forward(self.base._mode()) if self.has_atoms else super()._mode()


class Affine(Mapped):
    """The law of `shift + scale*X`."""

    function: Linear

    def __init__(self, base: Law, scale: ArrayLike, shift: ArrayLike = 0.0) -> None:
        line = Linear(scale, shift)
        rounds = base.is_discrete and not all_of((line.scale % 1 == 0) & (line.shift % 1 == 0))
        super().__init__(base, DecimalLinear(scale, shift) if rounds else line)

    @property
    def scale(self) -> Numbers:
        return self.function.scale

    @property
    def shift(self) -> Numbers:
        return self.function.shift

    @property
    def _is_whole(self) -> bool:
        return (
            self.is_discrete and all_of((self.scale % 1 == 0) & (self.shift % 1 == 0)) and self.base._is_whole
        )

    def _rounded_at(self, side: int) -> Numbers:
        # Next to an end, the shift comes off with no rounding.
        return abs(self.scale) * self._oriented(*map(self.base._rounded_at, (0, 1)))[side]

    def _mean(self) -> Numbers:
        return self.function.forward(self.base._mean())

    def _var(self) -> Numbers:
        return self.scale**2 * self.base._var()

    def _moment(self, order: float) -> Numbers:
        if order < 0 or order % 1:
            return super()._moment(order)
        return linear_moment(lambda k: self.base._moment(float(k)), int(order), self.scale, self.shift)

    def _mode(self) -> Numbers:
        return self.function.forward(self.base._mode())


class Powered(Mapped):
    """The law of a power of X. Its moments are moments of X, which knows best whether they diverge."""

    function: Power

    def _moment(self, order: float) -> Numbers:
        if self.function.shape:
            return self._each(lambda law: law._moment(order))
        return self.base._moment(float(order * self.function.exponent))

    def _var(self) -> Numbers:
        first, second = self._moment(1.0), self._moment(2.0)
        if all_of((second == np.inf) | (first**2 < 0.9 * second)):
            return where(second == np.inf, np.inf, second - first**2)
        return where(second == np.inf, np.inf, super()._var())


class Exponentiated(Mapped):
    """The law of `exp(X)`. Its moments are taken in logs, so that overflow is not mistaken for divergence."""

    def __init__(self, base: Law) -> None:
        super().__init__(base, Exp())

    def _moment(self, order: float) -> Numbers:
        return np.exp(self.base._log_moment_of_exp(order))

    def _var(self) -> Numbers:
        return np.exp(self.base._log_var_of_exp())


class LogNormal(Exponentiated):
    """`exp(meanlog + sdlog*N(0, 1))`."""

    base: Normal

    def __init__(self, meanlog: ArrayLike, sdlog: ArrayLike) -> None:
        super().__init__(Normal(meanlog, sdlog))

    @property
    def representation(self) -> str | None:
        return None if self.shape else super().representation

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "LogNormal", {"meanlog": self.base.loc, "sdlog": self.base.scale}

    def _mode(self) -> Numbers:
        return np.exp(self.base.loc - self.base.scale**2)
