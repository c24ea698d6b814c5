"""Tables whose columns are in memory."""

from collections.abc import Mapping
from functools import partial, reduce
from operator import and_, or_
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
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

    def ends(self, column: str) -> Floats:
        cells = self._cells_of(column := self.find(column))
        cells = cells.labels if isinstance(cells, Factor) else cells
        return as_numbers(cells, self._title(column), self._place, self._habit, finite=False).reshape(-1)

    def factor(self, column: str) -> Factor:
        column = self.find(column)
        return factor_of(self._labels.get(column, self._cells_of(column)), self._title(column))

    def _moments(self, nodes: list[Node], by: list[str], wanted: Wanted) -> Moments:
        values = {column: self.numbers(column) for column in columns_in(nodes)}
        factors = {column: self.factor(column) for column in by}
        columns: list[Any] = [*values.values(), *(factor.codes for factor in factors.values())]
        require_one_shape(columns, [*values, *factors])
        derive = partial(self._evaluated, nodes, list(values))
        if by:
            codes, examples = cross(list(factors.values()))
            kept = reduce(and_, (~np.isnan(each) for each in values.values()), codes >= 0)
            moments = of_groups(derive(columns, 0, kept), codes[kept], len(examples), wanted)
            moments.incomplete = np.bincount(codes[(codes >= 0) & ~kept], minlength=len(examples))
            moments.groups = {column: factor.take(examples) for column, factor in factors.items()}
        else:
            moments = of_columns(columns, wanted, derive)
            moments.incomplete = len(columns[0]) - moments.n
        moments.dropped = len(columns[0]) - int(np.sum(moments.n))
        return moments

    def _evaluated(
        self, nodes: list[Node], used: list[str], columns: Any, first: int, kept: Any = None
    ) -> Any:
        """Each node in the rows that are kept, by default those with no gap. They start at row `first`."""
        values = dict(zip(used, columns, strict=False))
        kept = ~reduce(or_, map(np.isnan, columns)) if kept is None else kept
        results = [np.broadcast_to(evaluate(node, values), kept.shape) for node in nodes]
        for node, result in zip(nodes, results, strict=True):
            for index in np.flatnonzero(kept & ~np.isfinite(result)).tolist():
                row = ", ".join(f"{name} = {values[name][index]:g}" for name in names(node))
                raise Error(
                    f"In {self.name}, {self._place(first + index)}: {node} has no finite value where {row}. "
                    "Correct that row, or use a model that allows such a value."
                )
        return results if kept.all() else [result[kept] for result in results]
