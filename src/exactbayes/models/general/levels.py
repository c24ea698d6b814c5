"""Stand-ins for many data sets of a model with one effect a level, which are independent given a few shared parameters.

They answer events about one level, one shared parameter, or one level against others. Each distinct level's data, and
each distinct data set, is integrated once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.accuracy import FAR_TAIL, ROUGH_ERROR, ROUGH_PROBABILITY, Unresolved
from exactbayes.engine.axis import Axis, Stretch
from exactbayes.engine.batch.grids import Cells, Factors, Grids, Restriction, distinct_rows
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, CompoundEvent, Event, Hypothesis, Posterior, Weight
from exactbayes.inference.cohort import flattened
from exactbayes.inference.events import one_by_one
from exactbayes.inference.posterior import StandIn
from exactbayes.laws import Law, Region
from exactbayes.laws.algebra import TooHard, law_of
from exactbayes.models.binding import Batch, Data
from exactbayes.models.binding.rows import summed
from exactbayes.models.conjugate import closed_form
from exactbayes.models.general.predictors import DATA_SET
from exactbayes.models.general.problem import NotInBatch, Problem, element_name
from exactbayes.models.general.starts import hints_for
from exactbayes.models.general.terms import Term, kinds_of_groups
from exactbayes.models.parameters.prior_mass import over_groups
from exactbayes.models.posterior import ModelPosteriorBatch
from exactbayes.models.symbolic import Expr, Quantity, constant, evaluate, function_of, solve, to_sympy
from exactbayes.models.symbolic.calculus import has_kinks
from exactbayes.models.symbolic.symbols import LogSumExp
from exactbayes.notation import Name, Node, is_arithmetic, names, substitute
from exactbayes.numerics.logs import quiet

if TYPE_CHECKING:
    from exactbayes.models.model import Model

_MOST_SHARED, _DEEPEST = 3, 6
# With a shared parameter in the likelihood, more rows a level than this are quicker to integrate round each mode.
_MOST_ROWS = 8
_NUMBERS_AT_ONCE = 1 << 17


class Levels:
    """A problem of many data sets as the engine's factors. Raises `NotInBatch` if it has another structure.

    Attributes:
        firsts: One data set of each kind.
        kinds: Each data set's kind.
        factors: For each of those kinds and each level, the number of its data among the distinct ones.
    """

    def __init__(self, problem: Problem, count: int) -> None:
        effects = [each for each in problem.unknowns.values() if each.levels]
        if len(effects) != 1 or len(problem.unknowns) > _MOST_SHARED + 1 or effects[0].variable.covariates:
            raise NotInBatch
        self.problem, self.effect, name = problem, effects[0], effects[0].name
        terms = [term for term in problem.terms if term.parameters]
        self._priors = [term for term in terms if DATA_SET not in term.rows.codes]
        likelihood = [self._by_level(term) for term in terms if DATA_SET in term.rows.codes]
        used = {each for term in likelihood for each in term.parameters} - {name}
        shared = (each for each in problem.unknowns.values() if each is not self.effect)
        self.shared, self.outer = sorted(shared, key=lambda each: each.name not in used), len(used)
        # A grid could step over a spike or a wall, except in the effect's prior, whose cells are exact.
        on_grid = (term for term in terms if term.owner != name)
        if any(
            each.has_atoms or each.variable.is_vector or each.variable.is_discrete
            for each in problem.unknowns.values()
        ) or any(term.log.has(LogSumExp) or has_kinks(term.log, term.parameters) for term in on_grid):
            raise NotInBatch
        if any(term.is_wall for term in terms):
            raise NotInBatch
        if used and sum(len(term.rows) for term in likelihood) > _MOST_ROWS * count * self.effect.size:
            raise NotInBatch
        cells, kinds = kinds_of_groups(likelihood, [name], count * self.effect.size)
        self.firsts, self.kinds = distinct_rows(by_set := kinds.reshape(count, -1))
        self.factors = by_set[self.firsts]
        self._likelihood = []
        for term in likelihood:
            own = term.rows.take(cells[kinds[term.rows.codes[name]]] == term.rows.codes[name])
            rows = replace(own, codes={name: kinds[own.codes[name]]})
            self._likelihood.append(replace(term, rows=rows).by_group(name))

    def _by_level(self, term: Term) -> Term:
        """With each level of each data set as a group. A term that has no effect goes with the first level."""
        name, codes = self.effect.name, term.rows.codes
        groups = codes[DATA_SET] * self.effect.size + codes.get(name, 0)
        return replace(term, rows=replace(term.rows, codes={name: groups}))

    @cached_property
    @quiet
    def grids(self) -> Grids | None:
        unknowns, places = [*self.shared, self.effect], {p.location for p in self.effect.variable.parts or ()}
        starts = [
            Stretch.around(Axis(each.low, each.high), hints_for(each, self.problem)) for each in unknowns
        ]
        aligned = [
            k
            for k, each in enumerate(self.shared)
            if each.symbol in places and starts[k].axis == starts[-1].axis
        ]
        functions = self._log_weights, self._log_likelihoods, self._measures
        with suppress(Unresolved):
            return Grids(Factors(self.factors, starts, self.outer, aligned, *functions))
        return None

    def _named(self, values: Sequence[Floats]) -> dict[str, Floats]:
        return {each.name: value for each, value in zip(self.shared, values, strict=True)}

    def _log_weights(self, values: Sequence[Floats]) -> Any:
        named = self._named(values)
        return sum(term.total(named) for term in self._priors if term.owner != self.effect.name)

    def _measures(self, values: Sequence[Floats], cells: Cells) -> Any:
        """The prior mass of each cell. Those at the ends take all that lies beyond them."""
        named, variable = self._named(values), self.effect.variable
        if not variable.is_proper:
            logs = variable.logpdf(named | {self.effect.name: cells.nodes})
            return np.exp(logs + cells.log_widths)
        edges = np.concatenate([[self.effect.low], cells.edges[1:-1], [self.effect.high]])
        lower, upper = np.exp(variable.law_given(named)._log_tails(edges))
        return np.where(lower[..., 1:] < 0.5, np.diff(lower), -np.diff(upper))

    def _log_likelihoods(self, numbers: Indices, values: Sequence[Floats], nodes: Floats) -> Floats:
        name, at = self.effect.name, self._named(values) | {self.effect.name: nodes}
        found = np.zeros((len(values[0]) if self.outer else 1, numbers.size, nodes.size))
        step = max(_NUMBERS_AT_ONCE // found[:, 0].size, 1)
        for term in self._likelihood:
            chosen = np.flatnonzero(np.isin(term.rows.codes[name], numbers))
            for start in range(0, chosen.size, step):
                rows = term.rows.take(chosen[start : start + step])
                columns = {key: column[:, None] for key, column in rows.columns.items()}
                logs = function_of(term.log)(at | columns) * rows.weights[:, None]
                groups, starts = np.unique(rows.codes[name], return_index=True)
                found[:, numbers.searchsorted(groups)] += np.add.reduceat(logs, starts, axis=-2)
        return found

    def restriction(self, events: Sequence[Event]) -> Restriction:
        """Where all of these events hold, whose elements are plain names."""
        levels = {name: j for j, name in enumerate(self.effect.elements)}
        shared = {each.name: k for k, each in enumerate(self.shared)}
        if not all(is_arithmetic(each.expression) for each in events):
            raise NotInBatch
        used = [set(names(each.expression)) for each in events]
        pairs = [each for each in used if len(each) > 1]
        leaders = set(levels).intersection(*pairs) if pairs else set()
        leader = min(leaders, default=None)
        own, rivals = dict[str, Any](), dict[str, Any]()
        for event, each in zip(events, used, strict=True):
            name, *others = each - {leader} if len(each) > 1 else each
            if others or name not in (levels if len(each) > 1 else levels | shared):
                raise NotInBatch
            shares = _Shares(event, name, leader, self.problem)
            if (rivals if len(each) > 1 else own).setdefault(name, shares) is not shares:
                raise NotInBatch
        return Restriction(
            {k: own[name] for name, k in shared.items() if name in own},
            {j: own[name] for name, j in levels.items() if name in own},
            None if leader is None else levels[leader],
            {levels[name]: shares for name, shares in rivals.items()},
            any(each.has_kinks for each in rivals.values()),
        )


class _Shares:
    """The share of each of one element's cells that lies in an event, at some places of the `leader` if it has one."""

    def __init__(self, event: Event, name: str, leader: str | None, problem: Problem) -> None:
        spans = {key: (each.low, each.high) for each in problem.unknowns.values() for key in each.elements}
        symbols = {key: Quantity(key, spans[key], may_be_whole=True) for key in names(event.expression)}
        self.name, self.leader, self.expression = name, leader, to_sympy(event.expression, symbols)
        self.intervals = [each[:2] for each in event.region.intervals]
        self.bounds = dict[float, tuple[Expr, int]]()
        for end in filter(np.isfinite, chain(*self.intervals)):
            if (solved := solve(self.expression - constant(end), symbols[name])) is None:
                raise NotInBatch
            # Equal functions of two levels are in the order of the levels themselves, which needs fewer nodes.
            is_order = leader and self.expression.xreplace({symbols[name]: symbols[leader]}) == 0 == end
            self.bounds[end] = (symbols[str(leader)], solved[1]) if is_order else solved
        cuts = [bound for bound, _ in self.bounds.values() if not bound.is_Symbol]
        self.has_kinks = any(Axis(*spans[name]).is_bounded or each.has(sp.Function) for each in cuts)

    def __call__(self, cells: Cells, places: Floats | None = None) -> Any:
        at = {} if places is None else {str(self.leader): cells.stretch.value(cells.at(places))}

        def short_of(end: float) -> Any:
            if np.isinf(end):
                return float(end > 0)
            bound, side = self.bounds[end]
            if places is not None and bound.is_Symbol:
                below = cells.below_places(places, is_cubic=False)
            else:
                # The bound means nothing where the whole range is on one side, as it is of logistic(x) = 1.1.
                first, last = (
                    evaluate(self.expression, at | {self.name: x}) < end for x in cells.edges[[0, -1]]
                )
                beyond = side * np.where(first, np.inf, -np.inf)
                below = cells.below(np.where(first == last, beyond, evaluate(bound, at)))
            return below if side > 0 else 1 - below

        none = np.zeros((1 if places is None else places.size, cells.count))
        shares = sum((short_of(high) - short_of(low) for low, high in self.intervals), none)
        return shares[0] if places is None else shares


