import json

import pytest
from scipy import stats

import exactbayes as eb

LAPLACE = "theta ~ 4/Ga(2); x ~ Laplace(theta)"
COIN = ("p ~ Beta(1, 1); x ~ Bernoulli(p)", "--null", "p <= 0.2", "--reject", "p0 < 0.025")
MEAN = ("mu ~ flat; x ~ N(mu, 1)", "--null", "mu <= 0", "--reject", "p0 < 0.025")


def answer(cli, *arguments):
    finished = cli(*arguments, "--json")
    assert finished.status == 0, finished.err
    return json.loads(finished.out)


def test_power_curves_of_two_rules_from_a_file(cli, tmp_path):
    (model := tmp_path / "laplace.bayes").write_text(LAPLACE)
    options = [
        "--null",
        "3 <= theta <= 5",
        "--n",
        30,
        "--at",
        "theta=0.5:10:0.25",
        "--plot",
        tmp_path / "power.png",
    ]
    found = answer(cli, "power", model, "--reject", "p0 < 0.05", "--reject", "bf10 > 10", *options)
    assert [curve[10] for curve in found["reject"]] == pytest.approx([0.05928825701519, 0.02785240681913])
    assert (tmp_path / "power.png").read_bytes().startswith(b"\x89PNG")


def test_a_standard_test_with_unequal_arms_and_a_design_prior(cli):
    options = [
        "--groups",
        2,
        "--reject",
        "bf10 > 10",
        "--n",
        "x=30",
        "--n",
        "y=60",
        "--at",
        "delta=N(0.5, 0.01)",
    ]
    design = eb.Design(eb.TTestModel(groups=2), reject="bf10 > 10")
    expected = design.power({"x": 30, "y": 60}, {"delta": "N(0.5, 0.01)"}).reject
    assert answer(cli, "power", "ttest", *options)["reject"] == pytest.approx(expected)


def test_a_rule_for_each_look(cli):
    found = answer(
        cli, "boundaries", *MEAN[:-1], "none; p0 < 0.025", "--accept", "p0 > 0.5; none", "--looks", "25,100"
    )
    assert [row["reject"] for row in found["rows"]] == [[], [[pytest.approx(19.59964), None]]]


@pytest.mark.parametrize(
    ("arguments", "key", "expected"),
    [
        (("size", *MEAN, "--n", 10), "value", 0.025),
        (("calibrate", *MEAN, "--n", 10, "--size", 0.01), "threshold", 0.01),
        (("sample-size", *COIN, "--at", "p=0.4"), "stable_n", 38),
        (("smallest-effect", *MEAN, "--n", 100, "--power", 0.5), "value", 0.1959964),
        (("p-value", *COIN, "--values", "x=1,1,0,1"), "p_value", stats.binom.sf(2, 4, 0.2)),
        (
            ("p-value", "ttest", "--reject", "bf10 > 3", "--summary", "t=2", "--summary", "n1=12"),
            "p_value",
            2 * stats.t.sf(2, 11),
        ),
        (
            ("predictive-power", *COIN, "--n", 40, "--summary", "n=20", "--summary", "sum(x)=7"),
            "reject",
            0.7131571,
        ),
        (("misleading-evidence", "proportion", "--reject", "bf10 > 3", "--n", 6), "false_reject", 2 / 64),
        (("bayes-factor", "proportion", "--n", 1, "--at", "p=0.3", "--log"), "mean", 0),
    ],
)
def test_each_command(cli, arguments, key, expected):
    assert answer(cli, *arguments)[key] == pytest.approx(expected, rel=1e-6)
    assert "Method" in cli(*arguments).out


def test_data_from_a_file(cli, tmp_path):
    (file := tmp_path / "so far.csv").write_text("response\n1\n1\n0\n1\n")
    found = answer(cli, "p-value", *COIN, "--data", file, "--column", "x=response")
    assert found["p_value"] == pytest.approx(stats.binom.sf(2, 4, 0.2))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("power", *COIN, "--at", "p=0.3"), "--n"),
        (("power", *COIN, "--n", 10, "--at", "p=2"), "outside the support"),
        (("power", *COIN, "--looks", "20,10", "--at", "p=0.3"), "must increase"),
        (("power", *COIN, "--n", 10, "--at", "p=0.3", "--groups", 2), "standard test"),
        (("size", *COIN, "--reject", "p0 < 0.1", "--n", 10), "--reject once"),
    ],
)
def test_refusals(cli, arguments, cause):
    finished = cli(*arguments)
    assert (finished.status, finished.out) == (2, "")
    assert cause in finished.err
