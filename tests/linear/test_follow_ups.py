import numpy as np
import pytest
from linear.literal import by_grid, factorial, kernel, posterior_of
from scipy import special, stats

import exactbayes as eb


def literal_means(data, fixed, random=()):
    """The posterior of the first fixed factor's marginal means."""
    levels = np.unique(data[fixed[0]])
    kernels = [kernel(data, term, random) for term in (*fixed, *random)]
    first = np.eye(len(kernels))[0, :, None, None]
    across = first * (np.equal.outer(levels, data[fixed[0]]) - 1 / len(levels))
    own = first * (np.eye(len(levels)) - 1 / len(levels))
    return posterior_of(data["y"], kernels, [0.5] * len(fixed) + [1.0] * len(random), across, own)


@pytest.mark.parametrize(("fixed", "random"), [("a", ""), ("ab", ""), ("a", "b")])
def test_means_match_kriging(fixed, random):
    data = factorial((3, 4), 2, lost=0.2)
    result = eb.anova(f"y ~ {' + '.join(fixed)}", data, random=list(random), random_slopes=False)
    means = result.means("a", model=result.names[-1])
    weights, loc, matrices = literal_means(data, fixed, random)
    assert means.mean == pytest.approx(weights @ loc, abs=1e-5)
    for level in range(3):
        parts = stats.t(len(data["y"]) - 1, loc[:, level], np.sqrt(matrices[:, level, level]))
        assert weights @ parts.cdf(means.low[level]) == pytest.approx(0.025, rel=2e-4)
        assert means[level].pdf(0.3) == pytest.approx(weights @ parts.pdf(0.3), rel=2e-4)


def test_sampled_means_are_right_to_their_stated_error(monkeypatch):
    data = factorial((3, 4), 2, lost=0.2)
    result = eb.anova("y ~ a", data, random="b", random_slopes=False)
    exact = result.means(model="a")[0]
    monkeypatch.setattr("exactbayes.linear.means.TOLERANCES", {})
    sampled, tails = result.means(model="a")[0], [0.005, 0.025, 0.5]
    assert (exact.method, sampled.method) == ("quadrature", "quasi-Monte Carlo")
    assert sampled.error < 0.03
    assert sampled.cdf(exact.ppf(tails)) == pytest.approx(tails, rel=sampled.error)


def test_averaged_means_mix_the_models():
    data = factorial((2, 2), 4, effect=0.4)
    result = eb.anova("y ~ a*b", data)
    mixed = sum(
        chance * result.means(model=name)[1, 0].cdf(0.2) for name, chance in result.probabilities.items()
    )
    means = result.means()
    assert means[1, 0].cdf(0.2) == pytest.approx(mixed, rel=means.error + 1e-4)
    null = stats.t(15, data["y"].mean(), stats.sem(data["y"]))
    assert result.means("a", model="1")[0].interval(0.9) == pytest.approx(null.interval(0.9))


def test_pairwise_tests_are_t_tests_with_corrected_odds():
    data = factorial((4,), 8, lost=0.2)
    tests = eb.anova("y ~ a", data).pairwise()
    alone = eb.ttest(data["y"][data["a"] == 1], data["y"][data["a"] == 3])
    assert len(tests.t) == 6
    assert tests[1, 3]["bf10"] == pytest.approx(alone.bf10)
    assert tests[3, 1]["posterior_odds"] == pytest.approx(0.41421356 * alone.bf10)


def test_pairwise_tests_use_each_subject_once():
    data = factorial((2, 3, 6), 2)
    result = eb.anova("y ~ a*b", data | {"c": data["c"] + 6 * data["a"]}, random="c")
    cells = data["y"].reshape(2, 3, 6, 2).mean(axis=3)
    within, between = result.pairwise("b")[0, 2], result.pairwise("a")[0, 1]
    assert within["t"] == pytest.approx(stats.ttest_rel(cells[:, 0].ravel(), cells[:, 2].ravel()).statistic)
    assert within["bf10"] == pytest.approx(eb.ttest((cells[:, 0] - cells[:, 2]).ravel()).bf10)
    assert between["bf10"] == pytest.approx(eb.ttest(*cells.mean(axis=1)).bf10)
    assert (within["paired"], between["paired"]) == (True, False)


