"""Each kind of trial against a loop that enrols participants one by one, and calls `fit` at each look."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from design.cohorts import cohort_of
from scipy import special, stats

import exactbayes as eb

ANCOVA = "a ~ flat; b ~ flat; c ~ flat; s ~ invariant; y ~ N(a + b*arm + c*before, s^2)"
LOGISTIC = "a ~ N(0, 6.25); b ~ N(0, 6.25); c ~ N(0, 6.25); y ~ Bernoulli(logistic(a + b*arm + c*age))"
WEIBULL = "l ~ Gamma(1, rate=10); k ~ Ga(2)/2; b ~ N(0, 1); t ~ (Exp(1)/(l*exp(b*arm)))^(1/k)"
ARMS = "p[arm] ~ Beta(1, 1); y ~ Bernoulli(p[arm])"
HAZARDS = "h[arm] ~ Gamma(1, rate=10); t ~ Exp(rate=h[arm])"
BASKETS = "mu ~ Normal(-1, sd=2); tau ~ HalfNormal(sd=1); t[basket] ~ N(mu, tau^2); y ~ Bernoulli(logistic(t[basket]))"


def assert_agree(found, looped):
    """Means of a design against the columns of a loop, within the loop's own error."""
    looped = np.array(looped, dtype=float)
    errors = np.maximum(looped.std(axis=0), 0.1) / np.sqrt(len(looped))
    assert np.all(np.abs(found - looped.mean(axis=0)) < 3.6 * errors), (found, looped.mean(axis=0))


def test_covariates_from_a_population():
    model, rng, looped = eb.Model(ANCOVA), np.random.default_rng(0), []
    for _ in range(150):
        arm, before = np.arange(24) % 2, rng.normal(50, 10, 24)
        y = 3 * arm + 0.7 * before + rng.normal(0, 5, 24)
        met = [model.fit(y=y[:n], arm=arm[:n], before=before[:n]).prob("b > 0") > 0.9 for n in (12, 24)]
        looped.append([met[0], met[1] and not met[0]])
    design = eb.Design(
        eb.Model(ANCOVA, arm=[0, 1]), reject="P(b > 0) > 0.9", population="before ~ N(50, 100)"
    )
    assert_agree(design.power(looks=[12, 24], at={"a": 0, "b": 3, "c": 0.7, "s": 5}).reject_by_look, looped)


@pytest.mark.parametrize("n", [10, 40])
def test_the_power_of_an_analysis_of_covariance_is_that_of_a_mixture_of_t_tests(n):
    imbalance = stats.beta(0.5, (n - 2) / 2).ppf(np.arange(0.0005, 1, 0.001))
    wanted = stats.nct.sf(stats.t.ppf(0.975, n - 3), n - 3, 0.8 * np.sqrt(n / 4 * (1 - imbalance))).mean()
    design = eb.Design(
        eb.Model(ANCOVA, arm=[0, 1]), reject="P(b > 0) > 0.975", population="before ~ N(50, 100)"
    )
    found = design.power(n=n, at={"a": 0, "b": 4, "c": 0.7, "s": 5}, replicates=40_000)
    assert found.reject == pytest.approx(wanted, abs=3.5 * found.standard_error)


def test_pilot_rows_are_resampled_whole_and_lists_go_in_turn():
    pilot = {"AGE": [30, 50, np.nan, 70], "sex": ["f", "m", "m", "f"], "arm": [9, 9, 9, 9]}
    model = eb.Model(
        "a ~ N(0, 1); b ~ N(0, 1); c ~ N(0, 1); y ~ N(a*arm + b*age + c*(sex = m) + dose, 1)", arm=[0, 1]
    )
    design = eb.Design(model, reject="P(a > 0) > 0.9", population=[pilot, "dose = age/10"])
    rows = cohort_of(design.power(n=6, at={"a": 1, "b": 0, "c": 0}, replicates=500)).columns
    assert (rows["arm"] == [0, 1] * 3).all() and (rows["dose"] == rows["age"] / 10).all()
    assert ((rows["sex"] == 1) == (rows["age"] == 50)).all()
    assert np.unique(rows["age"], return_counts=True)[1] == pytest.approx([1000] * 3, abs=100)


def test_another_model_makes_the_data():
    design = eb.Design(eb.Model("m ~ flat; x ~ N(m, 1)"), reject="P(m > 0) > 0.975")
    found = design.power(n=12, truth=eb.Model("shift ~ flat; x ~ N(shift, 4)"), at={"shift": [0, 0.5]})
    wanted = stats.norm.sf((stats.norm.ppf(0.975) - np.array([0, 0.5]) * np.sqrt(12)) / 2)
    assert found.reject == pytest.approx(wanted, abs=0.016) and found.error <= 0.005
    assert design.power(n=12, truth=eb.Model("x ~ N(0, 4)")).reject == found.reject[0]


