"""Enumerated trials, against sums over every sequence of participants, and against simulation."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb
from exactbayes.design.trials import states

ARMS = eb.Model("p[arm] ~ Beta(1, 1); y ~ Bernoulli(p[arm])")
SHARES = eb.Model("p ~ Dirichlet([1, 1, 1]); y ~ Categorical(p)")
P, WEIGHTS = special.roots_sh_legendre(24)


def sequences(options, count):
    """Each of the options is a chance and what comes with it."""
    for sequence in product(options, repeat=count):
        yield np.prod([each[0] for each in sequence]), [each[1:] for each in sequence]


@cache
def best(*counts):
    """The chance that each rate is the largest, from its ones and its zeros. Gauss's rule is exact here."""
    ones, zeros = np.array(counts).T[..., None]
    below = stats.beta.cdf(P, 1 + ones, 1 + zeros)
    return stats.beta.pdf(P, 1 + ones, 1 + zeros) * below.prod(axis=0) / below @ WEIGHTS


def tallied(rows, arms):
    return tuple((rows.count((arm, 1)), rows.count((arm, 0))) for arm in range(arms))


def assert_simulation_agrees(found, ask, replicates=4000):
    rough = ask(method="simulation", replicates=replicates)
    assert rough.reject == pytest.approx(found.reject, abs=3.5 * rough.error)


def adaptive(rows, sizes, is_open, likelihood):
    """Each of three arms' chance of rejecting, and their mean sizes. An arm that is unlikely to be best is dropped."""
    chances = best(*tallied(rows, 3))
    is_open = is_open & (chances >= 0.12)
    if not sizes:
        return likelihood(rows) * np.append(is_open & (chances > 0.62), np.sum(tallied(rows, 3), axis=1))
    weights = np.sqrt(chances) * is_open
    options = [(weights[arm] / weights.sum(), arm, y) for arm in np.flatnonzero(is_open) for y in (0, 1)]
    return sum(
        chance * adaptive(rows + more, sizes[1:], is_open, likelihood)
        for chance, more in sequences(options, sizes[0])
    )


ADAPTIVE = eb.Design(
    ARMS,
    reject=[None, None, "P(p[arm] = max(p)) > 0.62"],
    accept="P(p[arm] = max(p)) < 0.12",
    allocate="P(p[arm] = max(p))^0.5",
    levels=list("abc"),
)


@pytest.mark.parametrize("has_prior", [False, True])
def test_allocation_that_follows_the_posterior(has_prior):
    def likelihood(rows):
        (ones, zeros), rates = np.transpose(tallied(rows, 3)), np.array([0.2, 0.4, 0.7])
        each = rates**ones * (1 - rates) ** zeros
        return each[:2].prod() * (special.beta(2 + ones[2], 1 + zeros[2]) * 2 if has_prior else each[2])

    firsts = (list(enumerate(ys)) for ys in product((0, 1), repeat=3))
    wanted = sum(adaptive(rows, (1, 2), np.ones(3, bool), likelihood) for rows in firsts)
    asked = {"looks": [3, 4, 6], "at": {"p[a]": 0.2, "p[b]": 0.4, "p[c]": "Beta(2, 1)" if has_prior else 0.7}}
    found = ADAPTIVE.power(**asked)
    assert found.method == "enumeration" and found.error < 1e-4
    assert [*found.reject_by_level.values(), *found.n_by_level.values()] == pytest.approx(
        wanted, rel=found.error
    )
    if not has_prior:
        assert_simulation_agrees(found, lambda **how: ADAPTIVE.power(**asked, **how))


def test_predictive_power_under_adaptive_allocation():
    rows = [(0, 0), (1, 1), (2, 1), (2, 1)]
    evidence = lambda rows: np.prod([special.beta(1 + a, 1 + b) for a, b in tallied(rows, 3)])  # noqa: E731
    design = eb.Design(
        ARMS, reject="P(p[arm] = max(p)) > 0.62", allocate="P(p[arm] = max(p))^0.5", levels=list("abc")
    )
    found = design.predictive_power(6, y=[0, 1, 1, 1], arm=list("abcc"))
    assert found.method == "enumeration"
    weights = np.sqrt(best(*tallied(rows, 3)))
    options = [(weights[arm] / weights.sum(), arm, y) for arm in range(3) for y in (0, 1)]
    wanted = sum(
        chance * evidence(rows + more) * (best(*tallied(rows + more, 3)) > 0.62)
        for chance, more in sequences(options, 2)
    )
    assert list(found.reject_by_level.values()) == pytest.approx(wanted / evidence(rows), rel=found.error)


