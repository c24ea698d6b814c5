"""The test of a proportion."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.special import expit

from exactbayes.arrays import Floats, Real, plain
from exactbayes.errors import Error
from exactbayes.inference import Posterior, Sampling, Statistic
from exactbayes.inference.sampling import Sizes, Truth
from exactbayes.laws import BetaBinomial, BetaPower, Binomial, Law, Region, Uniform
from exactbayes.notation import Binary, Node, parse_expression
from exactbayes.numerics.logs import as_floats
from exactbayes.numerics.special import log_beta_binomial_mass, log_binomial_mass
from exactbayes.procedures.inputs.checks import (
    BY_POSITION,
    BatchIndex,
    refuse_given,
    require_broadcast,
    whole,
)
from exactbayes.procedures.inputs.history import History
from exactbayes.procedures.inputs.resolver import By, TableColumns, Values, resolve
from exactbayes.procedures.inputs.samples import success_among
from exactbayes.procedures.standard.experiment import StandardExperiment, StandardPosterior, cached
from exactbayes.procedures.standard.likelihood import ROUNDING, Likelihood
from exactbayes.procedures.standard.links import LOGIT
from exactbayes.procedures.standard.result import Context, StandardTest
from exactbayes.procedures.standard.sampling import StandardSampling, observed_by
from exactbayes.procedures.standard.written import WrittenTest
from exactbayes.results import DataUsed, Step, recorded

_MOST_CHECKED = 10_000_000
_MEANING = "the probability of a success"


def beta_shapes(prior: Law) -> tuple[float, float] | None:
    if isinstance(prior, Uniform) and prior.support() == (0, 1):
        return 1.0, 1.0
    if isinstance(prior, BetaPower) and prior.scale == 1 and prior.exponent == 1:
        return float(prior.a), float(prior.b)
    return None


class BinomialLikelihood(Likelihood):
    _batched = ("successes", "trials")
    link = LOGIT
    is_ratio = False

    def __init__(self, successes: Any, trials: Any) -> None:
        self.successes, self.trials = successes, trials

    def log(self, x: Any) -> Floats:
        log: Floats = log_binomial_mass(self.successes, self.trials, expit(x), expit(-x))
        return log

    def at(self, value: Any) -> Floats:
        log: Floats = log_binomial_mass(self.successes, self.trials, value)
        return log

    def peak(self) -> tuple[Real, Real]:
        successes, failures = self.successes + 0.5, self.trials - self.successes + 0.5
        return np.log(successes / failures), np.sqrt(1 / successes + 1 / failures)

    def error(self, log: Any) -> Any:
        # p is a float, and its last digit moves the log likelihood by its slope.
        size = np.abs(np.nan_to_num(log, neginf=0.0))
        return super().error(log) + ROUNDING / 8 * np.sqrt(size) / self.peak()[1]

    def conjugate(self, prior: Law) -> tuple[Real, Law] | None:
        if (shapes := beta_shapes(prior)) is None:
            return None
        (a, b), k, n = shapes, self.successes, self.trials
        return log_beta_binomial_mass(k, n, a, b), BetaPower(a + k, b + (n - k))

    def observed(self, statistic: Node) -> Real | None:
        return {"sum(x)": self.successes, "mean(x)": self.successes / self.trials}.get(str(statistic))

    def statistics(self) -> dict[str, Any]:
        return {"successes": whole(self.successes), "proportion": self.successes / self.trials}

    def steps(self) -> list[Step]:
        k, n = f"{self.successes:.15g}", f"{self.trials:.15g}"
        return [
            Step(
                "Likelihood",
                f"{k} successes in {n} independent trials: a draw of Binomial({n}, p).",
                rf"L(p) \propto p^{{{k}}} (1 - p)^{{{self.trials - self.successes:.15g}}}",
            )
        ]


class ProportionModel(StandardExperiment):
    """The test of a proportion `p` as an experiment, for `Design`. Its observations `x` are 0 or 1.

    Args:
        prior: The law of `p`, by default the uniform.
    """

    title = "Test of a proportion"
    parameters = ("p",)
    default_null = "p = 0.5"
    allowed = Region.interval(0, 1, (True, True))

    @recorded
    def __init__(self, prior: str | Law | None = None) -> None:
        super().__init__(BetaPower(1.0, 1.0) if prior is None else prior)

    def _constants_of(self, law: Law) -> dict[str, float]:
        shapes = beta_shapes(law)
        return {} if shapes is None else {"size": sum(shapes), "a": shapes[0], "b": shapes[1]}

    def _varied(self, law: Any, changes: Mapping[str, float]) -> Law:
        a, b = changes.get("a", self.constants["a"]), changes.get("b", self.constants["b"])
        factor = changes.get("size", a + b) / (a + b)
        return BetaPower(a * factor, b * factor)

    def posterior(self, likelihood: Likelihood, context: Context) -> "ProportionPosterior":
        return ProportionPosterior(self, likelihood, context)

    def sampling(self) -> Sampling:
        return ProportionSampling(self)


class ProportionPosterior(StandardPosterior):
    likelihood: BinomialLikelihood

    def written(self) -> WrittenTest | None:
        """Only the counts are kept, so the successes come first."""
        if self.likelihood.shape or self.likelihood.trials > _MOST_CHECKED:
            return None
        outcomes = np.arange(int(self.likelihood.trials)) < self.likelihood.successes
        return WrittenTest("p ~ prior; x ~ Bernoulli(p)", {"x": outcomes * 1.0})

    @recorded
    def predict(self, statistic: str = "x", m: Any = 1, **covariates: Any) -> Law:
        """The law of the next outcome `x`, or of `sum(x)` or `mean(x)` of the next `m`, under a beta prior."""
        law, text, m = self["p"], str(parse_expression(statistic)), BY_POSITION.count(m, "m", 1)
        if covariates or text not in ("x", "sum(x)", "mean(x)") or not isinstance(law, BetaPower):
            raise Error(
                "This test predicts x, sum(x) and mean(x) under a beta prior. For more, write an eb.Model."
            )
        return BetaBinomial(1 if text == "x" else m, law.a, law.b).affine(1 / m if text == "mean(x)" else 1.0)


_experiment = lru_cache(maxsize=128)(ProportionModel)


@recorded
def proportion(
    successes: Any,
    trials: Any = None,
    *,
    success: Any = None,
    data: Any = None,
    by: By = None,
    axis: int | None = None,
    prior: str | Law | None = None,
    null: str | None = None,
    alternative: str | None = None,
    prior_p0: float | None = None,
    null_prior: str | Law | None = None,
    alternative_prior: str | Law | None = None,
) -> StandardTest:
    """The Bayesian test of a proportion `p`, from counts, which broadcast to a batch, or from outcomes.

    Args:
        successes: The number of successes, or their column. Without `trials`: the outcomes, or their column.
        trials: The number of trials, or their column. Each row is a test; with `by`, rows are added up.
        success: The outcome that counts. It is needed unless they are 0 and 1, or yes and no, or true and false.
        prior: The law of `p`, by default Beta(1, 1).
        null: By default `p = 0.5`. The other options are those of `ttest`.
    """
    likelihood, context = observe_successes(successes, trials, success, data, by, axis)
    experiment = cached(_experiment, prior)
    hypotheses = experiment.hypotheses(null, alternative, prior_p0, null_prior, alternative_prior)
    return StandardTest.of(experiment.posterior(likelihood, context), hypotheses)


def observe_successes(
    successes: Any,
    trials: Any = None,
    success: Any = None,
    data: Any = None,
    by: By = None,
    axis: int | None = None,
) -> tuple[BinomialLikelihood, Context]:
    if trials is None and axis is not None:
        refuse_given("with axis=, which takes a matrix of 0 and 1", success=success, data=data, by=by or None)
        return _of_matrix(Values(axis).numbers(successes, "the outcomes"), axis)
    given = resolve(data, by)
    if trials is None:
        return _of_outcomes(given, successes, success)
    refuse_given("with counts", success=success, axis=axis)
    if by and isinstance(given, TableColumns) and isinstance(successes, str) and isinstance(trials, str):
        return _of_totals(given, successes, trials)
    values, rows = given.summaries({"successes": successes, "trials": trials})
    k, n = checked_counts(values["successes"], values["trials"], rows)
    if by:
        rows, cells = rows.distinct()
        k, n = (np.bincount(cells, each).astype(float) for each in np.broadcast_arrays(k, n))
    rows.require(n > 0, "Too few rows: there are no trials.")
    used = (DataUsed("trials", whole(n), source=given.source),)
    return BinomialLikelihood(k, n), Context(_MEANING, used, rows.labels)


def _of_totals(given: TableColumns, successes: str, trials: str) -> tuple[BinomialLikelihood, Context]:
    """Columns of counts, added up within each group by the table's engine."""
    k, n = given.column(successes, "successes"), given.column(trials, "trials")
    samples = given.computed({"rows": [k, n, Binary("-", n, k)]}, whole=True)
    sums, rows = samples.moments[0], samples.rows
    rows.require(sums.whole.all(axis=-1), "{} and {} must hold whole numbers.", k.id, n.id)
    rows.require(sums.minimum[:, 0] >= 0, "{} is a count and cannot be negative.", k.id)
    rows.require(sums.minimum[:, 2] >= 0, "a row has more successes than trials.")
    counts = checked_counts(sums.total[:, 0], sums.total[:, 1], rows)
    rows.require(counts[1] > 0, "Too few rows: there are no trials.")
    used = DataUsed("trials", whole(counts[1]), sums.incomplete, source=given.source)
    return BinomialLikelihood(*counts), Context(_MEANING, (used, *samples.unplaced), rows.labels)


