import numpy as np
import pytest
from scipy import stats

import exactbayes as eb

MEAN = eb.Model("mu ~ flat; x ~ N(mu, 1)")
COIN = eb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p)")
ARMS = eb.Model("a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Bernoulli(a); y ~ Bernoulli(b)")
Z = stats.norm.isf(0.025) + stats.norm.isf(0.1)


@pytest.mark.parametrize("effect", [4, 0.5, 0.0123, 2e-4])
def test_the_textbook_sample_size(effect):
    found = eb.Design(MEAN, null="mu <= 0", reject="p0 < 0.025").sample_size(0.9, {"mu": effect})
    assert found.n == found.stable_n == np.ceil((Z / effect) ** 2)


def first_and_stable(enough):
    return int(enough.argmax()) + 1, int(np.flatnonzero(~enough)[-1]) + 2


@pytest.mark.parametrize(
    ("null", "truth"), [(0.2, 0.4), (0.5, 0.55), (0.002, 0.006), (0.9, 0.97), (0.3, 0.32)]
)
def test_the_saw_tooth(null, truth):
    n = np.arange(1, 9000)
    # The posterior chance of p <= null is a binomial tail on n + 1 trials.
    needed = stats.binom.isf(0.025, n + 1, null)
    enough = stats.binom.sf(needed - 1, n, truth) >= 0.8
    found = eb.Design(COIN, null=f"p <= {null}", reject="p0 < 0.025").sample_size(0.8, {"p": truth})
    assert (found.n, found.stable_n) == first_and_stable(enough & (n > 1) | enough[0] & (n == 1))


def test_two_arms_with_an_allocation_ratio():
    design, at = eb.Design(ARMS, null="b <= a", reject="p0 < 0.05"), {"a": 0.2, "b": 0.5}
    n = np.arange(1, 60)
    found = design.sample_size(0.8, at, ratio=1.5)
    assert (found.n, found.stable_n) == first_and_stable(
        design.power({"x": n, "y": np.ceil(1.5 * n)}, at).reject >= 0.8
    )
    assert found.sizes == {"x": found.n, "y": np.ceil(1.5 * found.n)}


def test_a_chance_that_rises_and_falls():
    design = eb.Design(eb.Model("mu ~ N(0, 1); x ~ N(mu, 1)"), null="mu = 0", accept="bf01 > 3")
    chances = design.power(np.arange(1, 3000), {"mu": 0.05}).accept
    found = design.sample_size(chances.max() - 1e-3, {"mu": 0.05}, outcome="accept")
    assert (found.n, found.stable_n) == (np.argmax(chances >= chances.max() - 1e-3) + 1, None)
    with pytest.raises(eb.Error, match=f"most that can be had is {chances.max():.4g}, at n = "):
        design.sample_size(0.9, {"mu": 0.05}, outcome="accept")


def test_an_assurance_has_a_ceiling():
    with pytest.raises(eb.Error, match=r"0\.841\d, however large"):
        eb.Design(MEAN, null="mu <= 0", reject="p0 < 0.025").sample_size(0.9, {"mu": "N(0.2, 0.04)"})


def test_planning_for_a_width():
    found = eb.Design(MEAN, reject="width(mu, 0.95) < 0.1").sample_size(0.9, {"mu": 3})
    assert found.n == np.ceil((2 * stats.norm.isf(0.025) / 0.1) ** 2)


def test_the_final_size_of_a_sequential_design():
    design = eb.Design(MEAN, null="mu <= 0", reject="p0 < 0.01")
    n = design.sample_size(0.9, {"mu": 0.3}, looks=3).n
    before, after = (
        design.power(looks=np.ceil(np.arange(1, 4) * m / 3), at={"mu": 0.3}).reject for m in (n - 1, n)
    )
    assert before < 0.9 <= after


