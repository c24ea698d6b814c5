"""Fixed sample sizes, against references that share no code with the library."""

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import exactbayes as eb

LAPLACE = eb.Model("theta ~ 4/Ga(2); x ~ Laplace(theta)")
MEAN = eb.Model("mu ~ flat; x ~ N(mu, 1)")
COIN = eb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p)")
ARMS = eb.Model("a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Bernoulli(a); y ~ Bernoulli(b)")


def close(expected, rel=1e-8):
    return pytest.approx(np.asarray(expected), rel=rel, abs=0)


def laplace_roots(threshold):
    def excess(total):
        return np.diff(stats.invgamma.cdf([3, 5], 32, scale=4 + total))[0] - threshold

    return optimize.brentq(excess, 1, 120, xtol=1e-13), optimize.brentq(excess, 120, 900, xtol=1e-13)


def test_the_power_curve_of_a_scale():
    low, high = laplace_roots(0.05)
    theta = np.arange(0.5, 10.1, 0.25)
    design = eb.Design(LAPLACE, null="3 <= theta <= 5", reject=eb.ZeroOneLoss(a0=19, a1=1))
    power, total = design.power(n=30, at={"theta": theta}), stats.gamma(30, scale=theta)
    assert power.reject == close(total.cdf(low) + total.sf(high))
    assert power.type_ii_error == close(total.sf(low) - total.sf(high), 1e-7)
    assert design.region(30).reject.edges == close([0, low, high], 1e-11)
    size = design.size(30)
    assert (size.value, size.at) == (close(power.reject[theta == 3][0]), {"theta": 3})


def test_small_chances_keep_their_digits():
    power = eb.Design(MEAN, null="mu <= 0", reject="p0 < 0.025").power(100, {"mu": [-3, 3]})
    z = stats.norm.isf(0.025)
    assert [power.reject[0], power.undecided[1]] == close([stats.norm.sf(z + 30), stats.norm.cdf(z - 30)])


@pytest.mark.parametrize(
    ("rule", "pieces"),
    [
        ("2 < E(mu) < 2.0001", [(2, 2.0001)]),
        ("|E(mu) - 7.3| < 1e-5", [(7.3 - 1e-5, 7.3 + 1e-5)]),
        ("|E(mu)| < 1 or |E(mu) + 5000| < 0.5", [(-5000.5, -4999.5), (-1, 1)]),
    ],
)
def test_narrow_and_far_pieces(rule, pieces):
    region = eb.Design(MEAN, reject=rule).region(4).reject
    assert np.array([piece[:2] for piece in region.intervals]) / 4 == close(pieces, 1e-10)


def test_a_rule_that_only_just_holds():
    peak = 2 * stats.norm.cdf(0.1) - 1
    design = eb.Design(MEAN, null="0.9 <= mu <= 1.1", accept=f"p0 > {peak * (1 - 1e-6)}")
    reach = optimize.brentq(lambda d: np.diff(stats.norm.cdf([-0.1, 0.1], d))[0] - peak * (1 - 1e-6), 0, 1)
    assert design.power(1, {"mu": 0}).accept == close(
        np.diff(stats.norm.cdf([1 - reach, 1 + reach]))[0], 1e-6
    )


def test_the_size_is_found_inside_the_null():
    size = eb.Design(MEAN, null="mu <= 0", reject="p0 < 0.01 or |E(mu) + 40| < 0.1").size(100)
    assert size.value == close(2 * stats.norm.cdf(1) - 1)
    assert size.at["mu"] == pytest.approx(-40, abs=1e-3)


@pytest.mark.parametrize("n", [1, 7, 60, 2500])
def test_counts_against_every_outcome(n):
    successes, p = np.arange(n + 1), np.array([0, 0.02, 0.3, 0.5, 1])
    log_bf10 = special.betaln(successes + 1, n - successes + 1) + n * np.log(2)
    masses = stats.binom.pmf(successes[:, None], n, p)
    power = eb.Design(COIN, null="p = 0.5", reject="bf10 > 3", accept="bf01 > 2.1").power(n, {"p": p})
    assert power.reject == pytest.approx((log_bf10 > np.log(3)) @ masses, rel=1e-9, abs=1e-290)
    assert power.accept == pytest.approx((log_bf10 < -np.log(2.1)) @ masses, rel=1e-9, abs=1e-290)
    assert power.method == "enumeration"


