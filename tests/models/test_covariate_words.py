"""Comparisons, links, levels and statistics of covariates, against sums and grids."""

import numpy as np
import pytest
from design.cohorts import cohort_of
from scipy import special, stats

import exactbayes as eb

RNG = np.random.default_rng(1)
X, HALF, GROUP = RNG.normal(size=24), np.arange(24) % 2, RNG.choice(["a", "b", "c d"], 24)
COUNTS, HITS = RNG.poisson(np.where(X < 0.2, 2, 6)), RNG.binomial(5, special.expit(X))
RANKS = 1 + np.digitize(X + RNG.logistic(size=24), [-1, 1])
A = np.linspace(-12, 12, 4801)[:, None]


def on_grid(log_likelihoods):
    """The posterior weights of a ~ N(0, 1), and the log evidence."""
    logs = log_likelihoods.sum(axis=1) + stats.norm.logpdf(A[:, 0]) + np.log(0.005)
    return special.softmax(logs), special.logsumexp(logs)


def binomial(p):
    return stats.binom.logpmf(HITS, 5, p)


def ordinal(eta):
    below = special.expit(np.array([-np.inf, -1, 1, np.inf]) - eta[..., None])
    return np.log(np.diff(below)[:, np.arange(24), RANKS - 1] + 1e-300)


LEVELS = np.array(["low", "mid", "high"])[RANKS - 1]
CENTRED = (X - X.mean()) / X.std(ddof=1)
LIKELIHOODS = {
    "logit(p) = a*x; y ~ Binomial(5, p)": (HITS, lambda: binomial(special.expit(A * X))),
    "probit(p[i]) = a*x[i]; y[i] ~ Binomial(5, p[i])": (HITS, lambda: binomial(special.ndtr(A * X))),
    "cloglog(p) = a*x; y ~ Binomial(5, p)": (HITS, lambda: binomial(-np.expm1(-np.exp(A * X)))),
    "log(m) = a*(-1 < x <= 1 or x > 1.2); y ~ Poisson(m)": (
        COUNTS,
        lambda: stats.poisson.logpmf(COUNTS, np.exp(A * ((abs(X) < 1) | (X > 1.2)))),
    ),
    "y ~ Poisson(if(g = `c d`, exp(a), 3 + x))": (
        COUNTS,
        lambda: stats.poisson.logpmf(COUNTS, np.where(GROUP == "c d", np.exp(A), 3 + X)),
    ),
    "y ~ NegativeBinomial(mean=exp(a*(g != b) + x), shape=2)": (
        COUNTS,
        lambda: stats.nbinom.logpmf(COUNTS, 2, 2 / (2 + np.exp(A * (GROUP != "b") + X))),
    ),
    "y ~ N(a*sin(x) + cos(x) + tanh(a), 4)": (
        HITS,
        lambda: stats.norm.logpdf(HITS, A * np.sin(X) + np.cos(X) + np.tanh(A), 2),
    ),
    "y ~ Ordinal(a*x, cuts=[-1, 1], levels=[low, mid, high])": (LEVELS, lambda: ordinal(A * X)),
    "y ~ Binomial(5, Phi(a*(x - mean(x))/sd(x)))": (HITS, lambda: binomial(special.ndtr(A * CENTRED))),
}


@pytest.mark.parametrize("text", LIKELIHOODS)
def test_a_likelihood_alone_and_in_a_batch(text):
    y, log_likelihoods = LIKELIHOODS[text]
    model, data = eb.Model(f"a ~ N(0, 1); {text}"), {"y": y, "x": X, "g": GROUP}
    with np.errstate(all="ignore"):
        weights, log_evidence = on_grid(log_likelihoods())
    fit = model.fit(data)
    assert (fit["a"].mean(), fit.log_evidence) == pytest.approx((weights @ A[:, 0], log_evidence), rel=1e-7)
    batch = model.fit(data, by=HALF)
    alone = [model.fit({name: each[k == HALF] for name, each in data.items()}) for k in (0, 1)]
    assert batch["a"].mean() == pytest.approx([each["a"].mean() for each in alone], rel=1e-6)
    assert batch.log_evidence == pytest.approx([each.log_evidence for each in alone], abs=1e-6)


