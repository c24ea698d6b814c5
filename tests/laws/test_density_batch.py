"""A batch of numerical laws, against the closed forms that their densities belong to."""

import numpy as np
import pytest
from scipy import stats

from exactbayes.engine.axis import Axis
from exactbayes.laws.density_batch import Density, DensityBatch

SHAPES = np.array([0.7, 1.5, 4.0, 300.0])


class LogOfInverseGamma(Density):
    _batched = ("a",)
    axis = Axis(0.0, np.inf)

    def __init__(self, a, limits=(-np.inf, np.inf)):
        self.a, self.limits = a, limits

    def log(self, z):
        return -self.a * z - np.exp(-z)

    def peaks(self):
        return [(-np.log(self.a), self.a**-0.5)]


def test_tails_densities_and_quantiles():
    law, right = DensityBatch(LogOfInverseGamma(SHAPES)), stats.invgamma(SHAPES)
    levels = np.array([[1e-12], [0.3], [0.99]])
    x, error = right.ppf(levels), np.max(law.error)
    for name in ("pdf", "cdf", "sf"):
        np.testing.assert_allclose(getattr(law, name)(x), getattr(right, name)(x), rtol=error)
    np.testing.assert_allclose(law.ppf(levels), x, rtol=1e-8)
    assert law[2].expect(np.log) == pytest.approx(right.dist(4.0).expect(np.log), rel=1e-8)


def test_moments_diverge_row_by_row():
    law, right = DensityBatch(LogOfInverseGamma(SHAPES)), stats.invgamma(SHAPES)
    np.testing.assert_allclose(law.mean(), right.mean(), rtol=1e-8)
    np.testing.assert_allclose(law.var(), right.var(), rtol=1e-8)
    np.testing.assert_allclose(law[2:].var(), right.var()[2:], rtol=1e-8)


def test_limits_truncate():
    law, right = DensityBatch(LogOfInverseGamma(SHAPES[:3], (0.0, np.inf))), stats.invgamma(SHAPES[:3])
    np.testing.assert_allclose(law.sf(2.0), right.sf(2.0) / right.sf(1.0), rtol=np.max(law.error))
    np.testing.assert_allclose(law.median(), right.isf(right.sf(1.0) / 2), rtol=1e-8)
