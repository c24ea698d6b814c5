import pickle
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from exactbayes.data import as_numbers, factor_of, find_label, moments_of, open_table
from exactbayes.data.moments import concatenate
from exactbayes.data.reduction import CHUNK
from exactbayes.errors import Error
from exactbayes.notation import parse_expression


def exact(values):
    fractions = list(map(Fraction, values))
    mean = sum(fractions) / len(fractions)
    return mean, float(sum((value - mean) ** 2 for value in fractions))


@pytest.mark.parametrize("n", [2, 30, CHUNK + 7])
@pytest.mark.parametrize("centre", [0, 1e9, -1e13])
def test_moments_agree_with_exact_arithmetic_far_from_zero(n, centre):
    x, y = centre + np.random.default_rng(n).normal(size=(2, n))
    (mean_x, squares), (mean_y, _) = exact(x), exact(y)
    moments = moments_of(x)
    assert (moments.n, moments.minimum, moments.maximum) == (n, x.min(), x.max())
    assert_allclose(moments.squares, squares, rtol=1e-13)
    assert_allclose(moments.mean_minus(moments_of(y)), float(mean_x - mean_y), rtol=1e-11)


def test_rows_with_any_gap_are_dropped_and_counted():
    values = np.random.default_rng(1).normal(size=(5, 2 * CHUNK + 9))
    values[0, :CHUNK] = values[3, -2] = np.nan
    complete = values[:, ~np.isnan(values).any(axis=0)]
    moments = moments_of(*values)
    assert (moments.n, moments.dropped) == (CHUNK + 8, CHUNK + 1)
    assert_allclose(moments.scatter, np.cov(complete) * (CHUNK + 7), rtol=1e-11)
    assert_allclose(moments.total, complete.sum(axis=1), rtol=1e-11)


def test_a_batch_is_each_of_its_rows():
    x, y = np.random.default_rng(2).normal(size=(2, 9, 4, 3))
    x[2, 1, 1] = np.nan
    batch = moments_of(x, y, axis=0)
    for i, j in np.ndindex(4, 3):
        one = moments_of(x[:, i, j], y[:, i, j])
        assert batch[i, j].n == one.n
        assert_allclose(batch[i, j].scatter, one.scatter)
        assert_allclose(batch[i, j].mean, one.mean)
        assert_array_equal(batch[i, j].minimum, one.minimum)


def test_pooling_is_joining_the_data():
    x = 1e9 + np.random.default_rng(3).normal(size=50)
    merged = concatenate([moments_of(x[:20]), moments_of([None]), moments_of(x[20:])]).pool()
    assert (merged.n, merged.dropped) == (50, 1)
    assert_allclose(merged.squares, exact(x)[1], rtol=1e-13)


def test_a_constant_has_no_spread_and_counts_sum_exactly():
    assert moments_of([0.1] * 77).squares == 0
    counts = np.random.default_rng(4).integers(0, 10**9, 3 * CHUNK)
    moments = open_table({"k": counts, "x": counts + 0.5}).moments(["k", "x"], whole=True, spread=False)
    assert moments.total[0] == counts.sum()
    assert moments.whole.tolist() == [True, False]


@pytest.mark.parametrize("variables", [1, 6])
def test_groups_agree_with_pandas(variables):
    rng = np.random.default_rng(5)
    names = [f"x{i}" for i in range(variables)]
    frame = pd.DataFrame(rng.normal(size=(3000, variables)), columns=names)
    frame["a"], frame["b"] = rng.choice(["p", "q", None], 3000), rng.integers(8, 12, 3000)
    frame.loc[::17, "x0"] = np.nan
    expected = frame.dropna().groupby(["a", "b"])
    moments = open_table(frame.to_dict("list")).moments(names, by=["a", "b"])
    assert list(zip(moments.keys["a"], moments.groups["b"].values, strict=True)) == list(expected.groups)
    assert moments.dropped == 3000 - len(frame.dropna())
    assert_allclose(moments.mean, expected.mean())
    assert_allclose(moments.maximum, expected.max())
    assert_allclose(moments.scatter, [group[names].cov() * (len(group) - 1) for _, group in expected])


def test_counts_make_a_cross_table():
    table = open_table([{"a": "x", "b": 1}, {"a": "x ", "b": 1.0}, {"a": "y", "b": 2}, {"a": "y"}])
    counts = pickle.loads(pickle.dumps(table)).counts(["a", "b"])
    assert (counts.to_array().tolist(), counts.dropped) == ([[2, 0], [0, 1]], 1)


def test_every_python_spelling_of_a_number_or_a_gap():
    cells = [1, "2.5", Decimal("3"), Fraction(1, 2), True, None, pd.NA, "NA", float("nan")]
    assert_array_equal(as_numbers(cells), [1, 2.5, 3, 0.5, 1, *[np.nan] * 4])
    assert_array_equal(as_numbers(np.ma.array([1, 2], mask=[0, 1])), [1, np.nan])
    assert_array_equal(as_numbers(pd.Series([1, None], dtype="Int64")), [1, np.nan])
    assert_array_equal(as_numbers(x for x in (1, 2)), [1, 2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: moments_of([1, np.inf, 2]), "row 2: inf is not a finite"),
        (lambda: moments_of(np.r_[np.zeros(CHUNK + 1), -np.inf]), f"row {CHUNK + 2}: -inf"),
        (lambda: moments_of([[1, 2], [3, np.inf]], axis=1), "position 2, 2"),
        (lambda: moments_of([1, 2, "oops"]), "row 3: 'oops'"),
        (lambda: moments_of([1, 2], [1, 2, 3]), "same length"),
        (lambda: moments_of([[1, 2], [3]]), "differ in length"),
        (lambda: moments_of([1j, 2]), "not real"),
        (lambda: moments_of([1e200, -1e200]), "too large"),
        (lambda: moments_of([1e-200, 2e-200]), "too close"),
        (lambda: open_table({"x": [1, 0]}).moments(parse_expression("log(x)")), "row 2: log.x.* x = 0"),
        (lambda: open_table({"x": [1, np.inf]}).moments(parse_expression("exp(-x)")), "row 2: inf"),
        (lambda: open_table({"weight": [1]}).numbers("wieght"), "Did you mean weight"),
        (lambda: open_table([1, 2, 3]), "not list"),
        (lambda: factor_of(["Male", "male", "female"]), "one label written in two ways"),
        (lambda: factor_of(["VC", "VC", "VC", "vc", "OJ"]), "'vc' and 'VC'"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(Error, match=message):
        call()


def test_levels_come_in_natural_order_and_are_found_loosely():
    assert factor_of(["week 10", " week 2", "None", "NA"]).levels == ("None", "week 2", "week 10")
    assert factor_of([10.0, 2, 0.5, np.nan]).levels == ("0.5", "2", "10")
    assert factor_of(["AA", "Aa", "aa", "AA"]).levels == ("AA", "Aa", "aa")
    assert factor_of(["caf\u00e9", "cafe\u0301"]).levels == ("café",)
    assert [find_label(wanted, ["0,5", "2", "Low"], "dose") for wanted in (0.5, 2.0, "low ")] == [0, 1, 2]


def test_an_exact_name_wins_over_a_loose_one():
    table = open_table({"n": [1], "N": [2], "Total  Bill ": [3]})
    assert [table.numbers(name)[0] for name in ("n", "N", "total bill")] == [1, 2, 3]


def test_values_in_memory_load_no_engine():
    code = (
        "import sys; from exactbayes.data import open_table; open_table({'x': [1, 2]}).moments('x');"
        "assert not {'duckdb', 'narwhals', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
