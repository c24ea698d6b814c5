"""Everything that a user does with a result works on each kind of standard test."""

import json
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure

import exactbayes as eb
from exactbayes.display.view import view_of

X, Y = [1.2, 0.4, 2.2, 1.9, -0.3, 1.1], [0.3, -0.2, 1.5, 0.1, 0.2, -1]
DATA = {"v": X + Y, "g": ["<b>$1"] * 6 + ["_c"] * 6, "hit": [1, 0, 1] * 4}
TESTS = {
    "t": lambda: eb.ttest("v", group="g", data=DATA),
    "equivalence": lambda: eb.ttest(X, null="|delta| < 0.2"),
    "unequal variances": lambda: eb.ttest(X, Y, equal_var=False),
    "meta": lambda: eb.meta_ttest([1, 2.5], 30, alternative="greater"),
    "estimate": lambda: eb.estimate_test(5, 10, prior="Unif(0, 20)"),
    "proportion": lambda: eb.proportion("hit", data=DATA, alternative="less"),
    "correlation": lambda: eb.correlation(X, Y, alternative="greater"),
    "r2": lambda: eb.r2_test(0.3, 50, 3),
    "2 x 2": lambda: eb.contingency("g", "hit", data=DATA),
    "2 x 2 with a side": lambda: eb.contingency([[12, 5], [7, 16]], alternative="less"),
    "2 x 3": lambda: eb.contingency([[10, 20, 15], [22, 9, 14]], sampling="rows"),
}


def _show_every_way(result):
    assert "nan" not in repr(result).replace("anecdotal", "")
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["method"] == result.method
    for kind in view_of(result).plots():
        assert result.plot(Figure().add_subplot(), kind).has_data()
    assert len(result.to_frame("pandas"))


@pytest.mark.parametrize("name", TESTS)
def test_one_test(name):
    test = TESTS[name]()
    _show_every_way(test)
    _show_every_way(test.posterior)
    assert f"{test.bf10:.6g}" in test.explain()
    assert test.decide("bf10 > 1").reject == (test.bf10 > 1)
    assert len(next(iter(test.posterior.sample(7, 1).values()))) == 7
    copy = pickle.loads(pickle.dumps(test))
    assert repr(copy) == repr(test)
    if test.fitted.context.replay:
        assert copy.sequential().bf10[-1] == pytest.approx(test.bf10)
        _show_every_way(test.sequential())


@pytest.mark.parametrize(
    "batch",
    [
        lambda: eb.ttest(t=[0.3, 2, 6], n1=30),
        lambda: eb.correlation(r=[0, 0.2, 0.9], n=30),
        lambda: eb.proportion([15, 17, 30], 30),
        lambda: eb.r2_test([0, 0.1, 0.9], 30, 2),
        lambda: eb.estimate_test([0, 1, 9], 1, 30, prior="Cauchy(0, 1)"),
        lambda: eb.meta_ttest([[0, 1], [1, 1], [5, 6]], 30),
        lambda: eb.contingency([[[5, 5], [5, 5]], [[5, 6], [5, 4]], [[20, 1], [1, 20]]]),
    ],
)
def test_a_batch(batch):
    test = batch()
    _show_every_way(test)
    assert list(test.discoveries(0.01).reject) == [False, False, True]
    summary = test.posterior.summary()[test.posterior.headline[0]]
    assert np.all((summary["low"] < summary["median"]) & (summary["median"] < summary["high"]))
    assert np.all(np.diff(summary["mean"])[-1:] > 0)


def test_an_ab_test():
    test = eb.abtest(data=DATA, value="hit", group="g", control="_c")
    _show_every_way(test)
    _show_every_way(eb.abtest([[1, 2], [3, 4]], 9))
    assert "independent" in test.explain()
    assert pickle.loads(pickle.dumps(test)).prob_best == pytest.approx([0.5, 0.5])
    assert test.sensitivity("P(b > a)", size=[1, 4]).values == pytest.approx([0.5, 0.5])


def test_the_printout_names_the_direction_prior_rows_and_evidence():
    printout = repr(eb.ttest("v", group="g", levels=["_c", "<b>$1"], data=DATA, alternative="less"))
    for words in (
        "mean of g _c minus the mean of g <b>$1",
        "Cauchy",
        "delta < 0",
        "n = 6",
        "evidence for H1",
        "95% interval",
    ):
        assert words in printout


def test_a_report_keeps_labels_as_text():
    page = TESTS["t"]().report()
    assert "&lt;b&gt;$1" in page
    assert "<b>$1" not in page


@pytest.mark.parametrize("model", [eb.TTestModel(), eb.ProportionModel(), eb.CorrelationModel()])
def test_the_usual_hypotheses_are_what_their_text_says(model):
    usual, read = model.hypotheses(), model.hypotheses(model.default_null)
    assert (usual.alternative, usual.null.event, usual.null.point) == (
        read.alternative,
        read.null.event,
        read.null.point,
    )
    assert (usual.log_prior_odds, usual.splits_prior) == (read.log_prior_odds, read.splits_prior)
