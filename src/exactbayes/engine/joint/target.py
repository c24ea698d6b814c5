"""What a joint rule is aimed at: a log density of free coordinates, with a bell round each mode."""

from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.integrand import PointFunction
from exactbayes.records import record

# Of a correlation matrix that counts as slight.
_LEAST_DETERMINANT = 0.45
# A squared distance, in standard deviations.
SAME_MODE = 2.25


class Modes(NamedTuple):
    """Centres, and frames whose columns are one standard deviation along independent directions."""

    centres: Floats
    frames: Floats

    def joined(self, centre: Floats, frame: Floats) -> "Modes":
        return Modes(np.vstack([self.centres, centre]), np.concatenate([self.frames, frame[None]]))

    def widened(self, count: int) -> "Modes":
        """With more coordinates, each standard normal."""
        frames = np.pad(self.frames, ((0, 0), (0, count), (0, count)))
        frames[:, self.frames.shape[1] :, self.frames.shape[1] :] = np.eye(count)
        return Modes(np.pad(self.centres, ((0, 0), (0, count))), frames)

    @property
    def deviations(self) -> Floats:
        return np.asarray(np.sqrt((self.frames**2).sum(axis=-1)))


@record
class Target:
    """A log integrand of free coordinates, restricted to where `margin` is positive if there is one.

    The margin does not depend on the `idle` axes. Each of its `edges` is a function at whose zeros a line along
    that axis may jump, where the event begins or ends for all of the axes inside it."""

    log_f: PointFunction
    low: Floats
    high: Floats
    breaks: tuple[Floats, ...]
    modes: Modes
    margin: PointFunction | None = None
    idle: tuple[int, ...] = ()
    edges: tuple[tuple[int, PointFunction], ...] = ()


def far_points(target: Target) -> Floats:
    """Points at every distance from the mode and in every direction, to show a function's range."""
    rng, modes = np.random.default_rng(0), target.modes
    steps = np.sinh(rng.uniform(-1, 1, (2048, target.low.size)) * rng.uniform(0, 25, (2048, 1)))
    return np.asarray(np.clip(modes.centres[0] + steps * modes.deviations[0], target.low, target.high))


def ordered_root(frame: Floats, order: Indices, *, upright: bool = False) -> Floats:
    """The same bell, with an axis to itself for the first variable in this order, one more for the next, and so on.

    If it may be `upright`, slight correlations are left out, and each variable has its own axis."""
    root, sizes = np.empty_like(frame), np.linalg.norm(frame, axis=1)
    root[order] = triangular_root(frame[order].T)
    if upright and np.linalg.det(correlated := root / sizes[:, None]) ** 2 > _LEAST_DETERMINANT:
        return np.diag(sizes / np.linalg.norm(np.linalg.inv(correlated), axis=0))[:, order]
    return np.asarray(root * np.sign(np.diagonal(root[order])))


def triangular_root(rows: Floats) -> Floats:
    """A lower triangular frame with the scatter of these rows, found without squaring them."""
    return np.asarray(np.linalg.qr(rows, mode="r")).mT


def distances(centres: Floats, frames: Floats, points: Floats) -> Floats:
    """The squared distance of each point, along a row, in each bell's standard deviations."""
    gaps = (points[None] - centres[:, None]) @ np.linalg.pinv(frames).mT
    return np.asarray((gaps**2).sum(axis=-1))


def is_new(known: Modes, points: Floats) -> Flags:
    return np.asarray((distances(*known, points) > SAME_MODE).all(axis=0))
