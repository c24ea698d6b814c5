"""Importance sampling on randomised Sobol points, with a fixed seed and a standard error."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import Unresolved
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.rule import Cloud
from exactbayes.numerics.logs import log_sum_exp

REPLICATES = 16
WORST_STANDARD_ERROR = 0.01
_BITS, _FIRST, _PILOT = 30, 256, 256


@lru_cache(maxsize=16)
def normal_points(dimensions: int, start: int, stop: int) -> Floats:
    """Points `start` to `stop` of each replicate of a scrambled Sobol sequence, as standard normals.

    Point `i` of the answer belongs to replicate `i % REPLICATES`.
    """
    from scipy.stats import qmc

    rng = np.random.default_rng(dimensions)
    shifts = rng.integers(2**_BITS, size=(REPLICATES, dimensions))
    digits = (qmc.Sobol(dimensions, bits=_BITS, rng=rng).random(stop)[start:] * 2**_BITS).astype(np.int64)
    points: Floats = special.ndtri(((digits[:, None] ^ shifts) + 0.5) / 2**_BITS).reshape(-1, dimensions)
    points.flags.writeable = False
    return points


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
    normals = normal_points(proposal.centres.shape[1], 0, _PILOT)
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


def standard_error(terms: Floats) -> float:
    """The standard error of the sum of these terms, one for each point, from the spread of the replicates."""
    return float(terms.reshape(-1, REPLICATES).sum(axis=0).std(ddof=1) * np.sqrt(REPLICATES))


def integrate(log_f: PointFunction, proposal: Proposal, target: float, most: int) -> Cloud:
    """Double the points until the relative standard error meets the target, or there are `most` of them."""
    dimensions, start, stop = proposal.centres.shape[1], 0, _FIRST
    parts = []
    while True:
        parts.append(proposal.weigh(log_f, normal_points(dimensions, start, stop)))
        logs = np.concatenate([part[1] for part in parts])
        total = float(log_sum_exp(logs))
        weights = np.exp(logs - total)
        # Where one point carries much of the sum, the spread of the replicates says too little.
        error = max(standard_error(weights), float(weights.max()))
        if error <= target or 2 * logs.size > most:
            break
        start, stop = stop, 2 * stop
    if not error <= WORST_STANDARD_ERROR:
        raise Unresolved(
            f"The integral over {dimensions} variables cannot be trusted: a few points carry all the weight. "
            "Its shape is far from a bell (a funnel, a curved ridge, or improper). Reparametrise it, or use MCMC."
        )
    return Cloud(total - np.log(logs.size), error, np.concatenate([part[0] for part in parts]), logs - total)


def towards_event(log_f: PointFunction, margin: PointFunction, proposal: Proposal) -> Proposal | None:
    """A proposal moved into the event through ever rarer levels of its margin; None if it never gets there."""
    normals = normal_points(proposal.centres.shape[1], 0, _PILOT)
    reached = -np.inf
    for _ in range(200):
        z, log_weights = proposal.weigh(log_f, normals)
        margins = np.where(log_weights > -np.inf, np.fmax(margin(z), -np.inf), -np.inf)
        level = min(float(np.quantile(margins, 0.9, method="lower")), 0.0)
        if level == 0 and (margins > 0).any():
            return proposal.refitted(z, np.where(margins > 0, log_weights, -np.inf))
        if not level > reached:
            return None
        reached, moved = level, proposal.refitted(z, np.where(margins >= level, log_weights, -np.inf))
        # Keeping the width keeps the pace.
        proposal = Proposal(moved.centres, proposal.frames, proposal.stretch)
    return None
