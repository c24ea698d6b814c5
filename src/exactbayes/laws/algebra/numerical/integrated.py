"""What all laws share whose every probability is a sum or an integral over another law."""

from collections.abc import Callable
from functools import cached_property, partial
from math import prod
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices, nearest
from exactbayes.engine.accuracy import WORST_ERROR
from exactbayes.engine.line.graded import Factors, Feature, log_graded_integrals
from exactbayes.errors import Error
from exactbayes.laws.algebra.checks import TooFar, too_far
from exactbayes.laws.algebra.numerical.atoms import Listed
from exactbayes.laws.algebra.numerical.features import centres, feature_at
from exactbayes.laws.algebra.numerical.interpolation import Interpolated
from exactbayes.laws.algebra.numerical.tail_divergence import RareValues, rare_quantiles
from exactbayes.laws.batch import memoised
from exactbayes.laws.inversion import newton_quantile, normal_guess, search_quantile, whole_quantile
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.mapped import Mapped
from exactbayes.laws.near_ends import limit_of
from exactbayes.laws.tolerances import (
    ATOM_DEPTH,
    DEPTHS,
    ERROR,
    HUGE,
    LOG_ERROR,
    MARGIN,
    SAME,
    SUM_ERROR,
)
from exactbayes.laws.work import MOST_LISTED, limited, log_tolerance, spend, tolerating, too_hard
from exactbayes.numerics.logs import Numbers, any_of, both_tails, log_sum_exp, quiet, where
from exactbayes.results import Method

Kind: TypeAlias = Literal["density", "mass", "tail", "tail before", "excess"]
"""What is asked at z. A "tail before" leaves an atom at z to the upper side, and "excess" is E max(X - z, 0)."""

# A tail above this is no longer the smaller one, and gives its complement too few digits.
_LOG_LARGE = np.log(0.8)
_ROWS_AT_ONCE = 512
_STEPS_OF_A_SEARCH = 20
_TERMS_AT_ONCE = 1_000_000


class Estimate:
    """Log values, their relative errors, and the log of what was left out on the way."""

    def __init__(self, logs: Floats, errors: Numbers = 0.0, log_floor: float = -np.inf) -> None:
        self.logs, self.errors, self.log_floor = logs, errors + np.zeros(logs.shape), log_floor

    def __add__(self, other: "Estimate") -> "Estimate":
        logs = np.logaddexp(self.logs, other.logs)
        errors = sum(np.nan_to_num(each.errors * np.exp(each.logs - logs)) for each in (self, other))
        return Estimate(logs, errors, max(self.log_floor, other.log_floor))


class _Points(NamedTuple):
    """Flat arrays: each z, whether its lower tail is meant, which law of the batch, and the ends of that law."""

    z: Floats
    lower: Flags
    rows: Indices
    low: Floats
    high: Floats

    def at(self, which: Any) -> "_Points":
        return _Points(*(column[which] for column in self))


