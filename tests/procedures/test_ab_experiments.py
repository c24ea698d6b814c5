"""A/B tests with covariates, several metrics, a direction, segments and a planned split."""

import json

import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb

RNG, N = np.random.default_rng(0), 600
NEW, EARLIER = RNG.random(N) < 0.5, RNG.normal(50, 10, (2, N))
USERS = {
    "arm": np.where(NEW, "new", "old"),
    "before": EARLIER[0],
    "age": EARLIER[1],
    "spend": (0.8 + 0.2 * NEW) * EARLIER[0] - 9 * NEW + 0.1 * EARLIER[1] + RNG.normal(0, 4, N),
    "bought": RNG.random(N) < 0.3 + 0.1 * NEW,
    "errors": RNG.poisson(1 - 0.2 * NEW),
    "country": RNG.choice([*"uvwx"], N, p=[0.5, 0.3, 0.1, 0.1]),
}


def abtest(value, data=USERS, **options):
    return eb.abtest(data=data, value=value, group="arm", control="old", **options)


def test_an_adjusted_mean_is_each_arms_regression_at_the_mean_of_all():
    test = abtest("spend", covariates=["before", "age"])
    for letter, rows in (("a", ~NEW), ("b", NEW)):
        design = np.column_stack([np.ones(N), EARLIER.T - EARLIER.mean(axis=1)])[rows]
        fit, (squares,), *_ = np.linalg.lstsq(design, USERS["spend"][rows])
        df = rows.sum() - 3
        exact = stats.t(df, fit[0], np.sqrt(squares / df * np.linalg.inv(design.T @ design)[0, 0]))
        assert test[letter].interval(0.95) == pytest.approx(exact.interval(0.95), rel=1e-11)
    assert "adjusted for before, age" in str(test)
    rows = USERS["country"] == "v"
    alone = abtest("spend", {name: each[rows] for name, each in USERS.items()}, covariates="before")
    assert abtest("spend", covariates="before", by="country").prob_best[1] == pytest.approx(alone.prob_best)


def test_the_lowest_rate_of_success_is_the_highest_rate_of_failure():
    lowest, mirror = eb.abtest([12, 20, 9], 60, lower_is_better=True), eb.abtest([48, 40, 51], 60)
    assert lowest.prob_best == pytest.approx(mirror.prob_best, rel=1e-8)
    assert lowest.expected_loss == pytest.approx(mirror.expected_loss, rel=1e-8)
    assert lowest.with_constants(size=4).best == "c"
    assert "Arm c has the lowest" in str(lowest) and "P(lift < 0)" in str(lowest)


def test_each_metric_is_its_own_test():
    test = abtest(
        ["spend", "bought", "errors"],
        kind=["mean", "rate", "count"],
        covariates="before",
        lower_is_better="Errors",
    )
    single = [
        abtest("spend", covariates="before"),
        abtest("bought"),
        abtest("errors", kind="count", lower_is_better=True),
    ]
    table = test.table()
    assert list(table["metric"]) == ["spend", "bought", "errors"]
    assert test.prob_best == pytest.approx(np.array([each.prob_best for each in single]))
    assert table["prob_better"] == pytest.approx(test.prob_best[:, 1])
    assert table["lift"] == pytest.approx([each.lift().median() for each in single])
    assert test.lift().median() == pytest.approx(table["lift"])
    assert test["b - a"].mean()[0] == pytest.approx(test.metric("spend").lift().mean())


def test_a_batch_prints_its_lifts():
    test, second = eb.abtest([[12, 20, 15], [30, 24, 41]], 100), eb.abtest([30, 24, 41], 100)
    table = test.lift_table()
    assert (table["low"][3], table["high"][3]) == pytest.approx(second.lift("c").interval(0.95))
    assert table["prob_better"][2] == pytest.approx(second.prob("b > a"))
    assert f"{second.lift('c').median():.4g}" in str(test)


def hierarchy_by_grid(k, n, spread):
    """The mean and sd of mu, and the distribution function of an effect."""
    mu, tau = np.arange(-3, 3, 0.01)[:, None, None], np.arange(0.01, 2, 0.02)[:, None]
    nodes, weights = special.roots_legendre(40)

    def up_to(i, end):
        half = (np.clip((end - mu) / tau, -6, 6) + 6) / 2
        z = half * (nodes + 1) - 6
        odds = mu + tau * z + np.log(n[1, i] / n[0, i])
        return half * np.exp(k[1, i] * odds - k[:, i].sum() * np.log1p(np.exp(odds)) - z**2 / 2) @ weights

    wholes = [up_to(i, np.inf) + 1e-300 for i in range(k.shape[1])]
    masses = special.softmax(np.log(wholes).sum(axis=0) + spread.logpdf(tau[:, 0]) - mu[..., 0] ** 2 / 200)
    mean = np.sum(masses * mu[..., 0])
    sd = np.sqrt(np.sum(masses * (mu[..., 0] - mean) ** 2))
    return mean, sd, lambda i, end: np.sum(masses * up_to(i, end) / wholes[i])


