"""Censored and discounted data, and the refusal of data that are impossible."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from exactbayes.arrays import is_real
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.laws.algebra import as_law
from exactbayes.results import recorded


class ImpossibleData(Error):
    """The data cannot arise under the model, whatever its parameters."""


@dataclass(frozen=True, eq=False)
class Censored:
    """Values, some of which are only bounds. `censored` makes one."""

    values: Any
    right: Any = None
    left: Any = None


@dataclass(frozen=True, eq=False)
class Between:
    """Values that are known only to lie in intervals. `between` makes one."""

    low: Any
    high: Any


@dataclass(frozen=True, eq=False)
class Discounted:
    """Data whose likelihood is raised to a power. `discounted` makes one."""

    data: Any
    weight: float | Law


@recorded
def censored(values: Any, *, right: Any = None, left: Any = None) -> Censored:
    """Mark the values that are only bounds, for `fit` and `update`.

    Args:
        values: The values, or with `data=` the name of their column.
        right: True where the real value is at least the one recorded. With `data=`, it may name a column.
        left: True where the real value is at most the one recorded.
    """
    if right is None and left is None:
        raise Error("Say which values are censored, with right= or left=. True means censored.")
    if isinstance(values, Discounted):
        raise Error("Discount last: write eb.discounted(eb.censored(values, ...), weight).")
    if isinstance(values, Between):
        raise Error("Intervals need no flags: give a value that is only a bound an infinite end.")
    return Censored(values, right, left)


@recorded
def between(low: Any, high: Any) -> Between:
    """Values that are known only to lie in intervals, for `fit` and `update`.

    Both ends count, and either may be infinite. Equal ends are an exact value.

    Args:
        low: The lower ends, or with `data=` the name of their column. One number serves for every row.
        high: The upper ends, likewise.
    """
    if any(end is None or isinstance(end, Mapping | Censored | Between | Discounted) for end in (low, high)):
        raise Error(
            "The ends of between are numbers, lists of them, or names of columns. An open end is inf."
        )
    return Between(low, high)


@recorded
def discounted(data: Any, weight: float | str | Law) -> Discounted:
    """Data that count for less, as in a power prior, for `fit` and `update`.

    Args:
        data: Values, summaries, the name of a column, or the result of `censored` or `between`.
        weight: The power of their likelihood: 1 counts them in full and 0 not at all. A law in its place makes the
            normalised power prior, in which later data tell how much they count.
    """
    if isinstance(weight, str | Law) or isinstance(getattr(data, "weight", None), Law):
        if isinstance(data, Discounted):
            raise Error("Data whose weight is a law cannot be discounted twice.")
        law = as_law(weight)
        if law.shape or law.has_atoms or law.support()[0] < 0 or law.support()[1] > 1:
            raise Error(
                f"The law of a weight must have a density between 0 and 1, as Beta(1, 1) has; not {law}."
            )
        return Discounted(data, law)
    if not (is_real(weight) and 0 <= float(weight) < math.inf):
        raise Error(f"The weight must be one finite number, zero or more, not {weight!r}.")
    if isinstance(data, Discounted):
        return Discounted(data.data, cast(float, data.weight) * float(weight))
    return Discounted(data, float(weight))
