import numpy as np
import pytest

from exactbayes.models.general.summands import Summand
from exactbayes.models.symbolic import Quantity
from exactbayes.models.symbolic.symbols import LogSumExp, Softplus

BODY = Softplus(Quantity("x"))


@pytest.mark.parametrize("rows", [3, 16, 1003])
@pytest.mark.parametrize("spread", [1, 9, 1000])
@pytest.mark.parametrize("is_even", [False, True])
def test_sums_of_softplus_are_those_of_logaddexp(rows, spread, is_even):
    rng = np.random.default_rng(rows)
    x, weights = rng.normal(0, spread, (rows, 100)), -np.ones(rows) if is_even else -rng.uniform(1, 9, rows)
    summand, expected = Summand(BODY, weights), weights @ np.logaddexp(0, x)
    assert summand.total({"x": x}, weights) == pytest.approx(expected, rel=1e-13, abs=1e-12)
    assert weights @ summand({"x": x}, is_rough=True) == pytest.approx(expected, abs=1e-4 * spread)


def test_a_vast_weight_keeps_the_digits_of_a_tiny_term():
    total = Summand(BODY, weights := np.full(16, 1e15)).total({"x": np.full((16, 100), -39.0)}, weights)
    assert total == pytest.approx(16e15 * np.exp(-39), rel=1e-12)


@pytest.mark.parametrize("parts", [2, 3])
@pytest.mark.parametrize("rows", [5, 37])
def test_a_mixture_is_summed_over_the_own_rows_of_each_data_set(parts, rows):
    rng = np.random.default_rng(rows)
    powers, weights = rng.normal(0, 300, (parts, 4, rows, 10)), 2.0 * (rng.random((4, rows)) < 0.7)
    powers[0, :, 0] = -np.inf
    at = {f"x{k}": each for k, each in enumerate(powers)}
    total = Summand(LogSumExp(*map(Quantity, at)), np.full(99, 2.0)).total(at, weights)
    assert total == pytest.approx((weights[..., None] * np.logaddexp.reduce(powers)).sum(axis=1), rel=1e-13)
