"""What an integral must achieve, and the ways in which it can fail.

Every question follows one policy: read the rule; refine it where that answer's own error fails; then integrate
afresh with care; then refuse.
"""

from typing import Any

from exactbayes.errors import Error

JOINT_TOLERANCE = 2e-7
"""The aim of a rule in two or three variables. It leaves room for a ratio of two integrals to keep 1e-6."""

WORST_ERROR = 1e-5
"""Noise in the integrand may keep quadrature from its target. Past this relative error it is refused."""

STANDARD_ERROR = 1.8e-3
"""The aim of sampling, in a log integral, a probability, or a mean over its sd: it leaves 0.005 to cover 199 in 200."""

LUCK = 1.5
"""Widens the stated error of a log integral. Sampling stops when that is low, which it may be by luck, and the points
are fixed, so like integrals share their luck."""

TAIL_STANDARD_ERROR = 0.025
"""The aim of sampling in a small probability, as a share of it. At a 2.5% tail that moves the quantile by 0.01 sd."""

WORST_STANDARD_ERROR = 0.01
"""Where the limit on work leaves a sampled integral less certain than this, it is refused."""

FAR_TAIL = 1e-5
"""Where a probability is only to be set against a threshold, one below this need only be known to be so small."""

ROUGH_ERROR = 0.05
"""Of a log probability above that, or a log integral, where it is only to be set against a threshold."""

ROUGH_PROBABILITY = 0.002
"""The absolute error of such a probability, which may also serve as a weight."""

MOST_WORK = 2e10
"""Evaluations of one row's term that a rule may take: some minutes."""


class Divergent(Error):
    """An infinite integral. Its mass piles up near `where`, along `axis` if there are several."""

    def __init__(self, where: float, axis: int | None = None) -> None:
        super().__init__(f"The integral is infinite: its mass does not die out towards {where:g}.")
        self.where, self.axis = where, axis

    def __reduce__(self) -> tuple[type["Divergent"], tuple[float, int | None]]:
        return type(self), (self.where, self.axis)


class Unresolved(Error):
    """An integral that could not be brought within its error target."""


class Vanishing(Error):
    """An integrand that is zero everywhere."""


def cancels(log_density: Any, log_product: Any) -> Any:
    """Where a function has risen just as far as the density has fallen, far out. That leaves a power tail."""
    return abs(log_product) < -1e-7 * log_density


def at_the_edge() -> Unresolved:
    return Unresolved("This mean lies at the edge of being infinite. Use a median or a quantile.")


def undefined() -> Error:
    return Error(
        "The function has no finite value, in floating point, on part of the law's support. Truncate the law."
    )
