"""`exactbayes abtest`."""

from typing import Annotated, Any

from exactbayes.cli.app import TESTS, command
from exactbayes.cli.options import text_option
from exactbayes.cli.parameters import Option
from exactbayes.cli.parsing import names
from exactbayes.cli.standard_options import (
    DataFile,
    Group,
    Levels,
    Sides,
    Success,
    read_columns,
    read_matrix,
    read_number,
    read_values,
    values_option,
)
from exactbayes.errors import Error


@command(TESTS, test=True)
def abtest(
    source: DataFile,
    value: Annotated[
        list[str] | None,
        text_option("--value", help="The column of each visitor's outcome; or several.", metavar="COLUMNS"),
    ] = None,
    kind: Annotated[
        list[str] | None,
        text_option(
            "--kind",
            help="What each is: rate (the default), count, mean, rating or revenue.",
            metavar="KINDS",
        ),
    ] = None,
    covariates: Annotated[
        list[str] | None,
        text_option("--covariates", help="Earlier measurements to adjust a mean for.", metavar="COLUMNS"),
    ] = None,
    lower_is_better: Annotated[bool, Option("--lower-is-better", help="The best arm is the lowest.")] = False,
    lower: Annotated[
        list[str] | None,
        text_option(
            "--lower", help="Among several metrics, those in which lower is better.", metavar="COLUMNS"
        ),
    ] = None,
    split: Annotated[
        str | None,
        text_option("--split", help="The arms' planned shares; by default equal.", metavar="NUMBERS"),
    ] = None,
    shrink: Annotated[bool, Option("--shrink", help="Shrink the lifts of --by toward each other.")] = False,
    spread: Annotated[
        str | None,
        text_option("--spread", help="With --shrink, the prior of the segments' sd.", metavar="LAW"),
    ] = None,
    success: Success = None,
    group: Group = None,
    levels: Levels = None,
    control: Annotated[
        str | None, text_option("--control", help="The arm that is a, in place of --levels.", metavar="LABEL")
    ] = None,
    successes: Annotated[
        str | None, values_option("--successes", help="Each arm's successes, or buyers.")
    ] = None,
    trials: Annotated[str | None, values_option("--trials", help="Each arm's trials, or visitors.")] = None,
    unit: Annotated[
        str | None,
        text_option(
            "--unit", help="What is independent: each row (the default), or each trial in it.", metavar="UNIT"
        ),
    ] = None,
    revenue: Annotated[str | None, values_option("--revenue", help="Each arm's total revenue.")] = None,
    shape: Annotated[
        str | None,
        text_option("--shape", help="(mean/sd)^2 of one purchase; rows give it.", metavar="NUMBER"),
    ] = None,
    counts: Annotated[str | None, values_option("--counts", help="Each arm's events.")] = None,
    exposure: Annotated[str | None, values_option("--exposure", help="Each arm's exposure.")] = None,
    means: Annotated[str | None, text_option("--means", help="Each arm's mean.", metavar="NUMBERS")] = None,
    sds: Annotated[
        str | None, text_option("--sds", help="Each arm's standard deviation.", metavar="NUMBERS")
    ] = None,
    n: Annotated[str | None, text_option("--n", help="Each arm's size.", metavar="NUMBERS")] = None,
    ratings: Annotated[
        str | None,
        text_option(
            "--ratings", help="Each arm's count of each rating, as in '1,3,9;0,4,8'.", metavar="ROWS"
        ),
    ] = None,
    stars: Annotated[
        str | None,
        text_option("--stars", help="The value of each rating; 1, 2, ... by default.", metavar="NUMBERS"),
    ] = None,
    prior: Annotated[
        list[str] | None,
        text_option("--prior", help="The prior of every arm; or, repeated, of each.", metavar="LAW"),
    ] = None,
    *,
    sides: Sides,
) -> Any:
    """Each arm's chance to be best, expected loss and lift. With --null, also a test, such as of b <= a."""
    from exactbayes.procedures.ab import abtests

    if lower and lower_is_better:
        raise Error("Give --lower-is-better for every metric, or --lower for some, and not both.")
    kinds = names(kind)
    arms = abtests.abtest(
        means=read_values(means),
        sds=read_values(sds),
        n=read_values(n),
        ratings=ratings and read_matrix(ratings),
        stars=read_values(stars),
        shape=read_number(shape),
        prior=prior[0] if prior and len(prior) == 1 else prior,
        value=read_columns(value, source.table),
        kind=kinds[0] if kinds and len(kinds) == 1 else kinds,
        covariates=read_columns(covariates, source.table),
        lower_is_better=read_columns(lower, source.table) or lower_is_better,
        split=read_values(split),
        success=success,
        group=group,
        levels=names(levels),
        control=control,
        unit=unit,
        **source.arguments(
            successes=successes, trials=trials, revenue=revenue, counts=counts, exposure=exposure
        ),
    )
    if shrink or spread:
        if not hasattr(arms, "shrunk") or sides != Sides():
            raise Error("--shrink takes one metric, and no hypothesis.")
        return {"segments": arms.shrunk(spread), "arms": arms}
    return sides.test(arms) | {"arms": arms}
