"""A smooth density from a mixture whose components are narrower than the gaps between its nodes.

That happens to a group's effect when the spread between groups may be near zero. The sum over the nodes is then a
comb, yet it still averages smooth functions accurately. Integration by parts turns such averages into the
coefficients of the score: if q_k are orthonormal under the density p, then (log p)' = -Σ E[q_k'] q_k.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, chebyshev
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.engine.axis import Axis
from exactbayes.laws import Law, Region
from exactbayes.laws.law import Closed, Pair
from exactbayes.laws.numerical import DensityLaw
from exactbayes.laws.probability import log_between
from exactbayes.models.general.effects import EffectLaw
from exactbayes.models.general.mixed import Conditional, Mixed, density
from exactbayes.models.general.outer import Outer
from exactbayes.numerics.logs import Numbers, patch, quiet
from exactbayes.results import Method

_SCORES = np.arange(-7.5, 7.6, 0.25)
_PROBES = np.array([-2.1, -1.3, -0.7, -0.27, 0.1, 0.43, 0.9, 1.7])
_DEGREES = (8, 12, 16, 20, 26, 32, 40)
_SQUASH = 2.5
_BINS = 1 << 13
# The fit is carried on in a straight line past tails as light as the first, and is trusted to the second.
_LIGHTEST_FITTED, _LIGHTEST_TRUSTED = 1e-11, 1e-4
_SEAMLESS = 1e-6
_GOOD_ERROR = 2e-4
_WORST_ERROR = 1e-3


@quiet
def mixture_over(outer: Outer, conditional: Conditional) -> Law:
    """The mixture, in the form that is accurate and quick for it."""
    mixed = Mixed(outer, conditional)
    is_costly = isinstance(mixed.on_nodes[0], EffectLaw)
    if mixed.has_atoms or (not is_costly and (mixed.is_sampled or len(mixed.rules) == 1)):
        return mixed
    (centre, width), (low, high) = mixed.bulk, mixed.support()
    probes = centre + width * _PROBES
    doubt = mixed.doubt(density, probes[(probes > low) & (probes < high)])[1]
    if np.all(doubt <= mixed.error):
        return _StandIn(mixed, partial(_node_sum, mixed), 0.0) if is_costly else mixed
    smooth = _smoothed(mixed)
    if (smooth is None or smooth.error > _GOOD_ERROR) and outer.finer_rules:
        smooth = _smoothed(Mixed(outer, conditional, outer.finer_rules)) or smooth
    return smooth or mixed


def _node_sum(mixed: Mixed, x: Floats) -> Floats:
    return mixed.on_rule(int(np.argmin([len(rule.log_weights) for rule in mixed.rules])), density, x)[0]


def alone(law: Law) -> Law:
    """The conditional law where there is nothing to mix over: it is a batch of one."""
    law = law[..., 0] if law.shape[-1:] == (1,) else law
    if not isinstance(law, EffectLaw):
        return law
    return DensityLaw(
        partial(density, law), Region.interval(*law.support()), hints=law.rough_quartiles().ravel()
    )


class _Warp:
    """A coordinate u without ends, in which the bulk is about 1 wide and power-law tails are straight."""

    def __init__(self, low: float, high: float, centre: float, width: float) -> None:
        self.axis = Axis(low, high)
        middle = self.axis.free(np.array([centre]))
        self.centre, self.width = middle[0], width / np.exp(self.axis.log_slope(middle) + np.zeros(1))[0]
        if np.isfinite([low, high]).any():
            self.width = min(self.width, 2.0)

    def value(self, u: Floats) -> Floats:
        return self.axis.value(self.centre + self.width * np.sinh(u))

    def place(self, x: Floats) -> tuple[Floats, Floats]:
        """u, and log du/dx."""
        free = self.axis.free(x)
        z = (free - self.centre) / self.width
        return np.arcsinh(z), -np.log(self.width * np.hypot(1, z)) - self.axis.log_slope(free)


def _weighted_points(law: Law, log_weights: Floats) -> tuple[Floats, Floats]:
    kept = log_weights > np.log(1e-8 * _LIGHTEST_FITTED)
    law = law[kept] if law.shape else law
    if isinstance(law, EffectLaw):
        x, shares = law.nodes()
    else:
        tails = special.ndtr(-np.abs(_SCORES))[:, None]
        x = np.concatenate([law.ppf(tails[_SCORES < 0]), law.isf(tails[_SCORES >= 0])])
        shares = special.softmax(-(_SCORES**2) / 2)[:, None]
    x, weights = np.broadcast_arrays(x, shares * np.exp(log_weights[kept]))
    return x.ravel(), weights.ravel()


def _binned(v: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Far fewer points with the same first three moments in each narrow bin: two-point Gauss rules, nearly."""
    bins = np.minimum((v + 1) * (_BINS / 2), _BINS - 1).astype(np.intp)
    mass = np.bincount(bins, weights, _BINS)
    mean = np.bincount(bins, weights * v, _BINS) / mass
    spread = np.sqrt(np.bincount(bins, weights * (v - mean[bins]) ** 2, _BINS) / mass)
    kept = mass > 0
    return np.stack([mean - spread, mean + spread], axis=1)[kept].ravel(), np.repeat(
        mass[kept] / mass.sum() / 2, 2
    )