def test_the_smallest_effect():
    one_sided = eb.Design(MEAN, null="mu <= 0", reject="p0 < 0.025").smallest_effect(64, 0.9)
    assert (one_sided.value, one_sided.below) == (pytest.approx(Z / 8, rel=1e-8), None)
    design = eb.Design(ARMS, null="|b - a| <= 0.05", reject="p0 < 0.05")
    found = design.smallest_effect(50, 0.8, {"a": 0.4})
    assert found.below < 0.35 and found.above > 0.45
    assert design.power(50, {"a": 0.4, "b": [found.below, found.above]}).reject == pytest.approx(
        0.8, rel=1e-8
    )


def test_calibration_has_the_closed_form():
    design = eb.Design(eb.Model("mu ~ N(0, 0.25); x ~ N(mu, 1)"), null="mu <= 0", reject="p0 < 0.05")
    found = design.calibrate(16, 0.025)
    assert found.threshold == pytest.approx(stats.norm.sf(stats.norm.isf(0.025) * np.sqrt(0.8)), rel=1e-7)
    assert 0.025 * (1 - 1e-7) < found.size <= 0.025


def test_a_calibrated_count_is_as_lenient_as_it_may_be():
    found = eb.Design(COIN, null="p <= 0.2", reject="bf10 > 3").calibrate(40, 0.05)
    needed = stats.binom.isf(0.05, 40, 0.2) + 1
    again = eb.Design(COIN, null="p <= 0.2", reject=found.rule)
    assert again.region(40).reject.bounds == (needed, 40)
    assert found.size == pytest.approx(stats.binom.sf(needed - 1, 40, 0.2), rel=1e-9)


def test_calibration_moves_each_looks_threshold_alike():
    design = eb.Design(
        MEAN, null="mu <= 0", reject=["p0 < 0.001", None, "p0 < 0.05"], accept=["p0 > 0.8", None, None]
    )
    found = design.calibrate(looks=[10, 20, 30], size=0.025)
    first, middle, last = found.threshold
    assert middle is None
    assert (last / (1 - last)) / (first / (1 - first)) == pytest.approx(999 / 19)
    again = eb.Design(MEAN, null="mu <= 0", reject=found.rule, accept=["p0 > 0.8", None, None])
    assert again.power(looks=[10, 20, 30], at={"mu": 0}).reject == pytest.approx(0.025, rel=1e-6)


def test_two_normal_arms_have_one_boundary_on_their_contrast():
    design = eb.Design(
        eb.Model("a ~ flat; b ~ flat; x ~ N(a, 1); y ~ N(b, 4)"), reject="P(b - a > 0) > 0.975"
    )
    region = design.region({"x": 10, "y": 30})
    assert region.statistic == "sum(y) - 3*sum(x)"
    assert region.intervals[0].low == pytest.approx(30 * stats.norm.isf(0.025) * np.sqrt(1 / 10 + 4 / 30))
    assert design.sample_size(0.9, {"a": 0, "b": 1}, ratio={"y": 4, "x": 2}).n == np.ceil(3 * Z**2)


def test_the_predictive_power_of_a_maximum():
    """It rejects if the maximum of 20 is below `limit`. Given three values, the bound is Pareto(5, 1.5)."""
    design = eb.Design(eb.Model("b ~ Pareto(shape=2, scale=1); x ~ Unif(0, b)"), reject="P(b < 2) > 0.95")
    limit = 2 * 0.05 ** (1 / 22)
    expected = 1 - 17 / 22 * (1.5 / limit) ** 5
    assert design.predictive_power(20, x=[1.5, 0.3, 1]).reject == pytest.approx(expected)


def test_the_law_of_the_bayes_factor_has_the_assurance_in_its_tail():
    design, at = eb.Design(eb.TTestModel(), reject="bf10 > 3"), {"delta": "Unif(0, 1)"}
    assurance, simulated = design.power(20, at).reject, design.bayes_factor(20, at, method="simulation")
    assert design.bayes_factor(20, at).sf(3) == pytest.approx(assurance)
    assert simulated.sf(3) == pytest.approx(assurance, abs=3 * simulated.error)
    assert simulated.method == simulated.truncate(eb.Region.interval(1, 9)).method == "simulation"
    assert design.bayes_factor(20, at).method == "quadrature"
