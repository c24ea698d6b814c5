"""A written model's posterior as the checks take it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes import notation
from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.inference.checks.rows import Observations, Predictions, RowModel
from exactbayes.laws import Law
from exactbayes.models.binding import Batch
from exactbayes.models.checks.deletion import Deletion
from exactbayes.models.checks.rows import at_rows, distinct, order_of, scored, with_rows
from exactbayes.models.graph.statements import unindexed
from exactbayes.models.posterior import ModelPosterior
from exactbayes.models.predictive.statistic import parsed
from exactbayes.models.symbolic import evaluate
from exactbayes.notation import Node
from exactbayes.numerics.logs import quiet
from exactbayes.results import DataUsed

_CELLS_AT_ONCE, _DRAWS_AT_ONCE = 1 << 17, 10_000


class ModelRows(RowModel):
    """Equal rows are left out once."""

    def __init__(self, posterior: ModelPosterior, used: Sequence[DataUsed]) -> None:
        self.posterior, self.graph, self.data = posterior, posterior.graph, used
        self._deletion = Deletion(posterior, with_rows(posterior))
        self._batches = scored(self._deletion.data)
        self._orders = {name: order_of(batches) for name, batches in self._batches.items()}
        self.observations = {
            name: Observations(
                self._joined(name, [each.column(each.variable.symbol) for each in batches]),
                self._joined(
                    name, [np.full(b.n, b.variable.is_discrete or bool(b.censoring)) for b in batches]
                ),
            )
            for name, batches in self._batches.items()
        }

    def _joined(self, name: str, by_batch: Sequence[Any]) -> Any:
        return np.concatenate(by_batch)[self._orders[name]]

    @cached_property
    def _kinds(self) -> dict[Batch, tuple[Any, Any]]:
        return {batch: distinct(batch) for batches in self._batches.values() for batch in batches}

    def _by_row(self, by_kind: dict[Batch, Floats]) -> Floats:
        spread = {batch: by_kind[batch][kinds] for batch, (_, kinds) in self._kinds.items()}
        return np.concatenate(
            [self._joined(name, [spread[b] for b in own]) for name, own in self._batches.items()]
        )

    @cached_property
    def _ratios(self) -> dict[Batch, tuple[Floats, Floats]]:
        return {batch: self._deletion.log_ratios(batch, rows) for batch, (rows, _) in self._kinds.items()}

    def left_out(self) -> Predictions:
        logs, errors = (
            self._by_row({batch: each[k] for batch, each in self._ratios.items()}) for k in (0, 1)
        )
        return Predictions(-logs, errors, self._deletion.method)

    @quiet
    def pit(self) -> Floats:
        found = {}
        for batch, (rows, _) in self._kinds.items():
            if batch.censoring or batch.variable.is_vector:
                found[batch] = np.full(len(rows), np.nan)
                continue
            without, variable = self._ratios[batch][0], batch.variable
            masses, values = (
                np.exp(-without) if variable.is_discrete else 0.0,
                batch.column(variable.symbol)[rows],
            )
            # At an end of the range, as every Bernoulli outcome is, the tail is known already.
            at_most = np.where(values >= variable.span[1], 1.0, masses)
            inside = (values > variable.span[0]) & (values < variable.span[1])
            at_most[inside] = np.exp(
                self._deletion.log_ratios(batch, rows[inside], without[inside])[0] - without[inside]
            )
            found[batch] = np.clip(at_most - masses / 2, 0, 1)
        return self._by_row(found)

    @quiet
    def log_likelihoods(self, size: int, seed: int) -> dict[str, Floats]:
        draws = self.posterior.sample(size, seed)

        def logs(batch: Batch) -> Floats:
            at = at_rows(batch, draws, self.graph)
            return np.broadcast_to(evaluate(batch.likelihood.gated, at), (batch.n, size))

        return {name: self._joined(name, list(map(logs, own))).T for name, own in self._batches.items()}

    def columns(self, name: str) -> dict[str, Floats]:
        batches = self._batches[name]
        if batches[0].variable.is_vector:
            raise Error(f"{name} is a list of counts, which has no replicates here. Use loo().")
        if any(each.censoring for each in batches):
            raise Error(f"{name} is censored in some rows, and its replicates would not be. Use loo().")
        return {
            key: self._joined(name, [(b.rows or {})[key] for b in batches]) for key in batches[0].rows or ()
        }

    def parsed(self, statistic: str) -> Node:
        return unindexed(parsed(self.graph, statistic))

    def exact_law(self, statistic: str, names: Sequence[str]) -> Law | None:
        """By the algebra, where the rows are alike and it has the statistic's law."""
        if any(each.variable.columns or each.groups for name in names for each in self._batches[name]):
            return None
        sizes = {name: len(self.observations[name].values) for name in names}
        if notation.names(self.parsed(statistic)).keys().isdisjoint(self.graph.covariates):
            return self.posterior.predict(statistic, sizes if len(sizes) > 1 else sizes[names[0]])
        return None

    def replicates(
        self, names: Sequence[str], count: int, rng: np.random.Generator
    ) -> Iterator[dict[str, Floats]]:
        step = max(_CELLS_AT_ONCE // sum(len(self.observations[name].values) for name in names), 8)

        def drawn(batch: Batch, draws: dict[str, Any], size: int) -> Any:
            return batch.variable.draw(at_rows(batch, draws, self.graph), (batch.n, size), rng)

        for done in range(0, count, _DRAWS_AT_ONCE):
            draws = self.posterior.sample(size := min(_DRAWS_AT_ONCE, count - done), rng)
            for start in range(0, size, step):
                some, width = (
                    {name: each[start : start + step] for name, each in draws.items()},
                    min(step, size - start),
                )
                yield {
                    name: self._joined(name, [drawn(b, some, width) for b in self._batches[name]])
                    for name in names
                }
