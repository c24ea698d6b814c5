"""`exactbayes glm`."""

from itertools import product
from typing import Annotated, Any

from exactbayes.cli import options
from exactbayes.cli.app import LINEAR, command
from exactbayes.cli.linear_options import (
    Formula,
    Keep,
    Questions,
    follow_up,
    read_inputs,
    read_scales,
    read_terms,
    scale_option,
)
from exactbayes.cli.options import Reading, column_option, text_option
from exactbayes.cli.parsing import assignments, names, numbers
from exactbayes.cli.standard_options import Sides
from exactbayes.errors import Error

_FAMILIES = (
    "normal (the default), student, lognormal, binomial, poisson, negative-binomial, ordinal, "
    "exponential or weibull."
)


@command(LINEAR, test=True, rows=True)
def glm(
    formula: Formula,
    file: options.File = None,
    family: Annotated[str, text_option(help=_FAMILIES, metavar="NAME")] = "normal",
    prior: Annotated[
        list[str] | None,
        text_option(
            "--prior", "--priors", help="As in 'age=Normal(0, sd=0.1)' or 'sd=Exp(1)'.", metavar="NAME=LAW"
        ),
    ] = None,
    scale: Annotated[str | None, scale_option("--scale", "the coefficients", "2.5")] = None,
    weights: Annotated[str | None, column_option("How often each row occurs.")] = None,
    trials: Annotated[
        str | None, column_option("The trials of binomial counts, or one number for all.")
    ] = None,
    link: Annotated[str | None, text_option(help="logit, probit or cloglog.", metavar="NAME")] = None,
    exposure: Annotated[str | None, column_option("What multiplies the mean of counts.")] = None,
    levels: Annotated[
        list[str] | None, text_option(help="The response's levels, from the lowest.", metavar="A,B,C")
    ] = None,
    event: Annotated[
        str | None, column_option("1 where a time ends in the event, 0 where it is censored.")
    ] = None,
    breaks: Annotated[
        str | None, text_option(help="Where the baseline hazard changes.", metavar="TIMES")
    ] = None,
    df: Annotated[
        float | None, text_option("--df", help="For the student family; by default 4.", metavar="NUMBER")
    ] = None,
    *,
    sides: Sides,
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
    questions: Questions,
    reading: Reading,
) -> dict[str, Any]:
    """Fit a generalised linear, mixed or survival model by formula."""
    from exactbayes import formulas

    formula, table = read_inputs(formula, file, reading)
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
    results = sides.test(fit)
    if submodels:
        results["submodels"] = fit.submodels(read_terms(keep, table))
    if predict is not None:
        results["predictions"] = fit.predictions(
            Reading(decimal=reading.decimal).read(predict), level=questions.level
        )
    results["posterior"] = questions.posterior(fit)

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
    return results | questions.answers(fit)
