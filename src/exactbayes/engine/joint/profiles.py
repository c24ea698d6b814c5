"""How far a density reaches along lines through its mode, and the stretch that makes each line a standard bell.

The stretch is `y(u) = c (sinh(u/c + skew) - sinh(skew))/cosh(skew)`: the identity near zero, and longer in the tails.
"""

from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.integrand import PointFunction

# Distances from the mode, in units of the distance at which a bell would have fallen to the depth asked for.
_RUNGS = np.array([0.0, 0.3, 0.55, 0.8, 1.0, 1.25, 1.7, 2.5, 4, 8, 25, 100, 1e3, 1e5])
_SPANS = np.linspace(0.3, 16, 158)
# At 1 the short side would be bounded, and could not follow a density that goes on.
MOST_SKEW = 0.85


class Sinh(NamedTuple):
    """`c` and `skew` for each axis."""

    c: Floats
    skew: Floats

    def __call__(self, u: Floats) -> tuple[Floats, Floats]:
        """The stretched values, and their slopes."""
        grown, size = np.exp(u / self.c + self.skew), 2 * np.cosh(self.skew)
        shrunk = 1 / grown
        return (grown - shrunk - 2 * np.sinh(self.skew)) * (self.c / size), (grown + shrunk) / size

    def inverse(self, y: Floats) -> Floats:
        return np.asarray(
            self.c * (np.arcsinh(y * np.cosh(self.skew) / self.c + np.sinh(self.skew)) - self.skew)
        )


class Profile(NamedTuple):
    """`scales` and then `sinh` take ±`score` to where the density has fallen as a bell does there.

    `is_single` is False if some line does not fall that far, or rises again."""

    scales: Floats
    sinh: Sinh
    is_single: bool


def profile(heights: PointFunction, centre: Floats, frame: Floats, score: float) -> Profile:
    """Along the columns of `frame`, which are about one standard deviation long."""
    (ahead, behind), is_single = reaches(heights, centre, frame, score)
    return Profile(*stretch_to(ahead, behind, score), is_single)


def reaches(heights: PointFunction, centre: Floats, frame: Floats, score: float) -> tuple[Floats, bool]:
    """Ahead and behind along each column, how many times farther than a bell the density takes to fall that far.

    There may be a batch of centres and frames, down leading axes."""
    distances = score * _RUNGS
    steps = np.stack([frame.mT, -frame.mT], axis=-3)[..., None, :] * distances[:, None]
    logs = heights(centre[..., None, :] + steps.reshape(*centre.shape[:-1], -1, centre.shape[-1]))
    scores = np.sqrt(2 * np.clip(logs[..., :1] - logs, 0, 1e4)).reshape(steps.shape[:-1])
    is_past = scores >= score
    after = np.where(is_past.any(axis=-1), is_past.argmax(axis=-1), distances.size - 1)
    near, far = (np.take_along_axis(scores, each[..., None], axis=-1)[..., 0] for each in (after - 1, after))
    share = np.clip((score - near) / np.maximum(far - near, 1e-9), 0.05, 1)
    is_single = bool((is_past.sum(axis=-1) == distances.size - after).all())
    return (distances[after - 1] + share * np.diff(distances)[after - 1]) / score, is_single


def stretch_to(ahead: Floats, behind: Floats, score: float) -> tuple[Floats, Sinh]:
    """The sum of the reaches gives c, and their difference the skew. A bell gets the least span."""
    span = np.interp((ahead + behind) / 2, np.sinh(_SPANS) / _SPANS, _SPANS)
    scales = (ahead + behind) / 2 * span / np.sinh(span)
    lean = (ahead - behind) / 2 * span / (scales * (np.cosh(span) - 1))
    return scales, Sinh(score / span, np.arctanh(np.clip(lean, -MOST_SKEW, MOST_SKEW)))
