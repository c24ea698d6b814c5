"""The chances with which participants are randomised, from the posterior so far."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.design.study.plan import Plan
from exactbayes.design.study.study import Study
from exactbayes.engine.accuracy import FAR_TAIL
from exactbayes.errors import Error
from exactbayes.inference import Hypotheses, Hypothesis, Posterior, Situation
from exactbayes.inference.cohort import at_level
from exactbayes.inference.events import as_event
from exactbayes.inference.posterior import StandIn
from exactbayes.inference.quantities import leaves
from exactbayes.inference.rules import SIZE
from exactbayes.notation import Call, Index, Name, Node, Number, names, substitute, walk

# The relative error of a probability that exact weights aim at, and past which it gets a fit of its own.
_AIM, _WORST_OF_GRIDS = 1e-5, 3e-4
# Below this a grid's absolute error is what counts, and a finer one does not help.
_LOG_SMALL = np.log(1e-3)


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
        fitted, parsed = self.posterior, as_event(event, self.posterior.parameters)
        wanted = Hypothesis("", ~parsed if complement else parsed)
        if not (grids := [each for each in fitted.stand_ins() if each.moved and not each.is_last_resort]):
            logs, errors, _ = fitted.log_weight(wanted)
        else:
            logs, errors = _from_grids(grids, wanted)
            for k in np.flatnonzero(~(errors < np.where(logs < _LOG_SMALL, _AIM, _WORST_OF_GRIDS))).tolist():
                logs[k], errors[k], _ = cast("Any", fitted).member(k).log_weight(wanted)
        self.errors.append(float(np.max(errors)))
        return logs


def _from_grids(grids: Sequence[StandIn], wanted: Hypothesis) -> tuple[Any, Any]:
    """Log probabilities and their errors, each from the finest grid that was needed. A far tail is not known."""
    logs: Any = np.nan
    errors: Any = np.inf
    for grid in grids:
        assert grid.moved
        new, high, low = (
            each.log_weight(wanted).log for each in (grid.posterior, grid.moved(1), grid.moved(-1))
        )
        is_known = low > np.log(2 * FAR_TAIL)
        logs, errors = np.where(is_known, new, logs), np.where(is_known, (high - low) / 2, errors)
        if is_known.any() and errors[is_known].max() < _AIM:
            break
    return logs, errors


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
            if not all(
                isinstance(each, Call) and each.name == "P" for each in leaves(node) if each != Name(SIZE)
            ):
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
