"""The law of each canonical family of the notation."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from exactbayes.errors import Error
from exactbayes.laws import inputs
from exactbayes.laws.beta import BetaPower, GammaRatioPower
from exactbayes.laws.compound import BetaBinomial, BetaNegativeBinomial, Hypergeometric
from exactbayes.laws.counts import Binomial, DiscreteUniform, NegativeBinomial, Poisson
from exactbayes.laws.gamma import ChiSquare, GammaPower
from exactbayes.laws.law import Law
from exactbayes.laws.location_scale import Laplace, Logistic, Normal, StudentT, Uniform
from exactbayes.laws.mapped import LogNormal
from exactbayes.laws.mixture import Mixture
from exactbayes.laws.noncentral import NoncentralT
from exactbayes.laws.table import Categorical, Point, ordinal
from exactbayes.laws.tolerances import TOTAL
from exactbayes.laws.vectors import Dirichlet, Multinomial
from exactbayes.notation.families import FAMILIES, LIST_ARGUMENTS, POSITIVE, REAL, Domain
from exactbayes.notation.hints import hint
from exactbayes.numerics.logs import Numbers, all_of, quiet

_ARGUMENTS: dict[str, dict[str, Domain]] = FAMILIES | {
    "NoncentralT": {"df": POSITIVE, "nc": REAL},
    "BetaPrime": {"a": POSITIVE, "b": POSITIVE},
    "Lomax": {"shape": POSITIVE, "scale": POSITIVE},
    "BetaNegativeBinomial": {"successes": POSITIVE, "a": POSITIVE, "b": POSITIVE},
}

_BUILDERS: dict[str, Callable[..., Law]] = {
    "Normal": Normal,
    "HalfNormal": lambda sd: GammaPower(0.5, np.sqrt(2) * sd, 0.5),
    "LogNormal": LogNormal,
    "Gamma": lambda shape, rate: GammaPower(shape, 1 / rate),
    "InverseGamma": lambda shape, scale: GammaPower(shape, scale, -1.0),
    "Weibull": lambda shape, scale: GammaPower(1.0, scale, 1 / shape),
    "Pareto": lambda shape, scale: BetaPower(shape, 1.0, scale, -1.0),
    "ChiSq": ChiSquare,
    "StudentT": StudentT,
    "F": lambda m, n: GammaRatioPower(m / 2, n / 2, n / m),
    "Cauchy": lambda loc, scale: StudentT(1.0, loc, scale),
    "Laplace": Laplace,
    "Logistic": Logistic,
    "Uniform": Uniform,
    "Beta": BetaPower,
    "Bernoulli": lambda p: Binomial(1.0, p),
    "Binomial": Binomial,
    "Poisson": Poisson,
    "Geometric": lambda p, start: NegativeBinomial(1.0, p, start=start),
    "NegativeBinomial": NegativeBinomial,
    "BetaBinomial": BetaBinomial,
    "DiscreteUniform": DiscreteUniform,
    "Point": Point,
    "Hypergeometric": Hypergeometric,
    "Ordinal": ordinal,
    "Dirichlet": Dirichlet,
    "Categorical": Categorical,
    "Multinomial": Multinomial,
    "NoncentralT": NoncentralT,
    "BetaPrime": GammaRatioPower,
    "Lomax": lambda shape, scale: GammaRatioPower(1.0, shape, scale),
    "HalfCauchy": lambda scale: GammaRatioPower(0.5, 0.5, scale, 0.5),
    "BetaNegativeBinomial": BetaNegativeBinomial,
}

# What a family asks beyond the domain of each argument.
_CONDITIONS: dict[str, tuple[Callable[..., Any], str]] = {
    "Uniform": (lambda a, b: (a < b) & np.isfinite(b - a), "a must be less than b"),
    "DiscreteUniform": (lambda a, b: a <= b, "a must be at most b"),
    "Hypergeometric": (
        lambda total, marked, drawn: np.maximum(marked, drawn) <= total,
        "marked and drawn must be at most total",
    ),
    "Geometric": (lambda p, start: p > 0, "p must be more than 0"),
    "NegativeBinomial": (lambda successes, p: p > 0, "p must be more than 0"),
    "Categorical": (lambda p: abs(p.sum(axis=-1) - 1) < TOTAL, "p must add up to 1"),
    "Multinomial": (lambda n, p: abs(p.sum(axis=-1) - 1) < TOTAL, "p must add up to 1"),
    "Dirichlet": (lambda weights: weights.shape[-1] > 1, "there must be two weights or more"),
}


@quiet
def named(family: str, *arguments: Any) -> Law:
    """The law of a family, from its canonical arguments. Arrays give a batch; lists run along the last axis."""
    if family not in _ARGUMENTS:
        raise Error(f"There is no family named {family}.{hint(family, _ARGUMENTS, elsewhere=False)}")
    domains = _ARGUMENTS[family]
    if len(arguments) != len(domains):
        raise Error(f"{family} takes {', '.join(domains)}, but got {len(arguments)} arguments.")
    if family == "Mixture":
        return _mixture(*arguments)
    values = [_checked(family, key, value) for key, value in zip(domains, arguments, strict=True)]
    if family not in LIST_ARGUMENTS:
        inputs.require_common_shape(f"The arguments of {family}", *(value.shape for value in values))
    if family in _CONDITIONS and not all_of(_CONDITIONS[family][0](*values)):
        raise Error(f"In {family}({', '.join(domains)}), {_CONDITIONS[family][1]}.")
    return _BUILDERS[family](*values)


def _checked(family: str, key: str, argument: Any) -> Numbers:
    value, domain = inputs.numbers(argument), _ARGUMENTS[family][key]
    if not value.ndim and key in LIST_ARGUMENTS.get(family, ()):
        raise Error(f"The {key} of {family} must be a list, such as [0.3, 0.7].")
    # The plain comparison settles most calls at a fraction of the cost.
    if not value.ndim and not domain.whole and domain.low < value < domain.high:
        return value
    if not all_of(valid := domain.contains(value)):
        raise Error(
            f"The {key} of {family} must be {domain.description}, but is {inputs.first_failing(value, valid):g}."
        )
    return value


def _mixture(weights: Any, parts: Sequence[Any]) -> Law:
    chances = _checked("Mixture", "weights", weights)
    if not all_of(abs(chances.sum(axis=-1) - 1) < TOTAL):
        raise Error("The weights of a Mixture must add up to 1.")
    laws = [part if isinstance(part, Law) else named("Point", part) for part in parts]
    return Mixture(np.log(np.moveaxis(chances, -1, 0)), laws)
