"""Leave-one-out against fitting the model again without each row."""

import pickle

import numpy as np
import pytest
from scipy import integrate, special, stats

import exactbayes as eb

RNG = np.random.default_rng(3)
X = np.round(RNG.normal(size=12), 2)
WILD = np.append(np.round(X[:-1] + RNG.normal(size=11), 2), 25.0)
GROUP, OTHER = np.repeat(list("abcd"), [5, 4, 2, 1]), np.array(list("uvw") * 4)
COUNTS = np.array([0, 2, 1, 3, 1, 6, 4, 9, 5, 1, 0, 14])
EFFECTS = "mu ~ N(0, 4); tau ~ HalfNormal(sd=1); u[g] ~ N(mu, tau^2)"
SCHOOLS = {"y": [28, 8, -3, 7, -1, 1], "se": [15, 10, 16, 11, 9, 11]}

# Each has the model, the data, and the least exact method that its rows may take.
CASES = {
    "counts": ("r ~ Ga(2); y ~ Poisson(r*e)", {"y": COUNTS, "e": 1 + X**2}, "closed form"),
    "known variance": ("m ~ N(0, 9); y ~ N(m, 4)", {"y": WILD}, "closed form"),
    "moving edge": ("t ~ Pareto(shape=1, scale=2); y ~ Uniform(0, t)", {"y": abs(WILD) + 0.1}, "closed form"),
    "normal": (
        "v ~ 2/Ga(3); m ~ N(0, v); b ~ N(0, 2*v); y ~ N(m + b*x, v)",
        {"y": WILD, "x": X},
        "closed form",
    ),
    "lognormal": (
        "s ~ Exp(1); m ~ N(0, 4); y ~ LogNormal(meanlog=m, sdlog=s)",
        {"y": abs(WILD) + 0.1},
        "quadrature",
    ),
    "Cauchy": ("m ~ N(0, 100); y ~ Cauchy(m, 1)", {"y": [-9, -8.5, 8, 9, 0.5]}, "quadrature"),
    "logistic": (
        "a ~ N(0, 4); b ~ N(0, 4); y ~ Bernoulli(logistic(a + b*x))",
        {"y": WILD > 0, "x": X},
        "quadrature",
    ),
    "own effects": (
        "mu ~ N(0, 25); tau ~ |Cauchy(0, 5)|; t[i] ~ N(mu, tau^2); y ~ N(t[i], se^2)",
        SCHOOLS,
        "quadrature",
    ),
    "normal groups": (f"{EFFECTS}; s ~ Exp(1); y ~ N(u[g], s^2)", {"y": WILD / 5, "g": GROUP}, "quadrature"),
    "crossed": (
        f"{EFFECTS}; w[h] ~ N(0, 1); b ~ N(0, 1); y ~ N(u[g] + w[h] + b*x, 1)",
        {"y": WILD / 5, "g": GROUP, "h": OTHER, "x": X},
        "quadrature",
    ),
    "Poisson groups": (
        "tau ~ HalfNormal(sd=1); u[g] ~ N(1, tau^2); y ~ Poisson(exp(u[g]))",
        {"y": COUNTS, "g": GROUP},
        "quadrature",
    ),
    "gamma groups": ("a ~ Ga(2); r[g] ~ Ga(a); y ~ Poisson(r[g])", {"y": COUNTS, "g": GROUP}, "quadrature"),
    "spike": ("m ~ Mixture([0.5, 0.5], [Point(0), N(0, 4)]); y ~ N(m, 1)", {"y": WILD[:5]}, "closed form"),
    "sampled": (
        "a ~ N(0, 1); b ~ N(0, 1); c ~ N(0, 1); d ~ N(0, 1); y ~ Poisson(exp(a + b*x + c*x^2/4 + d*z))",
        {"y": COUNTS, "x": X, "z": np.sin(np.arange(12))},
        "quasi-Monte Carlo",
    ),
}


