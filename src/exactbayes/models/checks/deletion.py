"""The evidence of the data without one row, over that of all: Z₋ᵢ/Z = E[1/p(yᵢ | θ)] under the posterior.

A conjugate posterior has it in closed form. Otherwise the mean is read from the posterior's rule. Where that
mean's own error is too large, the rule is refined, and then the model is fitted afresh without the row.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.accuracy import JOINT_TOLERANCE, LUCK, STANDARD_ERROR
from exactbayes.engine.rule import LOG_RIM, Rule
from exactbayes.errors import Error
from exactbayes.inference.checks.rows import row_blocks
from exactbayes.models.binding import Batch, Data
from exactbayes.models.checks import sums
from exactbayes.models.checks.ratios import DeletionRatio, routes
from exactbayes.models.checks.rows import without
from exactbayes.models.general import GeneralPosterior
from exactbayes.models.general.block import Block
from exactbayes.models.general.support import always_holds
from exactbayes.models.general.terms import Rows, Term
from exactbayes.models.graph import Censoring
from exactbayes.models.posterior import ModelPosterior
from exactbayes.numerics.logs import quiet
from exactbayes.progress import count_posteriors
from exactbayes.results import Method, least_exact

# A fit with closed forms in it is repeated this often in about the time that a rule over all its parameters takes.
_FEW_FITS = 64
_MOST_FITS = {"closed form": 50_000, "enumeration": 5000, "quadrature": 5000, "quasi-Monte Carlo": 500}
_MOST_RULES = 3
_CELLS_IN_CACHE = 1 << 15
# A rule on a line may end just past its rim. What a row's deletion moves beyond it is less than it moves to here.
_LOG_WIDE_RIM = LOG_RIM + 8
# Most rows move the posterior so little that a few points will do. Those are tried first where there
# are many rows, or each costs an integral.
_FEW_POINTS, _MANY_ROWS = 512, 500
# The share of the aim that the inner integrals may take.
_INNER = 0.1
_NO_OUTER = Rule(0.0, 0.0, np.zeros((1, 0)), np.zeros(1))


class Deletion:
    """`method` is the least exact of those that its answers have used so far."""

    def __init__(self, posterior: ModelPosterior, data: Data) -> None:
        self.posterior, self.graph, self.data = posterior, posterior.graph, data
        self.method: Method = posterior.method

    @quiet
    def log_ratios(
        self, batch: Batch, rows: Indices, left_out: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """For each of the rows, the log ratio and its error.

        Given those as `left_out`, the same with the row kept as an upper bound. That is for a probability, so its
        error need only be small beside the ratio without the row.
        """
        censoring: Censoring = None if left_out is None else "left"
        is_inside = ~_moves_support(batch)
        some = rows if is_inside.all() else rows[is_inside[rows]]
        found = (
            None if censoring or not some.size else sums.log_ratios(self.posterior, self.data, batch, some)
        )
        logs, errors = np.full(batch.n, np.nan), np.full(batch.n, np.inf)
        is_open, units = np.zeros(batch.n, bool), np.full(batch.n, -np.inf)
        is_open[rows], units[rows] = True, -np.inf if left_out is None else left_out
        if found:
            logs[some], errors[some] = found
            is_open[some] = ~np.isfinite(logs[some] + errors[some])
        for route in self._routes(batch, censoring, int(np.sum(is_open & is_inside))):
            if not (some := np.flatnonzero(is_open & is_inside)).size:
                break
            first = route.block.outer.rule if route.block.outer else _NO_OUTER
            aim = STANDARD_ERROR if first.is_sampled else JOINT_TOLERANCE
            some = route.prepare(first, some, _INNER * aim)
            # The next route is for the rows that this one cannot do, not for those that need another rule.
            is_inside[some], self.method = False, least_exact(self.method, route.block.method)
            rules = chain(_smaller(first, route, some.size), islice(first.refinements(), _MOST_RULES))
            for rule in rules if some.size else ():
                is_short = len(rule.points) < len(first.points)
                logs[some], errors[some] = _mean(rule, route, some)
                is_open[some] = ~(
                    errors[some] * np.exp(np.fmin(logs[some] - units[some], 0)) <= aim / (1 + is_short)
                )
                inner = route.errors[some] + (route.block.noise if rule.is_sampled else route.block.error)
                errors[some] = errors[some] * (LUCK if rule.is_sampled else 1) + inner
                # A finer rule costs as much as a few fits.
                if (some := some[is_open[some]]).size < 2 - is_short:
                    break
        if (count := is_open.sum()) > _MOST_FITS[self.posterior.method]:
            raise Error(
                f"Leaving out each of {count:,} rows of {batch.variable.name} needs a fit of its own, which is past "
                f"the limit of {_MOST_FITS[self.posterior.method]:,} for this model. Check a sample of the rows."
            )
        for row in np.flatnonzero(is_open):
            logs[row], errors[row] = self._afresh(batch, int(row), censoring)
        return logs[rows], errors[rows]

    def _routes(self, batch: Batch, censoring: Censoring, count: int) -> list[DeletionRatio]:
        """Over the posterior's own rule or, if its closed forms are in the way, over a rule without them."""

        def over(posterior: ModelPosterior | None) -> Iterator[DeletionRatio]:
            for part in posterior.solution.parts if isinstance(posterior, GeneralPosterior) else ():
                # An enumeration has no rim to show what it left out.
                if isinstance(part, Block) and not (part.outer and part.outer.method == "enumeration"):
                    names = frozenset[str]().union(*(each.names for each in part.problem.unknowns.values()))
                    if names and batch.likelihood.parameters <= names:
                        yield from routes(self.graph, self.data, part, batch, censoring)
                        return

        if not count:
            return []
        if own := list(over(self.posterior)):
            return own
        # With a bound in the row's place, a fit loses its closed forms anyway.
        is_quick = count <= _FEW_FITS and self.posterior.method != "quasi-Monte Carlo" and not censoring
        return [] if is_quick else list(over(self._without_closed_forms))

    @cached_property
    def _without_closed_forms(self) -> GeneralPosterior | None:
        with suppress(Error):
            return GeneralPosterior(self.posterior.model, self.data, forced=True)
        return None

    def _afresh(self, batch: Batch, row: int, censoring: Censoring) -> tuple[float, float]:
        count_posteriors(1)
        name, at = (
            batch.variable.symbol.name,
            {key: float(each[row]) for key, each in (batch.rows or {}).items()},
        )
        value, log_tail, tail_error = at.pop(name), 0.0, 0.0
        # A bound would cost the fit its closed forms, so the others predict the tail of a row that has no group.
        bound = censoring if batch.groups else None
        try:
            fitted = self._fitted(without(self.graph, self.data, batch, row, bound))
            if censoring and not bound:
                labels = {key: each[int(at[key])] for key, each in self.data.levels.items() if key in at}
                law = fitted.predict(f"`{batch.variable.name}`", 1, **{**at, **labels})
                log_tail, tail_error = float(law.logcdf(value)), float(law.error)
        except Error as refusal:
            raise Error(
                f"The row with {name} = {value:.6g} cannot be predicted from the others. "
                f"{'For its pit' if censoring else 'Without it'}: {refusal}"
            ) from None
        self.method = least_exact(self.method, fitted.method)
        (log, error), (whole, its_error) = fitted.log_marginal(), self._log_marginal
        return log + log_tail - whole, error + tail_error + its_error

    def _fitted(self, data: Data) -> ModelPosterior:
        fitted = self.posterior.model.posterior_of(data, self.posterior.forced)
        assert isinstance(fitted, ModelPosterior)
        return fitted

    @cached_property
    def _log_marginal(self) -> tuple[float, float]:
        # Sums alone may lack a constant of the likelihood.
        return (
            self.posterior if self.data is self.posterior.bound else self._fitted(self.data)
        ).log_marginal()


