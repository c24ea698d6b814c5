"""Many data sets with no closed form, integrated at once. Any that the batch cannot answer is fitted on its own.

The number of the data set is one more coordinate of each point. Nothing is collapsed, but each part keeps the
accuracy that it would have alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import sympy as sp

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import FAR_TAIL, ROUGH_ERROR, STANDARD_ERROR
from exactbayes.engine.axis import Axis
from exactbayes.engine.batch.integrands import Integrands, is_sampled
from exactbayes.engine.batch.laplace import Laplace
from exactbayes.engine.batch.marginals import ERROR_OVER_TOLERANCE, Marginals
from exactbayes.engine.joint.integration import MOST_FOR_QUADRATURE
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Event, Evidence, Hypothesis, Posterior, Weight
from exactbayes.inference.cohort import flattened
from exactbayes.inference.posterior import StandIn
from exactbayes.laws import Law, Mapped, Region
from exactbayes.laws.algebra import law_of
from exactbayes.laws.data_sets import LaplaceBatch, MarginalBatch
from exactbayes.models.binding import Data
from exactbayes.models.general.batched import terms_of_sums
from exactbayes.models.general.collapse import outer_unknowns
from exactbayes.models.general.density import OuterDensity
from exactbayes.models.general.fixing import fixing
from exactbayes.models.general.levels import IndexedPosteriors, LevelPosteriors, Levels
from exactbayes.models.general.outer import Range
from exactbayes.models.general.plan import collapses_of
from exactbayes.models.general.predictors import DATA_SET
from exactbayes.models.general.problem import NotInBatch, Problem, problem_of
from exactbayes.models.general.solution import core_of, replaced
from exactbayes.models.general.space import Coordinates
from exactbayes.models.general.starts import starts_for
from exactbayes.models.general.support import tightened
from exactbayes.models.general.terms import Rows, Term
from exactbayes.models.graph import Graph
from exactbayes.models.symbolic import Quantity, names_in, number_of, to_sympy
from exactbayes.models.symbolic.calculus import linear_in
from exactbayes.models.symbolic.symbols import LogSumExp
from exactbayes.notation import (
    Binary,
    Call,
    Index,
    Name,
    Node,
    has_draw,
    is_arithmetic,
    names,
    substitute,
    walk,
)
from exactbayes.numerics.logs import quiet
from exactbayes.progress import with_progress
from exactbayes.results import Method, least_exact

if TYPE_CHECKING:
    from exactbayes.models.model import Model

_MOST_VARIABLES = 24
_LINE_ERROR, _JOINT_ERROR = 1e-8, 1e-6
# A stand-in's error near a threshold is this many times its tolerance in the bulk.
_ERROR_OVER_BULK = 5
_TABLE_ERRORS, _SAMPLED_ERROR = (3e-3, 1e-4, 0.0), 0.01
_LOG_FAR_TAIL = np.log(FAR_TAIL)


class _Tabled(NamedTuple):
    """A law, and in each data set the log probability below which its table does not hold."""

    law: Law
    floors: Floats


@quiet
def integrated_together(model: Model, data: Data) -> Posterior | None:
    """None if the data sets must be integrated, or refused, one at a time. Nothing is integrated yet."""
    try:
        problem = _problem_of(model, data)
    except (NotInBatch, Error):
        return None
    with suppress(NotInBatch, Error):
        return SetPosteriors(model, data, problem)
    return _DataSets(model, data, problem)


class _DataSets(IndexedPosteriors):
    """Fitted one at a time, but with stand-ins from one grid if the model has an effect for each level."""

    def __init__(self, model: Model, data: Data, problem: Problem) -> None:
        super().__init__(model, data, False)
        self.problem = problem

    @quiet
    def _by_level(self) -> LevelPosteriors | None:
        with suppress(NotInBatch):
            return LevelPosteriors(self, Levels(self.problem, self.bound.shape[0]))
        return None

    def near_thresholds(self, is_rough: bool) -> Posterior | None:
        return self._by_level() if is_rough else None

    def stand_ins(self) -> Sequence[StandIn]:
        return levels.stand_ins() if (levels := self._by_level()) else ()

    def observed(self, statistic: Node) -> Any:
        return self.bound.observed(self.model.graph, statistic)


class SetPosteriors(_DataSets):
    """Raises `NotInBatch` if the model's structure leaves room for modes that the batch would not see."""

    least_tolerance, has_far_tails = 0.0, True

    def __init__(self, model: Model, data: Data, problem: Problem) -> None:
        super().__init__(model, data, problem)
        graph = model.graph
        if any(each.parents for each in graph.parameters.values()) or not _has_one_likely_place(
            problem, graph
        ):
            raise NotInBatch
        alone = problem_of(model.graph, data.pick(_fullest(data)))
        self._tolerances = {name: _tolerance(part) for part in alone.components() for name in part.unknowns}
        components = self.problem.components()
        if any(sum(each.size for each in part.unknowns.values()) > _MOST_VARIABLES for part in components):
            raise NotInBatch
        self._summaries = _centres_and_spreads(data)
        self._parts = [_Part(each, self._summaries) for each in components]
        self._laws: dict[Node, _Tabled | None] = {}

    def near_thresholds(self, is_rough: bool) -> Posterior:
        return super().near_thresholds(is_rough) or self._quicker(ROUGH_ERROR if is_rough else 0.0)

    def stand_ins(self) -> Sequence[StandIn]:
        has_sampled_planes = any(is_sampled(len(part.places) - 1) for part in self._parts)
        errors = (_SAMPLED_ERROR, 0.0) if has_sampled_planes else _TABLE_ERRORS
        tables = (StandIn(self._quicker(error), error) for error in errors)
        return super().stand_ins() or [StandIn(_Approximated(self), None), *tables]

    def _quicker(self, error: float) -> SetPosteriors:
        quicker = copy(self)
        quicker.least_tolerance, quicker.has_far_tails, quicker._laws = error / _ERROR_OVER_BULK, False, {}
        return quicker

    @cached_property
    def unsound(self) -> Sequence[int]:
        """The data sets that must be fitted alone."""
        return np.flatnonzero(~np.all([part.integrands.sound for part in self._parts], axis=0)).tolist()

    def _tolerance_of(self, part: _Part) -> float:
        own = max((self._tolerances[name] for name in part.problem.unknowns), default=0.0)
        return max(own, self.least_tolerance)

    @property
    def method(self) -> Method:
        return _method(max(self._tolerances.values()))

    @property
    def error(self) -> Any:
        errors = np.full(
            self.bound.shape, sum(_total_error(self._tolerance_of(each)) for each in self._parts)
        )
        errors[self.unsound] = [self.member(k).error for k in self.unsound]
        return errors

    @property
    def headline(self) -> tuple[str, ...]:
        return self.member(0).headline

    def _joined(self, used: Any) -> _Part:
        """The parts that hold these elements, as one."""
        parts = [part for part in self._parts if not part.places.keys().isdisjoint(used)]
        if len(parts) == 1:
            return parts[0]
        unknowns = {name: each for part in parts for name, each in part.problem.unknowns.items()}
        terms = tuple(term for part in parts for term in part.problem.terms)
        return _Part(replace(self.problem, unknowns=unknowns, terms=terms), self._summaries)

    @cached_property
    def _elements(self) -> dict[str, Node]:
        """Each element as a user writes it."""
        return {
            element: Index(name, Name(label)) if each.levels else Name(name)
            for name, each in self.problem.unknowns.items()
            for element, label in zip(each.elements, each.levels or [""], strict=True)
        }

    def _slopes(self, node: Node) -> dict[str, float] | None:
        """If the expression is a linear combination of elements, with no constant."""
        if not is_arithmetic(node) or not names(node) or not names(node).keys() <= self._elements.keys():
            return None
        linear = linear_in(
            to_sympy(node, {name: Quantity(name) for name in names(node)}), frozenset(names(node))
        )
        if linear is None or linear.offset != 0 or 0 in linear.slopes.values() or not linear.slopes:
            return None
        return {name: number_of(slope) for name, slope in linear.slopes.items()}

    def _marginal(self, slopes: dict[str, float], axis: Axis, alone: Callable[[Posterior], Law]) -> _Tabled:
        tolerance = self._tolerance_of(part := self._joined(slopes))
        table, law_in = part.marginals(part.combination(slopes), tolerance), partial(self._of_member, alone)
        return _Tabled(MarginalBatch(table, axis, law_in, _method(tolerance)), table.floors)

    def _of_member(self, ask: Callable[[Posterior], Law], index: int) -> Law:
        return ask(self.member(index))

    def _axes(self, elements: Any) -> list[Axis]:
        return [part.axes[k] for part in self._parts for name, k in part.places.items() if name in elements]

    @with_progress
    @quiet
    def law_of(self, expression: Node) -> Law:
        tabled = self._tabled(expression)
        return tabled.law if tabled else super().law_of(expression)

    def _tabled(self, expression: Node) -> _Tabled | None:
        if expression not in self._laws:
            self._laws[expression] = self._together(flattened(self.model.of_parameters(expression)))
        return self._laws[expression]

    def _together(self, node: Node) -> _Tabled | None:
        """The law of a monotone function of one variable, or of a linear combination of unbounded ones."""
        own = frozenset(self._elements)
        core = core_of(node, own, own) if is_arithmetic(node) and names(node).keys() <= own else None
        if core is None or (slopes := self._slopes(core)) is None:
            return None
        axes = self._axes(slopes)
        if not isinstance(core, Name) and any(each.is_bounded for each in axes):
            return None
        tabled = self._marginal(slopes, axes[0], partial(_law_of, substitute(core, self._elements)))
        if core == node:
            return tabled
        whole = law_of(replaced(node, core, Name("core")), {"core": tabled.law})
        return tabled._replace(law=whole) if isinstance(whole, Mapped) else None

    def _order(self, event: Event) -> _Tabled | None:
        """Two bounded variables with one range are in the same order as their free coordinates."""
        slopes = self._slopes(flattened(self.model.of_parameters(event.expression))) or {}
        axes, ends = self._axes(slopes), {end for each in event.region.intervals for end in each[:2]}
        is_order = sorted(slopes.values()) == [-1, 1] and ends <= {-np.inf, 0, np.inf}
        if not (is_order and axes[0] == axes[1] and axes[0].is_bounded):
            return None
        return self._marginal(slopes, Axis(-np.inf, np.inf), partial(_law_of, event.expression))

    @with_progress
    @quiet
    def log_prob_of(self, event: AnyEvent) -> Any:
        return self._log_prob(event).log

    def _log_prob(self, event: AnyEvent) -> Weight:
        """Only a probability that is itself too small for the table needs a fit, however far out its ends are."""
        hypothesis = Hypothesis("", event)
        if not isinstance(event, Event) or not (
            tabled := self._order(event) or self._tabled(event.expression)
        ):
            return super().log_weight(hypothesis)
        law, floors = tabled
        ends = np.reshape([each[:2] for each in event.region.intervals], (-1, 2, 1))
        if not np.diff(np.clip(ends, *law.domain.bounds), axis=1).any():
            return Weight(np.full(law.shape, -np.inf), 0.0, law.method)
        below = np.exp(law.log_curve(ends, "lower"))
        logs = np.log(np.clip((below[:, 1] - below[:, 0]).sum(axis=0), 0, 1))
        # A search for boundaries would take the noise in far tails for turning points.
        least = -np.inf if self.has_far_tails else _LOG_FAR_TAIL
        logs = np.where(np.maximum(logs, least) >= floors, logs, np.nan)
        weight = self._completed(Weight(logs, law.error, law.method), lambda one: one.log_weight(hypothesis))
        return weight._replace(log=np.maximum(weight.log, least))

    def _completed(self, weight: Weight, ask: Callable[[Any], Weight]) -> Weight:
        """With each NaN replaced by the answer of its own data set."""
        logs, errors = np.array(np.broadcast_arrays(weight.log, weight.error))
        methods = {weight.method}
        for k in np.flatnonzero(np.isnan(logs)).tolist():
            logs[k], errors[k], method = ask(self.member(k))
            methods.add(method)
        return Weight(logs, errors, least_exact(*methods))

    def _log_integral(self, parts: Sequence[_Part]) -> tuple[Floats, float]:
        tolerances = [self._tolerance_of(part) for part in parts]
        logs = sum(part.log_integrals(each) for part, each in zip(parts, tolerances, strict=True))
        return np.asarray(logs), sum(map(_total_error, tolerances))

    @with_progress
    @quiet
    def evidence(self) -> Evidence:
        whole = Weight(*self._log_integral(self._parts), self.method)
        logs, errors, _ = self._completed(whole, lambda one: Weight(*one.log_marginal()))
        return self._evidence(logs, errors)

    @with_progress
    @quiet
    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        assert hypothesis.event is not None
        if hypothesis.prior is None:
            if isinstance(hypothesis.event, Event) and hypothesis.event.region == Region.everything():
                return Weight(np.zeros(self.bound.shape))
            return self._log_prob(hypothesis.event)
        name, value = str(hypothesis.parameter), hypothesis.point
        if value is None:
            under, own = (other := self.with_prior(name, hypothesis.prior)).evidence(), self.evidence()
            return Weight(
                under.log - own.log, under.error + own.error, least_exact(self.method, other.method)
            )
        part, unknown = self._joined([name]), self.problem.unknowns[name]
        if not unknown.low <= value <= unknown.high:
            return super().log_weight(hypothesis)
        fixed = _Part(fixing(part.problem, name, value, keep_prior=False).problem, self._summaries)
        (logs, error), (whole, own_error) = self._log_integral([fixed]), self._log_integral([part])
        logs = np.where(np.isfinite(logs - whole), logs - whole, np.nan)
        return self._completed(
            Weight(logs, error + own_error, self.method), lambda one: one.log_weight(hypothesis)
        )


