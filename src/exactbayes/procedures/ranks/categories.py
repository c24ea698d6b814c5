"""Ordered categories, such as poor < fair < good, as the numbers 1, 2, 3."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats, as_list
from exactbayes.data import Factor, label_of, open_table
from exactbayes.data.labels import factor_of, ranked_levels
from exactbayes.data.memory import MemoryTable
from exactbayes.errors import Error


class Numbered(NamedTuple):
    """The arguments of a test, with numbers for any categories. `order` is empty if there were none."""

    x: Any
    y: Any
    data: Any
    order: tuple[str, ...] = ()


def numbered(x: Any, y: Any, data: Any, keys: Sequence[Any]) -> Numbered:
    """`keys` name the columns that label the rows."""
    if data is None:
        samples = {"x": x} if y is None else {"x": x, "y": y}
        if not (order := _common({role: ranked_levels(each) for role, each in samples.items()})):
            return Numbered(x, y, None)
        numbers = {role: _places(factor_of(each, role), order) for role, each in samples.items()}
        return Numbered(numbers["x"], numbers.get("y"), None, order)
    table = open_table(data)
    columns = [table.find(each) for each in (*as_list(x), *as_list(y)) if isinstance(each, str)]
    if not (order := _common({each: table.ranked_levels(each) for each in columns})):
        return Numbered(x, y, table)
    labels = [table.find(each) for each in keys if each is not None]
    loaded = table.load(labels=[*labels, *columns])
    factors = {each: loaded.factor(each) for each in labels}
    cells = factors | {each: _places(loaded.factor(each), order) for each in columns}
    return Numbered(x, y, MemoryTable(cells, table.name, labels=factors), order)


def _common(declared: dict[str, Sequence[Any]]) -> tuple[str, ...]:
    """The one order of all the samples. Categories that are numbers stay those numbers."""
    orders = {
        name: tuple(filter(None, map(label_of, levels))) if any(map(_is_word, levels)) else ()
        for name, levels in declared.items()
    }
    if len(set(orders.values())) > 1:
        found = "; ".join(f"{name} has {' < '.join(each) or 'none'}" for name, each in orders.items())
        raise Error(f"The samples need the same ordered categories, and {found}.")
    return next(iter(orders.values()), ())


def _is_word(level: Any) -> bool:
    try:
        float(level)
    except (TypeError, ValueError):
        return True
    return False


def _places(factor: Factor, order: tuple[str, ...]) -> Floats:
    return np.array([*(order.index(level) + 1.0 for level in factor.levels), np.nan])[factor.codes]
