"""A solved problem: independent parts, each a block or a mixture of cases. Elements are plain names here."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace
from functools import cached_property, partial
from itertools import pairwise
from math import prod

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.joint.integration import MOST_FOR_QUADRATURE
from exactbayes.engine.rule import Rule
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Event, Weight
from exactbayes.inference.sampling import Believed
from exactbayes.laws import Law, Mixture, Point, Region, Table
from exactbayes.laws.algebra import law_of, tags
from exactbayes.laws.joint import QuadratureLaw, SampledLaw
from exactbayes.laws.mixed import Mixed
from exactbayes.laws.smoothing import alone, mixture_over
from exactbayes.laws.work import TooHard
from exactbayes.models.general.block import Block
from exactbayes.models.general.lifted import Conditional, Lifted, with_scores
from exactbayes.models.general.outer import Counted
from exactbayes.models.general.space import Space
from exactbayes.models.graph.location_scale import SYMMETRIC
from exactbayes.models.symbolic import Values
from exactbayes.notation import (
    Binary,
    Call,
    Copies,
    Draw,
    Items,
    Name,
    Node,
    Number,
    evaluate,
    is_arithmetic,
    names,
    substitute,
    walk,
)
from exactbayes.numerics.logs import log1mexp, log_sum_exp
from exactbayes.records import record
from exactbayes.results import Method, least_exact

_ORDERS = ("<", "<=", ">", ">=")


@record
class Cases:
    """The solutions for each value, or kind of value, of one parameter. Those that are impossible are left out."""

    name: str
    members: tuple["Solution", ...]

    @cached_property
    def log_evidence(self) -> float:
        return float(log_sum_exp([each.log_evidence for each in self.members]))

    @cached_property
    def log_weights(self) -> Floats:
        return np.array([each.log_evidence - self.log_evidence for each in self.members])

    @cached_property
    def elements(self) -> frozenset[str]:
        return frozenset().union(*(each.elements for each in self.members))

    @property
    def method(self) -> Method:
        return least_exact("closed form", *(each.method for each in self.members))

    @property
    def error(self) -> float:
        return 2 * max((each.error for each in self.members), default=0.0)

    @property
    def modes(self) -> int:
        """Those of the likeliest case."""
        return self.members[int(self.log_weights.argmax())].modes

    def sample(self, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        chosen = rng.choice(
            len(self.members), size, p=np.exp(self.log_weights - log_sum_exp(self.log_weights))
        )
        draws: dict[str, Floats] = {}
        for k in np.unique(chosen):
            for name, each in self.members[k].sample(int(np.sum(chosen == k)), rng).items():
                draws.setdefault(name, np.empty((size, each.shape[1])))[chosen == k] = each
        return draws


@record
class Solution:
    """Independent parts, and the laws of expressions across them.

    Attributes:
        known: The elements that are fixed, or are defined in terms of others.
        constants: The laws that the model's text names.
        cases_of: Solves a block with a discrete parameter again, value by value.
        pieces: The unknowns that were taken apart, each with its elements.
    """

    parts: tuple[Block | Cases, ...]
    known: Mapping[str, Node]
    constants: Mapping[str, Law]
    cases_of: Callable[[Block, Mapping[str, Law]], Cases]
    pieces: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def log_evidence(self) -> float:
        return sum(part.log_evidence for part in self.parts)

    @property
    def error(self) -> float:
        return sum(part.error for part in self.parts)

    @property
    def modes(self) -> int:
        return prod(part.modes for part in self.parts)

    @property
    def method(self) -> Method:
        return least_exact("closed form", *(part.method for part in self.parts))

    @cached_property
    def elements(self) -> frozenset[str]:
        return frozenset(self.known).union(*(part.elements for part in self.parts))

    def sample(self, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        draws = {name: each for part in self.parts for name, each in part.sample(size, rng).items()}
        draws |= {name: evaluate(node, draws) + np.zeros((size, 1)) for name, node in self.known.items()}
        return draws | {name: np.hstack([draws[each] for each in own]) for name, own in self.pieces.items()}

    def _parts_of(self, *nodes: Node) -> list[Block | Cases]:
        used = {name for node in nodes for name in names(node)}
        return [part for part in self.parts if not part.elements.isdisjoint(used)]

    def law_of(self, node: Node) -> Law:
        node = _without_spreads_of_zero(substitute(node, self.known))
        parts = self._parts_of(node)
        rounding = sum(part.rounding for part in parts if isinstance(part, Block))
        return self._law_over(parts, node).carrying(rounding)

    def _law_over(self, parts: Sequence[Block | Cases], node: Node) -> Law:
        if not parts:
            return law_of(node, self.constants)
        if (
            len(parts) == 1
            and isinstance(parts[0], Block)
            and (law := self._within(parts[0], node)) is not None
        ):
            return law
        if (law := self.across_groups(node) or self._by_gaps(parts, node)) is not None:
            return law
        blocks, (plain, scores) = [part for part in parts if isinstance(part, Block)], with_scores(node)
        # A draw that is left, such as the count in that new group, is one more variable to integrate.
        variables = (
            len(scores) + self._is_random(plain) + sum(each.size for block in blocks for each in block.free)
        )
        if scores and variables > MOST_FOR_QUADRATURE and self._split(parts) is None:
            return self._jointly(blocks, plain, scores)
        if (law := self._by_algebra(node)) is not None:
            return law
        if (cases := self._split(parts)) is not None:
            return _mixture(cases.log_weights, [each.law_of(node) for each in cases.members])
        return self._jointly(blocks, node)

    def _within(self, block: Block, node: Node) -> Law | None:
        """An outer parameter's own law, or one that is simple given the outer parameters."""
        if block.outer is not None and isinstance(node, Name) and node.id in block.places:
            return block.outer.marginal(block.places[node.id][0].name, block.places[node.id][1])
        conditional = Conditional(block, node, self.constants)
        if not conditional.is_affordable:
            return None
        if block.outer is None:
            return (simple := conditional.simple({})) and alone(simple)
        typical = block.typical(2)
        sampled = partial(block.outer.extended, 0, None) if isinstance(block.outer, Space) else None
        if conditional.simple(typical) is not None:
            return mixture_over(block.outer, conditional, sampled, partial(self._jointly, [block], node))
        # The algebra mixes well over one parameter, kinks and all, but over several the nodes are far quicker.
        is_over_one = len(block.free) == 1 and conditional.elements <= block.places.keys()
        if self._is_random(node) and not is_over_one and conditional.is_named(typical):
            return mixture_over(block.outer, conditional, sampled)
        return None

    def across_groups(self, node: Node) -> Law | None:
        """By algebra, if the node is of one parameter's elements in groups that share nothing and have closed forms."""
        parts, used = self._parts_of(node), names(node)
        if len(parts) != 1 or not isinstance(block := parts[0], Block) or block.method == "quadrature":
            return None
        unknowns = block.problem.unknowns.values()
        is_apart = (
            all(each.levels for each in unknowns) and len({each.variable.index for each in unknowns}) == 1
        )
        if (
            len(used) > 2
            and is_apart
            and is_arithmetic(node)
            and any(used.keys() <= {*each.elements} for each in unknowns)
        ):
            with suppress(TooHard):
                return law_of(node, {name: self.law_of(Name(name)) for name in used})
        return None

    def _by_gaps(self, parts: Sequence[Block | Cases], node: Node) -> Law | None:
        """An independent parameter that is only set against numbers, as a change-point is, acts through its gap."""
        tests = [each.children for each in walk(node) if isinstance(each, Call) and each.name in _ORDERS]
        for name in (Name(*part.elements) for part in parts if len(part.elements) == 1 < len(parts)):
            cuts = [
                float(each.value)
                for pair in tests
                if name in pair
                for each in pair
                if isinstance(each, Number)
            ]
            if len(cuts) == list(walk(node)).count(name) and not (law := self.law_of(name)).has_atoms:
                gaps = list(pairwise(np.unique([-np.inf, *cuts, np.inf])))
                logs = np.array([law.log_prob(Region.interval(*gap)) for gap in gaps])
                inside = np.clip(gaps, min(cuts) - (far := 1 + max(np.abs(cuts))), max(cuts) + far).mean(
                    axis=1
                )
                nodes = (replaced(node, name, Number(float(x))) for x in inside[logs > -np.inf])
                return _mixture(logs[logs > -np.inf], list(map(self.law_of, nodes)))
        return None

    def _by_algebra(self, node: Node) -> Law | None:
        """The law from those of smaller expressions, if each part enters through just one of them."""
        bindings = dict(self.constants)
        for k, part in enumerate(self._parts_of(node)):
            core = core_of(node, part.elements, self.elements | self.constants.keys())
            if core is None or core == node:
                return None
            bindings[name := f"part {k}"] = self.law_of(core)
            # Of a sampled law the algebra would ask far quantiles, each a fresh integral. An atom may be a spread of 0.
            has_spike = bindings[name].has_atoms and isinstance(part, Cases)
            if self._is_random(node) and (has_spike or bindings[name].method == "quasi-Monte Carlo"):
                return None
            if isinstance(bindings[name], SampledLaw) and not isinstance(core, Name):
                return None
            node = replaced(node, core, Name(name))
        try:
            return law_of(node, bindings)
        except TooHard:
            if self._is_random(node):
                raise
        return None

    def _split(self, parts: Sequence[Block | Cases]) -> Cases | None:
        """The whole as a mixture over the cases of one of these parts, if any has cases or is discrete."""
        for part in parts:
            cases = (
                self.cases_of(part, self.constants)
                if isinstance(part, Block) and isinstance(part.outer, Counted)
                else part
            )
            if isinstance(cases, Cases):
                others = tuple(each for each in parts if each is not part)
                return Cases(
                    cases.name, tuple(replace(each, parts=each.parts + others) for each in cases.members)
                )
        return None

    def _jointly(self, blocks: Sequence[Block], node: Node, scores: Sequence[str] = ()) -> Law:
        first = blocks[0]
        is_few = (
            len(blocks) == 1 and first.outer is None and not (is_arithmetic(node) and len(names(node)) > 2)
        )
        if is_few and not scores and (conditional := Conditional(first, node, self.constants)).is_affordable:
            return alone(conditional({}))
        lifted = Lifted(blocks, [node], self.constants, scores)
        if self._is_random(node):
            return mixture_over(lifted.space, partial(lifted.law, node))
        may_have_pole = any(map(_divides, walk(node)))
        law = lifted.space.law_of(partial(lifted.value, node), may_have_pole)
        is_large = sum(len(block.elements) for block in blocks) > MOST_FOR_QUADRATURE
        if is_large and isinstance(law, QuadratureLaw) and law.is_costly:
            return lifted.space.extended(0, None).law_of(partial(lifted.value, node), may_have_pole)
        return law

    def law_of_function(
        self, function: Callable[[Floats], Floats], elements: Sequence[str], sampled: bool = False
    ) -> Law:
        """The law of a function with no pole, which takes a row of these elements' values for each point."""
        node = substitute(Items(tuple(map(Name, elements))), self.known)
        if not (parts := self._parts_of(node)):
            return Point(function(evaluate(node, {})[None])[0])
        if (cases := self._split(parts)) is not None:
            return _mixture(
                cases.log_weights,
                [each.law_of_function(function, elements, sampled) for each in cases.members],
            )
        lifted = Lifted([part for part in parts if isinstance(part, Block)], [node], self.constants)
        space = lifted.space.extended(0, None) if sampled and len(elements) > 1 else lifted.space
        return space.law_of(partial(_composed, function, partial(lifted.value, node)), False)

    def believed(self, nodes: Mapping[str, Node]) -> list[Believed]:
        """Rules over the joint law of some named expressions, one for each case."""
        nodes = {name: substitute(node, self.known) for name, node in nodes.items()}
        if not (parts := self._parts_of(*nodes.values())):
            sure, values = (
                Rule.of(np.zeros((1, 0)), np.zeros(1)),
                {k: evaluate(v, {}) for k, v in nodes.items()},
            )
            return [Believed(1.0, sure, lambda: sure, lambda _: values)]
        if (cases := self._split(parts)) is not None:
            pairs = zip(np.exp(cases.log_weights), cases.members, strict=True)
            return [one._replace(weight=w * one.weight) for w, each in pairs for one in each.believed(nodes)]
        lifted = Lifted(
            [part for part in parts if isinstance(part, Block)], [*nodes.values()], self.constants
        )

        def truths(points: Floats) -> dict[str, Floats]:
            bindings = lifted.bindings(lifted.space.values(points))
            return {k: evaluate(substitute(node, lifted.definitions), bindings) for k, node in nodes.items()}

        return [Believed(1.0, lifted.space.rule, lambda: lifted.space.joint.sampled.rule, truths)]

    def _is_random(self, node: Node) -> bool:
        """Whether it still has a law when every parameter has a value."""
        return not is_arithmetic(node) or not self.constants.keys().isdisjoint(names(node))

    def log_prob(self, event: AnyEvent) -> Weight:
        event = event.map(partial(substitute, replacements=self.known))
        nodes = [each.expression for each in event.events]
        parts = self._parts_of(*nodes)
        if isinstance(event, Event):
            return weight_of(self.law_of(event.expression), event.region)
        if (found := self._independently(event)) is not None:
            return found
        if (cases := self._split(parts)) is not None:
            weights = [each.log_prob(event) for each in cases.members]
            return _combined(log_sum_exp(cases.log_weights + [each.log for each in weights]), weights)
        if any(map(self._is_random, nodes)):
            raise Error(f"The probability of {event} is not known here. Ask about one expression at a time.")
        blocks = [part for part in parts if isinstance(part, Block)]
        lifted = Lifted(blocks, nodes, self.constants)
        margins = [partial(lifted.margin, each) for each in event.events]
        return Weight(*lifted.space.log_prob(partial(lifted.margin, event), margins), lifted.space.method)

    def _independently(self, event: AnyEvent) -> Weight | None:
        """`and` or `or` of events that share no part."""
        assert not isinstance(event, Event)
        parts = [
            part for each in event.parts for part in self._parts_of(*(e.expression for e in each.events))
        ]
        if len(set(parts)) < len(parts):
            return None
        weights = [self.log_prob(each) for each in event.parts]
        logs = np.minimum(np.array([each.log for each in weights]), 0.0)
        if event.op == "and":
            return _combined(logs.sum(), weights)
        # The first of them to hold is this one, or the next, and so on.
        return _combined(log_sum_exp(logs + np.cumsum([0.0, *log1mexp(logs[:-1])])), weights)


