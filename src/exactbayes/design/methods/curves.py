"""The boundaries of one statistic as functions of another, solved at few values and interpolated between."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.polynomial import chebyshev

from exactbayes.arrays import Floats, Indices
from exactbayes.design.boundary.partition import Partition
from exactbayes.engine.axis import Axis
from exactbayes.engine.curve import Curve
from exactbayes.engine.line.panels import DEGREE, FRACTIONS

# The pattern of outcomes may change at an edge, so the end nodes stand clear of the error of its place.
_PLACES = np.clip(FRACTIONS, 5e-10, 1 - 5e-10)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(2 * _PLACES - 1, DEGREE)).T
_HALVINGS = 4


@dataclass
class BoundaryCurves:
    """Slices as a function of the outer statistic's free coordinate.

    Attributes:
        solve: Gives the slices at any coordinates.
        inner: The axis on which cuts are interpolated.
        tolerance: How far an interpolated cut may be off, in its free coordinate.
        pieces: By their ends, the cuts and the outcomes between them. None where slices are solved one by one.
    """

    solve: Callable[[Floats], Partition]
    inner: Axis
    tolerance: float
    pieces: dict[tuple[float, float], tuple[Curve, Indices] | None] = field(default_factory=dict)

    def cover(self, edges: Floats) -> None:
        """Fit whatever is new between the first and last of some edges. No polynomial spans an edge."""
        for low, high in pairwise(np.unique(np.append(edges, list(self.pieces)))):
            is_known = any(start <= low and high <= end for start, end in self.pieces)
            if edges.min() <= low and high <= edges.max() and not is_known:
                self._fit(low, high, _HALVINGS)

    def _fit(self, low: float, high: float, halvings: int) -> None:
        slices = self.solve(low + (high - low) * _PLACES)
        cuts, outcomes = self.inner.free(slices.cuts.T), slices.outcomes[0]
        is_alike = (slices.outcomes == outcomes).all() and np.isfinite(cuts).all()
        if is_alike and (np.abs((series := cuts @ _TO_SERIES)[:, -3:]) <= self.tolerance).all():
            self.pieces[low, high] = Curve(np.array([low, high]), series[:, None]), outcomes
        elif halvings:
            self._fit(low, (low + high) / 2, halvings - 1)
            self._fit((low + high) / 2, high, halvings - 1)
        else:
            self.pieces[low, high] = None

    def at(self, free: Floats) -> Partition:
        """The slices at coordinates that have been covered."""
        ends = sorted(self.pieces)
        owner = np.searchsorted([low for low, _ in ends[1:]], free, side="right")
        parts = []
        for index in np.unique(owner):
            within = free[owner == index]
            if piece := self.pieces[ends[index]]:
                curve, outcomes = piece
                cuts = self.inner.value(curve(within).T) if len(outcomes) > 1 else np.empty((len(within), 0))
                parts.append(Partition(cuts, np.tile(outcomes, (len(within), 1))))
            else:
                parts.append(self.solve(within))
        return Partition.stack(parts)[np.argsort(np.argsort(owner, kind="stable"))]
