"""Values that a law reaches far beyond its tables, which show an expectation to diverge out there."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.laws.algebra.survey import nesting
from exactbayes.laws.law import Law
from exactbayes.laws.mapped import Mapped
from exactbayes.numerics.logs import log1mexp

RARITIES = 4.0 ** np.arange(21)
_RAREST_SEARCHED = 300.0
# Tables hold whatever is commoner than this.
_BEYOND_TABLES = 60.0
_LOG_LARGEST = 710.0


class Outskirts(NamedTuple):
    """Values that are reached or passed with a probability of about `exp(-rarity)` at least."""

    values: Floats = np.empty(0)
    rarities: Floats = np.empty(0)

    def extremes(self) -> "Outskirts":
        """Only the least and the greatest value that each level of rarity affords."""
        values, rarities = (each.ravel() for each in np.broadcast_arrays(*self))
        affords = (rarities <= 4 * RARITIES[:, None]) & np.isfinite(values)
        if not affords.any():
            return Outskirts()
        affords = affords[affords.any(axis=1)]
        kept = np.unique([np.where(affords, sign * values, np.inf).argmin(axis=1) for sign in (1, -1)])
        return Outskirts(values[kept], rarities[kept])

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


def outskirts_of(law: Law) -> Outskirts:
    """Of a single law. They are empty where nothing is known of them."""
    if hasattr(law, "outskirts"):
        found: Outskirts = law.outskirts
        return found
    if isinstance(law, Mapped):
        values, rarities = outskirts_of(law.base)
        return Outskirts(law.function.forward(values), rarities)
    return rare_quantiles(law).extremes()


def rare_quantiles(law: Law) -> Outskirts:
    """Quantiles of both tails, along a new axis in front of the batch."""
    if not nesting(law):
        levels = RARITIES if law.method == "closed form" else RARITIES[RARITIES < _RAREST_SEARCHED]
        small = -levels.reshape(-1, *(1,) * len(law.shape))
        tails = np.concatenate([small, log1mexp(small)]), np.concatenate([log1mexp(small), small])
        try:
            return Outskirts(law._quantile(*tails), -np.minimum(*tails))
        except Error:
            pass
    return Outskirts(*np.empty((2, 0, *(1,) * len(law.shape))))
