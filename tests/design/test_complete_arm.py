"""Predictive power when one arm has all of its data."""

import numpy as np
import pytest
from scipy import stats

import exactbayes as eb


@pytest.mark.parametrize("method", [None, "simulation"])
def test_counts(method):
    model = eb.Model("a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Bernoulli(a); y ~ Bernoulli(b)")
    x, more = {"n": 20, "sum(x)": 6}, np.arange(11)
    rejects = [model.fit(x=x, y={"n": 20, "sum(y)": 6 + k}).prob("b <= a") < 0.05 for k in more]
    design = eb.Design(model, null="b <= a", reject="p0 < 0.05")
    found = design.predictive_power(20, x=x, y={"n": 10, "sum(y)": 6}, method=method)
    exact = stats.betabinom.pmf(more, 10, 7, 5) @ rejects
    assert found.reject == pytest.approx(exact, abs=found.error * (5 if method else 1))
    with pytest.raises(eb.Error, match="final size"):
        design.predictive_power(20, x=x, y={"n": 20, "sum(y)": 6})


def test_means():
    design = eb.Design(eb.Model("a ~ flat; b ~ flat; x ~ N(a, 1); y ~ N(b, 1)"), "b <= a", reject="p0 < 0.05")
    found = design.predictive_power(20, x={"n": 20, "mean(x)": 0}, y={"n": 10, "mean(y)": 0.6})
    exact = stats.norm.sf(stats.norm.isf(0.05) * np.sqrt(0.1), 0.6, np.sqrt(0.2) / 2)
    assert found.reject == pytest.approx(exact, abs=5 * found.error)


def test_the_t_test():
    rng = np.random.default_rng(0)
    x, y = rng.normal(0.7, 1, 200), rng.normal(0.5, 1, 100)
    design = eb.Design(eb.TTestModel(groups=2), reject="bf10 > 3")
    complete, nearly = (design.predictive_power({"x": size, "y": 200}, x=x, y=y) for size in (200, 201))
    assert complete.reject == pytest.approx(nearly.reject, abs=0.015)
