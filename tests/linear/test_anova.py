import numpy as np
import pytest
from linear.literal import COVARIATE_SCALE, by_grid, by_prior_draws, covariate_kernel, factorial, kernel

import exactbayes as eb
from exactbayes.engine.axis import Axis
from exactbayes.engine.integrand import Integrand
from exactbayes.engine.joint.integration import integrate
from exactbayes.linear.fitting import Fitter


def literal_parts(data, name, random=()):
    terms = name.split(" + ")
    scales = [1.0 if set(term.split(":")) & set(random) else 0.5 for term in terms]
    return data["y"], [kernel(data, term, random) for term in terms], scales


def without(data, rows):
    return {name: column[~rows] for name, column in data.items()}


@pytest.mark.parametrize("lost", [0, 0.3])
@pytest.mark.parametrize(
    ("name", "tolerance"), [("a", 1e-8), ("b", 1e-8), ("a + b", 1e-7), ("a + b + a:b", 1e-6)]
)
def test_two_factors_match_the_literal_integral(lost, name, tolerance):
    data = factorial((2, 3), 3, lost=lost)
    result = eb.anova("y ~ a*b", data)
    assert result.balanced == (not lost)
    assert result.error < 5e-5
    expected = by_grid(*literal_parts(data, name), step=0.6 if ":" in name else 0.4)
    assert result.log_bf(name) == pytest.approx(expected, abs=result.errors[result.index(name)] + tolerance)


def test_an_empty_cell_gets_the_right_answer_and_is_named():
    data = factorial((2, 3), 2)
    data = without(data, (data["a"] == 1) & (data["b"] == 2))
    result = eb.anova("y ~ a*b", data)
    assert result.log_bf("a*b") == pytest.approx(by_grid(*literal_parts(data, "a + b + a:b"), 0.6), abs=5e-5)
    assert "a = 1, b = 2" in repr(result)


def test_one_observation_a_cell_still_has_a_bayes_factor():
    data = factorial((3, 3), 1)
    expected = by_grid(*literal_parts(data, "a + b + a:b"), 0.6)
    assert eb.anova("y ~ a*b", data).log_bf("a*b") == pytest.approx(expected, abs=1e-4)


def test_covariates_share_one_g():
    data = factorial((3,), 6, lost=0.2)
    data["z"] = np.cos(np.arange(len(data["y"]))) + 1e6
    result = eb.anova("y ~ a + x + z", data, covariates=["x", "z"])
    kernels = [kernel(data, "a"), covariate_kernel(data["x"], data["z"] - 1e6)]
    assert result.log_bf("a + x + z") == pytest.approx(
        by_grid(data["y"], kernels, [0.5, COVARIATE_SCALE]), abs=1e-7
    )
    assert result.log_bf("x + z") == pytest.approx(eb.regression("y ~ x + z", data).log_bf("x + z"), abs=1e-9)


def test_a_covariate_may_have_a_slope_in_each_group():
    data = factorial((2,), 8, lost=0.2)
    x = data["x"] - data["x"].mean()
    kernels = [kernel(data, "a"), covariate_kernel(x, x * (data["a"] - 0.5))]
    expected = by_grid(data["y"], kernels, [0.5, COVARIATE_SCALE])
    assert eb.anova("y ~ a*x", data, covariates="x").log_bf("a*x") == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("lost", [0, 0.2])
def test_a_random_slope_matches_the_literal_integral(lost):
    data = factorial((2, 4), 2, lost=lost)
    result = eb.anova("y ~ a", data, random="b")
    assert list(result.names) == ["b + b:a", "a + b + b:a"]
    expected = [by_grid(*literal_parts(data, name, "b"), 0.6) for name in result.names]
    assert result.log_evidences == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize("lost", [0, 0.15])
@pytest.mark.parametrize(("formula", "random"), [("y ~ a*b", ["c"]), ("y ~ a", ["b", "c"])])
def test_many_variances_match_draws_from_the_prior(lost, formula, random):
    data = factorial((2, 2, 4), 1, lost=lost, effect=0.5)
    result = eb.anova(formula, data, random=random)
    expected, error = by_prior_draws(*literal_parts(data, result.names[-1], random))
    assert error < 0.04
    assert result.log_evidences[-1] == pytest.approx(expected, abs=4 * error)


def mixed(subjects, each, effect):
    data = factorial((2, 3, subjects), each, effect=effect)
    return data | {"c": data["c"] + subjects * data["a"]}


