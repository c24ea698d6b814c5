"""The density of a selected draw: w(x) f(x) / Σ w P(band)."""

from typing import Any

import numpy as np
import sympy as sp

from exactbayes.models.graph.standards import Shape
from exactbayes.models.symbolic import ONE, Expr, log_of
from exactbayes.models.symbolic.symbols import AtLeast, Less, Opaque, Routine


class _LogKept:
    """log Σ w P(band), from the log lower tail at each cut and then the weights.

    A band's probability is its upper end's tail times an `expm1`, which keeps its digits far out on either side.
    """

    def __call__(self, *arguments: Any) -> Any:
        tails, weights = arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]
        total = weights[0] * np.exp(tails[0])
        for low, high, weight in zip(tails, (*tails[1:], 0.0), weights[1:], strict=True):
            total = total - weight * np.exp(high) * np.expm1(np.fmin(low - high, 0.0))
        # Where nothing is kept there is no density.
        return np.where(total > 0, np.log(total), np.inf)

    def __str__(self) -> str:
        return "chance of selection"


_LOG_KEPT = Routine(_LogKept())


def selection(base: Shape | None, cuts: tuple[Expr, ...], weights: tuple[Expr, ...]) -> Shape | None:
    """None unless the law has a formula for its tails on the whole line."""
    if base is None or base.tails is None or (base.low, base.high) != (-sp.oo, sp.oo):
        return None
    log_kept = Opaque(_LOG_KEPT, *(base.tails(cut)[0] for cut in cuts), *weights)

    def log(x: Expr) -> Expr:
        above, below = (ONE, *(Less(cut, x) for cut in cuts)), (*(AtLeast(cut, x) for cut in cuts), ONE)
        bands = zip(above, below, weights, strict=True)
        return base.log(x) + sp.Add(*(a * b * log_of(weight) for a, b, weight in bands)) - log_kept

    return Shape(log, conditions=base.conditions)
