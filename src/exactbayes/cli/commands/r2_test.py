"""`exactbayes r2-test`."""

from typing import TYPE_CHECKING, Annotated

from exactbayes.cli.app import TESTS, command
from exactbayes.cli.standard_options import (
    DataFile,
    Scale,
    SidesAndPriors,
    read_number,
    require,
    values_option,
)

if TYPE_CHECKING:
    from exactbayes.procedures.standard.result import StandardTest


@command(TESTS, test=True)
def r2_test(
    source: DataFile,
    r2: Annotated[str | None, values_option("--r2", help="The unadjusted R².")] = None,
    n: Annotated[str | None, values_option("--n", help="The number of rows.")] = None,
    p: Annotated[str | None, values_option("--p", help="The number of predictors.")] = None,
    scale: Scale = None,
    *,
    sides: SidesAndPriors,
) -> "StandardTest":
    """A regression against its intercept alone, from R²."""
    from exactbayes.procedures import rsquared

    require(r2=r2, n=n, p=p)
    return rsquared.r2_test(scale=read_number(scale), **source.arguments(r2=r2, n=n, p=p), **vars(sides))
