"""Quantiles by search, for laws whose tails have no inverse of their own."""

from typing import TYPE_CHECKING

import numpy as np

from exactbayes.numerics.logs import Numbers, where
from exactbayes.numerics.roots import solve_increasing

if TYPE_CHECKING:
    from exactbayes.laws.law import Law


def margin(law: "Law", x: Numbers, lower: Numbers, upper: Numbers) -> Numbers:
    """How far past the wanted log tails x is, judged on the smaller tail. It rises with x."""
    reached_lower, reached_upper = law._log_tails(x)
    past = where(lower < upper, reached_lower - lower, upper - reached_upper)
    return past + tie(lower, upper) if law.has_atoms else past


def tie(lower: Numbers, upper: Numbers) -> Numbers:
    """The slack that makes ppf(cdf(k)) equal k on atoms. A small tail may be a rounded complement."""
    smaller = np.minimum(lower, upper)
    return 1e-13 - 1e-15 * smaller + np.minimum(4e-16 * np.exp(-smaller), 1e-9)


def search_quantile(
    law: "Law", lower: Numbers, upper: Numbers, start: Numbers = 0.0, step: Numbers = 1.0
) -> Numbers:
    """The least x that reaches the log tails, sought by ever longer steps from `start`."""

    def never_zero(x: Numbers) -> Numbers:
        # On a flat stretch of the distribution function, the search must go on to its left end.
        past = margin(law, x, lower, upper)
        return where(past == 0, 1e-300, past)

    shape = np.broadcast_shapes(np.shape(lower), law.shape)
    x = solve_increasing(never_zero, np.broadcast_to(start, shape), step, *law._bounds())[()]
    if not law.has_atoms:
        return x
    atom = law._nearest_atom(x)
    return where(abs(atom - x) <= 1e-14 * abs(atom) + 1e-300, atom, x)
