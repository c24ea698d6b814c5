"""Draw from the prior, simulate, fit: the true value's posterior rank is uniform."""

import numpy as np
import pytest
from scipy import stats

import exactbayes as eb

GROUPS = {"g": list("aaabbccc")}


@pytest.mark.parametrize(
    ("text", "columns", "element", "replicates"),
    [
        ("t ~ Laplace(0, 1); x ~ Cauchy(t, 1)", {}, "t", 150),
        ("v ~ 3/Ga(3); t ~ N(1, 2*v); x ~ N(t*u, v)", {"u": np.linspace(-1, 2, 8)}, "t", 150),
        ("m ~ N(0, 4); s ~ |N(0, 1)|; t[g] ~ N(m, s^2); x ~ N(t[g], 1)", GROUPS, "t[a]", 100),
        ("b ~ Ga(3); t[g] ~ Gamma(2, rate=b); x ~ Poisson(4*t[g])", GROUPS, "t[a]", 100),
        ("k ~ Ga(8)/4; t ~ exp(N(0, 0.25)); x ~ t*Exp(1)^(1/k)", {}, "t", 25),
    ],
)
def test_ranks_are_uniform(text, columns, element, replicates):
    model, ranks = eb.Model(text), []
    for seed in range(replicates):
        world = model.simulate(8, seed=seed, **columns)
        ranks.append(model.fit(x=world["x"], **columns)[element].cdf(np.ravel(world["t"])[0]))
    assert stats.kstest(ranks, "uniform").pvalue > 0.005
