"""The posterior of any small model."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.data import listing
from exactbayes.errors import Error, suggest
from exactbayes.inference import AnyEvent, Event, Hypothesis, Weight
from exactbayes.inference.events import against_rivals, extreme_in, is_whole, one_by_one, over_elements
from exactbayes.laws import Dirichlet, Law, Mapped, Stack, inputs
from exactbayes.laws.algebra import law_of
from exactbayes.models.binding import Data, ImpossibleData, rebind
from exactbayes.models.general.block import Block
from exactbayes.models.general.conjugate import DirichletCollapse
from exactbayes.models.general.fixing import fixing
from exactbayes.models.general.outer import Line
from exactbayes.models.general.problem import Problem, element_name, problem_of
from exactbayes.models.general.reweighting import Solved, lending
from exactbayes.models.general.solution import Cases, Solution, weight_of
from exactbayes.models.general.solver import DEPTH, Solver
from exactbayes.models.general.space import Space
from exactbayes.models.general.wide_discrete import WalkedLaw
from exactbayes.models.graph import Graph
from exactbayes.models.posterior import ModelPosterior
from exactbayes.notation import Call, Index, Name, Node, Number, is_arithmetic, names
from exactbayes.numerics.logs import quiet
from exactbayes.progress import with_progress
from exactbayes.results import Method, Step, least_exact

if TYPE_CHECKING:
    from exactbayes.models.model import Model

MOST_SHOWN = 12
"""A summary lists each group's parameter if there are no more groups than this."""
_WORST_ERROR = 1e-3
_DEEPEST = 780.0


@with_progress
@quiet
def solve(model: Model, data: Data, force_quadrature: bool = False) -> GeneralPosterior:
    """The posterior of one data set."""
    return GeneralPosterior(model, data, force_quadrature)


