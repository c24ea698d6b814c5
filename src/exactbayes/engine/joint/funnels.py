"""Coordinates without the funnel that effects make with their spread.

The rest of the log integrand is replaced by its quadratic expansion. Given the parents, all other variables are
then jointly normal, and each is measured in that normal's standard deviations. This only places the points: their
weights still come from the integrand itself.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.integrand import Expansion, Hierarchy, Integrand, PointFunction, slices, within
from exactbayes.engine.joint.climbing import by_differences
from exactbayes.engine.joint.conflicts import with_rivals
from exactbayes.engine.joint.modes import find_modes
from exactbayes.engine.joint.quantiles import linear_weights
from exactbayes.engine.joint.target import Modes, is_new, triangular_root
from exactbayes.engine.joint.transport import MOST_JOINTLY, Map, Transport, laplace_map
from exactbayes.engine.least_squares import combined
from exactbayes.engine.normal_equations import cholesky_roots
from exactbayes.records import record

_MOST_ROUNDS = 8
_CELLS_AT_ONCE = 1 << 20
# An effect this narrow beside its centre is lost to rounding.
_NARROWEST = 1e-12
# The log of a spread that is known better than this makes no funnel.
_SURE_SPREAD = 0.15
# Steps along a spread's log, and the bend over one step past which a parabola is too rough.
_LINE, _FIRST_STEP, _MOST_BEND = np.arange(-16, 17), 0.3, 2.0
# An expansion that overstates its own peak by this many logs has put it where there is nothing.
_BROKEN_PROMISE = 20.0
_KNOTS = 2 * np.sinh(np.linspace(-2.2, 2.2, 21))


@record
class Conditional:
    """The normal law of the `others` given the parents. The effects lead the others, and all are in `units`
    from `point`, where the rest of the integrand has this `gradient` and minus its Hessian is `curvature`.

    Those two have a first axis, for the `knots` of the last parent between which they move in straight lines."""

    hierarchy: Hierarchy
    others: Indices
    point: Floats
    units: Floats
    gradient: Floats
    curvature: Floats
    knots: Floats

    def placed(self, parents: Floats) -> Floats:
        z = np.tile(self.point, (len(parents), 1))
        z[:, self.hierarchy.parents] = parents
        return z

    def __call__(self, x: Floats) -> tuple[Floats, Floats]:
        """The map from the parents, followed by a standard normal for each of the others."""
        parents, normals = np.split(x, [self.hierarchy.parents.size], axis=1)
        z = self.placed(parents)
        z[:, self.others], log_slope = self.given(parents, normals)
        return z, log_slope

    def given(self, parents: Floats, normals: Floats | None = None) -> tuple[Floats, Floats]:
        """The others at these standard normals, and the log Jacobian. With none, the others at their means, and the
        log integral of the expansion."""
        step = max(1, _CELLS_AT_ONCE // self.curvature[0].size)
        blocks = slices(len(parents), step)
        parts = [self._given(parents[each], None if normals is None else normals[each]) for each in blocks]
        offsets, logs = map(np.concatenate, zip(*parts, strict=True))
        return self.point[self.others] + offsets * self.units, logs

    def _given(self, parents: Floats, normals: Floats | None) -> tuple[Floats, Floats]:
        effects, own = self.hierarchy.effects, np.arange(self.hierarchy.effects.size)
        centres, scales, slopes = self.hierarchy.prior(self.hierarchy.rest.values(self.placed(parents)))
        is_usable = np.asarray(
            ((scales > _NARROWEST * np.abs(centres) + 1e-100) & (scales < 1e100)).all(axis=1)
        )
        centres = np.where(is_usable[:, None], (centres - self.point[effects]) / self.units[own], 0.0)
        scales = np.where(is_usable[:, None], scales / self.units[own], 1.0)
        first, second = self.hierarchy.pairs
        slopes = np.where(is_usable[:, None], slopes * self.units[first] / self.units[second], 0.0)
        shares = linear_weights(parents[:, -1], self.knots)
        # The points lie along the last axis in memory, as the elimination wants them.
        gradient, precision = shares @ self.gradient, np.tensordot(self.curvature.T, shares.T, 1).T
        curvature = precision.copy() if normals is None else precision
        precision[:, own, own] += scales**-2
        precision[:, first, first] += (links := slopes / scales[:, second] ** 2) * slopes
        precision[:, [first, second], [second, first]] -= links[:, None]
        root = np.moveaxis(cholesky_roots(precision), 0, -1)
        pull = gradient.copy()
        pull[:, own] += centres / scales**2
        pull[:, first] -= links * centres[:, second]
        # The last of the others needs only its own normal, so it gets the first, which is the most even.
        solved = combined(root, pull.T) + (0.0 if normals is None else normals.T[::-1])
        for k in reversed(range(self.others.size)):
            solved[k] /= root[k, k]
            solved[:k] -= root[:k, k] * solved[k]
        log_slope = np.where(is_usable, -np.log(np.diagonal(root)).sum(axis=1), -np.inf)
        if normals is not None:
            return solved.T, log_slope + np.log(self.units).sum()
        x = solved.T
        centres[:, second] += slopes * x[:, first]
        prior = -(((x[:, own] - centres) / scales) ** 2 / 2 + np.log(scales)).sum(axis=1)
        rest = np.vecdot(x, gradient - np.einsum("pjk,pk->pj", curvature, x) / 2)
        return x, rest + prior + log_slope

    def log_marginal(self, rest: PointFunction, parents: Floats) -> Floats:
        return np.asarray(np.fmax(rest(self.placed(parents)) + self.given(parents)[1], -np.inf))

    def pulled_back(self, heights: PointFunction, x: Floats) -> Floats:
        z, log_slope = self(x)
        return np.asarray(np.fmax(heights(z) + log_slope, -np.inf))


@record
class Decentred:
    """The map from standard normals alone. The parents have this log density and these modes."""

    conditional: Conditional
    marginal: PointFunction
    modes: Modes

    @cached_property
    def _maps(self) -> Map:
        parents = laplace_map(self.marginal, self.modes.centres[0], self.modes.frames[0])
        first = Transport((parents,), self.modes.centres.shape[1])
        return Transport((first, self.conditional), self.conditional.point.size)

    def __call__(self, u: Floats) -> tuple[Floats, Floats]:
        return self._maps(u)


def _parents_mode(marginal: PointFunction, guess: Floats, frame: Floats | None, reach: Floats) -> Modes:
    """One call along a lone parent's line costs less than a climb, and a parabola there is near enough."""
    if guess.shape[1] == 1:
        step = abs(frame[0, 0]) / 2 if frame is not None else _FIRST_STEP
        line = np.median(guess) + step * (
            _LINE if frame is None else _LINE[_LINE.size // 3 : -_LINE.size // 3]
        )
        logs = within(marginal, *reach, line[:, None])
        if 0 < (top := int(logs.argmax())) < line.size - 1:
            before, at, after = logs[top - 1 : top + 2]
            if 0 < (bend := 2 * at - before - after) < _MOST_BEND:
                centre = line[top] + step * (after - before) / (2 * bend)
                return Modes(np.array([[centre]]), np.array([[[step / np.sqrt(bend)]]]))
    return find_modes(marginal, guess, *reach, climbers=2 if frame is None else 1, explore=False, frame=frame)


class _Settled(NamedTuple):
    """A map to one region of mass, and its middle as a mode."""

    first: Map
    mode: Modes
    log_mass: float


def decentred(hierarchy: Hierarchy, depth: float) -> tuple[Map | None, Modes] | None:
    """A map, and the middle of the mass as a mode. None if there is no such place.

    If there are several within `depth` logs of the heaviest, no one map will do."""
    if not (own := _settled(hierarchy, hierarchy.rest.free_starts())):
        return None
    rivals = (_settled(hierarchy, each[None]) for each in rivals_given_parents(hierarchy, own.mode))
    found = [own, *filter(None, rivals)]
    best, *others = sorted(found, key=lambda each: -each.log_mass)
    modes = best.mode
    for each in others:
        if each.log_mass > best.log_mass - depth and is_new(modes, each.mode.centres)[0]:
            modes = modes.joined(each.mode.centres[0], each.mode.frames[0])
    return best.first if len(modes.centres) == 1 else None, modes


def rivals_given_parents(hierarchy: Hierarchy, modes: Modes) -> Floats:
    """The modes across a conflict from the first of these, with the parents left where they are."""
    rest, point, others = hierarchy.rest, modes.centres[0], hierarchy.others
    given = _GivenParents(hierarchy, rest.free_density(point), others, point)
    own = Modes(point[None, others], triangular_root(modes.frames[0, others].T)[None])
    low, high = (end[others] for end in rest.reach)
    centres = with_rivals(given, own, low, high, given.expansion if rest.expansion else None).centres
    return given.parts(centres[is_new(own, centres)])[0]


def _settled(hierarchy: Hierarchy, starts: Floats) -> _Settled | None:
    """Find the others' mode given the parents, and the parents' under that expansion, in turn until both settle."""
    rest, parents = hierarchy.rest, hierarchy.parents
    low, high = (end[parents] for end in rest.reach)
    others = hierarchy.others
    point, guesses, frame = starts[-1].copy(), np.unique(starts[:, parents], axis=0), None
    shape = None
    if rest.concavity != "unknown" and np.isinf(rest.reach[0][others]).all():
        # There is one mode given the parents, and far starts are slow on inner integrals.
        starts = np.vstack([starts[:1], starts[-1:]])
    for attempt in range(_MOST_ROUNDS):
        log_f = rest.free_density(point)
        given = _GivenParents(hierarchy, log_f, others, point.copy())
        found = find_modes(
            given,
            point[None, others] if attempt else starts[:, others],
            *(end[others] for end in rest.reach),
            expansion=given.expansion if rest.expansion else None,
            climbers=1,
            explore=False,
            frame=frame,
        )
        if not len(found.centres):
            return None
        point[others], frame = found.centres[0], found.frames[0]
        conditional = given.conditional(point.copy(), frame)
        marginal = partial(conditional.log_marginal, log_f)
        modes = _parents_mode(marginal, guesses, shape, np.array([low, high]))
        if not len(modes.centres):
            return None
        guesses, moved = modes.centres[:1], np.abs(modes.centres[0] - point[parents]) / modes.deviations[0]
        point[parents], shape = modes.centres[0], modes.frames[0]
        point[others] = conditional.given(guesses)[0][0]
        # The expansion is taken again along a spread that inner integrals share.
        if moved.max() < 0.5 or (rest.tuned and len(rest.bounded) == parents.size == 1):
            break
    whole = np.zeros((point.size, point.size))
    whole[np.ix_(parents, parents)], whole[np.ix_(others, others)] = modes.frames[0], frame
    first = Decentred(conditional, partial(within, marginal, low, high), modes)
    log_mass = marginal(guesses)[0] + np.linalg.slogdet(modes.frames[0])[1] + np.log(conditional.units).sum()
    return _Settled(first, Modes(point[None], whole[None]), log_mass)


@record
class _GivenParents:
    """The log integrand of the others, with the parents as in `point` and normal priors for the effects."""

    hierarchy: Hierarchy
    log_f: PointFunction
    others: Indices
    point: Floats

    @cached_property
    def _prior(self) -> tuple[Floats, Floats]:
        """The effects' means, and the matrix that takes their deviations to standard normal scores."""
        (centres,), (scales,), (slopes,) = self.hierarchy.prior(self.hierarchy.rest.values(self.point[None]))
        (first, second), whiten = self.hierarchy.pairs, np.diag(1 / scales)
        whiten[second, first] = -slopes / scales[second]
        centres[second] += slopes * (centres - self.point[self.hierarchy.effects])[first]
        return centres, whiten

    def parts(self, x: Floats) -> tuple[Floats, Floats]:
        (means, whiten), z = self._prior, np.tile(self.point, (len(x), 1))
        z[:, self.others] = x
        return z, (x[:, : means.size] - means) @ whiten.T

    def __call__(self, x: Floats) -> Floats:
        z, scores = self.parts(x)
        return np.asarray(self.log_f(z) - (scores**2).sum(axis=1) / 2)

    def expansion(self, x: Floats) -> Expansion:
        (z, scores), whiten = self.parts(x), self._prior[1]
        log, gradient, hessian = self.hierarchy.rest.free_expansion(z)
        gradient, hessian = gradient[:, self.others], hessian[:, self.others][:, :, self.others]
        own = slice(len(whiten))
        gradient[:, own] -= scores @ whiten
        hessian[:, own, own] -= whiten.T @ whiten
        return Expansion(log - (scores**2).sum(axis=1) / 2, gradient, hessian)

    def conditional(self, mode: Floats, frame: Floats) -> Conditional:
        """At a mode the rest's slope cancels the priors', and its curvature is what they leave of the whole."""
        (scores,) = self.parts(mode[None, self.others])[1]
        units, own = np.linalg.norm(frame, axis=1), slice(scores.size)
        whiten = self._prior[1] * units[own]
        inverse, gradient = np.linalg.inv(frame / units[:, None]), np.zeros(units.size)
        curvature = inverse.T @ inverse
        curvature[own, own] -= whiten.T @ whiten
        gradient[own] = scores @ whiten
        return Conditional(
            self.hierarchy, self.others, mode, units, gradient[None], _definite(curvature[None]), np.zeros(1)
        )


def _definite(curvature: Floats) -> Floats:
    sizes, directions = np.linalg.eigh(curvature)
    least = 1e-13 * (sizes.max(axis=1, keepdims=True) + 1)
    return np.asarray((directions * np.maximum(np.abs(sizes), least)[:, None]) @ directions.mT)


def beside_inner_spread(integrand: Integrand, mode: Modes) -> Map | None:
    """The spread of effects that were integrated out makes a funnel too: the wider it is, the less the groups tell
    of the rest. It becomes a parent, with the expansion taken again along it. None if no such spread is in doubt."""
    none = np.zeros(0, np.intp)
    hierarchy = integrand.hierarchy or Hierarchy(none, none, _no_effects, integrand)
    rest, point, deviations = hierarchy.rest, mode.centres[0], mode.deviations[0]
    spreads = np.setdiff1d([k for k, _ in rest.bounded], [*hierarchy.parents, *hierarchy.effects])
    spreads = spreads if spreads.size else hierarchy.parents
    if is_cheap := not (rest.tuned or integrand.hierarchy):
        spreads = np.setdiff1d(spreads, rest.shares)
    elif not (rest.tuned and rest.expansion):
        return None
    if not (spreads.size and deviations[spreads].max() > _SURE_SPREAD):
        return None
    heights = partial(within, rest.free_density(point), *rest.reach)
    expansion = partial(by_differences, heights, steps=deviations) if is_cheap else rest.free_expansion
    parents = np.union1d(hierarchy.parents, spreads[deviations[spreads] > _SURE_SPREAD])
    if not is_cheap and parents.size <= MOST_JOINTLY:
        hierarchy = hierarchy._replace(parents=parents)
    if not (conditional := _along(spreads[deviations[spreads].argmax()], hierarchy, mode, expansion)):
        return None
    parents = conditional.hierarchy.parents
    marginal, (low, high) = partial(conditional.log_marginal, heights), np.array(rest.reach)[:, parents]
    knots = np.column_stack([np.tile(point[parents[:-1]], (_KNOTS.size, 1)), conditional.knots])
    logs, frame = marginal(knots), np.diag(deviations[parents])
    # A Hessian that is a difference of rough sums may be nearly singular, and then promises a spike.
    if logs.max() > logs[_KNOTS.size // 2] + point.size:
        return None
    if is_cheap:
        # With no inner integrals, every axis can afford its own profile.
        centres, frames = Modes(knots[None, logs.argmax()], frame[None]).widened(conditional.others.size)
        if not conditional.pulled_back(heights, centres)[0] > logs.max() - _BROKEN_PROMISE:
            return None
        profiled = laplace_map(
            partial(conditional.pulled_back, heights), centres[0], frames[0], jointly=False
        )
        return Transport((profiled, conditional), point.size)
    modes = _parents_mode(marginal, point[None, parents], frame, np.array([low, high]))
    if not len(modes.centres):
        return None
    return Decentred(conditional, partial(within, marginal, low, high), modes)


def _along(
    spread: int, hierarchy: Hierarchy, mode: Modes, expansion: Callable[[Floats], Expansion]
) -> Conditional | None:
    """With this spread as the last parent, and an expansion at each of its knots."""
    point, deviations = mode.centres[0], mode.deviations[0]
    parents = np.append(hierarchy.parents[hierarchy.parents != spread], spread)
    others = (hierarchy := hierarchy._replace(parents=parents)).others
    z, units = np.tile(point, (_KNOTS.size, 1)), deviations[others]
    z[:, spread] += min(deviations[spread], 1.0) * _KNOTS
    _, gradient, hessian = expansion(z)
    gradient = gradient[:, others] * units
    curvature = -hessian[:, others][:, :, others] * np.outer(units, units)
    if not (others.size and np.isfinite(curvature).all()):
        return None
    return Conditional(hierarchy, others, point, units, gradient, _definite(curvature), z[:, spread])


def _no_effects(points: Floats) -> tuple[Floats, Floats, Floats]:
    return points[:, :0], points[:, :0], points[:, :0]
