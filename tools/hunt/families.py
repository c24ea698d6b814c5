"""Each family's density, distribution function and sampler, written by hand, and the ways to spell it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import exp, inf, log, log1p
from scipy import special

from tools.hunt.extended import (
    LOG_ROOT_TAU,
    PI,
    Long,
    log_beta,
    log_choose,
    log_gamma,
    log_rising,
    only,
    times,
)

Function = Callable[..., Any]


@dataclass(frozen=True)
class Family:
    """A family of laws.

    Attributes:
        slots: The kind of each argument: location, scale, shape, exponent, rate, probability or whole.
        spellings: Templates of the notation, filled with a `Term` for each argument.
        log_density: Of (x, *arguments), in long double.
        cdf: Of (x, *arguments), in double precision.
        draw: Of (rng, size, *arguments).
        support: The two ends, from the arguments.
        is_rough: Whether the density has a kink or a jump that moves with the arguments.
    """

    slots: tuple[str, ...]
    spellings: tuple[str, ...]
    log_density: Function
    cdf: Function
    draw: Function
    support: Function = lambda *_: (0, inf)
    is_rough: bool = False
    is_discrete: bool = False


def _shifted(
    spellings: tuple[str, ...],
    log_density: Function,
    cdf: Function,
    draw: Function,
    ends: tuple[float, float] = (-inf, inf),
    is_rough: bool = False,
    shapes: tuple[str, ...] = (),
) -> Family:
    """The family m + s*Z, from the functions of Z."""
    return Family(
        ("location", "scale", *shapes),
        spellings,
        lambda x, m, s, *rest: log_density((x - m) / s, *rest) - log(s),
        lambda x, m, s, *rest: cdf((x - m) / s, *rest),
        lambda rng, size, m, s, *rest: m + s * draw(rng, size, *rest),
        lambda m, s, *_: (m + s * ends[0], m + s * ends[1]),
        is_rough,
    )


def _scaled(
    spellings: tuple[str, ...],
    log_density: Function,
    cdf: Function,
    draw: Function,
    ends: tuple[float, float] = (0, inf),
    shapes: tuple[str, ...] = (),
) -> Family:
    """The family s*Z, from the functions of Z."""
    return Family(
        ("scale", *shapes),
        spellings,
        lambda x, s, *rest: only((x >= s * ends[0]) & (x <= s * ends[1]), log_density(x / s, *rest) - log(s)),
        lambda x, s, *rest: cdf(np.clip(x / s, *ends), *rest),
        lambda rng, size, s, *rest: s * draw(rng, size, *rest),
        lambda s, *_: (s * ends[0], s * ends[1]),
        is_rough=1 in ends,
    )


def _counts(slots: tuple[str, ...], spellings: tuple[str, ...], *functions: Function) -> Family:
    log_mass, cdf, draw = functions
    return Family(slots, spellings, log_mass, cdf, draw, is_discrete=True)


def _normal(z: Any) -> Any:
    return -z * z / 2 - LOG_ROOT_TAU


def _binomial_cdf(x: Any, n: Any, p: Any) -> Any:
    return np.where(x >= n, 1.0, special.betaincc(x + 1, np.maximum(n - x, 1), p))


def _beta_binomial(x: Any, n: Any, a: Any, b: Any) -> Any:
    return log_choose(n, x) + log_rising(a, x) + log_rising(b, np.maximum(n - x, 0)) - log_rising(a + b, n)


def _summed(log_mass: Function) -> Function:
    def cdf(x: Any, *arguments: Any) -> Any:
        return sum(exp(log_mass(Long(k), *map(Long, arguments))) for k in range(int(x) + 1))

    return cdf


def _genotype(x: Any, p: Any) -> Any:
    return times(x, log(p)) + times(2 - x, log1p(-p)) + (x == 1) * log(Long(2))


NORMAL = _shifted(
    ("Normal({0}, sd={1})", "N({0}, {1.squared})", "Normal({0}, var={1.squared})", "{0} + {1}*N(0, 1)",
     "Normal({0}, precision={1.reciprocal.squared})", "{0} - N(0, {1.squared})"),
    _normal, special.ndtr, lambda rng, size: rng.normal(size=size),
)  # fmt: skip
CAUCHY = _shifted(
    ("Cauchy({0}, {1})", "{0} + {1}*Cauchy(0, 1)", "{0} + {1}*StudentT(1)", "{0} + {1}*N(0, 1)/N(0, 1)"),
    lambda z: -log1p(z * z) - log(PI), lambda z: np.arctan2(1, -z) / np.pi, lambda rng, size: rng.standard_cauchy(size),
)  # fmt: skip
STUDENT = _shifted(
    ("{0} + {1}*StudentT({2})", "{0} + {1}*N(0, 1)/sqrt(ChiSq({2})/{2})"),
    lambda z, df: -(df + 1) / 2 * log1p(z * z / df) - log(df) / 2 - log_beta(df / 2, Long(0.5)),
    lambda z, df: special.stdtr(df, z), lambda rng, size, df: rng.standard_t(df, size), shapes=("shape",),
)  # fmt: skip
LAPLACE = _shifted(
    ("Laplace({0}, {1})", "{0} + Laplace({1})", "{0} + {1}*(Exp(1) - Exp(1))"),
    lambda z: -abs(z) - log(Long(2)), lambda z: np.where(z < 0, exp(z) / 2, 1 - exp(-z) / 2),
    lambda rng, size: rng.laplace(size=size), is_rough=True,
)  # fmt: skip
LOGISTIC = _shifted(
    ("Logistic({0}, {1})", "{0} + {1}*logit(Unif(0, 1))", "{0} + {1}*log(Exp(1)/Exp(1))"),
    lambda z: -abs(z) - 2 * log1p(exp(-abs(z))), special.expit, lambda rng, size: rng.logistic(size=size),
)  # fmt: skip
GUMBEL = _shifted(
    ("{0} - {1}*log(Exp(1))", "{0} + {1}*log(1/Exp(1))"),
    lambda z: -z - exp(-z), lambda z: exp(-exp(-z)), lambda rng, size: rng.gumbel(size=size),
)  # fmt: skip
WINDOW = _shifted(
    ("Unif({0} - {1}, {0} + {1})", "{0} + {1}*Uniform(-1, 1)", "{0} + {1}*(2*Beta(1, 1) - 1)"),
    lambda z: only(abs(z) <= 1, -log(Long(2))), lambda z: np.clip((z + 1) / 2, 0, 1),
    lambda rng, size: rng.uniform(-1, 1, size), (-1, 1), is_rough=True,
)  # fmt: skip
DELAY = _shifted(
    ("{0} + {1}*Exp(1)", "{0} + Exp(scale={1})", "{0} - {1}*log(Unif(0, 1))"),
    lambda z: only(z >= 0, -z), lambda z: -np.expm1(-np.maximum(z, 0)),
    lambda rng, size: rng.exponential(size=size), (0, inf), is_rough=True,
)  # fmt: skip
CONTAMINATED = _shifted(
    ("Mixture([{2}, 1 - {2}], [N({0}, {1.squared}), Normal({0}, sd=5*{1})])",),
    lambda z, w: np.logaddexp(log(w) + _normal(z), log1p(-w) + _normal(z / 5) - log(Long(5))),
    lambda z, w: w * special.ndtr(z) + (1 - w) * special.ndtr(z / 5),
    lambda rng, size, w: rng.normal(size=size) * np.where(rng.random(size) < w, 1, 5), shapes=("probability",),
)  # fmt: skip

EXPONENTIAL = _scaled(
    ("{0}*Exp(1)", "Exp(rate={0.reciprocal})", "Exponential(scale={0})", "Exp(mean={0})", "Ga(1)/{0.reciprocal}",
     "-{0}*log(Unif(0, 1))", "{0}*ChiSq(2)/2", "|Laplace({0})|", "3*{0}*min(Exp(1), copies=3)"),
    lambda z: -z, lambda z: -np.expm1(-z), lambda rng, size: rng.exponential(size=size),
)  # fmt: skip
GAMMA = _scaled(
    ("{0}*Ga({1})", "Gamma({1}, rate={0.reciprocal})", "Gamma({1}, scale={0})", "Ga({1})/{0.reciprocal}",
     "{0}*ChiSq(2*{1})/2", "Gamma(mean={1}*{0}, sd=sqrt({1})*{0})", "{0}*sum(Ga({1}/2), copies=2)"),
    lambda z, a: (a - 1) * log(z) - z - log_gamma(a), lambda z, a: special.gammainc(a, z),
    lambda rng, size, a: rng.gamma(a, size=size), shapes=("shape",),
)  # fmt: skip
INVERSE_GAMMA = _scaled(
    ("{0}/Ga({1})", "InverseGamma({1}, scale={0})", "1/Gamma({1}, rate={0})", "2*{0}/ChiSq(2*{1})", "{0}*Ga({1})^-1"),
    lambda z, a: -(a + 1) * log(z) - 1 / z - log_gamma(a), lambda z, a: special.gammaincc(a, 1 / z),
    lambda rng, size, a: 1 / rng.gamma(a, size=size), shapes=("shape",),
)  # fmt: skip
WEIBULL = _scaled(
    ("Weibull(shape={1}, scale={0})", "{0}*Exp(1)^{1.reciprocal}"),
    lambda z, k: log(k) + (k - 1) * log(z) - exp(k * log(z)), lambda z, k: -np.expm1(-(z**k)),
    lambda rng, size, k: rng.weibull(k, size), shapes=("exponent",),
)  # fmt: skip
PARETO = _scaled(
    ("Pareto(shape={1}, scale={0})", "{0}/Beta({1}, 1)", "{0}*exp(Exp(rate={1}))", "{0}/Unif(0, 1)^{1.reciprocal}"),
    lambda z, a: log(a) - (a + 1) * log(z), lambda z, a: -np.expm1(-a * log(z)),
    lambda rng, size, a: 1 + rng.pareto(a, size), (1, inf), shapes=("shape",),
)  # fmt: skip
BETA_PRIME = _scaled(
    ("{0}*Ga({1})/Ga({2})", "{0}*{1}/{2}*F(2*{1}, 2*{2})", "{0}*(1/Beta({2}, {1}) - 1)"),
    lambda z, a, b: -a * log1p(1 / z) - b * log1p(z) - log(z) - log_beta(a, b),
    lambda z, a, b: np.where(z < 1, special.betainc(a, b, z / (1 + z)), special.betaincc(b, a, 1 / (1 + z))),
    lambda rng, size, a, b: rng.gamma(a, size=size) / rng.gamma(b, size=size), shapes=("shape", "shape"),
)  # fmt: skip
LOG_NORMAL = _scaled(
    ("LogNormal(meanlog=log({0}), sdlog={1})", "{0}*exp(N(0, {1.squared}))", "exp(Normal(log({0}), sd={1}))"),
    lambda z, s: _normal(log(z) / s) - log(s * z), lambda z, s: special.ndtr(log(z) / s),
    lambda rng, size, s: rng.lognormal(0, s, size), shapes=("exponent",),
)  # fmt: skip
HALF_NORMAL = _scaled(
    ("HalfNormal(sd={0})", "|N(0, {0.squared})|", "{0}*sqrt(ChiSq(1))", "sqrt(2*{0.squared}*Ga(1/2))"),
    lambda z: _normal(z) + log(Long(2)), lambda z: special.erf(z / np.sqrt(2)),
    lambda rng, size: abs(rng.normal(size=size)),
)  # fmt: skip
HALF_CAUCHY = _scaled(
    ("|Cauchy(0, {0})|", "{0}*abs(StudentT(1))", "{0}*sqrt(F(1, 1))"),
    lambda z: log(2 / PI) - log1p(z * z), lambda z: np.arctan(z) * 2 / np.pi,
    lambda rng, size: abs(rng.standard_cauchy(size)),
)  # fmt: skip
CENTRED_LAPLACE = _scaled(
    ("Laplace({0})", "{0}*Laplace(1)", "{0}*(Exp(1) - Exp(1))"),
    lambda z: LAPLACE.log_density(z, 0, Long(1)), lambda z: LAPLACE.cdf(z, 0, 1),
    lambda rng, size: rng.laplace(size=size), (-inf, inf),
)  # fmt: skip
UNIFORM = _scaled(
    ("Unif(0, {0})", "{0}*Uniform(0, 1)", "{0}*Beta(1, 1)", "{0}*exp(-Exp(1))"),
    lambda z: 0 * z, lambda z: z, lambda rng, size: rng.random(size), (0, 1),
)  # fmt: skip

BETA = Family(
    ("shape", "shape"), ("Beta({0}, {1})", "1 - Beta({1}, {0})", "1/(1 + Ga({1})/Ga({0}))"),
    lambda x, a, b: only((x >= 0) & (x <= 1), times(a - 1, log(x)) + times(b - 1, log1p(-x)) - log_beta(a, b)),
    lambda x, a, b: special.betainc(a, b, x), lambda rng, size, a, b: rng.beta(a, b, size), lambda *_: (0, 1),
)  # fmt: skip
POWER = Family(
    ("shape",), ("Beta({0}, 1)", "Unif(0, 1)^{0.reciprocal}", "exp(-Exp(rate={0}))"),
    lambda x, a: only((x >= 0) & (x <= 1), log(a) + (a - 1) * log(x)), lambda x, a: x**a,
    lambda rng, size, a: rng.beta(a, 1, size), lambda *_: (0, 1),
)  # fmt: skip

BERNOULLI = _counts(
    ("probability",), ("Bernoulli({0})", "Binomial(1, {0})", "1 - Bernoulli(1 - {0})", "Categorical([1 - {0}, {0}])"),
    lambda x, p: times(x, log(p)) + times(1 - x, log1p(-p)), lambda x, p: np.where(x < 1, 1 - p, 1),
    lambda rng, size, p: rng.binomial(1, p, size),
)  # fmt: skip
BINOMIAL = _counts(
    ("whole", "probability"), ("Binomial({0}, {1})", "{0} - Binomial({0}, 1 - {1})"),
    lambda x, n, p: only(x <= n, log_choose(n, x) + times(x, log(p)) + times(n - x, log1p(-p))),
    _binomial_cdf, lambda rng, size, n, p: rng.binomial(int(n), p, size),
)  # fmt: skip
POISSON = _counts(
    ("rate",), ("Poisson({0})", "Poisson(mean={0})", "sum(Poisson({0}/4), copies=4)"),
    lambda x, rate: times(x, log(rate)) - rate - log_gamma(x + 1), lambda x, rate: special.gammaincc(x + 1, rate),
    lambda rng, size, rate: rng.poisson(rate, size),
)  # fmt: skip
GEOMETRIC = _counts(
    ("probability",),
    ("Geometric({0}, start=0)", "Geometric({0}, start=1) - 1", "NegativeBinomial(successes=1, p={0})"),
    lambda x, p: log(p) + times(x, log1p(-p)), lambda x, p: -np.expm1((x + 1) * log1p(-p)),
    lambda rng, size, p: rng.geometric(p, size) - 1,
)  # fmt: skip
NEGATIVE_BINOMIAL = _counts(
    ("shape", "probability"), ("NegativeBinomial(successes={0}, p={1})",),
    lambda x, r, p: log_rising(r, x) - log_gamma(x + 1) + r * log(p) + times(x, log1p(-p)),
    lambda x, r, p: special.betainc(r, x + 1, p), lambda rng, size, r, p: rng.negative_binomial(r, p, size),
)  # fmt: skip
BETA_BINOMIAL = _counts(
    ("whole", "shape", "shape"), ("BetaBinomial({0}, {1}, {2})",),
    _beta_binomial, _summed(_beta_binomial), lambda rng, size, n, a, b: rng.binomial(int(n), rng.beta(a, b, size)),
)  # fmt: skip
SERIAL = _counts(
    ("whole",), ("DiscreteUnif(1, {0})", "1 + DiscreteUniform(0, {0} - 1)"),
    lambda x, n: only(x <= n, -log(n)), lambda x, n: np.minimum(x / n, 1),
    lambda rng, size, n: rng.integers(1, int(n) + 1, size),
)  # fmt: skip
GENOTYPE = _counts(
    ("probability",), ("Categorical([(1 - {0})^2, 2*{0}*(1 - {0}), {0}^2])", "Bernoulli({0}) + Bernoulli({0})"),
    _genotype, lambda x, p: _binomial_cdf(x, 2, p), lambda rng, size, p: rng.binomial(2, p, size),
)  # fmt: skip

FAMILIES = {name: value for name, value in dict(globals()).items() if isinstance(value, Family)}