class IndexedPosteriors(ModelPosteriorBatch):
    """If the only parameter has independent levels, each is a batch of data sets of its own, and may be conjugate."""

    @cached_property
    def _closed(self) -> dict[str, Law]:
        """The law of each level that has a closed form, and rows in every data set."""
        (name, parameter), *others = self.model.graph.parameters.items()
        if others or not parameter.index or parameter.covariates or parameter.is_vector:
            return {}
        model, found = _without_index(self.model), {}

        def part(batch: Batch, own: Flags) -> Batch:
            if batch.rows is None or batch.cells is None or len(np.unique(cells := batch.cells[own])) < count:
                raise NotInBatch
            rows = {key: column[own] for key, column in batch.rows.items()}
            variable = model.graph.observed[batch.variable.name]
            return summed(replace(batch, variable=variable, rows=rows, groups={}, cells=cells), str, count)

        count, index = self.bound.shape[0], parameter.index
        for code, level in enumerate(self.bound.levels.get(index, ())):
            with suppress(NotInBatch, Error):
                batches = (
                    part(each, each.groups[index] == code) for each in self.bound.batches if each.groups
                )
                if fitted := closed_form(model, Data(tuple(batches))):
                    found[element_name(name, level)] = fitted.laws[name]
        return found

    def closed_law(self, about: Node | AnyEvent | None) -> Law | None:
        """That of an expression, or of an event's, if it is a monotone function of one such level."""
        node = about.expression if isinstance(about, Event) else about
        if not (isinstance(node, Node) and self._closed):
            return None
        node = flattened(self.model.of_parameters(node))
        if not (is_arithmetic(node) and len(names(node)) == 1 and names(node).keys() <= self._closed.keys()):
            return None
        with suppress(TooHard):
            law = law_of(node, self._closed)
            return law if law.method == "closed form" else None
        return None

    def law_of(self, expression: Node) -> Law:
        return self.closed_law(expression) or super().law_of(expression)

    def log_prob_of(self, event: AnyEvent) -> Any:
        if isinstance(event, Event) and (law := self.closed_law(event)):
            return law.log_prob(event.region)
        return super().log_prob_of(event)

    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        event = hypothesis.event
        if hypothesis.prior is None and isinstance(event, Event) and (law := self.closed_law(event)):
            return Weight(law.log_prob(event.region), law.error)
        return super().log_weight(hypothesis)


