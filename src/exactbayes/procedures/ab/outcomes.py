"""The kinds of outcome that an A/B test compares, each with its model and its prior.

Summaries are arrays whose last axis runs over the arms.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from exactbayes.arrays import Floats, Real
from exactbayes.data import listing
from exactbayes.engine.axis import Axis
from exactbayes.errors import Error
from exactbayes.laws import Dirichlet, GammaPower, Law, Region, StudentT
from exactbayes.laws.algebra import as_law, law_of
from exactbayes.notation import parse_expression
from exactbayes.numerics.special import log_poisson_mass
from exactbayes.procedures.ab.covariates import Adjustment
from exactbayes.procedures.ab.ratings import LEAST_WEIGHT, MeanRating, mean_rating
from exactbayes.procedures.estimates import EstimateLikelihood
from exactbayes.procedures.proportions import BinomialLikelihood
from exactbayes.procedures.standard.experiment import StandardExperiment
from exactbayes.procedures.standard.likelihood import Likelihood
from exactbayes.procedures.standard.links import IDENTITY, LOG, LOGIT
from exactbayes.procedures.standard.posterior_law import posterior_law
from exactbayes.records import record
from exactbayes.results import Step


class Units(NamedTuple):
    """The rows of each arm, as independent units that each add y to a total and x to its trials or exposure.

    Attributes:
        residual: The sum of (y - ratio*x)², where the ratio is that of the arm's totals.
        mean_size: The sum of x² over that of x: the size of the row that a typical trial is in.
    """

    rows: Floats
    residual: Floats
    mean_size: Floats

    @np.errstate(all="ignore")
    def design_effect(self, variance: Floats, most: Real) -> Floats:
        """The variance of each arm's total across its rows, over the `variance` of independent trials.

        Few rows measure it poorly, so it is raised until the 95% interval is Student's (Korn and Graubard's
        effective sample size). An arm that cannot measure it, with one row or no event, takes the others' largest.
        """
        df = self.rows - 1
        widening = (special.stdtrit(df, 0.975) / special.ndtri(0.975)) ** 2
        effect = np.where(
            (df > 0) & (variance > 0), widening * self.rows / df * self.residual / variance, np.nan
        )
        borrowed = np.fmax.reduce(
            np.fmin(effect, most), axis=-1, keepdims=True, where=effect == effect, initial=1
        )
        return np.maximum(np.fmin(np.where(np.isnan(effect), borrowed, effect), most), 1)


@record
class Outcomes(ABC):
    """`priors` has an experiment for each arm, or none where the prior is improper or of another form.

    Attributes:
        is_ratio: Whether zero means none of the quantity, so that a lift can be relative.
        design_effect: What each arm's totals are divided by, since the trials in one row may be alike.
    """

    kind: ClassVar[str]
    quantity: ClassVar[str]
    model: ClassVar[str]
    link: ClassVar[Axis] = IDENTITY
    is_ratio: ClassVar[bool] = True

    priors: tuple[StandardExperiment, ...]
    sizes: Floats
    design_effect: Real = field(default=1.0, kw_only=True)

    @property
    def arms(self) -> int:
        return int(self.sizes.shape[-1])

    @abstractmethod
    def posteriors(self) -> list[Law]: ...

    @abstractmethod
    def quasi_likelihood(self) -> tuple[Floats, Floats, Floats]:
        """For segments, each arm's total, size and dispersion: a trial's variance, over its mean if `is_ratio`."""

    def across(self, units: Units) -> Self:
        """The same totals, where rows and not trials are independent."""
        return self

    @property
    def model_text(self) -> str:
        if np.all(self.design_effect == 1):
            return self.model
        effects = np.ravel(self.design_effect)
        shown, joint = (
            (effects, ", ") if effects.size == self.arms else ((effects.min(), effects.max()), " to ")
        )
        return (
            f"{self.model}\nThe rows are the independent units, so the totals are divided by design effects of "
            f"{joint.join(f'{each:.3g}' for each in shown)}."
        )

    @property
    def _fitted_design_effect(self) -> Floats:
        return _by_margins(self.design_effect * (self.sizes + 1), self.sizes + 1)

    def _effective(self, *totals: Floats) -> list[tuple[Any, ...]]:
        return each_arm(*(total / self.design_effect for total in totals))

    def prior_laws(self) -> list[Law] | None:
        return [each.prior for each in self.priors] or None

    @property
    def prior_text(self) -> str:
        texts = [each.prior_text for each in self.priors]
        return f"{texts[0]} for each arm" if len(set(texts)) == 1 else "; ".join(texts)

    @property
    def constants(self) -> Mapping[str, float]:
        """Those that every arm's prior shares."""
        each = [prior.constants for prior in self.priors] or [{}]
        return {name: value for name, value in each[0].items() if all(one.get(name) == value for one in each)}

    def with_constants(self, **constants: float) -> Self:
        return replace(self, priors=tuple(prior.with_constants(**constants) for prior in self.priors))

    def operand(self, law: Law) -> Law:
        """What stands for an arm's law inside an expression."""
        return law

    def _updated(self, likelihoods: Sequence[Likelihood]) -> list[Law]:
        return [
            posterior_law(each, model.prior) for each, model in zip(likelihoods, self.priors, strict=True)
        ]


