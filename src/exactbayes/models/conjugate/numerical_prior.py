"""A batch of closed-form likelihoods under a prior that has no formula, such as one from past studies."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.axis import Axis
from exactbayes.laws import Law, Mixture
from exactbayes.laws.density_batch import Density, DensityBatch
from exactbayes.laws.law import Pair
from exactbayes.models.conjugate.update import Component, Update, update
from exactbayes.models.kernels import Improper, Kernel


class _Product(Density):
    """The prior times each likelihood."""

    _batched = ("coefficients", "anchor", "own_peak")

    def __init__(self, prior: Law, flat: Update) -> None:
        self.prior, self.axis, self.kernel = prior, Axis(*prior.support()), flat.likelihood
        self.coefficients, self.anchor = tuple(self.kernel.terms.values()), flat.anchor
        self.breaks = [z for z in self.axis.free(np.array(prior.breaks)) if np.isfinite(z)]
        self.own_peak = self._peak_of(flat.law)
        self.prior_peaks = list(map(self._peak_of, prior.laws if isinstance(prior, Mixture) else [prior]))

    def _peak_of(self, law: Law) -> Pair:
        low, high = (self.axis.free(end) for end in law.interval(0.68))
        return (low + high) / 2, (high - low) / 2

    def log(self, z: Floats) -> Floats:
        x, terms = self.axis.value(z), dict(zip(self.kernel.terms, self.coefficients, strict=True))
        likelihood = Kernel(terms, less_one=self.kernel.less_one).log_ratio(x, self.anchor)
        return np.asarray(self.prior.log_curve(x) + self.axis.log_slope(z) + likelihood)

    def peaks(self) -> Sequence[Pair]:
        return [self.own_peak, *self.prior_peaks]


class NumericalUpdate(Update):
    """`outcomes` are those under a flat prior, which say where each likelihood lies."""

    def __init__(self, prior: Law, flat: Update) -> None:
        super().__init__(flat.outcomes, flat.likelihood)
        self._batch = DensityBatch(_Product(prior, flat))
        self.law = self._batch.carrying(2 * float(prior.error))

    @cached_property
    def log_marginal(self) -> Any:
        return self._batch.log_normaliser


def numerical_update(prior: Law, likelihood: Kernel) -> Update | None:
    """None unless each likelihood has a known integral over the whole of the prior's range."""
    low, high = prior.support()
    if np.all(likelihood.low <= low) and np.all(likelihood.high >= high):
        with suppress(Improper):
            flat = update((Component(0.0, Kernel({}, low, high)),), likelihood)
            return flat and NumericalUpdate(prior, flat)
    return None
