"""`exactbayes ttest`."""

from typing import TYPE_CHECKING, Annotated

from exactbayes.cli.app import TESTS, command
from exactbayes.cli.options import text_option
from exactbayes.cli.parameters import Option
from exactbayes.cli.standard_options import (
    Compared,
    DataFile,
    Scale,
    SidesAndPriors,
    read_number,
    values_option,
)
from exactbayes.errors import Error

if TYPE_CHECKING:
    from exactbayes.procedures.standard.result import StandardTest


@command(TESTS, test=True, rows=True)
def ttest(
    source: DataFile,
    compared: Compared,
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
    scale: Scale = None,
    *,
    sides: SidesAndPriors,
) -> "StandardTest":
    """The t-test of the standardised effect delta: one sample, pairs or two samples."""
    from exactbayes.procedures.student import ttests

    if compared.x is None and t is None and mean1 is None:
        columns = f" The columns are {', '.join(source.table.columns)}." if source.table else ""
        raise Error(f"Give --value, or --t with --n1, or --mean1, --sd1 and --n1.{columns}")
    return ttests.ttest(
        mu=read_number(mu),
        equal_var=equal_var,
        scale=read_number(scale),
        **compared.arguments(source, t=t, n1=n1, n2=n2, mean1=mean1, sd1=sd1, mean2=mean2, sd2=sd2),
        **vars(sides),
    )
