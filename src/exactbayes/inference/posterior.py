"""What is known of the parameters after the data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exactbayes.arrays import Real, plain
from exactbayes.errors import Error
from exactbayes.inference.checks.rows import NoRows, RowModel
from exactbayes.inference.estimates import EstimationLoss, bayes_estimate
from exactbayes.inference.events import AnyEvent, Event, parse_event
from exactbayes.inference.experiment import Experiment
from exactbayes.inference.hypotheses import Hypothesis
from exactbayes.inference.losses import ZeroOneLoss
from exactbayes.inference.sensitivity import Sensitivity, vary_prior
from exactbayes.inference.summary import Summary, summarise
from exactbayes.inference.tables import Tabular, row_labels
from exactbayes.inference.testing import HypothesisTest, Weight
from exactbayes.laws import Law
from exactbayes.laws.law import probability_of
from exactbayes.notation import Name, Node, as_value, parse_expression
from exactbayes.results import DataUsed, Derivation, recorded

if TYPE_CHECKING:
    from exactbayes.inference.checks.loo import LeaveOneOut
    from exactbayes.inference.checks.replicates import Check, Replicates


class Evidence(NamedTuple):
    """The log marginal likelihood, up to factors that two models may share.

    Attributes:
        unknown: Each factor that was left out, with the reason: the constant of an improper prior, or a part of
            the likelihood that the summaries do not give. Equal keys must mean equal factors.
        counted: The observed variables whose likelihood is a mass, not a density.
    """

    log: Real
    error: Real
    unknown: Mapping[Any, str] = MappingProxyType({})
    counted: frozenset[str] = frozenset()


class StandIn(NamedTuple):
    """A far quicker batch of posteriors, for setting margins against zero. It gives NaN where it does not know.

    Attributes:
        error: Of its logs, but for those of far tails. None if that is not known, and must be measured.
        moved: Where each answer has an error of its own: gives the batch with them moved by so many of those.
        is_last_resort: Whether nothing is more accurate, not even the batch itself.
    """

    posterior: Posterior
    error: float | None
    moved: Callable[[float], Posterior] | None = None
    is_last_resort: bool = False


class Posterior(Tabular, ABC):
    """The law of the parameters given the data, or a batch of such laws.

    Attributes:
        experiment: The prior and the likelihood.
        data: How many values of each variable were used, dropped and censored.
    """

    experiment: Experiment
    data: Sequence[DataUsed] = ()

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the unknowns."""
        return self.experiment.parameters

    @property
    def batch_keys(self) -> Mapping[str, Any]:
        """In a batch made with `by=`, each posterior's level of each of those columns."""
        return self.keys

    @property
    def modes(self) -> int:
        """How many separate modes with 1% of the mass or more the numerical integration met."""
        return 1

    @abstractmethod
    def law_of(self, expression: Node) -> Law:
        """The posterior law of an expression of the parameters."""

    @abstractmethod
    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        """The log integral of likelihood times prior over a hypothesis, less any constant of the data alone."""

    def log_prob_of(self, event: AnyEvent) -> Real:
        """`log_prob` of a parsed event. Posteriors of several parameters add compound events."""
        if not isinstance(event, Event):
            raise Error(f"Cannot find the probability of {event}. Ask about one expression at a time.")
        log_prob: Real = self.law_of(event.expression).log_prob(event.region)
        return log_prob

    def near_thresholds(self, is_rough: bool) -> Posterior | None:
        """A far quicker stand-in, if there is one, whose probabilities below 1e-5 are only known to be so small.

        If it `is_rough`, its other logs have an error of `ROUGH_ERROR`."""
        return None

    def allow_sampling(self) -> None:
        """Let any fit that a data set of the batch needs alone have a standard error, where a bound takes seconds."""

    def stand_ins(self, of_laws: bool = False) -> Sequence[StandIn]:
        """Ever more accurate ones, for `screened`. None does any work until it is asked a question.

        They serve for probabilities and Bayes factors, and those `of_laws` for means, spreads and quantiles too."""
        return ()

    def evidence(self) -> Evidence:
        """The marginal likelihood, as `compare` needs it."""
        raise Error("This posterior stands on a test statistic, so it has Bayes factors but no evidence.")

    def observed(self, statistic: Node) -> Real:
        """The value of a statistic of the data, such as `sum(x)`."""
        raise statistic.refuse("This statistic of the data is not known here.")

    def with_prior(self, parameter: str, prior: Law) -> Posterior:
        """The posterior of the same data under another prior for one parameter."""
        raise Error(f"The prior of {parameter} cannot be replaced here.")

    @property
    def constants(self) -> Mapping[str, float]:
        """The prior's constants that `sensitivity` can vary, the most telling first."""
        return {}

    def with_constants(self, **constants: float) -> Posterior:
        """The posterior of the same data with some of `constants` changed."""
        raise Error("This prior has no constants to vary.")

    def nearby(self, **constants: float) -> Posterior:
        """`with_constants`, by reweighting this posterior's points wherever that meets the same aim."""
        return self.with_constants(**constants)

    @recorded
    def __getitem__(self, expression: str) -> Law:
        """The law of a parameter, or of any expression of the parameters."""
        node = parse_expression(self._written(expression))
        law = self.law_of(as_value(node) if getattr(node, "in_brackets", False) else node)
        law.quantity = expression
        return self._labelled(law)

    def groups_of(self, name: str) -> tuple[str, dict[int, str]] | None:
        """For a parameter with a value in each group, what `Law.groups` holds."""
        return None

    def _labelled(self, law: Law) -> Law:
        """Note the levels of `by=` on a law that has an entry for each."""
        if self.keys and law.shape == np.shape(next(iter(self.keys.values()))):
            law.groups = ", ".join(self.keys), dict(enumerate(row_labels(self.keys)))
        return law

    def log_prob(self, event: str) -> Any:
        """The log probability of an event, right even where the probability underflows."""
        return plain(self.log_prob_of(parse_event(event, self.parameters)))

    def prob(self, event: str) -> Any:
        """The probability of an event, such as `theta < 20` or `b - a > 1`."""
        return probability_of(self.log_prob, event)

    @property
    def log_evidence(self) -> Any:
        """The log marginal likelihood of the data."""
        evidence = self.evidence()
        if evidence.unknown:
            raise Error(f"The evidence is not defined: {'; '.join(evidence.unknown.values())}")
        return plain(evidence.log)

    @recorded
    def test(
        self,
        null: str | None = None,
        alternative: str | None = None,
        prior_p0: float | None = None,
        null_prior: str | Law | None = None,
        alternative_prior: str | Law | None = None,
    ) -> HypothesisTest:
        """Weigh a null hypothesis against an alternative.

        Args:
            null: A region, such as `3 <= theta <= 5`, or a point, such as `theta = 4`.
            alternative: By default, the rest. Otherwise the prior is cut to it and renormalised.
            prior_p0: The null's prior probability. By default a region takes it from the prior, and a point
                at which the prior has no mass takes 1/2.
            null_prior: The parameter's prior within the null, in place of the model's.
            alternative_prior: The same within the alternative.
        """
        hypotheses = self.experiment.hypotheses(null, alternative, prior_p0, null_prior, alternative_prior)
        return HypothesisTest.of(self, hypotheses)

    def estimate(self, expression: str, loss: EstimationLoss = "squared") -> Any:
        """The estimate with the least expected loss.

        Args:
            expression: A parameter, or an expression of the parameters.
            loss: "squared", "absolute", "0-1", a `LinearLoss`, a `LinexLoss`, a function of (value, estimate),
                or a formula in `value` and `estimate`, such as `(estimate - value)^2/value`.
        """
        return bayes_estimate(self[expression], loss, expression)

    @recorded
    def summary(self, *expressions: str, level: float = 0.95) -> Summary:
        """The mean, sd, median and equal-tailed interval of each parameter, or of the expressions given."""
        return summarise(self, expressions or self.headline, level)

    @property
    def headline(self) -> tuple[str, ...]:
        """The expressions that a summary shows by default."""
        return self.parameters

    @recorded
    def sensitivity(self, of: str | ZeroOneLoss | None = None, /, **constants: Any) -> Sensitivity:
        """A posterior quantity or a rule across values of the prior's constants.

        Args:
            of: A quantity, such as `E(theta)`, or a rule, such as `P(theta > 5) > 0.9`, for which the values at
                which it flips are found. By default, the first parameter's median.
            constants: The values of each constant to vary. By default, a range round the first of `constants`.
        """
        return vary_prior(self, None, of or f"median({self._written(self.headline[0])})", constants)

    def _written(self, name: str) -> str:
        """A parameter's name as an expression has it."""
        return str(Name(name)) if name in self.parameters and "[" not in name else name

    def predict(self, statistic: str, m: Any = 1, **covariates: Any) -> Law:
        """The law of a future observation, or of a statistic of `m` of them."""
        raise Error("This test keeps no model of single observations. To predict, write it as an eb.Model.")

    def row_model(self) -> RowModel:
        """The observations and their law, as a check needs them."""
        if self.batch_keys:
            raise NoRows("A check is of one posterior, and this is a batch. Fit one group to check it.")
        raise NoRows(
            "This posterior has no model of single rows to check: it stands on sums or a test statistic, or averages "
            "over models. Write one model as an eb.Model, or use eb.glm."
        )

    @recorded
    def loo(self) -> LeaveOneOut:
        """Each row predicted from the others: `elpd`, `se`, `pointwise` and `pit`."""
        from exactbayes.inference.checks.loo import LeaveOneOut

        return LeaveOneOut(self.row_model())

    @recorded
    def check(self, statistic: str | None = None, seed: Any = 0) -> Check | Replicates:
        """A statistic of the data, such as `min(y)`, against its law in replicates of them.

        With no statistic, some replicates to plot over the data. `seed` serves where they are simulated.
        """
        from exactbayes.inference.checks.replicates import check

        return check(self.row_model(), statistic, seed)

    def to_arviz(self, draws: int = 1000, chains: int = 4, seed: Any = None) -> Any:
        """Independent draws as ArviZ's data, with any observations and their pointwise log likelihood."""
        from exactbayes.inference.checks.export import to_arviz

        return to_arviz(self, draws, chains, seed)

    def update(self, **data: Any) -> Posterior:
        """The posterior after more data."""
        raise Error("This test cannot take data in steps. Run it on all of the data, or write an eb.Model.")

    def sample(self, size: int = 1000, rng: Any = None) -> dict[str, Any]:
        """Independent draws of each parameter. `rng` is a seed or a NumPy generator."""
        if len(self.parameters) > 1:
            raise NotImplementedError("A posterior of several parameters draws them jointly.")
        law = self[self.parameters[0]]
        return {self.parameters[0]: law.rvs((size, *law.shape), rng)}

    @abstractmethod
    def explain(self) -> Derivation:
        """The derivation of this posterior, step by step."""

    def table(self) -> dict[str, Any]:
        return self.summary().table()

    def _fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "parameters": {name: self[name] for name in self.headline},
            "data": self.data,
        }
        try:
            fields["log_evidence"] = self.log_evidence
        except Error:
            fields["log_evidence"] = None
        return fields | ({"keys": self.keys} if self.keys else {})
