import numpy as np
import pytest
from pytest import approx
from scipy import stats
from synthesis.grids import PRIORS, SE, Y, legendre, mu_and_tau

import exactbayes as eb
from exactbayes.synthesis.model import BIASES

MIXED = np.array([0.52, -0.05, 0.65, -0.15, 0.38, -0.1])
# Every study is just significant, so strong selection and a real effect explain them about equally.
SELECTED = np.array([0.42, 0.26, 0.63, 0.55, 0.33, 0.83])
STEPS = [
    (2, [0.05]),
    (2, [0.05, 0.1]),
    (1, [0.05]),
    (1, [0.025, 0.05]),
    (1, [0.05, 0.5]),
    (1, [0.025, 0.05, 0.5]),
]


def sorted_uniforms(count):
    """Weights down the first axis, from the most significant band, and each node's share."""
    x, shares = legendre(0, 1, 9)
    places = np.indices([9] * count).reshape(count, -1)
    # Nodes crowd towards zero, where the likelihood of significant studies changes fastest.
    ratios, powers = x[places] ** 3, np.arange(count, 0, -1)[:, None]
    shares = np.prod(3 * x[places] ** 2 * shares[places] * powers * ratios ** (powers - 1), axis=0)
    return np.vstack([np.ones(len(shares)), np.cumprod(ratios, axis=0)]), shares


def likelihoods(y, mu, tau):
    """For each model of bias, with its own parameters integrated out."""
    mu, sd = mu[..., None], np.hypot(SE, tau[..., None])
    plain = stats.norm.pdf(y, mu, sd).prod(axis=-1)
    yield plain
    for sides, levels in STEPS:
        cuts = stats.norm.isf(np.divide(levels, sides))[:, None, None, None] * SE
        beyond = stats.norm.sf(cuts, mu, sd) + (sides == 2) * stats.norm.cdf(-cuts, mu, sd)
        weights, shares = sorted_uniforms(len(levels))
        kept = np.tensordot(weights.T, np.diff(beyond, axis=0, prepend=0, append=1), 1)
        bands = np.searchsorted(levels, sides * stats.norm.sf((abs(y) if sides == 2 else y) / SE))
        yield plain * np.tensordot(shares * weights[bands].prod(axis=0), 1 / kept.prod(axis=-1), 1)
    angles, shares = legendre(0, 1, 150)
    for term in (SE, 5 * SE**2):
        shifts = np.tan(angles * np.pi / 2)[:, None, None, None] * term
        yield np.tensordot(shares, stats.norm.pdf(y, mu + shifts, sd).prod(axis=-1), 1)


def by_grid(y):
    """Evidence by bias, effect and heterogeneity, and its product with mu."""
    mu, tau, weights = mu_and_tau(160, 20, 4)
    mu, tau = np.append(0, mu)[:, None], np.append(0, tau)[None]
    along, across = (np.append(1, weights.sum(axis=k)) for k in (1, 0))
    cells = np.array(list(likelihoods(y, mu, tau))) * np.outer(along, across)
    return [np.add.reduceat(np.add.reduceat(cells * f, [0, 1], 1), [0, 1], 2) for f in (1, mu)]


def test_all_36_models_agree_with_a_grid():
    fit = eb.meta(MIXED, SE, average=True, bias=True, **PRIORS)
    chances = np.array([12, 1, 1, 1, 1, 1, 1, 3, 3])[:, None, None]
    evidence, with_mu = by_grid(MIXED)
    assert np.all(abs(fit.models.log_evidences - np.log(evidence).ravel()) < 0.003 + 3 * fit.models.errors)
    mass, bf = chances * evidence, fit.inclusion().bf
    assert bf["effect"] == approx(mass[:, 1].sum() / mass[:, 0].sum(), rel=0.005)
    assert bf["heterogeneity"] == approx(mass[..., 1].sum() / mass[..., 0].sum(), rel=0.005)
    assert bf["bias"] == approx(mass[1:].sum() / mass[0].sum(), rel=0.005)
    assert fit["mu"].mean() == approx((chances * with_mu).sum() / mass.sum(), abs=0.001)
    assert fit["mu"].pmf(0) == approx(mass[:, 0].sum() / mass.sum(), abs=0.002)
    law, levels = fit["mu"], np.array([0.025, 0.5, 0.975])
    low, median, high = law.ppf(levels)
    assert median == 0 == fit["tau"].ppf(0.025)
    for x, level in zip((low, high), levels[::2], strict=True):
        tails = [each.cdf([x] * 2)[0] for each in law.laws]
        assert law.weights @ tails == approx(level, abs=2e-4)


def test_the_arm_of_studies_that_are_all_significant_is_found():
    fit = eb.meta(SELECTED, SE, **PRIORS).model.rewritten(bias=BIASES[3]).fit()
    assert fit.log_evidence == approx(np.log(by_grid(SELECTED)[0][3, 1, 1]), abs=0.004)


