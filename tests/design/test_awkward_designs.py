"""Narrow regions, ties, far suprema and extreme p-values, against whole grids and textbook formulas."""

import json

import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb

ARMS = eb.Model("a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Bernoulli(a); y ~ Bernoulli(b)")
RATES = eb.Model("a ~ Ga(1); b ~ Ga(1); x ~ Poisson(a); y ~ Poisson(b)")
MEAN = eb.Model("m ~ flat; x ~ N(m, 1)")
TINY = eb.Model("m ~ flat; x ~ N(m, 1e-24)")
STUDENT = eb.Model("m ~ flat; v ~ density(1/v, 0, inf); x ~ N(m, v)")

X, Y = np.arange(101)[:, None], np.arange(151)[None]
NEAR_A = stats.beta.cdf(0.33, X + 1, 101 - X) - stats.beta.cdf(0.29, X + 1, 101 - X)
NEAR_B = stats.beta.cdf(0.42, Y + 1, 151 - Y) - stats.beta.cdf(0.38, Y + 1, 151 - Y)
NARROW = {
    "sum(x) = 31": X == 31,
    "P(0.29 < a < 0.33) > 0.33": NEAR_A > 0.33,
    "sum(x) != 31 and E(b) > 0.401": (X != 31) & (Y >= 60),
    "P(0.29 < a < 0.33) * P(0.38 < b < 0.42) > 0.12": NEAR_A * NEAR_B > 0.12,
    "(sum(x) - 31)^2 + (sum(y) - 2*sum(x))^2 < 3": (X - 31) ** 2 + (Y - 2 * X) ** 2 < 3,
}


def close(expected, rel=1e-9):
    return pytest.approx(expected, rel=rel, abs=0)


@pytest.mark.parametrize("rule", NARROW)
def test_a_region_that_is_narrow_in_the_first_arm(rule):
    masses = stats.binom.pmf(X, 100, 0.3) * stats.binom.pmf(Y, 150, 0.4)
    power = eb.Design(ARMS, reject=rule).power({"x": 100, "y": 150}, {"a": 0.3, "b": 0.4})
    assert power.reject == close((masses * NARROW[rule]).sum())


@pytest.mark.parametrize("n", [30, 3000])
@pytest.mark.parametrize(("rule", "sign"), [("p0 < 0.5", -1), ("p0 <= 0.5", 1)])
def test_equal_counts_tie(n, rule, sign):
    tied = (stats.binom.pmf(np.arange(n + 1), n, 0.3) ** 2).sum()
    power = eb.Design(ARMS, null="b <= a", reject=rule).power(n, {"a": 0.3, "b": 0.3})
    assert power.reject == close((1 + sign * tied) / 2)


def test_the_sample_size_of_an_ab_test():
    def power(n):
        # With flat priors, P(b <= a) is a hypergeometric tail, which falls as y grows.
        x = np.arange(240, 540)
        low, high = x, x + 200
        while (high - low > 1).any():
            y = (low + high) // 2
            rejects = stats.hypergeom.cdf(y, 2 * n + 2, x + y + 1, n + 1) > 0.975
            low, high = np.where(rejects, low, y), np.where(rejects, y, high)
        return stats.binom.pmf(x, n, 0.1) @ stats.binom.sf(low, n, 0.12)

    found = eb.Design(ARMS, null="b <= a", reject="p0 < 0.025").sample_size(0.8, {"a": 0.1, "b": 0.12})
    assert found.power == close(power(found.n))
    assert power(found.n - 1) < 0.8 <= found.power


@pytest.mark.parametrize("p", [0.4, 0.3, 0.2])
def test_looks_at_a_count_with_a_long_tail(p):
    model, looks = eb.Model("p ~ Beta(1, 1); x ~ Geometric(p, start=0)"), [10, 20, 40]
    design = eb.Design(model, null="p <= 0.3", reject="p0 < 0.025", accept=[None, "p0 > 0.9", "p0 > 0.7"])
    total, going, reject, accept = np.arange(900), np.ones(1), 0, 0
    for n, added, futile in zip(looks, np.diff(looks, prepend=0), [2, 0.9, 0.7], strict=True):
        going = np.convolve(going, stats.nbinom.pmf(total, added, p))[: len(total)]
        p0 = special.betainc(1 + n, 1 + total, 0.3)
        reject, accept = reject + going[p0 < 0.025].sum(), accept + going[p0 > futile].sum()
        going = going * ((p0 >= 0.025) & (p0 <= futile))
    power = design.power(looks=looks, at={"p": [p, 1e-9]}, method="exact")
    assert (power.reject[0], power.accept[0], power.accept[1]) == close((reject, accept, 1))
    if p == 0.3:
        assert design.size(looks=looks, method="exact").value == close(reject)


def test_the_size_may_peak_where_events_are_few():
    size = eb.Design(RATES, null="b <= a", reject="p0 < 0.05").size({"x": 3000, "y": 1000})
    x, y, rates = np.arange(120)[:, None], np.arange(60)[None], np.geomspace(1e-3, 4e-3, 2000)
    rejects = special.betainc(y + 1, x + 1, 1001 / 4002) < 0.05
    curve = (stats.poisson.pmf(x, 3000 * rates) * (rejects @ stats.poisson.pmf(y.T, 1000 * rates))).sum(
        axis=0
    )
    assert size.value == close(curve.max(), 1e-7)


