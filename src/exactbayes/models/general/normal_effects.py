"""One or two effects a group, with normal priors or mixtures of them and a log-concave likelihood.

Each part of each group's integrand has one mode, which Gauss-Hermite nodes are placed round.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine import hermite
from exactbayes.engine.integrand import Expansion
from exactbayes.models.general.collapse import Collapse, Given, Marginal
from exactbayes.models.general.effects import GroupQuadrature, chosen_parts
from exactbayes.models.general.group_integrals import LOOSEST_BOUND, ROUGH_ORDER, GroupIntegrals
from exactbayes.models.general.group_integrand import Groups, Prior
from exactbayes.models.general.problem import Unknown
from exactbayes.models.general.terms import Term, distinct_groups, picked
from exactbayes.models.symbolic import Values
from exactbayes.models.symbolic.calculus import derivatives
from exactbayes.numerics.logs import log_sum_exp
from exactbayes.results import Method

_TOLERANCE = 1e-9
_ORDER_OF_SHARES = 4
_PROBES = np.linspace(-5, 5, 31)


class NormalEffects(Collapse):
    """`lines` gives the law of a lone effect. Two effects have no laws, and are sampled.

    The integral is over all groups, or over those `among` some.
    """

    method: Method = "quadrature"

    def __init__(
        self,
        unknowns: Sequence[Unknown],
        terms: Sequence[Term],
        priors: Sequence[Prior],
        among: Flags | None = None,
    ) -> None:
        self.unknowns, self.terms, self.priors = tuple(unknowns), frozenset(terms), priors
        self.names = tuple(each.name for each in unknowns)
        self.likelihood = [term for term in terms if term.owner not in self.names]
        self.lines = GroupQuadrature(unknowns[0], terms) if len(unknowns) == 1 else None
        self.error = _TOLERANCE
        chosen, repeats = distinct_groups(
            [*self.likelihood, *(each.prior for each in unknowns)], self.names, unknowns[0].size
        )
        kept = slice(None) if among is None else among[chosen]
        self.groups = Groups(unknowns, self.likelihood, chosen[kept], repeats[kept])
        self.integrals = GroupIntegrals.of(
            self.groups, priors, self.lines.likelihood if self.lines else None, _TOLERANCE
        )
        self._chosen: dict[tuple[int, ...], Groups] = {}

    def has_laws(self, elements: Sequence[str]) -> bool:
        return self.lines is not None

    @property
    def cells(self) -> int:
        return 1

    @property
    def cost(self) -> float:
        return float(
            sum(len(each.codes) for each in self.groups.likelihood) * 10 ** len(self.names) * len(self.priors)
        )

    def log_marginal(self, values: Values) -> Any:
        return self.integrals(values)

    def error_at(self, values: Values) -> Any:
        return self.integrals.with_errors(values)[1]

    def tuned(self, near: Values, tolerance: float) -> Marginal:
        return self.integrals.tuned(near, tolerance)

    def has_expansion(self, places: Mapping[str, Indices]) -> bool:
        functions = (each.function for each in (*self.groups.likelihood, *self.groups.prior_terms))
        return all(derivatives(each.body, each.variables(places) + self.names) for each in functions)

    def expand(self, values: Values, places: Mapping[str, Indices], total: Expansion) -> None:
        """Louis's identity: a group's Hessian is the mean of the joint one, plus the covariance of the gradient.

        Under a wide prior those two nearly cancel, and a rough rule leaves noise. So the effects move with each
        parameter as their mode does, which changes no integral and leaves the covariance small.
        """
        groups, rule = self.groups, hermite.nodes(hermite.ORDERS[ROUGH_ORDER], len(self.names))
        width = len(rule.log_weights) * total.gradient.shape[1]
        for points, parts in groups.chunks(values, self.priors, (1 << 22) // width):
            bells, own = [part.bells() for part in parts], Expansion(*(each[points] for each in total))
            nodes = [each.place(rule.x[..., None, None]) for each in bells]
            effects = np.concatenate([part.effects(e) for part, e in zip(parts, nodes, strict=True)], axis=1)
            logs = np.concatenate(
                [
                    part.log(e) + rule.log_weights[:, None, None] + bell.log_volume + part.log_weight
                    for part, e, bell in zip(parts, nodes, bells, strict=True)
                ]
            )
            own.log[:] += groups.repeats @ (log_totals := log_sum_exp(logs, axis=0))
            shares, size = np.exp(logs - log_totals), total.gradient.shape[1]
            priors = [
                term.function.all_bound(picked(values, points), len(own.log)) for term in groups.prior_terms
            ]
            scores, links = self._scores((*parts[0].rows, *priors), effects, shares, places, own)
            frames = np.nan_to_num(hermite.frames_of(-links[:, size:]), posinf=0, neginf=0).swapaxes(0, 1)
            links, moves = hermite.times(frames, links[:, :size]), hermite.times(frames, scores[size:])
            moves = hermite.times(links.swapaxes(0, 1), moves)
            own.gradient[:] += (groups.repeats @ (moves * shares).sum(axis=1)).T
            scores = scores[:size] + moves
            scores = (scores - (scores * shares).sum(axis=1, keepdims=True)) * np.sqrt(shares)
            roots = np.concatenate([scores, links.swapaxes(0, 1)], axis=1) * np.sqrt(groups.repeats[:, None])
            roots = roots.reshape(size, -1, len(own.log)).transpose(2, 0, 1)
            own.hessian[:] += roots @ roots.mT

    def _scores(
        self,
        rows: Sequence[Values],
        effects: Floats,
        shares: Floats,
        places: Mapping[str, Indices],
        total: Expansion,
    ) -> tuple[Floats, Floats]:
        """Add the joint density's mean derivatives to a total. Gives each group's gradient at its nodes, in the
        coordinates and then its effects, and the effects' rows of its mean Hessian."""
        groups, size, count = self.groups, total.gradient.shape[1], len(self.names)
        scores, links = (
            np.zeros((size + count, *shares.shape)),
            np.zeros((count, size + count, *shares.shape[1:])),
        )
        for term, at in zip((*groups.likelihood, *groups.prior_terms), rows, strict=True):
            by_row, ones = shares[:, term.codes], np.ones((len(term.codes), 1))
            weighted = by_row * groups.repeats[term.codes, None]
            slopes, bends = term.function.expand(
                term.beside(at, effects), places, total, weighted, self.names
            )
            designs = [each[1:] for each in term.function.designs(places)]
            designs += [(np.array([size + k]), ones) for k in range(count)]
            for slope, (columns, matrix) in zip(slopes, designs, strict=True):
                scores[columns] += term.by_group(
                    matrix.T[:, None, :, None] * slope, (len(columns), *shares.shape)
                )
            for k in range(count):
                for columns, matrix in designs[: len(designs) - count + k + 1]:
                    bend = matrix.T[..., None] * (next(bends) * by_row).sum(axis=0)
                    links[k, columns] += term.by_group(bend, (len(columns), *shares.shape[1:]))
        links[0, -1] = links[-1, size]
        return scores, links

    def given(self, values: Values, elements: Sequence[str]) -> Given:
        assert self.lines is not None
        return self.lines.given(values, elements)

    def _groups_of(self, elements: Sequence[str]) -> Groups:
        if (chosen := tuple(sorted({self.places[name][1] for name in elements}))) not in self._chosen:
            self._chosen[chosen] = Groups(
                self.unknowns, self.likelihood, np.array(chosen), np.ones(len(chosen))
            )
        return self._chosen[chosen]

    def score_count(self, values: Values, elements: Sequence[str]) -> int:
        return len(self._groups_of(elements).chosen) * (len(self.names) + (len(self.priors) > 1))

    def placed(self, values: Values, elements: Sequence[str], scores: Floats) -> tuple[Given, Any]:
        groups, size = self._groups_of(elements), len(self.names)
        scores = scores.reshape(-1, len(groups.chosen), scores.shape[-1])
        effects, log_ratio = np.empty((size, *scores.shape[1:])), np.empty(scores.shape[1:])
        for points, parts in groups.chunks({**values, "scores": scores}, self.priors):
            bells = [part.bells() for part in parts]
            logs = np.array(
                [
                    part.log_integrals(own, _ORDER_OF_SHARES + 1 - size)
                    for part, own in zip(parts, bells, strict=True)
                ]
            )
            chosen = chosen_parts(logs, special.ndtr(scores[-1, :, points]))
            for k, (part, own) in enumerate(zip(parts, bells, strict=True)):
                placed, ratios = part.log_ratio(own, scores[:size, None, :, points], len(groups.chosen))
                np.copyto(effects[..., points], placed[:, 0], where=chosen == k)
                np.copyto(log_ratio[:, points], ratios[0] - logs[k], where=chosen == k)
        places = {name: self.places[name] for name in elements}
        bindings = {
            name: effects[self.names.index(each.name), groups.place[k]] for name, (each, k) in places.items()
        }
        return Given(bindings), log_ratio.sum(axis=0)

    def sample(self, values: Values, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        """By rejection, under the highest ratio that a grid of scores shows."""
        count, dimensions = self.unknowns[0].size, len(self.names)
        groups, draws = (
            Groups(self.unknowns, self.likelihood, np.arange(count), np.ones(count)),
            np.empty((dimensions, count, size)),
        )
        probes = np.array(np.meshgrid(*[_PROBES[::dimensions]] * dimensions)).reshape(dimensions, -1, 1, 1)
        for points, parts in groups.chunks({**values, "draws": np.empty(size)}, self.priors):
            bells = [part.bells() for part in parts]
            logs = np.array(
                [part.log_integrals(own, _ORDER_OF_SHARES) for part, own in zip(parts, bells, strict=True)]
            )
            chosen = chosen_parts(logs, rng.random(logs.shape[1:]))
            for k, (part, own) in enumerate(zip(parts, bells, strict=True)):
                bound, waiting = part.log_ratio(own, probes)[1].max(axis=0) + 0.1 * dimensions, chosen == k
                while (left := np.flatnonzero(waiting.any(axis=0))).size:
                    scores = rng.standard_normal((dimensions, 1, count, left.size))
                    effects, ratios = part.at(left).log_ratio(own.at(left), scores)
                    taken = waiting[:, left] & ~(
                        ratios[0] - bound[:, left] < -rng.standard_exponential((count, left.size))
                    )
                    where = points.start + left
                    draws[..., where] = np.where(taken, effects[:, 0], draws[..., where])
                    waiting[:, left] &= ~taken
        return {name: each.T for name, each in zip(self.names, draws, strict=True)}

    def describe(self) -> str:
        return "a normal prior and a log-concave likelihood, so each group is integrated by Gauss-Hermite quadrature"


class RobustEffects(GroupQuadrature):
    """A normal effect beside a likelihood that is not log-concave, such as Student's.

    Gauss-Hermite nodes round one mode serve a search and sampling, which checks them against the lines.
    """

    def __init__(self, unknown: Unknown, terms: Sequence[Term], priors: Sequence[Prior]) -> None:
        super().__init__(unknown, terms)
        self.quick = NormalEffects([unknown], terms, priors)

    @property
    def cost(self) -> float:
        return 3 * self.quick.cost

    def tuned(self, near: Values, tolerance: float) -> Marginal | None:
        return self.quick.tuned(near, tolerance) if tolerance >= LOOSEST_BOUND else None

    def has_expansion(self, places: Mapping[str, Indices]) -> bool:
        return self.quick.has_expansion(places)

    def expand(self, values: Values, places: Mapping[str, Indices], total: Expansion) -> None:
        self.quick.expand(values, places, total)
