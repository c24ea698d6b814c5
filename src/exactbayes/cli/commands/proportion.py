"""`exactbayes proportion`."""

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
    Success,
    read_values,
    values_option,
)
from exactbayes.errors import Error

if TYPE_CHECKING:
    from exactbayes.procedures.outcome import StandardTest


@command(TESTS, test=True)
def proportion(
    file: File = None,
    value: Annotated[str | None, values_option("--value", help="The outcomes, or their column.")] = None,
    success: Success = None,
    successes: Annotated[
        str | None, values_option("--successes", help="The number of successes, in place of outcomes.")
    ] = None,
    trials: Annotated[str | None, values_option("--trials", help="The number of trials.")] = None,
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
    """The test of a proportion p, from outcomes or counts."""
    from exactbayes.procedures import proportions

    if (value is None) == (successes is None) or (successes is None) != (trials is None):
        raise Error("Give the outcomes with --value, or counts with --successes and --trials.")
    table = read_table(file, sheet, decimal)
    return proportions.proportion(
        read_values(value or successes, table),
        read_values(trials, table),
        success=success,
        data=table,
        by=by,
        prior=prior,
        null=null,
        alternative=alternative,
        prior_p0=prior_p0,
        null_prior=null_prior,
        alternative_prior=alternative_prior,
    )