@pytest.mark.parametrize(
    ("rule", "first"),
    [("sum(x) >= 6", 6), ("sum(x) > 6", 7), ("P(p > 0.5) > 0.5", 6), ("P(p > 0.5) >= 0.5", 5)],
)
def test_ties_follow_the_sign(rule, first):
    assert eb.Design(COIN, reject=rule).power(10, {"p": 0.4}).reject == close(
        stats.binom.sf(first - 1, 10, 0.4)
    )


def test_n_leads_and_arrays_broadcast():
    design = eb.Design(ARMS, null="b <= a", reject="p0 < 0.05")
    power = design.power([10, 20, 30], {"a": [[0.2], [0.3]], "b": [0.4, 0.5, 0.6, 0.7]})
    assert power.reject.shape == (3, 2, 4)
    assert power.reject[1, 1, 2] == close(design.power(20, {"a": 0.3, "b": 0.6}).reject)


def chance_that_b_is_larger(nx, ny):
    nodes, weights = special.roots_sh_legendre(200)
    x, y = np.arange(nx + 1)[:, None], np.arange(ny + 1)[:, None]
    return (stats.beta.pdf(nodes, x + 1, nx - x + 1) * weights) @ stats.beta.sf(nodes, y + 1, ny - y + 1).T


@pytest.mark.parametrize(("nx", "ny"), [(12, 12), (90, 45), (30, 110)])
def test_two_binary_arms_against_the_whole_grid(nx, ny):
    rejects = chance_that_b_is_larger(nx, ny) > 0.975
    design, n = eb.Design(ARMS, null="b <= a", reject="p0 < 0.025"), {"x": nx, "y": ny}

    def expected(a, b):
        first, second = (stats.binom.pmf(np.arange(m + 1)[:, None], m, p) for m, p in ((nx, a), (ny, b)))
        return (first * (rejects @ second)).sum(axis=0)

    a, b = np.array([0.3, 0.3, 0.6]), np.array([0.3, 0.55, 0.3])
    assert design.power(n, {"a": a, "b": b}).reject == close(expected(a, b))
    rates = np.linspace(0, 1, 20_001)
    assert design.size(n).value == close(expected(rates, rates).max(), 1e-6)
    first, second = stats.betabinom.pmf(range(nx + 1), nx, 3, 7), stats.betabinom.pmf(range(ny + 1), ny, 5, 5)
    assert design.power(n, {"a": "Beta(3, 7)", "b": "Beta(5, 5)"}).reject == close(first @ rejects @ second)


def test_two_arms_of_times_to_an_event():
    model = eb.Model("a ~ invariant; b ~ invariant; x ~ Exp(rate=a); y ~ Exp(rate=b)")
    design, n = eb.Design(model, null="b/a >= 1", reject="p0 < 0.025"), {"x": 40, "y": 25}
    ratio = np.array([1, 0.6, 2])
    critical = stats.f.isf(0.025, 50, 80)
    assert design.power(n, {"a": 0.1, "b": 0.1 * ratio}).reject == close(stats.f.sf(critical * ratio, 50, 80))


def test_two_normal_arms_with_unequal_priors():
    model = eb.Model("a ~ N(1, 0.1); b ~ N(0, 4); x ~ N(a, 2); y ~ N(b, 3)")
    share_x, share_y = 15 / (15 + 10), 20 / (20 + 0.25)
    needed = stats.norm.isf(0.05) * np.sqrt(1 / 25 + 1 / 20.25)
    mean, variance = share_y * 1.6 - share_x * 1.2 - (1 - share_x), share_y**2 / 20 + share_x**2 / 15
    design, n = eb.Design(model, null="b <= a", reject="p0 < 0.05"), {"x": 30, "y": 60}
    assert design.power(n, {"a": 1.2, "b": 1.6}).reject == close(
        stats.norm.sf(needed, mean, np.sqrt(variance))
    )
    assert design.size(n).value == close(1)


def test_two_normal_arms_that_do_not_reduce_to_a_difference():
    model = eb.Model("a ~ flat; b ~ flat; x ~ N(a, 1); y ~ N(b, 1)")
    power = eb.Design(model, reject="E(b - a) > 0.3 and |E(a) - 0.1| < 0.002").power(16, {"a": 0, "b": 0.5})
    expected = integrate.quad(
        lambda x: stats.norm.pdf(x, 0, 0.25) * stats.norm.sf(x + 0.3, 0.5, 0.25), 0.098, 0.102
    )
    assert power.reject == close(expected[0])


