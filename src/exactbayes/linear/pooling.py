"""Many models' integrals over their g's on the same points, where they share most of the algebra.

A term's g has much the same posterior in like models, so each axis follows the mixture of their profiles.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.joint import sobol
from exactbayes.engine.rule import Rule
from exactbayes.linear.integration import ENOUGH, FEW_POINTS, STRETCH, Density, integrate_over_g
from exactbayes.linear.likelihood import MarginalLikelihood
from exactbayes.linear.profiles import Profiles, carried, pooled
from exactbayes.linear.trapezoid import TOLERANCES
from exactbayes.numerics.logs import LOG_2PI, log_sum_exp, quiet

# The points of each run double. One model alone costs as much as `_ALONE` of them.
_STOPS, _ALONE, _ENTRIES_AT_ONCE = (0, *(128 << k for k in range(7))), 1024, 1 << 21
# Models are alike if their peaks scatter by no more than this, in squared widths.
_ALIKE, _FEWEST = 1.0, 8
_RUNS = Rule(0.0, 0.0, np.empty(0), np.empty(0), np.arange(2 * sobol.RUNS), normals=np.empty(0))


@quiet
def integrate_together(fullest: MarginalLikelihood, models: list[MarginalLikelihood], work: float) -> Floats:
    """Its submodels' log integrals, errors, and whether each is sampled. Any that are not served get their own."""
    has = np.array([np.isin(fullest.terms, model.terms) for model in models])
    peaks, found, profiles = np.full(has.shape, np.nan), np.full((3, len(models)), np.nan), {}
    # A lattice is more exact, and with work to spare so are a model's own points.
    for place in np.flatnonzero((has.sum(axis=1) > len(TOLERANCES)) & (work < FEW_POINTS * fullest.cost)):
        profiles[place] = own = Profiles(Density(models[place]).parts, models[place])
        peaks[place, has[place]], found[1, place] = own.peaks[0], models[place].rounding(own.peaks[0])
    # Points that are placed axis by axis would seldom meet a second peak.
    plain = np.array([k for k, own in profiles.items() if len(own.telling) == 1 and found[1, k] < ENOUGH])
    for group in _alike(peaks * np.sqrt((fullest.sizes + 1) / 2), plain):
        # A few can speak for like models, if every axis is among theirs.
        few = np.union1d(group[:: 1 + len(group) // _FEWEST], group[has[group].argmax(axis=0)])
        lines, axes = np.vstack([profiles[place].quantiles for place in few]), np.nonzero(has[few])[1]
        # Any points do for an axis that none of them has.
        quantiles = [pooled(lines[axes == axis] if axis in axes else lines) for axis in range(has.shape[1])]
        logs, errors = _sampled(fullest, has[group], np.array(quantiles))
        found[:, group] = logs, found[1, group] + errors, np.ones(len(group))
    for place in np.flatnonzero(np.isnan(found[0])):
        rule = integrate_over_g(models[place], work, profiles=profiles.get(place))
        found[:, place] = rule.log_value, rule.error, rule.is_sampled
    return found


def _alike(peaks: Floats, places: Indices) -> Iterator[Indices]:
    """Groups of the places, cut across the peaks' widest scatter until that is slight."""
    if len(places) < _FEWEST:
        return
    offsets = np.nan_to_num(peaks[places] - np.nansum(peaks[places], 0) / np.isfinite(peaks[places]).sum(0))
    if np.square(offsets).sum() <= _ALIKE * len(places):
        yield places
    else:
        side = np.linalg.svd(offsets, full_matrices=False)[0][:, 0] > 0
        yield from _alike(peaks, places[side])
        yield from _alike(peaks, places[~side])


def _sampled(fullest: MarginalLikelihood, has: Flags, quantiles: Floats) -> Floats:
    """Each model leaves when its error is small enough, or as NaN when it has no hope of that."""
    found, live = np.full((2, len(has)), np.nan), np.arange(len(has))
    halves, heaviest = np.full((len(has), sobol.RUNS, 2), -np.inf), np.full(len(has), -np.inf)
    # The first coordinates are the most even, and go to the axes with most effects.
    order = np.argsort(np.argsort(-fullest.sizes, kind="stable"))
    for start, stop in pairwise(_STOPS):
        if len(live) * _ALONE < stop - start:
            break
        normals = sobol.normal_points(range(len(order)), start, stop)[..., order]
        halves = np.stack([np.logaddexp(*halves.T).T, np.full(halves.shape[:2], -np.inf)], axis=-1)
        blocks = 1 + sobol.RUNS * (stop - start) * fullest.size // _ENTRIES_AT_ONCE
        for block in np.array_split(normals, min(blocks, stop - start), axis=1):
            z = block.reshape(-1, len(order))
            log_g, log_slopes = carried(quantiles, np.sinh(STRETCH * z) / STRETCH)
            log_slopes += np.log(np.cosh(STRETCH * z)) + (z * z + LOG_2PI) / 2
            logs = np.fmax(fullest.submodels(log_g, has[live]) + has[live] @ log_slopes.T, -np.inf)
            sums = log_sum_exp(logs.reshape(len(live), sobol.RUNS, -1), axis=2)
            halves[live, :, 1] = np.logaddexp(halves[live, :, 1], sums)
            heaviest[live] = np.maximum(heaviest[live], logs.max(axis=1))
        if start:
            totals = log_sum_exp(runs := halves[live].reshape(len(live), -1), axis=1)
            spreads = _RUNS.spread(np.exp(runs - totals[:, None]) - 1 / runs.shape[1])
            done = (errors := np.maximum(spreads, np.exp(heaviest[live] - totals))) <= ENOUGH
            found[:, live[done]] = totals[done] - np.log(sobol.RUNS * stop), errors[done]
            # Doubling the points can hardly do better than halve the error.
            live = live[~done & (errors * stop < ENOUGH * _STOPS[-1])]
    return found
