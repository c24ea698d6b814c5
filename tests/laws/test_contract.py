"""What every law promises: against mpmath, and each method against the others."""

import json
import pickle
from functools import cache
from itertools import pairwise

import mpmath as mp
import numpy as np
import pytest
from laws.catalogue import CASES

from exactbayes.laws import Region, Stack

LEVELS = np.array([1e-6, 0.03, 0.31, 0.62, 0.97, 1 - 1e-6])

every_law = pytest.mark.parametrize("name", CASES)
with_density = pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.masses])
with_atoms = pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.masses])


@cache
def reference(name):
    """Points across the law, and nodes and normalised weights of a rule that is split at those points."""
    case = CASES[name]
    points = np.unique(case.law.ppf(LEVELS))
    nodes, weights = [*case.masses], [*case.masses.values()]
    with mp.workdps(25):
        for low, high in pairwise(sorted({*case.knots, *map(mp.mpf, points)}) if case.kernel else ()):
            for x, weight in double_exponential_rule(low, high, points[-1] - points[-2]):
                nodes.append(x)
                weights.append(weight * case.kernel(x))
        total = mp.fsum(weights)
        return points, nodes, np.array([float(weight / total) for weight in weights]), total


def double_exponential_rule(low, high, reach, step=1 / 16):
    for t in np.arange(-3.5, 3.51, step):
        growth = mp.exp(mp.pi / 2 * mp.sinh(t))
        slope = step * mp.pi / 2 * mp.cosh(t) * growth
        if mp.isinf(low) or mp.isinf(high):
            yield (low + reach * growth if mp.isinf(high) else high - reach * growth), reach * slope
        else:
            x = low + (high - low) * growth**2 / (1 + growth**2)
            if low < x < high:
                yield x, 2 * (high - low) * slope * growth / (1 + growth**2) ** 2


def average(name, f):
    _, nodes, weights, _ = reference(name)
    return float(weights @ np.array([float(f(x)) for x in nodes]))


@every_law
def test_density_and_mass(name):
    case, (points, _, _, total) = CASES[name], reference(name)
    masses = [float(case.masses.get(x, 0) / total) for x in points]
    assert case.law.pmf(points) == pytest.approx(masses, rel=1e-9, abs=0)
    densities = [float(case.kernel(mp.mpf(x)) / total) for x in points] if case.kernel else masses
    assert case.law.pdf(points) == pytest.approx(densities, rel=1e-9, abs=0)


@every_law
def test_tails(name):
    law, points = CASES[name].law, reference(name)[0]
    for x in points:
        assert law.cdf(x) == pytest.approx(average(name, lambda y, x=x: y <= x), rel=1e-9, abs=0)
        assert law.sf(x) == pytest.approx(average(name, lambda y, x=x: y > x), rel=1e-9, abs=0)