def test_segments_with_few_events_have_their_exact_likelihood():
    rng = np.random.default_rng(0)
    n = np.repeat([[6.0], [1.0]], 20, axis=1)
    k = rng.poisson(n * [np.ones(20), rng.lognormal(0, 0.7, 20)])
    data = {"k": k.ravel(), "n": n.ravel(), "arm": np.repeat(["old", "new"], 20), "by": np.tile(range(20), 2)}
    test = eb.abtest(counts="k", exposure="n", data=data, group="arm", control="old", by="by")
    mu = test.shrunk("|N(0, 0.4^2)|").posteriors["new"]["mu"]
    assert (mu.mean(), mu.std()) == pytest.approx(
        hierarchy_by_grid(k, n, stats.halfnorm(0, 0.4))[:2], abs=1e-4
    )


def test_shrunk_segments_are_a_hierarchy_of_their_log_ratios():
    shrunk = abtest("bought", by="country").shrunk("|N(0, 0.3^2)|")
    cells = [[USERS["bought"][(USERS["country"] == each) & rows] for each in "uvwx"] for rows in (~NEW, NEW)]
    k, n = (np.array([[f(cell) for cell in arm] for arm in cells]) for f in (np.sum, len))
    arms = ((k + 0.5).sum(axis=1) / (n - k + 0.5).sum(axis=1))[:, None]
    odds = arms * ((k + 0.5) / arms).sum(axis=0) / (n - k + 0.5).sum(axis=0)
    k, n = k * (1 + odds), n * (1 + odds)
    table = shrunk.table()
    mean, _, cdf = hierarchy_by_grid(k, n, stats.halfnorm(0, 0.3))
    assert shrunk.posteriors["new"]["mu"].mean() == pytest.approx(mean, abs=1e-5)
    for level, ends in ((1 - table["prob_better"], np.zeros(4)), (0.975, np.log1p(table["high"]))):
        below = [cdf(i, end) for i, end in enumerate(ends)]
        assert below == pytest.approx(level * np.ones(4), abs=5e-4)
    assert shrunk.lift(segment="w").median() == pytest.approx(table["lift"][2])
    assert np.ptp(table["lift"]) < np.ptp(table["unshrunk"])


