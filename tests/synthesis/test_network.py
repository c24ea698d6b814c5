import numpy as np
import pytest
from pytest import approx
from scipy import special, stats
from synthesis.grids import PRIORS, legendre, moments, normal_posterior, two_arms

import exactbayes as eb

STUDY, ARM = np.array([1, 1, 2, 2, 3, 3, 4, 4, 4]), np.array(list("abcabcbac"))
MEAN = np.array([0.1, 0.6, 1.2, 0.3, 0.9, 0.8, 0.4, -0.2, 0.9])


def by_matrices(contrasts):
    """Over tau: each node's weight, and the contrasts' means and covariance."""
    first = np.searchsorted(STUDY, STUDY)
    differences = np.eye(9) - np.eye(9)[first]
    design = np.column_stack([differences @ contrasts, STUDY[:, None] == np.arange(1, 5)])
    size, (taus, shares) = contrasts.shape[1], legendre(0, 3, 40)
    covariances = (differences @ differences.T * tau**2 / 2 + np.eye(9) / 25 for tau in taus)
    found = [normal_posterior(design, [1] * size + [10] * 4, each, MEAN) for each in covariances]
    evidence, means, covariance = map(np.array, zip(*found, strict=True))
    return (
        evidence * shares * stats.halfnorm.pdf(taus, scale=0.5),
        means[:, :size],
        covariance[:, :size, :size],
    )


@pytest.fixture(scope="module")
def fit():
    return eb.meta(mean=MEAN, sd=1, n=25, study=STUDY, treatment=ARM, priors={"base": "N(0, 100)"}, **PRIORS)


def test_contrasts_and_ranks_agree_with_normal_algebra(fit):
    weights, means, covariances = by_matrices(1.0 * (ARM[:, None] == ["b", "c"]))
    assert fit.log_evidence == approx(np.log(weights.sum()), abs=1e-6)
    league = fit.league()
    assert league["c", "b"]["mean"] == approx(moments(means @ [-1, 1], weights)[0], abs=1e-6)
    assert league["b", "c"]["low"] == -league["c", "b"]["high"]
    rng = np.random.default_rng(0)
    nodes = rng.choice(len(weights), 200_000, p=weights / weights.sum())
    d = means[nodes] + np.einsum(
        "nij,nj->ni", np.linalg.cholesky(covariances)[nodes], rng.normal(size=(200_000, 2))
    )
    places = np.argsort(np.argsort(-np.pad(d, ((0, 0), (1, 0)))))
    ranks = fit.ranks()
    for name, own in zip("abc", places.T, strict=True):
        assert ranks[name] == approx(np.bincount(own) / own.size, abs=0.007)
    assert fit.prob("d[c] = max(d)") == approx(ranks.best["c"], abs=0.007)
    assert fit.ranks(lower_is_better=True)["a"] == approx(ranks["a"][::-1], abs=0.007)


def test_direct_evidence_has_a_parameter_of_its_own(fit):
    # Studies 1 and 4 have both a and b. There the two arms lie `direct` apart, about the middle of their d.
    b, c, both = ARM == "b", ARM == "c", np.isin(STUDY, [1, 4]) & (ARM != "c")
    weights, means, _ = by_matrices(np.column_stack([np.where(both, 0.5, b), c, both * (b - 0.5)]))
    found = fit.inconsistency()
    assert (found.keys["treatment"][0], found.keys["against"][0], len(found.p)) == ("b", "a", 3)
    expected = [moments(means[:, k], weights)[0] for k in (2, 0)]
    assert [found[kind]["mean"][0] for kind in ("direct", "indirect")] == approx(expected, abs=1e-6)


def test_counts_with_a_third_arm_and_no_events_agree_with_simulation():
    events, study, arm = [0, 0, 2, 5, 4, 7, 9], [1, 1, 2, 2, 3, 3, 3], list("abacabc")
    fit = eb.meta(events=events, trials=15, study=study, treatment=arm, **PRIORS)
    rng, size, shifts = np.random.default_rng(0), 400_000, np.arange(-15, 15, 0.05)
    (b, c), tau = rng.normal(size=(2, size)), abs(rng.normal(0, 0.5, size))
    own = tau * rng.normal(size=(5, size))
    weights = np.interp(b + own[0], shifts, two_arms(shifts, 0, 15, 0, 15))
    weights *= np.interp(c + own[1], shifts, two_arms(shifts, 5, 15, 2, 15))
    base = rng.normal(-0.8, 0.8, size)
    weights *= stats.norm.pdf(base, 0, 10) / stats.norm.pdf(base, -0.8, 0.8)
    for count, d, effect in zip(events[4:], (0, b, c), (own[2:] - own[2]) / np.sqrt(2), strict=True):
        weights *= stats.binom.pmf(count, 15, special.expit(base + d + effect))
    assert fit.log_evidence == approx(np.log(weights.mean()), abs=0.015)
    expected = [moments(x, weights)[0] for x in (b, c, tau)]
    assert [fit[name].mean() for name in ("d[b]", "d[c]", "tau")] == approx(expected, abs=0.01)


def test_a_treatment_that_no_study_has_yet_keeps_its_prior(fit):
    added = fit.cumulative("d[c]")["d[c]"]
    assert (added["mean"][0], added["sd"][0], added["mean"][-1]) == approx((0, 1, fit["d"].mean()[2]))
    assert fit.sample(3, 0)["d[a]"].tolist() == [0, 0, 0]


def test_counts_without_the_only_third_arm():
    fit = eb.meta(events=[3, 6, 9, 2, 7], trials=25, study=[1, 1, 2, 2, 2], treatment=list("abcab"))
    assert fit.cumulative("d[c]")["d[c]"]["sd"][0] == approx(2, rel=0.01)


@pytest.mark.parametrize(
    ("study", "treatment", "reason"),
    [
        ("PPQQ", "abcd", "not connected.*c, d, in study Q, to a"),
        ("PPQQ", "abaa", "study Q, two arms have the same treatment"),
        ("PPPQ", "abca", "study Q, there is only one arm"),
    ],
)
def test_refusals(study, treatment, reason):
    with pytest.raises(eb.Error, match=reason):
        eb.meta(events=[3, 5, 4, 8], trials=20, study=list(study), treatment=list(treatment))
