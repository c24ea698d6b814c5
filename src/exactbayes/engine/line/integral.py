"""Adaptive integration of a positive function of one variable, given and answered in logs."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import WORST_ERROR, Divergent, Unresolved, at_the_edge, cancels, undefined
from exactbayes.engine.integrand import Known
from exactbayes.engine.line.cumulative import Cumulative
from exactbayes.engine.line.layout import Cover, cover, cover_by, cover_ranges, runs_of, sampled_gaps
from exactbayes.engine.line.panels import WEIGHTS, log_sum_by_row, reweighted, roughness
from exactbayes.engine.line.scan import LogFunction, Scan, horizon, log_mass_bounds, scan, values_of
from exactbayes.errors import Error
from exactbayes.numerics.roots import EPSILON, solve_increasing

# A log below this has too few digits left after it cancels.
_LOST_IN_ROUNDING = -1e11


@np.errstate(all="ignore")
def log_integral(
    log_f: LogFunction,
    low: float = -np.inf,
    high: float = np.inf,
    breaks: ArrayLike = (),
    hints: ArrayLike = (),
    *,
    rtol: float = 1e-11,
    known: "Known[Integral] | None" = None,
) -> "Integral":
    """The integral of `exp(log_f(x))` from `low` to `high`.

    `log_f` takes a flat array, which never holds a limit or a break but may hold numbers up to 1e±300.
    `breaks` are known kinks, jumps and singular points, and `hints` are places near which mass may lie. Both
    are found unaided as a rule, but a narrow support or spike that leaves no trace around it needs one.
    The panels of a `known` integral are reweighted, and kept if the scan finds nothing that they miss.

    Raises `Divergent` if the integral is infinite and `Unresolved` if it cannot be trusted.
    """
    low, high = float(low), float(high)
    if not low < high:
        raise Error(f"A range of integration must run upwards, not from {low:g} to {high:g}.")
    if known is None:
        return Integral(log_f, low, high, scan(log_f, low, high, breaks, hints), rtol)
    panels = reweighted(known.integral._cover.panels, partial(values_of, known.log_ratio))
    found = scan(log_f, low, high, breaks, np.append(hints, runs_of(panels)))
    return Integral(log_f, low, high, found, rtol, cover_by(panels, found, rtol))


class Integral:
    """An integral, with the panels that also give its parts, quantiles and weighted means.

    `log_value` is its log and `error` bounds the error of that. Parts are right to `part_error` of themselves.
    It pickles if `log_f` does.
    """

    def __init__(
        self,
        log_f: LogFunction,
        low: float,
        high: float,
        found: Scan,
        rtol: float,
        given: Cover | None = None,
    ) -> None:
        self.log_f, self.low, self.high, self.scan, self.rtol = log_f, low, high, found, rtol
        self._cover = given or cover(log_f, found, found.x, found.logs, np.zeros(found.x.size, np.intp), rtol)
        ends = np.array([(end.log_mass, end.log_mass + np.log(end.error)) for end in found.ends]).reshape(
            -1, 2
        )
        panels = self._cover.panels
        self.log_value = float(np.logaddexp.reduce(np.concatenate([panels.log_mass, ends[:, 0]])))
        errors = np.concatenate([panels.log_error, self._cover.skipped_log_mass, ends[:, 1]])
        self.error = float(np.exp(errors - self.log_value).sum()) if self.log_value > -np.inf else 0.0
        self.part_error = max(2 * self.error, 500 * rtol)
        if not self.error <= self._worst_error(self.log_value):
            places = np.concatenate([panels.low, self._cover.skipped_at, [end.end for end in found.ends]])
            raise _unresolved(self.error, places[errors.argmax()])

    def _worst_error(self, log_value: Any) -> Any:
        return max(WORST_ERROR, 1e3 * self.rtol) + 256 * EPSILON * np.abs(log_value)

    @cached_property
    def support(self) -> tuple[float, float]:
        """The limits, drawn in to the walls beyond which the integrand is zero."""
        x, walls = self.scan.x, np.isin(self.scan.x, self.scan.singular)
        live = np.flatnonzero(self.scan.logs > -np.inf)
        if not live.size:
            return self.low, self.high
        first, last = max(live[0] - 1, 0), min(live[-1] + 1, x.size - 1)
        low = x[first : live[0] + 1][walls[first : live[0] + 1]]
        high = x[live[-1] : last + 1][walls[live[-1] : last + 1]]
        return float(low.max(initial=self.low)), float(high.min(initial=self.high))

    @property
    def found_breaks(self) -> Floats:
        """The cliffs, jumps and singular points that the scan met inside the support."""
        (low, high), singular = self.support, self.scan.singular
        singular_zero = any(end.end == 0 and abs(end.rate - 1) > 1e-6 for end in self.scan.ends)
        inner: Floats = singular[(singular > low) & (singular < high) & ((singular != 0) | singular_zero)]
        return inner

    @cached_property
    def _cumulative(self) -> Cumulative:
        return Cumulative(self._cover, self.scan.ends, self.log_value)

    @np.errstate(all="ignore")
    def weighted_nodes(self) -> tuple[Floats, Floats]:
        """Sorted points, and weights that sum to one, for the mean of a smooth and slowly growing function."""
        panels, ends = self._cover.panels, self.scan.ends
        weights = panels.heights * WEIGHTS * np.exp(panels.log_size - self.log_value)[:, None]
        x = np.append(panels.nodes, [end.horizon for end in ends])
        weights = np.append(weights, [np.exp(end.log_mass - self.log_value) for end in ends])
        order = np.argsort(x)
        order = order[weights[order] > 1e-30]
        return x[order], weights[order]

    @np.errstate(all="ignore")
    def log_share(self, low: ArrayLike, high: ArrayLike) -> Floats:
        """The log of the share of the integral in each range, right however far out in a tail."""
        low, high = np.broadcast_arrays(np.asarray(low, dtype=float), np.asarray(high, dtype=float))
        logs = np.where(np.isnan(low) | np.isnan(high), np.nan, -np.inf)
        some = np.maximum(low, self.low) < np.minimum(high, self.high)
        if self.log_value > -np.inf and some.any():
            low, high = low[some], high[some]
            low, high = np.where(low <= self.low, -np.inf, low), np.where(high >= self.high, np.inf, high)
            share, error = self._cumulative.between(low, high)
            found = np.log(share)
            doubtful = np.flatnonzero(~(error < self.part_error * share))
            for start in range(0, doubtful.size, 1024):
                rows = doubtful[start : start + 1024]
                found[rows] = self._log_parts(low[rows], high[rows]) - self.log_value
            logs[some] = np.minimum(found, 0)
        return logs

    def log_between(self, low: ArrayLike, high: ArrayLike) -> Floats:
        """The log of the integral over each range."""
        return self.log_share(low, high) + self.log_value

    @np.errstate(all="ignore")
    def log_share_hidden(self, low: ArrayLike, high: ArrayLike) -> Floats:
        """A bound on the log share of each range that lies where the integrand overflows or underflows."""
        (first, log_below), (last, log_above) = self._horizons
        below = np.where(np.less(low, first) & np.greater(high, self.low), log_below, -np.inf)
        above = np.where(np.greater(high, last) & np.less(low, self.high), log_above, -np.inf)
        return np.asarray(np.maximum(below, above) - self.log_value)

    @cached_property
    def _horizons(self) -> list[tuple[float, float]]:
        return [horizon(self.log_f, self.scan, side) for side in (0, 1)]

    def _log_parts(self, low: Floats, high: Floats) -> Floats:
        parts: Cover = cover_ranges(self.log_f, self.scan, low, high, 10 * self.rtol)
        logs = log_sum_by_row(parts.panels.log_mass, parts.panels.row, low.size)
        for end in self.scan.ends:
            logs = np.logaddexp(logs, end.log_between(low, high))
        errors = np.exp(log_sum_by_row(parts.panels.log_error, parts.panels.row, low.size) - logs)
        # A range only a few floats wide is known no better than its limits are.
        limits = np.abs(np.array([low, high]))
        grain = 1e3 * np.spacing(np.where(limits < np.inf, limits, 0).max(axis=0))
        blur = np.exp(log_sum_by_row(parts.panels.log_scale, parts.panels.row, low.size) - logs) * grain
        failed = np.flatnonzero(np.log1p(errors) > self._worst_error(logs) + blur)
        if failed.size:
            raise _unresolved(errors[failed[0]], max(low[failed[0]], high[failed[0]], key=np.isfinite))
        return logs

    @np.errstate(all="ignore")
    def quantile(self, share: ArrayLike, *, upper: bool = False, atol: float = 0.0) -> Floats:
        """The point with this share of the integral below it, or above it, for shares strictly inside (0, 1).

        An absolute error `atol` in the share is allowed, which spares random draws the slow work in the tails.
        """
        near, far = np.log(share), np.log1p(np.negative(share))
        return self.point_with_tails(far, near, atol) if upper else self.point_with_tails(near, far, atol)

    @np.errstate(all="ignore")
    def point_with_tails(self, log_below: ArrayLike, log_above: ArrayLike, atol: float = 0.0) -> Floats:
        """The quantile, from the logs of the shares on both sides of it. The smaller is the one that counts."""
        below, above = np.broadcast_arrays(log_below, log_above)
        x = np.full(below.shape, np.nan)
        for upper, logs, which in ((False, below, below <= above), (True, above, above < below)):
            if which.any():
                blocks = np.array_split(logs[which], 1 + np.count_nonzero(which) // 8192)
                x[which] = np.concatenate([self._tail_point(block, upper, atol) for block in blocks])
        return x

    def _tail_point(self, log_share: Floats, upper: bool, atol: float) -> Floats:
        share = np.exp(log_share)
        x, error = self._cumulative.invert(share, upper=upper)
        doubtful = ~(error < self.part_error * share + atol)
        if not doubtful.any():
            return x

        def excess(points: Floats, goal: Floats) -> Floats:
            gap = goal - self.log_share(points, np.inf) if upper else self.log_share(-np.inf, points) - goal
            return np.where(np.abs(gap) < self.part_error / 100, 0, gap)

        start, goal = x[doubtful], log_share[doubtful]
        step = np.exp(np.log(error[doubtful]) + self.log_value - values_of(self.log_f, start))
        step = np.fmin(step, np.abs(start - self.scan.x[self.scan.logs.argmax()]))
        x[doubtful] = solve_increasing(excess, start, step, self.low, self.high, args=(goal,))
        return x

    @np.errstate(all="ignore")
    def expect(self, g: Callable[[Floats], Any], breaks: ArrayLike = ()) -> float:
        """The weighted mean of `g`: ±inf if it diverges, and NaN if it does so in both directions."""
        quick = self.expect_on_panels(g)
        if quick is not None:
            return quick
        above = self.log_expect(lambda x: np.log(np.maximum(g(x), 0.0)), breaks)
        below = self.log_expect(lambda x: np.log(np.maximum(-np.asarray(g(x), dtype=float), 0.0)), breaks)
        return float(np.exp(above) - np.exp(below))

    @np.errstate(all="ignore")
    def log_expect(self, log_g: LogFunction, breaks: ArrayLike = ()) -> float:
        """The log of the weighted mean of `exp(log_g)`, integrated afresh; inf if it diverges."""
        # A scan would take a place with no value for one with no mass.
        nodes, weights = self.weighted_nodes()
        logs = values_of(log_g, nodes)
        if weights @ np.isnan(logs) > self.part_error or weights @ (logs == np.inf) > 0.5:
            raise undefined()

        # By the log density, the mass for each factor of x, wherever the two cancel.
        cancelled = {0.0: -np.inf}

        def log_product(x: Floats) -> Floats:
            logs = values_of(self.log_f, x) - self.log_value
            total = np.where(logs == -np.inf, logs, logs + values_of(log_g, x))
            is_lost = cancels(logs, total) & (logs < _LOST_IN_ROUNDING)
            seen = cancels(logs, total) & ~is_lost & (logs < _LOST_IN_ROUNDING / 1e3)
            cancelled.update(zip(logs[seen], (total + np.log(np.abs(x)))[seen], strict=True))
            return np.where(is_lost, -np.inf, total)

        walls = np.append(self.scan.walls, breaks)
        hints = np.append(self.scan.peaks, self._cover.panels.low[:: 1 + self._cover.panels.low.size // 64])
        try:
            weighted = log_integral(log_product, self.low, self.high, walls, hints, rtol=self.rtol)
        except Divergent:
            return np.inf
        if (last := cancelled[min(cancelled)]) > weighted.log_value + np.log(self.rtol):
            if last > max(cancelled.values()) - 1e-3:
                return np.inf
            raise at_the_edge()
        return weighted.log_value

    @np.errstate(all="ignore")
    def expect_on_panels(self, g: Callable[[Floats], Any]) -> float | None:
        """The mean from the nodes at hand, if `g` is smooth on them and leaves the rest negligible."""
        panels, found = self._cover.panels, self.scan
        values = values_of(g, panels.nodes) * panels.heights
        sizes = np.exp(panels.log_size - self.log_value)
        magnitude = sizes @ np.abs(values) @ WEIGHTS
        error = sizes @ roughness(values)
        live = found.logs > -np.inf
        logs = np.full(live.shape, -np.inf)
        # Where g overflows or has no value, the integrand has to be far too small for it to matter.
        logs[live] = found.logs[live] + np.fmin(np.log(np.abs(values_of(g, found.x[live]))), 1e4)
        bounds = log_mass_bounds(found.x, logs, found.poles)[0] - self.log_value
        bounds[~sampled_gaps(found, found.x)] = -np.inf
        error += np.exp(bounds[np.searchsorted(found.x, self._cover.skipped_at)]).sum()
        for end in found.ends:
            at = np.searchsorted(found.x, end.horizon)
            error += 1e9 * np.exp(end.log_mass + logs[at] - found.logs[at] - self.log_value)
        if error <= self.part_error / 2 * magnitude and 0 < magnitude < np.inf:
            return float(sizes @ values @ WEIGHTS)
        return None


def _unresolved(error: float, place: float) -> Unresolved:
    cause = "dies out too slowly" if np.isinf(place) else "is too rough, or lost to rounding,"
    return Unresolved(
        f"The integral cannot be trusted (relative error {error:.0e}): the integrand {cause} near {place:g}. "
        "Centre or rescale the variable, or narrow its range."
    )
