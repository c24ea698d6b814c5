"""Trials whose levels' truths are drawn: from their parents, from a posterior, or under a null that joins them."""

import numpy as np
import pytest
from design.cohorts import cohort_of
from scipy import special, stats

import exactbayes as eb
from exactbayes.design.methods import beliefs, marginal

BASKETS = eb.Model(
    "mu ~ N(-1, 1); tau ~ HalfNormal(sd=1); t[arm] ~ N(mu, tau^2); p[arm] = logistic(t[arm]); y ~ Bernoulli(p[arm])"
)
ARMS = eb.Model("p[arm] ~ Beta(1, 1); y ~ Bernoulli(p[arm])")
# A rule on counts needs no posterior, so only the chances of the outcomes are under test.
RULE = "sum(y[arm]) >= 2"
TWO_OR_MORE = eb.Design(BASKETS, "p[arm] <= 0.5", reject=RULE, levels=["a", "b"])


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


def test_levels_with_no_spread_share_one_truth():
    found = TWO_OR_MORE.power(n=3, at={"mu": 0, "tau": [0, 1]}, method="exact")
    assert [found.reject[0], found.family_error[0]] == pytest.approx([0.75, 0.75], rel=1e-9)
    assert found.family_error[1] == pytest.approx(
        1 - (1 - rejected(np.zeros(1), np.ones(1), 0)) ** 2, rel=1e-9
    )
    found, wanted = TWO_OR_MORE.power(n=3, at={"mu": "N(0.3, 1)", "tau": 0}, method="exact"), []
    for mu, weights in (gauss(-8, top, 100) for top in (9, 0)):
        wanted.append(weights * stats.norm.pdf(mu, 0.3) @ (1 - stats.binom.cdf(1, 3, special.expit(mu)) ** 2))
    assert [found.reject, found.family_error] == pytest.approx(wanted, rel=found.error) and found.error < 1e-8


@pytest.mark.parametrize("is_another_model", [False, True])
def test_assurance_under_a_hierarchical_prior(is_another_model):
    (mu, across), (tau, along) = gauss(-8, 8, 100), gauss(0.5, 1.5, 12)
    mu, tau, weights = mu[:, None], tau[None], np.outer(across * stats.norm.pdf(mu), along)
    design = eb.Design(ARMS if is_another_model else BASKETS, "p[arm] <= 0.5", reject=RULE, levels=["a", "b"])
    at = {"mu": "N(0, 1)", "tau": "Uniform(0.5, 1.5)"}
    found = design.power(n=3, at=at, truth=BASKETS if is_another_model else None, method="exact")
    wanted = [np.sum(weights * (1 - (1 - rejected(mu, tau, top)) ** 2)) for top in (np.inf, 0)]
    assert [found.reject, found.family_error] == pytest.approx(wanted, rel=found.error)
    assert found.error < 1e-5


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


@pytest.mark.parametrize("model", [ARMS, BASKETS], ids=["on parameters", "on defined names"])
def test_a_null_that_joins_levels_with_priors_of_their_own(model):
    design = eb.Design(model, "p[arm] < max(p)", reject=RULE, levels=list("abc"))
    found = design.power(n=3, at={"p": "Beta(4, 6)", "p[b]": "Beta(2, 1)"}, method="exact")
    # All is polynomial, so Gauss's rule is exact.
    (x, weights), (a, b) = gauss(0, 1), np.array([[4, 2, 4], [6, 1, 6]])[..., None]
    below = sum(stats.betabinom.pmf(k, 3, a, b) * stats.beta.cdf(x, a + k, b + 3 - k) for k in (0, 1))
    alone = np.sum(stats.beta.pdf(x, a, b) * x**2 * (3 - 2 * x) * below.prod(axis=0) / below @ weights)
    any_level = 1 - stats.betabinom.cdf(1, 3, a, b).prod()
    assert [found.reject, found.family_error] == pytest.approx(
        [any_level, any_level - alone], rel=found.error
    )
    assert found.error < 1e-8


def test_a_joined_null_with_a_fixed_level_an_atom_and_a_narrow_range():
    at = {"p[a]": 0.4, "p[b]": "Uniform(0.2, 0.6)", "p[c]": "Mixture([0.3, 0.7], [0.5, Beta(1, 1)])"}
    found = eb.Design(ARMS, "p[arm] < max(p)", reject=RULE, levels=list("abc")).power(
        n=3, at=at, method="exact"
    )
    wanted = 0.0
    for b, weight in zip(
        *map(np.ravel, gauss(np.array([[0.2], [0.4], [0.5]]), [0.4, 0.5, 0.6], 8)), strict=True
    ):
        c, weights = map(np.ravel, gauss(np.array([[0], [max(b, 0.4)]]), [max(b, 0.4), 1], 8))
        truths = np.array(np.broadcast_arrays(0.4, b, np.append(c, 0.5)))
        sound = np.where(truths < truths.max(axis=0), stats.binom.cdf(1, 3, truths), 1).prod(axis=0)
        wanted += weight / 0.4 * np.append(0.7 * weights, 0.3) @ (1 - sound)
    assert found.family_error == pytest.approx(wanted, rel=found.error) and found.error < 1e-8


