"""Tables whose columns are in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.data.labels import Factor, cross, factor_of
from exactbayes.data.moments import Moments, Wanted
from exactbayes.data.reduction import of_columns, of_groups, require_one_shape
from exactbayes.data.spelling import NO_HABIT, Habit
from exactbayes.data.table import Table, columns_in
from exactbayes.data.values import Place, as_numbers, position
from exactbayes.errors import Error
from exactbayes.notation import Node, evaluate, names


class MemoryTable(Table):
    """Columns of any cells. `labels` holds other cells for the columns whose labels are not their values."""

    def __init__(
        self,
        cells: Mapping[Any, Any],
        name: str = "the data",
        place: Place = position,
        habit: Habit = NO_HABIT,
        labels: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name
        self.columns = tuple(map(str, cells))
        self._cells = dict(zip(self.columns, cells.values(), strict=True))
        self._labels = labels or {}
        self._place = place
        self._habit = habit
        self._floats: dict[str, Floats] = {}

    def numbers(self, column: str) -> Floats:
        if (column := self.find(column)) not in self._floats:
            floats = as_numbers(self._cells_of(column), self._title(column), self._place, self._habit)
            if floats.size != max(floats.shape, default=1):
                raise Error(f"The {self._title(column)} has shape {floats.shape}. Give it one value a row.")
            self._floats[column] = floats.reshape(-1)
        return self._floats[column]

    def factor(self, column: str) -> Factor:
        column = self.find(column)
        return factor_of(self._labels.get(column, self._cells_of(column)), self._title(column))

    def _cells_of(self, column: str) -> Any:
        return self._cells[column]

    def _load(self, numbers: list[str], labels: list[str]) -> Table:
        return self

    def _moments(self, nodes: list[Node], by: list[str], wanted: Wanted) -> Moments:
        values = {column: self.numbers(column) for column in columns_in(nodes)}
        factors = {column: self.factor(column) for column in by}
        columns = [*values.values(), *(factor.codes for factor in factors.values())]
        require_one_shape(columns, [*values, *factors])
        gaps = [*map(np.isnan, values.values()), *(factor.codes < 0 for factor in factors.values())]
        kept = ~np.logical_or.reduce(gaps)
        rows = slice(None) if kept.all() else kept
        results = [self._evaluate(node, values, kept)[rows] for node in nodes]
        if by:
            codes, examples = cross(list(factors.values()))
            moments = of_groups(results, codes[rows], len(examples), wanted)
            moments.incomplete = np.bincount(codes[(codes >= 0) & ~kept], minlength=len(examples))
            moments.groups = {column: factor.take(examples) for column, factor in factors.items()}
        else:
            moments = of_columns(results, wanted)
            moments.incomplete = len(kept) - moments.n
        moments.dropped = len(kept) - int(np.sum(moments.n))
        return moments

    def _evaluate(self, node: Node, values: dict[str, Floats], kept: Flags) -> Floats:
        result = np.broadcast_to(evaluate(node, values), kept.shape)
        for index in np.flatnonzero(kept & ~np.isfinite(result)).tolist():
            row = ", ".join(f"{name} = {values[name][index]:g}" for name in names(node))
            raise Error(
                f"In {self.name}, {self._place(index)}: {node} has no finite value where {row}. "
                "Correct that row, or use a model that allows such a value."
            )
        return result
