"""The signs of margins in many data sets, and the stand-ins that give them, against brute force and single fits."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss
from scipy import stats
from scipy.special import expit, log_expit, logit

import exactbayes as eb
from exactbayes.inference import Situation, parse_rule
from exactbayes.inference.posterior import StandIn
from exactbayes.inference.screening import screened
from exactbayes.models.binding import bind

HIERARCHY = (
    "mu ~ Normal(-1.7, sd=2.5); tau ~ HalfNormal(sd={spread}); t[g] ~ {prior}; y ~ Bernoulli(logistic(t[g]))"
)
LOGISTIC = "a ~ {a}; b ~ {b}; y ~ Bernoulli(logistic(a + b*x))"


class Trials:
    """Columns with a trial in each row. Entries where `present` is False are left out."""

    def __init__(self, text, present=True, **columns):
        self.model = eb.Model(text)
        self.present, *values = np.broadcast_arrays(present, *columns.values())
        self.columns, self.every = dict(zip(columns, values, strict=True)), np.arange(len(self.present))

    def fit(self, which):
        kept = self.present[which]
        given = {name: each[which][kept] for name, each in self.columns.items()}
        if "censored" in given:
            given["t"] = eb.censored(given["t"], right=given.pop("censored"))
        data = bind(self.model.graph, given, None, np.nonzero(kept)[0])
        # A level stays in the model when none of these trials has a row of it.
        for index, seen in data.levels.items():
            data.levels[index] = tuple((levels := np.unique(self.columns[index])).tolist())
            for batch in data.batches:
                batch.groups[index] = levels.searchsorted(seen)[batch.groups[index]]
        return self.model.posterior_of(data)

    def signs(self, rules, null=None, is_exact=False):
        conditions = [parse_rule(rule).conditions[0] for rule in rules]
        hypotheses = null and self.model.hypotheses(null)

        def margins_of(posterior, *_):
            return np.array([each.margin(Situation(posterior, hypotheses)) for each in conditions])

        return screened(self.fit, margins_of, np.ones((len(rules), self.every.size), bool), is_exact) > 0


def counts(text, successes, sizes):
    """Bernoulli rows for three levels, from counts with a trial in each row."""
    places = np.arange(most := np.max(sizes))
    y, present = (
        (places < each[..., None]).reshape(-1, 3 * most) for each in np.broadcast_arrays(successes, sizes)
    )
    return Trials(text, present, g=np.repeat(["a", "b", "c"], most), y=y * 1.0)


def assert_covered(trials, event, expected, rungs=2, slack=1e-6):
    """Each rung is within three of its errors, and a rough value is good enough for a weight."""
    fitted = trials.fit(trials.every)
    for stand_in in [each for each in fitted.stand_ins() if each.moved][:rungs]:
        low, high = np.sort([stand_in.moved(times).prob(event) for times in (-3, 3)], axis=0)
        assert not np.any((expected < low - slack) | (expected > high + slack))
    assert np.all(high - low < 0.02)
    assert fitted.near_thresholds(is_rough=True).prob(event) == pytest.approx(expected, abs=0.002)
    assert not fitted._fitted


@pytest.mark.parametrize(
    ("prior", "parts", "rungs"),
    [
        ("Beta(1, 1)", [(1, 1, 1)], 2),
        ("Beta(0.5, 0.5)", [(1, 0.5, 0.5)], 3),
        ("Beta(300, 100)", [(1, 300, 100)], 3),
        ("Mixture([0.8, 0.2], [Beta(200, 800), Beta(1, 1)])", [(0.8, 200, 800), (0.2, 1, 1)], 3),
    ],
)
def test_independent_levels_against_sums_over_their_laws(prior, parts, rungs):
    rng = np.random.default_rng(1)
    sizes = rng.choice([0, 1, 12, 40], (12, 3))
    sizes[0] = 40
    successes = rng.binomial(sizes, [0.05, 0.3, 0.9])
    trials = counts(f"p[g] ~ {prior}; y ~ Bernoulli(p[g])", successes, sizes)
    weights = np.array([w * stats.betabinom.pmf(successes, sizes, a, b) for w, a, b in parts])

    def below(level, x):
        k, n = successes[:, level, None], sizes[:, level, None]
        each = np.array([stats.beta.cdf(x, a + k, b + n - k) for _, a, b in parts])
        return (each * (weights / weights.sum(axis=0))[:, :, level, None]).sum(axis=0)

    edges = np.sin(np.linspace(0, np.pi / 2, 2001)) ** 2
    x, masses = (edges[1:] + edges[:-1]) / 2, np.diff(below(1, edges))
    first, last = below(0, x), below(2, x)
    for event, expected in {
        "p[b] > 0.25": 1 - below(1, 0.25)[:, 0],
        "p[a] < p[b]": (masses * first).sum(axis=1),
        "p[b] - p[a] > 0.1": (masses * below(0, x - 0.1)).sum(axis=1),
        "p[a]/p[b] > 0.9": 1 - (masses * below(0, 0.9 * x)).sum(axis=1),
        "p[b] = max(p)": (masses * first * last).sum(axis=1),
        "p[b] > min(p)": 1 - (masses * (1 - first) * (1 - last)).sum(axis=1),
    }.items():
        assert_covered(trials, event, expected, rungs, slack=3e-5)


def brute_baskets(successes, sizes, spread, share):
    """P(t[a] > logit(0.1)), with each effect as a normal score, so that a small tau is no trouble."""
    cut, (scores, weights), (u, du) = logit(0.1), hermegauss(60), np.polynomial.legendre.leggauss(32)
    u, du = (u + 1) / 2, du / 2
    # The conditional probability steps at mu = cut, so mu is integrated on each side of that.
    mu, dmu = cut + 14 * np.r_[-(u**2), u**2], np.tile(u * du, 2)
    tau, dtau = 6 * spread * u**2, u * du
    prior = np.outer(dmu * stats.norm.pdf(mu, -1.7, 2.5), dtau * stats.norm.pdf(tau / spread))

    def integrals(centre, scale, k, n):
        def likelihood(z):
            t = centre[..., None] + scale[..., None] * z
            return np.exp(k * log_expit(t) + (n - k) * log_expit(-t))

        start = np.clip((cut - centre) / scale, -7, 7)[..., None]
        whole = likelihood(scores) @ weights / weights.sum()
        z = start + (7 - start) * u
        return np.array([whole, (likelihood(z) * stats.norm.pdf(z) * (7 - start)) @ du])

    found = []
    for row in successes:
        each = [
            share * integrals(*np.meshgrid(mu, tau, indexing="ij"), k, n)
            + (1 - share) * integrals(np.full((1, 1), -1.4), np.ones((1, 1)), k, n)
            for k, n in zip(row, sizes, strict=True)
        ]
        whole, above = (each[0] * each[1][0] * each[2][0] * prior).sum(axis=(1, 2))
        found.append(above / whole)
    return np.array(found)


@pytest.mark.parametrize(
    ("prior", "spread", "share"),
    [
        ("N(mu, tau^2)", 0.7, 1),
        ("N(mu, tau^2)", 0.001, 1),
        ("Mixture([0.5, 0.5], [N(mu, tau^2), N(-1.4, 1)])", 0.7, 0.5),
    ],
)
def test_baskets_against_brute_force(prior, spread, share):
    sizes, successes = [10, 6, 1], np.array([[0, 0, 0], [2, 1, 0], [2, 1, 0], [1, 6, 1], [4, 0, 0]])
    trials = counts(HIERARCHY.format(prior=prior, spread=spread), successes, sizes)
    assert_covered(trials, "t[a] > logit(0.1)", brute_baskets(successes, sizes, spread, share), slack=1e-4)


def test_baskets_that_are_all_but_one_still_share_the_lead():
    trials = counts(HIERARCHY.format(prior="N(mu, tau^2)", spread=1e-6), [[0, 2, 5], [3, 1, 1]], 10)
    assert_covered(trials, "t[c] = max(t)", 1 / 3, slack=1e-5)


def test_an_order_among_normal_effects_against_its_conditional_normal():
    y = np.random.default_rng(2).normal([0, 0.5, 2], 1, (4, 3))
    text = "mu ~ flat; tau ~ HalfNormal(sd=1); t[g] ~ N(mu, tau^2); y ~ N(t[g], 1)"
    trials, tau = Trials(text, g=["a", "b", "c"], y=y), (np.arange(4000) + 0.5) / 500
    weights = np.exp(-(tau**2) / 2 - 3 * y.var(axis=1)[:, None] / 2 / (1 + tau**2)) / (1 + tau**2)
    weights, kept = weights / weights.sum(axis=1, keepdims=True), tau**2 / (1 + tau**2)
    for gap in (0, 0.5):
        given = stats.norm.sf(gap, kept * (y[:, 2:] - y[:, :1]), np.sqrt(2 * kept))
        assert_covered(trials, f"t[c] - t[a] > {gap}", (weights * given).sum(axis=1))
    assert_covered(trials, "tau < 0.5", weights[:, tau < 0.5].sum(axis=1))


def test_a_difference_of_risks_from_their_log_odds():
    successes = np.array([[0, 2, 0], [7, 8, 0], [3, 8, 0]])
    trials = counts("t[g] ~ Logistic(0, 1); y ~ Bernoulli(logistic(t[g]))", successes, 8)
    first, second = (stats.beta(1 + k[:, None], 9 - k[:, None]) for k in successes.T[:2])
    x = (np.arange(2000) + 0.5) / 2000
    expected = (first.pdf(x) * second.sf(x + 0.1)).mean(axis=1)
    assert_covered(trials, "logistic(t[b]) - logistic(t[a]) > 0.1", expected)


def test_levels_that_share_a_spread_against_students_law():
    y = np.random.default_rng(3).normal(1000 + np.repeat([0, 1, 2], 5), 1, (8, 15))
    trials = Trials("m[g] ~ flat; s ~ invariant; y ~ N(m[g], s^2)", g=np.repeat(["a", "b", "c"], 5), y=y)
    means, variances = y.reshape(-1, 3, 5).mean(axis=2), y.reshape(-1, 3, 5).var(axis=2, ddof=1)
    scores = (means[:, 1] - means[:, 0] - 0.3) / np.sqrt(0.4 * variances.mean(axis=1))
    assert_covered(trials, "m[b] - m[a] > 0.3", stats.t.cdf(scores, 12))


def test_censored_levels_against_the_ratio_of_two_gammas():
    t = np.random.default_rng(4).exponential(np.repeat([30, 5], 6), (20, 12))
    text = "l[g] ~ Gamma(1, rate=10); t ~ Exp(rate=l[g])"
    trials = Trials(text, g=np.repeat(["a", "b"], 6), t=np.minimum(t, 5), censored=t > 5)
    events, exposures = (each.reshape(-1, 2, 6).sum(axis=2).T for each in (t <= 5, np.minimum(t, 5)))
    assert (events == 0).any()
    expected = stats.beta.cdf((10 + exposures[0]) / (20 + exposures.sum(axis=0)), *(1 + events))
    assert_covered(trials, "l[a] < l[b]", expected)


def test_an_exact_sign_is_right_a_hair_from_its_threshold():
    successes = np.stack(np.meshgrid(range(7), range(7), [1]), axis=-1).reshape(-1, 3)
    trials = counts("p[g] ~ Beta(1, 1); y ~ Bernoulli(p[g])", successes, 6)
    tails = stats.beta.sf(0.3, 1 + successes[:, 0], 7 - successes[:, 0])
    levels = tails[3] * (1 + np.array([-1e-11, 1e-11]))
    signs = trials.signs([f"P(p[a] > 0.3) > {level:.17g}" for level in levels], is_exact=True)
    assert np.array_equal(signs, tails > levels[:, None])


def test_a_far_tail_needs_no_single_fit_on_the_last_rung():
    trials = counts(
        "mu ~ N(0, 1); t[g] ~ N(mu, 1); y ~ Bernoulli(logistic(t[g]))", [[15, 15, 9], [3, 4, 5]], 15
    )
    fitted = trials.fit(trials.every)
    far, near = fitted.stand_ins()[-1].posterior.prob("t[a] < -1.5")
    assert list(fitted._fitted) == [1] and far == pytest.approx(1e-5)
    assert near == pytest.approx(fitted.member(1).prob("t[a] < -1.5"), rel=1e-12)


def test_other_questions_and_a_users_own_come_from_single_fits():
    text = "p[g] ~ Beta(1, 1); y ~ Bernoulli(p[g])"
    trials = counts(text, [[0, 2, 5], [3, 1, 1]], 6)
    rough = trials.fit(trials.every).near_thresholds(is_rough=True)
    assert rough["p[a]"].mean() == pytest.approx([1 / 8, 4 / 8], rel=1e-12)
    rows = {name: each.ravel() for name, each in trials.columns.items()}
    fitted = eb.Model(text).fit(by=np.repeat([0, 1], 18), **rows)
    assert fitted.prob("p[a] > 0.3") == pytest.approx(stats.beta.sf(0.3, [1, 4], [7, 4]), rel=1e-12)


def test_a_level_with_no_rows_and_no_proper_prior_is_refused():
    y, present = [[0.0, 1.0], [0.5, 2.0]], [[True, True], [True, False]]
    with pytest.raises(eb.Error, match="improper"):
        Trials("m[g] ~ flat; y ~ N(m[g], 1)", present, g=["a", "b"], y=y).signs(["P(m[a] > m[b]) > 0.9"])


def brute_logistic(x, y, first, second):
    """P(b > 0), and the Bayes factor against b = 0, on a grid under two normal priors."""
    scores = (np.arange(160) - 79.5) / 10
    a, b = first[0] + first[1] * scores[::2], second[1] * (scores + round(10 * second[0] / second[1]) / 10)

    def likelihood(b):
        eta = a[:, None, None] + b[:, None] * x
        logs = log_expit(eta) @ y.T + log_expit(-eta) @ (1 - y.T)
        return np.tensordot(stats.norm.pdf(a, *first), np.exp(logs), 1)

    masses = likelihood(b) * stats.norm.pdf(b, *second)[:, None] * second[1] / 10
    # The midpoint rule's first correction at the cut.
    above = masses[b > 0].sum(axis=0) - (masses[b > 0][0] - masses[b < 0][-1]) / 24
    return above / masses.sum(axis=0), masses.sum(axis=0) / likelihood(np.zeros(1))[0]


@pytest.mark.parametrize(
    ("n", "truth", "first", "second"),
    [
        (40, (0, 0.7), (0, 1), (0, 1)),
        (4, (0, 2), (0, 2.5), (0, 2.5)),
        (20, (-4, 0.5), (0, 2.5), (0, 1)),
        (40, (-1, 2), (1, 0.3), (-0.5, 0.25)),
    ],
    ids=["ordinary", "separated", "few events", "conflicting priors"],
)
def test_a_regressions_signs_against_brute_force(n, truth, first, second):
    rng = np.random.default_rng(5)
    x = rng.normal(size=n)
    y = (rng.random((150, n)) < expit(truth[0] + truth[1] * x)) * 1.0
    a, b = (f"Normal({mean}, sd={sd})" for mean, sd in (first, second))
    expected = np.array(brute_logistic(x, y, first, second))
    levels = np.quantile(expected, 0.7, axis=1, keepdims=True) * 0.995
    rules = [f"P(b > 0) > {levels[0, 0]}", f"bf10 > {levels[1, 0]}"]
    signs = Trials(LOGISTIC.format(a=a, b=b), x=x, y=y).signs(rules, "b = 0")
    is_clear = np.abs(expected / levels - 1) > 1e-4
    assert np.array_equal(signs[is_clear], (expected > levels)[is_clear])


def test_laplaces_tails_are_of_third_order_in_a_censored_weibull_regression():
    rng, arm = np.random.default_rng(6), np.arange(80) % 2.0
    t = rng.exponential(np.exp(0.45 * arm), (4, 80)) ** (1 / 1.4)
    text = "l ~ Gamma(1, rate=1); k ~ Ga(2)/2; b ~ N(0, 1); t ~ (Exp(1)/(l*exp(b*arm)))^(1/k)"
    trials = Trials(text, arm=arm, t=np.minimum(t, 1.5), censored=t > 1.5)
    # With l integrated out in closed form.
    k, b = np.meshgrid(np.arange(0.3, 3.5, 0.05), (np.arange(-600, 400) + 0.5) / 200, indexing="ij")
    expected = []
    for times, seen in zip(np.minimum(t, 1.5), t <= 1.5, strict=True):
        exposure = sum((times[arm == j] ** k[:, :1]).sum(axis=1)[:, None] * np.exp(j * b) for j in (0, 1))
        logs = (seen.sum() + 1) * np.log(k / (1 + exposure)) + k * (np.log(times[seen]).sum() - 2)
        masses = np.exp(logs + b * arm[seen].sum() - b**2 / 2)
        expected.append(masses[b > 0].sum() / masses.sum())
    laplace = trials.fit(trials.every).stand_ins()[0].posterior
    assert laplace.prob("b > 0") == pytest.approx(expected, rel=0.005)


def test_separation_under_a_flat_prior_is_refused():
    y = np.tile([0.0, 1, 0, 1, 1, 0], (30, 1))
    y[17] = [0, 0, 0, 1, 1, 1]
    trials = Trials(LOGISTIC.format(a="flat", b="flat"), x=np.arange(6) - 2.5, y=y)
    assert np.flatnonzero(np.isnan(trials.fit(trials.every).stand_ins()[0].posterior.prob("a > 0"))) == [17]
    with pytest.raises(eb.Error, match="improper"):
        trials.signs(["P(a > 0) > 0.9"])


class Known:
    """A batch whose margins are known, with one stand-in whose margins are off."""

    def __init__(self, margins, off=None):
        self.margins, self.off = margins, off

    def stand_ins(self):
        return [StandIn(Known(self.off), None)]


@pytest.mark.parametrize("bias", [0.001, 0.3, 20])
def test_the_band_widens_to_the_error_that_a_stand_in_shows(bias):
    rng = np.random.default_rng(7)
    margins, matters = rng.normal(0, 3, (2, 3000)), rng.random((2, 3000)) < 0.8
    off, sizes = margins + bias * rng.uniform(0, 1, margins.shape) * [[1], [0.01]], []
    off[0, :5] = np.nan

    def fit(which):
        sizes.append(which.size)
        return Known(margins[:, which], off[:, which])

    found = screened(fit, lambda posterior, *_: posterior.margins, matters)
    assert np.array_equal(found[matters] > 0, margins[matters] > 0)
    assert sum(sizes[1:]) < 40 + 4000 * bias


def test_a_stand_in_that_is_sure_and_wrong_is_found_out():
    off = np.random.default_rng(8).choice([-3.7, 60], (1, 500)) + np.linspace(0, 0.01, 500)
    margins = np.full(off.shape, -3.0)
    found = screened(
        lambda which: Known(margins[:, which], off[:, which]), lambda each, *_: each.margins, off != 0
    )
    assert np.all(found < 0)


def test_the_last_resort_is_asked_only_what_is_in_doubt():
    margins, asked = np.array([[0.01, 5], [5, -0.01]]), []
    ladder = [StandIn("rough", 1.0), StandIn("fine", 0.1), StandIn("last", 0.0, None, True)]

    def fit(_):
        return SimpleNamespace(stand_ins=lambda: ladder)

    def margins_of(rung, sets, matters):
        asked.extend([(sets.tolist(), matters.tolist())] * (rung == "last"))
        return margins[:, sets]

    assert np.array_equal(screened(fit, margins_of, np.ones((2, 2), bool), is_exact=True), margins)
    assert asked == [([0], [[True], [False]]), ([1], [[False], [True]])]
