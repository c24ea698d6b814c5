"""The test of independence in a contingency table."""

from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import as_numbers
from exactbayes.errors import Error
from exactbayes.procedures.inputs.checks import BY_POSITION, refuse_given
from exactbayes.procedures.inputs.resolver import By, TableColumns, Values, resolve
from exactbayes.procedures.inputs.samples import Tally, chosen_levels
from exactbayes.procedures.standard.direction import has_direction
from exactbayes.procedures.standard.experiment import cached
from exactbayes.procedures.standard.result import Context, StandardTest
from exactbayes.procedures.tables.model import ContingencyPosterior, contingency_model
from exactbayes.results import recorded

_MARGINS = ("all", "total", "sum")


@recorded
def contingency(
    x: Any,
    y: Any = None,
    *,
    sampling: str = "joint",
    concentration: float = 1.0,
    data: Any = None,
    counts: str | None = None,
    row_levels: Any = None,
    column_levels: Any = None,
    by: By = None,
    null: str | None = None,
    alternative: str | None = None,
    prior_p0: float | None = None,
) -> StandardTest:
    """Gunel and Dickey's Bayes factor for association between the rows and the columns of a table.

    Args:
        x: The table of counts, whose leading axes, if it has more than two, make a batch. Or, with `y`, each
            observation's row label, or the column of `data` that holds it.
        y: Each observation's column label, or the column that holds it.
        sampling: What the design fixed: "joint" (the total), "rows", "columns", "poisson" (nothing) or
            "hypergeometric" (both margins of a 2 × 2 table).
        concentration: The parameter of the Dirichlet prior on each cell.
        counts: A column of `data` that says how many observations each row stands for.
        row_levels: The levels of `x` to use, in order. `column_levels` are those of `y`. A test with a
            direction needs both.
        by: Columns, for one test at each of their levels. Every table has all the rows and columns of the whole.
        null: For a 2 × 2 table, a hypothesis about `log_odds_ratio`, as is `alternative`.
        prior_p0: The prior probability of independence.
    """
    if y is None:
        options = {"data": data, "counts": counts, "row_levels": row_levels, "column_levels": column_levels}
        refuse_given(
            "with a table of counts. Name the two columns of labels as x and y", **options, by=by or None
        )
        table = _of_counts(x)
    else:
        table = _chosen(_of_labels(resolve(data, by), x, y, counts), row_levels, column_levels)
    shape = table.counts.shape[-2:]
    if min(shape) < 2:
        raise Error(
            f"Too few rows or columns: the table is {shape[0]} × {shape[1]}, and needs 2 × 2 at least."
        )
    table.rows.require(table.counts.sum(axis=(-2, -1)) > 0, "Too few rows: every count is zero.")
    experiment = cached(contingency_model, shape, str(sampling).lower(), concentration)
    hypotheses = experiment.hypotheses(null, alternative, prior_p0)
    if (
        y is not None
        and hypotheses.null.event
        and (row_levels is None or column_levels is None)
        and has_direction(hypotheses)
    ):
        raise Error(
            "This test has a direction, so give the order of the levels, such as "
            f"row_levels={list(table.levels[0])} and column_levels={list(table.levels[1])}."
        )
    used = table.used("the table" if y is None else " and ".join(table.names))
    context = Context(_meaning(table) if experiment.is_square else "", used, table.rows.labels)
    return StandardTest.of(ContingencyPosterior(experiment, table.counts, table.levels, context), hypotheses)


def _of_counts(given: Any) -> Tally:
    if isinstance(given, str) or as_numbers(given, "the table").ndim < 2:
        raise Error(
            "Give a table of counts, such as [[12, 5], [7, 16]], or two variables' labels as x and y."
        )
    counts: Floats = np.array(BY_POSITION.count(given, "each cell"))
    levels = [
        _names_along(given, *axis) for axis in zip(("index", "columns"), counts.shape[-2:], strict=True)
    ]
    for names, cells in zip(levels, (np.swapaxes(counts, -1, -2), counts), strict=True):
        if names and names[-1].casefold() in _MARGINS and np.all(cells[..., :-1].sum(-1) == cells[..., -1]):
            raise Error(f"The table's last row or column, {names[-1]}, holds its totals. Leave those out.")
    return Tally(counts, ("row", "column"), levels)


def _names_along(table: Any, attribute: str, size: int) -> tuple[str, ...]:
    """The labels of a table that has them, as `pandas.crosstab` gives it, and else numbers."""
    labels = getattr(table, attribute, None)
    names = tuple(map(str, labels)) if hasattr(table, "loc") and labels is not None else ()
    return names if len(set(names)) == size else tuple(str(i + 1) for i in range(size))


def _of_labels(given: Values | TableColumns, x: Any, y: Any, counts: str | None) -> Tally:
    if isinstance(given, TableColumns):
        return given.tally({"x": x, "y": y}, counts)
    refuse_given("without data=", counts=counts)
    if isinstance(x, str) or isinstance(y, str):
        raise Error("x and y look like the names of columns. Give their table with data=.")
    table = given.tally({"x": x, "y": y})
    if table.counts.sum() == max(table.counts.shape) > 1 and all(map(str.isdecimal, table.levels[0])):
        raise Error(
            "x and y are each observation's labels, but here no label repeats. "
            "If they are two rows of counts, give them as one table: [x, y]."
        )
    return table


def _chosen(table: Tally, *wanted: Any) -> Tally:
    rows, columns = map(chosen_levels, table.levels, wanted, table.names)
    levels = [tuple(table.levels[0][i] for i in rows), tuple(table.levels[1][j] for j in columns)]
    return table._replace(counts=table.counts[..., rows, :][..., columns], levels=levels)


def _meaning(table: Tally) -> str:
    names, ((first, second), (outcome, _)) = table.names, table.levels
    return f"the log odds of {names[1]} {outcome}, for {names[0]} {first} against {names[0]} {second}"
