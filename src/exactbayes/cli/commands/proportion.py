"""`exactbayes proportion`."""

from typing import TYPE_CHECKING, Annotated

from exactbayes.cli.app import TESTS, command
from exactbayes.cli.standard_options import DataFile, SidesAndPriors, Success, values_option
from exactbayes.errors import Error

if TYPE_CHECKING:
    from exactbayes.procedures.standard.result import StandardTest


@command(TESTS, test=True, rows=True)
def proportion(
    source: DataFile,
    value: Annotated[str | None, values_option("--value", help="The outcomes, or their column.")] = None,
    success: Success = None,
    successes: Annotated[
        str | None, values_option("--successes", help="The number of successes, in place of outcomes.")
    ] = None,
    trials: Annotated[str | None, values_option("--trials", help="The number of trials.")] = None,
    *,
    sides: SidesAndPriors,
) -> "StandardTest":
    """The test of a proportion p, from outcomes or counts."""
    from exactbayes.procedures import proportions

    if (value is None) == (successes is None) or (successes is None) != (trials is None):
        raise Error("Give the outcomes with --value, or counts with --successes and --trials.")
    return proportions.proportion(
        success=success, **source.arguments(successes=value or successes, trials=trials), **vars(sides)
    )
