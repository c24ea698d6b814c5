"""Quadrature in long double. Each integral comes as two independent rules, whose difference is its error."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tools.hunt.extended import EPSILON, PI, Long, log_sum
from tools.hunt.families import Function

FARTHEST = Long(10) ** 1000
_POWERS = np.array([1000, 900, 500, 250, 120, 60, 30, 15, 8, 4, 1], dtype=Long)
_LADDER = Long(10) ** np.concatenate([-_POWERS, _POWERS])
_ORDER = 24
_NODES = (1 - np.cos(np.arange(_ORDER + 1, dtype=Long) * PI / _ORDER)) / 2
_TO_CHEBYSHEV = np.linalg.inv(np.polynomial.chebyshev.chebvander(2 * _NODES.astype(float) - 1, _ORDER))
_WEIGHTS = np.array([0 if k % 2 else 1 / (1 - k * k) for k in range(_ORDER + 1)]) @ _TO_CHEBYSHEV
_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(20)
_MOST_PANELS, _MOST_ROUNDS = 500, 45
# A standard error counts this many times, whether it is the reference's or that of exactbayes.
STANDARD_ERRORS = 5


class Estimate(NamedTuple):
    value: Any
    error: float = 0.0

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.error + other.error)

    @classmethod
    def of(cls, first: Any, second: Any) -> "Estimate":
        return cls(second, 0.0 if first == second else float(np.nan_to_num(abs(first - second), nan=np.inf)))


@dataclass(frozen=True)
class Cloud:
    """Nodes, as an array for each parameter, and their log weights."""

    points: tuple[Any, ...]
    logs: Any

    def log_mass(self, inside: Any = True) -> Any:
        return log_sum(np.where(inside, self.logs, -np.inf))

    def expect(self, values: Any) -> Any:
        weights = np.exp(self.logs - self.log_mass())
        return np.sum(np.where(weights > 0, weights * values, 0))

    def quantile(self, level: float) -> Any:
        order = np.argsort(self.points[0], kind="stable")
        below = np.cumsum(np.exp(self.logs - self.log_mass())[order])
        return self.points[0][order[min(int(np.searchsorted(below, level)), len(order) - 1)]]

    def with_atoms(self, places: Any, logs: Any) -> "Cloud":
        return Cloud((np.append(self.points[0], places),), np.append(self.logs, logs))


def cleaned(logs: Any) -> Any:
    """Overflow, far beyond any mass, counts as no mass."""
    return np.where(logs < np.inf, logs, -np.inf)


def _spread(low: Any, high: Any, fractions: Any) -> tuple[Any, Any]:
    """Points through each panel and their log spacing. A panel that spans a large ratio is spread geometrically."""
    low, high = low[:, None], high[:, None]
    span = np.log(abs(high / low))
    is_wide = (abs(span) > 1) & (low * high > 0)
    points = np.where(is_wide, low * np.exp(span * fractions), low + (high - low) * fractions)
    return points, np.where(is_wide, np.log(abs(low * span)) + span * fractions, np.log(high - low))


def _clenshaw_curtis(log_f: Function, low: Any, high: Any) -> tuple[Any, Any]:
    points, spacing = _spread(low, high, _NODES)
    # The ends are moved just inside, so that each panel sees its own side of a jump.
    points = np.clip(
        points, (low + 4 * EPSILON * abs(low))[:, None], (high - 4 * EPSILON * abs(high))[:, None]
    )
    return points, cleaned(log_f(points) + spacing)


def _unresolved(low: Any, high: Any, logs: Any, cuts: Any, tolerance: float) -> Any:
    """The panels that matter between their two cuts and are not yet polynomials, or that may hide a peak."""
    tops = logs.max(axis=1)
    values = np.nan_to_num(np.exp(logs - tops[:, None]).astype(float))
    roughness = abs(values @ _TO_CHEBYSHEV[-3:].T).max(axis=1)
    segments = np.searchsorted(cuts, low, side="right")
    best: Any = np.full(len(cuts) + 1, -np.inf, dtype=Long)
    np.maximum.at(best, segments, tops)
    heights = np.pad(
        tops - np.log(np.minimum(high - low, np.maximum(abs(low), abs(high)))), 1, constant_values=np.inf
    )
    interior = logs.argmax(axis=1) % _ORDER != 0
    is_peak = interior | ((heights[1:-1] >= heights[:-2]) & (heights[1:-1] >= heights[2:]))
    may_hide = is_peak & (np.sort(values, axis=1)[:, -2] < 1e-9) & (tops > tops.max() - 1e13)
    matters = np.log(roughness) + tops - best[segments] > np.log(tolerance)
    return ((matters & (roughness > tolerance)) | may_hide) & (high - low > 200 * EPSILON * abs(high))


def noise_at(log_f: Function, point: Any) -> float:
    """The rounding error of a function near a point, from its differences over steps too small to curve."""
    logs = log_f(point * (1 + 97 * EPSILON * np.arange(-11, 12, dtype=Long)))
    differences, sizes = abs(np.diff(logs, 2)), abs(logs)
    if not np.isfinite(differences).any():
        return 0.0
    return float(np.median(differences[np.isfinite(differences)]) + EPSILON * sizes.min())


def integrate(
    log_f: Function,
    low: Any,
    high: Any,
    landmarks: Iterable[Any] = (),
    cuts: Iterable[Any] = (),
    noise: float = 0.0,
) -> tuple[Cloud, Cloud]:
    """Two rules for one dimension, each meant to be right relative to the mass between any two cuts."""
    low, high = max(Long(low), -FARTHEST), min(Long(high), FARTHEST)
    ordered = np.sort(np.array(list(cuts), dtype=Long))
    edges = np.concatenate([_LADDER, -_LADDER, ordered, np.array([low, high, *landmarks], dtype=Long)])
    edges = np.unique(edges[(edges >= low) & (edges <= high) & (edges != 0)])
    left, right = edges[:-1], edges[1:]
    points, logs = _clenshaw_curtis(log_f, left, right)
    for _ in range(_MOST_ROUNDS):
        split = _unresolved(left, right, logs, ordered, max(1e-12, noise))
        if not split.any() or len(left) > _MOST_PANELS:
            break
        parts = _spread(left[split], right[split], np.arange(4, dtype=Long) / 3)[0]
        parts[:, 0], parts[:, -1] = left[split], right[split]
        lows, highs = parts[:, :-1].ravel(), parts[:, 1:].ravel()
        fresh = (lows, highs, *_clenshaw_curtis(log_f, lows, highs))
        merged = [
            np.concatenate([old[~split], new])
            for old, new in zip((left, right, points, logs), fresh, strict=True)
        ]
        order = np.argsort(merged[0])
        left, right, points, logs = (each[order] for each in merged)
    checks, spacing = _spread(left, right, (_GAUSS_NODES.astype(Long) + 1) / 2)
    return (
        Cloud((points.ravel(),), (logs + np.log(_WEIGHTS)).ravel()),
        Cloud((checks.ravel(),), (cleaned(log_f(checks) + spacing) + np.log(_GAUSS_WEIGHTS / 2)).ravel()),
    )
