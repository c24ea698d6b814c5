"""A null and an alternative, each with its probability and the prior within it (the two-step prior)."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import is_real
from exactbayes.errors import Error
from exactbayes.inference.events import AnyEvent, Event, join, region_on
from exactbayes.laws import Law, Mixture, Point, Region
from exactbayes.laws.algebra import as_law
from exactbayes.notation import Compare, parse_expression

if TYPE_CHECKING:
    from exactbayes.inference.experiment import Experiment
    from exactbayes.inference.posterior import Posterior

_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "!=": "="}
IMPROPER = (
    "the prior is improper, so its arbitrary constant does not cancel. Give a proper prior, bound this one with "
    "truncate(prior, low, high), or give each hypothesis its own with null_prior= and alternative_prior=."
)


@dataclass(frozen=True)
class Hypothesis:
    """An event and the prior within it.

    Attributes:
        label: The hypothesis as the user wrote it.
        event: Where the parameters lie. None for a hypothesis that is only a name.
        prior: The hypothesis's own law for `event.parameter`, which lies wholly within the event; a point
            hypothesis has a `Point`. None means the experiment's prior, cut to the event and not renormalised.
        log_mass: The log of that prior's mass on the event: 0 for an own prior, inf where it is improper.
        marginal: For a point of a defined name or of one level, its prior. The prior within the hypothesis is then the
            experiment's, given that value, and its weight is the ratio of two densities (Savage and Dickey).
    """

    label: str
    event: AnyEvent | None = None
    prior: Law | None = None
    log_mass: float = 0.0
    marginal: Law | None = None

    @property
    def parameter(self) -> str | None:
        return self.event.parameter if self.event else None

    @property
    def point(self) -> float | None:
        """The value that the hypothesis fixes, where the experiment's prior has no mass."""
        return self.event.region.single_point if isinstance(self.event, Event) and self.prior else None

    def require_drawable(self) -> None:
        """Refuse a point within which the parameters' law is not at hand."""
        if self.marginal is not None:
            raise Error(
                f"This draws the parameters given {self.label}, and {self.parameter} is no parameter of its own. "
                f"Write the model with {self.parameter} as a parameter."
            )

    @property
    def description(self) -> str:
        """The label, with any prior of its own. That may be on the parameter behind the name in the label."""
        if self.prior is None or self.point is not None:
            return self.label
        is_named = self.parameter is None or re.search(
            rf"(?<!\w){re.escape(self.parameter)}(?!\w)", self.label
        )
        return f"{self.label}, with prior {'' if is_named else f'{self.parameter} ~ '}{self.prior}"


@dataclass(frozen=True)
class Hypotheses:
    """The two sides of a test.

    Attributes:
        log_prior_odds: Of the alternative against the null. None under an improper prior.
        splits_prior: Whether the two only divide the experiment's own prior between them.
        request: The arguments that set them up, to do so again under another prior.
    """

    null: Hypothesis
    alternative: Hypothesis
    log_prior_odds: float | None = 0.0
    splits_prior: bool = False
    request: tuple[Any, ...] = ()

    def implied_posterior(self, fitted: Posterior) -> Posterior:
        """The posterior under the prior that these hypotheses imply."""
        implied = self._implied_prior(fitted.experiment)
        return fitted.with_prior(*implied) if implied else fitted

    def whole_prior(self, experiment: Experiment) -> tuple[str, Law] | None:
        """As that of `implied_posterior`, but with the point mass of a hypothesis that is one."""
        sides = self.null, self.alternative
        if len(points := [side for side in sides if side.point is not None]) != 1:
            return self._implied_prior(experiment)
        name = str(points[0].parameter)
        laws = [law for side in sides if (law := _law_within(experiment, side) or experiment.prior_of(name))]
        if len(laws) < 2 or self.log_prior_odds is None:
            raise Error(f"{name} has no proper prior of its own, which a point mass could stand beside.")
        return name, _mixed(laws, self.log_prior_odds)

    def _implied_prior(self, experiment: Experiment) -> tuple[str, Law] | None:
        """The parameter and the prior that these hypotheses give it, if that is not the experiment's own.

        Beside a point, this is the prior under the other hypothesis.
        """
        if self.splits_prior:
            return None
        sides = [side for side in (self.null, self.alternative) if side.point is None]
        laws = [_law_within(experiment, side) for side in sides or (self.null, self.alternative)]
        parameter, *others = {side.parameter for side in sides or (self.null, self.alternative)}
        known = [law for law in laws if law is not None]
        if len(known) == len(laws) and parameter and not others and self.log_prior_odds is not None:
            return parameter, known[0] if len(known) == 1 else _mixed(known, self.log_prior_odds)
        if len(sides) == 2 and any(each is not None for each in self.request[2:]):
            raise Error(
                "These hypotheses change the prior in a way that is not a prior on one parameter, so p0 and the "
                "Bayes factor are known and the whole posterior is not. For that of the model, use the fit itself."
            )
        return None


