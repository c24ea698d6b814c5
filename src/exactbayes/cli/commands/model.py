"""`exactbayes model`."""

from typing import TYPE_CHECKING, Annotated, Any

from click import IntRange

from exactbayes.cli import options
from exactbayes.cli.app import MODELS, command
from exactbayes.cli.design_options import truths
from exactbayes.cli.options import text_option
from exactbayes.cli.parameters import Option
from exactbayes.cli.parsing import numbers, without_options

if TYPE_CHECKING:
    from exactbayes.inference.draws import Draws
    from exactbayes.models import Model


@command(MODELS)
def model(
    model: options.ModelText,
    constants: options.Constants = None,
    predict: Annotated[
        list[str] | None, text_option(help="Give the prior predictive law of this.", metavar="STATISTIC")
    ] = None,
    m: Annotated[
        str, text_option("--m", help="How many observations that statistic is of.", metavar="COUNTS")
    ] = "1",
    sampling_law: Annotated[
        list[str] | None, text_option(help="Give the law of this at the true values.", metavar="STATISTIC")
    ] = None,
    n: Annotated[
        str, text_option("--n", help="How many observations that statistic is of.", metavar="COUNTS")
    ] = "1",
    at: Annotated[
        list[str] | None,
        text_option(help="A true value, a law for it, or a covariate.", metavar="NAME=VALUE"),
    ] = None,
    simulate: Annotated[
        int | None,
        Option(
            type=IntRange(2, options.MOST_DRAWS),
            help="Draw a data set of so many rows, for --output.",
            metavar="ROWS",
        ),
    ] = None,
    seed: options.Seed = None,
    is_ancillary: Annotated[
        list[str] | None, text_option(help="Say whether this is ancillary.", metavar="STATISTIC")
    ] = None,
    conjugate_family: Annotated[
        list[str] | None, text_option(help="Name this parameter's conjugate family.", metavar="NAME")
    ] = None,
    prior_worth: Annotated[
        list[str] | None, text_option(help="Say how many observations its prior is worth.", metavar="NAME")
    ] = None,
) -> dict[str, Any]:
    """Look at a model before any data: its structure, its predictions and simulated data."""
    built, values = options.read_model(model, constants), truths(at) or {}
    covariates = {name: value for name, value in values.items() if name not in built.parameters}
    results: dict[str, Any] = {}
    if simulate is not None:
        results["simulated data"] = _data_set(built, simulate, values, covariates, options.read_seed(seed))
    for each in predict or ():
        given = without_options(covariates, "m", "statistic")
        results[f"prior predictive law of {each}"] = built.predict(each, numbers(m), **given)
    for each in sampling_law or ():
        results[f"sampling law of {each}"] = built.sampling_law(each, numbers(n), values)
    questions = {
        "is_ancillary": is_ancillary,
        "conjugate_family": conjugate_family,
        "prior_worth": prior_worth,
    }
    answers = {
        f"{name}({each})": getattr(built, name)(each)
        for name, asked in questions.items()
        for each in asked or ()
    }
    return results | {"model": built} | answers


def _data_set(
    built: "Model", rows: int, values: dict[str, Any], covariates: dict[str, Any], seed: int
) -> "Draws":
    import numpy as np

    from exactbayes.inference.draws import Draws

    true = {name: value for name, value in values.items() if name not in covariates}
    columns = {
        name: np.full(rows, value) if np.ndim(value) == 0 else value for name, value in covariates.items()
    }
    drawn = built.simulate(rows, true, seed, **without_options(columns, "n", "at", "seed"))
    return Draws.of(
        "the model", {name: np.asarray(drawn[name]) for name in built.inputs if name in drawn}, seed
    )
