"""The largest or smallest of independent variables."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.laws import Normal, Point, naming
from exactbayes.laws.algebra.closed.rules import unwrapped
from exactbayes.laws.algebra.numerical.convolution import Convolution
from exactbayes.laws.algebra.numerical.integrated import quick
from exactbayes.laws.inversion import search_quantile
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.mixture import OfSeveral
from exactbayes.laws.tolerances import ATOM_DEPTH, DEPTHS, HUGE, TINY
from exactbayes.numerics.logs import (
    Numbers,
    all_of,
    any_of,
    clip,
    log1mexp,
    log_diff_exp,
    log_sum_exp,
    quiet,
    where,
)

# Below this log probability, the chance that any of several events occurs is the sum of their chances.
_RARE = -40.0


class Extreme(OfSeveral):
    """The `max` or `min` of `counts[i]` independent copies of each of the `laws`."""

    _batched = ("laws", "counts")

    def __init__(self, name: str, laws: Sequence[Law], counts: Sequence[Numbers] | None = None) -> None:
        super().__init__(laws)
        self.name, self.highest = name, name == "max"
        self.counts = tuple(counts or [np.float64(1)] * len(laws))
        self._pick = np.maximum if self.highest else np.minimum

    @property
    def _own_error(self) -> Any:
        return sum(float(np.max(law.error)) * (1 + np.log(np.max(count))) for law, count in self._pairs())

    @property
    def representation(self) -> str | None:
        if len(self.laws) == 1:
            return f"{self.name}({naming.operand(self.laws[0])}, copies={naming.number(self.counts[0])})"
        texts = (
            naming.number(law.value) if isinstance(law, Point) else naming.operand(law) for law in self.laws
        )
        return f"{self.name}({', '.join(texts)})"

    @property
    def atoms(self) -> Floats:
        return self._list_atoms(ATOM_DEPTH)[0]

    @quiet
    def _list_atoms(self, depth: float) -> tuple[Floats, float]:
        extra = np.log(sum(float(np.max(count)) for count in self.counts))
        found = [law._list_atoms(depth + extra) for law in self.laws if law.has_atoms]
        atoms = np.unique(np.concatenate([np.empty(0), *(atoms for atoms, _ in found)]))
        low, high = self._bounds()
        inside = atoms[(atoms >= np.min(low)) & (atoms <= np.max(high))]
        return inside, max((missing for _, missing in found), default=-np.inf) + extra

    @property
    def breaks(self) -> tuple[Numbers, ...]:
        low, high = self._bounds()
        points = (point for law in self.laws for point in (*law.breaks, *law._bounds()))
        return tuple(point for point in points if any_of((point > low) & (point < high)))

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Transformed", {"function": self.name, "laws": list(self.laws), "copies": list(self.counts)}

    def _pairs(self) -> list[tuple[Law, Numbers]]:
        return list(zip(self.laws, self.counts, strict=True))

    def _oriented(self, first: Any, second: Any) -> tuple[Any, Any]:
        """Lower and upper tails as those inside and beyond a bound, or the other way round."""
        return (first, second) if self.highest else (second, first)

    def _bounds(self) -> Pair:
        lows, highs = zip(*(law._bounds() for law in self.laws), strict=True)
        return reduce(self._pick, lows), reduce(self._pick, highs)

    def _joined(self, tails: list[Pair]) -> Pair:
        sides = [self._oriented(*pair) for pair in tails]
        inside = sum(count * side[0] for count, side in zip(self.counts, sides, strict=True))
        any_beyond = reduce(
            np.logaddexp, (np.log(count) + side[1] for count, side in zip(self.counts, sides, strict=True))
        )
        return self._oriented(inside, where(any_beyond < _RARE, any_beyond, log1mexp(inside)))

    def _log_tails(self, x: Numbers) -> Pair:
        return self._joined([law._log_tails(x) for law in self.laws])

    def _log_tails_before(self, x: Numbers) -> Pair:
        return self._joined([law._log_tails_before(x) for law in self.laws])

    def _logpdf(self, x: Numbers) -> Numbers:
        insides = [self._oriented(*law._log_tails(x))[0] for law in self.laws]
        total = self._nothing(x)
        for own, law in enumerate(self.laws):
            if not law.is_discrete:
                chance = self._log_wins(own, insides)
                total = np.logaddexp(total, where(chance == -np.inf, chance, law._logpdf(x) + chance))
        return total

    def _log_wins(self, own: int, insides: list[Numbers]) -> Numbers:
        """The number of copies of one law, times the chance that all the others are inside one of them."""
        others = [count - (place == own) for place, count in enumerate(self.counts)]
        rest = sum(
            where(count > 0, count * inside, 0.0) for count, inside in zip(others, insides, strict=True)
        )
        return np.log(self.counts[own]) + rest

    def _logpmf(self, x: Numbers) -> Numbers:
        """The chance that all are within x, less the chance that none of them then is at x."""
        if not self.has_atoms:
            return self._nothing(x)
        within, any_at, none_at = np.float64(0), self._nothing(x), np.float64(0)
        for law, count in self._pairs():
            inside = law._log_tails(x)[0] if self.highest else law._log_tails_before(x)[1]
            share = clip(where(inside == -np.inf, -np.inf, law._logpmf(x) - inside), -np.inf, 0.0)
            within, none_at = within + count * inside, none_at + count * log1mexp(share)
            any_at = np.logaddexp(any_at, np.log(count) + share)
        return within + where(any_at < _RARE, any_at, log1mexp(none_at))

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        inside, beyond = self._oriented(lower, upper)
        guesses = []
        for law, count in self._pairs():
            each = where(beyond < _RARE, beyond - np.log(count), log1mexp(inside / count))
            guesses.append(law._quantile(*self._oriented(inside / count, each)))
        start = reduce(self._pick, guesses)
        if sum(not isinstance(law, Point) for law in self.laws) <= 1:
            return start
        return search_quantile(self, lower, upper, clip(start, -HUGE, HUGE), 1e-3 * abs(start) + TINY)

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        if not all(all_of(count == 1) for count in self.counts):
            return super()._draw(size, rng)
        return reduce(self._pick, (law._draw(size, rng) for law in self.laws))

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        """Over costly laws, each takes its own share: its density where it is the extreme."""
        if not self._nesting:
            return super()._log_expect(log_f)
        tabled = self._with(laws=tuple(quick(law, DEPTHS[0]) for law in self.laws))
        shares = [log_sum_exp(self._logpmf(self.atoms) + log_f(self.atoms))]
        for own, law in enumerate(self.laws):

            def log_term(x: Floats, own: int = own) -> Floats:
                chance = tabled._log_wins(
                    own, [self._oriented(*each._log_tails(x))[0] for each in tabled.laws]
                )
                return np.where(
                    (chance == -np.inf) | np.isin(x, self.laws[own].atoms), -np.inf, chance + log_f(x)
                )

            shares += [] if law.is_discrete else [law._log_expect(log_term)]
        return log_sum_exp(shares)

    def _mean(self) -> Numbers:
        """For a law capped by a constant, that constant and the expected excess over it."""
        first, cap, sign = self.laws[0], self.laws[-1], 1.0 if self.highest else -1.0
        if len(self.laws) == 2 and isinstance(cap, Point) and all_of(np.isfinite(cap.value)):
            excess = _expected_excess(first.affine(sign), sign * cap.value)
            # A cap far from the bulk would cancel against the excess.
            if excess is not None and not any_of(abs(cap.value + sign * excess) < 1e-2 * excess):
                return cap.value + sign * excess
        return super()._mean()


def _expected_excess(law: Law, threshold: Numbers) -> Numbers | None:
    """E max(X - threshold, 0) for a whole batch at once, where there is a quick way."""
    if isinstance(law, Normal):
        return law.scale * _normal_excess((threshold - law.loc) / law.scale)
    base, scale, shift = unwrapped(law)
    if not (
        isinstance(base, Convolution) and base._nesting == 1 and not (base.x.has_atoms or base.y.has_atoms)
    ):
        return None
    if not all_of(np.isfinite(base._mean())):
        return None
    if not all_of(scale == 1):
        base = Convolution(base.x.affine(scale), base.y.affine(scale))
    return np.exp(base.log_excess(threshold - shift))


def _normal_excess(z: Numbers) -> Numbers:
    standard = Normal()
    density, above = standard._logpdf(z), standard._log_tails(z)[1]
    return where(z > 0, np.exp(log_diff_exp(density, above + np.log(z))), np.exp(density) - z * np.exp(above))
