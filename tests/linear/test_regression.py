import mpmath
import numpy as np
import pytest
from linear.literal import COVARIATE_SCALE, by_grid, covariate_kernel, posterior_of
from scipy import stats

import exactbayes as eb
from exactbayes.linear import averaging, shrinkage


def sample(rows=25, count=4, noise=1.0):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(count, rows)) + 0.7 * rng.normal(size=rows) + 3
    return {"y": x[0] - 0.4 * x[1] + noise * rng.normal(size=rows)} | {
        f"x{i}": each for i, each in enumerate(x)
    }


DATA = sample()


def columns(data, name):
    return [data[term] for term in name.split(" + ")]


def exact_log_bf(y, predictors):
    with mpmath.workdps(40):
        n, p = len(y), len(predictors)
        x, y = mpmath.matrix(np.column_stack([np.ones(n), *predictors]).tolist()), mpmath.matrix(y.tolist())
        left = mpmath.norm(y - x * mpmath.lu_solve(x.T * x, x.T * y)) ** 2 / mpmath.norm(y - sum(y) / n) ** 2

        def term(g):
            prior = mpmath.sqrt(n / (16 * mpmath.pi * g)) * mpmath.exp(-n / (16 * g))
            return prior * mpmath.sqrt((1 + g) ** (n - p - 1) / (1 + g * left) ** (n - 1))

        return float(mpmath.log(sum(term(mpmath.exp(mpmath.mpf(k) / 5)) for k in range(-40, 450)) / 5))


def test_every_subset_matches_the_literal_integral():
    result = eb.regression("y ~ .", DATA)
    assert len(result.names) == 16
    for name in result.names[1:]:
        expected = by_grid(DATA["y"], [covariate_kernel(*columns(DATA, name))], [COVARIATE_SCALE], 0.35)
        assert result.log_bf(name) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    "data",
    [
        sample(noise=1e-9),
        sample(rows=6),
        DATA | {"x3": DATA["x0"] + 1e-4 * DATA["x3"]},
        DATA | {"y": DATA["y"] + 1e9, "x0": (DATA["x0"] + 1e7) * 1e-3},
    ],
    ids=["a close fit", "few rows", "nearly collinear", "far from zero"],
)
def test_hard_data_are_right_to_the_stated_error(data):
    result = eb.regression("y ~ .", data)
    assert result.error < 1e-3
    for name in ("x0 + x1", "x1 + x3", "x0 + x1 + x2 + x3"):
        assert result.log_bf(name) == pytest.approx(
            exact_log_bf(data["y"], columns(data, name)), abs=result.error
        )


def test_all_subsets_of_many_have_their_least_squares_fit():
    data = sample(60, 14)
    result = eb.regression("y ~ .", data)
    for place in np.random.default_rng(0).integers(1, 2**14, 20):
        x = np.column_stack([np.ones(60), *columns(data, result.names[place])])
        assert result.r2[place] == pytest.approx(
            1 - np.linalg.lstsq(x, data["y"])[1][0] / 60 / data["y"].var()
        )
        assert result.index(result.names[place]) == place


def test_kept_terms_and_interactions():
    free, kept = eb.regression("y ~ .", DATA), eb.regression("y ~ .", DATA, keep="x2 + x1")
    assert list(kept.names) == ["x1 + x2", "x0 + x1 + x2", "x3 + x1 + x2", "x0 + x3 + x1 + x2"]
    assert kept.log_bf("x3") == pytest.approx(free.log_bf("x1 + x2 + x3", against="x1 + x2"))
    crossed = eb.regression("y ~ x0*x1", DATA)
    assert len(crossed.names) == 5
    assert crossed.log_bf("x1*x0") == pytest.approx(
        exact_log_bf(DATA["y"], [DATA["x0"], DATA["x1"], DATA["x0"] * DATA["x1"]])
    )


@pytest.mark.parametrize(
    ("prior", "sizes"),
    [
        (None, stats.binom(4, 0.5)),
        ("beta-binomial", stats.betabinom(4, 1, 1)),
        ("BetaBinomial(2, 1/2)", stats.betabinom(4, 2, 0.5)),
        ("Bernoulli(0.2)", stats.binom(4, 0.2)),
    ],
)
def test_model_priors(prior, sizes):
    result = eb.regression("y ~ .", DATA, prior=prior)
    assert np.bincount(result.includes.sum(axis=1), np.exp(result.log_priors)) == pytest.approx(
        sizes.pmf(range(5))
    )
    inclusion, share = result.inclusion(), sizes.mean() / 4
    chance = sum(each for name, each in result.probabilities.items() if "x1" in name)
    assert inclusion["x1"] == pytest.approx(chance)
    assert inclusion.bf["x1"] == pytest.approx(chance / (1 - chance) * (1 - share) / share)


