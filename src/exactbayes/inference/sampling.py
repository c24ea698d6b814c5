"""What study design needs to know about an experiment: which data it could give, and how likely they are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.inference.definitions import Definitions

if TYPE_CHECKING:
    from exactbayes.engine.rule import Rule
    from exactbayes.inference.cohort import Cohort, Participants
    from exactbayes.inference.posterior import Posterior
    from exactbayes.laws import Law, Region
    from exactbayes.notation import Node

Sizes: TypeAlias = tuple[Real, ...]
"""The number of observations in each group, in the order of `Sampling.groups`."""

Truth: TypeAlias = Mapping[str, Real]
"""A true value for each parameter."""

State: TypeAlias = tuple[Floats, ...]
"""What simulated studies have seen so far. The first axis of each array runs over the studies."""

POOLS: dict[str, np.ufunc] = {"sum": np.add, "max": np.maximum, "min": np.minimum}


@dataclass(frozen=True)
class Statistic:
    """One scalar of the sufficient statistic.

    `pools` says how its values on two batches of data combine. Its increment between two looks then has the law
    of the statistic of the new observations alone. It is None where the values do not combine, as for t.
    """

    name: str
    counts: bool = False
    pools: Literal["sum", "max", "min"] | None = None
    group: int = 0
    """The place in `Sampling.groups` of the group that it comes from."""


class Believed(NamedTuple):
    """One case of a posterior, with its probability: a rule, the same on Sobol points, and the truths at nodes."""

    weight: float
    rule: Rule
    sampled: Callable[[], Rule]
    truths: Callable[[Floats], dict[str, Floats]]


class Sampling(ABC):
    """The data of an experiment before they are seen.

    Sizes, true values and values of statistics may all be arrays, which broadcast against each other. Every
    implementation pickles, so that simulations can run elsewhere.
    """

    groups: tuple[str, ...]
    """The groups that `n` counts."""

    statistics: tuple[Statistic, ...]
    """The sufficient statistics; empty where nothing short of the raw data is sufficient."""

    ranges: Mapping[str, Region]
    """The parameters that need a true value, each with the values that the likelihood allows."""

    definitions = Definitions({}, {})
    """The names that the model defines."""

    elements: tuple[str, ...] = ()
    """Each level's parameters, such as p[control], whether they are given true values or are drawn."""

    shares: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    """The elements of each parameter that is a vector of shares, which add up to 1."""

    whole: frozenset[str] = frozenset()
    """The parameters that take only whole values."""

    smallest_size: int = 1
    """The fewest observations in a group that give the statistics."""

    is_quick: bool = True
    """Whether `posterior` takes microseconds for each value, or fits them one by one."""

    depends_on_size: bool = False
    """Whether each size has its own experiment, which `Experiment.at_sizes` gives."""

    has_costly_curves: bool = False
    """Whether simulation is far cheaper than tracing a curved boundary between two statistics."""

    @abstractmethod
    def posterior(self, sizes: Sizes, values: Sequence[Any]) -> Posterior:
        """The batch of posteriors at these values of the statistics, which reach far into the tails."""

    @abstractmethod
    def bounds(self, sizes: Sizes) -> Sequence[tuple[Real, Real]]:
        """The least and the greatest value of each statistic, whatever the truth."""

    @abstractmethod
    def laws(self, sizes: Sizes, truth: Truth) -> Sequence[Law] | None:
        """The law of each statistic, if they are known and independent. Otherwise designs are simulated."""

    @abstractmethod
    def observe(self, **data: Any) -> tuple[Sizes, Sequence[Any]]:
        """The sizes and the statistics of real data, given as to the analysis."""

    def spelt(self, at: Mapping[str, Any]) -> dict[str, Any]:
        """A user's true values under the names that `ranges` and `definitions` have."""
        return dict(at)

    def labelled(self, truths: Mapping[str, Any]) -> dict[str, Any]:
        """The inverse of `spelt`: true values under the names that are printed."""
        return dict(truths)

    def truths_in(self, draws: Mapping[str, Any], count: int) -> dict[str, Floats]:
        """So many draws from a posterior, as true values."""
        return {name: np.ravel(draws[name]) for name in self.ranges}

    def predictive(self, sizes: Sizes, truth: Mapping[str, Real | Law]) -> Sequence[Law] | None:
        """`laws` under design priors, where that is a closed form. Otherwise `laws` is averaged numerically."""
        return None

    def marginals(self, posterior: Posterior) -> Mapping[str, Law] | None:
        """The posterior law of each parameter, if they are independent."""
        return {name: posterior[name] for name in self.ranges} if len(self.ranges) == 1 else None

    def believed(self, posterior: Posterior) -> list[Believed]:
        """A batch of one posterior as rules, if it has any. They may leave out one effect a level.

        That effect's law is then the one of `priors_of_levels`, given its own level's data.
        """
        return []

    @property
    def finite_rows(self) -> Participants | None:
        """The same experiment one participant at a time, if the outcomes take finitely many values.

        Participants are then independent given the levels' effects, and any `statistics` are sums over them.
        """
        return None

    def statistics_of(self, cohort: Cohort) -> Floats:
        """What each place of one study of `finite_rows` adds to the statistics, with a row for each statistic."""
        return np.empty((0, cohort.group.shape[1]))

    def block(self, sizes: Sizes) -> int:
        """How many studies to simulate at once."""
        return 2**15

    def advance(
        self, state: State | None, before: Sizes, after: Sizes, truth: Truth, rng: np.random.Generator
    ) -> State:
        """Simulate more observations in each study. Each true value is an array with one entry a study.

        At the first look `state` is None and `before` is zeros. The default serves statistics that pool.
        """
        laws = self.laws(tuple(new - old for new, old in zip(after, before, strict=True)), truth)
        assert laws is not None
        studies = len(np.atleast_1d(next(iter(truth.values()))))
        fresh = tuple(np.asarray(law.rvs(studies, rng), dtype=float) for law in laws)
        if state is None:
            return fresh
        pairs = zip(self.statistics, state, fresh, strict=True)
        return tuple(POOLS[str(statistic.pools)](old, new) for statistic, old, new in pairs)

    def values(self, state: State, sizes: Sizes) -> Sequence[Floats]:
        """The statistics of simulated studies, as `posterior` takes them."""
        return state

    def resume(self, sizes: Sizes, values: Sequence[Floats], truth: Truth, rng: np.random.Generator) -> State:
        """A state for each study, drawn given that its statistics are `values` and its parameters `truth`."""
        return tuple(values)

    def literal(self, statistics: Sequence[Node] = ()) -> Sampling:
        """The same experiment simulated from raw data, whose posteriors also know these other statistics."""
        return self

    def determines(self, statistic: Node) -> bool:
        """Whether the posteriors know this statistic of the data, which a rule uses."""
        return True
