"""A law given that its variable lies in a region."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.laws import naming
from exactbayes.laws.counts import DiscreteUniform
from exactbayes.laws.forms import PowerForm
from exactbayes.laws.gamma import GammaPower
from exactbayes.laws.kernels import ExponentialTilt, PowerLaw
from exactbayes.laws.lattice import Lattice, whole_ends
from exactbayes.laws.law import Closed, Law, Pair
from exactbayes.laws.location_scale import LocationScale, Normal, Uniform
from exactbayes.laws.mapped import Derived, Mapped
from exactbayes.laws.mixture import Mixture
from exactbayes.laws.region import Interval, Region
from exactbayes.laws.table import Table
from exactbayes.numerics.logs import Numbers, all_of, any_of, as_floats, clip, complementary, quiet, where
from exactbayes.numerics.special import legendre_rule

# A quantile this much nearer to an end than the base's tail there is long has lost digits.
_LOG_CLOSE = -7.0
_LOG_RAREST_WAITED_FOR = -6.0
_NARROW = 1e3
# At this log mass, rounding alone is as large as the probabilities within the range.
_LOG_UNRESOLVED = -5e13


class _Restricted(Derived):
    """The law `base` given that it lies between `low` and `high`, which may be arrays.

    Attributes:
        log_mass: The log probability that the base gives to that interval.
    """

    _batched = ("base", "low", "high", "log_mass")

    def __init__(self, base: Law, low: ArrayLike, high: ArrayLike, closed: Closed = (True, True)) -> None:
        super().__init__(base)
        self.low, self.high, self.closed = as_floats(low), as_floats(high), closed
        self.log_mass = base._log_between(self.low, self.high, closed)

    @property
    def _own_error(self) -> Any:
        """Far out in a tail, each probability is a difference of two large logarithms, which may be close."""
        return self.base.error + 2e-14 * float(np.max(abs(self.log_mass)))

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Truncated", {"base": self.base, "low": self.low, "high": self.high}


class Truncated(_Restricted):
    """Any law, given that it lies between two ends."""

    @quiet
    def __init__(self, base: Law, low: ArrayLike, high: ArrayLike, closed: Closed = (True, True)) -> None:
        super().__init__(base, low, high, closed)
        self._inverts_quickly, self._may_hide = base._inverts_quickly, base._may_hide
        if not all_of(self.log_mass > -np.inf):
            raise _no_mass(base, f"the range from {naming.number(self.low)} to {naming.number(self.high)}")
        if not np.ndim(self.log_mass) and self.log_mass < _LOG_UNRESOLVED:
            raise Error(
                f"The range from {naming.number(self.low)} to {naming.number(self.high)} lies so far in a tail of "
                f"{base} that floating point cannot resolve the law within it. If that range is a prior's, the data "
                "are all but impossible under it: check their units."
            )

    @property
    def atoms(self) -> Floats:
        if isinstance(self.base, Lattice):
            return _on_interval(self.base, self.low, self.high, self.closed).atoms
        atoms = self.base.atoms
        return atoms.compress(Interval(np.min(self.low), np.max(self.high), *self.closed).contains(atoms))

    @property
    def breaks(self) -> tuple[Numbers, ...]:
        return tuple(point for point in self.base.breaks if any_of((point > self.low) & (point < self.high)))

    @property
    def _rough_below(self) -> float:
        return 1.0 if self.base._rough_below else 0.0

    def _bounds(self) -> Pair:
        low, high = self.base._bounds()
        return np.maximum(low, self.low), np.minimum(high, self.high)

    def _logpdf(self, x: Numbers) -> Numbers:
        return where((x >= self.low) & (x <= self.high), self.base._logpdf(x) - self.log_mass, -np.inf)

    def _logpmf(self, x: Numbers) -> Numbers:
        inside = Interval(self.low, self.high, *self.closed).contains(x)
        return where(inside, np.minimum(self.base._logpmf(x) - self.log_mass, 0.0), -np.inf)

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed) -> Numbers:
        start, end = np.maximum(low, self.low), np.minimum(high, self.high)
        log = self.base._log_between(start, end, (False, False))
        if self.has_atoms:
            # An atom at an end counts if both intervals hold it. The next float would still mean that atom.
            asked, own = Interval(low, high, *closed), Interval(self.low, self.high, *self.closed)
            for x, is_new in ((start, True), (end, start < end)):
                if any_of(counts := is_new & asked.contains(x) & own.contains(x)):
                    log = np.logaddexp(log, where(counts, self.base._logpmf(x), -np.inf))
        return clip(log - self.log_mass, -np.inf, 0.0)

    def _log_hidden(self, low: Numbers, high: Numbers) -> Numbers:
        start, end = np.maximum(low, self.low), np.minimum(high, self.high)
        return where(start < end, self.base._log_hidden(start, end) - self.log_mass, -np.inf)

    def _log_tails(self, x: Numbers) -> Pair:
        lower = self._log_between(self.low, x, (True, True))
        return complementary(lower, self._log_between(x, self.high, (False, True)))

    def _log_tails_before(self, x: Numbers) -> Pair:
        lower = self._log_between(self.low, x, (True, False))
        return complementary(lower, self._log_between(x, self.high, (True, True)))

    @cached_property
    def _outside(self) -> Pair:
        """The base's log probabilities below and above the interval."""
        base, (closed_low, closed_high) = self.base, self.closed
        below = (base._log_tails_before if closed_low else base._log_tails)(self.low)[0]
        return below, (base._log_tails if closed_high else base._log_tails_before)(self.high)[1]

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        if self.has_atoms:
            return super()._invert(lower, upper)
        (below, above), before, after = self._outside, lower + self.log_mass, upper + self.log_mass
        tails = complementary(np.logaddexp(below, before), np.logaddexp(above, after))
        x = clip(self.base._quantile(*tails), *self._bounds())
        if any_of(close := where(lower < upper, before - below, after - above) < _LOG_CLOSE):
            for _ in range(2):
                x = where(close, self._newton_step(x, lower, upper), x)
        return x

    def _nearest_atom(self, x: Numbers) -> Numbers:
        return self.base._nearest_atom(clip(x, self.low, self.high))

    def _newton_step(self, x: Numbers, lower: Numbers, upper: Numbers) -> Numbers:
        (reached_lower, reached_upper), density = self._log_tails(x), self._logpdf(x)
        forward = np.exp(lower - density) - np.exp(reached_lower - density)
        step = where(lower < upper, forward, np.exp(reached_upper - density) - np.exp(upper - density))
        return where(np.isfinite(step), clip(x + step, *self._bounds()), x)

    def _moment(self, order: float) -> Numbers:
        base = self.base
        if order == 1 and isinstance(base, Normal):
            return _normal_mean_and_variance(base, self.low, self.high)[0]
        # The ratio of two masses would not place the mean of a very narrow law within its own spread.
        if order == 1 and not self.shape and isinstance(base, PowerForm) and base._size() > _NARROW:
            return super()._moment(order)
        if isinstance(base, PowerForm) and all_of(base._converges(order * base.exponent)):
            log_mass = base._tilted(order * base.exponent)._log_between(self.low, self.high, self.closed)
            moment = base._moment(order) * np.exp(log_mass - self.log_mass)
            if all_of((moment > 0) & np.isfinite(moment) & (self.log_mass > -1e3)):
                return moment
        return super()._moment(order)

    def _var(self) -> Numbers:
        if isinstance(self.base, Normal):
            return _normal_mean_and_variance(self.base, self.low, self.high)[1]
        return super()._var()

    def _mode(self) -> Numbers:
        if isinstance(self.base, LocationScale | GammaPower):
            return clip(self.base._mode(), self.low, self.high)
        return super()._mode()


