"""What every way of computing a study's chances has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from exactbayes.arrays import Floats, Indices, Real
from exactbayes.design.tolerances import NEGLIGIBLE
from exactbayes.laws import Law
from exactbayes.results import Method, least_exact

_FEW_VALUES = 120

Truths: TypeAlias = Mapping[str, Floats | Law]
"""For each parameter a flat array of true values, all of one length, or a design prior."""


LawAt: TypeAlias = Callable[[Truths], Law]
"""The statistic's laws: a row for each row of the study, and a column for each truth."""


class Intractable(Exception):
    """An exact method would take too long here. Simulation takes over."""


class Chances(NamedTuple):
    """The chance of each outcome, in each row of a study, at each truth.

    Where the rows are looks, it is the chance of getting there and then having that outcome. A trial has more
    after the outcomes, which `TrialChances` reads.
    """

    values: Floats
    method: Method
    error: float
    replicates: int | None = None


class Calculation(ABC):
    """The boundaries of one study, found once, and their probability at any truth."""

    takes_priors = False

    @abstractmethod
    def chances(self, truths: Truths) -> Chances:
        """A design prior may be among `truths` only if the study has closed forms for it, or this `takes_priors`."""


def combined(values: Floats, parts: Sequence[Chances]) -> Chances:
    """Values that were put together from these parts, and are as exact as the least exact of them."""
    method = least_exact(*(part.method for part in parts))
    replicates = next((part.replicates for part in parts if part.replicates), None)
    return Chances(values, method, max(part.error for part in parts), replicates)


def side_by_side(parts: Sequence[Chances], axis: int = -1) -> Chances:
    """The chances at all of their truths; or along axis 1, in all of their rows."""
    return combined(np.concatenate([part.values for part in parts], axis=axis), parts)


def mixed(weights: Iterable[Real], parts: Sequence[Chances]) -> Chances:
    """The chances when the truth comes from each part with that probability."""
    weighted = [weight * part.values for weight, part in zip(weights, parts, strict=True)]
    return combined(np.sum(np.broadcast_arrays(*weighted), axis=0), parts)


def in_chunks(chances: Callable[[Truths], Chances], truths: Truths, size: int) -> Chances:
    """At so many truths at a time, which bounds the memory."""
    if (count := count_of(truths)) <= size:
        return chances(truths)
    return side_by_side([chances(picked(truths, slice(at, at + size))) for at in range(0, count, size)])


def count_of(truths: Truths) -> int:
    return max((int((np.shape(value) or (1,))[0]) for value in truths.values()), default=1)


def picked(truths: Truths, which: Indices | slice) -> dict[str, Floats | Law]:
    return {name: value[which] if value.shape else value for name, value in truths.items()}


def at_medians(truths: Truths) -> dict[str, Floats]:
    """With each design prior's median in its place."""
    count = count_of(truths)
    return {
        name: np.full(count, each.median()) if isinstance(each, Law) else each
        for name, each in truths.items()
    }


def is_short(law: Law) -> bool:
    """Whether it takes so few values that all may as well be used."""
    low, high = law.support()
    return law.is_discrete and bool(np.max(high - low) <= _FEW_VALUES)


def likely_range(law: Law, tail: float = NEGLIGIBLE) -> tuple[Floats, Floats]:
    """For each row of a batch, a range that holds all but a negligible share of every truth's law."""
    low, high = law.support() if is_short(law) else (law.ppf(tail), law.isf(tail))
    return np.atleast_2d(low).min(axis=1), np.atleast_2d(high).max(axis=1)
