"""The ratio of evidences without a row and with it, given a block's outer parameters.

What the block integrates out is integrated again without the row, in the way that suits it. With `censoring` the
row stays, as a bound.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import sympy as sp

from exactbayes.arrays import Floats, Indices
from exactbayes.engine import hermite
from exactbayes.engine.accuracy import STANDARD_ERROR
from exactbayes.engine.rule import Rule
from exactbayes.inference.checks import leverage
from exactbayes.models.binding import Batch, Data
from exactbayes.models.checks.rows import rows_of, taken, without
from exactbayes.models.general.block import Block
from exactbayes.models.general.density import OuterDensity
from exactbayes.models.general.group_integrals import LOOSEST_BOUND
from exactbayes.models.general.group_integrand import Groups
from exactbayes.models.general.group_terms import GroupTerm
from exactbayes.models.general.normal import NormalCollapse, Residual, residual_of
from exactbayes.models.general.normal_effects import NormalEffects
from exactbayes.models.general.plan import collapses_of
from exactbayes.models.general.problem import problem_of
from exactbayes.models.general.terms import Term, picked, pieces_of, size_of
from exactbayes.models.graph import Censoring, Graph
from exactbayes.models.symbolic import Expr, Values, evaluate, names_in
from exactbayes.models.symbolic.calculus import has_kinks
from exactbayes.models.symbolic.formula import weigh
from exactbayes.numerics.logs import LOG_2PI, log_sum_exp

_CELLS_AT_ONCE = 1 << 16
_PROBES = 96
# The last of `hermite.ORDERS` to try, for one effect a group and for two.
_LAST_ORDER = {1: 6, 2: 4}


class DeletionRatio(ABC):
    """`errors` has what the inner integrals leave in each row's log ratio."""

    cost, is_costly = 1.0, False

    def __init__(self, graph: Graph, data: Data, block: Block, batch: Batch, censoring: Censoring) -> None:
        self.graph, self.data, self.block, self.batch, self.censoring = graph, data, block, batch, censoring
        self.rows, self.errors = rows_of(batch, graph), np.zeros(batch.n)

    def prepare(self, rule: Rule, rows: Indices, tolerance: float) -> Indices:
        """Those of the rows that it can do."""
        return rows

    @property
    def is_plain(self) -> bool:
        """No kink, and nothing but scales beside a concave log density. Otherwise a row may have a feature between
        the nodes of two small rules, which then agree."""
        block, names = self.block, frozenset(self.graph.parameters)
        is_kinked = any(has_kinks(term.log, names) for term in block.problem.terms)
        is_scanned = any(each.scanned.size for each in block.ranges)
        return block.log_density.concavity != "unknown" and not (is_kinked or is_scanned)

    def values(self, nodes: Floats) -> Values:
        return {**self.block.problem.fixed, **(self.block.outer.values(nodes) if self.block.outer else {})}

    @abstractmethod
    def __call__(self, values: Values, rows: Indices) -> Floats:
        """The log ratios, with a row down the first axis and a point along the second. NaN is not known."""

    def _logs(self) -> list[tuple[int, Expr]]:
        """What the ratio does to a row's likelihood: the logs that it takes away and adds."""
        bound = [(1, self.batch.variable.likelihood(self.censoring).gated)] if self.censoring else []
        return [(-1, self.batch.likelihood.log), *bound]


