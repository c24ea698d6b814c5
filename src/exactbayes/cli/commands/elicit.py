"""`exactbayes elicit`."""

from typing import TYPE_CHECKING, Annotated

from exactbayes.cli.app import MODELS, command
from exactbayes.cli.parameters import Argument, Option
from exactbayes.cli.parsing import assignments, number

if TYPE_CHECKING:
    from exactbayes.laws import Law


@command(MODELS)
def elicit(
    family: Annotated[str, Argument(help="A family, such as Gamma, Beta or Normal.")],
    quantile: Annotated[
        list[str] | None,
        Option(metavar="PROBABILITY=VALUE", help="Such as 0.95=5. Give one for each parameter."),
    ] = None,
    mean: Annotated[float | None, Option(help="With --sd, in place of the quantiles.")] = None,
    sd: Annotated[float | None, Option(help="The standard deviation.")] = None,
) -> "Law":
    """Find the law of a family that has given quantiles, or a given mean and standard deviation."""
    from exactbayes import laws

    quantiles = {
        number(chance): number(value) for chance, value in assignments(quantile, "--quantile").items()
    }
    return laws.elicit(family, quantiles or None, mean=mean, sd=sd)