def _scores(v: Floats, weights: Floats, at: Floats) -> Iterator[Floats]:
    """The score in u at the places `at`, from polynomials in v = tanh(u/squash) of each of the degrees."""
    count, places = len(v), np.concatenate([v, at])
    chain = weights * (1 - v * v) / _SQUASH
    q, slope, score = np.ones(len(places)), np.zeros(count), np.zeros(len(at))
    before, slope_before, norm = np.zeros(len(places)), np.zeros(count), 0.0
    for degree in range(1, _DEGREES[-1] + 1):
        shifted = places - np.sum(weights * v * q[:count] ** 2)
        after, slope_after = (
            shifted * q - norm * before,
            q[:count] + shifted[:count] * slope - norm * slope_before,
        )
        norm = float(np.sqrt(np.sum(weights * after[:count] ** 2)))
        before, slope_before, q, slope = q, slope, after / norm, slope_after / norm
        score = score - np.sum(chain * slope) * q[count:]
        if degree in _DEGREES:
            yield score


class _LogDensity:
    """A Chebyshev series in u, carried on in a straight line; and the sum over the nodes outside `seams`."""

    def __init__(self, source: Mixed, warp: _Warp, score: Chebyshev, seams: Floats) -> None:
        self.source, self.warp, self.seams, self.series = source, warp, seams, score.integ(lbnd=0.0)
        self.slopes = max(score(score.domain[0]), 0.1), min(score(score.domain[1]), -0.1)
        if (sewn := seams[np.isfinite(seams)]).size:
            self.series += np.mean(_node_sum(source, sewn) - self._fitted(sewn))

    def _fitted(self, x: Floats) -> Floats:
        u, log_slope = self.warp.place(x)
        held = np.clip(u, *self.series.domain)
        logs: Floats = self.series(held) + (u - held) * np.where(u < held, *self.slopes) + log_slope
        return logs

    def __call__(self, x: Floats) -> Floats:
        logs, outside = self._fitted(x), (x < self.seams[0]) | (x > self.seams[1])
        logs[outside] = _node_sum(self.source, x[outside])
        return logs


def _seams(source: Mixed, warp: _Warp, trusted: Floats) -> tuple[Floats, float]:
    """On each side, the place past which only wide components count, so that there is no comb, or else infinity.

    With them comes the error of the sum over the nodes beyond.
    """
    seams, error, shares = np.array([-np.inf, np.inf]), 0.0, np.linspace(0.2, 1.3, 16)
    for side, end in enumerate(trusted):
        x = warp.value(shares * end)
        doubt = source.doubt(density, x)[1]
        clear = [
            k for k in range(12) if doubt[k : k + 3].max() < _SEAMLESS and doubt[k:].max() < _WORST_ERROR
        ]
        if clear:
            seams[side] = x[clear[0] + 1]
            error = max(error, _SEAMLESS, doubt[clear[0] : 13].max())
    return seams, float(error)


