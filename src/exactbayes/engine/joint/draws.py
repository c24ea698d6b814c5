"""Independent draws from a density of several free coordinates, by rejection."""

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import Unresolved
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.joint.proposal import Proposal
from exactbayes.engine.joint.target import Modes, triangular_root
from exactbayes.engine.rule import Rule
from exactbayes.numerics.logs import log_sum_exp

# The share of the probability that may stand above the envelope, and so be drawn too seldom.
_SPILL = 1e-4
_LEAST_ACCEPTANCE, _BLOCK = 2e-3, 16384
_MOST_NODES = 60_000
_SCORES = np.linspace(-4.5, 4.5, 16)


def tiling(modes: Modes, rule: Rule) -> Proposal:
    """Bells fitted to slices of each mode's nodes across each axis, which follow funnels and bends."""
    points, weights = rule.points[rule.log_weights > -24], rule.weights[rule.log_weights > -24]
    if weights.size > _MOST_NODES:
        chosen = np.random.default_rng(0).choice(weights.size, _MOST_NODES, replace=False)
        points, weights = points[chosen], weights[chosen]
    nearest = Proposal(*modes).log_densities(points).argmax(axis=0)
    bells = []
    for mode in np.unique(nearest):
        own, mass = points[nearest == mode], weights[nearest == mode]
        for column in own.T:
            _, place = np.unique(column, return_inverse=True)
            shares = np.bincount(place, mass) / mass.sum()
            scores = special.ndtri(np.clip(np.cumsum(shares) - shares / 2, 1e-12, 1 - 1e-12))[place]
            for score in _SCORES:
                near = np.abs(scores - score) < 1.2
                window = mass[near] * np.exp(-(((scores[near] - score) / 0.35) ** 2) / 2)
                if window.size > 2 * own.shape[1] and np.ptp(own[near], axis=0).all():
                    bells.append((*_bell(own[near], window / window.sum()), window.sum() ** 0.7))
    centres, frames, shares = map(np.array, zip(*bells, strict=True))
    return Proposal(centres, frames, 0.4, shares / shares.sum())


def _bell(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    centre = weights @ points
    frame = triangular_root((points - centre) * np.sqrt(weights)[:, None])
    return centre, frame + np.diag(np.copysign(1e-12 * np.abs(frame).max(axis=1), np.diag(frame)))


def independent_draws(
    log_f: PointFunction, proposal: Proposal, size: int, rng: np.random.Generator
) -> Floats:
    """Draws from the density, one a row."""
    points, heights, envelope, accepted = [proposal.centres[:0]], [np.empty(0)], -np.inf, 0
    while accepted < size:
        if (
            len(points) > 8
            and accepted < _LEAST_ACCEPTANCE * _BLOCK * (len(points) - 1)
            and size > 50 * accepted
        ):
            raise Unresolved(
                "This density is too far from a bell to draw from. Reparametrise it, or use MCMC."
            )
        z = proposal.draw(_BLOCK, rng)
        ratios = np.fmax(log_f(z) - log_sum_exp(proposal.log_densities(z), axis=0), -np.inf)
        # A point is accepted under any envelope below its ratio over its uniform, so the envelope may rise later.
        tested = ratios + rng.standard_exponential(_BLOCK)
        earlier, envelope = envelope, max(envelope, _envelope(ratios))
        points.append(z[tested > envelope])
        heights.append(tested[tested > envelope])
        recounted = heights if envelope > earlier else heights[-1:]
        accepted = accepted * (envelope == earlier) + sum(int((h > envelope).sum()) for h in recounted)
    return np.vstack(points)[np.concatenate(heights) > envelope][:size]


def _envelope(ratios: Floats) -> float:
    """The least level with no more than the allowed spill above it."""
    logs = np.sort(ratios)[::-1]
    weights = np.exp(logs - logs[0])
    spill = np.cumsum(weights) - weights * np.arange(1, weights.size + 1)
    return float(logs[np.searchsorted(spill, _SPILL * weights.sum()) - 1])
