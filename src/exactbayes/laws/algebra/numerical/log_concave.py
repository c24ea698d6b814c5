"""Quick routes for large batches: races between betas, and sums of two laws with log-concave densities."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.line.batched import Integrals, log_integrals
from exactbayes.laws import BetaPower, GammaPower, Logistic, Mixture, Normal, Uniform
from exactbayes.laws.algebra.closed.rules import beta_shapes, is_gamma, unwrapped
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.mixed_tails import beta_race_log_lead, beta_race_log_tails
from exactbayes.numerics.logs import Numbers, all_of, complementary, log_sum_exp

_RTOL = 2e-10


def race(first: Law, second: Law) -> Pair | None:
    """The logs of P(A < B) and P(A > B), if both are betas or mixtures of betas."""
    if not (pairs := _beta_pairs(first, second)):
        return None
    weights, *shapes = pairs
    return complementary(*(log_sum_exp(weights + tail, axis=0) for tail in beta_race_log_tails(*shapes)))


def log_lead(first: Law, second: Law) -> Numbers | None:
    """log E max(A - B, 0), if both are betas or mixtures of betas."""
    if not (pairs := _beta_pairs(second, first)):
        return None
    leads = pairs[0] + beta_race_log_lead(*pairs[1:])
    return None if np.isnan(leads).any() else log_sum_exp(leads, axis=0)


def _beta_pairs(first: Law, second: Law) -> list[Floats]:
    """The log weight and the four shapes of each pair of components, along a new first axis."""
    ahead, behind = _beta_components(first), _beta_components(second)
    pairs = [(u + v, *one, *other) for u, one in ahead for v, other in behind]
    shape = np.broadcast_shapes(first.shape, second.shape)
    return [np.stack([np.broadcast_to(each, shape) for each in field]) for field in zip(*pairs, strict=True)]


def _beta_components(law: Law) -> Sequence[tuple[Numbers, Pair]]:
    weights, laws = (law.log_weights, law.laws) if isinstance(law, Mixture) else ((0.0,), (law,))
    found = [
        (weight, shapes) for weight, part in zip(weights, laws, strict=True) if (shapes := beta_shapes(part))
    ]
    return found if len(found) == len(laws) else []


def is_log_concave(law: Law) -> bool:
    """Whether the log density is concave, and analytic inside the support."""
    match base := unwrapped(law)[0]:
        case BetaPower():
            return all_of((base.exponent == 1) & (base.a >= 1) & (base.b >= 1))
        case GammaPower():
            return is_gamma(base) and all_of(base.a >= 1)
    return isinstance(base, Normal | Logistic | Uniform)


def log_sum_tail(x: Law, y: Law, z: Floats, lower: Any) -> Integrals:
    """The lower or upper log tail of X + Y, for laws that are single or have a row for each z."""

    def log_f(t: Floats, rows: Indices) -> Floats:
        column = rows[:, None]
        tails = x.take(z.shape, column)._log_tails(z[column] - t)
        return np.asarray(y.take(z.shape, column)._logpdf(t) + np.where(lower[column], *tails))

    (x_low, x_high), (y_low, y_high) = x._bounds(), y._bounds()
    found = _integrals(log_f, x, y, z, np.maximum(y_low, z - x_high), np.minimum(y_high, z - x_low))
    certain = np.where(lower, y._log_tails(z - x_high)[0], y._log_tails(z - x_low)[1])
    total = np.logaddexp(found.log_value, certain)
    return Integrals(total, found.error * np.exp(found.log_value - total))


def log_sum_excess(x: Law, y: Law, z: Floats) -> Integrals | None:
    """log E max(X + Y - z, 0), if neither tail in its integral has a corner in the range."""

    def log_f(t: Floats, rows: Indices) -> Floats:
        column = rows[:, None]
        above = x.take(z.shape, column)._log_tails(z[column] - t)[1]
        return np.asarray(above + y.take(z.shape, column)._log_tails(t)[1])

    (x_low, x_high), (y_low, y_high) = x._bounds(), y._bounds()
    low, high = z - x_high, y_high + 0 * z
    return _integrals(log_f, x, y, z, low, high) if all_of((low >= y_low) & (high <= z - x_low)) else None


def _integrals(log_f: Any, x: Law, y: Law, z: Floats, low: Floats, high: Floats) -> Integrals:
    """The peak lies about where it would if both laws were normal."""
    (a, u), (b, v) = ((law._mean(), law._var()) for law in (x, y))
    width = np.minimum(np.sqrt(u * v / (u + v)), (high - low) / 4)
    centre = np.clip(b + v / (u + v) * (z - a - b), low + width, high - width)
    return log_integrals(log_f, [(centre, width)], low, high, rtol=_RTOL, smooth=True)
