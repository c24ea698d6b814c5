"""From whatever the user passes as `data=` to a table."""

from collections.abc import Mapping
from typing import Any

from exactbayes.data.memory import MemoryTable
from exactbayes.data.table import Table


def open_table(source: Any, sheet: str | int | None = None, decimal: str | None = None) -> Table:
    if isinstance(source, Table):
        return source
    assert isinstance(source, Mapping)
    return MemoryTable(source)
