"""The posterior of a regression's coefficients and predictions, averaged over models and over g.

Given the model and the shrinkage s = g/(1 + g), the slopes are Student's t on n - 1 degrees of freedom about
s times their least-squares values, with scale matrix s (1 - s R²) (X'X)⁻¹ SST/(n - 1).
"""

import numpy as np
from numpy.typing import NDArray

from exactbayes.arrays import Floats
from exactbayes.laws import Law, Mixture, Point
from exactbayes.linear.space import Flags
from exactbayes.linear.student_mixture import student_mixture
from exactbayes.linear.subsets import Factorisation
from exactbayes.numerics.logs import log_sum_exp
from exactbayes.procedures import lattice
from exactbayes.results import Method

_MOST_ENTRIES = 1 << 23
_NEGLIGIBLE = 1e-14
_MODELS_AT_ONCE = 4096


class Average:
    """The weightiest models' least-squares fits, and a node for each of them at each value of g."""

    def __init__(
        self, data: Factorisation, includes: Flags, unexplained: Floats, weights: Floats, scale: float
    ) -> None:
        """The columns of `includes` are those of the factorisation."""
        self._data, self._weights, self._includes = data, weights, includes
        chosen, shares, self._error = thinned(weights, _MOST_ENTRIES // max(includes.shape[1], 16) ** 2)
        self._method: Method = "quadrature" if self._error < 1e-9 else "quasi-Monte Carlo"
        self._error += data.n * data.rounding + 1e-9
        self._has, unexplained = includes[chosen], unexplained[chosen]
        self._slopes, self._inverses = _least_squares(data.triangle, self._has)
        self._model, self._mass, odds = _nodes(shares, self._has.sum(axis=1), unexplained, data.n, scale)
        self._shrinkage = 1 / (1 + odds)
        self._variance = (odds + unexplained[self._model]) * self._shrinkage / (data.n - 1)

    @property
    def slopes(self) -> Floats:
        """The posterior mean of each slope."""
        shrunk = np.bincount(self._model, self._mass * self._shrinkage, len(self._has))
        means: Floats = shrunk @ self._slopes * self._data.spread[-1] / self._data.spread[:-1]
        return means

    def mean_at(self, rows: Floats) -> Floats:
        means: Floats = self._data.mean[-1] + (rows - self._data.mean[:-1]) @ self.slopes
        return means

    def slope(self, column: int) -> Law:
        """It is exactly zero in the models that lack it."""
        present = self._includes[:, column]
        inside, outside = self._weights[present].sum(), self._weights[~present].sum()
        nodes = self._has[self._model, column]
        if not nodes.any():
            return Point(0.0)
        direction = np.eye(self._has.shape[1])[column] / self._data.spread[:-1]
        law = self._law(direction, 0.0, 0.0, nodes)
        return Mixture(np.log([outside, inside]), [Point(0.0), law]) if outside else law

    def response(self, row: Floats, noise: bool) -> Law:
        """The mean response at these values of the predictors or, with `noise`, a new observation."""
        direction = (row - self._data.mean[:-1]) / self._data.spread[:-1]
        return self._law(direction, 1 / self._data.n + noise, self._data.mean[-1], slice(None))

    def _law(self, direction: Floats, floor: float, centre: float, nodes: Flags | slice) -> Law:
        model, shrinkage, unit = self._model[nodes], self._shrinkage[nodes], self._data.spread[-1]
        leverage = (self._inverses @ direction) @ direction
        loc = unit * shrinkage * (self._slopes @ direction)[model]
        scale = unit * np.sqrt(self._variance[nodes] * (floor + shrinkage * leverage[model]))
        return student_mixture(
            self._mass[nodes], self._data.n - 1, loc, scale, self._method, self._error, centre
        )


def thinned(weights: Floats, most: int) -> tuple[NDArray[np.intp], Floats, float]:
    """At most so many places, with weights that stand for all, and the error of that.

    The heaviest are kept as they are. The rest are sampled at even steps of their running total.
    """
    order = np.argsort(-weights, kind="stable")
    order = order[weights[order] > _NEGLIGIBLE * weights[order[0]]]
    if len(order) <= most:
        return order, weights[order], 0.0
    heavy, light = order[: most // 2], order[most // 2 :]
    total, draws = np.cumsum(weights[light]), most - len(heavy)
    picks = light[np.searchsorted(total, (np.arange(draws) + 0.5) * total[-1] / draws)]
    shares = np.concatenate([weights[heavy], np.full(draws, total[-1] / draws)])
    return np.concatenate([heavy, picks]), shares, float(total[-1] / np.sqrt(draws))


def _least_squares(triangle: Floats, has: Flags) -> tuple[Floats, Floats]:
    """Each model's standardised slopes and (X'X)⁻¹, with zeros for the predictors that it lacks."""
    correlation = triangle.T @ triangle
    both = has[:, :, None] & has[:, None, :]
    inverses = np.linalg.inv(np.where(both, correlation[:-1, :-1], np.eye(has.shape[1]))) * both
    return inverses @ correlation[:-1, -1], inverses


def _nodes(
    shares: Floats, sizes: NDArray[np.intp], unexplained: Floats, n: int, scale: float
) -> tuple[NDArray[np.intp], Floats, Floats]:
    """The model, the posterior mass and 1/g at each node of a lattice in log(1/g)."""
    rate, power = n * scale**2 / 2, (sizes + 1) / 2
    low = np.log(power / (rate + sizes / 2 + n / 2 / unexplained)) - lattice.DEPTH / np.maximum(power, 1) - 2
    x = np.arange(
        low.min(), np.log(lattice.gamma_ceiling(power.max()) / rate), 1.3 * lattice.step_for(power.max())
    )
    w, found = np.exp(x), []
    for start in range(0, len(shares), _MODELS_AT_ONCE):
        rows = slice(start, start + _MODELS_AT_ONCE)
        logs = x / 2 - rate * w - sizes[rows, None] / 2 * np.log1p(1 / w)
        logs -= (n - 1) / 2 * np.log1p((1 / unexplained[rows, None] - 1) * (w / (1 + w)))
        mass = np.exp(logs - log_sum_exp(logs, axis=1, keepdims=True))
        model, node = np.nonzero(mass * (shares[rows, None] + 1e-4) > _NEGLIGIBLE)
        found.append((model + start, mass[model, node] * shares[rows][model], w[node]))
    models, masses, odds = map(np.concatenate, zip(*found, strict=True))
    return models, masses / masses.sum(), odds
