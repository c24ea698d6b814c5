"""A change of variables under which a density with one mode is nearly standard normal.

It starts from Laplace's approximation, with each axis stretched to the density's profile. Pilot runs then add
layers: if the density is a bell times 1 + Σ c He(u), for Hermite polynomials He, then to first order a triangular
map with the coefficients c corrects it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.joint.modes import triangular_root
from exactbayes.engine.joint.profiles import MOST_SKEW, Sinh, profile

Map: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""Gives the images of points, and the logs of its Jacobian."""

_PROFILE_SCORE = 2.8
_NO_STRETCH = 30.0
# Past this many standard deviations a fitted bend or widening says nothing, and is held level.
_FITTED_RANGE = 3.5


@dataclass(frozen=True, eq=False)
class Layer:
    """`shift + frame @ (sinh(u) exp(u @ widening) + (u² - 1) @ bend)`, where the matrices are strictly triangular."""

    shift: Floats
    frame: Floats
    sinh: Sinh
    widening: Floats | None = None
    bend: Floats | None = None

    def __call__(self, u: Floats) -> tuple[Floats, Floats]:
        y, slopes = self.sinh(u)
        log_slope = np.log(slopes).sum(axis=1) + np.linalg.slogdet(self.frame)[1]
        if self.widening is not None and self.bend is not None:
            held = _FITTED_RANGE * np.tanh(u / _FITTED_RANGE)
            logs = held @ self.widening
            y, log_slope = y * np.exp(logs) + (held * u - 1) @ self.bend, log_slope + logs.sum(axis=1)
        return self.shift + y @ self.frame.T, log_slope


@dataclass(frozen=True, eq=False)
class Transport:
    """Maps applied in turn to the first `size` coordinates. Any others stay as they are."""

    maps: tuple[Map, ...] = ()
    size: int = 0

    def __call__(self, u: Floats) -> tuple[Floats, Floats]:
        z, log_slope = u[:, : self.size], np.zeros(len(u))
        for each in self.maps:
            z, logs = each(z)
            log_slope += logs
        return (z if self.size == u.shape[1] else np.hstack([z, u[:, self.size :]])), log_slope

    def after(self, layer: Map) -> "Transport":
        return Transport((layer, *self.maps), self.size)


def laplace_layer(heights: PointFunction, centre: Floats, frame: Floats) -> Layer:
    """The variables that are least like a bell come first, so that each of them has an axis to itself."""
    along = frame @ (frame / np.linalg.norm(frame, axis=1)[:, None]).T
    logs = heights(np.vstack([centre, centre + _PROFILE_SCORE * along.T, centre - _PROFILE_SCORE * along.T]))
    scores = np.sqrt(2 * np.clip(logs[0] - logs[1:], 0, 50)).reshape(2, -1)
    order = np.argsort(-np.round(np.abs(scores - _PROFILE_SCORE).sum(axis=0), 2), kind="stable")
    root = np.empty_like(frame)
    root[order] = triangular_root(frame[order].T)
    root *= np.sign(np.diagonal(root[order]))
    scales, sinh, _ = profile(heights, centre, root, _PROFILE_SCORE)
    return Layer(centre, root * scales, sinh)


def fitted_layer(normals: Floats, u: Floats, log_weights: Floats) -> Layer:
    """The correction that weighted points call for. They were made from `normals`, whose own moments are known, so
    that only the weights' variation makes noise; what does not stand out from that noise is left out."""
    count, size = u.shape
    weights = np.exp(log_weights - log_weights.max())
    # A few huge weights would collapse the map onto their points.
    weights = np.minimum(weights, np.sort(weights)[-min(8, np.count_nonzero(weights))])
    weights /= weights.sum()
    noise = np.sqrt(max(weights @ weights - 1 / count, 1e-12))

    def moments(points: Floats, left: PointFunction, right: PointFunction, spread: float) -> Floats:
        found = (left(points).T * weights) @ right(points) - left(normals).T @ right(normals) / count
        threshold = 2 * np.log(found.size + 1) * 0.6 * (spread * noise) ** 2
        return np.asarray(found * np.maximum(1 - threshold / np.maximum(found**2, 1e-300), 0))

    def one(points: Floats) -> Floats:
        return np.ones((count, 1))

    def first(points: Floats) -> Floats:
        return points

    def second(points: Floats) -> Floats:
        return points * points - 1

    shift = moments(u, one, first, 1.0)[0]
    scatter = np.eye(size) + moments(u - shift, first, first, 1.2)
    sizes, directions = np.linalg.eigh(scatter)
    frame = np.linalg.cholesky((directions * np.clip(sizes, 0.1, 25)) @ directions.T)
    y = np.clip((u - shift) @ np.linalg.inv(frame).T, -6, 6)
    mixed = moments(y, first, second, 2.0)
    excess = moments(y, one, lambda points: second(points) ** 2 - 4 * points * points + 2, 7.0)[0]
    # y + a2 He2 + a3 He3, with the least a3 that keeps it increasing.
    a2 = np.clip(np.diagonal(mixed) / 6, -0.2, 0.2)
    a3 = np.maximum(np.clip((excess - 48 * a2**2) / 24, 0, 0.04), 2 * a2**2 / (3 * MOST_SKEW**2))
    c = 1 / np.sqrt(np.maximum(6 * a3, _NO_STRETCH**-2))
    widening, bend = np.clip(np.triu(mixed, 1) / 2, -0.4, 0.4), np.clip(np.triu(mixed.T, 1) / 2, -0.5, 0.5)
    variances = (1 + 3 * a3) ** 2 + 2 * a2**2 + 6 * a3**2 + 2 * (widening**2 + bend**2).sum(axis=0)
    frame = frame / np.sqrt(variances)
    is_plain = not (widening.any() or bend.any())
    sinh = Sinh(c, np.arctanh(2 * a2 * c))
    return Layer(shift - frame @ a2, frame, sinh, *((None, None) if is_plain else (widening, bend)))
