"""One aggregation on every engine, against sums in exact arithmetic."""

import os
import shutil
import sys
from fractions import Fraction
from importlib.util import find_spec

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import exactbayes as eb
from exactbayes.data import open_table
from exactbayes.errors import Error
from exactbayes.notation import parse_expression

VALUE, GROUP = '^x."; DROP `t`.*$', "a.b <script>"


@pytest.fixture(scope="module")
def dask():
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=1, processes=True, **options) as cluster, Client(cluster):
        yield lambda table: dd.from_pandas(table.to_pandas(), npartitions=3)


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    if not (find_spec("pyspark") and shutil.which("java")) and not os.environ.get(
        "EXACTBAYES_TEST_EVERYTHING"
    ):
        pytest.skip("Spark needs pyspark and Java")
    from pyspark import sql

    settings = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("spark")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with sql.SparkSession.builder.config(map=settings).getOrCreate() as session:
            yield session.createDataFrame


IN_PROCESS = {
    "pandas": lambda table: table.to_pandas(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    # Some versions of pandas warn when they try inf as an integer.
    "pandas nullable": np.errstate(invalid="ignore")(lambda table: table.to_pandas().convert_dtypes()),
    "polars": pl.from_arrow,
    "polars lazy": lambda table: pl.from_arrow(table).lazy(),
    "pyarrow": lambda table: table,
    "duckdb": duckdb.from_arrow,
}


@pytest.fixture(params=[*IN_PROCESS, "dask", "spark"])
def table_of(request):
    convert = IN_PROCESS.get(request.param) or request.getfixturevalue(request.param)
    return lambda columns: open_table(convert(pa.table(columns)))


def test_groups_far_apart_keep_their_digits(table_of):
    rng = np.random.default_rng(0)
    near, far = rng.normal(size=40), 1e9 + rng.normal(size=40)
    labels = ["near", "near "] * 20 + ["far"] * 40 + ["same"] * 3 + ["far", None, "NA", "void"]
    values = [*near, *far, 0.1, 0.1, 0.1, None, 5.0, 5.0, None]
    moments = table_of({VALUE: values, GROUP: labels}).moments(VALUE, by=GROUP)
    assert moments.keys[GROUP].tolist() == ["far", "near", "same"]
    assert (moments.n.tolist(), moments.incomplete.tolist(), moments.dropped) == ([40, 40, 3], [1, 0, 0], 4)
    for group, sample in enumerate([far, near, [0.1] * 3]):
        mean = sum(map(Fraction, sample)) / len(sample)
        squares = sum((Fraction(value) - mean) ** 2 for value in sample)
        assert_allclose(moments.squares[group], float(squares), rtol=1e-12)
        assert_allclose(moments.offset[group], float(mean - Fraction(moments.origin[group, 0])), atol=1e-13)


def test_expressions_agree_with_numpy(table_of):
    x, y = np.array([1, 2, 4, 9.0]), np.array([0.2, 0.5, 0.7, 0.1])
    texts = ["|3 - x|", "log(x) + sqrt(x)/y", "max(x, 3) - min(y, 1/3)", "logit(y)^2 * logistic(-x)", "2^x"]
    texts += ["x^(1/3) - log(2) * max(1, 2) + logit(0.2)"]
    expected = [abs(3 - x), np.log(x) + x**0.5 / y, np.maximum(x, 3) - np.minimum(y, 1 / 3)]
    expected += [np.log(y / (1 - y)) ** 2 / (1 + np.exp(x)), 2**x, np.cbrt(x) - np.log(16)]
    table = table_of({"x": [1, 2, 4, 9, None, 0], "y": [*y, 0.5, None]})
    moments = table.moments([parse_expression(text) for text in texts], whole=True)
    assert (moments.n, moments.dropped) == (4, 2)
    assert_allclose(moments.scatter, 3 * np.cov(expected), rtol=1e-12)
    assert_allclose(moments.total, np.sum(expected, axis=1), rtol=1e-13)
    assert_allclose(moments.minimum, np.min(expected, axis=1), rtol=1e-13)
    assert moments.whole[:4].tolist() == [True, False, False, False]


def test_functions_that_an_engine_lacks_are_taken_on_its_rows(table_of):
    table = table_of({"x": [1, 2, 4, 9, None], "g": ["a", "b", "a", "b", "b"]})
    moments = table.moments([parse_expression("sin(x) + (x > 3)")], by="g")
    assert_allclose(moments.total[:, 0], np.sin([1, 2]) + np.sin([4, 9]) + 1, rtol=1e-13)
    assert moments.dropped == 1


def test_text_booleans_and_nan_become_numbers(table_of):
    columns = {"text": ["1,5", " 2", "n/a", None], "flag": [True, False, True, True], "x": [1, np.nan, 3, 4]}
    table = table_of(columns | {"g": [1, 1, None, 2]})
    rows = table.load(list(columns), "g")
    assert_array_equal(rows.numbers("text"), [1.5, 2, np.nan, np.nan])
    assert rows.labels("g").tolist() == ["1", "1", None, "2"]
    moments = table.moments(["flag", "x"], by="g", spread=False)
    assert (moments.total.tolist(), moments.dropped) == ([[1, 1], [1, 4]], 2)
    assert table.counts(["flag", "g"]).to_array().tolist() == [[1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("values", "text", "message"),
    [
        (["1", "2", "oops"], "x", "'oops' is not a number"),
        ([1, 2, np.inf], "x", "inf is not a finite"),
        (["1", "2", "-Inf"], "x", "-inf is not a finite"),
        ([1, 2, np.inf], "exp(-x)", "inf is not a finite"),
        ([1, 2, 0], "log(x)", "no finite value where x = 0"),
    ],
)
def test_faults_are_named_with_their_row(table_of, values, text, message):
    with pytest.raises(Error, match=f"(row 3|one row): .*{message}"):
        table_of({"x": values, "g": [1, 1, 2]}).moments(parse_expression(text), by="g")


@pytest.mark.parametrize("engine", IN_PROCESS)
def test_categories_and_empty_frames(engine):
    labels = pa.DictionaryArray.from_arrays([0, 2, None], ["a", "unused", "b"])
    columns = pa.table({"x": [1.0, 2.0, 3.0], "g": labels})
    moments = open_table(IN_PROCESS[engine](columns)).moments("x", by="g")
    assert (moments.groups["g"].levels, moments.dropped) == (("a", "b"), 1)
    empty = open_table(IN_PROCESS[engine](columns.slice(0, 0)))
    assert (empty.moments("x").n, empty.moments("x", by="g").n.size) == (0, 0)


def test_what_only_pandas_allows():
    frame = pd.DataFrame({0: [1, "2", 3.5], 1: ["a", 1, "a"], 2: [1, 2, 3], 3: list("aab")}, index=[7, 7, 7])
    assert open_table(frame).moments("0", by="1").total.ravel().tolist() == [2, 4.5]
    assert open_table(frame).moments("2", by="3").total.ravel().tolist() == [3, 3]
    assert open_table(frame).moments("2", by="1").total.ravel().tolist() == [2, 4]


@pytest.mark.parametrize("engine", IN_PROCESS)
def test_nulls_in_a_dictionary_column_are_missing(engine):
    columns = pa.table({"y": pa.array(["1", "2", None, "4"]).dictionary_encode()})
    table = open_table(IN_PROCESS[engine](columns))
    assert_array_equal(table.numbers("y"), [1, 2, np.nan, 4])
    assert table.labels("y").tolist() == ["1", "2", None, "4"]


def test_nulls_among_encoded_numbers_are_missing():
    column = pa.chunked_array([pa.array([1.0, 2, None, 4]).dictionary_encode()])
    for source in (pa.table({"y": column}), {"y": column}):
        assert_array_equal(open_table(source).numbers("y"), [1, 2, np.nan, 4])


def test_durations_are_refused(table_of):
    with pytest.raises(Error, match="Convert it to numbers|not a number"):
        table_of({"wait": pa.array([1, None, 3], pa.duration("s"))}).moments("wait")


DOSES = ["placebo", "low", "high"]
TRIAL = pd.DataFrame(
    {"dose": pd.Categorical(DOSES[::-1] * 4, [*DOSES, "unused"], ordered=True), "y": np.arange(12.0) ** 1.5}
)
DECLARING = {
    "pandas": lambda frame: frame,
    "unordered": lambda frame: frame.assign(dose=frame["dose"].cat.as_unordered()),
    "mapping": dict,
    "pyarrow": pa.table,
    "polars": lambda frame: pl.from_pandas(frame).cast({"dose": pl.Enum(DOSES)}),
    "polars lazy": lambda frame: pl.from_pandas(frame).lazy().cast({"dose": pl.Enum(DOSES)}),
    "duckdb": duckdb.from_df,
}


@pytest.mark.parametrize("engine", DECLARING)
def test_a_declared_order_of_levels_reaches_the_results(engine):
    data = DECLARING[engine](TRIAL)
    moments = open_table(data).moments("y", by="dose")
    assert open_table(data).factor("dose").levels == tuple(moments.keys["dose"]) == tuple(DOSES)
    assert_allclose(moments.mean[:, 0], [TRIAL["y"][TRIAL["dose"] == dose].mean() for dose in DOSES])
    assert list(eb.ttest("y", by="dose", data=data).table()["dose"]) == DOSES
    assert open_table(data).is_categorical("dose") and not open_table(data).is_categorical("y")


def test_pairs_keep_the_declared_order_of_by():
    data = TRIAL.assign(visit=np.arange(12) // 6, subject=np.arange(12) % 6, y=np.sin(np.arange(12)))
    test = eb.ttest("y", group="visit", paired=True, subject="subject", by="dose", data=data)
    assert list(test.table()["dose"]) == DOSES


def test_levels_that_pandas_sorted_are_in_natural_order():
    frame = pd.DataFrame({"visit": ["week 10", "week 2"]}, dtype="category")
    assert open_table(frame).factor("visit").levels == ("week 2", "week 10")


@pytest.mark.parametrize("series", [pa.array, pl.Series, lambda cells: pd.Series(cells, dtype="Int64")])
def test_long_identifiers_with_a_gap_stay_apart(series):
    factor = open_table({"id": series([2**60, 2**60 + 1, None])}).factor("id")
    assert factor.labels.tolist() == [str(2**60), str(2**60 + 1), None]


@pytest.mark.parametrize("cells", [["b", None, " a", "NA", "a", "b"], [None, None], []])
@pytest.mark.parametrize(
    "series",
    [
        lambda cells: pd.Series(cells, dtype="str"),
        lambda cells: pd.Series(cells, dtype="category"),
        lambda cells: pl.Series(cells, dtype=pl.String),
        lambda cells: pl.Series(cells, dtype=pl.Categorical),
    ],
)
def test_a_frame_finds_the_labels_that_a_list_has(series, cells):
    expected = [None if cell in (None, "NA") else cell.strip() for cell in cells]
    assert open_table({"g": series(cells)}).labels("g").tolist() == expected
