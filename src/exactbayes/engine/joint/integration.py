"""From an integrand of several variables to its integral: find the modes, and choose the rule."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from exactbayes.engine.accuracy import JOINT_TOLERANCE, MOST_WORK, STANDARD_ERROR, Divergent
from exactbayes.engine.integrand import Integrand, Known, PointFunction
from exactbayes.engine.joint.conflicts import with_rivals
from exactbayes.engine.joint.density import Joint
from exactbayes.engine.joint.funnels import beside_inner_spread, decentred, rivals_given_parents
from exactbayes.engine.joint.impropriety import Rays
from exactbayes.engine.joint.modes import MOST_CLIMBERS, all_modes, find_modes, separate, with_scanned
from exactbayes.engine.joint.nested import TooCostly
from exactbayes.engine.joint.quadrature import QuadratureJoint
from exactbayes.engine.joint.sampled import SampledJoint
from exactbayes.engine.joint.sampler import LEAST_POINTS
from exactbayes.engine.joint.target import Modes, Target, is_new
from exactbayes.engine.joint.transport import Map
from exactbayes.errors import Error
from exactbayes.numerics.logs import quiet

MOST_FOR_QUADRATURE, MOST_VARIABLES = 3, 500
# Each mode lengthens every line, so in three variables the work grows as the cube of their number. Two that are
# within so many logs of each other already take a quarter of a second for each row.
_MOST_SCANNED_MODES, _RIVAL_DEPTH, _MOST_ROWS_OF_RIVALS = 3, 7.0, 12
_STARTS_IF_CONCAVE = 2
# A model of studies with so few rows of terms has shallow valleys, across which its points follow the spread.
_MOST_ROWS_FOLLOWED = 100
# Without derivatives a step takes a point for each pair of variables.
_MOST_FOR_A_WIDE_SEARCH = 12
# A mode this many logs lighter than the heaviest is not worth its share of the points.
_DEEPEST_SAMPLED = 20.0
# Under proper priors only a spike has endless mass. A ray that rises this far down has only drifted to a better fit.
_DEEPEST_SPIKE = 700.0


class Placed(NamedTuple):
    """What a caller knows of the mass: a map of standard normals to it, and its highest mode. See `SampledJoint`."""

    first: Map
    modes: Modes
    is_final: bool


@quiet
def integrate(
    integrand: Integrand,
    *,
    sampled: bool = False,
    placed: Placed | None = None,
    known: Known[Joint] | None = None,
) -> Joint:
    """Up to three variables get quadrature, unless `sampled`. More, or three with many modes, get quasi-Monte Carlo.

    An integrand that is `placed` is sampled, with no search. A `known` rule is reweighted where that meets the aim.
    Raises `Divergent`, with the `axis` at fault where that is known, or `Unresolved`.
    """
    size = len(integrand.axes)
    if size > MOST_VARIABLES:
        raise Error(
            f"{size} variables are left to integrate over, and the limit is {MOST_VARIABLES}. Use MCMC."
        )
    if (work := (integrand.cost + size**3 / 30 * bool(integrand.hierarchy)) * 2 * LEAST_POINTS) > MOST_WORK:
        raise Error(
            f"This would take about {work:.0e} evaluations of a row's term, and the limit is {MOST_WORK:.0e}, which is "
            "some minutes. Round the covariates so that equal rows merge, or fit a part of the data."
        )
    # Beside inner integrals, a third variable would take many seconds to a bound.
    promise = integrand.promise
    is_costly = size == MOST_FOR_QUADRATURE and (
        bool(integrand.tuned) or promise.is_tame or promise.may_sample
    )
    try:
        joint = _joint(integrand, sampled or size > MOST_FOR_QUADRATURE or is_costly, placed, known)
    except Divergent as free:
        if free.axis is None:
            raise
        axis = integrand.axes[free.axis]
        raise Divergent(axis.high if free.where > 0 else axis.low, axis=free.axis) from None
    if joint.log_normaliser == -np.inf:
        raise _nowhere()
    return joint


def _joint(integrand: Integrand, sampled: bool, given: Placed | None, known: Known[Joint] | None) -> Joint:
    if (
        known
        and isinstance(other := known.integral, SampledJoint)
        and (joint := other.reweighted(integrand, known.log_ratio))
        and not _has_new_rival(integrand, other.target.modes)
    ):
        return joint
    if given:
        target = Target(integrand.free_density(), *integrand.reach, (), given.modes)
        return SampledJoint(integrand, target, given.first, given.is_final)
    placed = decentred(integrand.hierarchy, _DEEPEST_SAMPLED) if sampled and integrand.hierarchy else None
    first, modes = placed or (None, _modes(integrand))
    kinks = [
        axis.free(np.asarray(x, dtype=float))
        for axis, x in zip(integrand.axes, integrand.breaks, strict=False)
    ]
    breaks = tuple(np.unique(z[np.isfinite(z)]) for z in kinks) or (np.empty(0),) * len(integrand.axes)
    log_f = integrand.free_density(modes.centres[0])
    is_crowded = len(integrand.axes) == MOST_FOR_QUADRATURE and (
        len(modes.centres) > _MOST_SCANNED_MODES
        or (integrand.cost > _MOST_ROWS_OF_RIVALS and len(_heavy(log_f, modes, _RIVAL_DEPTH).centres) > 1)
    )
    may_have_arms = integrand.concavity == "unknown" and not (
        integrand.promise.arms == "nowhere" and len(modes.centres) == 1
    )
    target, is_sampled = Target(log_f, *integrand.reach, breaks, modes), sampled or is_crowded
    if integrand.tuned and not integrand.is_proper:
        # Quadrature's own test would be too slow on inner integrals, and far out only full ones are right.
        Rays.of(target, integrand.free_density()).nearer.require_falling()
    elif is_sampled and (may_have_arms or not integrand.is_proper):
        floor = log_f(modes.centres[:1])[0] - _DEEPEST_SPIKE if integrand.is_proper else -np.inf
        Rays.of(target, log_f).above(floor).require_falling()
    if not is_sampled:
        # Many kinks, or a ridge, can be beyond nested lines and still be sampled.
        with suppress(TooCostly):
            fine = integrand.free_density(modes.centres[0], JOINT_TOLERANCE / 4)
            return QuadratureJoint(integrand, replace(target, log_f=fine), known)
    if may_have_arms and not placed:
        expansion = integrand.free_expansion if integrand.expansion else None
        modes = separate(log_f, all_modes(log_f, modes, *integrand.reach, expansion))
    modes = _heavy(log_f, modes, _DEEPEST_SAMPLED)
    rival, is_known = None, integrand.tuned or integrand.promise.is_tame
    if len(modes.centres) == 1 and is_known:
        first = beside_inner_spread(integrand, modes) or first
    elif len(modes.centres) == 1 and may_have_arms and len(integrand.axes) <= _MOST_FOR_A_WIDE_SEARCH:
        # Any scale may be a spread, though the model does not say so.
        rival = beside_inner_spread(integrand, modes)
    target = replace(target, modes=modes)
    return SampledJoint(integrand, target, first, may_have_arms=may_have_arms, rival=rival)


def _has_new_rival(integrand: Integrand, modes: Modes) -> bool:
    """Under a conflict, a slight change of prior can raise another mode by hundreds of logs."""
    if integrand.hierarchy:
        return bool(len(rivals_given_parents(integrand.hierarchy, modes)))
    log_f, expansion = (
        integrand.free_density(modes.centres[0]),
        integrand.expansion and integrand.free_expansion,
    )
    return bool(is_new(modes, with_rivals(log_f, modes, *integrand.reach, expansion).centres).any())


def _heavy(log_f: PointFunction, modes: Modes, depth: float) -> Modes:
    masses = log_f(modes.centres) + np.linalg.slogdet(modes.frames)[1]
    return Modes(*(each[~(masses < masses.max() - depth)] for each in modes))


def _modes(integrand: Integrand) -> Modes:
    """A concave integrand has one mode, and needs no search. One that is concave given its scales needs little."""
    log_f, size = integrand.free_density(integrand.free_starts()[-1]), len(integrand.axes)
    expansion = integrand.free_expansion if integrand.expansion else None
    is_concave = integrand.concavity == "everywhere"
    is_wild = integrand.concavity == "unknown" and not integrand.promise.is_concave
    climbers = MOST_CLIMBERS if is_wild else 1
    modes = find_modes(
        log_f,
        np.unique(integrand.free_starts()[: _STARTS_IF_CONCAVE if is_concave else None], axis=0),
        *integrand.reach,
        expansion=expansion,
        climbers=climbers if size <= _MOST_FOR_A_WIDE_SEARCH else min(climbers, 3 if expansion else 1),
        explore=not is_concave,
        concave=None if is_wild else np.isinf(integrand.reach[0]),
    )
    if not len(modes.centres):
        raise _nowhere()
    # Among effects that are variables, a tightened spread leads only down their funnel.
    is_followed = integrand.promise.arms != "anywhere" and integrand.cost <= _MOST_ROWS_FOLLOWED
    if not (integrand.hierarchy or is_followed) and (not is_wild or size > _MOST_FOR_A_WIDE_SEARCH):
        modes = with_rivals(log_f, modes, *integrand.reach, expansion)
    if integrand.tuned and len(modes.centres) > 1:
        # A climber can stall where the inner integrals of a search are too rough.
        log_f, count = integrand.free_density(modes.centres[0], STANDARD_ERROR), len(modes.centres)
        modes = find_modes(
            log_f, modes.centres, *integrand.reach, expansion=expansion, climbers=count, explore=False
        )
    for axis, places in integrand.scanned.items():
        modes = with_scanned(
            log_f,
            modes,
            *integrand.reach,
            axis,
            integrand.axes[axis].free(places),
            integrand.free_starts()[0],
            expansion,
        )
    return separate(log_f, modes)


def _nowhere() -> Error:
    return Error(
        "The density is zero at every point tried. Check that the data are possible under the priors."
    )
