"""`exactbayes glm`."""

from itertools import product
from typing import Annotated, Any

from exactbayes.cli import options
from exactbayes.cli.app import LINEAR, command
from exactbayes.cli.linear_options import (
    Formula,
    Keep,
    Level,
    follow_up,
    read_inputs,
    read_scales,
    read_terms,
    scale_option,
)
from exactbayes.cli.options import Reading, text_option
from exactbayes.cli.parsing import assignments, names, numbers
from exactbayes.errors import Error

_FAMILIES = (
    "normal (the default), student, lognormal, binomial, poisson, negative-binomial, ordinal, "
    "exponential or weibull."
)


def _column(help: str) -> Any:
    return text_option(help=help, metavar="COLUMN")


@command(LINEAR, test=True, rows=True)
def glm(
    formula: Formula,
    file: options.File = None,
    data: options.Data = None,
    family: Annotated[str, text_option(help=_FAMILIES, metavar="NAME")] = "normal",
    prior: Annotated[
        list[str] | None,
        text_option(
            "--prior", "--priors", help="As in 'age=Normal(0, sd=0.1)' or 'sd=Exp(1)'.", metavar="NAME=LAW"
        ),
    ] = None,
    scale: Annotated[str | None, scale_option("--scale", "the coefficients", "2.5")] = None,
    weights: Annotated[str | None, _column("How often each row occurs.")] = None,
    trials: Annotated[str | None, _column("The trials of binomial counts, or one number for all.")] = None,
    link: Annotated[str | None, text_option(help="logit, probit or cloglog.", metavar="NAME")] = None,
    exposure: Annotated[str | None, _column("What multiplies the mean of counts.")] = None,
    levels: Annotated[
        list[str] | None, text_option(help="The response's levels, from the lowest.", metavar="A,B,C")
    ] = None,
    event: Annotated[str | None, _column("1 where a time ends in the event, 0 where it is censored.")] = None,
    breaks: Annotated[
        str | None, text_option(help="Where the baseline hazard changes.", metavar="TIMES")
    ] = None,
    df: Annotated[
        float | None, text_option("--df", help="For the student family; by default 4.", metavar="NUMBER")
    ] = None,
    null: options.Null = None,
    alternative: options.Alternative = None,
    prior_p0: options.PriorP0 = None,
    submodels: Annotated[
        bool, follow_up("--submodels", help="Compare all subsets of the fixed terms.")
    ] = False,
    keep: Keep = None,
    effect: Annotated[
        list[str] | None,
        follow_up(help="The change in the mean response, as in age=20,30.", metavar="COLUMN[=FROM,TO]"),
    ] = None,
    effect_scale: Annotated[
        str, follow_up(help="difference, ratio or 'odds ratio'.", metavar="SCALE")
    ] = "difference",
    predict: Annotated[
        str | None, follow_up(help="Predict the response in this file's rows.", metavar="FILE")
    ] = None,
    at: Annotated[
        list[str] | None,
        follow_up(help="A column's values: in a row to predict, or for survival.", metavar="NAME=VALUE"),
    ] = None,
    survival: Annotated[
        str | None, follow_up(help="The chance of surviving past these.", metavar="TIMES")
    ] = None,
    until: Annotated[
        str | None, follow_up(help="The mean survival restricted to these.", metavar="TIMES")
    ] = None,
    prob: Annotated[
        list[str] | None, follow_up(help="Add the probability of an event.", metavar="EVENT")
    ] = None,
    show: Annotated[
        list[str] | None, follow_up(help="Add the law of an expression.", metavar="EXPRESSION")
    ] = None,
    level: Level = 0.95,
    text: Annotated[bool, follow_up("--text", help="Add the model in the notation.")] = False,
    *,
    reading: Reading,
) -> dict[str, Any]:
    """Fit a generalised linear, mixed or survival model by formula."""
    from exactbayes import formulas

    formula, table = read_inputs(formula, file, data, reading)
    if keep and not submodels:
        raise Error("--keep names the terms that all of the --submodels have. Give that too.")
    fit = formulas.glm(
        formula,
        table,
        family,
        priors=assignments(prior, "--prior"),
        weights=weights,
        trials=int(trials) if trials and trials.isdecimal() and trials not in table else trials,
        link=link,
        exposure=exposure,
        levels=names(levels),
        event=event,
        breaks=None if breaks is None else numbers(breaks),
        df=df,
        **read_scales(scale=scale),
    )
    results: dict[str, Any] = {}
    if (null, alternative, prior_p0) != (None, None, None):
        results["test"] = fit.test(null, alternative, prior_p0)
    if submodels:
        results["submodels"] = fit.submodels(read_terms(keep, table))
    if predict is not None:
        results["predictions"] = fit.predictions(Reading(decimal=reading.decimal).read(predict), level=level)
    results["posterior"] = fit if level == 0.95 else fit.summary(level=level)

    layout, row = fit.model.layout, dict[str, Any](assignments(at, "--at"))
    for column, value in row.items():
        if "," in value and value not in layout.levels.get(column, ()):
            row[column] = names([value])
    when = {key: numbers(each) for key, each in (("time", survival), ("until", until)) if each is not None}
    for each, times in product(effect or (), [{key: when[key]} for key in when] or [{}]):
        column, _, values = each.partition("=")
        law = fit.effect(column.strip(), names([values] if values else None), effect_scale, **times)
        results[str(law.quantity)] = law
    if "time" in when:
        results["chance of survival"] = fit.survival(when["time"], **row)
    if "until" in when:
        results["restricted mean"] = fit.restricted_mean(when["until"], **row)
    if row and not when:
        results["predictive law"] = law = fit.predict(data=row)
        if layout.kind == "ordinal" and not law.shape:
            for outcome, score in zip(layout.outcomes, fit.model.scores, strict=True):
                results[f"P({layout.response} = {outcome})"] = law.pmf(score)
    results |= {f"law of {expression}": fit[expression] for expression in show or ()}
    results |= {f"P({each})": fit.prob(each) for each in prob or ()}
    return results | ({"written model": fit.model} if text else {})
