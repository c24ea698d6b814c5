"""Data frames and query engines, through Narwhals."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import narwhals as nw
import numpy as np

from exactbayes.data.aggregation import Frame, NotFinite, aggregate, by_label, can_aggregate, fetch
from exactbayes.data.labels import Factor, declared_order, factor_of
from exactbayes.data.memory import MemoryTable
from exactbayes.data.moments import Moments, Wanted
from exactbayes.data.spelling import BadCell, Habit, spelling_of
from exactbayes.data.table import Table, columns_in, failures_of
from exactbayes.data.values import Place, position, refuse_cell
from exactbayes.errors import Error
from exactbayes.notation import Node

_MOST_SHAPES = 10_000


def open_frame(source: Any, habit: Habit) -> Table:
    """The table of a data frame. NumPy reads the columns of one in memory where they lie."""
    with failures_of("the data"):
        frame = nw.from_native(source, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return MemoryTable({name: frame.to_native()[name] for name in frame.columns}, habit=habit)
        if isinstance(frame, nw.LazyFrame):
            return LazyTable(frame, "the data", habit)
    raise Error(
        f"The data must be a path, a mapping of columns or a data frame, not {type(source).__name__}."
    )


class LazyTable(Table):
    """A query. Its columns are renamed by position, so that no name ever reaches an engine's parser."""

    keeps_order = False

    def __init__(
        self, frame: Frame, name: str, habit: Habit, columns: Sequence[str] = (), place: Place = position
    ) -> None:
        self.name, self._habit, self._place = name, habit, place
        self.columns = tuple(map(str, columns or frame.collect_schema().names()))
        native, aliases = frame.to_native(), [f"c{i}" for i in range(len(self.columns))]
        if frame.implementation.is_duckdb():
            frame = nw.from_native(
                native.project(", ".join(f"#{i + 1} AS {c}" for i, c in enumerate(aliases)))
            )
        elif frame.implementation.is_spark_like():
            frame = nw.from_native(native.toDF(*aliases))
        else:
            frame = frame.rename(dict(zip(frame.collect_schema().names(), aliases, strict=True)))
        self._frame, self._aliases = frame, dict(zip(self.columns, aliases, strict=True))

    def _cells_of(self, column: str) -> Any:
        if self._frame.implementation.is_dask():
            return self._frame.to_native()[self._aliases[column]]
        return SimpleNamespace(dtype=self._frame.collect_schema()[self._aliases[column]])

    def _load(self, numbers: list[str], labels: list[str]) -> Table:
        with failures_of(self.name):
            frame, values, keys = self._select(numbers, labels)
            cells = fetch(frame)
        labelled = {column: self._factor(column, cells[key]) for column, key in keys.items()}
        columns = labelled | {column: cells[value] for column, value in values.items()}
        return MemoryTable(columns, self.name, self._place, self._habit, labelled)

    def _moments(self, nodes: list[Node], by: list[str], wanted: Wanted) -> Moments:
        if can_aggregate(nodes):
            with failures_of(self.name):
                frame, values, keys = self._select(columns_in(nodes), by)
                try:
                    moments, cells = aggregate(frame, nodes, values, [*keys.values()], wanted)
                    rows = moments.n + moments.incomplete
                    return by_label(moments, {c: self._factor(c, cells[k], rows) for c, k in keys.items()})
                except NotFinite as fault:
                    row, where = fetch(fault.args[0].filter(fault.args[1]).head(1)), self._where(*fault.args)
            # NumPy words the refusal, from that one row.
            MemoryTable({c: row[v] for c, v in values.items()}, self.name, lambda _: where).moments(nodes)
        return super()._moments(nodes, by, wanted)

    def _factor(self, column: str, cells: Any, counts: Any = None) -> Factor:
        return factor_of(cells, self._title(column), counts, declared_order(self._cells_of(column)))

    def _select(self, numbers: list[str], labels: list[str]) -> tuple[Frame, dict[str, str], dict[str, str]]:
        """A frame of floats and of labels, with its name for each of them."""
        values = {column: f"v{i}" for i, column in enumerate(numbers)}
        keys = {column: f"k{i}" for i, column in enumerate(labels)}
        schema = self._frame.collect_schema()
        selected = {values[c]: self._numbers(c, schema[self._aliases[c]]) for c in numbers}
        for column, key in keys.items():
            cells, dtype = nw.col(self._aliases[column]), schema[self._aliases[column]]
            # Text from categories leaves out the levels that no row has.
            selected[key] = _as_text(cells) if dtype in (nw.Categorical, nw.Enum) else cells
        return self._frame.select(**selected), values, keys

    def _numbers(self, column: str, dtype: nw.dtypes.DType) -> nw.Expr:
        cells = nw.col(self._aliases[column])
        if dtype.is_numeric() or dtype == nw.Boolean:
            return cells.cast(nw.Float64)
        if dtype.is_temporal() or dtype.is_nested():
            raise Error(f"The {self._title(column)} holds {dtype} values. Convert it to numbers first.")
        text = _as_text(cells)
        try:
            spelling = spelling_of(self.shapes([column]), self._habit)
        except BadCell as bad:
            raise refuse_cell(self._title(column), self._where(self._frame, text == bad.cell), bad) from None
        digits: nw.Expr = nw.when(text.str.contains("[0-9]")).then(text)
        for pattern, replacement in spelling.edits:
            digits = digits.str.replace_all(pattern, replacement)
        value = digits.cast(nw.Float64) / nw.lit(spelling.divisor, nw.Float64)
        for word, meaning in spelling.words.items():
            if meaning is not None:
                value = nw.when(text == word).then(nw.lit(meaning, nw.Float64)).otherwise(value)
        return value

    def shapes(self, columns: Sequence[str]) -> Iterator[str]:
        """Cells that differ only in their digits are spelt alike. The extremes show what zeros change."""
        for column in columns:
            cells = self._frame.select(cell=_as_text(nw.col(self._aliases[column]))).drop_nulls()
            shapes = cells.with_columns(shape=nw.col("cell").str.replace_all("[0-9]", "9"))
            examples = shapes.group_by("shape").agg(low=nw.col("cell").min(), high=nw.col("cell").max())
            found = fetch(examples.head(_MOST_SHAPES))
            yield from sorted({*np.asarray(found["low"]).tolist(), *np.asarray(found["high"]).tolist()})

    def _where(self, frame: Frame, condition: nw.Expr) -> str:
        if frame.implementation.is_spark_like():
            return "one row"  # Spark's rows have no order.
        met = np.asarray(fetch(frame.select(met=condition.fill_null(False)))["met"])
        return self._place(int(met.argmax()))


def _as_text(cells: nw.Expr) -> nw.Expr:
    return nw.when(~cells.is_null()).then(cells.cast(nw.String))
