"""The chance of each outcome."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from exactbayes.arrays import Floats, plain
from exactbayes.design.answers.boundaries import Boundaries, boundaries_of
from exactbayes.design.answers.evidence import Tallied
from exactbayes.design.answers.explain import chances_step, explain_design
from exactbayes.design.boundary.partition import ACCEPT, REJECT, UNDECIDED
from exactbayes.design.chances import Chances
from exactbayes.design.methods.evaluator import evaluator_for
from exactbayes.design.methods.simulation import Settings, standard_error
from exactbayes.design.study.inputs import Scenario, Schedule
from exactbayes.design.study.plan import Plan
from exactbayes.errors import Error
from exactbayes.inference import Tabular, with_keys
from exactbayes.laws import Law, Stack
from exactbayes.results import Derivation, Method, Step


@dataclass(repr=False, eq=False)
class Characteristic(Tabular):
    """Something found about a plan at some sample sizes."""

    plan: Plan
    schedule: Schedule
    chances: Chances
    _last_step: ClassVar[Step | None] = None
    """How the answer follows from the chances."""

    @property
    def method(self) -> Method:
        return self.chances.method

    @property
    def error(self) -> float:
        return self.chances.error

    @property
    def replicates(self) -> int | None:
        """How many studies were simulated for each number, if any were."""
        return self.chances.replicates

    def explain(self) -> Derivation:
        """The steps from the model and the rules to this result."""
        chances = chances_step(self.chances, self.schedule.sequential)
        return explain_design(self.plan, self._boundaries_step(), chances, self._last_step)

    def _boundaries_step(self) -> Step | None:
        if self.schedule.shape or self.method == "simulation":
            return None
        try:
            return boundaries_of(evaluator_for(self.plan, self.schedule, {}, Settings())).step()
        except Error:
            # They may depend on true values, which not every result has.
            return None

    def _named(self, *names: str) -> dict[str, Any]:
        sizes = {"looks" if self.schedule.sequential else "n": self.schedule.n}
        design = {"design": self.plan.description, "replicates": self.replicates}
        return sizes | {name: getattr(self, name) for name in names} | design


@dataclass(repr=False, eq=False)
class Power(Characteristic):
    """The chance of each outcome. Arrays have the shape of `n` followed by that of the true values."""

    scenario: Scenario

    @property
    def at(self) -> dict[str, Any]:
        """The true values and design priors."""
        return self.scenario.given

    @property
    def n(self) -> Any:
        """The sample size in each group, or at each look."""
        return self.schedule.n

    @property
    def reject(self) -> Any:
        """The chance of rejecting the null: the power outside it, and the type I error within it."""
        return self._shaped(self._total(REJECT))

    @property
    def accept(self) -> Any:
        """The chance that the rule to accept the null is met."""
        return self._shaped(self._total(ACCEPT))

    @property
    def undecided(self) -> Any:
        """The chance that neither rule has been met by the end."""
        return self._shaped(self._total(UNDECIDED))

    @property
    def type_ii_error(self) -> Any:
        """The chance of not rejecting, with its own relative accuracy."""
        return self._shaped(self._total(ACCEPT) + self._total(UNDECIDED))

    @property
    def reject_by_look(self) -> Floats:
        """The chance of stopping to reject at each look, along the first axis."""
        return self._by_look(self.chances.values[REJECT])

    @property
    def accept_by_look(self) -> Floats:
        """The chance of stopping to accept at each look, along the first axis."""
        return self._by_look(self.chances.values[ACCEPT])

    @property
    def stop_by_look(self) -> Floats:
        """The chance that the study ends at each look, for whatever reason."""
        return self._by_look(self._stops)

    @property
    def expected_n(self) -> Any:
        """The mean size of a group when the study ends; of the first group, where they differ."""
        return self._expected(self.schedule.sizes[0])

    @property
    def expected_total(self) -> Any:
        """The mean number of observations in all groups together."""
        return self._expected(self.schedule.sizes.sum(axis=0))

    @property
    def expected_sizes(self) -> dict[str, Any]:
        """The mean size of each group when the study ends."""
        return dict(zip(self.schedule.groups, map(self._expected, self.schedule.sizes), strict=True))

    @cached_property
    def n_law(self) -> Law:
        """The law of the (first) group's size when the study ends: a flat batch for several true values."""
        stops = self.stop_by_look.reshape(len(self.schedule), -1)
        laws = [Tallied(self.schedule.sizes[0], column, self.method, self.error) for column in stops.T]
        return Stack(laws) if self.scenario.shape else laws[0]

    @property
    def has_boundaries(self) -> bool:
        """Whether one or two statistics settle the rules, so that `boundaries` exist."""
        if self.replicates and self.plan.sampling.has_costly_curves:
            return False
        return evaluator_for(self.plan, self.schedule, self.scenario.truths, Settings()).has_laws

    @cached_property
    def boundaries(self) -> Boundaries:
        """The regions of the statistic that these are the chances of."""
        return boundaries_of(evaluator_for(self.plan, self.schedule, self.scenario.truths, Settings()))

    @property
    def standard_error(self) -> Any:
        """Of `reject`, where it was simulated; otherwise None."""
        return (
            None
            if self.replicates is None
            else plain(standard_error(np.asarray(self.reject), self.replicates))
        )

    @property
    def _stops(self) -> Floats:
        values = self.chances.values
        stops = values[REJECT] + values[ACCEPT]
        stops[-1] += values[UNDECIDED, -1]
        return np.asarray(stops)

    def _total(self, outcome: int) -> Floats:
        values: Floats = self.chances.values[outcome]
        if not self.schedule.sequential:
            return values
        return np.asarray(values[-1] if outcome == UNDECIDED else values.sum(axis=0))

    def _shaped(self, chances: Floats) -> Any:
        return plain(np.clip(chances, 0, 1).reshape(self.schedule.shape + self.scenario.shape))

    def _by_look(self, chances: Floats) -> Floats:
        if not self.schedule.sequential:
            raise Error("This design has no looks to stop at. Give looks= in place of n=.")
        return np.clip(chances, 0, 1).reshape(len(chances), *self.scenario.shape)

    def _expected(self, sizes: Floats) -> Any:
        each = (
            sizes @ self._stops if self.schedule.sequential else sizes[:, None] + 0 * self.chances.values[0]
        )
        return plain(each.reshape(self.schedule.shape + self.scenario.shape))

    def table(self) -> dict[str, Any]:
        shape = self.schedule.shape + self.scenario.shape
        truths = {
            name: [str(value)] * int(np.prod(shape))
            if isinstance(value, Law)
            else np.broadcast_to(value, shape).ravel()
            for name, value in self.at.items()
        }
        rows = np.repeat(np.arange(len(self.schedule)), int(np.prod(self.scenario.shape)))
        columns = {} if self.schedule.sequential else self.schedule.columns(rows)
        names = ["reject"] * bool(self.plan.reject) + ["accept"] * bool(self.plan.accept) + ["undecided"]
        found = {name: getattr(self, name) for name in names}
        if self.schedule.sequential:
            found |= {"expected_total": self.expected_total} if len(self.schedule.groups) > 1 else {}
            found |= self.schedule.named("expected_n", list(self.expected_sizes.values()))
        found |= {"standard_error": self.standard_error} if self.replicates else {}
        return with_keys(truths, columns | {name: np.ravel(values) for name, values in found.items()})

    def _fields(self) -> dict[str, Any]:
        names = ["reject", "accept", "undecided", "type_ii_error", "expected_n", "standard_error"]
        names += ["expected_total", "expected_sizes"]
        by_look = ["reject_by_look", "accept_by_look"] if self.schedule.sequential else []
        return {"at": self.scenario.texts} | self._named(*names, *by_look)


