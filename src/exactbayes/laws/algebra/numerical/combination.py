"""The sum and the product of two independent laws, as an average over the second of them."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.line.graded import Feature
from exactbayes.laws import Mixture, naming
from exactbayes.laws.algebra.checks import Unbatchable
from exactbayes.laws.algebra.closed.rules import beta_shapes
from exactbayes.laws.algebra.numerical.atoms import Listed, combined_tables
from exactbayes.laws.algebra.numerical.features import features_of, singular_points
from exactbayes.laws.algebra.numerical.integrated import (
    Estimate,
    Integrated,
    Kind,
    integrated_over,
    log_converged_sum,
    quantity,
    quick,
    rare_values_of,
    summed_over,
)
from exactbayes.laws.algebra.numerical.tail_divergence import RareValues
from exactbayes.laws.batch import as_leading, memoised
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.mixed_tails import beta_race_log_tails
from exactbayes.laws.tolerances import DEPTHS
from exactbayes.numerics.logs import ROUNDING, Numbers, all_of, any_of, complementary, log_sum_exp, quiet

_MOST_BREAKS = 12
_MOST_AVERAGED = 2000
_DEEPEST_LISTED = 3000.0
_LONGEST_TEXT = 400


class Combination(Integrated):
    """`X + Y` or `X*Y`. Given Y, its probabilities are those of X at the partner of Y."""

    _batched = ("x", "y")
    operation: ClassVar[np.ufunc]
    sign: ClassVar[str]

    @quiet
    def __init__(self, first: Law, second: Law, text: str | None = None) -> None:
        if any(law.shape and law._nesting for law in (first, second)):
            raise Unbatchable("A batch of laws cannot hold one integral inside another.")
        self.x, self.y = sorted((first, second), key=_fitness_to_average_over)
        self.swapped, self.text = self.x is not first, text
        self.is_discrete = first.is_discrete and second.is_discrete
        self.has_atoms = first.has_atoms and second.has_atoms
        self._is_whole = first._is_whole and second._is_whole
        self._nesting = 1 + max(first._nesting, second._nesting)

    def _partner(self, z: Floats, place: Floats, offset: Floats) -> Floats:
        """The x that gives z with y = place + offset."""
        raise NotImplementedError

    def _seen_from_y(self, z: Floats, feature: Feature) -> Feature:
        """A feature of X, at the y that gives z with it."""
        raise NotImplementedError

    def _opposite(self, law: Law) -> Law | None:
        """The law of -Y for a sum and of 1/Y for a product, if that could be a beta law."""
        raise NotImplementedError

    def _given(self, kind: Kind, law: Law, z: Floats, x: Floats, y: Floats, lower: Any) -> Floats:
        """The log of the quantity at z, given y."""
        if law.has_atoms and not self._is_whole:
            atom = law._nearest_atom(x)
            x = np.where(abs(atom - x) <= 2 * ROUNDING * self._rounding_scale(z, x), atom, x)
        return quantity(law, kind, x, lower)

    def _rounding_scale(self, z: Floats, x: Floats) -> Floats:
        return np.maximum(abs(z), abs(x))

    def _inputs(self) -> tuple[Law, ...]:
        return self.x, self.y

    @cached_property
    def representation(self) -> str | None:
        if self.text:
            return self.text
        texts = [naming.operand(law) for law in self._inputs()[:: -1 if self.swapped else 1]]
        if sum(map(len, texts)) > _LONGEST_TEXT:
            texts = ["...", min(texts, key=len)[:_LONGEST_TEXT]]
        if self.sign == "*":
            return "*".join(naming.bracketed(text, "+-") for text in texts).replace("*1/", "/")
        return " + ".join(texts).replace("+ -", "- ")

    @memoised
    def _quick(self, depth: float) -> tuple[Law, Law]:
        return quick(self.x, depth), quick(self.y, depth)

    @memoised
    def _features(self, depth: float) -> list[list[Feature]]:
        return [features_of(law) for law in self._quick(depth)]

    def _race(self, z: Numbers) -> list[Floats]:
        """Whether X + Y is above 0, or X*Y above 1, may be a race between two betas or mixtures of them.

        Then this is the log weight and the four shapes of each pair of components, along a new first axis.
        """
        for first, second in (
            ((self.x, self.y), (self.y, self.x)) if all_of(z == self.operation.identity) else ()
        ):
            if (rival := self._opposite(second)) and (
                pairs := [(u + v, *one, *other) for u, one in _betas(first) for v, other in _betas(rival)]
            ):
                shape = np.broadcast_shapes(self.shape, np.shape(z))
                return [
                    np.stack([np.broadcast_to(each, shape) for each in field])
                    for field in zip(*pairs, strict=True)
                ]
        return []

    def _log_tails(self, x: Numbers) -> Pair:
        if not (race := self._race(x)):
            return super()._log_tails(x)
        return complementary(
            *(log_sum_exp(race[0] + tail, axis=0) for tail in beta_race_log_tails(*race[1:]))
        )

    def _estimate(self, kind: Kind, z: Floats, lower: Any, depth: float, *, wide: bool) -> Estimate:
        x, y = self._quick(depth)
        found = Estimate(np.full(z.size, -np.inf), 0.0, max(x._log_floor, y._log_floor))
        if "tail" in kind and self.x._nesting and not (self.shape or y.is_discrete or self.has_atoms):
            # Neither operand has quick tails, so the density is integrated instead.
            found.logs = quantity(self.tabulated(depth), kind, z, lower)
            return found
        for law, over in [(x, y), (y, x)] if kind == "density" else [(x, y)]:
            if over.has_atoms and not (kind == "density" and law.is_discrete):
                term = partial(self._given_atoms, kind, law, z, lower)
                found += summed_over(over, over._list_atoms(depth), z.size, term)
        if y.is_discrete or kind == "mass":
            return found

        def log_factors(place: Floats, offset: Floats, rows: Indices) -> Pair:
            partner, value = self._partner(z[rows], place, offset), place + offset
            given = self._given(kind, x.take(z.shape, rows), z[rows], partner, value, lower[rows])
            return log_weight(y.take(z.shape, rows), kind, value), given

        limits = (-np.inf, y._bounds()[1]) if kind == "excess" else y._bounds()
        return found + integrated_over(
            log_factors, z.size, limits, self._features_at(z, depth), wide=wide, noise=self.error
        )

    def _given_atoms(self, kind: Kind, law: Law, z: Floats, lower: Any, atoms: Floats) -> Floats:
        return self._given(kind, law, z, self._partner(z, atoms, np.zeros(1)), atoms, lower)

    def _features_at(self, z: Floats, depth: float) -> list[Feature]:
        of_x, of_y = self._features(depth)
        return of_y + [self._seen_from_y(z, feature) for feature in of_x]

    @memoised
    def _bounds(self) -> Pair:
        corners = np.broadcast_arrays(
            *(self._at_ends(a, b) for a in self.x._bounds() for b in self.y._bounds())
        )
        return np.fmin.reduce(corners), np.fmax.reduce(corners)

    def _at_ends(self, a: Numbers, b: Numbers) -> Numbers:
        return self.operation(a, b)

    @cached_property
    @quiet
    def breaks(self) -> tuple[Numbers, ...]:
        """Where singular points of the two meet. After many sums, these are too smooth to matter."""
        if self.is_discrete:
            return ()
        first, second = (law.atoms if law.is_discrete else singular_points(law) for law in self._inputs())
        if len(first) * len(second) > 1000:
            return ()
        points = {
            np.asarray(point).tobytes(): point
            for a in first
            for b in second
            for point in [self.operation(a, b) + 0.0]
        }
        low, high = self._bounds()
        inside = tuple(point for point in points.values() if any_of((point > low) & (point < high)))
        return inside if len(inside) <= _MOST_BREAKS or self.y.has_atoms else ()

    def _list_atoms(self, depth: float) -> tuple[Floats, float]:
        table = self.tabulated(depth) if self.is_discrete and not self.shape else self._listed(depth)
        return table.atoms, table._log_floor

    def _listed(self, depth: float) -> Listed:
        first, second = (_as_listed(quick(law, depth), depth) for law in self._inputs())
        return combined_tables(first, second, self.operation, depth)

    @cached_property
    @quiet
    def rare_values(self) -> RareValues:
        x = rare_values_of(self.x)
        y = x if self.y is self.x else rare_values_of(self.y)
        return RareValues(
            self.operation.outer(x.values, y.values), np.add.outer(x.rarities, y.rarities)
        ).extremes()

    def _log_expect_within_tables(self, log_f: Callable[[Any], Any]) -> Numbers:
        """Over atoms the function is averaged first, which spares a table of a density with many jumps."""
        if self.is_discrete or not self.y.is_discrete:
            return super()._log_expect_within_tables(log_f)

        def down_to(depth: float) -> Numbers:
            table = _as_listed(quick(self.y, depth), depth)

            def averaged(x: Floats) -> Numbers:
                return log_sum_exp(table.log_masses + log_f(self.operation.outer(x, table.values)), axis=-1)

            return self.x._log_expect(averaged)

        return (
            log_converged_sum(down_to)
            if self.y._list_atoms(DEPTHS[0])[0].size <= _MOST_AVERAGED
            else super()._log_expect_within_tables(log_f)
        )

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        x, y = self._inputs() if self._nesting <= 3 else self._quick(DEPTHS[0])
        return self.operation(x._draw(size, rng), y._draw(size, rng))


def log_weight(law: Law, kind: Kind, y: Floats) -> Numbers:
    """The weight of a value of Y: its density, but E max(X + Y - z, 0) is the integral of P(Y > y) P(X > z - y)."""
    return law._log_tails(y)[1] if kind == "excess" else law._logpdf(y)


def _betas(law: Law) -> list[tuple[Numbers, Pair]]:
    """The log weight and the shapes of each component, if all of them are betas."""
    weights, laws = (law.log_weights, law.laws) if isinstance(law, Mixture) else ((0.0,), (law,))
    found = [
        (weight, shapes) for weight, part in zip(weights, laws, strict=True) if (shapes := beta_shapes(part))
    ]
    return found if len(found) == len(laws) else []


def _fitness_to_average_over(law: Law) -> tuple[Any, ...]:
    """Atoms are summed over, the fewer the better. Of a costly law, only the density should be needed."""
    spread = 0.0
    if law.is_discrete and not law._nesting:
        low, high = law._bounds()
        spread = float(np.max(np.minimum(high - low, np.nan_to_num(40 * np.sqrt(law._var()), nan=np.inf))))
    return law.is_discrete, -spread, law._nesting, law.method != "closed form", law.has_atoms


def _as_listed(law: Law, depth: float) -> Listed:
    """The atoms of a law. In a batch, each has the greatest mass that any row gives it."""
    if isinstance(law, Listed):
        return law
    atoms, missing = law._list_atoms(min(depth, _DEEPEST_LISTED))
    masses = law._logpmf(as_leading(atoms, len(law.shape))).reshape(atoms.size, -1).max(axis=1)
    return Listed(atoms, masses, missing)
