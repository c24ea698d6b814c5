import json
import subprocess
import sys

import pytest
from scipy import stats

from exactbayes import Error
from exactbayes.cli.parsing import numbers

LAPLACE = ("fit", "theta ~ 4/Ga(2); x ~ Laplace(theta)", "--summary", "n=30", "--summary", "sum(|x|)=240")
NULL = ("--null", "3 <= theta <= 5")
WAITING = "theta ~ invariant; x ~ theta*Exp(1)"


@pytest.fixture
def waits(tmp_path):
    path = tmp_path / "waits.csv"
    path.write_text("stop,wait,gave_up\na,12,0\na,25,1\nb,NA,0\nb,9,0\nb,31,0\n")
    return path


def test_json_has_the_attributes_at_its_top(cli):
    result = json.loads(cli(*LAPLACE, *NULL, "--loss", "19,1", "--json").out)
    assert (result["bf10"], result["p0"]) == pytest.approx((55.1068, 0.004341378), rel=1e-6)
    assert (result["reject"], result["method"]) == (True, "closed form")


def test_a_bayes_factor_too_large_for_a_float_is_null_beside_its_log(cli):
    huge = (*LAPLACE[:2], "--summary", "n=1e6", "--summary", "mean(|x|)=8", *NULL)
    result = json.loads(cli(*huge, "--json").out)
    assert result["bf10"] is None
    assert result["log_bf10"] == pytest.approx(130001.620678, abs=1e-5)
    assert "e56458" in cli(*huge).out


def test_a_column_with_missing_values_is_fitted_and_counted(cli, waits):
    arguments = ("fit", WAITING, "--data", waits, "--column", "x=wait", "--prob", "theta < 20")
    assert json.loads(cli(*arguments, "--json").out)["P(theta < 20)"] == pytest.approx(
        stats.invgamma(4, scale=77).cdf(20)
    )
    assert "1 missing dropped" in cli(*arguments).out


def test_censoring_comes_from_a_column(cli, waits):
    finished = cli(
        "fit", WAITING, "--data", waits, "--column", "x=wait", "--right-censored", "x=gave_up", "--json"
    )
    assert json.loads(finished.out)["parameters"]["theta"]["mean"] == pytest.approx(77 / 2, rel=1e-8)


def test_by_writes_a_row_for_each_level(cli, waits, tmp_path):
    output = tmp_path / "out.csv"
    cli("fit", WAITING, "--data", waits, "--column", "x=wait", "--by", "stop", "--output", output)
    rows = [line.split(",") for line in output.read_text("utf-8-sig").splitlines()]
    assert [(row[0], float(row[2])) for row in rows[1:]] == [
        ("a", pytest.approx(37)),
        ("b", pytest.approx(40)),
    ]


def test_summaries_go_to_the_variable_that_they_name(cli):
    model = "a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Bernoulli(a); y ~ Bernoulli(b)"
    summaries = [
        word for each in ("n(x)=8", "n(y)=18", "sum(x)=1", "sum(y)=9") for word in ("--summary", each)
    ]
    laws = json.loads(cli("fit", model, *summaries, "--json").out)["parameters"]
    assert (laws["a"]["mean"], laws["b"]["mean"]) == pytest.approx((0.2, 0.5))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("fit", "absent.bayes", "--values", "x=1"), "no file absent.bayes"),
        (("fit", WAITING), "Give the data"),
        (("fit", WAITING, "--values", "x=1,-2"), "-2"),
        (("fit", WAITING, "--values", "x=1,inf"), "inf"),
        (("fit", WAITING, "--data", "absent.csv"), "absent.csv"),
        ((*LAPLACE, "--summary", "n=31"), "twice"),
        ((*LAPLACE, "--null", "theta < 0"), "probability zero"),
        ((*LAPLACE, "--decide", "p0 < 0.05"), "--null"),
        ((*LAPLACE, "--plot", "no/such/folder.png"), "no folder"),
        ((*LAPLACE, "--plot", "plot.doc"), "png"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(cli, arguments, cause):
    finished = cli(*arguments)
    assert (finished.status, finished.out) == (2, "")
    assert cause in finished.err


def test_no_output_replaces_an_input(cli, waits):
    before = waits.read_text()
    assert cli("fit", WAITING, "--data", waits, "--column", "x=wait", "--output", waits).status == 2
    assert waits.read_text() == before


def test_ranges_keep_both_ends_and_their_decimals():
    assert numbers("0:1:0.1").tolist() == [tenths / 10 for tenths in range(11)]
    assert numbers("1:3,10,1/2").tolist() == [1, 2, 3, 10, 0.5]
    for bad in ("1:0", "0:1:0", "0:1e12", "1:2:3:4", "one"):
        with pytest.raises(Error):
            numbers(bad)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy"}),
        (["fit", "--help"], {"numpy"}),
        ([*LAPLACE, *NULL], {"scipy.stats", "scipy.optimize", "matplotlib", "duckdb", "pandas"}),
        (["ttest", "--t", "2", "--n1", "20"], {"sympy", "scipy.stats", "matplotlib", "pandas"}),
    ],
)
def test_heavy_libraries_load_only_when_needed(arguments, unwanted):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import exactbayes.__main__"
    loaded = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
    )
    assert not unwanted & set(loaded.stdout.splitlines()[-1].split())


def test_further_answers_use_the_priors_of_the_test(cli):
    options = ["--null", "t < 4", "--alternative-prior", "Ga(9)", "--prob", "t < 4", "--json"]
    found = json.loads(cli("fit", "t ~ Ga(2); x ~ Poisson(t)", "--values", "x=3,0,12", *options).out)
    assert found["P(t < 4)"] == pytest.approx(found["p0"])


@pytest.mark.parametrize(
    "arguments",
    [
        ["fit", "t ~ Ga(2); x ~ Poisson(t)", "--values", "method=1"],
        ["fit", "t ~ Ga(2); x ~ Poisson(t)", "--predict", "x", "--at", "m=3"],
        ["compare", "x ~ Poisson(1)", "x ~ Poisson(2)", "--values", "prior=1"],
    ],
)
def test_data_named_as_an_option(cli, arguments):
    finished = cli(*arguments, "--values", "x=1")
    assert finished.status == 2
    assert "name of an option" in finished.err


@pytest.mark.parametrize(
    "data",
    [
        ["--values", "x=1,,2,NA", "--values", "e=2"],
        ["--summary", "n=2", "--summary", "mean=1.5", "--summary", "sum(e)=4"],
    ],
)
def test_data_are_spelt_as_in_python(cli, data):
    assert "Gamma(shape=5, rate=5)" in cli("fit", "t ~ Ga(2); x ~ Poisson(e*t)", *data).out


def test_counts_are_a_summary(cli):
    finished = cli("fit", "t ~ Beta(1, 1); x ~ Bernoulli(t)", "--summary", "counts=3,7")
    assert "Beta(a=8, b=4)" in finished.out
