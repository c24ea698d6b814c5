"""Many data sets with no closed form, integrated at once. Any that the batch cannot answer is fitted on its own.

The number of the data set is one more coordinate of each point. Nothing is collapsed, but each part keeps the
accuracy that it would have alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import FAR_TAIL, ROUGH_ERROR, STANDARD_ERROR
from exactbayes.engine.axis import Axis
from exactbayes.engine.batch.integrands import is_sampled
from exactbayes.engine.batch.marginals import ERROR_OVER_TOLERANCE
from exactbayes.engine.joint.integration import MOST_FOR_QUADRATURE
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Event, Evidence, Hypothesis, Posterior, Weight
from exactbayes.inference.cohort import flattened
from exactbayes.inference.posterior import StandIn
from exactbayes.laws import Law, Mapped, Region
from exactbayes.laws.algebra import law_of
from exactbayes.laws.data_sets import MarginalBatch
from exactbayes.models.binding import Data
from exactbayes.models.general.approximated import approximations
from exactbayes.models.general.collapse import outer_unknowns
from exactbayes.models.general.levels import IndexedPosteriors, LevelPosteriors, Levels
from exactbayes.models.general.plan import collapses_of
from exactbayes.models.general.problem import NotInBatch, Problem, problem_of
from exactbayes.models.general.set_parts import Part, Parts, problem_of_sets
from exactbayes.models.general.solution import core_of, replaced
from exactbayes.notation import (
    Index,
    Name,
    Node,
    is_arithmetic,
    names,
    substitute,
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
        problem = problem_of_sets(model.graph, data)
    except (NotInBatch, Error):
        return None
    with suppress(NotInBatch, Error):
        return SetPosteriors(model, data, problem)
    return _DataSets(model, data, problem)


class _DataSets(IndexedPosteriors):
    """Fitted one at a time, but with stand-ins: by Laplace's method, or from one grid for the effects of levels."""

    def __init__(self, model: Model, data: Data, problem: Problem) -> None:
        super().__init__(model, data, False)
        self.problem = problem

    @cached_property
    @quiet
    def parts(self) -> Parts | None:
        with suppress(NotInBatch, Error):
            return Parts(self.model.graph, self.bound, self.problem)
        return None

    @quiet
    def _by_level(self) -> LevelPosteriors | None:
        with suppress(NotInBatch):
            if not self.model.graph.orders:
                return LevelPosteriors(self, Levels(self.problem, self.bound.shape[0]))
        return None

    def near_thresholds(self, is_rough: bool) -> Posterior | None:
        return self._by_level() if is_rough else None

    def stand_ins(self, of_laws: bool = False) -> Sequence[StandIn]:
        if of_laws:
            return [] if self._closed else self._approximated()
        if not (levels := self._by_level()):
            return [*self._approximated(), *self._tables()]
        # A grid is quicker still unless the likelihood must be evaluated at each of its shared values.
        return [*(self._approximated() if levels.levels.outer else ()), *levels.stand_ins()]

    @quiet
    def _approximated(self) -> list[StandIn]:
        with suppress(NotInBatch, Error):
            return [StandIn(each, None) for each in approximations(self, self.problem, self.parts)]
        return []

    def _tables(self) -> list[StandIn]:
        return []

    def observed(self, statistic: Node) -> Any:
        return self.bound.observed(self.model.graph, statistic)


