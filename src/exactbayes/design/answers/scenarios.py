"""Several powers side by side: under several rules, or in named scenarios."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.design.answers.power import Power, worded
from exactbayes.inference import Tabular
from exactbayes.inference.tables import stacked
from exactbayes.results import Derivation, Method, least_exact


@dataclass(repr=False, eq=False)
class _Powers(Tabular):
    curves: dict[str, Power]
    _key = ""

    def __getitem__(self, name: str) -> Power:
        return self.curves[name]

    @property
    def method(self) -> Method:
        return least_exact(*(power.method for power in self.curves.values()))

    @property
    def error(self) -> float:
        return max(power.error for power in self.curves.values())

    @property
    def reject(self) -> Floats:
        """The chances of rejecting, in the order of the names along the first axis."""
        return np.array([power.reject for power in self.curves.values()])

    @property
    def sources(self) -> list[str]:
        return next(iter(self.curves.values())).sources

    def explain(self) -> Derivation:
        """The derivation of each, with the steps that they share given once."""
        each = [power.explain().steps for power in self.curves.values()]
        steps = [*(step for steps in each for step in steps[:-1]), *(steps[-1] for steps in each)]
        return Derivation(tuple(dict.fromkeys(steps)))

    def table(self) -> dict[str, Any]:
        return stacked(self._key, {name: power.table() for name, power in self.curves.items()})

    def tables(self) -> dict[str, dict[str, Any]]:
        return self.chance_tables()

    def tables_for(self, path: str | PathLike[str], table: str | None) -> dict[str, dict[str, Any]]:
        return worded(super().tables_for(path, table), next(iter(self.curves.values())).plan)

    def chance_tables(self) -> dict[str, dict[str, Any]]:
        """`tables`, but for any boundaries."""
        each = {name: power.chance_tables() for name, power in self.curves.items()}
        titles = next(iter(each.values()))
        return {
            title: stacked(self._key, {name: own[title] for name, own in each.items()}) for title in titles
        }


@dataclass(repr=False, eq=False)
class PowerCurves(_Powers):
    """The same study under several rules, by the text of each rule to reject."""

    _key = "reject_rule"

    def _fields(self) -> dict[str, Any]:
        return {"rules": list(self.curves), "reject": self.reject, "curves": self.curves}


@dataclass(repr=False, eq=False)
class Scenarios(_Powers):
    """One design in several scenarios. `scenarios[name]` is the `Power` of one."""

    _key = "scenario"

    def tables(self) -> dict[str, dict[str, Any]]:
        first = next(iter(self.curves.values()))
        return super().tables() | ({"boundaries": first.boundaries.table()} if first.has_boundaries else {})

    def _fields(self) -> dict[str, Any]:
        return {"reject": self.reject, "scenarios": self.curves}