class _Approximated(SetPosteriors):
    """Probabilities and Bayes factors by Laplace's method, NaN where that fails. Whole laws come from rough tables."""

    def __init__(self, exact: SetPosteriors) -> None:
        vars(self).update(vars(exact._quicker(ROUGH_ERROR)))
        self._rough = exact._quicker(ROUGH_ERROR)

    def law_of(self, expression: Node) -> Law:
        return self._rough.law_of(expression)

    def _marginal(self, slopes: dict[str, float], axis: Axis, alone: Callable[[Posterior], Law]) -> _Tabled:
        part = self._joined(slopes)
        return _Tabled(LaplaceBatch(part.laplace, part.combination(slopes), axis), np.array(-np.inf))

    def _log_integral(self, parts: Sequence[_Part]) -> tuple[Floats, float]:
        return np.asarray(sum(part.laplace.log_integrals for part in parts)), ROUGH_ERROR

    def _completed(self, weight: Weight, ask: Callable[[Any], Weight]) -> Weight:
        return weight


class _Part:
    """Unknowns that are integrated jointly, with the place of each element among the coordinates."""

    def __init__(self, problem: Problem, summaries: Floats) -> None:
        free = list(problem.unknowns.values())
        self.problem, self._tables = problem, dict[tuple[bytes, float], Marginals]()
        self.places = {name: k for k, name in enumerate(name for each in free for name in each.elements)}
        ranges = [
            Range(each.name, each.low, each.high, levels=each.size if each.levels else None) for each in free
        ]
        starts = starts_for(free, problem)
        integrand = OuterDensity(problem, free, problem.terms, ()).integrand(
            Coordinates([*ranges, Range(DATA_SET, -np.inf, np.inf)], {}, problem.fixed),
            starts | {DATA_SET: np.zeros(np.shape(next(iter(starts.values()), [0]))[-1])},
        )
        if integrand.expansion is None:
            raise NotInBatch
        sets = [term.rows.codes.get(DATA_SET, np.empty(0, np.intp)) for term in problem.terms]
        lengths = np.bincount(np.concatenate([np.empty(0, np.intp), *sets]), minlength=len(summaries))
        guesses = summaries[:, [int(each.is_bounded) for each in integrand.axes[:-1]]]
        self.axes, self._arguments = integrand.axes[:-1], (integrand, guesses, lengths)

    @cached_property
    def integrands(self) -> Integrands:
        return Integrands(*self._arguments).surveyed()

    @cached_property
    def laplace(self) -> Laplace:
        return Laplace(Integrands(*self._arguments))

    def combination(self, slopes: dict[str, float]) -> Floats:
        return np.array([slopes.get(name, 0.0) for name in self.places])

    def marginals(self, combination: Floats, tolerance: float) -> Marginals:
        if (key := (combination.tobytes(), tolerance)) not in self._tables:
            self._tables[key] = Marginals(self.integrands, combination, tolerance)
        return self._tables[key]

    def log_integrals(self, tolerance: float) -> Floats:
        if not self.places or is_sampled(len(self.places) - 1):
            return self.integrands.sampled_integrals(tolerance)
        if tolerance >= STANDARD_ERROR and is_sampled(len(self.places)):
            return self.integrands.sampled_integrals(tolerance)
        return np.asarray(self.marginals(np.eye(len(self.places))[0], tolerance).log_totals)


