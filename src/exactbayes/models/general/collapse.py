"""Parameters that are integrated out, given the others, before any joint quadrature."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.integrand import Expansion
from exactbayes.errors import Error
from exactbayes.laws import Law, Normal
from exactbayes.models.general.problem import Problem, Unknown
from exactbayes.models.general.terms import Term
from exactbayes.models.symbolic import Values
from exactbayes.notation import Node
from exactbayes.results import Method

Marginal: TypeAlias = Callable[[Values, Any], Any]
"""A log integral at some values, given the log of how many times its tolerance each may be off by."""


class ImproperPosterior(Error):
    """The posterior has no finite integral."""


def improper(names: Sequence[str], cause: str) -> ImproperPosterior:
    return ImproperPosterior(
        f"The posterior of {', '.join(names)} is improper: {cause}. Give a proper prior, or more informative data."
    )


@dataclass
class Given:
    """Some elements, given the outer parameters: each is a binding, or is defined in terms of the bindings.

    A binding is an array, or a batch of laws that is independent of the other bindings, with one entry a point.
    """

    bindings: dict[str, Any] = field(default_factory=dict)
    definitions: dict[str, Node] = field(default_factory=dict)

    def __or__(self, other: "Given") -> "Given":
        return Given(self.bindings | other.bindings, self.definitions | other.definitions)

    @property
    def laws(self) -> dict[str, Law]:
        return {name: each for name, each in self.bindings.items() if isinstance(each, Law)}


class Collapse(ABC):
    """Its methods take the values of the outer parameters as arrays with one entry a point.

    Attributes:
        unknowns: What it integrates out.
        terms: The terms that it accounts for.
    """

    unknowns: tuple[Unknown, ...]
    terms: frozenset[Term]
    method: Method = "closed form"
    error: float = 0.0

    def has_laws(self, elements: Sequence[str]) -> bool:
        """Whether `given` can be asked for these."""
        return True

    @cached_property
    def places(self) -> dict[str, tuple[Unknown, int]]:
        """The unknown and the position of each element."""
        return {name: (each, k) for each in self.unknowns for k, name in enumerate(each.elements)}

    @property
    def cells(self) -> int:
        """The size of the largest array that one point needs."""
        return max(len(term.rows) for term in self.terms) if self.terms else 1

    @property
    def cost(self) -> float:
        """Evaluations of one row's term that a point takes."""
        return float(self.cells)

    def tuned(self, near: Values, tolerance: float) -> Marginal | None:
        """A quicker `log_marginal` for points near one, if accuracy can be traded for time. A search
        gives an infinite tolerance."""
        return None

    def has_expansion(self, places: Mapping[str, Indices]) -> bool:
        return False

    def expand(self, values: Values, places: Mapping[str, Indices], total: Expansion) -> None:
        """Add `log_marginal` and its derivatives in the coordinates, whose `places` are given by parameter."""
        raise NotImplementedError

    @abstractmethod
    def log_marginal(self, values: Values) -> Any:
        """The log integral of its terms."""

    def error_at(self, values: Values) -> Any:
        """The error of `log_marginal` at each point, beyond `error`."""
        return 0.0

    @abstractmethod
    def given(self, values: Values, elements: Sequence[str]) -> Given:
        """The joint law of some of its elements."""

    def score_count(self, values: Values, elements: Sequence[str]) -> int:
        """How many standard normal scores `placed` takes."""
        return len(self.given(values, elements).laws)

    def placed(self, values: Values, elements: Sequence[str], scores: Floats) -> tuple[Given, Any]:
        """The elements as functions of standard normal scores, and the log weight that corrects their law."""
        given = self.given(values, elements)
        return given | Given(
            {name: _at_score(law, each) for (name, law), each in zip(given.laws.items(), scores, strict=True)}
        ), 0.0

    @abstractmethod
    def sample(self, values: Values, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        """One draw of each unknown at each of `size` points, with its elements along the second axis."""

    @abstractmethod
    def describe(self) -> str:
        """What was recognised, for a derivation."""


def outer_unknowns(problem: Problem, collapses: Sequence[Collapse]) -> list[Unknown]:
    """Those that no collapse integrates out."""
    gone = {each.name for collapse in collapses for each in collapse.unknowns}
    return [each for name, each in problem.unknowns.items() if name not in gone]


def _at_score(law: Law, score: Floats) -> Any:
    if isinstance(law, Normal):
        return law.loc + law.scale * score
    return law._quantile(special.log_ndtr(score), special.log_ndtr(-score))
