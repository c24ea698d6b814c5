"""A prior far from the data gives their scale two modes. A rule must have the heavier, or both."""

import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb

ROWS, LIMIT = 300, 101.0
SLOPES = {
    "plain": "b ~ N(0, 1); c ~ N(0, 1); d ~ N(0, 1)",
    "shrunk": "t ~ Exp(1); b ~ N(0, t^2); c ~ N(0, t^2); d ~ N(0, t^2)",
}


def regression(slopes, sd):
    return eb.Model(f"a ~ N(0, {sd**2}); {slopes}; s ~ 30*Exp(1); y ~ N(a + b*u + c*v + d*w, s^2)")


def censored_rows(copies=1):
    u, v, w, noise = np.tile(np.random.default_rng(0).normal(size=(4, ROWS)), copies)
    y = 100 + u / 2 + noise
    return {"y": eb.censored(np.minimum(y, LIMIT), right=y > LIMIT), "u": u, "v": v, "w": w}


@pytest.mark.parametrize("slopes", SLOPES.values(), ids=SLOPES)
def test_the_data_outweigh_a_prior_at_which_the_search_begins(slopes):
    """A wide prior leaves one mode, and the narrow one's ratio to it gives the evidence by Bayes's rule."""
    narrow, wide = (regression(slopes, sd).fit(**censored_rows()) for sd in (2.4, 100))
    a = wide["a"].mean()
    log_ratio = stats.norm.logpdf(a, 0, 2.4) - stats.norm.logpdf(a, 0, 100)
    tilt = wide["a"].var() * (a / 2.4**2) ** 2 / 2
    assert narrow.log_evidence == pytest.approx(wide.log_evidence + log_ratio + tilt, abs=0.05)


def test_a_batch_finds_the_mode_at_the_data():
    posterior = regression(SLOPES["plain"], 2.4).fit(**censored_rows(2), by=np.repeat([0, 1], ROWS))
    assert posterior["a"].mean() == pytest.approx([99.9, 99.9], abs=0.2)


def test_quadrature_keeps_both_modes():
    y = 10 + np.random.default_rng(0).normal(size=ROWS)
    a, s = np.arange(0, 11, 0.01)[:, None], np.exp(np.arange(-0.5, 2.8, 0.01))
    seen, sd = y[y < 11], 0.29
    squares = seen.size * (seen.var() + (a - seen.mean()) ** 2)
    logs = (ROWS - seen.size) * special.log_ndtr((a - 11) / s) - squares / s**2 / 2 - seen.size * np.log(s)
    weights = special.softmax(logs - (a / sd) ** 2 / 2 - s / 30 + np.log(s)).sum(axis=1)
    model = eb.Model(f"a ~ N(0, {sd**2}); s ~ 30*Exp(1); y ~ N(a, s^2)")
    posterior = model.fit(y=eb.censored(np.minimum(y, 11), right=y >= 11))
    assert posterior["a"].mean() == pytest.approx(weights @ a[:, 0], rel=1e-5)


@pytest.mark.parametrize("slopes", SLOPES.values(), ids=SLOPES)
def test_reweighting_does_not_stay_at_a_mode_that_has_been_overtaken(slopes):
    near, far = (regression(slopes, sd) for sd in (2.2, 2.0))
    with near.fit(**censored_rows()).lending_points():
        lent = far.fit(**censored_rows())
    assert lent.log_evidence == pytest.approx(far.fit(**censored_rows()).log_evidence, abs=0.01)


@pytest.mark.parametrize(
    ("family", "far", "sd"),
    [
        ("Logistic(a + u[g] + b*x, e)", 60, 3.4),
        ("Weibull(shape=1/e, scale=exp(a + u[g] + b*x))", 6, 0.35),
        ("Poisson(exp(a + u[g] + b*x))", 10, 0.6),
    ],
)
def test_the_spread_of_groups_may_take_the_conflict(family, far, sd):
    """Each group's rows fix its level so well that the levels can stand for the data."""
    rng, g = np.random.default_rng(0), np.arange(160) % 20
    levels = rng.normal(far, 0.3, 20)
    y = {
        "L": rng.logistic(levels[g], 0.1),
        "W": np.exp(levels[g]) * rng.weibull(8, g.size),
        "P": rng.poisson(np.exp(np.minimum(levels[g], 12))),
    }[family[0]]
    a, s = np.linspace(-far / 2, far + 1, 3000)[:, None], np.exp(np.arange(-2.5, 6, 0.02))
    squares = 20 * (levels.var() + (a - levels.mean()) ** 2)
    weights = special.softmax(-((a / sd) ** 2) / 2 - np.log1p(s * s) - 19 * np.log(s) - squares / s**2 / 2)
    priors = f"a ~ N(0, {sd**2}); s ~ |Cauchy(0, 1)|; u[g] ~ N(0, s^2); b ~ N(0, 1); e ~ Exp(1)"
    posterior = eb.Model(f"{priors}; y ~ {family}").fit(y=y, g=g, x=rng.normal(size=g.size))
    assert posterior["a"].mean() == pytest.approx(weights.sum(axis=1) @ a[:, 0], abs=sd / 50)


def test_the_search_passes_the_wall_of_an_exponential():
    """From the prior's centre, Newton's step to counts of 22,000 is thousands of times too long."""
    x = np.c_[np.ones(ROWS), (rng := np.random.default_rng(0)).normal(size=(ROWS, 3))]
    y = rng.poisson(np.exp(x @ [10, 0.3, 0.3, 0.3]))
    b = np.linalg.lstsq(x, np.log(y))[0]
    for _ in range(3):
        information = x.T * np.exp(x @ b) @ x
        b += np.linalg.solve(information, x.T @ (y - np.exp(x @ b)))
    log_top = stats.poisson.logpmf(y, np.exp(x @ b)).sum() + stats.norm.logpdf(b, 0, 10).sum()
    priors = "".join(f"{name} ~ N(0, 100); " for name in "abcd")
    posterior = eb.Model(priors + "y ~ Poisson(exp(a + b*u + c*v + d*w))").fit(
        y=y, **dict(zip("uvw", x.T[1:], strict=True))
    )
    laplace = log_top - np.linalg.slogdet(information / (2 * np.pi))[1] / 2
    assert posterior.log_evidence == pytest.approx(laplace, abs=0.005)


def test_a_weibull_shape_is_tightened_past_that_wall():
    x = (rng := np.random.default_rng(3)).normal(size=(120, 3))
    data = {"y": np.exp(6 + 0.3 * x.sum(axis=1)) * rng.weibull(3, 120), **dict(zip("uvw", x.T, strict=True))}
    rest = f"{SLOPES['plain']}; k ~ 2*Exp(1); y ~ Weibull(shape=k, scale=exp(a + b*u + c*v + d*w))"
    # By importance sampling round the mode at the data. The other is 45 logs lighter.
    assert eb.Model(f"a ~ N(0, 0.25^2); {rest}").fit(**data).log_evidence == pytest.approx(
        -1051.505, abs=0.02
    )
