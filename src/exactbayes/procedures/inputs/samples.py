"""What data come down to: the moments of samples, or counts of labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats, as_list, plain
from exactbayes.data import Factor, Moments, find_label, label_of, listing
from exactbayes.data.moments import concatenate
from exactbayes.errors import Error
from exactbayes.inference import with_keys
from exactbayes.procedures.inputs.checks import BY_POSITION, BatchIndex
from exactbayes.procedures.inputs.history import History
from exactbayes.records import record
from exactbayes.results import DataUsed

LEAST_LEFT = 1e-10
"""The share of its variance that a variable must keep once others are taken out, not to be their linear function."""

_FAILURE_AND_SUCCESS = (("0", "1"), ("no", "yes"), ("false", "true"), ("n", "y"))


@record
class Samples:
    """Independent samples, each with its name. In a batch the moments of all have the same leading axes."""

    names: tuple[str, ...]
    moments: tuple[Moments, ...]
    values: Callable[[], list[tuple[Floats, ...]]] = field(repr=False)
    """Reads the observations with no value missing: for each test in turn, each sample's variables, one a row.
    Differences have a second row, with the size of what was subtracted."""
    source: str | None = None
    rows: BatchIndex = BY_POSITION
    unplaced: tuple[DataUsed, ...] = ()
    """The rows that belong to no sample, because a label is missing."""
    history: History | None = field(default=None, repr=False)
    levels: tuple[str, ...] = ()
    """The levels of the column that told the samples, or the members of a pair, apart."""
    magnitude: Callable[[], Any] | None = None
    """For differences, finds the size of the values that were subtracted, and so of their rounding."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(np.shape(self.moments[0].n))

    @property
    def used(self) -> tuple[DataUsed, ...]:
        pairs = zip(self.names, self.moments, strict=True)
        return *(DataUsed(name, m.n, m.incomplete, source=self.source) for name, m in pairs), *self.unplaced

    def require_rows(self, least: int) -> None:
        message = "Too few rows: {} has {} with no value missing, and at least {} are needed."
        for name, moments in zip(self.names, self.moments, strict=True):
            self.rows.require(moments.n >= least, message, name, moments.n, least)


def joined(parts: Sequence[Samples], keys: Mapping[str, Sequence[str]], names: tuple[str, ...]) -> Samples:
    """The tests of several parts as one batch. Each of the `keys` has a label for each part."""

    def magnitude() -> Floats:
        return np.hstack([np.broadcast_to(part.magnitude(), part.shape) for part in parts if part.magnitude])

    return replace(
        parts[0],
        names=names,
        moments=tuple(map(concatenate, zip(*(part.moments for part in parts), strict=True))),
        values=lambda: [test for part in parts for test in part.values()],
        rows=joined_rows([part.rows for part in parts], keys),
        unplaced=max((part.unplaced for part in parts), key=lambda left: sum(each.dropped for each in left)),
        history=None,
        magnitude=magnitude if parts[0].magnitude else None,
    )


def joined_rows(parts: Sequence[BatchIndex], keys: Mapping[str, Sequence[str]]) -> BatchIndex:
    sizes = [len(next(iter(part.keys.values())).codes) if part.keys else 1 for part in parts]
    first = {name: _as_met(np.repeat(np.array(labels, object), sizes)) for name, labels in keys.items()}
    own = {name: _as_met(np.hstack([part.keys[name].labels for part in parts])) for name in parts[0].keys}
    return BatchIndex(first | with_keys(own, first))


def _as_met(labels: Any) -> Factor:
    codes = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    return Factor(tuple(codes), np.array([codes[label] for label in labels]))


def complete(values: Floats) -> Floats:
    """Variables, one a row, without the observations that have a gap."""
    return values[:, ~np.isnan(values).any(axis=0)]


class Tally(NamedTuple):
    """`counts` has an axis for each of the named variables, after one for the levels of `by=` if that was given."""

    counts: Floats
    names: Sequence[str]
    levels: list[tuple[str, ...]]
    source: str | None = None
    rows: BatchIndex = BY_POSITION
    dropped: int = 0
    history: History | None = None

    def used(self, name: str) -> tuple[DataUsed, ...]:
        n = plain(self.counts.sum(axis=tuple(range(-len(self.levels), 0))).astype(int))
        if not self.rows.keys:
            return (DataUsed(name, n, self.dropped, source=self.source),)
        return DataUsed(name, n, source=self.source), *left_out(self.dropped, self.source)


def left_out(count: int, source: str | None, name: str = "other rows") -> tuple[DataUsed, ...]:
    return (DataUsed(name, 0, count, source=source),) if count else ()


def chosen_levels(present: Sequence[str], wanted: Any, group: str) -> list[int]:
    if wanted is None:
        return list(range(len(present)))
    if not (wanted := as_list(wanted)):
        raise Error(f"levels= is empty. The levels of {group} are {listing(present)}.")
    chosen = [find_label(level, present, group) for level in wanted]
    if len(set(chosen)) < len(chosen):
        raise Error(f"levels= names a level of {group} twice. Its levels are {listing(present)}.")
    return chosen


def success_among(levels: Sequence[str], success: Any, column: str) -> tuple[str, Floats]:
    """The label of a success, and 1 for each level that is one."""
    folded = [level.casefold() for level in levels]
    wanted = "1" if success is None else str(label_of(success)).casefold()
    # In these pairs an outcome may be named in the words of any pair, and although it never occurs.
    for side in {pair.index(wanted) for pair in _FAILURE_AND_SUCCESS if wanted in pair}:
        for pair in _FAILURE_AND_SUCCESS:
            if set(folded) <= set(pair):
                matches = np.array([level == pair[side] for level in folded], float)
                return levels[int(matches.argmax())] if matches.any() else pair[side], matches
    if success is None:
        raise Error(f"Say with success= which outcome of {column} counts: {listing(levels)}.")
    place = find_label(success, levels, column)
    return levels[place], np.eye(1, len(levels), place)[0]
