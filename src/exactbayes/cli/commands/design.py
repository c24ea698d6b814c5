"""`exactbayes power`, `sample-size` and the other questions about a design."""

from typing import TYPE_CHECKING, Annotated, Any

from exactbayes.cli.data_options import GivenData
from exactbayes.cli.design_options import (
    At,
    DesignOptions,
    Looks,
    N,
    design_command,
    grid,
    observed,
    scenarios,
    schedule,
    sizes,
    truths,
)
from exactbayes.cli.options import text_option
from exactbayes.cli.parameters import Option
from exactbayes.cli.parsing import number, numbers

if TYPE_CHECKING:
    from exactbayes.design import How
    from exactbayes.results import Result

WantedPower = Annotated[float, text_option("--power", help="The wanted chance; 0.8 by default.", metavar="P")]
WantedSize = Annotated[
    float, text_option("--size", help="The type I error to hold; 0.05 by default.", metavar="P")
]


@design_command()
def power(
    plan: DesignOptions,
    how: "How",
    n: N = None,
    looks: Looks = None,
    at: At = None,
    scenario: Annotated[
        list[str] | None,
        text_option("--scenario", help="As in 'hoped: a=0.3, b=0.5'.", metavar="NAME:VALUES"),
    ] = None,
) -> "Result":
    """The chance to reject and to accept, at true values or under a design prior. Repeat --reject to compare rules."""
    from exactbayes.design import PowerCurves

    asked: dict[str, Any] = schedule(n, looks) | {"at": truths(at)} | dict(how)
    if scenario:
        return plan.design().power(scenarios=scenarios(scenario) or {}, **asked)
    curves = {rule: design.power(**asked) for rule, design in plan.designs().items()}
    return PowerCurves(curves) if len(curves) > 1 else curves.popitem()[1]


@design_command()
def size(plan: DesignOptions, how: "How", n: N = None, looks: Looks = None, at: At = None) -> "Result":
    """The largest type I error over the null. --at confines some parameters."""
    return plan.design().size(**schedule(n, looks), at=truths(at), **how)


@design_command("region", "boundaries")
def region(plan: DesignOptions, n: N = None, looks: Looks = None) -> "Result":
    """The values of the sufficient statistic that reject and that accept, at each look."""
    return plan.design().region(**schedule(n, looks))


@design_command()
def sample_size(
    plan: DesignOptions,
    how: "How",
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
    return plan.design().sample_size(power, truths(at), outcome, ratio, looks=spacing, max_n=max_n, **how)


@design_command()
def smallest_effect(
    plan: DesignOptions, how: "How", n: N = None, looks: Looks = None, power: WantedPower = 0.8, at: At = None
) -> "Result":
    """The true value nearest to the null that a study detects. --at gives every other parameter."""
    return plan.design().smallest_effect(**schedule(n, looks), power=power, at=truths(at), **how)


@design_command()
def calibrate(
    plan: DesignOptions,
    how: "How",
    n: N = None,
    looks: Looks = None,
    size: WantedSize = 0.05,
    at: At = None,
    comparison: Annotated[
        int,
        text_option("--comparison", help="Which comparison of the rule to move, from 0.", metavar="INDEX"),
    ] = 0,
) -> "Result":
    """The most lenient threshold that holds the type I error."""
    return plan.design().calibrate(
        **schedule(n, looks), size=size, at=truths(at), comparison=comparison, **how
    )


@design_command()
def search(
    plan: DesignOptions,
    how: "How",
    over: Annotated[
        list[str],
        text_option(
            "--over", help="As in level=0.9:0.99:0.01, or 'looks=10,29;13,43'.", metavar="NAME=VALUES"
        ),
    ],
    n: N = None,
    looks: Looks = None,
    at: At = None,
    size: WantedSize = 0.05,
    power: Annotated[
        float | None, text_option("--power", help="Find the smallest design with this power.", metavar="P")
    ] = None,
    null_at: Annotated[
        list[str] | None,
        text_option("--null-at", help="Confine the null to these values.", metavar="NAME=VALUES"),
    ] = None,
) -> "Result":
    """The best design of a grid of constants and looks, of those that hold the type I error."""
    asked: dict[str, Any] = {
        "n": sizes(n, "--n"),
        "looks": sizes(looks, "--looks"),
        "null_at": truths(null_at),
    }
    return plan.design().search(over=grid(over), at=truths(at), size=size, power=power, **asked, **how)


@design_command()
def misleading_evidence(
    plan: DesignOptions, how: "How", n: N = None, looks: Looks = None, at: At = None
) -> "Result":
    """The chance to reject a true null and to accept a false one, under each hypothesis's prior."""
    return plan.design().misleading_evidence(**schedule(n, looks), at=truths(at), **how)


@design_command()
def bayes_factor(
    plan: DesignOptions,
    how: "How",
    n: N = None,
    at: At = None,
    log: Annotated[bool, Option("--log", help="Give the law of its natural log.")] = False,
) -> "Result":
    """The law of the Bayes factor that a study will give."""
    return plan.design().bayes_factor(sizes(n, "--n"), truths(at), log=log, **how)


@design_command()
def p_value(plan: DesignOptions, how: "How", given: GivenData, at: At = None) -> "Result":
    """The largest chance, over the null, of data that the rule finds at least as extreme as these."""
    design = plan.design()
    return design.p_value(observed(given, plan, design), at=truths(at), **how)


@design_command()
def predictive_power(
    plan: DesignOptions,
    how: "How",
    given: GivenData,
    n: N = None,
    date: Annotated[
        float | None, text_option("--date", help="With --accrual, today's date.", metavar="DATE")
    ] = None,
    lost: Annotated[
        str | None,
        text_option("--lost", help="For each censored time, 1 if it is no longer followed.", metavar="FLAGS"),
    ] = None,
) -> "Result":
    """The chance that the last look, of size --n, will reject, given the data so far."""
    design = plan.design()
    today: dict[str, Any] = {} if date is None else {"date": date}
    today |= {} if lost is None else {"lost": [number(each) != 0 for each in lost.split(",")]}
    return design.predictive_power(sizes(n, "--n"), observed(given, plan, design), **today, **how)
