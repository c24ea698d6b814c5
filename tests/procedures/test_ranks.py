"""The rank tests against simulated latent values, integrals of one variable, and identities of orders."""

import itertools
import math
import pickle

import mpmath as mp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import integrate, special, stats

import exactbayes as eb
from exactbayes.procedures.ranks import chain

X, Y = [5.1, 7.4, 6.2, 9.9, 3.3, 8.1, 7.7, 12.0], [4.0, 2.2, 6.0, 5.5, 1.9, 6.5, 3.0]


def log_ratio(test, delta):
    """The log likelihood at delta, less that at 0."""
    return test.fitted.test(alternative_prior=f"Point({delta})").log_bf10


def log_integral(log_f, low=-14.0, high=14.0):
    grid = np.linspace(low, high, 200_001)
    return special.logsumexp(log_f(grid)) + np.log(grid[1] - grid[0])


def share_in_order(latent, observed):
    """The share of rows of latent values in which every observed tie lies wholly below the next."""
    ties = [latent[:, np.asarray(observed) == value] for value in np.unique(observed)]
    return np.all([low.max(axis=1) < high.min(axis=1) for low, high in itertools.pairwise(ties)], axis=0)


@pytest.mark.parametrize("x, y", [([2, 4], [1, 3]), ([1, 2, 3, 3], [1, 1, 2]), ([5, 5, 5], [1, 5])])
def test_the_rank_sum_likelihood_is_the_share_of_latent_values_in_that_order(x, y):
    test, noise = eb.rank_test(x, y), np.random.default_rng(0).normal(size=(400_000, len(x + y)))
    sizes = np.unique(x + y, return_counts=True)[1]
    null = special.factorial(sizes).prod() / math.factorial(sizes.sum())
    for delta in (-0.6, 1.3):
        hits = share_in_order(noise + np.repeat([delta / 2, -delta / 2], [len(x), len(y)]), x + y)
        assert null * np.exp(log_ratio(test, delta)) == pytest.approx(hits.mean(), rel=4 / hits.sum() ** 0.5)


@pytest.mark.parametrize("differences", [[1, -2, 3], [1, -1, 2, 2, 0]])
def test_the_signed_rank_likelihood_is_the_share_of_latent_differences_with_those_signs_and_order(
    differences,
):
    test, kept = eb.rank_test(differences), np.array([each for each in differences if each])
    noise = np.random.default_rng(1).normal(size=(400_000, kept.size))
    sizes = np.unique(abs(kept), return_counts=True)[1]
    null = special.factorial(sizes).prod() / math.factorial(kept.size) / 2**kept.size
    for delta in (-0.3, 0.9):
        hits = share_in_order(abs(noise + delta), abs(kept)) & np.all((noise + delta) * kept > 0, axis=1)
        assert null * np.exp(log_ratio(test, delta)) == pytest.approx(hits.mean(), rel=4 / hits.sum() ** 0.5)
    assert test.statistics["zeros"] == len(differences) - kept.size


def test_the_chances_of_all_orders_add_up_to_one():
    means, total = np.array([-2.0, 0.3, 5.0]), 0
    for places in itertools.combinations(range(6), 2):
        first = np.isin(np.arange(6), places).astype(int)
        total += np.exp(chain.log_chance(np.array([first, 1 - first]), means, -np.inf)) * 2 * 24
    assert total == pytest.approx(1, rel=1e-12)


def test_one_value_among_many_is_an_integral_over_that_value():
    counts = np.array([np.arange(1501) == 1100, np.arange(1501) != 1100], int)
    means = np.array([-1.0, 0.0, 0.7])

    def exact(mu):
        tails = lambda t: 1100 * stats.norm.logcdf(t + mu) + 400 * stats.norm.logsf(t + mu)  # noqa: E731
        return (
            log_integral(lambda t: stats.norm.logpdf(t - mu) + tails(t)) - special.gammaln([1101, 401]).sum()
        )

    assert chain.log_chance(counts, means, -np.inf) == pytest.approx([*map(exact, means)], abs=2e-9)


