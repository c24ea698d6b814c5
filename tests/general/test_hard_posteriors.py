"""Valleys, many modes, far tails of sampled laws, several group effects at once, and data far from zero."""

from itertools import product

import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb


def test_a_discrete_parameter_is_followed_across_a_valley():
    model = eb.Model("k ~ Poisson(30); s ~ |Cauchy(0, 0.1)|; x ~ Logistic(abs(k - 30), s)")
    low, high = stats.poisson.pmf([10, 50], 30)
    assert model.fit(x=[19.9, 20.1, 20, 20.05] * 5).prob("k > 30") == pytest.approx(high / (low + high), 1e-7)


def test_a_rare_event_brings_back_the_discrete_values_that_it_needs():
    posterior = eb.Model("k ~ Poisson(3); s ~ Unif(1, 2); x ~ Logistic(k, s)").fit(x=[2.5])
    k, (s, weights) = np.arange(120), np.polynomial.legendre.leggauss(60)
    masses = stats.poisson.pmf(k, 3) * (stats.logistic.pdf(2.5, k[:, None], 1.5 + s / 2) @ weights)
    assert posterior.log_prob("k > 40") == pytest.approx(np.log(masses[41:].sum() / masses.sum()), abs=1e-7)


@pytest.mark.parametrize("mean", [0.4, 0.599, 0.6005, 2])
def test_a_far_tail_that_comes_from_beyond_the_nodes(mean):
    x, s = mean + np.tile([1, -1], 10) * np.sqrt(0.0098 / 20), np.exp(np.arange(-6, 5, 0.002))
    v = s**2 / 20
    logs = special.log_softmax(
        -s - 18 * np.log(s) - 0.0049 / s**2 + stats.norm.logpdf(mean, 0, np.sqrt(1 + v))
    )
    given = stats.norm(mean / (1 + v), np.sqrt(v / (1 + v)))
    posterior = eb.Model("m ~ N(0, 1); s ~ Exp(1); x ~ N(m, s^2)").fit(x=x)
    assert posterior.log_prob("m <= 0") == pytest.approx(special.logsumexp(logs + given.logcdf(0)), abs=1e-8)
    assert posterior["m"].logpdf(0) == pytest.approx(special.logsumexp(logs + given.logpdf(0)), abs=1e-8)


def test_a_long_array_is_as_right_as_its_entries_alone():
    law = eb.Model("m ~ N(0, 1); s ~ Exp(1); x ~ N(m, s^2)").fit(x=0.6 + np.tile([0.02, -0.02], 10))["m"]
    x = np.linspace(-1, 2, 60)
    for curve in (law.logcdf, law.logsf, law.logpdf):
        assert curve(x) == pytest.approx([curve(each) for each in x], abs=2 * law.error)
    alone = [law.log_between(each, each + 0.02) for each in x[::6]]
    assert law.log_between(x, x + 0.02)[::6] == pytest.approx(alone, abs=10 * law.error)
    tails = np.logspace(-30, -2, 8)
    assert [law.cdf(each) for each in law.ppf(tails)] == pytest.approx(tails, rel=10 * law.error, abs=0)
    with pytest.raises(eb.Error, match="far in the tails"):
        law.logcdf(np.linspace(-1, 0, 5000))
    assert np.exp(law.log_curve(np.linspace(-1, 0, 5000), "lower")).max() < 1e-20


def fit_squares(names):
    priors = "; ".join(f"{name} ~ N(0, 4)" for name in names)
    mean = " + ".join(f"{name}^2*u{name}" for name in names)
    columns = {f"u{name}": column for name, column in zip(names, np.eye(len(names)), strict=True)}
    return eb.Model(f"{priors}; x ~ N({mean}, 0.01)").fit(x=np.ones(len(names)), **columns)


def test_sampling_finds_all_sixteen_modes():
    posterior, a = fit_squares("abcd"), np.linspace(-3, 3, 2001)
    each = np.trapezoid(stats.norm.pdf(a, 0, 2) * stats.norm.pdf(1, a * a, 0.1), a)
    assert posterior.log_evidence == pytest.approx(4 * np.log(each), abs=5 * posterior.error)
    assert [posterior[name].mean() for name in "abcd"] == pytest.approx([0] * 4, abs=1e-3)


