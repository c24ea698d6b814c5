"""The probability of every path of a trial when its truth is drawn: one rule of nodes serves them all.

    P(path) = share × Σ_nodes weight Π_levels ∫ Π_classes Multinomial(counts | truth) prior(d effect | node)

The share is that of the orders of its counts which lead to the path. A level's own effect is integrated inside the
product, unless a null ties it to another's. The product is split in two halves, so that the sum over the nodes is one
matrix product. A path that rejects is summed again over the truths that are in none of its nulls, and the rest of it is
the error over the family. A study of one or two counts has no list of paths, and its chances at the nodes are averaged
instead.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, combinations, compress, product, repeat
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from scipy import special

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.design.chances import Calculation, Chances, Intractable, Truths
from exactbayes.design.methods.assurance import Averaging
from exactbayes.design.methods.beliefs import STEPS, Belief, Nodes, lightest, points_on_line
from exactbayes.design.methods.looks import TrialChances
from exactbayes.design.study.closure import holds, names_in
from exactbayes.design.study.study import Study
from exactbayes.design.tolerances import BOUNDARY_ERROR, LEAST_BY_LEVEL, NEAR_ZERO
from exactbayes.engine.accuracy import LUCK
from exactbayes.engine.batch.grids import distinct_rows
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Event
from exactbayes.inference.events import region_on
from exactbayes.numerics.logs import quiet
from exactbayes.results import Method

if TYPE_CHECKING:
    from exactbayes.design.methods.paths import Paths

# Work is counted in multiplications within a matrix product. The most is a few seconds' worth.
_MOST_WORK, _SLIGHT_WORK = 4e10, 2e9
_WORK_AN_ENTRY, _WORK_A_TRUTH, _WORK_A_QUANTILE, _WORK_A_POSTERIOR_NODE = 150, 5000, 30_000, 10**6
# The aims, in the sum of all paths' errors: while work is slight; after that; and for a level's own rule to start from.
_AIM, _COSTLY_AIM, _PILOT_AIM = 1e-11, 1e-6, 1e-4
# Sobol points are tried if a product rule's bound is past the first, and aim at the second as a standard error.
_WORST_BOUND, _SAMPLED_AIM = 5e-4, 2e-5
# Where an edge was not cut, two rules may agree by chance. So no step is trusted to gain more than this.
_MOST_GAIN = 20
_PILOTS, _MOST_SETS, _MOST_PAIRS, _NUMBERS_AT_ONCE = 32, 32, 256, 2**21
# Masses too small to matter are kept clear of the subnormal floats, which are slow.
_LEAST_LOG = -60


class _Estimate(NamedTuple):
    """Tallies and their absolute errors, with the truths along the last axis."""

    values: Floats
    errors: Floats
    is_sampled: bool = False


class _Factor(NamedTuple):
    """A level whose own variable is integrated, one class of another level, or a null that the nodes settle.

    Its `cells` may have any column of `counts`. Each column of `patterns` tells which of the `nulls` must not hold.
    """

    variable: str
    cells: Indices
    counts: Indices
    nulls: list[list[AnyEvent]]
    patterns: Flags


@quiet
def marginal_chances(
    study: Study, calculation: Calculation, belief: Belief, seen: Truths, shares: int = 1
) -> Chances:
    """Truths also carry what was `seen` so far. It may take one of so many `shares` of the work."""
    parts: Sequence[_Integral]
    if calculation.takes_priors:
        parts = _sums(cast("Paths", calculation), belief, shares)
    else:
        parts = [_Mean(study, calculation, belief, seen, _MOST_WORK / shares)]
    found = [each.estimate() for each in parts]
    values, errors, is_sampled = (np.sum(each, axis=0) for each in zip(*found, strict=True))
    if is_sampled:
        return Chances(values.clip(0), "quasi-Monte Carlo", TrialChances(belief.plan, errors).largest)
    if any(len(names_in(event)) > 1 for each in parts for event in each.events):
        TrialChances(belief.plan, errors).family_error[-1] += belief.tied
    error = max(np.max(errors / values.clip(LEAST_BY_LEVEL)), 10 * BOUNDARY_ERROR, belief.error)
    if calculation.takes_priors:
        error = max(error, cast("Paths", calculation).error)
    method: Method = "quadrature" if any(each.is_joint for each in parts) else "enumeration"
    return Chances(values.clip(0), method, float(error))


def _sums(paths: Paths, belief: Belief, shares: int) -> list[_Sum]:
    is_rejected, nulls = paths.is_rejected[: len(paths.nulls)], [list(_pieces(each)) for each in paths.nulls]
    is_open = is_rejected.any(axis=0)
    for pair in combinations(range(len(nulls)), 2):
        if any(_cover_all(*each) for each in product(*(nulls[arm] for arm in pair))):
            is_open &= ~is_rejected[list(pair)].all(axis=0)
    # Fewer nulls tie fewer levels together, so each set of rejected arms has its own choice, unless they are many.
    sets, place = _distinct(is_rejected * is_open)
    kinds: list[Any] = [([], np.arange(len(is_open)))]
    if len(sets.T) > _MOST_SETS:
        kinds.append((nulls, np.flatnonzero(is_open)))
    else:
        kinds += [
            ([*compress(nulls, own)], np.flatnonzero(place == k)) for k, own in enumerate(sets.T) if own.any()
        ]
    sums: dict[Any, list[Any]] = {}
    for own, which in kinds:
        inner = frozenset(_inner(belief, list(chain(*own)), list(chain(*nulls))).items())
        sums.setdefault(inner, []).append(np.vstack([which, is_rejected[:, which] & bool(own)]))
    work = _MOST_WORK / max(shares * len(sums) / 2, 1)
    return [_Sum(paths, belief, dict(inner), nulls, np.hstack(each), work) for inner, each in sums.items()]


def _cover_all(first: AnyEvent, second: AnyEvent) -> bool:
    """Whether every truth is in one of them or on its edge, as with a < b and b < a."""
    if (region := region_on(first, second)) is None or not isinstance(first, Event):
        return False
    return all(each.is_point for each in (~(first.region | region)).intervals)


def _pieces(null: AnyEvent) -> Iterator[AnyEvent]:
    """Events of which any will do."""
    return iter([null]) if isinstance(null, Event) or null.op == "and" else chain(*map(_pieces, null.parts))


def _inner(belief: Belief, events: Sequence[AnyEvent], every: Sequence[AnyEvent]) -> dict[int, str]:
    """For each level, a variable of its own that nothing depends on. No two are in one of the `events`."""
    elements, parameters, found = belief.plan.sampling.elements, belief.parameters, dict[int, str]()
    ties, all_ties = (Counter(chain(*map(names_in, each))) for each in (events, every))
    defined = [name for name in parameters if name != parameters[name]]
    needed = set[str]().union(*(belief.definitions.used_by(name) - {parameters[name]} for name in defined))
    for name in sorted(belief.drawn, key=lambda each: (ties[parameters[each]], all_ties[parameters[each]])):
        own, taken = parameters[name], {parameters[each] for each in found.values()}
        if own in set(elements) - needed and not any(
            own in used and taken & used for used in map(names_in, events)
        ):
            found.setdefault(elements.index(own) % len(belief.plan.trial.levels), name)
    return found


class _Integral(ABC):
    """Masses that are summed over ever finer rules: product rules if they will do, and otherwise Sobol points."""

    events: Sequence[Event] = ()
    barred: Sequence[AnyEvent] = ()

    def __init__(self, belief: Belief, inner: dict[int, str], work: float) -> None:
        self.belief, self.inner, self.work = belief, inner, work
        self.outer = [name for name in belief.parameters if name not in inner.values()]
        self.is_joint = bool(
            belief.posterior.rule.points.size if belief.posterior else set(self.outer) & set(belief.drawn)
        )

    @abstractmethod
    def _cost(self, step: float) -> float:
        """Of a node, with this step in the `inner` variables."""

    @abstractmethod
    def _masses(self, nodes: Nodes, step: float, least: float, owners: int) -> Floats:
        """A table for each owner."""

    def _tallies(self, masses: Floats) -> Floats:
        return np.moveaxis(masses, 0, -1)

    def _refined(self, rules: Iterable[tuple[Nodes, float]], aim: float) -> Any:
        """The masses by the first rule that meets the aim, or by the last; their errors; and its step. Or None."""
        found, last, changes, owners = None, np.zeros(()), np.zeros(()), len(self.belief.start.weights)
        # A far node may be outside what the model allows, and then the rules before it must do.
        with suppress(Error):
            for k, (nodes, step) in enumerate(rules):
                # An error needs two rules, and the second may have ten times the nodes.
                most = self.work * (1 if k > 1 else 2 if k or self.belief.posterior else 0.2)
                if (work := len(nodes.weights) * self._cost(step) / owners) > most:
                    break
                masses = self._masses(nodes, step, lightest(k), owners)
                if k:
                    changes, before = np.abs(masses - last), changes
                    if changes.sum(axis=2).max() < max(aim, _COSTLY_AIM * (work > _SLIGHT_WORK)):
                        return masses, changes, step
                    found = masses, np.maximum(changes, before / _MOST_GAIN), step
                last = masses
        return found

    def _with_steps(self, rules: Iterator[Nodes], ratio: float) -> Iterator[tuple[Nodes, float]]:
        """The levels' own rules start from the step that some typical nodes need."""
        step = 1.0
        for k, nodes in enumerate(rules):
            if self.inner and not k and len(running := np.cumsum(nodes.weights)):
                some = nodes(np.searchsorted(running, (np.arange(_PILOTS) + 0.5) / _PILOTS * running[-1]))
                pilot = Nodes(some.truths, np.ones(_PILOTS) / _PILOTS, 0 * some.owner)
                if (found := self._refined(((pilot, each) for each in STEPS), _PILOT_AIM)) is None:
                    return
                step = found[2] / ratio
            yield nodes, step * ratio**k

    def estimate(self) -> _Estimate:
        found, products = [], self.belief.products(self.outer, self.events, self.barred)
        rules = self._with_steps(products, 0.8) if self.is_joint else zip(repeat(next(products)), STEPS)
        if best := self._refined(rules, _AIM):
            found.append(_Estimate(self._tallies(best[0]), self._tallies(best[1])))
        if self.is_joint and not (best and self._largest(found[0]) < _WORST_BOUND):
            with suppress(Error):
                found += self._sampled()
        if not found:
            raise Intractable
        return min(found, key=lambda each: self._largest(each) * (1 + 2 * each.is_sampled))

    def _sampled(self) -> Iterator[_Estimate]:
        samples = (each.without(self.barred) for each in self.belief.samples(self.outer))
        for nodes, step in self._with_steps(samples, 1):
            assert nodes.sampled
            runs = self._tallies(self._masses(nodes, step, lightest(1), len(nodes.sampled.runs)))
            values = runs.sum(axis=-1, keepdims=True)
            # What no point met may still have the weight of one.
            errors = LUCK * nodes.sampled.spread(runs - values * nodes.sampled.run_weights)[..., None]
            yield (found := _Estimate(values, errors.clip(1 / len(nodes.sampled.points)), True))
            cost = self._cost(step) + _WORK_A_POSTERIOR_NODE * bool(self.belief.posterior and self.inner)
            if self._largest(found) < _SAMPLED_AIM or 3 * len(nodes.weights) * cost > self.work:
                return

    def _largest(self, estimate: _Estimate) -> float:
        return TrialChances(self.belief.plan, estimate.errors).largest


