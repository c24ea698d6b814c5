"""Where an integrand over log g's has its mass, and its shape there.

The g's are nearly independent but each is skewed, with a cliff on one side and a long tail on the other, so a
bump is described by its profile along each axis. There may be several bumps: a large effect can be put down to
its own term, or else to the noise, to a random slope or to a term that it is confounded with.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import special

from exactbayes.arrays import Flags, Floats
from exactbayes.engine.integrand import PointFunction

LARGEST_LOG_G = 45.0
_MOST_SWEEPS, _MOST_STEPS = 20, 25
_NUDGE = 0.02
_ORDINARY = 3.0


class Surface(Protocol):
    """A log integrand over log g's.

    Attributes:
        scales: The prior's scale on each axis.
        sizes: The number of effects that each axis governs.
    """

    scales: Floats
    sizes: Floats

    def parts(self, log_g: Floats) -> tuple[Floats, Floats]:
        """The log integrand, and the log determinant whose root it is divided by."""


@dataclass(frozen=True)
class Profile:
    """The log integrand along one axis, less its greatest value."""

    x: Floats
    logs: Floats

    @cached_property
    def _knots(self) -> tuple[Floats, Floats]:
        """Normal scores, and the values of x that have them. Past four, the tails are longer than any true one."""
        places = np.arange(4 * len(self.x) - 3) / 4
        x, logs = (np.interp(places, np.arange(len(self.x)), each) for each in (self.x, self.logs))
        density = np.exp(logs)
        mass = np.cumsum((density[1:] + density[:-1]) * np.diff(x))
        scores = np.linspace(-4, 4, 129)
        x = np.interp(special.ndtr(scores) * mass[-1], np.append(0, mass), x)
        width = (x[80] - x[48]) / 2
        return np.concatenate([[-5], scores, [5]]), np.concatenate([[x[0] - width], x, [x[-1] + 4 * width]])

    @cached_property
    def centre(self) -> float:
        return float(np.interp(0.0, *self._knots))

    @cached_property
    def width(self) -> float:
        return float(np.ptp(np.interp([-1.0, 1.0], *self._knots))) / 2

    def place(self, scores: Floats) -> tuple[Floats, Floats]:
        """The x for each score, and the log slope of that map."""
        return _along(*self._knots, scores)

    def score(self, x: Floats) -> tuple[Floats, Floats]:
        """The inverse of `place`."""
        return _along(*self._knots[::-1], x)


def _along(knots: Floats, values: Floats, at: Floats) -> tuple[Floats, Floats]:
    piece = np.searchsorted(knots[1:-1], at)
    slopes = np.diff(values) / np.diff(knots)
    return values[piece] + slopes[piece] * (at - knots[piece]), np.log(slopes)[piece]


class Survey:
    """The highest bump's profiles, and scouts: points on any other bumps and on the ridges between them."""

    def __init__(self, surface: Surface) -> None:
        self._surface, self._idle = surface, 2 * np.log(surface.scales)
        ends = self._climbed(np.array([self._idle, np.maximum(self._idle, 0) + 10]))
        self.scouts = np.vstack([ends, self.scouts_from(ends[-1])])
        if np.abs(ends[0] - ends[1]).max() > 1:
            self.scouts = np.vstack([self.scouts, self.scouts_from(ends[0])])
        self.heights = self.log_f(self.scouts)
        self.centre = self.scouts[self.heights.argmax()].copy()
        self.profiles = self._settled()

    def log_f(self, log_g: Floats) -> Floats:
        return bounded(lambda inside: self._surface.parts(inside)[0], log_g)

    def scouts_from(self, point: Floats) -> Floats:
        """The best points with each term in turn switched off or on, and the tops that they then lead to."""
        if len(point) == 1 or (point - self._idle).max() < _ORDINARY:
            return np.empty((0, len(point)))
        off, on = np.flatnonzero(point - self._idle > _ORDINARY / 2), np.flatnonzero(point < point.max() - 1)
        held = np.eye(len(point), dtype=bool)[np.concatenate([off, on])]
        values = np.concatenate([self._idle[off], np.full(len(on), point.max())])
        ridges = self._climbed(np.where(held, values[:, None], point), held)
        return np.vstack([ridges, self._climbed(ridges)])

    def profiles_at(self, point: Floats) -> list[Profile]:
        lines = [self._line(point, axis) for axis in range(len(point))]
        logs = np.split(self.log_f(np.vstack(lines)), np.cumsum(list(map(len, lines)))[:-1])
        return [
            Profile(line[:, axis], np.maximum(each - each.max(), -500))
            for axis, (line, each) in enumerate(zip(lines, logs, strict=True))
        ]

    def _settled(self) -> list[Profile]:
        """The bulk of a skewed bump is not at its top, so move to the profiles' medians until they stay put."""
        for _ in range(_MOST_SWEEPS):
            profiles = self.profiles_at(self.centre)
            moves = np.array([profile.centre for profile in profiles]) - self.centre
            if (np.abs(moves) < 0.6 * np.array([profile.width for profile in profiles])).all():
                break
            self.centre += 0.7 * moves
        return profiles

    def _line(self, point: Floats, axis: int) -> Floats:
        """No profile is narrower than that of g given its effects, nor has mass far below the prior's cliff."""
        size = self._surface.sizes[axis]
        narrowest, least = np.sqrt(2 / (size + 1)), self._idle[axis] - np.log(size + 100)
        low, high = np.arcsinh(np.array([min(least - point[axis], -1.0), 30.0]) / narrowest)
        steps = narrowest * np.sinh(np.linspace(low, high, int((high - low) / 0.3) + 2))
        return np.asarray(point + steps[:, None] * np.eye(len(point))[axis])

    def _climbed(self, starts: Floats, held: Flags | None = None) -> Floats:
        """MacKay's iteration: g becomes (r² + its effects' squares)/(1 + their effective number)."""
        points, count = starts.copy(), starts.shape[1]
        free = np.ones(points.shape) if held is None else 1.0 - held
        nudges, rows = _NUDGE * np.vstack([np.zeros(count), np.eye(count)]), np.arange(len(points))
        for _ in range(_MOST_STEPS):
            if not len(rows):
                break
            parts = np.reshape(
                self._surface.parts((points[rows, None] + nudges).reshape(-1, count)), (2, len(rows), -1)
            )
            slope, effective = (parts[..., 1:] - parts[..., :1]) / _NUDGE
            ratio = np.maximum(1 + 2 * slope / (1 + np.maximum(effective, 0)), 0.01)
            moves = np.log(ratio) * free[rows]
            points[rows] = np.minimum(points[rows] + moves, LARGEST_LOG_G - 15)
            rows = rows[(np.abs(moves) * np.sqrt(1 + np.maximum(effective, 0))).max(axis=1) > 0.1]
        return points


def bounded(log_f: PointFunction, points: Floats) -> Floats:
    """The integrand, which is nothing where g is too far out for floats to say."""
    logs = np.full(len(points), -np.inf)
    inside = (np.abs(points) < LARGEST_LOG_G).all(axis=1)
    if inside.any():
        logs[inside] = log_f(points[inside])
    return logs
