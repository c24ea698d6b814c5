"""The rows of a regression or an analysis of variance, for the checks.

The prior on the effects is the one that all of the rows' predictors set, whichever response is left out.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import LUCK, STANDARD_ERROR, WORST_ERROR, WORST_STANDARD_ERROR
from exactbayes.errors import Error
from exactbayes.inference.checks import leverage
from exactbayes.inference.checks.rows import (
    NoRows,
    Observations,
    Predictions,
    RowModel,
    changed_since,
    row_blocks,
)
from exactbayes.laws import inputs
from exactbayes.linear.averaging import Average
from exactbayes.linear.models import Models
from exactbayes.numerics.logs import LOG_2PI, log_sum_exp, quiet
from exactbayes.results import DataUsed

_CELLS_AT_ONCE = 1 << 17
# Draws that are made together share the work at each node, which grows as the cube of the number of effects.
_EFFECTS_AT_ONCE = 1 << 22
_MOST_RULES = 3
# As a share of the response's own squares: far above rounding, and far below any edit of the data.
_SAME_PRODUCTS = 1e-6
_LEAST_LEFT = (1e-10, 1e-12)


class DesignMatrix(NamedTuple):
    """The response, and what weighs the intercept and the effects of `models` in each row's mean."""

    y: Floats
    rows: Floats
    models: Models


def require_same_rows(rows: Floats, products: Floats, response: str) -> None:
    """Standardised rows that were read again must have the products that the analysis found."""
    if not np.allclose(rows.T @ rows, products, atol=_SAME_PRODUCTS * products[-1, -1]):
        raise changed_since(response)


class LinearRows(RowModel):
    """If `has_draws`, the design's effects are those of the estimates."""

    def __init__(self, design: DesignMatrix, used: DataUsed, average: Average, has_draws: bool) -> None:
        (self.y, self.rows, self.models), self.data, self.name = design, (used,), used.variable
        self.observations = {self.name: Observations(self.y, np.zeros(len(self.y), bool))}
        self._average, self._has_draws = average, has_draws
        self._is_sampled = average.rule.is_sampled or average.sampling_error > 0

    def _log_ratios(
        self, rows: Floats, y: Floats, is_below: bool, nodes: Floats, least: float = leverage.LEAST_LEFT
    ) -> Floats:
        """One over each row's density given the others, at each node; times its lower tail, if `is_below`."""
        models, logs = self.models, np.empty((len(nodes), len(y)))
        for index, (loc, root, variance) in models.conditionals(nodes, rows):
            e, h = (y - models.centre) / models.unit - loc, np.einsum("ijk,ijk->ij", root, root)
            gamma = models.df / 2, variance[:, None] * models.df / 2
            logs[index] = np.log(models.unit) - leverage.log_density(e, h, gamma, least)
            logs[index] += leverage.log_below(e, h, gamma) if is_below else 0.0
        return logs.T

    @quiet
    def _log_means(self, is_below: bool) -> tuple[Floats, Floats]:
        average, left = self._average, np.arange(len(self.y))
        logs, errors = np.empty((2, len(left)))
        aim = STANDARD_ERROR if self._is_sampled else max(WORST_ERROR / 10, average.error)
        for rule in islice(average.rule.refinements(), _MOST_RULES):
            for block in (left[each] for each in row_blocks(len(left), len(rule.points), self.models.width)):
                at_nodes = self._log_ratios(self.rows[block], self.y[block], is_below, rule.points)
                logs[block], errors[block] = rule.log_mean(at_nodes)
                # What the rule left out may weigh as much more without the row as its most favoured node does.
                gains = np.exp(at_nodes - logs[block, None])
                errors[block] += (rule.unseen + average.unseen) * gains.max(axis=1)
                errors[block] += average.sampling_error * np.sqrt((gains - 1) ** 2 @ rule.weights)
            if not (left := left[~(errors[left] <= aim)]).size:
                break
        for row in left:
            afresh = self._afresh(int(row), is_below)
            logs[row], errors[row] = afresh if not errors[row] < afresh[1] else (logs[row], errors[row])
            if not (errors[row] <= max(WORST_STANDARD_ERROR, aim) and np.isfinite(logs[row])):
                raise Error(
                    f"The row with {self.name} = {self.y[row]:.6g} cannot be predicted from the others: without it "
                    "they are fitted all but perfectly, or other models take over. Check that row, or name one model."
                )
        return logs, errors * (LUCK if self._is_sampled else 1) + average.error + leverage.ROUNDING

    def _afresh(self, row: int, is_below: bool) -> tuple[float, float]:
        """Without the row, g may be so large that rounding hides the ratio. Going further shows what that loses."""
        (nearer, _), (log, error) = (self._integral(row, is_below, least) for least in _LEAST_LEFT)
        return log, error + abs(log - nearer)

    def _integral(self, row: int, is_below: bool, least: float) -> tuple[float, float]:
        """Every model's own, wherever its mass lies without the row."""
        models, log_weights = self.models, self._average.log_weights
        if len(places := np.flatnonzero(log_weights > -np.inf)) > models.most_in_tails:
            return np.nan, np.inf

        def log_f(nodes: Floats) -> Floats:
            logs = self._log_ratios(self.rows[row, None], self.y[row, None], is_below, nodes, least)[0]
            return np.where(np.isnan(logs), -np.inf, logs)

        blocks = np.split(places, range(models.at_once, len(places), models.at_once))
        parts = [models.log_means(each, log_f) for each in blocks]
        logs, errors = map(np.concatenate, zip(*parts, strict=True))
        total = float(log_sum_exp(logs := logs + log_weights[places]))
        return total, float(np.exp(logs - total) @ errors)

    def left_out(self) -> Predictions:
        logs, errors = self._log_means(is_below=False)
        return Predictions(-logs, errors, "quasi-Monte Carlo" if self._is_sampled else "quadrature")

    def pit(self) -> Floats:
        return np.asarray(np.minimum(np.exp(self._log_means(True)[0] - self._log_means(False)[0]), 1.0))

    def _draws(self, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """σ, and the effects of a draw in each row."""
        return self._average.effects(rng.standard_normal((size, 2 + self.models.width)))

    def log_likelihoods(self, size: int, seed: int) -> dict[str, Floats]:
        if not self._has_draws:
            raise NoRows("These estimates have no draws of the random effects.")
        sigmas, effects = self._draws(size, inputs.generator(seed))
        means = self.rows @ effects.T
        return {self.name: (-(((self.y[:, None] - means) / sigmas) ** 2 + LOG_2PI) / 2 - np.log(sigmas)).T}

    def replicates(
        self, names: Sequence[str], count: int, rng: np.random.Generator
    ) -> Iterator[dict[str, Floats]]:
        step, many = max(8 * _CELLS_AT_ONCE // len(self.y), 8), _EFFECTS_AT_ONCE // (2 + self.models.width)
        for done in range(0, count, many):
            sigmas, effects = self._draws(min(many, count - done), rng)
            for part in (slice(start, start + step) for start in range(0, len(sigmas), step)):
                means = self.rows @ effects[part].T
                yield {self.name: means + sigmas[part] * rng.standard_normal(means.shape)}
