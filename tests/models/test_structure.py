import numpy as np
import pytest
from scipy import special

import exactbayes as eb


@pytest.mark.parametrize(
    ("likelihood", "roles"),
    [
        ("N(a, b^2)", {"a": "location", "b": "scale"}),
        ("N(2a + 1, b)", {"a": "location", "sqrt(b)": "scale"}),
        ("a + Ga(3)/b", {"a": "location", "b": "rate"}),
        ("b/Ga(a)", {"b": "scale"}),
        ("Unif(a, b)", {"a": "location", "b - a": "scale"}),
        ("a*b + b*N(0, 1)", {"b": "scale"}),
        ("a + (b - a)*Unif(0, 1)", {"a": "location", "b - a": "scale"}),
        ("Mixture([0.9, 0.1], [N(a, b^2), N(a, 9*b^2)])", {"a": "location", "b": "scale"}),
        ("Mixture([0.9, 0.1], [N(a, 1), N(b, 1)])", {}),
        ("Poisson(a*b)", {}),
    ],
)
def test_roles(likelihood, roles):
    assert dict(eb.Model(f"a ~ Ga(2); b ~ Ga(2); x ~ {likelihood}").roles) == roles


def test_any_expression_can_be_looked_up():
    roles = eb.Model("a ~ Ga(2); b ~ Ga(2); x ~ Unif(a, b)").roles
    assert (roles["2*(b-a)"], roles["1/(b - a)"], roles.get("b")) == ("scale", "rate", None)
    with pytest.raises(eb.Error, match="not a location"):
        roles["a*b"]


@pytest.mark.parametrize(
    ("prior", "likelihood", "log_kernel"),
    [
        ("invariant", "Cauchy(t, 1)", lambda t: 0 * t),
        ("invariant", "t + t*N(0, 1)", lambda t: -np.log(t)),
        ("invariant", "N(0, t)", lambda t: -np.log(t)),
        ("invariant", "N(t^3, 1)", lambda t: 2 * np.log(t)),
        ("invariant", "exp(t)*Exp(1)", lambda t: 0 * t),
        ("invariant", "exp(N(log(t), 1))", lambda t: -np.log(t)),
        ("invariant", "Weibull(shape=t, scale=2)", lambda t: -np.log(t)),
        ("invariant", "Bernoulli(0.3)*exp(N(0, t^2))", lambda t: -np.log(t)),
        ("invariant", "Mixture([0.3, 0.7], [Point(0), t*Exp(1)])", lambda t: -np.log(t)),
        ("invariant", "Unif(t, 1)", lambda t: -np.log(1 - t)),
        ("jeffreys", "Poisson(t*e)", lambda t: -np.log(t) / 2),
        ("jeffreys", "Poisson(t^2)", lambda t: 0 * t),
        ("jeffreys", "Geometric(t, start=1)", lambda t: -np.log(t) - np.log(1 - t) / 2),
        ("jeffreys", "Ga(t)", lambda t: np.log(special.polygamma(1, t)) / 2),
        ("jeffreys", "N(t, t)", lambda t: np.log(1 / t + 0.5 / t**2) / 2),
        ("jeffreys", "Beta(t, 1)", lambda t: -np.log(t)),
        ("jeffreys", "Bernoulli(logistic(t))", lambda t: -np.log(np.cosh(t / 2))),
    ],
)
def test_priors_that_are_read_off_the_likelihood(prior, likelihood, log_kernel):
    t = np.array([0.2, 0.5, 0.9])
    logs = eb.Model(f"t ~ {prior}; x ~ {likelihood}").graph.parameters["t"].logpdf({"t": t})
    assert np.ptp(logs - log_kernel(t)) < 1e-12


@pytest.mark.parametrize("prior", ["invariant", "jeffreys"])
def test_the_answer_does_not_depend_on_the_parametrisation(prior):
    x = [0.8, -2.9, 1.4]
    answers = [
        eb.Model(f"t ~ {prior}; x ~ N(0, {variance})").fit(x=x, method="closed form").prob(f"{variance} < 3")
        for variance in ("t", "t^2", "1/t", "exp(2t)", "5*t^1.7")
    ]
    assert answers == pytest.approx([special.gammaincc(1.5, np.dot(x, x) / 6)] * 5, rel=1e-10)


@pytest.mark.parametrize(
    ("likelihood", "span"),
    [
        ("N(t, 1)", (-np.inf, np.inf)),
        ("Bernoulli(t)", (0, 1)),
        ("Poisson(t - 2)", (2, np.inf)),
        ("t*Exp(1)", (0, np.inf)),
        ("N(0, 1 - t^2)", (-1, 1)),
    ],
)
def test_flat_covers_what_the_likelihood_allows(likelihood, span):
    prior = "truncate(flat, -inf, inf)" if "^" in likelihood else "flat"
    assert eb.Model(f"t ~ {prior}; x ~ {likelihood}").graph.parameters["t"].span == span


