"""Expectations under one law, by quadrature or by summing, that tell divergence from a heavy tail.

The engine integrates a density over its whole range. A sum, or an integral over quantiles, first probes each tail
along a ladder of ever longer steps, on a scale where a power tail is a straight line. That shows how far it must
reach, or that it diverges, or what lies past the largest float.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import Divergent, Unresolved, undefined
from exactbayes.engine.line.integral import log_integral
from exactbayes.errors import Error
from exactbayes.numerics.logs import Numbers, as_floats, log1pexp, log_sum_exp

if TYPE_CHECKING:
    from exactbayes.laws.lattice import Lattice
    from exactbayes.laws.law import Law

Function = Callable[[Any], Any]

_LOG_ODDS_LADDER = 2.0 ** np.concatenate([np.arange(-1, 11, 0.5), np.arange(11, 44)])
_LOG_DISTANCE_LADDER = np.concatenate([np.arange(-2, 8, 0.5), [8, 10, 12, 16, 20, 24, 32, 48, 64, 96]])
_NEGLIGIBLE = 45.0
_LOG_NEAR_OVERFLOW, _LOG_LARGEST = 500.0, np.log(np.finfo(float).max)
# Longer sums are taken term by term near their ends, and as an integral between.
_MOST_TERMS = 2**20
_END_TERMS = 2**17


def _widely(f: Function, x: Floats) -> Any:
    """f(x), in extended precision where it overflows: a small probability may bring it back into range."""
    values = np.asarray(f(x), dtype=np.float64)
    if np.isinf(values).any():
        # Not every function takes such numbers.
        with suppress(TypeError, ValueError):
            return np.where(np.isinf(values), np.asarray(f(x.astype(np.longdouble)), np.longdouble), values)
    return values


def expectation(law: "Law", f: Function) -> Numbers:
    """E[f(X)], as its positive part less its negative part."""
    has_negative_part = False

    def log_part(sign: int, x: Floats) -> Numbers:
        nonlocal has_negative_part
        values = _widely(f, x)
        has_negative_part = has_negative_part or bool((values < 0).any())
        return as_floats(np.log(np.maximum(sign * values, 0.0)))

    positive = np.exp(law._log_expect(partial(log_part, 1)))
    return positive - np.exp(law._log_expect(partial(log_part, -1))) if has_negative_part else positive


def numerical_moment(law: "Law", order: float) -> Numbers:
    low, high = law._bounds()
    if order < 0 and low < 0 < high and law.logpdf(0.0) > -np.inf:
        return np.nan if order % 2 and not law.is_discrete else np.inf
    if order == 1 and (centre := _distant_centre(law)):
        # A law only a few thousand floats wide cannot be resolved about its centre, nor does it need to be.
        with suppress(Unresolved):
            return centre + expectation(law, lambda x: x - centre)
    positive = law._log_expect(
        lambda x: np.where((x >= 0) | (order % 2 == 0), order * np.log(abs(x)), -np.inf)
    )
    if low >= 0 or order % 2 == 0:
        return np.exp(positive)
    return np.exp(positive) - np.exp(law._log_expect(lambda x: np.where(x < 0, order * np.log(-x), -np.inf)))


def _distant_centre(law: "Law") -> float:
    """The median of a narrow law far from zero, and otherwise 0. A mean must be right relative to the spread."""
    quartile, median, upper_quartile = law.ppf([0.25, 0.5, 0.75])
    return float(median) if 0 < 4 * (upper_quartile - quartile) < abs(median) else 0.0


def log_expectation(law: "Law", log_f: Function) -> Numbers:
    """log E[exp(log_f(X))]."""
    on_atoms = _log_sum(law.logpmf(law.atoms), log_f(law.atoms)) if law.has_atoms else -np.inf
    if law.is_discrete:
        return on_atoms
    if law._inverts_quickly:
        # Quantiles can round onto a pole of the function, which only the other route can tell apart.
        with suppress(Divergent):
            return _over_quantiles(law, log_f)
    try:
        return np.logaddexp(on_atoms, _over_density(law, log_f))
    except Divergent:
        return np.inf


def _log_sum(log_masses: Floats, logs: Floats) -> Numbers:
    terms = np.where(log_masses > -np.inf, log_masses + logs, -np.inf)
    if np.isnan(terms).any():
        raise undefined()
    if (infinite := terms == np.inf).any() and not infinite.all():
        # A function that climbs to overflow has no pole there.
        total, last = log_sum_exp(terms[~infinite]), np.argmax(np.where(infinite, -np.inf, logs))
        if logs[last] > _LOG_NEAR_OVERFLOW:
            if terms[last] > total - _NEGLIGIBLE and total < _LOG_LARGEST:
                raise _beyond_floats()
            return total
    return log_sum_exp(terms)


def _over_quantiles(law: "Law", log_f: Function) -> Numbers:
    """The integral over the log odds t of P(X <= x), where no density is singular or narrow."""

    def log_term(t: Floats) -> Floats:
        lower, upper = -log1pexp(-t), -log1pexp(t)
        x = law._quantile(lower, upper)
        return np.where(np.isfinite(x), log_f(x) + lower + upper, np.inf)

    left, right = _probe_tails(_LOG_ODDS_LADDER, lambda t: log_term(-t), log_term)
    if np.inf in (left.log_rest, right.log_rest):
        return np.inf
    lower, upper = law._log_tails(np.array(law.breaks, dtype=np.float64))
    inner = _integral(log_term, -left.reach, right.reach, lower - upper, [0.0, -left.peak, right.peak])
    return log_sum_exp([inner, left.log_rest, right.log_rest])


def _over_density(law: "Law", log_f: Function) -> Numbers:
    def log_term(x: Floats) -> Floats:
        density = law._logpdf(x)
        return np.where(density > -np.inf, density + log_f(x), -np.inf)

    hints = law.ppf([0.5, 0.25, 0.75, 1e-3, 1 - 1e-3])
    points = np.append(hints, 0.0)
    is_pole = log_term(points) == np.inf
    if is_pole[:3].all() and hints[1] < hints[2]:
        raise undefined()
    return _integral(log_term, *law._bounds(), [*law.breaks, *points[is_pole]], hints)


def lattice_log_expectation(law: "Lattice", log_f: Function) -> Numbers:
    def log_term(k: Floats) -> Floats:
        mass = law._log_mass(k)
        return np.where(mass > -np.inf, mass + _between_integers(log_f, k, law._bounds()[0]), -np.inf)

    def log_sum(first: float, last: float) -> Numbers:
        k = np.arange(first, last + 1, dtype=np.float64)
        return _log_sum(law._log_mass(k), log_f(k))

    (low, high), log_rest = law._bounds(), -np.inf
    if high - low < _END_TERMS:
        return log_sum(low, high)
    quartile, centre, upper_quartile = law.ppf([0.25, 0.5, 0.75])
    scale = upper_quartile - quartile + 1
    if high == np.inf:

        def count(t: Floats) -> Floats:
            return np.asarray(np.rint(centre + scale * np.exp(t)))

        (tail,) = _probe_tails(
            _LOG_DISTANCE_LADDER,
            lambda t: log_term(count(t)) + t + np.log(scale),
            depth=lambda t: -law._log_mass(count(t)),
        )
        high, log_rest = np.ceil(centre + scale * np.exp(tail.reach)), tail.log_rest
    if log_rest == np.inf:
        return np.inf
    if high - low < _MOST_TERMS:
        return np.logaddexp(log_sum(low, high), log_rest)
    if scale < _END_TERMS / 64:
        near = max(low, centre - _END_TERMS), min(high, centre + _END_TERMS)
    else:
        near = low, low + _END_TERMS
    last = high - _END_TERMS if near[1] + _END_TERMS < high < 2**53 else high
    parts = [log_sum(*near), log_sum(last + 1, high) if last < high else -np.inf, log_rest]
    for start, end in ((low, near[0] - 0.5), (near[1] + 0.5, last + 0.5)):
        if start + 1 < end:
            parts.append(_integral(log_term, start, end, (), [quartile, centre, upper_quartile]))
    return log_sum_exp(parts)


def _between_integers(log_f: Function, k: Floats, lowest: float) -> Numbers:
    """log f, joined up so that it integrates as it sums: in logs where it is smooth, by a ramp at a step."""
    whole = np.floor(k)
    share, earlier, before, after = (
        k - whole,
        log_f(np.maximum(whole - 1, lowest)),
        log_f(whole),
        log_f(whole + 1),
    )
    rise = after - before
    ramp = np.logaddexp(np.log1p(-share) + before, np.log(share) + after)
    smooth = abs(rise - (before - earlier)) < abs(rise) / 2
    return np.where(share == 0, before, np.where(smooth, before + share * rise, ramp))


def _integral(log_term: Function, low: float, high: float, breaks: Any, hints: Any) -> float:
    def checked(x: Floats) -> Floats:
        if np.isnan(terms := log_term(x)).any():
            raise undefined()
        return np.asarray(terms)

    breaks, hints = ([x for x in points if low < x < high] for points in (breaks, hints))
    return log_integral(checked, low, high, breaks, hints).log_value


class _Tail(NamedTuple):
    reach: float
    peak: float
    log_rest: float = -np.inf


def _probe_tails(ladder: Floats, *sides: Function, depth: Function = abs) -> list[_Tail]:
    """`depth` is how many logs the probability has fallen at a rung."""
    terms = np.array([side(ladder) for side in sides])
    # Once a term overflows or has no value, those beyond it say nothing.
    usable = np.logical_and.accumulate(terms < np.inf, axis=1)
    top = np.where(usable, terms, -np.inf).max()
    return [
        _tail_along(side, ladder, terms[i], int(usable[i].sum()), top, depth) for i, side in enumerate(sides)
    ]


def _tail_along(
    log_term: Function, ladder: Floats, terms: Floats, usable: int, top: float, depth: Function
) -> _Tail:
    if usable < ladder.size and ladder[usable] < 3:
        raise undefined()
    ladder, terms = ladder[:usable], terms[:usable]
    peak, matters = ladder[terms.argmax()], np.flatnonzero(terms > top - _NEGLIGIBLE)
    if terms[-1] == -np.inf or (terms[-1] < min(top - _NEGLIGIBLE, terms[-2])):
        beyond = matters[-1] + 1 if matters.size else np.searchsorted(ladder, 5)
        return _Tail(ladder[min(beyond + 1, usable - 1)], peak)
    # The last rungs would show nothing but rounding.
    end = min(ladder[-1], 2.0**30) if abs(terms[-1]) < 1e-12 * ladder[-1] + 1e3 else ladder[-1]
    terms = log_term(rungs := end * np.array([0.8, 0.9, 1.0]))
    earlier, slope = np.diff(terms) / (0.1 * end)
    if slope > -1e-9 and not (slope > 1e-9 and _may_turn(terms, depth(rungs))):
        return _Tail(end, peak, np.inf)
    log_rest = terms[-1] - np.log(-slope)
    if not np.exp(log_rest - top) * abs(earlier / slope - 1) < 1e-9:
        raise _beyond_floats()
    return _Tail(end, peak, log_rest)


def _may_turn(terms: Floats, depths: Floats) -> bool:
    """Whether three rising terms bend down: steep ones at all, or any by more than a power of the depth does."""
    slopes, powers = np.diff(terms) / np.diff([depths, np.log(depths)])
    return bool(powers[1] < 0.98 * powers[0] or (powers[1] > 30 and slopes[1] < 0.98 * slopes[0]))


def _beyond_floats() -> Error:
    return Error(
        "This expectation rests on values that floating point cannot hold. "
        "Take it of the logarithm with log_expect, or rescale the variable."
    )
