"""Tails and densities of a numerical law, so close to an end that floats there are too coarse to integrate on.

Near an end, a log tail or log density is `a*log(d)` plus a power series in the distance d. That is fitted where
the integrals are still right, and extrapolated. Next to an end at zero, floats are fine enough as they are.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.laws.tolerances import LOG_ERROR
from exactbayes.numerics.logs import Numbers, any_of, where

if TYPE_CHECKING:
    from exactbayes.laws.law import Law

Quantity = Literal["lower", "upper", "density"]

_SIDES = {"lower": (0,), "upper": (1,), "density": (0, 1)}
# Beyond this share of an end's size, rounding costs less than the error of quadrature.
_NEAR = 5e-7
_SHARE_OF_SPREAD = 1e-4
_LADDER = 2.0 ** np.arange(2, 16, 0.25)
_FEWEST_RUNGS = 24
_NOISE = 2e-11


def log_quantity(law: "Law", quantity: Quantity, x: Numbers, is_rough: bool = False) -> Numbers:
    """A log tail or the log density. If it `is_rough`, a point that cannot be resolved has the law's own value."""
    is_integrated = law.method == "quadrature" and not law.is_discrete
    near = [_is_near(law, x, side) for side in _SIDES[quantity]] if is_integrated else ()
    if not any(map(any_of, near)):
        return _direct(law, quantity, x)
    shape = np.broadcast_shapes(np.shape(x), law.shape)
    x, logs = np.broadcast_to(x, shape).ravel(), np.full(shape, np.nan).ravel()
    members = np.broadcast_to(np.arange(int(np.prod(law.shape))).reshape(law.shape), shape).ravel()
    for side, is_near in zip(_SIDES[quantity], near, strict=True):
        is_near = np.broadcast_to(is_near, shape).ravel()
        for member in np.unique(members[is_near]):
            rows = is_near & (members == member)
            logs[rows] = _extrapolated(law.take(law.shape, member), quantity, x[rows], side, is_rough)
    if (rest := np.flatnonzero(np.isnan(logs))).size:
        logs[rest] = _direct(law.take(shape, rest), quantity, x[rest])
    return logs.reshape(shape)[()]


def stops_near_an_end(law: "Law", edges: Iterable[Numbers]) -> bool:
    """Whether an interval with these edges needs tails that are extrapolated."""
    if law.has_atoms or law.method != "quadrature":
        return False
    return any(_needs_extrapolation(law, x, side) for x in edges for side in (0, 1))


def _needs_extrapolation(law: "Law", x: Numbers, side: int) -> bool:
    if not any_of(near := _is_near(law, x, side)):
        return False
    end = law._bounds()[side]
    return bool(any_of(near & (abs(x - end) < 10 * _SHARE_OF_SPREAD * abs(law.median() - end))))


def _direct(law: "Law", quantity: Quantity, x: Numbers) -> Numbers:
    if quantity != "density":
        return law._log_tails(x)[_SIDES[quantity][0]]
    logs = law._logpdf(x)
    if not any_of(undefined := (logs != logs) & (x == x)):
        return logs
    step = np.where(x == law._bounds()[1], -1, 1) * np.maximum(1e-9 * abs(x), 1e-100)
    return where(undefined, limit_of(law._logpdf(x + step), law._logpdf(x + 2 * step)), logs)


def limit_of(near: Numbers, farther: Numbers) -> Numbers:
    """A log density at a point, from the power law that its values one and two tiny steps away follow."""
    return np.where(
        abs(near - farther) < 1e-5, 2 * near - farther, np.where(near > farther, np.inf, -np.inf)
    )[()]


def _is_near(law: "Law", x: Numbers, side: int) -> Numbers:
    end = law._bounds()[side]
    distance = end - x if side else x - end
    return (distance > 0) & (distance < _NEAR * law._rounded_at(side))


def _extrapolated(law: "Law", quantity: Quantity, x: Floats, side: int, is_rough: bool) -> Floats:
    """NaN stands for the points at which the law's own value is the better one."""
    end, sign = law._bounds()[side], 1 - 2 * side
    residual = law._end_residual(side)
    distances = sign * (x - end - residual)
    if law._logpmf(end) > -np.inf:
        return np.full(x.size, np.nan)
    reach, size = abs(law.median() - end), law._rounded_at(side)
    rungs = end + sign * _NEAR * size * _LADDER[_NEAR * size * _LADDER < reach / 8]
    heights = _direct(law, quantity, rungs) if rungs.size else rungs
    logs, errors = _best_fit(abs(rungs - end - residual), heights, np.spacing(size), distances)
    good = errors <= np.max(law.error) + LOG_ERROR * abs(logs)
    # A narrow law far from zero is near its end everywhere, and has the rounding in its error.
    if (lost := ~good & (distances < _SHARE_OF_SPREAD * reach)).any() and not is_rough:
        raise Error(
            f"{float(x[lost][0])!r} is too close to {end:g}, where the support ends, for floating point to resolve. "
            "Write the expression as a distance from that end."
        )
    return np.where(good, logs, np.nan)


def _best_fit(rungs: Floats, heights: Floats, grain: float, distances: Floats) -> tuple[Floats, Floats]:
    """Values and errors from the run of rungs, and the degree, that leave the least doubt."""
    logs, errors = np.full(distances.size, np.nan), np.full(distances.size, np.inf)
    if not np.isfinite(heights).all():
        return logs, errors
    for count in range(rungs.size, _FEWEST_RUNGS - 1, -4):
        for degree in (2, 4, 6):
            fitted, doubt = _fit(rungs[:count], heights[:count], grain, distances, degree)
            logs, errors = np.where(doubt < errors, fitted, logs), np.fmin(doubt, errors)
    return logs, errors


def _fit(known: Floats, heights: Floats, grain: float, wanted: Floats, degree: int) -> tuple[Floats, Floats]:
    def terms(distances: Floats) -> Floats:
        share = distances / known[-1]
        return np.column_stack([np.log(share), np.vander(share, degree + 1)])

    weights = 1 / (_NOISE + grain / known)
    inverse = np.linalg.pinv(terms(known) * weights[:, None])
    coefficients = inverse @ (heights * weights)
    misfit = abs((terms(known) @ coefficients - heights) * weights).max()
    return terms(wanted) @ coefficients, 2 * misfit * np.linalg.norm(terms(wanted) @ inverse, axis=1)
