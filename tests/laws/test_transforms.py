"""Maps keep their closed forms, and laws name themselves."""

import numpy as np
import pytest

from exactbayes.errors import Error
from exactbayes.laws import (
    BetaPower,
    Exp,
    Expit,
    GammaPower,
    GammaRatioPower,
    Log,
    Logistic,
    Logit,
    Normal,
    Poisson,
    Power,
    PowerLaw,
    Region,
    StudentT,
    Uniform,
    named,
)
from exactbayes.laws.maps import Linear

RULES = [
    (GammaPower(1), Power(-1), "InverseGamma"),
    (GammaPower(1, 3), Power(0.25), "Weibull"),
    (GammaPower(0.5, 3), Power(0.5), "HalfNormal"),
    (named("ChiSq", 4), Linear(3, 0), "Gamma"),
    (named("F", 3, 7), Power(-1), "F"),
    (Uniform(0, 2), Power(-0.5), "Pareto"),
    (Uniform(), Power(0.25), "Beta"),
    (Uniform(1, 2), Linear(-2, 1), "Uniform"),
    (BetaPower(2, 5), Linear(-1, 1), "Beta"),
    (named("Pareto", 3, 2), Linear(1, -2), "Lomax"),
    (named("Pareto", 3, 1), Log(), "Gamma"),
    (GammaPower(1, 0.5).affine(1, 2), Exp(), "Pareto"),
    (GammaPower(1, 0.5).affine(-1), Exp(), "Beta"),
    (Uniform(), Logit(), "Logistic"),
    (Logistic(), Expit(), "Uniform"),
    (Logistic(1, 2), Exp(), "LogLogistic"),
    (GammaRatioPower(2, 3).map(Log()), Expit(), "Beta"),
    (GammaPower(3).map(Log()).affine(-1, 2), Exp(), "InverseGamma"),
    (GammaPower(3).affine(-2, 1), Linear(-1, 1), "Gamma"),
    (Normal(1, 2), Exp(), "LogNormal"),
    (named("LogNormal", 1, 2), Power(-3), "LogNormal"),
    (named("LogNormal", 1, 2), Linear(5, 0), "LogNormal"),
    (named("LogNormal", 1, 2), Log(), "Normal"),
    (Normal(1, 2).map(Expit()), Logit(), "Normal"),
    (StudentT(4), Linear(-2, 1), "StudentT"),
    (PowerLaw(-2, 1, 9), Log(), "ExponentialTilt"),
    (PowerLaw(-2, 1, 9), Linear(3, 0), "PowerLaw"),
    (Uniform(1, 2).power(3), Power(1 / 3), "Uniform"),
    (GammaPower(3, 1e-200), Power(-1.5), "GeneralisedGamma"),
]


@pytest.mark.parametrize(("law", "function", "family"), RULES)
def test_a_closed_form_has_the_mapped_quantiles(law, function, family):
    mapped, levels = law.map(function), np.array([0.01, 0.4, 0.9])
    assert mapped.family == family
    expected = function.forward(law.ppf(levels) if function.increasing else law.isf(levels))
    np.testing.assert_allclose(mapped.ppf(levels), expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("law", "text"),
    [
        (named("InverseGamma", 32, 244), "InverseGamma(shape=32, scale=244) = 244/Ga(32)"),
        (named("Gamma", 4, 49), "Gamma(shape=4, rate=49) = Ga(4)/49"),
        (named("Normal", 1, 2), "Normal(mean=1, sd=2) = N(1, var=4)"),
        (named("Weibull", 3, 2), "Weibull(shape=3, scale=2) = 2*Exp(1)^(1/3)"),
        (named("Beta", 1234567, 2.5), "Beta(a=1234567, b=2.5)"),
        (named("Geometric", 0.5, 0).affine(1, 1), "Geometric(p=0.5, start=1)"),
        (StudentT(6, 1, 2), "StudentT(df=6, loc=1, scale=2) = 1 + 2*StudentT(6)"),
        (GammaPower(3).affine(-2, 5), "5 - 2*Ga(3)"),
        (Uniform(1, 2).affine(1, 0).power(-1), "1/Uniform(a=1, b=2)"),
        (Normal(0, 2).truncate(Region.interval(0, np.inf)), "HalfNormal(sd=2) = 2.82843*sqrt(Ga(0.5))"),
        (Poisson(np.arange(1, 101)), "Poisson(rate=[1, 2, 3, ..., 99, 100])"),
    ],
)
def test_printout(law, text):
    assert repr(law) == text


