import numpy as np
import pytest
from linear.literal import factorial
from scipy import stats

import exactbayes as eb
from exactbayes.display.view import view_of

X, Z, NOISE = np.random.default_rng(0).normal(size=(3, 24))
DATA = {"y": X + NOISE, "x": X, "z": Z}


@pytest.mark.parametrize(
    ("term", "extra", "values"),
    [
        ("I((x - 1)^2)", {}, (X - 1) ** 2),
        ("I((x + z)/(abs(z) + 1) - x)", {}, (X + Z) / (abs(Z) + 1) - X),
        ("log(pi)", {"pi": Z**2}, np.log(Z**2)),
        ("I(x + pi*z)", {}, X + np.pi * Z),
        ("x:1", {}, X),
    ],
)
def test_a_term_is_what_it_says(term, extra, values):
    fit, plain = eb.regression(f"y ~ {term}", DATA | extra), eb.regression("y ~ x", DATA | {"x": values})
    assert fit.log_evidences == pytest.approx(plain.log_evidences)
    assert fit.predict(DATA | extra).mean == pytest.approx(plain.predict(x=values).mean)


def test_the_error_covers_the_rounding_of_a_computed_term():
    x = X + 1e7
    fit = eb.regression("y ~ log(x)", DATA | {"x": x})
    exact = eb.regression("y ~ x", DATA | {"x": np.log1p((x - 1e7) / 1e7)})
    assert fit.log_evidences == pytest.approx(exact.log_evidences, abs=fit.error)
    data = factorial((3,), 8)
    data["y"] = data["y"] + 1e7
    exact = eb.anova("y ~ a", data | {"y": np.log1p((data["y"] - 1e7) / 1e7)})
    fit = eb.anova("log(y) ~ a", data)
    assert fit.log_evidences == pytest.approx(exact.log_evidences, abs=fit.error)


def test_one_model_predicts_from_its_own_columns():
    predictions = eb.regression("y ~ x + z", DATA).predict(x=[1, 2], model="x")
    assert predictions.high == pytest.approx(eb.regression("y ~ x", DATA).predict(x=[1, 2], model="x").high)
    assert predictions.to_dict()["row"] == [0, 1]


def test_a_missing_cell_does_not_pass_for_a_difference():
    data = factorial((2, 2, 8), 1, effect=0)
    data["y"] = data["y"] + 50 * data["b"]
    cells = data["y"].reshape(2, 2, 8)[..., 1:].mean(axis=1)
    data["y"][0] = np.nan
    test = eb.anova("y ~ a + b", data, random="c").pairwise("a")[0, 1]
    assert (test["t"], test["df"]) == pytest.approx((stats.ttest_rel(*cells).statistic, 6))


def test_a_factor_named_like_a_column_of_the_table_keeps_its_levels():
    means = eb.anova("y ~ n", DATA | {"n": ["one", "two"] * 12}).means()
    assert "are one: " in view_of(means).sheet().sentence


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: eb.regression("y ~ x + z", DATA).predict(x=[1, 2], z=[1, 2, 3]), "x has 2, z has 3"),
        (lambda: eb.regression("y ~ x", DATA).predict(x=[[1, 2], [3]]), "differ in length"),
        (lambda: eb.regression("y ~ x", DATA).predict(x=1e200), "Check its units"),
        (lambda: eb.regression("y ~ level", DATA | {"level": X}).predict(level=0.5), "as a table"),
        (lambda: eb.regression("y ~ log(x)", DATA | {"x": X + 1e11}), "rounding spoils it"),
        (lambda: eb.regression("y ~ x + z", DATA, prior={"x + z": 1, "z + x": 2}), "twice"),
        (lambda: eb.anova("y ~ a", factorial((2,), 3), random_slopes="no"), "True or False"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(eb.Error, match=message):
        ask()
