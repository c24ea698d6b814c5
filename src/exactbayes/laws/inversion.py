"""Quantiles by search, for laws whose tails have no inverse of their own: by bracketing, and by Newton's method."""

from typing import TYPE_CHECKING

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.numerics.logs import Numbers, log1mexp, where
from exactbayes.numerics.roots import first_integer, solve_increasing

if TYPE_CHECKING:
    from exactbayes.laws.law import Law, Pair

_MOST_STEPS = 12
# On whole numbers, Newton's steps save work over halving only if the law is wider than this.
_WIDE = 64
# An integral needs room between its point and the last float. Past these sizes its quantile is 0 or infinite.
_LEAST, _GREATEST = 1e-250, 1e250
# A density needs more room still: it is about the reciprocal of such a size.
_LEAST_STEPPED = 1e-200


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
    small = log_tails.reshape(-1, *(1,) * (len(law.shape) if dimensions is None else dimensions))
    large = log1mexp(small)
    return np.asarray(
        law._quantile(np.concatenate([small, large[::-1]]), np.concatenate([large, small[::-1]]))
    )


def search_quantile(
    law: "Law",
    lower: Numbers,
    upper: Numbers,
    start: Numbers = 0.0,
    step: Numbers = 1.0,
    *,
    flush: bool = False,
) -> Numbers:
    """The least x that reaches the log tails, sought by ever longer steps from `start`.

    With `flush`, the law is never asked about the very smallest and largest floats.
    """

    def never_zero(x: Numbers) -> Numbers:
        # On a flat stretch of the distribution function, the search must go on to its left end.
        past = margin(law, _flushed(x) if flush else x, lower, upper)
        return where(past == 0, 1e-300, past)

    shape = np.broadcast_shapes(np.shape(lower), law.shape)
    x = solve_increasing(never_zero, np.broadcast_to(start, shape), step, *law._bounds())[()]
    if flush:
        # The search ends on one side or the other of the jump that flushing makes.
        x = where(abs(x) < 2 * _LEAST, 0.0, where(abs(x) > _GREATEST / 2, x * np.inf, x))
    if not law.has_atoms:
        return x
    atom = law._nearest_atom(x)
    return where(abs(atom - x) <= 1e-14 * abs(atom) + 1e-300, atom, x)


def _flushed(x: Numbers) -> Numbers:
    return where(abs(x) < _LEAST, 0.0, where(abs(x) > _GREATEST, x * np.inf, x))


def newton_quantile(law: "Law", lower: Numbers, upper: Numbers, start: Numbers, width: Numbers) -> Numbers:
    """Newton's method on the log of the smaller tail. What it does not settle goes to the bracketing search."""
    shape = np.broadcast_shapes(np.shape(lower), law.shape)
    low, high = law._bounds()
    x, is_lower = np.broadcast_to(start, shape), lower < upper
    before: Numbers = np.inf
    for _ in range(_MOST_STEPS):
        if ((abs(x) < _LEAST_STEPPED) & (x != 0) | (abs(x) > 1 / _LEAST_STEPPED)).any():
            break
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
            return np.asarray(x)[()]
        before = abs(miss)
    return search_quantile(law, lower, upper, x, width, flush=True)


def whole_quantile(law: "Law", lower: Numbers, upper: Numbers, start: Numbers, width: Numbers) -> Numbers:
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


def _closer(law: "Law", lower: Numbers, upper: Numbers, x: Numbers, width: Numbers) -> "Pair":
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