def refitted(model, data, rows):
    """Each row's log predictive density as a ratio of evidences, and the error of that."""
    whole = model.fit(**data)
    parts = [model.fit(**{name: np.delete(each, k) for name, each in data.items()}) for k in rows]
    return np.array([[whole.log_evidence - each.log_evidence, whole.error + each.error] for each in parts]).T


@pytest.mark.parametrize("name", CASES)
def test_it_equals_refitting_without_each_row(name):
    text, data, method = CASES[name]
    # Where fits are slow, one row of each group stands for it.
    rows = [0, 7, 9, 11] if "g" in data or name == "sampled" else range(len(data["y"]))
    found, (expected, errors) = eb.Model(text).fit(**data).loo(), refitted(eb.Model(text), data, rows)
    is_sampled = method == "quasi-Monte Carlo"
    assert found.method == method and found.error < (0.01 if is_sampled else 1e-5)
    assert np.all(
        abs(found.pointwise[rows] - expected) <= (1 + 2 * is_sampled) * (found.errors[rows] + errors) + 1e-12
    )
    assert found.elpd == pytest.approx(found.pointwise.sum())
    assert found.se == pytest.approx(np.sqrt(len(data["y"])) * found.pointwise.std(ddof=1))


@pytest.mark.parametrize("name", ["counts", "moving edge", "normal", "lognormal", "logistic", "own effects"])
def test_the_pit_is_the_refits_predictive_probability(name):
    text, data, _ = CASES[name]
    pit = eb.Model(text).fit(**data).loo().pit
    for k in (0, len(pit) - 2):
        rest = {key: np.delete(each, k) for key, each in data.items()}
        y, row = float(data["y"][k]), {key: each[k] for key, each in data.items() if key != "y"}
        law = eb.Model(text).fit(**rest).predict("y", **row)
        assert pit[k] == pytest.approx(law.cdf(y) - law.pmf(y) / 2, abs=1e-5 + 3 * law.error)


def test_the_pit_at_a_change_point_is_a_mixture_of_negative_binomials():
    y, t = np.array([1, 0, 9, 11]), np.arange(4.0)
    model = eb.Model("c ~ Unif(0, 4); a ~ Ga(2); b ~ Ga(2); y ~ Poisson(if(t < c, a, b))")
    # Without the first row, which always has the rate a, from 0 to 3 of the others share that rate.
    early, sizes = np.cumsum([0, *y[1:]]), np.arange(4)
    parts = ((2 + early, 1 + sizes), (2 + early[-1] - early, 4 - sizes))
    weights = special.softmax(sum(special.gammaln(shape) - shape * np.log(rate) for shape, rate in parts))
    law = stats.nbinom(2 + early, (1 + sizes) / (2 + sizes))
    assert model.fit(y=y, t=t).loo().pit[0] == pytest.approx(
        weights @ (law.cdf(1) - law.pmf(1) / 2), abs=1e-6
    )


def test_the_pit_in_a_group_is_a_ratio_of_evidences():
    model, y, g = eb.Model("m ~ N(0, 1); u[g] ~ N(m, 0.25); y ~ Poisson(exp(u[g]))"), COUNTS[3:7], GROUP[3:7]
    found, k = model.fit(y=y, g=g).loo(), 2
    rest = model.fit(y=np.delete(y, k), g=np.delete(g, k))
    bounded = model.fit(y=eb.censored(y, left=np.arange(4) == k), g=g)
    expected = np.exp(bounded.log_evidence - rest.log_evidence) - np.exp(found.pointwise[k]) / 2
    assert found.pit[k] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("outlier", [3.0, 1e3, 1e9])
@pytest.mark.parametrize("method", [None, "quadrature"])
def test_under_improper_priors_it_is_students_t_however_wild_the_row(outlier, method):
    y = np.append(X, outlier)
    found = eb.Model("m ~ flat; s ~ invariant; y ~ N(m, s^2)").fit(y=y, method=method).loo()
    rests = np.array([np.delete(y, k) for k in range(13)])
    law = stats.t(11, rests.mean(axis=1), rests.std(axis=1, ddof=1) * np.sqrt(13 / 12))
    assert np.all(abs(found.pointwise - law.logpdf(y)) <= found.errors + 1e-12)
    assert found.error < 1e-5


