"""Several looks, against plain recursions and nested integrals."""

import numpy as np
import pytest
from scipy import integrate, signal, special, stats

import exactbayes as eb

MEAN = eb.Model("mu ~ flat; x ~ N(mu, 1)")
COIN = eb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p)")


def close(expected, rel=1e-8):
    return pytest.approx(np.asarray(expected), rel=rel, abs=1e-25)


def quad(f, low, high):
    return integrate.quad(f, low, high, epsabs=0, epsrel=1e-11, limit=200)[0]


def forward(looks, step, verdicts):
    """The chance to reject and to accept at each look, by pushing the masses of the counts forward."""
    masses, found = None, []
    for n, added in zip(looks, np.diff(looks, prepend=0), strict=True):
        masses = step(added) if masses is None else signal.convolve(masses, step(added), method="direct")
        rejects, accepts = verdicts(n)
        found.append((masses[rejects].sum(), masses[accepts].sum()))
        masses = np.where(rejects | accepts, 0, masses)
    return np.array(found).T


@pytest.mark.parametrize("p", [0.0, 0.03, 0.5, 0.62])
def test_a_coin_tossed_until_the_evidence_is_clear(p):
    def verdicts(n):
        log_bf10 = special.betaln(np.arange(n + 1) + 1, n - np.arange(n + 1) + 1) + n * np.log(2)
        return log_bf10 > np.log(10), log_bf10 < -np.log(4.1)

    looks = [*range(5, 40), 60, 100, 450]
    rejects, accepts = forward(looks, lambda m: stats.binom.pmf(range(m + 1), m, p), verdicts)
    power = eb.Design(COIN, null="p = 0.5", reject="bf10 > 10", accept="bf01 > 4.1").power(
        looks=looks, at={"p": p}
    )
    assert power.reject_by_look == close(rejects)
    assert power.accept_by_look == close(accepts)
    assert power.reject + power.accept + power.undecided == close(1)
    assert power.n_law.mean() == close(power.expected_n)


def test_two_binary_arms():
    model = eb.Model("a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Bernoulli(a); y ~ Bernoulli(b)")
    nodes, weights = special.roots_sh_legendre(100)

    def verdicts(n):
        x, y = np.arange(n + 1)[:, None], np.arange(2 * n + 1)[:, None]
        p1 = (stats.beta.pdf(nodes, x + 1, n - x + 1) * weights) @ stats.beta.sf(
            nodes, y + 1, 2 * n - y + 1
        ).T
        return p1 > 0.99, p1 < 0.3

    def step(m):
        return np.outer(stats.binom.pmf(range(m + 1), m, 0.3), stats.binom.pmf(range(2 * m + 1), 2 * m, 0.5))

    design = eb.Design(model, null="b <= a", reject="p0 < 0.01", accept="p0 > 0.7")
    power = design.power(looks={"x": [8, 20, 30], "y": [16, 40, 60]}, at={"a": 0.3, "b": 0.5})
    assert np.array([power.reject_by_look, power.accept_by_look]) == close(
        forward([8, 20, 30], step, verdicts)
    )
    assert power.expected_total == close(3 * power.expected_n)


@pytest.mark.parametrize(("first", "second"), [(20, 40), (1, 300), (500, 501)])
@pytest.mark.parametrize("shift", [-4, 0, 2.5])
def test_two_looks_at_a_normal_mean(first, second, shift):
    mu, z, added = shift / np.sqrt(second), stats.norm.isf(0.01), second - first
    design = eb.Design(MEAN, null="mu <= 0", reject="p0 < 0.01", accept="p0 > 0.5")

    def later(total):
        reaches = special.ndtr((total + added * mu - z * np.sqrt(second)) / np.sqrt(added))
        return np.exp(-((total - first * mu) ** 2) / first / 2) / np.sqrt(2 * np.pi * first) * reaches

    power = design.power(looks=[first, second], at={"mu": mu})
    assert power.reject_by_look == close(
        [stats.norm.sf(z - mu * np.sqrt(first)), quad(later, 0, z * np.sqrt(first))]
    )
    assert power.method == "quadrature"


def test_pococks_constant():
    """Five looks at a two-sided level of 0.05 need |z| > 2.413."""
    design = eb.Design(MEAN, null="mu = 0", alternative_prior="N(0, 1e12)", reject="|E(mu)/sd(mu)| > 2")
    assert design.calibrate(looks=[10, 20, 30, 40, 50], size=0.05).threshold == pytest.approx(2.413, abs=5e-4)


def test_a_random_walk_stays_positive_as_sparre_andersen_says():
    power = eb.Design(MEAN, accept="E(mu) < 0").power(looks=range(1, 61), at={"mu": 0})
    assert power.undecided == close(special.comb(120, 60) / 4.0**60, 1e-9)


def test_a_sequential_assurance():
    design = eb.Design(MEAN, null="mu <= 0", reject="p0 < 0.01", accept="p0 > 0.6")
    nodes, weights = special.roots_sh_legendre(60)
    at_nodes = design.power(looks=[10, 25, 50], at={"mu": nodes - 0.2})
    assurance = design.power(looks=[10, 25, 50], at={"mu": "Unif(-0.2, 0.8)"})
    assert [assurance.reject, assurance.expected_n] == close(
        [at_nodes.reject @ weights, at_nodes.expected_n @ weights]
    )