@every_law
@pytest.mark.parametrize("closed", [(False, False), (True, False), (False, True), (True, True)])
def test_regions(name, closed):
    law, points = CASES[name].law, reference(name)[0]
    region = Region.interval(points[len(points) // 3], points[-2 * (len(points) > 2)], closed)
    for each in (region, ~region):
        assert law.prob(each) == pytest.approx(average(name, each.__contains__), rel=1e-9, abs=0)


@every_law
def test_moments(name):
    case, law = CASES[name], CASES[name].law
    for order in (1, 2, 3):
        if order > case.finite_moments:
            both_sides = order % 2 and law.support() == (-np.inf, np.inf)
            for found in (law.moment(order), law.expect(lambda x, order=order: x**order)):
                assert np.isnan(found) if both_sides else found == np.inf
        else:
            exact = pytest.approx(average(name, lambda x, order=order: x**order), rel=1e-9, abs=1e-12)
            assert law.moment(order) == exact
            assert law.expect(lambda x, order=order: x**order) == exact
    np.testing.assert_allclose(law.mean(), law.moment(1), rtol=1e-10, atol=1e-14)
    if case.finite_moments >= 2:
        assert law.var() == pytest.approx(average(name, lambda x, mean=law.mean(): (x - mean) ** 2), rel=1e-9)  # noqa: B008
    else:
        np.testing.assert_equal(law.std(), abs(law.mean()))


@with_density
def test_quantiles_invert_the_tails(name):
    law, levels = CASES[name].law, np.array([1e-30, 1e-9, 0.01, 0.5, 0.8])
    for inverse, tail, outwards in ((law.ppf, law.cdf, -1), (law.isf, law.sf, 1)):
        x = inverse(levels)
        step = outwards * (1e-12 * abs(x) + 1e-300)
        assert (tail(x + step) <= levels * (1 + 1e-9)).all()
        assert (tail(x - step) >= levels * (1 - 1e-9)).all()
    assert law.between(*law.interval(0.9)) == pytest.approx(0.9, rel=1e-10)


@with_atoms
def test_quantiles_are_the_least_atoms_that_reach(name):
    law = CASES[name].law
    atoms = law.atoms[law.pmf(law.atoms) > 1e-5]
    below = law.cdf(atoms) - law.pmf(atoms)
    np.testing.assert_array_equal(law.ppf(below + law.pmf(atoms) / 100), atoms)
    inner = atoms[law.sf(atoms) > 0]
    np.testing.assert_array_equal(law.ppf(law.cdf(inner)), inner)
    np.testing.assert_array_equal(law.isf(law.sf(inner)), inner)


@with_density
def test_narrow_intervals_keep_their_precision(name):
    law = CASES[name].law
    low = law.ppf(0.4)
    high = low + 1e-12 * abs(low)
    assert law.between(low, high) == pytest.approx(law.pdf(low) * (high - low), rel=1e-8, abs=0)


@every_law
def test_the_edges(name):
    case, law = CASES[name], CASES[name].law
    low, high = law.support()
    assert (law.ppf(0), law.ppf(1), law.isf(1), law.isf(0)) == (low, high, low, high)
    outside = np.array([-np.inf, low - 1, high + 1, np.inf])
    assert law.cdf(outside).tolist() == [0, 0, 1, 1]
    assert law.sf(outside).tolist() == [1, 1, 0, 0]
    assert law.pdf(outside).tolist() == law.pmf(outside).tolist() == [0, 0, 0, 0]
    assert (law.prob(Region.everything()), law.prob(Region.empty()), law.prob(law.domain)) == (1, 0, 1)
    assert law.between(1, 0) == 0
    extreme = [low, high, -1e308, -1e-308, 0, 1e-308, 1e308]
    assert not np.isnan([law.logpdf(extreme), law.logcdf(extreme), law.logsf(extreme)]).any()
    assert law.is_discrete == (case.kernel is None)


@every_law
def test_mode_and_shortest_interval(name):
    law = CASES[name].law
    height = law.logpmf if law.has_atoms else law.logpdf
    assert height(law.mode()) >= height(law.ppf(np.linspace(0.002, 0.998, 60))).max() - 1e-12
    assert law.hdi(0) == (law.mode(), law.mode())
    low, high = law.hdi(0.8)
    held = law.between(low, high, (True, True))
    assert held >= 0.8 - 1e-9 if law.has_atoms else held == pytest.approx(0.8)
    left = np.linspace(1e-9, 0.2 - 1e-9, 60)
    assert high - low <= (law.ppf(left + 0.8) - law.ppf(left)).min() * (1 + 1e-9)


@every_law
def test_draws(name):
    law, points = CASES[name].law, reference(name)[0]
    draws = law.rvs(20_000, rng=1)
    assert (draws[:, None] <= points).mean(axis=0) == pytest.approx(law.cdf(points), abs=0.014)
    assert isinstance(law.rvs(rng=1), float)
    assert law.rvs((2, 3), rng=2).tolist() == law.rvs((2, 3), rng=np.random.default_rng(2)).tolist()


@every_law
def test_one_number_gives_a_float_and_an_array_its_shape(name):
    law, points = CASES[name].law, reference(name)[0]
    for method, values in [
        (law.logpdf, points),
        (law.logcdf, points),
        (law.logsf, points),
        (law.ppf, LEVELS),
    ]:
        alone = [method(float(value)) for value in values]
        assert all(type(value) is float for value in alone)
        np.testing.assert_allclose(method(values[:, None]), np.transpose([alone]), rtol=1e-10)
        assert method([]).shape == (0,)


@every_law
def test_it_prints_pickles_and_becomes_json(name):
    law = pickle.loads(pickle.dumps(CASES[name].law))
    assert repr(law) == repr(CASES[name].law)
    assert json.loads(json.dumps(law.to_dict(), allow_nan=False))["family"] == law.family
    assert 0 <= law.error < 1e-9


def test_a_stack_answers_as_its_members_do():
    laws = [case.law for case in CASES.values() if not case.law.has_atoms]
    stack = Stack(laws)
    for method, arguments in [("mean", ()), ("var", ()), ("mode", ()), ("cdf", (0.7,)), ("ppf", (0.2,))]:
        np.testing.assert_allclose(
            getattr(stack, method)(*arguments), [getattr(law, method)(*arguments) for law in laws]
        )
    assert stack[3] is laws[3]
    assert stack.rvs((5, len(laws)), rng=0).shape == stack.pdf(np.ones((5, 1))).shape