def test_a_rows_own_rate_leaves_with_it():
    y, n, a = np.array([0, 1, 5, 2]), np.array([10, 12, 9, 20]), np.exp(np.arange(-14, 5, 0.1))[:, None]
    found = eb.Model("a ~ Ga(2); b ~ Ga(2); p[i] ~ Beta(a, b); y ~ Binomial(n, p[i])").fit(y=y, n=n).loo()
    rows = stats.betabinom(n[:, None, None], a, a.T).logpmf(y[:, None, None])
    joint = 2 * np.log(a * a.T) - a - a.T + rows.sum(axis=0)
    expected = special.logsumexp(joint) - special.logsumexp(joint - rows, axis=(1, 2))
    assert found.pointwise == pytest.approx(expected, abs=found.error)


def test_censored_and_missing_rows_keep_their_order():
    t, cut = np.array([1.0, 4.0, np.nan, 2.5, 0.3, 6.0]), np.array([0, 1, 0, 0, 1, 0], bool)
    found = eb.Model("r ~ Ga(2); t ~ Exp(1)/r").fit(t=eb.censored(t, right=cut)).loo()
    t, cut = np.delete(t, 2), np.delete(cut, 2)
    law = stats.lomax(2 + np.sum(~cut) - ~cut, scale=1 + t.sum() - t)
    assert found.pointwise == pytest.approx(np.where(cut, law.logsf(t), law.logpdf(t)), abs=1e-10)
    assert found.pit == pytest.approx(np.where(cut, np.nan, law.cdf(t)), abs=1e-6, nan_ok=True)
    assert found.table()["value"].tolist() == t.tolist()


def test_a_glm_is_its_written_model_with_the_priors_held():
    table = {"y": WILD / 5, "x": X, "g": GROUP}
    priors = {"Intercept": "N(0, 4)", "x": "N(0, 1)", "sigma": "Exp(1)", "sd": "Exp(1)"}
    fit = eb.glm("y ~ x + (1 | g)", table, priors=priors)
    rest = fit.model.fit({name: each[1:] for name, each in table.items()})
    assert fit.loo().pointwise[0] == pytest.approx(fit.log_evidence - rest.log_evidence, abs=1e-5)


def g_prior_log_evidence(y, design, covariance, scale):
    """With a flat intercept, 1/σ, and effects that are N(0, g σ² covariance), where g is inverse gamma."""
    n, spread = len(y), design @ covariance @ design.T
    contrasts = np.linalg.svd(np.ones((1, n)))[2][1:]
    sizes, turn = np.linalg.eigh(contrasts @ spread @ contrasts.T)
    log_g = np.arange(-12, 40, 0.1)
    variances = 1 + np.exp(log_g)[:, None] * np.where(sizes > 1e-10, sizes, 0)
    squares = ((turn.T @ contrasts @ y) ** 2 / variances).sum(axis=1)
    logs = (
        special.gammaln((n - 1) / 2)
        - (n - 1) / 2 * np.log(np.pi * squares)
        - np.log(variances).sum(axis=1) / 2
    )
    prior = stats.invgamma(0.5, scale=scale**2 / 2).logpdf(np.exp(log_g)) + log_g
    return special.logsumexp(logs + prior) + np.log(0.1) - np.log(n) / 2


def g_prior_loo(y, models, scale):
    def log_evidence(kept):
        return special.logsumexp([g_prior_log_evidence(y[kept], x[kept], c, scale) for x, c in models])

    return np.array([log_evidence(slice(None)) - log_evidence(np.arange(len(y)) != k) for k in range(len(y))])