def _smoothed(source: Mixed) -> Law | None:
    """None if no degree gives a fit that the degree before and the other rule confirm."""
    warp = _Warp(*source.support(), *source.bulk)
    measures = []
    for law, rule in zip(source.on_nodes, source.rules, strict=True):
        x, weights = _weighted_points(law, rule.log_weights)
        v = np.tanh(warp.place(x)[0] / _SQUASH)
        kept = (weights > 0) & (np.abs(v) <= 1)
        measures.append(_binned(v[kept], weights[kept]))
    ends, trusted = (_between_tails(*measures[0], tail) for tail in (_LIGHTEST_FITTED, _LIGHTEST_TRUSTED))
    places = np.tanh((ends.mean() + np.ptp(ends) / 2 * chebyshev.chebpts1(160)) / _SQUASH)
    fits = [[_series(score, ends) for score in _scores(*measure, places)] for measure in measures]
    seams, seam_error = _seams(source, warp, trusted)
    first, last = np.where(np.isfinite(seams), warp.place(seams)[0], trusted)
    checks = np.linspace(first, last, 60)
    logs = np.array([[fit.integ(lbnd=0.0)(checks) for fit in each] for each in fits])
    errors = np.abs(np.diff(logs[0], axis=0)).max(axis=1) + np.abs(logs[0] - logs[-1]).max(axis=1)[1:]
    best = int(np.argmin(np.nan_to_num(errors, nan=np.inf)))
    if not errors[best] <= max(_WORST_ERROR, 30 * source.error * source.is_sampled):
        return None
    log_density = _LogDensity(source, warp, fits[0][best + 1], seams)
    return _StandIn(source, log_density, float(errors[best]) + seam_error, seams)


class _StandIn(DensityLaw):
    """A mixture with a density that is quick to integrate.

    Its moments still come from the mixture, and so does a value or two in a far tail. A longer array is a plot or
    a search, to which those tails make no difference.
    """

    def __init__(
        self, source: Mixed, log_density: Callable[[Floats], Floats], error: float, seams: Any = ()
    ) -> None:
        centre, width = source.bulk
        domain = Region.interval(*source.support())
        super().__init__(log_density, domain, seams, centre + width * _PROBES, error=1e-8)
        self.source, self.fit_error = source, error

    @property
    def method(self) -> Method:
        return self.source.method

    @property
    def error(self) -> float:
        return self.source.error + self.fit_error + self._carried

    @cached_property
    def _trusted(self) -> Floats:
        return self.integral.quantile([self._rough_below, 1 - self._rough_below])

    @property
    def _rough_below(self) -> float:
        return _LIGHTEST_TRUSTED if self.fit_error else _LIGHTEST_FITTED

    def _is_far(self, x: Numbers) -> Any:
        return ((x < self._trusted[0]) | (x > self._trusted[1])) & (np.size(x) <= 2)

    def _logpdf(self, x: Numbers) -> Numbers:
        return patch(super()._logpdf(x), self._is_far(x), self.source.logpdf, x)

    def _log_tails(self, x: Numbers) -> Pair:
        return self.source._log_tails(x) if np.any(self._is_far(x)) else super()._log_tails(x)

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed) -> Numbers:
        return log_between(self, low, high, closed)

    def _mean(self) -> Numbers:
        return self.source._mean()

    def _var(self) -> Numbers:
        return self.source._var()


def _between_tails(v: Floats, weights: Floats, tail: float) -> Floats:
    """The range of u that leaves this much in each tail."""
    low, high = np.searchsorted(np.cumsum(weights), tail), np.searchsorted(np.cumsum(weights[::-1]), tail)
    ends: Floats = _SQUASH * np.arctanh(np.clip(v[[low, -1 - high]], -1 + 1e-9, 1 - 1e-9))
    return ends


def _series(at_nodes: Any, ends: Floats) -> Chebyshev:
    return Chebyshev(chebyshev.chebinterpolate(lambda _: at_nodes, len(at_nodes) - 1), ends)
