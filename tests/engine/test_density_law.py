import pickle
from functools import partial

import mpmath as mp
import numpy as np
import pytest
from scipy import special

from exactbayes.engine.accuracy import Divergent
from exactbayes.errors import Error
from exactbayes.laws import Region, named
from exactbayes.laws.numerical import DensityLaw

POSITIVE = Region.interval(0, np.inf)


@pytest.mark.parametrize(
    "exact",
    [
        named("Normal", 1e6, 0.01),
        named("Gamma", 0.3, 2),
        named("Gamma", 1e7, 1e-20),
        named("Beta", 0.5, 3),
        named("Beta", 40, 2),
        named("StudentT", 2.5, 0, 1),
        named("Laplace", -3, 2),
        named("InverseGamma", 1.5, 4),
        named("Pareto", 3, 2),
    ],
    ids=str,
)
def test_a_named_law_is_recovered_from_its_density(exact):
    law = pickle.loads(pickle.dumps(DensityLaw(exact.logpdf, exact.domain)))
    shares = np.array([1e-30, 1e-7, 0.025, 0.5])
    x = np.concatenate([exact.ppf(shares), exact.isf(shares)])
    x = x[np.abs(x - exact.support()[0]) > 1e-6 * np.abs(x)]
    x = x[np.abs(x - exact.support()[1]) > 1e-6 * np.abs(x)]
    assert law.error < 1e-8
    assert law.logcdf(x) == pytest.approx(exact.logcdf(x), abs=law.error)
    assert law.logsf(x) == pytest.approx(exact.logsf(x), abs=law.error)
    assert law.ppf(shares) == pytest.approx(exact.ppf(shares), rel=1e-7, abs=1e-9)
    assert law.isf(shares) == pytest.approx(exact.isf(shares), rel=1e-7, abs=1e-9)
    assert (law.mean(), law.var()) == pytest.approx((exact.mean(), exact.var()), rel=1e-8, abs=1e-9)
    assert law.hdi(0.9) == pytest.approx(exact.hdi(0.9), rel=1e-7)
    assert law.mode() == pytest.approx(exact.mode(), rel=1e-6, abs=1e-7)


def test_two_far_modes_against_mpmath():
    data = [-400, -399, 650, 651.5]
    law = DensityLaw(lambda t: -t * t / 2e6 - np.log1p((t[:, None] - data) ** 2).sum(axis=1))

    def density(t):
        return 1e12 * mp.exp(-t * t / 2e6) / mp.fprod(1 + (t - x) ** 2 for x in data)

    left = mp.quad(density, [-mp.inf, -600, -420, -402, -400, -399, -397, -380, -200, 0])
    right = mp.quad(density, [0, 400, 630, 648, 650, 651.5, 654, 670, 900, mp.inf])
    assert law.sf(0) == pytest.approx(float(right / (left + right)), rel=law.error)
    assert len(law.hdr(0.9).intervals) == 2


def test_log_tails_and_their_inverse_past_underflow():
    law = DensityLaw(lambda x: -x * x / 2)
    assert law.logsf(100) == pytest.approx(special.log_ndtr(-100), abs=law.error)
    assert law.ilogcdf(-1e4) == pytest.approx(special.ndtri_exp(-1e4), rel=1e-10)
    assert (law.cdf(-np.inf), law.cdf(np.inf), law.pdf(np.inf)) == (0, 1, 0)
    assert law.support() == (-np.inf, np.inf)


def test_a_support_is_found_and_a_domain_may_have_gaps():
    box = DensityLaw(lambda x: np.where((x > 2.1) & (x < 2.3), 0, -np.inf), hints=[2.2])
    assert box.support() == pytest.approx((2.1, 2.3))
    outside = DensityLaw(lambda x: -x * x / 2, ~Region.interval(-1, 2))
    assert outside.cdf(0) == pytest.approx(special.ndtr(-1) / (special.ndtr(-1) + special.ndtr(-2)))
    assert outside.pdf(0) == 0


def test_draws_follow_the_law():
    draws = DensityLaw(lambda x: -0.9 * np.log(x) - x, POSITIVE).rvs(20000, 1)
    ranks = np.sort(special.gammainc(0.1, draws))
    assert np.abs(ranks - np.linspace(0, 1, ranks.size)).max() < 0.012


def test_improper_and_empty_densities_are_refused():
    with pytest.raises(Divergent):
        DensityLaw(partial(np.multiply, 0), POSITIVE)
    with pytest.raises(Error, match="zero everywhere"):
        DensityLaw(lambda x: -np.inf, POSITIVE)


def test_a_noisy_density_far_from_zero_has_its_mean_to_a_small_part_of_its_spread():
    law = DensityLaw(lambda x: 1e9 - ((x - 42550) / 1e-4) ** 2 / 2)
    assert (law.mean(), law.std()) == pytest.approx((42550, 1e-4), abs=1e-10, rel=0)