def _fullest(data: Data) -> int:
    """A data set that has every kind of term, if any has. One that lacks some may have less to integrate."""
    return int(np.argmax(sum(np.log(batch.n + 1e-9) for batch in data.batches)))


def _centres_and_spreads(data: Data) -> Floats:
    """Each data set's guess at a location and at a scale; NaN where its summaries give none."""
    found = np.full((*data.shape, 2), np.nan)
    for batch in data.batches[:1]:
        x = batch.variable.symbols[0]
        for column, total in zip(found.T, (batch.total(x), batch.centred(x, x)), strict=True):
            column[:] = np.nan if total is None else total / batch.n
    return np.asarray(found ** [1, 0.5])


def _tolerance(part: Problem) -> float:
    """That of one data set, by how many variables are left when it has been collapsed."""
    count = sum(each.size for each in outer_unknowns(part, collapses_of(part, forced=False)))
    if not count:
        raise NotInBatch
    if count > MOST_FOR_QUADRATURE:
        return STANDARD_ERROR
    return (_LINE_ERROR if count == 1 else _JOINT_ERROR) / ERROR_OVER_TOLERANCE


def _method(tolerance: float) -> Method:
    return "quasi-Monte Carlo" if tolerance >= STANDARD_ERROR else "quadrature"


def _total_error(tolerance: float) -> float:
    return tolerance if tolerance >= STANDARD_ERROR else tolerance * ERROR_OVER_TOLERANCE / 2


