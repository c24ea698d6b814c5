"""The result of a standard test."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from exactbayes.errors import Error
from exactbayes.inference import HypothesisTest, with_keys
from exactbayes.laws import Law
from exactbayes.notation import Name
from exactbayes.results import recorded, recorded_attribute

if TYPE_CHECKING:
    from exactbayes.procedures.fitted import Fitted


class StandardTest(HypothesisTest):
    """A `HypothesisTest` that also knows its statistics, its effect and the order of its data."""

    fitted: Fitted

    @property
    def statistics(self) -> dict[str, Any]:
        """The test's statistics, such as `t`, `df` and `cohen_d`."""
        return self.fitted.statistics

    @property
    @recorded_attribute
    def effect(self) -> Law:
        """The posterior law of the parameter. Beside a point null, that is under the alternative."""
        if not self.fitted.has_effect:
            raise Error("No one number is the effect in a table larger than 2 × 2. See posterior.summary().")
        return self.posterior.law_of(Name(self.fitted.parameters[0]))

    @recorded
    def sequential(self) -> SequentialTest:
        """The same test after each observation in turn, or at 200 even steps if there are more."""
        return SequentialTest.of(self.fitted.replay(), self.hypotheses)

    def table(self) -> dict[str, Any]:
        columns = list(super().table().items())[len(self.keys) :]
        counts = 2 * len(self.data)
        return with_keys(self.keys, dict(columns[:counts]) | self.statistics | dict(columns[counts:]))

    def _fields(self) -> dict[str, Any]:
        fields = super()._fields() | {"statistics": self.statistics, "prior": self.fitted.prior_text}
        return fields if self.shape else fields | {"effect": self._effect_fields()}

    def _effect_fields(self) -> dict[str, Any] | None:
        try:
            law = self.effect
        except Error:
            return None
        name, meaning = self.fitted.parameters[0], self.fitted.context.meaning
        return {"parameter": name, "meaning": meaning, "median": law.median(), "interval": law.interval(0.95)}


class SequentialTest(StandardTest):
    """A test as its data came in: a batch with a row for each look."""

    @property
    def n(self) -> Any:
        """The number of observations at each look, in all samples together."""
        return self.keys["n"]

    def sequential(self) -> SequentialTest:
        raise Error("This is the sequence already.")
