"""Groups' effects under a normal prior, as location + loading × e for standard normal e.

A spread of zero is then no special case. Arrays have an effect down the first axis, where there is one, and a group
and a point along the last two.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from exactbayes.arrays import Floats, Indices
from exactbayes.engine import hermite
from exactbayes.engine.integrand import slices
from exactbayes.engine.joint.profiles import Sinh
from exactbayes.models.general.group_terms import GroupTerm
from exactbayes.models.general.problem import Unknown
from exactbayes.models.general.terms import Rows, Term, picked, size_of
from exactbayes.models.symbolic import Expr, Values, function_of, names_in
from exactbayes.models.symbolic.calculus import linear_in
from exactbayes.records import record

_CELLS_AT_ONCE = 1 << 16
_PAIRS = {size: np.triu_indices(size + 1) for size in (1, 2)}
# Tails heavier than a bell's keep the ratio of a log-concave integrand to it bounded.
_STRETCH, _SKEW_NODE, _MOST_LEAN = 0.4, 1.5, 0.7

# A likelihood that was straight where it was expanded predicts a mode as far out as one likes.
_FARTHEST_START = 8.0


class Prior(NamedTuple):
    """One part of the effects' joint prior. Each effect is its location plus its loadings times e."""

    weight: Expr
    locations: tuple[Expr, ...]
    loadings: tuple[tuple[Expr, ...], ...]

    @property
    def names(self) -> frozenset[str]:
        return frozenset().union(*map(names_in, (self.weight, *self.locations, *sum(self.loadings, ()))))


def normal_priors(unknowns: Sequence[Unknown]) -> list[Prior] | None:
    """The joint prior's parts, if each effect is normal given those before it, with a mean that is linear in them."""
    if not all(
        each.variable.parts and all(part.is_normal for part in each.variable.parts) for each in unknowns
    ):
        return None
    priors, names = [], frozenset(each.name for each in unknowns)
    for parts in product(*(each.variable.parts or () for each in unknowns)):
        locations: dict[str, Expr] = {}
        loadings: dict[str, list[Expr]] = {}
        for k, (unknown, part) in enumerate(zip(unknowns, parts, strict=True)):
            mean = linear_in(part.location, names)
            if mean is None or (part.scale * part.weight).has(*(each.symbol for each in unknowns)):
                return None
            locations[unknown.name] = mean.offset + sum(
                slope * locations[name] for name, slope in mean.slopes.items()
            )
            loadings[unknown.name] = [
                sp.Add(
                    *(slope * loadings[name][j] for name, slope in mean.slopes.items()),
                    part.scale if j == k else 0,
                )
                for j in range(len(unknowns))
            ]
        weight = sp.Mul(*(part.weight for part in parts))
        priors.append(Prior(weight, tuple(locations.values()), tuple(map(tuple, loadings.values()))))
    return priors