def _smaller(rule: Rule, route: DeletionRatio, rows: int) -> Iterator[Rule]:
    """A few of a sampled rule's points, and then twice as many each time, up to a quarter of them. Or Gauss nodes."""
    if not rule.is_sampled:
        if rows >= _MANY_ROWS and rule.points.size and route.is_plain and (condensed := rule.condensed()):
            yield condensed
        return
    times = len(rule.points) // _FEW_POINTS if rows >= _MANY_ROWS or route.is_costly else 0
    while times >= 4:
        yield rule.shortened(times)
        times //= 2


def _mean(rule: Rule, route: DeletionRatio, rows: Indices) -> tuple[Floats, Floats]:
    """Each row's log mean ratio and its error, which is infinite if the ratio is not known where it counts."""
    values, found, step = route.values(rule.points), [], max(_CELLS_IN_CACHE // len(rule.points), 1)
    if rule.rim is not None:
        rule = replace(rule, rim=rule.rim | (rule.log_weights < _LOG_WIDE_RIM))
    for block in row_blocks(len(rows), len(rule.points), route.cost):
        whole = route(values, rows[block])
        for at_nodes in (np.ascontiguousarray(whole[k : k + step]) for k in range(0, len(whole), step)):
            logs, errors = rule.log_mean(at_nodes)
            is_lost = ~np.isfinite(logs)
            if np.isnan(at_nodes.max()):
                is_lost |= np.isnan(at_nodes[:, rule.log_weights > LOG_RIM]).any(axis=1)
            found.append((logs, np.where(is_lost, np.inf, errors)))
    logs, errors = map(np.concatenate, zip(*found, strict=True))
    return logs, errors


def _moves_support(batch: Batch) -> Flags:
    """The rows without which the posterior may reach values that the rule has no nodes at."""
    likelihood, values = batch.likelihood, (batch.rows or {})[batch.variable.symbol.name]
    has_edges = batch.variable.likelihood(None).edges
    rows = Rows(np.ones(len(values)), batch.rows or {})
    is_entangled = not all(
        always_holds(Term(each, rows, ""), {symbol.name: symbol.span for symbol in each.free_symbols})
        for each in likelihood.entangled
    )
    if is_entangled or (has_edges and (batch.groups or batch.censoring)):
        return np.ones(len(values), bool)
    if likelihood.edges:
        return np.asarray((values == values.min()) | (values == values.max()))
    return np.full(len(values), bool(likelihood.on_parameters) and len(values) == 1)