def test_three_variables_with_many_modes():
    posterior = fit_squares("abc")
    assert posterior.method == "quasi-Monte Carlo"
    assert posterior.prob("a > 0 and b > 0 and c < 0") == pytest.approx(1 / 8, abs=0.005)


def test_too_many_modes_are_refused():
    with pytest.raises(eb.Error, match="separate modes"):
        fit_squares("abcdef")


def test_sampled_laws_hold_their_error_in_the_tails():
    u, v, w, noise = np.random.default_rng(1).normal(size=(4, 30))
    model = eb.Model("a ~ flat; b ~ flat; c ~ flat; d ~ flat; s ~ invariant; y ~ N(a + b*u + c*v + d*w, s^2)")
    exact, sampled = (model.fit(y=u + noise, u=u, v=v, w=w, method=each) for each in (None, "quadrature"))
    assert sampled.method == "quasi-Monte Carlo"
    truth, law, tails = exact["b"], sampled["b"], np.array([3e-3, 1e-4])
    assert law.pdf(truth.isf(tails)) == pytest.approx(truth.pdf(truth.isf(tails)), rel=0.02)
    assert truth.sf(law.isf(tails)) == pytest.approx(tails, rel=0.02)
    assert law.between(1, 1.0001) == pytest.approx(truth.between(1, 1.0001), rel=2 * law.error)
    truth, law = (each.predict("y", u=1, v=1, w=1) for each in (exact, sampled))
    assert law.sf(truth.isf(1e-10)) == pytest.approx(1e-10, rel=3 * law.error, abs=0)


def test_a_difference_of_non_conjugate_effects():
    y, n = np.array([3, 7, 1]), np.array([20, 20, 15])
    model = eb.Model("m ~ N(0, 4); s ~ Unif(0.3, 2); t[i] ~ N(m, s^2); y[i] ~ Binomial(n[i], logistic(t[i]))")
    posterior, t = model.fit(y=y, n=n), np.linspace(-9, 5, 281)
    m, s = (each.ravel()[:, None] for each in np.meshgrid(np.linspace(-7, 5, 61), np.arange(0.31, 2, 0.02)))
    first, second, third = (
        stats.norm.pdf(t, m, s) * stats.binom.pmf(*each, special.expit(t)) for each in zip(y, n, strict=True)
    )
    joint = (first * stats.norm.pdf(m, 0, 2) * third.sum(axis=1, keepdims=True)).T @ second
    joint, gap = joint / joint.sum(), t[:, None] - t
    law, above = posterior["t[0] - t[1]"], (joint * (np.sign(gap) + 1) / 2).sum()
    assert law.method == "quasi-Monte Carlo"
    assert law.mean() == pytest.approx((joint * gap).sum(), abs=0.005 * law.std())
    assert law.sf(0) == pytest.approx(above, rel=law.error)
    assert posterior.prob("t[0] > t[1] and s > 0") == pytest.approx(above, abs=0.005)
    assert posterior.prob("t[0] - t[1] < 20") == pytest.approx(1)
    assert law.sf(2.025) == pytest.approx(joint[gap > 2.025].sum(), rel=3 * law.error)


def test_several_latent_classes_and_spikes():
    x, on = np.array([0.1, 2.5, 1.2, -0.4]), np.array(list(product([0, 1], repeat=4)))
    prior = special.beta(2 + on.sum(axis=1), 6 - on.sum(axis=1))
    classes = eb.Model("w ~ Beta(2, 2); z[i] ~ Bernoulli(w); x[i] ~ N(2*z[i], 1)").fit(x=x)
    weights = prior * stats.norm.pdf(x, 2 * on).prod(axis=1)
    assert classes["sum(z)"].pmf(range(5)) == pytest.approx(np.bincount(on.sum(1), weights) / weights.sum())
    both = np.average(on[:, 0] * on[:, 2], weights=weights)
    assert classes.prob("z[0] = 1 and z[2] = 1") == pytest.approx(both, rel=0.03)
    spikes = eb.Model("w ~ Beta(2, 2); t[i] ~ Mixture([w, 1 - w], [Point(0), N(0, 4)]); x[i] ~ N(t[i], 1)")
    weights = prior * stats.norm.pdf(x, 0, np.sqrt(1 + 4 * on)).prod(axis=1)
    neither = np.average((1 - on[:, 0]) * (1 - on[:, 2]), weights=weights)
    assert spikes.fit(x=x)["t[0] - t[2]"].pmf(0) == pytest.approx(neither, rel=0.03)


