"""The Bayes factors of one design's models, by the quickest route that the design allows."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from exactbayes.arrays import Flags, Indices
from exactbayes.errors import Error
from exactbayes.linear.balanced import strata_of
from exactbayes.linear.comparison import Evidences
from exactbayes.linear.equations import Equations
from exactbayes.linear.formula import Terms
from exactbayes.linear.integration import FEW_POINTS, WORK, WORST_ROUNDING, fitted_perfectly, integrate_over_g
from exactbayes.linear.layout import CellLayout
from exactbayes.linear.likelihood import MarginalLikelihood
from exactbayes.linear.pooling import FEWEST, integrate_together
from exactbayes.linear.trapezoid import TOLERANCES

# Some minutes, in the units of `MarginalLikelihood.cost`.
_MOST_WORK = 3e8
_LEAST_POINTS = {1: 200, 2: 3000}
_MOST_TOGETHER = 400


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
        work, (log, errors) = WORK / self._models, np.full((2, len(models)), np.nan)
        for family in self._families(models):
            fullest = self.likelihood(np.logical_or.reduce(models[family]), scales)
            # With work to spare, a model's own points are the more exact.
            if len(family) >= FEWEST and work < FEW_POINTS * fullest.cost:
                members = [self.likelihood(has, scales) for has in models[family]]
                log[family], errors[family] = integrate_together(fullest, members, work)
        sampled = not np.isnan(log).all()
        for place in np.flatnonzero(np.isnan(log)):
            rule = integrate_over_g(self.likelihood(models[place], scales), work)
            log[place], errors[place], sampled = rule.log_value, rule.error, sampled or rule.is_sampled
        return Evidences(log, errors + rounding, "quasi-Monte Carlo" if sampled else "quadrature")

    def _families(self, models: Flags) -> Iterator[Indices]:
        """Models with too many g's for a lattice, and with the same covariates, since those share a prior."""
        slopes = np.array([self.layout.scale_of(term) == "covariate_scale" for term in self._terms])
        many = np.flatnonzero(
            models[:, ~slopes].sum(axis=1) + models[:, slopes].any(axis=1) > len(TOLERANCES)
        )
        kinds = np.unique(models[many] & slopes, axis=0, return_inverse=True)[1]
        for kind in np.unique(kinds):
            yield from np.array_split(family := many[kinds == kind], 1 + len(family) // _MOST_TOGETHER)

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