def weight_of(law: Law, region: Region) -> Weight:
    if isinstance(law, SampledLaw | Mixed):
        return Weight(*law.log_prob_with_error(region), law.method)
    return Weight(law.log_prob(region), law.error, law.method)


def _composed(outer: Callable[[Floats], Floats], inner: Callable[[Values], Floats], values: Values) -> Floats:
    return outer(inner(values))


def _divides(node: Node) -> bool:
    """Whether it may be infinite where its parts are not."""
    if not isinstance(node, Binary) or node.op not in "/^":
        return False
    return not isinstance(node.right, Number)


def _combined(log: float, weights: Sequence[Weight]) -> Weight:
    return Weight(
        min(float(log), 0.0),
        2 * max(each.error for each in weights),
        least_exact(*(w.method for w in weights)),
    )


def _mixture(log_weights: Floats, members: Sequence[Law]) -> Law:
    if all(isinstance(each, Point) for each in members):
        return Table([each.median() for each in members], log_weights)
    return members[0] if len(members) == 1 else Mixture(log_weights, members)


def core_of(node: Node, own: frozenset[str], random: frozenset[str]) -> Node | None:
    """The smallest expression through which alone `own` enter, if it has no other parameter and is one draw."""
    needed = own.intersection(names(node))

    def is_core(part: Node) -> bool:
        used = names(part).keys() & random
        if not used or used != needed or isinstance(part, Items) or not _is_one_draw(part, node):
            return False
        return own.isdisjoint(names(replaced(node, part, Name(""))))

    return min(filter(is_core, walk(node)), key=lambda each: sum(1 for _ in walk(each)), default=None)


def _is_one_draw(part: Node, whole: Node) -> bool:
    """Whether the part has one value throughout the whole, as a new group's parameter has, and can be named."""
    if is_arithmetic(part):
        return True
    nodes = list(walk(whole))
    marked = [each for each in walk(part) if isinstance(each, Call) and each.name in (tags.SHARED, tags.SAME)]
    if marked == [part] and marked[0].name == tags.SHARED:
        return True
    is_redrawn = any(
        isinstance(each, Copies) or (isinstance(each, Call) and each.name in ("truncate", "selected"))
        for each in nodes
    )
    return not is_redrawn and (marked == [part] or (not marked and nodes.count(part) == 1))


def _without_spreads_of_zero(node: Node) -> Node:
    """Where a case has fixed its spread at zero, a new draw lies at its location."""
    if isinstance(node, Draw) and node.family in SYMMETRIC:
        *_, location, scale = node.arguments
        if is_arithmetic(scale) and not names(scale) and evaluate(scale, {}) == 0:
            return _without_spreads_of_zero(location)
    return node.map(_without_spreads_of_zero)


def replaced(node: Node, old: Node, new: Node) -> Node:
    return new if node == old else node.map(lambda child: replaced(child, old, new))
