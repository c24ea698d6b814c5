"""What the experiments behind the standard tests share: one parameter, and a prior for it."""

import copy
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any, Self, TypeVar

import numpy as np

from exactbayes.engine.axis import Axis
from exactbayes.errors import Error
from exactbayes.inference import Event, Experiment, Hypotheses, Hypothesis, parse_event
from exactbayes.laws import Law, LocationScale, Point, Region, Truncated, VectorLaw
from exactbayes.laws.algebra import as_law
from exactbayes.notation import Name
from exactbayes.procedures.checks import BY_POSITION
from exactbayes.procedures.fitted import Context
from exactbayes.procedures.likelihood import Likelihood
from exactbayes.procedures.links import free_law, value_law
from exactbayes.procedures.posterior import StandardPosterior

_Built = TypeVar("_Built")
_SIDES = {"greater": ">", "less": "<", "two-sided": "!=", "two.sided": "!="}


class StandardExperiment(Experiment):
    """A standard test before its data.

    Attributes:
        prior: The law of the parameter. Beside a point null, that is its law under the alternative.
    """

    title: str
    allowed = Region.everything()
    origin: str | None = None

    def __init__(self, prior: str | Law) -> None:
        if isinstance(prior, Real):
            raise Error(
                f"prior= is a law, such as Cauchy(0, {prior}). For one fixed value, write Point({prior})."
            )
        self.prior = as_law(prior)
        name = self.parameters[0]
        if self.prior.shape or isinstance(self.prior, VectorLaw):
            raise Error("prior= must be one law of one number. To try several, use sensitivity().")
        if self.prior.log_prob(~self.allowed) > -np.inf:
            raise Error(
                f"The prior {self.prior} puts probability outside the support, {self.allowed.describe(name)}. "
                "Choose another, or cut it with truncate(prior, low, high)."
            )

    def __repr__(self) -> str:
        return f"{self.title}, with {self.prior_statement}"

    @property
    def prior_statement(self) -> str:
        return f"{self.parameters[0]} ~ {self.prior_text}"

    @property
    def prior_text(self) -> str:
        return str(self.prior)

    def prior_of(self, parameter: str) -> Law | None:
        return self.prior if parameter in self.parameters else None

    def range_of(self, parameter: str) -> Region:
        return self.allowed

    def hypotheses(
        self,
        null: str | None = None,
        alternative: str | None = None,
        prior_p0: float | None = None,
        null_prior: str | Law | None = None,
        alternative_prior: str | Law | None = None,
    ) -> Hypotheses:
        """As for any experiment. Beside a point null, the alternative may be "greater", "less" or "two-sided"."""
        if alternative is not None:
            alternative = spelt_out(alternative, null, self)
        elif (null, prior_p0, null_prior, alternative_prior) == (None,) * 4 and not self.prior.has_atoms:
            return self._usual_hypotheses
        return super().hypotheses(null, alternative, prior_p0, null_prior, alternative_prior)

    @cached_property
    def _usual_hypotheses(self) -> Hypotheses:
        """What `default_null` would be read as. Not reading it spares a command the building of the parser."""
        null = str(self.default_null)
        name, _, value = null.split()
        point = Hypothesis(null, Event(Name(name), Region.point(float(value))), Point(float(value)))
        return Hypotheses(point, Hypothesis(f"{name} != {value}", Event(Name(name), Region.everything())))

    def posterior(self, likelihood: Likelihood, context: Context) -> StandardPosterior:
        return StandardPosterior(self, likelihood, context)

    def with_prior(self, prior: Law) -> Self:
        changed = copy.copy(self)
        for stale in ("_hypotheses", "origin"):
            vars(changed).pop(stale, None)
        StandardExperiment.__init__(changed, prior)
        return changed

    @property
    def constants(self) -> Mapping[str, float]:
        """Those of the prior's family. Any other prior has a `stretch`, about the default null."""
        base = self.prior.base if isinstance(self.prior, Truncated) else self.prior
        return self._constants_of(base) or {"stretch": 1.0}

    def with_constants(self, **constants: float) -> Self:
        for name, value in constants.items():
            if name != "location":
                BY_POSITION.positive(value, name)
        if "stretch" in constants:
            link = Axis(*self.allowed.bounds)
            return self.with_prior(value_law(link, free_law(link, self.prior).affine(constants["stretch"])))
        if isinstance(self.prior, Truncated):
            return self.with_prior(self._varied(self.prior.base, constants).truncate(self.prior.domain))
        return self.with_prior(self._varied(self.prior, constants))

    def _constants_of(self, law: Law) -> dict[str, float]:
        return (
            {"scale": float(law.scale), "location": float(law.loc)} if isinstance(law, LocationScale) else {}
        )

    def _varied(self, law: Any, changes: Mapping[str, float]) -> Law:
        factor = changes.get("scale", law.scale) / law.scale
        varied: Law = law.affine(1.0, -law.loc).affine(factor, changes.get("location", law.loc))
        return varied


def spelt_out(side: str | None, null: str | None, experiment: Experiment) -> str | None:
    """An alternative such as "greater" as an event. Any other stays as it is."""
    if not isinstance(side, str) or side.lower() not in _SIDES:
        return side
    parameters = experiment.parameters
    event = parse_event(null or str(experiment.default_null), parameters)
    if not isinstance(event, Event) or (point := event.region.single_point) is None:
        raise Error(
            f'alternative="{side}" needs a point null. Write the event, such as "{parameters[0]} > 0".'
        )
    return f"{event.expression} {_SIDES[side.lower()]} {repr(point).removesuffix('.0')}"


def has_direction(hypotheses: Hypotheses, prior: Law | None = None) -> bool:
    """Whether the answer would change if the sign of the parameter did. Without a prior, that is symmetric."""
    for side in (hypotheses.null, hypotheses.alternative):
        if not isinstance(side.event, Event) or side.parameter is None:
            return True
        law, region = side.prior or prior, side.event.region
        mirrored = Region((-high, -low, right, left) for low, high, left, right in region.intervals)
        if mirrored != region or (law and not _is_symmetric(law)):
            return True
    return False


def _is_symmetric(law: Law) -> bool:
    if isinstance(law, LocationScale):
        return bool(law.loc == 0)
    tails = np.geomspace(1e-9, 0.4871, 24)
    return bool(np.allclose(law.ppf(tails), -law.isf(tails), rtol=1e-9, atol=0))


def cached(build: Callable[..., _Built], *settings: Any) -> _Built:
    """Call a function under `lru_cache`, whose settings are the user's."""
    try:
        return build(*settings)
    except TypeError:
        if all(isinstance(setting, Hashable) for setting in settings):
            raise
        raise Error(
            "A test has one prior: text or a Law, or one number for its scale. To try several, use sensitivity()."
        ) from None
