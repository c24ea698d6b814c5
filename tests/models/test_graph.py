import numpy as np
import pytest
from scipy import integrate, stats

import exactbayes as eb

REPRESENTATIONS = [
    "t + t*N(0, 1)", "|N(t, 1)|", "N(t, 1)^2", "Cauchy(t, 2)", "|Cauchy(0, t)|", "Logistic(t, t)", "t*StudentT(t + 2)",
    "F(3, t + 4)", "ChiSq(2t)", "Beta(t, 2)", "1 - Beta(2, t)", "logistic(N(t, 1))", "logit(Beta(t, 2))", "log(Ga(t))",
    "HalfNormal(sd=t)^3", "t*logit(Beta(2, 3))", "t*sqrt(N(0, 1)^2)^3", "t*sum(logit(Beta(2, 3)), copies=2)",
    "2^N(t, 1)", "Weibull(shape=t, scale=t)", "InverseGamma(3, scale=t)", "LogNormal(meanlog=t, sdlog=0.5)",
    "-1/Unif(1, t)", "(1 - t)*Exp(1)", "t*Ga(2)/Ga(3)", "t*max(Unif(0, 1), copies=3)", "t + Unif(0, 1) + Unif(0, 1)",
    "truncate(N(t, 1), 0, 3)", "t*truncate(N(0, 1), -1, 2)", "Ga(2)/Ga(t + 2)", "Gamma(mean=t, sd=1)",
    "Mixture([1/t, 1 - 1/t], [N(t, 1), t*Exp(1)])", "2*Mixture([0.3, 0.7], [Unif(0, t), Unif(1, 3)])",
]  # fmt: skip
COUNTS = [
    "Poisson(t*Ga(3))", "BetaBinomial(6, t, 2)", "DiscreteUnif(1, 4)*t", "Bernoulli(1/t)*Poisson(t)",
    "NegativeBinomial(mean=t, sd=2*t)", "3 - Geometric(1/t, start=1)", "Poisson(t) + Poisson(1)",
]  # fmt: skip


def variable_and_draws(likelihood):
    model = eb.Model(f"t ~ Unif(1, 3); x ~ {likelihood}")
    return model.graph.observed["x"], model.simulate(40_000, at={"t": 2}, seed=1)["x"]


@pytest.mark.parametrize("likelihood", REPRESENTATIONS)
def test_a_density_agrees_with_literal_draws(likelihood):
    variable, draws = variable_and_draws(likelihood)
    x = np.quantile(draws, np.linspace(0.05, 0.95, 2001))
    mass = integrate.cumulative_trapezoid(np.exp(variable.logpdf({"x": x, "t": np.float64(2)})), x)
    assert mass[[499, 999, 1999]] == pytest.approx([0.225, 0.45, 0.9], abs=0.012)


@pytest.mark.parametrize("likelihood", COUNTS)
def test_a_mass_agrees_with_literal_draws(likelihood):
    variable, draws = variable_and_draws(likelihood)
    values, counts = np.unique(draws, return_counts=True)
    assert variable.is_discrete
    assert np.exp(variable.logpdf({"x": values, "t": np.float64(2)})) == pytest.approx(
        counts / draws.size, abs=0.01
    )
    assert variable.logpdf({"x": np.float64(0.5), "t": np.float64(2)}) == -np.inf


@pytest.mark.parametrize("chance", ["logistic(t)", "1/(1 + exp(-t))", "exp(t)/(1 + exp(t))"])
def test_a_logistic_likelihood_is_right_in_its_tails(chance):
    variable = eb.Model(f"t ~ N(0, 1); x ~ Bernoulli({chance})").graph.observed["x"]
    logs = variable.logpdf({"x": np.array([0.0, 1.0]), "t": np.array([[300.0], [-300.0]])})
    assert logs == pytest.approx(np.array([[-300, 0], [0, -300]]))


def test_names_never_meet_those_of_python_or_sympy():
    model = eb.Model(
        "lambda ~ Ga(gamma); pi ~ Beta(E, 1); I ~ Poisson(lambda); S ~ Bernoulli(pi)", gamma=2, E=3
    )
    posterior = model.fit(I=[4], S=[0])
    assert (posterior["lambda"].mean(), posterior["pi"].mean()) == pytest.approx((3, 0.6))


def test_a_law_can_be_a_constant():
    yesterday = eb.Model("t ~ Ga(2); x ~ Poisson(t)").fit(x=[4])["t"]
    for prior in (yesterday, "Ga(6)/2"):
        assert eb.Model("t ~ prior; x ~ Poisson(t)", prior=prior).fit(x=[1])["t"].params == {
            "shape": 7,
            "rate": 3,
        }


def test_a_list_can_be_a_constant():
    posterior = eb.Model("mu ~ flat; y ~ N(mu, se^2)", se=[1, 2]).fit(y=[0, 5])
    assert posterior["mu"].mean() == pytest.approx(1)


