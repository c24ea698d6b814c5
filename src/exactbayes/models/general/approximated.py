"""A stand-in for many data sets of any smooth model, by Laplace's method. It serves only to screen margins."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import FAR_TAIL, ROUGH_ERROR
from exactbayes.engine.axis import Axis
from exactbayes.engine.batch.laplace import Function
from exactbayes.inference import AnyEvent, Event, Evidence, Hypothesis, Weight
from exactbayes.inference.cohort import flattened
from exactbayes.laws import Law, Region
from exactbayes.models.binding import rebind
from exactbayes.models.general.problem import NotInBatch
from exactbayes.models.general.set_parts import Part, Parts
from exactbayes.models.posterior import ModelPosteriorBatch
from exactbayes.models.symbolic import Quantity, to_sympy
from exactbayes.models.symbolic.calculus import derivatives, has_kinks
from exactbayes.notation import Node, evaluate, names, substitute
from exactbayes.numerics.logs import log1mexp, log_sum_exp, quiet


class Approximated(ModelPosteriorBatch):
    """Probabilities and Bayes factors, NaN where the method fails or does not apply. Laws are the `exact` batch's."""

    def __init__(self, exact: ModelPosteriorBatch, parts: Parts, is_rough: bool) -> None:
        super().__init__(exact.model, exact.bound, False)
        self.exact, self.parts, self._tails = exact, parts, dict[tuple[Node, float], Floats]()
        self.is_rough, self._joined = is_rough, dict[frozenset[str], Part]()

    @property
    def error(self) -> Any:
        return np.full(self.bound.shape, ROUGH_ERROR)

    def observed(self, statistic: Node) -> Any:
        return self.exact.observed(statistic)

    def law_of(self, expression: Node) -> Law:
        return (self.exact.near_thresholds(True) or self.exact).law_of(expression)

    def log_prob_of(self, event: AnyEvent) -> Any:
        return self.log_weight(Hypothesis("", event)).log

    @quiet
    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        logs = np.full(self.bound.shape, np.nan)
        with suppress(NotInBatch):
            logs = self._log_weight(hypothesis)
        return Weight(logs, ROUGH_ERROR, "quadrature")

    def _log_weight(self, hypothesis: Hypothesis) -> Floats:
        event, name, value = hypothesis.event, str(hypothesis.parameter), hypothesis.point
        if not isinstance(event, Event):
            raise NotInBatch
        if hypothesis.prior is None:
            return self._log_prob(event)
        if value is None:
            model = self.model.with_prior(name, hypothesis.prior)
            lowest = model.posterior_of(rebind(self.bound, model.graph)).stand_ins()[:1]
            if not lowest or not isinstance(other := lowest[0].posterior, Approximated):
                raise NotInBatch
            other.is_rough = self.is_rough
            return np.asarray(other.evidence().log - self.evidence().log)
        unknown = self.parts.problem.unknowns.get(name)
        if not (unknown and unknown.is_scalar and unknown.low <= value <= unknown.high):
            raise NotInBatch
        part = self.parts.joined([name])
        logs = self._log_integrals(part.fixing(name, value)) - self._log_integrals(part)
        return np.where(np.isfinite(logs), logs, np.nan)

    @quiet
    def evidence(self) -> Evidence:
        return self._evidence(sum(map(self._log_integrals, self.parts)), ROUGH_ERROR)

    def _log_integrals(self, part: Part) -> Floats:
        return np.asarray(log_sum_exp([each.log_integrals for each in part.laplaces(self.is_rough)], axis=0))

    def _log_prob(self, event: Event) -> Floats:
        if event.region == Region.everything():
            return np.zeros(self.bound.shape)
        node = substitute(flattened(self.model.of_parameters(event.expression)), self.parts.known)
        logs = np.full(self.bound.shape, -np.inf)
        for low, high, *_ in event.region.intervals:
            (below, beyond), (within, above) = self._log_tails(node, low), self._log_tails(node, high)
            inside = np.where(
                within < beyond, within + log1mexp(below - within), beyond + log1mexp(above - beyond)
            )
            logs = np.logaddexp(logs, np.where(np.isnan(below + within), np.nan, np.fmax(inside, -np.inf)))
        # No margin turns on less, and there the method's small errors are large ones in logs.
        return np.asarray(np.maximum(logs, np.log(FAR_TAIL)))

    def _log_tails(self, node: Node, end: float) -> Floats:
        if np.isinf(end):
            return np.where([[end > 0], [end < 0]], 0.0, -np.inf)
        if (node, end) not in self._tails:
            if not self.parts.is_of_elements(node):
                raise NotInBatch
            if (used := frozenset(names(node))) not in self._joined:
                self._joined[used] = self.parts.joined(used)
            part, ends = self._joined[used], np.full(self.bound.shape, end)
            g = self._function(node, part)
            each = [one.log_integrals + one.log_tails(g, ends) for one in part.laplaces(self.is_rough)]
            self._tails[node, end] = log_sum_exp(each, axis=0) - self._log_integrals(part)
        return self._tails[node, end]

    def _function(self, node: Node, part: Part) -> Function:
        used, slopes = tuple(names(node)), self.parts.slopes(node)
        places = np.array([part.places[name] for name in used])
        axes = {name: part.axes[k] for name, k in zip(used, places, strict=True)}
        if slopes and not any(each.is_bounded for each in axes.values()):
            return Function(places, part.combination(slopes)[places])
        expression = to_sympy(node, {name: Quantity(name) for name in used})
        if has_kinks(expression, frozenset(used)) or not derivatives(expression, used):
            raise NotInBatch
        return Function(places, value=partial(_value, node, axes))


def _value(node: Node, axes: dict[str, Axis], z: Floats) -> Floats:
    return np.asarray(
        evaluate(node, {name: axis.value(z[..., k]) for k, (name, axis) in enumerate(axes.items())})
    )
