"""Sample sizes and looks, as users give them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, plain
from exactbayes.errors import Error, suggest
from exactbayes.inference import Sampling

LARGEST_N = 1e12
_MOST_ROWS = 100_000


@dataclass(frozen=True)
class Schedule:
    """The size of each group in each row. The rows are the looks of one study, or else separate studies."""

    groups: tuple[str, ...]
    sizes: Floats
    sequential: bool = False
    shape: tuple[int, ...] = ()
    """The shape of `n`, which leads the shape of the results."""
    events: Floats | None = None
    """For times to an event, the count of events at each row's look."""
    times: Floats | None = None
    """Or else its date. With neither, the look is at the end of all follow-up."""

    @property
    def timing(self) -> dict[str, Floats]:
        """When the looks are, if their sizes do not say."""
        pairs = (("events", self.events), ("times", self.times))
        return {name: each for name, each in pairs if each is not None}

    def __len__(self) -> int:
        return int(self.sizes.shape[1])

    @property
    def n(self) -> Any:
        """The sizes as whole numbers: by group where the groups differ."""
        each = self.sizes.astype(np.int64)
        if self.sequential:
            each = each[:, -1] if self.timing else each
        else:
            each = each.reshape(len(self.groups), *self.shape)
        if (self.sizes == self.sizes[0]).all():
            return plain(each[0])
        return {group: plain(sizes) for group, sizes in zip(self.groups, each, strict=True)}

    def columns(self, rows: Any) -> dict[str, Any]:
        """The sizes in some rows, for a table; or the events or dates that tell the looks apart."""
        if self.sequential and self.timing:
            return (
                {"events": self.events[rows].astype(np.int64)}
                if self.events is not None
                else {"date": self.timing["times"][rows]}
            )
        return self.named("n", self.sizes[:, rows].astype(np.int64))

    def named(self, name: str, values: Any) -> dict[str, Any]:
        """A value for each group, as one column where the groups are of one size."""
        if (self.sizes == self.sizes[0]).all():
            return {name: values[0]}
        return {f"{name}_{group}": each for group, each in zip(self.groups, values, strict=True)}

    def studies(self) -> list["Schedule"]:
        """Each separate study."""
        if self.sequential:
            return [self]
        return [self.only(row) for row in range(len(self))]

    def only(self, row: int) -> "Schedule":
        timing: dict[str, Any] = {name: each[[row]] for name, each in self.timing.items()}
        return Schedule(self.groups, self.sizes[:, [row]], **timing)

    def timed(self, events: Any, times: Any) -> "Schedule":
        """With looks at counts of events, or at dates. A list makes the study sequential."""
        if self.sequential or not (events is None or times is None):
            raise Error(
                "With accrual=, n= is the most that will be enrolled. Give the looks as events= or as times=."
            )
        if events is times is None:
            return self
        word = "times" if events is None else "events"
        moments = (
            _sizes(events, word, 1)
            if times is None
            else checked_numbers(times, "times= takes a date, or a list of dates.")
        )
        if (
            moments.ndim > 1
            or not moments.size
            or not (np.diff(np.ravel(moments), prepend=0) > 0).all()
            or np.isinf(moments).any()
        ):
            raise Error(f"{word}= must be positive and finite, and increase from look to look.")
        if times is None and moments.max() > (least := self.sizes.sum(axis=0).min()):
            raise Error(
                f"There cannot be more events than participants: events= has {moments.max():.0f}, and n enrols "
                f"{least:.0f}."
            )
        looks: dict[str, Any] = {word: moments if moments.ndim else np.full(len(self), moments)}
        if not moments.ndim:
            return replace(self, **looks)
        sizes = self.single(f"A list as {word}=").sizes.repeat(len(moments), axis=1)
        return Schedule(self.groups, sizes, True, **looks)

    def single(self, purpose: str) -> "Schedule":
        if self.shape:
            raise Error(f"{purpose} is for one study at a time. Give one n, not a list.")
        return self

    def describe(self, row: int) -> str:
        sizes = self.sizes[:, row]
        if (sizes == sizes[0]).all():
            return f"{sizes[0]:.0f}"
        return ", ".join(f"{size:.0f} of {group}" for group, size in zip(self.groups, sizes, strict=True))


def schedule_of(sampling: Sampling, n: Any, looks: Any) -> Schedule:
    if (n is None) == (looks is None):
        raise Error("Give either n=, for one look, or looks=, the sample size so far at each of several.")
    word, given = ("n", n) if looks is None else ("looks", looks)
    if isinstance(given, list | tuple) and given and all(isinstance(each, Mapping) for each in given):
        given = {group: [each.get(group) for each in given] for group in given[0]}
    if isinstance(given, Mapping):
        given = {str(group): each for group, each in given.items()}
        require_names(given, sampling.groups, f"{word}=", "group")
        columns = [_sizes(given[group], word, sampling.smallest_size) for group in sampling.groups]
    else:
        columns = [_sizes(given, word, sampling.smallest_size)] * len(sampling.groups)
    try:
        sizes = np.array(np.broadcast_arrays(*columns))
    except ValueError:
        raise Error(f"{word}= must give every group the same number of sizes.") from None
    flat = sizes.reshape(len(sampling.groups), -1)
    if looks is None:
        return Schedule(sampling.groups, flat, False, sizes.shape[1:])
    if (stuck := (np.diff(flat) <= 0).any(axis=0)).any():
        schedule, at = Schedule(sampling.groups, flat), int(stuck.argmax())
        raise Error(
            f"The looks must increase in every group, but {schedule.describe(at + 1)} follows "
            f"{schedule.describe(at)}. Give the sample size so far at each look, such as looks=[20, 40, 60]."
        )
    return Schedule(sampling.groups, flat, True)


def _sizes(given: Any, word: str, smallest: int) -> Floats:
    if isinstance(given, range) and given[_MOST_ROWS:]:
        raise Error(f"{word}= may hold {_MOST_ROWS:,} sizes at most.")
    sizes = checked_numbers(given, f"{word}= takes whole numbers, or a mapping from each group to its own.")
    if sizes.ndim > 1 or not 0 < sizes.size <= _MOST_ROWS:
        raise Error(f"{word}= takes one size or a flat list of 1 to {_MOST_ROWS:,} of them.")
    if not (fine := (sizes == np.floor(sizes)) & (sizes >= smallest) & (sizes <= LARGEST_N)).all():
        raise Error(
            f"{word}= must be whole and from {smallest} to {LARGEST_N:g}, not {sizes[~fine].flat[0]:g}."
        )
    return sizes


def checked_numbers(given: Any, complaint: str) -> Floats:
    try:
        values = np.asarray(given)
    except ValueError:
        raise Error(complaint) from None
    if (values.dtype.kind not in "iuf" and not isinstance(given, Real)) or values.dtype.kind == "b":
        raise Error(complaint)
    return values.astype(float)


def require_names(
    given: Collection[str], known: Sequence[str], where: str, kind: str, every: bool = True
) -> None:
    listing = f" The {kind}s are {', '.join(known)}."
    for name in given:
        if name not in known:
            raise Error(f"{where} names {name}, which is not a {kind}.{suggest(str(name), known) or listing}")
    if every and (missing := [name for name in known if name not in given]):
        raise Error(f"{where} has no value for {', '.join(missing)}.{listing}")
