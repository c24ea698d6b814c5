"""Seeded simulation, in blocks whose random numbers do not depend on who runs them or in what order."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.design.partition import OUTCOMES, UNDECIDED
from exactbayes.design.solver import Chances, Solver, Truths, count_of
from exactbayes.design.study import Study
from exactbayes.errors import Error, suggest
from exactbayes.inference import AnyEvent, Posterior
from exactbayes.inference.sampling import Sizes, State
from exactbayes.laws import Law
from exactbayes.progress import tracked

Source: TypeAlias = dict[str, float | Law] | Posterior
"""Where each simulated study's truth comes from."""

_MOST_REPLICATES = 10**10


@dataclass(frozen=True)
class Settings:
    """How to compute. All but `method` and `progress` matter only where simulation is used."""

    method: str | None = None
    replicates: int | None = None
    seed: int = 0
    executor: Executor | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.method not in (None, "exact", "simulation"):
            raise Error(f'method= is "exact" or "simulation", not {self.method!r}.')
        if self.replicates is not None and not _whole(self.replicates, 2, _MOST_REPLICATES):
            raise Error(f"replicates= must be a whole number from 2 to 1e10, not {self.replicates!r}.")
        if not _whole(self.seed, 0, np.inf):
            raise Error(f"seed= must be a whole number, zero or more, not {self.seed!r}.")
        if self.executor is not None and not callable(getattr(self.executor, "submit", None)):
            raise Error(
                "executor= takes a concurrent.futures.Executor; for Dask, pass client.get_executor()."
            )


def settings_of(how: Mapping[str, Any]) -> Settings:
    known = Settings.__dataclass_fields__
    for keyword in how.keys() - known.keys():
        raise Error(f"There is no option {keyword}=.{suggest(keyword, known)} True values go in at=.")
    return Settings(**{keyword: value for keyword, value in how.items() if value is not None})


def _whole(value: Any, low: float, high: float) -> bool:
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    return whole and not isinstance(value, bool) and bool(low <= value <= high)


class Start(NamedTuple):
    """The data so far, for studies that carry on from an interim look."""

    sizes: Sizes
    values: Sequence[Floats]


@dataclass(frozen=True)
class Block:
    """Some studies at one truth: the unit of work."""

    study: Study
    source: Source
    seed: tuple[int, int]
    count: int
    by_boundaries: bool = False
    start: Start | None = None
    given: AnyEvent | None = None
    """Keep only the studies whose truth lies in this event."""

    def tally(self) -> Floats:
        """How many studies had each outcome in each row."""
        study = self.study
        tally = np.zeros((len(OUTCOMES), len(study)))
        for rows in [range(len(study))] if study.sequential else [[row] for row in range(len(study))]:
            rng, truth, state, before = self._begin()
            for row in rows:
                if not len(next(iter(truth.values()))):
                    break
                after = tuple(study.sizes[:, row])
                state = study.sampling.advance(state, before, after, truth, rng)
                values = study.sampling.values(state, after)
                outcomes = (
                    study.partition.outcome(row, values[0])
                    if self.by_boundaries
                    else study.outcomes(row, values)
                )
                tally[:, row] = np.bincount(outcomes, minlength=len(OUTCOMES))
                before = after
                if tally[UNDECIDED, row] < len(outcomes):
                    going = np.flatnonzero(outcomes == UNDECIDED)
                    state = tuple(part[going] for part in state)
                    truth = {name: value[going] for name, value in truth.items()}
        return tally

    def log_bayes_factors(self) -> Floats:
        """Of each study, at the first look."""
        rng, truth, state, before = self._begin()
        sampling, after = self.study.sampling, tuple(self.study.sizes[:, 0])
        values = sampling.values(sampling.advance(state, before, after, truth, rng), after)
        return np.asarray(self.study.situation(np.zeros(self.count, dtype=np.intp), values).test.log_bf10)

    def _begin(self) -> tuple[np.random.Generator, dict[str, Floats], State | None, Sizes]:
        rng, sampling = np.random.default_rng(self.seed), self.study.sampling
        if isinstance(self.source, Posterior):
            drawn = self.source.sample(self.count, rng)
            truth = {name: np.ravel(drawn[name]) for name in sampling.ranges}
        else:
            given = (
                name for name in (*sampling.ranges, *sampling.definitions.expressions) if name in self.source
            )
            drawn = {name: _draws(self.source[name], self.count, rng) for name in given}
            truth = sampling.definitions.solved(drawn)
        if self.given:
            kept = self.given.holds(truth)
            truth = {name: value[kept] for name, value in truth.items()}
        if self.start is None:
            return rng, truth, None, (0.0,) * len(sampling.groups)
        values = [np.repeat(value, self.count, axis=0) for value in self.start.values]
        return rng, truth, sampling.resume(self.start.sizes, values, truth, rng), self.start.sizes


