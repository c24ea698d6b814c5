"""Sample quantiles and ranges of independent copies. The k-th least of n has P(X(k) <= x) = I(F(x); k, n - k + 1)."""

from fractions import Fraction
from math import prod
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.laws import GammaRatioPower, LocationScale, Truncated, naming
from exactbayes.laws.algebra.checks import Unbatchable
from exactbayes.laws.algebra.numerical.atoms import Listed, merged
from exactbayes.laws.algebra.numerical.conditioned import Conditioned, Given
from exactbayes.laws.algebra.numerical.extremes import Extreme
from exactbayes.laws.algebra.numerical.integrated import quick
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.mapped import SameSupport
from exactbayes.laws.tolerances import DEPTHS, SAME, TINY
from exactbayes.laws.work import MOST_LISTED, TooHard, too_hard
from exactbayes.numerics.logs import Numbers, all_of, log1mexp, log_sum_exp, quiet, where
from exactbayes.numerics.special import log_beta
from exactbayes.numerics.tails import beta_log_tails

# The share of the way between two ranks is a short decimal, which rounding has blurred.
_FINEST_SHARE = 10**9
# Each value of each law is an integral, so a posterior's nodes are too many.
_MOST_BETWEEN = 100
# The least of several copies is as good as never this far up the law.
_HIGHEST = np.float64(-600)


def sample_quantile(law: Law, count: Numbers, level: float) -> Law:
    """It lies a share `level` of the way from the first rank to the last, and is linear between ranks."""
    place = 1 + (count - 1) * level
    rank = np.floor(place * (1 + SAME))
    if all_of(is_rank := place - rank < SAME * place):
        return OrderStatistic(law, rank, count)
    if isinstance(law, LocationScale) and prod(law.shape) > _MOST_BETWEEN:
        # One table then serves them all.
        standard = law._with(loc=np.float64(0), scale=np.float64(1))
        if not standard.shape:
            return quick(sample_quantile(standard, count, level), DEPTHS[1]).affine(law.scale, law.loc)
    if (law.has_atoms and (law.shape or not law.is_discrete)) or prod(law.shape) > _MOST_BETWEEN:
        raise _only_at_ranks(level)
    if np.any(is_rank) or (law.has_atoms and np.ndim(count)):
        raise Unbatchable("These quantiles are solved for one size at a time.")
    first = OrderStatistic(law, rank, count)
    if law.has_atoms:
        return _over_pairs(first, Fraction(place - rank).limit_denominator(_FINEST_SHARE))
    return _BetweenRanks(first, _TowardsNext(first, place - rank, level))


def _only_at_ranks(level: float) -> Error:
    way_out = (
        "Take an odd number of values" if level == 0.5 else f"Take n values with (n - 1)*{level:g} whole"
    )
    return TooHard(
        "This quantile lies between two ranks, which is solved only where the parameters are known, or just shift "
        f"and scale a law with a density. {way_out}, or draw data sets with Model.simulate."
    )


def _over_pairs(first: "OrderStatistic", share: Fraction) -> Law:
    """For a < b, P(X(k) = a, X(k + 1) = b) = C(n, k) P(the greatest of k is a) P(the least of n - k is b)."""
    law, k, n, second = first.base, first.rank, first.count, first._with(rank=first.rank + 1)
    atoms, missing = law._list_atoms(DEPTHS[1])
    if atoms.size**2 > MOST_LISTED:
        raise too_hard(f"This quantile takes more pairs of values than the limit of {MOST_LISTED:,}.")
    a, b = atoms[:, None], atoms
    logs = Extreme("max", [law], [k])._logpmf(a) + Extreme("min", [law], [n - k])._logpmf(b)
    logs = np.where(a < b, logs - np.log(n + 1) - log_beta(k + 1, n - k + 1), -np.inf)
    # A tie is what is left of either rank's mass. The smaller of the two loses fewer digits.
    masses = [each._logpmf(atoms) for each in (first, second)]
    ties = [
        mass + log1mexp(np.fmin(log_sum_exp(logs, axis=1 - side) - mass, 0.0))
        for side, mass in enumerate(masses)
    ]
    np.fill_diagonal(logs, np.where(masses[0] < masses[1], *ties))
    values = (a * share.denominator + (b - a) * share.numerator) / share.denominator
    return Listed(*merged(values[logs > -np.inf], logs[logs > -np.inf]), missing + np.log(n))


