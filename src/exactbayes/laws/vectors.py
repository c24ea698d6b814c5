"""Laws of vectors with a fixed total. The elements run along the last axis."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.arrays import Floats, plain
from exactbayes.errors import Error
from exactbayes.laws import inputs
from exactbayes.laws.batch import pick_vectors
from exactbayes.laws.beta import BetaPower
from exactbayes.laws.counts import Binomial
from exactbayes.laws.gamma import log_gamma_draws
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.tolerances import TOTAL
from exactbayes.numerics.logs import Numbers, as_floats, log_sum_exp, quiet, where
from exactbayes.numerics.special import log_gamma_kernel, log_poisson_mass


class VectorLaw(Law):
    """The joint law of several numbers. `law[i]` is the law of one element.

    Densities and draws are joint. Means, variances, quantiles and intervals are those of each element.

    Attributes:
        marginals: The laws of the elements, as a batch.
    """

    marginals: Law

    @property
    def size(self) -> int:
        return self.marginals.shape[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.marginals.shape[:-1]

    @property
    def _own_error(self) -> Any:
        return self.marginals.error

    def __getitem__(self, index: Any) -> Any:
        return self.marginals[..., index]

    def _log_joint(self, x: Floats) -> Numbers:
        raise NotImplementedError

    @quiet
    def logpdf(self, x: ArrayLike) -> Any:
        """The log of the joint density or mass at vectors along the last axis."""
        vectors = inputs.numbers(x)
        if vectors.shape[-1:] != (self.size,):
            raise Error(f"{self} is the law of {self.size} numbers, so give that many along the last axis.")
        return plain(self._log_joint(vectors))

    def logpmf(self, x: ArrayLike) -> Any:
        joint = self.logpdf(x)
        return joint if self.is_discrete else plain(np.full(np.shape(joint), -np.inf))

    def _not_one_number(self, *_: Any, **__: Any) -> Any:
        raise Error(
            f"{self} is the law of {self.size} numbers. Pick one of them first, as in law[0] or p[0]."
        )

    _log_tails = _log_between = _logpdf = _logpmf = _expect = _log_expect = _not_one_number
    affine = power = map = truncate = hdr = _not_one_number

    def _bounds(self) -> Pair:
        return self.marginals._bounds()

    def _spread(self, value: Numbers) -> Any:
        return self.marginals._spread(value)

    def _quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        return self.marginals._quantile(np.expand_dims(lower, -1), np.expand_dims(upper, -1))

    def hdi(self, confidence: ArrayLike = 0.95) -> Pair:
        return self.marginals.hdi(np.expand_dims(inputs.probabilities(confidence, self), -1))

    def _moment(self, order: float) -> Numbers:
        return self.marginals._moment(order)

    def _var(self) -> Numbers:
        return self.marginals._var()

    def cov(self) -> Floats:
        """The covariance matrix."""
        mean = self.mean()
        matrix: Floats = -mean[..., :, None] * mean[..., None, :] * np.expand_dims(self._coupling(), (-1, -2))
        diagonal = np.arange(self.size)
        matrix[..., diagonal, diagonal] = self.var()
        return matrix

    def _coupling(self) -> Numbers:
        """Minus the covariance of two elements, over the product of their means."""
        raise NotImplementedError


class Dirichlet(VectorLaw):
    """The shares that independent Ga(weight) variables have of their sum."""

    def __init__(self, weights: ArrayLike) -> None:
        self.weights = np.asarray(weights, dtype=np.float64)
        self.marginals = BetaPower(self.weights, _sum_of_others(self.weights))

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Dirichlet", {"weights": self.weights}

    def _picked(self, shape: tuple[int, ...], index: Any) -> Any:
        return Dirichlet(pick_vectors(self.weights, shape, index)) if self.shape else self

    def _log_joint(self, x: Floats) -> Numbers:
        # Independent gammas given their sum, a form that keeps its precision at any weights.
        total = self.weights.sum(axis=-1, keepdims=True)
        inside = log_gamma_kernel(self.weights, total * x) - np.log(x)
        on_edge = np.where(self.weights == 1, np.log(total), np.where(self.weights < 1, np.inf, -np.inf))
        terms = np.where(x == 0, on_edge, inside)
        joint = terms.sum(axis=-1) - log_gamma_kernel(total, total)[..., 0]
        possible = (terms > -np.inf).all(axis=-1) & (abs(x.sum(axis=-1) - 1) < TOTAL)
        return where(possible, joint, -np.inf)

    def _coupling(self) -> Numbers:
        return 1 / (self.weights.sum(axis=-1) + 1)

    def _mode(self) -> Numbers:
        if (self.weights < 1).any() or (self.weights == 1).all(axis=-1).any():
            raise Error(f"{self} has no single mode, since its density is flat or unbounded. Use the mean.")
        return (self.weights - 1) / (self.weights - 1).sum(axis=-1, keepdims=True)

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        logs = log_gamma_draws(self.weights, (*size, self.size), rng)
        return np.exp(logs - log_sum_exp(logs, axis=-1, keepdims=True))


class Multinomial(VectorLaw):
    """The counts of each outcome in n trials with chances p."""

    is_discrete = True
    has_atoms = True

    def __init__(self, n: ArrayLike, p: ArrayLike) -> None:
        chances = np.asarray(p, dtype=np.float64)
        self.n, self.p = as_floats(n), chances / chances.sum(axis=-1, keepdims=True)
        self.marginals = Binomial(np.expand_dims(self.n, -1), self.p, _sum_of_others(self.p))

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Multinomial", {"n": self.n, "p": self.p}

    def _picked(self, shape: tuple[int, ...], index: Any) -> Any:
        if not self.shape:
            return self
        return Multinomial(np.broadcast_to(self.n, shape)[index], pick_vectors(self.p, shape, index))

    def _log_joint(self, x: Floats) -> Numbers:
        # Independent Poisson counts given their sum.
        joint = log_poisson_mass(x, self.marginals._mean()).sum(axis=-1) - log_poisson_mass(self.n, self.n)
        possible = ((x >= 0) & (x % 1 == 0)).all(axis=-1) & (x.sum(axis=-1) == self.n)
        return where(possible, np.minimum(joint, 0.0), -np.inf)

    def _coupling(self) -> Numbers:
        return 1 / np.maximum(self.n, 1)

    def _mode(self) -> Numbers:
        # No mode lies below floor(n p). Each count left goes where it multiplies the mass most.
        counts = np.floor(self.marginals._mean())
        while (short := (counts.sum(axis=-1) < self.n)[..., None]).any():
            best = (self.p / (counts + 1)).argmax(axis=-1)[..., None]
            counts = counts + (short & (np.arange(self.size) == best))
        return counts

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return as_floats(rng.multinomial(self.n.astype(np.int64), self.p, size))


def _sum_of_others(weights: Floats) -> Floats:
    """For each weight the sum of the rest, by addition alone."""
    zero = np.zeros_like(weights[..., :1])
    before = np.concatenate([zero, np.cumsum(weights[..., :-1], axis=-1)], axis=-1)
    after = np.concatenate([np.cumsum(weights[..., :0:-1], axis=-1)[..., ::-1], zero], axis=-1)
    return np.asarray(before + after)
