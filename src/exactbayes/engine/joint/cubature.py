"""Nested integrals made safe: checked in a second order of the axes, and restricted to events."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import JOINT_TOLERANCE, WORST_ERROR, Divergent, Unresolved
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.joint.nested import Nested
from exactbayes.engine.joint.target import Target, far_points, triangular_root
from exactbayes.engine.line.lines import DIVERGING
from exactbayes.engine.rule import Rule
from exactbayes.numerics.roots import EPSILON


def diverges(axis: int, side: float) -> Divergent:
    """Divergence along a free coordinate; `Joint` says what that means for the variable."""
    return Divergent(np.copysign(np.inf, side), axis)


def natural_order(target: Target) -> tuple[int, ...]:
    """Scales go outermost: given them, locations are as a rule close to normal."""
    return tuple(np.argsort(np.isinf(target.low), kind="stable").tolist())


def order_from(axis: int, target: Target) -> tuple[int, ...]:
    return axis, *(other for other in natural_order(target) if other != axis)


def integrate(nested: Nested) -> Rule:
    """One nested integral with its nodes, or a refusal."""
    target, order = nested.target, nested.order
    sums = nested.over(np.empty((1, 0)), JOINT_TOLERANCE ** (1 + max(nested.level - 1, 0) / 5), nodes=True)
    points = sums.z[:, np.argsort(order)]
    log_value, error = float(sums.log_value[0]), float(sums.error[0] + sums.cut_off[0])
    if sums.cut_off[0] > DIVERGING / 1e3:
        away = np.arcsinh(
            (points[sums.log_share.argmax()] - target.modes.centres[0]) / target.modes.deviations[0]
        )
        at_reach = np.abs(points[sums.log_share.argmax()]) > 0.5 * np.minimum(-target.low, target.high)
        axis = int(np.argmax(np.abs(away) + 100 * at_reach))
        raise diverges(axis, away[axis])
    if not error <= WORST_ERROR + 256 * EPSILON * abs(log_value):
        cause = (
            "dies out too slowly, and may be improper"
            if sums.cut_off[0] > error / 2
            else "is too rough or noisy"
        )
        raise Unresolved(
            f"The integral cannot be trusted (relative error {error:.0e}): the integrand {cause}. "
            "Use more informative priors, centre and rescale the variables, or use MCMC."
        )
    return Rule(log_value, error, points, sums.log_share)


def integrate_twice(target: Target, most_points: int) -> tuple[Rule, Rule]:
    """Two rules that agree. Mass that hides from one order of the axes lies in plain view of the other."""
    order = natural_order(target)
    for scan_points in (13, 65):
        nested = Nested(target, order, 0, scan_points, most_points)
        first = integrate(nested)
        budget = 4 * nested.points_used + 500_000
        try:
            second = integrate(Nested(target, order[::-1], 1, scan_points, budget))
        except Unresolved:
            second = integrate(Nested(target, order, 1, 3 * scan_points, 3 * most_points))
        gap = abs(first.log_value - second.log_value) if first.log_value != second.log_value else 0.0
        if gap <= 2 * JOINT_TOLERANCE + first.error + second.error:
            return replace(first, error=max(first.error, gap)), second
        target = replace(
            target, modes=target.modes.joined(*bulk(max(first, second, key=lambda one: one.log_value)))
        )
    raise Unresolved(
        f"The integral cannot be trusted: two rules differ by {gap:.0e}, so some of the mass lies in a narrow "
        "mode or sliver. Reparametrise the model, or use MCMC."
    )


def integrate_event(
    target: Target,
    margin: PointFunction,
    rule: Rule,
    *,
    weighted: bool = False,
    parts: Sequence[PointFunction] = (),
) -> Rule:
    """The integral over where `margin` is positive.

    Lines are cut along the axis that moves the margin most, and axes that it ignores go inside that one.
    A `weighted` target is the rule's times a function that grows, and keeps its scales outside.
    A margin that joins several `parts` is cut along an axis that few of them share, as their corners are kinks.
    """
    idle = () if weighted else _idle_axes(margin, target, rule)
    strengths = influence(margin, target, rule)
    active = [axis for axis in natural_order(target) if axis not in idle]
    moved = [set(active) - set(_idle_axes(each, target, rule)) for each in parts]
    strongest = max(active, key=lambda axis: (-sum(axis in each for each in moved), strengths[axis]))
    order = (*(axis for axis in active if axis != strongest), strongest, *idle)
    seed = _seed(target, margin, rule)
    modes = target.modes if seed is None else target.modes.joined(seed, target.modes.frames[0] / 4)
    event = replace(target, margin=margin, idle=idle, modes=modes)

    def along(order: tuple[int, ...]) -> Target:
        lasts = (max(each, key=order.index, default=-1) for each in moved)
        edges = (each for each in zip(lasts, parts, strict=True) if each[0] != order[len(active) - 1])
        return replace(event, edges=tuple(edges))

    nested = Nested(along(order), order)
    found = integrate(nested)
    if weighted or len(active) == 1 or not -np.inf < found.log_value < rule.log_value - 10:
        return found
    # So far out the density may have a shape that this order steps over. Missed mass only ever lowers a result.
    with suppress(Unresolved):
        turned = (*order[len(active) - 1 :: -1], *idle)
        other = integrate(Nested(along(turned), turned, most_points=4 * nested.points_used))
        if other.log_value > found.log_value + 2 * JOINT_TOLERANCE + found.error + other.error:
            return other
    return found


def _idle_axes(f: PointFunction, target: Target, rule: Rule) -> tuple[int, ...]:
    """The axes along which `f` never changes, near or far; none, if it changes along no axis at all."""
    points = np.vstack([rule.typical(64), far_points(target)])
    before, idle = f(points), []
    for axis in natural_order(target):
        moved = points.copy()
        moved[:, axis] = points[::-1, axis]
        if np.array_equal(f(moved), before, equal_nan=True):
            idle.append(axis)
    return tuple(idle) if len(idle) < target.low.size else ()


def changes(f: PointFunction, target: Target, points: Floats) -> Floats:
    """How `f` changes at each point over a small step along each axis, scaled by the spread along it."""
    steps = np.diag(np.minimum(target.modes.deviations[0], np.where(np.isfinite(target.low), 1, np.inf))) / 20
    moved = points + np.array([steps, -steps])[:, :, None]
    ahead, behind = f(moved.reshape(-1, points.shape[1])).reshape(moved.shape[:-1])
    return np.asarray(ahead - behind)


def bulk(rule: Rule) -> tuple[Floats, Floats]:
    """The centre and frame of the nodes as a whole, leaving out their far tails."""
    points = rule.typical(1024)
    centre = points.mean(axis=0)
    return centre, triangular_root((points - centre) / np.sqrt(len(points)))


def influence(f: PointFunction, target: Target, rule: Rule) -> Floats:
    sizes = np.abs(np.nan_to_num(changes(f, target, rule.typical())))
    return np.asarray(np.quantile(sizes, 0.25, axis=1) + 1e-3 * np.quantile(sizes, 0.9, axis=1))


def _seed(target: Target, margin: PointFunction, rule: Rule) -> Floats | None:
    """A point of a slight event, which the scans could otherwise step over."""
    margins = np.fmax(margin(rule.points), -np.inf)
    inside = margins > 0
    if np.exp(rule.log_weights[inside]).sum() > 0.2:
        return None
    if inside.any():
        return np.asarray(rule.points[inside][rule.log_weights[inside].argmax()])
    best, rng = rule.points[margins.argmax()], np.random.default_rng(0)
    for radius in 4.0 * 0.6 ** np.arange(30):
        tried = best + radius * rng.standard_normal((64, best.size)) @ target.modes.frames[0].T
        tried = np.clip(np.vstack([best, tried]), target.low, target.high)
        margins = np.fmax(margin(tried), -np.inf)
        best = tried[margins.argmax()]
        if margins.max() > 0:
            return np.asarray(best)
    return None
