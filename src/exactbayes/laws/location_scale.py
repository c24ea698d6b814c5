"""Laws of the form `loc + scale*Z`, where Z is a symmetric standard variable, and the uniform."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from exactbayes.laws import naming
from exactbayes.laws.law import Closed, Law, Pair
from exactbayes.laws.moments import linear_moment
from exactbayes.laws.tolerances import LARGE, SMALL
from exactbayes.numerics.inverse_tails import normal_quantile, t_quantile
from exactbayes.numerics.logs import (
    LOG_2PI,
    LOG_HALF,
    Numbers,
    all_of,
    as_floats,
    both_tails,
    clip,
    complementary,
    log1mexp,
    log1pexp,
    where,
)
from exactbayes.numerics.special import log_t_density
from exactbayes.numerics.tails import normal_log_tails, t_log_tails


class LocationScale(Law):
    """`loc + scale*Z`, where Z is symmetric about its mode at zero."""

    _batched: tuple[str, ...] = ("loc", "scale")
    _inverts_quickly = True

    def __init__(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        self.loc, self.scale = as_floats(loc), as_floats(scale)

    def _standard_logpdf(self, z: Numbers) -> Numbers:
        raise NotImplementedError

    def _standard_tails(self, z: Numbers) -> Pair:
        raise NotImplementedError

    def _standard_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        raise NotImplementedError

    def _standard_draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        raise NotImplementedError

    def _even_moment(self, order: int) -> Numbers:
        raise NotImplementedError

    def _standard_moment(self, order: int) -> Numbers:
        return 0.0 if order % 2 else self._even_moment(order)

    def _name(self) -> tuple[str, dict[str, Any]]:
        return type(self).__name__, {"loc": self.loc, "scale": self.scale}

    def _logpdf(self, x: Numbers) -> Numbers:
        return self._standard_logpdf((x - self.loc) / self.scale) - np.log(self.scale)

    def _log_tails(self, x: Numbers) -> Pair:
        return self._standard_tails((x - self.loc) / self.scale)

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        return self.loc + self.scale * self._standard_quantile(lower, upper)

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return self.loc + self.scale * self._standard_draw(size, rng)

    def _mean(self) -> Numbers:
        return self.loc + self._standard_moment(1)

    def _var(self) -> Numbers:
        return self.scale**2 * self._standard_moment(2) + self._standard_moment(1)

    def _moment(self, order: float) -> Numbers:
        if order < 0:
            return super()._moment(order)
        return linear_moment(self._standard_moment, int(order), self.scale, self.loc)

    def _mode(self) -> Numbers:
        return self.loc


class Normal(LocationScale):
    """The normal law with mean `loc` and standard deviation `scale`."""

    @property
    def representation(self) -> str | None:
        if self.shape or not SMALL < self.scale < LARGE:
            return None
        return f"N({naming.number(self.loc)}, var={naming.number(self.scale**2)})"

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Normal", {"mean": self.loc, "sd": self.scale}

    def _standard_logpdf(self, z: Numbers) -> Numbers:
        return -(z * z + LOG_2PI) / 2

    def _standard_tails(self, z: Numbers) -> Pair:
        return normal_log_tails(z)

    def _standard_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        return normal_quantile(lower, upper)

    def _standard_draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return rng.standard_normal(size)

    def _even_moment(self, order: int) -> Numbers:
        return as_floats(math.prod(map(float, range(1, order, 2))))

    def _log_moment_of_exp(self, order: float) -> Numbers:
        return order * self.loc + (order * self.scale) ** 2 / 2

    def _log_var_of_exp(self) -> Numbers:
        return log1mexp(-(self.scale**2)) + self._log_moment_of_exp(2.0)


class StudentT(LocationScale):
    """`loc + scale*N(0, 1)/sqrt(ChiSq(df)/df)`. With one degree of freedom it is the Cauchy."""

    _batched = ("df", "loc", "scale")

    def __init__(self, df: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        super().__init__(loc, scale)
        self.df = as_floats(df)

    @property
    def representation(self) -> str | None:
        if self.shape or self.df == 1 or (self.loc == 0 and self.scale == 1):
            return None
        return naming.linear(f"StudentT({naming.number(self.df)})", self.scale, self.loc)

    def _name(self) -> tuple[str, dict[str, Any]]:
        if all_of(self.df == 1):
            return "Cauchy", {"loc": self.loc, "scale": self.scale}
        return "StudentT", {"df": self.df, "loc": self.loc, "scale": self.scale}

    def _standard_logpdf(self, z: Numbers) -> Numbers:
        return log_t_density(self.df, z)

    def _standard_tails(self, z: Numbers) -> Pair:
        return t_log_tails(self.df, z)

    def _standard_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        return t_quantile(self.df, lower, upper)

    def _standard_draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return rng.standard_t(self.df, size)

    def _standard_moment(self, order: int) -> Numbers:
        return where(order < self.df, super()._standard_moment(order), np.nan if order % 2 else np.inf)

    def _even_moment(self, order: int) -> Numbers:
        return math.prod((2 * k - 1) * self.df / (self.df - 2 * k) for k in range(1, order // 2 + 1))


class Laplace(LocationScale):
    """`loc + scale*(Exp(1) - Exp(1))`, with density exp(-|x - loc|/scale)/(2 scale)."""

    @property
    def breaks(self) -> tuple[Numbers, ...]:
        return (self.loc,)

    def _standard_logpdf(self, z: Numbers) -> Numbers:
        return LOG_HALF - abs(z)

    def _standard_tails(self, z: Numbers) -> Pair:
        return both_tails(LOG_HALF - abs(z), z < 0)

    def _standard_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        return where(lower < upper, lower - LOG_HALF, LOG_HALF - upper)

    def _standard_draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return rng.laplace(size=size)

    def _even_moment(self, order: int) -> Numbers:
        return special.gamma(order + 1)


class Logistic(LocationScale):
    """`loc + scale*logit(Unif(0, 1))`."""

    def _standard_logpdf(self, z: Numbers) -> Numbers:
        return -log1pexp(z) - log1pexp(-z)

    def _standard_tails(self, z: Numbers) -> Pair:
        return -log1pexp(-z), -log1pexp(z)

    def _standard_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        return lower - upper

    def _standard_draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return rng.logistic(size=size)

    def _even_moment(self, order: int) -> Numbers:
        return 2 * special.gamma(order + 1) * (1 - 2.0 ** (1 - order)) * special.zeta(order)


class Uniform(Law):
    """The uniform law from `low` to `high`."""

    _batched = ("low", "high")
    _inverts_quickly = True

    def __init__(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0) -> None:
        self.low, self.high = as_floats(low), as_floats(high)

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Uniform", {"a": self.low, "b": self.high}

    def _bounds(self) -> Pair:
        return self.low, self.high

    def _logpdf(self, x: Numbers) -> Numbers:
        return where((x >= self.low) & (x <= self.high), -np.log(self.high - self.low), -np.inf)

    def _log_tails(self, x: Numbers) -> Pair:
        x, width = clip(x, self.low, self.high), self.high - self.low
        return complementary(np.log((x - self.low) / width), np.log((self.high - x) / width))

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed) -> Numbers:
        length = clip(high, self.low, self.high) - clip(low, self.low, self.high)
        return np.log(clip(length, 0.0, np.inf) / (self.high - self.low))

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        width = self.high - self.low
        return where(lower < upper, self.low + width * np.exp(lower), self.high - width * np.exp(upper))

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return rng.uniform(self.low, self.high, size)

    def _mean(self) -> Numbers:
        return self.low / 2 + self.high / 2

    def _var(self) -> Numbers:
        return (self.high - self.low) ** 2 / 12

    def _moment(self, order: float) -> Numbers:
        if order < 0 or order % 1:
            return super()._moment(order)
        half_width = (self.high - self.low) / 2
        return linear_moment(lambda k: 0.0 if k % 2 else 1 / (k + 1), int(order), half_width, self._mean())

    def _mode(self) -> Numbers:
        return self._mean()
