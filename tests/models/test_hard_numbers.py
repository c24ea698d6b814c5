"""Models at extreme scales, offsets and shapes, against mpmath."""

from itertools import pairwise

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import exactbayes as eb


@pytest.fixture(autouse=True)
def digits():
    with mp.workdps(20):
        yield


def assert_share_below(law, density, points, cut):
    """`points` run over all of the density's mass, and include the cut."""
    parts = [mp.quad(density, ends, method="gauss-legendre") for ends in pairwise(points)]
    share = sum(parts[: points.index(cut)]) / sum(parts)
    assert law.error < 1e-7
    assert law.cdf(float(cut)) == pytest.approx(float(share), rel=law.error + 1e-12)


def test_the_tail_beyond_the_last_kink_is_kept_at_a_tiny_scale():
    data = [
        5.697837001244678,
        9.633649424787188,
        2.219241846308204,
        1.1387997297688899,
        -7.542545337081275,
        3.53784854,
    ]
    model = eb.Model("t ~ Normal(-1.06e-8, sd=3.5e-8); x ~ Laplace(t, 5.65e-12)")
    law = model.fit(x=np.array(data) * 1e-12)["t"].affine(1e12, 0.0)

    def density(t):
        return mp.exp(-(((t + 10600) / 35000) ** 2) / 2 - sum(abs(t - x) for x in data) / 5.65)

    assert_share_below(law, density, sorted([-90, -30, *data, 2, 30, 90]), 2)


@pytest.mark.parametrize(
    ("likelihood", "data", "density"),
    [
        ("BetaBinomial(23, t, 3)", [21, 17], lambda t, x: mp.beta(x + t, 26 - x) / mp.beta(t, 3)),
        (
            "StudentT(t)",
            [0.3, 2],
            lambda t, x: (1 + x * x / t) ** (-(t + 1) / 2) / mp.sqrt(t) / mp.beta(t / 2, 0.5),
        ),
        (
            "F(t, 4)",
            [0.3, 2],
            lambda t, x: (1 + 4 / (t * x)) ** (-t / 2) / (t * x + 4) ** 2 / mp.beta(t / 2, 2),
        ),
    ],
)
def test_an_unknown_shape_with_a_heavy_prior_is_not_lost_to_cancellation(likelihood, data, density):
    law = eb.Model(f"t ~ 9/Ga(4); x ~ {likelihood}").fit(x=data)["t"]

    def posterior(t):
        return t**-5 * mp.exp(-9 / t) * mp.fprod(density(t, x) for x in data)

    assert_share_below(law, posterior, [0.05, 1, 3, 10, 100, 1e3, 1e5], 3)


def test_a_large_known_shape_keeps_its_digits():
    law = eb.Model("n ~ DiscreteUnif(1, 24); x ~ BetaBinomial(n, 4.27, 80700)").fit(x=[0])["n"]
    masses = [mp.beta(4.27, 80700 + n) for n in range(1, 25)]
    assert law.pmf(20) == pytest.approx(float(masses[19] / sum(masses)), rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("written", "named", "data"),
    [
        ("sum(Poisson(t/4), copies=4)", "Poisson(t)", {"n": 1000, "sum(x)": 2570}),
        ("mean(Ga(t), copies=2)", "Gamma(2*t, rate=2)", [0.5, 3]),
        ("Binomial(2, t/(1 + t)) + Binomial(3, t/(1 + t))", "Binomial(5, t/(1 + t))", {"n": 10, "sum(x)": 7}),
        ("Categorical([1/(1 + t), t/(1 + t)])", "Bernoulli(t/(1 + t))", {"n": 10, "sum(x)": 7}),
        ("1/(1 + Ga(2)/Ga(exp(t)))", "Beta(exp(t), 2)", [0.7, 0.9]),
        ("N(0, 1)/sqrt(ChiSq(t)/t)", "StudentT(t)", [0.5, -3]),
    ],
)
def test_a_representation_fits_as_its_named_family(written, named, data):
    first, second = (eb.Model(f"t ~ Ga(2); x ~ {text}").fit(x=data)["t"] for text in (written, named))
    assert first.cdf(2.5) == pytest.approx(second.cdf(2.5), rel=1e-8)


def test_a_gumbel_prior_far_from_zero_moves_with_its_location():
    near, far = (
        eb.Model(f"t ~ {m} - 0.1234*log(Exp(1)); x ~ N(t, 1)").fit(x=[m + 1])["t"] for m in (0, 4096)
    )
    assert far.cdf(4096.25) == pytest.approx(near.cdf(0.25), rel=1e-8)


def test_gumbel_data_far_from_zero_move_the_posterior_with_them():
    model, data = eb.Model("t ~ flat; x ~ t - 0.38*log(Exp(1))"), np.array([0.5, 0.125, -0.25])
    assert model.fit(x=data + 4096)["t"].cdf(4096) == pytest.approx(model.fit(x=data)["t"].cdf(0), rel=1e-8)


def test_a_spike_beside_a_gumbel_slab_far_from_zero_keeps_its_mass():
    text = "t ~ Mixture([0.5, 0.5], [Point({0}), {0} - 0.1234*log(Exp(1))]); x ~ N(t, 1)"
    near, far = (eb.Model(text.format(m)).fit(x=[m + 1]).prob(f"t = {m}") for m in (0, 4096))
    assert far == pytest.approx(near, rel=1e-8)


def test_a_spike_adds_nothing_to_a_slab_that_has_no_formula():
    text = "t ~ Mixture([0.25, 0.75], [Point({0}), {0}*(2 + logit(Unif(0, 1)))]); x ~ Logistic(t, 2*{0})"
    small, large = (
        eb.Model(text.format(unit)).fit(x=[3 * unit]).prob(f"t > {4 * unit}") for unit in (1, 1e14)
    )
    assert large == pytest.approx(small, rel=1e-8)


