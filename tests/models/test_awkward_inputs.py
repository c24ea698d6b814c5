"""Summaries, groups, comparisons and texts that could give a plausible and wrong answer, or none."""

import math

import mpmath
import pytest

import exactbayes as eb

POISSON = "t ~ Ga(2); x ~ Poisson(t)"
NORMAL = "mu ~ flat; s ~ invariant; x ~ N(mu, s^2)"


@pytest.mark.parametrize(
    ("text", "n", "total", "squares"),
    [
        ("t ~ 1/Ga(2); x ~ N(1e9, t)", 3, 3e9 + 6, 3e18 + 12e9 + 14),
        (NORMAL, 3, 3e6 + 6.3, 3 * (1e6 + 2.1) ** 2 + 2),
        (NORMAL, 3, 0.3, 0.03),
    ],
)
def test_a_spread_that_is_lost_in_rounding_is_refused(text, n, total, squares):
    with pytest.raises(eb.Error, match="too few digits"):
        eb.Model(text).fit(x={"n": n, "sum(x)": total, "sum(x^2)": squares})


def test_whole_sums_lose_nothing():
    values = [10**7 + 1, 10**7 + 2, 10**7 + 3]
    summaries = {"n": 3, "sum(x)": sum(values), "sum(x^2)": sum(each**2 for each in values)}
    assert eb.Model("t ~ 1/Ga(2); x ~ N(1e7, t)").fit(x=summaries)["t"].params["scale"] == 1 + 14 / 2


@pytest.mark.parametrize(
    ("likelihood", "summaries"),
    [
        ("N(t, 1)", {"n": 1, "sum(x)": 3, "sum(x^2)": 20}),
        ("Laplace(t)", {"n": 3, "sum(|x|)": 1, "max(x)": 5}),
        ("Laplace(t)", {"n": 3, "sum(|x|)": 1, "sd(x)": 500}),
        ("Poisson(t)", {"n": 10, "sum(x)": 3, "sd(x)": 0.01}),
    ],
)
def test_summaries_that_no_data_have(likelihood, summaries):
    with pytest.raises(eb.Error, match="cannot both be true"):
        eb.Model(f"t ~ Ga(2); x ~ {likelihood}").fit(x=summaries)


def test_impossible_data_are_not_blamed_on_an_improper_prior():
    with pytest.raises(eb.Error, match="outside the support"):
        eb.Model("t ~ flat; x ~ Unif(t - 1, t + 1)").fit(x=[0, 5])


@pytest.mark.parametrize("text", [POISSON, "t ~ Ga(2); x ~ Cauchy(0, t)"])
@pytest.mark.parametrize("in_table", [False, True])
def test_rows_of_no_group_are_counted(text, in_table):
    x, labels = [1, 2, 3, None, None, 4], ["a", "b", "a", "a", "c", None]
    model = eb.Model(text)
    posterior = model.fit({"x": x, "g": labels}, by="g") if in_table else model.fit(x=x, by=labels)
    test = posterior.test("t < 1")
    assert (test.table()["n"].tolist(), test.table()["dropped"].tolist()) == ([2, 1], [1, 0])
    assert "2 missing dropped" in repr(test)


def test_a_table_counts_the_values_of_every_step():
    posterior = eb.Model(POISSON).fit(x=[1, 1]).update(x=[5, 1, 2], by=["b", "a", "a"])
    assert posterior.test("t < 1").table()["n"].tolist() == [4, 3]


def test_batches_of_two_lengths():
    with pytest.raises(eb.Error, match="differ in length"):
        eb.Model(POISSON).fit(x={"n": 2, "sum(x)": [3, 4]}).update(x={"n": 2, "sum(x)": [3, 4, 5]})


def test_models_are_compared_on_the_same_rows():
    models = {name: f"t ~ N(0, 1); x ~ N(t*{name}, 1)" for name in "uv"}
    with pytest.raises(eb.Error, match="different rows"):
        eb.compare(models, x=[1, 2, 30], u=[1, 2, None], v=[None, 2, 3])
    gaps = eb.compare(models, x=[1, 2, None, 4], u=[1, 2, None, None], v=[3, 2, 3, None])
    assert gaps.bf("v") == pytest.approx(eb.compare(models, x=[1, 2], u=[1, 2], v=[3, 2]).bf("v"))


def test_a_point_mass_is_not_compared_with_a_density():
    models = {"capped": "t ~ Ga(2); x ~ min(Exp(rate=t), 2)", "free": "t ~ Ga(2); x ~ Exp(rate=t)"}
    with pytest.raises(eb.Error, match="same point masses"):
        eb.compare(models, x=[1, 2, 2])
    assert eb.compare(models, x=[1, 1.5]).bf("free") == pytest.approx(1)
    capped = {"slow": "x ~ min(Exp(1), c)", "fast": "x ~ min(Exp(rate=2), c)"}
    assert eb.compare(capped, x=[1, 2], c=[3, 2]).bf("fast") == pytest.approx(2 * math.exp(-3))


