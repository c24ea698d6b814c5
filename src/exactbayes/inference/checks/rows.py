"""What a check needs of a posterior: its observations one by one, and their law."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from os.path import exists
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.data import Table
from exactbayes.engine.accuracy import MOST_WORK
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.notation import Node, as_value, parse_expression
from exactbayes.results import DataUsed, Method

_CELLS_AT_ONCE = 1 << 21


class NoRows(Error):
    """A posterior has no model of single observations, or does not know them."""


class Observations(NamedTuple):
    """One variable's values. `is_mass` marks those whose likelihood is a probability, not a density."""

    values: Floats
    is_mass: Flags


class Predictions(NamedTuple):
    """Each row's log predictive density given the others, and the error of that log."""

    logs: Floats
    errors: Floats
    method: Method


class RowModel(ABC):
    """Arrays over all the rows have one variable after another, each in the data's order."""

    data: Sequence[DataUsed]
    observations: Mapping[str, Observations]

    @abstractmethod
    def left_out(self) -> Predictions: ...

    @abstractmethod
    def pit(self) -> Floats:
        """Each row's probability, given the others, of a smaller value, and half that of an equal one."""

    @abstractmethod
    def log_likelihoods(self, size: int, seed: int) -> dict[str, Floats]:
        """Each variable's, with a line for each of the draws that the posterior's `sample` makes with this seed."""

    @abstractmethod
    def replicates(
        self, names: Sequence[str], count: int, rng: np.random.Generator
    ) -> Iterator[dict[str, Floats]]:
        """A few replicates at a time, each a column, and each from a draw of the parameters of its own."""

    def columns(self, name: str) -> dict[str, Floats]:
        """A variable's values and those of its covariates, if it can be replicated."""
        return {name: self.observations[name].values}

    def parsed(self, statistic: str) -> Node:
        return as_value(parse_expression(statistic))

    def exact_law(self, statistic: str, names: Sequence[str]) -> Law | None:
        """That of a statistic of replicates of these variables, if it is known."""
        return None


class Unread:
    """Data of which an analysis kept only sums, held so that a check can read the rows.

    Only a file's name travels with a pickle: a frame may be huge, and a connection cannot.
    """

    def __init__(self, data: Any = None, values: Mapping[str, Any] | None = None) -> None:
        self.data, self.values = data, values or {}

    def __bool__(self) -> bool:
        return self.data is not None or bool(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        source = self.data.name if isinstance(self.data, Table) else self.data
        return Unread, (source, self.values) if isinstance(source, str | PathLike) and exists(source) else ()


def changed_since(name: str) -> Error:
    return Error(f"The data of {name} have changed since the fit. Fit them again.")


def row_blocks(rows: int, nodes: int, cost: float = 1.0) -> Iterator[slice]:
    """Some rows at a time, so that a number for each at every node of a rule fits in memory."""
    if rows * nodes * cost > MOST_WORK:
        raise Error(
            f"Leaving out each of {rows:,} rows at {nodes:,} nodes passes the limit on work, which is some minutes. "
            "Check a fit to a sample of the rows."
        )
    step = max(_CELLS_AT_ONCE // nodes, 16)
    return (slice(start, start + step) for start in range(0, rows, step))
