"""The probability of an interval or a region, from a law's log tails, without cancellation."""

from collections.abc import Callable
from copy import copy
from functools import partial, reduce
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from exactbayes.errors import Error
from exactbayes.laws import far_tails, near_ends
from exactbayes.laws.batch import as_leading
from exactbayes.laws.region import Interval, Region
from exactbayes.laws.tolerances import CLOSED_ERROR, SAME
from exactbayes.numerics.logs import INFINITY, Numbers, any_of, as_floats, clip, log1mexp, log_sum_exp, where
from exactbayes.numerics.special import legendre_rule

if TYPE_CHECKING:
    from exactbayes.laws.law import Closed, Law, Pair

# An interval with less than this share of the tail that holds it is integrated, not subtracted.
_NARROW = 1e-3
_MOST_PIECES_ONE_BY_ONE = 4
_MOST_REMEMBERED, _LARGEST_REMEMBERED = 16, 4096


def log_prob(law: "Law", region: Region) -> Numbers:
    if not isinstance(region, Region):
        raise Error("Give a Region, such as eb.Region.interval(3, 5), or use between(3, 5).")
    pieces = region.intervals
    if len(pieces) == 1:
        return _log_piece(law, pieces[0])
    if len(pieces) <= _MOST_PIECES_ONE_BY_ONE:
        logs = [_log_piece(law, piece) for piece in pieces]
    else:
        logs = []
        for closed in {piece[2:] for piece in pieces}:
            ends = np.array([piece[:2] for piece in pieces if piece[2:] == closed])
            low, high = (as_leading(end, len(law.shape)) for end in ends.T)
            logs.append(log_sum_exp(checked_between(law, low, high, closed), axis=0))
    return clip(reduce(np.logaddexp, logs, -INFINITY), -np.inf, 0.0)


def _log_piece(law: "Law", piece: Interval) -> Numbers:
    low, high, closed = np.float64(piece.low), np.float64(piece.high), piece[2:]
    if low == high:
        return law._logpmf(low)
    if near_ends.stops_near_an_end(law, (low, high)):
        return checked_between(law, low, high, closed)
    if low == -np.inf:
        return 0.0 if high == np.inf else copy(_tails(law, high, before=not closed[1])[0])
    if high == np.inf:
        return copy(_tails(law, low, before=closed[0])[1])
    return law._log_between(low, high, closed)


def _tails(law: "Law", x: Numbers, *, before: bool) -> "Pair":
    """The log tails at x. A region and its complement share their edges, so a small batch remembers a few.

    A caller that hands one on unchanged copies it first.
    """
    compute = law._log_tails_before if before else law._log_tails
    if type(x) is np.ndarray:
        return compute(x)
    if (tails := law._memo.get(key := ("tails", x, before and law.has_atoms))) is None:
        _remember(law, key, tails := compute(x))
    return tails


def _remember(law: "Law", key: tuple[str, Numbers, bool], tails: "Pair") -> None:
    if 1 < np.size(tails[0]) <= _LARGEST_REMEMBERED and len(law._memo) < _MOST_REMEMBERED:
        law._memo[key] = tails


def _at_both_ends(law: "Law", low: Numbers, high: Numbers) -> tuple["Pair", "Pair"]:
    """In one call, for a small batch, whose cost is in the calls."""
    ends = np.empty((2, *np.broadcast_shapes(np.shape(low), np.shape(high), (1,) * len(law.shape))))
    ends[0], ends[1] = low, high
    below, above = law._log_tails(ends)
    for x, tails in zip((low, high), found := ((below[0], above[0]), (below[1], above[1])), strict=True):
        if type(x) is not np.ndarray:
            _remember(law, ("tails", x, False), tails)
    return found


def log_between(law: "Law", low: Numbers, high: Numbers, closed: "Closed") -> Numbers:
    is_new = type(low) is np.ndarray or ("tails", low, False) not in law._memo
    if (
        is_new
        and 1 < prod(law.shape) <= _LARGEST_REMEMBERED
        and not law.has_atoms
        and law.method == "closed form"
    ):
        tails = _at_both_ends(law, low, high)
    else:
        tails = _tails(law, low, before=closed[0]), _tails(law, high, before=not closed[1])
    return _from_tails(low, high, *tails, law._log_narrow)


def checked_between(law: "Law", low: Numbers, high: Numbers, closed: "Closed") -> Numbers:
    """As the public tails would give it: they follow a numerical law into its ends, and its hooks do not."""
    if not near_ends.stops_near_an_end(law, (low, high)):
        return far_tails.between(law, low, high, closed)
    at_low, at_high = ((as_floats(law.logcdf(x)), as_floats(law.logsf(x))) for x in (low, high))
    return _from_tails(low, high, at_low, at_high, partial(log_narrow, law, law.logpdf))


def _from_tails(
    low: Numbers, high: Numbers, at_low: "Pair", at_high: "Pair", if_narrow: Callable[..., Numbers]
) -> Numbers:
    (below_low, above_low), (below_high, above_high) = at_low, at_high
    from_below = below_high < above_low
    whole = where(from_below, below_high, above_low)
    gap = where(from_below, below_low, above_high) - whole
    difference = where((whole == -np.inf) | (low > high), -np.inf, whole + log1mexp(gap))
    narrow = (gap > -_NARROW) & (low < high)
    if not any_of(narrow):
        return difference
    return where(narrow, if_narrow(low, high, difference), difference)


def log_short_integral(
    log_density: Callable[[Numbers], Numbers], low: Numbers, high: Numbers, otherwise: Numbers
) -> Numbers:
    """The log integral of a density over a short interval where two rules agree on it, else `otherwise`."""

    def by_rule(size: int) -> Numbers:
        nodes, weights = (as_leading(each, np.ndim(otherwise)) for each in legendre_rule(size))
        logs = log_density(low + (high - low) * nodes) + np.log(weights)
        return log_sum_exp(logs, axis=0) + np.log(high - low)

    rough, fine = by_rule(5), by_rule(8)
    return where(abs(fine - rough) < 10 * CLOSED_ERROR + SAME * abs(fine), fine, otherwise)


def log_narrow(
    law: "Law", log_density: Callable[[Numbers], Numbers], low: Numbers, high: Numbers, difference: Numbers
) -> Numbers:
    if law.has_atoms:
        return difference
    # A jump just inside an end of the interval would slip past both rules.
    smooth = np.True_
    for edge in (*law._bounds(), *law.breaks):
        smooth = smooth & ~((low < edge) & (edge < high))
    return where(smooth, log_short_integral(log_density, low, high, difference), difference)
