import math

import mpmath as mp
import numpy as np
import pytest
from procedures import oracles
from scipy import integrate, special, stats

import exactbayes as eb
from exactbayes.procedures.student.ratio import log_t_ratio

INFORMED = "0.35 + 0.102*StudentT(3)"
RNG = np.random.default_rng(5)
X, Y = RNG.normal(0.6, 1, 14), RNG.normal(0, 2.5, 9)


@pytest.mark.parametrize("df", [1, 2, 3, 6, 7, 18, 19, 98, 99, 250])
def test_likelihood_ratio_against_the_parabolic_cylinder_function(df):
    rng = np.random.default_rng(df)
    for noncentrality, t in rng.normal(size=(8, 2)) * 10 ** rng.uniform(-1, 1.3, (8, 2)):
        with mp.workdps(30):
            expected = float(mp.log(oracles.t_ratio(noncentrality, t, df)))
        assert log_t_ratio(noncentrality, t, float(df)) == pytest.approx(expected, abs=2e-12)


@pytest.mark.parametrize(
    ("t", "n", "scale"), [(2.5, 30, 0.707), (500, 10, 1), (1e6, 2, 0.5), (4, 50, 1e-6), (40, 10**7, 2)]
)
def test_default_bayes_factor_alone_and_in_a_batch(t, n, scale):
    with mp.workdps(25):
        expected = oracles.r2_log_bf(
            mp.mpf(t) ** 2 / (mp.mpf(t) ** 2 + n - 1), n + 1, 1, scale * mp.sqrt(mp.mpf(n) / (n + 1))
        )
    alone, batch = eb.ttest(t=t, n1=n, scale=scale), eb.ttest(t=[t, 1], n1=[n, 5], scale=scale)
    assert abs(alone.log_bf10 - expected) <= alone.error < 1e-9
    assert abs(batch.log_bf10[0] - expected) <= batch.error[0] < 1e-9


@pytest.mark.parametrize(
    ("options", "log_bf10"),
    [
        ({"t": -30, "n1": 200, "alternative": "delta > 0"}, -5.305907720725873),
        ({"t": -50, "n1": 10**6, "alternative": "greater"}, -10.923939309265068),
        ({"t": 1, "n1": 10**6, "null": "|delta| < 0.1"}, -4908.351997616694),
        ({"t": 1, "n1": 50, "alternative": "5 < delta < 6"}, -588.1780598670556),
        ({"t": -10, "n1": 500, "prior": "Normal(0.8, sd=0.02)"}, -255.33516262098132),
        ({"t": -8, "n1": 200, "n2": 200, "prior": INFORMED, "alternative": "greater"}, -6.080468620842127),
        (
            {"t": -0.9, "n1": 53, "n2": 57, "prior": INFORMED, "alternative": "greater"},
            math.log(0.08657522592678955),
        ),
    ],
)
def test_far_tails_and_informed_priors(options, log_bf10):
    assert eb.ttest(**options).log_bf10 == pytest.approx(log_bf10, abs=1e-8)


@pytest.mark.parametrize(
    "prior",
    [
        "Gamma(0.4, scale=0.5)",
        "Gamma(0.87, scale=0.003)",
        "Laplace(0.2, 0.3)",
        "Unif(-0.2, 1)",
        "HalfNormal(sd=0.5)",
        "truncate(Normal(0.3, sd=0.2), 0, 0.6)",
        "Mixture([0.5, 0.5], [Normal(0.4, sd=1e-5), Normal(0, sd=1)])",
    ],
)
def test_any_prior_against_scipys_noncentral_t(prior):
    law = eb.law(prior)
    mean, _ = integrate.quad(
        lambda q: stats.nct.pdf(2.1, 19, law.ppf(q) * math.sqrt(20)), 0, 1, epsrel=1e-7, limit=99
    )
    assert eb.ttest(t=2.1, n1=20, prior=prior).bf10 == pytest.approx(mean / stats.t.pdf(2.1, 19), rel=2e-6)


def test_atoms_in_the_prior():
    ratio = stats.nct.pdf(2, 24, 2.5) / stats.t.pdf(2, 24)
    assert eb.ttest(t=2, n1=25, prior="Point(0.5)").bf10 == pytest.approx(ratio)
    spiked = eb.ttest(t=2, n1=25, prior="Mixture([0.8, 0.2], [Point(0), Cauchy(0, 1)])")
    assert spiked.prior_p0 == pytest.approx(0.8)
    assert spiked.bf10 == pytest.approx(eb.ttest(t=2, n1=25, scale=1).bf10)
    assert spiked.effect.pmf(0) == pytest.approx(spiked.p0)


