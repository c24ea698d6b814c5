"""`exactbayes power`, `sample-size` and the other questions about a design."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from exactbayes.cli.design_options import (
    At,
    Looks,
    N,
    Observations,
    Plan,
    design_command,
    schedule,
    sizes,
    truths,
)
from exactbayes.cli.options import text_option
from exactbayes.cli.parsing import numbers

if TYPE_CHECKING:
    from exactbayes.results import Result

WantedPower = Annotated[float, text_option("--power", help="The wanted chance; 0.8 by default.", metavar="P")]


@design_command()
def power(plan: Plan, n: N = None, looks: Looks = None, at: At = None) -> "Result":
    """The chance to reject and to accept, at true values or under a design prior. Repeat --reject to compare rules."""
    from exactbayes.design import PowerCurves

    asked: dict[str, Any] = schedule(n, looks) | {"at": truths(at)} | dict(plan.how)
    curves = {rule: design.power(**asked) for rule, design in plan.designs().items()}
    return PowerCurves(curves) if len(curves) > 1 else curves.popitem()[1]


@design_command()
def size(plan: Plan, n: N = None, looks: Looks = None, at: At = None) -> "Result":
    """The largest type I error over the null. --at confines some parameters."""
    return plan.design().size(**schedule(n, looks), at=truths(at), **plan.how)


@design_command("region", "boundaries")
def region(plan: Plan, n: N = None, looks: Looks = None) -> "Result":
    """The values of the sufficient statistic that reject and that accept, at each look."""
    return plan.design().region(**schedule(n, looks))


@design_command()
def sample_size(
    plan: Plan,
    at: At = None,
    power: WantedPower = 0.8,
    outcome: Annotated[str, text_option("--outcome", help="reject (the default) or accept.")] = "reject",
    ratio: Annotated[
        float | None,
        text_option("--ratio", help="The second group's size over the first's.", metavar="RATIO"),
    ] = None,
    looks: Annotated[
        str | None,
        text_option(
            "--looks", help="A number of looks, or their fractions of n, as in 0.5,1.", metavar="LOOKS"
        ),
    ] = None,
    max_n: Annotated[
        int | None, text_option("--max-n", help="The largest size to try.", metavar="SIZE")
    ] = None,
) -> "Result":
    """The sample size that gives a wanted chance to reject, or to accept."""
    spacing = (
        None if looks is None else int(looks) if looks.isdecimal() and len(looks) < 9 else numbers(looks)
    )
    return plan.design().sample_size(
        power, truths(at), outcome, ratio, looks=spacing, max_n=max_n, **plan.how
    )


@design_command()
def smallest_effect(
    plan: Plan, n: N = None, looks: Looks = None, power: WantedPower = 0.8, at: At = None
) -> "Result":
    """The true value nearest to the null that a study detects. --at gives every other parameter."""
    return plan.design().smallest_effect(**schedule(n, looks), power=power, at=truths(at), **plan.how)


@design_command()
def calibrate(
    plan: Plan,
    n: N = None,
    looks: Looks = None,
    size: Annotated[
        float, text_option("--size", help="The type I error to hold; 0.05 by default.", metavar="P")
    ] = 0.05,
    at: At = None,
    comparison: Annotated[
        int,
        text_option("--comparison", help="Which comparison of the rule to move, from 0.", metavar="INDEX"),
    ] = 0,
) -> "Result":
    """The most lenient threshold that holds the type I error."""
    return plan.design().calibrate(
        **schedule(n, looks), size=size, at=truths(at), comparison=comparison, **plan.how
    )


@design_command()
def misleading_evidence(plan: Plan, n: N = None, looks: Looks = None, at: At = None) -> "Result":
    """The chance to reject a true null and to accept a false one, under each hypothesis's prior."""
    return plan.design().misleading_evidence(**schedule(n, looks), at=truths(at), **plan.how)


@design_command()
def bayes_factor(
    plan: Plan,
    n: N = None,
    at: At = None,
    log: Annotated[bool, Option("--log", help="Give the law of its natural log.")] = False,
) -> "Result":
    """The law of the Bayes factor that a study will give."""
    return plan.design().bayes_factor(sizes(n, "--n"), truths(at), log=log, **plan.how)


@design_command()
def p_value(plan: Plan, observations: Observations, at: At = None) -> "Result":
    """The largest chance, over the null, of data that the rule finds at least as extreme as these."""
    design = plan.design()
    return design.p_value(observations.keywords(design), at=truths(at), **plan.how)


@design_command()
def predictive_power(plan: Plan, observations: Observations, n: N = None) -> "Result":
    """The chance that the last look, of size --n, will reject, given the data so far."""
    design = plan.design()
    return design.predictive_power(sizes(n, "--n"), observations.keywords(design), **plan.how)
