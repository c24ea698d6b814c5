"""Gunel and Dickey's Bayes factors against independence in a table of counts.

Each is a ratio of Dirichlet-multinomial probabilities, whose log-gamma terms are as large as n log n and nearly
cancel. Here y log y - y is taken out of each. What is taken out adds up to the table's deviance from
independence, a sum of positive terms, and what stays is of the size of log n.
"""

from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.numerics.logs import LOG_2PI, quiet
from exactbayes.numerics.roots import EPSILON
from exactbayes.numerics.special import deviance, log_gamma_ratio, stirling_error

SAMPLING_PLANS = {
    "joint": "the total was fixed",
    "rows": "the row totals were fixed",
    "columns": "the column totals were fixed",
    "poisson": "nothing was fixed",
    "hypergeometric": "the row and column totals were fixed",
}
_CELLS = (-2, -1)
# What Stirling's series leaves in the terms, however small the counts.
_SERIES_ERROR = 1e-13


def margin_concentrations(rows: int, columns: int, plan: str, a: Any) -> tuple[Any, Any]:
    """The concentration of the prior on each row total and on each column total, under independence."""
    return (
        columns * a if plan == "rows" else columns * (a - 1) + 1,
        rows * a if plan == "columns" else rows * (a - 1) + 1,
    )


@quiet
def log_dependence(counts: Floats, plan: str, a: float) -> tuple[Floats, Floats]:
    """The log Bayes factor and its error. The last two axes are the table's, and `a` is the concentration."""
    rows, columns = counts.shape[-2:]
    row_totals, column_totals = counts.sum(-1, keepdims=True), counts.sum(-2, keepdims=True)
    n = counts.sum(_CELLS)
    expected = row_totals * (column_totals / n[..., None, None])
    misfit = np.where(counts > 0, deviance(counts, expected), expected).sum(_CELLS)
    if plan == "hypergeometric":
        tables = np.minimum(row_totals.min(_CELLS), column_totals.min(_CELLS)) + 1
        margins = (-_rest(totals, 1.0).sum(_CELLS) for totals in (row_totals, column_totals))
        terms = [_rest(counts, 1.0).sum(_CELLS), _rest(n, 1.0), *margins, -np.log(tables)]
    else:
        of_rows, of_columns = margin_concentrations(rows, columns, plan, a)
        terms = [
            _dirichlet_rest(counts, n, a),
            -_dirichlet_rest(row_totals, n, of_rows),
            -_dirichlet_rest(column_totals, n, of_columns),
        ]
    if plan == "poisson":
        full, free = rows * columns * a, (rows - 1) * (columns - 1)
        growth = log_gamma_ratio(n + full - free, free) - log_gamma_ratio(full - free, free)
        terms += [growth, -free * np.log1p(n / full)]
    size = misfit + np.abs(counts - expected).sum(_CELLS) + rows * columns * (1 + a) * np.log(2 + n + a)
    return misfit + sum(terms), _SERIES_ERROR + 8 * EPSILON * size


def _dirichlet_rest(counts: Floats, n: Floats, a: float) -> Floats:
    cells = counts.shape[-2] * counts.shape[-1]
    prior = cells * special.gammaln(a) - special.gammaln(cells * a)
    rest: Floats = _rest(counts, a).sum(_CELLS) - _rest(n, cells * a) - prior
    return rest


def _rest(y: Floats, a: float) -> Floats:
    """log Γ(y + a) - y log y + y."""
    shifted = np.where(y > 0, y * np.log1p(a / y), 0.0)
    rest: Floats = shifted + (a - 0.5) * np.log(y + a) - a + LOG_2PI / 2 + stirling_error(y + a)
    return rest
