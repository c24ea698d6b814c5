"""The posterior of a regression's coefficients and predictions, averaged over models and over g.

Given the model and the shrinkage s = g/(1 + g), the slopes are Student's t on n - 1 degrees of freedom about
s times their least-squares values, with scale matrix s (1 - s R²) (X'X)⁻¹ SST/(n - 1).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exactbayes.arrays import Flags, Floats
from exactbayes.laws import Law, Mixture, Point
from exactbayes.laws.near_ends import Quantity
from exactbayes.linear.far_tails import Estimate, log_t
from exactbayes.linear.student_mixture import student_mixture
from exactbayes.linear.subsets import Factorisation
from exactbayes.numerics.logs import log_sum_exp
from exactbayes.procedures import lattice
from exactbayes.results import Method

_MOST_ENTRIES = 1 << 23
_NEGLIGIBLE, _RARE = 1e-14, 1e-4
_MODELS_AT_ONCE, _MOST_IN_TAILS = 4096, 1 << 16


class _Target(NamedTuple):
    """`centre`, plus the standardised slopes times `direction`, plus noise whose variance is `floor` σ²."""

    direction: Floats
    floor: float = 0.0
    centre: float = 0.0


@dataclass
class Models:
    """The models and their log weights. The columns of `includes` are those of the factorisation."""

    data: Factorisation
    includes: Flags
    unexplained: Floats
    log_weights: Floats
    scale: float


class _Nodes:
    """Some models' least-squares fits, and a node for each of them at each value of g that is not negligible."""

    def __init__(
        self, models: Models, chosen: NDArray[np.intp], log_shares: Floats, negligible: float
    ) -> None:
        self._data, self.has, unexplained = models.data, models.includes[chosen], models.unexplained[chosen]
        self._slopes, self._roots = _least_squares(self._data.triangle, self.has)
        self.model, self.log_mass, odds = _nodes(
            log_shares, self.has.sum(axis=1), unexplained, self._data.n, models.scale, negligible
        )
        self._shrinkage = 1 / (1 + odds)
        self._variance = (odds + unexplained[self.model]) * self._shrinkage / (self._data.n - 1)

    @property
    def mean_slopes(self) -> Floats:
        shrunk = np.bincount(self.model, np.exp(self.log_mass) * self._shrinkage, len(self.has))
        return np.asarray(shrunk @ self._slopes / np.exp(self.log_mass).sum())

    def components(self, target: _Target) -> tuple[Floats, Floats]:
        """Each node's location and scale. A slope that the node's model lacks has scale zero."""
        unit, leverage = self._data.spread[-1], np.square(target.direction @ self._roots).sum(axis=1)
        loc = unit * self._shrinkage * (self._slopes @ target.direction)[self.model]
        return loc, unit * np.sqrt(self._variance * (target.floor + self._shrinkage * leverage[self.model]))


class Average:
    """The posteriors, from the weightiest models."""

    def __init__(self, models: Models) -> None:
        self._models, self._data = models, models.data
        most = _MOST_ENTRIES // max(models.includes.shape[1], 16) ** 2
        chosen, shares, self._error = thinned(np.exp(models.log_weights), most)
        self._method: Method = "quadrature" if self._error < 1e-9 else "quasi-Monte Carlo"
        self._error += self._data.n * self._data.rounding + 1e-9
        self._nodes = _Nodes(models, chosen, np.log(shares), _NEGLIGIBLE)

    @property
    def slopes(self) -> Floats:
        """The posterior mean of each slope."""
        means: Floats = self._nodes.mean_slopes * self._data.spread[-1] / self._data.spread[:-1]
        return means

    def mean_at(self, rows: Floats) -> Floats:
        means: Floats = self._data.mean[-1] + (rows - self._data.mean[:-1]) @ self.slopes
        return means

    def slope(self, column: int) -> Law:
        """It is exactly zero in the models that lack it."""
        models, nodes = self._models, self._nodes
        present = models.includes[:, column]
        outside, inside = (np.where(side, models.log_weights, -np.inf) for side in (~present, present))
        if inside.max() == -np.inf:
            return Point(0.0)
        if (log_inside := log_sum_exp(inside)) < np.log(_RARE):
            nodes = Average(replace(models, log_weights=inside - log_inside))._nodes
        target = _Target(np.eye(len(self._data.spread) - 1)[column] / self._data.spread[:-1])
        law = self._bulk(nodes, target)
        if outside.max() > -np.inf:
            law = Mixture([log_sum_exp(outside), log_inside], [Point(0.0), law])
        return Estimate(law, _ByModel(models, target))

    def response(self, row: Floats, noise: bool) -> Law:
        """The mean response at these values of the predictors or, with `noise`, a new observation."""
        direction = (row - self._data.mean[:-1]) / self._data.spread[:-1]
        target = _Target(direction, 1 / self._data.n + noise, self._data.mean[-1])
        return Estimate(self._bulk(self._nodes, target), _ByModel(self._models, target))

    def _bulk(self, nodes: _Nodes, target: _Target) -> Law:
        loc, scale = nodes.components(target)
        live, df = scale > 0, self._data.n - 1
        return student_mixture(
            np.exp(nodes.log_mass[live]), df, loc[live], scale[live], self._method, self._error, target.centre
        )


