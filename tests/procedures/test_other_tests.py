import math

import mpmath as mp
import numpy as np
import pytest
from procedures import oracles
from scipy import integrate, special, stats

import exactbayes as eb

DOLLS = [[50, 48], [21, 41]]


@pytest.mark.parametrize("kappa", [1, 1 / 3, 0.01, 5])
@pytest.mark.parametrize(
    ("r", "n"), [(0, 3), (-0.999999, 3), (0.6, 4), (0.3, 50), (0.99, 200), (1 - 1e-12, 21)]
)
def test_correlation_against_the_hypergeometric_function(r, n, kappa):
    with mp.workdps(40):
        expected = oracles.correlation_log_bf(r, n, kappa)
    test = eb.correlation(r=r, n=n, kappa=kappa)
    assert abs(test.log_bf10 - expected) <= test.error < 1e-9


@pytest.mark.parametrize("kappa", [1, 1 / 3, 2])
def test_the_sides_of_a_correlation_average_to_both_and_swap(kappa):
    rng = np.random.default_rng(2)
    r, n = (
        np.tanh(rng.normal(size=200) * 10 ** rng.uniform(-2, 0.7, 200)),
        np.round(10 ** rng.uniform(0.5, 7, 200)),
    )
    both, above, below = (
        eb.correlation(r=r, n=n, kappa=kappa, alternative=side) for side in (None, "greater", "less")
    )
    average = np.logaddexp(above.log_bf10, below.log_bf10) - math.log(2)
    assert np.all(np.abs(average - both.log_bf10) <= both.error + np.maximum(above.error, below.error))
    assert eb.correlation(r=-r, n=n, kappa=kappa, alternative="less").log_bf10 == pytest.approx(
        above.log_bf10
    )


def test_a_correlation_against_its_side():
    assert eb.correlation(r=-0.95, n=200, alternative="rho > 0").log_bf10 == pytest.approx(
        -5.240107177130627, abs=1e-9
    )


def test_a_correlation_from_values_and_under_another_prior():
    x, noise = np.random.default_rng(3).normal(size=(2, 25))
    test = eb.correlation([*x, None], [*(x + noise), 1])
    assert test.statistics["r"] == pytest.approx(np.corrcoef(x, x + noise)[0, 1])
    assert test.data[0].dropped == 1
    assert 0.5 / test.effect.pdf(0) == pytest.approx(test.bf10)
    assert test.sequential().bf10[7] == pytest.approx(eb.correlation(x[:10], (x + noise)[:10]).bf10)
    nearly_flat = eb.correlation(x, x + noise, prior="truncate(Normal(0, sd=1e5), -1, 1)")
    assert nearly_flat.bf10 == pytest.approx(test.bf10)


@pytest.mark.parametrize(
    ("r2", "n", "p"), [(0.3, 50, 3), (0, 10**6, 2), (2e-8, 10**9, 5), (0.999999, 12, 10), (0.4, 300, 60)]
)
def test_r2_against_its_integral(r2, n, p):
    with mp.workdps(25):
        expected = oracles.r2_log_bf(r2, n, p, 0.5)
    test = eb.r2_test(r2, n, p, scale=0.5)
    assert abs(test.log_bf10 - expected) <= test.error < 1e-9
    halves = [eb.r2_test(r2, n, p, scale=0.5, alternative=side) for side in ("0 < g < 0.3", "g > 0.3")]
    whole = np.logaddexp(*(half.log_bf10 + half.hypotheses.alternative.log_mass for half in halves))
    assert whole == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("k", "n", "a", "b"),
    [(115, 200, 1, 1), (0, 5000, 0.5, 0.5), (500001000000, 10**12, 1, 1), (100, 10**4, 5000, 50)],
)
def test_a_proportion_under_a_beta_prior(k, n, a, b):
    with mp.workdps(40):
        expected = float(mp.log(mp.beta(a + k, b + n - k) / mp.beta(a, b)) + n * mp.log(2))
    test = eb.proportion(k, n, prior=f"Beta({a}, {b})")
    assert abs(test.log_bf10 - expected) <= test.error < 1e-8
    assert test.effect.mean() == pytest.approx((a + k) / (a + b + n))


def test_the_mean_of_g_diverges_with_one_predictor_and_not_with_three():
    batch = eb.r2_test(0.5, 10, [1, 3]).effect
    assert batch.mean() == pytest.approx([np.inf, eb.r2_test(0.5, 10, 3).effect.mean()])
    assert list(batch.var()) == [np.inf, np.inf]
    assert eb.r2_test(0.5, 10, 1).effect.mean() == np.inf


def test_a_proportion_against_its_side_and_under_other_priors():
    assert eb.proportion(5000, 5000, alternative="less").log_bf10 == pytest.approx(-math.log(5001))
    assert eb.proportion(13, 32, prior="logistic(Logistic(0, 0.5))").bf10 == pytest.approx(0.6407179044536301)
    prior = stats.truncnorm(-3, 7, 0.3, 0.1)
    for k in (0, 9, 20):
        mean, _ = integrate.quad(lambda p, k=k: stats.binom.pmf(k, 20, p) * prior.pdf(p), 0, 1, epsabs=0)
        test = eb.proportion(k, 20, prior="truncate(Normal(0.3, sd=0.1), 0, 1)")
        assert test.bf10 == pytest.approx(mean / stats.binom.pmf(k, 20, 0.5))
    assert eb.proportion(10, 10, null="p = 1").bf01 == pytest.approx(11)


