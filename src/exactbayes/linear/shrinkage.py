"""The posterior of a regression's coefficients in each of its models.

Given the model and the shrinkage s = g/(1 + g), the slopes are Student's t on n - 1 degrees of freedom about
s times their least-squares values, with scale matrix s (1 - s R²) (X'X)⁻¹ SST/(n - 1).
"""

from collections.abc import Iterator

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.rule import Rule
from exactbayes.linear.models import Models, NormalGivenG
from exactbayes.linear.subsets import Factorisation
from exactbayes.numerics.logs import log_sum_exp
from exactbayes.procedures import lattice

_MOST_ENTRIES, _ENTRIES_AT_ONCE = 1 << 22, 1 << 18
# The lattice's own step gives 1e-13, and one that is so much longer gives this.
_FINEST, _LONGER = 1e-9, 1.3
# The nodes that are left out hold about this share of the tolerance, so that it is kept in the tails too.
_LEFT_OUT = 1e-3
_FURTHER = (0.0, 15.0, 45.0)


class RegressionModels(Models):
    """The effects are the slopes of the standardised predictors, which are the columns of `includes`."""

    at_once, most_in_tails = 2048, 1 << 16

    def __init__(self, data: Factorisation, includes: Flags, unexplained: Floats, scale: float) -> None:
        self._data, self._includes, self._unexplained, self._scale = data, includes, unexplained, scale
        self.df, self.centre, self.unit = data.n - 1, data.mean[-1], data.spread[-1]
        self.width = 1 + includes.shape[1]
        self.most_averaged = _MOST_ENTRIES // max(includes.shape[1], 16) ** 2

    def having(self, effects: Flags) -> Flags:
        return np.asarray(self._includes[:, effects].any(axis=1))

    def rule(self, places: Indices, shares: Floats, tolerance: float) -> Rule:
        tolerance = max(tolerance / 10, _FINEST)
        nodes, log_weights, unseen = [], [], 0.0
        for start in range(0, len(places), self.at_once):
            block = slice(start, start + self.at_once)
            points, logs = self._lattice(places[block], tolerance)
            logs += np.log(shares[block, None])
            kept = logs > np.log(_LEFT_OUT * tolerance / len(places))
            nodes.append(points[kept])
            log_weights.append(logs[kept])
            unseen += np.exp(logs[~kept]).sum()
        logs, error = np.concatenate(log_weights), tolerance + self._data.n * self._data.rounding
        unseen += np.exp(-lattice.DEPTH)
        return Rule(0.0, error, np.vstack(nodes), logs - log_sum_exp(logs), unseen=unseen)

    def log_means(self, places: Indices, log_f: PointFunction) -> tuple[Floats, Floats]:
        # The function may favour a far larger g, as leaving out a wild row does.
        for further in _FURTHER:
            points, logs = self._lattice(places, _FINEST, further)
            logs += log_f(points.reshape(-1, 2)).reshape(logs.shape)
            totals = log_sum_exp(logs, axis=1)
            if not ((at_end := np.exp(np.fmax(logs[:, 0] - totals, -np.inf))) > _FINEST).any():
                break
        return totals, np.where(at_end > _FINEST, at_end, 0.0)

    def conditionals(self, nodes: Floats, rows: Floats) -> Iterator[tuple[Indices, NormalGivenG]]:
        places = nodes[:, 0].astype(np.intp)
        sizes = self._includes.sum(axis=1)[places]
        for size in np.flatnonzero(np.bincount(sizes)).tolist():
            alike = np.flatnonzero(sizes == size)
            step = max(_ENTRIES_AT_ONCE // ((size + 1) * max(len(rows), rows.shape[1])), 1)
            for index in np.split(alike, range(step, len(alike), step)):
                distinct, model = np.unique(places[index], return_inverse=True)
                fitted, roots = self._least_squares(distinct, size, rows[:, 1:])
                odds = np.exp(-nodes[index, 1])
                shrinkage = 1 / (1 + odds)
                root = np.empty((len(index), len(rows), size + 1))
                root[..., 0] = rows[:, 0] / np.sqrt(self._data.n)
                root[..., 1:] = roots[model] * np.sqrt(shrinkage)[:, None, None]
                variance = (odds + self._unexplained[places[index]]) * shrinkage / self.df
                yield index, NormalGivenG(shrinkage[:, None] * fitted[model], root, variance)

    def _least_squares(self, places: Indices, size: int, rows: Floats) -> tuple[Floats, Floats]:
        """In models of one size, the rows times the least-squares slopes, and times R⁻¹, where X'X = R'R.

        X'X itself would square the condition number, which is large for a polynomial.
        """
        columns = np.nonzero(self._includes[places])[1].reshape(len(places), size)
        chosen = self._data.triangle.T[np.pad(columns, ((0, 0), (0, 1)), constant_values=-1)]
        upper = np.asarray(np.linalg.qr(chosen.mT, mode="r"))
        roots = rows.T[columns].mT @ np.linalg.inv(upper[:, :-1, :-1])
        return (roots @ upper[:, :-1, -1:])[..., 0], roots

    def _lattice(self, places: Indices, tolerance: float, further: float = 0.0) -> tuple[Floats, Floats]:
        """The trapezoid rule in x = log(1/g): a row of nodes for each model, and their log posterior weights."""
        n, sizes = self._data.n, self._includes[places].sum(axis=1, keepdims=True)
        rate, power, unexplained = n * self._scale**2 / 2, (sizes + 1) / 2, self._unexplained[places, None]
        low = np.log(power / (rate + sizes / 2 + n / 2 / unexplained)) - lattice.DEPTH / np.maximum(power, 1)
        step = lattice.step_for(power.max()) * _LONGER * np.sqrt(np.log(_FINEST) / np.log(tolerance))
        x = np.arange(low.min() - 2 - further, np.log(lattice.gamma_ceiling(power.max()) / rate), step)
        w = np.exp(x)
        logs = x / 2 - rate * w - sizes / 2 * np.log1p(1 / w)
        logs -= (n - 1) / 2 * np.log1p((1 / unexplained - 1) * (w / (1 + w)))
        points = np.stack(np.broadcast_arrays(places[:, None], -x), axis=-1)
        return points, logs - log_sum_exp(logs, axis=1, keepdims=True)
