"""The law of a mean rating, when the shares of the ratings have a Dirichlet law.

The shares are gammas over their sum, so the mean is above x just when the sum of (star - x)*gamma is above zero.
That sum's moment generating function is a product of powers. It is inverted along the path of steepest descent,
on which the integrand is positive, so that far tails keep their digits.
"""

from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.laws import BetaPower, Dirichlet, Law
from exactbayes.laws.algebra.numerical.integrated import Estimate, Integrated, Kind
from exactbayes.laws.law import Pair
from exactbayes.laws.tolerances import DEPTHS
from exactbayes.numerics.logs import Numbers
from exactbayes.numerics.roots import find_root
from exactbayes.results import Method

LEAST_WEIGHT = 0.5

# The error of the trapezoid rule along the path, and that of rounding, which grows as the root of the ratings' number.
_PATH_ERROR, _ROUNDING = 5e-9, 1e-14
# The path must start at the saddle to rounding, or its first step leaves it.
_SADDLE_ERROR = 1e-13
# A Newton step of this size leaves its square, which is the share of the sum below which terms are dropped.
_SETTLED, _LAST_TERM = 1e-6, 1e-12


def mean_rating(stars: Floats, weights: tuple[Any, ...]) -> Law:
    """With two ratings, such as thumbs up and down, it is a beta law."""
    if len(stars) > 2:
        return MeanRating(stars, weights)
    if np.sum(weights[1]) > np.sum(weights[0]):
        return BetaPower(*weights).affine(stars[0] - stars[1], stars[1])
    return BetaPower(weights[1], weights[0]).affine(stars[1] - stars[0], stars[0])


