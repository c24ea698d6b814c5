"""Seeded simulation, in blocks whose random numbers do not depend on who runs them or in what order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.design.boundary.partition import ACCEPT, OUTCOMES, REJECT
from exactbayes.design.chances import Calculation, Chances, Truths, count_of
from exactbayes.design.methods.looks import TrialChances, followed
from exactbayes.design.methods.workload import MOST_SECONDS, Workload
from exactbayes.design.study.judge import Measured
from exactbayes.design.study.study import Study
from exactbayes.design.tolerances import FARTHEST_TRUTH, PLACES_AT_ONCE
from exactbayes.design.trials.enrolment import Enrolment, Start, Streams
from exactbayes.errors import Error, suggest
from exactbayes.inference import AnyEvent, Posterior
from exactbayes.inference.cohort import Cohort, Participants
from exactbayes.inference.sampling import State
from exactbayes.laws import Law
from exactbayes.progress import tracked

TruthSource: TypeAlias = dict[str, float | Law] | Posterior
"""Where each simulated study's truth comes from."""

_MOST_REPLICATES = 10**10
_OPTIONS = ("method", "replicates", "seed", "executor", "progress")
_PILOTED_TRUTHS, _LEAST_IF_SCREENED, _MANY_PARTICIPANTS = 3, 250, 10**4


@dataclass(frozen=True)
class Settings:
    """How to compute. All but `method` and `progress` matter only where simulation is used."""

    method: str | None = None
    replicates: int | None = None
    seed: int = 0
    executor: Executor | None = None
    progress: bool | None = None
    workload: Workload = field(default_factory=Workload)
    is_limited: bool = False
    """Whether a long simulation is refused. It is unless the user chose the replicates or an executor."""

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


def settings_of(how: Mapping[str, Any], workload: Workload) -> Settings:
    for keyword in how.keys() - set(_OPTIONS):
        raise Error(f"There is no option {keyword}=.{suggest(keyword, _OPTIONS)} True values go in at=.")
    given = {keyword: value for keyword, value in how.items() if value is not None}
    return Settings(
        **given, workload=workload, is_limited=given.keys().isdisjoint(("replicates", "executor"))
    )


def _whole(value: Any, low: float, high: float) -> bool:
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    return whole and not isinstance(value, bool) and bool(low <= value <= high)


class _Statistics:
    """Studies that are no more than their sufficient statistics."""

    def __init__(
        self,
        study: Study,
        truth: dict[str, Floats],
        count: int,
        rng: np.random.Generator,
        start: Start | None,
    ) -> None:
        self.study, self.truth, self.rng = study, truth, rng
        self.state: State | None = None
        self.sizes = start.sizes if start else (0.0,) * len(study.sampling.groups)
        if start:
            values = [np.repeat(value, count, axis=0) for value in start.values]
            self.state = study.sampling.resume(start.sizes, values, truth, rng)

    def advance(self, row: int, is_open: Flags) -> Sequence[Floats]:
        sampling, before, self.sizes = self.study.sampling, self.sizes, tuple(self.study.sizes[:, row])
        self.state = sampling.advance(self.state, before, self.sizes, self.truth, self.rng)
        return sampling.values(self.state, self.sizes)

    def keep(self, which: Indices) -> None:
        self.state = tuple(part[which] for part in self.state or ())
        self.truth = {name: value[which] for name, value in self.truth.items()}


