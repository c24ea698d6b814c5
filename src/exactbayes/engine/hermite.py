"""Many small integrals of log-concave functions at once, by adaptive Gauss-Hermite quadrature.

Arrays hold a coordinate down the first axis, where there is one, and the batch along the last two. Work that only
some of the batch still needs is picked out along the last.
"""

from collections.abc import Callable
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import hermite_e

from exactbayes.arrays import Flags, Floats
from exactbayes.numerics.logs import LOG_2PI

ORDERS = (3, 5, 8, 13, 21, 34, 55, 89)
# Where the log is straight under a prior a million times too wide, a search takes about 45.
_MOST_STEPS = 80
# A step this short, in standard deviations, ends within about its square of the mode.
LAST_STEP = 0.15
_SLOW, _AS_STEEP = 0.7, 0.9
# The log of an analytic integrand's error grows at least as the root of the order.
_ERROR_POWER = 1.2


def times(matrices: Floats, vectors: Floats) -> Floats:
    """Products over the first axes. The vectors may have further axes before the batch's."""
    matrices = matrices.reshape(*matrices.shape[:2], *[1] * (vectors.ndim - 3), *matrices.shape[2:])
    return np.asarray(reduce(np.add, (matrices[:, k] * each for k, each in enumerate(vectors))))


def affine(shifts: Floats, matrices: Floats, vectors: Floats) -> Floats:
    images = times(matrices, vectors)
    return np.add(images, shifts if vectors.ndim == 3 else shifts[:, None], out=images)


class Bells(NamedTuple):
    """Modes, and upper triangular frames whose columns are one standard deviation along independent directions."""

    centres: Floats
    frames: Floats
    is_found: Flags

    def at(self, which: Any) -> "Bells":
        return Bells(self.centres[..., which], self.frames[..., which], self.is_found[..., which])

    def place(self, x: Floats) -> Floats:
        """The images of standard points, of shape (coordinates, points, ...)."""
        return affine(self.centres, self.frames, x)

    @property
    def log_volume(self) -> Floats:
        return np.asarray(np.log(reduce(np.multiply, (self.frames[k, k] for k in range(len(self.frames))))))


def frames_of(curvature: Floats) -> Floats:
    """The inverse of the transposed Cholesky root, by Gram and Schmidt. NaN where there is none."""
    frames = np.zeros(curvature.shape)
    frames[0, 0] = curvature[0, 0] ** -0.5
    for k in range(1, len(curvature)):
        shares = times(frames[:k, :k].swapaxes(0, 1), curvature[:k, k])
        frames[k, k] = (curvature[k, k] - _dot(shares, shares)) ** -0.5
        frames[:k, k] = -frames[k, k] * times(frames[:k, :k], shares)
    return frames


def find_bells(
    slopes: Callable[[Floats, Any], tuple[Floats, Floats]],
    start: Floats,
    last_step: float = LAST_STEP,
) -> Bells:
    """Newton's method. `slopes(x, which)` gives the gradient and minus the Hessian for those of the last axis.

    The slope along a step tells whether it passed the mode, so no values of the function are needed. A step that
    passed it far is mostly taken back. The next may be half as long as one that passed it, and twice any other: where
    the log is straight, Newton's own step would be as wide as the prior.
    """
    found = Bells(start.copy(), np.empty((len(start), *start.shape)), np.zeros(start.shape[1:], bool))
    which: Any = slice(None)
    x, last = start, None
    for _ in range(_MOST_STEPS):
        gradient, curvature = slopes(x, which)
        frames = frames_of(curvature)
        step = times(frames, times(frames.swapaxes(0, 1), gradient))
        rise = length = _dot(step, gradient)
        newton = step
        if last is not None:
            before, last_rise, last_newton = last
            along = _dot(before, gradient)
            is_far, is_past = ~(along > -_AS_STEEP * last_rise) & (last_rise > last_step**2), along < 0
            ratio = np.sqrt(_dot(before, before) / _dot(step, step))
            # On the steep side of an exponential, Newton's steps stay the same length however far it is.
            is_slow = (along > 0) & (length > 1) & (_dot(step, before) > _SLOW * last_newton)
            share = np.where(is_slow, 2 * ratio, np.fmin(np.where(is_past, 0.5, 2) * ratio, 1))
            step, rise = step * share, rise * share
            if is_far.any():
                cut = np.fmax(last_rise**0.25, 4)
                x, step = np.where(is_far, x - before, x), np.where(is_far, before / cut, step)
                rise, length = np.where(is_far, last_rise / cut, rise), np.where(is_far, np.inf, length)
        x = x + step
        found.centres[..., which], found.frames[..., which] = x, frames
        found.is_found[..., which] = length <= last_step**2
        if not (count := np.count_nonzero(going := (length > last_step**2).any(axis=0))):
            break
        last = step, rise, _dot(newton, step)
        if count < 0.7 * going.size:
            which = np.arange(start.shape[-1])[which][going]
            x, last = x[..., going], (step[..., going], rise[..., going], last[2][..., going])
    return found


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(reduce(np.add, first * second))


class Nodes(NamedTuple):
    """Standard points, a coordinate to a row, and the log weights for a function over (2π)^(d/2)."""

    x: Floats
    log_weights: Floats


@cache
def nodes(order: int, dimensions: int) -> Nodes:
    x, weights = hermite_e.hermegauss(order)
    places = np.indices((order,) * dimensions).reshape(dimensions, -1)
    log_weights = (np.log(weights) + x * x / 2 - LOG_2PI / 2)[places].sum(axis=0)
    # The corners of a product rule hold nothing.
    kept = (x[places] ** 2).sum(axis=0) <= x[-1] ** 2 + 12
    return Nodes(x[places][:, kept], log_weights[kept])


def log_integrals(logs: Floats, rule: Nodes, bells: Bells) -> Floats:
    """From the logs at a rule's nodes, down the first axis, which are overwritten."""
    logs += rule.log_weights[:, None, None]
    top = np.fmax.reduce(logs, axis=0)
    logs -= top
    return np.asarray(
        np.log(np.fmax(np.exp(logs, out=logs), 0.0, out=logs).sum(axis=0)) + top + bells.log_volume
    )


def error_of(logs: Floats, rougher: Floats) -> Floats:
    """The error of some log integrals, from those of the order before."""
    gap = np.abs(logs - rougher)
    return np.asarray(np.minimum(gap, gap**_ERROR_POWER))
