"""A law that is known once one draw is given, averaged over that draw."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.line.graded import Feature
from exactbayes.laws import Affine
from exactbayes.laws.algebra.checks import too_far
from exactbayes.laws.algebra.numerical.features import features_of
from exactbayes.laws.algebra.numerical.integrated import (
    Estimate,
    Integrated,
    Kind,
    integrated_over,
    quantity,
    quick,
    rare_values_of,
    summed_over,
)
from exactbayes.laws.algebra.numerical.tail_divergence import RareValues, divergence, rare_quantiles
from exactbayes.laws.batch import Batch, as_leading, memoised
from exactbayes.laws.forms import PowerForm
from exactbayes.laws.inversion import tail_quantiles
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.mapped import LogNormal, Mapped
from exactbayes.laws.tolerances import DEPTHS, HUGE, LARGE, REMOTE, SAME, SUM_ERROR, TINY
from exactbayes.laws.work import MOST_LISTED, tolerating, too_hard
from exactbayes.numerics.logs import Numbers, all_of, any_of, log1mexp, quiet
from exactbayes.numerics.roots import find_root, maximise

# Each value of a double integral takes about a tenth of a second.
MOST_DOUBLE_INTEGRALS = 150
_MOST_CROSSINGS, _NEAR_AN_END = 4, 1e-10
_PROBES = np.log([0.21, 0.47, 0.83])
_TAILS = np.array([-650.0, -300, -100, -36, -20, -10, -5, -3, -2, -1.4, -1, -0.7])


class Given(Batch):
    """A law for each value of a draw. `bounds` holds all of their supports."""

    bounds: tuple[float, float] = (-np.inf, np.inf)
    finest = 0.0

    def at(self, values: Floats) -> Law:
        """A batch of laws, with the shape of the values broadcast against this object's."""
        raise NotImplementedError

    def at_atoms(self, values: Floats) -> Law:
        """As `at`, for values with mass, where a weight of zero is exact."""
        return self.at(values)

    def text(self, outer: Law) -> str:
        """The whole mixture, in the notation."""
        raise NotImplementedError


