"""Independent draws from a density of several free coordinates, by rejection."""

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.numerics.cloud import Cloud
from exactbayes.numerics.ends import Unresolved
from exactbayes.numerics.logs import log_sum_exp
from exactbayes.numerics.nested import Target
from exactbayes.numerics.qmc import Proposal

# The share of the probability that may stand above the envelope, and so be drawn too seldom.
_SPILL = 1e-4
_MOST_PROPOSALS, _BLOCK = 200_000_000, 65536


class _Histogram:
    """Boxes halved until they hold few of a rule's nodes, each drawn from evenly in `asinh` coordinates."""

    def __init__(self, target: Target, cloud: Cloud) -> None:
        self.centre, self.frame = target.modes.centres[0], np.linalg.qr(target.modes.frames[0].T, mode="r").T
        live = cloud.log_weights > -30
        u = np.arcsinh(np.linalg.solve(self.frame, (cloud.points[live] - self.centre).T).T)
        weights = np.exp(cloud.log_weights[live])
        self.low, self.high, self.mass = (
            np.array(part) for part in zip(*self._boxes(u, weights), strict=True)
        )
        self.mass = (self.mass + 1e-4 / self.mass.size) / (self.mass.sum() + 1e-4)

    @staticmethod
    def _boxes(u: Floats, weights: Floats) -> list[tuple[Floats, Floats, float]]:
        pending, boxes = [(u.min(axis=0) - 0.05, u.max(axis=0) + 0.05, u, weights)], []
        while pending:
            low, high, u, weights = pending.pop()
            mass = float(weights.sum())
            axis = int((high - low).argmax())
            if mass < 1e-6 or len(u) < 12 or (mass < 2e-3 and len(u) < 4 ** u.shape[1] * 2):
                boxes.append((low, high, mass))
                continue
            if high[axis] - low[axis] < 0.4 and mass < 0.01:
                boxes.append((low, high, mass))
                continue
            cut, along = (low[axis] + high[axis]) / 2, np.arange(low.size) == axis
            below = u[:, axis] < cut
            pending.append((low, np.where(along, cut, high), u[below], weights[below]))
            pending.append((np.where(along, cut, low), high, u[~below], weights[~below]))
        return boxes

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Points, and the log density of drawing each, up to a constant."""
        box = rng.choice(self.mass.size, count, p=self.mass / self.mass.sum())
        u = rng.uniform(self.low[box], self.high[box])
        logs = (np.log(self.mass) - np.log(self.high - self.low).sum(axis=1))[box] - np.log(np.cosh(u)).sum(
            axis=1
        )
        return self.centre + np.sinh(u) @ self.frame.T, logs


def independent_draws(
    target: Target, cloud: Cloud, proposal: Proposal | None, size: int, rng: np.random.Generator
) -> Floats:
    """Draws from the target, proposed by its bells or, failing those, by a histogram of its rule."""
    histogram = _Histogram(target, cloud) if proposal is None else None
    dimensions = target.low.size

    def propose() -> tuple[Floats, Floats]:
        count = int(np.clip(4 * size, 8192, _BLOCK))
        if histogram is not None:
            z, logs = histogram.draw(count, rng)
        elif proposal is not None:
            every = proposal.place(rng.standard_normal((count, dimensions))).reshape(-1, count, dimensions)
            z = every[rng.integers(len(every), size=count), np.arange(count)]
            logs = np.asarray(log_sum_exp(proposal.log_densities(z), axis=0))
        inside = ((z > target.low) & (z < target.high)).all(axis=1)
        return z, np.where(inside, target.log_f(np.clip(z, target.low, target.high)) - logs, -np.inf)

    z, ratios = propose()
    envelope, kept, drawn, proposed = _envelope(ratios), np.empty((0, dimensions)), 0, 0
    heights = np.empty(0)
    while True:
        # A point is accepted under any envelope below its ratio over its uniform, so the envelope may rise later.
        tested = ratios + rng.standard_exponential(ratios.size)
        envelope = max(envelope, _envelope(ratios))
        kept, heights = np.vstack([kept, z[tested > envelope]]), np.append(heights, tested[tested > envelope])
        drawn, proposed = np.count_nonzero(heights > envelope), proposed + ratios.size
        if drawn >= size:
            return kept[heights > envelope][:size]
        if proposed * size > _MOST_PROPOSALS * (drawn + 3) * max(1, size / 1e6):
            raise Unresolved(
                "This density is too far from a bell to draw from. Ask for fewer draws, or use MCMC."
            )
        z, ratios = propose()


def _envelope(ratios: Floats) -> float:
    """The least level with no more than the allowed spill above it."""
    logs = np.sort(ratios)[::-1]
    weights = np.exp(logs - logs[0])
    spill = np.cumsum(weights) - weights * np.arange(1, weights.size + 1)
    return float(logs[np.searchsorted(spill, _SPILL * weights.sum()) - 1])