class Integrated(Law):
    """A subclass gives `_estimate`, `_bounds`, `_draw` and its moments, and `_list_atoms` if it has any.

    Attributes:
        has_density: Whether `_estimate` can give the density.
        finest: How near to an end, as a share of its width, its density is still clear of rounding.
    """

    _nesting: int = 1
    _is_whole: bool = False
    finest: float = 0.0
    has_density: bool = True

    def _estimate(self, kind: Kind, z: Floats, lower: Any, depth: float, *, wide: bool) -> Estimate:
        """The log of the quantity at each z. The law is single, or has one row for each z."""
        raise NotImplementedError

    def _inputs(self) -> tuple[Law, ...]:
        raise NotImplementedError

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return super().shape

    @cached_property
    def method(self) -> Method:
        methods = {law.method for law in self._inputs()}
        if sampled := methods & {"simulation", "quasi-Monte Carlo"}:
            return max(sampled)
        summed = self._inputs()[-1].is_discrete and "quadrature" not in methods
        return "enumeration" if summed else "quadrature"

    @cached_property
    def _own_error(self) -> Any:
        own = ERROR if self.method == "quadrature" else SUM_ERROR
        inherited = (np.max(law.error) * (4 if law.method == "closed form" else 1) for law in self._inputs())
        return float(max(own, self._rounding(), *inherited))

    @quiet
    def _rounding(self) -> float:
        """A narrow law far from zero feels the last digit of the values that are averaged over."""
        over = self._inputs()[-1]
        if self.shape or over.is_discrete or over._nesting:
            return 0.0
        return min(
            max(float(16 * np.spacing(abs(each.place)) / each.width) for each in centres(over)), WORST_ERROR
        )

    @cached_property
    @quiet
    def atoms(self) -> Floats:
        return self._list_atoms(ATOM_DEPTH)[0] if self.has_atoms else np.empty(0)

    @memoised
    @quiet
    def tabulated(self, depth: float) -> Law:
        """A stand-in for this single law that is quick to evaluate, down to `exp(-depth)`."""
        with limited(), tolerating(-np.inf):
            if self.is_discrete:
                return self._listed(depth)
            return Interpolated(
                self, partial(self._unchecked, "density", depth), self._bulk, depth, self.finest
            )

    def _listed(self, depth: float) -> Listed:
        atoms, missing = self._list_atoms(depth)
        return Listed(atoms, self._unchecked("mass", depth, atoms)[0], missing)

    @cached_property
    def _bulk(self) -> Feature:
        """A rough centre and width. They come from a few draws, and decide only where the exact work starts."""
        # Two draws that both overflow have no difference.
        draws = np.sort(np.nan_to_num(self._draw((65, *self.shape), np.random.default_rng(0))), axis=0)
        return feature_at(*np.clip(draws[[10, 32, 54]], -HUGE, HUGE))

    def _flattened(self, x: Numbers) -> tuple[tuple[int, ...], _Points]:
        """The shape of the answer at x, and a point for each of its entries."""
        shape, rows = np.broadcast_shapes(np.shape(x), self.shape), np.arange(prod(self.shape))
        columns = (x, False, rows.reshape(self.shape), *self._bounds())
        return shape, _Points(*(np.broadcast_to(each, shape).ravel() for each in columns))

    def _in_chunks(self, kind: Kind, points: _Points, depth: float, *, wide: bool) -> Estimate:
        found = Estimate(np.empty(points.z.size))
        for start in range(0, points.z.size, _ROWS_AT_ONCE):
            z, lower, rows, *_ = points.at(chunk := slice(start, start + _ROWS_AT_ONCE))
            part = self.take(self.shape, rows)._estimate(kind, z, lower, depth, wide=wide)
            found.logs[chunk], found.errors[chunk] = part.logs, part.errors
            found.log_floor = max(found.log_floor, part.log_floor)
        return found

    def _unchecked(self, kind: Kind, depth: float, z: Floats) -> tuple[Floats, Floats]:
        """Log values and their errors for a table, which has checks of its own."""
        points = self._flattened(z)[1]
        found = self._in_chunks(kind, points, depth, wide=False)
        again = ~(found.errors <= ERROR / 5 + LOG_ERROR / 10 * abs(found.logs)) & (found.logs > -depth)
        better = self._in_chunks(kind, points.at(again), depth, wide=True)
        found.logs[again], found.errors[again] = better.logs, better.errors
        return found.logs, found.errors

    def _checked(self, kind: Kind, points: _Points, wanted: Flags) -> Floats:
        """Log values that are right to the law's error where they are wanted, and -inf elsewhere.

        Those that are rough are integrated again more widely, and those that rest on what the tables leave out
        with deeper tables. Then they are refused.
        """
        logs, waiting, wide, level = np.full(wanted.size, -np.inf), np.flatnonzero(wanted), False, 0
        slight = log_tolerance()
        with limited(waiting.size), tolerating(-np.inf):
            while waiting.size:
                z, _, rows, low, high = pending = points.at(waiting)
                found = self._in_chunks(kind, pending, DEPTHS[level], wide=wide)
                logs[waiting] = weight = found.logs
                # Next to an end, the rounding of z itself moves the answer by more than the law's error.
                blur = 64 * np.spacing(abs(z)) / np.minimum(abs(z - low), abs(z - high))
                noise = np.minimum(LOG_ERROR * abs(found.logs), np.inf if wide else 1e-2)
                rough = ~(found.errors <= self.error + noise + blur)
                if kind == "density" and (self._nesting > 1 or self.has_atoms):
                    # A density is compared with the probability left out on the scale of the law.
                    weight = weight + np.log(np.broadcast_to(self._bulk.width, self.shape).ravel()[rows])
                shallow = weight < found.log_floor + MARGIN
                if found.log_floor < slight:
                    rough &= ~(weight + np.log(np.fmin(found.errors, 1.0)) < slight)
                    shallow[:] = False
                if level and kind in ("density", "mass"):
                    shallow &= self._is_unlisted(z, DEPTHS[level]) | (found.logs > -np.inf)
                if shallow.any() and level == len(DEPTHS) - 1:
                    raise _untrusted(z[shallow][0], "lies too far out in a tail")
                if rough.any() and wide and not shallow.any():
                    raise _untrusted(z[rough][0], "is lost to rounding, or too rough to integrate,")
                waiting, level = waiting[rough | shallow], level + bool(shallow.any())
                wide |= bool((rough & ~shallow).any())
        return logs

    def _is_unlisted(self, z: Floats, depth: float) -> Any:
        """Whether a mass of zero may be owed to where the tables end, and not to a gap in the support."""
        if not self.is_discrete or self._nesting == 1:
            return False
        atoms = self._list_atoms(depth)[0]
        return (z < atoms[0]) | (z > atoms[-1])

    def _pointwise(self, kind: Kind, x: Numbers) -> Numbers:
        shape, points = self._flattened(x)
        z, _, _, low, high = points
        possible = (z >= low) & (z <= high) & (z % 1 == 0 if self._is_whole else np.isfinite(z))
        return self._checked(kind, points, possible).reshape(shape)[()]

    def _logpdf(self, x: Numbers) -> Numbers:
        if self.is_discrete:
            return self._nothing(x)
        low, high = self._bounds()
        if not any_of(inwards := (1.0 * (x == low) - (x == high)) * np.isfinite(x)):
            return self._pointwise("density", x)
        # At an end the density is its limit, which the power law just inside tells.
        step = inwards * np.maximum(1e-10 * self._bulk.width, 1e-9 * np.where(inwards, abs(x), 0.0))
        near, farther = self._pointwise("density", x + step), self._pointwise("density", x + 2 * step)
        return where(inwards != 0, limit_of(near, farther), near)

    def _logpmf(self, x: Numbers) -> Numbers:
        return np.minimum(self._pointwise("mass", x), 0.0) if self.has_atoms else self._nothing(x)

    def _log_tails(self, x: Numbers) -> Pair:
        return self._tails("tail", x)

    def _log_tails_before(self, x: Numbers) -> Pair:
        return self._tails("tail before", x) if self.has_atoms else self._log_tails(x)

    def _tails(self, kind: Kind, x: Numbers) -> Pair:
        """The tail that looks the smaller is integrated, and the other only if that was wrong."""
        if self._is_whole:
            kind, x = "tail", np.floor(x) if kind == "tail" else np.ceil(x) - 1
        shape, points = self._flattened(x)
        z, _, _, low, high = points
        below = (z < low) | (z == -np.inf) | ((z == low) & (kind == "tail before" or not self.has_atoms))
        above = (z > high) | (z == np.inf) | ((z == high) & (kind == "tail"))
        lower = below | (~above & (z < np.broadcast_to(self._bulk.place, shape).ravel()))
        logs = self._checked(kind, points._replace(lower=lower), ~(below | above | np.isnan(z)))
        if (large := logs > _LOG_LARGE).any():
            lower = lower ^ large
            logs[large] = self._checked(kind, points._replace(lower=lower), large)[large]
        return both_tails(np.minimum(logs, 0.0).reshape(shape)[()], lower.reshape(shape)[()])

    def _nearest_atom(self, x: Numbers) -> Numbers:
        if self._is_whole:
            return np.clip(np.rint(x), *self._bounds())
        return nearest(self.atoms, x) if self.atoms.size else np.full(np.shape(x), np.inf)[()]

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        place, width = self._bulk.place, self._bulk.width
        start = normal_guess(self, lower, upper, place, width)
        slight = np.min(np.minimum(lower, upper)) - MARGIN - 2
        with limited(_STEPS_OF_A_SEARCH * start.size), tolerating(slight):
            if self._is_whole:
                return whole_quantile(self, lower, upper, start, width)
            if self.has_density and not self.has_atoms:
                return newton_quantile(self, lower, upper, start, width)
            x = search_quantile(self, lower, upper, start, width)
            atom = self._nearest_atom(x)
        return where(abs(atom - x) <= 100 * SAME * (abs(x) + width), atom, x)

    @property
    def rare_values(self) -> RareValues:
        return RareValues()

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        if (least := self.rare_values.log_least(log_f)) == np.inf:
            return least
        if (found := self._log_expect_within_tables(log_f)) < least - MARGIN:
            raise too_far()
        return found

    def _log_expect_within_tables(self, log_f: Callable[[Any], Any]) -> Numbers:
        if self.is_discrete:
            return log_converged_sum(lambda depth: self.tabulated(depth)._log_expect(log_f))
        try:
            return self.tabulated(DEPTHS[0])._log_expect(log_f)
        except TooFar:
            return self.tabulated(DEPTHS[1])._log_expect(log_f)

    def _mode(self) -> Numbers:
        return self._each(_heaviest_whole if self._is_whole else lambda law: quick(law, DEPTHS[0])._mode())


