"""Stand-ins for many data sets of almost any model. They serve only to screen margins.

The tails of a smooth function come from Laplace's method, and all else from draws round its bells. A point mass, a
discrete parameter and a prior that is a mixture each make a few cases, whose integrals add up.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import FAR_TAIL, ROUGH_ERROR
from exactbayes.engine.batch.newton import Function
from exactbayes.inference import AnyEvent, Event, Evidence, Hypothesis, Weight
from exactbayes.inference.cohort import flattened
from exactbayes.laws import Law, Region
from exactbayes.laws.data_sets import WeightedBatch
from exactbayes.models.binding import rebind
from exactbayes.models.general.fixing import atoms_of, fixing, may_lose_spread, without_atoms
from exactbayes.models.general.problem import NotInBatch, Problem, Unknown
from exactbayes.models.general.set_parts import Part, Parts
from exactbayes.models.general.terms import terms_of
from exactbayes.models.parameters.prior_mass import over_groups
from exactbayes.models.posterior import ModelPosteriorBatch
from exactbayes.models.symbolic import Quantity, to_sympy
from exactbayes.models.symbolic.calculus import derivatives
from exactbayes.models.symbolic.symbols import LogSumExp
from exactbayes.notation import Node, evaluate, is_arithmetic, names, substitute
from exactbayes.numerics.logs import log1mexp, log_sum_exp, quiet

_MOST_CASES = 16
_ROUGH_DRAWS, _DRAWS = 512, 2048


class _Case(NamedTuple):
    """`known` has the elements that the parts lack, in terms of those that they have."""

    parts: Parts
    known: Mapping[str, Node]


def approximations(exact: ModelPosteriorBatch, problem: Problem, parts: Parts | None) -> list["Approximated"]:
    """A rough one comes first where that is quicker. `parts` are the whole problem's, if it has them."""
    cases = _cases(exact, problem, {}, parts)
    is_nested = any(part.outer.size for case in cases for part in case.parts)
    return [Approximated(exact, problem, cases, is_rough) for is_rough in [True] * is_nested + [False]]


def _cases(
    exact: ModelPosteriorBatch, problem: Problem, known: Mapping[str, Node], parts: Parts | None = None
) -> list[_Case]:
    if not 0 < len(split := list(islice(_split(problem, known), _MOST_CASES + 1))) <= _MOST_CASES:
        raise NotInBatch
    each = [
        parts if parts and own is problem else Parts(exact.model.graph, exact.bound, own) for own, _ in split
    ]
    return [_Case(own, {**own.known, **known}) for own, (_, known) in zip(each, split, strict=True)]


def _split(problem: Problem, known: Mapping[str, Node]) -> Iterator[tuple[Problem, Mapping[str, Node]]]:
    for unknown in (each for each in problem.unknowns.values() if each.is_scalar):
        if unknown.variable.is_discrete or unknown.has_atoms:
            if any(term.is_wall and term.owner == unknown.name for term in problem.terms):
                raise NotInBatch
            for value in _values(unknown):
                yield from _split(*_fixed(problem, known, unknown, value, keep_prior=True))
            if not unknown.variable.is_discrete:
                yield from _split(without_atoms(problem, unknown), known)
            return
        for mixed in problem.terms_with(unknown):
            if mixed.owner == unknown.name and isinstance(mixed.log, LogSumExp):
                rest = [term for term in problem.terms if term is not mixed]
                for log in mixed.log.args:
                    terms = (*rest, *terms_of(log, mixed.rows, mixed.owner))
                    yield from _split(replace(problem, terms=terms), known)
                return
    yield problem, known


def _values(unknown: Unknown) -> list[float]:
    if not unknown.variable.is_discrete:
        return [atom for atom in atoms_of(unknown) if unknown.low <= atom <= unknown.high]
    if unknown.law is None or not np.isfinite(unknown.law.support()).all():
        raise NotInBatch
    return list(unknown.law.atoms)


