"""Checks on what users pass to the methods of a law."""

from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.errors import Error
from exactbayes.numerics.logs import Numbers, all_of, any_of, as_floats

if TYPE_CHECKING:
    from exactbayes.laws.law import Law

_HIGHEST_ORDER = 100


def numbers(value: Any) -> Numbers:
    try:
        return as_floats(value)
    except (TypeError, ValueError, OverflowError):
        raise Error(f"Expected a number or an array of numbers, but got {value!r:.60}.") from None


def points(value: Any, law: "Law") -> Numbers:
    """Numbers that broadcast against the law's batch."""
    x = numbers(value)
    if type(x) is np.ndarray:
        require_common_shape("The values and the batch of laws", x.shape, law.shape)
    return x


def ends(first: Any, second: Any, law: "Law") -> tuple[Numbers, Numbers]:
    x, y = numbers(first), numbers(second)
    if type(x) is np.ndarray or type(y) is np.ndarray:
        require_common_shape("The values and the batch of laws", x.shape, y.shape, law.shape)
    if any_of((x != x) | (y != y)):
        raise Error("Expected numbers, but got NaN.")
    return x, y


def require_common_shape(subject: str, *shapes: tuple[int, ...]) -> None:
    if len(distinct := set(shapes) - {()}) > 1:
        try:
            np.broadcast_shapes(*distinct)
        except ValueError:
            raise Error(f"{subject} have shapes {sorted(distinct)}, which do not broadcast.") from None


def first_failing(values: Numbers, passes: Any) -> float:
    return float(np.broadcast_to(values, np.shape(passes))[~np.asarray(passes)].flat[0])


def probabilities(value: Any, law: "Law") -> Numbers:
    q = points(value, law)
    if not all_of(valid := (q >= 0) & (q <= 1)):
        raise Error(
            f"A probability lies between 0 and 1 (write 95% as 0.95), but got {first_failing(q, valid):g}."
        )
    return q


def log_probabilities(value: Any, law: "Law") -> Numbers:
    log_q = points(value, law)
    if not all_of(valid := log_q <= 0):
        raise Error(f"A log probability is zero or less, but got {first_failing(log_q, valid):g}.")
    return log_q


def orders(value: Any, law: "Law") -> Numbers:
    order = points(value, law)
    if not all_of(abs(order) <= _HIGHEST_ORDER):
        raise Error(
            f"The order of a moment must lie between -{_HIGHEST_ORDER} and {_HIGHEST_ORDER}. For more, use log_expect."
        )
    if any_of(order != np.floor(order)) and any_of(law.support()[0] < 0):
        raise Error("This law takes negative values, so the order of its moments must be a whole number.")
    return order


def size(value: Any, batch: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of an array of draws."""
    if value is None:
        return batch
    try:
        shape = np.broadcast_shapes(value)
        if np.broadcast_shapes(shape, batch) == shape:
            return shape
    except (TypeError, ValueError):
        pass
    ending = f" that ends with the batch's shape {batch}" if batch else ""
    raise Error(
        f"size must be a whole number, zero or more, or a tuple of them{ending}, but got {value!r:.60}."
    )


def generator(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise Error(
            f"rng must be a seed (a whole number, zero or more) or a NumPy generator, not {rng!r:.60}."
        ) from None
