"""Quantiles of the gamma, beta and t laws from their two log tails, which are finite complements.

Results are logs or log odds, which cannot underflow. On those scales the log tails are concave, so
Newton's method converges from any start.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from exactbayes.numerics.logs import LOG_HALF, Numbers, all_of, as_floats, log1mexp, patch, quiet, where
from exactbayes.numerics.special import log_beta, log_beta_kernel, log_gamma_kernel
from exactbayes.numerics.tails import HUGE_SHAPE, SMALLEST_TRUSTED, Tails, beta_log_tails, gamma_log_tails

_LOG_SMALLEST_TRUSTED = np.log(SMALLEST_TRUSTED)
_MOST_STEPS = 200
# Under a huge shape, rounding alone makes steps of a few units in the last place.
_JITTER = 4e-15


def normal_quantile(lower: Numbers, upper: Numbers) -> Numbers:
    is_lower = lower < upper
    log_tail = where(is_lower, lower, upper)
    z = special.ndtri_exp(log_tail)
    # Far out SciPy's inverse loses some digits, which one Newton step restores.
    z = patch(z, (z < -30) & (z > -1e150), lambda z, log: z + (special.log_ndtr(z) - log) / z, z, log_tail)
    return where(is_lower, z, -z) + 0.0


@quiet
def gamma_log_quantile(a: Numbers, lower: Numbers, upper: Numbers) -> Numbers:
    """The log of the point at which Ga(a) has these log tails."""
    is_lower = lower < upper
    log_tail = where(is_lower, lower, upper)
    tail = np.exp(log_tail)
    if type(is_lower) is np.ndarray:
        x = patch(np.zeros(np.broadcast(a, tail).shape), is_lower, special.gammaincinv, a, tail)
        x = patch(x, ~is_lower, special.gammainccinv, a, tail)
    else:
        x = (special.gammaincinv if is_lower else special.gammainccinv)(a, tail)
    log_x = np.log(x)
    trusted = (log_tail > _LOG_SMALLEST_TRUSTED) & (log_x > _LOG_SMALLEST_TRUSTED) & (a < HUGE_SHAPE)
    return log_x if all_of(trusted) else patch(log_x, ~trusted, _solve_gamma, a, log_tail, is_lower)


def _solve_gamma(a: Numbers, log_tail: Numbers, is_lower: Numbers) -> Numbers:
    def evaluate(log_x: Numbers) -> tuple[Tails, Numbers]:
        x = np.exp(log_x)
        return gamma_log_tails(a, x, log_x), log_gamma_kernel(a, x, log_x)

    # Each start is a bound on the root, from outside.
    spread = np.sqrt(-2 * log_tail) * np.sqrt(a)
    by_power = (where(is_lower, log_tail, log1mexp(log_tail)) + special.gammaln(a + 1)) / a
    start = where(is_lower, np.fmax(by_power, np.log(a - spread)), np.log(a + spread - log_tail))
    return _newton(evaluate, where(by_power < _LOG_SMALLEST_TRUSTED, by_power, start), log_tail, is_lower)


@quiet
def beta_logit_quantile(a: Numbers, b: Numbers, lower: Numbers, upper: Numbers) -> Numbers:
    """The log odds of the point at which Beta(a, b) has these log tails."""
    is_lower = lower < upper
    a, b, log_tail = where(is_lower, a, b), where(is_lower, b, a), where(is_lower, lower, upper)
    # With a huge shape SciPy's inverse can be far out, and is no use even as a start.
    x = special.betaincinv(a, b, where(a + b > HUGE_SHAPE, 0.0, np.exp(log_tail)))
    log_odds = np.log(x / (1 - x))
    ordinary = (a > 0.4) & (b > 0.4) & (a + b < 900) & (log_tail > -20)
    log_odds = patch(log_odds, ~(ordinary & (x < 0.999)), _solve_beta, a, b, log_tail, log_odds)
    return where(is_lower, log_odds, -log_odds)


def _solve_beta(a: Numbers, b: Numbers, log_tail: Numbers, guess: Numbers) -> Numbers:
    def evaluate(log_odds: Numbers) -> tuple[Tails, Numbers]:
        point = special.expit(log_odds), special.expit(-log_odds), log_odds
        return beta_log_tails(a, b, *point), log_beta_kernel(a, b, *point)

    # The tail is at most odds^a/(a B(a, b)); when a is huge, 1/odds is near Ga(b)/a.
    by_power = (log_tail + np.log(a) + log_beta(a, b)) / a
    by_gamma = np.log(a) - np.log(b + np.sqrt(-2 * log_tail * b) - log_tail)
    by_normal = np.log(a / b) + special.ndtri_exp(log_tail) * np.sqrt(1 / a + 1 / b)
    start = where(np.minimum(a, b) > -10 * log_tail, by_normal, where(a > -log_tail, by_gamma, by_power))
    usable = (abs(guess) < 30) & (log_tail > _LOG_SMALLEST_TRUSTED)
    return _newton(evaluate, where(usable, guess, start), log_tail, np.True_)


def _newton(
    evaluate: Callable[[Numbers], tuple[Tails, Numbers]], point: Numbers, log_tail: Numbers, is_lower: Numbers
) -> Numbers:
    """Solve for a log tail, given a function for the log tails and the log density."""
    for _ in range(_MOST_STEPS):
        (lower, upper), log_density = evaluate(point)
        reached = where(is_lower, lower, upper)
        step = (reached - log_tail) * np.exp(reached - log_density)
        step = where(np.isfinite(step), step, 0.0)
        point = point - where(is_lower, step, -step)
        if all_of((abs(reached - log_tail) <= -1e-9 * log_tail) | (abs(step) <= _JITTER * (1 + abs(point)))):
            break
    return point


@quiet
def t_quantile(df: Numbers, lower: Numbers, upper: Numbers) -> Numbers:
    """The point at which Student's t has these log tails."""
    df, is_lower = as_floats(df), lower < upper
    beyond = where(is_lower, lower, upper) - LOG_HALF
    central = beyond >= 0
    beyond = where(central, LOG_HALF, beyond)
    size = np.sqrt(df) * np.exp(-beta_logit_quantile(df / 2, np.float64(0.5), beyond, log1mexp(beyond)) / 2)
    return where(central, 0.0, where(is_lower, -size, size))
