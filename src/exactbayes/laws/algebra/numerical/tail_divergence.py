"""Expectations that diverge only far beyond a law's tables, told from the rare values that it reaches there."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.laws.batch import as_leading
from exactbayes.laws.inversion import tail_quantiles
from exactbayes.laws.law import Law
from exactbayes.laws.tolerances import REMOTE

RARITIES: Floats = np.exp2(np.arange(0.0, 41.0, 2.0))
_RAREST_SEARCHED = 300.0
# Tables hold whatever is commoner than this.
_BEYOND_TABLES = 60.0
_LOG_LARGEST = 710.0
_ROUNDS_TO_AN_EDGE = 5


class RareValues(NamedTuple):
    """Values that are reached or passed with a probability of about `exp(-rarity)` at least."""

    values: Floats = np.empty(0)
    rarities: Floats = np.empty(0)

    def extremes(self) -> "RareValues":
        """Only the least and the greatest value that each level of rarity affords."""
        values, rarities = (each.ravel() for each in np.broadcast_arrays(*self))
        # Of equal values, the likeliest is kept.
        values, rarities = values[order := np.argsort(rarities)], rarities[order]
        affords = (rarities <= 4 * RARITIES[:, None]) & np.isfinite(values)
        if not affords.any():
            return RareValues()
        affords = affords[affords.any(axis=1)]
        kept = np.unique([np.where(affords, sign * values, np.inf).argmin(axis=1) for sign in (1, -1)])
        return RareValues(values[kept], rarities[kept])

    def log_least(self, log_f: Callable[[Any], Any]) -> float:
        """The least that log E exp(log_f) can be. It is infinite if the rarest values still add ever more."""
        if not (far := self.rarities > _BEYOND_TABLES).any():
            return -np.inf
        rarities = self.rarities[far]
        shares = log_f(self.values[far]) - rarities
        if not (usable := np.isfinite(shares)).any():
            return -np.inf
        best = np.argmax(np.where(usable, shares, -np.inf))
        is_last = rarities[best] > 1e10 and shares[best] > 1e-3 * rarities[best]
        overflows_next = shares[best] > _LOG_LARGEST and rarities[best] >= rarities[usable].max()
        return np.inf if is_last or overflows_next else float(shares[best])


def rare_quantiles(law: Law) -> RareValues:
    """Quantiles of both tails, along a new axis in front of the batch."""
    if not law._nesting:
        levels = RARITIES if law.method == "closed form" else RARITIES[RARITIES < _RAREST_SEARCHED]
        with suppress(Error):
            rarities = as_leading(np.concatenate([levels, levels[::-1]]), len(law.shape))
            return RareValues(tail_quantiles(law, -levels), rarities)
    return RareValues(*np.empty((2, 0, *(1,) * len(law.shape))))


def divergence(moment: Callable[[Floats], Floats], values: Floats, draw: Law) -> float:
    """The sum of the moments that diverge at these values of a draw, or 0. One that only overflows does not count."""
    seen = moment(values)
    if not (finite := np.isfinite(seen)).any():
        return float(seen.sum())
    total = 0.0
    for edge in np.flatnonzero(np.diff(finite)):
        inside, outside = (edge, edge + 1) if finite[edge] else (edge + 1, edge)
        good, bad, last = values[inside], values[outside], seen[inside]
        for _ in range(_ROUNDS_TO_AN_EDGE):
            between = np.sinh(np.linspace(np.arcsinh(REMOTE * good), np.arcsinh(REMOTE * bad), 17)) / REMOTE
            between[[0, -1]] = good, bad
            between = draw._nearest_atom(between) if draw.is_discrete else between
            first = max(int(np.argmin(np.isfinite(moments := moment(between)))), 1)
            good, bad, last = between[first - 1], between[first], moments[first - 1]
        if abs(last) < 1e100:
            total += seen[outside]
    return total