class OrderStatistic(SameSupport):
    """The copy that has this `rank` from the least, among `count` copies of `base`."""

    _batched = ("base", "rank", "count")

    def __init__(self, base: Law, rank: Numbers, count: Numbers) -> None:
        super().__init__(base)
        self.rank, self.count = rank, count

    @property
    def _own_error(self) -> Any:
        return super()._own_error * (1 + np.sqrt(np.max(self.count)))

    @property
    def representation(self) -> str | None:
        level = naming.number((self.rank - 1) / np.maximum(self.count - 1, 1))
        return f"quantile({naming.operand(self.base)}, {level}, copies={naming.number(self.count)})"

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Transformed", {"base": self.base, "rank": self.rank, "copies": self.count}

    def _list_atoms(self, depth: float) -> tuple[Floats, float]:
        atoms, missing = self.base._list_atoms(depth + (extra := np.log(np.max(self.count))))
        return atoms, missing + extra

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
    def __init__(self, first: OrderStatistic, share: Numbers, level: float) -> None:
        self.first, self.share, self.level, self.top = first, share, level, _nearly_top(first.base)
        if not np.isfinite(self.top).all():
            raise _only_at_ranks(level)
        low, high = first._bounds()
        self.bounds = float(np.min(low)), float(np.max(high))

    def text(self, outer: Law) -> str:
        return f"quantile({naming.operand(self.first.base)}, {self.level:g}, copies={naming.number(self.first.count)})"

    def at(self, values: Floats) -> Law:
        above = Truncated(self.first.base, np.minimum(values, self.top), np.inf)
        following = Extreme("min", [above], [self.first.count - self.first.rank])
        return following.affine(self.share, (1 - self.share) * values)


class _BetweenRanks(Conditioned):
    given: _TowardsNext

    def _moment(self, order: float) -> Numbers:
        first, share = self.given.first, self.given.share
        if order == 1:
            return (1 - share) * first._mean() + share * first._with(rank=first.rank + 1)._mean()
        return super()._moment(order)


def _nearly_top(law: Law) -> Numbers:
    """The highest value above which the law can still be truncated."""
    top = law._quantile(log1mexp(_HIGHEST), _HIGHEST)
    return top - SAME * abs(top) - TINY


class _AboveLowest(Given):
    """The range of n copies, given the least of them."""

    _batched = ("law", "count", "top")
    finest = 1e-4

    def __init__(self, law: Law, count: Numbers) -> None:
        self.law, self.count = law, count
        low, high = law._bounds()
        self.bounds = 0.0, float(np.max(high - low))
        self.top = _nearly_top(law)

    def text(self, outer: Law) -> str:
        return f"range({naming.operand(self.law)}, copies={naming.number(self.count)})"

    def at(self, values: Floats) -> Law:
        values = np.minimum(values, self.top)
        return Extreme("max", [Truncated(self.law, values, np.inf)], [self.count - 1]).affine(1.0, -values)


class Range(Conditioned):
    """The range of `count` copies of a continuous law."""

    given: _AboveLowest

    def __init__(self, law: Law, count: Numbers) -> None:
        super().__init__(Extreme("min", [law], [count]), _AboveLowest(law, count))

    def _moment(self, order: float) -> Numbers:
        if order == 1:
            return Extreme("max", [self.given.law], [self.given.count])._mean() - self.outer._mean()
        return super()._moment(order)
