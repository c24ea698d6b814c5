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


class Profile(NamedTuple):
    """`scales` and then `sinh` take ±`score` to where the density has fallen as a bell does there.

    `is_single` is False if some line does not fall that far, or rises again."""

    scales: Floats
    sinh: Sinh
    is_single: bool


def profile(heights: PointFunction, centre: Floats, frame: Floats, score: float) -> Profile:
    """Along the columns of `frame`, which are about one standard deviation long."""
    distances = score * _RUNGS
    steps = np.array([frame.T, -frame.T])[:, :, None] * distances[1:, None]
    logs = heights(np.vstack([centre, (centre + steps).reshape(-1, centre.size)]))
    scores = np.sqrt(2 * np.clip(logs[0] - logs[1:].reshape(steps.shape[:-1]), 0, 1e4))
    scores = np.concatenate([np.zeros((2, centre.size, 1)), scores], axis=-1)
    is_past = scores >= score
    after = np.where(is_past.any(axis=-1), is_past.argmax(axis=-1), distances.size - 1)
    near, far = (np.take_along_axis(scores, each[..., None], axis=-1)[..., 0] for each in (after - 1, after))
    share = np.clip((score - near) / np.maximum(far - near, 1e-9), 0.05, 1)
    ahead, behind = (distances[after - 1] + share * np.diff(distances)[after - 1]) / score
    # The sum of the reaches gives c, and their difference the skew. A bell gets the least span.
    span = np.interp((ahead + behind) / 2, np.sinh(_SPANS) / _SPANS, _SPANS)
    scales = (ahead + behind) / 2 * span / np.sinh(span)
    lean = (ahead - behind) / 2 * span / (scales * (np.cosh(span) - 1))
    is_single = bool((is_past.sum(axis=-1) == distances.size - after).all())
    return Profile(scales, Sinh(score / span, np.arctanh(np.clip(lean, -MOST_SKEW, MOST_SKEW))), is_single)
