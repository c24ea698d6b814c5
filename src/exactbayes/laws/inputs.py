"""Checks on what users pass to the methods of a law."""

from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.errors import Error
from exactbayes.numerics.logs import Numbers, all_of, any_of, as_floats

if TYPE_CHECKING:
    from exactbayes.laws.law import Law


def numbers(value: Any) -> Numbers:
    try:
        return as_floats(value)
    except (TypeError, ValueError, OverflowError):
        raise Error(f"Expected a number or an array of numbers, but got {value!r:.60}.") from None


def first_failing(values: Numbers, passes: Any) -> float:
    return float(np.broadcast_to(values, np.shape(passes))[~np.asarray(passes)].flat[0])


def probabilities(value: Any) -> Numbers:
    q = numbers(value)
    if not all_of(valid := (q >= 0) & (q <= 1)):
        raise Error(
            f"A probability lies between 0 and 1 (write 95% as 0.95), but got {first_failing(q, valid):g}."
        )
    return q


def log_probabilities(value: Any) -> Numbers:
    log_q = numbers(value)
    if not all_of(valid := log_q <= 0):
        raise Error(f"A log probability is zero or less, but got {first_failing(log_q, valid):g}.")
    return log_q


def orders(value: Any, law: "Law") -> Numbers:
    order = numbers(value)
    if not all_of(np.isfinite(order)):
        raise Error("The order of a moment must be a finite number.")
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
