"""The posterior of cell means, averaged over the models and over their g's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from exactbayes.arrays import Flags, Floats
from exactbayes.data.labels import Codes
from exactbayes.engine.joint.sobol import RUNS
from exactbayes.errors import Error
from exactbayes.laws import Law, StudentT
from exactbayes.laws.near_ends import Quantity
from exactbayes.linear.averaging import thinned
from exactbayes.linear.comparison import LinearComparison
from exactbayes.linear.far_tails import LEAST_IN_BULK, Estimate, log_t
from exactbayes.linear.fitting import WORK, Fitter
from exactbayes.linear.integrand import Integrand
from exactbayes.linear.integration import GRID_TOLERANCES
from exactbayes.linear.sampling import ENOUGH, Rule, standard_error
from exactbayes.linear.student_mixture import student_mixture
from exactbayes.results import Method

# What a grid leaves out lies mostly in a mean's tails, where it counts for more.
_TAIL_FACTOR = 30
_MOST_AVERAGED, _MOST_NODES = 400, 40_000
_NEGLIGIBLE = 1e-12


class Means:
    """The posteriors of rows of `Equations.means_of`, as t laws with a row for each node and a column for each mean."""

    def __init__(self, fitter: Fitter, models: LinearComparison, rows: Floats, log_weights: Floats) -> None:
        self.fitter, self.rows, self.log_weights = fitter, rows, log_weights
        self.includes, self.scales, self.log_evidences = (
            models.space.includes,
            models.scales,
            models.log_evidences,
        )
        layout, weights = fitter.layout, np.exp(log_weights)
        self.df, self.centre = layout.n - 1, layout.whole.mean[0]
        # Two levels say so little about a random factor's g that its posterior mean is infinite.
        self._has_variance = all(layout.levels(factor) > 2 for factor in layout.random)
        places, shares, lost = thinned(np.where(weights > _NEGLIGIBLE, weights, 0.0), _MOST_AVERAGED)
        *nodes, errors = zip(*map(self._in_model, places, shares / shares.sum()), strict=True)
        self._weights, self._replicates, self._loc, self._scale = map(np.concatenate, nodes)
        lost += weights[weights <= _NEGLIGIBLE].sum() / LEAST_IN_BULK
        fullest = self.integrand(np.flatnonzero(log_weights > -np.inf)[-1])
        in_tails = 2 * GRID_TOLERANCES.get(max(len(fullest.scales), 1), ENOUGH)
        self._error = (
            max(sum(errors), in_tails) + lost + 2 * float(models.errors[log_weights > -np.inf].max())
        )

    @property
    def mean(self) -> Floats:
        return np.asarray(self.centre + self._weights @ self._loc / self._weights.sum())

    def law(self, column: int) -> Law:
        loc, scale, sampled = self._loc[:, column], self._scale[:, column], self._replicates >= 0
        method: Method = "quasi-Monte Carlo" if sampled.any() else "quadrature"
        error = self._error + (self._sampling_error(loc, scale, sampled) if sampled.any() else 0.0)
        bulk = student_mixture(self._weights, self.df, loc, scale, method, error, self.centre)
        bulk.has_variance = self._has_variance
        return Estimate(bulk, _ByModel(self, self.rows[[column]], self.log_weights))

    def integrand(self, place: int) -> Integrand:
        return self.fitter.integrand(self.includes[place], self.scales)

    def given(self, integrand: Integrand, log_g: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """The t laws' locations, less `centre`, and their scales."""
        locs, variances = [], []
        for given in integrand.conditionals(log_g, rows):
            locs.append(given.loc)
            variances.append(np.square(given.root).sum(axis=2) * given.squares[:, None])
        unit = self.fitter.layout.unit[0]
        return unit * np.concatenate(locs), unit * np.sqrt(np.concatenate(variances) / self.df)

    def _in_model(self, place: int, share: float) -> tuple[Floats, Codes, Floats, Floats, float]:
        """A model's weights, replicates, locations, scales and error."""
        integrand = self.integrand(place)
        # A mean's variance grows with the random terms' g's, so the nodes must reach further along them.
        tilt = partial(_log_one_plus_g, integrand.is_random & self._has_variance)
        rule = self.fitter.rule(integrand, WORK * share / 4, share**-0.5, tilt)
        points, mass, replicates = _nodes_of(rule, max(int(_MOST_NODES * share**0.5), 256))
        mass = mass * np.exp(-tilt(points))
        error = share * rule.error * (_TAIL_FACTOR if rule.method == "quadrature" else 1)
        return share * mass / mass.sum(), replicates, *self.given(integrand, points, self.rows), error

    def _sampling_error(self, loc: Floats, scale: Floats, sampled: Flags) -> float:
        """The largest relative standard error of a tail probability, out to about the ends of a 99% interval."""
        middle = self._weights @ loc
        width = np.sqrt(self._weights @ (scale**2 + (loc - middle) ** 2))
        reach = 1.1 * width * StudentT(self.df).isf([[0.3], [0.005]])
        tails = np.vstack([StudentT(self.df, side * (loc - middle), scale).sf(reach) for side in (-1, 1)])
        terms = (tails / (tails @ self._weights)[:, None] - 1) * self._weights
        sums = (np.bincount(self._replicates[sampled], row[sampled], RUNS) for row in terms)
        return max(standard_error(np.asarray(each, float)) for each in sums)


def _nodes_of(rule: Rule, most: int) -> tuple[Floats, Floats, Codes]:
    """At most so many points that stand for a rule's, with their weights and replicates."""
    weights = np.exp(rule.log_weights)
    if rule.method == "quadrature":
        places, weights, lost = thinned(weights, most)
        order = np.arange(len(places))
        replicates = np.where((lost > 0) & (order >= most // 2), order % RUNS, -1)
    else:
        # The first points of a Sobol sequence are a rule of their own.
        places = np.flatnonzero(weights[: 1 << most.bit_length() - 1])
        weights, replicates = weights[places], places % RUNS
    return rule.points[places], weights / weights.sum(), replicates


def _log_one_plus_g(axes: Flags, log_g: Floats) -> Floats:
    return np.asarray(np.log1p(np.exp(log_g) @ axes))


@dataclass
class _ByModel:
    means: Means
    row: Floats
    log_weights: Floats
    most_values: int = 40

    def blocks(
        self, order: NDArray[np.intp], quantity: Quantity, x: float
    ) -> Iterator[tuple[int, float, float]]:
        for place in order[:_MOST_AVERAGED]:
            integrand = self.means.integrand(place)
            try:
                rule = self.means.fitter.rule(
                    integrand, WORK / 20, tilt=partial(self._tilt, integrand, quantity, x)
                )
            except Error:
                return
            yield 1, self.log_weights[place] + rule.log_value - self.means.log_evidences[place], rule.error

    def _tilt(self, integrand: Integrand, quantity: Quantity, x: float, log_g: Floats) -> Floats:
        loc, scale = self.means.given(integrand, log_g, self.row)
        return log_t(quantity, x - self.means.centre, self.means.df, loc[:, 0], scale[:, 0])
