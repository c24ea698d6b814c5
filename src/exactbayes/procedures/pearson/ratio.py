"""The likelihood ratio of a correlation r, and its mean under the stretched beta prior.

In Hotelling's form every term is positive. The density of r at ρ, over its density at zero, is

    (1 - ρ²)^((n-1)/2) (1 - ρr)^(3/2 - n) F((1 + ρr)/2) / F(1/2),    F(x) = 2F1(1/2, 1/2; n - 1/2; x).
"""

from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.numerics.logs import patch
from exactbayes.numerics.roots import EPSILON
from exactbayes.procedures import lattice

_SERIES_FROM = 20


def log_cosh(z: Any) -> Floats:
    size = np.abs(z)
    near_zero = np.log1p(2 * np.sinh(np.minimum(size, 1) / 2) ** 2)
    log: Floats = np.where(size < 1, near_zero, size + np.log1p(np.exp(-2 * size)) - np.log(2))
    return log


def log_r_ratio(z: Any, observed: Any, n: Any) -> Floats:
    """The ratio at ρ = tanh(z) for r = tanh(observed), which keeps the digits of both near ±1."""
    r, near = np.tanh(observed), np.clip(z, -1, 1)
    # Both are log((1 - ρr) cosh z). Near zero the second would cancel, and n multiplies what it loses.
    misfit = np.where(
        near == z,
        np.log1p(2 * np.sinh(near / 2) ** 2 - r * np.sinh(near)),
        log_cosh(z - observed) - log_cosh(observed),
    )
    c = np.asarray(n - 0.5)
    correction = _hotelling((1 + r * np.tanh(z)) / 2, c) / _hotelling(np.full(c.shape, 0.5), c)
    log_ratio: Floats = np.log(correction) - log_cosh(z) / 2 - (n - 1.5) * misfit
    return log_ratio


def _hotelling(x: Floats, c: Floats) -> Floats:
    """2F1(1/2, 1/2; c; x). SciPy's is right for small c and fails for large, where the series is quick."""
    small = c < _SERIES_FROM
    least = np.min(c, where=~small, initial=np.inf)
    terms, bound = 0, 1.0
    while bound > EPSILON:
        bound *= (terms + 0.5) ** 2 / ((least + terms) * (terms + 1))
        terms += 1
    total = np.ones(np.broadcast_shapes(np.shape(x), c.shape))
    for j in reversed(range(terms)):
        total *= x
        total *= (j + 0.5) ** 2 / ((c + j) * (j + 1))
        total += 1
    values: Floats = patch(total, small, special.hyp2f1, 0.5, 0.5, c, x)
    return values


def log_stretched_beta_integral(r: Floats, n: Floats, alpha: Floats) -> Floats:
    """The Bayes factor for (ρ + 1)/2 ~ Beta(α, α), times B(α, a). The arrays are flat.

    With a = (n - 1)/2, k = α + 1/2 and q = 1 - r², Euler's integral turns Ly's hypergeometric function into
    q^(k - a) times the integral over log v of v^k (1 + qv)^(-k) (1 + v)^(-a).
    """
    a, k, q = (n - 1) / 2, alpha + 0.5, (1 - r) * (1 + r)

    def log_terms(x: Floats, step: float, rows: slice) -> Floats:
        v = np.exp(x)
        terms = np.add(1 / v, q[rows])
        np.log(terms, out=terms)
        terms *= -k[rows]
        terms -= np.log1p(v) * a[rows]
        terms[0] += lattice.log_geometric_tail(step * k[rows])
        terms[-1] += lattice.log_geometric_tail(step * a[rows])
        return terms

    low = np.log(k / (k * q + a)) - lattice.reach_below(k)
    high = np.log((k / q + a) / a) + lattice.reach_below(a)
    # Where a is well above k, (1 + v)^(k - a) ends the integrand long before it turns geometric.
    with np.errstate(divide="ignore", over="ignore"):
        high = np.minimum(high, np.log(np.expm1(lattice.gamma_ceiling(k) / np.maximum(a - k, 0))))
    log_q = np.where(q > 0.5, np.log1p(-r * r), np.log(q))
    log_integral: Floats = (k - a) * log_q + lattice.log_lattice_sums(log_terms, low, high, np.minimum(k, a))
    return log_integral
