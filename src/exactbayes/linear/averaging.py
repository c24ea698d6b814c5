"""The posterior of a sum of effects: Student's t given the model and its g's, and so a mixture over those."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.accuracy import STANDARD_ERROR, Unresolved
from exactbayes.engine.joint.density import OnRule
from exactbayes.engine.rule import Rule
from exactbayes.laws import Law, Mixture, Point, StudentT
from exactbayes.laws.mixed import Mixed
from exactbayes.linear.models import Models
from exactbayes.numerics.logs import INFINITY, Numbers, log_sum_exp, quiet
from exactbayes.results import Method

# A rule with more nodes than this has its near twins merged, as that of so many models always has.
_FEW_NODES, _FEW_MODELS = 4096, 256
# Models this far below the best are left to the far tails' own integrals.
_NEGLIGIBLE = 1e-14
# Merged nodes and sampled models stand for the rest only as far out as this tail.
_LEAST_IN_BULK = 0.002
# Twins differ by less than this in their log scales, and by five times as many scales in their locations.
_TWINS, _MERGING_ERROR = 0.004, 1e-4
# An effect that is in the model less often than this has too few of the nodes, and gets a rule of its own.
_RARE = 0.02
# From a t law with the same mean and variance, Newton's method settles in about three.
_MOST_STEPS = 6
# A step leaves about the square of the last miss, which must be this far below the stated error.
_SETTLED = 1e-3
# How much sharper than the averaged posterior any one model's is taken to be.
_SHARPEST = 1e4


class LinearCombination(NamedTuple):
    """`shift`, plus a row's sum of the effects, plus noise whose variance is `noise` times σ²."""

    row: Floats
    noise: float = 0.0
    shift: float = 0.0


class Average:
    """The posterior over the models and their g's. `weights_error` is that of the models' log weights."""

    def __init__(self, models: Models, log_weights: Floats, weights_error: float) -> None:
        self.models, self.log_weights, self._weights_error = models, log_weights, weights_error
        weights = np.exp(log_weights)
        places, shares, self.sampling_error = thinned(weights, models.most_averaged)
        tolerance = self.sampling_error + _MERGING_ERROR * (len(places) > _FEW_MODELS)
        self.rule = models.rule(places, shares / shares.sum(), tolerance)
        self.unseen = weights[weights <= _NEGLIGIBLE * weights.max()].sum()
        self.error = self.rule.error + weights_error

    @quiet
    def law(self, contrast: LinearCombination, students: Floats | None = None) -> Law:
        """`students` are those of the contrast at the rule's nodes, if they are at hand."""
        is_constant = not (contrast.row[0] or contrast.noise)
        present = self.models.having(contrast.row[1:] != 0) | (not is_constant)
        log_absent, log_present = (log_sum_exp(self.log_weights[side]) for side in (~present, present))
        if log_present == -np.inf:
            return Point(contrast.shift)
        average, log_weights = self, np.where(present, self.log_weights - log_present, -np.inf)
        if log_present < np.log(_RARE):
            average, students = Average(self.models, log_weights, self._weights_error), None
        slab = StudentTMixture(_Students(average, contrast, present, students))
        return (
            slab
            if log_absent == -np.inf
            else Mixture([log_absent, log_present], [Point(contrast.shift), slab])
        )

    def mean_effects(self) -> Floats:
        models, rule = self.models, self.rule
        parts = models.conditionals(rule.points, np.eye(models.width))
        return np.asarray(models.unit * sum(rule.weights[index] @ given.loc for index, given in parts))

    def effects(self, normals: Floats) -> tuple[Floats, Floats]:
        """Draws of σ, and of the intercept and the effects, each from a row of two normals more than those."""
        models, running = self.models, np.cumsum(self.rule.weights)
        places = np.searchsorted(running[:-1], special.ndtr(normals[:, 0]) * running[-1])
        nodes = self.rule.points[places[(bundles := _bundles(places))[:, 0]]]
        sigmas = np.sqrt(models.df / 2 / special.gammaincinv(models.df / 2, special.ndtr(normals[:, 1])))
        effects = np.empty((len(normals), models.width))
        for index, (loc, root, variance) in models.conditionals(nodes, np.eye(models.width)):
            draws = bundles[index]
            sigmas[draws] = own = sigmas[draws] * np.sqrt(variance)[:, None]
            effects[draws] = loc[:, None] + own[..., None] * (normals[draws, 2 : 2 + root.shape[2]] @ root.mT)
        return models.unit * sigmas, models.unit * effects + models.centre * np.eye(models.width)[0]

    @quiet
    def summaries(self, rows: Floats, students: Floats, tail: float) -> Floats:
        """Many rows' sds and intervals at once, which is far quicker than a law for each where the nodes are few.

        A row is NaN if it needs its law: it may have an atom, or the rule may leave it in doubt.
        """
        rule, df, found = self.rule, self.models.df, np.full((len(rows), 3), np.nan)
        is_plain = len(rule.points) <= _FEW_NODES and not rule.is_sampled and not self.sampling_error
        if not (
            is_plain and df > 2 and self.models.has_variance and tail * self.error > rule.unseen + self.unseen
        ):
            return found
        # An effect that some models lack is a spike in them.
        smooth = np.flatnonzero(rows[:, 0] != 0)
        loc, scale = np.moveaxis(students[smooth], -1, 0)
        mean = loc @ rule.weights
        variance, doubt = rule.mean((loc - mean[:, None]) ** 2 + scale**2 * df / (df - 2))
        signs = np.array([[1.0], [-1.0]])
        # The upper end is the lower one of the mirror image.
        laws = StudentT(df, signs[..., None] * loc, scale)
        x = StudentT(df, signs * mean, np.sqrt(variance * (df - 2) / df)).ppf(tail)
        for _ in range(_MOST_STEPS):
            log_tail, tail_doubt = rule.log_mean(laws.logcdf(x[..., None]))
            miss = np.log(tail) - log_tail
            x = x + miss * np.exp(log_tail - rule.log_mean(laws.logpdf(x[..., None]))[0])
            if (is_settled := miss**2 < _SETTLED * self.error).all():
                break
        is_right = (is_settled & (tail_doubt <= self.error)).all(axis=0) & (doubt <= self.error * variance)
        ends = rows[smooth, 0] * self.models.centre + signs * x
        found[smooth[is_right]] = np.vstack([np.sqrt(variance), ends]).T[is_right]
        return found


