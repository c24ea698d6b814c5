"""The chance of each outcome."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar

import numpy as np

from exactbayes.arrays import Floats, plain
from exactbayes.design.answers.boundaries import Boundaries, boundaries_of
from exactbayes.design.answers.evidence import tallied
from exactbayes.design.answers.explain import chances_step, explain_design
from exactbayes.design.boundary.partition import ACCEPT, REJECT, UNDECIDED
from exactbayes.design.chances import Chances
from exactbayes.design.methods.evaluator import evaluator_for
from exactbayes.design.methods.looks import TrialChances
from exactbayes.design.methods.simulation import Settings, standard_error
from exactbayes.design.study.inputs import Schedule
from exactbayes.design.study.plan import Plan
from exactbayes.design.study.scenario import Scenario
from exactbayes.design.tolerances import BOUNDARY_ERROR
from exactbayes.errors import Error
from exactbayes.inference import Tabular, with_keys
from exactbayes.laws import Law, Stack
from exactbayes.results import Derivation, Method, Step


def worded(tables: dict[str, dict[str, Any]], plan: Plan) -> dict[str, dict[str, Any]]:
    """Files are for readers, so they name `undecided` as a printout does."""
    names = {"undecided": plan.neither.replace(" ", "_")}
    return {
        title: {names.get(name, name): each for name, each in own.items()} for title, own in tables.items()
    }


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

    @property
    def sources(self) -> list[str]:
        return self.plan.trial.population.sources

    def explain(self) -> Derivation:
        """The steps from the model and the rules to this result."""
        chances = chances_step(self.chances, self.schedule.sequential)
        return explain_design(self.plan, self._boundaries_step(), chances, self._last_step)

    def tables_for(self, path: str | PathLike[str], table: str | None) -> dict[str, dict[str, Any]]:
        return worded(super().tables_for(path, table), self.plan)

    def _boundaries_step(self) -> Step | None:
        if self.schedule.shape or self.method == "simulation":
            return None
        try:
            return boundaries_of(evaluator_for(self.plan, self.schedule, {}, Settings())).step()
        except Error:
            # They may depend on true values, which not every result has.
            return None

    def _named(self, *names: str) -> dict[str, Any]:
        timing = self.schedule.timing
        sizes = {"looks" if self.schedule.sequential and not timing else "n": self.schedule.n} | timing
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
        """The chance of rejecting the null: the power outside it, and the type I error within it.

        By level, it is the chance of rejecting any.
        """
        return self._shaped(self._total(REJECT))

    @property
    def accept(self) -> Any:
        """The chance that the rule to accept the null is met: by level, for all of them."""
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
        """The chance of stopping to reject at each look, along the first axis: by level, of the first rejection."""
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
        return self._shaped_mean(self._moments(0)[0])

    @property
    def expected_total(self) -> Any:
        """The mean number of observations in all groups together."""
        return self._shaped_mean(self._moments("total")[0])

    @property
    def expected_sizes(self) -> dict[str, Any]:
        """The mean size of each group when the study ends."""
        return {group: self._shaped_mean(self._moments(k)[0]) for k, group in enumerate(self.plan.groups)}

    @property
    def expected_duration(self) -> Any:
        """The mean date of the look at which the study ends. None without accrual."""
        return self._shaped_mean(self._moments("duration")[0]) if self.plan.trial.accrual else None

    @property
    def expected_events(self) -> Any:
        """The mean number of events by then. None without accrual."""
        return self._shaped_mean(self._moments("events")[0]) if self.plan.trial.accrual else None

    @property
    def sd(self) -> dict[str, Any]:
        """How the "total", and with accrual the "duration" and the "events", vary from study to study."""
        names = ("total", "duration", "events") if self.plan.trial.accrual else ("total",)
        return {name: self._shaped_mean(self._sd(name)) for name in names}

    @property
    def n_by_level(self) -> dict[str, Any] | None:
        """The mean size of each level."""
        return self.expected_sizes if self.plan.trial.levels else None

    @property
    def reject_by_level(self) -> dict[str, Any] | None:
        """The chance of rejecting each level's null. None unless the design decides by level."""
        return self._by_level(REJECT)

    @property
    def accept_by_level(self) -> dict[str, Any] | None:
        """The chance that each level meets the rule to accept."""
        return self._by_level(ACCEPT)

    @property
    def family_error(self) -> Any:
        """The chance of rejecting any level whose truth is in the null, or on its edge. None without a null."""
        is_known = self.plan.is_by_level and self.plan.true_nulls
        return self._shaped(self._summed(self._tally.family_error)) if is_known else None

    @cached_property
    def n_law(self) -> Law:
        """The law of the (first) group's size when the study ends: a flat batch for several true values."""
        if self.plan.trial.is_measured:
            raise Error(
                "With levels or accrual, the look does not settle the size. See expected_sizes and sd."
            )
        stops = self.stop_by_look.reshape(len(self.schedule), -1)
        laws = [tallied(self.schedule.sizes[0], column, self.method, self.error) for column in stops.T]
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
    def _tally(self) -> TrialChances:
        return TrialChances(self.plan, self.chances.values)

    @property
    def _stops(self) -> Floats:
        if self.plan.trial.is_measured:
            return self._tally.ended
        values = self.chances.values
        stops = values[REJECT] + values[ACCEPT]
        stops[-1] += values[UNDECIDED, -1]
        return np.asarray(stops)

    def _summed(self, values: Floats) -> Floats:
        return np.asarray(values.sum(axis=0)) if self.schedule.sequential else values

    def _total(self, outcome: int) -> Floats:
        values: Floats = self.chances.values[outcome]
        return values[-1] if outcome == UNDECIDED and self.schedule.sequential else self._summed(values)

    def _by_level(self, outcome: int) -> dict[str, Any] | None:
        if not self.plan.is_by_level:
            return None
        return {
            level: self._shaped(self._summed(each)) for level, each in self._tally.by_arm(outcome).items()
        }

    def _moments(self, measure: str | int) -> tuple[Floats, Floats]:
        """The means of a measure, as `TrialChances` names it, and of its square."""
        if self.plan.trial.is_measured:
            means, squares = self._tally.moments(measure)
            return self._summed(means), self._summed(squares)
        sizes = self.schedule.sizes[measure] if isinstance(measure, int) else self.schedule.sizes.sum(axis=0)
        stops = self._stops if self.schedule.sequential else np.ones_like(self.chances.values[0])
        return self._summed(sizes[:, None] * stops), self._summed(sizes[:, None] ** 2 * stops)

    def _sd(self, measure: str | int) -> Floats:
        mean, square = self._moments(measure)
        variance = square - mean**2
        return np.sqrt(np.where(variance > BOUNDARY_ERROR * square, variance, 0.0))

    def _shaped_mean(self, values: Floats) -> Any:
        return plain(values.reshape(self.schedule.shape + self.scenario.shape))

    def _shaped(self, chances: Floats) -> Any:
        return self._shaped_mean(np.clip(chances, 0, 1))

    def _by_look(self, chances: Floats) -> Floats:
        if not self.schedule.sequential:
            raise Error("This design has no looks to stop at. Give looks= in place of n=.")
        return np.clip(chances, 0, 1).reshape(len(chances), *self.scenario.shape)

    def _settings(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """For a table, the true values and the sizes of each study."""
        shape = self.schedule.shape + self.scenario.shape
        truths = {
            name: np.array([str(value)] * int(np.prod(shape)))
            if isinstance(value, Law)
            else np.broadcast_to(value, shape).ravel()
            for name, value in self.at.items()
        }
        rows = np.repeat(np.arange(len(self.schedule)), int(np.prod(self.scenario.shape)))
        return truths, {} if self.schedule.sequential else self.schedule.columns(rows)

    @property
    def _outcomes(self) -> dict[str, int]:
        return {
            name: code for name, code in (("reject", REJECT), ("accept", ACCEPT)) if getattr(self.plan, name)
        }

    def table(self) -> dict[str, Any]:
        (truths, columns), trial = self._settings(), self.plan.trial
        found = {name: getattr(self, name) for name in (*self._outcomes, "undecided")}
        found |= {} if self.family_error is None else self._chances(family_error=self.family_error)
        if trial.is_measured:
            found |= {f"expected_{name}": getattr(self, f"expected_{name}") for name in self.sd}
        elif self.schedule.sequential:
            found |= {"expected_total": self.expected_total} if len(self.schedule.groups) > 1 else {}
            found |= self.schedule.named("expected_n", list(self.expected_sizes.values()))
        found |= {"standard_error": self.standard_error} if self.replicates else {}
        return with_keys(truths, columns | {name: np.ravel(values) for name, values in found.items()})

    def _listed(self, parts: list[dict[str, Any]]) -> dict[str, Any]:
        """The parts as rows of a table, for one study after another. Only the settings that vary are shown."""
        truths, sizes = self._settings()
        count = int(np.prod(self.schedule.shape + self.scenario.shape))
        settings = {
            name: np.repeat(each, len(parts)) for name, each in (truths | sizes).items() if len(set(each)) > 1
        }
        columns = {
            name: np.column_stack([np.broadcast_to(np.ravel(part[name]), count) for part in parts]).ravel()
            for name in parts[0]
        }
        return with_keys(settings, columns)

    def _chances(self, **chances: Floats) -> dict[str, Floats]:
        """Each with its Monte Carlo error. An exact one has none."""
        found = {}
        for name, each in chances.items():
            found[name] = np.clip(each, 0, 1)
            found[f"{name}_se"] = (
                standard_error(found[name], self.replicates) if self.replicates else 0 * each
            )
        return {name: each for name, each in found.items() if self.replicates or name in chances}

    def _spread(self, measure: str | int) -> dict[str, Floats]:
        sd = self._sd(measure)
        error = {"mean_se": sd / np.sqrt(self.replicates)} if self.replicates else {}
        return {"mean": self._moments(measure)[0], "sd": sd} | error

    def chance_tables(self) -> dict[str, dict[str, Any]]:
        """`tables`, but for the boundaries."""
        plan, values, outcomes = self.plan, self.chances.values, self._outcomes
        looks = range(len(self.schedule)) if self.schedule.sequential and len(self.schedule) > 1 else ()
        when = [{"look": k + 1} | self.schedule.columns(k) for k in looks]
        ended = np.cumsum(self._stops, axis=0)
        parts: dict[str, list[dict[str, Any]]] = {
            "by look": [
                when[k]
                | self._chances(**{name: values[code, k] for name, code in outcomes.items()}, ended=ended[k])
                for k in looks
            ]
        }
        if plan.is_by_level:
            arms = {name: self._tally.by_arm(code) for name, code in outcomes.items()}
            parts["by level"] = [
                {"level": level}
                | self._chances(**{name: self._summed(each[level]) for name, each in arms.items()})
                for level in plan.arms
            ]
            parts["by level and look"] = [
                {"level": level}
                | when[k]
                | self._chances(**{name: each[level][k] for name, each in arms.items()})
                for level in plan.arms
                for k in looks
            ]
        if looks or plan.trial.is_measured:
            groups = {f"n of {name}": k for k, name in enumerate(plan.groups)} if len(plan.groups) > 1 else {}
            measures: dict[str, Any] = {"n in all": "total", **groups} | {
                name: name for name in list(self.sd)[1:]
            }
            parts["sizes"] = [{"measure": name} | self._spread(each) for name, each in measures.items()]
        return {"overall": self.table()} | {name: self._listed(each) for name, each in parts.items() if each}

    def tables(self) -> dict[str, dict[str, Any]]:
        return self.chance_tables() | ({"boundaries": self.boundaries.table()} if self.has_boundaries else {})

    def _fields(self) -> dict[str, Any]:
        names = ["reject", "accept", "undecided", "type_ii_error", "expected_n", "standard_error"]
        names += ["expected_total", "expected_sizes", "sd"]
        names += ["reject_by_look", "accept_by_look"] * self.schedule.sequential
        names += ["expected_duration", "expected_events"] * bool(self.plan.trial.accrual)
        names += ["reject_by_level", "accept_by_level", "n_by_level", "family_error"] * bool(
            self.plan.trial.levels
        )
        return {"at": self.scenario.texts} | self._named(*names)
