"""The families of the notation: one canonical form each, and every way to spell it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Domain:
    """What an argument may be: between `low` and `high`, and perhaps whole."""

    description: str
    low: float = -np.inf
    high: float = np.inf
    closed: bool = False
    whole: bool = False

    def contains(self, value: Any) -> Any:
        above: Callable[[Any, Any], Any] = np.greater_equal if self.closed else np.greater
        inside = above(value, self.low) & above(self.high, value) & np.isfinite(value)
        return inside & (np.floor(value) == value) if self.whole else inside


REAL = Domain("a finite number")
POSITIVE = Domain("positive and finite", 0)
NOT_NEGATIVE = Domain("zero or more, and finite", 0, closed=True)
PROBABILITY = Domain("between 0 and 1", 0, 1, closed=True)
WHOLE = Domain("a whole number", whole=True)
COUNT = Domain("a whole number, zero or more", 0, closed=True, whole=True)

# Keywords that occur only in the other spellings.
KEYWORD_DOMAINS = dict.fromkeys(("sd", "var", "precision", "scale", "rate", "shape"), POSITIVE) | {
    "mean": REAL,
    "values": REAL,
    "levels": REAL,
    "p": PROBABILITY,
    "start": WHOLE,
}

# A canonical family's arguments, in order. Those in `LIST_ARGUMENTS` are lists.
FAMILIES: dict[str, dict[str, Domain]] = {
    "Normal": {"mean": REAL, "sd": POSITIVE},
    "HalfNormal": {"sd": POSITIVE},
    "HalfCauchy": {"scale": POSITIVE},
    "LogNormal": {"meanlog": REAL, "sdlog": POSITIVE},
    "Gamma": {"shape": POSITIVE, "rate": POSITIVE},
    "InverseGamma": {"shape": POSITIVE, "scale": POSITIVE},
    "Weibull": {"shape": POSITIVE, "scale": POSITIVE},
    "Pareto": {"shape": POSITIVE, "scale": POSITIVE},
    "ChiSq": {"df": POSITIVE},
    "StudentT": {"df": POSITIVE, "loc": REAL, "scale": POSITIVE},
    "F": {"m": POSITIVE, "n": POSITIVE},
    "Cauchy": {"loc": REAL, "scale": POSITIVE},
    "Laplace": {"loc": REAL, "scale": POSITIVE},
    "Logistic": {"loc": REAL, "scale": POSITIVE},
    "Uniform": {"a": REAL, "b": REAL},
    "Beta": {"a": POSITIVE, "b": POSITIVE},
    "Bernoulli": {"p": PROBABILITY},
    "Binomial": {"n": COUNT, "p": PROBABILITY},
    "Poisson": {"rate": NOT_NEGATIVE},
    "Geometric": {"p": PROBABILITY, "start": WHOLE},
    "NegativeBinomial": {"successes": POSITIVE, "p": PROBABILITY},
    "BetaBinomial": {"n": COUNT, "a": POSITIVE, "b": POSITIVE},
    "DiscreteUniform": {"a": WHOLE, "b": WHOLE},
    "Hypergeometric": {"total": COUNT, "marked": COUNT, "drawn": COUNT},
    "Ordinal": {"eta": REAL, "cuts": REAL},
    "Point": {"value": REAL},
    "Mixture": {"weights": PROBABILITY, "laws": REAL},
    "Dirichlet": {"weights": POSITIVE},
    "Categorical": {"p": PROBABILITY},
    "Multinomial": {"n": COUNT, "p": PROBABILITY},
}

DISCRETE = frozenset(
    {"Bernoulli", "Binomial", "Poisson", "Geometric", "NegativeBinomial", "BetaBinomial"}
    | {"DiscreteUniform", "Hypergeometric", "Ordinal", "Point", "Categorical", "Multinomial"}
)
LIST_ARGUMENTS = {
    "Mixture": ("weights", "laws"),
    "Dirichlet": ("weights",),
    "Ordinal": ("cuts",),
    "Categorical": ("p",),
    "Multinomial": ("p",),
}

# The place of the list that adds up to 1.
SHARES = {"Mixture": 0, "Categorical": 0, "Multinomial": 1}

# Each spelling is a signature, in which `name=` must be named, and the canonical arguments that it gives.
_NORMAL = {
    "mean, sd=": "mean, sd",
    "mean, var=": "mean, sqrt(var)",
    "mean, precision=": "mean, 1/sqrt(precision)",
}
_GAMMA = {
    "shape": "shape, 1",
    "shape, rate=": "shape, rate",
    "shape, scale=": "shape, 1/scale",
    "mean=, sd=": "(mean/sd)^2, mean/sd^2",
}
_EXPONENTIAL = {"rate=": "1, rate", "scale=": "1, 1/scale", "mean=": "1, 1/mean"}
_UNIFORM = {"a, b": "a, b", "mean=, sd=": "mean - sqrt(3)*sd, mean + sqrt(3)*sd"}
_BETA_SIZE = "(mean*(1 - mean)/sd^2 - 1)"
_PARETO_SHAPE = "(1 + sqrt(1 + (mean/sd)^2))"
_F_DENOMINATOR = "(2*mean/(mean - 1))"

SPELLINGS: dict[str, tuple[str, dict[str, str]]] = {
    "N": ("Normal", {"mean, var": "mean, sqrt(var)", **_NORMAL}),
    "Normal": ("Normal", _NORMAL),
    "HalfNormal": ("HalfNormal", {"sd=": "sd", "var=": "sqrt(var)"}),
    "HalfCauchy": ("HalfCauchy", {"scale": "scale"}),
    "LogNormal": (
        "LogNormal",
        {
            "meanlog=, sdlog=": "meanlog, sdlog",
            "mean=, sd=": "log(mean) - log(1 + (sd/mean)^2)/2, sqrt(log(1 + (sd/mean)^2))",
        },
    ),
    "Ga": ("Gamma", _GAMMA),
    "Gamma": ("Gamma", _GAMMA),
    "Exp": ("Gamma", _EXPONENTIAL),
    "Exponential": ("Gamma", _EXPONENTIAL),
    "InverseGamma": (
        "InverseGamma",
        {"shape, scale=": "shape, scale", "mean=, sd=": "(mean/sd)^2 + 2, mean*((mean/sd)^2 + 1)"},
    ),
    "Weibull": (
        "Weibull",
        {
            "shape=, scale=": "shape, scale",
            "mean=, sd=": "weibull_shape(sd/mean), mean/gamma_function(1 + 1/weibull_shape(sd/mean))",
        },
    ),
    "Pareto": (
        "Pareto",
        {"shape=, scale=": "shape, scale", "mean=, sd=": f"{_PARETO_SHAPE}, mean*(1 - 1/{_PARETO_SHAPE})"},
    ),
    "ChiSq": ("ChiSq", {"df": "df"}),
    "StudentT": (
        "StudentT",
        {
            "df": "df, 0, 1",
            "df, loc=, scale=": "df, loc, scale",
            "df, loc=": "df, loc, 1",
            "df, scale=": "df, 0, scale",
        },
    ),
    "F": (
        "F",
        {
            "m, n": "m, n",
            "mean=, sd=": f"({_F_DENOMINATOR} - 2)/((sd/mean)^2*({_F_DENOMINATOR} - 4)/2 - 1), {_F_DENOMINATOR}",
        },
    ),
    "Cauchy": ("Cauchy", {"loc, scale": "loc, scale"}),
    "Laplace": (
        "Laplace",
        {"scale": "0, scale", "loc, scale": "loc, scale", "mean=, sd=": "mean, sd/sqrt(2)"},
    ),
    "Logistic": (
        "Logistic",
        {"loc, scale": "loc, scale", "mean=, sd=": "mean, sd*sqrt(3)/3.14159265358979323846"},
    ),
    "Unif": ("Uniform", _UNIFORM),
    "Uniform": ("Uniform", _UNIFORM),
    "Beta": ("Beta", {"a, b": "a, b", "mean=, sd=": f"mean*{_BETA_SIZE}, (1 - mean)*{_BETA_SIZE}"}),
    "Bernoulli": ("Bernoulli", {"p": "p"}),
    "Binomial": (
        "Binomial",
        {"n, p": "n, p", "mean=, sd=": "nearly_whole(mean^2/(mean - sd^2)), 1 - sd^2/mean"},
    ),
    "Poisson": ("Poisson", {"rate": "rate", "mean=": "mean"}),
    "Geometric": ("Geometric", {"p, start=": "p, start"}),
    "NegativeBinomial": (
        "NegativeBinomial",
        {
            "successes=, p=": "successes, p",
            "mean=, sd=": "mean^2/(sd^2 - mean), mean/sd^2",
            "mean=, shape=": "shape, 1/(1 + mean/shape)",
        },
    ),
    "BetaBinomial": ("BetaBinomial", {"n, a, b": "n, a, b"}),
    "DiscreteUnif": ("DiscreteUniform", {"a, b": "a, b"}),
    "DiscreteUniform": ("DiscreteUniform", {"a, b": "a, b"}),
    "Hypergeometric": ("Hypergeometric", {"total=, marked=, drawn=": "total, marked, drawn"}),
    "Ordinal": ("Ordinal", {"eta, cuts=": "eta, cuts", "eta, cuts=, levels=": "eta, cuts"}),
    "Point": ("Point", {"value": "value"}),
    "Mixture": ("Mixture", {"weights, laws": "weights, laws"}),
    "Table": ("Mixture", {"values=, p=": "p, values"}),
    "Dirichlet": ("Dirichlet", {"weights": "weights"}),
    "Categorical": ("Categorical", {"p": "p"}),
    "Multinomial": ("Multinomial", {"n, p": "n, p"}),
}

# The other names under which laws are printed, each signature with the expression that it stands for.
# In a density, x is the variable that is drawn.
ABBREVIATIONS: dict[str, dict[str, str]] = {
    "Beta": {"a, b, scale=": "scale*Beta(a, b)"},
    "F": {"m, n, scale=": "scale*F(m, n)"},
    "NegativeBinomial": {"successes=, p=, start=": "start + NegativeBinomial(successes=successes, p=p)"},
    "BetaNegativeBinomial": {"successes=, a=, b=": "NegativeBinomial(successes=successes, p=Beta(a, b))"},
    "HalfStudentT": {"df, scale=": "|StudentT(df, scale=scale)|"},
    "NoncentralT": {"df, nc=": "N(nc, 1)/sqrt(ChiSq(df)/df)"},
    "Frechet": {"shape=, scale=": "1/Weibull(shape=shape, scale=1/scale)"},
    "Lomax": {"shape=, scale=": "Exp(scale=scale)/Ga(shape)"},
    "LogLogistic": {"shape=, scale=": "exp(Logistic(log(scale), 1/shape))"},
    "BetaPrime": {"a, b": "Ga(a)/Ga(b)"},
    "GeneralisedGamma": {"shape=, scale=, exponent=": "scale*Ga(shape)^exponent"},
    "GeneralisedBeta": {"a, b, scale=, exponent=": "scale*Beta(a, b)^exponent"},
    "GeneralisedBetaPrime": {"a, b, scale=, exponent=": "scale*(Ga(a)/Ga(b))^exponent"},
    "Truncated": {"base=, low=, high=": "truncate(base, low, high)"},
    "PowerLaw": {"exponent=, low=, high=": "density(x^exponent, low, high)"},
    "ExponentialTilt": {"slope=, low=, high=": "density(exp(slope*x), low, high)"},
}
