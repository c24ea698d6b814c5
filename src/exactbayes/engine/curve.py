"""A costly function of one variable, replaced by Chebyshev pieces that are quick to evaluate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import Unresolved
from exactbayes.engine.line.panels import DEGREE, FRACTIONS, TO_COEFFICIENTS, place_nodes, roughness

_MOST_PIECES = 1500


@dataclass(frozen=True)
class Curve:
    """Pieces between sorted `edges`, each a Chebyshev series. `error` sums their weighted errors.

    `doubt` is the part of that from the pieces that missed the tolerance by far."""

    edges: Floats
    series: Floats
    error: float
    doubt: float

    @classmethod
    def fit(
        cls,
        f: Callable[[Floats], Floats],
        edges: Floats,
        tolerance: float,
        weigh: Callable[[Floats, Floats], Floats],
    ) -> "Curve":
        """Split pieces until each is within `tolerance`, or is slight enough to be left as a straight line.

        `weigh(values, widths)` says how much an error of one in each piece would matter, as a share of the whole.
        """
        low, high, before = edges[:-1], edges[1:], np.full(edges.size - 1, np.inf)
        kept: list[tuple[Floats, Floats]] = []
        error, doubt, pieces = 0.0, 0.0, 0
        while low.size:
            pieces += low.size
            if pieces > _MOST_PIECES:
                raise Unresolved(
                    "This law is too rough to tabulate. Ask for a probability, or draw a sample."
                )
            values = f(place_nodes(low, high).ravel()).reshape(low.size, -1)
            weight = weigh(values, high - low)
            values = np.clip(values, -1e6, 1e6)
            rough = np.where(np.abs(values).max(axis=1) < 1e6, roughness(values), np.inf)
            noisy = (
                (rough > before / 3) & (rough * np.minimum(1e3 * weight, 1) < 30 * tolerance) & (rough < 0.1)
            )
            narrow = high - low < 1e-3
            slight = (
                (weight < 1e-22)
                | (narrow & (weight * np.minimum(rough, 1) < tolerance / 100))
                | (high - low < 1e-12)
            )
            done = (rough <= tolerance) | noisy | slight
            straight = done & (rough > 0.1)
            ends = values[straight][:, [0, -1]]
            values[straight] = ends[:, :1] + np.diff(ends, axis=1) * FRACTIONS
            kept.append((low[done], values[done] @ TO_COEFFICIENTS))
            errors = np.minimum(rough, 1) * np.minimum(weight, 1) * done
            error, doubt = error + errors.sum(), doubt + errors[rough > 10 * tolerance].sum()
            cuts = low[~done, None] + (high - low)[~done, None] * _cuts(values[~done], rough[~done])
            parent, piece = np.nonzero(cuts[:, 1:] > cuts[:, :-1])
            low, high, before = cuts[parent, piece], cuts[parent, piece + 1], rough[~done][parent]
        starts, series = map(np.concatenate, zip(*kept, strict=True))
        order = np.argsort(starts)
        return cls(np.append(starts[order], edges[-1]), series[order], float(error), float(doubt))

    def __call__(self, x: Floats) -> Floats:
        piece = np.clip(np.searchsorted(self.edges, x, side="right") - 1, 0, len(self.series) - 1)
        t = np.clip(2 * (x - self.edges[piece]) / np.diff(self.edges)[piece] - 1, -1, 1)
        values: Floats = (np.cos(np.arccos(t)[..., None] * np.arange(DEGREE + 1)) * self.series[piece]).sum(
            axis=-1
        )
        return values

    def slope(self) -> "Curve":
        series = chebyshev.chebder(self.series, axis=1) * (2 / np.diff(self.edges))[:, None]
        return Curve(self.edges, np.pad(series, ((0, 0), (0, 1))), self.error, self.doubt)


def _cuts(values: Floats, rough: Floats) -> Floats:
    """Where to cut each piece: in halves, in quarters, or around the place at which its values give out."""
    cuts = np.where(rough[:, None] < 1e-3, [0, 0, 0.5, 1, 1], [0, 0.25, 0.5, 0.75, 1])
    vast = np.abs(values) >= 1e6
    for piece in np.flatnonzero(vast.any(axis=1) & ~vast.all(axis=1)):
        node = int((vast[piece, 1:] != vast[piece, :-1]).argmax())
        before, after = FRACTIONS[node : node + 2]
        cuts[piece] = np.sort(
            [0, before, after, after + (1 - after) / 4 if vast[piece, node] else before * 0.75, 1]
        )
    return cuts
