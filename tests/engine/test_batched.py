import numpy as np
import pytest
from scipy import special

from exactbayes.engine.accuracy import Divergent
from exactbayes.engine.line.batched import log_integrals
from exactbayes.engine.line.peaks import locate

COUNT = 400


def log_uniform(seed, low, high):
    return np.exp(np.random.default_rng(seed).uniform(np.log(low), np.log(high), COUNT))


def check(found, exact, worst=1e-8):
    assert (np.abs(found.log_value - exact) <= found.error + 4e-15 * np.abs(exact)).all()
    assert found.error.max() < worst


@pytest.mark.parametrize("smooth", [False, True])
def test_gamma_functions_from_skewed_to_nearly_normal(smooth):
    a = log_uniform(0, 0.02, 1e4)
    found = log_integrals(
        lambda u, rows: a[rows, None] * u - np.exp(u), [(np.log(a), a**-0.5)], smooth=smooth
    )
    check(found, special.gammaln(a))


@pytest.mark.parametrize("smooth", [False, True])
def test_heavy_tails(smooth):
    df = log_uniform(1, 0.1, 100)
    found = log_integrals(
        lambda x, rows: -(df[rows, None] + 1) / 2 * np.log1p(x * x / df[rows, None]),
        [(0 * df, 1)],
        smooth=smooth,
    )
    check(found, special.betaln(0.5, df / 2) + np.log(df) / 2)


def test_each_row_has_its_own_limit_however_far_out():
    limit = np.concatenate([-log_uniform(2, 0.01, 50), log_uniform(3, 0.01, 500)])
    check(
        log_integrals(lambda x, _: -x * x / 2, [(0, 1)], low=limit),
        special.log_ndtr(-limit) + np.log(2 * np.pi) / 2,
    )


def test_two_peaks_of_very_different_widths():
    gap, scale = log_uniform(4, 0.01, 40), log_uniform(5, 1e-7, 30)

    def log_f(x, rows):
        return -((x - gap[rows, None]) ** 2) / 2 - np.log(scale[rows, None] + x * x / scale[rows, None])

    exact = np.log(special.voigt_profile(gap, 1, scale) * np.pi * np.sqrt(2 * np.pi))
    check(log_integrals(log_f, [(0, scale), (gap, 1)]), exact)


def test_singular_ends_and_kinks():
    a = np.array([[0.5, 0.2], [1.5, 7]])
    found = log_integrals(
        lambda x, rows: (a.ravel()[rows, None] - 1) * np.log(x * (1 - x)), [(0.5, 0.3 + 0 * a)], 0, 1
    )
    check(found, special.betaln(a, a))
    for breaks in ((), [0.3]):
        check(log_integrals(lambda x, _: -np.abs(x - 0.3), [(np.arange(3), 1)], breaks=breaks), np.log(2))


def test_needles_are_located_from_a_poor_start():
    trials = np.ceil(log_uniform(6, 10, 1e9))
    wins = np.clip(np.round(trials * log_uniform(7, 1e-6, 1)), 1, trials - 1)

    def log_f(t, rows):
        return wins[rows, None] * special.log_expit(t) + (trials - wins)[rows, None] * special.log_expit(-t)

    peaks = locate(log_f, np.zeros(COUNT))
    sd = np.sqrt(1 / wins + 1 / (trials - wins))
    assert (np.abs(peaks.centre - special.logit(wins / trials)) < sd).all()
    assert (np.abs(np.log(peaks.width / sd)) < 0.7).all()


def test_a_wrong_hint_costs_time_but_not_accuracy():
    centre, sd = log_uniform(8, 0.1, 1e3), log_uniform(9, 1e-3, 1e3)
    found = log_integrals(
        lambda x, rows: -(((x - centre[rows, None]) / sd[rows, None]) ** 2) / 2, [(0 * sd, 1)]
    )
    check(found, np.log(sd * np.sqrt(2 * np.pi)))


def test_an_empty_range_is_zero_and_a_divergent_row_is_refused():
    assert log_integrals(lambda x, _: -x * x, [(0, 1)], 2, 2).log_value == -np.inf
    with pytest.raises(Divergent):
        log_integrals(lambda x, rows: -np.log1p(np.abs(x)) * (2.0 - rows[:, None]), [([0, 0], 1)])


@pytest.mark.parametrize("centre", [0, 1])
def test_a_singular_limit_does_not_hide_the_bulk(centre):
    a = np.array([0.05, 0.5, 0.867, 0.999])
    found = log_integrals(lambda x, rows: (a[rows, None] - 1) * np.log(x) - x, [(centre + 0 * a, 1)], 0)
    check(found, special.gammaln(a))
