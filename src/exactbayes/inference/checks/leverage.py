"""A row of a normal linear model predicted from the others, with no refit.

With the noise's precision τ, let the row's residual have posterior mean e and variance h/τ. Without the row it is
N(e/(1 - h), 1/(τ(1 - h))). If τ is Gamma(a, b) with the row, it is Gamma(a - 1/2, b - q) without, where
q = e²/(2(1 - h)), and the residual is Student's t.
"""

from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.laws import StudentT
from exactbayes.numerics.logs import LOG_2PI

# Both 1 - h and b - q are differences. With less than this share left, they have lost too many digits.
LEAST_LEFT = 1e-6
ROUNDING = 1e-9
"""What those differences may then have lost."""


def log_density(
    e: Floats, h: Floats, gamma: tuple[Any, Any] | None = None, least: float = LEAST_LEFT
) -> Floats:
    """Of the residual, or NaN where it is lost. `gamma` has a and b; without it τ is 1."""
    rest, q = _parts(e, h)
    if not rest.min() > least:
        rest = np.where(rest > least, rest, np.nan)
    if gamma is None:
        return np.asarray((np.log(rest) - LOG_2PI) / 2 - q)
    a, b = gamma
    if not (shares := q * (-1 / b)).min() > least - 1:
        shares = np.where(shares > least - 1, shares, np.nan)
    constant = np.log(special.poch(a - 0.5, 0.5)) - (np.log(b) + LOG_2PI) / 2
    return np.asarray(0.5 * np.log(rest) + (a - 0.5) * np.log1p(shares) + np.where(a > 0.5, constant, np.nan))


def log_below(e: Floats, h: Floats, gamma: tuple[Any, Any] | None = None) -> Floats:
    """The log probability of a smaller residual."""
    rest, q = _parts(e, h)
    if gamma is None:
        return np.asarray(special.log_ndtr(e / np.sqrt(rest)))
    a, b = gamma
    t = np.nan_to_num(e * np.sqrt((a - 0.5) / (rest * (b - q))))
    return np.asarray(StudentT(np.where(a > 0.5, 2 * a - 1, 1.0), 0.0, 1.0).logcdf(t))


def _parts(e: Floats, h: Floats) -> tuple[Floats, Floats]:
    rest = 1 - h
    return rest, e * e / (2 * rest)
