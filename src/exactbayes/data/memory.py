"""Tables whose columns are in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data.labels import Factor, cross, factor_of
from exactbayes.data.moments import Moments, Wanted
from exactbayes.data.reduction import (
    complete_rows,
    in_chunks,
    of_complete,
    of_groups,
    of_kept,
    require_one_shape,
)
from exactbayes.data.spelling import NO_HABIT, Habit
from exactbayes.data.table import Table, columns_in, refuse_value
from exactbayes.data.values import Place, require_finite, row_number, to_floats
from exactbayes.errors import Error
from exactbayes.notation import Name, Node, evaluate


class MemoryTable(Table):
    """Columns of any cells. `labels` holds other cells for the columns whose labels are not their values."""

    def __init__(
        self,
        cells: Mapping[Any, Any],
        name: str = "the data",
        place: Place = row_number,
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
        column = self.find(column)
        require_finite(self._unchecked(column), self._title(column), self._place)
        return self._unchecked(column)

    def factor(self, column: str) -> Factor:
        column = self.find(column)
        return factor_of(self._labels.get(column, self._cells[column]), self._title(column))

    def _load(self, numbers: list[str], labels: list[str]) -> Table:
        return self

    def _unchecked(self, column: str) -> Floats:
        if column not in self._floats:
            floats = to_floats(self._cells[column], self._title(column), self._place, self._habit)
            if floats.size != max(floats.shape, default=1):
                raise Error(f"The {self._title(column)} has shape {floats.shape}. Give it one value a row.")
            self._floats[column] = floats.reshape(-1)
        return self._floats[column]

    def _moments(self, nodes: list[Node], by: list[str], wanted: Wanted) -> Moments:
        values = {column: self._unchecked(column) for column in columns_in(nodes)}
        factors = {column: self.factor(column) for column in by}
        columns = [*values.values(), *(factor.codes for factor in factors.values())]
        require_one_shape(columns, [*values, *factors])
        if by:
            return self._of_groups(nodes, values, factors, wanted)
        # An expression can hide a gap or an infinity, as exp(-x) does; a column's own sum cannot.
        unseen = [column for column in values if Name(column) not in nodes]

        def of_rows(rows: slice) -> Moments:
            chunk = {column: floats[rows] for column, floats in values.items()}
            results = _evaluate(nodes, chunk)
            moments = of_complete(results, wanted)
            if np.isfinite(moments.total.sum() + sum(chunk[column].sum() for column in unseen)):
                return moments
            kept = complete_rows(list(chunk.values()))
            self._require_finite(nodes, chunk, results, kept, rows.start)
            return of_kept(results, kept, wanted)

        return in_chunks(of_rows, len(columns[0]))

    def _of_groups(
        self, nodes: list[Node], values: dict[str, Floats], factors: dict[str, Factor], wanted: Wanted
    ) -> Moments:
        codes, examples = cross(list(factors.values()))
        results, labelled = _evaluate(nodes, values), codes >= 0
        kept = labelled & complete_rows(list(values.values()))
        self._require_finite(nodes, values, results, kept, 0)
        rows = slice(None) if kept.all() else kept
        with np.errstate(all="ignore"):
            moments = of_groups([result[rows] for result in results], codes[rows], len(examples), wanted)
        moments.incomplete = np.bincount(codes[labelled & ~kept], minlength=len(examples))
        moments.dropped = len(kept) - int(kept.sum())
        moments.groups = {column: factor.take(examples) for column, factor in factors.items()}
        return moments

    def _require_finite(
        self, nodes: list[Node], chunk: dict[str, Floats], results: list[Floats], kept: Any, start: int
    ) -> None:
        for column, floats in chunk.items():
            require_finite(floats, self._title(column), lambda index: self._place(start + index))
        for node, result in zip(nodes, results, strict=True):
            if (faults := kept & ~np.isfinite(result)).any():
                index = int(faults.argmax())
                row = {column: floats[index] for column, floats in chunk.items()}
                raise refuse_value(node, self.name, self._place(start + index), row)


def _evaluate(nodes: Sequence[Node], values: dict[str, Floats]) -> list[Floats]:
    results = [values[node.id] if isinstance(node, Name) else evaluate(node, values) for node in nodes]
    length = len(next(iter(values.values()), ()))
    return [result if np.ndim(result) else np.full(length, result) for result in results]
