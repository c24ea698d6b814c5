"""What the standard tests tell `Design` about their data, against literal simulation of raw values."""

import numpy as np
import pytest
from scipy import stats

import exactbayes as eb
from exactbayes.procedures.pearson.law import SampleCorrelation

STUDIES = 40_000


def _literal_t(rng, looks, delta):
    samples = [rng.normal(mean, 1, (n, STUDIES)) for mean, n in zip((delta, 0), looks[-1], strict=False)]
    if len(samples) == 1:
        return [stats.ttest_1samp(samples[0][:n], 0).statistic for (n,) in looks]
    return [stats.ttest_ind(samples[0][:n1], samples[1][:n2]).statistic for n1, n2 in looks]


def _literal_r(rng, looks, rho):
    x, noise = rng.normal(size=(2, looks[-1][0], STUDIES))
    y = rho * x + np.sqrt(1 - rho**2) * noise
    return [stats.pearsonr(x[:n], y[:n]).statistic for (n,) in looks]


@pytest.mark.parametrize(
    ("model", "literal", "looks", "value"),
    [
        (eb.TTestModel(1), _literal_t, [(3,), (4,)], 0.8),
        (eb.TTestModel(2), _literal_t, [(2, 3), (3, 4)], -1.5),
        (eb.TTestModel(2), _literal_t, [(3, 3), (4, 9)], 0.7),
        (eb.CorrelationModel(), _literal_r, [(3,), (4,)], 0.7),
        (eb.CorrelationModel(), _literal_r, [(5,), (9,)], -0.4),
    ],
)
def test_laws_paths_and_resumed_paths(model, literal, looks, value):
    sampling, rng = model.sampling(), np.random.default_rng(9)
    name = model.parameters[0]
    first, second = literal(rng, looks, value)
    law = sampling.laws(looks[0], {name: value})[0]
    assert law.cdf(np.quantile(first, [0.05, 0.5, 0.9])) == pytest.approx([0.05, 0.5, 0.9], abs=0.01)
    truth = {name: np.full(STUDIES, value)}
    fresh = sampling.advance(None, (0,) * len(looks[0]), looks[0], truth, rng)
    for state in (fresh, sampling.resume(looks[0], [first], truth, rng)):
        before = sampling.values(state, looks[0])[0]
        after = sampling.values(sampling.advance(state, *looks, truth, rng), looks[1])[0]
        assert stats.ks_2samp(after, second).pvalue > 1e-3
        assert stats.ks_2samp(after - before, second - first).pvalue > 1e-3
    assert before == pytest.approx(first)


def test_the_law_of_r():
    n, x = np.array([3, 4, 30, 10**6])[:, None], np.array([-1, -0.9, -0.001, 0.3, 1])
    exact = stats.beta(n / 2 - 1, n / 2 - 1, -1, 2)
    assert SampleCorrelation(n, 0).cdf(x) == pytest.approx(exact.cdf(x), rel=1e-8)
    assert SampleCorrelation(n, 0).var() == pytest.approx(exact.var(), rel=1e-8)
    law = SampleCorrelation(12, 0.8)
    assert law.cdf(law.ppf(0.2)) == pytest.approx(0.2)
    assert law.rvs(100_000, 1).mean() == pytest.approx(law.mean(), abs=0.002)


def test_predictive_laws_under_design_priors():
    rng = np.random.default_rng(10)
    t = _literal_t(rng, [(6, 8)], rng.normal(0.5, 0.4, STUDIES))[0]
    law = eb.TTestModel(2).sampling().predictive((6, 8), {"delta": eb.law("Normal(0.5, sd=0.4)")})[0]
    assert law.sf(2) == pytest.approx(np.mean(t > 2), abs=0.01)
    counts = eb.ProportionModel().sampling().predictive((9,), {"p": eb.law("Beta(2, 5)")})[0]
    assert counts.pmf(3) == pytest.approx(stats.betabinom.pmf(3, 9, 2, 5))


def test_real_data_become_sizes_and_statistics():
    sampling = eb.TTestModel(2, scale=1).sampling()
    posterior = sampling.posterior(*sampling.observe(x=[1, 2, 4], y=[0, 1, 0, 2]))
    assert posterior.test().bf10 == pytest.approx(eb.ttest([1, 2, 4], [0, 1, 0, 2], scale=1).bf10)
    assert eb.ProportionModel().sampling().observe(x={"n": 9, "sum(x)": 4}) == ((9,), (4,))
    with pytest.raises(eb.Error, match="two samples"):
        sampling.observe(t=2, n1=9)
