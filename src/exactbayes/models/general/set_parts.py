"""One problem of many data sets, as independent parts that the engine's batch can take.

The number of the data set is one more coordinate of each point. Nothing is collapsed.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import sympy as sp

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.accuracy import STANDARD_ERROR
from exactbayes.engine.axis import Axis
from exactbayes.engine.batch.integrands import Integrands, is_sampled
from exactbayes.engine.batch.laplace import Approximation, Kinked, Laplace
from exactbayes.engine.batch.marginals import Marginals
from exactbayes.engine.batch.nested import MOST_OUTER, NestedLaplace
from exactbayes.models.binding import Data
from exactbayes.models.general.batched import terms_of_sums
from exactbayes.models.general.density import OuterDensity
from exactbayes.models.general.fixing import fixing
from exactbayes.models.general.outer import Range
from exactbayes.models.general.predictors import DATA_SET
from exactbayes.models.general.problem import NotInBatch, Problem, problem_of, seen_levels
from exactbayes.models.general.space import Coordinates
from exactbayes.models.general.starts import starts_for
from exactbayes.models.general.sticks import broken_into_sticks
from exactbayes.models.general.support import tightened
from exactbayes.models.general.terms import Rows, Term
from exactbayes.models.graph import ROW_INDEX, Graph
from exactbayes.models.symbolic import Quantity, names_in, number_of, to_sympy
from exactbayes.models.symbolic.calculus import linear_in
from exactbayes.models.symbolic.symbols import Gate, LogSumExp
from exactbayes.notation import Binary, Call, Name, Node, has_draw, is_arithmetic, names, walk

_MOST_APPROXIMATED = 110


class _Whole(NamedTuple):
    """What each part needs of the whole. A reference to `Parts` would be a cycle, and keep every block's arrays."""

    graph: Graph
    summaries: Floats
    sound: Flags
    has_one_place: bool


class Parts:
    """Raises `NotInBatch` if an unknown has atoms.

    Attributes:
        known: Each share of a Dirichlet variable, in terms of its sticks.
        is_one_bell: Whether the model's structure leaves no room for modes that the batch would not see.
    """

    def __init__(self, graph: Graph, data: Data, problem: Problem) -> None:
        self.known, sound = dict[str, Node](), np.ones(data.shape, bool)
        for _, is_seen in seen_levels(graph, data):
            sound &= is_seen
        self._whole = whole = _Whole(
            graph, _centres_and_spreads(data), sound, _has_one_likely_place(problem, graph)
        )
        for vector in [each for each in problem.unknowns.values() if each.variable.is_vector]:
            problem, shares = broken_into_sticks(problem, vector)
            self.known |= shares
        if any(each.has_atoms or each.variable.is_discrete for each in problem.unknowns.values()):
            raise NotInBatch
        self.problem = problem
        self._each = [Part(each, whole) for each in problem.components()]
        self._joined: dict[tuple[Part, ...], Part] = {}
        is_nested = any(each.parents for each in graph.parameters.values())
        self.is_one_bell = (
            whole.has_one_place and not (is_nested or self.known) and all(each.is_smooth for each in self)
        )

    def __iter__(self) -> Iterator["Part"]:
        return iter(self._each)

    def joined(self, used: Collection[str]) -> "Part":
        """The parts that hold these elements, as one."""
        parts = [part for part in self if not part.places.keys().isdisjoint(used)]
        if len(parts) == 1:
            return parts[0]
        if (key := tuple(parts)) in self._joined:
            return self._joined[key]
        unknowns = {name: each for part in parts for name, each in part.problem.unknowns.items()}
        terms = tuple(term for part in parts for term in part.problem.terms)
        return self._joined.setdefault(
            key, Part(replace(self.problem, unknowns=unknowns, terms=terms), self._whole)
        )

    def axes(self, elements: Collection[str]) -> list[Axis]:
        return [part.axes[k] for part in self for name, k in part.places.items() if name in elements]

    def is_of_elements(self, node: Node) -> bool:
        return is_arithmetic(node) and len(self.axes(names(node))) == len(names(node)) > 0

    def slopes(self, node: Node) -> dict[str, float] | None:
        """If the expression is a linear combination of elements, with no constant."""
        if not self.is_of_elements(node):
            return None
        linear = linear_in(
            to_sympy(node, {name: Quantity(name) for name in names(node)}), frozenset(names(node))
        )
        if linear is None or linear.offset != 0 or 0 in linear.slopes.values() or not linear.slopes:
            return None
        return {name: number_of(slope) for name, slope in linear.slopes.items()}


