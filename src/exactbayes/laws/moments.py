"""Moments of one law from those of another."""

from collections.abc import Callable

import numpy as np
from scipy import special

from exactbayes.numerics.logs import Numbers, where


def linear_moment(moment: Callable[[int], Numbers], order: int, scale: Numbers, shift: Numbers) -> Numbers:
    """E[(shift + scale Z)^order], from the moments of Z."""
    highest = scale**order * moment(order)
    lower = (special.binom(order, k) * shift ** (order - k) * scale**k * moment(k) for k in range(1, order))
    # A highest moment that diverges settles the matter, whatever the lower ones do.
    return where(np.isfinite(highest), shift**order + sum(lower) + highest, highest)


def from_factorial_moments(factorial_moment: Callable[[int], Numbers], order: int) -> Numbers:
    """E[K^order], from E[K (K - 1) ... (K - j + 1)]."""
    return sum(special.stirling2(order, j) * factorial_moment(j) for j in range(1, order + 1))
