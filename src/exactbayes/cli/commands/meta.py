"""`exactbayes meta`."""

from typing import Annotated, Any

from exactbayes.cli import options
from exactbayes.cli.app import LINEAR, command
from exactbayes.cli.linear_options import Questions, follow_up, read_terms
from exactbayes.cli.options import Reading, column_option, text_option
from exactbayes.cli.parsing import assignments, number, numbers
from exactbayes.cli.standard_options import Sides
from exactbayes.errors import Error


def _flag(name: str, help: str) -> Any:
    return text_option(name, help=help, metavar="")


@command(LINEAR, test=True)
def meta(
    file: options.File = None,
    effect: Annotated[
        str | None, column_option("Each study's estimate. With no file, columns are lists: 0.1,0.3.")
    ] = None,
    se: Annotated[str | None, column_option("Its standard error.", "--se")] = None,
    events: Annotated[str | None, column_option("Counts, for log odds or their ratios.")] = None,
    trials: Annotated[str | None, column_option("What they are out of.")] = None,
    control_events: Annotated[str | None, column_option("The controls' counts.")] = None,
    control_trials: Annotated[str | None, column_option("What those are out of.")] = None,
    mean: Annotated[str | None, column_option("An arm's mean.")] = None,
    sd: Annotated[str | None, column_option("Its standard deviation.", "--sd")] = None,
    n: Annotated[str | None, column_option("Its size, or the pairs behind a correlation.", "--n")] = None,
    control_mean: Annotated[str | None, column_option("The controls' mean.")] = None,
    control_sd: Annotated[str | None, column_option("Their standard deviation.")] = None,
    control_n: Annotated[str | None, column_option("Their number.")] = None,
    standardised: Annotated[
        bool, _flag("--standardised", "Effects are standardised mean differences.")
    ] = False,
    r: Annotated[str | None, column_option("Correlations.", "--r")] = None,
    labels: Annotated[str | None, column_option("The rows' names.")] = None,
    study: Annotated[str | None, column_option("The study, where one has several rows.")] = None,
    treatment: Annotated[str | None, column_option("With one row an arm, its treatment: a network.")] = None,
    reference: Annotated[
        str | None, text_option(help="What a network's effects are against.", metavar="NAME")
    ] = None,
    moderators: Annotated[list[str] | None, column_option("What the effect may depend on.")] = None,
    prior: Annotated[str | None, text_option(help="Of the pooled effect.", metavar="LAW")] = None,
    heterogeneity: Annotated[str | None, text_option(help="The prior of tau.", metavar="LAW")] = None,
    priors: Annotated[
        list[str] | None, text_option(help="Of any other parameter.", metavar="NAME=LAW")
    ] = None,
    average: Annotated[bool, _flag("--average", "Average over no effect and no heterogeneity.")] = False,
    bias: Annotated[bool, _flag("--bias", "Average over models of publication bias.")] = False,
    *,
    sides: Sides,
    models: Annotated[bool, follow_up("--models", help="List the models that are averaged.")] = False,
    leave_one_out: Annotated[bool, follow_up("--leave-one-out", help="Fit without each study.")] = False,
    cumulative: Annotated[bool, follow_up("--cumulative", help="Add the studies one by one.")] = False,
    league: Annotated[bool, follow_up("--league", help="Every contrast of a network.")] = False,
    ranks: Annotated[
        str | None,
        follow_up(
            help="Rank a network's treatments: the highest effect first, or the lowest.",
            metavar="highest|lowest",
        ),
    ] = None,
    inconsistency: Annotated[
        bool, follow_up("--inconsistency", help="Direct against indirect evidence.")
    ] = False,
    predict: Annotated[
        str | None, follow_up(help="A new study's law, as in logistic(theta).", metavar="EXPRESSION")
    ] = None,
    at: Annotated[
        list[str] | None, follow_up(help="Its moderators, or its treatment.", metavar="NAME=VALUE")
    ] = None,
    approximate: Annotated[
        str | None, follow_up(help="That law as a named mixture, as in Beta,3.", metavar="FAMILY[,PARTS]")
    ] = None,
    questions: Questions,
    reading: Reading,
) -> dict[str, Any]:
    """Pool several studies: meta-analysis, publication bias, networks."""
    import exactbayes as eb

    table = reading.read(file)
    given: dict[str, Any] = {"effect": effect, "se": se, "events": events, "trials": trials, "r": r}
    given |= {
        "control_events": control_events,
        "control_trials": control_trials,
        "mean": mean,
        "sd": sd,
        "n": n,
    }
    given |= {"control_mean": control_mean, "control_sd": control_sd, "control_n": control_n}
    named: dict[str, Any] = {"labels": labels, "study": study, "treatment": treatment}
    if table is None:
        given = {name: each and numbers(each) for name, each in given.items()}
        named = {name: each and each.split(",") for name, each in named.items()}
    if (league or ranks or inconsistency) and treatment is None:
        raise Error("--league, --ranks and --inconsistency are for a network. Give --study and --treatment.")
    if ranks not in (None, "highest", "lowest"):
        raise Error("Say which effect is best: --ranks highest, or --ranks lowest.")
    if models and not (average or bias):
        raise Error("--models lists those of --average or --bias. Give one of them too.")
    fit = eb.meta(
        data=table,
        **given,
        **named,
        standardised=standardised,
        reference=reference,
        moderators=read_terms(moderators, table) if table else moderators,
        prior=prior,
        heterogeneity=heterogeneity,
        priors=assignments(priors, "--priors"),
        average=average,
        bias=bias,
    )
    results = sides.test(fit)
    wanted = {
        "leave_one_out": leave_one_out,
        "cumulative": cumulative,
        "league": league,
        "inconsistency": inconsistency,
    }
    results |= {
        name.replace("_", " "): getattr(fit, name)(level=questions.level)
        for name, each in wanted.items()
        if each
    }
    if ranks:
        results["ranks"] = fit.ranks(lower_is_better=ranks == "lowest")
    if models:
        results["models"] = fit.models
    results["posterior"] = questions.posterior(fit)
    if predict or at or approximate:
        row = {k: number(v) if k in fit.rows.moderators else v for k, v in assignments(at, "--at").items()}
        results["new study"] = law = fit.predict(predict or "theta", **row)
        if approximate:
            family, _, parts = approximate.partition(",")
            results["approximation"] = law.approximate(
                family, int(parts) if parts.isdecimal() else parts or 1
            )
    return results | questions.answers(fit)
