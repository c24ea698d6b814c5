"""The numbers that rules and sensitivity analyses speak of: `p0`, `bf10`, `P(...)`, `E(...)`, `sum(x)`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Real
from exactbayes.errors import Error
from exactbayes.inference.events import as_event
from exactbayes.inference.hypotheses import Hypotheses
from exactbayes.notation import Call, Name, Node, evaluate, is_pointwise

if TYPE_CHECKING:
    from exactbayes.inference.posterior import Posterior
    from exactbayes.inference.testing import HypothesisTest

OF_THE_TEST = ("p0", "p1", "bf10", "bf01", "log_bf10")
PREDICTIVE_POWER = "predictive_power"
_SUMMARIES = {"E": "mean", "mean": "mean", "sd": "std", "var": "var", "median": "median"}


def leaves(quantity: Node) -> Iterator[Node]:
    """The names, summaries and statistics that a quantity does arithmetic on."""
    if isinstance(quantity, Name) or (isinstance(quantity, Call) and not is_pointwise(quantity)):
        yield quantity
    else:
        for child in quantity.children:
            yield from leaves(child)


class Situation:
    """All that a rule may look at once the data are in. Each part is computed when it is first needed.

    Args:
        fitted: The posterior under the experiment's prior, or a batch of them.
        hypotheses: The hypotheses, if the rule is about a test.
        predictive_power: Gives the chance of rejecting at the last look, at an interim look of a design.
    """

    def __init__(
        self,
        fitted: Posterior | None,
        hypotheses: Hypotheses | None = None,
        predictive_power: Callable[[], Real] | None = None,
    ) -> None:
        self.fitted, self.hypotheses, self.predictive_power = fitted, hypotheses, predictive_power
        self._known: dict[Any, Real] = {}

    @classmethod
    def after(cls, test: HypothesisTest) -> Situation:
        situation = cls(test.fitted, test.hypotheses)
        situation.test = test
        return situation

    @cached_property
    def test(self) -> HypothesisTest:
        from exactbayes.inference.testing import HypothesisTest

        if self.hypotheses is None or self.fitted is None:
            raise Error("p0 and the Bayes factor need a null hypothesis. Give null=, or use P(event).")
        return HypothesisTest.of(self.fitted, self.hypotheses)

    @cached_property
    def posterior(self) -> Posterior:
        if self.fitted is None:
            raise Error("This test was made from probabilities alone: its rules can use p0 and bf10 only.")
        return self.hypotheses.implied_posterior(self.fitted) if self.hypotheses else self.fitted

    def value(self, quantity: Node) -> Real:
        """The quantity's value, or its values over the batch."""
        wanted = {leaf.id for leaf in leaves(quantity) if isinstance(leaf, Name)}
        known = {
            name: self._named(name) if name in wanted else np.nan for name in (*OF_THE_TEST, PREDICTIVE_POWER)
        }
        value: Real = evaluate(quantity, known, other=self._remembered)
        return value

    def log_prob(self, event: Node, complement: bool = False) -> Real:
        parsed = as_event(event, self.posterior.parameters)
        if (key := (event, complement)) not in self._known:
            self._known[key] = self.posterior.log_prob_of(~parsed if complement else parsed)
        return self._known[key]

    def _remembered(self, call: Node) -> Real:
        if call not in self._known:
            self._known[call] = self._summary(call)
        return self._known[call]

    def _named(self, name: str) -> Any:
        if name != PREDICTIVE_POWER:
            return getattr(self.test, name)
        if self.predictive_power is None:
            raise Error("predictive_power has a meaning only in a Design, at a look before the last.")
        return self.predictive_power()

    def _summary(self, call: Node) -> Any:
        if not isinstance(call, Call):
            raise call.refuse("Expected a quantity, such as p0, bf10, P(event), E(theta) or sum(x).")
        if call.name == "P":
            return np.exp(self.log_prob(call.arguments[0]))
        if self.fitted is not None and self.fitted.experiment.is_of_the_data(call):
            return self.fitted.observed(call)
        law = self.posterior.law_of(call.arguments[0])
        if call.name == "width":
            low, high = law.interval(evaluate(call.arguments[1], {}))
            return high - low
        if call.name == "quantile":
            return law.ppf(evaluate(call.arguments[1], {}))
        if call.name not in _SUMMARIES:
            raise call.refuse("Summaries of the posterior are P, E, sd, var, median, quantile and width.")
        return getattr(law, _SUMMARIES[call.name])()
