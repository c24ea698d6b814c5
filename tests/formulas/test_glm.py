"""Formulas, priors, tests, refusals and what is shown."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import integrate, special, stats

import exactbayes as eb
from exactbayes.display import picture
from exactbayes.display.views.formulas import kaplan_meier
from exactbayes.formulas.means import Means

N, RNG = 36, np.random.default_rng(0)
X, W = RNG.normal(2, 1, (2, N))
F, G, H = np.array(list("abc"))[np.arange(N) % 3], np.arange(N) // 6, np.arange(N) % 2
Y = 1 + 0.5 * X + (F == "c") + RNG.normal(size=6)[G] + RNG.normal(size=N)
DATA = {
    "y": Y,
    "x": X,
    "w": W,
    "f": F,
    "g": G,
    "h": H,
    "hit": 1 * (Y > 2),
    "count": RNG.poisson(2, N),
    "t": np.exp(Y / 2),
}
# So narrow a prior fixes a parameter at 1, and the rest of a normal model is then a closed form.
ONE = "Normal(1, sd=1e-5)"
PRIORS = {"Intercept": "N(0, 1)", "coefficients": "N(0, 1)", "sigma": f"truncate({ONE}, 0, inf)"}


def indicators(labels):
    return labels == np.unique(labels)[:, None]


def log_evidence(*columns, more=0):
    x = np.vstack([np.ones(N), *columns])
    return stats.multivariate_normal(np.zeros(N), x.T @ x + np.eye(N) + more).logpdf(Y)


B, C = F == "b", F == "c"


@pytest.mark.parametrize(
    ("terms", "labels", "columns"),
    [
        ("1", [], []),
        ("x*f", ["x", "f[b]", "f[c]", "x:f[b]", "x:f[c]"], [X, B, C, X * B, X * C]),
        ("C(f, ref=c) + I(x^2)", ["f[a]", "f[b]", "I(x^2)"], [F == "a", B, X**2]),
        (
            "log10(1 + count) + I(x > 2 and w <= 2)",
            ["log10(1 + count)", "I(x > 2 and w <= 2)"],
            [np.log10(1 + DATA["count"]), (X > 2) & (W <= 2)],
        ),
        ("f + f:x", ["f[b]", "f[c]", "f[a]:x", "f[b]:x", "f[c]:x"], [B, C, X * (F == "a"), X * B, X * C]),
        ("C(h) + (1 | g) + (1 | f)", ["h[1]", "sd_g", "sd_f"], [H, indicators(G), indicators(F)]),
        ("(1 | g/h)", ["sd_g", "sd_g:h"], [indicators(G), indicators(2 * G + H)]),
        ("(1 + x || g)", ["sd_g", "sd_g_x"], [indicators(G), indicators(G) * X]),
        ("(0 + x | g)", ["sd_g_x"], [indicators(G) * X]),
    ],
)
def test_a_formula_is_its_design_matrix(terms, labels, columns):
    priors = {
        label: PRIORS["sigma"] if label.startswith("sd") else "N(0, 1)" for label in ("Intercept", *labels)
    }
    fit = eb.glm(f"y ~ {terms}", DATA, priors=priors | {"sigma": PRIORS["sigma"]})
    assert fit.parameters == ("Intercept", *labels, "sigma")
    assert fit.log_evidence == pytest.approx(log_evidence(*columns), abs=1e-4)


def test_a_nested_effect_goes_by_its_label():
    priors, z = PRIORS | {"sd": PRIORS["sigma"]}, indicators(2 * G + H)
    fit, x = eb.glm("y ~ x + (1 | g/h)", DATA, priors=priors), np.vstack([np.ones(N), X, indicators(G), z])
    means = z @ np.linalg.solve(x.T @ x + np.eye(N), Y)
    assert fit["u_g:h"].mean() == pytest.approx(means, abs=1e-4)
    assert fit["u_g:h[1:0]"].mean() == pytest.approx(means[2], abs=1e-4)
    assert fit.sample(3, 0)["u_g:h"].shape == (3, 12)


def test_correlated_effects():
    priors = PRIORS | {"sd": PRIORS["sigma"], "cor": "Unif(0.59999, 0.60001)"}
    fit, z = eb.glm("y ~ x + (1 + x | g)", DATA, priors=priors), indicators(G)
    between = 0.6 * (z.T @ (z * X) + (z * X).T @ z)
    assert fit.log_evidence == pytest.approx(log_evidence(X, z, z * X, more=between), abs=0.003)
    expected = log_evidence(X, z, z * X, more=between) - log_evidence(X, z, z * X)
    assert fit.test("cor_g = 0").log_bf10 == pytest.approx(expected, abs=0.003)


def test_default_priors_are_on_the_centred_model_and_the_answers_are_not():
    fit = eb.glm("y ~ x*w", DATA, priors={"sigma": PRIORS["sigma"]})
    x, w = X - X.mean(), W - W.mean()
    design, sds = (
        np.array([x**0, x, w, x * w]),
        2.5 * Y.std() / np.array([1, x.std(), w.std(), x.std() * w.std()]),
    )
    covariance = np.linalg.inv(design @ design.T + np.diag(sds**-2))
    mean = covariance @ (design @ Y + [Y.mean() / sds[0] ** 2, 0, 0, 0])
    a, b = X.mean(), W.mean()
    rows = {"Intercept": [1, -a, -b, a * b], "x": [0, 1, 0, -b], "w": [0, 0, 1, -a], "x:w": [0, 0, 0, 1]}
    for label, row in rows.items():
        assert (fit[label].mean(), fit[label].var()) == pytest.approx(
            (mean @ row, covariance @ row @ row), rel=1e-4
        )


def test_centred_group_effects_are_given_back_at_zero():
    fit = eb.glm("y ~ x + (1 + x | g)", DATA)
    own = fit._fitted.sample(5, 0)
    draws, centre = fit.sample(5, 0), X.mean()
    for k in range(5):
        s, t, r = own["c_sd_g"][k], own["sd_g_x"][k], own["c_cor_g"][k]
        shift = np.array([[1, -centre], [0, 1]])
        at_zero = shift @ [[s * s, r * s * t], [r * s * t, t * t]] @ shift.T
        sd = np.sqrt(at_zero[0, 0])
        assert (draws["sd_g"][k], draws["cor_g"][k]) == pytest.approx((sd, at_zero[0, 1] / sd / t), abs=1e-3)
    assert draws["u_g"] == pytest.approx(own["c_u_g"] - centre * own["u_g_x"], abs=1e-3)


def test_bayes_factors_of_a_coefficient_a_term_and_every_submodel():
    fit = eb.glm("y ~ x*f", DATA, priors=PRIORS)
    terms = {"x": [X], "f": [B, C], "x:f": [X * B, X * C]}
    logs = {
        name: log_evidence(*(column for term in name.split(" + ") for column in terms.get(term, [])))
        for name in ("1", "x", "f", "x + f", "x + f + x:f")
    }
    full = logs["x + f + x:f"]
    assert fit.test("f:x = 0").log_bf10 == pytest.approx(full - logs["x + f"], abs=1e-4)
    assert fit.test("f[b] = 0").log_bf10 == pytest.approx(full - log_evidence(X, C, X * B, X * C), abs=1e-4)
    assert fit.test("x = 0 and x:f = 0").log_bf10 == pytest.approx(full - logs["f"], abs=1e-4)
    compared, shares = fit.submodels(), special.softmax(list(logs.values()))
    assert dict(compared.probabilities) == pytest.approx(dict(zip(logs, shares, strict=True)), rel=1e-3)
    assert compared.inclusion()["f"] == pytest.approx(shares[2:].sum(), rel=1e-3)
    assert list(fit.submodels(keep="x").names) == ["x", "f + x", "f + x:f + x"]


@pytest.mark.parametrize(
    ("terms", "arithmetic"),
    [
        ("x*w", "(x - w)"),
        ("x*w", "`x` - `w`"),
        ("x*w", "(x*w)"),
        ("x*w", "(x + w)^2"),
        ("exp(x) + exp(w)", "exp(x) - exp(w)"),
        ("exp(x) + exp(w)", "exp(x) + exp(w)"),
    ],
)
def test_arithmetic_on_coefficients_is_not_read_as_a_formula(terms, arithmetic):
    """As a formula, x - w is the term x, and x + w is both terms."""
    with pytest.raises(eb.Error, match="must fix one parameter"):
        eb.glm(f"y ~ {terms}", DATA, priors=PRIORS).test(f"{arithmetic} = 0")
    with pytest.raises(eb.Error, match="no parameter of this model"):
        eb.glm(f"y ~ {terms}", DATA, priors={arithmetic: "N(0, 1)"})


def test_a_computed_term_is_tested_in_any_spelling():
    fit = eb.glm("y ~ I(x - w) + exp(w)", DATA, priors=PRIORS)
    expected = log_evidence(X - W, np.exp(W)) - log_evidence(np.exp(W))
    for null in ("I(x - w) = 0", "I(x-w) = 0", "(I(x - w)) = 0"):
        assert fit.test(null).log_bf10 == pytest.approx(expected, abs=1e-4)


def test_a_spike_in_the_prior_gives_the_prior_odds_and_keeps_the_labels():
    test = eb.glm("y ~ x", DATA, priors=PRIORS | {"x": "Mixture([0.8, 0.2], [0, N(0, 1)])"}).test("x = 0")
    assert (test.null, test.alternative) == ("x = 0", "x != 0")
    assert (test.prior_p0, test.log_bf10) == pytest.approx((0.8, log_evidence(X) - log_evidence()), abs=1e-4)


def test_the_bayes_factor_of_a_spread():
    fit, z = eb.glm("y ~ x + (1 | g)", DATA, priors=PRIORS | {"sd": "Exp(1)"}), indicators(G)
    ratio = integrate.quad(lambda s: np.exp(log_evidence(X, s * z) - log_evidence(X) - s), 0, 20)[0]
    assert fit.test("sd_g = 0").bf10 == pytest.approx(ratio, rel=1e-4)
    assert fit.test("g = 0").bf10 == pytest.approx(ratio, rel=1e-4)


def test_labels_serve_in_events_tests_priors_and_truths():
    fit = eb.glm("y ~ x + f", DATA, priors=PRIORS)
    assert fit.prob("f[c] > f[b]") == pytest.approx(fit["f[c] - f[b]"].sf(0))
    test = fit.test("f[c] <= 0")
    assert test.alternative == "f[c] > 0" and "b_f_c" not in repr(test)
    assert fit.with_prior("f[c]", "Normal(3, sd=0.001)")["f[c]"].mean() == pytest.approx(3, abs=1e-3)
    world = fit.model.simulate(at={"Intercept": 0, "x": 100, "f[c]": 0, "f[b]": 0}, x=X, f=F, seed=0)
    assert world["y"] == pytest.approx(100 * X, abs=4)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("hit ~ x + f", {"family": "binomial"}),
        ("log(t) ~ x", {"weights": "count"}),
        ("t ~ x", {"family": "exponential", "event": "h", "breaks": [2]}),
    ],
)
def test_the_text_is_the_whole_model(formula, options):
    model = eb.Model.from_formula(formula, DATA, **options)
    written = eb.Model(model.text).fit(**model.arguments())
    assert ("model.arguments()" in model.text) == (len(model.arguments()["x"]) != N)
    assert written.log_evidence == pytest.approx(eb.glm(formula, DATA, **options).log_evidence, abs=1e-9)


def test_weights_count_rows_and_missing_rows_are_dropped_and_counted():
    repeated = {name: np.repeat(each, DATA["count"]) for name, each in DATA.items()}
    assert eb.glm("y ~ x", DATA, weights="count").log_evidence == eb.glm("y ~ x", repeated).log_evidence
    gaps = DATA | {"x": [None, *X[1:]], "f": [*F[:-2], None, ""], "w": np.full(N, np.nan)}
    fit = eb.glm("y ~ x + f", gaps)
    assert "n = 33 from the data (3 missing dropped)" in repr(fit)
    assert (
        fit.log_evidence
        == eb.glm("y ~ x + f", {name: each[1:-2] for name, each in DATA.items()}).log_evidence
    )


@pytest.mark.parametrize(
    ("formula", "options", "amount"),
    [
        ("count ~ x", {"family": "poisson", "exposure": "t"}, "t"),
        ("hit ~ x", {"family": "binomial", "trials": "more"}, "more"),
        ("t ~ x", {"family": "exponential", "event": "h"}, "h"),
        ("log(t) ~ x", {"weights": "h"}, "h"),
    ],
)
def test_a_row_of_no_size_says_nothing(formula, options, amount):
    data = DATA | {"more": 1 + H}
    padded = {
        name: np.append(each, 9 if name == "x" else 0 * each[0]) for name, each in data.items() if name != "f"
    }
    assert padded[amount][-1] == 0
    assert eb.glm(formula, padded, **options).log_evidence == eb.glm(formula, data, **options).log_evidence


def test_a_weibull_eta_is_in_the_datas_units():
    fit = eb.glm("t ~ x + w", DATA, "weibull")
    assert fit.predict("eta", x=2, w=0).median() == pytest.approx(fit["Intercept + 2*x"].median(), abs=0.01)


def test_large_counts_may_be_poisson_under_the_negative_binomial():
    rng = np.random.default_rng(1)
    x = rng.normal(size=400)
    data = {"x": x, "y": rng.poisson(1000 * np.exp(0.1 * x))}
    found = eb.glm("y ~ x", data, "negative-binomial")["x"].std()
    assert found == pytest.approx((1000 * x @ x) ** -0.5, rel=0.1)


def test_powers_of_a_year_are_not_collinear():
    data, formula = DATA | {"year": 2000 + 5 * X}, "count ~ year + I(year^2) + I(year^3)"
    fit = eb.glm(formula, data, "poisson")
    assert fit.notes == []
    assert fit.log_evidence == pytest.approx(
        eb.glm(formula, DATA | {"year": X}, "poisson").log_evidence, abs=0.01
    )


def test_a_term_may_be_spelt_in_any_way_in_priors():
    priors = {"x:f[c]": "N(2, 1)", "f:x": "N(1, 1)", "I(w ^ 2)": "N(3, 1)", "coefficients": "N(0, 1)"}
    model = eb.Model.from_formula("y ~ x*f + I(w^2)", DATA, priors=priors)
    assert [model.prior_of(each).mean() for each in ("x", "x:f[b]", "x:f[c]", "I(w^2)")] == [0, 1, 2, 3]


def test_ordinal_levels_may_be_mostly_numbers():
    grades = np.array(["0", "1", "2+"])[np.arange(N) % 3]
    fit = eb.glm("grade ~ 1", {"grade": grades}, "ordinal", levels=["0", "1", "2+"])
    assert fit["logistic(cut[0])"].mean() == pytest.approx(1 / 3)


def test_a_scale_of_eleven_points():
    """Under logistic cuts the chances of the levels are Dirichlet."""
    counts = np.array([30, 45, 60, 80, 100, 120, 90, 70, 50, 40, 35])
    fit = eb.glm(
        "y ~ 1", {"y": np.repeat(np.arange(11), counts)}, family="ordinal", priors={"cut": "Logistic(0, 1)"}
    )
    for level in (0, 4, 9):
        below = counts[: level + 1].sum() + level + 1
        share = stats.beta(below, counts.sum() + 11 - below)
        assert fit[f"logistic(cut[{level}])"].mean() == pytest.approx(share.mean(), abs=0.005 * share.std())


def test_vague_cuts_beside_a_covariate_far_from_zero():
    data = {"y": np.digitize(Y, np.quantile(Y, np.arange(1, 7) / 7)), "x": 50 + 10 * X}
    vague, flat = (
        eb.glm("y ~ x", data, family="ordinal", priors={"cut": prior})["x"] for prior in ("N(0, 1e8)", "flat")
    )
    assert vague.mean() == pytest.approx(flat.mean(), abs=0.007 * flat.std())


def test_an_ordinal_score_is_predicted_as_itself():
    fit = eb.glm("score ~ 1", {"score": [0, 0, 0, 5, 10, 10]}, "ordinal")
    # The default prior is uniform on the shares, so the posterior is Dirichlet(4, 2, 3).
    assert fit.predict().pmf([0, 5, 10]) == pytest.approx([4 / 9, 2 / 9, 3 / 9], abs=1e-5)
    assert (fit.predict().median(), fit.average().mean()) == pytest.approx((5, 40 / 9), abs=1e-4)


def test_updates_and_batches_keep_the_priors():
    model = eb.Model.from_formula("y ~ x + f", DATA)
    first, rest = ({name: each[half == H] for name, each in DATA.items()} for half in (0, 1))
    assert model.fit(first).update(rest).log_evidence == pytest.approx(model.fit().log_evidence)
    batch, alone = model.fit(DATA, by="h"), model.fit(rest)
    assert batch["f[c]"].mean()[1] == pytest.approx(alone["f[c]"].mean())
    assert batch.test("f[c] = 0").bf10[1] == pytest.approx(alone.test("f[c] = 0").bf10, rel=1e-4)


def test_later_rows_cannot_join_inner_groups_by_their_labels():
    fit = eb.glm("y ~ (1 | h/g)", DATA | {"h": G // 3})
    with pytest.raises(eb.Error, match="label of g is in several groups"):
        fit.update({"y": [1.0], "h": [7], "g": [0]})


def test_a_frames_order_of_levels_is_kept():
    frame = pd.DataFrame(DATA | {"f": pd.Categorical(F, ["c", "a", "b"]), "h": pd.Categorical(H)})
    assert eb.glm("y ~ f + h", frame).parameters[1:-1] == ("f[a]", "f[b]", "h[1]")
    assert eb.Model.from_formula("f ~ x", frame, "ordinal").labels.keys() == {"cut[c]", "cut[a]", "x"}


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"family": "poisson"}, "row 1: y is .* needs a count"),
        ("count ~ x", {"family": "binomial"}, "count is .* 0 or 1, or else trials="),
        ("count ~ x", {"family": "binomial", "trials": 2}, "from 0 to the trials"),
        ("I(y - 3) ~ x", {"family": "weibull"}, "needs a positive number"),
        ("f ~ x", {}, "f holds words"),
        ("f ~ x", {"family": "ordinal"}, "Give levels="),
        ("f ~ x", {"family": "ordinal", "levels": ["a", "b"]}, "no level 'c'"),
        ("y ~ x", {"priors": {"xx": "N(0, 1)"}}, "names xx, which is no parameter.*Did you mean x"),
        ("y ~ x", {"priors": {"sd": "Exp(1)"}}, "names sd, which is no parameter"),
        ("y ~ x", {"priors": {"x": "N(0, 1); z ~ N(0, 1)"}}, ";"),
        ("y ~ x", {"priors": {"x": "N(w, 1)"}}, "only numbers"),
        ("y ~ x + gone", {}, "no complete rows in the data: gone is missing in 36 of 36"),
        ("y ~ one", {}, "factor one has only one level"),
        ("y ~ (1 | one)", {}, "grouping one has only one level"),
        ("y ~ zero", {}, "zero is constant"),
        ("y ~ quoted", {}, "both kinds of quotes"),
        ("y ~ (1 + x + w | g)", {}, "only two can be correlated"),
        ("split ~ x", {"family": "binomial", "priors": {"x": "flat"}}, "of Intercept, x is improper"),
        ("y ~ x + twice", {"priors": {"coefficients": "flat"}}, "improper: x, twice are collinear"),
        ("y ~ (1 | g)", {"priors": {"sd": "invariant"}}, "sd_g.* is improper"),
        ("twice ~ x + w", {}, "sigma is improper: twice is an exact function of x[.]"),
        ("y ~ x", {"family": "poison"}, "Did you mean poisson"),
        ("y ~ x", {"exposure": "t"}, "exposure= is for the family poisson"),
        ("y ~ x", {"weights": "t"}, "weights= must be a count"),
        ("t ~ x", {"family": "weibull", "event": "count"}, "event= must be 1, or 0"),
        ("t ~ x", {"family": "exponential", "breaks": [1e3]}, "no value of t is past it"),
        ("count ~ x + offset(log(t))", {"family": "poisson"}, "exposure="),
    ],
)
def test_refusals_name_the_cause(formula, options, message):
    more = {
        "one": ["a"] * N,
        "zero": 0 * X,
        "gone": np.nan * X,
        "split": 1 * (X > 2),
        "twice": 2 * X,
        "quoted": ['it\'s "a"', "b"] * 18,
    }
    with pytest.raises(eb.Error, match=message):
        eb.glm(formula, DATA | more, **options)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit["f[a]"], r"no parameter f\[a\]"),
        (lambda fit: fit.test("Intercept = 0"), "centred"),
        (lambda fit: fit.effect("x"), "two values of x"),
        (lambda fit: fit.effect("w", [0, 1]), "no column w"),
        (lambda fit: fit.effect("f", ["a", "d"]), "no level 'd'"),
        (lambda fit: fit.effect("x", [0, 1], "odds ratio"), "where the mean is a chance"),
        (lambda fit: fit.predict(x=1), "no column 'f'"),
        (lambda fit: fit.predict(x=[1, None], f="a"), "x has no value in new row 2"),
        (lambda fit: fit.survival(1), "for survival times"),
    ],
)
def test_follow_ups_refuse_by_name(ask, message):
    with pytest.raises(eb.Error, match=message):
        ask(eb.glm("y ~ x + f", DATA))


@pytest.mark.parametrize(
    ("formula", "options", "note"),
    [
        ("split ~ x + w", {"family": "binomial"}, "separation in x:"),
        ("some ~ x + f", {"family": "poisson"}, "separation in f[c]:"),
        ("y ~ x + w + twice", {}, "coefficients of x, twice, which are collinear"),
        ("f ~ x", {"family": "ordinal", "levels": list("abcd")}, "separation in cut[c]:"),
        ("t ~ 1", {"family": "exponential", "breaks": [0.01]}, "no event in the time of Intercept[1],"),
    ],
)
def test_the_printout_says_where_the_prior_decides(formula, options, note):
    data = DATA | {"split": 1 * (X > 2), "twice": 2 * X, "some": DATA["count"] * ~C}
    fit = eb.glm(formula, data, **options)
    assert np.isfinite(fit.log_evidence)
    for shown in (fit, fit.summary(level=0.9)):
        printed = " ".join(repr(shown).split())
        assert note in printed and "the prior decides there" in printed


def test_the_table_has_ratios_and_the_default_priors():
    fit = eb.glm("hit ~ x + f", DATA, "binomial")
    assert fit.notes == [] and fit.summary()["x"]["ratio"] == pytest.approx(fit["exp(x)"].median(), rel=0.01)
    assert "odds ratio" in repr(fit) and f"x         ~ Normal(0, sd={2.5 / X.std():.6g})" in repr(fit)
    fields = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    assert fields["model"] == fit.model.text and list(fields["summary"]) == list(fields["priors"])
    assert "ratio" not in repr(eb.glm("hit ~ x", DATA, "binomial", link="probit"))


def test_predictions_as_a_table_never_replace_their_rows(tmp_path):
    (path := tmp_path / "new.csv").write_text("x,f\n1,a\n2,c\n")
    fit = eb.glm("y ~ x + f", DATA)
    assert fit.predictions(path, "mu")["mu"]["mean"][1] == pytest.approx(fit["Intercept + 2*x + f[c]"].mean())
    with pytest.raises(eb.Error, match="is an input"):
        fit.predictions(path).write(path)


def test_awkward_names_stay_text():
    labels = np.array(["$a^$", "<b>&]", "it's"])[np.arange(N) % 3]
    data = {"mu": Y, "a [b]": X, "f$": labels, "pi": W, "self": H, "i": np.char.add("$\\", G.astype(str))}
    fit, plain = (
        eb.glm("mu ~ `a [b]` + `f$` + pi + self + (1 | i)", data),
        eb.glm("y ~ x + f + w + h + (1 | g)", DATA),
    )
    assert fit.log_evidence == pytest.approx(plain.log_evidence)
    assert fit.test("`f$` = 0").bf10 == pytest.approx(plain.test("f = 0").bf10)
    assert "<b>" not in fit._repr_html_() and "f$[&lt;b&gt;&amp;]]" in fit._repr_html_()
    assert all(picture(fit, kind, "svg") for kind in ("coefficients", "curve f$", "groups"))


def test_plots_draw_the_posterior():
    fit = eb.glm("y ~ x + (1 | g)", DATA)
    curve = fit.plot(Figure().add_subplot(), "curve").lines[-1].get_xydata()
    for x, median in curve[[0, -1]]:
        assert median == pytest.approx(fit[f"Intercept + {x}*x"].median(), abs=1e-4)
    names = [each.get_text() for each in fit.plot(Figure().add_subplot(), "groups").get_yticklabels()]
    assert names == list(map(str, np.argsort(-fit["u_g"].mean())))
    with pytest.raises(eb.Error, match="no plot survival"):
        fit.plot(Figure().add_subplot(), "survival")


def test_kaplan_meier_steps_are_scipys():
    times, is_seen = np.ceil(DATA["t"]), DATA["count"] > 1
    steps = stats.ecdf(stats.CensoredData.right_censored(times, ~is_seen)).sf
    at, shares = kaplan_meier(times, is_seen)
    assert shares == pytest.approx(steps.evaluate(at))


def test_the_command_gives_each_follow_up(cli, tmp_path):
    pd.DataFrame(DATA).to_csv(path := tmp_path / "data.csv", index=False)

    def run(*words):
        finished = cli("glm", words[0], path, *words[1:], "--json")
        assert finished.status == 0, finished.err
        return json.loads(finished.out)

    fit = eb.glm("t ~ x + f", DATA, "weibull", event="hit", priors={"x": "Normal(0, sd=0.2)"})
    options = ("--family", "weibull", "--event", "hit", "--prior", "x=Normal(0, sd=0.2)")
    found = run(
        "t ~ x + f", *options, "--effect", "f=a,c", "--until", "3", "--at", "x=1", "--prob", "f[c] > 0"
    )
    assert found["restricted mean"]["mean"] == pytest.approx(fit.restricted_mean(3, x=1).mean())
    effect = fit.effect("f", ["a", "c"], until=3)
    assert found[effect.quantity]["mean"] == pytest.approx(effect.mean())
    assert found["P(f[c] > 0)"] == pytest.approx(fit.prob("f[c] > 0"))

    fit = eb.glm("count ~ x + (1 | g)", DATA, "binomial", trials=9)
    found = run(
        "count ~ x + (1 | g)", "--family", "binomial", "--trials", "9", "--at", "x=2,3", "--at", "g=3"
    )
    assert found["predictive law"]["mean"] == pytest.approx(fit.predict(x=[2, 3], g=3).mean())
    found = run("f ~ x", "--family", "ordinal", "--levels", "a,b,c", "--at", "x=2")
    assert [found[f"P(f = {each})"] for each in "abc"] == pytest.approx([1 / 3] * 3, abs=0.03)
    assert len(run("y ~ x", "--predict", path)["rows"]["y"]["mean"]) == N


@pytest.mark.parametrize(
    ("prior", "finite"), [("Exp(1)", 0), ("HalfNormal(sd=0.7)", 1), ("HalfNormal(sd=0.3)", 2)]
)
def test_a_count_in_a_new_group_has_only_the_moments_that_the_spreads_tail_allows(prior, finite):
    """The moment of order k holds exp(k²·sd²/2)."""
    fit = eb.glm("count ~ x + (1 | g)", DATA, family="poisson", priors={"sd": prior})
    for law in (fit.predict(x=2), fit.predict("mu", x=2)):
        assert np.isfinite([law.mean(), law.std()]).tolist() == [finite > 0, finite > 1]
    assert np.isfinite(fit.predict(x=2, g=0).std())


@pytest.mark.parametrize("slope", [0.3, 3, 300])
def test_a_mean_over_many_values_of_one_column_is_the_sum_over_its_rows(slope):
    rng = np.random.default_rng(0)
    x, t = rng.lognormal(size=400) - 1, rng.integers(2, size=400)
    fit = eb.glm("y ~ t + x", {"y": rng.integers(2, size=400), "t": t, "x": x}, "binomial")
    means = Means(fit)
    total = means.total(means.rows({}))
    values = {name: slope * rng.normal(size=20) for name in total.unknowns}
    with np.errstate(all="ignore"):
        assert total.at(values) == pytest.approx(total.term.total(values), rel=1e-11)


def test_a_predictor_that_also_groups_the_rows_may_take_a_new_value():
    same, apart = (eb.glm(f"y ~ g + (1 | {name})", {"y": Y, "g": G, "k": G}) for name in "gk")
    assert same.predict(g=99).var() == pytest.approx(apart.predict(g=99).var())
    assert same.predict(g=1).mean() == pytest.approx(apart.predict(g=1, k=1).mean())


def test_a_factor_may_be_computed_with_unless_it_holds_words():
    dose = np.array([-1, 0.1, 2.5])[np.arange(N) % 3]
    both, apart = (
        eb.glm(f"y ~ C(dose) + I({name}*x)", DATA | {"dose": dose, "d": dose}) for name in ("dose", "d")
    )
    assert both.log_evidence == pytest.approx(apart.log_evidence)
    assert both.predict(dose=0.1, x=1).mean() == pytest.approx(apart.predict(dose=0.1, d=0.1, x=1).mean())
    for analysis in (eb.glm, eb.regression, eb.anova):
        with pytest.raises(eb.Error, match="f holds words, so there is no arithmetic on it"):
            analysis("y ~ C(f) + I(f*x)", DATA)


def test_the_mean_of_ordered_levels_is_that_of_their_scores():
    fit = eb.glm("o ~ 1", {"o": [1, 1, 2, 5, 5, 2, 5]}, "ordinal")
    assert fit.predict("mu").mean() == pytest.approx((3 * 1 + 3 * 2 + 4 * 5) / 10, abs=1e-4)
    with pytest.raises(eb.Error, match="average"):
        eb.glm("t ~ 1", {"t": [1, 2, 5]}, "exponential").predict("mu")


@pytest.mark.parametrize(("df", "n", "exact"), [(1, 40, 24), (4, 30, 26), (4, 30, 24)])
def test_an_exact_line_behind_rows_of_high_leverage(df, n, exact):
    rng, is_exact = np.random.default_rng(0), np.arange(n) < exact
    x = np.where(is_exact, np.arange(n) % 5, rng.normal(200, 1, n))
    data = {"x": x, "y": np.where(is_exact, 1 + 2 * x, rng.normal(size=n))}
    if exact - 2 > (n - exact) * df:
        with pytest.raises(eb.Error, match=f"improper: the formula fits {exact} of the {n}"):
            eb.glm("y ~ x", data, "student", df=df)
    else:
        assert eb.glm("y ~ x", data, "student", df=df)["sigma"].median() > 1
