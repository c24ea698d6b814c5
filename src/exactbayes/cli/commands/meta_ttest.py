"""`exactbayes meta-ttest`."""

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
def meta_ttest(
    source: DataFile,
    t: Annotated[str | None, values_option("--t", help="Each study's t.")] = None,
    n1: Annotated[
        str | None, values_option("--n1", "--n", help="The size of each study's first sample.")
    ] = None,
    n2: Annotated[
        str | None, values_option("--n2", help="The size of each second sample; 0 where there is none.")
    ] = None,
    scale: Scale = None,
    *,
    sides: SidesAndPriors,
) -> "StandardTest":
    """One test of the effect delta that several studies share."""
    from exactbayes.procedures.student import ttests

    require(t=t, n1=n1)
    return ttests.meta_ttest(scale=read_number(scale), **source.arguments(t=t, n1=n1, n2=n2), **vars(sides))
