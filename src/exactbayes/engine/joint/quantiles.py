"""The map from standard normals to a density that is known on a grid: each coordinate's quantile given those before."""

from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.records import record

_REACH, _STEP = 8.0, 0.25
_SCORES = np.arange(-_REACH, _REACH + _STEP, _STEP)
_EDGES = np.linspace(-_REACH, _REACH, 49)
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
# A later coordinate's quantiles are kept at every so many of an earlier one's scores.
_STRIDE = 2
# A little of the bell is kept, since the density may go on to the side of a line on which it ends.
_LOG_KEPT = -3.0


@record
class Quantiles:
    """A table for each coordinate. Its last axis is the coordinate's own score, and any others are of all before it."""

    tables: list[Floats]

    def __call__(self, u: Floats) -> tuple[Floats, Floats]:
        places = (u.T + _REACH) / _STEP
        held = np.fmin(np.fmax(places, 0), _SCORES.size - 1 - 1e-9)
        cells, (low, rise) = held.astype(np.intp), np.zeros((2, *held.shape))
        # The rows of the next table round each point, with their shares.
        rows: list[tuple[Any, Any]] = [(0, 1.0)]
        for k, table in enumerate(self.tables):
            if table.ndim > 1:
                share, row = np.modf(held[k - 1] / _STRIDE)
                sides = ((row.astype(np.intp), 1 - share), (row.astype(np.intp) + 1, share))
                rows = [
                    (len(table) * first + row, part * share) for first, part in rows for row, share in sides
                ]
            for row, share in rows if table.ndim > 1 else [(0, 1.0)]:
                below = table.take(index := row * _SCORES.size + cells[k])
                low[k] += share * below
                rise[k] += share * (table.take(index + 1) - below)
        return (low + (places - cells) * rise).T, np.log(rise.prod(axis=0) / _STEP ** len(rise))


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
    rows = [np.interp(_SCORES, row, _EDGES[1:-1]) for row in scores.reshape(-1, scores.shape[-1])]
    beyond = _SCORES - np.clip(_SCORES, scores[..., :1], scores[..., -1:])
    return np.asarray(np.reshape(rows, beyond.shape) + beyond)
