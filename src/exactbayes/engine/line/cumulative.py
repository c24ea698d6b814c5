"""The running integral of a set of panels and its inverse, read off their interpolants with an error bound."""

import numpy as np
from numpy.polynomial import chebyshev

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.line.ends import PowerEnd
from exactbayes.engine.line.layout import Cover
from exactbayes.engine.line.panels import DEGREE, NODES, TO_ANTIDERIVATIVE, TO_COEFFICIENTS
from exactbayes.numerics.roots import EPSILON

_ORDERS = np.arange(DEGREE + 2)
_MANY = 200
_AT_NODES = np.cos(np.arccos(NODES)[:, None] * _ORDERS).T


def _basis(t: Floats) -> Floats:
    # The recurrence takes more calls than the cosines, and far less time a point.
    if t.size > _MANY:
        return np.asarray(chebyshev.chebvander(t, DEGREE + 1), dtype=float)
    return np.cos(np.arccos(t)[:, None] * _ORDERS)


class Cumulative:
    """Shares of the whole integral. The line is cut into cells: odd ones are panels, even ones lie between."""

    def __init__(self, cover: Cover, ends: tuple[PowerEnd, ...], log_total: float) -> None:
        panels = cover.panels[np.argsort(cover.panels.low)]
        self.edges = np.column_stack([panels.low, panels.high]).ravel()
        cells = self.edges.size + 1
        self.low, self.width = np.zeros(cells), np.full(cells, np.inf)
        self.low[1::2], self.width[1::2] = panels.low, panels.high - panels.low
        heights = np.zeros((cells, DEGREE + 1))
        heights[1::2] = panels.heights * np.exp(panels.log_size - log_total)[:, None]
        self.series, self.slopes = heights @ TO_ANTIDERIVATIVE, heights @ TO_COEFFICIENTS / 2
        self.mass = np.maximum(self.series.sum(axis=1), 0)
        skipped = np.searchsorted(self.edges, cover.skipped_at, side="right")
        error = np.zeros(cells) + np.bincount(skipped, np.exp(cover.skipped_log_mass - log_total), cells)
        error[1::2] += np.exp(panels.log_error - log_total)
        # How the mass of an end is spread within its cell is not recorded here.
        self.unplaced = np.zeros(cells)
        for end in ends:
            cell = np.searchsorted(self.edges, end.span[0], side="right")
            self.unplaced[cell] += np.exp(end.log_mass - log_total)
            error[cell] += np.exp(end.log_mass - log_total) * end.error
        self.mass += self.unplaced
        self.below, self.above = _running(self.mass), _running(self.mass[::-1])[::-1]
        self.error_below, self.error_above = _running(error), _running(error[::-1])[::-1]

    def _locate(self, x: Floats, side: str) -> tuple[Indices, Floats]:
        """The cell of each point, and the share of the whole between that cell's start and the point."""
        cell = np.searchsorted(self.edges, x, side="right" if side == "right" else "left")
        t = np.fmin(np.fmax(2 * (x - self.low[cell]) / self.width[cell] - 1, -1), 1)
        return cell, np.einsum("ij,ij->i", _basis(t), self.series[cell])

    def between(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The share within each range and its error, summed from whichever side has less to cancel."""
        (first, before), (last, within) = self._locate(low, "right"), self._locate(high, "left")
        within = np.where(high == np.inf, self.mass[last], within)
        from_left = self.below[last + 1] <= self.above[first]
        whole = np.where(
            from_left, self.below[last] - self.below[first], self.above[first] - self.above[last]
        )
        error = np.where(
            from_left,
            self.error_below[last + 1] - self.error_below[first] + 4 * EPSILON * self.below[last + 1],
            self.error_above[first] - self.error_above[last + 1] + 4 * EPSILON * self.above[first],
        )
        error += self.unplaced[first] * (low > -np.inf) + self.unplaced[last] * (high < np.inf)
        return whole + within - before, error

    def invert(self, share: Floats, *, upper: bool) -> tuple[Floats, Floats]:
        """The point with this share below it, or above it, and the error of that share."""
        if upper:
            cell = np.searchsorted(-self.above, -share, side="right") - 1
        else:
            cell = np.searchsorted(self.below, share) - 1
        cell = np.clip(cell, 0, self.mass.size - 1)
        error = (self.error_above[cell] if upper else self.error_below[cell + 1]) + self.unplaced[cell]
        goal = self.above[cell] - share if upper else share - self.below[cell]
        series, slopes, at_nodes = self.series[cell], self.slopes[cell], (self.series @ _AT_NODES)[cell]
        node = np.clip((at_nodes < goal[:, None]).sum(axis=1), 1, DEGREE)
        rows, left, right = np.arange(cell.size), NODES[node - 1], NODES[node]
        before, after = at_nodes[rows, node - 1], at_nodes[rows, node]
        t = np.fmin(np.fmax(left + (right - left) * (goal - before) / (after - before), left), right)
        for _ in range(8):
            basis = _basis(t)
            excess = np.einsum("ij,ij->i", basis, series) - goal
            t = np.fmin(np.fmax(t - excess / np.einsum("ij,ij->i", basis[:, :-1], slopes), left), right)
            if not (np.abs(excess) > 1e-10 * share + error).any():
                break
        nearest_edge = self.edges[np.minimum(cell, self.edges.size - 1)]
        x = np.where(cell % 2, self.low[cell] + self.width[cell] * (t + 1) / 2, nearest_edge)
        return x, error + np.abs(excess)


def _running(values: Floats) -> Floats:
    return np.concatenate([[0], np.cumsum(values)])