def each_arm(*summaries: Floats) -> list[tuple[Any, ...]]:
    return list(zip(*(np.moveaxis(summary, -1, 0) for summary in summaries), strict=True))


def _by_margins(totals: Floats, sizes: Floats) -> Floats:
    """A ratio in each segment and arm: the arm's, times how far the segment's totals exceed what the arms' foresee."""
    arm, size = totals.sum(axis=0) / sizes.sum(axis=0), sizes.sum(axis=1, keepdims=True)
    excess = np.divide((totals / arm).sum(axis=1, keepdims=True), size, np.ones(size.shape), where=size > 0)
    return np.asarray(excess * arm)


def priors_for(model: type[StandardExperiment], prior: Any, arms: int) -> tuple[StandardExperiment, ...]:
    """One prior for all arms, or a list with one for each."""
    if not isinstance(prior, list | tuple):
        found = (model(prior),) * arms
    elif len(found := tuple(map(model, prior))) != arms:
        raise Error(
            f"There are {arms} arms but {len(prior)} priors. Give one prior for all, or one for each."
        )
    if any(each.prior.has_atoms for each in found):
        raise Error("The priors of an A/B test must be continuous, so that no two arms tie. Use eb.Model.")
    return found


@record
class Rates(Outcomes):
    kind, quantity, link = "rate", "rate of success", LOGIT
    model = "Each arm's successes are Binomial(trials, rate)."

    successes: Floats

    def posteriors(self) -> list[Law]:
        return self._updated(
            [BinomialLikelihood(*arm) for arm in self._effective(self.successes, self.sizes)]
        )

    def quasi_likelihood(self) -> tuple[Floats, Floats, Floats]:
        odds = _by_margins(self.successes + 0.5, self.sizes - self.successes + 0.5)
        return self.successes, self.sizes, self._fitted_design_effect / (1 + odds)

    @np.errstate(all="ignore")
    def across(self, units: Units) -> Self:
        # At worst, all the trials of a row have the same outcome.
        return replace(self, design_effect=units.design_effect(self._variance(), units.mean_size))

    def _variance(self) -> Floats:
        return self.successes * (1 - self.successes / self.sizes)


class PoissonLikelihood(Likelihood):
    _batched = ("count", "exposure")
    link = LOG
    is_ratio = False

    def __init__(self, count: Any, exposure: Any) -> None:
        self.count, self.exposure = count, exposure

    def log(self, x: Any) -> Floats:
        log: Floats = log_poisson_mass(self.count, self.exposure * np.exp(x))
        return log

    def peak(self) -> tuple[Real, Real]:
        return np.log((self.count + 0.5) / self.exposure), 1 / np.sqrt(self.count + 0.5)

    def conjugate(self, prior: Law) -> tuple[Real, Law] | None:
        if not isinstance(prior, GammaPower) or prior.exponent != 1:
            return None
        posterior = GammaPower(prior.a + self.count, 1 / (1 / prior.scale + self.exposure))
        rate = posterior.mean()
        return self.at(rate) + prior.logpdf(rate) - posterior.logpdf(rate), posterior

    def statistics(self) -> dict[str, Any]:
        return {"count": self.count, "exposure": self.exposure}

    def steps(self) -> list[Step]:
        return [Step("Likelihood", EventCounts.model)]


class EventRateModel(StandardExperiment):
    parameters = ("rate",)
    allowed = Region.interval(0, np.inf, (True, False))


@record
class EventCounts(Outcomes):
    kind, quantity, link = "count", "rate of events", LOG
    model = "Each arm's count is Poisson(rate*exposure)."

    counts: Floats

    def posteriors(self) -> list[Law]:
        arms = self._effective(self.counts, self.sizes)
        if self.priors:
            return self._updated([PoissonLikelihood(*arm) for arm in arms])
        return [GammaPower(count + 0.5, 1 / exposure) for count, exposure in arms]

    def quasi_likelihood(self) -> tuple[Floats, Floats, Floats]:
        return self.counts, self.sizes, self._fitted_design_effect

    def across(self, units: Units) -> Self:
        return replace(self, design_effect=units.design_effect(self.counts, np.inf))

    @property
    def prior_text(self) -> str:
        return super().prior_text or "Jeffreys's, 1/sqrt(rate), for each arm"