def _normal_mean_and_variance(law: Normal, low: Numbers, high: Numbers) -> Pair:
    """By a fixed rule about the mode. The textbook formulas lose all their digits in a far tail or a narrow range."""
    mode = clip(law.loc + 0 * law.scale, low, high)
    slope, *ends = (np.asarray(x / law.scale)[..., None] for x in (mode - law.loc, low - mode, high - mode))
    # The log density has fallen by 45 at this distance from the mode.
    reach = 90 / (abs(slope) + np.hypot(slope, np.sqrt(90)))
    start, end = np.maximum(ends[0], -reach), np.minimum(ends[1], reach)
    nodes, weights = legendre_rule(48)
    t = start + (end - start) * nodes
    masses = weights * np.exp(-t * (slope + t / 2))
    masses /= masses.sum(axis=-1, keepdims=True)
    shift = (masses * t).sum(axis=-1, keepdims=True)
    return mode + law.scale * shift[..., 0], law.scale**2 * (masses * (t - shift) ** 2).sum(axis=-1)


class _TruncatedLattice(_Restricted, Lattice):
    """A truncated law on the whole numbers, which stays on them. Its ends are whole, and within the base's."""

    base: Lattice

    def _bounds(self) -> Pair:
        return self.low, self.high

    def _log_mass(self, k: Numbers) -> Numbers:
        return np.minimum(self.base._log_mass(k) - self.log_mass, 0.0)

    def _tails_at(self, k: Numbers) -> Pair:
        lower = self.base._log_between(self.low, k, (True, True))
        upper = self.base._log_between(k, self.high, (False, True))
        return complementary(lower - self.log_mass, upper - self.log_mass)

    def _rough_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        return self.base._rough_quantile(lower, upper)

    def _mode(self) -> Numbers:
        return self._best_near(self.base._mode())

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        if self.shape or self.log_mass < _LOG_RAREST_WAITED_FOR:
            return super()._draw(size, rng)
        draws = np.full(size, np.nan)
        while (outside := ~((draws >= self.low) & (draws <= self.high))).any():
            draws[outside] = self.base._draw((int(outside.sum()),), rng)
        return draws[()]


