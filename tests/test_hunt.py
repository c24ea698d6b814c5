"""A slice of the hunt for wrong numbers, and checks that its reference and its judge can be trusted."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb
from tools.hunt import families, responses
from tools.hunt.extended import EPSILON, Long, log_beta, log_gamma
from tools.hunt.formulas import formula_and_model
from tools.hunt.integration import Estimate, integrate
from tools.hunt.judging import FAULTS, compared, examine, fitted, steadiness
from tools.hunt.plane import Axis, Plane
from tools.hunt.ranks import log_chance_of_order
from tools.hunt.reference import Measure, log_tail
from tools.hunt.regressions import random_regression
from tools.hunt.setting import Question
from tools.hunt.sufficient import Tail
from tools.hunt.trials import Trial
from tools.hunt.weighting import Weighting
from tools.record.comparing import changes
from tools.record.recording import record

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


@pytest.mark.parametrize(
    ("kind", "index", "rounding"),
    [
        *(("plain", index, index < 3) for index in range(30)),
        ("regression", 9, True),
        ("regression", 12, False),
        ("censoring", 0, True),
        ("groups", 8, False),
        ("formula", 7, False),
        ("meta", 3, False),
        ("loo", 2, False),
        ("ranks", 1, False),
        ("trials", 2, False),
    ],
)
def test_a_random_model_is_answered_to_its_stated_error(kind, index, rounding):
    case, findings = examine(0, index, kind, rounding)
    assert [each for each in findings if each.verdict in FAULTS] == [], case.text
    assert any(each.verdict != "undecided" for each in findings)


def test_a_slope_on_years_beside_the_mean_of_the_effects_keeps_the_tail_of_their_spread():
    case = random_regression(np.random.default_rng([101, 21]), "groups")
    assert "a[site] ~ Normal(b0, sd=1/sqrt(t)); y ~ Poisson(size*exp(b1*year + a[site]))" in case.text
    posterior = fitted(case)
    # From a plain grid over the three parameters and each effect, and from importance sampling.
    assert posterior.log_evidence == pytest.approx(-77.32723, abs=0.004)
    assert posterior.prob("1/sqrt(t) < 0.2145") == pytest.approx(0.8525, abs=0.005)


def test_a_nearly_separated_probit_keeps_the_mass_in_its_corner():
    arguments, _ = formula_and_model(np.random.default_rng([0, 1]))
    assert (arguments["formula"], arguments["data"]["y"].sum()) == ("y ~ stage + year + stage:year", 5)
    # From the reference, and from importance sampling under Student's t.
    assert eb.glm(**arguments).log_evidence == pytest.approx(-20.7971, abs=0.005)


def test_the_reference_for_ranks_has_the_chance_that_one_value_passes_another():
    found = log_chance_of_order(np.array([[0, 1], [1, 0]]), False, np.array([0.8]), 4000)
    assert found == pytest.approx(stats.norm.logcdf(0.8 / np.sqrt(2)), abs=1e-5)


def test_the_reference_uses_nothing_of_exactbayes():
    references = "formulas, loo, meta, ranks, simulated, trials"
    check = f"import sys; from tools.hunt import {references}; sys.exit('exactbayes' in sys.modules)"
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


@pytest.mark.parametrize(
    ("doubt", "miss", "verdict"),
    [(1e-3, 0.004, "right"), (1e-3, 0.007, "wrong"), (0.01, 0.02, "undecided"), (0.01, 0.1, "wrong")],
)
def test_a_large_stated_error_does_not_excuse_a_broken_promise(doubt, miss, verdict):
    question = Question("", "", print, Estimate(0.0, doubt), promise=0.005, loosest=0.005)
    assert compared(question, miss, 1.0)[0] == verdict


ANSWER, REFUSAL = ((1.0, 1e-6), None), (None, ("needless refusal", "too rough"))


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        (ANSWER, ((1 + 1e-6, 1e-6), None), "right"),
        (ANSWER, ((1.001, 1e-6), None), "wrong"),
        (ANSWER, REFUSAL, "wrong"),
        (REFUSAL, ANSWER, "wrong"),
        (REFUSAL, REFUSAL, "right"),
        (ANSWER, (None, ("crashed", "TooSlow()")), "undecided"),
    ],
)
def test_rounded_inputs_must_give_the_same_outcome(first, second, verdict):
    assert steadiness(Question("", "", print, None), first, second)[0] == verdict


def test_moved_inputs_differ_only_in_their_last_places():
    case = random_regression(np.random.default_rng(0), "censoring")
    assert 0 < np.max(abs(case.moved(np.random.default_rng(1)).y / case.y - 1)) < 1e-15


def test_the_reference_for_crossed_effects_has_the_evidence_of_a_normal_model(quiet):
    rng = np.random.default_rng(0)
    cases = iter(lambda: random_regression(rng, "groups"), None)
    case = next(each for each in cases if each.response is responses.NORMAL and len(each.groupings) == 2)

    def normal(each):
        sd = 1 + abs(each.truth)
        return each._replace(scale=sd, log_prior=stats.norm(0, sd).logpdf)

    def lognormal(each):
        return each._replace(truth=case.unit, log_prior=stats.lognorm(0.15, scale=case.unit).logpdf)

    case = replace(
        case,
        coefficients=[normal(each) for each in case.coefficients],
        dispersion=lognormal(case.dispersion),
        groupings=[each._replace(spread=lognormal(each.spread)) for each in case.groupings],
    )
    fixed = case.matrix * [each.scale for each in case.coefficients]
    parts = np.array([x @ x.T for x in (np.eye(len(case.y)), *(each.indicators for each in case.groupings))])
    nodes, weights = special.roots_hermitenorm(10)
    right = 0
    for index in map(list, np.ndindex(10, 10, 10)):
        covariance = fixed @ fixed.T + parts.T @ (case.unit * np.exp(0.15 * nodes[index])) ** 2
        right += (
            stats.multivariate_normal(cov=covariance).pdf(case.y) * (weights[index] / weights.sum()).prod()
        )
    found = Weighting(rng, case).estimate(lambda nodes: special.logsumexp(nodes.logs))
    assert abs(found.value - np.log(right)) < found.error < 0.005


def test_the_reference_for_a_design_rejects_where_the_treated_do_better():
    # By symmetry, p0 is a half when the arms have equal counts.
    trial = Trial(np.array([[1.0, -1], [1, 1]]), 6, np.array([2.0, 1]), np.array([-0.3, 0.4]), 0.49)
    control, treated = (stats.binom(6, p) for p in special.expit([-0.7, 0.1]))
    assert trial.power().value == pytest.approx(control.pmf(range(7)) @ treated.sf(range(7)), abs=1e-12)


@pytest.mark.parametrize(
    ("change", "headings"),
    [
        ({}, []),
        ({"value": 0.9}, ["Values that moved"]),
        ({"value": 0.9, "error": 9.0, "bound": 9.0}, ["Errors that grew"]),
        ({"method": "simulation"}, ["Methods that changed"]),
        ({"failure": "refused: no"}, ["New refusals and crashes"]),
        ({"seconds": 1e4}, ["Slower"]),
    ],
)
def test_a_comparison_of_records_names_each_change(change, headings):
    name, question = "closed: beta", "['p'].mean()"
    old = record(name)
    new = {name: old[name] | {question: old[name][question] | change}}
    assert list(changes(old, new)) == headings
