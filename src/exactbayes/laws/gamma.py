"""Powers of a gamma variable."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from exactbayes.laws.forms import PowerForm
from exactbayes.laws.law import Pair
from exactbayes.laws.naming import number, reciprocal
from exactbayes.numerics.inverse_tails import gamma_log_quantile
from exactbayes.numerics.logs import INFINITY, Numbers, all_of, as_floats
from exactbayes.numerics.special import log_gamma_kernel, log_gamma_ratio, log_gamma_second_difference
from exactbayes.numerics.tails import gamma_log_tails


class GammaPower(PowerForm):
    """`scale*Ga(a)^exponent`, where Ga(a) has density v^(a-1) exp(-v)/Gamma(a).

    This is the gamma, exponential, chi-square, inverse gamma, Weibull, half-normal and Nakagami.
    """

    _batched = ("a", "scale", "exponent")

    def __init__(self, a: ArrayLike, scale: ArrayLike = 1.0, exponent: ArrayLike = 1.0) -> None:
        super().__init__(scale, exponent)
        self.a = as_floats(a)

    def _name(self) -> tuple[str, dict[str, Any]]:
        a, scale, exponent = self.a, self.scale, self.exponent
        if all_of(exponent == 1):
            return "Gamma", {"shape": a, "rate": reciprocal(scale)}
        if all_of(exponent == -1):
            return "InverseGamma", {"shape": a, "scale": scale}
        if all_of((a == 0.5) & (exponent == 0.5)):
            return "HalfNormal", {"sd": scale / np.sqrt(2)}
        if all_of((a == 1) & (exponent > 0)):
            return "Weibull", {"shape": reciprocal(exponent), "scale": scale}
        if all_of(a == 1) and all_of(exponent < 0):
            return "Frechet", {"shape": reciprocal(-exponent), "scale": scale}
        return "GeneralisedGamma", {"shape": a, "scale": scale, "exponent": exponent}

    def _variable(self) -> str:
        return "Exp(1)" if self.a == 1 else f"Ga({number(self.a)})"

    def _size(self) -> Numbers:
        return self.a

    def _variable_tails(self, v: Numbers, log_v: Numbers) -> Pair:
        return gamma_log_tails(self.a, v, log_v)

    def _log_kernel(self, v: Numbers, log_v: Numbers) -> Numbers:
        return log_gamma_kernel(self.a, v, log_v)

    def _log_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        return gamma_log_quantile(self.a, lower, upper)

    def _log_draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return log_gamma_draws(self.a, size, rng)

    def _finite_powers(self) -> Pair:
        return -self.a, INFINITY

    def _whole_moment(self, s: Numbers) -> Numbers:
        return special.poch(self.a, s)

    def _log_moment(self, s: Numbers) -> Numbers:
        return log_gamma_ratio(self.a, s)

    def _log_moment_ratio(self, s: Numbers) -> Numbers:
        return log_gamma_second_difference(self.a, s)

    def _log_cumulants(self) -> Pair:
        return special.digamma(self.a), special.zeta(2, self.a)

    def _tilted_mode(self, s: Numbers) -> Numbers:
        return np.maximum(self.a - s, 0.0)

    def _tilted(self, s: Numbers) -> "GammaPower":
        return GammaPower(self.a + s, self.scale, self.exponent)


class ChiSquare(GammaPower):
    """`2*Ga(df/2)`, under the name that it was given."""

    def __init__(self, df: ArrayLike) -> None:
        super().__init__(as_floats(df) / 2, 2.0)

    def _name(self) -> tuple[str, dict[str, Any]]:
        unchanged = all_of((self.scale == 2) & (self.exponent == 1))
        return ("ChiSq", {"df": 2 * self.a}) if unchanged else super()._name()


def log_gamma_draws(a: Numbers, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
    """Draws of log Ga(a). Small shapes use Ga(a) = Ga(a + 1) U^(1/a), since their draws underflow."""
    if all_of(a >= 0.5):
        return np.log(rng.standard_gamma(a, size))
    return np.log(rng.standard_gamma(a + 1, size)) - rng.standard_exponential(size) / a
