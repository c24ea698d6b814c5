"""Each closed form against SciPy's densities, integrated numerically."""

# A case to a line reads best.
# ruff: noqa: E501

import pickle

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, special, stats

import exactbayes as eb

POSITIVE = [0.8, 2.9, 1.4, 0.3, 2.2, 1.7, 4.1]
SIGNED = [0.8, -2.9, 1.4, -0.3, 2.2]
SHARES = [0.2, 0.55, 0.71, 0.4]
COUNTS = [3, 0, 2, 5, 1]
FLAGS = [1, 0, 1, 1, 0, 1]
INVERSE_GAMMA, GAMMA = stats.invgamma(2, scale=3), stats.gamma(3, scale=0.5)

# The prior, the likelihood, the data, the posterior's family, and the same prior and likelihood in SciPy.
CASES = [
    ("3/Ga(2)", "Laplace(t)", SIGNED, "InverseGamma", INVERSE_GAMMA, lambda t: stats.laplace(0, t)),
    ("3/Ga(2)", "Laplace(1, t)", SIGNED, "InverseGamma", INVERSE_GAMMA, lambda t: stats.laplace(1, t)),
    ("3/Ga(2)", "t*(Exp(1) - Exp(1))", SIGNED, "InverseGamma", INVERSE_GAMMA, lambda t: stats.laplace(0, t)),
    ("3/Ga(2)", "|N(0, 2t)|", POSITIVE, "InverseGamma", INVERSE_GAMMA, lambda t: stats.halfnorm(0, (2 * t) ** 0.5)),
    ("3/Ga(2)", "N(0, t)^2", POSITIVE, "InverseGamma", INVERSE_GAMMA, lambda t: stats.chi2(1, scale=t)),
    ("3/Ga(2)", "N(1, t)", SIGNED, "InverseGamma", INVERSE_GAMMA, lambda t: stats.norm(1, t**0.5)),
    ("3/Ga(2)", "(t*Exp(1))^(1/3)", POSITIVE, "InverseGamma", INVERSE_GAMMA, lambda t: stats.weibull_min(3, 0, t ** (1 / 3))),
    ("3/Ga(2)", "exp(N(0, t))", POSITIVE, "InverseGamma", INVERSE_GAMMA, lambda t: stats.lognorm(t**0.5)),
    ("3/Ga(2)", "sum(t*Exp(1), copies=4)", POSITIVE, "InverseGamma", INVERSE_GAMMA, lambda t: stats.gamma(4, scale=t)),
    ("3/Ga(2)", "-t*log(Unif(0, 1))", POSITIVE, "InverseGamma", INVERSE_GAMMA, lambda t: stats.expon(scale=t)),
    ("3/Ga(2)", "5 - t*Exp(1)", POSITIVE, "InverseGamma", INVERSE_GAMMA, lambda t: stats.weibull_max(1, 5, t)),
    ("Ga(3)/2", "Poisson(2.5t)", COUNTS, "Gamma", GAMMA, lambda t: stats.poisson(2.5 * t)),
    ("Ga(3)/2", "Poisson(t) - 1", COUNTS, "Gamma", GAMMA, lambda t: stats.poisson(t, -1)),
    ("Ga(3)/2", "Gamma(2.5, rate=t)", POSITIVE, "Gamma", GAMMA, lambda t: stats.gamma(2.5, scale=1 / t)),
    ("Ga(3)/2", "t/Ga(2)", POSITIVE, "Gamma", GAMMA, lambda t: stats.invgamma(2, scale=t)),
    ("Ga(3)/2", "Pareto(shape=t, scale=0.25)", POSITIVE, "Gamma", GAMMA, lambda t: stats.pareto(t, scale=0.25)),
    ("Ga(3)/2", "Beta(t, 1)", SHARES, "Gamma", GAMMA, lambda t: stats.beta(t, 1)),
    ("Ga(3)/2", "Normal(0, precision=t)", SIGNED, "Gamma", GAMMA, lambda t: stats.norm(0, t**-0.5)),
    ("2/sqrt(Ga(3))", "N(0, t^2)", SIGNED, "GeneralisedGamma", stats.gengamma(3, -2, scale=2), lambda t: stats.norm(0, t)),
    ("2*Ga(3)^(-1/1.7)", "Weibull(shape=1.7, scale=t)", POSITIVE, "GeneralisedGamma", stats.gengamma(3, -1.7, scale=2), lambda t: stats.weibull_min(1.7, 0, t)),
    ("Beta(2, 5)", "Bernoulli(t)", FLAGS, "Beta", stats.beta(2, 5), stats.bernoulli),
    ("Beta(2, 5)", "Bernoulli(1 - t)", FLAGS, "Beta", stats.beta(2, 5), lambda t: stats.bernoulli(1 - t)),
    ("Beta(2, 5)", "Categorical([1 - t, t])", FLAGS, "Beta", stats.beta(2, 5), stats.bernoulli),
    ("Unif(0, 1)", "Binomial(7, t)", COUNTS, "Beta", stats.uniform(), lambda t: stats.binom(7, t)),
    ("jeffreys", "Binomial(7, t)", COUNTS, "Beta", stats.beta(0.5, 0.5), lambda t: stats.binom(7, t)),
    ("100*Beta(2, 5)", "Bernoulli(t/100)", FLAGS, "Beta", stats.beta(2, 5, scale=100), lambda t: stats.bernoulli(t / 100)),
    ("Beta(2, 5)", "Geometric(t, start=0)", COUNTS, "Beta", stats.beta(2, 5), lambda t: stats.geom(t, -1)),
    ("Beta(2, 5)", "NegativeBinomial(successes=2.5, p=t)", COUNTS, "Beta", stats.beta(2, 5), lambda t: stats.nbinom(2.5, t)),
    ("Ga(2)/Ga(5)", "Bernoulli(t/(1 + t))", FLAGS, "BetaPrime", stats.betaprime(2, 5), lambda t: stats.bernoulli(t / (1 + t))),
    ("Ga(2)/Ga(5)", "Geometric(1/(1 + t), start=0)", COUNTS, "BetaPrime", stats.betaprime(2, 5), lambda t: stats.geom(1 / (1 + t), -1)),
    ("N(1, 9)", "N(t, 4)", SIGNED, "Normal", stats.norm(1, 3), lambda t: stats.norm(t, 2)),
    ("N(1, 9)", "3 - 2t + N(0, 1) + N(0, 3)", SIGNED, "Normal", stats.norm(1, 3), lambda t: stats.norm(3 - 2 * t, 2)),
    ("N(1, 9)", "exp(N(t, 4))", POSITIVE, "Normal", stats.norm(1, 3), lambda t: stats.lognorm(2, scale=np.exp(t))),
    ("exp(N(0, 1))", "t*exp(N(0, 4))", POSITIVE, "LogNormal", stats.lognorm(1), lambda t: stats.lognorm(2, scale=t)),
    ("Pareto(shape=3, scale=2)", "Unif(0, t)", POSITIVE, "Pareto", stats.pareto(3, scale=2), lambda t: stats.uniform(0, t)),
    ("Pareto(shape=3, scale=2)", "Unif(-t, t)", SIGNED, "Pareto", stats.pareto(3, scale=2), lambda t: stats.uniform(-t, 2 * t)),
    ("Pareto(shape=3, scale=2)", "Unif(0, sqrt(t))", POSITIVE, "Pareto", stats.pareto(3, scale=2), lambda t: stats.uniform(0, t**0.5)),
    ("Unif(0, 5)", "Pareto(shape=2, scale=t)", POSITIVE, "Beta", stats.uniform(0, 5), lambda t: stats.pareto(2, scale=t)),
    ("Unif(3, 5)", "Laplace(t)", SIGNED, "Truncated", stats.uniform(3, 2), lambda t: stats.laplace(0, t)),
    ("truncate(invariant, 1, 9)", "t*Exp(1)", POSITIVE, "Truncated", stats.loguniform(1, 9), lambda t: stats.expon(scale=t)),
    ("|N(0, 4)|", "N(t, 4)", SIGNED, "Truncated", stats.halfnorm(0, 2), lambda t: stats.norm(t, 2)),
    ("Exp(1)", "N(t, 4)", SIGNED, "Truncated", stats.expon(), lambda t: stats.norm(t, 2)),
    ("N(0, 4)", "t + Exp(1)", POSITIVE, "Truncated", stats.norm(0, 2), stats.expon),
    ("N(0, 4)", "Unif(t - 2, t + 2)", POSITIVE, "Truncated", stats.norm(0, 2), lambda t: stats.uniform(t - 2, 4)),
    ("density(t^2*exp(-2t), 0, inf)", "Poisson(t)", COUNTS, "Gamma", GAMMA, stats.poisson),
    ("log(Ga(3))", "Poisson(exp(t))", COUNTS, None, stats.loggamma(3), lambda t: stats.poisson(np.exp(t))),
    ("Logistic(0, 1)", "Bernoulli(logistic(t))", FLAGS, None, stats.logistic(), lambda t: stats.bernoulli(special.expit(t))),
]  # fmt: skip


