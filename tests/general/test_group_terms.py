"""Rows whose exponentials are factored by group give the integrals that the rows give as written."""

import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb

rng = np.random.default_rng(0)
GROUP = rng.permutation(np.repeat(np.arange(4), [1, 19, 40, 33]))
X = rng.normal(size=GROUP.size)
FAMILIES = {
    "Bernoulli(logistic({}))": (
        rng.binomial(1, 0.4, X.size),
        lambda y, eta: special.log_expit((2 * y - 1) * eta),
    ),
    "Poisson(exp({}))": (rng.poisson(2, X.size), lambda y, eta: stats.poisson.logpmf(y, np.exp(eta))),
    "Weibull(shape=2, scale=exp({}))": (
        rng.weibull(2, X.size),
        lambda y, eta: stats.weibull_min.logpdf(y, 2, scale=np.exp(eta)),
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("origin", [0, 2000])
def test_a_slope_beside_uneven_groups(family, origin):
    """With an origin of 2000, the row's exponential and the group's are each far outside the floats."""
    (y, log_density), b, u = FAMILIES[family], np.linspace(-1, 1.5, 201), np.linspace(-7, 7, 701)
    rows = log_density(y[:, None, None], X[:, None, None] * b[:, None] + u)
    groups = [
        special.logsumexp(rows[k == GROUP].sum(axis=0) + stats.norm.logpdf(u), axis=1) for k in range(4)
    ]
    logs = sum(groups) + 4 * np.log(u[1] - u[0]) + stats.norm.logpdf(b, 0.5, 0.1)
    model = eb.Model(
        f"b ~ truncate(N(0.5, 0.01), -1, 1.5); u[g] ~ N(-{origin}*b, 1); y ~ {family.format('u[g] + b*x')}"
    )
    posterior = model.fit(y=y, g=GROUP, x=X + origin)
    assert posterior.log_evidence == pytest.approx(special.logsumexp(logs) + np.log(b[1] - b[0]), abs=1e-6)
    assert posterior["b"].mean() == pytest.approx(special.softmax(logs) @ b, abs=1e-7)


def test_rows_known_to_intervals_in_groups():
    y, b, u = (
        np.floor(FAMILIES["Weibull(shape=2, scale=exp({}))"][0] * 3) / 3,
        np.linspace(-1, 1, 41),
        np.linspace(-6, 6, 241),
    )
    law, low, s = (
        stats.weibull_min(2, scale=np.exp(X * b[:, None, None] + u[:, None])),
        y - 0.1,
        np.arange(0.05, 4, 0.1),
    )
    rows = np.log(law.sf(low) - law.sf(y + 1 / 3) + 1e-300) @ np.eye(4)[GROUP]
    a = np.linspace(-4, 4, 81)[:, None]
    prior = stats.norm.pdf(u, a[..., None], s[:, None]) * 0.05
    logs = np.log(np.einsum("asu,bug->basg", prior, np.exp(rows), optimize=True) + 1e-300).sum(axis=-1)
    logs += stats.norm.logpdf(b)[:, None, None] + stats.norm.logpdf(a) + stats.halfnorm.logpdf(s)
    priors = "a ~ N(0, 1); b ~ N(0, 1); s ~ HalfNormal(sd=1); u[g] ~ N(a, s^2)"
    model = eb.Model(f"{priors}; y ~ Weibull(shape=2, scale=exp(b*x + u[g]))")
    posterior = model.fit(y=eb.between(low, y + 1 / 3), x=X, g=GROUP)
    assert posterior.log_evidence == pytest.approx(
        special.logsumexp(logs) + np.log(0.05 * 0.1 * 0.1), abs=0.01
    )


def test_effects_times_their_spread_are_the_centred_model():
    data, priors = (
        {"y": FAMILIES["Poisson(exp({}))"][0], "x": X, "g": GROUP},
        "a ~ N(0, 4); b ~ N(0, 1); s ~ Exp(1)",
    )
    scaled = eb.Model(f"{priors}; z[g] ~ N(0, 1); y ~ Poisson(exp(a + b*x + s*z[g]))").fit(**data)
    centred = eb.Model(f"{priors}; u[g] ~ N(0, s^2); y ~ Poisson(exp(a + b*x + u[g]))").fit(**data)
    assert scaled.log_evidence == pytest.approx(centred.log_evidence, abs=0.006)


def test_a_slope_beside_vague_effects():
    """Under a flat prior, each group's effect leaves a gamma integral."""
    y, b = FAMILIES["Poisson(exp({}))"][0] + 1, np.linspace(-1, 1, 201)
    totals = np.exp(np.outer(b, X)) @ np.eye(4)[GROUP]
    weights = special.softmax(b * (X @ y) - np.log(totals) @ np.bincount(GROUP, y) - b * b / 2)
    posterior = eb.Model("b ~ N(0, 1); u[g] ~ N(0, 1e4); y ~ Poisson(exp(b*x + u[g]))").fit(y=y, x=X, g=GROUP)
    assert posterior["b"].mean() == pytest.approx(weights @ b, abs=1e-5)


@pytest.mark.parametrize("exposure", ["", "t*"])
def test_a_negative_binomial_of_vast_shape_is_poisson(exposure):
    """The shape multiplies a logarithm that is next to zero, and with it any rounding."""
    data = {"y": FAMILIES["Poisson(exp({}))"][0], "x": X, "g": GROUP} | ({"t": 1 + X**2} if exposure else {})
    priors, mean = "a ~ N(0, 1); b ~ N(0, 1); s ~ Exp(1); u[g] ~ N(0, s^2)", exposure + "exp(a + b*x + u[g])"
    shape = "k ~ LogNormal(meanlog=34, sdlog=0.5)"
    vast = eb.Model(f"{priors}; {shape}; y ~ NegativeBinomial(mean={mean}, shape=k)").fit(**data)
    poisson = eb.Model(f"{priors}; y ~ Poisson({mean})").fit(**data)
    assert vast.log_evidence == pytest.approx(poisson.log_evidence, abs=0.008)
