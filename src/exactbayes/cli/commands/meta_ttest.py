"""`exactbayes meta-ttest`."""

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
def meta_ttest(
    file: File = None,
    t: Annotated[str | None, values_option("--t", help="Each study's t.")] = None,
    n1: Annotated[
        str | None, values_option("--n1", "--n", help="The size of each study's first sample.")
    ] = None,
    n2: Annotated[
        str | None, values_option("--n2", help="The size of each second sample; 0 where there is none.")
    ] = None,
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
    """One test of the effect delta that several studies share."""
    from exactbayes.procedures import ttests

    require(t=t, n1=n1)
    table = read_table(file, sheet, decimal)
    return ttests.meta_ttest(
        t=read_values(t, table),
        n1=read_values(n1, table),
        n2=read_values(n2, table),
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