@pytest.mark.parametrize(
    ("formula", "data", "options"),
    [
        ("y ~ a*b*c", factorial((2, 3, 2), 4), {}),
        ("y ~ a*b", factorial((2, 3), 20_000, effect=3), {}),
        ("y ~ a", factorial((150,), 4, effect=0.2), {}),
        ("y ~ a*b", factorial((3, 4), 3, effect=2), {"scale": 0.001}),
        ("y ~ a*b", factorial((3, 4), 3), {"scale": 100}),
        ("y ~ a*b", mixed(5, 2, 1), {"random": "c"}),
        ("y ~ a*b", mixed(2000, 1, 1), {"random": "c"}),
        ("y ~ a*b", factorial((3, 3, 2), 3, effect=30), {"random": "c", "scale": 0.01}),
        # A ridge with no mode of its own, and a tail that bends far from the peak.
        ("y ~ a*b", factorial((3, 3, 2), 2, seed=33, effect=2), {"random": "c"}),
        ("y ~ a*b", factorial((3, 4, 2), 20, seed=77, effect=30), {"scale": 0.001}),
    ],
)
def test_the_general_route_agrees_with_the_balanced_one(formula, data, options):
    result = eb.anova(formula, data, **options)
    assert result.balanced
    general = Fitter(result.layout, result.space.terms, 50)
    general.strata = None
    found = general.evidences(result.space.includes[[1, -1]], result.scales)
    allowed = found.errors * (4 if found.method == "quasi-Monte Carlo" else 1) + result.errors[[1, -1]]
    assert (np.abs(found.log - result.log_evidences[[1, -1]]) <= allowed).all()
    assert found.errors.max() < 5e-3


@pytest.mark.parametrize("effect", [0.5, 10])
def test_models_sampled_together_agree_with_the_balanced_route(effect):
    result = eb.anova("y ~ (a + b + c + d)^2", factorial((2, 3, 2, 2), 2, effect=effect))
    general = Fitter(result.layout, result.space.terms, 1000)
    general.strata = None
    found = general.evidences(result.space.includes[-60:], result.scales)
    assert (np.abs(found.log - result.log_evidences[-60:]) <= 4 * found.errors).all()
    assert found.errors.max() < 2e-3


def test_means_are_found_where_the_null_model_has_a_share_beside_sampled_ones():
    result = eb.anova("y ~ a*b*c", factorial((2, 2, 2), 12, seed=1, lost=0.1, effect=0.15))
    means = result.means()
    assert means.mean == pytest.approx([law.mean() for law in means], abs=0.005 * means.sd.min())


def test_submodels_with_covariates_and_subjects_have_their_own_integrands():
    result = eb.anova("y ~ a*b", factorial((2, 3, 5), 2, lost=0.2), random="c", covariates="x", keep="x")
    includes, likelihood = result.space.includes, result._fitter.likelihood
    fullest = likelihood(includes[-1], result.scales)
    log_g, has = np.random.default_rng(0).normal(size=(3, len(fullest.terms))), includes[:, fullest.terms]
    for model, own, logs in zip(includes, has, fullest.submodels(log_g, has), strict=True):
        assert logs == pytest.approx(likelihood(model, result.scales).parts(log_g[:, own])[0], abs=1e-10)


@pytest.mark.parametrize(("levels", "random"), [((2, 3, 1), []), ((3, 1, 6), ["c"])])
def test_the_lattice_agrees_with_the_engines_own_quadrature(levels, random):
    result = eb.anova("y ~ a" + "*b" * (not random), factorial(levels, 4, lost=0.2), random=random)
    likelihood = result._fitter.likelihood(result.space.includes[-1], result.scales)
    axes = (Axis(0, np.inf),) * len(likelihood.scales)
    joint = integrate(Integrand(lambda g: likelihood.parts(np.log(g))[0] - np.log(g).sum(axis=1), axes))
    assert len(axes) == 3
    assert result.log_evidences[-1] == pytest.approx(
        joint.log_normaliser, abs=result.errors[-1] + joint.error
    )


def test_two_levels_are_the_default_t_test():
    data = factorial((2,), 30, lost=0.3)
    first, second = (data["y"][data["a"] == level] for level in (0, 1))
    assert eb.anova("y ~ a", data).log_bf("a") == pytest.approx(eb.ttest(first, second).log_bf10, abs=1e-9)


@pytest.mark.parametrize(("factors", "count"), [(2, 4), (3, 18), (4, 166), (5, 7579)])
def test_models_respect_marginality(factors, count):
    result = eb.anova("y ~ " + "*".join("abcde"[:factors]), factorial((2,) * factors, 3))
    assert len(result.names) == count + 1
    assert sum(result.probabilities.values()) == pytest.approx(1)


