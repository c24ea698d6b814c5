"""`data=`, `group=` and `by=` give what the same values give when passed one analysis at a time."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import exactbayes as eb

RNG = np.random.default_rng(8)
FRAME = pd.DataFrame(
    {
        "site": np.repeat([3, 20, 100], 24),
        "person": np.repeat(np.arange(36), 2),
        "arm": ["old", "new"] * 36,
        "score": RNG.normal(size=72) + np.tile([0, 0.7], 36),
        "age": RNG.normal(40, 9, 72),
        "passed": RNG.choice(["yes", "no"], 72),
    }
).sample(frac=1, random_state=1)
SITES = [rows.sort_values("person") for _, rows in FRAME.groupby("site")]


def arm(rows, name):
    return rows.score[rows.arm == name]


@pytest.mark.parametrize("source", [FRAME, pl.from_pandas(FRAME).lazy()], ids=["pandas", "lazy polars"])
@pytest.mark.parametrize(
    ("together", "alone"),
    [
        (lambda **data: eb.ttest("score", mu=0.1, **data), lambda rows: eb.ttest(rows.score, mu=0.1)),
        (lambda **data: eb.ttest("score", "age", **data), lambda rows: eb.ttest(rows.score, rows.age)),
        (
            lambda **data: eb.ttest("score", group="arm", levels=["old", "new"], alternative="less", **data),
            lambda rows: eb.ttest(arm(rows, "old"), arm(rows, "new"), alternative="less"),
        ),
        (
            lambda **data: eb.ttest("score", group="arm", equal_var=False, **data),
            lambda rows: eb.ttest(arm(rows, "new"), arm(rows, "old"), equal_var=False),
        ),
        (
            lambda **data: eb.ttest("score", group="arm", paired=True, subject="person", **data),
            lambda rows: eb.ttest(arm(rows, "new"), arm(rows, "old"), paired=True),
        ),
        (
            lambda **data: eb.correlation("score", "age", **data),
            lambda rows: eb.correlation(rows.score, rows.age),
        ),
        (
            lambda **data: eb.proportion("passed", **data),
            lambda rows: eb.proportion(sum(rows.passed == "yes"), len(rows)),
        ),
        (
            lambda **data: eb.contingency("arm", "passed", **data),
            lambda rows: eb.contingency(pd.crosstab(rows.arm, rows.passed)),
        ),
    ],
)
def test_a_table_whole_and_by_group(together, alone, source):
    assert together(data=source).log_bf10 == pytest.approx(alone(FRAME.sort_values("person")).log_bf10)
    table = together(data=source, by="site").to_frame("pandas")
    assert list(table.site) == [3, 20, 100]
    assert list(table.log_bf10) == pytest.approx([alone(rows).log_bf10 for rows in SITES])


def test_arms_by_group():
    test = eb.abtest(data=FRAME, value="passed", group="arm", levels=["old", "new"], by="site")
    alone = eb.abtest(data=SITES[2], value="passed", group="arm", control="old")
    assert test.prob_best[2] == pytest.approx(alone.prob_best)
    assert list(test.table()["site"]) == [3, 3, 20, 20, 100, 100]


def test_columns_of_summaries():
    data = {
        "gene": ["b", "a", "b"],
        "t": [2.0, -1, 0.5],
        "n": [10, 20, 30],
        "k": [1, 5, 9],
        "r": [0.1, 0.2, 0.3],
    }
    test = eb.ttest(t="t", n1="n", data=data, by="gene")
    assert list(test.keys["gene"]) == data["gene"]
    assert test.bf10 == pytest.approx(eb.ttest(t=data["t"], n1=data["n"]).bf10)
    assert eb.proportion("k", "n", data=data, by="gene").bf10 == pytest.approx(
        eb.proportion([5, 10], [20, 40]).bf10
    )
    assert eb.r2_test("r", "n", 2, data=data).bf10 == pytest.approx(eb.r2_test(data["r"], data["n"], 2).bf10)
    assert eb.estimate_test("t", "r", data=data, prior="N(0, 1)").shape == (3,)
    assert eb.abtest("k", "n", data=data, group="gene", unit="trial")["b"].mean() == pytest.approx(11 / 42)


def test_a_table_of_counts_in_long_form_and_its_direction():
    data = {"u": list("aabb"), "v": list("xyxy"), "count": [12, 5, 7, 16]}
    order = {"row_levels": ["b", "a"], "column_levels": ["x", "y"]}
    test = eb.contingency("u", "v", data=data, counts="count", alternative="less", **order)
    assert test.bf10 == pytest.approx(eb.contingency([[7, 16], [12, 5]], alternative="less").bf10)


def test_the_sequence_follows_the_rows_of_a_table():
    steps = eb.ttest("score", group="arm", data=FRAME).sequential()
    assert steps.bf10[steps.n == 30] == pytest.approx(eb.ttest("score", group="arm", data=FRAME[:30]).bf10)
    with pytest.raises(eb.Error, match="in their order"):
        eb.ttest("score", data=pl.from_pandas(FRAME).lazy()).sequential()


def test_rows_with_no_value_or_no_label_are_counted():
    data = {"y": [1, 2, 4, None, 3, 5, 9, 7], "g": ["a", "a", "a", "a", "b", "b", "b", None]}
    assert [(used.n, used.dropped) for used in eb.ttest("y", group="g", data=data).data] == [
        (3, 1),
        (3, 0),
        (0, 1),
    ]


@pytest.mark.parametrize("table", [[[12, 5], [7, 16]], [[3, 0], [1, 9]], [[1200, 500], [700, 1600]]])
def test_the_moments_of_an_odds_ratio_cut_against_the_data(table):
    (a, b), (c, d) = np.add(table, 1)
    nodes, weights = np.polynomial.legendre.leggauss(150)
    reach = min(40, 200 / a)
    z, y = -reach * (nodes + 1) / 2, np.arange(-45, 45, 0.01)[:, None]
    logs = a * (z + y) - (a + b) * np.logaddexp(0, z + y) + c * y - (c + d) * np.logaddexp(0, y)
    masses = np.exp(logs - logs.max()).sum(axis=0) * weights
    mean = np.average(z, weights=masses)
    effect = eb.contingency(table, alternative="less").effect
    assert [effect.mean(), effect.var()] == pytest.approx(
        [mean, np.average((z - mean) ** 2, weights=masses)], rel=1e-8
    )