def _mixed(laws: list[Law], log_odds: float) -> Law:
    return Mixture([-np.logaddexp(0, sign * log_odds) for sign in (1, -1)], laws)


def _law_within(experiment: Experiment, side: Hypothesis) -> Law | None:
    """None if the hypothesis is not about one parameter, or leaves its prior whole."""
    if side.prior is not None or not isinstance(side.event, Event) or side.parameter is None:
        return side.prior
    if side.event.region == Region.everything() or (own := experiment.prior_of(side.parameter)) is None:
        return None
    return own.truncate(side.event.region)


def checked_probability(value: Any, name: str) -> float:
    if not (is_real(value) and 0 < float(value) < 1):
        raise Error(f"{name} must be a probability strictly between 0 and 1, not {value!r}.")
    return float(value)


def log_odds_against(p0: Any, name: str) -> float:
    """log((1 - p0)/p0), for a probability that the user gave."""
    p0 = checked_probability(p0, name)
    return math.log1p(-p0) - math.log(p0)


def set_up(
    experiment: Experiment,
    null: str | None,
    alternative: str | None,
    prior_p0: float | None,
    null_prior: str | Law | None,
    alternative_prior: str | Law | None,
) -> Hypotheses:
    """Read the user's hypotheses against an experiment's prior."""
    (null, null_event), (alternative, alternative_event) = _events(experiment, null, alternative)
    has_point = any(
        each.region.single_point is not None for each in (*null_event.events, *alternative_event.events)
    )
    if has_point or null_prior is not None or alternative_prior is not None:
        null_event, null_prior = _restated(experiment, "null", null_event, null_prior)
        alternative_event, alternative_prior = _restated(
            experiment, "alternative", alternative_event, alternative_prior
        )
    null_is_sharp, alternative_is_sharp = (
        _is_sharp(experiment, each) for each in (null_event, alternative_event)
    )
    if null_is_sharp == alternative_is_sharp:
        alternative_event = _without_overlap(experiment, null_event, alternative_event, null_is_sharp)
    elif null_is_sharp:
        alternative_event = _with_point(alternative_event, null_event, alternative_prior)
    else:
        null_event = _with_point(null_event, alternative_event, null_prior)

    first = _hypothesis(experiment, "null", null, null_event, null_prior, null_is_sharp)
    second = _hypothesis(
        experiment, "alternative", alternative, alternative_event, alternative_prior, alternative_is_sharp
    )
    if prior_p0 is None and first.prior is None and second.prior is None:
        improper = math.inf in (first.log_mass, second.log_mass)
        odds = None if improper else second.log_mass - first.log_mass
        return Hypotheses(first, second, odds, splits_prior=alternative_event == ~null_event)
    first, second = _made_proper(experiment, first), _made_proper(experiment, second)
    if prior_p0 is not None:
        return Hypotheses(first, second, log_odds_against(prior_p0, "prior_p0"))
    if null_is_sharp or alternative_is_sharp:
        return Hypotheses(first, second)
    odds = experiment.log_prior_mass(alternative_event) - experiment.log_prior_mass(null_event)
    if not math.isfinite(odds):
        raise Error("The model's prior is improper or has no probability on one hypothesis. Give prior_p0=.")
    return Hypotheses(first, second, odds)


def _restated(
    experiment: Experiment, role: str, event: AnyEvent, prior: str | Law | None
) -> tuple[AnyEvent, str | Law | None]:
    """A hypothesis on a monotone function of one parameter, as one on that parameter."""
    if (restated := experiment.restated(event)) == event or prior is None:
        return restated, prior
    law = experiment.restated_prior(event, _cut_to(event.events[0], role, str(event), as_law(prior)))
    return (event, prior) if law is None else (restated, law)


def _cut_to(event: Event, role: str, label: str, prior: Law) -> Law:
    if prior.shape:
        raise Error(f"{role}_prior= must be one law, not a batch.")
    if prior.log_prob(event.region) == -math.inf:
        raise Error(f"{role}_prior= has no probability where {label}. Give a prior within the hypothesis.")
    return prior.truncate(event.region) if prior.log_prob(~event.region) > -math.inf else prior


def _made_proper(experiment: Experiment, side: Hypothesis) -> Hypothesis:
    """Within a hypothesis the prior is renormalised, which an improper one allows on a bounded part."""
    if side.log_mass < math.inf:
        return side
    if isinstance(side.event, Event) and side.parameter is not None:
        experiment.require_free(side.parameter)
        if (law := experiment.prior_within(side.parameter, side.event.region)) is not None:
            return Hypothesis(side.label, side.event, law)
    raise Error(f"These hypotheses have no Bayes factor and no posterior probability: {IMPROPER}")