def test_an_update_far_from_zero_keeps_its_digits():
    model = eb.Model("m ~ flat; s ~ invariant; x ~ N(m, s^2)")
    truth = model.fit(x=[1, 2, 3])["s"].median()
    assert model.fit(x=[1e9 + 1, 1e9 + 2]).update(x=[1e9 + 3])["s"].median() == pytest.approx(truth, 1e-11)


@pytest.mark.parametrize(
    "text", ["s ~ invariant; x ~ N(m, s^2)", "s ~ Ga(2); x ~ N(m, s^2)", "s ~ Ga(2); x ~ Logistic(m, s)"]
)
def test_marginals_state_the_rounding_of_data_far_from_zero(text, offset=1e9):
    model, x = eb.Model(f"m ~ flat; {text}"), np.array([0.5, 1.25, -0.75, 2, 3.5, 1])
    law = model.fit(x=x + offset)["m"]
    assert law.cdf(offset + 0.5) == pytest.approx(model.fit(x=x)["m"].cdf(0.5), rel=law.error)


def test_the_law_of_a_wide_discrete_parameter_has_its_far_values():
    posterior = eb.Model("k ~ Poisson(60); s ~ Unif(1, 2); x ~ Logistic(k, s)").fit(x=[60.5])
    law = posterior["k"]
    k, (s, weights) = np.arange(400), np.polynomial.legendre.leggauss(60)
    likelihood = stats.logistic.pdf(60.5, k[:, None], 1.5 + s / 2) @ weights
    logs = special.log_softmax(stats.poisson.logpmf(k, 60) + np.log(likelihood))
    above = np.logaddexp.accumulate(logs[::-1])[::-1]
    assert law.support() == (0, np.inf)
    assert law.logpmf([3, 60, 150, 2.5]) == pytest.approx([*logs[[3, 60, 150]], -np.inf], abs=law.error)
    assert law.logsf([60, 95, 150]) == pytest.approx(above[[61, 96, 151]], abs=law.error)
    assert law.logcdf(5) == pytest.approx(special.logsumexp(logs[:6]), abs=law.error)
    assert law.log_between(140, 142) == pytest.approx(special.logsumexp(logs[141:143]), abs=law.error)
    assert law.isf(1e-40) == np.argmax(above < np.log(1e-40)) - 1
    assert law.mean() == pytest.approx(np.exp(logs) @ k)
    assert posterior["2*k + 1"].logsf(301) == pytest.approx(above[151], abs=law.error)
    with pytest.raises(eb.Error, match="too far out"):
        law.logsf(1e300)
    cut = law.truncate(eb.Region.interval(149.5, np.inf))
    assert cut.mean() == pytest.approx(special.softmax(logs[150:]) @ k[150:])
    again = eb.Model("k ~ before; y ~ Poisson(k + 1)", before=law).fit(y=[70])
    assert again["k"].mean() == pytest.approx(special.softmax(logs + stats.poisson.logpmf(70, k + 1)) @ k)


def test_a_predictive_under_a_prior_whose_far_tail_underflows():
    text = "a ~ Ga(2); f ~ {}; x ~ Gamma(a, rate=exp(-f))"
    whole, bounded = (
        eb.Model(text.format(prior)).fit(x=[0.01, 0.02]).predict("x").sf(0.03)
        for prior in ("Cauchy(-5, 4)", "truncate(Cauchy(-5, 4), -600, 600)")
    )
    assert whole == pytest.approx(bounded, rel=2e-6)


@pytest.mark.parametrize(("prior", "x"), [("flat", 24), ("flat", 0), ("Cauchy(0, 1)", 24)])
def test_overflow_is_not_taken_for_the_end_of_the_support(prior, x):
    # The likelihood levels off as exp(t) grows or shrinks, so the prior's tail is the posterior's.
    with pytest.raises(eb.Error, match="floating point|improper"):
        eb.Model(f"t ~ {prior}; x ~ BetaBinomial(24, exp(t), 3.47)").fit(x=[x])


