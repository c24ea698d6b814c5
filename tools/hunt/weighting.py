"""The reference for regressions: importance sampling, and a grid where few variables remain.

Given the other variables, the effects of the first grouping are independent. Each is integrated by a trapezoid rule
about its own mode, shifted at random so that the chance of an event has no bias. The outer variables are the
coefficients, the crossed effects, and the logs of the positive parameters.
"""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.stats import qmc

from tools.hunt.integration import STANDARD_ERRORS, Estimate, cleaned
from tools.hunt.regressions import Regression
from tools.hunt.responses import log_normal
from tools.hunt.terms import Rng

_REPLICATES = 16
# Below this effective share of the points, the scatter of the replicates is no guide to the error.
_LEAST_SHARE = 0.05
_WIDENING = 3
_CHUNK = 512


class Nodes(NamedTuple):
    """Points of the outer variables. At each, a rule for the first two effects: [point, node, group].

    `under` gives the same rule for the model of another `Weighting`.
    """

    points: Any
    logs: Any
    effects: Any
    chances: Any
    under: Callable[["Weighting"], "Nodes"]

    @property
    def weights(self) -> Any:
        return special.softmax(self.logs)

    def expect(self, values: Any) -> Any:
        weights = self.weights
        return np.tensordot(weights[weights > 0], values[weights > 0], 1)[()]

    def moments(self, points: Any) -> tuple[Any, Any]:
        mean = self.expect(points)
        return mean, self.expect((points - mean)[:, :, None] * (points - mean)[:, None, :])


