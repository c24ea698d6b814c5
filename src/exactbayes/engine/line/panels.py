"""Adaptive Clenshaw-Curtis panels in log space, for any number of integrals at once.

The rule samples both ends of a panel, so a jump or a steep slope next to an end cannot go unseen. The error of
a panel is that of its interpolant, which also bounds the error of an integral over part of it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.polynomial import chebyshev

from exactbayes.arrays import Flags, Floats, Indices, Real
from exactbayes.numerics.roots import EPSILON

RowFunction: TypeAlias = Callable[[Floats, Indices], Floats]

DEGREE = 24
NODES = -np.cos(np.pi * np.arange(DEGREE + 1) / DEGREE)
FRACTIONS = (NODES + 1) / 2
_TO_VALUES = chebyshev.chebvander(NODES, DEGREE).T
TO_COEFFICIENTS = np.linalg.inv(_TO_VALUES)
# From values to the series of their running integral, on a panel of unit width.
TO_ANTIDERIVATIVE = chebyshev.chebint(TO_COEFFICIENTS, lbnd=-1, scl=0.5, axis=1)
WEIGHTS = TO_ANTIDERIVATIVE.sum(axis=1)
_TO_RIPPLE = TO_COEFFICIENTS[:, 16:] @ _TO_VALUES[16:]

# The ends are sampled this many units in the last place inside, on the right side of any jump.
INSET = 4
_MOST_PANELS = 6000


@dataclass
class Panels:
    """Pieces of integrals. On each, the integrand is `exp(log_scale) * heights` at the rule's nodes."""

    low: Floats
    high: Floats
    row: Indices
    source: Indices
    heights: Floats
    log_scale: Floats
    log_mass: Floats
    log_error: Floats
    settled: Flags

    def __getitem__(self, which: Any) -> "Panels":
        return Panels(*(field[which] for field in vars(self).values()))

    @staticmethod
    def join(parts: Sequence["Panels"]) -> "Panels":
        if len(parts) == 1:
            return parts[0]
        return Panels(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def nodes(self) -> Floats:
        return place_nodes(self.low, self.high)

    @property
    def log_size(self) -> Floats:
        """The log of the mass that heights of one would have."""
        return self.log_scale + np.log(self.high - self.low)


def place_nodes(low: Floats, high: Floats) -> Floats:
    width = high - low
    x: Floats = low[:, None] + width[:, None] * FRACTIONS
    x[:, 0] = low + np.minimum(INSET * np.spacing(np.abs(low)), width / 2)
    x[:, -1] = high - np.minimum(INSET * np.spacing(np.abs(high)), width / 2)
    return x


def roughness(heights: Floats) -> Floats:
    """How far each panel's interpolant may be from the function."""
    trailing: Floats = np.abs(heights @ TO_COEFFICIENTS[:, -4:]) @ np.ones(4)
    return trailing


def log_sum_by_row(logs: Floats, row: Indices, count: int) -> Floats:
    top = np.full(count, -1e308)
    np.maximum.at(top, row, logs)
    total: Floats = top + np.log(np.bincount(row, np.exp(logs - top[row]), count))
    return total


def reweighted(panels: Panels, log_ratio: Callable[[Floats], Floats]) -> Panels:
    """The same panels, of the integrand times exp(log_ratio)."""
    logs = np.log(panels.heights) + panels.log_scale[:, None]
    return _sample(lambda x, _: logs + log_ratio(x), panels.low, panels.high, panels.row, panels.source)


def _sample(log_f: RowFunction, low: Floats, high: Floats, row: Indices, source: Indices) -> Panels:
    x = place_nodes(low, high)
    logs = log_f(x, source) if x.size else x
    logs = np.where(logs < np.inf, logs, -np.inf)
    log_scale = logs.max(axis=1)
    heights = np.exp(logs - np.maximum(log_scale, -1e308)[:, None])
    width = high - low
    floats_across = width / np.spacing(np.maximum(np.abs(low), np.abs(high)))
    rough = roughness(heights)
    coarse = (floats_across < 1e12) & (floats_across > 2048) & (rough < 1e3 / floats_across) & (rough < 0.01)
    if coarse.any():
        heights[coarse] = _undo_rounding(heights[coarse], (x - low[:, None])[coarse] / width[coarse, None])
        rough[coarse] = roughness(heights[coarse])
    noise = EPSILON * (4 + np.abs(np.maximum(log_scale, -1e308)))
    log_size = log_scale + np.log(width)
    log_mass = log_size + np.log(np.maximum(heights @ WEIGHTS, 1e-4))
    log_error = log_size + np.log(np.minimum(np.maximum(rough, noise), 1))
    settled = (rough <= 4 * noise) | (floats_across < 64)
    return Panels(low, high, row, source, heights, log_scale, log_mass, log_error, settled)


def _undo_rounding(heights: Floats, fractions: Floats) -> Floats:
    """The heights at the rule's own nodes, from those at the floats that the nodes were rounded to."""
    basis = chebyshev.chebvander(2 * fractions - 1, DEGREE)
    corrected: Floats = np.linalg.solve(basis, heights[..., None])[..., 0] @ _TO_VALUES
    return corrected


def _cuts_around(node: int) -> Floats:
    """Where to cut a panel whose trouble is at this node: closing in on it, fastest at an end."""
    if node > DEGREE // 2:
        return 1 - _cuts_around(DEGREE - node)[::-1]
    if node < 2:
        return np.array([0, 4.0**-5, 4.0**-4, 4.0**-3, 4.0**-2, 4.0**-1, 1])
    before, at, after = FRACTIONS[node - 1 : node + 2]
    return np.array([0, before * 0.6, before, at, after, after + (1 - after) * 0.3, 1])


_CUTS = np.array([*(_cuts_around(node) for node in range(DEGREE + 1)), [0, 0, 0, 0.5, 1, 1, 1]])


def _split(log_f: RowFunction, parents: Panels) -> Panels:
    rough = roughness(parents.heights)
    converging = rough < 0.02 * np.abs(parents.heights @ TO_COEFFICIENTS[:, 11:15]).sum(axis=1)
    cuts = _CUTS[np.where(converging, -1, np.abs(parents.heights @ _TO_RIPPLE).argmax(axis=1))]
    low, high = parents.low[:, None], parents.high[:, None]
    edges = np.where(cuts > 0.5, high - (high - low) * (1 - cuts), low + (high - low) * cuts)
    parent, piece = np.nonzero(edges[:, 1:] > edges[:, :-1])
    children = _sample(
        log_f, edges[parent, piece], edges[parent, piece + 1], parents.row[parent], parents.source[parent]
    )
    # A kink spoils one child. When most are as rough as their parent, the roughness is the integrand's noise.
    child_rough = roughness(children.heights)
    stagnant = (child_rough > rough[parent] / 4) & (child_rough < 1e-3)
    noisy = np.bincount(parent, stagnant) > 0.6 * np.bincount(parent)
    children.settled |= stagnant & noisy[parent]
    return children


def refine(
    log_f: RowFunction,
    low: Floats,
    high: Floats,
    row: Indices,
    count: int,
    rtol: Real,
    most: int = _MOST_PANELS,
) -> Panels:
    """Split panels until the error of each is `rtol` of its row's integral or stalls, or the row has `most`.

    `log_f(x, source)` gets one line of `x` for each panel, and which of the first panels it was cut from.
    The caller silences floating-point warnings.
    """
    panels, finished = _sample(log_f, low, high, row, np.arange(row.size)), []
    for _ in range(80):
        allowed = log_sum_by_row(panels.log_mass, panels.row, count) + np.log(rtol)
        wanting = (panels.log_error > allowed[panels.row]) & ~panels.settled
        if panels.row.size > most:
            wanting &= (np.bincount(panels.row) <= most)[panels.row]
        if not wanting.any():
            break
        children, panels = _split(log_f, panels[wanting]), panels[~wanting]
        if count > 1:
            busy = np.bincount(children.row, minlength=count)[panels.row] > 0
            finished.append(panels[~busy])
            panels = panels[busy]
        panels = Panels.join([panels, children])
    return Panels.join([*finished, panels])
