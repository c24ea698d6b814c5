"""The distribution of a function of a sampled rule's points, from their weights."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.accuracy import STANDARD_ERROR, TAIL_STANDARD_ERROR, Unresolved
from exactbayes.engine.joint.quantiles import linear_weights
from exactbayes.engine.rule import Rule
from exactbayes.numerics.roots import solve_increasing

WINDOW = 0.12
"""Half the width over which points are counted for a density."""
LIGHTEST_COUNTED = 0.02
_SURE_TAIL = 1.6 * TAIL_STANDARD_ERROR
HEAVIEST_COUNTED = 2 * LIGHTEST_COUNTED * _SURE_TAIL
"""No table is sure if one point weighs more."""
_LEVELS = special.ndtr(np.linspace(-1, 1, 17) * special.ndtri(1 - LIGHTEST_COUNTED))
_LEAST_BEYOND = 100
_BIN, _BANDWIDTH, _WIDER = 0.08, 1.1, 1.5
_CENTRES: Floats = _BIN * np.arange(-80.0, 81)
_CENTRES_IN_T, _NORMAL_MASSES = (
    np.arcsinh(_CENTRES),
    np.diff(special.ndtr(_CENTRES[1:] - _BIN / 2), prepend=0, append=1),
)
_KNOT_STEP = 0.2
_KNOTS = np.array([-1.0, 0, 1, 2])
_TO_CUBIC = np.linalg.inv(np.vander(_KNOTS, increasing=True)).T


def shares_below(rule: Rule, x: Floats, levels: Floats, like: Floats) -> tuple[Floats, Floats]:
    """The probability that x is at most each of some rising levels, and its standard error. `like` is its control."""
    count, runs = x.size, len(rule.runs)
    run = np.arange(count) // (count // runs) * (levels.size + 1)

    def running(bins: Indices, weights: Floats | None) -> Floats:
        sums = np.bincount(run + bins, weights, runs * (levels.size + 1))
        return np.asarray(sums.reshape(runs, -1).cumsum(axis=1)[:, :-1].T)

    bins = _bins(levels, x)
    parts = running(bins, rule.weights)
    shares = parts.sum(axis=1)
    deviations = parts - shares[:, None] * rule.run_weights
    counted = np.clip(running(bins, None).sum(axis=1), 0.5, count - 0.5) / count
    alike = _bins(special.ndtri(counted), like)
    misses = running(alike, None) / count - counted[:, None] / runs
    both = running(np.maximum(bins, alike), rule.weights) - shares[:, None] * running(alike, rule.weights)
    misses *= (both.sum(axis=1) / (counted * (1 - counted)))[:, None]
    plain, controlled = (
        rule.spread(deviations),
        rule.spread(deviations - misses + misses.mean(axis=1)[:, None]),
    )
    # The choice between the two is itself noisy, so the control must earn its place.
    if np.sum((controlled / plain) ** 2) < 0.6 * levels.size:
        return np.clip(shares - misses.sum(axis=1), 0, 1), np.maximum(controlled, rule.weights.max())
    return shares, np.maximum(plain, rule.weights.max())


def _bins(levels: Floats, x: Floats) -> Indices:
    """As `np.searchsorted`, which is several times slower among so few levels."""
    return levels.size - np.asarray((x <= levels[:, None]).sum(axis=0, dtype=np.uint8), np.intp)


def _kernel(z: Floats) -> Floats:
    """A smooth step whose blur is of the fourth order."""
    return np.asarray(special.ndtr(z) + z * np.exp(-z * z / 2) / np.sqrt(8 * np.pi))


@lru_cache(maxsize=16)
def _steps(width: float) -> Floats:
    """For each bin, its share below each bin's centre."""
    return _kernel((_CENTRES - _CENTRES[:, None]) / width)


