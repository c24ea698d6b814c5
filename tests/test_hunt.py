"""A slice of the hunt for wrong numbers, and checks that its reference and its judge can be trusted."""

import subprocess
import sys
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest

from tools.hunt import families
from tools.hunt.extended import EPSILON, Long, log_beta, log_gamma
from tools.hunt.integration import Estimate, integrate
from tools.hunt.judging import FAULTS, compared, examine
from tools.hunt.plane import Axis, Plane
from tools.hunt.reference import Measure, log_tail
from tools.hunt.setting import Question
from tools.hunt.sufficient import Tail

pytestmark = pytest.mark.skipif(
    EPSILON > 1e-18, reason="the reference needs a long double wider than a double"
)

ARGUMENTS = {
    "location": -3,
    "scale": 0.7,
    "shape": 2.5,
    "exponent": 1.5,
    "rate": 4,
    "probability": 0.3,
    "whole": 9,
}


@pytest.fixture
def quiet():
    with np.errstate(all="ignore"), mp.workdps(80):
        yield


@pytest.mark.parametrize("index", range(30))
def test_a_random_model_is_answered_to_its_stated_error(index):
    case, findings = examine(0, index)
    assert [each for each in findings if each.verdict in FAULTS] == [], case.text
    assert any(each.verdict != "undecided" for each in findings)


def test_the_reference_uses_nothing_of_exactbayes():
    check = "import sys, tools.hunt.reference; sys.exit('exactbayes' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=Path(__file__).parents[1]).returncode == 0


@pytest.mark.parametrize("name", families.FAMILIES)
def test_a_density_agrees_with_its_distribution_function_and_its_sampler(name, quiet):
    family = families.FAMILIES[name]
    arguments = [ARGUMENTS[slot] for slot in family.slots]
    exact = [Long(each) for each in arguments]
    draws = family.draw(np.random.default_rng(0), 4000, *arguments)
    point = float(np.quantile(draws, 0.4, method="lower"))
    if family.is_discrete:
        below = np.exp(family.log_density(np.arange(draws.min(), point + 1, dtype=Long), *exact)).sum()
    else:
        clouds = integrate(lambda x: family.log_density(x, *exact), *family.support(*exact), cuts=[point])
        below = np.exp(clouds[1].log_mass(clouds[1].points[0] < point))
    assert float(below) == pytest.approx(float(family.cdf(point, *arguments)), rel=1e-11)
    assert float(below) == pytest.approx(np.mean(draws <= point), abs=0.035)


@pytest.mark.parametrize("a", [1e-30, 0.3, 7.5, 1e9, 1e40])
def test_special_functions_keep_seventeen_digits(a, quiet):
    for found, right in (
        (log_gamma(Long(a)), mp.loggamma(a)),
        (log_beta(Long(a), Long(2.5)), mp.log(mp.beta(a, 2.5))),
    ):
        assert abs(mp.mpf(str(found)) - right) < 2e-17 * max(1, abs(right))


@pytest.mark.parametrize(("shape", "point"), [(0.02, 1e-40), (3, 900), (1e6, 1.02e6)])
def test_a_far_tail_is_within_its_own_error(shape, point, quiet):
    found = log_tail(Tail(families.GAMMA, (1, shape), point, is_upper=True))
    right = mp.log(mp.gammainc(shape, point, regularized=True))
    assert abs(mp.mpf(str(found.value)) - right) <= found.error < 1e-10


def test_a_narrow_second_peak_is_found(quiet):
    def log_f(x):
        return np.logaddexp(*(families.NORMAL.log_density(x, centre, Long(1e-3)) for centre in (3.3, 777.7)))

    assert float(Measure(integrate(log_f, -np.inf, np.inf)).log_mass().value) == pytest.approx(
        np.log(2), abs=1e-12
    )


def test_a_funnel_of_two_parameters_has_unit_mass(quiet):
    def log_f(mean, sd):
        return families.NORMAL.log_density(mean, 1e6, sd) + families.GAMMA.log_density(
            sd, Long(1e-3), Long(8)
        )

    plane = Plane(log_f, [Axis(-np.inf, np.inf), Axis(0, np.inf)], [1e6, 1], [1, 1])
    assert abs(plane.cloud(2).log_mass()) < 1e-9


@pytest.mark.parametrize(
    ("answer", "value", "verdict"),
    [
        (Estimate(1.0), 1 + 5e-11, "right"),
        (Estimate(1.0), 1 + 5e-10, "rounded"),
        (Estimate(1.0), 1 + 5e-9, "understated"),
        (Estimate(1.0), 1.01, "wrong"),
        (Estimate(1.0), np.nan, "wrong"),
        (Estimate(1.0), -np.inf, "wrong"),
        (None, 1.0, "wrong"),
        (Estimate(1.0, 1e-3), 1.0, "undecided"),
    ],
)
def test_verdicts(answer, value, verdict):
    assert compared(Question("", "", print, answer, rounding=1e-9), value, 1e-10)[0] == verdict
