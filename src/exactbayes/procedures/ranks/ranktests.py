"""The rank-sum and signed-rank tests of van Doorn, Ly, Marsman and Wagenmakers (2020), with no sampling."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Indices, as_list
from exactbayes.data import NotNumeric
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.numerics.roots import EPSILON
from exactbayes.procedures.inputs.checks import BY_POSITION
from exactbayes.procedures.inputs.comparing import compared
from exactbayes.procedures.inputs.history import History, history_of_values
from exactbayes.procedures.inputs.resolver import By, resolve
from exactbayes.procedures.inputs.samples import Samples, complete
from exactbayes.procedures.ranks.categories import numbered
from exactbayes.procedures.ranks.chain import work
from exactbayes.procedures.ranks.likelihood import RankedSample, RankLikelihood
from exactbayes.procedures.standard.direction import require_order
from exactbayes.procedures.standard.experiment import StandardExperiment, cached
from exactbayes.procedures.standard.result import Context, StandardTest
from exactbayes.procedures.student.ttests import TTestModel
from exactbayes.progress import count_posteriors, with_progress
from exactbayes.results import recorded

# In distinct values, of which a second takes some 5,000; and what a test costs however few it has.
_MOST_WORK, _LEAST_WORK = 1_000_000, 200
# Each look is a test of its own.
_MOST_REPLAYED, _LOOKS = 2000, 20


class RankModel(StandardExperiment):
    parameters = ("delta",)
    default_null = "delta = 0"


@lru_cache(maxsize=128)
def _experiment(title: str, prior: str | Law | None, scale: float | None) -> RankModel:
    experiment = RankModel(TTestModel(1, prior, scale).prior)
    experiment.title = title
    return experiment


@recorded
@with_progress
def rank_test(
    x: Any,
    y: Any = None,
    *,
    paired: bool = False,
    mu: float | None = None,
    data: Any = None,
    group: str | None = None,
    levels: Any = None,
    subject: str | None = None,
    by: By = None,
    axis: int | None = None,
    prior: str | Law | None = None,
    scale: float | None = None,
    null: str | None = None,
    alternative: str | None = None,
    prior_p0: float | None = None,
    null_prior: str | Law | None = None,
    alternative_prior: str | Law | None = None,
) -> StandardTest:
    """The Bayesian rank-sum (Mann-Whitney) test of two samples, or signed-rank (Wilcoxon) test of one or of pairs.

    `delta` is the standardised effect in normal latent values that have the data's ranks. Its direction is x - y.

    Args:
        x: The values of the first sample, or its column. A list of columns gives a test for each.
            A frame's ordered categories count as 1, 2, 3 and so on.
        y: The same for the second sample, if there is one.
        paired: Whether to rank the differences within pairs. Those that are zero are dropped, and counted.
        mu: What is taken from x, or from each difference, before ranking. The other options are those of `ttest`.
    """
    x, y, data, order = numbered(x, y, data, [group, subject, *as_list(by)])
    try:
        samples = compared(resolve(data, by, axis), x, y, paired, group, levels, subject)
    except NotNumeric as refusal:
        raise NotNumeric(
            f"{refusal} To rank words, number them, or declare their order: as an ordered categorical in "
            "pandas, or an Enum in Polars."
        ) from None
    signed = len(samples.names) == 1
    if order and signed and not paired and mu is None:
        raise Error(f"Give mu=, the place to test against. Counted from 1, the order is {' < '.join(order)}.")
    experiment = cached(_experiment, "Signed-rank test" if signed else "Rank-sum test", prior, scale)
    hypotheses = experiment.hypotheses(null, alternative, prior_p0, null_prior, alternative_prior)
    if group is not None and levels is None:
        require_order(samples.levels, group, hypotheses, experiment.prior, mu)
    shift = 0.0 if mu is None else BY_POSITION.single(mu, "mu")
    return StandardTest.of(experiment.posterior(*_observe(samples, shift, order)), hypotheses)


def _observe(samples: Samples, mu: float, order: Sequence[str]) -> tuple[RankLikelihood, Context]:
    samples.require_rows(1)
    names, shape, signed = samples.names, samples.shape, len(samples.names) == 1
    values = samples.values()
    tallies = [_tally(each, mu) for each in values]
    counts, zeros = [each for each, _ in tallies], np.reshape([each for _, each in tallies], shape)
    samples.rows.require(
        np.reshape([_has_order(*tally, signed) for tally in tallies], shape),
        "The values of {} are all tied, so they have no order to test."
        + " To count signs, use eb.proportion." * signed,
        " and ".join(names),
    )
    total = sum(map(work, counts))
    BY_POSITION.require(
        total + _LEAST_WORK * len(counts) <= _MOST_WORK,
        "These ranks would take too long: the limit is about 200,000 distinct values, or {} tests. "
        "Round the values, which makes ties, or use eb.ttest.",
        f"{_MOST_WORK // _LEAST_WORK:,}",
    )
    shift = f", less {mu:.10g}," if mu else ""
    meaning = (
        f"the mean of normal latent values with the signed ranks of {names[0]}{shift or ','} over their sd"
        if signed
        else f"the standardised difference of normal latent values with the ranks of {names[0]}{shift} "
        f"and {names[1]}: the first minus the second"
    )
    meaning += f", where {' < '.join(order)}" if order else ""
    history = samples.history if total <= _MOST_REPLAYED else None
    if history and signed:
        history = history_of_values([list(values[0][0])])
    replay = partial(_replay, history, mu) if history else None
    context = Context(meaning, samples.used, samples.rows.labels, replay)
    return _likelihood(counts, zeros, signed), context


def _likelihood(counts: Sequence[Indices], zeros: Any, signed: bool) -> RankLikelihood:
    ranks = []
    for each in counts:
        ranks.append(RankedSample(each, signed))
        count_posteriors(1)
    return RankLikelihood(ranks, np.arange(len(ranks)).reshape(zeros.shape), zeros)


def _tally(samples: Sequence[Floats], mu: float) -> tuple[Indices, int]:
    """How many values of each kind each tie has, and how many differences are zero."""
    first = samples[0][0] - mu
    # Differences such as 1.1 - 1.0 and 2.1 - 2.0 are tied, although their floats are not.
    sizes = samples[0][1:].sum(axis=0) + abs(mu)
    rounding = 2 * EPSILON * np.where(sizes > 0, sizes + np.abs(first), 0)
    if len(samples) == 1:
        # A zero goes in front, to gather the differences that are tied with it.
        values, kinds = np.abs(np.append(0.0, first)), np.append(0, first < 0)
        rounding = np.append(0.0, rounding)
    else:
        values = np.append(first, samples[1][0])
        kinds = np.arange(values.size) >= first.size
        rounding = np.pad(rounding, (0, values.size - first.size))
    order = np.argsort(values)
    values, rounding = values[order], rounding[order]
    ties = np.append(0, np.cumsum(np.diff(values) > rounding[1:] + rounding[:-1]))
    counts = np.bincount(2 * ties + kinds[order], minlength=2 * ties[-1] + 2).reshape(-1, 2).T
    return (counts[:, 1:], int(counts[:, 0].sum()) - 1) if len(samples) == 1 else (counts, 0)


def _has_order(counts: Indices, zeros: int, signed: bool) -> bool:
    if signed:
        return bool(np.count_nonzero(counts) + bool(zeros) > 1)
    return counts.shape[1] > 1 and bool(counts.any(axis=1).all())


def _replay(history: History, mu: float) -> tuple[Floats, RankLikelihood]:
    looks = [[*map(complete, look)] for look in history.load().so_far(_LOOKS)]
    signed, tallies = len(looks[0]) == 1, [_tally(look, mu) for look in looks if look[0].size]
    counts, zeros = zip(*(tally for tally in tallies if _has_order(*tally, signed)), strict=True)
    return np.add([each.sum() for each in counts], zeros), _likelihood(counts, np.array(zeros), signed)