@dataclass(frozen=True)
class SimulationBlock:
    """Some studies at one truth: the unit of work."""

    study: Study
    source: TruthSource
    seed: tuple[int, int]
    count: int
    by_boundaries: bool = False
    start: Start | None = None
    given: AnyEvent | None = None
    """Keep only the studies whose truth lies in this event."""
    measured: Measured | None = None
    """Only pilots share this: a result must not depend on which blocks came before."""

    def tally(self) -> Floats:
        """How many studies had each outcome in each row."""
        study, found = self.study, []
        measured = {} if self.measured is None else self.measured
        judge = self._by_boundaries if self.by_boundaries else partial(study.outcomes, measured=measured)
        for rows in [range(len(study))] if study.sequential else [[row] for row in range(len(study))]:
            for studies, count in self._begin(rows):
                in_null = study.plan.in_null(studies.truth, count)
                record = followed(study, studies, rows, count, judge)
                found.append(record.tally(rows, len(study), record.is_false(in_null)))
        return np.asarray(sum(found))

    @property
    def is_possible(self) -> bool:
        """Whether the model can make data at this truth, of sizes that floats hold."""
        try:
            studies, count = next(self._begin([last := len(self.study) - 1]))
            values = studies.advance(last, np.ones((count, len(self.study.plan.groups)), bool))
        except Error:
            return False
        sizes = np.abs(np.concatenate([np.ravel(each) for own in values for each in _columns(own)]))
        return bool(np.all((sizes == 0) | ((sizes > 1 / FARTHEST_TRUTH) & (sizes < FARTHEST_TRUTH))))

    def _by_boundaries(self, row: int, values: Sequence[Floats], _: Flags) -> Indices:
        return np.asarray(self.study.partition.outcome(row, values[0]))[None]

    def log_bayes_factors(self) -> Floats:
        """Of each study, at the first look."""
        study, found = self.study, []
        for studies, count in self._begin([0]):
            values = studies.advance(0, study.plan.enrolling(np.ones((1, count), bool)))
            for part in study.parts_of(values):
                found.append(
                    np.ravel(study.situation(0 * part, [each[part] for each in values]).test.log_bf10)
                )
        return np.concatenate(found)

    def _begin(self, rows: Sequence[int]) -> Iterator[tuple[Enrolment | _Statistics, int]]:
        """The studies and their count, a few at a time if they would fill the memory."""
        rng, sampling, count = np.random.default_rng(self.seed), self.study.sampling, self.count
        if isinstance(self.source, Posterior):
            truth = sampling.truths_in(self.source.sample(count, rng), count)
        else:
            given = (
                name for name in (*sampling.ranges, *sampling.definitions.expressions) if name in self.source
            )
            truth = sampling.definitions.solved(
                {name: _draws(self.source[name], count, rng) for name in given}
            )
        if self.given:
            kept = self.given.holds(truth)
            truth, count = {name: value[kept] for name, value in truth.items()}, int(kept.sum())
        if not (isinstance(sampling, Participants) and count):
            yield _Statistics(self.study, truth, count, rng, self.start), count
            return
        streams, places = Streams(self.seed), int(self.study.sizes.sum(axis=0).max())
        for own in np.array_split(np.arange(count), min(1 + count * places // PLACES_AT_ONCE, count)):
            some = {name: each[own] for name, each in truth.items()}
            yield Enrolment(self.study, rows, streams, some, len(own), self.start), len(own)


def _columns(value: Any) -> Iterable[Floats]:
    return value.columns.values() if isinstance(value, Cohort) else [value]


def _draws(value: float | Law, count: int, rng: np.random.Generator) -> Floats:
    return np.asarray(value.rvs(count, rng), dtype=float) if isinstance(value, Law) else np.full(count, value)


@dataclass
class Simulator(Calculation):
    study: Study
    settings: Settings
    by_boundaries: bool = False
    """Whether to find the boundaries of the one statistic first, so that no posterior is needed for each study."""

    @property
    def replicates(self) -> int:
        """By default enough for a standard error of 0.001 where that is cheap, and of 0.005 where it is not."""
        default = 2**18 if self.by_boundaries else 2**16 if self.study.sampling.is_quick else 10_000
        return int(self.settings.replicates or default)

    def chances(self, truths: Truths, given: AnyEvent | None = None) -> Chances:
        return self.run([source_at(truths, index) for index in range(count_of(truths))], given=given)

    def run(
        self, sources: Sequence[TruthSource], start: Start | None = None, given: AnyEvent | None = None
    ) -> Chances:
        if self.by_boundaries:
            _ = self.study.partition
        if isinstance(self.study.sampling, Participants):
            _ = self.study.plan.covariates
        blocks = [block for source in sources for block in self.blocks(source, start, given)]
        tallies = np.array(self.gather(SimulationBlock.tally, blocks))
        tally = np.moveaxis(tallies.reshape(len(sources), -1, *tallies.shape[1:]).sum(axis=1), 0, -1)
        if (kept := tally[: len(OUTCOMES), 0].sum(axis=0)).min() < 2:
            raise Error(f"Hardly any draw of the design prior has {given}. Give it more probability there.")
        values = tally / kept
        decisions = np.concatenate(
            [values[REJECT : ACCEPT + 1], TrialChances(self.study.plan, values).decisions]
        )
        totals = decisions.sum(axis=1) if self.study.sequential else decisions
        return Chances(values, "simulation", float(standard_error(totals, kept.min()).max()), int(kept.min()))

    def blocks(
        self, source: TruthSource, start: Start | None = None, given: AnyEvent | None = None
    ) -> list[SimulationBlock]:
        size, total = self.study.sampling.block(tuple(self.study.sizes.max(axis=1))), self.replicates
        return [
            SimulationBlock(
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

    def _require_timely(self, work: Any, blocks: Sequence[SimulationBlock]) -> None:
        firsts = [each for each in blocks if not each.seed[1]]
        firsts = firsts[:: -(-len(firsts) // _PILOTED_TRUTHS)]
        workload, studies = self.settings.workload, sum(each.count for each in blocks)

        measured: Measured = {}

        def pilot(count: int) -> bool:
            for block in firsts:
                for done in range(0, count, block.count):
                    work(replace(block, count=min(count - done, block.count), measured=measured))
            # The first few are all fitted in full, to measure a stand-in.
            return count >= _LEAST_IF_SCREENED or not any(measured.values())

        if workload.is_too_long(pilot, studies, len(firsts)):
            size, seconds = self.study.sizes.sum(axis=0).max(), workload.seconds(studies)
            cause = f"has {size:,.0f} observations" if size > _MANY_PARTICIPANTS else "needs a fit of its own"
            fewer = max(2, float(f"{self.replicates * MOST_SECONDS / seconds / 2:.1g}"))
            raise Error(
                f"This would take about {float(f'{seconds / 60:.2g}'):,.0f} minutes: each simulated study {cause}, and "
                f"takes {workload.each:.2g} s. Give replicates=, such as {fewer:.0f} for about five minutes, or an "
                "executor=. With either there is no limit on the time."
            )

    def gather(self, work: Any, blocks: Sequence[SimulationBlock]) -> list[Floats]:
        if self.settings.is_limited and not self.by_boundaries:
            self._require_timely(work, blocks)
        if (executor := self.settings.executor) is None:
            return list(tracked(map(work, blocks), len(blocks)))
        futures = [executor.submit(work, block) for block in blocks]
        try:
            return list(tracked((future.result() for future in futures), len(blocks)))
        except BaseException:
            for future in futures:
                future.cancel()
            raise


def source_at(truths: Truths, index: int) -> TruthSource:
    return {name: value if isinstance(value, Law) else float(value[index]) for name, value in truths.items()}


def standard_error(chance: Any, replicates: float) -> Floats:
    """Never zero: an outcome that was not seen may still have a chance of about one in `replicates`."""
    return np.asarray(np.sqrt(np.maximum(chance * (1 - chance), 1 / replicates) / replicates))
