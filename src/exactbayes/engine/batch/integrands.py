"""The mode of each data set's integrand, and the integrals over planes through its bell.

Arrays hold a data set down the first axis, and a coordinate along the last. Only an integrand that is plainly one
bell is `sound`. Whatever is not, or misses its tolerance, comes out as NaN, and is for the caller to integrate alone.
"""

from collections import deque
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from typing import Any, Self

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine import hermite
from exactbayes.engine.accuracy import LUCK, STANDARD_ERROR
from exactbayes.engine.integrand import Expansion, Integrand, slices
from exactbayes.engine.joint import sobol
from exactbayes.engine.joint.climbing import climb, first_frames
from exactbayes.engine.joint.conflicts import MOST_HELD_STEPS, WAY_BACK, held, trials
from exactbayes.engine.joint.target import Modes, triangular_root
from exactbayes.numerics.logs import LOG_2PI, quiet

SETS_AT_ONCE = 512
_POINTS_AT_ONCE = 1 << 15
# Work is parcelled by the mean length of a data set. One that is this many times as long would fill the memory.
_LONGEST = 100
_MOST_STEPS, _NEAR_MODE = 40, 0.3
# Distances from the mode in standard deviations. Two of them lie between 25 and 160 on any log scale.
RUNGS = 2 * 2.5 ** np.arange(13)
_FIRST_FAR_RUNG = 3
# A place this many logs below the mode holds no mass, however narrow a peak is there.
_DEEP = 30.0
# At the first rung a bell has fallen by 2, and a plateau by nothing.
LEAST_FALL = 0.5
# A climber this many standard deviations from the mode has come back to it.
_BACK = 3.0
_MOST_FOR_HERMITE, _MOST_HERMITE_NODES = 2, 1200
_SOBOL_STOPS = (1, 4, 16, 64, 256)
# Tails a little heavier than a bell's keep the weights bounded.
_STRETCH = 0.12


