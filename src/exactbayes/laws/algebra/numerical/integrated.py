"""What all laws share whose every probability is a sum or an integral over another law."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from exactbayes.arrays import Floats, Indices, nearest
from exactbayes.engine.accuracy import WORST_ERROR
from exactbayes.engine.line.graded import Feature, log_graded_integrals
from exactbayes.errors import Error
from exactbayes.laws.algebra.checks import TooFar
from exactbayes.laws.algebra.numerical.atoms import Listed
from exactbayes.laws.algebra.numerical.features import between, centres, singular_points
from exactbayes.laws.algebra.numerical.interpolation import DensityTable
from exactbayes.laws.algebra.numerical.tabulated import Tabulated
from exactbayes.laws.algebra.numerical.tail_divergence import RareValues, rare_quantiles
from exactbayes.laws.algebra.numerical.tolerances import (
    ATOM_DEPTH,
    DEPTHS,
    ERROR,
    HUGE,
    LOG_ERROR,
    MARGIN,
    SUM_ERROR,
)
from exactbayes.laws.inversion import newton_quantile, search_quantile, whole_quantile
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.mapped import Mapped
from exactbayes.laws.near_ends import limit_of
from exactbayes.laws.probability import as_leading
from exactbayes.laws.work import MOST_LISTED, limited, spend, too_hard
from exactbayes.numerics.inverse_tails import normal_quantile
from exactbayes.numerics.logs import Numbers, any_of, both_tails, log_sum_exp, quiet, where
from exactbayes.results import Method

Kind: TypeAlias = Literal["density", "mass", "tail", "tail before"]

# A tail above this is no longer the smaller one, and gives its complement too few digits.
_LOG_LARGE = np.log(0.8)
_ROWS_AT_ONCE = 512
_STEPS_OF_A_SEARCH = 10
_TERMS_AT_ONCE = 1_000_000


_SLIGHT: ContextVar[float] = ContextVar("slight", default=-np.inf)


@contextmanager
def tolerating(log_value: float) -> Iterator[None]:
    """In a search, or inside another integral, an absolute error below some level does no harm."""
    token = _SLIGHT.set(log_value)
    try:
        yield
    finally:
        _SLIGHT.reset(token)


class Estimate:
    """Log values, their relative errors, and the log of what was left out on the way."""

    def __init__(self, logs: Floats, errors: Numbers = 0.0, log_floor: float = -np.inf) -> None:
        self.logs, self.errors, self.log_floor = logs, errors + np.zeros(logs.shape), log_floor

    def __add__(self, other: "Estimate") -> "Estimate":
        logs = np.logaddexp(self.logs, other.logs)
        errors = sum(np.nan_to_num(each.errors * np.exp(each.logs - logs)) for each in (self, other))
        return Estimate(logs, errors, max(self.log_floor, other.log_floor))


class Integrated(Law):
    """A subclass gives `_estimate`, `_bounds`, `_draw` and its moments.

    Attributes:
        finest: How near to an end, as a share of its width, its density is still clear of rounding.
    """

    _nesting: int = 1
    _is_whole: bool = False
    finest: float = 0.0
    text: str | None = None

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
        summed = all(law.is_discrete for law in self._inputs()[-1:]) and "quadrature" not in methods
        return "enumeration" if summed else "quadrature"

    @cached_property
    def error(self) -> Any:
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

    @property
    def representation(self) -> str | None:
        return self.text

    @cached_property
    @quiet
    def atoms(self) -> Floats:
        return self._list_atoms(ATOM_DEPTH)[0] if self.has_atoms else np.empty(0)

    def _list_atoms(self, depth: float) -> tuple[Floats, float]:
        raise NotImplementedError

    def described(self, text: str) -> Self:
        """This law, to be printed as that text."""
        return self._with(text=text)

    @cached_property
    def _tables(self) -> dict[float, Law]:
        return {}

    @quiet
    def tabulated(self, depth: float) -> Law:
        """A stand-in for this single law that is quick to evaluate, down to `exp(-depth)`."""
        if depth not in self._tables:
            with limited(), tolerating(-np.inf):
                self._tables[depth] = self._listed(depth) if self.is_discrete else self._interpolated(depth)
        return self._tables[depth]

    def _listed(self, depth: float) -> Listed:
        atoms, missing = self._list_atoms(depth)
        return Listed(atoms, self._unchecked("mass", atoms, depth)[0], missing)

    def _interpolated(self, depth: float) -> Tabulated:
        low, high = self._bounds()
        edges = sorted({float(low), float(high), *map(float, singular_points(self))})
        table = DensityTable(
            lambda x: self._unchecked("density", x, depth), edges, self._rough_centres, depth, self.finest
        )
        hints = np.array([mark.place for mark in self._rough_centres])
        if self._nesting > 3 and not self.has_atoms:
            # An error in the total would double with each doubling of the copies.
            table.log_total = Tabulated(self, table, hints, depth).integral.log_value
        return Tabulated(self, table, hints, depth)

    @cached_property
    def _rough_centres(self) -> list[Feature]:
        """Rough centres. They come from a few draws, and decide only where the exact work starts."""
        # Two draws that both overflow have no difference.
        draws = np.sort(np.nan_to_num(self._draw((65, *self.shape), np.random.default_rng(0))), axis=0)
        return [between(*np.clip(draws[[10, 32, 54]], -HUGE, HUGE))]

    def _chunked(
        self, kind: Kind, z: Floats, lower: Any, rows: Any, shape: Any, depth: float, wide: bool
    ) -> Estimate:
        found = Estimate(np.empty(z.size))
        for start in range(0, z.size, _ROWS_AT_ONCE):
            at = slice(start, start + _ROWS_AT_ONCE)
            part = self.take(shape, rows[at])._estimate(kind, z[at], lower[at], depth, wide=wide)
            found.logs[at], found.errors[at] = part.logs, part.errors
            found.log_floor = max(found.log_floor, part.log_floor)
        return found

    def _unchecked(self, kind: Kind, z: Floats, depth: float) -> tuple[Floats, Floats]:
        """Log values and their errors for a table, which has checks of its own."""
        unused = np.zeros(z.size, dtype=np.intp)
        found = self._chunked(kind, z, unused, unused, (), depth, False)
        doubtful = ~(found.errors <= ERROR / 5 + LOG_ERROR / 10 * abs(found.logs)) & (found.logs > -depth)
        if (again := np.flatnonzero(doubtful)).size:
            better = self._chunked(kind, z[again], unused[again], unused[again], (), depth, True)
            found.logs[again], found.errors[again] = better.logs, better.errors
        return found.logs, found.errors

    def _checked(self, kind: Kind, z: Floats, lower: Any, rows: Any, shape: tuple[int, ...]) -> Floats:
        with limited(z.size):
            return self._deepened(kind, z, lower, rows, shape)

    def _deepened(self, kind: Kind, z: Floats, lower: Any, rows: Any, shape: tuple[int, ...]) -> Floats:
        """Values that are right to the law's error, at the least depth that each needs."""
        logs, waiting, wide, level = np.empty(z.size), np.arange(z.size), False, 0
        # Next to an end, the rounding of z itself moves the answer by more than the law's error.
        ends = (np.broadcast_to(end, shape).ravel()[rows] for end in self._bounds())
        blur = 64 * np.spacing(abs(z)) / np.minimum(*(abs(z - end) for end in ends))
        while waiting.size:
            with tolerating(-np.inf):
                found = self._chunked(
                    kind, z[waiting], lower[waiting], rows[waiting], shape, DEPTHS[level], wide
                )
            logs[waiting] = found.logs
            noise = np.minimum(LOG_ERROR * abs(found.logs), np.inf if wide else 1e-2)
            rough = ~(found.errors <= self.error + noise + blur[waiting])
            # A density is compared with the probability left out on the scale of the law.
            weight = found.logs + (self._log_width(shape, rows[waiting]) if kind == "density" else 0.0)
            shallow = weight < found.log_floor + MARGIN
            if found.log_floor < (slight := _SLIGHT.get()):
                rough &= ~(weight + np.log(np.fmin(found.errors, 1.0)) < slight)
                shallow[:] = False
            if level and kind in ("density", "mass"):
                shallow &= self._is_unlisted(z[waiting], DEPTHS[level]) | (found.logs > -np.inf)
            if (shallow.any() and level == len(DEPTHS) - 1) or (rough.any() and wide and not shallow.any()):
                raise self._unresolved(z[waiting][rough | shallow][0], far=bool(shallow.any()))
            waiting, wide, level = (
                waiting[rough | shallow],
                wide or bool((rough & ~shallow).any()),
                level + bool(shallow.any()),
            )
        return logs

    def _is_unlisted(self, z: Floats, depth: float) -> Any:
        """Whether a mass of zero may be owed to where the tables end, and not to a gap in the support."""
        if not self.is_discrete or self._nesting == 1:
            return False
        atoms = self._list_atoms(depth)[0]
        return (z < atoms[0]) | (z > atoms[-1])

    def _log_width(self, shape: tuple[int, ...], rows: Any) -> Numbers:
        return (
            np.log(np.broadcast_to(self._rough_centres[0].width, shape).ravel()[rows])
            if self._nesting > 1 or self.has_atoms
            else 0.0
        )

    def _unresolved(self, z: float, *, far: bool) -> Error:
        cause = "lies too far out in a tail" if far else "is lost to rounding, or too rough to integrate,"
        return too_hard(f"At {z:g}, this law {cause} for an answer that can be trusted.")

    def _flattened(self, x: Numbers) -> tuple[tuple[int, ...], Floats, Floats, Floats]:
        shape = np.broadcast_shapes(np.shape(x), self.shape)
        z, low, high = (np.broadcast_to(each, shape).ravel() for each in (x, *self._bounds()))
        return shape, z, low, high

    def _pointwise(self, kind: Kind, x: Numbers) -> Numbers:
        shape, z, low, high = self._flattened(x)
        possible = (z >= low) & (z <= high) & (z % 1 == 0 if self._is_whole else np.isfinite(z))
        logs, rows = np.full(z.size, -np.inf), np.flatnonzero(possible)
        logs[rows] = self._checked(kind, z[rows], np.zeros(rows.size, dtype=bool), rows, shape)
        return logs.reshape(shape)[()]

    def _logpdf(self, x: Numbers) -> Numbers:
        if self.is_discrete:
            return self._nothing(x)
        low, high = self._bounds()
        if not any_of(inwards := (1.0 * (x == low) - (x == high)) * np.isfinite(x)):
            return self._pointwise("density", x)
        # At an end the density is its limit, which the power law just inside tells.
        step = inwards * np.maximum(
            1e-10 * self._rough_centres[0].width, 1e-9 * np.where(inwards, abs(x), 0.0)
        )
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
        shape, z, low, high = self._flattened(x)
        below = (z < low) | (z == -np.inf) | ((z == low) & (kind == "tail before" or not self.has_atoms))
        above = (z > high) | (z == np.inf) | ((z == high) & (kind == "tail"))
        lower = below | (~above & (z < np.broadcast_to(self._middle(), shape).ravel()))
        logs, rows = np.full(z.size, -np.inf), np.flatnonzero(~(below | above | np.isnan(z)))
        logs[rows] = self._checked(kind, z[rows], lower[rows], rows, shape)
        if (rows := np.flatnonzero(logs > _LOG_LARGE)).size:
            lower[rows] = ~lower[rows]
            logs[rows] = self._checked(kind, z[rows], lower[rows], rows, shape)
        return both_tails(np.minimum(logs, 0.0).reshape(shape)[()], lower.reshape(shape)[()])

    def _middle(self) -> Numbers:
        return self._rough_centres[0].place

    def _nearest_atom(self, x: Numbers) -> Numbers:
        if self._is_whole:
            return np.clip(np.rint(x), *self._bounds())
        return nearest(self.atoms, x) if self.atoms.size else np.full(np.shape(x), np.inf)[()]

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        values = np.broadcast(lower, np.empty(self.shape)).size
        with limited(_STEPS_OF_A_SEARCH * values), tolerating(np.min(np.minimum(lower, upper)) - MARGIN - 2):
            return self._searched(lower, upper)

    def _searched(self, lower: Numbers, upper: Numbers) -> Numbers:
        place, width = self._rough_centres[0][:2]
        start = place + width * np.clip(normal_quantile(lower, upper), -3, 3)
        low, high = self._bounds()
        start = np.where((start > low) & (start < high), start, place)
        if self._is_whole:
            return whole_quantile(self, lower, upper, start, width)
        if not self.has_atoms:
            return newton_quantile(self, lower, upper, start, width)
        x = search_quantile(self, lower, upper, start, width)
        atom = self._nearest_atom(x)
        return where(abs(atom - x) <= 1e-12 * (abs(x) + width), atom, x)

    @property
    def rare_values(self) -> RareValues:
        return RareValues()

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        if (least := self.rare_values.log_least(log_f)) == np.inf:
            return least
        if (found := self._log_expect_within_tables(log_f)) < least - MARGIN:
            raise too_hard("This expectation rests on a part of the tail that is too far out to resolve.")
        return found

    def _log_expect_within_tables(self, log_f: Callable[[Any], Any]) -> Numbers:
        if self.is_discrete:
            return settled(lambda depth: self.tabulated(depth)._log_expect(log_f))
        try:
            return self.tabulated(DEPTHS[0])._log_expect(log_f)
        except TooFar:
            return self.tabulated(DEPTHS[1])._log_expect(log_f)

    def _mode(self) -> Numbers:
        return self._each(_heaviest_whole if self._is_whole else lambda law: quick(law, DEPTHS[0])._mode())


