"""The A/B test: any number of arms, compared by rate, count, mean, rating or revenue."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from exactbayes.arrays import as_list, plain
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.procedures.ab.arms import LETTERS
from exactbayes.procedures.ab.metrics import ABMetrics
from exactbayes.procedures.ab.outcomes import (
    EventCounts,
    EventRateModel,
    NormalMeans,
    Outcomes,
    Rates,
    Ratings,
    Revenue,
    priors_for,
    rating_weights,
)
from exactbayes.procedures.ab.posterior import ABTest
from exactbayes.procedures.ab.rows import ArmData, summarise_rows
from exactbayes.procedures.ab.segments import Segments
from exactbayes.procedures.ab.split import SampleRatio
from exactbayes.procedures.estimates import EstimateModel
from exactbayes.procedures.inputs.checks import BY_POSITION, BatchIndex, refuse_given, require_broadcast
from exactbayes.procedures.inputs.resolver import By, TableColumns
from exactbayes.procedures.proportions import ProportionModel, checked_counts
from exactbayes.results import DataUsed, recorded

_SUMMARIES = {
    "rate": {"successes", "trials"},
    "count": {"counts", "exposure"},
    "mean": {"means", "sds", "n"},
    "rating": {"ratings"},
    "revenue": {"successes", "trials", "revenue"},
}


@recorded
def abtest(
    successes: Any = None,
    trials: Any = None,
    prior: str | Law | Sequence[str | Law] | None = None,
    *,
    counts: Any = None,
    exposure: Any = None,
    means: Any = None,
    sds: Any = None,
    n: Any = None,
    ratings: Any = None,
    stars: Any = None,
    revenue: Any = None,
    shape: float | None = None,
    data: Any = None,
    value: str | Sequence[str] | None = None,
    kind: str | Sequence[str] | None = None,
    success: Any = None,
    group: str | None = None,
    levels: Any = None,
    control: Any = None,
    by: By = None,
    unit: str | None = None,
    covariates: str | Sequence[str] | None = None,
    lower_is_better: bool | str | Sequence[str] = False,
    split: Any = None,
) -> Any:
    """The posterior of the arms `a`, `b`, ..., with each one's chance to be best, expected loss and lift.

    Give one set of summaries, each a list with a number for each arm; further axes in front make a batch. Or give
    `data` with a row for each visitor.

    Args:
        successes: For rates, with `trials`. With `data`, both may be columns, which are added up within each arm.
        prior: The law of each arm, or a list with one for each. By default it is Beta(1, 1) for rates, also within
            revenue; Jeffreys's for counts; flat for means; and the uniform Dirichlet for ratings.
        counts: For rates of events, with the `exposure` of each arm.
        means: For means, with `sds` and the sizes `n`.
        ratings: For each arm, how often it got each of the `stars`, which are 1, 2, ... by default.
        revenue: Each arm's total revenue, with its buyers as `successes` and its visitors as `trials`.
        shape: The shape of the gamma law of one purchase, (mean/sd)^2. Totals need it. From a row for each
            visitor, it is by default measured in each arm.
        value: The column of `data` that holds each visitor's outcome. A list of columns gives `ABMetrics`, with
            a test of each; `kind` may then be a list too.
        kind: What that outcome is: "rate" (the default), "count", "mean", "rating" or "revenue".
        success: For a rate, the outcome that counts, unless that is 1, yes or true.
        group: The column that names each row's arm.
        levels: The arms to compare, in the order a, b, ... With summaries, their labels.
        control: In place of `levels`, the arm that is `a`. The others follow in natural order.
        by: Columns, for one test at each of their levels.
        unit: What is independent, where a row holds several trials or events. By default each "row" is, such as
            a user with many sessions. "trial" says that the rows are only subtotals.
        covariates: Columns that were measured before the arms were assigned. Means are adjusted for them.
        lower_is_better: Whether the best arm is the lowest. With several metrics, the names of those for which it is.
        split: The planned share of each arm, in the order a, b, ... The printout says if the arms' sizes are far
            from it. By default the shares are equal.

    Returns:
        An `ABTest`; or `ABMetrics`, for a list of columns.
    """
    covariates = [] if covariates is None else as_list(covariates)
    given = {"successes": successes, "trials": trials, "counts": counts, "exposure": exposure, "means": means}
    given |= {"sds": sds, "n": n, "ratings": ratings, "revenue": revenue}
    given = {name: summary for name, summary in given.items() if summary is not None}
    if data is None:
        refuse_given(
            "without data=",
            value=value,
            success=success,
            group=group,
            control=control,
            by=by or None,
            unit=unit,
            covariates=covariates or None,
        )
        arms = ArmData(given | ({} if stars is None else {"stars": stars}), levels, BY_POSITION, None)
        (is_lower,) = _directions(lower_is_better, [None], str)
        return _test(arms, kind, prior, shape, stars, is_lower, split)
    columns, are_several = TableColumns(data, by), isinstance(value, list | tuple)
    metrics: list[Any] = (
        columns.names_of(value, "value") if are_several else [value and columns.name_of(value, "value")]
    )
    kinds = as_list(kind) * (1 if isinstance(kind, list | tuple) else len(metrics))
    if len(kinds) != len(metrics):
        raise Error(
            f"Give one kind= for all of the {len(metrics)} metrics, or one for each, not {len(kinds)}."
        )
    earlier = columns.names_of(covariates, "covariates") if covariates else []
    design = group, levels, control, unit
    directions, tests = _directions(lower_is_better, metrics, columns.table.find), {}
    for metric, own, is_lower in zip(metrics, kinds, directions, strict=True):
        # Among metrics of several kinds, an option goes to those that can use it.
        options = {"rate": success, "rating": stars, "revenue": shape, "mean": earlier}
        outcome, scale, purchase, held = (
            option if own == user or user not in kinds else None for user, option in options.items()
        )
        try:
            arms = summarise_rows(
                columns, dict(given), metric, own, outcome, scale, purchase, *design, held or []
            )
            tests[metric] = _test(arms, own, prior, purchase, scale, is_lower, split)
        except Error as refusal:
            if not are_several:
                raise
            raise Error(f"For {metric}: {refusal}") from None
    return ABMetrics(tests) if are_several else tests[metrics[0]]


def _directions(
    lower_is_better: Any, metrics: Sequence[str | None], find: Callable[[str], str]
) -> list[bool]:
    """For each metric, whether lower is better."""
    each = as_list(False if lower_is_better is None else lower_is_better)
    if all(isinstance(one, bool | np.bool_) for one in each) and len(each) in (1, len(metrics)):
        return [bool(one) for one in each] * (len(metrics) // len(each))
    named = {find(one) if isinstance(one, str) else one for one in each}
    if not named <= set(metrics) - {None}:
        raise Error("lower_is_better= is True or False, or names some of the columns in value=.")
    return [metric in named for metric in metrics]


def _test(
    arms: ArmData, kind: Any, prior: Any, shape: float | None, stars: Any, lower_is_better: bool, split: Any
) -> ABTest:
    found = _kind_of(arms.summaries.keys() - {"stars", "shape"})
    if kind not in (None, found):
        raise Error(f'These summaries are for kind="{found}", not {kind!r}.')
    refuse_given(
        f"for a {found}",
        shape=None if found == "revenue" else shape,
        stars=None if found == "rating" else stars,
    )
    outcomes = _outcomes_of(arms, found, prior, shape)
    if isinstance(outcomes, Revenue):
        arms.rows.require(
            (purchases := outcomes.successes / outcomes.design_effect) * outcomes.shape > 1,
            "Too few rows: with {} purchases in an arm, its mean purchase has no finite estimate.",
            purchases,
        )
    labels = [
        str(label) for label in (LETTERS[: outcomes.arms] if arms.labels is None else as_list(arms.labels))
    ]
    if len(set(labels)) != outcomes.arms or len(labels) != outcomes.arms:
        raise Error(f"levels= must give a different label to each of the {outcomes.arms} arms.")
    sizes = np.moveaxis(outcomes.sizes if found == "count" else outcomes.sizes.astype(int), -1, 0)
    names = [f"exposure of {label}" for label in labels] if found == "count" else labels
    used = arms.used or tuple(DataUsed(name, plain(size)) for name, size in zip(names, sizes, strict=True))
    every = arms.unselected and partial(_every_segment, arms, found, shape)
    return ABTest(
        outcomes, labels, used, arms.rows.labels, lower_is_better, _split(arms, outcomes, split), every
    )


def _outcomes_of(arms: ArmData, kind: str, prior: Any, shape: float | None) -> Outcomes:
    outcomes = _outcomes(kind, arms.summaries, prior, shape, arms.rows)
    if arms.units:
        outcomes = outcomes.across(arms.units)
    return replace(outcomes, adjustment=arms.adjustment) if isinstance(outcomes, NormalMeans) else outcomes


def _every_segment(arms: ArmData, kind: str, shape: float | None) -> Segments:
    """To pool only those that could be tested alone would select on the outcome."""
    every = arms.unselected or arms
    if kind == "mean":
        every.rows.require(
            every.summaries["sds"] > 0,
            "an arm's values are all the same, so they have no normal likelihood, and to leave them out would bias "
            "the other lifts. Join the small segments, or take the outcome as a rate, count, rating or revenue.",
        )
        every = arms
    return Segments(_outcomes_of(every, kind, None, shape), every.rows.labels, every.used or ())


def _split(arms: ArmData, outcomes: Outcomes, planned: Any) -> SampleRatio | None:
    """What was randomised is the rows, where an arm has several that are units; else the visitors or trials."""
    if arms.units and arms.units.rows.max() > 1:
        return SampleRatio.of(arms.units.rows, planned)
    if outcomes.kind != "count":
        return SampleRatio.of(outcomes.sizes, planned)
    refuse_given("with totals of exposure, which do not say how many units each arm has", split=planned)
    return None


def _kind_of(given: set[str]) -> str:
    for kind, needed in _SUMMARIES.items():
        if needed == given:
            return kind
    raise Error(
        "Give successes and trials; or counts and exposure; or means, sds and n; or ratings; or successes, trials "
        "and revenue. Or give data= with value= and group=."
    )


def _outcomes(
    kind: str, given: dict[str, Any], prior: Any, shape: float | None, rows: BatchIndex
) -> Outcomes:
    if kind == "rating":
        return _ratings(given, prior, rows)
    if kind == "count":
        counts, exposure = _for_arms(
            counts=rows.count(given["counts"], "counts"),
            exposure=rows.positive(given["exposure"], "exposure"),
        )
        return EventCounts(
            () if prior is None else priors_for(EventRateModel, prior, counts.shape[-1]), exposure, counts
        )
    if kind == "mean":
        n, means, sds = _for_arms(
            n=rows.count(given["n"], "n", 3),
            means=rows.number(given["means"], "means"),
            sds=rows.positive(given["sds"], "each sd, the spread of data that are not constant,"),
        )
        return NormalMeans(
            () if prior is None else priors_for(EstimateModel, prior, n.shape[-1]), n, means, sds
        )
    k, n = checked_counts(given["successes"], given["trials"], rows)
    if kind == "rate":
        k, n = _for_arms(successes=k, trials=n)
        return Rates(priors_for(ProportionModel, prior, n.shape[-1]), n, k)
    if shape is None and "shape" not in given:
        raise Error(
            "Totals do not say how much purchases vary, and the answer depends on that. Give shape=, which is "
            "(mean/sd)^2 of one purchase and 1 if they are exponential; or give data= with a row for each visitor."
        )
    shapes = given["shape"] if shape is None else float(BY_POSITION.positive(shape, "shape"))
    k, n, revenue = _for_arms(successes=k, trials=n, revenue=rows.number(given["revenue"], "revenue"))
    rows.positive(np.where(k > 0, revenue, 1.0), "revenue")
    rows.require((k > 0) | (revenue == 0), "an arm with 0 purchases cannot have a revenue of {}.", revenue)
    return Revenue(
        priors_for(ProportionModel, prior, n.shape[-1]), n, k, revenue, np.broadcast_to(shapes, k.shape)
    )


def _ratings(given: dict[str, Any], prior: Any, rows: BatchIndex) -> Ratings:
    counts = np.array(rows.count(given["ratings"], "each count of ratings"))
    if counts.ndim < 2 or counts.shape[-1] < 2:
        raise Error("ratings has a list for each arm, with a count for each of two or more ratings.")
    stars = np.array(BY_POSITION.number(given.get("stars", np.arange(1.0, counts.shape[-1] + 1)), "stars"))
    if stars.shape != counts.shape[-1:] or not np.all(np.diff(stars) > 0):
        raise Error(f"stars must be {counts.shape[-1]} rising numbers: the value of each rating.")
    return Ratings((), _for_arms(n=counts.sum(axis=-1))[0], counts, stars, rating_weights(prior, stars.size))


def _for_arms(**summaries: Any) -> list[Any]:
    require_broadcast(**summaries)
    arrays = [np.array(each) for each in np.broadcast_arrays(*map(np.atleast_1d, summaries.values()))]
    if not 2 <= arrays[0].shape[-1] <= len(LETTERS):
        raise Error(f"An A/B test has from 2 to {len(LETTERS)} arms, not {arrays[0].shape[-1]}.")
    return arrays
