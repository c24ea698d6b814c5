"""Every collapse against forced quadrature, and the named ones against textbook formulas."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb

X = np.array([1.1, 3.4, 0.6, 2.5, 1.9, 2.8, 0.4, 1.6, 3.9])
U = np.array([-1.2, 1.1, -0.9, 0.4, 0.3, 0.8, -1.5, 0.1, 1.0])
GROUPS = list("aabbbccca")
COUNTS = {"r": [3, 9, 0, 5], "k": [12, 20, 6, 9]}

# A model, its data, and expressions whose laws are compared.
ONE_PARAMETER = [
    ("t ~ 4/Ga(2); x ~ Laplace(t)", {"x": X}),
    ("t ~ Ga(3)/2; x ~ Poisson(t)", {"x": [2, 0, 5]}),
    ("t ~ Beta(0.5, 0.5); x ~ Bernoulli(t)", {"x": {"n": 40, "sum(x)": 3}}),
    ("t ~ N(1, 9); x ~ N(t, 4)", {"x": eb.discounted(X, 0.4)}),
    ("t ~ 2*Unif(0, 1)^(-1/3); x ~ Unif(0, t)", {"x": X}),
    ("t ~ invariant; x ~ (t*Exp(1))^(1/3)", {"x": X}),
    ("t ~ 3/Ga(2); x ~ t*Exp(1)", {"x": eb.censored(X, right=X > 3)}),
    ("t ~ exp(N(0, 1)); x ~ exp(N(log(t), 2))", {"x": X}),
    ("t ~ truncate(N(0, 1), 1, 2); x ~ N(t, 1)", {"x": X}),
    ("t ~ Mixture([0.8, 0.2], [Beta(4, 16), Beta(1, 1)]); x ~ Bernoulli(t)", {"x": [1, 1, 0, 1]}),
    ("t ~ Mixture([0.7, 0.3], [Point(0), N(0, 1)]); x ~ N(t, 30)", {"x": X}),
]
CLOSED = [(text, data, ["t"]) for text, data in ONE_PARAMETER] + [
    ("m ~ flat; s ~ invariant; x ~ N(m, s^2)", {"x": X}, ["m", "s"]),
    ("v ~ 3/Ga(2); m ~ N(1, v/2); x ~ N(m, v)", {"x": {"n": 9, "mean(x)": 2.0, "sd(x)": 1.2}}, ["m", "v"]),
    ("w ~ Ga(2)/3; m ~ N(0, 4/w); x ~ exp(N(m, 1/w))", {"x": eb.discounted(X, 0.5)}, ["m", "w"]),
    ("a ~ N(0, 4); b ~ N(a, 1); x ~ N(a + b*u, 2 + u)", {"x": X, "u": U}, ["a", "a - b"]),
    ("p ~ Dirichlet([2, 1, 3]); x ~ Categorical(p)", {"x": [0, 2, 2, 1, 0]}, ["p[0]"]),
    ("p ~ Beta(1, 1); t ~ 2/Ga(3); x ~ Bernoulli(p)*t*Exp(1)", {"x": [0, 0, *X]}, ["p", "t"]),
    ("p[i] ~ Beta(2, 3); r[i] ~ Binomial(k[i], p[i])", COUNTS, ["p[2]"]),
    ("m[g] ~ N(0, 9); x ~ N(m[g], 1)", {"x": X, "g": GROUPS}, ["m[b]"]),
]
PARTLY_CLOSED = [
    ("m ~ N(0, 4); v ~ 2/Ga(3); x ~ N(m, v)", {"x": X}, ["m", "v"]),
    ("m ~ Cauchy(0, 1); s ~ invariant; x ~ N(m, s^2)", {"x": X}, ["s"]),
    ("s ~ Ga(4)/3; t[g] ~ N(2, s^2); x ~ N(t[g], 1)", {"x": X, "g": GROUPS}, ["s", "t[a]"]),
    ("a ~ Ga(6)/2; p[i] ~ Beta(a, 5); r[i] ~ Binomial(k[i], p[i])", COUNTS, ["a", "p[0]"]),
    ("b ~ Ga(4); t[i] ~ Gamma(2, rate=b); r[i] ~ Poisson(t[i]*k[i])", COUNTS, ["b", "t[1]"]),
    ("K ~ Poisson(9); p ~ Beta(2, 2); x ~ Binomial(K, p)", {"x": [4, 6, 5]}, ["K", "p"]),
]


@pytest.mark.parametrize(("text", "data", "expressions"), CLOSED + PARTLY_CLOSED)
def test_agrees_with_forced_quadrature(text, data, expressions):
    model = eb.Model(text)
    quick, forced = model.fit(**data), model.fit(**data, method="quadrature")
    assert (quick.method == "closed form") == any(text == each[0] for each in CLOSED)
    assert forced.method == "quadrature"
    assert forced.evidence().log == pytest.approx(quick.evidence().log, abs=quick.error + forced.error)
    for expression in expressions:
        first, second = quick[expression], forced[expression]
        tolerance = first.error + second.error
        assert tolerance < 1e-5
        points = first.ppf([0.01, 0.6])
        assert second.cdf(points) == pytest.approx(first.cdf(points), rel=tolerance)
        assert (second.mean(), second.std()) == pytest.approx((first.mean(), first.std()), abs=2 * tolerance)


def test_regression_has_the_classical_t_laws():
    posterior = eb.Model("a ~ flat; b ~ flat; s ~ invariant; x ~ N(a + b*u, s^2)").fit(x=X, u=U)
    fit, squares = stats.linregress(U, X), np.sum((U - U.mean()) ** 2)
    assert posterior["b"].family == "StudentT"
    assert posterior["b"].interval(0.9) == pytest.approx(
        stats.t(7, fit.slope, fit.stderr).interval(0.9), rel=1e-11
    )
    spread = fit.stderr * np.sqrt(squares * (1 / 4 + 1 / 9) + (2 - U.mean()) ** 2)
    future = posterior.predict("mean(x)", m=4, u=2)
    assert future.method == "closed form"
    assert future.cdf(4) == pytest.approx(stats.t(7, fit.intercept + 2 * fit.slope, spread).cdf(4), rel=1e-11)


def test_two_arms_with_one_variance_give_the_pooled_t():
    posterior = eb.Model("a ~ flat; b ~ flat; v ~ invariant; x ~ N(a, v); y ~ N(b, v)").fit(x=X, y=U)
    assert posterior.prob("a < b") == pytest.approx(stats.ttest_ind(X, U).pvalue / 2, rel=1e-10)
    assert posterior.predict("y - x").mean() == pytest.approx(U.mean() - X.mean())


def test_a_large_offset_costs_no_digits():
    model = eb.Model("a ~ flat; b ~ flat; s ~ invariant; x ~ N(a + b*u, s^2)")
    x, u = np.round(X * 8) / 8, np.round(U * 8) / 8
    near, far = model.fit(x=x, u=u), model.fit(x=x + 2.0**30, u=u + 2.0**20)
    assert (far["b"].mean(), far["s"].mean()) == pytest.approx((near["b"].mean(), near["s"].mean()), rel=1e-6)


def test_crossed_effects_and_slopes_match_the_multivariate_normal():
    other = np.arange(9) % 4
    text = "m ~ N(1, 4); a[g] ~ N(m, 2); b[g] ~ N(0, 3); c[h] ~ N(0, 0.5); x ~ N(a[g] + b[g]*u + c[h], 0.7)"
    posterior = eb.Model(text).fit(x=X, u=U, g=GROUPS, h=other)
    same, is_b = np.equal.outer(GROUPS, GROUPS), np.equal(GROUPS, "b")
    covariance = 4 + same * (2 + 3 * np.outer(U, U)) + 0.5 * np.equal.outer(other, other) + 0.7 * np.eye(9)
    assert posterior.log_evidence == pytest.approx(
        stats.multivariate_normal(np.ones(9), covariance).logpdf(X)
    )
    cross = 4 + is_b * (2 + 3 * U) + 0.5 * (other == 1)
    law, gain = posterior["a[b] + b[b] + c[1]"], np.linalg.solve(covariance, cross)
    assert (law.mean(), law.var()) == pytest.approx((1 + gain @ (X - 1), 9.5 - gain @ cross), rel=1e-11)
    draws = posterior.sample(20_000, rng=1)
    assert stats.kstest(draws["a"][:, 1] + draws["b"][:, 1] + draws["c"][:, 1], law.cdf).pvalue > 0.001


def test_each_group_may_have_its_own_variance():
    posterior = eb.Model("m[g] ~ flat; s[g] ~ invariant; x ~ N(m[g], s[g]^2)").fit(x=X, g=GROUPS)
    own = X[np.equal(GROUPS, "c")]
    assert posterior.method == "closed form"
    assert posterior["m[c]"].cdf(1) == pytest.approx(stats.t(2, own.mean(), stats.sem(own)).cdf(1))
    assert posterior.sample(5, rng=0)["s"].shape == (5, 3)


def test_shares():
    posterior = eb.Model("p ~ Dirichlet([1, 2, 1, 0.5]); x ~ Categorical(p)").fit(x=[0, 0, 1, 3, 2, 0])
    assert posterior["p"].family == "Dirichlet"
    assert posterior["p[0] + p[2]"].cdf(0.4) == pytest.approx(special.betainc(6, 4.5, 0.4))
    assert posterior.prob("p[1] > p[3]") == pytest.approx(special.betainc(1.5, 3, 0.5), rel=1e-7)
    assert posterior.predict("x").pmf([0, 3]) == pytest.approx(np.array([4, 1.5]) / 10.5)
    shares = np.random.default_rng(0).dirichlet([4, 3, 2, 1.5], 200_000)
    expected = np.mean((shares[:, 0] > 0.3) & (shares[:, 1] < 0.2))
    assert posterior.prob("p[0] > 0.3 and p[1] < 0.2") == pytest.approx(expected, abs=0.004)


def test_a_batch_of_data_sets_is_solved_at_once():
    model = eb.Model("m ~ flat; s ~ invariant; x ~ N(m, s^2)")
    summaries = {"n": [5, 9, 30], "mean(x)": [0.3, 1.0, -2.0], "sd(x)": [1.0, 0.2, 3.0]}
    together = pickle.loads(pickle.dumps(model.fit(x=summaries)))
    questions = [
        lambda p: p.prob("m > 0.5"),
        lambda p: p["s^2"].mean(),
        lambda p: p["m/s"].cdf(0.1),
        lambda p: p.predict("x").cdf(1),
        lambda p: p.test("m = 0", alternative_prior="N(0, 1)").log_bf10,
        lambda p: p.evidence().log,
    ]
    alone = [model.fit(x={key: each[k] for key, each in summaries.items()}) for k in range(3)]
    for question in questions:
        assert question(together) == pytest.approx([question(each) for each in alone], rel=1e-7)
    assert together.sample(4, rng=0)["m"].shape == (4, 3)
