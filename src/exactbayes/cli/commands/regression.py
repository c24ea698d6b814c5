"""`exactbayes regression`."""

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
from exactbayes.cli.options import File, Reading


@command(LINEAR, rows=True)
def regression(
    formula: Formula,
    file: File = None,
    scale: Annotated[str | None, scale_option("--scale", "the slopes", "0.354")] = None,
    prior: ModelPrior = None,
    keep: Keep = None,
    coefficients: Annotated[bool, follow_up("--coefficients", help="Estimate the coefficients.")] = False,
    predict: Annotated[
        str | None, follow_up("--predict", help="Predict the response in this file's rows.", metavar="FILE")
    ] = None,
    vary: Vary = None,
    model: Within = None,
    level: Level = 0.95,
    *,
    reading: Reading,
) -> dict[str, Any]:
    """Compare the regressions on every subset of the predictors."""
    import exactbayes as eb

    formula, table = read_inputs(formula, file, reading)
    result = eb.regression(
        formula, table, prior=prior, keep=read_terms(keep, table), **read_scales(scale=scale)
    )
    follow_ups = {}
    if predict is not None:
        follow_ups["predictions"] = result.predict(
            Reading(decimal=reading.decimal).read(predict), model, level
        )
    if coefficients:
        follow_ups["coefficients"] = result.coefficients(model, level)
    return with_follow_ups(result, follow_ups, vary, model)
