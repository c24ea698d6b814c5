"""A plan at given sample sizes: the laws of its statistics, and its boundaries in them."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.design.boundary.continuation import by_continuation
from exactbayes.design.boundary.crossings import Crossings, scan
from exactbayes.design.boundary.partition import Partition
from exactbayes.design.chances import Intractable, Truths, count_of, likely_range
from exactbayes.design.study.grids import centre_and_width, key_truths_of, scan_grid
from exactbayes.design.study.judge import Judge
from exactbayes.design.study.memory import remembered
from exactbayes.design.tolerances import SMALLEST_CHANCE
from exactbayes.errors import Error
from exactbayes.inference import Statistic
from exactbayes.laws import Law
from exactbayes.laws.algebra import law_of
from exactbayes.notation import Call, Name

_ONE_BY_ONE = 8
_MOST_HINTS = 1000
# How finely a root is placed among the floats, as a share of its size.
_ROUNDING = 2e-15


def seen(statistic: int) -> str:
    """The key under which truths may carry a statistic's value at an interim look."""
    return f"statistic {statistic} so far"


def seen_size(group: int) -> str:
    return f"size of group {group} so far"


class _Unscanned(NamedTuple):
    """The range of a count to which a scan had to keep, and why."""

    statistic: int
    low: Floats
    high: Floats
    reason: str

    def require_negligible(self, laws: Sequence[Law], bounds: Sequence[tuple[Floats, Floats]]) -> None:
        """At a finite end the posterior may truly not exist, so no truth may give that end a chance."""
        law, ends = laws[self.statistic], bounds[self.statistic]
        for end, is_left_out in zip(
            ends, (ends[0][:, None] < self.low, ends[1][:, None] > self.high), strict=True
        ):
            if np.any(is_left_out * law.pmf(end[:, None]) > SMALLEST_CHANCE):
                raise Error(self.reason)


