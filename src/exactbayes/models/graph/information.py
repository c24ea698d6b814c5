"""The Fisher information that one observation holds about one parameter."""

from collections.abc import Callable
from itertools import islice

import sympy as sp

from exactbayes.models.graph.density import LogDensity
from exactbayes.models.graph.placement import invariant_kernel, placement
from exactbayes.models.graph.representation import Representation
from exactbayes.models.graph.split import split
from exactbayes.models.symbolic import Expr, constant, names_in, terms_with
from exactbayes.models.symbolic.calculus import without_bars

# For location + scale*z with z symmetric: the information on the location and on the scale, at a scale of 1.
_SYMMETRIC: dict[str, Callable[..., tuple[Expr, Expr]]] = {
    "Normal": lambda: (1, 2),
    "Laplace": lambda: (1, 1),
    "Logistic": lambda: (sp.Rational(1, 3), (sp.pi**2 + 3) / 9),
    "StudentT": lambda df: ((df + 1) / (df + 3), 2 * df / (df + 3)),
}
_LARGEST_TO_FACTOR = 500


def root_information(representation: Representation, density: LogDensity, symbol: Expr) -> Expr | None:
    """Its square root up to a constant, which is Jeffreys' prior; None where it has no formula."""
    if (kernel := invariant_kernel(representation, symbol)) is not None:
        return kernel
    found = information(representation, density, symbol)
    if found is None or found == 0 or _is_large(found):
        return None
    return sp.Pow(sp.factor(found).as_independent(symbol, as_Add=False)[1], sp.S.Half, evaluate=False)


def _is_large(expression: Expr) -> bool:
    return next(islice(sp.preorder_traversal(expression), _LARGEST_TO_FACTOR, None), None) is not None


def information(representation: Representation, density: LogDensity, symbol: Expr) -> Expr | None:
    if any(symbol in bound.free_symbols for bound in (density.low, density.high, *density.conditions)):
        return None
    return _curved(representation, symbol) or _exponential_family(density, symbol)


def _curved(representation: Representation, symbol: Expr) -> Expr | None:
    location, scale, core = placement(representation)
    source = representation.sources.get(core)
    if source is None or source.kind not in _SYMMETRIC or symbol.name in representation.names_behind(core):
        return None
    on_location, on_scale = _SYMMETRIC[source.kind](*source.arguments)
    return (on_location * location.diff(symbol) ** 2 + on_scale * scale.diff(symbol) ** 2) / scale**2


def _exponential_family(density: LogDensity, symbol: Expr) -> Expr | None:
    """For the log density T(x) a(t) + b(t), the score's mean of 0 gives E T = -b'/a', and so the information."""
    slopes = score_terms(density, symbol)
    if slopes is None or any(_is_large(slope) for slope in slopes):
        return None
    a, b = slopes
    return b * a.diff(symbol) / a - b.diff(symbol)


def score_terms(density: LogDensity, symbol: Expr) -> tuple[Expr, Expr] | None:
    """a' and b', if the log density is T(x) a(t) + b(t) and what is free of t."""
    parts = split(
        terms_with(density.log, symbol), names_in(density.log) - {each.name for each in density.symbols}
    )
    if parts is None:
        return None
    slopes: dict[Expr, Expr] = {}
    for function, (s, t), number in parts.terms():
        slopes[s * t] = slopes.get(s * t, 0) + without_bars(constant(number) * function).diff(symbol)
    b = slopes.pop(sp.S.One, sp.S.Zero)
    first, *others = [slope for slope in slopes.values() if slope != 0] or [None]
    return None if first is None or any((other / first).has(symbol) for other in others) else (first, b)