class Weighting:
    """The posterior of a regression. `effort` multiplies the number of points."""

    def __init__(self, rng: Rng, case: Regression, effort: int = 1) -> None:
        self.rng, self.case, self.effort = rng, case, effort
        self.matrix = np.column_stack([case.matrix, *(each.indicators for each in case.groupings[1:])])
        self.located = self.matrix.shape[1]
        self.dimension = self.located + len(case.scales)
        self._linearise()
        self.units = np.array([1 if each in case.others else case.unit for each in case.scales])
        start = np.maximum([each.truth for each in case.scales], 0.2 * self.units)
        self.centre = np.append(np.zeros(self.located), np.log(start))
        self.root = np.eye(self.dimension)
        for _ in range(6):
            self._adapt()
        size = effort * (4096 if case.groupings else 32768)
        self.samples = [self._sample(size)[1] for _ in range(_REPLICATES)]
        weights = special.softmax(np.concatenate([each.logs for each in self.samples]))
        self.is_sound = 1 / (weights @ weights) > _LEAST_SHARE * len(weights)
        self.grids: list[Nodes] = []

    def estimate(self, statistic: Callable[[Nodes], Any], is_smooth: bool = True) -> Estimate:
        """By the surer method. A grid can take only what is smooth, apart from a jump at its own cut."""
        values = [statistic(each) for each in self.samples]
        doubt = STANDARD_ERRORS * np.std(values, ddof=1) / np.sqrt(_REPLICATES)
        found = [Estimate(np.mean(values), doubt if self.is_sound else np.inf)]
        if self.grids and is_smooth:
            value, gap = Estimate.of(*map(statistic, self.grids))
            # Two grids may agree by chance, so they must agree with the samples too.
            if abs(value - found[0].value) <= found[0].error:
                found.append(Estimate(value, 4 * gap + 1e-11))
        return min(found, key=lambda each: each.error)

    def values(self, points: Any) -> Any:
        """A row of the parameters for each point."""
        return np.column_stack([points[:, : len(self.case.coefficients)], np.exp(points[:, self.located :])])

    def log_evidence(self) -> Estimate:
        return self._smooth(lambda nodes: special.logsumexp(nodes.logs))

    def log_evidence_ratio(self, case: Regression) -> Estimate:
        """Of a like model to this one. They share the points, and so most of their errors."""
        other = copy(self)
        other.case = case
        return self._smooth(
            lambda nodes: special.logsumexp(nodes.under(other).logs) - special.logsumexp(nodes.logs)
        )

    def _smooth(self, statistic: Callable[[Nodes], Any]) -> Estimate:
        if not self.grids:
            self.lay_grids(0, self.samples[0].expect(self.samples[0].points[:, 0]))
        return self.estimate(statistic)

    def lay_grids(self, column: int, cut: float) -> None:
        """Two grids, if they are affordable, whose first axis is this outer variable and is split at the cut."""
        if self.dimension > (2 if self.case.groupings and self.effort == 1 else 3):
            return
        order = np.roll(np.arange(self.dimension), -column)
        mean, covariance = self.samples[0].moments(self.samples[0].points[:, order])
        root = np.linalg.cholesky(covariance)
        split = 2 * np.arcsinh((cut - mean[0]) / root[0, 0] / 2)
        for step, reach in ((0.38, 8), (0.32, 8.8)) if self.dimension == 3 else ((0.25, 9), (0.18, 10)):
            nodes, weights = np.polynomial.legendre.leggauss(int(2 * reach / step))
            halves = np.array([[split + reach], [reach - split]]) / 2
            first = (np.array([[-reach], [split]]) + halves * (nodes + 1)).ravel()
            axes = np.meshgrid(first, *[np.arange(-reach, reach, step)] * (self.dimension - 1), indexing="ij")
            t = np.column_stack([axis.ravel() for axis in axes])
            logs = np.repeat(np.log(halves * weights).ravel(), len(t) // len(first))
            logs += np.log(np.cosh(t / 2)).sum(axis=1) + np.log(
                step ** (self.dimension - 1) * root.diagonal().prod()
            )
            points = (mean + 2 * np.sinh(t / 2) @ root.T)[:, np.argsort(order)]
            self.grids.append(self._nodes(points, logs, np.full((len(t), 2), 0.5), 2 * step))

    def _linearise(self) -> None:
        """A normal stand-in for each row's likelihood: its expected information, and that times a working value."""
        case, step = self.case, 1e-4 * self.case.unit
        d = case.dispersion.truth if case.dispersion else 1
        y = case.response.draw(self.rng, np.tile(case.eta, (400, 1)), d, case.size)
        up, down = (case.response.log_density(y, case.eta + h, d, case.size) for h in (step, -step))
        self.information = np.mean(((up - down) / (2 * step)) ** 2, axis=0) * case.is_kept
        slope = (case.log_likelihoods(case.eta + step, d) - case.log_likelihoods(case.eta - step, d)) / (
            2 * step
        )
        self.pull = self.information * case.eta + slope

    def _design(self, slope: Any) -> Any:
        """[point, row, column]. A second effect also moves the rows by its share in a correlated first."""
        if not self.case.is_correlated:
            return self.matrix[None]
        shared = np.pad(self.case.groupings[0].indicators, ((0, 0), (len(self.case.coefficients), 0)))
        return self.matrix + slope[..., None] * shared

    def _unwhitened(self, free: Any) -> tuple[Any, Any]:
        """Points and log Jacobians. Given the scales, the stand-in whitens the rest, which leaves no funnel."""
        case, count = self.case, len(self.case.coefficients)
        scales = np.clip(np.exp(free[:, self.located :]), 1e-30, 1e2 * self.units)
        first, second, slope = case.spreads(scales)
        z = self._design(slope)
        ratio = np.ones((len(free) if case.groupings or case.response.dispersion == "scale" else 1, 1))
        if case.response.dispersion == "scale":
            ratio = np.clip(case.dispersion.truth / scales[:, -1:], 0.1, 10) ** 2
        prior = np.zeros((len(ratio), self.located))
        prior[:, :count] = [each.scale**-2.0 for each in case.coefficients]
        if len(case.groupings) == 2:
            prior[:, count:] = second**-2
        precision = ratio[..., None] * (z.mT * self.information @ z) + prior[..., None] * np.eye(self.located)
        pull = ratio * (self.pull @ z)
        pull[:, :count] += prior[:, :count] * [each.centre for each in case.coefficients]
        if case.groupings:
            members = case.groupings[0].indicators
            links = members.T * self.information @ z
            shares = ratio**2 / (ratio * (self.information @ members) + first**-2)
            precision -= (links.mT * shares[:, None]) @ links
            pull -= ((shares * (self.pull @ members))[:, None] @ links)[:, 0]
        inverse = np.linalg.inv(np.linalg.cholesky(precision))
        whitened = (inverse @ pull[..., None])[..., 0] + free[:, : self.located]
        points = np.column_stack([(whitened[:, None] @ inverse)[:, 0], free[:, self.located :]])
        return points, np.log(np.diagonal(inverse, axis1=1, axis2=2)).sum(axis=1)

    def _sample(self, size: int) -> tuple[Any, Nodes]:
        """Scrambled Sobol points under a normal law whose tails are stretched by sinh.

        A second half has wider scales. A spread that is likely large may have a low shelf that reaches to zero.
        """
        widening = np.where(np.arange(self.dimension) < self.located, 1, _WIDENING)
        roots = [self.root, widening[:, None] * self.root]
        cubes = [qmc.Sobol(self.dimension + 2, seed=self.rng).random(size // 2) + 2.0**-31 for _ in roots]
        steps = [
            2 * np.sinh(special.ndtri(x[:, 2:]) / 2) @ root.T for x, root in zip(cubes, roots, strict=True)
        ]
        steps = np.concatenate(steps)

        def log_proposal(root: Any) -> Any:
            t = steps @ np.linalg.inv(root).T
            logs = log_normal(2 * np.arcsinh(t / 2), 1) - np.log1p(t**2 / 4) / 2
            return logs.sum(axis=1) - np.log(root.diagonal()).sum()

        points, log_jacobian = self._unwhitened(free := self.centre + steps)
        logs = log_jacobian - np.logaddexp(*map(log_proposal, roots)) - np.log(size / 2)
        return free, self._nodes(points, logs, np.concatenate(cubes)[:, :2], 0.7)

    def _adapt(self) -> None:
        """Match the proposal to the weighted points, as far as their effective number allows."""
        free, nodes = self._sample(2048 if self.case.groupings else 8192)
        mean, covariance = nodes.moments(free)
        trust = 1 / (1 + self.dimension * (nodes.weights @ nodes.weights))
        self.centre = mean
        self.root = np.linalg.cholesky(trust * covariance + (1 - trust) * self.root @ self.root.T)

    def _nodes(self, points: Any, logs: Any, shifts: Any, step: float) -> Nodes:
        parts = [
            self._log_joint(points[k : k + _CHUNK], shifts[k : k + _CHUNK], step)
            for k in range(0, len(points), _CHUNK)
        ]
        joint, effects, chances = map(np.concatenate, zip(*parts, strict=True))
        return Nodes(
            points,
            cleaned(logs + joint),
            effects,
            chances,
            lambda other: other._nodes(points, logs, shifts, step),
        )

    def _log_joint(self, points: Any, shifts: Any, step: float) -> tuple[Any, Any, Any]:
        case, count = self.case, len(self.case.coefficients)
        values = self.values(points)
        scales = values[:, count:]
        logs = sum(each.log_prior(x) for each, x in zip(case.parameters, values.T, strict=True))
        logs += points[:, self.located :].sum(axis=1) + (case.log_factor(values) if case.log_factor else 0)
        first, second, slope = case.spreads(scales)
        if len(case.groupings) == 2:
            logs += log_normal(points[:, count : self.located], second).sum(axis=1)
        eta, d = points[:, : self.located] @ self.matrix.T, scales[:, -1:]
        if case.is_correlated:
            eta += slope * points[:, count + case.groupings[0].index]
        if not case.groupings:
            return logs + case.log_likelihoods(eta, d).sum(axis=1), *np.empty((2, len(points), 0, 2))
        effects, inner = self._effects(eta, d, first, shifts, step)
        top = inner.max(axis=1, keepdims=True)
        chances = np.exp(inner - top)
        totals = chances.sum(axis=1, keepdims=True)
        return logs + (top + np.log(totals)).sum(axis=(1, 2)), effects[..., :2], (chances / totals)[..., :2]

    def _effects(self, eta: Any, d: Any, spread: Any, shifts: Any, step: float) -> tuple[Any, Any]:
        """Nodes and log weights for the first grouping: [point, node, group]."""
        case, grouping, spread = self.case, self.case.groupings[0], spread[..., None]
        members, h = grouping.indicators, 1e-2 * case.unit

        def log_likelihood(effects: Any) -> Any:
            return case.log_likelihoods(eta[:, None] + effects[..., grouping.index], d[..., None]) @ members

        pull = (self.pull - self.information * eta[:, None]) @ members
        mode = pull / (self.information @ members + spread**-2)
        # Newton's method is exact for a normal response. For the others, a long step overshoots.
        steps, longest = (5, 1) if case.response.level else (1, np.inf)
        for _ in range(steps):
            low, middle, high = np.split(log_likelihood(mode + h * np.array([[-1], [0], [1]])), 3, axis=1)
            curvature = np.maximum((2 * middle - low - high) / h**2, 0) + spread**-2
            mode += np.clip(((high - low) / (2 * h) - mode / spread**2) / curvature, -longest, longest)
        shifts = shifts[:, None, np.arange(members.shape[1]) % 2]
        t = step * (np.arange(-(reach := int(7.5 / step)), reach)[:, None] + shifts)
        effects = mode + 3 * np.sinh(t / 3) / np.sqrt(curvature)
        log_spacing = np.log(step * np.cosh(t / 3) / np.sqrt(curvature))
        return effects, cleaned(log_likelihood(effects) + log_normal(effects, spread) + log_spacing)
