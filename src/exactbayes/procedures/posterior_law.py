"""Likelihood times prior as a `Law`."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.engine.accuracy import Divergent
from exactbayes.errors import Error
from exactbayes.laws import Law, Mixture, Region, Table
from exactbayes.laws.law import Pair
from exactbayes.laws.numerical import DensityLaw
from exactbayes.numerics.inverse_tails import normal_quantile
from exactbayes.numerics.logs import Numbers, both_tails, log_sum_exp, quiet, where
from exactbayes.numerics.roots import solve_increasing
from exactbayes.procedures.likelihood import Likelihood
from exactbayes.procedures.marginal import (
    Part,
    bump_of,
    covers,
    log_atoms,
    log_between,
    over_density,
    parts_of,
)
from exactbayes.procedures.marginal import total as total_weight
from exactbayes.results import Method, Step

_AROUND = np.array([-4.0, -1.0, 0.0, 1.0, 4.0])


@quiet
def posterior_law(likelihood: Likelihood, prior: Law) -> Law:
    """Each part of the prior is updated by itself, and weighted by its marginal likelihood."""
    parts = parts_of(prior, Region.everything(), likelihood.link)
    pieces = [piece for part in parts for piece in _pieces(likelihood, part)]
    if not pieces or np.any(np.max(np.broadcast_arrays(*(log for log, _ in pieces)), axis=0) == -np.inf):
        raise Error("The data are impossible under this prior, so there is no posterior. Widen the prior.")
    return pieces[0][1] if len(pieces) == 1 else Mixture(*zip(*pieces, strict=True))


def _pieces(likelihood: Likelihood, part: Part) -> list[tuple[Real, Law]]:
    log_factor, law, region = part
    pieces: list[tuple[Real, Law]] = []
    if law.has_atoms and np.any(region.contains(law.atoms)):
        atoms, logs = log_atoms(likelihood, law, region)
        log = log_sum_exp(logs, axis=0)
        # A row that these atoms cannot explain gives them no weight, and needs only a stand-in.
        pieces.append((log_factor + log, Table(atoms, np.moveaxis(np.where(log > -np.inf, logs, 0), 0, -1))))
    for interval in () if law.is_discrete else (region & law.domain).intervals:
        if interval.low < interval.high:
            log, updated = _updated(likelihood, law, Region([interval]))
            pieces.append((log_factor + log, updated))
    return pieces


def _updated(likelihood: Likelihood, prior: Law, interval: Region) -> tuple[Real, Law]:
    log, error, _ = total_weight(over_density(likelihood, prior, interval))
    if conjugate := likelihood.conjugate(prior):
        return log, conjugate[1] if covers(interval, prior) else conjugate[1].truncate(interval)
    if likelihood.shape:
        return log, PosteriorRows(likelihood, prior, interval.bounds, np.asarray(log), np.asarray(error))
    return log, _alone(likelihood, prior, interval.bounds)


def _alone(likelihood: Likelihood, prior: Law, bounds: tuple[float, float]) -> Law:
    link, bump = likelihood.link, bump_of(prior, likelihood.link)
    centre, width = likelihood.peak()
    hints = np.concatenate([centre + width * _AROUND, bump.centre + bump.width * _AROUND])
    domain = Region.interval(*map(link.coordinate, bounds))
    return link.outward(DensityLaw(partial(_log_product, likelihood, bump.law), domain, bump.breaks, hints))


@quiet
def _log_product(likelihood: Likelihood, prior: Law, x: Floats) -> Floats:
    log: Floats = likelihood.log(x) + prior.logpdf(x)
    return log


class PosteriorRows(Law):
    """A batch of posteriors under one prior. Each tail or moment is a batch of integrals."""

    _batched = ("likelihood", "log_normaliser", "normaliser_error")

    def __init__(
        self, likelihood: Likelihood, prior: Law, bounds: tuple[float, float], log_normaliser: Any, error: Any
    ) -> None:
        self.likelihood, self.prior, self.bounds = likelihood, prior, bounds
        self.log_normaliser, self.normaliser_error = log_normaliser, error

    @property
    def method(self) -> Method:
        return "quadrature"

    @property
    def error(self) -> Any:
        return 1e-9 + 2 * self.normaliser_error

    @property
    def breaks(self) -> tuple[Numbers, ...]:
        return self.prior.breaks

    def _bounds(self) -> Pair:
        return np.float64(self.bounds[0]), np.float64(self.bounds[1])

    def _logpdf(self, x: Numbers) -> Numbers:
        log = self.likelihood.at(x) + self.prior.logpdf(x) - self.log_normaliser
        return where((x > self.bounds[0]) & (x < self.bounds[1]), log, -np.inf)

    def _log_part(self, cut: Numbers, below: Any, likelihood: Likelihood | None = None) -> Numbers:
        """The log share on one side of a value of the coordinate."""
        link = self.likelihood.link
        low, high = map(link.coordinate, self.bounds)
        limits = where(below, low, np.maximum(cut, low)), where(below, np.minimum(cut, high), high)
        return (
            log_between(likelihood or self.likelihood, bump_of(self.prior, link), *limits).log
            - self.log_normaliser
        )

    def _log_tails(self, x: Numbers) -> Pair:
        cut = self.likelihood.link.coordinate(x)
        below = cut < self._guess[0]
        log = self._log_part(cut, below)
        if np.any(larger := log > -0.01):
            below = below ^ larger
            log = self._log_part(cut, below)
        return both_tails(log, below)

    @cached_property
    def _guess(self) -> Pair:
        """The rough centre and width, in the coordinate."""
        link = self.likelihood.link
        centre, width = self.likelihood.peak()
        return np.clip(centre, *map(link.coordinate, self.bounds)), np.minimum(
            width, 10 * bump_of(self.prior, link).width
        )

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        shape = np.broadcast_shapes(self.shape, np.shape(lower))
        below, link, (centre, width) = lower < upper, self.likelihood.link, self._guess
        target = normal_quantile(lower, upper)

        def excess(cut: Floats, rows: Floats, below: Floats, target: Floats) -> Any:
            # On the scale of normal quantiles, a nearly normal law is nearly a straight line.
            log = np.minimum(self.take(shape, rows.astype(np.intp))._log_part(cut, below > 0), 0)
            return np.clip(normal_quantile(*both_tails(log, below > 0)), -1e3, 1e3) - target

        rows = np.arange(np.prod(shape), dtype=float).reshape(shape)
        low, high = map(link.coordinate, self.bounds)
        start = np.broadcast_to(np.clip(centre + width * target, low, high), shape)
        found = solve_increasing(
            excess, start, width / 2, low, high, args=(rows, below, target), rtol=1e-11, atol=1e-11 * width
        )
        return link.value(found)[()]

    def _sides(self, about: Numbers, order: int) -> Pair:
        """The mean of |x - about|^order over what lies below `about`, and over what lies above."""
        weighted, cut = (
            _Weighted(self.likelihood, np.asarray(about), order),
            self.likelihood.link.coordinate(about),
        )
        return np.exp(self._log_part(cut, True, weighted)), np.exp(self._log_part(cut, False, weighted))

    def _mean(self) -> Numbers:
        about = self.likelihood.link.value(self._guess[0])
        try:
            below, above = self._sides(about, 1)
        except Divergent:
            return self._one_at_a_time(Law.mean)
        return about + (above - below)

    def _var(self) -> Numbers:
        mean = self._mean()
        try:
            return sum(self._sides(mean, 2)) if np.isfinite(mean).all() else self._one_at_a_time(Law.var)
        except Divergent:
            return self._one_at_a_time(Law.var)

    def _one_at_a_time(self, summary: Callable[[Law], Any]) -> Numbers:
        each = (self.likelihood.take(self.shape, row) for row in range(math.prod(self.shape)))
        return np.reshape([summary(_alone(row, self.prior, self.bounds)) for row in each], self.shape)[()]

    def _expect(self, f: Any) -> Numbers:
        return _alone(self.likelihood, self.prior, self.bounds).expect(f)


class _Weighted(Likelihood):
    """A likelihood times a power of the distance from a value. On each side of that it has one peak still."""

    _batched = ("base", "about")

    def __init__(self, base: Likelihood, about: Any, order: int) -> None:
        self.base, self.about, self.order = base, about, order
        self.link, self.unimodal = base.link, base.unimodal

    def log(self, x: Any) -> Floats:
        distance = np.abs(self.link.value(x) - self.about)
        # A value that overflows is an exponential, which is its own slope. Losing it would hide a divergence.
        log_distance = np.where(distance < np.inf, np.log(distance), self.link.log_stretch(x))
        log: Floats = self.base.log(x) + self.order * log_distance
        return log

    def peak(self) -> tuple[Real, Real]:
        centre, width = self.base.peak()
        return centre, 1.15 * width

    def statistics(self) -> dict[str, Any]:
        return self.base.statistics()

    def steps(self) -> list[Step]:
        return self.base.steps()
