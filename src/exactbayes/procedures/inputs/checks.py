"""Refusals of summaries that no data could give. In a batch they name the first bad row."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from exactbayes.arrays import Real, plain
from exactbayes.data import Factor, as_numbers, cross
from exactbayes.errors import Error

LARGEST_COUNT = 1e15
LARGEST_STATISTIC = 1e50


@dataclass(frozen=True)
class BatchIndex:
    """The rows of a batch: known by their `keys` under `by=`, and otherwise by position."""

    keys: Mapping[str, Factor] = field(default_factory=dict)

    @property
    def labels(self) -> dict[str, Any]:
        """The key columns of a table of results."""
        return {name: factor.values for name, factor in self.keys.items()}

    def distinct(self) -> tuple["BatchIndex", Any]:
        """A row for each combination of the keys, and the one that each of these rows belongs to."""
        cells, examples = cross(list(self.keys.values()))
        return BatchIndex({name: factor.take(examples) for name, factor in self.keys.items()}), cells

    def require(self, holds: Any, message: str, *values: Any) -> None:
        """Refuse the first row where `holds` is false, with its `values` put for each {} in the message."""
        if holds is True or np.all(holds):
            return
        shape, index = np.shape(holds), int(np.argmin(holds))
        shown = [_shown(np.broadcast_to(value, shape).flat[index]) for value in values]
        raise Error(self._place(index, shape) + message.format(*shown))

    def number(self, value: Any, name: str, largest: float = LARGEST_STATISTIC) -> Real:
        """A summary as a float or an array of floats."""
        if type(value) in (float, int) and -largest <= value <= largest:
            return float(value)
        # A result works lazily, so it must not share an array that its caller may change.
        number: Real = plain(np.array(as_numbers(value, name)))
        if not np.size(number):
            raise Error(f"{name} is empty. Give at least one value.")
        if not -largest <= np.min(number) <= np.max(number) <= largest:
            self.require(~np.isnan(number), "{} is missing. Give a number, or leave that test out.", name)
            self.require(np.abs(number) <= largest, "{} = {} is past the limit of {}.", name, number, largest)
        return number

    def single(self, value: Any, name: str) -> float:
        number = self.number(value, name)
        self.require(not np.ndim(number), "{} is one number here, not a list.", name)
        return float(number)

    def positive(self, value: Any, name: str) -> Real:
        number = self.number(value, name)
        self.require(number > 0, "{} must be positive, not {}.", name, number)
        smallest = 1 / LARGEST_STATISTIC
        self.require(number >= smallest, "{} = {} is under the limit of {}.", name, number, smallest)
        return number

    def count(self, value: Any, name: str, least: int = 0) -> Real:
        number = self.number(value, name, LARGEST_COUNT)
        if type(value) is int and value >= least:
            return number
        self.require(number >= 0, "{} is a count and cannot be negative, but is {}.", name, number)
        self.require(np.floor(number) == number, "{} must be a whole number, not {}.", name, number)
        self.require(
            number >= least, "Too few rows: {} is {}, and at least {} are needed.", name, number, least
        )
        return number

    def name(self, index: int) -> str:
        return " and ".join(f"{name} = {key.levels[key.codes[index]]}" for name, key in self.keys.items())

    def _place(self, index: int, shape: tuple[int, ...]) -> str:
        if not shape:
            return ""
        position = np.unravel_index(index, shape)
        if self.keys:
            return f"Where {self.name(int(position[0]))}: "
        return f"In row {', '.join(str(i + 1) for i in position)} (counting from 1): "


BY_POSITION = BatchIndex()


def require_broadcast(**values: Any) -> None:
    """Refuse summaries whose shapes cannot make one batch."""
    shapes = {name: value.shape for name, value in values.items() if type(value) is np.ndarray}
    if len(shapes) > 1:
        try:
            np.broadcast_shapes(*shapes.values())
        except ValueError:
            lengths = ", ".join(f"{name} has {' × '.join(map(str, shape))}" for name, shape in shapes.items())
            raise Error(f"The lengths differ: {lengths}. Give one value for all, or one for each.") from None


def require_axis(axis: Any, shape: tuple[int, ...], name: str) -> None:
    if not isinstance(axis, int | np.integer) or not -len(shape) <= axis < len(shape):
        raise Error(f"There is no axis {axis!r} in {name}, of shape {shape}.")


def refuse_given(reason: str, **options: Any) -> None:
    """Refuse options that would otherwise be ignored."""
    given = [f"{name}=" for name, value in options.items() if value is not None and value is not False]
    if given:
        raise Error(f"{' and '.join(given)} cannot be used {reason}.")


def whole(count: Real) -> Any:
    """Counts as integers, for a report."""
    return count.astype(np.int64) if isinstance(count, np.ndarray) else int(count)


def _shown(value: Any) -> str:
    return str(value) if isinstance(value, str) else f"{value:.15g}"
