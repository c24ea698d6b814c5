"""`exactbayes anova`."""

from typing import Annotated, Any

from exactbayes.cli.app import LINEAR, command
from exactbayes.cli.linear_options import (
    Formula,
    Keep,
    Level,
    ModelPrior,
    Vary,
    Within,
    follow_up,
    read_inputs,
    read_scales,
    read_terms,
    scale_option,
    with_follow_ups,
)
from exactbayes.cli.options import File, Reading, text_option
from exactbayes.cli.parameters import Option
from exactbayes.errors import Error


@command(LINEAR, rows=True)
def anova(
    formula: Formula,
    file: File = None,
    random: Annotated[
        list[str] | None,
        text_option("--random", help="A random factor, such as the subjects.", metavar="COLUMN"),
    ] = None,
    covariates: Annotated[
        list[str] | None,
        text_option("--covariates", help="A measurement, and not a factor.", metavar="COLUMN"),
    ] = None,
    wide: Annotated[
        list[str] | None,
        text_option(
            "--wide", help="With a row for each subject, the columns of measurements.", metavar="COLUMNS"
        ),
    ] = None,
    within: Annotated[
        list[str] | None,
        text_option(
            "--within", help="A name for the factor that tells those columns apart.", metavar="NAMES"
        ),
    ] = None,
    random_slopes: Annotated[
        bool, Option(help="Whether repeated-measures effects vary from subject to subject.")
    ] = True,
    scale: Annotated[str | None, scale_option("--scale", "fixed effects", "0.5")] = None,
    random_scale: Annotated[str | None, scale_option("--random-scale", "random effects", "1")] = None,
    covariate_scale: Annotated[str | None, scale_option("--covariate-scale", "covariates", "0.354")] = None,
    prior: ModelPrior = None,
    keep: Keep = None,
    means: Annotated[
        str | None, follow_up("--means", help="Estimate the means of a factor, or of a:b.", metavar="TERM")
    ] = None,
    pairwise: Annotated[
        str | None, follow_up("--pairwise", help="Test every two levels of a factor.", metavar="TERM")
    ] = None,
    order: Annotated[
        str | None,
        follow_up("--order", help="Test an order of the means, such as 'a < b < c'.", metavar="ORDER"),
    ] = None,
    factor: Annotated[
        str | None, follow_up("--factor", help="Whose levels --order names, if in doubt.", metavar="COLUMN")
    ] = None,
    vary: Vary = None,
    model: Within = None,
    level: Level = 0.95,
    *,
    reading: Reading,
) -> dict[str, Any]:
    """Compare the models of a factorial design, with covariates, random factors or repeated measures."""
    import exactbayes as eb

    if factor is not None and order is None:
        raise Error("--factor says whose levels --order names. Give that too.")
    formula, table = read_inputs(formula, file, reading)
    result = eb.anova(
        formula,
        table,
        random=read_terms(random, table),
        covariates=read_terms(covariates, table),
        wide=read_terms(wide, table),
        within=read_terms(within, table),
        random_slopes=random_slopes,
        prior=prior,
        keep=read_terms(keep, table),
        **read_scales(scale=scale, random_scale=random_scale, covariate_scale=covariate_scale),
    )
    follow_ups: dict[str, Any] = {}
    if means is not None:
        follow_ups["means"] = result.means(means, model, level)
    if pairwise is not None:
        follow_ups["pairwise"] = result.pairwise(pairwise)
    if order is not None:
        follow_ups["order"] = result.order(order, factor, model)
    return with_follow_ups(result, follow_ups, vary, model)
