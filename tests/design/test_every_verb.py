"""Verbs on the designs that need more than a range for each parameter, or more than the levels' effects."""

import gc

import numpy as np
import pytest
from design.cohorts import cohort_of
from scipy import stats

import exactbayes as eb
from exactbayes.design.search import calibration
from exactbayes.design.search.size import Supremum
from exactbayes.engine.batch.laplace import Approximation
from exactbayes.inference.screening import InDoubt

SHARES = eb.Design(
    eb.Model("p ~ Dirichlet([1, 1, 1]); y ~ Categorical(p)"), "p[1] <= 0.3", reject="sum(y = 1) >= 4"
)


def test_shares_take_a_list_or_a_dirichlet():
    assert SHARES.power(6, {"p": [0.2, 0.5, 0.3]}).reject == pytest.approx(stats.binom.sf(3, 6, 0.5))
    found, wanted = SHARES.power(6, {"p": "Dirichlet([2, 5, 0.5])"}), stats.betabinom.sf(3, 6, 5, 2.5)
    assert found.reject == pytest.approx(wanted, rel=found.error) and found.error < 1e-6
    rough = SHARES.power(6, {"p": "Dirichlet([2, 5, 0.5])"}, method="simulation", replicates=100)
    assert rough.reject == pytest.approx(wanted, abs=3.5 * rough.error)
    with pytest.raises(eb.Error, match="a list of 3 shares"):
        SHARES.power(6, {"p": [0.5, 0.5]})


def test_the_size_and_the_predictive_power_of_shares():
    for at in (None, {"p[2]": [0.1, 0.9]}):
        found = SHARES.size(6, at=at)
        assert [found.value, sum(found.at.values())] == pytest.approx([stats.binom.sf(3, 6, 0.3), 1])
    wanted = stats.betabinom.sf(1, 3, 3, 3)
    assert SHARES.predictive_power(6, y=[1, 1, 0]).reject == pytest.approx(wanted, rel=1e-8)
    rough = SHARES.predictive_power(6, y=[1, 1, 0], method="simulation", replicates=100)
    assert rough.reject == pytest.approx(wanted, abs=3.5 * rough.error)


@pytest.mark.parametrize("law", ["Exp(rate=h*exp(b*arm))", "(Exp(1)/(h*exp(b*arm)))^(1/k)"])
def test_the_size_of_a_survival_trial_keeps_to_positive_hazards(law):
    shape = "k ~ Ga(2);" * ("k" in law)
    model = eb.Model(f"h ~ Ga(1); {shape} b ~ N(0, 1); t ~ {law}", arm=[0, 1])
    # Of two like patients, each is the first to have the event half of the time.
    design = eb.Design(model, "b >= 0", reject="sum(t*arm) > sum(t*(1 - arm))", accrual=1)
    found = design.size(n=2, at={"b": 0}, replicates=60)
    assert found.value == pytest.approx(0.5, abs=0.22) and found.at["h"] > 0 < found.at.get("k", 1)


def test_the_size_passes_over_truths_that_the_model_does_not_allow():
    model = eb.Model("a ~ Uniform(0.1, 0.5); d ~ Uniform(-0.1, 0.5); y ~ Bernoulli(a + d*x)", x=[0, 1])
    design = eb.Design(model, "d <= 0", reject="sum(y*x) = 2 and sum(y) = 2")
    found = design.size(n=4, at={"a": [0.1, 0.5]})
    assert found.value == pytest.approx(0.5**4) and found.at == pytest.approx({"a": 0.5, "d": 0})


def test_calibration_stops_short_of_a_step_whose_place_is_in_doubt():
    def size_at(amount, *_):
        if abs(amount - 0.7) < 2e-3:
            raise InDoubt("in doubt")
        return Supremum(0.03 if amount < 0.7 else 0.08, {}, SHARES.power(1, {"p": [1, 0, 0]}).chances, {})

    amount, found = calibration.most_lenient(size_at, None, 0.05, is_costly=True)
    assert 0.68 < amount <= 0.698 and found.value == 0.03


def test_predictive_power_keeps_the_effects_of_the_centres_that_were_seen():
    model = eb.Model("m ~ N(0, 0.01); u[centre] ~ N(m, 4); y ~ N(u[centre], 1)")
    design = eb.Design(model, reject="sum(y) > 12", population="centre = [north, south]")
    found = design.predictive_power(4, y=[3, 4], centre=["South", "South"], replicates=1500)
    # One more from a new centre, and one from the south.
    rows = 0.01 + 4 * np.equal.outer(*[[0, 0, 1, 0]] * 2) + np.eye(4)
    gain = np.linalg.solve(rows[:2, :2], rows[:2, 2:].sum(axis=1))
    variance = rows[2:, 2:].sum() - gain @ rows[:2, 2:].sum(axis=1)
    assert found.reject == pytest.approx(
        stats.norm.sf(5, gain @ [3, 4], variance**0.5), abs=3.5 * found.error
    )


