"""Several columns in one call: outcomes, every pair, and partial correlations."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import exactbayes as eb

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(4, 40)).cumsum(axis=0)
DATA = dict(zip("pqrs", VALUES, strict=True)) | {"arm": [*"uv"] * 20, "site": np.repeat([10, 2], 20)}
GAPPY = DATA | {"q": np.where(np.arange(40) < 3, np.nan, DATA["q"])}


def test_a_partial_correlation_is_that_of_the_residuals_on_fewer_rows():
    design = np.column_stack([np.ones(40), *VALUES[2:]])
    residuals = VALUES[:2].T - design @ np.linalg.lstsq(design, VALUES[:2].T)[0]
    r = np.corrcoef(residuals.T)[0, 1]
    expected = eb.correlation(r=r, n=38).log_bf10
    for test in (
        eb.correlation("p", "q", given=["r", "s"], data=DATA),
        eb.correlation(*VALUES[:2], given=list(VALUES[2:])),
        eb.correlation(*VALUES[:2], given=VALUES[2:].T),
        eb.correlation(r=r, n=40, given=2),
    ):
        assert (test.statistics["r"], test.log_bf10) == pytest.approx((r, expected), rel=1e-11)
    sequence = eb.correlation(*VALUES[:2], given=VALUES[2]).sequential()
    assert sequence.n[0] == 4
    assert sequence.log_bf10[6] == pytest.approx(
        eb.correlation(*VALUES[:2, :10], given=VALUES[2, :10]).log_bf10
    )


@pytest.mark.parametrize("options", [{}, {"method": "kendall"}, {"given": "s"}, {"by": "site"}])
def test_every_pair_is_tested_on_the_rows_that_it_has(options):
    test = eb.correlation(columns=[*"rpq"], data=GAPPY, **options)
    single = [eb.correlation(x, y, data=GAPPY, **options).log_bf10 for x, y in ("rp", "rq", "pq")]
    assert test.log_bf10 == pytest.approx(np.ravel(single))
    assert list(test.table()["y"][:: 2 if "by" in options else 1]) == [*"pqq"]


def test_the_matrix():
    test = eb.correlation(columns=[*"pqrs"], data=DATA)
    assert test.matrix() == pytest.approx(np.corrcoef(VALUES))
    assert test.matrix("bf10")[3, 1] == pytest.approx(eb.correlation("q", "s", data=DATA).bf10)
    drawn = test.plot(Figure().add_subplot()).collections[0].get_array()
    assert drawn[2, 1] == pytest.approx(np.corrcoef(VALUES)[3, 1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"group": "arm"},
        {"group": "arm", "by": "site", "equal_var": False},
        {"y": "s", "paired": True},
        {"y": "s"},
    ],
)
def test_several_outcomes_are_their_single_tests(options):
    test = eb.ttest(["q", "p"], data=GAPPY, **options)
    assert test.log_bf10 == pytest.approx(
        np.ravel([eb.ttest(x, data=GAPPY, **options).log_bf10 for x in "qp"])
    )
    assert test.keys["outcome"][0][0] == "q"


def test_several_outcomes_of_ranks_and_of_pairs():
    test = eb.rank_test(["p", "q"], ["r", "s"], paired=True, data=GAPPY)
    assert list(test.keys["outcome"]) == ["p - r", "q - s"]
    assert test.log_bf10[1] == pytest.approx(eb.rank_test(GAPPY["q"] - DATA["s"]).log_bf10)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: eb.correlation("p", "q", given="p", data=DATA), "p is named twice"),
        (lambda: eb.correlation(*VALUES[:2], given=[VALUES[2], 2 * VALUES[2]]), "linear function"),
        (lambda: eb.correlation(*VALUES[:2], given=1 - VALUES[0]), "linear function"),
        (lambda: eb.correlation(*VALUES[:2, :4], given=list(VALUES[2:, :4])), "at least 5"),
        (lambda: eb.correlation("p", "q", given="r", method="kendall", data=DATA), "Pearson's"),
        (lambda: eb.correlation(columns=["p"], data=DATA), "from 2 to"),
        (lambda: eb.correlation(columns=["p", "P"], data=DATA), "once"),
        (lambda: eb.correlation(columns=["p", "q"], by="site", data=DATA).matrix(), "to_frame"),
        (lambda: eb.ttest(["p", "c"], data=DATA | {"c": np.ones(40)}), "outcome = c: .* constant"),
        (lambda: eb.ttest(["p", "q"], ["r"], data=DATA), "one for each"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(eb.Error, match=words):
        call()
