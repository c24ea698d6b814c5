"""Everything that `ttest` and `meta_ttest` take as data, brought down to a likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.data import Moments, Table, open_table
from exactbayes.errors import Error
from exactbayes.notation import Binary, Call, Name
from exactbayes.numerics.logs import quiet
from exactbayes.numerics.roots import EPSILON
from exactbayes.procedures import samples as read
from exactbayes.procedures.checks import (
    BY_POSITION,
    LARGEST_STATISTIC,
    Rows,
    refuse_given,
    require_broadcast,
    whole,
)
from exactbayes.procedures.fitted import Context
from exactbayes.procedures.history import History
from exactbayes.procedures.likelihood import Likelihood
from exactbayes.procedures.samples import By, Samples
from exactbayes.procedures.student import TLikelihood, WelchLikelihood
from exactbayes.procedures.summaries import read_summaries
from exactbayes.results import DataUsed

_ONE, _PAIRED, _TWO = "One-sample t-test", "Paired t-test", "Two-sample t-test"
_WELCH = "Two-sample t-test with unequal variances"
_FROM_T = "the standardised effect, with the sign of t"
_CONSTANT = "{} constant: with no variance there is no t. Check the data, or count signs with eb.proportion."


class SeenT(NamedTuple):
    """`unordered` holds the two levels of a group whose order the user did not give."""

    title: str
    likelihood: Likelihood
    sizes: tuple[Real, ...]
    context: Context
    unordered: tuple[str, ...] = ()


def observe_t(
    x: Any = None,
    y: Any = None,
    paired: bool = False,
    mu: Any = None,
    equal_var: bool = True,
    t: Any = None,
    n1: Any = None,
    n2: Any = None,
    mean1: Any = None,
    sd1: Any = None,
    mean2: Any = None,
    sd2: Any = None,
    data: Any = None,
    group: str | None = None,
    levels: Any = None,
    subject: str | None = None,
    by: By = None,
    axis: int | None = None,
) -> SeenT:
    """The arguments are those of `ttest`."""
    if x is not None:
        refuse_given("beside values", t=t, n1=n1, n2=n2, mean1=mean1, sd1=sd1, mean2=mean2, sd2=sd2)
        samples = _values(x, y, paired, data, group, levels, subject, by, axis)
        seen = _of_samples(
            samples, paired, 0.0 if mu is None else BY_POSITION.number(mu, "mu", np.inf), equal_var
        )
        if group is None or levels is not None:
            return seen
        return seen._replace(unordered=samples.levels)
    if not (y is group is levels is subject is None and axis is None):
        refuse_given("without x", y=y, group=group, levels=levels, subject=subject, axis=axis)
    if n1 is None or (t is None and (mean1 is None or sd1 is None)):
        raise Error(
            "Give the values as x (and y), or t with n1 (and n2), or mean1, sd1 and n1 (and so for 2)."
        )
    if paired and n2 is not None:
        raise Error(
            "Pairs are one sample of differences. Give their number as n1, with their t or mean and sd."
        )
    if t is None:
        given = {"mean1": mean1, "sd1": sd1, "n1": n1, "mean2": mean2, "sd2": sd2, "n2": n2}
        return _of_means(given, data, by, paired, mu, equal_var)
    if not (mean1 is sd1 is mean2 is sd2 is mu is None):
        refuse_given("with t=", mean1=mean1, sd1=sd1, mean2=mean2, sd2=sd2, mu=mu)
    if not equal_var:
        raise Error("With unequal variances t is not enough. Give mean1, sd1, n1, mean2, sd2 and n2.")
    values, rows, source = read_summaries({"t": t, "n1": n1, "n2": n2}, data, by)
    return _of_t(values["t"], values["n1"], values["n2"], paired, rows, source)


def _of_t(t: Any, n1: Any, n2: Any, paired: bool, rows: Rows, source: str | None) -> SeenT:
    t = rows.number(t, "t")
    if n2 is None:
        n1 = rows.count(n1, "n1", 2)
        require_broadcast(t=t, n1=n1)
        context = Context(_FROM_T, _used((n1,), source), rows.labels)
        return SeenT(_PAIRED if paired else _ONE, TLikelihood.of(t, n1), (n1,), context)
    n1, n2 = rows.count(n1, "n1", 1), rows.count(n2, "n2", 1)
    require_broadcast(t=t, n1=n1, n2=n2)
    rows.require(n1 + n2 > 2, "Too few rows: two samples need at least 3 values between them.")
    return SeenT(
        _TWO, TLikelihood.of(t, n1, n2), (n1, n2), Context(_FROM_T, _used((n1, n2), source), rows.labels)
    )


def _used(sizes: Sequence[Real], source: str | None) -> tuple[DataUsed, ...]:
    return tuple(DataUsed(name, whole(n), source=source) for name, n in zip("xy", sizes, strict=False))


def _of_means(given: dict[str, Any], data: Any, by: By, paired: bool, mu: Any, equal_var: bool) -> SeenT:
    second = [given[name] is not None for name in ("mean2", "sd2", "n2")]
    if any(second) and not all(second):
        raise Error("A second sample needs all of mean2, sd2 and n2.")
    values, rows, source = read_summaries({k: v for k, v in given.items() if v is not None}, data, by)
    labels = "12" if all(second) else "1"
    means = [rows.number(values[f"mean{i}"], f"mean{i}") for i in labels]
    sds = [
        rows.positive(values[f"sd{i}"], f"sd{i}, the spread of data that are not constant,") for i in labels
    ]
    sizes = tuple(rows.count(values[f"n{i}"], f"n{i}", 2) for i in labels)
    mu = 0.0 if mu is None else rows.number(mu, "mu")
    parts = zip(("mean", "sd", "n"), (means, sds, sizes), strict=True)
    require_broadcast(
        mu=mu, **{f"{name}{i + 1}": each for name, part in parts for i, each in enumerate(part)}
    )
    squares = [sd**2 * (n - 1) for sd, n in zip(sds, sizes, strict=True)]
    likelihood = _likelihood(means[0] - sum(means[1:]) - mu, squares, sizes, equal_var, rows)
    context = Context(_meaning("xy"[: len(sizes)], mu, equal_var), _used(sizes, source), rows.labels)
    return SeenT(_title(len(sizes), paired, equal_var), likelihood, sizes, context)


def _values(
    x: Any, y: Any, paired: bool, data: Any, group: Any, levels: Any, subject: Any, by: By, axis: int | None
) -> Samples:
    if group is None:
        refuse_given("without group=", levels=levels, subject=subject)
    if data is None:
        refuse_given("without data=", group=group, by=by or None)
        first = read.values_of(x, "x", axis)
        if y is None:
            return read.from_values({"x": [first]}, axis)
        second = read.values_of(y, "y", axis)
        if not paired:
            return read.from_values({"x": [first], "y": [second]}, axis)
        if first.shape != second.shape:
            raise Error(
                f"Paired samples must have one length, but x has {first.size} values and y has {second.size}. "
                "Mark a missing partner with None."
            )
        with np.errstate(over="ignore"):
            pairs = read.from_values({"x - y": [first - second]}, axis)
        return replace(pairs, magnitude=lambda: np.nanmax(np.abs(first), axis))
    refuse_given("with data=", axis=axis)
    table = open_table(data)
    value = read.column(table, x, "x")
    if group is not None:
        refuse_given("with group=, which divides the one column x", y=y)
        if paired != (subject is not None):
            raise Error(
                "To pair the rows of two groups, give both paired=True and the column of pairs as subject=."
            )
        if subject is not None:
            return read.from_subjects(table, value, group, levels, subject, by)
        return read.from_groups(table, [value], group, levels, by, two=True)
    if y is None:
        return read.from_columns(table, {value.id: [value]}, by)
    other = read.column(table, y, "y")
    if other == value:
        raise Error(f"x and y are both the column {value.id}. Name two different columns.")
    if paired:
        pairs = read.from_columns(table, {f"{value.id} - {other.id}": [Binary("-", value, other)]}, by)
        return replace(pairs, magnitude=partial(_magnitude, table, value, other, by))
    return read.from_columns(table, {value.id: [value], other.id: [other]}, by)


def _magnitude(table: Table, value: Name, other: Name, by: By) -> Any:
    sizes = table.moments([Call("abs", (value,)), other], read.columns_of(by), spread=False)
    return sizes.maximum[..., 0]


def _of_samples(samples: Samples, paired: bool, mu: Real, equal_var: bool) -> SeenT:
    rows, moments = samples.rows, samples.moments
    pooled = len(moments) == 2 and equal_var
    samples.require_rows(1 if pooled else 2)
    sizes = tuple(each.n * 1.0 for each in moments)
    require_broadcast(mu=mu, x=sizes[0])
    if pooled:
        rows.require(
            sizes[0] + sizes[1] > 2, "Too few rows: two samples need at least 3 values between them."
        )
        rows.require(
            _varies(moments[0]) | _varies(moments[1]), _CONSTANT, f"{' and '.join(samples.names)} are both"
        )
    for name, each in () if pooled else zip(samples.names, moments, strict=True):
        # The size of the values costs another pass, which only a tiny spread calls for.
        doubtful = np.any(_spread(each) < 1e-6 * np.maximum(np.abs(each.mean[..., 0]), 1.0))
        magnitude = samples.magnitude() if samples.magnitude and doubtful else 0.0
        rows.require(_varies(each, magnitude), _CONSTANT, f"{name} is")
    likelihood = _of_moments(moments, mu, equal_var, rows)
    replay = partial(_replay, samples.history, mu, equal_var) if samples.history and not np.ndim(mu) else None
    context = Context(_meaning(samples.names, mu, equal_var), samples.used, rows.labels, replay)
    return SeenT(_title(len(sizes), paired, equal_var), likelihood, sizes, context)


def _spread(moments: Moments) -> Any:
    return np.sqrt(moments.squares[..., 0] / np.maximum(moments.n, 1))


def _varies(moments: Moments, magnitude: Any = 0.0) -> Any:
    """Differences such as 1.1 - 1.0 and 2.1 - 2.0 are equal but for rounding, which is no spread."""
    return _spread(moments) > 2 * EPSILON * np.maximum(np.abs(moments.mean[..., 0]), magnitude)


def _of_moments(moments: Sequence[Moments], mu: Real, equal_var: bool, rows: Rows) -> Likelihood:
    first = moments[0]
    if len(moments) == 2:
        difference = first.mean_minus(moments[1])[..., 0] - mu
    else:
        difference = (first.origin[..., 0] - mu) + first.offset[..., 0]
    squares, sizes = [each.squares[..., 0] for each in moments], [each.n * 1.0 for each in moments]
    return _likelihood(difference, squares, sizes, equal_var, rows)


@quiet
def _likelihood(
    difference: Any, squares: list[Any], sizes: Sequence[Any], equal_var: bool, rows: Rows
) -> Likelihood:
    shape = TLikelihood.of(0.0, *sizes)
    t = difference / np.sqrt(sum(squares) / shape.df) * np.sqrt(shape.size)
    rows.require(np.abs(t) <= LARGEST_STATISTIC, "t = {} is past the limit of {}.", t, LARGEST_STATISTIC)
    if equal_var:
        return TLikelihood(t if t.ndim else float(t), shape.df, shape.size)
    if len(sizes) == 1:
        raise Error("equal_var=False is for two samples that are not paired.")
    n1, n2 = sizes
    return WelchLikelihood(difference, n1, squares[0] / (n1 - 1), n2, squares[1] / (n2 - 1))


def _replay(history: History, mu: Real, equal_var: bool) -> tuple[Floats, Likelihood]:
    running = history.load().running()
    if len(running) == 2 and equal_var:
        ready = (running[0].n > 0) & (running[1].n > 0) & (_varies(running[0]) | _varies(running[1]))
    else:
        ready = np.all([_varies(each) for each in running], axis=0)
    moments = [each[ready] for each in running]
    return np.sum([each.n for each in moments], axis=0), _of_moments(moments, mu, equal_var, BY_POSITION)


def _title(samples: int, paired: bool, equal_var: bool) -> str:
    return (_PAIRED if paired else _ONE) if samples == 1 else _TWO if equal_var else _WELCH


def _meaning(names: Sequence[str], mu: Real, equal_var: bool) -> str:
    shift = ", less mu," if np.ndim(mu) else f", less {mu:.10g}," if mu else ","
    if len(names) == 1:
        return f"the mean of {names[0]}{shift} over its sd"
    spread = "their common sd" if equal_var else "the root of their mean variance"
    return f"the mean of {names[0]} minus the mean of {names[1]}{shift} over {spread}"