def test_a_changed_law_does_not_inherit_the_explanation_of_the_old_one():
    law = GammaPower(2)
    vars(law).update(explainer=lambda _: "the old steps", origin="the old call")
    assert law.explain() == "the old steps"
    assert "Ga(2)/2" in law.affine(0.5).explain()
    assert law.affine(0.5).origin is None


def test_parameters_come_back_as_they_were_given():
    assert named("Gamma", 4, 49).params == {"shape": 4, "rate": 49}
    assert named("Weibull", 49, 2).params == {"shape": 49, "scale": 2}
    assert named("Gamma", 4, 2).mean() == 2


def test_a_mean_of_counts_meets_its_values_despite_rounding():
    total = named("Binomial", 10, 0.5)
    k = np.arange(11)
    assert total.affine(0.1).pmf(k / 10).tolist() == total.pmf(k).tolist()
    assert total.affine(0.1).cdf(k / 10).tolist() == total.cdf(k).tolist()


def test_a_zero_scale_or_power_gives_a_point():
    assert (Normal().affine(0, 3).params, GammaPower(2).power(0).params) == ({"value": 3}, {"value": 1})
    assert Normal().affine([0, 1], 3).cdf(3).tolist() == [1, 0.5]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Normal().map(Log()), "at least 0"),
        (lambda: Normal().power(0.5), "at least 0"),
        (lambda: GammaPower(2).map(Logit()), "between 0 and 1"),
        (lambda: Poisson(2).power(-1), "has mass"),
        (lambda: Normal().affine(np.inf), "finite"),
        (lambda: GammaPower(2, 1e200).affine(1e200), "floating point"),
        (lambda: GammaPower(2).truncate(Region.interval(-2, 0)), "probability zero"),
        (lambda: Poisson(2).truncate(Region.interval(1, 2)), "probability zero"),
        (lambda: PowerLaw(-1, 0, 1), "improper"),
        (lambda: named("Gama", 1, 1), "Did you mean Gamma"),
        (lambda: named("Gamma", [1, -1], 1), "shape of Gamma must be positive"),
        (lambda: named("Gamma", [1, 2], [1, 2, 3]), "do not broadcast"),
        (lambda: named("Binomial", 2.5, 0.5), "whole"),
        (lambda: named("Normal", np.nan, 1), "finite"),
        (lambda: named("Uniform", 1, 1), "less than"),
        (lambda: named("Geometric", 0, 1), "more than 0"),
        (lambda: named("Categorical", [0.5, 0.6]), "add up"),
        (lambda: Normal().ppf(95), "between 0 and 1"),
        (lambda: Normal().hdi(np.nan), "between 0 and 1"),
        (lambda: Normal().cdf("one"), "Expected a number"),
        (lambda: Normal([0, 1]).cdf([1, 2, 3]), "broadcast"),
        (lambda: Normal().prob((1, 2)), "Region"),
        (lambda: Normal().moment(0.5), "whole"),
        (lambda: Normal().moment(1e9), "between -100 and 100"),
        (lambda: Normal().rvs(-1), "size"),
        (lambda: Normal([0, 1]).rvs(3), "batch"),
        (lambda: Normal().rvs(3, rng="seed"), "rng"),
        (lambda: Normal().expect(np.log), "no finite value"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(Error, match=message):
        attempt()
