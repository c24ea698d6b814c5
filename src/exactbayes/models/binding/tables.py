"""Batches whose sums a table computes, so that the rows need never come into memory."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from exactbayes import notation
from exactbayes.data import Moments, Table, as_numbers, cross
from exactbayes.models.binding.batch import Batch
from exactbayes.models.binding.rows import need, need_span, out_of_range, outside, underflows
from exactbayes.models.binding.sums import Sums
from exactbayes.models.graph import Observed
from exactbayes.models.graph.mixtures import whole_condition
from exactbayes.models.symbolic import ONE, Expr, evaluate, is_written, names_in, text_of, to_node
from exactbayes.models.symbolic.symbols import Cos, Indicator, LogNormalCdf, Phi, Probit, Sin, Tanh

# Below this in the statistics' correlations, a residual sum of squares would lose over four digits.
_LEAST_EIGENVALUE = 1e-4
_NOT_IN_TABLES = (Indicator, Phi, Probit, LogNormalCdf, Sin, Cos, Tanh)


def _checks(variable: Observed) -> tuple[list[Expr], list[Expr]]:
    """The conditions on a row other than the variable's own fixed bounds, and what must be whole."""
    density, x = variable.density, variable.symbol
    implied = {x - density.low, density.high - x} if not variable.covariates else set()
    implied |= set(map(whole_condition, density.whole))
    return [each for each in variable.likelihood().on_rows if each not in implied], list(density.whole)


def _is_summable(function: Expr) -> bool:
    return is_written(function) and not function.has(*_NOT_IN_TABLES)


def can_reduce(variable: Observed) -> bool:
    """Whether a table can compute all that the likelihood needs."""
    likelihood = variable.likelihood()
    if variable.is_vector or likelihood.split is None or not likelihood.is_summarised:
        return False
    conditions, whole = _checks(variable)
    # A count has few distinct values, from which any function of it alone can be summed.
    by_tally = variable.is_discrete and not variable.covariates and not likelihood.split.squares
    summed = () if by_tally else (*likelihood.split.statistics, *likelihood.split.carriers)
    return all(map(_is_summable, (*summed, *conditions, *whole)))


def reduce(
    variable: Observed, table: Table, columns: Mapping[str, str], by: Sequence[str], thorough: bool
) -> tuple[Batch, Moments]:
    """The batch, and the moments behind it. If `thorough`, the variable's own moments come too, needed or not."""
    split, x = variable.likelihood().split, variable.symbol
    assert split is not None
    conditions, whole = _checks(variable)
    is_bounded = variable.span != (-np.inf, np.inf) or bool(variable.likelihood().edges)
    summed = (*split.statistics, *split.carriers)
    own = [x] if thorough or is_bounded else []
    functions = list(dict.fromkeys([*own, *filter(_is_summable, summed), *conditions, *whole])) or [x]
    names = {name: notation.Name(column) for name, column in columns.items()}
    spread, extremes = thorough or bool(split.crossed), bool(own or conditions or split.crossed)
    nodes = [notation.substitute(to_node(each), names) for each in functions]
    moments = table.moments(nodes, by, spread=spread, extremes=extremes, whole=bool(whole))
    sums = _sums(functions, moments, spread, extremes)
    if np.sum(moments.n):
        _check(
            variable,
            sums,
            conditions,
            [each for each in whole if not moments.whole[..., functions.index(each)].all()],
        )
        for each in split.statistics if x in sums.maxima else ():
            size = np.maximum(sums.maxima[x], -sums.minima[x])
            if (
                each.is_Pow
                and each.base in (x, abs(x))
                and underflows(each, sums.totals[each], partial(abs, size))
            ):
                raise out_of_range(each, "small")
        if lacking := [each for each in summed if each not in functions]:
            _add_by_tally(sums, lacking, table, columns[x.name], by)
    return Batch(variable, sums), moments


def is_well_conditioned(batch: Batch) -> bool:
    """Whether the sums of products keep the digits of each square's residual, as they fail to near a perfect fit."""
    for _, coefficients in batch.split.squares if batch.split else ():
        if len(statistics := [each for each in coefficients if each is not ONE]) > 1:
            pairs = np.array([[batch.centred(a, b) for a in statistics] for b in statistics])
            scatter = np.moveaxis(pairs, (0, 1), (-2, -1))
            sizes = np.sqrt(np.diagonal(scatter, axis1=-2, axis2=-1))
            sizes = np.where(sizes > 0, sizes, np.inf)
            correlation = scatter / sizes[..., :, None] / sizes[..., None, :]
            correlation = np.where(np.eye(len(statistics), dtype=bool), 1.0, correlation)
            if np.linalg.eigvalsh(correlation).min() < _LEAST_EIGENVALUE:
                return False
    return True


def _sums(functions: list[Expr], moments: Moments, spread: bool, extremes: bool) -> Sums:
    sums = Sums(moments.n)
    for j, function in enumerate(functions):
        sums.totals[function] = moments.total[..., j][()]
        if extremes:
            sums.minima[function] = moments.minimum[..., j][()]
            sums.maxima[function] = moments.maximum[..., j][()]
        for k in range(j, len(functions) if spread else 0):
            sums.scatter[function, functions[k]] = moments.scatter[..., j, k][()]
    return sums


def _check(variable: Observed, sums: Sums, conditions: list[Expr], fractional: list[Expr]) -> None:
    x, (low, high) = variable.symbol, variable.span
    for value in (np.min(sums.minima[x]), np.max(sums.maxima[x])) if x in sums.minima else ():
        if not low <= value <= high:
            raise outside(variable, f"{x.name} = {value:.15g}", need_span(variable))
    for condition in conditions:
        if (least := np.min(sums.minima[condition])) < 0:
            raise outside(variable, f"{text_of(condition)} = {least:.15g}", need(variable, condition))
    for each in fractional:
        raise outside(variable, f"A fractional {text_of(each)}", need(variable, whole_condition(each)))


def _add_by_tally(sums: Sums, functions: list[Expr], table: Table, column: str, by: Sequence[str]) -> None:
    tally = table.moments([column], [*by, column], spread=False)
    values = as_numbers(tally.minimum[:, 0])
    cells = cross([tally.groups[each] for each in by])[0] if by else None
    for function in functions:
        (name,) = names_in(function)
        terms = evaluate(function, {name: values}) * tally.n
        sums.totals[function] = terms.sum() if cells is None else np.bincount(cells, terms)
