"""The posterior of anything linear in the effects: Student's t given the model and its g's, and so a mixture."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exactbayes.arrays import Floats
from exactbayes.laws import Law, StudentT
from exactbayes.laws.inversion import newton_quantile
from exactbayes.laws.law import Pair
from exactbayes.numerics.logs import INFINITY, Numbers, complementary, log_sum_exp
from exactbayes.results import Method

_MOST_COMPONENTS = 4000
_BIN_WIDTHS = (0.001, 0.002, 0.004, 0.008)
_MOST_TERMS = 1 << 18


class StudentMixture(Law):
    """Many t laws with the same degrees of freedom, held as one batch. `centre` is added to them all."""

    has_variance = True
    """False where the components stand for a mixture whose variance is infinite."""

    def __init__(
        self, weights: Floats, components: StudentT, method: Method, error: float, centre: float = 0.0
    ) -> None:
        self.weights, self.components, self.centre = weights / weights.sum(), components, centre
        self._method, self._error = method, error

    @property
    def method(self) -> Method:
        return self._method

    @property
    def error(self) -> float:
        return self._error

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "StudentTMixture", {"df": self.components.df, "mean": self._mean(), "sd": np.sqrt(self._var())}

    def _log_averages(self, logs_at: Any, x: Numbers) -> Numbers:
        flat = np.reshape(x - self.centre, (-1, 1))
        chunks = np.array_split(flat, 1 + flat.size * self.weights.size // _MOST_TERMS)
        logs = [log_sum_exp(logs_at(chunk) + np.log(self.weights), axis=-1) for chunk in chunks]
        joined = np.concatenate(logs, axis=-1)
        return joined.reshape(joined.shape[:-1] + np.shape(x))[()]

    def _logpdf(self, x: Numbers) -> Numbers:
        return self._log_averages(self.components._logpdf, x)

    def _log_tails(self, x: Numbers) -> Pair:
        return complementary(*self._log_averages(lambda at: np.array(self.components._log_tails(at)), x))

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        middle, width = self.weights @ self.components.loc, self.weights @ self.components.scale
        width *= np.sqrt(1 + self.weights @ ((self.components.loc - middle) / width) ** 2)
        near = StudentT(self.components.df, self.centre + middle, width)
        return newton_quantile(self, lower, upper, near._quantile(lower, upper), width / 4)

    def _mean(self) -> Numbers:
        return self.centre + self.weights @ self.components._mean()

    def _var(self) -> Numbers:
        offsets = self.components.loc - self.weights @ self.components.loc
        return self.weights @ (self.components._var() + offsets**2) if self.has_variance else INFINITY

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        chosen = rng.choice(len(self.weights), size, p=self.weights)
        return self.centre + self.components[chosen]._draw(size, rng)


def student_mixture(
    weights: Floats, df: float, loc: Floats, scale: Floats, method: Method, error: float, centre: float = 0.0
) -> StudentMixture:
    """The mixture. Of a great many components, near twins are merged, and `error` grows by what that changed."""
    whole = StudentMixture(weights, StudentT(df, loc, scale), method, error, centre)
    if len(weights) <= _MOST_COMPONENTS:
        return whole
    middle = whole.weights @ loc
    bins = _bins(loc - middle, scale)
    mass = np.asarray(np.bincount(bins, weights), float)
    merged_loc = np.bincount(bins, weights * loc) / mass
    squares = scale**2 + (loc - merged_loc[bins]) ** 2 * max(df - 2, 0) / df
    components = StudentT(df, merged_loc, np.sqrt(np.bincount(bins, weights * squares) / mass))
    width = np.sqrt(whole.weights @ (scale**2 + (loc - middle) ** 2))
    probes = centre + middle + width * np.array([-4.0, -2.0, 0.0, 2.0, 4.0])
    change = StudentMixture(mass, components, method, error, centre).logpdf(probes) - whole.logpdf(probes)
    return StudentMixture(mass, components, method, error + 2 * float(np.abs(change).max()), centre)


def _bins(offsets: Floats, scale: Floats) -> NDArray[np.intp]:
    """A number for each set of components that are nearly alike, as finely as their count allows."""
    for width in _BIN_WIDTHS[-1 if len(scale) > 50 * _MOST_COMPONENTS else 0 :]:
        rung = np.rint(np.log(scale) / width)
        place = np.rint(offsets / np.exp(rung * width) / (5 * width))
        distinct, bins = np.unique(place * (np.ptp(rung) + 1) + rung, return_inverse=True)
        if len(distinct) <= _MOST_COMPONENTS:
            break
    return bins