def _smoothed_below(rule: Rule, z: Floats, like: Floats) -> tuple[Floats, Floats]:
    """The same at the bins' centres, for a z whose bulk is 1 wide. Sobol points average a smooth step far better
    than a sharp one. A wider step shows the blur, which counts in the error."""
    count, runs, size = z.size, len(rule.runs), _CENTRES.size
    run, width = np.arange(count) // (count // runs) * size, max(_BANDWIDTH / count ** (1 / 6), 2 * _BIN)

    def binned(x: Floats, weights: Floats | None) -> Floats:
        bins = np.clip((x - _CENTRES[0]) / _BIN + 0.5, 0, size - 1).astype(np.intp)
        return np.asarray(np.bincount(run + bins, weights, runs * size).reshape(runs, size))

    masses, alike = binned(z, rule.weights), binned(like, None) / count - _NORMAL_MASSES / runs
    parts = (masses @ _steps(width)).T
    shares, wider = parts.sum(axis=1), masses.sum(axis=0) @ _steps(_WIDER * width)
    # What the control misses is read off at each share's own normal score.
    reading = linear_weights(special.ndtri(np.clip(shares, 1 / count, 1 - 1 / count)), _CENTRES)
    misses = reading @ (alike @ _steps(width)).T
    wider -= reading @ (alike.sum(axis=0) @ _steps(_WIDER * width))
    deviations = parts - shares[:, None] * rule.run_weights - misses + misses.mean(axis=1)[:, None]
    shares -= misses.sum(axis=1)
    # Beside a kink in the density the blur does not fall as fast as the width's fourth power.
    blur = (wider - shares) / (_WIDER**3 - 1)
    return shares, np.maximum(np.hypot(rule.spread(deviations), blur), rule.weights.max() / 2)