class Conditioned(Integrated):
    """The mixture of `given.at(s)` over an s with the law `outer`."""

    _batched = ("outer", "given")

    @quiet
    def __init__(self, outer: Law, given: Given) -> None:
        self.outer, self.given, self.finest = outer, given, given.finest
        probe = self._probe
        self._nesting = 1 + max(probe._nesting, outer._nesting)
        self.inner_integrals = probe._nesting * (not probe.is_discrete and not outer.is_discrete)
        if probe._nesting > 1 + (probe.is_discrete or outer.is_discrete) or (outer.shape and outer._nesting):
            raise too_hard("The shared draws here need more than two integrals, one inside the other.")
        self.fixed_atoms, self.has_density = self._fixed_atoms(probe)
        self.has_atoms = probe.has_atoms and (self.fixed_atoms is None or self.fixed_atoms.size > 0)
        if outer.is_discrete:
            # Rare values may give another kind of law. Zero, as a factor or a number of copies, makes an atom.
            probe = given.at(np.concatenate([self._grid, outer._nearest_atom(np.zeros((1, *self.shape)))]))
            self.has_atoms = probe.has_atoms
        self.has_atoms |= self._atoms_of_atoms.size > 0
        self.is_discrete = probe.is_discrete and self.has_density
        self._is_whole = self.is_discrete and probe._is_whole

    @cached_property
    def _probe(self) -> Law:
        return self.given.at(self._usual)

    @cached_property
    def _atoms_of_atoms(self) -> Floats:
        """Those that arise where a draw with both atoms and a density takes one of its atoms."""
        if self.outer.is_discrete or not self.outer.has_atoms or self._probe._is_whole:
            return np.empty(0)
        return self.given.at_atoms(as_leading(self.outer.atoms, len(self.shape))).atoms

    @cached_property
    def _usual(self) -> Floats:
        levels = as_leading(_PROBES, len(self.shape))
        return np.asarray(np.clip(self.outer._quantile(levels, log1mexp(levels)), -HUGE, HUGE))

    def _tail_values(self, log_tails: Floats) -> Floats:
        return np.clip(tail_quantiles(self.outer, log_tails, len(self.shape)), -HUGE, HUGE)

    def _fixed_atoms(self, probe: Law) -> tuple[Floats | None, bool]:
        """The atoms that stay where they are as a continuous draw varies, and whether there are no others."""
        if not probe.has_atoms or self.outer.is_discrete or probe._is_whole:
            return None, True
        seen = [
            law.atoms[law._logpmf(law.atoms) > -np.inf]
            for law in (probe[(row, *(0,) * len(self.shape))] for row in range(3))
        ]
        candidates, counts = np.unique(np.concatenate(seen), return_counts=True)
        return candidates[counts > 1], bool((counts > 1).all())

    @property
    def representation(self) -> str | None:
        return self.given.text(self.outer)

    def _inputs(self) -> tuple[Law, ...]:
        return self._probe, self.outer

    @memoised
    def _features(self, depth: float) -> list[Feature]:
        return features_of(quick(self.outer, depth))

    def _estimate(self, kind: Kind, z: Floats, lower: Any, depth: float, *, wide: bool) -> Estimate:
        if kind == "density" and not self.has_density:
            raise too_hard("Only the distribution function of this law can be had, not its density.")
        if self.inner_integrals and z.size > MOST_DOUBLE_INTEGRALS:
            raise too_hard(
                f"Each value of this law is a double integral, and the limit is {MOST_DOUBLE_INTEGRALS} a call."
            )
        outer = quick(self.outer, depth)
        found = Estimate(np.full(z.size, -np.inf), 0.0, outer._log_floor)
        if outer.has_atoms:
            listed = outer._list_atoms(depth)
            found += summed_over(
                outer, listed, z.size, lambda at: quantity(self._at_atoms(at), kind, z, lower)
            )
        if outer.is_discrete:
            return found

        limits, cut = _reach(outer, depth)
        crossings, features, mapped = self._crossings(z, *limits), self._features(depth), None
        if self._piled_at_an_end and not crossings:
            mapped = self._piled_at_an_end
            outer = quick(mapped.base, depth)
            (limits, cut), features = _reach(outer, depth), features_of(outer)

        def log_factors(place: Floats, offset: Floats, rows: Indices) -> Pair:
            values = place + offset
            given = self.given.take(z.shape, rows).at(
                np.asarray(mapped._forward(values)) if mapped else values
            )
            return outer.take(z.shape, rows)._logpdf(values), quantity(given, kind, z[rows], lower[rows])

        slight = -0.38 * depth if self.inner_integrals else -np.inf
        with tolerating(slight):
            averaged = integrated_over(
                log_factors, z.size, limits, features + crossings, wide=wide, noise=self.error
            )
        averaged.log_floor = max(cut, slight)
        return found + averaged

    @cached_property
    @quiet
    def _piled_at_an_end(self) -> Mapped | None:
        """The draw, if it has mass that floats cannot tell from an end, as the logistic of a Cauchy has at 1.

        Its base then serves as the variable of integration."""
        outer = self.outer
        if (
            not isinstance(outer, Mapped)
            or outer.shape
            or outer.has_atoms
            or not np.isinf(outer.base._bounds()).all()
        ):
            return None
        ends, far = np.array(outer._bounds()), self._tail_values(np.log([SUM_ERROR]))
        return outer if np.any(np.abs(far[:, None] - ends) < _NEAR_AN_END * np.abs(ends)) else None

    def _crossings(self, z: Floats, low: Numbers, high: Numbers) -> list[Feature]:
        """The values of the draw at which an end of the support passes z. Between two, a spike may hide."""
        ends = (np.broadcast_to(end, self._probe.shape) for end in self._probe._bounds())
        sides = [side for side, end in enumerate(ends) if end.ndim and any_of(end[0] != end[-1])]
        if not sides:
            return []
        coarse = np.broadcast_to(self._grid.reshape(len(self._grid), -1), (len(self._grid), z.size))
        steps = as_leading(np.arange(4) / 4, 1)
        inner = (coarse[:-1, None] * (1 - steps) + coarse[1:, None] * steps).reshape(-1, z.size)
        grid, rows, found = np.clip(np.vstack([inner, coarse[-1:]]), low, high), np.arange(z.size), []
        for side in sides:

            def excess(values: Floats, rows: Indices, side: int = side) -> Numbers:
                return self.given.take(z.shape, rows).at(values)._bounds()[side] - z[rows] + 0 * values

            changes = np.diff(excess(grid, rows) > 0, axis=0)
            for _ in range(min(changes.sum(axis=0).max(), _MOST_CROSSINGS)):
                first = changes.argmax(axis=0)
                place = find_root(excess, grid[first, rows], grid[first + 1, rows], args=(rows,))
                place = np.where(changes[first, rows], place, np.nan)
                found.append(
                    Feature(
                        place, grid[first + 1, rows] - grid[first, rows], True, 8 * np.spacing(abs(place))
                    )
                )
                changes[first, rows] = False
        return found

    def _at_atoms(self, atoms: Floats) -> Law:
        """Costly laws are kept, for the sake of their tables."""
        key = "laws at atoms", atoms.tobytes()
        law: Law = self._memo.get(key) or self.given.at_atoms(np.clip(atoms, *self.outer._bounds()))
        if law._nesting > 1:
            self._memo[key] = law
        return law

    @cached_property
    def _grid(self) -> Floats:
        """Values of the draw from one end of its support to the other."""
        grid = self._tail_values(_TAILS[(-30 if self.outer._nesting else -np.inf) < _TAILS])
        if self.outer.is_discrete:
            return grid
        low, high = self.outer._bounds()
        return np.asarray(np.clip(grid, np.nextafter(low, np.inf) + TINY, np.nextafter(high, -np.inf)))

    @memoised
    @quiet
    def _bounds(self) -> Pair:
        law = self.given.at(self._grid)
        low, high = (
            np.broadcast_to(end, np.broadcast_shapes(self._grid.shape, law.shape)) for end in law._bounds()
        )
        return 0.0 - self._farthest(-low, 0), self._farthest(high, 1)

    def _farthest(self, reached: Floats, side: int) -> Numbers:
        """The supremum of one end of the supports, signed so that farther out is greater."""
        sign = 2 * side - 1
        best, enclosing = reached.max(axis=0), sign * self.given.bounds[side]
        for last, before, bound in zip((0, -1), (1, -2), self.outer._bounds(), strict=True):
            still_growing = reached[last] - reached[before] > 10 * SAME * abs(reached[last])
            best = np.where(still_growing & (self._grid[last] != bound), enclosing, best)
        inside = best > np.maximum(reached[0], reached[-1])
        if any_of(inside := inside & (best < enclosing)):
            if self.shape or self.outer.is_discrete:
                return np.where(inside, enclosing, best)[()]
            best = maximise(lambda s: sign * self.given.at(s)._bounds()[side] + 0 * s, np.unique(self._grid))[
                1
            ]
        return np.where(abs(best - enclosing) < 1e-250 + SAME * abs(best), enclosing, best)[()] + 0.0

    @cached_property
    def breaks(self) -> tuple[Numbers, ...]:
        """Those of the laws at the ends of the draw's support, and zero, which a random scale makes singular."""
        if self.shape or self.is_discrete:
            return ()
        ends = [
            self._grid[at]
            for at, bound in zip((0, -1), self.outer._bounds(), strict=True)
            if np.isfinite(bound)
        ]
        laws = [self.given.at(np.array([end]))[0] for end in ends]
        points = {
            0.0,
            *(float(np.round(point, 14)) for law in laws for point in (*law._bounds(), *law.breaks)),
        }
        return tuple(
            np.float64(point) for point in sorted(points) if self._bounds()[0] < point < self._bounds()[1]
        )

    def _list_atoms(self, depth: float) -> tuple[Floats, float]:
        if not self.has_density and self.fixed_atoms is not None:
            return np.union1d(self.fixed_atoms, self._atoms_of_atoms), -np.inf
        if not self._is_whole:
            values, missing = (
                self.outer._list_atoms(depth) if self.outer.is_discrete else (self._grid, -np.inf)
            )
            law = self.given.at(as_leading(values, len(self.shape)) if self.outer.is_discrete else values)
            atoms = law.atoms
            has_mass = law._logpmf(as_leading(atoms, len(law.shape))) > -np.inf
            atoms = atoms[has_mass.reshape(atoms.size, -1).any(axis=1)] if atoms.size else atoms
            return np.union1d(atoms, self._atoms_of_atoms), missing
        depth = min(depth, DEPTHS[1] - 40)
        extremes = self.given.at(np.concatenate([self._tail_values(np.array([-depth])), self._grid[10:-10]]))
        low, high = float(np.min(extremes.ilogcdf(-depth))), float(np.max(extremes.ilogsf(-depth)))
        if not high - low <= MOST_LISTED / 100:
            raise too_hard("This discrete law has too many values to list, since each takes an integral.")
        whole = all_of((low <= self._bounds()[0]) & (high >= self._bounds()[1]))
        return np.arange(low, high + 1), -np.inf if whole else 2 - depth

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return self.given.at(np.asarray(self.outer._draw(size, rng)))._draw(size, rng)

    def _averaged(self, moment: Callable[[Law], Numbers], order: float) -> Numbers:
        """The mean over the draw of a moment given it. One that diverges anywhere settles the matter."""

        def at(values: Floats) -> Floats:
            flat = np.clip(np.ravel(values), -HUGE, HUGE)
            return np.broadcast_to(moment(self.given.at(flat)), flat.shape).reshape(np.shape(values))

        if self.outer.is_discrete and self._probe._nesting:
            return _mean_over_likely_atoms(at, self.outer)
        if endless := divergence(at, self._whole_range, self.outer):
            return endless
        # Far out, weights are held within range. That must pass for overflow, and not for a moment that levels off.
        usual = np.max(abs(at(self._usual)))
        held = max(1e140 ** min(abs(order), 1), 1e20 * usual)
        return self.outer._expect(
            lambda values: np.where(abs(seen := at(values)) < held, seen, seen * np.inf)
        )

    @cached_property
    def _whole_range(self) -> Floats:
        """Values of the draw that come close to the ends of its support, however unlikely those are."""
        (low, high), bulk = self.outer._bounds(), self._grid[3:-3]
        rim = np.clip([low, high], -REMOTE, REMOTE)
        if not self.outer.is_discrete:
            rim = rim + np.array([1, -1]) * np.maximum(100 * SAME * abs(rim), 1 / REMOTE)
        values = np.unique(np.concatenate([bulk, rim]))
        return np.asarray(self.outer._nearest_atom(values)) if self.outer.is_discrete else values

    @cached_property
    @quiet
    def rare_values(self) -> RareValues:
        values, rarities = rare_values_of(self.outer)
        usable = (abs(values) < REMOTE) & ((abs(values) > 1 / REMOTE) | self.outer.is_discrete)
        if self.is_discrete or self._probe._nesting or not usable.any():
            return RareValues()
        inner = rare_quantiles(self.given.at(values[usable]))
        return RareValues(inner.values, inner.rarities + rarities[usable]).extremes()

    def _moment(self, order: float) -> Numbers:
        if self.shape:
            return self._each(lambda law: law._moment(order))
        low, high = self._bounds()
        if not _has_quick_moments(self._probe) or (
            (order < 0 or order % 1) and (low < 0 or not _has_any_power(self._probe))
        ):
            return super()._moment(order)
        found = self._averaged(lambda given: given._moment(order), order)
        if low < 0 < high and order % 2 and not np.isnan(found) and not self._is_absolutely_bounded(order):
            return super()._moment(order)
        return found

    def _is_absolutely_bounded(self, order: float) -> bool:
        """Whether the two signs surely do not both diverge, which the moments given the draw would hide."""
        low, high = self._probe._bounds()
        if all_of((low >= 0) | (high <= 0)):
            return True
        return bool(
            self._averaged(lambda given: given._moment(order + 1) ** (order / (order + 1)), order / 2)
            < np.inf
        )

    def _var(self) -> Numbers:
        if not _has_quick_moments(self._probe):
            return super()._var()

        def variance(law: Any) -> Numbers:
            if not np.isfinite(mean := law._mean()):
                return abs(mean)
            return law._averaged(lambda given: given._var() + (given._mean() - mean) ** 2, 2)

        return self._each(variance)


