"""The table of kernels: each family's form in t, its parameters in terms of the coefficients, and its law."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from exactbayes import laws
from exactbayes.laws import Law
from exactbayes.models.kernels.features import LINEAR, LOG, SQUARE, Feature
from exactbayes.models.kernels.kernel import Kernel
from exactbayes.models.symbolic import Expr, constant
from exactbayes.numerics.logs import any_of, where
from exactbayes.numerics.special import log_beta, log_gamma_ratio

# Ends this close, relatively, are one end that was computed in two ways.
_SAME_END = 1e-13
# A scale below this has lost digits to underflow.
_SMALLEST_SCALE = 1e-300
# Completing a square can leave the range so little of the law that quadrature keeps more digits.
_LOG_LEAST_MASS = -1e7
# Where the data outweigh the prior by this much, ratios of gamma functions cancel more than beta functions do.
_HEAVY_DATA = 100.0


class Improper(Exception):
    """The kernel has no finite integral. `faulty` flags the members of a batch for which that is so."""

    def __init__(self, faulty: Any, towards: Any) -> None:
        super().__init__(faulty, towards)
        self.faulty, self.towards = faulty, float(np.broadcast_to(towards, np.shape(faulty))[faulty][0])


class Match(NamedTuple):
    """A law, with a point in its bulk if one is known without a search.

    `family` is that of exp(t) if `is_logged`. A point mass has none.
    """

    law: Law
    centre: Any = None
    family: "Family | None" = None
    is_logged: bool = False

    def inner_point(self) -> Any:
        """A point of the bulk that rounding cannot push off the support."""
        if self.centre is not None:
            return self.centre
        low, high = self.law.support()
        ends = [where(np.isfinite(end), abs(end), 0.0) for end in (low, high)]
        low_margin, high_margin = (np.minimum(_SAME_END * end, (high - low) / 4) for end in ends)
        return np.clip(self.law.median(), low + low_margin, high - high_margin)


@dataclass(frozen=True)
class Family(ABC):
    """`feature` is the one that tells the family. In the forms below, p is its power and s its slope.

    Attributes:
        written: The law of `variable` in the notation, whose parameters are `symbols`.
    """

    written: ClassVar[str] = ""
    symbols: ClassVar[tuple[str, ...]] = ("alpha_n", "beta_n")

    feature: Feature

    @abstractmethod
    def parameters(self, kernel: Kernel, exponent: Any = float) -> tuple[Any, ...]:
        """Plain arithmetic on the coefficients, arrays or symbols. `exponent` makes p a number of their kind."""

    @abstractmethod
    def match(self, kernel: Kernel) -> Match | None:
        """None if the kernel is proper, or may be, and yet is not a law of this family. Raises `Improper`."""

    @property
    def scale(self) -> float:
        """The t at which s t^p is 1."""
        return float(abs(self.feature.slope) ** (-1 / self.feature.power))

    def variable(self, t: Expr) -> Expr:
        """The function of t that is a standard variable."""
        return constant(abs(self.feature.slope) or 1) * t ** constant(self.feature.power)

    def _within(self, kernel: Kernel, law: Law, centre: Any, low: float = 0.0, high: float = np.inf) -> Match:
        """The law, whose support is from `low` to `high`, cut to the kernel's interval."""
        if any_of(kernel.low > low * (1 + _SAME_END)) or any_of(kernel.high < high * (1 - _SAME_END)):
            ends = np.maximum(kernel.low, low), np.minimum(kernel.high, high)
            return Match(laws.Truncated(law, *ends, (True, True)), None, self)
        return Match(law, centre, self)


def _zero_of_power(kernel: Kernel, power: float) -> tuple[Any, float]:
    """Whether t^power reaches zero on the kernel's interval, and the t at which it would."""
    return (kernel.low <= 0, 0.0) if power > 0 else (kernel.high == np.inf, np.inf)


def _refuse(faulty: Any, is_reached: Any, end: Any) -> None:
    if any_of(faulty := faulty & is_reached):
        raise Improper(np.asarray(faulty), end)


class Gamma(Family):
    """t^(a p - 1) exp(-b t^p): t^p is Ga(a)/b."""

    written = "Ga(alpha_n)/beta_n"

    def parameters(self, kernel: Kernel, exponent: Any = float) -> tuple[Any, Any]:
        return kernel.plus_one(LOG) / exponent(self.feature.power), -kernel.terms[self.feature]

    def law(self, a: Any, b: Any) -> Law:
        return laws.GammaPower(a, b ** (-1 / self.feature.power), 1 / self.feature.power)

    def match(self, kernel: Kernel) -> Match | None:
        (a, b), power = self.parameters(kernel), self.feature.power
        b = np.asarray(b)[()]
        if any_of((a <= 0) | (b <= 0)):
            _refuse(a <= 0, *_zero_of_power(kernel, power))
            _refuse((b < 0) | ((b == 0) & (a >= 0)), *_zero_of_power(kernel, -power))
            return None
        if any_of(((scale := b ** (-1 / power)) < _SMALLEST_SCALE) | (scale == np.inf)):
            return None
        return self._within(kernel, self.law(a, b), ((a + 1) / b) ** (1 / power))

    def log_integral(self, a: Any, b: Any) -> Any:
        return special.gammaln(a) - a * np.log(b) - np.log(abs(self.feature.power))

    def log_growth(self, prior: Sequence[Any], added: Sequence[Any]) -> Any:
        """What `log_integral` gains when the data add to the parameters, in a form in which nothing large cancels."""
        (a, b), (more_a, more_b) = prior, added
        return log_gamma_ratio(a, more_a) - a * np.log1p(more_b / b) - more_a * np.log(b + more_b)


