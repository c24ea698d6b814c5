"""Rules such as `bf10 > 10`. Each comparison has a signed margin, whose roots are the rule's boundary."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import logit

from exactbayes.arrays import Real
from exactbayes.errors import Error
from exactbayes.inference.events import Event
from exactbayes.inference.experiment import Experiment
from exactbayes.inference.hypotheses import Hypotheses
from exactbayes.inference.losses import ZeroOneLoss
from exactbayes.inference.quantities import OF_THE_TEST, PREDICTIVE_POWER, Situation, leaves
from exactbayes.laws import Region
from exactbayes.notation import (
    MIRRORED,
    Binary,
    Call,
    Compare,
    Logical,
    Name,
    Node,
    Number,
    evaluate,
    free_names,
    is_arithmetic,
    parse_expression,
    substitute,
    unknown_name,
)

# With counts a quantity often equals its threshold exactly, and neither rounding nor quadrature must decide such a tie.
TIE, WIDEST_TIE, _LARGEST_UNIT = 1e-12, 1e-7, 1e3
# Past this, a threshold on p0 has lost the digits that one on p1 keeps.
_NEAR_ONE = 0.999
_FAR_TAIL = 5e-5
SIZE = "n"


@dataclass(frozen=True)
class Condition:
    """`quantity op threshold`, where `op` is one of `< <= > >= = !=`.

    A threshold that is `moving` is an expression in a design's n, and has no value until `at` gives it one.
    """

    quantity: Node
    op: str
    threshold: float
    moving: Node | None = None

    def __post_init__(self) -> None:
        if math.isnan(self.threshold):
            raise self.quantity.refuse("The threshold for this is not a number.")
        if self.is_probability and not 0 <= self.threshold <= 1:
            raise self.quantity.refuse(
                f"This is a probability, so {self.threshold:g} cannot be its threshold."
            )
        if self.name in ("bf10", "bf01") and not 0 < self.threshold < math.inf:
            raise self.quantity.refuse(
                f"A Bayes factor is positive, so {self.threshold:g} cannot be its threshold."
            )

    @property
    def name(self) -> str | None:
        """`p0`, `bf10`, `P` and so on, if the quantity is no more than that."""
        quantity = self.quantity
        return (
            quantity.id
            if isinstance(quantity, Name)
            else quantity.name
            if isinstance(quantity, Call)
            else None
        )

    @property
    def is_probability(self) -> bool:
        return self.name in ("p0", "p1", "P", PREDICTIVE_POWER)

    @property
    def is_in_logs(self) -> bool:
        """Whether its margin is on a log scale, and so has no units."""
        return self.is_probability or self.name in OF_THE_TEST

    @property
    def is_of_summaries(self) -> bool:
        """Whether it has only statistics of the data, and means, spreads or quantiles of the posterior."""
        return all(isinstance(each, Call) and each.name != "P" for each in leaves(self.quantity))

    def ignores_far_tails(self, hypotheses: Hypotheses | None) -> bool:
        """Whether its margin is a log, and is zero only where no posterior probability in it is very small."""
        if self.name not in ("P", "p0", "p1", "bf10", "bf01") or not self.threshold:
            return False
        log_odds = abs(logit(self.threshold) if self.is_probability else math.log(self.threshold))
        if self.name != "P" and hypotheses and _may_both_be_remote(hypotheses):
            return False
        if self.name != "P" and hypotheses and hypotheses.log_prior_odds is not None:
            log_odds += abs(hypotheses.null.log_mass - hypotheses.alternative.log_mass)
            log_odds += abs(hypotheses.log_prior_odds) * self.is_probability
        return bool(log_odds < -math.log(_FAR_TAIL))

    def with_threshold(self, threshold: float) -> Condition:
        return replace(self, threshold=float(threshold), moving=None)

    def at(self, n: float) -> Condition:
        """At a look of this size."""
        sized = replace(self, quantity=substitute(self.quantity, {SIZE: Number(n)}))
        return sized if self.moving is None else sized.with_threshold(evaluate(self.moving, {SIZE: n}))

    @np.errstate(all="ignore")
    def excess(self, situation: Situation) -> Real:
        """How far the quantity is above the threshold, smooth in the data; in logs where it may underflow."""
        threshold = np.float64(self.threshold)
        value: Any
        if self.name in ("p0", "p1"):
            odds = situation.test.log_odds
            value, threshold = odds if self.name == "p1" else -odds, np.log(threshold) - np.log1p(-threshold)
        elif self.name in ("bf10", "bf01"):
            log_bf10 = situation.test.log_bf10
            value, threshold = log_bf10 if self.name == "bf10" else -log_bf10, np.log(threshold)
        elif self.name == "P" and threshold > 0.5:
            value, threshold = -situation.log_prob(self.quantity.children[0], True), -np.log1p(-threshold)
        elif self.name == "P":
            value, threshold = situation.log_prob(self.quantity.children[0]), np.log(threshold)
        else:
            value = situation.value(self.quantity)
        excess: Real = (
            value - threshold if np.isfinite(threshold) else np.where(value == threshold, 0.0, -threshold)
        )
        return excess

    def margin(self, situation: Situation) -> Real:
        """Positive where the condition holds, negative where it fails, and zero on the boundary."""
        excess = self.excess(situation)
        if self.op in ("=", "!="):
            return np.abs(excess) if self.op == "!=" else -np.abs(excess)
        return excess if self.op.startswith(">") else -excess

    def met(self, margin: Real, situation: Situation | None = None, error: Real = 0.0) -> Any:
        """Whether it holds at this margin. Its sign settles a tie: to rounding, or to the posterior's `error`."""
        if np.isnan(margin).any():
            raise self.quantity.refuse(
                "This quantity is not defined for the posterior, so the rule cannot decide."
            )
        unit = 1.0 if self.is_in_logs else min(abs(self.threshold), _LARGEST_UNIT)
        tie: Real = TIE * unit
        if situation and np.any((np.abs(margin) > tie) & (np.abs(margin) < WIDEST_TIE)):
            error = np.clip(error, TIE, WIDEST_TIE)
            if self.is_in_logs and self.name != PREDICTIVE_POWER:
                tie = error
            else:
                tie = tie + sum(_error_of(each, situation, error) for each in leaves(self.quantity))
        return margin > tie if self.op in ("<", ">", "!=") else margin >= -tie

    def __str__(self) -> str:
        return f"{self.quantity} {self.op} {self.moving or f'{self.threshold:.10g}'}"


