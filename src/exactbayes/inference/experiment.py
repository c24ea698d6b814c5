"""A prior and a likelihood, before any data: what users' models and the standard tests have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.inference.events import AnyEvent, Event, as_event
from exactbayes.inference.hypotheses import Hypotheses, set_up
from exactbayes.laws import Law, Region
from exactbayes.laws.algebra import law_of
from exactbayes.notation import STATISTICS, Call, Node, free_names, is_statistic, names, unknown_name

if TYPE_CHECKING:
    from exactbayes.inference.cohort import Roster
    from exactbayes.inference.sampling import Sampling

_REMEMBERED_HYPOTHESES = 64


def known_names(expression: Node, parameters: Collection[str]) -> list[str]:
    """The parameters in an expression. Any other name is refused."""
    for unknown in free_names(expression, parameters).values():
        raise unknown_name(unknown, parameters)
    return list(free_names(expression))


class Experiment(ABC):
    """A prior and a likelihood. Tests, decisions and designs are written against this alone.

    Attributes:
        parameters: The names of the unknowns.
        default_null: The null hypothesis when the user names none.
    """

    parameters: tuple[str, ...]
    default_null: str | None = None

    @abstractmethod
    def prior_of(self, parameter: str) -> Law | None:
        """The parameter's marginal prior, or None where that is improper or is not known."""

    def prior_within(self, parameter: str, region: Region) -> Law | None:
        """The parameter's improper prior cut to a region, if that makes it proper."""
        return None

    def event(self, node: Node) -> AnyEvent:
        """The event that a comparison describes."""
        return as_event(node, self.parameters)

    def is_of_the_data(self, leaf: Node) -> bool:
        """`sd(x)` is a statistic of the data, while `sd(p)` summarises the posterior."""
        is_summed = isinstance(leaf, Call) and is_statistic(leaf) and leaf.name in STATISTICS
        return is_summed and names(leaf).keys().isdisjoint(name.partition("[")[0] for name in self.parameters)

    def restated(self, event: AnyEvent) -> AnyEvent:
        """An event about a defined name as one about the parameter of which that is a monotone function, if any."""
        return event

    def restated_prior(self, event: AnyEvent, prior: Law) -> Law | None:
        """A prior on what the event is about, as one on the parameter that `restated` gives."""
        return None

    def defined_prior(self, name: str) -> Law | None:
        """The prior of a name that is defined in terms of the parameters, or of one level. None for any other name."""
        return None

    def range_of(self, parameter: str) -> Region:
        """The values of the parameter that the likelihood allows."""
        return Region.everything()

    def inlined(self, expression: Node) -> Node:
        """An expression with the names that the experiment defines written out."""
        return expression

    def terms_expanded(self, null: str) -> str:
        """A null that sets whole terms to zero, as one about their parameters."""
        return null

    def require_free(self, parameter: str) -> None:
        """Refuse unless a hypothesis may fix this parameter, which needs its prior to be independent."""
        if parameter not in self.parameters:
            raise Error(f"{parameter} is not a parameter. The parameters are {', '.join(self.parameters)}.")

    def log_prior_mass(self, event: AnyEvent) -> float:
        """The log of the prior's mass on an event; inf where the prior is improper.

        The default serves proper priors that are independent of each other.
        """
        if not isinstance(event, Event):
            raise Error(f"Cannot find the prior probability of {event}. Test one expression at a time.")
        priors = {name: self.prior_of(name) for name in known_names(event.expression, self.parameters)}
        if None in priors.values():
            return float("inf")
        law = priors.get(event.parameter or "") or law_of(event.expression, priors)
        return float(law.log_prob(event.region))

    def sampling(self) -> Sampling:
        """The experiment's data before they are seen, for `Design`."""
        raise Error(f"{type(self).__name__} cannot be used in a design. Write it as an eb.Model.")

    def participants(self, roster: Roster) -> Sampling:
        """`sampling` for a design that enrols participants one by one."""
        raise Error(
            f"{type(self).__name__} keeps no model of single participants, which population=, accrual=, levels= and "
            "truth= need. Write it as an eb.Model."
        )

    @property
    def own_names(self) -> Collection[str]:
        """The names that mean something in it, and so cannot be a design's."""
        return self.parameters

    def at_sizes(self, sizes: Floats) -> Experiment:
        """The experiment of a study whose groups have these sizes, where its parameters' meaning depends on them."""
        return self

    def hypotheses(
        self,
        null: str | None = None,
        alternative: str | None = None,
        prior_p0: float | None = None,
        null_prior: str | Law | None = None,
        alternative_prior: str | Law | None = None,
    ) -> Hypotheses:
        """The hypotheses of a test, with their prior probabilities. See `Posterior.test`."""
        request = (null, alternative, prior_p0, null_prior, alternative_prior)
        remembered: dict[Hashable, Hypotheses] = self.__dict__.setdefault("_hypotheses", {})
        try:
            return remembered[request]
        except KeyError:
            if len(remembered) >= _REMEMBERED_HYPOTHESES:
                remembered.clear()
            remembered[request] = found = replace(set_up(self, *request), request=request)
            return found
        except TypeError:
            raise Error(
                "Hypotheses are text, prior_p0 is one number, and each prior is text or a Law."
            ) from None
