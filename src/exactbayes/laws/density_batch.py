"""A batch of laws, each with a given density. Every tail or moment of it is one batch of integrals."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.accuracy import Divergent
from exactbayes.engine.axis import Axis
from exactbayes.engine.line.batched import Integrals, log_integrals
from exactbayes.laws.batch import Batch
from exactbayes.laws.inversion import newton_quantile
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.numerical import DensityLaw
from exactbayes.laws.region import Region
from exactbayes.numerics.inverse_tails import normal_quantile
from exactbayes.numerics.logs import Numbers, both_tails, quiet, where
from exactbayes.results import Method

_RTOL = 1e-10
# A tail above this gives its complement too few digits, so the other side is integrated instead.
_LOG_LARGE = np.log(0.9)
_AROUND = np.array([-4.0, -1.0, 0.0, 1.0, 4.0])


class Density(Batch):
    """A batch of log densities, known up to constants, of the free coordinate z of `axis`.

    Attributes:
        limits: The range of z, where that is less than the whole line.
        breaks: The kinks and jumps in z, which all rows share.
    """

    axis: Axis = Axis(-np.inf, np.inf)
    limits: tuple[float, float] = (-np.inf, np.inf)
    breaks: Sequence[float] = ()

    def log(self, z: Floats) -> Floats:
        """It broadcasts z against the batch."""
        raise NotImplementedError

    def peaks(self) -> Sequence[Pair]:
        """The rough centre and width in z of each place where mass may lie, the likeliest first."""
        raise NotImplementedError


class DensityBatch(Law):
    """The laws of `density.axis.value(z)`. For one law, `DensityLaw` is quicker over many questions.

    Attributes:
        log_normaliser: The log of the integral of each density as given.
    """

    _batched = ("density", "log_normaliser", "_normaliser_error")

    @quiet
    def __init__(self, density: Density, normaliser: Integrals | None = None) -> None:
        self.density = density
        found = normaliser or _log_integrals(density, *density.limits)
        self.log_normaliser, self._normaliser_error = np.asarray(found.log_value), np.asarray(found.error)

    @property
    def method(self) -> Method:
        return "quadrature"

    @property
    def _own_error(self) -> Any:
        return 10 * _RTOL + 2 * self._normaliser_error

    @property
    def breaks(self) -> tuple[Numbers, ...]:
        return tuple(self.density.axis.value(np.asarray(self.density.breaks, dtype=float)))

    def _bounds(self) -> Pair:
        low, high = self.density.axis.value(np.array(self.density.limits))
        return low, high

    @cached_property
    def _peak(self) -> Pair:
        centre, width = self.density.peaks()[0]
        return np.clip(centre, *self.density.limits), width

    def _logpdf(self, x: Numbers) -> Numbers:
        z, (low, high) = self.density.axis.free(x), self._bounds()
        logs = self.density.log(z) - self.density.axis.log_slope(z) - self.log_normaliser
        return where((x > low) & (x < high), logs, -np.inf)

    def _log_side(self, cut: Numbers, below: Any, order: int = 0) -> Numbers:
        """log E|X - c|^order over the values on one side of the c at z = `cut`."""
        low, high = self.density.limits
        cut = np.clip(cut, low, high)
        found = _log_integrals(self.density, where(below, low, cut), where(below, cut, high), cut, order)
        return found.log_value[()] - self.log_normaliser

    def _log_tails(self, x: Numbers) -> Pair:
        cut = self.density.axis.free(x)
        below = cut < self._peak[0]
        if np.any(is_large := (log := self._log_side(cut, below)) > _LOG_LARGE):
            below = below ^ is_large
            log = self._log_side(cut, below)
        return both_tails(log, below)

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        (centre, width), axis, (low, high) = self._peak, self.density.axis, self.density.limits
        inset = np.minimum(width, high - low) / 10
        z = np.clip(centre + width * np.clip(normal_quantile(lower, upper), -3, 3), low + inset, high - inset)
        return newton_quantile(self, lower, upper, axis.value(z), width * np.exp(axis.log_slope(z)))

    def _mean(self) -> Numbers:
        cut = self._peak[0]
        try:
            below, above = (np.exp(self._log_side(cut, side, 1)) for side in (True, False))
        except Divergent:
            return super()._mean()
        return self.density.axis.value(cut) + (above - below)

    def _var(self) -> Numbers:
        if np.isfinite(mean := self._mean()).all():
            try:
                return sum(
                    np.exp(self._log_side(self.density.axis.free(mean), side, 2)) for side in (True, False)
                )
            except Divergent:
                pass
        return super()._var()

    @cached_property
    def _of_coordinate(self) -> DensityLaw:
        """The law of z, for one row."""
        hints = np.concatenate([centre + width * _AROUND for centre, width in self.density.peaks()])
        return DensityLaw(self.density.log, Region.interval(*self.density.limits), self.density.breaks, hints)

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        return self._of_coordinate._log_expect(lambda z: log_f(self.density.axis.value(z)))


def _log_integrals(
    density: Density, low: Numbers, high: Numbers, cut: Numbers = 0.0, order: int = 0
) -> Integrals:
    """Of the density between limits in z, times `|x - c|^order`, where c is the value at `cut`."""
    shape = np.broadcast_shapes(density.shape, np.shape(low), np.shape(high))
    log_f = partial(_log_term, density, shape, np.broadcast_to(density.axis.value(cut), shape).ravel(), order)
    return log_integrals(
        log_f, density.peaks(), np.broadcast_to(low, shape), high, density.breaks, rtol=_RTOL
    )


def _log_term(
    density: Density, shape: tuple[int, ...], about: Floats, order: int, z: Floats, rows: Indices
) -> Floats:
    logs = density.take(shape, rows[:, None]).log(z)
    if not order:
        return logs
    distance = abs(density.axis.value(z) - about[rows, None])
    # A value that overflows is an exponential, which is its own slope. Losing it would hide a divergence.
    return np.asarray(logs + order * np.where(distance < np.inf, np.log(distance), density.axis.log_slope(z)))