def _error_of(term: Node, situation: Situation, error: Real) -> Any:
    """A posterior's centre is known to a share of its spread, and anything else to a share of itself."""
    if (
        isinstance(term, Call)
        and term.name in ("E", "median", "quantile")
        and not situation.posterior.experiment.is_of_the_data(term)
    ):
        return error * np.fmin(situation.value(Call("sd", term.arguments[:1])), 1)
    is_integral = term.name == "P" if isinstance(term, Call) else str(term) in OF_THE_TEST
    return (error if is_integral else TIE) * np.fmin(np.abs(situation.value(term)), _LARGEST_UNIT)


def _may_both_be_remote(hypotheses: Hypotheses) -> bool:
    """Whether a side is weighed by a posterior probability, and the data can go against both, as b < 0 goes
    against b = 0 and b > 0. The odds then rest on a far tail, however moderate they are."""
    events = [
        side.event for side in (hypotheses.null, hypotheses.alternative) if side.event and not side.prior
    ]
    if len(events) == 2:
        return events[0] != ~events[1]
    return any(not isinstance(each, Event) or each.region != Region.everything() for each in events)


@dataclass(frozen=True)
class DecisionRule:
    """Conditions and other rules, joined by `and` or `or`."""

    op: str
    parts: tuple[Condition | DecisionRule, ...]

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """Its single comparisons, from left to right."""
        return tuple(
            each
            for part in self.parts
            for each in (part.conditions if isinstance(part, DecisionRule) else (part,))
        )

    @property
    def leaves(self) -> tuple[Node, ...]:
        """The names, posterior summaries and statistics that it uses."""
        return tuple(
            dict.fromkeys(leaf for condition in self.conditions for leaf in leaves(condition.quantity))
        )

    @property
    def needs_test(self) -> bool:
        return any(Name(name) in self.leaves for name in OF_THE_TEST)

    @property
    def uses_predictive_power(self) -> bool:
        return Name(PREDICTIVE_POWER) in self.leaves

    def statistics(self, experiment: Experiment) -> tuple[Node, ...]:
        """The statistics of the data that it uses."""
        return tuple(filter(experiment.is_of_the_data, self.leaves))

    def with_conditions(self, conditions: Sequence[Condition]) -> DecisionRule:
        """The same joins on other conditions, such as ones with other thresholds."""
        return self._rebuilt(iter(conditions))

    def combine(self, values: Sequence[Any]) -> Any:
        """Join one margin, or one truth value, for each of `conditions`."""
        return self._joined(iter(values))

    def margin(self, situation: Situation) -> Any:
        """Positive where the rule holds and negative where it fails."""
        return self.combine([condition.margin(situation) for condition in self.conditions])

    def holds(self, situation: Situation) -> Any:
        error = 0.0 if situation.fitted is None else situation.fitted.error
        return self.combine([each.met(each.margin(situation), situation, error) for each in self.conditions])

    def _joined(self, values: Iterator[Any]) -> Any:
        parts = [
            part._joined(values) if isinstance(part, DecisionRule) else next(values) for part in self.parts
        ]
        return reduce(np.minimum if self.op == "and" else np.maximum, parts)

    def _rebuilt(self, conditions: Iterator[Condition]) -> DecisionRule:
        return DecisionRule(
            self.op,
            tuple(
                p._rebuilt(conditions) if isinstance(p, DecisionRule) else next(conditions)
                for p in self.parts
            ),
        )

    def __str__(self) -> str:
        nested = (
            f"({part})" if isinstance(part, DecisionRule) and part.op == "or" else str(part)
            for part in self.parts
        )
        return f" {self.op} ".join(nested)


