"""The Fisher information that one observation holds about one parameter, up to a constant factor."""

import sympy as sp

from exactbayes.models.graph.density import Density
from exactbayes.models.graph.placement import invariant_kernel, placement
from exactbayes.models.graph.representation import Representation
from exactbayes.models.graph.split import split
from exactbayes.models.symbolic import Expr, constant, names_in

# For location + scale*z with z symmetric: the information on the location and on the scale, at a scale of 1.
_SYMMETRIC = {
    "Normal": lambda: (1, 2),
    "Laplace": lambda: (1, 1),
    "Logistic": lambda: (sp.Rational(1, 3), (sp.pi**2 + 3) / 9),
    "StudentT": lambda df: ((df + 1) / (df + 3), 2 * df / (df + 3)),
}
_LARGEST_TO_FACTOR = 200


def root_information(representation: Representation, density: Density, symbol: Expr) -> Expr | None:
    """Its square root, which is Jeffreys' prior; None where it has no formula."""
    if (kernel := invariant_kernel(representation, symbol)) is not None:
        return kernel
    if any(symbol in bound.free_symbols for bound in (density.low, density.high, *density.conditions)):
        return None
    information = _curved(representation, symbol) or _exponential_family(density, symbol)
    if information is None or sp.count_ops(information) > _LARGEST_TO_FACTOR:
        return None
    factored = sp.factor(information).as_independent(symbol, as_Add=False)[1]
    return sp.Pow(factored, sp.S.Half, evaluate=False)


def _curved(representation: Representation, symbol: Expr) -> Expr | None:
    location, scale, core = placement(representation)
    source = representation.sources.get(core)
    if source is None or source.kind not in _SYMMETRIC or symbol.name in representation.names_behind(core):
        return None
    on_location, on_scale = _SYMMETRIC[source.kind](*source.arguments)
    return (on_location * location.diff(symbol) ** 2 + on_scale * scale.diff(symbol) ** 2) / scale**2


def _exponential_family(density: Density, symbol: Expr) -> Expr | None:
    """For the log density T(x) a(t) + b(t), the score's mean of 0 gives E T = -b'/a', and so the information."""
    parts = split(density.log, names_in(density.log) - {each.name for each in density.symbols})
    if parts is None or parts.squares:
        return None
    slopes: dict[Expr, Expr] = {}
    for function, numbers in parts.linear.items():
        for statistic, number in numbers.items():
            slopes[statistic] = slopes.get(statistic, 0) + constant(number) * function.diff(symbol)
    b = slopes.pop(sp.S.One, sp.S.Zero)
    moving = {statistic: slope for statistic, slope in slopes.items() if slope != 0}
    if len(moving) != 1:
        return None
    (a,) = moving.values()
    return b * a.diff(symbol) / a - b.diff(symbol)
