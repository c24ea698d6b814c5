"""The integral of a likelihood against any prior, over any region, for every row of a batch."""

from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.axis import Axis
from exactbayes.engine.line.batched import log_integrals
from exactbayes.engine.line.peaks import locate
from exactbayes.inference import Weight
from exactbayes.laws import Law, Mixture, Region, Truncated, Uniform
from exactbayes.laws.density_batch import Density
from exactbayes.laws.law import Pair
from exactbayes.numerics.logs import log_sum_exp, quiet
from exactbayes.procedures.standard.likelihood import ROUNDING, Likelihood
from exactbayes.procedures.standard.links import IDENTITY, free_law, lies_on
from exactbayes.procedures.standard.window import TOLERANCE, FreePrior, log_window_integrals
from exactbayes.results import least_exact


class PriorPart(NamedTuple):
    """A law with no components, cut to a region, and the log of the factor that it carries in a prior."""

    log_factor: float
    law: Law
    region: Region


@lru_cache(maxsize=256)
def parts_of(prior: Law, region: Region, link: Axis = IDENTITY) -> tuple[PriorPart, ...]:
    """Mixtures and truncations taken apart, so that each part has one peak and keeps its closed forms."""
    if isinstance(prior, Mixture):
        pairs = zip(prior.log_weights, prior.laws, strict=True)
        return tuple(
            part for log_weight, law in pairs for part in _scaled(parts_of(law, region, link), log_weight)
        )
    if isinstance(prior, Truncated) and lies_on(link, prior.base):
        kept = region & Region.interval(prior.low, prior.high, prior.closed)
        return _scaled(parts_of(prior.base, kept, link), -prior.log_mass)
    low, high = link.low, link.high
    if isinstance(prior, Uniform) and high - low < np.inf and prior.support() != (low, high):
        # A cut of the whole range's uniform law keeps its digits at the ends, and is conjugate for a proportion.
        log_factor = np.log(high - low) + prior.logpdf(prior.mean())
        return _scaled(parts_of(Uniform(float(low), float(high)), region & prior.domain, link), log_factor)
    return (PriorPart(0.0, prior, region),) if prior.log_prob(region) > -np.inf else ()


def _scaled(parts: tuple[PriorPart, ...], log_factor: float) -> tuple[PriorPart, ...]:
    return tuple(part._replace(log_factor=part.log_factor + float(log_factor)) for part in parts)


@quiet
def log_marginal(likelihood: Likelihood, prior: Law, region: Region) -> Weight:
    """The log of the integral over the region. The prior is not renormalised."""
    parts = parts_of(prior, region, likelihood.link)
    return total([weight for part in parts for weight in weights_of(likelihood, part)])


def total(weights: list[Weight]) -> Weight:
    if len(weights) < 2:
        return weights[0] if weights else Weight(-np.inf)
    log = reduce(np.logaddexp, (weight.log for weight in weights))
    error = sum(np.nan_to_num(np.exp(weight.log - log)) * weight.error for weight in weights)
    return Weight(log, error, least_exact(*(weight.method for weight in weights)))


def weights_of(likelihood: Likelihood, part: PriorPart) -> list[Weight]:
    law = part.law
    weights = [_over_atoms(likelihood, law, part.region)] if law.has_atoms else []
    if not law.is_discrete:
        weights += over_density(likelihood, law, part.region)
    slip = ROUNDING * abs(part.log_factor)
    return [Weight(log + part.log_factor, error + slip, method) for log, error, method in weights]


def log_atoms(likelihood: Likelihood, law: Law, region: Region) -> tuple[Floats, Floats]:
    """The prior's atoms within the region, and along a first axis the log of mass times likelihood at each."""
    atoms = law.atoms[region.contains(law.atoms)]
    column = atoms.reshape(-1, *(1,) * len(likelihood.shape))
    return atoms, law.logpmf(column) + likelihood.at(column)


def _over_atoms(likelihood: Likelihood, law: Law, region: Region) -> Weight:
    if not np.any(region.contains(law.atoms)):
        return Weight(-np.inf)
    log = log_sum_exp(log_atoms(likelihood, law, region)[1], axis=0)
    return Weight(log, likelihood.error(log))


