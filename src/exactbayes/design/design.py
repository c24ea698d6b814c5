"""The operating characteristics of a Bayesian rule."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np

from exactbayes.design import planning
from exactbayes.design.boundaries import Boundaries, boundaries_of
from exactbayes.design.calibration import loosened, most_lenient, ordering
from exactbayes.design.engine import Engine
from exactbayes.design.evidence import chances_under, log_bayes_factor_law
from exactbayes.design.findings import (
    Calibration,
    MisleadingEvidence,
    PredictivePower,
    PValue,
    SampleSize,
    Size,
    SmallestEffect,
)
from exactbayes.design.inputs import (
    Scenario,
    confinements,
    one_scenario,
    probability,
    scenario_of,
    schedule_of,
)
from exactbayes.design.interim import Forecast, engine_for
from exactbayes.design.plan import Plan, RuleSpec, parse_rules
from exactbayes.design.power import Power
from exactbayes.design.simulation import Settings, settings_of
from exactbayes.design.size import Supremum, supremum
from exactbayes.design.solver import combined
from exactbayes.design.study import Study
from exactbayes.errors import Error
from exactbayes.inference import Experiment
from exactbayes.laws import Exp, Law
from exactbayes.progress import with_progress
from exactbayes.results import recorded

At = Mapping[str, Any]


class How(TypedDict, total=False):
    """The keywords, shared by the methods of `Design`, that say how to compute."""

    method: str | None
    replicates: int | None
    seed: int | None
    executor: Executor | None
    progress: bool | None


class Design:
    """A study to be planned: an experiment, and the rules by which its data will decide.

    In every method, `n` is the size of each group, a list of sizes, or a mapping from group to size. `looks` gives,
    in the same ways, the sizes so far at each look of a sequential study. In `at`, a number or an array is a true
    value, and a law or its text is a design prior.

    Results are exact wherever one or two statistics are sufficient, and are otherwise simulated. Each method also takes
    `method="simulation"` to simulate raw data regardless or `method="exact"` to refuse to, `replicates`, `seed` (0 by
    default), an `executor` to spread the simulation over, and `progress` to show or hide the bar of a long job.

    Args:
        model: A `Model`, or a standard test such as `TTestModel(groups=2)`.
        null: The null hypothesis. It and the next four are as in `Posterior.test`.
        reject: A rule such as `bf10 > 10`, a loss, or a list with a rule or None for each look.
        accept: The same, for accepting the null or stopping for futility.
    """

    @recorded
    def __init__(
        self,
        model: Experiment,
        null: str | None = None,
        alternative: str | None = None,
        reject: RuleSpec | Sequence[RuleSpec] = None,
        accept: RuleSpec | Sequence[RuleSpec] = None,
        *,
        prior_p0: float | None = None,
        null_prior: str | Law | None = None,
        alternative_prior: str | Law | None = None,
    ) -> None:
        if not isinstance(model, Experiment):
            raise Error("A Design needs a model first, such as eb.Model(text) or eb.TTestModel(groups=2).")
        plan = Plan(model, None, parse_rules(reject, "reject"), parse_rules(accept, "accept"))
        request = (null, alternative, prior_p0, null_prior, alternative_prior)
        if model.default_null or any(each is not None for each in request):
            plan = replace(plan, hypotheses=model.hypotheses(*request))
        elif any(rule.needs_test for rule in plan.rules):
            plan.require_hypotheses("A rule on p0 or on the Bayes factor")
        self.model, self.plan = model, plan

    def __repr__(self) -> str:
        return f"Design({', '.join(f'{key}={text!r}' for key, text in self.plan.description.items())})"

    @recorded
    @with_progress
    def power(self, n: Any = None, at: At | None = None, *, looks: Any = None, **how: Unpack[How]) -> Power:
        """The chance to reject, to accept and to do neither. Under a design prior that is the assurance."""
        scenario = scenario_of(self.plan.sampling, at)
        engine = self._engine(n, looks, scenario, how)
        return Power(self.plan, engine.study.schedule, engine.chances(scenario.truths), scenario)

    @recorded
    @with_progress
    def size(self, n: Any = None, *, looks: Any = None, at: At | None = None, **how: Unpack[How]) -> Size:
        """The largest chance of rejecting over the null. `at` confines some parameters to the values listed."""
        self.plan.require_reject("The size")
        given, schedule = confinements(self.plan.sampling, at), schedule_of(self.plan.sampling, n, looks)
        engines = [engine_for(self.plan, each, given, settings_of(how)) for each in schedule.studies()]
        return Size.of(self.plan, schedule, [supremum(engine, given, "The size") for engine in engines])

    @recorded
    @with_progress
    def region(self, n: Any = None, *, looks: Any = None) -> Boundaries:
        """The values of the sufficient statistic that reject and that accept, at each look."""
        return boundaries_of(self._engine(n, looks, Scenario({}, {}, ()), {}))

    @recorded
    @with_progress
    def p_value(
        self, observed: Mapping[str, Any] | None = None, *, at: At | None = None, **data: Any
    ) -> PValue:
        """The largest chance, over the null, of data that the rule to reject finds at least as extreme as these.

        The data are keywords, as for the analysis, or a mapping of those keywords. `at` is as in `size`.
        """
        data, settings = _data_and_settings(observed, data)
        plan = self.plan.last_look
        plan.require_reject("A p-value")
        plan.require_hypotheses("A p-value")
        plan = replace(plan, accept=None, literal=settings.method == "simulation")
        sizes, values = plan.sampling.observe(**data)
        schedule = schedule_of(plan.sampling, dict(zip(plan.sampling.groups, sizes, strict=True)), None)
        given = confinements(self.plan.sampling, at)
        rule = ordering(plan.rules[0])
        study = Study(plan.with_rules(rule), schedule, given)
        situation = study.situation(np.zeros(1, dtype=np.intp), [np.asarray(value)[None] for value in values])
        study.level = float(np.clip(rule.margin(situation), -1e300, 1e300)[0])
        size = Size.of(plan, schedule, [supremum(Engine(study, settings), given, "A p-value")])
        p_value = PValue(size.value)
        p_value.size, p_value.p0 = size, float(situation.test.p0[0])
        return p_value

    @recorded
    @with_progress
    def sample_size(
        self,
        power: float = 0.8,
        at: At | None = None,
        outcome: str = "reject",
        ratio: Any = None,
        *,
        looks: Any = None,
        max_n: int | None = None,
        **how: Unpack[How],
    ) -> SampleSize:
        """The first sample size at which an outcome has a wanted chance, and the size from which it keeps it.

        Args:
            power: The wanted chance.
            at: One true value or design prior for each parameter.
            outcome: "reject" or "accept".
            ratio: The second group's size over the first's, or a mapping from each group to its share.
            looks: A number of equally spaced looks, or their fractions of the final size.
            max_n: The largest size to try.
        """
        target, scenario = probability(power, "power"), one_scenario(self.plan.sampling, at)
        code, ratios = (
            planning.outcome_code(self.plan, outcome),
            planning.allocation(self.plan.sampling.groups, ratio),
        )
        sizing = planning.Sizing(
            self.plan, scenario, settings_of(how), code, ratios, planning.look_fractions(looks)
        )
        return SampleSize.of(sizing, target, max_n)

    @recorded
    @with_progress
    def smallest_effect(
        self,
        n: Any = None,
        power: float = 0.8,
        at: At | None = None,
        *,
        looks: Any = None,
        **how: Unpack[How],
    ) -> SmallestEffect:
        """The true value nearest to the null that is detected with this power. `at` gives every other parameter."""
        self.plan.require_reject("The smallest effect")
        target, scenario = probability(power, "power"), one_scenario(self.plan.sampling, at, every=False)
        settled = {*scenario.truths, *self.plan.sampling.definitions.unknowns(scenario.truths).values()}
        if len(free := [name for name in self.plan.sampling.ranges if name not in settled]) != 1:
            raise Error(
                f"at= must give every parameter but the one to solve for, of {', '.join(self.plan.sampling.ranges)}."
            )
        engine = self._engine(n, looks, scenario, how)
        schedule = engine.study.schedule.single("The smallest effect")
        below, above, chances = planning.detectable(engine, scenario, free[0], target)
        return SmallestEffect(
            self.plan,
            schedule,
            chances,
            free[0],
            float(above if above is not None else below or 0),
            below,
            above,
            target,
            scenario.texts,
        )

    @recorded
    @with_progress
    def calibrate(
        self,
        n: Any = None,
        size: float = 0.05,
        *,
        looks: Any = None,
        at: At | None = None,
        comparison: int = 0,
        **how: Unpack[How],
    ) -> Calibration:
        """The most lenient threshold of the rule to reject that holds the type I error at `size`.

        Stopping to accept counts as binding. Thresholds that differ from look to look all move by the same amount, in
        log odds for a probability and in logs for a Bayes factor.

        Args:
            at: Confines some parameters to the values listed, as in `size`.
            comparison: Which comparison of a compound rule to move, counted from 0.
        """
        self.plan.require_reject("Calibration")
        target, given, settings = (
            probability(size, "size"),
            confinements(self.plan.sampling, at),
            settings_of(how),
        )
        schedule = schedule_of(self.plan.sampling, n, looks).single("Calibration")

        def plan_at(amount: float) -> Plan:
            return self.plan.with_rules(loosened(self.plan.reject, comparison, amount), self.plan.accept)

        def size_at(amount: float) -> Supremum:
            return supremum(
                engine_for(plan_at(amount), schedule, given, settings, reject_prevails=True),
                given,
                "Calibration",
            )

        sampling = self.plan.sampling
        amount, reached = most_lenient(size_at, target, len(sampling.statistics) > 1 or not sampling.is_quick)
        plan = plan_at(amount)
        if plan.accept:
            # The calibrated rule must not have run into the rule to accept.
            engine_for(plan, schedule, given, settings).chances(
                {k: np.array([v]) for k, v in reached.at.items()}
            )
        each = [rule and rule.conditions[comparison].threshold for rule, _ in plan.verdicts(len(schedule))]
        distinct = set(each) - {None}
        threshold = distinct.pop() if len(distinct) == 1 else each
        return Calibration(
            plan, schedule, reached.chances, threshold, target, reached.value, reached.at, reached.confined
        )

    @recorded
    @with_progress
    def predictive_power(
        self, n: Any, so_far: Mapping[str, Any] | None = None, **data: Any
    ) -> PredictivePower:
        """The chance of each outcome at the last look, of size `n`, averaged over the posterior of the data so far.

        The data are keywords, as for the analysis, or a mapping of those keywords.
        """
        data, settings = _data_and_settings(so_far, data)
        plan = self.plan.last_look
        sizes, values = plan.sampling.observe(**data)
        engine = engine_for(
            plan, schedule_of(plan.sampling, n, None).single("Predictive power"), {}, settings
        )
        seen = dict(zip(plan.sampling.groups, (int(size) for size in sizes), strict=True))
        if (to_come := engine.study.sizes[:, 0] - np.array(sizes)).min() < 0 or not to_come.any():
            raise Error(f"n= is the final size, so it must be more than the data so far: {seen}.")
        chances = Forecast(engine).chances(
            tuple(map(np.atleast_1d, sizes)), [np.asarray(value)[None] for value in values]
        )
        undecided, reject, accept = np.clip(chances.values[:, 0, 0], 0, 1).tolist()
        return PredictivePower(plan, engine.study.schedule, chances, seen, reject, accept, undecided)

    @recorded
    @with_progress
    def misleading_evidence(
        self, n: Any = None, at: At | None = None, *, looks: Any = None, **how: Unpack[How]
    ) -> MisleadingEvidence:
        """The chance of rejecting a true null, and of accepting a false one.

        The truth is drawn from each hypothesis's own prior, or from the part of a design prior in `at` that lies in it.
        """
        hypotheses = self.plan.require_hypotheses("Misleading evidence")
        scenario = one_scenario(self.plan.sampling, at, every=False)
        engine = self._engine(n, looks, scenario, how)
        schedule = engine.study.schedule
        found = [
            chances_under(engine, side, scenario.truths) for side in (hypotheses.null, hypotheses.alternative)
        ]
        null, other = (Power(self.plan, schedule, chances, scenario) for chances in found)
        return MisleadingEvidence(
            self.plan,
            schedule,
            combined(np.empty(0), found),
            null.reject,
            other.accept,
            other.reject,
            null.accept,
        )

    @recorded
    @with_progress
    def bayes_factor(self, n: Any, at: At, *, log: bool = False, **how: Unpack[How]) -> Law:
        """The law of the Bayes factor `bf10` that a study of size `n` will give, or of its natural log."""
        self.plan.require_hypotheses("The Bayes factor")
        scenario = one_scenario(self.plan.sampling, at)
        schedule = schedule_of(self.plan.sampling, n, None).single("The law of the Bayes factor")
        engine = engine_for(self.plan.with_rules(None), schedule, scenario.truths, settings_of(how))
        law = log_bayes_factor_law(engine, scenario.truths)
        law = law if log else law.map(Exp())
        law.quantity = "log BF10" if log else "BF10"
        return law

    def _engine(self, n: Any, looks: Any, scenario: Scenario, how: How) -> Engine:
        if not self.plan.rules:
            self.plan.require_reject("This")
        return engine_for(
            self.plan, schedule_of(self.plan.sampling, n, looks), scenario.truths, settings_of(how)
        )


def _data_and_settings(
    listed: Mapping[str, Any] | None, keywords: dict[str, Any]
) -> tuple[dict[str, Any], Settings]:
    if not isinstance(listed, Mapping | None):
        raise Error("Name the data, as for the analysis: x=[...], or x={summaries}.")
    how = {name: keywords.pop(name) for name in How.__annotations__ if name in keywords}
    return {**(listed or {}), **keywords}, settings_of(how)
