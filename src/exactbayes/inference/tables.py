"""Results that are rows of a table."""

from collections.abc import Mapping
from os import PathLike
from types import MappingProxyType
from typing import Any

import numpy as np

from exactbayes.results import Result


class Tabular(Result):
    """A result that converts to columns.

    Attributes:
        keys: In a batch made with `by=`, each row's level of each of those columns.
    """

    keys: Mapping[str, Any] = MappingProxyType({})

    def table(self) -> dict[str, Any]:
        """The result as columns. A lone value stands for a whole column of it."""
        raise NotImplementedError

    def tables(self) -> dict[str, dict[str, Any]]:
        """All of its tables by name, with `table` first."""
        return {"results": self.table()}

    def to_frame(self, backend: str | None = None) -> Any:
        """The table as a data frame of "pandas", "polars" or "pyarrow": by default, the first installed."""
        from exactbayes.data import to_frame

        return to_frame(self.table(), backend)

    def write(self, path: str | PathLike[str], table: str | None = None) -> None:
        """Write the table to a CSV, TSV or Parquet file, or all `tables` to a workbook. `table` names one of them."""
        from exactbayes.data import write_tables

        write_tables(self.tables_for(path, table), path, self.sources, table)

    def tables_for(self, path: str | PathLike[str], table: str | None) -> dict[str, dict[str, Any]]:
        """The others are worked out only if they are to be written."""
        return self.tables() if table or str(path).lower().endswith(".xlsx") else {"results": self.table()}

    @property
    def sources(self) -> list[str]:
        """The files that the data came from, which are never written over."""
        return [used.source for used in getattr(self, "data", ()) if used.source]


def with_keys(keys: Mapping[str, Any], columns: Mapping[str, Any]) -> dict[str, Any]:
    """The key columns, then the others. A key that is named like one of those gets the prefix `by_`."""
    return {f"by_{name}" if name in columns else name: levels for name, levels in keys.items()} | dict(
        columns
    )


def row_labels(keys: Mapping[str, Any]) -> list[str]:
    """Each row's keys as one label."""
    return [", ".join(map(str, row)) for row in zip(*keys.values(), strict=True)]


def stacked(key: str, tables: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Tables one under another, with their names in the column `key`. A column that one lacks is empty there."""
    lengths, columns = [len(next(iter(table.values()))) for table in tables.values()], {}
    for name in dict.fromkeys(name for table in tables.values() for name in table):
        parts = [
            np.asarray(table.get(name, np.full(n, np.nan)))
            for table, n in zip(tables.values(), lengths, strict=True)
        ]
        is_mixed = len({each.dtype.kind in "UO" for each in parts}) > 1
        columns[name] = np.concatenate([each.astype(object) if is_mixed else each for each in parts])
    return with_keys({key: np.repeat(np.array(list(tables), object), lengths)}, columns)