def over_density(likelihood: Likelihood, law: Law, region: Region) -> list[Weight]:
    if conjugate := likelihood.conjugate(law):
        log_mean, posterior = conjugate
        log_share = 0.0 if covers(region, law) else posterior.log_prob(region)
        return [Weight(log_mean + log_share, likelihood.error(np.abs(log_mean) - log_share))]
    if covers(region, law) and (whole := likelihood.mean_over(law)):
        return [whole]
    link = likelihood.link
    free = free_prior(law, link)
    limits = [link.free(np.array([piece.low, piece.high])) for piece in region.intervals]
    return [log_between(likelihood, free, low, high) for low, high in limits if low < high]


@lru_cache(maxsize=256)
def covers(region: Region, law: Law) -> bool:
    return all(gap.is_point for gap in (law.domain - region).intervals)


@lru_cache(maxsize=256)
def free_prior(law: Law, link: Axis) -> FreePrior:
    return FreePrior.of(free_law(link, law))


@quiet
def log_between(likelihood: Likelihood, prior: FreePrior, low: Any, high: Any) -> Weight:
    """The integral between limits in the likelihood's coordinate, which broadcast against the batch."""
    shape = np.broadcast_shapes(likelihood.shape, np.shape(low), np.shape(high))
    start = np.broadcast_to(np.maximum(low, prior.low), shape).reshape(-1)
    end = np.broadcast_to(np.minimum(high, prior.high), shape).reshape(-1)
    logs, errors = np.full(start.size, -np.inf), np.zeros(start.size)
    wanted = np.flatnonzero(start < end)
    for first in range(0, wanted.size, 4096):
        rows = wanted[first : first + 4096]
        block = likelihood.take(shape, rows)
        block.prepare(prior.law, start[rows], end[rows])
        logs[rows], errors[rows] = _flat(block, prior, start[rows], end[rows])
        errors[rows] += block.error(logs[rows])
    return Weight(logs.reshape(shape)[()], errors.reshape(shape)[()], "quadrature")


def _flat(likelihood: Likelihood, prior: FreePrior, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    logs, errors = np.full(low.size, np.nan), np.zeros(low.size)
    if likelihood.unimodal:
        logs, errors = log_window_integrals(likelihood, prior, low, high)
    if (left := np.flatnonzero(np.isnan(logs))).size:
        product, limits = Unnormalised(likelihood.take(low.shape, left), prior), (low[left], high[left])
        peaks = product.peaks_within(*limits)
        logs[left], errors[left] = log_integrals(
            product.of_rows, peaks, *limits, prior.breaks, rtol=TOLERANCE / 2
        )
    return logs, errors


class Unnormalised(Density):
    """Likelihood times prior, in the free coordinate of the likelihood's link."""

    _batched = ("likelihood",)

    def __init__(
        self, likelihood: Likelihood, prior: FreePrior, limits: tuple[float, float] = Density.limits
    ) -> None:
        self.likelihood, self.prior, self.limits = likelihood, prior, limits
        self.axis, self.breaks = likelihood.link, prior.breaks

    @quiet
    def log(self, z: Floats) -> Floats:
        return np.asarray(np.fmax(self.likelihood.log(z) + self.prior.law.logpdf(z), -np.inf))

    def of_rows(self, z: Floats, rows: Indices) -> Floats:
        return self.take(self.shape, rows[:, None]).log(z)

    def peaks(self) -> list[Pair]:
        return self._peaks

    @cached_property
    def _peaks(self) -> list[Pair]:
        return self.peaks_within(*(np.full(self.shape, limit) for limit in self.limits))

    def peaks_within(self, low: Floats, high: Floats) -> list[Pair]:
        """Mass may lie where the two meet, perhaps in conflict, or at the likelihood's peak, or at the prior's."""
        prior, (centre, width) = self.prior, self.likelihood.peak()
        share = 1 / (1 + (width / prior.width) ** 2)
        guess = _within(share * centre + (1 - share) * prior.centre, width * np.sqrt(share), low, high)
        found = locate(self.of_rows, *map(np.ravel, (*guess, low, high)))
        return [
            (found.centre.reshape(low.shape), found.width.reshape(low.shape)),
            _within(centre, width, low, high),
            _within(prior.centre, prior.width, low, high),
        ]


def _within(centre: Any, width: Any, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """A peak beyond a limit leaves a slope against it, steeper the further off it is."""
    nearest = np.clip(centre, low, high)
    width = np.minimum(width / (1 + np.abs(centre - nearest) / width), (high - low) / 4)
    width = np.maximum(width, 8 * np.spacing(np.abs(nearest)))
    return np.clip(centre, low + width / 2, high - width / 2), width
