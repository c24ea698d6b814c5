import pickle
from functools import cache

import numpy as np
import pytest
from engine.joint_cases import CASES, HALF, INF, PLANE, bell, gamma
from scipy import special, stats

from exactbayes.engine.accuracy import Divergent
from exactbayes.engine.axis import Axis
from exactbayes.engine.integrand import Integrand
from exactbayes.engine.joint import sobol
from exactbayes.engine.joint.integration import integrate
from exactbayes.errors import Error
from exactbayes.laws import named
from exactbayes.laws.joint import law_of, marginal


def joint_of(log_f, low, high, starts=()):
    return integrate(Integrand(log_f, tuple(map(Axis, low, high)), np.array(starts, dtype=float)))


@cache
def fitted(name):
    return joint_of(*CASES[name])


def slack(joint):
    return 1 if joint.method == "quadrature" else 4


@pytest.mark.parametrize("name", CASES)
def test_a_density_integrates_to_one_within_the_stated_error(name):
    joint = fitted(name)
    assert abs(joint.log_normaliser) <= slack(joint) * joint.error
    assert joint.error < (1e-6 if joint.method == "quadrature" else 1e-2)


@pytest.mark.parametrize(
    ("name", "f", "mean"),
    [
        ("correlated", lambda p: p[:, 0] * p[:, 1], 0.6),
        ("correlated", lambda p: np.maximum(p[:, 0] - p[:, 1], 0), np.sqrt(0.8 / (2 * np.pi))),
        ("correlated", lambda p: np.exp(9 * p[:, 1]), np.exp(40.5)),
        ("normal-gamma", lambda p: (p[:, 0] - 3) ** 2, 2),
        ("normal-gamma", lambda p: p[:, 0] ** 4, INF),
        ("normal-gamma", lambda p: -(p[:, 1] ** -1.5), -INF),
        ("funnel", lambda p: p[:, 0] ** 2, np.exp(4.5)),
        ("banana", lambda p: p[:, 0], 9),
        ("cauchy", lambda p: p[:, 0], np.nan),
        ("cauchy", lambda p: p[:, 1] ** 2, INF),
        ("two modes", lambda p: p[:, 0], 0.7 * 65 - 0.3 * 40),
        ("three with a funnel", lambda p: p[:, 2], 3),
        ("six", lambda p: p[:, 4] * p[:, 5] + p[:, 0] * p[:, 2], 6.36),
        ("ten heavy", lambda p: p[:, 0] ** 20, INF),
    ],
)
def test_means(name, f, mean):
    joint = fitted(name)
    found, error = joint.expect_with_error(f)
    assert found == pytest.approx(mean, abs=slack(joint) * error if np.isfinite(mean) else 0, nan_ok=True)


@pytest.mark.parametrize(
    ("name", "margin", "log_p"),
    [
        ("correlated", lambda p: p[:, 1] - p[:, 0] - 1, special.log_ndtr(-1 / np.sqrt(0.8))),
        ("correlated", lambda p: p[:, 1] + p[:, 0] - 90, special.log_ndtr(-90 / np.sqrt(3.2))),
        ("correlated", lambda p: np.abs(p[:, 1]) - 30, np.log(2) + special.log_ndtr(-30)),
        ("correlated", lambda p: p.min(axis=1), np.log(0.25 + np.arcsin(0.6) / (2 * np.pi))),
        ("correlated", lambda p: -1 - p[:, 0] ** 2, -INF),
        ("cauchy", lambda p: 1e-4 - (p**2).sum(axis=1), np.log(1 - (1 + 1e-4) ** -0.5)),
        ("cauchy", lambda p: (p**2).sum(axis=1) - 1e8, -np.log1p(1e8) / 2),
        ("two gammas", lambda p: p[:, 0] - p[:, 1], np.log(5 / 16)),
        ("thin ridge", lambda p: p[:, 1] - 315, special.log_ndtr(-1)),
        ("three correlated", lambda p: p[:, 2] - p[:, 0] - 2, special.log_ndtr(-2 / np.sqrt(1.28))),
        ("six", lambda p: p[:, 4] - p[:, 5], np.log(5 / 16)),
        ("six", lambda p: p[:, 1] - 12, special.log_ndtr(-12)),
    ],
)
def test_events(name, margin, log_p):
    joint = fitted(name)
    found, error = joint.log_prob(margin)
    assert found == pytest.approx(log_p, abs=slack(joint) * error)
    assert error < (2e-6 if joint.method == "quadrature" else 1e-2)


