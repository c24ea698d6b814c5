"""The posterior of an analysis of variance's effects in each of its models."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.rule import Rule
from exactbayes.linear.comparison import LinearComparison
from exactbayes.linear.fitting import Fitter
from exactbayes.linear.integration import WORK, integrate_over_g
from exactbayes.linear.likelihood import MarginalLikelihood
from exactbayes.linear.models import Models, NormalGivenG
from exactbayes.linear.trapezoid import TOLERANCES
from exactbayes.numerics.logs import log_sum_exp

# The sampled points that the models divide by their shares, at first and at most.
_FIRST_POINTS, _MOST_POINTS = 1 << 12, 1 << 18
# The first points of each run are a rule of their own, down to this many in all.
_SHORTEST = 128
# What a lattice misses lies mostly in a mean's tails, where it counts for this much more.
_IN_TAILS = 30


class _WeightedModel(NamedTuple):
    """One model in an average. Its rule is tilted by 1 plus the g's of the `tilted` axes."""

    place: int
    share: float
    rule: Rule
    tilted: Flags


class AnovaModels(Models):
    """The effects are the columns of `Equations`."""

    most_averaged, at_once, most_in_tails = 400, 1, 400

    def __init__(self, fitter: Fitter, comparison: LinearComparison) -> None:
        self._fitter, self._comparison, layout = fitter, comparison, fitter.layout
        self.width = 1 + len(fitter.equations.owners)
        self._likelihoods: dict[int, MarginalLikelihood] = {}
        self.df, self.centre, self.unit = layout.n - 1, layout.whole.mean[0], layout.unit[0]
        # Two levels say so little about a random factor's g that its posterior mean is infinite.
        self.has_variance = all(layout.levels(factor) > 2 for factor in layout.random)

    def having(self, effects: Flags) -> Flags:
        return np.asarray(self._comparison.space.includes[:, self._fitter.equations.owners[effects]].any(1))

    def rule(self, places: Indices, shares: Floats, tolerance: float) -> Rule:
        likelihoods = list(map(self._likelihood, places))
        sampled = max(len(each.scales) for each in likelihoods) > len(TOLERANCES)
        parts = []
        for place, share, likelihood in zip(places, shares, likelihoods, strict=True):
            # A mean's variance grows with the random terms' g's, so the nodes must reach further along them.
            tilted = likelihood.is_random & self.has_variance
            tilt = partial(_log_one_plus_g, tilted)
            rule = integrate_over_g(likelihood, 0.0 if sampled else WORK, tilt, 0, sampled, share, int(place))
            parts.append(_WeightedModel(place, share, rule, tilted))
        return _joined(parts, _FIRST_POINTS)

    def log_means(self, places: Indices, log_f: PointFunction) -> tuple[Floats, Floats]:
        (place,) = places
        tilt = partial(_in_model, log_f, place)
        rule = integrate_over_g(self._likelihood(place), WORK / 20, tilt)
        return rule.log_value - self._comparison.log_evidences[places], np.array([rule.error])

    def conditionals(self, nodes: Floats, rows: Floats) -> Iterator[tuple[Indices, NormalGivenG]]:
        for place in np.unique(nodes[:, 0]):
            index, likelihood = np.flatnonzero(nodes[:, 0] == place), self._likelihood(int(place))
            for chunk, given in likelihood.conditionals(nodes[index, 1 : 1 + len(likelihood.scales)], rows):
                yield index[chunk], given

    def _likelihood(self, place: int) -> MarginalLikelihood:
        if place not in self._likelihoods:
            has, scales = self._comparison.space.includes[place], self._comparison.scales
            self._likelihoods[place] = self._fitter.likelihood(has, scales)
        return self._likelihoods[place]


def _log_one_plus_g(axes: Flags, log_g: Floats) -> Floats:
    return np.asarray(np.log1p(np.exp(log_g) @ axes))


def _in_model(log_f: PointFunction, place: int, log_g: Floats) -> Floats:
    return np.asarray(log_f(np.insert(log_g, 0, place, axis=1)))


def _joined(parts: list[_WeightedModel], count: int) -> Rule:
    """One rule, each of whose runs has a run of every model. Sampled models divide about `count` points."""
    runs, width = max(len(part.rule.runs) for part in parts), max(part.tilted.size for part in parts)
    pieces, is_sampled = [], any(part.rule.is_sampled for part in parts)
    for place, share, rule, tilted in parts:
        own = np.split(np.arange(len(rule.points)), rule.runs[1:])
        if rule.is_sampled:
            cut = 2 ** int(np.log2(max(len(rule.points) / max(share * count, _SHORTEST), 1)))
            own = [each[: len(each) // cut] for each in own]
        elif is_sampled:
            # One heavy node would pass for a sample's outlier.
            own = [np.tile(own[0], 1 + int(share * count) // runs)]
        own *= runs // len(own)
        index = np.concatenate(own)
        logs = rule.log_weights[index] - _log_one_plus_g(tilted, rule.points[index])
        points = np.pad(np.insert(rule.points[index], 0, place, axis=1), ((0, 0), (0, width - tilted.size)))
        rim = np.zeros(len(index), bool) if rule.rim is None else rule.rim[index]
        run = np.repeat(np.arange(runs), list(map(len, own)))
        pieces.append((run, points, logs - log_sum_exp(logs) + np.log(share), rim))
    run, points, logs, rim = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(run, kind="stable")
    errors = [part.share * part.rule.error for part in parts]
    return Rule(
        0.0,
        math.hypot(*errors) if is_sampled else _IN_TAILS * sum(errors),
        points[order],
        logs[order],
        np.searchsorted(run[order], np.arange(runs)),
        rim[order],
        sum(part.share * part.rule.unseen for part in parts),
        normals=np.empty((len(order), 0)) if is_sampled else None,
        finer=partial(_finer, parts, 4 * count) if is_sampled and count < _MOST_POINTS else None,
    )


def _finer(parts: list[_WeightedModel], count: int) -> Rule:
    def enough(part: _WeightedModel) -> _WeightedModel:
        for rule in part.rule.refinements():
            if len(rule.points) >= part.share * count:
                break
        return part._replace(rule=rule)

    return _joined(list(map(enough, parts)), count)
