"""Many data sets at once, where the posterior is a closed form in their sums, as for a normal with both unknown.

The sums stand in the terms as symbols whose values are arrays, so the collapses treat a data set as they would a
point of quadrature.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Hypothesis, Posterior, PosteriorBatch, Weight
from exactbayes.laws import Law
from exactbayes.models.binding import Batch, Data
from exactbayes.models.general.posterior import GeneralPosterior
from exactbayes.models.general.problem import NotInBatch, Problem, problem_of, root_of
from exactbayes.models.general.terms import ONE_ROW, Term
from exactbayes.models.graph import Graph
from exactbayes.models.symbolic import ONE, Expr, Quantity
from exactbayes.notation import Node
from exactbayes.numerics.logs import quiet

if TYPE_CHECKING:
    from exactbayes.models.model import Model


@quiet
def closed_together(model: Model, data: Data) -> Posterior | None:
    """The posteriors of a batch of data sets, if they are a closed form in the sums."""
    with suppress(NotInBatch, Error):
        return BatchedPosterior(model, data)
    return None


def terms_of_sums(
    batches: Sequence[Batch], shape: tuple[int, ...]
) -> tuple[list[Term], list[Term], dict[str, Floats]]:
    """The terms and conditions of the likelihood in symbols for the sums, and the sums as flat arrays."""
    terms, conditions, sums = list[Term](), list[Term](), dict[str, Floats]()

    def symbol_for(value: Any) -> Expr:
        sums[name := f"sum {len(sums)}"] = np.broadcast_to(value, shape).astype(float).ravel()
        return Quantity(name)

    for batch in batches:
        terms += [Term(log, ONE_ROW, batch.variable.name) for log in _logs(batch, symbol_for)]
        conditions += [Term(each, ONE_ROW, batch.variable.name) for each in batch.likelihood.on_parameters]
    return terms, conditions, sums


def _logs(batch: Batch, symbol_for: Any) -> Iterator[Expr]:
    if (split := batch.split) is None or batch.likelihood.edges:
        raise NotInBatch
    for function, numbers in split.linear.items():
        totals = [(number, batch.total(each)) for each, number in numbers.items()]
        total = symbol_for(batch.weight * sum(number * each for number, each in totals if each is not None))
        yield from (total * part for part in sp.Add.make_args(function))
    for weight, coefficients in split.squares:
        root = np.sqrt(batch.weight / np.maximum(batch.n, 1))
        yield (
            weight
            * sp.Add(*(symbol_for(root * batch.total(s)) * each for s, each in coefficients.items())) ** 2
        )
        statistics = [each for each in coefficients if each is not ONE]
        scatter = [batch.centred(a, b) for a in statistics for b in statistics]
        if len(statistics) > 1 and (batch.rows is not None or any(each is None for each in scatter)):
            # The rows themselves lose fewer digits than their sums of products.
            raise NotInBatch
        if scatter and scatter[0] is not None:
            matrix = np.stack(np.broadcast_arrays(*scatter), axis=-1)
            roots = root_of(batch.weight * matrix.reshape(*matrix.shape[:-1], len(statistics), -1))
            for column in np.moveaxis(roots, (-1, -2), (0, 1)):
                pairs = zip(column, statistics, strict=True)
                yield weight * sp.Add(*(symbol_for(each) * coefficients[s] for each, s in pairs)) ** 2


class BatchedPosterior(GeneralPosterior):
    """What is not a closed form for all of the data sets at once is found for each on its own."""

    def __init__(self, model: Model, data: Data) -> None:
        self.shape = data.shape
        if np.prod(self.shape) < 2:
            raise NotInBatch
        super().__init__(model, data)

    def _problem_of(self, graph: Graph, data: Data) -> Problem:
        prior = problem_of(graph, Data())
        if not all(each.is_scalar and not each.has_atoms for each in prior.unknowns.values()):
            raise NotInBatch
        terms, conditions, sums = terms_of_sums(data.batches, self.shape)
        return replace(
            prior, terms=(*prior.terms, *terms), conditions=(*prior.conditions, *conditions), fixed=sums
        )

    @cached_property
    def members(self) -> tuple[Posterior, ...]:
        """The posterior of each data set, in a flat list."""
        flat = replace(self.bound, batches=tuple(map(self._flat, self.bound.batches)), used=())
        return tuple(self.model.posterior_of(flat.pick(k)) for k in range(int(np.prod(self.shape))))

    def _flat(self, batch: Batch) -> Batch:
        return replace(batch, sums=batch.sums.map(lambda value: np.broadcast_to(value, self.shape).ravel()))

    def _shaped(self, values: Any) -> Any:
        return np.broadcast_to(values, int(np.prod(self.shape))).reshape(self.shape)

    def log_marginal(self) -> tuple[Any, Any]:
        return self._shaped(self.solution.log_evidence), self.error

    def law_of(self, expression: Node) -> Law:
        try:
            law = super().law_of(expression)
        except NotInBatch:
            law = PosteriorBatch(self.members).law_of(expression)
        size = int(np.prod(self.shape))
        return law if law.shape == self.shape else law.take((size,), np.arange(size).reshape(self.shape))

    def _log_prob(self, event: AnyEvent) -> Weight:
        if len(event.events) == 1:
            return super()._log_prob(event)
        logs = PosteriorBatch(self.members).log_prob_of(event)
        return Weight(self._shaped(logs), 1e-6, "quadrature")

    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        if hypothesis.prior is None:
            return super().log_weight(hypothesis)
        try:
            weight = super().log_weight(hypothesis)
        except NotInBatch:
            weight = PosteriorBatch(self.members).log_weight(hypothesis)
        return weight._replace(log=self._shaped(weight.log), error=float(np.max(weight.error)))

    def sample(self, size: int = 1000, rng: Any = None) -> dict[str, Any]:
        draws = PosteriorBatch(self.members).sample(size, rng)
        return {name: each.reshape(-1, *self.shape) for name, each in draws.items()}
