"""The law of a family that has given quantiles, or a given mean and standard deviation."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.laws import inputs
from exactbayes.laws.beta import BetaPower, GammaRatioPower
from exactbayes.laws.families import named
from exactbayes.laws.gamma import GammaPower
from exactbayes.laws.law import Law
from exactbayes.laws.location_scale import Laplace, Logistic, Normal, StudentT, Uniform
from exactbayes.laws.maps import Exp, Log
from exactbayes.laws.tolerances import CLOSED_ERROR
from exactbayes.notation import DISCRETE, Draw, evaluate, parse_expression
from exactbayes.notation.families import SPELLINGS
from exactbayes.notation.hints import hint
from exactbayes.numerics.logs import Numbers, quiet
from exactbayes.numerics.roots import sign_changes, solve_increasing
from exactbayes.results import recorded

# Shapes are sought from about 1e-6 to 1e17.
_LOG_SHAPES = (-14.0, 40.0)
_TOLERANCE = 1e-7

Fit = Callable[[Floats, Floats], Law]


class _Family(NamedTuple):
    quantiles: int
    fit: Fit
    low: float = 0.0
    high: float = np.inf


@recorded
@quiet
def elicit(
    family: str,
    quantiles: Mapping[float, float] | None = None,
    *,
    mean: float | None = None,
    sd: float | None = None,
) -> Law:
    """The law of a family with those quantiles, or with that mean and standard deviation.

    Args:
        family: A continuous family of the notation, such as "Gamma" or "Beta".
        quantiles: `{probability: value}`, one for each parameter. `{0.5: 2, 0.95: 5}` asks for a median of 2
            and a 5% chance of more than 5. Further quantiles must agree with the law.
        mean: With `sd`, in place of the quantiles.
        sd: The standard deviation.
    """
    if not isinstance(family, str) or (family not in SPELLINGS and family not in _FAMILIES):
        offer = (
            hint(str(family), [*_FAMILIES, *SPELLINGS], elsewhere=False)
            or f" Choose from {', '.join(_FAMILIES)}."
        )
        raise Error(f"There is no family named {family}.{offer}")
    if (quantiles is None) == (mean is None and sd is None):
        raise Error("Give either quantiles, as {probability: value}, or mean= and sd=.")
    if quantiles is None:
        return _from_moments(family, {"mean": mean, "sd": sd})
    name = _canonical(family)
    p, x = _checked(name, quantiles)
    used = np.linspace(0, p.size - 1, _FAMILIES[name].quantiles).round().astype(int)
    law = _FAMILIES[name].fit(p[used], x[used])
    missed = ~(abs(law.logcdf(x) - law.logsf(x) - special.logit(p)) < _TOLERANCE)
    if missed[used].any():
        raise Error(f"No {name} law has these quantiles. Try another family.")
    if missed.any():
        at = np.argmax(missed)
        raise Error(
            f"{used.size} of these quantiles settle {law}, whose {p[at]:g} quantile is {law.ppf(p[at]):.6g}, "
            f"not {x[at]:g}. Give only {used.size}, or try another family."
        )
    return law


def _from_moments(family: str, moments: dict[str, float | None]) -> Law:
    given = {key: inputs.numbers(value) for key, value in moments.items() if value is not None}
    if not all(value.ndim == 0 and np.isfinite(value) for value in given.values()):
        raise Error("mean= and sd= must each be one finite number.")
    if family not in SPELLINGS:
        raise Error(f"{family} is not set by mean= and sd=. Give quantiles, as {{probability: value}}.")
    draw = parse_expression(
        f"{family}({', '.join(f'{key}={float(value)!r}' for key, value in given.items())})"
    )
    assert isinstance(draw, Draw)
    law = named(draw.family, *(evaluate(argument, {}) for argument in draw.arguments))
    if "sd" in given and not abs(law.std() / given["sd"] - 1) < _TOLERANCE:
        raise Error(
            f"No {family} law that floating point can hold has this mean and sd: the nearest has an sd of "
            f"{law.std():g}. Give quantiles, or try another family."
        )
    return law


def _canonical(family: str) -> str:
    name = "Exponential" if family == "Exp" else family if family in _FAMILIES else SPELLINGS[family][0]
    if name not in _FAMILIES:
        reason = (
            "is discrete, so many of its laws share any quantiles"
            if name in DISCRETE
            else "cannot be set by quantiles"
        )
        raise Error(f"{family} {reason}. Give mean= and sd=, or choose from {', '.join(_FAMILIES)}.")
    return name


def _checked(name: str, quantiles: Mapping[float, float]) -> tuple[Floats, Floats]:
    family = _FAMILIES[name]
    if not isinstance(quantiles, Mapping) or len(quantiles) < family.quantiles:
        raise Error(
            f"{name} needs {family.quantiles} quantile{'s' * (family.quantiles > 1)}, as {{probability: value}}."
        )
    p, x = inputs.numbers(list(quantiles)), inputs.numbers(list(quantiles.values()))
    if not ((p > 0) & (p < 1)).all() or x.ndim != 1:
        raise Error("Give quantiles as {probability: value}, with each probability strictly between 0 and 1.")
    p, x = np.sort(p), x[np.argsort(p)]
    if not ((x > family.low) & (x < family.high)).all():
        raise Error(f"The quantiles of a {name} law lie strictly between {family.low:g} and {family.high:g}.")
    if not (np.diff(x) > 0).all():
        raise Error("Quantiles must rise with their probabilities.")
    return p, x


def _shape_where(rising: Callable[[Numbers], Any]) -> Numbers:
    """The shape at which a function that rises with it is zero."""
    return np.exp(solve_increasing(lambda log: rising(np.exp(log)), 0.0, 1.0, *_LOG_SHAPES, atol=1e-14))[()]


def _log_odds(law: Law, x: float) -> Any:
    return law.logcdf(x) - law.logsf(x)


def _by_location_and_scale(standard: Law) -> Fit:
    def fit(p: Floats, x: Floats) -> Law:
        z = standard.ppf(p)
        scale = (x[-1] - x[0]) / (z[-1] - z[0])
        nearest = np.argmin(abs(z))
        return standard.affine(scale, x[nearest] - scale * z[nearest])._with()

    return fit


def _by_scale(standard: Law) -> Fit:
    return lambda p, x: standard.affine(x[0] / standard.ppf(p[0]))._with()


def _by_shape_and_scale(family: str) -> Fit:
    def fit(p: Floats, x: Floats) -> Law:
        def narrowness(shape: Numbers) -> Any:
            low, high = named(family, shape, 1.0).map(Log()).ppf(p)
            return np.log(x[1] / x[0]) - (high - low)

        standard = named(family, _shape_where(narrowness), 1.0)
        scale = x[0] / standard.ppf(p[0])
        return standard.affine(scale) if 0 < scale < np.inf else standard

    return fit


def _by_two_shapes(build: Callable[[Numbers, Numbers], Law]) -> Fit:
    def fit(p: Floats, x: Floats) -> Law:
        def through_first(b: Numbers) -> Law:
            return build(_shape_where(lambda a: special.logit(p[0]) - _log_odds(build(a, b), x[0])), b)

        return through_first(_shape_where(lambda b: _log_odds(through_first(b), x[1]) - special.logit(p[1])))

    return fit


def _log_normal(p: Floats, x: Floats) -> Law:
    return _by_location_and_scale(Normal())(p, np.log(x)).map(Exp())


def _chi_square(p: Floats, x: Floats) -> Law:
    return named("ChiSq", _shape_where(lambda df: special.logit(p[0]) - _log_odds(named("ChiSq", df), x[0])))


def _by_least_squares(build: Callable[..., Law], p: Floats, x: Floats) -> Law:
    """For shapes on which the quantiles do not depend monotonically: the best of a grid, polished."""
    from scipy.optimize import least_squares

    def misses(logs: Floats) -> Floats:
        law = build(*np.exp(logs))
        return np.array(
            [_log_odds(law, value) - special.logit(chance) for chance, value in zip(p, x, strict=True)]
        )

    grid = np.array(np.meshgrid(*[np.linspace(-2, 12, 57)] * 2)).reshape(2, -1)
    start = grid[:, np.nanargmin((misses(grid) ** 2).sum(axis=0))]
    return build(
        *np.exp(least_squares(misses, start, bounds=_LOG_SHAPES, xtol=1e-15, ftol=1e-15, gtol=1e-15).x)
    )


def _student(p: Floats, x: Floats) -> Law:
    def misplacement(log_df: Floats) -> Any:
        low, middle, high = StudentT(np.exp(log_df)).ppf(p[:, None])
        return (middle - low) / (high - low) - (x[1] - x[0]) / (x[2] - x[0])

    if abs(p[1] - 0.5) + abs(p[0] + p[2] - 1) < CLOSED_ERROR:
        raise Error(
            "Quantiles placed evenly about the median cannot settle df. Give the median and two above it."
        )
    roots = sign_changes(misplacement, np.linspace(-2, 20, 45))
    return _by_location_and_scale(StudentT(np.exp(roots.max(initial=-2))))(p, x)


_FAMILIES = {
    "Normal": _Family(2, _by_location_and_scale(Normal()), -np.inf),
    "Cauchy": _Family(2, _by_location_and_scale(StudentT(1.0)), -np.inf),
    "Laplace": _Family(2, _by_location_and_scale(Laplace()), -np.inf),
    "Logistic": _Family(2, _by_location_and_scale(Logistic()), -np.inf),
    "Uniform": _Family(2, _by_location_and_scale(Uniform()), -np.inf),
    "StudentT": _Family(3, _student, -np.inf),
    "LogNormal": _Family(2, _log_normal),
    "Exponential": _Family(1, _by_scale(GammaPower(1.0))),
    "HalfNormal": _Family(1, _by_scale(GammaPower(0.5, 1.0, 0.5))),
    "HalfCauchy": _Family(1, _by_scale(GammaRatioPower(0.5, 0.5, 1.0, 0.5))),
    "ChiSq": _Family(1, _chi_square),
    **{
        name: _Family(2, _by_shape_and_scale(name))
        for name in ("Gamma", "InverseGamma", "Weibull", "Pareto", "Lomax")
    },
    "Beta": _Family(2, _by_two_shapes(BetaPower), 0.0, 1.0),
    "BetaPrime": _Family(2, _by_two_shapes(GammaRatioPower)),
    "F": _Family(2, lambda p, x: _by_least_squares(lambda m, n: named("F", m, n), p, x)),
}