def checked_counts(successes: Any, trials: Any, rows: BatchIndex) -> tuple[Real, Real]:
    k, n = rows.count(successes, "successes"), rows.count(trials, "trials")
    require_broadcast(successes=k, trials=n)
    rows.require(k <= n, "There cannot be more successes ({}) than trials ({}).", k, n)
    return k, n


def _of_matrix(outcomes: Floats, axis: int) -> tuple[BinomialLikelihood, Context]:
    missing = np.isnan(outcomes)
    BY_POSITION.require(
        (outcomes == 0) | (outcomes == 1) | missing, "An outcome is 0 or 1, not {}.", outcomes
    )
    n = (~missing).sum(axis)
    BY_POSITION.require(n > 0, "Too few rows: every outcome is missing.")
    used = (DataUsed("trials", plain(n), plain(missing.sum(axis))),)
    return BinomialLikelihood(np.nansum(outcomes, axis), n * 1.0), Context(_MEANING, used)


def _of_outcomes(
    given: Values | TableColumns, outcomes: Any, success: Any
) -> tuple[BinomialLikelihood, Context]:
    if isinstance(given, Values):
        if isinstance(outcomes, str) or not np.iterable(outcomes):
            raise Error(
                "Give the number of trials beside the successes, or the outcomes, or their column with data=."
            )
        if getattr(outcomes, "ndim", 1) > 1:
            raise Error("The outcomes are a matrix. Say with axis= along which axis the observations lie.")
    counted = given.tally({"x" if isinstance(given, Values) else "the outcome": outcomes})
    name = counted.names[0]
    label, is_success = success_among(counted.levels[0], success, name)
    replay = partial(_replay, counted.history, is_success) if counted.history else None
    context = Context(
        f"the probability that {name} is {label}", counted.used(name), counted.rows.labels, replay
    )
    return BinomialLikelihood(counted.counts @ is_success, counted.counts.sum(axis=-1)), context


