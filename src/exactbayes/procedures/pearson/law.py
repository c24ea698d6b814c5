"""The sampling law of a correlation r."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.arrays import Floats
from exactbayes.engine.line.batched import Integrals
from exactbayes.laws.density_batch import Density, DensityBatch
from exactbayes.laws.law import Pair
from exactbayes.numerics.logs import Numbers, as_floats
from exactbayes.numerics.special import log_beta
from exactbayes.procedures.pearson.ratio import log_cosh, log_r_ratio
from exactbayes.procedures.standard.links import TWICE_FISHER_Z

_STEPS = np.linspace(-4.5, 4.5, 91)


class _FisherDensity(Density):
    _batched = ("n", "rho")
    axis = TWICE_FISHER_Z

    def __init__(self, n: ArrayLike, rho: ArrayLike) -> None:
        self.n, self.rho = as_floats(n), as_floats(rho)

    def log(self, z: Floats) -> Floats:
        under_null = -(self.n - 2) * log_cosh(z / 2) - log_beta(0.5, self.n / 2 - 1) - np.log(2)
        return np.asarray(under_null + log_r_ratio(np.arctanh(self.rho), z / 2, self.n))

    def peaks(self) -> list[Pair]:
        return [(2 * np.arctanh(self.rho) + self.rho / self.n, 2 / np.sqrt(self.n - 2))]


class SampleCorrelation(DensityBatch):
    """The correlation of `n` pairs from a bivariate normal law with correlation `rho`."""

    density: _FisherDensity

    def __init__(self, n: ArrayLike, rho: ArrayLike) -> None:
        super().__init__(_FisherDensity(n, rho), Integrals(np.zeros(()), np.zeros(())))

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "SampleCorrelation", {"n": self.density.n, "rho": self.density.rho}

    @cached_property
    def _moments(self) -> Pair:
        """A design asks these of every law that it builds. One smooth peak needs no adaptive rule."""
        (centre, width), steps = self.density.peaks()[0], _STEPS.reshape(-1, *(1,) * len(self.shape))
        z = centre + width * np.sinh(steps)
        r, weights = np.tanh(z / 2), np.exp(self.density.log(z)) * np.cosh(steps)
        mean = np.average(r, 0, weights)
        return mean, np.average((r - mean) ** 2, 0, weights)

    def _mean(self) -> Numbers:
        return self._moments[0]

    def _var(self) -> Numbers:
        return self._moments[1]

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        xx, xy, yy = scatter_draws(self.density.n - 1, self.density.rho, size, rng)
        return xy / np.sqrt(xx * yy)


def scatter_draws(
    df: Any, rho: Any, size: tuple[int, ...], rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """The three elements of a Wishart matrix with unit variances, by Bartlett's decomposition."""
    length, rest = np.sqrt(2 * rng.standard_gamma(df / 2, size)), (1 - rho) * (1 + rho)
    along = rho * length + np.sqrt(rest) * rng.standard_normal(size)
    return length**2, length * along, along**2 + 2 * rest * rng.standard_gamma((df - 1) / 2, size)