def followed(rng, rates, n, accrual, dropout):
    entries = np.cumsum(rng.exponential(1 / accrual, n))
    return entries, rng.exponential(1 / np.resize(rates, n)), rng.exponential(1 / dropout, n)


@pytest.mark.parametrize("looks", [{"events": [10, 36]}, {"times": [8, 20]}])
def test_times_to_an_event(looks):
    model, rng, looped = eb.Model(HAZARDS), np.random.default_rng(1), []
    for _ in range(150):
        entries, times, losses = followed(rng, [0.2, 0.1], 40, 3, 0.03)
        dates = sorted((entries + times)[times <= losses])
        end = max(entries + np.minimum(times, losses))
        for when in (moments := next(iter(looks.values()))):
            date = when if "times" in looks else dates[when - 1] if when <= len(dates) else end
            own = entries < date
            is_seen = ((times <= losses) & (entries + times <= date))[own]
            seen = eb.censored(np.min([times, losses, date - entries], axis=0)[own], right=~is_seen)
            if is_met := model.fit(t=seen, arm=np.resize(["c", "t"], 40)[own]).prob("h[t] < h[c]") > 0.9:
                break
        looped.append([is_met and when == moments[0], is_met, date, is_seen.sum(), own.sum()])
    design = eb.Design(
        model, levels=["c", "t"], reject="P(h[t] < h[c]) > 0.9", accrual=3, dropout="Exp(rate=0.03)"
    )
    found = design.power(n=20, at={"h[c]": 0.2, "h[t]": 0.1}, replicates=2000, **looks)
    means = [found.expected_duration, found.expected_events, found.expected_total]
    assert_agree([found.reject_by_look[0], found.reject, *means], looped)
    assert found.sd["total"] == pytest.approx(np.std(looped, axis=0)[-1], rel=0.25)


def test_enrolment_and_events_by_a_date_are_poisson_integrals():
    model = eb.Model("h ~ Ga(1); t ~ Exp(rate=h)")
    design = eb.Design(model, reject="E(h) > 1e9", accrual={0: 2, 3: 0, 5: 6}, dropout="Exp(rate=0.1)")
    found = design.power(n=200, times=10, at={"h": 0.3})
    ages = 10 - (dates := np.arange(0.0005, 10, 0.001))
    events = np.sum(np.select([dates < 3, dates < 5], [2, 0], 6) * 0.75 * -np.expm1(-0.4 * ages)) / 1000
    assert [found.expected_total, found.expected_events] == pytest.approx([36, events], abs=0.2)
    assert [found.sd["total"], found.sd["events"], found.sd["duration"]] == pytest.approx(
        [6, events**0.5, 0], rel=0.03
    )


@pytest.mark.parametrize("kind", ["logistic", "weibull"])
def test_trials_with_no_closed_form_are_decided_as_their_own_fits_are(kind):
    if kind == "logistic":
        model, extra, truth = (
            eb.Model(LOGISTIC, arm=[0, 1]),
            {"population": "age ~ N(0, 1)"},
            {"a": -0.5, "b": 0.9, "c": 0.8},
        )
    else:
        model, extra, truth = eb.Model(WEIBULL, arm=[0, 1]), {"accrual": 5}, {"l": 0.05, "k": 1.4, "b": 0.5}
    timing = {"times": 12} if kind == "weibull" else {}
    power = eb.Design(model, reject="P(b > 0) > 0.9", **extra).power(n=50, at=truth, replicates=12, **timing)
    cohort, met = cohort_of(power), []
    for k, own in enumerate(cohort.is_present):
        rows = {name: each[k, own] for name, each in cohort.columns.items()}
        rows |= {"t": eb.censored(rows["t"], right=cohort.is_censored[k, own])} if timing else {}
        met.append(model.fit(**rows).prob("b > 0") > 0.9)
    assert 0 < np.mean(met) < 1 and power.reject == pytest.approx(np.mean(met))


