"""The law of one variable, or of a linear combination, in each of many data sets that were integrated at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.axis import Axis
from exactbayes.engine.batch.marginals import Marginals
from exactbayes.engine.joint.counts import LIGHTEST_COUNTED
from exactbayes.laws.far_tails import is_curve
from exactbayes.laws.law import Law, Pair
from exactbayes.numerics.inverse_tails import normal_quantile
from exactbayes.numerics.logs import Numbers
from exactbayes.numerics.roots import LARGEST, solve_increasing
from exactbayes.progress import with_progress
from exactbayes.results import Method

# Several times the error of a probability from a few hundred draws.
_MOST_STEP = 0.06


class MarginalBatch(Law):
    """Each value comes from the `table`, or where that does not hold it from `alone(k)`, the law in that data set."""

    _batched = ("sets",)

    def __init__(self, table: Marginals, axis: Axis, alone: Callable[[int], Law], method: Method) -> None:
        self.table, self.axis, self.alone, self._method = table, axis, alone, method
        self.sets: Indices = np.arange(table.floors.size)

    @property
    def method(self) -> Method:
        return self._method

    @property
    def _own_error(self) -> Any:
        errors = self.table.error + 0 * self.table.floors[self.sets]
        return self._completed(errors, lambda law: law.error)

    @property
    def _rough_below(self) -> float:
        """Past the floors the answers are those of single fits, which spare their far tails on a long array."""
        return float(np.fmin(np.exp(self.table.floors[self.sets].max(initial=-np.inf)), LIGHTEST_COUNTED))

    def _bounds(self) -> Pair:
        return np.float64(self.axis.low), np.float64(self.axis.high)

    @with_progress
    def _completed(self, found: Floats, ask: Callable[..., Any], *arguments: Numbers) -> Numbers:
        """With each NaN replaced by the answer of its own data set. `found` may have one more axis in front."""
        found, (sets, *spread) = np.array(found), np.broadcast_arrays(self.sets, *arguments)
        is_missing: Any = np.isnan(found).reshape(-1, *sets.shape).any(axis=0)
        for each in spread:
            is_missing &= ~np.isnan(each)
        for k in np.unique(sets[is_missing]):
            own = is_missing & (sets == k)
            found[..., own] = ask(self.alone(int(k)), *(each[own] for each in spread))
        return found[()]

    def _below(self, places: Floats) -> Floats:
        """The probability below some places, or NaN where the table does not hold it."""
        below, floors = self.table.below(self.sets, places), np.exp(self.table.floors[self.sets])
        # A curve needs its far tails only in absolute terms. Many points do not make one, as a batch has many.
        tails = 1.0 if is_curve(0.0) else np.minimum(below, 1 - below)
        return np.where(tails >= floors, below, np.nan)

    def _log_tails(self, x: Numbers) -> Pair:
        below = self._below(self.table.place(self.sets, self.axis.free(x)))
        below = np.where(x <= self.axis.low, 0.0, np.where(x >= self.axis.high, 1.0, below))
        lower, upper = self._completed(
            np.array([np.log(below), np.log1p(-below)]), lambda law, x: law._log_tails(x), x
        )
        return lower, upper

    def _logpdf(self, x: Numbers) -> Numbers:
        places = self.table.place(self.sets, z := self.axis.free(x))
        logs = self.table.log_density(self.sets, places) - self.table.free(self.sets, places)[1]
        logs = np.where(np.isnan(self._below(places)), np.nan, logs - self.axis.log_slope(z))
        logs = np.where((x < self.axis.low) | (x > self.axis.high) | np.isinf(x), -np.inf, logs)
        return self._completed(logs, lambda law, x: law._logpdf(x), x)

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        table, (sets, lower, upper) = self.table, np.broadcast_arrays(self.sets, lower, upper)
        is_held, x = np.minimum(lower, upper) >= table.floors[sets], np.full(sets.shape, np.nan)
        own, goals = sets[is_held], np.exp(lower[is_held])
        start = normal_quantile(lower[is_held], upper[is_held]) / table.score
        places = solve_increasing(
            lambda at, own, goals: table.below(own, at) - goals,
            start,
            0.02,
            -1,
            1,
            args=(own, goals),
            atol=1e-12,
        )
        x[is_held] = self.axis.value(table.free(own, places)[0])
        return self._completed(x, lambda law, *tails: law._quantile(*tails), lower, upper)

    def _cheap_log_odds(self) -> tuple[float, float]:
        floor = float(np.nanmax(self.table.floors[self.sets], initial=-20.0)) + 0.1
        return floor, -floor

    def _on_nodes(
        self, f: Callable[[Floats], Any], log_size: Callable[[Floats], Any] | None = None
    ) -> Floats:
        """The mean of f by the table, or NaN. Far out, `log_size` still tells its size where f overflows."""
        table, sets = self.table, np.asarray(self.sets)
        (z, density), (far, logs) = table.nodes(sets), (each[sets] for each in table.far)
        far = self.axis.value(far)
        logs = logs + (
            log_size(far) if log_size else np.log(np.minimum(np.abs(f(far), dtype=float), LARGEST))
        )
        return np.asarray(table.mean(f(self.axis.value(z)) * density, logs) + 0 * table.floors[sets])

    def _mean(self) -> Numbers:
        # About the mode, the error is a share of the spread however far that is from zero.
        centre = self.axis.value(self.table.centres[self.sets, None])
        return self._completed(centre[..., 0] + self._on_nodes(lambda x: x - centre), lambda law: law._mean())

    def _var(self) -> Numbers:
        mean = np.asarray(self._mean())[..., None]
        return self._completed(self._on_nodes(lambda x: (x - mean) ** 2), lambda law: law._var())

    def _moment(self, order: float) -> Numbers:
        if order < 0:
            return super()._moment(order)
        return self._completed(self._on_nodes(lambda x: x**order), lambda law: law._moment(order))

    def _expect(self, f: Callable[[Any], Any]) -> Numbers:
        return self._completed(self._on_nodes(f), lambda law: law._expect(f))

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        level = log_f(self.axis.value(self.table.centres[self.sets]))
        found = level + np.log(self._on_nodes(lambda x: np.exp(log_f(x) - level), lambda x: log_f(x) - level))
        return self._completed(
            np.where(np.isfinite(found), found, np.nan), lambda law: law._log_expect(log_f)
        )


class WeightedBatch(Law):
    """Weighted draws, a row for each data set. Its moments and quantiles serve only to screen margins."""

    _batched = ("sets",)

    def __init__(self, values: Floats, weights: Floats) -> None:
        self.values, self.weights, self.sets = values, weights, np.arange(len(values))

    def _mean(self) -> Numbers:
        return np.vecdot(self.weights, self.values)

    def _var(self) -> Numbers:
        return np.vecdot(self.weights, (self.values - np.reshape(self._mean(), (-1, 1))) ** 2)

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        """NaN near a jump of the quantiles, where a slight error in the weights makes a large one."""
        order, level = self.values.argsort(axis=1), np.exp(lower)
        below = np.take_along_axis(self.weights, order, axis=1).cumsum(axis=1)
        step = np.minimum(np.exp(np.minimum(lower, upper)) / 3, _MOST_STEP)
        before, found, after = (
            self.values[self.sets, order[self.sets, (below[:, :-1] < each[..., None]).sum(axis=1)]]
            for each in (level - step, level, level + step)
        )
        is_at_atom, gap = (before == found) | (found == after), after - before
        return np.where(gap > np.where(is_at_atom, 0, np.sqrt(self._var())), np.nan, found + 0 * below[:, -1])