def _law_of(node: Node, posterior: Posterior) -> Law:
    return posterior.law_of(node)


def _problem_of(model: Model, data: Data) -> Problem:
    """With the terms of every data set's rows, or of its sums as one row."""
    count, parameters = data.shape[0], model.graph.parameters.values()
    if data.shape[1:] or any(each.is_vector or each.is_discrete or each.covariates for each in parameters):
        raise NotInBatch
    problem = problem_of(
        model.graph, replace(data, batches=tuple(b for b in data.batches if b.rows is not None))
    )
    logs, demands, sums = terms_of_sums([each for each in data.batches if each.rows is None], data.shape)
    rows = Rows(np.ones(count), sums, {DATA_SET: np.arange(count)})
    terms = (*problem.terms, *(Term(each.log, rows.only(names_in(each.log)), each.owner) for each in logs))
    whole = replace(problem, terms=terms, conditions=(*problem.conditions, *demands))
    shared = tuple(each for each in whole.conditions if not each.rows.columns)
    bounded, alike = tightened(whole), tightened(replace(whole, conditions=shared))
    if not (bounded and alike) or bounded.conditions:
        raise NotInBatch
    # A bound that comes from the rows is another in each data set.
    if _spans(bounded) != _spans(alike):
        raise NotInBatch
    return bounded