class Groups:
    """The `chosen` groups of some effects, each standing for `repeats` that are the same."""

    def __init__(
        self, unknowns: Sequence[Unknown], likelihood: Sequence[Term], chosen: Indices, repeats: Floats
    ) -> None:
        self.unknowns, self.terms, self.chosen, self.repeats = unknowns, likelihood, chosen, repeats
        self.names = tuple(each.name for each in unknowns)
        self.prior_rows = reduce(Rows.beside_rows, (each.prior.rows.take(chosen) for each in unknowns))
        self.place = np.full(unknowns[0].size, -1)
        self.place[chosen] = np.arange(chosen.size)
        self.likelihood = [each for each in map(self._restricted, likelihood) if len(each.codes)]
        self.cells = max([chosen.size, *(len(each.codes) for each in self.likelihood)])

    def only(self, which: Any) -> "Groups":
        return Groups(self.unknowns, self.terms, self.chosen[which], self.repeats[which])

    def _restricted(self, term: Term) -> GroupTerm:
        codes = self.place[next(term.rows.codes[name] for name in self.names if name in term.rows.codes)]
        return GroupTerm(
            replace(term, rows=term.rows.take(codes >= 0)), self.names, codes[codes >= 0], len(self.chosen)
        )

    @cached_property
    def prior_terms(self) -> list[GroupTerm]:
        return [self._restricted(each.prior) for each in self.unknowns]

    def needed(self, values: Values, prior: Prior) -> Values:
        """The values that this part depends on. If there are none, one point will do for all."""
        used = prior.names.union(*(term.parameters for term in self.terms))
        return {name: each for name, each in values.items() if name in used}

    def chunks(
        self, values: Values, priors: Sequence[Prior], cells: int = _CELLS_AT_ONCE
    ) -> Iterator[tuple[slice, list["Part"]]]:
        """For a few points at a time, each of these parts of the prior times the likelihood."""
        count, step = size_of(values), max(1, cells // self.cells)
        bound = [each.bound(values, count, step) for each in self.likelihood]
        used = {name: values[name] for prior in priors for name in prior.names if name in values}
        for start in range(0, count, step):
            points, rows = slice(start, start + step), [next(each) for each in bound]
            at, shape = (
                self.prior_rows.down(picked(used, points)),
                (len(self.chosen), min(step, count - start)),
            )
            yield points, [Part.of(self, prior, at, rows, shape) for prior in priors]


class Quadratic(NamedTuple):
    """Each effect's log likelihood near a point, as slope × effect - information × effect²/2: a start for Newton."""

    slope: Floats
    information: Floats


@record
class Part:
    """The integrand in e of one part of the prior, for each group and each of some points."""

    groups: Groups
    rows: list[dict[str, Any]]
    log_weight: Floats
    locations: Floats
    loadings: Floats

    @staticmethod
    def of(
        groups: Groups, prior: Prior, at: Values, rows: list[dict[str, Any]], shape: tuple[int, int]
    ) -> "Part":
        size, expressions = len(prior.locations), (prior.weight, *prior.locations, *sum(prior.loadings, ()))
        found = np.empty((len(expressions), *shape))
        for k, each in enumerate(expressions):
            found[k] = function_of(each)(at)
        return Part(
            groups, rows, np.log(found[0]), found[1 : size + 1], found[size + 1 :].reshape(size, size, *shape)
        )

    def at(self, points: Any) -> "Part":
        if isinstance(points, slice):
            return self
        rows = [
            {name: each[..., points] if np.shape(each)[-1:] > (1,) else each for name, each in at.items()}
            for at in self.rows
        ]
        return Part(
            self.groups,
            rows,
            *(each[..., points] for each in (self.log_weight, self.locations, self.loadings)),
        )

    def effects(self, e: Floats) -> Floats:
        return hermite.affine(self.locations, self.loadings, e)

    def log(self, e: Floats) -> Floats:
        """At nodes down the second axis, without the standard normal's constant."""
        return self._with_likelihood(-0.5 * reduce(np.add, e * e), lambda nodes: self.effects(e[:, nodes]))

    def _with_likelihood(
        self, logs: Floats, effects_at: Callable[[slice], Floats], is_rough: bool = False
    ) -> Floats:
        terms = list(zip(self.groups.likelihood, self.rows, strict=True))
        cells = max([logs.shape[-2], *(term.cells(at) for term, at in terms)])
        for nodes in slices(len(logs), max(1, _CELLS_AT_ONCE // (cells * logs.shape[-1]))):
            effects, total = effects_at(nodes), logs[nodes]
            for term, at in terms:
                total += term.logs(at, effects, total.shape, is_rough)
        return logs

    def _in_effects(self, e: Floats) -> tuple[Floats, Floats]:
        """The log likelihood's gradient in the effects, and minus its Hessian."""
        effects, size = self.effects(e), len(e)
        gradient, curvature = np.zeros(e.shape), np.zeros((size, *e.shape))
        for term, at in zip(self.groups.likelihood, self.rows, strict=True):
            first, second = term.slopes(at, effects)
            for j in range(size):
                gradient[j] += first[j]
                for k in range(j + 1):
                    curvature[j, k] -= second[j + k]
        curvature[0, -1] = curvature[-1, 0]
        return gradient, curvature

    def _slopes(self, e: Floats, points: Any) -> tuple[Floats, Floats]:
        part = self.at(points)
        gradient, curvature = part._in_effects(e)
        turned = part.loadings.swapaxes(0, 1)
        curvature = hermite.times(turned, hermite.times(turned, curvature).swapaxes(0, 1))
        for k in range(len(e)):
            curvature[k, k] += 1
        return hermite.times(turned, gradient) - e, curvature

    @property
    def _origin(self) -> Any:
        """Where other parameters share its rows, an effect keeps its distance from its location, not its value."""
        return (
            self.locations
            if any(each.function.predictors or each.function.bare for each in self.groups.likelihood)
            else 0.0
        )

    def quadratic(self, bells: hermite.Bells) -> Quadratic:
        (gradient, curvature), own = self._in_effects(bells.centres), range(len(self.locations))
        found = (
            gradient + curvature[own, own] * (self.effects(bells.centres) - self._origin),
            curvature[own, own],
        )
        return Quadratic(*(np.where(bells.is_found, each, 0.0) for each in found))

    def bells(self, near: Quadratic | None = None, last_step: float = hermite.LAST_STEP) -> hermite.Bells:
        start, own = np.zeros(self.locations.shape), range(len(self.locations))
        if near is not None:
            scales = self.loadings[own, own]
            start = (
                scales
                * (near.slope - near.information * (self.locations - self._origin))
                / (1 + near.information * scales**2)
            )
        return hermite.find_bells(self._slopes, start.clip(-_FARTHEST_START, _FARTHEST_START), last_step)

    def log_integrals(self, bells: hermite.Bells, order: int, is_rough: bool = False) -> Floats:
        """The prior and the effects are polynomials in a node, and so are matrix products."""
        rule, shape = hermite.nodes(hermite.ORDERS[order], len(self.locations)), self.log_weight.shape
        e = np.concatenate([bells.centres[:, None], bells.frames], axis=1)
        effects = hermite.times(self.loadings, e)
        effects[:, 0] += self.locations
        powers, effects = (
            np.vstack([np.ones(len(rule.log_weights)), rule.x]).T,
            effects.reshape(*e.shape[:2], -1),
        )
        first, second = _PAIRS[len(e)]
        squares = powers[:, first] * powers[:, second] * np.where(first == second, -0.5, -1.0)
        logs = np.tensordot(squares, (e[:, first] * e[:, second]).sum(axis=0), 1)
        logs = self._with_likelihood(
            logs, lambda nodes: (powers[nodes] @ effects).reshape(len(e), -1, *shape), is_rough
        )
        return hermite.log_integrals(logs, rule, bells) + self.log_weight

    def log_ratio(self, bells: hermite.Bells, scores: Floats, together: int = 1) -> tuple[Floats, Floats]:
        """The effects at some standard normal scores, and the log of the integrand over their density.

        The ratios of groups that are placed `together` multiply, so each can afford less of a heavy tail.
        """
        # Each axis leans as the third cumulant along it does, which two nodes show.
        axes, c = np.eye(len(scores))[..., None, None], together**0.2 / _STRETCH
        ahead, behind = (self.log(bells.place(side * _SKEW_NODE * axes)) for side in (1, -1))
        lean = np.clip(np.nan_to_num(c * (ahead - behind) / _SKEW_NODE**3), -_MOST_LEAN, _MOST_LEAN)[:, None]
        x, slopes = Sinh(np.array(c), np.arctanh(lean))(scores)
        e = bells.place(x + lean / c)
        logs = self.log(e) + (scores**2 / 2 + np.log(slopes)).sum(axis=0)
        return self.effects(e), np.fmax(logs + bells.log_volume + self.log_weight, -np.inf)
