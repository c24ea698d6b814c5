"""The likelihood of ranks as a function of delta: the chain's log chance, tabulated as far out as it is needed.

The latent values that fit the ranks are a convex set, so the log likelihood is concave. It has one peak, or it
rises to a limit where the two kinds of value do not overlap.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Flags, Floats, Indices, Real
from exactbayes.engine.accuracy import WORST_ERROR, Unresolved
from exactbayes.engine.curve import Curve
from exactbayes.engine.line.panels import place_nodes, roughness
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.numerics.logs import log_sum_exp, quiet
from exactbayes.procedures.ranks.chain import LARGEST_MEAN, log_chance, log_null_chance, work
from exactbayes.procedures.standard.likelihood import ROUNDING, Likelihood
from exactbayes.results import Step

# What the chain's panels and windows may leave in the log, for each distinct value and at least.
_ERROR_A_VALUE, _LEAST_ERROR = 2e-12, 2e-10
# The table starts this many standard errors either side, and grows until it has fallen by `_DROP`.
_STANDARD_ERRORS, _DROP = 15.0, 80.0
# Logs of the posterior mass that may lie outside the table: the aim, and the most where it cannot grow.
_LEFT_OUT, _MOST_LEFT_OUT = -50.0, -25.0
_WIDEST_PIECE, _MOST_PIECES = 3.0, 40
_SIDES = (0, -1)


class RankedSample:
    """One test's ranks. `counts` has a column for each tie, the least first, and two rows.

    Those are of x and y; or, if the ranks are `signed`, of the positive and the negative differences.
    """

    def __init__(self, counts: Indices, signed: bool) -> None:
        self.counts, self.signed = counts, signed
        self._floor, self._unit = (0.0, 1.0) if signed else (-np.inf, 2.0)
        self._limit, self._null = LARGEST_MEAN * self._unit, log_null_chance(counts, self._floor)
        sizes, (first, second) = counts.sum(axis=0), counts.sum(axis=1).astype(float)
        self._tolerance = _LEAST_ERROR + _ERROR_A_VALUE * work(counts) + ROUNDING * abs(self._null)
        rank_sum, n = float(counts[0] @ (np.cumsum(sizes) - (sizes - 1) / 2)), first + second
        self.statistic = rank_sum if signed else rank_sum - first * (first + 1) / 2
        pairs = n * (n + 1) / 2 if signed else first * second
        self.rank_biserial = 2 * self.statistic / pairs - 1
        own, other = (np.flatnonzero(row) for row in counts)
        self.levels_off = (not first, not second) if signed else (own[-1] <= other[0], other[-1] <= own[0])
        """Whether the likelihood rises to a limit as delta falls, and as it rises."""
        guess = special.ndtri((self.statistic + 0.5) / (pairs + 1)) * self._unit / np.sqrt(2)
        reach = _STANDARD_ERRORS * (1 + abs(guess) / 4) * np.sqrt(1 / n if signed else n / pairs)
        self.error = 0.0
        self._curve = self._fitted(min(guess - reach, -reach / 4), max(guess + reach, reach / 4))
        # The chance under the null is known, which shows any error that the nodes share.
        self.error += abs(float(self._curve(np.zeros(1))[0])) + self._tolerance
        if not self.error < WORST_ERROR + self._tolerance:
            raise Unresolved("The chance of these ranks cannot be found to enough digits. Use eb.ttest.")
        for side in _SIDES:
            while self._end(side)[1] > self._curve(self._curve.cell_edges).max() - _DROP and self._grow(side):
                pass
        self.peak = self._peak()

    def _fitted(self, low: float, high: float) -> Curve:
        def trial(start: Floats, end: Floats) -> tuple[Floats, Flags, Floats, Floats]:
            means = place_nodes(start, end) / self._unit
            logs = np.array([log_chance(self.counts, row, self._floor) for row in means]) - self._null
            rough = roughness(logs)
            good = rough <= self._tolerance * 10 + ROUNDING * np.abs(logs).max(axis=1)
            self.error = max(self.error, np.max(rough[good], initial=0))
            middle = (start + end)[~good] / 2
            return logs, good, np.append(start[~good], middle), np.append(middle, end[~good])

        low, high = max(low, -self._limit), min(high, self._limit)
        pieces = int(np.ceil((high - low) / (_WIDEST_PIECE * self._unit)))
        try:
            return Curve.adapt(trial, np.linspace(low, high, pieces + 1), _MOST_PIECES)
        except Unresolved:
            raise Unresolved(
                f"The chance of these ranks cannot be found to enough digits for delta from {low:.3g} to "
                f"{high:.3g}. Use a prior and hypotheses that lie nearer to the data."
            ) from None

    def _end(self, side: int) -> tuple[float, float]:
        edge = self._curve.edges[[side]]
        return float(edge[0]), float(self._curve(edge)[0])

    def _grow(self, side: int) -> bool:
        """Add to one end of the table, unless that is at the limit."""
        edges = self._curve.edges
        if abs(edges[side]) >= self._limit:
            return False
        step = min(edges[-1] - edges[0], _WIDEST_PIECE * self._unit)
        added = self._fitted(*sorted([edges[side], edges[side] + (step if side else -step)]))
        left, right = (self._curve, added) if side else (added, self._curve)
        self._curve = Curve(np.append(left.edges, right.edges[1:]), np.vstack([left.series, right.series]))
        return True

    def _peak(self) -> tuple[float, float]:
        grid = self._curve.edges[[0, -1]]
        for _ in range(2):
            grid = np.linspace(grid[0], grid[-1], 2001)
            logs = self._curve(grid)
            near = np.flatnonzero(logs > logs.max() - 2)
            grid = grid[max(near[0] - 1, 0) : near[-1] + 2]
        if any(self.levels_off):
            return float(grid[-1] - 1 if self.levels_off[0] else grid[0] + 1), 0.5
        return float(grid[self._curve(grid).argmax()]), float(grid[-1] - grid[0]) / 4

    def _past_the_limit(self) -> Error:
        return Error(
            f"The prior puts delta beyond ±{self._limit:g}, where the likelihood of ranks is not computed. "
            "It is in standard deviations: use a prior on that scale."
        )

    def reach(self, values: Floats) -> None:
        """Grow the table to hold these values."""
        for side, beyond in zip(_SIDES, (np.less, np.greater), strict=True):
            while beyond(values, self._end(side)[0]).any() and not self.levels_off[side]:
                if not self._grow(side):
                    raise self._past_the_limit()

    @quiet
    def cover(self, prior: Law, low: float, high: float) -> None:
        """Grow the table until likelihood times prior, between these limits, has next to no mass outside it."""
        for side in _SIDES:
            while not self.levels_off[side]:
                edge, height = self._end(side)
                start, end = (max(edge, low), high) if side else (low, min(edge, high))
                if start >= end:
                    break
                grid = np.unique(self._curve.cell_edges.clip(low, high))
                logs = np.where(grid.clip(*self._curve.edges[[0, -1]]) == grid, self._curve(grid), -np.inf)
                cells = np.minimum(logs[1:], logs[:-1]) + prior.log_between(grid[:-1], grid[1:])
                left_out = height + prior.log_between(start, end) - log_sum_exp(np.append(cells, -np.inf))
                if not left_out > _LEFT_OUT:
                    break
                if not self._grow(side):
                    if left_out > _MOST_LEFT_OUT:
                        raise self._past_the_limit()
                    break

    @quiet
    def __call__(self, delta: Floats) -> Floats:
        """Past its ends the table goes on as a parabola, or level where the likelihood does."""
        curve = self._curve
        logs = curve(delta)
        past = delta - np.clip(delta, curve.edges[0], curve.edges[-1])
        if past.any():
            steps = np.diff(curve.edges)[[0, -1]] / 100
            slopes, bends = curve.end_slopes(steps)
            for side, outside in zip(_SIDES, (past < 0, past > 0), strict=True):
                if not self.levels_off[side]:
                    fall = np.abs(past) * (abs(slopes[side]) + np.abs(past) * bends[side] / steps[side] / 2)
                    logs = np.where(outside, logs - fall, logs)
        return logs


class RankLikelihood(Likelihood):
    """`rows` says which of the `ranks` each test of the batch has."""

    _batched = ("rows",)

    def __init__(self, ranks: Sequence[RankedSample], rows: Indices, zeros: Any = 0) -> None:
        self.ranks, self.rows, self.zeros = ranks, rows, zeros
        self.unimodal = not any(any(each.levels_off) for each in ranks)

    def _each(self, name: str) -> Any:
        own, places = np.unique(self.rows, return_inverse=True)
        return np.array([getattr(self.ranks[row], name) for row in own])[places.reshape(np.shape(self.rows))]

    def _shares(self, x: Any) -> list[tuple[RankedSample, Indices, Floats]]:
        """Each test's ranks, with the flat places and the values of its part of x."""
        rows, x = (each.ravel() for each in np.broadcast_arrays(self.rows, np.asarray(x, float)))
        order = np.argsort(rows, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(rows[order])) + 1)
        return [(self.ranks[rows[own[0]]], own, x[own]) for own in parts if own.size]

    def log(self, x: Any) -> Floats:
        logs = np.empty(np.broadcast_shapes(self.shape, np.shape(x)))
        for ranks, own, values in self._shares(x):
            logs.reshape(-1)[own] = ranks(values)
        return logs

    def at(self, value: Any) -> Floats:
        for ranks, _, values in self._shares(value):
            ranks.reach(values)
        return self.log(value)

    def prepare(self, prior: Law, low: Floats, high: Floats) -> None:
        for row, start, end in np.broadcast(self.rows, low, high):
            self.ranks[row].cover(prior, start, end)

    def peak(self) -> tuple[Real, Real]:
        peaks = self._each("peak")
        return peaks[..., 0][()], peaks[..., 1][()]

    @property
    def table_error(self) -> Any:
        return self._each("error")

    def statistics(self) -> dict[str, Any]:
        named = {"W" if self.ranks[0].signed else "U": self._each("statistic")}
        named["rank_biserial"] = self._each("rank_biserial")
        return named | ({"zeros": self.zeros} if self.ranks[0].signed else {})

    def steps(self) -> list[Step]:
        ranks = self.ranks[int(self.rows)]
        model = (
            "Latent differences are N(delta, 1). The data are their signs and the order of their sizes."
            if ranks.signed
            else "Latent values are N(delta/2, 1) for x and N(-delta/2, 1) for y. The data are their order."
        )
        return [
            Step(
                "Likelihood: the chance of the ranks",
                f"{model}\nL(delta) is the chance of that order, summed over every way to break the ties: a chain "
                f"of\ncumulative integrals through the {ranks.counts.shape[1]:,} distinct values, from the least up.",
                r"G_k(t) = \int^{t} f_k(s \mid \delta)\, G_{k-1}(s)\, ds, \qquad L(\delta) = G_n(\infty)",
            )
        ]
