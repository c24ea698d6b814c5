"""The quick rule for likelihood times prior, which settles most rows in some fifty evaluations.

A unimodal likelihood leaves nothing outside a window round its peak, whatever the prior: at most its own height
at the window's edge, times the prior's mass. Inside, Gauss-Legendre nodes are drawn in towards the prior's centre
by a sinh, which also smooths a heavy-tailed prior. The decay of the Legendre coefficients gives the error.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from exactbayes.arrays import Floats
from exactbayes.laws import Law, LocationScale
from exactbayes.numerics.roots import TINY
from exactbayes.numerics.special import legendre_rule
from exactbayes.procedures.standard.likelihood import Likelihood

TOLERANCE = 2e-10
"""The aim of a marginal likelihood. It leaves room for a Bayes factor of several to keep 1e-9."""

NORMAL_IQR = 1.35
"""The distance between a normal law's quartiles, in standard deviations."""

_SIZES = (56, 112, 224)
# The window ends where the log likelihood has fallen by this.
_DROP = 29.0
_TERMS_AT_ONCE = 1 << 14


class FreePrior(NamedTuple):
    """A prior in a likelihood's coordinate, with what the rules need to know of it."""

    law: Law
    centre: float
    width: float
    low: float
    high: float
    breaks: tuple[float, ...]

    @classmethod
    def of(cls, law: Law) -> "FreePrior":
        below, centre, above = law.ppf([0.25, 0.5, 0.75])
        width = max((above - below) / NORMAL_IQR, 8 * np.spacing(abs(centre)), TINY)
        return cls(law, centre, width, *law.support(), tuple(map(float, law.breaks)))


def log_window_integrals(
    likelihood: Likelihood, prior: FreePrior, low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """The log integral and its error for flat rows. It is NaN where this rule cannot vouch for it."""
    start, end, log_edge = _window(likelihood, low, high)
    log_outside = log_edge + prior.law.log_between(low.min(), high.max())
    logs, errors = np.full(low.size, np.nan), np.zeros(low.size)
    smooth = start < end
    for kink in prior.breaks:
        smooth &= (kink <= start) | (kink >= end)
    waiting = np.flatnonzero(smooth)
    for size in _SIZES:
        again = [waiting[:0]]
        for first in range(0, waiting.size, _TERMS_AT_ONCE // size):
            rows = waiting[first : first + _TERMS_AT_ONCE // size]
            log, error = _rule(likelihood.take(low.shape, rows), prior, start[rows], end[rows], size)
            outside = np.exp(log_outside[rows] - log)
            good = error + outside < TOLERANCE
            logs[rows[good]], errors[rows[good]] = log[good], (error + outside)[good]
            again.append(rows[~good & (outside < TOLERANCE / 2)])
        waiting = np.concatenate(again)
    return logs, errors


def _window(likelihood: Likelihood, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """Its ends, and the greatest log likelihood at an end that is not a limit."""
    centre, width = likelihood.peak()
    anchor = np.clip(centre, low, high)
    distance = np.abs(anchor - centre) / width
    reach = width * 2.2 * _DROP / (distance + np.sqrt(distance**2 + 2.2 * _DROP)) * np.array([[-1.0], [1.0]])
    logs = likelihood.log(np.vstack([anchor, anchor + reach]))
    # Where the likelihood is skewed, its log falls at least along a line from there on.
    ends = np.clip(anchor + reach * np.clip(_DROP / (logs[0] - logs[1:]), 1, 30), low, high)
    log_edges = np.where(ends == [low, high], -np.inf, likelihood.log(ends))
    return ends[0], ends[1], np.logaddexp(*log_edges)


def _rule(
    likelihood: Likelihood, prior: FreePrior, start: Floats, end: Floats, size: int
) -> tuple[Floats, Floats]:
    nodes, probes = _nodes_and_probes(size)
    scale = 1.5 * prior.width
    first, last = np.arcsinh((start - prior.centre) / scale), np.arcsinh((end - prior.centre) / scale)
    u = first + nodes * (last - first)
    x = prior.centre + scale * np.sinh(u)
    log_prior = prior.law.logpdf(x) + np.log(np.cosh(u))
    logs = likelihood.log(x) + log_prior
    top = logs.max(axis=0)
    sums = probes @ np.exp(logs - top)
    middle, tail = np.abs(sums[1:5]).max(axis=0) / sums[0], np.abs(sums[5:]).max(axis=0) / sums[0]
    # The rule is exact to twice the last coefficient's degree. This carries their decay only half as far.
    error = tail * np.minimum(1, tail / middle)
    length = scale * (last - first)
    # Far from the prior's centre, a narrow window is known no better than the floats that place it.
    error += np.spacing(np.abs(first) + np.abs(last)) / (last - first) * 16
    if not isinstance(prior.law, LocationScale):
        # The nodes must also find all of the prior's mass, or they have stepped over a spike.
        error += np.abs(length * (probes[0] @ np.exp(log_prior - prior.law.log_between(start, end))) - 1)
    return top + np.log(sums[0] * length), error


@cache
def _nodes_and_probes(size: int) -> tuple[Floats, Floats]:
    """Nodes on (0, 1), and the weights that give the integral, four middle coefficients and the last four."""
    nodes, weights = legendre_rule(size)
    degrees = np.r_[0, size // 2 : size // 2 + 4, size - 4 : size]
    return nodes[:, None], (
        legendre.legvander(2 * nodes - 1, size - 1)[:, degrees] * np.sqrt(2 * degrees + 1)
    ).T * weights
