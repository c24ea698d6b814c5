"""Batches from summaries, in any spelling from which the needed sums follow."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from exactbayes import notation
from exactbayes.data import as_numbers
from exactbayes.errors import Error
from exactbayes.models.binding.batch import Batch, spread_name
from exactbayes.models.binding.consistency import check_summaries, require_equal
from exactbayes.models.binding.sums import Sums
from exactbayes.models.graph import Observed
from exactbayes.models.symbolic import Expr, constant, evaluate, is_written, text_of, to_sympy
from exactbayes.models.symbolic.symbols import IsZero
from exactbayes.notation import Call, Name
from exactbayes.numerics.logs import all_of, any_of, quiet

_LARGEST_COUNT = 2.0**53


@lru_cache(maxsize=256)
def statistics_of(variable: Observed) -> tuple[str, ...] | None:
    """The sufficient statistics, as summaries spell them; None if nothing short of the rows will do."""
    likelihood = variable.likelihood()
    if likelihood.split is None or not likelihood.is_summarised or variable.groupings:
        return None
    if _tallied(variable):
        return ("n", "counts")
    if not all(map(is_written, likelihood.split.statistics)):
        return None
    sums = [f"sum({text_of(each)})" for each in likelihood.split.statistics]
    spreads = [spread_name(*pair) for pair in likelihood.split.spreads]
    return (
        "n",
        *sums,
        *spreads,
        *(f"{'max' if side else 'min'}({variable.name})" for side in edge_sides(variable)),
    )


def _tallied(variable: Observed) -> list[Expr]:
    """The statistics that count how often one value occurred."""
    split = variable.likelihood().split
    return (
        [each for each in split.statistics if isinstance(each, IsZero)]
        if split and variable.is_discrete
        else []
    )


def edge_sides(variable: Observed) -> list[bool]:
    """For each bound that moves with the parameters, whether it is the upper one."""
    return [edge == variable.density.high - variable.symbol for edge in variable.likelihood().edges]


@quiet
def from_summaries(variable: Observed, given: Mapping[Any, Any], covariates: Mapping[str, float]) -> Batch:
    """`covariates` are those that are the same in every row."""
    if statistics_of(variable) is None:
        raise Error(
            f"No summaries are sufficient for {variable.name} ~ {variable.node}. Give the raw values."
        )
    numbers = {str(key).strip(): _number(key, value) for key, value in given.items()}
    counts = numbers.pop("counts", None)
    n = numbers.pop("n", None if counts is None else np.sum(counts))
    if n is None:
        raise Error(f"The summaries of {variable.name} lack n. {_advice(variable)}")
    if not all_of((n >= 0) & (n == np.floor(n)) & (n <= _LARGEST_COUNT)):
        raise Error(f"n must be a whole number from 0 to 9e15, not {n}.")
    if len({np.shape(each) for each in (n, *numbers.values())} - {()}) > 1:
        raise Error("Summaries that are lists, one entry for each data set, must have the same length.")
    sums = Sums(n.astype(np.int64) if np.ndim(n) else int(n))
    for key, value in numbers.items():
        _record(sums, key, *_meaning(variable, key), value)
    if counts is not None:
        _record_counts(sums, variable, counts)
    elif variable.span == (0, 1) and (ones := sums.totals.get(x := variable.symbol)) is not None:
        tallies = {IsZero(x): sums.n - ones, IsZero(x - 1): ones}
        sums.totals |= {each: tallies[each] for each in _tallied(variable) if each in tallies}
    fixed = {variable.scope[name]: constant(value) for name, value in covariates.items()}
    check_summaries(variable, sums, fixed)
    return completed(Batch(variable, sums), fixed, ", ".join(map(str, given)))


def completed(batch: Batch, fixed: Mapping[Expr, Expr], given: str) -> Batch:
    """The batch with the very sums that its split uses, derived from those that it has."""
    sums, split, x = batch.sums, batch.split, batch.variable.symbol
    if split is None:
        raise Error(
            f"{batch.variable.name} ~ {batch.variable.node} needs the raw values, and only {given} are known."
        )
    totals = {each: sums.total(each.xreplace(fixed)) for each in (*split.statistics, *split.carriers)}
    scatter = {(a, b): sums.centred(a.xreplace(fixed), b.xreplace(fixed)) for a, b in split.crossed}
    extremes = {side: sums.extreme(x, side) for side in edge_sides(batch.variable)}
    lacking = [f"sum({text_of(each)})" for each in split.statistics if totals[each] is None]
    lacking = ["counts"] if lacking and _tallied(batch.variable) else lacking
    lacking += [spread_name(*pair) for pair in split.spreads if scatter[pair] is None]
    lacking += [f"{'max' if side else 'min'}({x.name})" for side, value in extremes.items() if value is None]
    if lacking:
        raise Error(
            f"The model needs {' and '.join(lacking)}, which cannot be found from {given}. {_advice(batch.variable)}"
        )
    sums.totals |= {each: value for each, value in totals.items() if value is not None}
    sums.scatter |= {
        (a, b): np.maximum(v, 0) if a == b else v for (a, b), v in scatter.items() if v is not None
    }
    for side, value in extremes.items():
        sums.extremes(side)[x] = value
    return batch


def _advice(variable: Observed) -> str:
    return f"Give {', '.join(statistics_of(variable) or ())}, or summaries from which they follow, or the raw values."


def _number(key: Any, value: Any) -> Any:
    number = as_numbers(value, f"the summary {key}")[()]
    if np.ndim(number) > 1 or not np.size(number) or any_of(number != number):
        raise Error(f"The summary {key} must be a number, not {value!r}.")
    return number


@lru_cache(maxsize=256)
def _meaning(variable: Observed, key: str) -> tuple[str, Expr]:
    node = Call(key, (Name(variable.name),)) if key in notation.STATISTICS else notation.parse_expression(key)
    if (
        not isinstance(node, Call)
        or not (notation.is_statistic(node) and node.name in notation.STATISTICS)
        or not notation.is_arithmetic(node.arguments[0])
    ):
        raise node.refuse(
            f"A summary is n, or the sum, mean, var, sd, min or max of an expression. {_advice(variable)}"
        )
    function = to_sympy(node.arguments[0], {**variable.constants, **variable.row_symbols})
    if isinstance(function, tuple) or not function.free_symbols:
        raise node.refuse(f"This is not a summary of {variable.name}. {_advice(variable)}")
    return node.name, function


def _record(sums: Sums, key: str, statistic: str, function: Expr, value: Any) -> None:
    place: Any = function
    if statistic in ("var", "sd"):
        if any_of(value < 0) or any_of(sums.n < 2):
            raise Error(f"{key} cannot be negative, and needs an n of 2 or more.")
        known, place = sums.scatter, (function, function)
        value = (value**2 if statistic == "sd" else value) * (sums.n - 1)
    elif statistic in ("sum", "mean"):
        known, value = sums.totals, value * sums.n if statistic == "mean" else value
    else:
        known = sums.extremes(statistic == "max")
    if not all_of(np.isfinite(value)):
        raise Error(f"{key} is too large to work with. Express the data in other units.")
    if place in known:
        require_equal(known[place], value, f"{key} and another summary of {text_of(function)}")
    known[place] = value


def _record_counts(sums: Sums, variable: Observed, counts: Any) -> None:
    low, high = variable.span
    if not variable.is_discrete or low != 0 or np.shape(counts) != (high + 1,):
        raise Error(
            f"counts must list how often each value of {variable.name} occurred, from 0 to its highest."
        )
    if np.any((counts < 0) | (counts != np.floor(counts))) or np.any(counts.sum() != sums.n):
        raise Error("counts must be whole numbers, zero or more, that add up to n.")
    x, values = variable.symbol, np.arange(len(counts))
    sums.totals |= {IsZero(x - j): count for j, count in enumerate(counts)}
    _record(sums, "counts", "sum", x, values @ counts)
    split = variable.likelihood().split
    for each in split.carriers if split and not variable.covariates else ():
        sums.totals[each] = evaluate(each, {x.name: values}) @ counts