@pytest.mark.parametrize(
    ("prior", "likelihood", "x", "family", "their_prior", "their_law"),
    CASES,
    ids=[f"{c[0]}; {c[1]}" for c in CASES],
)
def test_closed_form_agrees_with_integration(prior, likelihood, x, family, their_prior, their_law):
    posterior = eb.Model(f"t ~ {prior}; x ~ {likelihood}").fit(x=x, method="closed form")
    law = posterior["t"]

    def log_likelihood(t):
        each = their_law(np.asarray(t)[..., None])
        return (each.logpmf if hasattr(each.dist, "pmf") else each.logpdf)(x).sum(axis=-1)

    ends = np.array(
        [law.ppf(1e-13), *law.ppf([1e-5, 0.05, 0.3, 0.9]), law.isf(1e-4), law.isf(1e-8), law.isf(1e-13)]
    )
    masses = integrate.tanhsinh(
        lambda t: np.exp(their_prior.logpdf(t) + log_likelihood(t)), ends[:-1], ends[1:]
    ).integral
    assert family in (None, law.family)
    assert posterior.log_evidence == pytest.approx(np.log(masses.sum()), abs=1e-8)
    assert masses[:3].sum() / masses.sum() == pytest.approx(0.3, rel=1e-8)
    point = float(ends[4])
    assert posterior.test(f"t = {point!r}").log_bf10 == pytest.approx(
        np.log(masses.sum()) - log_likelihood(point), abs=1e-8
    )


