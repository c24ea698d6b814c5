"""What a design needs to know about an experiment that is simulated one participant at a time."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exactbayes.arrays import Flags, Floats, Indices, Real
from exactbayes.data import Factor
from exactbayes.data.labels import folded
from exactbayes.inference.sampling import Sampling, Sizes, Truth
from exactbayes.laws import Law
from exactbayes.notation import Index, Name, Node
from exactbayes.records import record

if TYPE_CHECKING:
    from exactbayes.inference.experiment import Experiment


@dataclass(frozen=True)
class Roster:
    """What a design tells the experiment about its participants.

    Attributes:
        levels: The levels of the experiment's index, such as the arms of a trial.
        supplied: The columns that the design's population has, in folded case.
        is_pooled: Whether sizes count all levels together.
        truth: The experiment that makes the data, if it is another than the one that analyses them.
        named: The names that have true values. A level's effect is drawn afresh if only its parents have.
    """

    levels: tuple[str, ...] = ()
    supplied: frozenset[str] = frozenset()
    is_pooled: bool = False
    truth: Experiment | None = None
    named: frozenset[str] = frozenset()


@record
class Cohort:
    """The participants of many studies. Each array has a row for each study and a column for each place in it.

    Attributes:
        group: The level, or without levels the observed variable, that each place belongs to.
        columns: Outcomes and covariates, as the experiment codes them.
        is_present: Whether the place is filled so far.
        is_censored: Whether its outcome is only known to be larger.
        labels: The levels of each column that is an index.
    """

    group: Indices
    columns: Mapping[str, NDArray[Any]]
    is_present: Flags
    is_censored: Flags
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.group)

    def __getitem__(self, which: Any) -> Cohort:
        columns = {name: each[which] for name, each in self.columns.items()}
        return Cohort(
            self.group[which], columns, self.is_present[which], self.is_censored[which], self.labels
        )

    def sizes(self, group: int | None = None) -> Indices:
        """How many each study has so far, in one group or in all."""
        own = self.is_present if group is None else self.is_present & (self.group == group)
        return np.asarray(own.sum(axis=1))

    def having(self, columns: Mapping[str, NDArray[Any]]) -> Cohort:
        return replace(self, columns={**self.columns, **columns})

    def relabelled(self, first: Mapping[str, tuple[str, ...]]) -> Cohort:
        """With these levels of some indexes in front of its own."""
        columns, labels = {}, dict(self.labels)
        for name, known in first.items():
            codes = {folded(each): k for k, each in enumerate(known)}
            labels[name] = (*known, *(each for each in self.labels[name] if folded(each) not in codes))
            codes = {folded(each): k for k, each in enumerate(labels[name])}
            columns[name] = np.array([codes[folded(each)] for each in self.labels[name]], np.intp)[
                self.columns[name]
            ]
        return replace(self.having(columns), labels=labels)

    def followed_by(self, later: Cohort) -> Cohort:
        """The same studies with more places."""
        group, is_present, is_censored = (
            np.hstack([getattr(self, name), getattr(later, name)])
            for name in ("group", "is_present", "is_censored")
        )
        columns = {name: np.hstack([each, later.columns[name]]) for name, each in self.columns.items()}
        return Cohort(group, columns, is_present, is_censored, later.labels)


class Categories(NamedTuple):
    """A place's outcomes are the sum of the `units` of the categories that its `draws` fall in."""

    places: Indices
    """Each category's place."""
    draws: Indices
    units: dict[str, Floats]


class Participants(Sampling):
    """A sampling whose one value is a `Cohort`, which the design enrols."""

    statistics = ()
    is_quick = False

    experiment: Experiment
    """The experiment that analyses a batch of cohorts."""

    outcomes: tuple[str, ...]

    index: str | None
    """The column whose values are the levels, as rules name it."""

    needs: Mapping[str, bool]
    """The other columns that each participant must have, and whether each is one of labels."""

    listed: Mapping[str, Any]
    """Those of them whose values the experiment holds, to be taken in turn."""

    def bounds(self, sizes: Sizes) -> Sequence[tuple[Real, Real]]:
        return ()

    def laws(self, sizes: Sizes, truth: Truth) -> None:
        return None

    @abstractmethod
    def parameters_of(self, level: str) -> dict[str, str]:
        """A level's own parameters and defined names, by how they are written with the index in its place."""

    @abstractmethod
    def cohort_of(self, group: Indices, columns: Mapping[str, Floats | Factor]) -> Cohort:
        """Empty places that have these flat columns of `needs`, and no outcomes yet."""

    @abstractmethod
    def with_effects(
        self, truth: Truth, cohort: Cohort, rngs: Iterator[np.random.Generator]
    ) -> dict[str, Floats]:
        """The truth of each study, with the effect of every level and of every other group."""

    @abstractmethod
    def draw(
        self, cohort: Cohort, truth: Truth, rngs: Iterator[np.random.Generator], beyond: Floats | None = None
    ) -> dict[str, Floats]:
        """Every outcome of every place, given that it is `beyond` some value. Each draw takes the next of `rngs`."""

    @abstractmethod
    def priors_of_levels(self, truth: Truth) -> dict[str, Law]:
        """The prior of each level's effect, if `truth` has its parents and lacks it."""

    @abstractmethod
    def categories(self, places: Cohort, may_pool: bool, most: int) -> Categories | None:
        """Those of the places of one study, if there are at most so many in all. See `finite_rows`.

        Unless it `may_pool` the draws of a binomial or a multinomial, each of its values is a category.
        """

    @abstractmethod
    def log_chances(self, cohort: Cohort, truth: Truth) -> Floats:
        """The log probability of the outcomes that each place has. See `finite_rows`."""

    @abstractmethod
    def require_times(self) -> None:
        """Refuse unless the outcomes can be times to an event."""

    @abstractmethod
    def is_batched(self, cohort: Cohort) -> bool:
        """Whether studies like these are fitted together, and not one by one."""


def flattened(node: Node) -> Node:
    """The expression with each element as a plain name, which is how truths hold it."""
    return (
        Name(f"{node.name}[{node.label}]", span=node.span) if isinstance(node, Index) else node.map(flattened)
    )


def at_level(node: Node, index: str, level: str) -> Node:
    """The expression with one level wherever the index stands."""
    if isinstance(node, Index) and node.label == index:
        return Index(node.name, Name(level), span=node.span)
    return node.map(lambda child: at_level(child, index, level))
