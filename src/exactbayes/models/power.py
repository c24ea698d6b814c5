"""The normalised power prior. With old data D0 whose weight a has a law,

    p(θ, a) = p(a) p(θ) L0(θ)^a / Z(D0^a),    so    p(a | D) ∝ p(a) Z(D0^a, D) / Z(D0^a),

where Z is the evidence. With closed forms, every other law is the mixture over a of that under a fixed weight.
Without them, Z(D0^a) is tabulated, and a is integrated with the other parameters.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Hypothesis, Weight
from exactbayes.laws import Law, inputs
from exactbayes.laws.algebra import law_of
from exactbayes.laws.smoothing import mixture_over
from exactbayes.models.binding import Data
from exactbayes.models.conjugate import ConjugatePosterior, closed_form
from exactbayes.models.general.outer import Line, Range
from exactbayes.models.posterior import ModelPosterior
from exactbayes.models.symbolic import Values
from exactbayes.notation import Node, names
from exactbayes.numerics.logs import quiet
from exactbayes.results import Method, Step

if TYPE_CHECKING:
    from exactbayes.models.model import Model

# So small a weight leaves less than a thousandth of an observation of any data set, and keeps every kernel in range.
_LEAST_WEIGHT = 1e-15


@quiet
def power_posterior(model: Model, data: Data) -> ModelPosterior:
    (name, prior), *others = ((k, v.weight) for k, v in data.discounts.items() if isinstance(v.weight, Law))
    if others or data.shape:
        raise Error("Only one weight can be a law, in one data set. Give the others numbers.")
    is_conjugate = closed_form(model, data.weighted(name, np.ones(1))) is not None
    return (_ConjugatePower if is_conjugate else _NumericalPower)(model, data, name, prior)


class PowerPosterior(ModelPosterior):
    """The weight, such as `x_weight`, is one more parameter. The evidence is of the other data, since the old ones
    are part of the prior."""

    def __init__(self, model: Model, data: Data, name: str, prior: Law) -> None:
        super().__init__(model, data)
        self.name, self.prior, self._old = name, prior, replace(data, batches=())

    @property
    def parameters(self) -> tuple[str, ...]:
        return (*self.model.parameters, self.name)

    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        if hypothesis.prior is not None or hypothesis.event is None:
            raise Error(
                f"While {self.name} has a law, a hypothesis cannot have a prior of its own. Test a region."
            )
        return self._weight_of(hypothesis)

    @abstractmethod
    def _weight_of(self, hypothesis: Hypothesis) -> Weight:
        """Of a region."""


class _ConjugatePower(PowerPosterior):
    def __init__(self, model: Model, data: Data, name: str, prior: Law) -> None:
        super().__init__(model, data, name, prior)
        noise = float(np.max(self._given({self.name: np.ones(1)}).log_marginal()[1]))
        self.line = Line(
            self._log_density, Range(self.name, *prior.support(), np.array(prior.breaks)), 2 * noise
        )

    def _given(self, values: Values, data: Data | None = None) -> ConjugatePosterior:
        weights = np.maximum(values[self.name], _LEAST_WEIGHT)
        if (found := closed_form(self.model, (data or self.bound).weighted(self.name, weights))) is None:
            raise Error(
                f"A law for {self.name} needs each parameter to have a conjugate posterior of its own. "
                f"Give a fixed weight, and vary it with sensitivity({self.name}=[...])."
            )
        return found

    def _log_density(self, values: Values) -> Any:
        both, old = (self._given(values, each).log_marginal()[0] for each in (self.bound, self._old))
        return self.prior.log_curve(values[self.name]) + (both - old)

    @property
    def method(self) -> Method:
        return "quadrature"

    @property
    def error(self) -> float:
        return self.line.error

    def log_marginal(self) -> tuple[Any, Any]:
        return self.line.log_normaliser, self.error

    def law_of(self, expression: Node) -> Law:
        if names(expression).keys() == {self.name}:
            return law_of(expression, {self.name: self.line.law})
        if not self._given({self.name: np.full(2, 0.5)}).law_of(expression).shape:
            return self._given({self.name: 1.0}).law_of(expression)
        return mixture_over(self.line, lambda values: self._given(values).law_of(expression))

    def log_prob_of(self, event: AnyEvent) -> Any:
        if any(self.name in names(each.expression) for each in event.events):
            return super().log_prob_of(event)
        for rule in self.line.rule.refinements():
            logs = self._given(self.line.values(rule.points)).log_prob_of(event)
            log, doubt = rule.log_mean(logs + np.zeros(len(rule.points)))
            if doubt <= max(self.error, 1e-9):
                return min(float(log), 0.0)
        return min(self.line.log_expect(lambda values: self._given(values).log_prob_of(event)), 0.0)

    def _weight_of(self, hypothesis: Hypothesis) -> Weight:
        assert hypothesis.event is not None
        return Weight(self.log_prob_of(hypothesis.event), self.error + 1e-9, self.method)

    def sample(self, size: int = 1000, rng: Any = None) -> dict[str, Any]:
        generator, shape = inputs.generator(rng), inputs.size(size, ())
        weights = {self.name: self.line.law.rvs(shape, generator)}
        return {name: law.rvs(shape, generator) for name, law in self._given(weights).laws.items()} | weights

    def steps(self) -> list[Step]:
        text = (
            f"{self.name} ~ {self.prior}. Given it, the posterior has a closed form.\n"
            "Its own density is that prior, times the evidence of all the data over that of the discounted data alone."
        )
        return [Step("The normalised power prior", text)]


class _NumericalPower(PowerPosterior):
    def __init__(self, model: Model, data: Data, name: str, prior: Law) -> None:
        from exactbayes.models.general.powered import PoweredPosterior, old_evidence

        super().__init__(model, data, name, prior)
        self._joint = PoweredPosterior(model, data, name, prior, old_evidence(model, self._old, name))

    @property
    def method(self) -> Method:
        return self._joint.method

    @property
    def error(self) -> float:
        return self._joint.error

    def log_marginal(self) -> tuple[Any, Any]:
        return self._joint.log_marginal()

    def law_of(self, expression: Node) -> Law:
        return self._joint.law_of(expression)

    def log_prob_of(self, event: AnyEvent) -> Any:
        return self._joint.log_prob_of(event)

    def _weight_of(self, hypothesis: Hypothesis) -> Weight:
        return self._joint.log_weight(hypothesis)

    def sample(self, size: int = 1000, rng: Any = None) -> dict[str, Any]:
        return self._joint.sample(size, rng)

    def steps(self) -> list[Step]:
        text = (
            f"{self.name} ~ {self.prior}. The evidence of the discounted data alone is tabulated against it.\n"
            "Their likelihood is raised to that power and divided by that evidence."
        )
        return [Step("The normalised power prior", text), *self._joint.steps()]