class _Mean(_Integral):
    def __init__(
        self, study: Study, calculation: Calculation, belief: Belief, seen: Truths, work: float
    ) -> None:
        super().__init__(belief, {}, work)
        self.study, self.calculation, self.seen = study, calculation, seen

    def _cost(self, step: float) -> float:
        return float(_WORK_A_QUANTILE * self.study.sizes.sum())

    def _masses(self, nodes: Nodes, step: float, least: float, owners: int) -> Floats:
        truths = nodes.truths | {
            name: np.resize(np.asarray(each), len(nodes.weights)) for name, each in self.seen.items()
        }
        truths = {
            name: each for name, each in truths.items() if name not in self.belief.definitions.expressions
        }
        values: Floats = Averaging(self.study, self.calculation).chances(truths).values
        return np.stack([values @ (nodes.weights * (nodes.owner == k)) for k in range(owners)])


class _Sum(_Integral):
    """Each column of `items` is a path, and under it whether each arm's truth must be outside its null."""

    def __init__(
        self,
        paths: Paths,
        belief: Belief,
        inner: dict[int, str],
        nulls: list[list[AnyEvent]],
        items: Indices,
        work: float,
    ) -> None:
        super().__init__(belief, inner, work)
        self.paths, self.which, self.is_whole = paths, items[0], ~items[1:].any(axis=0)
        nulls = [null if is_asked.any() else [] for null, is_asked in zip(nulls, items[1:], strict=True)]
        self.events = list(dict.fromkeys(each for piece in chain(*nulls) for each in piece.events))
        self.barred = list(chain(*compress(nulls, np.ravel(items[1:].all(axis=1)))))
        cells, counts = paths.cells, paths.counts[self.which]
        self.shares = np.exp(paths.logs[self.which] - cells.log_orders(counts))
        self.factors: list[_Factor] = []
        columns, left = [], [list(null) for null in nulls]
        for group in sorted({*cells.groups, *inner}):
            name, classes = inner.get(group, ""), np.unique(cells.classes[cells.groups == group])
            own = [[each for each in null if belief.parameters.get(name) in names_in(each)] for null in nulls]
            left = [[each for each in null if each not in gone] for null, gone in zip(left, own, strict=True)]
            for block in [classes] if name else classes[:, None]:
                patterns, place = _distinct(items[1:] * np.array(list(map(bool, own)), bool)[:, None])
                kinds, kind = _distinct(counts.T[within := np.flatnonzero(np.isin(cells.classes, block))])
                self.factors.append(_Factor(name, within, kinds, own, patterns > 0))
                columns.append(place * kinds.shape[1] + kind)
        for arm in (arm for arm, null in enumerate(left) if null):
            self.factors.append(
                _Factor(
                    "",
                    np.empty(0, np.intp),
                    np.empty((0, 1), np.intp),
                    [left[arm]],
                    np.array([[False, True]]),
                )
            )
            columns.append(items[1 + arm])
        self.widths = widths = np.array([len(each.counts.T) * len(each.patterns.T) for each in self.factors])
        sides, balance = np.zeros(len(widths), bool), 1.0
        for k in np.argsort(-widths, kind="stable"):
            sides[k] = balance < 1
            balance *= widths[k] if sides[k] else 1 / widths[k]
        for split in (sides, np.ones_like(sides)):
            self.halves = [
                (np.flatnonzero(side), *_distinct(np.array(columns)[side])) for side in (split, ~split)
            ]
            # Where sizes are random, few of the pairs of halves may be paths.
            if prod(each[1].shape[1] for each in self.halves) <= _MOST_PAIRS * len(self.which):
                break
        is_inner = [bool(each.variable) for each in self.factors]
        self.twins = list(range(len(widths)))
        self.is_alike = np.outer(is_inner, is_inner) | np.eye(len(widths), dtype=bool)

    def _cost(self, step: float) -> float:
        first, second = (each[1].shape[1] for each in self.halves)
        cost = first * second + _WORK_AN_ENTRY * (first + second) + _WORK_A_TRUTH * len(self.outer)
        for (name, _, counts, nulls, _), width in (
            (self.factors[k], self.widths[k]) for k in set(self.twins)
        ):
            each = _WORK_A_TRUTH + _WORK_AN_ENTRY * len(counts.T) + 4 * width
            # A design prior that is cut at another variable needs new quantiles at each node.
            each += _WORK_A_QUANTILE * (
                name in self.belief.laws and any(len(names_in(one)) > 1 for one in chain(*nulls))
            )
            cost += each * (points_on_line(step) * (1 + any(nulls)) if name else 0.5)
        return float(cost)

    def _table(self, factor: _Factor, nodes: Nodes, step: float, least: float) -> Floats:
        """A row for each node, and a column for each pattern of nulls and each of the counts."""
        (name, cells, counts, nulls, patterns), paths, belief = factor, self.paths, self.belief
        truths, weights, drawn = nodes.truths, np.ones((1, len(nodes.weights))), ""
        if name:
            truths, weights = belief.along(name, truths, self.events, step, least)
            drawn = belief.parameters[name] if name in belief.laws and not belief.laws[name].has_atoms else ""
        whole = {key: np.full(weights.size, each[0]) for key, each in belief.typical.items()} | truths
        if name and belief.posterior:
            group = next(group for group, each in self.inner.items() if each == name)
            logs = np.log(weights + NEAR_ZERO) + paths.log_past(whole, group).reshape(weights.shape)
            weights = special.softmax(logs, axis=0)
        table = np.tile(weights.ravel(), (patterns.shape[1], 1))
        for null, is_asked in zip(nulls, patterns, strict=True):
            for each in null:
                table[is_asked] *= ~holds(each, whole, drawn)
        table = table.reshape(-1, *weights.shape).transpose(2, 0, 1)
        if not len(cells):
            return np.asarray(table.sum(axis=2))
        logs = paths.cells.log_chances(whole, cells).reshape(*weights.shape, -1).swapaxes(
            0, 1
        ) @ counts.astype(float)
        logs += paths.cells.log_orders(counts.T, cells)
        return np.asarray(table @ np.exp(np.maximum(logs, _LEAST_LOG, out=logs), out=logs)).reshape(
            len(table), -1
        )

    def _masses(self, nodes: Nodes, step: float, least: float, owners: int) -> Floats:
        """For each owner and path: its probability, and that of its rejecting falsely, as far as these items go."""
        numbers = bool(self.inner) * points_on_line(step) * max(self.widths)
        numbers += sum(each[1].shape[1] for each in self.halves)
        found, size = np.zeros((owners, len(self.which))), int(_NUMBERS_AT_ONCE / (numbers + 30)) + 1
        for start in range(0, len(nodes.weights), size):
            part = nodes(slice(start, start + size))
            own = {k: self._table(self.factors[k], part, step, least) for k in set(self.twins)}
            tables = [own[k] for k in self.twins]
            self.is_alike &= [
                [one is other or np.array_equal(one, other) for one in tables] for other in tables
            ]
            first, second = (
                prod((tables[k][:, at] for k, at in zip(side, places, strict=True)), start=weights[:, None])
                for (side, places, _), weights in zip(
                    self.halves, (part.weights, 1 + 0 * part.weights), strict=True
                )
            )
            for owner, at, count in zip(
                *np.unique(part.owner, return_index=True, return_counts=True), strict=True
            ):
                sums = first[at : at + count].T @ second[at : at + count]
                found[owner] += self.shares * sums[self.halves[0][2], self.halves[1][2]]
        if len(nodes.weights) > _PILOTS or not self.is_joint:
            # Levels that agree to the last bit over a whole rule are one function, and finer rules need it once.
            self.twins = self.is_alike.argmax(axis=1).tolist()
        masses = np.zeros((owners, 2, self.paths.is_rejected.shape[1]))
        masses[:, 0, self.which[self.is_whole]] = found[:, self.is_whole]
        masses[:, 1] = masses[:, 0] * self.paths.is_rejected[: len(self.paths.nulls)].any(axis=0)
        masses[:, 1, self.which[~self.is_whole]] -= found[:, ~self.is_whole]
        return masses

    def _tallies(self, masses: Floats) -> Floats:
        return self.paths.tallies(masses)


def _distinct(columns: Indices) -> tuple[Indices, Indices]:
    """The distinct columns, and the place of each among them."""
    firsts, places = distinct_rows(np.vstack([columns, np.zeros(columns.shape[1], np.intp)]).T)
    return columns[:, firsts], places
