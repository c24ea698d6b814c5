"""One parameter's prior times its likelihood, in closed form."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from exactbayes import laws
from exactbayes.laws import Law
from exactbayes.models.graph import Parameter
from exactbayes.models.kernels import Feature, Kernel, Match, features_of, kernel_of, recognise
from exactbayes.models.symbolic import number_of, point_within
from exactbayes.numerics.logs import all_of, any_of, log_sum_exp, quiet, where


class Component(NamedTuple):
    """A part of a prior: a kernel with its log density, or a point."""

    log_weight: float
    kernel: Kernel | None = None
    logpdf: Callable[[Any], Any] | None = None
    point: float | None = None


class UpdatedComponent(NamedTuple):
    """A component after the data. Where they rule it out, it is not `possible` and its law is a stand-in."""

    component: Component
    match: Match
    possible: Any = True


@lru_cache(maxsize=256)
@quiet
def components_of(law: Law) -> tuple[Component, ...] | None:
    if isinstance(law, laws.Point):
        return (Component(0.0, point=float(law.value)),)
    if not isinstance(law, laws.Mixture):
        kernel = kernel_of(law)
        return (
            None if kernel is None or not kernel.is_representable else (Component(0.0, kernel, law.logpdf),)
        )
    found: list[Component] = []
    for log_weight, part in zip(law.log_weights, law.laws, strict=True):
        if (inner := components_of(part) if log_weight > -np.inf else ()) is None:
            return None
        found += [each._replace(log_weight=each.log_weight + float(log_weight)) for each in inner]
    return tuple(found)


@lru_cache(maxsize=256)
def prior_components(parameter: Parameter) -> tuple[Component, ...] | None:
    if parameter.parents or parameter.index or parameter.is_vector:
        return None
    if parameter.law is not None and (components := components_of(parameter.law)) is not None:
        return components
    density = parameter.density
    if (
        density.is_discrete
        or density.conditions
        or (terms := features_of(density.log, parameter.symbol)) is None
    ):
        return None
    kernel = Kernel(terms, number_of(density.low), number_of(density.high))
    return (Component(0.0, kernel, density.at),)


def _outcome(component: Component, likelihood: Kernel) -> UpdatedComponent | None:
    if component.kernel is None:
        point = np.float64(component.point)
        return UpdatedComponent(component, Match(laws.Point(point), point))
    prior, kernel = component.kernel, component.kernel * likelihood
    if not all_of(possible := kernel.low < kernel.high):
        kernel.terms = {
            f: where(possible, value, prior.terms.get(f, 0.0)) for f, value in kernel.terms.items()
        }
        kernel.low, kernel.high = (
            where(possible, kernel.low, prior.low),
            where(possible, kernel.high, prior.high),
        )
    match = recognise(kernel)
    return match and UpdatedComponent(component, match, possible)


def update(components: tuple[Component, ...], likelihood: Kernel) -> "Update | None":
    """None if some component has no closed form. Raises `Improper` if one has no finite integral."""
    outcomes = [_outcome(component, likelihood) for component in components]
    return None if None in outcomes else Update([each for each in outcomes if each], likelihood)


class Update:
    """Likelihoods are measured against that at `anchor`, near the peak, so that they keep their digits at any n."""

    def __init__(self, outcomes: list[UpdatedComponent], likelihood: Kernel) -> None:
        self.outcomes, self.likelihood = outcomes, likelihood

    @cached_property
    def law(self) -> Law:
        if len(self.outcomes) == 1:
            return self.outcomes[0].match.law
        kept = [
            (mass, each)
            for mass, each in zip(self._own_masses, self.outcomes, strict=True)
            if any_of(mass > -np.inf)
        ]
        if len(kept) == 1:
            return kept[0][1].match.law
        return laws.Mixture(
            [mass - self.log_marginal for mass, _ in kept], [each.match.law for _, each in kept]
        )

    def add_rounding_error(self, feature: Feature, error: Any, n: Any) -> None:
        """Count the error of a power's coefficient in that of the law, as far out as its tails are floats.

        The coefficient times the power is about n at the centre, and some hundreds more at such a tail.
        """
        size = abs(feature.change(2 * self.anchor, self.anchor))
        blur = np.nan_to_num(error * size * (2 + 1200 / np.maximum(n, 1)))
        self.law = self.law.carrying(float(np.max(blur + self.law.error)))

    @property
    def is_possible(self) -> Any:
        (first, *others) = self.outcomes
        return first.possible if first.component.kernel and not others else self.log_marginal > -np.inf

    @cached_property
    def _centres(self) -> list[Any]:
        return [each.match.inner_point() for each in self.outcomes]

    @cached_property
    @quiet
    def anchor(self) -> Any:
        low, high = self.likelihood.low, self.likelihood.high
        if len(self.outcomes) == 1 and self.outcomes[0].component.kernel:
            return self._centres[0]
        anchor = np.vectorize(lambda *span: point_within(span), otypes=[float])(low, high)[()]
        for centre in self._centres:
            is_better = (low < centre) & (centre < high) & (self.likelihood.log_ratio(centre, anchor) > 0)
            anchor = where(is_better, centre, anchor)
        return anchor

    @quiet
    def log_masses(self, anchor: Any) -> list[Any]:
        """Each component's weight times its integral of the likelihood, by Bayes' rule at its own centre."""
        masses = []
        for (component, match, possible), centre in zip(self.outcomes, self._centres, strict=True):
            mass = component.log_weight + self.likelihood.log_ratio(centre, anchor)
            if component.logpdf is not None:
                mass = mass + (component.logpdf(centre) - match.law.logpdf(centre))
            masses.append(where(possible, mass, -np.inf))
        return masses

    def log_integral(self, anchor: Any) -> Any:
        """The log integral of prior times likelihood, less the log likelihood at the anchor."""
        return _log_sum(self.log_masses(anchor))

    @cached_property
    def _own_masses(self) -> list[Any]:
        return self.log_masses(self.anchor)

    @cached_property
    def log_marginal(self) -> Any:
        return _log_sum(self._own_masses)


def _log_sum(logs: list[Any]) -> Any:
    return logs[0] if len(logs) == 1 else log_sum_exp(np.broadcast_arrays(*logs), axis=0)
