"""Many integrals of  weight(s) Π_j ∫ factor_j(x, s) measure(dx | s)  over shared variables s, on one grid.

Each x is cut into the same cells. A cell's measure is exact, so it may be as narrow as it likes, and the factor is
taken at the cell's middle. That leaves an error in the square of the spacing, which Richardson's extrapolation
removes. Equal factors are evaluated once, and each inner integral is a matrix product.

The shared variables that the factors have run along one axis of an array, `outer`, and the others along `inner`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import cached_property, lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.accuracy import Unresolved
from exactbayes.engine.axis import Stretch
from exactbayes.engine.integrand import slices
from exactbayes.numerics.logs import quiet
from exactbayes.records import record

_EFFECT_CELLS, _SHARED_CELLS = 32, 12
# The midpoint rule over a whole smooth line converges geometrically, so the shared cells need not be halved.
_SHARED_SPLIT = 1.5
# The first grid leaves out this much of the mass at each end. Each finer one reaches further, so errors show the loss.
_LEFT_OUT = 1e-6
# No share is trusted beyond this error in its log odds after one halving, nor beyond this absolute one after any.
_FIRST_ERROR, _LEAST_ERROR = 5e-3, 1e-9
_PILOT_SETS, _MOST_PILOTS, _PILOT_MARGIN, _FIRST_REACH = 64, 16, 3, 3.0
# On a first, blind grid the factor and the measure may be so far apart that their product would underflow.
_PILOT_DEPTH = 200.0
# Two grids whose whole integrals differ by more than this, in logs, have not both found the peak.
_RESOLVED = 0.1
# An extrapolation is not trusted to remove more than this share of the error, since two may agree by chance.
_MOST_GAIN = 50.0
# The error at a kink is erratic. With so many nodes a cell it stays below the part that is regular.
_NODES_AT_KINKS = 5
# A matrix product is so much the quicker that it may find this many entries for each that is wanted.
_MOST_UNUSED = 8
_MOST_CELLS, _MOST_MEASURES, _NUMBERS_KEPT, _NUMBERS_AT_ONCE = 2048, 1 << 23, 1 << 22, 1 << 17


@record
class Cells:
    """`count` cells of equal width in a stretched coordinate."""

    stretch: Stretch
    low: float
    high: float
    count: int

    @property
    def step(self) -> float:
        return (self.high - self.low) / self.count

    def at(self, places: Any) -> Floats:
        """The coordinate at so many cells from the low end."""
        return np.asarray(self.low + self.step * places)

    @cached_property
    def nodes(self) -> Floats:
        return self.stretch.value(self.at(np.arange(self.count) + 0.5))

    @cached_property
    def edges(self) -> Floats:
        return self.stretch.value(self.at(np.arange(self.count + 1.0)))

    @cached_property
    def log_widths(self) -> Floats:
        return self.stretch.log_slope(self.at(np.arange(self.count) + 0.5)) + float(np.log(self.step))

    @property
    def reach(self) -> Floats:
        return self.stretch.t_of_free(np.array(self.stretch.axis.reach))

    def refined(self, split: float, margin: int) -> "Cells":
        """With each cell `split`, and longer at each end by `margin` of the first cells, where floats reach."""
        room = (self.reach - [self.low, self.high]) * [-1, 1] / self.step
        before, after = np.clip(room, 0, margin).astype(int).tolist()
        low, high = self.low - before * self.step, self.high + after * self.step
        return Cells(self.stretch, low, high, round((self.count + before + after) * split))

    def below(self, x: Floats) -> Floats:
        """Weights on the cells' masses, a row for each x, that give the mass below it by cubic interpolation."""
        places = np.clip((self.stretch.t(np.atleast_1d(x)) - self.low) / self.step, 0, self.count)
        return self.below_places(places, is_cubic=True)

    def below_places(self, places: Floats, is_cubic: bool) -> Floats:
        weights = np.clip(places[:, None] - np.arange(self.count), 0, 1)
        if is_cubic:
            rows = np.flatnonzero((places > 1) & (places < self.count - 1))
            u, cells = places[rows] % 1, places[rows].astype(np.intp)
            terms = u * (1 - u) / 6 * np.array([2 - u, 2 * u - 1, -1 - u])
            weights[rows, cells + np.arange(-1, 2)[:, None]] += terms
        return weights

    def fitted(self, masses: Floats, count: int) -> "Cells":
        """Cells for the laws that have these masses, a law to a row. The narrowest laws get the finest cells."""
        edges = self.at(np.arange(self.count + 1.0))

        def quantiles(masses: Floats, shares: list[float]) -> Any:
            return np.interp(np.multiply(shares, masses.sum()), np.append(0, masses.cumsum()), edges)

        peaks = (masses**2).sum(axis=0) / np.diff(self.stretch.free(edges))
        lower, centre, upper = self.stretch.free(quantiles(peaks, [0.07, 0.5, 0.93]))
        stretch = Stretch(self.stretch.axis, centre, upper / 2 - lower / 2 + 1e-12 * abs(centre))
        ends = quantiles(masses.max(axis=0), [_LEFT_OUT, 1 - _LEFT_OUT])
        # Mass in a cell at the rim may go on beyond it.
        ends += np.array([-1, 1]) * np.where(np.abs(ends - edges[[0, -1]]) < self.step, 1.0, 0.0)
        low, high = stretch.t_of_free(np.clip(self.stretch.free(ends), *stretch.axis.reach))
        return Cells(stretch, low, high, count)

    def is_like(self, other: "Cells") -> bool:
        """Whether they cover about the same range, with about the same spacing."""
        shares = np.linspace(0, 1, 5)
        own = self.stretch.t_of_free(other.stretch.free(other.at(shares * other.count)))
        return bool(np.abs((own - self.low) / (self.high - self.low) - shares).max() < 0.1)


