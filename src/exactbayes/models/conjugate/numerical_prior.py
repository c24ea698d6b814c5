"""A batch of closed-form likelihoods under a prior that has no formula, such as one from past studies."""

from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from exactbayes.laws import Law, Mixture, Region, Stack
from exactbayes.laws.numerical import DensityLaw
from exactbayes.models.conjugate.update import Component, Update, update
from exactbayes.models.kernels import Feature, Improper, Kernel


class NumericalUpdate(Update):
    """`outcomes` are those under a flat prior, which say where each likelihood lies.

    A design repeats few likelihoods many times, so each distinct one is integrated once.
    """

    def __init__(self, prior: Law, flat: Update) -> None:
        super().__init__(flat.outcomes, flat.likelihood)
        rows = np.stack(np.broadcast_arrays(flat.anchor, *flat.likelihood.terms.values()), axis=-1)
        distinct, places = np.unique(rows.reshape(-1, rows.shape[-1]), axis=0, return_inverse=True)
        laws = [_posterior(prior, tuple(flat.likelihood.terms), *row) for row in distinct.tolist()]
        places = places.reshape(rows.shape[:-1])
        self.law = Stack([law.carrying(2 * prior.error) for law in laws])[places]
        self.log_marginal = np.array([law.log_normaliser for law in laws])[places]


@lru_cache(maxsize=4096)
def _posterior(prior: Law, features: tuple[Feature, ...], anchor: float, *coefficients: float) -> DensityLaw:
    likelihood = Kernel(dict(zip(features, coefficients, strict=True)))
    log_density = partial(_log_product, prior, likelihood, anchor)
    return DensityLaw(
        log_density,
        Region.interval(*prior.support()),
        prior.breaks,
        [anchor, *_centres(prior)],
        error=prior.error / 10,
    )


@lru_cache(maxsize=16)
def _centres(prior: Law) -> list[float]:
    return [part.median() for part in (prior.laws if isinstance(prior, Mixture) else [prior])]


def _log_product(prior: Law, likelihood: Kernel, anchor: float, x: Any) -> Any:
    return prior.log_curve(x) + likelihood.log_ratio(x, anchor)


def numerical_update(prior: Law, likelihood: Kernel) -> Update | None:
    """None unless each likelihood has a known integral over the whole of the prior's range."""
    low, high = prior.support()
    if np.all(likelihood.low <= low) and np.all(likelihood.high >= high):
        with suppress(Improper):
            flat = update((Component(0.0, Kernel({}, low, high)),), likelihood)
            return flat and NumericalUpdate(prior, flat)
    return None
