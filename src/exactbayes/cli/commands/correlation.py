"""`exactbayes correlation`."""

from typing import TYPE_CHECKING, Annotated

from exactbayes.cli.app import TESTS, command
from exactbayes.cli.options import text_option
from exactbayes.cli.standard_options import (
    DataFile,
    SidesAndPriors,
    read_columns,
    read_number,
    read_values_or_columns,
    values_option,
)

if TYPE_CHECKING:
    from exactbayes.procedures.standard.result import StandardTest


@command(TESTS, test=True)
def correlation(
    source: DataFile,
    x: Annotated[str | None, values_option("--x", help="One variable's values, or its column.")] = None,
    y: Annotated[str | None, values_option("--y", help="The same for the other.")] = None,
    columns: Annotated[
        list[str] | None,
        text_option(
            "--columns", help="In place of --x and --y, test every pair of these.", metavar="COLUMNS"
        ),
    ] = None,
    given: Annotated[
        list[str] | None,
        text_option("--given", help="Columns to hold fixed; with --r, their number.", metavar="COLUMNS"),
    ] = None,
    method: Annotated[
        str, text_option("--method", help="pearson (the default) or kendall.", metavar="NAME")
    ] = "pearson",
    r: Annotated[str | None, values_option("--r", help="The correlation, in place of values.")] = None,
    n: Annotated[str | None, values_option("--n", help="The number of pairs.")] = None,
    kappa: Annotated[
        str | None,
        text_option("--kappa", help="The width of the default prior; 1 is uniform.", metavar="NUMBER"),
    ] = None,
    *,
    sides: SidesAndPriors,
) -> "StandardTest":
    """The test of a correlation: Pearson's rho, whole or partial, or Kendall's tau."""
    from exactbayes.procedures import correlations

    return correlations.correlation(
        method=method,
        columns=read_columns(columns, source.table),
        given=read_values_or_columns(given, source.table),
        kappa=read_number(kappa),
        **source.arguments(x=x, y=y, r=r, n=n),
        **vars(sides),
    )
