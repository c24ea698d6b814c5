import re

import numpy as np
import pytest
from scipy import stats

import exactbayes as eb
from exactbayes.models.binding.bind import MOST_ROWS_KEPT

X = np.array([0.8, 2.9, 1.4, 0.3, 2.2, 1.7, 4.1])
LAPLACE = "t ~ 4/Ga(2); x ~ Laplace(t)"
VARIANCE = "t ~ 4/Ga(2); x ~ N(3, t)"
BERNOULLI = "t ~ Beta(1, 1); x ~ Bernoulli(t)"
POISSON = "t ~ Ga(2); x ~ Poisson(t)"
UNIFORM = "t ~ Pareto(shape=1, scale=1); x ~ Unif(0, t)"


@pytest.mark.parametrize(
    ("text", "summaries"),
    [
        (LAPLACE, {"mean(|x|)": X.mean()}),
        (LAPLACE, {"sum(abs(2x))": 2 * X.sum()}),
        (VARIANCE, {"sum((x - 3)^2)": ((X - 3) ** 2).sum()}),
        (VARIANCE, {"mean(x)": X.mean(), "sd(x)": X.std(ddof=1)}),
        (VARIANCE, {"mean": X.mean(), "var": X.var(ddof=1), "min": 0.3, "max": 4.1}),
        (VARIANCE, {"sum(x)": X.sum(), "mean(x^2)": (X**2).mean()}),
        ("t ~ N(0, 1); x ~ N(t, 2)", {"sum(x - 1)": X.sum() - 7, "sum(x*x)": X @ X}),
        ("t ~ Ga(2); x ~ Pareto(shape=t, scale=0.1)", {"mean(log(x/0.1))": np.log(X / 0.1).mean()}),
        (UNIFORM, {"max(x)": 4.1}),
        (UNIFORM, {"min(-2x)": -8.2}),
    ],
)
def test_summaries_in_any_spelling_equal_the_raw_values(text, summaries):
    raw, summarised = (eb.Model(text).fit(x=x) for x in (X, {"n": 7, **summaries}))
    assert summarised["t"].params == pytest.approx(raw["t"].params, rel=1e-12)
    assert summarised.log_evidence == pytest.approx(raw.log_evidence, rel=1e-12)


def test_summaries_far_from_zero_do_not_cancel():
    posterior = eb.Model("t ~ 4/Ga(2); x ~ N(1e9, t)").fit(x={"n": 4, "mean(x)": 1e9 + 0.5, "var(x)": 2})
    assert posterior["t"].params["scale"] == 4 + (3 * 2 + 4 * 0.25) / 2


def test_summaries_may_lack_what_only_the_evidence_needs():
    model = eb.Model(POISSON)
    summarised = model.fit(x={"n": 3, "sum(x)": 5})
    assert summarised.test("t = 1").bf10 == pytest.approx(model.fit(x=[3, 0, 2]).test("t = 1").bf10)
    with pytest.raises(eb.Error, match="raw values"):
        summarised.log_evidence  # noqa: B018


def test_summaries_beside_a_covariate():
    model = eb.Model("t ~ Beta(1, 1); x ~ Binomial(k, t)")
    for data in (
        {"x": {"n": 2, "sum(x)": 3}, "k": 5},
        {"x": {"n": 2, "sum(x)": 3, "sum(k)": 10}},
        {"x": [1, 2], "k": 5},
    ):
        assert model.fit(**data)["t"].params == {"a": 4, "b": 8}


@pytest.mark.parametrize(
    ("text", "summaries", "message"),
    [
        (LAPLACE, {"sum(|x|)": 3}, "lack n"),
        (LAPLACE, {"n": 2.5, "sum(|x|)": 3}, "whole"),
        (LAPLACE, {"n": 30, "mean(x)": 3}, "sum(|x|)"),
        (LAPLACE, {"n": 30, "sum(|x|)": -3}, "at least 0"),
        (LAPLACE, {"n": 0, "sum(|x|)": 3}, "at most 0"),
        (LAPLACE, {"n": 30, "sum(|x|)": np.inf}, "finite"),
        (LAPLACE, {"n": 30, "sum(|x|)": None}, "number"),
        (LAPLACE, {"n": 30, "sum(|y|)": 3}, "y is not defined"),
        (LAPLACE, {"n": 30, "median(x)": 3}, "A summary is"),
        (LAPLACE, {"n": 30, "sum(|x|)": 240, "mean(|x|)": 7}, "cannot both"),
        (LAPLACE, {"n": 30, "sum(|x|)": 240, "sum(x)": -300}, "cannot both"),
        (VARIANCE, {"n": 3, "sum(x)": 30, "sum(x^2)": 100}, "cannot both"),
        (VARIANCE, {"n": 3, "sum(x)": 3, "var(x)": 1, "sum(x^2)": 100}, "cannot both"),
        (VARIANCE, {"n": 3, "mean(x)": 3, "sd(x)": -1}, "negative"),
        (VARIANCE, {"n": 1, "mean(x)": 3, "sd(x)": 1}, "2 or more"),
        (BERNOULLI, {"n": 3, "sum(x)": 4}, "at most 3"),
        (BERNOULLI, {"n": 3, "mean(x)": 0.5}, "whole"),
        (BERNOULLI, {"n": 4, "mean(x)": 0.5, "sd(x)": 2}, "cannot both"),
        (UNIFORM, {"n": 3, "max(x)": 2, "mean(x)": 3}, "cannot both"),
        (UNIFORM, {"n": 3, "max(x)": 2, "min(x)": 3}, "cannot both"),
        (UNIFORM, {"n": 3, "max(x)": 2, "min(x)": -1}, "support"),
        ("t ~ Ga(2); x ~ Binomial(k, t/(1 + t))", {"n": 3, "sum(x)": 9, "sum(k)": 5}, "support"),
        ("t ~ flat; x ~ Cauchy(t, 1)", {"n": 3, "mean(x)": 1}, "raw values"),
    ],
)
def test_summaries_that_are_lacking_or_impossible(text, summaries, message):
    with pytest.raises(eb.Error, match=re.escape(message)):
        eb.Model(text).fit(x=summaries)