def _bundles(places: Indices) -> Indices:
    """Rows of draws that have one node, and so share its factorisation. A short row repeats its first draw."""
    order = np.argsort(places, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    width = max(len(order) // max(int(np.sum(ranks == 0)), 1), 1)
    is_first = ranks % width == 0
    bundles = np.repeat(order[is_first, None], width, axis=1)
    bundles[np.cumsum(is_first) - 1, ranks % width] = order
    return bundles


def thinned(weights: Floats, most: int) -> tuple[Indices, Floats, float]:
    """At most so many places, with weights that stand for all, and the standard error of that.

    The heaviest are kept as they are. The rest are sampled at even steps of their running total.
    """
    order = np.argsort(-weights, kind="stable")
    order = order[weights[order] > _NEGLIGIBLE * weights[order[0]]]
    if len(order) <= most:
        return order, weights[order], 0.0
    heavy, light = order[: most // 2], order[most // 2 :]
    total, draws = np.cumsum(weights[light]), most - len(heavy)
    picks = light[np.searchsorted(total, (np.arange(draws) + 0.5) * total[-1] / draws)]
    picks, counts = np.unique(picks, return_counts=True)
    shares = np.concatenate([weights[heavy], counts * total[-1] / draws])
    return np.concatenate([heavy, picks]), shares, float(total[-1] / np.sqrt(draws))


class _Students:
    """The posterior of a contrast's t law, given that the model is one of those `present`, for `Mixed` to mix over.

    Its nodes are the law's location and scale.
    """

    def __init__(
        self, average: Average, contrast: LinearCombination, present: Flags, students: Floats | None
    ) -> None:
        self.average, self.contrast, self._present = average, contrast, present
        self.models = models = average.models
        self.centre = contrast.shift + contrast.row[0] * models.centre
        self._log_share = log_sum_exp(average.log_weights[present])
        self._sampling_error = average.sampling_error / np.exp(self._log_share / 2)
        self.rule, self.error = self._on(average.rule, students), average.error + self._sampling_error
        if len(self.rule.points) > _FEW_NODES and not self.rule.is_sampled:
            self.error += _MERGING_ERROR
            merged = Rule.checked([_merged(self.rule, models.df, _TWINS * each) for each in (1, 2)])
            unseen = max(self.rule.unseen, _LEAST_IN_BULK * self.error)
            self.rule = replace(merged, unseen=unseen, finer=partial(getattr, self, "whole"))
        is_sampled = self.rule.is_sampled or self._sampling_error > _MERGING_ERROR
        self.method: Method = "quasi-Monte Carlo" if is_sampled else "quadrature"

    @cached_property
    def whole(self) -> Rule:
        """The rule with no nodes merged. It may be large, so it is made again if it is wanted."""
        return self._on(self.average.rule)

    def _at(self, nodes: Floats) -> Floats:
        return np.asarray(self.models.students(nodes, self.contrast.row[None], self.contrast.noise)[0])

    def _on(self, rule: Rule, students: Floats | None = None) -> Rule:
        kept = np.flatnonzero(self._present[rule.points[:, 0].astype(np.intp)])
        unseen = (rule.unseen + self.average.unseen) / np.exp(self._log_share)
        return replace(
            rule.take(kept),
            points=self._at(rule.points[kept]) if students is None else students[kept],
            unseen=unseen + _LEAST_IN_BULK * self._sampling_error,
            finer=partial(self._finer, rule),
        )

    def _finer(self, rule: Rule) -> Rule | None:
        return (finer := rule.refine()) and self._on(finer)

    def values(self, nodes: Floats) -> Floats:
        return nodes

    def conditional(self, students: Floats) -> Law:
        return StudentT(self.models.df, self.centre + students[:, 0], students[:, 1])

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.choice(self.whole.points, size, p=self.whole.weights))

    def expect(self, g: Callable[[Floats], Any], on_rule: OnRule | None = None, slack: float = 1.0) -> float:
        for rule in self.whole.refinements():
            values = g(rule.points)
            mean, error = rule.mean(values)
            spread = np.sqrt(rule.weights @ (values - mean) ** 2)
            if not error > (
                slack * STANDARD_ERROR * spread
                if rule.is_sampled
                else self.error * rule.weights @ np.abs(values)
            ):
                return float(mean)
        raise Unresolved("This moment rests on a few far points and may be infinite. Use a quantile.")

    @quiet
    def log_expect(self, log_g: Callable[[Floats], Any], on_rule: OnRule | None = None) -> float:
        """Add up the models, likeliest first, until those that are left could not count.

        `log_g` is a t law's tail or density, which bounds what they could add.
        """
        log_weights, models = np.where(self._present, self.average.log_weights, -np.inf), self.models
        order = np.argsort(-log_weights, kind="stable")[: np.count_nonzero(log_weights > -np.inf)]
        left = np.append(np.logaddexp.accumulate(log_weights[order[::-1]])[::-1], -np.inf)
        left += max(np.log(_SHARPEST / (self.rule.weights @ self.rule.points[:, 1])), 0.0)
        allowed = max(self.error, 2 * STANDARD_ERROR * self.rule.is_sampled)
        total, log_error = -np.inf, -np.inf
        for start in range(0, min(len(order), models.most_in_tails), models.at_once):
            places = order[start : start + models.at_once]
            logs, errors = models.log_means(places, lambda nodes: log_g(self._at(nodes)))
            total = np.logaddexp(total, log_sum_exp(logs + log_weights[places]))
            log_error = np.logaddexp(log_error, log_sum_exp(logs + log_weights[places] + np.log(errors)))
            if left[start + len(places)] <= total + np.log(allowed / 10):
                if total > -np.inf and log_error <= total + np.log(allowed):
                    return float(total - self._log_share)
                break
        raise Unresolved(
            "That is too far out in this posterior to work out to its stated error. "
            "Ask nearer the middle, or within one model, with model=."
        )


def _merged(rule: Rule, df: int, width: float) -> Rule:
    """One t law for each set that are nearly alike, with their mean and variance."""
    (loc, scale), weights = rule.points.T, rule.weights
    rung = np.rint(np.log(scale) / width)
    place = np.rint((loc - weights @ loc) / np.exp(rung * width) / (5 * width))
    bins = np.unique(place * (np.ptp(rung) + 1) + rung, return_inverse=True)[1]
    mass = np.bincount(bins, weights)
    middle = np.bincount(bins, weights * loc) / mass
    squares = np.bincount(bins, weights * (scale**2 + (loc - middle[bins]) ** 2 * max(df - 2, 0) / df))
    return Rule.of(np.column_stack([middle, np.sqrt(squares / mass)]), np.log(mass))


class StudentTMixture(Mixed):
    """The posterior of a coefficient, a prediction, a mean or a sum of them, apart from any atom."""

    outer: _Students

    def __init__(self, outer: _Students) -> None:
        super().__init__(outer, outer.conditional)

    @cached_property
    def error(self) -> float:
        return super().error if self.rule.is_sampled else self.outer.error

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "StudentTMixture", {"df": self.outer.models.df, "mean": self.mean(), "sd": self.std()}

    def _var(self) -> Numbers:
        return (
            super()._var() if self.outer.models.has_variance or not self.outer.contrast.row[0] else INFINITY
        )

    def _moment(self, order: float) -> Numbers:
        # Merged nodes keep only the first two moments, and hide any that diverge.
        if order in (1, 2):
            return self._mean() if order == 1 else self._var() + self._mean() ** 2
        return np.float64(self.outer.expect(lambda nodes: self.conditional(nodes).moment(order)))
