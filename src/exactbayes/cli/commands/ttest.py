"""`exactbayes ttest`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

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
from exactbayes.cli.parsing import names
from exactbayes.cli.standard_options import (
    Group,
    Levels,
    Prior,
    Scale,
    read_number,
    read_values,
    values_option,
)
from exactbayes.errors import Error

if TYPE_CHECKING:
    from exactbayes.procedures.outcome import StandardTest


@command(TESTS, test=True)
def ttest(
    file: File = None,
    x: Annotated[str | None, values_option("--value", "--x", help="The values, or their column.")] = None,
    y: Annotated[str | None, values_option("--y", help="The second sample, or its column.")] = None,
    group: Group = None,
    levels: Levels = None,
    paired: Annotated[bool, Option("--paired", help="Test the differences within pairs.")] = False,
    subject: Annotated[
        str | None,
        text_option(
            "--subject", help="With --paired and --group, the column that names each pair.", metavar="COLUMN"
        ),
    ] = None,
    mu: Annotated[
        str | None,
        text_option("--mu", help="The mean, or difference of means, at which delta is 0.", metavar="NUMBER"),
    ] = None,
    equal_var: Annotated[
        bool, Option("--equal-var/--unequal-var", help="Whether two samples share a variance.")
    ] = True,
    t: Annotated[str | None, values_option("--t", help="The t statistic, in place of values.")] = None,
    n1: Annotated[
        str | None, values_option("--n1", "--n", help="The size of the first sample, or the number of pairs.")
    ] = None,
    n2: Annotated[str | None, values_option("--n2", help="The size of the second sample.")] = None,
    mean1: Annotated[
        str | None, values_option("--mean1", help="The mean of the first sample, in place of values.")
    ] = None,
    sd1: Annotated[str | None, values_option("--sd1", help="Its standard deviation.")] = None,
    mean2: Annotated[str | None, values_option("--mean2", help="The mean of the second sample.")] = None,
    sd2: Annotated[str | None, values_option("--sd2", help="Its standard deviation.")] = None,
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
    """The t-test of the standardised effect delta: one sample, pairs or two samples."""
    from exactbayes.procedures import ttests

    table = read_table(file, sheet, decimal)
    if x is None and t is None and mean1 is None:
        columns = f" The columns are {', '.join(table.columns)}." if table else ""
        raise Error(f"Give --value, or --t with --n1, or --mean1, --sd1 and --n1.{columns}")
    return ttests.ttest(
        x=read_values(x, table),
        y=read_values(y, table),
        group=group,
        levels=names(levels),
        paired=paired,
        subject=subject,
        mu=read_number(mu),
        equal_var=equal_var,
        t=read_values(t, table),
        n1=read_values(n1, table),
        n2=read_values(n2, table),
        mean1=read_values(mean1, table),
        sd1=read_values(sd1, table),
        mean2=read_values(mean2, table),
        sd2=read_values(sd2, table),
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