@pytest.mark.parametrize(
    "law", ["Binomial(5, Phi(a*(x > 0)))", "Ordinal(a*x, cuts=[-1, 1])", "Poisson(exp(a*(x - mean(x))))"]
)
def test_a_design_judges_its_studies_as_single_fits_do(law):
    model = eb.Model(f"a ~ N(0, 1); y ~ {law}", x=[-1, 0.5, 2])
    design = eb.Design(model, reject="P(a > 0) > 0.9 or median(y) > 99")
    power = design.power(n=6, at={"a": 0.5}, replicates=4, method="simulation")
    cohort = cohort_of(power)
    alone = [model.fit(y=y, x=[-1, 0.5, 2] * 2).prob("a > 0") for y in cohort.columns["y"]]
    assert power.plan.sampling.posterior((6,), [cohort]).prob("a > 0") == pytest.approx(alone, rel=1e-6)


def test_a_continuous_change_point_is_a_sum_over_the_gaps():
    def by_gaps(x, y):
        def side(own):
            total = own.sum() + 1
            return special.gammaln(total) - total * np.log(len(own) + 1) - special.gammaln(own + 1).sum()

        edges = np.r_[-3, np.sort(x), 3]
        middles = edges[1:] / 2 + edges[:-1] / 2
        logs = np.log(np.diff(edges) / 6) + [side(y[x < c]) + side(y[x > c]) for c in middles]
        return special.softmax(logs) @ middles, special.logsumexp(logs)

    model = eb.Model("c ~ Unif(-3, 3); a ~ Exp(1); b ~ Exp(1); y ~ Poisson(if(x < c, a, b))")
    batch = model.fit(x=X, y=COUNTS, by=HALF)
    expected = [by_gaps(X[k == HALF], COUNTS[k == HALF]) for k in (0, 1)]
    assert np.transpose([batch["c"].mean(), batch.log_evidence]) == pytest.approx(
        np.array(expected), rel=1e-8
    )


def test_a_change_point_in_a_design():
    model, x = eb.Model("c ~ Unif(0, 5); y ~ N(1.5*(x > c), 1)", x=[1, 2, 3, 4]), np.tile([1, 2, 3, 4], 2)
    cohort = cohort_of(eb.Design(model, reject="P(c > 2) > 0.9").power(n=8, at={"c": 2.5}, replicates=6))
    y = cohort.columns["y"]
    gaps = special.softmax([-((y - 1.5 * (x > c)) ** 2).sum(axis=1) / 2 for c in range(5)], axis=0)
    assert model.sampling().posterior((8,), [cohort]).prob("c > 2") == pytest.approx(
        gaps[2:].sum(axis=0), rel=1e-7
    )


CENTRING = "a ~ N(0, 1); logit(p) = a*(x - mean(x))/sd(x); slope = a/sd(x); y ~ Binomial(5, p)"


def test_statistics_of_a_covariate_are_those_of_all_fitted_rows():
    weights, _ = on_grid(binomial(special.expit(A * CENTRED)))
    at = (np.array([0.1, 3]) - X.mean()) / X.std(ddof=1)
    model = eb.Model(CENTRING)
    in_steps = model.fit(x=X[:5], y=HITS[:5]).update(x=[*X[5:], 99], y=[*HITS[5:], None])
    for fit in (in_steps, model.fit(x=[1, 2], y=[0, 1]).model.fit(x=X, y=HITS).with_constants(a_sd=1)):
        assert fit.predict("p", x=[0.1, 3]).mean() == pytest.approx(weights @ special.expit(A * at), rel=1e-7)
        assert fit.predict("y", x=3).mean() == pytest.approx(5 * weights @ special.expit(A[:, 0] * at[1]))
        assert fit["slope"].mean() == pytest.approx(weights @ A[:, 0] / X.std(ddof=1))
    assert model.simulate(at={"slope": 2}, x=X, seed=0)["a"] == pytest.approx(2 * X.std(ddof=1))