@pytest.mark.parametrize(("prior", "likelihood", "x"), [case[:3] for case in CASES])
def test_closed_form_agrees_with_forced_quadrature(prior, likelihood, x):
    model = eb.Model(f"t ~ {prior}; x ~ {likelihood}")
    exact, numerical = model.fit(x=x), model.fit(x=x, method="quadrature")
    assert numerical.method == "quadrature"
    assert numerical.log_evidence == pytest.approx(exact.log_evidence, abs=1e-8)
    assert numerical["t"].cdf(exact["t"].ppf([0.01, 0.6])) == pytest.approx([0.01, 0.6], rel=1e-8)


def test_a_mixture_prior_is_updated_part_by_part():
    posterior = eb.Model("t ~ Mixture([0.8, 0.2], [Beta(4, 16), Beta(1, 1)]); x ~ Bernoulli(t)").fit(
        x={"n": 20, "sum(x)": 9}
    )
    masses = np.array([0.8 * special.beta(13, 27) / special.beta(4, 16), 0.2 * special.beta(10, 12)])
    assert posterior.log_evidence == pytest.approx(np.log(masses.sum()), rel=1e-12)
    assert posterior["t"].mean() == pytest.approx(masses @ [13 / 40, 10 / 22] / masses.sum(), rel=1e-12)


def test_a_spike_keeps_its_own_probability():
    posterior = eb.Model("t ~ Mixture([0.7, 0.3], [Point(0), N(0, 1)]); x ~ N(t, 1)").fit(
        x={"n": 100, "mean(x)": 0.25}
    )
    test = posterior.test("t = 0")
    assert test.prior_p0 == pytest.approx(0.7)
    assert test.bf10 == pytest.approx(
        stats.norm.pdf(0.25, 0, 1.01**0.5) / stats.norm.pdf(0.25, 0, 0.1), rel=1e-12
    )


def test_a_component_that_the_data_rule_out_is_dropped():
    posterior = eb.Model("t ~ Mixture([0.5, 0.5], [Unif(1, 2), Unif(2, 4)]); x ~ Unif(0, t)").fit(x=[3.0])
    assert posterior.log_evidence == pytest.approx(np.log(0.25 * np.log(4 / 3)))
    assert posterior.prob("t < 3") == 0


def test_a_point_on_the_edge_of_the_range():
    model = eb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p)")
    assert model.fit(x=[0, 0, 0]).test("p = 0").bf01 == pytest.approx(4)
    assert model.fit(x=[0, 1, 0]).test("p = 0").p0 == 0


def test_a_null_outside_the_prior_but_within_the_likelihood():
    posterior = eb.Model("t ~ |N(0, 1)|; x ~ N(t, 1)").fit(x=SIGNED)
    expected = posterior.log_evidence - stats.norm.logpdf(SIGNED, -0.5).sum()
    assert posterior.test("t = -0.5").log_bf10 == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("batch", [False, True])