@dataclass(repr=False, eq=False)
class PowerCurves(Tabular):
    """The same study under several rules, by the text of each rule to reject."""

    curves: dict[str, Power]

    def __getitem__(self, rule: str) -> Power:
        return self.curves[rule]

    @property
    def method(self) -> Method:
        return max(self.curves.values(), key=lambda power: power.error).method

    @property
    def error(self) -> float:
        return max(power.error for power in self.curves.values())

    @property
    def reject(self) -> Floats:
        """The chances of rejecting, with the rules along the first axis."""
        return np.array([power.reject for power in self.curves.values()])

    def explain(self) -> Derivation:
        """The derivation of each curve, with the steps that they share given once."""
        each = [power.explain().steps for power in self.curves.values()]
        steps = [*(step for steps in each for step in steps[:-1]), *(steps[-1] for steps in each)]
        return Derivation(tuple(dict.fromkeys(steps)))

    def table(self) -> dict[str, Any]:
        tables = [power.table() for power in self.curves.values()]
        rules = np.repeat(list(self.curves), self.reject[0].size)
        shared = [name for name in tables[0] if all(name in table for table in tables)]
        return {"reject_rule": rules} | {
            name: np.concatenate([table[name] for table in tables]) for name in shared
        }

    def _fields(self) -> dict[str, Any]:
        return {"rules": list(self.curves), "reject": self.reject, "curves": self.curves}
