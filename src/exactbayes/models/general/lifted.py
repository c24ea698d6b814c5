"""Expressions of the parameters of some blocks, given their outer parameters or together with them."""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from itertools import repeat
from math import prod
from operator import or_
from typing import Any

import numpy as np

from exactbayes import laws
from exactbayes.arrays import Floats
from exactbayes.engine.joint.integration import MOST_FOR_QUADRATURE, integrate
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Event
from exactbayes.laws import Law
from exactbayes.laws.algebra import closed_form, law_of, tags
from exactbayes.models.general.block import Block
from exactbayes.models.general.collapse import Given
from exactbayes.models.general.forms import Form, linear_form
from exactbayes.models.general.outer import Range
from exactbayes.models.general.problem import NotInBatch
from exactbayes.models.general.space import SCORES, Coordinates, Space
from exactbayes.models.general.terms import picked, size_of
from exactbayes.models.symbolic import Values
from exactbayes.notation import (
    Binary,
    Call,
    Copies,
    Draw,
    Name,
    Negate,
    Node,
    Number,
    evaluate,
    is_arithmetic,
    names,
    substitute,
    walk,
)
from exactbayes.numerics.logs import LOG_2PI, quiet

_STARTS = 6
# With more variables than this, integrating every group at each point of a joint rule takes too long.
_MOST_BESIDE_GROUPS = 2
_MOST_COMBINATIONS = 1024
_LOG_HUGE = 200.0


def normal_or_t(node: Node, given: Given) -> Law | None:
    """The law of an expression that is linear in normal draws, whose scale may be a power of one gamma draw."""
    scales = [each for each in given.laws.values() if not isinstance(each, laws.Normal)]
    if len(scales) > 1 or not all(isinstance(each, laws.GammaPower) for each in scales):
        return None
    form = linear_form(node, {name: _form_of(name, each) for name, each in given.bindings.items()})
    if form is None or (found := form.normal()) is None or np.ndim(found[1]) > 1:
        return None
    centre, spread, power = found
    if power == 0:
        return laws.Normal(centre, spread)
    (scale,) = scales
    assert isinstance(scale, laws.GammaPower)
    if not np.allclose(power * scale.exponent, -0.5, rtol=1e-13, atol=0):
        return None
    return laws.StudentT(2 * scale.a, centre, spread * scale.scale**power / np.sqrt(scale.a))


def with_scores(node: Node) -> tuple[Node, list[str]]:
    """A normal draw within a function or another draw, such as a new group's effect, as mean + sd × a named score.

    Given the scores, the rest has a law that needs no integral. Gives their names too.
    """
    scores: list[str] = []
    marked: dict[Node, Node] = {}

    def written(part: Node, is_inside: bool, is_copied: bool) -> Node:
        match part:
            case Call(tags.SHARED | tags.SAME as mark, (inner, _)):
                if part not in marked:
                    found = written(inner, True, is_copied and mark == tags.SAME)
                    marked[part] = found if is_arithmetic(found) else Call(mark, (found, part.children[1]))
                return marked[part]
            case Draw("Normal", arguments) if is_inside and not is_copied:
                mean, sd = (written(each, True, False) for each in arguments)
                scores.append(f"score {len(scores)}")
                return Binary("+", mean, Binary("*", sd, Name(scores[-1])))
            case Binary() | Negate() | Copies():
                return part.map(lambda each: written(each, is_inside, is_copied or isinstance(part, Copies)))
        return part.map(lambda each: written(each, True, is_copied))

    # What these do to a draw is not what they do to its value.
    is_opaque = any(
        (isinstance(each, Call) and each.name in ("truncate", "selected"))
        or (isinstance(each, Draw) and each.family == "Mixture")
        for each in walk(node)
    )
    return (node if is_opaque else written(node, False, False)), scores


def _counted(node: Node, given: Given) -> Law | None:
    """The law of an expression of a few discrete effects alone, from every combination of their values."""
    tables = {name: law for name, law in given.bindings.items() if isinstance(law, laws.Table)}
    if not is_arithmetic(node) or not tables or tables.keys() != names(node).keys():
        return None
    if prod(len(law.atoms) for law in tables.values()) > _MOST_COMBINATIONS:
        return None
    grids = map(np.ravel, np.meshgrid(*(law.atoms for law in tables.values())))
    combinations = dict(zip(tables, grids, strict=True))
    values = evaluate(node, combinations)
    if not np.isfinite(values).all():
        return None
    logs: Any = sum(law.logpmf(combinations[name][:, None]) for name, law in tables.items())
    order = np.argsort(values)
    levels, starts = np.unique(values[order], return_index=True)
    return laws.Table(levels, np.logaddexp.reduceat(logs[order], starts).T)


def _form_of(name: str, value: Any) -> Form:
    if isinstance(value, laws.Normal):
        return Form({(None, 0.0): value.loc, (name, 0.0): value.scale})
    return Form({(None, 1.0): 1.0}) if isinstance(value, Law) else Form.constant(value)


