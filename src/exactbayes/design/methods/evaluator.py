"""Choose the most exact way that a study allows."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from exactbayes.design.chances import (
    Calculation,
    Chances,
    Intractable,
    LawAt,
    Truths,
    in_chunks,
    side_by_side,
)
from exactbayes.design.methods.assurance import Averaging
from exactbayes.design.methods.beliefs import Belief
from exactbayes.design.methods.bridges import bridge_of
from exactbayes.design.methods.contrast import Contrast, contrast_of
from exactbayes.design.methods.counts import SequentialCounts
from exactbayes.design.methods.forecast import Forecast
from exactbayes.design.methods.marginal import marginal_chances
from exactbayes.design.methods.pairs import TwoStatistics
from exactbayes.design.methods.paths import Paths
from exactbayes.design.methods.simulation import Settings, Simulator
from exactbayes.design.methods.single import OneLook, SequentialExtreme
from exactbayes.design.methods.sums import SequentialSum
from exactbayes.design.study.inputs import Schedule
from exactbayes.design.study.plan import Plan
from exactbayes.design.study.study import Study
from exactbayes.design.trials.enrolment import Start
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.laws.algebra import TooHard

_REPLICATES_IN_A_RULE = 2**14


class Evaluator(Calculation):
    """Exact where that can be done, and by simulation elsewhere."""

    def __init__(self, study: Study, settings: Settings) -> None:
        self.study, self.settings = study, settings

    def chances(self, truths: Truths) -> Chances:
        if self.study.is_mixed or self._is_listed_by_row:
            studies = (replace(self.study, schedule=each) for each in self.study.schedule.studies())
            return side_by_side(
                [Evaluator(study, self.settings).chances(truths) for study in studies], axis=1
            )
        found = self._chances(truths)
        if self.study.forecast and (noise := self.study.forecast.noise):
            # Boundaries that came from simulation move the chances by about as much as their own error.
            return found._replace(method="simulation", error=float(np.hypot(found.error, noise)))
        if found.method in ("closed form", "quadrature"):
            method = found.method if self.study.sampling.is_quick else "quadrature"
            return found._replace(method=method, error=max(found.error, self.study.error))
        return found

    @property
    def _is_listed_by_row(self) -> bool:
        """Whether the rows are separate studies, each with its own list of outcomes."""
        study = self.study
        if len(study) == 1 or study.sequential or self.settings.method == "simulation":
            return False
        return not self.has_laws and study.sampling.finite_rows is not None

    def _chances(self, truths: Truths) -> Chances:
        if self.exact:
            with suppress(Intractable, TooHard):
                return Averaging(self.study, self.exact).chances(truths)
        if (exact := self.exact) and self.has_laws and self.study.is_enumerable:
            # There are too many design priors to nest.
            with suppress(Intractable, TooHard):
                study = self.study
                return in_chunks(
                    lambda one: marginal_chances(study, exact, Belief(study.plan, one), {}), truths, 1
                )
        return self.simulator.chances(truths)

    @cached_property
    def has_laws(self) -> bool:
        """Whether the rules have boundaries on one or two statistics whose laws are known."""
        if self.study.is_mixed or not 0 < len(self.study.statistics) <= 2:
            return False
        try:
            return bool(self.study.grids)
        except (Intractable, TooHard):
            return False

    @cached_property
    def contrast(self) -> Contrast | None:
        return contrast_of(self.study) if self.has_laws and len(self.study.statistics) == 2 else None

    @cached_property
    def exact(self) -> Calculation | None:
        if self.settings.method == "simulation":
            return None
        try:
            if not self.has_laws:
                return self.paths()
            return self._sequential() if self.study.sequential else self._fixed()
        except (Intractable, TooHard):
            return None

    def paths(self, start: Start | None = None) -> Paths:
        if self.settings.method == "simulation":
            raise Intractable
        return Paths(self.study, 0 if self.settings.method == "exact" else self.settings.workload.runs, start)

    @cached_property
    def simulator(self) -> Simulator:
        study = self.study
        if self.settings.method == "exact":
            raise Error(
                "There is no exact method for this design: it needs one or two sufficient statistics with known "
                "laws, which add up from look to look, or few enough outcomes to list. Leave out method= to "
                "simulate it."
            )
        if self.settings.method == "simulation" or not self.has_laws:
            return Simulator(study, self.settings)
        return Simulator(study, self.settings, by_boundaries=len(study.statistics) == 1)

    def _fixed(self) -> Calculation:
        if len(self.study.statistics) == 1:
            return OneLook(self.study.partition, partial(_only_law, self.study, False))
        if self.contrast:
            return OneLook(self.contrast.partition, self.contrast.law)
        if self.study.sampling.has_costly_curves:
            raise Intractable
        return TwoStatistics(self.study)

    def _sequential(self) -> Calculation:
        study = self.study
        pools, last = {statistic.pools for statistic in study.statistics}, study.statistics[-1]
        if pools == {"sum"} and all(statistic.counts for statistic in study.statistics):
            return SequentialCounts(study)
        if len(study.statistics) == 1 and last.pools in ("max", "min"):
            return SequentialExtreme(study.partition, partial(_only_law, study, True), last.pools == "max")
        if pools != {"sum"}:
            raise Intractable
        law_at: LawAt
        if len(study.statistics) == 1:
            partition, law_at = study.partition, partial(_only_law, study, False)
        elif self.contrast and self.contrast.is_one_process:
            partition, law_at = self.contrast.partition, self.contrast.law
        else:
            raise Intractable
        if (bridge := bridge_of(law_at(study.reference), study.sizes_of(last))) is None:
            raise Intractable
        return SequentialSum(partition, law_at, bridge)


def _only_law(study: Study, increments: bool, truths: Truths) -> Law:
    return study.laws(truths, increments)[0]


def evaluator_for(
    plan: Plan, schedule: Schedule, hints: Truths, settings: Settings, reject_prevails: bool = False
) -> Evaluator:
    """The evaluator of a study, with a forecast of its last look if a rule asks for one."""
    if settings.method == "simulation":
        plan = replace(plan, literal=True)
    study = Study(plan, schedule, hints, reject_prevails=reject_prevails)
    if any(rule.uses_predictive_power for rule in plan.rules):
        last = schedule.only(len(schedule) - 1)
        final = Study(
            replace(plan, reject=study.verdicts[-1].reject, accept=None, literal=False), last, hints
        )
        study.forecast = Forecast(
            Evaluator(final, Settings(None, _REPLICATES_IN_A_RULE, settings.seed, None, False))
        )
    return Evaluator(study, settings)
