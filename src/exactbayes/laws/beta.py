"""Powers of a beta variable and of its odds, which are a ratio of two gamma variables."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from exactbayes.laws.forms import PowerForm
from exactbayes.laws.gamma import log_gamma_draws
from exactbayes.laws.law import Pair
from exactbayes.laws.naming import number, reciprocal
from exactbayes.numerics.inverse_tails import beta_logit_quantile
from exactbayes.numerics.logs import (
    INFINITY,
    ROUNDING,
    Numbers,
    all_of,
    any_of,
    as_floats,
    clip,
    log1pexp,
    patch,
    where,
)
from exactbayes.numerics.special import (
    legendre_rule,
    log_beta_kernel,
    log_gamma_ratio,
    log_gamma_second_difference,
)
from exactbayes.numerics.tails import beta_log_tails


class _TwoShapes(PowerForm):
    _batched = ("a", "b", "scale", "exponent")

    def __init__(self, a: ArrayLike, b: ArrayLike, scale: ArrayLike = 1.0, exponent: ArrayLike = 1.0) -> None:
        super().__init__(scale, exponent)
        self.a, self.b = as_floats(a), as_floats(b)

    def _size(self) -> Numbers:
        return np.minimum(self.a, self.b)

    def _log_odds_draws(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return log_gamma_draws(self.a, size, rng) - log_gamma_draws(self.b, size, rng)


class GammaRatioPower(_TwoShapes):
    """`scale*(Ga(a)/Ga(b))^exponent`: the F, beta prime, Lomax, log-logistic and half-t."""

    def __init__(self, a: ArrayLike, b: ArrayLike, scale: ArrayLike = 1.0, exponent: ArrayLike = 1.0) -> None:
        # A negative exponent only swaps the two gammas.
        a, b, exponent = as_floats(a), as_floats(b), as_floats(exponent)
        if any_of(swapped := exponent < 0):
            a, b = where(swapped, b, a), where(swapped, a, b)
        super().__init__(a, b, scale, abs(exponent))

    def _name(self) -> tuple[str, dict[str, Any]]:
        a, b, scale, exponent = self.a, self.b, self.scale, self.exponent
        if all_of(exponent == 1):
            if all_of(abs(scale * a / b - 1) < ROUNDING):
                return "F", {"m": 2 * a, "n": 2 * b}
            if all_of(a == 1):
                return "Lomax", {"shape": b, "scale": scale}
            if all_of(scale == 1):
                return "BetaPrime", {"a": a, "b": b}
            return "F", {"m": 2 * a, "n": 2 * b, "scale": scale * a / b}
        if all_of((a == 0.5) & (exponent == 0.5)):
            if all_of(b == 0.5):
                return "HalfCauchy", {"scale": scale}
            return "HalfStudentT", {"df": 2 * b, "scale": scale / np.sqrt(2 * b)}
        if all_of((a == 1) & (b == 1)):
            return "LogLogistic", {"shape": reciprocal(exponent), "scale": scale}
        return "GeneralisedBetaPrime", {"a": a, "b": b, "scale": scale, "exponent": exponent}

    def _variable(self) -> str:
        return f"Ga({number(self.a)})/Ga({number(self.b)})"

    def _variable_tails(self, v: Numbers, log_v: Numbers) -> Pair:
        return beta_log_tails(self.a, self.b, 1 / (1 + 1 / v), 1 / (1 + v), log_v)

    def _log_kernel(self, v: Numbers, log_v: Numbers) -> Numbers:
        return log_beta_kernel(self.a, self.b, 1 / (1 + 1 / v), 1 / (1 + v), log_v)

    def _log_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        return beta_logit_quantile(self.a, self.b, lower, upper)

    def _log_draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return self._log_odds_draws(size, rng)

    def _finite_powers(self) -> Pair:
        return -self.a, self.b

    def _whole_moment(self, s: Numbers) -> Numbers:
        return special.poch(self.a, s) * special.poch(self.b, -s)

    def _log_moment(self, s: Numbers) -> Numbers:
        return log_gamma_ratio(self.a, s) + log_gamma_ratio(self.b, -s)

    def _log_moment_ratio(self, s: Numbers) -> Numbers:
        return log_gamma_second_difference(self.a, s) + log_gamma_second_difference(self.b, -s)

    def _log_cumulants(self) -> Pair:
        mean = special.digamma(self.a) - special.digamma(self.b)
        return mean, special.zeta(2, self.a) + special.zeta(2, self.b)

    def _tilted_mode(self, s: Numbers) -> Numbers:
        return np.maximum(self.a - s, 0.0) / (self.b + s)

    def _tilted(self, s: Numbers) -> "GammaRatioPower":
        return GammaRatioPower(self.a + s, self.b - s, self.scale, self.exponent)


class BetaPower(_TwoShapes):
    """`scale*Beta(a, b)^exponent`: the beta, the Pareto and the largest of several uniforms."""

    def _name(self) -> tuple[str, dict[str, Any]]:
        a, b, scale, exponent = self.a, self.b, self.scale, self.exponent
        if all_of((b == 1) & (exponent < 0)):
            return "Pareto", {"shape": a * reciprocal(-exponent), "scale": scale}
        if all_of((b == 1) & (exponent > 0)):
            a, exponent = a * reciprocal(exponent), 1.0
        if not all_of(exponent == 1):
            return "GeneralisedBeta", {"a": a, "b": b, "scale": scale, "exponent": exponent}
        if all_of(scale == 1):
            return "Beta", {"a": a, "b": b}
        if all_of((a == 1) & (b == 1)):
            return "Uniform", {"a": 0.0, "b": scale}
        return "Beta", {"a": a, "b": b, "scale": scale}

    @property
    def representation(self) -> str | None:
        is_standard = all_of((self.scale == 1) & (self.exponent == 1))
        return None if is_standard else super().representation

    def _variable(self) -> str:
        return "Unif(0, 1)" if self.a == self.b == 1 else f"Beta({number(self.a)}, {number(self.b)})"

    def _bounds(self) -> Pair:
        rising = self.exponent > 0
        return where(rising, 0.0, self.scale), where(rising, self.scale, np.inf)

    def _variable_tails(self, v: Numbers, log_v: Numbers) -> Pair:
        return beta_log_tails(self.a, self.b, *_with_complement(v, log_v))

    def _log_kernel(self, v: Numbers, log_v: Numbers) -> Numbers:
        x, y, log_odds = _with_complement(v, log_v)
        kernel = log_beta_kernel(self.a, self.b, x, y, log_odds) - np.log(y)
        if not any_of(log_v >= 0):
            return kernel
        at_one = where(self.b == 1, np.log(self.a), where(self.b < 1, np.inf, -np.inf))
        return where(log_v > 0, -np.inf, where(log_v == 0, at_one, kernel))

    def _log_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        return -log1pexp(-beta_logit_quantile(self.a, self.b, lower, upper))

    def _log_draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return -log1pexp(-self._log_odds_draws(size, rng))

    def _finite_powers(self) -> Pair:
        return -self.a, INFINITY

    def _whole_moment(self, s: Numbers) -> Numbers:
        return special.poch(self.a, s) / special.poch(self.a + self.b, s)

    def _log_moment(self, s: Numbers) -> Numbers:
        by_power = log_gamma_ratio(self.a, s) - log_gamma_ratio(self.a + self.b, s)
        by_shape = log_gamma_ratio(self.a, self.b) - log_gamma_ratio(self.a + s, self.b)
        return where(abs(s) < self.b, by_power, by_shape)

    def _log_moment_ratio(self, s: Numbers) -> Numbers:
        return log_gamma_second_difference(self.a, s, self.b)

    def _log_cumulants(self) -> Pair:
        a, b = self.a, self.b
        close = b < 0.01 * a
        mean = patch(
            special.digamma(a) - special.digamma(a + b), close, lambda a, b: -_zeta_area(2, a, b), a, b
        )
        variance = special.zeta(2, a) - special.zeta(2, a + b)
        return mean, patch(variance, close, lambda a, b: 2 * _zeta_area(3, a, b), a, b)

    def _tilted_mode(self, s: Numbers) -> Numbers:
        # The density goes as v^rise (1 - v)^fall. Where it is flat, the middle is as good as any point.
        rise, fall = self.a - s, self.b - 1
        at_an_end = where(rise == fall, where(rise == 0, 0.5, 0.0), where(rise < fall, 0.0, 1.0))
        return where((rise > 0) & (fall > 0), rise / (rise + fall), at_an_end)

    def _tilted(self, s: Numbers) -> "BetaPower":
        return BetaPower(self.a + s, self.b, self.scale, self.exponent)


def _with_complement(v: Numbers, log_v: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """V, 1 - V and the log odds, with V held to at most 1."""
    complement = abs(np.expm1(clip(log_v, -np.inf, 0.0)))
    return clip(v, 0.0, 1.0), complement, log_v - np.log(complement)


def _zeta_area(order: int, start: Numbers, length: Numbers) -> Numbers:
    """The integral of Hurwitz's zeta over a short range: a difference of polygammas that would cancel."""
    rule = zip(*legendre_rule(4), strict=True)
    return length * sum(weight * special.zeta(order, start + length * node) for node, weight in rule)
