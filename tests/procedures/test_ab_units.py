"""Rows that hold several trials are the independent units of an A/B test."""

import json

import numpy as np
import pytest
from scipy import stats

import exactbayes as eb

COLUMNS = {"successes": "clicks", "trials": "sessions"}
KINDS = {
    "rate": COLUMNS,
    "count": {"counts": "events", "exposure": "sessions"},
    "count in each row": {"value": "events", "kind": "count"},
    "revenue": COLUMNS | {"revenue": "spent", "shape": 1},
}


def users(tests, each, seed=1):
    """Tests in which the arms are the same, and users differ."""
    rng, size = np.random.default_rng(seed), 2 * each * tests
    sessions, keenness = 1 + rng.poisson(5, size), rng.beta(0.5, 2, size)
    clicks = rng.binomial(sessions, keenness)
    return {
        "test": np.repeat(np.arange(tests), 2 * each),
        "arm": np.tile(["a", "b"], size // 2),
        "sessions": sessions,
        "clicks": clicks,
        "events": rng.poisson(4 * keenness * sessions),
        "spent": rng.gamma(clicks, 20),
    }


def false_alarms(chance_to_be_best):
    return np.mean(np.asarray(chance_to_be_best) > 0.95)


@pytest.mark.parametrize(("kind", "tests"), [("rate", 1500), ("count", 1500), ("count in each row", 1500)])
def test_the_same_arms_pass_a_threshold_at_its_own_rate(kind, tests):
    asked = {"data": users(tests, 200), "group": "arm", "by": "test", **KINDS[kind]}
    assert false_alarms(eb.abtest(**asked).prob_best) == pytest.approx(0.05, abs=0.01)
    assert false_alarms(eb.abtest(**asked, unit="trial").prob_best) > 0.12


def test_few_rows_raise_no_more_false_alarms():
    found = eb.abtest(data=users(1500, 6), group="arm", by="test", **COLUMNS)
    assert 0.01 < false_alarms(found.prob_best) < 0.06


@pytest.mark.parametrize(("kind", "total"), [("rate", "clicks"), ("count", "events"), ("revenue", "spent")])
def test_each_arms_spread_is_that_of_resampled_users(kind, total):
    rows = users(1, 1500)
    rows["sessions"][1::2] *= 2
    found = eb.abtest(data=rows, group="arm", control="b", **KINDS[kind])
    picks = np.random.default_rng(2).integers(1500, size=(3000, 1500))
    for letter, first in (("a", 1), ("b", 0)):
        ratios = rows[total][first::2][picks].sum(axis=1) / rows["sessions"][first::2][picks].sum(axis=1)
        assert found[letter].std() == pytest.approx(ratios.std(), rel=0.04)
        assert found[letter].mean() == pytest.approx(ratios.mean(), rel=0.01)


def test_a_prior_with_no_closed_form_takes_the_effective_counts():
    asked = {"data": users(1, 100), "group": "arm", **COLUMNS}
    flat = eb.abtest(**asked, prior="density(1 + p/1e9, 0, 1)")["a"]
    assert flat.std() == pytest.approx(eb.abtest(**asked)["a"].std(), rel=1e-6)


@pytest.mark.parametrize(
    ("rows", "unit"),
    [
        ({"arm": ["a", "b"], "clicks": [3, 5], "sessions": [8, 8]}, None),
        ({"arm": ["a", "b"] * 8, "clicks": [1, 1] * 3 + [0, 1] * 2 + [0, 0] * 3, "sessions": [1] * 16}, None),
        ({"arm": ["a", "b"] * 2, "clicks": [3, 0, 0, 5], "sessions": [4, 3, 4, 5]}, "trial"),
    ],
)
def test_totals_single_trials_and_subtotals_are_binomial(rows, unit):
    found = eb.abtest(data=rows, group="arm", unit=unit, **COLUMNS)
    assert [found["a"].std(), found["b"].std()] == pytest.approx(stats.beta.std([4, 6], [6, 4]), rel=1e-12)
    assert "design effect" not in repr(found)


def test_an_arm_with_no_event_takes_the_others_design_effect():
    rows = users(1, 100)
    rows["clicks"][::2] = 0
    first, second = eb.abtest(data=rows, group="arm", **COLUMNS).design_effect
    assert first == second > 1.5


def test_the_command(cli, tmp_path):
    rows = users(600, 100)
    lines = (",".join(map(str, row)) for row in zip(*rows.values(), strict=True))
    (file := tmp_path / "users.csv").write_text("\n".join([",".join(rows), *lines]))
    asked = ("abtest", file, "--successes", "clicks", "--trials", "sessions", "--group", "arm")
    by_row, by_trial = (
        json.loads(cli(*asked, "--by", "test", "--json", *unit).out) for unit in ((), ("--unit", "trial"))
    )
    assert false_alarms(by_row["prob_best"]) == pytest.approx(0.05, abs=0.015)
    assert false_alarms(by_trial["prob_best"]) > 0.12
    assert "design effects of" in cli(*asked).out
    assert cli(*asked, "--unit", "user").status == 2


def test_a_row_with_more_successes_than_trials_is_refused():
    rows = {"clicks": [5, 1, 1, 2], "sessions": [2, 9, 9, 9], "arm": list("AABB")}
    with pytest.raises(eb.Error, match="(?i)^a row has more successes than trials.*counts="):
        eb.abtest(successes="clicks", trials="sessions", group="arm", data=rows)
