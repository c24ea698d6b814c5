"""Polynomials in a column far from zero, against least squares in mpmath."""

import mpmath as mp
import numpy as np
import pytest

import exactbayes as eb

RNG = np.random.default_rng(3)
STEPS = np.arange(30.0)
OTHER = RNG.normal(size=30)
Y = np.sin(STEPS / 5) + 0.3 * OTHER + 0.3 * RNG.normal(size=30)
TERMS = {
    "t": lambda t, z: t,
    "z": lambda t, z: z,
    "t:z": lambda t, z: t * z,
    "I(t^2)": lambda t, z: t**2,
    "I(t^3)": lambda t, z: t**3,
    "I(t^4)": lambda t, z: t**4,
    "I(t^3/1000)": lambda t, z: t**3 / 1000,
}


def least_squares(names, t):
    """R², and the fitted value as a function of t and z."""
    columns = [lambda t, z: 1, *(TERMS[name] for name in names)]
    x = mp.matrix([[f(mp.mpf(a), mp.mpf(b)) for f in columns] for a, b in zip(t, OTHER, strict=True)])
    y = mp.matrix(Y.tolist())
    slopes = mp.lu_solve(x.T * x, x.T * y)
    r2 = 1 - mp.norm(y - x * slopes) ** 2 / (len(Y) * np.var(Y))
    return r2, lambda t, z: mp.fdot(slopes, [f(mp.mpf(t), mp.mpf(z)) for f in columns])


@pytest.mark.parametrize(
    ("t", "terms"),
    [
        (1995 + STEPS, "t + I(t^2) + I(t^3)"),
        (1995 + STEPS, "z + I(t^3/1000) + I(t^2) + t"),
        (1995 + STEPS, "t + z + I(t^2) + I(t^3) + I(t^4) + t:z"),
        (1995 + STEPS, "I(t^2) + I(t^4)"),
        (2_460_000 + STEPS, "z + t + I(t^2) + I(t^3)"),
        (1.7e9 + 3600 * STEPS, "t + I(t^2) + I(t^3) + z"),
        (-1e9 + STEPS, "t + z + t:z + I(t^2)"),
    ],
)
def test_every_subset_and_the_predictions(t, terms):
    fit = eb.regression(f"y ~ {terms}", {"y": Y, "t": t, "z": OTHER})
    with mp.workdps(150):
        for name, r2 in zip(fit.names, fit.r2, strict=True):
            if set(names := name.split(" + ")) <= TERMS.keys():
                wanted = least_squares(names, t)[0]
                assert 1 - r2 == pytest.approx(float(1 - wanted), rel=max(np.max(fit.error) / 15, 1e-12))
        # The g-prior shrinks every fitted value towards the mean by one factor.
        fitted = least_squares(terms.split(" + "), t)[1]
        wanted = np.array([float(fitted(each, bool(each)) - Y.mean()) for each in (0, *t[[0, 7, 29]])])
    means = [
        fit.coefficients(terms).table()["mean"][0],
        *fit.predict(model=terms, t=t[[0, 7, 29]], **({"z": 1} if "z" in terms else {})).table()["mean"],
    ]
    shrinkage = (means - Y.mean()) / wanted
    assert 0.5 < shrinkage[0] < 1
    assert shrinkage == pytest.approx(shrinkage[0], rel=max(np.max(fit.error), 1e-8))


def test_moving_the_origin_changes_no_prediction_of_the_full_model():
    terms = "t + I(t^2) + I(t^3)"
    far, near = (eb.regression(f"y ~ {terms}", {"y": Y, "t": STEPS + start}) for start in (1995, -15))
    assert far.bf(terms) == pytest.approx(near.bf(terms), rel=1e-9)
    for end in ("low", "high"):
        wanted = near.predict(model=terms, t=[0, 16]).table()[end]
        assert far.predict(model=terms, t=[2010, 2026]).table()[end] == pytest.approx(wanted, rel=1e-7)


@pytest.mark.parametrize(("t", "term"), [(2019 + STEPS % 3, "I(t^3)"), (2000 + STEPS, "I((t - 1)^2)")])
def test_powers_that_are_truly_collinear_are_refused(t, term):
    with pytest.raises(eb.Error, match="collinear"):
        eb.regression(f"y ~ t + I(t^2) + {term}", {"y": Y, "t": t})


@pytest.mark.parametrize(
    "terms", ["g + t + I(t^2) + I(t^3)", "g*t + I(t^2) + I(t^3)", "g*(t + I(t^2) + I(t^3))"]
)
def test_an_analysis_of_covariance_in_years(terms):
    rows = {"y": Y, "g": ["a", "b", "c"] * 10}
    far = eb.anova(f"y ~ {terms}", rows | {"t": STEPS + 1995}, covariates="t")
    # The same covariates about their mean, as columns of their own, span the same full model.
    powers = {f"u{k}": (STEPS - 14.5) ** k for k in (1, 2, 3)}
    renamed = terms.replace("I(t^2)", "u2").replace("I(t^3)", "u3").replace("t", "u1")
    near = eb.anova(f"y ~ {renamed}", rows | powers, covariates=list(powers))
    assert far.bf(max(far.names, key=len)) == pytest.approx(near.bf(max(near.names, key=len)), rel=1e-5)
    # A model of covariates alone is a regression, whose subsets are checked above.
    alone = eb.regression("y ~ t + I(t^2) + I(t^3)", {"y": Y, "t": STEPS + 1995})
    for name in ("I(t^3)", "t + I(t^3)", "I(t^2) + I(t^3)", "t + I(t^2) + I(t^3)"):
        assert far.bf(name) == pytest.approx(alone.bf(name), rel=1e-5)