def _fixed(
    problem: Problem, known: Mapping[str, Node], unknown: Unknown, value: float, *, keep_prior: bool
) -> tuple[Problem, Mapping[str, Node]]:
    priors = (each.prior.rows for each in problem.unknowns.values())
    # An effect with no spread is replaced by its location, whose rows are one data set's.
    if may_lose_spread(unknown, problem) and any(len(rows.codes) > 1 for rows in priors):
        raise NotInBatch
    fixed = fixing(problem, unknown.name, value, keep_prior=keep_prior)
    return fixed.problem, {name: substitute(each, fixed.known) for name, each in known.items()} | fixed.known


class Approximated(ModelPosteriorBatch):
    """NaN where the method fails, or does not apply."""

    def __init__(
        self, exact: ModelPosteriorBatch, problem: Problem, cases: Sequence[_Case], is_rough: bool
    ) -> None:
        super().__init__(exact.model, exact.bound, False)
        self.exact, self.problem, self.cases, self.is_rough = exact, problem, cases, is_rough
        self._tails: dict[tuple[Part, Node, float], Floats] = {}
        self._log_weights: dict[Part, Floats] = {}

    @property
    def error(self) -> Any:
        return np.full(self.bound.shape, ROUGH_ERROR)

    def observed(self, statistic: Node) -> Any:
        return self.exact.observed(statistic)

    def with_prior(self, parameter: str, prior: Any) -> Any:
        model = self.model.with_prior(parameter, prior)
        other = model.posterior_of(rebind(self.bound, model.graph))
        ladder = other.stand_ins(of_laws=True)
        return ladder[0 if self.is_rough else -1].posterior if ladder else other

    def _plain(self, node: Node) -> Node:
        return flattened(over_groups(self._among, self.model.of_parameters(node)))

    @cached_property
    def _among(self) -> Any:
        return self.model.among(self.bound.levels) if self.model.graph.indexes else self.model

    def _log_integrals(self, cases: Sequence[_Case]) -> Floats:
        return np.array(
            [sum(part.approximation(self.is_rough).log_integrals for part in each.parts) for each in cases]
        )

    @cached_property
    def _log_shares(self) -> Floats:
        """Of each case, in each data set."""
        if len(self.cases) == 1:
            return np.zeros((1, *self.bound.shape))
        logs = self._log_integrals(self.cases)
        return np.asarray(logs - log_sum_exp(logs, axis=0))

    @quiet
    def evidence(self) -> Evidence:
        logs: Any = np.full(self.bound.shape, np.nan)
        with suppress(NotInBatch):
            logs = log_sum_exp(self._log_integrals(self.cases), axis=0)
        return self._evidence(logs, ROUGH_ERROR)

    @quiet
    def law_of(self, expression: Node) -> Law:
        with suppress(NotInBatch):
            node = self._plain(expression)
            each = [self._drawn(case, [node], partial(evaluate, node)) for case in self.cases]
            logs = [own + share[:, None] for (_, own), share in zip(each, self._log_shares, strict=True)]
            return WeightedBatch(np.hstack([values for values, _ in each]), np.exp(np.hstack(logs)))
        return WeightedBatch(*np.full((2, *self.bound.shape, 1), np.nan))

    def log_prob_of(self, event: AnyEvent) -> Any:
        return self.log_weight(Hypothesis("", event)).log

    @quiet
    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        logs = np.full(self.bound.shape, np.nan)
        with suppress(NotInBatch):
            logs = self._log_weight(hypothesis)
        return Weight(logs, ROUGH_ERROR, "quadrature")

    def _log_weight(self, hypothesis: Hypothesis) -> Floats:
        event, name, value = hypothesis.event, str(hypothesis.parameter), hypothesis.point
        if event is None:
            raise NotInBatch
        if hypothesis.prior is None:
            if isinstance(event, Event) and event.region == Region.everything():
                return np.zeros(self.bound.shape)
            each = [self._log_prob(case, event.map(self._plain)) for case in self.cases]
            # No margin turns on less, and there the method's small errors are large ones in logs.
            return np.asarray(np.maximum(log_sum_exp(self._log_shares + each, axis=0), np.log(FAR_TAIL)))
        if value is None:
            return np.asarray(self.with_prior(name, hypothesis.prior).evidence().log - self.evidence().log)
        unknown = self.problem.unknowns.get(name)
        if not (unknown and unknown.is_scalar and unknown.low <= value <= unknown.high):
            raise NotInBatch
        null = _cases(self.exact, *_fixed(self.problem, {}, unknown, value, keep_prior=False))
        under, whole = (log_sum_exp(self._log_integrals(each), axis=0) for each in (null, self.cases))
        return np.where(np.isfinite(under - whole), under - whole, np.nan)

    def _log_prob(self, case: _Case, event: AnyEvent) -> Floats:
        node = substitute(event.events[0].expression, case.known)
        if not isinstance(event, Event) or not (g := _smooth(node, case.parts)):
            holds, logs = self._drawn(case, [each.expression for each in event.events], event.holds)
            return np.asarray(log_sum_exp(logs + np.log(holds), axis=1))
        logs, part = np.full(self.bound.shape, -np.inf), case.parts.joined(names(node))

        def tails(end: float) -> Floats:
            if np.isinf(end):
                return np.where([[end > 0], [end < 0]], 0.0, -np.inf)
            if (key := (part, node, end)) not in self._tails:
                self._tails[key] = part.approximation(self.is_rough).log_tails(g, np.full(logs.shape, end))
            return self._tails[key]

        # Single points have no mass, whether they are in the event or left out of it.
        ends = [end for each in event.region.intervals for end in each[:2]]
        for low, high in np.reshape([end for end in ends if ends.count(end) == 1], (-1, 2)).tolist():
            (below, beyond), (within, above) = tails(low), tails(high)
            inside = np.where(
                within < beyond, within + log1mexp(below - within), beyond + log1mexp(above - beyond)
            )
            logs = np.logaddexp(logs, np.where(np.isnan(below + within), np.nan, np.fmax(inside, -np.inf)))
        return logs

    def _drawn(self, case: _Case, nodes: Sequence[Node], f: Callable[[Any], Any]) -> tuple[Floats, Floats]:
        """A function of the elements in these nodes at each data set's draws, and their log weights."""
        wanted = {name for node in nodes for name in names(node)}
        known = {name: case.known[name] for name in wanted & case.known.keys()}
        used = wanted - known.keys() | {name for each in known.values() for name in names(each)}
        if not all(map(is_arithmetic, nodes)) or len(case.parts.axes(used)) < len(used):
            raise NotInBatch

        def at(elements: dict[str, Floats]) -> Any:
            return f(elements | {name: evaluate(each, elements) for name, each in known.items()})

        if not used:
            return np.full((*self.bound.shape, 1), at({}), float), np.zeros((*self.bound.shape, 1))
        part = case.parts.joined(used)
        approximation, found = part.approximation(self.is_rough), np.full((2, *self.bound.shape, 1), np.nan)
        for sets, z, shares in approximation.draws(_ROUGH_DRAWS if self.is_rough else _DRAWS):
            found = found if found.shape[2] > 1 else found.repeat(z.shape[1], axis=2)
            found[0, sets] = at(_elements(part, used, z[..., [part.places[name] for name in used]]))
            if part not in self._log_weights:
                found[1, sets] = approximation.integrands.heights(sets, z) + shares
        logs = self._log_weights.setdefault(part, found[1] - log_sum_exp(found[1], axis=1, keepdims=True))
        return np.where(logs == -np.inf, 0, found[0]), logs


def _smooth(node: Node, parts: Parts) -> Function | None:
    """The expression as a function of the free coordinates, if it and the density both have derivatives."""
    if not parts.is_of_elements(node) or not (part := parts.joined(used := tuple(names(node)))).is_smooth:
        return None
    places = np.array([part.places[name] for name in used])
    if (slopes := parts.slopes(node)) and not any(each.is_bounded for each in parts.axes(used)):
        return Function(places, part.combination(slopes)[places])
    expression = to_sympy(node, {name: Quantity(name) for name in used})
    if expression.is_number or not derivatives(expression, used):
        return None
    return Function(places, value=lambda z: np.asarray(evaluate(node, _elements(part, used, z))))


def _elements(part: Part, used: Collection[str], z: Floats) -> dict[str, Floats]:
    return {name: part.axes[part.places[name]].value(z[..., k]) for k, name in enumerate(used)}
