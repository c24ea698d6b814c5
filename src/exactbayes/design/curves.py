"""The boundaries of one statistic as functions of another, solved at few values and interpolated between."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.polynomial import chebyshev

from exactbayes.arrays import Floats, Indices
from exactbayes.design.axis import Axis
from exactbayes.design.partition import Partition

_DEGREE = 24
_NODES = np.cos(np.pi * np.arange(_DEGREE, -1, -1) / _DEGREE) * (1 - 1e-9)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE))
_HALVINGS = 4


@dataclass(frozen=True)
class _Stretch:
    """Where every cut is a polynomial. Without `coefficients`, slices here are solved one by one."""

    low: float
    high: float
    coefficients: Floats | None = None
    outcomes: Indices | None = None


@dataclass
class Curves:
    """Slices as a function of the outer statistic's coordinate.

    Attributes:
        solve: Gives the slices at sorted coordinates.
        inner: The coordinate in which cuts are interpolated.
        tolerance: How far an interpolated cut may be off, in that coordinate.
    """

    solve: Callable[[Floats], Partition]
    inner: Axis
    tolerance: float

    def __post_init__(self) -> None:
        self.stretches: list[_Stretch] = []

    def cover(self, edges: Floats) -> None:
        """Fit whatever is new between the first and last of some edges. No polynomial spans an edge."""
        known = [end for each in self.stretches for end in (each.low, each.high)]
        ends = np.unique(np.append(edges, known))
        for low, high in pairwise(ends):
            is_known = any(each.low <= low and high <= each.high for each in self.stretches)
            if edges.min() <= low and high <= edges.max() and not is_known:
                self._fit(low, high, _HALVINGS)
        self.stretches.sort(key=lambda each: each.low)

    def _fit(self, low: float, high: float, halvings: int) -> None:
        slices = self.solve(low + (high - low) * (_NODES + 1) / 2)
        if (slices.outcomes == slices.outcomes[0]).all() and np.isfinite(slices.cuts).all():
            coefficients = _TO_COEFFICIENTS @ self.inner.coordinate(slices.cuts)
            if (np.abs(coefficients[-3:]) <= self.tolerance).all():
                self.stretches.append(_Stretch(low, high, coefficients, slices.outcomes[0]))
                return
        if not halvings:
            self.stretches.append(_Stretch(low, high))
            return
        self._fit(low, (low + high) / 2, halvings - 1)
        self._fit((low + high) / 2, high, halvings - 1)

    def at(self, coordinates: Floats) -> Partition:
        """The slices at coordinates that have been covered."""
        owner = np.searchsorted([each.low for each in self.stretches[1:]], coordinates, side="right")
        parts, places = [], []
        for index in np.unique(owner):
            each, place = self.stretches[index], np.flatnonzero(owner == index)
            place = place[np.argsort(coordinates[place])]
            if each.coefficients is None or each.outcomes is None:
                parts.append(self.solve(coordinates[place]))
            else:
                within = 2 * (coordinates[place] - each.low) / (each.high - each.low) - 1
                cuts = self.inner.value(chebyshev.chebvander(within, _DEGREE) @ each.coefficients)
                parts.append(Partition(cuts, np.tile(each.outcomes, (len(place), 1))))
            places.append(place)
        return Partition.stack(parts)[np.argsort(np.concatenate(places))]