def test_categories_at_several_looks():
    design = eb.Design(SHARES, reject="E(p[0]) > 0.55", accept="E(p[2]) > 0.45")
    wanted = np.zeros((2, 2))
    for chance, rows in sequences([(0.5, 0), (0.2, 1), (0.3, 2)], 6):
        for look, n in enumerate((3, 6)):
            met = [(1 + rows[:n].count((k,))) / (3 + n) > least for k, least in ((0, 0.55), (2, 0.45))]
            wanted[:, look] += chance * np.array(met)
            if any(met):
                break
    asked = {"looks": [3, 6], "at": {"p[0]": 0.5, "p[1]": 0.2, "p[2]": 0.3}}
    found = design.power(**asked)
    assert found.method == "enumeration"
    assert np.array([found.reject_by_look, found.accept_by_look]) == pytest.approx(wanted, rel=1e-10)
    assert_simulation_agrees(found, lambda **how: design.power(**asked, **how), 100)


@pytest.mark.parametrize(("law", "draws"), [("Categorical(p)", 1), ("Multinomial(3, p)", 3)])
def test_a_list_of_sizes_with_categories(law, draws):
    design = eb.Design(eb.Model(f"p ~ Dirichlet([1, 1, 1]); y ~ {law}"), reject="P(p[0] > 0.3) > 0.9")
    found = design.power(n=[4, 9], at={"p[0]": 0.6, "p[1]": 0.4, "p[2]": 0})
    ones, n = np.arange(28)[:, None], draws * np.array([4, 9])
    wanted = np.sum(
        stats.binom.pmf(ones, n, 0.6) * (stats.beta.sf(0.3, 1 + ones, 2 + n - ones) > 0.9), axis=0
    )
    assert found.method == "enumeration" and found.reject == pytest.approx(wanted, rel=1e-10)


def test_ordinal_outcomes_in_two_arms():
    model = eb.Model("b ~ N(0, 4); y ~ Ordinal(b*arm, cuts=[-1, 1])", arm=[0, 1])
    masses = lambda b: np.diff(special.expit(np.array([-np.inf, -1, 1, np.inf]) - b[..., None]))  # noqa: E731

    slopes, wanted = np.arange(-11.995, 12, 0.01), 0
    for chance, rows in sequences(zip(masses(np.array(1.5)), range(3), strict=True), 2):
        posterior = stats.norm.pdf(slopes, 0, 2) * masses(slopes)[:, np.ravel(rows)].prod(axis=1)
        wanted += chance * (np.average(slopes > 0, weights=posterior) > 0.7)
    found = eb.Design(model, reject="P(b > 0) > 0.7").power(n=4, at={"b": 1.5})
    assert (found.method, found.reject) == ("enumeration", pytest.approx(wanted, rel=1e-10))


@pytest.mark.parametrize("statistic", [sum, max])
def test_binomial_rows_by_level(statistic):
    model = eb.Model("p[arm] ~ Beta(1, 1); y ~ Binomial(3, p[arm])")
    rules = {"reject": "P(p[arm] > 0.3) > 0.9", "accept": [f"{statistic.__name__}(y[arm]) <= 1", None]}
    design, wanted = eb.Design(model, levels=["a", "b"], **rules), np.zeros(2)
    for ys in product(range(4), repeat=4):
        early, late = (stats.beta.sf(0.3, 1 + sum(ys[:n]), 1 + 3 * n - sum(ys[:n])) > 0.9 for n in (2, 4))
        is_met = early or (late and statistic(ys[:2]) > 1)
        wanted += is_met * stats.binom.pmf(ys, 3, [[0.3], [0.6]]).prod(axis=1)
    found = design.power(looks=[2, 4], at={"p[a]": 0.3, "p[b]": 0.6})
    assert found.method == "enumeration"
    assert list(found.reject_by_level.values()) == pytest.approx(wanted, rel=1e-10)


def test_only_the_totals_of_binomial_rows_are_listed():
    design = eb.Design(
        eb.Model("p[arm] ~ Beta(1, 1); y ~ Binomial(10, p[arm])"), reject="E(p[arm]) > 0.45", levels=["a"]
    )
    found = design.power(n=30, at={"p": "Beta(2, 3)"}, method="exact")
    assert found.reject == pytest.approx(stats.betabinom.sf(134, 300, 2, 3), rel=1e-8)


