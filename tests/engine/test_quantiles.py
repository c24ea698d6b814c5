import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb
from exactbayes.engine.joint import sobol
from exactbayes.engine.joint.quantiles import Quantiles, tables_of


def funnel(x, y, z):
    """Each variable's place and width follow those before it."""
    wide = np.exp(0.3 * np.tanh(x))
    return stats.norm.logpdf(x) + stats.norm.logpdf(y, 0, wide) + stats.norm.logpdf(z, np.tanh(y), 1 / wide)


def test_the_map_evens_out_a_joint_law_and_keeps_its_integral():
    nodes = np.linspace(-8, 8, 21)
    carry = Quantiles(tables_of(funnel(*np.meshgrid(nodes, nodes, nodes, indexing="ij")), nodes))
    u = sobol.normal_points(range(3), 0, 1024).reshape(-1, 3)
    points, log_slopes = carry(u)
    weights = np.exp(funnel(*points.T) + log_slopes - stats.norm.logpdf(u).sum(axis=1))
    assert weights.mean() == pytest.approx(1, abs=1e-3)
    assert weights.std() < 0.1


def test_correlated_slopes_beside_a_spread_that_may_be_zero():
    rng, g = np.random.default_rng(3), np.arange(180) // 6
    x, (u, v) = rng.normal(size=180), rng.normal(0, [[0.1], [0.8]], (2, 30))[:, g]
    y = rng.normal(u + v * x)
    posterior = eb.Model("""
        s ~ Exp(1); t ~ Exp(1); r ~ Unif(-1, 1); e ~ LogNormal(meanlog=0, sdlog=0.1)
        u[g] ~ N(0, s^2); v[g] ~ N(r*t/s*u[g], t^2*(1 - r^2)); y ~ N(u[g] + v[g]*x, e^2)
    """).fit(y=y, x=x, g=g)
    # Gauss-Legendre on the natural scales, where there is no funnel. Each group is a 2 × 2 problem.
    ends, (places, shares) = [(0, 1), (0.1, 2), (-1, 1), (0.7, 1.4)], np.polynomial.legendre.leggauss(20)
    s, t, r, e = np.meshgrid(*(np.interp(places, [-1, 1], each) for each in ends), indexing="ij", sparse=True)
    logs = -s - t - np.log(2) + stats.lognorm.logpdf(e, 0.1) + 0 * r
    for each, (low, high) in zip(np.ix_(*[shares] * 4), ends, strict=True):
        logs = logs + np.log(each * (high - low) / 2)
    for own_x, own_y in zip(x.reshape(30, 6), y.reshape(30, 6), strict=True):
        det = (s * t) ** 2 * (1 - r**2)
        a, b, c = (
            t**2 / det + 6 / e**2,
            own_x.sum() / e**2 - r * s * t / det,
            s**2 / det + own_x @ own_x / e**2,
        )
        p, q = own_y.sum() / e**2, own_x @ own_y / e**2
        explained = (c * p * p - 2 * b * p * q + a * q * q) / (a * c - b * b)
        logs = (
            logs
            - (np.log(det * (a * c - b * b) * (2 * np.pi * e**2) ** 6) + own_y @ own_y / e**2 - explained) / 2
        )
    assert posterior.log_evidence == pytest.approx(special.logsumexp(logs), abs=0.005)
    assert posterior["s"].mean() == pytest.approx(
        (special.softmax(logs) * s).sum(), abs=0.005 * posterior["s"].std()
    )


def test_a_mixture_of_three_parameters_has_both_of_its_labellings():
    y = np.random.default_rng(0).normal(np.repeat([-2, 2], [16, 24]))
    text = "a ~ N(0, 25); b ~ N(0, 25); w ~ Beta(1, 1); y ~ Mixture([w, 1 - w], [N(a, 1), N(b, 1)])"
    a, b, w = np.ix_(np.linspace(-4, 0, 31), np.linspace(0, 4, 31), np.linspace(0.02, 0.98, 25))
    rows = y[:, None, None, None]
    logs = np.log(w * stats.norm.pdf(rows - a) + (1 - w) * stats.norm.pdf(rows - b)).sum(axis=0)
    logs += stats.norm.logpdf(a, 0, 5) + stats.norm.logpdf(b, 0, 5) + np.log(2 * (4 / 30) ** 2 * 0.04)
    assert eb.Model(text).fit(y=y).log_evidence == pytest.approx(special.logsumexp(logs), abs=0.005)
