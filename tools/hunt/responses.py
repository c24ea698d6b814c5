"""How a response depends on a linear predictor `eta`: as text for exactbayes, and by hand for the reference."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, gammaln, log_ndtr

from tools.hunt.families import Function


@dataclass(frozen=True)
class Response:
    """The functions take `eta`, the dispersion `d`, and the rows' `size`: their trials or their exposure.

    Attributes:
        dispersion: "scale", "shape", or "" if there is none.
        level: The range of a usual `eta`. None if `eta` is the response's own location, in any units.
        log_beyond: The log chance of passing a limit on the side that is `censored`.
    """

    text: str
    log_density: Function
    draw: Function
    dispersion: str = ""
    level: tuple[float, float] | None = None
    log_beyond: Function | None = None
    censored: str = "right"


def log_normal(x: Any, sd: Any) -> Any:
    return -0.5 * (x / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


def log_student(x: Any, scale: Any, df: float) -> Any:
    constant = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(scale * np.sqrt(df * np.pi))
    return constant - (df + 1) / 2 * np.log1p((x / scale) ** 2 / df)


def log_gamma(x: Any, shape: Any, log_rate: Any) -> Any:
    return shape * log_rate - gammaln(shape) + (shape - 1) * np.log(x) - x * np.exp(log_rate)


def softplus(x: Any) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


def log_binomial(y: Any, eta: Any, _: Any, size: Any) -> Any:
    return y * eta - size * softplus(eta) + (gammaln(size + 1) - gammaln(y + 1) - gammaln(size - y + 1))


def _log_negative_binomial(y: Any, eta: Any, d: Any, _: Any) -> Any:
    odds = eta - np.log(d)
    # Past this shape the log gammas cancel to noise, and the priors leave no mass.
    d = np.where(d < 1e6, d, np.nan)
    return gammaln(y + d) - gammaln(d) - gammaln(y + 1) + y * odds - (y + d) * softplus(odds)


def log_weibull(y: Any, eta: Any, d: Any, _: Any) -> Any:
    power = d * (np.log(y) - eta)
    return np.log(d / y) + power - np.exp(power)


def _log_survival(y: Any, eta: Any, d: Any) -> Any:
    return -np.exp(d * (np.log(y) - eta))


NORMAL = Response(
    "N({eta}, d^2)",
    lambda y, eta, d, _: log_normal(y - eta, d),
    lambda rng, eta, d, _: rng.normal(eta, d),
    "scale",
    log_beyond=lambda y, eta, d: log_ndtr((y - eta) / d),
    censored="left",
)
STUDENT = Response(
    "{eta} + d*StudentT(4)",
    lambda y, eta, d, _: log_student(y - eta, d, 4),
    lambda rng, eta, d, _: eta + d * rng.standard_t(4, eta.shape),
    "scale",
)
BERNOULLI = Response(
    "Bernoulli(logistic({eta}))",
    lambda y, eta, d, _: log_binomial(y, eta, d, 1),
    lambda rng, eta, d, _: rng.binomial(1, expit(eta)),
    level=(-1.5, 1),
)
BINOMIAL = Response(
    "Binomial(size, logistic({eta}))",
    log_binomial,
    lambda rng, eta, d, size: rng.binomial(size, expit(eta)),
    level=(-2.5, 1),
)
POISSON = Response(
    "Poisson(size*exp({eta}))",
    lambda y, eta, d, size: y * eta - size * np.exp(eta) + (y * np.log(size) - gammaln(y + 1)),
    lambda rng, eta, d, size: rng.poisson(size * np.exp(eta)),
    level=(-2.5, 1),
)
NEGATIVE_BINOMIAL = Response(
    "NegativeBinomial(successes=d, p=d/(d + exp({eta})))",
    _log_negative_binomial,
    lambda rng, eta, d, _: rng.negative_binomial(d, d / (d + np.exp(eta))),
    "shape",
    (0.5, 4),
)
GAMMA = Response(
    "Gamma(d, rate=d/exp({eta}))",
    lambda y, eta, d, _: log_gamma(y, d, np.log(d) - eta),
    lambda rng, eta, d, _: rng.gamma(d, np.exp(eta) / d),
    "shape",
    (-2, 9),
)
EXPONENTIAL = Response(
    "Exp(mean=exp({eta}))",
    lambda y, eta, d, size: log_weibull(y, eta, 1, size),
    lambda rng, eta, d, _: rng.exponential(np.exp(eta)),
    level=(0, 7),
    log_beyond=lambda y, eta, d: _log_survival(y, eta, 1),
)
WEIBULL = Response(
    "Weibull(shape=d, scale=exp({eta}))",
    log_weibull,
    lambda rng, eta, d, _: np.exp(eta) * rng.weibull(d, eta.shape),
    "shape",
    (0, 7),
    _log_survival,
)
LOG_NORMAL = Response(
    "LogNormal(meanlog={eta}, sdlog=d)",
    lambda y, eta, d, _: log_normal(np.log(y) - eta, d) - np.log(y),
    lambda rng, eta, d, _: rng.lognormal(eta, d),
    "scale",
    (0, 7),
    lambda y, eta, d: log_ndtr((eta - np.log(y)) / d),
)

RESPONSES = {
    "regression": [NORMAL, STUDENT, BERNOULLI, BERNOULLI, BINOMIAL, POISSON, NEGATIVE_BINOMIAL, GAMMA],
    "groups": [NORMAL, BINOMIAL, POISSON],
    "censoring": [NORMAL, EXPONENTIAL, WEIBULL, LOG_NORMAL],
}
