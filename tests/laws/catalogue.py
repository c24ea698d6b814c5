"""One or more of every kind of law, each beside its density or mass written from the textbook in mpmath."""

from collections.abc import Callable
from dataclasses import dataclass, field

import mpmath as mp
from mpmath import beta, binomial, exp, gamma, inf, log, pi, sqrt

from exactbayes.laws import (
    BetaPower,
    Exp,
    Expit,
    ExponentialTilt,
    GammaPower,
    GammaRatioPower,
    Law,
    Log,
    Logit,
    Normal,
    PowerLaw,
    Region,
    StudentT,
    Table,
    named,
)


@dataclass
class Case:
    """`kernel` is the density on the pieces between `knots`, and `masses` the atoms. Neither is normalised."""

    law: Law
    kernel: Callable | None = None
    knots: tuple = ()
    masses: dict = field(default_factory=dict)
    finite_moments: float = inf


def counts(law, mass, values, step=1, shift=0, **more):
    return Case(law, masses={round(shift + step * k, 12): mass(mp.mpf(k)) for k in values}, **more)


def between(low, high, closed=(False, False)):
    return Region.interval(low, high, closed)


def noncentral_t(df, nc):
    def density(t):
        z = nc * t / sqrt(df + t * t)
        return (df + t * t) ** (-mp.mpf(df + 1) / 2) * exp(z * z / 4) * mp.pcfd(-df - 1, -z)

    return density


def poisson(rate):
    return lambda k: rate**k / gamma(k + 1)


LINE, HALF, UNIT = (-inf, inf), (0, inf), (0, 1)