def literal_response(name, rows):
    x = np.column_stack(columns(DATA, name))
    new = np.column_stack(columns(rows, name)) - x.mean(axis=0)
    x = x - x.mean(axis=0)
    prior = len(x) * np.linalg.inv(x.T @ x)
    return posterior_of(
        DATA["y"], [x @ prior @ x.T], [COVARIATE_SCALE], [new @ prior @ x.T], [new @ prior @ new.T]
    )


def test_coefficients_and_means_match_kriging():
    result = eb.regression("y ~ x0 + x1", DATA)
    rows = {"x0": [0.0, 0.0], "x1": [0.0, 1.0]}
    below = {"(intercept)": 0.0, "x1": 0.0, "mean": 0.0}
    for name in ("x0", "x1", "x0 + x1"):
        weights, loc, matrices = literal_response(name, rows)
        for key, direction in zip(below, ([1, 0], [-1, 1], [0, 1]), strict=True):
            if key != "x1" or "x1" in name:
                parts = stats.t(24, loc @ direction, np.sqrt(np.abs(matrices @ direction @ direction)))
                below[key] += result.probabilities[name] * (weights @ parts.cdf(-0.2))
    null = result.probabilities["1"] * stats.t(24, DATA["y"].mean(), stats.sem(DATA["y"])).cdf(-0.2)
    coefficients = result.coefficients()
    assert coefficients["x1"].cdf(-0.2) == pytest.approx(below["x1"], rel=1e-6)
    assert coefficients["x1"].pmf(0) == pytest.approx(1 - result.inclusion()["x1"])
    assert coefficients["(intercept)"].cdf(-0.2) == pytest.approx(below["(intercept)"] + null, rel=1e-6)
    assert result.predict(rows, noise=False)[1].cdf(-0.2) == pytest.approx(below["mean"] + null, rel=1e-6)
    assert coefficients.mean == pytest.approx([law.mean() for law in coefficients])


def test_predictions_approach_the_classical_interval():
    data = sample(20_000, 2)
    x = np.column_stack([np.ones(20_000), data["x0"], data["x1"]])
    slopes, squares, *_ = np.linalg.lstsq(x, data["y"])
    classical = stats.norm(slopes @ [1, 2, 5], np.sqrt(squares[0] / 20_000)).interval(0.95)
    predicted = eb.regression("y ~ .", data).predict(x0=2, x1=[5, 6])
    assert (predicted.low[0], predicted.high[0]) == pytest.approx(classical, abs=2e-3)


def test_merging_and_thinning_stay_within_the_stated_error(monkeypatch):
    result = eb.regression("y ~ .", sample(30, 11, noise=3))
    law = result.coefficients()["x1"]
    monkeypatch.setattr(shrinkage, "_MOST_ENTRIES", 256 * 400)
    thinned = result.coefficients()["x1"]
    assert thinned.cdf(-0.1) == pytest.approx(law.cdf(-0.1), rel=4 * thinned.error)
    monkeypatch.undo()
    monkeypatch.setattr(averaging, "_FEW_NODES", 10**9)
    monkeypatch.setattr(averaging, "_FEW_MODELS", 10**9)
    x = [-1.0, -0.3, 0.5]
    assert law.error < 1e-3
    assert law.cdf(x) == pytest.approx(result.coefficients()["x1"].cdf(x), rel=law.error)


def test_a_row_with_a_gap_leaves_every_model():
    result = eb.regression("y ~ x0 + x1", DATA | {"x1": [None, *DATA["x1"][1:]]})
    assert (result.data[0].n, result.data[0].dropped) == (24, 1)
    assert result.log_bf("x0") == pytest.approx(exact_log_bf(DATA["y"][1:], [DATA["x0"][1:]]))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA | {"total": DATA["x0"] + 2 * DATA["x2"]}, {}, "total is collinear with x0, x2:"),
        (DATA | {"flat": [0.1] * 25}, {}, "flat is constant"),
        (DATA | {"y": DATA["x0"] - DATA["x3"]}, {}, "y is fitted perfectly"),
        (DATA | {"arm": ["a"] * 25}, {}, "factor arm has only one level"),
        (DATA | {"arm": [*range(24), "ten"]}, {}, r"ten.*write C\(arm\)"),
        (DATA | {"y": ["a", "b"] * 12 + ["a"]}, {}, "y holds words. Use glm"),
        (sample(5), {}, "x0, x1, x2, x3 need at least 6 complete rows"),
        (sample(50, 21), {}, "the limit is 20"),
        (DATA, {"keep": "x0 + x1 + x2 + x3"}, "nothing to compare"),
        (DATA, {"keep": "x0:x1"}, "no term x0:x1"),
        (DATA, {"prior": "Cauchy(0, 1)"}, "give scale="),
        (DATA, {"prior": "beta-binomial(0, 1)"}, "positive a and b"),
        (DATA, {"scale": float("nan")}, "positive number"),
    ],
)
def test_refusals_name_the_cause(data, options, message):
    with pytest.raises(eb.Error, match=message):
        eb.regression("y ~ .", data, **options)


