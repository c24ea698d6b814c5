"""What an integral over a law needs to know of it: where its mass lies, and where it is not smooth."""

import numpy as np

from exactbayes.engine.axis import Axis
from exactbayes.engine.line.graded import Feature
from exactbayes.laws import Mixture
from exactbayes.laws.batch import as_leading
from exactbayes.laws.law import Law
from exactbayes.laws.location_scale import LocationScale
from exactbayes.laws.tolerances import HUGE, TINY
from exactbayes.numerics.logs import ROUNDING, Numbers, any_of, log1mexp, where

_MOST_SINGULAR = 64
_CENTRAL = np.log([0.16, 0.5, 0.84])
# A law known only by its density may have several modes.
_SPREAD = np.log([0.0003, 0.003, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.997, 0.9997])
# Quantiles this far apart, in the log of the distance from an end, say nothing of where the law has its features.
_DIFFUSE = 25.0
# Nearer to an end than this share of its size, rounding roughens the density.
_RESOLVED = 1e-6
_FREE_GRID = np.arange(-680.0, 681.0, 2.0)


def centres(law: Law) -> list[Feature]:
    """Places around which the law's mass lies, each with its width."""
    if isinstance(law, Mixture):
        return [feature for part in law.laws if not part.is_discrete for feature in centres(part)]
    if isinstance(law, LocationScale):
        return [Feature(law.loc, law.scale)]
    levels = as_leading(_CENTRAL if law.method == "closed form" else _SPREAD, len(law.shape))
    points = np.clip(law._quantile(levels, log1mexp(levels)), -HUGE, HUGE)
    found = [feature_at(*points[start : start + 3]) for start in range(0, len(points) - 1, 2)]
    if not (axis := Axis(*law._bounds())).is_bounded:
        return found
    free = axis.free(np.where(abs(points) < HUGE, points, points * np.inf))
    if not (is_diffuse := ~(free[2::2] - free[:-2:2] < _DIFFUSE)).any():
        return found
    # These quantiles lie on a power law, and may even round to an end. What stands out is where that power gives way.
    grid = as_leading(_FREE_GRID, len(law.shape))
    x, log_slope = axis.value(grid), axis.log_slope(grid)
    heights = np.where(np.exp(log_slope) > _RESOLVED * abs(x), law._logpdf(x) + log_slope, -np.inf)
    top = _FREE_GRID[np.where(heights < np.inf, heights, -np.inf).argmax(axis=0)]
    peak = axis.value(top), np.exp(axis.log_slope(top))
    return [
        Feature(where(diffuse, peak[0], each.place), where(diffuse, peak[1], each.width))
        for diffuse, each in zip(is_diffuse, found, strict=True)
    ]


def feature_at(before: Numbers, place: Numbers, after: Numbers) -> Feature:
    """The feature at a quantile, as wide as the nearer of two others."""
    nearer = np.minimum(place - before, after - place)
    return Feature(place, np.maximum(where(nearer > 0, nearer, after - before), ROUNDING * abs(place) + TINY))


def singular_points(law: Law) -> list[Numbers]:
    """The finite ends, breaks and atoms of a law that is not discrete."""
    points = [*law._bounds(), *law.breaks, *(law.atoms if law.has_atoms else ())]
    finite = [point for point in points if any_of(np.isfinite(point))]
    distinct = list({np.asarray(point + 0.0).tobytes(): point for point in finite}.values())
    return distinct[:_MOST_SINGULAR]


def features_of(law: Law) -> list[Feature]:
    found = centres(law)
    width = np.minimum.reduce(np.broadcast_arrays(*(feature.width for feature in found)))
    return found + [Feature(point, width, True, np.spacing(abs(point))) for point in singular_points(law)]
