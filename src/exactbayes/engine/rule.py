"""Weighted nodes: what an integral leaves behind, and what every later question reads."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import field, replace
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.records import record

# Adaptive rules stop some way below this log weight, so an answer that leans on such nodes may lie past them.
LOG_RIM = -40.0
LOG_LIGHTEST = -69.0
"""Nodes with a smaller log weight are dropped."""
# The choice between two estimates is itself noisy, so a control must earn its place.
_WORTH_CONTROLLING = 0.8
_GAUSS_ORDERS, _SLIGHT_WEIGHT = (9, 6), 1e-9
# In sds. A bell's farthest Gauss node is at 4.5, and a point's powers must stay floats.
_FARTHEST_NODE, _FARTHEST_POINT = 12.0, 1e20


@lru_cache(maxsize=8)
def _normal_scores(count: int) -> Floats:
    return np.asarray(special.ndtri((np.arange(count) + 0.5) / count))


def _gauss_nodes(x: Floats, weights: Floats, order: int) -> tuple[Floats, Floats]:
    """Those of weighted points, by Golub and Welsch's method, and each node's Lagrange polynomial at the points."""
    powers = np.vander(x, order, increasing=True)
    q, r = np.linalg.qr(powers * np.sqrt(weights)[:, None])
    nodes, vectors = np.linalg.eigh(q.T * x @ q)
    return nodes, (powers @ np.linalg.solve(r, vectors * vectors[0] * r[0, 0])).T


def error_after_halving(error: Any) -> Any:
    """Halving a trapezoid rule's step squares a smooth integrand's relative error. Far less is claimed here, so
    that an error which is small enough to pass still holds within a few times at a kink."""
    return np.minimum(error, error**1.25)


@record
class Rule:
    """The log of an integral, the error of that log, and points with log weights that sum to one.

    The points come in runs, each a rougher rule in its own right, and their disagreement gives any mean's error.

    Attributes:
        runs: Where each run starts. With one run, means are exact sums.
        rim: The nodes next to what was left out.
        unseen: The share of the integral that may have been left out.
        is_nested: Whether the runs are trapezoid rules of twice the step.
        normals: The standard normal point behind each node of a sampled rule, whose errors are standard errors.
            Its runs are in pairs, the two halves of one randomised sequence.
        finer: Makes the next rule, if there is one.
        denser: Makes a `DenseRule`, if that costs less than the next.
    """

    log_value: float
    error: float
    points: Floats
    log_weights: Floats
    runs: Indices = field(default_factory=lambda: np.zeros(1, np.intp))
    rim: Flags | None = None
    unseen: float = 1e-16
    is_nested: bool = False
    normals: Floats | None = None
    finer: Callable[[], "Rule | None"] | None = None
    denser: Callable[[], "Rule"] | None = None

    @staticmethod
    def of(points: Floats, logs: Floats, error: float = 0.0) -> "Rule":
        """From log weights that are not normalised."""
        log_value = float(np.logaddexp.reduce(logs))
        kept = logs > log_value + LOG_LIGHTEST
        return Rule(log_value, error, points[kept], logs[kept] - log_value)

    @staticmethod
    def checked(rules: Sequence["Rule"], finer: Callable[[], "Rule | None"] | None = None) -> "Rule":
        """Rules with different nodes as the runs of one, which has the first's value."""
        log_weights = np.concatenate([rule.log_weights for rule in rules]) - np.log(len(rules))
        return replace(
            rules[0],
            points=np.vstack([rule.points for rule in rules]),
            log_weights=log_weights,
            runs=np.cumsum([0, *(len(rule.points) for rule in rules[:-1])]),
            rim=log_weights < LOG_RIM,
            finer=finer,
        )

    @property
    def is_sampled(self) -> bool:
        return self.normals is not None

    @cached_property
    def weights(self) -> Floats:
        return np.exp(self.log_weights)

    @cached_property
    def _next(self) -> "Rule | None":
        return self.finer() if self.finer else None

    def refine(self) -> "Rule | None":
        """A rule with more nodes, made once, so that no answer depends on the questions before it."""
        return self._next

    @cached_property
    def dense(self) -> "Rule":
        """The rule to count points on. Counting needs many more of them than a mean does."""
        return self.denser() if self.denser else self

    def refinements(self) -> Iterator["Rule"]:
        """This rule, and then each finer one as it is asked for."""
        rule: Rule | None = self
        while rule is not None:
            yield rule
            rule = rule.refine()

    def take(self, kept: Indices) -> "Rule":
        """With only these nodes, which are in order, each in its own run."""
        rim, runs = None if self.rim is None else self.rim[kept], np.searchsorted(kept, self.runs)
        logs = special.log_softmax(self.log_weights[kept])
        return replace(self, points=self.points[kept], log_weights=logs, runs=runs, rim=rim)

    def shortened(self, times: int) -> "Rule":
        """A sampled rule with only the first of each run's points."""
        assert self.normals is not None
        runs = np.arange(len(self.points)).reshape(len(self.runs), -1)
        kept = runs[:, : runs.shape[1] // times].ravel()
        logs = special.log_softmax(self.log_weights[kept])
        return Rule(
            self.log_value,
            self.error * times,
            self.points[kept],
            logs,
            self.runs // times,
            normals=self.normals[kept],
        )

    def condensed(self) -> "Rule | None":
        """Two small rules, on grids of the Gauss nodes of this one's whitened marginals. They do for a smooth function
        that is nearly a polynomial over the bulk, and disagree for any other.

        None if a tail is long, for the nodes would all go there, or if dependence makes weights negative.
        """
        if len(self.points) < 2 * sum(order ** self.points.shape[1] for order in _GAUSS_ORDERS):
            return None
        mean, rules = self.weights @ self.points, []
        root = np.linalg.qr((self.points - mean) * np.sqrt(self.weights)[:, None], mode="r")
        z = np.clip((self.points - mean) @ np.linalg.pinv(root), -_FARTHEST_POINT, _FARTHEST_POINT)
        for order in _GAUSS_ORDERS:
            nodes, cardinals = zip(*(_gauss_nodes(each, self.weights, order) for each in z.T), strict=True)
            others = reduce(
                lambda a, b: (a[:, None] * b).reshape(-1, len(z)), cardinals[1:], self.weights[None]
            )
            weights = (cardinals[0] @ others.T).ravel()
            if weights[weights < 0].sum() < -_SLIGHT_WEIGHT or np.abs(nodes).max() > _FARTHEST_NODE:
                return None
            points = np.reshape(np.meshgrid(*nodes, indexing="ij"), (mean.size, -1)).T
            rules.append(Rule.of((mean + points @ root)[weights > 0], np.log(weights[weights > 0])))
        return Rule.checked(rules)

    def mean(self, values: Floats) -> tuple[Any, Any]:
        """The mean along the last axis, and its absolute error."""
        return self._sum(values * self.weights)

    def likeness(self, x: Floats, order: Indices | None = None) -> Floats:
        """The standard normal sum of a sampled rule's normals that ranks the nodes most as x does.

        Its law is known, and what the nodes miss of that is much what they miss of x's: it is a control variate.
        """
        assert self.normals is not None
        scores = np.empty(x.size)
        scores[np.argsort(x) if order is None else order] = _normal_scores(x.size)
        direction = self._inverse_gram @ (scores @ self.normals)
        return np.asarray(self.normals @ (direction / np.linalg.norm(direction)))

    @cached_property
    def _inverse_gram(self) -> Floats:
        assert self.normals is not None
        return np.asarray(np.linalg.inv(self.normals.T @ self.normals), dtype=float)

    def controlled_mean(self, values: Floats, like: Floats) -> tuple[Any, Any]:
        """`mean`, less what the nodes miss of the first three moments of a `likeness`, where that makes it surer."""
        (mean, error), squares = self.mean(values), like * like
        controls = np.array([like, (squares - 1) / np.sqrt(2), like * (squares - 3) / np.sqrt(6)])
        terms = (values - mean) * self.weights
        shift, other = self._sum(terms - (controls @ terms / like.size) @ controls)
        return (mean + shift, other) if other < _WORTH_CONTROLLING * error else (mean, error)

    def log_mean(self, logs: Floats) -> tuple[Any, Any]:
        """The log of the mean of exp(logs) along the last axis, and the error of that log."""
        terms = logs + self.log_weights
        if np.isnan(top := terms.max(axis=-1)).any():
            top = np.fmax(terms, -np.inf, out=terms).max(axis=-1)
        top = np.clip(top, -1e308, 1e308)
        terms -= top[..., None]
        mean, error = self._sum(np.exp(terms, out=terms))
        return np.log(mean) + top, np.where((mean == 0) | (mean == np.inf), 0.0, error / mean)

    def _sum(self, terms: Floats) -> tuple[Any, Any]:
        sums = np.add.reduceat(terms, self.runs, axis=-1)
        total = sums.sum(axis=-1)
        error = self.spread(sums - total[..., None] * self.run_weights)
        if self.is_sampled:
            # Where one point carries much of the sum, the spread of the runs says too little.
            return total, np.maximum(error, np.abs(terms - total[..., None] * self.weights).max(axis=-1))
        if self.is_nested:
            size = np.abs(terms).sum(axis=-1) + 1e-300
            error = size * error_after_halving(error / size)
        return total, error if self.rim is None else error + np.abs(terms[..., self.rim]).sum(axis=-1)

    @cached_property
    def run_weights(self) -> Floats:
        return np.add.reduceat(self.weights, self.runs)

    def spread(self, deviations: Floats) -> Any:
        """The error of a sum, from how far each run's part of it, along the last axis, is from its due."""
        count = len(self.runs)
        if self.is_sampled:
            # One estimate of the error can be low by luck, and sampling would then stop. But doubling the points
            # can hardly do better than halve it, and the halves give a surer estimate.
            whole, halves = (deviations[..., ::2] + deviations[..., 1::2]) ** 2, deviations**2 / 1.5
            return np.sqrt(np.maximum(whole.sum(axis=-1), halves.sum(axis=-1)) * count / (count - 2))
        return count * np.abs(deviations).max(axis=-1)

    def typical(self, count: int = 256, of: Floats | None = None) -> Floats:
        """The nodes, or some values `of` them, at even steps through the weight."""
        running = np.cumsum(self.weights if self.is_sampled else np.split(self.weights, self.runs[1:2])[0])
        places: Indices = np.searchsorted(running, (np.arange(count) + 0.5) / count * running[-1])
        return (self.points if of is None else of)[places]


@record
class DenseRule(Rule):
    """Many points of a proposal, with guessed weights, of which a few also carry how far their true weights differ.

    So the proposal is a control variate. Its weights may be negative, and serve only for counting."""

    corrections: Floats = field(default_factory=lambda: np.zeros(0))

    @cached_property
    def weights(self) -> Floats:
        return np.exp(self.log_weights) + self.corrections
