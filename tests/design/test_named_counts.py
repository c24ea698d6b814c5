"""Trials of several separately named variables whose outcomes are 0 or 1, against sums over their counts."""

import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb

THREE = eb.Model(
    "a ~ Beta(1, 1); b ~ Beta(1, 1); c ~ Beta(1, 1); x ~ Bernoulli(a); y ~ Bernoulli(b); z ~ Bernoulli(c)"
)
RULE, AT = "P(b > a) > 0.87 or P(c > a) > 0.87", {"a": 0.3, "b": 0.4, "c": 0.6}
Z, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)


def beats(n, m):
    """Whether each count of n beats each count of m in the control."""
    p, weights = special.roots_sh_legendre(30)
    k, j = np.arange(n + 1)[:, None], np.arange(m + 1)[:, None]
    return stats.beta.pdf(p, 1 + k, 1 + n - k) * weights @ stats.beta.cdf(p, 1 + j, 1 + m - j).T > 0.87


def either(x, y, z):
    """The chance of rejecting, from the masses of the three counts."""
    first, second = (each @ ~beats(len(each) - 1, len(x) - 1) for each in (y, z))
    return 1 - x @ (first * second)


def binomial(n, p):
    return stats.binom.pmf(np.arange(n + 1), n, p)


def test_three_variables_at_true_values():
    design = eb.Design(THREE, reject=RULE)
    found = design.power({"x": 8, "y": 5, "z": 6}, AT)
    assert found.method == "enumeration"
    assert found.reject == pytest.approx(either(*map(binomial, (8, 5, 6), AT.values())), rel=1e-9)
    wanted = [either(*(binomial(n, p) for p in AT.values())) for n in (4, 6)]
    assert design.power([4, 6], AT, method="exact").reject == pytest.approx(wanted, rel=1e-9)


def test_several_looks_at_binomial_rows():
    model = eb.Model(THREE.text.replace("Bernoulli(a)", "Binomial(2, a)"))
    design = eb.Design(model, reject="sum(x) + sum(y) + sum(z) >= 4", accept=["sum(x) = 0", None])
    found = design.power(looks=[1, 2], at=dict.fromkeys("abc", 0.4), method="exact")
    ones = np.indices([2] * 8).reshape(8, -1)
    chances = np.where(ones, 0.4, 0.6).prod(axis=0)
    assert found.reject == pytest.approx(chances @ (ones[:2].any(axis=0) & (ones.sum(axis=0) >= 4)), rel=1e-9)


@pytest.mark.parametrize("prior", ["Beta(2, 1)", "truncate(Beta(2, 1), 0, 0.999999999999)"])
def test_three_variables_under_design_priors(prior):
    found = eb.Design(THREE, reject=RULE).power(4, {"a": "Beta(3, 7)", "b": 0.4, "c": prior}, method="exact")
    x, z = (stats.betabinom.pmf(np.arange(5), 4, *each) for each in ((3, 7), (2, 1)))
    assert found.reject == pytest.approx(either(x, binomial(4, 0.4), z), rel=1e-8)


def test_predictive_power_of_three_variables():
    found = eb.Design(THREE, reject=RULE).predictive_power(
        6, x=[0, 0, 1], y=[1, 0], z=[1] * 4, method="exact"
    )
    masses = (
        stats.betabinom.pmf(np.arange(7) - k, 6 - n, 1 + k, 1 + n - k) for k, n in ((1, 3), (1, 2), (4, 4))
    )
    assert found.reject == pytest.approx(either(*masses), rel=1e-9)


def test_two_variables_with_a_covariate():
    model = eb.Model(
        "a ~ N(0, 1); b ~ N(0, 1); x ~ Bernoulli(logistic(a)); y ~ Bernoulli(logistic(a + b*u))", u=[1, 2]
    )
    found = eb.Design(model, reject="sum(x) = 0 and sum(y) = 2").power(
        {"x": 1, "y": 2}, {"a": -1, "b": 1}, method="exact"
    )
    assert found.reject == pytest.approx(special.expit([1, 0, 1]).prod(), rel=1e-9)


def test_stopping_on_predictive_power_when_the_parameters_are_dependent():
    model = eb.Model("a ~ N(0, 1); b ~ N(0, 1); x ~ Bernoulli(logistic(a)); y ~ Bernoulli(logistic(a + b))")
    x, y = special.expit(Z[:, None]), special.expit(Z[:, None] + Z)
    ahead = np.average(x * y, weights=np.outer(WEIGHTS, WEIGHTS) * x * y)
    for threshold, wanted in ((ahead - 1e-4, 0.3**2 * 0.6**2), (ahead + 1e-4, 0)):
        rules = {
            "reject": [None, "sum(x) = 2 and sum(y) = 2"],
            "accept": [f"predictive_power < {threshold}", None],
        }
        found = eb.Design(model, **rules).power(looks=[1, 2], at={"a": special.logit(0.3), "b": np.log(3.5)})
        assert found.method == "enumeration" and found.reject == pytest.approx(wanted, abs=1e-12)


def test_logistic_counts_are_fitted_together(monkeypatch):
    model = eb.Model(
        "a ~ N(0, 1); b ~ N(0, 1); x ~ Bernoulli(logistic(a)); y ~ Bernoulli(logistic(a + b)); "
        "z ~ Bernoulli(logistic(a + 2*b))"
    )
    monkeypatch.delattr("exactbayes.models.posterior.ModelPosteriorBatch.member")
    found = eb.Design(model, reject="P(b > 0) > 0.8").power(2, {"a": 0, "b": 1}, method="exact")
    (b, along), ones = special.roots_legendre(80), np.indices((3, 3, 3)).reshape(3, -1).T
    sides = []
    for slopes in (4 * (b + 1), -4 * (b + 1)):
        p = special.expit(Z[:, None, None] + slopes[:, None] * np.arange(3))
        likelihoods = stats.binom.pmf(ones[:, None, None], 2, p).prod(axis=-1)
        sides.append(likelihoods @ (along * stats.norm.pdf(slopes)) @ WEIGHTS)
    chances = stats.binom.pmf(ones, 2, special.expit(np.arange(3))).prod(axis=1)
    assert found.reject == pytest.approx(chances @ (sides[0] > 4 * sides[1]), rel=1e-9)
