"""A defined name gives what the parameters behind it give, in every verb."""

import numpy as np
import pytest
from scipy import integrate, stats

import exactbayes as eb

VACCINE = eb.Model("theta ~ Beta(0.700102, 1); VE = 1 - theta/(1 - theta); x ~ Bernoulli(theta)")
NAMED = eb.Design(VACCINE, null="VE <= 0.3", reject="P(VE > 0.3) > 0.986")
PLAIN = eb.Design(VACCINE, null="theta >= 7/17", reject="P(theta < 7/17) > 0.986")
ARMS = eb.Model("a ~ Beta(1, 1); b ~ Beta(1, 1); gain = b - a; x ~ Bernoulli(a); y ~ Bernoulli(b)")
BY_GAIN = eb.Design(ARMS, null="gain <= 0", reject="P(gain > 0) > 0.95")
BY_ARMS = eb.Design(ARMS, null="b - a <= 0", reject="P(b - a > 0) > 0.95")


def share(efficacy):
    return (1 - efficacy) / (2 - efficacy)


def close(value, rel=1e-8):
    return pytest.approx(value, rel=rel)


def binomial_power(efficacy, n=164):
    cases = np.arange(n + 1)
    wins = stats.beta.cdf(share(0.3), 0.700102 + cases, 1 + n - cases) > 0.986
    return stats.binom.cdf(cases[wins].max(), n, share(efficacy))


def test_size_and_power_are_binomial_sums():
    assert NAMED.size(n=164).value == close(binomial_power(0.3))
    assert NAMED.size(n=164, at={"VE": [0, 0.2]}).value == close(binomial_power(0.2))
    efficacy = np.array([-2, 0.3, 0.6, 1])
    power = NAMED.power(n=164, at={"VE": efficacy})
    assert power.reject == close(binomial_power(efficacy))
    assert power.table()["VE"].tolist() == efficacy.tolist()


def test_a_design_prior_on_a_defined_name():
    wanted = integrate.quad(lambda ve: binomial_power(ve) * stats.beta.pdf(ve, 6, 4), 0, 1)[0]
    assert NAMED.power(n=164, at={"VE": "Beta(6, 4)"}).reject == close(wanted, 1e-6)
    simulated = NAMED.power(n=164, at={"VE": "Beta(6, 4)"}, method="simulation", replicates=4000)
    assert abs(simulated.reject - wanted) < 4 * simulated.error
    weighed = integrate.quad(lambda ve: binomial_power(ve) * stats.beta.pdf(ve, 6, 4), 0, 0.3)[0]
    misled = NAMED.misleading_evidence(n=164, at={"VE": "Beta(6, 4)"})
    assert misled.false_reject == close(weighed / stats.beta.cdf(0.3, 6, 4), 1e-6)


@pytest.mark.parametrize(
    "ask",
    [
        lambda design, at: design.calibrate(n=60, size=0.025).size,
        lambda design, at: design.size(looks=[30, 60]).value,
        lambda design, at: design.sample_size(0.8, at).n,
        lambda design, at: design.smallest_effect(n=60).value,
        lambda design, at: design.p_value(x={"n": 60, "sum(x)": 15}).value,
        lambda design, at: design.misleading_evidence(n=60).false_reject,
        lambda design, at: design.bayes_factor(60, at, log=True).mean(),
        lambda design, at: design.predictive_power(60, x={"n": 30, "sum(x)": 8}).reject,
        lambda design, at: design.power(looks=[30, 60], at=at).expected_n,
    ],
)
def test_every_verb(ask):
    assert ask(NAMED, {"VE": 0.75}) == close(ask(PLAIN, {"theta": 0.2}), 1e-7)


def test_a_function_of_two_parameters():
    assert BY_GAIN.power(n=15, at={"a": 0.3, "gain": [0, 0.2]}).reject == close(
        BY_ARMS.power(n=15, at={"a": 0.3, "b": [0.3, 0.5]}).reject
    )
    assert BY_GAIN.size(n=15).value == close(BY_ARMS.size(n=15).value)
    assert BY_GAIN.smallest_effect(n=15, at={"a": 0.3}).value == close(
        BY_ARMS.smallest_effect(n=15, at={"a": 0.3}).value
    )
    rates = np.linspace(0.1, 1, 400)
    worst = BY_ARMS.power(n=15, at={"a": rates, "b": np.maximum(rates - 0.1, 0)}).reject.max()
    assert BY_GAIN.size(n=15, at={"gain": -0.1}).value == close(worst, 1e-4)


def test_a_fixed_gain_over_an_uncertain_control():
    nodes, weights = np.polynomial.legendre.leggauss(20)
    control = 0.3 + 0.1 * nodes
    wanted = BY_ARMS.power(n=15, at={"a": control, "b": control + 0.2}).reject @ weights / 2
    assert BY_GAIN.power(n=15, at={"a": "Unif(0.2, 0.4)", "gain": 0.2}).reject == close(wanted, 1e-6)


def test_the_null_is_shaded_on_the_axis_of_either_name():
    for name, values, edge in (("VE", [0, 0.5, 1], 0.3), ("theta", [0.1, 0.3, 0.6], 7 / 17)):
        (band,) = NAMED.power(n=60, at={name: values}).plot().patches
        assert min(abs(band.get_x() - edge), abs(band.get_x() + band.get_width() - edge)) < 1e-3


def test_a_variance_and_a_standardised_effect():
    model = eb.Model("m ~ flat; s ~ invariant; v = s^2; d = m/s; x ~ N(m, v)")
    design, wanted = (
        eb.Design(model, reject="P(m > 0) > 0.975"),
        stats.nct.sf(stats.t.isf(0.025, 19), 19, 5**0.5),
    )
    for at in ({"v": 4, "d": 0.5}, {"m": 1, "d": 0.5}):
        assert design.power(n=20, at=at).reject == close(wanted, 1e-6)


def test_a_null_on_a_ratio_holds_no_point_outside_it():
    model = eb.Model("m ~ flat; s ~ invariant; d = m/s; x ~ N(m, s^2)")
    size = eb.Design(model, null="d <= 0", reject="P(m > 0) > 0.975").size(n=20)
    assert size.value == close(0.025, 1e-6)


def test_simulate_takes_a_defined_name():
    assert VACCINE.simulate(5, {"VE": 0.75})["theta"] == close(0.2)
    assert ARMS.simulate(5, {"gain": 0.25, "b": 0.5})["a"] == close(0.25)


@pytest.mark.parametrize(
    ("design", "at", "words"),
    [
        (NAMED, {"VE": 1.5}, "VE = 1.5 is outside the support"),
        (NAMED, {"VE": "N(0.6, 1)"}, "outside the support"),
        (NAMED, {"VE": 0.5, "theta": 0.2}, "Leave one of them out"),
        (BY_GAIN, {"gain": 0.2}, "Give all but one"),
        (BY_GAIN, {"gain": 0.8, "a": 0.5}, "outside the support"),
        (
            eb.Design(eb.Model("p ~ Beta(1, 1); v = p*(1 - p); x ~ Bernoulli(p)"), reject="E(p) > 0.5"),
            {"v": 0.2},
            "not monotone",
        ),
    ],
)
def test_a_value_that_settles_no_truth_is_refused(design, at, words):
    with pytest.raises(eb.Error, match=words):
        design.power(n=10, at=at)
