"""The map from standard normals to a density that is known on a grid: each coordinate's quantile given those before."""

from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np
from scipy import special

from exactbayes.arrays import Floats

_REACH, _STEP = 8.0, 0.125
_SCORES = np.arange(-_REACH, _REACH + _STEP, _STEP)
_EDGES = np.linspace(-_REACH, _REACH, 65)
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
# A later coordinate's quantiles are kept at every so many of an earlier one's scores.
_STRIDE = 4
# A little of the bell is kept, since the density may go on to the side of a line on which it ends.
_LOG_KEPT = -3.0


@dataclass(frozen=True, eq=False)
class Quantiles:
    """A table for each coordinate. Its last axis is the coordinate's own score, and any others are the first ones'."""

    tables: list[Floats]

    def __call__(self, u: Floats) -> tuple[Floats, Floats]:
        y, log_slope, places = np.empty_like(u), np.zeros(len(u)), (u.T + _REACH) / _STEP
        known = np.nan_to_num(places)
        for k, table in enumerate(self.tables):
            given = np.clip(known[: table.ndim - 1] / _STRIDE, 0, len(table) - 1 - 1e-9)
            cell, low, high = np.clip(known[k], 0, _SCORES.size - 2).astype(np.intp), 0.0, 0.0
            for corner in product((0, 1), repeat=len(given)):
                rows = [each.astype(np.intp) + side for each, side in zip(given, corner, strict=True)]
                share = np.prod(1 - np.abs(given - rows), axis=0) if rows else 1.0
                low, high = low + share * table[*rows, cell], high + share * table[*rows, cell + 1]
            y[:, k] = low + (places[k] - cell) * (high - low)
            log_slope += np.log((high - low) / _STEP)
        return y, log_slope


def tables_of(logs: Floats, nodes: Floats) -> list[Floats]:
    """From the logs of a density that is roughly standard normal, with these nodes along each axis."""
    # What is left beside the bell is nearly straight between the nodes.
    bell = -reduce(np.add.outer, [nodes**2 / 2] * logs.ndim)
    excess, tables = np.logaddexp(logs - logs.max() - bell, _LOG_KEPT), []
    for k in range(size := logs.ndim):
        logs = excess
        for _ in range(k, size):
            logs = np.tensordot(logs, linear_weights(_MIDDLES, nodes), (k, 1)) - _MIDDLES**2 / 2
        masses = special.softmax(logs, tuple(range(k, size))).sum(tuple(range(k + 1, size)))
        tables.append(_quantiles(masses))
        if k + 1 < size:
            rest = linear_weights(tables[-1][..., ::_STRIDE], nodes) @ excess.reshape(
                *excess.shape[: k + 1], -1
            )
            excess = rest.reshape(*rest.shape[:-1], *excess.shape[k + 1 :])
    return tables


def linear_weights(x: Floats, nodes: Floats) -> Floats:
    """Along a last axis, the weights of the nodes in a straight line between the two nearest."""
    place = np.interp(x, nodes, np.arange(nodes.size))
    return np.asarray(np.maximum(1 - np.abs(place[..., None] - np.arange(nodes.size)), 0))


def _quantiles(masses: Floats) -> Floats:
    """At the scores, of each row. Past the grid they go on as a bell's do."""
    masses = np.maximum(masses, 1e-12 * special.ndtr(-np.abs(_MIDDLES)))
    below, above = masses.cumsum(axis=-1)[..., :-1], masses[..., ::-1].cumsum(axis=-1)[..., -2::-1]
    scores = special.ndtri(np.minimum(below, above)) * np.where(below < above, 1, -1)
    inner = _EDGES[1:-1]
    rows = [
        np.interp(_SCORES, row, inner) + _SCORES - np.clip(_SCORES, row[0], row[-1])
        for row in scores.reshape(-1, inner.size)
    ]
    return np.reshape(rows, (*masses.shape[:-1], -1))