class ByLikelihood(DeletionRatio):
    """The row depends on the outer parameters alone, so the ratio is one over its likelihood."""

    def __call__(self, values: Values, rows: Indices) -> Floats:
        logs, step = np.zeros((len(rows), size_of(values))), max(_CELLS_AT_ONCE // 2 // len(rows), 16)
        for sign, log in self._logs():
            function = Term(log, self.rows.take(rows), self.batch.variable.name).function
            for points, at in function.bound(values, logs.shape[1], step):
                logs[:, points] += function(at) * (sign * function.weights[:, None])
        return logs


class ByLeverage(DeletionRatio):
    """A normal row, whose mean is linear in the parameters of a normal block."""

    collapse: NormalCollapse
    residual: Residual
    rest: Expr

    def suits(self, collapse: NormalCollapse) -> bool:
        names, y = frozenset(collapse.first), self.batch.variable.symbol
        parts = sp.Add.make_args(self.batch.likelihood.log)
        squares = [each for each in parts if names_in(each) & names]
        if self.batch.censoring or len(squares) != 1 or (residual := residual_of(squares[0], names)) is None:
            return False
        self.collapse, self.residual, self.rest = (
            collapse,
            residual,
            sp.Add(*(p for p in parts if p is not squares[0])),
        )
        self.errors += leverage.ROUNDING
        self.cost = collapse.width**2 / 16
        is_scaled = not collapse.scale or collapse.scale.unknown.high == np.inf
        return is_scaled and not any(each.has(y) for each in (residual.precision, *residual.slopes.values()))

    def __call__(self, values: Values, rows: Indices) -> Floats:
        own, collapse = self.rows.take(rows), self.collapse
        logs = np.empty((size_of(values), len(rows)))
        for points, (e, h, gamma) in collapse.residuals(values, self.residual, own):
            some = picked(values, points)
            at = own.beside({**some, collapse.scale.unknown.name: 1.0} if collapse.scale else some)
            # The rest of the likelihood is the slope of the residual in y, over the normal's constant.
            logs[points] = (-LOG_2PI / 2 - evaluate(self.rest, at)) - leverage.log_density(e, h, gamma)
            if self.censoring:
                slope = evaluate(self.residual.offset.diff(self.batch.variable.symbol), at)
                logs[points] += leverage.log_below(np.sign(slope) * e, h, gamma)
        return logs.T


class ByHermite(DeletionRatio):
    """A row with its group's normal effects, whose Gauss-Hermite nodes are reweighted. Each row gets the order
    that it needs. If it is its group's only row, the group leaves with it."""

    collapse: NormalEffects
    is_costly = True

    def suits(self, collapse: NormalEffects) -> bool:
        self.collapse, self.orders = collapse, np.zeros(self.batch.n, np.intp)
        index, size = str(collapse.unknowns[0].variable.index), collapse.unknowns[0].size
        sizes = sum(
            np.bincount(b.groups[index], minlength=size) for b in self.data.batches if index in b.groups
        )
        self.codes, self.cost = self.batch.groups[index], 10.0 ** len(collapse.names)
        self.is_alone = (np.asarray(sizes)[self.codes] == 1) & (self.censoring is None)
        # An effect may also be the parent of others.
        return all(term.owner in self.graph.observed for term in collapse.likelihood)

    def prepare(self, rule: Rule, rows: Indices, tolerance: float) -> Indices:
        self.is_rough = rule.is_sampled
        # An odd step meets every run of a product rule.
        probes = slice(None, None, len(rule.points) // _PROBES | 1)
        values, log_weights, left = self.values(rule.points[probes]), rule.log_weights[probes], rows
        logs = self._at_order(values, left, 0)
        for order in range(_LAST_ORDER[len(self.collapse.names)]):
            finer = self._at_order(values, left, order + 1)
            shares = np.exp((tilted := finer + log_weights) - log_sum_exp(tilted, axis=1, keepdims=True))
            gaps = np.where(shares == 0, 0, shares * np.abs(np.expm1(logs - finer))).sum(axis=1)
            self.orders[left], self.errors[left] = order, 2 * gaps
            left, logs = left[~(gaps <= tolerance)], finer[~(gaps <= tolerance)]
            if not left.size:
                break
        return np.setdiff1d(rows, left)

    def __call__(self, values: Values, rows: Indices) -> Floats:
        logs = np.empty((len(rows), size_of(values)))
        for order in np.unique(self.orders[rows]):
            own = self.orders[rows] == order
            logs[own] = self._at_order(values, rows[own], order)
        return logs

    def _at_order(self, values: Values, rows: Indices, order: int) -> Floats:
        collapse, count, alone = self.collapse, size_of(values), self.is_alone[rows]
        chosen, codes = np.unique(self.codes[rows], return_inverse=True)
        groups = Groups(collapse.unknowns, collapse.likelihood, chosen, np.ones(len(chosen)))
        rule, found = hermite.nodes(hermite.ORDERS[order], len(collapse.names)), np.empty((len(rows), count))
        step = max(4 * _CELLS_AT_ONCE // (len(rule.log_weights) * max(groups.cells, len(rows))), 1)
        own = self.rows.take(rows)
        terms = [
            GroupTerm(Term(rest, own.times(sign * factor), ""), collapse.names, codes, len(chosen))
            for sign, log in self._logs()
            for factor, rest, _ in pieces_of(log, names_in(log).difference(own.columns))
        ]
        bound = zip(*(term.by_row(values, count, step) for term in terms), strict=True)
        for (points, parts), ats in zip(
            groups.chunks(values, collapse.priors, step * groups.cells), bound, strict=True
        ):
            priors, wholes, changes = [], [], []
            for part in parts:
                bells = part.bells()
                e = bells.place(rule.x[..., None, None])
                weights, effects = (
                    rule.log_weights[:, None, None] + bells.log_volume + part.log_weight,
                    part.effects(e),
                )
                priors.append(weights - (e * e).sum(axis=0) / 2)
                wholes.append(weights + part.log(e))
                pieces = (
                    weigh(
                        term.function.weights[:, None], term.summand(term.beside(at, effects), self.is_rough)
                    )
                    for term, at in zip(terms, ats, strict=True)
                )
                changes.append(sum(pieces))
            prior, whole, change = map(np.concatenate, (priors, wholes, changes))
            whole -= log_sum_exp(whole, axis=0)
            found[:, points] = np.log(np.exp(np.fmax(whole[:, codes] + change, -np.inf)).sum(axis=0))
            if alone.any():
                found[alone, points] = -log_sum_exp(prior[:, codes[alone]] - change[:, alone], axis=0)
        return found


class ByGroup(DeletionRatio):
    """Any effects of one grouping: the row's group is integrated again, as a problem of its own."""

    cost, is_costly = 100.0, True

    def suits(self) -> bool:
        indexes = {each.variable.index for collapse in self.block.collapses for each in collapse.unknowns}
        described = {each.index for each in self.graph.parameters.values() if each.covariates}
        self.index = str(next(iter(indexes)))
        return len(indexes) == 1 and None not in indexes and described <= indexes

    def __call__(self, values: Values, rows: Indices) -> Floats:
        logs, codes = np.empty((len(rows), size_of(values))), self.batch.groups[self.index]
        for group in np.unique(codes[rows]):
            parts = dict(self._batches_of(group))
            levels = self.data.levels | {self.index: self.data.levels[self.index][group : group + 1]}
            data = Data(tuple(parts.values()), levels=levels)
            whole = self._log_group(data, values)
            for k in np.flatnonzero(codes[rows] == group):
                row = int(np.sum(codes[: rows[k]] == group))
                logs[k] = (
                    self._log_group(without(self.graph, data, parts[self.batch], row, self.censoring), values)
                    - whole
                )
        return logs

    def _batches_of(self, group: int) -> Iterator[tuple[Batch, Batch]]:
        for batch in self.data.batches:
            if self.index in batch.groups and (own := batch.groups[self.index] == group).any():
                part = taken(batch, own)
                part.groups[self.index] = np.zeros(part.n, np.intp)
                yield batch, part

    def _log_group(self, data: Data, values: Values) -> Floats:
        """The log likelihood of one group's rows, with its effects integrated out."""
        names = {each.name for collapse in self.block.collapses for each in collapse.unknowns}
        if not any(each.weight for each in data.batches):
            # Only the prior is left, whose integral is known.
            is_proper = all(self.graph.parameters[name].is_proper for name in names)
            return np.full(size_of(values), 0.0 if is_proper else np.nan)
        problem = problem_of(self.graph, data)
        terms = [term for term in problem.terms if term.owner in names or term.owner in self.graph.observed]
        conditions = tuple(each for each in problem.conditions if each.parameters & names)
        unknowns = {name: each for name, each in problem.unknowns.items() if name in names}
        problem = replace(problem, unknowns=unknowns, terms=tuple(terms), conditions=conditions)
        collapses = collapses_of(problem, forced=False)
        if {each.name for collapse in collapses for each in collapse.unknowns} != names:
            return np.full(size_of(values), np.nan)
        rest = [term for term in terms if not any(term in each.terms for each in collapses)]
        density = OuterDensity(problem, self.block.free, rest, collapses)
        if not (self.block.outer and self.block.outer.rule.is_sampled):
            return density.unchecked(values)
        # Under sampling, a group's integral need be no finer than sampling's aim.
        near = {**problem.fixed, **picked(values, slice(1))}
        marginals = [each.tuned(near, LOOSEST_BOUND / 2) for each in collapses]
        return density.unchecked(values, np.log(STANDARD_ERROR / 2 / LOOSEST_BOUND), marginals)


def routes(
    graph: Graph, data: Data, block: Block, batch: Batch, censoring: Censoring
) -> Iterator[DeletionRatio]:
    """The ways that suit a batch whose parameters are all in the block, the quickest first."""
    given, used = (graph, data, block, batch, censoring), batch.likelihood.parameters
    inner = [each for each in block.collapses if any(one.names & used for one in each.unknowns)]
    if not inner:
        yield ByLikelihood(*given)
        return
    if (
        len(inner) == 1
        and isinstance(inner[0], NormalCollapse)
        and (normal := ByLeverage(*given)).suits(inner[0])
    ):
        yield normal
        return
    if (
        len(inner) == 1
        and isinstance(inner[0], NormalEffects)
        and (nodes := ByHermite(*given)).suits(inner[0])
    ):
        yield nodes
    if block.outer and (general := ByGroup(*given)).suits():
        yield general
