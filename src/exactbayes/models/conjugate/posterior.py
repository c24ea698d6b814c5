"""The posterior in which each parameter has its own closed form, independent of the others."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes import notation
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Event, Hypothesis, Posterior, Weight
from exactbayes.inference.events import settled
from exactbayes.laws import Law, Mixture, Normal, Region, Truncated, inputs
from exactbayes.laws.algebra import TooHard, law_of
from exactbayes.models.binding import Data, ImpossibleData
from exactbayes.models.conjugate.likelihood import likelihood_kernels
from exactbayes.models.conjugate.numerical_prior import numerical_update
from exactbayes.models.conjugate.other_priors import integrate
from exactbayes.models.conjugate.update import Update, prior_components, update
from exactbayes.models.graph import Parameter
from exactbayes.models.kernels import Feature, Improper, Kernel
from exactbayes.models.posterior import ModelPosterior
from exactbayes.models.symbolic import Span
from exactbayes.models.symbolic.symbols import Opaque
from exactbayes.notation import Name, Node
from exactbayes.numerics.logs import all_of, log_sum_exp, quiet, where
from exactbayes.numerics.roots import EPSILON
from exactbayes.results import Method, Step, least_exact

if TYPE_CHECKING:
    from exactbayes.models.model import Model

# The relative error of a parameter that took a few operations.
_ROUNDING = 4 * EPSILON
_MOST_EVENTS = 10


@quiet
def closed_form(model: Model, data: Data) -> ConjugatePosterior | None:
    """The posterior, if the recogniser knows every parameter's kernel."""
    parameters = model.graph.parameters
    priors = {name: prior_components(parameter) for name, parameter in parameters.items()}
    # One data set is left to the general engine, whose laws are quicker over many questions.
    numerical = {
        name: each.law
        for name, each in parameters.items()
        if data.shape and priors[name] is None and _is_numerical(each)
    }
    if any(priors[name] is None for name in priors.keys() - numerical.keys()):
        return None
    kernels = {name: Kernel({}, *parameter.symbol.span) for name, parameter in parameters.items()}
    lost: list[tuple[str, Feature, Any]] = []
    for batch in data.batches:
        if not batch.likelihood.parameters:
            if not all_of(batch.log_likelihood({}) > -np.inf):
                raise ImpossibleData(
                    f"The data are outside the support of {batch.variable.node}. Check them."
                )
            continue
        if batch.split is None or (factors := likelihood_kernels(batch.variable, batch.likelihood)) is None:
            return None
        for name, factor in factors.items():
            factor.multiply(kernels[name], batch)
            lost += [(name, *each) for each in factor.lost_digits(batch)]
    updates = {}
    for name, kernel in kernels.items():
        try:
            law = numerical.get(name)
            if (
                found := numerical_update(law, kernel) if law else update(priors[name] or (), kernel)
            ) is None:
                return None
        except Improper as improper:
            allowed = next(each.kernel for each in priors[name] or () if each.kernel) * kernel
            if not all_of(is_possible := allowed.low < allowed.high):
                raise _impossible(name, parameters[name].symbol.span, kernel, is_possible, data) from None
            raise _improper(name, improper, data) from None
        if not all_of(found.is_possible):
            raise _impossible(name, parameters[name].symbol.span, kernel, found.is_possible, data)
        updates[name] = found
    for name, feature, error in lost:
        updates[name].add_rounding_error(
            feature, error, sum(batch.weight * batch.n for batch in data.batches)
        )
    return ConjugatePosterior(model, data, updates)


def _is_numerical(parameter: Parameter) -> bool:
    law = parameter.law
    return law is not None and not (law.has_atoms or parameter.index) and parameter.density.log.has(Opaque)


def _which(faulty: Any, data: Data) -> str:
    return f" for {data.name_of(int(np.argmax(faulty)))}" if np.ndim(faulty) else ""


def _improper(name: str, improper: Improper, data: Data) -> Error:
    return Error(
        f"The posterior of {name} is improper{_which(improper.faulty, data)}: prior times likelihood has no finite "
        f"integral as {name} goes to {improper.towards:g}. Give more data or a proper prior, or bound this one with "
        "truncate(prior, low, high)."
    )


def _impossible(name: str, span: Span, likelihood: Kernel, is_possible: Any, data: Data) -> Error:
    faulty = ~np.asarray(is_possible)
    low, high = (np.broadcast_to(end, faulty.shape)[faulty][0] for end in (likelihood.low, likelihood.high))
    needs = f": they need {low:g} <= {name} <= {high:g}" if low < high and (low, high) != span else ""
    return ImpossibleData(
        f"The data{_which(faulty, data)} are outside the support wherever the prior of {name} has "
        f"probability{needs}. Check the data, or widen the prior."
    )


