"""A standard test before its data and after: one parameter, a prior for it, and a likelihood."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from numbers import Number
from typing import Any, Self, TypeVar

import numpy as np

from exactbayes.arrays import Real, plain
from exactbayes.engine.axis import Axis
from exactbayes.errors import Error
from exactbayes.inference import Event, Experiment, Hypotheses, Hypothesis, Posterior, Weight
from exactbayes.inference.checks.rows import RowModel
from exactbayes.inference.experiment import known_names
from exactbayes.laws import Law, LocationScale, Point, Region, Truncated, VectorLaw
from exactbayes.laws.algebra import as_law, law_of
from exactbayes.notation import Name, Node
from exactbayes.procedures.inputs.checks import BY_POSITION
from exactbayes.procedures.standard.direction import side_as_event
from exactbayes.procedures.standard.likelihood import Likelihood
from exactbayes.procedures.standard.links import free_law, lies_on, value_law
from exactbayes.procedures.standard.marginal import log_marginal
from exactbayes.procedures.standard.posterior_law import posterior_law
from exactbayes.procedures.standard.result import Context, Fitted
from exactbayes.procedures.standard.written import WrittenTest
from exactbayes.results import Derivation, Method, Step

_Built = TypeVar("_Built")
_EVERYTHING = Region.everything()
_NO_CHANGE = Weight(0.0)


class StandardExperiment(Experiment):
    """A standard test before its data.

    Attributes:
        prior: The law of the parameter. Beside a point null, that is its law under the alternative.
    """

    title: str
    allowed = Region.everything()
    origin: str | None = None

    def __init__(self, prior: str | Law) -> None:
        if isinstance(prior, Number):
            raise Error(
                f"prior= is a law, such as Cauchy(0, {prior}). For one fixed value, write Point({prior})."
            )
        self.prior = as_law(prior)
        name = self.parameters[0]
        if self.prior.shape or isinstance(self.prior, VectorLaw):
            raise Error("prior= must be one law of one number. To try several, use sensitivity().")
        # A density within the range has no mass at its ends, where floats may not tell as much.
        is_within = lies_on(Axis(*self.allowed.bounds), self.prior) and not self.prior.has_atoms
        if not is_within and self.prior.log_prob(~self.allowed) > -np.inf:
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
            alternative = side_as_event(alternative, null, self)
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


class StandardPosterior(Fitted):
    """The posterior of the parameter of a standard test, or a batch of them."""

    experiment: StandardExperiment

    def __init__(self, experiment: StandardExperiment, likelihood: Likelihood, context: Context) -> None:
        self.experiment, self.likelihood = experiment, likelihood
        self.context, self.data = context, context.data

    @property
    def title(self) -> str:
        return self.experiment.title

    @property
    def prior_text(self) -> str:
        return self.experiment.prior_statement

    @property
    def statistics(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in self.likelihood.statistics().items()}

    @property
    def method(self) -> Method:
        return self._law.method

    @property
    def error(self) -> Any:
        return self._law.error

    @cached_property
    def _law(self) -> Law:
        return posterior_law(self.likelihood, self.experiment.prior)

    def law_of(self, expression: Node) -> Law:
        return law_of(expression, dict.fromkeys(known_names(expression, self.parameters), self._law))

    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        likelihood, event = self.likelihood, hypothesis.event
        assert isinstance(event, Event)
        if hypothesis.prior is not None:
            if likelihood.is_ratio and hypothesis.point == 0:
                return _NO_CHANGE
            return log_marginal(likelihood, hypothesis.prior, _EVERYTHING)
        prior = self.experiment.prior
        if event.region.intervals == _EVERYTHING.intervals and (whole := likelihood.mean_over(prior)):
            return whole
        if event.parameter is not None:
            return log_marginal(likelihood, prior, event.region)
        log, error, method = log_marginal(likelihood, prior, _EVERYTHING)
        law = self.law_of(event.expression)
        return Weight(log + law.log_prob(event.region), error + law.error, method)

    def observed(self, statistic: Node) -> Real:
        value = self.likelihood.observed(statistic)
        return super().observed(statistic) if value is None else value

    def with_prior(self, parameter: str, prior: Law) -> StandardPosterior:
        return self.experiment.with_prior(prior).posterior(self.likelihood, self.context)

    @property
    def constants(self) -> Mapping[str, float]:
        return self.experiment.constants

    def with_constants(self, **constants: float) -> StandardPosterior:
        return self.experiment.with_constants(**constants).posterior(self.likelihood, self.context)

    def written(self) -> WrittenTest | None:
        """The test as a model of single observations, if it has one and knows them."""
        return self.context.written() if self.context.written and not self.likelihood.shape else None

    @cached_property
    def _of_rows(self) -> Posterior | None:
        return (written := self.written()) and written.fit(self.experiment.prior)

    def row_model(self) -> RowModel:
        if self._of_rows is None:
            return super().row_model()
        rows = self._of_rows.row_model()
        rows.data = self.data
        return rows

    def to_arviz(self, draws: int = 1000, chains: int = 4, seed: Any = None) -> Any:
        if self._of_rows is None:
            return super().to_arviz(draws, chains, seed)
        return self._of_rows.to_arviz(draws, chains, seed)

    def replay(self) -> Fitted:
        if self.context.replay is None:
            return super().replay()
        n, likelihood = self.context.replay()
        return self.experiment.posterior(likelihood, Context(self.context.meaning, keys={"n": n}))

    def explain(self) -> Derivation:
        if self.likelihood.shape:
            raise Error("A derivation is of one posterior, and this is a batch. Run the test on one row.")
        name, law = self.parameters[0], self._law
        prior = Step("Prior", f"{name} is {self.context.meaning}.\n{self.prior_text}")
        if law.method == "closed form":
            last = Step("Posterior: in closed form", f"{name} | data ~ {law}")
        else:
            low, high = law.interval(0.95)
            last = Step(
                "Posterior: prior times likelihood, normalised by quadrature",
                f"Under the whole prior, {name} has median {law.median():.6g} "
                f"and 95% interval [{low:.6g}, {high:.6g}].",
                r"\pi(\theta \mid x) = \frac{L(\theta)\,\pi(\theta)}{\int L(\theta)\,\pi(\theta)\,d\theta}".replace(
                    "theta", name if name in ("delta", "rho", "theta") else f"mathit{{{name}}}"
                ),
            )
        return Derivation((prior, *self.likelihood.steps(), last))
