"""`exactbayes estimate-test`."""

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
)
from exactbayes.cli.standard_options import (
    Prior,
    read_values,
    require,
    values_option,
)

if TYPE_CHECKING:
    from exactbayes.procedures.outcome import StandardTest


@command(TESTS, test=True)
def estimate_test(
    file: File = None,
    estimate: Annotated[str | None, values_option("--estimate", help="The estimate.")] = None,
    se: Annotated[str | None, values_option("--se", help="Its standard error.")] = None,
    df: Annotated[
        str | None, values_option("--df", help="The degrees of freedom, for a t likelihood.")
    ] = None,
    prior: Prior = None,
    null: Null = None,
    alternative: Alternative = None,
    prior_p0: PriorP0 = None,
    null_prior: NullPrior = None,
    alternative_prior: AlternativePrior = None,
    by: By = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
) -> "StandardTest":
    """The test of a quantity theta, from its estimate and standard error."""
    from exactbayes.procedures import estimates

    require(estimate=estimate, se=se)
    table = read_table(file, sheet, decimal)
    return estimates.estimate_test(
        estimate=read_values(estimate, table),
        se=read_values(se, table),
        df=read_values(df, table),
        data=table,
        by=by,
        prior=prior,
        null=null,
        alternative=alternative,
        prior_p0=prior_p0,
        null_prior=null_prior,
        alternative_prior=alternative_prior,
    )