def test_the_slope_at_zero_is_the_sum_of_normal_scores():
    n, rng = 1200, np.random.default_rng(2)
    signs = np.where(rng.random(n) < np.linspace(0.4, 0.6, n), 1, -1)
    grid, rank = np.linspace(-7, 7, 2001)[:, None], np.arange(1, n + 1)
    logs = (rank - 1) * stats.norm.logcdf(grid) + (n - rank) * stats.norm.logsf(grid) - grid**2 / 2
    scores = (special.softmax(logs, axis=0) * grid).sum(axis=0)
    test = eb.rank_test(rank[signs > 0], rank[signs < 0])
    slope = (log_ratio(test, 1e-4) - log_ratio(test, -1e-4)) / 2e-4
    assert slope == pytest.approx(signs @ scores / 2, rel=1e-7)


@pytest.mark.parametrize("scale", [1, 20, 10_000])
def test_two_ties_are_an_integral_over_the_greatest_value_of_the_lower(scale):
    (a, b), (c, d) = scale * np.array([[3, 5], [6, 4]])

    def exact(mu):
        def log_f(t):
            low_x, low_y = stats.norm.logcdf(t - mu), stats.norm.logcdf(t + mu)
            rate = a * np.exp(stats.norm.logpdf(t - mu) - low_x) + b * np.exp(
                stats.norm.logpdf(t + mu) - low_y
            )
            return (
                a * low_x
                + b * low_y
                + np.log(rate)
                + c * stats.norm.logsf(t - mu)
                + d * stats.norm.logsf(t + mu)
            )

        return log_integral(log_f, -6, 6)

    test = eb.rank_test(np.repeat([0, 1], [a, c]), np.repeat([0, 1], [b, d]))
    assert log_ratio(test, 0.5) == pytest.approx(exact(0.25) - exact(0), abs=test.error + 1e-10)


@pytest.mark.parametrize(
    "counts, mean, floor",
    [
        ([[30, 1, 0, 25, 12, 1], [14, 0, 1, 20, 31, 2]], 0.2, -np.inf),
        ([[30, 1, 0, 25, 12, 1], [14, 0, 1, 20, 31, 2]], -1.5, 0.0),
        ([[1, 1, 1, 1, 1, 1, 1], [0, 0, 48, 0, 0, 0, 0]], 4.8, 0.0),
    ],
)
def test_a_large_tie_in_one_step_is_its_table(counts, mean, floor, monkeypatch):
    counts, means = np.array(counts), np.array([mean])
    in_one_step = chain.log_chance(counts, means, floor)
    monkeypatch.setattr(chain, "_LARGE_TIE", 100)
    assert in_one_step == pytest.approx(chain.log_chance(counts, means, floor), abs=1e-9)


def test_a_million_ratings_keep_their_digits():
    shares = np.diff(stats.norm.cdf(np.array([-np.inf, -1.5, -0.5, 0.5, 1.5, np.inf]) - [[0.2], [0]]))
    x, y = (np.repeat(np.arange(5), np.rint(500_000 * row).astype(int)) for row in shares)
    test = eb.rank_test(x, y)
    assert test.effect.median() == pytest.approx(0.2, abs=1e-4) and test.error < 1e-6


@pytest.mark.parametrize(
    "prior, low", [("Cauchy(0, 1)", -np.inf), ("Cauchy(0, 1)", 0), ("N(6, 0.01)", -np.inf)]
)
def test_signs_alone_are_a_binomial_with_a_probit_link(prior, low):
    law = eb.law(prior)
    test = eb.rank_test([1] * 14 + [-1] * 6, prior=prior, alternative=None if low else "greater")
    exact = log_integral(
        lambda d: (
            14 * special.log_ndtr(d) + 6 * special.log_ndtr(-d) + law.logpdf(d) - np.log(2) * (d == low)
        ),
        max(low, -14),
    )
    assert test.log_bf10 == pytest.approx(exact + 20 * np.log(2) - law.logsf(low), abs=1e-8)


