"""A model and its data as unknowns, terms and conditions: what is left to integrate."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from exactbayes.arrays import Floats
from exactbayes.data.labels import Codes
from exactbayes.engine.integrand import NO_PROMISE, Promise
from exactbayes.engine.joint.integration import MOST_FOR_QUADRATURE
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.models.binding import Batch, Data
from exactbayes.models.general.predictors import DATA_SET
from exactbayes.models.general.terms import ONE_ROW, Rows, Term, square_term, terms_of
from exactbayes.models.graph import Graph, Parameter, Split, Square
from exactbayes.models.graph.density import upper_end
from exactbayes.models.graph.likelihood import between_tails
from exactbayes.models.graph.mixtures import whole_condition
from exactbayes.models.symbolic import ONE, Expr, names_in
from exactbayes.models.symbolic.symbols import Equal, IsZero
from exactbayes.records import record

_LANDMARKS = 60


class NotInBatch(Exception):
    """This needs an integral, and so cannot be done for a batch of data sets at once."""


@record
class Unknown:
    """A parameter. `prior` is its whole log density, with one row for each of its `levels` if it has any.

    The `place` of an ordinal variable's cut is a first guess at the share of the data below it.
    """

    name: str
    variable: Parameter
    symbols: tuple[Expr, ...]
    prior: Term
    low: float
    high: float
    levels: tuple[str, ...] | None = None
    has_atoms: bool = False
    place: float | None = None

    @property
    def symbol(self) -> Expr:
        return self.symbols[0]

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(symbol.name for symbol in self.symbols)

    @property
    def size(self) -> int:
        return 1 if self.levels is None else len(self.levels)

    @property
    def is_scalar(self) -> bool:
        return self.levels is None and len(self.symbols) == 1 and self.symbol.name == self.name

    @property
    def law(self) -> Law | None:
        return self.variable.law

    @property
    def elements(self) -> tuple[str, ...]:
        """The name of each of its numbers."""
        if self.levels is None:
            return tuple(symbol.name for symbol in self.symbols)
        return tuple(element_name(self.name, label) for label in self.levels)


def element_name(name: str, label: str) -> str:
    return f"{name}[{label}]"


def one_group(unknown: Unknown, terms: Iterable[Term], group: int) -> tuple[Unknown, list[Term]]:
    """The unknown and its terms as if this group were the only one."""

    def alone(term: Term) -> Term:
        rows = term.rows.of_group(unknown.name, group)
        return replace(
            term, rows=replace(rows, codes={**rows.codes, unknown.name: np.zeros(len(rows), np.intp)})
        )

    levels = (unknown.levels or ())[group : group + 1]
    return replace(unknown, prior=alone(unknown.prior), levels=levels), [alone(term) for term in terms]


@record
class Problem:
    """The integral of exp(sum of `terms`) over the unknowns, where each of `conditions` is at least 0 in every row.

    Attributes:
        fixed: The parameters that a hypothesis, or one case of an enumeration, has given values. For a batch
            of data sets it also holds their sums, as arrays.
        landmarks: Some of the observed values, as hints of where a location or a scale may lie.
        promise: What a front end knows of the posterior's shape.
    """

    unknowns: Mapping[str, Unknown]
    terms: tuple[Term, ...]
    conditions: tuple[Term, ...]
    fixed: Mapping[str, Any] = field(default_factory=dict)
    landmarks: Floats = field(default_factory=lambda: np.empty(0))
    promise: Promise = NO_PROMISE

    @property
    def is_batch(self) -> bool:
        return any(np.ndim(value) for value in self.fixed.values())

    def replacing(self, unknown: Unknown) -> "Problem":
        """With another prior, or other bounds, for one unknown."""
        terms = [term for term in self.terms if term.owner != unknown.name]
        terms += terms_of(unknown.prior.log, unknown.prior.rows, unknown.name)
        return replace(self, unknowns={**self.unknowns, unknown.name: unknown}, terms=tuple(terms))

    def terms_with(self, unknown: Unknown) -> list[Term]:
        return [term for term in self.terms if term.parameters & unknown.names]

    def components(self) -> list["Problem"]:
        """The independent parts. Terms without unknowns make a part of their own."""
        owners = {symbol: name for name, each in self.unknowns.items() for symbol in each.names}
        part = {name: {name} for name in self.unknowns}

        def linked(term: Term) -> set[str]:
            own = {term.owner} & self.unknowns.keys()
            return {owners[name] for name in term.parameters if name in owners} | own

        for term in (*self.terms, *self.conditions):
            joined = set().union(*(part[name] for name in linked(term)))
            part |= dict.fromkeys(joined, joined)
        leader = {name: min(members) for name, members in part.items()}

        def sorted_out(terms: Iterable[Term]) -> dict[str | None, list[Term]]:
            found: dict[str | None, list[Term]] = {key: [] for key in (*leader.values(), None)}
            for term in terms:
                found[next((leader[name] for name in linked(term)), None)].append(term)
            return found

        terms, conditions = sorted_out(self.terms), sorted_out(self.conditions)
        return [
            Problem(
                {name: each for name, each in self.unknowns.items() if leader[name] == key},
                tuple(terms[key]),
                tuple(conditions[key]),
                self.fixed,
                self.landmarks,
                self.promise,
            )
            for key in terms
        ]

    def unrolled(self, index: str) -> "Problem":
        """With each element of the parameters of this index as an unknown of its own."""
        grouped = {
            name: each for name, each in self.unknowns.items() if each.levels and each.variable.index == index
        }
        unknowns = {name: each for name, each in self.unknowns.items() if name not in grouped}
        for each in grouped.values():
            for name, prior in zip(each.elements, _by_group(each.prior, grouped), strict=True):
                symbols = (each.symbol.like(name),)
                unknowns[name] = replace(each, name=name, symbols=symbols, prior=prior, levels=None)
        terms = [term for term in self.terms if term.owner not in grouped]
        terms = [part for term in terms for part in _by_group(term, grouped)]
        for name in unknowns.keys() - self.unknowns.keys():
            terms += terms_of(unknowns[name].prior.log, unknowns[name].prior.rows, name)
        conditions = tuple(part for term in self.conditions for part in _by_group(term, grouped))
        return Problem(unknowns, tuple(terms), conditions, self.fixed, self.landmarks)


def _by_group(term: Term, grouped: Mapping[str, Unknown]) -> Iterator[Term]:
    used = [grouped[name] for name in term.rows.codes if name in grouped]
    if not used:
        yield term
        return
    others = term.rows.only((term.rows.columns.keys() | term.rows.codes.keys()) - grouped.keys())
    codes = term.rows.codes[used[0].name]
    for code in np.unique(codes):
        label = (used[0].levels or ())[code]
        renamed = {each.symbol: each.symbol.like(element_name(each.name, label)) for each in used}
        owner = element_name(term.owner, label) if term.owner in grouped else term.owner
        yield Term(term.log.xreplace(renamed), others.take(codes == code), owner)


def problem_of(graph: Graph, data: Data) -> Problem:
    """The problem of one data set. Without data it is the prior."""
    unknowns = {name: _unknown(parameter, graph, data) for name, parameter in graph.parameters.items()}
    terms: list[Term] = []
    conditions: list[Term] = []
    for name, each in unknowns.items():
        terms += terms_of(each.prior.log, each.prior.rows, name)
        density = each.variable.density
        demands = (
            density.support if not each.variable.is_vector else [value for value, _ in density.requirements]
        )
        strides = [value for value in density.whole if not (value - each.symbol).is_Integer]
        conditions += _conditions([*demands, *map(whole_condition, strides)], each.prior.rows, name)
    alike: dict[tuple[Any, ...], list[Rows]] = {}
    for batch in data.batches:
        likelihood, name = batch.likelihood, batch.variable.name
        demands = [*likelihood.on_parameters, *likelihood.edges, *likelihood.entangled]
        if batch.rows is None:
            assert batch.split is not None
            terms += _from_sums(batch, batch.split)
            extremes = np.array([point[name] for point in batch.edge_points()] or [np.nan], dtype=float)
            rows = Rows(np.ones(len(extremes)), {name: extremes})
        else:
            codes = {
                p: batch.groups[each.index]
                for p, each in graph.parameters.items()
                if each.index in batch.groups
            }
            if batch.cells is not None:
                codes[DATA_SET] = batch.cells
            rows = Rows(np.full(np.sum(batch.n), batch.weight), batch.rows, codes)
            # Groups' integrals need derivatives, which an endless interval does not have.
            is_grouped = batch.censoring == "both" and bool(codes.keys() - {DATA_SET})
            is_smoothed = is_grouped and np.isfinite(batch.rows[upper_end(name)]).all()
            log = (is_smoothed and between_tails(batch.variable.density)) or likelihood.log
            alike.setdefault((log, name, *batch.rows, *codes), []).append(rows)
        conditions += _conditions(demands, rows, name)
    for (log, name, *_), parts in alike.items():
        terms += terms_of(log, Rows.joined(parts), name)
    terms += _squares_from_sums(batch for batch in data.batches if batch.rows is None)
    conditions += _orders(graph, data)
    # A parameter that is whole is only ever given whole values.
    met = {whole_condition(each.symbol) for each in unknowns.values() if each.variable.is_discrete}
    return Problem(
        unknowns,
        tuple(terms),
        tuple(each for each in conditions if each.log not in met),
        {},
        _landmarks(data),
        Promise(may_sample=data.may_sample),
    )


def _orders(graph: Graph, data: Data) -> Iterator[Term]:
    """That the cuts rise. A level that was seen needs no condition: its likelihood falls to zero with its width.

    A product rule still needs it, to lay its nodes along that wall. Sampling is better off with derivatives.
    """
    for gap, is_seen in seen_levels(graph, data):
        if not np.all(is_seen) or len(graph.parameters) <= MOST_FOR_QUADRATURE:
            yield Term(gap, ONE_ROW, "")


def seen_levels(graph: Graph, data: Data) -> Iterator[tuple[Expr, Any]]:
    """The width of each ordinal level that lies between two cuts, and whether each data set has that level."""
    for order in graph.orders:
        batches = [batch for name in order.users for batch in data.of(name) if not batch.censoring]
        for rank, gap in order.gaps.items():
            counts = (batch.total(Equal(batch.variable.symbol, rank)) for batch in batches)
            yield gap, np.asarray(sum(count for count in counts if count is not None)) > 0


def _landmarks(data: Data) -> Floats:
    found: list[Floats] = [np.empty(0)]
    for batch in data.batches:
        x = batch.variable.symbol
        if batch.rows is not None:
            values = np.sort(batch.rows[x.name][:: 1 + np.sum(batch.n) // 10_000])
            found.append(values[np.linspace(0, len(values) - 1, min(len(values), _LANDMARKS)).astype(int)])
        elif (total := batch.total(x)) is not None:
            spread = np.sqrt(max(batch.centred(x, x) or 0.0, 0.0) / batch.n)
            found.append(total / batch.n + spread * np.array([-1.0, 0.0, 1.0]))
    values = np.concatenate(found)
    return values[np.isfinite(values)]


def _conditions(demands: Iterable[Expr], rows: Rows, owner: str) -> list[Term]:
    if not len(rows):
        return []
    return [Term(demand, rows.only(names_in(demand)).merged(), owner) for demand in demands]


def _unknown(parameter: Parameter, graph: Graph, data: Data) -> Unknown:
    name, rows, levels = parameter.name, ONE_ROW, None
    if parameter.index is not None:
        levels = data.levels.get(parameter.index, ())
        each: Codes = np.arange(len(levels))
        indexed = [name, *(parent for parent in parameter.parents if graph.parameters[parent].index)]
        columns = {column: _of_groups(column, parameter, data) for column in parameter.covariates}
        codes = dict.fromkeys(indexed, each)
        if columns and data.shape:
            sets, own = np.divmod(np.arange(data.shape[0] * len(levels)), len(levels))
            codes = dict.fromkeys(indexed, own) | {DATA_SET: sets}
        rows = Rows(np.ones(len(codes[name])), columns, codes)
    elif parameter.covariates:
        raise parameter.node.refuse(
            f"{name} is one number, so its prior cannot depend on the column {parameter.covariates[0]}. "
            f"Make that a constant, or write {name}[i] for one {name} a row."
        )
    prior = Term(parameter.density.log, rows, name)
    has_atoms = parameter.law.has_atoms if parameter.law else prior.log.has(IsZero)
    place = next((order.places[name] for order in graph.orders if name in order.places), None)
    return Unknown(name, parameter, parameter.symbols, prior, *parameter.span, levels, has_atoms, place)


def _of_groups(column: str, parameter: Parameter, data: Data) -> Floats:
    """The value that a column has throughout each group, of one data set after another."""
    assert parameter.index is not None
    levels = data.levels.get(parameter.index, ())
    count = len(levels) * int(np.prod(data.shape))
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    for batch in data.batches:
        if batch.rows and column in batch.rows and parameter.index in batch.groups:
            groups = batch.groups[parameter.index] + (0 if batch.cells is None else batch.cells * len(levels))
            np.minimum.at(low, groups, batch.rows[column])
            np.maximum.at(high, groups, batch.rows[column])
    if (unsettled := np.flatnonzero(low != high)).size:
        element = element_name(parameter.name, levels[unsettled[0] % len(levels)])
        raise Error(
            f"The prior of {element} depends on {column}, so its rows "
            f"must all have one value of {column}. Move {column} into the law of the observations."
        )
    return low


def _from_sums(batch: Batch, split: Split) -> list[Term]:
    """The likelihood's terms from summaries, but for its squares. Those that only the evidence needs may be lacking."""
    name, terms = batch.variable.name, []
    for function, numbers in split.linear.items():
        totals = [(number, batch.total(each)) for each, number in numbers.items()]
        weight = batch.weight * sum(number * total for number, total in totals if total is not None)
        terms += [Term(part, Rows(np.array([weight])), name) for part in sp.Add.make_args(function) if weight]
    return terms


