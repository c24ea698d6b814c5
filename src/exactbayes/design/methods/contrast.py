"""Two normal arms as one statistic, where the rules see only a difference between them."""

from dataclasses import dataclass

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.design.boundary.partition import Partition
from exactbayes.design.chances import Truths
from exactbayes.design.methods.bridges import is_normal
from exactbayes.design.study.study import Study
from exactbayes.design.tolerances import BOUNDARY_ERROR, SAME_FUNCTION, SAME_SLOPE, SAME_VALUE
from exactbayes.laws import Law, named

# Pairs of a distance from the centre and a slide along the boundary, in standard deviations.
_PROBES = np.array([[-3, 0.4], [-1.3, -7], [-0.2, 31], [0.6, -2.1], [1.9, 3.7], [3.1, -43], [8, 11], [-9, 1]])


@dataclass(frozen=True)
class Contrast:
    """The second statistic less `slopes` times the first, with a slope for each row."""

    study: Study
    slopes: Floats
    partition: Partition

    def law(self, truths: Truths) -> Law:
        first, second = self.study.laws(truths)
        slope = self.slopes[:, None]
        mean, variance = second.mean() - slope * first.mean(), second.var() + slope**2 * first.var()
        return named("Normal", mean, np.sqrt(variance))

    @property
    def is_one_process(self) -> bool:
        """Whether it is the same contrast of the arms' means at every look, as a recursion needs."""
        first, second = (self.study.sizes_of(statistic) for statistic in self.study.statistics)
        of_means = self.slopes * first / second
        return bool(np.allclose(of_means, of_means[0], rtol=SAME_SLOPE, atol=0))


def contrast_of(study: Study) -> Contrast | None:
    """Read a slope off the boundary, and then check that no margin changes along that direction."""
    if any(statistic.counts for statistic in study.statistics):
        return None
    laws = study.laws(study.reference)
    if not all(map(is_normal, laws)):
        return None
    (x, y), (x_sd, y_sd) = [law.mean() for law in laws], [law.std() for law in laws]
    rows = np.arange(len(study))
    slices = study.slices(np.repeat(rows, 2), np.hstack([x, x + 8 * x_sd]).ravel())
    here, there = slices[::2], slices[1::2]
    cut = np.isfinite(np.max([here.cuts, there.cuts], axis=0).min(axis=1, initial=np.inf))
    if not cut.any():
        return None
    sizes = [study.sizes_of(statistic) for statistic in study.statistics]
    found = (there.cuts[cut, 0] - here.cuts[cut, 0]) / (8 * x_sd[cut, 0])
    slopes = found[0] * (sizes[1] / sizes[0]) / (sizes[1] / sizes[0])[cut][0]
    slopes[cut] = found
    # Far from the centre, rounding in the slope of a plain difference would show.
    plain = sizes[1] / sizes[0]
    slopes = np.where(np.abs(slopes / plain - 1) < 10 * SAME_VALUE, plain, slopes)
    for group in study.row_groups:
        start = np.where(cut[:, None], here.cuts[:, :1], y)[group] + y_sd[group] * _PROBES[:, 0]
        slide = x_sd[group] * _PROBES[:, 1]
        before, after = (
            study.margins(
                np.repeat(group, len(_PROBES)),
                [(x[group] + move).ravel(), (start + slopes[group, None] * move).ravel()],
            )
            for move in (0 * slide, slide)
        )
        if not np.allclose(before, after, rtol=SAME_FUNCTION, atol=10 * BOUNDARY_ERROR):
            return None
    return Contrast(study, slopes, Partition(here.cuts - slopes[:, None] * x, here.outcomes))