@pytest.mark.parametrize(
    "population",
    ["u ~ Bernoulli(0.5); v ~ Bernoulli(u/2); x = u + v", {"x": [0, 0, 1, 2], "other": [1, 2, 3, 4]}],
)
def test_covariates_from_a_finite_law(population):
    model = eb.Model("b ~ N(0, 4); y ~ Bernoulli(logistic(b*(x + arm)))", arm=[0, 1])
    design, slopes = (
        eb.Design(model, reject="P(b > 0) > 0.8", population=population),
        np.arange(-11.99, 12, 0.02),
    )
    wanted, prior = 0, stats.norm.pdf(slopes, 0, 2)
    for chance, rows in sequences([(p, x, y) for x, p in enumerate((0.5, 0.25, 0.25)) for y in (-1, 1)], 3):
        signed = (np.array(rows)[:, 0] + [0, 1, 0]) * np.array(rows)[:, 1]
        posterior = prior * special.expit(slopes[:, None] * signed).prod(axis=1)
        wanted += (
            chance * special.expit(0.7 * signed).prod() * (np.average(slopes > 0, weights=posterior) > 0.8)
        )
    found = design.power(n=3, at={"b": 0.7})
    assert (found.method, found.reject) == ("enumeration", pytest.approx(wanted, rel=1e-10))
    assert_simulation_agrees(found, lambda **how: design.power(n=3, at={"b": 0.7}, **how))


def test_several_outcomes_for_each_participant():
    model = eb.Model("p[arm] ~ Beta(1, 1); q[arm] ~ Beta(1, 1); y ~ Bernoulli(p[arm]); z ~ Bernoulli(q[arm])")
    design = eb.Design(model, reject="sum(y[arm]) >= 2 and sum(z[arm]) = 0", levels=["a", "b"])
    found = design.power(n=3, at={"p": 0.5, "q": 0.2, "q[b]": 0.4}, method="exact")
    assert found.reject_by_level == pytest.approx({"a": 0.5 * 0.8**3, "b": 0.5 * 0.6**3}, rel=1e-10)


def test_keys_that_are_too_long_for_machine_integers():
    model = eb.Model("b ~ N(0, 1); y ~ Bernoulli(logistic(b*x))")
    design = eb.Design(model, reject="sum(y) = 2", population="x ~ DiscreteUniform(1, 20)")
    found = design.power(n=2, at={"b": 0.1}, method="exact")
    assert found.reject == pytest.approx(special.expit(np.arange(1, 21) / 10).mean() ** 2, rel=1e-10)


@pytest.mark.parametrize(("sign", "wanted"), [(">", 0), (">=", 0.7 * 0.6**2)])
def test_a_probability_that_is_just_the_threshold_is_a_tie(sign, wanted):
    """Two responses of two beat none of one with probability 9/10."""
    design = eb.Design(ARMS, reject=f"P(p[a] > p[c]) {sign} 0.9", levels=["c", "a"])
    assert design.power({"c": 1, "a": 2}, {"p[c]": 0.3, "p[a]": 0.6}).reject == pytest.approx(wanted)


@pytest.mark.parametrize("sign", [">", ">="])
@pytest.mark.parametrize("rule", ["P(b > 0) {} 0.5", "E(b) {} 0", "median(b) {} 0", "P(b > 0) {} P(b < 0)"])
def test_quadrature_does_not_decide_a_tie(rule, sign):
    """By symmetry, each rule asks whether there are more responses at x = 1."""
    model = eb.Model("a ~ N(0, 4); b ~ N(0, 4); y ~ Bernoulli(logistic(a + b*x))", x=[-1, 1])
    chances = np.outer(*stats.binom.pmf(range(5), 4, special.expit([[-1], [0]])))
    found = eb.Design(model, reject=rule.format(sign)).power(8, {"a": -0.5, "b": 0.5})
    assert found.reject == pytest.approx(np.triu(chances, sign == ">").sum(), rel=1e-10)


@pytest.mark.parametrize("sign", [">", ">="])
@pytest.mark.parametrize("rule", ["mean(y) {} mean(x) + 0.1", "E(q - p - 1/12) {} 0"])
def test_rounding_does_not_decide_a_tie_between_two_quantities(rule, sign):
    model = eb.Model("p ~ Beta(1, 1); q ~ Beta(1, 1); x ~ Bernoulli(p); y ~ Bernoulli(q)")
    chances = np.outer(*stats.binom.pmf(range(11), 10, [[0.3], [0.4]]))
    found = eb.Design(model, reject=rule.format(sign)).power(10, {"p": 0.3, "q": 0.4})
    assert found.reject == pytest.approx(np.triu(chances, 1 + (sign == ">")).sum(), rel=1e-10)


def test_past_the_limit_a_trial_is_simulated(monkeypatch):
    design = eb.Design(ARMS, reject=[None, "sum(y) > 9"], levels=["a", "b"])
    monkeypatch.setattr(states, "MOST_STATES", 81)
    methods = [design.power(looks=[4, n], at={"p": 0.5}, replicates=2).method for n in (8, 9)]
    assert methods == ["enumeration", "simulation"]