def _events(
    experiment: Experiment, null: str | None, alternative: str | None
) -> tuple[tuple[str, AnyEvent], tuple[str, AnyEvent]]:
    null = experiment.default_null if null is None else null
    first, second = (
        None if text is None else experiment.event(parse_expression(text)) for text in (null, alternative)
    )
    if first is None:
        if second is None:
            name = next(iter(experiment.parameters), "theta")
            raise Error(f'Name the null hypothesis, such as null="{name} <= 0".')
        first = ~second
    second = ~first if second is None else second
    if isinstance(first, Event) and (region := region_on(first, second)) is not None:
        second = Event(first.expression, region)
    labels = null or opposite_of(alternative, first), alternative or opposite_of(null, second)
    return (labels[0].strip(), first), (labels[1].strip(), second)


def opposite_of(text: str | None, event: AnyEvent) -> str:
    """The label of the event that is the rest of a hypothesis: in the same words, if that is one comparison."""
    node = parse_expression(text) if text else None
    if not isinstance(node, Compare) or len(node.ops) > 1:
        return str(event)
    return f"{node.operands[0]} {_OPPOSITE[node.ops[0]]} {node.operands[1]}"


def _is_sharp(experiment: Experiment, event: AnyEvent) -> bool:
    """Whether the event is one point, on which the prior puts no mass."""
    if any(each.region.single_point is None for each in event.events):
        return False
    if not isinstance(event, Event):
        if all(math.isfinite(experiment.log_prior_mass(each)) for each in event.events):
            return False
        raise Error(
            f"A point hypothesis must fix one parameter, and {event} fixes more. Write a model for each "
            "hypothesis and use eb.compare."
        )
    if math.isfinite(experiment.log_prior_mass(event)):
        return False
    if event.parameter is None:
        raise event.expression.refuse(
            "A point hypothesis must fix one parameter: b - a = 0 and b/a = 1 would give different Bayes "
            "factors. Define the one that you mean in the model, as in d = b - a, and test d = 0; or use eb.compare."
        )
    return True


def _with_point(event: AnyEvent, point: AnyEvent, prior: str | Law | None) -> AnyEvent:
    """A point with no mass changes nothing, and a region with no hole is quicker to integrate over."""
    if (
        isinstance(event, Event)
        and (region := region_on(event, point)) is not None
        and event.region == ~region
        and (prior is None or np.all(as_law(prior).log_prob(region) == -math.inf))
    ):
        return Event(event.expression, Region.everything())
    return event


def _without_overlap(experiment: Experiment, null: AnyEvent, alternative: AnyEvent, points: bool) -> AnyEvent:
    if alternative == ~null:
        return alternative
    shared = join("and", null, alternative)
    if isinstance(shared, Event) and shared.region.is_empty:
        return alternative
    if not points and isinstance(null, Event) and null.region.single_point is not None:
        return join("and", alternative, ~null)
    if points or experiment.log_prior_mass(shared) > -math.inf:
        raise Error(f"The null and the alternative overlap, where {shared}. Give that to only one of them.")
    return alternative


def _hypothesis(
    experiment: Experiment, role: str, label: str, event: AnyEvent, prior: str | Law | None, sharp: bool
) -> Hypothesis:
    if prior is None and not sharp:
        log_mass = experiment.log_prior_mass(event)
        if log_mass == -math.inf:
            raise Error(
                f"The {role} hypothesis, {label}, has prior probability zero, so no data can support it. "
                "Choose a hypothesis within the prior's support, or change the prior."
            )
        return Hypothesis(label, event, None, log_mass)
    if not isinstance(event, Event) or event.parameter is None:
        raise Error(
            f"{role}_prior= needs a hypothesis about one parameter, and {label} is not. Use eb.compare."
        )
    experiment.require_free(event.parameter)
    if (defined := experiment.defined_prior(event.parameter)) is not None:
        if prior is not None:
            raise Error(
                f"{role}_prior= needs a parameter with no index, or a function of one that can be undone, and "
                f"{event.parameter} is neither. Write the model with {event.parameter} as a parameter."
            )
        if not math.isfinite(log_density := float(defined.logpdf(point := event.region.bounds[0]))):
            raise Error(
                f"The prior density of {event.parameter} at {point:g} is {math.exp(log_density):g}, so {label} has no "
                "Bayes factor. Choose a value inside its support, or write a model for each hypothesis."
            )
        return Hypothesis(label, event, Point(point), marginal=defined)
    allowed = experiment.range_of(event.parameter)
    law = _cut_to(event, role, label, Point(event.region.bounds[0]) if prior is None else as_law(prior))
    if law.log_prob(event.region - allowed) > -math.inf:
        raise Error(
            f"The {role} hypothesis, {label}, puts probability outside the support of {event.parameter}: "
            f"the likelihood needs {allowed.describe(event.parameter)}."
        )
    return Hypothesis(label, event, law)
