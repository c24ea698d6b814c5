"""The best of a grid of designs.

Each design is first tried at the truth and at one point of the null, which bounds its size from below. The whole null
is then searched for the best that are left, in turn, until one holds the size.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.design.answers.power import Power
from exactbayes.design.chances import Chances
from exactbayes.design.question import Question
from exactbayes.design.search.size import Supremum
from exactbayes.design.study.inputs import Schedule
from exactbayes.design.study.judge import Overlap
from exactbayes.design.study.scenario import Scenario, one_scenario
from exactbayes.design.tolerances import SAME_VALUE
from exactbayes.errors import Error
from exactbayes.inference import with_keys
from exactbayes.laws import Law
from exactbayes.progress import tracked

_MOST_DESIGNS, _MOST_TRIALS = 50_000, 10**7
# A size outside these is about the same all over the null, and so does not show where it is worst.
_TELLING = 1e-4, 0.9
_MOST_TRIED_FOR_THE_NULL = 200


def grid_of(over: Any) -> list[dict[str, Any]]:
    lists = isinstance(over, Mapping) and all(
        isinstance(each, list | tuple | range | np.ndarray) for each in over.values()
    )
    if not (lists and over and all(map(len, over.values()))):
        raise Error(
            'over= maps each constant to a list of values to try, as in over={"level": [0.95, 0.975]}.'
        )
    if (count := prod(map(len, over.values()))) > _MOST_DESIGNS:
        raise Error(
            f"over= has {count:,} designs; the limit is {_MOST_DESIGNS:,}. Search a coarser grid first."
        )
    columns = (each.tolist() if isinstance(each, np.ndarray) else each for each in over.values())
    return [dict(zip(over, values, strict=True)) for values in product(*columns)]


@dataclass
class Candidate:
    """One design of the grid. `error` and `expected` are its type I error and mean total at the null point."""

    choice: dict[str, Any]
    power: float
    error: float
    expected: float
    chances: Chances


def table_of(tried: list[Candidate]) -> dict[str, Any]:
    own: dict[str, Any] = {name: [each.choice[name] for each in tried] for name in tried[0].choice}
    own = {
        name: np.array(each if np.isscalar(each[0]) else list(map(str, each))) for name, each in own.items()
    }
    names = {"power": "power", "type_i_error": "error", "expected_total": "expected"}
    return with_keys(
        own, {key: np.array([getattr(each, name) for each in tried]) for key, name in names.items()}
    )


@dataclass
class DesignGrid:
    """`ask` gives the question and the schedule of a choice of constants, for true values with some names."""

    choices: list[dict[str, Any]]
    ask: Callable[[dict[str, Any], Any], tuple[Question, Schedule]]
    at: Any
    null_at: Any

    def size_of(self, choice: dict[str, Any]) -> Supremum:
        question, schedule = self.ask(choice, self.null_at)
        return question.size(schedule, self.null_at, "A search")

    def _null_point(self) -> dict[str, float]:
        """Where the size is reached, for a design near the middle of the grid that errs neither always nor never."""
        found = None
        from_middle = np.abs(np.arange(len(self.choices)) - len(self.choices) / 2)
        for place in np.argsort(from_middle, kind="stable")[:_MOST_TRIED_FOR_THE_NULL]:
            try:
                found = self.size_of(self.choices[place])
            except Overlap:
                continue
            if _TELLING[0] < found.value < _TELLING[1]:
                break
        return (found or self.size_of(self.choices[0])).at

    def _powers(self, choice: dict[str, Any], null: dict[str, float]) -> list[Power]:
        (question, schedule), points = self.ask(choice, self.at), (self.at, null)
        scenarios = [one_scenario(question.plan.sampling, each) for each in points]
        first, second = (each.truths for each in scenarios)
        if first.keys() != second.keys() or any(isinstance(each, Law) for each in first.values()):
            parts = [question.evaluator(schedule, each).chances(each) for each in (first, second)]
        else:
            both: dict[str, Floats] = {
                name: np.append(np.asarray(first[name]), np.asarray(second[name])) for name in first
            }
            found = question.evaluator(schedule, both).chances(both)
            parts = [found._replace(values=found.values[..., [k]]) for k in (0, 1)]
        return [Power(question.plan, schedule, *pair) for pair in zip(parts, scenarios, strict=True)]

    def tried(self) -> tuple[list[Candidate], Scenario]:
        """Every design but those whose rules overlap, and the point of the null."""
        null, found = self._null_point(), list[Candidate]()
        for choice in tracked(self.choices, len(self.choices)):
            try:
                hoped, under_null = self._powers(choice, null)
            except Overlap:
                continue
            if 2 * (hoped.replicates or 0) * len(self.choices) > _MOST_TRIALS:
                raise Error(
                    f"These {len(self.choices):,} designs would need more than {_MOST_TRIALS:,} simulated trials. "
                    "Search a coarser grid, or give fewer replicates=."
                )
            error = under_null.family_error if under_null.plan.is_by_level else under_null.reject
            found.append(Candidate(choice, hoped.reject, error, under_null.expected_total, hoped.chances))
        return found, under_null.scenario

    def best(self, tried: list[Candidate], size: float, power: float | None) -> tuple[Candidate, Supremum]:
        """The most powerful; or the smallest on average under the null, of those that have a `power`."""
        within = [each for each in tried if each.error <= size * (1 + SAME_VALUE)]
        enough = [each for each in within if each.power >= (power or 0) * (1 - SAME_VALUE)]

        def rank(each: Candidate) -> tuple[float, ...]:
            # Designs that differ only by rounding keep the grid's order.
            order = (-each.power, each.expected) if power is None else (each.expected, -each.power)
            return tuple(float(f"{value:.11g}") for value in order)

        for each in sorted(enough, key=rank):
            if (reached := self.size_of(each.choice)).value <= size * (1 + SAME_VALUE):
                return each, reached
        if within and not enough:
            most = max(each.power for each in within)
            raise Error(
                f"No design of the grid with a size within {size:g} has a power of {power:g}: the most is "
                f"{most:.4g}. Widen over=."
            )
        raise Error(
            f"No design of the grid has a size within {size:g}{'' if power is None else f' and a power of {power:g}'}. "
            "Widen over=, or confine the null with null_at=."
        )
