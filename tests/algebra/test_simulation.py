import json

import numpy as np
import pytest
from algebra.expressions import largest_deviation, random_expression

import exactbayes as eb
from exactbayes.laws.algebra import TooHard
from exactbayes.notation import FAMILIES

EACH_FAMILY = {
    "Normal": "N(1, 4)",
    "HalfNormal": "HalfNormal(sd=2)",
    "LogNormal": "LogNormal(meanlog=1, sdlog=0.5)",
    "Gamma": "Gamma(2, rate=3)",
    "InverseGamma": "InverseGamma(2, scale=3)",
    "Weibull": "Weibull(shape=2, scale=3)",
    "Pareto": "Pareto(shape=2, scale=3)",
    "ChiSq": "ChiSq(3)",
    "HalfCauchy": "HalfCauchy(2)",
    "StudentT": "StudentT(3, loc=1, scale=2)",
    "F": "F(3, 8)",
    "Cauchy": "Cauchy(1, 2)",
    "Laplace": "Laplace(1, 2)",
    "Logistic": "Logistic(1, 2)",
    "Uniform": "Unif(1, 3)",
    "Beta": "Beta(2, 5)",
    "Bernoulli": "Bernoulli(0.3)",
    "Binomial": "Binomial(9, 0.3)",
    "Poisson": "Poisson(3)",
    "Geometric": "Geometric(0.3, start=1)",
    "NegativeBinomial": "NegativeBinomial(successes=2.5, p=0.3)",
    "BetaBinomial": "BetaBinomial(9, 2, 3)",
    "DiscreteUniform": "DiscreteUnif(-1, 4)",
    "Hypergeometric": "Hypergeometric(total=20, marked=8, drawn=7)",
    "Ordinal": "Ordinal(N(0, 1), cuts=[-1, 0.5])",
    "Point": "Point(2)",
    "Mixture": "Mixture([0.2, 0.8], [Point(0), Ga(2)])",
    "Dirichlet": "p ~ Dirichlet([1, 2, 3]); p[0] - p[1]",
    "Categorical": "p ~ Dirichlet([1, 2, 3]); Categorical(p)",
    "Multinomial": "x ~ Multinomial(9, [0.2, 0.3, 0.5]); x[2] - x[0]",
}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family(family):
    text = EACH_FAMILY[family]
    assert largest_deviation(eb.law(text), eb.simulate(text, 20_000, seed=1)) < 4.5


def test_random_expressions_have_the_law_that_the_algebra_gives():
    refused = 0
    for seed in range(120):
        text = random_expression(np.random.default_rng(seed))
        try:
            assert largest_deviation(eb.law(text), eb.simulate(text, 20_000, seed=seed)) < 4.5, text
        except TooHard:
            refused += 1
    assert refused <= 4


def test_truncation_by_a_random_location():
    text = "m ~ N(0, 1); truncate(N(m, 1), 0, inf)"
    assert largest_deviation(eb.law(text), eb.simulate(text, 5000, seed=2)) < 4.5


def test_seeds_and_shapes():
    first, second = (eb.simulate("N(m, 1)", (4, 3), seed=7, m=[0, 100, 200]) for _ in range(2))
    assert np.array_equal(first, second)
    assert first.round(-2).tolist() == [[0, 100, 200]] * 4


def test_too_many_draws_are_refused_before_they_are_made():
    with pytest.raises(eb.Error, match="limit"):
        eb.simulate("sum(Exp(1), copies=1e9)", 1000)


def test_the_law_command(cli):
    printed = json.loads(cli("law", "a/Exp(1)", "--set", "a=4", "--cdf", "0.7", "--json").out)
    assert (printed["family"], printed["cdf(0.7)"]) == ("InverseGamma", pytest.approx(np.exp(-4 / 0.7)))
    assert "Shapes of gammas" in cli("law", "--explain", "--", "-sum(log(Unif(0, 1)), copies=4)").out
    refused = cli("law", "log(N(0, 1))")
    assert (refused.status, "^^^" in refused.err) == (2, True)


def test_the_simulate_command(cli, tmp_path):
    files = tmp_path / "draws.csv", tmp_path / "draws.png"
    finished = cli(
        "simulate", "Ga(4)/2", "--size", 500, "--seed", 1, "--json", "--output", files[0], "--plot", files[1]
    )
    assert json.loads(finished.out)["method"] == "simulation"
    assert np.loadtxt(files[0], skiprows=1) == pytest.approx(eb.simulate("Ga(4)/2", 500, seed=1))
    assert files[1].read_bytes().startswith(b"\x89PNG")