def test_a_hypothesis_may_have_a_prior_of_any_family(batch):
    summaries = {"n": 20, "mean(x)": [0.4, 3.0] if batch else 0.4}
    test = eb.Model("t ~ flat; x ~ N(t, 1)").fit(x=summaries).test("t = 0", alternative_prior="Cauchy(0, 1)")
    mass = integrate.quad(lambda t: stats.cauchy.pdf(t) * np.exp(-10 * ((t - 0.4) ** 2 - 0.16)), -5, 5)[0]
    assert np.ravel(test.bf10)[0] == pytest.approx(mass, rel=1e-8)


def test_independent_arms_are_a_product():
    posterior = eb.Model("a ~ Beta(1, 1); b ~ Ga(2); x ~ Bernoulli(a); y ~ Poisson(b)").fit(x=FLAGS, y=COUNTS)
    a, b = stats.beta(5, 3), stats.gamma(13, scale=1 / 6)
    assert posterior.method == "closed form"
    assert posterior.prob("a > 0.5 and b < 2") == pytest.approx(a.sf(0.5) * b.cdf(2), rel=1e-12)
    assert posterior.prob("a > 0.5 or b < 2 or b > 3") == pytest.approx(
        1 - a.cdf(0.5) * (b.cdf(3) - b.cdf(2)), rel=1e-12
    )
    assert posterior.prob("(a > 0.5 and b < 2) or (a < 0.7 and b > 1)") == pytest.approx(
        a.cdf(0.5) * b.sf(1) + (a.cdf(0.7) - a.cdf(0.5)) + a.sf(0.7) * b.cdf(2), rel=1e-12
    )
    assert posterior.test("a > 0.5 and b < 2").prior_p0 == pytest.approx(
        0.5 * stats.gamma.cdf(2, 2), rel=1e-12
    )
    assert posterior["b - a"].mean() == pytest.approx(b.mean() - a.mean(), rel=1e-8)


def test_an_arm_with_no_data_keeps_its_prior():
    posterior = eb.Model("a ~ Beta(1, 1); b ~ Beta(2, 3); x ~ Bernoulli(a); y ~ Bernoulli(b)").fit(x=FLAGS)
    assert posterior["b"].params == {"a": 2, "b": 3}


@pytest.mark.parametrize("amount", ["Bernoulli(p)*t*Exp(1)", "Mixture([1 - p, p], [Point(0), t*Exp(1)])"])
def test_zero_inflated_amounts_factorise(amount):
    posterior = eb.Model(f"p ~ Beta(1, 1); t ~ 3/Ga(2); x ~ {amount}").fit(x=[0, 0, 2.5, 0, 1.5])
    assert posterior["p"].params == {"a": 3, "b": 4}
    assert posterior["t"].params == {"shape": 4, "scale": 7}


def test_zero_inflated_lognormal_amounts_never_take_the_log_of_zero():
    posterior = eb.Model("p ~ Beta(1, 1); m ~ N(0, 1); x ~ Bernoulli(p)*exp(N(m, 1))").fit(
        x=[0, 0, 2.5, 0, 1.5]
    )
    logs = np.log([2.5, 1.5])
    expected = (
        np.log(special.beta(3, 4))
        + stats.multivariate_normal([0, 0], [[2, 1], [1, 2]]).logpdf(logs)
        - logs.sum()
    )
    assert posterior.log_evidence == pytest.approx(expected, rel=1e-12)


def test_a_model_with_no_parameters_has_an_evidence():
    assert eb.Model("x ~ N(0, 4)").fit(x=SIGNED).log_evidence == pytest.approx(
        stats.norm.logpdf(SIGNED, 0, 2).sum()
    )


def test_definitions_can_be_asked_for():
    posterior = eb.Model("k = 3; t ~ 3/Ga(k); rate = 1/t; x ~ Exp(rate=rate)").fit(x=[1, 2])
    assert posterior["rate"].params == pytest.approx({"shape": 5, "rate": 6})
    assert posterior.prob("t > k") == pytest.approx(stats.invgamma.sf(3, 5, scale=6))


def test_bayes_factors_keep_their_digits_at_a_billion():
    n, k = 10**9, 500_020_000
    test = eb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p)").fit(x={"n": n, "sum(x)": k}).test("p = 0.5")
    with mp.workdps(40):
        expected = float(mp.log(mp.beta(k + 1, n - k + 1)) + n * mp.log(2))
    assert abs(test.log_bf10 - expected) < min(1e-9, test.error)