CASES = {
    "normal": Case(named("Normal", 1, 2), lambda x: exp(-((x - 1) ** 2) / 8), LINE),
    "half-normal": Case(named("HalfNormal", 2), lambda x: exp(-x * x / 8), HALF),
    "log-normal": Case(named("LogNormal", 1, 0.5), lambda x: exp(-2 * (log(x) - 1) ** 2) / x, HALF),
    "gamma": Case(named("Gamma", 4.5, 49), lambda x: x**3.5 * exp(-49 * x), HALF),
    "exponential": Case(named("Gamma", 1, 0.5), lambda x: exp(-x / 2), HALF),
    "inverse gamma": Case(named("InverseGamma", 32, 244), lambda x: x**-33 * exp(-244 / x), HALF),
    "heavy inverse gamma": Case(
        named("InverseGamma", 1, 4), lambda x: exp(-4 / x) / x**2, HALF, finite_moments=0
    ),
    "weibull": Case(named("Weibull", 3, 2), lambda x: x * x * exp(-((x / 2) ** 3)), HALF),
    "pareto": Case(named("Pareto", 3, 2), lambda x: x**-4, (2, inf), finite_moments=2),
    "chi-square": Case(named("ChiSq", 5), lambda x: x**1.5 * exp(-x / 2), HALF),
    "student": Case(StudentT(3, 1, 2), lambda x: (1 + (x - 1) ** 2 / 12) ** -2, LINE, finite_moments=2),
    "F": Case(named("F", 4, 6), lambda x: x / (6 + 4 * x) ** 5, HALF, finite_moments=2),
    "cauchy": Case(named("Cauchy", -1, 3), lambda x: 1 / (9 + (x + 1) ** 2), LINE, finite_moments=0),
    "laplace": Case(named("Laplace", 1, 3), lambda x: exp(-abs(x - 1) / 3), (-inf, 1, inf)),
    "logistic": Case(named("Logistic", 1, 2), lambda x: mp.sech((x - 1) / 4) ** 2, LINE),
    "uniform": Case(named("Uniform", -1, 3), lambda x: 1, (-1, 3)),
    "beta": Case(named("Beta", 2, 3.5), lambda x: x * (1 - x) ** 2.5, UNIT),
    "steep beta": Case(named("Beta", 0.75, 1), lambda x: x**-0.25, UNIT),
    "lomax": Case(named("Lomax", 4, 3), lambda x: (3 + x) ** -5, HALF, finite_moments=3),
    "half-cauchy": Case(named("HalfCauchy", 2), lambda x: 1 / (4 + x * x), HALF, finite_moments=0),
    "noncentral t": Case(named("NoncentralT", 5, 1.5), noncentral_t(5, 1.5), LINE),
    "gamma to a power": Case(GammaPower(6, 3, -0.5), lambda x: x**-13 * exp(-9 / x**2), HALF),
    "ratio to a power": Case(GammaRatioPower(5, 3, 2, -0.5), lambda x: x**5 / (4 + x * x) ** 8, HALF),
    "beta to a power": Case(BetaPower(2, 3, 4, 0.5), lambda x: x**3 * (16 - x * x) ** 2, (0, 4)),
    "reflected gamma": Case(GammaPower(3).affine(-2, 5), lambda x: (5 - x) ** 2 * exp(x / 2), (-inf, 5)),
    "log gamma": Case(GammaPower(2, 3).map(Log()), lambda x: exp(2 * x - exp(x) / 3), (-inf, 7)),
    "log beta": Case(BetaPower(2, 3).map(Log()), lambda x: exp(2 * x) * mp.expm1(x) ** 2, (-inf, 0)),
    "logit beta": Case(BetaPower(2, 3).map(Logit()), lambda x: exp(2 * x) / (1 + exp(x)) ** 5, LINE),
    "exp gamma": Case(GammaPower(2, 1 / 3).map(Exp()), lambda x: log(x) * x**-4, (1, inf), finite_moments=2),
    "logit-normal": Case(
        Normal(1, 0.5).map(Expit()), lambda x: exp(-2 * (log(x / (1 - x)) - 1) ** 2) / (x * (1 - x)), UNIT
    ),
    "reciprocal uniform": Case(named("Uniform", 1, 4).power(-1), lambda x: x**-2, (0.25, 1)),
    "truncated gamma": Case(GammaPower(3).truncate(between(1, 4)), lambda x: x * x * exp(-x), (1, 4)),
    "far normal tail": Case(
        Normal().truncate(between(50, inf)), lambda x: exp((2500 - x * x) / 2), (50, inf)
    ),
    "half a cauchy": Case(
        StudentT(1, 1).truncate(between(0, inf)), lambda x: 1 / (1 + (x - 1) ** 2), HALF, {}, 0
    ),
    "normal with a gap": Case(
        Normal().truncate(~between(-1, 0.5)),
        lambda x: 0 if -1 < x < 0.5 else exp(-x * x / 2),
        (-inf, -1, 0.5, inf),
    ),
    "log-uniform": Case(PowerLaw(-1, 0.01, 50), lambda x: 1 / x, (0.01, 50)),
    "rising power law": Case(PowerLaw(2.5, 0, 3), lambda x: x**2.5, (0, 3)),
    "falling power law": Case(PowerLaw(-4, 2, inf), lambda x: x**-4, (2, inf), finite_moments=2),
    "rising tilt": Case(ExponentialTilt(2, -1, 1), lambda x: exp(2 * x), (-1, 1)),
    "falling tilt": Case(ExponentialTilt(-3, 1, inf), lambda x: exp(-3 * x), (1, inf)),
    "two humps": Case(
        named("Mixture", [0.3, 0.7], [Normal(-4, 1), GammaPower(9)]),
        lambda x: 0.3 * mp.npdf(x, -4) + (0.7 * x**8 * exp(-x) / gamma(9) if x > 0 else 0),
        (-inf, -4, 0, inf),
    ),
    "spike and slab": Case(
        named("Mixture", [0.25, 0.75], [0, Normal(1, 1)]),
        lambda x: 0.75 * exp(-((x - 1) ** 2) / 2) / sqrt(2 * pi),
        (-inf, 0, inf),
        {0: 0.25},
    ),
    "point": Case(named("Point", 2.5), masses={2.5: 1}),
    "table": Case(Table([3, -1, 0.5, 3], [0, 0, -1, 0]), masses={-1: 1, 0.5: exp(-1), 3: 2}),
    "categorical": Case(named("Categorical", [0.2, 0, 0.5, 0.3]), masses={0: 2, 2: 5, 3: 3}),
    "bernoulli": Case(named("Bernoulli", 0.3), masses={0: 7, 1: 3}),
    "binomial": counts(named("Binomial", 30, 0.25), lambda k: binomial(30, k) / 3**k, range(31)),
    "poisson": counts(named("Poisson", 3.5), poisson(3.5), range(90)),
    "geometric": counts(named("Geometric", 0.25, 1), lambda k: 0.75**k, range(1, 300)),
    "negative binomial": counts(
        named("NegativeBinomial", 2.5, 0.5), lambda k: binomial(k + 1.5, k) / 2**k, range(150)
    ),
    "beta-binomial": counts(
        named("BetaBinomial", 12, 2, 0.5), lambda k: binomial(12, k) * beta(k + 2, 12.5 - k), range(13)
    ),
    "hypergeometric": counts(
        named("Hypergeometric", 20, 15, 9), lambda k: binomial(15, k) * binomial(5, 9 - k), range(4, 10)
    ),
    "ordinal": counts(
        named("Ordinal", 0.5, [-1, 1]),
        lambda k: mp.sigmoid([-1, 1, inf][int(k) - 1] - 0.5) - mp.sigmoid([-inf, -1, 1][int(k) - 1] - 0.5),
        range(1, 4),
    ),
    "beta negative binomial": counts(
        named("BetaNegativeBinomial", 3, 16, 9), lambda k: binomial(k + 2, k) * beta(19, 9 + k), range(500)
    ),
    "discrete uniform": counts(named("DiscreteUniform", -2, 5), lambda k: 1, range(-2, 6)),
    "mean of counts": counts(named("Poisson", 6).affine(0.1), poisson(6), range(90), step=0.1),
    "reflected counts": counts(
        named("Binomial", 5, 0.5).affine(-2, 1), lambda k: binomial(5, k), range(6), -2, 1
    ),
    "far poisson tail": counts(named("Poisson", 2).truncate(between(300, inf)), poisson(2), range(301, 340)),
    "truncated mean": counts(
        named("Poisson", 6).affine(0.1).truncate(between(0.3, 0.7, (False, True))),
        poisson(6),
        range(4, 8),
        step=0.1,
    ),
    "zero-inflated": counts(
        named("Mixture", [0.25, 0.75], [0, named("Poisson", 4)]),
        lambda k: 0.75 * exp(-4) * poisson(4)(k) + 0.25 * (k == 0),
        range(90),
    ),
}
