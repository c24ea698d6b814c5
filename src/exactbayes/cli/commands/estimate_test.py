"""`exactbayes estimate-test`."""

from typing import TYPE_CHECKING, Annotated

from exactbayes.cli.app import TESTS, command
from exactbayes.cli.standard_options import DataFile, SidesAndPriors, require, values_option

if TYPE_CHECKING:
    from exactbayes.procedures.standard.result import StandardTest


@command(TESTS, test=True)
def estimate_test(
    source: DataFile,
    estimate: Annotated[str | None, values_option("--estimate", help="The estimate.")] = None,
    se: Annotated[str | None, values_option("--se", help="Its standard error.")] = None,
    df: Annotated[
        str | None, values_option("--df", help="The degrees of freedom, for a t likelihood.")
    ] = None,
    *,
    sides: SidesAndPriors,
) -> "StandardTest":
    """The test of a quantity theta, from its estimate and standard error."""
    from exactbayes.procedures import estimates

    require(estimate=estimate, se=se)
    return estimates.estimate_test(**source.arguments(estimate=estimate, se=se, df=df), **vars(sides))
