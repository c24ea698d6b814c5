"""Leave-one-out cross-validation: each row's log predictive density, given all the others."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error, suggest
from exactbayes.inference.checks.rows import Observations, RowModel
from exactbayes.inference.tables import Tabular
from exactbayes.progress import with_progress
from exactbayes.results import Derivation, Method, Step, least_exact

_SCORE = Step(
    "Predict each row from the others",
    "p(y[i] | the others) = 1/E(1/p(y[i] | parameters)), under the posterior of all the rows.\n"
    "elpd is the sum of the logs of these.",
)


def standard_error(pointwise: Floats) -> float:
    """Of their sum, across samples of as many rows."""
    if (n := len(pointwise)) < 2:
        return np.nan
    deviations = pointwise - pointwise.sum() / n
    return float(np.sqrt(n / (n - 1) * (deviations @ deviations)))


class LeaveOneOut(Tabular):
    """Each row predicted from the others. Rows are in the data's order, one observed variable after another.

    Attributes:
        pointwise: Each row's log predictive density, or log probability.
        errors: The numerical error of each of those. `error` is the largest.
        elpd: Their sum, the expected log predictive density.
        se: The standard error of that sum across samples of as many rows.
    """

    @with_progress
    def __init__(self, rows: RowModel) -> None:
        self.data, self._rows, self._left_out = rows.data, rows, rows.left_out()
        self.pointwise, self.errors, _ = self._left_out
        self.elpd, self.se = float(self.pointwise.sum()), standard_error(self.pointwise)

    @property
    def method(self) -> Method:
        return self._left_out.method

    @property
    def error(self) -> float:
        return float(self.errors.max())

    @cached_property
    @with_progress
    def pit(self) -> Floats:
        """Each row's predictive probability of a smaller value, and half that of an equal one. NaN if censored."""
        return self._rows.pit()

    @property
    def observations(self) -> Mapping[str, Observations]:
        return self._rows.observations

    def table(self) -> dict[str, Any]:
        values = [each.values for each in self.observations.values()]
        return {
            "variable": np.repeat(np.array(list(self.observations), object), list(map(len, values))),
            "row": np.concatenate([np.arange(len(each)) for each in values]),
            "value": np.concatenate(values),
            "elpd": self.pointwise,
            "error": self.errors,
        }

    def _fields(self) -> dict[str, Any]:
        return {"elpd": self.elpd, "se": self.se, "pointwise": self.pointwise, "data": self.data}


class LooComparison(Tabular):
    """Models ranked by how well each predicts a row from the others.

    Attributes:
        scores: Each model's `LeaveOneOut`, the best first.
        elpd: Each model's expected log predictive density.
        best: The name of the model with the greatest.
    """

    def __init__(self, scores: Mapping[str, LeaveOneOut]) -> None:
        _require_same_rows(scores)
        self.scores = dict(sorted(scores.items(), key=lambda each: -each[1].elpd))
        self.elpd = {name: each.elpd for name, each in self.scores.items()}
        self.best = next(iter(self.scores))
        self.data = self.scores[self.best].data

    @property
    def method(self) -> Method:
        return least_exact(*(each.method for each in self.scores.values()))

    @property
    def error(self) -> float:
        return max(each.error for each in self.scores.values())

    def difference(self, name: str, against: str | None = None) -> tuple[float, float]:
        """One model's elpd less another's, by default the best's; and the standard error of that, row by row."""
        by_row = self._pointwise(name) - self._pointwise(self.best if against is None else against)
        return float(by_row.sum()), standard_error(by_row)

    def _pointwise(self, name: str) -> Floats:
        if name not in self.scores:
            raise Error(f"There is no model {name}.{suggest(str(name), self.scores)}")
        return _by_variable(self.scores[name], self.scores[name].pointwise)

    def explain(self) -> Derivation:
        """What is scored, and how the models are set against each other."""
        paired = (
            "A difference is summed over the rows. Its standard error is that of so many paired differences."
        )
        return Derivation((_SCORE, Step("Compare row by row", paired)))

    def table(self) -> dict[str, Any]:
        differences, errors = np.transpose([self.difference(name) for name in self.scores])
        return {
            "model": list(self.scores),
            "elpd": np.array(list(self.elpd.values())),
            "se": np.array([each.se for each in self.scores.values()]),
            "difference": differences,
            "difference_se": errors,
        }

    def _fields(self) -> dict[str, Any]:
        table = self.table()
        names = table.pop("model")
        columns = {key: dict(zip(names, column, strict=True)) for key, column in table.items()}
        return {"best": self.best, **columns, "data": self.data}


def _by_variable(score: LeaveOneOut, column: Any) -> Floats:
    """In an order that does not depend on that of a model's statements."""
    return np.asarray(column[np.argsort(score.table()["variable"], kind="stable")])


def _require_same_rows(scores: Mapping[str, LeaveOneOut]) -> None:
    def rows(score: LeaveOneOut) -> list[Floats]:
        columns = zip(*score.observations.values(), strict=True)
        return [_by_variable(score, np.concatenate(each)) for each in columns]

    (first, (values, is_mass)), *others = ((name, rows(each)) for name, each in scores.items())
    for name, (its_values, its_masses) in others:
        if not np.array_equal(values, its_values):
            raise Error(
                f"{first} and {name} are not of the same observations, in the same order and on the same scale. "
                "Fit both to the same rows, and put any transformation in the model's law."
            )
        if not np.array_equal(is_mass, its_masses):
            raise Error(
                f"One of {first} and {name} gives probabilities where the other gives densities, so their scores "
                "cannot be compared. Make both discrete, or both continuous."
            )
