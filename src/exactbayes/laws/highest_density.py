"""Modes, shortest intervals and regions of highest density."""

from typing import TYPE_CHECKING

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.laws.batch import as_leading
from exactbayes.laws.region import Region
from exactbayes.laws.table import Table
from exactbayes.laws.tolerances import ATOM_DEPTH, CLOSED_ERROR, HUGE, SAME, SUM_ERROR
from exactbayes.laws.work import limited
from exactbayes.numerics.logs import Numbers, log1pexp
from exactbayes.numerics.roots import find_root, maximise, sign_changes

if TYPE_CHECKING:
    from exactbayes.laws.law import Law, Pair

_LOG_ODDS = np.concatenate([[-36, -28, -20, -15, -11], np.linspace(-8, 8, 129), [11, 15, 20, 28, 36]])
_SHARES = np.linspace(0, 1, 33)
_MOST_ROUNDS = 24
_VALUES_IN_A_SEARCH = 500


def quantile_grid(law: "Law") -> Floats:
    """Points in order that follow the probability closely enough to show every mode."""
    if parts := law._components:
        return np.unique(np.concatenate([quantile_grid(part) for part in parts]))
    odds = np.unique(np.clip(_LOG_ODDS, *law._cheap_log_odds()))
    points = np.concatenate([law._quantile(-log1pexp(-odds), -log1pexp(odds)), law._bounds(), law.breaks])
    return np.unique(points[np.isfinite(points)])


def search_mode(law: "Law") -> Numbers:
    if law.has_atoms and (atoms := law.atoms).size:
        return atoms[law._logpmf(atoms).argmax()]
    with limited(_VALUES_IN_A_SEARCH):
        return _densest(law)


def _densest(law: "Law") -> Numbers:
    grid = quantile_grid(law)
    heights = law._logpdf(grid)
    if (heights == np.inf).any():
        return grid[np.argmax(heights == np.inf)]
    place, _ = maximise(law._logpdf, grid)
    # An end at which the density has only a limit is still the mode.
    undefined = grid[np.isnan(heights)]
    inner = grid[~np.isnan(heights)]
    if undefined.size and place in (inner[0], inner[-1]):
        return grid[0] if place == inner[0] else grid[-1]
    return place


def shortest_interval(law: "Law", confidence: Numbers) -> "Pair":
    shape = np.broadcast_shapes(law.shape, np.shape(confidence))
    confidence = np.broadcast_to(confidence, shape)
    with limited(_VALUES_IN_A_SEARCH * confidence.size):
        if not law.has_atoms:
            return _shortest_by_density(law, confidence)
        ends = np.array(
            [_shortest_with_atoms(law._picked(shape, i), confidence[i]) for i in np.ndindex(shape)]
        )
    return ends[:, 0].reshape(shape), ends[:, 1].reshape(shape)


def _shortest_by_density(law: "Law", confidence: Floats) -> "Pair":
    """Try ways to share what is left out between the tails, then level the density at the best one's ends."""

    def ends(share: Numbers) -> "Pair":
        return law.ppf(share * (1 - confidence)), law.isf((1 - share) * (1 - confidence))

    def imbalance(share: Numbers, low: Numbers, high: Numbers) -> Numbers:
        gap = law.logpdf(low) - law.logpdf(high)
        return np.where(np.isnan(gap), share - 0.5, gap)

    def width(low: Numbers, high: Numbers) -> Numbers:
        return np.nan_to_num(high - low, nan=np.inf, posinf=np.inf)

    shares = as_leading(_SHARES, confidence.ndim)
    # Of equally short intervals, as under a flat density, take the most central.
    best = _SHARES[np.argmin(width(*ends(shares)) * (1 + CLOSED_ERROR * abs(shares - 0.5)), axis=0)]
    bracket = np.maximum(best - _SHARES[1], 0), np.minimum(best + _SHARES[1], 1)
    rtol = float(np.clip(np.max(law.error) / 50, 10 * SAME, SUM_ERROR))
    level = find_root(lambda share: imbalance(share, *ends(share)), *bracket, rtol=rtol)
    tried, levelled = ends(best), ends(np.where(np.isnan(level), best, level))
    is_better = (imbalance(best, *tried) != 0) & (width(*levelled) <= width(*tried) * (1 + 1e-9))
    low, high = np.where(is_better, levelled, tried)
    if (confidence == 0).any():
        return np.where(confidence == 0, law.mode(), low), np.where(confidence == 0, law.mode(), high)
    return low, high