@pytest.mark.parametrize(
    ("name", "f", "exact"),
    [
        ("one variable", 0, named("Gamma", 0.4, 1)),
        ("one variable", lambda p: 1 / p[:, 0], named("InverseGamma", 0.4, 1)),
        ("normal-gamma", 0, named("StudentT", 3, 0, 1).affine(1.5**-0.5, 3)),
        ("normal-gamma", 1, named("Gamma", 1.5, 1)),
        ("cauchy", 1, named("Cauchy", 0, 1)),
        ("triangle", 0, named("Beta", 1, 2)),
        ("correlated", lambda p: p[:, 1] - p[:, 0], named("Normal", 0, np.sqrt(0.8))),
        ("correlated", lambda p: p[:, 0] / p[:, 1], named("Cauchy", 0.6, 0.8)),
        ("correlated", lambda p: (p[:, 1] - p[:, 0]) ** 2, named("Gamma", 0.5, 1 / 1.6)),
        ("two gammas", lambda p: p.sum(axis=1), named("Gamma", 5, 1)),
        ("two gammas", lambda p: p[:, 0] / p.sum(axis=1), named("Beta", 2, 3)),
        ("three correlated", 1, named("Normal", 0, 1)),
        ("three correlated", lambda p: p[:, 2] - p[:, 0], named("Normal", 0, np.sqrt(1.28))),
        ("six", lambda p: p[:, 4] + p[:, 5], named("Gamma", 5, 1)),
    ],
)
def test_laws_of_variables_and_functions(name, f, exact):
    joint = fitted(name)
    law = marginal(joint, f) if isinstance(f, int) else law_of(joint, f)
    shares = np.array([1e-9, 1e-4, 0.025, 0.5] if joint.method == "quadrature" else [0.025, 0.5])
    low, high = exact.ppf(shares), exact.isf(shares)
    assert law.logcdf(low) == pytest.approx(np.log(shares), abs=slack(joint) * law.error)
    assert law.logsf(high) == pytest.approx(np.log(shares), abs=slack(joint) * law.error)
    assert exact.cdf(law.ppf(shares)) == pytest.approx(shares, rel=slack(joint) * law.error)
    assert law.pdf(low) == pytest.approx(exact.pdf(low), rel=10 * slack(joint) * law.error)
    assert law.error < (2e-6 if joint.method == "quadrature" else 0.05)


def test_a_law_is_right_beyond_its_table_and_pickles():
    law = marginal(fitted("correlated"), 1)
    assert law.logsf(40) == pytest.approx(special.log_ndtr(-40), abs=law.error)
    assert law.logpdf(40) == pytest.approx(bell(40), abs=law.error)
    assert law.isf(1e-40) == pytest.approx(-special.ndtri(1e-40), rel=1e-6)
    assert pickle.loads(pickle.dumps(law)).hdi(0.95) == pytest.approx((-1.959964, 1.959964), abs=1e-5)
    assert law.mode() == pytest.approx(0, abs=1e-5)


def test_a_function_that_is_flat_over_a_patch_has_an_atom():
    law = law_of(fitted("correlated"), lambda p: np.maximum(p[:, 0] - p[:, 1], 0))
    assert (law.pmf(0), law.cdf(0), law.cdf(-1), law.ppf(0.3)) == pytest.approx((0.5, 0.5, 0, 0))
    assert law.sf(1) == pytest.approx(special.ndtr(-1 / np.sqrt(0.8)))


@pytest.mark.parametrize(
    ("name", "rank"),
    [
        ("one variable", lambda p: special.gammainc(0.4, p[:, 0])),
        ("funnel", lambda p: special.ndtr(p[:, 0] / np.exp(p[:, 1] / 2))),
        ("funnel", lambda p: special.ndtr(p[:, 1] / 3)),
        ("banana", lambda p: special.ndtr((p[:, 0] - p[:, 1] ** 2) / 0.3)),
        ("thin ridge", lambda p: special.ndtr((p[:, 1] - 3 * p[:, 0]) / 1e-3)),
        ("two modes", lambda p: 0.3 * special.ndtr((p[:, 0] + 40) / 0.1) + 0.7 * special.ndtr(p[:, 0] - 65)),
        ("three with a funnel", lambda p: special.gammainc(1.5, p[:, 1])),
        ("six", lambda p: special.gammainc(5, p[:, 4] + p[:, 5])),
    ],
)
def test_draws_have_uniform_ranks_and_no_repeats(name, rank):
    draws = fitted(name).sample(10000, np.random.default_rng(1))
    assert np.abs(np.sort(rank(draws)) - np.linspace(0, 1, 10000)).max() < 0.018
    assert np.unique(draws[:, 0]).size == 10000


