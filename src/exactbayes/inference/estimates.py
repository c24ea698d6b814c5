"""Bayes estimates: the value with the least expected loss under a law."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from exactbayes.arrays import Floats, plain
from exactbayes.errors import Error, suggest
from exactbayes.inference.losses import LinearLoss, LinexLoss
from exactbayes.laws import Law, Region
from exactbayes.notation import evaluate, free_names, parse_expression, unknown_name
from exactbayes.numerics.roots import find_root

LossFunction: TypeAlias = Callable[[Any, Any], Any]
EstimationLoss: TypeAlias = str | LinearLoss | LinexLoss | LossFunction

_NAMED = {
    **dict.fromkeys(("squared", "l2"), "mean"),
    **dict.fromkeys(("absolute", "l1"), "median"),
    **dict.fromkeys(("0-1", "zero-one", "l0"), "mode"),
}
_LOSSES = "Give squared, absolute or 0-1, a LinearLoss, a LinexLoss, or a formula in value and estimate."
_SCANNED_QUANTILES = np.array(
    [1e-9, 1e-5, 1e-3, 0.02, *np.linspace(0.1, 0.9, 9), 0.98, 1 - 1e-3, 1 - 1e-5, 1 - 1e-9]
)
_MOST_OUTWARD_STEPS = 60
# As shares of the first bracket: how closely a minimum is placed, how far rounding can mislead a search that
# compares losses, and the step of the differences that give a slope.
_PLACED, _MISLED, _STEP = 1e-10, 1e-5, 1e-3
# Expected losses this close, relatively, are equal.
_TIE = 1e-12


def bayes_estimate(law: Law, loss: EstimationLoss, name: str) -> Any:
    """The estimate of `name`, whose law is given."""
    if isinstance(loss, str) and loss.lower() in _NAMED:
        estimate = getattr(law, _NAMED[loss.lower()])()
        if not np.all(np.isfinite(estimate)):
            raise Error(f'The posterior of {name} has no finite {_NAMED[loss.lower()]}. Use loss="absolute".')
        return estimate
    if isinstance(loss, LinearLoss):
        total = loss.under + loss.over
        return law.ppf(loss.under / total) if loss.under <= loss.over else law.isf(loss.over / total)
    if law.shape:
        each = [bayes_estimate(law[index], loss, name) for index in np.ndindex(law.shape)]
        return np.reshape(each, law.shape)
    if isinstance(loss, LinexLoss):
        return _linex(law, loss.a, name)
    return _minimise(law, _as_function(loss, name))


def _linex(law: Law, a: float, name: str) -> float:
    centre = law.median()
    low, high = law.interval(0.5)
    if abs(a) * (high - low) < 0.1:
        # Here E[exp(...)] is so near one that its logarithm would lose digits.
        excess = law.expect(lambda x: np.expm1(-a * (x - centre)))
        if abs(excess) < 1:
            return float(centre - np.log1p(excess) / a)
    if not np.isfinite(log_mean := law.log_expect(lambda x: -a * (x - centre))):
        raise Error(f"The expected LINEX loss is infinite: a tail of {name} is too heavy for a = {a:g}.")
    return float(centre - log_mean / a)


def _as_function(loss: Any, name: str) -> LossFunction:
    if callable(loss):
        return partial(_on_arrays, loss)
    if not isinstance(loss, str):
        raise Error(f"{loss!r} is not a loss for an estimate. {_LOSSES}")
    formula = parse_expression(loss)
    known = ("value", "estimate", name)
    if "estimate" not in free_names(formula):
        raise Error(f"There is no loss {loss}.{suggest(loss, _NAMED)} {_LOSSES}")
    for first in free_names(formula, known).values():
        raise unknown_name(first, known)
    return lambda value, estimate: evaluate(formula, {name: value, "value": value, "estimate": estimate})


def _on_arrays(loss: LossFunction, values: Floats, estimate: float) -> Any:
    """A user's function, which may be written with `if` or `math`, for one value at a time."""
    try:
        return loss(values, estimate)
    except (TypeError, ValueError):
        pass
    try:
        return np.vectorize(loss, otypes=[float])(values, estimate)
    except (TypeError, ValueError, ArithmeticError) as fault:
        raise Error(
            f"The loss must give a number for each (value, estimate). At the estimate {estimate:g}: {fault}."
        ) from fault


def _minimise(law: Law, loss: LossFunction) -> float:
    def expected(estimates: Floats) -> Floats:
        return np.reshape(
            [_expected_loss(law, loss, float(each)) for each in np.ravel(estimates)], np.shape(estimates)
        )

    grid = np.unique(law.ppf(_SCANNED_QUANTILES))
    if grid.size == 1:
        grid = grid + np.array([-1.0, 0.0, 1.0]) * max(abs(grid[0]) / 2, _STEP)
    risks = expected(grid)
    if not np.isfinite(risks).any() or -np.inf in risks:
        raise Error(
            "The expected loss is not finite, so it has no minimum. Use a loss that grows more slowly."
        )
    for _ in range(_MOST_OUTWARD_STEPS):
        best = int(np.nanargmin(risks))
        if 0 < best < grid.size - 1:
            return _narrow(expected, grid[best - 1 : best + 2], risks[best])
        beyond = np.array([3 * grid[best] - 2 * grid[1 if best == 0 else -2]])
        place = 0 if best == 0 else grid.size
        grid, risks = np.insert(grid, place, beyond), np.insert(risks, place, expected(beyond))
    raise Error("The expected loss keeps falling as the estimate moves away, so it has no minimum.")


def _narrow(expected: Callable[[Floats], Floats], bracket: Floats, least: float) -> float:
    """Golden sections find any minimum; the root of the slope then gives a smooth one to more digits."""
    low, best, high = bracket
    width = high - low
    while high - low > _PLACED * width + 4 * np.spacing(abs(best)):
        trial = best + 0.381966 * (high - best if high - best > best - low else low - best)
        if (risk := float(expected(np.array(trial)))) < least:
            low, high = (best, high) if trial > best else (low, best)
            best, least = trial, risk
        else:
            low, high = (low, trial) if trial > best else (trial, high)
    steps, stencil = _STEP * width * np.array([-2, -1, 1, 2]), np.array([1, -8, 8, -1])
    reach = _MISLED * width
    root = plain(
        find_root(
            lambda x: expected(x + steps) @ stencil, best - reach, best + reach, atol=_PLACED / 10 * width
        )
    )
    smooth = np.isfinite(root) and expected(np.array(root)) <= least + _TIE * abs(least)
    return float(root if smooth else best)


@np.errstate(all="ignore")
def _expected_loss(law: Law, loss: LossFunction, estimate: float) -> float:
    # Most losses have a kink where the estimate is right, so each side is integrated alone.
    below = Region.interval(-np.inf, estimate, (False, True))
    sides = [(chance, side) for side in (below, ~below) if (chance := law.prob(side)) > 0]
    return float(
        sum(chance * law.truncate(side).expect(lambda x: loss(x, estimate)) for chance, side in sides)
    )
