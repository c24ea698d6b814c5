"""Moments of one law from those of another."""

from collections.abc import Callable

import numpy as np
from scipy import special

from exactbayes.numerics.logs import Numbers, where


def linear_moment(moment: Callable[[int], Numbers], order: int, scale: Numbers, shift: Numbers) -> Numbers:
    """E[(shift + scale Z)^order], from the moments of Z."""
    return sum_moment(lambda k: shift**k, lambda k: scale**k * moment(int(k)), order) if order else 1.0


def sum_moment(
    first: Callable[[float], Numbers], second: Callable[[float], Numbers], order: float
) -> Numbers:
    """E[(X + Y)^order] for a whole order, from the moments of independent X and Y."""
    highest = first(order) + second(order)
    mixed = (special.binom(order, k) * first(float(k)) * second(order - k) for k in range(1, int(order)))
    # A highest moment that diverges settles the matter, whatever the lower ones do.
    return where(np.isfinite(highest), highest + sum(mixed), highest)


def from_factorial_moments(factorial_moment: Callable[[int], Numbers], order: int) -> Numbers:
    """E[K^order], from E[K (K - 1) ... (K - j + 1)]."""
    return sum(special.stirling2(order, j) * factorial_moment(j) for j in range(1, order + 1))