class _ByModel:
    def __init__(self, models: Models, target: _Target) -> None:
        self._models, self._target, self.log_weights = models, target, models.log_weights
        self.most_values = 4 * _MOST_IN_TAILS // max(int(np.isfinite(self.log_weights).sum()), 128)

    def blocks(
        self, order: NDArray[np.intp], quantity: Quantity, x: float
    ) -> Iterator[tuple[int, float, float]]:
        x -= self._target.centre
        of_zero = 0.0 if quantity == ("lower" if x >= 0 else "upper") else -np.inf
        for start in range(0, min(len(order), _MOST_IN_TAILS), _MODELS_AT_ONCE):
            chosen = order[start : start + _MODELS_AT_ONCE]
            nodes = _Nodes(self._models, chosen, self.log_weights[chosen], 0.0)
            loc, scale = nodes.components(self._target)
            logs = log_t(quantity, x, self._models.data.n - 1, loc, np.where(scale > 0, scale, 1.0))
            yield len(chosen), float(log_sum_exp(nodes.log_mass + np.where(scale > 0, logs, of_zero))), 0.0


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
    """Each model's standardised slopes and R⁻¹, where X'X = R'R, with zeros for the predictors that it lacks.

    X'X itself would square the condition number, which is large for a polynomial.
    """
    count = has.shape[1]
    stacked = np.zeros((len(has), 2 * count + 1, count + 1))
    stacked[:, : count + 1] = triangle
    stacked[:, : count + 1, :-1] *= has[:, None, :]
    stacked[:, count + 1 :, :-1] = np.eye(count) * ~has[:, None, :]
    upper, roots = np.asarray(np.linalg.qr(stacked, mode="r")), np.zeros((len(has), count, count))
    for j in range(count):
        roots[:, :j, j] = -(roots[:, :j, :j] @ upper[:, :j, j, None])[..., 0] / upper[:, j, j, None]
        roots[:, j, j] = has[:, j] / upper[:, j, j]
    roots *= has[:, :, None] & has[:, None, :]
    return (roots @ upper[:, :-1, -1:])[..., 0], roots


def _nodes(
    log_shares: Floats, sizes: NDArray[np.intp], unexplained: Floats, n: int, scale: float, negligible: float
) -> tuple[NDArray[np.intp], Floats, Floats]:
    """The model, the log posterior mass and 1/g at each node of a lattice in log(1/g)."""
    rate, power = n * scale**2 / 2, (sizes + 1) / 2
    low = np.log(power / (rate + sizes / 2 + n / 2 / unexplained)) - lattice.DEPTH / np.maximum(power, 1) - 2
    x = np.arange(
        low.min(), np.log(lattice.gamma_ceiling(power.max()) / rate), 1.3 * lattice.step_for(power.max())
    )
    w, found = np.exp(x), []
    for start in range(0, len(log_shares), _MODELS_AT_ONCE):
        rows = slice(start, start + _MODELS_AT_ONCE)
        logs = x / 2 - rate * w - sizes[rows, None] / 2 * np.log1p(1 / w)
        logs -= (n - 1) / 2 * np.log1p((1 / unexplained[rows, None] - 1) * (w / (1 + w)))
        logs -= log_sum_exp(logs, axis=1, keepdims=True)
        model, node = np.nonzero(np.exp(logs) * (np.exp(log_shares[rows, None]) + 1e-4) >= negligible)
        found.append((model + start, logs[model, node] + log_shares[rows][model], w[node]))
    models, log_masses, odds = map(np.concatenate, zip(*found, strict=True))
    return models, log_masses, odds