class CountTable:
    """Shares of the points, in a stretched coordinate. `error` is the worst standard error of a tail, as a share of
    it, and `absolute_error` the worst of a probability.

    Past the `ends` too few points lie. There, `log_tail(t, upper)` integrates afresh, and densities and quantiles
    come from its values at knots.
    """

    def __init__(self, rule: Rule, t: Floats, log_tail: Callable[[Floats, Flags], Floats]) -> None:
        order = np.argsort(t)
        self.t, weights = np.clip(t[order], -700, 700), rule.weights[order]
        below = np.maximum.accumulate(np.cumsum(weights) - weights / 2)
        levels = np.interp(_LEVELS, below, self.t)
        like = rule.likeness(t, order)
        shares, errors = shares_below(rule, t, levels, like)
        counted = np.maximum.accumulate(np.cumsum(weights)[np.searchsorted(self.t, levels, "right") - 1])
        below = np.interp(below, [0, *counted, 1], [0, *shares, 1])
        # Neighbours pool their estimates of the error, each of which is rough.
        pooled = np.sqrt(np.convolve(errors**2 / (_LEVELS * (1 - _LEVELS)), np.ones(3) / 3, "valid"))
        errors = np.pad(pooled, 1, "edge") * np.sqrt(_LEVELS * (1 - _LEVELS))
        # The control corrects only at the levels. Between two, the count strays as a Brownian bridge does.
        errors = np.maximum(errors, np.sqrt(np.gradient(_LEVELS) * (weights @ weights) / 6))
        smooth, smooth_errors = _smoothed_below(rule, np.sinh(np.clip(t, -9, 9)), like)
        smooth_errors = np.interp(levels, _CENTRES_IN_T, smooth_errors, np.inf, np.inf)
        is_near = np.abs(np.interp(levels, _CENTRES_IN_T, smooth) - shares) < 4 * errors
        if is_near.all() and np.mean(smooth_errors / errors) < 1:
            first, last = np.searchsorted(_CENTRES_IN_T, levels[[0, -1]]) + np.array([-1, 1])
            knots, smooth, errors = _CENTRES_IN_T[first:last], smooth[first:last], smooth_errors
            (low, high), ends = (
                np.searchsorted(self.t, knots[[0, -1]]),
                np.interp(knots[[0, -1]], self.t, below),
            )
            lower, upper = (
                below[:low] * smooth[0] / ends[0],
                (1 - below[high:]) * (1 - smooth[-1]) / (1 - ends[1]),
            )
            self.t, below = np.r_[self.t[:low], knots, self.t[high:]], np.r_[lower, smooth, 1 - upper]
        self.below = np.maximum.accumulate(below)
        self.above, self.ends = 1 - self.below, np.interp(_LEVELS[[0, -1]], self.below, self.t)
        self.absolute_error = float(errors.max())
        self.error = float((errors / np.minimum(_LEVELS, 1 - _LEVELS)).max())
        self.log_tail, self.knots = log_tail, dict[float, float]()

    @property
    def is_sure(self) -> bool:
        return self.error <= _SURE_TAIL and self.absolute_error <= 2 * STANDARD_ERROR

    def log_tails(self, t: Floats) -> Floats:
        return np.log([np.interp(t, self.t, self.below), np.interp(t, self.t, self.above)])

    def log_density(self, t: Floats, is_rough: bool) -> Floats:
        narrow, wide = (
            np.diff(np.interp([t - reach, t + reach], self.t, self.below), axis=0)[0] / (2 * reach)
            for reach in (WINDOW, 2 * WINDOW)
        )
        # Two windows cancel most of each other's blur.
        logs: Floats = np.log(narrow) * 4 / 3 - np.log(np.maximum(wide, 1e-300)) / 3
        far = (t < self.ends[0]) | (t > self.ends[1])
        if not is_rough:
            tail, slope = self._between_knots(t[far])
            logs[far] = tail + np.log(-slope * np.sign(t[far]))
        return logs

    def invert(self, lower: Floats, upper: Floats) -> Floats:
        from_above = np.interp(-np.exp(upper), -self.above, self.t)
        t = np.where(lower < upper, np.interp(np.exp(lower), self.below, self.t), from_above)
        tail = np.minimum(lower, upper)
        if (far := tail < np.log(LIGHTEST_COUNTED)).any():
            side = np.sign(t[far])
            try:
                t[far] = side * solve_increasing(
                    self._excess, np.abs(t[far]), _KNOT_STEP / 2, 0, 700, args=(side, tail[far]), atol=1e-7
                )
            except Unresolved:
                # A quantile moves with the log of its tail, so a few points beyond it still place it.
                if not np.all((t > self.t[_LEAST_BEYOND]) & (t < self.t[-1 - _LEAST_BEYOND])):
                    raise
        return t

    def _excess(self, distance: Floats, side: Floats, goal: Floats) -> Floats:
        t = side * distance
        tail = self._between_knots(t)[0]
        if (rough := np.isnan(tail)).any():
            tail[rough] = self.log_tail(t[rough], t[rough] > 0)
        return np.where(rough & (np.abs(goal - tail) < self.error), 0, goal - tail)

    def _between_knots(self, t: Floats) -> tuple[Floats, Floats]:
        """The log of the smaller tail and its slope, by a cubic for the log of minus that. NaN where that bends."""
        first, share = np.divmod(t / _KNOT_STEP, 1)
        places = first[..., None] + _KNOTS
        for place in set(places.ravel().tolist()) - self.knots.keys():
            at = np.array([place * _KNOT_STEP])
            self.knots[place] = float(np.log(-self.log_tail(at, at > 0)[0]))
        values = np.reshape([self.knots[place] for place in places.ravel().tolist()], places.shape)
        a, b, c, d = np.moveaxis(values @ _TO_CUBIC, -1, 0)
        tail = -np.exp(a + share * (b + share * (c + share * d)))
        tail = np.where(np.abs(d * tail) < 0.1, tail, np.nan)
        return tail, tail * (b + share * (2 * c + 3 * share * d)) / _KNOT_STEP