def test_samples_that_do_not_overlap_have_a_likelihood_that_levels_off():
    test = eb.rank_test([4, 5, 6], [1, 2])
    assert log_ratio(test, 1000) == pytest.approx(np.log(10), abs=1e-9)

    def ratio(delta):
        def greatest_y(t):
            return (
                2
                * np.exp(-t * t / 2)
                / math.sqrt(2 * math.pi)
                * special.ndtr(t)
                * special.ndtr(delta - t) ** 3
            )

        return 10 * integrate.quad(greatest_y, -9, 9)[0]

    exact = integrate.quad(
        lambda angle: ratio(math.tan(angle) / 2**0.5) / math.pi, -math.pi / 2, math.pi / 2
    )[0]
    assert test.bf10 == pytest.approx(exact, rel=1e-8)
    assert test.effect.mean() == np.inf


def test_only_the_order_matters_and_the_direction_is_x_minus_y():
    test = eb.rank_test(X, Y, alternative="greater")
    assert eb.rank_test(np.exp(Y), np.exp(X), alternative="less").bf10 == pytest.approx(test.bf10, rel=1e-9)
    assert test.statistics["U"] == stats.mannwhitneyu(X, Y).statistic
    assert pickle.loads(pickle.dumps(test)).effect.median() == pytest.approx(test.effect.median())


def test_the_sequence_leaves_out_what_is_missing():
    signed, summed = (
        eb.rank_test([1, -2, None, 3, 4]).sequential(),
        eb.rank_test([2, None], [1, 3]).sequential(),
    )
    assert (list(signed.n), list(summed.n)) == ([2, 3, 4], [2, 3])
    assert signed.log_bf10[1] == pytest.approx(eb.rank_test([1, -2, 3]).log_bf10)
    assert summed.log_bf10[1] == pytest.approx(eb.rank_test([2], [1, 3]).log_bf10)


def test_differences_that_are_equal_but_for_rounding_are_tied():
    test = eb.rank_test([1.1, 2.1, 3.0, 0.3, 7e18], [1.0, 2.0, 3.1, 0.1 + 0.2, 6e18], paired=True)
    whole = eb.rank_test([1, 1, -1, 0, 5])
    assert (test.log_bf10, test.statistics) == (pytest.approx(whole.log_bf10), whole.statistics)
    assert whole.statistics["W"] == stats.wilcoxon([1, 1, -1, 5], alternative="greater").statistic


def test_groups_of_a_table_and_rows_of_a_matrix_are_the_single_tests():
    values = np.random.default_rng(3).integers(0, 9, size=(2, 2, 8)).astype(float)
    values[1, 0, 0] = np.nan
    site, arm, person = np.indices(values.shape).reshape(3, -1)
    table = {"v": values.ravel(), "site": site, "arm": arm, "person": person}
    for options in ({}, {"paired": True}):
        single = [eb.rank_test(*each, **options).log_bf10 for each in values]
        subject = {"subject": "person"} if options else {}
        assert eb.rank_test(
            "v", group="arm", by="site", data=table, **options, **subject
        ).log_bf10 == pytest.approx(single)
    assert eb.rank_test(values[:, 0], values[:, 1], paired=True, axis=1).log_bf10 == pytest.approx(single)


