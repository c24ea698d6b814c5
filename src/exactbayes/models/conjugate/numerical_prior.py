"""A batch of closed-form likelihoods under a prior that has no formula, such as one from past studies."""

from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.axis import Axis, Stretch
from exactbayes.engine.curve import Curve
from exactbayes.laws import Law, Mixture, Region, Stack
from exactbayes.laws.numerical import DensityLaw
from exactbayes.models.conjugate.update import Component, Update, update
from exactbayes.models.kernels import Feature, Improper, Kernel

# The table's first pieces, in stretched widths.
_REACH = np.array([0, 1, 2, 3, 4, 6, 9, 14, 700.0])
_LEAST_TOLERANCE = 1e-10
# Data in conflict with the prior lean on its tails, so those count as this root of their density.
_CONFLICT = 10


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
        error = 2 * (prior.error + _tabulated(prior)[1].error)
        self.law = Stack([law.carrying(error) for law in laws])[places]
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


@lru_cache(maxsize=16)
def _tabulated(prior: Law) -> tuple[Stretch, Curve]:
    """The log density is fitted once, since a design asks for it millions of times."""
    stretch = Stretch.around(Axis(*prior.support()), prior.ppf(np.linspace(0.1, 0.9, 9)))
    ends = stretch.t_of_free(np.clip(stretch.axis.reach, -1e300, 1e300))
    edges = np.unique(np.clip([*-_REACH, *_REACH, *stretch.t(np.array(prior.breaks, dtype=float))], *ends))

    def weigh(logs: Floats, widths: Floats) -> Any:
        return np.exp(np.minimum(logs.max(axis=1) + np.log(stretch.width), 0) / _CONFLICT)

    tolerance = max(prior.error / 10, _LEAST_TOLERANCE)
    return stretch, Curve.fit(lambda t: prior.log_curve(stretch.value(t)), edges, tolerance, weigh)


def _log_product(prior: Law, likelihood: Kernel, anchor: float, x: Any) -> Any:
    stretch, curve = _tabulated(prior)
    return curve(stretch.t(x)) + likelihood.log_ratio(x, anchor)


def numerical_update(prior: Law, likelihood: Kernel) -> Update | None:
    """None unless each likelihood has a known integral over the whole of the prior's range."""
    low, high = prior.support()
    if np.all(likelihood.low <= low) and np.all(likelihood.high >= high):
        with suppress(Improper):
            flat = update((Component(0.0, Kernel({}, low, high)),), likelihood)
            return flat and NumericalUpdate(prior, flat)
    return None
