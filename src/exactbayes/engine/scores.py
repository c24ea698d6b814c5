"""A smooth density from weighted points that average smooth functions accurately, though they form a comb.

Integration by parts turns such averages into the coefficients of the score: if q_k are orthonormal under the density
p, then (log p)' = -Σ E[q_k'] q_k.
"""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial import chebyshev

from exactbayes.arrays import Floats

_DEGREES = (8, 12, 16, 20, 26, 32, 40)
_SQUASH = 2.5
_BINS = 1 << 11
_PLACES = chebyshev.chebpts1(128)
_TO_INTEGRAL = chebyshev.chebint(np.linalg.inv(chebyshev.chebvander(_PLACES, _PLACES.size - 1)))


def fitted_logs(t: Floats, weights: Floats, grid: Floats, ends: Floats) -> Floats:
    """The log shares of an even grid, for each of some rising degrees. Past the `ends` they fall in a straight line."""
    middle, half = ends.mean(), np.ptp(ends) / 2
    scores = np.array(
        list(_scores(*_binned(np.tanh(t / _SQUASH), weights), np.tanh((middle + half * _PLACES) / _SQUASH)))
    )
    held = np.clip(grid, *ends)
    logs = half * scores @ _TO_INTEGRAL.T @ chebyshev.chebvander((held - middle) / half, _PLACES.size).T
    logs += (grid - held) * np.where(
        grid < held, np.maximum(scores[:, :1], 0.1), np.minimum(scores[:, -1:], -0.1)
    )
    return np.asarray(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))


def _binned(v: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Far fewer points with the same first three moments in each narrow bin: two-point Gauss rules, nearly."""
    bins = np.minimum((v + 1) * (_BINS / 2), _BINS - 1).astype(np.intp)
    mass = np.bincount(bins, weights, _BINS)
    mean = np.bincount(bins, weights * v, _BINS) / mass
    spread = np.sqrt(np.bincount(bins, weights * (v - mean[bins]) ** 2, _BINS) / mass)
    kept = mass > 0
    return np.stack([mean - spread, mean + spread], axis=1)[kept].ravel(), np.repeat(
        mass[kept] / mass.sum() / 2, 2
    )


def _scores(v: Floats, weights: Floats, at: Floats) -> Iterator[Floats]:
    """The score in u at the places `at`, from polynomials in v = tanh(u/squash) of each of the degrees."""
    count, places = len(v), np.concatenate([v, at])
    chain = weights * (1 - v * v) / _SQUASH
    q, slope, score = np.ones(len(places)), np.zeros(count), np.zeros(len(at))
    before, slope_before, norm = np.zeros(len(places)), np.zeros(count), 0.0
    for degree in range(1, _DEGREES[-1] + 1):
        shifted = places - np.sum(weights * v * q[:count] ** 2)
        after, slope_after = (
            shifted * q - norm * before,
            q[:count] + shifted[:count] * slope - norm * slope_before,
        )
        norm = float(np.sqrt(np.sum(weights * after[:count] ** 2)))
        before, slope_before, q, slope = q, slope, after / norm, slope_after / norm
        score = score - np.sum(chain * slope) * q[count:]
        if degree in _DEGREES:
            yield score