def _spans(problem: Problem) -> list[tuple[float, float]]:
    return [(each.low, each.high) for each in problem.unknowns.values()]


def _has_one_likely_place(problem: Problem, graph: Graph) -> bool:
    """No term is a mixture. The data's are concave in all but their scales, and set none of those against a column."""
    bounded = {name for name, each in problem.unknowns.items() if (each.low, each.high) != (-np.inf, np.inf)}
    scales = bounded & _scales(graph)
    for term in problem.terms:
        if term.log.has(LogSumExp):
            return False
        if term.owner in problem.unknowns or term.is_concave(term.parameters):
            continue
        # A whole argument may be a place too. With squares alone, the data still have one.
        inner = (gap for each in term.log.atoms(sp.log, sp.exp) for gap in each.atoms(sp.Add))
        gaps = (names_in(gap) for gap in inner if any(each.could_extract_minus_sign() for each in gap.args))
        places = (used & scales for used in gaps if used & term.rows.columns.keys())
        if not term.is_concave(term.parameters - scales) or any(places):
            return False
    return not any(each.has_atoms for each in problem.unknowns.values())


def _scales(graph: Graph) -> set[str]:
    """The names that cannot fold the data's laws onto themselves, as `p*(1 - p)` does, or swap with one another.

    Each is a whole argument somewhere, as a shape is, or else is one of the factors of every argument that has it."""
    drawn = [node for each in graph.observed.values() for node in walk(each.plain_node) if has_draw(node)]
    arguments = [each for node in drawn for each in node.children if not has_draw(each)]
    products = [list(_factors(each, None)) for each in arguments]
    whole = {parts[0].id for parts in products if len(parts) == 1 and isinstance(parts[0], Name)}
    folded = set[str]()
    for parts in (list(_factors(each, whole)) for each in arguments):
        folded.update(*(names(each) for each in parts if not isinstance(each, Name) or parts.count(each) > 1))
    return whole | (graph.parameters.keys() - folded)


def _factors(node: Node, shifts: set[str] | None) -> Iterator[Node]:
    """Those with names, each without its constant power, and without what is added to it that has only `shifts`."""
    op = node.op if isinstance(node, Binary) else node.name if isinstance(node, Call) else None
    moving = [each for each in node.children if names(each).keys() - (shifts or set())]
    if op in ("*", "/"):
        yield from (part for each in node.children for part in _factors(each, shifts))
    elif op in ("^", "sqrt") and not any(map(names, node.children[1:])):
        yield from _factors(node.children[0], None)
    elif op in ("+", "-") and shifts is not None and len(moving) == 1:
        yield from _factors(moving[0], shifts)
    elif names(node):
        yield node
