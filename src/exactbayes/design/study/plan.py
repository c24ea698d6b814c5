"""An experiment with its hypotheses and rules, before any sample size is chosen."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.design.boundary.partition import ACCEPT, REJECT
from exactbayes.design.study.closure import holds, names_in
from exactbayes.design.trials.population import Covariates
from exactbayes.design.trials.trial import Trial
from exactbayes.errors import Error
from exactbayes.inference import (
    AnyEvent,
    Condition,
    DecisionRule,
    Event,
    Experiment,
    Hypotheses,
    Hypothesis,
    Posterior,
    Sampling,
)
from exactbayes.inference.cohort import Participants, at_level, flattened
from exactbayes.inference.events import is_whole, one_by_one, over_elements, parse_event
from exactbayes.inference.hypotheses import opposite_of
from exactbayes.inference.rules import SIZE
from exactbayes.laws import Law
from exactbayes.notation import Call, Index, Name, Node, names, parse_expression, walk

Rules: TypeAlias = DecisionRule | tuple[DecisionRule | None, ...] | None
"""One rule for every look, or one for each."""


class Verdict(NamedTuple):
    """The rules of one look."""

    reject: DecisionRule | None
    accept: DecisionRule | None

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


def each_rule(rules: Rules, change: Callable[[DecisionRule], DecisionRule]) -> Rules:
    if isinstance(rules, tuple):
        return tuple(rule and change(rule) for rule in rules)
    return rules and change(rules)


def _each_condition(rules: Rules, change: Callable[[Condition], Condition]) -> Rules:
    return each_rule(rules, lambda rule: rule.with_conditions(list(map(change, rule.conditions))))


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    hypotheses: Hypotheses | None
    reject: Rules
    accept: Rules
    literal: bool = False
    """Whether studies are to be simulated from raw data."""
    trial: Trial = field(default_factory=Trial)
    request: tuple[Any, ...] = (None,)
    """The arguments of the hypotheses. With levels those are set up only for a rule that needs them."""

    def with_hypotheses(self) -> "Plan":
        """The plan with the hypotheses of its `request`. By level, each of its `arms` has its own instead."""
        needs_test = any(rule.needs_test for rule in self.rules)
        if not (self.experiment.default_null or any(each is not None for each in self.request)):
            if needs_test:
                self.require_hypotheses("A rule on p0 or on the Bayes factor")
            return self
        is_null_enough = (
            self.trial.levels and not needs_test and all(each is None for each in self.request[1:])
        )
        if is_null_enough or self.is_by_level:
            return self
        experiment = self.experiment if self.trial.is_plain else self.participants.experiment
        return replace(self, hypotheses=experiment.hypotheses(*self.request))

    @cached_property
    def null(self) -> Hypothesis | None:
        if self.hypotheses or self.request[0] is None:
            return self.hypotheses.null if self.hypotheses else None
        return Hypothesis(self.request[0].strip(), self.experiment.event(parse_expression(self.request[0])))

    @property
    def groups(self) -> tuple[str, ...]:
        """Those whose sizes are told. They are the ones that `n` counts, unless allocation is adaptive."""
        return self.trial.levels or self.sampling.groups

    @property
    def participants(self) -> Participants:
        assert isinstance(self.sampling, Participants)
        return self.sampling

    @cached_property
    def is_by_level(self) -> bool:
        """Whether a rule or a hypothesis names the index."""
        if not self.trial.levels:
            return False
        nodes = [each.quantity for rule in self.rules for each in rule.conditions]
        nodes += [parse_expression(text) for text in self.request[:2] if text]
        return any(
            isinstance(each, Index) and each.label == self.participants.index
            for node in nodes
            for each in walk(node)
        )

    @cached_property
    def arms(self) -> dict[str, "Plan"]:
        """The plan of each level that is decided on. A study that has one decision has one arm, with no name."""
        if not self.is_by_level:
            return {"": self}
        return {level: self._arm(level) for level in self.trial.levels if level != self.trial.control}

    def _arm(self, level: str) -> "Plan":
        own = partial(at_level, index=str(self.participants.index), level=level)
        texts = (text and str(own(parse_expression(text))) for text in self.request[:2])
        reject, accept = (
            _each_condition(rules, lambda each: replace(each, quantity=own(each.quantity)))
            for rules in (self.reject, self.accept)
        )
        return replace(
            self, reject=reject, accept=accept, request=(*texts, *self.request[2:])
        ).with_hypotheses()

    def believed(self, fitted: Posterior) -> Posterior:
        """By level, the posterior under the priors that all of the levels' hypotheses imply."""
        for name, prior in self._priors_by_level.items():
            fitted = fitted.with_prior(name, prior)
        return fitted

    @cached_property
    def _priors_by_level(self) -> dict[str, Law]:
        found = {}
        for arm in self.arms.values() if self.is_by_level else ():
            event, experiment = arm.null and arm.null.event, self.participants.experiment
            is_point = isinstance(event, Event) and event.region.single_point is not None
            if not (is_point or any(each is not None for each in self.request[1:])):
                continue
            if implied := experiment.hypotheses(*arm.request).whole_prior(experiment):
                found[implied[0]] = implied[1]
        for own in found:
            name, is_element, _ = own.partition("[")
            is_every = not is_element or all(f"{name}[{each}]" in found for each in self.trial.levels)
            if not (is_every and name in self.participants.experiment.parameters):
                raise Error(
                    f"Predictive power by level cannot give {own} the prior that its hypotheses imply: it is a "
                    "defined name, or shares its prior with a level that they leave alone. Give a one-sided null "
                    "alone, and put any point mass in the model's prior."
                )
        return {own.partition("[")[0]: law for own, law in found.items()}

    def enrolling(self, is_open: Flags) -> Flags:
        """For each study, which `groups` go on, from which of its arms are open. The control always does."""
        found = np.ones((is_open.shape[1], len(self.groups)), bool)
        if self.is_by_level:
            found[:, list(map(self.groups.index, self.arms))] = is_open.T
        return found

    @cached_property
    def true_nulls(self) -> list[AnyEvent] | None:
        """Each arm's null in the names that truths have. None unless they settle it."""
        nulls = [arm.null and arm.null.event for arm in self.arms.values()]
        events = [self.restated(each) for each in nulls if each]
        known = {*self.sampling.ranges, *self.sampling.elements}
        return events if events and names_in(*events) <= known else None

    def restated(self, event: AnyEvent) -> AnyEvent:
        """In the names that truths have. With levels, `max(p)` and its like are written out."""
        definitions = self.sampling.definitions

        def over_levels(node: Node) -> Node:
            own = [f"{node.children[0]}[{level}]" for level in self.trial.levels] if is_whole(node) else []
            is_known = own and own[0] in (*self.sampling.elements, *definitions.expressions)
            if is_known and isinstance(node, Call):
                return over_elements(node, list(map(Name, own)))
            return node.map(over_levels)

        event = event.map(flattened)
        return definitions.restated(one_by_one(event.map(over_levels)) if self.trial.levels else event)

    def free_levels(self, confined: Collection[str]) -> list[str]:
        """Those that are decided on, and have no parameter among these. In a size they share one truth."""
        return [
            level
            for level in self.arms
            if level and set(self.participants.parameters_of(level).values()).isdisjoint(confined)
        ]

    def in_null(self, truth: Mapping[str, Floats], count: int) -> Flags:
        """For each arm and each of so many studies, whether a rejection would be false. See `in_closure`."""
        if not (self.trial.levels and self.true_nulls):
            return np.zeros((len(self.arms), count), bool)
        return np.array([np.broadcast_to(holds(each, truth), count) for each in self.true_nulls])

    @cached_property
    def covariates(self) -> Covariates:
        return self.trial.population.covariates(self.participants.needs, self.participants.listed)

    @cached_property
    def uses_size(self) -> bool:
        if SIZE in self.experiment.own_names:
            return False
        return any(
            each.moving or SIZE in names(each.quantity) for rule in self.rules for each in rule.conditions
        )

    def at_looks(self, sizes: Floats) -> "Plan":
        """With a rule for each look, in which n is that look's size."""
        sides = zip(*self.verdicts(len(sizes)), strict=True)
        each = (
            tuple(
                rule and rule.with_conditions([c.at(n) for c in rule.conditions])
                for rule, n in zip(side, sizes, strict=True)
            )
            for side in sides
        )
        return self.with_rules(*(side if any(side) else None for side in each))

    @property
    def rules(self) -> list[DecisionRule]:
        each = (side if isinstance(side, tuple) else (side,) for side in (self.reject, self.accept))
        return [rule for side in each for rule in side if rule]

    @property
    def description(self) -> dict[str, Any]:
        """The hypotheses and the rules, as `Design` takes them."""
        texts: dict[str, Any] = {}
        if self.hypotheses:
            texts = {"null": self.hypotheses.null.label, "alternative": self.hypotheses.alternative.label}
        elif self.null and self.null.event:
            other = self.request[1] or opposite_of(self.null.label, ~parse_event(self.null.label))
            texts = {"null": self.null.label, "alternative": other}
        for role, rules in (("reject", self.reject), ("accept", self.accept)):
            if rules:
                texts[role] = (
                    [rule and str(rule) for rule in rules] if isinstance(rules, tuple) else str(rules)
                )
        return texts | self.trial.description

    @cached_property
    def statistics(self) -> tuple[Node, ...]:
        """The statistics of the data that the rules use."""
        return tuple(dict.fromkeys(node for rule in self.rules for node in rule.statistics(self.experiment)))

    @cached_property
    def sampling(self) -> Sampling:
        trial, experiment = self.trial, self.experiment
        sampling = experiment.sampling() if trial.is_plain else experiment.participants(trial.roster)
        if self.literal or not all(map(sampling.determines, self.statistics)):
            return sampling.literal(self.statistics)
        return sampling

    @cached_property
    def thresholds(self) -> dict[str, tuple[float, ...]]:
        """For each parameter, the values at which a hypothesis or a rule draws a line."""
        events: list[AnyEvent | None] = []
        for arm in self.arms.values():
            events += [
                side.event
                for side in (arm.null, arm.hypotheses.alternative if arm.hypotheses else None)
                if side
            ]
            for leaf in dict.fromkeys(leaf for rule in arm.rules for leaf in rule.leaves):
                if isinstance(leaf, Call) and leaf.name == "P":
                    events.append(self.experiment.event(leaf.arguments[0]))
        simple: list[Event] = [each for event in events if event for each in self.restated(event).events]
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
        if looks > 1 and isinstance(self.accept, DecisionRule) and self.accept.uses_predictive_power:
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

    @property
    def neither(self) -> str:
        """What to call a study that meets no rule."""
        can_accept = any(self.accept if isinstance(self.accept, tuple) else (self.accept,))
        return "undecided" if can_accept else "not rejected"

    def require_hypotheses(self, purpose: str) -> Hypotheses:
        if self.hypotheses is None and self.null:
            raise Error(f"{purpose} is for a design with one decision, and this one has levels.")
        if self.hypotheses is None:
            raise Error(f"{purpose} needs a null hypothesis. Give the Design null=.")
        return self.hypotheses

    def require_null(self, purpose: str) -> Hypothesis:
        return self.null or self.require_hypotheses(purpose).null

    def require_reject(self, purpose: str) -> None:
        if not any(self.reject if isinstance(self.reject, tuple) else (self.reject,)):
            raise Error(f'{purpose} needs a rule to reject. Give the Design one, such as reject="bf10 > 10".')