def settled(down_to: Callable[[float], Numbers]) -> Numbers:
    """The log of a sum over atoms down to some depth, if the lightest of them make no difference to it."""
    rough, fine = down_to(DEPTHS[0] * 2 / 3), down_to(DEPTHS[0])
    if not (rough == fine or abs(rough - fine) <= ERROR / 5):
        raise too_hard("This expectation rests on a part of the tail that is too far out to sum.")
    return fine


def quantity(law: Law, kind: Kind, x: Floats, lower: Any) -> Floats:
    """The log density, the log mass, or the lower or upper log tail."""
    if kind in ("density", "mass"):
        return np.asarray(law._logpdf(x) if kind == "density" else law._logpmf(x))
    if law.is_discrete:
        spend((law._tail_cost - 1) * np.prod(np.broadcast_shapes(np.shape(x), law.shape)))
    below, above = law._log_tails(x) if kind == "tail" else law._log_tails_before(x)
    return np.asarray(np.where(lower, below, above))


def integrated_over(
    law: Law,
    count: int,
    log_term: Callable[[Floats, Floats, Indices], Floats],
    limits: Pair,
    features: list[Feature],
    *,
    wide: bool,
) -> Estimate:
    """For each of `count` rows, the integral of the density times a term.

    That gets the values as a place and an offset, and a column of the rows. The law is single or has those rows.
    """

    def factors(place: Floats, offset: Floats, rows: Indices) -> Pair:
        spend(offset.size)
        column = rows[:, None]
        return law.take((count,), column)._logpdf(place + offset), log_term(place, offset, column)

    return Estimate(*log_graded_integrals(factors, count, *limits, features, wide=wide))


def summed_over(law: Law, count: int, depth: float, log_term: Callable[[Floats], Floats]) -> Estimate:
    """For each of `count` rows, the sum over the atoms of their masses times a term, which gets a column of them."""
    atoms, missing = law._list_atoms(depth)
    return Estimate(log_sum_at(law, atoms, count, log_term), 0.0, missing)


def log_sum_at(law: Law, atoms: Floats, count: int, log_term: Callable[[Floats], Floats]) -> Floats:
    logs, step = np.full(count, -np.inf), max(1, _TERMS_AT_ONCE // count)
    for start in range(0, atoms.size, step):
        column = as_leading(atoms[start : start + step], 1)
        spend(column.size * count)
        masses = law._logpmf(column)
        logs = np.logaddexp(
            logs, log_sum_exp(np.where(masses > -np.inf, masses + log_term(column), -np.inf), axis=0)
        )
    return logs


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
