"""Predictive checks against closed forms and literal simulation, and the export to ArviZ."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb

RNG = np.random.default_rng(5)
X = np.linspace(-1, 1, 8)
Y = np.array([0.3, -1.2, 0.8, 0.1, 2.2, 0.9, 1.1, 3.9])
COUNTS = [0, 0, 0, 1, 4, 0, 2, 5]
POISSON = eb.Model("r ~ Ga(2); y ~ Poisson(r)").fit(y=COUNTS)
LINE = eb.Model("a ~ flat; b ~ flat; y ~ N(a + b*x, 1)").fit(y=Y, x=X)


def test_an_exact_law_counts_a_tie():
    found = POISSON.check("sum(y)")
    assert found.observed == 12 and found.method != "simulation"
    assert found.p_value == pytest.approx(stats.nbinom(14, 9 / 17).sf(11), rel=1e-8)
    assert POISSON.check("mean(y)").p_value == pytest.approx(found.p_value, rel=1e-8)


def test_the_mean_of_normal_replicates():
    found = eb.Model("m ~ N(0, 1); y ~ N(m, 1)").fit(y=Y).check("mean(y)")
    assert found.p_value == pytest.approx(stats.norm(Y.sum() / 9, np.sqrt(1 / 9 + 1 / 8)).sf(Y.mean()))


def test_a_simulated_statistic_of_the_covariates_too():
    found = LINE.check("sum(x^2*y)")
    design = np.column_stack([np.ones(8), X])
    hat = design @ np.linalg.pinv(design)
    law = stats.norm(X**2 @ hat @ Y, np.sqrt(X**2 @ (hat + np.eye(8)) @ X**2))
    assert found.method == "simulation" and found.error <= 0.001
    assert found.p_value == pytest.approx(law.sf(X**2 @ Y), abs=0.004)
    assert found.law.interval(0.95) == pytest.approx(law.interval(0.95), abs=0.06)


def test_a_ratio_of_statistics_against_a_literal_simulation():
    again = RNG.poisson(RNG.gamma(14, 1 / 9, 200_000), (8, 200_000))
    expected = np.mean(again.var(axis=0, ddof=1) - again.mean(axis=0) >= np.var(COUNTS, ddof=1) - 1.5 - 1e-9)
    assert POISSON.check("var(y) - mean(y)").p_value == pytest.approx(expected, abs=0.005)


def test_a_few_replicates_of_all_zeros_have_no_index_of_dispersion():
    y = np.array([0, 0, 0, 1, 2, 0, 3, 1, 2, 3])
    again = RNG.poisson(RNG.gamma(14, 1 / 11, 200_000), (10, 200_000))
    again = again[:, again.any(axis=0)]
    expected = np.mean(again.var(axis=0) / again.mean(axis=0) >= y.var() / y.mean() - 1e-9)
    assert POISSON.model.fit(y=y).check("var(y)/mean(y)").p_value == pytest.approx(expected, abs=0.005)


def test_a_law_that_cannot_give_its_tail_is_simulated(monkeypatch):
    def refuse(*_):
        raise eb.Error("Lost to rounding.")

    exact = POISSON.check("sum(y)")
    monkeypatch.setattr(type(exact.law), "prob", refuse)
    found = POISSON.check("sum(y)")
    assert found.method == "simulation" and found.p_value == pytest.approx(exact.p_value, abs=0.004)


@pytest.mark.parametrize("fit", [eb.glm, eb.regression])
def test_a_transformed_response_goes_by_its_formula(fit):
    assert fit("log(y) ~ x", {"y": np.exp(Y), "x": X}).check("min(log(y))").observed == pytest.approx(min(Y))


def test_replicates_keep_their_groups_and_their_order():
    groups, y = list("abab"), [0.0, 100.0, 1.0, 101.0]
    found = eb.Model("m[g] ~ N(0, 10000); y ~ N(m[g], 1)").fit(y=y, g=groups).check()
    assert found.observed["y"].tolist() == y
    assert found.replicates["y"].mean(axis=1) == pytest.approx([0.5, 100.5] * 2, abs=1)


def test_a_regressions_replicates_are_its_predictions():
    result = eb.regression("y ~ x", {"y": Y, "x": X})
    mean = result.predict(x=0.0, noise=False)[0].mean()
    found = result.check("mean(y)")
    assert found.law.median() == pytest.approx(mean, abs=0.01) and found.p_value == pytest.approx(
        0.5, abs=0.004
    )


@pytest.mark.parametrize(
    ("posterior", "statistic", "reason"),
    [
        (POISSON, "max(z)", "z"),
        (POISSON, "y", "many values of y"),
        (POISSON, "mean(y) - r", "do not have this statistic, as r"),
        (POISSON, "mean(y - r)", "do not have"),
        (POISSON, "mean(log(y))", "do not have this statistic: its value is -inf"),
        (POISSON, "var(y)/min(y + 1) + log(max(y) - 2)", "Some replicates"),
        (
            eb.regression("y ~ x", {"y": Y, "x": X}),
            "max(x)",
            "do not have this statistic. They are values of y",
        ),
        (eb.Model("r ~ Ga(2); t ~ Exp(1)/r").fit(t=eb.censored([1, 2], right=[0, 1])), "max(t)", "censored"),
    ],
)
def test_refusals(posterior, statistic, reason):
    with pytest.raises(eb.Error, match=reason):
        posterior.check(statistic)


@pytest.fixture
def arviz(monkeypatch):
    """Records what `from_dict` is given."""
    monkeypatch.setitem(sys.modules, "arviz", SimpleNamespace(__version__="0.23", from_dict=dict))


def test_the_log_likelihood_is_at_the_exported_draws(arviz):
    table = {"y": Y, "x": X, "g": list("aabbccdd")}
    found = eb.glm("y ~ x + (1 | g)", table).to_arviz(draws=5, chains=2, seed=1)
    draws = found["posterior"]
    means = draws["Intercept"][..., None] + draws["x"][..., None] * X + np.repeat(draws["u_g"], 2, axis=-1)
    assert found["log_likelihood"]["y"] == pytest.approx(
        stats.norm(means, draws["sigma"][..., None]).logpdf(Y)
    )
    assert found["observed_data"]["y"].tolist() == Y.tolist() and found["coords"] == {
        "u_g_level": list("abcd")
    }


def test_a_regressions_log_likelihood_is_normal_about_its_draws(arviz):
    found = eb.regression("y ~ x", {"y": Y, "x": X}).coefficients().to_arviz(draws=3, chains=1, seed=1)
    for intercept, slope, logs in zip(
        *(each[0] for each in found["posterior"].values()), found["log_likelihood"]["y"][0], strict=True
    ):
        curvature, level = np.polyfit((Y - intercept - slope * X) ** 2, logs, 1)
        assert level == pytest.approx(np.log(-curvature / np.pi) / 2)


def test_summaries_give_only_draws(arviz):
    found = eb.Model("r ~ Ga(2); y ~ Poisson(r)").fit(y={"n": 8, "sum": 12}).to_arviz(draws=7)
    assert found["posterior"]["r"].shape == (4, 7) and "log_likelihood" not in found


def test_without_arviz(monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(eb.Error, match="pip install arviz"):
        POISSON.to_arviz()


def test_a_count_of_normal_values_above_a_bound_has_its_exact_law():
    x = np.array([2.5, 12.2, 9.2, 5.4, 4.1, 3.7, 6.9, 4.6, 4.3, 8.8, 7.5, 5.4])
    check = eb.Model("m ~ flat; s ~ invariant; x ~ N(m, s^2)").fit(x=x).check("sum(x > 6)")
    (z, by_z), (v, by_v) = special.roots_hermitenorm(80), special.roots_genlaguerre(150, 4.5)
    s = x.std() * np.sqrt(6 / v[:, None])
    tails = stats.binom.sf(4, 12, special.ndtr((x.mean() - 6) / s + z / np.sqrt(12)))
    assert (check.observed, check.method) == (5, "quadrature")
    assert check.p_value == pytest.approx(by_v @ tails @ by_z / by_v.sum() / by_z.sum(), rel=1e-7)


def test_a_function_of_a_simulated_law_is_simulated_too():
    fit = eb.Model("m ~ N(0, 4); y ~ N(m + x, 1)").fit(y=[0.1, -1.2, 2.5, 0.3], x=[0, 1, 2, 0])
    law = fit.check("max(y)").law
    for changed in (eb.law("exp(z)", z=law), eb.law("|z|", z=law), eb.law("1/z", z=law)):
        assert (changed.method, changed.error) == ("simulation", pytest.approx(law.error))
    few = eb.laws.Table([1.0, 2.0], [0.0, 0.0], "simulation", 0.01)
    assert (eb.law("z + N(0, 1)", z=few).method, eb.law("z*Exp(1)", z=few).error) == (
        "simulation",
        pytest.approx(0.01),
    )
    assert law.truncate(eb.Region.interval(law.ppf(0.75), np.inf)).error == pytest.approx(
        2 * law.error, rel=0.01
    )