def test_a_prior_too_far_from_the_data_to_resolve_is_refused():
    model = eb.Model("t ~ Unif(low, 579); x ~ 2*t + 0.538*log(1/Exp(1))", low=8)
    assert model.fit(x=[6.9, 6.4])["t"].median() == pytest.approx(8)
    with pytest.raises(eb.Error, match="floating point"):
        model.with_constants(low=99).fit(x=[6.9, 6.4])["t"].median()


def test_a_posterior_piled_against_a_wall_has_a_predictive():
    model, data = eb.Model("t ~ Unif(53, 483); x ~ N(t, 90)"), {"n": 412_000, "mean(x)": 3.6}
    # So far from the data, t - 53 is all but exponential, and adds its mean to that of x.
    exact = eb.law("N(53 + 90/(412000*49.4), 90)").cdf(24)
    assert model.fit(x=data, method="quadrature").predict("x").cdf(24) == pytest.approx(exact, rel=1e-8)


def test_a_difference_over_a_small_parameter_does_not_cancel():
    rng, t = np.random.default_rng(1), np.arange(1.0, 13)
    times, counts = np.log1p(0.6 * rng.exponential(size=30)) / 0.3, rng.poisson(8 * np.exp(-t / 10))
    log_a, log_b = np.meshgrid(np.arange(-8, 14, 0.04), np.arange(-16, 12, 0.04))
    a, b = np.exp(log_a)[..., None], np.exp(log_b)[..., None]
    with np.errstate(over="ignore"):
        gompertz = np.log(a) + b * times - a * np.expm1(b * times) / b
    saturating = stats.poisson.logpmf(counts, -a * np.expm1(-b * t) / b)
    priors = "a ~ LogNormal(meanlog=0, sdlog=2); b ~ LogNormal(meanlog=0, sdlog=2); y ~ "
    for text, data, logs in (
        ("log(1 + b*Exp(rate=a))/b", {"y": times}, gompertz),
        ("Poisson(a*(1 - exp(-b*t))/b)", {"y": counts, "t": t}, saturating),
    ):
        logs = logs.sum(axis=-1) + stats.norm.logpdf([log_a, log_b], 0, 2).sum(axis=0)
        expected = special.logsumexp(logs) + 2 * np.log(0.04)
        assert eb.Model(priors + text).fit(**data).log_evidence == pytest.approx(expected, abs=1e-6)


def test_every_alias_of_a_frequency_is_found():
    t, w = np.arange(40.0), np.arange(-80, 80, 0.002)
    y = np.sin(1.1 * t) + np.random.default_rng(1).normal(0, 0.5, 40)
    logs = stats.norm.logpdf(y, np.sin(w[:, None] * t), 0.5).sum(axis=1) + stats.norm.logpdf(w, 0, 10)
    posterior = eb.Model("w ~ N(0, 100); y ~ N(sin(w*t), 0.25)").fit(y=y, t=t)
    assert posterior.log_evidence == pytest.approx(special.logsumexp(logs) + np.log(0.002), abs=1e-8)
    with pytest.raises(eb.Error, match="prior of w, an angle turns"):
        eb.Model("w ~ N(0, 100); phase ~ Unif(-3, 3); y ~ N(sin(w*t + phase), 0.25)").fit(y=y, t=t)


def test_an_amplitude_and_phase_are_two_normal_coefficients():
    t = np.arange(12.0)
    y = 0.6 * np.sin(3 * t + 1) + np.random.default_rng(1).normal(0, 0.5, 12)
    polar, linear = (
        eb.Model(f"w ~ Unif(0, 3.75); {text}").fit(y=y, t=t)
        for text in (
            "a ~ Weibull(shape=2, scale=sqrt(2)); p ~ Unif(-pi, pi); y ~ N(a*sin(w*t + p), 0.25)",
            "a ~ N(0, 1); b ~ N(0, 1); y ~ N(a*sin(w*t) + b*cos(w*t), 0.25)",
        )
    )
    assert polar.log_evidence == pytest.approx(linear.log_evidence, abs=3 * polar.error)