@record
class Factors:
    """The integrands. Values of the shared variables come as a list of arrays that broadcast to (outer, inner, 1).

    Attributes:
        kinds: For each integral and each j, the number of its factor.
        starts: Where to begin looking, for each shared variable and last for x.
        outer: How many shared variables, the first ones, the factors have.
        aligned: The shared variables at which the measure may pile up. They get the cells of x, so that the pile
            is in the middle of one.
        log_factors: For some numbers, the shared values and the cells of x, an array of (outer, numbers, cells).
        measures: For the shared values and the cells of x, an array that broadcasts to (outer, inner, cells).
    """

    kinds: Indices
    starts: Sequence[Stretch]
    outer: int
    aligned: Sequence[int]
    log_weights: Callable[[Sequence[Floats]], Floats]
    log_factors: Callable[[Indices, Sequence[Floats], Floats], Floats]
    measures: Callable[[Sequence[Floats], Cells], Floats]


Shares = Callable[[Cells], Floats]


@record
class Restriction:
    """A part of the space: all of these hold.

    Attributes:
        shared: For some shared variables, each cell's share in it.
        effects: The same for some of the x.
        leader: The x against which the `rivals` are set.
        rivals: For other x, their cells' shares, in a row for each of some places of the leader among its own cells.
        has_kinks: Whether the place at which a rival is cut may run into the wall of its range.
    """

    shared: Mapping[int, Shares] = field(default_factory=dict)
    effects: Mapping[int, Shares] = field(default_factory=dict)
    leader: int | None = None
    rivals: Mapping[int, Callable[[Cells, Floats], Floats]] = field(default_factory=dict)
    has_kinks: bool = False