class MeanRating(Integrated):
    """`weights` has the Dirichlet's weight for each of the rising `stars`. Each may be an array."""

    _batched = ("weights",)

    def __init__(self, stars: Floats, weights: tuple[Any, ...]) -> None:
        self.stars, self.weights = stars, weights

    @cached_property
    def method(self) -> Method:
        return "quadrature"

    @cached_property
    def error(self) -> Any:
        return _PATH_ERROR + _ROUNDING * np.sqrt(np.max(sum(self.weights)))

    @property
    def breaks(self) -> tuple[Numbers, ...]:
        return tuple(self.stars[1:-1])

    @cached_property
    def stand_in(self) -> Law:
        """This law for use in an expression: measured from the star that it crowds against.

        There it keeps its digits, and only there can its density have a spike. The algebra takes a spike best
        as a table, whose tails it need not integrate again.
        """
        middle_first = np.argsort(abs(np.arange(self.stars.size) - self.stars.size // 2))
        origin = self.stars[max(middle_first, key=lambda star: np.sum(self.weights[star]))]
        centred = MeanRating(self.stars - origin, self.weights)
        has_spike = not self.shape and sum(self.weights) - max(self.weights) < 2
        return (centred.tabulated(DEPTHS[1]) if has_spike else centred).affine(1.0, origin)

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "MeanRating", {"stars": self.stars, "weights": np.stack(self.weights, axis=-1)}

    def _bounds(self) -> Pair:
        return self.stars[0], self.stars[-1]

    def _rounded_at(self, side: int) -> Numbers:
        """Everything is worked out from the distances to the stars, which are exact."""
        return 0.0

    def _mean(self) -> Numbers:
        return sum(map(np.multiply, self.stars, self.weights)) / sum(self.weights)

    def _var(self) -> Numbers:
        total = sum(self.weights)
        squares = sum(
            weight * (star - self._mean()) ** 2 for star, weight in zip(self.stars, self.weights, strict=True)
        )
        return squares / (total * (total + 1))

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return Dirichlet(np.stack(self.weights, axis=-1)).rvs(size or None, rng) @ self.stars

    def _inputs(self) -> tuple[Law, ...]:
        return ()

    def _estimate(self, kind: Kind, z: Floats, lower: Any, depth: float, *, wide: bool) -> Estimate:
        inside = (z > self.stars[0]) & (z < self.stars[-1])
        distances = self.stars[:, None] - z[inside]
        weights = np.array([np.broadcast_to(weight, z.shape)[inside] for weight in self.weights])
        logs = np.full(z.shape, -np.inf)
        if inside.any() and kind == "density":
            logs[inside] = np.log(weights.sum(axis=0) - 1) + _log_inverse(distances, weights, tail=False)
        elif inside.any():
            logs[inside] = _log_inverse(np.where(lower[inside], -distances, distances), weights, tail=True)
        return Estimate(logs, self.error / 10)


def _log_inverse(distances: Floats, weights: Floats, tail: bool) -> Floats:
    """The log of the integral of prod (1 - t*distance)^-weight dt/(2πi), upwards; for a tail, of that over t."""
    poles = 1 / distances
    high = np.where(distances > 0, poles, np.inf).min(axis=0)
    low = 0 * high if tail else np.where(distances < 0, poles, -np.inf).max(axis=0)
    # The saddle is placed by its log odds between the two poles, which keeps its distance from each exact.
    columns = np.arange(high.size, dtype=float)

    def factors(odds: Floats, at: Any) -> tuple[Floats, Floats]:
        after, before = (high - low)[at] / (1 + np.exp(-odds)), (high - low)[at] / (1 + np.exp(odds))
        d = distances[:, at]
        near = np.where(d > 0, (poles[:, at] - high[at]) + before, (poles[:, at] - low[at]) - after) * d
        return np.where(odds > 0, high[at] - before, low[at] + after), np.where(d == 0, 1.0, near)

    def slope(odds: Floats, at: Floats) -> Floats:
        rows = at.astype(np.intp).ravel()
        t, values = factors(np.ravel(odds), rows)
        pulls = weights[:, rows] * distances[:, rows] / values
        return np.reshape(
            np.log(np.maximum(pulls, 0).sum(axis=0))
            - np.log(np.maximum(-pulls, 0).sum(axis=0) + (1 / t if tail else 0)),
            np.shape(odds),
        )

    odds = find_root(slope, np.full(high.size, -80.0), 80.0, args=(columns,), atol=_SADDLE_ERROR)
    t, values = factors(odds, slice(None))
    product = t * distances
    log_height = -(weights * np.where(abs(product) < 0.5, np.log1p(-product), np.log(values))).sum(axis=0)
    pulls = distances / values
    if tail:
        log_height -= np.log(t)
        pulls, weights = np.vstack([pulls, -1 / t]), np.vstack([weights, np.ones_like(t)])
    unit = np.abs(pulls).max(axis=0)
    unit *= np.sqrt((weights * (pulls / unit) ** 2).sum(axis=0))
    log: Floats = log_height + np.log(_descend(pulls / unit, weights) / (np.pi * unit))
    return log


def _descend(pulls: Floats, weights: Floats) -> Floats:
    """Follow the path on which sum weight*log(1 - t*pull) = u²/2, and integrate u exp(-u²/2) Im t over u."""
    step = 0.2 * min(1.0, weights.min())
    total, t, before = np.zeros(pulls.shape[1]), np.full(pulls.shape[1], 1j * step), step
    rate: Any = 1.0
    for u in step * np.arange(1, 25 / step):
        t = t * np.exp(rate * np.log(u / before))
        for _ in range(8):
            x, y = -t.real * pulls, -t.imag * pulls
            height = (weights * np.log1p(x * (2 + x) + y * y)).sum(axis=0) / 2
            phase = (weights * np.arctan2(y, 1 + x)).sum(axis=0)
            slope = -t * (weights * pulls / (1 - t * pulls)).sum(axis=0)
            move = (u * u / 2 - height - 1j * phase) / slope
            # Newton's step is taken in log t, since far out the path is a power law.
            t = t * np.exp(move / np.maximum(1, abs(move)))
            if abs(move).max() < _SETTLED:
                break
        rate, before = u * u / slope, u
        term = u * np.exp(-u * u / 2) * abs(t.imag)
        total += term
        if np.all(term < _LAST_TERM * total):
            break
    return total * step