def _squares_from_sums(batches: Iterable[Batch]) -> list[Term]:
    alike: dict[tuple[str, Any], list[Batch]] = {}
    for batch in batches:
        alike.setdefault((batch.variable.name, batch.censoring), []).append(batch)
    splits = [(own, own[0].split) for own in alike.values()]
    return [
        term for own, split in splits if split for square in split.squares for term in _pooled(own, square)
    ]


def _pooled(batches: list[Batch], square: Square) -> list[Term]:
    """One row for the mean of all, and rows for the scatter. Means are subtracted first, which loses no digits."""
    statistics, sizes = list(square.coefficients), np.array([each.n * each.weight for each in batches])
    means = np.array([[each.total(s) / each.n for s in statistics] for each in batches], dtype=float)
    shift = sizes @ (means - means[0]) / sizes.sum()
    between = np.sqrt(sizes)[:, None] * (means - means[0] - shift)
    scatters, supplied = zip(*(_scatter(each, statistics) for each in batches), strict=True)
    roots = (root_of(each.weight * scatter) for each, scatter in zip(batches, scatters, strict=True))
    within = [root[:, root.any(axis=0)] for root in roots]
    features = np.column_stack(
        [np.sqrt(sizes.sum()) * (means[0] + shift), between[between.any(axis=1)].T, *within]
    )
    name, coefficients = batches[0].variable.name, list(square.coefficients.values())
    extra = np.tensordot([each.weight for each in batches], supplied, 1)
    taken_out = [
        Term(-square.weight * coefficients[j] * coefficients[k], Rows(np.array([extra[j, k]])), name)
        for j, k in np.argwhere(extra)
    ]
    return [square_term(square, features, {}, name), *taken_out]