def _replay(history: History, is_success: Floats) -> tuple[Floats, BinomialLikelihood]:
    counts = np.stack([level.n for level in history.load().running()], axis=-1)
    return counts.sum(axis=-1), BinomialLikelihood(counts @ is_success, counts.sum(axis=-1) * 1.0)


class ProportionSampling(StandardSampling):
    statistics = (Statistic("sum(x)", counts=True, pools="sum"),)

    def posterior(self, sizes: Sizes, values: Sequence[Floats]) -> Posterior:
        return self.experiment.posterior(
            BinomialLikelihood(*map(as_floats, (values[0], sizes[0]))), Context()
        )

    def bounds(self, sizes: Sizes) -> Sequence[tuple[Real, Real]]:
        return ((0.0, sizes[0]),)

    def laws(self, sizes: Sizes, truth: Truth) -> Sequence[Law]:
        return (Binomial(sizes[0], truth["p"]),)

    def predictive(self, sizes: Sizes, truth: Mapping[str, Real | Law]) -> Sequence[Law] | None:
        prior = truth["p"]
        shapes = beta_shapes(prior) if isinstance(prior, Law) and not prior.shape else None
        return shapes and (BetaBinomial(sizes[0], *shapes),)

    def observe(self, **data: Any) -> tuple[Sizes, Sequence[Floats]]:
        outcomes = data.pop("x", None)
        if isinstance(outcomes, Mapping):
            data |= {"successes": outcomes.get("sum(x)"), "trials": outcomes.get("n")}
        likelihood = observed_by(observe_successes, {"successes": outcomes} | data)[0]
        return (likelihood.trials,), (np.asarray(likelihood.successes),)

    def determines(self, statistic: Node) -> bool:
        return BinomialLikelihood(0.0, 1.0).observed(statistic) is not None
