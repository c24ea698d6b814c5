"""A meta-analysis averaged over models with and without an effect, heterogeneity and publication bias."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np

from exactbayes.errors import Error, suggest
from exactbayes.formulas.labelled import Omission
from exactbayes.inference import AnyEvent, Evidence, Hypothesis, Sensitivity, Weight
from exactbayes.inference.checks.rows import NoRows, RowModel
from exactbayes.inference.comparison import Inclusion
from exactbayes.inference.sensitivity import vary_bayes_factor
from exactbayes.laws import Law, Mixture, inputs
from exactbayes.models.comparing import ModelComparison
from exactbayes.notation import Node
from exactbayes.numerics.logs import log_sum_exp
from exactbayes.progress import count_posteriors, with_progress
from exactbayes.results import Derivation, Method, recorded
from exactbayes.synthesis.model import BIASES, NO_BIAS, MetaModel
from exactbayes.synthesis.posterior import MetaPosterior, Pooled
from exactbayes.synthesis.studies import Studies


def fit_of(model: MetaModel, studies: Studies) -> Pooled:
    return (
        AveragedPosterior(model, studies) if model.spiked or model.has_biases else model.posterior_on(studies)
    )


class AveragedPosterior(Pooled):
    """Every law is the mixture of the models' own, by their posterior probabilities.

    Attributes:
        model: The models without bias, written as one.
        models: The `Comparison` of all of them, which also has each one's posterior.
    """

    @with_progress
    def __init__(self, model: MetaModel, studies: Studies) -> None:
        self.experiment = self.model = model
        self.rows, self.data, has_bias = studies, studies.used, model.has_biases
        terms = {"effect": model.location, "heterogeneity": "tau"}
        optional = {term: label for term, label in terms.items() if label in model.spiked}
        members, chances, includes = dict[str, MetaPosterior](), [], []
        switches = list(product((False, True), repeat=len(optional)))
        for bias, has in product(BIASES if has_bias else (NO_BIAS,), switches):
            present = dict(zip(optional, has, strict=True))
            name = ", ".join(
                [f"{'no ' * (not each)}{term}" for term, each in present.items()] + [bias.name] * has_bias
            )
            without = [optional[term] for term, each in present.items() if not each]
            count_posteriors(1)
            member = model.rewritten(without=without, bias=bias, is_spiked=False, has_biases=False)
            members[name] = member.posterior_on(studies)
            chances.append(bias.chance)
            includes.append([*has, *[bias is not NO_BIAS] * has_bias])
        self._members = list(members.values())
        self._full = self._members[len(switches) - 1]
        self.models = ModelComparison({name: each.model for name, each in members.items()}, members, chances)
        self.models.terms, self.models.includes = (*optional, *["bias"] * has_bias), np.array(includes)

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.model.labels)

    @property
    def method(self) -> Method:
        return self.models.method

    @property
    def error(self) -> float:
        return self.models.error

    @property
    def prior_shares(self) -> dict[str, float]:
        """In the model that has every parameter, and no bias."""
        return self._full.prior_shares

    def row_model(self) -> RowModel:
        raise NoRows(
            "A check is of one model, and this is an average. Check one of them, as in "
            f"fit.models.posteriors[{self.models.names[self._members.index(self._full)]!r}]."
        )

    @recorded
    def inclusion(self) -> Inclusion:
        """The posterior probabilities and Bayes factors of an "effect", "heterogeneity" and "bias"."""
        return self.models.inclusion()

    def _mixed(self, law_in: Callable[[MetaPosterior], Law]) -> Law:
        return Mixture(self.models.log_probabilities, map(law_in, self._members))

    @with_progress
    def law_of(self, expression: Node) -> Law:
        self.model.of_parameters(expression)
        return self._mixed(lambda each: each.law_of(expression))

    @recorded
    def predict(self, statistic: str = "theta", m: Any = 1, **moderators: Any) -> Law:
        law = self._mixed(lambda each: each.predict(statistic, m, **moderators))
        return self._predicted(law, statistic, moderators)

    def log_prob_of(self, event: AnyEvent) -> Any:
        logs = [each.log_prob_of(event) for each in self._members]
        return min(float(log_sum_exp(self.models.log_probabilities + logs)), 0.0)

    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        if isinstance(hypothesis, Omission):
            smaller, whole = (
                fit_of(self.model.rewritten(without=hypothesis.without), self.rows).evidence(),
                self.evidence(),
            )
            return Weight(smaller.log - whole.log, smaller.error + whole.error, self.method)
        if hypothesis.prior is None or hypothesis.event is None:
            return Weight(
                self.log_prob_of(hypothesis.event) if hypothesis.event else 0.0, self.error, self.method
            )
        # The hypothesis's own prior takes the place of the parameter's, point mass and all.
        has = np.array([hypothesis.parameter not in each.model._without for each in self._members])
        logs = [
            each.log_weight(hypothesis).log for each, is_in in zip(self._members, has, strict=True) if is_in
        ]
        log = log_sum_exp(self.models.log_probabilities[has] + logs) - log_sum_exp(
            self.models.log_priors[has]
        )
        return Weight(log, 2 * self.error, self.method)

    def evidence(self) -> Evidence:
        log = log_sum_exp(self.models.log_priors + self.models.log_evidences)
        return self._members[0].evidence()._replace(log=log, error=self.models.errors.max())

    def sample(self, size: int = 1000, rng: Any = None) -> dict[str, Any]:
        """Independent draws of the parameters that all of the models have."""
        generator = inputs.generator(rng)
        chosen = generator.choice(
            len(self._members), inputs.size(size, ()), p=np.exp(self.models.log_probabilities)
        )
        draws = {label: np.empty(chosen.shape) for label in self.parameters}
        for k in np.unique(chosen):
            own = self._members[k].sample(int(np.sum(chosen == k)), generator)
            for label, each in draws.items():
                each[chosen == k] = own[label]
        return draws

    def explain(self) -> Derivation:
        return self.models.explain()

    @property
    def constants(self) -> Mapping[str, float]:
        return self.model.constants

    @recorded
    def with_constants(self, **constants: float) -> AveragedPosterior:
        return AveragedPosterior(self.model.with_constants(**constants), self.rows)

    @recorded
    def with_prior(self, parameter: str, prior: Law | str) -> AveragedPosterior:
        return AveragedPosterior(self.model.with_prior(parameter, prior), self.rows)

    def _on(self, studies: Studies) -> AveragedPosterior:
        return AveragedPosterior(self.model, studies)

    @recorded
    def sensitivity(self, of: Any = None, /, **constants: Any) -> Sensitivity:
        """An inclusion Bayes factor across values of the priors' constants, such as `mu_sd`.

        Args:
            of: "effect", "heterogeneity" or "bias": by default the first. Or any quantity or rule.
        """
        term = of or self.models.terms[0]
        if term not in self.models.terms:
            if term in ("effect", "heterogeneity", "bias"):
                raise Error(f"These models are not averaged over {term}.{suggest(term, self.models.terms)}")
            return super().sensitivity(of, **constants)

        def log_bf_with(**changed: float) -> Weight:
            varied = self.with_constants(**changed)
            return Weight(varied.inclusion().log_bf[term], varied.error, varied.method)

        stride = 4 if self.model.has_biases or self.rows.is_counted else 1
        return vary_bayes_factor(
            log_bf_with, (term, f"no {term}"), self.constants, constants, stride, self.data
        )

    def _fields(self) -> dict[str, Any]:
        return {"inclusion": self.inclusion(), "models": self.models.probabilities} | super()._fields()