def test_what_is_what_in_a_hierarchy():
    graph = eb.Model("y ~ N(eta, se^2); eta = a[school] + b*u; a[j] ~ N(m, 1); m ~ flat; b ~ flat").graph
    assert list(graph.parameters) == ["m", "a", "b"]
    assert (graph.indexes, set(graph.covariates), graph.observed["y"].groupings) == (
        ("school",),
        {"se", "u"},
        ("school",),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t ~ Ga(a); x ~ Poisson(t)", "a is not defined"),
        ("theta ~ Ga(2); x ~ Poisson(thta)", "Did you mean theta"),
        ("a ~ N(b, 1); b ~ N(a, 1); x ~ N(a, 1)", "depends on itself"),
        ("t ~ 4/exp(1); x ~ Laplace(t)", "Exp"),
        ("t ~ c; x ~ Laplace(t)", "Nothing random|not defined"),
        ("t ~ N(0, 1); x ~ Poisson(t)", r"truncate\(N\(0, 1\), 0, inf\)"),
        ("t ~ Ga(2); x ~ Bernoulli(t)", r"truncate\(Ga\(2\), 0, 1\)"),
        ("m ~ flat; s ~ flat; x ~ N(m, s^2)", "sign"),
        ("s ~ flat; x ~ s*N(0, 1)", "sign"),
        ("t ~ 2*flat; x ~ N(t, 1)", "stand alone"),
        ("t ~ flat; x ~ N(0, 1)", "nothing depends"),
        ("t ~ invariant; x ~ Poisson(t)", "jeffreys"),
        ("t ~ invariant; x ~ N(t, 1); y ~ t*Exp(1)", "different"),
        ("t ~ jeffreys; x ~ Bernoulli(logistic(t*u))", "row to row"),
        ("t ~ density(t, -1, 1); x ~ N(t, 1)", "zero or more"),
        ("t ~ truncate(flat, 3, 1); x ~ N(t, 1)", "empty"),
        ("t ~ truncate(flat, -3, -1); x ~ Poisson(t)", "every value of t"),
        ("t[i] ~ N(0, 1); x ~ N(t, 1)", r"Write t\[i\]"),
        ("t ~ N(0, 1); x ~ N(t[i], 1)", "one number"),
        ("w ~ Beta(1, 1); x ~ Mixture([w, w], [N(0, 1), N(1, 1)])", "add up"),
        ("p ~ Dirichlet([1, 1]); x ~ Bernoulli(p)", "vector"),
        ("t ~ Ga(2); data ~ Poisson(t)", "option of fit"),
        ("t ~ Ga(2); x ~ N(mean(t), 1)", "statistic"),
        ("t ~ Ga(2); x ~ log(N(t, 1))", "positive"),
        ("b ~ Ga(2); t ~ truncate(flat, 0, b); x ~ N(t, 1)", "two ways"),
        ("t ~ N(0, 1); x ~ Normal(t, sd=1e-170)", "other units"),
        ("K ~ Unif(1, 9); x ~ DiscreteUnif(1, K)", "whole number"),
        ("t ~ Ga(2); x ~ N(t/0, 1)", "no value"),
        (
            "a0 ~ Ga(2); " + "; ".join(f"a{k + 1} = a{k}*a{k} + 1" for k in range(40)) + "; x ~ N(a40, 1)",
            "limit",
        ),
    ],
)
def test_a_model_with_no_meaning_is_refused(text, message):
    with pytest.raises(eb.Error, match=message):
        eb.Model(text)


@pytest.mark.parametrize(
    ("constants", "message"),
    [
        ({"a": 2, "A": 1}, "Did you mean a"),
        ({"a": -1}, "positive"),
        ({"a": None}, "missing"),
        ({"a": 1, "x": [1]}, "fit"),
    ],
)
def test_bad_constants(constants, message):
    with pytest.raises(eb.Error, match=message):
        eb.Model("t ~ Ga(a); x ~ Poisson(t)", **constants)


def test_a_large_power_is_not_multiplied_out():
    model = eb.Model("t ~ N(0, 1); x ~ N((t + u + v + w)^400, 1)")
    assert model.statistics == ("x",)


def test_a_huge_constant_exponent_is_never_worked_out():
    with pytest.raises(eb.Error, match="other units"):
        eb.Model("t ~ Ga(2); x ~ N(0, (7t)^c)", c=1e15)


def test_an_index_other_than_i_needs_its_column():
    with pytest.raises(eb.Error, match="label"):
        eb.Model("m ~ N(0, 1); a[g] ~ N(m, 1); y ~ N(a[g], 1)").fit(y=[1, 2])


def test_prior_probabilities_under_a_hierarchy():
    model = eb.Model("m ~ N(1, 1); a[g] ~ N(m, 3); y ~ N(a[g], 1)")
    assert model.hypotheses("a[first] < 0").null.log_mass == pytest.approx(stats.norm.logcdf(0, 1, 2))
    assert model.hypotheses("a[first] - a[second] < 1").null.log_mass == pytest.approx(
        stats.norm.logcdf(1, 0, 6**0.5)
    )
    with pytest.raises(eb.Error, match="once"):
        model.hypotheses("a[first] > 0 and a[first] > a[second]")


def test_a_kernel_that_involves_a_parameter_makes_its_prior_improper():
    model = eb.Model("a ~ N(0, 1); b ~ truncate(flat, a, inf); x ~ Unif(a, b)")
    assert model.prior_of("a") is None


def test_a_model_prints_and_plots_its_priors():
    model = eb.Model("m ~ N(0, 4); s ~ invariant; x ~ N(m, s^2)")
    assert "v is the variance" in repr(model)
    assert model.to_dict()["roles"] == {"m": "location", "s": "scale"}
    x, height = model.plot().lines[0].get_data()
    assert height == pytest.approx(stats.norm.pdf(x, 0, 2))
    with pytest.raises(eb.Error, match="improper"):
        model.plot(kind="s")


def test_a_simulated_hierarchy_follows_its_statements():
    model = eb.Model("m ~ flat; a[school] ~ N(m, 4); y ~ N(a[school] + u, 0.01)")
    school = np.repeat(np.arange(2000), 2)
    drawn = model.simulate(at={"m": 5}, seed=0, school=school, u=1)
    assert stats.kstest(drawn["a"], stats.norm(5, 2).cdf).pvalue > 0.01
    assert np.std(drawn["y"] - 1 - drawn["a"][school]) == pytest.approx(0.1, rel=0.05)
    with pytest.raises(eb.Error, match="improper"):
        model.simulate(school=school, u=1)
