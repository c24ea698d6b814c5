"""The mean and variance of a truncated normal, where the textbook formulas need many more digits than floats have."""

import mpmath as mp
import pytest

import exactbayes as eb


@pytest.mark.parametrize(
    ("low", "high"),
    [(-1, 2), (0.3, mp.inf), (-mp.inf, -40), (1000, mp.inf), (5, 5.000001), (-12, 30), (-3, mp.inf)],
)
def test_mean_and_variance(low, high):
    law = eb.law("N(0, 1)").truncate(eb.Region.interval(float(low), float(high)))
    with mp.workdps(80):
        a, b = mp.mpf(max(low, -1e5)), mp.mpf(min(high, 1e5))
        mass = mp.ncdf(-a) - mp.ncdf(-b) if a > 0 else mp.ncdf(b) - mp.ncdf(a)
        mean = (mp.npdf(a) - mp.npdf(b)) / mass
        variance = 1 + (a * mp.npdf(a) - b * mp.npdf(b)) / mass - mean**2
    assert law.mean() == pytest.approx(float(mean), rel=1e-12, abs=1e-14)
    assert law.var() == pytest.approx(float(variance), rel=1e-12, abs=0)
