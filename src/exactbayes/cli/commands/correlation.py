"""`exactbayes correlation`."""

from typing import TYPE_CHECKING, Annotated

from exactbayes.cli.app import TESTS, command
from exactbayes.cli.options import text_option
from exactbayes.cli.standard_options import SidesAndPriors, Source, read_number, values_option

if TYPE_CHECKING:
    from exactbayes.procedures.standard.result import StandardTest


@command(TESTS, test=True)
def correlation(
    source: Source,
    sides: SidesAndPriors,
    x: Annotated[str | None, values_option("--x", help="One variable's values, or its column.")] = None,
    y: Annotated[str | None, values_option("--y", help="The same for the other.")] = None,
    r: Annotated[str | None, values_option("--r", help="The correlation, in place of values.")] = None,
    n: Annotated[str | None, values_option("--n", help="The number of pairs.")] = None,
    kappa: Annotated[
        str | None,
        text_option("--kappa", help="The width of the default prior; 1 is uniform.", metavar="NUMBER"),
    ] = None,
) -> "StandardTest":
    """The test of a Pearson correlation rho."""
    from exactbayes.procedures.pearson import correlations

    return correlations.correlation(
        kappa=read_number(kappa), **source.arguments(x=x, y=y, r=r, n=n), **vars(sides)
    )