def _reach(law: Law, depth: float) -> tuple[Pair, float]:
    """The support, with an infinite end cut where the tail is negligible, and the log of what is cut off."""
    low, high = law._bounds()
    if all_of(np.isfinite(low) & np.isfinite(high)):
        return (low, high), -np.inf
    tails = np.float64(-min(depth, 700.0) if law.method != "closed form" else -depth), np.float64(0)
    start = np.where(np.isfinite(low), low, np.maximum(law._quantile(*tails), -LARGE))
    end = np.where(np.isfinite(high), high, np.minimum(law._quantile(*tails[::-1]), LARGE))
    return (start, end), float(np.max(np.logaddexp(law._log_tails_before(start)[0], law._log_tails(end)[1])))


def _has_any_power(law: Law) -> bool:
    """Whether moments of negative and fractional order are in closed form too."""
    return isinstance(law, PowerForm | LogNormal)


def _has_quick_moments(law: Law) -> bool:
    """Whether a batch of such laws has its moments without a table of each density."""
    if isinstance(law, Conditioned):
        return _has_quick_moments(law._probe)
    own = type(law)._moment is not Law._moment and law.family not in ("Truncated", "Transformed")
    return (own or isinstance(law, Affine)) and all(map(_has_quick_moments, law._parts))


def _mean_over_likely_atoms(moment: Callable[[Floats], Floats], draw: Law) -> Numbers:
    """Where each value of the draw makes a costly law, only those that the sum needs are tried."""
    atoms = draw._list_atoms(DEPTHS[0])[0]
    log_masses = draw._logpmf(atoms)
    terms = np.exp(log_masses) * moment(atoms)
    if abs(terms[log_masses < -2 * DEPTHS[0] / 3]).sum() > SUM_ERROR * abs(terms).sum():
        raise too_far()
    return terms.sum()
