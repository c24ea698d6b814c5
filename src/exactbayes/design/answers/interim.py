"""Answers about a study whose data are in, or partly so."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from exactbayes.arrays import is_real
from exactbayes.design.answers.findings import PredictivePower, PValue, Size
from exactbayes.design.boundary.partition import OUTCOMES, REJECT
from exactbayes.design.methods.evaluator import Evaluator, evaluator_for
from exactbayes.design.methods.forecast import Forecast
from exactbayes.design.methods.looks import TrialChances
from exactbayes.design.question import How, Question
from exactbayes.design.search.calibration import ordering
from exactbayes.design.search.size import supremum
from exactbayes.design.study.inputs import Schedule, schedule_of
from exactbayes.design.study.plan import Plan
from exactbayes.design.study.scenario import confinements
from exactbayes.design.study.study import Study
from exactbayes.design.tolerances import VAST
from exactbayes.design.trials.enrolment import Start
from exactbayes.errors import Error
from exactbayes.inference.cohort import Cohort
from exactbayes.inference.sampling import Sizes

_OF_TIMES = ("events", "times", "date", "lost")


def _observed(
    plan: Plan, listed: Mapping[str, Any] | None, keywords: dict[str, Any]
) -> tuple[dict[str, Any], Sizes, list[Any]]:
    """The options among the keywords, and the sizes and values of the data as a batch of one study."""
    if not isinstance(listed, Mapping | None):
        raise Error("Name the data, as for the analysis: x=[...], or x={summaries}.")
    names = How.__annotations__.keys() - {"truth", *_OF_TIMES} | set(_OF_TIMES if plan.trial.accrual else ())
    if keywords.get("truth") is not None and "truth" not in plan.experiment.own_names:
        raise Error("Here the truth comes from the null or from the posterior, so leave out truth=.")
    options = {name: keywords.pop(name) for name in names if name in keywords}
    sizes, values = plan.sampling.observe(**{**(listed or {}), **keywords})
    if isinstance(cohort := values[0], Cohort):
        if cohort.is_censored.any() and not plan.trial.accrual:
            raise Error(
                "This design needs the raw values, none of them censored. For times to an event, give it accrual=."
            )
        return options, sizes, [cohort]
    return options, sizes, [np.asarray(value)[None] for value in values]


def p_value_of(plan: Plan, observed: Mapping[str, Any] | None, keywords: dict[str, Any], at: Any) -> PValue:
    plan = plan.last_look
    plan.require_reject("A p-value")
    plan.require_hypotheses("A p-value")
    if plan.trial.is_measured:
        raise Error(
            "A p-value is for a study of fixed sizes and one decision, with no accrual= and no levels=."
        )
    plan = replace(plan, accept=None, literal=keywords.get("method") == "simulation")
    options, sizes, values = _observed(plan, observed, keywords)
    schedule = schedule_of(plan.sampling, dict(zip(plan.sampling.groups, sizes, strict=True)), None)
    given = confinements(plan.sampling, at)
    rule = ordering((plan.at_looks(schedule.sizes[0]) if plan.uses_size else plan).rules[0])
    study = Study(plan.with_rules(rule), schedule, given)
    situation = study.situation(np.zeros(1, dtype=np.intp), values)
    study.level = float(np.clip(rule.margin(situation), -VAST, VAST)[0])
    evaluator = Evaluator(study, Question.of(plan, options).settings)
    size = Size.of(plan, schedule, [supremum(evaluator, given, "A p-value")])
    p_value = PValue(size.value)
    p_value.size, p_value.p0 = size, float(situation.test.p0[0])
    return p_value


def predictive_power_of(
    plan: Plan, n: Any, so_far: Mapping[str, Any] | None, keywords: dict[str, Any]
) -> PredictivePower:
    plan = plan.last_look
    options, sizes, values = _observed(plan, so_far, keywords)
    date, lost = options.pop("date", None), options.pop("lost", None)
    question = Question.of(plan, options)
    if (schedule := question.schedule(n).single("Predictive power")).sequential:
        raise Error("Predictive power looks ahead to one look. Give one number as events= or times=.")
    seen = dict(zip(plan.sampling.groups, map(int, sizes), strict=True))
    if (to_come := schedule.sizes[:, 0] - np.array(sizes)).min() < 0 or not (
        to_come.any() or plan.trial.accrual
    ):
        raise Error(f"n= is the final size, so it must be more than the data so far: {seen}.")
    forecast = Forecast(evaluator_for(plan, schedule, {}, question.settings))
    if plan.trial.accrual:
        chances = forecast.simulated(_followed_so_far(plan, schedule, Start(sizes, values), date, lost))
    else:
        chances = forecast.chances(tuple(map(np.atleast_1d, sizes)), values)
    undecided, reject, accept = np.clip(chances.values[: len(OUTCOMES), 0, 0], 0, 1).tolist()
    arms = TrialChances(plan, chances.values).by_arm(REJECT) if plan.is_by_level else {}
    by_level = {level: float(each[0, 0]) for level, each in arms.items()}
    return PredictivePower(plan, schedule, chances, seen, reject, accept, undecided, by_level or None)


def _followed_so_far(plan: Plan, schedule: Schedule, start: Start, date: Any, lost: Any) -> Start:
    """With today's date, and with who is lost in the cohort's own order."""
    assert plan.trial.accrual is not None
    is_censored = start.values[0].is_censored
    if date is None and (schedule.times is not None or len(plan.trial.accrual.rates) > 1):
        raise Error("This needs today's date on the trial's own calendar. Give date=.")
    if not (
        is_real(date := date or 0.0) and 0 <= date < (np.inf if schedule.times is None else schedule.times[0])
    ):
        raise Error("date= is the time since the trial began, and must be before the last look.")
    if schedule.events is not None and schedule.events[0] <= (events := np.sum(~is_censored)):
        raise Error(f"events= is the count at the last look, so it must be more than the {events} so far.")
    if lost is None:
        return start._replace(date=float(date))
    flags = np.asarray(lost)
    if (
        flags.dtype != bool
        or flags.shape != (is_censored.sum(),)
        or (len(np.unique(start.values[0].group)) > 1 and not plan.trial.levels)
    ):
        raise Error(
            "lost= has True or False for each censored time of the one observed variable, in their order."
        )
    is_lost = np.zeros(is_censored.shape, bool)
    is_lost[is_censored] = flags
    return start._replace(date=float(date), lost=is_lost)
