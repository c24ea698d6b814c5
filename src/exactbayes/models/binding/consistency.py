"""Refusals of summaries that no data could have."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from exactbayes.errors import Error
from exactbayes.models.binding.censoring import ImpossibleData
from exactbayes.models.binding.sums import Sums
from exactbayes.models.graph import Observed
from exactbayes.models.symbolic import Expr, Quantity, Span, evaluate, span_between, span_of, text_of
from exactbayes.numerics.logs import any_of

# Summaries are often rounded. What is wrong by less than this share is let through.
_SLACK = 1e-6
# A standard deviation that was rounded to two digits can make a sum of squares this many times too large.
_ROUNDED_SPREAD = 1.1
# A mean of logs or powers that is smaller than this is compared in absolute terms.
_NEAR_ZERO = 1e-3


def _exceeds(value: Any, limit: Any, size: Any = 0.0) -> bool:
    return any_of(value - limit > _SLACK * (abs(limit) + size))


def _contradiction(which: str) -> Error:
    return Error(f"These summaries cannot both be true: {which}. Check them against the data.")


def require_equal(first: Any, second: Any, which: str) -> None:
    if _exceeds(first, second) or _exceeds(second, first):
        raise _contradiction(f"{which} disagree")


def check_summaries(variable: Observed, sums: Sums, fixed: Mapping[Expr, Expr]) -> None:
    """Refuse what is outside the support or at odds with the rest. A sum that must be whole is rounded to it."""
    span = span_between(variable.density.low.xreplace(fixed), variable.density.high.xreplace(fixed))
    for function in dict.fromkeys([*sums.totals, *sums.minima, *sums.maxima]):
        low, high, is_whole = _range(variable, span, function)
        _check_support(variable, sums, function, (low, high), is_whole)
        _check_extremes(sums, function, low, high)
        if low >= 0 and function in sums.totals:
            _check_terms(variable, sums, function)
        if is_whole and function in sums.totals and (function, function) in sums.scatter:
            _check_whole_spread(sums, function)
    if len(sums.totals) + len(sums.scatter) > 1:
        _check_redundant(sums)
        for function, other, is_convex in _curved_pairs(tuple(sums.totals)):
            _check_jensen(sums, function, other, is_convex)
        if not sums.scatter:
            _check_digits(variable, sums, fixed)
    for condition in variable.likelihood().on_rows if variable.covariates else ():
        _check_condition(variable, sums, condition.xreplace(fixed))


@lru_cache(maxsize=256)
def _range(variable: Observed, span: Span, function: Expr) -> tuple[float, float, bool]:
    own = {symbol: Quantity(symbol.name, span) for symbol in variable.symbols}
    wholes = [each for each in variable.density.whole if (each - function).is_Integer]
    return *span_of(function.xreplace(own)), bool(wholes)


def _check_support(variable: Observed, sums: Sums, function: Expr, span: Span, is_whole: bool) -> None:
    for name, known, count in (
        ("sum", sums.totals, sums.n),
        ("min", sums.minima, 1),
        ("max", sums.maxima, 1),
    ):
        if (value := known.get(function)) is None:
            continue
        low, high = (np.where(count > 0, count * end, 0.0)[()] if name == "sum" else end for end in span)
        if is_whole and not any_of(abs(value - np.round(value)) > np.minimum(_SLACK * abs(value), 0.5)):
            value = known[function] = np.round(value)
        if any_of((value < low) | (value > high)):
            needed = f"at least {np.min(low):g}" if any_of(value < low) else f"at most {np.max(high):g}"
        elif is_whole and any_of(value != np.round(value)):
            needed = "a whole number"
        else:
            continue
        raise ImpossibleData(
            f"These summaries make {name}({text_of(function)}) = {value}, but with n = {sums.n} the support of "
            f"{variable.name} ~ {variable.node} needs it to be {needed}. Check them against the data."
        )


def _check_extremes(sums: Sums, function: Expr, low: Any, high: Any) -> None:
    n, total = sums.n, sums.totals.get(function)
    least, greatest = sums.minima.get(function), sums.maxima.get(function)
    low, high = low if least is None else least, high if greatest is None else greatest
    if any_of(low > high) or (
        least is not None and greatest is not None and any_of((n == 1) & (low != high))
    ):
        raise _contradiction(f"the min and the max of {text_of(function)}")
    if total is None:
        return
    # The other n - 1 values lie between the extremes.
    for end in (each for each in (least, greatest) if each is not None):
        rest = np.where(n > 1, (n - 1) * low, 0.0), np.where(n > 1, (n - 1) * high, 0.0)
        if _exceeds(rest[0], total - end, abs(total)) or _exceeds(total - end, rest[1], abs(total)):
            raise _contradiction(f"the mean of {text_of(function)} does not fit its min or max")
    if len(sums.totals) + len(sums.scatter) > 1 and (scatter := sums.centred(function, function)) is not None:
        _check_spread(sums, function, scatter, low, high)


def _check_spread(sums: Sums, function: Expr, scatter: Any, low: Any, high: Any) -> None:
    n, name = sums.n, text_of(function)
    mean = sums.totals[function] / np.maximum(n, 1)
    rounding = 0.0 if (function, function) in sums.scatter else n * mean**2
    if any_of(n == 1) and (squares := sums.total(function**2)) is not None:
        require_equal(
            np.where(n == 1, squares, 0), np.where(n == 1, mean**2, 0), f"one {name} and its square"
        )
    if _exceeds(-scatter, 0.0, rounding):
        raise _contradiction(f"the sum of {name} is too large for the sum of its squares")
    below, above = np.fmin(mean - low, (n - 1) * (high - mean)), np.fmin(high - mean, (n - 1) * (mean - low))
    # The Bhatia-Davis bound.
    if _exceeds(scatter / _ROUNDED_SPREAD, n * below * above, rounding):
        raise _contradiction(f"{name} cannot vary so much with that mean and its range")
    for end in (each[function] for each in (sums.minima, sums.maxima) if function in each):
        if _exceeds((end - mean) ** 2 / _ROUNDED_SPREAD, scatter, rounding + _SLACK * mean**2):
            raise _contradiction(f"the min or max of {name} is too far from its mean for its variance")


def _check_terms(variable: Observed, sums: Sums, function: Expr) -> None:
    """A sum with no negative term is at least any one of its terms."""
    x, total = variable.symbol, sums.totals[function]
    if function == x or function.free_symbols != {x}:
        return
    for end in (each[x] for each in (sums.minima, sums.maxima) if x in each):
        if _exceeds(evaluate(function, {x.name: end}), total):
            raise _contradiction(f"the min or max of {x.name} alone passes sum({text_of(function)})")
    if function == abs(x) and _exceeds(sums.scatter.get((x, x), 0.0) / _ROUNDED_SPREAD, total**2):
        raise _contradiction(f"{x.name} cannot vary so much with that sum({text_of(function)})")


def _check_whole_spread(sums: Sums, function: Expr) -> None:
    """Whole numbers vary least when they all lie next to their mean."""
    share = sums.totals[function] / np.maximum(sums.n, 1) % 1
    if _exceeds(sums.n * share * (1 - share) / _ROUNDED_SPREAD, sums.scatter[function, function], 1.0):
        raise _contradiction(f"whole values of {text_of(function)} with that mean vary more")


def _check_digits(variable: Observed, sums: Sums, fixed: Mapping[Expr, Expr]) -> None:
    """Refuse sums whose difference, a sum of squares about a centre, is little more than their own rounding."""
    split = variable.likelihood().split
    assert split is not None
    squares = [each.xreplace(fixed) for each in split.statistics if span_of(each)[0] >= 0]
    spread = [a.xreplace(fixed) for a, b in split.spreads if a == b]

    def derived(known: Sums) -> list[Any]:
        return [*map(known.total, squares), *(known.centred(each, each) for each in spread)]

    needed = derived(sums)
    for function, total in sums.totals.items():
        is_exact = (total == np.round(total)) & (abs(total) < 2.0**53)
        nudged = np.where(is_exact, total, np.nextafter(total, 0))[()]
        moved = derived(replace(sums, totals=sums.totals | {function: nudged}))
        if any(
            a is not None and _exceeds(abs(a - b), 0.0, abs(a)) for a, b in zip(needed, moved, strict=True)
        ):
            raise Error(
                f"These sums have too few digits to tell the spread of {variable.name}: it is lost in the rounding "
                f"of sum({text_of(function)}). Give the mean and the sd, or the raw values."
            )


def _check_redundant(sums: Sums) -> None:
    for function, total in sums.totals.items():
        others = replace(sums, totals={key: value for key, value in sums.totals.items() if key != function})
        if (implied := others.total(function)) is not None:
            size = max(np.max(abs(value)) for value in sums.totals.values())
            if _exceeds(abs(total - implied), 0.0, size):
                raise _contradiction(f"the others make sum({text_of(function)}) {implied}, not {total}")


@lru_cache(maxsize=256)
def _curved_pairs(functions: tuple[Expr, ...]) -> list[tuple[Expr, Expr, bool]]:
    return [
        (inner, outer, is_convex)
        for outer in functions
        for inner, is_convex in _curvature(outer)
        if inner in functions
    ]


def _curvature(function: Expr) -> Iterator[tuple[Expr, bool]]:
    if isinstance(function, sp.Abs | sp.exp | sp.log):
        yield function.args[0], not isinstance(function, sp.log)
    elif (
        function.is_Pow
        and function.exp.is_Number
        and (function.exp.is_even or span_of(function.base)[0] >= 0)
    ):
        yield function.base, not 0 < function.exp < 1


def _check_jensen(sums: Sums, inner: Expr, outer: Expr, is_convex: bool) -> None:
    count, mean = np.maximum(sums.n, 1), Quantity("mean")
    at_mean = evaluate(outer.xreplace({inner: mean}), {"mean": sums.totals[inner] / count})
    value = sums.totals[outer] / count
    if _exceeds(*((at_mean, value) if is_convex else (value, at_mean)), _NEAR_ZERO):
        side = "at least" if is_convex else "at most"
        raise _contradiction(
            f"with that mean of {text_of(inner)}, the mean of {text_of(outer)} is {side} {at_mean}"
        )


def _check_condition(variable: Observed, sums: Sums, condition: Expr) -> None:
    total = sums.total(condition)
    if total is not None and any_of(total < 0):
        raise ImpossibleData(
            f"These summaries make sum({text_of(condition)}) negative, which is outside the support of "
            f"{variable.name} ~ {variable.node}. Check them against the data."
        )