class Beta(Family):
    """t^(a p - 1) (1 - s t^p)^(b - 1): s t^p is Beta(a, b). Its integrals are those for s = p = 1."""

    written = "Beta(alpha_n, beta_n)"

    def parameters(self, kernel: Kernel, exponent: Any = float) -> tuple[Any, Any]:
        return kernel.plus_one(LOG) / exponent(self.feature.power), kernel.plus_one(self.feature)

    def law(self, a: Any, b: Any) -> Law:
        return laws.BetaPower(a, b, self.scale, 1 / self.feature.power)

    def match(self, kernel: Kernel) -> Match | None:
        (a, b), power, edge = self.parameters(kernel), self.feature.power, self.scale
        low, high = (0.0, edge) if power > 0 else (edge, np.inf)
        if any_of((kernel.low < low * (1 - _SAME_END)) | (kernel.high > high * (1 + _SAME_END))):
            return None
        if any_of((a <= 0) | (b <= 0)):
            _refuse(a <= 0, *_zero_of_power(kernel, power))
            _refuse(b <= 0, abs((kernel.high if power > 0 else kernel.low) / edge - 1) < _SAME_END, edge)
            return None
        centre = edge * np.minimum((a + 1) / (a + b + 2), 1 - 10 * _SAME_END) ** (1 / power)
        return self._within(kernel, self.law(a, b), centre, low, high)

    @staticmethod
    def log_integral(*shapes: Any) -> Any:
        """With more than two shapes, that of a Dirichlet kernel."""
        return sum(map(log_beta, accumulate(shapes), shapes[1:]))

    @staticmethod
    def log_growth(prior: Sequence[Any], added: Sequence[Any]) -> Any:
        """As for `Gamma`, in the form whose parts are small beside the larger of the prior and the data."""
        ratios = sum(map(log_gamma_ratio, prior, added)) - log_gamma_ratio(sum(prior), sum(added))
        if not np.any(is_heavy := sum(added) > _HEAVY_DATA * sum(prior)):
            return ratios
        difference = Beta.log_integral(*map(np.add, prior, added)) - Beta.log_integral(*prior)
        return np.where(is_heavy, difference, ratios)


class BetaPrime(Family):
    """t^(a p - 1) (1 + s t^p)^-(a + b): s t^p is Ga(a)/Ga(b)."""

    written = "Ga(alpha_n)/Ga(beta_n)"

    def parameters(self, kernel: Kernel, exponent: Any = float) -> tuple[Any, Any]:
        a = kernel.plus_one(LOG) / exponent(self.feature.power)
        return a, -kernel.terms[self.feature] - a

    def match(self, kernel: Kernel) -> Match | None:
        (a, b), power, scale = self.parameters(kernel), self.feature.power, self.scale
        if any_of((a <= 0) | (b <= 0)):
            _refuse(a <= 0, kernel.low <= 0, 0.0)
            _refuse(b <= 0, kernel.high == np.inf, np.inf)
            return None
        law = laws.GammaRatioPower(a, b, scale, 1 / power)
        return self._within(kernel, law, scale * ((a + 1) / (b + 1)) ** (1 / power))


class Normal(Family):
    """exp(-(u - mean)²/(2 variance)), where u is t; or that over t, where u is log t."""

    written, symbols = "N(mu_n, v_n)", ("mu_n", "v_n")

    def variable(self, t: Expr) -> Expr:
        return t if self.feature == SQUARE else LOG.of(t)

    def parameters(self, kernel: Kernel, exponent: Any = float) -> tuple[Any, Any]:
        pull = kernel.terms.get(LINEAR, 0) if self.feature == SQUARE else kernel.plus_one(LOG)
        precision = -2 * kernel.terms[self.feature]
        return pull / precision, 1 / precision

    def match(self, kernel: Kernel) -> Match | None:
        if any_of(kernel.terms[self.feature] >= 0):
            return None
        mean, variance = self.parameters(kernel)
        if self.feature == SQUARE:
            match = self._within(kernel, laws.Normal(mean, variance**0.5), mean, -np.inf)
        else:
            match = self._within(kernel, laws.LogNormal(mean, variance**0.5), np.exp(mean))
        law = match.law
        is_remote = isinstance(law, laws.Truncated) and not law.shape and law.log_mass < _LOG_LEAST_MASS
        return None if is_remote else match


class PowerLaw(Family):
    """t^(a - 1): a Pareto law, a power of a uniform one, or a stretch of either."""

    symbols = ("alpha_n",)

    def parameters(self, kernel: Kernel, exponent: Any = float) -> tuple[Any]:
        return (kernel.plus_one(LOG),)

    def match(self, kernel: Kernel) -> Match:
        (a,), low, high = self.parameters(kernel), kernel.low, kernel.high
        _refuse(a <= 0, low <= 0, 0.0)
        _refuse(a >= 0, high == np.inf, np.inf)
        if not any_of(high < np.inf):
            return Match(laws.BetaPower(-a, 1.0, low, -1.0), None, self)
        law = laws.PowerLaw(a - 1, low, high) if any_of(low > 0) else laws.BetaPower(a, 1.0, high, 1.0)
        return Match(law, None, self)


class Tilt(Family):
    """exp(b t), on a range that makes it proper."""

    symbols = ("beta_n",)

    def parameters(self, kernel: Kernel, exponent: Any = float) -> tuple[Any]:
        return (kernel.terms.get(LINEAR, exponent(0)),)

    def match(self, kernel: Kernel) -> Match:
        (b,), low, high = self.parameters(kernel), kernel.low, kernel.high
        _refuse(b >= 0, high == np.inf, np.inf)
        _refuse(b <= 0, low == -np.inf, -np.inf)
        law = laws.ExponentialTilt(b, low, high) if any_of(b != 0) else laws.Uniform(low, high)
        return Match(law, None, self)
