"""The density of a selected draw: w(x) f(x) / Σ w P(band)."""

from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from exactbayes.models.graph.standards import Shape
from exactbayes.models.symbolic import ONE, Expr, log_of
from exactbayes.models.symbolic.symbols import AtLeast, Less, LogNormalCdf, Opaque, Routine
from exactbayes.numerics.logs import log1mexp


class _LogKept:
    """log Σ w P(band), from the log tails below each cut, any above them, and then the weights.

    A band's probability is one end's tail times an `expm1`. The sum is at least the least weight, so only where a
    weight may be zero can it be too small for a float. Then it stays in logs, and takes the tails above too.
    """

    def __init__(self, in_logs: bool) -> None:
        self.in_logs = in_logs

    def __call__(self, *arguments: Any) -> Any:
        count = len(arguments) // (2 + self.in_logs)
        below, weights = (-np.inf, *arguments[:count], 0.0), arguments[-count - 1 :]
        if self.in_logs:
            above = (0.0, *arguments[count : 2 * count], -np.inf)
            bands = (
                np.log(weight) + np.fmax(b + log1mexp(np.fmin(a - b, 0.0)), c + log1mexp(np.fmin(d - c, 0.0)))
                for weight, (a, b), (c, d) in zip(weights, pairwise(below), pairwise(above), strict=True)
            )
            log = reduce(np.logaddexp, bands)
        else:
            total = weights[0] * np.exp(below[1])
            for weight, (a, b) in zip(weights[1:], pairwise(below[1:]), strict=True):
                total = total - weight * np.exp(b) * np.expm1(np.fmin(a - b, 0.0))
            log = np.log(total)
        # Where nothing is kept there is no density.
        return np.where(log > -np.inf, log, np.inf)

    def __str__(self) -> str:
        return "chance of selection"


class _LogKeptOfNormal(_LogKept):
    """From the cuts' normal scores, and then the weights, which are positive. Only the smaller tail at each cut is
    computed, and it keeps its digits: the 1 of a complement is added to the one band that holds the median."""

    def __call__(self, *arguments: Any) -> Any:
        count = len(arguments) // 2
        total, was_past, before = 0.0, False, 0.0
        for z, weight in zip(arguments[:count], arguments[count:-1], strict=True):
            is_past, tail = np.signbit(-z), np.copysign(special.ndtr(-np.abs(z)), -z)
            total, was_past, before = total + weight * (tail - before + (is_past ^ was_past)), is_past, tail
        log = np.log(total + arguments[-1] * (~was_past - before))
        return np.where(log > -np.inf, log, np.inf)


_LOG_KEPT = {in_logs: Routine(_LogKept(in_logs)) for in_logs in (False, True)}
_LOG_KEPT_OF_NORMAL = Routine(_LogKeptOfNormal(False))


def selection(base: Shape | None, cuts: tuple[Expr, ...], weights: tuple[Expr, ...]) -> Shape | None:
    """None unless the law has a formula for its tails on the whole line."""
    if base is None or base.tails is None or (base.low, base.high) != (-sp.oo, sp.oo):
        return None
    in_logs = not all(weight.is_positive for weight in weights)
    tails = [base.tails(cut)[side] for side in range(1 + in_logs) for cut in cuts]
    if tails and not in_logs and all(isinstance(each, LogNormalCdf) for each in tails):
        log_kept = Opaque(_LOG_KEPT_OF_NORMAL, *(each.args[0] for each in tails), *weights)
    else:
        log_kept = Opaque(_LOG_KEPT[in_logs], *tails, *weights)

    def log(x: Expr) -> Expr:
        above, below = (ONE, *(Less(cut, x) for cut in cuts)), (*(AtLeast(cut, x) for cut in cuts), ONE)
        bands = zip(above, below, weights, strict=True)
        return base.log(x) + sp.Add(*(a * b * log_of(weight) for a, b, weight in bands)) - log_kept

    return Shape(log, conditions=base.conditions)
