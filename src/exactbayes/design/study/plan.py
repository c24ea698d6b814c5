"""An experiment with its hypotheses and rules, before any sample size is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.design.boundary.partition import ACCEPT, REJECT
from exactbayes.errors import Error
from exactbayes.inference import (
    AnyEvent,
    Condition,
    Event,
    Experiment,
    Hypotheses,
    Rule,
    Sampling,
    ZeroOneLoss,
    parse_rule,
)
from exactbayes.notation import Call, Node

RuleSpec: TypeAlias = str | ZeroOneLoss | Rule | None
Rules: TypeAlias = Rule | tuple[Rule | None, ...] | None
"""One rule for every look, or one for each."""


class Verdict(NamedTuple):
    """The rules of one look."""

    reject: Rule | None
    accept: Rule | None

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return tuple(condition for rule in self if rule for condition in rule.conditions)

    def outcome(self, met: Flags) -> Indices:
        """The outcome, from the truth of each of `conditions` along the first axis."""
        outcome, used = np.zeros(met.shape[1:], dtype=np.intp), 0
        for rule, code in zip(self, (REJECT, ACCEPT), strict=True):
            if rule:
                outcome += code * rule.combine(list(met[used : (used := used + len(rule.conditions))]))
        return outcome


def parse_rules(rules: RuleSpec | Sequence[RuleSpec], role: str) -> Rules:
    def parsed(rule: object) -> Rule | None:
        if rule is None or isinstance(rule, str | ZeroOneLoss | Rule):
            return None if rule is None else parse_rule(rule)
        raise Error(
            f'{role}= takes a rule such as "bf10 > 10", a loss, or a list of them with one for each look.'
        )

    if isinstance(rules, list | tuple):
        return tuple(map(parsed, rules))
    return parsed(rules)


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    hypotheses: Hypotheses | None
    reject: Rules
    accept: Rules
    literal: bool = False
    """Whether studies are to be simulated from raw data."""

    @property
    def rules(self) -> list[Rule]:
        each = (side if isinstance(side, tuple) else (side,) for side in (self.reject, self.accept))
        return [rule for side in each for rule in side if rule]

    @property
    def description(self) -> dict[str, Any]:
        """The hypotheses and the rules, as `Design` takes them."""
        texts: dict[str, Any] = {}
        if self.hypotheses:
            texts = {"null": self.hypotheses.null.label, "alternative": self.hypotheses.alternative.label}
        for role, rules in (("reject", self.reject), ("accept", self.accept)):
            if rules:
                texts[role] = (
                    [rule and str(rule) for rule in rules] if isinstance(rules, tuple) else str(rules)
                )
        return texts

    @cached_property
    def statistics(self) -> tuple[Node, ...]:
        """The statistics of the data that the rules use."""
        return tuple(dict.fromkeys(node for rule in self.rules for node in rule.statistics(self.experiment)))

    @cached_property
    def sampling(self) -> Sampling:
        sampling = self.experiment.sampling()
        if self.literal or not all(map(sampling.determines, self.statistics)):
            return sampling.literal(self.statistics)
        return sampling

    @cached_property
    def thresholds(self) -> dict[str, tuple[float, ...]]:
        """For each parameter, the values at which a hypothesis or a rule draws a line."""
        events: list[AnyEvent | None] = []
        if self.hypotheses:
            events += [self.hypotheses.null.event, self.hypotheses.alternative.event]
        for leaf in dict.fromkeys(leaf for rule in self.rules for leaf in rule.leaves):
            if isinstance(leaf, Call) and leaf.name == "P":
                events.append(self.experiment.event(leaf.arguments[0]))
        restated = (self.sampling.definitions.restated(event) for event in events if event)
        simple: list[Event] = [each for event in restated for each in event.events]
        return {
            name: tuple(
                sorted({edge for each in simple if each.parameter == name for edge in each.region.edges})
            )
            for name in self.sampling.ranges
        }

    def verdicts(self, looks: int) -> list[Verdict]:
        """The rules of each look. At the last, a lone rule on predictive power has nothing left to predict."""
        sides = []
        for role, rules in (("reject", self.reject), ("accept", self.accept)):
            if isinstance(rules, tuple) and len(rules) != looks:
                raise Error(
                    f"{role}= lists {len(rules)} rules, one for each look, but the study has {looks}. "
                    f"Give looks= with {len(rules)} sample sizes, or one rule for every look."
                )
            sides.append(list(rules) if isinstance(rules, tuple) else [rules] * looks)
        if looks > 1 and isinstance(self.accept, Rule) and self.accept.uses_predictive_power:
            sides[1][-1] = None
        verdicts = [Verdict(*pair) for pair in zip(*sides, strict=True)]
        predicts = any(rule.uses_predictive_power for rule in self.rules)
        if predicts and (not verdicts[-1].reject or any(r and r.uses_predictive_power for r in verdicts[-1])):
            raise Error(
                "predictive_power is the chance that the last look's rule to reject will hold, so that look needs "
                'such a rule and cannot use it. Give looks= and a rule for each, as in reject=[None, "p0 < 0.05"].'
            )
        return verdicts

    def at_sizes(self, sizes: Floats) -> "Plan":
        if (experiment := self.experiment.at_sizes(sizes)) is self.experiment:
            return self
        hypotheses = self.hypotheses and experiment.hypotheses(*self.hypotheses.request)
        return replace(self, experiment=experiment, hypotheses=hypotheses)

    def with_rules(self, reject: Rules, accept: Rules = None) -> "Plan":
        return replace(self, reject=reject, accept=accept)

    @property
    def last_look(self) -> "Plan":
        """The plan of a study that has only this one's last look."""
        listed = [len(side) for side in (self.reject, self.accept) if isinstance(side, tuple)]
        return self.with_rules(*self.verdicts(max(listed, default=2))[-1])

    def require_hypotheses(self, purpose: str) -> Hypotheses:
        if self.hypotheses is None:
            raise Error(f"{purpose} needs a null hypothesis. Give the Design null=.")
        return self.hypotheses

    def require_reject(self, purpose: str) -> None:
        if not any(self.reject if isinstance(self.reject, tuple) else (self.reject,)):
            raise Error(f'{purpose} needs a rule to reject. Give the Design one, such as reject="bf10 > 10".')