@pytest.mark.parametrize("in_table", [False, True])
@pytest.mark.parametrize(
    ("text", "x", "message"),
    [
        ("t ~ invariant; x ~ t*Exp(1)", [3, -1.5], "-1.5"),
        (UNIFORM, [3, -1.5], "-1.5"),
        (BERNOULLI, [0, 2], "x = 2"),
        (POISSON, [1, 2.5], "whole"),
        ("t ~ 1/Ga(2); x ~ exp(N(0, t))", [1, 0], "x = 0"),
        ("t ~ invariant; x ~ N(0, t)", [1e-200, 3e-200], "small|close"),
        (LAPLACE, [1, np.inf], "inf"),
        (LAPLACE, [1, "many"], "many"),
        (LAPLACE, [], "no values"),
        (LAPLACE, [None, np.nan], "missing"),
        (VARIANCE, [1e200, -1e200], "finite|large"),
    ],
)
def test_bad_values_are_named(text, x, message, in_table):
    with pytest.raises(eb.Error, match=message):
        eb.Model(text).fit(**{"data": {"x": x}} if in_table else {"x": x})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "no data"),
        ({"X": [1]}, "Did you mean x"),
        ({"x": [1], "t": [1]}, "parameter"),
        ({"x": "wait"}, "data="),
        ({"data": {"wait": [1]}}, 'x="column"'),
        ({"x": [[1, 2], [3, 4]]}, "shape"),
        ({"x": [1], "by": "arm"}, "data="),
        ({"x": [1], "method": "mcmc"}, "quadrature"),
        ({"x": [1, 2], "by": ["a"]}, "length"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(eb.Error, match=message):
        eb.Model(LAPLACE).fit(**arguments)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (LAPLACE, {"x": [1, None, -2, 3]}),
        (UNIFORM, {"x": [1, None, 2, 3]}),
        (POISSON, {"x": [3, None, 3, 0]}),
        ("t ~ Beta(1, 1); x ~ Categorical([t, 1 - t])", {"x": [1, None, 1, 0]}),
        ("t ~ Ga(2); x ~ Poisson(t*e)", {"x": [3, 1, 3, 0], "e": [1, None, 2, 0.5]}),
        ("t ~ N(0, 1); x ~ N(t*u, 2)", {"x": [3, 1, 3, 0], "u": [1, None, 2, 0.5]}),
    ],
)
def test_a_table_gives_what_the_values_give(text, columns, tmp_path):
    import polars as pl

    frame = pl.DataFrame(columns, strict=False).rename({"x": "my value"})
    frame.with_columns(other=1).write_csv(path := tmp_path / "data.csv")
    direct = eb.Model(text).fit(**columns)
    for source in (frame, frame.lazy(), path):
        posterior = eb.Model(text).fit(data=source, x="my value")
        assert posterior["t"].params == pytest.approx(direct["t"].params)
        assert posterior.log_evidence == pytest.approx(direct.log_evidence)
        assert (posterior.data[0].n, posterior.data[0].dropped) == (3, 1)


def test_a_long_array_is_reduced_and_not_kept():
    x = np.random.default_rng(0).laplace(size=MOST_ROWS_KEPT + 5)
    x[7] = np.nan
    posterior = eb.Model(LAPLACE).fit(x=x)
    assert posterior["t"].params["scale"] == pytest.approx(4 + np.nansum(abs(x)), rel=1e-13)
    assert (posterior.data[0].dropped, posterior.bound.batches[0].rows) == (1, None)


def test_changing_the_array_afterwards_changes_nothing():
    x = X.copy()
    posterior = eb.Model(VARIANCE).fit(x=x)
    x[:] = 0
    assert posterior.log_evidence == eb.Model(VARIANCE).fit(x=X).log_evidence