class Grids:
    """Ever finer grids, placed where the integrands have their mass. Raises `Unresolved` if that is not found."""

    @quiet
    def __init__(self, factors: Factors) -> None:
        self.factors, self._grids = factors, dict[int, _Grid]()
        counts = [*[_SHARED_CELLS] * (len(factors.starts) - 1), _EFFECT_CELLS]
        spaced = np.linspace(0, len(factors.kinds) - 1, min(len(factors.kinds), _PILOT_SETS)).astype(np.intp)
        cells = []
        for stretch, count in zip(factors.starts, counts, strict=True):
            low, high = np.clip(
                [-_FIRST_REACH, _FIRST_REACH], *stretch.t_of_free(np.array(stretch.axis.reach))
            )
            cells.append(Cells(stretch, low, high, count))
        for _ in range(_MOST_PILOTS):
            pilot = _Grid(factors, [each.refined(1, _PILOT_MARGIN) for each in cells])
            masses = pilot.marginals(factors.kinds[spaced])
            masses[-1] = np.vstack([masses[-1], *(masses[k] for k in factors.aligned)])
            last, cells = cells, list(map(Cells.fitted, pilot.cells, masses, counts))
            if all(cells[k].is_like(last[k]) for k in range(len(cells)) if k not in factors.aligned):
                break
        else:
            raise Unresolved("No one grid was found for these integrals.")
        # Only a measure can account for what lies beyond the reach of floats.
        shared = (each for k, each in enumerate(cells[:-1]) if k not in factors.aligned)
        if any(np.isclose(each.reach, [each.low, each.high]).any() for each in shared):
            raise Unresolved("These integrals have mass beyond the reach of a grid.")
        self._cells, self._spans_outer = cells, len(pilot.measures) > 1

    def _grid(self, depth: int) -> "_Grid":
        if depth not in self._grids:
            shared = [each.refined(_SHARED_SPLIT**depth, depth) for each in self._cells[:-1]]
            self._grids[depth] = _Grid(self.factors, [*shared, self._cells[-1].refined(2**depth, depth)])
        return self._grids[depth]

    def share(self, part: Restriction, depth: int, which: Indices) -> tuple[Floats, Floats]:
        """The share of some integrals that lies in a part of the space, and its error. NaN where it is not known.

        The grid is halved `depth` times, which must be once at least."""
        return self.integrals(part, depth, which)[:2]

    @quiet
    def integrals(
        self, part: Restriction, depth: int, which: Indices
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """As `share`, and then the logs of the whole integrals and their errors."""
        finest = self._grid(depth)
        count, (outer, inner) = finest.effect.count, finest.shape
        if (
            count > _MOST_CELLS
            or max(count * (outer if self._spans_outer else 1), 8 * outer) * inner > _MOST_MEASURES
        ):
            return (np.full(len(which), np.nan),) * 4
        grids = map(self._grid, range(max(depth - 2, 0), depth + 1))
        shares, log_totals = np.stack([grid.share(part, which) for grid in grids], axis=1)
        (found, errors), (logs, doubts) = _extrapolated(shares), _extrapolated(log_totals)
        found = np.where(np.abs(log_totals[-1] - log_totals[-2]) < _RESOLVED, np.clip(found, 0, 1), np.nan)
        # Grids may agree on a share by chance, but hardly on the whole integral too.
        least = found * (1 - found) * np.maximum(doubts / 2, _FIRST_ERROR / 16.0 ** (depth - 1))
        return found, np.maximum(errors, least) + _LEAST_ERROR, logs, doubts + _LEAST_ERROR


class _Grid:
    def __init__(self, factors: Factors, cells: Sequence[Cells]) -> None:
        self.factors, self.effect = factors, cells[-1]
        self.cells = [self.effect if k in factors.aligned else each for k, each in enumerate(cells)]
        self.counts = [each.count for each in self.cells[:-1]]
        self.shape = prod(self.counts[: factors.outer]), prod(self.counts[factors.outer :])
        self._tables = lru_cache(maxsize=4)(self._tabled)

    def _spread(self, k: int, values: Floats) -> Floats:
        """Values along one shared variable, as an array that broadcasts to (outer, inner, 1)."""
        outer = self.factors.outer
        counts, place = (self.counts[:outer], k) if k < outer else (self.counts[outer:], k - outer)
        flat: Floats = values[np.indices(counts)[place].ravel()]
        return flat[:, None, None] if k < outer else flat[None, :, None]

    @cached_property
    def _values(self) -> list[Floats]:
        return [self._spread(k, each.nodes) for k, each in enumerate(self.cells[:-1])]

    @cached_property
    def measures(self) -> Floats:
        found = self.factors.measures(self._values, self.effect)
        return found * np.ones((1, self.shape[1], 1))

    @cached_property
    def _weights(self) -> tuple[Floats, Floats]:
        """Of shape (outer, 1, inner), and the logs of the outer nodes' scales."""
        widths = sum(self._spread(k, each.log_widths) for k, each in enumerate(self.cells[:-1]))
        logs = self.factors.log_weights(self._values) + widths + np.zeros((*self.shape, 1))
        weights, scales = _scaled(logs.mT)
        return weights, scales[:, 0]

    def _table(self, kinds: Indices, depth: float = np.inf) -> "_Table":
        numbers, places = np.unique(kinds, return_inverse=True)
        heights, tops = _scaled(self.factors.log_factors(numbers, self._values, self.effect.nodes), depth)
        integrals = heights @ self.measures.mT
        # The scales are carried in logs, so that a product over many j does not underflow.
        sizes = np.maximum(integrals.max(axis=2, keepdims=True), 1e-300)
        logs = (tops + np.log(sizes[..., 0]))[:, places].sum(axis=2) + self._weights[1][:, None]
        scales, log_scales = _scaled(logs.T)
        return _Table(places, heights / sizes, integrals / sizes, scales.T, log_scales)

    def _tabled(self, which: bytes) -> tuple["_Table", Floats]:
        table = self._table(self.factors.kinds[np.frombuffer(which, np.intp)])
        return table, table.total(self._weights[0], table.columns)

    def marginals(self, kinds: Indices) -> list[Floats]:
        """For each shared variable, and last for the x together, the masses of its cells with a law to a row."""
        table = self._table(kinds, _PILOT_DEPTH)
        each = [integrals[:, places] for integrals, places in table.columns]
        joint = prod(each, start=self._weights[0] * table.scales[..., None])
        joint = np.nan_to_num(joint / joint.sum(axis=(0, 2), keepdims=True))
        if not joint.any():
            raise Unresolved("These integrands vanish on the grid.")
        effects = [
            (np.nan_to_num(joint / own) @ self.measures * table.heights[:, places]).sum(axis=0)
            for own, places in zip(each, table.places.T, strict=True)
        ]
        joint, axes = joint.swapaxes(0, 1).reshape(len(kinds), *self.counts), range(1, len(self.counts) + 1)
        return [*(joint.sum(axis=tuple(set(axes) - {k})) for k in axes), np.vstack(effects)]

    def share(self, part: Restriction, which: Indices) -> Floats:
        """The shares, and under them the logs of the whole integrals."""
        kinds, weights = self.factors.kinds[which], self._weights[0]
        for k, shares in part.shared.items():
            weights = weights * self._spread(k, shares(self.cells[k])).mT
        size = self.shape[0] * (self.shape[1] + self.effect.count)
        is_small = np.unique(kinds).size * size <= _NUMBERS_KEPT
        size = prod(self.shape) * bool(part.rivals) if is_small else size * kinds.shape[1]
        found = np.empty((2, len(which)))
        for chunk in _slices(len(which), size, _NUMBERS_KEPT):
            table, totals = self._tables(which[chunk].tobytes())
            columns = dict(enumerate(table.columns))
            heights = dict.fromkeys(columns, table.heights)
            for j, shares in part.effects.items():
                own, places = np.unique(table.places[:, j], return_inverse=True)
                heights[j] = table.heights * shares(self.effect)
                columns[j] = heights[j][:, own] @ self.measures.mT, places
            if part.leader is not None:
                racing = [part.leader, *part.rivals]
                columns = {j: each for j, each in columns.items() if j not in racing}
                columns[part.leader] = self._race(part, [heights[j] for j in racing], table.places[:, racing])
            within = table.total(weights, list(columns.values()))
            found[:, chunk] = within / totals, np.log(totals) + table.log_scales
        return found

    def _race(self, part: Restriction, heights: list[Floats], places: Indices) -> tuple[Floats, Indices]:
        """The joint inner integral of a leader and its rivals, once for each set of factors that they have.

        All of them may lie in one cell. The nodes within it are enough to share it out exactly."""
        nodes, weights = leggauss(max(len(part.rivals) // 2 + 1, _NODES_AT_KINKS * part.has_kinks))
        points = (np.arange(self.effect.count) + (nodes[:, None] + 1) / 2).ravel()
        shares = [None, *(rival(self.effect, points).T for rival in part.rivals.values())]
        firsts, back = distinct_rows(places)
        distinct = places[firsts]
        found = np.empty((self.shape[0], len(distinct), self.shape[1]))
        columns = [np.unique(column, return_inverse=True) for column in distinct.T]
        # Where most combinations occur, the last rival joins the others by a matrix product.
        heads, head = distinct_rows(distinct[:, :-1])
        is_dense = len(heads) * len(columns[-1][0]) <= _MOST_UNUSED * len(distinct) and 2 * len(heads) < len(
            distinct
        )
        rows = heads if is_dense else np.arange(len(distinct))
        for inner in _slices(self.shape[1], self.shape[0] * len(rows) * points.size):
            measures, tails = self.measures[:, inner, None], []
            for each, matrix, (own, _) in zip(heights, shares, columns, strict=True):
                masses = each[:, None, own] * measures
                flat = masses.reshape(-1, self.effect.count)
                flat = flat[:, None] * weights[:, None] / 2 if matrix is None else flat @ matrix
                tails.append(flat.reshape(*masses.shape[:-1], -1))
            last, product = tails.pop() if is_dense else None, np.ones(())
            for each, (_, at) in zip(tails, columns, strict=False):
                product = np.multiply(picked := each[:, :, at[rows]], product, out=picked)
            sums = (
                product @ np.ones(points.size)
                if last is None
                else (product @ last.mT)[:, :, head, columns[-1][1]]
            )
            found[..., inner] = sums.mT
        return found, back


@record
class _Table:
    """The distinct factors of some integrands, each scaled at each outer node.

    Attributes:
        places: For each integrand and each j, its factor's place here.
        heights: Of shape (outer, factors, cells).
        integrals: Of shape (outer, factors, inner).
        scales: Of shape (outer, integrands). With `log_scales`, they undo the scaling.
    """

    places: Indices
    heights: Floats
    integrals: Floats
    scales: Floats
    log_scales: Floats

    @property
    def columns(self) -> list[tuple[Floats, Indices]]:
        return [(self.integrals, places) for places in self.places.T]

    def total(self, weights: Floats, columns: list[tuple[Floats, Indices]]) -> Floats:
        """The sum over the grid of the product of some inner integrals."""
        found = np.empty(self.scales.shape)
        for chunk in _slices(len(self.places), weights.size):
            product, *others = (integrals.take(places[chunk], axis=1) for integrals, places in columns)
            for each in others:
                product *= each
            found[:, chunk] = (product @ weights.mT)[..., 0]
        return np.asarray((found * self.scales).sum(axis=0))


def distinct_rows(table: Indices) -> tuple[Indices, Indices]:
    """The first row of each kind, and each row's kind."""
    firsts = kinds = np.zeros(len(table), np.intp)
    for column in table.T:
        _, firsts, kinds = np.unique(
            kinds * (column.max() + 1) + column, return_index=True, return_inverse=True
        )
    return firsts, kinds


def _extrapolated(values: Floats) -> tuple[Floats, Floats]:
    """The limit of two or three values, each with half the spacing of the last, and its error."""
    changes = np.diff(values, axis=0)
    limits, errors = values[1:] + changes / 3, np.abs(changes[-1])
    if len(limits) > 1:
        errors = np.maximum(np.abs(limits[1] - limits[0]), errors / _MOST_GAIN)
    return limits[-1], errors


def _scaled(logs: Floats, depth: float = np.inf) -> tuple[Floats, Floats]:
    """The values over the largest along the last axis, and the log of that. What is undefined has no weight."""
    tops = np.fmax.reduce(logs, axis=-1, keepdims=True, initial=-1e300)
    return np.exp(np.fmax(logs - tops, -depth)), tops[..., 0]


def _slices(count: int, size: int, most: int = _NUMBERS_AT_ONCE) -> Iterator[slice]:
    """Of `count` things that each take `size` numbers."""
    step = max(most // size, 1) if size else count
    return slices(count, step)