def test_a_prior_may_use_a_statistic_of_a_covariate():
    fit = eb.Model("b ~ N(0, 1/var(x)); y ~ N(b*x, 1)").fit(x=X, y=HITS)
    assert fit["b"].mean() == pytest.approx(X @ HITS / (X @ X + X.var(ddof=1)))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: eb.Model(CENTRING).predict("y", x=1), "mean.x. has no value"),
        (lambda: eb.Model(CENTRING).fit(x=1, y={"n": 3, "sum": 4}), "needs the rows"),
        (lambda: eb.Model(CENTRING).fit(x=[1], y=[1]), "two values"),
        (lambda: eb.Model(CENTRING).fit(x=X, y=HITS)["p"], r'predict\("p", x=1\)'),
        (lambda: eb.Model(CENTRING).fit(x=X, y=HITS).predict("a*max(x)", x=1), "not in the model"),
        (lambda: eb.Model("a ~ N(0, 1); y ~ N(mean(a), 1)"), "covariates alone"),
        (lambda: eb.Model("a ~ N(0, 1); y ~ N(a*mean(x), 1)"), "must also stand"),
        (lambda: eb.Model("b ~ N(0, 1); y ~ N(b*(arm = b), 1)"), 'write "b"'),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(eb.Error, match=cause):
        call()


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("log(s) ~ flat; y ~ N(0, s^2)", "s ~ invariant; y ~ N(0, s^2)"),
        ("s^2 ~ 3/Ga(2); y ~ N(0, s^2)", "v ~ 3/Ga(2); s = sqrt(v); y ~ N(0, v)"),
        ("logit(s) ~ flat; y ~ Binomial(5, s)", "t ~ flat; s = logistic(t); y ~ Binomial(5, s)"),
        (
            "u[g] ~ N(0, 1); s ~ N(0, 1); y[i] ~ N(s + u[g[i]], 1)",
            "u[g] ~ N(0, 1); s ~ N(0, 1); y ~ N(s + u[g], 1)",
        ),
        ("s ~ N(0, 1); y ~ N(s*(x[i] - mean(x[])), 1)", f"s ~ N(0, 1); y ~ N(s*(x - {X.mean()}), 1)"),
        ("s ~ N(0, 1); if = s*sin; y ~ N(if, 1)", "s ~ N(0, 1); y ~ N(s*x, 1)"),
        ("Phi ~ N(0, 1); s = Phi; y ~ N(Phi*`x (cm)`, 1)", "s ~ N(0, 1); y ~ N(s*x, 1)"),
    ],
)
def test_two_spellings_of_a_model(written, plain):
    data = {"y": HITS, "x": X, "sin": X, "x (cm)": X, "g": GROUP}
    assert eb.Model(written).fit(data)["s"].mean() == pytest.approx(eb.Model(plain).fit(data)["s"].mean())


def test_a_back_quoted_parameter_is_tested_and_varied():
    fit, plain = (eb.Model(f"{name} ~ N(0, 4); y ~ N({name}, 1)").fit(y=X) for name in ("`my a`", "a"))
    assert fit.test("`my a` = 0").bf10 == pytest.approx(plain.test("a = 0").bf10)
    assert len(fit.sensitivity().table()) == 2


def test_capture_recapture():
    size = np.arange(60, 301)
    weights = stats.hypergeom.pmf(7, size, 30, 37)
    fit = eb.Model("k ~ DiscreteUnif(60, 300); y ~ Hypergeometric(total=k, marked=30, drawn=37)").fit(y=[7])
    assert fit["k"].mean() == pytest.approx(weights @ size / weights.sum(), rel=1e-10)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("y ~ Bernoulli(plogis(a))", "logistic"),
        ("y ~ N(ifelse(x > 0, a, 0), 1)", r"if\(condition"),
        ("y ~ N(a if x > 0 else 0, 1)", r"if\(condition"),
        ("y ~ N(a*step(x), 1)", "x >= 0"),
        ("y ~ N(a*(x > 0 & x < 1), 1)", "with and"),
        ("logit(p) <- a; y ~ Bernoulli(p)", r"logit\(p\) ="),
        ("y ~ dnorm(a, 1)", "precision="),
        ("y ~ bernoulli_logit(a)", r"Bernoulli\(logistic"),
        ("y ~ N(a, 1) T(0,)", "truncate"),
        ("for (i in 1:n) { y[i] ~ N(a, 1) }", "no loops"),
        ("y ~ N(a*log.dose, 1)", "back-quotes"),
        ("y[t] ~ N(a*y[t - 1], 1)", "lag"),
    ],
)
def test_another_tools_spelling_is_refused_with_ours(theirs, ours):
    with pytest.raises(eb.Error, match=ours):
        eb.Model(f"a ~ N(0, 1); {theirs}")