@pytest.mark.parametrize(
    "prior", ["Cauchy(0, 0.707)", "Cauchy(0, 1e-4)", "Normal(0, sd=0.3)", "Normal(0, sd=50)"]
)
def test_the_sides_average_to_both_and_swap_with_the_sign(prior):
    rng = np.random.default_rng(1)
    t, n = rng.normal(size=300) * 10 ** rng.uniform(-1, 3, 300), np.round(10 ** rng.uniform(0.3, 8, 300))
    both, above, below = (
        eb.ttest(t=t, n1=n, prior=prior, alternative=side) for side in (None, "greater", "less")
    )
    average = np.logaddexp(above.log_bf10, below.log_bf10) - math.log(2)
    assert np.all(np.abs(average - both.log_bf10) <= both.error + np.maximum(above.error, below.error))
    flipped = eb.ttest(t=-t, n1=n, prior=prior, alternative="less")
    assert np.all(np.abs(flipped.log_bf10 - above.log_bf10) <= 2 * above.error)
    assert np.all(above.error < 1e-7)


@pytest.mark.parametrize(
    "options", [{}, {"alternative": "greater"}, {"alternative": "greater", "prior": INFORMED}]
)
def test_nothing_jumps_as_t_or_n_grows(options):
    along_t = eb.ttest(t=np.sinh(np.linspace(-7, 7, 2000)), n1=40, **options).log_bf10
    along_n = eb.ttest(t=2.5, n1=np.arange(60, 2000), **options).log_bf10
    assert np.abs(np.diff(along_t, 6)).max() < 1e-6
    assert np.abs(np.diff(along_n, 6)).max() < 1e-6
    assert not options or np.all(np.diff(along_t) > -1e-9)


def test_values_summaries_and_t_agree():
    t = stats.ttest_ind(X, Y).statistic
    summaries = {
        "mean1": X.mean(),
        "sd1": X.std(ddof=1),
        "n1": 14,
        "mean2": Y.mean(),
        "sd2": Y.std(ddof=1),
        "n2": 9,
    }
    expected = eb.ttest(t=t, n1=14, n2=9, alternative="greater").log_bf10
    assert eb.ttest(X, Y, alternative="greater").log_bf10 == pytest.approx(expected)
    assert eb.ttest(**summaries, alternative="greater").log_bf10 == pytest.approx(expected)
    assert eb.ttest(X + 1e9, Y + 1e9).statistics["t"] == pytest.approx(t, rel=1e-6)
    assert eb.ttest(X, mu=0.2).statistics["t"] == pytest.approx(stats.ttest_1samp(X, 0.2).statistic)
    assert eb.ttest(X[:9], Y, paired=True).statistics["t"] == pytest.approx(
        stats.ttest_rel(X[:9], Y).statistic
    )


def test_missing_values_are_dropped_and_counted():
    test = eb.ttest([1, 2, None, 4, 7], [0, np.nan, 1, 1, 2], paired=True)
    assert (test.data[0].n, test.data[0].dropped) == (3, 2)
    assert test.bf10 == eb.ttest([1, 3, 5]).bf10


def test_a_matrix_takes_an_axis():
    matrix = RNG.normal(0.3, 1, (4, 12))
    matrix[1, 3] = np.nan
    assert eb.ttest(matrix, axis=1).bf10 == pytest.approx([eb.ttest(row).bf10 for row in matrix])
    assert eb.ttest(matrix.T, matrix.T[:7] ** 2, axis=0).bf10 == pytest.approx(
        [eb.ttest(r, r[:7] ** 2).bf10 for r in matrix]
    )
    assert eb.ttest(t=[[1], [2]], n1=[10, 20, 30]).shape == (2, 3)


def test_the_posterior_gives_the_bayes_factor_by_savage_and_dickey():
    test = eb.ttest(t=2.4, n1=30, n2=35, prior=INFORMED, alternative="greater")
    prior = eb.law(f"truncate({INFORMED}, 0, inf)")
    assert prior.pdf(1e-13) / test.effect.pdf(1e-13) == pytest.approx(test.bf10, rel=1e-8)
    assert test.effect.support()[0] == 0


