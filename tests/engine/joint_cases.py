"""Normalised densities of several variables: the log density, the box, and starts that are mostly poor."""

import numpy as np
from scipy import special

INF = np.inf


def bell(x, centre=0.0, sd=1.0):
    return -(((x - centre) / sd) ** 2) / 2 - np.log(sd) - np.log(2 * np.pi) / 2


def gamma(x, shape):
    return (shape - 1) * np.log(x) - x - special.gammaln(shape)


def student(p, df):
    d = p.shape[1]
    constant = special.gammaln((df + d) / 2) - special.gammaln(df / 2) - d / 2 * np.log(df * np.pi)
    return constant - (df + d) / 2 * np.log1p((p**2).sum(axis=1) / df)


def correlated(p):
    return bell(p[:, 0]) + bell(p[:, 1], 0.6 * p[:, 0], 0.8)


def normal_gamma(p):
    return gamma(p[:, 1], 1.5) + bell(p[:, 0], 3, p[:, 1] ** -0.5)


def two_gammas(p):
    return gamma(p[:, 0], 2) + gamma(p[:, 1], 3)


def two_modes(p):
    first, second = bell(p[:, 0], -40, 0.1) + bell(p[:, 1], 9), bell(p[:, 0], 65) + bell(p[:, 1], -70, 0.01)
    return np.logaddexp(first + np.log(0.3), second + np.log(0.7))


def wedge(p):
    inside = np.abs(p[:, 0] - 2) < p[:, 1] - 1
    return np.where(inside, np.log(3.0) - 4 * np.log(p[:, 1]), -INF)


def chain(p):
    return bell(p[:, 0]) + bell(p[:, 1:], 0.6 * p[:, :-1], 0.8).sum(axis=1)


PLANE, HALF, QUADRANT = ([-INF] * 2, [INF] * 2), ([-INF, 0], [INF] * 2), ([0, 0], [INF] * 2)

CASES = {
    "one variable": (lambda p: gamma(p[:, 0], 0.4), [0], [INF]),
    "correlated": (correlated, *PLANE),
    "thin ridge": (lambda p: bell(p[:, 0], 5, 100) + bell(p[:, 1], 3 * p[:, 0], 1e-3), *PLANE),
    "needle": (lambda p: bell(p[:, 0], 1e4, 1e-4) + bell(p[:, 1], 3e-7, 1e-11), *HALF),
    "normal-gamma": (normal_gamma, *HALF),
    "funnel": (lambda p: bell(p[:, 1], 0, 3) + bell(p[:, 0], 0, np.exp(p[:, 1] / 2)), *PLANE),
    "banana": (lambda p: bell(p[:, 1], 0, 3) + bell(p[:, 0], p[:, 1] ** 2, 0.3), *PLANE),
    "cauchy": (lambda p: student(p, 1), *PLANE),
    "two gammas": (two_gammas, *QUADRANT),
    "singular walls": (
        lambda p: gamma(p[:, 0], 0.2) - np.log(np.pi**2 * p[:, 1] * (1 - p[:, 1])) / 2,
        [0, 0],
        [INF, 1],
    ),
    "two modes": (two_modes, *PLANE, [[-30, 0], [50, -66]]),
    "kinked ridge": (lambda p: bell(p[:, 0]) - np.abs(p[:, 1] - p[:, 0]) - np.log(2), *PLANE),
    "wedge": (wedge, *HALF, [[0, 9]]),
    "triangle": (lambda p: np.where(p.sum(axis=1) < 1, np.log(2), -INF), [0, 0], [1, 1], [[0.2, 0.2]]),
    "three correlated": (chain, [-INF] * 3, [INF] * 3),
    "three with a funnel": (
        lambda p: normal_gamma(p) + bell(p[:, 2], p[:, 0], p[:, 1] ** -0.5),
        [-INF, 0, -INF],
        [INF] * 3,
    ),
    "three heavy": (lambda p: student(p, 3), [-INF] * 3, [INF] * 3),
    "six": (lambda p: chain(p[:, :4]) + two_gammas(p[:, 4:]), [-INF] * 4 + [0, 0], [INF] * 6),
    "ten heavy": (lambda p: student(p, 8), [-INF] * 10, [INF] * 10),
}