@pytest.mark.parametrize("n", [5, 400, 10**8])
def test_assurance_under_any_design_prior(n):
    design = eb.Design(MEAN, null="mu <= 0", reject="p0 < 0.025")
    cut, sd = stats.norm.isf(0.025) / np.sqrt(n), 1 / np.sqrt(n)
    normal = design.power(n, {"mu": "N(0.2, 0.04)"})
    assert normal.reject == close(stats.norm.sf(cut, 0.2, np.hypot(0.2, sd)))
    heavy = integrate.quad(
        lambda z: stats.norm.pdf(z) * stats.cauchy.sf(cut + sd * z, 0.3, 0.1), -12, 12, epsrel=1e-12
    )
    assert design.power(n, {"mu": "Cauchy(0.3, 0.1)"}).reject == close(heavy[0])


def test_a_design_prior_with_a_spike():
    design = eb.Design(COIN, null="p <= 0.2", reject="p0 < 0.05")
    parts = [design.power(40, {"p": truth}).reject for truth in (0.2, "Beta(4, 6)")]
    mixed = design.power(40, {"p": "Mixture([0.3, 0.7], [Point(0.2), Beta(4, 6)])"})
    assert mixed.reject == close(0.3 * parts[0] + 0.7 * parts[1])


def test_the_p_value_is_the_classical_one_where_the_orderings_agree():
    design = eb.Design(COIN, null="p <= 0.2", reject="p0 < 0.05")
    p_value = design.p_value(x=[1] * 7 + [0] * 13)
    assert float(p_value) == close(stats.binom.sf(6, 20, 0.2))
    assert p_value.p0 == close(stats.beta.cdf(0.2, 8, 14))
    sharp = eb.Design(eb.Model("mu ~ N(0, 1); x ~ N(mu, 1)"), null="mu = 0", reject="bf10 > 3")
    assert float(sharp.p_value(x={"n": 25, "mean(x)": -1.7})) == close(2 * stats.norm.sf(8.5), 1e-7)


def test_the_t_test():
    design = eb.Design(eb.TTestModel(groups=2), reject="bf10 > 10")
    n = {"x": 20, "y": 45}
    low, high = design.region(n).reject.edges
    assert eb.ttest(t=high, n1=20, n2=45).bf10 == close(10)
    assert low == close(-high)
    t = stats.nct(63, 0.7 * np.sqrt(20 * 45 / 65))
    assert design.power(n, {"delta": 0.7}).reject == close(t.sf(high) + t.cdf(low))
    assert design.size(n).value == close(2 * stats.t.sf(high, 63))


def test_a_prior_that_needs_quadrature():
    model = eb.Model("mu ~ Cauchy(0, 0.5); x ~ N(mu, 1)")
    design = eb.Design(model, null="mu = 0", reject="bf10 > 6")

    def excess(mean):
        return special.voigt_profile(mean, 0.2, 0.5) / stats.norm.pdf(mean, 0, 0.2) - 6

    cut = optimize.brentq(excess, 0, 2, xtol=1e-14)
    expected = stats.norm.sf(cut, 0.4, 0.2) + stats.norm.cdf(-cut, 0.4, 0.2)
    assert design.power(25, {"mu": 0.4}).reject == close(expected, 1e-7)


def test_the_law_of_the_bayes_factor():
    design = eb.Design(eb.Model("mu ~ N(0, 1); x ~ N(mu, 1)"), null="mu = 0")
    log_bf = design.bayes_factor(15, {"mu": 0.3}, log=True)
    exact = stats.ncx2(1, 15 * 0.09, loc=-np.log(4), scale=15 / 32)
    levels = np.array([-1.3, 0, 2, 20])
    assert log_bf.sf(levels) == close(exact.sf(levels), 1e-7)
    assert log_bf.pdf(levels) == close(exact.pdf(levels), 1e-7)
    assert [log_bf.median(), log_bf.mean()] == close([exact.median(), exact.mean()], 1e-6)
    under_null = eb.Design(COIN, null="p = 0.5").bayes_factor(30, {"p": 0.5})
    assert under_null.mean() == close(1)


