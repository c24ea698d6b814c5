"""One look at two independent statistics: a region of the inner one for each value of the outer one."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.design.boundary.partition import OUTCOMES, Partition
from exactbayes.design.chances import (
    Calculation,
    Chances,
    Intractable,
    Truths,
    is_short,
    likely_range,
)
from exactbayes.design.methods.curves import BoundaryCurves
from exactbayes.design.methods.integration import integrate
from exactbayes.design.study.grids import centre_and_width, inner_value
from exactbayes.design.study.study import Study
from exactbayes.design.tolerances import BOUNDARY_ERROR, NEAR_ZERO, NEGLIGIBLE
from exactbayes.engine.axis import Axis
from exactbayes.laws import Law
from exactbayes.numerics.roots import EPSILON

_MOST_SLICES = 200_000
_MOST_TABULATED = 3e6
_CELLS_AT_ONCE = 50_000
# Counts are first summed this far, which serves every chance that is not itself very small.
_USUAL_TAIL = 1e-13
_TAILS = special.ndtr([-11.4, -6, -2])[:, None]


@dataclass
class _Known:
    """The slices of one row that have been solved, in order of the outer statistic."""

    values: Floats = field(default_factory=lambda: np.empty(0))
    slices: Partition = field(default_factory=lambda: Partition(np.empty((0, 0)), np.empty((0, 1), np.intp)))

    def add(self, values: Floats, slices: Partition) -> None:
        self.values, order = np.unique(np.append(self.values, values), return_index=True)
        self.slices = Partition.stack([self.slices, slices])[order]

    def at(self, values: Floats) -> Partition:
        return self.slices[np.searchsorted(self.values, values)]


class TwoStatistics(Calculation):
    def __init__(self, study: Study) -> None:
        self.study = study
        self.rows = range(len(study))
        self.known = [_Known() for _ in self.rows]
        self.curves: dict[int, tuple[BoundaryCurves, Floats]] = {}
        # Sums are exact, so counts go outside. So does the shorter range, and a spread rather than a mean.
        spans = [np.max(high - low) for low, high in study.bounds()]
        unbounded = [np.isinf(ends).all() for ends in study.bounds()]
        self.outer = min((0, 1), key=lambda i: (not study.statistics[i].counts, spans[i], unbounded[i]))
        self.inner = 1 - self.outer

    def chances(self, truths: Truths) -> Chances:
        laws = self.study.laws(truths)
        outer, inner = laws[self.outer], laws[self.inner]
        if not outer.is_discrete:
            integrals, errors = zip(
                *(self._integral(row, outer[row], inner[row]) for row in self.rows), strict=True
            )
            return Chances(np.stack(integrals, axis=1), "quadrature", max(errors))
        values = self._sum(outer, inner, _USUAL_TAIL)
        needed = BOUNDARY_ERROR * values[np.array([True, *map(bool, self.study.verdicts[0])])].min() / 4
        if needed < _USUAL_TAIL and not all(map(is_short, laws)):
            values = self._sum(outer, inner, max(needed, NEGLIGIBLE))
        return Chances(values, "enumeration", BOUNDARY_ERROR)

    def _sum(self, outer: Law, inner: Law, tail: float) -> Floats:
        low, high = likely_range(outer, tail)
        if np.sum(high - low) > _MOST_SLICES:
            raise Intractable
        states = {row: np.arange(low[row], high[row] + 1) for row in self.rows}
        self._solve(states)
        least, most = likely_range(inner, tail) if inner.is_discrete else (low - np.inf, high)
        sums = []
        for row, x in states.items():
            slices, weights = self.known[row].at(x), outer[row].pmf(x[:, None])
            if len(x) * (most[row] - least[row]) <= _MOST_TABULATED:
                y = np.arange(least[row], most[row] + 1)
                outcomes = slices.outcome(np.arange(len(x))[:, None], y)
                chances = (outcomes == OUTCOMES[:, None, None]).astype(float) @ inner[row].pmf(y[:, None])
                sums.append((chances * weights).sum(axis=1))
            else:
                sums.append(_weighted(slices, weights, inner[row], tail))
        return np.stack(sums, axis=1)

    def _solve(self, wanted: dict[int, Floats]) -> None:
        missing = {row: np.setdiff1d(x, self.known[row].values) for row, x in wanted.items()}
        lengths = [len(x) for x in missing.values()]
        if not sum(lengths):
            return
        rows = np.repeat(list(missing), lengths)
        slices = self.study.slices(rows, np.concatenate(list(missing.values())), along=self.inner)
        for row, x in missing.items():
            self.known[row].add(x, slices[np.flatnonzero(rows == row)])

    def _slices(self, row: int, axis: Axis, free: Floats) -> Partition:
        values = inner_value(axis, free)
        self._solve({row: values})
        return self.known[row].at(values)

    @np.errstate(divide="ignore", over="ignore")
    def _integral(self, row: int, outer: Law, inner: Law) -> tuple[Floats, float]:
        bounds = self.study.bounds()
        axis, other = (Axis(*(float(end[row]) for end in bounds[i])) for i in (self.outer, self.inner))
        quantiles = np.vstack([outer.ppf(_TAILS), outer.isf(_TAILS[::-1])])
        edges = _shared_edges(axis.free(inner_value(axis, axis.free(quantiles))))
        if row not in self.curves:
            # A rule may turn on the outer statistic alone, in a stretch too narrow for the nodes to find.
            across = self.study.slices(np.array([row]), np.atleast_1d(inner.median())[:1], along=self.outer)
            centre, width = centre_and_width(inner)
            least_width = float(np.min(width / np.exp(other.log_slope(other.free(centre)))))
            curves = BoundaryCurves(
                partial(self._slices, row, axis), other, 10 * self.study.error * least_width
            )
            self.curves[row] = curves, axis.free(across.cuts[0])
        curves, turns = self.curves[row]
        turns, jumps = (
            each[(each > edges[0]) & (each < edges[-1])]
            for each in (turns, axis.free(np.ravel(outer.support())))
        )
        curves.cover(np.append(edges[[0, -1]], turns))

        def integrand(free: Floats) -> Floats:
            density = np.exp(outer.logpdf(inner_value(axis, free)[:, None]) + axis.log_slope(free[:, None]))
            return np.asarray(curves.at(free).chances(inner) * density).swapaxes(1, 2)

        return integrate(integrand, np.concatenate([edges, turns, jumps]), 10 * self.study.error)


def _weighted(slices: Partition, weights: Floats, inner: Law, tail: float) -> Floats:
    """The slices' chances summed with each truth's weights. Like truths go together, as they reach few slices."""
    shape = np.broadcast_shapes(weights.shape[1:], inner.shape)
    weights, sums = np.broadcast_to(weights, (len(slices), *shape)), np.empty((len(OUTCOMES), *shape))
    for part in np.array_split(np.argsort(weights.argmax(axis=0)), 1 + weights.size // _CELLS_AT_ONCE):
        reached = np.flatnonzero((weights[:, part] > tail / len(slices)).any(axis=1))
        if part.size:
            chances = slices[reached].chances(inner.take(shape, part))
            sums[:, part] = (chances * weights[np.ix_(reached, part)]).sum(axis=1)
    return sums


def _shared_edges(quantiles: Floats) -> Floats:
    """Each truth's quantiles, moved to round binary numbers so that truths, and later calls, share their nodes."""
    gaps = np.maximum(np.gradient(quantiles, axis=0), 4 * EPSILON * np.abs(quantiles) + NEAR_ZERO)
    unit = 2.0 ** np.floor(np.log2(gaps))
    steps = quantiles / unit
    return np.unique(np.vstack([np.floor(steps[:1]), np.rint(steps[1:-1]), np.ceil(steps[-1:])]) * unit)