@pytest.mark.parametrize(
    ("text", "event", "at", "extra"),
    [
        (ARMS, "p[a] = max(p)", {"p": 0.3, "p[a]": 0.5}, {"levels": list("abc")}),
        (BASKETS.replace("basket", "arm"), "t[a] > -1", {"t": -0.7}, {"levels": list("abc")}),
        (WEIBULL, "b > 0", {"l": 0.05, "k": 1.4, "b": 0.4}, {"accrual": 5}),
    ],
    ids=["a race", "baskets", "survival"],
)
def test_the_closest_of_many_simulated_trials_are_decided_as_their_own_fits_are(text, event, at, extra):
    model = eb.Model(text) if "levels" in extra else eb.Model(text, arm=[0, 1])
    power = eb.Design(model, reject=f"P({event}) > 0.8", **extra).power(
        20, at, method="simulation", replicates=120
    )
    cohort = cohort_of(power)
    rough = power.plan.sampling.posterior((), [cohort]).near_thresholds(True).prob(event)
    met = rough > 0.8
    for k in np.argsort(np.abs(rough - 0.8))[:2]:
        rows = {name: each[k] for name, each in cohort.columns.items()}
        rows |= {"arm": np.array(list("abc"))[cohort.group[k]]} if "levels" in extra else {}
        met[rough == rough[k]] = model.fit(**rows).prob(event) > 0.8
    assert 0.1 < met.mean() < 0.9 and power.reject == pytest.approx(met.mean(), abs=0.001)


@cache
def fitted_arms(text, index, *counts):
    y = [k < ones for ones, n in counts for k in range(n)]
    return eb.Model(text).fit(y=y, **{index: np.repeat(list("abcd")[: len(counts)], [n for _, n in counts])})


@pytest.mark.parametrize("method", [None, "simulation"])
def test_arms_that_are_dropped_or_graduate(method):
    rng, looped, rates = np.random.default_rng(2), [], np.array([0.3, 0.3, 0.75])
    for _ in range(200):
        counts, outcomes = np.zeros((3, 2), int), {1: None, 2: None}
        for _ in range(2):
            for k in (0, *(k for k in outcomes if outcomes[k] is None)) if None in outcomes.values() else ():
                counts[k] += [(rng.random(3) < rates[k]).sum(), 3]
            for k in (k for k in outcomes if outcomes[k] is None):
                chance = fitted_arms(ARMS, "arm", *map(tuple, counts.tolist())).prob(f"p[{'abc'[k]}] > p[a]")
                outcomes[k] = "reject" if chance > 0.9 else "accept" if chance < 0.3 else None
        both = list(outcomes.values())
        looped.append(
            [both[0] == "reject", both[1] == "reject", both[0] == "accept", "reject" in both, *counts[:, 1]]
        )
    rules = {"reject": "P(p[arm] > p[a]) > 0.9", "accept": "P(p[arm] > p[a]) < 0.3"}
    design = eb.Design(eb.Model(ARMS), "p[arm] <= p[a]", levels=["a", "b", "c"], control="a", **rules)
    found = design.power(looks=[3, 6], at={"p": 0.3, "p[c]": 0.75}, method=method)
    assert found.method == (method or "enumeration")
    assert found.family_error == pytest.approx(found.reject_by_level["b"])
    assert_agree(
        [
            *found.reject_by_level.values(),
            found.accept_by_level["b"],
            found.reject,
            *found.n_by_level.values(),
        ],
        looped,
    )


@cache
def chances_to_be_best(*counts):
    return np.array([fitted_arms(ARMS, "arm", *counts).prob(f"p[{each}] = max(p)") for each in "abc"])


def test_allocation_that_follows_the_posterior():
    rng, looped, rates = np.random.default_rng(3), [], np.array([0.2, 0.2, 0.8])
    for _ in range(150):
        counts, arms = np.zeros((3, 2), int), np.arange(3)
        for _ in range(2):
            for arm in arms:
                counts[arm] += [rng.random() < rates[arm], 1]
            best = chances_to_be_best(*map(tuple, counts.tolist()))
            arms = rng.choice(3, 4, p=np.sqrt(best) / np.sqrt(best).sum())
        looped.append([best[2] > 0.7, *counts[:, 1]])
    rules = {"allocate": "P(p[arm] = max(p))^0.5", "reject": [None, "P(p[arm] = max(p)) > 0.7"]}
    found = eb.Design(eb.Model(ARMS), levels=list("abc"), **rules).power(
        looks=[3, 7], at={"p": 0.2, "p[c]": 0.8}, replicates=2000
    )
    assert found.expected_total == pytest.approx(7)
    assert_agree([found.reject_by_level["c"], *found.n_by_level.values()], looped)


