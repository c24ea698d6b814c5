"""Independent laws named by letters, and the probability of any event about them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, CompoundEvent, Event, Weight
from exactbayes.inference.events import settled
from exactbayes.inference.experiment import known_names
from exactbayes.laws import Law
from exactbayes.laws.algebra import TooHard, law_of
from exactbayes.laws.algebra.numerical.integrated import quick
from exactbayes.laws.tolerances import DEPTHS
from exactbayes.notation import Binary, Call, Name, Negate, Node, Number, evaluate
from exactbayes.numerics.logs import quiet
from exactbayes.procedures.ab.outcomes import Outcomes
from exactbayes.procedures.ab.races import RACE_ERROR, Race
from exactbayes.procedures.standard.marginal import total

LETTERS = tuple("abcdefghijklmnopqrstuvwxyz")
_DEPTH = DEPTHS[1]
_MOST_TIED = 2
# A log probability this near to the floor of a law's table may owe something to what the table left out.
_ABOVE_FLOOR = 25


class Arms:
    """The priors of an A/B test, or its posteriors."""

    def __init__(self, laws: Sequence[Law], outcomes: Outcomes) -> None:
        self.laws, self.outcomes = dict(zip(LETTERS, laws, strict=False)), outcomes

    @cached_property
    def race(self) -> Race:
        return Race(list(self.laws.values()), self.outcomes.link)

    def law_of(self, expression: Node) -> Law:
        names = known_names(expression, self.laws)
        if isinstance(expression, Name):
            return self.laws[expression.id]
        return law_of(expression, {name: self.outcomes.operand(self.laws[name]) for name in names})

    @quiet
    def weigh(self, event: AnyEvent) -> Weight:
        """The log probability of an event, and its error."""
        for each in event.events:
            known_names(each.expression, self.laws)
        if (log := self._by_race(event)) is not None:
            return Weight(log, RACE_ERROR, "quadrature")
        if isinstance(event, Event):
            law = self.law_of(event.expression)
            return Weight(law.log_prob(event.region), law.error, "quadrature")
        limit = next((each for each in event.events if each.parameter), None)
        if limit is None:
            return self._by_margin(event)
        return total([self._within(side, settled(event, limit, side is limit)) for side in (limit, ~limit)])

    def _within(self, limit: Event, rest: AnyEvent | bool) -> Weight:
        """An event about one arm alone, and the rest of an event once that arm's law is cut to it."""
        log, error, method = self.weigh(limit)
        if rest is False or np.all(log == -np.inf):
            return Weight(np.full(self.race.shape, -np.inf)[()])
        if rest is True:
            return Weight(log, error, method)
        name = str(limit.expression)
        cut = self.laws | {name: self.laws[name].truncate(limit.region)}
        given = Arms(list(cut.values()), self.outcomes).weigh(rest)
        return Weight(log + given.log, error + given.error, method)

    def _by_margin(self, event: CompoundEvent) -> Weight:
        margin = margin_of(event, self.outcomes.is_ratio)
        laws = {
            name: quick(self.outcomes.operand(self.laws[name]), _DEPTH)
            for name in known_names(margin, self.laws)
        }
        with suppress(TooHard):
            law = law_of(margin, laws)
            return Weight(law.logsf(0.0), law.error, "quadrature")
        if len(laws) > _MOST_TIED:
            raise Error(
                f"Cannot integrate {event}, which ties {len(laws)} arms together. Count it in sample()."
            )
        shape = self.race.shape
        rows = [
            _cubature({name: law.take(shape, row) for name, law in laws.items()}, margin)
            for row in range(math.prod(shape))
        ]
        logs, errors = (np.reshape(column, shape)[()] for column in zip(*rows, strict=True))
        if np.any((logs > -np.inf) & (logs < max(law._log_floor for law in laws.values()) + _ABOVE_FLOOR)):
            raise Error(f"{event} lies too far out in a tail for an answer that can be trusted.")
        return Weight(logs, errors, "quadrature")

    def _by_race(self, event: AnyEvent) -> Any:
        """The log probability, if the event is that one arm leads or trails some others, or that it does not."""
        negated = isinstance(event, CompoundEvent) and event.op == "or"
        event = ~event if negated else event
        parts = event.parts if isinstance(event, CompoundEvent) else (event,)
        orders = [order for part in parts if (order := self._order(part))]
        for lowest in (False, True):
            leaders = {order[lowest] for order in orders}
            if len(orders) == len(parts) and len(leaders) == 1:
                others = list({order[not lowest] for order in orders})
                return self.race.log_beats(leaders.pop(), others, lowest)[negated]
        return None

    def _order(self, event: AnyEvent) -> tuple[int, int] | None:
        """The greater arm and the lesser, if that is all that the event says."""
        if not isinstance(event, Event) or event.region.bounds not in ((0, np.inf), (-np.inf, 0)):
            return None
        node = event.expression
        if not isinstance(node, Binary) or node.op != "-" or len(event.region.intervals) > 1:
            return None
        if not {str(node.left), str(node.right)} <= self.laws.keys():
            return None
        left, right = LETTERS.index(str(node.left)), LETTERS.index(str(node.right))
        return (left, right) if event.region.bounds[0] == 0 else (right, left)


def margin_of(event: AnyEvent, positive: bool) -> Node:
    """An expression that is above zero where the event holds, but for its boundary."""
    if isinstance(event, CompoundEvent):
        margins = [margin_of(part, positive) for part in event.parts]
        return _extreme("min" if event.op == "and" else "max", margins, 0.0)
    pieces = []
    for low, high, *_ in event.region.intervals:
        above = [_less(event.expression, low, positive)] if low > -np.inf else []
        below = [Negate(_less(event.expression, high, positive))] if high < np.inf else []
        pieces += [_extreme("min", above + below, 1.0)] if low < high else []
    return _extreme("max", pieces, -1.0)


def _less(node: Node, bound: float, positive: bool) -> Node:
    """Something with the sign of node - bound. Among `positive` arms, a ratio is multiplied out."""
    if positive and isinstance(node, Binary) and node.op == "/" and isinstance(node.right, Name):
        return Binary("-", node.left, Binary("*", Number(bound), node.right))
    return Binary("-", node, Number(bound)) if bound else node


def _extreme(name: str, operands: Sequence[Node], of_none: float) -> Node:
    if len(operands) > 1:
        return Call(name, tuple(operands))
    return operands[0] if operands else Number(of_none)


@quiet
def _cubature(laws: dict[str, Law], margin: Node) -> tuple[float, float]:
    from exactbayes.engine.axis import Axis
    from exactbayes.engine.integrand import Integrand
    from exactbayes.engine.joint.integration import integrate

    each = list(laws.values())

    def log_density(points: Floats) -> Any:
        return sum(law.logpdf(column) for law, column in zip(each, points.T, strict=True))

    axes, starts = tuple(Axis(*law.support()) for law in each), np.array([law.median() for law in each])
    joint = integrate(
        Integrand(log_density, axes, starts, [np.array(law.breaks) for law in each], is_proper=True)
    )
    return joint.log_prob(lambda points: evaluate(margin, dict(zip(laws, points.T, strict=True))))
