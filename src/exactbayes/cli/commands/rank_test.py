"""`exactbayes rank-test`."""

from typing import TYPE_CHECKING, Annotated

from exactbayes.cli.app import TESTS, command
from exactbayes.cli.options import text_option
from exactbayes.cli.standard_options import Compared, DataFile, Scale, SidesAndPriors, read_number, require

if TYPE_CHECKING:
    from exactbayes.procedures.standard.result import StandardTest


@command(TESTS, test=True)
def rank_test(
    source: DataFile,
    compared: Compared,
    mu: Annotated[
        str | None,
        text_option(
            "--mu", help="What is taken from the values, or differences, before ranking.", metavar="NUMBER"
        ),
    ] = None,
    scale: Scale = None,
    *,
    sides: SidesAndPriors,
) -> "StandardTest":
    """The rank-sum test of two samples, or the signed-rank test of one sample or of pairs."""
    from exactbayes.procedures.ranks import ranktests

    require(value=compared.x)
    return ranktests.rank_test(
        mu=read_number(mu), scale=read_number(scale), **compared.arguments(source), **vars(sides)
    )
