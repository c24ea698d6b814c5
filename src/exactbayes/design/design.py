"""The operating characteristics of a Bayesian rule."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any, Unpack, overload

import numpy as np

from exactbayes.design.answers.boundaries import Boundaries, boundaries_of
from exactbayes.design.answers.evidence import bayes_factor_law, chances_under, log_bayes_factor_law
from exactbayes.design.answers.findings import (
    BestDesign,
    Calibration,
    MisleadingEvidence,
    PredictivePower,
    PValue,
    SampleSize,
    Size,
    SmallestEffect,
)
from exactbayes.design.answers.interim import p_value_of, predictive_power_of
from exactbayes.design.answers.power import Power
from exactbayes.design.answers.scenarios import Scenarios
from exactbayes.design.chances import combined
from exactbayes.design.methods.evaluator import evaluator_for
from exactbayes.design.methods.workload import Workload
from exactbayes.design.question import How, Question
from exactbayes.design.search import planning
from exactbayes.design.search.calibration import loosened, most_lenient
from exactbayes.design.search.grid import DesignGrid, grid_of, table_of
from exactbayes.design.search.size import Supremum
from exactbayes.design.study.inputs import Schedule
from exactbayes.design.study.plan import Plan
from exactbayes.design.study.scenario import all_but_one, one_scenario, scenario_of
from exactbayes.design.study.wording import RuleSpec, Wording
from exactbayes.design.trials.trial import Trial
from exactbayes.errors import Error
from exactbayes.inference import Experiment
from exactbayes.inference.hypotheses import checked_probability
from exactbayes.inference.sensitivity import require_constants
from exactbayes.laws import Law
from exactbayes.progress import with_progress
from exactbayes.results import recorded

At = Mapping[str, Any]
_OPTIONS = (
    "null",
    "alternative",
    "reject",
    "accept",
    "population",
    "accrual",
    "dropout",
    "levels",
    "control",
    "allocate",
)
_TIMING = ("n", "looks", "events", "times")
# About how many thresholds or sample sizes are tried before one is found.
_TRIES = 10


class Design:
    """A study to be planned: an experiment, and the rules by which its data will decide.

    In every method, `n` is the size of each group, a list of sizes, or a mapping from group to size. `looks` gives,
    in the same ways, the sizes so far at each look of a sequential study. In `at`, a number or an array is a true
    value, and a law or its text is a design prior.

    Results are exact wherever one or two statistics are sufficient or the outcomes can be listed, and are otherwise
    simulated. Each method also takes `method="simulation"` to simulate raw data regardless or `method="exact"` to
    refuse to, `replicates`, `seed` (0 by default), an `executor` to spread the simulation over, and `progress` to show
    or hide the bar of a long job. `truth` is another model that makes the data, whose parameters `at` then names.
    With `accrual`, `n` is the most that will be enrolled, and the looks are at counts of `events` or at `times`.

    Args:
        model: A `Model`, or a standard test such as `TTestModel(groups=2)`.
        null: The null hypothesis. It and the next four are as in `Posterior.test`.
        reject: A rule such as `bf10 > 10`, a loss, or a list with a rule or None for each look. It may use `n`.
        accept: The same, for accepting the null or stopping for futility.
        population: Each participant's covariates: statements such as `age ~ N(60, 100)`, a table whose rows are
            resampled, or a list of those.
        accrual: For times to an event, how many enter in a unit of time; or the rates by period.
        dropout: The law of the time from entry until a participant is lost.
        levels: The levels of the model's index. A rule or a null that names the index is applied to each.
        control: The level to which it is not applied, and which goes on until all others have stopped.
        allocate: Each level's weight in the randomisation after a look. Sizes then count all participants.
        constants: Numbers that the rules name.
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
        population: Any = None,
        accrual: Any = None,
        dropout: str | Law | None = None,
        levels: Sequence[Any] | None = None,
        control: Any = None,
        allocate: str | None = None,
        **constants: float,
    ) -> None:
        if not isinstance(model, Experiment):
            raise Error("A Design needs a model first, such as eb.Model(text) or eb.TTestModel(groups=2).")
        self._texts = null, alternative, reject, accept, allocate
        self._priors = prior_p0, null_prior, alternative_prior
        self._adopt(
            model, constants, Trial.of(population, accrual, dropout, levels, control, allocate is not None)
        )

    def _adopt(self, model: Experiment, constants: Mapping[str, Any], trial: Trial) -> "Design":
        null, alternative, reject, accept, allocate = self._texts
        wording = Wording(model, constants, self._texts, _OPTIONS)
        rules = wording.rules(reject, "reject"), wording.rules(accept, "accept")
        request = (
            wording.hypothesis(null and model.terms_expanded(null)),
            wording.hypothesis(alternative),
            *self._priors,
        )
        trial = replace(trial, allocate=wording.weight(allocate))
        self.model, self.constants = model, dict(constants)
        self.plan = Plan(model, None, *rules, trial=trial, request=request).with_hypotheses()
        return self

    def __repr__(self) -> str:
        return f"Design({', '.join(f'{key}={text!r}' for key, text in self.plan.description.items())})"

    @recorded
    def with_constants(self, **constants: Any) -> "Design":
        """The same design with other values for some constants of its rules, or of its model."""
        model: Any = self.model
        require_constants(constants, [*self.constants, *getattr(model, "constants", ())])
        if others := {name: value for name, value in constants.items() if name not in self.constants}:
            model = model.with_constants(**others)
        own = {name: constants.get(name, value) for name, value in self.constants.items()}
        return copy(self)._adopt(model, own, self.plan.trial)

    @overload
    def power(
        self, n: Any = None, at: At | None = None, *, looks: Any = None, **how: Unpack[How]
    ) -> Power: ...
    @overload
    def power(
        self,
        n: Any = None,
        at: At | None = None,
        *,
        scenarios: Mapping[str, At],
        looks: Any = None,
        **how: Unpack[How],
    ) -> Scenarios: ...

    @recorded
    @with_progress
    def power(
        self,
        n: Any = None,
        at: At | None = None,
        *,
        scenarios: Mapping[str, At] | None = None,
        looks: Any = None,
        **how: Unpack[How],
    ) -> Power | Scenarios:
        """The chance to reject, to accept and to do neither. Under a design prior that is the assurance.

        Args:
            scenarios: The true values of each of several, by name. `at` may hold those that they share.
        """
        if scenarios is None:
            question = Question.of(self.plan, how, at)
            scenario, schedule = scenario_of(question.plan.sampling, at), question.schedule(n, looks)
            chances = question.evaluator(schedule, scenario.truths).chances(scenario.truths)
            return Power(question.plan, schedule, chances, scenario)
        if not (
            isinstance(scenarios, Mapping)
            and scenarios
            and all(isinstance(each, Mapping) for each in scenarios.values())
        ):
            raise Error(
                'scenarios= maps each name to true values, as in {"no effect": {"b": 0}, "hoped": {"b": 0.5}}.'
            )
        named = {str(name): {**(at or {}), **each} for name, each in scenarios.items()}
        for each in named.values():
            one_scenario(Question.of(self.plan, how, each).plan.sampling, each)
        return Scenarios({name: self.power(n, each, looks=looks, **how) for name, each in named.items()})

    @recorded
    @with_progress
    def size(self, n: Any = None, *, looks: Any = None, at: At | None = None, **how: Unpack[How]) -> Size:
        """The largest chance of rejecting over the null. `at` confines some parameters to the values listed.

        By level it is the largest `family_error` when the levels that `at` leaves free share one truth in the null.
        """
        self.plan.require_reject("The size")
        question = Question.of(self.plan, how, at)
        schedule = question.schedule(n, looks)
        return Size.of(
            question.plan, schedule, [question.size(each, at, "The size") for each in schedule.studies()]
        )

    @recorded
    @with_progress
    def region(self, n: Any = None, *, looks: Any = None) -> Boundaries:
        """The values of the sufficient statistic that reject and that accept, at each look."""
        question = Question.of(self.plan, {})
        return boundaries_of(question.evaluator(question.schedule(n, looks), {}))

    @recorded
    @with_progress
    def p_value(
        self, observed: Mapping[str, Any] | None = None, *, at: At | None = None, **data: Any
    ) -> PValue:
        """The largest chance, over the null, of data that the rule to reject finds at least as extreme as these.

        The data are keywords, as for the analysis, or a mapping of those keywords. `at` is as in `size`.
        """
        return p_value_of(self.plan, observed, data, at)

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
            how: Here `events` may also be fractions of all who are enrolled.
        """
        question = Question.of(self.plan, how, at, Workload(_TRIES))
        plan, target = question.plan, checked_probability(power, "power=")
        scenario, code = one_scenario(plan.sampling, at), planning.outcome_code(plan, outcome)
        ratios, fractions = planning.allocation(plan.sampling.groups, ratio), planning.look_fractions(looks)
        sizing = planning.Sizing(
            plan, scenario, question.settings, code, ratios, fractions, question.events, question.times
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
        question = Question.of(self.plan, how, at)
        plan, target = question.plan, checked_probability(power, "power=")
        scenario, free = all_but_one(plan.sampling, at)
        schedule = question.schedule(n, looks).single("The smallest effect")
        evaluator = question.evaluator(schedule, scenario.truths)
        below, above, chances = planning.detectable(evaluator, scenario, free, target)
        value = float(above if above is not None else below or 0)
        (label,) = plan.sampling.labelled({free: value})
        return SmallestEffect(plan, schedule, chances, label, value, below, above, target, scenario.texts)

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
        question = Question.of(self.plan, how, at, Workload(_TRIES))
        sampling, target = question.plan.sampling, checked_probability(size, "size=")
        schedule = question.schedule(n, looks).single("Calibration")

        def moved(amount: float) -> Question:
            rules = loosened(self.plan.reject, comparison, amount), self.plan.accept
            return replace(question, plan=question.plan.with_rules(*rules))

        def size_at(amount: float, within: Any, is_exact: bool) -> Supremum:
            own = moved(amount)
            own = replace(own, settings=replace(own.settings, method="exact")) if is_exact else own
            return own.size(schedule, within, "Calibration", reject_prevails=True)

        amount, reached = most_lenient(
            size_at,
            at,
            target,
            len(sampling.statistics) > 1 or not sampling.is_quick,
        )
        if (plan := moved(amount).plan).accept:
            # The calibrated rule must not have run into the rule to accept.
            worst = scenario_of(sampling, reached.at).truths
            moved(amount).evaluator(schedule, worst).chances(worst)
        is_sized = plan.uses_size and not plan.trial.accrual
        verdicts = (plan.at_looks(schedule.sizes[0]) if is_sized else plan).verdicts(len(schedule))
        conditions = (rule and rule.conditions[comparison] for rule, _ in verdicts)
        each = [one and (str(one.moving) if one.moving else one.threshold) for one in conditions]
        distinct = set(each) - {None}
        threshold = distinct.pop() if len(distinct) == 1 else each
        return Calibration(
            plan, schedule, reached.chances, threshold, target, reached.value, reached.at, reached.confined
        )

    @recorded
    @with_progress
    def search(
        self,
        n: Any = None,
        *,
        over: Mapping[str, Any],
        at: At,
        looks: Any = None,
        size: float = 0.05,
        power: float | None = None,
        null_at: At | None = None,
        **how: Unpack[How],
    ) -> BestDesign:
        """The most powerful design of a grid, of those whose size is within a limit.

        Args:
            over: The values to try of each constant, of the rules or of the model; and of "n", "looks", "events"
                or "times". Designs whose rules overlap are passed over.
            at: The truth at which power counts.
            power: If given, the design is the smallest on average under the null, of those that have this power.
            null_at: Confines the null, as `at` does in `size`.
        """
        self.plan.require_reject("A search")
        choices, target = grid_of(over), checked_probability(size, "size=")
        fixed = {"n": n, "looks": looks, "events": how.get("events"), "times": how.get("times")}
        for name in (each for each in _TIMING if each in over and fixed[each] is not None):
            raise Error(f"{name} is in over=, so leave out {name}=.")
        workload = Workload(len(choices))
        designs = cache(lambda constants: self.with_constants(**dict(constants)))

        def design_of(choice: Mapping[str, Any]) -> Design:
            return designs(tuple((name, each) for name, each in choice.items() if name not in _TIMING))

        def ask(choice: dict[str, Any], truths: Any) -> tuple[Question, Schedule]:
            timing = {name: choice.get(name, each) for name, each in fixed.items()}
            options = {**how, "events": timing["events"], "times": timing["times"]}
            question = Question.of(design_of(choice).plan, options, truths, workload)
            return question, question.schedule(timing["n"], timing["looks"]).single("A search")

        grid = DesignGrid(choices, ask, at, null_at)
        tried, null = grid.tried()
        best, reached = grid.best(
            tried, target, wanted := None if power is None else checked_probability(power, "power=")
        )
        question, schedule = ask(best.choice, at)
        return BestDesign(
            question.plan,
            schedule,
            combined(best.chances.values, [best.chances, reached.chances]),
            design_of(best.choice),
            best.choice,
            best.power,
            reached.value,
            reached.at,
            reached.confined,
            best.expected,
            null.texts,
            one_scenario(question.plan.sampling, at).texts,
            target,
            wanted,
            table_of(tried),
        )

    @recorded
    @with_progress
    def predictive_power(
        self, n: Any, so_far: Mapping[str, Any] | None = None, **data: Any
    ) -> PredictivePower:
        """The chance of each outcome at the last look, of size `n`, averaged over the posterior of the data so far.

        The data are keywords, as for the analysis, or a mapping of those keywords. With accrual, `events` or `times`
        is the last look, `date` is today, and censored participants are still at risk unless they are `lost`.
        """
        return predictive_power_of(self.plan, n, so_far, data)

    @recorded
    @with_progress
    def misleading_evidence(
        self, n: Any = None, at: At | None = None, *, looks: Any = None, **how: Unpack[How]
    ) -> MisleadingEvidence:
        """The chance of rejecting a true null, and of accepting a false one.

        The truth is drawn from each hypothesis's own prior, or from the part of a design prior in `at` that lies in it.
        """
        question = Question.of(self.plan, how, at)
        plan, hypotheses = question.plan, self.plan.require_hypotheses("Misleading evidence")
        scenario, schedule = one_scenario(plan.sampling, at, every=False), question.schedule(n, looks)
        evaluator = question.evaluator(schedule, scenario.truths)
        found = [
            chances_under(evaluator, side, scenario.truths)
            for side in (hypotheses.null, hypotheses.alternative)
        ]
        null, other = (Power(plan, schedule, chances, scenario) for chances in found)
        chances = combined(np.empty(0), found)
        return MisleadingEvidence(
            plan, schedule, chances, null.reject, other.accept, other.reject, null.accept
        )

    @recorded
    @with_progress
    def bayes_factor(self, n: Any, at: At, *, log: bool = False, **how: Unpack[How]) -> Law:
        """The law of the Bayes factor `bf10` that a study of size `n` will give, or of its natural log."""
        self.plan.require_hypotheses("The Bayes factor")
        question = Question.of(self.plan.with_rules(None), how, at)
        scenario = one_scenario(question.plan.sampling, at)
        if (schedule := question.schedule(n).single("The law of the Bayes factor")).sequential:
            raise Error("The law of the Bayes factor is for one look.")
        evaluator = evaluator_for(question.plan, schedule, scenario.truths, question.settings)
        law = (log_bayes_factor_law if log else bayes_factor_law)(evaluator, scenario.truths)
        law.quantity = "log BF10" if log else "BF10"
        return law
