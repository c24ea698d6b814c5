"""Every route of a design against a literal loop of `simulate` and `fit`."""

import sys

import numpy as np
import pytest
from scipy import stats

import exactbayes as eb

STUDIES = 150
LINE = "a ~ flat; b ~ flat; y ~ N(a + b*x, 1)"
ARMS = {"x": [0, 1]}

# The model, its covariates, the truth, and the parameter whose posterior mean the rule compares with a cut.
ROUTES = {
    "one count": ("p ~ Beta(1, 1); y ~ Bernoulli(p)", {}, {"p": 0.4}, "p", 0.41),
    "one sum": ("r ~ Ga(2); y ~ Exp(rate=r)", {}, {"r": 2}, "r", 1.8),
    "an extreme": ("t ~ Pareto(shape=1, scale=0.1); y ~ Unif(0, t)", {}, {"t": 2}, "t", 2.02),
    "mean and variance": ("m ~ flat; s ~ invariant; y ~ N(m, s^2)", {}, {"m": 1, "s": 2}, "s", 2.0),
    "a design prior": ("m ~ N(0, 4); y ~ N(m, 1)", {}, {"m": "N(0.3, 0.04)"}, "m", 0.2),
    "a line, known variance": (LINE, ARMS, {"a": 1, "b": 0.8}, "b", 0.55),
    "a line, proper priors": (
        LINE.replace("flat", "N(0, 1)"),
        {"x": [1, 2, 5]},
        {"a": 1, "b": 0.8},
        "a",
        0.7,
    ),
    "a line through zero": ("b ~ flat; y ~ N(b*x, 4)", {"x": [1, 3]}, {"b": 0.5}, "b", 0.4),
    "a known intercept": ("b ~ N(0, 1); y ~ N(2 + b*x, 1)", ARMS, {"b": 0.5}, "b", 0.3),
    "an offset": ("b ~ flat; y ~ N(b + x, 1)", {"x": [0, 5]}, {"b": 0.5}, "b", 0.4),
    "known weights": (LINE.replace("1)", "v^2)"), ARMS | {"v": [1, 2, 3]}, {"a": 0, "b": 1}, "b", 0.6),
    "two covariates": (
        "a ~ flat; b ~ flat; c ~ flat; y ~ N(a + b*x + c*z, 1)",
        ARMS | {"z": [0, 1, 4]},
        {"a": 1, "b": 0.8, "c": -1},
        "b",
        0.55,
    ),
    "a line, unknown variance": (
        "a ~ flat; b ~ flat; s ~ invariant; y ~ N(a + b*x, s^2)",
        ARMS,
        {"a": 1, "b": 0.8, "s": 1},
        "b",
        0.55,
    ),
    "a known line": ("s ~ invariant; y ~ N(3*x, s^2)", ARMS, {"s": 2}, "s", 2.0),
    "a lognormal line": (
        "a ~ flat; b ~ flat; y ~ LogNormal(meanlog=a + b*x, sdlog=1)",
        ARMS,
        {"a": 1, "b": 0.8},
        "b",
        0.55,
    ),
    "exposure": ("r ~ Ga(1); y ~ Poisson(r*x)", {"x": [0.5, 3]}, {"r": 1}, "r", 0.93),
    "trials": ("p ~ Beta(1, 1); y ~ Binomial(x, p)", {"x": [2, 9]}, {"p": 0.3}, "p", 0.29),
    "rows": ("b ~ N(0, 4); y ~ Bernoulli(logistic(b*x))", {"x": [-1, 2]}, {"b": 0.6}, "b", 0.5),
    "an effect a row": ("m ~ flat; t[i] ~ N(m, 3); y ~ N(t[i], 1)", {}, {"m": 0.5}, "m", 0.3),
}


@pytest.mark.parametrize("route", ROUTES)
def test_the_chance_of_stopping_at_each_look(route):
    text, covariates, truth, name, cut = ROUTES[route]
    model, looks, rng = eb.Model(text, **covariates), [9, 20], np.random.default_rng(1)
    met = np.empty((STUDIES, len(looks)), dtype=bool)
    for study in met:
        rows = model.simulate(looks[-1], truth, rng)
        fits = (model.fit(**{column: rows[column][:n] for column in ("y", *covariates)}) for n in looks)
        study[:] = [fit[name].mean() > cut for fit in fits]
    design = eb.Design(model, reject=f"E({name}) > {cut}")
    fixed = design.power(n=looks[-1], at=truth, replicates=2 * STUDIES)
    staged = design.power(looks=looks, at=truth, replicates=2 * STUDIES)
    found = [fixed.reject, *staged.reject_by_look]
    looped = np.mean([met[:, 1], met[:, 0], met[:, 1] & ~met[:, 0]], axis=1)
    assert 0.2 < looped[0] < 0.9
    assert np.all(abs(found - looped) < 3.5 * np.sqrt(1.5 * looped * (1 - looped) / STUDIES) + 0.01)