class GeneralPosterior(ModelPosterior):
    """What is conjugate is integrated in closed form, group effects one at a time, and the rest jointly."""

    @quiet
    def __init__(self, model: Model, data: Data, forced: bool = False) -> None:
        super().__init__(model, data, forced)
        self.problem = self._problem_of(self.graph, data)
        self.solution = (solver := self._solver()).solve(self.problem)
        self._walked = solver.walked
        self._known_laws: dict[Node, Law] = {}
        if np.any(self.solution.log_evidence == -np.inf):
            raise ImpossibleData(
                "The data are outside the support wherever the prior has probability. "
                "Check the data, or widen the prior."
            )

        if self.method != "quasi-Monte Carlo" and not self.solution.error <= _WORST_ERROR:
            raise Error(
                f"Rounding leaves this posterior with a relative error of {self.error:.0e}, because its log density "
                "is a difference of huge terms. Centre and rescale the data, or move the priors nearer to them."
            )

    def _problem_of(self, graph: Graph, data: Data) -> Problem:
        return problem_of(graph, data)

    def _solver(self, depth: float = DEPTH) -> Solver:
        variables = (*self.graph.parameters.values(), *self.graph.observed.values())
        return Solver(
            {name: law for each in variables for name, law in each.laws.items()}, self.forced, depth
        )

    @property
    def method(self) -> Method:
        return self.solution.method

    @property
    def modes(self) -> int:
        return self.solution.modes

    @cached_property
    def error(self) -> float:
        return self.solution.error + self._inherited

    @cached_property
    def _inherited(self) -> float:
        """The error of the numerical laws that serve as priors. It counts in the evidence, and again in a density."""
        laws = (law for each in self.graph.parameters.values() for law in each.laws.values())
        return 2 * sum(float(np.max(law.error)) for law in laws if law.method != "closed form")

    def log_marginal(self) -> tuple[Any, Any]:
        return self.solution.log_evidence, self.error

    def lending_points(self) -> AbstractContextManager[None]:
        blocks = (each for each in self.solution.parts if isinstance(each, Block))
        return lending(
            [Solved(each.log_density, each.outer) for each in blocks if isinstance(each.outer, Line | Space)]
        )

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The labels of each indexed parameter's groups, in the order of its draws."""
        return {name: each.levels for name, each in self.problem.unknowns.items() if each.levels is not None}

    @property
    def headline(self) -> tuple[str, ...]:
        unknowns = self.problem.unknowns.values()
        shown = [each for each in unknowns if each.size <= MOST_SHOWN] or unknowns
        return tuple(
            text
            for each in shown
            for text in (
                (_written(each.name, label) for label in each.levels[:MOST_SHOWN])
                if each.levels
                else each.elements
            )
        )

    @with_progress
    @quiet
    def law_of(self, expression: Node) -> Law:
        node = self.model.of_parameters(expression)
        if (whole := self._whole_of(node)) is not None:
            return whole
        node = self._flattened(node)
        if node not in self._known_laws:
            self._known_laws[node] = (self._walked_law(node) or self.solution.law_of(node)).carrying(
                self._inherited
            )
        return self._known_laws[node]

    def _walked_law(self, node: Node) -> Law | None:
        """The law of a wide discrete parameter that is enumerated before any other, or of a monotone map of it."""
        for part in self.solution.parts if self._walked and is_arithmetic(node) else ():
            if isinstance(part, Cases) and part.name in self._walked and names(node).keys() == {part.name}:
                own = WalkedLaw(part, self._walked[part.name], self._solver())
                if isinstance(node, Name):
                    return own
                return law if isinstance(law := law_of(node, {part.name: own}), Mapped) else None
        return None

    def _whole_of(self, node: Node) -> Law | None:
        """The law of a vector, or those of a parameter's groups as a batch."""
        if is_arithmetic(node) and (members := self.graph.by_group(node, self.bound.levels)):
            return Stack(list(map(self.law_of, members)))
        if (
            not isinstance(node, Name)
            or (unknown := self.problem.unknowns.get(node.id)) is None
            or unknown.is_scalar
        ):
            return None
        for part in self.solution.parts:
            for collapse in part.collapses if isinstance(part, Block) and not part.free else ():
                if isinstance(collapse, DirichletCollapse) and collapse.unknown.name == node.id:
                    return Dirichlet(collapse.weights({}))
        return Stack([self.solution.law_of(Name(name)) for name in unknown.elements])

    def _flattened(self, node: Node) -> Node:
        """The expression with each element as a plain name, and with statistics over a parameter's groups spelt out."""
        if isinstance(node, Index):
            return Name(self._element(node), span=node.span)
        if (
            isinstance(node, Name)
            and node.id in self.problem.unknowns
            and not self.problem.unknowns[node.id].is_scalar
        ):
            first = self.problem.unknowns[node.id].elements[:1]
            raise node.refuse(
                f"{node.id} is several numbers. Pick one, as in {listing(first)}, or use sample()."
            )
        if isinstance(node, Call) and is_whole(node):
            (whole,) = node.arguments
            if isinstance(whole, Name) and whole.id in self.problem.unknowns:
                return over_elements(node, [Name(name) for name in self.problem.unknowns[whole.id].elements])
            if members := self.graph.by_group(whole, self.bound.levels):
                return over_elements(node, list(map(self._flattened, members)))
        return node.map(self._flattened)

    def _element(self, node: Index) -> str:
        unknown, name = self.problem.unknowns.get(node.name), element_name(node.name, node.label)
        if unknown is None or unknown.is_scalar:
            raise node.refuse(f"{node.name} is one number, so it takes no index.")
        if name not in self.solution.elements:
            labels = unknown.levels or [str(k) for k in range(len(unknown.symbols))]
            raise node.refuse(
                f"{node.name} has no element {node.label}.{suggest(node.label, labels)} Its elements are "
                f'{listing(labels)}. For a new group, use predict("{node.name}").'
            )
        return name

    @with_progress
    @quiet
    def _log_prob(self, event: AnyEvent) -> Weight:
        if len(event.events) == 1 and not extreme_in(self.model.of_parameters(event.events[0].expression)):
            weight = weight_of(law := self.law_of(event.events[0].expression), event.events[0].region)
            if isinstance(law, WalkedLaw):
                return weight
        else:
            weight = self._among_independent(event) or self.solution.log_prob(self._plain(event))
        if not self._walked or weight.log > -DEPTH / 2:
            return weight
        # So rare an event may lie among the discrete values that were left out as negligible.
        used = {name for each in event.events for name in names(each.expression)}
        if weight.log == -np.inf and self._walked.keys().isdisjoint(used):
            return weight
        depth = min(DEPTH - float(weight.log), _DEEPEST)
        return self._solver(depth).solve(self.problem).log_prob(self._plain(event))

    def _among_independent(self, event: AnyEvent) -> Weight | None:
        """A race between elements that each have a law of their own is one integral, or one sum."""
        if isinstance(event, Event):
            race = against_rivals(event.map(self._in_elements))
            if (law := self.solution.across_groups(race.expression)) is not None:
                return weight_of(law, race.region)
        return None

    def _in_elements(self, node: Node) -> Node:
        return self._flattened(self.model.of_parameters(node))

    def _plain(self, event: AnyEvent) -> AnyEvent:
        return one_by_one(event.map(self._in_elements))

    def log_prob_of(self, event: AnyEvent) -> Any:
        return self._log_prob(event).log

    @with_progress
    @quiet
    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        assert hypothesis.event is not None
        if hypothesis.prior is None:
            return self._log_prob(hypothesis.event)
        other = self._solution_under(hypothesis)
        method = least_exact(self.method, other.method)
        return Weight(other.log_evidence - self.solution.log_evidence, other.error + self.error, method)

    def _solution_under(self, hypothesis: Hypothesis) -> Solution:
        name, value = str(hypothesis.parameter), hypothesis.point
        assert hypothesis.prior is not None
        low, high = self.problem.unknowns[name].symbol.span
        if value is None or not low <= value <= high:
            graph = self.model.with_prior(name, hypothesis.prior).graph
            return self._solver().solve(self._problem_of(graph, rebind(self.bound, graph)))
        return self._solver().solve_fixed(fixing(self.problem, name, value, keep_prior=False))

    @with_progress
    def sample(self, size: int = 1000, rng: Any = None) -> dict[str, Any]:
        """Independent draws. An indexed parameter has its groups along a last axis, in the order of `levels`."""
        shape = inputs.size(size, ())
        count = int(np.prod(shape))
        draws = self.solution.sample(max(count, 1), inputs.generator(rng))
        gathered = {}
        for name, unknown in self.problem.unknowns.items():
            whole = draws[name]
            gathered[name] = whole[:count].reshape(shape if unknown.is_scalar else (*shape, whole.shape[1]))
        return gathered

    def steps(self) -> list[Step]:
        from exactbayes.models.general.explain import general_steps

        return general_steps(self)


def _written(name: str, label: str) -> str:
    return str(
        Index(name, Number(float(label)) if label.isdecimal() and str(int(label)) == label else Name(label))
    )
