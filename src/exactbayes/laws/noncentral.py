"""The noncentral t law."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.laws.forms import rounding_error
from exactbayes.laws.gamma import GammaPower
from exactbayes.laws.inversion import search_quantile
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.location_scale import Normal
from exactbayes.laws.mixed_tails import noncentral_t_log_density, noncentral_t_log_tails
from exactbayes.laws.tolerances import SUM_ERROR
from exactbayes.numerics.inverse_tails import normal_quantile
from exactbayes.numerics.logs import Numbers, as_floats, where


class NoncentralT(Law):
    """`N(nc, 1)/sqrt(ChiSq(df)/df)`."""

    _batched = ("df", "nc")

    def __init__(self, df: ArrayLike, nc: ArrayLike) -> None:
        self.df, self.nc = as_floats(df), as_floats(nc)

    @property
    def _own_error(self) -> Any:
        return SUM_ERROR + rounding_error(self.nc**2)

    @property
    def _factor(self) -> GammaPower:
        """The law of 1/sqrt(ChiSq(df)/df)."""
        return GammaPower(self.df / 2, np.sqrt(self.df / 2), -0.5)

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "NoncentralT", {"df": self.df, "nc": self.nc}

    def _logpdf(self, x: Numbers) -> Numbers:
        return noncentral_t_log_density(self.df, self.nc, x)

    def _log_tails(self, x: Numbers) -> Pair:
        return noncentral_t_log_tails(self.df, self.nc, x)

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        spread = np.sqrt(1 + self.nc**2 / (2 * self.df))
        return search_quantile(
            self, lower, upper, self.nc + spread * normal_quantile(lower, upper), spread / 2
        )

    def _moment(self, order: float) -> Numbers:
        moment = Normal(self.nc)._moment(order) * self._factor._moment(order)
        return where(order < self.df, moment, np.nan if order % 2 else np.inf)

    def _var(self) -> Numbers:
        variance = self._factor._moment(2.0) + self.nc**2 * self._factor._var()
        return where(self.df > 2, variance, where(self.df > 1, np.inf, np.nan))

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return (self.nc + rng.standard_normal(size)) * self._factor._draw(size, rng)