@record
class NormalMeans(Outcomes):
    kind, quantity, is_ratio = "mean", "mean", False
    model = "Each arm's values are normal, with their own variance, whose prior is invariant."

    means: Floats
    sds: Floats
    adjustment: Adjustment | None = None

    @property
    def model_text(self) -> str:
        if self.adjustment is None:
            return self.model
        saved = 100 * (1 - np.mean(self.adjustment.factor**2))
        return (
            f"{self.model}\nThe means are adjusted for {listing(self.adjustment.covariates)} by a regression in "
            f"each arm, which {'takes' if saved > 0 else 'adds'} {abs(saved):.0f}% "
            f"{'off' if saved > 0 else 'to'} their variance."
        )

    def posteriors(self) -> list[Law]:
        covariates, shift, factor = self.adjustment or ((), 0.0, 1.0)
        laws = [
            StudentT(n - 1 - len(covariates), mean, sd / np.sqrt(n))
            for n, mean, sd in each_arm(self.sizes, self.means + shift, self.sds * factor)
        ]
        return self._updated([EstimateLikelihood(law) for law in laws]) if self.priors else list(laws)

    def quasi_likelihood(self) -> tuple[Floats, Floats, Floats]:
        covariates, shift, factor = self.adjustment or ((), 0.0, 1.0)
        df = self.sizes - 1 - len(covariates)
        # Less one an arm, for the variance of Student's t.
        variances = _by_margins(df * (self.sds * factor) ** 2, df - 1)
        return self.sizes * (self.means + shift), self.sizes, variances

    @property
    def prior_text(self) -> str:
        return super().prior_text or "flat, for each arm's mean"


@record
class Revenue(Rates):
    """`shape` is that of the gamma law of one purchase in each arm: 1 makes it exponential."""

    kind, quantity, link = "revenue", "revenue per visitor", LOG
    model = (
        "Each arm's buyers are Binomial(visitors, rate), and each purchase is gamma, with a known shape.\n"
        "The revenue per visitor is the rate times the mean purchase."
    )

    revenue: Floats
    shape: Floats

    def posteriors(self) -> list[Law]:
        spends = [
            GammaPower(shape, scale, -1.0)
            for shape, scale in self._effective(self.shape * self.successes, self.shape * self.revenue)
        ]
        product = parse_expression("rate*spend")
        pairs = zip(super().posteriors(), spends, strict=True)
        return [law_of(product, {"rate": rate, "spend": spend}) for rate, spend in pairs]

    def quasi_likelihood(self) -> tuple[Floats, Floats, Floats]:
        spread = _by_margins(self.successes / self.shape, self.successes) * self._fitted_design_effect
        spread += super().quasi_likelihood()[2]
        return self.revenue, self.sizes, spread * _by_margins(self.revenue, self.successes)

    def _variance(self) -> Floats:
        return self.revenue**2 / self.successes * (1 - self.successes / self.sizes + 1 / self.shape)

    def prior_laws(self) -> None:
        return None

    @property
    def prior_text(self) -> str:
        shapes = " to ".join(dict.fromkeys(f"{end:.4g}" for end in (self.shape.min(), self.shape.max())))
        return f"rate: {super().prior_text}. Mean purchase: invariant, with purchases of gamma shape {shapes}"


@record
class Ratings(Outcomes):
    """`counts` has a further axis for the `stars`, and `weights` are those of the Dirichlet prior."""

    kind, quantity, is_ratio = "rating", "mean rating", False
    model = "Each arm's ratings are multinomial, and its mean rating is the stars weighted by their shares."

    counts: Floats
    stars: Floats
    weights: Floats

    def posteriors(self) -> list[Law]:
        arms = np.moveaxis(self.counts + self.weights, (-2, -1), (0, 1))
        return [mean_rating(self.stars, tuple(arm)) for arm in arms]

    def quasi_likelihood(self) -> tuple[Floats, Floats, Floats]:
        # One rating more in each arm, spread over the stars, gives a variance where all are alike.
        counts = self.counts + 1 / self.stars.size
        deviations = self.stars - (counts @ self.stars / (self.sizes + 1))[..., None]
        variances = _by_margins(np.vecdot(counts, deviations**2), np.maximum(self.sizes, 1))
        return self.counts @ self.stars, self.sizes, variances

    @property
    def link(self) -> Axis:  # type: ignore[override]
        return IDENTITY if self.stars.size > 2 else Axis(*self.stars)

    def operand(self, law: Law) -> Law:
        return law.stand_in if isinstance(law, MeanRating) else law

    def prior_laws(self) -> list[Law]:
        return [mean_rating(self.stars, tuple(self.weights))] * self.arms

    @property
    def prior_text(self) -> str:
        return f"{Dirichlet(self.weights)} for each arm's shares"

    @property
    def constants(self) -> Mapping[str, float]:
        return {"concentration": float(self.weights.mean())}

    def with_constants(self, **constants: float) -> Self:
        weights = self.weights * constants["concentration"] / self.weights.mean()
        return replace(self, weights=rating_weights(Dirichlet(weights), self.stars.size))


def rating_weights(prior: Any, count: int) -> Floats:
    law = Dirichlet(np.ones(count)) if prior is None else as_law(prior)
    if not isinstance(law, Dirichlet) or law.shape or law.size != count:
        raise Error(f"The prior of ratings is one Dirichlet with a weight for each of the {count} ratings.")
    weights: Floats = law.weights
    if weights.min() < LEAST_WEIGHT:
        raise Error(f"Each weight of the prior of ratings must be at least {LEAST_WEIGHT}.")
    return weights
