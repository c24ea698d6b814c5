"""Importance sampling on Sobol points, for more variables than a product rule can take."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import islice

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import (
    LUCK,
    MOST_WORK,
    STANDARD_ERROR,
    TAIL_STANDARD_ERROR,
    WORST_STANDARD_ERROR,
    Unresolved,
)
from exactbayes.engine.axis import Axis
from exactbayes.engine.integrand import Freed, Integrand, PointFunction, Product, within
from exactbayes.engine.joint import sobol
from exactbayes.engine.joint.counts import shares_below
from exactbayes.engine.joint.density import Joint, LogIndicator, OnRule
from exactbayes.engine.joint.draws import independent_draws
from exactbayes.engine.joint.impropriety import Rays
from exactbayes.engine.joint.modes import find_modes
from exactbayes.engine.joint.proposal import Proposal, adapt, grown, into_event, with_arms
from exactbayes.engine.joint.sampler import LEAST_POINTS, Sampler, as_a_bell, rule_of, surest, transported
from exactbayes.engine.joint.target import Modes, Target, far_points
from exactbayes.engine.joint.transport import Map, Transport, laplace_map, taylor_map
from exactbayes.engine.rule import Rule
from exactbayes.numerics.logs import LOG_2PI, quiet
from exactbayes.records import record
from exactbayes.results import Method

_MOST_POINTS, _MOST_COORDINATES = 1 << 19, 1 << 25
_MOST_SEARCHED_FOR_ARMS, _MOST_FOR_TAYLOR = 12, 110
_MOST_WIDENED = 4
# A map that misses an arm has even weights too, so one that would follow it may be this much less even.
_RIVAL_EVENNESS = 0.75
_RAREST_COUNTED = 0.01
# A mean whose error passes this share of the mean size is refused.
_WORST_SHARE = 3 * WORST_STANDARD_ERROR
# One point that moves a mean by this many times its aim shows a long tail, where bells do more than doublings.
_LONE_PULL = 8
_HEAVY, _FAR_OUT, _VERY_FAR = 12, 3, 1e10
# What inner integrals may be off by. An error that is the same everywhere can be measured and taken out.
_INNER_TOLERANCES, _EXACT_INNER = (3e-2, 4e-3, 5e-4, 1e-4, 2e-5), 5e-6
# Only past this cost of a point is the roughest tolerance worth trying.
_COSTLY = 5000
_INNER_CHECKS = 12
# Placing a point and counting it cost about as much as this many rows for each variable.
_COST_OF_PLACING = 60
# With fewer rows for each variable, the weights under a plain bell are too uneven.
_ROWS_OF_A_BELL = 1000
# Past so many rows for each variable, guessing a weight costs less than finding it. More variables have too many pairs.
_ROWS_OF_A_GUESS, _MOST_GUESSED = 300, 10
# In logs. A scale that is known so well cannot let go of its data.
_SURE_SCALE = 0.05


class SampledJoint(Joint):
    """Errors are standard errors. `first` maps standard normals to near the mass, if more is known than the modes.

    It is refitted unless it `is_final`: a refit can lose a small branch of the mass that its pilot did not meet.
    A `rival` takes its place unless that gives far less even weights.
    Arms are looked for unless the structure rules them out, or the caller has placed the points.
    """

    method: Method = "quasi-Monte Carlo"

    @quiet
    def __init__(
        self,
        integrand: Integrand,
        target: Target,
        first: Map | None = None,
        is_final: bool = False,
        may_have_arms: bool = False,
        rival: Map | None = None,
    ) -> None:
        super().__init__(integrand, target)
        size, (centres, frames) = len(integrand.axes), target.modes
        most = int(
            min(_MOST_POINTS, _MOST_COORDINATES / size, max(MOST_WORK / 8 / integrand.cost, LEAST_POINTS))
        )
        is_costly = integrand.cost > _COST_OF_PLACING * size
        sampler = Sampler(
            target.log_f, integrand.reach, Transport(), Proposal(centres, frames), most, 0, is_costly
        )
        self.sampler, self.rule = self._bell(sampler) or self._fitted(
            sampler, first, rival, is_final, may_have_arms
        )
        self.bias, self._inner = self._inner_error(self.sampler.log_f, self.rule.typical(_INNER_CHECKS))
        self._adopt(self.rule)

    @cached_property
    def rays(self) -> Rays:
        return super().rays.falling

    def _adopt(self, rule: Rule) -> None:
        self.rule, self.log_normaliser = rule, surest(rule).log_value - self.bias
        self.error = float(np.hypot(LUCK * surest(rule).error, self._inner)) + 1e-9

    def reweighted(self, integrand: Integrand, log_ratio: PointFunction) -> "SampledJoint | None":
        """That of an integrand which is this one times exp(log_ratio), if these points or twice as many meet the aim.

        Only structure can show that the ratio brings no mass where there are no points.
        """
        if integrand.concavity == "unknown" or not integrand.is_proper:
            return None
        joint, ratio = copy(self), Freed(log_ratio, integrand)
        vars(joint).pop("rays", None)
        joint.integrand, joint.target = (
            integrand,
            replace(self.target, log_f=Product(self.target.log_f, ratio)),
        )
        joint.sampler, first = self.sampler.reweighted(self.rule, ratio)
        for rule in islice(first.refinements(), 2):
            if surest(rule).error <= STANDARD_ERROR:
                joint._adopt(rule)
                return joint
            if not surest(rule).error < 2 * STANDARD_ERROR:
                break
        return None

    def _bell(self, sampler: Sampler) -> tuple[Sampler, Rule] | None:
        """So few points cannot show an arm. Concavity, given sure scales, rules those out; else a search must."""
        integrand, modes = self.integrand, self.target.modes
        count, size = modes.centres.shape
        is_sure = all(modes.deviations[0, k] < _SURE_SCALE for k, _ in integrand.bounded)
        is_concave = integrand.concavity != "unknown" and is_sure and count == 1
        if integrand.cost <= _ROWS_OF_A_BELL * size:
            return None
        if not is_concave and (
            count > 1 or size > _MOST_SEARCHED_FOR_ARMS or integrand.hierarchy or integrand.tuned
        ):
            return None
        sampler = (
            replace(sampler, log_f=self._quickest(sampler.proposal.place)) if integrand.tuned else sampler
        )
        found = as_a_bell(sampler, integrand.free_expansion if integrand.expansion else None)
        if found is None or is_concave:
            return found
        bells = with_arms(found[0], found[0].proposal, integrand.arm_directions)
        return found if len(bells.centres) == 1 else None

    def _fitted(
        self, sampler: Sampler, first: Map | None, rival: Map | None, is_final: bool, may_have_arms: bool
    ) -> tuple[Sampler, Rule]:
        integrand, (centres, frames), rule = self.integrand, self.target.modes, None
        rough, size = partial(within, integrand.free_density(centres[0]), *integrand.reach), centres.shape[1]

        @cache
        def plain() -> Map:
            is_mild = not first and integrand.expansion and len(centres) == 1 and size <= _MOST_FOR_TAYLOR
            given = taylor_map(rough, integrand.free_expansion, centres[0], frames[0]) if is_mild else first
            jointly = integrand.promise.arms == "anywhere"
            return given or laplace_map(rough, centres[0], frames[0], jointly=jointly)

        sampler = replace(sampler, log_f=self._quickest(lambda u: plain()(u)[0]))
        if len(centres) > 1:
            sampler = replace(sampler, proposal=adapt(sampler, sampler.proposal))
        else:
            # Tails a little heavier than the fit's keep the weights bounded, at a cost that adds up over the axes.
            # Spreads that may each be zero make long arms.
            stretch = 0.3 if len(integrand.bounded) == size <= _MOST_SEARCHED_FOR_ARMS else 0.15
            bell = Proposal(np.zeros((1, size)), np.eye(size)[None], stretch / size**0.3)
            sampler = replace(sampler, proposal=bell)
            share = sampler.evenness(rival) / _RIVAL_EVENNESS if rival else 0.0
            chosen = rival if rival and (share > 1 or share > sampler.evenness(plain())) else plain()
            sampler = replace(sampler, transport=Transport((chosen,), size))
            is_long = integrand.cost > _ROWS_OF_A_GUESS * size and size <= _MOST_GUESSED
            if is_long and integrand.concavity != "unknown":
                sampler = sampler.shortened()
            if not is_final:
                sampler, rule = transported(sampler, chosen)
        if may_have_arms and size <= _MOST_SEARCHED_FOR_ARMS:
            bells = with_arms(sampler, sampler.proposal, integrand.arm_directions)
            if len(bells.centres) <= _MOST_WIDENED and integrand.promise.arms == "as a share vanishes":
                # Such an arm often fans out with no ridge to follow, and only a wider bell's points show it.
                bells = bells.joined(replace(bells, frames=2 * bells.frames))
            if len(bells.centres) > 1:
                sampler, rule = replace(sampler, proposal=grown(sampler, replace(bells, stretch=0.3))), None
        return sampler, sampler.settled(STANDARD_ERROR, rule)

    def _quickest(self, place: PointFunction) -> PointFunction:
        """The integrand with the roughest inner integrals whose error hardly varies over the mass.

        If no one order will do, each point takes the order that it needs for the aim of sampling.
        """
        integrand, centre = self.integrand, self.target.modes.centres[0]
        if integrand.tuned is None:
            return integrand.free_density()
        normals = sobol.normal_points(range(centre.size), 0, 1)[:, 0]
        points = np.clip(place(1.2 * normals), *integrand.reach)
        exact = (checked := integrand.free_density(centre, _EXACT_INNER))(points)
        for tolerance in _INNER_TOLERANCES[integrand.cost < _COSTLY :]:
            log_f = integrand.free_density(centre, tolerance)
            if np.std((log_f(points) - exact)[exact > exact.max() - centre.size - 6]) <= STANDARD_ERROR / 3:
                return log_f
        return partial(checked, slack=np.log(STANDARD_ERROR / _EXACT_INNER))

    def _inner_error(self, log_f: PointFunction, points: Floats) -> tuple[float, float]:
        """How far the inner integrals put the log off, and how much that varies."""
        if self.integrand.tuned is None:
            return 0.0, 0.0
        gaps = log_f(points) - self.integrand.free_density(self.target.modes.centres[0], _EXACT_INNER)(points)
        return float(gaps.mean()), float(gaps.std())

    @property
    def sampled(self) -> "SampledJoint":
        return self

    def extended(self, count: int, log_ratio: PointFunction | None) -> "SampledJoint":
        """With more variables, whose density given the others is standard normal times `exp(log_ratio(points))`.

        The rules keep their points, and so cost nothing more of this integrand.
        """
        joint, old, size = copy(self), self.integrand, len(self.integrand.axes)
        joint.integrand = Integrand(
            old.log_f, (*old.axes, *[Axis(-np.inf, np.inf)] * count), cost=old.cost, promise=old.promise
        )
        ratio = log_ratio and Freed(log_ratio, joint.integrand)
        log_f = _Extended(self.sampler.log_f, size, ratio)
        modes, bells = self.target.modes.widened(count), self.sampler.proposal
        joint.target = Target(log_f, *joint.integrand.reach, (), modes)
        centres, frames = Modes(bells.centres, bells.frames).widened(count)
        bells = replace(bells, centres=centres, frames=frames)
        joint.sampler = replace(self.sampler, log_f=log_f, reach=joint.integrand.reach, proposal=bells)
        joint.rule = self._extended_rule(self.rule, count, ratio)
        points = np.pad(self.rays.points, ((0, 0), (0, 0), (0, count)))
        joint.rays = replace(self.rays, points=points, normals=self.rays.normals + count)
        return joint

    @quiet
    def _extended_rule(self, rule: Rule, count: int, ratio: PointFunction | None) -> Rule:
        assert rule.normals is not None
        size, stop = (
            rule.points.shape[1],
            len(rule.points) // (sobol.RUNS * len(self.sampler.proposal.centres)),
        )
        more = self.sampler.normals(range(size, size + count), 0, stop).reshape(len(rule.points), count)
        points, logs = np.hstack([rule.points, more]), rule.log_weights + rule.log_value + np.log(len(more))
        logs = np.fmax(logs + ratio(points), -np.inf) if ratio else logs
        finer = partial(self._next_extended_rule, rule, count, ratio)
        return rule_of(points, logs, np.hstack([rule.normals, more]), finer)

    def _next_extended_rule(
        self, rule: Rule, count: int, ratio: PointFunction | None, _: Rule
    ) -> Rule | None:
        return (finer := rule.refine()) and self._extended_rule(finer, count, ratio)

    def _mean(
        self, f: PointFunction, on_rule: OnRule, slack: float, like: OnRule | None
    ) -> tuple[float, float]:
        if not (like and self._is_tame(f)) and (signs := self._endless_signs(f)):
            return sum(sign * np.inf for sign in signs), 0.0

        slack *= self.integrand.promise.slack

        def settled(first: Rule, heaviest: float = np.inf) -> tuple[float, float, float, float]:
            # A function that has a control is cheap, and a dense rule spares it the integrand.
            for rule in _with_dense(first) if like else first.refinements():
                values = self._defined(on_rule(rule), rule)
                mean, error = rule.controlled_mean(values, like(rule) if like else rule.likeness(values))
                # A long tail inflates the spread, and would excuse an error that is large beside the mean itself.
                size = float(rule.weights @ np.abs(values))
                unit = min(float(np.sqrt(rule.weights @ (values - mean) ** 2)), 2 * size)
                if (
                    np.abs(values[rule.log_weights > np.log(heaviest / len(values))] - mean) > _FAR_OUT * unit
                ).any():
                    return mean, np.inf, unit, size
                aim = min(slack * STANDARD_ERROR * unit, _WORST_SHARE * size)
                if error <= aim:
                    break
                pull = (rule.weights * np.abs(values - mean)).max()
                if first is self.rule and len(values) >= LEAST_POINTS / 2 and pull > _LONE_PULL * aim:
                    break
            return mean, error, unit, size

        # A heavy weight on a far value shows a tail that the points hardly reach, and the stated error leaves out.
        is_cheap = self.sampler.most_points == _MOST_POINTS and self.integrand.concavity != "everywhere"
        heaviest = _HEAVY * len(self.sampler.proposal.centres) if is_cheap else np.inf
        mean, error, unit, size = settled(self.rule, heaviest)
        if error > min(2 * slack * STANDARD_ERROR * unit, _WORST_SHARE * size):
            mean, error, unit, size = settled(self._tilted_rule(f, mean, size))
        if not error <= min(slack * TAIL_STANDARD_ERROR * unit, _WORST_SHARE * size):
            raise Unresolved(
                "This mean rests on a few far points and may be infinite. Use a median or a quantile."
            )
        return float(mean), float(error)

    def _is_tame(self, f: PointFunction) -> bool:
        """Under a log-concave density, only what grows exponentially can lack a mean."""
        centres, steps = self.target.modes.centres[0], np.diag(_VERY_FAR * self.target.modes.deviations[0])
        is_concave = self.integrand.concavity == "everywhere"
        return is_concave and bool(np.isfinite(f(centres + np.vstack([steps, -steps]))).all())

    def _tilted_rule(self, f: PointFunction, mean: float, size: float) -> Rule:
        """A rule for the same integral, with more bells where a long tail of `f` carries its mean."""
        sampler = self.sampler

        def tilted(u: Floats) -> Floats:
            far = np.nan_to_num(np.hypot(sampler.through(f, u) - mean, size), nan=size)
            return np.asarray(sampler(u) + np.log(far))

        bells = adapt(tilted, replace(sampler.proposal, stretch=0.3)).joined(sampler.proposal)
        rule = replace(sampler, proposal=grown(tilted, bells)).rule()
        assert rule is not None
        return rule

    def _afresh(
        self, log_g: PointFunction, proposal: Proposal, tolerance: float, worst: float
    ) -> tuple[float, float]:
        """The first proposal stays in the mixture, for any part that the fit left behind."""
        weighted = replace(self.sampler, log_f=Product(self.sampler.log_f, log_g))
        bells = grown(weighted, adapt(weighted, proposal).joined(self.sampler.proposal))
        rule = surest(replace(weighted, proposal=bells).settled(tolerance, worst=worst))
        return rule.log_value - self.bias - self.log_normaliser, float(np.hypot(rule.error, self.error))

    def _log_weighted(self, log_g: PointFunction) -> tuple[float, float]:
        logs = np.fmax(self.rule.log_weights + log_g(self.rule.points), -np.inf)
        if np.isposinf(logs).any() or self.rays.endless(log_g):
            return np.inf, 0.0
        weighted, bells = (
            replace(self.sampler, log_f=Product(self.sampler.log_f, log_g)),
            self.sampler.proposal,
        )
        starts, endless = bells.centres, np.full(bells.centres.shape[1], np.inf)
        modes = find_modes(weighted, starts, -endless, endless, climbers=len(starts), explore=False)
        return (
            self._afresh(log_g, Proposal(*modes), STANDARD_ERROR, WORST_STANDARD_ERROR)
            if len(modes.centres)
            else (-np.inf, 0.0)
        )

    def _log_prob(
        self, margin: PointFunction, on_rule: OnRule, parts: Sequence[PointFunction]
    ) -> tuple[float, float]:
        for rule in map(surest, self.rule.refinements()):
            outside = -np.fmax(on_rule(rule), -np.inf)
            if (counted := rule.weights @ (outside < 0)) < _RAREST_COUNTED:
                return self._log_rare(margin, bool(counted > 0))
            if not (outside >= 0).any():
                return 0.0, float(rule.weights.max())
            (share,), (error,) = shares_below(rule, outside, np.array([-5e-324]), rule.likeness(outside))
            if error <= min(STANDARD_ERROR, TAIL_STANDARD_ERROR * share):
                break
        return float(np.log(share)), float(error / share)

    def _log_rare(self, margin: PointFunction, is_seen: bool) -> tuple[float, float]:
        sampler = self.sampler
        moved = into_event(sampler, partial(sampler.through, margin), sampler.proposal)
        if moved is not None:
            return self._afresh(LogIndicator(margin), moved, WORST_STANDARD_ERROR / 2, TAIL_STANDARD_ERROR)
        if not is_seen and not (margin(far_points(self.target)) > 0).any():
            return -np.inf, 0.0
        # A margin with steps shows no way in, but the points that are there can still be counted.
        for rule in self.rule.refinements():
            log, error = rule.log_mean(LogIndicator(margin)(rule.points))
            if log > -np.inf and error <= TAIL_STANDARD_ERROR:
                return float(log), float(error)
        raise Unresolved("This event is too rare or too ragged for quasi-Monte Carlo to find. Widen it.")

    def _draws(self, size: int, rng: np.random.Generator) -> Floats:
        u = independent_draws(self.sampler, self.sampler.proposal, size, rng)
        return self.sampler.through(np.asarray, u)


def _with_dense(first: Rule) -> Iterator[Rule]:
    for rule in first.refinements():
        yield rule
        if rule.denser:
            yield rule.dense


@record
class _Extended:
    log_f: PointFunction
    size: int
    log_ratio: PointFunction | None

    def __call__(self, z: Floats) -> Floats:
        logs = self.log_f(z[:, : self.size]) - (z[:, self.size :] ** 2 + LOG_2PI).sum(axis=1) / 2
        return np.asarray(np.fmax(logs + self.log_ratio(z), -np.inf) if self.log_ratio else logs)