@pytest.mark.parametrize("y", [WILD, np.append(X[:-1] + WILD[:-1] / 100, 9.0)])
def test_a_regression_averages_its_models_without_the_row(y):
    columns = np.column_stack([X, OTHER == "v", OTHER == "w"])
    centred = columns - columns.mean(axis=0)
    designs = [centred[:, own] for own in ([], [0], [1, 2], [0, 1, 2])]
    models = [(each, 12 * np.linalg.inv(each.T @ each)) for each in designs]
    result = eb.regression("y ~ x + h", {"y": y, "x": X, "h": OTHER}, scale=0.5)
    for found, own in ((result.loo(), models), (result.coefficients("x").loo(), models[1:2])):
        assert found.pointwise == pytest.approx(g_prior_loo(y, own, 0.5), abs=found.error + 1e-7)
        assert found.error < 1e-5


def test_an_anova_has_its_subjects_effects_in_each_row():
    y, subjects = WILD / 3, (GROUP[:, None] == np.unique(GROUP)) * 1.0
    found = eb.anova("y ~ h", {"y": y, "h": OTHER, "g": GROUP}, random="g", random_slopes=False).loo(
        model="1"
    )
    assert found.pointwise == pytest.approx(
        g_prior_loo(y, [(subjects, np.eye(4))], 1.0), abs=found.error + 1e-7
    )
    cells = (OTHER[:, None] == np.unique(OTHER)) * 1.0
    models = [(cells[:, :0], np.eye(0)), (cells, np.eye(3))]
    found = eb.anova("y ~ h", {"y": y, "h": OTHER}).means().loo()
    assert found.pointwise == pytest.approx(g_prior_loo(y, models, 0.5), abs=found.error + 1e-7)


def test_a_level_with_one_row_returns_to_its_prior():
    lone = np.arange(12) == 11
    x, table = (lone - lone.mean())[:, None], {"y": WILD / 5, "h": np.where(lone, "b", "a")}
    cells = np.column_stack([lone, ~lone]) * 1.0
    for result, model in ((eb.regression, (x, 12 / (x.T @ x))), (eb.anova, (cells, np.eye(2)))):
        found = result("y ~ h", table, scale=0.5).loo("h")
        assert found.pointwise == pytest.approx(g_prior_loo(WILD / 5, [model], 0.5), abs=found.error + 1e-7)
        assert found.error < 1e-3


def test_counts_with_an_exposure_need_no_fit_for_each_row():
    rng = np.random.default_rng(0)
    (x, z, w), t = rng.normal(size=(3, 600)), rng.uniform(1, 3, 600)
    data = {"y": rng.poisson(t * np.exp(0.3 * x)), "x": x, "z": z, "w": w, "t": t}
    model = eb.Model("".join(f"{b} ~ N(0, 1); " for b in "abcd") + "y ~ Poisson(t*exp(a + b*x + c*z + d*w))")
    without = model.fit(**{name: column[1:] for name, column in data.items()})
    posterior = model.fit(**data)
    gap = posterior.log_evidence - without.log_evidence
    assert posterior.loo().pointwise[0] == pytest.approx(gap, abs=0.005)


def test_many_rows_under_a_sampled_rule_keep_their_errors():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(3, 600))
    y = rng.logistic(size=600) < columns[0]
    fit = eb.glm("y ~ u + v + w", dict(zip("yuvw", [y, *columns], strict=True)), "binomial")
    loo, draws = fit.loo(), fit.sample(20_000, rng)
    eta = draws["Intercept"] + columns.T[:50] @ np.array([draws[name] for name in "uvw"])
    inverse = 1 + np.exp(np.where(y[:50, None], -eta, eta))
    errors = np.hypot(loo.errors[:50], inverse.std(axis=1) / inverse.mean(axis=1) / np.sqrt(20_000))
    assert np.all(np.abs(loo.pointwise[:50] + np.log(inverse.mean(axis=1))) < 4 * errors)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (1 | g)", "hit ~ x"])
