"""The single answers about a design: a size, a sample size, a threshold."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats, plain
from exactbayes.design.answers.explain import chances_step, explain_design
from exactbayes.design.answers.power import Characteristic
from exactbayes.design.boundary.partition import REJECT
from exactbayes.design.chances import combined
from exactbayes.design.search.planning import Sizing
from exactbayes.design.search.size import Supremum
from exactbayes.design.study.inputs import Schedule
from exactbayes.design.study.plan import Plan
from exactbayes.inference import Tabular, with_keys
from exactbayes.results import Derivation, Method, Step

if TYPE_CHECKING:
    from exactbayes.design.design import Design


@dataclass(repr=False, eq=False)
class Finding(Characteristic):
    """A result whose table is its own attributes."""

    def _attributes(self) -> tuple[str, ...]:
        return tuple(
            name
            for name in self.__dataclass_fields__
            if name not in ("plan", "schedule", "chances", "_last_step")
        )

    def table(self) -> dict[str, Any]:
        columns = self.schedule.columns(slice(None)) if self.schedule.shape else {}
        for name in (each for each in self._attributes() if each != "confined"):
            if isinstance(value := getattr(self, name), dict):
                columns |= {f"{name}_{key}": np.atleast_1d(each) for key, each in value.items()}
            elif value is not None:
                columns[name] = np.atleast_1d(value)
        return columns

    def _fields(self) -> dict[str, Any]:
        return self._named(*self._attributes())


@dataclass(repr=False, eq=False)
class Size(Finding):
    """The largest chance of rejecting over the null.

    Attributes:
        value: That chance: the type I error at its worst.
        at: The true values at which it is reached.
        confined: The values to which `at=` held some parameters. The size is the largest only among those.
    """

    value: Any
    at: dict[str, Any]
    confined: dict[str, Floats]
    _last_step = Step("The size", "It is the largest chance of rejecting over the true values in the null.")

    @staticmethod
    def of(plan: Plan, schedule: Schedule, found: list[Supremum]) -> "Size":
        """From the supremum of each study of the schedule."""
        values = np.reshape([each.value for each in found], schedule.shape)
        at = {
            name: plain(np.reshape([each.at[name] for each in found], schedule.shape)) for name in found[0].at
        }
        chances = combined(values, [each.chances for each in found])
        return Size(plan, schedule, chances, plain(values), at, found[0].confined)

    def __float__(self) -> float:
        return float(self.value)


class PValue(float, Tabular):
    """The largest chance, over the null, of data at least as extreme for the rule. It is a float.

    Attributes:
        size: The same number as the size of the test that only just rejects these data.
        p0: The posterior probability of the null, to set beside it.
    """

    size: Size
    p0: float

    @property
    def value(self) -> float:
        return float(self)

    @property
    def method(self) -> Method:
        return self.size.method

    @property
    def error(self) -> float:
        return self.size.error

    def explain(self) -> Derivation:
        """The steps from the model and the rule to this p-value."""
        moved = Step(
            "The rule that only just rejects", "Its threshold is moved to where the observed data stand."
        )
        largest = Step("The p-value", "It is that rule's largest chance of rejecting over the null.")
        return explain_design(self.size.plan, moved, chances_step(self.size.chances, False), largest)

    def table(self) -> dict[str, Any]:
        return {"p_value": [self.value], "p0": [self.p0]}

    def _fields(self) -> dict[str, Any]:
        return {"p_value": self.value, "p0": self.p0} | self.size.to_dict()


@dataclass(repr=False, eq=False)
class Calibration(Finding):
    """The most lenient threshold whose size is no more than `target`.

    Attributes:
        threshold: The new threshold: one for each look, if they differ. With accrual it may be a text in n.
        size: The size that it has. With counts that is usually less than `target`.
        at: The true values at which that size is reached.
        confined: The values to which `at=` held some parameters.
    """

    threshold: Any
    target: float
    size: float
    at: dict[str, float]
    confined: dict[str, Floats]
    _last_step = Step(
        "The threshold",
        "It is moved until the largest chance of rejecting over the null is within the target.",
    )

    @property
    def rule(self) -> Any:
        """The calibrated rule to reject, as `Design` takes it."""
        return self.plan.description["reject"]


@dataclass(repr=False, eq=False)
class SampleSize(Finding):
    """The sample size that gives a wanted chance of an outcome. It counts the first group.

    Attributes:
        n: The first size that is enough.
        stable_n: The size from which every larger one is enough too. None if large sizes fall short again.
        power: The chance at `n`.
    """

    n: int
    stable_n: int | None
    power: float
    target: float
    outcome: str
    at: dict[str, Any]
    sizing: Sizing
    tried: Floats
    _last_step = Step("The sample size", "It is the smallest at which that chance reaches the target.")

    @staticmethod
    def of(sizing: Sizing, target: float, max_n: int | None) -> "SampleSize":
        search, chances = sizing.search(target, max_n)
        n, outcome = int(search.first or 0), "reject" if sizing.outcome == REJECT else "accept"
        power, schedule = float(search.power[search.n == n][0]), sizing.schedule(np.array([float(n)]))
        at, tried = sizing.scenario.texts, np.array([search.n, search.power])
        sizing = replace(sizing, settings=replace(sizing.settings, executor=None), found=[])
        return SampleSize(
            sizing.plan, schedule, chances, n, search.stable, power, target, outcome, at, sizing, tried
        )

    @cached_property
    def curve(self) -> Floats:
        """Sizes up to about twice `n`, and under them the chance at each."""
        last = 2 * max(self.n, self.stable_n or 0)
        known = self.tried[:, self.tried[0] <= last]
        if self.replicates:
            return known
        more = np.unique(np.rint(np.linspace(known[0, 0], last, 25)))
        sizes, first = np.unique(np.append(known[0], more), return_index=True)
        return np.array([sizes, np.append(known[1], self.sizing.power_at(more))[first]])

    @property
    def sizes(self) -> dict[str, int]:
        """The size of each group."""
        return dict(zip(self.schedule.groups, map(int, self.schedule.sizes[:, -1]), strict=True))

    @property
    def total(self) -> int:
        """The size of all groups together."""
        return sum(self.sizes.values())

    def _attributes(self) -> tuple[str, ...]:
        return ("n", "stable_n", "sizes", "total", "power", "target", "outcome", "at")


@dataclass(repr=False, eq=False)
class SmallestEffect(Finding):
    """The true values nearest to the null at which a study has a wanted power.

    Attributes:
        value: `above` if there is one, and otherwise `below`.
        below: The value under the null, or None.
        above: The value over the null, or None.
    """

    parameter: str
    value: float
    below: float | None
    above: float | None
    power: float
    at: dict[str, Any]
    _last_step = Step(
        "The effect",
        "It is the true value nearest to the null at which the chance of rejecting reaches the target.",
    )

    def __float__(self) -> float:
        return self.value


@dataclass(repr=False, eq=False)
class MisleadingEvidence(Finding):
    """How often the study ends on the wrong side, and on the right one.

    Attributes:
        false_reject: The chance of rejecting, given that the null is true.
        false_accept: The chance of accepting, given that the alternative is true.
        true_reject: The chance of rejecting, given that the alternative is true.
        true_accept: The chance of accepting, given that the null is true.
    """

    false_reject: Any
    false_accept: Any
    true_reject: Any
    true_accept: Any
    _last_step = Step("The errors", "Each is a chance averaged over the prior within one of the hypotheses.")


@dataclass(repr=False, eq=False)
class PredictivePower(Finding):
    """The chance of each outcome at the last look, given the data so far.

    Attributes:
        seen: The size of each group so far.
        reject_by_level: The chance for each level, where the design decides by level.
    """

    seen: dict[str, int]
    reject: float
    accept: float
    undecided: float
    reject_by_level: dict[str, float] | None = None
    _last_step = Step(
        "The prediction",
        "The data so far are held fixed, and their posterior is the design prior for the rest.",
    )

    def __float__(self) -> float:
        return self.reject


@dataclass(repr=False, eq=False)
class BestDesign(Finding):
    """The best design of a grid.

    Attributes:
        design: That `Design`.
        constants: Its values of those that were searched over, and its looks if those were.
        power: Its chance of rejecting at the truth.
        size: Its largest chance of a false rejection, which is reached `at` these values.
        expected_total: Its mean size in all at the point `null`, by which designs were compared.
        tried: A table of every design, with its power, and its type I error and mean size at that point.
    """

    design: "Design"
    constants: dict[str, Any]
    power: float
    size: float
    at: dict[str, float]
    confined: dict[str, Floats]
    expected_total: float
    null: dict[str, Any]
    truth: dict[str, Any]
    target: float
    target_power: float | None
    tried: dict[str, Any]
    _last_step = Step("The search", "Of the designs whose size is within the limit, this one is the best.")

    def _attributes(self) -> tuple[str, ...]:
        return ("constants", "power", "size", "at", "expected_total", "null", "truth")

    def table(self) -> dict[str, Any]:
        own = {
            name: [str(each) if np.ndim(each) or isinstance(each, dict) else each]
            for name, each in self.constants.items()
        }
        return with_keys(own, {name: [getattr(self, name)] for name in ("power", "size", "expected_total")})

    def tables(self) -> dict[str, dict[str, Any]]:
        return {"best": self.table(), "tried": self.tried}
