"""A change of variables under which a density with one mode is nearly standard normal.

If the density is a bell times 1 + Σ c He(u), for Hermite polynomials He, then to first order a triangular map with
the coefficients c corrects it. The first map takes them from derivatives. Without those it is Laplace's
approximation, with each axis stretched to the density's profile. Pilot runs then add layers.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from typing import TypeAlias

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.integrand import Expansion, PointFunction, slices
from exactbayes.engine.joint.profiles import MOST_SKEW, Sinh, profile
from exactbayes.engine.joint.quantiles import Quantiles, tables_of
from exactbayes.engine.joint.target import ordered_root
from exactbayes.records import record

Map: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""Gives the images of points, and the logs of its Jacobian."""

_PROFILE_SCORE = 2.8
_NO_STRETCH = 30.0
# Past this many standard deviations a fitted bend or widening says nothing, and is held level.
_FITTED_RANGE, _MEAN_HELD = 4.0, 0.95
_FARTHEST_SPREAD = 4
_MOST_SHEARING = 8
_MOST_TABULATED, MOST_JOINTLY = 8, 3
_LINE, _GRID = np.linspace(-8, 8, 41), 4 * np.sinh(np.linspace(-1.45, 1.45, 11))
# Derivatives are taken far out, since it is the tails that make heavy weights.
_TAYLOR_STEP, _MOST_THIRD = 2.8, 1.5
# Past this third cumulant the correction is clipped, and may squeeze a tail out of any pilot's sight.
_MOST_UNCLIPPED = 0.8
_CELLS_AT_ONCE = 1 << 14


def _times(points: Floats, matrix: Floats) -> Floats:
    """Their product with each column contiguous, since NumPy is slow along rows of a few numbers."""
    return np.asarray((matrix.T @ points.T).T)


@record
class Layer:
    """`shift + frame @ sinh(u)`."""

    shift: Floats
    frame: Floats
    sinh: Sinh

    def __call__(self, u: Floats) -> tuple[Floats, Floats]:
        y, slopes = self.sinh(u)
        return self.shift + _times(y, self.frame.T), np.log(slopes).sum(axis=1) + self.log_volume

    @cached_property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.frame)[1])


@record
class Coupling:
    """Each coordinate is widened by, bent by, and sheared by pairs of, those before it. All then spread with the
    distance from the centre, towards the tails of Student's t on 1/`radial` degrees of freedom.

    `shear` has a matrix for each of the first few coordinates."""

    widening: Floats
    bend: Floats
    shear: Floats
    radial: float

    def __call__(self, u: Floats) -> tuple[Floats, Floats]:
        size, squares = u.shape[1], np.minimum((u * u).sum(axis=1), _FARTHEST_SPREAD * u.shape[1] + 60)
        log_spread = self.radial * (squares - size - 2) / 2
        growth = self.radial * squares * (squares < _FARTHEST_SPREAD * size + 60)
        u = u * np.exp(log_spread)[:, None]
        log_slope = size * log_spread + np.log1p(growth)
        if not (self._shears or self._is_coupled):
            return u, log_slope
        held = _FITTED_RANGE * np.tanh(u / _FITTED_RANGE)
        y = u * np.exp(_times(held, self.widening)) + _times(held * u - _MEAN_HELD, self.bend)
        if self._shears:
            count = len(self.shear)
            y += np.einsum("kjp,kp->jp", (self._by_second.T @ u.T).reshape(count, size, -1), held.T[:count]).T
        return y, log_slope + held @ self.widening.sum(axis=1)

    @cached_property
    def _shears(self) -> bool:
        return bool(self.shear.any())

    @cached_property
    def _by_second(self) -> Floats:
        return self.shear.swapaxes(0, 1).reshape(len(self.bend), -1)

    @cached_property
    def _is_coupled(self) -> bool:
        return bool(self.widening.any() or self.bend.any())