class Part:
    """Unknowns that are integrated jointly, with the place of each element among the coordinates."""

    def __init__(self, problem: Problem, whole: _Whole) -> None:
        free = list(problem.unknowns.values())
        self.problem, self.whole, self._tables = problem, whole, dict[tuple[bytes, float], Marginals]()
        self.places = {name: k for k, name in enumerate(name for each in free for name in each.elements)}
        self._approximations: dict[bool, Approximation] = {}
        if len(self.places) > _MOST_APPROXIMATED:
            raise NotInBatch
        ranges = [
            Range(each.name, each.low, each.high, levels=each.size if each.levels else None) for each in free
        ]
        starts = starts_for(free, problem)
        self.integrand = OuterDensity(problem, free, problem.terms, ()).integrand(
            Coordinates([*ranges, Range(DATA_SET, -np.inf, np.inf)], {}, problem.fixed),
            starts | {DATA_SET: np.zeros(np.shape(next(iter(starts.values()), [0]))[-1])},
            with_hierarchy=False,
        )
        self.axes, self.is_smooth = self.integrand.axes[:-1], self.integrand.expansion is not None

    def _integrands(self) -> Integrands:
        sets = [term.rows.codes.get(DATA_SET, np.empty(0, np.intp)) for term in self.problem.terms]
        lengths = np.bincount(np.concatenate([np.empty(0, np.intp), *sets]), minlength=len(self.whole.sound))
        guesses = self.whole.summaries[:, [int(each.is_bounded) for each in self.axes]]
        integrands = Integrands(self.integrand, guesses, lengths)
        integrands.sound &= self.whole.sound
        return integrands

    @cached_property
    def integrands(self) -> Integrands:
        return self._integrands().surveyed()

    def fixing(self, name: str, value: float) -> "Part":
        return Part(fixing(self.problem, name, value, keep_prior=False).problem, self.whole)

    @cached_property
    def _is_plain(self) -> bool:
        return self.whole.has_one_place or _has_one_likely_place(self.problem, self.whole.graph)

    @cached_property
    def outer(self) -> Indices:
        """The coordinates with which the others would be no bell."""
        scalars = {name for name, each in self.problem.unknowns.items() if each.is_scalar}
        if not self.is_smooth and len(scalars) == len(self.places):
            return np.empty(0, np.intp)
        bounded = {name for name in scalars if self.axes[self.places[name]].is_bounded}
        # A bounded variable that is no scale, such as the dose of half the effect, bends the ridge of the others.
        bending = (
            set()
            if self._is_plain or len(bounded) == len(self.places)
            else bounded - _scales(self.whole.graph)
        )
        return np.array(
            sorted(self.places[name] for name in _spreads(self.problem) & scalars | bending), np.intp
        )

    def approximation(self, is_rough: bool) -> Approximation:
        if (key := is_rough and self.outer.size > 0) not in self._approximations:
            integrands, count = self._integrands(), self.outer.size
            if count > MOST_OUTER or (count and (len(self.places) == count or not self.is_smooth)):
                raise NotInBatch
            found = (
                NestedLaplace(integrands, self.outer, is_rough)
                if count
                else (Laplace if self.is_smooth else Kinked)(integrands)
            )
            self._approximations[key] = found if self._is_plain else found.without_rivals()
        return self._approximations[key]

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


def _spreads(problem: Problem) -> set[str]:
    """The names that may make other unknowns' priors narrow."""
    variables = [each.variable for each in problem.unknowns.values()]
    scales = (name for each in variables for part in each.parts or () for name in names_in(part.scale))
    return {*scales, *(name for each in variables if not each.parts for name in each.parents)}


def _centres_and_spreads(data: Data) -> Floats:
    """Each data set's guess at a location and at a scale; NaN where its summaries give none."""
    found = np.full((*data.shape, 2), np.nan)
    for batch in data.batches[:1]:
        x = batch.variable.symbols[0]
        for column, total in zip(found.T, (batch.total(x), batch.centred(x, x)), strict=True):
            column[:] = np.nan if total is None else total / batch.n
    return np.asarray(found ** [1, 0.5])


def problem_of_sets(graph: Graph, data: Data) -> Problem:
    """With the terms of every data set's rows, or of its sums as one row."""
    count, parameters = data.shape[0], graph.parameters.values()
    if data.shape[1:] or any((each.is_discrete or each.is_vector) and each.index for each in parameters):
        raise NotInBatch
    # A shorter data set would have effects of rows that it lacks.
    rows = sum(batch.n for batch in data.batches if ROW_INDEX in batch.groups)
    if np.ptp(rows):
        raise NotInBatch
    problem = problem_of(graph, replace(data, batches=tuple(b for b in data.batches if b.rows is not None)))
    logs, demands, sums = terms_of_sums([each for each in data.batches if each.rows is None], data.shape)
    rows = Rows(np.ones(count), sums, {DATA_SET: np.arange(count)})
    terms = (*problem.terms, *(Term(each.log, rows.only(names_in(each.log)), each.owner) for each in logs))
    # The order of cuts is no condition in a data set that has every level, and the others are fitted alone.
    whole = replace(
        problem, terms=terms, conditions=(*(each for each in problem.conditions if each.owner), *demands)
    )
    return _with_walls(whole)


def _with_walls(problem: Problem) -> Problem:
    """With conditions as bounds where all data sets share those, and otherwise as terms that are 0 or -inf."""
    if not (whole := tightened(problem)):
        raise NotInBatch
    shared = tuple(each for each in problem.conditions if not each.rows.columns)
    alike = tightened(replace(problem, conditions=shared))
    assert alike
    # A bound that comes from the rows is another in each data set.
    if _spans(whole) != _spans(alike):
        whole = replace(
            alike,
            conditions=(*alike.conditions, *(each for each in problem.conditions if each not in shared)),
        )
    walls = (Term(Gate(0, each.log), each.rows, each.owner) for each in whole.conditions)
    return replace(whole, terms=(*whole.terms, *walls), conditions=())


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
    return True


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