def test_many_rows_on_a_few_gauss_nodes_equal_their_refits(formula):
    rng, g = np.random.default_rng(0), np.arange(800) % 80
    x = rng.normal(size=800)
    data = {
        "x": x,
        "g": g,
        "y": x + rng.normal(size=80)[g] + rng.standard_t(3, 800),
        "hit": rng.logistic(x) > 0,
    }
    fit = eb.glm(formula, data, "binomial" if "hit" in formula else "normal")
    loo, model = fit.loo(), eb.Model(fit.model.text)
    for row in np.argsort(loo.pointwise)[[0, 1, 5, 40, 400]]:
        rest = {name: np.delete(column, row) for name, column in data.items()}
        expected = model.fit(data=data).log_evidence - model.fit(data=rest).log_evidence
        assert loo.pointwise[row] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("height", ["1", "h"])
@pytest.mark.parametrize("place", ["N(5, 1)", "Gamma(25, rate=5)"])
def test_many_rows_that_each_have_a_narrow_feature_keep_their_errors(height, place):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 10, 600), rng.normal(size=600)
    text = f"c ~ {place}; y ~ N({height}*exp(-(x - c)^2/0.02), 1)" + "; h ~ N(0, 1)" * (height == "h")
    fit = (model := eb.Model(text)).fit(x=x, y=y)
    loo = fit.loo()
    for row in np.argsort(abs(x - 5))[[0, 30, 90]]:
        expected = fit.log_evidence - model.fit(x=np.delete(x, row), y=np.delete(y, row)).log_evidence
        assert loo.pointwise[row] == pytest.approx(expected, abs=1e-6)


def test_a_regressions_pit_is_the_integral_of_its_density():
    def density(value):
        return np.exp(g_prior_log_evidence(np.append(WILD[:5], value), x, 6 / (x.T @ x), 0.5) - rest)

    x = (X[:6] - X[:6].mean())[:, None]
    rest = g_prior_log_evidence(WILD[:5], x[:5], 6 / (x.T @ x), 0.5)
    pit = eb.regression("y ~ x", {"y": WILD[:6], "x": X[:6]}, scale=0.5).loo("x").pit
    assert pit[-1] == pytest.approx(
        integrate.quad(density, -np.inf, WILD[5], epsabs=1e-5, epsrel=1e-5)[0], abs=1e-4
    )


def test_a_t_test_is_its_null_model_times_a_ratio_of_bayes_factors():
    y = WILD[:8]
    found = eb.ttest(y, mu=-1).posterior.loo()
    rests = [np.delete(y, k) for k in range(8)]
    null = [stats.t(7, -1, np.sqrt(np.mean((rest + 1) ** 2))).logpdf(y[k]) for k, rest in enumerate(rests)]
    gains = [eb.ttest(y, mu=-1).log_bf10 - eb.ttest(rest, mu=-1).log_bf10 for rest in rests]
    assert found.pointwise == pytest.approx(np.add(null, gains), abs=1e-5)


def test_two_samples_keep_their_direction():
    x, y, options = WILD[:5], X[:4] - 1, {"alternative": "delta > 0", "mu": 0.5}
    found, both = eb.ttest(x, y, **options).posterior.loo(), np.append(x[1:] - 0.5, y)
    null = stats.t(7, both.mean(), both.std(ddof=1) * np.sqrt(9 / 8)).logpdf(x[0] - 0.5)
    gain = eb.ttest(x, y, **options).log_bf10 - eb.ttest(x[1:], y, **options).log_bf10
    assert found.pointwise[0] == pytest.approx(null + gain, abs=1e-5)


def test_a_proportion():
    found = eb.proportion(3, 5).posterior.loo()
    assert np.exp(found.pointwise) == pytest.approx([3 / 6] * 3 + [2 / 6] * 2)


