"""The law with a given density, known up to a constant and normalised by quadrature."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import Vanishing
from exactbayes.engine.integrand import Known
from exactbayes.engine.line.integral import Integral, log_integral
from exactbayes.engine.line.scan import LogFunction, values_of
from exactbayes.errors import Error
from exactbayes.laws.law import Closed, Law, Pair
from exactbayes.laws.region import Region
from exactbayes.numerics.logs import Numbers, as_floats, complementary
from exactbayes.numerics.roots import maximise
from exactbayes.results import Method


class DensityLaw(Law):
    """The law whose density is proportional to `exp(log_density(x))` on `domain`.

    `log_density` takes a flat array; the law pickles if it does. `breaks` are its known kinks and jumps, and
    `hints` are places near which mass may lie. `error` is any error that the density itself is known to have.
    An improper density raises `Divergent`.

    Attributes:
        log_normaliser: The log of the integral of the density as given.
    """

    _may_hide = True

    def __init__(
        self,
        log_density: LogFunction,
        domain: Region | None = None,
        breaks: ArrayLike = (),
        hints: ArrayLike = (),
        *,
        error: float = 0.0,
        known: Known[Integral] | None = None,
    ) -> None:
        domain = Region.everything() if domain is None else domain
        pieces = [piece for piece in domain.intervals if piece.low < piece.high]
        if not pieces:
            raise Error("A density needs an interval to live on, and this range has none.")
        self._domain, self._given_error = Region(pieces), error
        low, high = pieces[0].low, pieces[-1].high
        cuts = np.append(np.asarray(breaks, dtype=float), [piece[:2] for piece in pieces])
        self._breaks = np.unique(cuts[(cuts > low) & (cuts < high)])
        log_f = log_density if len(pieces) == 1 else _Confined(log_density, self._domain)
        self.integral: Integral = log_integral(
            log_f, low, high, self._breaks, hints, rtol=max(1e-11, error / 100), known=known
        )
        self.log_normaliser = self.integral.log_value
        if self.log_normaliser == -np.inf:
            raise Vanishing(
                f"The density is zero everywhere between {low:g} and {high:g}. Check its formula and range."
            )

    @property
    def method(self) -> Method:
        return "quadrature"

    @property
    def _own_error(self) -> float:
        return self.integral.part_error + 2 * self._given_error

    @property
    def domain(self) -> Region:
        return self._domain

    @property
    def breaks(self) -> tuple[float, ...]:
        return tuple(np.union1d(self._breaks, self.integral.found_breaks).tolist())

    def _bounds(self) -> Pair:
        low, high = self.integral.support
        return np.float64(low), np.float64(high)

    def _logpdf(self, x: Numbers) -> Numbers:
        points = np.asarray(x)
        inside = (points >= self.integral.low) & (points <= self.integral.high) & np.isfinite(points)
        logs = np.full(points.shape, -np.inf)
        if inside.any():
            logs[inside] = np.fmax(values_of(self.integral.log_f, points[inside]), -np.inf)
        return logs[()] - self.log_normaliser

    def _log_tails(self, x: Numbers) -> Pair:
        points = np.ravel(x)
        endless = np.full(points.size, np.inf)
        both = self.integral.log_share([-endless, points], [points, endless]).reshape(2, *np.shape(x))
        return complementary(both[0], both[1])

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed) -> Numbers:
        return self.integral.log_share(low, high)[()]

    def _log_hidden(self, low: Numbers, high: Numbers) -> Numbers:
        return self.integral.log_share_hidden(low, high)[()]

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        return self.integral.point_with_tails(lower, upper)[()]

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return self.integral.quantile(rng.uniform(2.0**-60, 1, size), atol=self.error)[()]

    def _expect(self, f: Callable[[Any], Any]) -> Numbers:
        return as_floats(self.integral.expect(f))

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        return as_floats(self.integral.log_expect(log_f))

    def _moment(self, order: float) -> Numbers:
        if order == 1:
            # Taken about the median, a mean's error is small beside the spread however far that is from zero.
            centre = float(self.integral.quantile(0.5, atol=0.1))
            return as_floats(centre + self.integral.expect(lambda x: x - centre))
        quick = self.integral.expect_on_panels(lambda x: x**order)
        return super()._moment(order) if quick is None else as_floats(quick)

    def _mode(self) -> Numbers:
        found = self.integral.scan
        unbounded = [end for end in found.ends if np.isfinite(end.end) and end.rate < 1 - 1e-6]
        if unbounded:
            return np.float64(min(unbounded, key=lambda end: end.rate).end)
        grid = np.union1d(self.integral.weighted_nodes()[0], found.peaks)
        place, height = maximise(self._logpdf, grid)
        # A density that is highest at a wall has its mode there, though it is never sampled there.
        walls = np.flatnonzero(np.isin(found.x, found.walls))
        best = walls[found.logs[walls].argmax()]
        return (
            found.x[best] if found.logs[best] - self.log_normaliser >= height - 1e-13 else np.float64(place)
        )


class _Confined:
    """A log density that is -inf in the gaps of a region."""

    def __init__(self, log_density: LogFunction, region: Region) -> None:
        self.log_density, self.region = log_density, region

    def __call__(self, x: Floats) -> Floats:
        inside, logs = np.asarray(self.region.contains(x)), np.full(x.shape, -np.inf)
        logs[inside] = self.log_density(x[inside])
        return logs
