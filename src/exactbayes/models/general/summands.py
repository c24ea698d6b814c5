"""Terms that are summed over rows, where only the absolute error of each counts.

The log of a sum of exponentials is most of the work of a logistic model or a mixture. Without wide vector
instructions, `log1p` takes three times as long as `log`, and that three times as long as in single precision.
"""

from functools import reduce
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.models.symbolic import Expr, Values, function_of
from exactbayes.models.symbolic.symbols import LogSumExp, Softplus

# Weights of these lengths, times a rounding, leave the sum right to about 1e-12, and in single precision to 3e-5.
_LONGEST, _LONGEST_IN_SINGLE = 1e4, 300.0
# So many factors of at most exp(largest) have a product that is a float.
_FACTORS, _LARGEST = 16, 40.0
_FEW = 256


class Summand:
    """Rows run down the next to last axis of values, and points along the last."""

    def __init__(self, body: Expr, weights: Floats) -> None:
        self.body, self.weights, self.length = body, weights, float(np.linalg.norm(weights))
        self.is_log = isinstance(body, Softplus | LogSumExp) and self.length <= _LONGEST
        self.is_even = len(weights) >= _FACTORS and np.ptp(weights) == 0

    def __call__(self, at: Values, is_rough: bool = False) -> Any:
        """Each row's value, without its weight. If it `is_rough`, the sum need only serve for sampling."""
        if not self.is_log:
            return function_of(self.body)(at)
        is_single = is_rough and self.length <= _LONGEST_IN_SINGLE
        tops, factors = self._factored(at, np.float32 if is_single else np.float64)
        return np.log(factors, out=factors) if tops is None else tops + np.log(factors)

    def total(self, at: Values, weights: Floats) -> Any:
        """The sum over rows with these weights, of which a batch's may be 0. Rows of one weight share a logarithm."""
        if not (self.is_log and self.is_even):
            return _weighted(weights, self(at))
        tops, factors = self._factored(at, np.float64)
        if factors.shape[:-1] == weights.shape:
            factors[weights == 0] = 1.0
            left, most = np.split(factors, [weights.shape[-1] % _FACTORS], axis=-2)
            products = most.reshape(
                *most.shape[:-2], _FACTORS, most.shape[-2] // _FACTORS, most.shape[-1]
            ).prod(axis=-3)
            total = self.weights[0] * (np.log(products).sum(axis=-2) + np.log(left.prod(axis=-2)))
        else:
            total = _weighted(weights, np.log(factors))
        return total if tops is None else total + _weighted(weights, tops)

    def _factored(self, at: Values, precision: Any) -> tuple[Any, Any]:
        """The body as a top, where it needs one, plus the log of a factor."""
        powers = [function_of(each)(at) for each in self.body.args]
        if isinstance(self.body, Softplus):
            if np.size(x := powers[0]) >= _FEW and x.max() < _LARGEST:
                factors = np.exp(x, dtype=precision, casting="same_kind")
                return None, np.add(factors, 1, out=factors)
            powers.append(0.0)
        tops = reduce(np.maximum, powers)
        gaps = [-np.abs(powers[0] - powers[1])] if len(powers) == 2 else [each - tops for each in powers]
        # Between two infinities the gap is NaN, and the top says it all.
        shares = (np.exp(np.fmax(each, -_LARGEST), dtype=precision, casting="same_kind") for each in gaps)
        return tops, np.asarray(sum(shares, len(powers) - len(gaps)))


def _weighted(weights: Floats, logs: Any) -> Any:
    if np.shape(logs)[:-1] == weights.shape:
        return (weights[..., None, :] @ logs)[..., 0, :]
    return weights.sum(axis=-1, keepdims=True) * (logs[..., 0, :] if np.ndim(logs) > 1 else logs)