class SetPosteriors(_DataSets):
    """Raises `NotInBatch` if the model's structure leaves room for modes that the batch would not see."""

    least_tolerance, has_far_tails = 0.0, True

    def __init__(self, model: Model, data: Data, problem: Problem) -> None:
        super().__init__(model, data, problem)
        if not (self.parts and self.parts.is_one_bell):
            raise NotInBatch
        self._parts: Parts = self.parts
        alone = problem_of(model.graph, data.pick(_fullest(data)))
        self._tolerances = {name: _tolerance(part) for part in alone.components() for name in part.unknowns}
        if any(len(part.places) > _MOST_VARIABLES for part in self._parts):
            raise NotInBatch
        self._laws: dict[Node, _Tabled | None] = {}

    def near_thresholds(self, is_rough: bool) -> Posterior:
        return super().near_thresholds(is_rough) or self._quicker(ROUGH_ERROR if is_rough else 0.0)

    def _tables(self) -> list[StandIn]:
        has_sampled_planes = any(is_sampled(len(part.places) - 1) for part in self._parts)
        errors = (_SAMPLED_ERROR, 0.0) if has_sampled_planes else _TABLE_ERRORS
        return [StandIn(self._quicker(error), error) for error in errors]

    def _quicker(self, error: float) -> SetPosteriors:
        quicker = copy(self)
        quicker.least_tolerance, quicker.has_far_tails, quicker._laws = error / _ERROR_OVER_BULK, False, {}
        return quicker

    @cached_property
    def unsound(self) -> Sequence[int]:
        """The data sets that must be fitted alone."""
        return np.flatnonzero(~np.all([part.integrands.sound for part in self._parts], axis=0)).tolist()

    def _tolerance_of(self, part: Part) -> float:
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

    @cached_property
    def _elements(self) -> dict[str, Node]:
        """Each element as a user writes it."""
        return {
            element: Index(name, Name(label)) if each.levels else Name(name)
            for name, each in self.problem.unknowns.items()
            for element, label in zip(each.elements, each.levels or [""], strict=True)
        }

    def _marginal(self, slopes: dict[str, float], axis: Axis, alone: Callable[[Posterior], Law]) -> _Tabled:
        tolerance = self._tolerance_of(part := self._parts.joined(slopes))
        table, law_in = part.marginals(part.combination(slopes), tolerance), partial(self._of_member, alone)
        return _Tabled(MarginalBatch(table, axis, law_in, _method(tolerance)), table.floors)

    def _of_member(self, ask: Callable[[Posterior], Law], index: int) -> Law:
        return ask(self.member(index))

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
        if core is None or (slopes := self._parts.slopes(core)) is None:
            return None
        axes = self._parts.axes(slopes)
        if not isinstance(core, Name) and any(each.is_bounded for each in axes):
            return None
        tabled = self._marginal(slopes, axes[0], partial(_law_of, substitute(core, self._elements)))
        if core == node:
            return tabled
        whole = law_of(replaced(node, core, Name("core")), {"core": tabled.law})
        return tabled._replace(law=whole) if isinstance(whole, Mapped) else None

    def _order(self, event: Event) -> _Tabled | None:
        """Two bounded variables with one range are in the same order as their free coordinates."""
        slopes = self._parts.slopes(flattened(self.model.of_parameters(event.expression))) or {}
        axes, ends = self._parts.axes(slopes), {end for each in event.region.intervals for end in each[:2]}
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

    def _log_integral(self, parts: Sequence[Part]) -> tuple[Floats, float]:
        tolerances = [self._tolerance_of(part) for part in parts]
        logs = sum(part.log_integrals(each) for part, each in zip(parts, tolerances, strict=True))
        return np.asarray(logs), sum(map(_total_error, tolerances))

    @with_progress
    @quiet
    def evidence(self) -> Evidence:
        whole = Weight(*self._log_integral([*self._parts]), self.method)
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
        part, unknown = self._parts.joined([name]), self.problem.unknowns[name]
        if not unknown.low <= value <= unknown.high:
            return super().log_weight(hypothesis)
        fixed = part.fixing(name, value)
        (logs, error), (whole, own_error) = self._log_integral([fixed]), self._log_integral([part])
        logs = np.where(np.isfinite(logs - whole), logs - whole, np.nan)
        return self._completed(
            Weight(logs, error + own_error, self.method), lambda one: one.log_weight(hypothesis)
        )


def _fullest(data: Data) -> int:
    """A data set that has every kind of term, if any has. One that lacks some may have less to integrate."""
    return int(np.argmax(sum(np.log(batch.n + 1e-9) for batch in data.batches)))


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