@pytest.mark.parametrize(
    ("likelihood", "statistics", "family"),
    [
        ("Laplace(t)", ("n", "sum(|x|)"), "InverseGamma"),
        ("(t*Exp(1))^(1/3)", ("n", "sum(x^3)"), "InverseGamma"),
        ("Poisson(t)", ("n", "sum(x)"), "Gamma"),
        ("Binomial(4, t)", ("n", "sum(x)"), "Beta"),
        ("N(t, 1)", ("n", "sum(x)"), "Normal"),
        ("Unif(0, t)", ("n", "max(x)"), "Pareto"),
        ("t*exp(N(0, 1))", ("n", "sum(log(x))"), "LogNormal"),
    ],
)
def test_statistics_and_conjugate_families(likelihood, statistics, family):
    model = eb.Model(f"t ~ Unif(0, 1); x ~ {likelihood}")
    assert (model.statistics, model.conjugate_family("t")) == (statistics, family)


def test_conjugate_families_hold_the_other_parameters_fixed():
    model = eb.Model("m ~ flat; v ~ invariant; x ~ N(m, v)")
    assert (model.conjugate_family("m"), model.conjugate_family("v")) == ("Normal", "InverseGamma")
    with pytest.raises(eb.Error, match="no conjugate"):
        eb.Model("t ~ flat; x ~ Cauchy(t, 1)").conjugate_family("t")


@pytest.mark.parametrize(
    ("text", "worth"),
    [
        ("t ~ Beta(2, 5); x ~ Bernoulli(t)", 7),
        ("t ~ Ga(3)/2; x ~ Poisson(t)", 2),
        ("t ~ 4/Ga(2); x ~ Laplace(t)", 2),
        ("t ~ 4/Ga(2); x ~ N(0, t)", 4),
        ("t ~ N(0, 2); x ~ N(t, 8)", 4),
        ("t ~ invariant; x ~ t*Exp(1)", 0),
        ("t ~ jeffreys; x ~ Binomial(k, t)", 1),
        ("t ~ Pareto(shape=3, scale=1); x ~ Unif(0, t)", 3),
        ("t ~ Dirichlet([1, 2, 3]); x ~ Categorical(t)", 6),
        ("t ~ StudentT(3); x ~ N(t, 100)", 100 * 4 / 6),
    ],
)
def test_a_priors_worth_in_observations(text, worth):
    assert eb.Model(text).prior_worth() == pytest.approx(worth, rel=1e-8, abs=1e-12)


def test_a_mixtures_worth_grows_on_average_by_n():
    model = eb.Model("t ~ Mixture([0.8, 0.2], [Beta(4, 16), Beta(2, 2)]); x ~ Binomial(k, t)")
    posteriors = [model.fit(x=[x], k=3) for x in range(4)]
    mean = sum(
        np.exp(each.log_evidence) * model.with_prior("t", each["t"]).prior_worth() for each in posteriors
    )
    assert mean == pytest.approx(model.prior_worth() + 3, rel=1e-8)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (
            "t ~ 4/Exp(1); x ~ |N(0, 2t)|",
            ["v is the variance", "sum(x^2) = 5", "alpha_n = n/2 + 1 = 2", "beta_n = sum(x^2)/4 + 4 = 5.25"],
        ),
        ("t ~ invariant; x ~ Unif(0, t)", ["t is a scale", "(improper)", "max(x) = 2", "alpha_n = n = 2"]),
        ("t ~ jeffreys; x ~ Binomial(4, t)", ["Fisher information", "alpha_n = sum(x) + 1/2 = 3.5"]),
        ("t ~ N(0, 1); x ~ N(t, 1)", ["mu_n = sum(x)/(n + 1) = 1", "v_n = 1/(n + 1) = 0.333333"]),
        (
            "t ~ Mixture([0.5, 0.5], [Point(1), Ga(2)]); x ~ Poisson(t)",
            ["point mass at 1", "Component 2: from 0.5"],
        ),
    ],
)
def test_explain_shows_the_update_in_symbols_and_numbers(text, lines):
    steps = eb.Model(text).fit(x=[1, 2]).explain().steps
    written = "\n".join(step.text for step in steps)
    assert [line for line in lines if line not in written] == []
    assert all(
        step.latex.count("{") == step.latex.count("}") > 0
        for step in steps
        if step.title != "Mixture weights"
    )


def test_explain_names_the_family_that_was_matched():
    # Values of zero leave the inverse gamma's kernel with no scale.
    assert "a power law" in eb.Model("t ~ Unif(1, 2); x ~ Laplace(t)").fit(x=[0, 0]).explain()


@pytest.mark.parametrize(
    ("text", "family"),
    [
        ("t ~ Ga(2); x ~ N(0, t^2)", "GeneralisedGamma"),
        ("t ~ Ga(2); x ~ Bernoulli(t/(1 + t))", "BetaPrime"),
        ("t ~ Unif(0, 1); x ~ Bernoulli(t/100)", "GeneralisedBeta"),
        ("t ~ Ga(2); x ~ t*exp(N(0, 1))", "LogNormal"),
        ("t ~ flat; x ~ Poisson(exp(t))", "LogGamma"),
        ("t ~ flat; x ~ Bernoulli(logistic(t))", "LogitBeta"),
        ("t ~ flat; x ~ Unif(t - 1, t + 1)", "Uniform"),
    ],
)
def test_the_names_of_conjugate_families(text, family):
    assert eb.Model(text).conjugate_family() == family


def test_a_model_explains_itself_before_any_data():
    model = eb.Model("t ~ jeffreys; x ~ Laplace(t)")
    written = "\n".join(step.text for step in model.explain().steps)
    assert "sum(|x|)" in written
    assert "InverseGamma" in written
    assert "f(t) ∝ 1/t" in repr(model)
