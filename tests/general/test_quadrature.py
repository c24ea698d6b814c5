"""Models with no closed form, against SciPy's quadrature of densities that are written out here."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, special, stats

import exactbayes as eb

X = np.array([1.1, 3.4, 0.6, 2.5, 1.9, 2.8, 0.4])


def integral(f, *edges):
    pieces = pairwise(edges)
    return sum(integrate.quad(f, low, high, epsabs=0, epsrel=1e-11, limit=200)[0] for low, high in pieces)


def on_grid(low, high, count=120):
    nodes, weights = special.roots_legendre(count)
    return low + (high - low) * (nodes + 1) / 2, weights * (high - low) / 2


@pytest.mark.parametrize(
    ("text", "data", "density", "edges"),
    [
        (
            "t ~ N(0, 250000); x ~ Cauchy(t, 1)",
            [-300.0, -299.0, 520.0, 521.5],
            lambda t, x: np.exp(-t * t / 5e5) / np.sqrt(5e5 * np.pi) / np.prod(np.pi * (1 + (x - t) ** 2)),
            [-5000, -320, -280, 2, 500, 540, 5000],
        ),
        (
            "t ~ Laplace(0, 2); x ~ Laplace(t, 1)",
            X,
            lambda t, x: np.exp(-abs(t) / 2 - np.abs(x - t).sum()) / 4 / 2**7,
            [-20, 0, *sorted([2, *X]), 20],
        ),
        (
            "t ~ Cauchy(0, 1); x ~ Unif(t - 2, t + 2)",
            X,
            lambda t, x: 1 / np.pi / (1 + t * t) / 4**7,
            [1.4, 2, 2.4],
        ),
    ],
    ids=["far modes", "kinks", "moving support"],
)
def test_one_parameter(text, data, density, edges):
    posterior, data = eb.Model(text).fit(x=data), np.array(data)
    total = integral(lambda t: density(t, data), *edges)
    assert posterior.error < 1e-8
    assert posterior.log_evidence == pytest.approx(np.log(total), abs=posterior.error)
    below = integral(lambda t: density(t, data), *(edge for edge in edges if edge <= 2))
    assert posterior.prob("t < 2") == pytest.approx(below / total, rel=1e-8)
    assert posterior["t"].mean() == pytest.approx(
        integral(lambda t: t * density(t, data), *edges) / total, rel=1e-8
    )


def test_a_billion_observations_from_summaries():
    law = eb.Model("t ~ Cauchy(0, 1); x ~ N(t, 1)").fit(x={"n": 10**9, "mean(x)": 300.0})["t"]
    assert law.cdf(300 + 1e-9**0.5) == pytest.approx(special.ndtr(1), rel=1e-6)


def test_censored_and_discounted_data():
    flags = np.array([0, 1, 0, 0, 0, 1, 0], dtype=bool)
    first = eb.Model("t ~ N(0, 9); x ~ N(t, 1)").fit(x=eb.censored(X, right=flags))
    posterior = first.update(x=eb.discounted([5.0, 4.0], 0.25))

    def density(t):
        seen = -t * t / 18 - np.sum((X[~flags] - t) ** 2) / 2 - ((5 - t) ** 2 + (4 - t) ** 2) / 8
        return np.exp(seen + special.log_ndtr(t - X[flags]).sum())

    assert posterior.prob("t > 2.5") == pytest.approx(
        integral(density, 2.5, 9) / integral(density, -5, 2, 9), rel=1e-8
    )


def test_a_whole_parameter_with_no_upper_bound():
    law = eb.Model("K ~ mass(1/K, 1, inf); x ~ DiscreteUnif(1, K)").fit(x=[12, 70])["K"]
    assert law.method == "enumeration"
    assert law.mean() == pytest.approx(special.zeta(2, 70) / special.zeta(3, 70), rel=1e-8)
    assert law.sf([100, 10**6]) == pytest.approx(
        special.zeta(3, [101, 10**6 + 1]) / special.zeta(3, 70), rel=1e-8
    )
    assert law.var() == np.inf


def test_a_whole_parameter_beside_a_continuous_one():
    posterior = eb.Model("K ~ DiscreteUnif(1, 12); t ~ N(0, 1); x ~ Binomial(K, logistic(t))").fit(x=[3, 5])
    (t, weights), k = on_grid(-9, 9), np.arange(1, 13)[:, None]
    joint = (
        weights
        * stats.norm.pdf(t)
        * stats.binom.pmf(3, k, special.expit(t))
        * stats.binom.pmf(5, k, special.expit(t))
    )
    assert posterior.log_evidence == pytest.approx(np.log(joint.sum() / 12))
    assert posterior["K"].pmf(7) == pytest.approx(joint[6].sum() / joint.sum())
    assert posterior["K*t"].mean() == pytest.approx((k * t * joint).sum() / joint.sum())


def test_a_spike_and_slab_is_a_point_null_beside_a_nuisance():
    tail = "s ~ invariant; x ~ N(d, s^2)"
    factor = eb.Model(f"d ~ Cauchy(0, 1); {tail}").fit(x=X).test("d = 0").bf10

    def likelihood(d):
        return np.sum((X - d) ** 2) ** -3.5

    expected = integral(lambda d: likelihood(d) / np.pi / (1 + d * d), -np.inf, 2, np.inf) / likelihood(0)
    assert factor == pytest.approx(expected, rel=1e-8)
    mixed = eb.Model(f"d ~ Mixture([0.8, 0.2], [Point(0), Cauchy(0, 1)]); {tail}").fit(x=X)
    assert mixed.prob("d = 0") == pytest.approx(4 / (4 + expected), rel=1e-8)
    assert np.mean(mixed.sample(4000, rng=1)["d"] == 0) == pytest.approx(4 / (4 + expected), abs=0.03)


def test_a_slab_whose_width_is_another_parameter():
    posterior = eb.Model("v ~ 3/Ga(2); d ~ Mixture([0.5, 0.5], [Point(0), N(0, 2*v)]); x ~ N(d, v)").fit(x=X)
    spike, slab = (stats.multivariate_t(np.zeros(7), 1.5 * (np.eye(7) + g), df=4).pdf(X) for g in (0, 2))
    assert posterior.method == "closed form"
    assert posterior.prob("d = 0") == pytest.approx(spike / (spike + slab))


def test_the_t_test_written_out():
    posterior = eb.Model("d ~ Cauchy(0, 1); s ~ invariant; x ~ N(d*s, s^2)").fit(x=X)
    assert posterior.test("d = 0").log_bf10 == pytest.approx(
        eb.ttest(X, prior="Cauchy(0, 1)").log_bf10, abs=1e-6
    )


def test_an_improper_prior_cancels_only_as_a_shared_nuisance():
    test = eb.Model("m ~ flat; s ~ invariant; x ~ N(m, s^2)").fit(x=X).test("m < 1")
    assert test.p0 == pytest.approx(stats.ttest_1samp(X, 1).pvalue / 2)
    with pytest.raises(eb.Error, match="improper"):
        _ = test.bf10


@pytest.fixture(scope="module")
def weibull():
    """A posterior of two parameters, and the same on a grid."""
    flags = np.array([0, 1, 0, 0, 0, 1, 0], dtype=bool)
    posterior = eb.Model("k ~ Ga(6)/3; s ~ exp(N(1, 0.25)); x ~ s*Exp(1)^(1/k)").fit(
        x=eb.censored(X, right=flags)
    )

    def density(k, s):
        scaled = X / s[..., None]
        logs = (
            ~flags * (np.log(k / s)[..., None] + (k[..., None] - 1) * np.log(scaled)) - scaled ** k[..., None]
        )
        return (
            np.exp(logs.sum(axis=-1))
            * stats.gamma.pdf(k, 6, scale=1 / 3)
            * stats.lognorm.pdf(s, 0.5, scale=np.e)
        )

    def total(f, shapes=(0, 12), scales=(0.05, 60)):
        (k, down), (u, across) = on_grid(*shapes), on_grid(*np.log(scales))
        k, s = np.broadcast_arrays(k[:, None], np.exp(u))
        return down @ (f(k, s) * density(k, s) * s) @ across

    return posterior, total


def test_two_parameters(weibull):
    posterior, total = weibull
    whole = total(lambda k, s: 1)
    assert posterior.log_evidence == pytest.approx(np.log(whole), abs=1e-6)
    assert posterior["s/k"].mean() == pytest.approx(total(lambda k, s: s / k) / whole, rel=1e-6)
    corner = total(lambda k, s: 1, (0, 1.5), (3, 60)) / whole
    assert posterior.prob("k < 1.5 and s > 3") == pytest.approx(corner, rel=1e-6)
    assert posterior.prob("k > 1.5 or s < 3") == pytest.approx(1 - corner, rel=1e-6)
    assert posterior.predict("x").sf(4) == pytest.approx(
        total(lambda k, s: np.exp(-((4 / s) ** k))) / whole, rel=1e-6
    )


def test_a_posterior_pickles_and_explains_itself(weibull):
    posterior = pickle.loads(pickle.dumps(weibull[0]))
    assert posterior["k"].cdf(2) == weibull[0]["k"].cdf(2)
    assert "Integrate over k, s" in posterior.explain()
    assert "2 censored" in repr(posterior)
    assert posterior.to_dict()["method"] == "quadrature"


def test_a_range_that_moves_with_another_parameter():
    posterior = eb.Model("a ~ Unif(0, 3); b ~ Unif(a, 4); x ~ N(a + b, 4)").fit(x=X)
    (a, down), (share, across) = on_grid(0, 3), on_grid(0, 1)
    b = a[:, None] + (4 - a[:, None]) * share
    density = np.exp(-7 * (a[:, None] + b - X.mean()) ** 2 / 8)
    assert posterior["b"].mean() == pytest.approx(
        down @ (b * density) @ across / (down @ density @ across), rel=1e-6
    )


def test_five_parameters_by_quasi_monte_carlo():
    rng = np.random.default_rng(2)
    columns = {f"u{k}": rng.normal(size=30) for k in range(5)}
    text = "".join(f"b{k} ~ N(0, 1); " for k in range(5)) + "x ~ N(b0*u0 + b1*u1 + b2*u2 + b3*u3 + b4*u4, 1)"
    data = {"x": rng.normal(columns["u0"]), **columns}
    exact, sampled = (eb.Model(text).fit(**data, method=method) for method in (None, "quadrature"))
    assert sampled.method == "quasi-Monte Carlo"
    assert sampled.log_evidence == pytest.approx(exact.log_evidence, abs=5 * sampled.error)
    assert sampled.prob("b0 > b1 + 1") == pytest.approx(exact.prob("b0 > b1 + 1"), abs=0.01)


ELEVEN = (
    "".join(f"b{k} ~ Cauchy(0, 1); " for k in range(11))
    + f"x ~ N({' + '.join(f'b{k}' for k in range(11))}, 1)"
)


@pytest.mark.parametrize(
    ("text", "data", "cause"),
    [
        ("t ~ flat; x ~ Bernoulli(logistic(t*u))", {"x": [1, 1], "u": [1, 2]}, "improper"),
        (
            "a ~ flat; b ~ flat; x ~ Bernoulli(logistic(a + b*u))",
            {"x": [0, 0, 1], "u": [1, 2, 3]},
            "improper",
        ),
        ("m ~ flat; s ~ invariant; x ~ N(m, s^2)", {"x": [0.1, 0.1, 0.1]}, "improper"),
        ("m ~ flat; s ~ invariant; x ~ N(m, s^2)", {"x": [0.1]}, "improper"),
        ("a ~ flat; b ~ flat; x ~ N(a + b*u, 1)", {"x": X, "u": [0.3] * 7}, "improper"),
        ("m ~ flat; s ~ invariant; t[i] ~ N(m, s^2); x[i] ~ N(t[i], 9)", {"x": X}, "improper"),
        ("t[i] ~ flat; x[i] ~ Binomial(4, logistic(t[i]))", {"x": [2, 0]}, "improper"),
        ("t ~ Cauchy(0, 1); x ~ Unif(t - 1, t + 1)", {"x": X}, "outside the support"),
        (
            "m ~ N(0, 1); t[g] ~ N(m*u, 1); x ~ N(t[g], 1)",
            {"x": [1, 2], "u": [1, 2], "g": ["a", "a"]},
            "one value",
        ),
        (ELEVEN, {"x": X}, "MCMC"),
    ],
)
def test_refusals(text, data, cause):
    with pytest.raises(eb.Error, match=cause):
        eb.Model(text).fit(**data)


def test_a_compound_event_of_one_parameter():
    posterior = eb.Model("t ~ Cauchy(0, 1); x ~ N(t, 9)").fit(x=X)
    assert posterior.prob("t^2 < 1 and t > 0") == pytest.approx(posterior.prob("0 < t < 1"), rel=1e-6)


def test_underflow_at_a_far_point_is_not_impropriety():
    posterior = eb.Model("t ~ invariant; f ~ N(0, 2); x ~ InverseGamma(exp(f), scale=t)").fit(x=X)
    f, weights = on_grid(-8, 6)
    a = np.exp(f)
    logs = special.gammaln(7 * a) - 7 * special.gammaln(a) - a * (np.log(X).sum() + 7 * np.log(np.sum(1 / X)))
    assert posterior["f"].mean() == pytest.approx(np.average(f, weights=weights * np.exp(logs - f * f / 4)))


def test_a_likelihood_that_has_no_formula():
    law = eb.Model("t ~ Ga(2); x ~ Binomial(Poisson(t), 0.5)").fit(x=[3])["t"]
    assert law.mean() == pytest.approx(5 / 1.5)


def test_the_error_counts_what_an_offset_costs():
    posterior = (
        eb.Model("m ~ flat; s ~ invariant; x ~ N(m, s^2)").fit(x=[1e9 + 1, 1e9 + 2]).update(x=[1e9 + 3])
    )
    assert posterior.prob("s > 1") == pytest.approx(1 - np.exp(-1), rel=posterior.error)
    assert posterior.error < 1e-5


@pytest.mark.parametrize(
    "prior", ["2*Poisson(2)", "truncate(Poisson(2), 1, inf)", "Mixture([0.5, 0.5], [Poisson(2), Poisson(3)])"]
)
def test_data_far_beyond_a_discrete_prior(prior):
    assert eb.Model(f"t ~ {prior}; x ~ N(t, 0.01)").fit(x=[200])["t"].mean() == pytest.approx(200)


def test_values_that_cannot_be_listed_are_not_cut_off():
    with pytest.raises(eb.Error, match="reaches past"):
        eb.Model("t ~ Poisson(2)/10; x ~ N(t, 0.01)").fit(x=[20])


def test_the_prior_mass_of_a_uniform_range_that_moves():
    model = eb.Model("a ~ Uniform(0, 1); b ~ Uniform(-a, 1 - a); y ~ Bernoulli(a + b*x)")
    assert np.exp(model.hypotheses("b <= 0").null.log_mass) == pytest.approx(0.5, abs=1e-6)


def test_an_orthant_of_three_variables():
    x, z = np.array([[0, 1, 2, 3, 1], [1, 0, 2, 0, -1.0]])
    model = eb.Model("a ~ N(0, 1); b ~ N(0, 1); c ~ N(0, 1); y ~ N(a + b*x + c*z, 1)")
    posterior = model.fit(y=[0] * 5, x=x, z=z, method="quadrature")
    columns = np.array([np.ones(5), x, z])
    covariance = np.linalg.inv(columns @ columns.T + np.eye(3))
    r = (covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2)))[np.triu_indices(3, 1)]
    wanted = 1 / 8 + np.arcsin(r).sum() / (4 * np.pi)
    assert posterior.prob("a > 0 and b > 0 and c > 0") == pytest.approx(wanted, rel=1e-6)
    assert posterior.prob("a > 0 or b > 0") == pytest.approx(3 / 4 - np.arcsin(r[0]) / (2 * np.pi), rel=1e-6)
