"""Log tails of the gamma, beta and t laws.

Each function gives the pair (log P(X <= x), log P(X > x)). SciPy's incomplete functions serve where they
are right. Where they underflow or the shapes are huge, the tail is the density times a short integral: in
log x or logit x the log density is concave, and either steep or nearly quadratic, so one Gauss rule does.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from exactbayes.numerics.logs import (
    LOG_HALF,
    Numbers,
    all_of,
    any_of,
    as_floats,
    both_tails,
    patch,
    quiet,
    where,
)
from exactbayes.numerics.special import (
    NEAR_UNDERFLOW,
    beta_excess,
    expm1mx,
    legendre_rule,
    log1pmx,
    log_beta,
    log_beta_kernel,
    log_gamma_kernel,
)

SMALLEST_TRUSTED = 1e-100
"""SciPy's tails go wrong some way before they underflow."""
HUGE_SHAPE = 5e4
"""From here on SciPy's series and fractions are cut short, or slow."""

# Up to here a complement loses less than 1e-13.
_LARGEST_COMPLEMENTED = 0.99
# The integral stops where the log density has fallen by this much.
_DROP = 42.0
_NODES = 32
_LARGEST_PLAIN = 1e5

Tails = tuple[Numbers, Numbers]


@quiet
def gamma_log_tails(a: Numbers, x: Numbers, log_x: Numbers = None) -> Tails:
    """The log tails of Ga(a) at x >= 0. Give `log_x` if x may have underflowed."""
    a, x = as_floats(a), as_floats(x)
    lower = special.gammainc(a, x)
    is_lower = lower <= _LARGEST_COMPLEMENTED
    tail = patch(lower, ~is_lower, special.gammaincc, a, x)
    log_tail = np.log(tail)
    far = (tail < SMALLEST_TRUSTED) | ((a > HUGE_SHAPE) & (tail < 1e-4))
    if any_of(far):
        log_tail = patch(log_tail, far & (x >= NEAR_UNDERFLOW) & (x < np.inf), _far_gamma_tail, a, x)
    if any_of(is_tiny := x < NEAR_UNDERFLOW):
        log_x = np.log(x) if log_x is None else log_x
        log_tail, is_lower = where(is_tiny, a * log_x - special.gammaln(a + 1), log_tail), is_lower | is_tiny
    return both_tails(log_tail, is_lower)


def _far_gamma_tail(a: Numbers, x: Numbers) -> Numbers:
    def bend(t: Numbers) -> Numbers:
        # The plain difference loses about sqrt(x) roundings.
        return x * (np.expm1(t) - t if all_of(x < _LARGEST_PLAIN) else expm1mx(t))

    return log_gamma_kernel(a, x) + _log_outward_area(a - x, x, bend)


@quiet
def beta_log_tails(a: Numbers, b: Numbers, x: Numbers, y: Numbers = None, log_odds: Numbers = None) -> Tails:
    """The log tails of Beta(a, b) at x in [0, 1].

    Give y where it is known better than 1 - x, and log(x/y) if either may have underflowed.
    """
    a, b, x = as_floats(a), as_floats(b), as_floats(x)
    y = 1 - x if y is None else y
    # Work from the nearer end, where the argument has all of its digits.
    flipped = x > y
    if any_of(flipped):
        a, b, x = where(flipped, b, a), where(flipped, a, b), where(flipped, y, x)
    log_tail, is_lower = _near_beta_tail(a, b, x)
    if any_of(x < NEAR_UNDERFLOW):
        log_x = np.log(x) if log_odds is None else -abs(log_odds)
        log_tail = where(x < NEAR_UNDERFLOW, a * log_x - np.log(a) - log_beta(a, b), log_tail)
        is_lower = is_lower | (x < NEAR_UNDERFLOW)
    return both_tails(log_tail, is_lower ^ flipped)


def _near_beta_tail(a: Numbers, b: Numbers, x: Numbers) -> Tails:
    """One log tail at x <= 1/2, and whether it is the lower."""
    huge = (a > HUGE_SHAPE) & (b > HUGE_SHAPE)
    if any_of(b > 1e3):
        # For small whole a, SciPy sums binomial terms and loses b roundings. The next float avoids that.
        a = where((b > 1e3) & (a < 40), a * (1 + 2**-52), a)
    lower = special.betainc(a, b, where(huge, 0.0, x) if any_of(huge) else x)
    is_lower = lower <= _LARGEST_COMPLEMENTED
    tail = patch(lower, ~is_lower, _beta_upper, a, b, x)
    far = (tail < SMALLEST_TRUSTED) & (x >= NEAR_UNDERFLOW)
    if not any_of(far):
        return np.log(tail), is_lower
    return patch(np.log(tail), far, _far_beta_tail, a, b, x), where(far, (a + b) * x <= a, is_lower)


def _beta_upper(a: Numbers, b: Numbers, x: Numbers) -> Numbers:
    # betaincc is several times slower, so it serves only where rounding 1 - x would show.
    return patch(special.betainc(b, a, 1 - x), (b > 1e3) | (x < 1e-3), special.betaincc, a, b, x)


def _far_beta_tail(a: Numbers, b: Numbers, x: Numbers) -> Numbers:
    def bend(t: Numbers) -> Numbers:
        return (a + b) * (log1pmx(x * np.expm1(t)) + x * expm1mx(t))

    slope = -beta_excess(a, b, x, 1.0)
    return log_beta_kernel(a, b, x) + _log_outward_area(slope, (a + b) * x * (1 - x), bend)


def _log_outward_area(slope: Numbers, curvature: Numbers, bend: Callable[[Numbers], Numbers]) -> Numbers:
    """The log integral of exp(slope t - bend(t)) from 0 downhill, where bend(t) is near curvature t^2/2."""
    steepness = abs(slope) / 2
    reach = _DROP / (steepness + np.hypot(steepness, np.sqrt(curvature) * np.sqrt(_DROP / 2)))
    nodes, weights = legendre_rule(_NODES)
    t = np.multiply.outer(nodes, where(slope >= 0, -reach, reach))
    return np.log(reach) + np.log(weights @ np.exp(slope * t - bend(t)))


@quiet
def t_log_tails(df: Numbers, t: Numbers) -> Tails:
    """The log tails of Student's t."""
    df, t = as_floats(df), as_floats(t)
    odds = df / t / t
    log_odds = (
        np.log(df) - 2 * np.log(abs(t))
        if any_of((odds < NEAR_UNDERFLOW) | (odds > 1 / NEAR_UNDERFLOW))
        else None
    )
    beyond, _ = beta_log_tails(df / 2, 0.5, 1 / (1 + 1 / odds), 1 / (1 + odds), log_odds)
    return both_tails(beyond + LOG_HALF, t < 0)


def normal_log_tails(z: Numbers) -> Tails:
    """The log tails of the standard normal."""
    return special.log_ndtr(z), special.log_ndtr(-z)
