"""The result of a standard test, and what the posterior behind it knows besides its laws."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.inference import HypothesisTest, Posterior, with_keys
from exactbayes.laws import Law
from exactbayes.notation import Name
from exactbayes.procedures.standard.written import WrittenTest
from exactbayes.results import DataUsed, recorded, recorded_attribute

Replay = Callable[[], tuple[Floats, Any]]
"""Gives the number of observations at each look, and the batch of likelihoods at those looks."""


class Descriptives(NamedTuple):
    """Each sample's name, size, mean and standard deviation. `difference` is the first mean less any second."""

    names: Sequence[str]
    sizes: Sequence[Any]
    means: Sequence[Any]
    sds: Sequence[Any]
    difference: Any

    def table(self) -> dict[str, Any]:
        return {
            "sample": list(self.names),
            "n": list(self.sizes),
            "mean": list(self.means),
            "sd": list(self.sds),
        }


class Context(NamedTuple):
    """Where a likelihood came from.

    Attributes:
        meaning: What the parameter measures, in the data's own names, and so its direction.
        keys: The levels of `by=`.
        written: Gives the test as a model of its rows, if it has one.
        samples: Gives each sample in a few numbers.
    """

    meaning: str = ""
    data: Sequence[DataUsed] = ()
    keys: Mapping[str, Any] | None = None
    replay: Replay | None = None
    written: Callable[[], WrittenTest] | None = None
    samples: Callable[[], Descriptives] | None = None


class Fitted(Posterior):
    """The posterior behind a `StandardTest`.

    Attributes:
        has_effect: Whether the first parameter is the effect that the test is about.
    """

    context: Context
    has_effect = True

    @property
    @abstractmethod
    def title(self) -> str:
        """The name of the test."""

    @property
    @abstractmethod
    def prior_text(self) -> str:
        """The prior, as a printout states it."""

    @property
    @abstractmethod
    def statistics(self) -> dict[str, Any]:
        """The test's statistics, such as t and its degrees of freedom."""

    @property
    def keys(self) -> Mapping[str, Any]:  # type: ignore[override]
        return self.context.keys or MappingProxyType({})

    @recorded
    def test(
        self,
        null: str | None = None,
        alternative: str | None = None,
        prior_p0: float | None = None,
        null_prior: str | Law | None = None,
        alternative_prior: str | Law | None = None,
    ) -> StandardTest:
        """Weigh other hypotheses on the same data. See `Posterior.test`."""
        hypotheses = self.experiment.hypotheses(null, alternative, prior_p0, null_prior, alternative_prior)
        return StandardTest.of(self, hypotheses)

    def replay(self) -> Fitted:
        """The batch of posteriors as the data came in, keyed by the number `n` of observations so far."""
        raise Error(
            "The Bayes factor as the data come in needs the observations of one test in their order: "
            "up to 100,000 values, or rows of a file or of a data frame in memory. A rank test takes "
            "about 2,000 distinct values."
        )


class StandardTest(HypothesisTest):
    """A `HypothesisTest` that also knows its statistics, its effect and the order of its data."""

    fitted: Fitted

    @property
    def statistics(self) -> dict[str, Any]:
        """The test's statistics, such as `t`, `df` and `cohen_d`."""
        return self.fitted.statistics

    @property
    def samples(self) -> Descriptives | None:
        """For one test of means, each sample's `sizes`, `means` and `sds`, and the raw `difference`."""
        describe = self.fitted.context.samples
        return describe() if describe and not self.shape else None

    @property
    @recorded_attribute
    def effect(self) -> Law:
        """The posterior law of the parameter. Beside a point null, that is under the alternative."""
        if not self.fitted.has_effect:
            raise Error("No one number is the effect in a table larger than 2 × 2. See posterior.summary().")
        return self.posterior.law_of(Name(self.fitted.parameters[0]))

    @recorded
    def sequential(self) -> SequentialTest:
        """The same test after each observation in turn, or at 200 even steps if there are more: 20 for ranks."""
        return SequentialTest.of(self.fitted.replay(), self.hypotheses)

    def table(self) -> dict[str, Any]:
        columns = list(super().table().items())[len(self.keys) :]
        counts = [name for name, _ in columns].index("bf10" if self.has_bayes_factor else "p0")
        return with_keys(self.keys, dict(columns[:counts]) | self.statistics | dict(columns[counts:]))

    def _fields(self) -> dict[str, Any]:
        fields = super()._fields() | {"statistics": self.statistics, "prior": self.fitted.prior_text}
        if samples := self.samples:
            fields |= {"samples": samples.table(), "difference": samples.difference}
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
