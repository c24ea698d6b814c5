"""`exactbayes fit`."""

from contextlib import suppress
from typing import Annotated, Any

from click import IntRange

from exactbayes.cli import options
from exactbayes.cli.app import MODELS, command
from exactbayes.cli.data_options import DataToFit, labels, with_discounts
from exactbayes.cli.delivery import DRAWS
from exactbayes.cli.options import text_option
from exactbayes.cli.parameters import Option
from exactbayes.cli.parsing import assignments, numbers, without_options
from exactbayes.errors import Error


@command(MODELS, test=True, rows=True)
def fit(
    model: options.ModelText,
    given: DataToFit,
    constants: options.Constants = None,
    null: options.Null = None,
    alternative: options.Alternative = None,
    prior_p0: options.PriorP0 = None,
    null_prior: options.NullPrior = None,
    alternative_prior: options.AlternativePrior = None,
    prob: Annotated[
        list[str] | None, text_option(help="Add the probability of an event.", metavar="EVENT")
    ] = None,
    show: Annotated[
        list[str] | None,
        text_option(help="Add the law of an expression of the parameters.", metavar="EXPRESSION"),
    ] = None,
    predict: Annotated[
        list[str] | None,
        text_option(
            help="Add the predictive law of an observation, statistic or defined name.", metavar="STATISTIC"
        ),
    ] = None,
    m: Annotated[
        str, text_option("--m", help="How many future observations that statistic is of.", metavar="COUNTS")
    ] = "1",
    at: Annotated[
        list[str] | None,
        text_option(
            help="A covariate's value or level, or a list, for the prediction.", metavar="NAME=VALUE"
        ),
    ] = None,
    estimate: Annotated[
        list[str] | None, text_option(help="Add the Bayes estimate of an expression.", metavar="EXPRESSION")
    ] = None,
    estimate_loss: Annotated[
        str,
        text_option(
            help="squared (the default), absolute, 0-1, or a formula in value and estimate.", metavar="LOSS"
        ),
    ] = "squared",
    sample: Annotated[
        int | None,
        Option(
            type=IntRange(2, options.MOST_DRAWS),
            help="Draw from the posterior, for --output.",
            metavar="SIZE",
        ),
    ] = None,
    seed: options.Seed = None,
    discounted: Annotated[
        list[str] | None, text_option(help="The power of a variable's likelihood.", metavar="NAME=WEIGHT")
    ] = None,
    by: options.By = None,
    method: Annotated[str | None, text_option(help="Force 'quadrature' or 'closed form'.")] = None,
    *,
    reading: options.Reading,
) -> dict[str, Any]:
    """Fit a model to data, and test a null hypothesis."""
    built = options.read_model(model, constants)
    data = with_discounts(given.keywords(reading, built.graph), discounted)
    posterior = built.fit(by=by or None, method=method, **without_options(data, "by", "method"))

    results: dict[str, Any] = {"posterior": posterior}
    hypotheses = (null, alternative, prior_p0, null_prior, alternative_prior)
    if any(each is not None for each in hypotheses):
        test = posterior.test(*hypotheses)
        results = {"test": test}
        if len(built.parameters) > 1:
            with suppress(Error):
                results["summary"] = test.posterior.summary()
        if test.hypotheses.null.point is None and test.hypotheses.alternative.point is None:
            # Regions may have priors of their own, with which the further answers must agree.
            posterior = test.posterior if prob or show or predict or estimate or sample else posterior
    labelled = (*built.graph.codings, *built.graph.indexes)
    covariates = {
        name: labels(value) if name in labelled else numbers(value)
        for name, value in assignments(at, "--at").items()
    }
    without_options(covariates, "m", "statistic")
    results |= {f"law of {expression}": posterior[expression] for expression in show or ()}
    results |= {
        f"predictive law of {each}": posterior.predict(each, numbers(m), **covariates)
        for each in predict or ()
    }
    results |= {f"P({event})": posterior.prob(event) for event in prob or ()}
    results |= {f"estimate({each})": posterior.estimate(each, estimate_loss) for each in estimate or ()}
    if sample is None:
        return results
    from exactbayes.inference.draws import Draws

    seed = options.read_seed(seed)
    return results | {DRAWS: Draws.of("the posterior", posterior.sample(sample, seed), seed)}
