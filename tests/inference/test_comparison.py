import numpy as np
import pytest
from scipy import integrate, stats

import exactbayes as eb

X = [0.8, 2.9, 1.4, 0.3, 2.2]
MODELS = {"exp": "t ~ 3/Ga(2); x ~ t*Exp(1)", "half": "v ~ 3/Ga(2); x ~ |N(0, v)|"}


def evidence(law_at, scale=3):
    def joint(t):
        return law_at(t).pdf(X).prod() * stats.invgamma(2, scale=scale).pdf(t)

    return integrate.quad(joint, 0, np.inf, epsabs=0, epsrel=1e-10)[0]


def test_bayes_factors_and_probabilities_follow_from_the_evidences():
    bf = evidence(lambda v: stats.halfnorm(scale=v**0.5)) / evidence(lambda t: stats.expon(scale=t))
    comparison = eb.compare(MODELS, prior={"exp": 0.8, "half": 0.2}, x=X)
    assert (comparison.bf("half"), comparison.bf("exp", "half")) == pytest.approx((bf, 1 / bf), rel=1e-8)
    assert comparison.probabilities["half"] == pytest.approx(bf / (4 + bf), rel=1e-8)
    assert comparison.best == "exp"
    assert comparison.inclusion().bf["v"] == pytest.approx(bf, rel=1e-8)


def test_sensitivity_varies_the_models_that_have_the_constant():
    curve = eb.compare(MODELS, x=X).sensitivity("half", v_scale=[1, 9])
    expected = [evidence(lambda v: stats.halfnorm(scale=v**0.5), scale) for scale in (1, 9)]
    assert curve.bf10[1] / curve.bf10[0] == pytest.approx(expected[1] / expected[0], rel=1e-8)


def test_a_shared_improper_prior_cancels():
    models = {
        "none": "s ~ invariant; x ~ N(0, s^2)",
        "some": "d ~ Cauchy(0, 1); s ~ invariant; x ~ N(d*s, s^2)",
    }
    assert eb.compare(models, x=X).bf("some") == pytest.approx(
        eb.ttest(X, prior="Cauchy(0, 1)").bf10, rel=1e-6
    )


def test_a_model_that_rules_the_data_out_gets_no_probability():
    comparison = eb.compare({"laplace": "t ~ 3/Ga(2); x ~ Laplace(t)", "exp": MODELS["exp"]}, x=[1, -2])
    assert (comparison.probabilities["exp"], comparison.bf("exp")) == (0, 0)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("t ~ invariant; x ~ t*Exp(1)", MODELS["half"], "improper"),
        ("t ~ invariant; x ~ t*Exp(1)", "t ~ invariant; x ~ |N(0, t)|", "improper"),
        ("t ~ Ga(2); x ~ Poisson(t)", MODELS["half"], "discrete"),
    ],
)
def test_models_with_no_bayes_factor_are_refused(first, second, cause):
    with pytest.raises(eb.Error, match=cause):
        eb.compare({"a": first, "b": second}, x=[1, 2, 4])