@record
class Transport:
    """Maps applied in turn to the first `size` coordinates. Any others stay as they are."""

    maps: tuple[Map, ...] = ()
    size: int = 0

    def __call__(self, u: Floats) -> tuple[Floats, Floats]:
        z, log_slope, step = np.array(u, order="F"), np.zeros(len(u)), max(_CELLS_AT_ONCE // u.shape[1], 256)
        for block in slices(len(u), step):
            own = z[block, : self.size]
            for each in self.maps:
                own, logs = each(own)
                log_slope[block] += logs
            z[block, : self.size] = own
        return z, log_slope

    def after(self, *maps: Map) -> "Transport":
        return Transport((*maps, *self.maps), self.size)


def defensive(size: int) -> Coupling:
    """Tails a little heavier in every direction, which keep the weights bounded."""
    return Coupling(
        np.zeros((size, size)), np.zeros((size, size)), np.zeros((0, size, size)), 0.05 / (size + 1)
    )


def laplace_map(heights: PointFunction, centre: Floats, frame: Floats, *, jointly: bool = True) -> Map:
    """With few variables, the first axes then take the joint law that the density has on them, and others its own."""
    size = centre.size
    # A lean that holds at the mode would go on far into the tail of a spread, where it has long since levelled off.
    root = ordered_root(frame, _least_normal_first(heights, centre, frame), upright=size <= _MOST_TABULATED)
    scales, sinh, _ = profile(heights, centre, root, _PROFILE_SCORE)
    layer = Layer(centre, root * scales, sinh)
    if size > _MOST_TABULATED:
        return layer
    joint = min(size, MOST_JOINTLY) if jointly and size > 1 else 0
    grid = np.reshape(list(product(_GRID, repeat=joint)), (_GRID.size**joint, joint)) @ np.eye(size)[:joint]
    lines = _LINE[:, None] * np.eye(size)[joint:, None]
    z, log_slopes = layer(np.vstack([grid, *lines]))
    on_grid, on_lines = np.split(heights(z) + log_slopes, [len(grid)])
    tables = tables_of(on_grid.reshape([_GRID.size] * joint), _GRID) if joint else []
    tables += [tables_of(each, _LINE)[0] for each in on_lines.reshape(-1, _LINE.size)]
    return Transport((Quantiles(tables), layer), size)


def _least_normal_first(heights: PointFunction, centre: Floats, frame: Floats) -> Indices:
    """The variables, by how unlike a bell the density is along each."""
    if centre.size == 1:
        return np.zeros(1, np.intp)
    along = frame @ (frame / np.linalg.norm(frame, axis=1)[:, None]).T
    logs = heights(np.vstack([centre, centre + _PROFILE_SCORE * along.T, centre - _PROFILE_SCORE * along.T]))
    scores = np.sqrt(2 * np.clip(logs[0] - logs[1:], 0, 50)).reshape(2, -1)
    return np.argsort(-np.round(np.abs(scores - _PROFILE_SCORE).sum(axis=0), 2), kind="stable")


def taylor_map(
    heights: PointFunction, expansion: Callable[[Floats], Expansion], centre: Floats, frame: Floats
) -> Map | None:
    """From derivatives a step to either side along each axis, which no pilot could match in many variables.

    Their means over the bell move and widen it, and the Hessians' differences are the third cumulants.
    None if the density is too far from a bell for that, or with few variables for that to beat its own profiles."""
    size, frame = centre.size, ordered_root(frame, _least_normal_first(heights, centre, frame))
    most = _MOST_THIRD if size > _MOST_TABULATED else _MOST_UNCLIPPED
    for _ in range(2):
        steps = _TAYLOR_STEP * frame.T
        _, gradients, hessians = expansion(np.vstack([centre, centre + steps, centre - steps]))
        gradients, hessians = gradients @ frame, frame.T @ hessians @ frame
        gradient, hessian = (
            each[0] + (each[1:] - each[0]).sum(axis=0) / (2 * _TAYLOR_STEP**2)
            for each in (gradients, hessians)
        )
        third = (hessians[1 : size + 1] - hessians[size + 1 :]) / (2 * _TAYLOR_STEP)
        if not np.abs(third).max() < most or not np.linalg.eigvalsh(hessian).max() < -0.1:
            return None
        root = np.linalg.cholesky(np.linalg.inv(-hessian))
        centre, frame = centre + frame @ root @ (gradient @ root), frame @ root
    third = np.tensordot(root.T, root.T @ third @ root, 1)
    third = (third + third.transpose(1, 2, 0) + third.transpose(2, 0, 1)) / 3
    coupling, layer = _correction(np.diagonal(third, axis1=1, axis2=2), third, 0.0, np.zeros(size))
    return Transport(
        (coupling, replace(layer, shift=centre + frame @ layer.shift, frame=frame @ layer.frame)), size
    )


def fitted_maps(normals: Floats, u: Floats, log_weights: Floats) -> tuple[Coupling, Layer]:
    """The correction that weighted points call for. They were made from `normals`, whose own moments are known, so
    that only the weights' variation makes noise; what does not stand out from that noise is left out."""
    (count, size), normals, u = u.shape, np.asfortranarray(normals), np.asfortranarray(u)
    weights = np.exp(log_weights - log_weights.max())
    # A few huge weights would collapse the map onto their points.
    weights = np.minimum(weights, np.sort(weights)[-min(8, int(np.count_nonzero(weights)))])
    weights /= weights.sum()
    noise = np.sqrt(max(weights @ weights - 1 / count, 1e-12))

    def moments(points: Floats, left: PointFunction, right: PointFunction, spread: float) -> Floats:
        found = (left(points).T * weights) @ right(points) - left(normals).T @ right(normals) / count
        threshold = (1 + 1.8 * np.log(1 + found.size / 10)) * (spread * noise) ** 2
        return np.asarray(found * np.maximum(1 - threshold / np.maximum(found**2, 1e-300), 0))

    def one(points: Floats) -> Floats:
        return np.ones((count, 1))

    def first(points: Floats) -> Floats:
        return points

    def second(points: Floats) -> Floats:
        return points * points - 1

    def times(axis: int, points: Floats) -> Floats:
        return points * points[:, axis, None]

    def distance(points: Floats) -> Floats:
        """The second Laguerre polynomial of the squared distance, with a variance of 1."""
        squares = (points * points).sum(axis=1, keepdims=True)
        return np.asarray(
            (squares * (squares - 2 * size - 4) + size * (size + 2)) / np.sqrt(8 * size * (size + 2))
        )

    shift = moments(u, one, first, 1.0)[0]
    scatter = np.eye(size) + moments(u - shift, first, first, 1.2)
    sizes, directions = np.linalg.eigh(scatter)
    frame = np.linalg.cholesky((directions * np.clip(sizes, 0.1, 25)) @ directions.T)
    y = np.clip(_times(u - shift, np.linalg.inv(frame).T), -6, 6)
    mixed = moments(y, first, second, 2.0)
    shear = np.array([moments(y, first, partial(times, k), 1.4) for k in range(min(size, _MOST_SHEARING))])
    radial = moments(y, one, distance, 1.5)[0, 0] / np.sqrt(2 * size * (size + 2))
    excess = moments(y, one, lambda points: second(points) ** 2 - 4 * points * points + 2, 7.0)[0]
    coupling, layer = _correction(mixed, shear, radial, excess)
    return coupling, replace(layer, shift=shift + frame @ layer.shift, frame=frame @ layer.frame)


def _correction(mixed: Floats, shear: Floats, radial: float, excess: Floats) -> tuple[Coupling, Layer]:
    """Maps that keep a mean of 0 and a variance of 1, and give the cumulants E[x y²], E[x y z] and E[x⁴] - 3."""
    size = len(mixed)
    shear = (
        np.clip(np.triu(shear, 1), -0.4, 0.4) * (np.arange(size) > np.arange(len(shear))[:, None])[..., None]
    )
    widening, bend = np.clip(np.triu(mixed, 1) / 2, -0.4, 0.4), np.clip(np.triu(mixed.T, 1) / 2, -0.5, 0.5)
    coupled = (2 * widening**2 + 2 * bend**2 + (shear**2).sum(axis=0)).sum(axis=0)
    # y + a2 He2 + a3 He3, with the least a3 that keeps it increasing.
    a2 = np.clip(np.diagonal(mixed) / 6, -0.2, 0.2)
    radial = float(
        np.clip(radial - (coupled.sum() + 4 * a2 @ a2) * 3 / size / (size + 2), 0, 0.6 / (size + 2))
    )
    a3 = np.clip((excess - 48 * a2**2 - 12 * radial - 6 * coupled) / 24, 0, 0.04)
    a3 = np.maximum(a3, 2 * a2**2 / (3 * MOST_SKEW**2))
    c = 1 / np.sqrt(np.maximum(6 * a3, _NO_STRETCH**-2))
    scales = 1 / np.sqrt((1 + 3 * a3) ** 2 + 2 * a2**2 + 6 * a3**2 + coupled + radial**2 * (size + 2))
    return Coupling(widening, bend, shear, radial), Layer(
        -scales * a2, np.diag(scales), Sinh(c, np.arctanh(2 * a2 * c))
    )
