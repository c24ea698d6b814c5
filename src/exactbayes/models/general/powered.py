"""A model in which the weight a of some old data is a parameter: p(a) p(θ) L0(θ)^a L(θ) / Z0(a)."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import JOINT_TOLERANCE, WORST_ERROR
from exactbayes.engine.curve import Curve
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.models.binding import Data
from exactbayes.models.general.posterior import GeneralPosterior
from exactbayes.models.general.problem import Problem, problem_of
from exactbayes.models.general.terms import ONE_ROW, Term
from exactbayes.models.graph import Graph, compile_model
from exactbayes.models.symbolic.symbols import Opaque, Routine
from exactbayes.progress import count_posteriors
from exactbayes.records import record

if TYPE_CHECKING:
    from exactbayes.models.model import Model

# Below the first of these weights the old data leave no trace.
_EDGES = np.log([1e-15, 1e-6, 3e-3, 1.0])


@record
class OldEvidence:
    """log Z0(a). Its `curve` is in log a, and lacks the part that is `slope` times a."""

    curve: Curve
    slope: float
    error: float

    def __call__(self, weight: Any) -> Any:
        return self.curve(np.log(np.fmax(weight, 0.0))) + self.slope * weight

    def __str__(self) -> str:
        return "log evidence of the discounted data"


def old_evidence(model: Model, old: Data, name: str) -> OldEvidence:
    """Each value is a fit of the old data alone."""
    way_out = f"Give a fixed weight, and vary it with sensitivity({name}=[...])."
    if improper := [key for key, each in model.graph.parameters.items() if not each.is_proper]:
        raise Error(f"A law for {name} needs proper priors, and that of {improper[0]} is not. {way_out}")
    errors = []

    def log_evidence(weight: float) -> float:
        count_posteriors(1)
        fitted: Any = model.posterior_of(old.weighted(name, weight))
        log, error = fitted.log_marginal()
        if not error <= WORST_ERROR:
            raise Error(f"A law for {name} needs the old data's evidence to a bound, not sampled. {way_out}")
        errors.append(float(error))
        return float(log)

    slope = log_evidence(1.0)

    def rest(logs: Floats) -> Floats:
        return np.array([log_evidence(weight) - slope * weight for weight in np.exp(logs)])

    curve = Curve.fit(rest, _EDGES, max(JOINT_TOLERANCE / 4, *errors), lambda _, widths: np.ones(len(widths)))
    return OldEvidence(curve, slope, curve.error + max(errors))


class PoweredPosterior(GeneralPosterior):
    def __init__(self, model: Model, data: Data, name: str, prior: Law, evidence: OldEvidence) -> None:
        self.name, self.old_evidence, graph = name, evidence, model.graph
        # A variable is a parameter only if another depends on it. That other is never observed.
        text = f"{graph.text}\n{name} ~ {name}_law\n{name}_user ~ Poisson({name})"
        graph = compile_model(text, {**graph.given, f"{name}_law": prior}, graph.priors, graph.measured)
        super().__init__(model.of(graph), data.weighted(name, 1.0))

    def _problem_of(self, graph: Graph, data: Data) -> Problem:
        new, old = (
            problem_of(
                graph,
                replace(data, batches=tuple(b for b in data.batches if (b.discount == self.name) == is_old)),
            )
            for is_old in (False, True)
        )
        weight = graph.parameters[self.name].symbol
        powered = [replace(term, log=weight * term.log) for term in old.terms if term.owner in graph.observed]
        divisor = Term(-Opaque(Routine(self.old_evidence), weight), ONE_ROW, self.name)
        return replace(problem_of(graph, data), terms=(*new.terms, *powered, divisor))

    @cached_property
    def _inherited(self) -> float:
        return super()._inherited + 2 * self.old_evidence.error
