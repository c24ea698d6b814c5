import pickle

import mpmath as mp
import numpy as np
import pytest
from scipy import special

from exactbayes.engine.accuracy import Divergent, Unresolved
from exactbayes.engine.line.integral import log_integral

INF = np.inf
ROOT_2PI = np.log(2 * np.pi) / 2


def bell(centre, sd):
    return lambda x: -(((x - centre) / sd) ** 2) / 2 - np.log(sd) - ROOT_2PI


def cauchy(centre, scale):
    return lambda x: -np.log1p(((x - centre) / scale) ** 2) - np.log(np.pi * scale)


def gamma(shape, scale=1.0):
    return lambda x: (shape - 1) * np.log(x / scale) - x / scale - special.gammaln(shape) - np.log(scale)


def beta(a, b):
    return lambda x: (a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - special.betaln(a, b)


def mixed(*parts):
    return lambda x: np.logaddexp.reduce([part(x) for part in parts]) - np.log(len(parts))


def boxed(low, high):
    return lambda x: np.where((x > low) & (x < high), -np.log(high - low), -INF)


DENSITIES = {
    "bell": (bell(0, 1), -INF, INF),
    "needle": (bell(0.123456789, 1e-6), -INF, INF),
    "needle at a billion": (bell(1e9, 1e-2), -INF, INF),
    "tiny": (bell(3e-30, 1e-31), -INF, INF),
    "vast": (bell(-3e30, 1e29), -INF, INF),
    "beyond 1e200": (gamma(3, 1e200), 0, INF),
    "needle in a vast range": (bell(7, 1e-3), 1e-30, 1e30),
    "far needles": (mixed(bell(-400, 1e-4), bell(650, 1e-3)), -INF, INF),
    "neighbouring needles": (mixed(bell(1e6, 1), bell(1e6 + 50, 1)), -INF, INF),
    "far spikes": (mixed(cauchy(-400, 1), cauchy(650, 1e-5)), -INF, INF),
    "spike on a slope": (mixed(bell(0, 1), cauchy(1.3, 1e-4)), -INF, INF),
    "cauchy": (cauchy(0, 1), -INF, INF),
    "cauchy far away": (cauchy(1e8, 1), -INF, INF),
    "barely proper tail": (lambda x: np.log(0.001) - 1.001 * np.log(x), 1, INF),
    "wide lognormal": (lambda x: bell(0, 20)(np.log(x)) - np.log(x), 0, INF),
    "flat in the log": (lambda x: -np.log(x) - np.log(60 * np.log(10)), 1e-30, 1e30),
    "gamma 0.001": (gamma(0.001), 0, INF),
    "gamma 0.5": (gamma(0.5), 0, INF),
    "gamma 1": (gamma(1), 0, INF),
    "gamma 2.5": (gamma(2.5), 0, INF),
    "inverse gamma": (lambda x: gamma(32)(244 / x) + np.log(244) - 2 * np.log(x), 0, INF),
    "arcsine": (beta(0.5, 0.5), 0, 1),
    "beta 0.05": (beta(0.05, 0.05), 0, 1),
    "beta": (beta(4, 16), 0, 1),
    "shifted singular edge": (lambda x: gamma(0.3)(x - 5), 5, INF),
    "singular inside": (lambda x: gamma(0.5)(np.abs(x - 1.7)) - np.log(2), -INF, INF),
    "logarithmic edge": (lambda x: np.log(-np.log(x)), 0, 1),
    "kink": (lambda x: -np.abs(x - 0.777) - np.log(2), -INF, INF),
    "kink on a slope": (mixed(bell(0, 1), lambda x: -np.abs(x - 0.777) / 9 - np.log(18)), -INF, INF),
    "unannounced support": (boxed(2.1, 2.3), -INF, INF),
    "jumps": (mixed(bell(0, 1), boxed(0.4, 1.9)), -INF, INF),
    "needle against an edge": (lambda x: np.log(1e9) - 1e9 * (x - 4.1), 4.1, INF),
    "needle against a cliff": (lambda x: np.where(x >= 4.1, np.log(1e6) - 1e6 * (x - 4.1), -INF), 0, INF),
    "semicircle": (lambda x: np.log(1 - x * x) / 2 + np.log(2 / np.pi), -1, 1),
    "constant": (lambda x: -np.log(3), 2, 5),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_a_density_integrates_to_one_within_the_stated_error(name):
    found = log_integral(*DENSITIES[name])
    assert abs(found.log_value) <= found.error + 1e-14
    assert found.error < 1e-8


@pytest.mark.parametrize("name", DENSITIES)
def test_quantiles_invert_shares(name):
    found = log_integral(*DENSITIES[name])
    shares = np.array([1e-5, 0.02, 0.4, 0.77])
    x = found.quantile(shares)
    slack = 4 * np.spacing(np.minimum(np.abs(x), 1e308)) + 2e-14 * np.abs(x) + 1e-307
    with np.errstate(invalid="ignore"):
        assert not (found.log_share(-INF, x - slack) > np.log(shares) + 1e-8).any()
        assert not (found.log_share(-INF, x + slack) < np.log(shares) - 1e-8).any()


@pytest.mark.parametrize(
    ("log_f", "low", "high", "where"),
    [
        (lambda x: 0 * x, 0, INF, INF),
        (lambda x: -np.log(x), 1, INF, INF),
        (lambda x: -np.log(x) - x, 0, INF, 0),
        (lambda x: -np.log1p(-x), 0, 1, 1),
        (lambda x: -np.log(1 - x * x), 0, 1, 1),
        (lambda x: -1.5 * np.log(np.abs(x - 0.3)), 0, 1, 0.3),
        (lambda x: 3 * special.log_expit(x), -INF, INF, INF),
        (lambda x: 3 * (x - np.log1p(np.exp(x))), -INF, INF, INF),
        (lambda x: np.log(np.abs(x)) - np.log1p(x * x), -INF, 0, -INF),
        (lambda x: np.logaddexp(-x * x, -5000), 0, INF, INF),
    ],
)
def test_divergence_is_detected_and_located(log_f, low, high, where):
    with pytest.raises(Divergent) as caught:
        log_integral(log_f, low, high)
    assert pickle.loads(pickle.dumps(caught.value)).where == pytest.approx(where)


@pytest.mark.parametrize(
    ("log_f", "low", "high", "cause"),
    [
        (lambda x: -np.log(x) - np.log(np.log(x)), 2, INF, "too slowly"),
        (lambda x: -np.log(x) - 2 * np.log(np.log(x)), 2, INF, "too slowly"),
        (lambda x: np.log(2 + np.sin(1e9 * x)), 0, 1, "too rough"),
        (lambda x: np.log(np.sqrt(1 - x * x)), -2, 2, "no value"),
    ],
)
def test_what_cannot_be_trusted_is_refused(log_f, low, high, cause):
    with pytest.raises(Unresolved, match=cause):
        log_integral(log_f, low, high)


def test_a_billion_trials():
    n, k = 10**9, 123456789
    found = log_integral(lambda t: k * special.log_expit(t) + (n - k) * special.log_expit(-t))
    with mp.workdps(40):
        assert abs(found.log_value - mp.log(mp.beta(k, n - k))) <= found.error < 1e-6


def test_a_support_too_narrow_to_see_is_found_from_a_hint_or_its_breaks():
    box = boxed(2.1, 2.1 + 1e-7)
    assert log_integral(box, hints=[2.1 + 3e-8]).log_value == pytest.approx(0, abs=2e-8)
    assert log_integral(box, breaks=[2.1, 2.1 + 1e-7]).log_value == pytest.approx(0, abs=1e-12)


def test_hundreds_of_kinks_with_and_without_notice():
    data = np.sort(np.random.default_rng(1).laplace(size=301))

    def log_f(t):
        return -np.abs(t[:, None] - data).sum(axis=1)

    heights = np.exp(log_f(data) - log_f(data).max())
    exact = np.log(np.sum(np.diff(heights) / (299.0 - 2 * np.arange(300)))) + log_f(data).max()
    for breaks in (data, ()):
        found = log_integral(log_f, breaks=breaks)
        assert abs(found.log_value - exact) <= found.error + 1e-12 < 1e-8


def test_far_tails_and_slivers_keep_their_relative_accuracy():
    found = log_integral(bell(0, 1))
    z = np.array([0.3, 3, 6, 9, 40, 1e3, 1e6, 1e20])
    assert found.log_share(z, INF) == pytest.approx(special.log_ndtr(-z), rel=1e-14, abs=5e-9)
    assert found.log_share(-INF, -z) == pytest.approx(special.log_ndtr(-z), rel=1e-14, abs=5e-9)
    assert found.log_share(1, 1 + 2.0**-30) == pytest.approx(bell(0, 1)(1) - 30 * np.log(2), abs=5e-9)
    assert found.quantile(1e-200, upper=True) == pytest.approx(-special.ndtri(1e-200), rel=1e-10)
    far = np.array([1e3, 1e50, 1e153, 1e250])
    assert log_integral(cauchy(0, 1)).log_share(far, INF) == pytest.approx(np.log(np.arctan(1 / far) / np.pi))


def test_means_that_are_smooth_kinked_heavy_infinite_and_undefined():
    normal, heavy = log_integral(bell(2, 3)), log_integral(lambda x: -2.05 * np.log(x), 1, INF)
    assert normal.expect(lambda x: x**2) == pytest.approx(13, rel=1e-10)
    assert normal.expect(lambda x: np.abs(x - 2)) == pytest.approx(3 * np.sqrt(2 / np.pi), rel=1e-9)
    assert normal.expect(lambda x: x > 5) == pytest.approx(special.ndtr(-1), rel=1e-9)
    assert normal.expect(lambda x: np.exp(4 * x)) == pytest.approx(np.exp(80), rel=1e-9)
    assert heavy.expect(lambda x: x) == pytest.approx(21, rel=1e-9)
    assert heavy.expect(lambda x: -(x**2)) == -INF
    assert heavy.expect(np.exp) == INF
    assert np.isnan(log_integral(cauchy(0, 1)).expect(lambda x: x))


def test_a_side_that_is_zero_throughout_has_no_tail():
    found = log_integral(lambda x: -x * x + np.log(np.maximum(x, 0)), breaks=[0])
    assert found.log_value == pytest.approx(np.log(0.5), abs=1e-12)


def test_a_needle_against_a_singular_wall_is_right_within_a_few_floats_of_it():
    found = log_integral(lambda x: 5e4 * np.log(x) - 0.3 * np.log1p(-x), 0, 1)
    gaps = 2.0 ** np.array([-50, -44, -30])
    assert found.log_share(1 - gaps, 1) == pytest.approx(np.log(special.betainc(0.7, 50001, gaps)), abs=5e-9)


def test_a_tail_too_steep_for_floats_is_still_right_in_logs():
    found = log_integral(lambda x: x / 1e6 - np.exp(x / 1e6))
    assert found.log_share(33.5e6, INF) == pytest.approx(-np.exp(33.5), rel=1e-13)
