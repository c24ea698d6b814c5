"""Quantiles by search, for laws whose tails have no inverse of their own."""

from typing import TYPE_CHECKING

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.laws.batch import as_leading
from exactbayes.laws.tolerances import SAME, TINY
from exactbayes.numerics.inverse_tails import normal_quantile
from exactbayes.numerics.logs import Numbers, clip, log1mexp, where
from exactbayes.numerics.roots import LARGEST, first_integer, solve_increasing

if TYPE_CHECKING:
    from exactbayes.laws.law import Law

_MOST_STEPS = 12
_LONGEST_STEP = LARGEST / 4
# An integral needs room between its point and the last float. Past these sizes its quantile is 0 or infinite.
_LEAST, _GREATEST = 1e-250, 1e250
# A density needs more room still: it is about the reciprocal of such a size.
_LEAST_STEPPED = 1e-200
# A miss in a log tail that one more Newton step squares away, and one that is the noise of an integral.
_CLOSE, _NOISE = 1e-6, 1e-11


def margin(law: "Law", x: Numbers, lower: Numbers, upper: Numbers) -> Numbers:
    """How far past the wanted log tails x is, judged on the smaller tail. It rises with x."""
    reached_lower, reached_upper = law._log_tails(x)
    past = where(lower < upper, reached_lower - lower, upper - reached_upper)
    return past + tie(lower, upper) if law.has_atoms else past


def tie(lower: Numbers, upper: Numbers) -> Numbers:
    """The slack that makes ppf(cdf(k)) equal k on atoms. A small tail may be a rounded complement."""
    smaller = np.minimum(lower, upper)
    return 1e-13 - 1e-15 * smaller + np.minimum(4e-16 * np.exp(-smaller), 1e-9)


def tail_quantiles(law: "Law", log_tails: Floats, dimensions: int | None = None) -> Floats:
    """The points with these log tails below them, and then above them, along a new axis in front of a batch.

    They rise if the log tails do.
    """
    small = as_leading(log_tails, len(law.shape) if dimensions is None else dimensions)
    large = log1mexp(small)
    return np.asarray(
        law._quantile(np.concatenate([small, large[::-1]]), np.concatenate([large, small[::-1]]))
    )


def normal_guess(law: "Law", lower: Numbers, upper: Numbers, centre: Numbers, width: Numbers) -> Numbers:
    """Where to start a search: the quantile of a normal law, kept near the bulk and inside the support."""
    guess, (low, high) = centre + width * np.clip(normal_quantile(lower, upper), -3, 3), law._bounds()
    return np.where((guess > low) & (guess < high), guess, centre)


def search_quantile(
    law: "Law", lower: Numbers, upper: Numbers, start: Numbers = 0.0, step: Numbers = 1.0
) -> Numbers:
    """The least x that reaches the log tails, sought by ever longer steps from `start`."""

    def never_zero(x: Numbers) -> Numbers:
        # On a flat stretch of the distribution function, the search must go on to its left end.
        past = margin(law, x, lower, upper)
        return where(past == 0, TINY, past)

    shape = np.broadcast_shapes(np.shape(lower), law.shape)
    x = solve_increasing(never_zero, np.broadcast_to(start, shape), step, *law._bounds())[()]
    if not law.has_atoms:
        return x
    atom = law._nearest_atom(x)
    return where(abs(atom - x) <= SAME * abs(atom) + TINY, atom, x)


def newton_quantile(law: "Law", lower: Numbers, upper: Numbers, start: Numbers, width: Numbers) -> Numbers:
    """Newton's method on the log of the smaller tail. What it does not settle goes to a search by magnitude."""
    shape = np.broadcast_shapes(np.shape(lower), law.shape)
    low, high = law._bounds()
    x, is_lower = np.broadcast_to(start, shape), lower < upper
    before: Numbers = np.inf
    for steps in range(_MOST_STEPS):
        if ((abs(x) < _LEAST_STEPPED) & (x != 0) | (abs(x) > 1 / _LEAST_STEPPED)).any():
            break
        tail = np.where(is_lower, *law._log_tails(x))
        miss = np.where(is_lower, lower - tail, tail - upper)
        step = miss * np.exp(tail - law._logpdf(x))
        # Towards an end, the step is taken in the log of the distance to it, and so never passes it.
        room = np.where(step < 0, x - low, high - x)
        shrunk = np.where(step < 0, low, high) - np.sign(step) * room * np.exp(-abs(step) / room)
        moved = np.where(abs(step) < 1e-3 * room, x + step, shrunk)
        if not np.isfinite(moved).all():
            break
        x = moved
        # Beside a singular point the steps converge slowly, and then one small miss proves nothing.
        if (abs(miss) < np.clip(1e-3 * before, 1e-3 * _CLOSE, _CLOSE)).all():
            return np.asarray(x)[()]
        if steps > 1 and (abs(miss) > np.maximum(0.8 * before, _CLOSE)).any():
            break
        before = abs(miss)
    return _search_by_magnitude(law, lower, upper, x, np.maximum(width, abs(x - start)))


def _search_by_magnitude(
    law: "Law", lower: Numbers, upper: Numbers, start: Numbers, step: Numbers
) -> Numbers:
    """A search in t = sign(x) log(|x|/_LEAST). A vague law is smooth in t over hundreds of decades of x."""
    (low, high), log_least = law._bounds(), np.log(_LEAST)
    # A single law is asked only about the points that are not yet found.
    args = () if law.shape else (lower, upper)

    def miss(x: Floats, *tails: Floats) -> Numbers:
        past = margin(law, x, *(tails or (lower, upper)))
        return where(abs(past) < _NOISE, 0.0, past)

    def value(t: Floats) -> Numbers:
        return clip(np.sign(t) * np.exp(abs(t) + log_least), low, high)

    t, *ends = (
        np.sign(x) * np.log(np.clip(abs(x), _LEAST, _GREATEST)) - np.sign(x) * log_least
        for x in (start, low, high)
    )
    stride = np.minimum(np.log1p(step / abs(start)), 50.0)
    x = value(
        solve_increasing(lambda t, *tails: miss(value(t), *tails), t, stride, *ends, args=args, atol=1e-13)
    )
    # The floats of t are a few thousand of those of x apart.
    grain = 4e-12 * abs(x)
    x = solve_increasing(miss, x, grain, np.maximum(x - grain, low), np.minimum(x + grain, high), args=args)
    return where(abs(x) < 2 * _LEAST, 0.0, where(abs(x) > _GREATEST / 2, x * np.inf, x))


def whole_quantile(law: "Law", lower: Numbers, upper: Numbers, start: Numbers, width: Numbers) -> Numbers:
    """For a law on whole numbers: a bracket is widened ever faster until it holds the answer, and then halved."""

    def reached(k: Numbers) -> Numbers:
        return margin(law, k, lower, upper) >= 0

    start = np.rint(np.broadcast_to(start, np.broadcast_shapes(np.shape(lower), law.shape)))
    steps, growth = np.multiply.outer([-1, 1], np.ceil(width) + np.zeros(start.shape)), 4.0
    while ((short := reached(start + steps) != (steps > 0)) & (abs(steps) < _LONGEST_STEP)).any():
        steps, growth = (
            np.where(short, np.clip(growth * steps, -_LONGEST_STEP, _LONGEST_STEP), steps),
            2 * growth,
        )
    found = first_integer(reached, start + steps[0] + 1, start + np.where(short[1], steps[0], steps[1]) - 1)
    return np.where(short[1], np.inf, found)[()]
