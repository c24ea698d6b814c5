"""The Bayes factors of one design's models, by the quickest route that the design allows."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from exactbayes.arrays import Flags
from exactbayes.errors import Error
from exactbayes.linear.balanced import strata_of
from exactbayes.linear.comparison import Evidences
from exactbayes.linear.equations import Equations
from exactbayes.linear.formula import Terms
from exactbayes.linear.integration import WORK, WORST_ROUNDING, fitted_perfectly, integrate_over_g
from exactbayes.linear.layout import CellLayout
from exactbayes.linear.likelihood import MarginalLikelihood

# Some minutes, in the units of `MarginalLikelihood.cost`.
_MOST_WORK = 3e8
_LEAST_POINTS = {1: 200, 2: 3000}


class Fitter:
    """A model is a row of flags that says which of the terms it has."""

    def __init__(self, layout: CellLayout, terms: Terms, models: int) -> None:
        self.layout, self._terms, self._models = layout, terms, models
        self.strata = strata_of(layout, terms)

    @cached_property
    def equations(self) -> Equations:
        return Equations(self.layout, self._terms)

    def evidences(self, models: Flags, scales: Mapping[str, float]) -> Evidences:
        rounding = self.layout.rounding * models.any(axis=1)
        if self.strata:
            log, errors = self.strata.evidences(models, scales)
            if not errors.max() < WORST_ROUNDING:
                raise fitted_perfectly(self.layout.response)
            return Evidences(log, errors + rounding, "quadrature")
        self._require_feasible(models, scales)
        rules = (integrate_over_g(self.likelihood(has, scales), WORK / self._models) for has in models)
        log, errors, sampled = np.array([(rule.log_value, rule.error, rule.is_sampled) for rule in rules]).T
        return Evidences(log, errors + rounding, "quasi-Monte Carlo" if sampled.any() else "quadrature")

    def likelihood(self, has: Flags, scales: Mapping[str, float]) -> MarginalLikelihood:
        return MarginalLikelihood(self.equations, has, scales)

    def _require_feasible(self, models: Flags, scales: Mapping[str, float]) -> None:
        fullest = self.likelihood(np.logical_or.reduce(models), scales)
        work = len(models) * fullest.cost * _LEAST_POINTS.get(len(fullest.scales), 5000) / 2
        if work > _MOST_WORK:
            raise Error(
                f"{len(models):,} unbalanced models with up to {fullest.sizes.sum():,.0f} effects are "
                f"{work / _MOST_WORK:.2g} times the limit on work. Leave out the highest interactions, as in "
                "(a + b + c + d)^2, or put the terms that are not in question in keep=."
            )
