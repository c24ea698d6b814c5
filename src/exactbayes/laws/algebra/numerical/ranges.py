"""The range of independent copies: the largest less the smallest."""

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.laws import Truncated, naming
from exactbayes.laws.algebra.numerical.conditioned import Conditioned, Given
from exactbayes.laws.algebra.numerical.extremes import Extreme
from exactbayes.laws.law import Law
from exactbayes.laws.tolerances import SAME, TINY
from exactbayes.numerics.logs import Numbers, log1mexp

# The least of several copies is as good as never this far up the law.
_HIGHEST = np.float64(-600)


def nearly_top(law: Law) -> Numbers:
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
        self.top = nearly_top(law)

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