class ConjugatePosterior(ModelPosterior):
    """Independent closed forms. Its numbers are arrays if the data are a batch."""

    def __init__(self, model: Model, data: Data, updates: dict[str, Update]) -> None:
        super().__init__(model, data)
        self.updates = updates

    @property
    def laws(self) -> dict[str, Law]:
        return {name: each.law for name, each in self.updates.items()}

    @property
    def method(self) -> Method:
        return least_exact("closed form", *(law.method for law in self.laws.values()))

    @cached_property
    def error(self) -> Any:
        return sum((law.error for law in self.laws.values()), _ROUNDING * self._sharpness)

    @cached_property
    def _sharpness(self) -> Any:
        """By how many posterior widths a law moves when its parameters are rounded, in roundings."""
        parts = (outcome.match.law for each in self.updates.values() for outcome in each.outcomes)
        bases = (law.base if isinstance(law, Truncated) else law for law in parts)
        offsets = sum(abs(law.loc) / law.scale for law in bases if isinstance(law, Normal))
        return 1 + offsets + sum(batch.weight * batch.n for batch in self.bound.batches) ** 0.5

    def law_of(self, expression: Node) -> Law:
        if type(expression) is Name and expression.id in self.updates:
            return self.updates[expression.id].law
        try:
            return law_of(self.model.of_parameters(expression), self.graph.laws | self.laws)
        except TooHard:
            if not self.updates:
                raise
        return self._numerically.law_of(expression)

    def log_prob_of(self, event: AnyEvent) -> Any:
        if isinstance(event, Event):
            return self.law_of(event.expression).log_prob(event.region)
        cells = self._independent_cells(event)
        return self._numerically.log_prob_of(event) if cells is None else cells

    def _independent_cells(self, event: AnyEvent) -> Any:
        """A compound event's log probability, if no two of its expressions share a parameter."""
        expressions = list(dict.fromkeys(each.expression for each in event.events))
        names = [name for each in expressions for name in notation.names(self.model.of_parameters(each))]
        if len(set(names)) < len(names) or len(event.events) > _MOST_EVENTS:
            return None
        laws = {each: self.law_of(each) for each in expressions}
        cells = _cells(event, dict.fromkeys(expressions, Region.everything()))
        logs = [sum(laws[each].log_prob(region) for each, region in cell.items()) for cell in cells]
        return np.minimum(log_sum_exp(np.broadcast_arrays(*logs), axis=0), 0.0)

    @cached_property
    def _numerically(self) -> Posterior:
        return self.model.posterior_of(self.bound, force_quadrature=True)

    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        assert hypothesis.event is not None
        if hypothesis.prior is not None:
            return self._own_weight(hypothesis, hypothesis.prior)
        if isinstance(hypothesis.event, Event):
            law = self.law_of(hypothesis.event.expression)
            log = law.log_prob(hypothesis.event.region)
            return Weight(log, law.error + self._rounding(log), law.method)
        if (log := self._independent_cells(hypothesis.event)) is not None:
            return Weight(log, self.error + self._rounding(log))
        numerical = self._numerically
        return Weight(numerical.log_prob_of(hypothesis.event), numerical.error, numerical.method)

    def _own_weight(self, hypothesis: Hypothesis, prior: Law) -> Weight:
        name = str(hypothesis.parameter)
        (low, high), span = prior.support(), self.graph.parameters[name].symbol.span
        # Of a great many atoms only the likely ones are listed, and the data may favour the others.
        is_cut = prior.has_atoms and not _lists_every_atom(prior)
        if low < span[0] or high > span[1] or is_cut:
            return self._weight_by_refit(hypothesis)
        fitted = self.updates[name]
        log, error, method = integrate(prior, fitted)
        log = log - fitted.log_marginal
        return Weight(log, error + self.error + self._rounding(log), method)

    def _weight_by_refit(self, hypothesis: Hypothesis) -> Weight:
        try:
            other = self.refitted(hypothesis)
        except ImpossibleData:
            return Weight(-np.inf)
        theirs, ours = other.evidence(), self.evidence()
        return Weight(theirs.log - ours.log, theirs.error + ours.error, other.method)

    def _rounding(self, log: Any) -> Any:
        return _ROUNDING * self._sharpness * (1 + (2 * abs(where(log > -np.inf, log, 0.0))) ** 0.5)

    def log_marginal(self) -> tuple[Any, Any]:
        anchors = {name: each.anchor for name, each in self.updates.items()}
        parts = [batch.log_likelihood(anchors) for batch in self.bound.batches]
        parts += [each.log_marginal for each in self.updates.values()]
        return sum(parts), self.error + _ROUNDING * sum(abs(part) for part in parts)

    def sample(self, size: int = 1000, rng: Any = None) -> dict[str, Any]:
        generator, shape = inputs.generator(rng), (*inputs.size(size, ()), *self.bound.shape)
        return {name: law.rvs(shape, generator) for name, law in self.laws.items()}

    def steps(self) -> list[Step]:
        from exactbayes.models.conjugate.explain import conjugate_steps

        return conjugate_steps(self.graph, self.bound.batches, self.updates)


def _lists_every_atom(law: Law) -> bool:
    atoms = law.atoms
    if law.is_discrete:
        return (atoms[0], atoms[-1]) == law.support()
    return not isinstance(law, Mixture) or all(_lists_every_atom(each) for each in law.laws if each.has_atoms)


def _cells(event: AnyEvent | bool, within: dict[Node, Region]) -> Iterator[dict[Node, Region]]:
    """The event as boxes that do not overlap, each with a region for every expression."""
    if isinstance(event, bool):
        yield from [within] * event
        return
    first = event.events[0]
    for side in (first, ~first):
        box = within | {side.expression: within[side.expression] & side.region}
        yield from _cells(settled(event, first, side is first), box)