def test_the_evidence_of_summed_counts_keeps_its_digits():
    data = [1378000, 1423000, 1449000]
    first, second = (
        eb.Model(f"t ~ 1e6*Ga(2); x ~ {text}").fit(x=data)
        for text in ("sum(Poisson(t/4), copies=4)", "Poisson(t)")
    )
    assert first.log_evidence == pytest.approx(second.log_evidence, abs=1e-11, rel=0)


def test_a_logistic_posterior_is_the_same_in_tiny_units():
    text = "t ~ Logistic(0, {0}); x ~ Unif(t - 4*{0}, t + 4*{0})"
    usual, tiny = (
        eb.Model(text.format(unit)).fit(x=[-3 * unit, unit])["t"].cdf(-unit) for unit in (1, 1e-12)
    )
    assert tiny == pytest.approx(usual, rel=1e-8)


def test_two_categories_have_the_power_of_a_trial():
    first, second = (
        eb.Design(eb.Model(f"t ~ Beta(1, 1); x ~ {text}"), null="t <= 0.5", reject="p0 < 0.05")
        .power(n=10**7, at={"t": 0.5003})
        .reject
        for text in ("Categorical([1 - t, t])", "Bernoulli(t)")
    )
    assert first == pytest.approx(second, rel=1e-9)


def test_a_shape_of_three_digits_does_not_overflow_its_constant():
    law = eb.Model("t ~ Weibull(shape=0.926, scale=0.012); x ~ N(log(t), 1)").fit(x=[-4])["t"]

    def posterior(t):
        return t**-0.074 * mp.exp(-((t / 0.012) ** 0.926) - (mp.log(t) + 4) ** 2 / 2)

    assert_share_below(law, posterior, [1e-7, 1e-5, 1e-3, 0.01, 0.1, 2], 0.01)


def test_the_mean_of_a_narrow_cut_law_is_right_within_its_spread():
    law = eb.law("truncate(1e6 + N(0, 1), 1e6, inf)")
    assert law.mean() - 1e6 == pytest.approx(np.sqrt(2 / np.pi), abs=1e-9)


def test_a_posterior_pressed_against_the_largest_value_has_a_mean():
    law = eb.Model("t ~ LogNormal(meanlog=-1.4, sdlog=0.1); x ~ Unif(0, t)").fit(x={"n": 2e7, "max(x)": 0.5})[
        "t"
    ]
    rate = 2e7 + (np.log(0.5) + 1.4) / 0.01
    assert (law.mean() - 0.5, law.std()) == pytest.approx((0.5 / rate, 0.5 / rate), rel=1e-6, abs=0)


def test_an_enumerated_posterior_of_many_rows_is_within_its_error():
    data = [46, 53, 48, 51, 54, 45, 49, 57]
    law = eb.Model("n ~ DiscreteUnif(1, 200); x ~ Binomial(n, 0.5)").fit(x=data * 12)["n"]
    masses = {n: mp.fprod(mp.binomial(n, x) / mp.mpf(2) ** n for x in data) ** 12 for n in range(57, 201)}
    assert law.pmf(106) == pytest.approx(float(masses[106] / sum(masses.values())), rel=law.error, abs=0)


def test_a_narrow_power_of_a_gamma_keeps_its_far_tail():
    law, x = eb.law("1e29*Ga(1e6)^-2"), 0.94e17
    right = mp.log(mp.gammainc(1e6, mp.sqrt(mp.mpf(1e29) / x), regularized=True))
    assert law.logcdf(x) == pytest.approx(float(right), abs=2e-11)


def test_a_predicted_trial_states_the_error_of_its_chance():
    posterior = eb.Model("t ~ density(exp(-t^2), 0, 1); x ~ Bernoulli(t)").fit(x=[1, 0, 1])
    trial = posterior.predict("x")
    assert trial.method == "quadrature"
    assert trial.error >= posterior["t"].error


@pytest.mark.parametrize(
    ("likelihood", "mean", "sd"),
    [
        ("N(|r^t|, 1)", lambda r, t: abs(r**t), lambda r, t: 1),
        ("N(r*|(-1)^t|, 1)", lambda r, t: r, lambda r, t: 1),
        ("N(0, 1)*(r^t + 0.5)", lambda r, t: 0, lambda r, t: abs(r**t + 0.5)),
    ],
)
def test_a_negative_number_to_a_whole_power_may_be_negative(likelihood, mean, sd):
    t, y, r = np.arange(1.0, 6), np.array([0.9, 0.5, 0.7, 0.2, 0.6]), np.linspace(-1, 1, 20_001)[:, None]
    r = (r[1:] + r[:-1]) / 2
    right = stats.norm.pdf(y, mean(r, t), sd(r, t)).prod(axis=1).mean()
    posterior = eb.Model(f"r ~ Unif(-1, 1); y ~ {likelihood}").fit(y=y, t=t)
    assert posterior.evidence().log == pytest.approx(np.log(right), abs=1e-6)


@pytest.mark.parametrize("prior", ["DiscreteUnif(1, 3)", "mass(1, 1, 3)"])
def test_a_discrete_parameter_is_a_whole_power(prior):
    likelihoods = stats.norm.pdf(0.4, 0.5 ** np.arange(1, 4))
    posterior = eb.Model(f"k ~ {prior}; y ~ N(|(-0.5)^k|, 1)").fit(y=[0.4])
    assert posterior["k"].pmf(1) == pytest.approx(likelihoods[0] / likelihoods.sum())
