"""A wide file gives the analysis of the same data in long form."""

import json

import numpy as np
import pytest

import exactbayes as eb
from exactbayes.data import write_tables

SCORES = np.random.default_rng(0).normal(size=(8, 2, 2)) + np.array([0, 0.8])
PERSON, HAND, PACE = np.indices(SCORES.shape).reshape(3, -1)
COLUMNS = ["rt_right_slow", "rt_right_fast", "rt_left_slow", "rt_left_fast"]
WIDE = {"id": np.arange(8), "arm": [*"uv"] * 4} | dict(zip(COLUMNS, SCORES.reshape(8, 4).T, strict=True))
LONG = {
    "rt": SCORES.ravel(),
    "id": PERSON,
    "arm": PERSON % 2,
    "hand": HAND,
    "pace": PACE,
    "cell": 2 * HAND + PACE,
}


@pytest.mark.parametrize("random", [None, "id"])
def test_one_repeated_factor_and_one_between(random):
    study = eb.anova("rt ~ cell*arm", WIDE, wide=COLUMNS, within="cell", random=random)
    assert study.log_evidences == pytest.approx(eb.anova("rt ~ cell*arm", LONG, random="id").log_evidences)
    assert list(study.means("cell").table()["cell"]) == COLUMNS


def test_two_repeated_factors_are_read_from_the_names(cli, tmp_path):
    write_tables({"results": WIDE}, path := tmp_path / "wide.csv")
    found = cli(
        "anova",
        "rt ~ hand*pace",
        path,
        "--wide",
        ",".join(COLUMNS),
        "--within",
        "hand,pace",
        "--random",
        "id",
        "--json",
    )
    expected = eb.anova("rt ~ hand*pace", LONG, random="id").to_dict()
    assert json.loads(found.out)["log_bf"] == pytest.approx(expected["log_bf"])


@pytest.mark.parametrize(
    "formula, options, words",
    [
        ("rt ~ cell", {"wide": COLUMNS}, "within="),
        ("rt ~ arm", {"wide": COLUMNS, "within": "cell"}, "lacks the repeated factor cell"),
        ("rt ~ arm", {"wide": COLUMNS, "within": "arm"}, "new name"),
        ("rt ~ cell*arn", {"wide": COLUMNS, "within": "cell"}, "no column 'arn'"),
        ("rt ~ a*b*c*d", {"wide": COLUMNS, "within": [*"abcd"]}, "must end in its own levels"),
        ("rt ~ cell", {"wide": ["arm", *COLUMNS], "within": "cell"}, "column 'arm'"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises(eb.Error, match=words):
        eb.anova(formula, WIDE, **options)