@pytest.mark.parametrize("route", ROUTES)
def test_the_statistics_give_the_posterior_of_the_rows(route):
    text, covariates, truth, name, _ = ROUTES[route]
    model = eb.Model(text, **covariates)
    rows = model.simulate(13, truth, seed=2)
    data = {column: rows[column] for column in ("y", *covariates)}
    sizes, values = model.sampling().observe(**data)
    values = [np.array([each]) for each in values] if model.sampling().statistics else values
    law = model.sampling().posterior(np.reshape(sizes, (1, 1)), values)[name]
    wanted = model.fit(**data)[name]
    assert np.ravel([law.mean(), law.std()]) == pytest.approx([wanted.mean(), wanted.std()], rel=1e-6)


def test_a_covariate_with_a_known_variance_has_the_power_of_the_z_test():
    power = eb.Design(eb.Model(LINE, **ARMS), reject="P(b > 0) > 0.975").power(n=40, at={"a": 1, "b": 0.8})
    wanted = stats.norm.cdf(0.8 * np.sqrt(10) - stats.norm.ppf(0.975))
    assert power.reject == pytest.approx(wanted, rel=1e-8)


def test_a_rule_on_both_coefficients_of_a_line():
    design = eb.Design(eb.Model(LINE, **ARMS), reject="E(a) > 1 and E(b) > 0.8")
    power = design.power(n=40, at={"a": 1, "b": 0.8})
    # The estimates are normal, with correlation -1/sqrt(2), and this is their positive quadrant.
    assert abs(power.reject - 1 / 8) < 3.5 * power.error


def test_every_verb_of_a_line_in_uneven_doses():
    doses = np.resize([2000.0, 2001, 2005], 20)
    se = 2 / np.sqrt(20 * doses.var())
    model = eb.Model("a ~ flat; b ~ flat; y ~ N(a + b*x, 4)", x=doses[:3])
    design, z = eb.Design(model, null="b <= 0", reject="P(b > 0) > 0.975"), stats.norm.ppf([0.975, 0.8])
    at = {"a": -600, "b": 0.4}
    assert design.power(n=20, at=at).reject == pytest.approx(stats.norm.cdf(0.4 / se - z[0]), rel=1e-6)
    assert design.size(n=20).value == pytest.approx(0.025, rel=1e-6)
    assert design.smallest_effect(n=20, at={"a": 0}).value == pytest.approx(se * z.sum(), rel=1e-6)
    enough = next(n for n in range(2, 99) if 0.4 / 2 * np.sqrt(n * np.resize(doses[:3], n).var()) > z.sum())
    assert design.sample_size(0.8, at).n == enough
    literal = design.power(n=20, at=at, method="simulation", replicates=400)
    assert abs(literal.reject - stats.norm.cdf(0.4 / se - z[0])) < 3.5 * literal.error
    rows = model.simulate(11, at, seed=1)
    slope, so_far = stats.linregress(rows["x"], rows["y"]).slope, 2 / np.sqrt(11 * rows["x"].var())
    assert design.p_value(x=rows["x"], y=rows["y"]) == pytest.approx(stats.norm.sf(slope / so_far), rel=1e-6)
    forecast = design.predictive_power(20, x=rows["x"], y=rows["y"], replicates=400)
    wanted = stats.norm.sf(z[0] * se, slope, np.sqrt(so_far**2 - se**2))
    assert abs(forecast.reject - wanted) < 3.5 * forecast.error


@pytest.mark.parametrize("progress", [None, True])
def test_a_design_needs_no_standard_error_stream(monkeypatch, progress):
    design = eb.Design(eb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p)"), reject="sum(x) >= 6")
    monkeypatch.setattr(sys, "stderr", None)
    power = design.power(n=10, at={"p": 0.5}, progress=progress)
    assert power.reject == pytest.approx(stats.binom.sf(5, 10, 0.5))