def test_the_command_takes_levels_and_lists(cli):
    text = "a ~ N(0, 1); m = a*x*(g = u); y ~ N(m, 1)"
    values = ("--values", "y=3,1", "--values", "g=u,v", "--values", "x=1")
    out = cli("fit", text, *values, "--predict", "m", "--at", "g=u", "--at", "x=2").out
    assert "Normal(mean=3, sd=1.41421)" in out


ZEROS = np.array([0, 0, 1, 2, 0, 3, 0, 4])


@pytest.mark.parametrize(
    "law", ["Poisson(if(z[i] = 1, 0, l))", "(1 - z[i])*Poisson(l)", "(z[i] = 0)*Poisson(l)"]
)
def test_a_switch_that_leaves_only_zero(law):
    w, rate = (np.arange(400)[:, None, None] + 0.5) / 400, (np.arange(400)[:, None] + 0.5) / 40
    chances = w * (ZEROS == 0) + (1 - w) * stats.poisson.pmf(ZEROS, rate)
    weights = (chances.prod(axis=2) * stats.gamma.pdf(rate[:, 0], 2)).sum(axis=1) / 16000
    fit = eb.Model(f"w ~ Beta(1, 1); l ~ Ga(2); z[i] ~ Bernoulli(w); y ~ {law}").fit(y=ZEROS)
    expected = weights @ w.ravel() / weights.sum(), np.log(weights.sum())
    assert (fit["w"].mean(), fit.log_evidence) == pytest.approx(expected, rel=1e-5)


def test_a_switched_off_density_leaves_a_point_mass():
    hurdle = eb.Model("w ~ Beta(1, 1); z[i] ~ Bernoulli(w); y ~ z[i]*Exp(1)").fit(y=ZEROS)
    assert hurdle.log_evidence == pytest.approx(special.betaln(5, 5) - ZEROS.sum())


def test_a_branch_with_a_certain_outcome_allows_no_other():
    model = eb.Model("p ~ Beta(1, 1); y ~ Bernoulli(if(x = 1, 1, p))")
    assert model.fit(y=[1, 0, 1], x=[1, 0, 0]).log_evidence == pytest.approx(np.log(1 / 6))
    for impossible, y in ((model, [0, 1]), (eb.Model("l ~ Ga(2); y ~ Poisson(if(x = 1, 0, l))"), [1, 2])):
        with pytest.raises(eb.Error, match="outside the support"):
            impossible.fit(y=y, x=[1, 0])


def test_rounding_never_decides_a_comparison():
    fit = eb.Model("c ~ DiscreteUnif(1, 3); y ~ N((x >= c/10), 1)").fit(y=[0, 2, 3], x=[0.1, 0.2, 0.3])
    assert fit["c"].pmf([1, 2, 3]) == pytest.approx(special.softmax([3.5, 4, 2.5]))
    fit = eb.Model("a ~ N(0, 1); y ~ N(a*(x/10 <= 0.3), 1)").fit(y=[1, 2, 3], x=[1, 2, 3])
    assert (fit["a"].mean(), fit.predict("y", x=3).mean()) == pytest.approx((1.5, 1.5))