@pytest.mark.parametrize(
    "text", [LAPLACE, UNIFORM, POISSON, "t ~ Mixture([0.5, 0.5], [Point(2), N(0, 4)]); x ~ N(t, 2)"]
)
def test_by_is_one_fit_for_each_group(text):
    x, arm = np.array([3, 1, 4, np.nan, 5, 2, 6, 1]), np.array(["b", "a", "b", "a", "c", "c", "a", None])
    model = eb.Model(text)
    alone = [model.fit(x=x[arm == label]) for label in "abc"]
    for batch in (model.fit(data={"x": x, "arm": arm}, by="arm"), model.fit(x=x, arm=arm, by="arm")):
        assert list(batch.keys["arm"]) == ["a", "b", "c"]
        assert list(batch.data[0].dropped) == [1, 0, 0]
        assert batch.log_evidence == pytest.approx([each.log_evidence for each in alone])
        assert batch.test("t = 7").log_bf10 == pytest.approx([each.test("t = 7").log_bf10 for each in alone])
        assert batch.sample(5, rng=0)["t"].shape == (5, 3)


def test_by_names_the_group_at_fault():
    with pytest.raises(eb.Error, match="improper for arm = b"):
        eb.Model("t ~ flat; x ~ t*Exp(1)").fit(data={"x": [1, 2, 3], "arm": ["a", "a", "b"]}, by="arm")


def test_updates_in_steps_equal_one_fit():
    model = eb.Model(VARIANCE)
    stepped = (
        model.fit(x=X[:2])
        .update(data={"x": X[2:4]})
        .update(x={"n": 3, "mean": X[4:].mean(), "sd": X[4:].std(ddof=1)})
    )
    assert stepped.log_evidence == pytest.approx(model.fit(x=X).log_evidence, rel=1e-12)
    assert stepped.observed(eb.notation.parse_expression("sd(x)")) == pytest.approx(X.std(ddof=1))


def test_censored_exponential_times_stay_in_closed_form():
    flags = [0, 1, 0, 0, 1, 0, None]
    model = eb.Model("t ~ Ga(2); x ~ Exp(rate=t)")
    for posterior in (
        model.fit(x=eb.censored(X, right=flags)),
        model.fit(data={"days": X, "out": flags}, x=eb.censored("days", right="out")),
    ):
        assert posterior["t"].params == pytest.approx({"shape": 6, "rate": 1 + X[:6].sum()})
        assert (posterior.data[0].n, posterior.data[0].censored, posterior.data[0].dropped) == (6, 2, 1)


@pytest.mark.parametrize(
    ("likelihood", "theirs"),
    [
        ("N(t, 1)", stats.norm(2)),
        ("Ga(t)", stats.gamma(2)),
        ("-t*Exp(1) + 9", stats.weibull_max(1, 9, 2)),
        ("Poisson(t)", stats.poisson(2)),
    ],
)
def test_censored_rows_contribute_their_tails(likelihood, theirs):
    from exactbayes.models.binding import bind

    data = bind(
        eb.Model(f"t ~ Ga(2); x ~ {likelihood}").graph, {"x": eb.censored([3, 1], right=[1, 0], left=[0, 1])}
    )
    at_least = theirs.logsf(2 if "Poisson" in likelihood else 3)
    assert sum(batch.log_likelihood({"t": 2.0}) for batch in data.batches) == pytest.approx(
        at_least + theirs.logcdf(1)
    )


@pytest.mark.parametrize("flags", [{"right": [2, 0]}, {"right": [1, 0], "left": [1, 0]}, {"right": [1]}, {}])
def test_bad_marks_of_censoring(flags):
    with pytest.raises(eb.Error):
        eb.Model("t ~ Ga(2); x ~ Exp(rate=t)").fit(x=eb.censored([1, 2], **flags))


def test_discounted_data_count_by_their_weight():
    posterior = eb.Model(BERNOULLI).fit(x=eb.discounted({"n": 200, "sum(x)": 40}, 0.25)).update(x=[1, 0])
    assert posterior["t"].params == {"a": 12, "b": 42}
    assert eb.Model(UNIFORM).fit(x=eb.discounted([9], 0))["t"].params == {"shape": 1, "scale": 1}
    with pytest.raises(eb.Error, match="weight"):
        eb.discounted([1], -1)


@pytest.mark.parametrize("in_table", [False, True])
def test_a_weighted_square_keeps_its_digits_far_from_zero(in_table):
    columns = {"y": 1e7 + X, "se": X[::-1]}
    posterior = eb.Model("m ~ flat; y ~ N(m, se^2)").fit(**{"data": columns} if in_table else columns)
    expected = stats.norm.logpdf(columns["y"] - 1e7, 2, columns["se"]).sum()
    assert posterior.bound.batches[0].log_likelihood({"m": np.array([1e7 + 2])}) == pytest.approx(
        expected, abs=1e-6
    )


def test_rows_beside_a_batch_of_summaries_give_each_data_set_its_evidence():
    model = eb.Model("m ~ N(0, 4); x ~ N(m, 1); y ~ N(m + offset, 1)")
    rows = {"y": 1e6 * X + X[::-1], "offset": 1e6 * X}
    batch = model.fit(x={"n": 5, "mean": [0.2, 1.5], "var": 1}, **rows)
    each = [model.fit(x={"n": 5, "mean": mean, "var": 1}, **rows).log_evidence for mean in (0.2, 1.5)]
    assert batch.log_evidence == pytest.approx(each, abs=1e-6)