class Conditional:
    """An expression's law given the outer parameters of one block. `constants` are the laws that it names."""

    def __init__(self, block: Block, node: Node, constants: Mapping[str, Law]) -> None:
        self.block, self.node = block, node
        self.elements = block.elements & names(node).keys()
        self.constants = Given({name: law for name, law in constants.items() if name in names(node)})

    @property
    def is_affordable(self) -> bool:
        """Whether the elements' laws can be had at every outer node. A group's own takes an integral at each."""
        inner = self.block.collapses_with(self.elements)
        is_few = sum(each.size for each in self.block.free) <= _MOST_BESIDE_GROUPS
        return all(is_few and each.has_laws(own) for each, own in inner if each.method == "quadrature")

    def parts(self, values: Values) -> tuple[Node, Given]:
        given = self.block.given(values, self.elements) | self.constants
        return substitute(self.node, given.definitions), given

    @quiet
    def simple(self, values: Values) -> Law | None:
        """The law, if it needs no algebra."""
        node, given = self.parts(values)
        return self._simple(node, given)

    @quiet
    def is_named(self, values: Values) -> bool:
        """Whether the algebra knows the law's family, and so its moments."""
        node, given = self.parts(values)
        law = closed_form(node, given.bindings)
        return law is not None and not isinstance(law, laws.Mapped)

    def _simple(self, node: Node, given: Given) -> Law | None:
        return (
            given.laws[node.id]
            if isinstance(node, Name) and node.id in given.laws
            else normal_or_t(node, given) or _counted(node, given)
        )

    @quiet
    def __call__(self, values: Values) -> Law:
        node, given = self.parts(values)
        try:
            return self._simple(node, given) or law_of(node, given.bindings)
        except Error as cause:
            if (lost := _exp_out_of_range(node, values)) is None:
                raise
            raise Error(
                f"The posterior's tail reaches values at which {lost} is beyond floating point, so this law cannot be "
                "found. Use a prior with lighter tails, or bound it with truncate(prior, low, high)."
            ) from cause


def _exp_out_of_range(node: Node, values: Values) -> Node | None:
    for each in walk(node):
        is_exp = isinstance(each, Call) and each.name == "exp" and is_arithmetic(each)
        if (
            is_exp
            and names(each).keys() <= values.keys()
            and np.isin(evaluate(each, values), (0, np.inf)).any()
        ):
            return each
    return None


