"""Each tuned rule against the engine's general one."""

import numpy as np
import pytest

import exactbayes as eb
from exactbayes.engine.line.batched import log_integrals
from exactbayes.laws.density_batch import DensityBatch
from exactbayes.procedures.pearson.law import SampleCorrelation
from exactbayes.procedures.pearson.model import RLikelihood, stretched_beta
from exactbayes.procedures.rsquared import R2Likelihood, zellner_siow
from exactbayes.procedures.standard.marginal import Unnormalised, free_prior
from exactbayes.procedures.standard.window import log_window_integrals
from exactbayes.procedures.student.likelihoods import TLikelihood
from exactbayes.procedures.tables.odds_ratio import log_odds_ratio

N = np.array([5.0, 12, 40, 300, 20_000])
T = TLikelihood.of(np.array([0.4, -3, 2.2, 9, -1]), N)
R = RLikelihood(np.array([0.9, -0.5, 0.3, 0.05, -0.2]), N)


def general(likelihood, prior, low=-np.inf):
    product = Unnormalised(likelihood, free_prior(prior, likelihood.link), (low, np.inf))
    return log_integrals(product.of_rows, product.peaks(), low, rtol=1e-11).log_value


@pytest.mark.parametrize(
    ("likelihood", "prior"),
    [
        (T, eb.law("Cauchy(0, 0.7)")),
        (T, eb.law("N(0.2, 1)")),
        (R, stretched_beta(0.5)),
        (R2Likelihood(R.r**2, N, 2.0), zellner_siow(0.4)),
    ],
    ids=["t", "t under a normal prior", "r", "R squared"],
)
def test_the_means_over_a_default_prior(likelihood, prior):
    assert likelihood.mean_over(prior).log == pytest.approx(general(likelihood, prior), rel=0, abs=1e-9)


def test_one_default_t_test_at_a_time():
    alone = [eb.ttest(t=float(t), n1=int(n)).log_bf10 for t, n in zip(T.t, N, strict=True)]
    assert alone == pytest.approx(general(T, eb.TTestModel().prior), rel=0, abs=1e-9)


@pytest.mark.parametrize("low", [-np.inf, 0.0])
def test_the_window(low):
    prior = eb.law("0.35 + 0.102*StudentT(3)")
    with np.errstate(all="ignore"):
        logs, _ = log_window_integrals(T, free_prior(prior, T.link), N * 0 + low, N * np.inf)
    settled = ~np.isnan(logs)
    assert settled.sum() >= 4
    assert logs[settled] == pytest.approx(general(T, prior, low)[settled], rel=0, abs=1e-9)


def test_the_moments_of_a_cut_odds_ratio():
    shapes, positive = np.array([[13.0, 6], [8, 17]]), eb.Region.interval(0, np.inf)
    tuned, slow = log_odds_ratio(shapes, positive), log_odds_ratio(shapes).truncate(positive)
    assert (tuned.mean(), tuned.var()) == pytest.approx((slow.mean(), slow.var()), rel=1e-8)


def test_the_moments_of_r():
    law = SampleCorrelation(N, R.r)
    slow = DensityBatch(law.density)
    assert slow.log_normaliser == pytest.approx(0, abs=1e-9)
    assert law.mean() == pytest.approx(slow.mean(), rel=1e-8)
    assert law.var() == pytest.approx(slow.var(), rel=1e-8)
