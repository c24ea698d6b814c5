"""The standard variables, and each family as an expression in one of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import sympy as sp

from exactbayes.models.symbolic import Expr, absolute, constant, log_of, number_of, sign_of
from exactbayes.models.symbolic.symbols import (
    Equal,
    IsZero,
    Log1mExp,
    LogBeta,
    LogNormalCdf,
    LogRising,
    Positive,
    Softplus,
)

Curve = Callable[[Expr], Expr]


@dataclass(frozen=True)
class Shape:
    """A density that has yet to be given its variable.

    `conditions` gives what must be at least 0 besides the bounds, and `whole` what must be whole numbers.
    `tails` gives the log probabilities below and above a value, where they have a formula.
    """

    log: Curve
    low: Expr = -sp.oo
    high: Expr = sp.oo
    is_discrete: bool = False
    is_symmetric: bool = False
    conditions: Callable[[Expr], tuple[Expr, ...]] = lambda x: ()
    whole: Callable[[Expr], tuple[Expr, ...]] = lambda x: ()
    tails: Callable[[Expr], tuple[Expr, Expr]] | None = None


def log_gamma(value: Expr) -> Expr:
    # SymPy would work out the factorial of a number, however large.
    unevaluated = sp.loggamma(value, evaluate=False)
    return unevaluated if value.free_symbols else constant(number_of(unevaluated))


def _log_beta(a: Expr, b: Expr) -> Expr:
    if a == 1 or b == 1:
        return -log_of(a * b)
    return LogBeta(a, b) if (a + b).free_symbols else constant(number_of(LogBeta(a, b)))


def _log_rising(a: Expr, count: Expr) -> Expr:
    if a == 1:
        return log_gamma(count + 1)
    return LogRising(a, count) if (a + count).free_symbols else constant(number_of(LogRising(a, count)))


def _log_falling(n: Expr, k: Expr) -> Expr:
    return LogRising(n - k + 1, k) if n.free_symbols else log_gamma(n + 1) - log_gamma(n - k + 1)


def _log_choose(n: Expr, k: Expr) -> Expr:
    return sp.S.Zero if n in (1, k) else _log_falling(n, k) - log_gamma(k + 1)


def _counts(log: Curve, high: Expr = sp.oo, low: Expr = sp.S.Zero) -> Shape:
    return Shape(log, low, high, is_discrete=True, whole=lambda k: (k,))


def _normal() -> Shape:
    return Shape(
        lambda z: -(z**2) / 2 - log_of(2 * sp.pi) / 2,
        is_symmetric=True,
        tails=lambda z: (LogNormalCdf(z), LogNormalCdf(-z)),
    )


def _gamma(a: Expr) -> Shape:
    def exponential_tails(z: Expr) -> tuple[Expr, Expr]:
        return sp.log(1 - sp.exp(-z), evaluate=False), -z

    return Shape(
        lambda z: (a - 1) * log_of(z) - z - log_gamma(a),
        sp.S.Zero,
        tails=exponential_tails if a == 1 else None,
    )


def _student(df: Expr) -> Shape:
    normaliser = log_of(df) / 2 + _log_beta(df / 2, sp.S.Half)
    return Shape(lambda z: -(df + 1) / 2 * log_of(1 + z**2 / df) - normaliser, is_symmetric=True)


def _binomial(n: Expr, p: Expr) -> Shape:
    return _counts(lambda k: _log_choose(n, k) + k * log_of(p) + (n - k) * log_of(1 - p), n)


def _negative_binomial(r: Expr, p: Expr) -> Shape:
    return _counts(lambda k: _log_rising(r, k) - log_gamma(k + 1) + r * log_of(p) + k * log_of(1 - p))


def _beta_binomial(n: Expr, a: Expr, b: Expr) -> Shape:
    return _counts(
        lambda k: _log_choose(n, k) + _log_rising(a, k) + _log_rising(b, n - k) - _log_rising(a + b, n), n
    )


def _beta_prime(a: Expr, b: Expr) -> Shape:
    def log(z: Expr) -> Expr:
        # In F(m, n), z grows with an unknown a, and the two logs would cancel.
        share = -log_of(1 + 1 / z) if a.free_symbols & z.free_symbols else log_of(z) - log_of(1 + z)
        return a * share - log_of(z) - b * log_of(1 + z) - _log_beta(a, b)

    return Shape(log, sp.S.Zero)


def _categorical(shares: tuple[Expr, ...]) -> Shape:
    return _counts(
        lambda k: sp.Add(*(IsZero(k - j) * log_of(share) for j, share in enumerate(shares))),
        sp.Integer(len(shares) - 1),
    )


def _hypergeometric(total: Expr, marked: Expr, drawn: Expr) -> Shape:
    def log(k: Expr) -> Expr:
        # Falling factorials of the total keep their digits however large it is.
        ways = _log_choose(drawn, k) + _log_falling(marked, k)
        return ways + _log_falling(total - marked, drawn - k) - _log_falling(total, drawn)

    return replace(_counts(log, drawn), conditions=lambda k: (marked - k, total - marked - drawn + k))


def _ordinal(eta: Expr, cuts: tuple[Expr, ...]) -> Shape:
    """F(b) - F(a) = F(b) (1 - F(a)) (1 - exp(a - b)) for the logistic F, and each factor is log-concave."""

    def log(y: Expr) -> Expr:
        terms = [
            -Equal(y, k) * Softplus(eta - cut) - Equal(y, k + 1) * Softplus(cut - eta)
            for k, cut in enumerate(cuts, 1)
        ]
        return sp.Add(*terms, *(Equal(y, k) * Log1mExp(a - b) for k, (a, b) in enumerate(pairwise(cuts), 2)))

    return _counts(log, sp.Integer(len(cuts) + 1), sp.S.One)


STANDARDS: dict[str, Callable[..., Shape]] = {
    "Normal": _normal,
    "Gamma": _gamma,
    "Beta": lambda a, b: Shape(
        lambda z: (a - 1) * log_of(z) + (b - 1) * log_of(1 - z) - _log_beta(a, b), sp.S.Zero, sp.S.One
    ),
    "BetaPrime": _beta_prime,
    "StudentT": _student,
    "Laplace": lambda: Shape(lambda z: -absolute(z) - log_of(sp.Integer(2)), is_symmetric=True),
    "Logistic": lambda: Shape(
        lambda z: -Softplus(z) - Softplus(-z),
        is_symmetric=True,
        tails=lambda z: (-Softplus(-z), -Softplus(z)),
    ),
    "Binomial": _binomial,
    "Poisson": lambda rate: _counts(lambda k: k * log_of(rate) - rate - log_gamma(k + 1)),
    "NegativeBinomial": _negative_binomial,
    "BetaBinomial": _beta_binomial,
    "DiscreteUniform": lambda a, b: _counts(lambda k: -log_of(b - a + 1), b, a),
    "Categorical": _categorical,
    "Hypergeometric": _hypergeometric,
    "Ordinal": _ordinal,
}

ADDITIVE = frozenset({"Gamma", "Poisson", "Binomial", "NegativeBinomial"})
"""A sum of these, with any second argument in common, adds their first arguments."""


def _scale(value: Expr) -> Expr:
    return value if sign_of(value) > 0 else Positive(value)


_ONE = sp.S.One

REPRESENTATIONS: dict[str, Callable[..., Expr]] = {
    "Normal": lambda z, mean, sd: mean + _scale(sd) * z("Normal"),
    "HalfNormal": lambda z, sd: _scale(sd) * absolute(z("Normal")),
    "HalfCauchy": lambda z, scale: _scale(scale) * absolute(z("StudentT", _ONE)),
    "StudentT": lambda z, df, loc, scale: loc + _scale(scale) * z("StudentT", df),
    "LogNormal": lambda z, mean, sd: sp.exp(mean + _scale(sd) * z("Normal")),
    "Gamma": lambda z, shape, rate: z("Gamma", shape) / _scale(rate),
    "InverseGamma": lambda z, shape, scale: _scale(scale) / z("Gamma", shape),
    "Weibull": lambda z, shape, scale: _scale(scale) * z("Gamma", _ONE) ** (1 / _scale(shape)),
    "Pareto": lambda z, shape, scale: _scale(scale) * z("Beta", _ONE, _ONE) ** (-1 / _scale(shape)),
    "ChiSq": lambda z, df: 2 * z("Gamma", df / 2),
    "F": lambda z, m, n: _scale(n / m) * z("BetaPrime", m / 2, n / 2),
    "Cauchy": lambda z, loc, scale: loc + _scale(scale) * z("StudentT", _ONE),
    "Laplace": lambda z, loc, scale: loc + _scale(scale) * z("Laplace"),
    "Logistic": lambda z, loc, scale: loc + _scale(scale) * z("Logistic"),
    "Uniform": lambda z, a, b: a + _scale(b - a) * z("Beta", _ONE, _ONE),
    "Bernoulli": lambda z, p: z("Binomial", _ONE, p),
    "Geometric": lambda z, p, start: start + z("NegativeBinomial", _ONE, p),
    "Point": lambda z, value: value,
}