class Integrands:
    """The last coordinate of `integrand` is the number of the data set.

    `guesses` are a start for each data set, beside those that all share, and `lengths` count its rows."""

    def __init__(self, integrand: Integrand, guesses: Floats, lengths: Indices) -> None:
        self.integrand, self.count, self.axes = integrand, (count := len(guesses)), integrand.axes[:-1]
        self.size, self._log_f, self._guesses = len(self.axes), integrand.free_density(), guesses
        self.centres, self.frames = np.zeros((count, self.size)), np.zeros((count, self.size, self.size))
        self.sound, self._classes = lengths <= _LONGEST * (lengths.mean() + 1), np.frexp(lengths + 8)[1] // 2

    @quiet
    def surveyed(self) -> Self:
        """With the modes found, and with only those left `sound` that are plainly one bell."""
        integrand = self.integrand
        for sets in self.chunks() if self.size else ():
            self.sound[sets] = self.find_modes(sets)
        is_tame = integrand.concavity == "everywhere" and integrand.is_proper
        for sets in self.chunks() if self.size and not is_tame else ():
            self.sound[sets] = self._falls_away(sets)
        for sets in self.chunks() if self.size > 1 and integrand.bounded else ():
            self.sound[self._with_conflicts(sets)] = False
        return self

    def chunks(self, most: int = SETS_AT_ONCE) -> Iterator[Indices]:
        """Of like lengths, since each data set costs as much as the longest beside it."""
        for each in np.unique(self._classes):
            sets = np.flatnonzero(self.sound & (self._classes == each))
            yield from (sets[start : start + most] for start in range(0, sets.size, most))

    def _numbered(self, sets: Indices, z: Floats) -> Floats:
        points = np.empty((self.size + 1, *z.shape[:-1]))
        points[:-1], points[-1] = np.moveaxis(z, -1, 0), sets.reshape(-1, *[1] * (z.ndim - 2))
        return points.reshape(self.size + 1, -1).T

    def heights(self, sets: Indices, z: Floats) -> Floats:
        logs = self._log_f(points := self._numbered(sets, z))
        for k, axis in self.integrand.bounded:
            logs[(points[:, k] < axis.reach[0]) | (points[:, k] > axis.reach[1])] = -np.inf
        return logs.reshape(z.shape[:-1])

    def expansion(self, sets: Indices, z: Floats) -> Expansion:
        log, gradient, hessian = self.integrand.free_expansion(self._numbered(sets, z))
        return Expansion(
            log.reshape(z.shape[:-1]),
            gradient[:, :-1].reshape(z.shape),
            hessian[:, :-1, :-1].reshape(*z.shape, self.size),
        )

    def _climbs(
        self, sets: Indices, z: Floats, frames: Floats, is_held: Flags | None = None
    ) -> Iterator[tuple[Flags, Floats]]:
        """Moves `z` and `frames` uphill. Each step gives which are still going, for the caller to stop, and heights."""

        def expansion(rows: Indices, z: Floats) -> Expansion:
            found = self.expansion(sets[rows], z)
            return found if is_held is None else held(found, is_held[rows])

        is_going = (logs := self.heights(sets, z)) > -np.inf
        for _ in range(_MOST_STEPS):
            if not (going := np.flatnonzero(is_going)).size:
                return
            heights = partial(self.heights, sets[going])
            slopes = partial(expansion, going) if self.integrand.expansion else None
            z[going], frames[going], logs[going], is_going[going] = climb(
                heights, slopes, z[going], frames[going]
            )
            yield is_going, logs

    def _with_conflicts(self, sets: Indices) -> Indices:
        """Those that may have a rival mode, with some scale looser or tighter. All of these climb at once."""
        is_bounded = np.isfinite(self.integrand.reach[0])[:-1]
        scales, sets = np.tile(np.eye(self.size)[is_bounded], (sets.size, 1)), sets.repeat(is_bounded.sum())
        modes = Modes(self.centres[sets], self.frames[sets])
        points, is_open = trials(partial(self.expansion, sets), modes, scales, is_bounded)
        # A batch collapses nothing, so other scales may follow one that is loosened.
        is_open[0] = True
        rows, sides = np.nonzero(is_open.T)
        sets = sets[rows]
        return np.asarray(
            sets[self._meets_rival(sets, self._followed(sets, points[sides, rows], scales[rows]))]
        )

    def _followed(self, sets: Indices, z: Floats, scales: Floats) -> Floats:
        """Where the other variables go from `z` while its scale is held, with that and the others then made to fit."""
        deque(islice(self._climbs(sets, z, first_frames(z), scales > 0), MOST_HELD_STEPS), 0)
        others = (np.eye(self.size)[k] * (1 - scales) for k, _ in self.integrand.bounded)
        for moved in (scales, *others):
            line = z[:, None] + WAY_BACK[:, None] * ((self.centres[sets] - z) * moved)[:, None]
            z = line[np.arange(sets.size), self.heights(sets, line).argmax(axis=1)]
        return np.asarray(z)

    def _meets_rival(self, sets: Indices, z: Floats) -> Flags:
        """Whether a climb from `z` meets anything that weighs in a variance, or fails to come back to the mode."""
        centres, inverses = self.centres[sets], np.linalg.inv(self.frames[sets])
        top, is_met = self.heights(sets, centres), np.zeros(sets.size, bool)
        is_going = np.zeros(sets.size, bool)
        for is_going, logs in self._climbs(sets, z, first_frames(z)):
            distances = np.linalg.norm(inverses @ (z - centres)[..., None], axis=(1, 2))
            # A long step can leave a light rival for the mode, so places on the way count too.
            is_apart = distances > np.where(is_going, RUNGS[_FIRST_FAR_RUNG], _BACK)
            is_met |= is_apart & (logs - top + 3 * np.log(distances) > -_DEEP)
            is_going &= ~is_met & (distances > _BACK)
        return is_met | is_going

    def climbed(self, sets: Indices, z: Floats, held: Any = ()) -> Modes:
        """The modes above some points. Only with an expansion can some coordinates be `held`."""
        is_held = np.broadcast_to(np.isin(np.arange(self.size), held), z.shape)
        deque(self._climbs(sets, z, frames := first_frames(z), is_held), 0)
        return Modes(z, frames)

    def best_starts(self, sets: Indices) -> Floats:
        starts, guesses = self.integrand.free_starts()[:, :-1], self._guesses[sets]
        starts = starts[[0, 1, -1]] if self.integrand.concavity == "everywhere" else starts
        own = np.column_stack([axis.free(each) for axis, each in zip(self.axes, guesses.T, strict=True)])
        own = np.where(np.isfinite(own), own, starts[0])
        starts = np.concatenate([np.broadcast_to(starts, (sets.size, *starts.shape)), own[:, None]], axis=1)
        return np.asarray(starts[np.arange(sets.size), self.heights(sets, starts).argmax(axis=1)])

    def find_modes(self, sets: Indices) -> Flags:
        best, frames = self.climbed(sets, self.best_starts(sets))
        _, gradient, hessian = self.expansion(sets, best)
        frames = frames @ hermite.frames_of(-(frames.mT @ hessian @ frames).T).transpose(2, 0, 1)
        self.centres[sets], self.frames[sets] = best, frames
        return np.asarray(np.linalg.norm(gradient[:, None] @ frames, axis=(1, 2)) < _NEAR_MODE)

    def _falls_away(self, sets: Indices) -> Flags:
        """Along each variable, the integrand must fall far out faster than the variable's square grows. With the
        others following, it must not stay level or rise, nor have a spike at the priors' own guess."""
        centres, frames = self.centres[sets, None], self.frames[sets]
        covariance = frames @ frames.mT
        deviations = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        following, top = covariance / deviations[..., None], self.heights(sets, centres)
        distances = np.array([RUNGS, -RUNGS])[:, None, :, None]
        logs = self.heights(sets, centres[:, None, None] + distances * following[:, None, :, None])
        logs -= top[..., None, None]
        rises = ((np.diff(logs) > 0) & (logs[..., 1:] > -_DEEP)).any(axis=(1, 2, 3))
        rises |= (logs[..., 0] > -LEAST_FALL).any(axis=(1, 2))
        steps = distances[:, :, _FIRST_FAR_RUNG:] * (following * np.eye(self.size))[:, None, :, None]
        logs = self.heights(sets, centres[:, None, None] + steps)
        for k, axis in enumerate(self.axes):
            own = steps[:, :, k, :, k]
            logs[:, :, k] += (
                2 * np.maximum(axis.log_slope(own), 0) if axis.is_bounded else 3 * np.log(abs(own))
            )
        rises |= (np.diff(logs) > 0).any(axis=(1, 2, 3))
        scores = (self.integrand.free_starts()[0, :-1] - centres[:, 0]) / deviations
        falls = top - self.heights(sets, centres + scores[..., None] * following)
        return np.asarray(~rises & (falls > np.minimum(scores**2 / 5 - 1, _DEEP)).all(axis=1))

    def whitened(self, frames: Floats, combination: Floats) -> Floats:
        """Frames whose first column alone moves the combination. Bounded variables, the skewed ones, come next."""
        axes, pivot = self.axes, np.abs(combination).argmax()
        others = sorted(set(range(len(axes))) - {pivot}, key=lambda k: not axes[k].is_bounded)
        change = np.vstack([combination, np.eye(len(axes))[others]])
        root = triangular_root((change @ frames).mT)
        return np.asarray(
            np.linalg.inv(change) @ (root * np.sign(np.diagonal(root, axis1=1, axis2=2))[:, None])
        )

    def bells(
        self, sets: Indices, origins: Floats, spans: Floats, last_step: float = hermite.LAST_STEP
    ) -> tuple[hermite.Bells, Floats, Expansion]:
        """The bells in x over the planes `origin + span @ x`, and the last point visited with its expansion."""
        points = np.empty(origins.shape)
        last = Expansion(points[..., 0].copy(), points.copy(), np.empty((*points.shape, self.size)))

        def slopes(x: Floats, which: Any) -> tuple[Floats, Floats]:
            own = spans[which]
            points[which] = origins[which] + x.T @ own.mT
            _, gradient, hessian = found = self.expansion(sets[which], points[which])
            last.log[which], last.gradient[which], last.hessian[which] = found
            curvature = -(own.mT[:, None] @ hessian @ own[:, None]).T
            # Off its ridge a density need not be concave, and the step then follows the slope.
            is_saddle = np.isnan(hermite.frames_of(curvature)[-1, -1])
            sizes = np.abs(curvature[:, :, is_saddle]).sum(axis=0)
            curvature[:, :, is_saddle] = np.eye(len(x))[..., None] * sizes
            return (gradient @ own).T, curvature

        start = np.zeros((spans.shape[2], *origins.shape[1::-1]))
        return hermite.find_bells(slopes, start, last_step), points, last

    def over_planes(self, sets: Indices, origins: Floats, frames: Floats, rule: hermite.Nodes) -> Floats:
        """Of shape (sets, planes, runs): the log integrals over `origin + frame @ x`, without the frames' volumes."""
        runs, step = len(rule.log_weights), max(1, _POINTS_AT_ONCE // (origins.shape[1] * rule.x.shape[1]))
        found = np.empty((*origins.shape[:2], runs))
        for part in slices(sets.size, step):
            z = frames[part] @ rule.x + origins[part, :, :, None]
            logs = self.heights(sets[part], z.mT).reshape(*z.shape[:2], runs, -1) + rule.log_weights
            top = logs.max(axis=(2, 3), keepdims=True)
            found[part] = np.log(np.exp(logs - top).sum(axis=3)) + top[..., 0]
        return found + len(rule.x) * LOG_2PI / 2

    @quiet
    def sampled_integrals(self, tolerance: float) -> Floats:
        """The log of each integral, to a standard error. With no variables it is exact."""
        found = np.full(self.count, np.nan)
        for sets in self.chunks():
            for rule in rules(self.size, tolerance):
                logs = self.over_planes(sets, self.centres[sets, None], self.frames[sets, None], rule)
                mean, deviations = pooled(logs[:, 0])
                is_done = standard_error(deviations) <= tolerance
                found[sets[is_done]] = (mean + np.linalg.slogdet(self.frames[sets])[1])[is_done]
                if not (sets := sets[~is_done]).size:
                    break
        return found


def is_sampled(size: int) -> bool:
    return size > _MOST_FOR_HERMITE


@cache
def rules(size: int, tolerance: float) -> list[hermite.Nodes]:
    """Ever finer rules for a bell in so many variables, with their log weights a run to a row."""
    if not size:
        return [hermite.Nodes(np.empty((0, 1)), np.zeros((1, 1)))]
    if is_sampled(size):
        return [antithetic(size, stop) for stop in _SOBOL_STOPS if tolerance >= STANDARD_ERROR]
    products = (hermite.nodes(order, size) for order in hermite.ORDERS)
    return [hermite.Nodes(x, logs[None]) for x, logs in products if logs.size <= _MOST_HERMITE_NODES]


@cache
def antithetic(size: int, stop: int) -> hermite.Nodes:
    half = sobol.normal_points(range(size), 0, stop)
    normals = np.concatenate([half, -half], axis=1)
    log_weights = (normals**2 / 2 + np.log(np.cosh(_STRETCH * normals))).sum(axis=2) - np.log(2 * stop)
    return hermite.Nodes(np.sinh(_STRETCH * normals).reshape(-1, size).T / _STRETCH, log_weights)


def pooled(logs: Floats) -> tuple[Floats, Floats]:
    """The log of the mean of the runs along the last axis, and each one's relative deviation from it."""
    top = logs.max(axis=-1, keepdims=True)
    mean = (sizes := np.exp(logs - top)).mean(axis=-1, keepdims=True)
    return (np.log(mean) + top)[..., 0], sizes / mean - 1


def standard_error(deviations: Floats) -> Floats:
    runs = deviations.shape[-1]
    return np.asarray(LUCK * np.sqrt((deviations**2).sum(axis=-1) / max(runs * (runs - 1), 1)))