class Study(Judge):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._unscanned: _Unscanned | None = None
        self._spreads: dict[int, float] = {}
        self._hinted: Sequence[Law] = ()

    def sizes_of(self, statistic: Statistic) -> Floats:
        return np.asarray(self.sizes[statistic.group])

    def _sizes(self, increments: bool) -> Floats:
        return np.diff(self.sizes, prepend=0) if increments else self.sizes

    def bounds(self, increments: bool = False) -> list[tuple[Floats, Floats]]:
        """The least and the greatest value of each statistic in each row."""
        zeros = np.zeros(len(self))
        return [
            (low + zeros, high + zeros) for low, high in self.sampling.bounds(tuple(self._sizes(increments)))
        ]

    @cached_property
    def key_truths(self) -> dict[str, Floats]:
        return key_truths_of(self.plan, self.hints)

    @property
    def reference(self) -> dict[str, Floats]:
        """One truth under which any data could occur."""
        return {name: values[:1] for name, values in self.key_truths.items()}

    def laws(self, truths: Truths, increments: bool = False) -> Sequence[Law]:
        """Each statistic's laws, with a row for each row of the study and a column for each truth."""
        if truths is self.hints and not increments and self._hinted:
            return self._hinted
        laws = self._laws(truths, increments)
        if laws is None:
            raise Intractable
        if self._unscanned and not increments:
            self._unscanned.require_negligible(laws, self.bounds())
        return laws

    def has_predictive(self, truths: Truths) -> bool:
        return self._laws(truths, False) is not None

    def _laws(self, truths: Truths, increments: bool) -> Sequence[Law] | None:
        if truths.keys() & self.sampling.definitions.expressions.keys():
            if any(isinstance(value, Law) for value in truths.values()):
                return None
            truths = self.sampling.definitions.solved(truths)
        parameters = {name: truths[name] for name in self.ranges}
        columns = self._sizes(increments)[:, :, None]
        sizes = tuple(size - np.asarray(truths.get(seen_size(g), 0)) for g, size in enumerate(columns))
        known = {name: value for name, value in parameters.items() if not isinstance(value, Law)}
        if len(known) == len(parameters):
            laws = self.sampling.laws(sizes, known)
        else:
            laws = self.sampling.predictive(sizes, parameters)
        if laws is None or seen(0) not in truths:
            return laws
        pairs = enumerate(zip(self.statistics, laws, strict=True))
        return [_pooled(statistic, law, np.asarray(truths[seen(i)])) for i, (statistic, law) in pairs]

    @cached_property
    def partition(self) -> Partition:
        """The boundaries of the only statistic, in each row."""
        return self.slices(np.arange(len(self)), None, along=0)

    def slices(self, rows: Indices, others: Floats | None, along: int = 1) -> Partition:
        """The boundaries of one statistic, in sorted `rows`, at the matching values of the other if there are two."""
        places = [np.flatnonzero(np.isin(rows, group)) for group in self.row_groups[1:]]
        if not places:
            return self._slices(rows, others, along)
        places = [each for each in (np.flatnonzero(np.isin(rows, self.row_groups[0])), *places) if each.size]
        parts = [self._slices(rows[each], None if others is None else others[each], along) for each in places]
        return Partition.stack(parts)[np.argsort(np.concatenate(places))]

    def _slices(self, rows: Indices, others: Floats | None, along: int) -> Partition:
        verdict, counts, every = self.verdicts[rows[0]], self.statistics[along].counts, np.arange(len(rows))
        if not verdict.conditions:
            return Partition(np.empty((len(rows), 0)), np.zeros((len(rows), 1), dtype=np.intp))

        def margins(which: Indices, x: Floats) -> Floats:
            values = [x] if others is None else [others[which], x] if along else [x, others[which]]
            found = self.margins(rows[which], values)
            if counts or self.sampling.is_quick:
                return found
            # Well within its own error a margin is noise, in which a search for its root would wander.
            in_logs = np.array([[each.is_in_logs] for each in verdict.conditions])
            return np.where(in_logs & (np.abs(found) < self.error / 100), 0.0, found)

        def search(grid: Floats) -> Crossings:
            # Continuation saves posteriors but takes more calls, so it pays only for costly ones or two counts.
            if len(rows) <= _ONE_BY_ONE or (self.sampling.is_quick and (others is None or not counts)):
                return scan(margins, every, grid[rows], counts)
            # Rows of one size are set a little apart, so that each has a place of its own on the chain.
            chain, place = (
                (0 * rows, self.sizes[0, rows] + rows / 10**6) if others is None else (rows, others)
            )
            return by_continuation(margins, chain, place, lambda which: grid[rows[which]], counts)

        try:
            crossings = search(self.grids[along])
        except Error as refusal:
            # A posterior may give out at data that are absurdly far from any that could occur.
            low, high = likely_range((self._hinted or self._key_laws()[0])[along])
            crossings = search(np.clip(self.grids[along], low[:, None], high[:, None]))
            if counts:
                self._unscanned = _Unscanned(along, low[:, None] - 0.5, high[:, None] + 0.5, str(refusal))
        partition = Partition.of(crossings, verdict.outcome, 0.0 if counts else self._spreads[along])
        return Partition(partition.cuts, self._apart(partition.outcomes, rows))

    @cached_property
    def grids(self) -> list[Floats]:
        """For each statistic, the values that a scan visits in each row."""
        keys, hints = self.key_truths, self._plain_hints
        arrays = (self.sizes, *keys.values(), *hints.values())
        grids, self._spreads, error, self._hinted = remembered(self.sampling, "scan", arrays, self._scan)
        self.error = max(self.error, error)
        return grids

    def _scan(self) -> tuple[list[Floats], dict[int, float], float, Sequence[Law]]:
        """The grids, each statistic's least spread, the error that rounding leaves, and the laws at the hints."""
        try:
            laws, hinted = self._key_laws()
        except Error:
            # Ranges are stated for one parameter at a time, so moving one alone may leave the model's domain.
            laws, hinted = self.laws(self.reference), ()
        density, grids, spreads, error = 15 if len(laws) == 1 and self.sampling.is_quick else 7, [], {}, 0.0
        for index, (statistic, (low, high)) in enumerate(zip(self.statistics, self.bounds(), strict=True)):
            centres, widths = centre_and_width(laws[index])
            spreads[index] = float(widths[:, 0].min())
            grids.append(scan_grid(low[:, None], high[:, None], centres, widths, statistic.counts, density))
            if not statistic.counts:
                # A boundary is a float, which places it only so finely beside the statistic's own spread.
                error = max(error, _ROUNDING * float(np.max(np.abs(centres[:, 0]) / widths[:, 0])))
        return grids, spreads, error, hinted

    @cached_property
    def _plain_hints(self) -> dict[str, Floats]:
        """The hints, if they are a few whole truths."""
        values = {
            name: each for name in self.key_truths if isinstance(each := self.hints.get(name), np.ndarray)
        }
        is_known = len(values) == len(self.key_truths) and len({each.shape for each in values.values()}) == 1
        return values if is_known and count_of(values) <= _MOST_HINTS else {}

    def _key_laws(self) -> tuple[Sequence[Law], Sequence[Law]]:
        """Building laws costs more than using them, so those at the hinted truths are built in the same call."""
        keys, hints = self.key_truths, self._plain_hints
        if not hints:
            return self.laws(keys), ()
        laws = self.laws({name: np.append(keys[name], hints[name]) for name in keys})
        return [law[:, : count_of(keys)] for law in laws], [law[:, count_of(keys) :] for law in laws]


def _pooled(statistic: Statistic, increment: Law, so_far: Floats) -> Law:
    if statistic.pools == "sum":
        return increment.affine(1.0, so_far)
    return law_of(Call(str(statistic.pools), (Name("new"), Name("old"))), {"new": increment, "old": so_far})
