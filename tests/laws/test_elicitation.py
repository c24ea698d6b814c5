import numpy as np
import pytest

from exactbayes.errors import Error
from exactbayes.laws import StudentT, elicit, named

LAWS = [
    *[
        (name, named(name, -3, 0.2))
        for name in ("Normal", "Cauchy", "Laplace", "Logistic", "Uniform", "LogNormal")
    ],
    *[
        (name, named(name, shape, 1e-5))
        for name in ("Gamma", "InverseGamma", "Weibull", "Pareto")
        for shape in (0.05, 2.5, 1e5)
    ],
    *[("Beta", named("Beta", a, b)) for a, b in [(0.3, 0.2), (2, 7), (3, 1e7), (4e6, 1e6)]],
    ("Lomax", named("Lomax", 3, 2)),
    ("BetaPrime", named("BetaPrime", 3, 2)),
    ("F", named("F", 4, 9)),
    ("Exp", named("Gamma", 1, 4)),
    ("HalfNormal", named("HalfNormal", 3)),
    ("HalfCauchy", named("HalfCauchy", 3)),
    ("ChiSq", named("ChiSq", 7)),
    ("StudentT", StudentT(4, 10, 2)),
]


@pytest.mark.parametrize(("family", "law"), LAWS)
def test_a_law_is_recovered_from_its_quantiles(family, law):
    levels = [0.95, 0.1, 0.6]
    found = elicit(family, dict(zip(levels, law.ppf(levels), strict=True)))
    assert found.family == law.family
    assert found.params == pytest.approx(law.params, rel=1e-6)


def test_a_median_and_an_upper_quantile():
    law = elicit("Ga", {0.5: 2, 0.95: 5})
    assert law.cdf([2, 5]) == pytest.approx([0.5, 0.95], rel=1e-12)
    assert law.origin == "eb.elicit('Ga', {0.5: 2, 0.95: 5})"


@pytest.mark.parametrize(
    "family", ["Normal", "Gamma", "InverseGamma", "Beta", "Weibull", "Pareto", "LogNormal"]
)
def test_from_moments(family):
    law = elicit(family, mean=0.3, sd=0.1)
    assert (law.family, law.mean(), law.std()) == (family, pytest.approx(0.3), pytest.approx(0.1))


@pytest.mark.parametrize(
    ("family", "quantiles", "message"),
    [
        ("Gama", {0.5: 2, 0.9: 5}, "Did you mean Gamma"),
        ("Poisson", {0.5: 2}, "discrete"),
        ("Gamma", None, "either"),
        ("Gamma", {0.5: 2}, "needs 2 quantiles"),
        ("Gamma", [0.5, 2], "needs 2 quantiles"),
        ("Gamma", {50: 2, 95: 5}, "strictly between 0 and 1"),
        ("Gamma", {0.5: 5, 0.9: 2}, "must rise"),
        ("Gamma", {0.5: -1, 0.9: 2}, "between 0 and inf"),
        ("Normal", {0.5: np.nan, 0.9: 2}, "between"),
        ("Beta", {0.5: 0.5, 0.9: 2}, "between 0 and 1"),
        ("Normal", {0.1: 0, 0.5: 1, 0.9: 4}, "0.5 quantile is 2, not 1"),
        ("Lomax", {0.1: 1, 0.9: 1.1}, "No Lomax"),
        ("F", {0.5: 30, 0.9: 31}, "No F"),
        ("StudentT", {0.1: -1, 0.5: 0, 0.9: 1}, "cannot settle df"),
    ],
)
def test_refusals(family, quantiles, message):
    with pytest.raises(Error, match=message):
        elicit(family, quantiles)


@pytest.mark.parametrize("family", ["InverseGamma", "Pareto", "Lomax"])
def test_moments_that_no_law_holds_are_refused(family):
    with pytest.raises(Error, match="Give quantiles"):
        elicit(family, mean=1, sd=1e9)