def test_evidence_keeps_its_digits_at_a_billion():
    posterior = eb.Model("p ~ Beta(1, 1); x ~ Binomial(k, p)").fit(x=[123_456_789], k=10**9)
    assert posterior.log_evidence == pytest.approx(-np.log(10**9 + 1), abs=1e-10)


def test_an_offset_of_a_billion_changes_nothing():
    noise, se = np.array([0.25, -0.5, 1.0, 0.75]), [1, 2, 0.5, 4]
    for likelihood, columns in (("N(mu, 2)", {}), ("N(mu, se^2)", {"se": se})):
        near, far = (
            eb.Model(f"mu ~ N(c, 1); x ~ {likelihood}", c=c).fit(x=noise + c, **columns) for c in (0, 1e9)
        )
        assert far.log_evidence == pytest.approx(near.log_evidence, abs=1e-6)


def test_a_tiny_shape_is_not_rounded_away():
    law = eb.Model("p ~ Beta(1e-12, 1e-13); x ~ Bernoulli(p)").fit(x=[1])["p"]
    assert law.params["b"] == pytest.approx(1e-13, rel=1e-12)


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("t ~ flat; x ~ t*Exp(1)", [3.0]),
        ("t ~ flat; x ~ Unif(0, t)", [3.0]),
        ("t ~ invariant; x ~ Laplace(t)", [0.0, 0.0]),
        ("t ~ density(1/t, 0, inf); x ~ Poisson(t)", [0, 0]),
        ("t ~ density(1/(t*(1 - t)), 0, 1); x ~ Bernoulli(t)", [1, 1]),
        ("t ~ flat; x ~ Bernoulli(logistic(t))", [1, 1, 1]),
    ],
)
def test_an_improper_posterior_is_refused(text, x):
    with pytest.raises(eb.Error, match="improper"):
        eb.Model(text).fit(x=x)


def test_an_improper_prior_gives_probabilities_but_no_evidence():
    posterior = eb.Model("t ~ invariant; x ~ t*Exp(1)").fit(x=POSITIVE)
    assert posterior.test("t < 2").p0 == pytest.approx(stats.invgamma.cdf(2, 7, scale=sum(POSITIVE)))
    with pytest.raises(eb.Error, match="improper"):
        posterior.log_evidence  # noqa: B018
    with pytest.raises(eb.Error, match="probability zero"):
        posterior.test("t < 0")


def test_data_that_the_prior_rules_out_are_refused():
    with pytest.raises(eb.Error, match="prior of t"):
        eb.Model("t ~ Unif(1, 2); x ~ Unif(0, t)").fit(x=[3.0])


@pytest.mark.parametrize(
    "text", ["t ~ invariant; x ~ Laplace(t)", "t ~ Mixture([0.5, 0.5], [Point(1), 2/Ga(3)]); x ~ N(0, t)"]
)
def test_results_pickle(text):
    test = eb.Model(text).fit(x=SIGNED).test("t < 2")
    copy = pickle.loads(pickle.dumps(test))
    assert copy.p0 == test.p0
    assert copy.posterior.update(x=[1.0]).prob("t < 2") == test.posterior.update(x=[1.0]).prob("t < 2")


def test_sensitivity_varies_named_constants_and_the_numbers_in_a_prior():
    def bf10(scale):
        return eb.Model(f"t ~ {scale}/Ga(2); x ~ Laplace(t)").fit(x=SIGNED).test("t = 1").bf10

    test = eb.Model("t ~ b/Ga(2); x ~ Laplace(t)", b=4).fit(x=SIGNED).test("t = 1")
    assert list(test.posterior.constants) == ["b", "t_scale", "t_shape"]
    for name in ("b", "t_scale"):
        assert test.sensitivity(**{name: [1, 9]}).bf10 == pytest.approx([bf10(1), bf10(9)], rel=1e-12)


def test_a_constant_in_the_likelihood_can_vary_after_the_rows_are_gone():
    model = eb.Model("v ~ 3/Ga(2); x ~ N(c, v)", c=0)
    for posterior in (model.fit(x=SIGNED), model.fit(data={"x": SIGNED})):
        scale = posterior.with_constants(c=2)["v"].params["scale"]
        assert scale == pytest.approx(3 + ((np.array(SIGNED) - 2) ** 2).sum() / 2, rel=1e-13)
