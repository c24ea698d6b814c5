"""Everything that `ttest` takes as data, brought down to a likelihood."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.data import Moments
from exactbayes.errors import Error
from exactbayes.numerics.logs import quiet
from exactbayes.numerics.roots import EPSILON
from exactbayes.procedures.inputs.checks import (
    BY_POSITION,
    LARGEST_STATISTIC,
    BatchIndex,
    refuse_given,
    require_broadcast,
    whole,
)
from exactbayes.procedures.inputs.comparing import compared
from exactbayes.procedures.inputs.history import History
from exactbayes.procedures.inputs.resolver import By, TableColumns, Values, resolve
from exactbayes.procedures.inputs.samples import Samples
from exactbayes.procedures.standard.likelihood import Likelihood
from exactbayes.procedures.standard.result import Context, Descriptives
from exactbayes.procedures.standard.written import WrittenTest
from exactbayes.procedures.student.likelihoods import TLikelihood, WelchLikelihood
from exactbayes.results import DataUsed

_ONE, _PAIRED, _TWO = "One-sample t-test", "Paired t-test", "Two-sample t-test"
_WELCH = "Two-sample t-test with unequal variances"
_FROM_T = "the standardised effect, with the sign of t"
_TOO_FEW = "Too few rows: two samples need at least 3 values between them."
# Differences whose spread is under this share of their size may be constant but for rounding.
_SLIGHT_SPREAD = 1e-6
_CONSTANT = "{} constant: with no variance there is no t. Check the data, or count signs with eb.proportion."


class ObservedT(NamedTuple):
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
) -> ObservedT:
    """The arguments are those of `ttest`."""
    given = resolve(data, by, axis)
    if x is not None:
        refuse_given("beside values", t=t, n1=n1, n2=n2, mean1=mean1, sd1=sd1, mean2=mean2, sd2=sd2)
        samples = compared(given, x, y, paired, group, levels, subject)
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
        summaries = {"mean1": mean1, "sd1": sd1, "n1": n1, "mean2": mean2, "sd2": sd2, "n2": n2}
        return _of_means(given, summaries, paired, mu, equal_var)
    if not (mean1 is sd1 is mean2 is sd2 is mu is None):
        refuse_given("with t=", mean1=mean1, sd1=sd1, mean2=mean2, sd2=sd2, mu=mu)
    if not equal_var:
        raise Error("With unequal variances t is not enough. Give mean1, sd1, n1, mean2, sd2 and n2.")
    values, rows = given.summaries({"t": t, "n1": n1, "n2": n2})
    t, n1 = rows.number(values["t"], "t"), rows.count(values["n1"], "n1", 2 if n2 is None else 1)
    if n2 is not None:
        n2 = rows.count(values["n2"], "n2", 1)
    require_broadcast(t=t, n1=n1, n2=n2)
    sizes = (n1,) if n2 is None else (n1, n2)
    if n2 is not None:
        rows.require(n1 + n2 > 2, _TOO_FEW)
    context = Context(_FROM_T, _used(sizes, given.source), rows.labels)
    return ObservedT(_title(len(sizes), paired, equal_var), TLikelihood.of(t, n1, n2), sizes, context)


def _used(sizes: Sequence[Real], source: str | None) -> tuple[DataUsed, ...]:
    return tuple(DataUsed(name, whole(n), source=source) for name, n in zip("xy", sizes, strict=False))


def _of_means(
    given: Values | TableColumns, summaries: dict[str, Any], paired: bool, mu: Any, equal_var: bool
) -> ObservedT:
    second = [summaries[name] is not None for name in ("mean2", "sd2", "n2")]
    if any(second) and not all(second):
        raise Error("A second sample needs all of mean2, sd2 and n2.")
    values, rows = given.summaries({k: v for k, v in summaries.items() if v is not None})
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
    names = tuple("xy"[: len(sizes)])
    described = partial(Descriptives, names, list(map(whole, sizes)), means, sds, means[0] - sum(means[1:]))
    context = Context(
        _meaning(names, mu, equal_var), _used(sizes, given.source), rows.labels, samples=described
    )
    return ObservedT(_title(len(sizes), paired, equal_var), likelihood, sizes, context)


def _of_samples(samples: Samples, paired: bool, mu: Real, equal_var: bool) -> ObservedT:
    rows, moments = samples.rows, samples.moments
    pooled = len(moments) == 2 and equal_var
    samples.require_rows(1 if pooled else 2)
    sizes = tuple(each.n * 1.0 for each in moments)
    require_broadcast(mu=mu, x=sizes[0])
    if pooled:
        rows.require(sizes[0] + sizes[1] > 2, _TOO_FEW)
        rows.require(
            _varies(moments[0]) | _varies(moments[1]), _CONSTANT, f"{' and '.join(samples.names)} are both"
        )
    for name, each in () if pooled else zip(samples.names, moments, strict=True):
        # The size of the values costs another pass, which only a tiny spread calls for.
        doubtful = np.any(_spread(each) < _SLIGHT_SPREAD * np.maximum(np.abs(each.mean[..., 0]), 1.0))
        magnitude = samples.magnitude() if samples.magnitude and doubtful else 0.0
        rows.require(_varies(each, magnitude), _CONSTANT, f"{name} is")
    likelihood = _of_moments(moments, mu, equal_var, rows)
    replay = partial(_replay, samples.history, mu, equal_var) if samples.history and not np.ndim(mu) else None
    written = (
        partial(_written, samples.history, float(mu)) if replay and samples.history and equal_var else None
    )
    meaning = _meaning(samples.names, mu, equal_var)
    context = Context(
        meaning, samples.used, rows.labels, replay, written, partial(_described, samples.names, moments)
    )
    return ObservedT(_title(len(sizes), paired, equal_var), likelihood, sizes, context)


@quiet
def _described(names: Sequence[str], moments: Sequence[Moments]) -> Descriptives:
    means = [each.mean[..., 0] for each in moments]
    sds = [np.sqrt(each.squares[..., 0] / (each.n - 1)) for each in moments]
    difference = moments[0].mean_minus(moments[1])[..., 0] if len(moments) == 2 else means[0]
    return Descriptives(names, [each.n for each in moments], means, sds, difference)


def _written(history: History, mu: float) -> WrittenTest:
    values = {name: each[0] for name, each in zip("xy", history.load().values, strict=False)}
    priors = "delta ~ prior; sigma ~ invariant"
    if len(values) == 1:
        return WrittenTest(f"{priors}; x ~ N({mu!r} + sigma*delta, sigma^2)", values)
    return WrittenTest(
        f"{priors}; m ~ flat; x ~ N(m + {mu!r} + sigma*delta, sigma^2); y ~ N(m, sigma^2)", values
    )


def _spread(moments: Moments) -> Any:
    return np.sqrt(moments.squares[..., 0] / np.maximum(moments.n, 1))


def _varies(moments: Moments, magnitude: Any = 0.0) -> Any:
    """Differences such as 1.1 - 1.0 and 2.1 - 2.0 are equal but for rounding, which is no spread."""
    return _spread(moments) > 2 * EPSILON * np.maximum(np.abs(moments.mean[..., 0]), magnitude)


def _of_moments(moments: Sequence[Moments], mu: Real, equal_var: bool, rows: BatchIndex) -> Likelihood:
    first = moments[0]
    if len(moments) == 2:
        difference = first.mean_minus(moments[1])[..., 0] - mu
    else:
        difference = (first.origin[..., 0] - mu) + first.offset[..., 0]
    squares, sizes = [each.squares[..., 0] for each in moments], [each.n * 1.0 for each in moments]
    return _likelihood(difference, squares, sizes, equal_var, rows)


@quiet
def _likelihood(
    difference: Any, squares: list[Any], sizes: Sequence[Any], equal_var: bool, rows: BatchIndex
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