@pytest.mark.parametrize(
    ("hypothesis", "prior", "holds"),
    [
        ("0 < 1 < 2 < 3", 1 / 24, lambda m: (np.diff(m) > 0).all(axis=1)),
        ("(0, 1) > (2, 3)", 1 / 6, lambda m: m[:, :2].min(axis=1) > m[:, 2:].max(axis=1)),
        ("3 > 0 and 1 < 2", 1 / 4, lambda m: (m[:, 3] > m[:, 0]) & (m[:, 1] < m[:, 2])),
    ],
)
def test_orders_match_posterior_draws(hypothesis, prior, holds):
    data, rng, count = factorial((4,), 5, lost=0.2, effect=0.2), np.random.default_rng(1), 200_000
    weights, loc, matrices = literal_means(data, "a")
    node, df = rng.choice(len(weights), count, p=weights), len(data["y"]) - 1
    noise = (np.linalg.cholesky(matrices)[node] @ rng.normal(size=(count, 4, 1)))[..., 0]
    share = holds(loc[node] + noise / np.sqrt(rng.chisquare(df, (count, 1)) / df)).mean()
    result = eb.anova("y ~ a", data)
    test = result.order(hypothesis)
    assert test.prior_probability == pytest.approx(prior)
    assert test.probability == pytest.approx(share, abs=4 * np.sqrt(share / count))
    assert test.bf10 == pytest.approx(test.bf * result.bf("a"))


@pytest.mark.parametrize(("each", "effect"), [(6, 1), (3000, 3)])
def test_an_order_of_two_is_the_one_sided_t_test_however_unlikely(each, effect):
    data = factorial((2,), each, effect=0)
    data["y"] = data["y"] + effect * data["a"]
    test = eb.anova("y ~ a", data).order("0 > 1")
    expected = eb.ttest(data["y"][:each], data["y"][each:], alternative="delta > 0").log_bf10
    assert test.log_bf10 == pytest.approx(expected, abs=4 * test.error)
    assert test.error < 2e-3


def test_the_orders_of_three_means_share_out_all_the_probability():
    result = eb.anova("y ~ a", factorial((3,), 40, effect=1.5, seed=3))
    for low, high, other in ("012", "102"):
        chains = (f"{other}<{low}<{high}", f"{low}<{other}<{high}", f"{low}<{high}<{other}")
        parts, whole = [result.order(chain) for chain in chains], result.order(f"{low} < {high}")
        total = special.logsumexp([part.log_probability for part in parts])
        assert total == pytest.approx(
            whole.log_probability, abs=4 * (whole.error + max(p.error for p in parts))
        )


def test_sensitivity_follows_the_scale():
    data = factorial((2, 3), 3, lost=0.2)
    result = eb.anova("y ~ a + b", data)
    varied = result.sensitivity("b", scale=[0.2, 2])
    assert varied.log_bf10 == pytest.approx(
        [by_grid(data["y"], [kernel(data, "b")], [r]) for r in (0.2, 2)], abs=1e-7
    )
    included = result.sensitivity(term="a", scale=1.0).bf10
    assert included == pytest.approx([eb.anova("y ~ a + b", data, scale=1).inclusion().bf["a"]])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda result: result.order("0 < 1"), "a, b all have those levels"),
        (lambda result: result.order("0 < 7", "b"), "no level '7'"),
        (lambda result: result.order("0 < 1 < 0", "b"), "No means can have this order"),
        (lambda result: result.order("0 = 1 < 2"), "give them one label"),
        (lambda result: result.order("0 <"), "Write an order as"),
        (lambda result: result.order("0 < 2", model="a"), "no effect of b"),
        (lambda result: result.means("c"), "c is not one"),
        (lambda result: result.means("a", level=95), "between 0 and 1"),
        (lambda result: result.means()[0], "by its a and b"),
        (lambda result: result.bf("a:b"), "has a, b too"),
        (lambda result: result.sensitivity(scael=1), "Did you mean scale"),
        (lambda result: result.sensitivity(scale=[-1]), "positive"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(eb.Error, match=message):
        ask(eb.anova("y ~ a*b", factorial((2, 3, 3), 1), random="c", random_slopes=False))


def test_pairwise_tests_have_their_own_derivation():
    tests = eb.anova("y ~ g", {"y": [1, 2, 4, 3, 6, 8], "g": list("aabbcc")}).pairwise("g")
    assert "t-test" in tests.explain() and f"{0.5 ** (2 / 3):.4g}" in tests.explain()
