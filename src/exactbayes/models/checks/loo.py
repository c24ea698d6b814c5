"""Leave-one-out cross-validation: each row's log predictive density, given all the others."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error, suggest
from exactbayes.inference.tables import Tabular
from exactbayes.models.checks.deletion import Deletion
from exactbayes.models.checks.rows import distinct, order_of, scored
from exactbayes.models.posterior import ModelPosterior
from exactbayes.progress import with_progress
from exactbayes.results import Method, least_exact


def standard_error(pointwise: Floats) -> float:
    """Of their sum, across samples of as many rows."""
    return float(np.sqrt(len(pointwise) * np.var(pointwise, ddof=1))) if len(pointwise) > 1 else np.nan


class LeaveOneOut(Tabular):
    """Each row predicted from the others. Rows are in the data's order, one observed variable after another.

    Attributes:
        pointwise: Each row's log predictive density, or log probability.
        errors: The numerical error of each of those. `error` is the largest.
        elpd: Their sum, the expected log predictive density.
        se: The standard error of that sum across samples of as many rows.
    """

    @with_progress
    def __init__(self, posterior: ModelPosterior) -> None:
        self.data, data = posterior.data, posterior.unlabelled.rowwise
        self._batches = scored(data)
        self._deletion = Deletion(posterior.unlabelled, data)
        self._order, self._rows = order_of(self._batches)
        self._distinct, self._found = list(map(distinct, self._batches)), []
        for batch, (examples, _) in zip(self._batches, self._distinct, strict=True):
            self._found.append(self._deletion.log_ratios(batch, examples))
        self.pointwise = -self._by_row([logs for logs, _ in self._found])
        self.errors = self._by_row([errors for _, errors in self._found])
        self.elpd, self.se = float(self.pointwise.sum()), standard_error(self.pointwise)
        self._method = self._deletion.method

    def _by_row(self, by_kind: list[Floats]) -> Floats:
        pairs = zip(by_kind, self._distinct, strict=True)
        return np.concatenate([values[kinds] for values, (_, kinds) in pairs])[self._order]

    @property
    def method(self) -> Method:
        return self._method

    @property
    def error(self) -> float:
        return float(self.errors.max())

    @property
    def is_discrete(self) -> Any:
        """Whether each row's prediction is a probability, not a density."""
        flags = [np.full(each.n, each.variable.is_discrete or bool(each.censoring)) for each in self._batches]
        return np.concatenate(flags)[self._order]

    @cached_property
    @with_progress
    def pit(self) -> Floats:
        """Each row's predictive probability of a smaller value, and half that of an equal one. Censored rows have NaN."""
        found = []
        for batch, (examples, _), (left_out, _) in zip(self._batches, self._distinct, self._found, strict=True):
            if batch.censoring or batch.variable.is_vector:
                found.append(np.full(len(examples), np.nan))
                continue
            at_most = np.exp(self._deletion.log_ratios(batch, examples, "left")[0] - left_out)
            found.append(np.clip(at_most - (np.exp(-left_out) / 2 if batch.variable.is_discrete else 0), 0, 1))
        return self._by_row(found)

    @cached_property
    def observations(self) -> dict[str, Any]:
        """Each row's variable, its number in the data, and its value."""
        names = np.concatenate([np.full(each.n, each.variable.name, object) for each in self._batches])
        values = np.concatenate([each.column(each.variable.symbol) for each in self._batches])
        return {"variable": names[self._order], "row": self._rows, "value": values[self._order]}

    def table(self) -> dict[str, Any]:
        return self.observations | {"elpd": self.pointwise, "error": self.errors}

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
        score = self.scores[name]
        return score.pointwise[np.argsort(score.observations["variable"], kind="stable")]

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
