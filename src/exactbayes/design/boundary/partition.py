"""A statistic's range, cut into the stretches that reject, accept or leave the matter open."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.design.boundary.crossings import Crossings
from exactbayes.laws import Law, Region

UNDECIDED, REJECT, ACCEPT, BOTH = range(4)
OUTCOMES = np.array([UNDECIDED, REJECT, ACCEPT])

# Rules that meet at one point, such as `p0 < 0.05` and `p1 <= 0.95`, have roots this close together.
_SAME_ROOT = 1e-9


@dataclass(frozen=True)
class Partition:
    """For each row, increasing `cuts` padded with infinity, and the outcome in each cell that they make."""

    cuts: Floats
    outcomes: Indices

    @staticmethod
    def of(crossings: Crossings, outcome: Callable[[Flags], Indices], spread: float) -> "Partition":
        """`outcome` decides from the truth of each comparison, given along the first axis. `spread` is the scale."""
        order = np.lexsort((crossings.at, crossings.row))
        row = np.searchsorted(crossings.rows, crossings.row[order])
        column = np.arange(len(row)) - np.searchsorted(row, row)
        rows, margins = crossings.starts.shape
        cuts = np.full((rows, column.max(initial=-1) + 1), np.inf)
        cuts[row, column] = crossings.at[order]
        flips = np.zeros((margins, rows, cuts.shape[1] + 1), dtype=bool)
        flips[:, :, 0] = crossings.starts.T
        flips[crossings.margin[order], row, column + 1] = True
        outcomes = outcome(np.logical_xor.accumulate(flips, axis=2))
        for cell in range(1, cuts.shape[1]):
            low, high = cuts[:, cell - 1], cuts[:, cell]
            slack = np.where(outcomes[:, cell] == BOTH, _SAME_ROOT * np.maximum(np.abs(low), spread), 0)
            outcomes[:, cell] = np.where(high <= low + slack, outcomes[:, cell - 1], outcomes[:, cell])
        needed = (outcomes[:, 1:] != outcomes[:, :-1]) & (cuts < np.inf)
        return Partition(cuts, outcomes)._keeping(needed)

    def _keeping(self, needed: Flags) -> "Partition":
        if needed.all():
            return self
        row, column = np.nonzero(needed)
        slot = np.arange(len(row)) - np.searchsorted(row, row)
        cuts = np.full((len(needed), slot.max(initial=-1) + 1), np.inf)
        outcomes = np.zeros((len(needed), cuts.shape[1] + 1), dtype=np.intp)
        cuts[row, slot] = self.cuts[row, column]
        outcomes[:, 0] = self.outcomes[:, 0]
        outcomes[row, slot + 1] = self.outcomes[row, column + 1]
        return Partition(cuts, outcomes)

    @staticmethod
    def stack(parts: Sequence["Partition"]) -> "Partition":
        """The rows of all the parts, in turn."""
        if len(parts) == 1:
            return parts[0]
        width = max(part.cuts.shape[1] for part in parts)
        padding = [((0, 0), (0, width - part.cuts.shape[1])) for part in parts]
        pairs = list(zip(parts, padding, strict=True))
        return Partition(
            np.vstack([np.pad(part.cuts, pad, constant_values=np.inf) for part, pad in pairs]),
            np.vstack([np.pad(part.outcomes, pad) for part, pad in pairs]),
        )

    def __getitem__(self, rows: Indices | slice) -> "Partition":
        return Partition(self.cuts[rows], self.outcomes[rows])

    def __len__(self) -> int:
        return len(self.cuts)

    def cells(self, row: int) -> tuple[Floats, Indices]:
        """One row's edges, from minus to plus infinity, and the outcomes between them."""
        cuts = self.cuts[row][self.cuts[row] < np.inf]
        return np.concatenate([[-np.inf], cuts, [np.inf]]), self.outcomes[row, : len(cuts) + 1]

    def outcome(self, row: int | Indices, values: Floats) -> Indices:
        """The outcome at values of the statistic, which broadcast against `row`."""
        cell = np.zeros(np.broadcast_shapes(np.shape(row), np.shape(values)), dtype=np.intp)
        for cut in self.cuts.T:
            cell += values > cut[row]
        outcomes: Indices = self.outcomes[row, cell]
        return outcomes

    def chances(self, law: Law) -> Floats:
        """The chance of each outcome, in each row, at each truth. The laws have truths along their last axis."""
        edges = np.empty((self.cuts.shape[1] + 2, len(self), 1))
        edges[0], edges[1:-1, :, 0], edges[-1] = -np.inf, self.cuts.T, np.inf
        masses = mass_between(law, edges[:-1], edges[1:])
        chances: Floats = np.einsum("ocr,crt->ort", OUTCOMES[:, None, None] == self.outcomes.T, masses)
        return chances

    def region(self, row: int, outcome: int, low: float, high: float, counts: bool) -> Region:
        """Where one row has this outcome, within the statistic's range from `low` to `high`."""
        edges, outcomes = self.cells(row)
        inset = 0.5 if counts else 0.0
        region = Region.empty()
        for cell in np.flatnonzero(outcomes == outcome):
            start, end = max(float(edges[cell]) + inset, low), min(float(edges[cell + 1]) - inset, high)
            region |= Region.interval(
                start, end, closed=(counts and start > -np.inf, counts and end < np.inf)
            )
        return region


def mass_between(law: Law, low: Floats, high: Floats) -> Floats:
    """The chance of each cell. A cell that pads a row, from infinity to infinity, has none."""
    return np.where(low < high, np.exp(law.log_between(low, high)), 0.0)