@pytest.mark.parametrize("level", [0.5, 0.99])
def test_many_intervals_hold_their_level_and_keep_few_laws(level):
    rng = np.random.default_rng(5)
    data = {"u": rng.normal(size=12), "v": rng.normal(size=12)}
    data["y"] = 0.7 * data["u"] + rng.normal(size=12)
    # Far from the data, the models disagree and a mean has several modes.
    means = eb.regression("y ~ u + v", data).predict(
        u=np.geomspace(0.1, 1e3, 60), v=1, level=level, noise=False
    )
    low, high = means.low, means.high
    assert len(means._laws) < len(means)
    assert [law.cdf(x) for law, x in zip(means, low, strict=True)] == pytest.approx(
        [(1 - level) / 2] * 60, rel=1e-10
    )
    assert [law.sf(x) for law, x in zip(means, high, strict=True)] == pytest.approx(
        [(1 - level) / 2] * 60, rel=1e-10
    )


def test_a_factors_levels_enter_and_leave_together():
    rng = np.random.default_rng(4)
    x, f, k = rng.normal(size=40), np.array(list("abc"))[np.arange(40) % 3], np.arange(40) % 4
    data = {"y": x * (f == "b") + k / 2 + rng.normal(size=40), "x": x, "f": f, "k": k}
    dummies = {"b": f == "b", "c": f == "c", "k0": k == 0, "k1": k == 1, "k3": k == 3}
    result = eb.regression("y ~ x*f + C(k, ref=2)", data)
    plain = eb.regression("y ~ x*(b + c) + k0 + k1 + k3", data | dummies)
    assert len(result.names) == 10
    for name in result.names:
        spelt = name.replace("f", "(b + c)").replace("k", "k0 + k1 + k3")
        assert result.log_bf(name) == pytest.approx(plain.log_bf(spelt), abs=1e-9)
    assert eb.regression("y ~ x + f + C(k)", data, keep="f").log_bf("k") == pytest.approx(
        result.log_bf("f + k", "f")
    )

    ours, theirs = result.coefficients("x + f + x:f").table(), plain.coefficients("x*(b + c)").table()
    assert list(ours["term"]) == [
        "(intercept)",
        "x",
        "f[b]",
        "f[c]",
        "k[0]",
        "k[1]",
        "k[3]",
        "x:f[b]",
        "x:f[c]",
    ]
    assert ours["mean"] == pytest.approx(theirs["mean"])
    predicted = result.predict(x=1, f=["c", "a"], model="x*f").table()
    assert predicted["high"] == pytest.approx(
        plain.predict(x=1, b=0, c=[1, 0], model="x*(b + c)").table()["high"]
    )
    with pytest.raises(eb.Error, match="f has no level 'd'"):
        result.predict(x=1, f="d", k=0)


def test_a_missing_level_drops_its_row():
    labels = [None, *"ab" * 12]
    result, rest = eb.regression("y ~ x0 + f", DATA | {"f": labels}), {k: v[1:] for k, v in DATA.items()}
    assert result.data[0].dropped == 1
    assert result.log_bf("f") == pytest.approx(
        eb.regression("y ~ x0 + f", rest | {"f": labels[1:]}).log_bf("f")
    )


def test_an_outcome_of_0_and_1_names_glm():
    assert "use glm" in repr(eb.regression("y ~ x0", DATA | {"y": DATA["y"] > 1}))
    assert "glm" not in repr(eb.regression("y ~ x0", DATA | {"y": np.clip(DATA["y"], 0, 1)}))


def test_the_cells_of_two_factors_alone_are_one_factor():
    a, b = np.repeat(["p", "q"], 9), np.tile(["u", "v", "w"], 6)
    data = {"y": np.random.default_rng(0).normal(1.0 * (b == "v")), "a": a, "b": b, "cell": np.char.add(a, b)}
    assert eb.regression("y ~ a:b", data).bf("a:b") == pytest.approx(
        eb.regression("y ~ cell", data).bf("cell")
    )
    estimates = eb.regression("y ~ a*b", data).coefficients()
    assert estimates.prob("b[v] > 0") == pytest.approx(estimates["b[v]"].sf(0))
    parts = estimates["b[v]"].mean() + estimates["a[q]:b[v]"].mean()
    assert estimates["b[v] + `a[q]:b[v]`"].mean() == pytest.approx(parts)
