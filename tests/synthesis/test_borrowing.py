import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special, stats
from synthesis.grids import legendre, moments

import exactbayes as eb

ARMS = "b ~ Beta(1, 1); x ~ Bernoulli(c); y ~ Bernoulli(b)"
OLD = {"n": 200, "sum(x)": 150}
NEW = {"x": {"n": 50, "sum(x)": 30}, "y": {"n": 50, "sum(y)": 39}}
RATE, SHARES = legendre(0, 1, 400)


@pytest.fixture(scope="module")
def past():
    return eb.meta(events=[14, 9, 31, 6, 20], trials=[60, 45, 110, 40, 70]).predict("logistic(theta)")


def test_a_design_under_past_studies_agrees_with_enumeration(past):
    model = eb.Model(f"c ~ Mixture([0.8, 0.2], [past, Beta(1, 1)]); {ARMS}", past=past)
    found = eb.Design(model, reject="P(b > c) > 0.9").power(
        n={"x": 5, "y": 10}, at={"c": 0.3, "b": [0.3, 0.7]}
    )
    x, y = np.arange(6)[:, None], np.arange(11)[:, None]
    controls = (0.8 * np.exp(past.log_curve(RATE)) + 0.2) * stats.binom.pmf(x, 5, RATE) * SHARES
    rejects = controls @ stats.beta.sf(RATE, 1 + y, 11 - y).T > 0.9 * controls.sum(axis=1, keepdims=True)
    assert found.reject == approx(
        stats.binom.pmf(x[:, 0], 5, 0.3) @ rejects @ stats.binom.pmf(y, 10, [0.3, 0.7])
    )


def test_a_named_mixture_stands_in_for_the_law(past):
    named = past.approximate("Beta", parts=2)
    assert named.ppf([0.05, 0.5, 0.95]) == approx(past.ppf([0.05, 0.5, 0.95]), abs=0.01)
    model = eb.Model(f"c ~ Mixture([0.8, 0.2], [past, Beta(1, 1)]); {ARMS}", past=named)
    assert model.fit(x=[1, 0, 1, 1], by=[1, 1, 2, 2]).method == "closed form"


def test_the_nearest_mixture_has_the_least_divergence():
    found = eb.law("Mixture([0.7, 0.3], [N(0, 1), N(3, 4)])").approximate("Normal", 2)
    assert [*found.weights, *(law.std() for law in found.laws)] == approx([0.7, 0.3, 1, 2], abs=1e-3)
    # One gamma matches the means of x and log x.
    shape = optimize.brentq(lambda a: np.log(a) - special.digamma(a) - 1 / 8, 1, 20)
    gamma = eb.law("exp(N(0, 0.25))").approximate("Gamma")
    assert (gamma.mean(), gamma.var()) == approx((np.exp(1 / 8), np.exp(1 / 4) / shape), rel=1e-5)


@pytest.mark.parametrize(
    ("law", "family", "parts", "reason"),
    [
        ("N(0, 1)", "Beta", 1, "only from 0 to 1"),
        ("Cauchy(0, 1)", "Normal", 1, "too heavy"),
        ("Ga(2)", "Gamma", 0, "parts"),
    ],
)
def test_an_approximation_that_cannot_be_is_refused(law, family, parts, reason):
    with pytest.raises(eb.Error, match=reason):
        eb.law(law).approximate(family, parts)


def test_the_worth_of_a_numerical_law():
    posterior = eb.Model("p ~ Beta(2, 3); x ~ Bernoulli(p)").fit(
        x={"n": 20, "sum(x)": 6}, method="quadrature"
    )
    assert eb.Model("c ~ past; x ~ Bernoulli(c)", past=posterior["p"]).prior_worth("c") == approx(25, abs=0.1)


def chance_better(weight):
    control = stats.beta.pdf(RATE, 31 + 150 * np.c_[weight], 21 + 50 * np.c_[weight])
    return control * stats.beta.sf(RATE, 40, 12) @ SHARES


def test_the_tipping_point_of_a_fixed_weight():
    fit = eb.Model(f"c ~ Beta(1, 1); {ARMS}").fit(x=eb.discounted(OLD, 0.5)).update(**NEW)
    flip = fit.sensitivity("P(b > c) > 0.9", x_weight=np.linspace(0, 1, 5)).flip
    assert flip == approx(optimize.brentq(lambda w: chance_better([w])[0] - 0.9, 0, 1), rel=1e-5)


def test_the_normalised_power_prior():
    fit = eb.Model(f"c ~ Beta(1, 1); {ARMS}").fit(x=eb.discounted(OLD, "Beta(2, 1)")).update(**NEW)
    w = RATE
    weights = (
        SHARES
        * w
        * np.exp(special.betaln(31 + 150 * w, 21 + 50 * w) - special.betaln(1 + 150 * w, 1 + 50 * w))
    )
    assert fit["x_weight"].mean() == approx(moments(w, weights)[0], rel=1e-7)
    assert fit["c"].mean() == approx(moments((31 + 150 * w) / (52 + 200 * w), weights)[0], rel=1e-7)
    assert fit.prob("b > c") == approx(moments(chance_better(w), weights)[0], rel=1e-7)


def test_the_normalised_power_prior_of_a_normal_with_unknown_variance():
    def given(n, total, squares):
        """The log evidence, and the posterior mean of m."""
        shape, rate = 2 + n / 2, 3 + (squares - total**2 / (0.1 + n)) / 2
        log = special.gammaln(shape) - shape * np.log(rate) - np.log(0.1 + n) / 2 - n / 2 * np.log(2 * np.pi)
        return log, total / (0.1 + n)

    old, new = np.array([60, 65, 300]), np.array([15, 26, 110])
    model = eb.Model("v ~ InverseGamma(2, scale=3); m ~ N(0, 10*v); x ~ N(m, v)")
    past, now = (dict(zip(("n", "sum(x)", "sum(x^2)"), each.tolist(), strict=True)) for each in (old, new))
    fit = model.fit(x=eb.discounted(past, "Beta(1, 1)")).update(x=now)
    w = RATE**3
    log, mean = given(*(np.outer(old, w) + new[:, None]))
    weights = 3 * RATE**2 * SHARES * np.exp(log - given(*np.outer(old, w))[0])
    assert fit.log_evidence == approx(np.log(weights.sum()), abs=1e-6)
    assert fit["x_weight"].mean() == approx(moments(w, weights)[0], rel=1e-6)
    assert fit["m"].mean() == approx(moments(mean, weights)[0], rel=1e-6)


def test_a_weights_law_needs_proper_priors():
    with pytest.raises(eb.Error, match="needs proper priors"):
        eb.Model("m ~ flat; s ~ Ga(2); x ~ N(m, s^2)").fit(x=eb.discounted([1, 2, 4], "Beta(1, 1)"))


def test_old_rows_are_not_checked_under_a_weights_law():
    old = eb.Model("c ~ Beta(1, 1); x ~ Bernoulli(c)").fit(x=eb.discounted([1, 0, 0, 1, 1], "Beta(1, 1)"))
    expected = np.log([old.update(x=[0])["c"].mean(), 1 - old.update(x=[1])["c"].mean()])
    assert old.update(x=[1, 0]).loo().pointwise == approx(expected)


def test_a_weights_law_must_lie_between_0_and_1():
    with pytest.raises(eb.Error, match="between 0 and 1"):
        eb.discounted(OLD, "Ga(2)")
