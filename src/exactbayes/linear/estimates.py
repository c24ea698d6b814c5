"""A table of posteriors: coefficients, cell means or predictions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import find_label
from exactbayes.errors import Error
from exactbayes.inference import Tabular, with_keys
from exactbayes.laws import Law
from exactbayes.results import DataUsed, Method, least_exact

_ROWS_FOR_ERROR = 40


class _Row(NamedTuple):
    """What a table keeps of a law, which may itself hold thousands of components."""

    sd: float
    low: float
    high: float
    method: Method
    error: float


class Estimates(Tabular):
    """One posterior a row. `estimates["wt"]` or `estimates["OJ", 0.5]` is that row's `Law`.

    Predictions are found by position, from 0. A law is worked out when it is first needed.

    Attributes:
        title: What is estimated.
        basis: The model, or that the models are averaged.
        keys: The columns that say what each row is.
        mean: The posterior means. `sd`, `low` and `high` are there too.
        level: The probability of the equal-tailed intervals from `low` to `high`.
    """

    def __init__(
        self,
        title: str,
        basis: str,
        keys: Mapping[str, Sequence[Any]],
        mean: Floats,
        law_at: Callable[[int], Law],
        level: float,
        data: Sequence[DataUsed],
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        if not (isinstance(level, float | np.floating) and 0 < level < 1):
            raise Error(f"level is a probability between 0 and 1, such as 0.95, not {level}.")
        self.title, self.basis, self.keys, self.mean = title, basis, keys, mean
        self.level, self.data, self._extra = float(level), data, dict(extra or {})
        self._law_at = law_at
        self._laws: dict[int, Law] = {}
        self._rows: dict[int, _Row] = {}

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, key: Any) -> Law:
        if isinstance(key, int) and isinstance(self.keys.get("row"), range) and abs(key + 0.5) < len(self):
            return self.law(key % len(self))
        wanted = key if isinstance(key, tuple) else (key,)
        if len(wanted) != len(self.keys):
            raise Error(f"Pick a row by its {' and '.join(self.keys)}.")
        found = np.ones(len(self), bool)
        for label, (name, column) in zip(wanted, self.keys.items(), strict=True):
            labels = list(map(str, column))
            levels = list(dict.fromkeys(labels))
            found &= np.array(labels) == levels[find_label(label, levels, name)]
        return self.law(int(found.argmax()))

    def __iter__(self) -> Any:
        return map(self.law, range(len(self)))

    def law(self, row: int) -> Law:
        """The law in a row, counted from 0."""
        if row not in self._laws:
            self._laws[row] = self._law_at(row)
        return self._laws[row]

    @property
    def method(self) -> Method:
        return least_exact(*(each.method for each in self._worked_out()))

    @property
    def error(self) -> float:
        """The largest among the first rows, and any others that have been worked out."""
        return max(float(each.error) for each in self._worked_out())

    def _worked_out(self) -> list[Law | _Row]:
        return [
            *map(self.law, range(len(self))[:_ROWS_FOR_ERROR]),
            *self._laws.values(),
            *self._rows.values(),
        ]

    @property
    def sd(self) -> Floats:
        return np.array([law.std() for law in self])

    @property
    def low(self) -> Floats:
        return np.asarray(self.table()["low"])

    @property
    def high(self) -> Floats:
        return np.asarray(self.table()["high"])

    def table(self, rows: int | None = None) -> dict[str, Any]:
        """The estimates as columns. `rows` keeps only so many."""
        tail = (1 - self.level) / 2
        wanted = range(len(self))[:rows]
        for row in set(wanted) - self._rows.keys():
            law = self.law(row) if row < _ROWS_FOR_ERROR or row in self._laws else self._law_at(row)
            low, high = law.ppf([tail, 1 - tail])
            self._rows[row] = _Row(law.std(), low, high, law.method, law.error)
        sd, low, high = np.array([self._rows[row][:3] for row in wanted]).T
        columns = {"mean": self.mean[:rows], "sd": sd, "low": low, "high": high}
        extra = {name: column[:rows] for name, column in self._extra.items()}
        return with_keys({name: list(column[:rows]) for name, column in self.keys.items()}, columns | extra)

    def _fields(self) -> dict[str, Any]:
        return {**self.table(), "level": self.level, "basis": self.basis}
