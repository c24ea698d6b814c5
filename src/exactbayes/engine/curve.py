"""A costly function of one variable, replaced by Chebyshev pieces that are quick to evaluate."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.polynomial import chebyshev

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.accuracy import Unresolved
from exactbayes.engine.line.panels import DEGREE, FRACTIONS, TO_COEFFICIENTS, place_nodes, roughness
from exactbayes.records import record

Trial: TypeAlias = Callable[[Floats, Floats], tuple[Floats, Flags, Floats, Floats]]
"""From the ends of some pieces: the values at their `place_nodes`, which to keep, and the ends of the next to try."""

_MOST_PIECES = 1500
# Values are held within this size, and a piece that reaches it is cut where it does.
_VAST = 1e6
# A piece with less than this share of the whole cannot matter, however wrong.
_WEIGHTLESS = 1e-22
# No polynomial follows a piece this rough, and none is sought for one this narrow.
_HOPELESS, _NARROWEST = 0.1, 1e-12

# Each piece is looked up as several cells of low degree, by Horner's rule.
_CELLS, _CELL_DEGREE = 32, 7
_CELL_NODES = (1 - np.cos(np.pi * np.arange(_CELL_DEGREE + 1) / _CELL_DEGREE)) / 2
_TO_CELLS = chebyshev.chebvander(
    2 * (np.arange(_CELLS)[:, None] + _CELL_NODES).ravel() / _CELLS - 1, DEGREE
).T
_TO_POWERS = np.linalg.inv(np.vander(_CELL_NODES - 0.5)).T


@record
class Curve:
    """Pieces between sorted `edges`, each a Chebyshev series. Past the edges it keeps its last value.

    Several functions may share the pieces, along leading axes of `series` and of the values. `error` sums the
    pieces' weighted errors, and `doubt` is the part of that from those that missed the tolerance by far.
    """

    edges: Floats
    series: Floats
    error: float = 0.0
    doubt: float = 0.0

    @classmethod
    def adapt(cls, trial: Trial, edges: Floats, most: int = _MOST_PIECES) -> "Curve":
        """Try pieces until none is left to try. A gap between those that are kept is bridged by a straight line."""
        low, high, kept, tried = edges[:-1], edges[1:], [], 0
        while low.size:
            if (tried := tried + low.size) > most:
                raise Unresolved(
                    "This law is too rough to tabulate. Ask for a probability, or draw a sample."
                )
            values, good, *next_pieces = trial(low, high)
            kept.append((low[good], high[good], np.moveaxis(values, -2, 0)[good]))
            low, high = next_pieces
        low, high, values = map(np.concatenate, zip(*kept, strict=True))
        order = np.argsort(low)
        low, high, values = low[order], high[order], values[order]
        gaps = np.flatnonzero(high[:-1] < low[1:])
        bridges = _straight(values[gaps][..., -1:], values[gaps + 1][..., :1])
        values = np.moveaxis(np.insert(values, gaps + 1, bridges, axis=0), 0, -2)
        # The first value is taken off, so that a large constant costs the other coefficients no digits.
        series = (values - values[..., :1]) @ TO_COEFFICIENTS
        series[..., 0] += values[..., 0]
        return cls(np.append(np.insert(low, gaps + 1, high[gaps]), high[-1:]), series)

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
        error, doubt, before = 0.0, 0.0, np.full(edges.size - 1, np.inf)

        def trial(low: Floats, high: Floats) -> tuple[Floats, Flags, Floats, Floats]:
            nonlocal error, doubt, before
            values, width = f(place_nodes(low, high).ravel()).reshape(low.size, -1), high - low
            weight = weigh(values, width)
            values = np.clip(values, -_VAST, _VAST)
            rough = np.where(np.abs(values).max(axis=1) < _VAST, roughness(values), np.inf)
            # Roughness that splitting does not reduce is the function's own noise.
            noisy = (rough > before / 3) & (rough * np.minimum(1e3 * weight, 1) < 30 * tolerance)
            harmless = (width < 1e-3) & (weight * np.minimum(rough, 1) < tolerance / 100)
            slight = (weight < _WEIGHTLESS) | harmless | (width < _NARROWEST)
            done = (rough <= tolerance) | (noisy & (rough < _HOPELESS)) | slight
            straight = done & (rough > _HOPELESS)
            values[straight] = _straight(values[straight, :1], values[straight, -1:])
            errors = np.minimum(rough, 1) * np.minimum(weight, 1) * done
            error, doubt = error + errors.sum(), doubt + errors[rough > 10 * tolerance].sum()
            shares = _cuts(values[~done], rough[~done])
            cuts = np.where(shares == 1, high[~done, None], low[~done, None] + width[~done, None] * shares)
            parent, piece = np.nonzero(cuts[:, 1:] > cuts[:, :-1])
            before = rough[~done][parent]
            return values, done, cuts[parent, piece], cuts[parent, piece + 1]

        curve = cls.adapt(trial, edges)
        return replace(curve, error=float(error), doubt=float(doubt))

    @cached_property
    def cell_edges(self) -> Floats:
        """A grid so fine that a polynomial of low degree holds between its points."""
        starts = self.edges[:-1, None] + np.diff(self.edges)[:, None] * (np.arange(_CELLS) / _CELLS)
        return np.append(starts, self.edges[-1])

    @cached_property
    def _cells(self) -> tuple[Floats, Floats]:
        """One over the width of each cell, and its coefficients about its middle, the highest power first."""
        at_nodes = (self.series[..., 1:] @ _TO_CELLS[1:]).reshape(
            *self.series.shape[:-2], -1, _CELL_DEGREE + 1
        )
        powers = (at_nodes - at_nodes[..., :1]) @ _TO_POWERS
        powers[..., -1] += at_nodes[..., 0] + np.repeat(self.series[..., 0], _CELLS, axis=-1)
        return np.repeat(_CELLS / np.diff(self.edges), _CELLS), np.ascontiguousarray(
            np.moveaxis(powers, -1, 0)
        )

    def __call__(self, x: Floats) -> Floats:
        (scales, powers), starts = self._cells, self.cell_edges[:-1]
        x = np.minimum(np.maximum(x, self.edges[0]), self.edges[-1])
        cell = np.searchsorted(starts, x, side="right") - 1
        return _horner(powers, cell, (x - starts[cell]) * scales[cell] - 0.5)

    def paired(self, which: Indices, x: Floats) -> Floats:
        """At each x, just the function that `which` names. For smooth functions: an edge may fall to either side."""
        powers = self._cells[1]
        place = np.interp(x, self.edges, np.arange(self.edges.size) * float(_CELLS))
        cell = np.fmin(place, powers.shape[-1] - 1).astype(np.intp)
        return _horner(powers.reshape(len(powers), -1), cell + which * powers.shape[-1], place - cell - 0.5)

    def slope(self) -> "Curve":
        series = chebyshev.chebder(self.series, axis=-1) * (2 / np.diff(self.edges))[:, None]
        return replace(self, series=np.concatenate([series, np.zeros_like(series[..., :1])], axis=-1))

    def end_slopes(self, steps: Floats) -> tuple[Floats, Floats]:
        """The slope over the last step before each of the two ends, and how much it changed from the step before."""
        inwards = steps * np.array([1, -1])
        outer, inner, innermost = (self(self.edges[[0, -1]] + k * inwards) for k in range(3))
        return (inner - outer) / inwards, np.abs(innermost - 2 * inner + outer) / steps


def _horner(powers: Floats, cell: Indices, u: Floats) -> Floats:
    total: Floats = powers[0].take(cell, axis=-1)
    for coefficients in powers[1:]:
        total *= u
        total += coefficients.take(cell, axis=-1)
    return total


def _straight(first: Floats, last: Floats) -> Floats:
    return np.asarray(first + (last - first) * FRACTIONS)


def _cuts(values: Floats, rough: Floats) -> Floats:
    """Where to cut each piece: in halves, in quarters, or around the place at which its values give out."""
    cuts = np.where(rough[:, None] < 1e-3, [0, 0, 0.5, 1, 1], [0, 0.25, 0.5, 0.75, 1])
    vast = np.abs(values) >= _VAST
    for piece in np.flatnonzero(vast.any(axis=1) & ~vast.all(axis=1)):
        node = int((vast[piece, 1:] != vast[piece, :-1]).argmax())
        before, after = FRACTIONS[node : node + 2]
        cuts[piece] = np.sort(
            [0, before, after, after + (1 - after) / 4 if vast[piece, node] else before * 0.75, 1]
        )
    return cuts
