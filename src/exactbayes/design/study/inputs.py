"""Sample sizes, looks and true values, as users give them."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, plain
from exactbayes.design.tolerances import LEAST_COMPLEMENT
from exactbayes.errors import Error, suggest
from exactbayes.inference import Sampling
from exactbayes.inference.hypotheses import checked_probability
from exactbayes.laws import Law, Point, Region
from exactbayes.laws.algebra import as_law

LARGEST_N = 1e12
_MOST_ROWS = 100_000
_MOST_CELLS = 10_000_000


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
            else _numbers(times, "times= takes a date, or a list of dates.")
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
    sizes = _numbers(given, f"{word}= takes whole numbers, or a mapping from each group to its own.")
    if sizes.ndim > 1 or not 0 < sizes.size <= _MOST_ROWS:
        raise Error(f"{word}= takes one size or a flat list of 1 to {_MOST_ROWS:,} of them.")
    if not (fine := (sizes == np.floor(sizes)) & (sizes >= smallest) & (sizes <= LARGEST_N)).all():
        raise Error(
            f"{word}= must be whole and from {smallest} to {LARGEST_N:g}, not {sizes[~fine].flat[0]:g}."
        )
    return sizes


def _numbers(given: Any, complaint: str) -> Floats:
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


@dataclass(frozen=True)
class Scenario:
    """True values and design priors. In `truths` the arrays have been broadcast to `shape` and flattened.

    Beside a design prior, a defined name stays in `truths`, to be solved for at each value that the prior takes.
    """

    given: dict[str, Any]
    truths: dict[str, Floats | Law]
    shape: tuple[int, ...]

    @property
    def texts(self) -> dict[str, Any]:
        """What was given, with each law as its text."""
        return {name: str(value) if isinstance(value, Law) else value for name, value in self.given.items()}


def scenario_of(sampling: Sampling, at: Any, every: bool = True) -> Scenario:
    given = _given(sampling, at)
    printed, labels = _labels(sampling, sampling.ranges), _labels(sampling, given)
    if not set(labels) <= set(printed):
        settled = sampling.definitions.unknowns(given)
        labels, printed = [settled.get(name, name) for name in given], list(sampling.ranges)
    require_names(labels, printed, "at=", "parameter", every)
    try:
        shape = np.broadcast_shapes(*(value.shape for value in given.values()))
    except ValueError:
        shapes = ", ".join(f"{name} has shape {value.shape}" for name, value in given.items())
        raise Error(
            f"The arrays of at= must broadcast, but {shapes}. For every pair, give one of them as a column."
        ) from None
    if not 0 < np.prod(shape) <= _MOST_CELLS:
        raise Error(f"at= must hold from 1 to {_MOST_CELLS:,} true values.")
    truths = {
        name: value if isinstance(value, Law) else np.broadcast_to(value, shape).ravel()
        for name, value in given.items()
    }
    if not (sampling.depends_on_size or any(isinstance(value, Law) for value in truths.values())):
        truths = sampling.definitions.solved(truths)
    _require_whole(sampling, truths)
    return Scenario(sampling.labelled({name: plain(value) for name, value in given.items()}), truths, shape)


def one_scenario(sampling: Sampling, at: Any, every: bool = True) -> Scenario:
    if (scenario := scenario_of(sampling, at, every)).shape:
        raise Error("Here at= takes one true value or one design prior for each parameter, not an array.")
    return scenario


def all_but_one(sampling: Sampling, at: Any) -> tuple[Scenario, str]:
    """True values that leave one parameter to be solved for, and its name. Defined names stay as they are."""
    given, definitions = _given(sampling, at), sampling.definitions
    printed, free = sampling.spelt(dict.fromkeys(_labels(sampling, sampling.ranges))), []
    for name in (sampling.ranges.keys() & printed.keys()) - given.keys():
        with suppress(Error):
            if sampling.ranges.keys() <= {*given, name, *definitions.unknowns([*given, name]).values()}:
                free.append(name)
    if len(free) != 1 or any(each.shape for each in given.values()):
        raise Error(
            "at= must give every parameter but the one to solve for, of "
            f"{', '.join(_labels(sampling, sampling.ranges))}: one true value or one design prior each."
        )
    truths = {name: each if isinstance(each, Law) else each.ravel() for name, each in given.items()}
    _require_whole(sampling, truths)
    return Scenario(sampling.labelled({k: plain(each) for k, each in given.items()}), truths, ()), free[0]


def confinements(sampling: Sampling, at: Any) -> dict[str, Floats | Law]:
    """The values listed for some parameters. Unlike those of a scenario, the lists are unrelated."""
    found: dict[str, Floats | Law] = {}
    for name, value in _given(sampling, at).items():
        if isinstance(value, Law):
            raise Error(
                f"The size is a supremum, so at= takes values of {name}, not a design prior. For an average over "
                "the null, use misleading_evidence."
            )
        if name in sampling.definitions.expressions and len(sampling.definitions.used_by(name)) > 1:
            found[name] = value.ravel()
        else:
            listed = scenario_of(sampling, {name: value}, every=False).truths
            for twice in listed.keys() & found.keys():
                raise Error(f"at= confines {twice} twice, the second time as {name}. Leave one out.")
            found |= listed
    return found


def _labels(sampling: Sampling, names: Collection[str]) -> list[str]:
    return list(sampling.labelled(dict.fromkeys(names, 1.0)))


def _given(sampling: Sampling, at: Any) -> dict[str, Floats | Law]:
    if not isinstance(at, Mapping | None):
        example = next(iter(_labels(sampling, sampling.ranges)), "p")
        raise Error(
            f'at= gives each parameter a true value or a design prior, as in at={{"{example}": 0.5}}.'
        )
    at, known = sampling.spelt(at or {}), [*sampling.ranges, *sampling.definitions.solvable]
    require_names(
        [name for name in at if name not in known], _labels(sampling, known), "at=", "parameter", False
    )
    ranges = dict.fromkeys(sampling.definitions.expressions, Region.everything()) | dict(sampling.ranges)
    return {name: _truth(name, value, ranges[name]) for name, value in at.items()}


def _require_whole(sampling: Sampling, truths: Mapping[str, Floats | Law]) -> None:
    for name in sampling.whole & truths.keys():
        values = truths[name]
        if not values.is_discrete if isinstance(values, Law) else np.any(values % 1):
            raise Error(
                f"The true value of {name} is outside the support: the likelihood needs a whole number."
            )


def _truth(name: str, value: Any, allowed: Region) -> Floats | Law:
    needs = f"the likelihood needs {allowed.describe(name)}"
    if isinstance(value, str | Law):
        law = as_law(value)
        if law.shape:
            raise Error(f"The design prior of {name} must be one law, not a batch.")
        if not isinstance(law, Point):
            # What the averaging never reaches does no harm: Normal(0.5, sd=0.02) may describe a probability.
            if (outside := law.prob(~allowed)) > LEAST_COMPLEMENT:
                low, high = allowed.bounds
                raise Error(
                    f"The design prior of {name} puts a probability of {outside:.3g} outside the support: "
                    f"{needs}. Write truncate(prior, {low:g}, {high:g})."
                )
            return law
        value = law.median()
    values = _numbers(value, f"at= gives {name} a number, an array of numbers, or one law as a design prior.")
    if not (inside := np.asarray(allowed.contains(values))).all():
        raise Error(f"The true value {name} = {values[~inside].flat[0]:g} is outside the support: {needs}.")
    return values


def probability(value: Any, word: str) -> float:
    return checked_probability(value, f"{word}=")