def _untrusted(z: float, cause: str) -> Error:
    return too_hard(f"At {z:g}, this law {cause} for an answer that can be trusted.")


def log_converged_sum(down_to: Callable[[float], Numbers]) -> Numbers:
    """The log of a sum over atoms down to some depth, if the lightest of them make no difference to it."""
    rough, fine = down_to(DEPTHS[0] * 2 / 3), down_to(DEPTHS[0])
    if not (rough == fine or abs(rough - fine) <= ERROR / 5):
        raise too_far()
    return fine


def quantity(law: Law, kind: Kind, x: Floats, lower: Any) -> Floats:
    """The log density, the log mass, or the lower or upper log tail."""
    if kind in ("density", "mass"):
        return np.asarray(law._logpdf(x) if kind == "density" else law._logpmf(x))
    if law.is_discrete:
        spend((law._tail_cost - 1) * np.prod(np.broadcast_shapes(np.shape(x), law.shape)))
    below, above = law._log_tails_before(x) if kind == "tail before" else law._log_tails(x)
    return np.asarray(np.where(lower, below, above))


def summed_over(
    law: Law, listed: tuple[Floats, float], count: int, log_term: Callable[[Floats], Floats]
) -> Estimate:
    """For each of `count` rows, the sum over a law's listed atoms of their masses times a term.

    That gets a column of them.
    """
    (atoms, missing), logs, step = listed, np.full(count, -np.inf), max(1, _TERMS_AT_ONCE // count)
    for start in range(0, atoms.size, step):
        column = atoms[start : start + step, None]
        spend(column.size * count)
        masses = law._logpmf(column)
        terms = np.where(masses > -np.inf, masses + log_term(column), -np.inf)
        logs = np.logaddexp(logs, log_sum_exp(terms, axis=0))
    return Estimate(logs, 0.0, missing)


def integrated_over(
    log_factors: Factors, count: int, limits: Pair, features: list[Feature], *, wide: bool, noise: float
) -> Estimate:
    """For each of `count` rows, the integral of a weight times a term. They get the rows as a column."""

    def counted(place: Floats, offset: Floats, rows: Indices) -> Pair:
        spend(offset.size)
        return log_factors(place, offset, rows[:, None])

    return Estimate(*log_graded_integrals(counted, count, *limits, features, wide=wide, noise=noise))


def _heaviest_whole(law: Law) -> Numbers:
    """The mode of a law on whole numbers. No value is heavier than the tail that holds it."""
    tail = min(law.pmf(law.median()), 0.25) / 2
    low, high = law.ppf(tail), law.isf(tail)
    if high - low > MOST_LISTED / 100:
        raise too_hard("This discrete law has too many values to search for its mode.")
    values = np.arange(low, high + 1)
    return values[law._logpmf(values).argmax()]


def quick(law: Law, depth: float) -> Law:
    """The same law, with each costly single law in it replaced by a table that reaches `exp(-depth)`."""
    if not law._nesting:
        return law
    if isinstance(law, Integrated):
        return law if law.shape else law.tabulated(depth)

    def changed(part: Any) -> Any:
        if isinstance(part, tuple):
            return tuple(map(changed, part))
        return quick(part, depth) if isinstance(part, Law) else part

    return law._with(**{name: changed(getattr(law, name)) for name in law._batched})


def rare_values_of(law: Law) -> RareValues:
    """Of a single law. They are empty where nothing is known of them."""
    if isinstance(law, Integrated):
        return law.rare_values
    if isinstance(law, Mapped):
        values, rarities = rare_values_of(law.base)
        return RareValues(law.function.forward(values), rarities)
    return rare_quantiles(law).extremes()