def _scatter(batch: Batch, statistics: list[Expr]) -> tuple[Floats, Floats]:
    """The centred sums of products, and the part of them that had to be supplied.

    Summaries may lack those that only the evidence needs. The least that the others allow stand in for them.
    """
    scatter = np.array(
        [[0.0 if ONE in (a, b) else batch.centred(a, b) for b in statistics] for a in statistics], dtype=float
    )
    is_known = ~np.isnan(np.diagonal(scatter))
    links = np.nan_to_num(scatter[is_known])
    units = np.sqrt(np.maximum(np.diagonal(scatter)[is_known], 1e-300))[:, None]
    least = (
        (links / units).T
        @ np.linalg.pinv(links[:, is_known] / units / units.T, hermitian=True)
        @ (links / units)
    )
    supplied = np.where(np.isnan(scatter), least, 0.0)
    return np.nan_to_num(scatter) + supplied, supplied


def root_of(scatter: Floats) -> Floats:
    """Columns with these sums of squares and products, which lie along the last two axes."""
    spreads = np.sqrt(np.diagonal(scatter, axis1=-2, axis2=-1))[..., None]
    units = np.where(spreads > 0, spreads, 1.0)
    sizes, directions = np.linalg.eigh(scatter / units / units.mT)
    return np.asarray(spreads * directions * np.sqrt(np.where(sizes > 1e-15, sizes, 0.0))[..., None, :])
