"""The t-test, for one sample, pairs or two samples, and its meta-analysis."""

import math
from functools import lru_cache
from typing import Any

from exactbayes.errors import Error
from exactbayes.inference import Sampling
from exactbayes.laws import Law, StudentT
from exactbayes.procedures.inputs.checks import BY_POSITION, refuse_given
from exactbayes.procedures.inputs.resolver import By
from exactbayes.procedures.standard.direction import require_order
from exactbayes.procedures.standard.experiment import StandardExperiment, cached
from exactbayes.procedures.standard.result import StandardTest
from exactbayes.procedures.student.data import observe_t
from exactbayes.procedures.student.sampling import TSampling
from exactbayes.procedures.student.studies import observe_studies
from exactbayes.results import recorded

DEFAULT_SCALE = math.sqrt(2) / 2


class TTestModel(StandardExperiment):
    """The t-test as an experiment, for `Design`. Its parameter `delta` is the standardised effect.

    Args:
        groups: 1 for one sample or pairs; 2 for two samples, `x` and `y`, that share a variance.
        prior: The law of `delta`. By default it is Cauchy(0, scale).
        scale: The scale of that default, √2/2 unless given.
    """

    parameters = ("delta",)
    default_null = "delta = 0"

    @recorded
    def __init__(self, groups: int = 1, prior: str | Law | None = None, scale: float | None = None) -> None:
        if groups not in (1, 2):
            raise Error(f"groups must be 1 (one sample, or pairs) or 2, not {groups!r}.")
        if prior is None:
            prior = StudentT(
                1.0, 0.0, DEFAULT_SCALE if scale is None else BY_POSITION.positive(scale, "scale")
            )
        else:
            refuse_given("with prior=, which has a scale of its own", scale=scale)
        super().__init__(prior)
        self.groups = groups
        self.title = "One-sample t-test" if groups == 1 else "Two-sample t-test"

    def sampling(self) -> Sampling:
        return TSampling(self, self.groups)


@lru_cache(maxsize=128)
def _experiment(title: str, groups: int, prior: str | Law | None, scale: float | None) -> TTestModel:
    experiment = TTestModel(groups, prior, scale)
    experiment.title = title
    return experiment


@recorded
def ttest(
    x: Any = None,
    y: Any = None,
    *,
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
    prior: str | Law | None = None,
    scale: float | None = None,
    null: str | None = None,
    alternative: str | None = None,
    prior_p0: float | None = None,
    null_prior: str | Law | None = None,
    alternative_prior: str | Law | None = None,
) -> StandardTest:
    """The Bayesian t-test of the standardised effect `delta`, whose direction is x - y.

    Give values, columns of `data`, means with standard deviations, or t. Summaries broadcast to a batch.

    Args:
        x: The values of the first sample, or its column. A list of columns gives a test for each.
        y: The same for the second sample, if there is one.
        paired: Whether to test the differences within pairs.
        mu: The mean, or difference of means, at which `delta` is zero. By default, 0.
        equal_var: If False, each sample has its own variance, and `delta` is in units of the root of their mean.
        t: The t statistic, with `n1`, and with `n2` for two samples.
        n1: The size of the first sample, or the number of pairs.
        n2: The size of the second sample.
        mean1: The mean of the first sample; `sd1` is its standard deviation, and so `mean2` and `sd2`.
        data: A file, a data frame or a mapping of columns.
        group: The column that divides the column `x` into two samples.
        levels: Its two levels, as [x, y]. They are needed if it has more, or if the test has a direction.
        subject: With `paired` and `group`, the column that tells which two rows are a pair.
        by: Columns, for one test at each of their levels.
        axis: For matrices, the axis along which the observations lie.
        prior: The law of `delta`. By default it is Cauchy(0, scale).
        scale: The scale of that default, √2/2 unless given.
        null: By default `delta = 0`. An interval, such as `|delta| < 0.1`, tests for equivalence.
        alternative: By default the rest. `delta > 0`, or "greater", is one-sided.
        prior_p0: The null's prior probability; this and the last two are as in `Posterior.test`.
    """
    seen = observe_t(
        x, y, paired, mu, equal_var, t, n1, n2, mean1, sd1, mean2, sd2, data, group, levels, subject, by, axis
    )
    experiment = cached(_experiment, seen.title, len(seen.sizes), prior, scale)
    hypotheses = experiment.hypotheses(null, alternative, prior_p0, null_prior, alternative_prior)
    if seen.unordered:
        require_order(seen.unordered, group, hypotheses, experiment.prior, mu)
    return StandardTest.of(experiment.posterior(seen.likelihood, seen.context), hypotheses)


@recorded
def meta_ttest(
    t: Any,
    n1: Any,
    n2: Any = None,
    *,
    data: Any = None,
    by: By = None,
    axis: int = -1,
    prior: str | Law | None = None,
    scale: float | None = None,
    null: str | None = None,
    alternative: str | None = None,
    prior_p0: float | None = None,
    null_prior: str | Law | None = None,
    alternative_prior: str | Law | None = None,
) -> StandardTest:
    """One test of the effect `delta` that several studies share, from the t statistic of each.

    Args:
        t: Each study's t, or their column of `data`.
        n1: The size of each study's first sample, or its number of pairs.
        n2: The size of each second sample. It is 0 for a study that has none.
        axis: For matrices, the axis along which the studies lie. The other options are those of `ttest`.
    """
    likelihood, context = observe_studies(t, n1, n2, data, by, axis)
    experiment = cached(_experiment, "Meta-analytic t-test", 1, prior, scale)
    hypotheses = experiment.hypotheses(null, alternative, prior_p0, null_prior, alternative_prior)
    return StandardTest.of(experiment.posterior(likelihood, context), hypotheses)