@lru_cache(maxsize=32)
def _without_index(model: Model) -> Model:
    graph = model.graph
    parameters = {name: replace(each, index=None) for name, each in graph.parameters.items()}
    observed = {name: replace(each, groupings=()) for name, each in graph.observed.items()}
    return type(model).of(replace(graph, parameters=parameters, observed=observed))


class LevelPosteriors(ModelPosteriorBatch):
    """Answers from the grids, and from the `exact` posteriors for questions of any other kind.

    Attributes:
        depth: How many times the grid is halved; a data set that it does not resolve gets NaN. With None, each
            takes the grid that a rough answer needs. Past the deepest, each distinct data set is fitted alone,
            unless a rough answer shows that its probability is in a far tail.
        shift: Each probability is moved by so many of its errors, and its complement the other way.
    """

    depth: int | None = None
    shift = 0.0

    def __init__(self, exact: IndexedPosteriors, levels: Levels) -> None:
        super().__init__(exact.model, exact.bound, False)
        self.exact, self.levels, self._known = exact, levels, dict[Any, Any]()

    def stand_ins(self, of_laws: bool = False) -> list[StandIn]:
        def at(depth: int, shift: float = 0.0) -> Posterior:
            other = copy(self)
            other.depth, other.shift = depth, shift
            return other

        ladder = [StandIn(at(k), 0.0, partial(at, k)) for k in range(1, _DEEPEST + 1)]
        return [*ladder, StandIn(at(_DEEPEST + 1), 0.0, partial(at, _DEEPEST + 1), True)]

    def member(self, index: int) -> Posterior:
        return self.exact.member(int(self.levels.firsts[self.levels.kinds[index]]))

    @property
    def error(self) -> Any:
        return np.full(self.bound.shape, ROUGH_ERROR)

    def observed(self, statistic: Node) -> Any:
        return self.bound.observed(self.model.graph, statistic)

    def _once(self, key: Any, find: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = find()
        return self._known[key]

    def law_of(self, expression: Node) -> Law:
        law: Law = self._once(expression, partial(self.exact.law_of, expression))
        return law

    def log_prob_of(self, event: AnyEvent) -> Any:
        return self.log_weight(Hypothesis("", event)).log

    @quiet
    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        is_plain = hypothesis.prior is None and not self.exact.closed_law(hypothesis.event)
        if is_plain and hypothesis.event and (grids := self.levels.grids):
            with suppress(NotInBatch):
                logs = self._log_prob(hypothesis.event, grids)
                return Weight(logs[self.levels.kinds], self.error, "quadrature")
        weight: Weight = self._once(hypothesis, partial(self.exact.log_weight, hypothesis))
        return weight

    def _log_prob(self, event: AnyEvent, grids: Grids) -> Floats:
        """For each distinct data set."""
        model, every = self.model.among(self.bound.levels), np.arange(self.levels.firsts.size)
        plain = one_by_one(event.map(lambda node: flattened(over_groups(model, model.of_parameters(node)))))
        # An event and its complement are one integral.
        is_complement = plain.op == "or" if isinstance(plain, CompoundEvent) else _has_low_end(plain.region)
        plain = ~plain if is_complement else plain
        share = partial(
            grids.share, self._once((plain,), lambda: self.levels.restriction(list(_parts(plain))))
        )

        if self.depth is not None and self.depth <= _DEEPEST:
            found, errors = self._once((plain, self.depth), partial(share, self.depth, every))
            found, is_final = np.clip(found + self.shift * errors, 0, 1), False
        else:
            found, is_final = self._once((plain, None), partial(_roughly, share, every)), True
            if self.depth is not None:
                found = np.where(np.minimum(found, 1 - found) < FAR_TAIL / 2, found, np.nan)
        # No margin turns on less, and there a small absolute error would be a large one in logs.
        least = 1e-300 if self.depth is None else FAR_TAIL
        logs = np.log(np.maximum(1 - found if is_complement else found, least))
        for kind in np.flatnonzero(np.isnan(logs)).tolist() if is_final else ():
            alone = self._alone(kind, event, plain, is_complement)
            logs[kind] = min(alone.log + self.shift * alone.error * (-1 if is_complement else 1), 0.0)
        return np.asarray(logs)

    def _alone(self, kind: int, event: AnyEvent, plain: AnyEvent, is_complement: bool) -> Any:
        """From a single fit, which also serves the data sets that differ only in the order of their levels."""
        own, index = self.levels.factors[kind].tolist(), int(self.levels.firsts[kind])
        by_data = {name: Name(f"data {k}") for name, k in zip(self.levels.effect.elements, own, strict=True)}
        key = tuple(sorted(own)), plain.map(lambda node: substitute(node, by_data)), is_complement
        return self._once(key, lambda: self.exact.member(index).log_weight(Hypothesis("", event)))


def _roughly(share: Callable[[int, Indices], tuple[Floats, Floats]], which: Indices) -> Floats:
    """Each from the first grid that is fine enough for it, or NaN."""
    found = np.full(which.size, np.nan)
    for depth in range(1, _DEEPEST + 1):
        shares, errors = share(depth, which)
        tails = np.maximum(np.minimum(shares, 1 - shares), FAR_TAIL)
        is_done = errors <= np.minimum(ROUGH_ERROR * tails, ROUGH_PROBABILITY)
        found[which[is_done]] = shares[is_done]
        if not (which := which[~is_done]).size:
            break
    return found


def _has_low_end(region: Region) -> bool:
    return bool(region.intervals) and region.bounds[0] == -np.inf


def _parts(event: AnyEvent) -> Iterator[Event]:
    """Events that must all hold."""
    if isinstance(event, Event):
        yield event
    elif event.op == "and":
        yield from (each for part in event.parts for each in _parts(part))
    else:
        raise NotInBatch
