"""Quantiles and the mode of a law whose every probability is costly."""

import numpy as np

from exactbayes.laws.algebra.checks import too_hard
from exactbayes.laws.algebra.survey import MOST_LISTED
from exactbayes.laws.inversion import margin, search_quantile
from exactbayes.laws.law import Law, Pair
from exactbayes.numerics.logs import Numbers
from exactbayes.numerics.roots import first_integer

_MOST_STEPS = 12
_WIDE = 64


def newton_quantile(law: Law, lower: Numbers, upper: Numbers, start: Numbers, width: Numbers) -> Numbers:
    """Newton's method on the log of the smaller tail. What it does not settle goes to the bracketing search."""
    shape = np.broadcast_shapes(np.shape(lower), law.shape)
    low, high = law._bounds()
    x, is_lower = np.broadcast_to(start, shape), lower < upper
    before: Numbers = np.inf
    for _ in range(_MOST_STEPS):
        tail = np.where(is_lower, *law._log_tails(x))
        miss = np.where(is_lower, lower - tail, tail - upper)
        step = miss * np.exp(tail - law._logpdf(x))
        # Towards an end, the step is taken in the log of the distance to it, and so never passes it.
        room = np.where(step < 0, x - low, high - x)
        moved = np.where(
            np.isfinite(room),
            np.where(step < 0, low, high) - np.sign(step) * room * np.exp(-abs(step) / room),
            x + step,
        )
        moved = np.where(abs(step) < 1e-3 * room, x + step, moved)
        if not np.isfinite(moved).all():
            break
        x = moved
        # Beside a singular point the steps converge slowly, and then one small miss proves nothing.
        if (abs(miss) < np.clip(1e-3 * before, 1e-9, 1e-6)).all():
            return x[()]
        before = abs(miss)
    return search_quantile(law, lower, upper, x, width)


def whole_quantile(law: Law, lower: Numbers, upper: Numbers, start: Numbers, width: Numbers) -> Numbers:
    """For a law on whole numbers: a bracket is widened until it holds the answer, and then halved."""

    def reached(k: Numbers) -> Numbers:
        return margin(law, k, lower, upper) >= 0

    start = np.rint(np.broadcast_to(start, np.broadcast_shapes(np.shape(lower), law.shape)))
    if np.min(width) > _WIDE:
        start, width = _closer(law, lower, upper, start, width)
    ends = []
    for sign in (-1, 1):
        step = np.ceil(width) + np.zeros(start.shape)
        while (short := (reached(start + sign * step) != (sign > 0)) & (step < 1e300)).any():
            step = np.where(short, 4 * step, step)
        ends.append(start + sign * step)
    return first_integer(reached, ends[0] + 1, ends[1] - 1)[()]


def _closer(law: Law, lower: Numbers, upper: Numbers, x: Numbers, width: Numbers) -> Pair:
    """A few of Newton's steps on the whole numbers, and the length of the last."""
    step = width
    for _ in range(_MOST_STEPS // 2):
        tail = np.where(lower < upper, *law._log_tails(x))
        step = np.where(lower < upper, lower - tail, tail - upper) * np.exp(tail - law._logpmf(x))
        step = np.clip(np.where(np.isfinite(step), step, 0.0), -2 * width, 2 * width)
        x = np.clip(np.rint(x + step), *law._bounds())
        if (abs(step) < np.sqrt(width)).all():
            return x, np.ones(np.shape(x))
    return x, abs(step) + 1


def heaviest_whole(law: Law) -> Numbers:
    """The mode of a law on whole numbers. No value is heavier than the tail that holds it."""
    tail = min(law.pmf(law.median()), 0.25) / 2
    low, high = law.ppf(tail), law.isf(tail)
    if high - low > MOST_LISTED / 100:
        raise too_hard("This discrete law has too many values to search for its mode.")
    values = np.arange(low, high + 1)
    return values[law._logpmf(values).argmax()]
