"""Likelihoods whose logarithms cancel state the digits that they lose."""

import mpmath as mp
import numpy as np
import pytest

import exactbayes as eb


@pytest.mark.parametrize(("scale", "shape", "n"), [(1e12, 300, 50), (3e-11, 40, 3), (7e8, 2000, 1000)])
def test_a_pareto_shape_with_a_scale_far_from_one(scale, shape, n):
    x = scale * (1 + np.random.default_rng(1).pareto(shape, n))
    law = eb.Model(f"a ~ Gamma(2, rate=0.001); x ~ Pareto(shape=a, scale={scale})").fit(x=x)["a"]
    with mp.workdps(40):
        rate = mp.mpf("0.001") + sum(mp.log(mp.mpf(each) / scale) for each in x)
        for a in law.isf([0.3, 1e-10, 1e-200]):
            exact = float(mp.log(mp.gammainc(n + 2, rate * a, regularized=True)))
            assert law.logsf(a) == pytest.approx(exact, abs=law.error, rel=0)
    assert law.error < 1e-6
