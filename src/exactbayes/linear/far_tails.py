"""A posterior's far tails, where the models and the g's that matter are not those that matter to its bulk.

The bulk is one mixture of t laws. Beyond it, each value gets integrals of its own, over every model that can count.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exactbayes.arrays import Floats, plain
from exactbayes.errors import Error
from exactbayes.laws import Law, Mixture, Region, StudentT, inputs
from exactbayes.laws.law import Closed, Pair
from exactbayes.laws.near_ends import Quantity
from exactbayes.numerics.logs import Numbers, log1mexp, log_sum_exp, quiet

LEAST_IN_BULK = 0.004
_EDGE = np.log(LEAST_IN_BULK)
_MOST_STEPS = 12
_FARTHEST = 1e150
# How much sharper than the averaged posterior any one model's is taken to be.
_SHARPEST = 1e4


class ByModel(Protocol):
    """One estimate's posterior in each model.

    Attributes:
        log_weights: The models' log probabilities.
        most_values: How many values may be asked for at once.
    """

    log_weights: Floats
    most_values: int

    def blocks(
        self, order: NDArray[np.intp], quantity: Quantity, x: float
    ) -> Iterator[tuple[int, float, float]]:
        """For the next few models in order, until the work runs out: their count, log share and its error."""


def log_t(quantity: Quantity, x: float, df: float, loc: Floats, scale: Floats) -> Floats:
    law = StudentT(df, loc, scale)
    return np.asarray({"lower": law.logcdf, "upper": law.logsf, "density": law.logpdf}[quantity](x))


class Estimate(Mixture):
    """The posterior of a coefficient, a prediction or a mean.

    Attributes:
        bulk: The same law, quick at any number of values but held to `error` only over its middle 99%.
    """

    def __init__(self, bulk: Law, by_model: ByModel) -> None:
        super().__init__([0.0], [bulk])
        self.bulk, self._by_model = bulk, by_model

    @property
    def representation(self) -> str | None:
        return self.bulk.representation

    def logcdf(self, x: ArrayLike) -> Any:
        return self._mended("lower", x, self.bulk.logcdf(x))

    def logsf(self, x: ArrayLike) -> Any:
        return self._mended("upper", x, self.bulk.logsf(x))

    def logpdf(self, x: ArrayLike) -> Any:
        return self._mended("density", x, self.bulk.logpdf(x))

    @quiet
    def log_between(self, low: ArrayLike, high: ArrayLike, closed: Closed = (False, True)) -> Any:
        logs = np.array(self.bulk.log_between(low, high, closed))
        start, end = np.broadcast_arrays(*inputs.ends(low, high, self))
        wide = start < end
        start = _just_below(start) if closed[0] else start
        end = end if closed[1] else _just_below(end)
        for quick, tail, inner, outer in (
            (self.bulk.logcdf, self.logcdf, end, start),
            (self.bulk.logsf, self.logsf, start, end),
        ):
            if (far := wide & (quick(inner) < _EDGE)).any():
                whole, beyond = tail(inner[far]), tail(outer[far])
                if (beyond - whole > np.log(0.5)).any():
                    raise Error(
                        "That interval is too narrow so far out in this posterior. Ask for pdf there."
                    )
                logs[far] = whole + log1mexp(beyond - whole)
        return plain(logs)

    def log_prob(self, region: Region) -> Any:
        pieces = (
            self.log_between(each.low, each.high, (each.closed_low, each.closed_high))
            for each in region.intervals
        )
        return min(float(np.logaddexp.reduce([-np.inf, *pieces])), 0.0)

    def hdi(self, confidence: ArrayLike = 0.95) -> Pair:
        self._require_bulk(confidence)
        return self.bulk.hdi(confidence)

    def hdr(self, confidence: float = 0.95) -> Region:
        self._require_bulk(confidence)
        return self.bulk.hdr(confidence)

    @property
    def _smooth(self) -> Law:
        """The bulk without a slope's atom."""
        return self.bulk.laws[-1] if isinstance(self.bulk, Mixture) else self.bulk

    @cached_property
    def _peak(self) -> float:
        """About the greatest density."""
        return float(self._smooth.pdf(self._smooth.median()))

    def _name(self) -> tuple[str, dict[str, Any]]:
        return self.bulk.family, self.bulk.params

    def _mode(self) -> Numbers:
        return np.float64(self.bulk.mode())

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        x = np.array(self.bulk._quantile(lower, upper))
        lower, upper = np.broadcast_arrays(lower, upper)
        for place in self._affordable(np.minimum(lower, upper) < _EDGE, _MOST_STEPS // 3):
            side: Quantity = "lower" if lower[place] < upper[place] else "upper"
            x[place] = self._far_quantile(side, min(lower[place], upper[place]))
        return x[()]

    def _mended(self, quantity: Quantity, x: ArrayLike, logs: Any) -> Any:
        at, mended = np.asarray(inputs.points(x, self)), np.array(logs)
        tails = np.minimum(self.bulk.logcdf(at), self.bulk.logsf(at)) if quantity == "density" else mended
        for place in self._affordable((tails < _EDGE) & np.isfinite(at)):
            mended[place] = self._far(quantity, float(at[place]))
        return plain(mended)

    def _affordable(self, far: Any, each: int = 1) -> list[tuple[int, ...]]:
        most = max(self._by_model.most_values // each, 2)
        if (count := np.count_nonzero(far)) > most:
            raise Error(
                f"{count:,} of these values are beyond the 99% interval, where each needs integrals of its own; "
                f"the limit is {most:,} at once. Ask for fewer, or draw the curve with plot()."
            )
        return [tuple(place) for place in np.argwhere(far)]

    def _require_bulk(self, confidence: ArrayLike) -> None:
        if np.any(inputs.probabilities(confidence, self) > 1 - LEAST_IN_BULK):
            raise Error(
                f"Past {1 - LEAST_IN_BULK:.1%}, this posterior has equal-tailed intervals only. Use interval."
            )

    @quiet
    def _far(self, quantity: Quantity, x: float) -> float:
        """Add up the models, likeliest first, until those that are left could not count."""
        if abs(x - self.bulk.mean()) / _FARTHEST > 1 / self._peak:
            raise _too_far(f"{x:g}")
        log_weights = self._by_model.log_weights
        order = np.argsort(-log_weights, kind="stable")[: np.count_nonzero(log_weights > -np.inf)]
        left = np.append(np.logaddexp.accumulate(log_weights[order[::-1]])[::-1], -np.inf)
        if quantity == "density":
            left += np.log(_SHARPEST) + np.log(self._peak)
        done, logs, errors = 0, np.empty(0), np.empty(0)
        for count, log, error in self._by_model.blocks(order, quantity, x):
            done, logs, errors = done + count, np.append(logs, log), np.append(errors, error)
            total = float(log_sum_exp(logs))
            if left[done] <= total + np.log(self.error / 10):
                if total == -np.inf or np.exp(logs - total) @ errors <= self.error:
                    return total
                break
        raise _too_far(f"{x:g}")

    def _far_quantile(self, side: Quantity, wanted: float) -> float:
        """The secant method, on the tail that the bulk gives a value against the true one."""
        for atom in self.atoms:
            ends = [self._far(side, at) for at in (np.nextafter(atom, -np.inf), atom)]
            if min(ends) <= wanted <= max(ends):
                return float(atom)
        inverse = self._smooth.ilogcdf if side == "lower" else self._smooth.ilogsf
        guess, slope, before = wanted, 1.0, None
        for _ in range(_MOST_STEPS):
            miss = self._far(side, x := float(inverse(guess))) - wanted
            if abs(miss) <= self.error / 2:
                return x
            if not np.isfinite(miss) or (before and (guess == before[0] or miss == before[1])):
                break
            slope = max((miss - before[1]) / (guess - before[0]), slope / 100) if before else slope
            before, guess = (guess, miss), min(guess - miss / slope, guess / 20)
        raise _too_far(f"A tail of exp({wanted:.3g})")


def _just_below(x: Floats) -> Floats:
    return np.where(np.isfinite(x), np.nextafter(x, -np.inf), x)


def _too_far(what: str) -> Error:
    return Error(
        f"{what} is too far out in this posterior to work out to its stated error. "
        "Ask nearer the middle, or within one model, with model=."
    )