@pytest.mark.parametrize(
    ("text", "statistic", "shape", "sign"),
    [
        ("t ~ invariant; x ~ t*Exp(1)", "sum(x)", 1, 1),
        ("t ~ invariant; x ~ N(0, t/2)", "sum(x^2)", 0.5, 1),
        ("t ~ invariant; x ~ t*Ga(0.3)", "sum(x)", 0.3, 1),
        ("t ~ 1/Ga(1); x ~ Beta(1/t, 1)", "sum(log(x))", 1, -1),
    ],
)
def test_three_looks_at_a_gamma_sum(text, statistic, shape, sign):
    total = statistic if sign > 0 else f"-{statistic}"
    design = eb.Design(
        eb.Model(text), reject=[f"{total} > {c}" for c in (3, 3.5, 4)], accept=[f"{total} < 0.6", None, None]
    )

    def density(s, a):
        return np.exp((a - 1) * np.log(s) - s - special.gammaln(a))

    def third(s):
        def stays_then_passes(u):
            added = u ** (1 / shape)
            return np.exp(-added) * special.gammaincc(shape, 4 - s - added) / special.gamma(shape + 1)

        return density(s, 2 * shape) * quad(stays_then_passes, 0, (3.5 - s) ** shape)

    second = quad(lambda s: density(s, 2 * shape) * special.gammaincc(shape, 3.5 - s), 0.6, 3)
    power = design.power(looks=[2, 3, 4], at={"t": 1})
    assert power.reject_by_look == close([special.gammaincc(2 * shape, 3), second, quad(third, 0.6, 3)], 1e-7)
    assert power.error < 1e-6


def test_looks_at_a_maximum():
    model = eb.Model("t ~ invariant; x ~ Unif(0, t)")
    design = eb.Design(model, reject=["max(x) > 0.9", "max(x) > 0.8"], accept=["max(x) < 0.5", None])
    power = design.power(looks=[3, 7], at={"t": 1})
    assert power.reject_by_look == close([1 - 0.9**3, 0.9**3 - 0.8**3 + (0.8**3 - 0.5**3) * (1 - 0.8**4)])


def test_two_normal_arms_reduce_to_their_difference():
    arms = eb.Model("a ~ flat; b ~ flat; x ~ N(a, 0.25); y ~ N(b, 1.5)")
    looks = np.array([10, 20, 35])
    both = eb.Design(arms, null="b <= a", reject="p0 < 0.01", accept="p0 > 0.6")
    two = both.power(looks={"x": looks, "y": 2 * looks}, at={"a": 5, "b": 5.4})
    one = eb.Design(MEAN, null="mu <= 0", reject="p0 < 0.01", accept="p0 > 0.6").power(
        looks=looks, at={"mu": 0.4}
    )
    assert (two.method, two.reject_by_look) == ("quadrature", close(one.reject_by_look))


def test_predictive_power_of_a_normal_mean():
    design = eb.Design(MEAN, null="mu <= 0", reject="p0 < 0.025")
    expected = stats.norm.sf(stats.norm.isf(0.025) * 10, 100 * 0.15, np.sqrt(60 + 60**2 / 40))
    assert design.predictive_power(100, x={"n": 40, "mean(x)": 0.15}).reject == close(expected)


def test_predictive_power_keeps_the_point_nulls_probability():
    design = eb.Design(COIN, null="p = 0.5", reject="bf10 > 3")
    more = np.arange(31)
    rejects = special.beta(15 + more, 37 - more) * 2.0**50 > 3
    p0 = 1 / (1 + special.beta(15, 7) * 2**20)
    masses = p0 * stats.binom.pmf(more, 30, 0.5) + (1 - p0) * stats.betabinom.pmf(more, 30, 15, 7)
    assert design.predictive_power(50, x={"n": 20, "sum(x)": 14}).reject == close(rejects @ masses)


def test_looks_count_events_and_censored_times_add_to_the_total():
    design = eb.Design(eb.Model("rate ~ Ga(2); x ~ Exp(rate=rate)"), null="rate >= 1", reject="p0 < 0.05")
    times = eb.censored([0.5, 1.5, 2, 3, 0.4], right=[False, False, True, True, False])
    more = stats.gamma.isf(0.05, 12) - 8.4
    found = design.predictive_power(10, x=times)
    assert (found.seen, found.reject) == ({"x": 3}, close(stats.betaprime.sf(more / 8.4, 7, 5)))


def test_stopping_on_predictive_power():
    needed = next(s for s in range(41) if stats.beta.cdf(0.3, s + 1, 41 - s) < 0.05)

    def verdicts(n):
        s = np.arange(n + 1)
        if n == 40:
            return s >= needed, s < 0
        return s < 0, stats.betabinom.sf(needed - s - 1, 40 - n, s + 1, n - s + 1) < 0.1

    design = eb.Design(
        COIN, null="p <= 0.3", reject=[None, None, "p0 < 0.05"], accept="predictive_power < 0.1"
    )
    power = design.power(looks=[12, 25, 40], at={"p": 0.45})
    expected = forward([12, 25, 40], lambda m: stats.binom.pmf(range(m + 1), m, 0.45), verdicts)
    assert np.array([power.reject_by_look, power.accept_by_look]) == close(expected)


def test_the_table_of_boundaries():
    design = eb.Design(MEAN, null="mu <= 0", reject=[None, "p0 < 0.025"], accept=["p0 > 0.5", None])
    table = design.region(looks=[25, 100]).table()
    assert table["n"].tolist() == [25, 100]
    assert table["reject"] == ["never", "sum(x) > 19.59964"]
    assert table["accept"] == ["sum(x) < 0", "never"]