@pytest.mark.parametrize("is_written", [False, True])
@pytest.mark.parametrize(
    ("y", "se", "heterogeneity", "prior"),
    [
        (
            [-4.248, -3.915, -3.777, -4.125],
            [0.247, 0.232, 0.281, 0.261],
            "0.15/Ga(1)",
            stats.invgamma(1, scale=0.15),
        ),
        ([-4.017, -4.308, -3.726], [0.117, 0.207, 0.198], "|N(0, 0.25)|", stats.halfnorm(0, 0.5)),
        ([-4.488, -4.304], [0.195, 0.185], "|N(0, 0.25)|", stats.halfnorm(0, 0.5)),
    ],
)
def test_studies_far_from_the_prior_keep_the_mass_of_a_wide_spread(y, se, heterogeneity, prior, is_written):
    (mu, along), (log_tau, across) = legendre(-6.5, 5, 400), legendre(-12, 5, 120)
    m, tau = mu[:, None, None], np.exp(log_tau)
    sd = np.hypot(se, tau[:, None])
    significant = stats.norm.sf(stats.norm.isf(0.05) * np.array(se), m, sd)
    kept = sum(
        share * w ** len(y) / (significant + w * (1 - significant)).prod(axis=-1)
        for w, share in zip(sorted_uniforms(1)[0][1], sorted_uniforms(1)[1], strict=True)
    )
    likelihood = stats.norm.pdf(y, m, sd).prod(axis=-1) * kept
    masses = along * stats.norm.pdf(mu) * (likelihood @ (across * tau * prior.pdf(tau)))
    if is_written:
        # A fourth variable, which the data hardly see, has the model sampled with no promise of its shape.
        fit = eb.Model(f"""
            mu ~ N(0, 1); tau ~ {heterogeneity}; w ~ Unif(0, 1); b ~ N(0, 1)
            y ~ selected(N(mu + b/1e6, se^2 + tau^2), se=se, p=[0.05], weights=[1, w], sides=1)
        """).fit(y=y, se=se)
    else:
        fit = (
            eb.meta(y, se, prior="N(0, 1)", heterogeneity=heterogeneity).model.rewritten(bias=BIASES[3]).fit()
        )
    assert fit.log_evidence == approx(np.log(masses.sum()), abs=3 * fit.evidence().error)
    assert fit["mu"].mean() == approx(masses @ mu / masses.sum(), abs=0.02 * fit["mu"].std())


def test_a_weight_whose_expansion_is_nearly_flat_at_one_spread_is_integrated():
    y = np.array([569, 3377, 3551, 5981, 5285, 4688, 3962, 3638, 2404, 5185, 4015, -498]) / 1e4
    se = np.array([3314, 2365, 1039, 3060, 3664, 3076, 1100, 1814, 2571, 2489, 1238, 1854]) / 1e4
    plain = eb.meta(y, se)
    selected = plain.model.rewritten(without=["mu"], bias=BIASES[4]).posterior_on(plain.rows)
    written = eb.Model(selected.model.text).fit(y=y, se=se)
    assert selected.log_evidence == approx(written.log_evidence, abs=4 * selected.error)


def test_averaging_is_the_model_with_point_masses():
    fit = eb.meta(Y, SE, average=True, **PRIORS)
    evidence = by_grid(Y)[0][0]
    assert fit.inclusion().bf["effect"] == approx(evidence[1].sum() / evidence[0].sum(), rel=1e-3)
    written = eb.Model(fit.model.text).fit(**fit.model.arguments())
    assert fit["mu"].interval(0.9) == approx(written["mu"].interval(0.9), abs=1e-6)
    wider = eb.meta(Y, SE, average=True, **PRIORS | {"prior": "N(0, 4)"}).inclusion().log_bf["heterogeneity"]
    assert fit.sensitivity("heterogeneity", mu_sd=[2]).log_bf10 == approx([wider])


KEPT = "selected(N(m, 1), se=1, p=[0.05], weights=[1, 0.2], sides=2)"


def test_selection_in_the_notation_is_literal_publication():
    rng = np.random.default_rng(0)
    z = rng.normal(1, 1, 400_000)
    published = z[rng.random(z.size) < np.where(abs(z) > 1.959964, 1, 0.2)]
    law = eb.law(KEPT, m=1)
    assert (law.mean(), law.cdf(1.5)) == approx((published.mean(), np.mean(published < 1.5)), abs=0.01)
    model = eb.Model(f"m ~ N(0, 1); x ~ {KEPT}")
    assert stats.ks_2samp(model.simulate(5000, {"m": 1}, 1)["x"], published).pvalue > 0.001
    m, shares = legendre(-7, 7, 200)
    kept = 0.2 + 0.8 * (stats.norm.sf(1.959964, m) + stats.norm.cdf(-1.959964, m))
    evidence = shares @ (stats.norm.pdf(m) * stats.norm.pdf(2.5, m) * 0.2 * stats.norm.pdf(1, m) / kept**2)
    assert model.fit(x=[2.5, 1]).log_evidence == approx(np.log(evidence), abs=1e-6)


def test_only_significant_results_far_from_the_mean():
    model = eb.Model("m ~ N(0, 100); y ~ selected(N(m, 0.04), se=0.2, p=[0.05], weights=[1, 0], sides=1)")
    m, shares = legendre(-90, 5, 400)
    logs = stats.norm.logpdf(m, 0, 10) + stats.norm.logpdf(0.33, m, 0.2)
    weights = shares * np.exp(logs - stats.norm.logsf(0.2 * stats.norm.isf(0.05), m, 0.2))
    assert model.fit(y=[0.33])["m"].mean() == approx(weights @ m / weights.sum())


def test_a_model_may_still_use_the_word():
    assert eb.Model("selected ~ Beta(1, 1); x ~ Bernoulli(selected)").fit(x=[1])["selected"].mean() == approx(
        2 / 3
    )


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("selected(N(0, 1), cuts=[1], weights=[1])", "one weight more"),
        ("selected(N(0, 1), cuts=[1, 0], weights=[1, 1, 1])", "must rise"),
        ("selected(N(0, 1), cuts=[1], weights=[1, -1])", "zero or more"),
        ("selected(N(0, 1), se=1, p=[2], weights=[1, 1], sides=1)", "between 0 and 1"),
    ],
)
def test_refusals(text, reason):
    with pytest.raises(eb.Error, match=reason):
        eb.law(text)
