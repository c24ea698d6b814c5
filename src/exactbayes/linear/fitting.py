"""The Bayes factors of one design's models, by the quickest route that the design allows."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TypeAlias

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.errors import Error
from exactbayes.linear.balanced import strata_of
from exactbayes.linear.comparison import Evidences
from exactbayes.linear.equations import Equations
from exactbayes.linear.formula import Terms
from exactbayes.linear.integrand import Integrand
from exactbayes.linear.integration import integrate
from exactbayes.linear.layout import Layout
from exactbayes.linear.ordering import Order, OrderedIntegrand
from exactbayes.linear.sampling import Rule, by_sampling
from exactbayes.linear.survey import Survey
from exactbayes.results import least_exact

# Work is counted in `Integrand.cost`, never by the clock, so that every run gives the same answer.
WORK, _MOST_WORK = 1e6, 3e8
_LEAST_POINTS = {1: 200, 2: 3000}
_WORST_ROUNDING = 0.01

Tilt: TypeAlias = Callable[[Floats], Floats]


class _Tilted:
    def __init__(self, integrand: Integrand, tilt: Tilt) -> None:
        self._integrand, self._tilt = integrand, tilt
        self.scales, self.sizes = integrand.scales, integrand.sizes

    def parts(self, log_g: Floats) -> tuple[Floats, Floats]:
        logs, log_determinant = self._integrand.parts(log_g)
        return logs + self._tilt(log_g), log_determinant


class Fitter:
    """A model is a row of flags that says which of the terms it has."""

    def __init__(self, layout: Layout, terms: Terms, models: int) -> None:
        self.layout, self._terms, self._models = layout, terms, models
        self.strata = strata_of(layout, terms)

    @cached_property
    def equations(self) -> Equations:
        return Equations(self.layout, self._terms)

    def evidences(self, models: Flags, scales: Mapping[str, float]) -> Evidences:
        rounding = self.layout.rounding * models.any(axis=1)
        if self.strata:
            log, errors = self.strata.evidences(models, scales)
            self._require_noise(errors.max())
            return Evidences(log, errors + rounding, "quadrature")
        self._require_feasible(models, scales)
        found = [self.rule(self.integrand(has, scales), WORK / self._models)[:3] for has in models]
        logs, bounds, methods = zip(*found, strict=True)
        return Evidences(np.array(logs), np.array(bounds) + rounding, least_exact(*methods))

    def ordered(self, rows: Floats, order: Order, has: Flags, scales: Mapping[str, float]) -> Rule:
        """A model's evidence times the posterior probability that these means are in order."""
        integrand = self.integrand(has, scales)
        ordered = OrderedIntegrand(integrand, rows, order)
        survey = Survey(ordered)
        budget = int(WORK / (3 * integrand.cost + 2 * len(order.pairs) * len(rows)))
        rule = by_sampling(ordered, survey, budget, extra=ordered.extra)
        return rule._replace(error=rule.error + integrand.rounding(survey.centre))

    def integrand(self, has: Flags, scales: Mapping[str, float]) -> Integrand:
        return Integrand(self.equations, has, scales)

    def rule(self, integrand: Integrand, work: float, slack: float = 1.0, tilt: Tilt | None = None) -> Rule:
        """The integral, or that of the integrand times the exponential of `tilt`."""
        if not len(integrand.scales):
            point = np.empty((1, 0))
            return Rule(float(tilt(point)[0]) if tilt else 0.0, 0.0, "quadrature", point, np.zeros(1))
        survey = Survey(_Tilted(integrand, tilt) if tilt else integrand)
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
        fullest = self.integrand(np.logical_or.reduce(models), scales)
        work = len(models) * fullest.cost * _LEAST_POINTS.get(len(fullest.scales), 5000) / 2
        if work > _MOST_WORK:
            raise Error(
                f"{len(models):,} unbalanced models with up to {fullest.sizes.sum():,.0f} effects are "
                f"{work / _MOST_WORK:.2g} times the limit on work. Leave out the highest interactions, as in "
                "(a + b + c + d)^2, or put the terms that are not in question in keep=."
            )