def truncate(law: Law, region: Region) -> Law:
    if not all_of(law.log_prob(region) > -np.inf):
        raise _no_mass(law, region.describe())
    if law.domain <= region:
        return law
    if isinstance(law, Table):
        return law.only(region.contains(law.values))
    if isinstance(law, Mixture):
        return _mixed(law.log_weights, [(part, region) for part in law.laws])
    if len(region.intervals) > 1:
        return _mixed([0.0] * len(region.intervals), [(law, Region([piece])) for piece in region.intervals])
    low, high, closed_low, closed_high = region.intervals[0]
    return _on_interval(law, np.float64(low), np.float64(high), (closed_low, closed_high))


def _mixed(log_weights: Any, parts: list[tuple[Law, Region]]) -> Law:
    """The mixture of several truncations, each weighted by the probability of its region."""
    logs, laws = [], []
    for log_weight, (law, region) in zip(log_weights, parts, strict=True):
        log_mass = law.log_prob(region)
        if any_of(possible := log_mass > -np.inf):
            logs.append(log_weight + log_mass)
            laws.append(truncate(law if all_of(possible) else _only(law, possible), region))
    return laws[0] if len(laws) == 1 and not np.ndim(logs[0]) else Mixture(logs, laws)


def _only(law: Law, possible: Any) -> Law:
    """The batch, with a stand-in for each law that has no mass in the region and so will get no weight."""
    rows = np.where(possible, np.arange(possible.size).reshape(possible.shape), np.argmax(possible))
    return law.take(possible.shape, rows)


def _on_interval(law: Law, low: Numbers, high: Numbers, closed: Closed) -> Law:
    start, end = law._bounds()
    if isinstance(law, Lattice):
        low, high = whole_ends(low, high, closed)
    first, last = np.maximum(low, start), np.minimum(high, end)
    match law:
        case Uniform() | PowerLaw() | ExponentialTilt() | DiscreteUniform():
            return law._with(low=first, high=last)
        case Lattice():
            return _TruncatedLattice(law.base if isinstance(law, _TruncatedLattice) else law, first, last)
        case Normal() if all_of((law.loc == 0) & (low == 0) & (high == np.inf)):
            return GammaPower(0.5, np.sqrt(2) * law.scale + law.loc, 0.5)
        case Truncated() if not law.has_atoms:
            return Truncated(law.base, first, last)
        case Mapped() if law.has_atoms and not law.function.shape:
            ends = law._oriented(law._preimage(low), law._preimage(high))
            base = _on_interval(
                law.base, *ends, closed if law.function.increasing else (closed[1], closed[0])
            )
            return law._with(base=base)
    return Truncated(law, low, high, closed)


def _no_mass(law: Law, place: str) -> Error:
    return Error(
        f"{law} has probability zero on {place}, so it cannot be truncated to that. Widen the range."
    )