@pytest.mark.parametrize(
    ("log_f", "box", "axis"),
    [
        (lambda p: bell(p[:, 0]) + 3 * special.log_expit(p[:, 1]), PLANE, 1),
        (lambda p: bell(p[:, 0] + p[:, 1]), PLANE, None),
        (lambda p: bell(p[:, 0], 0, p[:, 1]) - np.log(p[:, 1]), HALF, 1),
        (
            lambda p: bell(p[:, 0], 20, 1 + p[:, 1]) + bell(p[:, 0], -20, 1 + p[:, 1]) - np.log(p[:, 1]),
            HALF,
            1,
        ),
        (lambda p: -np.log1p((p**2).sum(axis=1)), PLANE, None),
        (
            lambda p: bell(p[:, :4]).sum(axis=1) + gamma(p[:, 4], 1) - np.log(p[:, 4]),
            ([-INF] * 4 + [0], [INF] * 5),
            4,
        ),
    ],
)
def test_an_improper_density_is_detected(log_f, box, axis):
    with pytest.raises(Divergent) as caught:
        joint_of(log_f, *box)
    assert axis is None or caught.value.axis == axis


def test_refusals_name_the_cause():
    with pytest.raises(Error, match="MCMC"):
        joint_of(lambda p: bell(p).sum(axis=1), [-INF] * 600, [INF] * 600)
    with pytest.raises(Error, match="zero at every point"):
        joint_of(lambda p: np.full(len(p), -INF), *PLANE)
    with pytest.raises(Error, match="no value"):
        law_of(fitted("correlated"), lambda p: np.log(p[:, 0]))


def test_a_ratio_whose_denominator_can_be_zero_has_no_mean():
    ratio = law_of(fitted("correlated"), lambda p: p[:, 0] / (p[:, 1] + 9))
    assert np.isnan(ratio.mean())
    assert ratio.moment(2) == INF
    assert law_of(fitted("two gammas"), lambda p: p[:, 0] / p[:, 1] - 2).mean() == pytest.approx(-1)


def test_a_far_tail_along_which_the_other_variable_narrows_to_a_needle():
    def log_f(p):
        bend = np.arcsinh(p[:, 0] / 4)
        return -np.log(np.pi * (1 + p[:, 0] ** 2)) + bell(p[:, 1], 6 * bend, np.exp(bend / 2))

    found, error = joint_of(log_f, *PLANE).log_prob(lambda p: -3e6 - p[:, 0])
    assert found == pytest.approx(np.log(np.arctan(1 / 3e6) / np.pi), abs=error)


@pytest.mark.parametrize("wall", [1.0, -11101.014, 3e5, 1e7])
def test_a_wall_far_from_zero_is_no_sign_of_impropriety(wall):
    joint = joint_of(lambda p: bell(p[:, 0]) - (p[:, 1] - wall), [-INF, wall], [INF, INF])
    assert abs(joint.log_normaliser) < joint.error
    assert marginal(joint, 1).mean() == pytest.approx(wall + 1, abs=1e-6, rel=0)
    with pytest.raises(Error, match="improper|infinite"):
        joint_of(
            lambda p: bell(p[:, 0]) - (p[:, 1] - wall) - np.log(p[:, 1] - wall), [-INF, wall], [INF, INF]
        )


def test_a_sampled_law_has_both_of_its_far_quantiles():
    law = marginal(fitted("six"), 1)
    assert special.ndtr([law.ppf(1e-5), -law.isf(1e-5)]) == pytest.approx(1e-5, rel=0.25)


def test_a_lone_point_with_no_value_is_stepped_round_and_a_patch_is_not():
    joint, origin = fitted("correlated"), np.zeros((1, 2))
    with np.errstate(all="ignore"):
        assert joint.freed(lambda p: np.sin(p[:, 0]) / p[:, 0])(origin) == pytest.approx(1)
        assert np.isnan(joint.freed(lambda p: np.log(p[:, 0] - 1))(origin))


def test_the_direction_numbers_are_those_of_scipy():
    sequence = stats.qmc.Sobol(sobol.MOST_DIMENSIONS, scramble=False)
    for power, directions in enumerate(sobol.DIRECTIONS, 1):
        # In Gray code order, the point before a power of two is one generator alone.
        sequence.fast_forward(2**power - 1 - sequence.num_generated)
        assert (sequence.random(1) * 2 ** len(sobol.DIRECTIONS) == directions).all()
