import numpy as np
import pandas
import pyreadstat
import pytest
from scipy import integrate, interpolate, stats

import exactbayes as eb
from exactbayes.inference import parse_event
from exactbayes.procedures.ab.ratings import MeanRating

SIZE = 200_000


@pytest.mark.parametrize(
    ("successes", "trials", "prior", "log_prob"),
    [
        ([12, 20], [50, 50], "Beta(1, 1)", -0.04586775240150983),
        ([9000, 1000], 10_000, "Beta(1, 1)", -7365.910165023042),
        ([1000, 0], 1000, "Beta(0.5, 0.5)", -1390.3212282031532),
        ([100_000_000, 99_980_000], 10**9, None, -2.6881025386044466),
        ([0, 0], [100, 10**6], "Beta(0.5, 0.5)", -5.055536436692469),
    ],
)
def test_two_rates_in_every_tail(successes, trials, prior, log_prob):
    test = eb.abtest(successes, trials, prior)
    assert test.log_prob("b > a") == pytest.approx(log_prob, rel=1e-8)
    assert test.log_prob_best[1] == pytest.approx(log_prob, rel=1e-8)


def _simulated(kind, rng):
    """The summaries of three arms, and posterior draws made from the model's own words."""
    shape = (SIZE, 3)
    k, n = np.array([12, 20, 18]), np.array([50, 55, 45])
    rates = rng.beta(k + 1, n - k + 1, shape)
    if kind == "rate":
        return {"successes": k, "trials": n}, rates
    if kind == "count":
        return {"counts": k, "exposure": n / 7}, rng.gamma(k + 0.5, 7 / n, shape)
    if kind == "mean":
        return {"means": k / 10, "sds": [2, 3, 1], "n": n}, k / 10 + rng.standard_t(n - 1, shape) * [
            2,
            3,
            1,
        ] / n**0.5
    if kind == "revenue":
        totals = {"successes": k, "trials": n, "revenue": [500, 610, 480], "shape": 1}
        return totals, rates * totals["revenue"] / rng.gamma(k, 1, shape)
    counts = np.array([[1, 3, 9], [0, 5, 6], [2, 0, 7]])
    return {"ratings": counts, "stars": [0, 1, 3]}, np.stack(
        [rng.dirichlet(c + 1, SIZE) @ [0, 1, 3] for c in counts], 1
    )


@pytest.mark.parametrize("kind", ["rate", "count", "mean", "revenue", "rating"])
def test_each_kind_against_simulation(kind):
    summaries, draws = _simulated(kind, np.random.default_rng(6))
    test, shortfall = eb.abtest(**summaries), draws.max(axis=1, keepdims=True) - draws
    assert test.prob_best.sum() == pytest.approx(1, abs=1e-8)
    assert test.prob_best == pytest.approx((shortfall == 0).mean(axis=0), abs=0.005)
    assert np.all(np.abs(test.expected_loss - shortfall.mean(axis=0)) < 5 * shortfall.std(axis=0) / SIZE**0.5)
    # Each loss is E[max] less that arm's mean.
    assert np.ptp(test.expected_loss + [test[arm].mean() for arm in "abc"]) < 1e-7
    assert test.prob("c < a and c < b") == pytest.approx((draws.argmin(axis=1) == 2).mean(), abs=0.005)
    assert test.prob("b < a or b < c") == pytest.approx(1 - test.prob_best[1])


def test_lift_and_a_test_of_one_arm_against_another():
    test = eb.abtest([12, 20], 50, levels=["old", "new"])
    chance, _ = integrate.quad(lambda a: stats.beta.pdf(a, 13, 39) * stats.beta.sf(1.2 * a, 21, 31), 0, 1)
    assert test.lift("new").sf(0.2) == pytest.approx(chance)
    assert test.lift(relative=False).mean() == pytest.approx(8 / 52)
    assert test.test("b <= a").bf10 == pytest.approx(test.prob_best[1] / test.prob_best[0])
    assert test.prob("a < 0.3 or b > 0.4") == pytest.approx(
        1 - stats.beta.sf(0.3, 13, 39) * stats.beta.cdf(0.4, 21, 31)
    )
    assert test.best == "new"