class Lifted:
    """The joint law of the blocks' outer parameters and of some collapsed elements.

    Up to three variables in all, the draws that those elements are made of are variables of quadrature. Past that,
    the elements are functions of standard normal scores that are sampled beside the outer parameters. So are
    any names in `fresh`, which are standard normal themselves.
    """

    def __init__(
        self,
        blocks: Sequence[Block],
        nodes: Sequence[Node],
        constants: Mapping[str, Law],
        fresh: Sequence[str] = (),
    ) -> None:
        if blocks[0].problem.is_batch:
            raise NotInBatch
        used = {name for node in nodes for name in names(node)}
        self.blocks, self.elements = blocks, [block.elements & used for block in blocks]
        self.constants = {name: law for name, law in constants.items() if name in used}
        starts = {name: each for block in blocks for name, each in block.typical(_STARTS).items()}
        ranges, outer = [each for block in blocks for each in block.ranges], blocks[0].outer
        pairs = zip(blocks, self.elements, strict=True)
        collapses = [each for block, own in pairs for each in block.collapses_with(own)]
        self.draws: list[str] = []
        self.counts: list[list[int]] = []
        self.definitions: Mapping[str, Node] = {}
        self.fresh = fresh
        if len(blocks) == 1 and isinstance(outer, Space) and not (collapses or fresh):
            self.space = outer
            return
        is_costly = any(each.method == "quadrature" for block in blocks for each in block.collapses)
        room = (_MOST_BESIDE_GROUPS if is_costly else MOST_FOR_QUADRATURE) - sum(
            each.levels or 1 for each in ranges
        )
        given = (
            self._given(starts)
            if not fresh
            and ((room > 0 and all(each.has_laws(own) for each, own in collapses)) or not collapses)
            else None
        )
        if (
            given
            and len(given.laws) <= max(room, 0)
            and not any(law.has_atoms for law in given.laws.values())
        ):
            self.definitions, self.draws = given.definitions, list(given.laws)
            for name, law in given.laws.items():
                low, high = law.support()
                ranges.append(Range(name, float(np.min(low)), float(np.max(high))))
                starts[name] = law.rvs(_STARTS, np.random.default_rng(0))
            self.space = self._integrated(ranges, starts, sampled=False)
            return
        self.counts = [block.score_counts(own) for block, own in zip(blocks, self.elements, strict=True)]
        count = sum(map(sum, self.counts)) + len(fresh)
        starts[SCORES] = np.zeros((count, _STARTS))
        self.definitions = self._placed(starts)[0].definitions
        if len(blocks) == 1 and isinstance(outer, Space):
            self.space = outer.extended(count, self._log_ratio if is_costly else None)
        else:
            self.space = self._integrated(
                [*ranges, Range(SCORES, -np.inf, np.inf, levels=count)], starts, sampled=True
            )
            if is_costly:
                self.space = self.space.extended(0, self._log_ratio)

    def _integrated(self, ranges: Sequence[Range], starts: Values, sampled: bool) -> Space:
        limits = {name: each for block in self.blocks for name, each in block.limits.items()}
        coordinates = Coordinates(
            ranges, limits, {k: v for block in self.blocks for k, v in block.problem.fixed.items()}
        )
        is_smooth = not any(each.breaks.size for each in ranges)
        joint = integrate(
            coordinates.integrand(self.log_density, starts, is_smooth=is_smooth), sampled=sampled
        )
        return Space(joint, coordinates, sum(block.noise for block in self.blocks))

    def _placed(self, values: Values) -> tuple[Given, Any]:
        given, log_ratio, start = Given(), 0.0, 0
        for block, elements, counts in zip(self.blocks, self.elements, self.counts, strict=True):
            scores = [values[SCORES][start : (start := start + count)] for count in counts]
            placed, log = block.placed(values, elements, scores)
            given, log_ratio = given | placed, log_ratio + log
        return given | Given(dict(zip(self.fresh, values[SCORES][start:], strict=True))), log_ratio

    def _log_ratio(self, values: Values) -> Any:
        return self._placed(values)[1]

    @cached_property
    def _constant(self) -> Given:
        parts = (
            block.given({}, own)
            for block, own in zip(self.blocks, self.elements, strict=True)
            if not block.free
        )
        return reduce(or_, parts, Given())

    def _given(self, values: Values) -> Given:
        given = self._constant
        for block, elements in zip(self.blocks, self.elements, strict=True):
            if block.free:
                distinct, places = _distinct(values, block)
                part = block.given(distinct, elements)
                spread = {
                    name: each[places] if np.shape(each) or getattr(each, "shape", ()) else each
                    for name, each in part.bindings.items()
                }
                given |= Given(spread, part.definitions)
        return given

    @quiet
    def log_density(self, values: Values) -> Floats:
        logs: Any = np.zeros(size_of(values))
        for block in self.blocks:
            if block.free:
                distinct, places = _distinct(values, block)
                logs += block.log_density(distinct)[places]
        if self.counts:
            logs -= (values[SCORES] ** 2 + LOG_2PI).sum(axis=0) / 2
        elif (live := np.flatnonzero(logs > -np.inf)).size:
            values = picked(values, live)
            logs[live] += sum(law.logpdf(values[name]) for name, law in self._given(values).laws.items())
        return np.asarray(logs)

    def bindings(self, values: Values) -> dict[str, Any]:
        if self.counts:
            return self._placed(values)[0].bindings
        if self.draws:
            return self._given(values).bindings | dict(values)
        return reduce(or_, map(Block.given, self.blocks, repeat(values), self.elements)).bindings

    @quiet
    def value(self, node: Node, values: Values) -> Any:
        return evaluate(substitute(node, self.definitions), self.bindings(values))

    def law(self, node: Node, values: Values) -> Law:
        """The law of an expression with draws of its own, given everything else."""
        given, node = Given(self.bindings(values) | self.constants), substitute(node, self.definitions)
        return normal_or_t(node, given) or law_of(_saturated(node) if self.counts else node, given.bindings)

    @quiet
    def margin(self, event: AnyEvent, values: Values) -> Any:
        return margin_of(event, self.definitions, self.bindings(values))


def _saturated(node: Node) -> Node:
    """A sampled rule has a few points of no weight far out, where an exponential would be 0 or infinite."""
    node = node.map(_saturated)
    if not (isinstance(node, Call) and node.name == "exp" and is_arithmetic(node)):
        return node
    below = Call("min", (node.arguments[0], Number(_LOG_HUGE)))
    return Call("exp", (Call("max", (below, Number(-_LOG_HUGE))),), span=node.span)


def margin_of(event: AnyEvent, definitions: Mapping[str, Node], bindings: Values) -> Any:
    """Positive just where the event holds."""
    if not isinstance(event, Event):
        return reduce(
            np.minimum if event.op == "and" else np.maximum,
            (margin_of(each, definitions, bindings) for each in event.parts),
        )
    return event.region.margin(evaluate(substitute(event.expression, definitions), bindings))


def _distinct(values: Values, block: Block) -> tuple[dict[str, Floats], Any]:
    """A rule repeats each value of the outer parameters along its other axes, and they are the costly ones."""
    own = {each.name: values[each.name] for each in block.free}
    is_new = np.append(True, np.diff(np.vstack(list(own.values()))).any(axis=0))
    return picked(own, is_new), np.cumsum(is_new) - 1