def _draws(value: float | Law, count: int, rng: np.random.Generator) -> Floats:
    return np.asarray(value.rvs(count, rng), dtype=float) if isinstance(value, Law) else np.full(count, value)


@dataclass
class Simulator(Solver):
    study: Study
    settings: Settings
    by_boundaries: bool = False
    """Whether to find the boundaries of the one statistic first, so that no posterior is needed for each study."""

    @property
    def replicates(self) -> int:
        """By default enough for a standard error of 0.001 where that is cheap, and fewer where it is not."""
        default = 2**18 if self.by_boundaries else 2**16 if self.study.sampling.is_quick else 2**10
        return int(self.settings.replicates or default)

    def chances(self, truths: Truths, given: AnyEvent | None = None) -> Chances:
        return self.run([source_at(truths, index) for index in range(count_of(truths))], given=given)

    def run(
        self, sources: Sequence[Source], start: Start | None = None, given: AnyEvent | None = None
    ) -> Chances:
        if self.by_boundaries:
            _ = self.study.partition
        blocks = [block for source in sources for block in self.blocks(source, start, given)]
        tallies = np.array(self.gather(Block.tally, blocks))
        tally = np.moveaxis(tallies.reshape(len(sources), -1, *tallies.shape[1:]).sum(axis=1), 0, -1)
        if (kept := tally[:, 0].sum(axis=0)).min() < 2:
            raise Error(f"Hardly any draw of the design prior has {given}. Give it more probability there.")
        values = tally / kept
        totals = values[1:].sum(axis=1) if self.study.sequential else values[1:]
        return Chances(values, "simulation", float(standard_error(totals, kept.min()).max()), int(kept.min()))

    def blocks(
        self, source: Source, start: Start | None = None, given: AnyEvent | None = None
    ) -> list[Block]:
        size, total = self.study.sampling.block(tuple(self.study.sizes.max(axis=1))), self.replicates
        return [
            Block(
                self.study,
                source,
                (int(self.settings.seed), index),
                min(size, total - done),
                self.by_boundaries,
                start,
                given,
            )
            for index, done in enumerate(range(0, total, size))
        ]

    def gather(self, work: Any, blocks: Sequence[Block]) -> list[Floats]:
        if (executor := self.settings.executor) is None:
            return list(tracked(map(work, blocks), len(blocks)))
        futures = [executor.submit(work, block) for block in blocks]
        try:
            return list(tracked((future.result() for future in futures), len(blocks)))
        except BaseException:
            for future in futures:
                future.cancel()
            raise


def source_at(truths: Truths, index: int) -> Source:
    return {name: value if isinstance(value, Law) else float(value[index]) for name, value in truths.items()}


def standard_error(chance: Floats, replicates: float) -> Floats:
    """Never zero: an outcome that was not seen may still have a chance of about one in `replicates`."""
    return np.sqrt(np.maximum(chance * (1 - chance), 1 / replicates) / replicates)
