"""Batches from values in memory: the check of each row against the support, and the sums."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from exactbayes.arrays import Floats
from exactbayes.data.moments import Wanted, settled
from exactbayes.data.reduction import moments_of, of_groups
from exactbayes.data.values import Place
from exactbayes.errors import Error
from exactbayes.models.binding.batch import Batch
from exactbayes.models.binding.censoring import ImpossibleData
from exactbayes.models.binding.sums import Sums
from exactbayes.models.graph import Observed, Split
from exactbayes.models.graph.density import upper_end
from exactbayes.models.graph.mixtures import whole_condition
from exactbayes.models.symbolic import Expr, absolute, evaluate, names_in, sign_of, text_of
from exactbayes.numerics.logs import any_of, quiet
from exactbayes.numerics.special import NEAR_UNDERFLOW


def summed(batch: Batch, place: Place, size: int = 1) -> Batch:
    """The batch, whose rows are checked and whose sums are filled in. `size` counts the data sets of `by=`."""
    assert batch.rows is not None
    x = batch.variable.symbol
    batch.sums = Sums(
        len(batch.rows[x.name]) if batch.cells is None else np.bincount(batch.cells, minlength=size)
    )
    if not batch.rows.keys() >= set(batch.variable.covariates):
        # A statistic such as mean(x) has no value yet. The rows are summed when it has.
        return batch
    _check(batch, place)
    if (split := batch.split) is not None:
        _add_moments(batch, split, place, size)
        for side in (False, True) if batch.likelihood.edges else ():
            batch.sums.extremes(side)[x] = batch.extreme(x, side)
    return batch


def _check(batch: Batch, place: Place) -> None:
    assert batch.rows is not None
    variable, likelihood = batch.variable, batch.likelihood
    low, high = variable.span
    if (low > -np.inf or high < np.inf) and (likelihood.edges or likelihood.entangled or batch.censoring):
        values = batch.rows[variable.symbol.name]
        reach = batch.rows[upper_end(variable.name)] if batch.censoring == "both" else values
        _require(
            (reach >= low) & (values <= high), batch, variable.symbol, place, lambda: need_span(variable)
        )
    for condition in likelihood.on_rows:
        _require(
            evaluate(condition, batch.rows) >= 0, batch, condition, place, partial(need, variable, condition)
        )


def _require(holds: Any, batch: Batch, about: Expr, place: Place, needed: Callable[[], str]) -> None:
    if not holds.all():
        assert batch.rows is not None
        row = int(np.argmin(holds))
        found = ", ".join(f"{name} = {batch.rows[name][row]:.15g}" for name in sorted(names_in(about)))
        raise outside(batch.variable, f"{found} ({place(row)})", needed())


def outside(variable: Observed, found: str, needed: str) -> ImpossibleData:
    return ImpossibleData(
        f"{found} is outside the support of {variable.name} ~ {variable.node}, which needs {needed}. "
        "Correct the data, or use a model that allows them."
    )


def need_span(variable: Observed) -> str:
    low, high = variable.span
    return f"{variable.name} >= {low:g}" if high == np.inf else f"{low:g} <= {variable.name} <= {high:g}"


def need(variable: Observed, condition: Expr) -> str:
    """A condition on a row, in words."""
    density, x = variable.density, variable.symbol
    if whole := [each for each in density.whole if whole_condition(each) == condition]:
        return f"{text_of(whole[0])} to be a whole number"
    if variable.is_vector and condition in density.conditions:
        return f"its elements to add up to {text_of(density.high)}"
    if condition == x - density.low:
        return f"{x.name} >= {text_of(density.low)}"
    if condition == density.high - x:
        return f"{x.name} <= {text_of(density.high)}"
    return f"{text_of(condition)} >= 0"


@quiet
def _add_moments(batch: Batch, split: Split, place: Place, size: int) -> None:
    columns = {}
    for function in (*split.statistics, *split.carriers):
        columns[function] = batch.column(function)
        total = batch.by_cell(columns[function])
        if not np.isfinite(total).all():
            _refuse_infinite(batch, function, place)
        if underflows(function, total, partial(_largest, batch, function)):
            raise out_of_range(function, "small")
        batch.sums.totals[function] = total
    paired = dict.fromkeys(each for pair in split.crossed for each in pair)
    if places := {each: k for k, each in enumerate(paired)}:
        scatter = _scatter([columns[each] for each in places], list(map(text_of, places)), batch.cells, size)
        for a, b in split.crossed:
            batch.sums.scatter[a, b] = scatter[..., places[a], places[b]][()]


def _largest(batch: Batch, function: Expr) -> Any:
    return batch.extreme(absolute(function.base), greatest=True) if function.is_Pow else batch.n


def _scatter(columns: list[Floats], names: list[str], cells: NDArray[np.intp] | None, size: int) -> Floats:
    if cells is None:
        return moments_of(*columns, names=names).scatter
    return settled(of_groups(columns, cells, size, Wanted()), names, Wanted()).scatter


def _refuse_infinite(batch: Batch, function: Expr, place: Place) -> None:
    overflows = isinstance(function, sp.exp) or (function.is_Pow and function.exp.is_positive)
    inner = function.args[0] if overflows else function
    _require(np.isfinite(batch.column(inner)), batch, inner, place, lambda: f"{text_of(inner)} to be finite")
    raise out_of_range(function, "large")


def out_of_range(function: Expr, how: str) -> Error:
    return Error(f"The values of {text_of(function)} are too {how} to sum. Express the data in other units.")


def underflows(function: Expr, total: Any, largest: Callable[[], Any]) -> bool:
    """Whether the sum of a power is lost, though what is raised is not all 0. `largest` gives the size of that."""
    if not (function.is_Pow or isinstance(function, sp.exp)) or not any_of(
        lost := abs(total) < NEAR_UNDERFLOW
    ):
        return False
    is_signed = function.is_Pow and function.exp.is_odd and sign_of(function.base) == 0
    return not is_signed and any_of(lost & (largest() > 0))
