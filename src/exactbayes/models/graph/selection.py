"""The density of a selected draw: w(x) f(x) / Σ w P(band)."""

from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import sympy as sp

from exactbayes.models.graph.standards import Shape
from exactbayes.models.symbolic import ONE, Expr, log_of
from exactbayes.models.symbolic.symbols import AtLeast, Less, Opaque, Routine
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


_LOG_KEPT = {in_logs: Routine(_LogKept(in_logs)) for in_logs in (False, True)}


def selection(base: Shape | None, cuts: tuple[Expr, ...], weights: tuple[Expr, ...]) -> Shape | None:
    """None unless the law has a formula for its tails on the whole line."""
    if base is None or base.tails is None or (base.low, base.high) != (-sp.oo, sp.oo):
        return None
    in_logs = not all(weight.is_positive for weight in weights)
    tails = [base.tails(cut)[side] for side in range(1 + in_logs) for cut in cuts]
    log_kept = Opaque(_LOG_KEPT[in_logs], *tails, *weights)

    def log(x: Expr) -> Expr:
        above, below = (ONE, *(Less(cut, x) for cut in cuts)), (*(AtLeast(cut, x) for cut in cuts), ONE)
        bands = zip(above, below, weights, strict=True)
        return base.log(x) + sp.Add(*(a * b * log_of(weight) for a, b, weight in bands)) - log_kept

    return Shape(log, conditions=base.conditions)
