"""`exactbayes r2-test`."""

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
    Scale,
    read_number,
    read_values,
    require,
    values_option,
)

if TYPE_CHECKING:
    from exactbayes.procedures.outcome import StandardTest


@command(TESTS, test=True)
def r2_test(
    file: File = None,
    r2: Annotated[str | None, values_option("--r2", help="The unadjusted R².")] = None,
    n: Annotated[str | None, values_option("--n", help="The number of rows.")] = None,
    p: Annotated[str | None, values_option("--p", help="The number of predictors.")] = None,
    prior: Prior = None,
    scale: Scale = None,
    null: Null = None,
    alternative: Alternative = None,
    prior_p0: PriorP0 = None,
    null_prior: NullPrior = None,
    alternative_prior: AlternativePrior = None,
    by: By = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
) -> "StandardTest":
    """A regression against its intercept alone, from R²."""
    from exactbayes.procedures import rsquared

    require(r2=r2, n=n, p=p)
    table = read_table(file, sheet, decimal)
    return rsquared.r2_test(
        r2=read_values(r2, table),
        n=read_values(n, table),
        p=read_values(p, table),
        scale=read_number(scale),
        data=table,
        by=by,
        prior=prior,
        null=null,
        alternative=alternative,
        prior_p0=prior_p0,
        null_prior=null_prior,
        alternative_prior=alternative_prior,
    )
