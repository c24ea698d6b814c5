"""What the posteriors of all the standard tests know besides their laws."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.inference import Posterior
from exactbayes.laws import Law
from exactbayes.procedures.outcome import StandardTest
from exactbayes.results import DataUsed, recorded

Replay = Callable[[], tuple[Floats, Any]]
"""Gives the number of observations at each look, and the batch of likelihoods at those looks."""


class Context(NamedTuple):
    """Where a likelihood came from.

    Attributes:
        meaning: What the parameter measures, in the data's own names, and so its direction.
        keys: The levels of `by=`.
    """

    meaning: str = ""
    data: Sequence[DataUsed] = ()
    keys: Mapping[str, Any] | None = None
    replay: Replay | None = None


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

    def replay(self) -> "Fitted":
        """The batch of posteriors as the data came in, keyed by the number `n` of observations so far."""
        raise Error(
            "The Bayes factor as the data come in needs the observations of one test in their order: "
            "up to 100,000 values, or rows of a file or of a data frame in memory."
        )
