"""Closed forms, each against SciPy's own distribution."""

import numpy as np
import pytest
from scipy import stats

import exactbayes as eb

NAMED = [
    ("4/Exp(1)", "InverseGamma", stats.invgamma(1, scale=4)),
    ("-sum(log(Unif(0, 1)), copies=4)/2", "Gamma", stats.gamma(4, scale=0.5)),
    ("Ga(2)/3 + Gamma(1.5, rate=3)", "Gamma", stats.gamma(3.5, scale=1 / 3)),
    ("N(0, 4)^2", "Gamma", stats.gamma(0.5, scale=8)),
    ("Beta(2, 3)*Ga(5)", "Gamma", stats.gamma(2)),
    ("3*(Exp(1) - Exp(1))", "Laplace", stats.laplace(0, 3)),
    ("N(0, 2*Exp(1))", "Laplace", stats.laplace()),
    ("N(1, 4) - 2*N(3, 1) + 1", "Normal", stats.norm(-4, 8**0.5)),
    ("z ~ N(0, 1); 3*z - z + N(0, 5)", "Normal", stats.norm(0, 3)),
    ("m ~ N(1, 4); mean(N(m, 9), copies=9)", "Normal", stats.norm(1, 5**0.5)),
    ("N(0, 1)/sqrt(ChiSq(5)/5)", "StudentT", stats.t(5)),
    ("v ~ 3/Ga(3); m ~ N(1, v/4); N(m, v)", "StudentT", stats.t(6, 1, 1.25**0.5)),
    ("N(2, 1)/sqrt(ChiSq(4)/4)", "NoncentralT", stats.nct(4, 2)),
    ("N(0, 4)/N(0, 1)", "Cauchy", stats.cauchy(0, 2)),
    ("1/Cauchy(0, 4)", "Cauchy", stats.cauchy(0, 0.25)),
    ("mean(Cauchy(1, 2), copies=50)", "Cauchy", stats.cauchy(1, 2)),
    ("(ChiSq(3)/3)/(ChiSq(7)/7)", "F", stats.f(3, 7)),
    ("StudentT(5)^2", "F", stats.f(1, 5)),
    ("U ~ Ga(2); V ~ Ga(3); U/(U + V)", "Beta", stats.beta(2, 3)),
    ("U ~ Ga(2); V ~ Ga(3); (U + V)/(U + V + Ga(4))", "Beta", stats.beta(5, 4)),
    ("p ~ Dirichlet([1, 2, 4]); p[0] + p[1]", "Beta", stats.beta(3, 4)),
    ("r ~ Ga(2)/Ga(3); r/(1 + r)", "Beta", stats.beta(2, 3)),
    ("1/(1 + Ga(2)/Ga(3))", "Beta", stats.beta(3, 2)),
    ("Beta(2, 3)*Beta(5, 1.5)", "Beta", stats.beta(2, 4.5)),
    ("max(Unif(0, 1), copies=6)", "Beta", stats.beta(6, 1)),
    ("min(Unif(0, 1), copies=6)", "Beta", stats.beta(1, 6)),
    ("p ~ Beta(2.5, 3.2); p/(1 - p)", "BetaPrime", stats.betaprime(2.5, 3.2)),
    ("min(Weibull(shape=2, scale=3), copies=9)", "Weibull", stats.weibull_min(2)),
    ("min(Pareto(shape=2, scale=3), copies=4)", "Pareto", stats.pareto(8, scale=3)),
    ("exp(Exp(1)/3)", "Pareto", stats.pareto(3)),
    ("exp(N(0, 1))*exp(N(1, 3))", "LogNormal", stats.lognorm(2, scale=np.e)),
    ("log(Exp(1)/Exp(1))", "Logistic", stats.logistic()),
    ("Poisson(2) + sum(Poisson(1), copies=3)", "Poisson", stats.poisson(5)),
    ("n ~ Poisson(10); sum(Bernoulli(0.3), copies=n)", "Poisson", stats.poisson(3)),
    ("r ~ Ga(3)/2; sum(Poisson(r), copies=4)", "NegativeBinomial", stats.nbinom(3, 1 / 3)),
    ("Binomial(Binomial(10, 0.5), 0.4)", "Binomial", stats.binom(10, 0.2)),
    ("p ~ Beta(2, 3); sum(Bernoulli(p), copies=10)", "BetaBinomial", stats.betabinom(10, 2, 3)),
]


@pytest.mark.parametrize(("text", "family", "reference"), NAMED, ids=[case[0] for case in NAMED])
def test_named_laws(text, family, reference):
    law, points = eb.law(text), reference.ppf([0.01, 0.4, 0.9])
    assert (law.family, law.method) == (family, "closed form")
    assert law.cdf(points) == pytest.approx(reference.cdf(points), rel=1e-10)


def test_a_name_is_one_draw_and_a_call_is_a_fresh_one():
    assert eb.law("z ~ N(0, 1); z + z").var() == pytest.approx(4)
    assert eb.law("N(0, 1) + N(0, 1)").var() == pytest.approx(2)
    assert eb.law("z ~ N(0, 1); z - z").support() == (0, 0)


def test_a_root_of_a_square_is_a_size():
    assert eb.law("sqrt(N(1, 1)^2)").cdf(0.7) == pytest.approx(stats.foldnorm(1).cdf(0.7), rel=1e-12)


def test_arrays_make_a_batch():
    counts, rates = np.array([[1], [5], [40]]), np.array([0.5, 2])
    law = eb.law("mean(Exp(1)/r, copies=n)", n=counts, r=rates)
    assert law.shape == (3, 2)
    assert law.cdf(0.8) == pytest.approx(stats.gamma(counts, scale=1 / (counts * rates)).cdf(0.8), rel=1e-12)


def test_a_law_as_a_constant_is_drawn_afresh_after_each_tilde():
    prior = eb.law("Ga(2)")
    assert eb.law("a ~ P; b ~ P; a + b", P=prior).params["shape"] == 4
    assert eb.law("P + P", P=prior).params["shape"] == 2


def test_statements_may_come_in_any_order():
    assert eb.law("x ~ N(0, v); v ~ 3/Ga(3); x").family == "StudentT"


def test_formulas():
    assert eb.law("t ~ density(t^2*exp(-t), 0, inf); 2*t").cdf(5) == pytest.approx(
        stats.gamma(3).cdf(2.5), rel=1e-8
    )
    assert eb.law("mass(0.5^k, 0, inf)").pmf(2) == pytest.approx(1 / 8)


def test_the_derivation_names_its_rules():
    working = eb.law("N(0, 1)/sqrt(ChiSq(5)/5)").explain()
    assert "A normal over a root chi-square is Student's t" in working
    assert "StudentT(df=5" in working
    assert "Beta(2, 3) are independent" in eb.law("U ~ Ga(2); V ~ Ga(3); U/(U + V)").explain()