def test_the_size_reaches_an_edge_that_is_far_from_the_usual_values():
    model = eb.Model("a ~ flat; b ~ flat; x ~ N(a, 1); y ~ N(b, 4)")
    assert eb.Design(model, null="a - b <= 1e6", reject="p0 < 0.05").size(10).value == close(0.05, 1e-8)
    flat = eb.Design(model, null="b <= a", reject="p0 < 0.05").size({"x": 7, "y": 1000})
    assert flat.value == close(0.05, flat.error)


def test_a_size_that_is_only_approached():
    vague = eb.Model("a ~ N(0, 100); b ~ N(0, 100); x ~ N(a, 1); y ~ N(b, 1)")
    size = eb.Design(vague, null="b <= a", reject="p0 < 0.025").size({"x": 50, "y": 100})
    assert size.value == close(1, 1.01 * size.error)


@pytest.mark.parametrize(
    ("model", "rule", "mean", "z"),
    [(MEAN, "p0 < 0.05", 3, 30), (MEAN, "P(m > 0) > 0.3", 0.8, 8), (TINY, "E(m) > 1e-13", 2e-13, 2)],
)
def test_p_values_at_any_scale(model, rule, mean, z):
    p_value = eb.Design(model, null="m <= 0", reject=rule).p_value(x={"n": 100, "mean(x)": mean})
    assert p_value == close(stats.norm.sf(z), 1e-10)


def test_a_rule_in_mixed_units_has_no_p_value():
    with pytest.raises(eb.Error, match="different units"):
        eb.Design(MEAN, null="m <= 0", reject="p0 < 0.05 and sd(m) < 0.2").p_value(x=[1, 2])
    two_sided = eb.Design(MEAN, null="m = 0", reject="E(m) > 1 or E(m) < -1", alternative_prior="N(0, 1e30)")
    assert two_sided.p_value(x=[1.5]) == close(2 * stats.norm.sf(1.5))


def test_the_reference_prior_gives_students_test():
    design, data = eb.Design(STUDENT, null="m <= 0", reject="p0 < 0.05"), [1, 2, -0.5, 3]
    p_value = design.p_value(x=data)
    assert p_value == close(stats.ttest_1samp(data, 0, alternative="greater").pvalue)
    assert p_value.error < 1e-8


def test_overlap_is_refused_at_any_scale():
    with pytest.raises(eb.Error, match="overlap"):
        eb.Design(TINY, null="m <= 0", reject="p0 < 0.05", accept="p0 > 0.0499").power(10, {"m": 0})


def test_an_exact_job_shows_progress_too(capsys):
    eb.Design(MEAN, null="m <= 0", reject="p0 < 0.05").power(10, {"m": 0}, progress=True)
    assert "posteriors" in capsys.readouterr().err


def test_a_confined_size_says_so():
    design, at = eb.Design(ARMS, null="b <= a", reject="p0 < 0.05"), {"a": [0.2, 0.3, 0.4]}
    for result in (design.size(10, at=at), design.calibrate(10, at=at)):
        assert "for the 3 values of a from 0.2 to 0.4" in " ".join(str(result).split())
        assert result.to_dict()["confined"] == at and len(result.to_frame()) == 1


def test_a_lucky_small_size_is_not_passed_off_as_enough():
    design = eb.Design(eb.Model("p ~ Beta(0.5, 0.5); x ~ Bernoulli(p)"), null="p <= 0.002", reject="p0 < 0.1")
    found = design.sample_size(0.8, {"p": 0.01})
    assert "n = 1, but falls short again as late as n = 426" in " ".join(str(found).split())


def test_unequal_arms_in_one_option(cli):
    model = "a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Bernoulli(a); y ~ Bernoulli(b)"
    options = ("--reject", "sum(x) + sum(y) >= 7", "--at", "a=0.5", "--at", "b=0.5", "--json")
    assert json.loads(cli("power", model, "--n", "x=2,y=5", *options).out)["reject"] == close(2**-7)


def test_a_simulated_size_follows_a_nuisance_parameter_to_its_limit():
    # With negligible rates, the priors add only their shapes: 20 events to one arm and 1 to the other.
    model = eb.Model("a ~ Ga(20)/20; b ~ Ga(1); x ~ Exp(rate=a); y ~ Exp(rate=b)")
    size = eb.Design(model, null="b/a >= 1", reject=[None, "p0 < 0.025"]).size(
        looks=[20, 40], replicates=4000
    )
    assert size.value == pytest.approx(
        stats.beta.cdf(stats.beta.ppf(0.025, 60, 41), 40, 40), abs=4 * size.error
    )


def test_many_truths_of_a_count_beside_a_mean():
    model = eb.Model("p ~ Beta(1, 1); m ~ flat; x ~ Bernoulli(p); y ~ N(m, 1)")
    p, m = np.random.default_rng(0).uniform([0.3, -0.1], [0.9, 0.1], (200, 2)).T
    power = eb.Design(model, reject="sum(x) > 300 and mean(y) > 0").power(900, {"p": p, "m": m})
    assert power.reject == close(stats.binom.sf(300, 900, p) * stats.norm.cdf(30 * m))


def test_levels_with_true_values_are_not_also_drawn_from_their_parents():
    model = eb.Model("mu ~ N(0, 4); tau ~ Exp(1); t[k] ~ N(mu, tau^2); y ~ Bernoulli(logistic(t[k]))")
    design = eb.Design(model, reject="P(t[k] > 0) > 0.9", levels=["a", "b"])
    with pytest.raises(eb.Error, match="levels of t, so none is drawn from mu"):
        design.power(n=4, at={"mu": -1, "tau": 0.5, "t[a]": 0})
