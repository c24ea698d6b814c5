"""Sufficient statistics, with their sampling laws.

Up to a constant, n observations whose statistic has a given mean have the likelihood of one observation with that
statistic, raised to the power n. So summaries need no likelihood of their own.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tools.hunt import families as f
from tools.hunt.families import Family, Function
from tools.hunt.terms import written


class Tail(NamedTuple):
    """The chance that a draw of a family is below a point, or above it."""

    family: Family
    arguments: tuple[Any, ...]
    point: Any
    is_upper: bool = False

    def quickly(self) -> Any:
        below = self.family.cdf(*(np.asarray(each, dtype=float) for each in (self.point, *self.arguments)))
        return 1 - below if self.is_upper else below


@dataclass(frozen=True)
class Statistic:
    """A function of one observation whose sum is sufficient.

    Attributes:
        at_most: Of (total, n, *arguments): the chance that the sum of n is at most the total.
    """

    text: str
    forward: Function
    inverse: Function
    at_most: Function


def _same(x: Any) -> Any:
    return x


def _gamma(shape: Any, point: Any, is_upper: bool = False) -> Tail:
    return Tail(f.GAMMA, (1, shape), point, is_upper)


def _successes(total: Any, trials: Any, p: Any) -> Tail:
    if total >= trials:
        return Tail(f.NORMAL, (0, 1), np.inf)
    return Tail(f.BETA, (total + 1, trials - total), p, is_upper=True)


def _plain(at_most: Function) -> Statistic:
    return Statistic("x", _same, _same, at_most)


def statistic_of(family: Family, slot: int, fixed: list[float]) -> Statistic | None:
    """For a family with one unknown argument. `fixed` holds the others in their places."""
    first, last = fixed[0], fixed[-1]
    return {
        (f.NORMAL, 0): _plain(lambda t, n, m, s: Tail(f.NORMAL, (0, 1), (t - n * m) / (s * np.sqrt(n)))),
        (f.EXPONENTIAL, 0): _plain(lambda t, n, s: _gamma(n, t / s)),
        (f.GAMMA, 0): _plain(lambda t, n, s, a: _gamma(n * a, t / s)),
        (f.INVERSE_GAMMA, 0): Statistic("1/x", np.reciprocal, np.reciprocal, lambda t, n, s, a: _gamma(n * a, t * s)),
        (f.WEIBULL, 0): Statistic(
            f"x^{written(last)}", lambda x: x**last, lambda t: np.exp(np.log(t) / last),
            lambda t, n, s, k: _gamma(n, t / s**k),
        ),
        (f.HALF_NORMAL, 0): Statistic("x^2", np.square, np.sqrt, lambda t, n, s: _gamma(n / 2, t / (2 * s * s))),
        (f.CENTRED_LAPLACE, 0): Statistic("|x|", abs, _same, lambda t, n, s: _gamma(n, t / s)),
        (f.LOG_NORMAL, 0): Statistic(
            "log(x)", np.log, np.exp, lambda t, n, s, w: Tail(f.NORMAL, (0, 1), (t - n * np.log(s)) / (w * np.sqrt(n)))
        ),
        (f.PARETO, 1): Statistic(
            f"log(x/{written(first)})", lambda x: np.log(x / first), lambda t: first * np.exp(t),
            lambda t, n, s, a: _gamma(n, t * a),
        ),
        (f.POWER, 0): Statistic("log(x)", np.log, np.exp, lambda t, n, a: _gamma(n, -t * a, is_upper=True)),
        (f.POISSON, 0): _plain(lambda t, n, rate: _gamma(t + 1, n * rate, is_upper=True)),
        (f.BERNOULLI, 0): _plain(_successes),
        (f.BINOMIAL, 1): _plain(lambda t, n, trials, p: _successes(t, n * trials, p)),
        (f.GEOMETRIC, 0): _plain(lambda t, n, p: Tail(f.BETA, (n, t + 1), p)),
        (f.NEGATIVE_BINOMIAL, 1): _plain(lambda t, n, r, p: Tail(f.BETA, (n * r, t + 1), p)),
    }.get((family, slot))  # fmt: skip