@pytest.mark.parametrize("options", [{}, {"alternative": "less"}, {"prior": "Normal(1, sd=0.01)"}])
def test_a_batch_of_posteriors_matches_each_alone(options):
    t, n = [-3, 0.2, 25], [5, 300, 40]
    batch = eb.ttest(t=t, n1=n, **options).posterior
    rows = batch.summary()["delta"]
    for i in range(3):
        alone = eb.ttest(t=t[i], n1=n[i], **options).posterior
        assert {key: row[i] for key, row in rows.items()} == pytest.approx(alone.summary()["delta"], rel=1e-7)
        assert batch.log_prob("delta < -0.5")[i] == pytest.approx(
            alone["delta"].logcdf(-0.5), rel=1e-7, abs=1e-9
        )


def _unequal_variances_on_a_grid(density_of_difference):
    """The marginal likelihood as a plain sum over both log variances."""
    first, second = np.exp(np.meshgrid(*[np.linspace(-5, 9, 141)] * 2))
    log = -13 / 2 * (np.log(first) + X.var(ddof=1) / first) - 8 / 2 * (
        np.log(second) + Y.var(ddof=1) / second
    )
    return np.sum(
        np.exp(log) * density_of_difference(np.sqrt((first + second) / 2), np.sqrt(first / 14 + second / 9))
    )


def test_unequal_variances_against_a_sum_over_both():
    d = X.mean() - Y.mean()
    null = _unequal_variances_on_a_grid(lambda sd, se: stats.norm.pdf(d, 0, se))
    normal = _unequal_variances_on_a_grid(lambda sd, se: stats.norm.pdf(d, 0.5 * sd, np.hypot(se, 0.3 * sd)))
    cauchy = _unequal_variances_on_a_grid(lambda sd, se: special.voigt_profile(d, se, sd))
    assert eb.ttest(X, Y, equal_var=False, prior="Normal(0.5, sd=0.3)").bf10 == pytest.approx(
        normal / null, rel=1e-8
    )
    test = eb.ttest(X, Y, equal_var=False, scale=1)
    assert test.bf10 == pytest.approx(cauchy / null, rel=1e-8)
    assert stats.cauchy.pdf(0) / test.effect.pdf(0) == pytest.approx(test.bf10, rel=1e-7)
    welch = stats.ttest_ind(X, Y, equal_var=False)
    assert (test.statistics["t"], test.statistics["df"]) == pytest.approx((welch.statistic, welch.df))


def test_meta_analysis():
    studies = {"t": [-0.15, 2.39, 2.42, 2.43], "n1": [100, 150, 97, 99]}
    assert eb.meta_ttest(**studies, scale=1, alternative="greater").bf10 == pytest.approx(38.6824762084282)
    assert eb.meta_ttest([2.2], [20], [25]).bf10 == pytest.approx(eb.ttest(t=2.2, n1=20, n2=25).bf10)
    gapped = eb.meta_ttest([None, 2.2, 1], [30, 20, None])
    assert (gapped.data[0].n, gapped.data[0].dropped) == (1, 2)
    assert gapped.sequential().bf10 == pytest.approx([eb.ttest(t=2.2, n1=20).bf10])
    steps = eb.meta_ttest(**studies).sequential()
    assert steps.bf10[1] == pytest.approx(eb.meta_ttest([-0.15, 2.39], [100, 150]).bf10)
    grouped = eb.meta_ttest("t", "n1", data=studies | {"lab": list("abbb")}, by="lab")
    assert grouped.bf10 == pytest.approx(
        [eb.ttest(t=-0.15, n1=100).bf10, eb.meta_ttest([2.39, 2.42, 2.43], [150, 97, 99]).bf10]
    )


def test_the_sequence_is_the_test_on_each_prefix():
    steps = eb.ttest(X, alternative="greater").sequential()
    assert list(steps.n) == list(range(2, 15))
    assert steps.bf10 == pytest.approx([eb.ttest(X[:n], alternative="greater").bf10 for n in steps.n])


def test_robustness_across_the_scale():
    scales = [0.1, 1, 3]
    curve = eb.ttest(t=2.5, n1=30, alternative="less").sensitivity(scale=scales)
    assert curve.bf10 == pytest.approx(
        [eb.ttest(t=2.5, n1=30, alternative="less", scale=s).bf10 for s in scales]
    )
    stretched = eb.ttest(t=2.5, n1=30, prior="Unif(0, 1)").sensitivity(stretch=2)
    assert stretched.bf10 == pytest.approx(eb.ttest(t=2.5, n1=30, prior="Unif(0, 2)").bf10)
