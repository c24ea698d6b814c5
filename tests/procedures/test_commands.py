import json
from pathlib import Path

import pytest

import exactbayes as eb

SCORES = str(Path(__file__).parents[2] / "examples" / "scores.csv")
COMMANDS = {
    "ttest FILE --value score --group arm --levels tutored,control --alternative greater": lambda: eb.ttest(
        "score", group="arm", levels=["tutored", "control"], alternative="delta > 0", data=SCORES
    ),
    "ttest FILE --x score --y before --paired --mu 2": lambda: eb.ttest(
        "score", "before", paired=True, mu=2, data=SCORES
    ),
    "ttest --t -2.5,1 --n1 30 --scale sqrt(2)": lambda: eb.ttest(t=[-2.5, 1], n1=30, scale=2**0.5),
    "ttest --mean1 3 --sd1 1 --n1 9 --mean2 1 --sd2 4 --n2 12 --unequal-var": lambda: eb.ttest(
        mean1=3, sd1=1, n1=9, mean2=1, sd2=4, n2=12, equal_var=False
    ),
    "meta-ttest --t 1,2 --n1 20,30 --n2 0,25": lambda: eb.meta_ttest([1, 2], [20, 30], [0, 25]),
    "estimate-test --estimate 5 --se 10 --df 8 --prior Unif(0,20)": lambda: eb.estimate_test(
        5, 10, 8, prior="Unif(0,20)"
    ),
    "proportion FILE --value passed --by school": lambda: eb.proportion("passed", by="school", data=SCORES),
    "proportion --successes 0 --trials 30 --null p=0.2": lambda: eb.proportion(0, 30, null="p = 0.2"),
    "correlation FILE --x hours --y score --kappa 1/3": lambda: eb.correlation(
        "hours", "score", kappa=1 / 3, data=SCORES
    ),
    "correlation FILE --x hours --y score --method kendall": lambda: eb.correlation(
        "hours", "score", method="kendall", data=SCORES
    ),
    "correlation FILE --columns hours,score --given before": lambda: eb.correlation(
        columns=["hours", "score"], given=["before"], data=SCORES
    ),
    "correlation --r 0.3 --n 50 --given 2": lambda: eb.correlation(r=0.3, n=48),
    "ttest FILE --value score,hours --group arm": lambda: eb.ttest(
        ["score", "hours"], group="arm", data=SCORES
    ),
    "rank-test --x 1,4,6,7 --y 0,2,4 --alternative greater": lambda: eb.rank_test(
        [1, 4, 6, 7], [0, 2, 4], alternative="delta > 0"
    ),
    "rank-test FILE --x score --y before --paired --mu 2": lambda: eb.rank_test(
        "score", "before", paired=True, mu=2, data=SCORES
    ),
    "correlation --r 0.3 --n 50": lambda: eb.correlation(r=0.3, n=50),
    "contingency FILE --rows arm --columns passed": lambda: eb.contingency("arm", "passed", data=SCORES),
    "contingency --table 12,5;7,16 --sampling rows": lambda: eb.contingency(
        [[12, 5], [7, 16]], sampling="rows"
    ),
    "r2-test --r2 0.3 --n 50 --p 3": lambda: eb.r2_test(0.3, 50, 3),
    "abtest --successes 12,20 --trials 50 --null b<=a": lambda: eb.abtest([12, 20], 50).test("b <= a"),
}


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_is_its_function(cli, line):
    words = [SCORES if word == "FILE" else word for word in line.split()]
    assert json.loads(cli(*words, "--json").out)["log_bf10"] == pytest.approx(COMMANDS[line]().log_bf10)
    assert "BF10" in cli(*words).out


def test_arms_from_a_file(cli):
    printed = json.loads(
        cli("abtest", SCORES, "--value", "passed", "--group", "arm", "--control", "control", "--json").out
    )
    assert printed["prob_best"] == pytest.approx(
        eb.abtest("passed", group="arm", control="control", data=SCORES).prob_best
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["ttest", SCORES], "The columns are pupil"),
        (["ttest", SCORES, "--value", "scroe"], "Did you mean score"),
        (["ttest", "--value", "score"], "give its file"),
        (["meta-ttest", "--t", "1,2"], "--n1"),
        (["proportion", "--successes", "3"], "--trials"),
        (["contingency", "--table", "1,2;3"], "differ in length"),
    ],
)
def test_bad_input_exits_with_a_message(cli, words, message):
    finished = cli(*words)
    assert finished.status == 2
    assert message in finished.err