def test_misleading_evidence():
    model = eb.Model("mu ~ N(0, 1); x ~ N(mu, 1)")
    rates = eb.Design(model, null="mu = 0", reject="bf10 > 3", accept="bf01 > 3").misleading_evidence(15)
    above, below = (np.sqrt((np.log(4) + sign * np.log(3)) * 32 / 15) for sign in (1, -1))
    assert rates.false_reject == close(2 * stats.norm.sf(above))
    assert rates.false_accept == close(2 * stats.norm.cdf(below / 4) - 1)
    one_sided = eb.Design(model, null="mu <= 0", reject="p0 < 0.05").misleading_evidence(15)
    cut = stats.norm.isf(0.05) * 4 / 15
    expected = integrate.quad(lambda mu: 2 * stats.norm.pdf(mu) * stats.norm.sf(cut, mu, 15**-0.5), -9, 0)
    assert one_sided.false_reject == close(expected[0], 1e-7)


def test_an_unknown_variance_gives_the_classical_t_test():
    design = eb.Design(
        eb.Model("m ~ flat; s ~ invariant; x ~ Normal(m, sd=s)"), null="m <= 0", reject="p0 < 0.025"
    )
    expected = stats.nct.sf(stats.t.isf(0.025, 19), 19, np.array([0, 0.5]) * np.sqrt(20))
    assert design.power(20, {"m": [0, 1], "s": 2}).reject == close(expected)


@pytest.mark.parametrize(
    ("text", "rule", "truth", "expected"),
    [
        ("t ~ Beta(1, 1); x ~ 2*Bernoulli(t) - 1", "sum(x) >= 2", 0.4, stats.binom.sf(3, 6, 0.4)),
        ("t ~ invariant; x ~ Unif(-t, t)", "max(|x|) > 1", 1.2, 1 - 1.2**-6),
        (
            "t ~ Ga(2); x ~ Pareto(shape=t, scale=2)",
            "sum(log(x)) > 6",
            3,
            stats.gamma.sf(3 * (6 - 6 * np.log(2)), 6),
        ),
        ("t ~ DiscreteUnif(1, 30); x ~ DiscreteUnif(1, t)", "max(x) >= 7", 8, 1 - 0.75**6),
    ],
)
def test_statistics_that_must_first_be_put_in_their_simplest_form(text, rule, truth, expected):
    assert eb.Design(eb.Model(text), reject=rule).power(6, {"t": truth}, method="exact").reject == close(
        expected
    )


def test_the_size_stays_off_an_end_that_the_family_does_not_take():
    design = eb.Design(
        eb.Model("p ~ Beta(2, 2); x ~ Geometric(p, start=0)"), null="p <= 0.3", reject="sum(x) <= 9"
    )
    assert design.size(10).value == close(stats.nbinom.cdf(9, 10, 0.3))


def test_counts_beyond_those_that_a_float_holds_exactly():
    design = eb.Design(eb.Model("r ~ density(1/r, 0, inf); x ~ Poisson(r)"), reject="P(r > 1e9) > 0.975")
    assert design.power([10**6, 10**8], {"r": 1e9}).reject == close([0.025, 0.025], 1e-5)


def test_data_with_no_posterior_matter_only_if_they_can_occur():
    design = eb.Design(
        eb.Model("r ~ density(1/r, 0, inf); x ~ Poisson(r)"), null="r <= 40", reject="p0 < 0.05"
    )
    needed = np.argmax(stats.gamma.cdf(400, np.arange(1, 999)) < 0.05) + 1
    assert design.power(10, {"r": 44}).reject == close(stats.poisson.sf(needed - 1, 440))
    with pytest.raises(eb.Error, match="improper"):
        design.power(10, {"r": [0.1, 44]})


@pytest.mark.parametrize(
    ("observation", "trials"), [("1 - Bernoulli(1 - t)", 1), ("10 - Binomial(10, 1 - t)", 10)]
)
def test_reflected_counts(observation, trials):
    design = eb.Design(eb.Model(f"t ~ Beta(1, 1); x ~ {observation}"), reject="E(t) > 0.5")
    power = design.power(looks=[7], at={"t": 0.45}, method="exact")
    assert power.reject == close(stats.binom.sf(3.5 * trials, 7 * trials, 0.45))


def test_far_truths_of_a_heavy_design_prior_do_not_set_the_error():
    design = eb.Design(eb.TTestModel(groups=2), reject="bf10 > 10")
    assert design.power(80, {"delta": "Cauchy(0, 0.7)"}).error < 1e-8
    assert design.misleading_evidence(80).error < 1e-8