def test_models_are_ranked_with_paired_errors():
    texts = {"wide": "m ~ flat; y ~ N(m, 64)", "narrow": "m ~ flat; y ~ N(m, 1)"}
    found, centres = eb.compare(texts, score="loo", y=WILD), (WILD.sum() - WILD) / 11
    wide, narrow = (stats.norm(centres, sd * np.sqrt(12 / 11)).logpdf(WILD) for sd in (8, 1))
    assert found.best == "wide" and found.elpd["narrow"] == pytest.approx(narrow.sum())
    assert found.difference("narrow") == pytest.approx(
        (sum(narrow - wide), 12**0.5 * np.std(narrow - wide, ddof=1))
    )
    fits = {name: eb.Model(text).fit(y=WILD) for name, text in texts.items()}
    assert eb.compare(fits, score="loo").elpd == found.elpd


def test_rows_are_read_again_from_a_file_unless_it_has_changed(tmp_path):
    file = tmp_path / "waits.csv"
    file.write_text("x,z\n1,2\n2,1\n4,7\n3,3\n")
    results = [eb.Model("r ~ Ga(2); x ~ Exp(1)/r").fit(file), eb.regression("x ~ z", file)]
    assert pickle.loads(pickle.dumps(results[0])).loo().pointwise[0] == pytest.approx(
        stats.lomax(5, scale=10).logpdf(1)
    )
    assert pickle.loads(pickle.dumps(results[1])).loo().elpd == results[1].loo().elpd
    file.write_text("x,z\n1,2\n2,1\n4,7\n30,3\n")
    for result in results:
        with pytest.raises(eb.Error, match="changed since the fit"):
            pickle.loads(pickle.dumps(result)).loo()


NORMAL = eb.Model("m ~ flat; s ~ invariant; y ~ N(m, s^2)")
POISSON = eb.Model("r ~ Ga(2); y ~ Poisson(r)")


@pytest.mark.parametrize(
    ("ask", "reason"),
    [
        (lambda: NORMAL.fit(y=[1, 2]).loo(), "y = 1 cannot be predicted from the others.*improper"),
        (lambda: NORMAL.fit(y=[1, 1, 1, 5]).loo(), "y = 5 cannot be predicted from the others.*improper"),
        (lambda: eb.Model("r ~ flat; y ~ Poisson(exp(r))").fit(y=[0, 0, 4]).loo(), "y = 4 .*improper"),
        (lambda: eb.Model("m[g] ~ flat; y ~ N(m[g], 1)").fit(y=WILD, g=GROUP).loo(), "y = 25 .*improper"),
        (
            lambda: eb.Model("a ~ flat; y ~ Bernoulli(logistic(a))").fit(y=[0, 0, 0, 1]).loo(),
            "y = 1 .*improper",
        ),
        (lambda: eb.regression("y ~ x", {"y": [9, 2, 3, 4], "x": [1, 2, 3, 4]}).loo(), "y = 9 .*perfectly"),
        (lambda: NORMAL.fit(y={"n": 5, "mean": 1, "sd": 2}).loo(), "only summaries"),
        (lambda: POISSON.fit(y=COUNTS, by=GROUP).loo(), "this is a batch"),
        (lambda: POISSON.fit(y=eb.discounted(COUNTS, 0.5)).loo(), "no rows to check"),
        (lambda: eb.ttest(t=2, n1=10).posterior.loo(), "no model of single rows"),
        (
            lambda: eb.glm("y ~ x", {"y": abs(WILD), "x": X}, family="exponential", breaks=[1]).loo(),
            "breaks=",
        ),
        (lambda: eb.compare({"a": POISSON, "b": NORMAL}, score="loo", y=COUNTS), "densit"),
        (
            lambda: eb.compare({"a": NORMAL.fit(y=X), "b": NORMAL.fit(y=WILD)}, score="loo"),
            "same observations",
        ),
        (lambda: eb.compare({"a": NORMAL.fit(y=X), "b": NORMAL.fit(y=X)}), 'score="loo"'),
        (lambda: eb.compare({"a": NORMAL, "b": NORMAL}, score="waic", y=X), '"evidence" or "loo"'),
    ],
)
def test_refusals(ask, reason):
    with pytest.raises(eb.Error, match=reason):
        ask()