def test_a_column_that_is_equated_with_a_number_may_hold_any_numbers():
    fit = eb.Model("a ~ N(0, 1); y ~ N(if(x = 0, a, 2*a), 1)").fit(y=[1, 3], x=[1, 2])
    assert fit.predict("y", x=[0, 0.37]).mean() == pytest.approx([8 / 9, 16 / 9])
    assert eb.Model("a ~ N(0, 1); y ~ N(a*('b' = g), 1)").fit(y=[1, 3], g=["a", "b"])["a"].mean() == 1.5


@pytest.mark.parametrize(
    ("prior", "power", "bounds"),
    [
        ("s^2 ~ flat", 0, (0, np.inf)),
        ("s^2 ~ invariant", -1, (0, np.inf)),
        ("s^2 ~ density(1/s, 0, inf)", -0.5, (0, np.inf)),
        ("1/s^2 ~ truncate(flat, 0, 2)", -2, (0.5, np.inf)),
        ("log(s) ~ truncate(flat, -1, 0)", -1, (np.exp(-2), 1)),
    ],
)
def test_a_prior_without_a_constant_is_carried_through_a_link(prior, power, bounds):
    """Each is v^power for the variance v."""
    variance = stats.invgamma(len(X) / 2 - power - 1, scale=X @ X / 2)
    below = np.diff(variance.cdf([bounds[0], 0.9])) / np.diff(variance.cdf(bounds))
    assert eb.Model(f"{prior}; y ~ N(0, s^2)").fit(y=X).prob("s^2 < 0.9") == pytest.approx(below[0])


@pytest.mark.parametrize("levels", [[0, 1, 2], [0, 5, 20]])
def test_ordinal_levels_that_are_numbers_are_its_values(levels):
    model = eb.Model(f"e ~ N(0, 1); y ~ Ordinal(e, cuts=[-1, 1], levels={levels})")
    chances = np.diff(special.expit([-np.inf, -1.5, 0.5, np.inf]))
    assert model.sampling_law("y", at={"e": 0.5}).pmf(levels) == pytest.approx(chances)
    assert model.sampling_law("(y = 0)", at={"e": 0.5}).mean() == pytest.approx(chances[0])
    assert model.fit(y=levels).observed(eb.notation.parse_expression("sum(y)")) == sum(levels)
    with pytest.raises(eb.Error, match="must be words"):
        eb.Model(model.text + "; z ~ N(y, 1)")
    with pytest.raises(eb.Error, match="Leave it out"):
        eb.law(f"Ordinal(0, cuts=[-1, 1], levels={levels})")


@pytest.mark.parametrize(("mean", "shape"), [(3, 1e14), (1e-12, 2)])
def test_a_negative_binomial_keeps_a_mean_far_below_its_shape(mean, shape):
    law = eb.law(f"NegativeBinomial(mean={mean}, shape={shape})")
    for each in (law, eb.law(law.representation)):
        assert each.mean() == pytest.approx(mean, rel=1e-12, abs=0)


def test_a_design_takes_statistics_of_covariates_from_its_own_rows():
    text = "a ~ N(0, 1); b ~ N(0, 1); slope = b/sd(x); y ~ N(a + b*(x - mean(x))/sd(x), 1)"
    design = eb.Design(eb.Model(text, x=[0, 1]), reject="P(b > 0) > 0.975")

    def power(n, b):
        return stats.norm.sf(stats.norm.ppf(0.975) * np.sqrt(n / (n - 1)) - b * np.sqrt(n - 1))

    sizes = np.array([6, 7])
    assert design.power(sizes, {"a": 0, "b": 1}).reject == pytest.approx(power(sizes, 1), abs=2e-4)
    assert design.power(6, {"a": 0, "slope": 1}).reject == pytest.approx(power(6, 0.3**0.5), abs=2e-4)
    with pytest.raises(eb.Error, match="from look to look"):
        design.power(looks=[6, 12], at={"a": 0, "b": 1})


@pytest.mark.parametrize(("link", "inverse"), [("logit", "logistic"), ("probit", "Phi")])
def test_a_link_in_place_of_its_inverse_is_named(link, inverse):
    with pytest.raises(eb.Error, match=f"use its inverse, {inverse}"):
        eb.Model(f"a ~ N(0, 1); b ~ N(0, 1); y ~ Bernoulli({link}(a + b*x))")
