"""`exactbayes correlation`."""

from typing import TYPE_CHECKING, Annotated

from exactbayes.cli.app import TESTS, command
from exactbayes.cli.options import (
    Alternative,
    AlternativePrior,
    By,
    Decimal,
    File,
    Null,
    NullPrior,
    PriorP0,
    Sheet,
    read_table,
    text_option,
)
from exactbayes.cli.standard_options import (
    Prior,
    read_number,
    read_values,
    values_option,
)

if TYPE_CHECKING:
    from exactbayes.procedures.outcome import StandardTest


@command(TESTS, test=True)
def correlation(
    file: File = None,
    x: Annotated[str | None, values_option("--x", help="One variable's values, or its column.")] = None,
    y: Annotated[str | None, values_option("--y", help="The same for the other.")] = None,
    r: Annotated[str | None, values_option("--r", help="The correlation, in place of values.")] = None,
    n: Annotated[str | None, values_option("--n", help="The number of pairs.")] = None,
    prior: Prior = None,
    kappa: Annotated[
        str | None,
        text_option("--kappa", help="The width of the default prior; 1 is uniform.", metavar="NUMBER"),
    ] = None,
    null: Null = None,
    alternative: Alternative = None,
    prior_p0: PriorP0 = None,
    null_prior: NullPrior = None,
    alternative_prior: AlternativePrior = None,
    by: By = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
) -> "StandardTest":
    """The test of a Pearson correlation rho."""
    from exactbayes.procedures import correlations

    table = read_table(file, sheet, decimal)
    return correlations.correlation(
        x=read_values(x, table),
        y=read_values(y, table),
        r=read_values(r, table),
        n=read_values(n, table),
        kappa=read_number(kappa),
        data=table,
        by=by,
        prior=prior,
        null=null,
        alternative=alternative,
        prior_p0=prior_p0,
        null_prior=null_prior,
        alternative_prior=alternative_prior,
    )
