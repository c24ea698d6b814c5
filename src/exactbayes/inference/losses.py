"""Loss functions, for a test and for an estimate."""

import math
from dataclasses import dataclass
from numbers import Real

from exactbayes.errors import Error


def _require_positive(loss: object) -> None:
    for name, value in vars(loss).items():
        if not isinstance(value, Real) or not 0 < float(value) < math.inf:
            raise Error(f"In {type(loss).__name__}, {name} must be a positive number, not {value!r}.")


@dataclass(frozen=True)
class ZeroOneLoss:
    """Lose `a0` for rejecting a true null and `a1` for keeping a false one.

    The Bayes rule rejects when p0 < a1/(a0 + a1).
    """

    a0: float = 1.0
    a1: float = 1.0

    def __post_init__(self) -> None:
        _require_positive(self)

    @property
    def p0_threshold(self) -> float:
        return self.a1 / 2 / (self.a0 / 2 + self.a1 / 2)


@dataclass(frozen=True)
class LinearLoss:
    """Lose `under` for each unit that the estimate is too low, and `over` for each that it is too high.

    The Bayes estimate is the quantile at under/(under + over).
    """

    under: float
    over: float

    def __post_init__(self) -> None:
        _require_positive(self)


@dataclass(frozen=True)
class LinexLoss:
    """Lose exp(a*d) - a*d - 1, where d = estimate - value. With a > 0, too high costs more than too low.

    The Bayes estimate is -log(E[exp(-a*value)])/a.
    """

    a: float

    def __post_init__(self) -> None:
        if not isinstance(self.a, Real) or not 0 < abs(self.a) < math.inf:
            raise Error(f"In LinexLoss, a must be a finite number other than zero, not {self.a!r}.")
