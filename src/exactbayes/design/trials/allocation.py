"""The chances with which participants are randomised, from the posterior so far."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.design.study.plan import Plan
from exactbayes.design.study.study import Study
from exactbayes.errors import Error
from exactbayes.inference import Hypotheses, Hypothesis, Posterior, Situation
from exactbayes.inference.cohort import at_level
from exactbayes.inference.events import as_event
from exactbayes.inference.rules import SIZE
from exactbayes.notation import Index, Node, Number, names, substitute, walk


def _is_against_control(plan: Plan, weight: Node) -> bool:
    """Whether it names the control, or a formula's coefficient `arm[arm]` that has the control as its reference."""
    control, index = plan.trial.control, plan.participants.index
    is_reference = control is not None and f"{index}[{control}]" not in plan.experiment.own_names
    elements = (each for each in walk(weight) if isinstance(each, Index))
    return any(each.label == control or (is_reference and each.name == index) for each in elements)


class _Measured(Situation):
    """Keeps the errors of the probabilities that it gives."""

    def __init__(self, fitted: Posterior, hypotheses: Hypotheses | None, errors: list[float]) -> None:
        super().__init__(fitted, hypotheses)
        self.errors = errors

    def log_prob(self, event: Node, complement: bool = False) -> Any:
        parsed = as_event(event, self.posterior.parameters)
        weight = self.posterior.log_weight(Hypothesis("", ~parsed if complement else parsed))
        self.errors.append(float(np.max(weight.error)))
        return weight.log


def weights_of(
    study: Study, values: Sequence[Any], is_enrolling: Flags, errors: list[float] | None = None
) -> Floats:
    """For each trial and level. A control that the weights are measured against keeps its even share.

    They are rough, unless there is a list for their relative `errors`.
    """
    plan, trial, sampling = study.plan, study.plan.trial, study.plan.participants
    assert trial.allocate is not None
    node = trial.allocate
    is_sized = SIZE in names(node) and SIZE not in plan.experiment.own_names
    is_measure = _is_against_control(plan, node)
    weighed = [k for k, level in enumerate(trial.levels) if not (is_measure and level == trial.control)]
    weights = np.zeros(is_enrolling.shape)
    for part in study.parts_of(values):
        fitted = sampling.posterior((), [each[part] for each in values])
        stand_in = (errors is None and fitted.near_thresholds(is_rough=True)) or fitted
        sizes = values[0].sizes()[part] * is_sized
        for k in weighed:
            hypotheses = plan.arms.get(trial.levels[k], plan).hypotheses
            situation = (
                Situation(stand_in, hypotheses) if errors is None else _Measured(fitted, hypotheses, errors)
            )
            own = at_level(node, str(sampling.index), trial.levels[k])
            for n in np.unique(sizes):
                value = situation.value(substitute(own, {SIZE: Number(float(n))}) if is_sized else own)
                weights[part, k] = np.where(sizes == n, value, weights[part, k])
        if errors is not None:
            errors.append(float(np.max(fitted.error)))
            study.count_fitted_alone(fitted)
    weights = np.where(is_enrolling, weights, 0.0)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise Error(f'allocate="{trial.allocate}" gives a weight that is negative or is not finite.')
    if not weights.any(axis=1).all():
        raise Error(
            f'allocate="{trial.allocate}" gives weights that are all zero in some trials, among the levels that still '
            "enrol. Give each a least weight, as in max(weight, 0.01)."
        )
    if is_measure:
        weights[:, trial.levels.index(str(trial.control))] = weights.sum(axis=1) / (
            is_enrolling.sum(axis=1) - 1
        )
    return weights