PILOT = {"y": np.sin(np.arange(24.0)), "arm": ["a", "b"] * 12, "centre": list("pqr") * 8}
PILOT |= {"event": np.arange(24) % 3 // 2, "grade": np.arange(24) // 2 % 4}
PEOPLE = ["arm = [a, b]", "centre = [p, q, r]"]
FORMULAS = {
    "normal": ("y ~ arm + (1 | centre)", {"Intercept": 0, "sigma": 1, "sd_centre": 0.5}),
    "binomial": ("event ~ arm + (1 | centre)", {"Intercept": 0, "sd_centre": 0.5}),
    "student": ("y ~ arm", {"Intercept": 0, "sigma": 1}),
    "ordinal": ("grade ~ arm", {"cut[0]": -0.5, "cut[1]": 0.4, "cut[2]": 1}),
}


@pytest.mark.parametrize("family", FORMULAS)
def test_a_screened_formula_decides_as_a_fit_of_each_trial_does(family):
    formula, at = FORMULAS[family]
    model = eb.Model.from_formula(formula, PILOT, family)
    design = eb.Design(model, reject="P(arm[b] > 0) > 0.9", population=PEOPLE[: 1 + ("|" in formula)])
    found = design.power(n=60, at=at | {"arm[b]": 0.5}, replicates=30)
    (response,) = model.graph.observed
    outcomes = cohort_of(found).columns[response] - (family == "ordinal")
    rows = {"arm": ["a", "b"] * 30, "centre": list("pqr") * 20}
    law = (model.fit(**rows, **{formula.split()[0]: y})["arm[b]"] for y in outcomes)
    chances = np.array([each.sf(0) for each in law])
    assert np.mean(chances > 0.903) <= found.reject <= np.mean(chances > 0.897) and 0.1 < found.reject < 0.9


def test_correlated_slopes_take_their_printed_true_values():
    model = eb.Model.from_formula("y ~ arm + (1 + arm | centre)", PILOT)
    at = {
        "Intercept": 0,
        "arm[b]": 0,
        "sigma": 1e-6,
        "sd_centre": 1,
        "sd_centre_arm[b]": 2,
        "cor_centre": 0.5,
    }
    found = eb.Design(model, reject="sum(y) > 0", population=PEOPLE).power(n=6, at=at, replicates=20_000)
    # The first and the fourth participant are in one centre, and in the two arms.
    y = cohort_of(found).columns["y"][:, [0, 3]]
    assert np.cov(y.T) == pytest.approx(np.array([[1, 2], [2, 7]]), rel=0.05)


def test_a_meta_analysis_is_calibrated_and_sized():
    """With tau all but known, the rule is a z test."""
    model = eb.Model(
        "mu ~ flat; tau ~ LogNormal(meanlog=0, sdlog=0.001); t[i] ~ N(mu, tau^2); y ~ N(t[i], 3)"
    )
    design, how = eb.Design(model, "mu <= 0", reject="P(mu > 0) > 0.9"), {"replicates": 300}
    assert design.calibrate(16, 0.2, at={"tau": 1, "mu": 0}, **how).threshold == pytest.approx(0.8, abs=0.06)
    wanted = (2 * (stats.norm.ppf(0.9) + stats.norm.ppf(0.8))) ** 2
    assert design.sample_size(0.8, at={"tau": 1, "mu": 1}, **how).n == pytest.approx(wanted, abs=4)


def test_a_short_trial_has_only_its_own_rows_effects():
    """The data say next to nothing, so the largest of k effects is above 0 with a chance of 1 - 1/(k + 1)."""
    model = eb.Model("mu ~ N(0, 1); u[i] ~ N(mu, 1); t ~ Exp(rate=exp(u[i]/1000))")
    design = eb.Design(model, reject="P(max(u) > 0) > 0.7", accrual=2)
    found = design.power(n=4, times=[1.5], at={"mu": 0}, replicates=6, seed=1)
    sizes = cohort_of(found, seed=1).sizes()
    assert found.reject == np.mean(sizes >= 3) and 0 < sizes.min() < 3 <= sizes.max()
    with pytest.raises(eb.Error, match="no rows"):
        design.power(n=4, times=[0.01], at={"mu": 0}, replicates=2)


def test_variables_that_share_row_effects_need_one_size():
    model = eb.Model("mu ~ N(0, 1); t[i] ~ N(mu, 1); x ~ N(t[i], 1); y ~ N(t[i], 0.5)")
    with pytest.raises(eb.Error, match="paired row by row"):
        eb.Design(model, reject="P(mu > 0) > 0.9").power(n={"x": 5, "y": 2}, at={"mu": 0.5}, replicates=9)


def test_a_cluster_trial_whose_arm_is_in_the_clusters_prior():
    model = eb.Model("a ~ flat; b ~ flat; u[g] ~ N(a + b*arm, 0.5); y ~ N(u[g], 1)")
    people = ["arm = [0, 1]", "g = [p, q, r, s, t, v]"]
    found = eb.Design(model, reject="P(b > 0) > 0.9", population=people).power(n=24, at={"a": 0, "b": 1})
    wanted = stats.norm.cdf(1 / np.sqrt(0.75 * 2 / 3) - stats.norm.ppf(0.9))
    assert found.reject == pytest.approx(wanted, abs=3.5 * found.error)
    with pytest.raises(eb.Error, match="one value of arm"):
        eb.Design(model, reject="P(b > 0) > 0.9", population=[people[0], "g = [p, q, r]"]).power(
            6, {"a": 0, "b": 1}
        )


@pytest.mark.parametrize("effect", ["m", "u[g]"])
def test_a_block_of_trials_is_freed_without_the_collector(effect):
    text = "m ~ N(0, 1); b ~ N(0, 1); c ~ N(0, 1);" + "s ~ Exp(1); u[g] ~ N(m, s^2);" * (effect != "m")
    model = eb.Model(f"{text} y ~ Poisson(exp({effect} + b*x + c*x^2))")
    people = ["x ~ N(0, 1)", *["g = [p, q, r]"] * (effect != "m")]
    at = {"m": 1, "b": 0, "c": 0} | ({"s": 0.5} if effect != "m" else {})
    gc.collect()
    gc.disable()
    try:
        before = sum(isinstance(each, Approximation) for each in gc.get_objects())
        eb.Design(model, reject="P(b > 0) > 0.9", population=people).power(30, at, replicates=4)
        assert sum(isinstance(each, Approximation) for each in gc.get_objects()) == before
    finally:
        gc.enable()
