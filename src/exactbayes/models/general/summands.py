"""Terms that are summed over rows, where only the absolute error of each counts.

log(1 + exp(x)) is most of the work of a logistic model. Without wide vector instructions, `log1p` takes three times
as long as `log`, and that three times as long as in single precision.
"""

from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.models.symbolic import Expr, Values, function_of
from exactbayes.models.symbolic.symbols import Softplus

# Weights of these lengths, times a rounding, leave the sum right to about 1e-12, and in single precision to 3e-5.
_LONGEST, _LONGEST_IN_SINGLE = 1e4, 300.0
# So many factors of at most exp(largest) have a product that is a float.
_FACTORS, _LARGEST = 16, 40.0
_FEW = 256


class Summand:
    def __init__(self, body: Expr, weights: Floats) -> None:
        self.body, self.weights, self.length = body, weights, float(np.linalg.norm(weights))
        self.is_softplus = isinstance(body, Softplus) and self.length <= _LONGEST
        self.is_even = len(weights) >= _FACTORS and np.ptp(weights) == 0

    def __call__(self, at: Values, is_rough: bool = False) -> Any:
        """Each row's value, without its weight. If it `is_rough`, the sum need only serve for sampling."""
        if not self.is_softplus:
            return function_of(self.body)(at)
        is_single = is_rough and self.length <= _LONGEST_IN_SINGLE
        return _softplus(function_of(self.body.args[0])(at), np.float32 if is_single else np.float64)

    def total(self, at: Values) -> Any:
        """The weighted sum down the first axis. Rows of one weight share a logarithm."""
        if not (self.is_softplus and self.is_even):
            return self._weighted(self(at))
        x = function_of(self.body.args[0])(at)
        if np.shape(x)[:-1] != self.weights.shape or not x.max(initial=0) < _LARGEST:
            return self._weighted(_softplus(x, np.float64))
        left, most = np.split(_factors(x, np.float64), [len(x) % _FACTORS])
        products = most.reshape(_FACTORS, len(x) // _FACTORS, x.shape[-1]).prod(axis=0)
        return self.weights[0] * (np.log(products).sum(axis=0) + np.log(left.prod(axis=0)))

    def _weighted(self, logs: Any) -> Any:
        return self.weights @ logs if np.shape(logs)[:-1] == self.weights.shape else self.weights.sum() * logs


def _factors(x: Floats, precision: Any) -> Any:
    factors = np.exp(x, dtype=precision, casting="same_kind")
    return np.add(factors, 1, out=factors)


def _softplus(x: Any, precision: Any) -> Any:
    if np.size(x) < _FEW:
        return np.logaddexp(0.0, x)
    if x.max() < _LARGEST:
        return np.log(factors := _factors(x, precision), out=factors)
    return np.maximum(x, 0.0) + np.log(_factors(np.maximum(-np.abs(x), -_LARGEST), precision))