def test_priors_for_each_arm_and_batches():
    test = eb.abtest([3, 4], 10, ["Beta(20, 60)", "logistic(Logistic(0, 1))"])
    assert [test["a"].mean(), test["b"].mean()] == pytest.approx([23 / 90, 5 / 12])
    assert eb.abtest(counts=[3, 4], exposure=2, prior="Gamma(2, rate=3)")["b"].mean() == pytest.approx(6 / 5)
    batch = eb.abtest([[12, 20], [5, 1]], 50)
    assert batch.expected_loss[1] == pytest.approx(eb.abtest([5, 1], 50).expected_loss)
    assert list(batch.table()["arm"]) == list("abab")


@pytest.mark.parametrize("weights", [(1, 1, 1, 1, 1), (2, 1, 4, 9, 30), (40, 1, 1, 1, 25)])
def test_the_mean_rating_has_a_b_spline_for_its_density(weights):
    stars = np.arange(1.0, 6)
    spline = interpolate.BSpline.basis_element(np.repeat(stars, weights))
    law, x = MeanRating(stars, weights), np.array([1.01, 1.7, 2, 2.999999, 3.5, 4.2, 4.9])
    scale = (sum(weights) - 1) / 4
    assert law.logpdf(x) == pytest.approx(np.log(spline(x) * scale), abs=1e-9)
    assert law.logcdf(x) == pytest.approx([np.log(spline.integrate(1, end) * scale) for end in x], abs=1e-9)


@pytest.mark.parametrize(("down", "up"), [(0.5, 0.5), (3, 10**6), (10**9, 2 * 10**9)])
def test_two_ratings_are_a_beta(down, up):
    law, beta = MeanRating(np.array([0.0, 1.0]), (down, up)), eb.law(f"Beta({down}, {up})").affine(-1, 1)
    x = beta.ppf([1e-30, 0.01, 0.5, 0.9]).clip(1e-9)
    assert law.logcdf(x) == pytest.approx(beta.logcdf(x), abs=2e-8)


@pytest.mark.parametrize("kind", ["rate", "count", "mean", "rating", "revenue"])
def test_rows_give_the_summaries(kind):
    old, new = np.array([0, 1, 1, 0, 0, 1.0]), np.array([1, 1, 0, 1, 1.0])
    if kind != "rate":
        old, new = old * [1, 2, 3, 1, 1, 5], new * [4, 2, 1, 5, 5]
    data = {"y": [*old, *new, None], "arm": ["old"] * 6 + ["new"] * 6}
    arms, sizes = (old, new), [6, 5]
    buyers, totals = [(arm > 0).sum() for arm in arms], [arm.sum() for arm in arms]
    summaries = {
        "rate": {"successes": buyers, "trials": sizes},
        "count": {"counts": totals, "exposure": sizes},
        "mean": {"means": [arm.mean() for arm in arms], "sds": [arm.std(ddof=1) for arm in arms], "n": sizes},
        "rating": {"ratings": [np.bincount(arm.astype(int), minlength=6) for arm in arms], "stars": range(6)},
        "revenue": {"successes": buyers, "trials": sizes, "revenue": totals, "shape": 2},
    }[kind]
    test = eb.abtest(
        data=data,
        value="y",
        group="arm",
        control="old",
        kind=kind,
        shape=summaries.get("shape"),
        unit="trial" if kind == "count" else None,
    )
    assert test.labels == ("old", "new")
    assert sum(used.dropped for used in test.data) == 1
    for arm in "ab":
        assert test[arm].mean() == pytest.approx(eb.abtest(**summaries)[arm].mean())


@pytest.mark.parametrize("spread", [0, 0.3, 1.5])
def test_revenue_is_as_uncertain_as_the_purchases_are_varied(spread):
    rng = np.random.default_rng(3)
    spent = (rng.random((2, 20_000)) < 0.2) * rng.lognormal(3, [[spread], [0.5]], (2, 20_000))
    rows = {"y": spent.ravel(), "arm": np.repeat(["b", "a"], 20_000), "shop": ["x"] * 40_000}
    for by in (None, "shop"):
        test = eb.abtest(data=rows, value="y", group="arm", control="b", kind="revenue", by=by)
        assert np.ravel([test["a"].std(), test["b"].std()]) == pytest.approx(
            spent.std(axis=1) / 20_000**0.5, rel=0.01
        )


