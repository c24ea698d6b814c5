"""The evidence of the data without one row, over that of all: Z₋ᵢ/Z = E[1/p(yᵢ | θ)] under the posterior.

The mean is read from the posterior's rule. A group's effect is integrated again without the row, at each node.
Where the rule's own error is too large, it is refined, and then the model is fitted afresh without that row.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.accuracy import JOINT_TOLERANCE, LUCK, STANDARD_ERROR
from exactbayes.errors import Error
from exactbayes.models.binding import Batch, Data
from exactbayes.models.checks.rows import taken, without
from exactbayes.models.general import GeneralPosterior
from exactbayes.models.general.block import Block
from exactbayes.models.general.density import OuterDensity
from exactbayes.models.general.plan import collapses_of
from exactbayes.models.general.problem import problem_of
from exactbayes.models.general.terms import Rows, Term, size_of
from exactbayes.models.graph import Censoring
from exactbayes.models.posterior import ModelPosterior
from exactbayes.models.symbolic import Values
from exactbayes.numerics.logs import quiet
from exactbayes.progress import count_posteriors
from exactbayes.results import Method, least_exact

# A fit with closed forms in it is repeated this often in about the time that a rule over all its parameters takes.
_FEW_FITS = 64
_MOST_FITS = {"closed form": 50_000, "enumeration": 5000, "quadrature": 5000, "quasi-Monte Carlo": 500}
_MOST_RULES = 3
_CELLS_AT_ONCE = 1 << 16


class Deletion:
    """`method` is the least exact of those that its answers have used so far."""

    def __init__(self, posterior: ModelPosterior, data: Data) -> None:
        self.posterior, self.graph, self.data = posterior, posterior.graph, data
        self.method: Method = posterior.method
        self.has_group_covariates = any(each.covariates for each in self.graph.parameters.values())

    @quiet
    def log_ratios(self, batch: Batch, rows: Indices, censoring: Censoring = None) -> tuple[Floats, Floats]:
        """For each of the rows, the log ratio and its error. With `censoring` the row stays, as a bound."""
        logs, errors = np.full(len(rows), np.nan), np.full(len(rows), np.inf)
        left, movable = np.arange(len(rows)), _moves_support(batch)[rows]
        if (block := self._block(batch, np.sum(~movable))) and block.outer:
            self.method, left = least_exact(self.method, block.method), left[~movable]
            for rule in islice(block.outer.rule.refinements(), _MOST_RULES):
                found = map(rule.log_mean, self._at_nodes(block, block.outer.values(rule.points), batch, rows[left], censoring))
                logs[left], errors[left] = map(np.concatenate, zip(*found, strict=True))
                aim = STANDARD_ERROR if rule.is_sampled else JOINT_TOLERANCE
                left = left[~((errors[left] <= aim) & np.isfinite(logs[left]))]
                # A finer rule costs as much as a few fits.
                if len(left) < 2:
                    break
            errors = errors * LUCK if rule.is_sampled else errors + block.error
            left = np.union1d(left, np.flatnonzero(movable))
        if len(left) > _MOST_FITS[self.posterior.method]:
            raise Error(
                f"Leaving out each of {len(left):,} rows of {batch.variable.name} needs a fit of its own, which is past "
                f"the limit of {_MOST_FITS[self.posterior.method]:,} for this model. Check a sample of the rows."
            )
        for k in left:
            logs[k], errors[k] = self._afresh(batch, int(rows[k]), censoring)
        return logs, errors

    def _block(self, batch: Batch, count: int) -> Block | None:
        """A solved block that holds all of the rows' parameters, with none integrated out but one grouping's."""
        if not count:
            return None
        if block := self._block_of(self.posterior, batch):
            return block
        is_quick = count <= _FEW_FITS and self.posterior.method != "quasi-Monte Carlo"
        return None if is_quick else self._block_of(self._without_closed_forms, batch)

    @cached_property
    def _without_closed_forms(self) -> GeneralPosterior | None:
        with suppress(Error):
            return GeneralPosterior(self.posterior.model, self.data, forced=True)
        return None

    def _block_of(self, posterior: ModelPosterior | None, batch: Batch) -> Block | None:
        for part in posterior.solution.parts if isinstance(posterior, GeneralPosterior) else ():
            # An enumeration has no rim to show what it left out.
            if isinstance(part, Block) and part.outer and part.outer.method != "enumeration":
                inner = {each.variable.index for collapse in part.collapses for each in collapse.unknowns}
                described = {each.index for each in self.graph.parameters.values() if each.covariates}
                is_local = not inner or (len(inner) == 1 and None not in inner and described <= inner)
                if is_local and batch.likelihood.parameters <= part.problem.unknowns.keys():
                    return part
        return None

    def _at_nodes(
        self, block: Block, values: Values, batch: Batch, rows: Indices, censoring: Censoring
    ) -> Iterator[Floats]:
        """The log ratio given the outer parameters, for some rows at a time, with the nodes along the last axis."""
        count = size_of(values)
        inner = [each for collapse in block.collapses for each in collapse.unknowns]
        if any(each.name in batch.likelihood.parameters for each in inner):
            yield self._within_groups(block, str(inner[0].variable.index), values, batch, rows, censoring)
            return
        codes = {name: batch.groups[each.index] for name, each in self.graph.parameters.items() if each.index in batch.groups}
        every = Rows(np.ones(batch.n), batch.rows or {}, codes)

        def log_likelihood(log: object, own: Rows) -> Floats:
            function = Term(log, own, batch.variable.name).function
            logs = function(function.all_bound(values, count)) * function.weights[:, None]
            return np.broadcast_to(logs, (len(own), count))

        for start in range(0, len(rows), step := max(_CELLS_AT_ONCE // count, 16)):
            own = every.take(rows[start : start + step])
            logs = -log_likelihood(batch.likelihood.log, own)
            yield logs + log_likelihood(batch.variable.likelihood(censoring).gated, own) if censoring else logs

    def _within_groups(
        self, block: Block, index: str, values: Values, batch: Batch, rows: Indices, censoring: Censoring
    ) -> Floats:
        logs, codes = np.empty((len(rows), size_of(values))), batch.groups[index]
        for group in np.unique(codes[rows]):
            parts = {
                each: taken(each, own)
                for each in self.data.batches
                if index in each.groups and (own := each.groups[index] == group).any()
            }
            for part in parts.values():
                part.groups[index] = np.zeros(part.n, np.intp)
            levels = self.data.levels | {index: self.data.levels[index][group : group + 1]}
            data = Data(tuple(parts.values()), levels=levels)
            whole = self._log_group(block, data, values)
            for k in np.flatnonzero(codes[rows] == group):
                row = int(np.sum(codes[: rows[k]] == group))
                less = without(data, parts[batch], row, censoring, self.has_group_covariates)
                logs[k] = self._log_group(block, less, values) - whole
        return logs

    def _log_group(self, block: Block, data: Data, values: Values) -> Floats:
        """The log likelihood of one group's rows, with its effects integrated out."""
        problem = problem_of(self.graph, data)
        names = {each.name for collapse in block.collapses for each in collapse.unknowns}
        terms = [term for term in problem.terms if term.owner in names or term.owner in self.graph.observed]
        conditions = tuple(each for each in problem.conditions if each.parameters & names)
        unknowns = {name: each for name, each in problem.unknowns.items() if name in names}
        problem = replace(problem, unknowns=unknowns, terms=tuple(terms), conditions=conditions)
        collapses = collapses_of(problem, forced=False)
        if {each.name for collapse in collapses for each in collapse.unknowns} != names:
            return np.full(size_of(values), np.nan)
        rest = [term for term in terms if not any(term in each.terms for each in collapses)]
        return OuterDensity(problem, block.free, rest, collapses).unchecked(values)

    def _afresh(self, batch: Batch, row: int, censoring: Censoring) -> tuple[float, float]:
        count_posteriors(1)
        data = without(self.data, batch, row, censoring, self.has_group_covariates)
        try:
            fitted = self.posterior.model.posterior_of(data, self.posterior.forced)
        except Error as refusal:
            name = batch.variable.symbol.name
            raise Error(
                f"The row with {name} = {(batch.rows or {})[name][row]:.6g} cannot be predicted from the others. "
                f"Without it: {refusal}"
            ) from None
        assert isinstance(fitted, ModelPosterior)
        self.method = least_exact(self.method, fitted.method)
        (log, error), (whole, its_error) = fitted.log_marginal(), self._log_marginal
        return log - whole, error + its_error

    @cached_property
    def _log_marginal(self) -> tuple[float, float]:
        posterior = self.posterior
        if self.data is not posterior.bound:
            # Sums alone may lack a constant of the likelihood.
            posterior = posterior.model.posterior_of(self.data, posterior.forced)  # type: ignore[assignment]
        return posterior.log_marginal()


def _moves_support(batch: Batch) -> np.ndarray:
    """The rows without which the posterior may reach values that the rule has no nodes at."""
    likelihood, values = batch.likelihood, (batch.rows or {})[batch.variable.symbol.name]
    if likelihood.entangled or (likelihood.edges and batch.groups) or (batch.censoring and batch.variable.likelihood(None).edges):
        return np.ones(len(values), bool)
    is_extreme = (values == values.min()) | (values == values.max())
    return np.asarray(is_extreme & bool(likelihood.edges or (likelihood.on_parameters and len(values) == 1)))
