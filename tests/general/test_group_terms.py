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
