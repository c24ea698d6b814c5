"""Strictly monotone functions, with what a change of variables needs of them."""

from collections.abc import Callable
from decimal import Context, Decimal, localcontext
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from exactbayes.laws import naming
from exactbayes.laws.batch import Batch
from exactbayes.numerics.logs import Numbers, as_floats, log1pexp


class Monotone(Batch):
    """A strictly monotone function of arrays.

    Attributes:
        name: What the notation calls it.
        increasing: Whether it rises. In a batch this may be an array.
        domain: The ends of the range on which it is defined.
    """

    name = "g"
    increasing: Any = True
    domain: tuple[float, float] = (-np.inf, np.inf)
    _in_decimals: Callable[..., Decimal] | None = None
    """The function of x and of the parameters in `_batched`, to any precision."""

    def forward(self, x: Numbers) -> Numbers:
        raise NotImplementedError

    def inverse(self, y: Numbers) -> Numbers:
        raise NotImplementedError

    def log_slope(self, x: Numbers) -> Numbers:
        """The log of the size of the derivative at x."""
        raise NotImplementedError

    def text(self, operand: str) -> str:
        """The function applied to an expression, in the notation."""
        return f"{self.name}({operand})"

    def residual(self, x: Numbers, carried: Numbers) -> Numbers:
        """The exact value at `x + carried`, less `forward(x)`. It is zero where that is not known."""
        if self._in_decimals is None:
            return 0.0
        parameters = (as_floats(getattr(self, name)) for name in self._batched)
        return _residuals(self._in_decimals, self.forward(x), x, carried, *parameters)[()]


@lru_cache(maxsize=4096)
def _residual(
    function: Callable[..., Decimal], rounded: float, x: float, carried: float, *rest: float
) -> float:
    if not np.isfinite([rounded, x]).all():
        return 0.0
    with localcontext(Context(prec=50)):
        return float(function(Decimal(x) + Decimal(carried), *map(Decimal, rest)) - Decimal(rounded))


_residuals = np.vectorize(_residual, otypes=[float], excluded={0})


class Linear(Monotone):
    """shift + scale*x."""

    _batched = ("scale", "shift", "increasing")
    _in_decimals = staticmethod(lambda x, scale, shift, _: shift + scale * x)

    def __init__(self, scale: ArrayLike, shift: ArrayLike) -> None:
        self.scale, self.shift = as_floats(scale), as_floats(shift)
        self.increasing = self.scale > 0

    def forward(self, x: Numbers) -> Numbers:
        return self.shift + self.scale * x

    def inverse(self, y: Numbers) -> Numbers:
        return (y - self.shift) / self.scale

    def log_slope(self, x: Numbers) -> Numbers:
        return np.log(abs(self.scale))

    def text(self, operand: str) -> str:
        return naming.linear(operand, self.scale, self.shift)


class DecimalLinear(Linear):
    """For atoms: 3*0.1 is the 0.3 that a user would write, and not its neighbour among the floats."""

    def forward(self, x: Numbers) -> Numbers:
        y = super().forward(x)
        with np.errstate(all="ignore"):
            size = np.maximum(abs(y), abs(self.shift))
            unit = 10.0 ** np.clip(11 - np.floor(np.log10(size)), 0, 22)
            decimal = np.rint(y * unit) / unit + 0.0
            return np.where(abs(decimal - y) <= 2 * np.spacing(size), decimal, y)[()]


class Power(Monotone):
    """x^exponent, for x >= 0."""

    _batched = ("exponent", "increasing")
    _in_decimals = staticmethod(lambda x, exponent, _: abs(x) ** exponent)
    domain = (0.0, np.inf)

    def __init__(self, exponent: ArrayLike) -> None:
        self.exponent = as_floats(exponent)
        self.increasing = self.exponent > 0

    def forward(self, x: Numbers) -> Numbers:
        return abs(x) ** self.exponent

    def inverse(self, y: Numbers) -> Numbers:
        return abs(y) ** (1 / self.exponent)

    def log_slope(self, x: Numbers) -> Numbers:
        return np.log(abs(self.exponent)) + special.xlogy(self.exponent - 1, x)

    def text(self, operand: str) -> str:
        if self.shape:
            return f"{naming.bracketed(operand)}^{naming.number(self.exponent)}"
        return naming.scaled_power(operand, 1.0, self.exponent)


class Exp(Monotone):
    """exp(x)."""

    name = "exp"
    _in_decimals = staticmethod(Decimal.exp)

    def forward(self, x: Numbers) -> Numbers:
        return np.exp(x)

    def inverse(self, y: Numbers) -> Numbers:
        return np.log(y)

    def log_slope(self, x: Numbers) -> Numbers:
        return x


class Log(Monotone):
    """log(x)."""

    name = "log"
    _in_decimals = staticmethod(Decimal.ln)
    domain = (0.0, np.inf)

    def forward(self, x: Numbers) -> Numbers:
        return np.log(x)

    def inverse(self, y: Numbers) -> Numbers:
        return np.exp(y)

    def log_slope(self, x: Numbers) -> Numbers:
        return -np.log(x)


class Expit(Monotone):
    """1/(1 + exp(-x))."""

    name = "logistic"
    _in_decimals = staticmethod(lambda x: 1 / (1 + (-x).exp()))

    def forward(self, x: Numbers) -> Numbers:
        return special.expit(x)

    def inverse(self, y: Numbers) -> Numbers:
        return special.logit(y)

    def log_slope(self, x: Numbers) -> Numbers:
        return -log1pexp(x) - log1pexp(-x)


class Logit(Monotone):
    """log(x/(1 - x))."""

    name = "logit"
    _in_decimals = staticmethod(lambda x: (x / (1 - x)).ln())
    domain = (0.0, 1.0)

    def forward(self, x: Numbers) -> Numbers:
        return special.logit(x)

    def inverse(self, y: Numbers) -> Numbers:
        return special.expit(y)

    def log_slope(self, x: Numbers) -> Numbers:
        return -np.log(x) - np.log1p(-x)


class NormalCdf(Monotone):
    """The standard normal distribution function."""

    name = "Phi"

    def forward(self, x: Numbers) -> Numbers:
        return special.ndtr(x)

    def inverse(self, y: Numbers) -> Numbers:
        return special.ndtri(y)

    def log_slope(self, x: Numbers) -> Numbers:
        return -(x * x + np.log(2 * np.pi)) / 2


class Probit(Monotone):
    """The inverse of `Phi`."""

    name = "probit"
    domain = (0.0, 1.0)

    def forward(self, x: Numbers) -> Numbers:
        return special.ndtri(x)

    def inverse(self, y: Numbers) -> Numbers:
        return special.ndtr(y)

    def log_slope(self, x: Numbers) -> Numbers:
        return -NormalCdf().log_slope(special.ndtri(x))


class Tanh(Monotone):
    """tanh(x)."""

    name = "tanh"
    _in_decimals = staticmethod(lambda x: 2 / (1 + (-2 * x).exp()) - 1)

    def forward(self, x: Numbers) -> Numbers:
        return np.tanh(x)

    def inverse(self, y: Numbers) -> Numbers:
        return np.arctanh(y)

    def log_slope(self, x: Numbers) -> Numbers:
        return np.log(4) - log1pexp(2 * x) - log1pexp(-2 * x)


MAPS: dict[str, Monotone] = {
    each.name: each for each in (Exp(), Log(), Expit(), Logit(), NormalCdf(), Probit(), Tanh())
}
