"""The posterior of a standard test: a likelihood of one parameter, and its experiment's prior."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Real, plain
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Event, Hypothesis, Weight
from exactbayes.laws import Law, Region
from exactbayes.laws.algebra import law_of
from exactbayes.notation import Name, Node, free_names, unknown_name
from exactbayes.numerics.logs import complementary
from exactbayes.procedures.fitted import Context, Fitted
from exactbayes.procedures.likelihood import Likelihood
from exactbayes.procedures.marginal import log_marginal
from exactbayes.procedures.posterior_law import posterior_law
from exactbayes.results import Derivation, Method, Step

if TYPE_CHECKING:
    from exactbayes.procedures.standard import StandardExperiment

_EVERYTHING = Region.everything()
_NO_CHANGE = Weight(0.0)


class StandardPosterior(Fitted):
    """The posterior of the parameter of a standard test, or a batch of them."""

    experiment: StandardExperiment

    def __init__(self, experiment: StandardExperiment, likelihood: Likelihood, context: Context) -> None:
        self.experiment, self.likelihood, self.context, self.data = (
            experiment,
            likelihood,
            context,
            context.data,
        )

    @property
    def title(self) -> str:
        return self.experiment.title

    @property
    def prior_text(self) -> str:
        return self.experiment.prior_statement

    @property
    def statistics(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in self.likelihood.statistics().items()}

    @property
    def method(self) -> Method:
        return self._law.method

    @property
    def error(self) -> Any:
        return self._law.error

    @cached_property
    def _law(self) -> Law:
        return posterior_law(self.likelihood, self.experiment.prior)

    def law_of(self, expression: Node) -> Law:
        for unknown in free_names(expression, self.parameters).values():
            raise unknown_name(unknown, self.parameters)
        return (
            self._law
            if expression == Name(self.parameters[0])
            else law_of(expression, {self.parameters[0]: self._law})
        )

    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        likelihood, event = self.likelihood, hypothesis.event
        assert isinstance(event, Event)
        if hypothesis.prior is not None:
            if likelihood.is_ratio and hypothesis.point == 0:
                return _NO_CHANGE
            return log_marginal(likelihood, hypothesis.prior, _EVERYTHING)
        prior = self.experiment.prior
        if event.region.intervals == _EVERYTHING.intervals and (whole := likelihood.mean_over(prior)):
            return whole
        if event.parameter is not None:
            return log_marginal(likelihood, prior, event.region)
        log, error, method = log_marginal(likelihood, prior, _EVERYTHING)
        law = self.law_of(event.expression)
        return Weight(log + law.log_prob(event.region), error + law.error, method)

    def log_prob_of(self, event: AnyEvent) -> Real:
        if not isinstance(event, Event) or event.parameter != self.parameters[0]:
            return super().log_prob_of(event)
        inside, outside = (
            log_marginal(self.likelihood, self.experiment.prior, region).log
            for region in (event.region, ~event.region)
        )
        whole = np.logaddexp(inside, outside) + np.zeros(self.likelihood.shape)
        log_prob: Real = complementary(inside - whole, outside - whole)[0]
        return log_prob

    def observed(self, statistic: Node) -> Real:
        value = self.likelihood.observed(statistic)
        return super().observed(statistic) if value is None else value

    def with_prior(self, parameter: str, prior: Law) -> StandardPosterior:
        return self.experiment.with_prior(prior).posterior(self.likelihood, self.context)

    @property
    def constants(self) -> Mapping[str, float]:
        return self.experiment.constants

    def with_constants(self, **constants: float) -> StandardPosterior:
        return self.experiment.with_constants(**constants).posterior(self.likelihood, self.context)

    def replay(self) -> Fitted:
        if self.context.replay is None:
            return super().replay()
        n, likelihood = self.context.replay()
        return self.experiment.posterior(likelihood, Context(self.context.meaning, keys={"n": n}))

    def explain(self) -> Derivation:
        if self.likelihood.shape:
            raise Error("A derivation is of one posterior, and this is a batch. Run the test on one row.")
        name, law = self.parameters[0], self._law
        prior = Step("Prior", f"{name} is {self.context.meaning}.\n{self.prior_text}")
        if law.method == "closed form":
            last = Step("Posterior: in closed form", f"{name} | data ~ {law}")
        else:
            low, high = law.interval(0.95)
            last = Step(
                "Posterior: prior times likelihood, normalised by quadrature",
                f"Under the whole prior, {name} has median {law.median():.6g} "
                f"and 95% interval [{low:.6g}, {high:.6g}].",
                r"\pi(\theta \mid x) = \frac{L(\theta)\,\pi(\theta)}{\int L(\theta)\,\pi(\theta)\,d\theta}".replace(
                    "theta", name if name in ("delta", "rho", "theta") else f"mathit{{{name}}}"
                ),
            )
        return Derivation((prior, *self.likelihood.steps(), last))
