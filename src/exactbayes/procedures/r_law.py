"""The sampling law of a correlation r."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.arrays import Floats
from exactbayes.engine.line.batched import log_integrals
from exactbayes.laws import Law
from exactbayes.laws.inversion import search_quantile
from exactbayes.laws.law import Pair
from exactbayes.numerics.inverse_tails import normal_quantile
from exactbayes.numerics.logs import Numbers, as_floats, both_tails, clip, where
from exactbayes.numerics.special import log_beta
from exactbayes.procedures.rratio import log_cosh, log_r_ratio
from exactbayes.results import Method

_STEPS = np.linspace(-4.5, 4.5, 91)


class SampleCorrelation(Law):
    """The correlation of `n` pairs from a bivariate normal law with correlation `rho`."""

    _batched = ("n", "rho")

    def __init__(self, n: ArrayLike, rho: ArrayLike) -> None:
        self.n, self.rho = as_floats(n), as_floats(rho)

    @property
    def method(self) -> Method:
        return "quadrature"

    @property
    def error(self) -> Any:
        return 1e-9

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "SampleCorrelation", {"n": self.n, "rho": self.rho}

    def _bounds(self) -> Pair:
        return np.float64(-1), np.float64(1)

    def _of_z(self, z: Numbers) -> Numbers:
        """The log density of Fisher's z = atanh(r)."""
        under_null = -(self.n - 2) * log_cosh(z) - log_beta(0.5, self.n / 2 - 1)
        return under_null + log_r_ratio(np.arctanh(self.rho), z, self.n)

    @property
    def _peak(self) -> Pair:
        return np.arctanh(self.rho) + self.rho / (2 * self.n), 1 / np.sqrt(self.n - 2)

    def _logpdf(self, x: Numbers) -> Numbers:
        z = np.arctanh(x)
        return where(abs(x) < 1, self._of_z(z) + 2 * log_cosh(z), -np.inf)

    def _log_tails(self, x: Numbers) -> Pair:
        z, (centre, width) = np.arctanh(clip(x, -1.0, 1.0)), self._peak
        shape, below = np.broadcast_shapes(self.shape, np.shape(x)), z < centre
        # Rows beyond the support get an empty range, and so a tail of nothing.
        start = np.nan_to_num(z, posinf=0, neginf=0)
        end = where(np.isfinite(z), where(below, -np.inf, np.inf), 0.0)
        slope = np.minimum(abs(start - centre) / width**2, self.n)
        tail = log_integrals(
            lambda points, rows: self.take(shape, rows[:, None])._of_z(points),
            [(start, 1 / (1 / width + slope))],
            np.minimum(start, end),
            np.maximum(start, end),
            rtol=1e-10,
            smooth=True,
        )
        return both_tails(tail.log_value[()], below)

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        centre, width = self._peak
        start = np.tanh(centre + width * normal_quantile(lower, upper))
        return search_quantile(self, lower, upper, start, width * np.maximum(1 - start**2, 1e-15) / 4)

    def _nodes(self) -> tuple[Floats, Floats]:
        """Values of r along a first axis, and their weights in a trapezoid rule."""
        (centre, width), steps = self._peak, _STEPS.reshape(-1, *(1,) * len(self.shape))
        z = centre + width * np.sinh(steps)
        weights = np.exp(self._of_z(z)) * np.cosh(steps)
        return np.tanh(z), weights / weights.sum(axis=0)

    def _mean(self) -> Numbers:
        r, weights = self._nodes()
        return (weights * r).sum(axis=0)

    def _var(self) -> Numbers:
        r, weights = self._nodes()
        return (weights * (r - (weights * r).sum(axis=0)) ** 2).sum(axis=0)

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        xx, xy, yy = scatter_draws(self.n - 1, self.rho, size, rng)
        return xy / np.sqrt(xx * yy)


def scatter_draws(
    df: Any, rho: Any, size: tuple[int, ...], rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """The three elements of a Wishart matrix with unit variances, by Bartlett's decomposition."""
    length, rest = np.sqrt(2 * rng.standard_gamma(df / 2, size)), (1 - rho) * (1 + rho)
    along = rho * length + np.sqrt(rest) * rng.standard_normal(size)
    return length**2, length * along, along**2 + 2 * rest * rng.standard_gamma((df - 1) / 2, size)