def test_baskets_that_borrow_are_enumerated():
    rates, wanted = {"a": 0.2, "b": 0.6}, np.zeros(3)
    for ones in product(range(3), repeat=2):
        # The baskets are exchangeable, so one fit serves every order of the counts.
        fit = fitted_arms(BASKETS, "basket", *((k, 2) for k in sorted(ones)))
        met = [fit.prob(f"t[{'abc'[sorted(ones).index(k)]}] > logit(0.2)") > 0.85 for k in ones]
        wanted += stats.binom.pmf(ones, 2, list(rates.values())).prod() * np.array([*met, met[0]])
    model = eb.Model(BASKETS + "; p[basket] = logistic(t[basket])")
    design = eb.Design(
        model, "t[basket] <= logit(0.2)", reject="P(p[basket] > 0.2) > 0.85", levels=list(rates)
    )
    found = design.power(n=2, at={f"p[{name}]": each for name, each in rates.items()})
    assert found.method == "enumeration" and 0 < wanted[0] < wanted[1]
    assert [*found.reject_by_level.values(), found.family_error] == pytest.approx(wanted, rel=1e-9)


def test_levels_are_drawn_from_their_parents_if_only_those_have_a_truth():
    model = eb.Model("mu ~ N(0, 100); t[site] ~ N(mu, 4); y ~ N(t[site], 1)")
    design = eb.Design(model, "t[site] <= 0", reject="E(t[site]) > 50", levels=list("abc"))
    y = cohort_of(design.power(n=2, at={"mu": 3}, replicates=60)).columns["y"]
    assert y.mean() == pytest.approx(3, abs=0.6)
    assert np.cov(y[:, :3].ravel(), y[:, 3:].ravel()) == pytest.approx(np.array([[5, 4], [4, 5]]), abs=1.5)


def test_a_logistic_trial_of_two_arms_is_enumerated():
    model = eb.Model("a ~ N(0, 4); b ~ N(0, 4); y ~ Bernoulli(logistic(a + b*arm))", arm=[0, 1])
    a, b = np.meshgrid(grid := np.arange(-11.99, 12, 0.02), grid)
    wanted = 0
    for ones in product(range(6), repeat=2):
        logs = (
            sum(k * eta - 5 * np.logaddexp(0, eta) for k, eta in zip(ones, (a, a + b), strict=True))
            - (a**2 + b**2) / 8
        )
        is_met = special.softmax(logs)[b > 0].sum() > 0.9
        wanted += is_met * stats.binom.pmf(ones, 5, special.expit([-1, 1])).prod()
    found = eb.Design(model, reject="P(b > 0) > 0.9").power(n=10, at={"a": -1, "b": 2})
    assert (found.method, found.reject) == ("enumeration", pytest.approx(wanted, rel=1e-9))


def test_a_formula_is_designed_by_its_own_names():
    rng = np.random.default_rng(4)
    pilot = {
        "arm": ["control", "new drug"] * 10,
        "base line": rng.normal(50, 10, 20),
        "score": rng.normal(size=20),
    }
    flat = {"coefficients": "Normal(0, sd=1000)", "Intercept": "Normal(0, sd=1000)", "sigma": "invariant"}
    model = eb.Model.from_formula("score ~ arm + `base line`", pilot, priors=flat)
    design = eb.Design(
        model, reject='P(arm["new drug"] > 0) > 0.975', levels=["control", "new drug"], population=pilot
    )
    found = design.power(
        n=20, at={"Intercept": 0, "arm[new drug]": 4, "base line": 0.7, "sigma": 5}, replicates=1000
    )
    assert found.reject == pytest.approx(0.6812, abs=0.05)


def test_a_hazard_that_changes_at_breaks():
    pilot = {"t": np.arange(1.0, 13), "seen": [1, 1, 0] * 4, "arm": ["c", "t"] * 6}
    model = eb.Model.from_formula("t ~ arm", pilot, "exponential", event="seen", breaks=[3])
    design = eb.Design(model, reject="P(arm[t] < 0) > 0.9", accrual=10, levels=["c", "t"])
    at = {"Intercept[1]": np.log(0.2), "Intercept[2]": np.log(0.05), "arm[t]": -0.5}
    cohort, met = cohort_of(power := design.power(n=30, times=14, at=at, replicates=8)), []
    for k, own in enumerate(cohort.is_present):
        rows = {
            "t": cohort.columns["t"],
            "seen": ~cohort.is_censored,
            "arm": np.array(["c", "t"])[cohort.group],
        }
        met.append(model.fit({name: each[k, own] for name, each in rows.items()}).prob("arm[t] < 0") > 0.9)
    assert 0 < np.mean(met) < 1 and power.reject == pytest.approx(np.mean(met))
    whole = cohort_of(design.power(n=30, at=at, replicates=200))
    times = whole.columns["t"][whole.group == 0]
    assert np.mean(times[:, None] > [2, 12], axis=0) == pytest.approx(np.exp([-0.4, -1.05]), abs=0.02)
    assert 0 < design.predictive_power(n=30, events=40, data=pilot, replicates=100).reject < 1
