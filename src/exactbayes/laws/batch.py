"""Objects whose parameters may be arrays, and that can be indexed like an array."""

import math
from collections.abc import Callable
from functools import cache, cached_property, wraps
from typing import Any, Self, TypeVar, cast

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error

_Method = TypeVar("_Method", bound=Callable[..., Any])


class Batch:
    """Gives `shape`, indexing and `take` to a class that lists its parameters in `_batched`."""

    _batched: tuple[str, ...] = ()
    """The attributes (numbers, batches, or tuples of them) whose shapes broadcast to the object's."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the batch: () for a single one."""
        return _common_shape([getattr(self, name) for name in self._batched])

    @cached_property
    def _memo(self) -> dict[tuple[Any, ...], Any]:
        return {}

    def __getitem__(self, index: Any) -> Self:
        if not (shape := self.shape):
            raise IndexError("This is a single law, not a batch.")
        return self._picked(shape, index)

    def take(self, shape: tuple[int, ...], rows: Any) -> Self:
        """Some rows of the batch, once it is broadcast to `shape` and flattened."""
        if not self.shape:
            return self
        # NumPy 2.4 unravels a column of more than 8,192 rows wrongly, so they are unravelled flat.
        index = (rows,) if len(shape) == 1 else np.unravel_index(np.ravel(rows), shape)
        return self._picked(shape, tuple(np.reshape(each, np.shape(rows)) for each in index))

    def _picked(self, shape: tuple[int, ...], index: Any) -> Self:
        if not self.shape:
            return self
        if not self._batched:
            raise Error("This batch of laws cannot be taken apart. Build the one law that you need.")
        return self._with(**{name: _pick(getattr(self, name), shape, index) for name in self._batched})

    def _with(self, **changes: Any) -> Self:
        """A copy with other parameters, and without what was cached for the old ones."""
        kind: Any = type(self)
        changed: Self = object.__new__(kind)
        state = changed.__dict__ = self.__dict__.copy()
        for name in _derived(kind):
            state.pop(name, None)
        state.update(changes)
        return changed


def memoised(method: _Method) -> _Method:
    """Keeps the answer of a batch's method for each argument. A changed copy starts afresh."""

    @wraps(method)
    def recalled(self: Batch, *arguments: Any) -> Any:
        if (key := (method.__qualname__, *arguments)) not in self._memo:
            self._memo[key] = method(self, *arguments)
        return self._memo[key]

    return cast(_Method, recalled)


@cache
def _derived(kind: Any) -> tuple[str, ...]:
    """The attributes that hold only for one set of parameters."""
    return ("origin", *(name for name in dir(kind) if isinstance(getattr(kind, name, None), cached_property)))


def as_leading(values: Floats, batch_dimensions: int) -> Floats:
    """A one-dimensional array, along a new axis in front of a batch."""
    return values.reshape(-1, *(1,) * batch_dimensions)


def pick_vectors(vectors: Any, shape: tuple[int, ...], index: Any) -> Any:
    """From a batch of vectors along the last axis, broadcast to `shape`, those at an index."""
    own = vectors.shape[:-1]
    rows = np.broadcast_to(np.arange(math.prod(own)).reshape(own), shape)[index]
    return vectors.reshape(-1, vectors.shape[-1])[rows]


def _common_shape(parts: Any) -> tuple[int, ...]:
    common: tuple[int, ...] = ()
    for part in parts:
        shape = _common_shape(part) if type(part) is tuple else getattr(part, "shape", ())
        if shape and shape != common:
            common = np.broadcast_shapes(common, shape) if common else shape
    return common


def _pick(part: Any, shape: tuple[int, ...], index: Any) -> Any:
    if type(part) is tuple:
        return tuple(_pick(each, shape, index) for each in part)
    if isinstance(part, np.ndarray):
        return np.broadcast_to(part, shape)[index]
    return part._picked(shape, index) if isinstance(part, Batch) else part
