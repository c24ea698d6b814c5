"""The logarithm of a law whose values may underflow or overflow, as half of those of Ga(0.001) do.

Where floats end, a tail of X that is a power of x is a straight line in t = log x, and is followed as one:

    log P(log X beyond t) = log P(log X beyond edge) - rate |t - edge|.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.engine.line.scan import NEGLIGIBLE
from exactbayes.errors import Error
from exactbayes.laws.batch import as_leading, memoised
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.mapped import Mapped
from exactbayes.laws.maps import Log, Logit
from exactbayes.numerics.logs import Numbers, any_of, both_tails, where

# An integral that gives a tail of X needs some room between this log and the last float.
_EDGE = 620.0
_STEP = 150.0
_LAST = 708.0
_LAST_ODDS = (-_LAST, 35.0)
# A lost share above this would show in the bulk of a law by quadrature.
_LOG_FELT = np.log(1e-7)
_SIGNS = (-1.0, 1.0)


class Logarithm(Mapped):
    """The law of `log(X)`, for an X with no atoms."""

    def __init__(self, base: Law) -> None:
        super().__init__(base, Log())
        self._may_hide = True

    @memoised
    def _line(self, side: int) -> Pair:
        """The log tail at the edge, and its rate of fall. That is NaN where the tail is no power."""
        t = _SIGNS[side] * as_leading(_EDGE - _STEP * np.arange(3), len(self.shape))
        try:
            last, middle, first = self.base._log_tails(np.exp(t))[side]
        except Error:
            return np.float64(np.nan), np.float64(np.nan)
        is_straight = abs(first - 2 * middle + last) <= np.max(self.error) * (1 + abs(last) / _EDGE) / 10
        return last, where(is_straight & (middle > last), (middle - last) / _STEP, np.nan)

    def _beyond(self, t: Numbers) -> list[tuple[int, Any, Numbers, Numbers]]:
        """For each side that is passed: which points follow its line, their log tails, and its rate."""
        found = []
        for side, sign in enumerate(_SIGNS):
            if any_of(past := (sign * t > _EDGE) & np.isfinite(t) & np.isinf(self._bounds()[side])):
                log_tail, rate = self._line(side)
                if any_of(past & np.isnan(rate) & (log_tail > -NEGLIGIBLE)):
                    raise Error(
                        f"{self.base} has mass at values that floats cannot hold, so its log is lost there."
                    )
                found.append((side, past & (rate > 0), log_tail - rate * (sign * t - _EDGE), rate))
        return found

    def _logpdf(self, x: Numbers) -> Numbers:
        beyond = self._beyond(x)
        logs = super()._logpdf(_held(x, beyond))
        for _, past, log_tail, rate in beyond:
            logs = where(past, log_tail + np.log(rate), logs)
        return logs

    def _log_tails(self, x: Numbers) -> Pair:
        beyond = self._beyond(x)
        lower, upper = super()._log_tails(_held(x, beyond))
        for side, past, log_tail, _ in beyond:
            far = both_tails(log_tail, side == 0)
            lower, upper = where(past, far[0], lower), where(past, far[1], upper)
        return lower, upper

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        t = super()._invert(lower, upper)
        held = np.clip(t, -_LAST, _LAST)
        for side, past, log_tail, rate in self._beyond(held):
            t = where(past, held + _SIGNS[side] * (log_tail - (lower, upper)[side]) / rate, t)
        return t

    def _log_hidden(self, low: Numbers, high: Numbers) -> Numbers:
        hidden = super()._log_hidden(low, high)
        for side, (sign, inner) in enumerate(zip(_SIGNS, (high, low), strict=True)):
            # Up to the last normal float, the tails of X itself serve.
            if any_of(past := (sign * inner > _LAST) & np.isfinite(inner) & np.isinf(self._bounds()[side])):
                log_tail, rate = self._line(side)
                hidden = where(past, where(rate > 0, -np.inf, np.fmax(log_tail, -np.inf)), hidden)
        return hidden

    @cached_property
    def _outruns_floats(self) -> bool:
        open_sides = (side for side in (0, 1) if any_of(np.isinf(self._bounds()[side])))
        return any(any_of(self._line(side)[0] > -2 * NEGLIGIBLE) for side in open_sides)

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        t = super()._draw(size, rng)
        for side, past, _, rate in self._beyond(np.clip(t, -_LAST, _LAST)):
            t = where(past, _SIGNS[side] * (_EDGE + rng.standard_exponential(size) / rate), t)
        return t

    def _expect(self, f: Callable[[Any], Any]) -> Numbers:
        return Law._expect(self, f) if self._outruns_floats else super()._expect(f)

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        return Law._log_expect(self, log_f) if self._outruns_floats else super()._log_expect(log_f)


class LogOdds(Mapped):
    """The law of `logit(X)`, for an X with no atoms. Values of X that round to 0 or 1 cannot be told apart."""

    def __init__(self, base: Law) -> None:
        super().__init__(base, Logit())
        self._may_hide = True

    @cached_property
    def _log_rounded(self) -> Pair:
        """The log probabilities of those values."""
        ends = self.function.inverse(np.array(_LAST_ODDS))
        return self.base._log_tails(ends[0])[0], self.base._log_tails(ends[1])[1]

    def _log_hidden(self, low: Numbers, high: Numbers) -> Numbers:
        if not any_of((high < _LAST_ODDS[0]) | (low > _LAST_ODDS[1])):
            return super()._log_hidden(low, high)
        below, above = self._log_rounded
        return where(high < _LAST_ODDS[0], below, where(low > _LAST_ODDS[1], above, -np.inf))

    def _preimage(self, y: Numbers) -> Numbers:
        for side, past in enumerate((y < _LAST_ODDS[0], y > _LAST_ODDS[1])):
            if any_of(past & np.isfinite(y)) and any_of(self._log_rounded[side] > _LOG_FELT):
                raise Error(
                    f"{self.base} has mass at values that round to {side}, so its logit is lost there."
                )
        return super()._preimage(y)


def _held(t: Numbers, beyond: list[tuple[int, Any, Numbers, Numbers]]) -> Numbers:
    """The points, with those that follow a line moved to where they cost nothing."""
    for side, past, _, _ in beyond:
        t = where(past, _SIGNS[side] * np.inf, t)
    return t
