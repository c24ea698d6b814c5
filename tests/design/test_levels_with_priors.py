"""Trials whose levels' truths are drawn: from their parents, from a posterior, or under a null that joins them."""

import numpy as np
import pytest
from design.cohorts import cohort_of
from scipy import special, stats

import exactbayes as eb

BASKETS = eb.Model(
    "mu ~ N(-1, 1); tau ~ HalfNormal(sd=1); t[arm] ~ N(mu, tau^2); p[arm] = logistic(t[arm]); y ~ Bernoulli(p[arm])"
)
# A rule on counts needs no posterior, so only the chances of the outcomes are under test.
TWO_OR_MORE = eb.Design(BASKETS, "p[arm] <= 0.5", reject="sum(y[arm]) >= 2", levels=["a", "b"])


def gauss(low, high, count=60):
    nodes, weights = np.polynomial.legendre.leggauss(count)
    half = (np.asarray(high)[..., None] - low) / 2
    return low + half * (nodes + 1), half * weights


def rejected(mu, tau, top=np.inf):
    """The chance of two or more of three in one level, with its effect below `top`."""
    z, weights = gauss(-8, np.clip((top - mu) / tau, -8, 8))
    p = special.expit(mu[..., None] + tau[..., None] * z)
    return np.sum(weights * stats.norm.pdf(z) * p**2 * (3 - 2 * p), axis=-1)


def test_levels_drawn_afresh_are_independent():
    mu, tau = np.array([-1, 0.5]), np.array([0.5, 1.5])
    found = TWO_OR_MORE.power(n=3, at={"mu": mu, "tau": tau}, method="exact")
    assert found.reject_by_level["a"] == pytest.approx(rejected(mu, tau), rel=1e-8)
    assert found.family_error == pytest.approx(1 - (1 - rejected(mu, tau, 0)) ** 2, rel=1e-8)
    alike = TWO_OR_MORE.power(n=3, at={"mu": 0, "tau": 0}, replicates=400)
    assert alike.reject == pytest.approx(0.75, abs=3.5 * alike.error)


def test_assurance_under_a_hierarchical_prior():
    (mu, across), (tau, along) = gauss(-8, 8, 100), gauss(0.5, 1.5, 12)
    mu, tau, weights = mu[:, None], tau[None], np.outer(across * stats.norm.pdf(mu), along)
    found = TWO_OR_MORE.power(n=3, at={"mu": "N(0, 1)", "tau": "Uniform(0.5, 1.5)"}, method="exact")
    wanted = [np.sum(weights * (1 - (1 - rejected(mu, tau, top)) ** 2)) for top in (np.inf, 0)]
    assert [found.reject, found.family_error] == pytest.approx(wanted, rel=found.error)
    assert found.error < 1e-3


def test_predictive_power_of_levels_that_borrow_is_a_ratio_of_evidences():
    # The factor puts a term with no parameter into the likelihood.
    model = eb.Model("mu ~ N(0, 1); t[arm] ~ N(mu, 1); y ~ Bernoulli(0.8*logistic(t[arm]))")
    design = eb.Design(model, reject="P(t[arm] > 0) > 0.6", levels=["a", "b"])
    y, arm = [1, 1, 0], list("aab")
    found = design.predictive_power(n=2, y=y, arm=arm, method="exact")
    fits = [model.fit(y=[*y, last], arm=[*arm, "b"]) for last in (0, 1)]
    chances = special.softmax([each.evidence().log for each in fits])
    wanted = chances @ [each.prob("t[b] > 0") > 0.6 for each in fits]
    assert 0 < wanted < 1 and found.reject_by_level["b"] == pytest.approx(wanted, rel=found.error)
    assert found.error < 1e-4


def test_a_null_that_joins_levels_with_priors_of_their_own():
    model = eb.Model("p[arm] ~ Beta(1, 1); y ~ Bernoulli(p[arm])")
    design = eb.Design(model, "p[arm] < max(p)", reject="sum(y[arm]) >= 2", levels=list("abc"))
    found = design.power(n=3, at={"p": "Beta(4, 6)", "p[b]": "Beta(2, 1)"}, method="exact")
    # All is polynomial, so Gauss's rule is exact.
    (x, weights), (a, b) = gauss(0, 1), np.array([[4, 2, 4], [6, 1, 6]])[..., None]
    below = sum(stats.betabinom.pmf(k, 3, a, b) * stats.beta.cdf(x, a + k, b + 3 - k) for k in (0, 1))
    alone = np.sum(stats.beta.pdf(x, a, b) * x**2 * (3 - 2 * x) * below.prod(axis=0) / below @ weights)
    any_level = 1 - stats.betabinom.cdf(1, 3, a, b).prod()
    assert [found.reject, found.family_error] == pytest.approx(
        [any_level, any_level - alone], rel=found.error
    )
    assert found.error < 1e-4


def test_conjugate_levels_need_no_fit_of_their_own(monkeypatch):
    monkeypatch.delattr("exactbayes.models.posterior.ModelPosteriorBatch.member")
    model = eb.Model("m[arm] ~ N(0, 1); y ~ N(m[arm], 1)")
    found = eb.Design(model, "m[arm] = 0", reject="bf10 > 3", levels=["a", "b"]).power(
        n=20, at={"m[a]": 0, "m[b]": 0.5}, replicates=300
    )
    cohort = cohort_of(found)
    sums = np.array([np.sum(cohort.columns["y"], axis=1, where=cohort.group == k) for k in (0, 1)])
    wanted = np.mean(np.exp(sums**2 / 42) / np.sqrt(21) > 3, axis=1)
    assert list(found.reject_by_level.values()) == pytest.approx(wanted)