def test_a_null_within_a_margin_of_the_best():
    design = eb.Design(ARMS, "p[arm] < max(p) - 0.1", reject=RULE, levels=["a", "b"])
    found = design.power(n=3, at={"p": "Beta(1, 1)"}, method="exact")
    p, weights = gauss(0, 0.9)
    assert found.family_error == pytest.approx(2 * weights * (0.9 - p) @ stats.binom.sf(1, 3, p), rel=1e-9)


def test_a_formula_with_a_prior_on_each_coefficient(monkeypatch):
    model = eb.Model.from_formula("y ~ arm", {"y": [1, 0, 0, 1, 1, 0], "arm": list("abcabc")}, "binomial")
    design = eb.Design(model, "arm[arm] <= 0", reject="sum(y) >= 4", levels=list("abc"), control="a")
    at = {"Intercept": "N(0, 0.25)", "arm[b]": "N(0.5, 1)", "arm[c]": "N(0.5, 1)"}
    (a, across), wanted = gauss(-4, 4), []
    for b, along in (gauss(low, 8) for low in (-7, 0)):
        ones = np.arange(3)[:, None]
        treated = stats.binom.pmf(ones[..., None], 2, special.expit(a[:, None] + b)) @ (
            along * stats.norm.pdf(b, 0.5)
        )
        control = stats.binom.pmf(ones, 2, special.expit(a)) * across * stats.norm.pdf(a, 0, 0.5)
        wanted.append(
            np.einsum("ia,ja,ka->ijk", control, treated, treated)[
                np.indices((3, 3, 3)).sum(axis=0) >= 4
            ].sum()
        )
    wanted[1] = wanted[0] - wanted[1]
    monkeypatch.setattr(marginal, "_MOST_WORK", 3e9)
    found = design.power(n=2, at=at, method="exact")
    assert [found.reject, found.family_error] == pytest.approx(wanted, rel=found.error) and found.error < 1e-3
    monkeypatch.setattr(beliefs, "_MOST_NODES", 0)
    found = design.power(n=2, at=at, method="exact")
    assert found.method == "quasi-Monte Carlo" and found.error < 1e-3
    assert [found.reject, found.family_error] == pytest.approx(wanted, abs=3 * found.error)


def test_predictive_power_beside_a_point_null():
    model = eb.Model("a ~ N(0, 1); b ~ N(0, 1); y ~ Bernoulli(logistic(a + b*x))", x=[0, 1])
    found = eb.Design(model, "b = 0", reject="sum(y) = 5").predictive_power(
        6, y=[0, 1, 1, 1], x=[0, 1] * 2, method="exact"
    )
    z, weights = np.polynomial.hermite_e.hermegauss(60)
    first, second = special.expit(z), special.expit(z[:, None] + z)
    past = weights * first * (1 - first)
    seen, then = (
        past * first**k @ (first ** (2 + k) + second ** (2 + k) @ weights / weights.sum()) for k in (0, 1)
    )
    assert found.reject == pytest.approx(then / seen, rel=found.error) and found.error < 1e-5


def test_predictive_power_of_many_coefficients(monkeypatch):
    monkeypatch.setattr(marginal, "_MOST_WORK", 1e8)
    columns, y = {"u": [0, 1, 0, 1], "v": [0, 0, 1, 1]}, np.array([0, 1, 1, 1])
    text = (
        "a ~ N(0, 1); b ~ N(0, 1); c ~ N(0, 1); d ~ N(0, 1); y ~ Bernoulli(logistic(a + b*u + c*v + d*u*v))"
    )
    design = eb.Design(eb.Model(text, **columns), reject="sum(y) = 7")
    found = design.predictive_power(8, y=y, **columns, method="exact")
    z, weights = np.polynomial.hermite_e.hermegauss(14)
    (a, b, c, d), prior = z[np.indices([14] * 4)], weights[np.indices([14] * 4)].prod(axis=0)
    p = special.expit([a, a + b, a + c, a + b + c + d])
    posterior = prior * (1 - p[0]) * p[1:].prod(axis=0)
    assert found.method == "quasi-Monte Carlo" and found.error < 2e-3
    assert found.reject == pytest.approx(np.average(p.prod(axis=0), weights=posterior), abs=3 * found.error)


def test_two_counts_under_three_priors_or_a_joint_posterior(monkeypatch):
    monkeypatch.setattr(marginal, "_MOST_WORK", 2e9)
    priors = "a ~ N(0, 1); b ~ N(0, 1); c ~ N(0, 1)"
    design = eb.Design(
        eb.Model(f"{priors}; x ~ Bernoulli(logistic(a)); y ~ Bernoulli(logistic(a + b + c))"),
        reject="sum(x) >= 2 and sum(y) >= 2",
    )
    z, weights = np.polynomial.hermite_e.hermegauss(80)
    x, y, prior = (
        special.expit(z[:, None]),
        special.expit(z[:, None] + 2**0.5 * z),
        np.outer(weights, weights),
    )
    found = design.power(n=2, at=dict.fromkeys("abc", "N(0, 1)"), method="exact")
    assert found.reject == pytest.approx(np.average((x * y) ** 2, weights=prior), rel=found.error)
    later = design.predictive_power(n=2, x=[1], y=[1], method="exact")
    assert later.reject == pytest.approx(np.average(x * y, weights=prior * x * y), rel=later.error)
    assert max(found.error, later.error) < 1e-3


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