@pytest.mark.parametrize("kind", ["count", "mean", "rating", "revenue"])
def test_many_small_segments_of_equal_arms_show_no_lift_under_an_uneven_split(kind):
    rng, rows = np.random.default_rng(1), np.arange(6000)
    skewed = rng.lognormal(0, 1.3, rows.size)
    values = {
        "mean": skewed,
        "rating": rng.choice([1, 3, 4, 5], rows.size, p=[0.05, 0.05, 0.2, 0.7]),
        "revenue": skewed * ((rows % 100 < 40) | (rng.random(rows.size) < 0.5)),
        "count": rng.poisson(rng.gamma(0.3, 5, rows.size)),
    }[kind]
    data = {"y": values, "arm": np.where(rows % 100 % 11, "old", "new"), "segment": rows // 100}
    typical = abtest("y", data, kind=kind, by="segment").shrunk().posteriors["new"]["mu"]
    assert 0.005 < typical.cdf(0) < 0.995


def test_large_segments_keep_their_own_lifts_and_an_empty_one_adds_nothing():
    def shrunk(k, n):
        data = {"k": k, "n": n, "arm": ["old", "new"] * (len(k) // 2), "by": np.arange(len(k)) // 2}
        return eb.abtest("k", "n", data=data, group="arm", control="old", by="by").shrunk("Exp(1)")

    k, n = [1000, 9000, 9000, 1000, 5000, 5000], [10**5] * 6
    three, four = shrunk(k, n), shrunk([*k, 0, 0], [*n, 9, 0])
    assert three.table()["lift"] == pytest.approx([8, -8 / 9, 0], abs=0.01)
    assert four.table()["lift"][:3] == pytest.approx(three.table()["lift"], abs=1e-4)
    with pytest.raises(eb.Error, match="each need an event"):
        shrunk([3, 0, 5, 0], n[:4])


def test_sizes_far_from_the_plan_get_a_line():
    sizes = [5000, 5400]
    test = eb.abtest([100, 100], sizes)
    assert test.split.p_value == pytest.approx(stats.chisquare(sizes).pvalue)
    assert "48.08% : 51.92%, far from an even split" in str(test)
    assert "Split" not in str(eb.abtest([100, 100], sizes, split=[48, 52]))
    assert "far from the planned 90% : 10%" in str(eb.abtest([100, 100], 5000, split=[9, 1]))


def test_the_split_is_of_the_users_and_not_of_their_sessions():
    users = {"arm": [*"ab"] * 100, "sessions": [2, 9] * 100, "clicks": [0, 1, 1, 3] * 50}
    assert not eb.abtest("clicks", "sessions", data=users, group="arm").split.is_mismatched


def test_the_command(cli, tmp_path):
    eb.data.write_tables({"results": USERS}, path := tmp_path / "users.csv")
    start = ("abtest", path, "--group", "arm", "--control", "old", "--json")
    options = [
        "--value",
        "spend,errors",
        "--kind",
        "mean,count",
        "--covariates",
        "before",
        "--lower",
        "errors",
        "--split",
        "3,1",
    ]
    metrics = json.loads(cli(*start, *options).out)["metrics"]
    assert metrics["spend"]["prob_best"] == pytest.approx(abtest("spend", covariates="before").prob_best)
    assert metrics["errors"]["best"] == "new" and metrics["errors"]["split"]["is_mismatched"]
    segments = json.loads(cli(*start, "--value", "bought", "--by", "country", "--shrink").out)["table"]
    assert segments["lift"] == pytest.approx(abtest("bought", by="country").shrunk().table()["lift"])


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: abtest("bought", kind="rate", covariates="before"), 'kind="mean"'),
        (lambda: abtest("spend", covariates="spend"), "earlier measurements"),
        (
            lambda: abtest("spend", USERS | {"age": 2 * EARLIER[0]}, covariates=["age", "before"]),
            "linear function",
        ),
        (lambda: abtest("spend", USERS | {"age": NEW}, covariates="age"), "age is constant in"),
        (lambda: abtest(["bought", "spend"]), "For spend: .* give kind="),
        (lambda: abtest(["bought", "spend"], kind=["rate"] * 3), "one for each"),
        (lambda: abtest("bought", lower_is_better="errors"), "names some of the columns"),
        (lambda: abtest("bought").shrunk(), "by="),
        (lambda: abtest("bought", by="country").shrunk("N(0, 1)"), "can be negative"),
        (lambda: eb.abtest([1, 2], 10, split=[1, 1, 1]), "each of the 2 arms"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(eb.Error, match=words):
        call()


def test_a_huge_segment_beside_tiny_ones_keeps_its_own_lift():
    k, n = [50_000, 2, 1, 52_000, 1, 3], [10**6, 30, 20] * 2
    data = {"k": k, "n": n, "arm": ["old"] * 3 + ["new"] * 3, "by": [0, 1, 2] * 2}
    table = eb.abtest("k", "n", data=data, group="arm", control="old", by="by").shrunk().table()
    own = 1.04 * np.exp(np.array([-1.96, 0, 1.96]) * np.sqrt(0.95 / 50_000 + 0.948 / 52_000)) - 1
    assert [table[each][0] for each in ("low", "lift", "high")] == pytest.approx(own, abs=5e-4)


@pytest.mark.parametrize("kind", ["mean", "count", "revenue"])
def test_a_segment_that_cannot_be_tested_is_left_out_and_named(kind):
    segment, arm = np.repeat(list("pqrs"), 12), np.tile(list("ab"), 24)
    value = np.where(segment == "s", 0, np.random.default_rng(0).poisson(2, 48))
    data = {"segment": segment, "arm": np.where(segment == "q", "a", arm), "value": value}
    options, kept = (
        {"value": "value", "group": "arm", "by": "segment", "kind": kind},
        "pr" + "s" * (kind == "count"),
    )
    test = eb.abtest(data=data, **options)
    alone = eb.abtest(
        data={name: each[np.isin(segment, list(kept))] for name, each in data.items()}, **options
    )
    assert "".join(test.keys["segment"]) == kept
    assert test.prob_best == pytest.approx(alone.prob_best)
    assert "segment = q" in test.data[-1].variable
    assert test.data[-1].dropped == 48 - 12 * len(kept)
    with pytest.raises(eb.Error, match="Where segment = p: Too few rows"):
        eb.abtest(data=data | {"segment": np.where(arm == "a", "p", "q"), "arm": arm}, **options)


@pytest.mark.parametrize(("rate", "spend", "share"), [(1, 1, 0.2), (1.6, 1, 0.5), (1, 1.6, 0.5)])
def test_segments_with_too_few_purchases_for_a_test_are_shrunk_too(rate, spend, share):
    rng, rows = np.random.default_rng(0), np.arange(20_000)
    is_new = rows % 10 < 10 * share
    bought = rng.random(rows.size) < 0.03 * rate**is_new
    value = bought * rng.lognormal(3, 0.5, rows.size) * spend**is_new
    data = {"y": value, "arm": np.where(is_new, "new", "old"), "segment": rows // 100}
    shrunk = (test := abtest("y", data, kind="revenue", by="segment")).shrunk()
    assert test.shape[0] < len(shrunk.segments) == 200
    pooled = np.log(value[is_new].mean() / value[~is_new].mean())
    assert shrunk.posteriors["new"]["mu"].mean() == pytest.approx(pooled, abs=0.08)


def test_a_segment_with_no_test_has_only_a_shrunk_lift_and_means_with_no_spread_are_refused():
    value = np.random.default_rng(0).poisson(2, 36) * np.repeat([1, 0, 1], 12)
    data = {"y": value, "arm": np.tile(["old", "new"], 18), "segment": np.repeat(list("pqr"), 12)}
    shrunk = abtest("y", data, kind="revenue", by="segment").shrunk()
    assert np.isnan(shrunk.table()["unshrunk"]).tolist() == [False, True, False]
    assert "nan" not in str(shrunk)
    with pytest.raises(eb.Error, match="Where segment = q: an arm's values are all the same"):
        abtest("y", data, kind="mean", by="segment").shrunk()