@pytest.mark.parametrize("rate", ["if(t < c, a, b)", "a*(t < c) + b*(t >= c)"])
def test_a_continuous_change_point_is_a_sum_over_gaps(rate):
    rng = np.random.default_rng(3)
    t = np.sort(rng.uniform(0, 10, 25))
    y, edges, before = rng.poisson(np.where(t < 4, 5, 1.5)), np.r_[0, t, 10], np.arange(26)
    sums = np.r_[0, y.cumsum()]
    shapes, rates = 2 + np.array([sums, sums[-1] - sums]), 1 + np.array([before, 25 - before])
    logs = (special.gammaln(shapes) - shapes * np.log(rates)).sum(axis=0)
    weights = special.softmax(logs + np.log(np.diff(edges)))
    posterior = eb.Model(f"c ~ Unif(0, 10); a ~ Ga(2); b ~ Ga(2); y ~ Poisson({rate})").fit(y=y, t=t)
    assert posterior["c"].mean() == pytest.approx(weights @ (edges[1:] + edges[:-1]) / 2)
    assert posterior["a/b"].mean() == pytest.approx(
        weights @ (shapes[0] / rates[0] * rates[1] / (shapes[1] - 1))
    )
    is_before = np.clip((edges[1:] - 4) / np.diff(edges), 0, 1)
    no_events = (rates / (rates + 1)) ** shapes
    assert posterior.predict("y", t=4).pmf(0) == pytest.approx(
        weights @ (is_before * no_events[0] + (1 - is_before) * no_events[1])
    )


@pytest.mark.parametrize("share", ["d^h/(d^h + c^h)", "1/(1 + (c/d)^h)"])
def test_a_hill_curve_with_a_placebo_dose(share):
    rng, d = np.random.default_rng(0), np.array([0, 1, 3, 10, 30, 100.0])
    y = rng.binomial(8, special.expit(-1 + 2.5 * d / (d + 8)))
    a, e, log_c, log_h = rng.normal([0, 0, 2, 0], [1, 2, 1, 0.5], (400_000, 4)).T[..., None]
    chances = special.expit(a + e * d ** np.exp(log_h) / (d ** np.exp(log_h) + np.exp(log_c * np.exp(log_h))))
    expected = np.log(np.prod(special.comb(8, y) * chances**y * (1 - chances) ** (8 - y), axis=1).mean())
    priors = (
        "a ~ N(0, 1); e ~ N(0, 4); c ~ LogNormal(meanlog=2, sdlog=1); h ~ LogNormal(meanlog=0, sdlog=0.5)"
    )
    posterior = eb.Model(f"{priors}; y ~ Binomial(8, logistic(a + e*{share}))").fit(y=y, d=d)
    assert posterior.log_evidence == pytest.approx(expected, abs=0.02)
    assert posterior.modes == 1


def test_a_difference_of_small_powers_makes_no_false_mode():
    """Rounding took the cumulative hazard of each later piece to zero as the shape vanished."""
    rng = np.random.default_rng(3)
    t, seen = rng.exponential(10, 160), rng.random(160) < 0.75
    options = {"family": "weibull", "event": "d", "breaks": [3, 8]}
    fit = eb.glm("t ~ arm", {"t": t, "d": seen, "arm": ["c", "t"] * 80}, **options)
    # With a hazard of its own in each piece, the profile likelihood of the shape is a closed form.
    k, piece = np.linspace(0.3, 2, 171)[:, None, None], np.digitize(t, [3, 8])
    risk = (np.clip(t, [[0], [3], [8]], [[3], [8], [np.inf]]) ** k - np.c_[[0, 3, 8]] ** k).sum(axis=2)
    logs = (np.log(k) + k * np.log(t[seen])).sum(axis=(1, 2)) - np.log(risk) @ np.bincount(piece[seen])
    mean = np.average(k.ravel(), weights=np.exp(logs - logs.max() - np.log(k.ravel()) ** 2 / 2) / k.ravel())
    assert fit.modes == 1
    assert fit["shape"].mean() == pytest.approx(mean, abs=0.1 * fit["shape"].std())