def test_arms_that_stop_on_predictive_power():
    design = eb.Design(
        ARMS,
        reject=[None, "P(p[arm] > p[c]) > 0.85"],
        accept="predictive_power < 0.15",
        levels=list("cab"),
        control="c",
    )
    ones, wanted = np.arange(3), np.zeros(2)
    for control, treated in product(ones, repeat=2):
        wins = np.array(
            [[best((c, 4 - c), (t, 4 - t))[1] > 0.85 for t in treated + ones] for c in control + ones]
        )
        first, second = (stats.betabinom.pmf(ones, 2, 1 + k, 3 - k) for k in (control, treated))
        is_dropped = first @ wins @ second < 0.15
        first, second = (stats.binom.pmf(ones, 2, p) for p in (0.3, 0.8))
        wanted += (
            first[control] * second[treated] * np.array([is_dropped, ~is_dropped * first @ wins @ second])
        )
    found = design.power(looks=[2, 4], at={"p": 0.3, "p[b]": 0.8})
    assert [found.accept_by_level["b"], found.reject_by_level["b"]] == pytest.approx(wanted, rel=1e-10)


@pytest.mark.parametrize("null", ["b <= 0", "b = 0"])
def test_stopping_on_predictive_power_with_a_covariate(null):
    model = eb.Model("b ~ N(0, 4); y ~ Binomial(2, logistic(b*x))", x=[1, 2])
    slopes, weights = np.polynomial.hermite_e.hermegauss(150)
    both = np.append(2 * slopes, 0), np.append(weights / weights.sum(), null == "b = 0")
    chance = lambda y, x: stats.binom.pmf(y, 2, special.expit(both[0] * x))  # noqa: E731
    ahead = np.average(1 - chance(0, 2), weights=both[1] * chance(2, 1))
    for threshold, wanted in ((ahead - 1e-4, 0.25), (ahead + 1e-4, 0)):
        design = eb.Design(
            model, null, reject=[None, "sum(y) >= 3"], accept=f"predictive_power < {threshold}"
        )
        found = design.power(looks=[1, 2], at={"b": 0})
        assert found.method == "enumeration" and found.reject == pytest.approx(0.75 * wanted, abs=1e-12)
    with pytest.raises(eb.Error, match="few enough to list"):
        design.power(looks=[1000, 2000], at={"b": 0})


def chance_of_all_ones(ones, n, more, prior_p0):
    """Beside p = 0.5, a uniform prior."""
    return np.dot(
        [prior_p0, 1 - prior_p0], [0.5 ** (n + more), special.beta(ones + more + 1, n - ones + 1)]
    ) / np.dot([prior_p0, 1 - prior_p0], [0.5**n, special.beta(ones + 1, n - ones + 1)])


@pytest.mark.parametrize("prior_p0", [0.5, 0.8])
def test_predictive_power_by_level_weighs_a_point_null(prior_p0):
    design = eb.Design(ARMS, "p[arm] = 0.5", prior_p0=prior_p0, reject="sum(y[arm]) >= 5", levels=["a", "b"])
    so_far = {"n": 6, "y": [1, 1, 0, 1], "arm": list("abab")}
    found = design.predictive_power(**so_far)
    assert found.reject_by_level["a"] == pytest.approx(chance_of_all_ones(1, 2, 4, prior_p0), rel=1e-6)
    rough = design.predictive_power(**so_far, method="simulation", replicates=2000)
    assert rough.reject_by_level == pytest.approx(found.reject_by_level, abs=3.5 * rough.error)


def test_stopping_on_predictive_power_by_level_weighs_a_point_null():
    # After two ones, two more have a chance of 0.45 beside the point, and of 0.6 without it.
    assert chance_of_all_ones(2, 2, 2, 0.5) == pytest.approx(0.45)
    for least, stops in (0.44, 0.75), (0.46, 1):
        rules = {"reject": [None, "sum(y[arm]) = 4"], "accept": [f"predictive_power < {least}", None]}
        found = eb.Design(ARMS, "p[arm] = 0.5", levels=["a", "b"], **rules).power(looks=[2, 4], at={"p": 0.5})
        assert found.accept_by_level["a"] == pytest.approx(stops)


@pytest.mark.parametrize(("null", "control"), [("p[arm] = 0.5", "a"), ("p[a] = 0.5", None)])
def test_predictive_power_refuses_a_point_null_that_another_level_would_share(null, control):
    design = eb.Design(ARMS, null, reject="sum(y[arm]) > 4", levels=["a", "b"], control=control)
    with pytest.raises(eb.Error, match="a level that they leave alone"):
        design.predictive_power(n=6, y=[1, 1, 0, 1], arm=list("abab"))
