import numpy as np
import pytest

import exactbayes as eb

DATA = {"y": [1, 2, 4, 3, 5, 9], "g": list("aaabbb"), "site": list("ppqppq"), "three": list("uvwuvw")}
CASES = {
    "constant": lambda: eb.ttest([1.0, 1.0, 1.0]),
    "x - y is constant": lambda: eb.ttest([1.1, 2.1, 3.1], [1.0, 2.0, 3.0], paired=True),
    "u - v is constant": lambda: eb.ttest(
        "u", "v", paired=True, data={"u": [1e5 + 0.1, 9.1, 70.1], "v": [1e5, 9, 70]}
    ),
    "both constant": lambda: eb.ttest([1, 1], [2, 2]),
    "y is constant": lambda: eb.correlation([1, 2, 3], [5, 5, 5]),
    "Too few rows: x has 1": lambda: eb.ttest([1, None]),
    "Too few rows: x has 0": lambda: eb.ttest([]),
    "n1 is 1": lambda: eb.ttest(t=2, n1=1),
    "one length": lambda: eb.ttest([1, 2, 4], [1, 3], paired=True),
    "row 2 .*n1 must be a whole number": lambda: eb.ttest(t=1, n1=[10, 2.5, 3.5]),
    "row 3 .*t is missing": lambda: eb.ttest(t=[1, 2, np.nan], n1=9),
    "row 2 .*constant": lambda: eb.ttest([[1, 2, 3], [4, 4, 4]], axis=1),
    "Where site = q: Too few rows": lambda: eb.ttest("y", group="g", by="site", data=DATA),
    "Where three = u: Too few rows: none has g = b": lambda: eb.ttest(
        "y", group="g", by="three", data=DATA | {"three": list("uuuvvv")}
    ),
    "finite": lambda: eb.ttest(t=np.inf, n1=9),
    "past the limit": lambda: eb.ttest(t=1e200, n1=9),
    "lengths differ": lambda: eb.ttest(t=[1, 2], n1=[9, 9, 9]),
    "axis=": lambda: eb.ttest([[1, 2], [3, 5]]),
    "data=": lambda: eb.ttest("y"),
    "mu= cannot be used with t=": lambda: eb.ttest(t=2, n1=9, mu=1),
    "scale= cannot": lambda: eb.ttest(t=2, n1=9, scale=1, prior="N(0, 1)"),
    "scale must be positive": lambda: eb.ttest(t=2, n1=9, scale=0),
    "sensitivity": lambda: eb.ttest(t=2, n1=9, scale=[1, 2]),
    "t is not enough": lambda: eb.ttest(t=2, n1=9, n2=9, equal_var=False),
    "u, v, w. Choose two": lambda: eb.ttest("y", group="three", data=DATA),
    r"levels=\['a', 'b'\]": lambda: eb.ttest("y", group="g", data=DATA, alternative="greater"),
    "has a direction": lambda: eb.ttest("y", group="g", data=DATA, prior="N(0.3, 1)"),
    "subject=": lambda: eb.ttest("y", group="g", data=DATA, paired=True),
    "room for one": lambda: eb.ttest("y", group="g", data=DATA, paired=True, subject="site"),
    "Did you mean delta|The names here are delta": lambda: eb.ttest(t=2, n1=9, alternative="d > 0"),
    "between -1 and 1, but r = 1.2": lambda: eb.correlation(r=1.2, n=9),
    "on a line": lambda: eb.correlation([1, 2, 3, 4], [0.1, 0.2, 0.3, 0.4]),
    "outside the support": lambda: eb.correlation(r=0.2, n=9, prior="N(0, 1)"),
    "successes is a count and cannot be negative": lambda: eb.proportion(-1, 9),
    r"more successes \(10\) than trials \(9\)": lambda: eb.proportion(10, 9),
    "success=": lambda: eb.proportion(["a", "b"]),
    "row 2, 1 .*negative": lambda: eb.contingency([[1, 2], [-3, 4]]),
    "2 × 2 at least": lambda: eb.contingency([[1, 2, 3]]),
    "every count is zero": lambda: eb.contingency([[0, 0], [0, 0]]),
    "Did you mean rows": lambda: eb.contingency([[1, 2], [3, 4]], sampling="row"),
    "above 0.5": lambda: eb.contingency([[1, 2], [3, 4]], concentration=0.5),
    "row_levels": lambda: eb.contingency("g", "site", data=DATA, alternative="greater"),
    "no default prior": lambda: eb.estimate_test(1, 2),
    "se must be positive": lambda: eb.estimate_test(1, 0, prior="N(0, 1)"),
    "perfect fit": lambda: eb.r2_test(1, 9, 2),
    "8 predictors need at least 10": lambda: eb.r2_test(0.5, 9, 8),
    "from 2 to 26 arms": lambda: eb.abtest([3], [9]),
    "control=": lambda: eb.abtest(data=DATA, value="y", group="site", kind="count"),
    "kind=": lambda: eb.abtest(data=DATA, value="y", group="g"),
    "0 purchases": lambda: eb.abtest([0, 5], 90, revenue=[0, 50], shape=1),
}


@pytest.mark.parametrize("message", CASES)
def test_refused_by_name(message):
    with pytest.raises(eb.Error, match=message):
        CASES[message]()


def test_a_symmetric_test_needs_no_order_of_levels():
    test = eb.ttest("y", group="g", data=DATA, null="|delta| < 0.1", prior="Unif(-2, 2)")
    assert test.bf10 == pytest.approx(
        eb.ttest([3, 5, 9], [1, 2, 4], null="|delta| < 0.1", prior="Unif(-2, 2)").bf10
    )