@pytest.mark.parametrize(
    ("likelihood", "x", "mean"),
    [
        ("Poisson(t + 1)", [1, 2], 3.5 / 2 - 1),
        ("Poisson(5 - t)", [1, 2], 5 - 3.5 / 2),
        ("Bernoulli(0.25 + t/2)", [1, 0, 1], 2 * (2.5 / 4 - 0.25)),
    ],
)
def test_jeffreys_prior_follows_a_shifted_parameter(likelihood, x, mean):
    assert eb.Model(f"t ~ jeffreys; x ~ {likelihood}").fit(x=x)["t"].mean() == pytest.approx(mean, rel=1e-10)


def test_an_invariant_prior_through_a_tower_of_powers():
    """The location is flat, so its posterior median is the observation."""
    location = "t^(t^(2 - logistic(t)))"
    posterior = eb.Model(f"t ~ truncate(invariant, 1, 9); x ~ N({location}, 0.01)").fit(x=[3])
    assert posterior[location].median() == pytest.approx(3, rel=1e-8)


def test_a_derivation_shows_each_sum_that_it_uses():
    steps = str(eb.Model("n ~ N(0, 4); x ~ N(n*z, 2)").fit(x=[3, 4], z=[1, 2]).explain())
    assert "sum(x*z) = 11" in steps
    assert "alpha_n = n_x + 2" in str(eb.Model("n ~ Ga(2); x ~ Exp(rate=n)").fit(x=[3]).explain())


@pytest.mark.parametrize(
    ("opening", "closing", "depth", "step"),
    [
        ("t/(1 + ", ")", 30, lambda t, inner: t / (1 + inner)),
        ("(1 + ", ")^2/4", 12, lambda t, inner: (1 + inner) ** 2 / 4),
        ("logistic(", ")", 90, lambda t, inner: 1 / (1 + mpmath.exp(-inner))),
    ],
)
def test_deep_formulas(opening, closing, depth, step):
    def likelihood(t):
        inner = t
        for _ in range(depth):
            inner = step(t, inner)
        return mpmath.npdf(2, inner, 1)

    model = eb.Model(f"t ~ Unif(0, 1); x ~ N({opening * depth}t{closing * depth}, 1)")
    expected = mpmath.log(mpmath.quad(likelihood, [0, 0.9, 0.99, 0.999, 1]))
    assert model.fit(x=[2]).log_evidence == pytest.approx(float(expected), rel=1e-9)


def test_a_high_power_in_a_likelihood():
    pooled = eb.Model("t ~ truncate(flat, 0, 1); x ~ Bernoulli(1 - (1 - t)^1000)").fit(x=[1, 0])
    assert pooled.log_evidence == pytest.approx(math.log(1 / 1001 - 1 / 2001), rel=1e-10)


@pytest.mark.parametrize(
    "statements",
    [
        f"x ~ N({'logit(logistic(' * 40}t{'))' * 40}, 1)",
        f"x ~ {'logistic(' * 40}N(t, 1){')' * 40}",
        f"x ~ {'abs(1 - ' * 20}N(t, 1){')' * 20}",
        "a0 = t; " + "".join(f"a{k + 1} = a{k} + a{k}; " for k in range(60)) + "x ~ N(a60, 1)",
        "a0 = t; " + "".join(f"a{k + 1} = logistic(a{k}); " for k in range(190)) + "x ~ N(a190, 1)",
        f"x ~ N(max({', '.join(f't + {k}' for k in range(1500))}), 1)",
    ],
    ids=range(6),
)
def test_what_doubles_or_nests_past_the_limits(statements):
    with pytest.raises(eb.Error, match="limit"):
        eb.Model(f"t ~ N(0, 1); {statements}")


@pytest.mark.parametrize("mean", ["[t, 1] + 1", "[1, 2] + [1, 2, 3]", "t^[]", "exp([t])"])
def test_arithmetic_on_a_list(mean):
    with pytest.raises(eb.Error, match="list"):
        eb.Model(f"t ~ Ga(2); x ~ N({mean}, t)")


@pytest.mark.parametrize(
    "text", ["m ~ N(0, 1); x ~ N(m, 1); y ~ N(x, 1)", "b ~ N(0, 1); x ~ N(0, 1); y ~ N(b*x, 1)"]
)
def test_a_measured_variable_is_not_fitted_as_one_unknown_number(text):
    model, y = eb.Model(text), [1, 2, 4, 3]
    with pytest.raises(eb.Error, match=r"x is a parameter.*If the column x"):
        model.fit(data={"x": [1, 2, 3, 4], "y": y})
    truths = model.fit(data={"x": [1, 1, 2, 2], "y": y, "set": list("aabb")}, by="set")
    assert truths.log_evidence[0] == pytest.approx(model.fit(y=y[:2]).log_evidence, abs=1e-5)


def test_a_column_may_share_the_name_of_a_plain_parameter():
    fit = eb.Model("rate ~ Ga(2); y ~ Poisson(rate*t)").fit(data={"y": [1, 4], "t": [2, 1], "rate": [0.5, 4]})
    assert fit["rate"].mean() == pytest.approx(7 / 4)
