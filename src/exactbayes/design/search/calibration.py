"""The most lenient threshold that holds the size."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import special

from exactbayes.design.search.size import Supremum
from exactbayes.design.study.plan import Rules, each_rule
from exactbayes.design.tolerances import LEAST_COMPLEMENT, NEAR_ZERO
from exactbayes.errors import Error
from exactbayes.inference import Condition, DecisionRule
from exactbayes.inference.rules import WIDEST_TIE
from exactbayes.inference.screening import InDoubt
from exactbayes.notation import Number, parse_expression, substitute
from exactbayes.numerics.roots import solve_increasing

# Thresholds are printed to ten digits. The answer is on the safe side by more than that rounding.
_SAFETY = 2e-9
# A simulated size cannot place the threshold more finely than this.
_NOISY_TOLERANCE = 4e-3
# With counts the size moves in steps, and finding one to full precision takes forty tries.
_STEP_TOLERANCE = 1e-4
# In log odds. The last is beyond the error of the roughest posterior that decides.
_STEPS_BACK = 0.0, 1e-3, 1e-2, 0.1
# Past these a Bayes factor overflows, and a probability rounds to 1.
_LARGEST_LOG, _LARGEST_LOG_ODDS = 700, 36
# For a threshold that is an expression in n.
_MOVES = {"log odds": "1/(1 + (1/old - 1)/exp(rise))", "log": "old*exp(rise)", "units": "old + rise"}


def loosened(rules: Rules, comparison: int, amount: float) -> Rules:
    """The rules with one comparison made more lenient: in log odds, in logs or in proportion, as suits it."""
    return each_rule(rules, lambda rule: _loosened(rule, comparison, amount))


def _loosened(rule: DecisionRule, comparison: int, amount: float) -> DecisionRule:
    conditions = list(rule.conditions)
    if not 0 <= comparison < len(conditions):
        raise Error(f'"{rule}" has {len(conditions)} comparisons. comparison= counts them from 0.')
    conditions[comparison] = _moved(conditions[comparison], amount)
    return rule.with_conditions(conditions)


def _moved(condition: Condition, amount: float) -> Condition:
    if condition.op in ("=", "!="):
        raise Error(f'"{condition}" has no lenient side, so it cannot be calibrated. Use < or >.')
    rise, threshold = amount if condition.op.startswith("<") else -amount, condition.threshold
    if condition.moving is not None:
        kind = (
            "log odds"
            if condition.is_probability
            else "log"
            if condition.name in ("bf10", "bf01")
            else "units"
        )
        moved = substitute(parse_expression(_MOVES[kind]), {"old": condition.moving, "rise": Number(rise)})
        return replace(condition, moving=moved) if rise else condition
    if condition.is_probability:
        odds = special.logit(np.clip(threshold, NEAR_ZERO, 1 - LEAST_COMPLEMENT))
        return condition.with_threshold(special.expit(np.clip(odds + rise, -_LARGEST_LOG, _LARGEST_LOG_ODDS)))
    if condition.name in ("bf10", "bf01"):
        return condition.with_threshold(
            np.exp(np.clip(np.log(threshold) + rise, -_LARGEST_LOG, _LARGEST_LOG))
        )
    return condition.with_threshold(threshold + (abs(threshold) or 1) * np.sinh(rise / 4) * 4)


def ordering(rule: DecisionRule) -> DecisionRule:
    """A rule whose margin ranks data as this one does, and tells apart even the most extreme."""
    first, *others = conditions = rule.conditions
    if len({None if each.is_in_logs else each.quantity for each in conditions}) > 1:
        raise Error(
            f'"{rule}" compares quantities in different units, so it does not say which data are more extreme. '
            f'For a p-value, give the Design one comparison, such as reject="{first}".'
        )
    if others or not first.is_probability or first.op in ("=", "!="):
        return rule
    # The margin follows the log of the tail that the threshold is nearer to.
    return rule.with_conditions([first.with_threshold(0.1 if first.op.startswith("<") else 0.9)])


def most_lenient(
    size_at: Callable[[float, Any, bool], Supremum], given: Any, size: float, is_costly: bool
) -> tuple[float, Supremum]:
    """By how much the rule may be loosened, and the size that it then has, with the null confined to `given`.

    A simulated search of the null is costly, so the amount is solved for at the worst points so far, and then checked.
    `size_at` takes the amount, what confines the null, and whether the size must be exact.
    """
    whole = cache(lambda amount: size_at(amount, given, False))
    if (found := _decidable(whole, 0.0)[1]).chances.replicates is None:
        return _solved(lambda amount: size_at(amount, given, True) if amount else whole(0.0), size, is_costly)
    worst: list[dict[str, float]] = []
    while True:
        worst.append(found.at)
        amount, held = _solved(
            lambda amount: max((size_at(amount, each, False) for each in worst), key=lambda each: each.value),
            size,
            is_costly,
        )
        if (found := whole(amount)).value <= size:
            return amount, found if found.value >= held.value else held._replace(confined=found.confined)


def _decidable(size_at: Callable[[float], Supremum], amount: float) -> tuple[float, Supremum]:
    """A search for a step in the size ends next to what some data give. There it takes a slightly stricter rule."""
    for back in _STEPS_BACK[:-1]:
        with suppress(InDoubt):
            return amount - back, size_at(amount - back)
    return amount - _STEPS_BACK[-1], size_at(amount - _STEPS_BACK[-1])


def _solved(size_at: Callable[[float], Supremum], size: float, is_costly: bool) -> tuple[float, Supremum]:
    """Loosening never lowers the size."""
    decided = cache(partial(_decidable, size_at))
    first, tried = decided(0.0)[1].chances, [0.0]
    noisy = first.replicates is not None

    def excess(amount: float) -> float:
        tried.append(float(amount))
        return float(np.log(max(decided(float(amount))[1].value, NEAR_ZERO) / size)) or -NEAR_ZERO

    is_stepped = is_costly and first.method == "enumeration"
    tolerance = _NOISY_TOLERANCE if noisy else _STEP_TOLERANCE if is_stepped else _SAFETY / 4
    root = float(solve_increasing(excess, 0.0, 0.5, -_LARGEST_LOG, _LARGEST_LOG, atol=tolerance))
    safe = [amount for amount, found in map(decided, tried) if found.value <= size]
    if not safe or len(safe) == len(tried):
        raise Error(
            f"No threshold gives a size of {size:g}: it is {decided(root)[1].value:.4g} even at the most "
            f"{'lenient' if safe else 'strict'} one. Calibrate another comparison, or change the rest of the rule."
        )
    return decided(max(safe) - (0 if noisy else 10 * WIDEST_TIE if is_stepped else _SAFETY))
