"""The marginal likelihood as it is defined, on matrices with a row and a column for each observation."""

from functools import reduce

import numpy as np
from scipy import linalg, special, stats

COVARIATE_SCALE = np.sqrt(2) / 4


def factorial(levels, each, seed=0, lost=0.0, effect=0.7):
    """Factors a, b, ... crossed, with an effect of each and of the first two together."""
    rng = np.random.default_rng(seed)
    codes = np.indices((*levels, each)).reshape(len(levels) + 1, -1)[:-1]
    codes = codes[:, rng.random(codes.shape[1]) >= lost]
    signal = sum(rng.normal(size=count)[code] for count, code in zip(levels, codes, strict=True))
    y = effect * (signal + 0.5 * codes[0] * codes[-1]) + rng.normal(size=codes.shape[1])
    return {"y": y, "x": rng.normal(size=len(y)) + y / 2} | dict(zip("abcde", codes, strict=False))


def kernel(data, term, random=()):
    """The covariance that a term's effects give the rows when g is 1."""

    def of_factor(name):
        same = np.equal.outer(data[name], data[name])
        return same - (name not in random) / len(set(data[name]))

    return reduce(np.multiply, map(of_factor, term.split(":")))


def covariate_kernel(*columns):
    x = np.column_stack(columns)
    x = x - x.mean(axis=0)
    return len(x) * x @ np.linalg.pinv(x)


def log_ratios(y, kernels, g):
    """The likelihood against the intercept alone at each row of g."""
    basis = linalg.null_space(np.ones((1, len(y))))
    y, kernels = basis.T @ y, np.array([basis.T @ each @ basis for each in kernels])
    covariance = np.eye(len(y)) + np.tensordot(g, kernels, 1)
    squares = np.linalg.solve(covariance, y[None, :, None])[..., 0] @ y
    return -np.linalg.slogdet(covariance)[1] / 2 - len(y) / 2 * np.log(squares / (y @ y))


def grid(scales, step, top=22.0):
    """Nodes in g, and their log prior weights."""
    axes = [np.exp(np.arange(2 * np.log(scale) - 4.5, top, step)) for scale in scales]
    g = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(scales))
    g = g[np.log(np.maximum(g, 1)).sum(axis=1) < top]
    return g, (stats.invgamma.logpdf(g, 0.5, scale=np.square(scales) / 2) + np.log(step * g)).sum(axis=1)


def by_grid(y, kernels, scales, step=0.45):
    g, log_weights = grid(scales, step)
    return special.logsumexp(log_weights + log_ratios(y, kernels, g))


def by_prior_draws(y, kernels, scales, count=2**15):
    """The log Bayes factor and its standard error."""
    g = np.minimum(np.square(scales) / np.random.default_rng(0).chisquare(1, (count, len(scales))), 1e10)
    ratios = np.exp(log_ratios(y, kernels, g))
    return np.log(ratios.mean()), ratios.std() / ratios.mean() / np.sqrt(count)


def posterior_of(y, kernels, scales, across, own, step=0.45):
    """Weights, locations and scale matrices of the t laws of mu + f, by kriging.

    `across` and `own` give, for each kernel, the covariance of f with the rows and with itself.
    """
    g, log_weights = grid(scales, step, top=16.0)
    weights = special.softmax(log_weights + log_ratios(y, kernels, g))
    inverse = np.linalg.inv(np.eye(len(y)) + np.tensordot(g, kernels, 1))
    across, own = np.tensordot(g, across, 1), np.tensordot(g, own, 1)
    total = inverse.sum(axis=(1, 2))
    mu = (inverse @ y).sum(axis=1) / total
    residual, gain = (y - mu[:, None])[..., None], across @ inverse
    variance = (residual.mT @ inverse @ residual) / (len(y) - 1)
    left = 1 - gain.sum(axis=2, keepdims=True)
    matrices = variance * (own - gain @ across.mT + left @ left.mT / total[:, None, None])
    return weights, mu[:, None] + (gain @ residual)[..., 0], matrices
