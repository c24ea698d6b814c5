import json
import pickle

import pytest
from linear.literal import factorial

import exactbayes as eb
from exactbayes.data import write_tables

DATA = factorial((2, 3), 5)
DATA["b"] = [["<i>", "$\\bad{$", "_c"][level] for level in DATA["b"]]


@pytest.mark.parametrize(
    "make",
    [
        lambda: eb.regression("y ~ a + x", DATA),
        lambda: eb.regression("y ~ a + x", DATA).coefficients(),
        lambda: eb.regression("y ~ a + x", DATA).predict(a=1, x=[0, 1]),
        lambda: eb.anova("y ~ a + b", DATA),
        lambda: eb.anova("y ~ a*b", DATA).inclusion(matched=True),
        lambda: eb.anova("y ~ a + b", DATA).means(),
        lambda: eb.anova("y ~ b", DATA).pairwise(),
        lambda: eb.anova("y ~ b", DATA).order("'<i>' < _c"),
    ],
)
def test_every_result_prints_pickles_and_reports(make):
    result = make()
    copy = pickle.loads(pickle.dumps(result))
    assert repr(copy) == repr(result)
    assert json.loads(json.dumps(copy.to_dict(), allow_nan=False))["error"] < 1e-3
    page = result.report()
    assert "<img" in page or "<svg" in page
    assert "<i>" not in page


def test_explanations_hold_the_numbers():
    for result in (eb.regression("y ~ a + x", DATA), eb.anova("y ~ a*b", DATA)):
        assert f"{result.log_bf(result.best):.6g}" in result.explain()


@pytest.fixture
def file(tmp_path):
    write_tables({"results": DATA}, path := tmp_path / "data.csv")
    return path


def test_the_regression_command(cli, file, tmp_path):
    expected = eb.regression("y ~ a + x", DATA, scale=0.5, prior="beta-binomial")
    options = ("--scale", "1/2", "--prior", "beta-binomial")
    printed = json.loads(cli("regression", "y ~ a + x", file, *options, "--json").out)
    assert printed["probabilities"] == pytest.approx(dict(expected.probabilities))
    assert (
        cli(
            "regression", file, "y ~ a + x", *options, "--predict", file, "--output", tmp_path / "p.csv"
        ).status
        == 0
    )
    assert eb.open_table(tmp_path / "p.csv").numbers("mean") == pytest.approx(expected.predict(DATA).mean)


def test_the_anova_command(cli, file):
    expected = eb.anova("y ~ a", DATA, random="b", covariates="x", keep="x", random_slopes=False)
    options = ("--random", "b", "--covariates", "x", "--keep", "x", "--no-random-slopes", "--json")
    printed = json.loads(
        cli("anova", "y ~ a", "--data", file, *options, "--pairwise", "a", "--vary", "scale=0.5").out
    )
    assert printed["bf10"] == pytest.approx(expected.pairwise().bf10)
    assert printed["comparison"]["bf"]["a + x + b"] == pytest.approx(expected.bf("a"))
    assert printed["sensitivity"]["bf10"] == pytest.approx([expected.bf("a")])


@pytest.mark.parametrize(
    ("arguments", "message"), [(("y ~ c",), "no column 'c'"), (("y ~ a", "--model", "a"), "follow-up")]
)
def test_bad_input_exits_with_two(cli, file, arguments, message):
    finished = cli("anova", *arguments, "--data", file)
    assert (finished.status, finished.out) == (2, "")
    assert message in finished.err
