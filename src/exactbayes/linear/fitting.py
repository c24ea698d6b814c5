"""The Bayes factors and posteriors of one design's models, by the quickest route that the design allows."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data.labels import Codes
from exactbayes.errors import Error
from exactbayes.laws import Law, StudentT
from exactbayes.linear.averaging import thinned
from exactbayes.linear.balanced import strata_of
from exactbayes.linear.comparison import Evidences
from exactbayes.linear.equations import Equations
from exactbayes.linear.formula import Terms
from exactbayes.linear.integrand import Integrand
from exactbayes.linear.integration import integrate
from exactbayes.linear.layout import Layout
from exactbayes.linear.ordering import Order, OrderedIntegrand
from exactbayes.linear.sampling import Rule, by_sampling
from exactbayes.linear.space import Flags
from exactbayes.linear.student_mixture import student_mixture
from exactbayes.linear.survey import Survey
from exactbayes.numerics import qmc
from exactbayes.results import Method, least_exact

# Work is counted in `Integrand.cost`, never by the clock, so that every run gives the same answer.
_WORK, _MOST_WORK = 1e6, 3e8
_LEAST_POINTS = {1: 200, 2: 3000}
_WORST_ROUNDING, _TAIL_FACTOR = 0.01, 30
_MOST_AVERAGED, _MOST_NODES = 400, 40_000


class Means(NamedTuple):
    """Some means' posteriors, as t components with a row for each node and a column for each mean.

    Attributes:
        replicates: For a node that was sampled, which independent sample it belongs to; else -1.
        error: Apart from that of sampling, which differs from mean to mean.
    """

    weights: Floats
    replicates: Codes
    df: int
    loc: Floats
    scale: Floats
    centre: float
    error: float

    def law(self, column: int) -> Law:
        loc, scale, sampled = self.loc[:, column], self.scale[:, column], self.replicates >= 0
        method: Method = "quasi-Monte Carlo" if sampled.any() else "quadrature"
        error = self.error + (self._sampling_error(loc, scale, sampled) if sampled.any() else 0.0)
        return student_mixture(self.weights, self.df, loc, scale, method, error, self.centre)

    def _sampling_error(self, loc: Floats, scale: Floats, sampled: Flags) -> float:
        """The largest relative standard error of a tail probability, out to about the ends of a 99% interval."""
        middle = self.weights @ loc
        width = np.sqrt(self.weights @ (scale**2 + (loc - middle) ** 2))
        reach = 1.1 * width * StudentT(self.df).isf([[0.3], [0.005]])
        tails = np.vstack([StudentT(self.df, side * (loc - middle), scale).sf(reach) for side in (-1, 1)])
        terms = (tails / (tails @ self.weights)[:, None] - 1) * self.weights
        sums = (np.bincount(self.replicates[sampled], row[sampled], qmc.REPLICATES) for row in terms)
        return max(qmc.standard_error(np.asarray(each, float)) for each in sums)


def _nodes_of(rule: Rule, most: int) -> tuple[Floats, Floats, Codes]:
    """At most so many points that stand for a rule's, with their weights and replicates."""
    weights = np.exp(rule.log_weights)
    if rule.method == "quadrature":
        places, weights, lost = thinned(weights, most)
        order = np.arange(len(places))
        replicates = np.where((lost > 0) & (order >= most // 2), order % qmc.REPLICATES, -1)
    else:
        # The first points of a Sobol sequence are a rule of their own.
        places = np.flatnonzero(weights[: 1 << most.bit_length() - 1])
        weights, replicates = weights[places], places % qmc.REPLICATES
    return rule.points[places], weights / weights.sum(), replicates


class Fitter:
    """A model is a row of flags that says which of the terms it has."""

    def __init__(self, layout: Layout, terms: Terms, models: int) -> None:
        self.layout, self._terms, self._models = layout, terms, models
        self.strata = strata_of(layout, terms)

    @cached_property
    def equations(self) -> Equations:
        return Equations(self.layout, self._terms)

    def evidences(self, models: Flags, scales: Mapping[str, float]) -> Evidences:
        if self.strata:
            log, errors = self.strata.evidences(models, scales)
            self._require_noise(errors.max())
            return Evidences(log, errors, "quadrature")
        self._require_feasible(models, scales)
        found = [self._rule(self._integrand(has, scales), _WORK / self._models)[:3] for has in models]
        logs, bounds, methods = zip(*found, strict=True)
        return Evidences(np.array(logs), np.array(bounds), least_exact(*methods))

    def means(self, rows: Floats, models: Flags, weights: Floats, scales: Mapping[str, float]) -> Means:
        """The posterior of rows of `Equations.means_of`, averaged over the models with these weights."""
        places, shares, error = thinned(np.where(weights > 1e-9, weights, 0.0), _MOST_AVERAGED)
        error += weights[weights <= 1e-9].sum()
        masses, samples, locs, variances = [], [], [], []
        for has, share in zip(models[places], shares / shares.sum(), strict=True):
            integrand = self._integrand(has, scales)
            rule = self._rule(integrand, _WORK * share / 4, share**-0.5)
            points, mass, replicates = _nodes_of(rule, max(int(_MOST_NODES * share**0.5), 256))
            for given in integrand.conditionals(points, rows):
                locs.append(given.loc)
                variances.append(np.square(given.root).sum(axis=2) * given.squares[:, None])
            masses.append(share * mass)
            samples.append(replicates)
            # What a grid leaves out lies mostly in a mean's tails, where it counts for more.
            error += share * rule.error * (_TAIL_FACTOR if rule.method == "quadrature" else 1)
        df, unit = self.layout.n - 1, self.layout.unit[0]
        loc, scale = unit * np.concatenate(locs), unit * np.sqrt(np.concatenate(variances) / df)
        return Means(
            np.concatenate(masses), np.concatenate(samples), df, loc, scale, self.layout.whole.mean[0], error
        )

    def ordered(self, rows: Floats, order: Order, has: Flags, scales: Mapping[str, float]) -> Rule:
        """A model's evidence times the posterior probability that these means are in order."""
        integrand = self._integrand(has, scales)
        ordered = OrderedIntegrand(integrand, rows, order)
        survey = Survey(ordered)
        budget = int(_WORK / (3 * integrand.cost + 2 * len(order.pairs) * len(rows)))
        rule = by_sampling(ordered, survey, budget, extra=ordered.extra)
        return rule._replace(error=rule.error + integrand.rounding(survey.centre))

    def _integrand(self, has: Flags, scales: Mapping[str, float]) -> Integrand:
        return Integrand(self.equations, has, scales)

    def _rule(self, integrand: Integrand, work: float, slack: float = 1.0) -> Rule:
        if not len(integrand.scales):
            return Rule(0.0, 0.0, "quadrature", np.empty((1, 0)), np.zeros(1))
        survey = Survey(integrand)
        rounding = integrand.rounding(survey.centre)
        self._require_noise(rounding)
        rule = integrate(survey, int(work / integrand.cost), slack, rounding)
        return rule._replace(error=rule.error + rounding)

    def _require_noise(self, rounding: float) -> None:
        if not rounding < _WORST_ROUNDING:
            raise Error(
                f"{self.layout.response} is fitted perfectly, or so nearly that rounding decides the Bayes factors: "
                "it hardly varies within the cells. Leave out the terms that it was computed from."
            )

    def _require_feasible(self, models: Flags, scales: Mapping[str, float]) -> None:
        fullest = self._integrand(np.logical_or.reduce(models), scales)
        work = len(models) * fullest.cost * _LEAST_POINTS.get(len(fullest.scales), 5000) / 2
        if work > _MOST_WORK:
            raise Error(
                f"{len(models):,} unbalanced models with up to {fullest.sizes.sum():,.0f} effects are "
                f"{work / _MOST_WORK:.2g} times the limit on work. Leave out the highest interactions, as in "
                "(a + b + c + d)^2, or put the terms that are not in question in keep=."
            )