def parse_rule(rule: str | ZeroOneLoss | DecisionRule | Node, is_sized: bool = False) -> DecisionRule:
    """The rule that a text describes, or the Bayes rule of a loss. One that `is_sized` may use n."""
    if isinstance(rule, Node):
        return _rule(rule, (SIZE,) * is_sized)
    if isinstance(rule, DecisionRule):
        return rule
    if isinstance(rule, ZeroOneLoss):
        if rule.p0_threshold > _NEAR_ONE:
            return DecisionRule(
                "and", (Condition(Name("p1"), ">", ZeroOneLoss(rule.a1, rule.a0).p0_threshold),)
            )
        return DecisionRule("and", (Condition(Name("p0"), "<", rule.p0_threshold),))
    if not isinstance(rule, str):
        raise Error(f"A rule is text, such as bf10 > 10, or a ZeroOneLoss, not {rule!r}.")
    return parse_rule(parse_expression(rule), is_sized)


def check_quantity(quantity: Node, sizes: Sequence[str] = ()) -> Node:
    known = (*OF_THE_TEST, PREDICTIVE_POWER, *sizes)
    for leaf in leaves(quantity):
        if isinstance(leaf, Name) and free_names(leaf, known):
            hint = f" For a parameter, write a summary such as E({leaf}) or P({leaf} > 0)."
            raise Error(str(unknown_name(leaf, known)).replace("\n", hint + "\n", 1))
    return quantity


def _rule(node: Node, sizes: Sequence[str]) -> DecisionRule:
    if isinstance(node, Logical):
        return DecisionRule(node.op, tuple(_rule(each, sizes) for each in node.operands))
    if not isinstance(node, Compare):
        raise node.refuse("Expected a rule, such as p0 < 0.05, bf10 > 10 or P(theta > 0) > 0.975.")
    return DecisionRule("and", tuple(_condition(*link, sizes) for link in node.links))


def _condition(left: Node, op: str, right: Node, sizes: Sequence[str]) -> Condition:
    def is_number(node: Node) -> bool:
        return (
            is_arithmetic(node) and not free_names(node, sizes) and not np.ndim(evaluate(node, {SIZE: 1.0}))
        )

    is_left, is_right = is_number(left), is_number(right)
    if is_left and is_right:
        raise right.refuse("This compares two numbers, so it does not depend on the data.")
    if is_left:
        left, op, right = right, MIRRORED[op], left
    elif not is_right:
        left, right = Binary("-", left, right, span=left.span), Number(0)
    if free_names(right):
        return Condition(check_quantity(left, sizes), op, 0.5, right)
    return Condition(check_quantity(left, sizes), op, float(evaluate(right, {})))
