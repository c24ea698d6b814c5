"""Arguments that could be misread: each gives what its user meant, or is refused."""

import subprocess
import sys

import mpmath as mp
import numpy as np
import pandas
import pytest
from procedures import oracles

import exactbayes as eb

NOISE = {"u": [0.1 + 0.2, 0.3, 0.7 + 0.1], "v": [0.3, 0.3, 0.8], "site": [1, 1, 1]}
CROSSED = pandas.Series(list("aabbb")), pandas.Series(list("uvuvv"))
REFUSED = {
    "mu=": lambda: eb.ttest([1, 2, 4], 5),
    r"Point\(0.707\)": lambda: eb.ttest(t=2, n1=9, prior=0.707),
    "no axis 3": lambda: eb.ttest([1, 2, 4], axis=3),
    "no axis 1.0": lambda: eb.ttest(np.eye(3), axis=1.0),
    "x - y is constant": lambda: eb.ttest(NOISE["u"], NOISE["v"], paired=True),
    "site = 1: u - v is constant": lambda: eb.ttest("u", "v", paired=True, by="site", data=NOISE),
    "as one table": lambda: eb.contingency([12, 5], [7, 16]),
    "All, holds its totals": lambda: eb.contingency(pandas.crosstab(*CROSSED, margins=True)),
    "none in the data": lambda: eb.abtest(data={"y": [], "g": []}, value="y", group="g", kind="mean"),
    "levels= is empty": lambda: eb.abtest(data=NOISE, value="u", group="site", kind="mean", levels=[]),
    "each of the 2 arms": lambda: eb.abtest([1, 2], 9, levels=5),
    "g = b: a row has more successes": lambda: eb.proportion(
        "k", "n", by="g", data={"k": [1, 5, 0], "n": [4, 4, 4], "g": list("abb")}
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    with pytest.raises(eb.Error, match=message):
        REFUSED[message]()


def test_a_crosstab_keeps_its_labels():
    assert eb.contingency(pandas.crosstab(*CROSSED)).fitted.levels == [("a", "b"), ("u", "v")]


@pytest.mark.parametrize(
    "outcomes", [[True, False, True], [1, 0, 1], ["yes", "no", "yes"], ["1E+00", "0E+00", "1.0e+00"]]
)
@pytest.mark.parametrize(("success", "count"), [(True, 2), (1, 2), (0, 1), ("No", 1)])
def test_a_success_in_other_words(outcomes, success, count):
    assert eb.proportion(outcomes, success=success).statistics["successes"] == count


def test_counts_are_added_up_without_the_missing():
    data = {"k": [1, 2, None, 7], "n": [10, 10, 10, 9], "g": list("aabb")}
    test = eb.proportion("k", "n", by="g", data=data)
    assert test.bf10 == pytest.approx(eb.proportion([3, 7], [20, 9]).bf10)
    assert list(test.data[0].dropped) == [0, 1]


def test_the_error_covers_the_rounding_of_a_nearly_perfect_correlation():
    x = np.arange(21.0)
    y = x + 1e-5 * np.random.default_rng(0).normal(size=21)
    with mp.workdps(50):
        u, v = (mp.matrix(each.tolist()) - mp.fsum(each.tolist()) / 21 for each in (x, y))
        expected = oracles.correlation_log_bf(mp.fdot(u, v) / mp.norm(u) / mp.norm(v), 21, 1)
    test = eb.correlation(x, y)
    assert abs(test.log_bf10 - expected) <= test.error < 0.02


def test_a_uniform_prior_on_part_of_the_range():
    expected = mp.betainc(4, 8, 0.2, 0.6) / 0.4 * 2**10
    assert eb.proportion(3, 10, prior="Unif(0.2, 0.6)").bf10 == pytest.approx(float(expected), rel=1e-12)


@pytest.mark.skipif(sys.platform == "win32", reason="There is no /dev/stdin to compare with.")
def test_the_file_behind_standard_input_is_not_overwritten(tmp_path):
    (path := tmp_path / "data.csv").write_text(text := "x\n1\n2\n4\n")
    with path.open() as file:
        command = [sys.executable, "-m", "exactbayes", "ttest", "-", "--value", "x", "--output", str(path)]
        finished = subprocess.run(command, stdin=file, capture_output=True, text=True, check=False)
    assert (finished.returncode, path.read_text()) == (2, text)
    assert "is an input" in finished.stderr
