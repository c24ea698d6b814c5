"""Sums and products with no closed form, beside `scipy.integrate.quad` over `scipy.stats` laws."""

from collections.abc import Callable

import mpmath
import numpy as np
from harness import faster, finish, seconds, within
from scipy import integrate, stats

import exactbayes as eb

PEER = "quad over scipy.stats"
ACCURACY = 1e-8
POINTS = 100

GAMMA, UNIFORM, NORMAL, WEIBULL = stats.gamma(2), stats.uniform(), stats.norm(1, 1), stats.weibull_min(1.5)


def quad(f: Callable[[float], float], low: float, high: float) -> float:
    return float(integrate.quad(f, low, high, epsabs=0, epsrel=ACCURACY)[0])


def exact_gamma_plus_uniform(z: float) -> float:
    def integral(t: float) -> mpmath.mpf:
        return t - 2 + (t + 2) * mpmath.exp(-t) if t > 0 else mpmath.mpf(0)

    return float(integral(mpmath.mpf(z)) - integral(mpmath.mpf(z) - 1))


def exact_normal_plus_weibull(z: float) -> float:
    return float(
        mpmath.quad(lambda u: mpmath.exp(-u) * mpmath.ncdf(z - 1 - u ** (2 / mpmath.mpf(3))), [0, 1, 8, 80])
    )


def exact_normal_times_gamma(z: float) -> float:
    return float(mpmath.quad(lambda y: y * mpmath.exp(-y) * mpmath.ncdf(z / y - 1), [0, 0.01, 0.1, 1, 8, 80]))


def compare(
    text: str, ends: tuple[float, float], peer: Callable[[float], float], exact: Callable[[float], float]
) -> None:
    points = np.linspace(*ends, POINTS)
    ours = seconds(lambda: eb.law(text).cdf(points), 0.3)
    theirs = seconds(lambda: [peer(z) for z in points], 0, at_least=1)
    faster(f"Build {text}, then {POINTS} points of its cdf", ours, PEER, theirs, 10)
    right = np.array([exact(z) for z in points])
    within("Its largest relative error", np.max(abs(eb.law(text).cdf(points) / right - 1)), ACCURACY)


if __name__ == "__main__":
    compare(
        "Ga(2) + Unif(0, 1)",
        (0.1, 10),
        lambda z: quad(lambda y: UNIFORM.pdf(y) * GAMMA.cdf(z - y), 0, min(z, 1)),
        exact_gamma_plus_uniform,
    )
    compare(
        "N(1, 1) + Weibull(shape=1.5, scale=1)",
        (-2, 6),
        lambda z: quad(lambda y: WEIBULL.pdf(y) * NORMAL.cdf(z - y), 0, np.inf),
        exact_normal_plus_weibull,
    )
    compare(
        "N(1, 1)*Ga(2)",
        (-5, 15),
        lambda z: quad(lambda y: GAMMA.pdf(y) * NORMAL.cdf(z / y), 0, np.inf),
        exact_normal_times_gamma,
    )
    finish()
