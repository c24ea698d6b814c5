"""A view of a numerical law, for the probability of an interval that stops very near an end of the support."""

from typing import Any

from exactbayes.laws.law import Law, Pair
from exactbayes.laws.near_ends import log_quantity
from exactbayes.numerics.logs import Numbers


class Corrected(Law):
    """The same law, whose hooks follow its tails and density into the ends."""

    _batched = ("base",)

    def __init__(self, base: Law) -> None:
        self.base = base

    @property
    def error(self) -> Any:
        return self.base.error

    @property
    def breaks(self) -> tuple[Numbers, ...]:
        return self.base.breaks

    @property
    def _rough_below(self) -> float:
        return self.base._rough_below

    def _bounds(self) -> Pair:
        return self.base._bounds()

    def _logpdf(self, x: Numbers) -> Numbers:
        return log_quantity(self.base, "density", x)

    def _log_tails(self, x: Numbers) -> Pair:
        return log_quantity(self.base, "lower", x), log_quantity(self.base, "upper", x)