def test_a_proportion_from_outcomes():
    expected = eb.proportion(3, 4).bf10
    assert eb.proportion([1, 0, 1, None, 1]).bf10 == expected
    assert eb.proportion([True, False, True, True]).bf10 == expected
    assert eb.proportion(["hit", "miss", "hit", "hit"], success="hit").bf10 == expected
    assert eb.proportion([[1, 0, 1, 1], [0, 0, 0, 0]], axis=1).bf10 == pytest.approx([expected, 3.2])
    assert eb.proportion(["no"] * 4).statistics["successes"] == 0
    assert eb.proportion([1, 0, 1, 1, 0]).sequential().bf10[3] == pytest.approx(expected)
    assert eb.proportion(3, 4).posterior.predict("sum(x)", m=6).mean() == pytest.approx(4)


def test_an_estimate():
    assert eb.estimate_test(5, 10, prior="Unif(0, 20)").bf10 == pytest.approx(0.8871297633114396)
    assert eb.estimate_test(5.47, 32.2, 119, prior="13.3 + 4.93*StudentT(72)").bf10 == pytest.approx(
        0.9738125468206985
    )
    voigt = special.voigt_profile([37, 40], 0.5, 2) / stats.norm.pdf([37, 40], 39, 0.5)
    assert eb.estimate_test([37, 40], 0.5, prior="Cauchy(0, 2)", null="theta = 39").bf10 == pytest.approx(
        voigt
    )
    normal = eb.estimate_test(3, 2, prior="Normal(1, sd=4)")
    assert normal.bf10 == pytest.approx(stats.norm.pdf(3, 1, math.sqrt(20)) / stats.norm.pdf(3, 0, 2))
    assert (normal.effect.mean(), normal.effect.var()) == pytest.approx((2.6, 3.2))
    # Two Cauchy laws add to a third, and the posterior has two distant modes.
    conflict = eb.estimate_test(1e4, 1, df=1, prior="Cauchy(0, 0.01)")
    assert conflict.bf10 == pytest.approx(stats.cauchy.pdf(1e4, 0, 1.01) / stats.cauchy.pdf(1e4), rel=1e-9)


def test_each_sampling_plan_of_a_table():
    published = {
        "poisson": 3.541182,
        "joint": 2.67218,
        "rows": 1.885564,
        "columns": 1.814856,
        "hypergeometric": 1.159446,
    }
    assert {plan: eb.contingency(DOLLS, sampling=plan).bf10 for plan in published} == pytest.approx(published)


@pytest.mark.parametrize("a", [1, 0.8, 30])
@pytest.mark.parametrize("size", [3, 1e3, 1e11])
def test_a_table_of_any_size(size, a):
    counts = np.random.default_rng(4).poisson(size, (3, 4)) * np.array([1, 1, 1, 0])
    with mp.workdps(40):
        a_exactly = mp.mpf(a)
        rows = oracles.dirichlet_multinomial(counts.sum(1), 4 * a_exactly - 3)
        columns = oracles.dirichlet_multinomial(counts.sum(0), 3 * a_exactly - 2)
        expected = float(oracles.dirichlet_multinomial(counts.ravel(), a_exactly) - rows - columns)
    test = eb.contingency(counts, concentration=a)
    assert abs(test.log_bf10 - expected) <= test.error < 1e-8


def test_a_table_with_a_direction():
    both, above = (
        eb.contingency(DOLLS, sampling="rows"),
        eb.contingency(DOLLS, sampling="rows", alternative="greater"),
    )
    chance, _ = integrate.quad(lambda p: stats.beta.pdf(p, 51, 49) * stats.beta.cdf(p, 22, 42), 0, 1)
    assert above.bf10 == pytest.approx(2 * chance * both.bf10)
    assert both.posterior.prob("p_1_1 > p_2_1") == pytest.approx(chance)
    assert above.effect.support()[0] == 0
    draws = both.posterior.sample(20_000, 1)["log_odds_ratio"]
    assert np.median(draws) == pytest.approx(both.effect.median(), abs=0.015)
    assert eb.contingency([DOLLS, [[1, 2], [3, 4]]], sampling="rows", alternative="greater").bf10[
        0
    ] == pytest.approx(above.bf10)


def test_a_prior_that_reaches_the_end_of_its_range_can_be_stretched():
    def ratio(p, stretch):
        return stats.binom.pmf(14, 20, special.expit(stretch * special.logit(p))) / stats.binom.pmf(
            14, 20, 0.5
        )

    varied = eb.proportion(14, 20, prior="Unif(0.5, 1)").sensitivity(stretch=[0.5, 2])
    assert varied.bf10 == pytest.approx([2 * integrate.quad(ratio, 0.5, 1, (k,))[0] for k in (0.5, 2)])
    assert len(eb.correlation(r=0.4, n=30, prior="Unif(0, 1)").sensitivity().bf10) == 17
