"""Mixtures of bells that importance sampling draws from, fitted to a density or moved into an event."""

from dataclasses import dataclass

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.joint.sobol import PILOT_SEED, pilot_points
from exactbayes.numerics.logs import log_sum_exp

_MOST_LEVELS = 200
_MOST_DIRECTIONS = 8
# A direction that adds less than this share of an event ends the search for more.
_SLIGHT_SHARE = 0.003


@dataclass(frozen=True)
class Proposal:
    """A mixture of bells, even unless given `shares`, with tails stretched by `sinh(stretch*z)/stretch`."""

    centres: Floats
    frames: Floats
    stretch: float = 0.3
    shares: Floats | None = None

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
        stretched = self.stretch * (z - self.centres[:, None]) @ np.linalg.inv(self.frames).mT
        logs = (np.arcsinh(stretched) / self.stretch) ** 2 + np.log1p(stretched**2) + np.log(2 * np.pi)
        constant = np.linalg.slogdet(self.frames)[1] - np.log(
            1 / len(self.centres) if self.shares is None else self.shares
        )
        return np.asarray(-logs.sum(axis=-1) / 2 - constant[:, None])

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