def test_inclusion_across_all_and_matched_models():
    result = eb.anova("y ~ a*b", factorial((2, 3), 5))
    null, a, b, both, full = (result.bf(name) for name in ("1", "a", "b", "b + a", "b*a"))
    assert result.inclusion().bf["a"] == pytest.approx((a + both + full) / 3 / ((null + b) / 2))
    matched = result.inclusion(matched=True)
    assert matched.bf == pytest.approx(
        {"a": (a + both) / (null + b), "b": (b + both) / (null + a), "a:b": full / both}
    )
    assert result.inclusion()["b:a"] == pytest.approx(result.probabilities["a*b"])


def test_slopes_are_for_repeated_terms_that_are_not_the_noise():
    assert eb.anova("y ~ a*b", factorial((2, 2, 5), 1), random="c").kept == ("c", "c:a", "c:b")
    assert eb.anova("y ~ a*b", factorial((2, 2, 5), 2), random="c").kept == ("c", "c:a", "c:b", "c:a:b")
    assert eb.anova("y ~ a*b", mixed(4, 2, 1), random="c").kept == ("c", "c:b")
    assert eb.anova("y ~ a*b", mixed(4, 2, 1), random="c", random_slopes=False).kept == ("c",)


def test_kept_terms_are_in_the_null_and_go_without_saying():
    data = factorial((2, 3), 5)
    free, kept = eb.anova("y ~ a*b", data), eb.anova("y ~ a*b", data, keep="b")
    assert kept.log_bf("a") == kept.log_bf("b + a") == pytest.approx(free.log_bf("a + b", against="b"))


@pytest.mark.parametrize("lost", [0, 0.2])
def test_units_origin_and_order_of_rows_do_not_matter(lost):
    data = factorial((2, 3), 5, lost=lost)
    data["y"] = np.round(data["y"] * 1024)
    moved = {name: column[::-1] for name, column in (data | {"y": (data["y"] + 2.0**40) * 2.0**-200}).items()}
    result = eb.anova("y ~ a*b", data)
    assert eb.anova("y ~ a*b", moved).log_evidences == pytest.approx(result.log_evidences, abs=result.error)


def test_every_run_gives_the_same_answer():
    data = factorial((2, 2, 2), 4, lost=0.2)
    first, second = (eb.anova("y ~ a*b + c", data) for _ in range(2))
    assert first.method == "quasi-Monte Carlo"
    assert first.log_evidences.tolist() == second.log_evidences.tolist()


def half_fraction():
    data = factorial((2, 2, 2), 5)
    return without(data, (data["a"] + data["b"] + data["c"]) % 2 == 0)


DATA = factorial((2, 3), 4)
UNBALANCED = factorial((2, 3), 4, lost=0.2)


@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        ("y ~ a + one", DATA | {"one": ["k"] * 24}, {}, "one has only one level, k"),
        ("y ~ a + twin", DATA | {"twin": 1 - DATA["a"]}, {}, "twin is collinear with a"),
        ("y ~ b + w", DATA | {"w": DATA["b"] ** 2}, {"covariates": "w"}, "w is collinear with b"),
        ("y ~ a + x", DATA, {}, "x has as many levels as there are rows.*covariates="),
        ("y ~ a*b", factorial((4, 4), 1, lost=0.2), {}, r"too many terms for the rows: .*a:b \(9\)"),
        ("y ~ a + bb", DATA, {}, "no column 'bb'"),
        ("y ~ a", DATA, {"random": "id"}, "no column 'id'"),
        ("y ~ a + a:b", DATA, {}, r"without b.*a\*b"),
        ("y ~ a*b*c", half_fraction(), {}, "a:b:c, as the cell a = 0, b = 0, c = 0 is empty"),
        ("y ~ a*b", DATA | {"y": DATA["a"] + 0.1 * DATA["b"]}, {}, "fitted perfectly"),
        ("y ~ a*b", UNBALANCED | {"y": UNBALANCED["a"] + 0.1 * UNBALANCED["b"]}, {}, "perfectly"),
        ("y ~ a", DATA | {"y": [0.1] * 24}, {}, "y is constant"),
        ("y ~ a", DATA | {"y": [None] * 24}, {}, "no rows"),
        ("y ~ a", DATA, {"random": "a"}, "Every term is random"),
        ("y ~ a", DATA, {"random": "b", "covariates": "b"}, "only one of"),
        ("y ~ x", DATA, {"covariates": "x"}, "Use regression"),
        ("y ~ a + b*x", DATA, {"random": "b", "covariates": "x"}, "random factor with a covariate"),
        ("y ~ a", DATA, {"scale": 0}, "scale must be a positive number"),
        ("y ~ a*b*c*d*e", factorial((2, 3, 3, 3, 3), 4, lost=0.1), {}, "limit on work"),
    ],
)
def test_refusals_name_the_cause(formula, data, options, message):
    with pytest.raises(eb.Error, match=message):
        eb.anova(formula, data, **options)