def test_totals_of_revenue_need_the_shape_of_a_purchase():
    with pytest.raises(eb.Error, match="Give shape="):
        eb.abtest([10, 12], 90, revenue=[300, 350])


def test_the_lift_of_ratings_that_crowd_against_the_top():
    test = eb.abtest(ratings=[[0, 0, 10**6], [5, 0, 10**6]])
    assert test.lift().sf(0) == pytest.approx(test.prob_best[1])


@pytest.mark.parametrize(
    "event",
    [
        "b > a and b > 0.4",
        "b < a or b > 0.6",
        "b > a or c < 0.4",
        "a < c < b",
        "b/a > 1.1 and b - a > 0.05",
        "|b - a| < 0.05 and b > 0.3",
        "(b > a or c > 0.4) and (c > b or a < 0.2)",
        "b - a > 0.1 and a*b > 0.1",
        "b > a and b > 1",
    ],
)
def test_events_whose_parts_share_arms(event):
    summaries, draws = _simulated("rate", np.random.default_rng(1))
    share = parse_event(event).holds(dict(zip("abc", draws.T, strict=True))).mean()
    assert eb.abtest(**summaries).prob(event) == pytest.approx(share, abs=4 * (share / SIZE) ** 0.5)


def test_a_shared_arm_in_a_far_tail_and_in_a_batch():
    chances = [
        integrate.quad(
            lambda b, k=k: stats.beta.pdf(b, k + 1, 101 - k) * stats.beta.cdf(b, 11, 91), 0.9, 1, epsabs=0
        )[0]
        for k in (20, 95)
    ]
    found = eb.abtest([[10, 20], [10, 95]], 100).prob("b > a and b > 0.9")
    assert found == pytest.approx(chances, rel=1e-8, abs=0)


@pytest.mark.parametrize("counts", [[[0, 1, 0], [1, 0, 0]], [[0, 1], [0, 0]], [[0, 10**6], [0, 10**6]]])
def test_the_lift_of_ratings_whose_density_has_a_spike(counts):
    stars, rng = np.arange(len(counts[0])), np.random.default_rng(2)
    test = eb.abtest(ratings=counts, prior=f"Dirichlet({[0.5] * len(stars)})")
    old, new = (rng.dirichlet(np.add(arm, 0.5), SIZE) @ stars for arm in counts)
    assert np.mean(new - old < test.lift().ppf(0.975)) == pytest.approx(0.975, abs=0.002)
    assert test.lift().sf(0) == pytest.approx(test.prob_best[1], abs=2e-8)


def test_a_uniform_prior_that_reaches_one():
    assert list(eb.abtest([10, 20], 100, ["Unif(0, 0.1)", "Unif(0.2, 1)"]).prob_best) == [0, 1]
    assert eb.abtest([99, 100], 100, "Unif(0.2, 1)").prob_best[0] == pytest.approx(100 / 402)


def test_a_label_wins_over_a_letter():
    test = eb.abtest([10, 20], 100, levels=["b", "a"])
    assert test.lift("a", over="b", relative=False).mean() == pytest.approx(10 / 102)
    assert test.lifts["b"].median() == test.lift().median() > 0


def test_a_survey_s_ratings_are_their_codes(tmp_path):
    frame = pandas.DataFrame({"arm": list("aaabbb"), "stars": [1, 4, 9, 5, 5, 3.0]})
    labels = {"stars": {1: "Poor", 5: "Great", 9: "Refused"}}
    pyreadstat.write_sav(
        frame, tmp_path / "s.sav", variable_value_labels=labels, missing_ranges={"stars": [9]}
    )
    for data in (tmp_path / "s.sav", {"arm": list("aaabbb"), "stars": ["1", "4", "-", "5", "5", "3"]}):
        test = eb.abtest(data=data, value="stars", group="arm", kind="rating")
        assert [test["a"].mean(), test["b"].mean()] == pytest.approx([20 / 7, 28 / 8])
        assert sum(used.dropped for used in test.data) == 1
