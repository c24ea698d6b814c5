"""Sample quantiles of independent copies. The k-th least of n has P(X(k) <= x) = I(F(x); k, n - k + 1)."""

from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.laws import GammaRatioPower, Mixture, Point, Truncated, naming
from exactbayes.laws.algebra.checks import Unbatchable
from exactbayes.laws.algebra.numerical.conditioned import Conditioned, Given
from exactbayes.laws.algebra.numerical.extremes import Extreme
from exactbayes.laws.algebra.numerical.ranges import nearly_top
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.mapped import Derived
from exactbayes.laws.tolerances import SAME
from exactbayes.numerics.logs import Numbers, all_of, log1mexp, quiet, where
from exactbayes.numerics.special import log_beta
from exactbayes.numerics.tails import beta_log_tails


def sample_quantile(law: Law, count: Numbers, level: float) -> Law:
    """It lies a share `level` of the way from the first rank to the last, and is linear between ranks."""
    place = 1 + (count - 1) * level
    rank = np.floor(place * (1 + SAME))
    if all_of(is_rank := place - rank < SAME * place):
        return Ranked(law, rank, count)
    if np.any(is_rank):
        raise Unbatchable("Quantiles at a rank and between ranks are solved apart.")
    return Conditioned(Ranked(law, rank, count), _TowardsNext(Ranked(law, rank, count), place - rank, level))


class Ranked(Derived):
    """The copy that has this `rank` from the least, among `count` copies of `base`."""

    _batched = ("base", "rank", "count")

    def __init__(self, base: Law, rank: Numbers, count: Numbers) -> None:
        super().__init__(base)
        self.rank, self.count = rank, count

    @property
    def error(self) -> Any:
        return super().error * (1 + np.sqrt(np.max(self.count)))

    @property
    def representation(self) -> str | None:
        level = naming.number((self.rank - 1) / np.maximum(self.count - 1, 1))
        return f"quantile({naming.operand(self.base)}, {level}, copies={naming.number(self.count)})"

    @property
    def atoms(self) -> Floats:
        return self.base.atoms

    @property
    def breaks(self) -> tuple[Numbers, ...]:
        return self.base.breaks

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Transformed", {"base": self.base, "rank": self.rank, "copies": self.count}

    def _bounds(self) -> Pair:
        return self.base._bounds()

    def _list_atoms(self, depth: float) -> tuple[Floats, float]:
        atoms, missing = self.base._list_atoms(depth + (extra := np.log(np.max(self.count))))
        return atoms, missing + extra

    def _nearest_atom(self, x: Numbers) -> Numbers:
        return self.base._nearest_atom(x)

    def _counted(self, below: Numbers, above: Numbers) -> Pair:
        return beta_log_tails(
            self.rank, self.count - self.rank + 1, np.exp(below), np.exp(above), below - above
        )

    def _log_tails(self, x: Numbers) -> Pair:
        return self._counted(*self.base._log_tails(x))

    def _log_tails_before(self, x: Numbers) -> Pair:
        return self._counted(*self.base._log_tails_before(x))

    def _logpdf(self, x: Numbers) -> Numbers:
        sides = zip((self.rank - 1, self.count - self.rank), self.base._log_tails(x), strict=True)
        others = sum(where(many > 0, many * tail, 0.0) for many, tail in sides)
        log = others - log_beta(self.rank, self.count - self.rank + 1) + self.base._logpdf(x)
        return where(others == -np.inf, -np.inf, log)

    def _logpmf(self, x: Numbers) -> Numbers:
        return self._log_between(x, x, (True, True)) if self.has_atoms else self._nothing(x)

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        odds = GammaRatioPower(self.rank, self.count - self.rank + 1)._quantile(lower, upper)
        return self.base._quantile(-np.log1p(1 / odds), -np.log1p(odds))


class _TowardsNext(Given):
    """A `share` of the way from one rank to the next, given the first. The next is the least of the copies above."""

    _batched = ("first", "share", "top")
    finest = 1e-4

    @quiet
    def __init__(self, first: Ranked, share: Numbers, level: float) -> None:
        self.first, self.share, self.level, self.top = first, share, level, nearly_top(first.base)
        low, high = first._bounds()
        self.bounds = float(np.min(low)), float(np.max(high))

    def text(self, outer: Law) -> str:
        return f"quantile({naming.operand(self.first.base)}, {self.level:g}, copies={naming.number(self.first.count)})"

    def at(self, values: Floats) -> Law:
        law, rank, count = self.first.base, self.first.rank, self.first.count
        above = Truncated(law, np.minimum(values, self.top), np.inf, (False, True))
        apart = Extreme("min", [above], [count - rank]).affine(self.share, (1 - self.share) * values)
        if not law.has_atoms:
            return apart
        # The next is larger if just `rank` copies are at or below an atom, and the greatest of them is on it.
        ways = -np.log(count + 1) - log_beta(rank + 1, count - rank + 1)
        split = (
            ways + Extreme("max", [law], [rank])._logpmf(values) + (count - rank) * law._log_tails(values)[1]
        )
        chance = np.fmin(split - self.first._logpmf(values), 0.0)
        return Mixture([chance, log1mexp(chance)], [apart, Point(values)])
