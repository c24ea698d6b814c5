"""`exactbayes contingency`."""

from typing import TYPE_CHECKING, Annotated

from exactbayes.cli.app import TESTS, command
from exactbayes.cli.options import text_option
from exactbayes.cli.parsing import names, number
from exactbayes.cli.standard_options import DataFile, Sides, read_matrix
from exactbayes.errors import Error

if TYPE_CHECKING:
    from exactbayes.procedures.standard.result import StandardTest


@command(TESTS, test=True)
def contingency(
    source: DataFile,
    rows: Annotated[
        str | None, text_option("--rows", "--x", help="The column of row labels.", metavar="COLUMN")
    ] = None,
    columns: Annotated[
        str | None, text_option("--columns", "--y", help="The column of column labels.", metavar="COLUMN")
    ] = None,
    counts: Annotated[
        str | None,
        text_option("--counts", help="The column that says how many each row stands for.", metavar="COLUMN"),
    ] = None,
    table: Annotated[
        str | None, text_option("--table", help="The counts themselves, as in '12,5;7,16'.", metavar="ROWS")
    ] = None,
    sampling: Annotated[
        str,
        text_option(
            "--sampling",
            help="What was fixed: joint (the default), rows, columns, poisson or hypergeometric.",
            metavar="PLAN",
        ),
    ] = "joint",
    concentration: Annotated[
        str,
        text_option(
            "--concentration", help="The Dirichlet prior on each cell; 1 by default.", metavar="NUMBER"
        ),
    ] = "1",
    row_levels: Annotated[
        list[str] | None, text_option("--row-levels", help="The rows to use, in order.", metavar="LABELS")
    ] = None,
    column_levels: Annotated[
        list[str] | None,
        text_option("--column-levels", help="The columns to use, in order.", metavar="LABELS"),
    ] = None,
    *,
    sides: Sides,
) -> "StandardTest":
    """The test of independence in a table of counts."""
    from exactbayes.procedures.tables import crosstabs

    if table is None:
        if source.file is None or rows is None or columns is None:
            raise Error("Give a file with --rows and --columns, or the counts themselves with --table.")
    elif rows or columns:
        raise Error("--table holds the counts themselves, so it cannot be used with --rows or --columns.")
    return crosstabs.contingency(
        rows if table is None else read_matrix(table),
        columns,
        sampling=sampling,
        concentration=number(concentration),
        counts=counts,
        row_levels=names(row_levels),
        column_levels=names(column_levels),
        **source.arguments(),
        **vars(sides),
    )
