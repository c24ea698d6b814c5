"""The stand-ins by Laplace's method and by draws, against sums over grids and literal draws."""

import numpy as np
import pytest
from general.test_screening import Trials
from scipy import special, stats

from exactbayes.inference.quantities import Situation
from exactbayes.inference.rules import parse_rule
from exactbayes.inference.screening import screened

ARM, CENTRE = np.arange(48) % 2.0, np.array(list("abcdef"))[np.arange(48) // 8]


def finest(trials):
    return trials.fit(trials.every).stand_ins(of_laws=True)[-1].posterior


def assert_scores(found, expected, tolerance):
    assert special.ndtri(found) == pytest.approx(special.ndtri(expected), abs=tolerance)


def normal_mixed(y, columns, variances, spreads, log_weights, noise):
    """For each data set, the shares of these spreads and the normal law of the last coefficient given each."""
    logs, means, sds = [], [], []
    for spread in spreads:
        covariance = (columns * variances(spread)) @ columns.T + np.diag(noise)
        gain = np.linalg.solve(covariance, columns[:, -1] * variances(spread)[-1])
        logs.append(stats.multivariate_normal.logpdf(y, cov=covariance))
        means.append(y @ gain)
        sds.append(np.sqrt(variances(spread)[-1] * (1 - gain @ columns[:, -1])))
    return special.softmax(np.transpose(logs) + log_weights, axis=1), np.transpose(means), np.array(sds)


@pytest.mark.parametrize("arm", [ARM, np.arange(48) // 24 * 1.0], ids=["within centres", "by centre"])
def test_a_normal_mixed_model(arm):
    rng, spreads = np.random.default_rng(0), np.arange(0.005, 5, 0.01)
    y = 0.3 * arm + rng.normal(0, 0.5, (30, 6)).repeat(8, axis=1) + rng.normal(size=(30, 48))
    columns = np.column_stack([CENTRE[:, None] == np.unique(CENTRE), np.ones(48), arm])
    shares, means, sds = normal_mixed(
        y, columns, lambda tau: np.r_[[tau**2] * 6, 4, 1], spreads, -(spreads**2) / 2, np.ones(48)
    )
    text = "m ~ N(0, 4); b ~ N(0, 1); tau ~ HalfNormal(sd=1); u[g] ~ N(m, tau^2); y ~ N(u[g] + b*arm, 1)"
    found = finest(Trials(text, y=y, arm=arm, g=CENTRE))
    assert_scores(found.prob("b > 0"), np.vecdot(shares, special.ndtr(means / sds)), 0.02)
    mean = np.vecdot(shares, means)
    assert found["b"].mean() == pytest.approx(mean, abs=0.015)
    assert found["b"].var() == pytest.approx(np.vecdot(shares, means**2 + sds**2) - mean**2, rel=0.08)
    assert found.prob("tau > 0.4") == pytest.approx(shares[:, spreads > 0.4].sum(axis=1), abs=0.1)
    factors = np.vecdot(shares, stats.norm.pdf(0, means, sds)) / stats.norm.pdf(0)
    assert found.test("b = 0").bf01 == pytest.approx(factors, rel=0.03)


def test_a_spread_that_may_be_zero_and_a_prior_with_a_covariate():
    rng, spreads = np.random.default_rng(1), np.r_[0, np.arange(0.005, 3, 0.01)]
    x, noise = rng.normal(size=8), rng.uniform(0.02, 0.1, 8)
    y = 0.2 * x + rng.normal(0, np.sqrt(noise + 0.04), (30, 8))
    weights = np.r_[1, stats.halfnorm.pdf(spreads[1:], scale=0.5) * 0.01]
    shares, means, sds = normal_mixed(
        y,
        np.column_stack([np.eye(8), x]),
        lambda tau: np.r_[[tau**2] * 8, 1],
        spreads,
        np.log(weights),
        noise,
    )
    expected = np.vecdot(shares, special.ndtr((means - 0.1) / sds))
    spike = "b ~ N(0, 1); tau ~ Mixture([0.5, 0.5], [Point(0), HalfNormal(sd=0.5)]);"
    given = {"y": y, "x": x, "v": noise, "g": np.array(list("abcdefgh"))}
    found = finest(Trials(spike + "u[g] ~ N(0, tau^2); y ~ N(u[g] + b*x, v)", **given))
    assert_scores(found.prob("b > 0.1"), expected, 0.03)
    assert found.prob("tau = 0") == pytest.approx(shares[:, 0], abs=0.01)
    found = finest(
        Trials("b ~ N(0, 1); tau ~ HalfNormal(sd=0.5); u[g] ~ N(b*x, tau^2); y ~ N(u[g], v)", **given)
    )
    shares = shares[:, 1:] / shares[:, 1:].sum(axis=1, keepdims=True)
    assert_scores(found.prob("b > 0.1"), np.vecdot(shares, special.ndtr((means - 0.1) / sds)[:, 1:]), 0.03)


A, B = np.meshgrid(*[np.arange(-4.99, 5, 0.02)] * 2, sparse=True)
PRIORS = {
    "N(0, 1)": stats.norm.pdf(A),
    "Laplace(0.5)": stats.laplace.pdf(A, scale=0.5),
    "Mixture([0.8, 0.2], [N(-1, 0.04), N(0, 1)])": 0.8 * stats.norm.pdf(A, -1, 0.2) + 0.2 * stats.norm.pdf(A),
}


@pytest.mark.parametrize("prior", PRIORS)
def test_events_and_summaries_of_a_logistic_regression(prior):
    y = (np.random.default_rng(2).random((8, 48)) < special.expit(0.6 * ARM - 0.3)) * 1.0
    found = finest(Trials(f"a ~ {prior}; b ~ N(0, 1); y ~ Bernoulli(logistic(a + b*arm))", y=y, arm=ARM))
    ones = y.reshape(8, 24, 2).sum(axis=1).T[..., None, None]
    chances = special.expit(A), special.expit(A + B)
    first, second = (p**k * (1 - p) ** (24 - k) for p, k in zip(chances, ones, strict=True))
    masses = PRIORS[prior] * stats.norm.pdf(B) * first * second
    masses /= masses.sum(axis=(1, 2), keepdims=True)
    for event, holds in {
        "logistic(a + b) - logistic(a) > 0.1": chances[1] - chances[0] > 0.1,
        "0 < b < 1": (B > 0) & (B < 1),
        "a < 0 and b > 0": (A < 0) & (B > 0),
        "max(a, b) > 0.5": np.maximum(A, B) > 0.5,
    }.items():
        assert found.prob(event) == pytest.approx((masses * holds).sum(axis=(1, 2)), abs=0.02), event
    below = masses.sum(axis=2).cumsum(axis=1)
    assert found["b"].ppf(0.1) == pytest.approx(
        [np.interp(0.1, each, B[:, 0] + 0.01) for each in below], abs=0.03
    )
    assert found["exp(b)"].mean() == pytest.approx((masses * np.exp(B)).sum(axis=(1, 2)), rel=0.02)
    factors = masses[:, 249:251].sum(axis=(1, 2)) / 0.04 / stats.norm.pdf(0)
    assert found.test("b = 0").bf01 == pytest.approx(factors, rel=0.04)


def test_each_data_set_keeps_its_own_walls():
    x = np.linspace(0, 1, 30) * np.array([[1], [3], [-2]])
    y = (np.random.default_rng(8).random(x.shape) < 0.5) * 1.0
    found = finest(Trials("b ~ N(0, 1); y ~ Bernoulli(0.5 + b*x)", y=y, x=x))
    b = np.arange(-0.4995, 0.5, 0.001)
    masses = np.clip(0.5 + b[:, None, None] * x * (2 * y - 1), 0, None).prod(axis=2).T * stats.norm.pdf(b)
    masses *= np.abs(b) * np.abs(x).max(axis=1, keepdims=True) < 0.5
    assert found["b"].var() + found["b"].mean() ** 2 == pytest.approx(
        masses @ b**2 / masses.sum(axis=1), rel=0.03
    )


def test_a_discrete_parameter_is_summed_over():
    y = np.random.default_rng(3).normal(0.4 * ARM, size=(20, 48))
    found = finest(Trials("k ~ Bernoulli(0.3); b ~ N(0, 1); y ~ N(k*b*arm, 1)", y=y, arm=ARM))
    total = y @ ARM
    odds = 0.3 / 0.7 * np.exp(total**2 / 50) / 5
    assert found.prob("k = 1") == pytest.approx(odds / (1 + odds), rel=1e-6)
    medians = found["k"].median()
    assert (
        np.array_equal(np.isnan(medians), np.abs(odds / (1 + odds) - 0.5) < 0.06) and np.isnan(medians).any()
    )
    assert not np.any(medians == (odds < 1))
    assert found.prob("k*b > 0") == pytest.approx(odds / (1 + odds) * special.ndtr(total / 5), rel=1e-4)


def test_a_weighted_sum_of_dirichlet_shares():
    rng = np.random.default_rng(4)
    y = rng.choice(4, (6, 25), p=[0.05, 0.25, 0.3, 0.4])
    found = finest(Trials("p ~ Dirichlet([1, 1, 1, 1]); y ~ Categorical(p)", y=y))
    draws = (rng.dirichlet(1 + np.bincount(each, minlength=4), 400_000) @ [0, 0.3, 0.7, 1] for each in y)
    assert_scores(
        found.prob("0.3*p[1] + 0.7*p[2] + p[3] > 0.6"), [np.mean(each > 0.6) for each in draws], 0.02
    )


def test_a_boundary_with_two_branches_is_not_taken_for_one():
    y = np.random.default_rng(5).normal([[0.1], [5]], size=(2, 4))
    found = finest(Trials("m ~ 5*StudentT(30); y ~ N(m, 1)", y=y)).prob("m*m + 0.1*m > 0.25")
    assert np.isnan(found[0]) and found[1] == pytest.approx(1)


def test_a_data_set_with_a_second_mode_is_not_answered():
    y = np.array([[-0.3, 0.1, 0.2, 0.5], [-8.1, -8, 7.9, 8.2]])
    found = finest(Trials("m ~ N(0, 100); y ~ m + StudentT(1)", y=y)).prob("m > 0")
    assert list(np.isnan(found)) == [False, True]


def test_only_the_ordinal_data_sets_that_lack_a_level_are_fitted_alone():
    y = np.random.default_rng(6).choice([1, 2, 3], (5, 48))
    y[3] = np.where(y[3] == 2, 3, y[3])
    trials = Trials("c ~ N(0, 4); d ~ N(0, 4); b ~ N(0, 1); y ~ Ordinal(b*arm, cuts=[c, d])", y=y, arm=ARM)
    assert (fitted := trials.fit(trials.every)).unsound == [3]
    b, c, d = np.meshgrid(*[np.arange(-3.98, 4, 0.04)] * 3, indexing="ij", sparse=True)
    masses = np.exp(-(b**2) / 2 - (c**2 + d**2) / 8)
    for arm in (0, 1):
        low, high = special.expit(c - b * arm), special.expit(d - b * arm)
        counts = np.bincount(y[0, arm::2])
        masses = masses * low ** counts[1] * np.maximum(high - low, 0) ** counts[2] * (1 - high) ** counts[3]
    assert trials.fit(np.array([0, 1]))["b"].mean()[0] == pytest.approx(
        (masses * b).sum() / masses.sum(), abs=1e-6
    )
    assert list(np.flatnonzero(np.isnan(finest(trials).prob("b > 0")))) == [3] and not fitted._fitted


def test_a_rule_on_a_mean_in_small_units_is_screened():
    y = np.random.default_rng(7).normal(0, 1e-4, (400, 6))
    trials, made = Trials("m ~ N(0, 1e-8); u[g] ~ N(m, 1e-8); y ~ N(u[g], 1e-8)", y=y, g=list("aabbcc")), []
    (condition,) = parse_rule("E(m) > 1e-5").conditions

    def margins_of(posterior, *_):
        return condition.margin(Situation(posterior))[None]

    def fit(which):
        return made.append(trials.fit(which)) or made[-1]

    found = screened(fit, margins_of, np.ones((1, 400), bool), in_logs=np.array([False]))
    assert np.array_equal(found[0] > 0, y.mean(axis=1) * 2 / 3 > 1e-5)
    assert sum(each.fitted_alone for each in made) < 40
