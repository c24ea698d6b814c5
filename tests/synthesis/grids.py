"""Posteriors by brute force, with NumPy and SciPy alone."""

import numpy as np
from scipy import special, stats

Y = np.array([0.42, 0.11, 0.65, -0.15, 0.38, 0.9])
SE = np.array([0.2, 0.12, 0.3, 0.25, 0.15, 0.4])
PRIORS = {"prior": "N(0, 1)", "heterogeneity": "HalfNormal(sd=0.5)"}


def legendre(low, high, count):
    x, weights = special.roots_legendre(count)
    return low + (high - low) * (x + 1) / 2, weights * (high - low) / 2


def mu_and_tau(mus=120, taus=60, reach=5.0):
    """Nodes down the two axes, and their weights under `PRIORS`."""
    (mu, along), (tau, across) = legendre(-reach, reach, mus), legendre(0, 3, taus)
    weights = np.outer(along * stats.norm.pdf(mu), across * stats.halfnorm.pdf(tau, scale=0.5))
    return mu[:, None], tau[None], weights


def moments(values, weights):
    mean = np.sum(values * weights) / weights.sum()
    return mean, np.sqrt(np.sum((values - mean) ** 2 * weights) / weights.sum())


def two_arms(shifts, events, trials, control_events, control_trials):
    """One study's likelihood at some log odds ratios, with its control's log odds N(0, 100)."""
    base = np.arange(-70, 40, 0.1)
    control = stats.norm.pdf(base, 0, 10) * stats.binom.pmf(
        control_events, control_trials, special.expit(base)
    )
    return stats.binom.pmf(events, trials, special.expit(base + shifts[:, None])) @ control * 0.1


def normal_posterior(design, prior_sds, covariance, y):
    """The evidence of a normal linear model, and its coefficients' posterior means and covariance."""
    prior = np.diag(np.square(prior_sds))
    whole = design @ prior @ design.T + covariance
    gain = prior @ design.T @ np.linalg.inv(whole)
    return stats.multivariate_normal.pdf(y, cov=whole), gain @ y, prior - gain @ design @ prior
