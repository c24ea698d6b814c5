"""One call on a design: the plan that it is about, when its looks are, and how to compute."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from exactbayes.design.chances import Truths
from exactbayes.design.methods.evaluator import Evaluator, evaluator_for
from exactbayes.design.methods.simulation import Settings, settings_of
from exactbayes.design.methods.workload import Workload
from exactbayes.design.search.size import Supremum, supremum
from exactbayes.design.study.inputs import Schedule, schedule_of
from exactbayes.design.study.plan import Plan
from exactbayes.design.study.scenario import confinements
from exactbayes.errors import Error
from exactbayes.inference import Experiment


class How(TypedDict, total=False):
    """The keywords that the methods of `Design` share."""

    events: Any
    times: Any
    truth: Experiment | None
    method: str | None
    replicates: int | None
    seed: int | None
    executor: Executor | None
    progress: bool | None


@dataclass(frozen=True)
class Question:
    plan: Plan
    settings: Settings
    events: Any = None
    times: Any = None

    @staticmethod
    def of(
        plan: Plan, how: Mapping[str, Any], at: Any = None, workload: Workload | None = None
    ) -> "Question":
        """The names in `at` tell whether levels have true values of their own, and in which form a model takes them."""
        options = dict(how)
        events, times, truth = (options.pop(name, None) for name in ("events", "times", "truth"))
        if not (plan.trial.accrual or events is times is None):
            raise Error(
                "events= and times= are the looks of a study of times to an event. Give the Design accrual=."
            )
        named = frozenset(map(str, at) if not plan.trial.is_plain and isinstance(at, Mapping) else ())
        if named or truth is not None:
            roster = replace(plan.trial.roster, truth=truth, named=named)
            plan = replace(plan, trial=replace(plan.trial, roster=roster))
        return Question(plan, settings_of(options, workload or Workload()), events, times)

    def schedule(self, n: Any, looks: Any = None) -> Schedule:
        schedule = schedule_of(self.plan.sampling, n, looks)
        return schedule.timed(self.events, self.times) if self.plan.trial.accrual else schedule

    def evaluator(self, schedule: Schedule, hints: Truths) -> Evaluator:
        if not self.plan.rules:
            self.plan.require_reject("This")
        return evaluator_for(self.plan, schedule, hints, self.settings)

    def size(self, schedule: Schedule, at: Any, purpose: str, reject_prevails: bool = False) -> Supremum:
        """`at` confines the null."""
        given = confinements(self.plan.sampling, at)
        return supremum(
            evaluator_for(self.plan, schedule, given, self.settings, reject_prevails), given, purpose
        )