def _shortest_with_atoms(law: "Law", confidence: float) -> "Pair":
    if confidence == 1:
        return law._bounds()
    if confidence < 10 * SAME:
        return law._mode(), law._mode()
    starts = law.ppf(np.maximum(_SHARES * (1 - confidence), np.exp(-ATOM_DEPTH)))
    if isinstance(law, Table):
        starts = law.atoms
    for _ in range(_MOST_ROUNDS if law.is_discrete else _MOST_ROUNDS // 2):
        between = np.unique(law._nearest_atom(np.linspace(starts[0], starts[-1], 257)))
        has_all = between.size < 128
        between = between if has_all else between[::8]
        starts = np.union1d(starts, between)
        spare = 1 - confidence - np.exp(law._log_tails_before(starts)[0])
        starts, spare = starts[spare > -SAME], spare[spare > -SAME]
        ends = np.maximum(law.isf(np.maximum(spare, 0.0)), starts)
        shortest = np.flatnonzero(ends - starts <= (ends - starts).min() * (1 + CLOSED_ERROR))
        best = shortest[np.argmax(law._log_between(starts[shortest], ends[shortest], (True, True)))]
        found = starts[best], ends[best]
        if law.is_discrete and has_all:
            break
        around = starts[[max(best - 2, 0), best, min(best + 2, starts.size - 1)]]
        starts = around if law.is_discrete else np.union1d(np.linspace(around[0], around[2], 33), around)
    return found


def highest_density_region(law: "Law", confidence: float) -> Region:
    if law.shape or np.ndim(confidence):
        raise Error(
            "A region belongs to one law and one probability. Pick them first, as in law[0].hdr(0.9)."
        )
    if law.is_discrete:
        return _heaviest_atoms(law, confidence)
    if law.has_atoms:
        raise Error("A law with both atoms and a density has no highest density. Use hdi() or interval().")
    grid = quantile_grid(law)
    grid = np.union1d(grid, grid[:-1] / 2 + grid[1:] / 2)
    heights = law._logpdf(grid)
    slopes = np.sign(np.diff(np.clip(heights[~np.isnan(heights)], -HUGE, HUGE)))
    if confidence in (0, 1) or not (np.diff(slopes[slopes != 0]) > 0).any():
        return Region.interval(*law.hdi(confidence), (True, True))

    def above(level: float) -> Region:
        cuts = np.array([grid[0], *sign_changes(lambda x: law._logpdf(x) - level, grid), grid[-1]])
        inside = law._logpdf(cuts[:-1] / 2 + cuts[1:] / 2) > level
        return Region(
            (low, high, True, True) for low, high in zip(cuts[:-1][inside], cuts[1:][inside], strict=True)
        )

    finite = heights[np.isfinite(heights)]
    level = float(
        find_root(
            lambda h: law.prob(above(float(h))) - confidence,
            finite.min() - 1,
            finite.max() + 1,
            atol=CLOSED_ERROR,
        )
    )
    # On a plateau the probability jumps past the one asked for: keep the plateau.
    return above(level - 10 * CLOSED_ERROR)


def _heaviest_atoms(law: "Law", confidence: float) -> Region:
    atoms = law.atoms
    masses = law.pmf(atoms)
    order = np.argsort(-masses, kind="stable")
    chosen = np.sort(order[: np.searchsorted(np.cumsum(masses[order]), confidence - SAME) + 1])
    runs = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1)
    return Region((atoms[run[0]], atoms[run[-1]], True, True) for run in runs)
