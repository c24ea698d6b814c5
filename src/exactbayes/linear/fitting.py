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
from exactbayes.linear.integration import WORK, WORST_ROUNDING, fitted_perfectly
from exactbayes.linear.layout import CellLayout
from exactbayes.linear.likelihood import MarginalLikelihood
from exactbayes.linear.pooling import integrate_together

# Some minutes, in the units of `MarginalLikelihood.cost`.
_MOST_WORK = 3e8
_LEAST_POINTS = {1: 200, 2: 3000}
# Bounds the memory of the models that are held together, in the same units.
_AT_ONCE = 4000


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
        # The covariates share one prior, so only models with the same ones share any algebra.
        slopes = [self.layout.scale_of(term) == "covariate_scale" for term in self._terms]
        kinds, found = np.unique(models & slopes, axis=0, return_inverse=True)[1], np.empty((3, len(models)))
        for family in (np.flatnonzero(kinds == kind) for kind in np.unique(kinds)):
            cost = self.likelihood(np.logical_or.reduce(models[family]), scales).cost
            for part in np.array_split(family, min(1 + int(len(family) * cost / _AT_ONCE), len(family))):
                fullest = self.likelihood(np.logical_or.reduce(models[part]), scales)
                members = [self.likelihood(has, scales) for has in models[part]]
                found[:, part] = integrate_together(fullest, members, WORK / self._models)
        return Evidences(
            found[0], found[1] + rounding, "quasi-Monte Carlo" if found[2].any() else "quadrature"
        )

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
