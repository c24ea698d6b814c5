"""A posterior in a few numbers for each parameter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from exactbayes.errors import Error
from exactbayes.inference.tables import Tabular, with_keys
from exactbayes.laws import Law
from exactbayes.progress import with_progress
from exactbayes.results import DataUsed, Method, least_exact

if TYPE_CHECKING:
    from exactbayes.inference.posterior import Posterior

COLUMNS = ("mean", "sd", "median", "low", "high")


@dataclass(repr=False, eq=False)
class Summary(Tabular):
    """`summary["theta"]` gives the mean, sd, median, and the low and high ends of the interval."""

    rows: dict[str, dict[str, Any]]
    level: float
    method: Method = field()
    error: float = field()
    keys: Mapping[str, Any] = field()
    data: Sequence[DataUsed] = ()
    modes: int = 1

    @classmethod
    def across(
        cls,
        parts: Sequence[Summary],
        names: Sequence[str],
        keys: Mapping[str, Any],
        data: Sequence[DataUsed],
        **more: Any,
    ) -> Self:
        """The summaries of separate fits as one batch, whose rows have these names."""
        rows = {
            name: {column: np.array([row[column] for row in alike]) for column in COLUMNS}
            for name, *alike in zip(names, *(part.rows.values() for part in parts), strict=True)
        }
        method, error = least_exact(*(part.method for part in parts)), max(part.error for part in parts)
        return cls(rows, parts[0].level, method, error, keys, data, **more)

    def __getitem__(self, expression: str) -> dict[str, Any]:
        if expression not in self.rows:
            raise Error(f"This summary has no row {expression}. Its rows are {', '.join(self.rows)}.")
        return self.rows[expression]

    def table(self) -> dict[str, Any]:
        size = np.size(next(iter(self.rows.values()))["mean"])
        columns = {key: np.concatenate([np.ravel(row[key]) for row in self.rows.values()]) for key in COLUMNS}
        keys = {name: np.tile(levels, len(self.rows)) for name, levels in self.keys.items()}
        return with_keys(keys, {"parameter": np.repeat(list(self.rows), size), **columns})

    def _fields(self) -> dict[str, Any]:
        return {"rows": self.rows, "level": self.level, "keys": self.keys}


@with_progress
def summarise(posterior: Posterior, expressions: Sequence[str], level: float) -> Summary:
    laws: dict[str, Law] = {}
    for expression in expressions:
        law = posterior[expression]
        groups = len(law.shape) > bool(posterior.batch_keys) and posterior.groups_of(expression)
        laws |= (
            {f"{expression}[{label}]": law[..., k] for k, label in groups[1].items()}
            if groups
            else {expression: law}
        )
    rows = {
        expression: dict(
            zip(COLUMNS, (law.mean(), law.std(), law.median(), *law.interval(level)), strict=True)
        )
        for expression, law in laws.items()
    }
    method = least_exact(*(law.method for law in laws.values()))
    error = max(float(np.max(law.error)) for law in laws.values())
    return Summary(rows, level, method, error, dict(posterior.batch_keys), posterior.data, posterior.modes)