@pytest.mark.parametrize("kappa", [1, 0.2, 3])
def test_kendalls_tau_with_ties(kappa):
    x, y = np.random.default_rng(4).integers(0, 6, size=(2, 25)).cumsum(axis=0)
    score = int(np.sum(np.sign(x[:, None] - x) * np.sign(y[:, None] - y))) // 2
    t, power = score / math.sqrt(25 * 24 * 55 / 18), 2 / mp.mpf(kappa) - 1
    prior = lambda tau: mp.cos(mp.pi * tau / 2) ** power  # noqa: E731
    with mp.workdps(25):
        above = mp.quad(lambda tau: prior(tau) * mp.exp(7.5 * tau * (t - 3.75 * tau)), [0, 0.5, 1])
        exact = float(abs(above / mp.quad(prior, [0, 1])))
    test = eb.correlation(x, y, method="kendall", kappa=kappa, alternative="greater")
    assert test.bf10 == pytest.approx(exact, rel=1e-8)
    assert test.sequential().log_bf10[-1] == pytest.approx(test.log_bf10)
    assert test.sensitivity(kappa=[2, kappa]).bf10[1] == pytest.approx(exact, rel=1e-8)
    assert "asymptotic" in str(test)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: eb.rank_test([3, 3, 3], [3, 3]), "values of x and y are all tied"),
        (lambda: eb.rank_test([2, 2, 2]), "values of x are all tied"),
        (lambda: eb.rank_test([1, 2], [1, 2], paired=True), "x - y are all tied"),
        (lambda: eb.rank_test("v", by="g", data={"v": [1, 2, 0, 0], "g": [*"aabb"]}), "g = b: .* all tied"),
        (lambda: eb.correlation([1, 1, 1], [1, 2, 3], method="kendall"), "x is constant: .* all tied"),
        (lambda: eb.rank_test([None], [1, 2]), "Too few rows"),
        (lambda: eb.rank_test(X, Y, prior="N(60, 0.01)"), "beyond ±24"),
        (lambda: eb.rank_test(np.arange(3e5)), "too long"),
        (
            lambda: eb.rank_test("v", group="g", data={"v": [1, 2], "g": [*"ab"]}, alternative="less"),
            "direction",
        ),
        (lambda: eb.correlation(r=0.3, n=20, method="kendall"), "needs values"),
        (lambda: eb.correlation(X, X, method="spearman"), "pearson"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(eb.Error, match=words):
        call()


ORDER = ["none", "poor", "fair", "unused", "good"]
BEFORE = ["poor", "good", "fair", None, "good", "none", "fair", "poor"]
AFTER = ["good", "good", "good", "fair", "fair", "fair", "good", "fair"]


def ordered(words):
    return pd.Categorical(words, ORDER, ordered=True)


@pytest.mark.parametrize(
    "frame",
    [
        lambda words, **rest: pd.DataFrame({k: ordered(v) for k, v in words.items()} | rest),
        lambda words, **rest: pl.DataFrame(
            words | rest, schema_overrides=dict.fromkeys(words, pl.Enum(ORDER))
        ),
        lambda words, **rest: pl.LazyFrame(
            words | rest, schema_overrides=dict.fromkeys(words, pl.Enum(ORDER))
        ),
    ],
)
def test_ordered_categories_count_as_their_places(frame):
    words, arm = {"x": BEFORE, "y": AFTER}, [*"abababab"]
    numbers = {name: [each and ORDER.index(each) + 1 for each in own] for name, own in words.items()}
    for call in ({"group": "arm"}, {"y": "y", "by": "arm"}, {"y": "y", "paired": True}, {"mu": 3}):
        found = eb.rank_test("x", data=frame(words, arm=arm), **call)
        assert found.bf10 == pytest.approx(eb.rank_test("x", data=numbers | {"arm": arm}, **call).bf10)


def test_words_need_one_declared_order():
    found = eb.rank_test(ordered(BEFORE), pl.Series(AFTER, dtype=pl.Enum(ORDER)))
    assert found.statistics["U"] == 16
    assert "none < poor < fair" in repr(found)
    for words in (BEFORE, pd.Categorical(BEFORE, ORDER), pl.Series(BEFORE, dtype=pl.Categorical)):
        with pytest.raises(eb.Error, match="declare their order"):
            eb.rank_test(words, AFTER)
    with pytest.raises(eb.Error, match="same ordered categories"):
        eb.rank_test(ordered(BEFORE), pd.Categorical(AFTER, ordered=True))
    with pytest.raises(eb.Error, match="Give mu="):
        eb.rank_test(ordered(BEFORE))
