"""Mixtures of bells that importance sampling draws from, fitted to a density or moved into an event."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.integrand import PointFunction, slices
from exactbayes.engine.joint.modes import find_modes
from exactbayes.engine.joint.sobol import PILOT_SEED, pilot_points
from exactbayes.engine.joint.target import triangular_root
from exactbayes.numerics.logs import LOG_2PI, log_sum_exp
from exactbayes.records import record

_MOST_LEVELS, _CELLS_AT_ONCE = 200, 1 << 15
# In sds. A funnel's mouth lies at about 3, and once a map has stretched the tail it ends before 6.
_RUNGS, _SLIGHT_ARM = 3 * 2.0 ** np.arange(13), 2e-5
_MOST_WITH_ARMS, _MOST_BELLS = 4, 48
_MOST_DIRECTIONS, _MOST_ADDED = 8, 24
# No point should weigh more than this many of a bell's would if that bell were the density.
_HEAVIEST = 6
# A direction that adds less than this share of an event ends the search for more.
_SLIGHT_SHARE = 0.003


@record
class Proposal:
    """A mixture of bells, even unless given `shares`, with tails stretched by `sinh(stretch*z)/stretch`."""

    centres: Floats
    frames: Floats
    stretch: float = 0.3
    shares: Floats | None = None

    def joined(self, other: "Proposal") -> "Proposal":
        return Proposal(
            np.vstack([self.centres, other.centres]), np.vstack([self.frames, other.frames]), self.stretch
        )

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        bell = rng.choice(len(self.centres), count, p=self.shares)
        stretched = (
            np.sinh(self.stretch * rng.standard_normal((count, self.centres.shape[1], 1))) / self.stretch
        )
        return np.asarray(self.centres[bell] + (self.frames[bell] @ stretched)[..., 0])

    def place(self, normals: Floats) -> Floats:
        """Every bell's image of each standard normal point, bell after bell."""
        stretched = np.sinh(self.stretch * normals) / self.stretch
        return np.asarray(self.centres[:, None] + stretched @ self.frames.mT).reshape(-1, normals.shape[1])

    def log_densities(self, z: Floats) -> Floats:
        """Each bell's part of the mixture's log density, a bell to a row."""
        whitens, logs = self.stretch * np.linalg.inv(self.frames), np.empty((len(self.centres), len(z)))
        step = max(_CELLS_AT_ONCE // self.centres.size, 64)
        for block in slices(len(z), step):
            x = np.abs(whitens @ (z[block].T - self.centres[..., None]))
            # With logs alone, which are quicker than `arcsinh` and `log1p`.
            cosh = np.sqrt(1 + x * x)
            logs[:, block] = ((np.log(x + cosh) / self.stretch) ** 2 / 2 + np.log(cosh)).sum(axis=1)
        constant = np.linalg.slogdet(self.frames)[1] - np.log(
            1 / len(self.centres) if self.shares is None else self.shares
        )
        return np.asarray(-logs - constant[:, None] - z.shape[1] * LOG_2PI / 2)

    def weigh(self, log_f: PointFunction, normals: Floats) -> tuple[Floats, Floats]:
        z = self.place(normals)
        return z, np.fmax(log_f(z) - log_sum_exp(self.log_densities(z), axis=0), -np.inf)

    def refitted(self, z: Floats, log_weights: Floats) -> "Proposal":
        """Each bell moved to the weighted points that it answers for, as far as their number warrants."""
        parts = self.log_densities(z)
        centres, frames = self.centres.copy(), self.frames.copy()
        for index, logs in enumerate(parts - log_sum_exp(parts, axis=0) + log_weights):
            if logs.max() == -np.inf:
                continue
            weights = np.exp(logs - logs.max())
            # A few huge weights would collapse the bell onto their points.
            weights = np.minimum(weights, np.sort(weights)[-min(4 * z.shape[1], np.count_nonzero(weights))])
            weights /= weights.sum()
            trust = 1 / (1 + z.shape[1] * (weights**2).sum())
            local = np.linalg.solve(frames[index], (z - centres[index]).T).T
            mean = weights @ local
            scatter = (local - mean).T * weights @ (local - mean)
            centres[index] += frames[index] @ mean
            frames[index] = frames[index] @ np.linalg.cholesky(
                trust * scatter + (1 - trust) * np.eye(z.shape[1])
            )
        return Proposal(centres, frames, self.stretch)


def effective_count(log_weights: Floats) -> float:
    weights = np.exp(log_weights - log_weights.max(initial=-1e308))
    return float(weights.sum() ** 2 / max(weights @ weights, 1e-300))


def adapt(log_f: PointFunction, proposal: Proposal) -> Proposal:
    """The best proposal met while refitting to pilot runs."""
    normals = pilot_points(proposal.centres.shape[1], PILOT_SEED)
    best, most = proposal, 0.0
    for attempt in range(10):
        z, log_weights = proposal.weigh(log_f, normals)
        count = effective_count(log_weights)
        if count < 1.05 * most and most > len(normals) / 5:
            break
        if count > most:
            best, most = proposal, count
        proposal = proposal.refitted(z, log_weights)
        if attempt == 4 and most < len(normals) / 5:
            proposal = Proposal(proposal.centres, proposal.frames * 0.8, 0.6)
    return best


def with_arms(log_f: PointFunction, proposal: Proposal, directions: Sequence[tuple[int, int]]) -> Proposal:
    """With bells along the arms that no pilot would reach, as where a mixture's part is empty and its mean is free.

    Each variable in turn is held ever farther out, while the others climb."""
    centres, frames = proposal.centres[:_MOST_WITH_ARMS], proposal.frames[:_MOST_WITH_ARMS]
    tops, endless = log_f(centres), np.full(centres.shape[1], np.inf)
    least = np.max(tops + np.linalg.slogdet(frames)[1]) + np.log(_SLIGHT_ARM)
    for origin, first in zip(centres, frames, strict=True):
        for axis, side in directions:
            centre, frame = origin, first
            for distance in side * np.linalg.norm(first[axis]) * _RUNGS:
                held = partial(_held, log_f, axis, origin[axis] + distance, distance / 12)
                found = find_modes(
                    held, centre[None], -endless, endless, climbers=1, explore=False, frame=frame
                )
                if not len(found.centres):
                    break
                centre, frame = found.centres[0], found.frames[0]
                wide = frame + np.outer(frame @ frame[axis], 3 * frame[axis]) / (frame[axis] @ frame[axis])
                bell, height = Proposal(centre[None], wide[None], proposal.stretch), log_f(centre[None])[0]
                if not height + np.linalg.slogdet(wide)[1] > least:
                    break
                weights = np.append(tops, height) - log_sum_exp(
                    proposal.log_densities(np.vstack([centres, centre])), axis=0
                )
                if weights[-1] > weights[:-1].max() + 1 and len(proposal.centres) < _MOST_BELLS:
                    proposal = proposal.joined(bell)
    return proposal


def _held(log_f: PointFunction, axis: int, place: float, slack: float, z: Floats) -> Floats:
    return np.asarray(log_f(z) - ((z[:, axis] - place) / slack) ** 2 / 2)


def grown(log_f: PointFunction, proposal: Proposal) -> Proposal:
    """With more bells, each at the point that weighs most and as wide as its neighbours lie, until none stands out.

    That follows arms and ridges that have no mode (Raftery and Bao's incremental mixture)."""
    size = proposal.centres.shape[1]
    normals = pilot_points(size, PILOT_SEED)
    logs = np.fmax(log_f(z := proposal.place(normals)), -np.inf)
    parts = log_sum_exp(proposal.log_densities(z), axis=0) + np.log(len(proposal.centres))
    for _ in range(_MOST_ADDED):
        weights = np.exp(logs - parts - np.max(logs - parts))
        if weights.sum() > len(normals) / _HEAVIEST:
            break
        centre, whiten = z[weights.argmax()], np.linalg.inv(np.cov(z.T, aweights=np.sqrt(weights)))
        near = np.argsort(np.vecdot((z - centre) @ whiten, z - centre))[: len(normals) // 8]
        shares = np.sqrt(weights[near]) + np.sqrt(weights[near]).mean() / 4
        frame = triangular_root((z[near] - centre) * np.sqrt(shares / shares.sum())[:, None])
        bell = Proposal(centre[None], frame[None], proposal.stretch)
        more, proposal = bell.place(normals), proposal.joined(bell)
        own = log_sum_exp(proposal.log_densities(more), axis=0) + np.log(len(proposal.centres))
        parts = np.append(np.logaddexp(parts, bell.log_densities(z)[0]), own)
        z, logs = np.vstack([z, more]), np.append(logs, np.fmax(log_f(more), -np.inf))
    return proposal


def into_event(log_f: PointFunction, margin: PointFunction, proposal: Proposal) -> Proposal | None:
    """A bell in each direction in which the margin turns positive; None if it never does.

    An event such as "a or b" lies in several, so the search goes on outside the cones of those that are known.
    """
    normals = pilot_points(proposal.centres.shape[1], PILOT_SEED)
    bells, log_masses = list[Proposal](), list[float]()
    for origin, frame in zip(proposal.centres, proposal.frames, strict=True):
        directions = np.empty((0, origin.size))
        for _ in range(_MOST_DIRECTIONS):
            found = _by_levels(log_f, margin, Proposal(origin[None], frame[None]), directions, normals)
            if found is None or found[1] < log_sum_exp(log_masses) + np.log(_SLIGHT_SHARE):
                break
            bells.append(found[0])
            log_masses.append(found[1])
            offset = np.linalg.solve(frame, bells[-1].centres[0] - origin)
            directions = np.vstack([directions, offset / np.linalg.norm(offset)])
    return (
        Proposal(np.vstack([each.centres for each in bells]), np.vstack([each.frames for each in bells]))
        if bells
        else None
    )


def _by_levels(
    log_f: PointFunction, margin: PointFunction, bell: Proposal, known: Floats, normals: Floats
) -> tuple[Proposal, float] | None:
    """The bell, moved through ever rarer levels of the margin, and the log integral over what it then reaches."""
    origin, whiten, reached = bell.centres[0], np.linalg.inv(bell.frames[0]).T, -np.inf
    for _ in range(_MOST_LEVELS):
        z, log_weights = bell.weigh(log_f, normals)
        offsets = (z - origin) @ whiten
        cosines = offsets @ known.T / np.linalg.norm(offsets, axis=1, keepdims=True)
        is_open = (log_weights > -np.inf) & (cosines < 0.5).all(axis=1)
        margins = np.where(is_open, np.fmax(margin(z), -np.inf), -np.inf)
        level = min(float(np.quantile(margins, 0.9, method="lower")), 0.0)
        is_there = level == 0 and bool((margins > 0).any())
        if not (is_there or level > reached):
            return None
        logs = np.where(margins > 0 if is_there else margins >= level, log_weights, -np.inf)
        if reached == -np.inf:
            # Opposite directions would cancel, and leave the bell where it is.
            logs = np.where(offsets @ offsets[margins.argmax()] > 0, logs, -np.inf)
        reached, moved = level, bell.refitted(z, logs)
        if is_there:
            return moved, float(log_sum_exp(logs))
        # Keeping the width keeps the pace.
        bell = Proposal(moved.centres, bell.frames, bell.stretch)
    return None
